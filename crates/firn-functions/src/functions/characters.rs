//! Functions that pad, replace and encode text.

use std::collections::HashMap;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use firn_types::convert::{BinaryFormat, TextFormats, excerpt};
use firn_types::{Code, Error, Result, SqlType};
use memchr::memmem::Finder;

use super::substring::first;
use super::text::text_argument;
use super::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, kernel, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Text
        .scalar(&["LPAD"], "text, length [, padding]", 2..=3, pad)
        .docs("Pads the start to a length, or cuts the text to it.")
        .example("select lpad('7', 3, '0')", "007"),
    Family::Text
        .scalar(&["RPAD"], "text, length [, padding]", 2..=3, pad)
        .docs("Pads the end to a length, or cuts the text to it.")
        .example("select rpad('a', 4, 'xy')", "axyx"),
    Family::Text
        .scalar(&["REPLACE"], "text, search [, replacement]", 2..=3, |call| rewrite(call, Kernel::Replace))
        .docs("Replaces or removes every occurrence.")
        .example("select replace('a-b-c', '-', '+')", "a+b+c"),
    Family::Text
        .scalar(&["TRANSLATE"], "text, from, to", 3..=3, |call| rewrite(call, Kernel::Translate))
        .docs("Swaps each character in `from` for its partner in `to`, or removes it if it has none.")
        .example("select translate('abc', 'ab', 'x')", "xc"),
    Family::Text
        .scalar(&["REPEAT"], "text, count", 2..=2, repeat)
        .docs("The text so many times.")
        .example("select repeat('ab', 2)", "abab"),
    Family::Text
        .scalar(&["SPACE"], "count", 1..=1, |call| {
            repeat(Call { arguments: vec![literal::text(" "), call.argument(0)], ..call })
        })
        .docs("So many spaces.")
        .example("select length(space(3))", "3"),
    Family::Text
        .scalar(&["ASCII"], "text", 1..=1, |call| first_code(&call, Kernel::Ascii))
        .docs("The first byte, or 0 for empty text.")
        .example("select ascii('A')", "65"),
    Family::Text
        .scalar(&["UNICODE"], "text", 1..=1, |call| first_code(&call, Kernel::Unicode))
        .docs("The code point of the first character, or 0 for empty text.")
        .example("select unicode('é')", "233"),
    Family::Text
        .scalar(&["CHR", "CHAR"], "code", 1..=1, character)
        .docs("The character with this code point.")
        .example("select chr(65)", "A"),
    Family::Hash
        .scalar(&["HEX_ENCODE"], "value [, case]", 1..=2, hex_encode)
        .docs("The bytes as hex digits, in lower case if `case` is 0.")
        .example("select hex_encode('Jo')", "4A6F"),
    Family::Hash
        .scalar(&["HEX_DECODE_BINARY"], "digits", 1..=1, |call| from_hex(&call))
        .docs("The bytes that hex digits stand for.")
        .example("select hex_decode_binary('4a6f')", "4A6F"),
    Family::Hash
        .scalar(&["TRY_HEX_DECODE_BINARY"], "digits", 1..=1, |call| from_hex(&call))
        .docs("Like HEX_DECODE_BINARY, but NULL for a bad value.")
        .example("select try_hex_decode_binary('x') is null", "true"),
    Family::Hash
        .scalar(&["HEX_DECODE_STRING"], "digits", 1..=1, |call| {
            Ok(utf8_text(from_hex(&call)?, call.name.starts_with("TRY_")))
        })
        .docs("The text that hex digits stand for.")
        .example("select hex_decode_string('4a6f')", "Jo"),
    Family::Hash
        .scalar(&["TRY_HEX_DECODE_STRING"], "digits", 1..=1, |call| {
            Ok(utf8_text(from_hex(&call)?, call.name.starts_with("TRY_")))
        })
        .docs("Like HEX_DECODE_STRING, but NULL for a bad value.")
        .example("select try_hex_decode_string('x') is null", "true"),
];

/// Makes text exactly as long as asked, unless the padding is empty.
fn pad(mut call: Call<'_>) -> Result<Typed> {
    call.arguments.resize(3, literal::text(" "));
    let arguments = [text_argument(&call, 0)?, call.cast(1, SqlType::Integer)?, text_argument(&call, 2)?];
    Ok(call.caster.kernel(Kernel::Pad { at_start: call.name == "LPAD" }, arguments, TEXT))
}

pub(crate) fn run_pad(batch: &Batch<'_>, at_start: bool) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let (text, filler) = (first(row.text(0), row.integer(1)), row.text(2));
        let missing = usize::try_from(row.integer(1)).unwrap_or(0) - text.chars().count();
        let width = filler.chars().count().max(1);
        let (repeats, rest) = (missing / width, first(filler, (missing % width) as i64));
        let repeated = repeats.saturating_mul(filler.len());
        row.check_room(out, repeated.saturating_add(rest.len() + text.len()))?;

        let (before, after) = if at_start { ("", text) } else { (text, "") };
        out.extend(before.as_bytes());
        match filler.as_bytes() {
            [] => {}
            [byte] => out.resize(out.len() + repeats, *byte),
            bytes => (0..repeats).for_each(|_| out.extend(bytes)),
        }
        out.extend(rest.as_bytes());
        out.extend(after.as_bytes());
        Ok(true)
    })
}

fn repeat(call: Call<'_>) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::Repeat, [text_argument(&call, 0)?, call.cast(1, SqlType::Integer)?], TEXT))
}

pub(crate) fn run_repeat(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let (text, count) = (row.bytes(0), usize::try_from(row.integer(1)).unwrap_or(0));
        row.check_room(out, text.len().saturating_mul(count))?;
        (0..if text.is_empty() { 0 } else { count }).for_each(|_| out.extend(text));
        Ok(true)
    })
}

/// A kernel of three texts, of which the last is empty if it is not given.
fn rewrite(mut call: Call<'_>, kernel: Kernel) -> Result<Typed> {
    call.arguments.resize(3, literal::text(""));
    let arguments = [text_argument(&call, 0)?, text_argument(&call, 1)?, text_argument(&call, 2)?];
    Ok(call.caster.kernel(kernel, arguments, TEXT))
}

pub(crate) fn run_replace(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut finder = Finder::new("");
    batch.write_texts(|row, out| {
        let (text, sought, mut copied) = (row.text(0).as_bytes(), row.text(1).as_bytes(), 0);
        if finder.needle() != sought {
            finder = Finder::new(sought);
        }
        while let Some(skipped) = finder.find(&text[copied..]).filter(|_| !sought.is_empty()) {
            row.append(out, &text[copied..][..skipped])?;
            row.append(out, row.text(2))?;
            copied += skipped + sought.len();
        }
        row.append(out, &text[copied..]).map(|()| true)
    })
}

pub(crate) fn run_translate(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (mut alphabets, mut targets) = (("", ""), HashMap::new());
    batch.write_texts(|row, out| {
        if alphabets != (row.text(1), row.text(2)) {
            alphabets = (row.text(1), row.text(2));
            targets.clear();
            let mut replacements = row.text(2).chars();
            for source in row.text(1).chars() {
                targets.entry(source).or_insert(replacements.next());
            }
        }
        for character in row.text(0).chars().filter_map(|own| targets.get(&own).copied().unwrap_or(Some(own))) {
            row.append(out, character.encode_utf8(&mut [0; 4]).as_bytes())?;
        }
        Ok(true)
    })
}

fn first_code(call: &Call<'_>, code: Kernel) -> Result<Typed> {
    Ok(kernel(code, [text_argument(call, 0)?], SqlType::Integer))
}

pub(crate) fn run_ascii(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| Ok(Some(row.text(0).bytes().next().map_or(0, i64::from))))
}

pub(crate) fn run_unicode(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| Ok(Some(i64::from(row.text(0).chars().next().map_or(0, u32::from)))))
}

fn character(call: Call<'_>) -> Result<Typed> {
    Ok(kernel(Kernel::Chr, [call.cast(0, SqlType::Integer)?], SqlType::varchar(1)))
}

pub(crate) fn run_character(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<StringArray, _>(|row| {
        let code = row.integer(0);
        let invalid = || Error::data(Code::INVALID_VALUE, format!("Invalid character code {code} in the CHR input"));
        Ok(Some(u32::try_from(code).ok().and_then(char::from_u32).ok_or_else(invalid)?.to_string()))
    })
}

/// Reads text as bytes, whatever format the statement has for that.
fn read_bytes(call: &Call<'_>, binary: BinaryFormat) -> Result<Typed> {
    let caster = call.caster.with_formats(TextFormats { binary, ..TextFormats::default() });
    let bytes = SqlType::Binary { length: firn_types::MAX_BINARY_LENGTH };
    caster.convert(text_argument(call, 0)?, bytes, call.name.starts_with("TRY_"), "")
}

fn from_hex(call: &Call<'_>) -> Result<Typed> {
    read_bytes(call, BinaryFormat::Hex)
}

/// The digits are in upper case unless the second argument is 0.
fn hex_encode(call: Call<'_>) -> Result<Typed> {
    let bytes = match call.arguments[0].sql_type {
        Some(SqlType::Binary { .. }) => call.argument(0),
        _ => read_bytes(&call, BinaryFormat::Utf8)?,
    };
    let digits = call.caster.cast(bytes, TEXT)?;
    match call.constant(1, 0..=1)? {
        Some(0) => super::call(call.caster, "LOWER", vec![digits]),
        _ => Ok(digits),
    }
}

/// The text that bytes hold. If they are not UTF-8, it is NULL if `lenient` and otherwise an error.
pub(super) fn utf8_text(bytes: Typed, lenient: bool) -> Typed {
    kernel(Kernel::Utf8 { lenient }, [bytes], TEXT)
}

pub(crate) fn run_utf8(batch: &Batch<'_>, lenient: bool) -> Result<ArrayRef> {
    batch.map_rows::<StringArray, _>(|row| match str::from_utf8(row.bytes(0)) {
        Err(_) if !lenient => {
            let message = format!("Invalid UTF8 detected while decoding '{}'", excerpt(row.bytes(0)));
            Err(Error::data(Code::INVALID_VALUE, message))
        }
        text => Ok(text.ok()),
    })
}
