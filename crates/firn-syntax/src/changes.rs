//! The statements that change rows.

use sqlparser::ast::{Expr, Query, TableWithJoins};

use crate::{Identifier, ObjectName};

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub table: ObjectName,
    /// Empty without a column list. No name is repeated.
    pub columns: Vec<Identifier>,
    pub overwrites: bool,
    /// A query or VALUES, in which `DEFAULT` is an unquoted identifier.
    pub source: Box<Query>,
}

/// INSERT ALL or INSERT FIRST.
#[derive(Clone, Debug, PartialEq)]
pub struct MultiInsert {
    pub overwrites: bool,
    pub takes_first: bool,
    /// One for each WHEN. FIRST has at least one.
    pub conditions: Vec<Expr>,
    /// At least one.
    pub clauses: Vec<IntoClause>,
    pub source: Box<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IntoClause {
    /// The place of its condition. One past the last is for the rows that meet none.
    pub branch: usize,
    pub table: ObjectName,
    pub columns: Vec<Identifier>,
    /// With none, it takes the source's columns.
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub table: ObjectName,
    pub alias: Option<Identifier>,
}

/// UPDATE or DELETE.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub target: Target,
    /// What follows FROM or USING.
    pub others: Vec<TableWithJoins>,
    pub condition: Option<Expr>,
    pub action: RowAction,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub target: Target,
    pub source: TableWithJoins,
    pub condition: Expr,
    /// At least one. A row takes the first that applies.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub condition: Option<Expr>,
    pub action: RowAction,
}

impl Clause {
    pub fn is_matched(&self) -> bool {
        !matches!(self.action, RowAction::Insert(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowAction {
    Insert(Assignments),
    Update(Assignments),
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Assignments {
    /// No column is repeated. With none, the values are for all of the table's.
    Listed { columns: Vec<Identifier>, values: Vec<Expr> },
    /// Each column takes the source's of its name.
    ByName,
}
