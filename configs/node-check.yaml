# A few seconds on one node, for a scheduler's prolog or health check (mpi_launch/slurm-node-check).
name: node-check
timeout: 15s  # Slurm kills a health check after 60 s
slow_below: 0 # too short to judge speed

checks:
  - check: health
    load: 0s

  - check: gemm
    size: 1024
    iterations: 5
    min_rate: 0
