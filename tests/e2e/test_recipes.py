"""The plans of docs/recipes.md end as that page says."""

import pytest
import standin
from harness import SOURCE, run


def plan_text(name):
    return "slow_below: off\n" + (SOURCE / f"configs/{name}.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "factors"),
    [("vocabulary", {"vocab": "28996"}), ("index-behind-create", {"max_position": "599"})],
)
def test_a_bad_index_is_a_value_of_the_plan_and_never_hardware(tmp_path, name, factors):
    result = run(tmp_path, plan_text(name).replace("steps: 3", "steps: 1"), nodes=["a", "b"])
    (finding,) = result.findings
    assert (finding["scope"], finding["cause"]) == ("config", "bad-index"), result
    assert finding["factors"] == factors
    assert "fail" not in {node["verdict"] for node in result.report["nodes"]}


@pytest.mark.parametrize("name", ["sgemm-invalid-value", "old-toolkit"])
def test_healthy_ranks_pass(tmp_path, name):
    result = run(tmp_path, plan_text(name).replace("size: 1024", "size: 64"))
    assert result.code == 0, result


@standin.needed
def test_a_full_gpu_is_a_value_of_the_plan(tmp_path):
    plan = plan_text("cublas-create").replace("repeat: 30", "repeat: 1")
    plan = plan.replace("2GiB, 1GiB, 512MiB, 256MiB, ", "").replace("repeat: 3", "repeat: 1")
    result = standin.run(tmp_path, plan, ranks=2)
    (finding,) = result.findings
    assert (finding["scope"], finding["cause"]) == ("config", "out-of-memory"), result
    assert finding["factors"] == {"leave_free": "32MiB"}
