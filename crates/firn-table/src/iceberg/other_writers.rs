//! Commits that Iceberg writers make to the mirror. They never reach the Delta log, so firn cannot follow them.
//!
//! firn's metadata tells writers to put their files in [`THEIR_FOLDER`]. A writer with a catalog does so, and forks the table
//! there. Java's file-system tables refuse to commit. A writer that takes the next `v<n>.metadata.json` all the same is told
//! from firn by the stamp, which it copies from the version before.
//!
//! A commit that changed no rows and no columns gives way to firn's next. Any other is named in a warning, and where firn's
//! next commit would overwrite it, that commit is refused.

use firn_types::{Error, Reason, Result};
use serde_json::Value as Json;

use super::metadata::{DELTA_VERSION, TableMetadata};
use super::retention::is_own_manifest;
use super::{Mirror, metadata_path, newest};
use crate::delta::Head;
use crate::store::Store;

/// Delta's VACUUM passes over a name that starts with an underscore.
pub(super) const THEIR_FOLDER: &str = "_iceberg_writers";

/// What is in the place of one version's metadata.
pub(super) enum Found {
    Own(Box<TableMetadata>),
    Foreign(Json),
    /// Or a file that is damaged, shows a commit that the log does not have, or was copied here and still points elsewhere.
    Nothing,
}

impl Found {
    pub fn read(store: &Store, head: &Head, version: u64) -> Result<Found> {
        let Some(bytes) = store.read(&metadata_path(version))? else { return Ok(Found::Nothing) };
        if let Some(own) = own(&bytes, head, version) {
            let is_current = version != head.version || own.is_of_commit(&head.info.txn_id);
            return Ok(if is_current && own.location == store.address() {
                Found::Own(Box::new(own))
            } else {
                Found::Nothing
            });
        }
        Ok(match serde_json::from_slice::<Json>(&bytes) {
            Ok(json) if json["properties"][DELTA_VERSION] == version.to_string().as_str() => Found::Nothing,
            Ok(json) if json["table-uuid"] == head.metadata.id.as_str() => Found::Foreign(json),
            _ => Found::Nothing,
        })
    }
}

/// The metadata, if firn wrote it for this version of this table.
fn own(bytes: &[u8], head: &Head, version: u64) -> Option<TableMetadata> {
    let metadata: TableMetadata = serde_json::from_slice(bytes).ok()?;
    let is_own = match metadata.stamped_version() {
        Some(stamped) => stamped == version,
        // Home format 6 has no stamp. No other writer has just its fields, in its order.
        None => serde_json::to_vec(&metadata).is_ok_and(|again| again == bytes),
    };
    (is_own && metadata.table_uuid == head.metadata.id).then_some(metadata)
}

/// The path of the metadata that firn wrote for the version after `head`. The log has that commit, or has lost it.
pub(crate) fn shows_later_commit(store: &Store, head: &Head) -> Result<Option<String>> {
    let path = metadata_path(head.version + 1);
    Ok(store.read(&path)?.and_then(|bytes| own(&bytes, head, head.version + 1)).map(|_| path))
}

/// Refuses a commit whose metadata would take the place of an Iceberg writer's rows or columns.
pub(crate) fn check_no_other_commit(store: &Store, head: &Head, known: Option<&Mirror>) -> Result<()> {
    let checked = match known.filter(|known| known.version == head.version) {
        Some(known) => known.check_successors(store, head),
        None => newest(store, head).and_then(|base| base.map_or(Ok(()), |base| base.check_successors(store, head))),
    };
    // The log does not depend on the mirror, which looks again before it overwrites anything.
    checked.or_else(|error| if error.is(Reason::Unsupported) { Err(error) } else { Ok(()) })
}

/// Warnings about the rows and columns that only Iceberg readers see.
pub(crate) fn other_commits(store: &Store, head: &Head, mirror: Option<&Mirror>) -> Vec<String> {
    if let Err(error) = check_no_other_commit(store, head, mirror) {
        return vec![error.with_its_hint()];
    }
    let fork = mirror.and_then(|mirror| mirror.fork(store).ok().flatten());
    let warning = |path: String| {
        format!(
            "An Iceberg writer has changed this table's rows or columns in '{}', which only its own catalog shows. firn and Delta \
             readers do not see that. Copy the rows that you need from there, and then delete the folder {THEIR_FOLDER}.",
            store.address_of(&path)
        )
    };
    fork.map(warning).into_iter().collect()
}

impl Mirror {
    pub(super) fn check_successors(&self, store: &Store, head: &Head) -> Result<()> {
        self.harmless_commits(store, head, self.version + 1, self.snapshot_id()).map(drop)
    }

    /// Clears the way for this metadata, in whose place another writer has committed. Its properties and the snapshots that
    /// it expired are honoured.
    pub(super) fn supersede(&mut self, store: &Store, head: &Head, shown: Option<i64>) -> Result<()> {
        let theirs = self.harmless_commits(store, head, self.version, shown)?;
        let Some(last) = theirs.last() else { return Ok(()) };
        let properties = last["properties"].as_object().into_iter().flatten();
        self.metadata.adopt(properties.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
        let is_listed = |id: i64| items(&last["snapshots"]).any(|snapshot| snapshot["snapshot-id"] == id);
        let (ours, version) = (self.metadata.snapshots_since(0), self.version.cast_signed());
        let expired = ours.iter().rposition(|own| own.sequence_number < version && !is_listed(own.snapshot_id));
        self.metadata.forget_first(expired.map_or(0, |place| place + 1).min(ours.len().saturating_sub(1)));
        // Readers take the highest number. The last goes first, so that a crash leaves no gap.
        for path in (1..theirs.len() as u64).rev().map(|ahead| metadata_path(self.version + ahead)) {
            store.discard(&path);
            if store.exists(&path)? {
                return Err(Error::storage(format!("delete '{}'", store.address_of(&path)), "it is still there"));
            }
        }
        Ok(())
    }

    /// Other writers' metadata from the place of version `first` on. It fails unless they leave the rows of the snapshot `shown`.
    fn harmless_commits(&self, store: &Store, head: &Head, first: u64, shown: Option<i64>) -> Result<Vec<Json>> {
        let mut theirs = Vec::new();
        while let Found::Foreign(json) = Found::read(store, head, first + theirs.len() as u64)? {
            theirs.push(json);
        }
        match theirs.last() {
            Some(last) if self.is_changed_by(last) || rows_shown(last) != shown => {
                let [first, last] = [first, first + theirs.len() as u64 - 1].map(metadata_path);
                let files =
                    if first == last { "that file".to_owned() } else { format!("the files from {first} to that one") };
                let what = format!("an Iceberg writer's change to rows or columns, in {}", store.address_of(&last));
                Err(Error::unsupported(what).with_hint(format!(
                    "Only Iceberg readers see it, and firn writes nothing to the table meanwhile. Copy the rows that you need \
                     from there, and then move {files} out of the folder."
                )))
            }
            _ => Ok(theirs),
        }
    }

    /// The newest metadata that a writer with a catalog has left, if it has changes of its own.
    fn fork(&self, store: &Store) -> Result<Option<String>> {
        let folder = format!("{THEIR_FOLDER}/metadata");
        let names = store.list(&folder, "")?;
        let Some(name) = names.iter().rfind(|name| name.ends_with(".metadata.json")) else { return Ok(None) };
        let path = format!("{folder}/{name}");
        // One that is compressed is taken to have some.
        let is_changed =
            serde_json::from_slice(&store.read_required(&path)?).map_or(true, |json| self.is_changed_by(&json));
        Ok(is_changed.then_some(path))
    }

    /// Whether `theirs` has rows of its own on any branch, or columns that firn never had.
    fn is_changed_by(&self, theirs: &Json) -> bool {
        let schema = items(&theirs["schemas"]).find(|schema| schema["schema-id"] == theirs["current-schema-id"]);
        items(&theirs["snapshots"]).any(|snapshot| !is_own_snapshot(snapshot) && !is_compaction(snapshot))
            || !schema.is_some_and(|schema| self.metadata.has_had_columns(&schema["fields"]))
    }
}

/// The snapshot whose rows are current, seen through other writers' compactions.
fn rows_shown(theirs: &Json) -> Option<i64> {
    let mut current = &theirs["current-snapshot-id"];
    // Parents come before their children.
    for snapshot in items(&theirs["snapshots"]).rev() {
        if snapshot["snapshot-id"] == *current && !is_own_snapshot(snapshot) {
            current = &snapshot["parent-snapshot-id"];
        }
    }
    current.as_i64().filter(|id| *id != -1)
}

fn is_own_snapshot(snapshot: &Json) -> bool {
    snapshot["manifest-list"].as_str().and_then(|list| list.rsplit('/').next()).is_some_and(is_own_manifest)
}

fn is_compaction(snapshot: &Json) -> bool {
    snapshot["summary"]["operation"] == "replace"
}

fn items(list: &Json) -> impl DoubleEndedIterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}
