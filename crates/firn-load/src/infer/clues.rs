//! What a column's values allow it to be.
//!
//! Every type and spelling starts as a candidate, and each value rules out those that could not hold it. So the order
//! of the values does not matter, and the clues of several files or threads add up.

use std::net::Ipv4Addr;

use firn_types::convert::{DecimalMark, Numeral, TextFormats, is_null_word, plain_boolean};
use firn_types::variant::Node;

use super::{Digits, Moments, Orders};

/// How many spellings of NULL and of dates, and how many values of no type, are remembered.
const MOST_EXAMPLES: usize = 12;
const MOST_ODD: usize = 3;

/// The spellings that the load will read.
#[derive(Clone, Copy)]
pub enum Grammar<'a> {
    /// Those of `firn load`: either decimal mark, either order of day and month, and words for NULL.
    Everyday,
    Copy(&'a TextFormats),
}

/// What holds whichever way the values are spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// Values other than NULL and the words for it.
    pub count: u64,
    pub is_not_boolean: bool,
    /// Some number is not also an IP address.
    pub is_not_address: bool,
    pub longest: usize,
    /// A bit for each kind of JSON value.
    pub kinds: u8,
}

pub const STRINGS: u8 = 1;
const NUMBERS: u8 = 2;
const BOOLEANS: u8 = 4;
pub const NESTED: u8 = 8;

#[derive(Clone, Debug, Default)]
pub struct Clues {
    pub facts: Facts,
    /// For [`DecimalMark::BOTH`].
    pub digits: [Digits; 2],
    pub moments: Moments,
    pub orders: Orders,
    pub null_words: Vec<String>,
    /// One date of each shape.
    pub dates: Vec<String>,
    /// A number with a mark in it.
    pub marked: Option<String>,
    /// Values of no type at all. Once it is full, the rest are not looked at.
    pub odd: Vec<String>,
    scratch: Vec<u8>,
}

impl Clues {
    /// Takes in a CSV field that is not NULL.
    pub fn add_field(&mut self, text: &[u8], grammar: Grammar<'_>) {
        let is_everyday = matches!(grammar, Grammar::Everyday);
        self.facts.longest = self.facts.longest.max(text.len());
        if is_everyday && (text.trim_ascii().is_empty() || is_null_word(text)) {
            return remember(&mut self.null_words, text.trim_ascii(), |known| known == text.trim_ascii());
        }
        self.facts.count += 1;
        if self.odd.len() == MOST_ODD {
            return;
        }
        let is_boolean = plain_boolean(text).is_some() && (is_everyday || text.trim_ascii() == text);
        self.facts.is_not_boolean |= !is_boolean;
        let is_typed = self.add_number(text, grammar) || is_boolean;
        if is_typed && (is_everyday || self.moments.is_out()) {
            self.moments = Moments::OUT;
        } else if !self.add_moment(text, grammar) && !is_typed {
            self.odd.push(String::from_utf8_lossy(&text[..text.len().min(200)]).into_owned());
        }
    }

    /// A string may be a date or a time, since JSON has none, but is never a number or a boolean.
    pub fn add_json(&mut self, value: Node<'_>, grammar: Grammar<'_>) {
        let kind = match value {
            Node::Null | Node::Undefined => return,
            Node::Text(_) => STRINGS,
            Node::Boolean(_) => BOOLEANS,
            Node::Object(_) | Node::Array(_) => NESTED,
            _ => NUMBERS,
        };
        self.facts.count += 1;
        self.facts.kinds |= kind;
        self.facts.is_not_boolean |= kind != BOOLEANS;
        self.digits[0].is_out |= kind != NUMBERS;
        self.digits[1].is_out = true;
        if let Node::Double(_) = value {
            self.digits[0].merge(&Digits::of_double());
        }
        match value {
            Node::Text(text) => {
                self.facts.longest = self.facts.longest.max(text.len());
                if !self.moments.is_out() {
                    self.add_moment(text, grammar);
                }
                return;
            }
            Node::Integer(value) => self.digits[0].merge(&Digits::of_integer(value)),
            Node::Double(value) if !value.is_finite() => {}
            _ if kind == NUMBERS => {
                let mut text = Vec::new();
                value.write_json(Default::default(), &mut text);
                self.add_digits(&text, DecimalMark::Point, grammar);
            }
            _ => {}
        }
        self.moments = Moments::OUT;
    }

    pub fn merge(&mut self, other: &Clues) {
        self.facts.merge(&other.facts);
        self.digits.iter_mut().zip(&other.digits).for_each(|(own, other)| own.merge(other));
        self.moments.merge(&other.moments);
        self.orders.merge(&other.orders);
        for word in other.null_words.iter().map(String::as_bytes) {
            remember(&mut self.null_words, word, |known| known == word);
        }
        for date in other.dates.iter().map(String::as_bytes) {
            remember(&mut self.dates, date, |known| is_shaped_like(known, date));
        }
        self.marked = self.marked.take().or_else(|| other.marked.clone());
        self.odd.extend(other.odd.iter().take(MOST_ODD - self.odd.len()).cloned());
    }

    /// Whether all but one or two values have some type.
    pub fn is_nearly_typed(&self) -> bool {
        (1..MOST_ODD).contains(&self.odd.len()) && self.facts.count > 2 * self.odd.len() as u64
    }

    fn add_number(&mut self, text: &[u8], grammar: Grammar<'_>) -> bool {
        let as_point = self.add_digits(text, DecimalMark::Point, grammar);
        if let Grammar::Copy(_) = grammar {
            return as_point.is_some();
        }
        self.facts.is_not_address = self.facts.is_not_address
            || !str::from_utf8(text.trim_ascii()).is_ok_and(|text| text.parse::<Ipv4Addr>().is_ok());
        if let Some(plain) = as_point.filter(|_| text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-')) {
            self.digits[1].merge(&plain);
            return true;
        }
        let is_number = self.add_digits(text, DecimalMark::Comma, grammar).or(as_point).is_some();
        if is_number && self.marked.is_none() {
            self.marked = Some(String::from_utf8_lossy(text).into_owned());
        }
        is_number
    }

    /// Returns what this value alone says, if it is a number.
    fn add_digits(&mut self, text: &[u8], mark: DecimalMark, grammar: Grammar<'_>) -> Option<Digits> {
        let (all, plain) = (&mut self.digits[mark as usize], &mut self.scratch);
        let is_read =
            |read: &Numeral| matches!(grammar, Grammar::Everyday) || (read.groupings == 0 && !read.has_other_minus);
        let own = Numeral::read(text, mark, plain).filter(is_read).map(|numeral| all.of(numeral, plain));
        all.merge(&own.unwrap_or(Digits::out()));
        own
    }

    fn add_moment(&mut self, text: &[u8], grammar: Grammar<'_>) -> bool {
        let own = Moments::of(text, grammar, &mut self.orders);
        self.moments.merge(&own);
        if !own.is_out() && matches!(grammar, Grammar::Everyday) {
            remember(&mut self.dates, text, |known| is_shaped_like(known, text));
        }
        !own.is_out()
    }
}

impl Facts {
    pub fn merge(&mut self, other: &Facts) {
        self.count += other.count;
        self.is_not_boolean |= other.is_not_boolean;
        self.is_not_address |= other.is_not_address;
        self.longest = self.longest.max(other.longest);
        self.kinds |= other.kinds;
    }
}

fn remember(examples: &mut Vec<String>, text: &[u8], is_like: impl Fn(&[u8]) -> bool) {
    if examples.len() < MOST_EXAMPLES && !examples.iter().any(|known| is_like(known.as_bytes())) {
        examples.push(String::from_utf8_lossy(text).into_owned());
    }
}

/// Whether two dates have their signs, numbers and words in the same order.
fn is_shaped_like(one: &[u8], other: &[u8]) -> bool {
    fn shape(text: &[u8]) -> impl Iterator<Item = u8> {
        let class = |byte: u8| match byte {
            b'0'..=b'9' => b'0',
            _ if byte.is_ascii_alphabetic() => b'a',
            _ => byte,
        };
        let is_year_first = text.iter().take(4).all(u8::is_ascii_digit);
        text.chunk_by(move |a, b| class(*a) == class(*b)).map(move |run| class(run[0])).chain([u8::from(is_year_first)])
    }
    shape(one).eq(shape(other))
}
