"""Runs the built program as a user would."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CULPRIT_BUILD", SOURCE / "build-dev")).resolve()
CULPRIT = BUILD / "bin" / "culprit"
LONG = os.environ.get("CULPRIT_LONG") == "1"
long_only = pytest.mark.skipif(not LONG, reason="runs with tests/run --long")

# Open MPI 4 and 5 on this host alone, with more ranks than cores.
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def environment(extra=None):
    return {**os.environ, **MPI_ENVIRONMENT, **{k: str(v) for k, v in (extra or {}).items()}}


def execute(command, env=None, timeout=300, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


def culprit(*arguments, **options):
    return execute([CULPRIT, *arguments], **options)


def mpirun_command(arguments, ranks=1, nodes=None, rank_env=None, program=CULPRIT):
    """`nodes` names each rank's node; `rank_env` maps a rank to its own variables."""
    command = ["mpirun", "--bind-to", "none"]
    for rank in range(len(nodes) if nodes else ranks):
        own = dict((rank_env or {}).get(rank, {}))
        if nodes:
            own["CULPRIT_NODE"] = nodes[rank]
        command += [":"] if rank else []
        command += ["-n", "1", "env", *[f"{k}={v}" for k, v in own.items()], program, *arguments]
    return [str(word) for word in command]


def decoded(value, dtype):
    if numbers := h5py.check_enum_dtype(dtype):
        return next(name for name, number in numbers.items() if number == value)
    return value.decode() if isinstance(value, bytes) else value.item()


@dataclass
class Run:
    process: subprocess.CompletedProcess
    file: Path

    @property
    def code(self):
        return self.process.returncode

    @property
    def report(self):
        return json.loads(culprit("report", self.file, "--format", "json").stdout)

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def blamed(self):
        """(scope, cause, ranks) of each finding."""
        return sorted((f["scope"], f["cause"], f["ranks"]) for f in self.findings)

    @property
    def statuses(self):
        """The fault matrix as names, read by h5py alone."""
        with h5py.File(self.file) as run_file:
            matrix = run_file["matrix/status"]
            names = {number: name for name, number in h5py.check_enum_dtype(matrix.dtype).items()}
            return [[names[number] for number in row] for row in matrix[...]]

    def table(self, name):
        """A table's rows as dictionaries, or a plane of the matrix as lists, with enums named."""
        with h5py.File(self.file) as run_file:
            data = run_file[name]
            if not data.dtype.names:
                return [[decoded(value, data.dtype) for value in row] for row in data[...]]
            fields = data.dtype.names
            return [{f: decoded(row[f], data.dtype[f]) for f in fields} for row in data[...]]

    def events(self, kind, **fields):
        wanted = {"kind": kind, **fields}.items()
        return [event for event in self.table("events") if wanted <= event.items()]

    def __repr__(self):
        return f"exit {self.code}\n{self.process.stdout}\n{self.process.stderr}"


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


class Background:
    """A run that the test meddles with while it goes."""

    def __init__(self, command, file, env):
        self.file = file
        self.out, self.err = file.with_suffix(".out"), file.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                env=env,
                cwd=file.parent,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def wait_for(self, progress):
        def seen():
            ended = self.process.poll() is not None
            assert progress in self.err.read_text() or not ended, self.err.read_text()
            return progress in self.err.read_text()

        wait_until(seen)

    def finish(self, timeout=300):
        try:
            code = self.process.wait(timeout)
        finally:
            self.process.kill()
        texts = self.out.read_text(), self.err.read_text()
        return Run(subprocess.CompletedProcess(self.process.args, code, *texts), self.file)


def plan_argument(folder, plan):
    """`plan` is a built-in name or a plan's text."""
    if ":" not in plan:
        return plan
    (folder / "plan.yaml").write_text(plan)
    return folder / "plan.yaml"


def run(folder, plan, *arguments, backend="cpu", env=None, timeout=300, **placement):
    """`culprit run` under mpirun; `placement` goes to mpirun_command."""
    file = folder / "run.h5"
    words = ["run", plan_argument(folder, plan), "-o", file, "--force", "--backend", backend]
    command = mpirun_command([*words, *arguments], **placement)
    return Run(execute(command, env=env, timeout=timeout, cwd=folder), file)
