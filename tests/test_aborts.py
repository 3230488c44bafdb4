"""SHOW TRANSACTIONS, SHOW LOCKS and SYSTEM$ABORT_TRANSACTION, between the sessions of a server."""

import pytest
from harness import wait_for
from serving import Server


@pytest.fixture
def server(firn):
    firn.sql("""create table t as select 1 as n; create table hidden (n int); create user ann password = 'secret';
        grant usage on database firn to role public; grant usage on schema public to role public;
        grant usage on warehouse compute_wh to role public; grant all on table t to role public""")
    with Server(firn) as server:
        yield server


def opened(session, *statements):
    return session.rows("begin", *statements, "select current_transaction()")[0][0]


def abort(session, transaction):
    return session.rows(f"select system$abort_transaction('{transaction}')")[0][0]


def test_an_abort_frees_the_waiting_and_commits_no_part_of_the_rest(firn, server):
    holder, waiter, admin = server.session("ann", "secret"), server.session(), server.session()
    transaction = opened(holder, "update t set n = 100")
    waiting = waiter.start("update t set n = n + 1")
    locks = (
        'show locks in account ->> select "resource", "user", "status", "transaction" from $1 where "type" = \'ROWS\''
    )
    wait_for(lambda: len(admin.rows(locks)) == 2)
    assert admin.rows(locks) == [
        ["FIRN.PUBLIC.T", "ANN", "HOLDING", transaction],
        ["FIRN.PUBLIC.T", "ADMIN", "WAITING", None],
    ]
    assert admin.rows("show transactions") == []
    assert [row[:2] for row in admin.rows("show transactions in account")] == [[transaction, "ANN"]]
    assert abort(admin, transaction).startswith("Aborted")
    assert waiter.result(waiting)["success"]
    for statement in [
        "insert into t values (7)",
        "select * from t",
        "commit",
        "alter session set autocommit = false",
        "begin",
    ]:
        assert "was aborted" in holder.error(statement)
    assert holder.rows("rollback", "select n from t") == [["2"]]
    assert admin.rows("show locks in account") == admin.rows("show transactions in account") == []
    assert abort(admin, transaction).startswith("Could not")


def test_an_abort_cancels_the_running_statement_and_keeps_a_streams_changes(firn, server):
    holder, admin = server.session(), server.session()
    admin.rows("create stream s on table t", "insert into t values (5)")
    transaction = opened(holder, "insert into hidden select n from s")
    running = holder.start("select system$wait(1000)")
    history = f"select 1 from table(information_schema.query_history()) where query_id = '{running}'"
    wait_for(lambda: admin.rows(history))
    abort(admin, transaction)
    assert "cancel" in holder.result(running)["message"]
    assert holder.rows("rollback", "select (select max(n) from s), count(*) from hidden") == [["5", "0"]]


def test_a_user_sees_and_aborts_only_what_was_granted(firn, server):
    holder, ann = server.session(), server.session("ann", "secret")
    transaction = opened(holder, "insert into hidden values (1)")
    assert ann.rows("show transactions in account") == ann.rows("show locks in account") == []
    firn.sql("grant monitor on user admin to role public")
    assert [row[0] for row in ann.rows("show locks in account")] == [None]
    assert abort(ann, transaction).startswith("Could not")
    assert holder.rows("commit", "select n from hidden") == [["1"]]
