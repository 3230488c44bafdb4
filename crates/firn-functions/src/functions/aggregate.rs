//! Aggregates, built from DataFusion's in such a way that no sum wraps and NaN is the largest float.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, DecimalType, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit};
use firn_types::{Error, Result, SqlType};

use super::collated::refuse_collation;
use super::conditional::case;
use super::variant::hash::hash;
use super::variant::key::{with_key, without_key};
use super::{Build, Call, Family, Function, MANY, check_count, statistics, summaries};
use crate::error::{Explained, out_of_range, too_many_rows};
use crate::kernels::Kernel;
use crate::typing::arithmetic::{self, Operator, with_one_nan};
use crate::typing::decimal::{MAX_DIGITS, Shape};
use crate::typing::rows::Batch;
use crate::typing::{Caster, TEXT, Typed, kernel, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Aggregate
        .aggregate(&["COUNT"], "value, ...", 1..=MANY, count_rows)
        .docs("The number of rows in which no argument is NULL or JSON null. `COUNT(*)` counts all rows.")
        .example("select count($1) from values (1), (null), (3)", "2"),
    Family::Aggregate
        .aggregate(&["COUNT_IF"], "condition", 1..=1, count_if)
        .docs("The number of rows in which the condition is true.")
        .example("select count_if($1 > 1) from values (1), (2), (3)", "2"),
    Family::Aggregate
        .aggregate(&["SUM"], "number", 1..=1, |call, calculate| {
            sum(call.caster.number(call.name, call.argument(0))?, calculate)
        })
        .docs("The sum, with 38 digits for fixed-point numbers.")
        .example("select sum($1) from values (1), (2)", "3"),
    Family::Aggregate
        .aggregate(&["AVG"], "number", 1..=1, average)
        .docs(
            "The mean, as SUM divided by COUNT. In a window, that of fixed-point numbers is cut after 3 more decimals.",
        )
        .example("select avg($1) from values (1), (2)", "1.500000"),
    Family::Aggregate
        .aggregate(&["MIN"], "value", 1..=1, |call, calculate| extreme(min_udaf(), call.argument(0), calculate))
        .docs("The least value.")
        .example("select min($1) from values (2), (1)", "1"),
    Family::Aggregate
        .aggregate(&["MAX"], "value", 1..=1, |call, calculate| extreme(max_udaf(), call.argument(0), calculate))
        .docs("The greatest value.")
        .example("select max($1) from values (2), (1)", "2"),
    Family::Aggregate
        .aggregate(&["ANY_VALUE"], "value", 1..=1, |call, calculate| extreme(min_udaf(), call.argument(0), calculate))
        .docs("One of the group's values.")
        .example("select any_value($1) from values (7), (7)", "7"),
    Family::Aggregate
        .function(&["ARRAY_AGG", "ARRAYAGG"], "value", 1..=1, Build::OrderedAggregate)
        .docs("The values as an ARRAY, in the order of `WITHIN GROUP`.")
        .example("select array_agg($1) within group (order by $1) from values (2), (1)", "[1,2]"),
    Family::Aggregate
        .function(&["LISTAGG"], "text [, separator]", 1..=2, Build::OrderedAggregate)
        .docs("The texts joined, in the order of `WITHIN GROUP`.")
        .example("select listagg($1, '-') within group (order by $1) from values ('b'), ('a')", "a-b"),
    Family::Aggregate
        .aggregate(&["HASH_AGG"], "value, ...", 1..=MANY, hash_rows)
        .docs("A hash of all rows, NULLs included, in any order. It also takes `*`.")
        .example("select hash_agg($1) = hash_agg($2) from values (1, 2), (2, 1)", "true"),
    Family::Aggregate
        .aggregate(&["BOOLAND_AGG"], "condition", 1..=1, |call, calculate| {
            extreme(min_udaf(), truth(&call)?, calculate)
        })
        .docs("Whether all values are true.")
        .example("select booland_agg($1) from values (true), (false)", "false"),
    Family::Aggregate
        .aggregate(&["BOOLOR_AGG"], "condition", 1..=1, |call, calculate| extreme(max_udaf(), truth(&call)?, calculate))
        .docs("Whether any value is true.")
        .example("select boolor_agg($1) from values (true), (false)", "true"),
    Family::Aggregate
        .aggregate(&["BOOLXOR_AGG"], "condition", 1..=1, only_one)
        .docs("Whether just one value is true.")
        .example("select boolxor_agg($1) from values (true), (false)", "true"),
    Family::Aggregate
        .aggregate(&["GROUPING", "GROUPING_ID"], "key, ...", 1..=62, |call, calculate| {
            calculate(grouping_udaf(), call.arguments.into_iter().map(|key| key.expr).collect(), Some(SqlType::Integer))
        })
        .docs(
            "A bit for each key, which is 1 in the rows of a grouping set that lacks it. The last key has the lowest.",
        )
        .example("select grouping($1) from values (5) group by rollup ($1) order by 1 desc limit 1", "1"),
];

/// A sum of values with at most this many digits needs over 10^13 rows to pass 38.
const NARROW_DIGITS: u8 = 25;

/// Has one of DataFusion's aggregates calculated, over groups or a window, and gives its result that type.
pub type Calculate<'a> = dyn Fn(Arc<AggregateUDF>, Vec<Expr>, Option<SqlType>) -> Result<Typed> + 'a;

/// An argument in the form in which DISTINCT finds its equals.
pub fn distinct_argument(caster: &Caster, name: &str, value: Typed) -> Result<Typed> {
    let is_of_pairs = |function: &&Function| function.signature.count == (2..=2);
    let is_named = |function: &Function| function.names.contains(&name);
    Ok(match name {
        "COUNT" => counted(caster, value)?.into_key(),
        _ if statistics::FUNCTIONS.iter().filter(is_of_pairs).chain(summaries::FUNCTIONS).any(is_named) => {
            return Err(Error::unsupported(format!("{name}(DISTINCT ...)")));
        }
        "SUM" | "AVG" => caster.number(name, value)?.into_key(),
        "ARRAY_AGG" | "LISTAGG" | "HASH_AGG" => {
            refuse_collation(&format!("{name}(DISTINCT ...)"), &value).map(|()| value)?
        }
        _ => value,
    })
}

/// LISTAGG. `gather` is ARRAY_AGG.
pub fn list(caster: &Caster, mut arguments: Vec<Typed>, gather: impl Fn(Vec<Typed>) -> Result<Typed>) -> Result<Typed> {
    check_count("LISTAGG", &arguments, 1..=2)?;
    let separator = arguments.split_off(1).pop().unwrap_or_else(|| literal::text(""));
    separator.constant_text().ok_or_else(|| super::needs_constant("LISTAGG", &separator, "string"))?;
    let collation = arguments[0].collation();
    let texts = gather(vec![caster.cast(arguments.remove(0), TEXT)?])?;
    Ok(super::call(caster, "ARRAY_TO_STRING", vec![texts, separator])?.with_collation(collation))
}

/// Any aggregate that takes no WITHIN GROUP.
pub fn call(caster: &Caster, name: &str, arguments: Vec<Typed>, calculate: &Calculate<'_>) -> Result<Typed> {
    match Call::of(caster, name, arguments)? {
        (call, Build::Aggregate(build)) => build(call, calculate),
        (call, _) => Err(call.misplaced("a plain aggregate")),
    }
}

/// The value of a subquery that gave `rows` rows, which is an error if they are more than one.
pub fn only_value(value: Typed, rows: Expr) -> Typed {
    let sql_type = value.sql_type;
    let arguments = [value, Typed::new(rows, SqlType::Integer)];
    Typed { sql_type, ..kernel(Kernel::OnlyValue, arguments, sql_type.unwrap_or(SqlType::Boolean)) }
}

pub(crate) fn run_only_value(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (value, rows) = (&batch.columns[0], &batch.columns[1]);
    if (0..batch.rows).any(|row| !rows.is_null(row) && rows.integer(row) > 1) {
        return Err(too_many_rows());
    }
    let values = if value.is_constant() {
        ScalarValue::try_from_array(&value.array, 0).and_then(|value| value.to_array_of_size(batch.rows)).explained()?
    } else {
        value.array.clone()
    };
    let values = arrow::compute::cast(&values, &batch.result.arrow_type()).explained()?;
    nullif(&values, &(0..batch.rows).map(|row| Some(rows.is_null(row))).collect::<BooleanArray>()).explained()
}

pub(super) fn count(expr: Expr, calculate: &Calculate<'_>) -> Result<Typed> {
    calculate(count_udaf(), vec![expr], Some(SqlType::Integer))
}

fn counted(caster: &Caster, value: Typed) -> Result<Typed> {
    if value.sql_type == Some(SqlType::Variant) {
        super::call(caster, "STRIP_NULL_VALUE", vec![value])
    } else {
        Ok(value)
    }
}

fn count_rows(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let mut values = call.arguments.into_iter().map(|value| counted(call.caster, value)).collect::<Result<Vec<_>>>()?;
    count(if values.len() == 1 { values.remove(0).expr } else { row_key(values) }, calculate)
}

fn only_one(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let has_values = count(truth(&call)?.expr, calculate)?.expr.gt(lit(0_i64));
    let is_one = count_if(call, calculate)?.expr.eq(lit(1_i64));
    Ok(case(vec![(has_values, is_one)], Typed::null(Some(SqlType::Boolean))))
}

/// AVG as a window has it, from the aggregate's `mean` of a `value`.
pub fn window_average(caster: &Caster, value: Typed, mean: Typed) -> Result<Typed> {
    let Some(shape) = caster.number("AVG", value)?.sql_type.and_then(Shape::of) else { return Ok(mean) };
    super::call(caster, "TRUNC", vec![mean, literal::integer((shape.scale + 3).min(MAX_DIGITS).into())])
}

fn count_if(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    count(case(vec![(truth(&call)?.expr, lit(true))], Typed::null(None)).expr, calculate)
}

fn truth(call: &Call<'_>) -> Result<Typed> {
    call.caster.cast(call.argument(0), SqlType::Boolean)
}

/// With no values the sum is NULL, and so is the quotient.
fn average(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let value = call.caster.number(call.name, call.argument(0))?;
    let (count, sum) = (count(value.expr.clone(), calculate)?, sum(value, calculate)?);
    arithmetic::apply(call.caster, Operator::Divide, sum, count)
}

/// A sum takes no account of order, and unlike XOR it notices rows that come twice.
fn hash_rows(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let sum = sum(hash(call.arguments), calculate)?;
    Ok(case(vec![(sum.expr.clone().is_null(), lit(0_i64))], hash(vec![sum])))
}

/// One value for a row of them, which is NULL if any of them is.
fn row_key(values: Vec<Typed>) -> Expr {
    let exprs: Vec<Expr> = values.into_iter().map(|value| value.expr).collect();
    let complete = exprs.iter().cloned().map(Expr::is_not_null).fold(lit(true), Expr::and);
    let null = Typed { expr: lit(ScalarValue::Null), ..Typed::null(None) };
    case(vec![(complete, datafusion::functions::core::r#struct().call(exprs))], null).expr
}

fn sum(value: Typed, calculate: &Calculate<'_>) -> Result<Typed> {
    let Some(shape) = value.sql_type.and_then(Shape::of) else {
        return Ok(with_one_nan(calculate(sum_udaf(), vec![value.expr], value.sql_type)?));
    };
    let result = Shape { whole: MAX_DIGITS - shape.scale, ..shape };
    let sql_type = result.sql_type();
    if shape.precision() <= NARROW_DIGITS {
        return calculate(sum_udaf(), vec![cast(value.expr, sql_type.arrow_type())], Some(sql_type));
    }
    let wide = cast(value.expr, DataType::Decimal256(DECIMAL256_MAX_PRECISION, shape.scale.cast_signed()));
    Ok(kernel(Kernel::NarrowSum { shape: result }, [calculate(sum_udaf(), vec![wide], Some(sql_type))?], sql_type))
}

pub(crate) fn run_narrow_sum(batch: &Batch<'_>, shape: Shape) -> Result<ArrayRef> {
    let narrowed = batch.primitive::<Decimal256Type>(0)?.try_unary(|sum| {
        let shown = || Decimal256Type::format_decimal(sum, DECIMAL256_MAX_PRECISION, shape.scale.cast_signed());
        sum.to_i128().filter(|sum| shape.holds(*sum)).ok_or_else(|| out_of_range(shown(), batch.result))
    });
    Ok(shape.array(narrowed?))
}

/// MIN or MAX. DataFusion's lose track of NaN and infinity, so floats go as integers that sort in the same order.
fn extreme(function: Arc<AggregateUDF>, value: Typed, calculate: &Calculate<'_>) -> Result<Typed> {
    if let Some(sql_type) = value.sql_type.filter(|sql_type| super::variant::key::sorts_by_key(*sql_type)) {
        let keyed = with_key(value);
        return Ok(without_key(calculate(function, vec![keyed.expr], keyed.sql_type)?, sql_type));
    }
    if value.sql_type != Some(SqlType::Float) {
        return calculate(function, vec![value.expr], value.sql_type);
    }
    let keys = kernel(Kernel::FloatToKey, [value], SqlType::Integer);
    Ok(kernel(Kernel::KeyToFloat, [calculate(function, vec![keys.expr], keys.sql_type)?], SqlType::Float))
}

fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

pub(crate) fn run_float_to_key(batch: &Batch<'_>) -> Result<ArrayRef> {
    let floats = batch.primitive::<Float64Type>(0)?;
    Ok(Arc::new(floats.unary::<_, Int64Type>(|float| flip(float.to_bits().cast_signed()))))
}

pub(crate) fn run_key_to_float(batch: &Batch<'_>) -> Result<ArrayRef> {
    let keys = batch.primitive::<Int64Type>(0)?;
    Ok(Arc::new(keys.unary::<_, Float64Type>(|key| f64::from_bits(flip(key).cast_unsigned()))))
}
