"""What is done to tables with no command: joining, packing, expiry and lifecycle policies."""

import itertools
import json

import pyarrow.parquet as pq
import pytest
import readers
from deltalake import DeltaTable, QueryBuilder
from harness import wait_for
from pyiceberg.table import StaticTable
from serving import Server

AT_ONCE = "alter account set upkeep_delay_seconds = 0"
JOBS = "select action, state from table(information_schema.upkeep_history()) order by start_time"
POLICY = "create storage lifecycle policy old as (day date) returns boolean -> day < dateadd(day, -30, current_date)"
EVENTS = """create table t (id int, day date, note varchar);
    insert into t select seq4(), dateadd(day, -seq4(), current_date), 'n' || seq4() from table(generator(rowcount => 40))"""


def inserts(ids, table="t"):
    return ";".join(f"insert into {table} values ({id})" for id in ids)


def live_files(firn, table="T"):
    return DeltaTable(firn.location(table)).file_uris()


def stored_files(firn, table="T"):
    return list(firn.location(table).glob("data/*"))


def assert_all_read(firn, ids):
    assert firn.rows("select id from t order by 1") == [(id,) for id in ids]
    for reader in (readers.delta_rs, readers.pyiceberg, readers.clickhouse_delta, readers.clickhouse_iceberg):
        assert sorted(reader(firn.location())["ID"].to_pylist()) == list(ids)
    firn.command("verify", "t")


def test_commits_join_small_files_without_a_server(firn):
    firn.sql(f"create table t (id int); create stream s on table t; {inserts(range(70))}")
    assert len(live_files(firn)) < 20
    assert firn.rows(JOBS) == [("JOIN", "SUCCEEDED")] * 2
    assert firn.rows("select count(*), sum(id) from s") == [(70, sum(range(70)))]
    assert_all_read(firn, range(70))


@pytest.mark.parametrize("holder", ["table t", "schema public", "database firn", "account"])
def test_upkeep_can_be_switched_off(firn, holder):
    firn.sql(f"{AT_ONCE}; create table t (id int); alter {holder} set auto_upkeep = false; {inserts(range(33))}")
    firn.command("upkeep")
    assert len(live_files(firn)) == 33
    [shown] = firn.sql("show parameters like 'auto_upkeep' in table t")
    assert (shown["value"], shown["level"]) == ("false", holder.split()[0].upper())
    firn.sql(f"alter {holder} unset auto_upkeep")
    firn.command("upkeep")
    assert len(live_files(firn)) == 1


def test_a_server_packs_and_expires_by_itself(firn):
    firn.sql(f"""{AT_ONCE}; create table t (id int) cluster by (-id) data_retention_time_in_days = 0;
        create table gone (id int) data_retention_time_in_days = 1; drop table gone""")
    with Server(firn) as server:
        session = server.session()
        for id in range(5):
            session.rows(inserts([id]))
        wait_for(lambda: session.rows("select count(*) from t") == [["5"]] and len(stored_files(firn)) <= 2)
        wait_for(lambda: ["VACUUM", "SUCCEEDED"] in session.rows(JOBS))
        session.rows("undrop table gone")
    assert ("PACK", "SUCCEEDED") in firn.rows(JOBS)
    for path in live_files(firn):
        ids = pq.read_table(path)["ID"].to_pylist()
        assert ids == sorted(ids, reverse=True)
    assert_all_read(firn, range(5))


def test_upkeep_gives_way_to_a_transaction(firn):
    firn.sql(f"create table t (id int); {inserts(range(4))}")
    with Server(firn) as server:
        session = server.session()
        for statement in ["begin", "delete from t where id = 3"]:
            session.rows(statement)
        firn.sql(AT_ONCE)
        firn.spawn("upkeep").communicate()
        assert len(live_files(firn)) == 4
        session.rows("commit")
        session.rows(AT_ONCE)
        wait_for(lambda: len(live_files(firn)) == 1)
    assert {state for _, state in firn.rows(JOBS)} == {"SUCCEEDED"}
    assert_all_read(firn, range(3))


def test_expiry_spares_what_is_promised(firn, tmp_path):
    firn.write("a.csv", "id\n1\n")
    firn.write("b.csv", "id\n2\n")
    for name in ("a.csv", "b.csv"):
        firn.command("archive", name, tmp_path / "cold")
    archived = {path: path.stat().st_mtime_ns for path in (tmp_path / "cold").rglob("*.parquet")}
    firn.sql(f"""{AT_ONCE}; alter database firn set data_retention_time_in_days = 0;
        create table cold location '{tmp_path}/cold'; create table outside (id int) location '{tmp_path}/outside';
        create table t (id int); create table streamed (id int); create stream s on table streamed;
        create table kept (id int) auto_vacuum = false; create table travelled (id int) data_retention_time_in_days = 1""")
    spared = ["OUTSIDE", "STREAMED", "KEPT", "TRAVELLED"]
    firn.sql(";".join(inserts([1, 2], table) for table in ["T", *spared]))
    for _ in range(2):
        firn.command("upkeep")
    assert [(len(live_files(firn, name)), len(stored_files(firn, name))) for name in spared] == [(1, 3)] * 4
    assert len(stored_files(firn)) == 1
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cold").rglob("*.parquet")} == archived
    assert firn.rows("select sum(id) from s") == [(3,)]


def test_a_copy_finds_its_files_in_a_long_history(firn):
    for number in range(200):
        firn.write(f"{number // 50}/{number}.csv", f"{number}\n")
    firn.sql("create table t (id int);" + ";".join(f"copy into t from @inbox/{part}/" for part in range(4)))
    firn.write("0/new.csv", "1000\n")
    for names in ["'0/7.csv'", "'3/199.csv', '0/new.csv'", ", ".join(f"'1/{n}.csv'" for n in range(50, 60))]:
        firn.sql(f"copy into t from @inbox files = ({names})")
    assert firn.rows("copy into t from @inbox; select count(*), sum(id) from t") == [(201, 1000 + sum(range(200)))]
    assert firn.rows("select count(*) from information_schema.load_history") == [(201,)]


def test_a_policy_expires_rows_on_its_schedule(firn):
    firn.sql(f"{EVENTS}; {POLICY}; alter table t add storage lifecycle policy old on (day); create table c clone t")
    firn.command("upkeep")
    assert firn.rows("select count(*) from t") == [(40,)]
    firn.sql(AT_ONCE)
    firn.command("upkeep")
    assert firn.rows("select (select max(id) from t), count(*) from c") == [(30, 40)]
    firn.sql("insert into t values (99, '2000-01-01', null)")
    firn.command("upkeep")
    assert firn.rows("select max(id) from t") == [(99,)]
    with Server(firn) as server:
        session = server.session()
        session.rows("alter table t set lifecycle_interval_seconds = 1")
        wait_for(lambda: session.rows("select max(id) from t") == [["30"]])
    history = "table(information_schema.storage_lifecycle_policy_history(ref_entity_name => 't'))"
    assert firn.rows(f"select sum(execution_result:rows::int) from {history}") == [(10,)]

    assert "a table has it" in firn.error("drop storage lifecycle policy old")
    assert "policy reads" in firn.error("alter table t drop column day")
    [(ddl,)] = firn.rows("select get_ddl('database', 'firn')")
    assert "add storage lifecycle policy OLD on (DAY)" in ddl
    firn.sql("alter table t drop storage lifecycle policy; drop storage lifecycle policy old")


def test_a_policy_archives_rows_where_only_the_owner_reads_them(firn):
    firn.sql(f"""{AT_ONCE}; {EVENTS}; create table closed as select 3 as id; create role reader;
        grant select on future tables in schema public to role reader;
        create storage lifecycle policy p as (day date, own number) returns boolean ->
            day < dateadd(day, -30, current_date) or exists (select 1 from closed where id = own)
            archive_tier = cool archive_for_days = 90;
        alter table t add storage lifecycle policy p on (day, id); alter table t set lifecycle_interval_seconds = 0""")
    firn.command("upkeep")
    firn.sql("""alter table t add column more int; alter table t rename to u; insert into u values (50, '2000-01-01', 'x', 7);
        update u$archive set archive$date = '2001-01-01' where id = 39""")
    firn.command("upkeep")
    assert firn.rows("select count(*) from u") == [(30,)]
    firn.sql("create table back from archive of u as a where a.id > 2")
    assert firn.rows("select id, more from back order by 1") == [(id, None) for id in [3, *range(31, 39)]] + [(50, 7)]
    assert [row["privilege"] for row in firn.sql("show grants on table u$archive")] == ["OWNERSHIP"]


ARCHIVING = f"""{AT_ONCE}; alter account set lifecycle_interval_seconds = 0;
    create storage lifecycle policy p as (x int) returns boolean -> x < 3 archive_tier = cool archive_for_days = 90"""


def test_an_archive_follows_its_table(firn):
    firn.sql(f"""{ARCHIVING}; create role heir; create table b as select 1 as id;
        create table a (id int, x text, gone text, v variant) variant_as_json = true;
        insert into a select 1, 'x1', 'g', null;
        alter table a add storage lifecycle policy p on (id); alter table b add storage lifecycle policy p on (id)""")
    firn.command("upkeep")
    firn.sql("""alter table a swap with b; alter table b rename column x to y; alter table b drop column gone;
        alter table b add column gone int; alter table b set variant_as_json = false;
        insert into b select 2, 'x2', to_variant('2020-01-01'::date), 5""")
    firn.command("upkeep")
    assert firn.rows("select id from a$archive") == [(1,)]
    rows = firn.rows("select id, y, gone, typeof(v) from b$archive order by 1")
    assert rows == [(1, "x1", None, None), (2, "x2", 5, "DATE")]
    firn.sql("grant ownership on table b to role heir")
    assert [row["grantee_name"] for row in firn.sql("show grants on table b$archive")] == ["HEIR"]


def test_a_policy_archives_while_rows_keep_coming(firn):
    firn.sql(f"{ARCHIVING}; create table t (id int) with storage lifecycle policy p on (id)")
    with Server(firn) as server:
        session, inserts = server.session(), itertools.count()
        session.rows("alter table t set lifecycle_interval_seconds = 1")
        runs = "select state from table(information_schema.storage_lifecycle_policy_history(ref_entity_name => 't'))"

        def has_run_thrice():
            for _ in range(20):
                session.rows(f"insert into t values ({next(inserts) % 3})")
            return len(session.rows(runs)) >= 3

        wait_for(has_run_thrice)
        assert {row[0] for row in session.rows(runs)} == {"SUCCEEDED"}
    assert firn.rows("select (select count(*) from t) + count(*) from t$archive") == [(next(inserts),)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("create storage lifecycle policy p as (a int) returns boolean -> b > 1", "invalid identifier"),
        ("create storage lifecycle policy p as (a int) returns boolean -> random() > a", "RANDOM"),
        (f"{POLICY} archive_for_days = 90", "go together"),
        (f"{POLICY}; alter table t add storage lifecycle policy old on (note)", "the policy takes DATE"),
        (f"{POLICY}; alter table t add storage lifecycle policy old on (day, id)", "takes 1 column"),
        ("alter account set catalog_sync = 'x'", "CATALOG_SYNC"),
    ],
)
def test_a_doubtful_policy_is_refused(firn, statement, message):
    assert message in firn.error(f"{EVENTS}; {statement}")


def test_archived_files_in_a_bucket_get_a_cheaper_class(firn, bucket):
    firn.sql(f"""{AT_ONCE}; create external volume w storage_locations = ((name = 'w' storage_provider = 'S3'
            storage_base_url = '{bucket.url}/w/' storage_endpoint = '{bucket.endpoint}'));
        {POLICY} archive_tier = cold archive_for_days = 180;
        create iceberg table t (id int, day date) external_volume = w with storage lifecycle policy old on (day);
        insert into t values (1, '2000-01-01'), (2, current_date)""")
    for _ in range(2):
        firn.command("upkeep")
    listed = bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"]
    assert [entry["StorageClass"] for entry in listed].count("GLACIER_IR") == 1
    assert firn.rows("select id from t$archive") == [(1,)]


@pytest.mark.parametrize("then", ["", "alter table t set variant_as_json = false"])
def test_a_dynamic_table_follows_values_that_become_json(firn, then):
    firn.sql(f"""create table t as select to_variant('2020-01-01'::date) as v;
        create dynamic table d target_lag = downstream warehouse = compute_wh refresh_mode = incremental
            as select typeof(v) as kind, count(*) as n from t group by 1;
        alter table t set variant_as_json = true; {then}""")
    assert firn.rows("alter dynamic table d refresh; select * from d") == [("VARCHAR", 1)]


def test_variants_become_json_for_a_schema_or_for_a_table_that_exists(firn):
    firn.sql("""create table t (id int, v variant); insert into t select 1, parse_json('{"a": [1, 2]}');
        alter schema public set variant_as_json = true; create table u (v variant)""")
    assert [row["variant_storage"] for row in firn.sql("show tables")] == ["SHREDDED", "JSON"]
    firn.sql("alter table t set variant_as_json = true; insert into t select 2, parse_json('3')")
    assert not DeltaTable(firn.location()).protocol().reader_features
    for reader in (readers.delta_rs, readers.pyiceberg):
        assert sorted(map(str, map(json.loads, reader(firn.location())["V"].to_pylist()))) == ["3", "{'a': [1, 2]}"]
    firn.sql("alter table t set variant_as_json = false; vacuum t retain 0 hours")
    assert firn.rows("select v:a[1]::int from t order by id") == [(2,), (None,)]
    firn.command("verify", "t")


def test_files_and_manifests_tell_readers_what_to_skip(firn):
    firn.sql("""create table t (id int, kind varchar, noise float, part int) partition by (part);
        insert into t select seq4(), 'k' || uniform(1, 50, random(1)), uniform(0::float, 1::float, random(2)), 7
            from table(generator(rowcount => 300000)) order by 1;
        insert into t values (-1, 'k', 0, null), (-2, 'k', 0, 3)""")
    [shown] = firn.sql("show tables")
    table = StaticTable.from_metadata(shown["metadata_location"])
    summaries = [row["partition_summaries"][0] for row in table.inspect.manifests().to_pylist()]
    assert sorted((own["lower_bound"], own["upper_bound"], own["contains_null"]) for own in summaries) == [
        ("3", "3", True),
        ("7", "7", False),
    ]
    assert all(task.file.split_offsets[0] == 4 for task in table.scan().plan_files())
    largest = max(stored_files(firn), key=lambda path: path.stat().st_size)
    chunk = pq.read_metadata(largest).row_group(0).column(0)
    assert chunk.has_column_index and chunk.has_offset_index
    query = 'select count(*), sum("ID") from t where "ID" between 70000 and 140000'
    found = QueryBuilder().register("t", DeltaTable(firn.location())).execute(query).read_all()
    assert [column[0].as_py() for column in found.columns] == [70001, sum(range(70000, 140001))]
    assert firn.rows(query) == [(70001, sum(range(70000, 140001)))]

    content = bytearray(largest.read_bytes())
    content[int(pq.read_metadata(largest).metadata[b"firn.index"].split()[0]) + 3] ^= 1
    largest.write_bytes(content)
    assert "page index" in "".join(firn.spawn("verify", "t").communicate())


def test_documents_are_ordered_by_their_paths(firn):
    firn.sql("""create table t as select object_construct('k', k, 'a', md5(k), 'b', sha1(k), 'c', k * 7) as v
        from (select uniform(1, 3000, random(1)) as k from table(generator(rowcount => 60000)))""")
    before = firn.rows("select hash_agg(v) from t")
    [done] = firn.sql("optimize t")
    assert done["bytes_after"] * 2 < done["bytes_before"]
    assert firn.rows("select hash_agg(v) from t") == before
