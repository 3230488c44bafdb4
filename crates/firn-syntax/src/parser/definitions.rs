//! CREATE, ALTER, DROP, SHOW, DESCRIBE, USE and TRUNCATE. Each function starts after its first keyword.

use firn_types::{Code, Error, Options, Result};

use super::options::Repeats;
use super::{Parser, unsupported};
use crate::ObjectKind::{
    self, Alert, CatalogIntegration, Database, DatabaseRole, DynamicTable, EventTable, ExternalTable, ExternalVolume,
    FileFormat, Function, IcebergTable, Integration, MaterializedView, NotificationIntegration, Pipe, Procedure,
    ResourceMonitor, Role, Schema, Sequence, Stage, StorageIntegration, Stream, Table, Tag, Task, User, View,
    Warehouse,
};
use crate::lexer::Kind;
use crate::{
    Alter, AlterAction, Content, Create, CreateMode, Governance, Identifier, Persistence, Scope, Show, Shown, Statement,
};

#[rustfmt::skip]
pub(super) const KINDS: [ObjectKind; 30] = [
    DatabaseRole, Database, Schema, Table, IcebergTable, ExternalTable, FileFormat, Stage, Integration,
    StorageIntegration, CatalogIntegration, ExternalVolume, View, Sequence, Warehouse, User, Procedure, Function, Task,
    Pipe, Stream, Role, Tag, DynamicTable, EventTable, MaterializedView, NotificationIntegration, Alert,
    ResourceMonitor, ObjectKind::LifecyclePolicy,
];
#[rustfmt::skip]
const TEMPORARY: &[&str] = &[
    "TEMP", "TEMPORARY", "VOLATILE", "LOCAL TEMP", "LOCAL TEMPORARY", "GLOBAL TEMP", "GLOBAL TEMPORARY",
    "SCOPED TEMP", "SCOPED TEMPORARY",
];

impl ObjectKind {
    /// The one whose keyword this is.
    pub fn named(keyword: &str) -> Option<ObjectKind> {
        KINDS.into_iter().find(|kind| kind.to_string() == keyword)
    }
}

impl Parser<'_> {
    /// `verb` names the statement, should the kind be one that firn lacks.
    pub(super) fn object_kind(&mut self, verb: &str) -> Result<ObjectKind> {
        self.refuse(&format!("{verb} "), unsupported::OBJECTS)?;
        if self.eat("DYNAMIC ICEBERG TABLE") {
            return Ok(DynamicTable);
        }
        let kind =
            KINDS.into_iter().find(|kind| (verb != "CREATE" || *kind != Integration) && self.eat(&kind.to_string()));
        kind.ok_or_else(|| self.expected("a kind of object, such as DATABASE, SCHEMA, TABLE, FILE FORMAT or STAGE"))
    }

    pub(super) fn create(&mut self) -> Result<Statement> {
        let start = self.peek().span;
        let mode = self.eat_one(&[("OR REPLACE", CreateMode::OrReplace), ("OR ALTER", CreateMode::OrAlter)]);
        let (mut is_secure, modifier) = (self.eat("SECURE"), self.peek().clone());
        let persistence = match () {
            () if self.eat_any(TEMPORARY) => Persistence::Temporary,
            () if self.eat("TRANSIENT") => Persistence::Transient,
            () => Persistence::Permanent,
        };
        is_secure |= self.eat("SECURE");
        // Snowflake passes over it too.
        self.eat("FORCE");
        let kind = self.object_kind("CREATE")?;
        if is_secure && !matches!(kind, View | MaterializedView | Function | Procedure) {
            return Err(modifier.unexpected(self.script, "Only views, functions and procedures can be secure."));
        }
        let is_alterable = matches!(kind, Database | Schema | Table | View | FileFormat | Stage | Warehouse | Task)
            || matches!(kind, Role | DatabaseRole | Tag | Function | Procedure);
        if mode == Some(CreateMode::OrAlter) && !is_alterable {
            return Err(Error::unsupported(format!("CREATE OR ALTER {kind}")).at(self.since(start)));
        }
        match (persistence, kind) {
            (Persistence::Permanent, _)
            | (_, Table)
            | (Persistence::Temporary, FileFormat | Stage | View | Procedure | Function) => {}
            (Persistence::Transient, Database | Schema | IcebergTable | DynamicTable | EventTable) => {}
            (Persistence::Temporary, _) => {
                return Err(modifier.unexpected(
                    self.script,
                    "Only tables, views, file formats, stages, procedures and functions can be temporary.",
                ));
            }
            (Persistence::Transient, _) => {
                return Err(modifier.unexpected(self.script, "Only databases, schemas and tables can be transient."));
            }
        }
        let mut if_not_exists = self.if_clause("IF NOT EXISTS")?;
        let name = self.object_name(kind)?;
        if_not_exists |= self.eat("IF NOT EXISTS");
        let mode = match (mode, if_not_exists) {
            (None, false) => CreateMode::New,
            (None, true) => CreateMode::IfNotExists,
            (Some(mode), false) => mode,
            (Some(mode), true) => {
                let other = if mode == CreateMode::OrAlter { "OR ALTER" } else { "OR REPLACE" };
                let message = format!("options IF NOT EXISTS and {other} are incompatible.");
                return Err(Error::compilation(Code::SYNTAX, message).at(self.since(start)));
            }
        };
        let (columns, constraints, partition_by, cluster_by, properties, options) = Default::default();
        let (content, governance) = (Content::Empty, Governance { is_secure, ..Governance::default() });
        let mut create = Create {
            kind,
            name,
            mode,
            persistence,
            columns,
            constraints,
            content,
            partition_by,
            cluster_by,
            properties,
            governance,
            options,
        };
        self.create_clauses(&mut create)?;
        let is_derived =
            matches!(create.content, Content::Clone { .. }) || (kind == Table && create.content != Content::Empty);
        if mode == CreateMode::OrAlter && is_derived {
            return Err(Error::unsupported("CREATE OR ALTER with AS, LIKE, CLONE or a template").at(self.since(start)));
        }
        Ok(Statement::Create(Box::new(create)))
    }

    /// Eats `clause`, such as IF EXISTS. The other one of the two is an error, and not an object named IF.
    fn if_clause(&mut self, clause: &str) -> Result<bool> {
        let present = self.at("IF NOT") || self.at("IF EXISTS");
        if present {
            self.expect(clause)?;
        }
        Ok(present)
    }

    pub(super) fn alter(&mut self) -> Result<Statement> {
        if self.eat("SESSION") {
            return match self.eat_one(&[("SET", true), ("UNSET", false)]) {
                Some(true) => self.settings().map(Statement::SetSession),
                Some(false) => self.parameter_names().map(Statement::UnsetSession),
                None => Err(self.expected("SET or UNSET")),
            };
        }
        if self.at("ACCOUNT SET") && self.peek_at(3).is("POLICY") {
            return Err(Error::unsupported("a policy on the account").at(self.peek_at(2).span));
        }
        if self.eat("ACCOUNT SET") {
            return Ok(Statement::AlterAccount { set: self.settings()?, unset: Vec::new() });
        }
        if self.eat("ACCOUNT UNSET") {
            return Ok(Statement::AlterAccount { set: Default::default(), unset: self.parameter_names()? });
        }
        let kind = self.object_kind("ALTER")?;
        let if_exists = self.if_clause("IF EXISTS")?;
        let name = self.own_name(kind).map_or_else(|| self.name_with_types(kind), Ok)?;
        if let Some(action) = self.governance_action(kind)? {
            return Ok(Statement::Alter(Alter { kind, name, if_exists, action }));
        }
        if !(kind == Task && self.at("REMOVE")) {
            self.refuse(&format!("ALTER {kind} ... "), unsupported::ALTERATIONS)?;
        }
        let action = if kind == Pipe && self.eat("REFRESH") {
            AlterAction::RefreshPipe(self.options(Repeats::Never)?)
        } else if kind.is_table()
            && let Some(change) = self.constraint_change()?
        {
            AlterAction::Constraint(change)
        } else if kind == Sequence
            && let Some(action) = self.renumbering()?
        {
            action
        } else if kind == ResourceMonitor && !self.at("RENAME") {
            self.eat("SET");
            AlterAction::Set(self.monitor_options()?)
        } else if kind == Procedure
            && let Some(as_caller) = self.eat_one(&[("EXECUTE AS CALLER", true), ("EXECUTE AS OWNER", false)])
        {
            AlterAction::RunsAsCaller(as_caller)
        } else if (kind.is_table() || kind.is_refreshed())
            && let Some(resumes) = self.eat_one(&[("RESUME RECLUSTER", true), ("SUSPEND RECLUSTER", false)])
        {
            AlterAction::Recluster(resumes)
        } else if (kind.is_table() || matches!(kind, Database | Schema)) && self.eat("SWAP WITH") {
            AlterAction::SwapWith(self.object_name(kind)?)
        } else if kind == View && self.eat_any(&["ALTER", "MODIFY"]) {
            self.alter_columns()?
        } else if kind.is_table() && self.eat("RENAME COLUMN") {
            self.rename_column()?
        } else if self.eat("RENAME") {
            self.expect("TO")?;
            AlterAction::RenameTo(self.object_name(kind)?)
        } else if self.eat("SET") {
            AlterAction::Set(self.settings()?)
        } else if self.eat("UNSET") {
            AlterAction::Unset(self.parameter_names()?)
        } else if (kind.is_refreshed() || matches!(kind, Task | Alert)) && self.peek().is_any(&["RESUME", "SUSPEND"]) {
            let resumes = self.at("RESUME");
            self.advance();
            if resumes { AlterAction::Resume { if_suspended: true } } else { AlterAction::Suspend }
        } else if kind.is_refreshed() && self.eat("REFRESH") {
            self.eat("COPY SESSION");
            AlterAction::Refresh(None)
        } else if kind.is_table() && self.eat("REFRESH") {
            AlterAction::Refresh(if self.at_end() { None } else { Some(self.string()?) })
        } else if kind == Stage && self.eat("REFRESH") {
            AlterAction::Refresh(self.eat("SUBPATH =").then(|| self.string()).transpose()?)
        } else if self.at("REFRESH") {
            return Err(Error::unsupported(format!("ALTER {kind} ... REFRESH")).at(self.peek().span));
        } else if kind == Alert {
            self.alert_action()?
        } else if kind == Task {
            self.task_action()?
        } else if kind == Warehouse {
            self.warehouse_action()?
        } else if !(kind.is_table() || kind.is_refreshed()) {
            self.refuse(&format!("ALTER {kind} ... "), &["SWAP WITH", "DROP", "RESET", "ABORT", "ADD"])?;
            return Err(self.expected("RENAME TO, SET or UNSET"));
        } else if self.eat("RECLUSTER") {
            return self.optimize_table(name, if_exists);
        } else if self.eat("CLUSTER BY") {
            AlterAction::ClusterBy(self.cluster_keys()?)
        } else if self.eat("DROP CLUSTERING KEY") {
            AlterAction::ClusterBy(Vec::new())
        } else if self.eat("DROP") {
            self.drop_columns()?
        } else if self.eat("ADD") {
            self.add_columns()?
        } else if self.eat_any(&["ALTER", "MODIFY"]) {
            self.alter_columns()?
        } else {
            return Err(self.expected("RENAME, SET, UNSET, SWAP WITH, CLUSTER BY, or ADD, ALTER or DROP COLUMN"));
        };
        Ok(Statement::Alter(Alter { kind, name, if_exists, action }))
    }

    /// `None` unless the action is about tokens, tags or who may see the object.
    fn governance_action(&mut self, kind: ObjectKind) -> Result<Option<AlterAction>> {
        let own = match kind {
            User => self.token_action()?,
            View | MaterializedView | Function | Procedure => {
                self.eat_one(&[("SET SECURE", true), ("UNSET SECURE", false)]).map(AlterAction::Secure)
            }
            Schema => self
                .eat_one(&[("ENABLE MANAGED ACCESS", true), ("DISABLE MANAGED ACCESS", false)])
                .map(AlterAction::ManagedAccess),
            Tag if self.eat("UNSET ALLOWED_VALUES") => {
                Some(AlterAction::AllowedValues { adds: false, values: Vec::new() })
            }
            Tag => match self.eat_one(&[("ADD ALLOWED_VALUES", true), ("DROP ALLOWED_VALUES", false)]) {
                Some(adds) => Some(AlterAction::AllowedValues { adds, values: self.allowed_values()? }),
                None => None,
            },
            _ => self.policy_action(kind)?,
        };
        own.map_or_else(|| self.tag_action(), |own| Ok(Some(own)))
    }

    /// What follows SET.
    pub(super) fn settings(&mut self) -> Result<Options> {
        if self.at_end() { Err(self.expected("an option, as NAME = value")) } else { self.options(Repeats::IfEqual) }
    }

    pub(super) fn parameter_names(&mut self) -> Result<Vec<Identifier>> {
        self.separated(|parser| parser.identifier("the name of an option"))
    }

    pub(super) fn drop(&mut self) -> Result<Statement> {
        let kind = self.object_kind("DROP")?;
        let if_exists = self.if_clause("IF EXISTS")?;
        let name = self.name_with_types(kind)?;
        let restrict = self.eat_one(&[("CASCADE", false), ("RESTRICT", true)]).unwrap_or(false);
        Ok(Statement::Drop { kind, name, if_exists, restrict })
    }

    pub(super) fn describe(&mut self) -> Result<Statement> {
        let kind = self.object_kind("DESCRIBE")?;
        let name = self.name_with_types(kind)?;
        if kind.is_table() {
            self.refuse("DESCRIBE TABLE ... ", &["TYPE = STAGE"])?;
            self.eat("TYPE = COLUMNS");
        }
        Ok(Statement::Describe { kind, name })
    }

    pub(super) fn show(&mut self) -> Result<Statement> {
        let is_terse = self.eat("TERSE");
        self.refuse("SHOW ", unsupported::LISTINGS)?;
        unsupported::OBJECTS.iter().try_for_each(|class| self.refuse("SHOW ", &[&super::grants::plural(class)]))?;
        if self.eat("VARIABLES") {
            return Ok(Statement::ShowVariables);
        }
        if self.eat("TRANSACTIONS") {
            return Ok(Statement::ShowTransactions { is_of_account: self.eat("IN ACCOUNT") });
        }
        if self.eat("LOCKS") {
            return Ok(Statement::ShowLocks { is_of_account: self.eat("IN ACCOUNT") });
        }
        if let Some(statement) = self.shown_grants()? {
            return Ok(statement);
        }
        if self.eat_any(&["USER PROGRAMMATIC ACCESS TOKENS", "USER PATS"]) {
            return self.eat("FOR USER").then(|| self.object_name(User)).transpose().map(Statement::ShowTokens);
        }
        let listings = "DATABASES, SCHEMAS, TABLES, VIEWS, SEQUENCES, COLUMNS, VARIANT PATHS, FILE FORMATS or STAGES";
        if self.at("USER PROCEDURES") {
            self.advance();
        }
        let objects = KINDS
            .into_iter()
            .find(|kind| *kind != Function && self.eat(&super::grants::plural(&kind.to_string())))
            .map(Shown::Objects);
        let others = [
            ("COLUMNS", Shown::Columns),
            ("VARIANT PATHS", Shown::VariantPaths),
            ("OBJECTS", Shown::TablesAndViews),
            ("FUNCTIONS", Shown::Functions),
            ("USER FUNCTIONS", Shown::Objects(Function)),
            ("PARAMETERS", Shown::Parameters),
            ("WORKERS", Shown::Workers),
            ("PRIMARY KEYS", Shown::PrimaryKeys),
            ("UNIQUE KEYS", Shown::UniqueKeys),
            ("IMPORTED KEYS", Shown::ImportedKeys),
            ("EXPORTED KEYS", Shown::ExportedKeys),
        ];
        let what = objects.or_else(|| self.eat_one(&others)).ok_or_else(|| self.expected(listings))?;
        let has_dropped = matches!(what, Shown::Objects(Database | Schema | Table)) && self.eat("HISTORY");
        let (like, scope, starts_with, limit, after) = Default::default();
        let mut show = Show { what, is_terse, has_dropped, like, scope, starts_with, limit, after };
        loop {
            self.refuse("SHOW ... ", &["HISTORY", "WITH PRIVILEGES"])?;
            if !matches!(what, Shown::Objects(_) | Shown::TablesAndViews) {
                self.refuse("SHOW ... ", &["STARTS WITH", "LIMIT"])?;
            }
            if show.like.is_none() && self.eat("LIKE") {
                show.like = Some(self.string()?);
            } else if what == Shown::Parameters && self.eat_any(&["IN", "FOR"]) {
                show.scope = if self.eat("SESSION") {
                    None
                } else if self.eat("ACCOUNT") {
                    Some(Scope::Account)
                } else if self.eat("USER") {
                    let has_name = self.peek().kind != Kind::End;
                    Some(Scope::User(has_name.then(|| self.object_name(ObjectKind::User)).transpose()?))
                } else if self.peek().is_any(&["TABLE", "SCHEMA", "DATABASE"]) {
                    Some(self.scope(what)?)
                } else {
                    let error = Error::unsupported(format!(
                        "SHOW PARAMETERS IN {}",
                        self.text(self.peek().span).to_uppercase()
                    ));
                    return Err(error.at(self.peek().span));
                };
            } else if show.scope.is_none() && self.eat_any(&["IN", "FROM"]) {
                show.scope = Some(self.scope(what)?);
            } else if show.starts_with.is_none() && self.eat("STARTS WITH") {
                show.starts_with = Some(self.string()?);
            } else if show.limit.is_none() && self.eat("LIMIT") {
                show.limit = Some(self.row_count()?);
                show.after = self.eat("FROM").then(|| self.string()).transpose()?;
            } else {
                return Ok(Statement::Show(show));
            }
        }
    }

    pub(super) fn row_count(&mut self) -> Result<u64> {
        let count = if let Kind::Number(digits) = &self.peek().kind { digits.parse().ok() } else { None };
        let count = count.ok_or_else(|| self.expected("a number of rows"))?;
        self.advance();
        Ok(count)
    }

    fn scope(&mut self, what: Shown) -> Result<Scope> {
        if self.eat("ACCOUNT") {
            return Ok(Scope::Account);
        }
        // What a name without a keyword stands for comes first.
        let containers: &[(&str, ObjectKind)] = match what {
            Shown::Objects(kind) if kind.is_of_account() => return Err(self.expected("ACCOUNT")),
            Shown::Workers => return Err(self.expected("ACCOUNT")),
            Shown::Objects(Schema | DatabaseRole) => &[("DATABASE", Database)],
            Shown::Objects(_) | Shown::TablesAndViews | Shown::Functions => {
                &[("SCHEMA", Schema), ("DATABASE", Database)]
            }
            _ => &[("TABLE", Table), ("VIEW", Table), ("SCHEMA", Schema), ("DATABASE", Database)],
        };
        self.refuse("SHOW ... IN ", &["APPLICATION"])?;
        let keyword = self.eat_one(containers);
        let kind = keyword.unwrap_or(containers[0].1);
        if kind == Table {
            return self.object_name(Table).map(Scope::Table);
        }
        let is_current =
            keyword.is_some() && (self.at_end() || self.at("STARTS WITH") || self.peek().is_any(&["LIKE", "LIMIT"]));
        let name = if is_current { None } else { Some(self.object_name(kind)?) };
        Ok(if kind == Database { Scope::Database(name) } else { Scope::Schema(name) })
    }

    pub(super) fn use_namespace(&mut self) -> Result<Statement> {
        if self.eat("ROLE") {
            return self.object_name(Role).map(Statement::UseRole);
        }
        if self.eat_any(&["SECONDARY ROLES", "SECONDARY ROLE"]) {
            return self.secondary_roles();
        }
        if self.eat("WAREHOUSE") {
            return self.object_name(Warehouse).map(Statement::UseWarehouse);
        }
        if self.eat("DATABASE") {
            return self.object_name(Database).map(Statement::UseDatabase);
        }
        let is_schema = self.eat("SCHEMA");
        let name = self.object_name(Schema)?;
        Ok(if is_schema || name.database.is_some() { Statement::UseSchema(name) } else { Statement::UseDatabase(name) })
    }

    pub(super) fn truncate(&mut self) -> Result<Statement> {
        self.refuse("TRUNCATE ", &["MATERIALIZED VIEW"])?;
        self.eat("TABLE");
        let if_exists = self.if_clause("IF EXISTS")?;
        Ok(Statement::Truncate { table: self.object_name(Table)?, if_exists })
    }
}
