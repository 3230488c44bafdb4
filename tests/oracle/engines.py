"""firn and DuckDB behind one interface: load a case's tables, run its statement, and give the rows as JSON text."""

import contextlib
import datetime
import http.client
import json
import time
from decimal import Decimal
from typing import NamedTuple

import duckdb
from harness import PATIENCE_SECONDS
from serving import Server

from .generator import view_sql

MODES = {
    "default": None,
    "unoptimized": "alter session set firn_optimizer = false",
    "partitioned": "alter session set firn_batch_rows = 2",
}
# A session's token lasts an hour.
SESSION_SECONDS = 3000
EPOCH = datetime.date(1970, 1, 1)


class StatementError(Exception):
    pass


class Answer(NamedTuple):
    # Each is a JSON array, and they are sorted unless the query orders them. After DML, they are the table's.
    rows: list
    # How many rows DML says that it changed.
    changed: int | None = None


def json_value(value):
    """Numbers are equal whatever their scale, and never equal to text or a boolean."""
    if isinstance(value, Decimal):
        return f"{value.normalize():f}" if value else "0"
    return json.dumps(value, default=str, ensure_ascii=False)


def json_rows(rows):
    return [f"[{', '.join(map(json_value, row))}]" for row in rows]


class Engine:
    for_duckdb = False

    def __init__(self):
        self.loaded = {}

    def load(self, case):
        for table in case.tables:
            self.define(table, table.statements(self.for_duckdb))
        for view in case.views:
            if self.loaded.get(view.name) is not view:
                self.define(view, [view_sql(view, self.for_duckdb)])

    def define(self, relation, statements):
        if self.loaded.get(relation.name) is not relation:
            self.loaded[relation.name] = None
            for statement in statements:
                self.execute(statement)
            self.loaded[relation.name] = relation

    def answer(self, case):
        self.load(case)
        sql = case.statement.sql(self.for_duckdb)
        if not case.target:
            rows = json_rows(self.execute(sql))
            return Answer(rows if case.statement.is_ordered else sorted(rows))
        self.execute("begin")
        try:
            [counts] = self.execute(sql)
            return Answer(sorted(json_rows(self.execute(f"select * from {case.target}"))), int(sum(counts)))
        finally:
            self.execute("rollback")


class DuckDB(Engine):
    for_duckdb = True

    def __init__(self, is_optimized):
        super().__init__()
        self.is_optimized = is_optimized
        self.connect()

    def connect(self):
        self.loaded = {}
        self.connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
        if not self.is_optimized:
            self.connection.execute("pragma disable_optimizer")

    def execute(self, sql):
        try:
            return self.connection.execute(sql).fetchall()
        except duckdb.Error as error:
            # After one of these, the database refuses every statement.
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self.connect()
            raise StatementError(str(error)) from None


def decoded(text, column):
    if text is None:
        return None
    match column["type"]:
        case "fixed":
            return Decimal(text)
        case "boolean":
            return text.lower() in ("1", "true")
        case "date":
            return EPOCH + datetime.timedelta(int(text))
        case "timestamp_ntz":
            return datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=int(Decimal(text) * 10**6))
        case "text":
            return text
    # No expression has another type, so this equals nothing that DuckDB gives.
    return {column["type"]: text}


class FirnServer(Engine):
    """One server, with a session for each mode. `start` is a context manager that gives a server and its warehouse."""

    def __init__(self, start):
        super().__init__()
        self.start, self.resources, self.mode = start, contextlib.ExitStack(), "default"

    def __enter__(self):
        self.server, self.warehouse = self.resources.enter_context(self.start())
        self.log = self.resources.enter_context(self.server.log.open())
        self.connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=PATIENCE_SECONDS)
        self.resources.callback(self.connection.close)
        self.sessions, self.loaded, self.logged_in = {}, {}, time.monotonic()
        return self

    def __exit__(self, *_):
        # Each panic has been reported with its case.
        self.server.log.write_text("")
        self.resources.close()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def load(self, case):
        if time.monotonic() > self.logged_in + SESSION_SECONDS:
            self.sessions, self.logged_in = {}, time.monotonic()
        super().load(case)

    def session(self):
        if self.mode not in self.sessions:
            session = self.server.session()
            session.data(f"use warehouse {self.warehouse}")
            session.data("alter session set statement_timeout_in_seconds = 30")
            if MODES[self.mode]:
                session.data(MODES[self.mode])
            self.sessions[self.mode] = session
        return self.sessions[self.mode]

    def execute(self, sql):
        headers, body = self.session().header, json.dumps({"sqlText": sql}).encode()
        try:
            self.connection.request("POST", "/queries/v1/query-request", body, headers)
            reply = json.loads(self.connection.getresponse().read())
        except (OSError, http.client.HTTPException, ValueError) as error:
            message = f"The server gave no answer: {error!r} {self.log.read().strip()}"
            self.restart()
            raise StatementError(message) from None
        if "panicked" in (logged := self.log.read()):
            raise StatementError(" ".join(logged[logged.index("panicked") :].splitlines()[:2]))
        if not reply["success"]:
            raise StatementError(reply["message"])
        columns = reply["data"]["rowtype"]
        return [list(map(decoded, row, columns)) for row in reply["data"]["rowset"]]


@contextlib.contextmanager
def alone(firn):
    server = Server(firn)
    try:
        yield server, "compute_wh"
    finally:
        server.process.kill()
        server.process.wait()


@contextlib.contextmanager
def with_workers(firn):
    from test_cluster import running

    # They are left from before if the server has been started again.
    firn.sql("drop warehouse if exists away; drop warehouse if exists here")
    with running(firn, "--cluster-threshold", "1") as cluster:
        cluster.add("a", "b")
        yield cluster.server, "away"
