//! The functions that exist only over a window.

use std::sync::Arc;

use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFunctionDefinition, WindowUDF, lit};
use firn_types::{Code, Error, Result, SqlType};

use super::conditional::{case, first_not_null};

use super::{Build, Call, Family, Function, constant_in};
use crate::accumulators::{Method, OwnAggregate};
use crate::typing::{Caster, Typed, arithmetic, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Window
        .function(
            &["ROW_NUMBER"],
            "",
            0..=0,
            Build::Window(|call, calculate| number(row_number::row_number_udwf(), &call, calculate)),
        )
        .docs("The row's number in its partition, from 1.")
        .example("select row_number() over (order by $1) from values (5), (7) qualify $1 = 7", "2"),
    Family::Window
        .function(&["RANK"], "", 0..=0, Build::Window(|call, calculate| number(rank::rank_udwf(), &call, calculate)))
        .docs("The row's rank, with gaps after ties.")
        .example("select rank() over (order by $1) from values (5), (5), (7) qualify $1 = 7", "3"),
    Family::Window
        .function(
            &["DENSE_RANK"],
            "",
            0..=0,
            Build::Window(|call, calculate| number(rank::dense_rank_udwf(), &call, calculate)),
        )
        .docs("The row's rank, without gaps.")
        .example("select dense_rank() over (order by $1) from values (5), (5), (7) qualify $1 = 7", "2"),
    Family::Window
        .function(
            &["NTILE"],
            "buckets",
            1..=1,
            Build::Window(|call, calculate| number(ntile::ntile_udwf(), &call, calculate)),
        )
        .docs("Which of so many equal buckets the row is in, from 1.")
        .example("select ntile(2) over (order by $1) from values (5), (6), (7) qualify $1 = 7", "2"),
    Family::Window
        .function(
            &["PERCENT_RANK"],
            "",
            0..=0,
            Build::Window(|_, calculate| calculate(rank::percent_rank_udwf().into(), Vec::new(), Some(SqlType::Float))),
        )
        .docs("The share of the other rows that come before the row.")
        .example("select percent_rank() over (order by $1) from values (5), (6), (7) qualify $1 = 6", "0.5"),
    Family::Window
        .function(
            &["CUME_DIST"],
            "",
            0..=0,
            Build::Window(|_, calculate| {
                calculate(cume_dist::cume_dist_udwf().into(), Vec::new(), Some(SqlType::Float))
            }),
        )
        .docs("The share of the rows that come before the row or tie with it.")
        .example("select cume_dist() over (order by $1) from values (5), (7) qualify $1 = 5", "0.5"),
    Family::Window
        .function(&["NTH_VALUE"], "value, number", 2..=2, Build::Window(nth_row))
        .docs("The value in the nth row of the frame, by default the whole partition.")
        .example("select nth_value($1, 2) over (order by $1) from values (5), (7) limit 1", "7"),
    Family::Window
        .function(&["RATIO_TO_REPORT"], "number", 1..=1, Build::Window(ratio))
        .docs("The number divided by its partition's sum.")
        .example("select ratio_to_report($1) over () from values (1), (3) qualify max($1) over () = $1", "0.750000"),
    Family::Window
        .function(
            &["CONDITIONAL_TRUE_EVENT"],
            "condition",
            1..=1,
            Build::Window(|call, calculate| of_aggregate(&call, "COUNT_IF", calculate)),
        )
        .docs("How many of the rows up to this one have a true condition.")
        .example(
            "select conditional_true_event($1 > 5) over (order by $1) from values (5), (7) order by 1 desc limit 1",
            "1",
        ),
    Family::Window
        .function(&["CONDITIONAL_CHANGE_EVENT"], "value", 1..=1, Build::Window(count_changes))
        .docs("How often the value has changed up to this row. NULL is no change.")
        .example(
            "select conditional_change_event($1) over (order by $1) from values (5), (5), (7) order by 1 desc limit 1",
            "1",
        ),
    Family::Window
        .function(
            &["LAG"],
            "value [, offset [, default]]",
            1..=3,
            Build::Window(|call, calculate| other_row(lead_lag::lag_udwf(), &call, calculate)),
        )
        .docs("The value in an earlier row, by default the previous one.")
        .example("select lag($1) over (order by $1) from values (5), (7) qualify $1 = 7", "5"),
    Family::Window
        .function(
            &["LEAD"],
            "value [, offset [, default]]",
            1..=3,
            Build::Window(|call, calculate| other_row(lead_lag::lead_udwf(), &call, calculate)),
        )
        .docs("The value in a later row, by default the next one.")
        .example("select lead($1) over (order by $1) from values (5), (7) qualify $1 = 5", "7"),
    Family::Window
        .function(
            &["FIRST_VALUE"],
            "value",
            1..=1,
            Build::Window(|call, calculate| other_row(nth_value::first_value_udwf(), &call, calculate)),
        )
        .docs("The value in the first row of the frame, by default the whole partition.")
        .example("select first_value($1) over (order by $1) from values (5), (7) limit 1", "5"),
    Family::Window
        .function(
            &["LAST_VALUE"],
            "value",
            1..=1,
            Build::Window(|call, calculate| other_row(nth_value::last_value_udwf(), &call, calculate)),
        )
        .docs("The value in the last row of the frame, by default the whole partition.")
        .example("select last_value($1) over (order by $1) from values (5), (7) limit 1", "7"),
    Family::Window
        .function(&["INTERPOLATE_FFILL"], "value", 1..=1, Build::Window(fill))
        .docs("The value or, if it is NULL, the last one before it that is not.")
        .example("select interpolate_ffill($2) over (order by $1) from values (1, 5), (2, null) order by $1 desc limit 1", "5"),
    Family::Window
        .function(&["INTERPOLATE_BFILL"], "value", 1..=1, Build::Window(fill))
        .docs("The value or, if it is NULL, the next one that is not.")
        .example("select interpolate_bfill($2) over (order by $1) from values (1, null), (2, 7) order by $1 limit 1", "7"),
    Family::Window
        .function(&["INTERPOLATE_LINEAR"], "number", 1..=1, Build::Window(interpolate))
        .docs("The number or, if it is NULL, the one on the line between its neighbours, along the order's one key.")
        .example(
            "select interpolate_linear($2) over (order by $1) from values (0, 10), (1, null), (4, 30) order by $1 limit 1 offset 1",
            "15",
        ),
];

const MAX_OFFSET: i64 = i32::MAX as i64;

/// Whether its frame is always the rows up to the current one.
pub fn counts_events(name: &str) -> bool {
    name.starts_with("CONDITIONAL_")
}

/// Whether it fills NULLs from other rows, and so passes over the NULLs there.
pub fn fills_gaps(name: &str) -> bool {
    name.starts_with("INTERPOLATE_")
}

/// Whether DataFusion can take a row out of an aggregate again, given the type of its result.
pub fn retracts_exactly(function: &AggregateUDF, result: Option<SqlType>) -> bool {
    ["count", "sum", "min", "max"].contains(&function.name()) && result != Some(SqlType::Float)
}

/// The same aggregate, for any frame.
pub fn without_retraction(function: &AggregateUDF) -> Arc<AggregateUDF> {
    Method::Slide(function.name().to_owned()).into_function()
}

/// Whether an aggregate works over a whole partition, and no other frame.
pub fn needs_partition(function: &AggregateUDF) -> bool {
    function
        .inner()
        .downcast_ref::<OwnAggregate>()
        .is_some_and(|own| !matches!(own.method, Method::Slide(_) | Method::CountChanges | Method::HyperLogLog))
}

/// Has a function calculated over the window, and gives its result that type.
pub type Calculate<'a> = dyn Fn(WindowFunctionDefinition, Vec<Expr>, Option<SqlType>) -> Result<Typed> + 'a;

/// `implied` follows the arguments: the order's keys for INTERPOLATE_LINEAR, and anything for NTH_VALUE FROM LAST.
pub fn call(
    caster: &Caster,
    name: &str,
    [arguments, implied]: [Vec<Typed>; 2],
    calculate: &Calculate<'_>,
) -> Result<Typed> {
    match Call::of(caster, name, arguments)? {
        (call, Build::Window(build)) => {
            build(Call { arguments: [call.arguments, implied].concat(), ..call }, calculate)
        }
        (call, _) => Err(call.misplaced("a window")),
    }
}

/// A function that numbers rows. Its argument, if it has one, is a count of buckets.
fn number(function: Arc<WindowUDF>, call: &Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let buckets = call.constant(0, 1..=MAX_OFFSET)?.map(lit);
    Ok(Typed::builtin(calculate(function.into(), Vec::from_iter(buckets), None)?.expr, SqlType::Integer))
}

fn nth_row(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let is_from_last = call.arguments.len() > 2;
    let (value, number) = (call.argument(0), constant_in(call.name, &call.arguments[1], 1..=MAX_OFFSET)?);
    calculate(
        nth_value::nth_value_udwf().into(),
        vec![value.expr, lit(if is_from_last { -number } else { number })],
        value.sql_type,
    )
}

/// The value in the nearest row before this one, or after it, that has one.
fn neighbour(value: &Typed, is_earlier: bool, calculate: &Calculate<'_>) -> Result<Typed> {
    let function = if is_earlier { lead_lag::lag_udwf() } else { lead_lag::lead_udwf() };
    calculate(function.into(), vec![value.expr.clone()], value.sql_type)
}

fn fill(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let other = neighbour(&call.arguments[0], call.name == "INTERPOLATE_FFILL", calculate)?;
    first_not_null(call.caster, vec![call.argument(0), other])
}

fn interpolate(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    use arithmetic::Operator::{Add, Multiply, Subtract};
    let (caster, [value, key]) = (call.caster, &call.arguments[..]) else {
        return Err(Error::compilation(Code::SYNTAX, "INTERPOLATE_LINEAR needs an ORDER BY of one key"));
    };
    let place = match key.sql_type {
        Some(SqlType::Date | SqlType::Timestamp { .. }) => {
            let moment = if key.sql_type == Some(SqlType::Date) {
                caster.cast(key.clone(), SqlType::TIMESTAMP_NTZ)?
            } else {
                key.clone()
            };
            super::call(caster, "DATE_PART", vec![literal::text("EPOCH_NANOSECOND"), moment])?
        }
        _ => caster.number(call.name, key.clone())?,
    };
    let value = caster.number(call.name, value.clone())?;
    let known_place = case(vec![(value.expr.clone().is_not_null(), place.expr.clone())], Typed::null(place.sql_type));
    let end = |of: &Typed, is_earlier| neighbour(of, is_earlier, calculate);
    let apply = |operator, left, right| arithmetic::apply(caster, operator, left, right);
    let since = |of: &Typed, later| caster.cast(apply(Subtract, later, end(of, true)?)?, SqlType::Float);
    let (gone, whole) = (since(&known_place, place)?, since(&known_place, end(&known_place, false)?)?);
    let rise = apply(Multiply, since(&value, end(&value, false)?)?, super::call(caster, "DIV0", vec![gone, whole])?)?;
    let between = apply(Add, end(&value, true)?, caster.cast(rise, value.sql_type.unwrap_or(SqlType::Float))?)?;
    first_not_null(caster, vec![value.clone(), caster.cast(between, value.sql_type.unwrap_or(SqlType::Float))?])
}

fn of_aggregate(call: &Call<'_>, name: &str, calculate: &Calculate<'_>) -> Result<Typed> {
    let calculate = |function: Arc<AggregateUDF>, arguments, result| calculate(function.into(), arguments, result);
    super::aggregate::call(call.caster, name, call.arguments.clone(), &calculate)
}

fn ratio(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let (value, sum) = (call.caster.number(call.name, call.argument(0))?, of_aggregate(&call, "SUM", calculate)?);
    arithmetic::apply(call.caster, arithmetic::Operator::Divide, value, sum)
}

fn count_changes(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let key = call.caster.cast(call.argument(0).into_collated(), SqlType::Variant)?.into_key();
    calculate(Method::CountChanges.into_function().into(), vec![key.expr], Some(SqlType::Integer))
}

/// A function that gives the value in another row, perhaps with an offset and a default.
fn other_row(function: Arc<WindowUDF>, call: &Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let (name, value) = (call.name, call.argument(0));
    let [_, offset, default @ ..] = &call.arguments[..] else {
        return calculate(function.into(), vec![value.expr], value.sql_type);
    };
    let offset = lit(constant_in(name, offset, -MAX_OFFSET..=MAX_OFFSET)?);
    let values = call.caster.unify([value].into_iter().chain(default.iter().cloned()).collect())?;
    if let [value, default] = &values[..]
        && default.constant().is_none()
    {
        // DataFusion takes only a constant. The mark is NULL where the value is, for IGNORE NULLS.
        let mark = case(vec![(value.expr.clone().is_not_null(), lit(false))], Typed::null(Some(SqlType::Boolean)));
        let is_outside = calculate(function.clone().into(), vec![mark.expr, offset.clone(), lit(true)], mark.sql_type)?;
        let found = calculate(function.into(), vec![value.expr.clone(), offset], value.sql_type)?;
        return Ok(case(vec![(is_outside.expr, default.expr.clone())], found));
    }
    let mut arguments: Vec<Expr> = values.iter().map(|value| value.expr.clone()).collect();
    arguments.insert(1, offset);
    calculate(function.into(), arguments, values[0].sql_type)
}
