//! What a backup consists of. Every name and field here is part of the backup's format.

use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;

use chrono::{DateTime, Utc};
use firn_types::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Amount, Backup};
use crate::state::home::{CATALOG, STAGES, TABLES};

pub(super) const FORMAT: u32 = 1;
const BLOCK_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format: u32,
    pub number: u64,
    pub taken: DateTime<Utc>,
    /// How many backups the destination keeps.
    pub keep: u32,
    /// How many tables it holds, with the dropped ones that could still be restored.
    pub tables: u64,
    pub outside: Vec<OutsideTable>,
    pub damage: Vec<String>,
    pub files: Vec<Entry>,
}

/// A table in a volume or at a LOCATION, whose files are not in the backup.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutsideTable {
    pub id: Uuid,
    pub name: String,
    pub url: String,
    /// `None` if it could not be read.
    pub version: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Below the home.
    pub path: String,
    #[serde(flatten)]
    pub stamp: Stamp,
    pub sha256: String,
    /// The number of the backup that copied its bytes.
    pub stored_by: u64,
}

/// firn appends to a file or replaces it, and never writes over its bytes. So the same stamp means the same content.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    pub modified: DateTime<Utc>,
    inode: u64,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        let modified = DateTime::from_timestamp(file.mtime(), file.mtime_nsec() as u32).unwrap_or_default();
        Stamp { size: file.len(), modified, inode: file.ino() }
    }
}

impl Manifest {
    /// JSON in a ZSTD frame, whose checksum covers it.
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 0)?;
        encoder.include_checksum(true)?;
        encoder.write_all(&serde_json::to_vec(self)?)?;
        encoder.finish()
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Manifest> {
        let manifest: Manifest = parse(&zstd::decode_all(bytes).map_err(damaged)?)?;
        if !manifest.files.iter().any(|entry| entry.path == CATALOG) {
            return Err(damaged("it lists no catalog"));
        }
        match manifest.files.iter().find(|entry| !entry.is_valid()) {
            Some(entry) => Err(damaged(format!("it lists '{}', which is no file of a home", entry.path))),
            None => Ok(manifest),
        }
    }

    pub fn summary(&self) -> Backup {
        let bytes = self.files.iter().fold(0, |sum: u64, entry| sum.saturating_add(entry.stamp.size));
        Backup {
            number: self.number,
            taken: self.taken,
            tables: self.tables,
            size: Amount { files: self.files.len() as u64, bytes },
            outside: self.outside.clone(),
            damage: self.damage.clone(),
        }
    }
}

impl Entry {
    /// Neither its path nor its key may lead out of where they belong.
    fn is_valid(&self) -> bool {
        let is_in_home = match self.path.split_once('/') {
            Some((TABLES | STAGES, rest)) => rest.split('/').all(|part| !matches!(part, "" | "." | "..")),
            _ => [CATALOG, firn_catalog::KEY_FILE].contains(&&*self.path),
        };
        is_in_home && is_sha256(&self.sha256)
    }
}

pub(super) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// Looks at the format first, since a newer one may not parse, or may parse and mean something else.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_slice(json).map_err(damaged)?;
    if format > FORMAT {
        let cause = format!("it has backup format {format}, and this firn reads up to format {FORMAT}. Upgrade firn.");
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    serde_json::from_slice(json).map_err(damaged)
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the file is damaged ({cause})."))
}

/// Copies exactly `size` bytes, and returns their SHA-256.
pub(super) fn copy_hashing(
    mut input: impl Read,
    size: u64,
    output: &mut dyn Write,
    progress: &Progress,
) -> io::Result<String> {
    let (mut hash, mut block, mut left) = (Sha256::new(), vec![0; size.min(BLOCK_BYTES) as usize], size);
    while left > 0 {
        progress.check_cancelled().map_err(io::Error::other)?;
        let block = &mut block[..left.min(BLOCK_BYTES) as usize];
        input.read_exact(block)?;
        hash.update(&*block);
        output.write_all(block)?;
        left -= block.len() as u64;
    }
    Ok(hex::encode(hash.finalize()))
}
