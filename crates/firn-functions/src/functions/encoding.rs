//! Base64 and compression.

use std::io::{self, Read, Write};

use arrow::array::ArrayRef;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use firn_types::convert::excerpt;
use firn_types::{MAX_BINARY_LENGTH, Result};
use serde::{Deserialize, Serialize};

use super::characters::utf8_text;
use super::text::text_argument;
use super::{Call, Family, Function, needs_constant};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{BYTES, TEXT, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Hash
        .scalar(&["BASE64_ENCODE"], "value [, line length [, alphabet]]", 1..=3, |call| {
            let line = call.constant(1, 0..=i32::MAX.into())?.unwrap_or(0) as usize;
            let encode = Kernel::ToBase64 { line, signs: signs(&call, 2)? };
            Ok(call.caster.kernel(encode, [call.text_or_bytes(0)?], TEXT))
        })
        .docs("The bytes in Base64. The alphabet has up to three characters, to stand for `+`, `/` and `=`.")
        .example("select base64_encode('firn')", "Zmlybg=="),
    Family::Hash
        .scalar(&["BASE64_DECODE_BINARY"], "text [, alphabet]", 1..=2, from_base64)
        .docs("The bytes that Base64 stands for.")
        .example("select base64_decode_binary('_-8', '-_')", "FFEF"),
    Family::Hash
        .scalar(&["TRY_BASE64_DECODE_BINARY"], "text [, alphabet]", 1..=2, from_base64)
        .docs("Like BASE64_DECODE_BINARY, but NULL for a bad value.")
        .example("select try_base64_decode_binary('!') is null", "true"),
    Family::Hash
        .scalar(&["BASE64_DECODE_STRING"], "text [, alphabet]", 1..=2, from_base64)
        .docs("The text that Base64 stands for.")
        .example("select base64_decode_string('Zmlybg==')", "firn"),
    Family::Hash
        .scalar(&["TRY_BASE64_DECODE_STRING"], "text [, alphabet]", 1..=2, from_base64)
        .docs("Like BASE64_DECODE_STRING, but NULL for a bad value.")
        .example("select try_base64_decode_string('/w==') is null", "true"),
    Family::Hash
        .scalar(&["COMPRESS"], "value, method", 2..=2, |call| {
            Ok(call.caster.kernel(Kernel::Compress { method: method(&call)? }, [call.text_or_bytes(0)?], BYTES))
        })
        .docs("The bytes compressed by `'SNAPPY'`, `'ZLIB'`, `'ZSTD'` or `'BZ2'`, or at a level as in `'ZLIB(9)'`.")
        .example("select compress('firn', 'snappy')", "040C6669726E"),
    Family::Hash
        .scalar(&["DECOMPRESS_BINARY"], "bytes, method", 2..=2, decompress)
        .docs("The bytes that were compressed.")
        .example("select decompress_binary(compress('firn', 'bz2'), 'bz2')", "6669726E"),
    Family::Hash
        .scalar(&["DECOMPRESS_STRING"], "bytes, method", 2..=2, decompress)
        .docs("The text that was compressed.")
        .example("select decompress_string(compress('firn', 'zstd'), 'zstd')", "firn"),
];

const USUAL_SIGNS: [u8; 3] = *b"+/=";

fn signs(call: &Call<'_>, index: usize) -> Result<[u8; 3]> {
    let Some(argument) = call.arguments.get(index) else { return Ok(USUAL_SIGNS) };
    let given = argument.constant_text().filter(|text| text.len() <= 3).map(str::as_bytes);
    let signs = given.map(|given| [0, 1, 2].map(|place| *given.get(place).unwrap_or(&USUAL_SIGNS[place])));
    let is_sound =
        |signs @ [a, b, c]: &[u8; 3]| signs.iter().all(u8::is_ascii_punctuation) && a != b && b != c && a != c;
    signs.filter(is_sound).ok_or_else(|| needs_constant(call.name, argument, "string of up to three different signs"))
}

/// Swaps a sign of one alphabet for that of the other.
fn respelled(byte: u8, from: [u8; 3], to: [u8; 3]) -> u8 {
    from.iter().position(|sign| *sign == byte).map_or(byte, |place| to[place])
}

pub(crate) fn run_to_base64(batch: &Batch<'_>, line: usize, signs: [u8; 3]) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let mut text = STANDARD.encode(row.bytes(0)).into_bytes();
        text.iter_mut().for_each(|byte| *byte = respelled(*byte, USUAL_SIGNS, signs));
        for (number, part) in text.chunks(if line == 0 { usize::MAX } else { line }).enumerate() {
            row.append(out, if number > 0 { "\n" } else { "" })?;
            row.append(out, part)?;
        }
        Ok(true)
    })
}

fn from_base64(call: Call<'_>) -> Result<Typed> {
    let lenient = call.name.starts_with("TRY_");
    let decode = Kernel::FromBase64 { signs: signs(&call, 1)?, lenient };
    let bytes = call.caster.kernel(decode, [text_argument(&call, 0)?], BYTES);
    Ok(if call.name.ends_with("STRING") { utf8_text(bytes, lenient) } else { bytes })
}

pub(crate) fn run_from_base64(batch: &Batch<'_>, signs: [u8; 3], lenient: bool) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        let digits = row.text(0).trim_end().trim_end_matches(char::from(signs[2])).bytes();
        let digits = digits.filter(|byte| !byte.is_ascii_whitespace()).map(|byte| respelled(byte, signs, USUAL_SIGNS));
        match STANDARD_NO_PAD.decode(digits.collect::<Vec<u8>>()) {
            Ok(bytes) => row.append(out, bytes).map(|()| true),
            Err(_) if lenient => Ok(false),
            Err(_) => Err(invalid_value(format!("'{}' is not valid Base64", excerpt(row.bytes(0))))),
        }
    })
}

/// Each with its level, or 0 for the usual one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Method {
    Snappy,
    Zlib(u8),
    Zstd(u8),
    Bz2(u8),
}

fn method(call: &Call<'_>) -> Result<Method> {
    let read = |text: &str| {
        let (name, level) = text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((text, "0"));
        match (name.to_uppercase().as_str(), level.parse().ok()?) {
            ("SNAPPY", _) => Some(Method::Snappy),
            ("ZLIB", level @ ..=9) => Some(Method::Zlib(level)),
            ("ZSTD", level @ ..=22) => Some(Method::Zstd(level)),
            ("BZ2", level @ ..=9) => Some(Method::Bz2(level)),
            _ => None,
        }
    };
    let found = call.arguments[1].constant_text().and_then(read);
    found.ok_or_else(|| needs_constant(call.name, &call.arguments[1], "'SNAPPY', 'ZLIB', 'ZSTD' or 'BZ2'"))
}

fn compressed(bytes: &[u8], method: Method) -> io::Result<Vec<u8>> {
    let or_usual = |level: u8| if level == 0 { 6 } else { level.into() };
    match method {
        Method::Snappy => Ok(snap::raw::Encoder::new().compress_vec(bytes)?),
        Method::Zstd(level) => zstd::bulk::compress(bytes, level.into()),
        Method::Zlib(level) => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(or_usual(level)));
            encoder.write_all(bytes).and_then(|()| encoder.finish())
        }
        Method::Bz2(level) => {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::new(or_usual(level)));
            encoder.write_all(bytes).and_then(|()| encoder.finish())
        }
    }
}

pub(crate) fn run_compress(batch: &Batch<'_>, method: Method) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        batch.check_cancelled()?;
        let failed = |cause| invalid_value(format!("Cannot compress the value: {cause}"));
        row.append(out, compressed(row.bytes(0), method).map_err(failed)?).map(|()| true)
    })
}

fn decompress(call: Call<'_>) -> Result<Typed> {
    let bytes = call.caster.kernel(Kernel::Decompress { method: method(&call)? }, [call.cast(0, BYTES)?], BYTES);
    Ok(if call.name.ends_with("STRING") { utf8_text(bytes, false) } else { bytes })
}

fn write_decompressed(row: Row<'_>, method: Method, out: &mut Vec<u8>) -> Result<bool> {
    let damaged = |cause: io::Error| invalid_value(format!("Cannot decompress the value: {cause}"));
    let (bytes, mut size) = (row.bytes(0), 0);
    let check = |out: &[u8], size: usize, more| match size > MAX_BINARY_LENGTH as usize {
        true => Err(invalid_value(format!("A decompressed value is longer than {} MB", MAX_BINARY_LENGTH >> 20))),
        false => row.check_room(out, more),
    };
    let mut reader: Box<dyn Read> = match method {
        Method::Zlib(_) => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        Method::Zstd(_) => Box::new(zstd::Decoder::with_buffer(bytes).map_err(damaged)?),
        Method::Bz2(_) => Box::new(bzip2::bufread::BzDecoder::new(bytes)),
        Method::Snappy => {
            let size = snap::raw::decompress_len(bytes).map_err(|cause| damaged(cause.into()))?;
            check(out, size, size)?;
            out.extend(snap::raw::Decoder::new().decompress_vec(bytes).map_err(|cause| damaged(cause.into()))?);
            return Ok(true);
        }
    };
    while let added @ 1.. = reader.by_ref().take(1 << 16).read_to_end(out).map_err(damaged)? {
        size += added;
        check(out, size, 0)?;
    }
    Ok(true)
}

pub(crate) fn run_decompress(batch: &Batch<'_>, method: Method) -> Result<ArrayRef> {
    batch.write_rows(|row, out| write_decompressed(row, method, out))
}
