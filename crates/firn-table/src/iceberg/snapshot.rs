//! Writes the manifests and the manifest list of one snapshot, reusing its parent's where it can.

use std::collections::{BTreeMap, HashSet};

use firn_types::{Column, DataFile, Error, Result};
use serde_json::value::to_raw_value;
use uuid::Uuid;

use super::avro::{self, ADDED, DATA, DELETED, EXISTING, Entry, File, Manifest, PartitionSummary, Record};
use super::metadata::{IcebergSchema, Snapshot, TableMetadata};
use super::retention::manifest_name;
use crate::delta::Head;
use crate::design::partition_columns;
use crate::store::{METADATA, Store};

/// A list that reaches this length has its newest manifests merged.
pub(crate) const MAX_MANIFESTS: usize = 16;
/// A manifest of this size is never merged again, and does not count towards that length.
const FULL_MANIFEST_BYTES: i64 = 8 << 20;

/// What a snapshot does to its parent's files.
pub(super) struct Change<'a> {
    pub added: &'a [DataFile],
    pub removed: &'a [String],
    /// As a compaction does.
    pub keeps_rows: bool,
    /// `added` is all that the table has, and none of the parent's manifests is used.
    pub is_whole: bool,
}

pub(super) struct SnapshotWriter<'a> {
    store: &'a Store,
    table: &'a TableMetadata,
    id: i64,
    sequence_number: i64,
    /// The files written, which are litter unless the snapshot is published.
    written: &'a mut Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    files: i64,
    rows: i64,
    bytes: i64,
}

impl Totals {
    fn of(entries: &[Entry], status: i32) -> Totals {
        let files = entries.iter().filter(|entry| entry.status == status).map(|entry| &entry.data_file);
        files.fold(Totals::default(), |sum, file| Totals {
            files: sum.files + 1,
            rows: sum.rows + file.record_count,
            bytes: sum.bytes + file.file_size_in_bytes,
        })
    }
}

impl<'a> SnapshotWriter<'a> {
    /// The snapshot's sequence number is the Delta version that it shows.
    pub fn new(store: &'a Store, table: &'a TableMetadata, version: u64, written: &'a mut Vec<String>) -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let id = ((high ^ low) >> 1).cast_signed();
        SnapshotWriter { store, table, id, sequence_number: version.cast_signed(), written }
    }

    pub fn write(mut self, head: &Head, change: &Change<'_>) -> Result<Snapshot> {
        let Change { added, removed, .. } = *change;
        let parent_snapshot_id = self.table.snapshot().map(|parent| parent.snapshot_id);
        let parent = self.table.snapshot().filter(|_| !change.is_whole);
        // Oldest first, so that readers which follow the list return rows in the order they were loaded.
        let mut manifests: Vec<Manifest> =
            parent.map_or(Ok(Vec::new()), |parent| read(self.store, &parent.manifest_list))?;
        manifests.retain(|manifest| live_files(manifest) > 0);

        let mut entries = self.take_out(&mut manifests, removed)?;
        if !added.is_empty() {
            entries.splice(..0, self.take_small(&mut manifests, added.len())?);
        }
        entries.extend(added.iter().map(|file| Entry {
            status: ADDED,
            snapshot_id: Some(self.id),
            sequence_number: Some(self.sequence_number),
            file_sequence_number: Some(self.sequence_number),
            data_file: File::of(
                file,
                &head.schema,
                self.address_of(&file.path),
                file.packing.as_ref().and_then(|packing| self.table.order_id(&packing.order)),
            ),
        }));
        if !entries.is_empty() {
            manifests.push(self.write_manifest(&mut entries, &partition_columns(&head.metadata, &head.schema))?);
        }
        let first_row_id = self.table.next_row_id;
        let added_rows = first_row_id.map(|first| number_rows(&mut manifests, first) - first);

        let (added, deleted) = (Totals::of(&entries, ADDED), Totals::of(&entries, DELETED));
        let operation = match (added.files, deleted.files) {
            _ if change.keeps_rows => "replace",
            _ if change.is_whole && parent_snapshot_id.is_some() => "overwrite",
            (_, 0) => "append",
            (0, _) => "delete",
            _ => "overwrite",
        };
        let mut header = vec![
            ("format-version", self.table.format_version.to_string()),
            ("snapshot-id", self.id.to_string()),
            ("parent-snapshot-id", parent_snapshot_id.map_or("null".to_owned(), |id| id.to_string())),
            ("sequence-number", self.sequence_number.to_string()),
        ];
        header.extend(first_row_id.map(|first| ("first-row-id", first.to_string())));
        Ok(Snapshot {
            snapshot_id: self.id,
            parent_snapshot_id,
            sequence_number: self.sequence_number,
            timestamp_ms: self.table.last_updated_ms(),
            manifest_list: self.put("snap", avro::write(&header, &manifests, &[])?)?,
            summary: to_raw_value(&summary(operation, parent, added, deleted)).map_err(Error::internal)?,
            schema_id: self.table.current_schema_id,
            first_row_id,
            added_rows,
        })
    }

    /// Takes the manifests that name a removed file off the list, and returns their entries with those files marked.
    fn take_out(&self, manifests: &mut Vec<Manifest>, removed: &[String]) -> Result<Vec<Entry>> {
        let mut taken = Vec::new();
        if removed.is_empty() {
            return Ok(taken);
        }
        let gone: HashSet<_> = removed.iter().map(|path| self.address_of(path)).collect();
        for manifest in std::mem::take(manifests) {
            let mut entries = self.live_entries(&manifest)?;
            let mut touched = false;
            for entry in entries.iter_mut().filter(|entry| gone.contains(&entry.data_file.file_path)) {
                (entry.status, entry.snapshot_id, touched) = (DELETED, Some(self.id), true);
            }
            if touched { taken.extend(entries) } else { manifests.push(manifest) }
        }
        Ok(taken)
    }

    /// Takes the newest manifests off a full list and returns their entries. It stops at one much larger than what it
    /// has gathered, so that an entry is rewritten a logarithmic number of times.
    fn take_small(&self, manifests: &mut Vec<Manifest>, adding: usize) -> Result<Vec<Entry>> {
        let is_small = |manifest: &Manifest| manifest.manifest_length < FULL_MANIFEST_BYTES;
        let mut taken = Vec::new();
        if manifests.iter().filter(|manifest| is_small(manifest)).count() < MAX_MANIFESTS {
            return Ok(taken);
        }
        while let Some(newest) = manifests.iter().rposition(is_small) {
            if !taken.is_empty() && live_files(&manifests[newest]) > 2 * (taken.len() + adding) {
                break;
            }
            taken.splice(..0, self.live_entries(&manifests.remove(newest))?);
        }
        Ok(taken)
    }

    fn live_entries(&self, manifest: &Manifest) -> Result<Vec<Entry>> {
        let mut entries = read::<Entry>(self.store, &manifest.manifest_path)?;
        entries.retain(|entry| entry.status != DELETED);
        let mut next_row_id = manifest.first_row_id;
        for Entry { status, data_file, .. } in &mut entries {
            *status = EXISTING;
            if data_file.first_row_id.is_none() {
                data_file.first_row_id = next_row_id;
                next_row_id = next_row_id.map(|next| next + data_file.record_count);
            }
        }
        Ok(entries)
    }

    fn write_manifest(&mut self, entries: &mut [Entry], partitions: &[&Column]) -> Result<Manifest> {
        entries.iter_mut().for_each(|entry| entry.data_file.set_partition(partitions));
        let header = [
            ("schema", self.table.schema().map(IcebergSchema::to_json).unwrap_or_default()),
            ("schema-id", self.table.current_schema_id.to_string()),
            ("partition-spec", super::partition::specification(partitions).to_string()),
            ("partition-spec-id", "0".to_owned()),
            ("content", "data".to_owned()),
            ("format-version", self.table.format_version.to_string()),
        ];
        let bytes = avro::write(&header, entries, partitions)?;
        let [added, existing, deleted] = [ADDED, EXISTING, DELETED].map(|status| Totals::of(entries, status));
        let count = |totals: Totals| i32::try_from(totals.files).unwrap_or(i32::MAX);
        let live = entries.iter().filter(|entry| entry.status != DELETED);
        Ok(Manifest {
            manifest_length: bytes.len() as i64,
            manifest_path: self.put("manifest", bytes)?,
            partition_spec_id: 0,
            content: DATA,
            sequence_number: self.sequence_number,
            min_sequence_number: live.filter_map(|entry| entry.sequence_number).min().unwrap_or(self.sequence_number),
            added_snapshot_id: self.id,
            added_files_count: count(added),
            existing_files_count: count(existing),
            deleted_files_count: count(deleted),
            added_rows_count: added.rows,
            existing_rows_count: existing.rows,
            deleted_rows_count: deleted.rows,
            partitions: Some((0..partitions.len()).map(|place| PartitionSummary::of(entries, place)).collect()),
            first_row_id: None,
        })
    }

    fn address_of(&self, path: &str) -> String {
        format!("{}/{path}", self.table.location)
    }

    fn put(&mut self, kind: &str, bytes: Vec<u8>) -> Result<String> {
        let path = format!("{METADATA}/{}", manifest_name(kind, self.id, self.sequence_number));
        self.written.push(path.clone());
        self.store.put(&path, bytes)?;
        Ok(self.address_of(&path))
    }
}

pub(super) fn path_of(address: &str) -> String {
    format!("{METADATA}/{}", name_of(address))
}

pub(super) fn name_of(address: &str) -> &str {
    address.rsplit_once('/').map_or(address, |(_, name)| name)
}

pub(super) fn read<T: Record>(store: &Store, address: &str) -> Result<Vec<T>> {
    let path = path_of(address);
    avro::read(&store.read_required(&path)?).map_err(|cause| store.damaged(&path, cause))
}

/// Gives a range of row numbers to each manifest that has none, and returns the first number left.
fn number_rows(manifests: &mut [Manifest], first: i64) -> i64 {
    manifests.iter_mut().filter(|manifest| manifest.first_row_id.is_none()).fold(first, |next, manifest| {
        manifest.first_row_id = Some(next);
        next + manifest.added_rows_count + manifest.existing_rows_count
    })
}

fn live_files(manifest: &Manifest) -> usize {
    usize::try_from(manifest.added_files_count.saturating_add(manifest.existing_files_count)).unwrap_or(0)
}

fn summary(operation: &str, parent: Option<&Snapshot>, added: Totals, deleted: Totals) -> BTreeMap<String, String> {
    let parent: BTreeMap<String, String> =
        parent.and_then(|parent| serde_json::from_str(parent.summary.get()).ok()).unwrap_or_default();
    let mut summary = BTreeMap::from([("operation".to_owned(), operation.to_owned())]);
    for (name, removal, added, deleted) in [
        ("data-files", "deleted", added.files, deleted.files),
        ("records", "deleted", added.rows, deleted.rows),
        ("files-size", "removed", added.bytes, deleted.bytes),
    ] {
        let total = format!("total-{name}");
        let before: i64 = parent.get(&total).and_then(|count| count.parse().ok()).unwrap_or(0);
        summary.insert(total, (before + added - deleted).to_string());
        let changes = [(format!("added-{name}"), added), (format!("{removal}-{name}"), deleted)];
        summary
            .extend(changes.into_iter().filter(|(_, count)| *count > 0).map(|(key, count)| (key, count.to_string())));
    }
    for name in ["delete-files", "position-deletes", "equality-deletes"] {
        summary.insert(format!("total-{name}"), "0".to_owned());
    }
    summary
}
