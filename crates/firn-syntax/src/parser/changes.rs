//! INSERT, UPDATE, DELETE and MERGE. Each function starts after its first keyword.

use firn_types::{Code, Error, Result};
use sqlparser::ast::{Expr, TableWithJoins};

use super::names::check_distinct;
use super::{Parser, QUERY_STARTS};
use crate::query::Places;
use crate::{
    Assignments, Change, Clause, Identifier, Insert, IntoClause, Merge, MultiInsert, ObjectKind, ObjectName, RowAction,
    Statement, Target,
};

/// Where an expression in a MERGE ends. sqlparser must not see what follows.
const MERGE_WORDS: &[&str] = &["WHEN MATCHED", "WHEN NOT MATCHED", "THEN UPDATE", "THEN DELETE", "THEN INSERT"];
const MOST_INTO_CLAUSES: usize = 500;

impl Parser<'_> {
    pub(super) fn insert(&mut self) -> Result<Statement> {
        let overwrites = self.eat("OVERWRITE");
        if let Some(takes_first) = self.eat_one(&[("ALL", false), ("FIRST", true)]) {
            return self.multi_insert(overwrites, takes_first).map(Statement::MultiInsert);
        }
        let (table, columns) = self.destination()?;
        Ok(Statement::Insert(Insert { table, columns, overwrites, source: self.query()? }))
    }

    /// `INTO t [(column, ...)]`.
    fn destination(&mut self) -> Result<(ObjectName, Vec<Identifier>)> {
        self.expect("INTO")?;
        let table = self.object_name(ObjectKind::Table)?;
        let has_columns = self.at("(") && !self.peek_at(1).is_any(&QUERY_STARTS);
        Ok((table, if has_columns { self.column_list()? } else { Vec::new() }))
    }

    fn multi_insert(&mut self, overwrites: bool, takes_first: bool) -> Result<MultiInsert> {
        let (mut conditions, mut clauses) = (Vec::new(), Vec::new());
        // sqlparser must not see the next INTO.
        self.stops = &["THEN INTO", "INTO"];
        while self.eat("WHEN") {
            let condition = self.expression()?;
            self.expect("THEN")?;
            self.add_branch(conditions.len(), &mut clauses)?;
            conditions.push(condition);
        }
        if conditions.is_empty() && takes_first {
            return Err(self.expected("WHEN"));
        }
        if conditions.is_empty() || self.eat("ELSE") {
            self.add_branch(conditions.len(), &mut clauses)?;
        }
        self.stops = &[];
        Ok(MultiInsert { overwrites, takes_first, conditions, clauses, source: self.query()? })
    }

    fn add_branch(&mut self, branch: usize, clauses: &mut Vec<IntoClause>) -> Result<()> {
        loop {
            if clauses.len() == MOST_INTO_CLAUSES {
                let feature = format!("an INSERT with more than {MOST_INTO_CLAUSES} INTO clauses");
                return Err(Error::unsupported(feature).at(self.peek().span));
            }
            let (table, columns) = self.destination()?;
            let values = if self.eat("VALUES") { self.parenthesized(Self::expression)? } else { Vec::new() };
            clauses.push(IntoClause { branch, table, columns, values });
            if !self.at("INTO") {
                return Ok(());
            }
        }
    }

    pub(super) fn delete(&mut self) -> Result<Statement> {
        self.expect("FROM")?;
        let target = self.target(&["USING", "WHERE"])?;
        self.change(target, RowAction::Delete, "USING")
    }

    pub(super) fn update(&mut self) -> Result<Statement> {
        let target = self.target(&["SET"])?;
        let action = RowAction::Update(self.assignments(&target)?);
        self.change(target, action, "FROM")
    }

    fn change(&mut self, target: Target, action: RowAction, joining: &str) -> Result<Statement> {
        let others = self.eat(joining).then(|| self.tables()).transpose()?.unwrap_or_default();
        let condition = self.eat("WHERE").then(|| self.expression()).transpose()?;
        Ok(Statement::Change(Box::new(Change { target, others, condition, action })))
    }

    pub(super) fn merge(&mut self) -> Result<Statement> {
        self.expect("INTO")?;
        let target = self.target(&["USING"])?;
        self.expect("USING")?;
        self.stops = MERGE_WORDS;
        let relation = self.delegate(Places::Keep, |parser| parser.parse_table_factor())?;
        self.expect("ON")?;
        let (condition, mut clauses) = (self.expression()?, Vec::<Clause>::new());
        while clauses.is_empty() || !self.at_end() {
            let (start, clause) = (self.peek().span, self.merge_clause(&target)?);
            let hides = |earlier: &Clause| earlier.condition.is_none() && earlier.is_matched() == clause.is_matched();
            if clauses.iter().any(hides) {
                let error = Error::compilation(Code::new(2095, "42601"), "Unreachable merge case.");
                return Err(error
                    .with_hint("A clause with no AND must be the last of its kind.")
                    .at(self.since(start)));
            }
            clauses.push(clause);
        }
        let source = TableWithJoins { relation, joins: Vec::new() };
        Ok(Statement::Merge(Box::new(Merge { target, source, condition, clauses })))
    }

    fn merge_clause(&mut self, target: &Target) -> Result<Clause> {
        self.refuse("", &["WHEN NOT MATCHED BY SOURCE"])?;
        self.expect("WHEN")?;
        let is_matched = !self.eat("NOT");
        self.expect("MATCHED")?;
        let condition = self.eat("AND").then(|| self.expression()).transpose()?;
        self.expect("THEN")?;
        let action = match () {
            () if is_matched && self.eat("DELETE") => RowAction::Delete,
            () if is_matched && self.eat("UPDATE ALL BY NAME") => RowAction::Update(Assignments::ByName),
            () if is_matched && self.eat("UPDATE") => RowAction::Update(self.assignments(target)?),
            () if is_matched => return Err(self.expected("UPDATE or DELETE")),
            () if self.eat("INSERT ALL BY NAME") => RowAction::Insert(Assignments::ByName),
            () => {
                self.expect("INSERT")?;
                let columns =
                    if self.at("(") { self.parenthesized(|parser| parser.target_column(target))? } else { Vec::new() };
                check_distinct(&columns)?;
                self.expect("VALUES")?;
                RowAction::Insert(Assignments::Listed { columns, values: self.parenthesized(Self::expression)? })
            }
        };
        Ok(Clause { condition, action })
    }

    /// `next` are the words that may follow it.
    fn target(&mut self, next: &[&str]) -> Result<Target> {
        let table = self.object_name(ObjectKind::Table)?;
        let has_alias = self.eat("AS") || !(self.at_end() || self.peek().is_any(next));
        let alias = has_alias.then(|| self.identifier(&format!("an alias or {}", next.join(" or ")))).transpose()?;
        Ok(Target { table, alias })
    }

    fn assignments(&mut self, target: &Target) -> Result<Assignments> {
        self.expect("SET")?;
        let assignment = |parser: &mut Self| {
            let column = parser.target_column(target)?;
            parser.expect("=").and_then(|()| parser.expression()).map(|value| (column, value))
        };
        let (columns, values): (Vec<_>, _) = self.separated(assignment)?.into_iter().unzip();
        check_distinct(&columns).map(|()| Assignments::Listed { columns, values })
    }

    /// A column's name, perhaps after that of its table.
    fn target_column(&mut self, target: &Target) -> Result<Identifier> {
        let first = self.identifier("a column name")?;
        if !self.eat(".") {
            return Ok(first);
        }
        let column = self.identifier("a column name")?;
        if first.name == target.table.name || target.alias.as_ref().is_some_and(|alias| alias.name == first.name) {
            return Ok(column);
        }
        let message = format!("invalid identifier '{}.{}'", first.name, column.name);
        Err(Error::compilation(Code::new(904, "42000"), message).at(self.since(first.span)))
    }

    fn tables(&mut self) -> Result<Vec<TableWithJoins>> {
        self.delegate(Places::Keep, |parser| parser.parse_comma_separated(|parser| parser.parse_table_and_joins()))
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.delegate(Places::Keep, |parser| parser.parse_expr())
    }
}
