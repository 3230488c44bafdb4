"""Homes that earlier versions wrote. Never write one again: add another when the format changes."""

import contextlib
import datetime
import json
import sqlite3
import tarfile
import time
from decimal import Decimal
from pathlib import Path

import pytest
from harness import wait_for
from serving import Server

HOMES = sorted((Path(__file__).parent / "homes").glob("*.tar.gz"), key=lambda path: int(path.name.split(".")[0]))
NAMES = {
    "databases": ["FIRN", "SHOP"],
    "warehouses": ["COMPUTE_WH", "LOADING"],
    "users": ["ADMIN", "READER"],
    "file formats": ["PEOPLE_CSV"],
    "stages": ["INSIDE", "OUTSIDE"],
    "storage integrations": ["LAKE"],
    "catalog integrations": ["FILES"],
    "external volumes": ["DISK"],
    "sequences": ["TICKETS"],
    "views": ["NAMED"],
    "external tables": ["OUTER_PEOPLE"],
    "streams": ["NEW_PEOPLE"],
    "procedures": ["GREET", "TWICE"],
    "tasks": ["FOLLOW", "NIGHTLY"],
    "pipes": ["ARRIVING"],
}


@pytest.fixture(params=HOMES, ids=lambda path: path.name)
def rows(request, firn, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "kept", filter="data")
    firn.home = tmp_path / "kept/home"
    return lambda query: firn.rows(f"use schema shop.sales; {query}")


def test_every_object_is_there(firn, rows):
    for kind, names in NAMES.items():
        assert [row["name"] for row in firn.sql(f"use schema shop.sales; show {kind}")] == names


def test_every_row_is_there(rows):
    assert rows("select * from people order by id") == [(1, 1, "Ada"), (2, 2, None), (3, 3, "Åse")]
    assert rows("select * from named order by 1") == [("Åse",), (None,)]
    assert rows("select day, number from days order by 2") == [
        ("2024-01-02", 110),
        ("2024-01-01", 120),
        ("2024-01-02", 130),
    ]
    times = ("2024-02-29", "12:00:00.25", "2024-02-29 01:02:03", "2024-02-29 00:02:03+00:00")
    document = {"a": {"b": [1, None]}, "c": "é"}
    assert rows("select * from kinds") == [
        (Decimal("123456789012345678901234567890.12"), 1.5, True, *times, "0AFF", document)
    ]
    assert rows("select count(*) from @inside") == [(4,)]


def test_work_goes_on_from_where_it_was(firn, rows):
    assert rows("select tickets.nextval") == [(140,)]
    assert rows("call twice(4)") + rows("call greet('you')") == [(8,), ("hello you",)]
    assert rows("execute task nightly await; select note, count(*) from log group by 1 order by 1") == [
        ("child", 2),
        ("root", 2),
    ]
    assert rows("insert into log select id from new_people") == [(3,)]
    assert rows("insert into people (id) values (9); select key, name from new_people") == [(4, "nobody")]
    again = firn.run(
        "use schema shop.sales; copy into people (id, name) from @inside on_error = continue; select count(*) n from people"
    )
    assert again.results[-1] == [{"N": 4}]
    with Server(firn) as server:
        assert server.log_in("reader", "correct horse")["success"]
        wait_for(lambda: rows("select count(*) from arrivals") == [(4,)])


@pytest.mark.parametrize("rows", HOMES[:3], indirect=True)
def test_users_from_before_roles_keep_their_access_and_later_ones_have_none(firn, rows):
    rows("create user later password = 'x'; create or replace table log as select 'replaced' note")
    with Server(firn) as server:
        reader, later = server.session("reader", "correct horse"), server.session("later", "x")
        reader.rows(
            "use schema shop.sales", "execute task nightly await", "drop table days", "create table own (n int)"
        )
        assert reader.rows("select count(*), current_role() from log") == [["3", "EXISTING_USERS"]]
        assert "003001" in reader.error("create user b")
        assert later.rows("show databases") == []
        rows("revoke role existing_users from user reader")
        assert "does not exist" in reader.error("select * from people")


@pytest.mark.parametrize("rows", HOMES[:1], indirect=True)
def test_the_upgrade_leaves_no_key_in_the_clear(firn, rows):
    secret = {"name": "AWS_SECRET_KEY", "value": {"text": "TOPSECRET"}}
    access = [{"name": "CREDENTIALS", "value": {"nested": [secret]}}]
    with contextlib.closing(sqlite3.connect(firn.home / "catalog.sqlite")) as catalog, catalog:
        change = "update objects set definition = json_set(definition, '$.access', json(?)) where name = 'OUTSIDE'"
        catalog.execute(change, [json.dumps(access)])
    assert b"TOPSECRET" in (firn.home / "catalog.sqlite").read_bytes()
    assert rows("""show stages like 'outside' ->> select "has_credentials" from $1""") == [("Y",)]
    assert not any(b"TOPSECRET" in path.read_bytes() for path in firn.home.glob("catalog.sqlite*"))


@pytest.mark.parametrize("rows", HOMES[:1], indirect=True)
def test_the_upgrade_turns_a_tables_keys_into_constraints(firn, rows):
    with contextlib.closing(sqlite3.connect(firn.home / "catalog.sqlite")) as catalog, catalog:
        change = "update objects set definition = json_set(definition, '$.keys', json(?)) where name = 'PEOPLE'"
        catalog.execute(change, [json.dumps({"primary": [1, 2], "unique": [3]})])
    shown = """show {} keys in table people ->> select "column_name" from $1"""
    assert (rows(shown.format("primary")), rows(shown.format("unique"))) == ([("KEY",), ("ID",)], [("NAME",)])


@pytest.mark.parametrize("rows", HOMES[3:], indirect=True)
def test_grants_tags_and_keys_of_format_9_are_whole(firn, rows):
    assert rows("select recall()") == [("credentials",)]
    assert rows("select system$get_tag('pii', 'people.name', 'column')") == [("name",)]
    assert rows("use role analyst; select count(*) from named") == [(2,)]
    assert "does not exist" in firn.error("use role analyst; select * from shop.sales.people")
    assert rows("""show user pats for user reader ->> select "name" from $1""") == [("NIGHTLY",)]


@pytest.mark.parametrize("rows", HOMES[4:], indirect=True)
def test_pipelines_of_format_10_go_on(rows):
    changes = "select id, n, metadata$action, metadata$isupdate from later.stock_changes order by 1, 2"
    assert rows(changes) == [(1, 10, "DELETE", True), (1, 11, "INSERT", True), (2, 20, "DELETE", False)]
    assert rows("select * from later.stock_total order by 1") == [(0, 20), (1, 40)]
    assert rows("alter dynamic table later.stock_total refresh; select * from later.stock_total") == [(1, 41)]
    assert rows("select * from later.plenty") == [(3,)]
    assert rows("select sum(n) from later.stock_before") == [(60,)]
    assert rows("select relative_path from later.listed_files") == [("people.csv.gz",)]
    assert rows("""show notification integrations ->> select "name" from $1""") == [("HOOK",)]
    assert rows("""show alerts in schema later ->> select "name" from $1""") == [("LOW",)]
    assert rows("""show imported keys in later.lines ->> select "pk_table_name" from $1""") == [("SHELVES",)]
    assert rows("insert into later.lines (shelf) values (2); select * from later.lines") == [(2, 3, 4)]
    assert rows("""show resource monitors ->> select "name" from $1""") == [("THRIFT",)]


@pytest.mark.parametrize("rebuild", ["select 1", "create or replace table arrivals as select * from arrivals"])
def test_a_pipe_remembers_its_files(firn, rows, rebuild):
    rows(rebuild)
    assert rows("alter pipe arriving refresh modified_after = '2000-01-01T00:00:00Z'") == []
    assert rows("select count(*) from arrivals") == [(4,)]


@pytest.mark.parametrize("rows", HOMES[:1], indirect=True)
def test_a_pipe_of_format_6_leaves_alone_what_came_before_its_baseline(firn, rows):
    [stage] = (firn.home / "stages").iterdir()
    (stage / "before.csv").write_text("id,name\n7,before\n")
    time.sleep(0.05)
    baseline = {"newest": datetime.datetime.now(datetime.UTC).isoformat(), "names": []}
    with contextlib.closing(sqlite3.connect(firn.home / "catalog.sqlite")) as catalog, catalog:
        [(stored,)] = catalog.execute("select definition from objects where kind = 'pipe'")
        pipe = json.loads(stored) | {"auto_ingests": True, "baseline": baseline}
        catalog.execute("update objects set definition = ? where kind = 'pipe'", [json.dumps(pipe)])
    time.sleep(0.05)
    (stage / "after.csv").write_text("id,name\n8,after\n")
    (stage / "people.csv.gz").touch()
    with Server(firn):
        wait_for(lambda: rows("select count(*) from arrivals") != [(4,)])
    assert rows("select count(*), count_if(name = 'after') from arrivals") == [(5, 1)]
    assert rows("alter pipe arriving refresh") == [("before.csv", "SENT")]


@pytest.mark.parametrize("rows", HOMES[2:], indirect=True)
def test_values_and_settings_of_format_8_are_whole(rows):
    found = rows("""select ts, v[0] is null, v[1]::timestamp_tz, decrypt(sealed, 'kept'), bitmap_count(seen),
        sketch = (select minhash(2, 'a')), half(3), dayofweek(ts) from exact where name = 'åSE'""")
    times = ("2024-03-01 23:30:00.123456789-08:00", True, "2024-03-01 23:30:00.000000001+05:30")
    assert found == [(*times, "61", 9, True, 1.5, 6)]


@pytest.mark.parametrize("rows", HOMES[:1], indirect=True)
def test_a_table_from_before_upkeep_loses_no_version_until_that_is_asked_for(firn, rows):
    rows("alter account set upkeep_delay_seconds = 0; alter table kinds set data_retention_time_in_days = 0")
    vacuums = "select count(*) from table(information_schema.upkeep_history('kinds')) where action = 'VACUUM'"
    rows("insert overwrite into kinds select * from kinds")
    for setting, count in [("auto_upkeep", 0), ("auto_vacuum", 1)]:
        rows(f"alter account set {setting} = true")
        firn.spawn("upkeep").communicate()
        assert rows(vacuums) == [(count,)]
