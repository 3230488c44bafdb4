//! One table's part in a refresh.
//!
//! Its rows change in one commit, and the catalog is then told what they were worked out from. After a crash between the
//! two, the table has a commit that the catalog does not know, and so its next refresh is a full one.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Kind, Object, ROOT, RefreshAction, RefreshRun, RefreshState, RefreshTrigger};
use firn_query::{Analysis, Changed, Frontier};
use firn_table::Snapshot;
use firn_types::{Code, Error, ErrorKind, Progress, Result};
use serde_json::json;
use uuid::Uuid;

use crate::objects::dynamic::{self, Mode, Settings};
use crate::objects::{notification, snapshot, table, tracking};
use crate::state::activity::Activity;
use crate::state::bound::{Access, Compute, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::rights::without_values;
use crate::state::runner::Invocation;
use crate::state::{Account, Remote, Session};

/// How far the stored time of a table may fall behind while nothing changes. Storing it costs a sync.
const IDLE_SLACK: TimeDelta = TimeDelta::seconds(10);

pub(super) struct Member {
    pub object: Object,
    session: Session,
    pub analysis: Result<Analysis>,
    pub sources: Vec<Object>,
    /// A dynamic table that it reads, and that is suspended or has failed.
    pub blocked_by: Option<Object>,
}

pub(super) fn session(account: &Arc<Account>, remote: Option<Arc<Remote>>, object: &Object) -> Result<Session> {
    let own = dynamic::of(object).ok_or_else(|| Error::internal("a table with no query"))?;
    let mut session = Session::on_behalf(account, remote, object, own.author)?;
    session.is_serverless = own.is_view;
    session.set_parameters(&own.parameters).map(|()| session)
}

fn settings(object: &Object) -> Result<Settings> {
    dynamic::of(object).map_or(Err(Error::internal("a table with no query")), Settings::of)
}

/// Why each refresh is a full one, unless that was asked for.
fn full_because(object: &Object, analysis: &Analysis) -> Result<Option<String>> {
    let is_asked_for = settings(object)?.mode == Mode::Full;
    Ok(analysis.obstacle.as_ref().filter(|_| !is_asked_for).map(|what| format!("The query has {what}.")))
}

impl Member {
    pub fn bind(
        account: &Arc<Account>,
        remote: Option<Arc<Remote>>,
        object: &Object,
        progress: &Arc<Progress>,
    ) -> Result<Member> {
        let (mut session, mut sources) = (session(account, remote, object)?, Vec::new());
        let analysis = session.run_with(Invocation::of("", progress), Access::of(object, Privilege::Insert), |run| {
            object.check_decrypted()?;
            let analysis = dynamic::with_query(run, object, |_, analysis| Ok(analysis))?;
            sources = snapshot::objects_of(run, &analysis.tables);
            if analysis.obstacle.is_none() && settings(object)?.mode != Mode::Full {
                // Without it only appends can be followed. Where it was turned off, it stays so.
                let untracked = analysis.tables.iter().filter(|table| table.design().change_tracking.is_none());
                for source in snapshot::objects_of(run, &untracked.cloned().collect::<Vec<_>>()) {
                    tracking::ask_for(run, &source)?;
                    run.session.locks.release();
                }
            }
            Ok(analysis)
        });
        Ok(Member {
            object: object.clone(),
            session,
            analysis: analysis.map_err(Error::unplaced),
            sources,
            blocked_by: None,
        })
    }

    /// Leaves it empty, for the scheduler to find.
    pub fn postpone(self) -> Result<()> {
        let state =
            RefreshState { full_because: full_because(&self.object, &self.analysis?)?, ..RefreshState::default() };
        self.session.catalog.write(|catalog| catalog.set_refresh_state(self.object.id, &state))
    }

    /// `moment` has the versions to read, which were the newest at `time`, and gets this table's new one.
    pub fn refresh(
        &mut self,
        moment: &mut HashMap<Uuid, Snapshot>,
        time: DateTime<Utc>,
        trigger: RefreshTrigger,
        progress: &Arc<Progress>,
    ) -> Result<RefreshRun> {
        let (started, before) = (self.session.account.now(), self.session.catalog.refresh_state(self.object.id)?);
        let (mut state, id) = (before.clone(), Uuid::now_v7());
        self.session.moment.clone_from(moment);
        let outcome = match &self.blocked_by {
            Some(source) => Err(upstream(&self.session, source)?),
            None => self.bring_up_to_date(&mut state, id, progress).map_err(Error::unplaced),
        };
        progress.check_cancelled()?;
        let (action, changed) =
            outcome.as_ref().map_or((None, Changed::default()), |(action, changed, _)| (Some(*action), *changed));
        let is_idle = action == Some(RefreshAction::NoData);
        let run = RefreshRun {
            trigger,
            action,
            error: outcome.as_ref().err().cloned(),
            is_upstream: self.blocked_by.is_some(),
            query: (!is_idle && self.blocked_by.is_none() && self.analysis.is_ok()).then_some(id),
            data_time: time,
            started,
            ended: self.session.account.now(),
            inserted: changed.inserted + changed.updated,
            deleted: changed.deleted + changed.updated,
        };
        match outcome {
            Ok((.., snapshot)) => {
                moment.insert(self.object.id, snapshot);
                (state.failures, state.error) = (0, None);
                let is_recent = before.data_time.is_some_and(|stored| (time - stored).abs() < IDLE_SLACK);
                if is_idle && is_recent && state == before && trigger == RefreshTrigger::Scheduled {
                    return Ok(run);
                }
                state.data_time = Some(time);
            }
            // Nothing is kept of a table that never got its name.
            Err(_) if self.session.catalog.get(self.object.id)?.is_none() => return Ok(run),
            Err(error) => state = RefreshState { failures: before.failures + 1, error: Some(error), ..before },
        }
        self.record(&state, &run, !(is_idle && trigger == RefreshTrigger::Scheduled)).map(|()| run)
    }

    fn bring_up_to_date(
        &mut self,
        state: &mut RefreshState,
        id: Uuid,
        progress: &Arc<Progress>,
    ) -> Result<(RefreshAction, Changed, Snapshot)> {
        let Member { object, session, analysis, sources, .. } = self;
        let (analysis, table) = (analysis.as_ref().map_err(Clone::clone)?, table::open_as_it_is(session, object)?);
        let versions = sources.iter().map(|source| session.moment.get(&source.id).map(|own| (own.id(), own.version())));
        let mut now = Frontier { versions: versions.collect::<Option<_>>().unwrap_or_default(), ..analysis.frontier };
        now.versions.sort();
        if !analysis.varies && dynamic::frontier(state, &table) == Some(fingerprinted(object, now)?) {
            state.version = Some(table.version());
            return Ok((RefreshAction::NoData, Changed::default(), Snapshot::clone(&table)));
        }
        if let Some(warehouse) = settings(object)?.warehouse {
            session.warehouse = Some(session.child(ROOT, Kind::Warehouse, &warehouse)?.name);
        }
        let text = format!("alter dynamic table {} refresh", session.qualified(object.parent, &object.name)?);
        let progress = &Progress::inside(progress);
        let activity = Activity::begin(session, id, "REFRESH_DYNAMIC_TABLE".into(), &text, progress);
        let invocation =
            Invocation { id, activity: Some(&activity), takes_share: true, ..Invocation::of(&text, progress) };
        let targets = vec![(object.clone(), Writing::Rows)];
        let needs = Needs { compute: Compute::Always, targets, ..Access::of(object, Privilege::Insert).into() };
        let outcome = session.run_with(invocation, needs, |run| {
            write(run, object, state).map_err(|error| if run.has_secrets.get() { without_values(error) } else { error })
        });
        let rows = outcome.as_ref().map_or(0, |(_, changed, _)| changed.inserted + changed.updated + changed.deleted);
        activity.end(outcome, rows)
    }

    fn record(&self, state: &RefreshState, run: &RefreshRun, is_listed: bool) -> Result<()> {
        let (session, object) = (&self.session, &self.object);
        let name = session.qualified(object.parent, &object.name)?;
        session.catalog.write(|catalog| {
            catalog.set_refresh_state(object.id, state)?;
            if is_listed {
                catalog.add_refresh(object.id, run)?;
            }
            let told = dynamic::of(object).and_then(|own| own.options.get(notification::ON_ERROR));
            let (Some(told), Some(error), 1) = (told, &run.error, state.failures) else { return Ok(()) };
            let fault =
                json!([{ "errorCode": format!("{:06}", error.code().number), "errorMessage": error.with_its_hint() }]);
            let facts = json!({ "tableName": name, "queryId": run.query, "messages": fault });
            notification::announce(&session.account, catalog, told, "DYNAMIC_TABLE_REFRESH_FAILED", &name, facts)
        })?;
        if is_listed {
            let (action, error) =
                (run.action.map(super::history::action_name), run.error.as_ref().map(|own| own.code().number));
            let millis = (run.ended - run.started).num_milliseconds();
            tracing::info!(
                event = "refresh",
                table = name,
                action,
                inserted = run.inserted,
                deleted = run.deleted,
                millis,
                error
            );
            session.account.count_work("refresh", run.error.is_none());
        }
        Ok(())
    }
}

/// Rows that were written without ids cannot be refreshed incrementally.
fn fingerprinted(object: &Object, frontier: Frontier) -> Result<Frontier> {
    Ok(Frontier { fingerprint: frontier.fingerprint ^ u64::from(settings(object)?.mode == Mode::Full), ..frontier })
}

fn write(run: &Execution, object: &Object, state: &mut RefreshState) -> Result<(RefreshAction, Changed, Snapshot)> {
    let mut table = table::open_as_it_is(run.session, object)?;
    table::check_writable(run.session, object)?;
    table::make_ready(run, &mut table)?;
    let outcome = dynamic::with_query(run, object, |query, analysis| {
        dynamic::follow_types(object, &mut table, &analysis.types)?;
        let now = fingerprinted(object, analysis.frontier.clone())?;
        let keeps_ids = analysis.obstacle.is_none() && settings(object)?.mode != Mode::Full;
        let since = dynamic::frontier(state, &table).filter(|since| since.fingerprint == now.fingerprint);
        let changed = match since.filter(|_| !analysis.varies) {
            Some(since) if query.is_unchanged(&since) => Some((RefreshAction::NoData, Changed::default())),
            Some(since) if keeps_ids => {
                query.incrementally(&mut table, &since)?.map(|own| (RefreshAction::Incremental, own))
            }
            _ => None,
        };
        let action = if keeps_ids { RefreshAction::Reinitialize } else { RefreshAction::Full };
        let (action, changed) =
            changed.map_or_else(|| query.fully(&mut table, keeps_ids).map(|own| (action, own)), Ok)?;
        (state.fingerprint, state.sources, state.version) = (now.fingerprint, now.versions, Some(table.version()));
        state.full_because = full_because(object, &analysis)?;
        Ok((action, changed, Snapshot::clone(&table)))
    });
    table::pass_on_warnings(run, &mut table);
    outcome
}

fn upstream(session: &Session, source: &Object) -> Result<Error> {
    let name = if session.rights()?.sees(source)? { &source.name } else { "below a view" };
    let state =
        if dynamic::of(source).is_some_and(|own| own.suspended_on.is_some()) { "is suspended" } else { "has failed" };
    let message = format!("It was not refreshed, since the dynamic table {name} that it reads {state}.");
    Ok(Error::new(ErrorKind::Statement, Code::new(2724, "55000"), message))
}
