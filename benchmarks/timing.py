"""Time a whole process: wall clock, CPU and peak memory."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CRCRISK = Path(sys.executable).with_name("crcrisk")

# A child's peak memory starts from its parent's, so a small process does the launching.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
wall = time.perf_counter() - start
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([wall, used.ru_utime + used.ru_stime, used.ru_maxrss]))
sys.exit(code)
"""
_MAXRSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


@dataclass(frozen=True)
class Timing:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str
    """The standard output and standard error of the process."""

    def __str__(self) -> str:
        return f"{self.wall_seconds:.2f} s ({self.cpu_seconds:.2f} s CPU, {self.peak_mb:,.0f} MB)"


def time_process(
    command: Sequence[str | Path], *, repeats: int = 1, cwd: Path | None = None
) -> Timing:
    """The fastest of `repeats` runs of a command. A failed run raises, with its output."""
    return min((_time_once(command, cwd) for _ in range(repeats)), key=lambda run: run.wall_seconds)


def _time_once(command: Sequence[str | Path], cwd: Path | None) -> Timing:
    launcher_command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launcher_command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    wall, cpu, peak = json.loads(done.stdout)
    return Timing(wall, cpu, peak / _MAXRSS_UNITS_PER_MB, done.stderr)
