//! Rows as CSV: quoted and escaped so that the same format loads them back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{Array, RecordBatch};
use arrow::buffer::NullBuffer;
use firn_types::convert::excerpt;
use firn_types::{Code, Column, Error, Result, Schema, SqlType};

use super::values::Values;
use crate::{CsvFormat, RecordDelimiter};

const CANNOT_UNLOAD: Code = Code::new(100093, "22000");
/// All that the default text of a number, a boolean, a date or a time can hold.
const PLAIN_BYTES: &[u8] = b"0123456789+-.: ZeEtruefalsNin";

pub struct CsvWriter {
    format: CsvFormat,
    columns: Vec<Column>,
    field_end: Vec<u8>,
    record_end: Vec<u8>,
    /// Outside quotes.
    escape: Option<u8>,
    /// The bytes that may need escaping: outside quotes, and inside.
    is_special: [[bool; 256]; 2],
    has_null_lookalike: AtomicBool,
}

/// One column of a batch, and how much care its values need.
struct Field<'a> {
    values: Values<'a>,
    nulls: Option<&'a NullBuffer>,
    null: Result<Vec<u8>>,
    quote: Option<u8>,
    /// No value needs escaping, is empty or reads as NULL.
    is_plain: bool,
}

impl CsvWriter {
    pub fn new(format: &CsvFormat, schema: &Schema) -> Result<CsvWriter> {
        let needs = |option| Error::compilation(Code::INVALID_VALUE, format!("unloading these rows needs a {option}"));
        let record_end = match &format.record_delimiter {
            RecordDelimiter::LineBreak => b"\n".to_vec(),
            RecordDelimiter::Bytes(bytes) => bytes.clone(),
            RecordDelimiter::None => Vec::new(),
        };
        if format.field_delimiter.is_none() && schema.columns.len() > 1 {
            return Err(needs("FIELD_DELIMITER"));
        }
        let field_end = format.field_delimiter.clone().unwrap_or_default();
        let escape = format.escape.filter(|_| format.quote.is_none()).or(format.escape_unenclosed);
        let carriage_return = (format.record_delimiter == RecordDelimiter::LineBreak).then_some(b'\r');
        let table = |bytes: &[Option<u8>]| std::array::from_fn(|byte| bytes.contains(&Some(byte as u8)));
        let outside = table(&[field_end.first().copied(), record_end.first().copied(), escape, carriage_return]);
        let is_special = [outside, table(&[format.quote, format.escape])];
        let (format, columns, has_null_lookalike) = (format.clone(), schema.columns.clone(), AtomicBool::new(false));
        Ok(CsvWriter { format, columns, field_end, record_end, escape, is_special, has_null_lookalike })
    }

    pub fn header(&self, schema: &Schema) -> Vec<u8> {
        let name = |column: &Column| {
            let mut name = Vec::new();
            match self.format.quote {
                Some(quote) => self.enclose(column.name.as_bytes(), quote, &mut name),
                None => name.extend_from_slice(column.name.as_bytes()),
            }
            name
        };
        let names: Vec<_> = schema.columns.iter().map(name).collect();
        [names.join(self.field_end.as_slice()), self.record_end.clone()].concat()
    }

    pub fn take_null_lookalike(&self) -> bool {
        self.has_null_lookalike.swap(false, Relaxed)
    }

    pub fn write(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let fields = batch.columns().iter().zip(&self.columns).enumerate();
        let fields: Vec<_> = fields.map(|(place, (array, column))| self.field(array, column, place)).collect();
        let (mut scratch, start) = (Vec::new(), out.len());
        for row in 0..batch.num_rows() {
            if row == 16 {
                out.reserve((out.len() - start) / 14 * batch.num_rows());
            }
            for (place, field) in fields.iter().enumerate() {
                match self.field_end[..] {
                    _ if place == 0 => {}
                    [byte] => out.push(byte),
                    _ => out.extend_from_slice(&self.field_end),
                }
                if field.nulls.is_some_and(|nulls| nulls.is_null(row)) {
                    out.extend_from_slice(field.null.as_ref().map_err(Error::clone)?);
                } else if field.is_plain {
                    field.quote.into_iter().for_each(|quote| out.push(quote));
                    field.values.write(row, &self.format.text, out);
                    field.quote.into_iter().for_each(|quote| out.push(quote));
                } else {
                    self.write_with_care(field, row, place, &mut scratch, out)?;
                }
            }
            out.extend_from_slice(&self.record_end);
        }
        Ok(())
    }

    fn field<'a>(&'a self, array: &'a dyn Array, column: &Column, place: usize) -> Field<'a> {
        use SqlType::{Boolean, Float, Integer, Number};
        let (formats, null_if) = (&self.format.text, &self.format.null_if);
        let values = Values::of(array, column.sql_type, formats);
        let is_clean =
            |bytes: &[u8], quoted: bool| !bytes.iter().any(|&b| self.is_special[usize::from(quoted)][b as usize]);
        // A number is quoted only if it could hold a delimiter.
        let is_bare =
            matches!(column.sql_type, Integer | Number { .. } | Float | Boolean) && is_clean(PLAIN_BYTES, false);
        let quote = self.format.quote.filter(|_| !is_bare);
        let is_plain = match values {
            Values::Texts(texts) => {
                let offsets = texts.value_offsets();
                let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
                let lacks = |byte: u8| memchr::memchr(byte, bytes).is_none();
                (0..=u8::MAX).filter(|&byte| !is_clean(&[byte], quote.is_some())).all(lacks)
                    && null_if.iter().all(|null| null.bytes().next().is_some_and(lacks))
                    && (quote.is_some() || offsets.windows(2).all(|pair| pair[0] < pair[1]))
            }
            Values::Binaries(_) | Values::Documents(_) => false,
            Values::Dates(_, Some(_)) | Values::Times(_, Some(_)) | Values::Timestamps(_, Some(_), _) => false,
            _ => {
                is_clean(PLAIN_BYTES, quote.is_some())
                    && !null_if.iter().any(|null| !null.is_empty() && null.bytes().all(|b| PLAIN_BYTES.contains(&b)))
            }
        };
        let mut null = Vec::new();
        let written =
            null_if.first().map_or(Ok(()), |marker| self.write_text(marker.as_bytes(), quote, place, &mut null));
        Field { values, nulls: array.nulls(), null: written.map(|()| null), quote, is_plain }
    }

    fn write_with_care(
        &self,
        field: &Field<'_>,
        row: usize,
        place: usize,
        text: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        text.clear();
        field.values.write(row, &self.format.text, text);
        if self.format.null_if.iter().any(|null| null.as_bytes() == text) {
            self.has_null_lookalike.store(true, Relaxed);
        }
        self.write_text(text, field.quote, place, out)
    }

    fn write_text(&self, text: &[u8], quote: Option<u8>, place: usize, out: &mut Vec<u8>) -> Result<()> {
        let column = &self.columns[place].name;
        match quote {
            Some(quote) => self.enclose(text, quote, out),
            None if text.is_empty() && self.format.empty_field_as_null && self.format.quote.is_none() => {
                let message = "Cannot unload empty string without file format option field_optionally_enclosed_by being specified.";
                return Err(Error::data(CANNOT_UNLOAD, format!("{message}\n  Column {column}"))
                    .with_hint("Set FIELD_OPTIONALLY_ENCLOSED_BY = '\"', or EMPTY_FIELD_AS_NULL = FALSE."));
            }
            None => self.escape_bare(text, place + 1 == self.columns.len(), out).ok_or_else(|| {
                let message =
                    format!("Cannot unload '{}', as it would run into a delimiter.\n  Column {column}", excerpt(text));
                Error::data(CANNOT_UNLOAD, message).with_hint("Set FIELD_OPTIONALLY_ENCLOSED_BY = '\"'.")
            })?,
        }
        Ok(())
    }

    fn enclose(&self, mut text: &[u8], quote: u8, out: &mut Vec<u8>) {
        let escape = self.format.escape.unwrap_or(quote);
        out.push(quote);
        while let Some(at) = memchr::memchr2(quote, escape, text) {
            out.extend_from_slice(&text[..at]);
            out.extend_from_slice(&[escape, text[at]]);
            text = &text[at + 1..];
        }
        out.extend_from_slice(text);
        out.push(quote);
    }

    /// `None` if the text would be read back as something else.
    fn escape_bare(&self, mut text: &[u8], is_last: bool, out: &mut Vec<u8>) -> Option<()> {
        let takes_crlf = self.format.record_delimiter == RecordDelimiter::LineBreak;
        let next: &[u8] = if is_last { &self.record_end } else { &self.field_end };
        // With no delimiter to protect, a lone column is written as it is: that is how a document is unloaded whole.
        if self.escape.is_none() && self.field_end.is_empty() {
            out.extend_from_slice(text);
            return Some(());
        }
        while let Some(at) = text.iter().position(|&byte| self.is_special[0][byte as usize]) {
            out.extend_from_slice(&text[..at]);
            text = &text[at..];
            let line_break: &[u8] = if takes_crlf { b"\r\n" } else { b"" };
            let signs = [line_break, &self.record_end, &self.field_end, self.escape.as_slice()];
            let signs = || signs.into_iter().filter(|sign| !sign.is_empty());
            let length = match signs().find(|sign| text.starts_with(sign)) {
                Some(sign) => self.escape.map(|escape| out.push(escape)).map(|()| sign.len())?,
                None if signs().any(|sign| text.len() < sign.len() && [text, next].concat().starts_with(sign)) => {
                    return None;
                }
                None => 1,
            };
            out.extend_from_slice(&text[..length]);
            text = &text[length..];
        }
        out.extend_from_slice(text);
        Some(())
    }
}
