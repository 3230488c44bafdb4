import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.ddl.impl import DefaultImpl
from alembic.migration import MigrationContext
from alembic.operations import Operations
from snowflake.connector.pandas_tools import pd_writer
from snowflake.sqlalchemy import URL


class SnowflakeImpl(DefaultImpl):
    __dialect__ = "snowflake"


@pytest.fixture
def engine(login):
    place = {name: login.pop(name) for name in ("host", "port", "protocol")}
    engine = sa.create_engine(URL(**login), connect_args=place)
    yield engine
    engine.dispose()


def test_reflection_has_the_keys(engine):
    model = sa.MetaData()
    code = sa.Column("code", sa.String(5), unique=True, comment="Short")
    sa.Table("parent", model, sa.Column("id", sa.Integer, sa.Identity(start=5), primary_key=True), code)
    parent = sa.Column("parent", sa.ForeignKey("parent.id", name="to_parent"))
    sa.Table(
        "child",
        model,
        sa.Column("a", sa.Date),
        sa.Column("b", sa.Numeric(9, 2)),
        parent,
        sa.PrimaryKeyConstraint("b", "a"),
    )
    model.create_all(engine)
    seen = sa.inspect(engine)
    assert sorted(seen.get_table_names()) == ["child", "parent"]
    assert seen.get_pk_constraint("child")["constrained_columns"] == ["b", "a"]
    [key] = seen.get_foreign_keys("child")
    assert (key["name"], key["referred_table"], key["referred_columns"]) == ("to_parent", "parent", ["id"])
    assert [own["column_names"] for own in seen.get_unique_constraints("parent")] == [["code"]]
    first, second = seen.get_columns("parent")
    assert (first["identity"]["start"], second["comment"], second["type"].length) == (5, "Short", 5)


@pytest.mark.parametrize("method", [None, pd_writer])
def test_to_sql(engine, method):
    frame = pd.DataFrame({"N": [1, 2], "S": ["a'", None], "X": [0.5, None]})
    for mode in ("fail", "replace", "append"):
        frame.to_sql("t", engine, index=False, if_exists=mode, method=method)
    read = pd.read_sql("select * from t order by n", engine)
    assert read.where(read.notna(), "-").values.tolist() == [[1, "a'", 0.5]] * 2 + [[2, "-", "-"]] * 2


def test_alembic(firn, engine):
    with engine.begin() as connection:
        op = Operations(MigrationContext.configure(connection))
        op.create_table("a", sa.Column("id", sa.Integer, nullable=False), sa.Column("s", sa.String(5)))
        op.create_table("b", sa.Column("a", sa.Integer))
        op.execute("insert into a values (1, 'x')")
        op.create_primary_key("pk", "a", ["id"])
        op.create_foreign_key("fk", "b", "a", ["a"], ["id"])
        op.create_unique_constraint("uq", "a", ["s"])
        op.drop_constraint("uq", "a")
        op.add_column("a", sa.Column("n", sa.Integer, server_default="7"))
        op.alter_column("a", "s", type_=sa.String(9), nullable=False)
        op.rename_table("b", "c")
    assert firn.rows("select * from a") == [(1, "x", 7)]
    model = sa.MetaData()
    model.reflect(engine)
    assert [key.target_fullname for key in model.tables["c"].foreign_keys] == ["a.id"]
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), model) == []
