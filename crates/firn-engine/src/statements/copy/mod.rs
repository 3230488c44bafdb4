//! COPY INTO a table: turns the statement into a request for firn-load, and its reports into the result.

mod columns;
mod validation;

use firn_catalog::{Kind, LoadDefaults, Object};
use firn_load::{CopyOptions, CopyRequest, FileReport, Stage};
use firn_syntax::{CopyInto, CopySource, quote_identifier};
use firn_table::{FirstError, LoadStatus, LoadedFile, Table};
use firn_types::{Code, Error, Options, Reason, Result};

use self::columns::Choice;
pub(crate) use self::columns::left_out;
pub(crate) use self::validation::{validate, validate_pipe_load};
use super::{BoundStatement, bound_to_retry, writing};
use crate::objects::stage::{self, OpenStage};
use crate::objects::{access, file_format, load_defaults, table};
use crate::state::Outcome;
use crate::state::bound::{Access, Privilege, Securable};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;

const NO_SUCH_TARGET: Code = Code::new(1757, "42601");
const FOREIGN_TABLE_STAGE: Code = Code::new(1023, "42601");

pub(super) fn bind<'s>(run: &Execution, copy: &'s CopyInto) -> Result<BoundStatement<'s>> {
    let (target, table) =
        table::bind_target(run, &copy.table, Writing::Load).map_err(|error| missing_target(error, copy))?;
    let request = request(run, copy, &target, &table)?;
    Ok(bound_to_retry(writing(&target, Writing::Load, Privilege::Insert), move |run| {
        load(run, copy, &target, &request)
    }))
}

fn load(run: &mut Execution, copy: &CopyInto, target: &Object, request: &CopyRequest) -> Result<Option<Outcome>> {
    let mut table = table::begin_writing(run, target)?;
    if let Some(mode) = request.options.validation {
        return validation::dry_run(run, &table, request, mode).map(Some);
    }
    let memory = run.reserve_for_load(Some(&table))?;
    run.session.last_loads.insert(target.id, request.job.clone());
    let reports = firn_load::copy(&mut table, request, memory.limits, run.progress);
    table::pass_on_warnings(run, &mut table);
    let mut reports = match reports {
        // Loads that add columns at the same time get in each other's way, but one of them always gets through.
        Err(error) if request.evolves && error.is(Reason::ColumnsChanged) => return Ok(None),
        reports => reports
            .inspect_err(|error| note_abort(run, target, |name| request.stage.url_of(name), &request.prefix, error))?,
    };
    if reports.is_empty() {
        return Ok(Some(Outcome::Status("Copy executed with 0 files processed.".into())));
    }
    if let Some(warning) = loss_warning(&reports) {
        let has_kept = reports.iter().any(|report| report.rows_parsed > report.rows_loaded);
        let listing =
            format!("\n  To list them: SELECT * FROM TABLE(VALIDATE({}, JOB_ID => '{}'))", copy.table, request.job);
        run.progress.warn(if has_kept { warning + &listing } else { warning });
    }
    if request.options.return_failed_only {
        reports.retain(|report| report.status != "LOADED");
    }
    Ok(Some(result(&reports)))
}

/// For COPY_HISTORY alone: no COPY skips a file because of it. `source` stands in if the error names no file.
pub(crate) fn note_abort(
    run: &Execution,
    target: &Object,
    url_of: impl Fn(&str) -> String,
    source: &str,
    error: &Error,
) {
    let (name, line) = error.file().unwrap_or((source, None));
    let load = LoadedFile {
        name: if name.contains("://") { name.to_owned() } else { url_of(name) },
        job: run.id.to_string(),
        loaded_at: run.session.account.now(),
        status: LoadStatus::LoadFailed,
        errors_seen: 1,
        error_limit: 1,
        first_error: Some(FirstError { message: error.message().to_owned(), line, character: None, column: None }),
        ..LoadedFile::default()
    };
    let details = serde_json::to_string(&load).map_err(Error::internal);
    let added = run.session.account.with_history(|history| history.add_aborted_load(target.id, &details?));
    added.unwrap_or_else(|error| run.progress.warn(error.message()));
}

pub(crate) fn request(run: &Execution, copy: &CopyInto, target: &Object, table: &Table) -> Result<CopyRequest> {
    let mut own_options = copy.options.clone();
    let (stage, prefix, stage_defaults) = source(run, &copy.source, target, &mut own_options)?;

    // The statement comes before the stage, and the stage before the table. Copy options add up; formats do not.
    let table_defaults = load_defaults::of(target);
    let default_format = stage_defaults.file_format.as_ref().or(table_defaults.file_format.as_ref());
    let include_metadata = own_options.remove("INCLUDE_METADATA");
    let options = CopyOptions::from_options(&table_defaults.copy_options)?
        .with_defaults(&stage_defaults.copy_options)?
        .overridden_by(&own_options)?;
    let format = file_format::choose(run.session, copy.file_format.as_ref(), default_format)?;
    let (match_by_name, include_metadata) = (options.match_by_name, include_metadata.as_ref());
    if table::evolves(target) && match_by_name.is_some() {
        run.uses(Access::of(target, Privilege::EvolveSchema))?;
    }
    Ok(CopyRequest {
        table_name: target.name.clone(),
        job: run.id.to_string(),
        columns: Choice { run, copy, target, format: &format, match_by_name, include_metadata }
            .sources(table.schema())?,
        picks_fields: match_by_name.is_none() && (!copy.columns.is_empty() || copy.transformation.is_some()),
        evolves: table::evolves(target),
        stage,
        prefix,
        files: copy.files.clone(),
        pattern: copy.pattern.clone(),
        format,
        options,
    })
}

/// COPY has its own words for a missing table.
fn missing_target(error: Error, copy: &CopyInto) -> Error {
    if !error.is(Reason::TableNotFound) {
        return error;
    }
    let reworded = Error::compilation(NO_SUCH_TARGET, format!("Table '{}' does not exist", copy.table));
    error.hint().into_iter().fold(reworded.at(error.span()), Error::with_hint)
}

/// The stage to read, the prefix within it, and its defaults.
fn source(
    run: &Execution,
    source: &CopySource,
    target: &Object,
    options: &mut Options,
) -> Result<(Stage, String, LoadDefaults)> {
    let reference = match source {
        CopySource::Stage(reference) => reference,
        CopySource::Url { url, span } => {
            let (stage, prefix) = access::bare_location(run.session, url, options).map_err(|error| error.at(*span))?;
            run.uses(Access { on: Securable::Location(url.clone()), privilege: Privilege::Read })?;
            return Ok((stage, prefix, LoadDefaults::default()));
        }
    };
    access::refuse_options(options)?;
    let OpenStage { stage, defaults, owner } = stage::bind(run, reference, Privilege::Read)?;
    if let Some(other) = owner.filter(|owner| owner.kind() == Kind::Table && owner.id != target.id) {
        let message = format!("The stage of table '{}' can load only that table.", quote_identifier(&other.name));
        return Err(Error::compilation(FOREIGN_TABLE_STAGE, message)
            .with_hint("Use a named stage, or @~, for files that several tables load.")
            .at(reference.span));
    }
    Ok((stage, reference.path.clone(), defaults))
}

/// A COPY that drops rows still succeeds, so say so where nobody has to read its result to notice.
fn loss_warning(reports: &[FileReport]) -> Option<String> {
    let with_status = |status| reports.iter().filter(move |report| report.status == status);
    let rejected: u64 = with_status("PARTIALLY_LOADED").map(|report| report.rows_parsed - report.rows_loaded).sum();
    let failed = with_status("LOAD_FAILED").count() as u64;
    let were = |count, noun| if count == 1 { format!("1 {noun} was") } else { format!("{count} {noun}s were") };
    let losses = match (rejected, failed) {
        (0, 0) => return None,
        (_, 0) => format!("{} rejected", were(rejected, "row")),
        (0, _) => format!("{} not loaded", were(failed, "file")),
        _ => format!("{} rejected and {} not loaded", were(rejected, "row"), were(failed, "file")),
    };
    let loaded: u64 = reports.iter().map(|report| report.rows_loaded).sum();
    Some(format!("{losses}; {} loaded. The result gives each file's first error.", were(loaded, "row")))
}

fn result(reports: &[FileReport]) -> Outcome {
    Listing::of(reports)
        .text("file", |report| &report.file)
        .text("status", |report| report.status)
        .count("rows_parsed", |report| report.rows_parsed)
        .count("rows_loaded", |report| report.rows_loaded)
        .count("error_limit", |report| report.error_limit)
        .count("errors_seen", |report| report.errors_seen)
        .optional_text("first_error", |report| Some(&report.first_error.as_ref()?.message))
        .count("first_error_line", |report| report.first_error.as_ref()?.line)
        .count("first_error_character", |report| report.first_error.as_ref()?.character)
        .optional_text("first_error_column_name", |report| report.first_error.as_ref()?.column.as_ref())
        .finish()
}
