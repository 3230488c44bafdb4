//! One version of a file in a bucket. Every read names its ETag, so bytes of two versions are never mixed.

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::{GetOptions, ObjectMeta};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::keys::path;
use crate::runtime::Pending;
use crate::{Bucket, explain, retrying};

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub bucket: Bucket,
    pub key: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    /// Without its quotes. It is empty if the store gave none, or if the file is known only by name and size.
    pub etag: String,
    /// Shared by clones.
    #[serde(skip)]
    held: Arc<Mutex<Option<Held>>>,
}

enum Held {
    Coming(Pending<Bytes>),
    Here(Bytes),
}

impl Object {
    pub fn new(bucket: &Bucket, key: String, size: u64, modified: DateTime<Utc>, etag: String) -> Object {
        Object { bucket: bucket.clone(), key, size, modified, etag, held: Arc::default() }
    }

    pub(crate) fn of(bucket: &Bucket, key: String, found: ObjectMeta) -> Object {
        let etag = found.e_tag.unwrap_or_default().trim_matches('"').to_owned();
        Object::new(bucket, key, found.size, found.last_modified, etag)
    }

    /// Fails if a listing shows the file, but no request can name it.
    pub fn check_key(&self) -> io::Result<()> {
        path(&self.key).map(drop)
    }

    /// Starts fetching the whole file, which is then kept until [`Object::release`]. A failure shows when it is read.
    pub fn fetch_ahead(&self) {
        let mut held = self.held();
        if held.is_none() {
            *held = self.start(0..self.size).ok().map(Held::Coming);
        }
    }

    pub fn release(&self) {
        *self.held() = None;
    }

    /// The whole file, if it was fetched ahead.
    pub(crate) fn fetched(&self) -> io::Result<Option<Bytes>> {
        let mut held = self.held();
        let bytes = match held.take() {
            None => return Ok(None),
            Some(Held::Coming(request)) => request.wait()?,
            Some(Held::Here(bytes)) => bytes,
        };
        *held = Some(Held::Here(bytes.clone()));
        Ok(Some(bytes))
    }

    /// As much of `range` as the file has.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let range = range.start.min(self.size)..range.end.min(self.size);
        match self.fetched()? {
            Some(whole) => Ok(whole.slice(range.start as usize..range.end as usize)),
            None => self.start(range)?.wait(),
        }
    }

    pub(crate) fn start(&self, range: Range<u64>) -> io::Result<Pending<Bytes>> {
        let (client, path, options) = (self.bucket.client()?, path(&self.key)?, self.options(range.clone()));
        Pending::start(async move {
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            let get = async || client.get_opts(&path, options.clone()).await?.bytes().await;
            let bytes = retrying(get).await.map_err(explain)?;
            let is_whole = bytes.len() as u64 == range.end - range.start;
            is_whole.then_some(bytes).ok_or_else(|| io::Error::other(crate::CHANGED))
        })
    }

    fn options(&self, range: Range<u64>) -> GetOptions {
        let if_match = (!self.etag.is_empty()).then(|| format!("\"{}\"", self.etag));
        GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() }
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.held.lock()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.bucket.address(&self.key), self.etag)
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        (&self.bucket, &self.key, self.size, &self.etag) == (&other.bucket, &other.key, other.size, &other.etag)
    }
}

impl Eq for Object {}
