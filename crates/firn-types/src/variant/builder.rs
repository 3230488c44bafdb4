//! Makes canonical packed bytes from a stream of values, with no allocation once its buffers have grown.
//!
//! The calls are noted on a tape. [`Builder::finish`] then numbers the keys, goes backwards to size each value, and
//! forwards to put it in its place, so it never recurses.

use super::{EMPTY_METADATA, HAS_OWN_TYPES, MAX_BYTES, MAX_DEPTH, Node, Variant, basic, primitive};
use crate::convert::excerpt;
use crate::{Code, Error, Timestamp};

/// Why some calls do not make a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    DuplicateKey(String),
    TooDeep,
    TooLarge,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Fault::DuplicateKey(key) => write!(f, "duplicate object attribute \"{key}\""),
            Fault::TooDeep => write!(f, "value is nested more than {MAX_DEPTH} levels deep"),
            Fault::TooLarge => write!(f, "value is larger than {} MB", MAX_BYTES >> 20),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::data(Code::new(100069, "22P02"), format!("Cannot make a variant: {fault}"))
    }
}

/// The place of a value that a later one with the same key replaced.
const DROPPED: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Item {
    /// A container's basic type, or `PRIMITIVE` for any scalar.
    basic: u8,
    /// Which of the noted keys it has, if it is a member of an object.
    key: u32,
    /// The item after it and all that it holds.
    next: u32,
    /// A scalar's bytes in `scalars`, or a container's members in `members`.
    start: u32,
    count: u32,
    size: u32,
    /// The size of a container's values, without its head.
    content: u32,
    place: u32,
}

/// Keys in the order in which they were noted.
#[derive(Default, PartialEq, Eq)]
struct Keys {
    text: Vec<u8>,
    ends: Vec<u32>,
}

impl Keys {
    fn get(&self, index: u32) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.text[start as usize..self.ends[index as usize] as usize]
    }
}

/// Takes exactly one value, then [`Builder::finish`]. In an object, [`Builder::key`] comes before each member.
#[derive(Default)]
pub struct Builder {
    /// A repeated key replaces the earlier member, and is not a fault.
    pub keeps_last_duplicate: bool,
    items: Vec<Item>,
    open: Vec<u32>,
    scalars: Vec<u8>,
    keys: Keys,
    fault: Option<Fault>,
    has_own_types: bool,
    members: Vec<u32>,
    /// The keys that `ids` and `metadata` were made for. The next document often has the same.
    numbered: Keys,
    ids: Vec<u32>,
    metadata: Vec<u8>,
}

impl Builder {
    /// Forgets an unfinished value.
    pub fn clear(&mut self) {
        self.items.clear();
        self.open.clear();
        self.scalars.clear();
        self.keys.text.clear();
        self.keys.ends.clear();
        (self.fault, self.has_own_types) = (None, false);
    }

    /// A limit that was passed. From then on calls are ignored, and `finish` fails.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// Adds any value, with all that it holds.
    pub fn node(&mut self, node: Node<'_>) {
        self.node_with(node, &mut |scalar| scalar);
    }

    /// Like [`Builder::node`], with each scalar put through `change`, in order.
    pub(super) fn node_with<'a>(&mut self, node: Node<'a>, change: &mut impl FnMut(Node<'a>) -> Node<'a>) {
        match node {
            Node::Object(object) => {
                self.begin_object();
                for (key, value) in object.iter() {
                    self.key(key);
                    self.node_with(value.node(), change);
                }
                self.end();
            }
            Node::Array(array) => {
                self.begin_array();
                array.iter().for_each(|element| self.node_with(element.node(), change));
                self.end();
            }
            scalar => self.scalar(change(scalar)),
        }
    }

    pub fn append(&mut self, variant: Variant<'_>) {
        self.node(variant.node());
    }

    /// Adds a value that is neither an object nor an array.
    #[inline(always)]
    pub fn scalar(&mut self, node: Node<'_>) {
        let start = self.scalars.len();
        if self.has_room(if let Node::Text(bytes) | Node::Binary(bytes) = node { bytes.len() } else { 0 }) {
            let is_element = || self.open.last().is_some_and(|open| self.items[*open as usize].basic == basic::ARRAY);
            let node = if matches!(node, Node::Undefined) && !is_element() { Node::Null } else { node };
            self.has_own_types |= node.has_own_type();
            node.write_scalar(&mut self.scalars);
            self.push(basic::PRIMITIVE, start, self.scalars.len() - start);
        }
    }

    /// UTF-8.
    #[inline]
    pub fn key(&mut self, key: &[u8]) {
        if self.has_room(key.len()) {
            self.keys.text.extend_from_slice(key);
            self.keys.ends.push(self.keys.text.len() as u32);
        }
    }

    pub fn begin_object(&mut self) {
        self.begin(basic::OBJECT);
    }

    pub fn begin_array(&mut self) {
        self.begin(basic::ARRAY);
    }

    /// Ends the innermost object or array.
    #[inline]
    pub fn end(&mut self) {
        if let Some(index) = self.open.pop() {
            self.items[index as usize].next = self.items.len() as u32;
        }
    }

    /// Appends the packed value to `out`, or leaves `out` as it was. Either way the builder is ready for the next.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let start = out.len();
        let has_dropped = self.fault.take().map_or_else(|| self.write(out), Err);
        if self.has_own_types && has_dropped.is_ok() {
            out[start] |= HAS_OWN_TYPES;
        }
        self.clear();
        if has_dropped? {
            // The metadata may still list keys from inside a dropped member.
            self.append(Variant::packed(&out.split_off(start)));
            return self.finish(out);
        }
        Ok(())
    }

    #[inline(always)]
    fn has_room(&mut self, bytes: usize) -> bool {
        // Each item takes at least an offset. Keys are counted apart, as repeats of one are stored once.
        if self.scalars.len() + self.items.len() + bytes > MAX_BYTES || self.keys.text.len() > 8 * MAX_BYTES {
            self.fault.get_or_insert(Fault::TooLarge);
        }
        self.fault.is_none()
    }

    #[inline]
    fn begin(&mut self, basic: u8) {
        if self.open.len() == MAX_DEPTH {
            self.fault.get_or_insert(Fault::TooDeep);
        }
        if self.has_room(0) {
            self.open.push(self.items.len() as u32);
            self.push(basic, 0, 0);
        }
    }

    #[inline(always)]
    fn push(&mut self, basic: u8, start: usize, size: usize) {
        let (key, next) = ((self.keys.ends.len() as u32).wrapping_sub(1), self.items.len() as u32 + 1);
        let (start, size) = (start as u32, size as u32);
        self.items.push(Item { basic, key, next, start, count: 0, size, content: 0, place: DROPPED });
    }

    /// Returns whether a member was dropped.
    fn write(&mut self, out: &mut Vec<u8>) -> Result<bool, Fault> {
        if self.items[0].basic == basic::PRIMITIVE {
            out.extend_from_slice(&EMPTY_METADATA);
            out.extend_from_slice(&self.scalars);
            return Ok(false);
        }
        if self.keys != self.numbered || self.metadata.is_empty() {
            self.number_keys();
        }
        let has_dropped = self.measure()?;
        if self.metadata.len() + self.items[0].size as usize > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        out.extend_from_slice(&self.metadata);
        let start = out.len();
        out.resize(start + self.items[0].size as usize, 0);
        self.place(&mut out[start..]);
        Ok(has_dropped)
    }

    fn number_keys(&mut self) {
        let Builder { keys, numbered, ids, metadata, members: sorted, .. } = self;
        sorted.clear();
        sorted.extend(0..keys.ends.len() as u32);
        sorted.sort_unstable_by_key(|&key| keys.get(key));
        ids.resize(sorted.len(), 0);
        let mut distinct = 0;
        for index in 0..sorted.len() {
            let key = sorted[index];
            if distinct == 0 || keys.get(sorted[distinct - 1]) != keys.get(key) {
                sorted[distinct] = key;
                distinct += 1;
            }
            ids[key as usize] = distinct as u32 - 1;
        }
        let texts = sorted[..distinct].iter().map(|&key| keys.get(key));
        let width = width_of(texts.clone().map(<[u8]>::len).sum::<usize>().max(distinct) as u32);
        metadata.clear();
        metadata.push(EMPTY_METADATA[0] | (width as u8 - 1) << 6);
        let ends = texts.clone().scan(0, |end, text| {
            *end += text.len();
            Some(*end)
        });
        for number in [distinct, 0].into_iter().chain(ends) {
            metadata.extend_from_slice(&number.to_le_bytes()[..width]);
        }
        texts.for_each(|text| metadata.extend_from_slice(text));
        numbered.text.clone_from(&keys.text);
        numbered.ends.clone_from(&keys.ends);
    }

    /// Lists each container's members in their stored order, and works out its size.
    fn measure(&mut self) -> Result<bool, Fault> {
        let Builder { items, members, ids, .. } = self;
        let mut has_dropped = false;
        members.clear();
        for index in (0..items.len()).rev() {
            if items[index].basic == basic::PRIMITIVE {
                continue;
            }
            let (start, mut member) = (members.len(), index as u32 + 1);
            while member < items[index].next {
                members.push(member);
                member = items[member as usize].next;
            }
            let mut id_width = 0;
            if items[index].basic == basic::OBJECT {
                let id = |member: u32| ids[items[member as usize].key as usize];
                members[start..].sort_unstable_by_key(|&member| u64::from(id(member)) << 32 | u64::from(member));
                let mut kept = start;
                for at in start..members.len() {
                    let member = members[at];
                    if members.get(at + 1).is_none_or(|&next| id(next) != id(member)) {
                        members[kept] = member;
                        kept += 1;
                    } else if self.keeps_last_duplicate {
                        has_dropped = true;
                    } else {
                        return Err(Fault::DuplicateKey(excerpt(self.keys.get(items[member as usize].key))));
                    }
                }
                members.truncate(kept);
                id_width = width_of(members[start..].last().map_or(0, |&last| id(last)));
            }
            let count = members.len() - start;
            let content: u32 = members[start..].iter().map(|&member| items[member as usize].size).sum();
            let head = 1 + count_width(count) + count * id_width + (count + 1) * width_of(content);
            let size = content + head as u32;
            items[index] = Item { start: start as u32, count: count as u32, content, size, ..items[index] };
        }
        Ok(has_dropped)
    }

    fn place(&mut self, out: &mut [u8]) {
        let Builder { items, members, ids, scalars, .. } = self;
        items[0].place = 0;
        for index in 0..items.len() {
            let item = items[index];
            if item.place == DROPPED {
                continue;
            }
            let (start, mut at) = (item.start as usize, item.place as usize);
            if item.basic == basic::PRIMITIVE {
                out[at..at + item.size as usize].copy_from_slice(&scalars[start..start + item.size as usize]);
                continue;
            }
            let mut put = |number: u32, width: usize| {
                match width {
                    1 => out[at] = number as u8,
                    _ => out[at..at + width].copy_from_slice(&number.to_le_bytes()[..width]),
                }
                at += width;
            };
            let members = &members[start..start + item.count as usize];
            let (offset_width, is_large) = (width_of(item.content), usize::from(count_width(members.len()) > 1));
            let id = |member: &u32| ids[items[*member as usize].key as usize];
            if item.basic == basic::OBJECT {
                let id_width = width_of(members.last().map_or(0, id));
                put((is_large << 6 | (id_width - 1) << 4 | (offset_width - 1) << 2) as u32 | u32::from(item.basic), 1);
                put(item.count, count_width(members.len()));
                members.iter().for_each(|member| put(id(member), id_width));
            } else {
                put((is_large << 4 | (offset_width - 1) << 2) as u32 | u32::from(item.basic), 1);
                put(item.count, count_width(members.len()));
            }
            let (values, mut offset) = (item.place + item.size - item.content, 0);
            for &member in members {
                put(offset, offset_width);
                items[member as usize].place = values + offset;
                offset += items[member as usize].size;
            }
            put(offset, offset_width);
        }
    }
}

impl Node<'_> {
    #[inline(always)]
    fn has_own_type(self) -> bool {
        match self {
            Node::Time(time) | Node::Timestamp { time, .. } => time.rest() != 0,
            other => matches!(other, Node::Undefined),
        }
    }

    /// Appends a scalar as a packed value. Objects and arrays need a [`Builder`].
    #[inline]
    pub fn pack_scalar(self, out: &mut Vec<u8>) {
        let (node, mut metadata) = (if self.is_null() { Node::Null } else { self }, EMPTY_METADATA);
        metadata[0] |= if node.has_own_type() { HAS_OWN_TYPES } else { 0 };
        out.extend(metadata);
        node.write_scalar(out);
    }

    /// Appends a scalar's canonical value bytes, with no metadata.
    #[inline(always)]
    pub fn write_scalar(self, out: &mut Vec<u8>) {
        #[inline(always)]
        fn put(out: &mut Vec<u8>, kind: u8, body: &[u8]) {
            out.push(kind << 2);
            out.extend_from_slice(body);
        }
        fn put_time(out: &mut Vec<u8>, [standard, own]: [u8; 2], time: Timestamp) {
            put(out, if time.rest() == 0 { standard } else { own }, &time.micros.to_le_bytes());
            out.extend(time.rest().to_le_bytes().into_iter().filter(|_| time.rest() != 0));
        }
        match self {
            Node::Null => put(out, primitive::NULL, &[]),
            Node::Undefined => put(out, primitive::UNDEFINED, &[]),
            Node::Boolean(value) => put(out, if value { primitive::TRUE } else { primitive::FALSE }, &[]),
            Node::Integer(value) => {
                let bytes = (65 - (value ^ (value >> 63)).leading_zeros()).div_ceil(8).next_power_of_two();
                put(out, primitive::INT8 + bytes.trailing_zeros() as u8, &value.to_le_bytes());
                out.truncate(out.len() - 8 + bytes as usize);
            }
            Node::Decimal { digits, scale } => write_decimal(digits, scale, out),
            Node::Double(value) => {
                put(out, primitive::DOUBLE, &(if value.is_nan() { f64::NAN } else { value }).to_le_bytes());
            }
            Node::Text(text) if text.len() < 64 => {
                out.push((text.len() as u8) << 2 | basic::SHORT_STRING);
                out.extend_from_slice(text);
            }
            Node::Text(bytes) | Node::Binary(bytes) => {
                let kind = if matches!(self, Node::Text(_)) { primitive::STRING } else { primitive::BINARY };
                put(out, kind, &(bytes.len() as u32).to_le_bytes());
                out.extend_from_slice(bytes);
            }
            Node::Date(days) => put(out, primitive::DATE, &days.to_le_bytes()),
            Node::Time(time) => put_time(out, [primitive::TIME, primitive::PRECISE_TIME], time),
            Node::Timestamp { time, is_zoned: true } => {
                put_time(out, [primitive::TIMESTAMP, primitive::PRECISE_TIMESTAMP], time);
            }
            Node::Timestamp { time, is_zoned: false } => {
                put_time(out, [primitive::TIMESTAMP_NTZ, primitive::PRECISE_TIMESTAMP_NTZ], time);
            }
            Node::Object(_) | Node::Array(_) => unreachable!("not a scalar"),
        }
    }
}

fn write_decimal(mut digits: i128, mut scale: u8, out: &mut Vec<u8>) {
    // Division in 128 bits is slow.
    while scale > 0 && i64::try_from(digits).map_or_else(|_| digits % 10 == 0, |narrow| narrow % 10 == 0) {
        (digits, scale) = (digits / 10, scale - 1);
    }
    let (kind, bytes) = match (i64::try_from(digits), digits.unsigned_abs(), scale) {
        (Ok(whole), _, 0) => return Node::Integer(whole).write_scalar(out),
        (_, ..1_000_000_000, ..=9) => (primitive::DECIMAL4, 4),
        (_, ..1_000_000_000_000_000_000, ..=18) => (primitive::DECIMAL8, 8),
        _ => (primitive::DECIMAL16, 16),
    };
    out.extend([kind << 2, scale]);
    out.extend_from_slice(&digits.to_le_bytes()[..bytes]);
}

fn width_of(number: u32) -> usize {
    (number | 1).ilog2() as usize / 8 + 1
}

fn count_width(count: usize) -> usize {
    if count > 255 { 4 } else { 1 }
}
