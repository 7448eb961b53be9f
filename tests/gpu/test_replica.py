"""The transformer's kernels and GEMM layouts on a real GPU."""

import gpu
import harness
import pytest
from evidence import losses

# Rows shorter and longer than a warp, and none a multiple of it.
ODD = "layers: 2, width: 72, heads: 3, sequence: 37, batch: 3, vocab: 101"
TINY = "layers: 1, width: 8, sequence: 3, batch: 1, vocab: 2"


@pytest.mark.parametrize("model", [ODD, TINY])
def test_training_follows_the_cpus(tmp_path, model):
    """The CPU's gradients are proven by finite differences."""
    plan = f"checks: [{{check: replica, dtype: [fp32, bf16], steps: 12, {model}}}]"
    [expected] = losses(harness.run(tmp_path, plan, "--seed", 1))
    run = gpu.run(tmp_path, plan, "--seed", 1)
    assert run.code == 0, run
    fp32, *bf16 = losses(run)
    assert fp32 == pytest.approx(expected, abs=0.01)
    assert all(last < first for first, last in bf16)


def test_four_ranks_agree_on_the_automatic_model(tmp_path):
    model = ODD if gpu.STANDIN else "layers: 4"
    plan = f"checks: [{{check: replica, dtype: [fp32, bf16], steps: 4, {model}}}]"
    run = gpu.run(tmp_path, plan, ranks=4)
    assert run.code == 0, run


@pytest.mark.parametrize("fault", ["flip:bit=0,", "nan:", "skip:", "nan:at=tensor,"])
def test_one_planted_fault_names_its_rank(tmp_path, fault):
    plan = f"checks: [{{check: replica, steps: 3, {ODD}}}]"
    run = gpu.run(tmp_path, plan, "--inject", fault + "rank=2,after=100,when=once", ranks=4)
    assert run.blamed == [("device", "wrong-result", [2])], run
