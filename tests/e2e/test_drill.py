"""`culprit drill` finds what it plants, and says so when it does not."""

import harness
import standin
from harness import culprit, long_only
from hosts import hosts


def outcomes(output):
    rows = [line for line in output.splitlines()[1:] if line[:7].strip().isalpha()]
    return {line[8:44].strip(): line[:7].strip() for line in rows}


def test_every_planted_fault_is_found(tmp_path):
    done = culprit("drill", "--backend", "cpu", cwd=tmp_path, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = outcomes(done.stdout)
    assert [what for what in rows if rows[what] != "found"] == [
        "nothing",
        "wrong results on a whole node",
    ]
    assert len(rows) > 15
    assert not list(tmp_path.iterdir())


def test_a_machine_that_fails_by_itself_gets_no_drill(tmp_path):
    done = culprit("drill", cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 1
    assert "No fault was planted" in done.stdout
    assert "no-device" in done.stdout


@long_only
@standin.needed
def test_the_cuda_worker_finds_them_too(tmp_path):
    env = {"STANDIN_GPUS": ",".join(["H200"] * 4)}
    done = harness.execute([standin.CULPRIT, "drill"], env=env, cwd=tmp_path, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr


@long_only
def test_a_drill_across_hosts_skips_nothing(tmp_path):
    with hosts(tmp_path, 2) as cluster:
        words = ["drill", "--backend", "cpu", "--hosts", "n[0-1]", "--ranks-per-node", 2]
        result = cluster.start_culprit(words).finish(1800)
    assert result.code == 0, result
    assert set(outcomes(result.process.stdout).values()) == {"clean", "found"}
