"""Small tables, with few distinct values so that joins match and groups have several rows."""

from typing import NamedTuple

from .tree import BOOLEAN, DATE, DECIMAL, DUCKDB_TYPES, FIRN_TYPES, INT, TEXT, TIMESTAMP, literal

VALUES = {
    INT: (-1, 0, 1, 1, 2, 2, 3, 5),
    DECIMAL: ("-1.25", "0.00", "0.50", "1.00", "2.00", "2.75"),
    TEXT: ("", "a", "a", "A", "ab", "b", "é", "longer than twelve bytes"),
    BOOLEAN: ("true", "false"),
    DATE: ("1969-12-31", "2024-02-28", "2024-02-29", "2024-03-01"),
    TIMESTAMP: ("1969-12-31 23:59:59.5", "2024-02-29 00:00:00", "2024-02-29 00:00:00.000001", "2024-03-01 13:30:00"),
}
# ID is unique and never NULL.
COLUMNS = {"id": INT, "a": INT, "b": INT, "n": DECIMAL, "s": TEXT, "f": BOOLEAN, "d": DATE, "m": TIMESTAMP}
# Only this table declares ID as NOT NULL, which optimisers make use of.
STRICT, EMPTY = "t0", "t3"


class Table(NamedTuple):
    name: str
    columns: tuple
    # The rows of each INSERT, and so of each data file. A row maps columns to values.
    files: tuple

    def statements(self, for_duckdb=False):
        types = DUCKDB_TYPES if for_duckdb else FIRN_TYPES
        columns = (
            f"{column} {types[COLUMNS[column]]}" + (" not null" if (self.name, column) == (STRICT, "id") else "")
            for column in self.columns
        )
        yield f"create or replace table {self.name} ({', '.join(columns)})"
        for rows in self.files:
            yield f"insert into {self.name} values {', '.join(map(self.row_sql, rows))}"

    def row_sql(self, row):
        values = ("null" if row[name] is None else literal(COLUMNS[name], row[name]).sql() for name in self.columns)
        return f"({', '.join(values)})"


def random_tables(random):
    return (*(random_table(random, name) for name in (STRICT, "t1", "t2")), Table(EMPTY, tuple(COLUMNS), ()))


def random_table(random, name):
    # A column with no NULL, or a file with nothing else, lets statistics decide a filter or an aggregate.
    null_shares = {column: random.choice((0, 0.15, 0.2, 0.25, 0.5)) for column in COLUMNS}
    rows = []
    for number in range(1, random.randint(7, 10)):
        fresh = {
            column: None if random.random() < null_shares[column] else random.choice(VALUES[kind])
            for column, kind in COLUMNS.items()
        }
        rows.append((random.choice(rows) if rows and random.random() < 0.2 else fresh) | {"id": number})
    if random.random() < 0.5:
        random.shuffle(rows)
    first, second = sorted(random.sample(range(1, len(rows)), 2))
    return Table(name, tuple(COLUMNS), (rows[:first], rows[first:second], rows[second:]))
