"""Delete files and deletion vectors as their specifications have them, since no writer here makes any."""

import json
import struct
import uuid
import zlib
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq


def vector(positions):
    """A length, a mark, a 64-bit Roaring bitmap of one array container, and a checksum."""
    bitmap = struct.pack(f"<QIIIHHI{len(positions)}H", 1, 0, 12346, 1, 0, len(positions) - 1, 16, *positions)
    body = bytes.fromhex("d1d33964") + bitmap
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def delete_from_delta(folder, positions):
    """From the one file of a table's first commit."""
    log, blob = folder / "_delta_log", vector(positions)
    [add] = [action["add"] for action in map(json.loads, min(log.glob("*.json")).open()) if "add" in action]
    (folder / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(b"\1" + blob)
    place = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(blob) - 8}
    marked = add | {"deletionVector": place | {"cardinality": len(positions)}}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": marked}]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def local(url):
    return Path(url.removeprefix("file://"))


def read_avro(url):
    with local(url).open("rb") as file:
        reader = fastavro.reader(file)
        return json.loads(reader.metadata["avro.schema"]), list(reader)


def add_deletes(table, sequence, positions=None, vectors=None, equal=None):
    """Adds a manifest of delete files to the current snapshot of a PyIceberg table."""
    listed, folder, files = table.current_snapshot().manifest_list, local(table.location()), []
    list_schema, manifests = read_avro(listed)
    schema, [model, *_] = read_avro(manifests[0]["manifest_path"])

    def new(suffix, data, **facts):
        path = folder / f"{uuid.uuid4()}.{suffix}"
        path.write_bytes(data) if suffix == "puffin" else pq.write_table(data, path)
        own = {"file_path": f"file://{path}", "file_size_in_bytes": path.stat().st_size, "file_format": suffix.upper()}
        files.append(model["data_file"] | own | facts)

    if positions is not None:
        new("parquet", positions, content=1)
    for url, blob in (vectors or {}).items():
        place = {"referenced_data_file": url, "content_offset": 4, "content_size_in_bytes": len(blob)}
        new("puffin", b"PFA1" + blob, content=1, **place)
    if equal is not None:
        ids = [table.schema().find_field(name).field_id for name in equal.column_names]
        fields = [own.with_metadata({"PARQUET:field_id": str(id)}) for own, id in zip(equal.schema, ids, strict=True)]
        new("parquet", equal.cast(pa.schema(fields)), content=2, equality_ids=ids)

    [described] = [field["type"]["fields"] for field in schema["fields"] if field["name"] == "data_file"]
    added = {"referenced_data_file": "string", "content_offset": "long", "content_size_in_bytes": "long"}
    for name in added.keys() - {field["name"] for field in described}:
        described.append({"name": name, "type": ["null", added[name]], "default": None})
    path = folder / f"{uuid.uuid4()}.avro"
    with path.open("wb") as file:
        fastavro.writer(file, schema, [model | {"sequence_number": None, "data_file": own} for own in files])
    manifests.append(manifests[0] | {"manifest_path": f"file://{path}", "content": 1, "sequence_number": sequence})
    with local(listed).open("wb") as file:
        fastavro.writer(file, list_schema, manifests)
