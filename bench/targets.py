"""A COPY of lineitem into other kinds of table, beside one into a plain table on disk. Only the COPY's process is timed."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from measure import Figures, measure, median
from store import BUCKET, REALISTIC, serving
from workloads import WORKLOADS, literal

KEYS = "credentials = (aws_key_id = 'test' aws_secret_key = 'test')"
LINEITEM = WORKLOADS["lineitem"]


def copy_after(firn: str, setup: str, copy: str) -> Figures:
    with tempfile.TemporaryDirectory() as home:
        command = [firn, "sql", "--home", home, "-q"]
        subprocess.run([*command, setup], check=True, stdout=subprocess.DEVNULL)
        os.sync()
        figures, printed = measure([*command, copy], Path(home))
        assert b"LOADED" in printed, printed
        return figures


def on_disk(data: Path, firn: str, design: str = "") -> Figures:
    table, stage, copy = LINEITEM.script(data, LINEITEM.selection).split("; ")
    return copy_after(firn, f"{table} {design}; {stage}", copy)


def in_bucket(data: Path, firn: str) -> Figures:
    """Both the file and the table."""
    table, stage, copy = LINEITEM.script(data, LINEITEM.selection).split("; ")
    with serving(data, REALISTIC) as endpoint:
        stage = stage.replace(literal(f"file://{data}/"), f"'s3://{BUCKET}/' endpoint = '{endpoint}' {KEYS}")
        volume = f"""create external volume v storage_locations = ((name = 'main' storage_provider = 'S3COMPAT'
            storage_base_url = 's3compat://{BUCKET}/lake/' storage_endpoint = '{endpoint}' {KEYS}))"""
        table = (
            table.replace("table", "iceberg table", 1)
            + " catalog = 'SNOWFLAKE' external_volume = v base_location = 't'"
        )
        return copy_after(firn, f"{volume}; {table}; {stage}", copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="the folder that workloads.py filled")
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    bucket = f"bucket to bucket, at {REALISTIC.bytes_per_second / 1e6:.0f} MB/s and {REALISTIC.delay * 1000:.0f} ms"
    rounds = [
        {
            "plain": on_disk(args.data, args.firn),
            bucket: in_bucket(args.data, args.firn),
            "cluster by (l_shipdate)": on_disk(args.data, args.firn, "cluster by (l_shipdate)"),
        }
        for _ in range(args.runs)
    ]
    medians = {name: median([runs[name] for runs in rounds]) for name in rounds[0]}
    for name, it in medians.items():
        print(f"{name}: {it.seconds:.3f} s, {it.peak_mb:.0f} MB: {it.seconds / medians['plain'].seconds:.2f}x the time")


if __name__ == "__main__":
    main()
