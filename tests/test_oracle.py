"""Generated statements must give DuckDB's answers. `python -m oracle` runs more of them: see oracle/__init__.py."""

import tomllib

import pytest
from oracle import pipelines
from oracle.engines import MODES, FirnServer, alone, json_rows, with_workers
from oracle.generator import Case, generate
from oracle.runner import REFUSED, WRONG, Finding, Runner, Totals
from oracle.shrinker import as_toml, shrink
from oracle.tables import Table
from oracle.tree import ORDER_BY, QUERY, Node

NUMBERS = Table("t1", ("a",), ([{"a": 1}, {"a": 1}], [{"a": 2}, {"a": None}]))


@pytest.fixture
def runner(firn):
    with FirnServer(lambda: alone(firn)) as server:
        yield Runner(server)


def differing(for_firn, for_duckdb, target=None, **more):
    return Case((NUMBERS,), (), Node(QUERY, for_firn, duckdb=for_duckdb, **more), target)


@pytest.mark.parametrize(
    "start, seeds",
    [(alone, range(170)), (alone, range(250, 420)), (with_workers, range(500, 540))],
    ids=["first", "second", "workers"],
)
def test_generated_statements_give_duckdbs_answers(firn, start, seeds):
    totals, examples = Totals(), []
    with FirnServer(lambda: start(firn)) as server:
        runner = Runner(server)
        for seed, finding in runner.run(seeds, list(MODES)):
            totals.add(seed, finding)
            if finding and finding.is_failure and len(examples) < 2:
                examples.append(as_toml(runner, seed, *shrink(runner, generate(seed), finding)))
    assert totals.is_passing, "\n\n".join([str(totals), *examples])


def test_dynamic_tables_and_streams_keep_up_with_generated_changes(runner):
    counts, failures = pipelines.run(runner.firn, range(40), longest=260)
    assert not failures, "\n\n".join(failures)
    assert all(counts[kind] for kind in ("INCREMENTAL", "FULL", "NO_DATA", "streams")), counts


def test_a_wrong_answer_is_noticed(runner):
    for case in [
        differing("select distinct a from t1", "select a from t1"),
        differing("select zeroifnull(a) from t1", "select a from t1"),
        differing("select a = 1 from t1", "select (a = 1)::int from t1"),
        differing("select a::text from t1", "select a from t1"),
        differing("select 2 / 3", "select 0.666666"),
        differing("select a from t1 order by a desc", "select a from t1 order by a", precedence=ORDER_BY),
        differing("update t1 set a = 3", "update t1 set a = 4", "t1"),
        differing("update t1 set a = a", "update t1 set a = a where a = 1", "t1"),
    ]:
        assert runner.check(case, ["default"]).kind == WRONG, case.statement
    assert runner.check(differing("select a from t1 order by a desc", "select a from t1"), ["default"]) is None


def test_only_a_correlated_subquery_may_be_refused(runner):
    case = differing("select a from t1 group by rollup (a)", "select 1")
    assert runner.check(case, ["default"]).is_failure


def test_too_many_refusals_fail():
    totals = Totals()
    for seed in range(100):
        totals.add(seed, None if seed else Finding(REFUSED, "default", ""))
    assert totals.is_passing
    for seed in range(100, 110):
        totals.add(seed, Finding(REFUSED, "default", ""))
    assert not totals.is_passing


def test_a_wrong_answer_shrinks_to_a_case(runner, monkeypatch):
    execute = runner.firn.execute
    monkeypatch.setattr(runner.firn, "execute", lambda sql: execute(sql.replace(" left join ", " join ")))
    seeds = (seed for seed in range(250) if " left join " in generate(seed).statement.sql())
    seed, finding = next(pair for pair in runner.run(seeds, ["default"]) if pair[1] and pair[1].kind == WRONG)

    small, finding = shrink(runner, generate(seed), finding)
    assert len(small.statement.sql()) < min(120, len(generate(seed).statement.sql()))
    assert sum(len(rows) for table in small.tables for rows in table.files) <= 2

    [case] = tomllib.loads(as_toml(runner, seed, small, finding))["case"]
    assert " left join " in case["step"][-1]["sql"]
    *_, rows = (execute(sql) for step in case["step"] for sql in step["sql"].split("; "))
    assert case["step"][-1]["rows"] == f"[{', '.join(sorted(json_rows(rows)))}]"
