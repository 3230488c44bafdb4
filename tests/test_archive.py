"""`firn archive`, OPTIMIZE and `firn advise`, judged by other engines."""

import itertools
import json
import random
import shutil
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from harness import copy, finish
from pyiceberg.table import StaticTable
from readers import READERS, delta_rs, pyiceberg, rows
from values import COLUMNS, by_first_column

POLICIES = ["compatible", "optimized"]


def files_of(folder):
    return [uri.removeprefix("file://") for uri in DeltaTable(folder).file_uris()]


def duck(folder):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    table = connection.read_parquet(files_of(folder)).to_arrow_table()
    # It reads the files themselves, and so sees the companion of the one column with offsets.
    return table.select([name for name in table.column_names if name != "_firn_rest_TZ"])


def export(firn, name, table, **options):
    pq.write_table(pa.table(table), firn.write(name, ""), **options)


def events(count, first=0):
    """Shuffled rows whose columns mostly follow the customer."""
    noise = random.Random(first)
    customers = [noise.randrange(count // 20 + 1) for _ in range(count)]
    return pa.table(
        {
            "id": range(first, first + count),
            "Customer": [f"customer {customer:06}" for customer in customers],
            "region": [customer % 3 for customer in customers],
            "plan": [f"plan {customer * 7919 % 41}" for customer in customers],
            "owner": [customer * 104729 % 997 for customer in customers],
            "rate": [customer * 31 % 211 / 8 for customer in customers],
            "amount": [noise.random() if noise.random() < 0.1 else None for _ in customers],
        }
    )


def assert_holds(folder, *tables):
    expected = pa.concat_tables(tables)
    for reader in [*READERS, duck]:
        found = reader(folder)
        assert found.column_names == expected.column_names, reader.__name__
        assert by_first_column(rows(found)) == by_first_column(rows(expected)), reader.__name__


@pytest.mark.parametrize("policy", POLICIES)
def test_every_reader_has_the_same_rows_after_optimize_and_in_an_archive(firn, policy):
    noise = random.Random(1)
    definitions = ", ".join(f"{column.name} {column.sql_type}" for column in COLUMNS)
    lines = [
        [str(n), f"folder/{n * 3:09}", str(noise.random()), *(noise.choice([*c.texts, None]) for c in COLUMNS)]
        for n in range(5000)
    ]
    firn.stage("a.csv", lines[::2])
    firn.stage("b.csv", lines[1::2])
    firn.sql(
        f"create table t (id int, path text, share float, {definitions}) storage_serialization_policy = {policy};"
        + copy("a")
        + copy("b")
    )
    folder, archive = firn.location(), firn.inbox / "archive"
    before, own = delta_rs(folder), firn.rows("select * from t order by id")
    firn.command("archive", "t", archive, "--policy", policy, "--order-by", "id")
    [done] = firn.sql("optimize t")
    assert (done["files_before"], done["files_after"]) == (2, 1)
    assert done["bytes_before"] > done["bytes_after"] == DeltaTable(folder).get_add_actions()["size_bytes"][0].as_py()
    assert_holds(folder, before)
    assert_holds(archive, before)
    assert firn.rows("select * from t order by id") == own

    group = pq.read_metadata(files_of(archive)[0]).row_group(0)
    used = {encoding for place in range(group.num_columns) for encoding in group.column(place).encodings}
    extra = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY"} if policy == "optimized" else set()
    assert used - {"PLAIN", "RLE", "RLE_DICTIONARY"} == extra


def test_the_order_is_recorded_and_the_commit_changes_no_data(firn):
    export(firn, "a.parquet", events(20_000).drop_columns("id"))
    firn.command("load", "a.parquet", "t")
    [done] = firn.sql("optimize t")
    folder, order = firn.location(), done["order"].split(", ")
    [file] = files_of(folder)
    table, iceberg = pq.read_table(file), StaticTable.from_metadata(str(folder))
    assert [table.column_names[c.column_index] for c in pq.read_metadata(file).row_group(0).sorting_columns] == order
    assert table == table.sort_by([(key, "ascending") for key in order])
    [task] = iceberg.scan().plan_files()
    fields = iceberg.sort_orders()[task.file.sort_order_id].fields
    assert [iceberg.schema().find_column_name(field.source_id) for field in fields] == order
    assert iceberg.current_snapshot().summary.operation.value == "replace"
    actions = map(json.loads, max(folder.glob("_delta_log/*.json")).read_text().splitlines())
    assert {action[kind]["dataChange"] for action in actions for kind in ("add", "remove") if kind in action} == {False}


def test_optimize_keeps_variants_and_their_extracted_paths(firn):
    documents = [{"n": n % 7, "deep": {"s": f"x{n % 5}"}, "odd": [None, 1.5, "t", [n]][n % 4]} for n in range(3000)]
    firn.write("a.json", "\n".join(map(json.dumps, documents)))
    load = "copy into t from @inbox file_format = (type = json) force = true;"
    firn.sql("create table t (v variant);" + load * 2 + "insert into t select null union all select parse_json('null')")
    query = "select to_json(v), v:deep.s::text, v is null from t order by 1"
    before = firn.rows(query)
    assert firn.sql("optimize t")[0]["files_after"] == 1
    assert firn.rows(query) == before
    assert "typed_value" in str(pq.read_schema(max((firn.location() / "data").iterdir())))


def test_optimize_runs_beside_loads_and_updates(firn):
    export(firn, "a.parquet", events(30_000))
    firn.command("load", "a.parquet", "t")
    scripts = [
        "optimize t full;" * 4,
        "insert into t (id) values (-1);" * 20,
        "update t set owner = -1 where id = 5;" * 4,
    ]
    assert [finish(rival).status for rival in [firn.start(script) for script in scripts]] == [0, 0, 0]
    assert firn.rows("select count(*), count_if(owner = -1) from t") == [(30_020, 1)]
    assert pyiceberg(firn.location()).num_rows == 30_020


@pytest.mark.parametrize("policy", POLICIES)
def test_names_and_types_are_kept_and_changes_reported(firn, policy):
    point = pa.struct([("x", pa.float32()), ("tags", pa.list_(pa.string()))])
    kept = {
        "id": pa.array(range(4), pa.int32()),
        "Small float": pa.array([0.1, None, float("inf"), -0.0], pa.float32()),
        "price": pa.array([Decimal("1.50"), None, Decimal("-9.99"), Decimal(0)], pa.decimal128(3, 2)),
        "day": [date(1, 1, 1), None, date(2024, 2, 29), date(9999, 12, 31)],
        "list": [[1, None], [], None, [3]],
        "point": pa.array([{"x": 1.5, "tags": ["a", None]}, None, {"x": None, "tags": None}, {"tags": []}], point),
        "map": pa.array([[("a", [1])], None, [], [("b", None), ("a", [])]], pa.map_(pa.string(), pa.list_(pa.int64()))),
    }
    changed = {
        "byte": pa.array([255, 0, None, 1], pa.uint8()),
        "huge": pa.array([2**64 - 1, 0, None, 1], pa.uint64()),
        "moment": pa.array([datetime(2024, 1, 1, tzinfo=UTC)] * 4, pa.timestamp("ms", "UTC")),
        "clock": pa.array([time(0, 0, 1)] * 4),
    }
    table, folder = pa.table(kept | changed), firn.inbox / "out"
    export(firn, "a.parquet", pa.concat_tables([table] * 500))
    printed = firn.command("archive", "a.parquet", "out", "--policy", policy)
    assert {line.split(" was ")[0] for line in printed.splitlines() if " was " in line} == set(changed)

    expected = [row | {"clock": 1_000_000} for row in table.to_pylist() for _ in range(500)]
    for reader in [delta_rs, pyiceberg, duck]:
        assert reader(folder).sort_by("id").to_pylist() == expected, reader.__name__
    for reader in READERS:
        assert reader(folder).sort_by("id")["list"][0].as_py() == [1, None], reader.__name__
    assert pq.read_table(files_of(folder)[0]).select(list(kept)[:4]).schema.types == table.schema.types[:4]

    firn.command("archive", "out", "again")
    assert delta_rs(firn.inbox / "again").sort_by("id").to_pylist() == expected


def test_text_files_are_read_as_firn_load_reads_them(firn):
    firn.write("a.csv", "\ufeffSales\r\n\r\nItem;Price\r\nnut;1,50\r\n\r\nbolt;2,25\r\n")
    firn.command("archive", "a.csv", "out")
    expected = [{"Item": "bolt", "Price": Decimal("2.25")}, {"Item": "nut", "Price": Decimal("1.50")}]
    assert pyiceberg(firn.inbox / "out").sort_by("Item").to_pylist() == expected


def test_partitions_come_from_columns_or_folders(firn):
    tables = [events(300), events(200, 300)]
    for day, table in enumerate(tables):
        export(firn, f"in/day={day}/part.parquet", table)
    printed = firn.command("archive", "in", "out", "--partition-by", "DAY,region", "--order-by", "plan")
    assert "Order: day, region, plan" in printed
    assert len(files_of(firn.inbox / "out")) == 6
    assert_holds(firn.inbox / "out", *(t.append_column("day", [[day] * len(t)]) for day, t in enumerate(tables)))
    assert "the columns are id, Customer" in firn.refusal("archive", "in", "other", "--order-by", "nothing")


def test_another_run_adds_only_new_files_and_no_source_changes(firn):
    first, second = events(100), events(50, 100).append_column("extra", [["x"] * 50])
    export(firn, "in/a.parquet", first)
    firn.command("archive", "in", "out")
    assert "Archived 0 rows" in firn.command("archive", "in", "out")
    export(firn, "in/b.parquet", second)
    sources = {path: path.read_bytes() for path in (firn.inbox / "in").iterdir()}
    shutil.rmtree(firn.home)
    assert "Skipped 1 file archived before.\nArchived 50 rows" in firn.command("archive", "in", "out")
    assert sources == {path: path.read_bytes() for path in (firn.inbox / "in").iterdir()}
    export(firn, "in/a.parquet", events(101))
    assert "a.parquet' has changed since it was archived" in firn.refusal("archive", "in", "out")
    expected = pa.concat_tables([first, second], promote_options="default")
    for reader in READERS:
        assert by_first_column(rows(reader(firn.inbox / "out"))) == by_first_column(rows(expected))


def test_conflicts_and_wrong_places_are_refused(firn):
    export(firn, "in/a.parquet", {"id": [1], "code": [1]})
    export(firn, "in/b.parquet", {"id": [2], "code": ["x"]})
    message = firn.refusal("archive", "in", "out")
    assert all(word in message for word in ("Column code", "a.parquet", "b.parquet")), message
    assert not (firn.inbox / "out").exists()
    assert "is not an archive" in firn.refusal("archive", "in/a.parquet", "in")
    assert "in a bucket" in firn.refusal("archive", "in/a.parquet", "out", "--storage-class", "GLACIER")
    firn.write("cut.parquet", (firn.inbox / "in/a.parquet").read_bytes()[:-20])
    assert "cut.parquet" in firn.refusal("archive", "cut.parquet", "out")


@pytest.mark.parametrize("fault", ["kill:after", "full:before"])
def test_a_fault_at_any_step_leaves_the_archive_whole_and_a_rerun_finishes(firn, fault):
    export(firn, "in/a.parquet", events(100))
    firn.command("archive", "in", "saved", "--partition-by", "region")
    export(firn, "in/b.parquet", events(100, 100))
    folder = firn.inbox / "saved"
    shutil.copytree(folder, firn.inbox / "copy")
    for step in itertools.count(1):
        run = finish(firn.spawn("archive", "in", folder, fault=f"{fault}:{step}", threads=1))
        if "FIRN_FAULT reached" not in run.errors:
            assert run.status == 0 and step > 10
            break
        assert run.status != 1 or "No space left" in run.errors
        assert delta_rs(folder).num_rows in (100, 200) and pyiceberg(folder).num_rows in (100, 200)
        firn.command("archive", "in", folder)
        assert sorted(pyiceberg(folder)["id"].to_pylist()) == list(range(200)), run.errors
        assert sorted(map(str, (folder / "data").iterdir())) == sorted(files_of(folder)), run.errors
        shutil.rmtree(folder)
        shutil.copytree(firn.inbox / "copy", folder)


def test_rows_that_do_not_fit_the_memory_are_still_sorted_as_one(firn):
    table = events(400_000)
    export(firn, "a.parquet", table, row_group_size=50_000)
    firn.command("archive", "a.parquet", "out", "--order-by", "customer", "--level", "1", "--memory-limit", "64MB")
    parts = [pq.read_table(file) for file in files_of(firn.inbox / "out")]
    assert len(parts) > 1
    found = pa.concat_tables(sorted(parts, key=lambda part: part["Customer"][0].as_py()))
    assert found["Customer"].to_pylist() == sorted(table["Customer"].to_pylist())
    assert found.sort_by("id").to_pydict() == table.to_pydict()


def test_advice_predicts_the_archive_and_prices_it(firn):
    name = "<script>&"
    export(firn, "a.parquet", events(50_000).rename_columns({"plan": name}))
    advice = json.loads(
        firn.command("advise", "a.parquet", "--format", "json", "--scale-to", "750TB", "--html", "a.html")
    )
    printed = firn.command("archive", "a.parquet", "out")
    [file] = (firn.inbox / "out/data").iterdir()
    assert advice["bytes"]["archive"] == pytest.approx(file.stat().st_size, rel=0.15)
    assert advice["bytes"]["snappy"] == pytest.approx(advice["bytes"]["as_it_is"], rel=0.15)
    assert f"Order: {', '.join(advice['order'])}\n" in printed
    assert [plan["storage"] for plan in advice["costs"][:2]] == [207_000, 38_700]
    page = (firn.inbox / "a.html").read_text()
    assert "&lt;script&gt;&amp;" in page and "$207,000" in page
    assert not any(word in page for word in ("<script", "http", "src="))
    assert "$414,000" in firn.command("advise", "a.parquet", "--scale-to", "750TB", "--warehouse-price", "46")
