//! The folder or bucket that holds backups. A file appears there whole or not at all.

use std::fmt::{self, Display};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use firn_load::Stage;
use firn_store::{Access, Bucket, Download, Location, Upload, block_on, explain, retrying};
use firn_table::modes::PRIVATE_FOLDER;
use firn_types::faults::Step;
use firn_types::{Error, Host, Result};
use object_store::{ObjectStore, PutMode, PutPayload};
use tempfile::NamedTempFile;

use super::walk;
use crate::objects::overlap::without_links;
use crate::state::{Account, permissions};

/// How the name of a file on disk starts until it is whole.
pub(super) const UNFINISHED: &str = ".firn-backup-";
/// Most files are small, so a bucket's delays count for more than its bandwidth. Each upload may hold 32 MB.
const UPLOADS_AT_ONCE: u64 = 16;
const UPLOAD_BYTES: u64 = 32 << 20;

/// Keys are relative to its top.
pub(super) struct Store {
    place: Place,
    host: Host,
    /// How many files to copy at once.
    pub threads: usize,
}

enum Place {
    /// With every link resolved.
    Disk(PathBuf),
    /// The prefix is empty or ends with a slash.
    Bucket(Bucket, String),
}

impl Store {
    pub fn at(typed: &str, access: &Access, account: &Account) -> Result<Store> {
        if typed.is_empty() {
            return Err(Error::storage("use '' for backups", "it names no folder"));
        }
        let url = if typed.contains("://") { typed.to_owned() } else { format!("file://{typed}") };
        let (place, threads) = match Stage::external(&url, access)?.location("")? {
            Location::Disk(url) => {
                let folder = url.to_file_path().map_err(|()| Error::internal("a stage's folder is relative"))?;
                (Place::Disk(without_links(&folder).components().collect()), account.machine.threads)
            }
            Location::Bucket(bucket, folder) => {
                let prefix = if folder.is_empty() { folder } else { folder + "/" };
                let threads = (account.machine.memory / UPLOAD_BYTES).clamp(1, UPLOADS_AT_ONCE);
                (Place::Bucket(bucket, prefix), threads as usize)
            }
        };
        Ok(Store { place, host: account.host.clone(), threads })
    }

    pub fn is_inside_folder(&self, folder: &Path) -> bool {
        matches!(&self.place, Place::Disk(root) if root.starts_with(without_links(folder)))
    }

    pub fn holds(&self, folder: &Path) -> bool {
        matches!(&self.place, Place::Disk(root) if without_links(folder).starts_with(root))
    }

    pub fn is_inside(&self, location: &Location) -> bool {
        match location {
            Location::Disk(url) => url.to_file_path().is_ok_and(|folder| self.is_inside_folder(&folder)),
            Location::Bucket(..) => format!("{self}/").starts_with(&format!("{location}/")),
        }
    }

    /// The name of something that it holds, other than what a new file system or a killed write leaves.
    pub fn any_name(&self) -> Result<Option<String>> {
        let find = || match &self.place {
            Place::Disk(root) => {
                let entries = walk::unless_gone(fs::read_dir(root))?.into_iter().flatten();
                let mut names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
                Ok(names.find(|name| name != permissions::LOST_AND_FOUND && !name.starts_with(UNFINISHED)))
            }
            Place::Bucket(bucket, prefix) => {
                let page = bucket.list(prefix).next().transpose()?.unwrap_or_default();
                let mut names = page.iter().filter_map(|object| object.key.strip_prefix(prefix));
                // A console marks a new folder with an empty file of the folder's own name.
                Ok(names.find(|name| !name.is_empty()).map(str::to_owned))
            }
        };
        self.host.step(Step::List, "", find).map_err(|cause| self.failure("list", "", cause))
    }

    /// Makes the top folder, and closes it to other accounts.
    pub fn create(&self) -> Result<()> {
        let Place::Disk(root) = &self.place else { return Ok(()) };
        let make = || permissions::make_private_folder(root).and_then(|()| permissions::close(root));
        self.host.step(Step::MakeFolder, "", make).map_err(|cause| self.failure("create", "", cause))
    }

    /// The key and size of every file below `folder`.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let failed = |cause| self.failure("list", folder, cause);
        self.host.step(Step::List, folder, || Ok(())).map_err(failed)?;
        match &self.place {
            Place::Disk(root) => {
                let files = walk::files(root, folder, &|_| true, &Default::default())?;
                Ok(files.into_iter().map(|file| (file.path, file.stamp.size)).collect())
            }
            Place::Bucket(bucket, prefix) => {
                let pages =
                    bucket.list(&format!("{prefix}{folder}/")).collect::<io::Result<Vec<_>>>().map_err(failed)?;
                let objects = pages.iter().flatten();
                Ok(objects
                    .filter_map(|object| Some((object.key.strip_prefix(prefix)?.to_owned(), object.size)))
                    .collect())
            }
        }
    }

    /// The file's size and bytes, if it exists.
    pub fn open(&self, key: &str) -> io::Result<Option<(u64, Box<dyn Read>)>> {
        self.host.step(Step::Read, key, || match &self.place {
            Place::Disk(root) => match walk::unless_gone(File::open(root.join(key)))? {
                Some(file) => Ok(Some((file.metadata()?.len(), Box::new(file) as Box<dyn Read>))),
                None => Ok(None),
            },
            Place::Bucket(bucket, prefix) => {
                let object = bucket.find(&format!("{prefix}{key}"))?;
                Ok(object.map(|object| (object.size, Box::new(Download::new(&object, 0..object.size)) as _)))
            }
        })
    }

    pub fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let read = || {
            let (mut bytes, Some((_, mut file))) = (Vec::new(), self.open(key)?) else { return Ok(None) };
            file.read_to_end(&mut bytes).map(|_| Some(bytes))
        };
        read().map_err(|cause: io::Error| self.failure("read", key, cause))
    }

    /// Writes a file in place of any other of its name. On disk, the name is durable after [`Store::sync_folder`].
    pub fn put(&self, key: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match &self.place {
            Place::Disk(root) => {
                let file = self.unfinished(root, key, folder_of(key), fill)?;
                self.host.step(Step::Publish, key, || Ok(file.persist(root.join(key)).map(drop)?))
            }
            Place::Bucket(bucket, prefix) => {
                let mut upload = Upload::new(bucket, &format!("{prefix}{key}"))?;
                self.host.step(Step::Write, key, || fill(&mut upload))?;
                self.host.step(Step::Publish, key, || upload.finish())
            }
        }
    }

    /// Writes a file unless its name is taken, and says whether it did. After an error it may or may not be there.
    /// What a kill leaves unfinished is in the folder `drafts`.
    pub fn put_if_absent(&self, key: &str, bytes: &[u8], drafts: &str) -> Result<bool> {
        let put = || match &self.place {
            Place::Disk(root) => {
                let file = self.unfinished(root, key, drafts, |file| file.write_all(bytes))?;
                self.host.step(Step::Publish, key, || match file.persist_noclobber(root.join(key)) {
                    Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists => Ok(false),
                    outcome => Ok(outcome.map(|_| true)?),
                })
            }
            Place::Bucket(bucket, prefix) => self.host.step(Step::Publish, key, || {
                let (objects, path) = (bucket.folder(prefix.trim_end_matches('/'))?, key.into());
                let payload = PutPayload::from(bytes.to_vec());
                match block_on(retrying(|| objects.put_opts(&path, payload.clone(), PutMode::Create.into()))) {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    outcome => outcome.map(|_| true).map_err(explain),
                }
            }),
        };
        put().map_err(|cause| self.failure("write", key, cause))
    }

    /// A private file that is whole and synced, in the folder `drafts`. It also makes the folder of `key`.
    fn unfinished(
        &self,
        root: &Path,
        key: &str,
        drafts: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<NamedTempFile> {
        let mut file = self.host.step(Step::Create, key, || {
            for folder in [drafts, folder_of(key)] {
                DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(root.join(folder))?;
            }
            tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(root.join(drafts))
        })?;
        self.host.step(Step::Write, key, || fill(file.as_file_mut()))?;
        self.host.step(Step::Sync, key, || file.as_file().sync_data()).map(|()| file)
    }

    /// Makes the names in a folder durable, and its own name too. A bucket's writes are durable when they return.
    pub fn sync_folder(&self, folder: &str) -> Result<()> {
        let Place::Disk(root) = &self.place else { return Ok(()) };
        let sync =
            |folder: &Path| walk::unless_gone(File::open(root.join(folder)))?.map_or(Ok(()), |open| open.sync_all());
        let synced = self.host.step(Step::SyncFolder, folder, || Path::new(folder).ancestors().try_for_each(sync));
        synced.map_err(|cause| self.failure("sync", folder, cause))
    }

    /// A file that is gone already counts as deleted.
    pub fn delete(&self, keys: &[String]) -> Result<()> {
        match &self.place {
            Place::Disk(root) => keys.iter().try_for_each(|key| {
                let remove = || walk::unless_gone(fs::remove_file(root.join(key))).map(drop);
                self.host.step(Step::Delete, key, remove).map_err(|cause| self.failure("delete", key, cause))
            }),
            Place::Bucket(bucket, prefix) => {
                let keys: Vec<String> = keys.iter().map(|key| format!("{prefix}{key}")).collect();
                let delete =
                    || bucket.delete(&keys.iter().map(String::as_str).collect::<Vec<_>>()).into_iter().collect();
                self.host.step(Step::Delete, "", delete).map_err(|cause| self.failure("delete files in", "", cause))
            }
        }
    }

    pub fn remove_folder_if_empty(&self, folder: &str) {
        if let Place::Disk(root) = &self.place {
            let _ = fs::remove_dir(root.join(folder));
        }
    }

    pub fn failure(&self, verb: &str, key: &str, cause: impl Display) -> Error {
        Error::storage(format!("{verb} '{}'", format!("{self}/{key}").trim_end_matches('/')), cause)
    }
}

impl Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Disk(root) => root.display().fmt(f),
            Place::Bucket(bucket, prefix) => f.write_str(bucket.address(prefix).canonical().trim_end_matches('/')),
        }
    }
}

fn folder_of(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(folder, _)| folder)
}
