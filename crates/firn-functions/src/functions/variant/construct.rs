//! Makes variants, arrays and objects from other values. In an object, NULL becomes JSON null.

use arrow::array::ArrayRef;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};

use super::{PARSE_HINT, finish, write_array};
use crate::functions::substring::parts;
use crate::functions::text::text_argument;
use crate::functions::{Call, Family, Function, MANY};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{Caster, TEXT, Typed};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["TO_VARIANT"], "value", 1..=1, |call| call.cast(0, SqlType::Variant))
        .docs("The value as a VARIANT. Text stays text.")
        .example("select to_variant('a')", r#""a""#),
    Family::Variant
        .scalar(&["TO_OBJECT"], "variant", 1..=1, |call| {
            call.cast(0, SqlType::Object).map_err(|error| error.with_hint(PARSE_HINT))
        })
        .docs("A variant that holds an object, as an OBJECT.")
        .example(r#"select to_object(parse_json('{"a": 1}'))"#, r#"{"a":1}"#),
    Family::Variant
        .scalar(&["TO_ARRAY"], "value", 1..=1, |call| call.caster.cast(call.cast(0, SqlType::Variant)?, SqlType::Array))
        .docs("An array as it is, and any other value as an ARRAY of one element.")
        .example("select to_array(1)", "[1]"),
    Family::Variant
        .scalar(&["ARRAY_CONSTRUCT"], "[value, ...]", 0..=MANY, array)
        .docs("An ARRAY of the values. NULL stays SQL NULL.")
        .example("select array_construct(1, 'a')", r#"[1,"a"]"#),
    Family::Variant
        .scalar(&["OBJECT_CONSTRUCT"], "[key, value, ...]", 0..=MANY, object)
        .docs("An OBJECT of the pairs that hold no NULL. It also takes `*`.")
        .example("select object_construct('a', 1, 'b', null)", r#"{"a":1}"#),
    Family::Variant
        .scalar(&["OBJECT_CONSTRUCT_KEEP_NULL"], "[key, value, ...]", 0..=MANY, object)
        .docs("Like OBJECT_CONSTRUCT, but a NULL value becomes JSON null.")
        .example("select object_construct_keep_null('a', null)", r#"{"a":null}"#),
    Family::Text
        .scalar(&["SPLIT"], "text, separator", 2..=2, split)
        .docs("An ARRAY of the parts between separators.")
        .example("select split('a.b', '.')", r#"["a","b"]"#),
];

/// The cast of a scalar to VARIANT.
pub fn to_variant(caster: &Caster, value: Typed) -> Typed {
    caster.kernel(Kernel::ToVariant { from: value.sql_type }, [value], SqlType::Variant)
}

pub(crate) fn run_to_variant(batch: &Batch<'_>, from: Option<SqlType>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        builder.node(row.node(0, from));
        finish(&mut builder, out)
    })
}

fn types(values: &[Typed]) -> Vec<Option<SqlType>> {
    values.iter().map(|value| value.sql_type).collect()
}

fn array(call: Call<'_>) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::ArrayConstruct { types: types(&call.arguments) }, call.arguments, SqlType::Array))
}

pub(crate) fn run_array(batch: &Batch<'_>, types: Vec<Option<SqlType>>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_all_rows(|row, out| {
        row.check_batch(out, row.size())?;
        builder.begin_array();
        types.iter().enumerate().for_each(|(index, sql_type)| builder.node(row.node(index, *sql_type)));
        builder.end();
        finish(&mut builder, out)
    })
}

/// A pair whose key is NULL is left out. So is one whose value is, unless the function's name says to keep it.
fn object(mut call: Call<'_>) -> Result<Typed> {
    let is_key = |key: &Typed| matches!(key.sql_type, None | Some(SqlType::Varchar { .. } | SqlType::Variant));
    if !call.arguments.len().is_multiple_of(2) || !call.arguments.iter().step_by(2).all(is_key) {
        return Err(call.invalid().with_hint("The arguments are pairs of a key, which is text, and a value."));
    }
    for index in (0..call.arguments.len()).step_by(2) {
        call.arguments[index] = call.cast(index, TEXT)?;
    }
    let (types, keeps_null) = (types(&call.arguments), call.name.ends_with("KEEP_NULL"));
    Ok(call.caster.kernel(Kernel::ObjectConstruct { types, keeps_null }, call.arguments, SqlType::Object))
}

pub(crate) fn run_object(batch: &Batch<'_>, types: Vec<Option<SqlType>>, keeps_null: bool) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_all_rows(|row, out| {
        row.check_batch(out, row.size())?;
        builder.begin_object();
        for key in (0..types.len()).step_by(2) {
            if !row.is_null(key) && (keeps_null || !row.is_null(key + 1)) {
                builder.key(row.text(key).as_bytes());
                builder.node(row.node(key + 1, types[key + 1]));
            }
        }
        builder.end();
        finish(&mut builder, out)
    })
}

fn split(call: Call<'_>) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::Split, [text_argument(&call, 0)?, text_argument(&call, 1)?], SqlType::Array))
}

pub(crate) fn run_split(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        write_array(row, parts(row.text(0), row.text(1)).map(|part| Node::Text(part.as_bytes())), &mut builder, out)
    })
}
