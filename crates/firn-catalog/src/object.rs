//! What the catalog stores about an object. Every name and field here is part of the home's format.

use chrono::{DateTime, SubsecRound, Utc};
use firn_types::{Options, SqlType};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Attachment, Constraint, Dynamic, Pipe, Storage, Stream, Task};

/// The account: the parent of every database, integration, volume, warehouse, user and role. It owns the system roles.
pub const ROOT: Uuid = Uuid::nil();
/// The user that every home has.
pub const ADMIN: Uuid = Uuid::from_u128(1);
/// The warehouse that every home starts with.
pub const FIRST_WAREHOUSE: Uuid = Uuid::from_u128(2);
pub const ACCOUNTADMIN: Uuid = Uuid::from_u128(3);
pub(crate) const SYSADMIN: Uuid = Uuid::from_u128(6);
/// The role that everyone has.
pub const PUBLIC: Uuid = Uuid::from_u128(7);

/// Objects of one kind and parent have distinct names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Database,
    Schema,
    Table,
    Stage,
    FileFormat,
    Integration,
    Volume,
    Sequence,
    Warehouse,
    Monitor,
    User,
    Procedure,
    Function,
    Task,
    Pipe,
    Stream,
    Role,
    DatabaseRole,
    Tag,
    Alert,
    LifecyclePolicy,
}

impl Kind {
    pub(crate) fn stored_name(self) -> &'static str {
        match self {
            Kind::Database => "database",
            Kind::Schema => "schema",
            Kind::Table => "table",
            Kind::Stage => "stage",
            Kind::FileFormat => "file_format",
            Kind::Integration => "integration",
            Kind::Volume => "volume",
            Kind::Sequence => "sequence",
            Kind::Warehouse => "warehouse",
            Kind::Monitor => "monitor",
            Kind::User => "user",
            Kind::Procedure => "procedure",
            Kind::Function => "function",
            Kind::Task => "task",
            Kind::Pipe => "pipe",
            Kind::Stream => "stream",
            Kind::Role => "role",
            Kind::DatabaseRole => "database_role",
            Kind::Tag => "tag",
            Kind::Alert => "alert",
            Kind::LifecyclePolicy => "lifecycle_policy",
        }
    }
}

/// What a stage, or a table's own stage, lends to a COPY that does not say otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadDefaults {
    pub file_format: Option<FormatChoice>,
    pub copy_options: Options,
}

/// A FILE_FORMAT clause: options, which override those of a named format if there is one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormatChoice {
    pub named: Option<FormatName>,
    pub options: Options,
}

/// By name within a schema's id, so that it survives both replacing the format and renaming what holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormatName {
    pub schema: Uuid,
    pub name: String,
}

/// That a stage has a directory table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    pub auto_refresh: bool,
}

/// A storage lifecycle policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub arguments: Vec<(String, SqlType)>,
    /// The condition, as SQL text.
    pub body: String,
    /// ARCHIVE_TIER, and ARCHIVE_FOR_DAYS. Without the second, rows expire at once.
    pub tier: Option<String>,
    pub days: Option<u32>,
}

/// A programmatic access token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    /// The SHA-256 of its secret, in hex.
    pub hash: String,
    /// ROLE_RESTRICTION.
    pub role: Option<Uuid>,
    pub days: u32,
    pub created_on: DateTime<Utc>,
    pub created_by: String,
    pub expires_on: DateTime<Utc>,
    pub is_disabled: bool,
    pub comment: Option<String>,
    /// The name of the token that has taken its place.
    pub rotated_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Definition {
    Database,
    Schema {
        /// WITH MANAGED ACCESS.
        #[serde(default)]
        is_managed: bool,
    },
    Table {
        defaults: LoadDefaults,
        constraints: Vec<Constraint>,
        /// ENABLE_SCHEMA_EVOLUTION.
        #[serde(default)]
        evolves: bool,
        #[serde(default)]
        storage: Storage,
        /// Set if a query gives it its rows.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dynamic: Option<Box<Dynamic>>,
        /// Whether it is an event table.
        #[serde(default)]
        takes_events: bool,
        /// SUSPEND RECLUSTER.
        #[serde(default)]
        suspends_recluster: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lifecycle: Option<Attachment>,
    },
    /// An internal stage has no URL.
    Stage {
        url: Option<String>,
        defaults: LoadDefaults,
        /// CREDENTIALS, STORAGE_INTEGRATION and the like.
        #[serde(default)]
        access: Options,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        directory: Option<Directory>,
    },
    NotificationIntegration {
        options: Options,
    },
    StorageIntegration {
        options: Options,
    },
    CatalogIntegration {
        options: Options,
    },
    Volume {
        options: Options,
    },
    FileFormat {
        options: Options,
    },
    Sequence {
        start: i64,
        step: i64,
        ordered: bool,
        /// The field of its counter. Each new step counts anew, in the next lower one.
        #[serde(default)]
        field: i32,
    },
    Warehouse {
        options: Options,
    },
    /// A resource monitor.
    Monitor {
        options: Options,
    },
    /// `password` is an argon2 hash.
    User {
        password: Option<String>,
        options: Options,
        #[serde(default)]
        tokens: Vec<Token>,
    },
    /// The object's name has the arguments' types. `header` is the SQL from the arguments up to AS.
    Procedure {
        header: String,
        body: String,
        #[serde(default)]
        is_secure: bool,
    },
    /// Likewise.
    Function {
        header: String,
        body: String,
        #[serde(default)]
        is_secure: bool,
    },
    Task(Box<Task>),
    /// It runs as a task does. Its condition is a statement, and holds if that gives a row.
    Alert(Box<Task>),
    Pipe(Pipe),
    Stream(Stream),
    LifecyclePolicy(Policy),
    Role,
    DatabaseRole,
    /// With no values listed, it takes any.
    Tag {
        allowed_values: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Kept through renames, and never used again.
    pub id: Uuid,
    pub parent: Uuid,
    pub name: String,
    /// A role.
    pub owner: Uuid,
    pub created_on: DateTime<Utc>,
    pub comment: Option<String>,
    /// Seen by one connection only, where it hides a permanent object of the same name.
    pub temporary: bool,
    pub transient: bool,
    /// DATA_RETENTION_TIME_IN_DAYS, unless it is inherited.
    pub retention_days: Option<u32>,
    /// Those of a table, or for the tables inside.
    pub settings: Options,
    pub definition: Definition,
}

impl Object {
    /// A permanent object with a new id, not yet in any catalog.
    pub fn new(parent: Uuid, name: impl Into<String>, owner: Uuid, definition: Definition) -> Object {
        Object {
            id: Uuid::now_v7(),
            parent,
            name: name.into(),
            owner,
            created_on: Utc::now().trunc_subsecs(3),
            comment: None,
            temporary: false,
            transient: false,
            retention_days: None,
            settings: Options::default(),
            definition,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.definition {
            Definition::Database => Kind::Database,
            Definition::Schema { .. } => Kind::Schema,
            Definition::Table { .. } => Kind::Table,
            Definition::Stage { .. } => Kind::Stage,
            Definition::FileFormat { .. } => Kind::FileFormat,
            Definition::StorageIntegration { .. }
            | Definition::CatalogIntegration { .. }
            | Definition::NotificationIntegration { .. } => Kind::Integration,
            Definition::Alert(_) => Kind::Alert,
            Definition::Volume { .. } => Kind::Volume,
            Definition::Sequence { .. } => Kind::Sequence,
            Definition::Warehouse { .. } => Kind::Warehouse,
            Definition::Monitor { .. } => Kind::Monitor,
            Definition::User { .. } => Kind::User,
            Definition::Procedure { .. } => Kind::Procedure,
            Definition::Function { .. } => Kind::Function,
            Definition::Task(_) => Kind::Task,
            Definition::Pipe(_) => Kind::Pipe,
            Definition::Stream(_) => Kind::Stream,
            Definition::LifecyclePolicy(_) => Kind::LifecyclePolicy,
            Definition::Role => Kind::Role,
            Definition::DatabaseRole => Kind::DatabaseRole,
            Definition::Tag { .. } => Kind::Tag,
        }
    }
}
