//! Storage lifecycle policies, and the clauses of tables that name them.

use firn_types::{Error, Result};
use sqlparser::ast::SetExpr;

use super::Parser;
use crate::{ARCHIVE_DATE, AlterAction, Content, ObjectKind, PolicyUse, archive_of, parse_query, quote_identifier};

impl Parser<'_> {
    /// From AS to the end of the body.
    pub(super) fn policy_content(&mut self) -> Result<Content> {
        self.expect("AS")?;
        let arguments = self.parenthesized(|own| Ok((own.identifier("an argument's name")?, own.sql_type()?)))?;
        super::names::check_distinct(arguments.iter().map(|(name, _)| name))?;
        self.expect("RETURNS BOOLEAN")?;
        let arguments = arguments.into_iter().map(|(name, sql_type)| (name.name, sql_type)).collect();
        Ok(Content::Policy { arguments, body: self.policy_body()? })
    }

    fn policy_body(&mut self) -> Result<crate::Expression> {
        if !(self.eat("->") || self.eat("- >")) {
            return Err(self.expected("'->' and a condition"));
        }
        self.column_expression()
    }

    /// `name ON (columns)`.
    pub(super) fn policy_use(&mut self) -> Result<PolicyUse> {
        let policy = self.object_name(ObjectKind::LifecyclePolicy)?;
        self.expect("ON")?;
        Ok(PolicyUse { policy, columns: self.parenthesized(|own| own.identifier("a column name"))? })
    }

    /// `None` unless the action is about a policy.
    pub(super) fn policy_action(&mut self, kind: ObjectKind) -> Result<Option<AlterAction>> {
        Ok(if kind == ObjectKind::LifecyclePolicy && self.eat("SET BODY") {
            Some(AlterAction::PolicyBody(self.policy_body()?))
        } else if kind.is_table() && self.eat("ADD STORAGE LIFECYCLE POLICY") {
            Some(AlterAction::Policy(Some(self.policy_use()?)))
        } else {
            (kind.is_table() && self.eat("DROP STORAGE LIFECYCLE POLICY")).then_some(AlterAction::Policy(None))
        })
    }

    /// What follows FROM ARCHIVE OF, as a query of the table that holds the archive.
    pub(super) fn archived_rows(&mut self) -> Result<Content> {
        let source = self.object_name(ObjectKind::Table)?;
        let has_alias = self.eat("AS") || !(self.at("WHERE") || self.at_end());
        let alias = if has_alias { self.identifier("an alias")?.name } else { source.name.clone() };
        self.expect("WHERE")?;
        let (archive, alias, condition) = (archive_of(&source), quote_identifier(&alias), self.column_expression()?);
        let text = format!("SELECT * EXCLUDE ({ARCHIVE_DATE}) FROM {archive} AS {alias}");
        let mut query = parse_query(&text).map_err(Error::unplaced)?;
        if let SetExpr::Select(select) = &mut *query.body {
            select.selection = Some(*condition.expr);
        }
        let text = format!("{text} WHERE {}", condition.text);
        Ok(Content::Query { names: Vec::new(), comments: Vec::new(), query, text })
    }
}
