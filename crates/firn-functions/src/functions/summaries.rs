//! Aggregates that pick among a group's values, or collect them.

use datafusion::logical_expr::{Expr, lit};
use firn_types::{Result, SqlType};

use super::aggregate::{self, Calculate};
use super::collated::refuse_collation;
use super::conditional::{case, choose};
use super::{Build, Call, Family, Function, call, needs_constant};
use crate::accumulators::Method;
use crate::accumulators::gathering::{FRACTION_DIGITS, Summary};
use crate::typing::arithmetic::{Operator, apply};
use crate::typing::decimal::{MAX_DIGITS, Shape};
use crate::typing::{Caster, TEXT, Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Aggregate
        .aggregate(&["MEDIAN"], "number", 1..=1, |mut call, calculate| {
            call.arguments.push(literal::number("0.5")?);
            percentile(&call, false, calculate)
        })
        .docs("The middle value, or the mean of the middle two. Fixed-point numbers get 3 more decimals.")
        .example("select median($1) from values (1), (2), (4), (9)", "3.000"),
    Family::Aggregate
        .function(&["PERCENTILE_CONT"], "fraction", 1..=1, Build::OrderedAggregate)
        .docs("The number that lies so far along those of `WITHIN GROUP`, perhaps between two of them.")
        .example("select percentile_cont(0.25) within group (order by $1) from values (0), (10)", "2.500"),
    Family::Aggregate
        .function(&["PERCENTILE_DISC"], "fraction", 1..=1, Build::OrderedAggregate)
        .docs("The first number of `WITHIN GROUP` that, with those before it, makes up the fraction.")
        .example("select percentile_disc(0.25) within group (order by $1) from values (0), (10)", "0"),
    Family::Aggregate
        .aggregate(&["APPROX_PERCENTILE"], "number, fraction", 2..=2, |mut call, calculate| {
            call.arguments[0] = call.cast(0, SqlType::Float)?;
            percentile(&call, false, calculate)
        })
        .docs("PERCENTILE_CONT, as a FLOAT. In firn it is exact.")
        .example("select approx_percentile($1, 0.5) from values (1), (2)", "1.5"),
    Family::Aggregate
        .aggregate(&["MODE"], "value", 1..=1, |call, calculate| {
            refuse_collation(call.name, &call.arguments[0])?;
            let most = gather(call.caster, Summary::Frequent(1), call.argument(0), SqlType::Array, calculate)?;
            like(call.caster, part(call.caster, part(call.caster, most, 0)?, 0)?, &call.arguments[0])
        })
        .docs("The most frequent value, and of several the least.")
        .example("select mode($1) from values ('a'), ('b'), ('b')", "b"),
    Family::Aggregate
        .aggregate(&["APPROX_TOP_K"], "value [, count [, counters]]", 1..=3, |call, calculate| {
            refuse_collation(call.name, &call.arguments[0])?;
            let count = call.constant(2, 1..=100_000).and(call.constant(1, 1..=100_000))?.unwrap_or(1);
            gather(call.caster, Summary::Frequent(count as u32), call.argument(0), SqlType::Array, calculate)
        })
        .docs("The most frequent values, each with its count. In firn they are exact.")
        .example("select approx_top_k($1, 2) from values (5), (7), (7)", "[[7,2],[5,1]]"),
    Family::Aggregate
        .aggregate(&["MAX_BY"], "value, key [, count]", 2..=3, |call, calculate| by_key(&call, "MAX", calculate))
        .docs("The value in the row with the greatest key, or an ARRAY of those in so many rows.")
        .example("select max_by($1, $2) from values ('a', 2), ('b', 1)", "a"),
    Family::Aggregate
        .aggregate(&["MIN_BY"], "value, key [, count]", 2..=3, |call, calculate| by_key(&call, "MIN", calculate))
        .docs("The value in the row with the least key, or an ARRAY of those in so many rows.")
        .example("select min_by($1, $2, 2) from values (5, 3), (6, 2), (7, 1)", "[7,6]"),
    Family::Aggregate
        .aggregate(&["ARRAY_UNIQUE_AGG"], "value", 1..=1, |own, calculate| {
            refuse_collation(own.name, &own.arguments[0])?;
            let alone = unless_null(&own.arguments, call(own.caster, "ARRAY_CONSTRUCT", own.arguments.clone())?);
            gather(own.caster, Summary::Union, alone, SqlType::Array, calculate)
        })
        .docs("An ARRAY of the distinct values.")
        .example("select array_unique_agg($1) from values (7), (5), (7)", "[5,7]"),
    Family::Aggregate
        .aggregate(&["ARRAY_UNION_AGG"], "array", 1..=1, |call, calculate| {
            gather(call.caster, Summary::Union, call.cast_in_documents(0, SqlType::Array)?, SqlType::Array, calculate)
        })
        .docs("The elements of all arrays, each as often as one array has it at most.")
        .example("select array_union_agg(parse_json($1)) from values ('[1, 1]'), ('[1, 2]')", "[1,1,2]"),
    Family::Aggregate
        .aggregate(&["OBJECT_AGG", "OBJECTAGG"], "key, value", 2..=2, |own, calculate| {
            let member = call(own.caster, "OBJECT_CONSTRUCT", vec![own.cast(0, TEXT)?, own.argument(1)])?;
            gather(own.caster, Summary::Object, member, SqlType::Object, calculate)
        })
        .docs("An OBJECT of the pairs that hold no NULL. A repeated key is an error.")
        .example("select object_agg($1, $2) from values ('a', 1), ('b', 2)", r#"{"a":1,"b":2}"#),
    Family::Aggregate
        .aggregate(&["SKEW"], "number", 1..=1, |call, calculate| {
            gather(call.caster, Summary::Skew, call.cast(0, SqlType::Float)?, SqlType::Float, calculate)
        })
        .docs("The skewness of a sample of three or more.")
        .example("select round(skew($1), 3) from values (1), (2), (6)", "1.458"),
    Family::Aggregate
        .aggregate(&["KURTOSIS"], "number", 1..=1, |call, calculate| {
            gather(call.caster, Summary::Kurtosis, call.cast(0, SqlType::Float)?, SqlType::Float, calculate)
        })
        .docs("The excess kurtosis of a sample of four or more.")
        .example("select round(kurtosis($1), 3) from values (1), (2), (3), (4)", "-1.2"),
];

pub(super) fn gather(
    caster: &Caster,
    summary: Summary,
    value: Typed,
    result: SqlType,
    calculate: &Calculate<'_>,
) -> Result<Typed> {
    let value = caster.cast(value, SqlType::Variant)?.expr;
    let stored = if result.is_semi_structured() { result } else { SqlType::Variant };
    caster.cast(calculate(Method::Gather(summary).into_function(), vec![value], Some(stored))?, result)
}

fn part(caster: &Caster, array: Typed, index: i64) -> Result<Typed> {
    call(caster, "GET", vec![array, literal::integer(index)])
}

/// A variant in the type of the value that it was made from.
fn like(caster: &Caster, variant: Typed, original: &Typed) -> Result<Typed> {
    caster.cast(variant, original.sql_type.unwrap_or(TEXT))
}

pub(super) fn unless_null(needed: &[Typed], value: Typed) -> Typed {
    let complete = needed.iter().map(|value| value.expr.clone().is_not_null()).fold(lit(true), Expr::and);
    case(vec![(complete, value.expr)], Typed::null(value.sql_type))
}

/// PERCENTILE_CONT or PERCENTILE_DISC, of the key of WITHIN GROUP.
pub fn ordered_percentile(
    caster: &Caster,
    name: &str,
    fraction: Vec<Typed>,
    (value, is_descending): (Typed, bool),
    calculate: &Calculate<'_>,
) -> Result<Typed> {
    let (mut call, _) = Call::of(caster, name, fraction)?;
    call.arguments.insert(0, value);
    percentile(&call, is_descending, calculate)
}

/// Of a number and a fraction.
fn percentile(call: &Call<'_>, is_descending: bool, calculate: &Calculate<'_>) -> Result<Typed> {
    let (caster, is_continuous) = (call.caster, call.name != "PERCENTILE_DISC");
    let fraction = match call.cast(1, SqlType::Float)?.constant() {
        Some(&datafusion::common::ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => {
            (fraction * 10_f64.powi(FRACTION_DIGITS.into())).round() as u32
        }
        _ => return Err(needs_constant(call.name, &call.arguments[1], "number from 0 to 1")),
    };
    let value = caster.number(call.name, call.argument(0))?;
    let summary = Summary::Percentile { fraction, is_continuous, is_descending };
    let around = gather(caster, summary, value.clone(), SqlType::Array, calculate)?;
    let end = |index| like(caster, part(caster, around.clone(), index)?, &value);
    if !is_continuous {
        return end(0);
    }
    let share = SqlType::Number { precision: FRACTION_DIGITS + 1, scale: FRACTION_DIGITS };
    let share = caster.cast(part(caster, around.clone(), 2)?, share)?;
    let step = apply(caster, Operator::Multiply, apply(caster, Operator::Subtract, end(1)?, end(0)?)?, share)?;
    let between = |step| apply(caster, Operator::Add, end(0)?, step);
    match value.sql_type.and_then(Shape::of) {
        Some(Shape { whole, scale }) => {
            let scale = (scale + 3).min(MAX_DIGITS - 1);
            let step = caster.cast(step, SqlType::Number { precision: MAX_DIGITS, scale })?;
            caster.cast(between(step)?, Shape { whole, scale }.sql_type())
        }
        // The distance between two equal infinities is not a number.
        None => choose(caster, vec![(end(0)?.expr.eq(end(1)?.expr), end(0)?)], between(step)?),
    }
}

/// Objects sort by their first member, which here is the key.
fn by_key(own: &Call<'_>, extreme: &str, calculate: &Calculate<'_>) -> Result<Typed> {
    let members = vec![literal::text("a"), own.argument(1).into_collated(), literal::text("b"), own.argument(0)];
    let pair = unless_null(&own.arguments[1..2], call(own.caster, "OBJECT_CONSTRUCT", members)?);
    if let Some(count) = own.constant(2, 1..=1000)? {
        let summary = Summary::First { count: count as u32, is_descending: extreme == "MAX" };
        return gather(own.caster, summary, pair, SqlType::Array, calculate);
    }
    let found = aggregate::call(own.caster, extreme, vec![pair], calculate)?;
    like(own.caster, call(own.caster, "GET", vec![found, literal::text("b")])?, &own.arguments[0])
}
