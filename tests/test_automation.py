"""Tasks and pipes in real servers: files that arrive, crashes, and rivals on one home."""

import json
import os
import random
import time

import pytest
import servers
from deltalake import DeltaTable
from harness import wait_for
from serving import Server

PIPE = "create pipe p auto_ingest = true as copy into t from @inbox"
LOADS = """select file_name, status, first_error_message from table(information_schema.copy_history(
    table_name => 't', start_time => dateadd(hour, -1, current_timestamp()))) order by 1"""


def serve(firn, *flags):
    return Server(firn, "--allow-location", f"file://{firn.inbox}/", *flags)


def crash(server):
    server.process.kill()
    server.process.wait()


def ids(session):
    return [int(id) for [id] in session.rows("select id from t order by 1")]


def status(session):
    return json.loads(session.rows("select system$pipe_status('p')")[0][0])


def history(session, columns="name, state", where="true"):
    runs = "table(information_schema.task_history(result_limit => 10000))"
    return session.rows(f"select {columns} from {runs} where {where} order by query_start_time")


def test_a_pipe_loads_whole_files_as_they_arrive(firn):
    firn.write("before.csv", "0\n")
    firn.sql(f"create table t (id int); {PIPE}")
    with serve(firn) as server, (firn.inbox / "slow.csv").open("w") as slow:
        session = server.session()
        print("1\n2", end="", file=slow, flush=True)
        firn.write("new/folder/a.csv", "3\n")
        firn.write("bad.csv", "4\nfour\n")
        moved = firn.write("moved.csv.part", "5\n")
        firn.write(".hidden/b.csv", "6\n")
        wait_for(lambda: len(session.rows(LOADS)) == 2)
        # Longer than any wait for a file to settle.
        time.sleep(3)
        assert ids(session) == [3]
        slow.write("0\n")
        slow.close()
        moved.rename(moved.with_suffix(""))
        os.link(firn.inbox / ".hidden/b.csv", firn.inbox / "linked.csv")
        wait_for(lambda: ids(session) == [1, 3, 5, 6, 20])
        assert ["bad.csv", "Load failed", "Numeric value 'four' is not recognized"] in session.rows(LOADS)
        assert session.rows("alter pipe p refresh") == [["before.csv", "SENT"]]
        wait_for(lambda: ids(session) == [0, 1, 3, 5, 6, 20])


def test_a_paused_or_stalled_pipe_loses_nothing(firn):
    firn.sql(f"create table t (id int); {PIPE}; alter pipe p set pipe_execution_paused = true")
    with serve(firn) as server:
        session = server.session()
        firn.write("a.csv", "1\n")
        wait_for(lambda: status(session)["pendingFileCount"] == 1)
        assert (status(session)["executionState"], ids(session)) == ("PAUSED", [])
        session.rows("alter table t rename to away", "alter pipe p set pipe_execution_paused = false")
        wait_for(lambda: status(session)["executionState"] == "STOPPED_MISSING_OBJECT")
        firn.write("b.csv", "2\n")
        session.rows("alter table away rename to t")
        wait_for(lambda: ids(session) == [1, 2] and status(session)["executionState"] == "RUNNING")


def test_a_pipe_on_an_internal_stage_is_compacted_without_stream_rows(firn):
    firn.sql("""create table t (id int); create stage own; create pipe p auto_ingest = true as copy into t from @own;
        create stream s on table t append_only = true""")
    with serve(firn) as server, server.connect() as connection:
        session = server.session()
        for id in range(24):
            connection.cursor().execute(f"put file://{firn.write(f'{id}.csv', f'{id}')} @own")
            wait_for(lambda count=id + 1: len(ids(session)) == count)
        wait_for(lambda: len(DeltaTable(firn.location()).file_uris()) < 12)
        assert sorted(DeltaTable(firn.location()).to_pyarrow_table(engine="datafusion")["ID"].to_pylist()) == list(
            range(24)
        )
        assert session.rows("select count(*), sum(id) from s") == [["24", "276"]]


def test_a_pipe_lists_its_bucket(firn):
    with servers.moto() as port:
        client = servers.s3_client(port)
        client.create_bucket(Bucket="drops")
        client.put_object(Bucket="drops", Key="before.csv", Body="0")
        keys = f"aws_key_id = '{servers.KEY_ID}' aws_secret_key = '{servers.SECRET}'"
        firn.sql(f"""create or replace stage inbox url = 's3://drops/' endpoint = 'http://127.0.0.1:{port}' credentials = ({keys});
            create table t (id int); {PIPE}""")
        with Server(firn, "--allow-location", f"http://127.0.0.1:{port}") as server:
            session = server.session()
            for id in (1, 2):
                client.put_object(Bucket="drops", Key=f"{id}.csv", Body=str(id))
                wait_for(lambda last=id: ids(session) == list(range(1, last + 1)))


def test_unattended_work_is_confined_like_a_client(firn):
    firn.sql(f"create table t (id int); {PIPE}; create task load as copy into t from @inbox")
    firn.write("a.csv", "1\n")
    with Server(firn) as server:
        session = server.session()
        assert "--allow-location" in session.error("execute task load await")
        wait_for(lambda: "--allow-location" in status(session).get("error", ""))
        session.rows("create task grab as alter user admin set password = 'a new password'")
        session.rows("grant ownership on task grab to sysadmin", "grant execute task on account to sysadmin")
        assert "User 'ADMIN' does not exist or not authorized" in session.error("execute task grab await")
        assert server.log_in()["success"]
        assert ids(session) == []


@pytest.mark.parametrize("seed", range(2))
def test_a_burst_lands_once_through_crashes_and_two_servers(firn, seed):
    chance, written = random.Random(seed), 0
    firn.sql(f"create table t (id int); {PIPE}")
    running = [serve(firn) for _ in range(1 + seed)]
    try:
        for _ in range(8):
            for _ in range(chance.randrange(1, 5)):
                for id in range(written, written := written + 40):
                    firn.write(f"{id % 3}/{id}.csv", f"{id}\n")
                time.sleep(chance.uniform(0, 0.4))
            crash(running.pop(0))
            running.append(serve(firn))
        session = running[0].session()
        wait_for(lambda: len(ids(session)) >= written and status(session)["pendingFileCount"] == 0)
        assert ids(session) == list(range(written))
    finally:
        for server in running:
            crash(server)


def test_a_graph_loses_and_doubles_nothing_through_crashes(firn):
    chance, regions = random.Random(3), "abc"
    children = "".join(f"create task {name} after root as copy into raw from @inbox/{name}/;" for name in regions)
    firn.sql(f"""create table raw (id int); create table t (id int); create stream s on table raw append_only = true;
        create task root task_auto_retry_attempts = 30 as select 1; {children}
        create task gather after a, b, c as insert into t select id from s; select system$task_dependents_enable('root')""")
    server = serve(firn)
    try:
        for round in range(8):
            for id in range(round * 3, round * 3 + 3):
                firn.write(f"{regions[id % 3]}/{id}.csv", f"{id}\n")
            server.session().rows("execute task root")
            time.sleep(chance.uniform(0, 0.25))
            crash(server)
            server = serve(firn)
        session = server.session()
        wait_for(lambda: len(history(session, where="name = 'GATHER' and state = 'SUCCEEDED'")) == 8)
        assert ids(session) == list(range(24))
        assert history(session, where="state <> 'SUCCEEDED' and error_message not like '%interrupted%'") == []
    finally:
        crash(server)


def test_an_interrupted_run_is_marked_and_its_finalizer_runs(firn):
    firn.sql("""create task root as begin loop select 1; end loop; end; create task child after root as select 1;
        create task last finalize = root as select 1; select system$task_dependents_enable('root')""")
    server = serve(firn)
    try:
        session = server.session()
        session.rows("execute task root")
        wait_for(lambda: history(session) == [["ROOT", "EXECUTING"]])
    finally:
        crash(server)
    with serve(firn) as server:
        session = server.session()
        wait_for(lambda: history(session) == [["ROOT", "FAILED"], ["LAST", "SUCCEEDED"]])
        assert "interrupted" in history(session, "error_message")[0][0]


def test_two_servers_fire_each_run_once(firn):
    firn.sql("""create table t (id int); create task tick schedule = '10 seconds' as insert into t values (1);
        create task asked as insert into t values (2); create task broken as select 1 / 0""")
    with serve(firn) as one, serve(firn):
        session = one.session()
        firn.sql("alter task tick resume; execute task broken;" + "execute task asked;" * 10)
        wait_for(lambda: len(history(session, where="state = 'SUCCEEDED'")) >= 11 and 1 in ids(session))
        session.rows("alter task tick suspend")
        wait_for(lambda: not history(session, where="state in ('EXECUTING', 'SCHEDULED')"))
        ticks = history(session, "run_id", "name = 'TICK'")
        assert ids(session) == [1] * len({run for [run] in ticks}) + [2] * 10
        assert history(session, "error_message", "name = 'BROKEN'") == [["Division by zero"]]
