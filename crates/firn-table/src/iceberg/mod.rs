//! The Iceberg mirror: metadata over the same data files, derived from the Delta log. It follows
//! <https://iceberg.apache.org/spec/>, in format version 2 until a column needs version 3's Variant type.
//!
//! Delta version `n` is shown by `metadata/v<n + 1>.metadata.json`, which is built from its predecessor and that commit
//! and written only if absent. Any process may do so for any commit, so writers need no lock and whoever comes next
//! finishes the work of one that died. Where the commits cannot be followed, a snapshot is rebuilt from the table's
//! list of files. `version-hint.text` moves last. [`catch_up`] does all of this.
//!
//! - `metadata`: the JSON file
//! - `snapshot`: which manifests a snapshot has
//! - `avro`: manifests and manifest lists as files
//! - `bounds`: single values as bytes, and `partition` those that all rows of a file share
//! - `other_writers`: who wrote a metadata file, and what becomes of an Iceberg writer's commit
//! - `retention`: the files that kept versions need

pub(crate) mod avro;
pub(crate) mod bounds;
pub(crate) mod metadata;
mod other_writers;
mod partition;
pub(crate) mod retention;
pub(crate) mod snapshot;

use std::collections::HashSet;

use firn_types::{DataFile, Error, Result};

use self::metadata::TableMetadata;
use self::other_writers::Found;
pub(crate) use self::other_writers::{check_no_other_commit, other_commits, shows_later_commit};
use self::snapshot::{Change, SnapshotWriter};
use crate::deletion::OLDEST_VERSION;
use crate::delta::actions::{Commit, decode_path};
use crate::delta::{self, Head, log};
use crate::store::{LOG, METADATA, Store};

const HINT: &str = "metadata/version-hint.text";
/// A mirror further behind than this is rebuilt, which is quicker than following every commit.
const MAX_LAG: u64 = 32;

/// The metadata that shows one Delta version.
#[derive(Clone, Debug)]
pub(crate) struct Mirror {
    version: u64,
    metadata: TableMetadata,
}

pub(crate) fn metadata_path(version: u64) -> String {
    format!("{METADATA}/v{}.metadata.json", version + 1)
}

/// The Delta version that a metadata file of this name shows.
pub(crate) fn version_of(name: &str) -> Option<u64> {
    name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse::<u64>().ok()?.checked_sub(1)
}

/// Brings the mirror up to `head`. `known` saves reading what this process has seen, and `own` is head's commit if this
/// process has just made it.
pub(crate) fn catch_up(store: &Store, head: &Head, known: Option<Mirror>, own: Option<&Commit>) -> Result<Mirror> {
    let base = match known {
        Some(known) if known.version == head.version => return Ok(known),
        known => known.filter(|known| known.version + 1 == head.version && own.is_some()),
    };
    let attempt = |base: Option<Mirror>, is_last_try: bool| {
        let base = if base.is_some() { base } else { newest(store, head)? };
        // The mirror must not outlive a commit whose writer died before syncing it.
        if own.is_none() && base.as_ref().is_none_or(|base| base.version < head.version) {
            store.sync_folder(LOG)?;
        }
        let mirror = match base {
            Some(base) if base.version == head.version => base,
            // Failing twice suggests a lost manifest, or a commit that has been cleaned up.
            Some(base) if is_last_try && base.can_follow(head) => {
                follow(store, head, base.clone(), own).or_else(|_| rebuild(store, head, Some(base)))?
            }
            Some(base) if base.can_follow(head) => follow(store, head, base, own)?,
            base => rebuild(store, head, base)?,
        };
        move_hint(store, mirror.version).map(|()| mirror)
    };
    attempt(base, false).or_else(|_| attempt(None, true))
}

/// firn's newest metadata for `head` or an earlier version.
fn newest(store: &Store, head: &Head) -> Result<Option<Mirror>> {
    let near = head.version.saturating_sub(MAX_LAG);
    for version in (near..=head.version).rev() {
        if let Some(found) = read(store, head, version)? {
            return Ok(Some(found));
        }
    }
    if near == 0 {
        return Ok(None);
    }
    let names = store.list(METADATA, "v")?;
    let mut earlier: Vec<u64> =
        names.iter().filter_map(|name| version_of(name)).filter(|found| *found < near).collect();
    earlier.sort_unstable();
    earlier.iter().rev().take(MAX_LAG as usize).find_map(|version| read(store, head, *version).transpose()).transpose()
}

fn read(store: &Store, head: &Head, version: u64) -> Result<Option<Mirror>> {
    Ok(match Found::read(store, head, version)? {
        Found::Own(metadata) => Some(Mirror { version, metadata: *metadata }),
        Found::Foreign(_) | Found::Nothing => None,
    })
}

fn follow(store: &Store, head: &Head, mut mirror: Mirror, own: Option<&Commit>) -> Result<Mirror> {
    while mirror.version < head.version {
        mirror = match own.filter(|_| mirror.version + 1 == head.version) {
            Some(commit) => step(store, head, mirror, commit)?,
            None => {
                let commit = log::read_required(store, mirror.version + 1)?;
                step(store, head, mirror, &commit)?
            }
        };
    }
    Ok(mirror)
}

fn step(store: &Store, head: &Head, previous: Mirror, commit: &Commit) -> Result<Mirror> {
    let is_foreign = !commit.info.is_by_firn();
    if commit.metadata.is_some()
        && (previous.metadata.retypes_variants(head) || (is_foreign && !previous.metadata.evolves_into(head)))
    {
        return rebuild(store, head, Some(previous));
    }
    if is_foreign && commit.info.operation == "VACUUM END" && previous.has_lost_files(store)? {
        return rebuild(store, head, Some(previous));
    }
    let (shown, mut next) =
        (previous.snapshot_id(), Mirror { version: previous.version + 1, metadata: previous.metadata });
    next.metadata.succeed(store.address_of(&metadata_path(previous.version)), commit.info.timestamp);
    next.metadata.stamp(next.version, &commit.info);
    if let Some(metadata) = &commit.metadata {
        next.metadata.set_schema(&delta::schema::read(metadata)?, delta::schema::variant_storage(metadata));
    }
    if let Some(oldest) =
        commit.info.operation_parameters.get(OLDEST_VERSION).and_then(|text| text.as_str()?.parse().ok())
    {
        next.metadata.expire_before(oldest);
    }
    // Columns keep their ids and types, so the newest schema can read the statistics of any commit.
    let added = commit.adds.iter().map(|add| add.resolve(store, &head.schema, &head.metadata));
    let mut added = added.collect::<Result<Vec<DataFile>>>()?;
    let mut removed: Vec<_> = commit.removes.iter().map(|remove| decode_path(&remove.path)).collect();
    // Adding a path again replaces its entry, as when Spark recomputes statistics. firn's own files are always new.
    if is_foreign {
        let mut seen = HashSet::new();
        added.retain(|file| seen.insert(file.path.clone()));
        removed.extend(seen);
    }
    let keeps_rows =
        commit.adds.iter().all(|add| !add.data_change) && commit.removes.iter().all(|gone| !gone.data_change);
    let written =
        next.add_snapshot(store, head, &Change { added: &added, removed: &removed, keeps_rows, is_whole: false })?;
    next.publish(store, head, shown, &written)
}

/// Shows `head` by a snapshot that lists all its files anew. The snapshots of `base` stay, as far as they can be read.
fn rebuild(store: &Store, head: &Head, base: Option<Mirror>) -> Result<Mirror> {
    let shown = base.as_ref().and_then(Mirror::snapshot_id);
    if let Some(base) = &base {
        base.check_successors(store, head)?;
    }
    let mut metadata = match base.filter(|base| base.metadata.evolves_into(head)) {
        Some(mut base) => {
            base.forget_unreadable(store)?;
            base.metadata.succeed(store.address_of(&metadata_path(base.version)), head.info.timestamp);
            base.metadata.set_schema(&head.schema, head.variant_storage());
            base.metadata.expire_before(log::oldest(store)?);
            base.metadata
        }
        None => TableMetadata::new(head, store.address()),
    };
    metadata.stamp(head.version, &head.info);
    let files = if head.version == 0 { Vec::new() } else { head.data_files(store)? };
    let mut mirror = Mirror { version: head.version, metadata };
    let written =
        mirror.add_snapshot(store, head, &Change { added: &files, removed: &[], keeps_rows: false, is_whole: true })?;
    mirror.publish(store, head, shown, &written)
}

impl Mirror {
    /// Metadata with no stamp may have followed other writers wrongly, so its manifests are not built on.
    fn can_follow(&self, head: &Head) -> bool {
        head.version - self.version <= MAX_LAG && self.metadata.stamped_version().is_some()
    }

    /// Returns the files that it wrote, which are durable.
    fn add_snapshot(&mut self, store: &Store, head: &Head, change: &Change<'_>) -> Result<Vec<String>> {
        let mut written = Vec::new();
        if change.added.is_empty() && change.removed.is_empty() && !(change.is_whole && self.snapshot_id().is_some()) {
            return Ok(written);
        }
        change.added.iter().flat_map(|file| &file.packing).for_each(|packing| self.metadata.sort_by(&packing.order));
        self.metadata.count_companions(head, change.added);
        let snapshot = SnapshotWriter::new(store, &self.metadata, self.version, &mut written)
            .write(head, change)
            .and_then(|snapshot| store.sync_folder(METADATA).map(|()| snapshot))
            .inspect_err(|_| written.iter().for_each(|path| store.discard(path)))?;
        self.metadata.add_snapshot(snapshot);
        Ok(written)
    }

    /// Writes the metadata file, or adopts that of a process which was quicker. Its name needs no sync: if a power cut
    /// takes it, it is derived again. `shown` is the snapshot that was current before.
    fn publish(mut self, store: &Store, head: &Head, shown: Option<i64>, written: &[String]) -> Result<Mirror> {
        let path = metadata_path(self.version);
        let discard = || written.iter().for_each(|path| store.discard(path));
        if !store.put_if_absent(&path, self.to_json()?)? {
            match Found::read(store, head, self.version)? {
                Found::Own(rival) if rival.is_of_commit(self.metadata.stamped_commit()) => {
                    let rival = Mirror { version: self.version, metadata: *rival };
                    if rival.snapshot_id() != self.snapshot_id() {
                        discard();
                    }
                    return Ok(rival);
                }
                Found::Foreign(_) => self.supersede(store, head, shown).inspect_err(|_| discard())?,
                Found::Own(_) | Found::Nothing => {}
            }
            store.put(&path, self.to_json()?)?;
        }
        self.shrink_superseded(store, head);
        Ok(self)
    }

    fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(&self.metadata).map_err(Error::internal)
    }

    fn snapshot_id(&self) -> Option<i64> {
        self.metadata.snapshot().map(|snapshot| snapshot.snapshot_id)
    }
}

/// Points the hint at `version` or later. A slow writer can put it back, so each looks for a newer file afterwards.
fn move_hint(store: &Store, mut version: u64) -> Result<()> {
    let hint = store.read(HINT)?.and_then(|text| str::from_utf8(&text).ok()?.trim().parse::<u64>().ok());
    match hint.and_then(|hint| hint.checked_sub(1)) {
        Some(hinted) if hinted == version => return Ok(()),
        Some(hinted) if hinted > version && store.exists(&metadata_path(hinted))? => return Ok(()),
        _ => {}
    }
    loop {
        store.put(HINT, (version + 1).to_string())?;
        let hinted = version;
        while store.exists(&metadata_path(version + 1))? {
            version += 1;
        }
        if version == hinted {
            return Ok(());
        }
    }
}
