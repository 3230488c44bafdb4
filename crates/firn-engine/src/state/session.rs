//! What lasts from one statement to the next.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use chrono_tz::Tz;
use firn_catalog::{Catalog, Event, FIRST_WAREHOUSE, Kind, Object, PUBLIC, ROOT};
use firn_syntax::{ObjectKind, ObjectName, Parsed, Statements, quote_identifier};
use firn_table::{Snapshot, Writer};
use firn_types::convert::TextFormats;
use firn_types::{Error, Limits, Options, Result};
use uuid::Uuid;

use super::bound::Privilege;
use super::credentials::Proof;
use super::home::Home;
use super::locks::Locks;
use super::results::Results;
use super::rights::Principal;
use super::standing::SharedStanding;
use super::task::TaskContext;
use super::transaction::{self, Transaction};
use super::variables::Variables;
use super::{Account, Binds, Remote, User, credentials, parameters};

/// One user's conversation with a home. When it is dropped, its temporary objects go and its transaction is rolled back.
pub struct Session {
    pub(crate) id: i64,
    pub(crate) account: Arc<Account>,
    pub(crate) user: User,
    /// Only a server's sessions have it.
    pub(crate) remote: Option<Arc<Remote>>,
    /// The driver that logged in, and from where.
    pub client: Option<(String, IpAddr)>,
    pub(crate) locks: Locks,
    pub(super) standing: SharedStanding,
    pub(crate) last_transaction: Cell<Option<Uuid>>,
    pub(crate) transaction: RefCell<Option<Transaction>>,
    pub(crate) inherited: parameters::Inherited,
    /// Those that were set for it. The next five follow from these and the inherited.
    pub(crate) parameters: Options,
    pub(crate) autocommits: bool,
    pub(crate) optimizes: bool,
    pub(crate) conventions: firn_query::Conventions,
    pub(crate) batch_rows: usize,
    pub(crate) formats: TextFormats,
    pub(crate) variables: Variables,
    /// The running statement's, like `limits`.
    pub(crate) binds: Binds,
    pub(crate) limits: Limits,
    pub(crate) results: Results,
    pub(crate) catalog: Catalog,
    pub(crate) home: Arc<Home>,
    /// The current ones, by name, so they follow one that is replaced.
    pub(crate) database: Option<String>,
    pub(crate) schema: Option<String>,
    pub(crate) warehouse: Option<String>,
    /// The id of this session's latest COPY into each table.
    pub(crate) last_loads: HashMap<Uuid, String>,
    /// How many procedures and blocks are running, one inside another.
    pub(crate) depth: usize,
    /// The transaction that was open when the innermost of them began.
    pub(crate) callers_transaction: Option<Uuid>,
    pub(crate) principal: Principal,
    /// Inside an owner's procedure, the principal that made the outermost call.
    pub(crate) caller: Option<Principal>,
    /// While a view, a function or a default is bound, its owner.
    pub(crate) acting_owner: Cell<Option<Uuid>>,
    /// The names that the running statement was authorised by, and for what.
    pub(crate) watched: RefCell<Vec<(Kind, ObjectName, Privilege)>>,
    /// Whether it runs a task, a pipe or a procedure.
    pub(crate) is_delegated: bool,
    /// Whether that SQL may be someone's whom the user has not chosen to trust.
    pub(crate) is_borrowed: bool,
    /// Inside the procedure of a role that is not the caller's, that role.
    pub(crate) hidden_by: Option<Uuid>,
    /// While it runs one of the console's fixed questions, which leave no record.
    pub is_polling: bool,
    /// Whether it needs no privilege on its warehouse, as a pipe and a serverless task.
    pub(crate) is_serverless: bool,
    pub(crate) task: Option<TaskContext>,
    /// In a refresh, the versions that it reads of these tables, in place of the newest.
    pub(crate) moment: HashMap<Uuid, Snapshot>,
    /// In a run of a policy, the time that all its statements see.
    pub(crate) fixed_time: Option<chrono::DateTime<chrono::Utc>>,
    /// What SYSTEM$LOG has given in the running statement.
    pub(crate) events: RefCell<Vec<Event>>,
}

/// The names of a session's current objects.
#[derive(Clone, Default)]
pub struct Place {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub warehouse: Option<String>,
    pub role: Option<String>,
}

impl Session {
    /// Starts with the parameters of the account and the user, and in the user's default namespace or FIRN.PUBLIC.
    pub fn start(account: &Arc<Account>, user: User, remote: Option<Arc<Remote>>) -> Result<Session> {
        Session::with_catalog(account, user, remote, account.catalog()?)
    }

    pub(crate) fn with_catalog(
        account: &Arc<Account>,
        user: User,
        remote: Option<Arc<Remote>>,
        catalog: Catalog,
    ) -> Result<Session> {
        let mut session = Session::new(account, user, catalog, Arc::new(Home::at(&account.home)?));
        (session.remote, session.warehouse) = (remote, session.default_warehouse()?);
        let own = session.catalog.get(session.user.id)?;
        session.principal = session.default_roles(own.as_ref())?;
        if let Some(own) = own
            && let Some(Ok(name)) = credentials::property(&own, "DEFAULT_NAMESPACE")
                .map(|name| ObjectName::parse_as(ObjectKind::Schema, name, None))
        {
            let schema = name.database.as_ref().map_or("PUBLIC".into(), |_| name.name.clone());
            (session.database, session.schema) = (name.database.or(Some(name.name)), Some(schema));
        }
        session.inherit_parameters().map(|()| session)
    }

    /// For a task or a pipe: a session of its owner, in its schema. Its user is the author, while they have that role.
    pub(crate) fn on_behalf(
        account: &Arc<Account>,
        remote: Option<Arc<Remote>>,
        object: &Object,
        author: Uuid,
    ) -> Result<Session> {
        let mut session = Session::start(account, User::admin(), remote)?;
        let has_role = object.owner == PUBLIC || session.catalog.roles_of(author)?.contains_key(&object.owner);
        let author = session.catalog.get(author)?.filter(|author| has_role && !credentials::is_disabled(author));
        let schema = session.catalog.get(object.parent)?;
        let database = schema.as_ref().map_or(Ok(None), |schema| session.catalog.get(schema.parent))?;
        let name = |holder: Option<Object>| Some(holder.map(|holder| holder.name).unwrap_or_default());
        (session.is_delegated, session.is_borrowed) = (true, author.is_none());
        session.user = author.map_or_else(User::system, |author| User::of(&author, Proof::Files));
        (session.principal, session.is_serverless) = (Principal::Owner(object.owner), object.kind() == Kind::Pipe);
        (session.database, session.schema) = (name(database), name(schema));
        session.warehouse = session.default_warehouse()?;
        session.inherit_parameters().map(|()| session)
    }

    fn new(account: &Arc<Account>, user: User, catalog: Catalog, home: Arc<Home>) -> Session {
        let standing = account.new_standing();
        Session {
            // JavaScript reads it as a float.
            id: (Uuid::new_v4().as_u64_pair().1 as i64 & ((1 << 53) - 1)).max(1),
            account: account.clone(),
            user,
            remote: None,
            locks: Locks::new(account.home.join("locks"), account.host.clone(), standing.clone()),
            standing,
            client: None,
            last_transaction: Cell::default(),
            transaction: RefCell::default(),
            inherited: Default::default(),
            parameters: Options::default(),
            autocommits: true,
            optimizes: true,
            conventions: Default::default(),
            batch_rows: *parameters::BATCH_ROWS,
            formats: TextFormats::default(),
            variables: Variables::default(),
            binds: Binds::default(),
            limits: account.machine,
            results: Results::default(),
            catalog,
            home,
            database: Some("FIRN".into()),
            schema: Some("PUBLIC".into()),
            warehouse: None,
            last_loads: HashMap::new(),
            depth: 0,
            callers_transaction: None,
            principal: Principal::Owner(PUBLIC),
            caller: None,
            acting_owner: Cell::default(),
            watched: RefCell::default(),
            is_delegated: false,
            is_borrowed: false,
            hidden_by: None,
            is_polling: false,
            is_serverless: false,
            task: None,
            moment: HashMap::new(),
            fixed_time: None,
            events: RefCell::default(),
        }
    }

    /// A copy with the same id and temporary objects, and no transaction.
    pub(crate) fn fork(&self) -> Result<Session> {
        let mut fork = Session::new(&self.account, self.user.clone(), self.catalog.fork()?, self.home.clone());
        (fork.id, fork.remote, fork.variables) = (self.id, self.remote.clone(), self.variables.clone());
        (fork.results, fork.last_loads) = (self.results.clone(), self.last_loads.clone());
        Place { database: fork.database, schema: fork.schema, warehouse: fork.warehouse, .. } = self.place();
        (fork.principal, fork.is_serverless) = (self.principal.clone(), self.is_serverless);
        (fork.is_delegated, fork.is_borrowed) = (self.is_delegated, self.is_borrowed);
        (fork.inherited, fork.client) = (self.inherited.clone(), self.client.clone());
        fork.last_transaction = self.last_transaction.clone();
        fork.set_parameters(&self.parameters).map(|()| fork)
    }

    pub(crate) fn default_warehouse(&self) -> Result<Option<String>> {
        let own = self.catalog.get(self.user.id)?;
        let named = own.as_ref().and_then(|own| credentials::property(own, "DEFAULT_WAREHOUSE"));
        let named = named.and_then(|name| ObjectName::parse_as(ObjectKind::Warehouse, name, None).ok());
        let found = named.map_or(Ok(None), |name| self.catalog.find(ROOT, Kind::Warehouse, &name.name))?;
        Ok(found.map_or_else(|| self.catalog.get(FIRST_WAREHOUSE), |found| Ok(Some(found)))?.map(|found| found.name))
    }

    /// The next statement, with this session's variables and binds in their places.
    pub fn parse(&self, statements: &mut Statements<'_>) -> Option<Result<Parsed>> {
        statements.next_with(
            &|name| self.variables.as_option(name),
            &|name| self.binds.token(name),
            self.conventions.timestamps,
        )
    }

    /// A folder that goes with the session, or after a crash with the next one.
    pub fn scratch_folder(&self) -> Result<std::path::PathBuf> {
        let folder = self.home.scratch_folder()?;
        std::fs::create_dir_all(&folder)
            .map_err(|cause| Error::storage(format!("make '{}'", folder.display()), cause))?;
        Ok(folder)
    }

    /// Tells VACUUM that this session is writing, to the end of its statement or transaction, and under which name.
    pub(crate) fn lease(&self) -> Result<Writer> {
        self.locks.lease(|| Ok((Writer::new(self.catalog.home_id()?), self.account.now())))
    }

    pub fn waiting_notifications(&self) -> Result<u64> {
        self.catalog.waiting_notifications()
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.borrow().is_some()
    }

    /// The zone in which results show instants.
    pub fn zone(&self) -> Tz {
        self.formats.zone
    }

    pub fn place(&self) -> Place {
        let (database, schema, warehouse) = (self.database.clone(), self.schema.clone(), self.warehouse.clone());
        Place { database, schema, warehouse, role: self.role_name() }
    }
}

impl Place {
    /// The database and schema as they would be typed, such as `FIRN.PUBLIC`.
    pub fn namespace(&self) -> String {
        self.database.iter().chain(&self.schema).map(|name| quote_identifier(name)).collect::<Vec<_>>().join(".")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        transaction::roll_back(self);
        self.locks.release();
    }
}
