//! Which files hold the rows that came and went between two versions.
//!
//! A commit that rewrites files of a table that tracks changes lists them, so nobody has to compare what it removed with
//! what it added. An update is the row as it was, deleted, and the row as it is, inserted under the same id.

use std::collections::HashMap;

use firn_types::{Code, DataFile, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::Table;
use crate::delta::actions::{Add, Commit, LoggedChange, decode_path};

/// A file all of whose rows were inserted, or all deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeFile {
    pub file: DataFile,
    pub is_delete: bool,
}

impl ChangeFile {
    /// Deletes come first.
    pub fn all(deleted: &[DataFile], inserted: &[DataFile]) -> Vec<ChangeFile> {
        let files = deleted.iter().map(|file| (file, true)).chain(inserted.iter().map(|file| (file, false)));
        files.map(|(file, is_delete)| ChangeFile { file: file.clone(), is_delete }).collect()
    }

    pub(crate) fn logged(changes: &[ChangeFile]) -> Vec<LoggedChange> {
        changes.iter().map(|change| LoggedChange { file: (&change.file).into(), is_delete: change.is_delete }).collect()
    }
}

/// What happened to a table's rows over some versions.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// In the order in which it happened.
    pub files: Vec<ChangeFile>,
    /// The last version before any of it.
    pub before: u64,
    /// Whether rows were moved to other files without their ids, and so have new ones.
    pub has_lost_ids: bool,
}

impl Table {
    /// Those after the version `offset`, up to `last`. It fails where the log does not tell.
    pub fn changes(&self, offset: u64, last: u64) -> Result<Changes> {
        let (mut changes, mut forgetful) = (Changes { before: offset, ..Changes::default() }, None::<Commit>);
        let mut live = None;
        for version in offset + 1..=last {
            let commit = self.commit_for_stream(version)?;
            let inserted = self.inserted_at(version, &commit, &mut live).map_err(|error| match error.kind() {
                ErrorKind::Statement => untracked(&commit),
                _ => error,
            })?;
            let files = self.changed_by(version, &commit, inserted)?;
            // A row that came before would be deleted under another id, and so count twice.
            if let Some(culprit) = forgetful.as_ref().filter(|_| files.iter().any(|change| change.is_delete)) {
                return Err(untracked(culprit));
            }
            let only_moves_rows = files.is_empty() && commit.info.changes.is_none() && !commit.removes.is_empty();
            changes.files.extend(files);
            changes.has_lost_ids |= only_moves_rows;
            if changes.files.is_empty() {
                changes.before = version;
            } else if only_moves_rows {
                forgetful = Some(commit);
            }
        }
        if !changes.files.is_empty() {
            self.check_columns_since(changes.before)?;
        }
        Ok(changes)
    }

    /// The same with inserts alone, which need no tracking. With `has_initial_rows` those of `offset` come first.
    pub fn inserts(&self, offset: u64, last: u64, has_initial_rows: bool) -> Result<Changes> {
        let initial = has_initial_rows.then(|| self.data_files_at(offset));
        let by_version = initial.into_iter().chain(self.inserted(offset, last)).collect::<Result<Vec<_>>>()?;
        if let Some(first) = by_version.iter().position(|files| !files.is_empty()) {
            self.check_columns_since(offset + first as u64 + u64::from(!has_initial_rows))?;
        }
        Ok(Changes { files: ChangeFile::all(&[], &by_version.concat()), before: offset, has_lost_ids: false })
    }

    fn changed_by(&self, version: u64, commit: &Commit, inserted: Vec<DataFile>) -> Result<Vec<ChangeFile>> {
        let added: HashMap<String, &Add> = commit.adds.iter().map(|add| (decode_path(&add.path), add)).collect();
        let earlier = || -> Result<HashMap<String, DataFile>> {
            Ok(self.data_files_at(version - 1)?.into_iter().map(|file| (file.path.clone(), file)).collect())
        };
        if let Some(logged) = &commit.info.changes {
            // Only the log has the partition values of another writer's file.
            let is_foreign = logged.iter().any(|change| change.file.checksum.is_none());
            let mut known = if is_foreign { earlier()? } else { HashMap::new() };
            let resolve = |LoggedChange { file, is_delete }: &LoggedChange| {
                let file = match added.get(&file.path) {
                    Some(add) => add.resolve(&self.store, self.schema(), &self.head.metadata)?,
                    None => known.remove(&file.path).unwrap_or_else(|| file.clone().into()),
                };
                Ok(ChangeFile { file, is_delete: *is_delete })
            };
            return logged.iter().map(resolve).collect();
        }
        let mut gone = commit.removes.iter().filter(|remove| remove.data_change).peekable();
        if gone.peek().is_none() && commit.info.inserted.is_none() {
            return Ok(ChangeFile::all(&[], &inserted));
        }
        // Otherwise some hold rows that were only carried over.
        if added.iter().any(|(path, add)| add.data_change && inserted.iter().all(|file| file.path != *path)) {
            return Err(untracked(commit));
        }
        let mut earlier = earlier()?;
        let deleted: Vec<DataFile> = gone.filter_map(|remove| earlier.remove(&decode_path(&remove.path))).collect();
        let kept: Vec<DataFile> = inserted.into_iter().filter(|file| added.contains_key(&file.path)).collect();
        Ok(ChangeFile::all(&deleted, &kept))
    }
}

fn untracked(commit: &Commit) -> Error {
    let (cause, hint) = match commit.info.is_by_firn() {
        true => ("ran while CHANGE_TRACKING was off", "Set it to TRUE, and ask for the changes since then."),
        false => ("by another writer did not record which rows it changed", "Ask for the changes since then."),
    };
    let message = format!("Change tracking is missing for the time asked for: a {} {cause}.", commit.info.operation);
    Error::new(ErrorKind::Statement, Code::new(91930, "22000"), message)
        .with_hint(format!("{hint} A stream must be created again."))
}
