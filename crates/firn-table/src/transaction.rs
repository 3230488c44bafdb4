//! Changes that wait for the end of a transaction. A table that has joined a [`Transaction`] shows them, and adds to them
//! where it would have committed.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use firn_types::{DataFile, Result};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::commit::conflict;
use crate::delta::actions::{AppVersion, Commit, InsertedFile, decode_path};
use crate::delta::{kernel, log};
use crate::loads::PendingLoads;
use crate::proposal::SchemaChange;
use crate::receipts::NewReceipt;
use crate::store::LOG;
use crate::{ChangeFile, Table, Writer};

/// Work that may happen only once rows are committed. It gives warnings.
type Sequel = Box<dyn FnOnce() -> Vec<String> + Send>;

/// What a statement does to a table's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    /// Appends, and so depends on no rows.
    #[default]
    Write,
    Overwrite,
    Update,
    Delete,
    Merge,
    Truncate,
    /// Statements of several kinds.
    Transaction,
}

impl Operation {
    /// As the log has it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Operation::Write => "WRITE",
            Operation::Overwrite => "OVERWRITE",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
            Operation::Merge => "MERGE",
            Operation::Truncate => "TRUNCATE",
            Operation::Transaction => "TRANSACTION",
        }
    }
}

/// What a transaction does to one table. Its JSON is stored while several tables are being committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WriteSet {
    /// The ids of the statements that made them, by which their commit is known.
    statements: Vec<String>,
    operation: Operation,
    /// No version up to this one has them.
    base_version: u64,
    /// The version before the first of their files was written.
    #[serde(default)]
    first_version: u64,
    /// The first version whose rows they depend on. Appends depend on none.
    #[serde(default)]
    read_version: Option<u64>,
    added: Vec<DataFile>,
    removed: BTreeSet<String>,
    /// The files of new rows. Streams need them even if a later statement has replaced them.
    #[serde(default)]
    inserted: Vec<DataFile>,
    /// What each statement did to the rows. `None` unless the table has tracked changes throughout.
    #[serde(default)]
    row_changes: Option<Vec<ChangeFile>>,
    #[serde(flatten)]
    loads: PendingLoads,
    proposal: Option<SchemaChange>,
}

/// Changes that a home has stored, so that any of its processes can commit them.
#[derive(Clone, Copy, Debug)]
pub struct Intent {
    /// The id that the home shares with its copies.
    pub home: Uuid,
    pub number: i64,
}

impl Intent {
    pub(crate) fn application(&self) -> String {
        format!("firn-{}", self.home)
    }
}

impl WriteSet {
    /// Whether a writer that the home cannot make wait is likely to get in their way.
    pub fn may_conflict(&self) -> bool {
        self.read_version.is_some() || self.proposal.is_some() || !self.loads.is_empty()
    }

    pub fn writers(&self) -> impl Iterator<Item = Writer> {
        self.files().filter_map(|file| Writer::of_path(&file.path))
    }

    /// Those that it has written, and needs.
    fn files(&self) -> impl Iterator<Item = &DataFile> {
        let mut seen: BTreeSet<&str> = self.removed.iter().map(String::as_str).collect();
        let changed = self.row_changes.iter().flatten().map(|change| &change.file);
        self.added.iter().chain(&self.inserted).chain(changed).filter(move |file| seen.insert(&file.path))
    }
}

/// One table's part in a transaction. Its clones share one write set.
#[derive(Clone, Default)]
pub struct Transaction(Arc<Mutex<(WriteSet, Vec<Sequel>)>>);

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lock().0.fmt(f)
    }
}

impl Transaction {
    /// `None` if there are none.
    pub fn changes(&self) -> Option<WriteSet> {
        Some(self.lock().0.clone()).filter(|changes| !changes.statements.is_empty())
    }

    /// Runs what waited for the commit, and returns its warnings.
    pub fn committed(&self) -> Vec<String> {
        std::mem::take(&mut self.lock().1).into_iter().flat_map(|sequel| sequel()).collect()
    }

    pub(crate) fn show_in_files(&self, files: &mut Vec<DataFile>) {
        let changes = &self.lock().0;
        files.retain(|file| !changes.removed.contains(&file.path));
        files.extend_from_slice(&changes.added);
    }

    pub(crate) fn with_loads<T>(&self, work: impl FnOnce(&mut PendingLoads) -> T) -> T {
        work(&mut self.lock().0.loads)
    }

    pub(crate) fn proposal(&self) -> Option<SchemaChange> {
        self.lock().0.proposal.clone()
    }

    /// Adds one statement's changes, all or none. The last three are as for [`Table::rewrite_files`].
    pub(crate) fn record(
        &self,
        table: &Table,
        operation: Operation,
        old: &[DataFile],
        (new, inserted): (&[DataFile], usize),
        row_changes: &[ChangeFile],
    ) {
        let changes = &mut self.lock().0;
        if changes.statements.is_empty() {
            (changes.first_version, changes.row_changes) = (table.head.version, Some(Vec::new()));
        }
        changes.row_changes.take_if(|_| !table.tracks_changes());
        changes.row_changes.iter_mut().for_each(|known| known.extend_from_slice(row_changes));
        if operation != Operation::Write {
            changes.read_version.get_or_insert(table.head.version);
        }
        let is_alike = changes.statements.is_empty() || changes.operation == operation;
        changes.operation = if is_alike { operation } else { Operation::Transaction };
        changes.statements.extend(table.statement.clone());
        changes.removed.extend(old.iter().map(|file| file.path.clone()));
        let mut own: Vec<_> = changes.added.extract_if(.., |file| changes.removed.remove(&file.path)).collect();
        own.retain(|file| changes.files().all(|kept| kept.path != file.path));
        table.discard(&own);
        changes.inserted.extend_from_slice(&new[..inserted]);
        changes.added.extend_from_slice(new);
        if !new.is_empty() {
            changes.proposal.clone_from(&table.proposal);
        }
    }

    fn lock(&self) -> MutexGuard<'_, (WriteSet, Vec<Sequel>)> {
        self.0.lock()
    }
}

impl Table {
    /// Names the statement that is running, in whatever this handle commits or adds to a transaction.
    pub fn set_statement(&mut self, id: &str) {
        self.statement = Some(id.to_owned());
    }

    pub fn join(&mut self, transaction: &Transaction) {
        (self.transaction, self.proposal) = (Some(transaction.clone()), transaction.proposal());
    }

    /// Whether it shows changes that are not committed.
    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Runs `sequel` now, or in a transaction once that has committed. It returns the warnings that there are so far.
    pub fn after_commit(&self, sequel: impl FnOnce() -> Vec<String> + Send + 'static) -> Vec<String> {
        let Some(transaction) = &self.transaction else { return sequel() };
        transaction.lock().1.push(Box::new(sequel));
        Vec::new()
    }

    /// Makes the files of `changes` durable, and fails if they could not be committed now.
    pub fn prepare(&mut self, changes: &mut WriteSet) -> Result<()> {
        changes.base_version = self.head.version;
        self.check_changes(changes)?;
        self.plan_changes(changes).map(drop)
    }

    /// Commits prepared changes, unless some process has done so already.
    pub fn commit_changes(&mut self, changes: &WriteSet, intent: Option<Intent>) -> Result<()> {
        loop {
            if self.has_changes(changes, intent)? {
                return self.store.sync_folder(LOG).and_then(|()| self.refresh());
            }
            // Stored changes may have waited for a long time.
            let checked = if intent.is_some() { self.check_changes(changes) } else { Ok(()) };
            let (mut commit, receipt) = match checked.and_then(|()| self.plan_changes(changes)) {
                // What stands in their way may be their own commit, by another process.
                Err(_) if self.has_changes(changes, intent)? => continue,
                planned => planned?,
            };
            commit.transaction =
                intent.map(|intent| AppVersion { app_id: intent.application(), version: intent.number });
            if self.try_commit(commit, receipt)? {
                return Ok(());
            }
        }
    }

    /// Moves to the newest version, and says whether that has prepared changes.
    pub fn has_changes(&mut self, changes: &WriteSet, intent: Option<Intent>) -> Result<bool> {
        self.advance()?;
        for version in (changes.base_version + 1..=self.head.version).rev() {
            match (log::read(&self.store, version)?, intent) {
                (Some(commit), _) if commit.info.statements == changes.statements => return Ok(true),
                (Some(_), _) => {}
                // The commit has expired. A table's intents are finished in order, so theirs would be the last.
                (None, Some(intent)) => {
                    let last = kernel::application_version(&self.store, self.head.version, &intent.application())?;
                    return Ok(last == Some(intent.number));
                }
                (None, None) => return Err(self.store.damaged(&log::commit_path(version), "the commit is missing")),
            }
        }
        Ok(false)
    }

    /// Checks that their files are there, and that no VACUUM since their start is about to delete one.
    fn check_changes(&mut self, changes: &WriteSet) -> Result<()> {
        for version in (changes.first_version + 1..=self.head.version).rev() {
            let Some(commit) = log::read(&self.store, version)? else { break };
            Arc::make_mut(&mut self.snapshot.head).ended_writers.extend(commit.info.ended_writers);
        }
        self.check_not_ended(changes.files().map(|file| file.path.clone()))?;
        self.sync_data_folder(&changes.files().cloned().collect::<Vec<_>>())
    }

    /// Deletes the files of changes that will not be committed.
    pub fn discard_changes(&self, changes: &WriteSet) {
        self.discard(&changes.files().cloned().collect::<Vec<_>>());
        changes.loads.discard(self);
    }

    /// A commit that has expired may have been such a change.
    fn has_changed_since(&self, read_version: Option<u64>) -> Result<bool> {
        for version in read_version.unwrap_or(self.head.version) + 1..=self.head.version {
            if log::read(&self.store, version)?.is_none_or(|rival| rival.changes_what_it_read()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn plan_changes(&mut self, changes: &WriteSet) -> Result<(Commit, Option<NewReceipt>)> {
        self.proposal.clone_from(&changes.proposal);
        let mut commit = self.appending(&changes.added)?;
        commit.info.statements.clone_from(&changes.statements);
        let is_plain =
            changes.read_version.is_none() && changes.removed.is_empty() && changes.inserted == changes.added;
        commit.info.inserted = (!is_plain).then(|| InsertedFile::all(&changes.inserted));
        if !is_plain && self.tracks_changes() {
            let logged = changes.row_changes.as_deref().map(ChangeFile::logged);
            commit.info.changes = Some(logged.ok_or_else(crate::altered_meanwhile)?);
        }
        if changes.read_version.is_some() || !changes.removed.is_empty() {
            changes.operation.name().clone_into(&mut commit.info.operation);
            (commit.info.is_blind_append, commit.info.operation_parameters) = Default::default();
        }
        if !changes.removed.is_empty() {
            let mut live = kernel::files(&self.store, self.head.version)?;
            live.retain(|file| changes.removed.contains(&decode_path(&file.path)));
            commit.removes = live.iter().map(|file| self.head.removing(file, commit.info.timestamp)).collect();
        }
        if commit.removes.len() != changes.removed.len() || self.has_changed_since(changes.read_version)? {
            return Err(conflict(format!(
                "Another writer changed rows at '{}' that the transaction had read.",
                self.store.address()
            )));
        }
        let receipt = changes.loads.plan(self, &mut commit)?;
        Ok((commit, receipt))
    }
}
