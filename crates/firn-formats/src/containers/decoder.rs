//! Turns blocks of records into typed columns, a run of rows at a time.

use std::ops::Range;
use std::sync::Arc;

use firn_types::variant::{Builder, Cell, Variant};
use firn_types::{Error, OwnedColumn, Result};

use super::Block;
use super::direct::Direct;
use super::leaf::Interpreter;
use super::rows::{Assembler, Rows};
use super::value::{Converter, Place, inner_steps};
use crate::{DocumentFormat, Mapping, Position, Records, RowError, Run};

const RUN_ROWS: usize = 1024;
/// A run ends once it has this much text.
const RUN_BYTES: usize = 1 << 20;

pub struct Decoder {
    mapping: Mapping,
    converter: Converter,
    /// The file columns for which `places` was worked out.
    names: Option<Arc<[String]>>,
    places: Vec<Place>,
    columns: Vec<OwnedColumn>,
    /// The bad records of the run in hand, and for each its first bad target and why.
    rejected: Vec<usize>,
    flaws: Vec<(usize, Error)>,
}

impl Decoder {
    pub fn new(format: &DocumentFormat, mapping: Mapping) -> Decoder {
        Decoder {
            converter: Converter::new(format, mapping.truncates_text),
            columns: mapping.targets.iter().map(|target| OwnedColumn::new(target.column.sql_type)).collect(),
            mapping,
            names: None,
            places: Vec::new(),
            rejected: Vec::new(),
            flaws: Vec::new(),
        }
    }

    /// Gives `take` each run of the block in turn.
    pub fn decode(&mut self, block: &Block, take: &mut dyn FnMut(Run<'_>) -> Result<()>) -> Result<()> {
        let Some(rows) = block.records.as_deref() else { return Ok(()) };
        if self.names.as_ref() != Some(rows.names()) {
            self.places = self.mapping.targets.iter().map(|target| Place::of(&target.origin, rows)).collect();
            self.names = Some(rows.names().clone());
        }
        let mut first = 0;
        while first < rows.len() {
            let count = self.decode_run(rows, first..rows.len().min(first + RUN_ROWS));
            take(Run {
                columns: self.columns.iter().map(OwnedColumn::view).collect(),
                rows: count - self.rejected.len(),
                rejected: &self.rejected,
                rows_before: block.start.rows + first as u64,
                records: &Diagnosis { decoder: self, rows, start: block.start, first },
            })?;
            first += count;
        }
        Ok(())
    }

    /// Returns how many of the records it took, which is at least one.
    fn decode_run(&mut self, rows: &dyn Rows, range: Range<usize>) -> usize {
        let by_value: Vec<usize> = (0..self.columns.len()).filter(|&at| !self.copy(rows, at, range.clone())).collect();
        let Decoder { mapping, converter, places, columns, rejected, flaws, .. } = self;
        rejected.clear();
        flaws.clear();
        let (mut count, mut bytes) = (if by_value.is_empty() { range.len() } else { 0 }, 0);
        while count < range.len() && bytes < RUN_BYTES {
            converter.begin_record();
            for &at in &by_value {
                let column = &mut columns[at];
                if rejected.last() != Some(&count) {
                    match converter.convert(rows, range.start + count, (&mapping.targets[at], places[at]), column) {
                        Ok(length) => bytes += length,
                        Err(error) => {
                            rejected.push(count);
                            flaws.push((at, error));
                        }
                    }
                }
                if column.rows() == count {
                    column.push(Cell::Null);
                }
            }
            count += 1;
        }
        for (column, target) in columns.iter_mut().zip(&mapping.targets) {
            column.truncate(count);
            if !rejected.is_empty() {
                let good = (0..count).filter(|record| rejected.binary_search(record).is_err());
                *column = OwnedColumn::selected(column.view(), target.column.sql_type, good);
            }
        }
        count
    }

    /// Fills a target's column straight from the file's, or else leaves it empty.
    fn copy(&mut self, rows: &dyn Rows, at: usize, range: Range<usize>) -> bool {
        let (target, column) = (&self.mapping.targets[at], &mut self.columns[at]);
        column.clear();
        let Place::Column(source) = self.places[at] else { return false };
        let Some((tree, nulls)) = rows.tree(source).and_then(|tree| tree.member(inner_steps(&target.origin))) else {
            return false;
        };
        let mut direct = Direct { tree, nulls, rows: range, column };
        let is_copied = direct.copy(target.column.sql_type, self.converter.rules.of(target), RUN_BYTES).is_some()
            && (target.column.nullable || column.view().present.is_none());
        if !is_copied {
            column.clear();
        }
        is_copied
    }
}

struct Diagnosis<'a> {
    decoder: &'a Decoder,
    rows: &'a dyn Rows,
    start: Position,
    /// The block's row that is the run's first.
    first: usize,
}

impl Records for Diagnosis<'_> {
    fn error(&self, record: usize, _with_hint: bool) -> RowError {
        let (target, error) = &self.decoder.flaws[self.decoder.rejected.partition_point(|&other| other < record)];
        self.place(record, Some(*target), error.clone())
    }

    fn place(&self, record: usize, target: Option<usize>, error: Error) -> RowError {
        let column = target.map(|target| self.decoder.mapping.column_name(target));
        let row = self.first + record;
        let mut placed = RowError { column, ..super::rows::at_row(self.start, row, error) };
        self.rows.locate(row, &mut placed);
        placed
    }

    fn text(&self, record: usize) -> Vec<u8> {
        let (row, mut packed, mut text) = (self.first + record, Vec::new(), Vec::new());
        if let Some(text) = self.rows.text(row) {
            return text.to_vec();
        }
        let mut assembler = Assembler { builder: Builder::default(), interpreter: Interpreter::new(true) };
        (assembler.builder.keeps_last_duplicate, assembler.interpreter.is_lenient) = (true, true);
        if assembler.pack(&mut packed, |assembler| self.rows.build_record(row, assembler)).is_ok() {
            Variant::packed(&packed).node().write_json(chrono_tz::UTC, &mut text);
        }
        text
    }
}
