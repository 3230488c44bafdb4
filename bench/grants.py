"""What checking privileges costs a statement, in a home with one role and in one with 1,000 roles and 100,000 grants."""

import argparse
import contextlib
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from serving import Server

ROLES = [1, 1000]
TABLES = 100
RUNS = 500
# The second does little more than the first, besides looking up and checking a database, a schema and one object.
STATEMENTS = ["show variables", "describe sequence q", "select n from t0", "select n from v"]
AFTER_CHANGES = [
    (change, "select n from t0", 50) for change in ["grant insert on t{number} to r0", "create role n{number}"]
]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firn")
    firn = parser.parse_args().firn
    with contextlib.ExitStack() as stack:
        servers = [Server(firn, Path(stack.enter_context(tempfile.TemporaryDirectory()))) for _ in ROLES]
        cursors = [server.cursor() for server in servers]
        for server, cursor, roles in zip(servers, cursors, ROLES, strict=True):
            stack.callback(server.stop)
            set_up(cursor, roles)
        admins = [server.cursor() for server in servers]
        for change, text, runs in [*(("", text, RUNS) for text in STATEMENTS), *AFTER_CHANGES]:
            # The two take turns, so that the machine's drift is the same for both.
            ids: list[list[str]] = [[], []]
            for number in range(runs):
                for admin, cursor, own in zip(admins, cursors, ids, strict=True):
                    if change:
                        admin.execute(change.format(number=number))
                    own.append(cursor.execute(text).sfqid)
            few, many = map(milliseconds, servers, ids)
            print(f"{text}{' after ' * bool(change)}{change}: {few:.2f} ms with 1 role, {many:.2f} ms with 1,000")


if __name__ == "__main__":
    main()
