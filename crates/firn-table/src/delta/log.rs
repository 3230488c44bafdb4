//! The files in `_delta_log`, and the rule that makes a commit happen once.

use std::collections::BTreeSet;

use firn_types::{Error, Result};
use object_store::ObjectMeta;
use serde::Deserialize;

use super::actions::Commit;
use crate::store::{LOG, Store};

pub(crate) const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

/// firn's own note of how far VACUUM has expired the log.
pub(crate) const OLDEST: &str = "_delta_log/_firn_oldest_version";

pub(crate) fn commit_path(version: u64) -> String {
    format!("{LOG}/{version:020}.json")
}

pub(crate) fn checkpoint_path(version: u64) -> String {
    format!("{LOG}/{version:020}.checkpoint.parquet")
}

pub(crate) fn read(store: &Store, version: u64) -> Result<Option<Commit>> {
    let path = commit_path(version);
    store.read(&path)?.map(|bytes| Commit::parse(&bytes).map_err(|cause| store.damaged(&path, cause))).transpose()
}

pub(crate) fn read_required(store: &Store, version: u64) -> Result<Commit> {
    read(store, version)?.ok_or_else(|| store.damaged(&commit_path(version), "the commit is missing"))
}

/// The first version that firn's VACUUM has kept.
fn kept_from(store: &Store) -> Result<u64> {
    let expired = store.read(OLDEST)?.map(|bytes| serde_json::from_slice(&bytes));
    expired.unwrap_or(Ok(0)).map_err(|cause| store.damaged(OLDEST, cause))
}

/// The oldest version that can be read. Another engine may have cleaned up more of the log than firn has.
pub(crate) fn oldest(store: &Store) -> Result<u64> {
    let kept = kept_from(store)?;
    if store.exists(&commit_path(kept))? {
        return Ok(kept);
    }
    let Listing { commits, checkpoints, .. } = list(store, kept)?;
    Ok(checkpoints.into_iter().find(|version| commits.contains(version)).unwrap_or(kept))
}

/// Repeats a reading that fails while VACUUM moves the log's start, since the files that it had listed may be gone.
pub(super) fn despite_vacuum<T>(store: &Store, mut read: impl FnMut() -> Result<T>) -> Result<T> {
    let mut start = None;
    loop {
        let outcome = read();
        // Looking only after a failure spares every sound reading a request.
        if outcome.is_ok() || !kept_from(store).is_ok_and(|now| now > 0 && start.replace(now) != Some(now)) {
            return outcome;
        }
    }
}

/// It must be durable before anything of an earlier version is deleted from the log.
pub(crate) fn set_oldest(store: &Store, version: u64) -> Result<()> {
    if kept_from(store)? < version {
        store.put(OLDEST, version.to_string())?;
    }
    store.sync_folder(LOG)
}

/// The checkpoint that `_last_checkpoint` names, or 0.
pub(super) fn hinted(store: &Store) -> Result<u64> {
    #[derive(Deserialize)]
    struct Hint {
        version: u64,
    }
    let hint = store.read(LAST_CHECKPOINT)?.and_then(|bytes| serde_json::from_slice::<Hint>(&bytes).ok());
    Ok(hint.map_or(0, |hint| hint.version))
}

/// The versions that the log has files of.
pub(crate) struct Listing {
    /// The version at which it starts.
    pub first: u64,
    pub files: Vec<ObjectMeta>,
    pub commits: BTreeSet<u64>,
    pub checkpoints: BTreeSet<u64>,
    /// The checkpoints that another engine wrote in several files.
    pub in_parts: BTreeSet<u64>,
}

pub(crate) fn list(store: &Store, from: u64) -> Result<Listing> {
    let files = store.files_after(LOG, &format!("{from:020}"))?;
    let versions = |is_wanted: fn(&str) -> bool| -> BTreeSet<u64> {
        let parts = files.iter().filter_map(|file| file.location.filename()?.split_at_checked(20));
        parts.filter(|(_, rest)| is_wanted(rest)).filter_map(|(digits, _)| digits.parse().ok()).collect()
    };
    Ok(Listing {
        commits: versions(|rest| rest == ".json"),
        checkpoints: versions(|rest| rest.starts_with(".checkpoint.")),
        in_parts: versions(|rest| rest.starts_with(".checkpoint.") && rest != ".checkpoint.parquet"),
        first: from,
        files,
    })
}

pub(crate) enum Outcome {
    /// The commit is in the log, and durable.
    Won,
    /// Another writer has this version.
    Lost,
    /// The commit is certainly not in the log.
    Failed(Error),
    /// The commit is or may be in the log: nothing that it names may be deleted.
    InDoubt(Error),
}

pub(crate) fn publish(store: &Store, version: u64, commit: &Commit) -> Outcome {
    let written = commit.to_json().and_then(|json| store.put_if_absent(&commit_path(version), json));
    // A write that reports failure may have landed, and a retried one finds its own name taken. The log knows.
    if !matches!(written, Ok(true)) {
        match (read(store, version), written) {
            (Ok(Some(found)), _) if found.info.txn_id == commit.info.txn_id => {}
            (Ok(Some(_)), _) => return Outcome::Lost,
            (Ok(None), Err(error)) if !store.may_write_late() => return Outcome::Failed(error),
            (Ok(None), Ok(_)) => return in_doubt(store.damaged(&commit_path(version), "the commit vanished"), UNKNOWN),
            (Err(error), _) | (_, Err(error)) => return in_doubt(error, UNKNOWN),
        }
    }
    // After a long pause, the name may have been free only because VACUUM had deleted another writer's commit.
    match kept_from(store) {
        Ok(kept) if kept <= version + 1 => {}
        Ok(_) => return in_doubt(store.damaged(&commit_path(version), "VACUUM has expired this version"), UNKNOWN),
        Err(error) => return in_doubt(error, UNKNOWN),
    }
    match store.sync_folder(LOG) {
        Ok(()) => Outcome::Won,
        Err(error) => in_doubt(error, "The statement took effect, but may not survive a power cut."),
    }
}

const UNKNOWN: &str = "The statement may or may not have taken effect.";

fn in_doubt(error: Error, state: &str) -> Outcome {
    let advice = "A COPY without FORCE is safe to run again; before repeating anything else, check the table.";
    Outcome::InDoubt(error.with_hint(format!("{state} {advice}")))
}
