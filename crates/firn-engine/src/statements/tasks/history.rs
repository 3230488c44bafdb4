//! SHOW TASKS, TASK_DEPENDENTS and TASK_HISTORY.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Catalog, GraphRun, Kind, Object, Origin, State, TaskRun};
use firn_query::TableCall;
use firn_syntax::{quote_identifier, without_secrets};
use firn_types::{OptionValue, Result};
use serde_json::json;

use super::graph::{Node, Tasks};
use super::settings::{Overlap, Settings};
use crate::objects::notification::{ON_ERROR, ON_SUCCESS};
use crate::objects::scope::{self, Found};
use crate::state::bound::{Access, Privilege};
use crate::state::outcome::Listing;
use crate::state::privileges::MONITOR_EXECUTION;
use crate::state::{Outcome, Session};

const HISTORY_DAYS: i64 = 7;
const MOST_RUNS: u64 = 10_000;

pub(super) fn state_name(state: State) -> &'static str {
    match state {
        State::Scheduled => "SCHEDULED",
        State::Executing => "EXECUTING",
        State::Succeeded => "SUCCEEDED",
        State::Failed => "FAILED",
        State::FailedAndAutoSuspended => "FAILED_AND_AUTO_SUSPENDED",
        State::Cancelled => "CANCELLED",
        State::Skipped => "SKIPPED",
    }
}

/// The names of a task's database and schema.
pub(super) fn namespace(catalog: &Catalog, task: &Object) -> Result<[String; 2]> {
    let schema = catalog.get(task.parent)?;
    let database = schema.as_ref().map_or(Ok(None), |schema| catalog.get(schema.parent))?;
    Ok([database, schema].map(|holder| holder.map(|holder| holder.name).unwrap_or_default()))
}

/// The record of a task that has not begun.
pub(super) fn planned(
    Node { object, task }: &Node,
    [database, schema]: [String; 2],
    scheduled: DateTime<Utc>,
) -> TaskRun {
    TaskRun {
        task: object.id,
        name: [database, schema, object.name.clone()],
        text: without_secrets(&task.body),
        condition: task.condition.as_deref().map(without_secrets),
        state: State::Scheduled,
        query: None,
        scheduled,
        started: None,
        completed: None,
        error: None,
        return_value: None,
        condition_query: (object.kind() == Kind::Alert).then(uuid::Uuid::now_v7),
    }
}

struct Shown {
    node: Node,
    settings: Settings,
    namespace: [String; 2],
    owner: String,
}

impl Shown {
    fn of(Found { object, database, schema, owner, .. }: Found) -> Result<Shown> {
        let node = Node::of(object);
        Ok(Shown { settings: Settings::of(&node.task)?, node, namespace: [database, schema], owner })
    }

    fn full_name(&self, task: &str) -> String {
        [&self.namespace[0], &self.namespace[1], task].map(quote_identifier).join(".")
    }

    fn predecessors(&self) -> serde_json::Value {
        self.node.task.after.iter().map(|name| self.full_name(name)).collect()
    }

    fn relations(&self) -> String {
        let mut relations = json!({ "Predecessors": self.predecessors() });
        self.node.task.finalizes.iter().for_each(|root| relations["FinalizedRootTask"] = self.full_name(root).into());
        relations.to_string()
    }

    fn schedule(&self) -> Option<&String> {
        if let OptionValue::Text(text) = &self.node.task.options.get("SCHEDULE")?.value { Some(text) } else { None }
    }

    fn state(&self) -> &'static str {
        if self.node.task.is_started { "started" } else { "suspended" }
    }
}

pub(crate) fn show(found: Vec<Found>) -> Result<Outcome> {
    let all = found.into_iter().map(Shown::of);
    Ok(Listing::of(&all.collect::<Result<Vec<_>>>()?)
        .instant("created_on", |own| own.node.object.created_on)
        .text("name", |own| &own.node.object.name)
        .text("id", |own| own.node.object.id.to_string())
        .text("database_name", |own| &own.namespace[0])
        .text("schema_name", |own| &own.namespace[1])
        .text("owner", |own| &own.owner)
        .text("comment", |own| own.node.object.comment.as_deref().unwrap_or_default())
        .optional_text("warehouse", |own| own.settings.warehouse.as_ref())
        .optional_text("schedule", Shown::schedule)
        .text("predecessors", |own| own.predecessors().to_string())
        .text("state", Shown::state)
        .text("definition", |own| without_secrets(&own.node.task.body))
        .optional_text("condition", |own| own.node.task.condition.as_deref().map(without_secrets))
        .optional_text("allow_overlapping_execution", |own| {
            own.node.is_root().then(|| (own.settings.overlap != Overlap::None).to_string())
        })
        .optional_text("error_integration", |own| own.node.task.options.get(ON_ERROR)?.keyword())
        .instant("last_committed_on", |own| own.node.task.resumed_on)
        .instant("last_suspended_on", |own| own.node.task.suspended.as_ref().map(|(time, _)| *time))
        .fixed("owner_role_type", "ROLE")
        .optional_text("config", |own| own.settings.config.as_ref())
        .text("task_relations", Shown::relations)
        .optional_text("last_suspended_reason", |own| own.node.task.suspended.as_ref().map(|(_, reason)| reason))
        .optional_text("success_integration", |own| own.node.task.options.get(ON_SUCCESS)?.keyword())
        .finish())
}

pub(crate) fn dependents(session: &Session, call: &TableCall) -> Result<Outcome> {
    let [name, recursive] = call.arguments(["TASK_NAME", "RECURSIVE"])?;
    let task = session.object(Kind::Task, &name.name()?.ok_or_else(|| name.missing())?)?;
    let tasks = Tasks::beside(&session.catalog, &task)?;
    let (mut nodes, is_recursive) = (tasks.with_descendants(&task.name), recursive.boolean()?.unwrap_or(true));
    nodes.retain(|node| is_recursive || node.object.id == task.id || node.parents().any(|parent| *parent == task.name));
    let seen = session.visible(nodes.into_iter().map(Node::to_object).collect())?;
    let all = seen.into_iter().map(|object| Shown::of(scope::found(session, object)?));
    Ok(Listing::of(&all.collect::<Result<Vec<_>>>()?)
        .instant("CREATED_ON", |own| own.node.object.created_on)
        .text("NAME", |own| &own.node.object.name)
        .text("DATABASE_NAME", |own| &own.namespace[0])
        .text("SCHEMA_NAME", |own| &own.namespace[1])
        .text("OWNER", |own| &own.owner)
        .optional_text("COMMENT", |own| own.node.object.comment.as_ref())
        .optional_text("WAREHOUSE", |own| own.settings.warehouse.as_ref())
        .optional_text("SCHEDULE", Shown::schedule)
        .text("PREDECESSORS", |own| own.predecessors().to_string())
        .text("STATE", Shown::state)
        .text("DEFINITION", |own| without_secrets(&own.node.task.body))
        .optional_text("CONDITION", |own| own.node.task.condition.as_deref().map(without_secrets))
        .finish())
}

pub(crate) fn task_history(session: &Session, call: &TableCall) -> Result<Outcome> {
    let [start, end, limit, name, only_errors, root, database, schema] = call.arguments([
        "SCHEDULED_TIME_RANGE_START",
        "SCHEDULED_TIME_RANGE_END",
        "RESULT_LIMIT",
        "TASK_NAME",
        "ERROR_ONLY",
        "ROOT_TASK_ID",
        "DATABASE_NAME",
        "SCHEMA_NAME",
    ])?;
    let count = Some(limit.count()?.unwrap_or(100)).filter(|count| *count <= MOST_RUNS);
    let count = count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_RUNS}")))? as usize;
    let (names, only_errors, root) =
        ([database.text()?, schema.text()?, name.text()?], only_errors.boolean()?, root.text()?);
    let is_wanted = |graph: &GraphRun, run: &TaskRun| {
        let is_named = |(wanted, own): (&Option<String>, &String)| {
            wanted.as_ref().is_none_or(|wanted| wanted.trim_matches('"').to_uppercase() == own.to_uppercase())
        };
        names.iter().zip(&run.name).all(is_named)
            && (only_errors != Some(true) || run.error.is_some())
            && root.as_ref().is_none_or(|root| root.eq_ignore_ascii_case(&graph.root.to_string()))
    };
    let since = start.instant()?.unwrap_or(session.account.now() - TimeDelta::days(HISTORY_DAYS));
    runs(session, [since, end.instant()?.unwrap_or(DateTime::<Utc>::MAX_UTC)], count, is_wanted)
}

/// Newest first, from those that are planned back to those that have ended.
pub(crate) fn runs(
    session: &Session,
    [since, until]: [DateTime<Utc>; 2],
    count: usize,
    is_wanted: impl Fn(&GraphRun, &TaskRun) -> bool,
) -> Result<Outcome> {
    let (catalog, rights) = (&session.catalog, session.rights()?);
    let sees_all = rights.holds_on_account(MONITOR_EXECUTION)? || rights.audits()?;
    let mut monitored = if sees_all { Vec::new() } else { scope::walk(session, None, Some(Kind::Task), false)? };
    monitored.retain(|found| session.may(&Access::of(&found.object, Privilege::Monitor)) == Ok(true));
    let monitored: HashSet<_> = monitored.iter().map(|found| found.object.id).collect();
    let is_wanted = |graph: &GraphRun, run: &TaskRun| {
        run.condition_query.is_none() && (sees_all || monitored.contains(&run.task)) && is_wanted(graph, run)
    };
    let mut all = catalog.task_history([since, until], count, is_wanted)?;
    for graph in catalog.waiting_runs(until)?.into_iter().filter(|graph| graph.scheduled >= since) {
        if let Some(root) = catalog.get(graph.root)?.filter(|_| graph.origin != Origin::Trigger && graph.attempt == 1) {
            let run = planned(&Node::of(root.clone()), namespace(catalog, &root)?, graph.scheduled);
            all.extend(is_wanted(&graph, &run).then_some((graph, run)));
        }
    }
    all.sort_by_key(|(_, run)| std::cmp::Reverse(run.scheduled));
    all.truncate(count);
    let planned = catalog.waiting_runs(DateTime::<Utc>::MAX_UTC)?;
    let next = |graph: &GraphRun| {
        let is_next =
            |next: &&GraphRun| next.root == graph.root && next.origin == Origin::Schedule && next.id != graph.id;
        planned.iter().find(is_next).map(|next| next.scheduled)
    };
    Ok(Listing::of(&all)
        .optional_text("QUERY_ID", |(_, run)| run.query.map(|id| id.to_string()))
        .text("NAME", |(_, run)| &run.name[2])
        .text("DATABASE_NAME", |(_, run)| &run.name[0])
        .text("SCHEMA_NAME", |(_, run)| &run.name[1])
        .text("QUERY_TEXT", |(_, run)| &run.text)
        .optional_text("CONDITION_TEXT", |(_, run)| run.condition.as_deref().map(without_secrets))
        .text("STATE", |(_, run)| state_name(run.state))
        .optional_text("ERROR_CODE", |(_, run)| Some(format!("{:06}", run.error.as_ref()?.code().number)))
        .optional_text("ERROR_MESSAGE", |(_, run)| Some(run.error.as_ref()?.with_its_hint()))
        .instant("SCHEDULED_TIME", |(_, run)| run.scheduled)
        .instant("QUERY_START_TIME", |(_, run)| run.started)
        .instant("NEXT_SCHEDULED_TIME", |(graph, _)| next(graph))
        .instant("COMPLETED_TIME", |(_, run)| run.completed)
        .text("ROOT_TASK_ID", |(graph, _)| graph.root.to_string())
        .count("GRAPH_VERSION", |(graph, _)| graph.version)
        .integer("RUN_ID", |(graph, _)| graph.scheduled.timestamp_millis())
        .optional_text("RETURN_VALUE", |(_, run)| run.return_value.as_ref())
        .text("SCHEDULED_FROM", |(graph, _)| match graph.origin {
            Origin::Schedule => "SCHEDULE",
            Origin::Trigger => "TRIGGER",
            Origin::ExecuteTask => "EXECUTE_TASK",
            Origin::ManualRetry => "MANUAL RETRY",
            Origin::AutomaticRetry => "AUTOMATIC RETRY",
        })
        .count("ATTEMPT_NUMBER", |(graph, _)| graph.attempt)
        .optional_text("CONFIG", |(graph, _)| graph.config.as_ref())
        .text("GRAPH_RUN_GROUP_ID", |(graph, _)| graph.group.to_string())
        .finish())
}
