"""Runs one process, and reports its time, its peak memory and the Parquet that it left."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Figures(NamedTuple):
    seconds: float
    peak_mb: float
    parquet_mb: float
    files: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_mb:.0f} MB peak, {self.parquet_mb:.1f} MB in {self.files:.0f} file(s)"


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cpu_seconds(pid: int) -> float:
    # Linux's clock for a process counts its ended threads too, and in nanoseconds.
    return time.clock_gettime((~pid << 3) | 2)


def data_files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*.parquet") if "_delta_log" not in path.parts]


def measure(command: Sequence[str | Path], output: Path, is_quiet: bool = False) -> tuple[Figures, bytes]:
    """The figures, and what the process printed."""
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if is_quiet else None)
    assert child.stdout
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    sizes = [path.stat().st_size for path in data_files(output)]
    return Figures(seconds, usage.ru_maxrss / 1024, sum(sizes) / 1e6, len(sizes)), printed


def median(runs: Sequence[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*runs, strict=True)))
