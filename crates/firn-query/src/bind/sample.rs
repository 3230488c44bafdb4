//! SAMPLE: each row with some probability, or so many rows at random.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use firn_syntax::sqlparser::ast::{TableSampleKind, TableSampleUnit};
use firn_types::{Code, Error, Result, SqlType};

use super::{Binder, Relation, Scope, build, extend};
use crate::error::refuse;
use crate::functions::call;
use crate::typing::Typed;

const MOST_ROWS: f64 = 1e6;

impl Binder<'_> {
    pub(super) fn sample(&self, rows: Relation, sample: Option<&TableSampleKind>) -> Result<Relation> {
        let Some(TableSampleKind::AfterTableAlias(sample) | TableSampleKind::BeforeTableAlias(sample)) = sample else {
            return Ok(rows);
        };
        refuse(&[
            (sample.seed.is_some(), "SAMPLE with a SEED"),
            (sample.bucket.is_some() || sample.offset.is_some(), "this form of SAMPLE"),
        ])?;
        let invalid = || {
            Error::compilation(Code::INVALID_VALUE, format!("invalid {sample}"))
                .with_hint(format!("SAMPLE takes a percentage from 0 to 100, or up to {MOST_ROWS} ROWS."))
        };
        let quantity = sample.quantity.as_ref().ok_or_else(invalid)?;
        let size = self.caster.cast(self.expression(&quantity.value, &Scope::default())?, SqlType::Float)?;
        let (Relation { plan, fields }, random) = (rows, call(&self.caster, "RANDOM", Vec::new())?);
        let plan = match (size.constant(), quantity.unit == Some(TableSampleUnit::Rows)) {
            (Some(&ScalarValue::Float64(Some(count @ 0.0..=MOST_ROWS))), true) => {
                let (lot, columns) = (self.names.column("lot"), fields.iter().map(|field| field.value().expr));
                let drawn = extend(plan, vec![random.expr.alias(&lot.name)])?;
                build(drawn, |plan| {
                    plan.sort_by([Expr::Column(lot)])?.limit(0, Some(count as usize))?.project(columns)
                })?
            }
            (Some(&ScalarValue::Float64(Some(percent @ 0.0..=100.0))), false) => {
                let [low, high] = [0.0, 100.0].map(|end: f64| Typed::new(lit(end), SqlType::Float));
                let lot = call(&self.caster, "UNIFORM", vec![low, high, random])?;
                build(plan, |plan| plan.filter(lot.expr.lt(lit(percent))))?
            }
            _ => return Err(invalid()),
        };
        Ok(Relation { plan, fields })
    }
}
