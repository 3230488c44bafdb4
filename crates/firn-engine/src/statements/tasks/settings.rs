//! What a task's options mean.

use std::ops::RangeInclusive;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Origin, Task};
use firn_syntax::{ObjectKind, ObjectName};
use firn_types::{OptionValue, Options, Result, Setting};

use super::schedule::Schedule;
use crate::objects::notification::{ON_ERROR, ON_SUCCESS};

const LONGEST_TIMEOUT_MS: u64 = 604_800_000;
pub(super) const OF_ROOTS: [&str; 7] = [
    ON_ERROR,
    ON_SUCCESS,
    "SCHEDULE",
    "OVERLAP_POLICY",
    "ALLOW_OVERLAPPING_EXECUTION",
    "TASK_AUTO_RETRY_ATTEMPTS",
    "CONFIG",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlap {
    None,
    Children,
    All,
}

pub(super) struct Settings {
    pub warehouse: Option<String>,
    pub schedule: Option<Schedule>,
    pub overlap: Overlap,
    pub timeout: Duration,
    /// 0 is never.
    pub suspends_after: u64,
    pub retries: u64,
    pub config: Option<String>,
    /// For a task with no schedule that waits for a stream.
    trigger_interval: Option<TimeDelta>,
    /// Those of its session.
    pub parameters: Options,
}

/// The name of an object, bare or in a string.
pub(super) fn name_in(setting: &Setting, kind: ObjectKind) -> Result<ObjectName> {
    match &setting.value {
        OptionValue::Word(name) | OptionValue::Text(name) => ObjectName::parse_as(kind, name, setting.span),
        _ => Err(setting.invalid("a name")),
    }
}

pub(super) fn config_in(setting: &Setting) -> Result<serde_json::Value> {
    let config = serde_json::from_str(setting.text()?).ok().filter(serde_json::Value::is_object);
    config.ok_or_else(|| setting.invalid("a JSON object in a string"))
}

fn within(setting: &Setting, range: RangeInclusive<u64>) -> Result<u64> {
    let count = setting.count().ok().filter(|count| range.contains(count));
    count.ok_or_else(|| setting.invalid(format!("a whole number from {} to {}", range.start(), range.end())))
}

impl Settings {
    pub fn of(task: &Task) -> Result<Settings> {
        let is_triggered = task.condition.as_ref().is_some_and(|text| text.to_uppercase().contains("STREAM_HAS_DATA"));
        let mut own = Settings {
            warehouse: None,
            schedule: None,
            overlap: Overlap::None,
            timeout: Duration::from_secs(3600),
            suspends_after: 10,
            retries: 0,
            config: None,
            trigger_interval: is_triggered.then_some(TimeDelta::seconds(30)),
            parameters: Options::default(),
        };
        task.options.iter().try_for_each(|setting| own.apply(setting))?;
        Ok(own)
    }

    fn apply(&mut self, setting: &Setting) -> Result<()> {
        match setting.name.as_str() {
            "WAREHOUSE" => self.warehouse = Some(name_in(setting, ObjectKind::Warehouse)?.name),
            "SCHEDULE" => self.schedule = Some(Schedule::of(setting)?),
            "OVERLAP_POLICY" => {
                self.overlap = setting.choice(&[
                    ("NO_OVERLAP", Overlap::None),
                    ("ALLOW_CHILD_OVERLAP", Overlap::Children),
                    ("ALLOW_ALL_OVERLAP", Overlap::All),
                ])?
            }
            "ALLOW_OVERLAPPING_EXECUTION" => {
                self.overlap = if setting.boolean()? { Overlap::Children } else { Overlap::None }
            }
            "USER_TASK_TIMEOUT_MS" => {
                let millis = within(setting, 0..=LONGEST_TIMEOUT_MS)?;
                self.timeout = Duration::from_millis(if millis == 0 { LONGEST_TIMEOUT_MS } else { millis });
            }
            "SUSPEND_TASK_AFTER_NUM_FAILURES" => self.suspends_after = setting.count()?,
            "TASK_AUTO_RETRY_ATTEMPTS" => self.retries = within(setting, 0..=30)?,
            "CONFIG" => self.config = Some(config_in(setting)?.to_string()),
            "USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS" => {
                let interval = TimeDelta::seconds(within(setting, 10..=604_800)?.cast_signed());
                self.trigger_interval = self.trigger_interval.map(|_| interval);
            }
            // These only choose a price. A task with no warehouse uses its owner's default one.
            "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE"
            | "SERVERLESS_TASK_MIN_STATEMENT_SIZE"
            | "SERVERLESS_TASK_MAX_STATEMENT_SIZE" => {
                crate::state::warehouse_nodes(&setting.keyword().unwrap_or_default())
                    .ok_or_else(|| setting.invalid("the size of a warehouse, such as 'XSMALL'"))?;
            }
            "TARGET_COMPLETION_INTERVAL" | ON_ERROR | ON_SUCCESS => {}
            _ => self.parameters.set(setting.clone()),
        }
        Ok(())
    }

    /// When a root next runs by itself, after a run that was due at `last` or else after RESUME.
    pub fn next_run(&self, last: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Option<(Origin, DateTime<Utc>)> {
        match &self.schedule {
            Some(schedule) => Some((Origin::Schedule, schedule.next(last.unwrap_or(now), now)?)),
            None => self.trigger_interval.map(|interval| (Origin::Trigger, last.map_or(now, |_| now + interval))),
        }
    }
}
