# A new GPU under an old toolkit: a long pause, then a cuBLAS error "in replica 0 on device 0".
#
#   culprit doctor --python /path/to/env/bin/python
#   culprit launch old-toolkit
#
# Replica 0 is only the first to report. `doctor` compares the job's toolkit with the GPU, and this
# plan shows on Culprit's own libraries that no GPU differs from the others. With --python, a
# failure on every GPU is the job's libraries.
name: old-toolkit
timeout: 20m # a library without code for the GPU may compile its PTX for many minutes

checks:
  - check: init

  # The calls that an old PyTorch makes, and today's.
  - check: gemm
    dtype: fp32
    api: [classic, strided, lt]
    size: 1024
    iterations: 10
  - check: gemm
    dtype: fp16
    api: ex
    size: 1024
    iterations: 10

  # The same model on every GPU, as DataParallel has it.
  - check: replica
    dtype: fp32
    steps: 5
