//! The AUTOINCREMENT clause of a column.

use firn_types::{Code, Error, Result};

use super::Parser;
use crate::lexer::Kind;
use crate::{AlterAction, Identity};

impl Parser<'_> {
    /// `None` if something else comes next.
    pub fn identity(&mut self) -> Result<Option<Identity>> {
        let place = self.peek().span;
        if !self.eat_any(&["AUTOINCREMENT", "IDENTITY"]) {
            return Ok(None);
        }
        let mut given = None;
        if self.eat("(") {
            let start = self.whole_number()?;
            self.expect(",")?;
            given = Some((start, self.whole_number()?));
            self.expect(")")?;
        }
        self.numbering(place, given).map(Some)
    }

    /// The START, INCREMENT and ORDER of a column or a sequence.
    pub(super) fn numbering(&mut self, place: firn_types::Span, given: Option<(i64, i64)>) -> Result<Identity> {
        let (start, step, ordered) = self.numbering_clauses(place, given)?;
        Ok(Identity { start: start.unwrap_or(1), step: step.unwrap_or(1), ordered: ordered == Some(true) })
    }

    /// What follows a sequence's name in ALTER SEQUENCE, if it is about its numbers.
    pub(super) fn renumbering(&mut self) -> Result<Option<AlterAction>> {
        let (place, ahead) = (self.peek().span, usize::from(self.at("SET")));
        if !self.peek_at(ahead).is_any(&["INCREMENT", "ORDER", "NOORDER"]) {
            return Ok(None);
        }
        self.eat("SET");
        let (None, step, ordered) = self.numbering_clauses(place, None)? else {
            return Err(Error::unsupported("ALTER SEQUENCE ... START").at(self.since(place)));
        };
        Ok(Some(AlterAction::Numbering { step, ordered }))
    }

    fn numbering_clauses(
        &mut self,
        place: firn_types::Span,
        given: Option<(i64, i64)>,
    ) -> Result<(Option<i64>, Option<i64>, Option<bool>)> {
        let ((mut start, mut step), mut ordered) = (given.unzip(), None);
        loop {
            if start.is_none() && self.eat_any(&["START WITH =", "START WITH", "START =", "START"]) {
                start = Some(self.whole_number()?);
            } else if step.is_none() && self.eat_any(&["INCREMENT BY =", "INCREMENT BY", "INCREMENT =", "INCREMENT"]) {
                step = Some(self.whole_number()?);
            } else if ordered.is_none() && self.peek().is_any(&["ORDER", "NOORDER"]) {
                ordered = self.eat_one(&[("ORDER", true), ("NOORDER", false)]);
            } else if self.at(", INCREMENT =") || self.at(", START =") {
                self.advance();
            } else {
                break;
            }
        }
        if step == Some(0) {
            let message = "the increment cannot be 0";
            return Err(Error::compilation(Code::INVALID_VALUE, message).at(self.since(place)));
        }
        Ok((start, step, ordered))
    }

    pub(super) fn whole_number(&mut self) -> Result<i64> {
        let sign = self.eat_one(&[("-", "-"), ("+", "")]).unwrap_or_default();
        let number = match &self.peek().kind {
            Kind::Number(digits) => format!("{sign}{digits}").parse().ok(),
            _ => None,
        };
        let number = number.ok_or_else(|| self.expected("a whole number of at most 64 bits"))?;
        self.advance();
        Ok(number)
    }
}
