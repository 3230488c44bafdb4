"""The 22 TPC-H queries at scale 1: firn's answers against the published ones, and its time against DataFusion and DuckDB.

The queries and answers are read from the tpchgen crate. Each query is a new firn process. Plain DataFusion and DuckDB each run
all in one session, over the same Parquet files. Then a server runs them on one worker, and on one for each core.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import datafusion
import duckdb
from cluster import CORES, Cost, running
from workloads import LINEITEM, Workload, literal

CRATE = "tpchgen-4.0.0"
MONEY = "decimal(15,2)"
TABLES = {
    "lineitem": LINEITEM,
    "orders": f"""o_orderkey bigint; o_custkey bigint; o_orderstatus varchar; o_totalprice {MONEY}; o_orderdate date;
        o_orderpriority varchar; o_clerk varchar; o_shippriority bigint; o_comment varchar""",
    "customer": f"""c_custkey bigint; c_name varchar; c_address varchar; c_nationkey bigint; c_phone varchar;
        c_acctbal {MONEY}; c_mktsegment varchar; c_comment varchar""",
    "part": f"""p_partkey bigint; p_name varchar; p_mfgr varchar; p_brand varchar; p_type varchar; p_size bigint;
        p_container varchar; p_retailprice {MONEY}; p_comment varchar""",
    "partsupp": f"ps_partkey bigint; ps_suppkey bigint; ps_availqty bigint; ps_supplycost {MONEY}; ps_comment varchar",
    "supplier": f"""s_suppkey bigint; s_name varchar; s_address varchar; s_nationkey bigint; s_phone varchar;
        s_acctbal {MONEY}; s_comment varchar""",
    "nation": "n_nationkey bigint; n_name varchar; n_regionkey bigint; n_comment varchar",
    "region": "r_regionkey bigint; r_name varchar; r_comment varchar",
}

# The values and row limits with which the specification validates each query.
PARAMETERS = """90; 15,BRASS,EUROPE; BUILDING,1995-03-15; 1993-07-01; ASIA,1994-01-01; 1994-01-01,0.06,24;
    FRANCE,GERMANY; BRAZIL,AMERICA,ECONOMY ANODIZED STEEL; green; 1993-10-01; GERMANY,0.0001; MAIL,SHIP,1994-01-01;
    special,requests; 1995-09-01; 1996-01-01; Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9; Brand#23,MED BOX; 300;
    Brand#12,Brand#23,Brand#34,1,10,20; forest,1994-01-01,CANADA; SAUDI ARABIA; 13,31,23,29,30,18,17"""
LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}


def published(file: str) -> list[str]:
    subprocess.run(["cargo", "info", "--quiet", CRATE.replace("-", "@")], check=True, capture_output=True)
    cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    source = next(cargo_home.glob(f"registry/src/*/{CRATE}/src/q_and_a/{file}")).read_text()
    return re.findall(r'r#"(.*?)"#', source, re.DOTALL)


def filled(number: int, template: str) -> str:
    values = PARAMETERS.split(";")[number - 1].strip().split(",")
    text = re.sub(r":(\d+)", lambda found: values[int(found[1]) - 1], template).replace(":s", "0")
    text = re.sub(r"interval '(\d+)' (\w+)( \(3\))?", r"interval '\1 \2'", text)
    # The one query with a view becomes a single statement.
    text = re.sub(r"create view (.*?) as(.*?);(.*?);.*", r"with \1 as (\2) \3", text, flags=re.DOTALL)
    return text.strip().rstrip(";") + (f" limit {LIMITS[number]}" if number in LIMITS else "")


def agrees(found: object, wanted: str) -> bool:
    """The answers are rounded to cents. The one for query 17 is 3 cents off the exact value."""
    if isinstance(found, float):
        return abs(found - float(wanted)) <= 0.005 + abs(found) * 1e-7
    return str(found).strip() == wanted.strip()


def check(number: int, printed: bytes, answer: str) -> None:
    found = json.loads(printed, object_pairs_hook=lambda pairs: [value for _, value in pairs])
    wanted = [line.split("|") for line in answer.strip().splitlines()[1:]]
    if number == 11:
        # The crate's copy of this answer has lost the last two digits of each key.
        found = [[key // 100 or "", value] for key, value in found]
    if len(found) != len(wanted):
        sys.exit(f"query {number}: {len(found)} rows, and the answer has {len(wanted)}")
    for row, expected in zip(found, wanted, strict=True):
        if not all(agrees(*pair) for pair in zip(row, expected, strict=True)):
            sys.exit(f"query {number}: {row} is not {expected}")


def seconds(run: Callable[[str], object], query: str) -> float:
    started = time.perf_counter()
    run(query)
    return time.perf_counter() - started


def loading(folder: Path, table: str, columns: str) -> str:
    script = Workload("", columns).script(folder, f"files = ({literal(table + '.csv')})")
    return f"{script}; alter table t rename to {table}; drop stage s"


def on_workers(firn: str, folder: Path, queries: list[str]) -> None:
    """Each worker has one thread, and is pinned to a core."""
    with contextlib.ExitStack() as stack:
        setups = [stack.enter_context(running(firn, folder, len(CORES), count)) for count in (0, 1, len(CORES))]
        for setup in setups:
            for statement in ";".join(loading(folder, *table) for table in TABLES.items()).split(";"):
                setup.cursor.execute(statement)
        os.sync()
        costs: list[list[Cost]] = []
        for number, query in enumerate(queries, 1):
            costs.append([setup.cost(query) for setup in setups])
            here, *away = (setup.cursor.fetchall() for setup in setups)
            if any(rows != here for rows in away):
                sys.exit(f"query {number}: the workers give other rows")
            print(f"query {number}: here, on one worker and on all:", *(f"{cost.seconds:.3f}" for cost in costs[-1]))
    _, one, many = (Cost(*map(sum, zip(*runs, strict=True))) for runs in zip(*costs, strict=True))
    share = many.coordinator_cpu / (many.coordinator_cpu + many.workers_cpu)
    print(
        f"one worker {one.seconds:.2f} s, {len(CORES)} workers {many.seconds:.2f} s: {one.seconds / many.seconds:.2f}x"
    )
    print(f"  the coordinator had {share:.1%} of the CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-workers", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:

        def firn(script: str) -> bytes:
            return subprocess.check_output(
                [args.firn, "sql", "--home", f"{name}/home", "--format", "json", "-q", script]
            )

        subprocess.run(["tpchgen-cli", "csv", "-s", "1", "--output-dir", name], check=True)
        for table, columns in TABLES.items():
            firn(loading(Path(name), table, columns))
        duck = duckdb.connect()
        plain = datafusion.SessionContext(
            datafusion.SessionConfig().set("datafusion.sql_parser.parse_float_as_decimal", "true")
        )
        for table in json.loads(firn("show tables")):
            rows = plain.read_parquet(table["location"] + "/data/")
            lowered = (datafusion.col(f'"{column}"').alias(column.lower()) for column in rows.schema().names)
            plain.register_view(table["name"].lower(), rows.select(*lowered))
            duck.read_parquet(table["location"].removeprefix("file://") + "/data/*.parquet").create_view(table["name"])
        os.sync()

        totals, queries = [0.0, 0.0, 0.0], []
        engines: list[Callable[[str], object]] = [
            lambda query: plain.sql(query).collect(),
            firn,
            lambda query: duck.execute(query).fetchall(),
        ]
        for number, (template, answer) in enumerate(
            zip(published("queries.rs"), published("answers_sf1.rs"), strict=True), 1
        ):
            query = filled(number, template)
            queries.append(query)
            check(number, firn(query), answer)
            runs = [[seconds(engine, query) for engine in engines] for _ in range(args.runs)]
            times = [statistics.median(of_engine) for of_engine in zip(*runs, strict=True)]
            totals = [sum(pair) for pair in zip(totals, times, strict=True)]
            print(
                f"query {number}: DataFusion {times[0]:.3f} s, firn {times[1]:.3f} s, DuckDB {times[2]:.3f} s",
                flush=True,
            )
        print(f"in all: DataFusion {totals[0]:.2f} s, firn {totals[1]:.2f} s: {totals[1] / totals[0]:.2f}x the time")
        print(f"  DuckDB {totals[2]:.2f} s")
        if not args.no_workers:
            on_workers(args.firn, Path(name), queries)


if __name__ == "__main__":
    main()
