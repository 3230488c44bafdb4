//! A commit file: one JSON action to a line.

use std::collections::{BTreeMap, BTreeSet};

use firn_types::{Column, DataFile, Error, Result, Schema};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::protocol::Protocol;
use super::{seal, stats};
use crate::Writer;
use crate::design::partition_columns;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'=');

/// How a commit of firn's starts. The checksum follows.
const SEALED_START: &[u8] = br#"{"commitInfo":{"firnChecksum":""#;

const PACKING_TAG: &str = "firn.packing";
const CHECKSUM_TAG: &str = "firn.checksum";
const SPLITS_TAG: &str = "firn.splits";

#[derive(Clone, Debug, Default)]
pub(crate) struct Commit {
    pub info: CommitInfo,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub domains: Vec<Domain>,
    pub transaction: Option<AppVersion>,
    pub removes: Vec<Remove>,
    pub adds: Vec<Add>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct CommitInfo {
    pub timestamp: i64,
    pub operation: String,
    pub operation_parameters: BTreeMap<String, serde_json::Value>,
    pub is_blind_append: bool,
    pub engine_info: String,
    /// Unique to one attempt, which knows its own commit by it.
    pub txn_id: String,
    /// The ids of the statements whose work this is.
    #[serde(rename = "firnStatements", skip_serializing_if = "Vec::is_empty")]
    pub statements: Vec<String>,
    /// The files of new rows, where those are not simply the added ones. The table may never have held one of them.
    #[serde(rename = "firnInserted", skip_serializing_if = "Option::is_none")]
    pub inserted: Option<Vec<InsertedFile>>,
    /// In a table that tracks changes, those of a commit that does more than add or remove whole files.
    #[serde(rename = "firnChanges", skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<LoggedChange>>,
    /// The version since which the times of commits have only risen.
    #[serde(rename = "firnEpoch", skip_serializing_if = "is_zero")]
    pub epoch: u64,
    /// Those whose uncommitted files a VACUUM deletes. No later commit may add a file of theirs.
    #[serde(rename = "firnEndedWriters", skip_serializing_if = "BTreeSet::is_empty")]
    pub ended_writers: BTreeSet<Writer>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// Delta's record of an application's last write, which checkpoints keep.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppVersion {
    pub app_id: String,
    pub version: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InsertedFile {
    /// Not URI-encoded.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// Signed, as the JSON readers of other engines hold no larger number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoggedChange {
    #[serde(flatten)]
    pub file: InsertedFile,
    pub is_delete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: serde_json::Value,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    pub created_time: Option<i64>,
    pub configuration: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub domain: String,
    pub configuration: String,
    pub removed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    /// A relative URI.
    pub path: String,
    pub partition_values: BTreeMap<String, Option<String>>,
    pub size: u64,
    pub modification_time: i64,
    pub data_change: bool,
    pub stats: Option<String>,
    pub tags: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<BTreeMap<String, Option<String>>>,
    pub size: Option<u64>,
}

/// As read. Actions that other writers add and firn has no use for are passed over.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    commit_info: Option<CommitInfo>,
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    domain_metadata: Option<Domain>,
    remove: Option<Remove>,
    add: Option<Add>,
    txn: Option<AppVersion>,
}

impl Commit {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Commit> {
        // Taking an empty file for an empty commit would hide the rows that it once held.
        if bytes.trim_ascii().is_empty() {
            return Err(serde::de::Error::custom("the commit is empty"));
        }
        if bytes.starts_with(SEALED_START) && !seal::holds(bytes, SEALED_START.len()) {
            return Err(serde::de::Error::custom("the commit is damaged or cut short: its checksum does not match"));
        }
        let mut commit = Commit::default();
        for line in serde_json::Deserializer::from_slice(bytes).into_iter() {
            let line: Line = line?;
            commit.info = line.commit_info.unwrap_or(commit.info);
            commit.protocol = line.protocol.or(commit.protocol);
            commit.metadata = line.meta_data.or(commit.metadata);
            commit.transaction = line.txn.or(commit.transaction);
            commit.domains.extend(line.domain_metadata);
            commit.removes.extend(line.remove);
            commit.adds.extend(line.add);
        }
        Ok(commit)
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        fn lines<T: Serialize>(out: &mut Vec<u8>, name: &str, actions: &[T]) -> Result<()> {
            for action in actions {
                serde_json::to_writer(&mut *out, &BTreeMap::from([(name, action)])).map_err(Error::internal)?;
                out.push(b'\n');
            }
            Ok(())
        }
        #[derive(Serialize)]
        struct Sealed<'a> {
            #[serde(rename = "firnChecksum")]
            checksum: &'a str,
            #[serde(flatten)]
            info: &'a CommitInfo,
        }
        let mut out = Vec::new();
        lines(&mut out, "commitInfo", &[Sealed { checksum: seal::BLANK, info: &self.info }])?;
        lines(&mut out, "txn", self.transaction.as_slice())?;
        lines(&mut out, "protocol", self.protocol.as_slice())?;
        lines(&mut out, "metaData", self.metadata.as_slice())?;
        lines(&mut out, "domainMetadata", &self.domains)?;
        lines(&mut out, "remove", &self.removes)?;
        lines(&mut out, "add", &self.adds)?;
        seal::fill_in(&mut out, SEALED_START.len());
        Ok(out)
    }

    /// The paths of the data files that it brings, for the table or only for its streams.
    pub fn new_files(&self) -> impl Iterator<Item = String> {
        let inserted = self.info.inserted.iter().flatten().map(|file| file.path.clone());
        let removed: BTreeSet<String> = self.info.changes.iter().flat_map(|_| self.removed_files()).collect();
        let changed = self.info.changes.iter().flatten().map(|change| change.file.path.clone());
        let changed = changed.filter(move |path| !removed.contains(path));
        self.adds.iter().map(|add| decode_path(&add.path)).chain(inserted).chain(changed)
    }

    /// Whether it changes rows in a way that depends on the rows that its writer had read. Of two such commits that
    /// overlap, each may have missed the other's rows, as when both merge one new key.
    pub fn changes_what_it_read(&self) -> bool {
        let is_append = self.info.is_blind_append || (self.info.operation == "WRITE" && self.removes.is_empty());
        !is_append && (self.adds.iter().any(|add| add.data_change) || self.removes.iter().any(|gone| gone.data_change))
    }

    pub fn removed_files(&self) -> impl Iterator<Item = String> {
        self.removes.iter().map(|remove| decode_path(&remove.path))
    }
}

impl Add {
    pub fn of(file: &DataFile, schema: &Schema, metadata: &Metadata, timestamp: i64) -> Result<Add> {
        let partition = |column: &Column| Ok((column.name.clone(), stats::partition_value(file, column)?));
        let packing = file.packing.as_ref().map(|packing| (PACKING_TAG, serde_json::json!(packing).to_string()));
        let checksum = file.checksum.map(|checksum| (CHECKSUM_TAG, format!("{checksum:016x}")));
        let nanos: Vec<i32> = file.columns.iter().filter(|stats| stats.has_nanos).map(|stats| stats.id).collect();
        let nanos = (!nanos.is_empty()).then(|| (stats::NANOS_TAG, serde_json::json!(nanos).to_string()));
        let splits = (!file.splits.is_empty()).then(|| (SPLITS_TAG, serde_json::json!(file.splits).to_string()));
        let tags = [Some((stats::TAG, stats::to_tag(&file.columns)?)), packing, checksum, nanos, splits];
        let tags = tags.into_iter().flatten();
        Ok(Add {
            path: utf8_percent_encode(&file.path, ESCAPED_IN_PATHS).to_string(),
            partition_values: partition_columns(metadata, schema).into_iter().map(partition).collect::<Result<_>>()?,
            size: file.size,
            modification_time: timestamp,
            data_change: true,
            stats: Some(stats::for_readers(file, schema)?),
            tags: Some(tags.map(|(name, value)| (name.to_owned(), Some(value))).collect()),
        })
    }

    /// A file that another writer added has no statistics for its columns.
    pub fn to_data_file(&self, schema: &Schema) -> Result<DataFile> {
        let unreadable = |cause| Error::storage(format_args!("read the statistics of '{}'", self.path), cause);
        let rows = self.stats.as_deref().and_then(stats::rows).ok_or_else(|| unreadable("no count of rows"))?;
        let tag = |name| self.tags.as_ref().and_then(|tags| tags.get(name)?.as_deref());
        let packing = tag(PACKING_TAG).and_then(|json| serde_json::from_str(json).ok());
        let checksum = tag(CHECKSUM_TAG).map(|digits| u64::from_str_radix(digits, 16)).transpose();
        let checksum = checksum.map_err(|_| unreadable("its checksum is not a number"))?;
        let nanos = serde_json::from_str::<Vec<i32>>(tag(stats::NANOS_TAG).unwrap_or("[]")).ok();
        let columns = match tag(stats::TAG) {
            Some(tag) => nanos
                .and_then(|nanos| stats::from_tag(tag, &nanos, schema))
                .ok_or_else(|| unreadable("they do not fit the columns"))?,
            None => Vec::new(),
        };
        let splits = tag(SPLITS_TAG).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        Ok(DataFile { path: decode_path(&self.path), size: self.size, rows, columns, checksum, packing, splits })
    }
}

pub(crate) fn decode_path(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into_owned()
}
