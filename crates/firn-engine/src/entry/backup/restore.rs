//! Builds a home from a backup.
//!
//! The folder `.restoring` is made first, and keeps the home from being opened while it has no catalog. The catalog
//! waits in it, and is moved into place last.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use firn_catalog::{Catalog, KEY_FILE};
use firn_load::stage::in_parallel;
use firn_store::Access;
use firn_table::modes::{PRIVATE_FOLDER, SETTING};
use firn_types::faults::Step;
use firn_types::{Error, ErrorKind, Progress, Result};

use super::Backup;
use super::capture::{is_table_in_home, kept_objects};
use super::manifest::{Entry, Manifest, copy_hashing, damaged};
use super::repository::{Repository, file_key};
use super::store::Store;
use super::walk::unless_gone;
use crate::objects::table;
use crate::state::bound::Privilege;
use crate::state::home::{CATALOG, RESTORING, STAGES, TABLES};
use crate::state::permissions::{self, LOST_AND_FOUND};
use crate::state::runner::Invocation;
use crate::state::{Account, Session, User};

const OTHER_BACKUPS: &str = "firn restore SOURCE --list shows the backups, and --backup chooses another.";

#[derive(Clone, Debug)]
pub struct Restored {
    pub backup: Backup,
    /// For each of the backup's outside tables, its version now if that can be read.
    pub outside_versions: Vec<Option<u64>>,
}

/// Makes `account`'s home, which must be a new or empty folder, from the backup of this `number` or else the newest.
pub fn restore(
    account: &Arc<Account>,
    source: &str,
    access: &Access,
    number: Option<u64>,
    progress: &Arc<Progress>,
) -> Result<Restored> {
    let repository = Repository::open(Store::at(source, access, account)?)?;
    let numbers = repository.numbers()?;
    let number = number.or(numbers.last().copied()).unwrap_or_default();
    if !numbers.contains(&number) {
        let error = repository.store.failure("restore from", "", format!("it has no backup {number}"));
        return Err(error.with_hint(OTHER_BACKUPS));
    }
    let manifest = repository.manifest(number).map_err(|error| error.with_hint(OTHER_BACKUPS))?;

    let target = Target::claim(account, &repository)?;
    target.fill(&manifest, progress).inspect_err(|_| drop(target.clear()))?;
    // The home exists from here on, and a leftover of the folder does no harm.
    let _ = fs::remove_dir_all(account.home.join(RESTORING));

    let mut session = Session::start(account, User::admin(), None)?;
    let objects = kept_objects(&session.catalog)?;
    let version_now = |id| session.outside_version(objects.iter().find(|object| object.id == id)?, progress);
    let outside_versions = manifest.outside.iter().map(|table| version_now(table.id)).collect();
    // Opening a table finishes its part of a decided transaction, and writes its Iceberg metadata.
    session.run_with(Invocation::of("", progress), crate::state::bound::Access::account(Privilege::Administer), |run| {
        for object in objects.iter().filter(|object| is_table_in_home(object)) {
            match table::open_unless_dropped(run, object) {
                Err(error) if error.kind() == ErrorKind::Cancelled => break,
                Err(error) => progress.warn(error.message()),
                Ok(_) => {}
            }
        }
        Ok(Restored { backup: manifest.summary(), outside_versions })
    })
}

/// The folder of the new home, locked against another restore.
struct Target<'a> {
    account: &'a Account,
    repository: &'a Repository,
    _lock: File,
}

impl<'a> Target<'a> {
    /// It may hold what a killed restore left.
    fn claim(account: &'a Account, repository: &'a Repository) -> Result<Target<'a>> {
        let home = &account.home;
        let refuse = |cause: String| Error::storage(format!("restore into '{}'", home.display()), cause);
        let failed = |cause: io::Error| refuse(cause.to_string());
        if repository.store.holds(home) {
            return Err(refuse("it is inside the folder of the backups".into()));
        }
        let lock = permissions::make_private_folder(home).and_then(|()| File::open(home)).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(refuse("another restore is writing it".into())),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        let is_unfinished = home.join(RESTORING).exists();
        for entry in fs::read_dir(home).map_err(failed)? {
            let name = entry.map_err(failed)?.file_name().to_string_lossy().into_owned();
            if name != LOST_AND_FOUND
                && !(is_unfinished && [RESTORING, SETTING, TABLES, STAGES, KEY_FILE].contains(&&*name))
            {
                return Err(refuse("it is not empty".into()).with_hint("Name a new or empty folder with --home."));
            }
        }
        let target = Target { account, repository, _lock: lock };
        target.clear().map(|()| target).map_err(failed)
    }

    /// Removes what an unfinished restore wrote.
    fn clear(&self) -> io::Result<()> {
        let home = &self.account.home;
        if home.join(CATALOG).exists() {
            return Ok(());
        }
        [SETTING, KEY_FILE].iter().try_for_each(|name| unless_gone(fs::remove_file(home.join(name))).map(drop))?;
        [TABLES, STAGES, RESTORING]
            .iter()
            .try_for_each(|name| unless_gone(fs::remove_dir_all(home.join(name))).map(drop))
    }

    fn fill(&self, manifest: &Manifest, progress: &Progress) -> Result<()> {
        let Account { home, host, .. } = self.account;
        let failed = |cause: io::Error| Error::storage(format!("restore into '{}'", home.display()), cause);
        let draft = home.join(RESTORING);
        let begin = || {
            permissions::close(home)?;
            permissions::make_private_folder(&draft)?;
            permissions::make_home(home)
        };
        host.step(Step::MakeFolder, RESTORING, begin).map_err(failed)?;
        progress.bytes_total.store(manifest.summary().size.bytes, Relaxed);

        // The catalog comes first, so that one of a newer format is refused at once.
        let (catalog, others): (Vec<_>, Vec<_>) =
            manifest.files.iter().partition(|entry| [CATALOG, KEY_FILE].contains(&&*entry.path));
        catalog.into_iter().try_for_each(|entry| self.fetch(entry, &draft, progress))?;
        Catalog::open(&draft, host)?.disown()?;
        in_parallel(&others, self.repository.store.threads, progress, |entry| self.fetch(entry, home, progress))?;

        // A backup of an earlier format has no key file, and its upgrade may just have made one.
        unless_gone(fs::rename(draft.join(KEY_FILE), home.join(KEY_FILE))).map_err(failed)?;

        let folders: BTreeSet<PathBuf> = others
            .iter()
            .flat_map(|entry| Path::new(&entry.path).ancestors().skip(1))
            .map(|path| home.join(path))
            .collect();
        let sync = |path: &PathBuf| File::open(path)?.sync_all();
        host.step(Step::SyncFolder, "", || folders.iter().try_for_each(sync)).map_err(failed)?;
        progress.check_cancelled()?;
        // Closing the catalog has moved its write-ahead log into the file, unless that failed.
        if draft.join(format!("{CATALOG}-wal")).exists() {
            return Err(failed(io::Error::other("the catalog could not be closed")));
        }
        host.step(Step::Publish, CATALOG, || fs::rename(draft.join(CATALOG), home.join(CATALOG))).map_err(failed)?;
        host.step(Step::SyncFolder, "", || sync(home)).map_err(failed)
    }

    fn fetch(&self, entry: &Entry, root: &Path, progress: &Progress) -> Result<()> {
        let (store, host) = (&self.repository.store, &self.account.host);
        let (key, path) = (file_key(entry.stored_by, &entry.sha256), root.join(&entry.path));
        let copy = || {
            let missing = || io::Error::new(io::ErrorKind::InvalidData, "the file is missing.");
            let (size, input) = store.open(&key)?.ok_or_else(missing)?;
            if size != entry.stamp.size {
                return Err(damaged(format!("it has {size} bytes, and should have {}", entry.stamp.size)));
            }
            host.step(Step::Write, &entry.path, || {
                DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(path.parent().unwrap_or(root))?;
                let mut file = permissions::new_private_file(&path)?;
                if copy_hashing(input, size, &mut file, progress)? != entry.sha256 {
                    return Err(damaged("its checksum is wrong"));
                }
                // COPY goes by a staged file's age once the load history has expired.
                file.set_modified(entry.stamp.modified.into())?;
                file.sync_all()
            })
        };
        let copied = copy();
        progress.check_cancelled()?;
        progress.bytes_done.fetch_add(entry.stamp.size, Relaxed);
        copied.map_err(|cause| {
            let error = store.failure(&format!("restore '{}' from", entry.path), &key, &cause);
            if cause.kind() == io::ErrorKind::InvalidData { error.with_hint(OTHER_BACKUPS) } else { error }
        })
    }
}
