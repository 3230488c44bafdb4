"""Times `firn load` beside each peer's own inference of types, from CSV or JSON Lines to ZSTD Parquet.

The times are taken as in peers.py. The engines choose different types, so only their counts of rows are compared. A peer
that fails on a file, or keeps another number of rows than firn, is left out for that file. Databend infers no types.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import charts
from measure import Figures, data_files, measure, timed
from peers import Job, add_options, contest, import_daft
from real import REAL, TITLES
from workloads import literal


def is_json(source: Path) -> bool:
    return ".json" in source.name


def duckdb_job(source: Path, target: Path) -> Job:
    import duckdb

    db = duckdb.connect(config={"preserve_insertion_order": False, "autoinstall_known_extensions": False})
    # By default it puts records with many sparse keys into one MAP, where the others make columns.
    columns = "map_inference_threshold=-1, field_appearance_threshold=0"
    scan = f"read_json({literal(source)}, {columns})" if is_json(source) else f"read_csv({literal(source)})"
    return lambda: db.sql(f"copy (from {scan}) to {literal(target)} (compression zstd, compression_level 1)")


def polars_job(source: Path, target: Path) -> Job:
    import polars as pl

    scan = pl.scan_ndjson if is_json(source) else pl.scan_csv
    return lambda: scan(source, infer_schema_length=2000).sink_parquet(
        target, compression="zstd", compression_level=1, maintain_order=False
    )


def clickhouse_job(source: Path, target: Path) -> Job:
    import chdb

    chdb.query("select 1")
    return lambda: chdb.query(
        f"insert into function file({literal(target)}, Parquet)"
        f" select * from file({literal(source)}, {'JSONEachRow' if is_json(source) else 'CSVWithNames'})"
        " settings output_format_parquet_compression_method='zstd', output_format_compression_level=1"
    )


def daft_job(source: Path, target: Path) -> Job:
    daft = import_daft()
    read = daft.read_json if is_json(source) else daft.read_csv
    return lambda: read(str(source)).write_parquet(target.parent, compression="zstd")


PEERS = {"duckdb": duckdb_job, "polars": polars_job, "clickhouse": clickhouse_job, "daft": daft_job}


def child(task: str, source: Path, output: Path) -> None:
    if task in PEERS:
        print(timed(PEERS[task](source, output / "out.parquet")))
        return
    import duckdb

    files = list(map(str, data_files(output)))
    print(duckdb.execute("select sum(num_rows) from parquet_file_metadata(?)", [files]).fetchall()[0][0])


def compare(source: Path, args: argparse.Namespace) -> float:
    itself, rows = [sys.executable, __file__, str(source.parent), args.firn, "--only", source.name, "--child"], {}

    def run(engine: str) -> Figures | None:
        with tempfile.TemporaryDirectory() as output:
            if engine == "firn":
                figures, _ = measure([args.firn, "load", source, "t", "--home", output], Path(output), is_quiet=True)
            else:
                try:
                    figures, printed = measure([*itself, engine, output], Path(output), is_quiet=True)
                except subprocess.CalledProcessError:
                    print(f"{source.name:12} {engine:11} fails")
                    return None
                figures = figures._replace(seconds=float(printed.split()[-1]))
            if engine not in rows:
                rows[engine] = int(subprocess.check_output([*itself, "rows", output]))
        if rows[engine] != rows["firn"]:
            print(f"{source.name:12} {engine:11} keeps {rows[engine]} rows, and firn {rows['firn']}")
            return None
        return figures

    return contest(source.name, list(PEERS), run, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, "real.py", list(TITLES))
    args = parser.parse_args()
    if args.child:
        child(args.child[0], args.data / args.only, Path(args.child[1]))
        return
    ratios = {name: compare(args.data / name, args) for name in args.only.split(",")}
    for which, some in [
        ("the real files", [ratios[name] for name in ratios if name in REAL]),
        ("all", [*ratios.values()]),
    ]:
        if some:
            print(
                f"geometric mean of {which}: {statistics.geometric_mean(some):.2f}x the speed; least {min(some):.2f}x"
            )
    if args.ratios:
        charts.record(args.ratios, "firn load, with no types given", {TITLES.get(k, k): v for k, v in ratios.items()})


if __name__ == "__main__":
    main()
