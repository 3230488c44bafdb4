"""One data set as 1, 2, 4 ... 256 files, loaded by threads and by workers; and what the coordinator costs.

Each worker has one thread and is pinned to a core of its own. All processes are on this machine, and share its disk.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charts
from measure import cpu_seconds
from scaling import repeat, split
from serving import Server
from workloads import WORKLOADS

WORK = WORKLOADS["lineitem"]
FILE_COUNTS = [2**power for power in range(9)]
CORES = sorted(os.sched_getaffinity(0))


class Cost(NamedTuple):
    seconds: float
    coordinator_cpu: float
    workers_cpu: float


class Setup:
    def __init__(self, server: Server, workers: list[subprocess.Popen[bytes]]) -> None:
        self.server, self.workers, self.cursor = server, workers, server.cursor()
        self.cursor.execute("alter warehouse compute_wh set warehouse_size = x4large")

    def cost(self, statement: str) -> Cost:
        def now() -> Cost:
            return Cost(
                time.perf_counter(), cpu_seconds(self.server.process.pid), sum(cpu_seconds(w.pid) for w in self.workers)
            )

        before = now()
        self.cursor.execute(statement)
        return Cost(*(end - start for start, end in zip(before, now(), strict=True)))

    def load(self, folder: Path) -> Cost:
        *definitions, copy = WORK.script(folder, "").replace("create ", "create or replace ").split(";")
        for statement in ["alter database firn set data_retention_time_in_days = 0", *definitions]:
            self.cursor.execute(statement)
        return self.cost(copy)

    def value(self, query: str) -> Any:
        return self.cursor.execute(query).fetchone()[0]


@contextlib.contextmanager
def running(firn: str, scratch: Path, threads: int, workers: int, worker_threads: int = 1) -> Iterator[Setup]:
    flags = ["--cluster", "127.0.0.1:0", "--cluster-threshold", "1"] if workers else []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        server = Server(firn, Path(folder), f"--threads={threads}", "--allow-location", f"file://{scratch}/", *flags)
        stack.callback(server.stop)
        command = [
            firn,
            "worker",
            "--join",
            f"{folder}/home/join-token",
            "--warehouse",
            "compute_wh",
            f"--threads={worker_threads}",
        ]
        started = [
            subprocess.Popen(["taskset", "-c", str(core), *command], stdout=subprocess.PIPE) for core in CORES[:workers]
        ]
        for worker in started:
            stack.callback(worker.terminate)
            assert worker.stdout and b"Joined" in worker.stdout.readline()
        yield Setup(server, started)


def saturation(firn: str, source: Path, scratch: Path, chart: Path | None) -> None:
    counts = [2**power for power in range(len(CORES).bit_length())]
    shapes = {f"{count} thread(s)": (count, 0) for count in counts} | {
        f"{count} worker(s)": (len(CORES), count) for count in counts
    }
    speeds: dict[str, list[float]] = {name: [] for name in shapes}
    size, parts = source.stat().st_size / 1e6, scratch / "parts"
    with contextlib.ExitStack() as stack:
        setups = {name: stack.enter_context(running(firn, scratch, *shape)) for name, shape in shapes.items()}
        for files in FILE_COUNTS:
            split(source, parts, files)
            os.sync()
            for name, setup in setups.items():
                speeds[name].append(size / setup.load(parts).seconds)
            if files == 1:
                compare(list(setups.values())[len(counts) - 1 :], parts, size)
            shutil.rmtree(parts)
    for name, row in speeds.items():
        print(f"{name:12} MB/s as 1 to 256 files:", *(f"{speed:4.0f}" for speed in row))
    if chart:
        charts.heat_map(chart, f"MB loaded a second, from {size / 1000:.1f} GB of CSV", FILE_COUNTS, speeds, "files")


def compare(setups: list[Setup], folder: Path, size: float) -> None:
    """All threads here, one worker, and a worker for each core, on one file."""
    rounds = [[setup.load(folder) for setup in (setups[0], setups[1], setups[-1])] for _ in range(3)]
    here, one, many = (Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True))
    print(
        f"one file: {here.seconds:.2f} s here, {one.seconds:.2f} s on one worker, {many.seconds:.2f} s on {len(setups[-1].workers)}"
    )
    print(
        f"  {one.seconds / many.seconds:.2f}x the speed of one worker, {many.seconds / here.seconds:.2f}x the time here"
    )
    share = many.coordinator_cpu / (many.coordinator_cpu + many.workers_cpu)
    print(
        f"  coordinator: {many.coordinator_cpu * 1000:.0f} ms of CPU, {share:.1%}. Workers: {size / many.workers_cpu:.0f} MB a CPU second"
    )


def cost_of_a_unit(firn: str, scratch: Path) -> None:
    """A scan has a task for each thread. Over tiny files, the tasks are all that it costs."""
    costs, folder = [], scratch / "lines"
    folder.mkdir()
    for number in range(201):
        (folder / f"{number}.csv").write_text("1\n")
    for threads in (2, 201):
        with running(firn, scratch, len(CORES), 1, threads) as setup:
            setup.cursor.execute(f"create stage s url = 'file://{folder}/'")
            costs.append(statistics.median(setup.cost("select max($1) from @s").coordinator_cpu for _ in range(5)))
    print(f"a unit costs the coordinator {(costs[1] - costs[0]) / 199 * 1000:.1f} ms of CPU")


def planning(firn: str, source: Path, scratch: Path) -> None:
    with open(source, "rb") as lines:
        content = lines.readline() + lines.readline()
    (scratch / "tiny").mkdir()
    for number in range(100_000):
        (scratch / "tiny" / f"{number}.csv").write_bytes(content)
    with running(firn, scratch, len(CORES), len(CORES)) as setup:
        cost = setup.load(scratch / "tiny")
        phases = setup.cursor.execute("select * from table(information_schema.load_profile(last_query_id())) limit 4")
        print(
            f"100,000 files: {cost.seconds:.2f} s, {cost.coordinator_cpu:.2f} s of the coordinator's CPU;",
            [row[1:3] for row in phases],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="the folder that workloads.py filled")
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--gb", type=float, default=6.4, help="rounded to whole copies of lineitem")
    parser.add_argument("--chart", type=Path, help="where to draw the heat map")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, source = Path(folder), args.data / WORK.file
        repeat(source, scratch / "all.csv", max(1, round(args.gb * 1e9 / source.stat().st_size)))
        saturation(args.firn, scratch / "all.csv", scratch, args.chart)
        cost_of_a_unit(args.firn, scratch)
        planning(args.firn, source, scratch)


if __name__ == "__main__":
    main()
