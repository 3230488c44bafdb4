//! A file that a stage has listed, on disk or in a bucket, and the ways to read it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use firn_formats::containers::ReadAt;
use firn_store::{Download, Object, Ranges};
use firn_types::fleet::Fleet;
use serde::{Deserialize, Serialize};

/// Files in a bucket of up to this size are fetched whole, ahead of their turn.
const SMALL_BYTES: u64 = 2 << 20;
const MOST_FILES_AHEAD: usize = 32;
const MOST_BYTES_AHEAD: u64 = 16 << 20;
const CLOCK_TICK: TimeDelta = TimeDelta::milliseconds(20);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    pub place: Place,
    /// The file's identity in load receipts: the same through every stage that reaches it.
    pub url: String,
    /// As LIST and COPY show it.
    pub name: String,
    /// The name below the stage's root.
    pub relative: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    /// Text that changes whenever the content may have, so an equal stamp saves hashing the file again.
    pub stamp: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Disk(PathBuf),
    Bucket(Object),
}

pub(super) fn disk_stamp(metadata: &Metadata) -> String {
    let (modified, changed) = (metadata.mtime(), metadata.ctime());
    let (modified_nanos, changed_nanos) = (metadata.mtime_nsec(), metadata.ctime_nsec());
    format!("{}:{modified}.{modified_nanos:09}:{changed}.{changed_nanos:09}:{}", metadata.len(), metadata.ino())
}

pub(super) fn bucket_stamp(object: &Object) -> String {
    match object.etag.as_str() {
        "" => format!("{}:{}", object.size, object.modified.timestamp()),
        etag => etag.to_owned(),
    }
}

impl StagedFile {
    pub fn on_disk(path: PathBuf, url: String, name: String, relative: String, metadata: &Metadata) -> StagedFile {
        let nanos = u32::try_from(metadata.mtime_nsec()).unwrap_or(0);
        let modified = DateTime::from_timestamp(metadata.mtime(), nanos).unwrap_or_default();
        let (size, stamp) = (metadata.len(), disk_stamp(metadata));
        StagedFile { place: Place::Disk(path), url, name, relative, size, modified, stamp }
    }

    pub fn in_bucket(object: Object, relative: String) -> StagedFile {
        let address = object.bucket.address(&object.key);
        let (size, modified, stamp) = (object.size, object.modified, bucket_stamp(&object));
        let (url, name) = (address.canonical(), address.to_string());
        StagedFile { place: Place::Bucket(object), url, name, relative, size, modified, stamp }
    }

    /// METADATA$FILENAME: the key in a bucket, and otherwise the name below the stage's root.
    pub fn storage_path(&self) -> &str {
        match &self.place {
            Place::Disk(_) => &self.relative,
            Place::Bucket(object) => &object.key,
        }
    }

    /// When it came to be under its name. On disk, a file that is moved or copied may keep an old `modified`.
    pub fn arrived(&self) -> DateTime<Utc> {
        let Place::Disk(path) = &self.place else { return self.modified };
        let changed = |found: Metadata| DateTime::from_timestamp(found.ctime(), found.ctime_nsec().try_into().ok()?);
        fs::metadata(path).ok().and_then(changed).unwrap_or(self.modified)
    }

    pub fn check_reach(&self, fleet: &dyn Fleet) -> firn_types::Result<()> {
        if let Place::Disk(path) = &self.place { fleet.check_reach("The staged file", path) } else { Ok(()) }
    }

    /// In a bucket, the name of this version. The same bytes may get another.
    pub fn etag(&self) -> Option<&str> {
        matches!(self.place, Place::Bucket(_)).then_some(&self.stamp)
    }

    /// Whether the plan of a load gains more from a look at the file than the look costs.
    pub(crate) fn is_worth_a_look(&self) -> bool {
        matches!(self.place, Place::Disk(_)) || self.size > SMALL_BYTES
    }

    /// Reads from the start of `wanted`, which is what will probably be read.
    pub(crate) fn stream(&self, wanted: Range<u64>) -> io::Result<Stored> {
        match &self.place {
            Place::Disk(path) => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(wanted.start.min(self.size))).map(|_| Stored::Disk(file))
            }
            Place::Bucket(object) => Ok(Stored::Bucket(Box::new(Download::new(object, wanted)))),
        }
    }

    /// All of a small file, decompressed. It fails if that is more than `most` bytes, or is not UTF-8.
    pub fn text(&self, most: u64) -> io::Result<String> {
        let (mut stored, mut text) = (io::BufReader::new(self.stream(0..self.size)?), String::new());
        let codec = firn_formats::Compression::detect(io::BufRead::fill_buf(&mut stored)?, &self.relative);
        match io::Read::read_to_string(&mut io::Read::take(codec.decoder(stored)?, most + 1), &mut text)? {
            length if length as u64 > most => Err(io::Error::other(format!("it holds more than {} MiB", most >> 20))),
            _ => Ok(text),
        }
    }

    pub fn random_access(&self) -> io::Result<Arc<dyn ReadAt>> {
        Ok(match &self.place {
            Place::Disk(path) => Arc::new(File::open(path)?),
            Place::Bucket(object) => Arc::new(InBucket(Ranges::new(object))),
        })
    }

    /// The stamp of the file that has its name now, if one has.
    pub(crate) fn current_stamp(&self) -> io::Result<Option<String>> {
        match &self.place {
            Place::Disk(path) => match fs::metadata(path) {
                Err(error) if super::is_absent(&error) => Ok(None),
                found => found.map(|metadata| Some(disk_stamp(&metadata))),
            },
            Place::Bucket(object) => Ok(object.bucket.find(&object.key)?.map(|now| bucket_stamp(&now))),
        }
    }

    /// Whether its name still stands for the version that was listed.
    pub(crate) fn is_unchanged(&self) -> io::Result<bool> {
        Ok(self.current_stamp()?.is_some_and(|stamp| stamp == self.stamp))
    }

    /// The stamp to remember a file by that is about to be read. It is empty if the file was written in this very tick
    /// of the machine's clock, in which it could be written again and keep its stamp.
    pub fn lasting_stamp(&self) -> &str {
        let is_fresh = self.etag().is_none() && (Utc::now() - self.modified).abs() < CLOCK_TICK;
        if is_fresh { "" } else { &self.stamp }
    }

    /// Whether `stamp` differs from its own in no more than the time of a change of mode, owner or name.
    pub fn differs_only_in_ctime(&self, stamp: &str) -> bool {
        let parts = |stamp: &str| -> Vec<String> {
            stamp.split(':').enumerate().filter(|(place, _)| *place != 2).map(|(_, part)| part.to_owned()).collect()
        };
        self.etag().is_none() && parts(stamp) == parts(&self.stamp)
    }

    pub fn delete(&self) -> io::Result<()> {
        match &self.place {
            Place::Disk(path) => fs::remove_file(path),
            Place::Bucket(object) => object.bucket.delete(&[&object.key]).into_iter().collect(),
        }
    }

    /// Lets go of what [`fetch_ahead`] holds of it.
    pub fn release(&self) {
        if let Place::Bucket(object) = &self.place {
            object.release();
        }
    }
}

/// How many threads should share work that makes a request for each of `files`.
pub(crate) fn requests_at_once(files: &[StagedFile]) -> usize {
    if files.iter().any(|file| matches!(file.place, Place::Bucket(_))) { super::REQUESTS_AT_ONCE } else { 1 }
}

/// Starts fetching the small ones among the files that come next, so that their requests' delays overlap.
pub fn fetch_ahead<'a>(next: impl IntoIterator<Item = &'a StagedFile>) {
    let mut room = MOST_BYTES_AHEAD;
    for file in next.into_iter().take(MOST_FILES_AHEAD) {
        match &file.place {
            Place::Bucket(object) if file.size <= SMALL_BYTES.min(room) => object.fetch_ahead(),
            _ => return,
        }
        room -= file.size;
    }
}

/// A file's bytes as they are stored.
pub(crate) enum Stored {
    Disk(File),
    Bucket(Box<Download>),
}

impl Stored {
    /// Whether all that was read so far came from the version of `file` that was listed.
    pub fn is_of(&self, file: &StagedFile) -> io::Result<bool> {
        match self {
            Stored::Disk(opened) => Ok(disk_stamp(&opened.metadata()?) == file.stamp),
            Stored::Bucket(_) => Ok(true),
        }
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Stored::Disk(file) => file.read(buffer),
            Stored::Bucket(download) => download.read(buffer),
        }
    }
}

struct InBucket(Ranges);

impl ReadAt for InBucket {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.size())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn will_read(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        self.0.hold(ranges)
    }
}
