"""Input past a limit is refused with its cause, and never held whole. See docs/limits.md."""

import gzip
import subprocess
import sys

import pytest
from harness import BINARY, PATIENCE_SECONDS

MEMORY_CAP_MB = 1000
FOUR_GIGABYTES = 256
# A child's peak memory starts from its parent's, so a small process stands between the tests and firn.
MEASURED = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def endless(start, repeated):
    """Of 4 GB, as gzip members that repeat."""
    return gzip.compress(start) + gzip.compress(repeated * ((16 << 20) // len(repeated)), 1) * FOUR_GIGABYTES


def refusal(firn, script):
    command = [
        BINARY,
        "sql",
        "--home",
        firn.home,
        "--threads",
        "2",
        "--memory-limit",
        "512MB",
        "-f",
        firn.write("script.sql", script),
    ]
    run = subprocess.run(
        [sys.executable, "-c", MEASURED, *command], capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=True
    )
    (status, peak_kib), errors = map(int, run.stdout.split()), run.stderr
    assert status == 1, errors[:1000]
    assert peak_kib / 1024 < MEMORY_CAP_MB
    # The folder is named after the test, and so holds the words that it looks for.
    return errors.replace(str(firn.inbox), "").split("  at /script.sql")[0]


@pytest.mark.parametrize(
    ("options", "start", "repeated"),
    [
        ("type = csv field_optionally_enclosed_by = '\"'", b'1\n"', b"never closed\n"),
        ("type = csv", b"", b"no line end "),
        ("type = csv error_on_column_count_mismatch = false", b"", b","),
        ("type = json", b'{"a":"', b"never closed "),
        ("type = json", b"[", b"1,"),
        ("type = json", b"", b"["),
        ("type = xml", b"<a>", b"never closed "),
    ],
)
def test_records(firn, options, start, repeated):
    firn.write("endless.gz", endless(start, repeated))
    errors = refusal(firn, f"create table t (v variant); copy into t from @inbox/endless file_format = ({options})")
    assert ("256 levels deep" if repeated == b"[" else "128 MB") in errors


DOUBLINGS = ", ".join(f"t{n + 1} as (select * from t{n} union all select * from t{n})" for n in range(60))
SCRIPTS = {
    "nested too deeply": "select " + "(" * 100_000,
    "operators in one chain": "select 1" + " + 1" * 100_000,
    "255": "select " + "a" * 1_000_000,
    "1000": "create table t (a int); copy into t from @inbox files = (" + "'a', " * 100_000 + "'a')",
    "5000": f"with t0 as (select 1), {DOUBLINGS} select * from t60",
    "50000": "select 1 + seq8() as a0, " + ", ".join(f"a{n} + a{n} as a{n + 1}" for n in range(60)),
    "256": "select parse_json(rpad('', 100000, '['))",
    "64": "create procedure p() returns int as begin call p(); end; call p()",
    "memory": "create procedure p() returns float language javascript as"
    " 'const all = []; for (;;) all.push(\"x\".repeat(1e7) + all.length)'; call p()",
    "128 MB": "select rpad('', 2000000000, '0123456789')",
}


@pytest.mark.parametrize("cause", SCRIPTS)
def test_statements(firn, cause):
    errors = refusal(firn, SCRIPTS[cause])
    assert cause in errors.replace(",000", "000")


@pytest.mark.parametrize("command", ["sql", "load"])
def test_a_document_that_cannot_fit_the_memory_is_refused(firn, command):
    path = firn.write(
        "a.json.gz", gzip.compress(b'{"a":[') + gzip.compress(b"0," * (1 << 19)) * 100 + gzip.compress(b"0]}")
    )
    script = "create table t (v variant); copy into t from @inbox file_format = (type = json)"
    arguments = ["sql", "-q", script] if command == "sql" else ["load", path, "t"]
    run = subprocess.run(
        [sys.executable, "-c", MEASURED, BINARY, "--home", firn.home, "--memory-limit", "256MB", *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=True,
    )
    status, peak_kib = map(int, run.stdout.split())
    assert status == 1 and "--memory-limit" in run.stderr and peak_kib / 1024 < 400
