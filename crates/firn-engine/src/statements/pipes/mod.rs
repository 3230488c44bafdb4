//! Pipes. This file has their statements, and the calls behind Snowpipe's REST API.
//!
//! Files enter a pipe's queue in the catalog by `refresh`, by name, or as `arrivals` in its `source`. A `loader` empties
//! the queue, a `batch` at a time: on a `worker` in a server, or else in the statement that filled it. Its `memory`
//! says which files are new. A `listing` of the stage adds to that, and a `rebuild` of the table leaves it whole.
//! A bucket's `events` tell of arrivals sooner than a listing would.

mod arrivals;
mod batch;
mod events;
mod listing;
mod loader;
mod memory;
mod rebuild;
mod refresh;
mod source;
mod worker;

use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use firn_catalog::{Definition, Kind, Object, Pipe, PipeState, SeenFile, Transaction};
use firn_syntax::{CopyInto, ObjectName};
use firn_table::LoadedFile;
use firn_types::{Code, Error, Options, Progress, Result};
use serde_json::json;

use self::loader::Loader;
pub(crate) use self::rebuild::Rebuild;
pub(crate) use self::refresh::refresh;
use self::source::{Source, copy_of, pipe_of};
pub(crate) use self::worker::{Services, Worker};
use crate::objects::scope::Found;
use crate::objects::{access, notification, table};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::runner::Invocation;
use crate::state::{Outcome, Session};

/// Takes its own options out of `options`. `blank` says where the pipe will be. `files` gets what
/// [`register_files`] takes.
pub(crate) fn define(
    run: &Execution,
    blank: &Object,
    (copy, text): (&CopyInto, &str),
    options: &mut Options,
    files: &mut Option<String>,
) -> Result<Pipe> {
    let auto_ingests = options.remove("AUTO_INGEST").map_or(Ok(false), |setting| setting.boolean())?;
    // Of the ways in which a bucket's events travel, firn follows an SQS queue. It lists the bucket in any case.
    options.remove("AWS_SNS_TOPIC");
    let is_sqs = |own: &Object| matches!(&own.definition, Definition::NotificationIntegration { options } if notification::is_sqs(options));
    let queue = options.remove("INTEGRATION").filter(|setting| {
        let name = access::name_in(setting);
        name.and_then(|name| run.session.stored_child(firn_catalog::ROOT, Kind::Integration, &name.name))
            .is_ok_and(|own| is_sqs(&own))
    });
    let queue =
        queue.map(|setting| access::named(run.session, Kind::Integration, &setting).map(|own| own.name)).transpose()?;
    let is_refused = |setting: &&firn_types::Setting| match setting.name.as_str() {
        "FORCE" | "PURGE" | "RETURN_FAILED_ONLY" => setting.boolean() != Ok(false),
        "ON_ERROR" => setting.keyword().as_deref() == Some("ABORT_STATEMENT"),
        name => matches!(name, "SIZE_LIMIT" | "VALIDATION_MODE"),
    };
    let refused = copy
        .options
        .iter()
        .find(is_refused)
        .map(|setting| (format!("{} = {}", setting.name, setting.value), setting.span));
    if let Some((option, span)) = refused.or(copy.files.as_ref().map(|_| ("FILES".to_owned(), None))) {
        return Err(
            Error::compilation(Code::INVALID_VALUE, format!("the COPY of a pipe cannot have {option}")).at(span)
        );
    }
    let author = run.session.user.id;
    let mut session = Session::on_behalf(&run.session.account, run.session.remote.clone(), blank, author)?;
    let source = Source::open(&session, copy)?;
    session.look(Invocation::of(run.script, run.progress), |trial| {
        let (target, table) = table::bind_target(trial, &copy.table, Writing::Load)?;
        [Privilege::Insert, Privilege::Select].into_iter().try_for_each(|own| trial.uses(Access::of(&target, own)))?;
        loader::request(trial, copy, &target, &table)
    })?;
    if auto_ingests {
        *files = Some(serde_json::to_string(&listing::preexisting(&source, run.progress)?).map_err(Error::internal)?);
    }
    Ok(Pipe { author, copy: text.to_owned(), auto_ingests, queue, ..Pipe::default() })
}

/// The name of the table that it loads, as its own schema completes that.
pub(crate) fn target_of(session: &Session, pipe: &Object) -> Result<ObjectName> {
    let (name, found) = (copy_of(&pipe_of(pipe))?.table, crate::objects::scope::found(session, pipe.clone())?);
    Ok(ObjectName {
        database: name.database.or(Some(found.database)),
        schema: name.schema.or(Some(found.schema)),
        span: None,
        ..name
    })
}

/// Stores the files that were there before a pipe, in the write that gives it its name.
pub(crate) fn register_files(catalog: &Transaction, pipe: &Object, files: &str) -> Result<()> {
    catalog.put_seen_files(pipe.id, &serde_json::from_str::<Vec<SeenFile>>(files).map_err(Error::internal)?)
}

/// Empties the queue here, if no server will.
pub(crate) fn load_unless_served(run: &Execution, object: Object) -> Result<()> {
    drain_unless_served(run, || Loader::new(&run.session.account, None, object))
}

fn drain_unless_served(run: &Execution, loader: impl FnOnce() -> Result<Loader>) -> Result<()> {
    let account = &run.session.account;
    account.wake();
    if run.session.remote.is_some() || account.has_server() {
        return Ok(());
    }
    let (mut loader, mut failed) = (loader()?, 0);
    loader.session.locks.timeout = run.session.locks.timeout;
    loop {
        let batch = loader.load_next(run.progress)?;
        failed += batch.reports.iter().filter(|report| report.status != "LOADED").count()
            + usize::from(batch.error.is_some());
        if !batch.has_more {
            break;
        }
    }
    if failed > 0 {
        run.progress.warn(format!("{failed} file(s) had errors. COPY_HISTORY gives the first of each."));
    }
    Ok(())
}

/// SYSTEM$PIPE_STATUS.
pub(crate) fn status(session: &Session, object: &Object) -> Result<String> {
    let (catalog, time) = (&session.catalog, |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Millis, true));
    let PipeState { error, is_stalled, last_ingested } = catalog.pipe_state(object.id)?;
    let state = match &error {
        _ if pipe_of(object).is_paused => "PAUSED",
        Some(error) if is_stalled && error.contains("does not exist") => "STOPPED_MISSING_OBJECT",
        _ if is_stalled => "STALLED_EXECUTION_ERROR",
        _ => "RUNNING",
    };
    let oldest = catalog.queued(object.id, DateTime::<Utc>::MAX_UTC, 1)?.pop();
    let changed = catalog.changed_files(object.id)?;
    let mut status = json!({
        "executionState": state,
        "pendingFileCount": catalog.queue_length(object.id)?,
        "oldestFileTimestamp": oldest.map(|file| time(file.received)),
        "lastIngestedTimestamp": last_ingested.as_ref().map(|(when, _)| time(*when)),
        "lastIngestedFilePath": last_ingested.map(|(_, name)| name),
        "changedFileCount": (!changed.is_empty()).then_some(changed.len()),
        "lastChangedTimestamp": changed.last().and_then(|file| file.change.as_ref()).map(|change| time(change.noticed)),
        "lastChangedFilePath": changed.last().map(|file| &file.name),
        "error": error,
    });
    status.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(status.to_string())
}

pub(crate) fn show(pipes: &[Found]) -> Outcome {
    Listing::of(pipes)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .text("database_name", |found| &found.database)
        .text("schema_name", |found| &found.schema)
        .text("definition", |found| firn_syntax::without_secrets(&pipe_of(&found.object).copy))
        .text("owner", |found| &found.owner)
        .fixed("notification_channel", None)
        .text("comment", Found::comment)
        .fixed("integration", None)
        .optional_text("pattern", |found| copy_of(&pipe_of(&found.object)).ok()?.pattern)
        .optional_text("error_integration", |found| pipe_of(&found.object).error_integration)
        .fixed("owner_role_type", "ROLE")
        .fixed("invalid_reason", None)
        .boolean("auto_ingest", |found| {
            matches!(found.object.definition, Definition::Pipe(Pipe { auto_ingests: true, .. }))
        })
        .finish()
}

/// What a pipe has loaded.
pub struct PipeReport {
    /// The URL of the pipe's location, from which the paths count.
    pub location: String,
    /// Oldest first.
    pub loads: Vec<(String, LoadedFile)>,
    /// When the report was made.
    pub time: DateTime<Utc>,
}

impl Session {
    /// A REST client sends a pipe's name as it was typed or as it is stored.
    fn loader_of(&self, typed: &str, privilege: Privilege) -> Result<Loader> {
        let parts = <[String; 3]>::try_from(typed.split('.').map(str::to_owned).collect::<Vec<_>>()).ok();
        let exact = parts.map(|[database, schema, name]| ObjectName {
            database: Some(database),
            schema: Some(schema),
            name,
            span: None,
        });
        let object = exact.and_then(|name| self.object(Kind::Pipe, &name).ok());
        let object = object.map_or_else(|| self.object(Kind::Pipe, &ObjectName::parse(typed, None)?), Ok)?;
        self.authorise(&Access::of(&object, privilege))?;
        Loader::new(&self.account, self.remote.clone(), object)
    }

    /// The files are queued durably when this returns. Those that miss the pipe's PATTERN are passed over.
    pub fn insert_files(&self, pipe: &str, paths: &[String]) -> Result<Vec<String>> {
        let loader = self.loader_of(pipe, Privilege::Operate)?;
        let source = loader.source()?;
        let names: Vec<String> = paths.iter().map(|path| source.name_of(path)).collect();
        if let Some(name) = names.iter().find(|name| !firn_load::stage::is_stage_name(name)) {
            return Err(firn_load::stage::invalid_path(name));
        }
        self.catalog
            .write(|catalog| catalog.enqueue(loader.object.id, names.iter().filter(|name| source.has(name)), true))?;
        self.account.wake();
        Ok(paths.iter().zip(&names).filter(|(_, name)| !source.has(name)).map(|(path, _)| path.clone()).collect())
    }

    pub fn pipe_report(&self, pipe: &str) -> Result<PipeReport> {
        let (mut loader, progress) = (self.loader_of(pipe, Privilege::Monitor)?, Arc::<Progress>::default());
        let source = loader.source()?;
        let (_, table) =
            loader.session.look(Invocation::of("", &progress), |run| table::open_to_read(run, &loader.copy.table))?;
        let (history, location) = (table.load_history()?, source.stage.url_of(&source.name_of("")));
        let with_path =
            |load: &LoadedFile| (load.name.strip_prefix(&location).unwrap_or(&load.name).to_owned(), load.clone());
        let own = history.files().iter().filter(|load| load.pipe == Some(loader.object.id));
        Ok(PipeReport { loads: own.map(with_path).collect(), location, time: self.account.now() })
    }
}
