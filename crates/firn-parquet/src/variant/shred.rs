//! Takes documents apart by a [`Plan`], and hands the parts to the encoders of the leaf columns.

use std::collections::HashMap;
use std::slice::IterMut;
use std::sync::Arc;

use firn_types::variant::{Array, Metadata, Node, Object, Variant};
use firn_types::{Carrier, Column, ColumnView, Extent, SqlType, Values, Zone};
use parquet::basic::{LogicalType, Repetition};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::Type;

use super::levels::Levels;
use super::notes::{self, Holds, PathNote};
use super::plan::{Kind, MAX_KEY_BYTES, Plan, reason};
use super::{METADATA, TYPED_VALUE, VALUE};
use crate::column::ColumnEncoder;
use crate::pages::PageCompressor;
use crate::schema::primitive;

/// How many keys that were not extracted a column's notes may name.
const MAX_LISTED_KEYS: usize = 512;
/// Keys with a higher number in their document are looked up every time.
const CACHED_IDS: usize = 1024;

pub struct Shredder {
    root: Place,
    shared: Shared,
}

/// What every place needs to know about the run and the document under way.
#[derive(Default)]
struct Shared {
    /// The address of the run's buffer. Text is encoded from where it lies.
    base: usize,
    /// Changes whenever a document's metadata differs from that of the one before.
    edition: u64,
    listed_keys: usize,
}

impl Shared {
    #[inline(always)]
    fn extent(&self, bytes: &[u8]) -> Extent {
        Extent { start: (bytes.as_ptr().addr() - self.base) as u32, len: bytes.len() as u32 }
    }
}

/// One path, with the values that the run under way has for it.
struct Place {
    typed: Typed,
    typed_slots: Vec<u32>,
    typed_count: u64,
    encoded: Encoded,
}

enum Typed {
    None(&'static str),
    Scalar(Scalars),
    Object(Members),
    Array(Elements),
}

/// A `value` column.
#[derive(Default)]
struct Encoded {
    slots: Vec<u32>,
    data: Vec<u8>,
    extents: Vec<Extent>,
    holds: Holds,
    /// Of whole values, not of what is left of extracted objects.
    count: u64,
    nulls: u64,
}

struct Scalars {
    sql_type: SqlType,
    narrow: Vec<i64>,
    wide: Vec<i128>,
    extents: Vec<Extent>,
}

#[derive(Default)]
struct Members {
    fields: Vec<(String, Place)>,
    /// The keys that are not extracted, each with the reason and a count.
    left: Vec<(String, &'static str, u64)>,
    unlisted: u64,
    by_key: HashMap<Vec<u8>, Member>,
    /// By a key's number, with the edition in which it had that number.
    by_id: Vec<(u64, Member)>,
    /// Which members of the object under way are not extracted.
    staying: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Member {
    Field(u32),
    Left(u32),
    Unlisted,
}

struct Elements {
    place: Box<Place>,
    lengths: Vec<u32>,
    /// How many more slots the elements have taken than the arrays.
    extra_slots: u32,
}

impl Shredder {
    pub fn new(plan: Plan) -> Shredder {
        let mut shared = Shared::default();
        Shredder { root: Place::new(plan, &mut shared), shared }
    }

    fn is_whole(&self) -> bool {
        matches!(self.root.typed, Typed::None(_))
    }

    /// The column's Parquet type, and the type of each of its leaves.
    pub fn schema(&self, column: &Column) -> Result<(Type, Vec<SqlType>)> {
        let mut leaves = vec![SqlType::BINARY];
        let mut fields = vec![Arc::new(primitive(METADATA, SqlType::BINARY, Repetition::REQUIRED, None)?)];
        let value = if self.is_whole() { Repetition::REQUIRED } else { Repetition::OPTIONAL };
        fields.extend(self.root.fields(value, &mut leaves)?);
        let group = Type::group_type_builder(&column.name)
            .with_logical_type(Some(LogicalType::variant(Some(1))))
            .with_repetition(if column.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED })
            .with_id(Some(column.id));
        Ok((group.with_fields(fields).build()?, leaves))
    }

    pub fn write(
        &mut self,
        view: ColumnView<'_>,
        nullable: bool,
        leaves: &mut [ColumnEncoder],
        compressor: &mut PageCompressor,
    ) -> Result<()> {
        let Values::Bytes { data, extents } = view.values else { unreachable!("the writer checks each carrier") };
        self.shared.base = data.as_ptr().addr();
        let rows = (0..view.rows()).filter(|&row| view.present.is_none_or(|present| present[row]));
        let mut metadata_extents = Vec::with_capacity(extents.len());
        let mut known: Option<Metadata<'_>> = None;
        for (row, extent) in rows.zip(extents) {
            let packed = extent.of(data);
            let metadata = match known {
                Some(known) if packed.starts_with(known.bytes()) => known,
                _ => {
                    self.shared.edition += 1;
                    *known.insert(Metadata::new(packed))
                }
            };
            metadata_extents.push(self.shared.extent(metadata.bytes()));
            self.root.add(Variant::new(metadata, &packed[metadata.bytes().len()..]), row as u32, &mut self.shared);
        }

        let levels = Levels::of_rows(match view.present {
            Some(present) if nullable => present.iter().map(|&is| u8::from(is)).collect(),
            _ => vec![u8::from(nullable); view.rows()],
        });
        let mut output = Output { data, leaves: leaves.iter_mut(), compressor };
        output.write(Values::Bytes { data, extents: &metadata_extents }, &levels)?;
        if self.is_whole() {
            self.root.encoded.flush(&levels, &mut output)
        } else {
            self.root.flush(&levels, &mut output)
        }
    }

    /// Key-value pairs for the footer.
    pub fn footer(&self, column: &str) -> Result<[(String, String); 2]> {
        let (mut holds, mut paths) = (String::new(), Vec::new());
        self.root.describe("", &mut holds, &mut paths);
        paths.retain(|note| note.values > 0);
        Ok([(notes::holds_key(column), holds), notes::paths_footer(column, &paths)?])
    }
}

/// Takes a run's values for each leaf column in turn.
struct Output<'a> {
    data: &'a [u8],
    leaves: IterMut<'a, ColumnEncoder>,
    compressor: &'a mut PageCompressor,
}

impl Output<'_> {
    fn write(&mut self, values: Values<'_>, levels: &Levels) -> Result<()> {
        let leaf = self.leaves.next().ok_or_else(|| ParquetError::General("a variant has too few leaves".into()))?;
        leaf.write_nested(values, &levels.definition, &levels.repetition, self.compressor)
    }
}

impl Place {
    fn new(plan: Plan, shared: &mut Shared) -> Place {
        let mut children = plan.children.into_iter();
        let typed = match (plan.kind, children.len()) {
            (Kind::Encoded(reason), _) => Typed::None(reason),
            (Kind::Scalar(sql_type), _) => {
                Typed::Scalar(Scalars { sql_type, narrow: Vec::new(), wide: Vec::new(), extents: Vec::new() })
            }
            (Kind::Array, _) => {
                let place = Box::new(Place::new(children.next().map_or_else(Plan::whole, |(_, plan)| plan), shared));
                Typed::Array(Elements { place, lengths: Vec::new(), extra_slots: 0 })
            }
            (Kind::Object, _) => {
                let mut members = Members::default();
                for (key, reason) in plan.left {
                    members.list(key.as_bytes(), reason, shared);
                }
                for (key, plan) in children {
                    members.by_key.insert(key.clone().into_bytes(), Member::Field(members.fields.len() as u32));
                    members.fields.push((key, Place::new(plan, shared)));
                }
                Typed::Object(members)
            }
        };
        Place { typed, typed_slots: Vec::new(), typed_count: 0, encoded: Encoded::default() }
    }

    #[inline(always)]
    fn add(&mut self, variant: Variant<'_>, slot: u32, shared: &mut Shared) {
        let fits = match &mut self.typed {
            Typed::Scalar(scalars) => scalars.add(variant.node(), shared),
            _ => self.add_container(variant, slot, shared),
        };
        if fits { self.typed_slots.push(slot) } else { self.encoded.add(variant, slot) }
    }

    #[inline(never)]
    fn add_container(&mut self, variant: Variant<'_>, slot: u32, shared: &mut Shared) -> bool {
        match (&mut self.typed, variant.node()) {
            (Typed::Object(members), Node::Object(object)) => members.add(object, slot, &mut self.encoded, shared),
            (Typed::Array(elements), Node::Array(array)) => elements.add(array, slot, shared),
            _ => return false,
        }
        true
    }

    fn flush(&mut self, levels: &Levels, output: &mut Output<'_>) -> Result<()> {
        self.encoded.flush(&levels.child(&self.encoded.slots), output)?;
        let typed = levels.child(&self.typed_slots);
        match &mut self.typed {
            Typed::None(_) => {}
            Typed::Scalar(scalars) => scalars.flush(&typed, output)?,
            Typed::Object(members) => {
                members.fields.iter_mut().try_for_each(|(_, field)| field.flush(&typed, output))?
            }
            Typed::Array(elements) => {
                elements.place.flush(&typed.elements(&self.typed_slots, &elements.lengths), output)?;
                reset(&mut elements.lengths);
                elements.extra_slots = 0;
            }
        }
        self.typed_count += self.typed_slots.len() as u64;
        reset(&mut self.typed_slots);
        Ok(())
    }

    fn fields(&self, value: Repetition, leaves: &mut Vec<SqlType>) -> Result<Vec<Arc<Type>>> {
        let group = |name: &str, repetition, logical_type, fields| {
            let group = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical_type);
            group.with_fields(fields).build().map(Arc::new)
        };
        let child = |name: &str, place: &Place, leaves: &mut Vec<SqlType>| {
            group(name, Repetition::REQUIRED, None, place.fields(Repetition::OPTIONAL, leaves)?)
        };
        leaves.push(SqlType::BINARY);
        let value = Arc::new(primitive(VALUE, SqlType::BINARY, value, None)?);
        let typed = match &self.typed {
            Typed::None(_) => return Ok(vec![value]),
            Typed::Scalar(scalars) => {
                leaves.push(scalars.sql_type);
                Arc::new(primitive(TYPED_VALUE, scalars.sql_type, Repetition::OPTIONAL, None)?)
            }
            Typed::Object(members) => {
                let fields = members.fields.iter().map(|(key, place)| child(key, place, leaves));
                group(TYPED_VALUE, Repetition::OPTIONAL, None, fields.collect::<Result<_>>()?)?
            }
            Typed::Array(elements) => {
                let list = group("list", Repetition::REPEATED, None, vec![child("element", &elements.place, leaves)?])?;
                group(TYPED_VALUE, Repetition::OPTIONAL, Some(LogicalType::List), vec![list])?
            }
        };
        Ok(vec![value, typed])
    }

    fn describe(&self, path: &str, holds: &mut String, paths: &mut Vec<PathNote>) {
        let left = |path: String, reason: &str, values| PathNote {
            path,
            reason: Some(reason.to_owned()),
            values,
            ..PathNote::default()
        };
        let extracted = |name: String| PathNote {
            path: path.to_owned(),
            extracted_as: Some(name),
            reason: None,
            values: self.typed_count + self.encoded.count,
            extracted: self.typed_count,
            nulls: self.encoded.nulls,
        };
        holds.push(self.encoded.holds.digit());
        match &self.typed {
            Typed::None(reason) => paths.push(left(path.to_owned(), reason, self.encoded.count)),
            Typed::Scalar(Scalars { sql_type, .. }) => {
                let mut name = sql_type.to_string();
                name.truncate(name.find('(').filter(|_| !name.starts_with("NUMBER")).unwrap_or(name.len()));
                paths.push(extracted(name));
            }
            Typed::Array(elements) => {
                paths.push(extracted("ARRAY".to_owned()));
                elements.place.describe(&format!("{path}[*]"), holds, paths);
            }
            Typed::Object(members) => {
                paths.push(extracted("OBJECT".to_owned()));
                members
                    .fields
                    .iter()
                    .for_each(|(key, field)| field.describe(&notes::with_key(path, key), holds, paths));
                paths
                    .extend(members.left.iter().map(|(key, why, count)| left(notes::with_key(path, key), why, *count)));
                paths.push(left(notes::joined(path, "*"), reason::UNLISTED, members.unlisted));
            }
        }
    }
}

impl Encoded {
    #[inline(never)]
    fn add(&mut self, variant: Variant<'_>, slot: u32) {
        let holds = match variant.node() {
            Node::Null => Holds::JsonNulls,
            Node::Object(_) | Node::Array(_) => Holds::Containers,
            _ => Holds::Scalars,
        };
        self.count += 1;
        self.nulls += u64::from(holds == Holds::JsonNulls);
        self.push(slot, holds, |data| data.extend_from_slice(variant.value_bytes()));
    }

    fn push(&mut self, slot: u32, holds: Holds, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.data.len();
        write(&mut self.data);
        self.extents.push(Extent { start: start as u32, len: (self.data.len() - start) as u32 });
        self.slots.push(slot);
        self.holds = self.holds.max(holds);
    }

    fn flush(&mut self, levels: &Levels, output: &mut Output<'_>) -> Result<()> {
        output.write(Values::Bytes { data: &self.data, extents: &self.extents }, levels)?;
        reset(&mut self.slots);
        reset(&mut self.data);
        reset(&mut self.extents);
        Ok(())
    }
}

impl Scalars {
    /// Returns whether the value fits.
    #[inline(always)]
    fn add(&mut self, node: Node<'_>, shared: &Shared) -> bool {
        match (node, self.sql_type) {
            (Node::Integer(value), SqlType::Integer) => self.narrow.push(value),
            (Node::Text(bytes), SqlType::Varchar { .. }) | (Node::Binary(bytes), SqlType::Binary { .. }) => {
                self.extents.push(shared.extent(bytes));
            }
            (Node::Integer(value), SqlType::Number { precision, scale }) => {
                return self.add_number(value.into(), scale, precision);
            }
            (Node::Decimal { digits, scale: own }, SqlType::Number { precision, scale }) => {
                return own <= scale && self.add_number(digits, scale - own, precision);
            }
            (Node::Boolean(value), SqlType::Boolean) => self.narrow.push(value.into()),
            (Node::Double(value), SqlType::Float) => self.narrow.push(value.to_bits() as i64),
            (Node::Date(days), SqlType::Date) => self.narrow.push(days.into()),
            (Node::Timestamp { time, is_zoned }, SqlType::Timestamp { zone, .. })
                if is_zoned == (zone != Zone::Ntz) =>
            {
                self.narrow.push(time.micros);
            }
            _ => return false,
        }
        true
    }

    fn add_number(&mut self, digits: i128, zeros: u8, precision: u8) -> bool {
        const POWERS: [i128; 39] = {
            let (mut powers, mut exponent) = ([1; 39], 1);
            while exponent < powers.len() {
                powers[exponent] = powers[exponent - 1] * 10;
                exponent += 1;
            }
            powers
        };
        if digits.unsigned_abs() >= POWERS[usize::from(precision - zeros)].unsigned_abs() {
            return false;
        }
        let scaled = digits.wrapping_mul(POWERS[usize::from(zeros)]);
        if self.sql_type.stored_carrier() == Carrier::Wide {
            self.wide.push(scaled)
        } else {
            self.narrow.push(scaled as i64)
        }
        true
    }

    fn flush(&mut self, levels: &Levels, output: &mut Output<'_>) -> Result<()> {
        let values = match self.sql_type.stored_carrier() {
            Carrier::Narrow => Values::Narrow(&self.narrow),
            Carrier::Wide => Values::Wide(&self.wide),
            Carrier::Bytes => Values::Bytes { data: output.data, extents: &self.extents },
        };
        output.write(values, levels)?;
        reset(&mut self.narrow);
        reset(&mut self.wide);
        reset(&mut self.extents);
        Ok(())
    }
}

impl Members {
    #[inline(always)]
    fn add(&mut self, object: Object<'_>, slot: u32, encoded: &mut Encoded, shared: &mut Shared) {
        for index in 0..object.len() {
            let member = match self.by_id.get(object.id(index)) {
                Some(&(edition, member)) if edition == shared.edition => member,
                _ => self.look_up(object.key(index), object.id(index), shared),
            };
            match member {
                Member::Field(field) => {
                    self.fields[field as usize].1.add(object.value(index), slot, shared);
                    continue;
                }
                Member::Left(left) => self.left[left as usize].2 += 1,
                Member::Unlisted => self.unlisted += 1,
            }
            self.staying.push(index);
        }
        if !self.staying.is_empty() {
            encoded.push(slot, Holds::Containers, |data| write_object(object, &self.staying, data));
            reset(&mut self.staying);
        }
    }

    #[inline(never)]
    fn look_up(&mut self, key: &[u8], id: usize, shared: &mut Shared) -> Member {
        let member = self.by_key.get(key).copied().unwrap_or_else(|| self.list(key, reason::UNSEEN, shared));
        if id < CACHED_IDS {
            self.by_id.resize(self.by_id.len().max(id + 1), (0, Member::Unlisted));
            self.by_id[id] = (shared.edition, member);
        }
        member
    }

    fn list(&mut self, key: &[u8], reason: &'static str, shared: &mut Shared) -> Member {
        if shared.listed_keys == MAX_LISTED_KEYS || key.len() > MAX_KEY_BYTES {
            return Member::Unlisted;
        }
        let member = Member::Left(self.left.len() as u32);
        shared.listed_keys += 1;
        self.left.push((String::from_utf8_lossy(key).into_owned(), reason, 0));
        self.by_key.insert(key.to_vec(), member);
        member
    }
}

impl Elements {
    fn add(&mut self, array: Array<'_>, slot: u32, shared: &mut Shared) {
        for (slot, element) in (slot + self.extra_slots..).zip(array.iter()) {
            self.place.add(element, slot, shared);
        }
        self.lengths.push(array.len() as u32);
        self.extra_slots += array.len().saturating_sub(1) as u32;
    }
}

/// Encodes an object of some of `object`'s members. Their keys keep the numbers that they have in the document.
fn write_object(object: Object<'_>, members: &[usize], out: &mut Vec<u8>) {
    const OBJECT: usize = 2;
    let width_of = |number: usize| (number | 1).ilog2() as usize / 8 + 1;
    let values = members.iter().map(|&index| object.value(index).value_bytes());
    let offset_width = width_of(values.clone().map(<[u8]>::len).sum());
    let id_width = width_of(members.last().map_or(0, |&last| object.id(last)));
    let is_large = members.len() > 255;
    let mut put = |number: usize, width: usize| out.extend_from_slice(&number.to_le_bytes()[..width]);
    put(usize::from(is_large) << 6 | (id_width - 1) << 4 | (offset_width - 1) << 2 | OBJECT, 1);
    put(members.len(), if is_large { 4 } else { 1 });
    members.iter().for_each(|&index| put(object.id(index), id_width));
    let mut offset = 0;
    for value in values.clone() {
        put(offset, offset_width);
        offset += value.len();
    }
    put(offset, offset_width);
    values.for_each(|value| out.extend_from_slice(value));
}

/// Empties a buffer, and gives back what one outsize document made it take.
fn reset<T>(buffer: &mut Vec<T>) {
    buffer.clear();
    buffer.shrink_to((1 << 18) / size_of::<T>());
}
