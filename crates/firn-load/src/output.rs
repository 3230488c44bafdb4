//! Writes rows into new data files of a table.

use arrow::array::{Array, AsArray, RecordBatch};

use firn_formats::calendar::GREGORIAN_FOOTER;
use firn_parquet::{FileWriter, WriterOptions};
use firn_table::{NewDataFile, Table};
use firn_types::{ColumnView, DataFile, Error, Limits, OwnedColumn, Result, Value};

use crate::arrange::Run;

/// A file ends with the row group that takes it past this size.
pub const FILE_BYTES: u64 = 256 << 20;
/// The files of a clustered table are small, so that a change to one range of keys rewrites little else.
pub const CLUSTERED_FILE_BYTES: u64 = 16 << 20;

/// A filter on one key reads a row group of each sorted run, so a run has 32 unless they would be tiny.
pub fn clustered_group_rows(run_rows: usize) -> usize {
    (run_rows / 32).max(16 << 10)
}

pub(crate) fn writer_options(table: &Table, limits: Limits) -> WriterOptions {
    let mut options = WriterOptions { variant_storage: table.variant_storage(), ..WriterOptions::default() };
    let share = limits.memory / limits.threads.max(1) as u64 / 6;
    options.row_group_bytes = share.clamp(1 << 20, options.row_group_bytes as u64) as usize;
    options.footer.push(("iceberg.schema".into(), table.iceberg_schema_json()));
    options.footer.push((GREGORIAN_FOOTER.0.into(), GREGORIAN_FOOTER.1.into()));
    options
}

/// One thread's files. Dropped unfinished, it removes them.
pub struct Output<'a> {
    table: &'a Table,
    options: WriterOptions,
    writer: Option<FileWriter<NewDataFile>>,
    files: Vec<DataFile>,
    file_bytes: u64,
    /// For a table with partitions or cluster keys.
    run: Option<Run<'a>>,
}

impl<'a> Output<'a> {
    pub fn new(table: &'a Table, limits: Limits) -> Output<'a> {
        let (options, run) = (writer_options(table, limits), Run::new(table, limits));
        let file_bytes = if table.sort_keys().is_some() { CLUSTERED_FILE_BYTES } else { FILE_BYTES };
        Output { table, options, writer: None, files: Vec::new(), file_bytes, run }
    }

    pub fn write(&mut self, columns: &[ColumnView<'_>]) -> Result<()> {
        match self.run.as_mut().map(|run| run.add(columns)) {
            None => self.encode(columns),
            Some(true) => self.end_run(),
            Some(false) => Ok(()),
        }
    }

    fn end_run(&mut self) -> Result<()> {
        let Some(mut run) = self.run.take() else { return Ok(()) };
        let (order, partitions) = run.sort()?;
        if self.table.sort_keys().is_some() {
            self.options.row_group_rows = clustered_group_rows(order.len());
        }
        for rows in partitions.into_iter().map(|rows| &order[rows]) {
            let (first_file, texts) = (self.files.len(), run.partition_texts(rows[0])?);
            run.gather(rows, |columns| self.encode(columns))?;
            self.end_file()?;
            for file in &mut self.files[first_file..] {
                texts.iter().for_each(|(id, text)| file.set_only_value(*id, Value::Text(text.clone())));
            }
        }
        run.clear();
        self.run = Some(run);
        Ok(())
    }

    fn write_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        // The encoder ends pages only between calls, so it gets a little at a time.
        let text_bytes = |array: &dyn Array| array.as_string_opt::<i32>().map_or(0, |text| text.value_data().len());
        let binary_bytes = |array: &dyn Array| array.as_binary_opt::<i32>().map_or(0, |bytes| bytes.value_data().len());
        let bytes: usize = batch.columns().iter().map(|array| text_bytes(array) + binary_bytes(array)).sum();
        let step = (batch.num_rows() * (1 << 20) / bytes.max(1)).clamp(1, 2048);
        for start in (0..batch.num_rows()).step_by(step) {
            let rows = batch.slice(start, step.min(batch.num_rows() - start));
            let typed = rows.columns().iter().zip(&self.table.schema().columns);
            let columns = typed.map(|(array, column)| OwnedColumn::from_array(array, column.sql_type));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            self.write(&columns.iter().map(OwnedColumn::view).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn encode(&mut self, columns: &[ColumnView<'_>]) -> Result<()> {
        let table = self.table;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let writer = FileWriter::new(table.new_data_file()?, table.schema(), self.options.clone());
                none.insert(writer.map_err(|error| write_error(table, error))?)
            }
        };
        writer.write(columns).map_err(|error| write_error(table, error))?;
        if writer.size() >= self.file_bytes { self.end_file() } else { Ok(()) }
    }

    fn end_file(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            let (file, summary) = writer.finish().map_err(|error| write_error(self.table, error))?;
            self.files.push(DataFile {
                path: file.finish()?,
                size: summary.size,
                rows: summary.rows,
                columns: summary.columns,
                checksum: Some(summary.checksum),
                packing: None,
                splits: summary.splits,
            });
        }
        Ok(())
    }

    /// The files are durable, and now the caller's to commit or discard.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.end_run()?;
        self.end_file()?;
        Ok(std::mem::take(&mut self.files))
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        if !self.files.is_empty() {
            self.table.discard(&self.files);
        }
    }
}

pub fn write_error(table: &Table, error: impl std::error::Error) -> Error {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    Error::storage(format!("write a data file in {}", table.location()), cause)
}

/// Writes record batches whose columns have the table's Arrow types, and whose values are known to fit.
pub struct BatchWriter<'a>(Output<'a>);

impl<'a> BatchWriter<'a> {
    pub fn new(table: &'a Table, limits: Limits) -> BatchWriter<'a> {
        BatchWriter(Output::new(table, limits))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write_batch(batch)
    }

    pub fn finish(self) -> Result<Vec<DataFile>> {
        self.0.finish()
    }
}
