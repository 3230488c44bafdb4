//! Alerts. One is a task that stands alone, and whose condition is a statement that holds if it gives a row.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use firn_catalog::{Kind, State};
use firn_query::TableCall;
use firn_syntax::without_secrets;
use firn_types::{Code, Error, ErrorKind, Options, Progress, Result};
use uuid::Uuid;

use super::graph::Node;
use super::settings::Settings;
use crate::objects::notification;
use crate::objects::scope::Found;
use crate::state::bound::{Access, Privilege};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const OPTIONS: [&str; 4] = ["WAREHOUSE", "SCHEDULE", "COMMENT", notification::ON_ERROR];
const MOST_RUNS: u64 = 10_000;

/// Once `typed` are set.
pub(super) fn check(node: &Node, typed: &Options) -> Result<()> {
    if let Some(other) = typed.iter().find(|setting| !OPTIONS.contains(&setting.name.as_str())) {
        return Err(other.unknown());
    }
    let refusal = || Error::unsupported("an alert on new data").with_hint("Give it a SCHEDULE.");
    node.task.options.get("SCHEDULE").map(drop).ok_or_else(refusal)
}

pub(super) fn holds(session: &mut Session, condition: &str, id: Uuid, progress: &Arc<Progress>) -> Result<bool> {
    let parsed =
        session.parse(&mut firn_syntax::statements(condition)).ok_or_else(|| Error::internal("no statement"))??;
    let mut batches = session.execute_as(id, condition, &parsed, &Progress::inside(progress))?.into_rows().batches;
    // All are read, so that the action finds them with RESULT_SCAN.
    batches.try_fold(false, |holds, batch| Ok(batch?.num_rows() > 0 || holds))
}

/// One of the functions in SNOWFLAKE.ALERT.
pub(crate) fn function(session: &Session, name: &str) -> Result<Option<String>> {
    let context =
        session.task.as_ref().filter(|context| context.record.condition_query.is_some()).ok_or_else(|| {
            Error::new(
                ErrorKind::Statement,
                Code::new(91426, "22000"),
                format!("Function {name} must be called from within an alert."),
            )
        })?;
    let time = match name {
        "SNOWFLAKE.ALERT.SCHEDULED_TIME" => Some(context.graph.scheduled),
        "SNOWFLAKE.ALERT.LAST_SUCCESSFUL_SCHEDULED_TIME" => {
            let last = session.catalog.last_sound_run(context.graph.root)?.map(|run| run.scheduled);
            last.or(session.catalog.get(context.graph.root)?.map(|alert| alert.created_on))
        }
        _ => return Ok(context.record.condition_query.map(|id| id.to_string())),
    };
    Ok(time.map(|time| time.to_rfc3339()))
}

pub(crate) fn show(found: &[Found]) -> Result<Outcome> {
    let mut rows = Vec::new();
    for found in found {
        let node = Node::of(found.object.clone());
        rows.push((found, Settings::of(&node.task)?, node.task));
    }
    Ok(Listing::of(&rows)
        .instant("created_on", |(found, ..)| found.object.created_on)
        .text("name", |(found, ..)| &found.object.name)
        .text("database_name", |(found, ..)| &found.database)
        .text("schema_name", |(found, ..)| &found.schema)
        .text("owner", |(found, ..)| &found.owner)
        .text("comment", |(found, ..)| found.comment())
        .optional_text("warehouse", |(_, settings, _)| settings.warehouse.as_ref())
        .optional_text("schedule", |(.., task)| task.options.get("SCHEDULE")?.text().ok())
        .text("state", |(.., task)| if task.is_started { "started" } else { "suspended" })
        .optional_text("condition", |(.., task)| task.condition.as_deref().map(without_secrets))
        .text("action", |(.., task)| without_secrets(&task.body))
        .fixed("owner_role_type", "ROLE")
        .finish())
}

/// ALERT_HISTORY, the latest first.
pub(crate) fn history(session: &Session, call: &TableCall) -> Result<Outcome> {
    let [start, end, limit, name] =
        call.arguments(["SCHEDULED_TIME_RANGE_START", "SCHEDULED_TIME_RANGE_END", "RESULT_LIMIT", "ALERT_NAME"])?;
    let count = Some(limit.count()?.unwrap_or(100)).filter(|count| *count <= MOST_RUNS);
    let count = count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_RUNS}")))? as usize;
    let (name, sees_all) = (name.name()?, session.rights()?.audits()?);
    let is_monitored = |id| {
        session.catalog.get(id).ok().flatten().is_some_and(|alert| {
            alert.kind() == Kind::Alert && session.may(&Access::of(&alert, Privilege::Monitor)) == Ok(true)
        })
    };
    let span = [start.instant()?.unwrap_or_default(), end.instant()?.unwrap_or(DateTime::<Utc>::MAX_UTC)];
    let runs = session.catalog.task_history(span, count, |_, run| {
        run.condition_query.is_some()
            && name.as_ref().is_none_or(|name| name.name == run.name[2])
            && (sees_all || is_monitored(run.task))
    })?;
    Ok(Listing::of(&runs)
        .text("NAME", |(_, run)| &run.name[2])
        .text("DATABASE_NAME", |(_, run)| &run.name[0])
        .text("SCHEMA_NAME", |(_, run)| &run.name[1])
        .optional_text("CONDITION", |(_, run)| run.condition.as_ref())
        .optional_text("CONDITION_QUERY_ID", |(_, run)| run.condition_query.map(|id| id.to_string()))
        .text("ACTION", |(_, run)| &run.text)
        .optional_text("ACTION_QUERY_ID", |(_, run)| run.query.map(|id| id.to_string()))
        .text("STATE", |(_, run)| match run.state {
            State::Succeeded => "TRIGGERED",
            State::Skipped => "CONDITION_FALSE",
            State::Failed | State::FailedAndAutoSuspended if run.query.is_none() => "CONDITION_FAILED",
            State::Failed | State::FailedAndAutoSuspended => "ACTION_FAILED",
            other => super::history::state_name(other),
        })
        .integer("SQL_ERROR_CODE", |(_, run)| run.error.as_ref().map_or(0, |error| i64::from(error.code().number)))
        .optional_text("SQL_ERROR_MESSAGE", |(_, run)| Some(run.error.as_ref()?.with_its_hint()))
        .instant("SCHEDULED_TIME", |(_, run)| run.scheduled)
        .instant("COMPLETED_TIME", |(_, run)| run.completed)
        .finish())
}
