//! Turns the delete files of someone else's Iceberg table into the positions of the rows to leave out.
//!
//! Which applies to which data file follows <https://iceberg.apache.org/spec/#scan-planning>.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use firn_formats::{FileFormat, Origin};
use firn_load::{Batches, ColumnSource, Layout, StagedFile};
use firn_table::foreign::{Deletes, ForeignFile, ForeignTable, Stored, vector_positions};
use firn_types::{Column, Error, Result, SqlType};

use crate::state::execution::Execution;

const PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;

pub(super) struct Reader<'a> {
    pub run: &'a Execution<'a>,
    pub format: &'a FileFormat,
    pub open: &'a dyn Fn(&ForeignFile) -> Result<StagedFile>,
}

/// A column, its field id, and its names in a file that has no ids.
type Wanted = (Column, i32, Vec<String>);

/// Each with the sequence number of its last deletion.
type Keys = HashMap<Vec<u8>, i64>;

impl Reader<'_> {
    fn batches(
        &self,
        file: &ForeignFile,
        columns: &[Wanted],
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let file = (self.open)(file)?;
        let fields = firn_load::parquet_fields(&file)?;
        let source = |(column, id, names): &Wanted| {
            let found = fields.iter().find(|(own, name)| own.map_or(names.contains(name), |own| own == *id));
            let origin = found.map(|(_, name)| Origin::Name { name: name.clone(), ignores_case: false });
            (
                Column { nullable: true, ..column.clone() },
                origin.map_or(ColumnSource::Constant(None), ColumnSource::Record),
            )
        };
        let layout = Layout::of_columns(self.format, columns.iter().map(source).collect(), self.run.started);
        Batches::new(&file, Arc::new(layout), self.run.progress)?
            .try_for_each(|batch| self.run.progress.check_cancelled().and_then(|()| take(batch?)))
    }

    /// Gives `take` each row's values in these columns, as bytes that are equal where the values are.
    fn keys(&self, file: &ForeignFile, columns: &[Wanted], mut take: impl FnMut(&[u8])) -> Result<()> {
        let fields = columns.iter().map(|(column, ..)| SortField::new(column.sql_type.arrow_type()));
        let converter = RowConverter::new(fields.collect()).map_err(Error::internal)?;
        self.batches(file, columns, |batch| {
            converter
                .convert_columns(batch.columns())
                .map_err(Error::internal)?
                .iter()
                .for_each(|row| take(row.as_ref()));
            Ok(())
        })
    }

    pub fn apply(&self, table: &mut ForeignTable) -> Result<()> {
        let ForeignTable { columns, files, deletes, .. } = table;
        let places: HashMap<String, usize> =
            files.iter().enumerate().map(|(at, file)| (file.url.clone(), at)).collect();
        // For each set of columns, and each partition.
        let mut equal: BTreeMap<&[i32], HashMap<Option<&String>, Keys>> = BTreeMap::new();
        let mut puffin: Option<(&str, Vec<u8>)> = None;
        for (file, kind) in deletes.iter() {
            let target = |url: &str, files: &[ForeignFile]| {
                places.get(url).copied().filter(|at| files[*at].sequence <= file.sequence)
            };
            let damaged = || Error::storage(format!("read '{}'", file.url), "it is not a whole delete file");
            match kind {
                Deletes::Vector { of, range } => {
                    let Some(at) = target(of, files) else { continue };
                    let known = puffin.take().filter(|(url, _)| *url == file.url).map(|(_, bytes)| Ok(bytes));
                    let bytes = known.unwrap_or_else(|| firn_load::read_whole(&(self.open)(file)?))?;
                    let blob = bytes.get(range.start as usize..range.end as usize);
                    let found = blob.and_then(|blob| vector_positions(blob, files[at].rows.unwrap_or(u64::MAX)));
                    files[at].deleted.extend(found.ok_or_else(damaged)?);
                    puffin = Some((&file.url, bytes));
                }
                Deletes::Positions => {
                    let both = [("file_path", PATH_ID, SqlType::VARCHAR), ("pos", POSITION_ID, SqlType::Integer)];
                    let both = both.map(|(name, id, own)| (Column::new(id, name, own), id, vec![name.to_owned()]));
                    self.batches(file, &both, |batch| {
                        let urls = batch.column(0).as_string::<i32>().iter();
                        for (url, position) in urls.zip(batch.column(1).as_primitive::<Int64Type>()) {
                            let (url, position) = url.zip(position).ok_or_else(damaged)?;
                            target(url, files)
                                .into_iter()
                                .for_each(|at| files[at].deleted.push(position.cast_unsigned()));
                        }
                        Ok(())
                    })?;
                }
                Deletes::Equal(ids) => {
                    let keys = equal.entry(ids).or_default().entry(file.partition.as_ref()).or_default();
                    self.keys(file, &wanted(columns, ids)?, |key| {
                        let last = keys.entry(key.to_vec()).or_default();
                        *last = file.sequence.max(*last);
                    })?;
                }
            }
        }
        for file in files {
            for (ids, partitions) in &equal {
                let sets: Vec<_> =
                    [file.partition.as_ref(), None].iter().filter_map(|own| partitions.get(own)).collect();
                let (mut position, mut found) = (0, Vec::new());
                if deletes.iter().any(|(own, _)| own.sequence > file.sequence) && !sets.is_empty() {
                    self.keys(file, &wanted(columns, ids)?, |key| {
                        let is_deleted =
                            sets.iter().any(|keys| keys.get(key).is_some_and(|last| *last > file.sequence));
                        found.extend(is_deleted.then_some(position));
                        position += 1;
                    })?;
                }
                file.deleted.append(&mut found);
            }
            file.deleted.sort_unstable();
            file.deleted.dedup();
        }
        Ok(())
    }
}

fn wanted(columns: &[(Column, Stored)], ids: &[i32]) -> Result<Vec<Wanted>> {
    let find = |wanted: &i32| {
        let found = columns.iter().find_map(|(column, stored)| match stored {
            Stored::Numbered { id, names, .. } if id == wanted => Some((column.clone(), *id, names.clone())),
            _ => None,
        });
        found.ok_or_else(|| {
            Error::unsupported("Iceberg equality deletes on a nested or dropped column")
                .with_hint("Have the table's writer apply them, by compacting the table.")
        })
    };
    ids.iter().map(find).collect()
}
