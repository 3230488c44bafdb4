//! What type a variant holds: TYPEOF, and the IS_ and AS_ families.

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use firn_types::variant::Node;
use firn_types::{Result, SqlType};

use super::viewed;
use crate::functions::conversion::number_type;
use crate::functions::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, kernel};

const NUMBER: SqlType = SqlType::Number { precision: 38, scale: 0 };

const FIXED: &[&str] = &["INTEGER", "DECIMAL"];

const NUMERIC: &[&str] = &["INTEGER", "DECIMAL", "DOUBLE"];

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["TYPEOF"], "variant", 1..=1, |call| Ok(kernel(Kernel::TypeOf, [viewed(call.variant(0)?)], TEXT)))
        .docs("The name of the type that the variant holds.")
        .example("select typeof(parse_json('1.5'))", "DECIMAL"),
    Family::Variant
        .scalar(&["IS_NULL_VALUE"], "variant", 1..=1, |call| is(&call, &["NULL_VALUE"]))
        .docs("Whether it holds JSON null.")
        .example("select is_null_value(parse_json('null'))", "true"),
    Family::Variant
        .scalar(&["STRIP_NULL_VALUE"], "variant", 1..=1, strip_null)
        .docs("NULL for JSON null, and any other value as it is.")
        .example("select strip_null_value(parse_json('null')) is null", "true"),
    Family::Variant
        .scalar(&["IS_DECIMAL"], "variant", 1..=1, |call| is(&call, FIXED))
        .docs("Whether it holds a fixed-point number.")
        .example("select is_decimal(parse_json('1.5'))", "true"),
    Family::Variant
        .scalar(&["AS_DECIMAL", "AS_NUMBER"], "variant [, precision [, scale]]", 1..=3, |call| {
            cast_if(&call, number_type(&call, 1)?, FIXED)
        })
        .docs("The fixed-point number that it holds, or else NULL.")
        .example("select as_decimal(parse_json('1.5'), 4, 2)", "1.50"),
    Family::Variant
        .scalar(&["IS_ARRAY"], "variant", 1..=1, |call| is(&call, &["ARRAY"]))
        .docs("Whether it holds an ARRAY.")
        .example("select is_array(parse_json('[1]'))", "true"),
    Family::Variant
        .scalar(&["AS_ARRAY"], "variant", 1..=1, |call| cast_if(&call, SqlType::Array, &["ARRAY"]))
        .docs("The ARRAY that it holds, or else NULL.")
        .example("select as_array(parse_json('[1]'))", "[1]"),
    Family::Variant
        .scalar(&["IS_BINARY"], "variant", 1..=1, |call| is(&call, &["BINARY"]))
        .docs("Whether it holds a BINARY.")
        .example("select is_binary(to_variant(to_binary('4A')))", "true"),
    Family::Variant
        .scalar(&["AS_BINARY"], "variant", 1..=1, |call| cast_if(&call, SqlType::BINARY, &["BINARY"]))
        .docs("The BINARY that it holds, or else NULL.")
        .example("select as_binary(to_variant(to_binary('4A')))", "4A"),
    Family::Variant
        .scalar(&["IS_BOOLEAN"], "variant", 1..=1, |call| is(&call, &["BOOLEAN"]))
        .docs("Whether it holds a BOOLEAN.")
        .example("select is_boolean(parse_json('true'))", "true"),
    Family::Variant
        .scalar(&["AS_BOOLEAN"], "variant", 1..=1, |call| cast_if(&call, SqlType::Boolean, &["BOOLEAN"]))
        .docs("The BOOLEAN that it holds, or else NULL.")
        .example("select as_boolean(parse_json('true'))", "true"),
    Family::Variant
        .scalar(&["IS_CHAR", "IS_VARCHAR"], "variant", 1..=1, |call| is(&call, &["VARCHAR"]))
        .docs("Whether it holds a VARCHAR.")
        .example("select is_char(to_variant('a'))", "true"),
    Family::Variant
        .scalar(&["AS_CHAR", "AS_VARCHAR"], "variant", 1..=1, |call| cast_if(&call, TEXT, &["VARCHAR"]))
        .docs("The VARCHAR that it holds, or else NULL.")
        .example("select as_char(to_variant('a'))", "a"),
    Family::Variant
        .scalar(&["IS_DATE", "IS_DATE_VALUE"], "variant", 1..=1, |call| is(&call, &["DATE"]))
        .docs("Whether it holds a DATE.")
        .example("select is_date(to_variant('2024-01-31'::date))", "true"),
    Family::Variant
        .scalar(&["AS_DATE"], "variant", 1..=1, |call| cast_if(&call, SqlType::Date, &["DATE"]))
        .docs("The DATE that it holds, or else NULL.")
        .example("select as_date(to_variant('2024-01-31'::date))", "2024-01-31"),
    Family::Variant
        .scalar(&["IS_DOUBLE", "IS_REAL"], "variant", 1..=1, |call| is(&call, NUMERIC))
        .docs("Whether it holds a number.")
        .example("select is_double(parse_json('1.5'))", "true"),
    Family::Variant
        .scalar(&["AS_DOUBLE", "AS_REAL"], "variant", 1..=1, |call| cast_if(&call, SqlType::Float, NUMERIC))
        .docs("The number that it holds, or else NULL.")
        .example("select as_double(parse_json('1.5'))", "1.5"),
    Family::Variant
        .scalar(&["IS_INTEGER"], "variant", 1..=1, |call| is(&call, &["INTEGER"]))
        .docs("Whether it holds an integer.")
        .example("select is_integer(parse_json('7'))", "true"),
    Family::Variant
        .scalar(&["AS_INTEGER"], "variant", 1..=1, |call| cast_if(&call, NUMBER, &["INTEGER"]))
        .docs("The integer that it holds, or else NULL.")
        .example("select as_integer(parse_json('7'))", "7"),
    Family::Variant
        .scalar(&["IS_OBJECT"], "variant", 1..=1, |call| is(&call, &["OBJECT"]))
        .docs("Whether it holds an OBJECT.")
        .example("select is_object(parse_json('{}'))", "true"),
    Family::Variant
        .scalar(&["AS_OBJECT"], "variant", 1..=1, |call| cast_if(&call, SqlType::Object, &["OBJECT"]))
        .docs("The OBJECT that it holds, or else NULL.")
        .example("select as_object(parse_json('{}'))", "{}"),
    Family::Variant
        .scalar(&["IS_TIME"], "variant", 1..=1, |call| is(&call, &["TIME"]))
        .docs("Whether it holds a TIME.")
        .example("select is_time(to_variant('13:04'::time))", "true"),
    Family::Variant
        .scalar(&["AS_TIME"], "variant", 1..=1, |call| cast_if(&call, SqlType::TIME, &["TIME"]))
        .docs("The TIME that it holds, or else NULL.")
        .example("select as_time(to_variant('13:04'::time))", "13:04:00"),
    Family::Variant
        .scalar(&["IS_TIMESTAMP_LTZ"], "variant", 1..=1, |call| is(&call, &["TIMESTAMP_LTZ"]))
        .docs("Whether it holds a TIMESTAMP_LTZ.")
        .example("select is_timestamp_ltz(to_variant(0::timestamp_ltz))", "true"),
    Family::Variant
        .scalar(&["AS_TIMESTAMP_LTZ"], "variant", 1..=1, |call| {
            cast_if(&call, SqlType::TIMESTAMP_LTZ, &["TIMESTAMP_LTZ"])
        })
        .docs("The TIMESTAMP_LTZ that it holds, or else NULL.")
        .example("select as_timestamp_ltz(to_variant(0::timestamp_ltz))", "1970-01-01 00:00:00+00:00"),
    Family::Variant
        .scalar(&["IS_TIMESTAMP_NTZ"], "variant", 1..=1, |call| is(&call, &["TIMESTAMP_NTZ"]))
        .docs("Whether it holds a TIMESTAMP_NTZ.")
        .example("select is_timestamp_ntz(to_variant(0::timestamp_ntz))", "true"),
    Family::Variant
        .scalar(&["AS_TIMESTAMP_NTZ"], "variant", 1..=1, |call| {
            cast_if(&call, SqlType::TIMESTAMP_NTZ, &["TIMESTAMP_NTZ"])
        })
        .docs("The TIMESTAMP_NTZ that it holds, or else NULL.")
        .example("select as_timestamp_ntz(to_variant(0::timestamp_ntz))", "1970-01-01 00:00:00"),
    Family::Variant
        .scalar(&["IS_TIMESTAMP_TZ"], "variant", 1..=1, |call| is(&call, &["TIMESTAMP_TZ"]))
        .docs("Whether it holds a TIMESTAMP_TZ.")
        .example("select is_timestamp_tz(to_variant(0::timestamp_tz))", "true"),
    Family::Variant
        .scalar(&["AS_TIMESTAMP_TZ"], "variant", 1..=1, |call| cast_if(&call, SqlType::TIMESTAMP_TZ, &["TIMESTAMP_TZ"]))
        .docs("The TIMESTAMP_TZ that it holds, or else NULL.")
        .example("select as_timestamp_tz(to_variant(0::timestamp_tz))", "1970-01-01 00:00:00+00:00"),
];

pub(super) fn type_name(node: Node<'_>) -> &'static str {
    match node {
        Node::Null | Node::Undefined => "NULL_VALUE",
        Node::Boolean(_) => "BOOLEAN",
        Node::Integer(_) | Node::Decimal { scale: 0, .. } => "INTEGER",
        Node::Decimal { .. } => "DECIMAL",
        Node::Double(_) => "DOUBLE",
        Node::Text(_) => "VARCHAR",
        Node::Binary(_) => "BINARY",
        Node::Date(_) => "DATE",
        Node::Time(_) => "TIME",
        Node::Timestamp { is_zoned: false, .. } => "TIMESTAMP_NTZ",
        Node::Timestamp { time, .. } if time.offset().is_some() => "TIMESTAMP_TZ",
        Node::Timestamp { is_zoned: true, .. } => "TIMESTAMP_LTZ",
        Node::Object(_) => "OBJECT",
        Node::Array(_) => "ARRAY",
    }
}

pub(crate) fn run_type_of(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<StringArray, _>(|row| Ok(Some(type_name(row.variant(0).node()))))
}

fn owned(kinds: &[&str]) -> Vec<String> {
    kinds.iter().map(|kind| (*kind).to_owned()).collect()
}

fn is_among(kinds: &[String], node: Node<'_>) -> bool {
    kinds.iter().any(|kind| kind == type_name(node))
}

/// Whether the argument's TYPEOF is one of `kinds`.
fn is(call: &Call<'_>, kinds: &[&str]) -> Result<Typed> {
    Ok(kernel(Kernel::IsKind { kinds: owned(kinds) }, [viewed(call.variant(0)?)], SqlType::Boolean))
}

pub(crate) fn run_is(batch: &Batch<'_>, kinds: Vec<String>) -> Result<ArrayRef> {
    batch.map_rows::<BooleanArray, _>(|row| Ok(Some(is_among(&kinds, row.variant(0).node()))))
}

fn cast_if(call: &Call<'_>, to: SqlType, kinds: &[&str]) -> Result<Typed> {
    let kept = kernel(Kernel::KeepKind { kinds: owned(kinds), keeps: true }, [call.variant(0)?], SqlType::Variant);
    call.caster.cast(kept, to)
}

fn strip_null(call: Call<'_>) -> Result<Typed> {
    Ok(kernel(Kernel::KeepKind { kinds: owned(&["NULL_VALUE"]), keeps: false }, [call.variant(0)?], SqlType::Variant))
}

/// Keeps either the values of these kinds or the others. The rest become NULL.
pub(crate) fn run_keep(batch: &Batch<'_>, kinds: Vec<String>, keeps: bool) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        out.extend(row.bytes(0));
        Ok(is_among(&kinds, row.variant(0).node()) == keeps)
    })
}
