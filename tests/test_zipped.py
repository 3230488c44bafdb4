"""Zip archives and .xlsx workbooks as sources."""

import gzip
import io
import zipfile
from decimal import Decimal

import pytest

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
EVERYTHING = "select * from t order by 1"
TWO = {"a.csv": "id,town\n1,Orlow\n", "b/day=3/b.csv.gz": gzip.compress(b"id,town\n2,Tarn\n", mtime=0)}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def workbook(sheets, strings=(), hidden=(), properties=""):
    """`sheets` has the XML of each one's rows. Styles 1 to 5 are a date, a timestamp, a time, a duration and money."""

    def related(name, kind, target):
        return f'<Relationship Id="{name}" Type="{RELATIONS}/{kind}" Target="{target}"/>'

    listed = "".join(
        f'<sheet name="{name}" r:id="r{name}" state="{"hidden" if name in hidden else "visible"}"/>' for name in sheets
    )
    relations = "".join(related(f"r{name}", "worksheet", f"/xl/worksheets/{name}.xml") for name in sheets)
    relations += related("a", "sharedStrings", "sharedStrings.xml") + related("b", "styles", "styles.xml")
    codes = {164: "yyyy\\-mm\\-dd\\ hh:mm", 165: "[Red]0.00\\ &quot;days&quot;"}
    formats = "".join(f'<numFmt numFmtId="{number}" formatCode="{code}"/>' for number, code in codes.items())
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in [0, 14, 164, 21, 46, 165])
    parts = {
        "workbook": f'<workbook xmlns:r="{RELATIONS}"><workbookPr {properties}/><sheets>{listed}</sheets></workbook>',
        "sharedStrings": f"<sst>{''.join(f'<si>{string}</si>' for string in strings)}</sst>",
        "styles": f"<styleSheet><numFmts>{formats}</numFmts><cellStyleXfs><xf/></cellStyleXfs>"
        f"<cellXfs>{styles}</cellXfs></styleSheet>",
    } | {f"worksheets/{name}": f"<worksheet><sheetData>{rows}</sheetData></worksheet>" for name, rows in sheets.items()}
    members = {f"xl/{name}.xml": content for name, content in parts.items()}
    links = {"_rels/.rels": related("a", "officeDocument", "xl/workbook.xml"), "xl/_rels/workbook.xml.rels": relations}
    return zipped(members | {name: f"<Relationships>{own}</Relationships>" for name, own in links.items()})


def row(*values):
    """Text, a number, or the XML of a cell."""

    def cell(value):
        if not isinstance(value, str):
            return f"<c><v>{value}</v></c>"
        return value if value.startswith("<c") else f'<c t="inlineStr"><v>0</v><is><t>{value}</t></is></c>'

    return f"<row>{''.join(map(cell, values))}</row>"


def styled(style, value):
    return f'<c s="{style}"><v>{value}</v></c>'


SMALL = row("id", "town") + row(1, "Orlow")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_each_member_loads_once(firn, method):
    firn.write("in/a.zip", zipped(TWO | {"__MACOSX/._a.csv": "x", "empty.csv": "", "b/": ""}, method))
    firn.command("load", "in", "t")
    assert "Skipped 2 files loaded before" in firn.command("load", "in/a.zip", "t")
    firn.write("in/a.zip", zipped(TWO | {"c.csv": "id,town\n3,Velm\n"}))
    firn.command("load", "in", "t")
    assert firn.rows(EVERYTHING) == [(1, "Orlow", None), (2, "Tarn", 3), (3, "Velm", None)]


def test_the_other_commands_read_them(firn):
    firn.write("a.zip", zipped({"a.csv": TWO["a.csv"], "b.xlsx": workbook({"one": SMALL})}))
    assert "Archived 2 rows" in firn.command("archive", "a.zip", "cold")
    assert "Skipped 2 files" in firn.command("archive", "a.zip", "cold")
    assert '"rows": 2' in firn.command("advise", "a.zip", "--format", "json").replace('":2', '": 2')
    firn.command("merge", "a.zip", "merged")
    firn.command("split", "a.zip", "cut", "--member", "b.*")
    firn.command("load", "merged", "cut", "t")
    assert firn.rows(EVERYTHING) == [(1, "Orlow")] * 3
    assert "--print-sql" in firn.refusal("load", "a.zip", "t", "--print-sql")


def test_an_archive_in_a_bucket(firn, bucket):
    bucket.put("in/a.zip", zipped(TWO))
    for rows in [2, 0]:
        assert f"Loaded {rows} rows" in firn.command("load", f"{bucket.url}/in", "t", "--endpoint", bucket.endpoint)


def test_members_are_chosen_by_a_glob(firn):
    firn.write("a.zip", zipped(TWO | {"README.txt": "About this\nexport\n"}))
    assert "--member" in firn.refusal("load", "a.zip", "t")
    assert "No member" in firn.refusal("load", "a.zip", "t", "--member", "*.tsv")
    assert "Loaded 2 rows" in firn.command("load", "a.zip", "t", "--member", "*.csv*")
    firn.write("a.csv", TWO["a.csv"])
    for flag in ["--member", "--sheet"]:
        assert f"{flag} is for" in firn.refusal("load", "a.csv", "t", flag, "a")


def with_directory_field(offset, value):
    whole = bytearray(zipped({"a.csv": "id\n" + "1\n" * 100}))
    start = whole.index(b"PK\x01\x02") + offset
    whole[start : start + len(value)] = value
    return bytes(whole)


REFUSED = {
    "cut off": zipped(TWO)[:-30],
    "checksum": zipped(TWO, zipfile.ZIP_STORED).replace(b"Orlow", b"Orlov"),
    "encrypted": with_directory_field(8, b"\x01"),
    "200 times its size": with_directory_field(24, (1 << 30).to_bytes(4, "little")),
    "a.zip/a.csv": with_directory_field(24, b"\x05\0\0\0"),
    "LZMA": zipped(TWO, zipfile.ZIP_LZMA),
    "inside another": zipped({"inner.zip": zipped(TWO)}),
    "two members": zipped({"a.csv": "id\n1\n", "./a.csv": "id\n2\n"}),
    "Delta or Iceberg": zipped({"t/_delta_log/00000000000000000000.json": "{}"}),
    "office document": zipped({"[Content_Types].xml": "<a/>", "word/document.xml": "<a/>"}),
    "no stored result": workbook({"one": SMALL + row(2, "<c><f>A1</f><v/></c>")}),
    "cell after A3 is damaged": workbook({"one": SMALL + row(2, '<c t="s"><v>7</v></c>')}),
    "out of order": workbook({"one": SMALL + row('<c r="A1"><v>7</v></c>')}),
    "column number overflow": workbook({"one": row('<c r="ZZZ1"><v>7</v></c>')}),
    "limit of 256 MB": workbook({"one": row(1) + row('<c r="XFD1048576"><v>7</v></c>')}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_archive_loads_nothing(firn, cause):
    firn.write("a.zip", REFUSED[cause])
    error = firn.refusal("load", "a.zip", "t")
    assert cause in error and "a.zip" in error
    assert firn.sql("show tables") == []


def test_cells_keep_their_values(firn):
    strings = [
        "<r><t>a;b</t></r><r><t xml:space='preserve'> 'c'_x000D_&#10;\"d\"\\</t></r><rPh><t>guide</t></rPh>",
        "<t>007</t>",
    ]
    names = row("id", "note", "code", "day", "at", "time", "span", "rate", "open", "sum")
    first = row(
        1,
        '<c t="s"><v>0</v></c>',
        '<c t="s" s=""><v>1</v></c>',
        *[styled(1, 45322), styled(2, 45322.5000057870), styled(3, 0.75), styled(4, 1.5)],
        styled(5, "1.234E0"),
        '<c t="b"><v>1</v></c>',
        "<c><f>A1+1</f><v>1.1000000000000001</v></c>",
    )
    second = row(2, '<c r="D4" s="1"><v>59</v></c>', styled(2, 45323), '<c r="J4" t="e"><v>#N/A</v></c>')
    firn.write("a.xlsx", workbook({"one": row("Report for March") + names + first + second}, strings))
    firn.command("load", "a.xlsx", "t")
    moments = ("2024-01-31", "2024-01-31 12:00:00.500", "18:00:00", "36:00:00")
    found = firn.rows("""select id, note, code, day, to_char(at, 'YYYY-MM-DD HH24:MI:SS.FF3'), time, span, rate, open, sum
        from t order by 1""")
    assert found == [
        (1, "a;b 'c'\r\n\"d\"\\", "007", *moments, Decimal("1.234"), True, Decimal("1.1")),
        (2, None, None, "1900-02-28", "2024-02-01 00:00:00.000", *[None] * 5),
    ]


@pytest.mark.parametrize("filler", [0, 3000])
@pytest.mark.parametrize("flags", [[], ["--decimal", "comma"]])
def test_a_number_keeps_its_point_beside_text_with_decimal_commas(firn, flags, filler):
    rows = row("id", "n", "mixed") + row(1, 4, "2,5") * (filler + 1) + row(2, 1.125, 1.234)
    firn.write("a.xlsx", workbook({"one": rows}))
    firn.command("load", "a.xlsx", "t", *flags)
    assert firn.rows("select n, mixed from t where id = 2") == [(Decimal("1.125"), "1.234")]


def test_dates_that_count_from_1904(firn):
    firn.write("a.xlsx", workbook({"one": row("day") + row(styled(1, 43860))}, properties='date1904="1"'))
    firn.command("load", "a.xlsx", "t")
    assert firn.rows(EVERYTHING) == [("2024-01-31",)]


def test_a_sheet_is_chosen_or_the_only_one(firn):
    sheets = {"blank": row('<c s="1"/>'), "north": SMALL, "south": row("id", "town") + row(2, "Tarn")}
    firn.write("a.xlsx", workbook(sheets))
    assert "'north', 'south'" in firn.refusal("load", "a.xlsx", "t")
    assert "no sheet 'east'" in firn.refusal("load", "a.xlsx", "t", "--sheet", "east")
    assert "no table was made" in firn.command("load", "a.xlsx", "t", "--sheet", "blank")
    for sheet in ["NORTH", "3", "south"]:
        firn.command("load", "a.xlsx", "t", "--sheet", sheet)
    firn.write("a.xlsx", workbook(sheets, hidden=["south"]))
    assert "hidden sheet(s) 'south'" in firn.command("load", "a.xlsx", "t")
    assert firn.rows(EVERYTHING) == [(1, "Orlow"), (2, "Tarn")]
