"""One table at a LOCATION, which two homes read and write."""

import shutil

import pytest
from harness import Firn, finish

UPSERT = "merge into t using (select 1 a) u on t.a = u.a when not matched then insert values (u.a, 0);"


@pytest.fixture
def other(firn, tmp_path):
    other = Firn(tmp_path / "other")
    firn.sql(f"create table t (a int, b int) location '{tmp_path}/t'")
    other.sql(f"create table t location '{tmp_path}/t'")
    return other


@pytest.mark.parametrize("statement", [UPSERT, "insert overwrite into t values (1, 0);"])
def test_rivals_that_each_saw_no_row_add_only_one(firn, other, statement):
    held = other.start(f"begin; {statement} select seq4() from table(generator(rowcount => 200000)); commit")
    assert held.stdout.readline() and held.stdout.readline()
    firn.sql(statement)
    assert "that the transaction had read" in finish(held).errors
    assert firn.rows("select * from t") == [(1, 0)]


def test_racing_upserts_add_each_key_once(firn, other):
    script = "".join(UPSERT.replace("select 1", f"select {key}") for key in range(12))
    assert [finish(rival).status for rival in [firn.start(script), other.start(script)]] == [0, 0]
    assert firn.rows("select count(*), count(distinct a) from t") == [(12, 12)]


def test_tracking_stays_on_for_another_homes_stream(firn, other):
    other.sql("create stream s on table t")
    assert "another home" in firn.error("alter table t set change_tracking = false")


SWAP = "alter table t rename column a to c; alter table t rename column b to a"


def test_a_stream_never_shows_another_columns_values(firn, other, tmp_path):
    other.sql("create stream s on table t append_only = true; insert into t values (1, 2)")
    assert "a stream of another home has rows" in firn.error(SWAP)
    shutil.rmtree(tmp_path / "t/_firn")
    firn.sql(SWAP)
    assert "older than a change of the column" in other.error("select * from s")

    firn.sql(
        "create schema aside; create stream s on table public.t append_only = true; insert into public.t values (3, 4)"
    )
    assert "dropped schema" in firn.error("drop schema aside; alter table public.t rename column c to d")


def test_a_stream_is_stale_once_its_folder_holds_another_table(firn, other, tmp_path):
    other.sql("insert into t values (1, 1); create stream s on table t append_only = true")
    shutil.rmtree(tmp_path / "t")
    firn.sql(
        f"drop table t; create table t (a int, b int) location '{tmp_path}/t';" + "insert into t values (2, 2);" * 3
    )
    assert "stale" in other.error("select * from s")


def test_the_longest_retention_time_wins(firn, other):
    firn.sql("alter schema public set data_retention_time_in_days = 30; insert into t values (1, 1); truncate table t")
    run = other.run("alter table t set data_retention_time_in_days = 0; vacuum t")
    assert "retention time of 30 day(s)" in run.errors and list(other.location().glob("data/*"))
    firn.sql("alter table t set data_retention_time_in_days = 0")
    other.sql("vacuum t")
    assert not list(other.location().glob("data/*"))


def test_drop_waits_for_another_homes_stream(firn, tmp_path):
    other = Firn(tmp_path / "other")
    firn.sql("create table t (n int) data_retention_time_in_days = 0")
    folder = firn.location()
    other.sql(
        f"create table t location '{folder}'; create stream s on table t append_only = true; insert into t values (1)"
    )
    assert "another home has a stream on it" in firn.run("drop table t").errors
    assert other.rows("select n from s") == [(1,)]
    other.sql("drop stream s")
    firn.sql("vacuum")
    assert not folder.exists()


def test_an_adopted_stream_is_held_where_its_backup_had_it(firn, other, tmp_path):
    other.sql("create stream s on table t append_only = true; create table sink (a int); insert into t values (1, 1)")
    other.command("backup", tmp_path / "backups")
    other.sql("insert into sink select a from s")
    other.home = tmp_path / "restored"
    other.command("restore", tmp_path / "backups")
    other.command("adopt")
    assert firn.run("truncate table t; insert into t values (2, 2); vacuum t retain 0 hours").status == 0
    assert other.rows("select a from s order by 1") == [(1,), (2,)]
