//! How a planned commit gets into the log, and what must hold before it may.

use firn_types::{Code, DataFile, Error, ErrorKind, Result};

use crate::delta::actions::Commit;
use crate::delta::log::{self, Outcome};
use crate::delta::{Head, checkpoint};
use crate::receipts::NewReceipt;
use crate::store::{DATA, RECEIPTS};
use crate::{Table, Writer, iceberg};

pub(crate) fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Statement, Code::CONFLICT, message)
}

impl Table {
    /// Makes the names of new files durable, and checks that the files are still there.
    pub(crate) fn sync_data_folder(&mut self, added: &[DataFile]) -> Result<()> {
        if added.is_empty() {
            return Ok(());
        }
        let checked = self.store.sync_folder(DATA).and_then(|()| match self.store.first_missing(added)? {
            Some(file) => Err(self.lost_file(&file.path)),
            None => Ok(()),
        });
        // If the table is gone, say that rather than which file is missing.
        checked.map_err(|error| match Head::clone(&self.head).advance(&self.store) {
            Err(dropped) if dropped.kind() == ErrorKind::Statement => dropped,
            _ => error,
        })
    }

    pub(crate) fn lost_file(&self, path: &str) -> Error {
        let file = self.store.address_of(path);
        conflict(format!("The new file '{file}' was deleted or cut short before its commit, so nothing was changed."))
            .with_hint("Run the statement again. VACUUM in another home waits 7 days for a writer's files.")
    }

    /// Plans a commit on the newest version, again and again until no other writer gets in first.
    pub(crate) fn commit(&mut self, mut plan: impl FnMut(&Table) -> Result<Option<Commit>>) -> Result<()> {
        loop {
            self.advance()?;
            let Some(commit) = plan(self)? else {
                self.update_mirror(None);
                return Ok(());
            };
            if self.try_commit(commit, None)? {
                return Ok(());
            }
        }
    }

    pub(crate) fn try_commit(&mut self, mut commit: Commit, receipt: Option<NewReceipt>) -> Result<bool> {
        self.check_not_ended(commit.new_files())?;
        self.head.add_protocol(&mut commit)?;
        iceberg::check_no_other_commit(&self.store, &self.head, self.mirror.as_ref())?;
        self.publish(self.head.version + 1, commit, receipt)
    }

    /// Fails if a VACUUM has taken the writer of a file for dead, and so may be about to delete it.
    pub(crate) fn check_not_ended(&self, mut paths: impl Iterator<Item = String>) -> Result<()> {
        let has_ended = |writer: Writer| self.head.ended_writers.contains(&writer);
        paths
            .find(|path| Writer::of_path(path).is_some_and(has_ended))
            .map_or(Ok(()), |path| Err(self.lost_file(&path)))
    }

    /// Returns false if another writer has `version`.
    pub(crate) fn publish(&mut self, version: u64, mut commit: Commit, receipt: Option<NewReceipt>) -> Result<bool> {
        let store = &self.store;
        if commit.info.statements.is_empty() {
            commit.info.statements.extend(self.statement.clone());
        }
        self.head.date(store, &mut commit.info)?;
        let receipt_path = receipt.as_ref().map(|receipt| receipt.path.clone());
        let write =
            |receipt: NewReceipt| store.put(&receipt.path, receipt.json).and_then(|()| store.sync_folder(RECEIPTS));
        let outcome =
            receipt.map_or(Ok(()), write).map_or_else(Outcome::Failed, |()| log::publish(store, version, &commit));
        match (&outcome, receipt_path) {
            (Outcome::Won | Outcome::InDoubt(_), _) => self.published.lock().extend(commit.new_files()),
            (Outcome::Lost | Outcome::Failed(_), Some(path)) => store.discard(&path),
            (Outcome::Lost | Outcome::Failed(_), None) => {}
        }
        match outcome {
            Outcome::Won => {}
            Outcome::Lost => return Ok(false),
            Outcome::Failed(error) | Outcome::InDoubt(error) => return Err(error),
        }
        let mut head = Head::clone(&self.head);
        head.apply(version, &commit)?;
        self.snapshot = self.with_head(head);
        self.proposal = None;
        self.update_mirror(Some(&commit));
        if let Err(error) = checkpoint::write_if_due(&self.store, version) {
            self.warnings
                .push(format!("No checkpoint was written; a later commit will write one. {}", error.message()));
        }
        Ok(true)
    }
}
