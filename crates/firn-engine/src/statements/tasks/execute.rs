//! EXECUTE TASK.

use std::time::Duration;

use firn_catalog::{GraphRun, Object, Origin, State, Transaction};
use firn_syntax::{ExecuteTask, quote_identifier};
use firn_types::{Error, OptionValue, Result, Setting};
use serde_json::Value;
use uuid::Uuid;

use super::graph::{Node, Tasks, invalid};
use super::settings::{Settings, config_in};
use super::{Scheduler, new_run, retry_of};
use crate::state::execution::Execution;
use crate::state::names::{catalog_kind, label};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) fn execute(run: &Execution, statement: &ExecuteTask) -> Result<Outcome> {
    let (session, name, label) = (&*run.session, &statement.name, label(catalog_kind(statement.kind)));
    let planned =
        session.catalog.write(|catalog| plan(session, catalog, statement)).map_err(|error| error.at(name.span))?;
    session.account.ask_for_runs_of(planned.root);
    let ended = follow(run, planned.group, statement.waits)?;
    match ended {
        Some(GraphRun { error: Some(error), .. }) if statement.waits => return Err(error),
        Some(GraphRun { error: Some(error), .. }) => run.progress.warn(error.message()),
        Some(ended) if statement.waits => {
            return Ok(Listing::of(&[ended])
                .text("MESSAGE", |_| format!("{label} {} has run.", name.name))
                .text("GRAPH_RUN_GROUP_ID", |ended| ended.group.to_string())
                .text("STATUS", |ended| super::history::state_name(ended.state))
                .finish());
        }
        _ => {}
    }
    Ok(Outcome::Status(format!("{label} {} is scheduled to run immediately.", name.name)))
}

fn plan(
    session: &Session,
    catalog: &Transaction,
    ExecuteTask { kind, name, config, retries, .. }: &ExecuteTask,
) -> Result<GraphRun> {
    let root = Node::of(session.object(catalog_kind(*kind), name)?);
    super::check_may_run(session, &root.object)?;
    let tasks = Tasks::beside(catalog, &root.object)?;
    if let Some(other) = tasks.roots_of(&name.name).first().filter(|_| !root.is_root()) {
        let message = format!("Execute task cannot be called on non-root task {}.", name.name);
        return Err(invalid(message).with_hint(format!("Execute its root, {}.", other.object.name)));
    }
    let graph = tasks.graph(&name.name)?;
    let planned = if *retries {
        let last = catalog
            .last_ended_run(root.object.id)?
            .filter(|last| matches!(last.state, State::Failed | State::Cancelled));
        let last = last.ok_or_else(|| {
            invalid(format!("The last run of task {} did not fail, so there is nothing to retry.", name.name))
        })?;
        if catalog.last_attempt(last.group)?.is_some_and(|newest| newest.id != last.id) {
            return Err(invalid(format!("The last run of task {} is being retried already.", name.name)));
        }
        check_none_is_left_out(catalog, &graph, &last)?;
        let finalizer = graph.iter().find(|node| node.task.finalizes.is_some());
        retry_of(catalog, &last, Origin::ManualRetry, finalizer.map(|node| node.object.id))?
    } else {
        let mut merged = None;
        for text in Settings::of(&root.task)?.config.iter().chain(config) {
            merge(
                merged.get_or_insert(Value::Null),
                config_in(&Setting::new("CONFIG", OptionValue::Text(text.clone())))?,
            );
        }
        new_run(&root, Origin::ExecuteTask, session.account.now(), merged.map(|config| config.to_string()))
    };
    catalog.put_graph_run(&planned).map(|()| planned)
}

/// A run passes over suspended tasks, and CREATE OR REPLACE leaves one so. A retry without a task of its run would start
/// that one's dependents, or leave out the failed ones, and call it a success.
fn check_none_is_left_out(catalog: &Transaction, graph: &[&Node], last: &GraphRun) -> Result<()> {
    let begun = catalog.task_runs(last.id)?;
    let was_in_it = |task: &Object| {
        task.created_on > last.scheduled
            || begun.iter().any(|run| run.name[2] == task.name)
            || last.inherited.iter().any(|(id, _)| *id == task.id)
    };
    let Some(node) = graph.iter().find(|node| !node.is_root() && !node.task.is_started && was_in_it(&node.object))
    else {
        return Ok(());
    };
    let name = quote_identifier(&node.object.name);
    Err(invalid(format!("The run cannot be retried while its task {name} is suspended."))
        .with_hint(format!("A task that was replaced starts suspended. Run ALTER TASK {name} RESUME first.")))
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (base, over) => *base = over,
    }
}

/// Runs the graph here if no server will. Otherwise it gives the ended run only if it `waits`.
fn follow(run: &Execution, group: Uuid, waits: bool) -> Result<Option<GraphRun>> {
    let (session, mut scheduler) = (&*run.session, None);
    // A task's own process has a scheduler already.
    let may_run = session.remote.is_none() && session.task.is_none();
    loop {
        if scheduler.is_none() && may_run && !session.account.has_server() {
            scheduler = Some(Scheduler::for_statement(&session.account, run.progress)?);
        }
        let is_busy = scheduler.as_mut().map_or(Ok(false), Scheduler::tick)?;
        let last = session.catalog.last_attempt(group)?.filter(|last| session.catalog.get(last.root) != Ok(None));
        match last.ok_or_else(|| {
            Error::new(firn_types::ErrorKind::Statement, firn_types::Code::NOT_FOUND, "The task was dropped.")
        })? {
            last if !(is_busy || matches!(last.state, State::Scheduled | State::Executing)) => return Ok(Some(last)),
            _ if scheduler.is_none() && !waits => return Ok(None),
            _ => run.progress.check_cancelled()?,
        }
        std::thread::sleep(CHECK_INTERVAL);
    }
}
