//! Replacing data files with others in one commit, which is how rows are deleted or changed.

use std::collections::{HashMap, HashSet};

use firn_types::{DataFile, Result, Schema, VariantStorage};

use crate::delta::actions::{Add, Commit, InsertedFile, Remove, decode_path};
use crate::delta::{self, Head, kernel, log};
use crate::{ChangeFile, CommitOutcome, Design, Operation, Snapshot, Table, alter};

const CONVERTED_AT: &str = "firn.convertedToJsonAt";

impl Snapshot {
    /// The last version that turned documents into JSON text. That changes values, though no row counts as changed.
    pub fn converted_at(&self) -> Option<u64> {
        self.head.metadata.configuration.get(CONVERTED_AT)?.parse().ok()
    }
}

/// Some files, and others that hold the same rows.
pub struct Swap {
    pub old: Vec<DataFile>,
    pub new: Vec<DataFile>,
}

impl Table {
    /// Makes the swaps in one commit, and says of each whether it was made. One is not if an old file has gone meanwhile,
    /// or if the table has come to need ids that the new ones lack.
    pub fn compact(&mut self, swaps: &[Swap]) -> Result<Vec<bool>> {
        let has_ids = |file: &DataFile| file.columns.iter().any(|stats| stats.id == crate::row_id_column().id);
        self.sync_data_folder(&swaps.iter().flat_map(|swap| swap.new.clone()).collect::<Vec<_>>())?;
        self.advance()?;
        // The files are listed once. Listing them at each try, a large table would lose every race with a busy pipe.
        let (mut seen, mut made) = (self.head.version, Vec::new());
        let live = kernel::files(&self.store, seen)?.into_iter().map(|file| (decode_path(&file.path), file));
        let mut live: HashMap<String, Add> = live.collect();
        self.commit(|table| {
            for version in std::mem::replace(&mut seen, table.head.version) + 1..=table.head.version {
                log::read_required(&table.store, version)?.removed_files().for_each(|path| drop(live.remove(&path)));
            }
            let stands = |swap: &Swap| {
                swap.old.iter().all(|file| live.contains_key(&file.path))
                    && (!table.tracks_changes() || swap.new.iter().all(has_ids))
            };
            made = swaps.iter().map(stands).collect();
            let mut commit = table.head.next_commit("OPTIMIZE");
            commit.info.changes = table.tracks_changes().then(Vec::new);
            let (now, head) = (commit.info.timestamp, &table.head);
            for Swap { old, new } in swaps.iter().filter(|swap| stands(swap)) {
                let removes = old.iter().map(|file| head.removing(&live[&file.path], now));
                commit.removes.extend(removes.map(|remove| Remove { data_change: false, ..remove }));
                for file in new {
                    commit.adds.push(Add { data_change: false, ..Add::of(file, &head.schema, &head.metadata, now)? });
                }
            }
            Ok(made.contains(&true).then_some(commit))
        })?;
        Ok(made)
    }

    /// Deletes all the rows of some files of this version, and inserts those of new ones, as [`Table::rewrite_files`] does.
    pub fn replace_files(&mut self, operation: Operation, old: &[DataFile], new: &[DataFile]) -> Result<CommitOutcome> {
        self.rewrite_files(operation, old, (new, new.len()), &ChangeFile::all(old, new))
    }

    /// Swaps files of this version for new ones. `operation` names the statement in the log. The first `inserted` of
    /// the new files hold the rows that it adds, and no others. `changes` are kept if the table tracks them.
    ///
    /// Rows that were simply appended since this version stay, as if they had come afterwards. Any other change to the rows
    /// or the columns may have made the statement's reading stale, and is a lost race.
    pub fn rewrite_files(
        &mut self,
        operation: Operation,
        old: &[DataFile],
        (new, inserted): (&[DataFile], usize),
        changes: &[ChangeFile],
    ) -> Result<CommitOutcome> {
        if !old.is_empty() {
            self.head.check_removable(operation.name())?;
        }
        if let Some(transaction) = &self.transaction {
            transaction.record(self, operation, old, (new, inserted), changes);
            return Ok(CommitOutcome::Committed);
        }
        let paths: HashSet<&str> = old.iter().map(|file| file.path.as_str()).collect();
        let before = changes.iter().filter(|change| change.is_delete && !paths.contains(change.file.path.as_str()));
        self.sync_data_folder(&new.iter().chain(before.map(|change| &change.file)).cloned().collect::<Vec<_>>())?;
        let mut removed = kernel::files(&self.store, self.head.version)?;
        removed.retain(|file| paths.contains(decode_path(&file.path).as_str()));
        loop {
            let seen = self.head.version;
            self.advance()?;
            for version in seen + 1..=self.head.version {
                let rival = log::read_required(&self.store, version)?;
                if !rival.removes.is_empty() || rival.metadata.is_some() || rival.changes_what_it_read() {
                    return self.refresh().map(|()| CommitOutcome::Raced);
                }
            }
            let mut commit = self.head.next_commit(operation.name());
            commit.info.inserted = Some(InsertedFile::all(&new[..inserted]));
            commit.info.changes = self.tracks_changes().then(|| ChangeFile::logged(changes));
            let now = commit.info.timestamp;
            commit.removes = removed.iter().map(|file| self.head.removing(file, now)).collect();
            commit.adds =
                new.iter().map(|file| Add::of(file, self.schema(), &self.head.metadata, now)).collect::<Result<_>>()?;
            if self.try_commit(commit, None)? {
                return Ok(CommitOutcome::Committed);
            }
        }
    }

    /// Changes the columns in any way, and replaces every file in the same commit: readers that go by name would find
    /// wrong values in the old ones. New columns have the id 0. `write` gets the table as it will be, and gives its files.
    pub fn alter_rewriting(
        &mut self,
        mut schema: Schema,
        design: &Design,
        write: impl FnOnce(&mut Table) -> Result<Vec<DataFile>>,
    ) -> Result<()> {
        let new_columns = schema.columns.iter_mut().filter(|column| column.id == 0);
        let last_id = delta::schema::last_id(&self.head.schema, &self.head.metadata);
        (last_id + 1..).zip(new_columns).for_each(|(id, column)| column.id = id);
        let (mut metadata, mut next) = (self.head.metadata.clone(), Head::clone(&self.head));
        delta::schema::keep_last_id(last_id, &mut metadata);
        design.write(&schema, &mut metadata)?;
        delta::schema::write(&schema, &mut metadata)?;
        if design.variant_storage == VariantStorage::Json && self.variant_storage() != VariantStorage::Json {
            metadata.configuration.insert(CONVERTED_AT.to_owned(), (self.head.version + 1).to_string());
        }
        next.apply(next.version, &Commit { metadata: Some(metadata.clone()), ..Commit::default() })?;

        let (version, files) = (self.head.version, write(&mut self.showing(next))?);
        let committed = self.sync_data_folder(&files).and_then(|()| {
            self.commit(|table| {
                let Snapshot { head, store, .. } = &table.snapshot;
                if head.version != version {
                    return Err(alter::altered_meanwhile());
                }
                let mut commit = Commit { metadata: Some(metadata.clone()), ..head.next_commit("CHANGE COLUMN") };
                commit.info.changes = table.tracks_changes().then(Vec::new);
                let now = commit.info.timestamp;
                commit.removes = kernel::files(store, version)?.iter().map(|file| head.removing(file, now)).collect();
                commit.adds = files.iter().map(|file| Add::of(file, &schema, &metadata, now)).collect::<Result<_>>()?;
                Ok(Some(commit))
            })
        });
        committed.inspect_err(|_| self.discard(&files))
    }
}
