//! Walks through a document of strict JSON, checks all of it but its UTF-8, and names the place of each value.
//!
//! It never says what is wrong. It gives up at anything unusual, and the plain grammar then decides.

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::grammar::{is_space, word_end};
use super::places::{LINK_BYTES, Link, Places};
use super::scalar;

/// Deeper documents are left to the plain grammar.
const DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Missing,
    Null,
    False,
    True,
    /// Decimal digits, perhaps with a minus sign and a point.
    Number,
    /// A string with no escapes.
    Text,
    EscapedText,
    /// Any other word that has a meaning.
    Word,
    Object,
    Array,
    /// Its record was left to the plain grammar.
    Unwalked,
}

/// A value. A string's bounds leave out its quotes.
#[derive(Clone, Copy)]
pub struct Visit {
    pub place: u32,
    pub slot: u32,
    pub token: Token,
    pub start: usize,
    pub end: usize,
    /// It is a member of an object.
    pub is_member: bool,
}

/// Hears of each value once it has ended, and may give up too.
pub trait Visitor {
    fn open(&mut self) {}
    fn visit(&mut self, bytes: &[u8], visit: Visit) -> Option<()>;
}

#[derive(Clone, Copy, Default)]
struct Frame {
    /// `{`, `[`, or 0 outside the document.
    bracket: u8,
    place: u32,
    start: usize,
    /// An object's serial number, or the index of an array's element in hand.
    number: u64,
}

pub struct Walker {
    pub places: Places,
    enable_octal: bool,
    outer: [Frame; DEPTH],
    key: Vec<u8>,
}

#[inline(always)]
fn vector<S: Simd>(simd: S, bytes: &[u8], at: usize) -> Option<u8x32<S>> {
    Some(u8x32::from_slice(simd, bytes.get(at..at.wrapping_add(32))?))
}

#[inline(always)]
fn spaces_end(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|&byte| is_space(byte)) {
        at += 1;
    }
    at
}

#[inline(always)]
fn is_at<S: Simd>(simd: S, link: &Link, bytes: &[u8], at: usize) -> Option<bool> {
    let same = |from: usize| {
        Some(vector(simd, bytes, at.wrapping_add(from))?.simd_eq(vector(simd, &link.text, from)?).to_bitmask())
    };
    let first = same(0)?;
    Some(first.trailing_ones() >= link.len || (first | same(32)? << 32).trailing_ones() >= link.len)
}

/// The closing quote of the string whose text starts at `at`.
#[inline(always)]
fn string<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> Option<(Token, usize)> {
    let mut token = Token::Text;
    loop {
        let step = vector(simd, bytes, at)?;
        let (quotes, backslashes) = (step.simd_eq(b'"').to_bitmask(), step.simd_eq(b'\\').to_bitmask());
        if backslashes.wrapping_sub(1) & quotes != 0 {
            return Some((token, at.wrapping_add(quotes.trailing_zeros() as usize)));
        }
        if backslashes == 0 {
            at += 32;
        } else {
            at += backslashes.trailing_zeros() as usize;
            (token, at) = (Token::EscapedText, at + scalar::escape(&bytes[at..]).ok()?.1);
        }
    }
}

#[inline(always)]
fn word<S: Simd>(simd: S, bytes: &[u8], at: usize, enable_octal: bool) -> Option<(Token, usize)> {
    let step = vector(simd, bytes, at)?;
    let head: &[u8; 32] = bytes[at..].first_chunk()?;
    let digits = (step - b'0').simd_lt(10).to_bitmask();
    let sign = u64::from(head[0] == b'-');
    if digits >> sign & 1 != 0 && !enable_octal {
        let mut len = (digits | sign).trailing_ones() as usize;
        if head.get(len) == Some(&b'.') && digits >> (len + 1) & 1 != 0 {
            len = (digits | sign | 1 << len).trailing_ones() as usize;
        }
        if head.get(len).is_some_and(|&next| next == b',' || next == b'}' || next == b']' || next <= b' ') {
            return Some((Token::Number, at.wrapping_add(len)));
        }
    }
    // If a keyword goes on, what comes next is no separator, and the walk ends there.
    match head {
        [b'n', b'u', b'l', b'l', ..] => Some((Token::Null, at + 4)),
        [b't', b'r', b'u', b'e', ..] => Some((Token::True, at + 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => Some((Token::False, at + 5)),
        _ => other_word(bytes, at, enable_octal),
    }
}

#[inline(never)]
fn other_word(bytes: &[u8], at: usize, enable_octal: bool) -> Option<(Token, usize)> {
    let end = word_end(bytes, at);
    match scalar::word(&bytes[at..end], enable_octal).ok()? {
        // What it means depends on where it stands, which the plain grammar knows.
        firn_types::variant::Node::Undefined => None,
        firn_types::variant::Node::Null => Some((Token::Null, end)),
        _ => Some((Token::Word, end)),
    }
}

impl Walker {
    pub fn new(places: Places, enable_octal: bool) -> Walker {
        Walker { places, enable_octal, outer: [Frame::default(); DEPTH], key: Vec::new() }
    }

    /// Walks the object or array at `at`, whose brackets and quotes pair up, and returns its end.
    #[inline(always)]
    pub fn walk<S: Simd>(
        &mut self,
        simd: S,
        bytes: &[u8],
        mut at: usize,
        root: u32,
        visitor: &mut impl Visitor,
    ) -> Option<usize> {
        let (mut place, mut frame, mut depth) = (root, Frame::default(), 0);
        let mut slot = self.places.places.get(root as usize)?.slot;
        'value: loop {
            // Which of the place's links to try next.
            let mut link = 0;
            let is_member = frame.bracket == b'{';
            let byte = *bytes.get(at)?;
            if byte == b'"' {
                let start = at.wrapping_add(1);
                let (token, end) = string(simd, bytes, start)?;
                visitor.visit(bytes, Visit { place, slot, token, start, end, is_member })?;
                at = end.wrapping_add(1);
            } else if byte | 0x20 == b'{' {
                *self.outer.get_mut(depth)? = frame;
                depth += 1;
                visitor.open();
                if byte == b'{' {
                    self.places.serial += 1;
                    (frame, link) = (Frame { bracket: byte, place, start: at, number: self.places.serial }, 1);
                } else {
                    frame = Frame { bracket: byte, place, start: at, number: 0 };
                    at = spaces_end(bytes, at + 1);
                    if *bytes.get(at)? != b']' {
                        place = self.places.element(place, 0);
                        slot = self.places.places.get(place as usize)?.slot;
                        continue;
                    }
                }
            } else if is_space(byte) {
                at += 1;
                continue;
            } else {
                let (token, end) = word(simd, bytes, at, self.enable_octal)?;
                visitor.visit(bytes, Visit { place, slot, token, start: at, end, is_member })?;
                at = end;
            }

            // On to the next value, past any closing brackets.
            loop {
                if frame.bracket == b'{' {
                    let known = &self.places.places.get(place as usize)?.links[link];
                    let next = if is_at(simd, known, bytes, at)? {
                        at = at.wrapping_add(known.len as usize);
                        Some(known.place)
                    } else {
                        let from = at;
                        at = spaces_end(bytes, at + link);
                        if *bytes.get(at)? == b'}' {
                            None
                        } else {
                            let member;
                            (member, at) = self.learn(bytes, from, at, frame.place, place, link)?;
                            Some(member)
                        }
                    };
                    if let Some(next) = next {
                        let member = self.places.places.get_mut(next as usize)?;
                        if std::mem::replace(&mut member.seen_in, frame.number) == frame.number {
                            return None;
                        }
                        (place, slot) = (next, member.slot);
                        continue 'value;
                    }
                } else {
                    at = spaces_end(bytes, at);
                    if *bytes.get(at)? == b',' {
                        (frame.number, at) = (frame.number + 1, at + 1);
                        place = self.places.element(frame.place, frame.number as usize);
                        slot = self.places.places.get(place as usize)?.slot;
                        continue 'value;
                    } else if bytes[at] != b']' {
                        return None;
                    }
                }
                let (token, start) = (if frame.bracket == b'{' { Token::Object } else { Token::Array }, frame.start);
                (place, link, at, depth) = (frame.place, 0, at + 1, depth.checked_sub(1)?);
                frame = *self.outer.get(depth)?;
                let (slot, is_member) = (self.places.places.get(place as usize)?.slot, frame.bracket == b'{');
                visitor.visit(bytes, Visit { place, slot, token, start, end: at, is_member })?;
                if depth == 0 {
                    return Some(at);
                }
            }
        }
    }

    /// Reads a member's key at `at`, after a comma unless it is the first. Returns its place and where its value
    /// starts, and keeps all the text since `from` as a link of `last`.
    #[inline(never)]
    fn learn(
        &mut self,
        bytes: &[u8],
        from: usize,
        at: usize,
        object: u32,
        last: u32,
        link: usize,
    ) -> Option<(u32, usize)> {
        let past = |byte: u8, at: usize| (*bytes.get(at)? == byte).then(|| spaces_end(bytes, at + 1));
        let quote = if link == 0 { past(b',', at)? } else { at };
        past(b'"', quote)?;
        let mut end = quote + 1 + bytes[quote + 1..].iter().position(|&byte| byte == b'"' || byte == b'\\')?;
        let mut key = &bytes[quote + 1..end];
        if bytes[end] == b'\\' {
            end = super::grammar::string_end(bytes, quote).ok()?;
            self.key.clear();
            scalar::unescape(&bytes[quote + 1..end], false, &mut self.key).ok()?;
            key = &self.key;
        }
        let value = past(b':', spaces_end(bytes, end + 1))?;
        let place = self.places.member(object, key)?;
        if value - from <= LINK_BYTES {
            let text = *bytes[from..].first_chunk()?;
            self.places.places[last as usize].links[link] = Link { text, len: (value - from) as u32, place };
        }
        Some((place, value))
    }
}
