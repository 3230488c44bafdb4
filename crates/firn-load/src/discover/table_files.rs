//! The live files of the tables among a command's sources, and where each has its table's columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use firn_table::LoadHistory;
use firn_table::foreign::{ForeignTable, Stored, read_delta, read_iceberg};
use firn_types::{Code, Column, Error, Progress, Result, SqlType};

use super::Hints;
use super::folders::{FolderValue, folder_values};
use super::overrides::Override;
use super::tables::{SourceTable, TableFormat, iceberg_version};
use crate::{StagedFile, parquet_fields, read_whole};

/// By the URL of each file.
#[derive(Default)]
pub struct TableFiles(HashMap<String, TableFile>);

pub(super) struct TableFile {
    snapshot: Arc<Snapshot>,
    /// Its place among the table's files.
    number: usize,
}

struct Snapshot {
    /// For messages.
    title: String,
    /// How the URLs of its files start.
    root: String,
    columns: Vec<(Column, Stored)>,
    /// The URLs of all its files.
    live: HashSet<String>,
}

impl TableFiles {
    /// Reads the table's log, and gives the live files that were asked for.
    pub(super) fn add(&mut self, table: &SourceTable, hints: &Hints, progress: &Progress) -> Result<Vec<StagedFile>> {
        let (ForeignTable { columns, files, deletes, .. }, written_at) = read(table, progress)?;
        // A load takes whole files, and remembers them as such.
        if !deletes.is_empty() || files.iter().any(|file| !file.deleted.is_empty()) {
            let kind = if deletes.is_empty() { "Delta deletion vectors" } else { "Iceberg delete files" };
            return Err(Error::unsupported(format!("loading a table with {kind}"))
                .with_hint("Attach it with CREATE ICEBERG TABLE, and take its rows with CREATE TABLE AS."));
        }
        if hints.keeps_documents {
            return Err(Error::unsupported(format!("--variant for {table}")));
        }
        let mut names = HashSet::new();
        if let Some((column, _)) = columns.iter().find(|(column, _)| !names.insert(column.name.to_uppercase())) {
            return Err(Error::unsupported(format!("two columns called {} in {table}", column.name)));
        }
        let paths = files.iter().map(|file| inside(table, written_at.as_deref(), &file.url));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        let live = paths.iter().map(|path| table.root.url_of(path)).collect();
        let snapshot = Arc::new(Snapshot { title: table.to_string(), root: table.root.url_of(""), columns, live });
        let mut chosen: Vec<(usize, String)> = paths.into_iter().enumerate().collect();
        table.select(&mut chosen, |(_, path)| path, progress)?;
        let mut found = Vec::new();
        for (number, path) in chosen {
            progress.check_cancelled()?;
            let file = find(table, &path)?;
            if self.0.insert(file.url.clone(), TableFile { snapshot: snapshot.clone(), number }).is_some() {
                return Err(Error::unsupported(format!("'{}', which {table} lists twice", file.name)));
            }
            found.push(file);
        }
        Ok(found)
    }

    pub(super) fn get(&self, file: &StagedFile) -> Option<&TableFile> {
        self.0.get(&file.url)
    }

    pub fn has(&self, file: &StagedFile) -> bool {
        self.0.contains_key(&file.url)
    }

    /// Inside a table, the names of folders mean nothing: its log has the values.
    pub fn folder_values(&self, file: &StagedFile) -> Vec<FolderValue> {
        folder_values(self.get(file).map_or(&file.url, |own| &own.snapshot.root))
    }

    /// A sentence for each table that `files` come from.
    pub(super) fn notes<'a>(&self, files: impl Iterator<Item = &'a StagedFile>) -> Vec<String> {
        self.snapshots(files).map(|snapshot| format!("Read the live files of {}.", snapshot.title)).collect()
    }

    /// A file that replaces one in `history` holds some of its rows again. `files` are those that `history` lacks.
    pub fn check_only_added(&self, files: &[StagedFile], history: &LoadHistory, hint: &str) -> Result<()> {
        for Snapshot { title, root, live, .. } in self.snapshots(files.iter()) {
            let mut earlier = history.files().iter().filter(|known| known.status.is_loaded());
            if let Some(gone) = earlier.find(|known| known.name.starts_with(root) && !live.contains(&known.name)) {
                let message = format!(
                    "'{}' was read before and is no longer in {title}, so some rows would be there twice.",
                    gone.name
                );
                return Err(Error::data(Code::INVALID_VALUE, message).with_hint(hint));
            }
        }
        Ok(())
    }

    fn snapshots<'a>(&self, files: impl Iterator<Item = &'a StagedFile>) -> impl Iterator<Item = &Snapshot> {
        let mut seen = HashSet::new();
        files.filter_map(|file| Some(&*self.get(file)?.snapshot)).filter(move |snapshot| seen.insert(&snapshot.root))
    }
}

impl TableFile {
    /// The table's columns. A name takes its case from the file's `own` column, if it has one.
    pub fn columns(&self, own: &[(String, SqlType)]) -> Vec<(String, SqlType)> {
        let own: HashMap<String, &String> = own.iter().map(|(name, _)| (name.to_ascii_uppercase(), name)).collect();
        let declared = |(column, _): &(Column, _)| {
            (own.get(&column.name).map_or(&column.name, |own| own).clone(), column.sql_type)
        };
        self.snapshot.columns.iter().map(declared).collect()
    }

    /// Where `file` has each of the table's columns, by upper-case name.
    pub fn sources(&self, file: &StagedFile) -> Result<HashMap<String, Override>> {
        let columns = &self.snapshot.columns;
        let has_ids = columns.iter().any(|(_, stored)| matches!(stored, Stored::Numbered { .. }));
        let fields = if has_ids { parquet_fields(file)? } else { Vec::new() };
        let is_numbered = fields.iter().any(|(id, _)| id.is_some());
        let refused = |what: &str| Err(Error::unsupported(format!("'{}', which {what}", file.name)));
        let mut sources = HashMap::new();
        for (column, stored) in columns {
            let source = match stored {
                Stored::Named(name) => Override::Member(name.clone()),
                Stored::Partition(values) => Override::Logged(values[self.number].clone()),
                Stored::Numbered { id, names, is_partition } => {
                    match fields
                        .iter()
                        .find(|(own, name)| if is_numbered { *own == Some(*id) } else { names.contains(name) })
                    {
                        Some((_, name)) => Override::Member(name.clone()),
                        None if *is_partition => {
                            return refused(&format!("lacks the partition column {}", column.name));
                        }
                        None if !is_numbered && names.is_empty() => {
                            return refused("has no field ids and no name mapping");
                        }
                        None => Override::Logged(None),
                    }
                }
            };
            sources.insert(column.name.to_uppercase(), source);
        }
        Ok(sources)
    }
}

/// Also where an Iceberg table's writer had it, since its paths are absolute and its folder may be a copy.
fn read(table: &SourceTable, progress: &Progress) -> Result<(ForeignTable, Option<String>)> {
    let read = || match table.format {
        TableFormat::Delta => Ok((read_delta(&table.root.location("")?, None)?, None)),
        TableFormat::Iceberg => {
            let path = table.metadata_file.clone().map_or_else(|| newest_metadata(table, progress), Ok)?;
            let (url, metadata) = (format!("{}{path}", table.root.url()), read_whole(&find(table, &path)?)?);
            let location = serde_json::from_slice::<serde_json::Value>(&metadata).ok();
            let location =
                location.and_then(|json| Some(format!("{}/", json["location"].as_str()?.trim_end_matches('/'))));
            let read = |wanted: &str| {
                progress.check_cancelled()?;
                if wanted == url {
                    return Ok(metadata.clone());
                }
                read_whole(&find(table, &inside(table, location.as_deref(), wanted)?)?)
            };
            Ok((read_iceberg(&url, &read)?, location))
        }
        TableFormat::Hudi | TableFormat::HiveAcid => Err(Error::unsupported("this format of table")
            .with_hint("Its files also hold rows that were changed or deleted. Export it with its own engine.")),
    };
    read().map_err(|error: Error| {
        let placed =
            Error::new(error.kind(), error.code().clone(), format!("Cannot read {table}: {}", error.message()));
        error.hint().into_iter().fold(placed, Error::with_hint)
    })
}

/// Only a catalog knows which of the files that it numbered is current, so any doubt is an error.
fn newest_metadata(table: &SourceTable, progress: &Progress) -> Result<String> {
    let numbered = |file: StagedFile| Some((iceberg_version(file.relative.strip_prefix("metadata/")?)?, file.relative));
    let mut files: Vec<_> = table.root.list_if_there("metadata/", progress)?.into_iter().filter_map(numbered).collect();
    files.sort();
    let doubt = |cause: String| {
        Err(Error::data(Code::INVALID_VALUE, cause)
            .with_hint("Name the metadata file that the table's catalog has, in place of the folder."))
    };
    match &files[..] {
        // The second is left by a failed commit, or by an earlier table in the same folder.
        [.., (one, first), (other, second)] | [(one @ 0, first), (other, second), ..] if one == other => {
            doubt(format!("'{first}' and '{second}' have the same number."))
        }
        [.., (_, newest)] => Ok(newest.clone()),
        [] => doubt("it has no metadata file.".to_owned()),
    }
}

/// A table's metadata must not be able to have firn read files outside its folder.
fn inside(table: &SourceTable, written_at: Option<&str>, url: &str) -> Result<String> {
    let moved = written_at.and_then(|root| url.strip_prefix(root)).map(str::to_owned);
    let path = moved.or_else(|| table.root.relative_of(url));
    path.ok_or_else(|| Error::unsupported(format!("'{url}', which is outside {table}")))
}

fn find(table: &SourceTable, path: &str) -> Result<StagedFile> {
    let url = format!("{}{path}", table.root.url());
    match table.listed.get(&url) {
        Some(file) => Ok(file.clone()),
        None => table
            .root
            .find("", path)?
            .ok_or_else(|| Error::storage(format!("read '{url}'"), format!("{table} lists it, but it does not exist"))),
    }
}
