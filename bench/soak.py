#!/usr/bin/env python3
"""Runs a plan again and again on healthy hardware, each time as a new job with a new seed, and
counts the runs that do not pass. Their files and output are kept. Exits 1 if there was any.

On the CPU, runs take turns among 1 to --ranks ranks. On GPUs, give --ranks the number of GPUs.

example: bench/soak.py build --runs 1000
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def passes(options: argparse.Namespace, seed: int, folder: Path) -> bool:
    ranks = 1 + seed % options.ranks if options.backend == "cpu" else options.ranks
    file = folder / f"seed-{seed}.h5"
    command = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks]
    command += [options.build / "bin" / "culprit", "run", options.plan, "-o", file]
    command += ["--backend", options.backend, "--seed", seed]
    process = subprocess.run(
        [str(word) for word in command], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    # A launcher can exit 0 for a job that died, so the verdict must be there too.
    if process.returncode == 0 and "\nPASS" in "\n" + process.stdout:
        file.unlink()
        return True
    log = file.with_suffix(".log")
    log.write_text(process.stdout + process.stderr)
    print(f"seed {seed} on {ranks} ranks exited {process.returncode}: see {log}", flush=True)
    return False


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--runs", type=positive, default=1000)
    parser.add_argument("--first-seed", type=positive, default=1)
    parser.add_argument("--ranks", type=positive, default=4)
    parser.add_argument("--plan", default="quick")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    if not (options.build / "bin" / "culprit").exists():
        parser.error(f"{options.build} has no bin/culprit")

    folder, began = Path(tempfile.mkdtemp(prefix="culprit-soak-")), time.monotonic()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    alarms = sum(not passes(options, seed, folder) for seed in seeds)
    print(f"{alarms} of {options.runs} runs did not pass, in {time.monotonic() - began:.0f} s")
    if not alarms:
        folder.rmdir()
    return 1 if alarms else 0


if __name__ == "__main__":
    sys.exit(main())
