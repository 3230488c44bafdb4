//! Keys, in CREATE TABLE and ALTER TABLE.

use firn_types::Result;

use super::Parser;
use crate::{ConstraintChange, ConstraintChoice, ConstraintDefinition, Identifier, KeyKind, ObjectKind, References};

/// They say how a constraint would be enforced, and none is.
#[rustfmt::skip]
const PROPERTIES: &[&str] = &[
    "ENFORCED", "NOT ENFORCED", "DEFERRABLE", "NOT DEFERRABLE", "INITIALLY DEFERRED", "INITIALLY IMMEDIATE", "ENABLE",
    "DISABLE", "VALIDATE", "NOVALIDATE", "MATCH FULL", "MATCH SIMPLE", "MATCH PARTIAL",
];
const NO_ACTION: &str = "NO ACTION";
const ACTIONS: [&str; 5] = ["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", NO_ACTION];

impl Parser<'_> {
    /// One that stands apart from the columns, if one is next.
    pub(super) fn table_constraint(&mut self) -> Result<Option<ConstraintDefinition>> {
        let name = self.constraint_name()?;
        self.refuse("", &["CHECK ("])?;
        let Some(kind) = self.eat_one(&KeyKind::ALL) else {
            return name.map_or(Ok(None), |_| Err(self.expected("PRIMARY KEY, UNIQUE or FOREIGN KEY")));
        };
        let columns = self.column_list()?;
        let constraint = self.constraint(name, kind, columns)?;
        Ok(Some(ConstraintDefinition { comment: self.comment_clause()?, ..constraint }))
    }

    pub(super) fn constraint_name(&mut self) -> Result<Option<Identifier>> {
        self.eat("CONSTRAINT").then(|| self.identifier("a constraint name")).transpose()
    }

    /// What follows a key's columns.
    pub(super) fn constraint(
        &mut self,
        name: Option<Identifier>,
        kind: KeyKind,
        columns: Vec<Identifier>,
    ) -> Result<ConstraintDefinition> {
        let mut references = None;
        if kind == KeyKind::Foreign {
            self.expect("REFERENCES")?;
            let table = self.object_name(ObjectKind::Table)?;
            let columns = if self.at("(") { self.column_list()? } else { Vec::new() };
            references = Some(References { table, columns, on_update: NO_ACTION, on_delete: NO_ACTION });
        }
        let mut relies = self.constraint_properties();
        while let Some(references) = &mut references
            && let Some(is_update) = self.eat_one(&[("ON UPDATE", true), ("ON DELETE", false)])
        {
            let action = self.eat_one(&ACTIONS.map(|action| (action, action)));
            *if is_update { &mut references.on_update } else { &mut references.on_delete } =
                action.ok_or_else(|| self.expected(&format!("one of {}", ACTIONS.join(", "))))?;
            relies = self.constraint_properties().or(relies);
        }
        Ok(ConstraintDefinition { name, kind, columns, references, relies: relies == Some(true), comment: None })
    }

    /// Gives the last RELY or NORELY among them.
    fn constraint_properties(&mut self) -> Option<bool> {
        let mut relies = None;
        loop {
            match self.eat_one(&[("RELY", true), ("NORELY", false)]) {
                None if !self.eat_any(PROPERTIES) => return relies,
                found => relies = found.or(relies),
            }
        }
    }

    /// What follows a table's name in ALTER TABLE, if it is about a constraint.
    pub(super) fn constraint_change(&mut self) -> Result<Option<ConstraintChange>> {
        let starts = ["CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY"];
        let verb = ["ADD", "DROP", "RENAME", "ALTER", "MODIFY"].into_iter().find(|verb| self.at(verb));
        let Some(verb) = verb.filter(|_| starts.iter().any(|start| self.ahead_is(1, start))) else { return Ok(None) };
        self.advance();
        if verb == "ADD" {
            let one = |parser: &mut Self| parser.table_constraint()?.ok_or_else(|| parser.expected("a constraint"));
            return self.separated(one).map(|all| Some(ConstraintChange::Add(all)));
        }
        let which = match self.eat_one(&KeyKind::ALL) {
            Some(KeyKind::Primary) if !self.at("(") => ConstraintChoice::Key(KeyKind::Primary, Vec::new()),
            Some(kind) => ConstraintChoice::Key(kind, self.column_list()?),
            None => ConstraintChoice::Named(self.expect("CONSTRAINT").and_then(|()| self.identifier("a name"))?),
        };
        Ok(Some(match verb {
            "DROP" => {
                let restrict = self.eat_one(&[("CASCADE", false), ("RESTRICT", true)]).unwrap_or(false);
                ConstraintChange::Drop { which, restrict }
            }
            "RENAME" => ConstraintChange::Rename(which, self.expect("TO").and_then(|()| self.identifier("a name"))?),
            _ => ConstraintChange::Alter(which, self.constraint_properties()),
        }))
    }
}
