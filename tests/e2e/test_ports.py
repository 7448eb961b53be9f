"""`links` with `per: port`, on invented nodes with two rails."""

import fixture_node
import harness
import standin
from fixture_node import H200, Node

pytestmark = standin.needed

RAILS = ("mlx5_0", "mlx5_1")
LINKS = "{check: links, bytes: 1KiB, iterations: 1, per: port}"


def run(folder, rails_by_node, *arguments, env=None):
    nodes = [Node(folder, f"n{i}", (H200, H200), rails) for i, rails in enumerate(rails_by_node)]
    plan = f"{{slow_below: 0, checks: [{LINKS}]}}"
    return fixture_node.run(
        folder, plan, nodes, *arguments, env={"STANDIN_NET": "IB", **(env or {})}
    )


def test_each_rail_is_pinned_and_its_transport_recorded(tmp_path):
    # A pin must narrow the user's own choice of adapters.
    env = {"NCCL_IB_HCA": "mlx5", "STANDIN_PORTS": "mlx5_0:1,mlx5_1:1"}
    result = run(tmp_path, [RAILS] * 2, env=env)
    assert result.code == 0, result
    links = {(r["from"], r["to"]): (r["port"], r["transport"]) for r in result.table("links")}
    for ends, path in {
        (0, 1): ("", "P2P/CUMEM"),
        (2, 3): ("", "P2P/CUMEM"),
        (0, 2): ("mlx5_0:1", "NET/IB"),
        (1, 3): ("mlx5_1:1", "NET/IB"),
    }.items():
        assert links.pop(ends) == links.pop(ends[::-1]) == path
    assert not links


def test_only_the_rail_that_nccl_cannot_use_falls_back_and_fails(tmp_path):
    result = run(tmp_path, [RAILS] * 2, env={"STANDIN_PORTS": "mlx5_0:1"})
    assert result.code == 1, result
    assert {
        (r["port"], r["transport"], r["status"]) for r in result.table("links") if r["port"]
    } == {
        ("mlx5_0:1", "NET/IB", "pass"),
        ("mlx5_1:1", "NET/Socket", "error"),
    }


def test_a_bad_port_is_named_and_not_its_gpu(tmp_path):
    result = run(tmp_path, [RAILS] * 3, "--inject", "link:node=n1,port=mlx5_1:1")
    assert [(f["scope"], f["nodes"]) for f in result.findings] == [("port", ["n1"])], result
    assert "mlx5_1:1" in str(result.findings)
    assert [node["verdict"] for node in result.report["nodes"]] == ["pass", "fail", "pass"]


def test_a_node_that_cannot_be_pinned_is_a_blind_spot(tmp_path):
    result = run(tmp_path, [RAILS, RAILS, ()])
    spots = [e["rank"] for e in result.events("blind-spot") if "no network port" in e["text"]]
    assert spots == [4], result
    assert "no network port" in harness.culprit("report", result.file).stdout
