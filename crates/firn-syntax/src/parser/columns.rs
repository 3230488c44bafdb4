//! Columns and constraints, in CREATE TABLE and ALTER TABLE.

use firn_types::{Code, Error, Result};

use super::names::check_distinct;
use super::{Parser, unsupported};
use crate::{AlterAction, ColumnChange, ColumnDefinition, Identifier, ObjectKind};

const INVALID_IDENTIFIER: Code = Code::new(904, "42000");

/// They say how a constraint would be enforced, and none is.
#[rustfmt::skip]
const CONSTRAINT_PROPERTIES: &[&str] = &[
    "ENFORCED", "NOT ENFORCED", "DEFERRABLE", "NOT DEFERRABLE", "INITIALLY DEFERRED", "INITIALLY IMMEDIATE", "ENABLE",
    "DISABLE", "VALIDATE", "NOVALIDATE", "RELY", "NORELY", "MATCH FULL", "MATCH SIMPLE", "MATCH PARTIAL",
];
const REFERENTIAL_ACTIONS: &[&str] = &["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Primary,
    Unique,
    Foreign,
}

const KEYS: [(&str, Key); 3] = [("PRIMARY KEY", Key::Primary), ("UNIQUE", Key::Unique), ("FOREIGN KEY", Key::Foreign)];

impl Key {
    fn apply(self, column: &mut ColumnDefinition) {
        column.primary_key |= self == Key::Primary;
        column.nullable &= self != Key::Primary;
        column.unique |= self == Key::Unique;
    }
}

impl Parser<'_> {
    /// The parenthesised part of CREATE TABLE.
    pub(super) fn table_elements(&mut self, is_external: bool) -> Result<Vec<ColumnDefinition>> {
        self.expect("(")?;
        let (mut columns, mut keys) = (Vec::new(), Vec::new());
        self.separated(|parser| {
            match parser.table_constraint()? {
                Some((key, names)) => keys.extend(names.into_iter().map(|name| (key, name))),
                None => columns.push(parser.column_definition(is_external)?),
            }
            Ok(())
        })?;
        self.close_list()?;
        check_distinct(columns.iter().map(|column| &column.name))?;
        for (key, Identifier { name, span }) in keys {
            let missing = || Error::compilation(INVALID_IDENTIFIER, format!("invalid identifier '{name}'")).at(span);
            key.apply(columns.iter_mut().find(|column| column.name.name == name).ok_or_else(missing)?);
        }
        Ok(columns)
    }

    fn table_constraint(&mut self) -> Result<Option<(Key, Vec<Identifier>)>> {
        let named = self.constraint_name()?;
        self.refuse("", &["CHECK ("])?;
        let Some(key) = self.eat_one(&KEYS) else {
            return if named { Err(self.expected("PRIMARY KEY, UNIQUE or FOREIGN KEY")) } else { Ok(None) };
        };
        let columns = self.column_list()?;
        self.constraint_tail(key)?;
        if self.eat("COMMENT") {
            self.string()?;
        }
        Ok(Some((key, columns)))
    }

    fn constraint_name(&mut self) -> Result<bool> {
        let named = self.eat("CONSTRAINT");
        if named {
            self.identifier("a constraint name")?;
        }
        Ok(named)
    }

    fn constraint_tail(&mut self, key: Key) -> Result<()> {
        if key == Key::Foreign {
            self.expect("REFERENCES")?;
            self.object_name(ObjectKind::Table)?;
            if self.at("(") {
                self.column_list()?;
            }
        }
        loop {
            if key == Key::Foreign && self.eat_any(&["ON UPDATE", "ON DELETE"]) {
                if !self.eat_any(REFERENTIAL_ACTIONS) {
                    return Err(self.expected(&format!("one of {}", REFERENTIAL_ACTIONS.join(", "))));
                }
            } else if !self.eat_any(CONSTRAINT_PROPERTIES) {
                return Ok(());
            }
        }
    }

    fn column_definition(&mut self, is_external: bool) -> Result<ColumnDefinition> {
        let name = self.identifier("a column name")?;
        let sql_type = self.sql_type()?;
        let mut column = ColumnDefinition {
            name,
            sql_type,
            nullable: true,
            default: None,
            identity: None,
            expression: None,
            comment: None,
            primary_key: false,
            unique: false,
            tags: Vec::new(),
        };
        let mut nullability_given = false;
        loop {
            let named = self.constraint_name()?;
            self.refuse("", unsupported::COLUMN_CLAUSES)?;
            column.tags.extend(self.tag_clause(Some(&column.name))?);
            if is_external && column.expression.is_none() && self.eat("AS") {
                column.expression = Some(self.column_expression()?);
                continue;
            }
            self.refuse("virtual column ", &["AS"])?;
            let has_default = column.default.is_some() || column.identity.is_some();
            if let Some(key) = self.eat_one(&KEYS).or_else(|| self.at("REFERENCES").then_some(Key::Foreign)) {
                self.constraint_tail(key)?;
                key.apply(&mut column);
            } else if !nullability_given && let Some(nullable) = self.eat_one(&[("NOT NULL", false), ("NULL", true)]) {
                column.nullable &= nullable;
                nullability_given = true;
            } else if named {
                return Err(self.expected("PRIMARY KEY, UNIQUE, FOREIGN KEY or NOT NULL"));
            } else if !has_default && self.eat("DEFAULT") {
                column.default = Some(self.column_expression()?);
            } else if !has_default && let Some(identity) = self.identity()? {
                column.identity = Some(identity);
            } else if self.at("COLLATE") {
                column.sql_type = self.collated(column.sql_type)?;
            } else if column.comment.is_none() && self.eat("COMMENT") {
                column.comment = Some(self.string()?);
            } else {
                return Ok(column);
            }
        }
    }

    /// What follows ADD.
    pub(super) fn add_columns(&mut self) -> Result<AlterAction> {
        self.eat("COLUMN");
        let if_not_exists = self.eat("IF NOT EXISTS");
        let columns = self.column_clauses(|parser| {
            if if_not_exists {
                parser.eat("IF NOT EXISTS");
            }
            parser.column_definition(false)
        })?;
        check_distinct(columns.iter().map(|column| &column.name))?;
        Ok(AlterAction::AddColumns { columns, if_not_exists })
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
    fn column_clauses<T>(&mut self, clause: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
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
        } else if self.eat("COMMENT") {
            ColumnChange::Comment(Some(self.string()?))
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
