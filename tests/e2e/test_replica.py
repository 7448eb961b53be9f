"""The replica check through the whole program, with faults made outside it."""

import harness
import pytest
import standin
from evidence import losses, ranks_saying
from preload import bad_blas

MODEL = "layers: 1, width: 16, heads: 2, sequence: 4, batch: 1, vocab: 13"
PLAN = f"checks: [{{check: replica, steps: 2, {MODEL}}}]"
# Seventeen products, and six for each head. Two passes a step, and a known answer at the end.
A_PASS = 17 + 6 * 2
CALLS = 2 * 2 * A_PASS + 1
HEAD_GRADIENT = 9


def test_healthy_ranks_train_the_automatic_model(tmp_path):
    run = harness.run(tmp_path, "checks: [{check: replica}]", ranks=3)
    assert run.code == 0, run
    [(first, last)] = losses(run)
    assert last < first


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_one_lowest_bit_of_a_gradient_names_rank_step_and_tensor(tmp_path, ranks):
    once = bad_blas("flip", call=2 * A_PASS + HEAD_GRADIENT, element=77, once=tmp_path / "fired")
    run = harness.run(tmp_path, PLAN, ranks=ranks, rank_env={ranks - 1: once})
    assert run.blamed == [("device", "wrong-result", [ranks - 1])], run
    assert run.statuses == [["pass"]] * (ranks - 1) + [["wrong"]]
    assert "step 1, backward: output head weight gradient" in str(run.findings[0]["evidence"])


def test_the_lowest_bit_of_any_call(tmp_path):
    """A case for each call: another environment starts another worker, which counts anew."""
    calls = list(range(0, CALLS, 1 if harness.LONG else A_PASS // 2))
    log = tmp_path / "calls"
    assert harness.run(tmp_path, PLAN, ranks=2, rank_env={0: bad_blas(log=log)}).code == 0
    assert len(log.read_text().splitlines()) == CALLS
    plan = f"env: {{BAD_BLAS_CALL: {calls}}}\n{PLAN}"
    run = harness.run(tmp_path, plan, ranks=2, rank_env={1: bad_blas("flip", element=3)})
    assert run.blamed == [("device", "wrong-result", [1])], run
    assert run.statuses == [["pass"] * len(calls), ["wrong"] * len(calls)]


def test_two_ranks_that_are_wrong_alike_do_not_outvote_the_third(tmp_path):
    run = harness.run(tmp_path, PLAN, ranks=3, rank_env={r: bad_blas("value") for r in (0, 2)})
    assert run.statuses == [["wrong"], ["pass"], ["wrong"]], run


def test_a_mixed_fleet_is_no_fault(tmp_path):
    threads = {1: {"OPENBLAS_NUM_THREADS": 2}, 2: {"OPENBLAS_CORETYPE": "Nehalem"}}
    run = harness.run(tmp_path, "checks: [{check: replica, steps: 3}]", ranks=4, rank_env=threads)
    assert run.code == 0, run


def test_a_corrupt_reduction_is_not_taken_for_compute(tmp_path):
    run = harness.run(tmp_path, PLAN, "--inject", "flip:at=comm,rank=1,bit=0,when=once", ranks=3)
    assert run.code == 1, run
    assert ranks_saying(run, "mismatch", "is not the sum") == [1]
    assert [(f["scope"], f["confidence"]) for f in run.findings] == [("group", "suspected")], run


@pytest.mark.parametrize("key, values", [("max_token", [12, 13]), ("max_position", [3, 4])])
def test_an_index_out_of_range_is_the_plans_fault(tmp_path, key, values):
    plan = f"checks: [{{check: replica, steps: 1, {key}: {values}, {MODEL}}}]"
    run = harness.run(tmp_path, plan, nodes=["a", "a", "b"])
    [finding] = run.findings
    assert (finding["scope"], finding["cause"]) == ("config", "bad-index"), run
    assert finding["factors"] == {key: str(values[1])}
    assert f"{key}={values[1]} is out of range" in str(finding["evidence"])


def test_a_lone_rank_with_a_bad_index_is_not_a_bad_device(tmp_path):
    run = harness.run(tmp_path, "checks: [{check: replica, vocab: 50, max_token: 50}]")
    assert [(scope, cause) for scope, cause, _ in run.blamed] == [("config", "bad-index")], run


@pytest.mark.parametrize(
    "keys, words",
    [("width: 20", "multiple of 8"), ("width: 16, heads: 4", "multiple of 32")]
    + [("steps: 2, duration: 1s", "not both")],
)
def test_values_that_cannot_go_together_are_refused(tmp_path, keys, words):
    plan = harness.plan_argument(tmp_path, f"checks: [{{check: replica, {keys}}}]")
    process = harness.culprit("run", plan, "--dry-run")
    assert process.returncode == 2 and words in process.stderr


@standin.needed
def test_both_types_learn_on_the_cuda_host_code(tmp_path):
    model = "layers: 1, width: 32, sequence: 7, batch: 3, vocab: 29"
    plan = f"checks: [{{check: replica, dtype: [fp32, bf16], steps: 30, {model}}}]"
    run = standin.run(tmp_path, plan, ranks=2)
    assert run.code == 0, run
    assert [last < first / 3 for first, last in losses(run)] == [True, True]


@standin.needed
def test_a_wrong_gpu_in_a_fleet_of_several_types(tmp_path):
    fault = "flip:rank=1,bit=0,after=50,when=once"
    run = standin.run(
        tmp_path, PLAN, "--inject", fault, ranks=4, gpus=["H200", "H200", "A100", "T4"]
    )
    assert run.statuses == [["pass"], ["wrong"], ["pass"], ["pass"]], run
    assert ranks_saying(run, "blind-spot", "no like rank") == [2, 3]
