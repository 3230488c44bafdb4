//! The steps that merge equal rows. DataFusion compares bytes, so semi-structured columns and TIMESTAMP_TZ go by their keys.

use datafusion::common::{Column, NullEquality};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder};
use firn_types::Result;

use super::{Field, Relation, build, extend};

/// Adds a column for the key of each field that has another. Gives, for each field, the column to compare it by.
fn with_keys(plan: LogicalPlan, fields: &[Field]) -> Result<(LogicalPlan, Vec<Column>)> {
    let (mut added, mut keys) = (Vec::new(), Vec::new());
    for field in fields {
        let mut key = field.column.clone();
        if field.value().has_other_key() {
            key.name.push_str(" key");
            added.push(field.value().into_key().expr.alias(&key.name));
        }
        keys.push(key);
    }
    Ok((extend(plan, added)?, keys))
}

/// One row for each group of equal `fields`, which has those columns and the results of `calls`.
pub(super) fn group(plan: LogicalPlan, fields: &[Field], mut calls: Vec<Expr>) -> Result<LogicalPlan> {
    let (plan, keys) = with_keys(plan, fields)?;
    // Of equal values such as 1 and 1e0, one stands for the group.
    let keyed = fields.iter().filter(|field| field.value().has_other_key());
    calls.extend(keyed.map(|field| min(field.value().expr).alias(&field.column.name)));
    build(plan, |plan| plan.aggregate(keys.into_iter().map(Expr::Column), calls))
}

impl Relation {
    pub(super) fn distinct(self) -> Result<Relation> {
        if !self.fields.iter().any(|field| field.value().has_other_key()) {
            return Ok(Relation { plan: build(self.plan, LogicalPlanBuilder::distinct)?, ..self });
        }
        Relation { plan: group(self.plan, &self.fields, Vec::new())?, ..self }.trimmed()
    }

    /// INTERSECT with a semi join, or EXCEPT with an anti join.
    pub(super) fn match_rows(self, right: Relation, kind: JoinType) -> Result<Relation> {
        let Relation { plan, fields } = self.distinct()?;
        let ((left, left_keys), (right, right_keys)) =
            (with_keys(plan, &fields)?, with_keys(right.plan, &right.fields)?);
        let keys = (left_keys, right_keys);
        let plan = build(left, |left| left.join_detailed(right, kind, keys, None, NullEquality::NullEqualsNull))?;
        Relation { plan, fields }.trimmed()
    }

    /// Drops the columns of the plan that are no fields.
    fn trimmed(self) -> Result<Relation> {
        let columns = self.fields.iter().map(|field| field.value().expr);
        Ok(Relation { plan: build(self.plan, |plan| plan.project(columns))?, fields: self.fields })
    }
}
