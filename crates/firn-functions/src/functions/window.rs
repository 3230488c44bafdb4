//! The functions that exist only over a window.

use std::sync::Arc;

use datafusion::functions_window::{lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{Expr, WindowUDF, lit};
use firn_types::{Result, SqlType};

use super::{Build, Call, Family, Function, constant_in};
use crate::error::refuse;
use crate::typing::{Caster, Typed};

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
];

const MAX_OFFSET: i64 = i32::MAX as i64;

/// Has one of DataFusion's window functions calculated, and gives its result that type.
pub type Calculate<'a> = dyn Fn(Arc<WindowUDF>, Vec<Expr>, Option<SqlType>) -> Result<Typed> + 'a;

pub fn call(caster: &Caster, name: &str, arguments: Vec<Typed>, calculate: &Calculate<'_>) -> Result<Typed> {
    match Call::of(caster, name, arguments)? {
        (call, Build::Window(build)) => build(call, calculate),
        (call, _) => Err(call.misplaced("a window")),
    }
}

/// A function that numbers rows. Its argument, if it has one, is a count of buckets.
fn number(function: Arc<WindowUDF>, call: &Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let buckets = call.constant(0, 1..=MAX_OFFSET)?.map(lit);
    Ok(Typed::builtin(calculate(function, Vec::from_iter(buckets), None)?.expr, SqlType::Integer))
}

/// A function that gives the value in another row, perhaps with an offset and a default.
fn other_row(function: Arc<WindowUDF>, call: &Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let (name, value) = (call.name, call.argument(0));
    let [_, offset, default @ ..] = &call.arguments[..] else {
        return calculate(function, vec![value.expr], value.sql_type);
    };
    let offset = lit(constant_in(name, offset, -MAX_OFFSET..=MAX_OFFSET)?);
    let values = call.caster.unify([value].into_iter().chain(default.iter().cloned()).collect())?;
    let varies = values[1..].iter().any(|default| default.constant().is_none());
    refuse(&[(varies, &format!("{name} with a default that is not a constant"))])?;
    let mut arguments: Vec<Expr> = values.iter().map(|value| value.expr.clone()).collect();
    arguments.insert(1, offset);
    calculate(function, arguments, values[0].sql_type)
}
