//! Reads a variant where it lies.

use serde::{Deserialize, Serialize};

use super::{HAS_OWN_TYPES, basic, primitive};
use crate::Timestamp;

/// One step of a path such as `a.b[0]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// The keys of a document, by number.
#[derive(Clone, Copy, Debug)]
pub struct Metadata<'a>(&'a [u8]);

impl<'a> Metadata<'a> {
    /// The metadata that `bytes` starts with.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Metadata<'a> {
        let open = Metadata(bytes);
        Metadata(&bytes[..open.key_start(open.len())])
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn len(self) -> usize {
        unsigned(self.0, 1, self.width())
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// UTF-8.
    #[inline]
    pub fn key(self, id: usize) -> &'a [u8] {
        &self.0[self.key_start(id)..self.key_start(id + 1)]
    }

    #[inline]
    fn width(self) -> usize {
        usize::from(self.0[0] >> 6) + 1
    }

    #[inline]
    fn key_start(self, id: usize) -> usize {
        let width = self.width();
        1 + width * (self.len() + 2) + unsigned(self.0, 1 + width * (id + 1), width)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Variant<'a> {
    pub metadata: Metadata<'a>,
    /// Starts with the value, and may run on past it.
    value: &'a [u8],
}

/// What a variant holds.
#[derive(Clone, Copy, Debug)]
pub enum Node<'a> {
    /// JSON null.
    Null,
    /// SQL NULL, or a gap. Only an array's element can be this, and anywhere else it is taken for JSON null.
    Undefined,
    Boolean(bool),
    Integer(i64),
    /// At most 38 digits, of which `scale` follow the point.
    Decimal {
        digits: i128,
        scale: u8,
    },
    Double(f64),
    /// UTF-8.
    Text(&'a [u8]),
    Binary(&'a [u8]),
    /// Days since 1970-01-01.
    Date(i32),
    Time(Timestamp),
    /// An instant if it is zoned, or else a clock reading. One with an offset is a TIMESTAMP_TZ.
    Timestamp {
        time: Timestamp,
        is_zoned: bool,
    },
    Object(Object<'a>),
    Array(Array<'a>),
}

impl Node<'_> {
    /// Of either kind.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Node::Null | Node::Undefined)
    }
}

impl<'a> Variant<'a> {
    /// Whether these packed bytes have to be [`split`](super::split) for a file.
    #[inline]
    pub fn has_own_types(packed: &[u8]) -> bool {
        packed[0] & HAS_OWN_TYPES != 0
    }

    #[inline]
    pub fn packed(bytes: &'a [u8]) -> Variant<'a> {
        let metadata = Metadata::new(bytes);
        Variant { metadata, value: &bytes[metadata.0.len()..] }
    }

    #[inline]
    pub fn new(metadata: Metadata<'a>, value: &'a [u8]) -> Variant<'a> {
        Variant { metadata, value }
    }

    #[inline(always)]
    pub fn node(self) -> Node<'a> {
        let (header, body) = (self.value[0] >> 2, &self.value[1..]);
        match self.value[0] & 3 {
            basic::SHORT_STRING => Node::Text(&body[..header.into()]),
            basic::OBJECT => Node::Object(Object(self.members())),
            basic::ARRAY => Node::Array(Array(self.members())),
            _ => match header {
                primitive::NULL => Node::Null,
                primitive::TRUE => Node::Boolean(true),
                primitive::FALSE => Node::Boolean(false),
                primitive::INT8 => Node::Integer(i8::from_le_bytes(first(body)).into()),
                primitive::INT16 => Node::Integer(i16::from_le_bytes(first(body)).into()),
                primitive::INT32 => Node::Integer(i32::from_le_bytes(first(body)).into()),
                primitive::INT64 => Node::Integer(i64::from_le_bytes(first(body))),
                primitive::DOUBLE => Node::Double(f64::from_le_bytes(first(body))),
                primitive::DECIMAL4 => {
                    Node::Decimal { digits: i32::from_le_bytes(first(&body[1..])).into(), scale: body[0] }
                }
                primitive::DECIMAL8 => {
                    Node::Decimal { digits: i64::from_le_bytes(first(&body[1..])).into(), scale: body[0] }
                }
                primitive::DECIMAL16 => {
                    Node::Decimal { digits: i128::from_le_bytes(first(&body[1..])), scale: body[0] }
                }
                primitive::DATE => Node::Date(i32::from_le_bytes(first(body))),
                primitive::TIME | primitive::PRECISE_TIME => Node::Time(time(header, body)),
                primitive::TIMESTAMP | primitive::PRECISE_TIMESTAMP => {
                    Node::Timestamp { time: time(header, body), is_zoned: true }
                }
                primitive::TIMESTAMP_NTZ | primitive::PRECISE_TIMESTAMP_NTZ => {
                    Node::Timestamp { time: time(header, body), is_zoned: false }
                }
                primitive::UNDEFINED => Node::Undefined,
                primitive::STRING => Node::Text(&body[4..4 + unsigned(body, 0, 4)]),
                primitive::BINARY => Node::Binary(&body[4..4 + unsigned(body, 0, 4)]),
                other => unreachable!("a Builder writes no primitive of type {other}"),
            },
        }
    }

    /// Exactly the value's own bytes. The keys in them are numbers in [`Variant::metadata`].
    #[inline]
    pub fn value_bytes(self) -> &'a [u8] {
        let header = self.value[0] >> 2;
        let length = match self.value[0] & 3 {
            basic::SHORT_STRING => 1 + usize::from(header),
            basic::PRIMITIVE => match header {
                primitive::NULL | primitive::TRUE | primitive::FALSE | primitive::UNDEFINED => 1,
                primitive::PRECISE_TIME.. => 13,
                primitive::INT8 => 2,
                primitive::INT16 => 3,
                primitive::INT32 | primitive::DATE => 5,
                primitive::DECIMAL4 => 6,
                primitive::DECIMAL8 => 10,
                primitive::DECIMAL16 => 18,
                primitive::STRING | primitive::BINARY => 5 + unsigned(self.value, 1, 4),
                _ => 9,
            },
            _ => {
                let members = self.members();
                members.start_of(members.count)
            }
        };
        &self.value[..length]
    }

    /// `None` if the path leads nowhere.
    #[inline]
    pub fn at(self, path: &[Step]) -> Option<Variant<'a>> {
        path.iter().try_fold(self, |variant, step| match (variant.node(), step) {
            (Node::Object(object), Step::Key(key)) => object.get(key.as_bytes()),
            (Node::Array(array), Step::Index(index)) => array.get(*index),
            _ => None,
        })
    }

    #[inline(always)]
    fn members(self) -> Members<'a> {
        let header = usize::from(self.value[0] >> 2);
        let (id_width, is_large) =
            if self.value[0] & 3 == basic::OBJECT { ((header >> 2 & 3) + 1, header & 16) } else { (0, header & 4) };
        let count_width = if is_large == 0 { 1 } else { 4 };
        let count = unsigned(self.value, 1, count_width);
        Members { whole: self, count, ids: 1 + count_width, id_width, offset_width: (header & 3) + 1 }
    }
}

/// The head of an object or an array.
#[derive(Clone, Copy, Debug)]
struct Members<'a> {
    whole: Variant<'a>,
    count: usize,
    /// Where the keys' numbers start. The offsets follow them, and then the values.
    ids: usize,
    id_width: usize,
    offset_width: usize,
}

impl<'a> Members<'a> {
    #[inline(always)]
    fn start_of(self, index: usize) -> usize {
        let offsets = self.ids + self.count * self.id_width;
        let offset = unsigned(self.whole.value, offsets + index * self.offset_width, self.offset_width);
        offsets + (self.count + 1) * self.offset_width + offset
    }

    #[inline(always)]
    fn value(self, index: usize) -> Variant<'a> {
        Variant { value: &self.whole.value[self.start_of(index)..], ..self.whole }
    }
}

/// Its members are in the byte order of their keys.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a>(Members<'a>);

impl<'a> Object<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.0.count
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The number that a member's key has in the metadata.
    #[inline(always)]
    pub fn id(self, index: usize) -> usize {
        unsigned(self.0.whole.value, self.0.ids + index * self.0.id_width, self.0.id_width)
    }

    #[inline]
    pub fn key(self, index: usize) -> &'a [u8] {
        self.0.whole.metadata.key(self.id(index))
    }

    #[inline(always)]
    pub fn value(self, index: usize) -> Variant<'a> {
        self.0.value(index)
    }

    pub fn get(self, key: &[u8]) -> Option<Variant<'a>> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.key(middle).cmp(key) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(self.value(middle)),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = (&'a [u8], Variant<'a>)> {
        (0..self.len()).map(move |index| (self.key(index), self.value(index)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Array<'a>(Members<'a>);

impl<'a> Array<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.0.count
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// `None` for SQL NULL too.
    #[inline]
    pub fn get(self, index: usize) -> Option<Variant<'a>> {
        (index < self.len())
            .then(|| self.0.value(index))
            .filter(|element| element.value[0] != primitive::UNDEFINED << 2)
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Variant<'a>> {
        (0..self.len()).map(move |index| self.0.value(index))
    }
}

fn time(header: u8, body: &[u8]) -> Timestamp {
    let rest = if header >= primitive::PRECISE_TIME { i32::from_le_bytes(first(&body[8..])) } else { 0 };
    Timestamp::stored(i64::from_le_bytes(first(body)), rest)
}

#[inline(always)]
fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut first = [0; N];
    first.copy_from_slice(&bytes[..N]);
    first
}

#[inline(always)]
fn unsigned(bytes: &[u8], at: usize, width: usize) -> usize {
    match width {
        1 => bytes[at].into(),
        2 => u16::from_le_bytes(first(&bytes[at..])).into(),
        _ => bytes[at..at + width].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)),
    }
}
