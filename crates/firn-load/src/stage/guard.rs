//! A stage may lie over the folder of a table, a home or a backup. Their files are not for PURGE or REMOVE to delete.

use std::path::Path;
use std::sync::LazyLock;

use firn_store::Location;
use regex::Regex;
use url::Url;

use super::{Place, SCHEME, StagedFile};

const CATALOG: &str = "catalog.sqlite";
/// How the names of a home's own files and folders start. Anything else in its folder is the user's.
const OF_A_HOME: [&str; 7] = [CATALOG, "secret.key", "history.sqlite", "tables", "stages", "temporary", "locks"];
const BACKUP_LABEL: &str = "firn-backup.json";

impl StagedFile {
    /// Why the file must stay, if it must. For an ordinary name, this makes no request.
    pub(crate) fn reason_to_keep(&self) -> Option<&'static str> {
        if self.is_of_a_backup() {
            return Some("it is a file of a backup");
        }
        let location = match &self.place {
            Place::Disk(path) if self.url.starts_with(SCHEME) && is_of_a_home(path) => {
                return Some("it is a file of a home");
            }
            Place::Disk(path) => Location::Disk(Url::from_file_path(path).ok()?),
            Place::Bucket(object) => Location::Bucket(object.bucket.clone(), object.key.clone()),
        };
        firn_table::is_table_file(&location).then_some("it is a file of a table")
    }

    /// One whose label cannot be looked for counts as such.
    fn is_of_a_backup(&self) -> bool {
        match &self.place {
            Place::Disk(path) => path.to_str().and_then(backup_label).is_some_and(|label| Path::new(&label).exists()),
            Place::Bucket(object) => {
                backup_label(&object.key).is_some_and(|label| !matches!(object.bucket.find(&label), Ok(None)))
            }
        }
    }
}

fn is_of_a_home(path: &Path) -> bool {
    path.ancestors().any(|entry| {
        let name = entry.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_named = |own: &&str| name.strip_prefix(own).is_some_and(|rest| matches!(rest, "" | "-wal" | "-shm"));
        OF_A_HOME.iter().any(is_named) && entry.with_file_name(CATALOG).exists()
    })
}

/// Where the label would be, if the path ends as those of a backup do.
fn backup_label(path: &str) -> Option<String> {
    static ENDING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?:^|/)(firn-backup\.json|backups/[0-9]+\.json\.zst|files/[0-9]+/[0-9a-f]{64})$").ok()
    });
    let start = ENDING.as_ref()?.captures(path)?.get(1)?.start();
    Some(format!("{}{BACKUP_LABEL}", &path[..start]))
}
