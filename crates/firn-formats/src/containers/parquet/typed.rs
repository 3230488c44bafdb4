//! Reads a Parquet file as Arrow arrays of its own types, for archives, which keep them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, Int32Array};
use arrow::datatypes::{DataType, Fields, Schema, TimeUnit};
use firn_types::{SqlType, Timestamp, Zone};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::Type;

use super::calendar::hybrid_leaves;
use super::companions::{self, Accompanied};
use super::{footer, pages, plain};
use crate::calendar::HybridLeaves;
use crate::containers::guard::{Failure, guarded, unreadable};
use crate::containers::source::{ReadAt, Source};
use crate::containers::tree::retyped;
use crate::{DocumentKind, ReadError};

const MOST_BATCH_ROWS: u64 = 32 << 10;
const BATCH_BYTES: u64 = 16 << 20;

pub struct TypedParquet {
    source: Arc<Source>,
    metadata: ArrowReaderMetadata,
    accompanied: Vec<Accompanied>,
}

pub struct TypedReader {
    batches: ParquetRecordBatchReader,
    /// The same with INT96 as nanoseconds, of which only the last digits are right in all years.
    in_nanos: Option<ParquetRecordBatchReader>,
    hybrid: HybridLeaves,
    /// For each column that was asked for, its place in a batch, its companion's, and whether it has offsets.
    places: Vec<(usize, Option<usize>, bool)>,
}

/// Some rows of a top-level column.
pub struct TypedColumn {
    pub values: ArrayRef,
    /// Its [companion](firn_types::companion), or what one would hold.
    pub companion: Option<ArrayRef>,
    /// Some time inside it has nanoseconds that `values` lacks.
    pub is_cut: bool,
}

impl From<ArrayRef> for TypedColumn {
    fn from(values: ArrayRef) -> TypedColumn {
        TypedColumn { values, companion: None, is_cut: false }
    }
}

impl TypedParquet {
    pub fn open(file: Arc<dyn ReadAt>) -> io::Result<TypedParquet> {
        let source = Arc::new(Source::new(file)?);
        let metadata = checked(|| {
            let (footer, options) =
                (Arc::new(footer::read(&source)?), ArrowReaderOptions::new().with_skip_arrow_metadata(true));
            let as_stored = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
            let (leaves, next) = (footer.file_metadata().schema_descr().columns(), Cell::new(0));
            if leaves.iter().all(|leaf| leaf.physical_type() != Physical::INT96) {
                return Ok(as_stored);
            }
            // As nanoseconds, years such as 9999 would wrap.
            let hint =
                |found: &DataType| match leaves.get(next.replace(next.get() + 1)).map(|leaf| leaf.physical_type()) {
                    Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
                    _ => found.clone(),
                };
            let fields: Fields = as_stored.schema().fields().iter().map(|field| retyped(field, hint)).collect();
            Ok(ArrowReaderMetadata::try_new(footer.clone(), options.with_schema(Arc::new(Schema::new(fields))))?)
        })?;
        Ok(TypedParquet { source, accompanied: companions::find(metadata.metadata().file_metadata()), metadata })
    }

    pub fn size(&self) -> u64 {
        self.source.size
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn is_companion(&self, root: usize) -> bool {
        self.accompanied.iter().any(|column| column.companion == Some(root))
    }

    /// The type of a top-level timestamp that holds more than its Arrow type does.
    pub fn precise_type(&self, root: usize) -> Option<SqlType> {
        let DataType::Timestamp(_, zone) = self.fields()[root].data_type() else { return None };
        let (own, stored) = (self.accompanied(root), &self.metadata.parquet_schema().root_schema().get_fields()[root]);
        let zone = match zone {
            _ if own.is_some_and(|own| own.has_offsets) => Zone::Tz,
            Some(_) => Zone::Ltz,
            None => Zone::Ntz,
        };
        (own.is_some() || stored.get_physical_type() == Physical::INT96)
            .then_some(SqlType::Timestamp { zone, precision: 9 })
    }

    fn accompanied(&self, root: usize) -> Option<&Accompanied> {
        self.accompanied.iter().find(|column| column.root == root)
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    pub fn has_variants(&self) -> bool {
        fn within(field: &Type) -> bool {
            matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)))
                || (field.is_group() && field.get_fields().iter().any(|member| within(member)))
        }
        within(self.metadata.parquet_schema().root_schema())
    }

    /// The leaves whose Arrow type does not say all that the file does, and what they become.
    pub fn reinterpreted(&self) -> Vec<(String, &'static str)> {
        let leaves = self.metadata.parquet_schema().columns().iter();
        let change = |physical, logical: Option<&LogicalType>| match (physical, logical) {
            (Physical::INT96, _) => Some("INT96, and is an instant"),
            (_, Some(LogicalType::Json)) => Some("JSON, and is text"),
            (Physical::BYTE_ARRAY, Some(kind)) if !matches!(kind, LogicalType::String | LogicalType::Decimal(_)) => {
                Some("an enum, BSON or a geometry, and is its bytes")
            }
            _ => None,
        };
        leaves
            .filter_map(|leaf| Some((leaf.path().string(), change(leaf.physical_type(), leaf.logical_type_ref())?)))
            .collect()
    }

    /// A reader for each set of top-level columns of one row group, and how many rows they give at a time.
    pub fn read(&self, group: usize, shares: &[Vec<usize>]) -> io::Result<(Vec<TypedReader>, usize)> {
        let chunks = self.groups()[group].columns();
        let ranges =
            chunks.iter().map(|chunk| chunk.byte_range()).map(|(start, length)| start..start.saturating_add(length));
        let rows = self.groups()[group].num_rows() as u64;
        if rows > 0 {
            self.source.file.will_read(&ranges.collect::<Vec<_>>())?;
        }
        let bytes = chunks.iter().map(|chunk| chunk.uncompressed_size().max(0) as u64 / rows.max(1) + 16).sum::<u64>();
        let batch_rows = (BATCH_BYTES / bytes.max(1)).clamp(1, MOST_BATCH_ROWS) as usize;
        let pages = pages::Group { source: &self.source, file: self.metadata.metadata(), group: &self.groups()[group] };
        let reader = |roots: &Vec<usize>| {
            let schema = self.metadata.parquet_schema();
            let companion = |root: &usize| self.accompanied(*root)?.companion;
            let read: BTreeSet<usize> = roots.iter().copied().chain(roots.iter().filter_map(companion)).collect();
            let place = |root: usize| read.range(..root).count();
            let has_offsets = |root: &usize| self.accompanied(*root).is_some_and(|own| own.has_offsets);
            let places =
                roots.iter().map(|root| (place(*root), companion(root).map(place), has_offsets(root))).collect();
            let mask = ProjectionMask::roots(schema, read.iter().copied());
            let is_int96 = |leaf| mask.leaf_included(leaf) && schema.column(leaf).physical_type() == Physical::INT96;
            let has_int96 = (0..schema.num_columns()).any(is_int96);
            let hybrid = hybrid_leaves(self.metadata.metadata().file_metadata(), &mask, 1_000_000);
            let open = |hint| {
                let levels = parquet_to_arrow_field_levels(schema, mask.clone(), hint)?;
                let size = batch_rows.min(rows as usize).max(1);
                ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, size, None)
            };
            checked(|| {
                let (batches, in_nanos) = (open(Some(self.fields()))?, has_int96.then(|| open(None)).transpose()?);
                Ok(TypedReader { batches, in_nanos, hybrid, places })
            })
        };
        Ok((shares.iter().map(reader).collect::<Result<_, _>>()?, batch_rows))
    }
}

impl TypedReader {
    /// The next batch, which must have this many rows.
    pub fn next(&mut self, rows: usize) -> io::Result<Vec<TypedColumn>> {
        let next = |batches: &mut ParquetRecordBatchReader| match batches.next().transpose().map_err(plain)? {
            Some(batch) if batch.num_rows() == rows => Ok(batch),
            _ => Err(Failure::from("a column does not have the rows that the footer says")),
        };
        checked(|| {
            let (stored, in_nanos) = (next(&mut self.batches)?, self.in_nanos.as_mut().map(next).transpose()?);
            let batch = self.hybrid.rebase(stored.clone())?;
            let column = |&(place, companion, has_offsets): &(usize, Option<usize>, bool)| {
                let (mut column, mut rests) = (TypedColumn::from(batch.column(place).clone()), Vec::new());
                if let Some(in_nanos) = &in_nanos {
                    add_rests(&stored.column(place).to_data(), &in_nanos.column(place).to_data(), &mut rests);
                }
                column.is_cut = column.values.data_type().is_nested() && rests.iter().any(|rest| *rest != 0);
                column.companion = match companion {
                    Some(place) => Some(batch.column(place).clone()),
                    None if has_offsets => Some(Arc::new(Int32Array::from_value(Timestamp::UTC, rows))),
                    None if rests.is_empty() || column.values.data_type().is_nested() => None,
                    None => Some(Arc::new(Int32Array::from(rests))),
                };
                column
            };
            Ok(self.places.iter().map(column).collect())
        })
    }
}

/// The rest of each INT96 value, at any depth.
fn add_rests(micros: &ArrayData, nanos: &ArrayData, rests: &mut Vec<i32>) {
    if matches!(micros.data_type(), DataType::Timestamp(..)) && micros.data_type() != nanos.data_type() {
        let pairs = micros.buffer::<i64>(0).iter().zip(nanos.buffer::<i64>(0)).take(micros.len()).enumerate();
        rests.extend(pairs.map(|(row, (whole, all))| match all.wrapping_sub(whole.wrapping_mul(1000)) {
            extra @ 1..1000 if micros.is_valid(row) => Timestamp::new(0, extra as u32).rest(),
            _ => 0,
        }));
    }
    micros.child_data().iter().zip(nanos.child_data()).for_each(|(micros, nanos)| add_rests(micros, nanos, rests));
}

fn checked<T>(work: impl FnOnce() -> Result<T, Failure>) -> io::Result<T> {
    guarded(work).map_err(|failure| match unreadable(DocumentKind::Parquet, failure) {
        ReadError::Source(error) => error,
        ReadError::Record(error) => io::Error::other(format!("{error:?}")),
    })
}
