"""Reduces a failing case, and prints it in the format of crates/firn/tests/cases.

A step may give invalid SQL, which DuckDB then refuses. No step gives SQL with more than one right answer.
"""

import json
import re

from .engines import MODES
from .generator import view_sql
from .tables import VALUES
from .tree import CLAUSE, LIST, NOTHING, QUERY, TYPES, literal


def shrink(runner, case, finding):
    """The smallest case found that fails in the same way, and its finding."""
    tried = set()
    for steps in (smaller_statements, smaller_tables) * 2:
        # After a success, go on from the same place: the steps before it have just failed.
        place, has_shrunk = 0, False
        while True:
            candidates = list(steps(case))
            for index in range(place, len(candidates)):
                candidate = candidates[index]
                if (key := (candidate.statement.sql(), repr(candidate.tables))) in tried:
                    continue
                tried.add(key)
                again = runner.check(without_unused(candidate), [finding.mode])
                if again and again.kind == finding.kind:
                    case, finding, place, has_shrunk = without_unused(candidate), again, index, True
                    break
            else:
                if not has_shrunk:
                    break
                place, has_shrunk = 0, False
    return case, finding


def without_unused(case):
    words = set(re.findall(r"\w+", case.statement.sql()))
    views = tuple(view for view in case.views if view.name in words)
    words.update(*(re.findall(r"\w+", view.query.sql()) for view in views))
    return case._replace(tables=tuple(table for table in case.tables if table.name in words), views=views)


def smaller_statements(case):
    tree = case.statement
    for output in sorted({node.output for node in tree.walk()} - {None}):
        yield case._replace(statement=without_output(tree, output))
    for smaller in smaller_trees(tree):
        yield case._replace(statement=smaller)


def without_output(node, output):
    kept = tuple(without_output(child, output) for child in node.children if child.output != output)
    return node._replace(children=kept)


def smaller_trees(node):
    if node.inlined:
        yield node.inlined
    if node.kind == CLAUSE:
        yield NOTHING
    elif node.kind == LIST:
        if len(node.children) > 1 and node.children[0].output is None:
            yield from (node._replace(children=rest) for rest in without_each(node.children))
    elif node.kind and node.children:
        if node.kind in TYPES:
            yield from (literal(node.kind, value) for value in (*VALUES[node.kind][:2], None))
        if not node.is_fixed:
            yield from (inner for child in node.children for inner in nearest(child, node.kind))
    if not node.is_fixed:
        for index, child in enumerate(node.children):
            for smaller in smaller_trees(child):
                yield node._replace(children=replaced(node.children, index, smaller))


def nearest(node, kind):
    """The outermost nodes of a kind. An expression cannot leave its query."""
    if node.kind == kind:
        yield node
    elif kind == QUERY or node.kind != QUERY:
        for child in node.children:
            yield from nearest(child, kind)


def smaller_tables(case):
    for index, table in enumerate(case.tables):
        for smaller in smaller_table(table, case):
            yield case._replace(tables=replaced(case.tables, index, smaller))


def smaller_table(table, case):
    sql = " ".join(tree.sql() for tree in (case.statement, *(view.query for view in case.views)))
    used = tuple(column for column in table.columns if re.search(rf"\b{column}\b", sql)) or table.columns[:1]
    yield table._replace(columns=used)
    yield from (table._replace(files=rest) for rest in without_each(table.files))
    if len(table.files) > 1:
        yield table._replace(files=([row for rows in table.files for row in rows],))
    for index, rows in enumerate(table.files):
        yield from (table._replace(files=replaced(table.files, index, rest)) for rest in without_each(rows) if rest)


def without_each(members):
    return (members[:index] + members[index + 1 :] for index in range(len(members)))


def replaced(members, index, member):
    return (*members[:index], member, *members[index + 1 :])


def as_toml(runner, seed, case, finding):
    """A case that passes once firn gives DuckDB's answer."""
    setup = [statement for table in case.tables for statement in table.statements()] + list(map(view_sql, case.views))
    script = [MODES[finding.mode], case.statement.sql(), case.target and f"select * from {case.target}"]
    expected = runner.duckdb.answer(case)
    lines = [f"# {line[:300]}" for line in finding.detail.splitlines()[:4]]
    lines += ["[[case]]", f'name = "oracle-seed-{seed}"']
    for statements in filter(None, (setup, script)):
        lines += ["[[case.step]]", f"sql = {json.dumps('; '.join(filter(None, statements)), ensure_ascii=False)}"]
    lines.append(f"rows = '[{', '.join(expected.rows)}]'")
    if len(expected.rows) > 1 and not case.statement.is_ordered:
        lines.append("sorted = true")
    return "\n".join(lines)
