//! Columns, in CREATE TABLE and ALTER TABLE.

use firn_types::{Code, Error, Result};

use super::names::check_distinct;
use super::{Parser, unsupported};
use crate::{AlterAction, ColumnChange, ColumnDefinition, ConstraintDefinition, KeyKind};

impl Parser<'_> {
    /// The parenthesised part of CREATE TABLE.
    pub(super) fn table_elements(&mut self, keys: &mut Vec<ConstraintDefinition>) -> Result<Vec<ColumnDefinition>> {
        self.expect("(")?;
        let mut columns = Vec::new();
        self.separated(|parser| {
            match parser.table_constraint()? {
                Some(constraint) => keys.push(constraint),
                None => columns.push(parser.column_definition(keys)?),
            }
            Ok(())
        })?;
        self.close_list()?;
        check_distinct(columns.iter().map(|column| &column.name))?;
        for (kind, name) in keys.iter().flat_map(|key| key.columns.iter().map(|name| (key.kind, name))) {
            let message = || format!("invalid identifier '{}'", name.name);
            let column = columns.iter_mut().find(|column| column.name.name == name.name);
            column.ok_or_else(|| Error::compilation(Code::new(904, "42000"), message()).at(name.span))?.nullable &=
                kind != KeyKind::Primary;
        }
        Ok(columns)
    }

    fn column_definition(&mut self, keys: &mut Vec<ConstraintDefinition>) -> Result<ColumnDefinition> {
        let name = self.identifier("a column name")?;
        self.refuse("a virtual column with no type before ", &["AS"])?;
        let sql_type = self.sql_type()?;
        let (default, identity, expression, comment, tags) = Default::default();
        let mut column =
            ColumnDefinition { name, sql_type, nullable: true, default, identity, expression, comment, tags };
        let mut nullability_given = false;
        loop {
            let label = self.constraint_name()?;
            self.refuse("", unsupported::COLUMN_CLAUSES)?;
            column.tags.extend(self.tag_clause(Some(&column.name))?);
            let has_value = column.default.is_some() || column.identity.is_some() || column.expression.is_some();
            if let Some(kind) = self.eat_one(&KeyKind::ALL).or(self.at("REFERENCES").then_some(KeyKind::Foreign)) {
                keys.push(self.constraint(label, kind, vec![column.name.clone()])?);
                column.nullable &= kind != KeyKind::Primary;
            } else if !nullability_given && let Some(nullable) = self.eat_one(&[("NOT NULL", false), ("NULL", true)]) {
                column.nullable &= nullable;
                nullability_given = true;
            } else if label.is_some() {
                return Err(self.expected("PRIMARY KEY, UNIQUE, FOREIGN KEY or NOT NULL"));
            } else if !has_value && self.eat_any(&["AS", "GENERATED ALWAYS AS"]) {
                self.refuse("GENERATED ALWAYS AS ", &["IDENTITY"])?;
                column.expression = Some(self.column_expression()?);
                self.refuse("a column that is ", &["STORED"])?;
                self.eat("VIRTUAL");
            } else if !has_value && self.eat("DEFAULT") {
                column.default = Some(self.column_expression()?);
            } else if !has_value && let Some(identity) = self.identity()? {
                column.identity = Some(identity);
            } else if self.at("COLLATE") {
                column.sql_type = self.collated(column.sql_type)?;
            } else if column.comment.is_none() && self.at("COMMENT") {
                column.comment = self.comment_clause()?;
            } else {
                return Ok(column);
            }
        }
    }

    /// What follows ADD.
    pub(super) fn add_columns(&mut self) -> Result<AlterAction> {
        self.eat("COLUMN");
        let (if_not_exists, mut constraints) = (self.eat("IF NOT EXISTS"), Vec::new());
        let columns = self.column_clauses(|parser| {
            if if_not_exists {
                parser.eat("IF NOT EXISTS");
            }
            parser.column_definition(&mut constraints)
        })?;
        check_distinct(columns.iter().map(|column| &column.name))?;
        Ok(AlterAction::AddColumns { columns, constraints, if_not_exists })
    }

    /// What follows ALTER or MODIFY.
    pub(super) fn alter_columns(&mut self) -> Result<AlterAction> {
        let change = |parser: &mut Self| Ok((parser.identifier("a column name")?, parser.column_change()?));
        self.column_clauses(change).map(AlterAction::AlterColumns)
    }

    /// What follows DROP.
    pub(super) fn drop_columns(&mut self) -> Result<AlterAction> {
        self.eat("COLUMN");
        let if_exists = self.eat("IF EXISTS");
        let columns = self.column_clauses(|parser| parser.identifier("a column name"))?;
        check_distinct(&columns).map(|()| AlterAction::DropColumns { columns, if_exists })
    }

    /// What follows RENAME COLUMN.
    pub(super) fn rename_column(&mut self) -> Result<AlterAction> {
        let old = self.identifier("a column name")?;
        self.expect("TO")?;
        Ok(AlterAction::AlterColumns(vec![(old, ColumnChange::Rename(self.identifier("a column name")?))]))
    }

    /// `[(] [COLUMN] clause, ... [)]`.
    fn column_clauses<T>(&mut self, mut clause: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let parenthesized = self.eat("(");
        let clauses = self.separated(|parser| {
            parser.eat("COLUMN");
            clause(parser)
        })?;
        if parenthesized {
            self.close_list()?;
        }
        Ok(clauses)
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        self.refuse("ALTER COLUMN ... ", unsupported::COLUMN_ALTERATIONS)?;
        Ok(if self.eat_any(&["SET NOT NULL", "NOT NULL"]) {
            ColumnChange::SetNotNull
        } else if self.eat_any(&["DROP NOT NULL", "NULL"]) {
            ColumnChange::DropNotNull
        } else if self.eat("SET DEFAULT") {
            ColumnChange::SetDefault(self.column_expression()?)
        } else if self.eat("DROP DEFAULT") {
            ColumnChange::DropDefault
        } else if self.at("COMMENT") {
            ColumnChange::Comment(self.comment_clause()?)
        } else if self.eat("UNSET COMMENT") {
            ColumnChange::Comment(None)
        } else {
            self.eat_any(&["SET DATA TYPE", "TYPE"]);
            let hint = "Expected a type, SET NOT NULL, DROP NOT NULL, SET DEFAULT, DROP DEFAULT or COMMENT.";
            let reworded =
                |error: Error| if *error.code() == Code::UNSUPPORTED { error } else { error.with_hint(hint) };
            ColumnChange::SetType(self.sql_type().map_err(reworded)?)
        })
    }
}
