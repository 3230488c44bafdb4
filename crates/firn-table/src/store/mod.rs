//! A table's folder, as blocking calls on an object store.
//!
//! A file appears whole or not at all, and its bytes are synced before it has a name. The name itself survives a power
//! cut only after [`Store::sync_folder`], so that one sync can cover several files.
//!
//! - `local`: the object store for a folder on disk, and `log_tail` its quick listing of the log
//! - `new_file`: data files, which are streamed, and `disk_file` those on disk
//! - `executor`: runs delta_kernel's futures on the calling thread

mod disk_file;
mod executor;
mod local;
mod log_tail;
mod new_file;

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use firn_store::{Bucket, Location, block_on, explain, retrying};
use firn_types::{DataFile, Error, Host, Result};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use url::Url;
use uuid::Uuid;

pub(crate) use self::executor::InlineExecutor;
use self::local::LocalFolder;
pub use self::new_file::NewDataFile;

pub(crate) const LOG: &str = "_delta_log";
pub(crate) const DATA: &str = "data";
pub(crate) const METADATA: &str = "metadata";
pub(crate) const RECEIPTS: &str = "_receipts";
/// What homes tell each other about a table that they share.
pub(crate) const NOTES: &str = "_firn";
pub(crate) const REQUESTS_AT_ONCE: usize = 32;

/// Paths are relative to the table's folder.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    place: Place,
    objects: Arc<dyn ObjectStore>,
    pub host: Host,
}

#[derive(Clone, Debug)]
enum Place {
    Disk(Arc<LocalFolder>),
    Bucket(Bucket, String),
}

impl Store {
    /// Makes the table's folders, durably.
    pub fn create(location: &Location, host: &Host) -> Result<Store> {
        let Location::Disk(url) = location else {
            let store = Store::open(location, host)?;
            return store.check_conditional_writes().map(|()| store);
        };
        let root = local_path(url)?;
        local::make_folders(&root, host)
            .map_err(|cause| Error::storage(format_args!("create the folder '{}'", root.display()), cause))?;
        Store::open(location, host)
    }

    pub fn open(location: &Location, host: &Host) -> Result<Store> {
        let failed = |shown: &dyn Display, cause| Error::storage(format_args!("open the table at '{shown}'"), cause);
        match location {
            Location::Disk(url) => {
                let root = local_path(url)?;
                let folder =
                    Arc::new(LocalFolder::open(&root, host.clone()).map_err(|cause| failed(&root.display(), cause))?);
                Ok(Store { objects: folder.clone(), place: Place::Disk(folder), host: host.clone() })
            }
            Location::Bucket(bucket, folder) => {
                let objects = bucket.folder(folder).map_err(|cause| failed(location, cause))?;
                Ok(Store { objects, place: Place::Bucket(bucket.clone(), folder.clone()), host: host.clone() })
            }
        }
    }

    /// A store that overwrites when asked not to would let one commit replace another.
    fn check_conditional_writes(&self) -> Result<()> {
        let probe = format!("{RECEIPTS}/probe-{}", Uuid::new_v4());
        self.put(&probe, "1")?;
        let replaced = self.put_if_absent(&probe, "2");
        self.discard(&probe);
        if replaced? {
            let cause = "the store ignores conditional writes, so two commits could overwrite each other";
            return Err(Error::storage(format_args!("keep a table at '{}'", self.address()), cause));
        }
        Ok(())
    }

    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    pub fn is_bucket(&self) -> bool {
        matches!(self.place, Place::Bucket(..))
    }

    /// Whether a write that has reported failure may still be on its way.
    pub fn may_write_late(&self) -> bool {
        self.is_bucket() || self.host.faults.as_ref().is_some_and(|faults| faults.writes_late())
    }

    /// Whether a write has failed for want of space, on a disk where none lands late.
    pub fn is_full(&self) -> bool {
        matches!(&self.place, Place::Disk(folder) if folder.was_full()) && !self.may_write_late()
    }

    /// The time by the store's clock, which dates its files. If that cannot be had, by the host's.
    pub fn now(&self) -> DateTime<Utc> {
        let time = match &self.place {
            Place::Disk(folder) => self.host.clock.of_disk(folder.root()).ok(),
            Place::Bucket(..) => {
                let probe = format!("{RECEIPTS}/probe-{}", Uuid::new_v4());
                let written = self.put(&probe, "1").and_then(|()| block_on(self.head(&probe)));
                self.discard(&probe);
                written.ok().flatten().map(|file| file.last_modified)
            }
        };
        time.unwrap_or_else(|| self.host.now())
    }

    /// The folder's address as Iceberg wants it: absolute, not percent-encoded, and with no final slash.
    pub fn address(&self) -> String {
        match &self.place {
            Place::Disk(folder) => format!("file://{}", folder.root().display()),
            Place::Bucket(bucket, folder) => bucket.address(folder).canonical().trim_end_matches('/').to_owned(),
        }
    }

    pub fn address_of(&self, path: &str) -> String {
        format!("{}/{path}", self.address())
    }

    pub fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match request(async || self.objects.get(&Path::parse(path)?).await?.bytes().await) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failed_request("read", path, cause)),
        }
    }

    pub fn read_required(&self, path: &str) -> Result<Bytes> {
        self.read(path)?.ok_or_else(|| self.damaged(path, "the file is missing"))
    }

    pub fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        request(async || self.objects.get_range(&Path::parse(path)?, range.clone()).await)
            .map_err(|cause| self.failed_request("read", path, cause))
    }

    async fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        match retrying(async || self.objects.head(&Path::parse(path)?).await).await {
            Ok(file) => Ok(Some(file)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failed_request("read", path, cause)),
        }
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        block_on(self.head(path)).map(|file| file.is_some())
    }

    /// The first of `files` that is not there, or not whole.
    pub fn first_missing<'a>(&self, files: &'a [DataFile]) -> Result<Option<&'a DataFile>> {
        let heads = futures::stream::iter(files).map(|file| self.head(&file.path)).buffered(REQUESTS_AT_ONCE);
        let found: Vec<Option<ObjectMeta>> = block_on(heads.try_collect())?;
        let sizes = found.into_iter().map(|found| found.map(|found| found.size));
        Ok(files.iter().zip(sizes).find(|(file, size)| *size != Some(file.size)).map(|(file, _)| file))
    }

    /// The names in `folder` that sort after `after`, in order.
    pub fn list(&self, folder: &str, after: &str) -> Result<Vec<String>> {
        let files = self.files_after(folder, after)?;
        Ok(files.iter().filter_map(|file| file.location.filename().map(str::to_owned)).collect())
    }

    pub fn files(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        self.files_after(folder, "")
    }

    pub fn files_after(&self, folder: &str, after: &str) -> Result<Vec<ObjectMeta>> {
        let prefix = Path::from(folder);
        let listing = || self.objects.list_with_offset(Some(&prefix), &prefix.clone().join(after)).try_collect();
        request(listing).map_err(|cause| self.failed_request("list", folder, cause))
    }

    /// Writes a file, in place of any other of its name.
    pub fn put(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        self.put_with(path, &bytes.into(), &PutMode::Overwrite).map(drop)
    }

    /// Writes a file unless its name is taken, and says whether it did. After an error it may or may not be there.
    pub fn put_if_absent(&self, path: &str, bytes: impl Into<Bytes>) -> Result<bool> {
        self.put_with(path, &bytes.into(), &PutMode::Create)
    }

    fn put_with(&self, path: &str, bytes: &Bytes, mode: &PutMode) -> Result<bool> {
        match request(async || {
            self.objects.put_opts(&Path::parse(path)?, bytes.clone().into(), mode.clone().into()).await
        }) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) if *mode == PutMode::Create => Ok(false),
            Err(cause) => Err(self.failed_request("write", path, cause)),
        }
    }

    /// A bucket's writes are durable when they return.
    pub fn sync_folder(&self, folder: &str) -> Result<()> {
        let Place::Disk(root) = &self.place else { return Ok(()) };
        root.sync_folder(folder).map_err(|cause| self.failure("sync", folder, cause))
    }

    /// Gives this table a file of another. In a bucket the store does it, and so both must be in that one.
    pub fn copy_from(&self, source: &Store, from: &str, to: &str) -> Result<()> {
        let copied = match (&source.place, &self.place) {
            (Place::Disk(theirs), Place::Disk(own)) => own.link(&theirs.root().join(from), to),
            (Place::Bucket(other, theirs), Place::Bucket(bucket, own)) if other.address("") == bucket.address("") => {
                bucket.copy(&key(theirs, from), &key(own, to))
            }
            _ => {
                return Err(Error::unsupported("a clone in another store than its source")
                    .with_hint("Give it a LOCATION beside the source, or use CREATE TABLE AS."));
            }
        };
        copied.map_err(|cause| source.failure("clone", from, cause))
    }

    pub fn new_data_file(&self, path: String, class: Option<&str>) -> Result<NewDataFile> {
        NewDataFile::create(self.clone(), path, class)
    }

    /// The error for a file that should be there and make sense, and does not.
    pub fn damaged(&self, path: &str, cause: impl Display) -> Error {
        self.failure("read", path, firn_store::redacted(&cause.to_string()))
    }

    pub fn failed_request(&self, verb: &str, path: &str, cause: object_store::Error) -> Error {
        match self.place {
            Place::Disk(_) => self.failure(verb, path, cause),
            Place::Bucket(..) => self.failure(verb, path, explain(cause)),
        }
    }

    fn failure(&self, verb: &str, path: &str, cause: impl Display) -> Error {
        Error::storage(format_args!("{verb} '{}'", self.address_of(path).trim_start_matches("file://")), cause)
    }
}

fn request<T, F: Future<Output = object_store::Result<T>>>(send: impl Fn() -> F) -> object_store::Result<T> {
    block_on(retrying(send))
}

fn key(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
}

/// The folder of a Delta table that `location` lies inside. What cannot be read is taken to be none.
pub fn enclosing_table(location: &Location) -> Option<String> {
    match location {
        Location::Disk(url) => {
            let path = local_path(url).ok()?;
            let parent = path.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok())?;
            let found = parent.ancestors().find(|folder| folder.join(LOG).is_dir())?;
            Some(format!("file://{}", found.display()))
        }
        Location::Bucket(bucket, folder) => {
            let has_log = |parent: &&str| {
                let first_page = bucket.list(&key(parent, &format!("{LOG}/"))).next();
                first_page.is_some_and(|page| page.is_ok_and(|files| !files.is_empty()))
            };
            let parents = folder.rmatch_indices('/').map(|(slash, _)| &folder[..slash]);
            let found = parents.chain((!folder.is_empty()).then_some("")).find(has_log)?;
            Some(bucket.address(found).canonical())
        }
    }
}

pub(crate) fn local_path(location: &Url) -> Result<std::path::PathBuf> {
    let path = location.to_file_path().ok().filter(|path| location.scheme() == "file" && path.to_str().is_some());
    path.ok_or_else(|| Error::storage(format_args!("keep a table at '{location}'"), "not a local path in UTF-8"))
}
