//! Functions of text. Other types are converted to text first, and positions count characters from 1.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::ScalarUDF;
use firn_types::{Result, SqlType};

pub use super::like::like;
use super::{Call, Family, Function, MANY};
use crate::kernels::Kernel;
use crate::typing::arithmetic::{Operator, apply};
use crate::typing::rows::{Batch, as_text};
use crate::typing::{BYTES, Caster, TEXT, Typed, collation, invalid_arguments, kernel, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Text
        .scalar(&["CONCAT"], "text, ...", 1..=MANY, |call| concat(call.caster, call.arguments))
        .docs("Joins texts, or binary values.")
        .example("select concat('a', 'b', 1)", "ab1"),
    Family::Text
        .scalar(&["CONCAT_WS"], "separator, text, ...", 2..=MANY, |call| {
            let parts = call.arguments[1..].iter().flat_map(|part| [call.argument(0), part.clone()]);
            concat(call.caster, parts.skip(1).collect())
        })
        .docs("Joins texts with a separator between them.")
        .example("select concat_ws('-', 'a', 'b')", "a-b"),
    Family::Session
        .scalar(&["SYS_CONNECT_BY_PATH"], "value, separator", 2..=2, |call| {
            concat(call.caster, vec![text_argument(&call, 1)?, text_argument(&call, 0)?])
        })
        .stable()
        .docs(
            "With [CONNECT BY](queries.md#recursion): the values from the root to this row, each after the separator.",
        )
        .example("select sys_connect_by_path($1, '/') from values ('a') connect by level = 1", "/a"),
    Family::Text
        .scalar(&["LENGTH", "LEN", "CHAR_LENGTH", "CHARACTER_LENGTH"], "text", 1..=1, |call| {
            length(&call, unicode::character_length())
        })
        .docs("The number of characters, or of a binary value's bytes.")
        .example("select length('né')", "2"),
    Family::Text
        .scalar(&["OCTET_LENGTH"], "text", 1..=1, |call| length(&call, string::octet_length()))
        .docs("The number of bytes.")
        .example("select octet_length('né')", "3"),
    Family::Text
        .scalar(&["UPPER"], "text", 1..=1, |call| builtin(&call, string::upper(), TEXT))
        .docs("The text in upper case.")
        .example("select upper('né')", "NÉ"),
    Family::Text
        .scalar(&["LOWER"], "text", 1..=1, |call| builtin(&call, string::lower(), TEXT))
        .docs("The text in lower case.")
        .example("select lower('AB')", "ab"),
    Family::Text
        .scalar(&["TRIM"], "text [, characters]", 1..=2, |call| builtin(&call, string::btrim(), TEXT))
        .docs("Removes spaces, or these characters, from both ends.")
        .example("select trim('-a-', '-')", "a"),
    Family::Text
        .scalar(&["LTRIM"], "text [, characters]", 1..=2, |call| builtin(&call, string::ltrim(), TEXT))
        .docs("Removes spaces, or these characters, from the start.")
        .example("select ltrim('007', '0')", "7"),
    Family::Text
        .scalar(&["RTRIM"], "text [, characters]", 1..=2, |call| builtin(&call, string::rtrim(), TEXT))
        .docs("Removes spaces, or these characters, from the end.")
        .example("select rtrim('1.50', '0')", "1.5"),
    Family::Text
        .scalar(&["CONTAINS"], "text, part", 2..=2, |call| builtin(&call, string::contains(), SqlType::Boolean))
        .docs("Whether the text holds the part.")
        .example("select contains('firn', 'ir')", "true"),
    Family::Text
        .scalar(&["STARTSWITH"], "text, prefix", 2..=2, |call| builtin(&call, string::starts_with(), SqlType::Boolean))
        .docs("Whether the text starts with the prefix.")
        .example("select startswith('firn', 'fi')", "true"),
    Family::Text
        .scalar(&["ENDSWITH"], "text, suffix", 2..=2, |call| builtin(&call, string::ends_with(), SqlType::Boolean))
        .docs("Whether the text ends with the suffix.")
        .example("select endswith('firn', 'fi')", "false"),
    Family::Text
        .scalar(&["REVERSE"], "text", 1..=1, |call| builtin(&call, unicode::reverse(), TEXT))
        .docs("The characters in reverse order.")
        .example("select reverse('abc')", "cba"),
    Family::Text
        .scalar(&["BIT_LENGTH"], "text", 1..=1, |call| {
            apply(call.caster, Operator::Multiply, length(&call, string::octet_length())?, literal::integer(8))
        })
        .docs("The number of bits.")
        .example("select bit_length('né')", "24"),
    Family::Text
        .scalar(&["RTRIMMED_LENGTH"], "text", 1..=1, |call| {
            super::call(call.caster, "LENGTH", vec![builtin(&call, string::rtrim(), TEXT)?])
        })
        .docs("The number of characters, without the spaces at the end.")
        .example("select rtrimmed_length(' a  ')", "2"),
    Family::Text
        .scalar(&["LIKE"], "text, pattern [, escape]", 2..=3, |call| like_call(&call, false))
        .docs("The operator LIKE, as a function.")
        .example("select like('firn', 'f%')", "true"),
    Family::Text
        .scalar(&["ILIKE"], "text, pattern [, escape]", 2..=3, |call| like_call(&call, true))
        .docs("The operator ILIKE, as a function.")
        .example("select ilike('firn', 'F%')", "true"),
    Family::Text
        .scalar(&["POSITION", "CHARINDEX"], "part, text [, start]", 2..=3, position)
        .docs("Where the part first starts, or 0.")
        .example("select position('r', 'firn')", "3"),
];

pub(super) fn is_binary(value: &Typed) -> bool {
    matches!(value.sql_type, Some(SqlType::Binary { .. }))
}

/// An argument as text. Bytes are refused, as the function would work on their hex digits.
pub(super) fn text_argument(call: &Call<'_>, index: usize) -> Result<Typed> {
    if is_binary(&call.arguments[index]) { Err(call.invalid()) } else { call.cast(index, TEXT) }
}

/// A function of text that DataFusion has with the same meaning.
fn builtin(call: &Call<'_>, function: Arc<ScalarUDF>, result: SqlType) -> Result<Typed> {
    let arguments = (0..call.arguments.len()).map(|index| Ok(text_argument(call, index)?.expr));
    Ok(Typed::builtin(function.call(arguments.collect::<Result<_>>()?), result))
}

fn like_call(call: &Call<'_>, ignores_case: bool) -> Result<Typed> {
    like(call.caster, call.argument(0), call.argument(1), call.arguments.get(2).cloned(), ignores_case)
}

fn position(mut call: Call<'_>) -> Result<Typed> {
    call.arguments.swap(0, 1);
    if call.arguments.len() == 2 {
        return builtin(&call, unicode::strpos(), SqlType::Integer);
    }
    let arguments = [text_argument(&call, 0)?, text_argument(&call, 1)?, call.cast(2, SqlType::Integer)?];
    Ok(call.caster.kernel(Kernel::PositionFrom, arguments, SqlType::Integer))
}

pub(crate) fn run_position_from(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| {
        let (text, start) = (row.text(0), row.integer(2).max(1));
        let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
        let rest = starts.nth(start as usize - 1).map(|offset| &text[offset..]);
        let skipped = rest.and_then(|rest| Some(rest[..rest.find(row.text(1))?].chars().count()));
        Ok(Some(skipped.map_or(0, |skipped| start + skipped as i64)))
    })
}

fn length(call: &Call<'_>, of_text: Arc<ScalarUDF>) -> Result<Typed> {
    if !is_binary(&call.arguments[0]) {
        return builtin(call, of_text, SqlType::Integer);
    }
    Ok(kernel(Kernel::ByteLength, [call.argument(0)], SqlType::Integer))
}

pub(crate) fn run_byte_length(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| Ok(Some(row.bytes(0).len() as i64)))
}

/// `||`, and CONCAT: NULL if any part is.
pub fn concat(caster: &Caster, parts: Vec<Typed>) -> Result<Typed> {
    let binary = parts.iter().any(is_binary);
    if binary && parts.iter().any(|part| part.sql_type.is_some() && !is_binary(part)) {
        return Err(invalid_arguments("||", &parts));
    }
    let (result, collation) = (if binary { BYTES } else { TEXT }, collation::common(&parts)?);
    let parts = parts.into_iter().map(|part| caster.cast(part, result)).collect::<Result<Vec<_>>>()?;
    Ok(caster.kernel(Kernel::Concat, parts, result).with_collation(collation))
}

pub(crate) fn run_concat(batch: &Batch<'_>) -> Result<ArrayRef> {
    let joined = batch.write_rows(|row, out| {
        row.check_room(out, row.size())?;
        (0..batch.columns.len()).for_each(|part| out.extend_from_slice(row.bytes(part)));
        Ok(true)
    })?;
    if batch.result == TEXT { as_text(&joined) } else { Ok(joined) }
}
