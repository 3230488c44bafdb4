//! Schema evolution: the columns that a load by name adds to its table, and those that it lets be NULL.
//!
//! The files are inspected before they are loaded. The changed columns are only proposed to the table, and land in the
//! commit of the rows. If a file then fails, what only it asked for is taken back, and the others are loaded again.

use std::collections::HashSet;

use firn_formats::Origin;
use firn_table::{LoadStatus, Table};
use firn_types::{Code, Column, Error, Limits, Progress, Result, Schema, SqlType};

use crate::coordinator::Outcome;
use crate::infer::{Finding, Grammar, InferOptions, Inspector, merge};
use crate::{ColumnSource, CopyRequest, NameMatch, StagedFile};

/// Snowflake's limit for one COPY. Far more suggests the wrong files.
const MAX_NEW_COLUMNS: usize = 100;

pub struct Evolution<'a> {
    original: &'a CopyRequest,
    base: Schema,
    /// The names of its virtual columns, which no file replaces.
    computed: Vec<String>,
    /// The columns of each file. There are none if the load may not change the table.
    found: Vec<Vec<Finding>>,
    /// The original, with a source for each proposed column.
    pub request: CopyRequest,
}

impl<'a> Evolution<'a> {
    /// Proposes to `table` what it needs to take all of `files`.
    pub fn propose(
        table: &mut Table,
        request: &'a CopyRequest,
        files: &[StagedFile],
        limits: Limits,
        progress: &Progress,
    ) -> Result<Evolution<'a>> {
        let computed = table.design().virtual_columns.into_iter().map(|own| own.column.name).collect();
        let (base, found) = (table.schema().clone(), Vec::new());
        let mut evolution = Evolution { original: request, base, computed, found, request: request.clone() };
        if request.evolves && request.options.match_by_name.is_some() {
            let known = evolution.known_names();
            let options = InferOptions { ignores_case: evolution.ignores_case(), most_records: None };
            let (format, needs_type) = (&request.format, &|name: &str| !known.contains(name));
            evolution.found = Inspector {
                format,
                grammar: Grammar::Copy(format.text_formats()),
                options,
                is_lenient: true,
                needs_type,
                limits,
                progress,
            }
            .inspect(files)?;
            if let Some((file, _)) = files.iter().zip(&evolution.found).find(|(_, found)| has(found, "")) {
                progress.warn(format!("A column of '{}' has no name, so it was not added to the table.", file.name));
            }
            evolution.propose_for(table, |_| true)?;
        }
        Ok(evolution)
    }

    /// Takes back what only files that will not load asked for. Returns whether that changed anything.
    pub fn narrow(&mut self, table: &mut Table, outcomes: &[Outcome]) -> Result<bool> {
        let loads =
            |file: usize| matches!(&outcomes[file], Outcome::Read(read, _) if read.status != LoadStatus::LoadFailed);
        if (0..self.found.len()).all(loads) {
            return Ok(false);
        }
        let before = table.schema().clone();
        self.propose_for(table, loads)?;
        Ok(*table.schema() != before)
    }

    fn propose_for(&mut self, table: &mut Table, loads: impl Fn(usize) -> bool) -> Result<()> {
        // A file with no records lacks nothing.
        let files = || self.found.iter().enumerate().filter(|(file, found)| loads(*file) && !found.is_empty());
        let (mut schema, mut sources) = (self.base.clone(), self.original.columns.clone());
        for (column, source) in schema.columns.iter_mut().zip(&sources) {
            if !column.nullable && matches!(source, ColumnSource::Record(_)) {
                let name = self.folded(&column.name);
                column.nullable = files().any(|(_, found)| !has(found, &name));
            }
        }

        let (known, mut new) = (self.known_names(), merge(files().map(|(file, found)| (file, found.as_slice())))?);
        new.retain(|column| !column.name.is_empty() && !known.contains(&column.name));
        if new.len() > MAX_NEW_COLUMNS {
            let message =
                format!("the files have {} new columns, and one COPY adds at most {MAX_NEW_COLUMNS}", new.len());
            let hint = "Add them with ALTER TABLE, or make the table with CREATE TABLE ... USING TEMPLATE.";
            return Err(Error::compilation(Code::INVALID_VALUE, message).with_hint(hint));
        }
        for column in new {
            schema.columns.push(Column::new(0, &column.name, with_room(column.sql_type)));
            sources.push(ColumnSource::Record(Origin::Name { name: column.name, ignores_case: self.ignores_case() }));
        }
        self.request.columns = sources;
        table.propose_schema(schema)
    }

    fn known_names(&self) -> HashSet<String> {
        let stored = self.base.columns.iter().map(|column| &column.name);
        stored.chain(&self.computed).map(|name| self.folded(name)).collect()
    }

    fn folded(&self, name: &str) -> String {
        if self.ignores_case() { name.to_uppercase() } else { name.to_owned() }
    }

    fn ignores_case(&self) -> bool {
        self.original.options.match_by_name == Some(NameMatch::CaseInsensitive)
    }
}

fn has(found: &[Finding], name: &str) -> bool {
    found.iter().any(|finding| finding.name == name)
}

/// A column's type never changes, so one that only just holds today's numbers would reject tomorrow's.
fn with_room(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Number { precision: ..=18, scale: 0 } => SqlType::Integer,
        SqlType::Number { scale, .. } => SqlType::Number { precision: 38, scale },
        other => other,
    }
}
