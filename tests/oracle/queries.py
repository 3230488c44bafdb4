"""Queries: sources and joins, subqueries, grouping, windows, set operators, ORDER BY and WITH."""

import itertools
from typing import NamedTuple

from .expressions import Expressions, Scope
from .tables import COLUMNS, EMPTY
from .tree import (
    BOOLEAN,
    COMPARISON,
    INT,
    NOT,
    NOTHING,
    ORDER_BY,
    QUERY,
    SET_OPERATOR,
    SOURCE,
    Node,
    bare_null,
    clause,
    listed,
)

TABLES = ("t0", "t1", "t2") * 6 + (EMPTY,)
JOINS = ("join",) * 4 + ("left join",) * 4 + ("right join", "full join") * 2 + ("cross join",)
GROUPING_SETS = (" group by rollup ({0})", " group by cube ({0})", " group by grouping sets (({0}), ({0}), ())")
SET_OPERATORS = ("union all",) * 3 + ("union", "union", "intersect", "except")


class Output(NamedTuple):
    name: str
    kind: str
    number: int


class Named(NamedTuple):
    """A view or a WITH table."""

    name: str
    outputs: list
    query: Node


def columns_of(alias, kinds):
    return [Node(kind, f"{alias}.{name}") for name, kind in kinds.items()]


def output_columns(alias, outputs):
    return columns_of(alias, {output.name: output.kind for output in outputs})


def select_list(values, outputs):
    pairs = zip(values, outputs, strict=True)
    return listed(Node(None, f"{{0}} as {output.name}", (value,), output=output.number) for value, output in pairs)


class Queries(Expressions):
    """`sources` is roughly how many tables a statement may read, which bounds its size and that of its joins."""

    def __init__(self, random, sources, views=(), first_number=0):
        super().__init__(random, sources)
        self.views, self.with_tables, self.numbers = views, [], itertools.count(first_number)

    def alias(self):
        return f"x{next(self.numbers)}"

    def outputs(self, kinds=None):
        kinds = kinds or [INT if self.chance(0.6) else self.any_type()] + [
            self.any_type() for _ in range(self.pick((0, 0, 1, 1, 2, 3)))
        ]
        return [Output(f"c{place}", kind, next(self.numbers)) for place, kind in enumerate(kinds)]

    def table(self, name=None):
        self.sources_left -= 1
        alias = self.alias()
        return Node(SOURCE, f"{name or self.pick(TABLES)} {alias}"), columns_of(alias, COLUMNS)

    def source(self):
        """A table, view, WITH table or derived table, and its columns."""
        if self.with_tables and self.chance(0.6):
            named = self.pick(self.with_tables)
        elif self.views and self.chance(0.1):
            named = self.pick(self.views)
        elif self.sources_left > 0 and self.chance(0.3):
            alias, outputs = self.alias(), self.outputs()
            return Node(SOURCE, f"({{0}}) {alias}", (self.query(outputs),)), output_columns(alias, outputs)
        else:
            return self.table()
        self.sources_left -= 1
        alias = self.alias()
        inlined = Node(SOURCE, f"({{0}}) {alias}", (named.query,))
        return Node(SOURCE, f"{named.name} {alias}", inlined=inlined), output_columns(alias, named.outputs)

    def joined(self, share=0.45):
        left, columns = self.source()
        while self.sources_left > 0 and self.chance(share):
            (right, added), join = self.source(), self.pick(JOINS)
            if join in ("join", "left join") and self.chance(0.06):
                alias, outputs = self.alias(), self.outputs()
                query = self.query(outputs, [column._replace(is_outer=True) for column in columns])
                left = Node(SOURCE, f"{{0}} {join} lateral ({{1}}) {alias} on true", (left, query))
                columns = columns + output_columns(alias, outputs)
                continue
            both = columns + added
            if join == "cross join":
                left = Node(SOURCE, "{0} cross join {1}", (left, right))
            else:
                condition = self.link(columns, added, 0.65)
                if self.chance(0.35):
                    more = self.link(columns, added, 0.5) if self.chance(0.4) else self.predicate(Scope(both), 1)
                    condition = self.connect(condition, more, 0.25)
                left = Node(SOURCE, f"{{0}} {join} {{1}} on {{2}}", (left, right, condition))
            columns, share = both, share * 0.6
        return left, columns

    def where(self, columns, outer=()):
        """The WHERE clause, which is correlated if there are `outer` columns."""
        scope = Scope(columns, columns)
        if not outer:
            return clause(" where {0}", self.predicate(scope, 2)) if self.chance(0.5) else NOTHING
        condition = self.link(columns, outer, 0.5)
        if self.chance(0.4):
            roll = self.random.random()
            if roll < 0.3:
                more = self.link(columns, outer, 0.3)
            else:
                more = self.predicate(Scope(outer) if roll < 0.45 else scope, 1)
            condition = self.connect(condition, more, 0.35)
        return clause(" where {0}", condition)

    def item(self, kind, scope):
        if self.chance(0.1):
            return bare_null(kind) if self.chance(0.3) else self.constant(kind)
        return self.expression(kind, scope, 2)

    def select(self, outputs, outer=(), shape=None):
        """A SELECT, and what else it could be sorted by. Its `shape` is "rows", "groups" or "total"."""
        shape = shape or self.pick(("rows",) * 6 + ("groups", "total") * 2)
        if shape == "rows" and not outer and self.chance(0.03):
            self.sources_left -= 1
            items = select_list([self.item(output.kind, Scope([])) for output in outputs], outputs)
            return Node(QUERY, "select {0}", (items,)), []
        source, columns = self.joined(0.15 if outer else 0.45)
        where = self.where(columns, outer)
        scope, keys, group, having, qualify = Scope(columns, columns), [], NOTHING, NOTHING, NOTHING
        # The values that the query is about, which the select list prefers.
        features, keys_may_tie = [], False

        if shape != "rows":
            arguments = Scope(columns, columns if self.chance(0.2) else None)
            features = [self.aggregate(output.kind, arguments) for output in outputs]
            plain = self.random.sample(columns, min(len(columns), self.pick((1, 1, 2)))) if shape == "groups" else []
            # A key must be written the same way wherever it is used.
            keys = [self.around(column, Scope(columns))._replace(is_fixed=True) for column in plain]
            if keys:
                group = Node(None, " group by {0}", (listed(Node(None, "{0}", (key,), is_fixed=True) for key in keys),))
            scope = Scope(keys + features, [key for key in keys if not key.children])
            if keys and self.chance(0.15):
                keys = [column._replace(is_fixed=True) for column in plain]
                group = Node(
                    None, self.pick(GROUPING_SETS), (Node(None, ", ", tuple(keys), is_fixed=True),), is_fixed=True
                )
                features.append(Node(INT, "grouping({0})", (keys[0],), is_fixed=True))
                scope, keys_may_tie = Scope(keys + features), True
            if self.chance(0.4 if keys else 0.15):
                tested = scope._replace(values=[*scope.values, self.aggregate(INT, Scope(columns))])
                having = clause(" having {0}", self.predicate(tested, 1))

        if shape != "total" and self.chance(0.02 if outer else 0.15):
            features, scope = self.windows(scope, keys, keys_may_tie)
            if self.chance(0.4):
                qualify = clause(" qualify {0}", self.test(self.pick(features), Scope(scope.values)))

        items = []
        for output in outputs:
            matching = [value for value in features + keys if value.kind == output.kind]
            # A total without an aggregate would be no total.
            if matching and (self.chance(0.65) or (shape == "total" and not items)):
                items.append(self.around(self.pick(matching), scope))
            elif shape == "total" and self.chance(0.7):
                items.append(self.constant(output.kind))
            else:
                items.append(self.item(output.kind, scope))
        distinct = clause("distinct ") if self.chance(0.1) else NOTHING
        parts = (distinct, select_list(items, outputs), source, where, group, having, qualify)
        return Node(QUERY, "select {0}{1} from {2}{3}{4}{5}{6}", parts), scope.values if distinct is NOTHING else []

    def windows(self, scope, keys, keys_may_tie):
        """Window functions, and the scope in which the query still has one answer with them."""
        if self.chance(0.4) or keys_may_tie:
            return [self.peer_window(Scope(scope.values)) for _ in range(self.pick((1, 2)))], scope
        # One function sorts by all that the query goes on to use, so that it does not matter which tied row is first.
        order = keys or self.random.sample(scope.values, min(len(scope.values), self.pick((1, 2, 3))))
        if not keys:
            scope = Scope(order, order)
        peers = [self.peer_window(Scope(scope.values))] if self.chance(0.3) else []
        return [self.row_window(Scope(scope.values), order), *peers], scope

    def query(self, outputs, outer=(), order_share=0.1, limit_share=1):
        is_plain = self.sources_left <= 0 or self.chance(0.97 if outer else 0.82)
        query, values = self.select(outputs, outer) if is_plain else (self.set_operation(outputs, outer), [])
        if not self.chance(order_share):
            return query
        limit = f" limit {self.pick((0, 1, 1, 2, 3, 3, 5, 8))}{self.pick(('', '', '', ' offset 1', ' offset 1', ' offset 3'))}"
        first = [self.pick(values)] if values and self.chance(0.25) else []
        return self.ordered(query, outputs, clause(limit) if self.chance(limit_share) else NOTHING, first)

    def set_operation(self, outputs, outer):
        # Held back, so that the first branch leaves a table for the second.
        self.sources_left -= 1
        left = self.query(outputs, outer, 0.02 if outer else 0.1)
        self.sources_left += 1
        parts = (left, self.query(outputs, order_share=0.05))
        return Node(QUERY, f"{{0}} {self.pick(SET_OPERATORS)} {{1}}", parts, None, SET_OPERATOR)

    def ordered(self, query, outputs, limit, first=()):
        """Sorts by every output, so that only equal rows tie."""
        shuffled = self.random.sample(outputs, len(outputs))
        keys = [self.sort_key(Node(None, output.name), output.number) for output in shuffled]
        leading = clause("{0}, ", self.sort_key(*first)) if first else NOTHING
        parts = (query, leading, Node(None, ", ", tuple(keys)), limit)
        return Node(QUERY, "{0} order by {1}{2}{3}", parts, None, ORDER_BY)

    def with_query(self, outputs, **order):
        definitions = []
        for _ in range(self.pick((1, 1, 2))):
            own = self.outputs()
            named = Named(f"w{next(self.numbers)}", own, self.query(own))
            self.with_tables.append(named)
            definitions.append(Node(None, f"{named.name} as ({{0}})", (named.query,)))
        # Enough to use one twice.
        self.sources_left = max(self.sources_left, 2)
        return Node(QUERY, "with {0} {1}", (listed(definitions), self.query(outputs, **order)))

    def correlation(self, scope):
        return [column._replace(is_outer=True) for column in scope.exported] if self.chance(0.65) else []

    def scalar_subquery(self, kind, scope):
        outputs, outer, roll = self.outputs([kind]), self.correlation(scope), self.random.random()
        numbers = [column for column in outer if column.kind == INT]
        if roll < (0.03 if outer else 0.3):
            query = self.ordered(self.select(outputs, outer)[0], outputs, Node(None, " limit 1"))
        elif roll < 0.08 and numbers:
            table, columns = self.table()
            by_id = Node(None, "{0} = {1}", (columns[0], self.pick(numbers)), is_fixed=True)
            query = Node(None, "select {0} from {1} where {2}", (self.value(kind, Scope(columns)), table, by_id))
        else:
            query = self.select(outputs, outer, "total")[0]
        return Node(kind, "({0})", (query,))

    def subquery_test(self, scope):
        outer, negation, roll = self.correlation(scope), self.pick(("", "not ")), self.random.random()
        order_share = 0.02 if outer else 0.1
        if roll < 0.35 or not scope.values:
            query = self.query(self.outputs([INT]), outer or self.correlation(scope), 0.02)
            return Node(
                BOOLEAN, f"{negation}exists ({{0}})", (Node(None, "{0}", (query,)),), None, NOT if negation else 0
            )
        value = self.around(self.tested_value(scope), Scope(scope.values))
        if roll < 0.75:
            query = self.query(self.outputs([value.kind]), outer if self.chance(0.6) else (), order_share)
            test = f"{negation}in"
            if self.chance(0.25):
                test = f"{self.pick(('=', '<>', '<', '>='))} {self.pick(('any', 'all'))}"
            return Node(BOOLEAN, f"{{0}} {test} ({{1}})", (value, Node(None, "{0}", (query,))), None, COMPARISON)
        return self.compare(value, self.scalar_subquery(value.kind, scope))
