"""Streams, dynamic tables and clones with other readers, real servers, buckets, roles and crashes."""

import pytest
from harness import copy, wait_for
from readers import READERS, rows
from serving import Server
from test_changes import assert_all_hold, data_files, runs_with_fault

LAG = "target_lag = '1 second' warehouse = compute_wh"
CHAIN = f"""create table t (id int, n int);
    create dynamic table latest target_lag = downstream warehouse = compute_wh as select id, max(n) n from t group by id;
    create dynamic table total {LAG} as select count(*) ids, sum(n) n from latest"""


def commits(folder):
    return len(list((folder / "_delta_log").glob("*.json")))


@pytest.mark.parametrize("design", ["", "partitioned by (id)", "cluster by (n)"])
def test_other_readers_open_a_tracked_table_its_clone_and_a_dynamic_table(firn, design):
    firn.sql(f"""create table t (id int, n int) {design} change_tracking = true;
        insert into t values (1, 1), (2, 2), (2, 3), (3, 4);
        create dynamic table d {LAG} as select id, sum(n) n from t group by id;
        update t set n = 9 where n = 2; delete from t where id = 3; insert into t values (4, 5); optimize t full;
        alter dynamic table d refresh; create table u clone t; delete from t where id = 1; vacuum retain 0 hours""")
    assert_all_hold(firn, [(2, 3), (2, 9), (4, 5)])
    assert_all_hold(firn, [(1, 1), (2, 3), (2, 9), (4, 5)], "U")
    assert_all_hold(firn, [(1, 1), (2, 12), (4, 5)], "D")


def test_a_table_without_tracking_stores_no_row_ids(firn):
    firn.sql("create table t (n int); insert into t values (1), (2); update t set n = 3 where n = 1; optimize t full")
    folder = firn.location()
    assert not any(b"_firn_row_id" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    firn.sql("create stream s on table t; update t set n = 4 where n = 3")
    assert any(b"_firn_row_id" in path.read_bytes() for path in folder.rglob("*.parquet"))


def test_a_clone_on_disk_shares_its_files(firn):
    firn.sql("create table t as select seq4() n from table(generator(rowcount => 1000)); create table u clone t")
    own, cloned = ([path.stat().st_ino for path in firn.location(name).rglob("*.parquet")] for name in "TU")
    assert own == cloned != []


def test_a_clone_in_a_bucket_is_copied_by_the_store(firn, bucket):
    firn.sql("create iceberg table first (id int) external_volume = v; insert into first values (1), (2)")
    bucket.proxy.requests.clear()
    firn.sql("create iceberg table t clone first")
    [request] = [
        request for request in bucket.proxy.requests if ".parquet" in request.path and request.method != "HEAD"
    ]
    assert request.method == "PUT" and "x-amz-copy-source" in request.headers
    firn.sql("delete from first; drop table first; vacuum retain 0 hours")
    assert bucket.outside_ids(firn) == [1, 2]


def test_a_server_carries_a_file_through_a_chain_and_then_rests(firn):
    firn.sql(f"{CHAIN}; create pipe p auto_ingest = true as copy into t from @inbox")
    with Server(firn, "--allow-location", f"file://{firn.inbox}/") as server:
        session = server.session()
        firn.write("a.csv", "1,5\n1,7\n2,1\n")
        wait_for(lambda: session.rows("select * from total") == [["2", "8"]])
        folder = firn.location("TOTAL")
        before = commits(folder), data_files(folder)
        # It changes no row of LATEST.
        session.rows("insert into t values (1, 6)", "alter dynamic table total refresh")
        assert (commits(folder), data_files(folder)) == before

        session.rows("alter dynamic table total suspend", "delete from t where id = 2")
        session.rows("alter dynamic table total resume")
        wait_for(lambda: session.rows("select * from total") == [["1", "7"]])
        assert 'firn_refresh_total{outcome="' in server.request("GET", "/metrics", **session.header)[1].decode()
    assert "refresh" in server.log.read_text()


def test_a_graph_is_refreshed_from_one_moment(firn):
    firn.sql(f"""create table debits (n int); create table credits (n int); insert into debits values (0);
        create dynamic table paid {LAG} as select sum(n) n from debits;
        create dynamic table balance {LAG} as select paid.n - (select coalesce(sum(n), 0) from credits) gap, paid.n from paid""")
    with Server(firn) as server:
        session, seen = server.session(), set()
        while len(seen) < 4:
            session.rows("begin", "insert into debits values (1)", "insert into credits values (1)", "commit")
            [[gap, total]] = session.rows("select * from balance")
            assert gap == "0"
            seen.add(total)


def test_a_refresh_that_dies_is_made_good_by_the_next(firn):
    firn.stage("a.csv", [["1", "5"], ["2", "1"]])
    firn.sql(f"{CHAIN}; {copy()} alter dynamic table total refresh; update t set n = 2 where id = 2")
    for _ in runs_with_fault(firn, "alter dynamic table total refresh", "kill:after"):
        assert firn.rows("select * from total") in ([(2, 6)], [(2, 7)])
        assert firn.rows("insert into t values (3, 10); alter dynamic table total refresh; select * from total") == [
            (3, 17)
        ]
    assert {tuple(rows(reader(firn.location("TOTAL")))) for reader in READERS} == {((2, 7),)}


def test_a_refresh_runs_with_its_owners_rights(firn):
    firn.sql(f"""create table t (n int); insert into t values (1); create role maker; grant role maker to user admin;
        grant usage on database firn to role maker; grant usage, create dynamic table on schema public to role maker;
        grant usage on warehouse compute_wh to role maker; grant select on table t to role maker;
        use role maker; create dynamic table d {LAG} as select n from t""")
    firn.sql("insert into t values (2); revoke select on table t from role maker")
    assert "does not exist or not authorized" in firn.error("use role maker; alter dynamic table d refresh")
    assert firn.rows("use role maker; select * from d") == [(1,)]
