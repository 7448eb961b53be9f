# cublasCreate fails now and then, with NOT_INITIALIZED or ALLOC_FAILED, on a large model.
#
#   culprit launch cublas-create --python /path/to/env/bin/python
#
# PyTorch makes its handle at the first product, when the model has already filled the GPU. So the
# usual cause is memory, but a GPU that sometimes fails to start gives the same message.
name: cublas-create
timeout: 60s

checks:
  # Errors on record, and other processes that hold the GPU's memory.
  - check: health

  # A new process each time, on an empty GPU. A failure here is the node or its software.
  - check: init
    communicator: false
    repeat: 30

  # The same on a nearly full GPU. The last value is meant to fail everywhere: the smallest one that
  # passes is the room that your job must leave.
  - check: init
    communicator: false
    leave_free: [2GiB, 1GiB, 512MiB, 256MiB, 128MiB, 32MiB]
    repeat: 3
