#!/usr/bin/env python3
"""Processor time of the coordinator for each rank and case, and of a supervisor that waits.

usage: bench/coordinator.py BUILD/bin/culprit [RANKS...]

Real MPI ranks on this host run tiny cases on the CPU back end. Times are the kernel's own count for
one process, without its worker, between two lines of progress.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

CASES = 60
IDLE_SECONDS = 10


def processor_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def pid_of_rank(launcher: int, rank: int) -> int:
    for listed in Path(f"/proc/{launcher}/task").glob("*/children"):
        for pid in listed.read_text().split():
            if b"\0PMIX_RANK=%d\0" % rank in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
                return int(pid)
    sys.exit(f"rank {rank} is not running")


def read_up_to(progress: IO[str], start: str) -> None:
    if not any(line.startswith(start) for line in progress):
        sys.exit("the run ended early")


@contextmanager
def job(culprit: str, ranks: int, checks: str) -> Iterator[tuple[int, IO[str]]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.yaml").write_text(f"checks: [{checks}]")
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        command += ["-n", str(ranks), culprit, "run", "plan.yaml", "--backend", "cpu"]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as launcher:
            assert launcher.stderr
            yield launcher.pid, launcher.stderr
            launcher.stderr.read()
        if launcher.returncode != 0:
            sys.exit("the run did not pass")


def cost_of_a_case(culprit: str, ranks: int) -> None:
    lengths = list(range(8, 8 + CASES + 2))
    checks = f"{{check: gemm, m: 8, n: 8, k: {lengths}, iterations: 1}}"
    last = "{check: command, command: [sleep, '1']}"
    with job(culprit, ranks, f"{checks}, {last}") as (launcher, progress):
        read_up_to(progress, "[3/")
        coordinator = pid_of_rank(launcher, 0)
        before = processor_seconds(coordinator)
        read_up_to(progress, f"[{3 + CASES}/")
        seconds = (processor_seconds(coordinator) - before) / CASES
    print(
        f"{ranks:4} ranks: {seconds * 1e3:6.2f} ms a case, {seconds / ranks * 1e6:5.0f} us a rank"
    )


def cost_of_waiting(culprit: str, ranks: int) -> None:
    check = f"{{check: command, command: [sleep, '{IDLE_SECONDS + 5}']}}"
    with job(culprit, ranks, check) as (launcher, progress):
        read_up_to(progress, "[1/")
        pids = [pid_of_rank(launcher, rank) for rank in (0, 1)]
        time.sleep(3)
        before = [processor_seconds(pid) for pid in pids]
        time.sleep(IDLE_SECONDS)
        first, other = (
            (processor_seconds(p) - b) / IDLE_SECONDS for p, b in zip(pids, before, strict=True)
        )
    print(f"{ranks:4} ranks, waiting: rank 0 takes {first:.2%} of a core, another {other:.2%}")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    culprit = str(Path(sys.argv[1]).resolve())
    for ranks in map(int, sys.argv[2:] or ["4", "16", "64"]):
        cost_of_a_case(culprit, ranks)
        cost_of_waiting(culprit, ranks)


if __name__ == "__main__":
    main()
