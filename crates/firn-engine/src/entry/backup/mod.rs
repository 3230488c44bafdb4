//! `firn backup` and `firn restore`. Start at [`Session::backup`] and [`restore`].
//!
//! - `capture` fixes one moment of a running home, and holds on to its files. `walk` lists them.
//! - `writer` copies those that are new, and then writes the `manifest` that makes the backup exist.
//! - `repository` is the layout of the destination, and says what may be deleted there. `store` is its folder or bucket.
//! - `restore` builds a home from a manifest.

mod capture;
mod manifest;
mod repository;
mod restore;
mod store;
mod walk;
mod writer;

use chrono::{DateTime, Utc};
use firn_catalog::Object;
use firn_store::Access;
use firn_types::{Error, Progress, Result};

use self::capture::Capture;
pub use self::manifest::OutsideTable;
use self::manifest::{FORMAT, Manifest};
use self::repository::Repository;
pub use self::restore::{Restored, restore};
use self::store::Store;
use self::writer::Writer;
use crate::objects::{overlap, placement, table};
use crate::state::{Account, Session};

const DEFAULT_KEPT: u32 = 7;

#[derive(Clone, Copy, Debug, Default)]
pub struct BackupOptions {
    /// How many backups the destination keeps from now on.
    pub keep: Option<u32>,
    /// Copies every file, and so relies on no earlier backup.
    pub is_full: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

/// What one backup holds.
#[derive(Clone, Debug)]
pub struct Backup {
    /// The first in a destination is 1.
    pub number: u64,
    pub taken: DateTime<Utc>,
    pub tables: u64,
    pub size: Amount,
    pub outside: Vec<OutsideTable>,
    /// What was wrong with the home's tables already.
    pub damage: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct BackedUp {
    pub backup: Backup,
    pub copied: Amount,
    pub keep: u32,
    /// How many older backups went.
    pub removed: u64,
}

impl Session {
    /// Adds a backup of the home to a folder or a bucket. Other sessions go on working.
    pub fn backup(
        &self,
        destination: &str,
        access: &Access,
        options: BackupOptions,
        progress: &Progress,
    ) -> Result<BackedUp> {
        let store = Store::at(destination, access, &self.account)?;
        self.check_apart(&store)?;
        let repository = Repository::claim(store, self.catalog.lineage()?)?;
        let numbers = repository.numbers()?;
        let number = numbers.last().map_or(1, |newest| newest + 1);
        let previous = repository.newest_whole(&numbers, progress)?;
        let keep = options.keep.or(previous.as_ref().map(|previous| previous.keep)).unwrap_or(DEFAULT_KEPT).max(1);
        let base = previous.filter(|previous| previous.number + 1 == number && !options.is_full);
        let writer = Writer::new(&repository, number, base, progress)?;

        let write = || {
            let capture = Capture::take(self, &writer, progress)?;
            let outside = capture.outside.iter().map(|object| self.record_outside(object, progress));
            let manifest = Manifest {
                format: FORMAT,
                number,
                taken: capture.taken,
                keep,
                tables: capture.tables,
                outside: outside.collect::<Result<_>>()?,
                damage: capture.damage.clone(),
                files: writer.store_all(&capture.files)?,
            };
            progress.check_cancelled()?;
            repository.publish(&manifest).map(|()| manifest)
        };
        let manifest = write().map_err(|error| repository.explain(error, number))?;

        // The older backups may be the only good copies of a damaged table.
        let removed = if manifest.damage.is_empty() { repository.prune(&manifest) } else { Ok(0) };
        let removed = removed.unwrap_or_else(|error| {
            progress.warn(format!("{} The next backup will try again.", error.message()));
            0
        });
        Ok(BackedUp { backup: manifest.summary(), copied: writer.copied(), keep, removed })
    }

    /// A backup must outlive the home and its tables.
    fn check_apart(&self, store: &Store) -> Result<()> {
        let refuse = |cause: String| Error::storage(format!("keep backups at '{store}'"), cause);
        if store.is_inside_folder(self.home.root()) {
            return Err(refuse("it is inside the home".into()).with_hint("Choose another disk, or a bucket."));
        }
        for object in &self.catalog.outside_tables()? {
            if placement::location(self, object).is_ok_and(|location| store.is_inside(&location)) {
                return Err(refuse(format!("it is inside the folder of table '{}'", object.name)));
            }
        }
        Ok(())
    }

    /// A table that cannot be reached must not keep the rest of the home from being backed up.
    fn record_outside(&self, (object, name): &(Object, String), progress: &Progress) -> Result<OutsideTable> {
        progress.check_cancelled()?;
        let url = overlap::url_of(object).unwrap_or_default().to_owned();
        Ok(OutsideTable { id: object.id, name: name.clone(), url, version: self.outside_version(object, progress) })
    }

    fn outside_version(&self, object: &Object, progress: &Progress) -> Option<u64> {
        table::open_as_it_is(self, object)
            .map(|table| table.version())
            .inspect_err(|error| progress.warn(error.message()))
            .ok()
    }
}

/// The backups in a folder or a bucket, oldest first. One that cannot be read gives a warning.
pub fn list_backups(account: &Account, source: &str, access: &Access, progress: &Progress) -> Result<Vec<Backup>> {
    let repository = Repository::open(Store::at(source, access, account)?)?;
    let read = |number| repository.manifest(number).inspect_err(|error| progress.warn(error.message())).ok();
    Ok(repository.numbers()?.into_iter().filter_map(read).map(|manifest| manifest.summary()).collect())
}
