//! A Parquet file to be packed: an export, a table's own, or a spill.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, Decimal128Array, StringArray, new_null_array};
use bytes::Bytes;
use firn_formats::containers::{ReadAt, TypedColumn, TypedParquet, guarded};
use firn_load::{Footer, StagedFile, StoredFile, read_failure};
use firn_parquet::variant;
use firn_table::{Blueprint, Table, first_row_id, is_row_id};
use firn_types::fleet::Fleet;
use firn_types::{Code, Column, DataFile, Error, Progress, Result, Schema};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::conform::Conformer;
use crate::partition_values::PartitionValues;

type Open = Box<dyn Fn() -> io::Result<Arc<dyn ReadAt>> + Send + Sync>;

pub(crate) struct Source {
    pub name: String,
    open: Open,
    /// The columns that folders such as `day=2024-01-31` give it.
    pub constants: Vec<(String, Option<String>)>,
    pub partition_values: PartitionValues,
    pub rows: u64,
    pub groups: usize,
    pub stored_bytes: u64,
    /// Of its pages, before compression.
    pub plain_bytes: u64,
    /// If this is set, only every nth row group is read.
    pub thinning: Option<(usize, usize)>,
    /// A temporary file has none.
    origin: Option<Origin<Arc<Table>>>,
}

/// What to do about values that their column cannot hold whole.
#[derive(Clone, Copy)]
pub(crate) enum OnLoss<'a> {
    Refuse,
    Warn(&'a Progress),
}

#[derive(Serialize, Deserialize)]
enum Origin<T> {
    Staged(StagedFile),
    Table(T, DataFile),
}

/// A source on its way to a worker.
#[derive(Serialize, Deserialize)]
pub(crate) struct Portable(Origin<Blueprint>, Vec<(String, Option<String>)>);

impl Portable {
    pub fn open(self) -> Result<Source> {
        let source = match self.0 {
            Origin::Staged(file) => Source::of_staged(&file)?.0,
            Origin::Table(table, file) => Source::of_table(&Arc::new(table.open()?), &file)?,
        };
        Ok(Source { constants: self.1, ..source })
    }
}

impl Source {
    fn new(name: String, open: Open, origin: Option<Origin<Arc<Table>>>) -> Result<(Source, TypedParquet)> {
        let mut source = Source {
            name,
            open,
            constants: Vec::new(),
            partition_values: PartitionValues::default(),
            rows: 0,
            groups: 0,
            stored_bytes: 0,
            plain_bytes: 0,
            thinning: None,
            origin,
        };
        let file = source.file()?;
        (source.stored_bytes, source.groups) = (file.size(), file.groups().len());
        source.rows = file.groups().iter().map(|group| group.num_rows() as u64).sum();
        source.plain_bytes = file.groups().iter().map(|group| group.total_byte_size().max(0) as u64).sum();
        Ok((source, file))
    }

    pub fn of_staged(file: &StagedFile) -> Result<(Source, TypedParquet)> {
        let own = file.clone();
        Source::new(file.name.clone(), Box::new(move || own.random_access()), Some(Origin::Staged(file.clone())))
    }

    pub fn of_table(table: &Arc<Table>, file: &DataFile) -> Result<Source> {
        let partition_values = PartitionValues::of(table, file);
        let origin = Origin::Table(table.clone(), DataFile { columns: partition_values.statistics(), ..file.clone() });
        let name = format!("{}/{}", table.location(), file.path);
        let (file, table) = (StoredFile::new(table.location(), file), table.clone());
        let open = move || Ok(Arc::new(InTable::open(table.clone(), file.clone())?) as _);
        Ok(Source { partition_values, ..Source::new(name, Box::new(open), Some(origin))?.0 })
    }

    pub fn of_temporary(file: std::fs::File) -> Result<Source> {
        let file = Arc::new(file);
        Ok(Source::new("a temporary file".into(), Box::new(move || Ok(file.clone())), None)?.0)
    }

    /// Fails if `fleet` cannot reach it.
    pub fn portable(&self, fleet: &dyn Fleet) -> Result<Portable> {
        let origin = match &self.origin {
            Some(Origin::Staged(file)) => file.check_reach(fleet).map(|()| Origin::Staged(file.clone()))?,
            Some(Origin::Table(table, file)) => Origin::Table(table.blueprint(fleet)?, file.clone()),
            None => return Err(Error::internal("a temporary file for a worker")),
        };
        Ok(Portable(origin, self.constants.clone()))
    }

    /// Has only every nth row group read.
    pub fn thin(sources: &mut Vec<Source>, step: usize) {
        let mut first = 0;
        sources.retain_mut(|source| {
            source.thinning = Some((first, step));
            first += source.groups;
            (first - source.groups..first).any(|group| group.is_multiple_of(step))
        });
    }

    pub fn file(&self) -> Result<TypedParquet> {
        (self.open)().and_then(TypedParquet::open).map_err(|error| self.failure(error))
    }

    pub fn failure(&self, error: io::Error) -> Error {
        match (error.downcast::<Error>(), &self.origin) {
            (Ok(own), _) => own,
            // What is left for a table's file is the decoder's refusal.
            (Err(error), Some(Origin::Table(table, file))) => StoredFile::new(table.location(), file).damaged(error),
            (Err(error), _) => read_failure(&self.name, &error),
        }
    }

    /// Gives `take` the rows in order, an array for each of `schema`'s columns, until it returns false.
    pub fn read(
        &self,
        schema: &Schema,
        on_loss: OnLoss<'_>,
        take: &mut dyn FnMut(Vec<ArrayRef>) -> Result<bool>,
    ) -> Result<bool> {
        let (file, failed) = (self.file()?, |error| self.failure(error));
        let roots: std::collections::HashMap<&str, usize> =
            file.fields().iter().zip(0..).map(|(field, root)| (field.name().as_str(), root)).collect();
        // Each reader has some of the columns, so that they decode side by side.
        let mut present: Vec<(usize, usize)> = schema
            .columns
            .iter()
            .zip(0..)
            .filter_map(|(column, place)| Some((*roots.get(column.name.as_str())?, place)))
            .collect();
        present.sort_unstable();
        let shares: Vec<_> = present.chunks(present.len().div_ceil(8 * rayon::current_num_threads()).max(1)).collect();
        let is_read = |group: &usize| self.thinning.is_none_or(|(first, step)| (first + group).is_multiple_of(step));
        for group in (0..file.groups().len()).filter(is_read) {
            let roots: Vec<Vec<usize>> =
                shares.iter().map(|share| share.iter().map(|(root, _)| *root).collect()).collect();
            let (mut readers, batch_rows) = file.read(group, &roots).map_err(failed)?;
            let mut left = file.groups()[group].num_rows() as usize;
            let end: i64 = file.groups()[..=group].iter().map(|group| group.num_rows()).sum();
            while left > 0 {
                let rows = left.min(batch_rows);
                let decode = |(reader, share): (&mut firn_formats::containers::TypedReader, &&[(usize, usize)])| {
                    let arrays = reader.next(rows).map_err(failed)?;
                    let conform = |(array, (_, place)): (&TypedColumn, &(usize, usize))| {
                        Ok((*place, self.conformed(on_loss, array, &schema.columns[*place])?))
                    };
                    arrays.iter().zip(*share).map(conform).collect::<Result<Vec<_>>>()
                };
                let mut arrays = vec![None; schema.columns.len()];
                let decoded =
                    readers.par_iter_mut().zip(&shares).with_max_len(1).map(decode).collect::<Result<Vec<_>>>()?;
                decoded.into_iter().flatten().for_each(|(place, array)| arrays[place] = Some(array));
                let filled = |(array, column): (Option<ArrayRef>, &Column)| match array {
                    Some(array) => Ok(array),
                    None if let Some(Origin::Table(_, own)) = self.origin.as_ref().filter(|_| is_row_id(column)) => {
                        let first = first_row_id(own) + i128::from(end) - left as i128;
                        let ids = Decimal128Array::from_iter_values(first..first + rows as i128);
                        Ok(Arc::new(ids.with_data_type(column.sql_type.arrow_type())) as ArrayRef)
                    }
                    None => self.conformed(on_loss, &self.constant(&column.name, rows)?.into(), column),
                };
                if !take(arrays.into_iter().zip(&schema.columns).map(filled).collect::<Result<_>>()?)? {
                    return Ok(false);
                }
                left -= rows;
            }
        }
        Ok(true)
    }

    fn constant(&self, name: &str, rows: usize) -> Result<ArrayRef> {
        if let Some(values) = self.partition_values.array(name, rows)? {
            return Ok(values);
        }
        Ok(match self.constants.iter().find(|(own, _)| own == name) {
            Some((_, Some(text))) => Arc::new(StringArray::new_repeated(text, rows)),
            _ => new_null_array(&arrow::datatypes::DataType::Null, rows),
        })
    }

    pub fn conformed(&self, on_loss: OnLoss<'_>, array: &TypedColumn, column: &Column) -> Result<ArrayRef> {
        let conformer = Conformer::default();
        if let Some(Origin::Table(table, file @ DataFile { checksum: None, .. })) = &self.origin
            && column.is_variant()
        {
            let conform = || {
                let packed = conformer.column(array, column)?;
                variant::validate(&packed)?;
                Ok(packed)
            };
            return guarded(conform).map_err(|cause| StoredFile::new(table.location(), file).damaged(cause));
        }
        let unfit = |cause: &dyn std::fmt::Display| {
            let message =
                format!("Column {} of '{}' does not fit {}: {cause}", column.name, self.name, column.stored());
            Error::data(Code::INVALID_VALUE, message)
        };
        let values = conformer.column(array, column).map_err(|cause| unfit(&cause))?;
        match (conformer.lost.get(), on_loss) {
            (None, _) => {}
            (Some(lost), OnLoss::Warn(progress)) => {
                progress.warn(format!("Column {} had {lost}, which {} cannot hold.", column.name, column.stored()));
            }
            (Some(lost), OnLoss::Refuse) => {
                let hint = "With --accept-loss, firn archive keeps as much as the type can hold.";
                return Err(unfit(&format_args!("its times have {lost}")).with_hint(hint));
            }
        }
        Ok(values)
    }
}

/// Gives out only bytes that have been checked: the footer, and the chunks of one row group at a time.
struct InTable {
    table: Arc<Table>,
    file: StoredFile,
    footer: Footer,
    /// In rising order, each with its offset.
    held: Mutex<Vec<(u64, Bytes)>>,
}

impl InTable {
    fn open(table: Arc<Table>, file: StoredFile) -> io::Result<InTable> {
        let footer = file.read_footer(&table).map_err(io::Error::other)?;
        Ok(InTable { table, file, footer, held: Mutex::default() })
    }
}

impl ReadAt for InTable {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.size())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let footer = (self.file.size() - self.footer.bytes.len() as u64, self.footer.bytes.clone());
        let (start, bytes) = if offset >= footer.0 {
            footer
        } else {
            let held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
            held[..held.partition_point(|(start, _)| *start <= offset)].last().cloned().unwrap_or_default()
        };
        let mut rest = bytes.get((offset - start) as usize..).unwrap_or_default();
        rest.read(buffer)
    }

    /// Fetches each chunk with one request.
    fn will_read(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        let fetch = |range: &Range<u64>| {
            let bytes = self.file.read(&self.table, range.clone())?;
            self.file.check_chunk(&self.footer, range.start, &bytes).map(|()| (range.start, bytes))
        };
        let fetched = ranges.iter().filter(|range| !range.is_empty()).map(fetch).collect::<Result<Vec<_>>>();
        let mut fetched = fetched.map_err(io::Error::other)?;
        fetched.sort_by_key(|(start, _)| *start);
        *self.held.lock().unwrap_or_else(PoisonError::into_inner) = fetched;
        Ok(())
    }
}
