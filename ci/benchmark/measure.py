"""Timing whole processes, and printing them side by side."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

# A forked child starts with its parent's memory counted, so a small program does the forking.
_TIME = ["/usr/bin/time", "--format=%M", "--output=peak.txt"]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: int = 0

    def then(self, other):
        peak = max(self.megabytes, other.megabytes)
        return Run(self.seconds + other.seconds, peak, other.output)


def measure(*command, runs=5, before=None, output=None, env=None):
    """The shortest time and the highest peak of memory. `output` is a pattern for the result."""
    times, peak = [], 0
    for _ in range(runs):
        if before:
            before()
        os.sync()  # An earlier run's writing is not this one's work.
        start = time.perf_counter()
        done = subprocess.run(
            [*_TIME, *map(str, command)], env=os.environ | (env or {}), capture_output=True
        )
        times.append(time.perf_counter() - start)
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{(done.stdout + done.stderr).decode()[-3000:]}")
        peak = max(peak, int(Path("peak.txt").read_text().split()[-1]))
    size = sum(path.stat().st_size for path in Path().glob(output)) if output else 0
    return Run(min(times), peak * 1024 / 1e6, size)


def remove(*paths):
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def heading():
    print("| Work | Tool | Time | Memory | Output | Time against ours | Our size against it |")
    print("|---|---|--:|--:|--:|--:|--:|")


def compare(work, ours, **others):
    """One row for nativepkg, and one for each peer or floor."""
    for tool, run in {"nativepkg": ours, **others}.items():
        size = f"{run.output / 1e6:,.1f} MB" if run.output else ""
        ratio = f"{run.seconds / ours.seconds:.2f}x" if run is not ours else ""
        both = run is not ours and run.output and ours.output
        larger = f"{ours.output / run.output - 1:+.1%}" if both else ""
        cells = [
            work if run is ours else "",
            tool,
            f"{run.seconds:.2f} s",
            f"{run.megabytes:.0f} MB",
        ]
        print("| " + " | ".join([*cells, size, ratio, larger]) + " |", flush=True)
