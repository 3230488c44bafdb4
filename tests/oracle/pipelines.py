"""Generated queries as dynamic tables and as streams on views, which must keep up with generated changes."""

import sys
import time
from collections import Counter
from random import Random

from .changes import Changes
from .engines import StatementError, json_rows
from .generator import SEEDS_PER_DATABASE, generate
from .tables import STRICT, random_table

QUERIES_AT_ONCE = 10
ROUNDS = 4
SETTINGS = "target_lag = downstream warehouse = compute_wh"
TABLES = (STRICT, "t1", "t2")


class Follower:
    """One query, its dynamic table, and a replica that is kept from a stream on its view."""

    def __init__(self, firn, seed, sql):
        self.firn, self.seed, self.sql, self.name = firn, seed, sql, seed % QUERIES_AT_ONCE
        self.replica = {}

    def create(self, counts):
        execute = self.firn.execute
        execute(f"create or replace dynamic table d{self.name} {SETTINGS} as {self.sql}")
        execute(f"create or replace view w{self.name} as {self.sql}")
        try:
            execute(f"create or replace stream s{self.name} on view w{self.name} show_initial_rows = true")
            counts["streams"] += 1
        except StatementError as error:
            if "following the changes of" not in str(error):
                raise
            self.replica = None

    def check(self, counts):
        expected = sorted(json_rows(self.firn.execute(self.sql)))
        self.firn.execute(f"alter dynamic table d{self.name} refresh")
        history = f"table(information_schema.dynamic_table_refresh_history(name => 'd{self.name}'))"
        [[action]] = self.firn.execute(f"select refresh_action from {history} order by refresh_start_time desc limit 1")
        counts[action] += 1
        found = sorted(json_rows(self.firn.execute(f"select * from d{self.name}")))
        assert found == expected, f"after a refresh ({action})\nexpected {expected}\nfound    {found}"
        if self.replica is not None:
            self.apply_stream()
            found = sorted(self.replica.values())
            assert found == expected, f"the stream gave\nexpected {expected}\nfound    {found}"

    def apply_stream(self):
        changes = self.firn.execute(f"select * from s{self.name} order by metadata$action")
        self.firn.execute(f"insert into nothing select 1 from s{self.name} where false")
        deleted, times = {}, Counter(change[-1] for change in changes)
        for *values, action, is_update, row_id in changes:
            [row] = json_rows([values])
            assert is_update == (times[row_id] == 2), f"METADATA$ISUPDATE of {row} is {is_update}"
            if action == "DELETE":
                deleted[row_id] = self.replica.pop(row_id, None)
                assert deleted[row_id] == row, f"it deleted {row}, and had given {deleted[row_id]}"
            else:
                assert row_id not in self.replica, f"{row} has the id of {self.replica[row_id]}"
                assert deleted.get(row_id) != row, f"{row} has not changed"
                self.replica[row_id] = row


def changes(random):
    """Statements that make a round's changes."""
    for _ in range(random.randint(1, 3)):
        name, kind = random.choice(TABLES), random.random()
        if kind < 0.3:
            table = random_table(random, name)
            yield f"insert into {name} values {', '.join(map(table.row_sql, random.choice(table.files)[:3]))}"
        elif kind < 0.55:
            column = random.choice(("a", "b"))
            yield f"update {name} set {column} = {random.choice(('null', 0, 1, 2))} where id = {random.randint(1, 7)}"
        elif kind < 0.65:
            yield f"delete from {name} where id = {random.randint(1, 7)}"
        elif kind < 0.75:
            yield f"optimize {name} full"
        elif kind < 0.8:
            yield f"vacuum {name} retain 0 hours"
        else:
            statement, _ = Changes(random, 1, ()).change()
            # It could multiply the rows.
            if not statement.sql().startswith("insert"):
                yield statement.sql()


def change(firn, statement):
    try:
        firn.execute(statement)
    except StatementError as error:
        # A generated join counts on distinct ids, and the inserts here repeat some.
        if "Duplicate row detected" not in str(error):
            raise


def kill_in_mid_refresh(firn, random, followers):
    for follower in followers:
        firn.server.session().start(f"alter dynamic table d{follower.name} refresh")
    time.sleep(random.random() / 20)
    firn.restart()


def follow(firn, first, counts, longest):
    """Yields what is amiss with the queries of the seeds from `first`."""
    cases = {seed: generate(seed) for seed in range(first, first + QUERIES_AT_ONCE)}
    assert first // SEEDS_PER_DATABASE == max(cases) // SEEDS_PER_DATABASE
    firn.loaded = {}
    firn.load(cases[first])
    firn.execute("create table if not exists nothing (a int)")
    followers = [Follower(firn, seed, case.statement.sql()) for seed, case in cases.items() if not case.target]
    followers = [follower for follower in followers if len(follower.sql) <= longest]
    random, done = Random(f"changes {first}"), []
    for number in range(ROUNDS + 1):
        for statement in changes(random) if number else ():
            change(firn, statement)
            done.append(statement)
        if number and random.random() < 0.15:
            kill_in_mid_refresh(firn, random, followers)
            done.append("-- a kill")
        for follower in list(followers):
            try:
                if not number:
                    follower.create(counts)
                follower.check(counts)
            except (AssertionError, StatementError) as error:
                followers.remove(follower)
                yield f"Seed {follower.seed}: {follower.sql}\n" + "".join(f"  {sql};\n" for sql in done) + str(error)


def run(firn, seeds, longest=sys.maxsize):
    """How often each kind of refresh was made, and the failures. It leaves out queries of more characters than `longest`."""
    counts, failures = Counter(), []
    for first in seeds[::QUERIES_AT_ONCE]:
        for failure in follow(firn, first, counts, longest):
            print(failure, end="\n\n", file=sys.stderr, flush=True)
            failures.append(failure)
    return counts, failures
