//! Objects made from other objects, and from arrays.

use arrow::array::ArrayRef;
use datafusion::logical_expr::lit;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};

use super::sets::of_arrays;
use super::{elements, finish};
use crate::error::invalid_value;
use crate::functions::{Call, Family, Function, MANY, call};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["OBJECT_INSERT"], "object, key, value [, update]", 3..=4, insert)
        .docs("The object with a member added. A key that it has is an error, unless `update` is true.")
        .example("select object_insert(object_construct('a', 1), 'b', 2)", r#"{"a":1,"b":2}"#),
    Family::Variant
        .scalar(&["OBJECT_DELETE"], "object, key, ...", 2..=MANY, |call| pick(call, false))
        .docs("The object without these keys.")
        .example("select object_delete(object_construct('a', 1, 'b', 2), 'a')", r#"{"b":2}"#),
    Family::Variant
        .scalar(&["OBJECT_PICK"], "object, key, ...", 2..=MANY, |call| pick(call, true))
        .docs("The object with only these keys, which may also be one ARRAY.")
        .example("select object_pick(object_construct('a', 1, 'b', 2), 'a')", r#"{"a":1}"#),
    Family::Variant
        .scalar(&["ARRAYS_TO_OBJECT"], "keys, values", 2..=2, |call| {
            of_arrays(&call, Kernel::ArraysToObject, SqlType::Object)
        })
        .docs("An OBJECT of two equally long arrays. A null key is left out.")
        .example("select arrays_to_object(array_construct('a'), array_construct(1))", r#"{"a":1}"#),
    Family::Variant
        .scalar(&["ARRAYS_ZIP"], "array, ...", 1..=MANY, |call| of_arrays(&call, Kernel::ArraysZip, SqlType::Array))
        .docs("For each index, an OBJECT with the arrays' elements under `$1`, `$2` and so on.")
        .example("select arrays_zip(array_construct(1), array_construct(2))", r#"[{"$1":1,"$2":2}]"#),
];

fn members(node: Node<'_>) -> impl Iterator<Item = (&[u8], Node<'_>)> {
    let object = if let Node::Object(object) = node { Some(object) } else { None };
    object.into_iter().flat_map(|object| object.iter()).map(|(key, value)| (key, value.node()))
}

fn add_object<'a>(builder: &mut Builder, members: impl Iterator<Item = (&'a [u8], Node<'a>)>) {
    builder.begin_object();
    for (key, value) in members {
        builder.key(key);
        builder.node(value);
    }
    builder.end();
}

fn insert(mut call: Call<'_>) -> Result<Typed> {
    call.default_to(3, [Typed::boolean(lit(false))]);
    let types = [SqlType::Object, TEXT, SqlType::Variant, SqlType::Boolean].into_iter().enumerate();
    let arguments = types.map(|(index, to)| call.cast_in_documents(index, to)).collect::<Result<Vec<_>>>()?;
    Ok(call.caster.kernel(Kernel::ObjectInsert, arguments, SqlType::Object))
}

/// A NULL key or value adds nothing, and so with `update` a NULL value removes the member.
pub(crate) fn run_insert(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_all_rows(|row, out| {
        if row.is_null(0) {
            return Ok(false);
        }
        let key = (!row.is_null(1)).then(|| row.bytes(1));
        let kept = members(row.variant(0).node()).filter(|(own, _)| Some(*own) != key || !row.is_true(3));
        add_object(&mut builder, kept.chain(key.filter(|_| !row.is_null(2)).map(|key| (key, row.variant(2).node()))));
        finish(&mut builder, out)
    })
}

fn pick(own: Call<'_>, is_kept: bool) -> Result<Typed> {
    let keys = match &own.arguments[1..] {
        [keys] if keys.sql_type == Some(SqlType::Array) => keys.clone(),
        _ => {
            let keys = (1..own.arguments.len()).map(|index| own.cast(index, TEXT));
            call(own.caster, "ARRAY_CONSTRUCT", keys.collect::<Result<_>>()?)?
        }
    };
    let arguments = [own.cast_in_documents(0, SqlType::Object)?, keys];
    Ok(own.caster.kernel(Kernel::ObjectPick { is_kept }, arguments, SqlType::Object))
}

pub(crate) fn run_pick(batch: &Batch<'_>, is_kept: bool) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let text = |node| if let Node::Text(key) = node { Some(key) } else { None };
        let mut keys: Vec<&[u8]> = elements(row.variant(1).node()).filter_map(text).collect();
        keys.sort_unstable();
        let kept = members(row.variant(0).node()).filter(|(key, _)| keys.binary_search(key).is_ok() == is_kept);
        add_object(&mut builder, kept);
        finish(&mut builder, out)
    })
}

pub(crate) fn run_of_arrays(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let [keys, values] = [0, 1].map(|argument| elements(row.variant(argument).node()));
        if keys.len() != values.len()
            || !keys.clone().all(|key| matches!(key, Node::Text(_) | Node::Null | Node::Undefined))
        {
            return Err(invalid_value("ARRAYS_TO_OBJECT takes keys that are text, and as many values"));
        }
        let member = |(key, value)| if let Node::Text(key) = key { Some((key, value)) } else { None };
        add_object(&mut builder, keys.zip(values).filter_map(member));
        finish(&mut builder, out)
    })
}

pub(crate) fn run_zip(batch: &Batch<'_>) -> Result<ArrayRef> {
    let keys: Vec<String> = (1..=batch.columns.len()).map(|number| format!("${number}")).collect();
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let mut arrays: Vec<_> = (0..keys.len()).map(|argument| elements(row.variant(argument).node())).collect();
        // Empty arrays give one object of nulls.
        let length = arrays.iter().map(ExactSizeIterator::len).fold(1, usize::max);
        row.check_room(out, row.size() + length * keys.len() * super::ELEMENT_BYTES)?;
        builder.begin_array();
        for _ in 0..length {
            let values = arrays.iter_mut().map(|array| array.next().unwrap_or(Node::Null));
            add_object(&mut builder, keys.iter().map(String::as_bytes).zip(values));
        }
        builder.end();
        finish(&mut builder, out)
    })
}
