# CUBLAS_STATUS_INVALID_VALUE from cublasSgemm: wrong shapes, or libraries that do not match.
#
#   culprit launch sgemm-invalid-value --python /path/to/env/bin/python
#
# Every call here is legal. If one fails, the libraries are at fault. If all pass on the job's own
# libraries, its arguments are: `culprit explain --plan-out` checks them from a cuBLAS log.
name: sgemm-invalid-value
timeout: 60s

checks:
  # Names the libraries if libcublas and libcublasLt come from different releases.
  - check: init
    communicator: false

  # Each entry point, in each layout, with sizes that no tile divides.
  - check: gemm
    dtype: fp32
    api: [classic, ex, strided, lt]
    transpose: [nn, tn, nt, tt]
    m: 257
    n: 127
    k: 515
    iterations: 3

  # What a linear layer does with a batch of one.
  - check: gemm
    dtype: fp32
    api: classic
    m: 768
    n: 1
    k: 768
    iterations: 3
