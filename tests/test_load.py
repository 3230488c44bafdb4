"""`firn load`: files as people save them, types that lose nothing, and the SQL that does the same."""

import bz2
import gzip
import io
import json
import subprocess
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from harness import Firn, finish, quoted

CLEAN = 'id,name,day,amount\n1,"Roy, É",2024-01-31,1234.50\n2,"say ""hi""",2024-02-03,-20.00\n3,,2024-11-25,0.75\n'
TYPES = {"ID": "BIGINT", "NAME": "VARCHAR", "DAY": "DATE", "AMOUNT": "NUMBER(18,2)"}
ROWS = [
    (1, "Roy, É", "2024-01-31", Decimal("1234.50")),
    (2, 'say "hi"', "2024-02-03", Decimal("-20.00")),
    (3, None, "2024-11-25", Decimal("0.75")),
]
HEADER, BODY = CLEAN.split("\n", 1)


def separated(sign):
    return CLEAN.replace(",", sign).replace(f"Roy{sign}", "Roy,")


def dated(*days):
    return CLEAN.replace("2024-01-31", days[0]).replace("2024-02-03", days[1]).replace("2024-11-25", days[2])


SAVED = {
    "clean": CLEAN,
    "tabs": separated("\t"),
    "bars": separated("|"),
    "decimal commas": separated(";").replace(".", ","),
    "thousands points": separated(";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.50", '"1,234.50"'),
    "brackets": CLEAN.replace("-20.00", "(20.00)"),
    "trailing minus": CLEAN.replace("-20.00", "20.00-"),
    "minus sign": CLEAN.replace("-20.00", "−20.00"),
    "byte order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "cr lf": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN[:-1],
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "title": "Orders, by day\nExported 2024-12-01\n\n" + CLEAN,
    "title in cells": "Orders,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + separated(";"),
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "spaces after separators": separated(", "),
    "backslashes": CLEAN.replace('""hi""', '\\"hi\\"'),
    "header case and spaces": f" Id ,NAME , Day,amount\n{BODY}",
    "day first": dated("31/01/2024", "03/02/2024", "25/11/2024"),
    "month first": dated("1/31/2024", "2/3/2024", "11/25/2024"),
    "dots": dated("31.01.2024", "03.02.2024", "25.11.2024"),
    "month names": dated("31 Jan 2024", '"February 3, 2024"', "25-NOV-2024"),
    "year and slashes": dated("2024/01/31", "2024/02/03", "2024/11/25"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
}


def types(firn):
    """As `--print-sql` spells them."""
    # Only GET_DDL tells BIGINT from NUMBER(38,0).
    columns, [ddl] = firn.run("desc table t; select get_ddl('table', 't') ddl").results
    found = {row["name"]: row["type"].removesuffix("(9)").removesuffix("(16777216)") for row in columns}
    return found | {name: "BIGINT" for name in found for own in (name, quoted(name)) if f"\t{own} BIGINT" in ddl["DDL"]}


def table(firn):
    return types(firn), firn.rows("select * from t order by 1")


def load(firn, content, *flags, name="a.txt"):
    firn.write(name, content)
    return firn.command("load", name, "t", *flags)


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_and_the_sql_for_it(firn, tmp_path, form):
    script, other = load(firn, SAVED[form], "--print-sql"), Firn(tmp_path / "other")
    assert firn.sql("show tables") == []
    assert "Loaded 3 rows from 1 file into T." in load(firn, SAVED[form])
    other.sql(script)
    assert table(firn) == table(other) == (TYPES, ROWS)


@pytest.mark.parametrize("line_end", ["\n,,,\n", "\r"])
def test_forms_that_copy_has_no_option_for(firn, line_end):
    load(firn, CLEAN.replace("\n", line_end))
    assert table(firn) == (TYPES, ROWS)


def documents():
    return [dict(zip(map(str.lower, TYPES), (*row[:3], float(row[3])), strict=True)) for row in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(documents(), indent=2),
        "\r\n\r\n".join(map(json.dumps, documents())),
        "\ufeff" + "".join(json.dumps(row, ensure_ascii=False) for row in documents()).replace('"id": 2', '"ID": 2'),
    ],
)
def test_json_keys_become_columns(firn, tmp_path, text):
    script, other = load(firn, text, "--print-sql"), Firn(tmp_path / "other")
    load(firn, text)
    other.sql(script)
    assert table(firn) == table(other) == (TYPES, ROWS)


def test_formats_with_a_schema(firn):
    data = pa.table({"id": [1, 2], "Tags": [["a"], []]})
    fields = [{"name": "id", "type": "long"}, {"name": "Tags", "type": {"type": "array", "items": "string"}}]
    writers = [
        lambda file: pq.write_table(data, file),
        lambda file: pa.orc.write_table(data, file),
        lambda file: fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, data.to_pylist()),
    ]
    for write in writers:
        write(content := io.BytesIO())
        load(firn, content.getvalue())
        assert firn.rows("select id, tags from t order by id") == [(1, ["a"]), (2, [])]
        firn.sql("drop table t")
    load(firn, "<rows><row>1</row><row>2</row></rows>")
    assert firn.rows('select value:"$" from t order by 1') == [(1,), (2,)]


SURPRISES = [
    ("7", "7.25", "NUMBER(18,2)", Decimal("7.25")),
    ("7", "007", "VARCHAR", "007"),
    ("7", "NA", "BIGINT", None),
    ("7", "1" * 30, "NUMBER(38,0)", int("1" * 30)),
    ("7", "1" * 40, "VARCHAR", "1" * 40),
    ("7", '"8"', "BIGINT", 8),
    ("1.50", "n.a.", "VARCHAR", "n.a."),
    ("1.50", "2e3", "FLOAT", 2000),
    ("1.50", "(2.50)", "NUMBER(18,2)", Decimal("-2.50")),
    ("", "5", "BIGINT", 5),
    ("true", "maybe", "VARCHAR", "maybe"),
    ("2024-01-02", "2024-01-02 03:04:05", "TIMESTAMP_NTZ", "2024-01-02 03:04:05"),
    ("2024-01-02", "2024-02-30", "VARCHAR", "2024-02-30"),
    ("2024-01-02 03:04:05", "2024-01-02 03:04:05.123456789", "TIMESTAMP_NTZ", "2024-01-02 03:04:05.123456789"),
    ("2024-01-02 03:04:05", "2024-01-02 03:04:05.1234567891", "VARCHAR", "2024-01-02 03:04:05.1234567891"),
    ("01/02/2024", "13/02/2024", "DATE", "2024-02-13"),
    ("13/02/2024", "02/13/2024", "VARCHAR", "02/13/2024"),
]


@pytest.mark.parametrize(("usual", "odd", "sql_type", "value"), SURPRISES)
def test_one_odd_value_gives_one_table_wherever_it_is(firn, usual, odd, sql_type, value):
    # The first guess is made from 2,000 records of each of four files.
    others = set()
    for place, threads in [(0, 1), (1999, 2), (2000, 2), (17_999, 3)]:
        for file in range(6):
            lines = (f"{id},{odd if id == place else usual}\n" for id in range(file * 3000, (file + 1) * 3000))
            firn.write(f"in/{file}.csv", "id,v\n" + "".join(lines))
        firn.command("load", "in", "t", threads=threads)
        assert types(firn)["V"] == sql_type
        assert firn.rows(f"select v from t where id = {place}") == [(value,)]
        others.update(firn.rows(f"select v, count(*) from t where id <> {place} group by v"))
        firn.sql("drop table t")
    [(other, count)] = others
    assert count == 17_999 and (sql_type != "VARCHAR" or other == usual)


@pytest.mark.parametrize(
    ("odd", "expected_types", "row"),
    [
        ('{"id": 0, "v": 1, "new": {"a": 1}}', {"V": "BIGINT", "NEW": "VARIANT"}, (1, {"a": 1})),
        ('{"id": 0, "v": "1"}', {"V": "VARIANT"}, ("1",)),
        ('{"id": 0, "v": 0.5}', {"V": "NUMBER(18,1)"}, (Decimal("0.5"),)),
        ('{"id": 0, "v": NaN}', {"V": "FLOAT"}, ("NaN",)),
        ('{"id": 0, "v": 1, "V": 2}', {"V": "BIGINT", "V_2": "BIGINT"}, (1, 2)),
    ],
)
def test_a_late_document_loses_nothing(firn, odd, expected_types, row):
    load(firn, '{"id": 1, "v": 1}\n' * 5000 + odd)
    assert types(firn) == {"ID": "BIGINT"} | expected_types
    assert firn.rows("select * from t where id = 0") == [(0, *row)]


@pytest.mark.parametrize(
    ("text", "flag", "choices"),
    [
        ("id,v\n1,01/02/2024\n", "--date-order", {"dmy": "2024-02-01", "mdy": "2024-01-02"}),
        ("id;v\n1;1.234\n", "--decimal", {"point": Decimal("1.234"), "comma": 1234}),
    ],
)
def test_an_ambiguous_value_stays_text_until_a_flag_settles_it(firn, text, flag, choices):
    assert flag in load(firn, text)
    assert firn.rows("select v from t") == [(text.splitlines()[1][2:],)]
    for choice, value in choices.items():
        firn.sql("drop table t")
        load(firn, text, flag, choice)
        assert firn.rows("select v from t") == [(value,)]


@pytest.mark.parametrize(
    ("content", "flags", "rows"),
    [
        ("id,v\n1,é\n".encode("cp1252"), ["--encoding", "windows-1252"], [(1, "é")]),
        ("id,v\n1,a\n2\n3,c\n", ["--pad-short-rows"], [(1, "a"), (2, None), (3, "c")]),
        ("a,b;c\nd,e;f\n", ["--delimiter", ";"], [("d,e", "f")]),
        ("x,1\n2,2\n3,3\n", ["--no-header"], [("2", 2), ("3", 3), ("x", 1)]),
        ('id,v\n1,"a" b\n', ["--quote", "none"], [(1, '"a" b')]),
    ],
)
def test_a_refusal_names_the_flag_that_helps(firn, content, flags, rows):
    firn.write("a.txt", content)
    assert flags[0] in firn.refusal("load", "a.txt", "t")
    assert firn.sql("show tables") == [] and list(firn.home.glob("tables/*")) == []
    load(firn, content, *flags)
    assert table(firn)[1] == rows


def test_flags_set_types_and_nulls(firn):
    load(firn, "zip,n,s\n01310,-,-\n2,3,x\n", "--type", "zip=int", "--null", "-")
    assert table(firn)[1] == [(2, 3, "x"), (1310, None, None)]


@pytest.mark.parametrize("rows", [1, 20_000])
def test_a_row_of_totals_is_pointed_out(firn, rows):
    assert "starts with 'Total'" in load(firn, "name,n\n" + "a,1\n" * rows + "Total:,1\n\n")


def test_names_stay_distinct(firn):
    load(firn, "a,A,,a_2,order date\n1,2,3,4,5\n")
    assert firn.sql("select * from t") == [{"A": 1, "A_3": 2, "C3": 3, "A_2": 4, "ORDER DATE": 5}]


def test_files_are_matched_by_name_and_loaded_once(firn):
    firn.write("in/a.csv", "id,price\n1,1.5\n")
    firn.write("in/b.csv", "Price;ID;note\n2,25;2;x\n")
    firn.write("in/_SUCCESS", "")
    firn.command("load", "in", "t")
    firn.write("in/c.csv", "id,day\n3,2024-01-31\n")
    said = firn.command("load", "in/*.csv", "t")
    assert "Skipped 2 files loaded before" in said and "Added to T" in said
    expected = [(1, Decimal("1.5"), None, None), (2, Decimal("2.25"), "x", None), (3, None, None, "2024-01-31")]
    assert table(firn)[1] == expected

    firn.write("in/d.csv", "id,price,more\n4,0.125,x\n")
    assert "'0.125'" in firn.refusal("load", "in", "t")
    firn.command("load", "in/a.csv", "t", "--force")
    assert table(firn)[1] == expected[:1] + expected


def test_rivals_make_one_table(firn):
    firn.write("a.csv", CLEAN)
    assert [run.status for run in map(finish, [firn.spawn("load", "a.csv", "t") for _ in range(6)])] == [0] * 6
    assert table(firn) == (TYPES, ROWS) and len(list(firn.home.glob("tables/*"))) == 1


def test_standard_input(firn):
    process = firn.spawn("load", "-", "t", stdin=subprocess.PIPE)
    process.communicate(CLEAN)
    assert table(firn) == (TYPES, ROWS)
