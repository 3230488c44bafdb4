//! A statement once its names are known: what it uses, and what it needs before it may run.

use super::Session;
use super::locks::Writing;
use firn_catalog::{Kind, Object};
use firn_syntax::{ObjectKind, ObjectName};
use firn_types::Result;

/// How a statement uses an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    Truncate,
    /// Makes a foreign key to it.
    References,
    /// Adds columns as it loads.
    EvolveSchema,
    /// These two are about the files of a stage or a location.
    Read,
    Write,
    Usage,
    /// Knows that it exists, and sees its definition.
    Describe,
    /// Sees its state and its history.
    Monitor,
    /// Starts, stops or refreshes it.
    Operate,
    /// Makes an object of this kind inside it.
    Create(ObjectKind),
    /// Changes the settings of a warehouse, a database or a schema.
    Modify,
    /// Alters, replaces or drops it.
    Ownership,
    /// These three are what users may also do to themselves.
    SetPassword,
    SetDefaults,
    ManageTokens,
    /// Sets this tag.
    Apply,
    /// Sets tags on it.
    SetTags,
    /// Grants or revokes this privilege on it.
    Grant(&'static str),
    /// The same on what will be made inside it.
    GrantFuture,
    /// This privilege on the account.
    Global(&'static str),
    /// What only ACCOUNTADMIN may do.
    Administer,
}

/// What a privilege is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Securable {
    Account,
    /// The session's own settings, variables and transaction, and listings of what its roles see.
    Session,
    UserStage,
    Object(Box<Object>),
    /// A name that nothing has which the session may see. The statement says what becomes of that, as under IF EXISTS.
    Missing {
        kind: Kind,
        name: String,
    },
    /// A URL that is typed in the statement.
    Location(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub on: Securable,
    pub privilege: Privilege,
}

impl Access {
    pub(crate) fn session() -> Access {
        Access { on: Securable::Session, privilege: Privilege::Usage }
    }

    pub(crate) fn account(privilege: Privilege) -> Access {
        Access { on: Securable::Account, privilege }
    }

    pub(crate) fn of(object: &Object, privilege: Privilege) -> Access {
        Access { on: Securable::Object(Box::new(object.clone())), privilege }
    }

    /// For a statement that looks the name up again when it runs. Whatever has it by then is authorised too.
    pub(crate) fn named(session: &Session, kind: Kind, name: &ObjectName, privilege: Privilege) -> Result<Access> {
        let found = session.lookup(kind, name)?;
        session.watched.borrow_mut().push((kind, name.clone(), privilege));
        Ok(match found {
            Some(object) => Access::of(&object, privilege),
            None => Access { on: Securable::Missing { kind, name: name.to_string() }, privilege },
        })
    }

    /// Of the schema, database or account that holds, or would hold, the object with this name.
    pub(crate) fn to_holder(session: &Session, kind: Kind, name: &ObjectName, privilege: Privilege) -> Result<Access> {
        let holder = session.catalog.get(session.parent(kind, name)?)?;
        Ok(holder.map_or(Access::account(privilege), |holder| Access::of(&holder, privilege)))
    }
}

/// What a statement does about the session's transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TransactionUse {
    /// It runs inside one if there is one.
    Joins,
    /// It also begins one if AUTOCOMMIT is off.
    Writes,
    /// It begins or ends one.
    Controls,
    /// ROLLBACK, which is all that an aborted transaction takes.
    Abandons,
    /// As in Snowflake, a definition is a transaction of its own, and first commits any other.
    CommitsFirst,
}

/// What a statement needs of its warehouse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compute {
    /// A definition may look at a table without one.
    Never,
    /// Only to know its workers.
    Plans,
    /// A place, if binding has met a table or a file.
    IfReading,
    Always,
}

/// What a statement does to the streams that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamUse {
    Looks,
    /// It makes a table or files of their rows.
    Consumes,
    /// It changes a table, and so needs a transaction to move an offset as well.
    ConsumesInTransaction,
}

/// The only way to start one is from an [`Access`], so no statement can leave its objects unnamed.
#[derive(Clone)]
pub(crate) struct Needs {
    /// What the statement is about. All else, such as the tables of a query, is authorised as binding meets it.
    pub subject: Access,
    pub transaction: TransactionUse,
    pub compute: Compute,
    pub streams: StreamUse,
    /// The tables that were bound to be written, in the order in which they are to be locked.
    pub targets: Vec<(Object, Writing)>,
    /// The pipes that must load nothing until it ends.
    pub pipes: Vec<Object>,
}

impl From<Access> for Needs {
    fn from(subject: Access) -> Needs {
        Needs {
            subject,
            transaction: TransactionUse::Joins,
            compute: Compute::Never,
            streams: StreamUse::Looks,
            targets: Vec::new(),
            pipes: Vec::new(),
        }
    }
}

pub(crate) struct Bound<P> {
    pub needs: Needs,
    pub plan: P,
}

impl<P> Bound<P> {
    pub fn new(needs: impl Into<Needs>, plan: P) -> Bound<P> {
        Bound { needs: needs.into(), plan }
    }
}
