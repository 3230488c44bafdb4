"""Times CSV or JSON to ZSTD Parquet in firn and its peers, side by side, and checks that all wrote the same values.

Every run is a new process, and the engines take turns. A peer's time leaves out Python's start-up and imports, and
peers do not sync. firn's time is its whole process, with a new home, the commit and every sync. All use ZSTD, at level 1
where that can be set.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import charts
from measure import Figures, data_files, measure, median, timed
from workloads import WORKLOADS, Workload, literal

Job = Callable[[], object]
TITLES = {
    "lineitem": "TPC-H lineitem",
    "lineitem-gz": "The same, gzipped",
    "usage": "Usage data",
    "usage-json": "The same as JSON",
    "flights": "nycflights13",
    "wide": "500 columns",
    "quoted": "Long quoted text",
    "floats": "Floats and timestamps",
    "sparse": "Mostly nulls",
    "unicode": "Non-ASCII text",
    "nested": "Nested JSON",
    "bad-rows": "1% bad rows",
    "small-files": "10,000 small files",
    "keys": "NUMBER(38,0) keys",
}


def nesting(
    work: Workload, scalar: Callable[[str], Any], array: Callable[[Any], Any], struct: Callable[[Any], Any]
) -> Any:
    """The types of a nested document's top-level members, in an engine's terms."""

    def members(paths: list[tuple[list[str], str]]) -> dict[str, Any]:
        def member(key: str) -> Any:
            below = [(steps[1:], kind) for steps, kind in paths if steps[0] == key]
            steps, kind = below[0]
            return scalar(kind) if not steps else array(scalar(kind)) if steps[0].isdigit() else struct(members(below))

        return {steps[0]: member(steps[0]) for steps, _ in paths}

    return members(
        [(re.findall(r"\w+", path), kind) for path, kind in zip(work.paths, work.schema.values(), strict=True)]
    )


def select_list(work: Workload) -> str:
    """For SQL whose arrays count from 1."""
    paths = (re.sub(r"\d", lambda index: str(int(index[0]) + 1), path) for path in work.paths)
    return ", ".join(f"source.{path} as {name}" for path, name in zip(paths, work.schema, strict=False)) or "*"


def fields(members: dict[str, str]) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in members.items())


def duckdb_job(work: Workload, source: Path, target: Path) -> Job:
    import duckdb

    db = duckdb.connect(config={"preserve_insertion_order": False, "autoinstall_known_extensions": False})
    options = f"header=true, auto_detect=false, quote='\"', escape='\"', nullstr='{work.null}', columns={work.schema}"
    scan = f"read_csv({literal(source)}, {options}, ignore_errors={work.has_bad_rows})"
    if work.is_json:
        columns = nesting(work, str, "{}[]".format, lambda own: f"struct({fields(own)})") if work.paths else work.schema
        scan = f"read_json({literal(source)}, format='newline_delimited', columns={columns})"
    return lambda: db.sql(
        f"copy (select {select_list(work)} from {scan} as source) to {literal(target)} (compression zstd, compression_level 1)"
    )


def polars_job(work: Workload, source: Path, target: Path) -> Job:
    import polars as pl

    types = {
        "bigint": pl.Int64,
        "varchar": pl.String,
        "date": pl.Date,
        "timestamp": pl.Datetime("us", "UTC"),
        "decimal(15,2)": pl.Decimal(15, 2),
        "decimal(38,0)": pl.Decimal(38, 0),
        "double": pl.Float64,
    }
    schema = {name: types[kind] for name, kind in work.schema.items()}

    def reach(path: str) -> Any:
        first, *steps = re.findall(r"\w+", path)
        value = pl.col(first)
        for step in steps:
            value = value.list.get(int(step)) if step.isdigit() else value.struct.field(step)
        return value

    def job() -> None:
        if work.paths:
            scan = pl.scan_ndjson(source, schema=nesting(work, types.get, pl.List, pl.Struct))
            scan = scan.select(**dict(zip(schema, map(reach, work.paths), strict=True)))
        elif work.has_bad_rows:
            scan = pl.scan_csv(source, schema=schema, ignore_errors=True).drop_nulls()
        elif work.is_json:
            scan = pl.scan_ndjson(source, schema=schema)
        else:
            scan = pl.scan_csv(source, schema=schema, null_values=work.null or None)
        scan.sink_parquet(target, compression="zstd", compression_level=1, maintain_order=False)

    return job


def clickhouse_job(work: Workload, source: Path, target: Path) -> Job:
    import chdb

    types = {
        "bigint": "Int64",
        "varchar": "String",
        "date": "Date32",
        "timestamp": "DateTime64(6)",
        "decimal(15,2)": "Decimal(15,2)",
        "decimal(38,0)": "Decimal(38,0)",
        "double": "Float64",
    }
    wrap = "Nullable({})" if work.has_nulls else "{}"
    structure = fields({name: wrap.format(types[kind]) for name, kind in work.schema.items()})
    if work.paths:
        structure = fields(nesting(work, types.get, "Array({})".format, lambda own: f"Tuple({fields(own)})"))
    settings = "output_format_parquet_compression_method='zstd', output_format_compression_level=1"
    if work.null:
        settings += f", format_csv_null_representation='{work.null}'"
    if "timestamp" in work.columns:
        settings += ", date_time_input_format='best_effort', precise_float_parsing=1"
    if work.has_bad_rows:
        settings += ", input_format_allow_errors_ratio=1"
    kind = "JSONEachRow" if work.is_json else "CSVWithNames"
    chdb.query("select 1")
    return lambda: chdb.query(
        f"insert into function file({literal(target)}, Parquet)"
        f" select {select_list(work)} from file({literal(source)}, {kind}, '{structure}') as source settings {settings}"
    )


def import_daft() -> Any:
    # It would otherwise report its use to its makers.
    os.environ |= {"DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0"}
    import daft

    daft.from_pydict({"a": [1]}).collect()
    return daft


def daft_job(work: Workload, source: Path, target: Path) -> Job:
    daft = import_daft()
    kinds = daft.DataType
    types = {"bigint": kinds.int64(), "varchar": kinds.string(), "date": kinds.date()}
    # Its reader gets decimals wrong, so they are read as doubles and cast.
    schema = {name: types.get(kind, kinds.float64()) for name, kind in work.schema.items()}
    casts = {
        name: daft.col(name).cast(kinds.decimal128(15, 2)) for name, kind in work.schema.items() if kind not in types
    }
    read = daft.read_json if work.is_json else daft.read_csv

    def job() -> None:
        read(str(source), infer_schema=False, schema=schema).with_columns(casts).write_parquet(target.parent, "zstd")

    return job


def databend_job(work: Workload, source: Path, target: Path) -> Job:
    # It keeps its tables, which are Parquet, below the folder in which it is imported.
    os.chdir(target.parent)
    from databend import SessionContext

    session = SessionContext()
    columns = fields({name: f"{kind} not null" for name, kind in work.schema.items()})
    session.sql(
        f"create table t ({columns}) storage_format = 'parquet' compression = 'zstd' bloom_index_columns = ''"
    ).collect()
    file_format = "type = ndjson" if work.is_json else "type = csv skip_header = 1"
    return lambda: session.sql(
        f"copy into t from {literal(f'fs://{source.parent}/')} files = ({literal(source.name)})"
        f" file_format = ({file_format} compression = auto)"
    ).collect()


PEERS = {"duckdb": duckdb_job, "polars": polars_job, "clickhouse": clickhouse_job}
# These are set up only for the plain workloads.
OTHER_PEERS = {"daft": daft_job, "databend": databend_job}
PLAIN = ["lineitem", "lineitem-gz", "usage", "usage-json"]


def digest(work: Workload, folder: Path) -> object:
    """A checksum of every value in the folder's Parquet files, whatever the order of the rows."""
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.sql("set timezone = 'UTC'")
    row = ", ".join(f'"{name}"::{kind}' for name, kind in work.schema.items())
    return db.execute(f"select sum(hash({row})) from read_parquet(?)", [list(map(str, data_files(folder)))]).fetchall()


def child(task: str, name: str, data: Path, output: Path) -> None:
    work = WORKLOADS[name]
    if task == "digest":
        print(digest(work, output))
        return
    print(timed((PEERS | OTHER_PEERS)[task](work, data / work.file, output / "out.parquet")))


def contest(name: str, peers: list[str], run: Callable[[str], Figures | None], args: argparse.Namespace) -> float:
    """Prints the medians, and returns firn's speed over the fastest peer's. `run` gives None for a peer that is out."""
    runs = {engine: [first] for engine in ["firn", *peers] if (first := run(engine))}
    fastest = min(own[0].seconds for engine, own in runs.items() if engine != "firn")
    rivals = [engine for engine, own in runs.items() if engine == "firn" or own[0].seconds <= args.within * fastest]
    for engine in rivals * (args.runs - 1):
        if figures := run(engine):
            runs[engine].append(figures)
    medians = {engine: median(own) for engine, own in runs.items()}
    for engine, figures in medians.items():
        print(f"{name:12} {engine:11} {figures}, {len(runs[engine])} run(s)")
    firn = medians.pop("firn")
    best = Figures(*map(min, zip(*medians.values(), strict=True)))
    print(
        f"{name:12} against the best peer at each: {best.seconds / firn.seconds:.2f}x the speed,"
        f" {firn.peak_mb / best.peak_mb:.2f}x the memory, {firn.parquet_mb / best.parquet_mb:.2f}x the size\n",
        flush=True,
    )
    return best.seconds / firn.seconds


def compare(name: str, args: argparse.Namespace) -> float:
    work, digests = WORKLOADS[name], {}
    itself = [sys.executable, __file__, str(args.data), args.firn, "--only", name, "--child"]

    def run(engine: str) -> Figures:
        with tempfile.TemporaryDirectory() as output:
            if engine == "firn":
                script = work.script(args.data, work.selection)
                figures, _ = measure([args.firn, "sql", "--home", output, "-q", script], Path(output))
            else:
                figures, printed = measure([*itself, engine, output], Path(output))
                figures = figures._replace(seconds=float(printed.split()[-1]))
            if engine not in digests:
                digests[engine] = subprocess.check_output([*itself, "digest", output]).splitlines()[-1]
        if digests[engine] != digests["firn"]:
            sys.exit(f"{name}: {engine} and firn disagree on the values")
        return figures

    return contest(name, [*PEERS, *(OTHER_PEERS if name in PLAIN else [])], run, args)


def add_options(parser: argparse.ArgumentParser, writer: str, names: list[str]) -> None:
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help=f"the folder that {writer} filled")
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default=",".join(names))
    within = "run a peer only once if it then takes more than this many times as long as the fastest"
    parser.add_argument("--within", type=float, default=float("inf"), help=within)
    parser.add_argument("--ratios", type=Path, help="a file to add the ratios to, for charts.py")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, "workloads.py", list(WORKLOADS))
    args = parser.parse_args()
    if args.child:
        child(args.child[0], args.only, args.data, Path(args.child[1]))
        return
    ratios = {TITLES[name]: compare(name, args) for name in args.only.split(",")}
    if args.ratios:
        charts.record(args.ratios, "COPY, with declared types", ratios)


if __name__ == "__main__":
    main()
