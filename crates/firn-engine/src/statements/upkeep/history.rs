//! UPKEEP_HISTORY, and STORAGE_LIFECYCLE_POLICY_HISTORY, which is the part of it that policies did.

use std::collections::HashMap;

use firn_catalog::{Chore, Job, Kind};
use firn_query::TableCall;
use firn_types::{Result, SqlType};
use serde_json::json;
use uuid::Uuid;

use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const MOST_ROWS: u64 = 10_000;

pub(super) fn chore_name(chore: Chore) -> &'static str {
    match chore {
        Chore::Join => "JOIN",
        Chore::Pack => "PACK",
        Chore::Vacuum => "VACUUM",
        Chore::Purge => "PURGE",
        Chore::ExpireRows => "EXPIRE_ROWS",
        Chore::ArchiveRows => "ARCHIVE_ROWS",
        Chore::Publish => "PUBLISH",
        Chore::Withdraw => "WITHDRAW",
    }
}

/// Whether the session may see a table's past. An error may quote a value, so that takes SELECT on it.
pub(super) fn reader(session: &Session) -> Result<impl FnMut(Uuid) -> bool> {
    let rights = session.rights()?;
    let (audits, mut known) = (rights.audits()?, HashMap::new());
    let may_read = move |id| match session.catalog.get(id) {
        Ok(Some(object)) => rights.reaches(&object) == Ok(true) && rights.holds(&object, &["SELECT"]) == Ok(true),
        _ => false,
    };
    Ok(move |id| audits || *known.entry(id).or_insert_with(|| may_read(id)))
}

/// The latest come first.
fn readable(session: &Session, table: Option<Uuid>) -> Result<Vec<Job>> {
    let (mut may_read, mut jobs) = (reader(session)?, session.account.with_history(|history| history.jobs())?);
    jobs.retain(|job| table.is_none_or(|id| id == job.table) && may_read(job.table));
    Ok(jobs)
}

pub(crate) fn of_call(session: &Session, call: &TableCall) -> Result<Outcome> {
    let is_of_policies = call.name.name != "UPKEEP_HISTORY";
    let subject = if is_of_policies { "REF_ENTITY_NAME" } else { "TABLE_NAME" };
    let [name, domain, start, end, limit] =
        call.arguments([subject, "REF_ENTITY_DOMAIN", "TIME_RANGE_START", "TIME_RANGE_END", "RESULT_LIMIT"])?;
    if domain.text()?.is_some_and(|domain| !domain.eq_ignore_ascii_case("table")) {
        return Err(domain.invalid("'TABLE'"));
    }
    let count = Some(limit.count()?.unwrap_or(100)).filter(|count| *count <= MOST_ROWS);
    let count = count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_ROWS}")))? as usize;
    let table = name.name()?.map(|name| session.object(Kind::Table, &name)).transpose()?;
    let (start, end, mut jobs) = (start.instant()?, end.instant()?, readable(session, table.map(|table| table.id))?);
    jobs.retain(|job| Some(job.started) >= start && end.is_none_or(|end| job.started <= end));
    Ok(listing(jobs, is_of_policies, count))
}

pub(crate) fn of_account(session: &Session, is_of_policies: bool) -> Result<Outcome> {
    Ok(listing(readable(session, None)?, is_of_policies, usize::MAX))
}

fn listing(mut jobs: Vec<Job>, is_of_policies: bool, count: usize) -> Outcome {
    jobs.retain(|job| !is_of_policies || matches!(job.chore, Chore::ExpireRows | Chore::ArchiveRows));
    jobs.truncate(count);
    let state = |job: &Job| if job.error.is_some() { "FAILED" } else { "SUCCEEDED" };
    if is_of_policies {
        return Listing::of(&jobs)
            .text("REF_ENTITY_NAME", |job| &job.name)
            .fixed("REF_ENTITY_DOMAIN", "TABLE")
            .text("STATE", state)
            .instant("START_TIME", |job| job.started)
            .instant("END_TIME", |job| job.ended)
            .document("EXECUTION_RESULT", SqlType::Variant, |job| {
                Some(json!({ "action": chore_name(job.chore), "rows": job.rows, "error": job.error }))
            })
            .finish();
    }
    Listing::of(&jobs)
        .text("TABLE_NAME", |job| &job.name)
        .text("ACTION", |job| chore_name(job.chore))
        .text("STATE", state)
        .instant("START_TIME", |job| job.started)
        .instant("END_TIME", |job| job.ended)
        .count("ROW_COUNT", |job| job.rows)
        .count("FILES_REMOVED", |job| job.files[0])
        .count("FILES_ADDED", |job| job.files[1])
        .count("BYTES_REMOVED", |job| job.bytes[0])
        .count("BYTES_ADDED", |job| job.bytes[1])
        .optional_text("ERROR_MESSAGE", |job| job.error.as_ref())
        .finish()
}
