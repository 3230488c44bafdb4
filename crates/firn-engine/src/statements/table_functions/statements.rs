//! QUERY_HISTORY, LOAD_PROFILE, LOAD_TIMELINE and WAREHOUSE_METERING_HISTORY.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Kind, ROOT, Wanted};
use firn_query::TableCall;
use firn_types::{Code, Error, ErrorKind, Phase, Profile, Result};

use crate::objects::scope;
use crate::state::activity::Record;
use crate::state::bound::{Access, Privilege};
use crate::state::outcome::Listing;
use crate::state::privileges::MONITOR_USAGE;
use crate::state::{Outcome, Session};

pub(super) const MOST_STATEMENTS: u32 = 10_000;
const HOUR_MS: i64 = 3_600_000;

pub(super) fn query_history(session: &Session, call: &TableCall) -> Result<Outcome> {
    const RANGE: [&str; 3] = ["END_TIME_RANGE_START", "END_TIME_RANGE_END", "RESULT_LIMIT"];
    let subject = match call.name.name.as_str() {
        "QUERY_HISTORY_BY_SESSION" => "SESSION_ID",
        "QUERY_HISTORY_BY_USER" => "USER_NAME",
        "QUERY_HISTORY_BY_WAREHOUSE" => "WAREHOUSE_NAME",
        _ => "",
    };
    let (chosen, [start, end, limit]) = match subject {
        "" => (None, call.arguments(RANGE)?),
        _ => {
            call.arguments([subject, RANGE[0], RANGE[1], RANGE[2]]).map(|[chosen, range @ ..]| (Some(chosen), range))?
        }
    };
    let name = || chosen.map_or(Ok(None), |chosen| chosen.name()).map(|name| name.map(|name| name.name));
    let [start, end] =
        [start.instant()?, end.instant()?].map(|instant| instant.map(|instant| instant.timestamp_millis()));
    let (mut wanted, warehouse) =
        (Wanted { ended: (start, end), ..Wanted::default() }, (subject == "WAREHOUSE_NAME").then(name));
    let warehouse = warehouse.transpose()?.map(|name| name.or(session.warehouse.clone()).unwrap_or_default());
    wanted.warehouse = warehouse.as_deref();
    if let Some(chosen) = chosen.filter(|_| subject == "SESSION_ID") {
        wanted.session = Some(chosen.count()?.map_or(session.id, u64::cast_signed));
    }
    if subject == "USER_NAME" {
        wanted.user = Some(
            name()?.map_or(Ok(session.user.id), |name| session.child(ROOT, Kind::User, &name).map(|user| user.id))?,
        );
    }
    let count = u32::try_from(limit.count()?.unwrap_or(100)).ok().filter(|count| *count <= MOST_STATEMENTS);
    statements(session, wanted, count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_STATEMENTS}")))?)
}

/// Those that run in this process, each with whether it is queued, and then those that have ended.
pub(super) fn records(session: &Session, mut wanted: Wanted<'_>, limit: u32) -> Result<Vec<(Record, bool)>> {
    let oversight = session.may_watch()?;
    wanted.user = wanted.user.or(oversight.only_user());
    let is_wanted = |record: &Record| {
        wanted.ended.1.is_none()
            && oversight.covers(record)
            && wanted.id.is_none_or(|id| id == record.id)
            && wanted.user.is_none_or(|user| user == record.user.id)
            && wanted.session.is_none_or(|session| session == record.session)
            && wanted.warehouse.is_none_or(|name| record.warehouse.as_deref() == Some(name))
    };
    let mut found = BTreeMap::new();
    for running in session.account.running().values().filter(|running| is_wanted(&running.record)) {
        found.insert(running.record.id, (running.record.clone(), running.ticket.is_some()));
    }
    let is_all_shown = oversight.is_total() || oversight.only_user().is_some();
    let most = if is_all_shown { limit } else { u32::MAX };
    for details in session.account.with_history(|history| history.statements(&wanted, most))? {
        let record: Record =
            serde_json::from_str(&details).map_err(|cause| Error::storage("read the history", cause))?;
        if oversight.covers(&record) {
            found.insert(record.id, (record, false));
        }
    }
    Ok(found.into_values().rev().take(limit as usize).collect())
}

pub(super) fn statements(session: &Session, wanted: Wanted<'_>, limit: u32) -> Result<Outcome> {
    let elapsed =
        |record: &Record| (record.ended.unwrap_or_else(Utc::now) - record.started).num_milliseconds().max(0) as u64;
    Ok(Listing::of(&records(session, wanted, limit)?)
        .text("QUERY_ID", |(record, _)| record.id.to_string())
        // An earlier firn kept more of some statements.
        .text("QUERY_TEXT", |(record, _)| match record.role {
            Some(_) => record.text.clone(),
            None => firn_syntax::without_secrets(&record.text),
        })
        .optional_text("DATABASE_NAME", |(record, _)| record.database.as_ref())
        .optional_text("SCHEMA_NAME", |(record, _)| record.schema.as_ref())
        .text("QUERY_TYPE", |(record, _)| &record.kind)
        .integer("SESSION_ID", |(record, _)| record.session)
        .text("USER_NAME", |(record, _)| &record.user.name)
        .optional_text("ROLE_NAME", |(record, _)| record.role.as_ref())
        .optional_text("WAREHOUSE_NAME", |(record, _)| record.warehouse.as_ref())
        .optional_text("WAREHOUSE_SIZE", |(record, _)| record.size.as_ref())
        .text("QUERY_TAG", |(record, _)| &record.tag)
        .text("EXECUTION_STATUS", |(record, is_queued)| match record {
            Record { error: Some(_), .. } => "FAILED_WITH_ERROR",
            Record { ended: Some(_), .. } => "SUCCESS",
            _ if *is_queued => "QUEUED",
            _ => "RUNNING",
        })
        .integer("ERROR_CODE", |(record, _)| record.error.as_ref().map(|(number, _)| i64::from(*number)))
        .optional_text("ERROR_MESSAGE", |(record, _)| record.error.as_ref().map(|(_, message)| message))
        .instant("START_TIME", |(record, _)| record.started)
        .instant("END_TIME", |(record, _)| record.ended)
        .count("TOTAL_ELAPSED_TIME", |(record, _)| elapsed(record))
        .count("BYTES_SCANNED", |(record, _)| record.profile.as_ref().map(|_| record.bytes))
        .count("ROWS_PRODUCED", |(record, _)| record.rows)
        .count("EXECUTION_TIME", |(record, _)| elapsed(record).saturating_sub(record.queued_ms))
        .count("QUEUED_OVERLOAD_TIME", |(record, _)| record.queued_ms)
        .float("CREDITS_USED_CLOUD_SERVICES", |_| Some(0.0))
        .count("ROWS_INSERTED", |(record, _)| rows_of(record, &["INSERT", "MULTI_TABLE_INSERT", "COPY"]))
        .count("ROWS_UPDATED", |(record, _)| rows_of(record, &["UPDATE"]))
        .count("ROWS_DELETED", |(record, _)| rows_of(record, &["DELETE"]))
        .count("ROWS_UNLOADED", |(record, _)| rows_of(record, &["UNLOAD"]))
        .array("WARNINGS", |(record, _)| record.warnings.clone().into())
        .finish())
}

/// The record has one count, which a MERGE does not split.
fn rows_of(record: &Record, kinds: &[&str]) -> Option<u64> {
    kinds.contains(&record.kind.as_str()).then_some(record.rows)
}

/// A load's start, and its profile.
fn profile_of(session: &Session, call: &TableCall) -> Result<(DateTime<Utc>, Profile)> {
    let [statement] = call.arguments(["QUERY_ID"])?;
    let typed = statement.text()?.unwrap_or_else(|| "-1".into());
    let id = session.results.id_of(&typed).unwrap_or_default();
    let found = records(session, Wanted { id: Some(id), ..Wanted::default() }, 1)?.pop();
    found.and_then(|(record, _)| Some((record.started, record.profile?))).ok_or_else(|| {
        Error::new(
            ErrorKind::Statement,
            Code::new(709, "02000"),
            format!("Statement {typed} is not a load that has ended"),
        )
    })
}

fn ms(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// A row for each unit of work that a thread had a part in. Times count from the statement's start.
pub(super) fn load_timeline(session: &Session, call: &TableCall) -> Result<Outcome> {
    let (started, profile) = profile_of(session, call)?;
    let since = |time: std::time::SystemTime| Some(ms(time.duration_since(started.into()).unwrap_or_default()));
    Ok(Listing::of(&profile.stints)
        .count("THREAD", |stint| stint.thread as u64 + 1)
        .float("START_MS", |stint| since(stint.began))
        .float("END_MS", |stint| since(stint.ended))
        .float("READING_MS", |stint| Some(ms(stint.times.reading)))
        .float("CONVERTING_MS", |stint| Some(ms(stint.times.converting)))
        .float("WRITING_MS", |stint| Some(ms(stint.times.writing)))
        .finish())
}

/// A row for each phase, and one for each thread.
pub(super) fn load_profile(session: &Session, call: &TableCall) -> Result<Outcome> {
    let (_, Profile { phases, threads, .. }) = profile_of(session, call)?;
    let of_phases = Profile::PHASE_NAMES.iter().zip(phases).map(|(name, took)| ("phase", name.to_string(), took, None));
    let of_threads = threads.iter().zip(1..).map(|(times, number): (_, u32)| {
        ("thread", number.to_string(), times.reading + times.converting + times.writing, Some(*times))
    });
    let loading = phases[Phase::Loading as usize];
    Ok(Listing::of(&of_phases.chain(of_threads).collect::<Vec<_>>())
        .text("KIND", |(kind, ..)| kind)
        .text("NAME", |(_, name, ..)| name)
        .float("MILLISECONDS", |(_, _, took, _)| Some(ms(*took)))
        .float("BUSY_PERCENT", |(_, _, took, times)| {
            times.map(|_| (1000.0 * took.div_duration_f64(loading)).round() / 10.0)
        })
        .float("READING_MS", |(.., times)| times.map(|times| ms(times.reading)))
        .float("CONVERTING_MS", |(.., times)| times.map(|times| ms(times.converting)))
        .float("WRITING_MS", |(.., times)| times.map(|times| ms(times.writing)))
        .finish())
}

pub(super) fn metering_history(session: &Session, call: &TableCall) -> Result<Outcome> {
    let [start, end, name] = call.arguments(["DATE_RANGE_START", "DATE_RANGE_END", "WAREHOUSE_NAME"])?;
    let start = start.instant()?.unwrap_or_else(|| Utc::now() - TimeDelta::hours(12));
    metering(session, start, end.instant()?, name.name()?.map(|name| name.name))
}

/// A credit is a node that is up for an hour. There is a row for each hour that overlaps the span.
pub(super) fn metering(
    session: &Session,
    start: DateTime<Utc>,
    end: Option<DateTime<Utc>>,
    name: Option<String>,
) -> Result<Outcome> {
    let now = Utc::now().timestamp_millis();
    let hour_of = |time: i64| time - time.rem_euclid(HOUR_MS);
    let (start, end) =
        (hour_of(start.timestamp_millis()), end.map_or(now, |end| hour_of(end.timestamp_millis()) + HOUR_MS).min(now));
    let mut credits = BTreeMap::<(i64, String), f64>::new();
    for uptime in session.account.with_history(|history| history.uptimes(start, end + 1))? {
        let (since, until) = (uptime.since.max(start), uptime.until.min(end));
        for hour in (hour_of(since)..=until).step_by(HOUR_MS as usize).filter(|hour| *hour < end) {
            let hours = (until.min(hour + HOUR_MS) - since.max(hour)) as f64 / HOUR_MS as f64;
            *credits.entry((hour, uptime.name.clone())).or_default() += hours * f64::from(uptime.nodes);
        }
    }
    let rights = session.rights()?;
    let sees_all = rights.holds_on_account(MONITOR_USAGE)? || rights.audits()?;
    let mut monitored = scope::select(session, Kind::Warehouse, None)?;
    monitored.retain(|found| session.may(&Access::of(&found.object, Privilege::Monitor)) == Ok(true));
    credits.retain(|(_, own), _| {
        name.as_ref().is_none_or(|name| name == own)
            && (sees_all || monitored.iter().any(|found| found.object.name == *own))
    });
    Ok(Listing::of(&credits.into_iter().collect::<Vec<_>>())
        .instant("START_TIME", |((hour, _), _)| DateTime::from_timestamp_millis(*hour))
        .instant("END_TIME", |((hour, _), _)| DateTime::from_timestamp_millis(hour + HOUR_MS))
        .text("WAREHOUSE_NAME", |((_, name), _)| name)
        .float("CREDITS_USED", |(_, credits)| Some(*credits))
        .float("CREDITS_USED_COMPUTE", |(_, credits)| Some(*credits))
        .float("CREDITS_USED_CLOUD_SERVICES", |_| Some(0.0))
        .finish())
}
