"""A source is read as what it is: tables, partition folders, and files that hold no rows."""

import gzip
import hashlib
import io
import json
import shutil
import tarfile
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from deletes import delete_from_delta
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.types import LongType

FEES = pa.table({"id": [1, 2, 3], "fee": [10, 20, 30], "region": ["a/b =%é", "north", None]})
LIVE = [(1, 10, "a/b =%é"), (2, 25, "north"), (3, 30, None)]
EVERYTHING = "select * from t order by 1"


def types(firn, table="t"):
    return {row["name"]: row["type"].split("(")[0] for row in firn.sql(f"describe table {table}")}


def taken(firn, command, *arguments):
    """The rows that `firn load` or `firn archive` takes."""
    if command == "load":
        firn.command("load", *arguments, "t")
    else:
        firn.command("archive", *arguments, "../cold")
        firn.sql(f"create table t using delta location 'file://{firn.inbox.parent}/cold/'")
    return firn.rows(EVERYTHING)


def parquet(table, **options):
    stored = io.BytesIO()
    pq.write_table(table, stored, **options)
    return stored.getvalue()


def updated_delta(folder, **options):
    write_deltalake(folder, FEES, **options)
    DeltaTable(folder).update(predicate="id = 2", updates={"fee": "25"})


def updated_iceberg(firn):
    catalog = InMemoryCatalog("theirs", warehouse=f"file://{firn.inbox}")
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.fees", FEES.schema)
    table.append(FEES)
    table.overwrite(FEES.slice(1, 1).set_column(1, "fee", [[25]]), overwrite_filter="id = 2")
    return table


@pytest.mark.parametrize("command", ["load", "archive"])
@pytest.mark.parametrize("source", ["lake/fees", "lake", "l*", "lake/*/*", "lake/**/*.parquet", "as a shell has it"])
def test_a_delta_table_gives_its_live_rows(firn, command, source):
    updated_delta(firn.inbox / "lake/fees", partition_by=["region"])
    sources = sorted((firn.inbox / "lake/fees").iterdir()) if " " in source else [source]
    assert taken(firn, command, *sources) == LIVE


@pytest.mark.parametrize("command", ["load", "archive"])
def test_a_partition_of_a_delta_table_gives_its_live_rows(firn, command):
    updated_delta(firn.inbox / "fees", partition_by=["region"])
    assert taken(firn, command, "fees/region=north") == LIVE[1:2]


@pytest.mark.parametrize("command", ["load", "archive"])
@pytest.mark.parametrize("source", ["lake", "lake/fees/data/*.parquet", "moved"])
def test_an_iceberg_table_gives_its_live_rows(firn, command, source):
    updated_iceberg(firn)
    if source == "moved":
        shutil.move(firn.inbox / "lake/fees", firn.inbox / "moved")
    assert taken(firn, command, source) == LIVE


@pytest.mark.parametrize("content", [1, 2])
def test_an_iceberg_table_with_delete_files_is_refused(firn, content):
    updated_iceberg(firn)
    change = {"content": content, "equality_ids": [1]}
    for manifest in firn.inbox.rglob("*-m?.avro"):
        reader = fastavro.reader(io.BytesIO(manifest.read_bytes()))
        entries = [entry | {"data_file": entry["data_file"] | change} for entry in reader]
        with manifest.open("wb") as file:
            fastavro.writer(file, reader.writer_schema, entries)
    assert "Iceberg delete files" in firn.refusal("load", "lake", "t")
    assert firn.sql("show tables") == []


def test_iceberg_columns_are_found_by_id(firn):
    table = updated_iceberg(firn)
    earlier = table.metadata_location
    with table.update_schema() as schema:
        schema.delete_column("fee")
        schema.rename_column("region", "place")
    with table.update_schema() as schema:
        schema.add_column("fee", LongType())
    assert taken(firn, "load", "lake/fees") == [(id, place, None) for id, _, place in LIVE]
    assert list(types(firn)) == ["ID", "PLACE", "FEE"]

    shutil.copy(
        table.metadata_location.removeprefix("file://"),
        table.metadata_location.removeprefix("file://").replace(".metadata.json", "0.metadata.json"),
    )
    assert "Name the metadata file" in firn.refusal("load", "lake/fees", "u")
    firn.command("load", earlier, "u")
    assert firn.rows("select * from u order by 1") == LIVE


def test_partition_values_have_the_types_of_the_log(firn):
    values = {
        "day": date(2024, 1, 31),
        "price": Decimal("1.50"),
        "seen": datetime(2024, 1, 31, 1, 2, 3, 4, UTC),
        "is_open": True,
        "code": "007",
    }
    write_deltalake(firn.inbox / "theirs", pa.Table.from_pylist([{"id": 1} | values]), partition_by=list(values))
    assert taken(firn, "load", "theirs") == [
        (1, "2024-01-31", Decimal("1.50"), "2024-01-31 01:02:03.000004+00:00", True, "007")
    ]


def test_a_firn_table_gives_its_rows(firn):
    firn.sql("""create table own (id int, v variant, stamp timestamp_tz, gone int);
        insert into own select 1, parse_json('{"a": [1]}'), '2024-01-31 10:00:00 +00:00', 0;
        update own set id = 2; alter table own drop column gone; alter table own rename column id to key""")
    assert taken(firn, "load", firn.location("OWN")) == firn.rows("select * from own")


@pytest.mark.parametrize("command", ["load", "archive"])
def test_a_source_table_is_not_written_to(firn, command):
    updated_delta(firn.inbox / "lake/year=2024/fees")
    before = set(firn.inbox.rglob("*"))
    assert taken(firn, command, "lake") == [(*row, 2024) for row in LIVE]
    assert set(firn.inbox.rglob("*")) == before


@pytest.mark.parametrize("command", ["load", "archive"])
def test_delta_columns_are_found_by_their_physical_names(firn, command):
    def field(name, number):
        mapping = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
        return {"name": name, "type": "long", "nullable": True, "metadata": mapping}

    size = firn.write("fees/x/a.parquet", parquet(pa.table({"col-1": [1], "col-2": [2]}))).stat().st_size
    metadata = {
        "id": "00000000-0000-4000-8000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": [field("id", 1), field("fee", 3), field("n", 4)]}),
        "partitionColumns": ["n"],
        "configuration": {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "4"},
    }
    add = {"path": "x/a.parquet", "partitionValues": {"col-4": "9"}, "size": size, "modificationTime": 1}
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    actions = [{"protocol": protocol}, {"metaData": metadata}, {"add": add | {"dataChange": True}}]
    firn.write(f"fees/_delta_log/{0:020}.json", "\n".join(map(json.dumps, actions)))
    assert taken(firn, command, "fees") == [(1, None, 9)]


def test_a_table_is_loaded_again_only_as_far_as_it_has_grown(firn):
    folder = firn.inbox / "fees"
    write_deltalake(folder, FEES.slice(0, 2))
    firn.command("load", "fees", "t")
    write_deltalake(folder, FEES.slice(2), mode="append")
    assert "Loaded 1 row " in firn.command("load", "fees", "t")
    DeltaTable(folder).update(predicate="id = 2", updates={"fee": "25"})
    assert "some rows would be there twice" in firn.refusal("load", "fees", "t")
    assert firn.rows("select count(*) from t") == [(3,)]


def test_an_archive_refuses_an_iceberg_table_that_was_rewritten(firn):
    table = updated_iceberg(firn)
    firn.command("archive", "lake", "cold")
    assert "Archived 0 rows" in firn.command("archive", "lake", "cold")
    table.delete("id = 1")
    assert "some rows would be there twice" in firn.refusal("archive", "lake", "cold")


def test_an_archive_among_its_sources_is_no_source(firn):
    firn.write("in/a.csv", "id,fee\n1,10\n")
    firn.command("archive", "in", "in/cold")
    assert "Archived 0 rows" in firn.command("archive", "in", "in/cold")


def test_a_table_that_cannot_be_followed_is_refused(firn):
    folder = firn.inbox / "lake/fees"
    write_deltalake(folder, FEES, configuration={"delta.enableDeletionVectors": "true"})
    log = folder / "_delta_log"
    delete_from_delta(folder, [0])
    assert "deletion vectors" in firn.refusal("load", "lake", "t")
    assert "deletion" in firn.refusal("archive", "lake", "cold").lower()
    (log / f"{1:020}.json").unlink()
    next(folder.glob("*.parquet")).unlink()
    assert "does not exist" in firn.refusal("load", "lake", "t")

    firn.write("hudi/.hoodie/hoodie.properties", "hoodie.table.name=fees\n")
    firn.write("hudi/a.parquet", parquet(FEES))
    assert "Hudi table" in firn.refusal("load", "hudi", "t")

    firn.write("hive/delete_delta_0000002_0000002_0000/bucket_00000", b"ORC")
    assert "transactional Hive table" in firn.refusal("load", "hive", "t")


def test_what_a_table_does_not_list_is_named(firn):
    write_deltalake(firn.inbox / "fees", FEES)
    firn.write("fees/extra.csv", "id\n4\n")
    firn.write("fees/mine/a.parquet", parquet(FEES))
    assert "Passed over" in firn.command("load", "fees", "t")
    assert "not one of its live files" in firn.refusal("load", "fees/mine", "u")
    assert "Loaded 3 rows" in firn.command("load", "fees/mine/a.parquet", "u")
    assert "Loaded 1 row " in firn.command("load", "fees/*.csv", "v")
    assert "METADATA" in firn.command("load", "fees/_delta_log/*.json", "log")


def test_a_delta_table_in_a_bucket(firn, bucket):
    updated_delta(firn.inbox / "fees", partition_by=["region"])
    for path in firn.inbox.rglob("*.*"):
        bucket.put(f"in/{path.relative_to(firn.inbox)}", path.read_bytes())
    assert taken(firn, "load", "--endpoint", bucket.endpoint, f"{bucket.url}/in") == LIVE
    firn.command("load", f"{bucket.url}/in/fees/region=north/*", "u", "--endpoint", bucket.endpoint)
    assert firn.rows("select * from u") == LIVE[1:2]


def stored(kind, number):
    table, output = pa.table({"id": [number], "qty": [5]}), io.BytesIO()
    if kind == "avro":
        fields = [{"name": name, "type": "long"} for name in table.column_names]
        fastavro.writer(output, {"type": "record", "name": "r", "fields": fields}, table.to_pylist())
    elif kind == "orc":
        pyarrow.orc.write_table(table, output)
    texts = {"csv": f"id,qty\n{number},5\n", "json": json.dumps(table.to_pylist()[0]), "parquet": parquet(table)}
    return texts.get(kind, output.getvalue())


@pytest.mark.parametrize("command", ["load", "archive"])
@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "avro", "orc"])
def test_folders_become_columns(firn, command, kind):
    firn.write(f"out/day=2024-03-01/month=03/town=St%20Ives%2FEast/a.{kind}", stored(kind, 1))
    firn.write(f"out/day=2024-03-02/month=11/town=__HIVE_DEFAULT_PARTITION__/a.{kind}", stored(kind, 2))
    assert taken(firn, command, "out") == [(1, 5, "2024-03-01", "03", "St Ives/East"), (2, 5, "2024-03-02", "11", None)]
    assert types(firn)["DAY" if command == "load" else "day"] == "DATE"


def test_folders_beside_files_with_no_header(firn):
    firn.write("out/n=1/a.csv", "1,2.5\n2,3.5\n")
    firn.command("load", "out", "t", "--type", "n=number(9,1)")
    firn.write("out/n=2.5/a.csv", "3,4.5\n")
    firn.command("load", "out", "t", "--no-header")
    assert [row[::2] for row in firn.rows(EVERYTHING)] == [(1, 1), (2, 1), (3, Decimal("2.5"))]
    firn.write("out/n=2.55/a.csv", "4,4.5\n")
    assert "'2.55', which does not fit" in firn.refusal("load", "out", "t", "--no-header")


def test_a_file_s_own_column_wins_over_its_folder(firn):
    firn.write("out/qty=7/a.csv", "id,qty\n1,5\n")
    firn.write("out/qty=8/a.csv", "id\n2\n")
    assert taken(firn, "load", "out") == [(1, 5), (2, 8)]


def test_printed_sql_has_the_folders(firn):
    firn.write("out/n=1/town=it's/a.csv", stored("csv", 1))
    firn.write("out/n=2/a.csv", stored("csv", 2))
    firn.sql(firn.command("load", "out", "t", "--print-sql"))
    assert firn.rows(EVERYTHING) == [(1, 5, 1, "it's"), (2, 5, 2, None)]


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_parts_keep_the_values_of_folders(firn, kind):
    firn.write(f"out/town=a,%22b/x.{kind}", stored(kind, 1))
    firn.write(f"out/town=c/x.{kind}", stored(kind, 2))
    firn.command("merge", "out", "merged")
    assert taken(firn, "load", "merged") == [(1, 5, 'a,"b'), (2, 5, "c")]
    for folder, has_column in [("cut", True), ("cut/town=c", False)]:
        firn.command("split", f"out/town=c/x.{kind}", folder)
        [part] = (firn.inbox / folder).glob("x_*")
        assert (b"town" in gzip.decompress(part.read_bytes())) == has_column


@pytest.mark.parametrize("command", ["split", "merge"])
def test_a_short_row_does_not_take_a_folder_s_value_for_its_own(firn, command):
    firn.write("out/town=c/x.csv", "id,qty,fee\n" + "1,5,2\n" * 9 + "2,5\n")
    assert "not all of them have 3 fields" in firn.refusal(command, "out/town=c/x.csv", "parts")
    assert not list(firn.inbox.glob("parts/*.gz"))


@pytest.mark.parametrize("source", ["out", "out/*", "out/**/*", "as a shell has it"])
def test_markers_are_passed_over_in_silence(firn, source):
    firn.write("out/part-0.csv", stored("csv", 1))
    for marker in ["_SUCCESS", "_committed_17", ".part-0.csv.crc", "_temporary/0/part-1.csv", "Thumbs.db"]:
        firn.write(f"out/{marker}", stored("csv", 2))
    sources = sorted((firn.inbox / "out").iterdir()) if " " in source else [source]
    assert "Passed over" not in firn.command("load", *sources, "t")
    assert firn.rows(EVERYTHING) == [(1, 5)]


def test_a_hidden_file_is_named_or_asked_for(firn):
    firn.write("out/a.csv", stored("csv", 1))
    firn.write("out/_b.csv", stored("csv", 2))
    assert "_b.csv" in firn.command("load", "out", "t")
    assert taken(firn, "load", "out/*.csv") == [(1, 5), (2, 5)]


def tarred():
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return output.getvalue()


DIGEST = hashlib.sha256().hexdigest()
NO_ROWS = {
    "twice.gz": (gzip.compress(gzip.compress(b"id\n1\n")), "gzip inside gzip"),
    "a.tgz": (tarred(), "tar archive"),
    "a.xls": (bytes.fromhex("d0cf11e0a1b11ae1") + b"x" * 600, ".xls workbook"),
    "report.xls": ("<table border=1>\n<tr><td>1</td></tr>\n</table>", "HTML page"),
    "login.csv": ("\n<!DOCTYPE html>\n<title>Sign in</title>\n", "HTML page"),
    "page.xml": ('<?xml version="1.0"?><!-- x --><html><body/></html>'.encode("utf-16"), "HTML page"),
    "a.csv.gz": (gzip.compress(b"%PDF-1.7\n1 0 obj\n"), "PDF"),
    "list.txt": (f"{DIGEST}  a.csv\n{DIGEST} *b.csv\n", "list of checksums"),
    "big.csv": (f"version https://git-lfs.github.com/spec/v1\noid sha256:{DIGEST}\nsize 9\n", "Git LFS"),
}


@pytest.mark.parametrize("name", NO_ROWS)
def test_a_file_with_no_rows_is_refused_for_what_it_is(firn, name):
    content, what = NO_ROWS[name]
    firn.write(name, content)
    for command in ["load", "archive", "split", "merge"]:
        error = firn.refusal(command, name, "t")
        assert what in error and name in error


@pytest.mark.parametrize(
    "name", ["README", "readme.md", "a.csv.md5", "SHA256SUMS", "out_manifest", "About.txt", "zz.txt"]
)
def test_a_note_beside_the_data_is_an_error(firn, name):
    firn.write(f"in/{name}", "Monthly export\nAsk the harbour office\n")
    firn.write("in/march.csv", "id,town\n1,Orlow\n")
    for command in ["load", "archive", "merge"]:
        assert name in firn.refusal(command, "in", "t")
    assert "Loaded 1 row " in firn.command("load", f"in/{name}", "t", "--header")


def test_a_note_does_not_name_the_columns_of_files_with_no_header(firn):
    firn.write("in/a.csv", "1,Orlow\n2,Tarn\n")
    note = firn.write("in/About.txt", "Hello,this is the export\nAsk Tern,or Rook\n")
    assert "About.txt" in firn.refusal("load", "in", "t")
    note.write_text("id,town\n")
    assert taken(firn, "load", "in") == [(1, "Orlow"), (2, "Tarn")]


def test_data_that_looks_a_little_like_those_loads(firn):
    firn.write("in/license.csv", f"hash,note\n{DIGEST},<html> page\n")
    firn.write("rows.xml", "<table><row><td>1</td></row></table>")
    assert "Loaded 1 row " in firn.command("load", "in", "t")
    assert "Loaded 1 row " in firn.command("load", "rows.xml", "u")


def test_an_empty_input_says_that_it_made_no_table(firn):
    firn.write("a.csv", "")
    assert "no table was made" in firn.command("load", "a.csv", "t")
    assert "no table was made" in firn.command("archive", "a.csv", "cold")
    firn.sql("create table t (id int)")
    assert "Loaded 0 rows" in firn.command("load", "a.csv", "t")


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_column_of_nulls_takes_its_type_from_elsewhere(firn, names):
    firn.write(f"out/{names[0]}.parquet", parquet(pa.table({"id": [1], "seen": [None], "never": [None]})))
    firn.write(f"out/{names[1]}.parquet", parquet(pa.table({"id": [2], "seen": [date(2024, 3, 1)]})))
    assert taken(firn, "load", "out") == [(1, None, None), (2, "2024-03-01", None)]
    assert list(types(firn).values())[1:] == ["DATE", "VARCHAR"]
    assert "Loaded 1 row " in firn.command("load", f"out/{names[0]}.parquet", "t", "--force")


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("UTF-16", "utf-16"), ("UTF-16", "utf-16-be"), ("ISO-8859-1", "latin-1"), ("utf-16", "utf-8")],
)
def test_xml_in_its_own_encoding(firn, declared, encoding):
    firn.write("a.xml", f'<?xml version="1.0" encoding="{declared}"?><r><dish>purée</dish></r>'.encode(encoding))
    firn.command("load", "a.xml", "t")
    assert firn.rows('select value:"$"::varchar from t') == [("purée",)]


# In Thrift's compact encoding, as pyarrow writes the chunk of one BIGINT column: its type, then its two encodings.
ENCODINGS = b"\x15\x04\x19\x25\x06\x00"
DEVIATIONS = {
    "encodings as 16-bit integers": (ENCODINGS, b"\x15\x04\x19\x24\x06\x00"),
    "an empty list with no element type": (ENCODINGS, b"\x15\x04\x19\x00"),
    "a dictionary at offset 0": (ENCODINGS, b"\x15\x04\x06\x16\x00\x09\x04\x25\x06\x00"),
    "a field of another type": (ENCODINGS, b"\x15\x04\x09\x1e\x1c\x15\x02\x00\x09\x04\x25\x06\x00"),
    "a value that is not UTF-8": (b"vvvv", b"v\xff\xfev"),
}


@pytest.mark.parametrize("deviation", DEVIATIONS)
def test_a_footer_that_other_readers_accept(firn, deviation):
    table = pa.table({"id": [1, 2]}, metadata={"k": "vvvv"})
    whole = parquet(table, use_dictionary=False, compression="none")
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    usual, odd = DEVIATIONS[deviation]
    assert whole[start:].count(usual) == 1
    footer = whole[start:-8].replace(usual, odd)
    path = firn.write("a.parquet", whole[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert pq.read_table(path)["id"].to_pylist() == [1, 2]
    assert taken(firn, "load", "a.parquet") == [(1,), (2,)]
    assert "Archived 2 rows" in firn.command("archive", "a.parquet", "cold")


def test_a_chunk_that_an_early_parquet_mr_measured_short(firn):
    whole = parquet(pa.table({"id": [1, 2]}), compression="none", write_statistics=False, store_schema=False)
    metadata = pq.read_metadata(io.BytesIO(whole))
    size, writer = metadata.row_group(0).column(0).total_compressed_size, metadata.created_by.encode()
    # Its two sizes, each a field of one byte.
    sizes, shorter = bytes([0x16, 2 * size] * 2), bytes([0x16, 2 * (size - 14)] * 2)
    assert whole.count(sizes) == 1
    whole = whole.replace(sizes, shorter)
    firn.write("a.parquet", whole)
    assert "damaged" in firn.refusal("load", "a.parquet", "t")
    firn.write("a.parquet", whole.replace(writer, b"parquet-mr version 1.2.8".ljust(len(writer))))
    assert taken(firn, "load", "a.parquet") == [(1,), (2,)]
