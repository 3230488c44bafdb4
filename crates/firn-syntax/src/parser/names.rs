//! Identifiers and the names of objects.

use std::collections::HashSet;

use firn_types::{Code, Error, Result};

use super::Parser;
use crate::lexer::Kind;
use crate::{Identifier, ObjectKind, ObjectName};

const DUPLICATE_COLUMN: Code = Code::new(2025, "42S21");

/// The words that name nothing unless they are quoted.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "ALL", "ALTER", "AND", "ANY", "AS", "BETWEEN", "BY", "CHECK", "COLUMN", "CONNECT", "CREATE", "CURRENT", "DELETE",
    "DISTINCT", "DROP", "ELSE", "EXISTS", "FOR", "FROM", "GRANT", "GROUP", "HAVING", "ILIKE", "IN", "INSERT",
    "INTERSECT", "INTO", "IS", "LIKE", "MINUS", "NOT", "NULL", "OF", "ON", "OR", "ORDER", "QUALIFY", "REGEXP", "REVOKE",
    "RLIKE", "ROW", "ROWS", "SAMPLE", "SELECT", "SET", "SOME", "START", "TABLE", "TABLESAMPLE", "THEN", "TO", "TRIGGER",
    "UNION", "UNIQUE", "UPDATE", "VALUES", "WHENEVER", "WHERE", "WITH",
];

pub(crate) fn is_reserved(word: &str) -> bool {
    RESERVED.contains(&word)
}

pub(super) fn check_distinct<'a>(columns: impl IntoIterator<Item = &'a Identifier>) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.into_iter().find(|column| !seen.insert(&column.name)) {
        Some(Identifier { name, span }) => {
            Err(Error::compilation(DUPLICATE_COLUMN, format!("duplicate column name '{name}'")).at(*span))
        }
        None => Ok(()),
    }
}

impl Parser<'_> {
    /// `what` completes "Expected ...".
    pub(super) fn identifier(&mut self, what: &str) -> Result<Identifier> {
        let token = self.peek();
        let identifier = match &token.kind {
            Kind::Word(word) if is_reserved(word) => {
                let hint = format!("Expected {what}. {word} is a reserved word: as a name, write \"{word}\".");
                return Err(token.unexpected(self.script, hint));
            }
            Kind::Word(name) | Kind::Quoted(name) => Identifier { name: name.clone(), span: token.span },
            Kind::Variable => {
                return Err(token
                    .unexpected(self.script, format!("Expected {what}. A variable names one in IDENTIFIER($name).")));
            }
            _ => return Err(self.expected(what)),
        };
        self.advance();
        Ok(identifier)
    }

    /// `(a, b, ...)`.
    pub(super) fn column_list(&mut self) -> Result<Vec<Identifier>> {
        let columns = self.parenthesized(|parser| parser.identifier("a column name"))?;
        check_distinct(&columns)?;
        Ok(columns)
    }

    pub fn object_name(&mut self, kind: ObjectKind) -> Result<ObjectName> {
        let start = self.peek().span;
        let kind_name = kind.to_string().to_lowercase();
        let what = format!("{} {kind_name} name", if kind_name.starts_with(['e', 'i']) { "an" } else { "a" });
        let (most, shape) = match kind {
            _ if kind.is_of_account() => (0, "name"),
            ObjectKind::Schema | ObjectKind::DatabaseRole => (1, "[database.]name"),
            _ => (2, "[database.][schema.]name"),
        };
        let mut qualifiers = Vec::new();
        let mut name = self.identifier(&what)?.name;
        while self.at(".") {
            if qualifiers.len() == most {
                return Err(self.peek().unexpected(self.script, format!("Too many parts: the form is {shape}.")));
            }
            self.advance();
            qualifiers.push(name);
            let omits_schema = most == 2 && qualifiers.len() == 1 && self.at(".");
            name = if omits_schema { "PUBLIC".to_owned() } else { self.identifier(&what)?.name };
        }
        let schema = if most == 2 { qualifiers.pop() } else { None };
        Ok(ObjectName { database: qualifiers.pop(), schema, name, span: Some(self.since(start)) })
    }
}
