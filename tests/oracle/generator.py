"""The case that a seed stands for."""

import functools
from random import Random
from typing import NamedTuple

from .changes import Changes
from .queries import Named, Queries
from .tables import random_tables
from .tree import Node

# Loading costs more than a query, so neighbouring seeds share their tables and views.
SEEDS_PER_DATABASE = 250
DML_SHARE = 0.03


class Case(NamedTuple):
    tables: tuple
    views: tuple
    statement: Node
    # The table that the statement changes, if it is DML.
    target: str | None = None

    @property
    def is_correlated(self):
        return is_correlated(self.statement)


def is_correlated(tree):
    return any(node.is_outer or (node.inlined and is_correlated(node.inlined)) for node in tree.walk())


def view_sql(view, for_duckdb=False):
    return f"create or replace view {view.name} as {view.query.sql(for_duckdb)}"


@functools.lru_cache(maxsize=1)
def database(number):
    random = Random(f"database {number}")
    views = []
    while len(views) < 4:
        # Its aliases differ from the statement's, so that the shrinker can write it out in place.
        queries = Queries(random, 2, first_number=100 * (len(views) + 1))
        outputs = queries.outputs()
        query = queries.query(outputs)
        # A refusal would spread to every case that uses the view.
        if not is_correlated(query):
            views.append(Named(f"v{len(views)}", outputs, query))
    return random_tables(random), tuple(views)


def generate(seed):
    tables, views = database(seed // SEEDS_PER_DATABASE)
    random = Random(seed)
    builder = Changes(random, random.choice((1, 2, 2, 3, 3, 4)), views)
    if builder.chance(DML_SHARE):
        builder.sources_left += 1
        return Case(tables, views, *builder.change())
    build = builder.with_query if builder.chance(0.12) else builder.query
    return Case(tables, views, build(builder.outputs(), order_share=0.3, limit_share=0.6))
