//! Reads one staged file from start to end, for queries, previews and inference.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use firn_formats::{Block, Compression, CsvFormat, Mapping, Origin, Reader, Start, Target, csv};
use firn_types::variant::Cell;
use firn_types::{Column, Error, Progress, Result, SqlType};

use crate::StagedFile;
use crate::layout::{Layout, Metadata, Wiring};
use crate::plan::Sizes;
use crate::reader::{decompressed, open_reader, reading_error};
use crate::shape::{Provenance, Shaper};
use crate::source::{content_key, open, read_error};

/// A file's rows, in order. The first bad record is an error, and the last item.
pub struct Batches {
    file: StagedFile,
    schema: SchemaRef,
    types: Vec<SqlType>,
    /// Gone once there is nothing more to read.
    reader: Option<Reader<'static>>,
    shaper: Shaper,
    block: Block,
    /// It follows the good rows before it.
    error: Option<Error>,
}

impl Batches {
    pub fn new(file: &StagedFile, layout: Arc<Layout>, progress: &Progress) -> Result<Batches> {
        let wiring = Wiring::new(&layout, file)?;
        let block_bytes = Sizes::for_columns(layout.columns.len()).block;
        let span = (Start::default(), u64::MAX);
        let reader = open_reader(open(file, 0..u64::MAX)?, file, &layout.format, &wiring.mapping, span, block_bytes)?;
        let content_key = match layout.uses(Metadata::ContentKey) {
            true => content_key(file, progress)?,
            false => String::new(),
        };
        let field = |(column, _): &(Column, _)| Field::new(&column.name, column.sql_type.arrow_type(), true);
        Ok(Batches {
            file: file.clone(),
            schema: Arc::new(ArrowSchema::new(layout.columns.iter().map(field).collect::<Vec<_>>())),
            types: layout.columns.iter().map(|(column, _)| column.sql_type).collect(),
            reader: Some(reader),
            shaper: Shaper::new(Arc::new(Provenance {
                file: file.clone(),
                layout,
                wiring,
                rows_before: 0,
                content_key,
            })),
            block: Block::default(),
            error: None,
        })
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut reader) = self.reader.take() else { return self.error.take().map_or(Ok(None), Err) };
        if !reader.next(&mut self.block).map_err(|error| reading_error(&self.file, error))? {
            return Ok(None);
        }
        let (mut parts, mut rows): (Vec<Vec<ArrayRef>>, _) = (vec![Vec::new(); self.types.len()], 0);
        self.shaper.shape(&self.block, &mut |shaped| {
            if self.error.is_none() {
                let good = shaped.bad.first().map_or(shaped.rows, |bad| bad.record);
                self.error = shaped.bad.first().map(|bad| shaped.error(bad, true).in_file(&self.file.name));
                for ((parts, view), sql_type) in parts.iter_mut().zip(&shaped.columns).zip(&self.types) {
                    parts.push(view.to_array(*sql_type)?.slice(0, good));
                }
                rows += good;
            }
            Ok(())
        })?;
        self.reader = self.error.is_none().then_some(reader);
        if rows == 0 {
            return Ok(Some(RecordBatch::new_empty(self.schema.clone())));
        }
        let whole = |parts: &Vec<ArrayRef>| {
            arrow::compute::concat(&parts.iter().map(|part| &**part).collect::<Vec<&dyn Array>>())
        };
        let columns = parts.iter().map(whole).collect::<Result<_, _>>().map_err(Error::internal)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map(Some).map_err(Error::internal)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        self.read().transpose()
    }
}

/// All of a small file, decompressed.
pub fn read_whole(file: &StagedFile) -> Result<Vec<u8>> {
    const MOST_BYTES: u64 = 1 << 30;
    let (plain, mut bytes) = (decompressed(open(file, 0..u64::MAX)?, file, Compression::Auto, false)?, Vec::new());
    if plain.take(MOST_BYTES).read_to_end(&mut bytes).map_err(|error| read_error(file, &error))? as u64 == MOST_BYTES {
        return Err(Error::storage(format!("read '{}'", file.name), "a metadata file may hold at most 1 GB"));
    }
    Ok(bytes)
}

/// The field id and the name of each top-level column of a Parquet file.
pub fn parquet_fields(file: &StagedFile) -> Result<Vec<(Option<i32>, String)>> {
    let stored = file.random_access().map_err(|error| read_error(file, &error))?;
    firn_formats::containers::parquet_fields(stored).map_err(|error| reading_error(file, error))
}

/// The fields of a CSV file's first record, which under PARSE_HEADER are its names. An empty file has none.
pub fn first_record(file: &StagedFile, format: &CsvFormat) -> Result<Vec<String>> {
    const BLOCK_BYTES: usize = 4 << 10;
    let format = CsvFormat { parse_header: false, null_if: Vec::new(), ..format.clone() };
    let text = format.encoding.decoder(decompressed(open(file, 0..0)?, file, format.compression, true)?);
    let (dialect, mut block, mut fields) = (csv::Dialect::new(&format), csv::Block::default(), Vec::new());
    let mut reader = csv::Reader::new(text, &format, dialect.clone(), 0, 0, BLOCK_BYTES);
    if !reader.next(&mut block).map_err(|error| reading_error(file, error))? {
        return Ok(fields);
    }
    let target = |field: usize| {
        let column = Column::new(0, format!("${}", field + 1), SqlType::VARCHAR);
        Target::new(Origin::Field(field), column)
    };
    let mapping = Mapping { targets: (0..block.first_width()).map(target).collect(), ..Mapping::default() };
    csv::Decoder::new(&format, dialect, mapping).decode(&block, &mut |run| {
        if let Some(&record) = run.rejected.first() {
            return Err(run.records.error(record, true).in_file(&file.name));
        }
        fields.extend(run.columns.iter().map(|column| match column.cells().next() {
            Some(Cell::Bytes(text)) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        }));
        Ok(())
    })?;
    Ok(fields)
}
