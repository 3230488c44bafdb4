//! Copies the files of one backup that the destination does not have yet.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use firn_load::stage::in_parallel;
use firn_types::{Error, Progress, Result};
use parking_lot::{Mutex, MutexGuard};

use super::Amount;
use super::manifest::{Entry, Manifest, Stamp, copy_hashing};
use super::repository::{Repository, file_key};
use super::walk::Found;

/// A file of the home, kept from whoever may delete it.
pub(super) enum Held {
    /// The destination has it.
    Stored(Entry),
    /// A link to it, or a copy, in the backup's scratch folder.
    Linked(PathBuf, Stamp),
    Open(File, Stamp),
}

impl Held {
    pub fn stamp(&self) -> Stamp {
        match self {
            Held::Stored(Entry { stamp, .. }) | Held::Linked(_, stamp) | Held::Open(_, stamp) => *stamp,
        }
    }
}

pub(super) struct Writer<'a> {
    repository: &'a Repository,
    number: u64,
    progress: &'a Progress,
    /// The backup before this one found damage, so its files are no proof that the home's are whole.
    pub follows_damage: bool,
    /// By path, the files of the backup before this one that are still in the destination.
    previous: HashMap<String, Entry>,
    /// For each checksum that this backup may name, the backup that stored its bytes.
    stored: Mutex<HashMap<String, u64>>,
    copied_files: AtomicU64,
    copied_bytes: AtomicU64,
}

impl<'a> Writer<'a> {
    pub fn new(
        repository: &'a Repository,
        number: u64,
        previous: Option<Manifest>,
        progress: &'a Progress,
    ) -> Result<Writer<'a>> {
        let follows_damage = previous.as_ref().is_some_and(|previous| !previous.damage.is_empty());
        let files = repository.files()?.into_iter();
        let sizes: HashMap<_, _> = files.filter_map(|file| Some(((file.stored_by, file.sha256?), file.size))).collect();
        // One that has been lost or cut short there is copied again.
        let is_there = |entry: &Entry| sizes.get(&(entry.stored_by, entry.sha256.clone())) == Some(&entry.stamp.size);
        let previous: Vec<Entry> = previous.into_iter().flat_map(|previous| previous.files).filter(is_there).collect();
        // A killed run has left the files that have this number.
        let resumed =
            sizes.into_keys().filter(|(stored_by, _)| *stored_by == number).map(|(_, sha256)| (sha256, number));
        let stored = resumed.chain(previous.iter().map(|entry| (entry.sha256.clone(), entry.stored_by))).collect();
        Ok(Writer {
            repository,
            number,
            progress,
            follows_damage,
            previous: previous.into_iter().map(|entry| (entry.path.clone(), entry)).collect(),
            stored: Mutex::new(stored),
            copied_files: AtomicU64::new(0),
            copied_bytes: AtomicU64::new(0),
        })
    }

    pub fn threads(&self) -> usize {
        self.repository.store.threads
    }

    pub fn copied(&self) -> Amount {
        Amount { files: self.copied_files.load(Relaxed), bytes: self.copied_bytes.load(Relaxed) }
    }

    /// The previous backup's entry, if the file has not changed since.
    pub fn unchanged(&self, file: &Found) -> Option<Held> {
        self.previous.get(&file.path).filter(|entry| entry.stamp == file.stamp).cloned().map(Held::Stored)
    }

    pub fn store_all(&self, files: &BTreeMap<String, Held>) -> Result<Vec<Entry>> {
        let new = files.values().filter(|held| !matches!(held, Held::Stored(_)));
        self.progress.bytes_total.fetch_add(new.map(|held| held.stamp().size).sum(), Relaxed);
        let files: Vec<_> = files.iter().collect();
        in_parallel(&files, self.threads(), self.progress, |(path, held)| self.store(path, held))
    }

    pub fn store(&self, path: &str, held: &Held) -> Result<Entry> {
        let stored = match held {
            Held::Stored(entry) => return Ok(entry.clone()),
            Held::Linked(link, stamp) => File::open(link).and_then(|file| self.copy(path, &file, *stamp)),
            Held::Open(file, stamp) => self.copy(path, file, *stamp),
        };
        self.progress.check_cancelled()?;
        stored.map_err(|cause| Error::storage(format!("back up '{path}' to '{}'", self.repository.store), cause))
    }

    /// The bytes are read twice, since their checksum is their name.
    fn copy(&self, path: &str, mut file: &File, stamp: Stamp) -> io::Result<Entry> {
        let sha256 = copy_hashing(file, stamp.size, &mut io::sink(), self.progress)?;
        let known = self.stored().get(&sha256).copied();
        if known.is_none() {
            file.rewind()?;
            self.repository.store.put(&file_key(self.number, &sha256), |output| {
                let is_same = copy_hashing(file, stamp.size, output, self.progress)? == sha256;
                if is_same { Ok(()) } else { Err(io::Error::other(firn_store::CHANGED)) }
            })?;
            if self.stored().insert(sha256.clone(), self.number).is_none() {
                self.copied_files.fetch_add(1, Relaxed);
                self.copied_bytes.fetch_add(stamp.size, Relaxed);
            }
        }
        self.progress.bytes_done.fetch_add(stamp.size, Relaxed);
        Ok(Entry { path: path.to_owned(), stamp, sha256, stored_by: known.unwrap_or(self.number) })
    }

    fn stored(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.stored.lock()
    }
}
