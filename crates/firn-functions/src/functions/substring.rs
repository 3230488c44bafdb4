//! Functions that take a piece of text, or of a binary value.

use arrow::array::ArrayRef;
use firn_types::{Result, SqlType};

use super::text::{concat, is_binary, text_argument};
use super::{Call, Family, Function, call};
use crate::kernels::Kernel;
use crate::typing::arithmetic::{Operator, apply};
use crate::typing::rows::{Batch, Row};
use crate::typing::{BYTES, TEXT, Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Text
        .scalar(&["SUBSTR", "SUBSTRING"], "text, start [, length]", 2..=3, |mut call| {
            call.arguments.resize(3, literal::integer(i64::MAX));
            piece(&call, Kernel::Substr, 1)
        })
        .docs("The characters from `start` on. A negative start counts from the end.")
        .example("select substr('firn', 2, 2)", "ir"),
    Family::Text
        .scalar(&["LEFT"], "text, length", 2..=2, |call| piece(&call, Kernel::Left, 1))
        .docs("The first characters.")
        .example("select left('firn', 2)", "fi"),
    Family::Text
        .scalar(&["RIGHT"], "text, length", 2..=2, |call| piece(&call, Kernel::Right, 1))
        .docs("The last characters.")
        .example("select right('firn', 2)", "rn"),
    Family::Text
        .scalar(&["INSERT"], "text, start, length, replacement", 4..=4, insert)
        .docs("The text with so many characters from `start` on replaced.")
        .example("select insert('abc', 2, 1, 'XY')", "aXYc"),
    Family::Text
        .scalar(&["SPLIT_PART"], "text, separator, number", 3..=3, |call| piece(&call, Kernel::SplitPart, 2))
        .docs("One of the parts between separators. A negative number counts from the end.")
        .example("select split_part('a.b.c', '.', 2)", "b"),
];

/// A kernel of so many texts, and then integers. The text may be a constant that each row repeats.
fn piece(call: &Call<'_>, kernel: Kernel, texts: usize) -> Result<Typed> {
    if is_binary(&call.arguments[0]) && texts == 1 {
        let number = |index| call.cast(index, SqlType::Integer);
        let arguments = match kernel {
            Kernel::Substr => [call.argument(0), number(1)?, number(2)?],
            _ => [call.argument(0), literal::integer(1), number(1)?],
        };
        return Ok(call.caster.kernel(
            Kernel::SomeBytes { from_end: matches!(kernel, Kernel::Right) },
            arguments,
            BYTES,
        ));
    }
    let argument = |index| if index < texts { text_argument(call, index) } else { call.cast(index, SqlType::Integer) };
    let arguments = (0..call.arguments.len()).map(argument).collect::<Result<Vec<_>>>()?;
    Ok(call.caster.kernel(kernel, arguments, TEXT))
}

pub(crate) fn run_some_bytes(batch: &Batch<'_>, from_end: bool) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        let (bytes, start, count) = (row.bytes(0), row.integer(1), usize::try_from(row.integer(2)).unwrap_or(0));
        let skipped = match start {
            _ if from_end => Some(bytes.len().saturating_sub(count)),
            ..0 => bytes.len().checked_sub(start.unsigned_abs() as usize),
            _ => Some(start.max(1) as usize - 1),
        };
        let rest = skipped.and_then(|skipped| bytes.get(skipped..)).unwrap_or_default();
        row.append(out, &rest[..count.min(rest.len())]).map(|()| true)
    })
}

fn insert(own: Call<'_>) -> Result<Typed> {
    let (start, length) = (own.cast(1, SqlType::Integer)?, own.cast(2, SqlType::Integer)?);
    let kept = apply(own.caster, Operator::Subtract, start.clone(), literal::integer(1))?;
    let before = call(own.caster, "LEFT", vec![own.argument(0), kept])?;
    let after = call(own.caster, "SUBSTR", vec![own.argument(0), apply(own.caster, Operator::Add, start, length)?])?;
    concat(own.caster, vec![before, own.argument(3), after])
}

fn cut<'a>(batch: &'a Batch<'_>, piece: impl Fn(Row<'a>) -> &'a str) -> Result<ArrayRef> {
    batch.write_texts(|row, out| row.append(out, piece(row)).map(|()| true))
}

/// A start of 0 means 1, and a negative one counts from the end.
pub(crate) fn run_substring(batch: &Batch<'_>) -> Result<ArrayRef> {
    cut(batch, |row| {
        let (text, start) = (row.text(0), row.integer(1));
        let rest = if start < 0 {
            last(text, start.saturating_neg()).unwrap_or("")
        } else {
            &text[first(text, start - 1).len()..]
        };
        first(rest, row.integer(2))
    })
}

pub(crate) fn run_left(batch: &Batch<'_>) -> Result<ArrayRef> {
    cut(batch, |row| first(row.text(0), row.integer(1)))
}

pub(crate) fn run_right(batch: &Batch<'_>) -> Result<ArrayRef> {
    cut(batch, |row| last(row.text(0), row.integer(1)).unwrap_or(row.text(0)))
}

/// Up to `count` characters from the start.
#[inline]
pub(super) fn first(text: &str, count: i64) -> &str {
    let count = usize::try_from(count).unwrap_or(0);
    match text.get(..count) {
        Some(start) if start.is_ascii() => start,
        _ if count >= text.len() => text,
        _ => text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end]),
    }
}

/// The last `count` characters, if there are so many.
fn last(text: &str, count: i64) -> Option<&str> {
    let Ok(skipped) = usize::try_from(count.saturating_sub(1)) else { return Some("") };
    text.char_indices().nth_back(skipped).map(|(start, _)| &text[start..])
}

/// The parts of `text` between separators. An empty separator splits nothing.
pub(super) fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator)
}

/// Part 0 means 1, a negative one counts from the end, and one that is not there is empty.
pub(crate) fn run_split_part(batch: &Batch<'_>) -> Result<ArrayRef> {
    cut(batch, |row| {
        let (all, number) = (|| parts(row.text(0), row.text(1)), row.integer(2));
        let index = if number < 0 { all().count() as i64 + number } else { number.max(1) - 1 };
        usize::try_from(index).ok().and_then(|index| all().nth(index)).unwrap_or("")
    })
}
