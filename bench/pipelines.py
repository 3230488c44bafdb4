"""Refreshes, streams and clones of TPC-H's lineitem in a server, and the delay of a file through a chain of dynamic tables."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from automation import drop_file, new_pipe
from measure import timed
from serving import Server
from tpch import TABLES, loading

RUNS = 5
FILES = 60
# Of 6 million keys, of which a quarter are used.
KEYS_CHANGED = 6000
JOINED = """select {key}, sum(l_extendedprice * (1 - l_discount)) revenue, sum(l_quantity) quantity, count(*) n
    from lineitem join orders on l_orderkey = o_orderkey group by 1"""
GROUPINGS = ["o_orderdate", "o_custkey", "l_orderkey"]
HASHED = "select count(*), max(hash(*)) from {}"


def seconds(cursor: Any, text: str) -> float:
    return timed(lambda: cursor.execute(text).fetchall())


def follow_changes(cursor: Any) -> None:
    pairs = {"Reading the stream, and all the table": (HASHED.format("changed"), HASHED.format("lineitem"))}
    cursor.execute("create table nothing (n int)").execute("create stream changed on table lineitem")
    for key in GROUPINGS:
        for mode in ("incremental", "full"):
            settings = f"target_lag = downstream warehouse = compute_wh refresh_mode = {mode}"
            cursor.execute(f"create dynamic table {key}_{mode} {settings} as {JOINED.format(key=key)}")
        refreshes = f"alter dynamic table {key}_incremental refresh", f"alter dynamic table {key}_full refresh"
        pairs[f"An incremental refresh by {key}, and a full one"] = refreshes
    times: dict[str, list[float]] = {text: [] for pair in pairs.values() for text in pair}
    for run in range(RUNS):
        first = 500_000 + run * 1_000_000
        cursor.execute(
            "update lineitem set l_quantity = l_quantity + 1, l_discount = 0"
            f" where l_orderkey between {first} and {first + KEYS_CHANGED}"
        )
        for text, own in times.items():
            own.append(seconds(cursor, text))
        cursor.execute("insert into nothing select 1 from changed where false")
    for key in GROUPINGS:
        sums = {cursor.execute(f"select hash_agg(*) from {key}_{mode}").fetchone() for mode in ("incremental", "full")}
        if len(sums) > 1:
            sys.exit(f"the two refreshes by {key} give other rows")
    for name, pair in pairs.items():
        part, whole = (statistics.median(times[text]) for text in pair)
        print(f"{name}: {part:.3f} s and {whole:.3f} s, {part / whole:.3f}")


def delay(cursor: Any, folder: Path) -> None:
    new_pipe(cursor, folder)
    settings = "target_lag = '1 second' warehouse = compute_wh"
    cursor.execute(f"create dynamic table kept {settings} as select id, amount from {folder.name} where amount > 0")
    cursor.execute(f"create dynamic table summed {settings} as select id, sum(amount) amount from kept group by id")
    chance, delays = random.Random(1), []
    for number in range(FILES):
        time.sleep(chance.uniform(0, 0.5))
        began = time.perf_counter()
        drop_file(folder, number)
        while cursor.execute("select count(*) from summed").fetchone()[0] <= number:
            time.sleep(0.01)
        delays.append(time.perf_counter() - began)
    slow = statistics.quantiles(delays, n=20)[-1]
    print(f"From a file to a second dynamic table: median {statistics.median(delays):.2f} s, p95 {slow:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firn", help="a release build")
    firn = parser.parse_args().firn
    with tempfile.TemporaryDirectory() as name:
        folder, tables = Path(name), ["lineitem", "orders"]
        subprocess.run(
            ["tpchgen-cli", "csv", "-s", "1", "--tables", ",".join(tables), "--output-dir", name], check=True
        )
        server = Server(firn, folder, "--allow-location", f"file://{folder}/")
        try:
            cursor = server.cursor()
            for statement in ";".join(loading(folder, table, TABLES[table]) for table in tables).split(";"):
                cursor.execute(statement)
            clones = [seconds(cursor, f"create table clone{run} clone lineitem") for run in range(RUNS)]
            print(f"CLONE of lineitem: {statistics.median(clones):.3f} s")
            follow_changes(cursor)
            delay(cursor, folder / "arrivals")
        finally:
            server.stop()


if __name__ == "__main__":
    main()
