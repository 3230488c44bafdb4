//! One task's condition and statement, in a session of its own, and the functions that only a task may call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::AsArray;
use firn_catalog::{Catalog, GraphRun, Kind, ROOT, State, TaskRun};
use firn_syntax::{ObjectName, quote_identifier};
use firn_types::{Code, Error, ErrorKind, Progress, Reason, Result, SqlType};
use serde_json::Value;

use super::graph::Node;
use super::scheduler::SchedulerState;
use super::settings::Settings;
use crate::state::Session;
use crate::state::bound::{Access, Privilege};
use crate::state::privileges::{EXECUTE_MANAGED_ALERT, EXECUTE_MANAGED_TASK};
use crate::state::runner::Invocation;
use crate::state::task::TaskContext;
use crate::statements::query;

const STACK_BYTES: usize = 16 << 20;
const MOST_RETURNED_BYTES: usize = 10_000;

pub(crate) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name("firn-task".into()).stack_size(STACK_BYTES)
}

/// The task's record, as it ended.
pub(super) fn run(shared: &SchedulerState, node: &Node, context: TaskContext) -> TaskRun {
    let mut record = context.record.clone();
    let (query, mut has_begun) = (record.query.unwrap_or_default(), !node.is_alert());
    let work = || {
        let (mut session, progress) = start(shared, node)?;
        session.task = Some(context);
        if !holds(&mut session, node, &progress)? {
            return Ok((State::Skipped, None));
        }
        has_begun = true;
        let (body, progress) = (&node.task.body, Progress::inside(&progress));
        let parsed =
            session.parse(&mut firn_syntax::statements(body)).ok_or_else(|| Error::internal("no statement"))??;
        let outcome = session.execute_as(query, body, &parsed, &progress)?;
        outcome.into_rows().batches.try_for_each(|batch| batch.map(drop))?;
        session.commit(&progress)?;
        Ok((State::Succeeded, session.task.take().and_then(|context| context.returned.into_inner())))
    };
    match catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::internal("the task panicked"))) {
        Ok((State::Skipped, _)) => (record.state, record.query) = (State::Skipped, None),
        Ok((state, returned)) => (record.state, record.return_value) = (state, returned),
        Err(error) => {
            record.state = if error.is(Reason::Cancelled) { State::Cancelled } else { State::Failed };
            (record.error, record.query) = (Some(error.unplaced()), record.query.filter(|_| has_begun));
        }
    }
    let (state, error) =
        (super::history::state_name(record.state), record.error.as_ref().map(|error| error.code().number));
    tracing::info!(event = "task_run", task = record.name.join("."), state, error);
    shared.account.count_work("task_run", error.is_none());
    TaskRun { completed: Some(shared.account.now()), ..record }
}

/// If the condition fails, the task runs, so that its error is recorded.
pub(super) fn is_triggered(shared: &SchedulerState, catalog: &Catalog, run: &GraphRun) -> Result<bool> {
    let Some(root) = catalog.get(run.root)?.map(Node::of) else { return Ok(false) };
    let holds = start(shared, &root).and_then(|(mut session, progress)| holds(&mut session, &root, &progress));
    Ok(holds != Ok(false) && shared.progress.check_cancelled().is_ok())
}

fn start(shared: &SchedulerState, node: &Node) -> Result<(Session, Arc<Progress>)> {
    let (settings, progress) = (Settings::of(&node.task)?, Progress::inside(&shared.progress));
    progress.limit_time(settings.timeout);
    let mut session = Session::on_behalf(&shared.account, shared.remote.clone(), &node.object, node.task.author)?;
    super::check_may_run(&session, &node.object)?;
    session.authorise(&Access::of(&node.object, Privilege::Ownership))?;
    let managed = if node.is_alert() { EXECUTE_MANAGED_ALERT } else { EXECUTE_MANAGED_TASK };
    session.is_serverless = settings.warehouse.is_none() && session.rights()?.holds_on_account(managed)?;
    if let Some(warehouse) = &settings.warehouse {
        session.warehouse = Some(session.child(ROOT, Kind::Warehouse, warehouse)?.name);
    }
    session.set_parameters(&settings.parameters).map(|()| (session, progress))
}

fn holds(session: &mut Session, node: &Node, progress: &Arc<Progress>) -> Result<bool> {
    let Some(text) = &node.task.condition else { return Ok(true) };
    if node.is_alert() {
        let id = session.task.as_ref().and_then(|context| context.record.condition_query);
        return super::alerts::holds(session, text, id.unwrap_or_else(uuid::Uuid::now_v7), progress);
    }
    let condition = firn_syntax::parse_expression(text)?;
    let value = query::evaluate(session, Invocation::of(text, progress), &condition, Some(SqlType::Boolean));
    Ok(value?.0.as_boolean().true_count() == 1)
}

pub(crate) fn task_function(session: &Session, name: &str, argument: Option<&str>) -> Result<Option<String>> {
    let refusal =
        |fault: &str| Error::new(ErrorKind::Statement, Code::new(91426, "22000"), format!("Function {name} {fault}."));
    let context = session.task.as_ref().ok_or_else(|| refusal("must be called from within a task"))?;
    let [database, schema, own] = &context.record.name;
    let full_name = |task: &str| [database, schema, task].map(quote_identifier).join(".");
    Ok(match (name, argument) {
        ("SYSTEM$SET_RETURN_VALUE", Some(value)) if value.len() > MOST_RETURNED_BYTES => {
            return Err(refusal(&format!("takes at most {MOST_RETURNED_BYTES} bytes")));
        }
        ("SYSTEM$SET_RETURN_VALUE", value) => {
            context.returned.replace(value.map(str::to_owned));
            value.map(str::to_owned)
        }
        ("SYSTEM$GET_PREDECESSOR_RETURN_VALUE", None) => match &context.predecessors[..] {
            [(_, value)] => value.clone(),
            _ => return Err(refusal("needs a task's name, unless there is just one predecessor")),
        },
        ("SYSTEM$GET_PREDECESSOR_RETURN_VALUE", Some(typed)) => {
            let folded = ObjectName::parse(typed, None).map(|parsed| parsed.name).unwrap_or_default();
            let found = context.predecessors.iter().find(|(known, _)| known == typed || *known == folded);
            found.ok_or_else(|| refusal(&format!("was given {typed}, which is not a predecessor that ran")))?.1.clone()
        }
        ("SYSTEM$GET_TASK_GRAPH_CONFIG", path) => {
            let config = context.graph.config.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok());
            let mut keys = path.into_iter().flat_map(|path| path.split('.'));
            let found = config.as_ref().and_then(|config| keys.try_fold(config, |value, key| value.get(key)));
            found.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        }
        ("SYSTEM$CURRENT_USER_TASK_NAME", _) => Some(full_name(own)),
        (_, what) => Some(match what.unwrap_or_default().to_uppercase().as_str() {
            "CURRENT_TASK_NAME" => full_name(own),
            "CURRENT_ROOT_TASK_NAME" => full_name(&context.root),
            "CURRENT_ROOT_TASK_UUID" => context.graph.root.to_string(),
            "CURRENT_TASK_GRAPH_RUN_GROUP_ID" => context.graph.group.to_string(),
            "CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP" => context.graph.scheduled.to_rfc3339(),
            other => return Err(Error::unsupported(format!("{name}('{other}')"))),
        }),
    })
}
