//! Checks a run of records, and finds each origin's value in them.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use firn_types::Extent;
use firn_types::variant::{Builder, Node, Variant};

use super::document::{self, Rules};
use super::fault::{Fault, Kind};
use super::places::{NONE, Places};
use super::split::Record;
use super::walk::{Token, Visit, Visitor, Walker};
use crate::Origin;

/// A value's token and extent in one word. A record's length needs 28 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Spot(u64);

impl Spot {
    const MISSING: Spot = Spot(0);

    #[inline(always)]
    fn new(token: Token, range: Range<usize>) -> Spot {
        Spot((token as u64) << 60 | (range.end.wrapping_sub(range.start) as u64) << 32 | range.start as u64)
    }

    #[inline(always)]
    pub fn extent(self) -> Extent {
        Extent { start: self.0 as u32, len: (self.0 >> 32) as u32 & 0x0FFF_FFFF }
    }

    /// The token, as a number.
    #[inline(always)]
    pub fn code(self) -> u64 {
        self.0 >> 60
    }

    #[inline(always)]
    pub fn token(self) -> Token {
        use Token::*;
        [Missing, Null, False, True, Number, Text, EscapedText, Word, Object, Array, Unwalked][self.code() as usize]
    }
}

/// One row's spots, which lie `stride` apart.
struct Row<'a> {
    spots: &'a mut [Spot],
    stride: usize,
}

impl Visitor for Row<'_> {
    #[inline(always)]
    fn visit(&mut self, _: &[u8], visit: Visit) -> Option<()> {
        if visit.slot != NONE {
            // It gives up at a place with several slots, and at a slot that two spellings of a name fill.
            let spot = self.spots.get_mut((visit.slot as usize).wrapping_mul(self.stride))?;
            (std::mem::replace(spot, Spot::new(visit.token, visit.start..visit.end)) == Spot::MISSING).then_some(())?;
        }
        Some(())
    }
}

pub struct Locator {
    /// Without it, the plain grammar does all the work.
    level: Option<Level>,
    rules: Rules,
    walker: Walker,
    slots: usize,
    /// Only whole documents are wanted, so whatever packs them will check them.
    defers_checks: bool,
    /// The origins, if a record may have no other members.
    closed_origins: Option<Vec<Origin>>,
    /// A column for each slot.
    spots: Vec<Spot>,
    rows: usize,
    stride: usize,
    /// The rows that the walk left, and their packed forms in `packed`.
    unwalked: Vec<(usize, Extent)>,
    packed: Vec<u8>,
}

impl Locator {
    pub fn new(level: Option<Level>, rules: Rules, origins: Vec<Origin>, is_closed: bool) -> Locator {
        let (slots, defers_checks) = (origins.len(), origins == [Origin::Path(Vec::new())]);
        let closed_origins = is_closed.then(|| origins.clone());
        let mut places = Places::new(1, origins);
        places.is_closed = is_closed;
        Locator {
            level,
            rules,
            slots,
            defers_checks,
            closed_origins,
            walker: Walker::new(places, rules.enable_octal),
            spots: Vec::new(),
            rows: 0,
            stride: 0,
            unwalked: Vec::new(),
            packed: Vec::new(),
        }
    }

    /// Tells `reject` of each malformed record, whose values are then all missing.
    pub fn locate(
        &mut self,
        bytes: &[u8],
        records: &[Record],
        builder: &mut Builder,
        mut reject: impl FnMut(usize, Fault),
    ) {
        // An odd number of cache lines keeps the columns from evicting each other.
        (self.rows, self.stride) = (records.len(), records.len().next_multiple_of(8) | 8);
        self.spots.clear();
        self.spots.resize(self.slots.max(1) * self.stride, Spot::MISSING);
        self.unwalked.clear();
        self.packed.clear();
        match self.level {
            Some(level) => dispatch!(level, simd => self.walk_all(simd, bytes, records)),
            None => self.unwalked.extend((0..records.len()).map(|row| (row, Extent::default()))),
        }
        for (row, extent) in &mut self.unwalked {
            let (record, start) = (records[*row], self.packed.len());
            let packed = match record.of(bytes) {
                [] => Err(Kind::Incomplete(Some(b'[')).at(0)),
                text => document::pack(text, self.rules, builder, &mut self.packed),
            };
            let packed = packed.and_then(|()| match (&self.closed_origins, Variant::packed(&self.packed[start..])) {
                (Some(origins), document) if !has_only(document, origins) => Err(Kind::UnknownMember.at(0)),
                _ => Ok(()),
            });
            *extent = Extent { start: start as u32, len: (self.packed.len() - start) as u32 };
            let token = if packed.is_ok() { Token::Unwalked } else { Token::Missing };
            let spot = Spot::new(token, record.start as usize..record.start as usize);
            self.spots[*row..].iter_mut().step_by(self.stride).for_each(|own| *own = spot);
            if let Err(fault) = packed {
                reject(*row, fault.kind.at(record.start as usize + fault.at));
            }
        }
    }

    #[inline(always)]
    fn walk_all<S: Simd>(&mut self, simd: S, bytes: &[u8], records: &[Record]) {
        let is_utf8 = |text| simdutf8::basic::from_utf8(text).is_ok();
        let is_all_utf8 = is_utf8(&bytes[records[0].start as usize..records[records.len() - 1].end as usize]);
        for (row, &record) in records.iter().enumerate() {
            let (start, end) = (record.start as usize, record.end as usize);
            let mut is_walked = !record.is_broken
                && bytes[start] | if self.closed_origins.is_some() { 0 } else { 0x20 } == b'{'
                && (is_all_utf8 || is_utf8(record.of(bytes)))
                && (self.rules.multi_line || memchr::memchr(b'\n', record.of(bytes)).is_none());
            if is_walked && self.defers_checks {
                self.spots[row] =
                    Spot::new(if bytes[start] == b'{' { Token::Object } else { Token::Array }, start..end);
            } else if is_walked {
                self.walker.places.forget_if_full();
                let mut visitor = Row { spots: &mut self.spots[row..], stride: self.stride };
                is_walked = self.walker.walk(simd, bytes, start, 0, &mut visitor) == Some(end);
            }
            if !is_walked {
                self.unwalked.push((row, Extent::default()));
            }
        }
    }

    /// The top-level keys that no origin names, of a row that was rejected for them.
    pub fn unknown_keys(&self, row: usize) -> Vec<String> {
        let (_, extent) = self.unwalked[self.unwalked.partition_point(|unwalked| unwalked.0 < row)];
        let Node::Object(object) = Variant::packed(extent.of(&self.packed)).node() else { return Vec::new() };
        let keys = object.iter().map(|(key, _)| String::from_utf8_lossy(key).into_owned());
        keys.filter(|key| !self.walker.places.is_named(key)).collect()
    }

    pub fn column(&self, slot: usize) -> &[Spot] {
        &self.spots[slot * self.stride..][..self.rows]
    }

    /// A value of a row whose token is [`Token::Unwalked`].
    pub fn unwalked(&self, row: usize, origin: &Origin) -> Option<Variant<'_>> {
        let (_, extent) = self.unwalked[self.unwalked.partition_point(|unwalked| unwalked.0 < row)];
        find(Variant::packed(extent.of(&self.packed)), origin)
    }
}

/// No two of the origins find the same member.
fn has_only(document: Variant<'_>, origins: &[Origin]) -> bool {
    let found = origins.iter().filter(|origin| find(document, origin).is_some()).count();
    matches!(document.node(), Node::Object(object) if object.len() == found)
}

fn find<'a>(document: Variant<'a>, origin: &Origin) -> Option<Variant<'a>> {
    match (origin, document.node()) {
        (Origin::Path(steps), _) => document.at(steps),
        // Of several spellings, the column's own wins, and then the first in byte order.
        (Origin::Name { name, ignores_case }, Node::Object(object)) => object.get(name.as_bytes()).or_else(|| {
            let matches = |key: &[u8]| match key.is_ascii() && name.is_ascii() {
                true => key.eq_ignore_ascii_case(name.as_bytes()),
                false => origin.matches_name(&String::from_utf8_lossy(key)),
            };
            object.iter().find(|(key, _)| *ignores_case && matches(key)).map(|(_, value)| value)
        }),
        _ => None,
    }
}
