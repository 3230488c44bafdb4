import datetime
from decimal import Decimal

import adbc_driver_snowflake.dbapi
import pyarrow as pa
import pytest

OLD = datetime.datetime(1969, 12, 31, 23, 59, 58, 750000)


@pytest.fixture
def connection(login):
    names = {"host": "uri.host", "port": "uri.port", "protocol": "uri.protocol", "account": "account"}
    options = {f"adbc.snowflake.sql.{own}": str(login[name]) for name, own in names.items()}
    options |= {"username": "admin", "password": login["password"]}
    options |= {"adbc.snowflake.sql.db": "FIRN", "adbc.snowflake.sql.schema": "PUBLIC"}
    with adbc_driver_snowflake.dbapi.connect(db_kwargs=options, autocommit=True) as connection:
        yield connection


def test_every_type(connection):
    with connection.cursor() as cursor:
        cursor.execute("""select 1, -1.25, 12345678901234567890123456789.5, 0.5::float, true, 'é', x'00ff', '1969-12-31'::date,
            '01:02:03.5'::time, '1969-12-31 23:59:58.75'::timestamp_ntz t, t::timestamp_ltz, t::timestamp_tz, [1], null::date""")
        [row] = cursor.fetchall()
    numbers = (1, Decimal("-1.25"), Decimal("12345678901234567890123456789.5"), 0.5)
    instant = OLD.replace(tzinfo=datetime.UTC)
    times = (OLD.date(), datetime.time(1, 2, 3, 500000), OLD, instant, instant)
    assert row == (*numbers, True, "é", b"\0\xff", *times, "[1]", None)


def test_ingest_and_objects(firn, connection):
    table = pa.table({"N": [1, None], "S": ["a", "é"], "D": [OLD.date()] * 2, "T": [OLD] * 2, "B": [b"\0", None]})
    with connection.cursor() as cursor:
        assert [cursor.adbc_ingest("T", table, mode=mode) for mode in ("create", "append")] == [2, 2]
        cursor.execute("select count(*) from t where s = ?", ["é"])
        assert cursor.fetchall() == [(2,)]
        cursor.execute("select seq4() from table(generator(rowcount => 300000))")
        assert cursor.fetch_arrow_table().num_rows == 300000
    assert firn.rows("select distinct * from t where n = 1") == [(1, "a", "1969-12-31", "1969-12-31 23:59:58.75", "00")]
    assert connection.adbc_get_table_schema("T").names == table.column_names
    firn.sql("create table k (id int primary key)")
    [database] = connection.adbc_get_objects(catalog_filter="FIRN", db_schema_filter="PUBLIC").read_all().to_pylist()
    tables = {own["table_name"]: own for own in database["catalog_db_schemas"][0]["db_schema_tables"]}
    assert [column["column_name"] for column in tables["T"]["table_columns"]] == table.column_names
    assert [key["constraint_column_names"] for key in tables["K"]["table_constraints"]] == [["ID"]]
