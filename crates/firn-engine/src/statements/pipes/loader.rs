//! Loads a pipe's queue, a batch to a commit.
//!
//! A file leaves the queue after its receipt is committed, in the write that has the catalog remember it. After a crash
//! between the two it is still queued, and the receipt has it passed over.

use std::sync::Arc;

use chrono::TimeDelta;
use firn_catalog::{Kind, Object, PipeState, Queued, Transaction};
use firn_load::{CopyRequest, FileReport, OnError};
use firn_syntax::{CopyInto, quote_identifier};
use firn_table::Table;
use firn_types::{Error, OptionValue, Progress, Reason, Result, Setting};
use serde_json::{Value, json};
use uuid::Uuid;

use super::batch::{Batch, Handled};
use super::memory::Memory;
use super::source::{Source, copy_of, pipe_of};
use crate::objects::{notification, table};
use crate::state::bound::{Access, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::names::qualified;
use crate::state::rights::Principal;
use crate::state::runner::Invocation;
use crate::state::{Account, Remote, Session};
use crate::statements::copy;

const MOST_FILES: u32 = 2000;
/// So many files are listed in one notification.
const MOST_TOLD: usize = 200;
/// Before another look at a file that is being written.
const WRITER_PAUSE: TimeDelta = TimeDelta::seconds(1);

pub(super) struct Loader {
    pub session: Session,
    pub object: Object,
    pub copy: CopyInto,
    pub memory: Memory,
    /// It is halved after a batch fails, until the file at fault is alone.
    batch_files: u32,
}

/// What became of a batch.
#[derive(Default)]
pub(super) struct BatchReport {
    /// How many left the queue, or could not be read.
    pub taken: usize,
    pub reports: Vec<FileReport>,
    /// The queue may hold more that are ready.
    pub has_more: bool,
    pub error: Option<Error>,
}

/// COPY's request, with a pipe's rules.
pub(super) fn request(run: &Execution, copy: &CopyInto, target: &Object, table: &Table) -> Result<CopyRequest> {
    let mut request = copy::request(run, copy, target, table)?;
    if request.options.on_error == OnError::AbortStatement {
        request.options.on_error = OnError::SkipFileAt(1);
    }
    // A stage's defaults may hold these.
    (request.options.purge, request.options.force) = (false, false);
    request.layout(table.schema()).map(|_| request)
}

impl Loader {
    pub fn new(account: &Arc<Account>, remote: Option<Arc<Remote>>, object: Object) -> Result<Loader> {
        object.check_decrypted()?;
        let session = Session::on_behalf(account, remote, &object, pipe_of(&object).author)?;
        let copy = copy_of(&pipe_of(&object)).map_err(Error::unplaced)?;
        Ok(Loader { session, copy, memory: Memory::of(object.id), object, batch_files: MOST_FILES })
    }

    /// For one that lasts, while the pipe may be given to another role.
    pub fn follow_owner(&mut self) -> Result<()> {
        if let Some(pipe) = self.session.catalog.get(self.object.id)? {
            self.session.principal = Principal::Owner(pipe.owner);
        }
        Ok(())
    }

    pub fn source(&self) -> Result<Source> {
        Source::open(&self.session, &self.copy).map_err(Error::unplaced)
    }

    /// Brings its memory up to the table's newest version.
    pub fn catch_up(&mut self, source: &Source, progress: &Arc<Progress>) -> Result<()> {
        let name = &self.copy.table;
        let opened = self.session.look(Invocation::of("", progress), |run| table::open_to_read(run, name));
        self.memory.catch_up(&self.session.catalog, &opened.map_err(Error::unplaced)?.1, source)
    }

    /// An error holds up the whole pipe. One that may be a file's fault is in the report.
    pub fn load_next(&mut self, progress: &Arc<Progress>) -> Result<BatchReport> {
        let (id, catalog, now) = (self.object.id, &self.session.catalog, self.session.account.now());
        if catalog.get(id)?.is_none_or(|pipe| pipe_of(&pipe).is_paused) || catalog.queued(id, now, 1)?.is_empty() {
            return Ok(BatchReport::default());
        }
        self.load_batch(&Progress::inside(progress)).map_err(Error::unplaced)
    }

    fn load_batch(&mut self, progress: &Arc<Progress>) -> Result<BatchReport> {
        let (id, text, source) = (self.object.id, pipe_of(&self.object).copy, self.source()?);
        let subject = Access::named(&self.session, Kind::Table, &self.copy.table, Privilege::Insert)?;
        let needs = Needs { pipes: vec![self.object.clone()], ..subject.into() };
        self.session.run_with(Invocation { takes_share: true, ..Invocation::of(&text, progress) }, needs, |run| {
            let (target, mut table) = table::open(run, &self.copy.table, Writing::Load)?;
            let (request, catalog) = (request(run, &self.copy, &target, &table)?, &run.session.catalog);
            // Receipts name files by the stage that read them, even if it has only just been altered.
            let source = source.in_stage(request.stage.clone());
            self.memory.catch_up(catalog, &table, &source)?;
            let mut queued = catalog.queued(id, run.session.account.now(), self.batch_files)?;
            let (full, batch) = (queued.len(), Batch { run, pipe: id, request: &request });
            let loaded = batch.load(&mut table, &self.memory, &mut queued);
            table::pass_on_warnings(run, &mut table);
            progress.check_cancelled()?;
            let mut report = BatchReport { has_more: true, ..BatchReport::default() };
            let state = PipeState { is_stalled: false, ..catalog.pipe_state(id)? };
            match (loaded, &queued[..]) {
                (Ok(handled), _) => {
                    report.has_more =
                        handled.done.len() + handled.unfinished.len() < full || full == self.batch_files as usize;
                    self.batch_files = (self.batch_files * 2).min(MOST_FILES);
                    let last = handled.done.last().filter(|_| !handled.reports.is_empty());
                    let last_ingested = last.map(|last| (run.session.account.now(), last.name.clone()));
                    let state = PipeState { last_ingested: last_ingested.or(state.last_ingested), ..state };
                    self.memory.catch_up_and(catalog, &table, &source, |catalog| {
                        let faults = handled
                            .reports
                            .iter()
                            .filter_map(|own| Some((own.file.clone(), own.first_error.as_ref()?.message.clone())));
                        let unloaded = handled.unloaded.iter().cloned();
                        tell_of_faults(run.session, catalog, id, faults.chain(unloaded).collect())?;
                        finish(catalog, id, &handled, state)
                    })?;
                    handled
                        .reports
                        .iter()
                        .for_each(|own| run.session.account.count_work("pipe_file", own.status == "LOADED"));
                    (report.taken, report.reports) = (handled.done.len(), handled.reports);
                }
                (Err(error), _) if error.is(Reason::ColumnsChanged) => {}
                (Err(error), [file]) => {
                    let is_final = batch.record_failure(&mut table, file, &error)?;
                    self.memory.catch_up_and(catalog, &table, &source, |catalog| {
                        if is_final || file.failures == 0 {
                            tell_of_faults(run.session, catalog, id, vec![(file.name.clone(), error.with_its_hint())])?;
                        }
                        match is_final {
                            true => catalog.dequeue(id, &queued),
                            false => put_off(
                                catalog,
                                id,
                                file,
                                PipeState { error: Some(error.message().to_owned()), ..state },
                            ),
                        }
                    })?;
                    run.session.account.count_work("pipe_file", false);
                    (report.taken, report.error) = (1, Some(error));
                }
                (Err(error), []) => return Err(error),
                (Err(_), _) => self.batch_files = (queued.len() as u32 / 2).max(1),
            }
            Ok(report)
        })
    }
}

/// Tells the pipe's ERROR_INTEGRATION of these files, each with its first error.
fn tell_of_faults(session: &Session, catalog: &Transaction, pipe: Uuid, faults: Vec<(String, String)>) -> Result<()> {
    let messages = faults.iter().take(MOST_TOLD).map(|(file, error)| json!({ "fileName": file, "firstError": error }));
    if faults.is_empty() { Ok(()) } else { tell(&session.account, catalog, pipe, messages.collect()) }
}

pub(super) fn tell(account: &Account, catalog: &Transaction, pipe: Uuid, messages: Vec<Value>) -> Result<()> {
    let Some(object) = catalog.get(pipe)? else { return Ok(()) };
    let Some(integration) = pipe_of(&object).error_integration else { return Ok(()) };
    let (name, table) = (
        qualified(catalog, object.parent, &object.name)?,
        copy_of(&pipe_of(&object)).map(|copy| copy.table.to_string()),
    );
    let facts = json!({ "pipeName": name, "tableName": table.ok(), "messages": messages });
    let setting = Setting::new(notification::ON_ERROR, OptionValue::Word(quote_identifier(&integration)));
    notification::announce(account, catalog, &setting, "INGEST_FAILED_FILE", &name, facts)
}

fn finish(catalog: &Transaction, pipe: Uuid, handled: &Handled, mut state: PipeState) -> Result<()> {
    catalog.put_seen_files(pipe, &handled.learnt)?;
    catalog.dequeue(pipe, &handled.done)?;
    handled.unfinished.iter().try_for_each(|file| catalog.postpone(pipe, file, WRITER_PAUSE))?;
    if catalog.queue_length(pipe)? == 0 {
        state.error = None;
    }
    catalog.set_pipe_state(pipe, &state)
}

/// Each pause is twice the one before.
fn put_off(catalog: &Transaction, pipe: Uuid, file: &Queued, state: PipeState) -> Result<()> {
    let mut failed = file.clone();
    failed.failures += 1;
    catalog.postpone(pipe, &failed, TimeDelta::seconds(1 << file.failures.min(16)))?;
    catalog.set_pipe_state(pipe, &state)
}
