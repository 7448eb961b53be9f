"""The gemm check through the whole program, with faults made outside it."""

import h5py
import harness
import pytest
import standin
from preload import bad_blas

PLAN = "checks: [{check: gemm, size: 48, iterations: 4}]"
# Five exact products, two references and the load.
FIRST_FULL_ENTROPY, CALLS = 5, 11
TYPES = "[fp64, fp32, tf32, bf16, fp16, fp8, int8]"


def wrong_devices(run):
    assert run.code == 1, run
    assert {(scope, cause) for scope, cause, _ in run.blamed} == {("device", "wrong-result")}, run
    return sorted(rank for _, _, ranks in run.blamed for rank in ranks)


def planned(run, kind):
    with h5py.File(run.file) as run_file:
        events = run_file["events"][...]
    kinds = h5py.check_enum_dtype(events.dtype["kind"])
    return events[(events["kind"] == kinds[kind]) & (events["round"] == 0)]


def digests(run):
    with h5py.File(run.file) as run_file:
        return run_file["matrix/digest"][...].tolist()


def test_healthy_ranks_pass_and_agree(tmp_path):
    log = tmp_path / "calls"
    run = harness.run(tmp_path, PLAN, ranks=3, rank_env={1: bad_blas(log=log)})
    assert run.code == 0, run
    assert log.read_text().splitlines() == ["48 48 48"] * CALLS
    first, *others = digests(run)
    assert first != [0] and others == [first, first]


@pytest.mark.parametrize("ranks, dtype", [(1, "fp32"), (3, "fp64")])
def test_the_lowest_bit_of_any_call(tmp_path, ranks, dtype):
    """A case for each call: another environment starts another worker, which counts anew."""
    plan = f"""
        env: {{BAD_BLAS_CALL: {list(range(CALLS))}}}
        checks: [{{check: gemm, dtype: {dtype}, size: 48, iterations: 4}}]"""
    bad = ranks // 2
    run = harness.run(tmp_path, plan, ranks=ranks, rank_env={bad: bad_blas("flip", element=1000)})
    assert wrong_devices(run) == [bad]
    assert run.statuses == [["wrong" if r == bad else "pass"] * CALLS for r in range(ranks)]
    found = planned(run, "mismatch")
    assert found["iteration"].tolist() == list(range(CALLS))
    assert set(found["position"]) == {1000}
    assert set(found["expected"] ^ found["actual"]) == {1}


@pytest.mark.parametrize(
    "fault, call, ranks",
    [
        ("flip", FIRST_FULL_ENTROPY, 1),
        ("flip", CALLS - 1, 2),
        ("nan", 8, 3),
        ("skip", CALLS - 1, 3),
    ],
)
def test_a_fault_that_never_comes_back(tmp_path, fault, call, ranks):
    once = bad_blas(fault, call=call, element=77, once=tmp_path / "fired")
    run = harness.run(tmp_path, PLAN, ranks=ranks, rank_env={ranks - 1: once})
    assert wrong_devices(run) == [ranks - 1]
    assert planned(run, "mismatch")["iteration"].tolist() == [call]


def test_the_same_wrong_value_every_time_on_a_lone_rank(tmp_path):
    run = harness.run(tmp_path, PLAN, rank_env={0: bad_blas("value", element=77)})
    assert wrong_devices(run) == [0]


def test_two_wrong_ranks_do_not_outvote_the_third(tmp_path):
    alike = bad_blas("flip", element=77)
    run = harness.run(tmp_path, PLAN, ranks=3, rank_env={0: alike, 2: alike})
    assert wrong_devices(run) == [0, 2]
    assert run.statuses == [["wrong"], ["pass"], ["wrong"]]


def test_only_the_vote_sees_a_steady_low_bit_in_the_load(tmp_path):
    subtle = bad_blas("flip", element=77, first=FIRST_FULL_ENTROPY)
    run = harness.run(tmp_path, PLAN, ranks=3, rank_env={1: subtle})
    assert wrong_devices(run) == [1]
    assert len(planned(run, "mismatch")) == 0


def test_ranks_with_other_kernels_or_threads_are_not_outvoted(tmp_path):
    plan = "checks: [{check: gemm, size: 300, iterations: 2}]"
    others = {2: {"OPENBLAS_CORETYPE": "Nehalem"}, 3: {"OPENBLAS_NUM_THREADS": 2}}
    run = harness.run(tmp_path, plan, ranks=4, rank_env=others)
    assert run.code == 0, run


def test_timed_and_pulsed_loads_vote(tmp_path):
    plan = "checks: [{check: gemm, size: 32, duration: 200ms, pulse: 50ms}]"
    run = harness.run(tmp_path, plan, ranks=2)
    assert run.code == 0, run
    assert digests(run)[0] == digests(run)[1]


@standin.needed
def test_every_type_and_api_on_a_mixed_fleet(tmp_path):
    plan = f"""slow_below: 0\nchecks:
      - {{check: gemm, dtype: {TYPES}, api: [lt, classic, ex, strided], size: 32, iterations: 2}}"""
    run = standin.run(tmp_path, plan, ranks=3, gpus=["H200", "H200", "T4"])
    assert run.code == 0, run
    assert [row.count("pass") for row in run.statuses] == [22, 22, 14]


@standin.needed
def test_automatic_keys_and_the_tf32_override(tmp_path):
    plan = """checks:
      - {check: gemm, duration: 10ms}
      - {check: gemm, dtype: [fp32, tf32], iterations: 2, env: {NVIDIA_TF32_OVERRIDE: [0, 1]}}"""
    run = standin.run(tmp_path, plan)
    assert run.statuses == [["pass"] * 5], run
    spots = planned(run, "blind-spot")
    assert [spot["case"] for spot in spots if b"TF32" in spot["text"]] == [3]
