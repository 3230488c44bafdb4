//! From a field's raw bytes to its text: trimming, unquoting, unescaping and the tests for NULL.

use firn_types::convert::Reject;

use super::dialect::{Dialect, is_blank};
use crate::CsvFormat;

/// Why a field cannot go into its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Rejected(Reject),
    InvalidUtf8,
    Null,
}

/// One column's raw fields in a run of rows.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    /// A block's bytes, padding included.
    pub bytes: &'a [u8],
    /// Starts with the bound before the first row's field.
    pub bounds: &'a [u32],
    pub stride: usize,
    pub gap: u32,
}

impl Fields<'_> {
    /// `None` if the record lacks the field.
    pub fn raw(&self, row: usize) -> Option<&[u8]> {
        let start = self.bounds[row * self.stride].wrapping_add(self.gap);
        self.bytes.get(start as usize..self.bounds[row * self.stride + 1] as usize)
    }
}

/// The rules of one format, and what is known about the block in hand.
pub struct FieldRules {
    pub dialect: Dialect,
    pub null_markers: Vec<Vec<u8>>,
    pub empty_is_null: bool,
    replaces_invalid: bool,
    pub may_hold_escapes: bool,
    pub may_be_invalid: bool,
}

impl FieldRules {
    pub fn new(format: &CsvFormat, dialect: Dialect) -> FieldRules {
        FieldRules {
            dialect,
            null_markers: format.null_if.iter().map(|marker| marker.as_bytes().to_vec()).collect(),
            empty_is_null: format.empty_field_as_null || format.null_if.iter().any(String::is_empty),
            replaces_invalid: format.replace_invalid_characters,
            may_hold_escapes: true,
            may_be_invalid: true,
        }
    }

    /// The field's text, or `None` for NULL. It is part of `raw` unless it had to be rewritten into `scratch`.
    pub fn text<'a>(&self, raw: Option<&'a [u8]>, scratch: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, Problem> {
        let Some(raw) = raw.map(|raw| self.trimmed(raw)) else { return Ok(None) };
        let is_enclosed = raw.len() >= 2 && raw.first().copied() == self.dialect.quote;
        let body = if is_enclosed { &raw[1..raw.len() - 1] } else { raw };
        let is_invalid = self.may_be_invalid && simdutf8::basic::from_utf8(body).is_err();
        if is_invalid && !self.replaces_invalid {
            return Err(Problem::InvalidUtf8);
        }
        let text = if is_invalid || (self.may_hold_escapes && self.next_escape(body, is_enclosed).is_some()) {
            scratch.clear();
            if is_invalid {
                self.unescape(String::from_utf8_lossy(body).as_bytes(), is_enclosed, scratch);
            } else {
                self.unescape(body, is_enclosed, scratch);
            }
            scratch
        } else {
            body
        };
        let is_null = (raw.is_empty() && self.empty_is_null)
            || self.is_null_marker(if self.dialect.decodes_escapes { body } else { text });
        Ok((!is_null).then_some(text))
    }

    #[inline]
    fn is_null_marker(&self, text: &[u8]) -> bool {
        self.null_markers
            .iter()
            .any(|marker| marker.len() == text.len() && marker.iter().zip(text).all(|(a, b)| a == b))
    }

    /// Whether [`FieldRules::text`] may do more to a field than take off its quotes, given what is between them.
    #[inline]
    pub fn may_rewrite(&self, body: &[u8]) -> bool {
        let Dialect { quote, enclosed_escape, unenclosed_escape, trim_space, .. } = self.dialect;
        let holds = |first: Option<u8>| {
            let or_first = |other: Option<u8>| other.or(first).unwrap_or_default();
            first.is_some_and(|first| {
                memchr::memchr3(first, or_first(enclosed_escape), or_first(unenclosed_escape), body).is_some()
            })
        };
        // With blanks after a closing quote, what was taken off was a blank, and the quote is still there.
        let is_untrimmed = |&byte: &u8| is_blank(byte) || Some(byte) == quote;
        (self.may_hold_escapes && holds(quote.or(unenclosed_escape)))
            || (trim_space && (body.first().is_some_and(is_untrimmed) || body.last().is_some_and(is_untrimmed)))
            || (self.may_be_invalid && !body.is_ascii())
    }

    /// The quote, if only the fields that it encloses may be rewritten.
    pub fn quote_of_rewritten(&self) -> Option<u8> {
        let Dialect { quote, unenclosed_escape, trim_space, .. } = self.dialect;
        quote.filter(|_| unenclosed_escape.is_none() && !trim_space && !self.may_be_invalid)
    }

    fn trimmed<'a>(&self, mut raw: &'a [u8]) -> &'a [u8] {
        if self.dialect.trim_space {
            raw = &raw[raw.iter().take_while(|&&byte| is_blank(byte)).count()..];
            raw = &raw[..raw.len() - raw.iter().rev().take_while(|&&byte| is_blank(byte)).count()];
        }
        raw
    }

    /// The first byte that may be an escape.
    fn next_escape(&self, body: &[u8], is_enclosed: bool) -> Option<usize> {
        let first = if is_enclosed { self.dialect.quote } else { self.dialect.unenclosed_escape }?;
        let second = self.dialect.enclosed_escape.filter(|_| is_enclosed).unwrap_or(first);
        memchr::memchr2(first, second, body)
    }

    fn unescape(&self, mut body: &[u8], is_enclosed: bool, out: &mut Vec<u8>) {
        while let Some(at) = self.next_escape(body, is_enclosed) {
            if self.dialect.decodes_escapes
                && let [b'\\', next, rest @ ..] = &body[at..]
                && let Some(meant) = control_character(*next).or((!next.is_ascii_alphanumeric()).then_some(*next))
            {
                out.extend_from_slice(&body[..at]);
                out.push(meant);
                body = rest;
                continue;
            }
            let literal = if is_enclosed {
                let next = body.get(at + 1).copied();
                (next == self.dialect.quote || next == Some(body[at])).then_some(1)
            } else {
                self.dialect.escaped(&body[at..])
            };
            out.extend_from_slice(&body[..at]);
            let kept = literal.map_or(at..at + 1, |length| at + 1..at + 1 + length);
            out.extend_from_slice(&body[kept.clone()]);
            body = &body[kept.end..];
        }
        out.extend_from_slice(body);
    }
}

/// What a backslash before `letter` stands for in a dump of Postgres or MySQL.
pub fn control_character(letter: u8) -> Option<u8> {
    Some(match letter {
        b'0' => 0,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0B,
        b'f' => 0x0C,
        b'r' => b'\r',
        b'Z' => 0x1A,
        _ => return None,
    })
}
