//! One statement's run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use firn_catalog::{Kind, Object, PUBLIC};
use firn_query::Context;
use firn_syntax::ObjectName;
use firn_types::{Error, Progress, Result};
use uuid::Uuid;

use super::Session;
use super::activity::{Activity, Touch, Touched};
use super::bound::{Access, Privilege, Securable, StreamUse};
use super::pins::Pins;
use super::privileges::class_of;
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
    /// The owner of the tables that it writes, or PUBLIC if they have several.
    pub target_owner: Cell<Option<Uuid>>,
    /// Whether it works on values that the session may not read, as those inside a secure view.
    pub has_secrets: Cell<bool>,
    /// Whether binding has met a table or a file.
    pub reads_rows: Cell<bool>,
    /// What fails it if it goes on to read rows, as a dynamic table with none yet does.
    pub unready: RefCell<Option<Error>>,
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
        self.session.watched.take();
        self.session.heed_abort();
        if !self.session.is_in_transaction() {
            self.session.locks.release();
        }
    }
}

impl<'a> Execution<'a> {
    /// Only the [`Runner`](super::runner::Runner) calls this.
    pub fn new(session: &'a mut Session, invocation: Invocation<'a>) -> Execution<'a> {
        let Invocation { script, start, id, progress, activity, .. } = invocation;
        session.show_standing(activity.map(|_| id));
        Execution {
            started: session.account.now(),
            session,
            script,
            progress,
            id,
            start,
            activity,
            met: RefCell::default(),
            target_owner: Cell::default(),
            has_secrets: Cell::default(),
            reads_rows: Cell::default(),
            unready: RefCell::default(),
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

    /// Authorises at once, since binding reads files and columns, and notes the object for the history.
    pub fn uses(&self, access: Access) -> Result<()> {
        self.session.authorise(&access)?;
        let is_below = self.session.acting_owner.get().is_some();
        let how = match access.privilege {
            Privilege::Select | Privilege::Read => Some(if is_below { Touch::ReadBelow } else { Touch::Read }),
            Privilege::Insert | Privilege::Update | Privilege::Delete | Privilege::Truncate | Privilege::Write => {
                Some(Touch::Written)
            }
            Privilege::Ownership | Privilege::Modify | Privilege::SetTags => Some(Touch::Defined),
            _ => None,
        };
        if let (Securable::Object(object), Some(how)) = (&access.on, how) {
            self.touches(object, how)?;
        }
        if let Some(met) = self.met.borrow_mut().as_mut().filter(|met| !met.contains(&access)) {
            met.push(access);
        }
        Ok(())
    }

    /// Adds to ACCESS_HISTORY.
    pub fn touches(&self, object: &Object, how: Touch) -> Result<()> {
        let Some(activity) = self.activity else { return Ok(()) };
        let name = self.session.qualified(object.parent, &object.name)?;
        activity.note(Touched { class: class_of(object).to_string(), name, how });
        Ok(())
    }

    /// Has `work` use the rights of the object's owner.
    pub fn as_owner_of<T>(&self, object: &Object, work: impl FnOnce() -> T) -> T {
        let outer = self.session.acting_owner.replace(Some(object.owner));
        let outcome = work();
        self.session.acting_owner.set(outer);
        outcome
    }

    /// Says that the statement writes `table`, whose defaults are then bound with its owner's rights.
    pub fn targets(&self, table: &Object) {
        let is_other = self.target_owner.get().is_some_and(|known| known != table.owner);
        self.target_owner.set(Some(if is_other { PUBLIC } else { table.owner }));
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
            now: session.fixed_time.unwrap_or(self.started),
            optimizes: session.optimizes,
            batch_rows: if session.batch_rows == 0 { firn_query::BATCH_ROWS } else { session.batch_rows },
        }
    }
}
