//! A statement's share of its warehouse, and its wait for a place there.

use std::time::{Duration, Instant};

use firn_catalog::{Kind, ROOT};
use firn_types::{Code, Error, ErrorKind, Limits, Result};
use uuid::Uuid;

use super::Session;
use super::account::Running;
use super::activity::Activity;
use super::execution::Execution;
use super::warehouse::Warehouse;

const NO_WAREHOUSE: Code = Code::new(606, "57P03");
const NODE_THREADS: usize = 8;
const NODE_MEMORY: u64 = 16 << 30;
const LEAST_MEMORY: u64 = 64 << 20;
/// How often a queued statement looks whether it was cancelled, or its warehouse changed.
const QUEUE_CHECK: Duration = Duration::from_millis(50);

impl Session {
    /// One that the session may not use is none. An owner's procedure may go on using its caller's.
    pub(crate) fn current_warehouse(&self) -> Result<Option<Warehouse>> {
        let found = self.warehouse.as_ref().map_or(Ok(None), |name| self.catalog.find(ROOT, Kind::Warehouse, name))?;
        let Some(object) = found else { return Ok(None) };
        let is_usable = self.is_serverless
            || self.outer_rights()?.holds(&object, &["USAGE"])?
            || self.rights_of(&self.principal)?.holds(&object, &["USAGE"])?;
        is_usable.then(|| Warehouse::of(&object, self.account.machine)).transpose()
    }

    /// The shorter of the session's and the warehouse's, where 0 means none.
    fn timeout(&self, name: &str, of_warehouse: Option<u64>) -> Option<Duration> {
        let seconds = self.parameter(name).parse().into_iter().chain(of_warehouse);
        seconds.filter(|seconds| *seconds > 0).min().map(Duration::from_secs)
    }
}

impl Execution<'_> {
    /// Sets the statement's time, threads, memory and workers.
    pub fn take_share(&mut self) -> Result<()> {
        let (warehouse, account) = (self.session.current_warehouse()?, &self.session.account);
        let of_warehouse = warehouse.as_ref().map(|own| own.timeout);
        if let Some(timeout) = self.session.timeout("STATEMENT_TIMEOUT_IN_SECONDS", of_warehouse) {
            self.progress.limit_time(timeout);
        }
        let Some(warehouse) = warehouse else { return Ok(()) };
        self.progress
            .use_fleet(account.workforce.get().and_then(|all| all.fleet(&warehouse.name, warehouse.nodes as usize)));
        let is_other = |running: &&Running| running.ticket.is_none() && running.record.id != self.id;
        let others: Vec<Uuid> =
            account.running().values().filter(is_other).filter_map(|other| other.warehouse).collect();
        let (beside, anywhere) = (others.iter().filter(|id| **id == warehouse.id).count() as u64, others.len() as u64);
        let Limits { threads, memory } = account.machine;
        let share = (NODE_MEMORY * u64::from(warehouse.nodes) / (beside + 1)).min(memory / (anywhere + 1));
        self.session.limits = Limits {
            threads: threads.min(NODE_THREADS * warehouse.nodes as usize),
            memory: share.max(LEAST_MEMORY).min(memory),
        };
        Ok(())
    }

    /// Resumes the warehouse and waits for a place on it, unless the statement has one or needs none. It says whether
    /// it had to wait.
    pub fn use_warehouse(&self) -> Result<bool> {
        let needy = self.activity.filter(|activity| self.computes && activity.warehouse.borrow().is_none());
        let Some(activity) = needy else { return Ok(false) };
        let (began, mut has_waited) = (Instant::now(), false);
        loop {
            let warehouse = self.started_warehouse()?;
            if self.takes_place(activity, &warehouse, began) {
                activity.warehouse.replace(Some(warehouse));
                return Ok(has_waited);
            }
            has_waited = true;
            self.progress.check_cancelled()?;
            let timeout = self.session.timeout("STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", Some(warehouse.queued_timeout));
            if let Some(seconds) =
                timeout.filter(|timeout| began.elapsed() >= *timeout).map(|timeout| timeout.as_secs())
            {
                let message = format!("Statement reached its queued timeout of {seconds} second(s) and was canceled.");
                return Err(Error::new(ErrorKind::Cancelled, Code::TIMED_OUT, message));
            }
        }
    }

    fn started_warehouse(&self) -> Result<Warehouse> {
        let none = |message: String| Error::new(ErrorKind::Statement, NO_WAREHOUSE, message);
        let warehouse = self.session.current_warehouse()?.ok_or_else(|| {
            none("No active warehouse selected in the current session.  Select an active warehouse with the 'use warehouse' command.".into())
                .with_hint("The role needs USAGE on it. SHOW WAREHOUSES lists those that it sees.")
        })?;
        let account = &self.session.account;
        super::monitor::check(self.session, &warehouse, self.progress)?;
        // A history that cannot be used stops no work.
        if warehouse.uptime(account).is_ok_and(|uptime| uptime.is_none()) {
            if !warehouse.auto_resumes {
                let message =
                    format!("No active warehouse selected in the current session: '{}' is suspended.", warehouse.name);
                return Err(none(message).with_hint("Resume it with ALTER WAREHOUSE, or set AUTO_RESUME = TRUE."));
            }
            warehouse.start(account).unwrap_or_else(|error| self.progress.warn(error.message()));
        }
        Ok(warehouse)
    }

    /// If the statement's turn has not come, it joins the queue and waits a moment.
    fn takes_place(&self, activity: &Activity, warehouse: &Warehouse, began: Instant) -> bool {
        let mut all = activity.account.running();
        let others = all.iter().filter(|(id, other)| **id != activity.id && other.warehouse == Some(warehouse.id));
        let tickets: Vec<Option<u64>> = others.map(|(_, other)| other.ticket).collect();
        let Some(own) = all.get_mut(&activity.id) else { return true };
        let ticket = own.ticket.unwrap_or_else(|| tickets.iter().flatten().max().map_or(0, |last| last + 1));
        let ahead = tickets.iter().filter(|other| other.is_none_or(|other| other < ticket)).count() as u64;
        // Those that fill the warehouse may be waiting for this session's locks.
        let has_turn = ahead < warehouse.places || self.session.locks.holds_any();
        (own.warehouse, own.ticket) = (Some(warehouse.id), (!has_turn).then_some(ticket));
        (own.record.size, own.record.queued_ms) =
            (Some(warehouse.size_name().into()), began.elapsed().as_millis() as u64);
        if !has_turn {
            activity.account.vacancy.wait_for(&mut all, QUEUE_CHECK);
        }
        has_turn
    }
}
