name: seed
timeout: 1.5m
slow_below: 0.9
expect: {nodes: "gpu[01-04]", gpus_per_node: 8}
env:
  NCCL_P2P_DISABLE: [~, 1]
checks:
  - {check: init, communicator: off, repeat: 2}
  - &load
    check: gemm
    dtype: [fp32, auto]
    size: 512
    duration: 30s
    min_rate: 1e-3
  - <<: *load
    env: {A: ""}
  - {check: collective, op: allreduce, bytes: [1MiB, 2 GB]}
  - {check: replica, steps: 10, width: 64, heads: 2}
  - {check: command, command: [python, "a b"], per: job, fail_on: "n(a)n"}
