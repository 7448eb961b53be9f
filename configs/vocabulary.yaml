# A device-side assert with one vocabulary but not another, and then "busy or unavailable".
#
#   culprit launch vocabulary
#
# A tokenizer that is larger than the model's embedding gives ids past its last row. The assert
# kills the context, and that process then finds the GPU "busy or unavailable". Nothing is broken.
name: vocabulary
timeout: 60s

checks:
  # Put in the rows of your embeddings, and the largest id that your tokenizer gives. As written,
  # ids up to 30521 meet both sizes, so the case with 28996 rows is meant to fail.
  - check: replica
    steps: 3
    vocab: [30522, 28996]
    max_token: 30521

  # A new process gets the same GPU at once. If these pass, it was never busy.
  - check: init
    repeat: 3
  - check: health
