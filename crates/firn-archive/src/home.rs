//! What an archive asks of the home in which it runs.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use firn_load::Stage;
use firn_table::{Table, Writer};
use firn_types::{Code, Error, ErrorKind, Host, Result};
use twox_hash::XxHash3_128;

pub trait Home {
    fn host(&self) -> &Host;

    fn locks_folder(&self) -> PathBuf;

    /// The name under which the run writes. Fails if the home may not keep a table at `destination`.
    fn writer_of(&self, destination: &Stage, is_new: bool) -> Result<Writer>;

    /// Deletes the files that runs which were killed have left.
    fn remove_unfinished(&self, archive: &mut Table) -> Result<()>;
}

/// Keeps the home's other runs away from an archive, for as long as the file is open.
pub(crate) fn lock(folder: &Path, archive: &str) -> Result<File> {
    let path = folder.join(format!("{:032x}.archive", XxHash3_128::oneshot(archive.as_bytes())));
    let failed = |cause| Error::storage(format!("use '{}'", path.display()), cause);
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
        Err(TryLockError::WouldBlock) => Err(Error::new(
            ErrorKind::Statement,
            Code::LOCK_TIMEOUT,
            format!("Another firn archive is writing '{archive}'."),
        )),
    }
}
