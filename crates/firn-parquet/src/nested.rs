//! Lists, maps and structs. They travel as bytes in Arrow's row format, and are taken apart into leaves here.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use firn_types::{ColumnView, Member, OwnedColumn, SqlType, Structure};
use parquet::basic::{LogicalType, Repetition};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::Type;

use crate::column::ColumnEncoder;
use crate::pages::PageCompressor;
use crate::schema::stored_primitive;

/// Bytes that are equal where the values are, and that sort as they do with NULLs last.
pub fn to_bytes(array: &ArrayRef) -> Result<BinaryArray, ArrowError> {
    converter(array.data_type().clone())?.convert_columns(std::slice::from_ref(array))?.try_into_binary()
}

pub fn from_bytes(bytes: &ArrayRef, structure: &Structure) -> Result<ArrayRef, ArrowError> {
    let converter = converter(structure.arrow_type())?;
    Ok(converter.convert_rows(&converter.from_binary(bytes.as_binary::<i32>().clone()))?.remove(0))
}

fn converter(data_type: arrow::datatypes::DataType) -> Result<RowConverter, ArrowError> {
    RowConverter::new(vec![SortField::new_with_options(data_type, arrow::compute::SortOptions::new(false, false))])
}

pub(crate) fn parquet_type(member: &Member, repetition: Repetition) -> Result<Type> {
    let own = |member, repetition| parquet_type(member, repetition).map(Arc::new);
    let repeated = |name, fields| {
        Type::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(fields).build().map(Arc::new)
    };
    let (logical, fields) = match &member.structure {
        Structure::List(element) => {
            (Some(LogicalType::List), vec![repeated("list", vec![own(element, Repetition::OPTIONAL)?])?])
        }
        Structure::Map(pair) => {
            let entry = vec![own(&pair[0], Repetition::REQUIRED)?, own(&pair[1], Repetition::OPTIONAL)?];
            (Some(LogicalType::Map), vec![repeated("key_value", entry)?])
        }
        Structure::Struct(members) => {
            (None, members.iter().map(|member| own(member, Repetition::OPTIONAL)).collect::<Result<_>>()?)
        }
        leaf => return stored_primitive(&member.name, leaf, repetition, Some(member.id)),
    };
    let group = Type::group_type_builder(&member.name).with_logical_type(logical).with_fields(fields);
    group.with_repetition(repetition).with_id(Some(member.id)).build()
}

/// Takes values that [`to_bytes`] made.
pub(crate) fn write(
    view: ColumnView<'_>,
    structure: &Structure,
    leaves: &mut [ColumnEncoder],
    compressor: &mut PageCompressor,
) -> Result<()> {
    let array = from_bytes(&view.to_array(SqlType::BINARY).map_err(external)?, structure)?;
    let slots = (0..array.len() as u32).map(|row| Slot { index: Some(row), definition: 0, repetition: 0 }).collect();
    Walk { leaves: leaves.iter_mut(), compressor }.descend(&array, structure, slots, true, 0)
}

/// A place in a leaf: a value of the array in hand, or something missing above it.
#[derive(Clone, Copy)]
struct Slot {
    index: Option<u32>,
    definition: u8,
    repetition: u8,
}

struct Walk<'a> {
    leaves: std::slice::IterMut<'a, ColumnEncoder>,
    compressor: &'a mut PageCompressor,
}

impl Walk<'_> {
    /// `depth` counts the lists and maps above.
    fn descend(
        &mut self,
        array: &ArrayRef,
        of: &Structure,
        mut slots: Vec<Slot>,
        is_optional: bool,
        depth: u8,
    ) -> Result<()> {
        for slot in slots.iter_mut().filter(|_| is_optional) {
            slot.index = slot.index.filter(|&index| array.is_valid(index as usize));
            slot.definition += u8::from(slot.index.is_some());
        }
        match of {
            Structure::Struct(members) => {
                let mut members = members.iter().zip(array.as_struct().columns());
                members
                    .try_for_each(|(member, array)| self.descend(array, &member.structure, slots.clone(), true, depth))
            }
            Structure::List(element) => {
                let list = array.as_list::<i32>();
                self.descend(
                    list.values(),
                    &element.structure,
                    elements(&slots, list.offsets(), depth + 1),
                    true,
                    depth + 1,
                )
            }
            Structure::Map(pair) => {
                let (map, depth) = (array.as_map(), depth + 1);
                let entries = elements(&slots, map.offsets(), depth);
                self.descend(map.keys(), &pair[0].structure, entries.clone(), false, depth)?;
                self.descend(map.values(), &pair[1].structure, entries, true, depth)
            }
            leaf => {
                let present = UInt32Array::from_iter_values(slots.iter().filter_map(|slot| slot.index));
                // A member has no companion, so a time is its microseconds.
                let sql_type = if leaf.sql_type().is_time() { SqlType::Integer } else { leaf.sql_type() };
                let values = cast(&take(array, &present, None)?, &sql_type.arrow_type())?;
                let values = OwnedColumn::from_array(&values, sql_type).map_err(external)?;
                let (definition, repetition): (Vec<u8>, Vec<u8>) =
                    slots.iter().map(|slot| (slot.definition, slot.repetition)).unzip();
                let encoder = self.leaves.next().ok_or_else(|| ParquetError::General("a leaf too many".into()))?;
                encoder.write_nested(values.view().values, &definition, &repetition, self.compressor)
            }
        }
    }
}

fn elements(lists: &[Slot], offsets: &[i32], depth: u8) -> Vec<Slot> {
    let mut slots = Vec::new();
    for &list in lists {
        let range = list.index.map_or(0..0, |index| offsets[index as usize]..offsets[index as usize + 1]);
        slots.extend(range.is_empty().then_some(Slot { index: None, ..list }));
        slots.extend(range.clone().map(|index| Slot {
            index: Some(index as u32),
            definition: list.definition + 1,
            repetition: if index == range.start { list.repetition } else { depth },
        }));
    }
    slots
}

fn external(error: firn_types::Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}
