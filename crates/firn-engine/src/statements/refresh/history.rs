//! DYNAMIC_TABLE_REFRESH_HISTORY, and the result of a refresh that was asked for.

use chrono::{DateTime, Utc};
use firn_catalog::{Kind, Object, RefreshAction, RefreshRun, RefreshTrigger};
use firn_query::TableCall;
use firn_types::{Result, SqlType};
use serde_json::json;

use crate::objects::scope;
use crate::state::bound::{Access, Privilege};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const MOST_ROWS: u64 = 10_000;

pub(super) fn action_name(action: RefreshAction) -> &'static str {
    match action {
        RefreshAction::NoData => "NO_DATA",
        RefreshAction::Incremental => "INCREMENTAL",
        RefreshAction::Full => "FULL",
        RefreshAction::Reinitialize => "REINITIALIZE",
    }
}

pub(super) fn summary(session: &Session, done: &[(Object, RefreshRun)]) -> Result<Outcome> {
    let named =
        |(object, run): &(Object, RefreshRun)| Ok((session.qualified(object.parent, &object.name)?, run.clone()));
    Ok(Listing::of(&done.iter().map(named).collect::<Result<Vec<_>>>()?)
        .text("dt_name", |(name, _)| name)
        .text("statistics", |(_, run)| match run.action {
            Some(RefreshAction::NoData) => "No new data".to_owned(),
            _ => json!({ "insertedRows": run.inserted, "deletedRows": run.deleted }).to_string(),
        })
        .optional_text("refresh_action", |(_, run)| run.action.map(action_name))
        .instant("data_timestamp", |(_, run)| run.data_time)
        .finish())
}

pub(crate) fn of_call(session: &Session, call: &TableCall) -> Result<Outcome> {
    let [start, end, limit, name, prefix, only_errors] = call.arguments([
        "DATA_TIMESTAMP_START",
        "DATA_TIMESTAMP_END",
        "RESULT_LIMIT",
        "NAME",
        "NAME_PREFIX",
        "ERROR_ONLY",
    ])?;
    let count = Some(limit.count()?.unwrap_or(100)).filter(|count| *count <= MOST_ROWS);
    let count = count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_ROWS}")))? as usize;
    let table = name.name()?.map(|name| session.object(Kind::Table, &name)).transpose()?;
    let span = start.instant()?.unwrap_or_default()..=end.instant()?.unwrap_or(DateTime::<Utc>::MAX_UTC);
    let (prefix, only_errors) =
        (prefix.text()?.unwrap_or_default().to_uppercase(), only_errors.boolean()? == Some(true));
    let tables = table.map_or_else(|| session.catalog.dynamic_tables(), |table| Ok(vec![table]))?;
    let is_wanted = |name: &str, run: &RefreshRun| {
        name.to_uppercase().starts_with(&prefix)
            && span.contains(&run.data_time)
            && (!only_errors || run.error.is_some())
    };
    listing(session, tables, count, is_wanted)
}

pub(crate) fn of_account(session: &Session) -> Result<Outcome> {
    listing(session, session.catalog.dynamic_tables()?, usize::MAX, |_, _| true)
}

/// The latest first.
fn listing(
    session: &Session,
    tables: Vec<Object>,
    count: usize,
    is_wanted: impl Fn(&str, &RefreshRun) -> bool,
) -> Result<Outcome> {
    let mut monitored = Vec::new();
    for table in tables {
        if session.rights()?.audits()? || session.may(&Access::of(&table, Privilege::Monitor))? {
            let (name, runs) = (session.qualified(table.parent, &table.name)?, session.catalog.refreshes(table.id)?);
            monitored.push((scope::found(session, table)?, name, runs));
        }
    }
    let all = monitored.iter().flat_map(|(found, name, runs)| runs.iter().map(move |run| (found, name, run)));
    let mut rows: Vec<_> = all.filter(|(_, name, run)| is_wanted(name, run)).collect();
    rows.sort_by_key(|(.., run)| std::cmp::Reverse(run.started));
    rows.truncate(count);
    Ok(Listing::of(&rows)
        .text("NAME", |(found, ..)| &found.object.name)
        .text("SCHEMA_NAME", |(found, ..)| &found.schema)
        .text("DATABASE_NAME", |(found, ..)| &found.database)
        .text("STATE", |(.., run)| match run.error {
            None => "SUCCEEDED",
            Some(_) if run.is_upstream => "UPSTREAM_FAILED",
            Some(_) => "FAILED",
        })
        .optional_text("STATE_CODE", |(.., run)| Some(format!("{:06}", run.error.as_ref()?.code().number)))
        .optional_text("STATE_MESSAGE", |(.., run)| Some(run.error.as_ref()?.with_its_hint()))
        .optional_text("QUERY_ID", |(.., run)| run.query.map(|id| id.to_string()))
        .instant("DATA_TIMESTAMP", |(.., run)| run.data_time)
        .instant("REFRESH_START_TIME", |(.., run)| run.started)
        .instant("REFRESH_END_TIME", |(.., run)| run.ended)
        .text("QUALIFIED_NAME", |(_, name, _)| name)
        .document("STATISTICS", SqlType::Object, |(.., run)| {
            Some(json!({ "numInsertedRows": run.inserted, "numDeletedRows": run.deleted }))
        })
        .optional_text("REFRESH_ACTION", |(.., run)| run.action.map(action_name))
        .text("REFRESH_TRIGGER", |(.., run)| match run.trigger {
            RefreshTrigger::Creation => "CREATION",
            RefreshTrigger::Manual => "MANUAL",
            RefreshTrigger::Scheduled => "SCHEDULED",
        })
        .finish())
}
