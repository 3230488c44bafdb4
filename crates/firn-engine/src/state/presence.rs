//! How the processes of a home know which of them are alive to run tasks and pipes.
//!
//! Each holds a lock on `locks/<id>.server` or `locks/<id>.runner`, which ends with its process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use firn_types::{Error, Result};
use uuid::Uuid;

use super::Account;

const SERVER: &str = "server";
const RUNNER: &str = "runner";

pub(crate) struct Presence {
    pub id: Uuid,
    pub is_server: bool,
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub fn announce(account: &Account, is_server: bool) -> Result<Presence> {
        let (id, folder) = (Uuid::now_v7(), account.home.join("locks"));
        let path = folder.join(format!("{id}.{}", if is_server { SERVER } else { RUNNER }));
        let take = || {
            fs::create_dir_all(&folder)?;
            // It gets its name once it is locked, or it would look like that of a dead process.
            let file = File::create(path.with_extension("new"))?;
            file.lock().and_then(|()| fs::rename(path.with_extension("new"), &path)).map(|()| file)
        };
        let lock = take().map_err(|cause| Error::storage(format!("use the locks in '{}'", folder.display()), cause))?;
        Ok(Presence { id, is_server, path, _lock: lock })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// In doubt it is held, since taking over a live process's work would do it twice.
fn is_held(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) if file.try_lock_shared().is_ok() => {
            let _ = fs::remove_file(path);
            false
        }
        opened => !opened.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound),
    }
}

impl Account {
    pub(crate) fn is_alive(&self, process: Uuid) -> bool {
        [SERVER, RUNNER].iter().any(|sort| is_held(&self.home.join(format!("locks/{process}.{sort}"))))
    }

    pub(crate) fn has_server(&self) -> bool {
        let mut paths = fs::read_dir(self.home.join("locks")).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.any(|path| path.extension().is_some_and(|sort| sort == SERVER) && is_held(&path))
    }
}
