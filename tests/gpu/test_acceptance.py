"""The shipped acceptance plan with its times cut, and NVML's real answers."""

import json
import re

import gpu
import h5py
import harness
import pytest

pytestmark = pytest.mark.skipif(gpu.STANDIN, reason="asks the real driver")


def shortened():
    plan = (harness.BUILD / "share/culprit/configs/acceptance.yaml").read_text()
    plan, cut = re.subn(r"(duration|retention): \d+[sm]\b", r"\1: 1s", plan)
    assert cut > 0
    return plan


def test_a_shortened_acceptance_passes_on_every_sm(tmp_path):
    run = gpu.run(tmp_path, shortened(), timeout=1200)
    assert (run.code, run.findings) == (0, []), run
    assert run.statuses[0][0] == run.statuses[0][-1] == "pass"
    sm_count = run.table("ranks")[0]["sm_count"]
    with h5py.File(run.file) as file:
        samples = file["telemetry"][0]
    assert any(f"covered {sm_count} of {sm_count}" in note["text"] for note in run.events("note"))
    assert 10 < max(samples["temperature"][samples["looks"] > 0]) < 110
    assert run.events("reading", stage="pcie-width")


def test_the_xid_of_our_own_assert_is_not_held_against_the_gpu(tmp_path):
    plan = "checks: [{check: health}, {check: init}, {check: health, load: 1s}]"
    run = gpu.run(tmp_path, plan, "--inject", "assert:check=init,when=once")
    assert run.statuses == [["pass", "error", "pass"]], run
    assert run.events("fault") == []


def test_the_workers_of_a_shared_gpu_are_not_other_processes(tmp_path):
    run = gpu.run(tmp_path, "checks: [{check: init}, {check: health, exclusive: true}]", ranks=3)
    assert run.code == 0, run


def test_doctor_finds_nothing_wrong():
    process = harness.culprit("doctor", "--format", "json")
    report = json.loads(process.stdout)
    assert (process.returncode, report["findings"]) == (0, [])
    assert report["driver"]["version"] and all(entry["capability"] for entry in report["gpus"])
