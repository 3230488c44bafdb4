//! VALUES, as a table and as the source of an INSERT.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union};
use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast;
use firn_types::{Error, Result};

use super::subquery::needs_select;
use super::{Binder, Relation, Scope, build, single_row};
use crate::error::{COLUMN_COUNT, Explained};
use crate::typing::{Typed, cover};

impl Binder<'_> {
    pub(super) fn values(&self, values: &ast::Values, outer: &Scope<'_>) -> Result<Relation> {
        let mut columns = vec![Vec::new(); values.rows.first().map_or(0, |row| row.content.len())];
        for row in &values.rows {
            if row.content.len() != columns.len() || columns.is_empty() {
                let message = format!(
                    "VALUES expects {} values in each row, but got {}",
                    columns.len().max(1),
                    row.content.len()
                );
                let ends = [&row.opening_token, &row.closing_token];
                return Err(
                    Error::compilation(COLUMN_COUNT, message).at(cover(ends.map(|token| byte_span(token.0.span))))
                );
            }
            for (column, expr) in columns.iter_mut().zip(&row.content) {
                column.push(self.expression(expr, &outer.inner(&[]))?);
            }
        }
        self.rows(columns.into_iter().map(|column| self.caster.unify(column)).collect::<Result<_>>()?)
    }

    /// A relation of `COLUMN1`, `COLUMN2` and so on. The columns are equally long and not empty, and each has one type.
    pub fn rows(&self, columns: Vec<Vec<Typed>>) -> Result<Relation> {
        let firsts: Vec<Typed> = columns.iter().map(|column| column[0].clone()).collect();
        let name = |index: usize| format!("COLUMN{}", index + 1);
        let (plan, read) = if columns.iter().flatten().all(|value| value.constant().is_some()) {
            // Constants skip the optimiser, which would visit each of them many times.
            let array =
                |column: &Vec<Typed>| ScalarValue::iter_to_array(column.iter().filter_map(Typed::constant).cloned());
            let arrays =
                columns.iter().enumerate().map(|(index, column)| Ok((name(index), array(column).explained()?, true)));
            let batch = RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>>>()?).explained()?;
            self.scan("values", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]]).explained()?), 0)?
        } else {
            let mut rows = vec![Vec::new(); columns[0].len()];
            for column in columns {
                rows.iter_mut().zip(column).for_each(|(row, value)| row.push(value.expr));
            }
            let plan = self.calculated_rows(rows)?;
            let read = plan.schema().columns().into_iter().map(Expr::Column).collect();
            (plan, read)
        };
        let values = firsts.into_iter().zip(read).map(|(first, expr)| Typed { expr, ..first });
        self.project(plan, values.enumerate().map(|(index, value)| (name(index), value)))
    }

    fn calculated_rows(&self, rows: Vec<Vec<Expr>>) -> Result<LogicalPlan> {
        if !rows.iter().flatten().any(needs_select) {
            return LogicalPlanBuilder::values(rows).and_then(LogicalPlanBuilder::build).explained();
        }
        // DataFusion's VALUES cannot run a subquery, so each row becomes a SELECT.
        let names: Vec<String> = rows[0].iter().map(|_| self.unique("value")).collect();
        let select = |row: Vec<Expr>| {
            let exprs = row.into_iter().zip(&names).map(|(expr, name)| expr.alias(name));
            build(single_row()?, |plan| plan.project(exprs)).map(Arc::new)
        };
        match &rows.into_iter().map(select).collect::<Result<Vec<_>>>()?[..] {
            [only] => Ok(LogicalPlan::clone(only)),
            selects => Union::try_new_with_loose_types(selects.to_vec()).map(LogicalPlan::Union).explained(),
        }
    }
}
