"""Copying a table beside COPY and DuckDB, MERGE beside delta-rs, and how little of a table a change touches."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import Figures, measure, median
from workloads import WORKLOADS

KEY = "t.L_ORDERKEY = s.L_ORDERKEY and t.L_LINENUMBER = s.L_LINENUMBER"
MERGE = f"merge into t using s on {KEY} when matched then update all by name when not matched then insert all by name"

DELTA_RS = """import sys, time
from deltalake import DeltaTable, WriterProperties
started = time.perf_counter()
source = DeltaTable(sys.argv[2]).to_pyarrow_table(engine="datafusion")
key = " and ".join(f't."{name}" = s."{name}"' for name in ("L_ORDERKEY", "L_LINENUMBER"))
properties = WriterProperties(compression="ZSTD", compression_level=1)
merge = DeltaTable(sys.argv[1]).merge(source, key, source_alias="s", target_alias="t", writer_properties=properties)
done = merge.when_matched_update_all().when_not_matched_insert_all().execute()
print(done["num_target_rows_inserted"], done["num_target_rows_updated"], time.perf_counter() - started)"""


DUCKDB = """import sys, time, duckdb
duckdb.execute("set enable_progress_bar = false")
started = time.perf_counter()
duckdb.execute("copy (from read_parquet($1)) to $2 (compression zstd, compression_level 1)", sys.argv[1:])
print(time.perf_counter() - started)"""


class Home:
    def __init__(self, firn: str, folder: Path) -> None:
        self.folder, self.command = folder, [firn, "sql", "--home", str(folder), "--format", "json", "-q"]

    def sql(self, script: str) -> Any:
        return json.loads(subprocess.check_output([*self.command, script]).splitlines()[-1])

    def location(self, table: str) -> Path:
        return Path(self.sql(f"show tables like '{table}'")[0]["location"].removeprefix("file://"))

    def make_source(self, condition: str) -> None:
        """Changes the rows that meet the condition, and adds as many."""
        columns = ", ".join(WORKLOADS["lineitem"].schema)
        changed = columns.replace("l_quantity", "l_quantity + 1")
        added = columns.replace("l_linenumber", "l_linenumber + 10")
        self.sql(
            "create or replace table s like t; insert into s"
            f" select {changed} from t where {condition} union all select {added} from t where {condition}"
        )


def compare_copies(home: Home, copy: str, runs: int) -> None:
    home.sql("alter database firn set data_retention_time_in_days = 0")
    scripts = {
        "COPY": f"create or replace table u like t; {copy.replace(' t ', ' u ', 1)}",
        "INSERT ... SELECT": "create or replace table u like t; insert into u select * from t",
        "CREATE TABLE AS": "create or replace table u as select * from t",
    }
    duckdb = [sys.executable, "-c", DUCKDB, f"{home.location('t')}/data/*", f"{home.folder}/duckdb.parquet"]
    seconds: dict[str, list[float]] = {name: [] for name in [*scripts, "DuckDB"]}
    for _ in range(runs):
        for name, script in scripts.items():
            os.sync()
            seconds[name].append(measure([*home.command, script], home.folder)[0].seconds)
        seconds["DuckDB"].append(float(subprocess.check_output(duckdb)))
    for name, times in seconds.items():
        print(
            f"{name}: {statistics.median(times):.2f} s, {statistics.median(times) / statistics.median(seconds['COPY']):.2f}x COPY"
        )
    for statement in ["select count(*) from t where l_orderkey = 8", "delete from t where l_orderkey = 8"]:
        print(f"{statement}: {measure([*home.command, statement], home.folder)[0].seconds:.3f} s")


def compare_merges(home: Home, runs: int) -> None:
    home.make_source("l_partkey % 100 = 0")
    tables = [home.location("t"), home.location("s")]
    saved = shutil.copytree(home.folder, home.folder.with_name("saved"))

    def run(command: list[str]) -> tuple[Figures, bytes]:
        shutil.rmtree(home.folder)
        shutil.copytree(saved, home.folder)
        os.sync()
        return measure(command, tables[0])

    theirs, ours = [], []
    for _ in range(runs):
        figures, printed = run([sys.executable, "-c", DELTA_RS, *map(str, tables)])
        *counts, seconds = map(float, printed.split())
        theirs.append(figures._replace(seconds=seconds))
        figures, printed = run([*home.command, MERGE])
        ours.append(figures)
        if counts != list(json.loads(printed)[0].values()):
            sys.exit(f"delta-rs inserted and updated {counts}, and firn {printed!r}")
    print(f"MERGE of {counts[0]:.0f} new and {counts[1]:.0f} changed rows")
    print(f"  delta-rs: {median(theirs)}\n  firn: {median(ours)}")
    print(f"  {median(theirs).seconds / median(ours).seconds:.2f}x the speed")


def merge_one_range(home: Home) -> None:
    home.make_source("l_orderkey between 3000000 and 3060000")
    table = home.location("t")
    files = len(list(table.glob("data/*")))
    figures, _ = measure([*home.command, MERGE], table)
    actions = map(json.loads, max(table.glob("_delta_log/*.json")).read_text().splitlines())
    removed = sum("remove" in action for action in actions)
    print(f"MERGE into one range of keys: {figures.seconds:.3f} s, {removed} of {files} files rewritten")


def filter_one_day(home: Home) -> None:
    print(home.sql("explain analyze select * from t where l_shipdate = '1995-06-17'")[0]["plan"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="the folder that workloads.py filled")
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    script = WORKLOADS["lineitem"].script(args.data, "files = ('lineitem.csv')")
    jobs: list[tuple[str, Callable[[Home], None]]] = [
        ("", lambda home: compare_copies(home, script.split(";")[-1], args.runs)),
        ("", lambda home: compare_merges(home, args.runs)),
        ("cluster by (l_orderkey)", merge_one_range),
        ("cluster by (l_shipdate)", filter_one_day),
    ]
    for design, job in jobs:
        with tempfile.TemporaryDirectory() as folder:
            home = Home(args.firn, Path(folder, "home"))
            figures, _ = measure([*home.command, script.replace(");", f") {design};", 1)], home.folder)
            print(f"COPY {design}: {figures}")
            job(home)


if __name__ == "__main__":
    main()
