//! Chooses the files that a COPY reads.

use std::collections::HashSet;

use firn_table::{LOAD_HISTORY_DAYS, LoadHistory, LoadStatus, LoadedFile, Table};
use firn_types::{Code, Error, Progress, Result};

use crate::stage::{BEING_WRITTEN, Writers, in_parallel, requests_at_once};
use crate::{CopyOptions, CopyRequest, FileReport, Identity, Likeness, OnError, StagedFile, Validation};

const FILE_NOT_FOUND: Code = Code::new(91016, "22000");
pub const LOADED_BEFORE: &str = "File was loaded before.";
const UNCERTAIN: &str = "File may have been loaded before.";

#[derive(Default)]
pub struct Selection {
    pub files: Vec<StagedFile>,
    /// For files named in FILES that will not be read.
    pub reports: Vec<FileReport>,
    /// Names in FILES that no file has.
    pub missing: Vec<(String, Error)>,
    /// Files that an earlier COPY loaded and was to purge, but did not get to.
    pub unpurged: Vec<StagedFile>,
}

pub fn select(request: &CopyRequest, table: &Table, progress: &Progress) -> Result<Selection> {
    let mut missing = Vec::new();
    let mut candidates = match &request.files {
        Some(names) => named_files(request, names, &mut missing, progress)?,
        None => request.stage.list(&request.prefix, request.pattern.as_deref(), progress)?,
    };
    let history = &table.load_history_of(&candidates.iter().map(|file| file.url.as_str()).collect::<Vec<_>>())?;
    let (writers, mut reports) = (Writers::default(), Vec::new());
    // With nothing new, there is no need to look for writers.
    let is_known = |file: &StagedFile| history.latest(&file.url).is_some_and(|load| load.stamp == file.stamp);
    candidates.retain(|file| {
        let is_unfinished = (request.options.force || !is_known(file)) && writers.holds_back(file, progress);
        if is_unfinished {
            reports.push(FileReport::skipped(file.name.clone(), BEING_WRITTEN));
        }
        !is_unfinished
    });
    let mut selection = unloaded(candidates, &request.options, history, progress)?;
    selection.reports.extend(reports);
    selection.reports.retain(|_| request.files.is_some());
    Ok(Selection { missing, ..selection })
}

/// Those of `candidates` that `history` does not have, and a report for each of the others.
pub fn unloaded(
    candidates: Vec<StagedFile>,
    options: &CopyOptions,
    history: &LoadHistory,
    progress: &Progress,
) -> Result<Selection> {
    let compare = |file: &StagedFile| {
        let lists_errors = options.validation == Some(Validation::AllErrors);
        let counts = |load: &&LoadedFile| !options.force && (!lists_errors || load.status == LoadStatus::Loaded);
        let Some(load) = history.latest(&file.url).filter(counts) else { return Ok(None) };
        Identity::of(file, progress).compare_to_load(load).map(|likeness| Some((load, likeness)))
    };
    let compared = in_parallel(&candidates, requests_at_once(&candidates), progress, compare)?;
    let forgotten_until = history.forgotten_until().filter(|_| !options.load_uncertain_files && !options.force);
    let (mut selection, mut taken_bytes, mut forgotten) = (Selection::default(), 0, 0);
    for (file, earlier) in candidates.into_iter().zip(compared) {
        if options.size_limit.is_some_and(|limit| taken_bytes > limit) {
            break;
        }
        let reason = match earlier {
            Some((load, Likeness::Same)) => {
                if options.purge && was_to_be_purged(&file, load) {
                    selection.unpurged.push(file.clone());
                }
                LOADED_BEFORE
            }
            Some((_, Likeness::Unknown)) => {
                progress.warn(format!(
                    "Skipped '{}': it has a new ETag and the same size, and the firn that loaded it kept no checksum. \
                     If its content is new, load it with FORCE.",
                    file.name
                ));
                UNCERTAIN
            }
            None if Some(file.modified) <= forgotten_until && history.latest(&file.url).is_none() => {
                forgotten += 1;
                UNCERTAIN
            }
            Some((_, Likeness::Different)) | None => {
                taken_bytes += file.size;
                selection.files.push(file);
                continue;
            }
        };
        selection.reports.push(FileReport::skipped(file.name, reason));
    }
    if forgotten > 0 {
        progress.warn(format!(
            "Skipped {forgotten} file(s) older than the {LOAD_HISTORY_DAYS} days of load history, which may have been loaded. \
             To load them, set LOAD_UNCERTAIN_FILES = TRUE."
        ));
    }
    Ok(selection)
}

/// Whether this is the very file that a COPY with PURGE loaded, and not the same bytes staged again.
fn was_to_be_purged(file: &StagedFile, load: &LoadedFile) -> bool {
    let is_untouched = match file.etag() {
        // A listing gives finer times than a request for one file does.
        Some(_) => load.modified.timestamp() == file.modified.timestamp(),
        None => load.modified == file.modified,
    };
    load.purged && is_untouched && (load.stamp == file.stamp || load.stamp.is_empty())
}

fn named_files(
    request: &CopyRequest,
    names: &[String],
    missing: &mut Vec<(String, Error)>,
    progress: &Progress,
) -> Result<Vec<StagedFile>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    let found = in_parallel(names, request.stage.requests_at_once(), progress, |name| {
        request.stage.find(&request.prefix, name)
    })?;
    for (name, found) in names.iter().zip(found) {
        match found {
            Some(file) => files.extend(seen.insert(file.url.clone()).then_some(file)),
            None => {
                let shown = request.stage.shown_name(&request.prefix, name);
                let error = Error::data(FILE_NOT_FOUND, format!("Remote file '{shown}' was not found."));
                if request.options.on_error == OnError::AbortStatement {
                    let hint = "Each name in FILES is added to the stage path as it is, with no slash between.";
                    return Err(error.with_hint(hint));
                }
                missing.push((shown, error));
            }
        }
    }
    Ok(files)
}
