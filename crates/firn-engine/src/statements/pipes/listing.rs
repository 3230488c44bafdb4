//! What a pipe learns from a listing of all its files: which were there before it, and which have gone.

use std::collections::HashSet;

use chrono::NaiveDate;
use firn_catalog::{Absence, Catalog, Definition, FileState, FileVersion, Object, Pipe, SeenFile};
use firn_load::StagedFile;
use firn_load::stage::Writers;
use firn_table::LOAD_HISTORY_DAYS;
use firn_types::{Progress, Result};
use uuid::Uuid;

use super::loader::Loader;
use super::memory::seen;
use super::source::{Source, pipe_of};

/// Of the files that a new pipe finds, it hashes this much, to know later whether one was touched or replaced.
const HASHED_BYTES: u64 = 128 << 20;
/// Opening a file costs about as much as hashing this: on disk, and in a bucket.
const LEAST_COST: [u64; 2] = [16 << 10, 1 << 20];

/// The files that a new pipe is to leave alone. One that is being written has yet to arrive.
pub(super) fn preexisting(source: &Source, progress: &Progress) -> Result<Vec<SeenFile>> {
    let is_missing = source.stage.folder().is_some_and(|folder| !folder.exists());
    let (mut files, writers) = (if is_missing { Vec::new() } else { source.list("", progress)? }, Writers::default());
    files.retain(|file| !writers.has(file));
    as_preexisting(files.iter().collect(), progress)
}

fn as_preexisting(mut files: Vec<&StagedFile>, progress: &Progress) -> Result<Vec<SeenFile>> {
    files.sort_by_key(|file| file.size);
    let mut cost = 0;
    let record = |file: &StagedFile| {
        progress.check_cancelled()?;
        cost += file.size.max(LEAST_COST[usize::from(file.etag().is_some())]);
        let checksum = if cost <= HASHED_BYTES { firn_load::checksum(file, progress).ok() } else { None };
        let version =
            FileVersion { size: file.size, checksum: checksum.unwrap_or_default(), stamp: file.stamp.clone() };
        Ok(seen(&file.relative, &file.url, FileState::Preexisting, version))
    };
    files.into_iter().map(record).collect()
}

impl Loader {
    pub fn has_time_baseline(&self) -> Result<bool> {
        Ok(self.session.catalog.get(self.object.id)?.is_some_and(|now| pipe_of(&now).baseline.is_some()))
    }

    /// A pipe of format 6 told old files by their times. This applies that rule a last time, to all of its `files`,
    /// and records the result. Its memory must have caught up.
    pub fn replace_time_baseline(&self, files: &[StagedFile], progress: &Progress) -> Result<()> {
        let (id, catalog) = (self.object.id, &self.session.catalog);
        let Some(baseline) = catalog.get(id)?.and_then(|now| pipe_of(&now).baseline) else { return Ok(()) };
        let forgotten_until = self.memory.forgotten_until.filter(|time| self.object.created_on <= *time);
        let known: HashSet<String> = catalog.seen_files(id)?.into_iter().map(|known| known.name).collect();
        let is_old = |file: &&StagedFile| {
            Some(file.arrived()) < baseline.newest
                || baseline.names.binary_search(&file.relative).is_ok()
                || Some(file.modified) <= forgotten_until
        };
        let unknown = files.iter().filter(|file| !known.contains(&file.relative));
        let old = as_preexisting(unknown.filter(is_old).collect(), progress)?;
        catalog.write(|catalog| match catalog.get(id)? {
            Some(now) if pipe_of(&now).baseline.is_some() => {
                catalog.put_seen_files(id, &old)?;
                let definition = Definition::Pipe(Pipe { baseline: None, ..pipe_of(&now) });
                catalog.update(&Object { definition, ..now })
            }
            _ => Ok(()),
        })
    }

    /// Forgets a file once listings have missed it on as many days as a table remembers a load. `known` is all that
    /// the pipe has seen, and `files` all that its stage has.
    pub fn note_absences(&self, source: &Source, known: &[SeenFile], files: &[StagedFile]) -> Result<()> {
        // An empty folder may be a disk that is not mounted.
        if files.is_empty() && source.stage.folder().is_some() {
            return Ok(());
        }
        let (id, today) = (self.object.id, self.session.account.now().date_naive());
        let listed: HashSet<&str> = files.iter().map(|file| file.relative.as_str()).collect();
        let is_there = |file: &SeenFile| listed.contains(file.name.as_str()) || !source.finds(&file.name);
        let is_stale = |file: &&SeenFile| match file.absence {
            Some(absence) => is_there(file) || absence.last < today,
            None => !is_there(file),
        };
        let stale: Vec<&SeenFile> = known.iter().filter(is_stale).collect();
        if stale.is_empty() {
            return Ok(());
        }
        self.session.catalog.write(|catalog| {
            for file in stale {
                // Another process may have learnt more of it since.
                if catalog.seen_file(id, &file.name)?.as_ref() != Some(file) {
                    continue;
                }
                match if is_there(file) {
                    Some(SeenFile { absence: None, ..file.clone() })
                } else {
                    missed(file, today)
                } {
                    Some(file) => catalog.put_seen_files(id, &[file])?,
                    None => catalog.forget_seen_file(id, &file.name)?,
                }
            }
            Ok(())
        })
    }
}

/// `None` if it is to be forgotten. One that was never loaded is forgotten at once: if it comes again, it is an arrival.
fn missed(file: &SeenFile, today: NaiveDate) -> Option<SeenFile> {
    let days = file.absence.map_or(0, |absence| absence.days) + 1;
    let is_kept = file.state == FileState::Loaded && days <= LOAD_HISTORY_DAYS;
    is_kept.then(|| SeenFile { change: None, absence: Some(Absence { days, last: today }), ..file.clone() })
}

/// For a file that was seen to be deleted.
pub(super) fn note_removal(catalog: &Catalog, pipe: Uuid, name: &str) -> Result<()> {
    let was_never_loaded = |catalog: &Catalog| {
        catalog.seen_file(pipe, name).map(|known| known.is_some_and(|file| file.state != FileState::Loaded))
    };
    if !was_never_loaded(catalog)? {
        return Ok(());
    }
    catalog.write(|catalog| if was_never_loaded(catalog)? { catalog.forget_seen_file(pipe, name) } else { Ok(()) })
}
