//! The one way that anything is run:
//!
//! ```text
//! bind ──> authorise ──> admit ──> lock ──> pin ──> run ──> consume streams, commit
//!   ^                                        │       │
//!   └──────── a table has changed first ─────┴───────┘
//! ```

mod authorise;

use self::authorise::authorise;

use std::sync::Arc;

use firn_catalog::Object;
use firn_syntax::{Parsed, Statement};
use firn_types::{Error, ErrorKind, Progress, Result};
use uuid::Uuid;

use crate::objects::{commit, events, snapshot, streams};
use crate::state::activity::{Activity, kind_of};
use crate::state::bound::{Access, Compute, Needs, StreamUse, TransactionUse};
use crate::state::execution::Execution;
use crate::state::locks::Aspect;
use crate::state::rights::without_values;
use crate::state::runner::{Invocation, MOST_ATTEMPTS, Runner, out_of_attempts};
use crate::state::{Outcome, Session, transaction};
use crate::statements::bind::bind;
use crate::statements::notifications::courier;
use crate::statements::{Plan, upkeep};

pub(crate) struct Executor;

impl Runner for Executor {
    fn execute(
        &self,
        session: &mut Session,
        invocation: Invocation<'_>,
        bind: &mut dyn FnMut(&Execution) -> Result<Needs>,
        act: &mut dyn FnMut(&mut Execution) -> Result<bool>,
    ) -> Result<()> {
        let mut run = Execution::new(session, invocation);
        let mut attempts = || {
            for _ in 0..MOST_ATTEMPTS {
                if invocation.takes_share {
                    run.take_share()?;
                }
                let needs = bound(&run, bind)?;
                run.uses(needs.subject.clone())?;
                if !prepare(&mut run, &needs, invocation.takes_share)? {
                    continue;
                }
                if act(&mut run)? {
                    return Ok(());
                }
                run.pins.take();
            }
            Err(out_of_attempts())
        };
        let outcome = attempts().map_err(|error| if run.has_secrets.get() { without_values(error) } else { error });
        commit::end_statement(&run, outcome).map_err(|error| as_cancellation(run.progress, error))
    }

    fn statement(
        &self,
        session: &mut Session,
        id: Uuid,
        script: &str,
        parsed: &Parsed,
        progress: &Arc<Progress>,
    ) -> Result<Outcome> {
        let (script, start) = (script.get(..parsed.span.end).unwrap_or(script), parsed.span.start);
        let text = script.get(start..).unwrap_or_default();
        let activity = Activity::begin(session, id, kind_of(&parsed.statement), text, progress);
        let invocation = Invocation { script, start, id, progress, activity: Some(&activity), takes_share: true };
        let bind = |run: &Execution| run.progress.check_cancelled().and_then(|()| bind(run, &parsed.statement));
        let is_held_back = session.account.is_scratch() && is_only_bound(&parsed.statement);
        let act =
            |run: &mut Execution, plan: Plan| if is_held_back { Ok(Some(Outcome::executed())) } else { plan(run) };
        let outcome = match session.run(invocation, bind, act) {
            Ok(Outcome::Rows(rows)) if matches!(parsed.statement, Statement::Query(_)) => Ok(activity.follow(rows)),
            outcome => match outcome.and_then(Outcome::counts) {
                Ok((counts, outcome)) => activity.end(Ok(outcome), Outcome::changed_rows(&counts).unwrap_or(0)),
                Err(error) => activity.end(Err(error), 0),
            },
        };
        if session.depth == 0 {
            events::flush(session, progress);
            courier::deliver_unless_served(&session.account, &session.catalog, progress);
            if outcome.is_ok() {
                upkeep::share_unless_served(session, progress);
            }
        }
        // A server keeps the results that its clients asked for.
        if session.remote.is_some() && session.depth == 0 && session.task.is_none() {
            session.results.note(id);
            return outcome;
        }
        session.results.add(id, outcome)
    }

    fn authorise(&self, session: &Session, access: &Access) -> Result<()> {
        authorise(session, access)
    }
}

/// What `firn check` does not run, since it could take long or reach outside. Its stages are empty, so COPY may run.
fn is_only_bound(statement: &Statement) -> bool {
    use Statement::*;
    matches!(
        statement,
        ExplainAnalyze(_) | Insert(_) | MultiInsert(_) | Change(_) | Merge(_) | Unload(_) | CopyFiles(_)
    ) || matches!(statement, Put { .. } | Get { .. } | Call(_) | Block(_) | ExecuteImmediate { .. })
        || matches!(statement, ExecuteFile(_) | ExecuteTask(_))
}

/// A user who may run nothing is told so, and not that some table is missing.
fn bound(run: &Execution, bind: &mut dyn FnMut(&Execution) -> Result<Needs>) -> Result<Needs> {
    run.streams.take();
    run.unready.take();
    run.met.replace(Some(Vec::new()));
    let needs = bind(run);
    run.met.take();
    needs.or_else(|error| authorise(run.session, &Access::session()).and(Err(error)))
}

/// Admits, locks and pins. Returns false if the statement must be bound again, which it then is with its locks held.
fn prepare(run: &mut Execution, needs: &Needs, takes_share: bool) -> Result<bool> {
    if !enter_transaction(run, needs.transaction)? {
        run.pins.take();
        return Ok(false);
    }
    if let Some(error) = run.unready.take().filter(|_| needs.compute != Compute::Never) {
        return Err(error);
    }
    let has_waited = admit(run, needs.compute, takes_share)?;
    let has_locked = lock(run, needs)?;
    let is_pinned = if has_waited || has_locked { snapshot::confirm(run)? } else { snapshot::settle(run)? };
    if !is_pinned {
        return Ok(false);
    }
    streams::pin_windows(run)?;
    snapshot::mirror(run, &needs.targets.iter().map(|(target, _)| target.id).collect::<Vec<_>>()).map(|()| true)
}

/// Returns false if it has committed the transaction in which the statement was bound.
fn enter_transaction(run: &Execution, how: TransactionUse) -> Result<bool> {
    match how {
        _ if how != TransactionUse::Abandons && run.session.is_aborted() => return Err(transaction::aborted()),
        TransactionUse::Writes if !run.session.autocommits => transaction::begin(run.session),
        TransactionUse::Controls | TransactionUse::Abandons => {
            transaction::check_scope(run.session, "BEGIN, COMMIT or ROLLBACK")?
        }
        TransactionUse::CommitsFirst if run.session.is_in_transaction() => {
            transaction::check_scope(run.session, "DDL, which commits,")?;
            return commit::commit(run).map(|()| false);
        }
        TransactionUse::Joins | TransactionUse::Writes | TransactionUse::CommitsFirst => {}
    }
    Ok(true)
}

/// Takes a place on the warehouse, before any lock. It says whether it had to wait.
fn admit(run: &mut Execution, compute: Compute, takes_share: bool) -> Result<bool> {
    run.computes = matches!(compute, Compute::IfReading | Compute::Always);
    let has_waited = (compute == Compute::Always || run.reads_rows.get()) && run.use_warehouse()?;
    if takes_share && compute == Compute::Never {
        run.progress.use_fleet(None);
    } else if takes_share && has_waited {
        run.take_share()?;
    }
    Ok(has_waited)
}

/// It says whether it took any that the session did not have.
fn lock(run: &mut Execution, needs: &Needs) -> Result<bool> {
    run.stream_use = needs.streams;
    let (session, streams) = (&*run.session, run.streams.borrow());
    let consumed: Vec<&Object> =
        streams.values().map(|(stream, _)| stream).filter(|_| needs.streams != StreamUse::Looks).collect();
    let moves_offsets = !consumed.is_empty() && needs.streams == StreamUse::ConsumesInTransaction;
    if (moves_offsets || needs.targets.len() > 1) && !session.is_in_transaction() {
        transaction::begin(session);
        run.owns_transaction = true;
    }
    let before = session.locks.taken();
    // The lease also keeps VACUUM from the versions that a writer reads.
    let fills_table = needs.transaction == TransactionUse::CommitsFirst && needs.compute == Compute::Always;
    if fills_table || !needs.targets.is_empty() || !consumed.is_empty() || !needs.pipes.is_empty() {
        session.lease()?;
    }
    for pipe in &needs.pipes {
        session.locks.take(pipe, Aspect::Loads, true, run.progress)?;
    }
    for (target, writing) in &needs.targets {
        session.locks.take_for(target, *writing, session.is_in_transaction(), run.progress)?;
    }
    for stream in consumed {
        session.locks.take(stream, Aspect::Rows, true, run.progress)?;
    }
    Ok(session.locks.taken() != before)
}

/// A cancelled wait for a bucket comes up as a failed request. A hint, as of a commit in doubt, must be kept.
fn as_cancellation(progress: &Progress, error: Error) -> Error {
    let is_plain = matches!(error.kind(), ErrorKind::Statement | ErrorKind::Cancelled);
    match progress.check_cancelled() {
        Err(cancelled) if !is_plain && error.hint().is_none() => cancelled,
        _ => error,
    }
}
