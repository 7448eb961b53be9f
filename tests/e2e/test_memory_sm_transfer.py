"""The checks that one GPU runs by itself, on the CPU and on the CUDA host code."""

import harness
import pytest
import standin
from evidence import events, ranks_saying

MEMORY = "{check: memory, retention: 1ms, pattern: address}"
SM = "{check: sm, iterations: 1}"
TRANSFER = "{check: transfer, bytes: 70000, iterations: 1}"
SMALL = {"STANDIN_MEMORY_MIB": 192}


def on_standin(folder, *checks, fault=None, gpu=None, **options):
    env = {**SMALL, **({"STANDIN_FAULT": fault} if fault else {})}
    env.update({} if gpu is None else {"STANDIN_FAULT_GPU": gpu})
    plan = f"slow_below: 0\nchecks: [{', '.join(checks)}]"
    return standin.run(folder, plan, env=env, **options)


def test_all_pass_on_the_cpu_with_every_key_auto(tmp_path):
    plan = "checks: [{check: memory}, {check: sm}, {check: transfer}]"
    run = harness.run(tmp_path, plan, ranks=2)
    assert run.code == 0, run


@pytest.mark.parametrize(
    "check, fault, words",
    [
        (MEMORY, "flip:bit=5,when=once", "(bits 0x20)"),
        (SM, "flip:unit=tensor", "tensor"),
        (TRANSFER, "flip:at=copy", "copy left"),
    ],
)
def test_a_planted_fault_names_its_device(tmp_path, check, fault, words):
    run = harness.run(tmp_path, f"checks: [{check}]", "--inject", f"{fault},rank=1", ranks=2)
    assert run.blamed == [("device", "wrong-result", [1])], run
    assert words in str(run.findings[0]["evidence"])


@standin.needed
def test_healthy_gpus_are_covered_and_left_free(tmp_path):
    """The stand-in ends a worker that starts `sm` while it holds a context on another GPU."""
    run = on_standin(tmp_path, TRANSFER, SM, MEMORY, ranks=3, gpus=["H200", "T4", "A100"])
    assert run.code == 0, run
    assert ranks_saying(run, "note", "direct copies with") == [0, 0, 1, 1, 2, 2]
    assert ranks_saying(run, "note", "covered 132 of 132 SMs") == [0]
    assert ranks_saying(run, "note", "covered 40 of 40 SMs") == [1]
    assert ranks_saying(run, "note", "8 blocks, 98.0% of what was free") == [0, 1, 2]


@standin.needed
def test_an_integrated_gpu_leaves_the_host_half_its_memory(tmp_path):
    run = on_standin(tmp_path, MEMORY, fault="integrated")
    assert run.code == 0, run
    assert ranks_saying(run, "blind-spot", "50% of the device's memory") == [0]


@standin.needed
def test_a_weak_cell_is_found_with_its_offset_and_bit(tmp_path):
    run = on_standin(
        tmp_path, "{check: memory, bytes: 1MiB, retention: 0s}", fault="weak-cell", gpu=1, ranks=2
    )
    assert run.blamed == [("device", "wrong-result", [1])], run
    assert "offset 0x91a0" in str(run.findings[0]["evidence"])
    assert ranks_saying(run, "fault", "as 0: 0x0000000000000200") == [1]


@standin.needed
def test_a_bad_multiprocessor_is_named_with_its_unit(tmp_path):
    run = on_standin(tmp_path, SM, fault="bad-sm", gpu=0, ranks=2)
    assert run.blamed == [("device", "wrong-result", [0])], run
    assert events(run, "fault", "part") == [(0, "SM 3 fp64")]
    assert "SM 3" in str(run.findings[0]["evidence"])


@standin.needed
def test_corrupt_direct_copies_are_not_a_bad_card(tmp_path):
    run = on_standin(tmp_path, TRANSFER, fault="p2p-corrupt", ranks=2)
    [finding] = run.findings
    assert finding["cause"] == "p2p-corrupt" and finding["scope"] != "device", run
    assert "staged" in str(finding["evidence"])


@standin.needed
def test_a_failed_direct_copy_does_not_name_one_of_its_ends(tmp_path):
    plan = f"slow_below: 0\nchecks: [{TRANSFER}]"
    run = standin.run(tmp_path, plan, "--inject", "error:rank=1,at=peer", ranks=2)
    assert [scope for scope, _, _ in run.blamed] == ["node"], run
    assert "either GPU" in str(run.findings[0]["evidence"])


@standin.needed
@pytest.mark.parametrize(
    "fault, gpu, gpus, words",
    [
        (None, None, 1, "no other GPU is visible"),
        ("exclusive", None, 2, "exclusive"),
        ("no-p2p", None, 2, "only staged copies"),
        ("busy", 1, 2, f"not tested with {standin.pci(1)}"),
    ],
)
def test_a_peer_that_cannot_be_used_is_a_blind_spot(tmp_path, fault, gpu, gpus, words):
    run = on_standin(tmp_path, TRANSFER, fault=fault, gpu=gpu, gpus=["H200"] * gpus)
    assert run.statuses == [["pass"]], run
    assert ranks_saying(run, "blind-spot", words) == [0]
