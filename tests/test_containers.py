"""Parquet, ORC and Avro files that other libraries write."""

import gzip
import io
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

AVRO_FIELDS = {
    "id": "long",
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 3},
    "name": "string",
    "ratio": "double",
    "ok": "boolean",
    "day": {"type": "int", "logicalType": "date"},
    "at": {"type": "long", "logicalType": "timestamp-micros"},
    "raw": "bytes",
    "tags": {"type": "array", "items": "long"},
    "who": {"type": "record", "name": "who", "fields": [{"name": "age", "type": "long"}]},
}
FULL = {
    "id": -(2**63),
    "price": Decimal("123456789012345678901234567.891"),
    "name": "Zoë",
    "ratio": 0.1,
    "ok": True,
    "day": date(2024, 2, 29),
    "at": datetime(2024, 2, 29, 13, 4, 5, 250001, UTC),
    "raw": b"\x00\xff",
    "tags": [1, 2],
    "who": {"age": 41},
}
ROWS = [FULL, dict.fromkeys(FULL) | {"id": 2}]
SHOWN = FULL | {"ratio": Decimal("0.1"), "day": "2024-02-29", "at": "2024-02-29 13:04:05.250001+00:00", "raw": "00FF"}
COLUMNS = (
    "id int, price number(30,3), name text, ratio float, ok boolean, day date, at timestamp_ltz, raw binary,"
    " tags array, who object"
)
FORMATS = {"parquet": "type = parquet use_vectorized_scanner = true", "orc": "type = orc", "avro": "type = avro"}


def encode(kind, rows, fields=AVRO_FIELDS, **options):
    file = io.BytesIO()
    if kind == "avro":
        columns = [{"name": name, "type": ["null", fields[name]]} for name in rows[0]]
        fastavro.writer(file, {"type": "record", "name": "row", "fields": columns}, rows, **options)
    else:
        {"parquet": pq, "orc": orc}[kind].write_table(pa.Table.from_pylist(rows), file, **options)
    return file.getvalue()


def lower(rows):
    return [{name.lower(): value for name, value in row.items()} for row in rows]


@pytest.fixture(params=FORMATS)
def kind(request, firn):
    firn.sql(f"create file format f {FORMATS[request.param]}; alter stage inbox set file_format = f")
    return request.param


def test_by_name_by_path_and_whole(firn, kind):
    (firn.inbox / "a").write_bytes(encode(kind, ROWS))
    paths = ", ".join(f'$1:"{name}"' for name in FULL)
    for source in ("@inbox match_by_column_name = case_insensitive", f"(select {paths} from @inbox)"):
        rows = firn.sql(
            f"create or replace table t ({COLUMNS}); copy into t from {source}; select * from t order by id"
        )
        assert lower(rows) == [SHOWN, ROWS[1]]
    rows = firn.sql("create table v (v variant); copy into v from @inbox; select v from v order by v:id")
    assert [row["V"] for row in rows] == [SHOWN, ROWS[1]]
    assert firn.sql("select $1:who.age::int + $1:tags[1] as n from @inbox") == [{"N": 43}, {"N": None}]


def test_inferred_table_takes_the_file(firn, kind):
    (firn.inbox / "a").write_bytes(encode(kind, ROWS))
    rows = firn.sql(
        "create table t using template (select array_agg(object_construct(*)) within group (order by order_id)"
        " from table(infer_schema(location => '@inbox', file_format => 'f')));"
        ' copy into t from @inbox match_by_column_name = case_sensitive; select * from t order by "id"'
    )
    assert rows == [SHOWN, ROWS[1]]


def test_a_value_that_does_not_fit_is_a_bad_row(firn, kind):
    (firn.inbox / "a").write_bytes(encode(kind, [{"id": 1}, {"id": 1000}, {"id": None}, {"id": 4}]))
    copy = "copy into t from @inbox match_by_column_name = case_insensitive"
    failed = firn.run(f"create table t (id number(3) not null); {copy}")
    assert "Row 2" in failed.errors and "1000" in failed.errors
    rejected = firn.run(f"{copy} on_error = continue; select * from table(validate(t, job_id => '_last'))").results[-1]
    assert [(row["ROW_NUMBER"], row["REJECTED_RECORD"]) for row in rejected] == [(2, '{"id":1000}'), (3, '{"id":null}')]
    assert firn.sql("select sum(id) as s from t") == [{"S": 5}]


def test_a_big_file_is_shared_and_keeps_its_row_numbers(firn, kind):
    rng, count = random.Random(1), 100_000
    rows = [{"id": n, "name": rng.randbytes(100).hex()} for n in range(1, count + 1)]
    options = {"parquet": {"row_group_size": 7000}, "orc": {"stripe_size": 1 << 20}, "avro": {}}[kind]
    (firn.inbox / "a").write_bytes(encode(kind, rows, **options))
    totals = firn.sql(
        "create table t (id int, name text, n int);"
        " copy into t from (select $1:id::int, $1:name::text, metadata$file_row_number from @inbox);"
        " select count(distinct id) as ids, count_if(id = n) as numbered, max(name) as last from t"
    )
    assert totals == [{"IDS": count, "NUMBERED": count, "LAST": max(row["name"] for row in rows)}]
    assert firn.sql("copy into t from (select 1, '', 1 from @inbox)")[0]["status"].endswith("0 files processed.")


def test_damaged_files_fail_alone_and_never_crash(firn, kind):
    rng, sound = random.Random(2), encode(kind, ROWS * 20)
    for number in range(300):
        damaged = bytearray(sound)
        for _ in range(rng.randint(1, 4)):
            damaged[rng.randrange(len(sound))] = rng.choice([0, 0x7F, 0xFF, rng.randrange(256)])
        (firn.inbox / f"damaged{number}").write_bytes(damaged)
    (firn.inbox / "cut").write_bytes(sound[:-9])
    (firn.inbox / "sound").write_bytes(sound)
    run = firn.run("create table t (v variant); copy into t from @inbox on_error = skip_file")
    assert (run.status, "panic" in run.errors) == (0, False), run.errors
    reports = {row["file"].rpartition("/")[2]: row for row in run.results[-1]}
    assert (reports["sound"]["rows_loaded"], reports["cut"]["status"]) == (40, "LOAD_FAILED")


def test_the_wrong_type_is_named(firn, kind):
    (firn.inbox / "a").write_bytes(encode(kind, ROWS))
    firn.sql("create table t (v variant)")
    for other in {"csv", "json", *FORMATS} - {kind}:
        assert f"TYPE = {kind.upper()}" in firn.run(f"copy into t from @inbox file_format = (type = {other})").errors


def test_put_leaves_a_file_that_loads(firn, kind):
    (firn.inbox / "no-suffix").write_bytes(encode(kind, ROWS))
    script = f"create table t (v variant); put file://{firn.inbox}/no-suffix @%t; copy into t file_format = f"
    assert firn.sql(script)[0]["rows_loaded"] == 2


def test_gzipped_parquet_is_explained(firn):
    (firn.inbox / "a.parquet.gz").write_bytes(gzip.compress(encode("parquet", ROWS)))
    run = firn.run("create table t (v variant); copy into t from @inbox file_format = (type = parquet)")
    assert "GZIP data; unpack it" in run.errors


def test_parquet_options(firn):
    columns = {
        "m": pa.array([[("k", 1), ("none", None)]], pa.map_(pa.string(), pa.int64())),
        "b": [b"abc"],
        "t": pa.array([time(1, 2, 3)], pa.time64("ns")),
        "big": pa.array([2**64 - 1], pa.uint64()),
        "null": pa.array([None], pa.int8()),
    }
    pq.write_table(pa.table(columns), firn.inbox / "a")

    def read(options):
        script = f"create or replace file format f type = parquet {options}; select $1 from @inbox (file_format => f)"
        return firn.sql(script)[0]["$1"]

    entries = {"key_value": [{"key": "k", "value": 1}, {"key": "none"}]}
    plain = {"m": entries, "b": "abc", "t": "01:02:03", "big": 2**64 - 1}
    assert read("") == plain
    assert read("use_logical_type = false") == plain | {"t": 3723 * 10**9}
    exact = {"b": "616263", "t": "01:02:03", "big": 2**64 - 1}
    assert read("binary_as_text = false use_logical_type = true") == exact | {"m": entries}
    assert read("use_vectorized_scanner = true") == exact | {"m": {"k": 1, "none": None}, "null": None}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_parquet_timestamp_is_the_same_by_every_way_in(firn, unit):
    pq.write_table(pa.table({"n": pa.array([datetime(1970, 2, 3, 4, 5, 6)], pa.timestamp(unit))}), firn.inbox / "a")
    rows = firn.sql(
        "alter session set timezone = 'America/Los_Angeles'; create file format f type = parquet;"
        " create table t (a timestamp_ntz, b timestamp_ntz);"
        " copy into t from (select $1:n::timestamp_ntz, coalesce($1:n, null) from @inbox) file_format = f;"
        " select a, b, c from t, (select $1:n::timestamp_ntz c from @inbox (file_format => f))"
    )
    assert rows == [dict.fromkeys("ABC", "1970-02-03 04:05:06")]


def test_int96_outside_the_range_of_nanoseconds(firn):
    table = pa.table({"at": pa.array([datetime(9999, 12, 31, 23, 59, 59), datetime(1, 1, 1)], pa.timestamp("us"))})
    pq.write_table(table, firn.inbox / "a", use_deprecated_int96_timestamps=True)
    rows = firn.sql(
        "create table t (at timestamp_ntz);"
        " copy into t from @inbox file_format = (type = parquet) match_by_column_name = case_insensitive;"
        " select at from t order by 1"
    )
    assert rows == [{"AT": "0001-01-01 00:00:00"}, {"AT": "9999-12-31 23:59:59"}]
