//! The layout of a destination, and the rules that let backups share it with no lock.
//!
//! ```text
//! firn-backup.json           the format, and whose backups these are
//! backups/<n>.json.zst       the manifest of backup n, written last and only if absent
//! files/<n>/<sha256>         bytes that backup n copied
//! ```
//!
//! Backup `n` names only files that backup `n - 1` names, and files in `files/<n>`. So once `n` exists, a file in
//! `files/<n>` or an earlier folder that no kept manifest names can never be needed, whatever else is running. Of two
//! runs that both make `n`, one fails to write the manifest.

use std::collections::{BTreeSet, HashSet};

use firn_types::{Error, ErrorKind, Progress, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::manifest::{self, Entry, FORMAT, Manifest};
use super::store::{Store, UNFINISHED};

const LABEL: &str = "firn-backup.json";
const MANIFESTS: &str = "backups";
const FILES: &str = "files";

#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    /// The id that a home shares with its copies.
    home: Uuid,
}

pub(super) struct Repository {
    pub store: Store,
}

/// A file below `files/` that firn named.
pub(super) struct Stored {
    key: String,
    pub stored_by: u64,
    /// `None` for what a killed run left unfinished.
    pub sha256: Option<String>,
    pub size: u64,
}

pub(super) fn file_key(stored_by: u64, sha256: &str) -> String {
    format!("{}/{sha256}", file_folder(stored_by))
}

fn file_folder(stored_by: u64) -> String {
    format!("{FILES}/{stored_by}")
}

fn manifest_key(number: u64) -> String {
    format!("{MANIFESTS}/{number}.json.zst")
}

/// Only in the one spelling that firn writes.
fn parse_number(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().filter(|number| number.to_string() == text).map(u64::from)
}

impl Repository {
    /// To read. The label is not needed for that.
    pub fn open(store: Store) -> Result<Repository> {
        let repository = Repository { store };
        if repository.numbers()?.is_empty() {
            return Err(repository.store.failure("restore from", "", "it holds no finished backup"));
        }
        Ok(repository)
    }

    /// To write. It must be empty, or have this home's label.
    pub fn claim(store: Store, home: Uuid) -> Result<Repository> {
        let refuse = |cause: &str| store.failure("keep backups at", "", cause);
        // Listed first, so that a name which a rival has just written comes with the rival's label.
        let (other, mut label) = (store.any_name()?, store.read(LABEL)?);
        if label.is_none() {
            if let Some(name) = other {
                return Err(refuse(&format!("it holds '{name}', and no backup of firn's"))
                    .with_hint("Choose a new or empty folder."));
            }
            let own = serde_json::to_vec(&Label { format: FORMAT, home }).map_err(Error::internal)?;
            store.create()?;
            store.put_if_absent(LABEL, &own, "")?;
            if store.put_if_absent(LABEL, &own, "")? {
                store.delete(&[LABEL.to_owned()])?;
                return Err(refuse("the store ignores conditional writes, so two backups could overwrite each other"));
            }
            store.sync_folder("")?;
            label = store.read(LABEL)?;
        }
        let label: Label =
            manifest::parse(&label.unwrap_or_default()).map_err(|cause| store.failure("read", LABEL, cause))?;
        if label.home != home {
            return Err(refuse("it holds the backups of another home").with_hint("Give each home a folder of its own."));
        }
        Ok(Repository { store })
    }

    /// Of the backups that exist, oldest first.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        let number = |(key, _): &(String, u64)| parse_number(key[MANIFESTS.len() + 1..].strip_suffix(".json.zst")?);
        let numbers: BTreeSet<u64> = self.store.list(MANIFESTS)?.iter().filter_map(number).collect();
        Ok(numbers.into_iter().collect())
    }

    pub fn manifest(&self, number: u64) -> Result<Manifest> {
        self.decode(number, self.store.read(&manifest_key(number))?)
    }

    /// It passes over manifests that are damaged, but not over a failure to read one.
    pub fn newest_whole(&self, numbers: &[u64], progress: &Progress) -> Result<Option<Manifest>> {
        for number in numbers.iter().rev() {
            match self.decode(*number, self.store.read(&manifest_key(*number))?) {
                Ok(manifest) => return Ok(Some(manifest)),
                Err(error) => progress.warn(format!("{} This backup copies every file.", error.message())),
            }
        }
        Ok(None)
    }

    fn decode(&self, number: u64, bytes: Option<Vec<u8>>) -> Result<Manifest> {
        let key = manifest_key(number);
        let bytes = bytes.ok_or_else(|| self.store.failure("read", &key, "the file is missing."))?;
        let checked = Manifest::decode(&bytes).and_then(|manifest| match manifest.number {
            own if own == number => Ok(manifest),
            other => Err(manifest::damaged(format!("it is that of backup {other}"))),
        });
        checked.map_err(|cause| self.store.failure("read", &key, cause))
    }

    pub fn files(&self) -> Result<Vec<Stored>> {
        let stored = |(key, size): (String, u64)| {
            let (number, name) = key[FILES.len() + 1..].split_once('/').filter(|(_, name)| !name.contains('/'))?;
            let (stored_by, sha256) = (parse_number(number)?, manifest::is_sha256(name).then(|| name.to_owned()));
            (sha256.is_some() || name.starts_with(UNFINISHED)).then_some(Stored { key, stored_by, sha256, size })
        };
        Ok(self.store.list(FILES)?.into_iter().filter_map(stored).collect())
    }

    /// Makes a backup exist.
    pub fn publish(&self, manifest: &Manifest) -> Result<()> {
        let (key, bytes) = (manifest_key(manifest.number), manifest.encode().map_err(Error::internal)?);
        self.store.sync_folder(&file_folder(manifest.number))?;
        // After a long run, the number may have been taken and have expired again.
        if self.is_taken(manifest.number)? {
            return Err(self.overtaken());
        }
        // A write that reports failure may have landed, and a retried one finds its own name taken.
        let written = self.store.put_if_absent(&key, &bytes, &file_folder(manifest.number));
        if !matches!(written, Ok(true)) && self.store.read(&key)? != Some(bytes) {
            return Err(written.err().unwrap_or_else(|| self.overtaken()));
        }
        self.store.sync_folder(MANIFESTS)
    }

    /// A run that has been overtaken may first notice that the winner has deleted a file which it was writing.
    pub fn explain(&self, error: Error, number: u64) -> Error {
        let is_overtaken = error.kind() == ErrorKind::Storage && self.is_taken(number).unwrap_or(false);
        if is_overtaken { error.with_hint(format!("Backup {number} exists there now.")) } else { error }
    }

    fn is_taken(&self, number: u64) -> Result<bool> {
        Ok(self.numbers()?.last().is_some_and(|newest| *newest >= number))
    }

    fn overtaken(&self) -> Error {
        self.store.failure("finish the backup at", "", "another backup to it finished first")
    }

    /// Deletes the backups that `newest` does not keep, and the files that no other needs. It counts those backups.
    pub fn prune(&self, newest: &Manifest) -> Result<u64> {
        let mut expired = self.numbers()?;
        expired.retain(|number| *number < newest.number);
        let kept = expired.split_off(expired.len().saturating_sub(newest.keep as usize - 1));
        self.store.delete(&expired.iter().copied().map(manifest_key).collect::<Vec<_>>())?;
        // No manifest may come back after a power cut, once its files are gone.
        self.store.sync_folder(MANIFESTS)?;

        let key = |entry: &Entry| file_key(entry.stored_by, &entry.sha256);
        let (mut needed, mut unknown_up_to) = (newest.files.iter().map(key).collect::<HashSet<_>>(), 0);
        for number in kept {
            match self.manifest(number) {
                Ok(manifest) => needed.extend(manifest.files.iter().map(key)),
                Err(_) => unknown_up_to = number,
            }
        }
        let mut unneeded = self.files()?;
        unneeded.retain(|file| {
            (unknown_up_to + 1..=newest.number).contains(&file.stored_by) && !needed.contains(&file.key)
        });
        let folders: BTreeSet<u64> = unneeded.iter().map(|file| file.stored_by).chain([newest.number]).collect();
        self.store.delete(&unneeded.into_iter().map(|file| file.key).collect::<Vec<_>>())?;
        folders.into_iter().for_each(|number| self.store.remove_folder_if_empty(&file_folder(number)));
        Ok(expired.len() as u64)
    }
}
