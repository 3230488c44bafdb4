//! CASE, and the functions that are short for it. A branch is calculated only for the rows that take it.

use datafusion::functions::core;
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit};
use firn_types::{Error, Result, SqlType};

use super::variant::key;
use super::{Call, Family, Function, MANY};
use crate::typing::{Caster, Typed, arithmetic, cover, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Conditional
        .scalar(&["IFF"], "condition, then, otherwise", 3..=3, |call| {
            choose(call.caster, vec![(call.cast(0, SqlType::Boolean)?.expr, call.argument(1))], call.argument(2))
        })
        .docs("`then` if the condition is true, and `otherwise` if it is false or NULL.")
        .example("select iff(1 < 2, 'yes', 'no')", "yes"),
    Family::Conditional
        .scalar(&["NVL", "IFNULL"], "value, fallback", 2..=2, |call| first_not_null(call.caster, call.arguments))
        .docs("The value, or the fallback if the value is NULL.")
        .example("select nvl(null, 2)", "2"),
    Family::Conditional
        .scalar(&["COALESCE"], "value, value, ...", 2..=MANY, |call| first_not_null(call.caster, call.arguments))
        .docs("The first value that is not NULL.")
        .example("select coalesce(null, 2, 3)", "2"),
    Family::Conditional
        .scalar(&["NVL2"], "value, present, absent", 3..=3, |call| {
            choose(call.caster, vec![(call.argument(0).expr.is_not_null(), call.argument(1))], call.argument(2))
        })
        .docs("`present` if the value is not NULL, and otherwise `absent`.")
        .example("select nvl2(null, 1, 2)", "2"),
    Family::Conditional
        .scalar(&["NULLIF"], "a, b", 2..=2, null_if)
        .docs("NULL if the two are equal, and otherwise `a`.")
        .example("select nullif(1, 1) is null", "true"),
    Family::Conditional
        .scalar(&["DECODE"], "value, search, result, ... [, default]", 3..=MANY, decode)
        .docs("The result after the first search that equals the value. NULL matches NULL.")
        .example("select decode(2, 1, 'one', 2, 'two')", "two"),
    Family::Conditional
        .scalar(&["ZEROIFNULL"], "number", 1..=1, |call| {
            first_not_null(call.caster, vec![call.caster.number(call.name, call.argument(0))?, literal::integer(0)])
        })
        .docs("The number, or 0 for NULL.")
        .example("select zeroifnull(null)", "0"),
    Family::Conditional
        .scalar(&["NULLIFZERO"], "number", 1..=1, |call| {
            null_if(Call {
                arguments: vec![call.caster.number(call.name, call.argument(0))?, literal::integer(0)],
                ..call
            })
        })
        .docs("The number, or NULL for 0.")
        .example("select nullifzero(0) is null", "true"),
    Family::Conditional
        .scalar(&["DIV0"], "dividend, divisor", 2..=2, divide_or_zero)
        .docs("The quotient, or 0 if the divisor is 0.")
        .example("select div0(1, 0)", "0.000000"),
    Family::Conditional
        .scalar(&["DIV0NULL"], "dividend, divisor", 2..=2, divide_or_zero)
        .docs("The quotient, or 0 if the divisor is 0 or NULL.")
        .example("select div0null(1, null)", "0.000000"),
    Family::Conditional
        .scalar(&["GREATEST"], "value, ...", 1..=MANY, extreme)
        .docs("The greatest value.")
        .example("select greatest(1, 3, 2)", "3"),
    Family::Conditional
        .scalar(&["LEAST"], "value, ...", 1..=MANY, extreme)
        .docs("The least value.")
        .example("select least(2, 1, 3)", "1"),
    Family::Conditional
        .scalar(&["GREATEST_IGNORE_NULLS"], "value, ...", 1..=MANY, extreme)
        .docs("The greatest value that is not NULL.")
        .example("select greatest_ignore_nulls(1, null, 2)", "2"),
    Family::Conditional
        .scalar(&["LEAST_IGNORE_NULLS"], "value, ...", 1..=MANY, extreme)
        .docs("The least value that is not NULL.")
        .example("select least_ignore_nulls(1, null, 2)", "1"),
    Family::Conditional
        .scalar(&["BOOLAND"], "a, b", 2..=2, |call| connect(&call, Operator::And))
        .docs("Whether neither number is zero, as AND has it for NULL.")
        .example("select booland(1, -2)", "true"),
    Family::Conditional
        .scalar(&["BOOLOR"], "a, b", 2..=2, |call| connect(&call, Operator::Or))
        .docs("Whether either number is not zero, as OR has it for NULL.")
        .example("select boolor(null, 2)", "true"),
    Family::Conditional
        .scalar(&["BOOLXOR"], "a, b", 2..=2, |call| connect(&call, Operator::NotEq))
        .docs("Whether just one number is zero.")
        .example("select boolxor(1, 2)", "false"),
    Family::Conditional
        .scalar(&["BOOLNOT"], "number", 1..=1, |call| Ok(Typed::boolean(!truth(&call, 0)?)))
        .docs("Whether the number is zero.")
        .example("select boolnot(0)", "true"),
    Family::Conditional
        .scalar(&["REGR_VALX"], "y, x", 2..=2, |call| if_paired(&call, 1))
        .docs("`x` as a FLOAT, unless `y` is NULL.")
        .example("select regr_valx(1, 2)", "2"),
    Family::Conditional
        .scalar(&["REGR_VALY"], "y, x", 2..=2, |call| if_paired(&call, 0))
        .docs("`y` as a FLOAT, unless `x` is NULL.")
        .example("select regr_valy(1, null) is null", "true"),
    Family::Conditional
        .scalar(&["EQUAL_NULL"], "a, b", 2..=2, |call| {
            let [left, right] = call.caster.comparable_pair(call.argument(0), call.argument(1))?;
            Ok(Typed::boolean(binary_expr(left, Operator::IsNotDistinctFrom, right)))
        })
        .docs("Whether the two are equal, or both NULL.")
        .example("select equal_null(null, null)", "true"),
];

/// A CASE whose results already have one type.
pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Typed) -> Typed {
    let branches = branches.into_iter().map(|(condition, result)| (Box::new(condition), Box::new(result)));
    // The optimiser turns a plain CASE of Booleans into AND and OR, which calculate every branch for every row.
    let operand = (otherwise.sql_type == Some(SqlType::Boolean)).then(|| Box::new(lit(true)));
    Typed { expr: Expr::Case(Case::new(operand, branches.collect(), Some(Box::new(otherwise.expr)))), ..otherwise }
}

/// The result of the first branch whose condition holds.
pub fn choose(caster: &Caster, branches: Vec<(Expr, Typed)>, otherwise: Typed) -> Result<Typed> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    results.push(otherwise);
    let (otherwise, results) = last_and_rest(caster.unify(results)?)?;
    let branches = conditions.into_iter().zip(results.into_iter().map(|result| result.expr));
    Ok(case(branches.collect(), otherwise))
}

pub fn first_not_null(caster: &Caster, values: Vec<Typed>) -> Result<Typed> {
    let span = cover(values.iter().map(|value| value.span));
    let (last, rest) = last_and_rest(caster.unify(values)?)?;
    let exprs = rest.into_iter().map(|value| value.expr).chain([last.expr]).collect();
    Ok(Typed { expr: core::coalesce().call(exprs), sql_type: last.sql_type, span })
}

/// Unlike in a CASE, NULL matches NULL.
fn decode(call: Call<'_>) -> Result<Typed> {
    let (pairs, rest) = call.arguments[1..].as_chunks::<2>();
    let branch = |[search, result]: &[Typed; 2]| {
        let [left, right] = call.caster.comparable_pair(call.argument(0), search.clone())?;
        Ok((binary_expr(left, Operator::IsNotDistinctFrom, right), result.clone()))
    };
    choose(
        call.caster,
        pairs.iter().map(branch).collect::<Result<_>>()?,
        rest.first().cloned().unwrap_or(Typed::null(None)),
    )
}

fn divide_or_zero(call: Call<'_>) -> Result<Typed> {
    let (dividend, divisor) = (call.argument(0), call.caster.number(call.name, call.argument(1))?);
    let [left, zero] = call.caster.comparable_pair(divisor.clone(), literal::integer(0))?;
    let is_zero = if call.name == "DIV0" { left.eq(zero) } else { left.eq(zero).is_not_false() };
    let is_zero = is_zero.and(dividend.expr.clone().is_not_null());
    let quotient = arithmetic::apply(call.caster, arithmetic::Operator::Divide, dividend, divisor)?;
    let zero = call.caster.cast(literal::integer(0), quotient.sql_type.unwrap_or(SqlType::Integer))?;
    Ok(case(vec![(is_zero, zero.expr)], quotient))
}

/// A number is rounded first, so 0.3 is false.
fn truth(call: &Call<'_>, index: usize) -> Result<Expr> {
    let value = match call.arguments[index].sql_type {
        Some(SqlType::Number { .. } | SqlType::Float) => super::call(call.caster, "ROUND", vec![call.argument(index)])?,
        _ => call.argument(index),
    };
    Ok(call.caster.cast(value, SqlType::Boolean)?.expr)
}

fn connect(call: &Call<'_>, operator: Operator) -> Result<Typed> {
    Ok(Typed::boolean(binary_expr(truth(call, 0)?, operator, truth(call, 1)?)))
}

fn if_paired(call: &Call<'_>, index: usize) -> Result<Typed> {
    let floats = call.cast_all(SqlType::Float)?;
    let is_paired = floats[1 - index].expr.clone().is_not_null();
    Ok(case(vec![(is_paired, floats[index].expr.clone())], Typed::null(Some(SqlType::Float))))
}

fn extreme(call: Call<'_>) -> Result<Typed> {
    let function = if call.name.starts_with('G') { core::greatest() } else { core::least() };
    let values = call.caster.unify(call.arguments)?;
    if let Some(sql_type) = values[0].sql_type.filter(|sql_type| key::sorts_by_key(*sql_type)) {
        let keyed = extreme(Call { arguments: values.into_iter().map(key::with_key).collect(), ..call })?;
        return Ok(key::without_key(keyed, sql_type));
    }
    let (first, exprs) = (values[0].clone(), values.into_iter().map(|value| value.expr).collect::<Vec<_>>());
    // DataFusion's pass over NULLs.
    let has_null = exprs.iter().cloned().map(Expr::is_null).reduce(Expr::or).filter(|_| !call.name.ends_with("NULLS"));
    let found = Typed { expr: function.call(exprs), ..first };
    Ok(has_null
        .into_iter()
        .fold(found, |found, has_null| case(vec![(has_null, Typed::null(found.sql_type).expr)], found)))
}

fn null_if(call: Call<'_>) -> Result<Typed> {
    let [left, right] = call.caster.comparable_pair(call.argument(0), call.argument(1))?;
    choose(call.caster, vec![(left.eq(right), Typed::null(None))], call.argument(0))
}

fn last_and_rest(mut values: Vec<Typed>) -> Result<(Typed, Vec<Typed>)> {
    Ok((values.pop().ok_or_else(|| Error::internal("a choice among no values"))?, values))
}
