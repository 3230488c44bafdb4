//! One statement's run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use firn_catalog::{Kind, Object};
use firn_query::Context;
use firn_syntax::ObjectName;
use firn_types::{Progress, Result};
use uuid::Uuid;

use super::Session;
use super::activity::Activity;
use super::bound::{Access, Privilege, StreamUse};
use super::pins::Pins;
use super::runner::Invocation;
use super::transaction::Window;

pub(crate) struct Execution<'a> {
    pub session: &'a mut Session,
    /// The script up to the end of this statement.
    pub script: &'a str,
    pub progress: &'a Arc<Progress>,
    pub started: DateTime<Utc>,
    /// The query id, which also says when it started.
    pub id: Uuid,
    /// Where in the script it starts.
    pub start: usize,
    pub activity: Option<&'a Activity>,
    /// While it is being bound, the objects that it has met.
    pub met: RefCell<Option<Vec<Access>>>,
    /// Whether binding has met a table or a file.
    pub reads_rows: Cell<bool>,
    /// Whether it may take a place on its warehouse.
    pub computes: bool,
    pub pins: RefCell<Pins>,
    pub stream_use: StreamUse,
    /// Each stream that it reads, and what it sees of it.
    pub streams: RefCell<BTreeMap<Uuid, (Object, Window)>>,
    /// Whether the open transaction is this statement's alone.
    pub owns_transaction: bool,
    _cancellation: firn_store::Cancellation,
}

/// Outside a transaction, locks last for one statement.
impl Drop for Execution<'_> {
    fn drop(&mut self) {
        if !self.session.is_in_transaction() {
            self.session.locks.release();
        }
    }
}

impl<'a> Execution<'a> {
    /// Only the [`Runner`](super::runner::Runner) calls this.
    pub fn new(session: &'a mut Session, invocation: Invocation<'a>) -> Execution<'a> {
        let Invocation { script, start, id, progress, activity, .. } = invocation;
        Execution {
            started: session.account.now(),
            session,
            script,
            progress,
            id,
            start,
            activity,
            met: RefCell::default(),
            reads_rows: Cell::default(),
            computes: false,
            pins: RefCell::default(),
            stream_use: StreamUse::Looks,
            streams: RefCell::default(),
            owns_transaction: false,
            _cancellation: firn_store::Cancellation::enter(progress),
        }
    }

    pub fn statement_text(&self) -> &str {
        self.script.get(self.start..).unwrap_or_default()
    }

    pub fn is_binding(&self) -> bool {
        self.met.borrow().is_some()
    }

    /// Adds to the objects of the statement that is being bound. One that only running finds, as the table that
    /// GET_DDL is given, is authorised at once.
    pub fn uses(&self, access: Access) -> Result<()> {
        match &mut *self.met.borrow_mut() {
            Some(met) if met.contains(&access) => {}
            Some(met) => met.push(access),
            None => self.session.account.runner.authorise(self.session, &access)?,
        }
        Ok(())
    }

    /// The object that a name stands for, which the statement uses in this way.
    pub fn object(&self, kind: Kind, name: &ObjectName, privilege: Privilege) -> Result<Object> {
        let object = self.session.object(kind, name)?;
        self.uses(Access::of(&object, privilege)).map(|()| object)
    }

    /// The statements' layer answers for the sources.
    pub fn query_context(&self) -> Context<'_> {
        let session = &*self.session;
        Context {
            sources: self,
            script: self.script,
            machine: session.account.machine,
            limits: session.limits,
            progress: Arc::clone(self.progress),
            formats: session.formats.clone(),
            conventions: session.conventions,
            database: session.database.clone(),
            schema: session.schema.clone(),
            now: self.started,
            optimizes: session.optimizes,
            batch_rows: if session.batch_rows == 0 { firn_query::BATCH_ROWS } else { session.batch_rows },
        }
    }
}
