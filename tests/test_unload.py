"""What COPY INTO a location writes loads back equal, for extreme values of every type."""

import itertools

import pyarrow.parquet as pq
import pytest
from harness import copy
from values import COLUMNS

DEFINITIONS = ", ".join(["id int", *(f"{column.name} {column.sql_type}" for column in COLUMNS)])
ENCLOSED = "field_optionally_enclosed_by = '\"'"
CODECS = ["none", "gzip", "bz2", "brotli", "zstd", "deflate", "raw_deflate"]


@pytest.fixture(autouse=True)
def table(firn):
    rows = itertools.zip_longest(map(str, range(10)), *(column.texts for column in COLUMNS))
    firn.stage("values.csv", rows)
    firn.sql(f"create table t ({DEFINITIONS}); create table back ({DEFINITIONS}); {copy('values')}")


def assert_loaded_back(firn):
    assert firn.run("select * from back order by id").output == firn.run("select * from t order by id").output


@pytest.mark.parametrize(
    "options",
    [
        *(f"{ENCLOSED} compression = {codec}" for codec in CODECS),
        f"{ENCLOSED} escape = '\\\\' binary_format = base64",
        "empty_field_as_null = false",
        "empty_field_as_null = false field_delimiter = '-' record_delimiter = '\\r\\n' null_if = ('nil')",
        f"{ENCLOSED} field_delimiter = '|~|' date_format = 'DD.MM.YYYY'",
    ],
)
def test_csv(firn, options):
    firn.sql(f"""create file format f {options};
        copy into @inbox/out/ from t file_format = f max_file_size = 1000; copy into back from @inbox/out/ file_format = f""")
    assert_loaded_back(firn)


@pytest.mark.parametrize("codec", ["auto", "none", "snappy", "zstd"])
def test_parquet(firn, codec):
    firn.sql(f"""copy into @inbox/out/ from t file_format = (type = parquet compression = {codec}) header = true;
        copy into back from @inbox/out/ match_by_column_name = case_sensitive
        file_format = (type = parquet use_vectorized_scanner = true)""")
    assert_loaded_back(firn)
    written = pq.read_table(firn.inbox / "out").sort_by("ID")
    assert written["N38_10"].to_pylist()[:5] == [COLUMNS[5].value(text) for text in COLUMNS[5].texts]


def test_json(firn):
    documents = "select object_construct('id', id, 's', s, 'n', n38_10, 'i', i, 'b', b) as v from t"
    firn.sql(f"create file format f type = json; copy into @inbox/out/ from ({documents}) file_format = f")
    loaded = firn.sql("select $1 as v from @inbox/out/ (file_format => f) order by $1:id::int")
    assert loaded == firn.sql(f"{documents} order by id")


def test_a_partition_value_cannot_lead_outside_the_target(firn):
    values = ["../../x", "/tmp/x", "..", "a/../../..", "", "a\\n\\0"]
    rows = ", ".join(f"('{value}')" for value in values)
    firn.sql(
        f"copy into @inbox/out/in/ from (select column1 as v, 1 from values {rows}, (null)) partition by v file_format = ({ENCLOSED})"
    )
    written = {path for path in firn.inbox.parent.rglob("data_*")}
    assert len(written) == 7 and all(path.resolve().is_relative_to(firn.inbox / "out/in") for path in written)
