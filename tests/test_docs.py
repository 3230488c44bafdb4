"""The manual's examples run, and its links lead somewhere. The tutorial has a test of its own.

A page's `sh`, `console` and `sql` blocks run in order, in a new home. A new block runs unless LEFT_OUT names it.
"""

import gzip
import os
import re
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from harness import BINARY, finish, run_in_shell
from serving import new_key, public_text
from test_zipped import workbook, zipped

ROOT = Path(__file__).resolve().parent.parent
PAGES = {path.stem: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

# A shell command with one of these in it is skipped. A block of SQL with one is only compiled.
LEFT_OUT = {
    # They need a cloud or another machine.
    "README": ["s3://"],
    "archive": ["s3://"],
    "buckets": ["s3://"],
    "catalogs": ["catalog integration", "catalog_sync", "catalog = lake"],
    "cluster": ["--cluster", "firn worker"],
    "external": ["s3://"],
    "integrity": ["s3://"],
    "load": ["s3://"],
    "notifications": ["create notification integration", "FIRN_SMTP_URL"],
    "pipes": ["aws_sqs"],
    # They need root, or the service that root sets up.
    "running": ["cargo", "sudo", "curl", "--server"],
    # They build firn, run its other tests, or are for another engine.
    "architecture": ["python -m oracle", "cargo"],
    "tables": ["pip install", "pytest", "-- ClickHouse"],
    # It needs another session's transaction.
    "changes": ["system$abort_transaction"],
    # It never ends.
    "unload": ["--follow"],
}

CSV, JSON = b"id,total\n1,9.50\n", b'{"id": 1, "ms": 1717232400000, "items": [{"price": 1.5}]}\n'
FILES = {
    **dict.fromkeys(["orders.csv", "big.csv", "small/a.csv", "s/sales/a.csv"], CSV),
    **dict.fromkeys(["big.json", "exports/a.json", "s/events/a.json", "data/incoming/a.json"], JSON),
    **dict.fromkeys(["s/2024/a.csv", "raw/events/2024-01-31/a.csv"], b"a,1\n"),
    "logs/a.json.gz": gzip.compress(JSON),
    "export.zip": zipped({"a.csv": CSV}),
    "budget.xlsx": workbook({"2024": '<row><c t="inlineStr"><is><t>cost</t></is></c></row><row><c><v>1</v></c></row>'}),
    "data/flights.csv": b"carrier,dep_delay,time_hour\nUA,NA,2024-06-01 09:00\n",
    "load.sql": b"create table t (id int);",
    "report.sql": b"select * from t;",
    "migrations/V1__tables.sql": b"create table people (name text); grant select on people to public;",
}

# What a page takes for granted: commands, and then SQL. Every page has the files above, and a stage `s` over `s/`.
COMMANDS_FIRST = {
    "access": "mkdir etc; openssl rand -hex 32 > ~/.firn/secret.key",
    "archive": "firn load exports/ events",
    "deleting": "mkdir srv; cp -r ~/.firn srv/firn",
    "integrity": "firn load orders.csv orders; firn archive orders.csv mnt/archive/orders",
    "load": "firn archive orders.csv lake/orders",
    "running": "firn backup mnt/backups/firn",
    "snowflake": """printf "create masking policy %s as (v text) returns text -> '*';\\n" names mails \\
        > migrations/V2__privacy.sql""",
    "unload": "producer() { cat big.csv; }",
    "upkeep": """firn sql -q "create table events as select '2020-01-01'::timestamp as created_at;
        alter table events set upkeep_delay_seconds = 0;
        create storage lifecycle policy p as (t timestamp) returns boolean -> true archive_tier = cool archive_for_days = 90;
        alter table events add storage lifecycle policy p on (created_at)"; firn upkeep""",
}
SQL_FIRST = {
    "access": "create role loader",
    "auditing": "create schema raw; create tag cost_center",
    "changes": """create table staging (id int, status text, is_deleted boolean); create sequence order_keys;
        create table orders (key int, id int, status text); create table new_orders (id int, amount int);
        create table large_orders like new_orders; create table small_orders like new_orders;
        create table refunds like new_orders; create table reviews (order_id int); create table t (id int)""",
    "clones": """create table orders as select 1 as id; update orders set id = 2; set update_id = last_query_id();
        create database prod; use firn.public""",
    "copy": """create table orders (id int, placed timestamp, city text, source text);
        create table sales (id int, total number(9,2));
        copy into @s/orders/ from (select {'id': 1, 'ms': 1717232400000}) file_format = (type = json)""",
    "definitions": "create table customers (id int primary key); create table lines (order_id int)",
    "dynamic-tables": "create table raw_orders (id int, shop text, total int, loaded_at timestamp)",
    "external": "create stage raw url = 'file:///raw/'",
    "file-formats": "create stage landing; create table trips (id int); create table fares (day date)",
    "notifications": "create table orders (id int, due timestamp_ltz)",
    "procedures": "create stage landing; create table sales (sold_on date)",
    "queries": """create file format f; create table flights (carrier text, dep_delay int);
        create table staff (id int, name text, boss int); create table totals (q1 int, q2 int);
        create table sales (amount int, quarter text, sold date);
        create table trades (symbol text, at timestamp); create table quotes like trades""",
    "snowflake": """create stage exports; create table orders (id int, total int, weight float, note text,
        placed timestamp_tz, packed timestamp_ntz, opens time, details variant); insert into orders (id) values (1)""",
    "sql": "drop stage s",
    "streams": """create table orders (id int, total int) change_tracking = true;
        create table replica (row_id text, id int, total int); insert into orders values (1, 2);
        set first = last_query_id(); delete from orders; set last = last_query_id()""",
    "tasks": "create stage landing; create table orders (id int); create table counts (day date, n int)",
    "upkeep": "alter table events drop storage lifecycle policy",
    "user-functions": """create table orders as select 1 as id, 9.5::number(9,2) as total, 'A b' as title;
        create table customers as select 'Ann' as name, 5 as credit""",
    "warehouses": "create table flights (id int); create or replace stage s; copy into @s from (select 1)",
}

# What readers put their own values in place of. A new table has no past to travel to.
STAND_INS = {
    "chgrp analysts": f"chgrp {os.getgid()}",
    "MIIBIjANBg...": public_text(new_key()).decode(),
    "offset => -300": "offset => 0",
    "offset => -3600": "offset => 0",
    "'2024-06-01 09:00:00'::timestamp_ltz": "current_timestamp()",
}

# A server runs in the background, on the test's own port. curl is given the password that it asks for.
PRELUDE = """
firn() {
    if [ "$1" != serve ]; then "$BINARY" "$@"; return; fi
    [[ "$*" == *--listen* ]] || set -- "$@" --listen "$ADDRESS"
    "$BINARY" "$@" > server.log &
    until grep -qs Listening server.log; do kill -0 $!; sleep 0.05; done
}
curl() { command curl --fail --silent --show-error "$@" <<< "$FIRN_PASSWORD"; }
firn sql -q "create stage s url = 'file://$PWD/s/'"
"""


def blocks(page):
    return [(kind, text) for kind, text in FENCED.findall(PAGES[page].read_text()) if kind in ("sh", "console", "sql")]


def is_left_out(page, text):
    return any(part in text for part in LEFT_OUT.get(page, []))


def script(page):
    """The page as a shell script. Blocks of SQL that follow one another share a session."""
    steps, sql = [PRELUDE, COMMANDS_FIRST.get(page, "")], SQL_FIRST.get(page, "select 1") + ";\n"
    for kind, text in [*blocks(page), ("sh", "")]:
        for placeholder, value in STAND_INS.items():
            text = text.replace(placeholder, value)
        if kind == "sql":
            sql += "" if is_left_out(page, text) else text
            continue
        if sql:
            steps.append(f"firn sql -q {shlex.quote(' ' + sql)}")
            sql = ""
        if kind == "sh":
            steps += [line for line in text.replace("\\\n", "").splitlines() if not is_left_out(page, line)]
        else:
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                steps.append(f"diff <(printf %s {shlex.quote(shown)}) <({command} 2>&1)")
    return "\n".join(steps)


EXAMPLES = [page for page, path in PAGES.items() if (page == "README" or path.parent != ROOT) and blocks(page)]
EXAMPLES.remove("tutorial")


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path):
    folder = tmp_path.resolve()
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    # The manual's absolute paths are moved into the test's folder.
    commands = re.sub(r"([ =]|file://)(?=/\w)", lambda found: f"{found[1]}{folder}", script(page))
    environment = {"HOME": str(folder), "BINARY": str(BINARY), "ADDRESS": address, "FIRN_PASSWORD": "..."}
    command = ["bash", "-euo", "pipefail", "-c", commands.replace("127.0.0.1:8484", address)]
    status, printed = run_in_shell(command, folder, environment | {"PATH": os.environ["PATH"]})
    assert status == 0, printed[-2000:]


@pytest.mark.parametrize("page", LEFT_OUT)
def test_what_is_left_out_is_there_and_its_sql_parses(page, firn):
    for part in LEFT_OUT[page]:
        assert any(part in text for _, text in blocks(page)), part
    sql = [text for kind, text in blocks(page) if kind == "sql" and is_left_out(page, text)]
    path = firn.write("page.sql", "".join(text for text in sql if not text.startswith("-- ClickHouse")))
    report = finish(firn.spawn("check", path))
    assert " 0 missing" in report.output, report


def prose(path):
    return FENCED.sub("", path.read_text())


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES.values():
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
