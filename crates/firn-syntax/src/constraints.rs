//! Primary, unique and foreign keys. As in Snowflake, they describe a table and are not enforced.

use std::fmt;

use crate::{Identifier, ObjectName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Primary,
    Unique,
    Foreign,
}

impl KeyKind {
    pub const ALL: [(&str, KeyKind); 3] =
        [("PRIMARY KEY", KeyKind::Primary), ("UNIQUE", KeyKind::Unique), ("FOREIGN KEY", KeyKind::Foreign)];
}

impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(KeyKind::ALL[*self as usize].0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConstraintDefinition {
    pub name: Option<Identifier>,
    pub kind: KeyKind,
    pub columns: Vec<Identifier>,
    /// Only a foreign key has it.
    pub references: Option<References>,
    /// RELY.
    pub relies: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct References {
    pub table: ObjectName,
    /// With none, the primary key's.
    pub columns: Vec<Identifier>,
    pub on_update: &'static str,
    pub on_delete: &'static str,
}

/// How ALTER TABLE names a constraint.
#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintChoice {
    Named(Identifier),
    /// A primary key needs no columns.
    Key(KeyKind, Vec<Identifier>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintChange {
    Add(Vec<ConstraintDefinition>),
    /// `restrict` keeps a key to which others refer.
    Drop {
        which: ConstraintChoice,
        restrict: bool,
    },
    Rename(ConstraintChoice, Identifier),
    /// With RELY or NORELY, if either was typed.
    Alter(ConstraintChoice, Option<bool>),
}
