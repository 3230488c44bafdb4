//! Turns blocks of records into typed columns, a run of rows at a time.

use std::collections::{HashMap, HashSet};

use fearless_simd::Level;
use firn_types::convert::Spelling;
use firn_types::variant::{Builder, Cast};
use firn_types::{Column, Result, SqlType};

use super::column::{ColumnDecoder, Context, Flaw, Reading};
use super::diagnose::Diagnosis;
use super::document::Rules;
use super::fault::{Fault, Kind};
use super::locate::Locator;
use super::packer::Packer;
use super::reader::Block;
use super::split::Record;
use crate::lanes::Lanes;
use crate::{DocumentFormat, Mapping, Origin, Outliers, Run, Target};

/// A run's text should stay in the cache while each column is read from it.
const RUN_BYTES: usize = 64 << 10;
/// Yet it needs some rows to share the cost that each column has for a run.
const LEAST_RUN_ROWS: usize = 64;
const MOST_RUN_ROWS: usize = 1024;
const MOST_RUN_BYTES: usize = 1 << 20;
/// Past this many, the keys are likely to be data, and their records are rejected.
const MOST_NEW_KEYS: usize = 1000;

pub struct Decoder {
    mapping: Mapping,
    /// How many targets it was given. Any others are keys that turned up, whose values are all outliers.
    mapped: usize,
    origins: Vec<Origin>,
    walk_level: Option<Level>,
    locator: Locator,
    context: Context,
    columns: Vec<ColumnDecoder>,
    rejected: Vec<usize>,
}

impl Decoder {
    /// The targets must be paths or names.
    pub fn new(format: &DocumentFormat, mapping: Mapping) -> Decoder {
        Decoder::at(Some(Level::new()), format, mapping)
    }

    /// Without a level, every record takes the plain way.
    pub(super) fn at(walk_level: Option<Level>, format: &DocumentFormat, mapping: Mapping) -> Decoder {
        let (level, rules) = (walk_level.unwrap_or(Level::baseline()), Rules::of(format));
        let mut builder = Builder::default();
        builder.keeps_last_duplicate = format.allow_duplicate;
        let (trims_space, null_if) = (format.trim_space, format.null_if.clone());
        let context = Context {
            level,
            reading: Reading { rules, trims_space, null_if, builder, scratch: Vec::new() },
            cast: Cast::new(format.text.clone(), mapping.truncates_text),
            lanes: Lanes::new(level),
            packer: Packer::new(level, rules, mapping.targets.len()),
            flaws: Vec::new(),
            first_row: 0,
        };
        let (mut origins, mut slots, mut columns) = (Vec::<Origin>::new(), HashMap::new(), Vec::new());
        for (index, target) in mapping.targets.iter().enumerate() {
            let slot = *slots.entry(&target.origin).or_insert(origins.len());
            if slot == origins.len() {
                origins.push(target.origin.clone());
            }
            let mut column = ColumnDecoder::new(index, slot, target, &context);
            column.outliers = (mapping.keeps_outliers && target.has_guessed_type()).then(Outliers::default);
            columns.push(column);
        }
        let locator = Locator::new(walk_level, rules, origins.clone(), mapping.is_closed);
        let mapped = columns.len();
        Decoder { locator, origins, walk_level, mapping, mapped, context, columns, rejected: Vec::new() }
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
        let mut first = 0;
        while first < block.rows() {
            let records = &block.records[first..first + run_length(&block.records[first..], self.columns.len())];
            self.context.first_row = first as u64;
            self.locate(&block.bytes, records);
            if self.mapping.keeps_outliers && self.add_new_keys(&block.bytes, records, block.start.rows + first as u64)
            {
                self.locate(&block.bytes, records);
            }
            self.decode_run(&block.bytes);
            let Decoder { mapping, locator, context, columns, rejected, .. } = &*self;
            take(Run {
                columns: columns[..self.mapped].iter().map(|column| column.view(&block.bytes)).collect(),
                rows: records.len() - rejected.len(),
                rejected,
                rows_before: block.start.rows + first as u64,
                records: &Diagnosis { block, mapping, locator, context, columns, first },
            })?;
            first += records.len();
        }
        Ok(())
    }

    fn locate(&mut self, bytes: &[u8], records: &[Record]) {
        let Context { reading, flaws, .. } = &mut self.context;
        flaws.clear();
        self.locator.locate(bytes, records, &mut reading.builder, |row, fault| flaws.push((row, Flaw::Syntax(fault))));
    }

    /// Gives a target to each key for which a located record was rejected. Returns whether there were any.
    fn add_new_keys(&mut self, bytes: &[u8], records: &[Record], records_before: u64) -> bool {
        let mut added = HashSet::new();
        for (row, flaw) in &self.context.flaws {
            let Flaw::Syntax(Fault { kind: Kind::UnknownMember, .. }) = flaw else { continue };
            for name in self.locator.unknown_keys(*row) {
                if self.columns.len() - self.mapped == MOST_NEW_KEYS || !added.insert(name.to_uppercase()) {
                    continue;
                }
                let (column, origin) =
                    (Column::new(0, &name, SqlType::VARCHAR), Origin::Name { name, ignores_case: true });
                let target = Target { spelling: Some(Spelling::BLANK), ..Target::new(origin.clone(), column) };
                let mut column = ColumnDecoder::new(self.columns.len(), self.origins.len(), &target, &self.context);
                let first_record = Some((records_before + *row as u64, records[*row].of(bytes).to_vec()));
                (column.outliers, column.is_new) = (Some(Outliers { first_record, ..Outliers::default() }), true);
                self.columns.push(column);
                self.mapping.targets.push(target);
                self.origins.push(origin);
            }
        }
        if !added.is_empty() {
            self.locator = Locator::new(self.walk_level, self.context.reading.rules, self.origins.clone(), true);
        }
        !added.is_empty()
    }

    fn decode_run(&mut self, bytes: &[u8]) {
        self.columns.iter_mut().for_each(|column| column.decode(bytes, &self.locator, &mut self.context));

        // The sort is stable, so each row keeps its first flaw.
        let flaws = &mut self.context.flaws;
        flaws.sort_by_key(|&(row, _)| row);
        flaws.dedup_by_key(|&mut (row, _)| row);
        self.rejected.clear();
        self.rejected.extend(flaws.iter().map(|&(row, _)| row));
        self.columns.iter_mut().for_each(|column| column.compact(&self.rejected));
    }
}

/// In a wide table the columns' dictionaries push each other out of the cache, so each gets a longer turn.
fn run_length(records: &[Record], columns: usize) -> usize {
    let within = |bytes| records.partition_point(|record| (record.start - records[0].start) as usize <= bytes);
    let rows = within(RUN_BYTES).max(columns).next_multiple_of(LEAST_RUN_ROWS).min(MOST_RUN_ROWS);
    rows.min(within(MOST_RUN_BYTES))
}
