//! SAMPLE: each row with some probability, or so many rows at random.

use datafusion::common::ScalarValue;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use firn_syntax::sqlparser::ast::{TableSampleKind, TableSampleUnit};
use firn_types::{Code, Error, Result, SqlType};

use super::scope::Reach;
use super::{Binder, Field, Relation, Scope, build, extend};
use crate::error::refuse;
use crate::functions::call;
use crate::typing::{Typed, literal};

const MOST_ROWS: f64 = 1e6;

impl Binder<'_> {
    pub(super) fn sample(&self, rows: Relation, sample: Option<&TableSampleKind>) -> Result<Relation> {
        let Some(TableSampleKind::AfterTableAlias(sample) | TableSampleKind::BeforeTableAlias(sample)) = sample else {
            return Ok(rows);
        };
        let counts_rows = sample.quantity.as_ref().is_some_and(|own| own.unit == Some(TableSampleUnit::Rows));
        refuse(&[
            (sample.seed.is_some() && counts_rows, "a SEED for a SAMPLE of so many ROWS"),
            (sample.bucket.is_some() || sample.offset.is_some(), "this form of SAMPLE"),
        ])?;
        let invalid = || {
            Error::compilation(Code::INVALID_VALUE, format!("invalid {sample}"))
                .with_hint(format!("SAMPLE takes a percentage from 0 to 100, or up to {MOST_ROWS} ROWS."))
        };
        let quantity = sample.quantity.as_ref().ok_or_else(invalid)?;
        let size = self.caster.cast(self.expression(&quantity.value, &Scope::default())?, SqlType::Float)?;
        let Relation { plan, fields } = rows;
        let (plan, random) = match &sample.seed {
            Some(seed) => self.seeded(plan, &fields, literal::number(&seed.value.to_string())?)?,
            None => (plan, call(&self.caster, "RANDOM", Vec::new())?),
        };
        let columns = fields.iter().map(|field| field.value().expr);
        let plan = match (size.constant(), counts_rows) {
            (Some(&ScalarValue::Float64(Some(count @ 0.0..=MOST_ROWS))), true) => {
                let lot = self.names.column("lot");
                let drawn = extend(plan, vec![random.expr.alias(&lot.name)])?;
                build(drawn, |plan| {
                    plan.sort_by([Expr::Column(lot)])?.limit(0, Some(count as usize))?.project(columns)
                })?
            }
            (Some(&ScalarValue::Float64(Some(percent @ 0.0..=100.0))), false) => {
                let [low, high] = [0.0, 100.0].map(|end: f64| Typed::new(lit(end), SqlType::Float));
                let lot = call(&self.caster, "UNIFORM", vec![low, high, random])?;
                build(plan, |plan| plan.filter(lot.expr.lt(lit(percent)))?.project(columns))?
            }
            _ => return Err(invalid()),
        };
        Ok(Relation { plan, fields })
    }

    /// A number for each row that is the same in whatever order the rows come: a hash of its values, and of which of
    /// the equal rows it is.
    fn seeded(&self, plan: LogicalPlan, fields: &[Field], seed: Typed) -> Result<(LogicalPlan, Typed)> {
        let values = fields.iter().filter(|field| field.reach != Reach::Hidden).map(Field::value);
        let hash = call(&self.caster, "HASH", [seed].into_iter().chain(values).collect())?;
        let (row, copy) = (self.field("row", &hash), self.names.column("copy"));
        let mut number = WindowFunction::new(row_number_udwf(), Vec::new());
        number.params.partition_by.push(row.value().expr);
        let plan = extend(plan, vec![hash.expr.alias(&row.column.name)])?;
        let plan = build(plan, |plan| plan.window([Expr::from(number).alias(&copy.name)]))?;
        Ok((plan, call(&self.caster, "HASH", vec![row.value(), Typed::builtin(Expr::Column(copy), SqlType::Integer)])?))
    }
}
