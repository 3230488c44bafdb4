//! A table at one version: everything but its list of files, which a load never needs.

use std::collections::{BTreeMap, BTreeSet};

use chrono::Utc;
use firn_types::{Code, DataFile, Error, ErrorKind, Result, Schema, VariantStorage};
use serde_json::json;
use uuid::Uuid;

use super::actions::{Add, Commit, CommitInfo, Metadata, Remove};
use super::protocol::Protocol;
use super::{checkpoint, kernel, log, schema};
use crate::Writer;
use crate::design::{APPEND_ONLY, Design};
use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub(crate) struct Head {
    pub version: u64,
    /// Of the commit that made this version.
    pub info: CommitInfo,
    pub protocol: Protocol,
    pub metadata: Metadata,
    pub schema: Schema,
    pub domains: BTreeMap<String, String>,
    /// Those that VACUUM has ended in the commits that were read.
    pub ended_writers: BTreeSet<Writer>,
    /// What had to be mended to read this version.
    pub repairs: Vec<String>,
}

impl Head {
    /// Tables of home format 6 have random ids, which tell nothing.
    pub fn is_other_than(&self, id: Uuid) -> bool {
        Uuid::parse_str(&self.metadata.id).is_ok_and(|own| own.get_timestamp().is_some() && own != id)
    }

    /// Reads the newest checkpoint and the commits since.
    pub fn load(store: &Store) -> Result<Head> {
        Head::load_listed(store).map(|(head, _)| head)
    }

    /// Also gives the files that the log had just before.
    pub fn load_listed(store: &Store) -> Result<(Head, log::Listing)> {
        loop {
            let hinted = log::hinted(store)?;
            let listing = log::list(store, hinted)?;
            let no_log =
                || Error::storage(format_args!("open the table at '{}'", store.address()), "it has no Delta log");
            let head = match listing.commits.last() {
                Some(newest) => Head::replay(store, *newest, hinted, &listing),
                None if hinted > 0 => Err(store.damaged(&log::commit_path(hinted), "the commit is missing")),
                None => Err(no_log()),
            };
            // A VACUUM may have deleted what was listed, after writing a newer checkpoint.
            if head.is_ok() || log::hinted(store)? <= hinted {
                return head.map(|head| (head, listing));
            }
        }
    }

    pub fn at(store: &Store, version: u64) -> Result<Head> {
        log::despite_vacuum(store, || {
            let oldest = log::oldest(store)?;
            if version < oldest {
                return Err(store.damaged(&log::commit_path(version), "the version has expired"));
            }
            Head::replay(store, version, oldest, &log::list(store, oldest)?)
        })
    }

    /// `listing` starts at `first`, which has a checkpoint unless it is 0.
    fn replay(store: &Store, version: u64, first: u64, listing: &log::Listing) -> Result<Head> {
        let start = match listing.checkpoints.range(..=version).next_back() {
            Some(checkpoint) => *checkpoint,
            None => first.max(log::oldest(store)?).min(version),
        };
        let mut head = Head::default();
        if start > 0 {
            if !listing.in_parts.contains(&start) && checkpoint::mend(store, start)? {
                let path = store.address_of(&log::checkpoint_path(start));
                head.repairs.push(format!("The checkpoint '{path}' was missing or damaged, and has been made again."));
            }
            head.apply(start, &kernel::summary(store, start)?)?;
        }
        // The checkpoint's own commit changes nothing, but gives its id and time.
        for version in start..=version {
            head.apply(version, &log::read_required(store, version)?)?;
        }
        if head.schema.columns.is_empty() {
            return Err(store.damaged(&log::commit_path(0), "it does not define the table"));
        }
        Ok(head)
    }

    /// Reads the commits since this version. Fails if the table is gone, or another has taken its place.
    pub fn advance(&mut self, store: &Store) -> Result<()> {
        if log::read(store, self.version)?.is_none_or(|commit| commit.info != self.info) {
            let address = store.address();
            if log::oldest(store)? > self.version {
                let message = format!("VACUUM expired the version of '{address}' that the statement had begun with.");
                return Err(Error::new(ErrorKind::Storage, Code::STORAGE, message).with_hint("Run it again."));
            }
            let message = format!("The table at '{address}' was dropped or replaced while in use.");
            return Err(Error::new(ErrorKind::Statement, Code::NOT_FOUND, message));
        }
        while let Some(commit) = log::read(store, self.version + 1)? {
            self.apply(self.version + 1, &commit)?;
        }
        Ok(())
    }

    pub fn apply(&mut self, version: u64, commit: &Commit) -> Result<()> {
        commit.protocol.as_ref().map_or(Ok(()), Protocol::check)?;
        if let Some(metadata) = &commit.metadata {
            self.schema = schema::read(metadata)?;
            self.metadata = metadata.clone();
        }
        if let Some(protocol) = &commit.protocol {
            self.protocol = protocol.clone();
        }
        for change in &commit.domains {
            if change.removed {
                self.domains.remove(&change.domain);
            } else {
                self.domains.insert(change.domain.clone(), change.configuration.clone());
            }
        }
        self.ended_writers.extend(&commit.info.ended_writers);
        (self.version, self.info) = (version, commit.info.clone());
        Ok(())
    }

    /// Starts the commit that would follow this version. [`Head::date`] gives it its final time.
    pub fn next_commit(&self, operation: &str) -> Commit {
        let info = CommitInfo {
            timestamp: Utc::now().timestamp_millis().max(self.info.timestamp.saturating_add(1)),
            operation: operation.to_owned(),
            engine_info: concat!("firn/", env!("CARGO_PKG_VERSION")).to_owned(),
            txn_id: Uuid::new_v4().to_string(),

            ..CommitInfo::default()
        };
        Commit { info, ..Commit::default() }
    }

    pub fn removing(&self, file: &Add, timestamp: i64) -> Remove {
        // The list of files is read without their partition values, which a removal need not repeat.
        let partition_values = self.metadata.partition_columns.is_empty().then(BTreeMap::new);
        Remove {
            path: file.path.clone(),
            deletion_timestamp: Some(timestamp),
            data_change: true,
            extended_file_metadata: Some(partition_values.is_some()),
            partition_values,
            size: Some(file.size),
        }
    }

    pub fn check_removable(&self, operation: &str) -> Result<()> {
        if self.metadata.configuration.get(APPEND_ONLY).is_some_and(|on| on == "true") {
            return Err(Error::unsupported(format_args!("{operation} of a table with {APPEND_ONLY}")));
        }
        Ok(())
    }

    pub fn first_commit(id: Uuid, columns: &Schema, design: &Design) -> Result<Commit> {
        let mut commit = Head::default().next_commit("CREATE TABLE");
        let mut metadata = Metadata {
            id: id.to_string(),
            format: json!({"provider": "parquet", "options": {}}),
            created_time: Some(commit.info.timestamp),
            ..Metadata::default()
        };
        design.write(columns, &mut metadata)?;
        schema::write(columns, &mut metadata)?;
        commit.protocol = Some(Protocol::default().covering(columns, &metadata, false));
        commit.metadata = Some(metadata);
        Ok(commit)
    }

    /// Adds a protocol action to `commit` if what it does needs a feature that the table lacks.
    pub fn add_protocol(&self, commit: &mut Commit) -> Result<()> {
        self.protocol.check_commit(&self.metadata, commit)?;
        if commit.metadata.is_none() && !commit.adds.is_empty() && schema::has_implied_ids(&self.schema, &self.metadata)
        {
            schema::write(&self.schema, commit.metadata.insert(self.metadata.clone()))?;
        }
        let altered = commit.metadata.as_ref().map(schema::read).transpose()?;
        let metadata = commit.metadata.as_ref().unwrap_or(&self.metadata);
        let columns = altered.as_ref().unwrap_or(&self.schema);
        let needed = self.protocol.covering(columns, metadata, !commit.domains.is_empty());
        commit.protocol = (needed != self.protocol).then_some(needed);
        Ok(())
    }

    pub fn variant_storage(&self) -> VariantStorage {
        schema::variant_storage(&self.metadata)
    }

    pub fn data_files(&self, store: &Store) -> Result<Vec<DataFile>> {
        let read = |add: &Add| add.resolve(store, &self.schema, &self.metadata);
        kernel::files(store, self.version)?.iter().map(read).collect()
    }
}
