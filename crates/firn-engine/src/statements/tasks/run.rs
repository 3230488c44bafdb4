//! One attempt at a graph. Each task's start is recorded before it begins, so another process can carry on after a crash.

use std::collections::HashMap;
use std::sync::mpsc::channel;

use firn_catalog::{Catalog, GraphRun, Origin, State, TaskRun, Transaction};
use firn_types::{Code, Error, ErrorKind, Result};
use serde_json::json;
use uuid::Uuid;

use super::graph::{Node, Tasks};
use super::scheduler::SchedulerState;
use super::settings::Settings;
use super::{body, retry_of, suspend};
use crate::objects::notification;
use crate::state::task::TaskContext;

/// Each has a thread and a session. Their statements still queue for their warehouses.
const MOST_AT_ONCE: usize = 100;

struct Attempt<'a> {
    shared: &'a SchedulerState,
    run: GraphRun,
    /// As they were when the attempt began, the root first. There are none if it has been dropped.
    nodes: Vec<Node>,
    /// For each, the places of the predecessors that count: the root, and those that are resumed.
    parents: Vec<Vec<usize>>,
    /// For each that has begun, in this attempt or an earlier one, with its return value.
    states: Vec<Option<(State, Option<String>)>>,
    /// The database and the schema.
    namespace: [String; 2],
    is_cancelled: bool,
}

fn interrupted() -> Error {
    let message = "The run was interrupted: the process that ran it stopped. What it had committed stays.";
    Error::new(ErrorKind::Statement, Code::CANCELLED, message)
}

pub(super) fn graph(shared: &SchedulerState, catalog: &Catalog, run: GraphRun) -> Result<()> {
    let mut attempt = Attempt::new(shared, catalog, run)?;
    let mut ended = catalog.task_runs(attempt.run.id)?;
    for left in ended.iter_mut().filter(|run| run.state == State::Executing) {
        (left.state, left.error, left.completed) = (State::Failed, Some(interrupted()), Some(shared.account.now()));
    }
    let (sender, endings) = channel();
    std::thread::scope(|scope| {
        loop {
            ended.iter().for_each(|run| attempt.note(run));
            let is_stopping = shared.progress.check_cancelled().is_err();
            let starting = if is_stopping { Vec::new() } else { attempt.start_ready()? };
            let is_over = attempt.running() == 0;
            catalog.write(|catalog| {
                let changed = ended.iter().chain(starting.iter().map(|(_, context)| &context.record));
                changed.into_iter().try_for_each(|run| catalog.put_task_run(attempt.run.id, run))?;
                // A server that stops leaves the rest of the graph to the next one.
                if is_over && !(is_stopping && shared.presence.is_server) {
                    attempt.is_cancelled |= is_stopping;
                    attempt.finish(catalog)?;
                }
                catalog.put_graph_run(&attempt.run)
            })?;
            if is_over {
                return Ok(());
            }
            for (node, context) in starting {
                let (record, own) = (context.record.clone(), sender.clone());
                if let Err(cause) =
                    body::thread().spawn_scoped(scope, move || own.send(body::run(shared, &node, context)).is_ok())
                {
                    let error = Some(Error::storage("start a thread", cause));
                    let _ = sender.send(TaskRun { state: State::Failed, error, ..record });
                }
            }
            ended = endings.recv().into_iter().chain(endings.try_iter()).collect();
            if shared.presence.is_server && shared.progress.check_cancelled().is_err() {
                for run in ended.iter_mut().filter(|run| run.state == State::Cancelled) {
                    (run.state, run.error) = (State::Failed, Some(interrupted()));
                }
            }
        }
    })
}

impl<'a> Attempt<'a> {
    fn new(shared: &'a SchedulerState, catalog: &Catalog, run: GraphRun) -> Result<Attempt<'a>> {
        let (mut nodes, mut namespace) = (Vec::new(), Default::default());
        if let Some(root) = catalog.get(run.root)? {
            nodes.extend(Tasks::beside(catalog, &root)?.with_descendants(&root.name).into_iter().cloned());
            namespace = super::history::namespace(catalog, &root)?;
        }
        nodes.retain(|node: &Node| node.task.is_started || node.object.id == run.root);
        let places: HashMap<&String, usize> = nodes.iter().map(|node| &node.object.name).zip(0..).collect();
        let parents =
            nodes.iter().map(|node| node.task.after.iter().filter_map(|name| places.get(name).copied()).collect());
        let inherited: HashMap<Uuid, Option<String>> = run.inherited.iter().cloned().collect();
        let states = nodes.iter().map(|node| Some((State::Succeeded, inherited.get(&node.object.id)?.clone())));
        let (parents, states) = (parents.collect(), states.collect());
        Ok(Attempt { shared, run, nodes, parents, states, namespace, is_cancelled: false })
    }

    fn state(&self, place: usize) -> Option<State> {
        self.states.get(place)?.as_ref().map(|(state, _)| *state)
    }

    fn running(&self) -> usize {
        (0..self.nodes.len()).filter(|place| self.state(*place) == Some(State::Executing)).count()
    }

    fn note(&mut self, ended: &TaskRun) {
        if let Some(place) = self.nodes.iter().position(|node| node.object.id == ended.task) {
            self.states[place] = Some((ended.state, ended.return_value.clone()));
        }
        self.is_cancelled |= ended.state == State::Cancelled;
        if let (None, Some(error)) = (&self.run.error, &ended.error) {
            let message = format!("Task {} failed: {}", ended.name[2], error.with_its_hint());
            self.run.error = Some(Error::new(error.kind(), error.code().clone(), message));
        }
    }

    fn finalizer(&self) -> Option<usize> {
        self.nodes.iter().position(|node| node.task.finalizes.is_some())
    }

    fn will_retry(&self) -> Result<bool> {
        let Some(root) = self.nodes.first().filter(|_| self.run.error.is_some() && !self.is_cancelled) else {
            return Ok(false);
        };
        Ok(self.run.attempt <= Settings::of(&root.task)?.retries)
    }

    /// Marks the tasks whose turn has come as running.
    fn start_ready(&mut self) -> Result<Vec<(Node, TaskContext)>> {
        self.run.is_root_done = self.state(0).is_some_and(|state| state != State::Executing);
        let has_turn = |place: &usize| {
            let parents = &self.parents[*place];
            let is_released =
                !parents.is_empty() && parents.iter().all(|parent| self.state(*parent) == Some(State::Succeeded));
            self.states[*place].is_none() && (*place == 0 || is_released)
        };
        let mut ready: Vec<usize> =
            (0..self.nodes.len()).filter(has_turn).take(MOST_AT_ONCE - self.running()).collect();
        if ready.is_empty() && self.running() == 0 && self.state(0) != Some(State::Skipped) && !self.will_retry()? {
            ready.extend(self.finalizer().filter(|place| self.states[*place].is_none()));
        }
        Ok(ready.into_iter().map(|place| self.start(place)).collect())
    }

    fn start(&mut self, place: usize) -> (Node, TaskContext) {
        self.states[place] = Some((State::Executing, None));
        let (node, now) = (self.nodes[place].clone(), self.shared.account.now());
        let mut record = super::history::planned(&node, self.namespace.clone(), now);
        (record.state, record.started, record.query) = (State::Executing, Some(now), Some(Uuid::now_v7()));
        if place == 0 && self.run.attempt == 1 {
            record.scheduled = self.run.scheduled;
        }
        let value = |parent: usize| {
            (self.nodes[parent].object.name.clone(), self.states[parent].clone().and_then(|(_, value)| value))
        };
        let parents = self.parents[place].iter().copied().chain(node.task.finalizes.as_ref().map(|_| 0));
        let graph = GraphRun { inherited: Vec::new(), ..self.run.clone() };
        let context = TaskContext::new(record, graph, self.nodes[0].object.name.clone(), parents.map(value).collect());
        (node, context)
    }

    /// Queues the notification that the root asks for when a run ends so.
    fn tell(&self, catalog: &Transaction, root: &Node) -> Result<()> {
        let (option, kind) = match self.run.state {
            State::Failed => (notification::ON_ERROR, "USER_TASK_FAILED"),
            State::Succeeded => (notification::ON_SUCCESS, "GRAPH_SUCCEEDED"),
            _ => return Ok(()),
        };
        let Some(setting) = root.task.options.get(option) else { return Ok(()) };
        let mut runs = catalog.task_runs(self.run.id)?;
        runs.retain(
            |run| if self.run.state == State::Failed { run.error.is_some() } else { run.task == root.object.id },
        );
        let message = |run: &TaskRun| {
            json!({
                "runId": self.run.group,
                "taskName": run.name.join("."),
                "scheduledTime": run.scheduled,
                "queryStartTime": run.started,
                "completedTime": run.completed,
                "queryId": run.query,
                "errorCode": run.error.as_ref().map(|error| format!("{:06}", error.code().number)),
                "errorMessage": run.error.as_ref().map(Error::with_its_hint),
            })
        };
        let root_name = format!("{}.{}", self.namespace.join("."), root.object.name);
        let (name, id) = runs.first().map_or((root_name.clone(), root.object.id), |run| (run.name.join("."), run.task));
        let messages: Vec<_> = runs.iter().take(MOST_AT_ONCE).map(message).collect();
        let facts = json!({ "taskName": name, "taskId": id, "rootTaskName": root_name, "rootTaskId": root.object.id, "messages": messages });
        notification::announce(&self.shared.account, catalog, setting, kind, &name, facts)
    }

    fn finish(&mut self, catalog: &Transaction) -> Result<()> {
        let now = self.shared.account.now();
        self.run.state = match self.state(0) {
            _ if self.is_cancelled || self.nodes.is_empty() => State::Cancelled,
            _ if self.run.error.is_some() => State::Failed,
            Some(State::Skipped) => State::Skipped,
            _ => State::Succeeded,
        };
        catalog.expire_runs(now)?;
        let Some(mut root) = catalog.get(self.run.root)?.map(Node::of) else { return Ok(()) };
        if self.will_retry()? {
            return catalog.put_graph_run(&retry_of(catalog, &self.run, Origin::AutomaticRetry, None)?);
        }
        self.tell(catalog, &root)?;
        root.task.failures = match self.run.state {
            State::Failed if root.task.is_started => root.task.failures + 1,
            State::Succeeded if root.task.failures > 0 => 0,
            _ => return Ok(()),
        };
        if root.is_alert() || !(1..=root.task.failures).contains(&Settings::of(&root.task)?.suspends_after) {
            return catalog.update(&root.to_object());
        }
        for failed in catalog.task_runs(self.run.id)?.into_iter().filter(|run| run.state == State::Failed) {
            catalog.put_task_run(self.run.id, &TaskRun { state: State::FailedAndAutoSuspended, ..failed })?;
        }
        suspend(catalog, root, now, "SUSPENDED_DUE_TO_ERRORS")
    }
}
