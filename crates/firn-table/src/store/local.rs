//! A folder on disk as an object store. Reads go to object_store's own; writes are ours, because its never sync.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use firn_types::Host;
use firn_types::faults::Step;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use uuid::Uuid;

use super::{DATA, LOG, METADATA, RECEIPTS};
use crate::modes::Modes;

/// Makes a table's folders and syncs every folder that gained an entry.
pub(super) fn make_folders(root: &FilePath, host: &Host) -> io::Result<()> {
    let missing = root.ancestors().take_while(|folder| !folder.exists()).count();
    host.step(Step::MakeFolder, "", || {
        root.parent().map_or(Ok(()), fs::create_dir_all)?;
        let modes = Modes::of_table(root);
        modes.make_folder(root)?;
        [LOG, DATA, METADATA, RECEIPTS].iter().try_for_each(|name| modes.make_folder(&root.join(name)))
    })?;
    // Whoever made the table's own folder may not have synced its parent.
    let mut changed = root.ancestors().take(missing.max(1) + 1);
    changed.try_for_each(|folder| host.step(Step::SyncFolder, "", || File::open(folder)?.sync_all()))
}

#[derive(Clone, Debug)]
pub(super) struct LocalFolder {
    root: PathBuf,
    reader: LocalFileSystem,
    modes: Modes,
    pub host: Host,
    was_full: Arc<AtomicBool>,
}

impl LocalFolder {
    pub fn open(root: &FilePath, host: Host) -> io::Result<LocalFolder> {
        let (modes, root) = (Modes::of_table(root), root.canonicalize()?);
        Ok(LocalFolder {
            reader: LocalFileSystem::new_with_prefix(&root)?,
            root,
            modes,
            host,
            was_full: Arc::default(),
        })
    }

    pub fn root(&self) -> &FilePath {
        &self.root
    }

    pub fn was_full(&self) -> bool {
        self.was_full.load(Relaxed)
    }

    pub fn create_file(&self, path: &str) -> io::Result<File> {
        let target = self.root.join(path);
        self.host.step(Step::Create, path, || match (self.modes.create_file(&target), target.parent()) {
            // Copies of a table often lack its empty folders. A dropped table, which has no log, must stay gone.
            (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
                if !self.root.join(LOG).exists() {
                    return Err(io::Error::new(ErrorKind::NotFound, "the table has been dropped"));
                }
                self.modes.make_folder(folder)?;
                File::open(&self.root)?.sync_all()?;
                self.modes.create_file(&target)
            }
            (result, _) => result,
        })
    }

    /// A link cannot reach another file system, so that takes a copy.
    pub fn link(&self, from: &FilePath, path: &str) -> io::Result<()> {
        match self.host.step(Step::Publish, path, || fs::hard_link(from, self.root.join(path))) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let mut copy = self.create_file(path)?;
                io::copy(&mut File::open(from)?, &mut copy).and_then(|_| copy.sync_data())
            }
            linked => linked,
        }
    }

    pub fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.host.step(Step::SyncFolder, folder, || File::open(self.root.join(folder))?.sync_all())
    }

    /// Writes and syncs under a temporary name, then links (which never replaces) or renames (which does).
    fn publish(&self, path: &str, payload: &PutPayload, replace: bool) -> io::Result<()> {
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let temporary = format!("{folder}/.{}.tmp", Uuid::now_v7());
        let (from, to) = (self.root.join(&temporary), self.root.join(path));
        let result = self.create_file(&temporary).and_then(|mut file| {
            self.host.step(Step::Write, path, || payload.iter().try_for_each(|part| file.write_all(part)))?;
            self.host.step(Step::Sync, path, || file.sync_data())?;
            let publish = || if replace { fs::rename(&from, &to) } else { fs::hard_link(&from, &to) };
            self.host.step(Step::Publish, path, publish)
        });
        if !replace || result.is_err() {
            let _ = fs::remove_file(&from);
        }
        if let Err(error) = &result {
            self.was_full.fetch_or(matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded), Relaxed);
            if let Some(faults) = self.host.faults.as_ref().filter(|faults| faults.writes_late()) {
                let (folder, path, payload) = (self.without_faults(), path.to_owned(), payload.clone());
                faults.delay(Box::new(move || drop(folder.publish(&path, &payload, replace))));
            }
        }
        result
    }

    fn without_faults(&self) -> LocalFolder {
        LocalFolder { host: Host { faults: None, ..self.host.clone() }, ..self.clone() }
    }

    fn not_implemented<T>(&self, operation: &str) -> Result<T> {
        Err(Error::NotImplemented { operation: operation.to_owned(), implementer: self.to_string() })
    }
}

fn store_error(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::AlreadyExists => Error::AlreadyExists { path: path.to_string(), source: error.into() },
        ErrorKind::NotFound => Error::NotFound { path: path.to_string(), source: error.into() },
        _ => Error::Generic { store: "disk", source: error.into() },
    }
}

impl fmt::Display for LocalFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root.display())
    }
}

#[async_trait]
impl ObjectStore for LocalFolder {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let replace = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.not_implemented("conditional update"),
        };
        self.publish(path.as_ref(), &payload, replace).map_err(|error| store_error(path, error))?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.host.step(Step::Read, path.as_ref(), || Ok(())).map_err(|error| store_error(path, error))?;
        self.reader.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let folder = self.clone();
        let delete = move |path: Path| {
            let remove = || fs::remove_file(folder.root.join(path.as_ref()));
            folder.host.step(Step::Delete, path.as_ref(), remove).map_err(|error| store_error(&path, error))?;
            Ok(path)
        };
        paths.map(move |path| path.and_then(&delete)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(prefix, &Path::default())
    }

    /// In name order, as a bucket's listing is.
    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        let allowed = self.host.step(Step::List, offset.as_ref(), || Ok(())).map_err(|e| store_error(offset, e));
        let tail = super::log_tail::list(&self.root, offset).map_err(|cause| store_error(offset, cause));
        let (reader, prefix, offset) = (self.reader.clone(), prefix.cloned(), offset.clone());
        let sorted = async move {
            let mut files: Vec<ObjectMeta> = match allowed.and(tail)? {
                Some(tail) => tail,
                None => reader.list_with_offset(prefix.as_ref(), &offset).try_collect().await?,
            };
            files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
            Ok::<_, Error>(stream::iter(files).map(Ok))
        };
        stream::once(sorted).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.not_implemented("multipart upload")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        self.not_implemented("copy")
    }
}
