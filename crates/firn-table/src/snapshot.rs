//! One version of a table, for reading.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use firn_store::Location;
use firn_types::{DataFile, Host, Result, Schema, VariantStorage};
use uuid::Uuid;

use crate::delta::{Head, log};
use crate::design::CHANGE_TRACKING;
use crate::store::Store;
use crate::{Design, Table, cache, iceberg};

/// A table's columns, properties and files at one version. It never changes, and its clones share all of that.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) location: Location,
    pub(crate) store: Store,
    pub(crate) head: Arc<Head>,
    pub(crate) derived: Arc<Derived>,
}

/// What is learnt about a version at most once.
#[derive(Debug)]
pub(crate) struct Derived {
    pub files: OnceLock<Vec<DataFile>>,
    /// Whether its Iceberg metadata has been seen to be in order.
    is_mirrored: AtomicBool,
    first_seen: Instant,
}

impl Snapshot {
    /// The newest version, and warnings about any checkpoint that had to be made again. It writes no Iceberg metadata.
    pub fn open(location: impl Into<Location>, host: &Host) -> Result<(Snapshot, Vec<String>)> {
        let location = location.into();
        let store = Store::open(&location, host)?;
        if let Some(known) = cache::find(&location, &store)? {
            return Ok((known, Vec::new()));
        }
        let (snapshot, listing, repairs) = Snapshot::load(location, store)?;
        if repairs.is_empty() {
            cache::keep(&snapshot, listing);
        }
        Ok((snapshot, repairs))
    }

    /// Reads the log, whatever the process knows of it.
    pub(crate) fn load(location: Location, store: Store) -> Result<(Snapshot, log::Listing, Vec<String>)> {
        let (mut head, listing) = Head::load_listed(&store)?;
        check_no_commit_is_lost(&store, &head)?;
        let repairs = std::mem::take(&mut head.repairs);
        Ok((Snapshot::new(location, store, head), listing, repairs))
    }

    pub(crate) fn new(location: Location, store: Store, head: Head) -> Snapshot {
        let derived = Derived { files: OnceLock::new(), is_mirrored: false.into(), first_seen: Instant::now() };
        Snapshot { location, store, head: Arc::new(head), derived: Arc::new(derived) }
    }

    /// Another version of the same table.
    pub(crate) fn with_head(&self, head: Head) -> Snapshot {
        Snapshot::new(self.location.clone(), self.store.clone(), head)
    }

    /// Whether the log still ends with this version.
    pub fn is_newest(&self) -> Result<bool> {
        // In this order, since VACUUM deletes the next commit only after this one.
        Ok(!self.store.exists(&log::commit_path(self.version() + 1))? && self.is_in_log()?)
    }

    pub(crate) fn is_in_log(&self) -> Result<bool> {
        Ok(log::read(&self.store, self.version())?.is_some_and(|commit| commit.info == self.head.info))
    }

    /// When this process first read this version, which was therefore committed before.
    pub fn first_seen(&self) -> Instant {
        self.derived.first_seen
    }

    /// Brings the Iceberg metadata up to this version if its writer did not, and returns warnings. In a bucket, metadata
    /// that was once found in order is not read again.
    pub fn mirror(&self) -> Vec<String> {
        if self.store.is_bucket() && self.derived.is_mirrored.load(Relaxed) {
            return Vec::new();
        }
        let mut table = Table::from(self.clone());
        table.check_mirror();
        self.derived.is_mirrored.store(table.warnings.is_empty(), Relaxed);
        table.warnings
    }

    pub fn host(&self) -> &Host {
        &self.store.host
    }

    pub fn schema(&self) -> &Schema {
        &self.head.schema
    }

    pub fn design(&self) -> Design {
        Design::read(&self.head.metadata)
    }

    pub fn tracks_changes(&self) -> bool {
        self.head.metadata.configuration.get(CHANGE_TRACKING).is_some_and(|flag| flag == "true")
    }

    /// How new files hold VARIANT, OBJECT and ARRAY columns.
    pub fn variant_storage(&self) -> VariantStorage {
        self.head.variant_storage()
    }

    /// The folder, as it was given.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// This version's Iceberg metadata file. Like every Iceberg path, it is not percent-encoded.
    pub fn metadata_location(&self) -> String {
        self.store.address_of(&iceberg::metadata_path(self.head.version))
    }

    /// The content of the file at [`Snapshot::metadata_location`].
    pub fn iceberg_metadata(&self) -> Result<Bytes> {
        let path = iceberg::metadata_path(self.head.version);
        self.store.read(&path)?.ok_or_else(|| self.store.damaged(&path, "it is missing"))
    }

    /// Another table that is made in the same folder has another.
    pub fn id(&self) -> Option<Uuid> {
        self.head.metadata.id.parse().ok()
    }

    /// Whether it is certain that it was not created with `id`.
    pub fn is_other_than(&self, id: Uuid) -> bool {
        self.head.is_other_than(id)
    }

    pub fn version(&self) -> u64 {
        self.head.version
    }

    /// When this version was committed.
    pub fn changed_at(&self) -> Option<chrono::DateTime<chrono::Utc>> {
        chrono::DateTime::from_timestamp_millis(self.head.info.timestamp)
    }

    /// In the order they were added. A file has no statistics for a column added after it was written.
    pub fn files(&self) -> Result<&[DataFile]> {
        if let Some(files) = self.derived.files.get() {
            return Ok(files);
        }
        let read = self.head.data_files(&self.store)?;
        let files = self.derived.files.get_or_init(|| read);
        cache::trim();
        Ok(files)
    }

    pub fn read_data(&self, file: &DataFile, range: Range<u64>) -> Result<Bytes> {
        self.store.read_range(&file.path, range)
    }
}

/// Iceberg metadata is written after its commit, so it tells of a newest commit that has gone.
pub(crate) fn check_no_commit_is_lost(store: &Store, head: &Head) -> Result<()> {
    let (Some(witness), next) = (iceberg::shows_later_commit(store, head)?, head.version + 1) else { return Ok(()) };
    if log::read(store, next)?.is_some() || log::oldest(store)? > next {
        return Ok(());
    }
    Err(store.damaged(&log::commit_path(next), "the newest commit is missing").with_hint(format!(
        "Put the file back from a backup. To go on without what it changed, delete '{}' and any later metadata file.",
        store.address_of(&witness).trim_start_matches("file://")
    )))
}
