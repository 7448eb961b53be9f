# NOT_INITIALIZED from cublasCreate, in a log that also complains of a toolkit mismatch.
#
#   culprit launch index-behind-create --python /path/to/env/bin/python
#
# The mismatch is usually innocent. An index out of range kills the context without a word, and
# cublasCreate is only the next call. This plan clears the libraries, then tries the job's sizes.
name: index-behind-create
timeout: 60s

checks:
  # If the toolkit mismatch mattered, these would fail.
  - check: init
  - check: gemm
    dtype: fp32
    api: classic
    size: 512
    iterations: 5

  # Put in your model's number of positions, and after the control value your longest input less
  # one. As written, inputs of 600 tokens meet 512 positions, so the second case is meant to fail.
  - check: replica
    steps: 3
    positions: 512
    max_position: [511, 599]
