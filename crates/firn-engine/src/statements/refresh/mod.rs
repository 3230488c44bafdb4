//! Refreshing a dynamic table, after all those that it reads, from one moment of the tables below them.
//!
//! Each is bound and refreshed in a session of its own owner: that is `member`. In a server, the `scheduler` says when.
//! `history` lists how it went.

pub(crate) mod history;
mod member;
mod scheduler;

use std::collections::HashMap;
use std::sync::Arc;

use firn_catalog::{Kind, Object, RefreshRun, RefreshTrigger};
use firn_syntax::{Alter, AlterAction, ObjectName};
use firn_types::{Code, Error, Progress, Result};

use self::member::Member;
pub use self::scheduler::Refresher;
use crate::objects::{dynamic, properties, snapshot};
use crate::state::bound::{Access, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::runner::Invocation;
use crate::state::{Account, Outcome, Remote, Session};

const MOST_DEPTH: usize = 100;

struct Graph<'a> {
    account: &'a Arc<Account>,
    remote: Option<Arc<Remote>>,
    progress: &'a Arc<Progress>,
    trigger: RefreshTrigger,
    /// Whether the table is one that whoever asked may refresh by name.
    may_operate: &'a dyn Fn(&Object) -> bool,
    /// Each after those that it reads.
    members: Vec<Member>,
}

impl Graph<'_> {
    /// It gives what became of each table, `root` last.
    fn refresh(mut self, root: &Object) -> Result<Vec<(Object, RefreshRun)>> {
        self.gather(root, &mut Vec::new())?;
        let mut locked: Vec<Object> = self.members.iter().map(|member| member.object.clone()).collect();
        locked.sort_by_key(|object| object.id);
        let mut session = member::session(self.account, self.remote.clone(), root)?;
        let needs = Needs { pipes: locked, ..Access::session().into() };
        session.run_with(Invocation::of("", self.progress), needs, |run| {
            let time = run.session.account.now();
            for source in self.members.iter().flat_map(|member| &member.sources) {
                // Its reader meets the error again, and records it.
                let _ = snapshot::table(run, source, false, true);
            }
            snapshot::settle(run)?;
            let pins = run.pins.take().all.into_iter();
            let mut moment: HashMap<_, _> = pins.filter_map(|pin| Some((pin.object.id, pin.snapshot?))).collect();
            let mut done: Vec<(Object, RefreshRun)> = Vec::new();
            for mut member in self.members {
                let has_failed =
                    |source: &&Object| done.iter().any(|(own, run)| own.id == source.id && run.error.is_some());
                member.blocked_by = member.blocked_by.take().or(member.sources.iter().find(has_failed).cloned());
                let outcome = member.refresh(&mut moment, time, self.trigger, self.progress)?;
                done.push((member.object, outcome));
            }
            Ok(done)
        })
    }

    /// `readers` are those that wait for it.
    fn gather(&mut self, object: &Object, readers: &mut Vec<Object>) -> Result<()> {
        if self.members.iter().any(|member| member.object.id == object.id) {
            return Ok(());
        }
        let mut member = Member::bind(self.account, self.remote.clone(), object, self.progress)?;
        readers.push(object.clone());
        let is_joined = |source: &Object| {
            dynamic::is_view(source) || !(dynamic::stands_alone(source) || dynamic::stands_alone(object))
        };
        let is_refreshed = |source: &&Object| dynamic::of(source).is_some() && is_joined(source);
        for source in member.sources.clone().iter().filter(is_refreshed) {
            // By name, since one that is being created may be about to replace what it reads.
            let has_its_name = |reader: &Object| (source.parent, &source.name) == (reader.parent, &reader.name);
            if readers.iter().any(has_its_name) || readers.len() == MOST_DEPTH {
                let message =
                    format!("Dynamic table {} reads itself, or lies more than {MOST_DEPTH} deep.", source.name);
                let error = Error::compilation(Code::SYNTAX, message);
                if self.trigger == RefreshTrigger::Creation {
                    return Err(error);
                }
                member.analysis = Err(error);
            } else if dynamic::of(source).is_some_and(|own| own.suspended_on.is_some()) && !(self.may_operate)(source) {
                member.blocked_by = Some(source.clone());
            } else {
                self.gather(source, readers)?;
            }
        }
        readers.pop();
        self.members.push(member);
        Ok(())
    }
}

/// For a statement, which fails if `root` could not be refreshed.
fn refresh_now(run: &Execution, root: &Object, trigger: RefreshTrigger) -> Result<Vec<(Object, RefreshRun)>> {
    let session = &*run.session;
    let may_operate = &|object: &Object| session.may(&Access::of(object, Privilege::Operate)) == Ok(true);
    let (account, remote, progress) = (&session.account, session.remote.clone(), run.progress);
    let mut done = Graph { account, remote, progress, trigger, may_operate, members: Vec::new() }.refresh(root)?;
    done.retain(|(object, _)| object.id == root.id || may_operate(object));
    if let Some(error) = done.last().and_then(|(_, last)| last.error.clone()) {
        let cause = done.iter().find_map(|(_, own)| own.error.as_ref().filter(|_| !own.is_upstream));
        return Err(cause
            .filter(|cause| **cause != error)
            .map_or(error.clone(), |cause| error.with_hint(cause.with_its_hint())));
    }
    Ok(done)
}

/// Gives a table that has no name yet its first rows, unless they are to wait for its schedule.
pub(crate) fn initialise(run: &Execution, object: &Object) -> Result<()> {
    let Some(own) = dynamic::of(object) else { return Ok(()) };
    if dynamic::Settings::of(own)?.starts_filled {
        return refresh_now(run, object, RefreshTrigger::Creation).map(drop);
    }
    Member::bind(&run.session.account, run.session.remote.clone(), object, run.progress)?.postpone()
}

/// REFRESH, SUSPEND or RESUME.
pub(crate) fn operate(run: &Execution, object: &Object, Alter { name, action, .. }: &Alter) -> Result<Outcome> {
    match action {
        AlterAction::Refresh(_) => history::summary(run.session, &refresh_now(run, object, RefreshTrigger::Manual)?),
        _ => set_suspended(run.session, name, *action == AlterAction::Suspend).map(|()| Outcome::executed()),
    }
}

fn set_suspended(session: &Session, name: &ObjectName, is_suspended: bool) -> Result<()> {
    properties::change(session, Kind::Table, name, |object| {
        if let Some(own) = dynamic::of_mut(object) {
            own.suspended_on = own.suspended_on.or(Some(session.account.now())).filter(|_| is_suspended);
        }
        Ok(())
    })
}
