"""The files themselves, since lenient readers pass over faults that strict ones refuse."""

import json
import math
import struct

import fastavro
import pyarrow.parquet as pq
import pytest
from harness import Firn, copy
from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, MANIFEST_LIST_FILE_SCHEMAS
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

# Optional in the specification, and only for deletion files.
UNUSED_FIELDS = {"referenced_data_file", "content_offset", "content_size_in_bytes"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    firn = Firn(tmp_path_factory.mktemp("files"))
    firn.stage("rows.csv", [["1", "NaN", "-1.29", None], ["2", "0", "1.28", None]])
    firn.sql("create table t (id int not null, f float, n number(20,2), s varchar comment 'nothing');" + copy())
    return firn.location()


def avro_file(folder, pattern):
    [path] = (folder / "metadata").glob(pattern)
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        return path, reader.metadata, list(reader)


def essentials(schema):
    """An Avro schema without what the specification leaves free: prose, record names and unused fields."""
    if isinstance(schema, list):
        return [
            essentials(item) for item in schema if not (isinstance(item, dict) and item.get("name") in UNUSED_FIELDS)
        ]
    if not isinstance(schema, dict):
        return schema
    free = {"doc", "name"} if schema["type"] == "record" else {"doc"}
    return {key: essentials(value) for key, value in schema.items() if key not in free}


@pytest.mark.parametrize(
    ("pattern", "specified"),
    [("_manifest-*.avro", MANIFEST_ENTRY_SCHEMAS[2]), ("_snap-*.avro", MANIFEST_LIST_FILE_SCHEMAS[2])],
    ids=["manifest", "manifest list"],
)
def test_avro_schemas_are_those_of_the_specification(folder, pattern, specified):
    _, header, _ = avro_file(folder, pattern)
    expected = AvroSchemaConversion().iceberg_to_avro(specified, schema_name="any")
    expected = json.dumps(essentials(expected), sort_keys=True)
    # The specification has `equality_ids: list<136: int>`, which PyIceberg declares as long.
    expected = expected.replace('"element-id": 136, "items": "long"', '"element-id": 136, "items": "int"')
    assert essentials(json.loads(header["avro.schema"])) == json.loads(expected)


def test_manifest(folder):
    _, header, [entry] = avro_file(folder, "_manifest-*.avro")
    metadata = json.loads((folder / "metadata/v2.metadata.json").read_text())
    assert json.loads(header["schema"]) == metadata["schemas"][0]
    expected = {"format-version": "2", "content": "data", "partition-spec": "[]", "partition-spec-id": "0"}
    assert expected.items() <= header.items()

    [data] = (folder / "data").iterdir()
    file = entry["data_file"]
    assert (file["file_path"], file["file_size_in_bytes"]) == (f"file://{data}", data.stat().st_size)
    assert [file[name] for name in ("key_metadata", "equality_ids", "sort_order_id")] == [None] * 3
    assert file["split_offsets"] == [len(b"PAR1")]

    def by_id(name):
        return {pair["key"]: pair["value"] for pair in file[name]}

    assert by_id("value_counts") == {1: 2, 2: 2, 3: 2, 4: 2}
    assert by_id("null_value_counts") == {1: 0, 2: 0, 3: 0, 4: 2}
    assert by_id("nan_value_counts") == {2: 1}
    lower, upper = by_id("lower_bounds"), by_id("upper_bounds")
    assert (lower[1], upper[1]) == (struct.pack("<q", 1), struct.pack("<q", 2))
    assert (lower[3], upper[3]) == (b"\xff\x7f", b"\x00\x80")
    assert not any(math.isnan(struct.unpack("<d", bounds[2])[0]) for bounds in (lower, upper) if 2 in bounds)
    assert 4 not in lower | upper


def test_manifest_list(folder):
    manifest, _, [entry] = avro_file(folder, "_manifest-*.avro")
    _, header, [listed] = avro_file(folder, "_snap-*.avro")
    assert (listed["manifest_path"], listed["manifest_length"]) == (f"file://{manifest}", manifest.stat().st_size)
    assert listed["added_snapshot_id"] == entry["snapshot_id"] == int(header["snapshot-id"])
    assert listed["sequence_number"] == listed["min_sequence_number"] == entry["sequence_number"] == 1
    assert (listed["added_files_count"], listed["added_rows_count"], listed["existing_files_count"]) == (1, 2, 0)


def test_delta_commit(folder):
    lines = (folder / "_delta_log" / f"{1:020}.json").read_text().splitlines()
    actions = {kind: action for line in lines for kind, action in json.loads(line).items()}
    assert actions["protocol"]["writerFeatures"] == ["domainMetadata", "invariants"]
    assert json.loads(actions["add"]["stats"], parse_float=str) == {
        "numRecords": 2,
        "minValues": {"ID": 1, "N": "-1.29"},
        "maxValues": {"ID": 2, "N": "1.28"},
        "nullCount": {"ID": 0, "F": 0, "N": 0, "S": 2},
    }
    receipt = folder / json.loads(actions["domainMetadata"]["configuration"])["newest"]["path"]
    [source] = json.loads(receipt.read_text())["files"]
    assert (source["name"].rpartition("/")[2], source["status"], source["rows_loaded"]) == ("rows.csv", "LOADED", 2)


def test_parquet_file(folder):
    [data] = (folder / "data").iterdir()
    file = pq.ParquetFile(data)
    assert [field.metadata[b"PARQUET:field_id"] for field in file.schema_arrow] == [b"1", b"2", b"3", b"4"]
    metadata = json.loads((folder / "metadata/v2.metadata.json").read_text())
    assert json.loads(file.metadata.metadata[b"iceberg.schema"])["fields"] == metadata["schemas"][0]["fields"]
    group = file.metadata.row_group(0)
    for column in map(group.column, range(group.num_columns)):
        assert column.compression == "ZSTD"
        assert set(column.encodings) <= {"PLAIN", "RLE", "PLAIN_DICTIONARY", "RLE_DICTIONARY"}
