//! What words and strings mean.

use firn_types::convert::{self, Reject};
use firn_types::variant::Node;

use super::fault::{Fault, Kind};

/// The most digits that a number keeps exactly.
const EXACT_DIGITS: usize = 38;

/// A keyword, in any case, or a number. One with an exponent, or with too many digits to be exact, is a double.
pub fn word(text: &[u8], enable_octal: bool) -> Result<Node<'static>, Kind> {
    let is = |keyword: &[u8]| text.eq_ignore_ascii_case(keyword);
    if let Some(exact) = exact(text, enable_octal) {
        Ok(exact)
    } else if is(b"null") {
        Ok(Node::Null)
    } else if is(b"undefined") {
        Ok(Node::Undefined)
    } else if is(b"true") || is(b"false") {
        Ok(Node::Boolean(is(b"true")))
    } else if enable_octal && is_octal(split_sign(text).1) {
        Err(Kind::UnknownWord)
    } else {
        let kind = |reject| if reject == Reject::OutOfRange { Kind::NumberOutOfRange } else { Kind::UnknownWord };
        convert::float(text).map(Node::Double).map_err(kind)
    }
}

fn split_sign(text: &[u8]) -> (i128, &[u8]) {
    match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] => (1, rest),
        _ => (1, text),
    }
}

fn is_octal(digits: &[u8]) -> bool {
    digits.starts_with(b"0") && digits.iter().all(u8::is_ascii_digit)
}

fn exact(text: &[u8], enable_octal: bool) -> Option<Node<'static>> {
    let (sign, unsigned) = split_sign(text);
    let (mut whole, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let mut fraction = if rest.is_empty() { rest } else { rest.strip_prefix(b".")? };
    if whole.len() + fraction.len() == 0 {
        return None;
    }
    while let [b'0', rest @ ..] = whole {
        whole = rest;
    }
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    if whole.len() + fraction.len() > EXACT_DIGITS {
        return None;
    }
    let radix = if enable_octal && is_octal(unsigned) { 8 } else { 10 };
    let push = |digits: i128, byte: &u8| {
        let digit = i128::from(byte.wrapping_sub(b'0'));
        (digit < radix).then(|| digits.wrapping_mul(radix) + digit)
    };
    let digits = sign * whole.iter().chain(fraction).try_fold(0, push)?;
    Some(match i64::try_from(digits) {
        Ok(integer) if fraction.is_empty() => Node::Integer(integer),
        _ => Node::Decimal { digits, scale: fraction.len() as u8 },
    })
}

/// The character for the escape that `text` starts with, and the escape's length.
#[inline]
pub fn escape(text: &[u8]) -> Result<(char, usize), Kind> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let short = match text.get(1) {
        Some(&byte @ (b'"' | b'\'' | b'\\' | b'/')) => char::from(byte),
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => {
            let first = unit(0).ok_or(Kind::BadEscape)?;
            let (code, length) = match (0xD800..0xDC00).contains(&first).then(|| unit(6)).flatten() {
                Some(second @ 0xDC00..0xE000) => (0x1_0000 + ((first & 0x3FF) << 10 | second & 0x3FF), 12),
                _ => (first, 6),
            };
            return Ok((char::from_u32(code).ok_or(Kind::LoneSurrogate)?, length));
        }
    };
    Ok((short, 2))
}

/// Appends a string's text, given what is between its quotes. Bytes that are no escapes are copied unchecked.
pub fn unescape(body: &[u8], replaces_invalid: bool, out: &mut Vec<u8>) -> Result<(), Fault> {
    let mut at = 0;
    loop {
        // Escapes come in runs, as in text with no ASCII letters.
        if body.get(at) != Some(&b'\\') {
            let plain = memchr::memchr(b'\\', &body[at..]).unwrap_or(body.len() - at);
            out.extend_from_slice(&body[at..at + plain]);
            at += plain;
        }
        if at == body.len() {
            return Ok(());
        }
        let (character, length) = match escape(&body[at..]) {
            Err(Kind::LoneSurrogate) if replaces_invalid => (char::REPLACEMENT_CHARACTER, 6),
            other => other.map_err(|kind| kind.at(at))?,
        };
        let mut bytes = [0; 4];
        let unused = 4 - character.encode_utf8(&mut bytes).len();
        out.extend_from_slice(&bytes);
        out.truncate(out.len() - unused);
        at += length;
    }
}
