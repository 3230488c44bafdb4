//! Which accounts of the machine may read a home.
//!
//! A new home is private twice over: its own folder is, and so is everything directly inside. So the home can let other
//! accounts through to `tables/` and show them nothing else. A home that lacks the file `table-readers` was made before
//! this, and the umask decides its modes until the setting is first used. `firn_table::modes` has the rule for new files.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use firn_table::modes::{self, ALWAYS_PRIVATE, PRIVATE_FILE, PRIVATE_FOLDER, SETTING};
use firn_types::{Error, Progress, Result};

use super::Session;
use super::home::{LOCKS, STAGES, TABLES, TEMPORARY};

const PRIVATE_FOLDERS: [&str; 3] = [STAGES, TEMPORARY, LOCKS];
/// How the names of the home's own files start.
const PRIVATE_FILES: [&str; 6] =
    ["catalog.sqlite", firn_catalog::KEY_FILE, "history.sqlite", "shell-history", "join-token", "archive-token"];
/// What the top folder of a new file system has.
pub(crate) const LOST_AND_FOUND: &str = "lost+found";

/// Who may read the folders of the home's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    Owner,
    /// That of the home's folder.
    Group,
    Everyone,
}

impl Readers {
    pub const ALL: [Readers; 3] = [Readers::Owner, Readers::Group, Readers::Everyone];

    pub fn name(self) -> &'static str {
        match self {
            Readers::Owner => "owner",
            Readers::Group => "group",
            Readers::Everyone => "everyone",
        }
    }

    pub fn named(name: &str) -> Option<Readers> {
        Readers::ALL.into_iter().find(|readers| readers.name().eq_ignore_ascii_case(name))
    }

    fn folder_mode(self) -> u32 {
        match self {
            Readers::Owner => PRIVATE_FOLDER,
            // With the set-group-ID bit, new files get their folder's group and not their writer's.
            Readers::Group => 0o2750,
            Readers::Everyone => 0o755,
        }
    }
}

/// Makes the folder of a new home, and closes it to other accounts.
pub(crate) fn make_home(home: &Path) -> io::Result<()> {
    make_private_folder(home)?;
    // A folder that also holds the user's own files keeps its mode.
    let is_expected = |name: &str| {
        [LOST_AND_FOUND, SETTING, TABLES].contains(&name) || PRIVATE_FOLDERS.contains(&name) || is_private_file(name)
    };
    if fs::read_dir(home)?.flatten().all(|entry| entry.file_name().to_str().is_some_and(is_expected)) {
        close(home)?;
    }
    // One may be there already, as where another disk is mounted.
    inner_folders(home).filter(|folder| folder.exists()).try_for_each(|folder| close(&folder))?;
    match new_private_file(&home.join(SETTING)) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        file => writeln!(file?, "{}", Readers::Owner.name()),
    }
}

/// Makes the folders that a home lacks, before anyone does so by the umask.
pub(crate) fn make_inner_folders(home: &Path) -> io::Result<()> {
    if !home.join(SETTING).exists() {
        return Ok(());
    }
    let mut missing = inner_folders(home).filter(|path| !path.exists());
    missing.try_for_each(|path| DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(path))
}

fn inner_folders(home: &Path) -> impl Iterator<Item = PathBuf> {
    PRIVATE_FOLDERS.into_iter().chain([TABLES]).map(|name| home.join(name))
}

/// Makes a folder durably, unless it exists. The umask decides the modes of its missing parents.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

pub(crate) fn new_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(PRIVATE_FILE).open(path)
}

/// Closes a folder to other accounts, unless it belongs to one, as a mounted volume may. What firn puts in it is
/// private either way.
pub(crate) fn close(folder: &Path) -> io::Result<()> {
    match set_mode(folder, PRIVATE_FOLDER) {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome,
    }
}

fn is_private_file(name: &str) -> bool {
    PRIVATE_FILES.iter().any(|start| name.starts_with(start))
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Writers and VACUUM go on meanwhile, so any file may be gone by its turn.
fn changing<T>(path: &Path, outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::storage(format!("change the permissions of '{}'", path.display()), cause)),
        Ok(value) => Ok(Some(value)),
    }
}

impl Session {
    /// `None` for a home whose modes follow the umask.
    pub fn table_readers(&self) -> Result<Option<Readers>> {
        let path = self.home.root().join(SETTING);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(Readers::named(text.trim()).unwrap_or(Readers::Owner))),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::storage(format!("read '{}'", path.display()), cause)),
        }
    }

    /// Opens the present and future tables to `readers`, and closes all else. It is safe to run again after a failure.
    pub fn set_table_readers(&self, readers: Readers, progress: &Progress) -> Result<()> {
        let home = self.home.root();
        let failed = |cause| Error::storage(format!("change the permissions of '{}'", home.display()), cause);
        let setting =
            File::options().write(true).create(true).truncate(false).mode(PRIVATE_FILE).open(home.join(SETTING));
        let mut setting = setting.map_err(failed)?;
        setting.lock().and_then(|()| make_inner_folders(home)).map_err(failed)?;
        for entry in fs::read_dir(home).map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if PRIVATE_FOLDERS.contains(&&*name) {
                changing(&path, set_mode(&path, PRIVATE_FOLDER))?;
            } else if is_private_file(&name) {
                changing(&path, set_mode(&path, PRIVATE_FILE))?;
            }
        }
        let found = home.metadata().map_err(failed)?;
        let group = (readers == Readers::Group).then_some(found.gid());
        set_modes_below(home.join(TABLES), readers.folder_mode(), group, progress)?;

        // Others may pass through the home, but not list it. One that they could list already is not closed here.
        let (old, passing) = (found.mode() & 0o7777, readers.folder_mode() & 0o011);
        let new = if old & 0o066 == 0 { old & !0o011 | passing } else { old | passing };
        if new != old {
            set_mode(home, new).map_err(failed)?;
        }
        let written = setting.set_len(0).and_then(|()| writeln!(setting, "{}", readers.name()));
        written.and_then(|()| setting.sync_all()).and_then(|()| File::open(home)?.sync_all()).map_err(failed)?;

        let is_closed = |folder: &&Path| {
            folder
                .metadata()
                .is_ok_and(|above| above.mode() & if Some(above.gid()) == group { 0o010 } else { 0o001 } == 0)
        };
        if let Some(closed) = home.ancestors().skip(1).find(is_closed).filter(|_| readers != Readers::Owner) {
            progress.warn(format!(
                "The readers may not be able to pass through '{}'. Give them its x permission, or move the home.",
                closed.display()
            ));
        }
        Ok(())
    }
}

/// A folder changes before it is listed, so a file that is made meanwhile is either listed or inherits the new mode.
fn set_modes_below(top: PathBuf, folder_mode: u32, group: Option<u32>, progress: &Progress) -> Result<()> {
    let set = |path: &Path, mode| {
        if group.is_some() {
            changing(path, std::os::unix::fs::chown(path, None, group))?;
        }
        changing(path, set_mode(path, mode))
    };
    let mut folders = vec![top];
    while let Some(folder) = folders.pop() {
        progress.check_cancelled()?;
        if folder.ends_with(ALWAYS_PRIVATE) {
            changing(&folder, set_mode(&folder, PRIVATE_FOLDER))?;
            continue;
        }
        set(&folder, folder_mode)?;
        for entry in changing(&folder, fs::read_dir(&folder))?.into_iter().flatten() {
            let Some(entry) = changing(&folder, entry)? else { continue };
            // A link may lead out of the home, and is left alone.
            match changing(&entry.path(), entry.file_type())? {
                Some(kind) if kind.is_dir() => folders.push(entry.path()),
                Some(kind) if kind.is_file() => drop(set(&entry.path(), modes::of_file_in(folder_mode))?),
                _ => {}
            }
        }
    }
    Ok(())
}
