"""INSERT, UPDATE, DELETE and MERGE."""

from .expressions import Scope
from .queries import Queries, columns_of, output_columns, select_list
from .tables import COLUMNS, EMPTY, STRICT
from .tree import INT, NOTHING, Node, clause, listed

SETTABLE = [name for name in COLUMNS if name != "id"]


class Changes(Queries):
    def change(self):
        """A statement, and the table that it changes."""
        build = self.pick((self.insert, self.update, self.delete, self.merge))
        # Inserts leave ID as NULL.
        name = self.pick(("t1", "t2") * 2 + ((EMPTY,) if build in (self.insert, self.merge) else (STRICT,) * 2))
        return build(name), name

    def target(self, name):
        self.sources_left -= 1
        alias = self.alias()
        return f"{name} {alias}", columns_of(alias, COLUMNS)

    def some_columns(self):
        return self.random.sample(SETTABLE, self.pick((1, 2, 3)))

    def assignments(self, scope):
        return listed(Node(None, f"{name} = {{0}}", (self.item(COLUMNS[name], scope),)) for name in self.some_columns())

    def insert(self, table):
        names = self.some_columns()
        outputs = self.outputs([COLUMNS[name] for name in names])
        columns = tuple(Node(None, name, output=output.number) for name, output in zip(names, outputs, strict=True))
        into = f"insert into {table} ({{0}})"
        # Otherwise a later side of a UNION ALL reads the rows that DuckDB has just inserted.
        at_once = f"{into} with new_rows as materialized ({{1}}) select * from new_rows order by all"
        return Node(None, f"{into} {{1}}", (Node(None, ", ", columns), self.query(outputs)), at_once)

    def unique_source(self, targets):
        """A source, its columns, and a condition by which a target row matches at most one of its rows."""
        if self.chance(0.4):
            source, columns = self.table()
        else:
            rows, inner = self.joined(0.2)
            key, scope, alias = self.pick(inner), Scope(inner), self.alias()
            outputs = self.outputs([key.kind, INT, self.any_type()])
            rest = select_list([self.aggregate(output.kind, scope) for output in outputs[1:]], outputs[1:])
            template = f"(select {key.sql()} as c0, {{0}} from {{1}}{{2}} group by {key.sql()}) {alias}"
            source, columns = Node(None, template, (rest, rows, self.where(inner))), output_columns(alias, outputs)
        match = f"{self.value(columns[0].kind, Scope(targets)).sql()} = {columns[0].sql()}"
        more = clause(" and ({0})", self.predicate(Scope(targets + columns), 1)) if self.chance(0.3) else NOTHING
        return source, columns, Node(None, match + "{0}", (more,))

    def update(self, table):
        target, columns = self.target(table)
        if self.chance(0.5):
            parts = (self.assignments(Scope(columns, columns)), self.where(columns))
            return Node(None, f"update {target} set {{0}}{{1}}", parts)
        source, added, match = self.unique_source(columns)
        parts = (self.assignments(Scope(columns + added)), source, match)
        return Node(None, f"update {target} set {{0}} from {{1}} where {{2}}", parts)

    def delete(self, table):
        target, columns = self.target(table)
        if self.chance(0.6):
            return Node(None, f"delete from {target}{{0}}", (self.where(columns),))
        source, added = self.source()
        match = self.link(columns, added, 0.7)
        if self.chance(0.4):
            match = self.connect(match, self.predicate(Scope(columns + added), 1), 0.2)
        return Node(None, f"delete from {target} using {{0}} where {{1}}", (source, match))

    def merge(self, table):
        target, columns = self.target(table)
        source, added, match = self.unique_source(columns)
        both, matched, unmatched = Scope(columns + added), *self.pick(((1, 0), (0, 1), (1, 1), (2, 1), (2, 2), (3, 0)))
        clauses = []
        for left in reversed(range(matched)):
            action = (
                Node(None, "delete") if self.chance(0.35) else Node(None, "update set {0}", (self.assignments(both),))
            )
            clauses.append(self.when("matched", both, action, is_last=not left))
        for left in reversed(range(unmatched)):
            names = self.some_columns()
            values = Node(None, ", ", tuple(self.item(COLUMNS[name], Scope(added)) for name in names))
            action = Node(None, f"insert ({', '.join(names)}) values ({{0}})", (values,))
            clauses.append(self.when("not matched", Scope(added), action, is_last=not left))
        return Node(None, f"merge into {target} using {{0}} on {{1}} {{2}}", (source, match, listed(clauses, " ")))

    def when(self, event, scope, action, is_last):
        """Only the last clause for an event may have no condition."""
        condition = NOTHING if is_last and self.chance(0.6) else Node(None, " and {0}", (self.predicate(scope, 1),))
        return Node(None, f"when {event}{{0}} then {{1}}", (condition, action))
