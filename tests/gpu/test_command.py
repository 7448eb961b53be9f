"""A real PyTorch job through the command check. CULPRIT_TORCH_PYTHON names its interpreter."""

import json
import os
import sys

import gpu
import pytest
from harness import execute

PYTHON = os.environ.get("CULPRIT_TORCH_PYTHON", sys.executable)
HAS_TORCH = "import sys, torch; sys.exit(not torch.cuda.is_available())"
pytestmark = pytest.mark.skipif(
    execute([PYTHON, "-c", HAS_TORCH]).returncode != 0, reason="needs PyTorch with a GPU"
)

TRAIN = """\
import datetime, os, sys
import torch
from torch import distributed, nn

device = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(device)
distributed.init_process_group("nccl", timeout=datetime.timedelta(seconds=120))
layers = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 64)).cuda()
model = nn.parallel.DistributedDataParallel(layers, device_ids=[device])
for step in range(4):
    tokens = torch.randint(1000, (8, 32))
    if step == 2 and os.environ["RANK"] == sys.argv[1]:
        tokens[0, 0] = 30000
    output = model(tokens.cuda())  # the real line
    output.sum().backward()
    torch.cuda.synchronize()
distributed.destroy_process_group()
"""


def train(folder, bad_rank):
    (folder / "train.py").write_text(TRAIN)
    command = [PYTHON, str(folder / "train.py"), bad_rank]
    check = {"check": "command", "command": command, "per": "job", "timeout": "5m"}
    return gpu.run(
        folder, json.dumps({"checks": [{"check": "init"}, check]}), ranks=3, timeout=1500
    )


def test_a_healthy_job_passes(tmp_path):
    result = train(tmp_path, "none")
    assert result.code == 0, result


def test_a_bad_token_on_one_rank_is_the_workloads_fault(tmp_path):
    result = train(tmp_path, "1")
    assert [row[1] for row in result.statuses] == ["blocked", "error", "blocked"], result
    assert [(scope, cause) for scope, cause, _ in result.blamed] == [("workload", "bad-index")]
    line = next(n for n, text in enumerate(TRAIN.splitlines(), 1) if "the real line" in text)
    assert f"train.py, line {line}" in result.events("failure", rank=1)[0]["text"]
