//! A table's load history, and the commit that adds to it.

use firn_types::{DataFile, Result};
use serde::{Deserialize, Serialize};

use crate::commit::conflict;
use crate::delta::actions::Commit;
use crate::delta::{Head, kernel};
use crate::receipts::{self, ARCHIVE_CHAIN, COPY_CHAIN, NewReceipt, Receipts};
use crate::rejections::{discard_rejections, with_rejections};
use crate::store::LOG;
use crate::{CommitOutcome, HistoryMark, LoadHistory, LoadedFile, LoadsSince, Operation, Snapshot, Table};

/// What a transaction does to a table's load history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PendingLoads {
    forgets_loads: bool,
    loaded: Vec<LoadedFile>,
    /// The history that its last TRUNCATE saw, or else its first load.
    #[serde(default)]
    seen_loads: Option<HistoryMark>,
}

impl PendingLoads {
    pub fn is_empty(&self) -> bool {
        !self.forgets_loads && self.loaded.is_empty()
    }

    /// Adds them to `commit`, which is to follow `table`'s version.
    pub fn plan(&self, table: &Table, commit: &mut Commit) -> Result<Option<NewReceipt>> {
        self.check_rivals(table)?;
        let mut head = Head::clone(&table.head);
        let mut actions = if self.forgets_loads { receipts::clear(&head, COPY_CHAIN) } else { Vec::new() };
        head.domains.retain(|domain, _| actions.iter().all(|cleared| cleared.domain != *domain));
        let mut receipt = None;
        if !self.loaded.is_empty() {
            let next = receipt.insert(Receipts::open(&table.store, &head, COPY_CHAIN)?.next(&self.loaded)?);
            actions.retain(|cleared| cleared.domain != COPY_CHAIN);
            actions.append(&mut next.actions);
        }
        commit.domains.extend(actions);
        Ok(receipt)
    }

    /// Locks keep out the loads of this home, but not those of another.
    fn check_rivals(&self, table: &Table) -> Result<()> {
        let Some(seen) = &self.seen_loads else { return Ok(()) };
        let LoadsSince { loads: rivals, is_restart, .. } = table.loads_since(seen)?;
        let lost_to = |load: &LoadedFile, fault: &str| {
            let message = format!("Another writer loaded '{}' into '{}', {fault}.", load.name, table.store.address());
            Err(conflict(message).with_hint("Run the transaction again."))
        };
        if self.forgets_loads
            && let Some(rival) = rivals.files().iter().find(|rival| rival.status.is_loaded())
        {
            return lost_to(rival, "which the transaction had truncated");
        }
        // After a restart, a load of other bytes may well be the one that the transaction saw.
        let is_taken = |own: &&LoadedFile| {
            let rival = rivals.latest(&own.name).filter(|_| own.status.is_loaded() && !own.forced);
            rival.is_some_and(|rival| !is_restart || rival.checksum == own.checksum)
        };
        self.loaded.iter().find(is_taken).map_or(Ok(()), |own| lost_to(own, "as the transaction did"))
    }

    /// Deletes the rejected rows of loads that will not be committed.
    pub fn discard(&self, table: &Table) {
        discard_rejections(&table.store, with_rejections(&self.loaded));
    }
}

impl Table {
    /// The receipts that the version `head` needs.
    pub(crate) fn receipts_of(&self, head: &Head) -> Result<Vec<String>> {
        let paths = |chain| Receipts::open(&self.store, head, chain)?.paths();
        Ok([paths(COPY_CHAIN)?, paths(ARCHIVE_CHAIN)?].concat())
    }

    /// The same table, with the load history of `firn archive` in place of COPY's.
    #[must_use]
    pub fn as_archive(self) -> Table {
        Table { chain: ARCHIVE_CHAIN.to_owned(), ..self }
    }

    /// Whether `firn archive` has written to it.
    pub fn is_archive(&self) -> bool {
        self.head.domains.contains_key(ARCHIVE_CHAIN)
    }

    fn receipts(&self) -> Result<Receipts<'_>> {
        Receipts::open(&self.store, &self.head, &self.chain)
    }

    /// Where the committed load history ends.
    pub fn history_mark(&self) -> Result<HistoryMark> {
        Ok(self.receipts()?.mark())
    }

    /// The loads committed since `mark`. Its cost follows their number, and not the length of the history.
    pub fn loads_since(&self, mark: &HistoryMark) -> Result<LoadsSince> {
        self.receipts()?.since(mark)
    }

    /// As the open transaction sees it, if there is one.
    pub fn load_history(&self) -> Result<LoadHistory> {
        self.with_pending_loads(|receipts| receipts.history())
    }

    /// A part of [`Table::load_history`] that has all loads of these files. For a few, its cost does not grow with the rest.
    pub fn load_history_of(&self, names: &[&str]) -> Result<LoadHistory> {
        self.with_pending_loads(|receipts| receipts.history_of(names))
    }

    fn with_pending_loads(&self, read: impl FnOnce(Receipts<'_>) -> Result<LoadHistory>) -> Result<LoadHistory> {
        let transaction = self.transaction.as_ref().filter(|_| self.chain == COPY_CHAIN);
        let pending = transaction.map(|transaction| transaction.with_loads(|loads| loads.clone())).unwrap_or_default();
        let committed = if pending.forgets_loads { LoadHistory::default() } else { read(self.receipts()?)? };
        Ok(committed.with(pending.loaded))
    }

    /// Makes the loads of this version durable. A writer that was killed may have left that undone.
    pub fn sync_loads(&self) -> Result<()> {
        self.store.sync_folder(LOG)
    }

    /// Adds rows and the record of the files they came from in one step, provided that the load history is still the
    /// one this version has.
    pub fn commit_load(&mut self, added: &[DataFile], loaded: &[LoadedFile]) -> Result<CommitOutcome> {
        if loaded.is_empty() {
            return self.append(added).map(|()| CommitOutcome::Committed);
        }
        let mark = self.history_mark()?;
        if let Some(transaction) = &self.transaction {
            transaction.record(self, Operation::Write, &[], (added, added.len()), &crate::ChangeFile::all(&[], added));
            transaction.with_loads(|loads| {
                loads.seen_loads.get_or_insert(mark);
                loads.loaded.extend_from_slice(loaded);
            });
            return Ok(CommitOutcome::Committed);
        }
        self.sync_data_folder(added)?;
        loop {
            self.advance()?;
            let mut commit = self.appending(added)?;
            if self.history_mark()? != mark {
                self.update_mirror(None);
                return Ok(CommitOutcome::Raced);
            }
            let mut receipt = self.receipts()?.next(loaded)?;
            commit.domains.append(&mut receipt.actions);
            let expired = with_rejections(&receipt.expired);
            if self.try_commit(commit, Some(receipt))? {
                discard_rejections(&self.store, expired);
                return Ok(CommitOutcome::Committed);
            }
        }
    }

    /// Removes every row, and forgets which files have been loaded and the rows that they had rejected.
    pub fn truncate(&mut self) -> Result<()> {
        self.head.check_removable("TRUNCATE")?;
        // A table whose receipts are damaged can still be truncated, which is the way to load it again.
        let jobs = |table: &Table| with_rejections(table.load_history().unwrap_or_default().files());
        let mut ended = Default::default();
        if let Some(transaction) = &self.transaction {
            let seen_loads = Some(self.history_mark()?);
            ended = jobs(self);
            let files = self.data_files()?;
            transaction.record(self, Operation::Truncate, &files, (&[], 0), &crate::ChangeFile::all(&files, &[]));
            let emptied = PendingLoads { forgets_loads: true, loaded: Vec::new(), seen_loads };
            transaction.with_loads(|loads| std::mem::replace(loads, emptied)).discard(self);
        } else {
            self.commit(|table| {
                let Snapshot { store, head, .. } = &table.snapshot;
                let mut commit = head.next_commit("TRUNCATE");
                let files = kernel::files(store, head.version)?;
                commit.removes = files.iter().map(|file| head.removing(file, commit.info.timestamp)).collect();
                commit.domains.extend(receipts::clear(head, COPY_CHAIN));
                ended = jobs(table);
                Ok((!files.is_empty() || !commit.domains.is_empty()).then_some(commit))
            })?;
        }
        let store = self.store.clone();
        self.after_commit(move || {
            discard_rejections(&store, ended);
            Vec::new()
        });
        Ok(())
    }
}
