"""Read-only tables over what delta-rs and PyIceberg wrote."""

from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from deletes import add_deletes, delete_from_delta, vector
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.types import LongType, StringType

DATA = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int32()),
        "region": ["a/b =%é", None, "north"],
        "day": [date(2024, 1, 31), date(1969, 12, 31), None],
        "price": pa.array([Decimal("1.50"), None, Decimal("-99999999999999999999.99")], pa.decimal128(22, 2)),
        "seen": [datetime(2024, 1, 31, 1, 2, 3, 4, UTC), None, None],
        "tags": [["x", None], [], None],
    }
)
ROWS = [
    (1, "a/b =%é", "2024-01-31", Decimal("1.50"), "2024-01-31 01:02:03.000004+00:00", ["x", None]),
    (2, None, "1969-12-31", None, None, []),
    (3, "north", None, Decimal("-99999999999999999999.99"), None, None),
]
EVERYTHING = "select * from t order by id"
OVER_DELTA = "create iceberg table t external_volume = v catalog = delta base_location = 'theirs'"


@pytest.fixture(autouse=True)
def volume(firn):
    firn.sql(f"""create external volume v allow_writes = false
            storage_locations = ((name = 'here' storage_base_url = 'file://{firn.inbox}/'));
        create catalog integration delta catalog_source = object_store table_format = delta enabled = true;
        create catalog integration iceberg catalog_source = object_store table_format = iceberg enabled = true""")


@pytest.fixture
def theirs(firn):
    catalog = InMemoryCatalog("theirs", warehouse=f"file://{firn.inbox}")
    catalog.create_namespace("space")
    return catalog.create_table("space.theirs", DATA.schema)


def metadata_path(firn, table):
    return table.metadata_location.removeprefix(f"file://{firn.inbox}/")


def over_iceberg(firn, table):
    return f"create iceberg table t external_volume = v catalog = iceberg metadata_file_path = '{metadata_path(firn, table)}'"


@pytest.mark.parametrize("partition_by", [None, ["region", "day"], ["price", "seen"]])
def test_delta(firn, partition_by):
    folder = firn.inbox / "theirs"
    data = DATA if partition_by != ["price", "seen"] else DATA.slice(0, 2)
    write_deltalake(folder, data, partition_by=partition_by)
    firn.sql(OVER_DELTA)
    assert firn.rows(EVERYTHING) == ROWS[: len(data)]
    assert firn.rows("select id from t where region is null") == [(2,)]

    DeltaTable(folder).delete("id = 1")
    DeltaTable(folder).create_checkpoint()
    assert firn.rows(EVERYTHING) == ROWS[: len(data)]
    assert firn.rows(f"alter iceberg table t refresh; {EVERYTHING}") == ROWS[1 : len(data)]


def test_their_files_are_never_written_or_deleted(firn):
    write_deltalake(firn.inbox / "theirs", DATA)
    firn.sql(OVER_DELTA)
    before = set(firn.inbox.rglob("*"))
    for statement in ["insert into t (id) values (1)", "delete from t", "truncate t", "copy into t from @inbox"]:
        assert "read-only" in firn.error(statement)
    firn.sql("drop iceberg table t")
    assert set(firn.inbox.rglob("*")) == before


def test_delta_deletion_vectors_are_followed(firn):
    write_deltalake(firn.inbox / "theirs", DATA, configuration={"delta.enableDeletionVectors": "true"})
    firn.sql(f"{OVER_DELTA} auto_refresh = true")
    delete_from_delta(firn.inbox / "theirs", [0, 2])
    assert firn.rows(EVERYTHING) == ROWS[1:2]
    assert firn.rows("select count(*) from t") == [(1,)]


def test_iceberg_deletes_take_only_the_rows_that_came_before_them(firn):
    catalog = InMemoryCatalog("theirs", warehouse=f"file://{firn.inbox}")
    catalog.create_namespace("space")
    rows = pa.table({"id": range(50_000), "kind": [None if n % 1000 == 0 else f"k{n % 3}" for n in range(50_000)]})
    table = catalog.create_table("space.theirs", rows.schema)
    table.append(rows)
    [first] = [task.file.file_path for task in table.scan().plan_files()]
    table.append(rows.slice(0, 10))
    positions = pa.table({"file_path": [first, first, "file:///gone"], "pos": [1, 40_001, 2]})
    add_deletes(table, 2, positions=positions, vectors={first: vector([4, 49_999])})
    add_deletes(table, 2, equal=pa.table({"kind": [None, "k2"]}))
    firn.sql(over_iceberg(firn, table))

    kept = [n for n in range(50_000) if n % 1000 and n % 3 != 2 and n not in (1, 40_001, 4, 49_999)] + list(range(10))
    assert firn.rows("select count(*), sum(id) from t") == [(len(kept), sum(kept))]
    assert firn.rows("select count(*) from t") == [(len(kept),)]
    assert firn.rows("select id from t where id < 5 order by 1") == [(0,), (1,), (2,), (3,), (3,), (4,)]

    [puffin] = firn.inbox.rglob("*.puffin")
    puffin.write_bytes(puffin.read_bytes()[:-6] + b"damage")
    assert "not a whole delete file" in firn.error(EVERYTHING)


def test_iceberg_columns_are_found_by_id(firn, theirs):
    with theirs.update_spec() as spec:
        spec.add_identity("day")
    theirs.append(DATA)
    firn.sql(over_iceberg(firn, theirs))
    assert firn.rows(EVERYTHING) == ROWS

    theirs.delete("id = 2")
    with theirs.update_schema() as schema:
        schema.rename_column("region", "area").delete_column("price").update_column("id", LongType())
    with theirs.update_schema() as schema:
        schema.add_column("region", StringType()).add_column("price", LongType())
    assert firn.rows(EVERYTHING) == ROWS
    firn.sql(f"alter iceberg table t refresh '{metadata_path(firn, theirs)}'")
    expected = [(1, "a/b =%é", None, None), (3, "north", None, None)]
    assert firn.rows("select id, area, region, price from t order by id") == expected


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"content": 1}, "not a whole delete file"),
        ({"content": 2, "equality_ids": [99]}, "equality deletes on a nested or dropped column"),
        ({"file_format": "ORC"}, "Unsupported feature 'Iceberg data files in ORC'"),
        ({"file_path": "file:///elsewhere/a.parquet"}, "outside the external volume"),
    ],
)
def test_iceberg_files_that_cannot_be_honoured_are_refused(firn, theirs, change, refusal):
    theirs.append(DATA)
    [manifest] = firn.inbox.rglob("*-m0.avro")
    with manifest.open("rb") as file:
        reader = fastavro.reader(file)
        entries = [entry | {"data_file": entry["data_file"] | change} for entry in reader]
    with manifest.open("wb") as file:
        fastavro.writer(file, reader.writer_schema, entries)
    assert refusal in firn.error(over_iceberg(firn, theirs))


def test_a_table_of_firns_own_reads_alike_both_ways(firn):
    firn.sql(f"""create external volume w storage_locations = ((name = 'w' storage_base_url = 'file://{firn.inbox}/'));
        create iceberg table own (id int, "a b" text, at timestamp_ntz, v variant)
            external_volume = w catalog = 'SNOWFLAKE' base_location = 'theirs';
        insert into own select column1, 'x', '2024-01-31 01:02:03', object_construct('k', column1) from values (1), (2)""")
    [own] = firn.sql("show tables")
    firn.sql(f"""{OVER_DELTA}; create iceberg table u external_volume = v catalog = iceberg
        metadata_file_path = '{own["metadata_location"]}'""")
    assert firn.sql(EVERYTHING) == firn.sql("select * from u order by id") == firn.sql("select * from own order by id")
