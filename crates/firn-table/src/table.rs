//! A handle through which a table is written.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use firn_store::Location;
use firn_types::{Code, DataFile, Error, ErrorKind, Host, Reason, Result, Schema};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::delta::actions::{Add, Commit};
use crate::delta::log;
use crate::delta::{self, Head};
use crate::iceberg::metadata::IcebergSchema;
use crate::iceberg::{self, Mirror};
use crate::proposal::SchemaChange;
use crate::receipts::COPY_CHAIN;
use crate::store::{NewDataFile, Store};
use crate::{ChangeFile, Design, Operation, Snapshot, SortKeys, Transaction, Writer, alter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum CommitOutcome {
    Committed,
    /// The load history changed first. Nothing was committed, and the table now shows its newest version, whose
    /// columns may have changed too.
    Raced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl Totals {
    pub fn of(files: &[DataFile]) -> Totals {
        files.iter().fold(Totals::default(), |sum, file| sum + Totals { files: 1, rows: file.rows, bytes: file.size })
    }
}

impl std::ops::Add for Totals {
    type Output = Totals;

    fn add(self, other: Totals) -> Totals {
        Totals { files: self.files + other.files, rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

/// A [`Snapshot`] to write on top of. Each write commits and moves it to a newer one, unless it has joined a
/// [`Transaction`].
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) snapshot: Snapshot,
    /// The id of the statement that is using the table, for its commits.
    pub(crate) statement: Option<String>,
    pub(crate) proposal: Option<SchemaChange>,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) sort_keys: Option<Arc<dyn SortKeys>>,
    /// `None` while the Iceberg metadata is behind.
    pub(crate) mirror: Option<Mirror>,
    pub(crate) warnings: Vec<String>,
    /// The chain of receipts that loads read and add to.
    pub(crate) chain: String,
    pub(crate) writer: Writer,
    /// The data files that this handle and its clones have committed, or may have.
    pub(crate) published: Arc<Mutex<HashSet<String>>>,
}

impl Deref for Table {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl From<Snapshot> for Table {
    fn from(snapshot: Snapshot) -> Table {
        Table {
            snapshot,
            statement: None,
            proposal: None,
            transaction: None,
            sort_keys: None,
            mirror: None,
            warnings: Vec::new(),
            chain: COPY_CHAIN.to_owned(),
            writer: Writer::new(Uuid::nil()),
            published: Arc::default(),
        }
    }
}

impl Table {
    /// A table with the default design, on the real machine.
    pub fn create(location: impl Into<Location>, schema: &Schema) -> Result<Table> {
        Table::create_designed(location, Uuid::now_v7(), schema, &Design::default(), &Host::default())
    }

    pub fn create_designed(
        location: impl Into<Location>,
        id: Uuid,
        schema: &Schema,
        design: &Design,
        host: &Host,
    ) -> Result<Table> {
        let commit = Head::first_commit(id, schema, design)?;
        let location = location.into();
        let store = Store::create(&location, host)?;
        let mut table = Table::new(location, store, Head::default());
        // A table may have lost its first commits to a clean-up, so a free version 0 is not enough.
        if !table.store.exists(log::LAST_CHECKPOINT)? && table.publish(0, commit, None)? {
            return Ok(table);
        }
        let message = format!("There is already a table at '{}'.", table.store.address());
        Err(Error::new(ErrorKind::Statement, Code::ALREADY_EXISTS, message))
    }

    /// Opens the newest version, and brings the Iceberg metadata up to it if a writer did not.
    pub fn open(location: impl Into<Location>, host: &Host) -> Result<Table> {
        let mut table = Table::open_to_read(location, host)?;
        table.check_mirror();
        Ok(table)
    }

    /// The same with no Iceberg metadata written, for a folder that is not firn's to change.
    pub fn open_to_read(location: impl Into<Location>, host: &Host) -> Result<Table> {
        let location = location.into();
        let store = Store::open(&location, host)?;
        let (snapshot, _, warnings) = Snapshot::load(location, store)?;
        Ok(Table { warnings, ..snapshot.into() })
    }

    /// Brings the Iceberg metadata up to this version, and warns of what Iceberg writers have done to it.
    pub fn check_mirror(&mut self) {
        self.update_mirror(None);
        let others = iceberg::other_commits(&self.store, &self.head, self.mirror.as_ref());
        self.warnings.extend(others);
    }

    pub(crate) fn new(location: Location, store: Store, head: Head) -> Table {
        Snapshot::new(location, store, head).into()
    }

    /// Reads the commits since this version. Fails if the table is gone, or another has taken its place.
    pub(crate) fn advance(&mut self) -> Result<()> {
        let mut head = Head::clone(&self.head);
        head.advance(&self.store)?;
        if head.version != self.version() {
            self.snapshot = self.with_head(head);
        }
        Ok(())
    }

    /// The same folder under another head.
    pub(crate) fn showing(&self, head: Head) -> Table {
        Table { writer: self.writer, ..self.with_head(head).into() }
    }

    /// With any change that is yet to be committed.
    pub fn schema(&self) -> &Schema {
        self.proposal.as_ref().map_or(&self.head.schema, |proposal| &proposal.schema)
    }

    /// The value for `iceberg.schema` in a data file's footer.
    pub fn iceberg_schema_json(&self) -> String {
        IcebergSchema::of(self.schema(), self.variant_storage()).to_json()
    }

    /// Failures of work that follows a commit or an open. They fail no statement, since the log is complete without it.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Moves to the newest version.
    pub fn refresh(&mut self) -> Result<()> {
        self.advance()?;
        self.update_mirror(None);
        Ok(())
    }

    /// The snapshot's files, with the transaction's changes.
    pub fn data_files(&self) -> Result<Vec<DataFile>> {
        let mut files = self.files()?.to_vec();
        if let Some(transaction) = &self.transaction {
            transaction.show_in_files(&mut files);
        }
        Ok(files)
    }

    pub fn totals(&self) -> Result<Totals> {
        Ok(Totals::of(&self.data_files()?))
    }

    /// New files are named after `writer`. Until this is called, that is one of no home.
    pub fn write_as(&mut self, writer: Writer) {
        self.writer = writer;
    }

    pub fn new_data_file(&self) -> Result<NewDataFile> {
        self.new_data_file_at(self.new_data_path(), None)
    }

    pub fn new_data_path(&self) -> String {
        self.writer.new_data_path()
    }

    /// A storage class counts only in a bucket.
    pub fn new_data_file_at(&self, path: String, storage_class: Option<&str>) -> Result<NewDataFile> {
        self.store.new_data_file(path, storage_class)
    }

    pub fn append(&mut self, added: &[DataFile]) -> Result<()> {
        if let Some(transaction) = &self.transaction {
            transaction.record(self, Operation::Write, &[], (added, added.len()), &ChangeFile::all(&[], added));
            return Ok(());
        }
        self.sync_data_folder(added)?;
        self.commit(|table| if added.is_empty() { Ok(None) } else { table.appending(added).map(Some) })
    }

    /// Commits what `change` does to the newest schema; after a lost race it is called again. It may push columns,
    /// whose ids are then assigned, lengthen text, and change `nullable`, `default` and `comment`. Anything else takes
    /// [`Table::alter_rewriting`].
    pub fn alter_schema(&mut self, mut change: impl FnMut(&mut Schema) -> Result<()>) -> Result<()> {
        self.commit(|table| {
            let mut schema = table.schema().clone();
            change(&mut schema)?;
            if schema == *table.schema() {
                return Ok(None);
            }
            alter::check(&table.head, &mut schema, || table.data_files())?;
            let grew = schema.columns.len() > table.schema().columns.len();
            let mut commit = table.head.next_commit(if grew { "ADD COLUMNS" } else { "CHANGE COLUMN" });
            delta::schema::write(&schema, commit.metadata.insert(table.head.metadata.clone()))?;
            Ok(Some(commit))
        })
    }

    /// Commits what `change` does to the newest design, other than to its partitions. Existing files stay as they are.
    pub fn alter_design(&mut self, change: impl Fn(&mut Design) -> Result<()>) -> Result<()> {
        self.commit(|table| {
            let (old, mut new) = (table.design(), table.design());
            change(&mut new)?;
            if old == new {
                return Ok(None);
            }
            alter::check_storage(table.schema(), old.variant_storage, new.variant_storage)?;
            let mut commit = table.head.next_commit("SET TBLPROPERTIES");
            let metadata = commit.metadata.insert(table.head.metadata.clone());
            new.write(table.schema(), metadata)?;
            delta::schema::write(table.schema(), metadata)?;
            Ok(Some(commit))
        })
    }

    pub(crate) fn appending(&self, files: &[DataFile]) -> Result<Commit> {
        alter::check_files_fit(self.schema(), files)?;
        let mut commit = self.head.next_commit("WRITE");
        commit.info.is_blind_append = true;
        commit.info.operation_parameters.insert("mode".to_owned(), "Append".into());
        let adds = files.iter().map(|file| Add::of(file, self.schema(), &self.head.metadata, commit.info.timestamp));
        commit.adds = adds.collect::<Result<_>>()?;
        self.add_proposal(&mut commit)?;
        Ok(commit)
    }

    pub(crate) fn update_mirror(&mut self, own: Option<&Commit>) {
        let known = self.mirror.take();
        match iceberg::catch_up(&self.store, &self.head, known, own) {
            Ok(mirror) => self.mirror = Some(mirror),
            // No statement will get past this.
            Err(error) if error.is(Reason::Unsupported) => self.warnings.push(error.with_its_hint()),
            Err(error) => self.warnings.push(format!(
                "The table's Iceberg metadata is behind; the next statement on the table will update it. {}",
                error.message()
            )),
        }
    }
}
