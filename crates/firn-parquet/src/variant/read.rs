//! Reads the values at a path from a stored variant column, or from as much of it as the path needs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, NullBufferBuilder, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use firn_types::companion::{self, Rests};
use firn_types::variant::{Builder, EMPTY_METADATA, Metadata, Node, Step, Variant, rejoin};
use firn_types::{Code, Error, Result, SqlType, Timestamp};

use super::{METADATA, TYPED_VALUE, VALUE};

/// The packed value at `path` in each row, or NULL where there is none.
pub fn read_path(stored: &dyn Array, path: &[Step]) -> Result<ArrayRef> {
    let Some(column) = Column::new(stored, path)? else { return Ok(new_null_array(&DataType::Binary, stored.len())) };
    let mut packed = Packed::new(stored.len());
    for row in (0..stored.len()).filter(|&row| column.rows.is_valid(row)) {
        let metadata = || column.metadata(row);
        match column.root.find(row, path, &metadata) {
            None => {}
            // The metadata is that of the whole document, so this is what was written.
            Some(Found::Encoded(whole)) if path.is_empty() => packed.push(row, |_, out| {
                out.extend_from_slice(whole.metadata.bytes());
                out.extend_from_slice(whole.value_bytes());
                Ok(())
            })?,
            Some(Found::Encoded(variant)) => packed.push_node(row, variant.node())?,
            Some(Found::Typed(Place { typed: Some(Typed::Scalar(node)), .. }, slot)) => {
                packed.push_node(row, node(slot))?;
            }
            Some(Found::Typed(place, slot)) => packed.push(row, |builder, out| {
                place.build(slot, &metadata, builder);
                Ok(builder.finish(out)?)
            })?,
        }
    }
    packed.finish()
}

/// Like [`read_path`], for a whole stored column and its companion.
pub fn read_marked(stored: &dyn Array, marks: &dyn Array, path: &[Step]) -> Result<ArrayRef> {
    let (documents, marks) = (read_path(stored, &[])?, marks.as_binary_opt::<i32>().ok_or_else(|| unknown(marks))?);
    let (mut packed, mut builder, mut whole) = (Packed::new(stored.len()), Builder::default(), Vec::new());
    for (row, document) in documents.as_binary::<i32>().iter().enumerate() {
        let Some(mut document) = document else { continue };
        if !marks.value(row).is_empty() {
            whole.clear();
            rejoin(Variant::packed(document), marks.value(row), &mut builder);
            builder.finish(&mut whole)?;
            document = &whole;
        }
        if let Some(found) = Variant::packed(document).at(path) {
            packed.push_node(row, found.node())?;
        }
    }
    packed.finish()
}

/// The values at `path` in two arrays: those that are stored as `target`, or so that the cast cannot fail, and the
/// packed others, which are still to be cast. No row is in both.
pub fn read_path_as(stored: &dyn Array, path: &[Step], target: SqlType) -> Result<(ArrayRef, ArrayRef)> {
    let column = Column::new(stored, path)?;
    let extracted = column.as_ref().and_then(|column| {
        let place = column.root.member_at(path)?;
        Some((column, place, cast_exactly(place.typed_array?, target)?))
    });
    let Some((column, place, typed)) = extracted else {
        return Ok((new_null_array(&target.arrow_type(), stored.len()), read_path(stored, path)?));
    };
    let mut others = Packed::new(stored.len());
    if let Some(encoded) = place.encoded.filter(|encoded| encoded.null_count() < encoded.len()) {
        for row in (0..encoded.len()).filter(|&row| encoded.is_valid(row)) {
            match Variant::new(column.metadata(row), encoded.value(row)).node() {
                Node::Null => {}
                node => others.push_node(row, node)?,
            }
        }
    }
    Ok((typed, others.finish()?))
}

/// What `variant::cast` gives for a whole typed column, if none of it fails and there is a quick way.
fn cast_exactly(array: &ArrayRef, target: SqlType) -> Option<ArrayRef> {
    let checked = || cast_with_options(array, &target.arrow_type(), &CastOptions { safe: false, ..Default::default() });
    match (array.data_type(), target) {
        (DataType::Int64, SqlType::Integer | SqlType::Float | SqlType::Number { .. }) => checked().ok(),
        (&DataType::Decimal128(_, from), SqlType::Number { scale, .. }) if from <= scale.cast_signed() => {
            checked().ok()
        }
        (&DataType::Decimal128(_, scale @ 0..=18), SqlType::Float) => {
            let (digits, unit) = (array.as_primitive::<Decimal128Type>(), 10_i64.pow(scale as u32) as f64);
            let is_exact = digits.values().iter().all(|digits| digits.unsigned_abs() < 1 << 53);
            is_exact.then(|| Arc::new(digits.unary::<_, Float64Type>(|digits| digits as i64 as f64 / unit)) as _)
        }
        (DataType::Utf8, SqlType::Varchar { length, .. }) => {
            let fits = array.as_string::<i32>().offsets().lengths().all(|bytes| bytes <= length as usize);
            fits.then(|| array.clone())
        }
        (stored, SqlType::Boolean | SqlType::Float | SqlType::Date) => {
            (*stored == target.arrow_type()).then(|| array.clone())
        }
        (stored, SqlType::Timestamp { precision: 6.., .. })
            if *stored == target.stored_type() && !target.has_offsets() =>
        {
            companion::join(array, Rests::All(0)).ok()
        }
        _ => None,
    }
}

struct Column<'a> {
    rows: &'a StructArray,
    metadata: Option<&'a BinaryArray>,
    root: Place<'a>,
}

impl<'a> Column<'a> {
    /// `None` for the NULLs that stand in for a column of which a file has nothing.
    fn new(stored: &'a dyn Array, path: &[Step]) -> Result<Option<Column<'a>>> {
        let column = |rows| Ok(Column { rows, metadata: binary(rows, METADATA), root: Place::new(rows, path)? });
        stored.as_struct_opt().map(column).transpose()
    }

    fn metadata(&self, row: usize) -> Metadata<'a> {
        Metadata::new(self.metadata.map_or(&EMPTY_METADATA, |metadata| metadata.value(row)))
    }
}

/// The columns of one extracted path.
struct Place<'a> {
    encoded: Option<&'a BinaryArray>,
    typed_array: Option<&'a ArrayRef>,
    typed_nulls: Option<&'a NullBuffer>,
    typed: Option<Typed<'a>>,
}

enum Typed<'a> {
    Scalar(Box<dyn Fn(usize) -> Node<'a> + 'a>),
    Object(Vec<(&'a str, Place<'a>)>),
    Array(&'a ListArray, Box<Place<'a>>),
}

enum Found<'a, 'p> {
    Encoded(Variant<'a>),
    Typed(&'p Place<'a>, usize),
}

impl<'a> Place<'a> {
    /// Leaves out the members that `path` does not lead through.
    fn new(group: &'a dyn Array, path: &[Step]) -> Result<Place<'a>> {
        let group = group.as_struct_opt().ok_or_else(|| unknown(group))?;
        let typed_array = group.column_by_name(TYPED_VALUE);
        Ok(Place {
            encoded: binary(group, VALUE),
            typed_array,
            typed_nulls: typed_array.and_then(|array| array.nulls()),
            typed: typed_array.map(|array| Typed::new(array, path)).transpose()?,
        })
    }

    /// The place of a path that is extracted all the way, and has one slot for each row.
    fn member_at(&self, path: &[Step]) -> Option<&Place<'a>> {
        path.iter().try_fold(self, |place, _| match &place.typed {
            Some(Typed::Object(members)) => members.first().map(|(_, member)| member),
            _ => None,
        })
    }

    fn typed(&self, slot: usize) -> Option<&Typed<'a>> {
        self.typed.as_ref().filter(|_| self.typed_nulls.is_none_or(|nulls| nulls.is_valid(slot)))
    }

    fn encoded(&self, slot: usize, metadata: &impl Fn() -> Metadata<'a>) -> Option<Variant<'a>> {
        self.encoded.filter(|values| values.is_valid(slot)).map(|values| Variant::new(metadata(), values.value(slot)))
    }

    fn find(&self, slot: usize, path: &[Step], metadata: &impl Fn() -> Metadata<'a>) -> Option<Found<'a, '_>> {
        match (self.typed(slot), path) {
            (Some(_), []) => Some(Found::Typed(self, slot)),
            (Some(Typed::Object(members)), [_, rest @ ..]) if !members.is_empty() => {
                members[0].1.find(slot, rest, metadata)
            }
            (Some(Typed::Array(lists, elements)), [Step::Index(index), rest @ ..]) => {
                elements.find(slots_of(lists, slot).nth(*index)?, rest, metadata)
            }
            _ => self.encoded(slot, metadata)?.at(path).map(Found::Encoded),
        }
    }

    fn is_present(&self, slot: usize) -> bool {
        self.typed(slot).is_some() || self.encoded.is_some_and(|values| values.is_valid(slot))
    }

    fn build(&self, slot: usize, metadata: &impl Fn() -> Metadata<'a>, builder: &mut Builder) {
        let encoded = || self.encoded(slot, metadata).map_or(Node::Null, Variant::node);
        match self.typed(slot) {
            None => builder.node(encoded()),
            Some(Typed::Scalar(node)) => builder.scalar(node(slot)),
            Some(Typed::Array(lists, elements)) => {
                builder.begin_array();
                slots_of(lists, slot).for_each(|slot| elements.build(slot, metadata, builder));
                builder.end();
            }
            Some(Typed::Object(members)) => {
                builder.begin_object();
                for (key, member) in members.iter().filter(|(_, member)| member.is_present(slot)) {
                    builder.key(key.as_bytes());
                    member.build(slot, metadata, builder);
                }
                if let Node::Object(others) = encoded() {
                    for (key, member) in others.iter() {
                        builder.key(key);
                        builder.append(member);
                    }
                }
                builder.end();
            }
        }
    }
}

impl<'a> Typed<'a> {
    fn new(array: &'a ArrayRef, path: &[Step]) -> Result<Typed<'a>> {
        fn scalar<'a, A: 'a>(array: &'a A, node: impl Fn(&'a A, usize) -> Node<'a> + 'a) -> Typed<'a> {
            Typed::Scalar(Box::new(move |slot| node(array, slot)))
        }
        let rest = path.get(1..).unwrap_or_default();
        Ok(match array.data_type() {
            DataType::Struct(fields) => {
                let is_wanted =
                    |key: &str| path.first().is_none_or(|step| matches!(step, Step::Key(own) if own == key));
                let members = fields.iter().map(|field| field.name().as_str()).zip(array.as_struct().columns());
                let members = members.filter(|(key, _)| is_wanted(key));
                Typed::Object(members.map(|(key, group)| Ok((key, Place::new(group, rest)?))).collect::<Result<_>>()?)
            }
            DataType::List(_) => {
                Typed::Array(array.as_list(), Box::new(Place::new(array.as_list::<i32>().values(), rest)?))
            }
            DataType::Boolean => scalar(array.as_boolean(), |values, slot| Node::Boolean(values.value(slot))),
            DataType::Int64 => {
                scalar(array.as_primitive::<Int64Type>(), |values, slot| Node::Integer(values.value(slot)))
            }
            DataType::Float64 => {
                scalar(array.as_primitive::<Float64Type>(), |values, slot| Node::Double(values.value(slot)))
            }
            &DataType::Decimal128(_, scale @ 0..) => {
                scalar(array.as_primitive::<Decimal128Type>(), move |values, slot| Node::Decimal {
                    digits: values.value(slot),
                    scale: scale.cast_unsigned(),
                })
            }
            DataType::Utf8 => {
                scalar(array.as_string::<i32>(), |values, slot| Node::Text(values.value(slot).as_bytes()))
            }
            DataType::Binary => scalar(array.as_binary::<i32>(), |values, slot| Node::Binary(values.value(slot))),
            DataType::Date32 => {
                scalar(array.as_primitive::<Date32Type>(), |values, slot| Node::Date(values.value(slot)))
            }
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                scalar(array.as_primitive::<TimestampMicrosecondType>(), |values, slot| Node::Timestamp {
                    time: Timestamp::of_micros(values.value(slot)),
                    is_zoned: zone.is_some(),
                })
            }
            _ => return Err(unknown(array)),
        })
    }
}

fn binary<'a>(group: &'a StructArray, name: &str) -> Option<&'a BinaryArray> {
    group.column_by_name(name)?.as_binary_opt()
}

fn slots_of(lists: &ListArray, slot: usize) -> std::ops::Range<usize> {
    lists.value_offsets()[slot] as usize..lists.value_offsets()[slot + 1] as usize
}

fn unknown(array: &dyn Array) -> Error {
    Error::unsupported(format_args!("a variant stored as {}", array.data_type()))
}

/// An array of packed values under construction. Rows that are passed over are NULL.
struct Packed {
    rows: usize,
    data: Vec<u8>,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
    builder: Builder,
}

impl Packed {
    fn new(rows: usize) -> Packed {
        let nulls = NullBufferBuilder::new(rows);
        Packed { rows, data: Vec::new(), offsets: vec![0], nulls, builder: Builder::default() }
    }

    fn skip_to(&mut self, row: usize) {
        if self.nulls.len() < row {
            self.nulls.append_n_nulls(row - self.nulls.len());
            self.offsets.resize(row + 1, self.data.len() as i32);
        }
    }

    fn push(&mut self, row: usize, write: impl FnOnce(&mut Builder, &mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.skip_to(row);
        write(&mut self.builder, &mut self.data)?;
        let message = || format!("{} consecutive variants take more than 2 GB.", self.rows);
        let end = i32::try_from(self.data.len()).map_err(|_| Error::data(Code::INVALID_VALUE, message()))?;
        self.offsets.push(end);
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_node(&mut self, row: usize, node: Node<'_>) -> Result<()> {
        self.push(row, |builder, out| {
            if let Node::Object(_) | Node::Array(_) = node {
                builder.node(node);
                return Ok(builder.finish(out)?);
            }
            node.pack_scalar(out);
            Ok(())
        })
    }

    fn finish(mut self) -> Result<ArrayRef> {
        if self.data.is_empty() {
            return Ok(Arc::new(BinaryArray::new_null(self.rows)));
        }
        self.skip_to(self.rows);
        let offsets = OffsetBuffer::new(self.offsets.into());
        Ok(Arc::new(BinaryArray::try_new(offsets, self.data.into(), self.nulls.finish()).map_err(Error::internal)?))
    }
}
