"""Thirty common functions over ten million rows, against DuckDB on the same Parquet files.

Each result goes into an aggregate, and the two engines must agree on it. Each runs all queries in one session.
With `--before`, the filters, groups and sorts of timestamps are also timed against an earlier build.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

import duckdb
from cluster import CORES, Setup, running
from measure import timed

TABLE = """create table t as select seq8() as id, (id * 7919 % 100003)::int as n, (n / 100)::number(12, 2) as price, sqrt(n) as x,
    'User ' || n || '@Example-' || (id % 97) || '.com' as s, n::varchar as digits, iff(id % 7 = 0, null, n) as sparse,
    dateadd(second, n * 613, '2023-01-01'::timestamp_ntz) as ts, ts::date as d, d::varchar as day,
    '{"a": ' || n || ', "b": "x"}' as doc from table(generator(rowcount => 10000000))"""

# firn's spelling, and DuckDB's where that differs.
OF_TEXT = {
    "upper(s)": None,
    "lower(s)": None,
    "trim(s, 'Um')": None,
    "substr(s, 6, 5)": None,
    "s || digits": None,
    "replace(s, 'Example', 'e')": None,
    "split_part(s, '@', 2)": None,
    "lpad(digits, 8, '0')": None,
    "md5(s)": None,
    "regexp_replace(s, '[0-9]+', '#')": "regexp_replace(s, '[0-9]+', '#', 'g')",
    "regexp_substr(s, '[0-9]+')": "regexp_extract(s, '[0-9]+')",
    "to_char(ts, 'YYYY-MM-DD HH24:MI')": "strftime(ts, '%Y-%m-%d %H:%M')",
    "n::varchar": None,
    "date_trunc('month', ts)": None,
    "dateadd(day, 3, ts)": "ts + interval 3 day",
    "day::date": None,
}
OF_NUMBERS = {
    "length(s)": None,
    "position('@' in s)": None,
    "iff(s like '%-9%', 1, 0)": "if(s like '%-9%', 1, 0)",
    "try_to_number(digits)": "try_cast(digits as bigint)",
    "round(price, 1)": None,
    "floor(x)": None,
    "abs(n - 50000)": None,
    "n % 7": None,
    "coalesce(sparse, 0)": None,
    "case when n < 100 then 1 when n < 50000 then 2 else 3 end": None,
    "greatest(n, id)": None,
    "year(ts)": None,
    "datediff(day, '2023-06-01'::date, d)": "datediff('day', '2023-06-01'::date, d)",
    "parse_json(doc):a::int": "(doc->>'a')::bigint",
}
OF_TIMES = [
    "select count(*) from t where ts between '2023-03-01' and '2023-09-01'",
    "select count(*) from (select ts, count(*) from t group by 1)",
    "select count(*) from (select ts::date, count(*) from t group by 1)",
    "select count(*) from (select date_trunc('hour', ts), count(*) from t group by 1)",
    "select ts, id from t order by ts desc, id limit 5",
]


def compare(setup: Setup, runs: int) -> None:
    duck = duckdb.connect()
    [location] = setup.cursor.execute('show tables ->> select "location" from $1').fetchone()
    duck.read_parquet(location.removeprefix("file://") + "/data/*.parquet").create_view("t")
    ratios = []
    for aggregate, calls in (("max", OF_TEXT), ("sum", OF_NUMBERS)):
        for call, other in calls.items():
            ours, theirs = (f"select {aggregate}({own}) from t" for own in (call, other or call))
            pairs = [(setup.cost(ours).seconds, timed(lambda sql=theirs: duck.execute(sql))) for _ in range(runs)]  # type: ignore[misc]
            if (found := setup.cursor.fetchall()) != (wanted := duck.fetchall()):
                sys.exit(f"{call}: {found} is not {wanted}")
            firn, peer = map(statistics.median, zip(*pairs, strict=True))
            ratios.append(firn / peer)
            print(f"{call}: firn {firn:.3f} s, DuckDB {peer:.3f} s: {ratios[-1]:.2f}x", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x the time, at worst {max(ratios):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firn", help="a release build")
    parser.add_argument("--before", help="an earlier release build")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        builds = filter(None, (args.firn, args.before))
        setups = [stack.enter_context(running(build, Path(name), len(CORES), 0)) for build in builds]
        for setup in setups:
            setup.cursor.execute(TABLE)
        compare(setups[0], args.runs)
        for query in OF_TIMES if args.before else ():
            runs = [[setup.cost(query).seconds for setup in setups] for _ in range(5 * args.runs)]
            now, before = map(statistics.median, zip(*runs, strict=True))
            print(f"{query}: {now:.3f} s, before {before:.3f} s: {now / before:.2f}x")


if __name__ == "__main__":
    main()
