//! The columns of a CSV file: those that its header names, or else one for each field.

use firn_formats::{Block, CsvFormat, FileFormat, Mapping, Origin, Run, Target};
use firn_types::variant::Cell;
use firn_types::{Column, MAX_VARCHAR_LENGTH, Result, SqlType};

use super::sample::Gatherer;
use super::{Clues, Evidence, Finding, Grammar, Inspector, check_width};
use crate::{StagedFile, first_record};

impl Inspector<'_> {
    pub(super) fn fields(&self, file: &StagedFile, format: &CsvFormat) -> Result<Vec<Finding>> {
        let first = first_record(file, format)?;
        check_width(first.len())?;
        let name = |field: usize| match format.parse_header {
            true => self.folded(&first[field]),
            false => self.folded(&format!("c{}", field + 1)),
        };
        let wanted: Vec<usize> = (0..first.len()).filter(|field| (self.needs_type)(&name(*field))).collect();
        let mut all = vec![Clues::default(); first.len()];
        // Where the header has no new name, evolution costs no pass over the file.
        if !(wanted.is_empty() && format.parse_header) {
            let read = wanted.iter().map(|field| (*field, Clues::default())).collect();
            let fields = Fields {
                format,
                grammar: self.grammar,
                first_width: first.len(),
                read,
                pads_short_records: false,
                is_mapped: false,
            };
            for (field, clues) in self.sample(file, || fields.clone())?.iter().flat_map(|fields| &fields.read) {
                all.resize(all.len().max(field + 1), Clues::default());
                all[*field].merge(clues);
            }
        }
        let finding = |(field, clues)| Finding {
            name: name(field),
            field: Some(field),
            evidence: Evidence::Values(Box::new(clues)),
        };
        Ok(all.into_iter().enumerate().map(finding).collect())
    }

    /// What the fields of a CSV file hold, whatever its header says. Its records must have `width` of them.
    pub fn every_field(&self, file: &StagedFile, width: usize, pads_short_records: bool) -> Result<Vec<Clues>> {
        let (FileFormat::Csv(format), mut all) = (self.format, vec![Clues::default(); width]) else {
            return Ok(Vec::new());
        };
        let read = all.iter().cloned().enumerate().collect();
        let fields =
            Fields { format, grammar: self.grammar, first_width: width, read, pads_short_records, is_mapped: false };
        for (field, clues) in self.sample(file, || fields.clone())?.iter().flat_map(|fields| &fields.read) {
            all[*field].merge(clues);
        }
        Ok(all)
    }
}

#[derive(Clone)]
struct Fields<'a> {
    format: &'a CsvFormat,
    grammar: Grammar<'a>,
    first_width: usize,
    /// In rising order.
    read: Vec<(usize, Clues)>,
    pads_short_records: bool,
    is_mapped: bool,
}

impl Gatherer for Fields<'_> {
    fn mapping(&mut self, block: &Block, records: usize) -> Result<Option<Mapping>> {
        let is_strict = self.format.error_on_column_count_mismatch;
        if !is_strict && !self.format.parse_header {
            let (known, width) = (self.read.last().map_or(0, |(field, _)| field + 1), block.most_fields(records));
            check_width(width)?;
            self.read.extend((known..width).map(|field| (field, Clues::default())));
            self.is_mapped &= width <= known;
        }
        let target = |(field, _): &(usize, Clues)| {
            let column = Column::new(0, format!("${}", field + 1), SqlType::varchar(MAX_VARCHAR_LENGTH));
            Target::new(Origin::Field(*field), column)
        };
        Ok((!std::mem::replace(&mut self.is_mapped, true)).then(|| Mapping {
            targets: self.read.iter().map(target).collect(),
            field_count: is_strict.then_some(self.first_width),
            pads_short_records: self.pads_short_records,
            ..Mapping::default()
        }))
    }

    fn add(&mut self, run: &Run<'_>, rows: usize) -> Result<()> {
        for ((_, clues), column) in self.read.iter_mut().zip(&run.columns) {
            for cell in column.cells().take(rows) {
                if let Cell::Bytes(text) = cell {
                    clues.add_field(text, self.grammar);
                }
            }
        }
        Ok(())
    }
}
