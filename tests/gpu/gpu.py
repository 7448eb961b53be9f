"""Runs the built program on the first visible GPU. Start these tests with tests/gpu/run."""

import os

import harness
import standin

STANDIN = os.environ.get("CULPRIT_STANDIN") == "1"
FIRST_GPU = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


def run(folder, plan, *arguments, ranks=1, env=None, **options):
    """Like harness.run. Several ranks share the one GPU, and NCCL joins them over loopback."""
    env = {
        "CUDA_VISIBLE_DEVICES": FIRST_GPU,
        "NCCL_IB_DISABLE": 1,
        "NCCL_RAS_ENABLE": 0,
        **(env or {}),
    }
    return harness.run(
        folder,
        plan,
        *arguments,
        *(["--share-gpu"] if ranks > 1 else []),
        backend="cuda",
        env=env,
        ranks=ranks,
        program=standin.CULPRIT if STANDIN else harness.CULPRIT,
        **options,
    )
