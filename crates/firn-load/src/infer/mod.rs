//! Finds the columns of staged files, and their types. Start at [`infer_schema`].
//!
//! 1. `sample` hands a text file's records to `fields` (CSV) or `members` (JSON). Other formats declare their columns.
//! 2. [`Clues`] take in each value of a column, for `firn load` too. `numbers` and `moments` hold their rules, and `fit`
//!    gives the type.
//! 3. `merge` joins the findings of several files by name.

mod clues;
mod fields;
mod fit;
mod members;
mod merge;
mod moments;
mod numbers;
mod sample;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) use clues::{Clues, Grammar};
use firn_formats::{DocumentKind, FileFormat};
use firn_types::{Code, Error, Limits, Progress, Result, SqlType};
pub(crate) use fit::Fit;
pub(crate) use members::{Member, NOT_AN_OBJECT, key_places};
pub(crate) use merge::{common_type, merge};
pub(crate) use moments::{Moments, Orders};
pub(crate) use numbers::Digits;

use crate::StagedFile;
use crate::reader::file_columns;
use crate::stage::fetch_ahead;
use crate::stream::each_on_a_thread;

/// Documents whose keys are data, such as ids, would otherwise give a column for each.
const MAX_COLUMNS: usize = 10_000;
const BAD_HEADER: Code = Code::new(100080, "22000");

#[derive(Clone, Copy, Debug, Default)]
pub struct InferOptions {
    /// Names are compared, and given, in upper case.
    pub ignores_case: bool,
    /// Of each CSV or JSON file. Without it, every value is checked.
    pub most_records: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InferredColumn {
    pub name: String,
    pub sql_type: SqlType,
    pub nullable: bool,
    /// In CSV, its place in the first file that has it, from 0.
    pub field: Option<usize>,
    /// The places of the files that have it.
    pub files: Vec<usize>,
}

/// The columns in the order in which they first appear. A malformed record is an error.
pub fn infer_schema(
    files: &[StagedFile],
    format: &FileFormat,
    options: InferOptions,
    limits: Limits,
    progress: &Progress,
) -> Result<Vec<InferredColumn>> {
    if matches!(format, FileFormat::Document(format) if format.kind == DocumentKind::Xml) {
        return Err(Error::unsupported("INFER_SCHEMA for XML"));
    }
    let grammar = Grammar::Copy(format.text_formats());
    let inspector = Inspector { format, grammar, options, is_lenient: false, needs_type: &|_| true, limits, progress };
    let found = inspector.inspect(files)?;
    files.iter().zip(&found).try_for_each(|(file, columns)| check_header(file, columns))?;
    merge(found.iter().map(Vec::as_slice).enumerate())
}

fn check_header(file: &StagedFile, columns: &[Finding]) -> Result<()> {
    let mut seen = HashMap::new();
    for Finding { name, field, .. } in columns {
        let Some(number) = field.map(|field| field + 1) else { break };
        let fault = match seen.insert(name, number) {
            _ if name.is_empty() => format!("gives field {number} no name"),
            Some(first) => format!("calls both field {first} and field {number} '{name}'"),
            None => continue,
        };
        return Err(Error::data(BAD_HEADER, format!("The header of '{}' {fault}", file.name))
            .with_hint("Use SKIP_HEADER = 1 in place of PARSE_HEADER to get numbered columns."));
    }
    Ok(())
}

/// One column of one file.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub name: String,
    field: Option<usize>,
    evidence: Evidence,
}

#[derive(Clone, Debug)]
enum Evidence {
    Values(Box<Clues>),
    Declared { sql_type: SqlType, nullable: bool },
}

#[derive(Clone, Copy)]
pub(crate) struct Inspector<'a> {
    pub format: &'a FileFormat,
    pub grammar: Grammar<'a>,
    pub options: InferOptions,
    /// Passes over what cannot be read, for a load that will meet it and follow ON_ERROR.
    pub is_lenient: bool,
    /// The values of any other column are not looked at.
    pub needs_type: &'a (dyn Fn(&str) -> bool + Sync),
    pub limits: Limits,
    pub progress: &'a Progress,
}

impl Inspector<'_> {
    /// The columns of each file, or the error of the first that has one.
    pub fn inspect(&self, files: &[StagedFile]) -> Result<Vec<Vec<Finding>>> {
        self.each_file(files, |inspector, file| inspector.columns(file))
    }

    /// Shares the threads among the files.
    pub fn each_file<T: Send>(
        &self,
        files: &[StagedFile],
        look: impl Fn(&Inspector<'_>, &StagedFile) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let at_once = self.limits.threads.clamp(1, files.len().max(1));
        let each = Inspector { limits: Limits { threads: self.limits.threads / at_once, ..self.limits }, ..*self };
        let next = AtomicUsize::new(0);
        let work = |_| {
            let inspect = |place: usize| {
                fetch_ahead(files.get(place..)?);
                let found = look(&each, files.get(place)?);
                files[place].release();
                if found.is_err() {
                    next.store(files.len(), Relaxed);
                }
                Some((place, found))
            };
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).map_while(inspect).collect::<Vec<_>>()
        };
        let mut found: Vec<_> = each_on_a_thread(0..at_once, work).into_iter().flatten().collect();
        found.sort_by_key(|(place, _)| *place);
        found.into_iter().map(|(_, columns)| columns).collect()
    }

    fn columns(&self, file: &StagedFile) -> Result<Vec<Finding>> {
        self.progress.check_cancelled()?;
        let declared = |(name, sql_type, nullable): (String, SqlType, bool)| Finding {
            name: self.folded(&name),
            field: None,
            evidence: Evidence::Declared { sql_type, nullable },
        };
        let member =
            |Member { name, clues, .. }| Finding { name, field: None, evidence: Evidence::Values(Box::new(clues)) };
        let columns = match self.format {
            FileFormat::Csv(format) => self.fields(file, format),
            FileFormat::Document(format) if format.kind == DocumentKind::Json => {
                self.members(file, format).map(|members| members.into_iter().map(member).collect())
            }
            FileFormat::Document(_) => {
                file_columns(file, self.format).map(|columns| columns.into_iter().map(declared).collect())
            }
        };
        columns.or_else(|error| self.pass_over(error).map(|()| Vec::new()))
    }

    fn pass_over(&self, error: Error) -> Result<()> {
        if self.is_lenient && error.kind() == firn_types::ErrorKind::Data { Ok(()) } else { Err(error) }
    }

    fn folded(&self, name: &str) -> String {
        if self.options.ignores_case { name.to_uppercase() } else { name.to_owned() }
    }
}

pub(crate) fn check_width(columns: usize) -> Result<()> {
    if columns <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::compilation(Code::INVALID_VALUE, format!("the files have more than {MAX_COLUMNS} columns"))
        .with_hint("Check the format's delimiters. Documents whose keys vary belong in one VARIANT column."))
}
