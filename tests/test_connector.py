"""Snowflake's Python connector. `scripts/test` runs this file under both version 5 and version 4."""

import gzip
import json
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from harness import Firn, wait_for
from serving import Server, certify, new_key, pem_of, public_text

# isort: split
import pandas as pd
import snowflake.connector
from snowflake.connector.errors import DatabaseError, ProgrammingError
from snowflake.connector.pandas_tools import write_pandas

IS_OLD = snowflake.connector.__version__ < "5"
FOREVER = "select count(*) from table(generator(rowcount => 1000000000000)) where random() = 1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(Firn(tmp_path_factory.mktemp("connector"))) as server:
        yield server


@pytest.fixture
def cursor(server):
    with server.connect(paramstyle="qmark") as connection:
        yield connection.cursor().execute("create or replace schema work")


TYPES = {
    "int": [2**63 - 1, -(2**63), 0],
    "number(38,0)": [10**38 - 1, -1, 2**64],
    "number(38,10)": [Decimal("1234567890123456789012345678.0123456789"), Decimal("-0.0000000001"), Decimal(0)],
    "number(9,2)": [Decimal("1.50"), Decimal("-9999999.99"), Decimal(0)],
    "float": [0.1, -1.7976931348623157e308, 5e-324],
    "boolean": [True, False, True],
    "varchar": ["", 'it\'s \\ "é🙂"\n?', "'); drop table t; --"],
    "binary": [b"", b"\x00\xff", b"'"],
    "date": [date(1000, 1, 1), date(1969, 12, 31), date(9999, 12, 31)],
    "time": [time(0), time(23, 59, 59, 999999), time(1, 2, 3, 500000)],
    "timestamp_ntz": [
        datetime(1969, 12, 31, 23, 59, 58, 750000),
        datetime(2024, 2, 29, 1, 2, 3, 4),
        datetime(2200, 1, 1),
    ],
    "timestamp_tz": [datetime(2024, 6, 1, 12, tzinfo=timezone(timedelta(hours=hours))) for hours in (-8, 0, 5.5)],
    "timestamp_ltz": [datetime(year, 6, 1, 0, 0, 0, 1, tzinfo=UTC) for year in (1960, 2024, 2030)],
}


@pytest.mark.parametrize("style", ["qmark", "pyformat"])
@pytest.mark.parametrize("form", ["arrow", "json"])
def test_every_type_goes_both_ways(server, style, form):
    rows = [(number, *row) for number, row in enumerate([*zip(*TYPES.values(), strict=True), [None] * len(TYPES)])]
    parameters = {"timezone": "America/New_York", "python_connector_query_result_format": form}
    with server.connect(paramstyle=style, session_parameters=parameters) as connection:
        cursor = connection.cursor()
        cursor.execute(f"create temp table t (id int, {', '.join(f'c{n} {name}' for n, name in enumerate(TYPES))})")
        if style == "qmark":
            # As with Snowflake, a datetime is bound without its zone unless its type is given.
            typed = ["", *TYPES]
            given = [
                [(t.upper(), v) if t.endswith("tz") and v else v for t, v in zip(typed, row, strict=True)]
                for row in rows
            ]
        else:
            given = rows
        insert = f"insert into t values ({', '.join(['?' if style == 'qmark' else '%s'] * len(rows[0]))})"
        for row in given:
            assert cursor.execute(insert, row).rowcount == 1
        assert cursor.executemany(insert, given).rowcount == len(rows)
        found = cursor.execute("select * from t order by id").fetchall()
    if form == "json" and not IS_OLD:
        # It reads JSON's decimals as floats.
        found, rows = ([row[:3] + row[5:] for row in table] for table in (found, rows))
    assert found == [row for row in rows for _ in range(2)]
    assert found[0][-1].utcoffset() == timedelta(hours=-4)
    # Version 5 turns what it binds into UTC.
    sent = [own.astimezone(UTC) if style == "qmark" and not IS_OLD else own for own in TYPES["timestamp_tz"]]
    assert [row[-2].utcoffset() for row in found[:6:2]] == [own.utcoffset() for own in sent]


def test_nanoseconds_reach_the_client(server, cursor):
    found = cursor.execute("select '2024-03-01 23:30:00.123456789'::timestamp_ntz as t").fetch_pandas_all()
    assert found["T"][0] == pd.Timestamp("2024-03-01 23:30:00.123456789")


def test_a_session_knows_its_client(cursor):
    program, address = cursor.execute("select current_client(), current_ip_address()").fetchone()
    assert (program, address) == (f"PythonConnector {snowflake.connector.__version__}", "127.0.0.1")


def test_documents_special_floats_and_descriptions(cursor):
    cursor.execute(
        "select parse_json(?) v, object_construct('a', ?) o, [1] a, 'nan'::float, '-inf'::float", ['{"k":[null]}', -2]
    )
    *documents, nan, infinity = cursor.fetchone()
    assert list(map(json.loads, documents)) == [{"k": [None]}, {"a": -2}, [1]]
    assert math.isnan(nan) and infinity == float("-inf")
    cursor.execute("create table t (n number(5,2) not null, s varchar(7))")
    [number, text] = cursor.describe("select * from t")
    assert (number.name, number.precision, number.scale, text.internal_size) == ("N", 5, 2, 7)
    assert cursor.execute("select * from t limit ?", [3]).fetchall() == []


def test_executemany_inserts_in_one_commit_and_updates_each_row(cursor):
    cursor.execute("create table t (n int, s text)")
    assert (
        cursor.executemany("insert into t values (?, upper(?))", [(n, f"s{n}") for n in range(70_000)]).rowcount
        == 70_000
    )
    assert cursor.executemany("update t set s = ? where n = ?", [("a", 1), ("b", 2), ("c", -1)]).rowcount == 2
    # Version 4 sends an UPDATE once for each row, so only its INSERT is all or nothing.
    for text in ["insert into t (n) values (?)", "update t set n = ? where n <= 0"][: 1 if IS_OLD else 2]:
        with pytest.raises(ProgrammingError, match="Numeric value 'x'"):
            cursor.executemany(text, [["-5"], ["x"]])
    assert cursor.execute("select * from t where n < 4 order by n").fetchall() == [
        (0, "S0"),
        (1, "a"),
        (2, "b"),
        (3, "S3"),
    ]


def test_a_million_rows_come_in_chunks(cursor):
    query = "select seq4() n, n::number(38,0) * n * n * 100 big, 'row ' || n s from table(generator(rowcount => 1000000)) order by n"
    rows = cursor.execute(query).fetchall()
    assert len(rows) == cursor.rowcount == 1_000_000
    assert rows[::9973] == [(n, n**3 * 100, f"row {n}") for n in range(0, 1_000_000, 9973)]


@pytest.mark.parametrize("overwrite", [False, True])
def test_pandas_goes_both_ways(cursor, overwrite):
    frame = pd.DataFrame({"id": range(50_000), "Its name": ["a", None] * 25_000, "x": 0.5, "flag": True})
    frame["at"] = pd.to_datetime("2024-01-02 03:04:05.678").as_unit("ns")
    for _ in range(2):
        done = write_pandas(
            cursor.connection,
            frame,
            "T",
            auto_create_table=True,
            overwrite=overwrite,
            use_logical_type=True,
            chunk_size=20_000,
        )
        assert done[:3] == (True, 3, 50_000)
    assert cursor.execute("select count(*) from t").fetchone() == (50_000 if overwrite else 100_000,)
    found = cursor.execute('select distinct * from t order by "id"').fetch_pandas_all()
    pd.testing.assert_frame_equal(found, frame, check_dtype=False)
    assert found["id"].dtype == "int64"


def move_files(cursor, folder):
    (folder / "in").mkdir()
    for name, content in [("a.csv", "1\n"), ("b é%+.csv", "2\n")]:
        (folder / "in" / name).write_text(content)
    cursor.execute("create temp stage s")
    put = f"put 'file://{folder}/in/*.csv' @s/day"
    assert sorted(row[1::5] for row in cursor.execute(put)) == [("a.csv.gz", "UPLOADED"), ("b é%+.csv.gz", "UPLOADED")]
    (folder / "in/a.csv").write_text("10\n")
    again = {row[6] for row in cursor.execute(put)}
    assert cursor.execute("select sum($1) from @s").fetchone() == (3,)
    cursor.execute(put + " overwrite = true")
    cursor.execute("create temp table t (n int)")
    assert [row[1:4] for row in cursor.execute("copy into t from @s/day/")] == [("LOADED", 1, 1)] * 2
    (folder / "out").mkdir()
    assert {row[2] for row in cursor.execute(f"get @s/day 'file://{folder}/out'")} == {"DOWNLOADED"}
    found = {path.name: gzip.decompress(path.read_bytes()) for path in (folder / "out").rglob("*.gz")}
    assert found == {"a.csv.gz": b"10\n", "b é%+.csv.gz": b"2\n"}
    return again


def test_files_go_through_the_server(cursor, tmp_path):
    # Over plain HTTP, version 4 cannot be told that a file was skipped.
    assert move_files(cursor, tmp_path) == {"UPLOADED" if IS_OLD else "SKIPPED"}


def test_a_bound_stage_gets_its_file(cursor, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    cursor.execute("create stage s")
    cursor.execute(f"put 'file://{tmp_path}/a.csv' ?", ["@s/bound"])
    cursor.execute("put ? @s/named", [f"file://{tmp_path}/a.csv"])
    assert [row[0] for row in cursor.execute("list @s")] == ["s/bound/a.csv.gz", "s/named/a.csv.gz"]
    for definition in ("create view v as select ? a", "create table t (a int default ?)"):
        with pytest.raises(ProgrammingError, match="bind variables in a definition"):
            cursor.execute(definition, [1])


def test_pandas_uploads_its_chunks_by_a_wildcard(cursor):
    frame = pd.DataFrame({"N": range(100), "B": [b"a"] * 100})
    write_pandas(cursor.connection, frame, "T", auto_create_table=True, chunk_size=30, bulk_upload_chunks=True)
    assert cursor.execute("select count(distinct n), sum(n), max(b) from t").fetchone() == (100, 4950, b"a")


def test_many_binds_go_through_a_stage(server):
    rows = [(n, ["", None, 'a,"b"\n\\N'][n % 3], date(1969, 12, 1 + n)) for n in range(30)]
    parameters = {"CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 10}
    with server.connect(paramstyle="qmark", session_parameters=parameters) as connection:
        cursor = connection.cursor().execute("create temp table bound (n int, s text, d date)")
        cursor.executemany("insert into bound values (?, ?, ?)", rows)
        assert cursor.execute("select * from bound order by n").fetchall() == rows
        assert cursor.execute("show stages like 'system%bind'").fetchall()


def test_each_of_several_statements_takes_its_binds(cursor):
    cursor.execute("select ?; select ? + ?", ["a", 1, 2], num_statements=2)
    assert [cursor.fetchall(), cursor.nextset().fetchall()] == [[("a",)], [(3,)]]


def test_a_login_is_refused_for_a_parameter_that_firn_would_not_follow(server):
    with pytest.raises(DatabaseError, match="SEARCH_PATH"):
        server.connect(session_parameters={"search_path": "a"})


def test_a_warning_reaches_the_client_and_the_history(cursor):
    [(status,)] = cursor.execute("create table t (n int references missing (n))")
    history = "select warnings from snowflake.account_usage.query_history where query_id = ?"
    assert "MISSING" in status and "MISSING" in cursor.execute(history, [cursor.sfqid]).fetchone()[0]


def test_tls_and_a_key_pair(firn, tmp_path, monkeypatch):
    key = new_key()
    firn.sql(f"""create user robot rsa_public_key = '{public_text(key).decode()}' default_role = sysadmin;
        grant role sysadmin to user robot""")
    with Server(firn, *certify(tmp_path)) as server:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
        login = {"user": "robot", "password": None} | (
            {} if IS_OLD else {"custom_root_store_path": str(tmp_path / "authority.pem")}
        )
        with server.connect(private_key=key, **login) as connection:
            assert connection.cursor().execute("select current_user()").fetchone() == ("ROBOT",)
            assert move_files(connection.cursor(), tmp_path) == {"SKIPPED"}
        with pytest.raises(DatabaseError, match="JWT token is invalid"):
            server.connect(private_key=new_key(), **login)


def test_async_queries_run_beside_their_session_and_can_be_cancelled(cursor):
    connection = cursor.connection
    cursor.execute("create temp table t as select 7 n")
    endless = cursor.execute_async(FOREVER)["queryId"]
    quick = cursor.execute_async("select n from t")["queryId"]
    cursor.get_results_from_sfqid(quick)
    assert cursor.fetchall() == [(7,)]
    assert connection.is_still_running(connection.get_query_status(endless))
    assert connection.cursor().abort_query(endless)
    wait_for(lambda: connection.is_an_error(connection.get_query_status(endless)))
    with pytest.raises(ProgrammingError, match="canceled"):
        connection.get_query_status_throw_if_error(endless)
    with pytest.raises(ProgrammingError) as caught:
        connection.cursor().execute(FOREVER, timeout=1)
    assert caught.value.errno == (604 if IS_OLD else 630)


def test_errors_transactions_and_several_statements(server, cursor):
    for text, number in [
        ("select * from missing", 2003),
        ("create share x", 2),
        ("selec", 1003),
        ("select 1; select 2", 8),
    ]:
        with pytest.raises(ProgrammingError) as caught:
            cursor.execute(text)
        assert caught.value.errno == number
    cursor.execute("create table t (n int); insert into t values (1), (2); select sum(n) from t", num_statements=3)
    assert [cursor.fetchall(), cursor.nextset().fetchall(), cursor.nextset().fetchall()][1:] == [[(2,)], [(3,)]]
    with server.connect(autocommit=False, database="firn", schema="work") as other:
        other.cursor().execute("delete from t")
        other.rollback()
        other.cursor().execute("insert into t values (4)")
        assert cursor.execute("select sum(n) from t").fetchone() == (3,)
        other.commit()
    assert cursor.execute("select sum(n) from t").fetchone() == (7,)
    with pytest.raises(DatabaseError, match="Incorrect username or password"):
        server.connect(password="wrong")


def test_an_expired_token_is_renewed(firn):
    with Server(firn, "--token-lifetime", "1s") as server, server.connect() as connection:
        connection.cursor().execute("set x = 5")
        connection.cursor().execute("call system$wait(1100, 'milliseconds')")
        assert connection.cursor().execute("select $x").fetchone() == (5,)


@pytest.mark.skipif(not IS_OLD, reason="snowflake-ingest cannot import version 5")
def test_the_ingest_client(firn):
    from snowflake.ingest import SimpleIngestManager, StagedFile
    from snowflake.ingest.error import IngestResponseError

    key = new_key()
    firn.sql(f"""create table t (id int); create pipe p as copy into t from @inbox/in/;
        create user feeder rsa_public_key = '{public_text(key).decode()}' default_role = feeding;
        create role feeding; grant role feeding to user feeder; grant operate on pipe p to feeding;
        grant usage on database firn to feeding; grant usage on schema public to feeding""")
    for name, text in {"a": "1\n2\n", "bad": "x\n", "unnamed": "3\n", "late": "4\n"}.items():
        firn.write(f"in/{name}.csv", text)
    with Server(firn, "--allow-location", f"file://{firn.inbox}/") as server:

        def manager(pipe="FIRN.PUBLIC.P", key=key):
            return SimpleIngestManager("any", "feeder", pipe, pem_of(key).decode(), "http", "127.0.0.1", server.port)

        client, session, reported = manager(), server.session(), []

        def send(*names, total):
            assert client.ingest_files([StagedFile(name, None) for name in names])["responseCode"] == "SUCCESS"
            wait_for(lambda: reported.extend(client.get_history()["files"]) or len(reported) >= total)

        send("a.csv", "bad.csv", "missing.csv", total=3)
        send("a.csv", "late.csv", total=4)
        assert sorted((file["path"], file["status"], file["rowsInserted"]) for file in reported) == [
            ("a.csv", "LOADED", 2),
            ("bad.csv", "LOAD_FAILED", 0),
            ("late.csv", "LOADED", 1),
            ("missing.csv", "LOAD_FAILED", 0),
        ]
        assert session.rows("select id from t order by 1") == [["1"], ["2"], ["4"]]
        assert len(client.get_history_range("2020-01-01T00:00:00Z")["files"]) == 4
        for refused, path, code in [
            (manager("FIRN.PUBLIC.Q"), "a", 404),
            (manager(key=new_key()), "a", 401),
            (client, "../x", 400),
        ]:
            with pytest.raises(IngestResponseError) as caught:
                refused.ingest_files([StagedFile(path, None)])
            assert caught.value.http_error_code == code
