//! GET and its relatives, which find one part of a value.

use arrow::array::ArrayRef;
use firn_types::variant::{Node, Step, Variant};
use firn_types::{Result, SqlType};

use super::get::follow;
use super::{find_parts, path, viewed};
use crate::functions::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, literal};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["GET"], "variant, key or index", 2..=2, member)
        .docs("A member of an object, or an element of an array.")
        .example("select get(array_construct(5, 7), 1)", "7"),
    Family::Variant
        .scalar(&["GET_PATH"], "variant, path", 2..=2, at_path)
        .docs("The value at a path.")
        .example(r#"select get_path(parse_json('{"a": [5, 7]}'), 'a[0]')"#, "5"),
    Family::Variant
        .scalar(&["GET_IGNORE_CASE"], "object, key", 2..=2, member_in_any_case)
        .docs("A member, by its key in any case. An exact match comes first.")
        .example("select get_ignore_case(object_construct('a', 1), 'A')", "1"),
    Family::Variant
        .scalar(&["XMLGET"], "element, tag [, index]", 2..=3, child_element)
        .docs("A child of an XML element, by its tag.")
        .example(r#"select xmlget(parse_json('{"@": "a", "$": {"@": "b", "$": 1}}'), 'b')"#, r#"{"$":1,"@":"b"}"#),
];

/// The first argument, which must be able to have parts.
fn container(call: &Call<'_>) -> Result<Typed> {
    let value = call.variant(0)?;
    if call.arguments[0].sql_type.is_none_or(SqlType::is_semi_structured) { Ok(value) } else { Err(call.invalid()) }
}

fn index(number: i64) -> Result<usize> {
    usize::try_from(number).map_err(|_| path::invalid(&number.to_string()))
}

/// A number picks an element of an array, and text a member of an object.
fn member(call: Call<'_>) -> Result<Typed> {
    let value = container(&call)?;
    let subscript = match call.arguments[1].sql_type {
        Some(SqlType::Varchar { .. } | SqlType::Variant) => call.argument(1),
        None | Some(SqlType::Integer | SqlType::Number { .. } | SqlType::Float) => call.cast(1, SqlType::Integer)?,
        _ => return Err(call.invalid()),
    };
    if let Some(key) = subscript.constant_text() {
        return Ok(follow(call.caster, value, vec![Step::Key(key.to_owned())]));
    }
    if let Some(Ok(index)) = subscript.constant_integer().map(index) {
        return Ok(follow(call.caster, value, vec![Step::Index(index)]));
    }
    let arguments = [viewed(value), call.caster.cast(subscript, SqlType::Variant)?];
    Ok(call.caster.kernel(Kernel::Get, arguments, SqlType::Variant))
}

pub(crate) fn run_member(batch: &Batch<'_>) -> Result<ArrayRef> {
    find_parts(batch, |row| {
        Ok(match (row.variant(0).node(), row.variant(1).node()) {
            (Node::Object(object), Node::Text(key)) => object.get(key),
            (Node::Array(array), Node::Integer(number)) => array.get(index(number)?),
            _ => None,
        })
    })
}

fn at_path(call: Call<'_>) -> Result<Typed> {
    let (value, text) = (container(&call)?, call.cast(1, TEXT)?);
    if let Some(constant) = text.constant_text() {
        return Ok(follow(call.caster, value, path::parse(constant).map_err(|error| error.at(text.span))?));
    }
    Ok(call.caster.kernel(Kernel::GetPath, [viewed(value), text], SqlType::Variant))
}

pub(crate) fn run_at_path(batch: &Batch<'_>) -> Result<ArrayRef> {
    find_parts(batch, |row| Ok(row.variant(0).at(&path::parse(row.text(1))?)))
}

/// An exact match comes before any other.
fn member_in_any_case(call: Call<'_>) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::GetIgnoreCase, [viewed(container(&call)?), call.cast(1, TEXT)?], SqlType::Variant))
}

pub(crate) fn run_member_in_any_case(batch: &Batch<'_>) -> Result<ArrayRef> {
    find_parts(batch, |row| {
        let Node::Object(object) = row.variant(0).node() else { return Ok(None) };
        Ok(object.get(row.text(1).as_bytes()).or_else(|| {
            let wanted = row.text(1).to_lowercase();
            let found = object.iter().find(|(key, _)| String::from_utf8_lossy(key).to_lowercase() == wanted);
            found.map(|(_, value)| value)
        }))
    })
}

/// The nth child with a tag. An element has its tag under `@`, and under `$` its text, its child or an array of them.
fn child_element(mut call: Call<'_>) -> Result<Typed> {
    call.arguments.resize(3, literal::integer(0));
    let arguments = [viewed(container(&call)?), call.cast(1, TEXT)?, call.cast(2, SqlType::Integer)?];
    Ok(call.caster.kernel(Kernel::XmlGet, arguments, SqlType::Object))
}

pub(crate) fn run_child_element(batch: &Batch<'_>) -> Result<ArrayRef> {
    fn field<'a>(element: Variant<'a>, key: &[u8]) -> Option<Variant<'a>> {
        if let Node::Object(object) = element.node() { object.get(key) } else { None }
    }
    fn child<'a>(element: Variant<'a>, tag: &str, instance: usize) -> Option<Variant<'a>> {
        let has_tag = |child: &Variant<'_>| matches!(field(*child, b"@").map(Variant::node), Some(Node::Text(name)) if name == tag.as_bytes());
        let content = field(element, b"$")?;
        match content.node() {
            Node::Array(children) => children.iter().filter(has_tag).nth(instance),
            _ => Some(content).filter(|only| instance == 0 && has_tag(only)),
        }
    }
    find_parts(batch, |row| Ok(row.integer(2).try_into().ok().and_then(|nth| child(row.variant(0), row.text(1), nth))))
}
