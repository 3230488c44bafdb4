"""Typed expressions: operators, functions, aggregates and windows. None of them can fail or overflow."""

from typing import NamedTuple

from .tables import VALUES
from .tree import (
    AND,
    BOOLEAN,
    COMPARISON,
    DATE,
    DECIMAL,
    INT,
    NOT,
    NOTHING,
    OR,
    PRODUCT,
    SUM,
    TEXT,
    TIMESTAMP,
    TYPES,
    Node,
    bare_null,
    clause,
    listed,
    literal,
)


class Form(NamedTuple):
    template: str
    arguments: tuple
    precedence: int = 0
    duckdb: str | None = None
    weight: int = 1


def quotient(dividend, divisor, scale):
    """firn's exact division, for DuckDB, which divides in floating point: cut after one more digit, then round."""
    digits = f"cast(({dividend}) * {10 ** (scale + 1)}::bigint as bigint) // {divisor}"
    return f"cast(({digits}) * 0.{'0' * scale}1 as decimal(18,{scale}))"


def cut_quotient(dividend, divisor, scale):
    """AVG in a window, which drops the further digits."""
    return f"(cast(({dividend}) * {10**scale}::bigint as bigint) // {divisor}) * 0.{'0' * (scale - 1)}1"


def null_if_either(function):
    return f"case when ({{0}}) is not null and ({{1}}) is not null then {function}({{0}}, {{1}}) end"


def forms_of_any_type(kind):
    return [
        Form("case when {0} then {1} else {2} end", (BOOLEAN, kind, kind), weight=2),
        Form("case when {0} then {1} end", (BOOLEAN, kind)),
        Form("case {0} when {1} then {2} when {3} then {4} end", (INT, INT, kind, INT, kind)),
        Form("iff({0}, {1}, {2})", (BOOLEAN, kind, kind), duckdb="if({0}, {1}, {2})"),
        Form("coalesce({0}, {1})", (kind, kind), weight=3),
        Form("nullif({0}, {1})", (kind, kind), weight=2),
        Form("greatest({0}, {1})", (kind, kind), duckdb=null_if_either("greatest")),
        Form("least({0}, {1})", (kind, kind), duckdb=null_if_either("least")),
    ]


OWN_FORMS = {
    INT: [
        Form("{0} + {1}", (INT, INT), SUM, weight=5),
        Form("{0} - {1}", (INT, INT), SUM, weight=2),
        Form("{0} * {1}", (INT, INT), PRODUCT, weight=2),
        Form("{0} % 2", (INT,), PRODUCT, weight=2),
        Form("-({0})", (INT,)),
        Form("abs({0})", (INT,)),
        Form("length({0})", (TEXT,)),
        Form("month({0})", (DATE,)),
        Form("hour(({0})::timestamp)", (TIMESTAMP,)),
        Form("bitand({0}, {1})", (INT, INT), duckdb="(({0}) & ({1}))"),
        Form("bitxor({0}, {1})", (INT, INT), duckdb="xor({0}, {1})"),
        Form("dayofweek({0}) + week({0})", (DATE,), SUM),
        Form("regexp_count({0}, '[ab]')", (TEXT,), duckdb="len(regexp_extract_all({0}, '[ab]'))"),
        Form("bitor({0}, {1})", (INT, INT), duckdb="(({0}) | ({1}))"),
        Form(
            "sign({0}) + ascii(cast({1} as varchar))",
            (INT, INT),
            SUM,
            "sign({0})::bigint + ascii(cast({1} as varchar))",
        ),
        Form("position({0}, {1})", (TEXT, TEXT), duckdb="instr({1}, {0})"),
        Form("year({0}) + quarter({0}) + dayofyear({0})", (DATE,), SUM),
        Form("datediff(day, ({0})::date, ({1})::date)", (DATE, DATE), duckdb="datediff('day', {0}, {1})"),
        Form("datediff(month, ({0})::timestamp, {1})", (TIMESTAMP, TIMESTAMP), duckdb="datediff('month', {0}, {1})"),
        Form("cast({0} as int)", (DECIMAL,), duckdb="cast({0} as bigint)"),
    ],
    DECIMAL: [
        Form("{0} + {1}", (DECIMAL, DECIMAL), SUM, weight=3),
        Form("{0} - {1}", (DECIMAL, INT), SUM),
        Form("{0} * {1}", (DECIMAL, INT), PRODUCT, "{0} * cast({1} as bigint)", weight=2),
        Form("{0} / nullif({1}, 0)", (INT, INT), PRODUCT, quotient("{0}", "nullif({1}, 0)", 6), weight=2),
        Form("round({0}, 1)", (DECIMAL,)),
        Form("floor({0})", (DECIMAL,)),
        Form("ceil({0}) + trunc({0})", (DECIMAL,), SUM),
    ],
    TEXT: [
        Form("{0} || {1}", (TEXT, TEXT), SUM, weight=3),
        Form("upper({0})", (TEXT,), weight=2),
        Form("substr({0}, 1, 1)", (TEXT,), weight=2),
        Form("cast({0} as varchar)", (INT,)),
        Form("repeat({0}, 2)", (TEXT,)),
        Form("sha1({0})", (TEXT,)),
        Form("md5(lower({0}))", (TEXT,)),
        Form("left({0}, 2) || right(reverse({0}), 1)", (TEXT,), SUM),
        Form("lpad({0}, 3, 'xy')", (TEXT,)),
        Form("replace({0}, {1}, 'b')", (TEXT, TEXT)),
        Form("split_part({0}, 'e', 2)", (TEXT,), duckdb="case when ({0}) is not null then split_part({0}, 'e', 2) end"),
        Form("translate(rtrim({0}, 'b'), 'aé', 'z')", (TEXT,)),
        Form("hex_encode({0})", (TEXT,), duckdb="hex({0})"),
        Form("base64_encode({0})", (TEXT,), duckdb="to_base64(encode({0}))"),
    ],
    BOOLEAN: [],
    DATE: [
        Form("dateadd(day, 1, ({0})::date)", (DATE,), duckdb="(({0}) + 1)", weight=2),
        Form("date_trunc('month', ({0})::date)", (DATE,), duckdb="date_trunc('month', {0})::date", weight=2),
        Form("cast({0} as date)", (TIMESTAMP,), weight=2),
        Form("last_day(({0})::date)", (DATE,)),
    ],
    TIMESTAMP: [
        Form("dateadd(hour, 12, ({0})::timestamp)", (TIMESTAMP,), duckdb="(({0}) + interval 12 hour)", weight=2),
        Form("date_trunc('second', ({0})::timestamp)", (TIMESTAMP,), weight=2),
        Form("cast({0} as timestamp)", (DATE,)),
    ],
}
FORMS = {
    kind: [form for form in OWN_FORMS[kind] + forms_of_any_type(kind) for _ in range(form.weight)] for kind in TYPES
}

# In DuckDB's text, {1} is the OVER clause, which an average needs twice. AVG adds 6 to the scale, so that is fixed first.
CENTS = "cast({0} as decimal(18,2))"
SPREAD = "count({0}){1} * sum((({0}) % 9) * (({0}) % 9)){1} - sum(({0}) % 9){1} * sum(({0}) % 9){1}"
SQUARED_COUNT = "nullif(count({0}){1} * count({0}){1}, 0)"
AGGREGATES = {
    INT: [
        *[Form("count(*){1}", (INT,))] * 4,
        *(Form("count({0}){1}", (kind,)) for kind in (INT, TEXT)),
        *[Form("sum({0}){1}", (INT,), duckdb="cast(sum({0}){1} as bigint)")] * 3,
        Form("bitor_agg({0}){1}", (INT,), duckdb="bit_or({0}){1}"),
    ],
    DECIMAL: [
        *[Form("sum({0}){1}", (DECIMAL,))] * 2,
        Form("var_pop(({0}) % 9){1}", (INT,), duckdb=quotient(SPREAD, SQUARED_COUNT, 6)),
    ],
}
WINDOW_ONLY_AGGREGATES = {
    DECIMAL: [
        Form("avg({0}){1}", (INT,), duckdb=cut_quotient("sum({0}){1}", "count({0}){1}", 3)),
        Form(f"avg({CENTS}){{1}}", (DECIMAL,), duckdb=cut_quotient(f"sum({CENTS}){{1}}", "count({0}){1}", 5)),
    ],
}
GROUP_ONLY_AGGREGATES = {
    DECIMAL: [
        Form("avg({0})", (INT,), duckdb=quotient("sum({0})", "count({0})", 6)),
        Form(f"avg({CENTS})", (DECIMAL,), duckdb=quotient(f"sum({CENTS})", "count({0})", 8)),
        Form("median({0})", (INT,)),
    ],
    INT: [
        *(Form("count(distinct {0})", (kind,)) for kind in (INT, TEXT)),
        Form("percentile_disc(0.4) within group (order by ({0}) + 0)", (INT,), duckdb="quantile_disc({0}, 0.4)"),
        Form("sum(distinct {0})", (INT,), duckdb="cast(sum(distinct {0}) as bigint)"),
    ],
    BOOLEAN: [
        Form("booland_agg({0})", (BOOLEAN,), duckdb="bool_and({0})"),
        Form("boolor_agg({0})", (BOOLEAN,), duckdb="bool_or({0})"),
    ],
}
COMPARISONS = ("=", "=", "<>", "<>", "<", "<=", ">", ">=", "is distinct from", "is not distinct from")
BOUNDS = (
    "unbounded preceding",
    "2 preceding",
    "1 preceding",
    "current row",
    "1 following",
    "2 following",
    "unbounded following",
)
# Snowflake sorts NULL as the largest value, and DuckDB always puts it last.
DIRECTIONS = [("", " nulls last"), (" desc", " desc nulls first")] * 2 + [
    (" nulls first",) * 2,
    (" desc nulls last",) * 2,
]


class Scope(NamedTuple):
    # What an expression is made of: columns or, after grouping, keys and aggregates.
    values: list
    # The columns that a subquery may refer to, or None where there can be no subquery.
    exported: list | None = None


class Expressions:
    """A subclass supplies `scalar_subquery` and `subquery_test`, and counts down `sources_left`."""

    def __init__(self, random, sources):
        self.random, self.sources_left, self.pick = random, sources, random.choice
        self.compared = []

    def chance(self, share):
        return self.random.random() < share

    def any_type(self):
        return self.pick((INT, INT, INT, *TYPES))

    def constant(self, kind):
        return literal(kind, None if self.chance(0.04) else self.pick(VALUES[kind]))

    def value(self, kind, scope):
        values = [value for value in scope.values if value.kind == kind]
        return self.pick(values) if values else self.constant(kind)

    def tested_value(self, scope):
        """Often one that is compared elsewhere, since optimisers draw conclusions from that."""
        again = [value for value in scope.values if value.template in self.compared and not value.children]
        value = self.pick(again if again and self.chance(0.4) else scope.values)
        self.compared.append(value.template)
        return value

    def has_subquery(self, scope, share):
        return scope.exported is not None and self.sources_left > 0 and self.chance(share)

    def expression(self, kind, scope, depth):
        if kind == DECIMAL and self.chance(0.1):
            kind = INT
        if self.has_subquery(scope, 0.04):
            return self.scalar_subquery(kind, scope)
        if depth <= 0 or self.chance(0.5):
            return self.constant(kind) if self.chance(0.2) else self.value(kind, scope)
        if kind == BOOLEAN and self.chance(0.8):
            return self.predicate(scope, depth - 1)
        form = self.pick(FORMS[kind])
        arguments = [self.argument(argument, scope, depth - 1) for argument in form.arguments]
        return Node(kind, form.template, tuple(arguments), form.duckdb, form.precedence)

    def argument(self, kind, scope, depth):
        return self.predicate(scope, depth) if kind == BOOLEAN else self.expression(kind, scope, depth)

    def around(self, value, scope):
        """The value, or an expression of its type that uses it."""
        if self.chance(0.75):
            return value
        form = self.pick([form for form in FORMS[value.kind] if value.kind in form.arguments])
        arguments = [
            self.constant(kind) if kind != BOOLEAN and self.chance(0.5) else self.argument(kind, scope, 0)
            for kind in form.arguments
        ]
        arguments[form.arguments.index(value.kind)] = value
        return Node(value.kind, form.template, tuple(arguments), form.duckdb, form.precedence)

    def compare(self, left, right, operator=None):
        return Node(BOOLEAN, f"{{0}} {operator or self.pick(COMPARISONS)} {{1}}", (left, right), None, COMPARISON)

    def connect(self, left, right, or_share):
        word, precedence = ("or", OR) if self.chance(or_share) else ("and", AND)
        return Node(BOOLEAN, f"{{0}} {word} {{1}}", (left, right), None, precedence)

    def predicate(self, scope, depth):
        if depth > 0 and self.chance(0.4):
            if self.chance(0.15):
                return Node(BOOLEAN, "not {0}", (self.predicate(scope, depth - 1),), None, NOT)
            # Optimisers merge tests of one column, so those come often.
            if scope.values and self.chance(0.3):
                value, test = self.tested_value(scope), self.pick((self.test, self.in_list))
                return self.connect(test(value, Scope([])), test(value, Scope([])), 0.5)
            return self.connect(self.predicate(scope, depth - 1), self.predicate(scope, depth - 1), 0.65)
        if self.has_subquery(scope, 0.3):
            return self.subquery_test(scope)
        if not scope.values or self.chance(0.03):
            return self.constant(BOOLEAN)
        value = self.tested_value(scope)
        if value.kind == INT and self.chance(0.2):
            value = self.plus_or_modulo(value)
        return self.test(self.around(value, Scope(scope.values)) if depth > 0 else value, scope)

    def plus_or_modulo(self, value):
        template, precedence = self.pick((("{0} + 1", SUM), ("{0} % 2", PRODUCT)))
        return Node(INT, template, (value,), None, precedence)

    def operand(self, kind, scope, null_share=0.025):
        if self.chance(null_share):
            return bare_null(kind)
        return self.constant(kind) if self.chance(0.6) else self.expression(kind, scope, self.pick((0, 1)))

    def in_list(self, value, scope):
        # Never one member, since `in ((select ...))` can be read in two ways.
        first, *rest = (self.operand(value.kind, scope, 0.08) for _ in range(self.pick((2, 2, 3, 4, 5))))
        template = f"{{0}} {self.pick(('', 'not '))}in ({{1}}, {{2}})"
        return Node(BOOLEAN, template, (value, first, listed(rest)), None, COMPARISON)

    def test(self, value, scope):
        kind, roll, negation = value.kind, self.random.random(), self.pick(("", "not "))
        if kind == BOOLEAN and roll < 0.6:
            return value
        if roll < 0.15:
            template, rest = f"{{0}} is {negation}null", ()
        elif roll < 0.35:
            return self.in_list(value, scope)
        elif roll < 0.42:
            template, rest = (
                f"{{0}} {negation}between {{1}} and {{2}}",
                (self.operand(kind, scope), self.operand(kind, scope)),
            )
        elif roll < 0.55 and kind == TEXT:
            template, rest = (
                f"{{0}} {negation}{self.pick(('like', 'ilike'))} '{self.pick(('a%', '%b', '_', '%', 'a'))}'",
                (),
            )
        else:
            return self.compare(value, self.operand(kind, scope))
        return Node(BOOLEAN, template, (value, *rest), None, COMPARISON)

    def link(self, left, right, equal_share):
        """Compares a column of each list, as a join or a correlation does."""
        pairs = [(one, other) for one in left for other in right if one.kind == other.kind]
        if not pairs:
            return self.predicate(Scope(left + right), 1)
        one, other = self.pick(pairs)
        self.compared += [one.template, other.template]
        sides = [self.around(one, Scope(left)), self.around(other, Scope(right))]
        if one.kind == INT and self.chance(0.1):
            # A key of two columns may span two tables.
            side = self.pick((0, 1))
            sides[side] = Node(INT, "{0} + {1}", (sides[side], self.value(INT, Scope((left, right)[side]))), None, SUM)
        self.random.shuffle(sides)
        return self.compare(*sides, "=" if self.chance(equal_share) else None)

    def aggregate(self, kind, scope, over=NOTHING):
        forms = [Form("min({0}){1}", (kind,)), Form("max({0}){1}", (kind,)), *AGGREGATES.get(kind, ())]
        form = self.pick(forms + (GROUP_ONLY_AGGREGATES if over is NOTHING else WINDOW_ONLY_AGGREGATES).get(kind, []))
        argument = NOTHING if "*" in form.template else self.expression(form.arguments[0], scope, 1)
        return Node(kind, form.template, (argument, over), form.duckdb)

    def sort_key(self, value, output=None):
        direction, spelt_out = self.pick(DIRECTIONS)
        return Node(None, "{0}" + direction, (value,), "{0}" + spelt_out, is_fixed=True, output=output)

    def over(self, scope, order, frame="", spelt_out=None):
        """The OVER clause, with `order` as its sort keys."""
        partition = clause("partition by {0} ", self.pick(scope.values)) if self.chance(0.6) else NOTHING
        if not order:
            return Node(None, " over ({0})", (partition,))
        keys = Node(None, ", ", tuple(map(self.sort_key, order)), is_fixed=True)
        template, duckdb = (f" over ({{0}}order by {{1}}{text})" for text in (frame, spelt_out or frame))
        return Node(None, template, (partition, keys), duckdb)

    def frame(self, unit):
        start = self.random.randrange(len(BOUNDS) - 1)
        return f" {unit} between {BOUNDS[start]} and {self.pick(BOUNDS[max(start, 1) :])}"

    def peer_window(self, scope):
        """A window function that gives tied rows the same value."""
        key, roll = self.pick(scope.values), self.random.random()
        if roll < 0.3:
            return Node(INT, self.pick(("rank(){0}", "dense_rank(){0}")), (self.over(scope, [key]),))
        frame = self.frame("range") if key.kind == INT and self.chance(0.5) else ""
        return self.aggregate(self.any_type(), scope, self.over(scope, [key] if roll < 0.7 else [], frame))

    def row_window(self, scope, order):
        """A window function that depends on each row's place. Rows that tie in `order` must be alike."""
        roll, value = self.random.random(), self.pick(scope.values)
        if roll < 0.35:
            return Node(INT, self.pick(("row_number(){0}",) * 3 + ("ntile(3){0}",)), (self.over(scope, order),))
        if roll < 0.65:
            return self.aggregate(self.any_type(), scope, self.over(scope, order, self.frame("rows")))
        if roll < 0.85:
            more = self.pick(("", ", 2", ", 1, 7" if value.kind == INT else ", 0"))
            call, over = f"{self.pick(('lag', 'lead'))}({{0}}{more})", self.over(scope, order)
        else:
            # With no frame, these two see the whole partition in Snowflake.
            whole = " rows between unbounded preceding and unbounded following"
            frame = self.frame("rows") if self.chance(0.5) else ""
            call, over = (
                self.pick(("first_value({0})", "last_value({0})", "nth_value({0}, 2)")),
                self.over(scope, order, frame, frame or whole),
            )
        return Node(value.kind, call + "{1}", (value, over))
