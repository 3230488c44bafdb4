//! Turns blocks of records into typed columns, a run of rows at a time.

use fearless_simd::Level;
use firn_types::Result;

use super::column::{ColumnDecoder, Context, Rejections};
use super::diagnose::{Diagnosis, Flaw};
use super::dialect::Dialect;
use super::field::{FieldRules, Fields};
use super::reader::Block;
use super::scan::Record;
use crate::lanes::Lanes;
use crate::{CsvFormat, Mapping, Origin, Outliers, Run, Target};

/// A run's text and bounds should stay in the first-level cache while each column is read from them.
const RUN_BYTES: usize = 16 << 10;

pub struct Decoder {
    mapping: Mapping,
    /// Each target's field.
    fields: Vec<usize>,
    context: Context,
    columns: Vec<ColumnDecoder>,
    /// How many of a record's fields are needed.
    width: usize,
    /// For a run whose records differ: the bounds of each sound one, padded or cut to `width` fields.
    regular_bounds: Vec<u32>,
    /// For such a run: each row's record.
    row_records: Vec<usize>,
    /// The first flaw of each bad record of the run in hand.
    flaws: Vec<(usize, Flaw)>,
    rejected: Vec<usize>,
}

impl Decoder {
    /// The targets must be fields: names have been looked up in the file's header.
    pub fn new(format: &CsvFormat, dialect: Dialect, mapping: Mapping) -> Decoder {
        let context = Context {
            rules: FieldRules::new(format, dialect),
            formats: format.text.clone(),
            truncates_text: mapping.truncates_text,
            rejections: Rejections::default(),
            has_backslashes: false,
            first_row: 0,
            scratch: Vec::new(),
            numeral: Vec::new(),
            lanes: Lanes::new(Level::new()),
        };
        let field = |target: &Target| match target.origin {
            Origin::Field(field) => field,
            _ => unreachable!("CSV records have only fields"),
        };
        let fields: Vec<usize> = mapping.targets.iter().map(field).collect();
        Decoder {
            columns: (0..mapping.targets.len()).map(|target| ColumnDecoder::new(target, &mapping, &context)).collect(),
            width: mapping.field_count.unwrap_or_else(|| fields.iter().max().map_or(0, |last| last + 1)),
            fields,
            mapping,
            context,
            regular_bounds: Vec::new(),
            row_records: Vec::new(),
            flaws: Vec::new(),
            rejected: Vec::new(),
        }
    }

    pub(crate) fn take_outliers(&mut self, take: &mut dyn FnMut(&Origin, &mut Outliers)) {
        for (target, column) in self.mapping.targets.iter().zip(&mut self.columns) {
            if let Some(outliers) = column.outliers.as_mut().filter(|outliers| !outliers.is_empty()) {
                take(&target.origin, outliers);
            }
        }
    }

    /// Gives `take` each run of the block in turn.
    pub fn decode(&mut self, block: &Block, take: &mut dyn FnMut(Run<'_>) -> Result<()>) -> Result<()> {
        self.context.rules.may_hold_escapes = block.scan.has_escapes || self.context.rules.dialect.decodes_escapes;
        // In a wide table the columns' dictionaries push each other out of the cache, so each gets a longer turn.
        let cached_rows = block.rows() * RUN_BYTES / block.text().len().max(1);
        let run_rows = cached_rows.max(self.columns.len()).clamp(64, 1024).next_multiple_of(64);
        for first in (0..block.rows()).step_by(run_rows) {
            let range = first..block.rows().min(first + run_rows);
            self.context.first_row = first as u64;
            self.decode_run(block, range.clone());
            let Decoder { mapping, fields, context, flaws, rejected, .. } = &*self;
            take(Run {
                columns: self.columns.iter().map(|column| column.view(&block.bytes)).collect(),
                rows: range.len() - rejected.len(),
                rejected,
                rows_before: block.start.rows + first as u64,
                records: &Diagnosis { block, mapping, fields, context, first, flaws },
            })?;
        }
        Ok(())
    }

    fn decode_run(&mut self, block: &Block, range: std::ops::Range<usize>) {
        let (scan, records) = (&block.scan, &block.scan.records[range]);
        // Checking each run, not the whole block, also brings its text into the cache in order.
        let start = scan.start_of(records[0], &self.context.rules.dialect);
        let text = &block.text()[start..scan.end_of(records[records.len() - 1], block.text())];
        self.context.rules.may_be_invalid = simdutf8::basic::from_utf8(text).is_err();
        self.context.has_backslashes = memchr::memchr(b'\\', text).is_some();
        let is_uniform = self.is_uniform(block, records);
        self.flaws.clear();
        if !is_uniform {
            self.regularise(block, records);
        }
        let (bounds, stride, rows) = if is_uniform {
            (&scan.bounds.room[records[0].first as usize..], records[0].fields as usize, records.len())
        } else {
            (self.regular_bounds.as_slice(), self.width + 1, self.row_records.len())
        };
        let gap = self.context.rules.dialect.gap();
        let fields =
            |field: usize| Fields { bytes: &block.bytes, bounds: bounds.get(field..).unwrap_or(&[]), stride, gap };

        self.context.rejections.reset(rows);
        for (column, &field) in self.columns.iter_mut().zip(&self.fields) {
            column.decode(fields(field), rows, &mut self.context);
        }
        let rejections = &self.context.rejections;
        self.columns.iter_mut().for_each(|column| column.compact(rejections));

        let record = |row: usize| if is_uniform { row } else { self.row_records[row] };
        let problems = rejections.problems.iter();
        self.flaws.extend(problems.map(|&(row, target, problem)| (record(row), Flaw::Value(target, problem))));
        let field = |flaw: Flaw| if let Flaw::Value(target, _) = flaw { self.fields[target] } else { 0 };
        self.flaws.sort_by_key(|&(record, flaw)| (record, field(flaw)));
        self.flaws.dedup_by_key(|&mut (record, _)| record);
        self.rejected.clear();
        self.rejected.extend(self.flaws.iter().map(|&(record, _)| record));
    }

    /// Whether the scanner's own bounds can be read at a fixed stride.
    fn is_uniform(&self, block: &Block, records: &[Record]) -> bool {
        let Record { first, fields } = records[0];
        let is_in_step = |(record, row): (&Record, u32)| {
            (record.fields == fields) & (record.first == first.wrapping_add(row.wrapping_mul(fields)))
        };
        (fields as usize == self.width || (fields as usize > self.width && self.mapping.field_count.is_none()))
            && block.scan.faults.is_empty()
            && !block.scan.has_cr
            && records.iter().zip(0..).fold(true, |all, numbered| all & is_in_step(numbered))
    }

    /// Lays the sound records' bounds out at a fixed stride, and notes the flaws of the others.
    fn regularise(&mut self, block: &Block, records: &[Record]) {
        let scan = &block.scan;
        self.regular_bounds.clear();
        self.row_records.clear();
        for (index, &record) in records.iter().enumerate() {
            let is_miscounted = self.mapping.field_count.is_some_and(|count| match self.mapping.pads_short_records {
                true => record.fields as usize > count,
                false => record.fields as usize != count,
            });
            if let Some(flaw) = scan.fault_of(record).map(Flaw::Grammar).or(is_miscounted.then_some(Flaw::FieldCount)) {
                self.flaws.push((index, flaw));
                continue;
            }
            let starts = (record.fields as usize).min(self.width + 1);
            self.regular_bounds.extend_from_slice(&scan.bounds_of(record)[..starts]);
            self.row_records.push(index);
            // Repeating the last bound gives each missing field a length below zero.
            self.regular_bounds
                .resize(self.row_records.len() * (self.width + 1), scan.end_of(record, block.text()) as u32);
        }
    }
}
