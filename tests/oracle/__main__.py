"""Checks firn's answers to generated statements against DuckDB's, and prints failures as cases."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import harness

from . import pipelines
from .engines import MODES, FirnServer, alone, with_workers
from .generator import generate
from .runner import SKIPPED, Runner, Totals
from .shrinker import as_toml, shrink

REPORT_SECONDS = 30


def arguments():
    parser = argparse.ArgumentParser(prog="python -m oracle", description=__doc__)
    parser.add_argument("--firn", type=Path, default=harness.BINARY, metavar="BINARY", help="by default FIRN_BIN")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=1000, metavar="N")
    parser.add_argument(
        "--modes",
        nargs="+",
        choices=MODES,
        default=list(MODES),
        help="the first runs every case, and each other a quarter of them (default: all three)",
    )
    parser.add_argument("--every-mode", action="store_true", help="run every case in each of the modes")
    parser.add_argument("--pipelines", action="store_true", help="check the queries as dynamic tables and streams")
    parser.add_argument("--workers", action="store_true", help="run on a warehouse with two workers")
    parser.add_argument(
        "--shrink", type=int, default=3, metavar="N", help="failures of each kind to shrink (default: 3)"
    )
    return parser.parse_args()


def main():
    options = arguments()
    harness.BINARY = options.firn.resolve()
    seeds, start = range(options.first, options.first + options.count), with_workers if options.workers else alone
    totals, began = Totals(), time.monotonic()
    reported = began
    with tempfile.TemporaryDirectory() as folder:
        firn = harness.Firn(Path(folder))
        with FirnServer(lambda: start(firn)) as server:
            if options.pipelines:
                counts, failures = pipelines.run(server, seeds)
                print(f"{len(failures)} failed: {dict(counts)}", file=sys.stderr)
                return bool(failures)
            runner = Runner(server)
            for seed, finding in runner.run(seeds, options.modes, options.every_mode):
                totals.add(seed, finding)
                if finding and finding.is_failure and len(totals.failures[finding.kind]) <= options.shrink:
                    print(as_toml(runner, seed, *shrink(runner, generate(seed), finding)), end="\n\n", flush=True)
                elif finding and finding.kind == SKIPPED:
                    print(f"# Seed {seed} is skipped: {finding.detail.splitlines()[0]}", end="\n\n", flush=True)
                if (now := time.monotonic()) > reported + REPORT_SECONDS or seed == seeds[-1]:
                    print(f"{now - began:.0f} s: {totals}", file=sys.stderr)
                    reported = now
    return 0 if totals.is_passing else 1


if __name__ == "__main__":
    sys.exit(main())
