//! `+ INTERVAL '1 year, 2 days'` and `+ INTERVAL '3' MONTH`, which are short for DATEADD.

use firn_syntax::sqlparser::ast::{self, Interval};
use firn_types::{Code, Error, Result};

use super::Binder;
use crate::functions;
use crate::typing::{Typed, literal};

impl Binder<'_> {
    pub(super) fn shifted(&self, moment: Typed, interval: &Interval, is_back: bool) -> Result<Typed> {
        parts(interval)?.into_iter().try_fold(moment, |moment, (count, unit)| {
            let count = literal::integer(if is_back { count.saturating_neg() } else { count });
            functions::call(&self.caster, "DATEADD", vec![literal::text(&unit), count, moment])
        })
    }
}

/// Each count, with the name of its unit.
pub(super) fn parts(interval: &Interval) -> Result<Vec<(i64, String)>> {
    let (ast::Expr::Value(text), None, None) = (&*interval.value, &interval.last_field, interval.leading_precision)
    else {
        return Err(Error::unsupported(interval));
    };
    let invalid = || {
        Error::compilation(Code::SYNTAX, format!("invalid {interval}"))
            .with_hint("Write it as INTERVAL '1 day, 2 hours'.")
    };
    let usual_unit = interval.leading_field.as_ref().map_or("SECOND".to_owned(), ToString::to_string);
    let part = |part: &str| {
        let (count, unit) = part.split_at(part.find(char::is_alphabetic).unwrap_or(part.len()));
        Ok((
            count.trim().parse().map_err(|_| invalid())?,
            if unit.is_empty() { &usual_unit } else { unit.trim() }.to_owned(),
        ))
    };
    text.value.clone().into_string().ok_or_else(invalid)?.split(',').map(part).collect()
}
