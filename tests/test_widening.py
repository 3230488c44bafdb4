"""A value that does not fit the type guessed from the first records gives the same table wherever it is."""

import gzip
import json
import random
from pathlib import Path

import pytest
from harness import Firn
from readers import READERS, rows
from test_load import table, types

# More than the records from which the first guess is made.
ROWS = 2600
MISSING = object()


def integer(draw):
    return draw.randrange(-50, 5000)


def cents(draw):
    return f"{draw.randrange(100_000) / 100:.2f}"


def day(draw):
    return f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}"


def among(*values):
    return lambda draw: draw.choice(values)


# The usual values, the odd ones, and the type that holds them all.
CSV = {
    "a float in cents": (cents, ["1.776357e-15"], "FLOAT"),
    "negative zero in cents": (cents, ["-0.00", "1e-9"], "FLOAT"),
    "long negative zero": (among("0.1234567", "-3.5"), ["-0.0000000", "1e-9"], "FLOAT"),
    "negative zero in integers": (integer, ["-0", "1e-9"], "FLOAT"),
    "more decimals": (cents, ["0.125"], "NUMBER(18,3)"),
    "more digits": (cents, ["12345678901234567890.5"], "NUMBER(38,2)"),
    "decimals in integers": (integer, ["0.5", "1,250.75"], "NUMBER(18,2)"),
    "a float and a long integer": (integer, ["9007199254740993", "1.5e-3"], "NUMBER(38,4)"),
    "text in integers": (integer, ["unknown"], "VARCHAR"),
    "text after other spellings": (integer, ["NA", " 7", "-0", "unknown"], "VARCHAR"),
    "a code in integers": (integer, ["007"], "VARCHAR"),
    "a plus beside a minus": (among(1, 2), ["+44", "-3"], "BIGINT"),
    "a plus alone": (among(1, 2), ["+44"], "VARCHAR"),
    "text in cents": (among("1.5", "1.50", "200.25"), ["free"], "VARCHAR"),
    "text in booleans": (among("true", "FALSE"), ["maybe"], "VARCHAR"),
    "text in dates": (day, ["never"], "VARCHAR"),
    "a number in a blank column": (among(""), ["5"], "BIGINT"),
    "spaces in a blank column": (among(""), ["  "], "VARCHAR"),
    "spaces and text in a blank column": (among(""), ["  ", "x"], "VARCHAR"),
    "spaces and text in integers": (integer, ["  ", "x"], "VARCHAR"),
    "words for null and a number": (among("NA"), ["5"], "BIGINT"),
    "a time in dates": (day, ["2024-03-01 10:30:00"], "TIMESTAMP_NTZ"),
    "an offset in dates": (day, ["2024-03-01 10:30:00+02:00"], "VARCHAR"),
    "a day that settles the order": (among("01/02/2024", "03/04/2024"), ["25/12/2024"], "DATE"),
    "days in both orders": (among("25/12/2024", "03/04/2024"), ["12/25/2024"], "VARCHAR"),
    "a doubtful day": (day, ["03/04/2024"], "VARCHAR"),
    "a decimal comma": (integer, ["2,5"], "NUMBER(18,1)"),
    "a comma that settles the points": (among("1.250", "12.500"), ["1.000,5"], "NUMBER(18,1)"),
    "a version in decimals": (among("3.8", "3.9"), ["3.10"], "VARCHAR"),
    "a version in two decimals": (among("3.9", "3.11"), ["3.10"], "VARCHAR"),
    "a float in small amounts": (among("0.0", "0.25"), ["1e-9"], "FLOAT"),
    "an amount in versions": (among("3.9", "3.10"), ["120.05"], "NUMBER(18,2)"),
}
JSON = {
    "a float in integers": (integer, [1.5e-30], "FLOAT"),
    "decimals in integers": (integer, [0.25], "NUMBER(18,2)"),
    "text in integers": (integer, ["5"], "VARIANT"),
    "text in decimals": (among(1.5, 2.25, 3), ["x"], "VARIANT"),
    "a number in text": (among("a", "é\n"), [5], "VARIANT"),
    "an object in booleans": (among(True, False), [{"a": [1]}], "VARIANT"),
    "a number in dates": (day, [5], "VARIANT"),
    "text in dates": (day, ["never"], "VARCHAR"),
    "nulls": (among(1, None), ["x"], "VARIANT"),
    "missing keys": (among(1, MISSING), ["x"], "VARIANT"),
    "nulls and missing keys": (among(1, None, MISSING), ["x"], "VARIANT"),
    "one null and one missing key": (integer, [None, MISSING, "x"], "VARIANT"),
    "a value among nulls": (among(None), [[1]], "VARIANT"),
    "a late key": (among(MISSING), [5], "BIGINT"),
    "a late key of mixed type": (among(MISSING), [None, 5, "x"], "VARIANT"),
    "a late key that is null": (among(MISSING), [None], "VARCHAR"),
}


def as_csv(records, delimiter=";"):
    lines = [records[0].keys(), *(record.values() for record in records)]
    return "".join(delimiter.join(map(str, line)) + "\n" for line in lines)


def as_json(records):
    return "".join(json.dumps({k: v for k, v in record.items() if v is not MISSING}) + "\n" for record in records)


def top_and_far_down(*cases, count=ROWS):
    """The same records twice. Each case is a column, whose odd values are in the first records or among the last."""
    draw = random.Random(14)
    records = [{"id": number, "town": draw.choice(["Orlow", "Tarn"])} for number in range(count)]
    odd_rows = set()
    for column, (usual, odd, _) in enumerate(cases):
        places = dict(zip(draw.sample(range(count - 400, count), len(odd)), odd, strict=True))
        for number, record in enumerate(records):
            record[f"v{column}"] = places[number] if number in places else usual(draw)
        odd_rows |= places.keys()
    return sorted(records, key=lambda record: record["id"] not in odd_rows), records


def contents(firn):
    """TO_JSON tells JSON's null from SQL's, and a float's text shows the sign of its zero."""
    shown = {"VARIANT": "to_json({})", "FLOAT": "{}::varchar"}
    found = types(firn)
    columns = ", ".join(shown.get(kind, "{}").format(name) + f" as {name}" for name, kind in found.items())
    return list(found.items()), firn.rows(f"select {columns} from t order by id")


def load_both(tmp_path, orders, files, before=None):
    """Returns the types, once both orders of the records have given the same table."""
    tables = []
    for number, records in enumerate(orders):
        firn = Firn(tmp_path / str(number))
        for name, content in files(records).items():
            firn.write(f"in/{name}", content)
        if before:
            firn.sql(before)
        assert f"Loaded {len(records):,} rows" in firn.command("load", "in", "t")
        tables.append(contents(firn))
    assert tables[0][0] == tables[1][0]
    assert tables[0][1] == tables[1][1]
    firn.command("verify", "t")
    return dict(tables[0][0])


@pytest.mark.parametrize("case", CSV)
def test_an_odd_field(tmp_path, case):
    found = load_both(tmp_path, top_and_far_down(CSV[case]), lambda records: {"a.csv": as_csv(records)})
    assert found["V0"] == CSV[case][2]


@pytest.mark.parametrize("case", JSON)
def test_an_odd_member(tmp_path, case):
    found = load_both(tmp_path, top_and_far_down(JSON[case]), lambda records: {"a.json": as_json(records)})
    assert found["V0"] == JSON[case][2]


WIDENED_CSV = [CSV[case] for case in ["a float in cents", "text in integers", "a time in dates", "more digits"]]
WIDENED_JSON = [JSON[case] for case in ["text in integers", "nulls", "decimals in integers", "a late key"]]
LAYOUTS = {
    "several files and dialects": (
        WIDENED_CSV,
        lambda records: {"a.csv": as_csv(records[:100]), "b.tsv": as_csv(records[100:], "\t")},
    ),
    "more files than are sampled": (
        WIDENED_JSON,
        lambda records: {f"{first:04}.json": as_json(records[first : first + 200]) for first in range(0, ROWS, 200)},
    ),
    "folders": (
        WIDENED_JSON,
        lambda records: {
            f"part={part}/a.json": as_json([record for record in records if (record["id"] < 100) == part])
            for part in [False, True]
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_several_odd_columns(tmp_path, layout):
    cases, files = LAYOUTS[layout]
    found = load_both(tmp_path, top_and_far_down(*cases), files)
    assert [found[f"V{column}"] for column in range(len(cases))] == [case[2] for case in cases]


def test_a_late_key_that_a_folder_names_too(tmp_path):
    load_both(tmp_path, top_and_far_down(JSON["a late key"]), lambda records: {"v0=7/a.json": as_json(records)})


@pytest.mark.parametrize("column", ["", ", v3 bigint", ", v3 bigint default 9", ", v3 variant"])
def test_an_append(tmp_path, column):
    before = f"create table t (id bigint, town varchar{column}); insert into t (id) values (-1)"
    found = load_both(tmp_path, top_and_far_down(*WIDENED_JSON), lambda records: {"a.json": as_json(records)}, before)
    assert [found["V0"], found["V2"]] == ["VARIANT", "NUMBER(18,2)"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_file_that_threads_share(tmp_path, name):
    def files(records):
        # Threads share only a large file, and this does not compress.
        text = as_csv([record | {"noise": random.Random(record["id"]).randbytes(2000).hex()} for record in records])
        return {name: gzip.compress(text.encode(), 1) if name.endswith(".gz") else text}

    found = load_both(tmp_path, top_and_far_down(*WIDENED_CSV, count=4500), files)
    assert [found["V0"], found["V1"]] == ["FLOAT", "VARCHAR"]


def bytes_read():
    """By this process, and the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes read")
@pytest.mark.parametrize(("cases", "write"), [(WIDENED_CSV, as_csv), (WIDENED_JSON, as_json)])
def test_the_source_is_read_once(firn, cases, write):
    _, records = top_and_far_down(*cases, count=40_000)
    size = firn.write("a.txt", write([record | {"filler": "x" * 400} for record in records])).stat().st_size
    before = bytes_read()
    firn.command("load", "a.txt", "t")
    assert size < bytes_read() - before < 1.5 * size
    assert [types(firn)[f"V{column}"] for column in range(len(cases))] == [case[2] for case in cases]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_other_readers_open_a_widened_table(firn, reader, name):
    _, records = top_and_far_down((integer, [2.5e-30], "FLOAT"), (among(MISSING if "json" in name else ""), [5], ""))
    firn.write(name, as_json(records) if "json" in name else as_csv(records))
    firn.command("load", name, "t")
    expected = [(own["id"], own["town"].encode(), own["v0"], 5 if own["v1"] == 5 else None) for own in records]
    assert table(firn)[0] == {"ID": "BIGINT", "TOWN": "VARCHAR", "V0": "FLOAT", "V1": "BIGINT"}
    found = reader(firn.location())
    assert (found.column_names, sorted(rows(found))) == (["ID", "TOWN", "V0", "V1"], expected)
