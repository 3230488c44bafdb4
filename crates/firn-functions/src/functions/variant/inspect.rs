//! Questions about arrays and objects.

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use chrono_tz::Tz;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};

use super::{finish, key, viewed};
use crate::functions::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, kernel};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["OBJECT_KEYS"], "object", 1..=1, object_keys)
        .docs("An ARRAY of the keys.")
        .example("select object_keys(object_construct('a', 1))", r#"["a"]"#),
    Family::Variant
        .scalar(&["ARRAY_SIZE"], "array", 1..=1, array_size)
        .docs("The number of elements, or NULL for another kind of value.")
        .example("select array_size(array_construct(5, 7))", "2"),
    Family::Variant
        .scalar(&["ARRAY_CONTAINS"], "value, array", 2..=2, array_contains)
        .docs(
            "Whether an element equals the value. For NULL it is true if the array has a SQL NULL, and otherwise NULL.",
        )
        .example("select array_contains(7, array_construct(5, 7))", "true"),
    Family::Variant
        .scalar(&["ARRAY_TO_STRING"], "array, separator", 2..=2, array_to_string)
        .docs("The elements as text, joined. A null element is empty.")
        .example("select array_to_string(array_construct(5, 'a'), '-')", "5-a"),
];

fn object_keys(call: Call<'_>) -> Result<Typed> {
    Ok(kernel(Kernel::ObjectKeys, [call.cast_in_documents(0, SqlType::Object)?], SqlType::Array))
}

pub(crate) fn run_object_keys(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let Node::Object(object) = row.variant(0).node() else { return Ok(false) };
        builder.begin_array();
        object.iter().for_each(|(key, _)| builder.scalar(Node::Text(key)));
        builder.end();
        finish(&mut builder, out)
    })
}

fn array_size(call: Call<'_>) -> Result<Typed> {
    Ok(kernel(Kernel::ArraySize, [viewed(call.variant(0)?)], SqlType::Integer))
}

pub(crate) fn run_array_size(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| {
        Ok(if let Node::Array(array) = row.variant(0).node() { Some(array.len() as i64) } else { None })
    })
}

fn array_contains(call: Call<'_>) -> Result<Typed> {
    let arguments = [call.cast(0, SqlType::Variant)?.into_key(), call.cast_in_documents(1, SqlType::Array)?];
    Ok(call.caster.kernel(Kernel::ArrayContains, arguments, SqlType::Boolean))
}

pub(crate) fn run_array_contains(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut element_key = Vec::new();
    let contains = |row: usize| {
        batch.check_cancelled()?;
        let (sought, Node::Array(array)) = (&batch.columns[0], batch.columns[1].node(row, Some(SqlType::Array))) else {
            return Ok(None);
        };
        if sought.is_null(row) {
            return Ok(array.iter().any(|element| matches!(element.node(), Node::Undefined)).then_some(true));
        }
        Ok(Some(array.iter().any(|element| {
            element_key.clear();
            key::write(element.node(), &mut element_key);
            element_key == sought.bytes(row)
        })))
    };
    Ok(std::sync::Arc::new((0..batch.rows).map(contains).collect::<Result<BooleanArray>>()?))
}

/// A null element is the empty string.
fn array_to_string(call: Call<'_>) -> Result<Typed> {
    let (arguments, zone) =
        ([call.cast_in_documents(0, SqlType::Array)?, call.cast(1, TEXT)?], call.caster.formats.zone);
    Ok(call.caster.kernel(Kernel::ArrayToString { zone }, arguments, TEXT))
}

pub(crate) fn run_array_to_string(batch: &Batch<'_>, zone: Tz) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let Node::Array(array) = row.variant(0).node() else { return Ok(false) };
        for (index, element) in array.iter().enumerate() {
            row.append(out, if index > 0 { row.text(1) } else { "" })?;
            if !element.node().is_null() {
                element.node().write_text(zone, out);
            }
            row.check_room(out, 0)?;
        }
        Ok(true)
    })
}
