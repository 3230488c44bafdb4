//! Tags, and the clauses that set them on other objects.

use firn_types::Result;

use super::Parser;
use crate::{AlterAction, Governance, Identifier, ObjectKind, Tagging};

impl Parser<'_> {
    /// Reads COPY GRANTS or `[WITH] TAG (...)`, and says whether either was next.
    pub(super) fn governance_clause(&mut self, governance: &mut Governance) -> Result<bool> {
        if self.eat("COPY GRANTS") {
            governance.copies_grants = true;
            return Ok(true);
        }
        let tags = self.tag_clause(None)?;
        let has_any = !tags.is_empty();
        governance.tags.extend(tags);
        Ok(has_any)
    }

    pub(super) fn tag_clause(&mut self, column: Option<&Identifier>) -> Result<Vec<Tagging>> {
        if !(self.eat("WITH TAG") || (self.at("TAG (") && self.eat("TAG"))) {
            return Ok(Vec::new());
        }
        self.parenthesized(|parser| parser.tagging(column, true))
    }

    /// SET TAG or UNSET TAG, of the object or of columns. `None` if neither is next.
    pub(super) fn tag_action(&mut self) -> Result<Option<AlterAction>> {
        let start = self.index;
        let (has_columns, mut taggings) = (self.eat_any(&["ALTER", "MODIFY"]), Vec::new());
        loop {
            self.eat("COLUMN");
            let column = has_columns.then(|| self.identifier("a column name").ok()).flatten();
            let sets = self.eat_one(&[("SET TAG", true), ("UNSET TAG", false)]);
            let Some(sets) = sets.filter(|_| column.is_some() == has_columns) else {
                self.index = start;
                return Ok(None);
            };
            loop {
                taggings.push(self.tagging(column.as_ref(), sets)?);
                if !self.eat(",") {
                    return Ok(Some(AlterAction::Tags(taggings)));
                }
                if has_columns && (self.at("COLUMN") || self.peek_at(1).is_any(&["SET", "UNSET"])) {
                    break;
                }
            }
        }
    }

    fn tagging(&mut self, column: Option<&Identifier>, has_value: bool) -> Result<Tagging> {
        let tag = self.object_name(ObjectKind::Tag)?;
        let value = has_value.then(|| self.expect("=").and_then(|()| self.string())).transpose()?;
        Ok(Tagging { column: column.cloned(), tag, value })
    }

    pub(super) fn allowed_values(&mut self) -> Result<Vec<String>> {
        self.separated(Self::string)
    }
}
