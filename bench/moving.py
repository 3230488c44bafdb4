"""Files in and out: `firn load`, loads from a bucket, unloading and `firn split`, each beside its yardstick."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import Figures, measure, median
from store import BUCKET, Link, serving
from workloads import WORKLOADS, literal

Job = Callable[[Path], Figures]
"""Given an empty folder."""

DOWNLOAD = """import sys, time, urllib.request
started, buffer = time.perf_counter(), bytearray(1 << 20)
reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1])
while reply.readinto(buffer): pass
print(time.perf_counter() - started)"""

DUCKDB = """import duckdb, sys, time
db = duckdb.connect(config={"preserve_insertion_order": False, "autoinstall_known_extensions": False})
started = time.perf_counter()
db.sql(sys.argv[1])
print(time.perf_counter() - started)"""


def process(command: Callable[[Path], Sequence[str | Path]]) -> Job:
    return lambda folder: measure(command(folder), folder)[0]


def python(program: str, argument: Callable[[Path], str]) -> Job:
    """The time that it prints, which leaves out Python's start-up."""

    def job(folder: Path) -> Figures:
        figures, printed = measure([sys.executable, "-c", program, argument(folder)], folder)
        return figures._replace(seconds=float(printed.split()[-1]))

    return job


class Bench:
    def __init__(self, data: Path, firn: str, runs: int) -> None:
        self.data, self.firn, self.runs = data, firn, runs

    def compare(self, title: str, jobs: dict[str, Job]) -> None:
        """The last job is measured against the slowest of the others."""
        runs: dict[str, list[Figures]] = {name: [] for name in jobs}
        for name in [*jobs] * self.runs:
            with tempfile.TemporaryDirectory() as folder:
                runs[name].append(jobs[name](Path(folder)))
            os.sync()
        *others, own = medians = [median(figures) for figures in runs.values()]
        shown = (f"{name} {it.seconds:.3f} s, {it.peak_mb:.0f} MB" for name, it in zip(jobs, medians, strict=True))
        print(f"{title}: {'; '.join(shown)}: {own.seconds / max(others).seconds:.2f}x the time", flush=True)

    def sql(self, script: str) -> Job:
        return process(lambda home: [self.firn, "sql", "--home", home, "-q", script])

    def copy(self, name: str, endpoint: str = "", selection: str = "") -> Job:
        work = WORKLOADS[name]
        script = work.script(self.data, selection or f"files = ('{work.file}')")
        in_bucket = script.replace(literal(f"file://{self.data}/"), f"'s3://{BUCKET}/' endpoint = '{endpoint}'")
        return self.sql(in_bucket if endpoint else script)

    def load(self, name: str) -> None:
        load = process(lambda home: [self.firn, "load", self.data / WORKLOADS[name].file, "t", "--home", home])
        self.compare(name, {"COPY": self.copy(name), "firn load": load})

    def buckets(self) -> None:
        with serving(self.data) as endpoint:
            download = python(DOWNLOAD, lambda _: f"{endpoint}/{BUCKET}/lineitem.csv")
            jobs = {"local": self.copy("lineitem"), "download": download, "bucket": self.copy("lineitem", endpoint)}
            self.compare("lineitem", jobs)
        with tempfile.TemporaryDirectory() as name:
            with open(self.data / "flights.csv") as lines:
                header = next(lines)
                for number in range(1000):
                    Path(name, f"{number}.csv").write_text(header + "".join(next(lines) for _ in range(100)))
            with serving(Path(name)) as near, serving(Path(name), Link(delay=0.05)) as far:
                near_job, far_job = (self.copy("flights", endpoint, "pattern = '.*'") for endpoint in (near, far))
                self.compare("1,000 small files", {"bucket": near_job, "50 ms away": far_job})

    def unload(self) -> None:
        with tempfile.TemporaryDirectory() as home:
            self.copy("lineitem")(Path(home))
            files = literal(f"{home}/tables/*/data/*.parquet")
            csv = "file_format = (compression = none field_optionally_enclosed_by = '\"')"
            command = [self.firn, "sql", "--home", home, "-q"]
            jobs = {
                "DuckDB": python(DUCKDB, lambda out: f"copy (from read_parquet({files})) to {literal(out / 'a.csv')}"),
                "firn": process(lambda out: [*command, f"copy into {literal(f'file://{out}/')} from t {csv}"]),
            }
            self.compare("unloading lineitem", jobs)

    def split(self) -> None:
        file = self.data / "lineitem.csv"
        jobs = {
            "split -C": process(lambda out: ["split", "-C", "150MB", file, out / "x"]),
            "firn": process(lambda out: [self.firn, "split", file, out, "--compression", "none"]),
        }
        self.compare("splitting lineitem", jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="the folder that workloads.py filled")
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    bench = Bench(args.data, args.firn, args.runs)
    for name in ["lineitem", "usage-json", "flights", "floats", "nested"]:
        bench.load(name)
    bench.buckets()
    bench.unload()
    bench.split()


if __name__ == "__main__":
    main()
