"""SQL as a tree of templates, which prints in either dialect."""

from typing import NamedTuple

INT, DECIMAL, TEXT, BOOLEAN, DATE, TIMESTAMP = TYPES = ("int", "decimal", "text", "boolean", "date", "timestamp")
QUERY, SOURCE, CLAUSE, LIST = "query", "source", "clause", "list"

FIRN_TYPES = {
    INT: "int",
    DECIMAL: "number(18,2)",
    TEXT: "varchar",
    BOOLEAN: "boolean",
    DATE: "date",
    TIMESTAMP: "timestamp",
}
DUCKDB_TYPES = FIRN_TYPES | {INT: "bigint", DECIMAL: "decimal(18,2)"}

# Precedence, loosest first. firn gets no brackets that it does not need, so that its parser is checked too.
ORDER_BY, SET_OPERATOR, OR, AND, NOT, COMPARISON, SUM, PRODUCT = range(1, 9)


class Node(NamedTuple):
    # A type, QUERY or SOURCE, which another of the same kind may replace; a CLAUSE, which may be left out; a LIST,
    # which may lose members; or None for what must stay.
    kind: str | None
    # With {0}, {1}, ... for the children. Without any, it is what goes between them.
    template: str
    children: tuple = ()
    duckdb: str | None = None
    precedence: int = 0
    # A change inside would leave more than one right answer.
    is_fixed: bool = False
    # A column of an enclosing query.
    is_outer: bool = False
    # Shared by all that stands for one output column: its item in each branch of a UNION, and its sort key.
    output: int | None = None
    # For a view or a WITH table, the same source as a derived table.
    inlined: "Node | None" = None

    def sql(self, for_duckdb=False):
        template = (self.duckdb or self.template) if for_duckdb else self.template
        if not self.children:
            return template
        parts = []
        for child in self.children:
            text = child.sql(for_duckdb)
            is_bracketed = self.precedence and child.precedence and (for_duckdb or child.precedence <= self.precedence)
            parts.append(f"({text})" if is_bracketed else text)
        if "{" not in template:
            return template.join(parts)
        # DuckDB gives up scale when a type passes 38 digits. No value here has more than 8 decimals.
        if for_duckdb and self.kind == DECIMAL:
            template = f"cast({template} as decimal(18,8))"
        return template.format(*parts)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_ordered(self):
        """Whether it is a query that sorts by all its columns."""
        if self.template.startswith("with "):
            return self.children[-1].is_ordered
        return self.precedence == ORDER_BY


NOTHING = Node(None, "")


def clause(template, *children):
    return Node(CLAUSE, template, children)


def listed(members, separator=", "):
    return Node(LIST, separator, tuple(members))


def literal(kind, value):
    if value is None:
        return Node(kind, f"null::{FIRN_TYPES[kind]}", duckdb=f"null::{DUCKDB_TYPES[kind]}")
    return Node(kind, {TEXT: "'{}'", DATE: "'{}'::date", TIMESTAMP: "'{}'::timestamp"}.get(kind, "{}").format(value))


def bare_null(kind):
    return literal(kind, None)._replace(template="null")
