"""Queries and loads whose rows do not fit the memory limit."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import Firn, finish, wait_for
from serving import Server

ROWS = 150_000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    firn = Firn(tmp_path_factory.mktemp("memory"))
    rows = f"select seq4() n, rpad(md5(n::text), 500, 'x') s from table(generator(rowcount => {ROWS}))"
    firn.sql(f"create table t as {rows}; create table u as select n + 5 n, s from t")
    return lambda script: finish(firn.spawn("sql", "--memory-limit", "64MB", "--format", "json", "-q", script))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select max(r) from (select row_number() over (order by s) r from t)", [ROWS]),
        ("select count(*) from (select s from t group by s)", [ROWS]),
        ("select count(*) from t where n not in (select n from u)", [5]),
        (
            "with w as (select s, random() r from t) select count(r) from (select * from w union all select * from w)",
            [2 * ROWS],
        ),
        ("select count(*), count(u.s) from t left join u on t.s = u.s and u.n > 9", [ROWS, ROWS - 5]),
        (
            "begin; merge into t using u on t.n = u.n when matched then update set s = u.s"
            + " when not matched then insert all by name",
            [5, ROWS - 5],
        ),
    ],
)
def test_sorts_groups_and_joins_spill(run, query, expected):
    done = run(query)
    assert done.status == 0, done.errors
    assert list(done.results[-1][0].values()) == expected


@pytest.mark.parametrize(
    "query", ["select max(total), max(s) from (select s, sum(n) over () total from t)", "select listagg(s) from t"]
)
def test_what_cannot_spill_fails_with_its_cause(run, query):
    failed = run(query)
    assert failed.status == 1 and "--memory-limit" in failed.errors


def test_long_values_go_a_few_at_a_time(run):
    made = run("create table long as select rpad(n::text, 100000, s) s from t where n < 300")
    assert made.status == 0, made.errors
    assert run("select sum(len(replace(s, 'x', 'yy')) - len(s)) > 0 grew, count(*) n from long").results == [
        [{"GREW": True, "N": 300}]
    ]


@pytest.mark.parametrize(
    "query",
    [
        "select count(*) from table(generator(rowcount => 1e13)) where seq8() < 0",
        "select sum(a.n * b.n) from t a, t b, t c",
        "select count(*) from t a join t b on a.n + b.n < 0",
    ],
)
def test_a_query_that_timed_out_leaves_the_threads_idle(firn, query):
    firn.sql("create table t as select seq8() n from table(generator(rowcount => 100000))")
    with Server(firn) as server:

        def is_idle():
            def ticks():
                return int(Path(f"/proc/{server.process.pid}/stat").read_text().split()[13])

            before = ticks()
            time.sleep(0.5)
            return ticks() - before < 3

        session = server.session()
        session.rows("alter session set statement_timeout_in_seconds = 1")
        assert "timeout" in session.error(query)
        # Left alone, each would run for hours.
        wait_for(is_idle)


def test_loads_at_once_share_a_small_memory(firn):
    firn.write("rows.csv", "".join(f"{number},text {number}\n" for number in range(300_000)))
    firn.sql("".join(f"create table t{number} (n int, s text);" for number in range(8)))
    with (
        Server(firn, "--memory-limit", "128MB", "--allow-location", f"file://{firn.inbox}/") as server,
        ThreadPoolExecutor(8) as threads,
    ):

        def load(number):
            return server.session().rows(f"copy into t{number} from @inbox", f"select count(distinct s) from t{number}")

        assert list(threads.map(load, range(8))) == [[["300000"]]] * 8
