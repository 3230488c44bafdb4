//! `+ INTERVAL '1 year, 2 days'` and `+ INTERVAL '3' MONTH`, which are short for DATEADD.

use firn_syntax::sqlparser::ast::{self, Interval};
use firn_types::{Code, Error, Result};

use super::Binder;
use crate::functions;
use crate::typing::{Typed, literal};

impl Binder<'_> {
    pub(super) fn shifted(&self, moment: Typed, interval: &Interval, is_back: bool) -> Result<Typed> {
        let (ast::Expr::Value(text), None, None) = (&*interval.value, &interval.last_field, interval.leading_precision)
        else {
            return Err(Error::unsupported(interval));
        };
        let invalid = || {
            Error::compilation(Code::SYNTAX, format!("invalid {interval}"))
                .with_hint("Write it as INTERVAL '1 day, 2 hours'.")
        };
        let usual_unit = interval.leading_field.as_ref().map_or("SECOND".to_owned(), ToString::to_string);
        text.value.clone().into_string().ok_or_else(invalid)?.split(',').try_fold(moment, |moment, part| {
            let (count, unit) = part.split_at(part.find(char::is_alphabetic).unwrap_or(part.len()));
            let count =
                count.trim().parse::<i64>().ok().and_then(|count| count.checked_mul(if is_back { -1 } else { 1 }));
            let unit = if unit.is_empty() { &usual_unit } else { unit.trim() };
            let arguments = vec![literal::text(unit), literal::integer(count.ok_or_else(invalid)?), moment];
            functions::call(&self.caster, "DATEADD", arguments)
        })
    }
}
