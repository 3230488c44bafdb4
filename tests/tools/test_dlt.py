import datetime
from decimal import Decimal

import dlt
import pytest

AT = datetime.datetime(2024, 2, 29, 1, 2, 3, 456789, datetime.UTC)


@pytest.fixture
def pipeline(firn, login, tmp_path):
    query = {name: login[name] for name in ("host", "port", "protocol")}
    credentials = {
        "host": "any",
        "username": "admin",
        "password": login["password"],
        "database": "firn",
        "query": query,
    }

    def make(**settings):
        destination = dlt.destinations.snowflake(credentials=credentials, **settings)
        return dlt.pipeline("shop", tmp_path / "pipelines", destination=destination, dataset_name="shop")

    return make


def order(number, note):
    return {"id": number, "note": note, "price": Decimal("1.25"), "at": AT, "lines": [{"n": 1}, {"n": 2}]}


@pytest.mark.parametrize("form", ["jsonl", "parquet", "csv"])
def test_append_merge_and_history(firn, pipeline, form):
    def load(name, rows, disposition, **more):
        pipeline().run(rows, table_name=name, write_disposition=disposition, loader_file_format=form, **more)

    for rows in ([order(1, 'a "b", \\c'), order(2, None)], [order(2, "é"), order(3, "x")]):
        load("added", rows, "append")
        load("merged", rows, "merge", primary_key="id")
        load("history", rows, {"disposition": "merge", "strategy": "scd2"})
    assert firn.rows("select count(*), sum(price), max(at) from shop.added") == [
        (4, 5, "2024-02-29 01:02:03.456789+00:00")
    ]
    assert firn.rows("select id, note from shop.merged order by 1") == [(1, 'a "b", \\c'), (2, "é"), (3, "x")]
    assert firn.rows("select count(*) from shop.merged__lines") == [(6,)]
    versions = "select id, _dlt_valid_to is null from shop.history order by 1, 2"
    assert firn.rows(versions) == [(1, False), (2, False), (2, True), (3, True)]


@pytest.mark.parametrize("strategy", ["truncate-and-insert", "insert-from-staging", "staging-optimized"])
def test_replace(firn, pipeline, strategy):
    for number, form in enumerate(["jsonl", "parquet", "csv"]):
        rows = [order(number, form)]
        pipeline(replace_strategy=strategy).run(
            rows, table_name="t", write_disposition="replace", loader_file_format=form
        )
        assert firn.rows("select id, note from shop.t") == [(number, form)]
