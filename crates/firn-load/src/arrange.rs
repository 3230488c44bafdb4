//! Puts rows in the order of a table's partitions and cluster keys, a run at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, Rows, SortField};
use firn_table::Table;
use firn_types::{Carrier, Code, Column, ColumnView, Error, ErrorKind, Extent, Limits, Result, Values};

const MOST_RUN_BYTES: u64 = 256 << 20;
/// Partition values are kept whole in both formats' metadata.
const MOST_PARTITION_BYTES: usize = 1024;
/// The encoder ends pages only between calls, so it gets no more than this at a time.
const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: u64 = 1 << 20;
/// So much of a row's key is sorted as one integer, together with the row's number.
const PREFIX_BYTES: usize = 12;

/// Rows that wait to be sorted.
pub struct Run<'a> {
    table: &'a Table,
    /// The places of the partition columns.
    partitions: Vec<usize>,
    columns: Vec<Held>,
    bytes: u64,
    most_bytes: u64,
}

/// One column, in the encoder's own form but with a place for each NULL too.
#[derive(Clone)]
struct Held {
    carrier: Carrier,
    narrow: Vec<i64>,
    wide: Vec<i128>,
    extents: Vec<Extent>,
    data: Vec<u8>,
    present: Vec<bool>,
    has_nulls: bool,
}

impl Held {
    fn new(column: &Column) -> Held {
        let (narrow, wide, extents, data, present) = Default::default();
        Held { carrier: column.sql_type.carrier(), narrow, wide, extents, data, present, has_nulls: false }
    }

    /// Returns the bytes that it took.
    fn add(&mut self, view: ColumnView<'_>) -> usize {
        fn spread<T: Default>(
            all: &mut Vec<T>,
            mut values: impl Iterator<Item = T>,
            present: Option<&[bool]>,
        ) -> usize {
            let before = all.len();
            match present {
                None => all.extend(values),
                Some(present) => {
                    all.extend(present.iter().map(|is| is.then(|| values.next()).flatten().unwrap_or_default()))
                }
            }
            size_of_val(&all[before..])
        }
        match view.present {
            Some(present) => self.present.extend_from_slice(present),
            None => self.present.resize(self.present.len() + view.rows(), true),
        }
        self.has_nulls |= view.values.len() < view.rows();
        let text_before = self.data.len();
        let slots = match view.values {
            Values::Narrow(values) => spread(&mut self.narrow, values.iter().copied(), view.present),
            Values::Wide(values) => spread(&mut self.wide, values.iter().copied(), view.present),
            Values::Bytes { data, extents } => {
                let copy = |extent: &Extent| copy_value(data, *extent, &mut self.data);
                spread(&mut self.extents, extents.iter().map(copy), view.present)
            }
        };
        slots + view.rows() + self.data.len() - text_before
    }

    /// Makes `picked` the values of `rows`, with no places for NULLs.
    fn pick(&self, rows: &[u32], picked: &mut Held) {
        picked.clear();
        let mut with_values = Vec::new();
        picked.has_nulls = self.has_nulls;
        if self.has_nulls {
            picked.present.extend(rows.iter().map(|row| self.present[*row as usize]));
            with_values.extend(rows.iter().zip(&picked.present).filter(|(_, is)| **is).map(|(row, _)| *row));
        }
        let rows = if self.has_nulls { &with_values } else { rows }.iter().map(|row| *row as usize);
        match self.carrier {
            Carrier::Narrow => picked.narrow.extend(rows.map(|row| self.narrow[row])),
            Carrier::Wide => picked.wide.extend(rows.map(|row| self.wide[row])),
            Carrier::Bytes => {
                // Apart, each loop's reads can all be under way at once.
                picked.extents.extend(rows.map(|row| self.extents[row]));
                picked
                    .extents
                    .iter_mut()
                    .for_each(|extent| *extent = copy_value(&self.data, *extent, &mut picked.data));
            }
        }
    }

    /// Of a column that [`Held::pick`] filled.
    fn view(&self) -> ColumnView<'_> {
        let values = match self.carrier {
            Carrier::Narrow => Values::Narrow(&self.narrow),
            Carrier::Wide => Values::Wide(&self.wide),
            Carrier::Bytes => Values::Bytes { data: &self.data, extents: &self.extents },
        };
        ColumnView { values, present: self.has_nulls.then_some(&self.present) }
    }

    fn clear(&mut self) {
        self.narrow.clear();
        self.wide.clear();
        self.extents.clear();
        self.data.clear();
        self.present.clear();
        self.has_nulls = false;
    }
}

/// A short value is copied as one block of a fixed size, which takes no call.
#[inline(always)]
fn copy_value(data: &[u8], extent: Extent, into: &mut Vec<u8>) -> Extent {
    let start = into.len();
    match data[extent.start as usize..].first_chunk::<32>() {
        Some(block) if extent.len <= 32 => {
            into.extend_from_slice(block);
            into.truncate(start + extent.len as usize);
        }
        _ => into.extend_from_slice(extent.of(data)),
    }
    Extent { start: start as u32, len: extent.len }
}

impl<'a> Run<'a> {
    /// `None` for a table that keeps rows as they come.
    pub fn new(table: &'a Table, limits: Limits) -> Option<Run<'a>> {
        let partitions: Vec<_> =
            table.design().partition_by.iter().filter_map(|name| table.schema().position(name)).collect();
        let most_bytes = (limits.memory / limits.threads.max(1) as u64 / 6).min(MOST_RUN_BYTES);
        let is_arranged = !partitions.is_empty() || table.sort_keys().is_some();
        let columns = table.schema().columns.iter().map(Held::new).collect();
        is_arranged.then_some(Run { table, partitions, columns, bytes: 0, most_bytes })
    }

    /// Returns whether the run is full.
    pub fn add(&mut self, columns: &[ColumnView<'_>]) -> bool {
        let bytes: usize = self.columns.iter_mut().zip(columns).map(|(held, view)| held.add(*view)).sum();
        // Sorting takes about this much more for each row.
        self.bytes += (bytes + 48 * columns.first().map_or(0, ColumnView::rows)) as u64;
        self.bytes >= self.most_bytes
    }

    pub fn clear(&mut self) {
        self.columns.iter_mut().for_each(Held::clear);
        self.bytes = 0;
    }

    fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.present.len())
    }

    /// The rows in order, and those of each partition among them. Rows with equal keys keep their order.
    pub fn sort(&self) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
        if self.rows() == 0 {
            return Ok(Default::default());
        }
        let all: Vec<u32> = (0..self.rows() as u32).collect();
        let mut keys = self.partitions.iter().map(|place| self.array(*place, &all)).collect::<Result<Vec<_>>>()?;
        let partitions = (!keys.is_empty()).then(|| comparable(&keys)).transpose()?;
        if let Some(clustering) = self.table.sort_keys() {
            let inputs = clustering.inputs();
            let column = |place: usize| match inputs.contains(&place) {
                true => Ok(("", self.array(place, &all)?)),
                false => Ok(("", Arc::new(NullArray::new(all.len())) as ArrayRef)),
            };
            let columns = (0..self.columns.len()).map(column).collect::<Result<Vec<_>>>()?;
            keys.extend(clustering.of(&RecordBatch::try_from_iter(columns).map_err(Error::internal)?)?);
        }
        let order = ranked(&comparable(&keys)?);
        let is_together =
            |a: &u32, b: &u32| partitions.as_ref().is_none_or(|keys| keys.row(*a as usize) == keys.row(*b as usize));
        let mut end = 0;
        let range = |rows: &[u32]| {
            end += rows.len();
            end - rows.len()..end
        };
        let ranges = order.chunk_by(is_together).map(range).collect();
        Ok((order, ranges))
    }

    fn array(&self, place: usize, rows: &[u32]) -> Result<ArrayRef> {
        let column = &self.table.schema().columns[place];
        let mut picked = Held::new(column);
        self.columns[place].pick(rows, &mut picked);
        picked.view().to_array(column.sql_type)
    }

    /// Gives `take` these rows, a few at a time.
    pub fn gather(&self, rows: &[u32], mut take: impl FnMut(&[ColumnView<'_>]) -> Result<()>) -> Result<()> {
        let mut picked: Vec<Held> = self.table.schema().columns.iter().map(Held::new).collect();
        let step = (self.rows() as u64 * BATCH_BYTES / self.bytes.max(1)).clamp(1, BATCH_ROWS as u64);
        for rows in rows.chunks(step as usize) {
            self.columns.iter().zip(&mut picked).for_each(|(held, picked)| held.pick(rows, picked));
            take(&picked.iter().map(Held::view).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// The text in a row's partition columns, by their ids. A file's own bounds would shorten it.
    pub fn partition_texts(&self, row: u32) -> Result<Vec<(i32, String)>> {
        let text = |at: &usize| match self.array(*at, &[row]) {
            Ok(value) => partition_text(&value, &self.table.schema().columns[*at]),
            Err(error) => Some(Err(error)),
        };
        self.partitions.iter().filter_map(text).collect()
    }
}

/// Bytes that compare as the keys do, with NULLs last.
fn comparable(keys: &[ArrayRef]) -> Result<Rows> {
    let field = |key: &ArrayRef| SortField::new_with_options(key.data_type().clone(), SortOptions::new(false, false));
    RowConverter::new(keys.iter().map(field).collect())
        .and_then(|converter| converter.convert_columns(keys))
        .map_err(Error::internal)
}

/// A stable sort.
fn ranked(keys: &Rows) -> Vec<u32> {
    let mut has_long_keys = false;
    let packed = |row: usize| {
        let (key, mut bytes) = (keys.row(row).data(), (row as u128).to_be_bytes());
        let length = key.len().min(PREFIX_BYTES);
        bytes[..length].copy_from_slice(&key[..length]);
        has_long_keys |= key.len() > length;
        u128::from_be_bytes(bytes)
    };
    let mut prefixes: Vec<u128> = (0..keys.num_rows()).map(packed).collect();
    prefixes.sort_unstable();
    if has_long_keys {
        for tied in prefixes.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS) {
            tied.sort_by_key(|packed| keys.row(*packed as u32 as usize));
        }
    }
    prefixes.into_iter().map(|packed| packed as u32).collect()
}

/// The column's id and its first value, if that is text. It is an error if no partition can have that value.
pub fn partition_text(values: &ArrayRef, column: &Column) -> Option<Result<(i32, String)>> {
    let text = values.as_string_opt::<i32>()?.iter().next()??;
    let (fault, hint) = match text.len() {
        0 => ("an empty string".to_owned(), "Delta readers would take it for NULL. Use NULLIF(value, '')."),
        1..=MOST_PARTITION_BYTES => return Some(Ok((column.id, text.to_owned()))),
        _ => (format!("more than {MOST_PARTITION_BYTES} bytes"), "Use CLUSTER BY for long text."),
    };
    let message = format!("Partition column {} cannot hold {fault}.", column.name);
    Some(Err(Error::new(ErrorKind::Statement, Code::INVALID_VALUE, message).with_hint(hint)))
}
