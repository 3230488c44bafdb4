//! Rewrites the columns of a load's data files that a revised plan changes. The other columns are copied as they are.

use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use firn_formats::{FileFormat, json};
use firn_parquet::{FileWriter, SplicePart, splice};
use firn_table::Table;
use firn_types::convert::{Reject, Spelling, TextFormats};
use firn_types::variant::{Cast, Cell, Node, Variant, cast_node};
use firn_types::{Carrier, Code, DataFile, Error, Limits, OwnedColumn, Progress, Result, Schema, SqlType, display};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;

use super::Plan;
use super::revise::{Change, Written, outliers_at};
use crate::StoredFile;
use crate::output::{write_error, writer_options};
use crate::stage::in_parallel;

const BATCH_ROWS: usize = 2048;

/// A value that was set aside: its row in its file, how its source file is spelled, and its bytes.
type Patch<'a> = (u64, Spelling, &'a [u8]);

/// A new file for each that was written, in their order.
pub(super) fn rewrite(
    table: &Table,
    changes: &[Change],
    plan: &Plan,
    written: &[Written<'_>],
    limits: Limits,
    progress: &Progress,
) -> Result<Vec<DataFile>> {
    let mut jobs = Vec::new();
    for (_, set_aside, files) in written {
        let mut first_row = 0;
        for file in *files {
            jobs.push((*set_aside, file, first_row..first_row + file.rows));
            first_row += file.rows;
        }
    }
    let outcomes = in_parallel(&jobs, limits.threads, progress, |(set_aside, file, rows)| {
        let patches_of = |change: &Change| {
            let mut patches: Vec<Patch<'_>> = Vec::new();
            for (number, group) in plan.groups.iter().enumerate() {
                let Some(reading) = &group.readings[change.place] else { continue };
                let values = outliers_at(set_aside, number, &reading.origin).flat_map(|outliers| outliers.iter());
                let patch = |(row, value)| (row - rows.start, reading.spelling.unwrap_or_default(), value);
                patches.extend(values.filter(|(row, _)| rows.contains(row)).map(patch));
            }
            patches.sort_by_key(|(row, ..)| *row);
            patches
        };
        let format = &plan.groups[0].sniffed.format;
        Ok(rewrite_file(table, file, changes, changes.iter().map(patches_of).collect(), (format, limits, progress)))
    })?;
    let files: Vec<DataFile> = outcomes.iter().flatten().cloned().collect();
    outcomes.into_iter().collect::<Result<_>>().inspect_err(|_| table.discard(&files))
}

fn rewrite_file(
    table: &Table,
    file: &DataFile,
    changes: &[Change],
    patches: Vec<Vec<Patch<'_>>>,
    (format, limits, progress): (&FileFormat, Limits, &Progress),
) -> Result<DataFile> {
    let unwritten = |error| write_error(table, error);
    let stored = StoredFile::new(table.location(), file);
    let footer = stored.read_footer(table)?;
    let changed = changes.iter().map(|change| table.schema().columns[change.place].clone()).collect();
    let changed = Schema { columns: changed };
    let mut writer = FileWriter::new(Vec::new(), &changed, writer_options(table, limits)).map_err(unwritten)?;
    let widener = |((change, column), patches): ((&Change, &firn_types::Column), _)| Widener {
        from: change.from.as_ref().map(|from| from.sql_type),
        to: column.sql_type,
        has_json_nulls: change.has_json_nulls,
        is_csv: matches!(format, FileFormat::Csv(_)),
        formats: format.text_formats(),
        patches: Vec::as_slice(patches),
        row: 0,
        cast: Cast::default(),
        scratch: Vec::new(),
        values: OwnedColumn::new(column.sql_type),
    };
    let mut wideners: Vec<Widener<'_>> = changes.iter().zip(&changed.columns).zip(&patches).map(widener).collect();
    for (number, group) in footer.metadata.row_groups().iter().enumerate() {
        let read = |change: &Change| {
            change.from.as_ref().map(|from| stored.column(table, &footer, number, from, BATCH_ROWS)).transpose()
        };
        let mut readers = changes.iter().map(read).collect::<Result<Vec<_>>>()?;
        for first in (0..group.num_rows() as usize).step_by(BATCH_ROWS) {
            progress.check_cancelled()?;
            for (widener, reader) in wideners.iter_mut().zip(&mut readers) {
                let old = reader.as_mut().and_then(Iterator::next).transpose()?;
                widener.fill(old.as_ref(), BATCH_ROWS.min(group.num_rows() as usize - first))?;
            }
            let columns: Vec<_> = wideners.iter().map(|widener| widener.values.view()).collect();
            writer.add_to_row_group(&columns).map_err(unwritten)?;
        }
        writer.finish_row_group().map_err(unwritten)?;
    }
    let (bytes, summary) = writer.finish().map_err(unwritten)?;
    let bytes = Bytes::from(bytes);
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&bytes).map_err(unwritten)?;

    let copy_old = |range: Range<u64>, sink: &mut dyn Write| {
        let chunk = stored.read_chunk(table, &footer, range).map_err(|error| ParquetError::External(error.into()))?;
        Ok(sink.write_all(&chunk)?)
    };
    let copy_new =
        |range: Range<u64>, sink: &mut dyn Write| Ok(sink.write_all(&bytes[range.start as usize..range.end as usize])?);
    let parts = [
        SplicePart { metadata: &footer.metadata, copy: &copy_old },
        SplicePart { metadata: &metadata, copy: &copy_new },
    ];
    let mut output = table.new_data_file()?;
    let (size, checksum) = splice(&mut output, table.schema(), &parts).map_err(unwritten)?;
    let stats = |id| summary.columns.iter().chain(&file.columns).find(|stats| stats.id == id).cloned();
    let columns = table.schema().columns.iter().filter_map(|column| stats(column.id)).collect();
    Ok(DataFile {
        path: output.finish()?,
        size,
        rows: file.rows,
        columns,
        checksum: Some(checksum),
        ..DataFile::default()
    })
}

/// Makes one column's new values from those that were written and those that were set aside.
struct Widener<'a> {
    from: Option<SqlType>,
    to: SqlType,
    has_json_nulls: bool,
    is_csv: bool,
    formats: &'a TextFormats,
    /// Those from `row` on.
    patches: &'a [Patch<'a>],
    row: u64,
    cast: Cast,
    scratch: Vec<u8>,
    values: OwnedColumn,
}

impl Widener<'_> {
    /// Makes `values` those of the next rows.
    fn fill(&mut self, old: Option<&OwnedColumn>, rows: usize) -> Result<()> {
        self.values.clear();
        let mut cells = old.map(|old| old.view().cells());
        for row in self.row..self.row + rows as u64 {
            let cell = cells.as_mut().and_then(Iterator::next).unwrap_or(Cell::Null);
            let pushed = match self.patches {
                [(at, spelling, value), later @ ..] if *at == row => {
                    self.patches = later;
                    self.push_outlier(*spelling, value)
                }
                _ => self.push_written(cell),
            };
            pushed.map_err(|_| Error::data(Code::INVALID_VALUE, format!("A value does not fit {}.", self.to)))?;
        }
        self.row += rows as u64;
        Ok(())
    }

    fn push_outlier(&mut self, spelling: Spelling, value: &[u8]) -> Result<(), Reject> {
        let cell = match self.is_csv {
            true if spelling.applies_to(self.to) => spelling.read(value, self.to, self.formats, &mut self.scratch)?,
            false if self.to != SqlType::Variant => {
                json::exactly(Variant::packed(value).node(), self.to, spelling, &mut self.cast)?
            }
            _ => Cell::Bytes(value),
        };
        self.values.push(cell);
        Ok(())
    }

    #[inline(always)]
    fn push_written(&mut self, cell: Cell<'_>) -> Result<(), Reject> {
        use SqlType::{Boolean, Date, Float, Integer, Number, Timestamp, Varchar, Variant};
        let scale = |sql_type| if let Number { scale, .. } = sql_type { u32::from(scale) } else { 0 };
        let digits = match cell {
            Cell::Narrow(digits) => i128::from(digits),
            Cell::Wide(digits) => digits,
            Cell::Null | Cell::Bytes(_) => 0,
        };
        let text;
        let cell = match (cell, self.from.unwrap_or(self.to), self.to) {
            (Cell::Null, ..) if self.has_json_nulls => cast_node(Node::Null, Variant, &mut self.cast)?,
            (Cell::Null, ..) => Cell::Null,
            (Cell::Narrow(digits), from @ (Integer | Number { .. }), Float) => {
                // Both are exact doubles, so their quotient is the double nearest to the number.
                Cell::Narrow((digits as f64 / 10i64.pow(scale(from)) as f64).to_bits().cast_signed())
            }
            (_, from @ Number { .. }, Float) => {
                Cell::Narrow((digits as f64 / 10f64.powi(scale(from) as i32)).to_bits().cast_signed())
            }
            (_, from @ (Integer | Number { .. }), to @ (Integer | Number { .. })) => {
                let digits = digits * 10i128.pow(scale(to) - scale(from));
                if to.carrier() == Carrier::Wide { Cell::Wide(digits) } else { Cell::Narrow(digits as i64) }
            }
            (Cell::Narrow(days), Date, Timestamp { .. }) => firn_types::Timestamp::of_days(days).into(),
            (Cell::Narrow(number), Integer, Variant) => cast_node(Node::Integer(number), Variant, &mut self.cast)?,
            (Cell::Narrow(bit), Boolean, Variant) => cast_node(Node::Boolean(bit != 0), Variant, &mut self.cast)?,
            (Cell::Narrow(number), from, to @ (Varchar { .. } | Variant)) => {
                text = if from == Date { display::date(number as i32) } else { number.to_string() };
                cast_node(Node::Text(text.as_bytes()), to, &mut self.cast)?
            }
            (Cell::Bytes(text), _, Variant) => cast_node(Node::Text(text), Variant, &mut self.cast)?,
            _ => cell,
        };
        self.values.push(cell);
        Ok(())
    }
}
