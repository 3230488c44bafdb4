//! Warehouses. The catalog has their settings, and the history says whether each is up, so no process need watch the clock.

use chrono::Utc;
use firn_catalog::{Definition, History, Object, Uptime};
use firn_types::{Code, Error, Limits, Options, Result, Setting};
use uuid::Uuid;

use super::Account;

/// Each has twice the nodes of the one before. The first spelling is the one shown.
#[rustfmt::skip]
const SIZES: [&[&str]; 10] = [
    &["X-Small", "XSMALL", "XS"], &["Small", "SMALL", "S"], &["Medium", "MEDIUM", "M"], &["Large", "LARGE", "L"],
    &["X-Large", "XLARGE", "XL"], &["2X-Large", "2XLARGE", "2XL", "XXLARGE", "X2LARGE"],
    &["3X-Large", "3XLARGE", "3XL", "XXXLARGE", "X3LARGE"], &["4X-Large", "4XLARGE", "4XL", "X4LARGE"],
    &["5X-Large", "5XLARGE", "5XL", "X5LARGE"], &["6X-Large", "6XLARGE", "6XL", "X6LARGE"],
];
const SIZE: &str = "WAREHOUSE_SIZE";

/// How many nodes of 8 threads a size stands for.
pub fn warehouse_nodes(size: &str) -> Option<u32> {
    let size = size.replace(['-', '_', ' '], "").to_ascii_uppercase();
    SIZES.iter().position(|names| names.contains(&size.as_str())).map(|place| 1 << place)
}

pub(crate) struct Warehouse {
    pub id: Uuid,
    pub name: String,
    pub nodes: u32,
    /// How many statements run at once.
    pub places: u64,
    pub auto_resumes: bool,
    /// These three are in seconds, and 0 is never.
    pub auto_suspend: u64,
    pub timeout: u64,
    pub queued_timeout: u64,
    pub clusters: [u64; 2],
    pub options: Options,
}

impl Warehouse {
    /// It fails on any setting that is not valid.
    pub fn of(object: &Object, machine: Limits) -> Result<Warehouse> {
        let Definition::Warehouse { options } = &object.definition else { return Err(Error::internal("no warehouse")) };
        let mut rest = options.clone();
        let mut count = |name, default, least| match rest.remove(name) {
            None => Ok(default),
            Some(setting) if least == 0 && setting.keyword().as_deref() == Some("NULL") => Ok(0),
            Some(setting) => (setting.count().ok().filter(|count| (least..=1 << 31).contains(count)))
                .ok_or_else(|| setting.invalid(format!("a whole number, {least} or more"))),
        };
        let clusters = [count("MIN_CLUSTER_COUNT", 1, 1)?, count("MAX_CLUSTER_COUNT", 1, 1)?];
        let warehouse = Warehouse {
            id: object.id,
            name: object.name.clone(),
            places: count("MAX_CONCURRENCY_LEVEL", 8, 1)? * clusters[1],
            auto_suspend: count("AUTO_SUSPEND", 600, 0)?,
            timeout: count("STATEMENT_TIMEOUT_IN_SECONDS", 0, 0)?,
            queued_timeout: count("STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", 0, 0)?,
            auto_resumes: rest.remove("AUTO_RESUME").as_ref().map_or(Ok(true), Setting::boolean)?,
            nodes: match rest.remove(SIZE) {
                Some(size) => (size.keyword().as_deref().and_then(warehouse_nodes))
                    .ok_or_else(|| size.invalid("XSMALL, SMALL, MEDIUM, LARGE, XLARGE, or X2LARGE to X6LARGE"))?,
                None if object.id == firn_catalog::FIRST_WAREHOUSE => {
                    machine.threads.div_ceil(8).next_power_of_two() as u32
                }
                None => 1,
            },
            clusters: [clusters[0].min(clusters[1]), clusters[1]],
            options: options.clone(),
        };

        // UNSET may leave such a pair, so only one that was just typed is refused.
        let is_typed = ["MIN_CLUSTER_COUNT", "MAX_CLUSTER_COUNT"]
            .iter()
            .any(|name| options.get(name).is_some_and(|count| count.span.is_some()));
        if clusters[0] > clusters[1] && is_typed {
            return Err(Error::compilation(Code::INVALID_VALUE, "MIN_CLUSTER_COUNT may not exceed MAX_CLUSTER_COUNT"));
        }
        rest.iter().try_for_each(check_inert).map(|()| warehouse)
    }

    pub fn size_name(&self) -> &'static str {
        SIZES[(self.nodes.ilog2() as usize).min(SIZES.len() - 1)][0]
    }

    /// When it is suspended if it is idle from now on.
    fn idle_until(&self) -> i64 {
        if self.auto_suspend == 0 { i64::MAX } else { now() + 1000 * self.auto_suspend.cast_signed() }
    }

    /// `None` while it is suspended.
    pub fn uptime(&self, account: &Account) -> Result<Option<Uptime>> {
        let is_busy = account.load_of(self.id) != [0, 0];
        let latest = account.with_history(|history| history.latest_uptime(self.id))?;
        Ok(latest.filter(|uptime| !uptime.is_stopped && (is_busy || uptime.until > now())))
    }

    pub fn start(&self, account: &Account) -> Result<()> {
        account.with_history(|history| history.start_uptime(self.id, &self.name, self.nodes, self.idle_until()))
    }

    /// Returns whether it was up.
    pub fn stop(&self, account: &Account) -> Result<bool> {
        let Some(uptime) = self.uptime(account)? else { return Ok(false) };
        account.with_history(|history| history.set_uptime(&Uptime { until: now(), is_stopped: true, ..uptime }))?;
        Ok(true)
    }

    /// A statement has just ended. One that outlasted a SUSPEND kept the warehouse up until now.
    pub fn note_use(&self, history: &History) -> Result<()> {
        let Some(uptime) = history.latest_uptime(self.id)? else { return Ok(()) };
        history.set_uptime(&Uptime { until: if uptime.is_stopped { now() } else { self.idle_until() }, ..uptime })
    }

    pub fn retire(&self, account: &Account) -> Result<()> {
        account.cancel(|running| running.warehouse == Some(self.id));
        self.stop(account).map(std::mem::drop)
    }
}

fn now() -> i64 {
    Utc::now().timestamp_millis()
}

/// These choose among Snowflake's machines, and change no result.
fn check_inert(setting: &Setting) -> Result<()> {
    match setting.name.as_str() {
        "INITIALLY_SUSPENDED" | "WAIT_FOR_COMPLETION" | "ENABLE_QUERY_ACCELERATION" => {
            setting.boolean().map(std::mem::drop)
        }
        "SCALING_POLICY" => setting.choice(&[("STANDARD", ()), ("ECONOMY", ())]),
        "WAREHOUSE_TYPE" => setting.choice(&[("STANDARD", ()), ("SNOWPARK-OPTIMIZED", ()), ("ADAPTIVE", ())]),
        "GENERATION" | "RESOURCE_CONSTRAINT" | "QUERY_ACCELERATION_MAX_SCALE_FACTOR" => Ok(()),
        super::monitor::SETTING => Ok(()),
        _ => Err(setting.unknown()),
    }
}

pub(crate) fn is_property(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 11] = [
        super::monitor::SETTING, SIZE, "WAREHOUSE_TYPE", "AUTO_SUSPEND", "AUTO_RESUME", "MIN_CLUSTER_COUNT", "MAX_CLUSTER_COUNT", "SCALING_POLICY",
        "MAX_CONCURRENCY_LEVEL", "STATEMENT_TIMEOUT_IN_SECONDS", "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS",
    ];
    NAMES.contains(&name)
}

/// SIZE is short for WAREHOUSE_SIZE.
pub(crate) fn set_property(options: &mut Options, setting: &Setting) {
    options.set(Setting {
        name: if setting.name == "SIZE" { SIZE.into() } else { setting.name.clone() },
        ..setting.clone()
    });
}
