# For a data-parallel job whose loss spikes, turns NaN or differs between runs: about five minutes.
#
#   culprit launch replica
#   culprit launch replica --duration 2h --until-fail
#
# One rank's corrupt gradient is averaged into every replica, so equal weights prove little. Here
# another rank recomputes each micro-batch, and the reduction and the weights are checked each step.
# If this passes on your job's nodes, add the job itself: `... replica -- python train.py`.
name: replica
timeout: 2m

checks:
  - check: init

  # The parts alone come first, so that a failure in training has controls to be compared with.
  - check: gemm
    dtype: [fp32, bf16]
    duration: 15s
  - check: transfer
  - check: collective
    op: allreduce

  # To come nearer to your model, set layers, width, heads, sequence, batch and vocab.
  - check: replica
    dtype: [fp32, bf16]
    duration: 2m
