//! Runs of task graphs: those that wait, those under way, and a record of those that have ended.

use chrono::{DateTime, TimeDelta, Utc};
use firn_types::{Error, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Catalog, Transaction};

/// As long as RETRY LAST may look back.
const KEPT_DAYS: i64 = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Scheduled,
    Executing,
    Succeeded,
    Failed,
    FailedAndAutoSuspended,
    Cancelled,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Schedule,
    Trigger,
    ExecuteTask,
    ManualRetry,
    AutomaticRetry,
}

/// One attempt at a graph. A retry is another, in the same group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphRun {
    pub id: Uuid,
    pub root: Uuid,
    pub group: Uuid,
    pub attempt: u64,
    pub origin: Origin,
    pub state: State,
    pub scheduled: DateTime<Utc>,
    /// The root's version.
    pub version: u64,
    pub config: Option<String>,
    /// The process that has claimed it.
    pub runner: Option<Uuid>,
    pub is_root_done: bool,
    /// The tasks that succeeded in earlier attempts, with their return values.
    pub inherited: Vec<(Uuid, Option<String>)>,
    /// That of the first task to fail.
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRun {
    pub task: Uuid,
    /// The database, the schema and the task.
    pub name: [String; 3],
    pub text: String,
    pub condition: Option<String>,
    pub state: State,
    pub query: Option<Uuid>,
    pub scheduled: DateTime<Utc>,
    pub started: Option<DateTime<Utc>>,
    pub completed: Option<DateTime<Utc>>,
    pub error: Option<Error>,
    pub return_value: Option<String>,
    /// For an alert, the statement that was its condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition_query: Option<Uuid>,
}

impl Catalog {
    pub fn graph_run(&self, id: Uuid) -> Result<Option<GraphRun>> {
        Ok(self.documents("SELECT details FROM graph_runs WHERE id = ?", [id.to_string()])?.pop())
    }

    /// Those of live tasks that wait for a time no later than `until`, earliest first.
    pub fn waiting_runs(&self, until: DateTime<Utc>) -> Result<Vec<GraphRun>> {
        let sql = "SELECT details FROM graph_runs WHERE stage = 0 AND scheduled <= ?
            AND EXISTS (SELECT 1 FROM objects WHERE id = root AND dropped_on IS NULL) ORDER BY scheduled, id";
        self.documents(sql, [until.timestamp_millis()])
    }

    /// Those of live tasks whose time has come. One that was asked for has no time to wait for, whatever the clock
    /// said then.
    pub fn due_runs(&self, now: DateTime<Utc>) -> Result<Vec<GraphRun>> {
        let sql = "SELECT details FROM graph_runs WHERE stage = 0
            AND (scheduled <= ? OR details ->> 'origin' NOT IN ('schedule', 'trigger'))
            AND EXISTS (SELECT 1 FROM objects WHERE id = root AND dropped_on IS NULL) ORDER BY scheduled, id";
        self.documents(sql, [now.timestamp_millis()])
    }

    pub fn executing_runs(&self) -> Result<Vec<GraphRun>> {
        self.documents("SELECT details FROM graph_runs WHERE stage = 1", [])
    }

    /// A root's runs that have not ended, earliest first.
    pub fn open_runs(&self, root: Uuid) -> Result<Vec<GraphRun>> {
        let sql = "SELECT details FROM graph_runs WHERE root = ? AND stage < 2 ORDER BY scheduled, id";
        self.documents(sql, [root.to_string()])
    }

    pub fn last_ended_run(&self, root: Uuid) -> Result<Option<GraphRun>> {
        // Each write of a run gives it the next rowid, which no clock can upset.
        let sql = "SELECT details FROM graph_runs WHERE root = ? AND stage = 2 ORDER BY rowid DESC LIMIT 1";
        Ok(self.documents(sql, [root.to_string()])?.pop())
    }

    /// The last that did not fail.
    pub fn last_sound_run(&self, root: Uuid) -> Result<Option<GraphRun>> {
        let sql = "SELECT details FROM graph_runs WHERE root = ? AND stage = 2
            AND details ->> 'state' IN ('SUCCEEDED', 'SKIPPED') ORDER BY scheduled DESC LIMIT 1";
        Ok(self.documents(sql, [root.to_string()])?.pop())
    }

    pub fn last_attempt(&self, group: Uuid) -> Result<Option<GraphRun>> {
        let sql = "SELECT details FROM graph_runs WHERE run_group = ? ORDER BY details ->> 'attempt' DESC LIMIT 1";
        Ok(self.documents(sql, [group.to_string()])?.pop())
    }

    pub fn task_runs(&self, graph_run: Uuid) -> Result<Vec<TaskRun>> {
        self.documents("SELECT details FROM task_runs WHERE graph_run = ?", [graph_run.to_string()])
    }

    /// The newest `limit` that were scheduled in a span of time and are wanted.
    pub fn task_history(
        &self,
        [since, until]: [DateTime<Utc>; 2],
        limit: usize,
        is_wanted: impl Fn(&GraphRun, &TaskRun) -> bool,
    ) -> Result<Vec<(GraphRun, TaskRun)>> {
        let sql = "SELECT '[' || graph_runs.details || ',' || task_runs.details || ']'
            FROM task_runs JOIN graph_runs ON graph_run = id
            WHERE task_runs.scheduled BETWEEN ? AND ? ORDER BY task_runs.scheduled DESC";
        let span = [since, until].map(|time| time.timestamp_millis());
        self.some_documents(sql, span, limit, |(graph, task)| is_wanted(graph, task))
    }
}

impl Transaction<'_> {
    /// Adds or updates it.
    pub fn put_graph_run(&self, run: &GraphRun) -> Result<()> {
        let stage = match run.state {
            State::Scheduled => 0,
            State::Executing => 1,
            _ => 2,
        };
        let [id, root, group] = [run.id, run.root, run.group].map(|id| id.to_string());
        let details = serde_json::to_string(run).map_err(Error::internal)?;
        let values = params![id, root, group, stage, run.scheduled.timestamp_millis(), details];
        self.execute("INSERT OR REPLACE INTO graph_runs VALUES (?, ?, ?, ?, ?, ?)", values)
    }

    pub fn put_task_run(&self, graph_run: Uuid, run: &TaskRun) -> Result<()> {
        let details = serde_json::to_string(run).map_err(Error::internal)?;
        let values = params![graph_run.to_string(), run.task.to_string(), run.scheduled.timestamp_millis(), details];
        self.execute("INSERT OR REPLACE INTO task_runs VALUES (?, ?, ?, ?)", values)
    }

    /// For one that has not begun.
    pub fn remove_graph_run(&self, id: Uuid) -> Result<()> {
        self.execute("DELETE FROM graph_runs WHERE id = ?", [id.to_string()])
    }

    /// Keeps the runs of the last days on which there were any, so a clock that jumps ahead costs one day's at most.
    pub fn expire_runs(&self, now: DateTime<Utc>) -> Result<()> {
        let (mut start, day) = (now.timestamp_millis(), TimeDelta::days(1).num_milliseconds());
        start -= start.rem_euclid(day);
        for _ in 0..KEPT_DAYS {
            let sql = "SELECT coalesce(max(scheduled), 0) FROM graph_runs WHERE stage = 2 AND scheduled < ?";
            let latest = self.number(sql, [start])?;
            start = latest - latest.rem_euclid(day);
        }
        let expiry = [start];
        let old = "graph_runs WHERE stage = 2 AND scheduled < ?";
        self.execute(&format!("DELETE FROM task_runs WHERE graph_run IN (SELECT id FROM {old})"), expiry)?;
        self.execute(&format!("DELETE FROM {old}"), expiry)
    }
}
