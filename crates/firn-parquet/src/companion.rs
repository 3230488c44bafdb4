//! Takes out of a column what goes to its [companion](firn_types::companion). That starts with the first row to need it.

use std::sync::Arc;

use firn_types::variant::{self, Builder, Cell, Variant};
use firn_types::{Column, ColumnView, OwnedColumn, SqlType, Structure, Timestamp, Values, companion};
use parquet::basic::Repetition;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::TypePtr;

use crate::column::{ColumnEncoder, ColumnLimits};
use crate::pages::PageCompressor;
use crate::schema::stored_primitive;

const FILLER_ROWS: usize = 4096;

pub struct Companion {
    sql_type: SqlType,
    limits: ColumnLimits,
    pub encoder: Option<ColumnEncoder>,
    /// In the open row group.
    rows: usize,
    pub has_nanos: bool,
    micros: Vec<i64>,
    documents: OwnedColumn,
}

impl Companion {
    pub fn new(sql_type: SqlType, limits: ColumnLimits) -> Companion {
        let documents = OwnedColumn::new(SqlType::Variant);
        Companion { sql_type, limits, encoder: None, rows: 0, has_nanos: false, micros: Vec::new(), documents }
    }

    fn leaf(&self) -> Structure {
        if self.sql_type.is_time() { Structure::Int } else { Structure::Scalar(SqlType::BINARY) }
    }

    pub fn parquet_type(&self, column: &Column) -> Result<TypePtr> {
        let (name, id) = (companion::name(&column.name), companion::id(column.id));
        stored_primitive(&name, &self.leaf(), Repetition::REQUIRED, Some(id)).map(Arc::new)
    }

    /// Writes its own part of the rows, and gives what is left for the column.
    pub fn take_from<'a>(
        &'a mut self,
        view: ColumnView<'a>,
        compressor: &mut PageCompressor,
    ) -> Result<ColumnView<'a>> {
        match view.values {
            Values::Wide(times) => {
                let (usual, mut unusual) = (companion::usual(self.sql_type), 0);
                self.micros.clear();
                self.micros.extend(times.iter().map(|&packed| {
                    unusual |= Timestamp::unpack(packed).rest() ^ usual;
                    Timestamp::unpack(packed).micros
                }));
                if unusual == 0 {
                    self.pass(view.rows(), compressor)?;
                } else {
                    self.has_nanos |= Timestamp::stored(0, unusual).extra_nanos() > 0;
                    let rest =
                        |cell| if let Cell::Wide(packed) = cell { Timestamp::unpack(packed).rest() } else { usual };
                    let rests: Vec<i64> = view.cells().map(|cell| rest(cell).into()).collect();
                    self.write(Values::Narrow(&rests), compressor)?;
                }
                Ok(ColumnView { values: Values::Narrow(&self.micros), ..view })
            }
            Values::Bytes { data, extents } if extents.iter().any(|extent| Variant::has_own_types(extent.of(data))) => {
                let marks = self.split_documents(view).map_err(|fault| ParquetError::General(fault.to_string()))?;
                self.write(marks.view().values, compressor)?;
                Ok(self.documents.view())
            }
            _ => self.pass(view.rows(), compressor).map(|()| view),
        }
    }

    fn split_documents(&mut self, view: ColumnView<'_>) -> Result<OwnedColumn, variant::Fault> {
        let (mut builder, mut all_marks) = (Builder::default(), OwnedColumn::new(SqlType::BINARY));
        let (mut plain, mut marks) = (Vec::new(), Vec::new());
        self.documents.clear();
        for cell in view.cells() {
            plain.clear();
            marks.clear();
            self.documents.push(match cell {
                Cell::Bytes(packed) if Variant::has_own_types(packed) => {
                    variant::split(Variant::packed(packed), &mut builder, &mut plain, &mut marks)?;
                    Cell::Bytes(&plain)
                }
                _ => cell,
            });
            all_marks.push(Cell::Bytes(&marks));
        }
        Ok(all_marks)
    }

    fn write(&mut self, values: Values<'_>, compressor: &mut PageCompressor) -> Result<()> {
        let encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => self.filler(self.rows, compressor)?,
        };
        self.encoder.insert(encoder).write(ColumnView { values, present: None }, compressor)
    }

    /// For rows that do not need it.
    fn pass(&mut self, rows: usize, compressor: &mut PageCompressor) -> Result<()> {
        self.rows += rows;
        self.encoder.as_mut().map_or(Ok(()), |encoder| fill(encoder, self.sql_type, rows, compressor))
    }

    /// An unfinished chunk of so many rows that do not need it.
    pub fn filler(&self, rows: usize, compressor: &mut PageCompressor) -> Result<ColumnEncoder> {
        let mut encoder = ColumnEncoder::new(&self.leaf(), 0, 0, self.limits);
        fill(&mut encoder, self.sql_type, rows, compressor).map(|()| encoder)
    }

    pub fn start_chunk(&mut self) {
        self.rows = 0;
        self.encoder.iter_mut().for_each(ColumnEncoder::start_chunk);
    }
}

fn fill(encoder: &mut ColumnEncoder, of: SqlType, rows: usize, compressor: &mut PageCompressor) -> Result<()> {
    for first in (0..rows).step_by(FILLER_ROWS) {
        let count = FILLER_ROWS.min(rows - first);
        let mut write = |values: Values<'_>| encoder.write(ColumnView { values, present: None }, compressor);
        match of.is_time() {
            true => write(Values::Narrow(&vec![companion::usual(of).into(); count]))?,
            false => write(Values::Bytes { data: &[], extents: &vec![Default::default(); count] })?,
        }
    }
    Ok(())
}
