//! One batch of a pipe's queue: judges its files, loads the new ones, and puts in the history why others were not.

use chrono::{DateTime, Utc};
use firn_catalog::{FileState, Queued, SeenFile};
use firn_load::stage::Writers;
use firn_load::{CopyRequest, Delivery, FileReport, StagedFile};
use firn_table::{CommitOutcome, FirstError, LoadStatus, LoadedFile, Table};
use firn_types::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::memory::{Memory, Verdict};
use crate::state::activity::Activity;
use crate::state::execution::Execution;

const MOST_BYTES: u64 = 256 << 20;
const CHANGED: &str = "File has changed since it was loaded, and a pipe loads each name once. \
                       To load all of it, give it a new name or COPY it.";
const TOUCHED: &str = "File was in the stage before the pipe, and may have changed since. REFRESH loads it.";

pub(super) struct Batch<'a> {
    pub run: &'a Execution<'a>,
    pub pipe: Uuid,
    pub request: &'a CopyRequest,
}

/// What is left to tell the catalog. A file that a rival has loaded meanwhile is in no list, and is judged again.
#[derive(Default)]
pub(super) struct Handled {
    pub reports: Vec<FileReport>,
    pub done: Vec<Queued>,
    /// Their writers still have them open.
    pub unfinished: Vec<Queued>,
    pub learnt: Vec<SeenFile>,
    /// Those that were missing or had changed, each with why it was not loaded.
    pub unloaded: Vec<(String, String)>,
}

impl Batch<'_> {
    /// `memory` must have caught up with `table`. It cuts `queued` down to the files that it has dealt with, or tried to.
    pub fn load(&self, table: &mut Table, memory: &Memory, queued: &mut Vec<Queued>) -> Result<Handled> {
        let (Batch { run, pipe, request }, now) = (self, self.run.session.account.now());
        let names: Vec<&str> = queued.iter().map(|file| file.name.as_str()).collect();
        let (found, mut bytes) = (request.stage.find_all(&names, run.progress)?, 0);
        let fitting = found.iter().take_while(|file| {
            let has_room = bytes < MOST_BYTES;
            bytes += file.as_ref().map_or(0, |file| file.size);
            has_room
        });
        queued.truncate(fitting.count());

        let (mut handled, writers) = (Handled::default(), Writers::default());
        let (mut files, mut waiting, mut unloaded) = (Vec::new(), Vec::new(), Vec::new());
        for (next, file) in queued.iter().zip(found) {
            let known = run.session.catalog.seen_file(*pipe, &next.name)?;
            let Some(file) = file else {
                if !memory.has_loaded(&request.stage.url_of(&next.name), known.as_ref()) {
                    unloaded.push(self.entry(next, None, "Remote file was not found.", now));
                }
                handled.done.push(next.clone());
                continue;
            };
            if writers.holds_back(&file, run.progress) {
                handled.unfinished.push(next.clone());
                continue;
            }
            match memory.judge(&file, known.as_ref(), next.is_asked, now, run.progress)? {
                Verdict::New => {
                    files.push(file);
                    waiting.push(next);
                    continue;
                }
                Verdict::Known(update) => handled.learnt.extend(update),
                Verdict::Changed(changed) => {
                    let reason = if changed.state == FileState::Loaded { CHANGED } else { TOUCHED };
                    let entry = self.entry(next, Some(&file), reason, now);
                    unloaded.push(LoadedFile { status: LoadStatus::LoadSkipped, ..entry });
                    handled.learnt.push(changed);
                }
            }
            handled.done.push(next.clone());
        }

        if !files.is_empty() {
            handled.reports = self.ingest(table, &files, &waiting)?;
            let mut reports = handled.reports.iter().peekable();
            for (file, next) in files.iter().zip(waiting) {
                if reports.next_if(|report| report.file == file.name).is_some() {
                    handled.done.push(next.clone());
                }
            }
        }
        let fault = |own: &LoadedFile| Some((own.name.clone(), own.first_error.as_ref()?.message.clone()));
        handled.unloaded = unloaded.iter().filter_map(fault).collect();
        record(table, &unloaded).map(|()| handled)
    }

    fn ingest(&self, table: &mut Table, files: &[StagedFile], waiting: &[&Queued]) -> Result<Vec<FileReport>> {
        let Batch { run, pipe, request } = self;
        let received: Vec<_> = waiting.iter().map(|file| file.received).collect();
        let delivery = Delivery { pipe: *pipe, received: &received };
        let memory = run.reserve_for_load(Some(table))?;
        let activity = Activity::begin(run.session, run.id, "COPY".into(), run.script, run.progress);
        let loaded = firn_load::ingest(table, request, (files, delivery), memory.limits, run.progress);
        let rows = loaded.iter().flatten().map(|report| report.rows_loaded).sum();
        activity.end(loaded, rows)
    }

    /// A file that could not be read shows in the history once. Returns whether its bytes are at fault, so that
    /// another try is of no use.
    pub fn record_failure(&self, table: &mut Table, queued: &Queued, error: &Error) -> Result<bool> {
        let now = self.run.session.account.now();
        if error.kind() == ErrorKind::Data {
            let file = self.request.stage.find("", &queued.name)?;
            let entry = self.entry(queued, file.as_ref(), error.message(), now);
            // With a checksum of any sort, the pipe remembers that this version has failed.
            return record(table, &[LoadedFile { checksum: "unread".to_owned(), ..entry }]).map(|()| true);
        }
        if queued.failures == 0 {
            record(table, &[self.entry(queued, None, error.message(), now)])?;
        }
        Ok(false)
    }

    fn entry(&self, queued: &Queued, file: Option<&StagedFile>, message: &str, now: DateTime<Utc>) -> LoadedFile {
        LoadedFile {
            name: self.request.stage.url_of(&queued.name),
            size: file.map_or(0, |file| file.size),
            stamp: file.map(|file| file.lasting_stamp().to_owned()).unwrap_or_default(),
            modified: file.map_or(queued.received, |file| file.modified),
            loaded_at: now,
            status: LoadStatus::LoadFailed,
            errors_seen: 1,
            error_limit: 1,
            first_error: Some(FirstError { message: message.to_owned(), line: None, character: None, column: None }),
            pipe: Some(self.pipe),
            received: Some(queued.received),
            ..LoadedFile::default()
        }
    }
}

/// Entries that add no rows hold whatever a rival has loaded.
fn record(table: &mut Table, entries: &[LoadedFile]) -> Result<()> {
    while !entries.is_empty() && table.commit_load(&[], entries)? == CommitOutcome::Raced {}
    Ok(())
}
