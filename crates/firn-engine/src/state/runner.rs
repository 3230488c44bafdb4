//! How any layer has a statement run. The top one gives the account its [`Runner`].

use std::cell::Cell;
use std::sync::Arc;

use firn_syntax::Parsed;
use firn_types::{Code, Error, ErrorKind, Progress, Result};
use uuid::Uuid;

use super::activity::Activity;
use super::bound::{Access, Bound, Needs, TransactionUse};
use super::execution::Execution;
use super::{Outcome, Session};

/// How often a statement is bound before it gives up on tables that keep changing under it.
pub(crate) const MOST_ATTEMPTS: usize = 100;

pub(crate) fn out_of_attempts() -> Error {
    let message = format!("Other writers got in the statement's way {MOST_ATTEMPTS} times, so it changed nothing.");
    Error::new(ErrorKind::Statement, Code::CONFLICT, message).with_hint("Run it again.")
}

/// Where a statement comes from.
#[derive(Clone, Copy)]
pub(crate) struct Invocation<'a> {
    /// The script up to the end of the statement.
    pub script: &'a str,
    /// Where in the script it starts.
    pub start: usize,
    pub id: Uuid,
    pub progress: &'a Arc<Progress>,
    /// Without one it is in no history, and takes no place on a warehouse.
    pub activity: Option<&'a Activity>,
    /// Whether its warehouse sets its time, threads, memory and workers. If not, it has the session's.
    pub takes_share: bool,
}

impl<'a> Invocation<'a> {
    pub fn of(script: &'a str, progress: &'a Arc<Progress>) -> Invocation<'a> {
        Invocation { script, start: 0, id: Uuid::now_v7(), progress, activity: None, takes_share: false }
    }
}

pub(crate) trait Runner: Send + Sync {
    /// Takes one piece of work through every step. `act` returns false to be bound again.
    fn execute(
        &self,
        session: &mut Session,
        invocation: Invocation<'_>,
        bind: &mut dyn FnMut(&Execution) -> Result<Needs>,
        act: &mut dyn FnMut(&mut Execution) -> Result<bool>,
    ) -> Result<()>;

    /// The same for a statement of `script`, which also goes into the history and the session's results.
    fn statement(
        &self,
        session: &mut Session,
        id: Uuid,
        script: &str,
        parsed: &Parsed,
        progress: &Arc<Progress>,
    ) -> Result<Outcome>;

    fn authorise(&self, session: &Session, access: &Access) -> Result<()>;
}

impl Session {
    /// Runs one statement of `script`. Its warnings collect in `progress`, also while its rows are being read.
    pub fn execute(&mut self, script: &str, parsed: &Parsed, progress: &Arc<Progress>) -> Result<Outcome> {
        self.execute_as(Uuid::now_v7(), script, parsed, progress)
    }

    pub(crate) fn execute_as(
        &mut self,
        id: Uuid,
        script: &str,
        parsed: &Parsed,
        progress: &Arc<Progress>,
    ) -> Result<Outcome> {
        self.account.runner.statement(self, id, script, parsed, progress)
    }

    pub(crate) fn authorise(&self, access: &Access) -> Result<()> {
        self.account.runner.authorise(self, access)
    }

    /// For a listing, which leaves out what a statement would be refused.
    pub(crate) fn may(&self, access: &Access) -> Result<bool> {
        match self.authorise(access) {
            Err(error) if error.kind() == ErrorKind::Statement => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// `bind` must have no effects. `act` gets its plan, and returns `None` if another writer has made that stale.
    pub(crate) fn run<P, T>(
        &mut self,
        invocation: Invocation<'_>,
        mut bind: impl FnMut(&Execution) -> Result<Bound<P>>,
        mut act: impl FnMut(&mut Execution, P) -> Result<Option<T>>,
    ) -> Result<T> {
        let (plan, mut outcome) = (Cell::new(None), None);
        self.account.runner.execute(
            self,
            invocation,
            &mut |run| {
                let bound = bind(run)?;
                plan.set(Some(bound.plan));
                Ok(bound.needs)
            },
            &mut |run| {
                outcome = act(run, plan.take().ok_or_else(|| Error::internal("a statement that was not bound"))?)?;
                Ok(outcome.is_some())
            },
        )?;
        outcome.ok_or_else(|| Error::internal("a statement with no outcome"))
    }

    /// For work whose needs are known beforehand.
    pub(crate) fn run_with<T>(
        &mut self,
        invocation: Invocation<'_>,
        needs: impl Into<Needs>,
        work: impl FnOnce(&mut Execution) -> Result<T>,
    ) -> Result<T> {
        let (needs, mut work) = (needs.into(), Some(work));
        self.run(
            invocation,
            |_| Ok(Bound::new(needs.clone(), ())),
            |run, ()| work.take().map(|work| work(run)).transpose(),
        )
    }

    /// For a question that binding answers.
    pub(crate) fn look<T>(
        &mut self,
        invocation: Invocation<'_>,
        mut bind: impl FnMut(&Execution) -> Result<T>,
    ) -> Result<T> {
        self.run(invocation, |run| Ok(Bound::new(Access::session(), bind(run)?)), |_, found| Ok(Some(found)))
    }

    /// Ends the open transaction, if there is one.
    pub(crate) fn commit(&mut self, progress: &Arc<Progress>) -> Result<()> {
        let needs = Needs { transaction: TransactionUse::CommitsFirst, ..Access::session().into() };
        self.run_with(Invocation::of("", progress), needs, |_| Ok(()))
    }
}
