//! Which files hold the rows that were inserted between two versions, for streams.

use std::collections::HashSet;

use firn_types::{Column, DataFile, Error, Result};

use crate::Table;
use crate::delta::actions::{Add, Commit, InsertedFile, decode_path};
use crate::delta::{Head, kernel, log};

/// What Delta writers call a commit that replaces whole files with new rows.
const OVERWRITES: [&str; 4] =
    ["WRITE", "STREAMING UPDATE", "REPLACE TABLE AS SELECT", "CREATE OR REPLACE TABLE AS SELECT"];

impl InsertedFile {
    pub(crate) fn all(files: &[DataFile]) -> Vec<InsertedFile> {
        files.iter().map(InsertedFile::from).collect()
    }
}

impl From<&DataFile> for InsertedFile {
    fn from(DataFile { path, size, rows, checksum, .. }: &DataFile) -> InsertedFile {
        InsertedFile { path: path.clone(), size: *size, rows: *rows, checksum: checksum.map(u64::cast_signed) }
    }
}

impl From<InsertedFile> for DataFile {
    fn from(InsertedFile { path, size, rows, checksum }: InsertedFile) -> DataFile {
        DataFile { path, size, rows, checksum: checksum.map(i64::cast_unsigned), ..DataFile::default() }
    }
}

impl Table {
    /// For each version after `offset`, up to `last`, its files of new rows. Later changes to those rows do not show.
    pub fn inserted(&self, offset: u64, last: u64) -> impl Iterator<Item = Result<Vec<DataFile>>> {
        let mut live = None;
        (offset + 1..=last).map(move |version| self.inserted_at(version, &self.commit_for_stream(version)?, &mut live))
    }

    /// `live` has the table's files from the first time that another writer adds one: it may add a file that is there
    /// already. It must be given each version in turn.
    pub(crate) fn inserted_at(
        &self,
        version: u64,
        commit: &Commit,
        live: &mut Option<HashSet<String>>,
    ) -> Result<Vec<DataFile>> {
        if live.is_none() && !commit.info.is_by_firn() && commit.adds.iter().any(|add| add.data_change) {
            *live = Some(kernel::files(&self.store, version - 1)?.iter().map(|add| decode_path(&add.path)).collect());
        }
        let mut new = Vec::new();
        for add in &commit.adds {
            if live.as_mut().is_none_or(|live| live.insert(decode_path(&add.path))) && add.data_change {
                new.push(add);
            }
        }
        self.inserted_by(commit, &new)
    }

    pub(crate) fn commit_for_stream(&self, version: u64) -> Result<Commit> {
        match log::read(&self.store, version)? {
            Some(commit) => Ok(commit),
            None if version < log::oldest(&self.store)? => Err(Error::storage(
                format_args!("read the changes of '{}'", self.store.address()),
                format_args!("version {version} has expired, so the stream is stale"),
            )
            .with_hint("Create the stream again. SHOW_INITIAL_ROWS gives it the rows that the table has now.")),
            None => log::read_required(&self.store, version),
        }
    }

    /// Fails if files that were written at `version` would be misread. They are read by the names of their columns.
    pub fn check_columns_since(&self, version: u64) -> Result<()> {
        let mut has_changed = false;
        for later in version + 1..=self.head.version {
            has_changed |= self.commit_for_stream(later)?.metadata.is_some();
        }
        if !has_changed {
            return Ok(());
        }
        let then = Head::at(&self.store, version)?.schema;
        let is_misread =
            |now: &&Column| then.columns.iter().any(|earlier| (earlier.id == now.id) != (earlier.name == now.name));
        self.schema().columns.iter().find(is_misread).map_or(Ok(()), |column| {
            let feature = format!("a stream whose rows are older than a change of the column {}", column.name);
            Err(Error::unsupported(feature).with_hint("Create the stream again. Its rows are still in the table."))
        })
    }

    /// Without the changes of any transaction.
    pub fn data_files_at(&self, version: u64) -> Result<Vec<DataFile>> {
        if version == self.version() {
            return Ok(self.files()?.to_vec());
        }
        Head::at(&self.store, version)?.data_files(&self.store)
    }

    fn inserted_by(&self, commit: &Commit, new: &[&Add]) -> Result<Vec<DataFile>> {
        if let Some(files) = &commit.info.inserted {
            return Ok(files.iter().cloned().map(DataFile::from).collect());
        }
        if !adds_new_rows(commit)? {
            return Ok(Vec::new());
        }
        new.iter().map(|add| add.resolve(&self.store, self.schema(), &self.head.metadata)).collect()
    }
}

/// Whether all the rows that a commit adds are new, or none. It fails where the log does not tell.
fn adds_new_rows(Commit { info, adds, removes, metadata, .. }: &Commit) -> Result<bool> {
    let operation = info.operation.as_str();
    if info.is_by_firn() {
        return Ok(operation == "WRITE" || removes.is_empty());
    }
    let refuse = |what: &str, why: &str| {
        Err(Error::unsupported(format!("a stream over another writer's {what}"))
            .with_hint(format!("{why} Create the stream again.")))
    };
    let predicate = info.operation_parameters.get("predicate").and_then(|text| text.as_str());
    match operation {
        _ if !adds.iter().any(|add| add.data_change) => Ok(false),
        "UPDATE" | "DELETE" => Ok(false),
        "RESTORE" => refuse(operation, "It brings back rows that were inserted before."),
        _ if removes.is_empty() => Ok(true),
        _ if metadata.is_some() => refuse("overwrite of the schema", "Earlier rows may not fit the new columns."),
        _ if OVERWRITES.contains(&operation) && matches!(predicate, None | Some("" | "[]")) => Ok(true),
        "WRITE" => refuse("overwrite with a predicate", "Its files mix new rows with old ones."),
        "" => refuse("unnamed operation", "Its files may mix new rows with old ones."),
        _ => refuse(operation, "Its files mix new rows with old ones."),
    }
}
