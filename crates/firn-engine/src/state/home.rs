//! Where a home keeps data. Folders are named by ids, so no user's text is ever part of a path.
//!
//! ```text
//! tables/<id>/                 a table
//! stages/<id>/                 an internal stage, or the stage of the table or user with that id
//! temporary/<session>/         the same two, for one session's temporary objects
//! temporary/<session>.lock     locked while that session lives
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use firn_catalog::{Catalog, Object};
use firn_types::{Error, Host, Result};
use parking_lot::Mutex;
use url::Url;
use uuid::Uuid;

use super::permissions;

pub(crate) const CATALOG: &str = "catalog.sqlite";
pub(crate) const TABLES: &str = "tables";
pub(crate) const STAGES: &str = "stages";
pub(crate) const TEMPORARY: &str = "temporary";
pub(crate) const LOCKS: &str = "locks";
pub(crate) const RESTORING: &str = ".restoring";

/// Opens the catalog of the home at `root`. A new home is made private.
pub(crate) fn open_catalog(root: &Path, host: &Host, open: fn(&Path, &Host) -> Result<Catalog>) -> Result<Catalog> {
    let failed = |cause| Error::storage(format!("create the home '{}'", root.display()), cause);
    if !root.join(CATALOG).exists() {
        check_not_restoring(root)?;
        if !firn_catalog::has_been_a_home(root) {
            permissions::make_home(root).map_err(failed)?;
        }
    }
    let catalog = open(root, host)?;
    permissions::make_inner_folders(root).map(|()| catalog).map_err(failed)
}

/// For a command to which a mistyped home must not look like an empty one.
pub fn check_home_exists(root: &Path) -> Result<()> {
    if root.join(CATALOG).exists() {
        return Ok(());
    }
    check_not_restoring(root)?;
    Err(Error::storage(format!("use the home '{}'", root.display()), "it has no catalog")
        .with_hint("Name the home with --home, or set FIRN_HOME."))
}

fn check_not_restoring(root: &Path) -> Result<()> {
    if !root.join(RESTORING).exists() {
        return Ok(());
    }
    Err(Error::storage(format!("use the home '{}'", root.display()), "its restore has not finished")
        .with_hint("If firn restore is no longer running, run it again."))
}

pub(crate) struct Home {
    root: PathBuf,
    temporary: PathBuf,
    temporary_lock: Mutex<Option<File>>,
}

impl Home {
    pub fn at(root: &Path) -> Result<Home> {
        let failed = |cause: String| Error::storage(format!("use the home '{}'", root.display()), cause);
        // Paths are part of load metadata, so a home must have one spelling whatever links lead to it.
        let root = root.canonicalize().map_err(|cause| failed(cause.to_string()))?;
        if root.to_str().is_none() {
            return Err(failed("its path is not valid UTF-8".into()));
        }
        let temporary = root.join(TEMPORARY).join(Uuid::new_v4().to_string());
        Ok(Home { root, temporary, temporary_lock: Mutex::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn table_location(&self, table: &Object) -> Result<Url> {
        Url::from_directory_path(self.folder(TABLES, table)).map_err(|()| Error::internal("the home is relative"))
    }

    /// The files of an internal stage, or of a table's stage.
    pub fn stage_folder(&self, owner: &Object) -> PathBuf {
        self.folder(STAGES, owner)
    }

    pub fn user_stage_folder(&self, user: Uuid) -> PathBuf {
        self.root.join(STAGES).join(user.to_string())
    }

    /// Deletes a dropped object's internal stage, if it had one.
    pub fn remove_stage(&self, object: &Object) -> Result<()> {
        let stage = self.stage_folder(object);
        remove_folder(&stage).map_err(|cause| Error::storage(format!("remove '{}'", stage.display()), cause))
    }

    pub fn permanent_table_location(&self, id: Uuid) -> Result<Url> {
        let folder = self.root.join(TABLES).join(id.to_string());
        Url::from_directory_path(folder).map_err(|()| Error::internal("the home is relative"))
    }

    /// A folder that goes with the session.
    pub fn scratch_folder(&self) -> Result<PathBuf> {
        self.claim_temporary().map(|()| self.temporary.join("scratch"))
    }

    pub fn locks_folder(&self) -> PathBuf {
        self.root.join(LOCKS)
    }

    /// Claims this session's temporary folder before its first use, and clears those of sessions that crashed.
    pub fn claim_temporary(&self) -> Result<()> {
        let mut held = self.temporary_lock.lock();
        if held.is_some() {
            return Ok(());
        }
        let folder = self.root.join(TEMPORARY);
        let claim = || {
            fs::create_dir_all(&folder)?;
            for path in fs::read_dir(&folder)?.flatten().map(|entry| entry.path()) {
                let is_lock = path.extension().is_some_and(|extension| extension == "lock");
                if is_lock && File::open(&path).is_ok_and(|lock| lock.try_lock().is_ok()) {
                    clear_temporary(&path.with_extension(""));
                }
            }
            let lock = File::create(self.temporary.with_extension("lock"))?;
            lock.lock().map(|()| lock)
        };
        let lock = claim().map_err(|cause| Error::storage(format!("write in '{}'", folder.display()), cause))?;
        *held = Some(lock);
        Ok(())
    }

    fn folder(&self, sort: &str, object: &Object) -> PathBuf {
        let base = if object.temporary { &self.temporary } else { &self.root };
        base.join(sort).join(object.id.to_string())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.temporary_lock.get_mut().is_some() {
            clear_temporary(&self.temporary);
        }
    }
}

/// On failure the lock file stays, and so a later session tries again.
fn clear_temporary(folder: &Path) {
    let _ = remove_folder(folder).and_then(|()| fs::remove_file(folder.with_extension("lock")));
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
