//! The statements that firn runs. Option lists are left as typed: whoever uses one gives it meaning.

use std::fmt;

use firn_types::{Options, Setting, Span, SqlType};
use sqlparser::ast::{Expr, Query};

use crate::{
    Call, Change, ConstraintChange, ConstraintDefinition, ExecuteTask, FormatSpec, Governance, Grant, Identifier,
    Identity, Insert, Merge, MultiInsert, Named, ObjectName, Parsed, SecondaryRoles, ShownGrants, StageRef, Tagging,
    TaskChange, TokenAction, Transfer, Transformation,
};

impl Statement {
    /// The one that gives the result: the last of a chain, or else this.
    pub fn last(&self) -> &Statement {
        let Statement::Chain(parts) = self else { return self };
        parts.last().map_or(self, |last| &last.statement)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    Explain(Box<Query>),
    Insert(Insert),
    MultiInsert(MultiInsert),
    /// `a ->> b`: two or more, none of which is a chain.
    Chain(Vec<Parsed>),
    ExplainAnalyze(Box<Query>),
    Change(Box<Change>),
    Merge(Box<Merge>),
    Begin,
    Commit,
    Rollback,
    /// As many values as names.
    SetVariables(Vec<Identifier>, Vec<Expr>),
    SetFromRow(Vec<Identifier>, Box<Query>),
    UnsetVariables(Vec<Identifier>),
    ShowVariables,
    ShowTransactions {
        is_of_account: bool,
    },
    ShowLocks {
        is_of_account: bool,
    },
    Undrop {
        kind: ObjectKind,
        name: ObjectName,
    },
    Vacuum(Vacuum),
    Optimize(Box<Optimize>),
    Create(Box<Create>),
    Alter(Alter),
    /// `restrict` is set only where RESTRICT was typed.
    Drop {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        restrict: bool,
    },
    Show(Show),
    Describe {
        kind: ObjectKind,
        name: ObjectName,
    },
    /// `USE DATABASE d`, or `USE d`.
    UseDatabase(ObjectName),
    /// `USE SCHEMA [d.]s`, or `USE d.s`.
    UseSchema(ObjectName),
    UseWarehouse(ObjectName),
    UseRole(ObjectName),
    UseSecondaryRoles(SecondaryRoles),
    Grant(Box<Grant>),
    Transfer(Box<Transfer>),
    /// With its LIMIT.
    ShowGrants(ShownGrants, Option<u64>),
    /// Those of a user, or else of the session's.
    ShowTokens(Option<ObjectName>),
    /// `ALTER SESSION SET`.
    SetSession(Options),
    /// `ALTER SESSION UNSET`.
    UnsetSession(Vec<Identifier>),
    /// One of the two is empty.
    AlterAccount {
        set: Options,
        unset: Vec<Identifier>,
    },
    Truncate {
        table: ObjectName,
        if_exists: bool,
    },
    /// `source` is what follows `file://`, as typed; its last part may hold wildcards.
    Put {
        source: String,
        stage: StageRef,
        options: Options,
    },
    /// `folder` is what follows `file://`, as typed. PATTERN is among the options.
    Get {
        stage: StageRef,
        folder: String,
        options: Options,
    },
    List {
        stage: StageRef,
        pattern: Option<String>,
    },
    Remove {
        stage: StageRef,
        pattern: Option<String>,
    },
    Copy(Box<CopyInto>),
    Unload(Box<Unload>),
    CopyFiles(Box<CopyFiles>),
    Call(Call),
    /// The text of a Scripting block.
    Block(String),
    ExecuteImmediate {
        text: Box<Expr>,
        using: Vec<Expr>,
    },
    /// EXECUTE IMMEDIATE FROM.
    ExecuteFile(ScriptFile),
    ExecuteTask(ExecuteTask),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ScriptFile {
    Staged(StageRef),
    /// A path from the folder of the running script.
    Relative(String, Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Database,
    Schema,
    Table,
    /// These four are tables too.
    IcebergTable,
    ExternalTable,
    DynamicTable,
    EventTable,
    View,
    MaterializedView,
    Sequence,
    FileFormat,
    Stage,
    /// Any of the next three, where a statement need not say which.
    Integration,
    StorageIntegration,
    CatalogIntegration,
    NotificationIntegration,
    ExternalVolume,
    Warehouse,
    ResourceMonitor,
    User,
    Procedure,
    Function,
    Task,
    Alert,
    Pipe,
    Stream,
    Role,
    DatabaseRole,
    Tag,
    LifecyclePolicy,
}

impl ObjectKind {
    pub fn is_table(self) -> bool {
        use ObjectKind::*;
        matches!(self, Table | IcebergTable | ExternalTable | DynamicTable | EventTable)
    }

    pub fn is_view(self) -> bool {
        matches!(self, ObjectKind::View | ObjectKind::MaterializedView)
    }

    /// Whether its rows are those of a query, stored and kept up to date.
    pub fn is_refreshed(self) -> bool {
        matches!(self, ObjectKind::DynamicTable | ObjectKind::MaterializedView)
    }

    pub fn is_integration(self) -> bool {
        use ObjectKind::*;
        matches!(self, Integration | StorageIntegration | CatalogIntegration | NotificationIntegration)
    }

    /// Whether it lies in no database.
    pub fn is_of_account(self) -> bool {
        use ObjectKind::*;
        self.is_integration() || matches!(self, Database | ExternalVolume | Warehouse | ResourceMonitor | User | Role)
    }
}

/// The keyword, such as `FILE FORMAT`.
impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ObjectKind::Database => "DATABASE",
            ObjectKind::Schema => "SCHEMA",
            ObjectKind::Table => "TABLE",
            ObjectKind::View => "VIEW",
            ObjectKind::Sequence => "SEQUENCE",
            ObjectKind::FileFormat => "FILE FORMAT",
            ObjectKind::Stage => "STAGE",
            ObjectKind::IcebergTable => "ICEBERG TABLE",
            ObjectKind::ExternalTable => "EXTERNAL TABLE",
            ObjectKind::Integration => "INTEGRATION",
            ObjectKind::StorageIntegration => "STORAGE INTEGRATION",
            ObjectKind::CatalogIntegration => "CATALOG INTEGRATION",
            ObjectKind::ExternalVolume => "EXTERNAL VOLUME",
            ObjectKind::Warehouse => "WAREHOUSE",
            ObjectKind::ResourceMonitor => "RESOURCE MONITOR",
            ObjectKind::User => "USER",
            ObjectKind::Procedure => "PROCEDURE",
            ObjectKind::Function => "FUNCTION",
            ObjectKind::Task => "TASK",
            ObjectKind::Pipe => "PIPE",
            ObjectKind::Stream => "STREAM",
            ObjectKind::Role => "ROLE",
            ObjectKind::DatabaseRole => "DATABASE ROLE",
            ObjectKind::Tag => "TAG",
            ObjectKind::DynamicTable => "DYNAMIC TABLE",
            ObjectKind::EventTable => "EVENT TABLE",
            ObjectKind::MaterializedView => "MATERIALIZED VIEW",
            ObjectKind::NotificationIntegration => "NOTIFICATION INTEGRATION",
            ObjectKind::Alert => "ALERT",
            ObjectKind::LifecyclePolicy => "STORAGE LIFECYCLE POLICY",
        })
    }
}

/// Also ALTER TABLE ... RECLUSTER.
#[derive(Clone, Debug, PartialEq)]
pub struct Optimize {
    pub table: ObjectName,
    pub if_exists: bool,
    /// Chooses partitions.
    pub condition: Option<Expr>,
    pub is_full: bool,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vacuum {
    /// `None` for every table in the home.
    pub table: Option<ObjectName>,
    pub retained_hours: Option<u16>,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Create {
    pub kind: ObjectKind,
    pub name: ObjectName,
    pub mode: CreateMode,
    pub persistence: Persistence,
    /// A table's, with distinct names. There are none if they come from elsewhere.
    pub columns: Vec<ColumnDefinition>,
    pub constraints: Vec<ConstraintDefinition>,
    pub content: Content,
    pub partition_by: Vec<Identifier>,
    pub cluster_by: Vec<Expression>,
    /// TBLPROPERTIES, whose names are as typed.
    pub properties: Vec<Setting>,
    pub governance: Governance,
    /// Everything else, COMMENT included. [`FormatSpec::from_setting`] reads FILE_FORMAT and STAGE_FILE_FORMAT.
    pub options: Options,
}

/// What a new object is made from.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Empty,
    /// USING TEMPLATE.
    Template(Box<Query>),
    Like(ObjectName),
    /// AS, and any names for the query's columns, with a view's comments on them.
    Query {
        names: Vec<Identifier>,
        comments: Vec<Option<String>>,
        query: Box<Query>,
        text: String,
    },
    Sequence(Identity),
    /// The name is a [`signature`](crate::signature), and [`Header::parse`](crate::Header::parse) reads `header`.
    Procedure {
        header: String,
        body: String,
    },
    /// Likewise.
    Function {
        header: String,
        body: String,
    },
    /// Or an alert, whose condition is a statement.
    Task {
        after: Vec<ObjectName>,
        condition: Option<String>,
        body: String,
    },
    Pipe {
        copy: Box<CopyInto>,
        text: String,
    },
    /// `point` is AT or BEFORE.
    Stream {
        on: Named,
        point: Option<Box<Expr>>,
    },
    Clone {
        source: ObjectName,
        point: Option<Box<Expr>>,
    },
    /// ALLOWED_VALUES.
    Tag(Vec<String>),
    Policy {
        arguments: Vec<(String, SqlType)>,
        body: Expression,
    },
}

/// What CREATE does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateMode {
    New,
    OrReplace,
    IfNotExists,
    OrAlter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    /// Only for databases, schemas and tables.
    Transient,
    /// Only for tables, views, file formats and stages.
    Temporary,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub name: Identifier,
    pub sql_type: SqlType,
    /// False after NOT NULL, and for a column of the primary key.
    pub nullable: bool,
    pub default: Option<Expression>,
    /// Never together with `default`.
    pub identity: Option<Identity>,
    /// What follows AS, in a virtual column.
    pub expression: Option<Expression>,
    pub comment: Option<String>,
    pub tags: Vec<Tagging>,
}

/// An expression, and the text from which [`parse_expression`](crate::parse_expression) gives it again.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub expr: Box<Expr>,
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alter {
    pub kind: ObjectKind,
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: AlterAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterAction {
    RenameTo(ObjectName),
    Set(Options),
    Unset(Vec<Identifier>),
    /// These three are for warehouses, and the first two for tasks, alerts and dynamic tables.
    Suspend,
    Resume {
        if_suspended: bool,
    },
    AbortQueries,
    Task(TaskChange),
    RefreshPipe(Options),
    Tags(Vec<Tagging>),
    /// Only for tags: ADD or DROP of these. To drop none is UNSET.
    AllowedValues {
        adds: bool,
        values: Vec<String>,
    },
    /// Only for policies.
    PolicyBody(Expression),
    /// Only for users.
    Token(Identifier, TokenAction),
    /// Only for views, functions and procedures.
    Secure(bool),
    /// Only for schemas.
    ManagedAccess(bool),
    /// Only for procedures.
    RunsAsCaller(bool),
    /// Only for sequences.
    Numbering {
        step: Option<i64>,
        ordered: Option<bool>,
    },
    /// Also for schemas and databases.
    SwapWith(ObjectName),
    /// Only for tables, materialized views and stages. The text is a path.
    Refresh(Option<String>),
    /// Only for tables.
    AddColumns {
        columns: Vec<ColumnDefinition>,
        constraints: Vec<ConstraintDefinition>,
        if_not_exists: bool,
    },
    /// Only for tables.
    AlterColumns(Vec<(Identifier, ColumnChange)>),
    /// The rest are only for tables too.
    DropColumns {
        columns: Vec<Identifier>,
        if_exists: bool,
    },
    Constraint(ConstraintChange),
    /// ADD or DROP STORAGE LIFECYCLE POLICY.
    Policy(Option<crate::PolicyUse>),
    /// RESUME or SUSPEND RECLUSTER.
    Recluster(bool),
    /// With no keys, DROP CLUSTERING KEY.
    ClusterBy(Vec<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnChange {
    SetNotNull,
    DropNotNull,
    SetDefault(Expression),
    DropDefault,
    SetType(SqlType),
    Rename(Identifier),
    /// `None` after UNSET COMMENT.
    Comment(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Show {
    pub what: Shown,
    pub is_terse: bool,
    /// HISTORY: also what UNDROP can restore.
    pub has_dropped: bool,
    /// A LIKE pattern, which ignores case.
    pub like: Option<String>,
    pub scope: Option<Scope>,
    pub starts_with: Option<String>,
    pub limit: Option<u64>,
    /// What follows FROM: only names after this one are shown.
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Objects(ObjectKind),
    /// SHOW OBJECTS.
    TablesAndViews,
    /// The built-in ones.
    Functions,
    PrimaryKeys,
    UniqueKeys,
    /// The foreign keys of the tables.
    ImportedKeys,
    /// Those that refer to the tables.
    ExportedKeys,
    Parameters,
    Columns,
    VariantPaths,
    Workers,
}

/// What follows IN. No name means the current database or schema.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// Only for parameters.
    User(Option<ObjectName>),
    Account,
    Database(Option<ObjectName>),
    Schema(Option<ObjectName>),
    /// Only for columns, keys and variant paths.
    Table(ObjectName),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopyInto {
    pub table: ObjectName,
    /// Empty without a column list. No name is repeated.
    pub columns: Vec<Identifier>,
    /// The table's own stage if there is no FROM.
    pub source: CopySource,
    /// Its stage is the source, and that stage's arguments are among the clauses below.
    pub transformation: Option<Transformation>,
    pub files: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub file_format: Option<FormatSpec>,
    /// Every other clause: the copy options, VALIDATION_MODE, CREDENTIALS and so on.
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopyFiles {
    pub target: StageRef,
    pub source: StageRef,
    pub files: Option<Vec<String>>,
    pub pattern: Option<String>,
    /// DETAILED_OUTPUT.
    pub lists_files: bool,
}

/// COPY INTO a location.
#[derive(Clone, Debug, PartialEq)]
pub struct Unload {
    pub target: CopySource,
    pub source: UnloadSource,
    pub partition_by: Option<Expr>,
    pub file_format: Option<FormatSpec>,
    /// Every other clause. A bare HEADER is `HEADER = TRUE`.
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UnloadSource {
    Table(ObjectName),
    Query(Box<Query>),
}

/// Where a COPY's files are, in either direction.
#[derive(Clone, Debug, PartialEq)]
pub enum CopySource {
    Stage(StageRef),
    /// A bare location, such as `'file:///data/2024'`.
    Url {
        url: String,
        span: Span,
    },
}
