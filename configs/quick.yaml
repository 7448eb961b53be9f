# A first look in a few seconds: does every GPU start, compute right and talk to the others?
# It finds hard faults. Heat, weak memory and rare errors need `acceptance`.
name: quick
timeout: 60s

checks:
  - check: init

  - check: gemm

  - check: collective
    op: allreduce
    bytes: 1MiB
    iterations: 5
