"""What `firn load` guesses about the files of real exporters: no record is lost or invented, and no value changes."""

import gzip
from decimal import Decimal as D

import pytest
from harness import Firn
from test_load import load, table, types

# More than the start of a file, from which the first guess is made.
FAR = 12_000
TOWNS = [(1, "Orlow"), (2, "Tarn")]

RECORDS = {
    "years that count down": ("item,2024,2023\ntax,71,55\n", [("tax", 71, 55)]),
    "uneven years": ("town,1991,2001,2022\nTarn,7,8,9\n", [("Tarn", 7, 8, 9)]),
    "a year among names": ("id,2024\n1,5\n", [(1, 5)]),
    "years as data": ("Ann,1901,1980\nBo,1910,1999\n", [("Ann", 1901, 1980), ("Bo", 1910, 1999)]),
    "dashes": ("id,town\r\n--,----\r\n1,Orlow\r\n2,Tarn\r\n", TOWNS),
    "dashes below a title": ("Towns\n\nid|town\n--+-----\n1|Orlow\n2|Tarn\n", TOWNS),
    "a title with many commas": ("Made by Ann, Bo, and Cy\nid,town\n1,Orlow\n2,Tarn\n", TOWNS),
    "dashes as values": ("a,b\n-,-\nx,y\n", [("-", "-"), ("x", "y")]),
    "two dashes as values": ("name,town\n--,--\nx,y\n", [("--", "--"), ("x", "y")]),
    "json in a dump with no escapes": (
        '1\t{"a":"b\\"c\\nd"}\n2\t\\N\n3\t["e\\tf"]\n',
        [(1, '{"a":"b\\"c\\nd"}'), (2, None), (3, '["e\\tf"]')],
    ),
    "json and an array in a dump with escapes": (
        '1\t{"a":\\n"b\\\\nc"}\n2\t\\N\n3\t{"e\\tf"}\n',
        [(1, '{"a":\n"b\\nc"}'), (2, None), (3, '{"e\tf"}')],
    ),
    "null in the first record": ("x,NULL\ny,4\n", [("x", None), ("y", 4)]),
    "a gap in the first record": ("a1,\na2,4\na3,5\n", [("a1", None), ("a2", 4), ("a3", 5)]),
    "joined": ("\ufeffid,town\r\n1,Orlow\r\n\ufeffid,town\r\n2,Tarn\r\n", TOWNS),
    "joined text": ('a,b\nx,y\n"A","B"\nz,w\n', [("x", "y"), ("z", "w")]),
    "joined with titles": ("Towns,\nid,town\n1,Orlow\nTowns,\nid,town\n2,Tarn\n", TOWNS),
    "a value that is its column's name": ("word\nan\nword\n", [("an",), ("word",)]),
    "byte 1": ("1\x01Orlow\n2\x01Tarn\n", TOWNS),
    "cr cr lf": ('id,town\r\n1,Orlow\r\r\n2,"Tarn"\r\r\n', TOWNS),
    "ditto marks": ('id,v,n\n1,",5\n2,",6\n', [(1, '"', 5), (2, '"', 6)]),
    "quotes that pair": ('id\tv\n1\t"Tall\n2\tshort"\n', [(1, '"Tall'), (2, 'short"')]),
    "two lines of an address": ('id,v\n1,"High St\nLeeds, UK"\n', [(1, "High St\nLeeds, UK")]),
    "an address with commas": (
        'id,v,w\n1,"Flat 1, High St\nLeeds, UK",x\n2,a,y\n',
        [(1, "Flat 1, High St\nLeeds, UK", "x"), (2, "a", "y")],
    ),
    "a dated note": ('id,v\n1,"rang\n2, rang again"\n3,ok\n', [(1, "rang\n2, rang again"), (3, "ok")]),
    "a frame with no names": (",0,1\n0,5,2\n1,3,9\n", [(0, 5, 2), (1, 3, 9)]),
    "paths that look like escapes": ("1\tC:\\temp\\new\n2\t\\N\n", [(1, "C:\\temp\\new"), (2, None)]),
    "logins that look like escapes": ("id,v\n1,CORP\\tom\n2,\\N\n", [(1, "CORP\\tom"), (2, None)]),
    "single quotes round text": ("1,'a'\n2,'b'\n3,'c'\n", [(1, "a"), (2, "b"), (3, "c")]),
    "postgres": ('1\ta\\tb\\nc\\\\\n2\t\\N\n3\t"d"\n4\t\\\\N\n', [(1, "a\tb\nc\\"), (2, None), (3, '"d"'), (4, "\\N")]),
    "mysql": ("1\ta\\\tb\\\nc\n2\tx\n3\ty\n", [(1, "a\tb\nc"), (2, "x"), (3, "y")]),
    "mysql with quotes": ('1,"a\\"b\\\nc"\n2,\\N\n3,"\\\\"\n', [(1, 'a"b\nc'), (2, None), (3, "\\")]),
    "redshift": ("1|a\\|b\n2|c\\\\\n3|d\n", [(1, "a|b"), (2, "c\\"), (3, "d")]),
    "paths": ("id,v\n1,C:\\temp\\\n2,C:\\Users\n3,\\N\n", [(1, "C:\\temp\\"), (2, "C:\\Users"), (3, None)]),
}


@pytest.mark.parametrize("form", RECORDS)
def test_every_record_and_no_other(firn, form):
    text, rows = RECORDS[form]
    load(firn, text)
    assert table(firn)[1] == rows


@pytest.mark.parametrize(
    ("content", "flags", "rows"),
    [
        ("a,b,\nx,y,\nz,w,\n,,\nid,town,n\n1,Orlow,2\n", ["--skip-lines", "4"], [(1, "Orlow", 2)]),
        ("id,town\n1,Orlow\n2,Tarn\n\nname,n\nx,1\n", ["--skip-footer", "3"], TOWNS),
        ("id,town\n1,Orlow\n2,Tarn\n(2 rows)\n\n", ["--skip-footer", "1"], TOWNS),
        ('id,v\n1,"a\n2,b"\n', ["--quote", '"'], [(1, "a\n2,b")]),
        ('id,v,n\n1,"paid 1,200\n3,400 due",50\n', ["--quote", '"'], [(1, "paid 1,200\n3,400 due", 50)]),
        ("town,2020\nOrlow,15\nTarn,17\n", ["--header"], [("Orlow", 15), ("Tarn", 17)]),
        ("Ann,2000,1990\nBo,15,17\n", ["--no-header"], [("Ann", 2000, 1990), ("Bo", 15, 17)]),
        ("a1,x\na2,y\na3,z\n", ["--no-header"], [("a1", "x"), ("a2", "y"), ("a3", "z")]),
        ("Größe;n\n4;5\n".encode("cp1252"), ["--encoding", "windows-1252"], [(4, 5)]),
    ],
)
def test_a_doubt_names_the_flag(firn, content, flags, rows):
    firn.write("a.txt", content)
    assert flags[0] in firn.refusal("load", "a.txt", "t")
    load(firn, content, *flags)
    assert table(firn)[1] == rows


def test_backslashes_that_may_be_text_are_kept_with_a_warning(firn):
    assert "--escape" in load(firn, "id\tv\n1\tCORP\\tom\n")
    load(firn, "id\tv\n2\ta\\tb\n", "--escape", "\\", name="b.txt")
    assert table(firn)[1] == [(1, "CORP\\tom"), (2, "a\tb")]


def test_a_row_of_units_is_pointed_out(firn):
    assert "Line 2 of" in load(firn, "mass,length\nkg,m\n1,2\n3,4\n")


def test_a_footer_is_left_off_a_long_file_and_its_parts(firn):
    firn.write("a.gz", gzip.compress(("id,v\n" + "1,filler\n" * 5 * FAR + "\nTotal,9\r\nend").encode()))
    firn.command("load", "a.gz", "t", "--skip-footer", "2")
    firn.command("split", "a.gz", "cut", "--parts", "2", "--skip-footer", "2")
    firn.command("load", "cut", "t")
    assert firn.rows("select id, v, count(*) from t group by 1, 2") == [(1, "filler", 10 * FAR)]
    assert "--skip-footer" in firn.refusal("load", "a.gz", "u", "--skip-footer", "2", "--print-sql")


@pytest.mark.parametrize("command", ["merge", "archive"])
def test_each_files_footer_is_left_off(firn, command):
    firn.write("in/a.csv", "id,town\n1,Orlow\nTotal,1\n")
    firn.write("in/b.csv", "id,town\n2,Tarn\nTotal,1\n")
    firn.command(command, "in", "out", "--skip-footer", "1")
    firn.command("load", "out", "t")
    assert sorted(table(firn)[1]) == TOWNS


@pytest.mark.parametrize(
    ("sign", "lines", "values"),
    [
        ("\t", '1\t"Blue" Harbour\n', ['"Blue" Harbour']),
        ("\t", '1\t"Tall\n2\tshort"\n', ['"Tall', 'short"']),
        ("\t", "1\ta\\tb\n2\t\\N\n", ["a\tb", None]),
        ("\t", "1\tup\\\ndown\n", ["up\ndown"]),
        ("\t", '1\t"Blue"\n2\t\\N\n', ['"Blue"', None]),
        ("\t", '1\t"C:\\temp\n', ['"C:\\temp']),
        ("|", "1|a\\|b\n", ["a|b"]),
        (",", '1,"say \\"hi\\""\n', ['say "hi"']),
        (",", "1,x\nid,v\n2,y\n", ["x", "y"]),
    ],
)
def test_quotes_and_escapes_are_read_alike_wherever_they_first_come(firn, sign, lines, values):
    header, filler = f"id{sign}v\n", f"0{sign}filler\n" * FAR
    firn.write("top/a.txt", header + lines + filler)
    firn.write("end/a.txt", header + filler + lines)
    firn.write("second/a.txt", header + filler)
    firn.write("second/b.txt", header + lines)
    firn.command("split", "end/a.txt", "cut", "--parts", "2")
    for folder in ["top", "end", "second", "cut"]:
        firn.command("load", folder, "t")
        rows = firn.rows("select v from t where id > 0 order by id")
        assert [value for (value,) in rows] == values, folder
        assert firn.rows("select count(*) from t") == [(FAR + len(values),)]
        firn.sql("drop table t")


@pytest.mark.parametrize("command", ["split", "merge"])
def test_a_part_has_its_header_once_and_no_dashes(firn, command):
    firn.write("day=7/a.csv", "id,v\r\r\n--,--\r\r\n1,x\r\r\nid,v\r\r\n--,--\r\r\n2,y\r\r\n")
    firn.command(command, "day=7/a.csv", "cut", "--compression", "none")
    [part] = firn.inbox.glob("cut/*.csv")
    assert part.read_bytes() == b"id,v,day\r\r\n1,x,7\r\r\n2,y,7\r\r\n"


@pytest.mark.parametrize("command", ["split", "merge"])
def test_a_part_keeps_a_row_like_a_guessed_header_and_a_blank_row(firn, command):
    firn.write("a.csv", text := "ann,rome\nbo,oslo\nann,rome\n")
    firn.write("day=7/a.csv", "id,v\n1,x\n,\n")
    for source, whole in [("a.csv", text), ("day=7", "id,v,day\n1,x,7\n,\n")]:
        firn.command(command, source, f"cut-{source[0]}", "--compression", "none")
        assert [part.read_text() for part in firn.inbox.glob(f"cut-{source[0]}/*.csv")] == [whole]


def test_a_part_of_a_dump_has_the_escapes_of_the_others(firn):
    firn.write("in/a.txt", "1\ta\\\\b\n2\tc\n")
    firn.write("in/b.txt", "3\t\\N\n4\td\\ne\n")
    firn.command("load", "in", "t")
    assert table(firn)[1] == [(1, "a\\b"), (2, "c"), (3, None), (4, "d\ne")]


@pytest.mark.parametrize("options", ["", "field_delimiter = '|'", "field_optionally_enclosed_by = '\"'"])
def test_an_unload_loads(firn, options):
    firn.sql(rf"""create table u (id int, v varchar, n int);
        insert into u values (1, 'a,b|c', 1), (2, 'C:\\temp\\', null), (3, 'up\ndown', 3), (4, null, 4), (5, '"x"', 5);
        create stage out url = 'file://{firn.inbox}/out/'; copy into @out from u file_format = (type = csv {options})""")
    firn.command("load", "out", "t")
    assert table(firn)[1] == firn.rows("select * from u order by 1")


VALUES = [
    ("+4.5|-1.25|+3", "NUMBER(18,2)", [D("4.5"), D("-1.25"), 3]),
    ("+3|-2", "BIGINT", [3, -2]),
    ("+44|+1", "VARCHAR", None),
    ("+4512345678|-1", "VARCHAR", None),
    ("+1.5551234567", "VARCHAR", None),
    ("32E0134|1.5", "VARCHAR", None),
    ("12E3|45E1", "VARCHAR", None),
    ("3.9|3.10|3.11", "VARCHAR", None),
    ("4.5|4.50", "NUMBER(18,2)", [D("4.5"), D("4.5")]),
    ("0E-10|1.5000000000", "NUMBER(18,10)", [0, D("1.5")]),
    ("1E-10|123456789012.1234567891", "NUMBER(38,10)", [D("1E-10"), D("123456789012.1234567891")]),
    ("0.30000000000000004|0.5", "FLOAT", [D("0.30000000000000004"), D("0.5")]),
    ("1234567890123.45", "NUMBER(18,2)", [D("1234567890123.45")]),
    ("x|\\N|NULL", "VARCHAR", ["x", None, "NULL"]),
    ("1/31/2024 1:04:05\u202fPM", "TIMESTAMP_NTZ", ["2024-01-31 13:04:05"]),
]


@pytest.mark.parametrize(("fields", "sql_type", "values"), VALUES)
def test_no_value_changes(firn, tmp_path, fields, sql_type, values):
    text = "id,v\n" + "".join(f"{id},{field}\n" for id, field in enumerate(fields.split("|")))
    script, other = load(firn, text, "--print-sql"), Firn(tmp_path / "other")
    load(firn, text)
    other.sql(script)
    assert types(firn)["V"] == sql_type
    assert table(firn)[1] == table(other)[1] == list(enumerate(values or fields.split("|")))


@pytest.mark.parametrize(
    ("usual", "odd", "sql_type"),
    [("+3", "-2", "BIGINT"), ("1.11", "1.9\n0,1.10", "VARCHAR"), ("0.5000000000000001", "0.5", "FLOAT")],
)
def test_a_late_value_settles_the_type(firn, usual, odd, sql_type):
    load(firn, "id,v\n" + f"0,{usual}\n" * 3000 + f"0,{odd}\n")
    assert types(firn)["V"] == sql_type


def test_only_a_name_that_means_a_version_makes_text(firn):
    load(firn, "app_version,risk_aversion,conversion\n2.5,2.5,2.5\n")
    assert list(types(firn).values()) == ["VARCHAR", "NUMBER(18,1)", "NUMBER(18,1)"]


def test_addresses_and_versions_beside_decimal_commas(firn):
    load(firn, "host;app version;fee\n192.168.100.200;2.5;1,50\n")
    assert table(firn)[1] == [("192.168.100.200", "2.5", D("1.5"))]


@pytest.mark.parametrize(("sign", "filler"), [(";", 0), (";", 3000), ("\t", 0), ("\t", 3000)])
def test_an_append_does_not_guess_between_one_and_a_thousand(firn, sign, filler):
    load(firn, f"id{sign}n\n1{sign}980\n")
    firn.write("b.txt", f"id{sign}n\n" + f"2{sign}5\n" * filler + f"3{sign}1.000\n")
    assert "--decimal" in firn.refusal("load", "b.txt", "t")
    firn.command("load", "b.txt", "t", "--decimal", "comma")
    assert firn.rows("select n from t where id = 3") == [(1000,)]


def test_an_empty_last_column_takes_later_values(firn):
    load(firn, "1,rope,\n2,tar,\n")
    load(firn, "3,nails,rusty\n4,oak,\n", name="b.txt")
    assert table(firn)[1] == [(1, "rope", None), (2, "tar", None), (3, "nails", "rusty"), (4, "oak", None)]


def test_json_keys_keep_their_order_beside_nan(firn):
    load(firn, '{"id": 1, "rate": NaN, "o": {"city": "}"}, "city": "Orlow"}')
    assert list(types(firn)) == ["ID", "RATE", "O", "CITY"]
