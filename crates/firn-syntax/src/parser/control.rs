//! Transactions, variables, COMMENT, UNDROP, OPTIMIZE and VACUUM. Each function starts after its first keyword.

use firn_types::{Code, Error, OptionValue, Result, Setting};

use super::Parser;
use crate::{Alter, AlterAction, ColumnChange, Identifier, ObjectKind, ObjectName, Optimize, Statement, Vacuum};

impl Parser<'_> {
    pub(super) fn begin(&mut self) -> Result<Statement> {
        self.eat_any(&["TRANSACTION", "WORK"]);
        // A transaction's name is only a label.
        if self.eat("NAME") {
            self.identifier("a name")?;
        }
        Ok(Statement::Begin)
    }

    pub(super) fn end_transaction(&mut self, statement: Statement) -> Result<Statement> {
        self.refuse("ROLLBACK ", &["TO"])?;
        self.eat("WORK");
        Ok(statement)
    }

    pub(super) fn set_variables(&mut self) -> Result<Statement> {
        let names = self.variable_names()?;
        self.expect("=")?;
        let values = match names.len() {
            1 => vec![self.expression()?],
            _ if self.at("( SELECT") || self.at("( WITH") => return Ok(Statement::SetFromRow(names, self.query()?)),
            _ => self.parenthesized(Self::expression)?,
        };
        if names.len() != values.len() {
            let message = format!("SET has {} names, but {} values", names.len(), values.len());
            return Err(Error::compilation(Code::SYNTAX, message).at(self.since(names[0].span)));
        }
        Ok(Statement::SetVariables(names, values))
    }

    pub(super) fn variable_names(&mut self) -> Result<Vec<Identifier>> {
        let name = |parser: &mut Self| parser.identifier("a variable's name");
        if self.at("(") { self.parenthesized(name) } else { Ok(vec![name(self)?]) }
    }

    pub(super) fn comment(&mut self) -> Result<Statement> {
        let if_exists = self.eat("IF EXISTS");
        self.expect("ON")?;
        if !self.eat("COLUMN") {
            let kind = self.object_kind("COMMENT ON")?;
            let name = self.name_with_types(kind)?;
            let text = self.expect("IS").and_then(|()| self.any_string())?;
            let action = AlterAction::Set([Setting::new("COMMENT", OptionValue::Text(text))].into_iter().collect());
            return Ok(Statement::Alter(Alter { kind, name, if_exists, action }));
        }
        let (start, mut parts) = (self.peek().span, vec![self.identifier("a table name")?]);
        self.expect(".")?;
        let mut column = self.identifier("a column name")?;
        while parts.len() < 3 && self.eat(".") {
            parts.push(std::mem::replace(&mut column, self.identifier("a column name")?));
        }
        let mut parts = parts.into_iter().rev().map(|part| part.name);
        let (table, schema, database) = (parts.next().unwrap_or_default(), parts.next(), parts.next());
        let name = ObjectName { database, schema, name: table, span: Some(self.since(start)) };
        let text = self.expect("IS").and_then(|()| self.any_string())?;
        let action = AlterAction::AlterColumns(vec![(column, ColumnChange::Comment(Some(text)))]);
        Ok(Statement::Alter(Alter { kind: ObjectKind::Table, name, if_exists, action }))
    }

    pub(super) fn undrop(&mut self) -> Result<Statement> {
        let (start, kind) = (self.peek().span, self.object_kind("UNDROP")?);
        let is_kept = kind.is_table() && kind != ObjectKind::ExternalTable;
        if !(is_kept || matches!(kind, ObjectKind::Database | ObjectKind::Schema)) {
            return Err(Error::unsupported(format!("UNDROP {kind}")).at(self.since(start)));
        }
        Ok(Statement::Undrop { kind, name: self.object_name(kind)? })
    }

    pub(super) fn optimize(&mut self) -> Result<Statement> {
        self.eat("TABLE");
        let table = self.object_name(ObjectKind::Table)?;
        self.optimize_table(table, false)
    }

    pub(super) fn optimize_table(&mut self, table: ObjectName, if_exists: bool) -> Result<Statement> {
        let is_full = self.eat("FULL");
        let condition = self.eat("WHERE").then(|| self.expression()).transpose()?;
        self.refuse("OPTIMIZE ... ", &["ZORDER BY", "MAX_SIZE"])?;
        Ok(Statement::Optimize(Box::new(Optimize {
            table,
            if_exists,
            condition,
            is_full: is_full || self.eat("FULL"),
            is_dry_run: self.eat("DRY RUN"),
        })))
    }

    pub(super) fn vacuum(&mut self) -> Result<Statement> {
        let has_table = self.eat("TABLE") || !(self.at_end() || self.at("DRY RUN") || self.at("RETAIN"));
        let table = has_table.then(|| self.object_name(ObjectKind::Table)).transpose()?;
        let mut retained_hours = None;
        if self.eat("RETAIN") {
            let start = self.peek().span;
            let invalid = || Error::compilation(Code::INVALID_VALUE, "RETAIN takes from 0 to 65535 hours").at(start);
            retained_hours = Some(u16::try_from(self.whole_number()?).map_err(|_| invalid())?);
            self.expect("HOURS")?;
        }
        Ok(Statement::Vacuum(Vacuum { table, retained_hours, is_dry_run: self.eat("DRY RUN") }))
    }
}
