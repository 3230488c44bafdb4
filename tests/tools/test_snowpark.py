import datetime

import pandas as pd
import pytest
from snowflake.snowpark import Session, Window
from snowflake.snowpark import functions as f
from snowflake.snowpark import types as t


@pytest.fixture
def session(login):
    with Session.builder.configs(login).create() as session:
        yield session


def rows(frame):
    return sorted(tuple(row) for row in frame.collect())


def test_data_frames(session):
    day = datetime.date(1969, 12, 31)
    sales = session.create_dataframe(
        [(1, "a", 1.5, day), (2, "b", 2.0, day), (3, "a", 4.0, None)], ["id", "k", "x", "d"]
    )
    totals = sales.group_by("k").agg(f.sum("x").alias("total")).cache_result()
    ranked = sales.join(totals, "k").with_column("place", f.row_number().over(Window.partition_by("k").order_by("id")))
    assert rows(ranked.select("id", "total", "place", "d")) == [(1, 5.5, 1, day), (2, 2.0, 1, day), (3, 5.5, 2, None)]
    sales.write.save_as_table("sales", mode="overwrite")
    table = session.table("sales")
    assert table.update({"x": 0}, table["id"] == 1).rows_updated == 1
    assert table.merge(totals, table["k"] == totals["k"], [f.when_matched(table["id"] == 2).delete()]).rows_deleted == 1
    assert table.sort("id").to_pandas()["X"].tolist() == [0, 4]
    many = session.create_dataframe([(number, str(number)) for number in range(1000)], ["n", "s"])
    assert rows(many.agg(f.sum("n"), f.max("s"))) == [(499500, "999")]
    assert rows(session.create_dataframe(pd.DataFrame({"A": [1, 2]}))) == [(1,), (2,)]


def test_a_cached_result_commits_no_transaction(firn, session):
    session.sql("create table t (n int)").collect()
    session.sql("begin").collect()
    session.sql("insert into t values (1)").collect()
    assert rows(session.table("t").cache_result()) == [(1,)]
    session.sql("rollback").collect()
    assert firn.rows("select * from t") == []


def test_files(firn, session):
    session.sql("create stage s").collect()
    firn.write("a1.csv", "n,s\n1,x\n"), firn.write("a2.csv", "n,s\n2,y\n"), firn.write("d.json", '{"a": 1}')
    assert [put.status for put in session.file.put(f"{firn.inbox}/a*.csv", "@s/csv")] == ["UPLOADED"] * 2
    session.file.put(f"{firn.inbox}/d.json", "@s/json", auto_compress=False)
    schema = t.StructType([t.StructField("n", t.LongType()), t.StructField("s", t.StringType())])
    read = session.read.schema(schema).option("skip_header", 1).csv("@s/csv")
    assert rows(read) == [(1, "x"), (2, "y")]
    assert rows(session.read.options({"infer_schema": True, "parse_header": True}).csv("@s/csv")) == rows(read)
    assert rows(session.read.json("@s/json").select(f.col("$1")["a"].cast("int"))) == [(1,)]
    read.copy_into_table("loaded")
    session.table("loaded").write.parquet("@s/out/", header=True)
    assert rows(session.read.parquet("@s/out/")) == rows(read)
    session.file.get("@s/json", str(firn.inbox / "got"))
    assert (firn.inbox / "got/d.json").read_text() == '{"a": 1}'
    assert session.file.get_stream("@s/json/d.json").read() == b'{"a": 1}'
