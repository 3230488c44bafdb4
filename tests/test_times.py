"""Nanoseconds and offsets stay in firn's tables and archives, and other engines go on seeing microseconds in UTC."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Firn, copy
from pyarrow import orc
from readers import READERS, Filter, delta_rs_pyarrow, rows
from values import Column

MIDNIGHT = 1_709_251_200_000_000
TEXTS = [
    ("2024-03-01 00:00:00", "2024-03-01 00:00:00+00:00"),
    ("2024-03-01 00:00:00.000001999", "2024-03-01 05:30:00.000001001+05:30"),
    ("1969-12-31 23:59:59.999999999", "1969-12-31 15:59:59.999999999-08:00"),
    (None, None),
]
MICROS = [MIDNIGHT, MIDNIGHT + 1, -1, None]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    firn = Firn(tmp_path_factory.mktemp("times"))
    firn.stage("a.csv", [(str(number), *texts) for number, texts in enumerate(TEXTS)])
    firn.sql(f"""create table t (id int, clock timestamp_ntz, instant timestamp_tz); {copy("a.csv")}
        create table u as select * from t where id = 0; insert into u select * from t where id > 0;
        update u set id = id + 0 where id = 1; optimize u""")
    return firn


@pytest.mark.parametrize("table", ["T", "U"])
def test_firn_keeps_what_other_readers_pass_over(loaded, table):
    assert loaded.rows(f"select clock, instant from {table} order by id") == TEXTS
    for reader in [*READERS, delta_rs_pyarrow]:
        found = reader(loaded.location(table))
        assert sorted(rows(found)) == [(number, own, own) for number, own in enumerate(MICROS)], reader.__name__
        where = Filter(Column("CLOCK", "timestamp_ntz", str, []), "=", MIDNIGHT + 1)
        assert reader(loaded.location(table), where)["ID"].to_pylist() == [1], reader.__name__


@pytest.mark.parametrize("int96", [False, True])
def test_an_archive_keeps_nanoseconds(firn, int96):
    times = pa.array([MIDNIGHT * 1000 + 1, MIDNIGHT * 1000 + 2, None], pa.timestamp("ns"))
    pq.write_table(pa.table({"AT": times}), firn.write("a.parquet", ""), use_deprecated_int96_timestamps=int96)
    assert "Checked" in firn.command("archive", "a.parquet", "out")
    firn.command("archive", "out", "again")
    found = firn.rows(f"""create table t location 'file://{firn.inbox}/again';
        select date_part(nanosecond, "AT") from t order by 1""")
    assert found == [(1,), (2,), (None,)]


def test_an_archive_loses_digits_only_when_told_to(firn):
    lists = pa.array([[MIDNIGHT * 1000 + 1]], pa.list_(pa.timestamp("ns")))
    pq.write_table(pa.table({"times": lists}), firn.write("a.parquet", ""))
    assert "--accept-loss" in firn.refusal("archive", "a.parquet", "out")
    assert "times" in firn.command("archive", "a.parquet", "out", "--accept-loss")
    assert READERS[0](firn.inbox / "out")["times"].cast(pa.list_(pa.int64())).to_pylist() == [[MIDNIGHT]]


def test_an_archive_of_instants_refuses_offsets_in_text(firn):
    pq.write_table(pa.table({"N": pa.array([MIDNIGHT], pa.timestamp("us", "UTC"))}), firn.write("a.parquet", ""))
    firn.write("utc.csv", "N\n2024-01-01 23:00:00Z\n")
    firn.write("west.csv", "N\n2024-01-01 23:00:00-08:00\n")
    for name in ("a.parquet", "utc.csv"):
        firn.command("archive", name, "out")
    assert "west.csv' does not fit" in firn.refusal("archive", "west.csv", "out")


@pytest.mark.parametrize("nanos", [-1, -1_500_000_000])
def test_a_negative_fraction_in_orc_is_not_misread(firn, nanos):
    orc.write_table(pa.table({"T": pa.array([1, nanos], pa.timestamp("ns"))}), firn.write("a.orc", ""))
    load = "create table t (v variant); copy into t from @inbox/a.orc file_format = (type = orc)"
    assert "column T has negative fractions" in firn.error(load)
