//! Tasks. This file has the statements that define them.
//!
//! A run of a graph is a row in the catalog from the moment that it is planned. A `scheduler`, in a server or in the
//! command that asked to `execute` it, claims the row in one transaction, so no two processes fire one run. `run` then
//! starts each task of the `graph` when its predecessors have succeeded, and `body` gives it a session.
//!
//! `settings` and `schedule` read the options, and `history` lists tasks and their runs. `alerts` run in the same way.

pub(crate) mod alerts;
mod body;
mod execute;
mod graph;
pub(crate) mod history;
mod run;
mod schedule;
mod scheduler;
mod settings;

use chrono::{DateTime, Utc};
use firn_catalog::{Definition, GraphRun, Kind, Object, Origin, ROOT, State, Task, Transaction};
use firn_syntax::{Alter, AlterAction, Content, Create, CreateMode, ObjectKind, ObjectName, TaskChange};
use firn_types::{Code, Error, ErrorKind, Options, Result};
use uuid::Uuid;

pub(crate) use self::body::{task_function, thread};
pub(crate) use self::execute::execute;
use self::graph::{Node, Tasks, invalid};
pub use self::scheduler::Scheduler;
use self::settings::{Settings, name_in};
use crate::objects::{grants, notification, retention};
use crate::state::activity::Touch;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::{already_exists, catalog_kind, label};
use crate::state::privileges::{EXECUTE_ALERT, EXECUTE_TASK};
use crate::state::rights::{Principal, refusal};
use crate::state::{Outcome, Session};

pub(crate) fn create(run: &Execution, create: &Create) -> Result<Outcome> {
    let Content::Task { after, condition, body } = &create.content else { return Err(Error::internal("not a task")) };
    let (session, name) = (&*run.session, &create.name.name);
    let status = session.catalog.write(|catalog| {
        let schema = session.parent(Kind::Task, &create.name)?;
        let definition = if create.kind == ObjectKind::Alert { Definition::Alert } else { Definition::Task };
        let mut object = Object::new(schema, name, session.rights()?.creator()?, definition(Box::default()));
        let mut tasks = Tasks::beside(catalog, &object)?;
        let old = tasks.0.get(name).cloned();
        match (&old, create.mode) {
            (Some(_), CreateMode::New) => return Err(already_exists(&create.name)),
            (Some(_), CreateMode::IfNotExists) => return Ok(format!("{name} already exists, statement succeeded.")),
            (Some(old), _) => super::ddl::authorise_replacing(session, &old.object, &create.name)?,
            (None, _) => {}
        }
        if !(create.mode == CreateMode::OrReplace && old.as_ref().is_some_and(Node::is_root)) {
            check_suspended(&tasks, name)?;
        }
        let mut task =
            Task { author: session.user.id, condition: condition.clone(), body: body.clone(), ..Task::default() };
        if let (Some(old), CreateMode::OrAlter) = (&old, create.mode) {
            (object.id, object.created_on, object.owner) = (old.object.id, old.object.created_on, old.object.owner);
            (task.is_started, task.version) = (old.task.is_started, old.task.version);
        } else if let Some(old) = &old {
            retention::drop_tree(session, catalog, &old.object)?;
        }
        let mut node = Node { object, task };
        add_after(session, &mut node, after)?;
        set(session, &mut node, &create.options)?;
        let object = node.to_object();
        store(catalog, &mut tasks, node)?;
        if old.as_ref().is_none_or(|old| old.object.id != object.id) {
            let model = old.as_ref().filter(|_| create.governance.copies_grants);
            grants::insert(catalog, &object, model.map(|old| &old.object))?;
        }
        run.touches(&object, Touch::Defined).map(|()| format!("{} {name} successfully created.", label(object.kind())))
    });
    retention::remove_expired(run);
    status.map(Outcome::Status).map_err(|error| error.at(create.name.span))
}

pub(crate) fn alter(run: &Execution, Alter { kind, name, if_exists, action }: &Alter) -> Result<Outcome> {
    let session = &*run.session;
    let altered = session.catalog.write(|catalog| {
        let Some(object) = session.object_if(*if_exists, catalog_kind(*kind), name)? else { return Ok(()) };
        let mut node = Node::of(object);
        match action {
            AlterAction::Resume { .. } => {
                return check_may_run(session, &node.object)
                    .and_then(|()| resume(catalog, node, session.account.now()));
            }
            AlterAction::Suspend => return suspend(catalog, node, session.account.now(), "USER_SUSPENDED"),
            _ => {}
        }
        // An alert may be changed while it is started, and then starts afresh.
        let is_restarted = node.is_alert() && node.task.is_started;
        if is_restarted {
            suspend(catalog, node.clone(), session.account.now(), "USER_SUSPENDED")?;
            node.task.is_started = false;
        }
        let (mut tasks, was_root) = (Tasks::beside(catalog, &node.object)?, node.is_root());
        check_suspended(&tasks, &name.name)?;
        edit(session, &mut node, action)?;
        node.task.author = session.user.id;
        node.task.is_started &= was_root || !node.is_root();
        store(catalog, &mut tasks, node.clone())?;
        if is_restarted { resume(catalog, node, session.account.now()) } else { Ok(()) }
    });
    session.account.wake();
    altered.map(|()| Outcome::executed()).map_err(|error| error.at(name.span))
}

fn edit(session: &Session, node: &mut Node, action: &AlterAction) -> Result<()> {
    match action {
        AlterAction::Set(options) => set(session, node, options)?,
        AlterAction::Unset(names) => {
            for name in names {
                match name.name.as_str() {
                    "COMMENT" => node.object.comment = None,
                    "FINALIZE" => node.task.finalizes = None,
                    other => std::mem::drop(node.task.options.remove(other)),
                }
            }
        }
        AlterAction::Task(TaskChange::AddAfter(names)) => add_after(session, node, names)?,
        AlterAction::Task(TaskChange::RemoveAfter(names)) => {
            for name in names {
                let parent = sibling(session, node, name)?;
                let place = node.task.after.iter().position(|known| *known == parent);
                node.task
                    .after
                    .remove(place.ok_or_else(|| invalid(format!("{parent} is not a predecessor.")).at(name.span))?);
            }
        }
        AlterAction::Task(TaskChange::Body(body)) => node.task.body.clone_from(body),
        AlterAction::Task(TaskChange::Condition(condition)) => node.task.condition.clone_from(condition),
        _ => return Err(Error::unsupported("ALTER TASK ... RENAME")),
    }
    Ok(())
}

/// Its children lose it as a predecessor. One that is left with none is suspended.
pub(crate) fn drop(run: &Execution, kind: Kind, name: &ObjectName, if_exists: bool) -> Result<Outcome> {
    let session = &*run.session;
    let status = session.catalog.write(|catalog| {
        let Some(object) = session.object_if(if_exists, kind, name)? else {
            return Ok(format!("Drop statement executed successfully ({} already dropped).", name.name));
        };
        let tasks = Tasks::beside(catalog, &object)?;
        if !Node::of(object.clone()).is_root() {
            check_suspended(&tasks, &object.name)?;
        }
        for mut child in tasks.children(&object.name).cloned() {
            child.task.after.retain(|parent| *parent != object.name);
            child.task.finalizes = None;
            child.task.is_started &= !child.is_root();
            catalog.update(&child.to_object())?;
        }
        retention::drop_tree(session, catalog, &object).map(|()| format!("{} successfully dropped.", object.name))
    });
    retention::remove_expired(run);
    status.map(Outcome::Status)
}

/// SYSTEM$TASK_DEPENDENTS_ENABLE.
pub(crate) fn enable_dependents(session: &Session, name: &ObjectName) -> Result<String> {
    let count = session.catalog.write(|catalog| {
        let tasks = Tasks::beside(catalog, &session.object(Kind::Task, name)?)?;
        let all = tasks.with_descendants(&name.name);
        for node in &all {
            session.authorise(&Access::of(&node.object, Privilege::Operate))?;
            check_may_run(session, &node.object)?;
        }
        all.iter()
            .rev()
            .try_for_each(|node| resume(catalog, (*node).clone(), session.account.now()))
            .map(|()| all.len())
    })?;
    session.account.wake();
    Ok(format!("Resumed {count} task(s)."))
}

/// It is the task's owner who needs EXECUTE TASK.
fn check_may_run(session: &Session, task: &Object) -> Result<()> {
    let needed = if task.kind() == Kind::Alert { EXECUTE_ALERT } else { EXECUTE_TASK };
    if session.rights_of(&Principal::Owner(task.owner))?.holds_on_account(needed)? {
        return task.check_decrypted();
    }
    Err(refusal(&format!("The role that owns {} {} lacks {needed}.", label(task.kind()).to_lowercase(), task.name))
        .with_hint(format!("ACCOUNTADMIN can GRANT {needed} ON ACCOUNT to it.")))
}

/// Stores a task that has, or is about to get, another owner.
pub(crate) fn suspend_for(session: &Session, catalog: &Transaction, task: Object, reason: &str) -> Result<()> {
    suspend(catalog, Node::of(task), session.account.now(), reason)
}

fn check_suspended(tasks: &Tasks, name: &str) -> Result<()> {
    let Some(root) = tasks.roots_of(name).into_iter().find(|root| root.task.is_started) else { return Ok(()) };
    let root = firn_syntax::quote_identifier(&root.object.name);
    let message = format!("Unable to update graph with root task {root} since that root task is not suspended.");
    Err(Error::new(ErrorKind::Statement, Code::new(91421, "22000"), message)
        .with_hint(format!("Run ALTER TASK {root} SUSPEND first.")))
}

fn store(catalog: &Transaction, tasks: &mut Tasks, node: Node) -> Result<()> {
    let (name, object) = (node.object.name.clone(), node.to_object());
    tasks.0.insert(name.clone(), node);
    tasks.check(&name)?;
    check_suspended(tasks, &name)?;
    catalog.update(&object)
}

/// The name of a task that must be in the schema of `node`.
fn sibling(session: &Session, node: &Node, name: &ObjectName) -> Result<String> {
    if name.schema.is_some() && session.parent(Kind::Task, name)? != node.object.parent {
        return Err(invalid(format!("Task {name} is in another schema, and a graph lies in one.")).at(name.span));
    }
    // A task reads what its predecessors return, and holds up their next run.
    if let Some(other) = session.catalog.find(node.object.parent, Kind::Task, &name.name)? {
        session.child(node.object.parent, Kind::Task, &name.name).map_err(|error| error.at(name.span))?;
        session.authorise(&Access::of(&other, Privilege::Ownership))?;
    }
    Ok(name.name.clone())
}

fn add_after(session: &Session, node: &mut Node, names: &[ObjectName]) -> Result<()> {
    for name in names {
        let parent = sibling(session, node, name)?;
        if !node.task.after.contains(&parent) {
            node.task.after.push(parent);
        }
    }
    Ok(())
}

fn set(session: &Session, node: &mut Node, options: &Options) -> Result<()> {
    for setting in options.iter() {
        match setting.name.as_str() {
            "COMMENT" => node.object.comment = Some(setting.text()?.to_owned()),
            "FINALIZE" => node.task.finalizes = Some(sibling(session, node, &name_in(setting, ObjectKind::Task)?)?),
            notification::ON_ERROR | notification::ON_SUCCESS => {
                notification::chosen(session, setting).map(|_| node.task.options.set(setting.clone()))?
            }
            _ => node.task.options.set(setting.clone()),
        }
    }
    if node.is_alert() {
        alerts::check(node, options)?;
    }
    let settings = Settings::of(&node.task)?;
    if let (Some(warehouse), Some(typed)) = (&settings.warehouse, options.get("WAREHOUSE")) {
        let found = session.child(ROOT, Kind::Warehouse, warehouse).map_err(|error| error.at(typed.span))?;
        session.authorise(&Access::of(&found, Privilege::Usage))?;
    }
    crate::state::parameters::check(&settings.parameters)
}

fn resume(catalog: &Transaction, mut node: Node, now: DateTime<Utc>) -> Result<()> {
    if node.task.is_started {
        return Ok(());
    }
    let task = &mut node.task;
    (task.is_started, task.failures, task.version, task.resumed_on) = (true, 0, task.version + 1, Some(now));
    if node.is_root() {
        Tasks::beside(catalog, &node.object)?.graph(&node.object.name)?;
        plan_next(catalog, &node, None, now)?;
    }
    catalog.update(&node.to_object())
}

/// A run that is under way goes on.
fn suspend(catalog: &Transaction, mut node: Node, now: DateTime<Utc>, reason: &str) -> Result<()> {
    if std::mem::take(&mut node.task.is_started) {
        node.task.suspended = Some((now, reason.to_owned()));
    }
    let is_planned =
        |run: &GraphRun| run.state == State::Scheduled && matches!(run.origin, Origin::Schedule | Origin::Trigger);
    catalog
        .open_runs(node.object.id)?
        .into_iter()
        .filter(is_planned)
        .try_for_each(|run| catalog.remove_graph_run(run.id))?;
    catalog.update(&node.to_object())
}

/// Plans the run that a root's schedule or trigger asks for next, if it has one.
fn plan_next(catalog: &Transaction, root: &Node, last: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Result<()> {
    let settings = Settings::of(&root.task)?;
    let next = settings.next_run(last, now);
    next.map_or(Ok(()), |(origin, time)| catalog.put_graph_run(&new_run(root, origin, time, settings.config)))
}

fn new_run(root: &Node, origin: Origin, scheduled: DateTime<Utc>, config: Option<String>) -> GraphRun {
    GraphRun {
        id: Uuid::now_v7(),
        root: root.object.id,
        group: Uuid::new_v4(),
        attempt: 1,
        origin,
        state: State::Scheduled,
        scheduled,
        version: root.task.version,
        config,
        runner: None,
        is_root_done: false,
        inherited: Vec::new(),
        error: None,
    }
}

/// The attempt after `last`, in which the tasks that have succeeded do not run again.
fn retry_of(catalog: &Transaction, last: &GraphRun, origin: Origin, finalizer: Option<Uuid>) -> Result<GraphRun> {
    let done = catalog
        .task_runs(last.id)?
        .into_iter()
        .filter(|run| run.state == State::Succeeded && Some(run.task) != finalizer);
    Ok(GraphRun {
        id: Uuid::now_v7(),
        attempt: last.attempt + 1,
        origin,
        state: State::Scheduled,
        runner: None,
        is_root_done: false,
        inherited: last.inherited.iter().cloned().chain(done.map(|run| (run.task, run.return_value))).collect(),
        error: None,
        ..last.clone()
    })
}
