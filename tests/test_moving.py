"""What a team does when it moves a project: `firn check`, its own scripts, and GET_DDL."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
from harness import finish

SCRIPT = """create database &{name}; create table t (n int);
create masking policy m as (v text) returns text -> v;
create stage s url = 'file://{folder}/'; copy into @s from (select 1);
create task k schedule = '1 hour' as
  insert into t select st_x(n) from t;
create procedure p() returns int as $$ begin
  select st_x(1); create share x; return 1;
end $$;
select missing from t;
"""
OBJECTS = """create database d comment = 'It''s'; create schema "b c"; create sequence q start 5 increment 2;
    create file format f type = csv skip_header = 1; create stage s file_format = f; create tag pii allowed_values 'a';
    create table z (id int primary key default q.nextval, "a b" varchar(5) not null collate 'en-ci' comment 'c',
        twice int as (2 * id), at timestamp_tz(3)) cluster by (id);
    create table a (id number(9, 0) identity, z int, constraint to_z foreign key (z) references z, unique (id, z));
    create function half(n float) returns float as 'n / 2'; create table halves (a float default d."b c".half(1));
    create view w as select half(id) h from z;
    create view v (h comment 'Half') as select * from w; create stream changes on table z;
    create dynamic table total target_lag = '1 hour' warehouse = compute_wh as select count(*) n from z;
    create pipe p as copy into a (z) from @s; create procedure r(n int) returns int as $$ begin return n; end $$;
    create task root schedule = '1 hour' as call r(1); create task child after root as select 1"""


def check(firn, *arguments):
    run = finish(firn.spawn("check", "--format", "json", *arguments))
    report = json.loads(run.output)
    lines = {
        part: {own["cause"]: [place["line"] for place in own["places"]] for own in report[part]}
        for part in ("missing", "errors")
    }
    return run.status, lines


def test_check_reports_each_missing_feature_and_touches_nothing(firn, tmp_path):
    (tmp_path / "outside").mkdir()
    firn.write("scripts/all.sql", SCRIPT.replace("{folder}", str(tmp_path / "outside")))
    missing = {"Unknown function ST_X": [5, 7], "CREATE MASKING POLICY": [2], "CREATE SHARE": [7]}
    found = {"missing": missing, "errors": {"invalid identifier 'MISSING'": [9]}}
    assert check(firn, "scripts", "-D", "name=moved") == (1, found)
    assert not list((tmp_path / "outside").iterdir())
    assert firn.sql("show databases like 'moved'") == []


def test_check_takes_migrations_in_the_order_of_their_numbers(firn):
    firn.write("V10__use.sql", "select n from t"), firn.write("V2__make.sql", "create table t (n int)")
    assert check(firn, ".") == (0, {"missing": {}, "errors": {}})


def test_a_script_can_go_on_after_errors(firn):
    script = "create table &t (n int); selec 1; insert into <% t %> values (1 / 0); insert into {{ t }} values (2)"
    run = finish(firn.spawn("sql", "--continue-on-error", "-D", "t=kept", "-q", script))
    assert run.status == 1 and "selec" in run.errors and "Division by zero" in run.errors
    assert firn.rows("select * from kept") == [(2,)]


def test_the_guide_brings_old_rows_whole(firn):
    guide = (Path(__file__).parent.parent / "docs/snowflake.md").read_text()
    unload, load = re.findall(r"```sql\n(.*?)```", guide, re.DOTALL)
    firn.sql(f"""create stage exports url = 'file://{firn.inbox}/';
        create table orders (id number(38, 0), total number(38, 9), weight float, note text, placed timestamp_tz,
            packed timestamp_ntz, opens time, details variant);
        insert into orders select {10**38 - 1}, 1.000000001, 0.1::float + 0.2, '\\\\N', '2024-03-01 23:30:00.123456789 -08:00',
            '1969-12-31 23:59:59.999999999', '01:02:03.000000004', parse_json('{{"a": [1.5, null, "é"]}}');
        insert into orders (note, details) select '', parse_json('null'); insert into orders (id) values (null)""")
    rows = "select *, details is null from orders order by note"
    before = firn.rows(rows)
    firn.sql(unload)
    [unloaded] = (firn.inbox / "orders").iterdir()
    assert {str(field.type) for field in list(pq.read_schema(unloaded))[3:]} == {"string"}
    assert firn.rows(f"truncate orders; {load} {rows}") == before


def test_the_ddl_of_a_database_makes_it_again(firn):
    ddl = "select get_ddl('database', 'd', true)"
    [(first,)] = firn.rows(f"{OBJECTS}; {ddl}")
    firn.sql("drop database d")
    assert firn.rows(f"{first}\n{ddl}") == [(first,)]
    assert firn.rows("""use schema d."b c"; insert into z ("a b") values ('x'); select * from v""") == [(2.5,)]
    kinds = [
        "sequence",
        "file format",
        "stage",
        "tag",
        "function",
        "stream",
        "dynamic table",
        "pipe",
        "procedure",
        "task",
    ]
    assert [kind for kind in kinds if f"create or replace {kind} " not in first.lower()] == []
