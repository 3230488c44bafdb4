//! Looks at the records of files that are written alike, and names their columns.

use std::collections::{HashMap, HashSet};

use firn_formats::{DocumentKind, FileFormat, Origin};
use firn_types::{Limits, Progress, Result, SqlType};

use super::{Hints, Sniffed};
use crate::StagedFile;
use crate::infer::{Clues, Grammar, InferOptions, Inspector, Member, NOT_AN_OBJECT, check_width};

/// How many records of how many files make a first guess.
const SAMPLE_RECORDS: u64 = 2000;
const SAMPLE_FILES: usize = 4;
/// The column for whole documents.
const DOCUMENT: &str = "VALUE";

/// Files with one format and one header.
#[derive(Clone)]
pub struct Group {
    pub sniffed: Sniffed,
    /// What a Parquet, ORC or Avro file says its columns are.
    pub declared: Vec<(String, SqlType)>,
    pub files: Vec<StagedFile>,
}

#[derive(Clone)]
pub struct Found {
    /// As the file has it. It is empty for a field with no name.
    pub label: String,
    pub origin: Origin,
    pub evidence: Evidence,
}

#[derive(Clone)]
pub enum Evidence {
    Values(Box<Clues>),
    Declared(SqlType),
}

impl Group {
    /// Whether its types come from its values.
    pub fn is_text(&self) -> bool {
        !matches!(&self.sniffed.format, FileFormat::Document(format) if format.kind != DocumentKind::Json)
    }

    /// Unless `is_thorough`, only the first records are looked at.
    pub fn columns(&self, is_thorough: bool, hints: &Hints, limits: Limits, progress: &Progress) -> Result<Vec<Found>> {
        let options = InferOptions { ignores_case: true, most_records: (!is_thorough).then_some(SAMPLE_RECORDS) };
        let format = &self.sniffed.format;
        let inspector = Inspector {
            format,
            grammar: Grammar::Everyday,
            options,
            is_lenient: false,
            needs_type: &|_| true,
            limits,
            progress,
        };
        let files = &self.files[..if is_thorough { self.files.len() } else { self.files.len().min(SAMPLE_FILES) }];
        let whole = || {
            vec![Found {
                label: DOCUMENT.into(),
                origin: Origin::Path(Vec::new()),
                evidence: Evidence::Declared(SqlType::Variant),
            }]
        };
        match format {
            FileFormat::Csv(_) => self.fields(&inspector, files, hints),
            FileFormat::Document(_) if hints.keeps_documents => Ok(whole()),
            FileFormat::Document(format) if format.kind == DocumentKind::Json => {
                match inspector.each_file(files, |inspector, file| inspector.members(file, format)) {
                    Ok(members) if members.iter().any(|members| !members.is_empty()) => {
                        by_name(members.into_iter().flatten())
                    }
                    Err(error) if *error.code() != NOT_AN_OBJECT || !error.message().contains("not an object") => {
                        Err(error)
                    }
                    _ => Ok(whole()),
                }
            }
            FileFormat::Document(_) if self.declared.is_empty() => Ok(whole()),
            FileFormat::Document(_) => {
                let found = |(name, sql_type): &(String, SqlType)| {
                    let origin = Origin::Name { name: name.clone(), ignores_case: false };
                    Found { label: name.clone(), origin, evidence: Evidence::Declared(*sql_type) }
                };
                Ok(self.declared.iter().map(found).collect())
            }
        }
    }

    fn fields(&self, inspector: &Inspector<'_>, files: &[StagedFile], hints: &Hints) -> Result<Vec<Found>> {
        let Sniffed { names, width, .. } = &self.sniffed;
        check_width(*width)?;
        let mut all = vec![Clues::default(); *width];
        for clues in
            inspector.each_file(files, |inspector, file| inspector.every_field(file, *width, hints.pads_short_rows))?
        {
            all.iter_mut().zip(&clues).for_each(|(all, clues)| all.merge(clues));
        }
        let found = |(field, clues): (usize, Clues)| {
            let label = names.as_ref().map(|names| names[field].clone()).unwrap_or_default();
            Found { label, origin: Origin::Field(field), evidence: Evidence::Values(Box::new(clues)) }
        };
        Ok(all.into_iter().enumerate().map(found).collect())
    }
}

/// Keys that differ only in case are one column, unless some document has two of them.
fn by_name(members: impl Iterator<Item = Member>) -> Result<Vec<Found>> {
    let members: Vec<_> = members.collect();
    let twinned: HashSet<String> =
        members.iter().filter(|member| member.has_twin).map(|member| member.name.clone()).collect();
    let (mut found, mut places) = (Vec::<Found>::new(), HashMap::new());
    for member in members {
        let (label, ignores_case) =
            (String::from_utf8_lossy(&member.key).into_owned(), !twinned.contains(&member.name));
        let place = *places
            .entry((ignores_case, if ignores_case { member.name } else { label.clone() }))
            .or_insert(found.len());
        match found.get_mut(place) {
            Some(Found { evidence: Evidence::Values(clues), .. }) => clues.merge(&member.clues),
            _ => {
                let origin = Origin::Name { name: label.clone(), ignores_case };
                found.push(Found { label, origin, evidence: Evidence::Values(Box::new(member.clues)) });
            }
        }
        check_width(found.len())?;
    }
    Ok(found)
}

/// Distinct names in upper case. An empty one becomes `C3`, by its place, and a repeated one gets `_2`.
pub fn column_names(found: &[Found]) -> Vec<String> {
    let tidy = |found: &Found| {
        found.label.replace('\u{FEFF}', "").split_whitespace().collect::<Vec<_>>().join(" ").to_uppercase()
    };
    let given: Vec<String> = found.iter().map(tidy).collect();
    let (reserved, mut taken) = (given.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>(), HashSet::new());
    let distinct = |(place, name): (usize, &String)| {
        if !name.is_empty() && taken.insert(name.to_lowercase()) {
            return name.clone();
        }
        let stem = if name.is_empty() { format!("C{}", place + 1) } else { name.clone() };
        let mut others = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        others
            .find(|other| !reserved.contains(&other.to_lowercase()) && taken.insert(other.to_lowercase()))
            .unwrap_or_default()
    };
    given.iter().enumerate().map(distinct).collect()
}
