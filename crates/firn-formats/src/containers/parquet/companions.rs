//! The [companion] columns of files that firn wrote. They are put back into their columns, and not shown.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;
use firn_types::companion::{self, Rests};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::Type;

/// The member of a Variant group under which its marks are handed on.
pub const MARKS: &str = companion::PREFIX;

/// A top-level column that has a companion, or offsets, or both.
#[derive(Clone, Debug)]
pub struct Accompanied {
    pub name: String,
    pub root: usize,
    pub companion: Option<usize>,
    pub has_offsets: bool,
}

pub fn find(file: &FileMetaData) -> Vec<Accompanied> {
    let roots = file.schema().get_fields();
    let keys: Vec<&str> = file.key_value_metadata().into_iter().flatten().map(|pair| pair.key.as_str()).collect();
    let companions: Vec<_> =
        roots.iter().enumerate().filter_map(|(place, root)| Some((companion::owner(root.name())?, place))).collect();
    let is = |column: &Type, physical| {
        column.is_primitive()
            && column.get_physical_type() == physical
            && column.get_basic_info().repetition() != Repetition::REPEATED
    };
    let accompanied = |(root, column): (usize, &Arc<Type>)| {
        let (physical, is_instant) = match column.get_basic_info().logical_type_ref() {
            Some(LogicalType::Variant(_)) if column.is_group() => (Physical::BYTE_ARRAY, false),
            _ if !is(column, Physical::INT64) => return None,
            Some(LogicalType::Timestamp(own)) if own.unit == TimeUnit::MICROS => {
                (Physical::INT32, own.is_adjusted_to_u_t_c)
            }
            Some(LogicalType::Time(own)) if own.unit == TimeUnit::MICROS => (Physical::INT32, false),
            // A table's TIME.
            None => (Physical::INT32, false),
            _ => return None,
        };
        let own = companions.iter().find(|(owner, place)| *owner == column.name() && is(&roots[*place], physical));
        let has_offsets = is_instant && keys.contains(&companion::offsets_key(column.name()).as_str());
        let (name, companion) = (column.name().to_owned(), own.map(|(_, place)| *place));
        (has_offsets || own.is_some()).then_some(Accompanied { name, root, companion, has_offsets })
    };
    roots.iter().enumerate().filter_map(accompanied).collect()
}

/// The batch without companions. Its times are packed, and its Variant groups have their [`MARKS`] last.
pub fn rejoined(batch: RecordBatch, read: &[Accompanied]) -> Result<RecordBatch, ArrowError> {
    if read.is_empty() {
        return Ok(batch);
    }
    let of = |name: &str| read.iter().find(|column| column.name == name);
    let is_companion = |name: &str| companion::owner(name).and_then(of).is_some_and(|own| own.companion.is_some());
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let array: ArrayRef = match of(field.name()) {
            _ if is_companion(field.name()) => continue,
            None => array.clone(),
            Some(own) => match (array.as_struct_opt(), batch.column_by_name(&companion::name(&own.name))) {
                (Some(group), Some(marks)) => {
                    let (members, mut values, nulls) = group.clone().into_parts();
                    let member = Arc::new(Field::new(MARKS, marks.data_type().clone(), true));
                    values.push(marks.clone());
                    Arc::new(StructArray::try_new(members.iter().cloned().chain([member]).collect(), values, nulls)?)
                }
                (_, rests) => companion::join(array, Rests::new(rests, own.has_offsets))?,
            },
        };
        fields.push(Field::clone(field).with_data_type(array.data_type().clone()));
        arrays.push(array);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
}
