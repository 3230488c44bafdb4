"""What checking privileges costs a statement, in a home with one role and in one with 1,000 roles and 100,000 grants."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from serving import Server

TABLES = 100
RUNS = 500
# The first does little besides looking up and checking a database, a schema and one object.
STATEMENTS = ["describe sequence q", "select n from t0", "select n from v"]


def set_up(cursor: Any, roles: int) -> None:
    """The user's role inherits all the others, and each of those may read every table."""
    script = [f"create table t{number} (n int)" for number in range(TABLES)]
    script += ["create view v as select n from t0", "create sequence q", "insert into t0 values (1)"]
    for number in range(roles):
        script += [f"create role r{number}", f"grant select on all tables in schema public to r{number}"]
        script += [f"grant role r{number} to role r{(number - 1) // 4}"] * (number > 0)
    held = ["usage on database firn", "usage on schema public", "usage on warehouse compute_wh", "usage on sequence q"]
    script += [f"grant {privilege} to r{roles - 1}" for privilege in [*held, "select on v"]]
    for text in [*script, "grant role r0 to user admin", "use role r0"]:
        cursor.execute(text)


def milliseconds(server: Server, ids: list[str]) -> float:
    events, wanted = map(json.loads, server.log.read_text().splitlines()), set(ids)
    return float(statistics.median(event["ms"] for event in events if event.get("id") in wanted))


def measure(firn: str, roles: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(firn, Path(folder))
        try:
            cursor, admin, after_grant = server.cursor(), server.cursor(), []
            set_up(cursor, roles)
            each = [[cursor.execute(text).sfqid for _ in range(RUNS)] for text in STATEMENTS]
            for number in range(1, 21):
                admin.execute(f"grant insert on t{number} to r0")
                after_grant.append(cursor.execute(STATEMENTS[1]).sfqid)
        finally:
            server.stop()
        return [milliseconds(server, ids) for ids in [*each, after_grant]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firn")
    firn = parser.parse_args().firn
    names = [*STATEMENTS, "the first select after a GRANT"]
    for name, few, many in zip(names, measure(firn, 1), measure(firn, 1000), strict=True):
        print(f"{name}: {few:.2f} ms in the server with 1 role, {many:.2f} ms with 1,000")


if __name__ == "__main__":
    main()
