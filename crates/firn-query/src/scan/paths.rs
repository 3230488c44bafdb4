//! Hands the constant paths of a plan to the table scans that their documents come from, and has sorts and groups go
//! by the microseconds of a stored time that has no more digits.
//!
//! `v:a.b::int` becomes a new column of the scan, which every step on the way up passes along. If nothing else needs
//! `v`, the optimiser then drops it. Reading a path cannot fail, and what could stays where the query has it.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use firn_types::SqlType;
use firn_types::variant::Step;

use super::TableScan;
use crate::flatten::Flatten;
use crate::functions::variant::get::{VariantGet, cast_others};
use crate::typing::stored_time::{self, StoredTime};

pub(crate) fn read_paths_in_scans(plan: LogicalPlan) -> PlanResult<LogicalPlan> {
    let mut pusher = Pusher::default();
    Ok(plan.transform_up_with_subqueries(|step| pusher.rewrite(step))?.data)
}

/// What is wanted of a column.
#[derive(Clone, Copy)]
enum Part<'a> {
    Path(&'a [Step], Option<SqlType>),
    Micros,
}

#[derive(Default)]
struct Pusher {
    names_made: usize,
}

impl Pusher {
    fn rewrite(&mut self, step: LogicalPlan) -> PlanResult<Transformed<LogicalPlan>> {
        use LogicalPlan::{Aggregate, Filter, Join, Projection, Sort, Window};
        // DataFusion drops a sort whose keys do not reach its limit.
        if let LogicalPlan::Limit(limit) = &step
            && let Projection(choice) = &*limit.input
            && matches!(*choice.input, Sort(_))
            && choice.expr.iter().all(|expr| expr.try_as_col().is_some())
        {
            let limited = with_inputs(step.clone(), vec![(*choice.input).clone()])?;
            return with_inputs((*limit.input).clone(), vec![limited]).map(Transformed::yes);
        }
        if !matches!(step, Aggregate(_) | Filter(_) | Join(_) | Projection(_) | Sort(_) | Window(_)) {
            return Ok(Transformed::no(step));
        }
        let (schema, names) = (step.schema().clone(), NamePreserver::new(&step));
        let mut inputs: Vec<LogicalPlan> = step.inputs().into_iter().cloned().collect();
        let is_aggregate = matches!(step, Aggregate(_));
        let step = step.map_expressions(|expr| {
            let name = names.save(&expr);
            let pushed = expr.transform_up(|part| {
                // A filter's dates become ranges later, by which scans skip.
                let day = if is_aggregate { self.push_day(&part, &mut inputs)? } else { None };
                let pushed = day.map_or_else(|| self.push(&part, &mut inputs), |day| Ok(Some(day)))?;
                Ok(pushed.map_or(Transformed::no(part), Transformed::yes))
            });
            Ok(pushed?.update_data(|expr| name.restore(expr)))
        })?;
        let (mut is_changed, mut step) = (step.transformed, step.data);
        let mut columns: Vec<Expr> = schema.columns().into_iter().map(Expr::Column).collect();
        let (is_grouping, mut keys): (bool, Vec<&mut Expr>) = match &mut step {
            Aggregate(groups) => (true, groups.group_expr.iter_mut().collect()),
            Sort(sort) => (false, sort.expr.iter_mut().map(|key| &mut key.expr).collect()),
            _ => (false, Vec::new()),
        };
        for place in 0..keys.len() {
            let Expr::Column(column) = keys[place].clone() else { continue };
            let Some(micros) = self.provide_from(&mut inputs, &column, Part::Micros)?.map(Expr::Column) else {
                continue;
            };
            is_changed = true;
            if keys.iter().all(|key| **key != micros) {
                if is_grouping {
                    let time = stored_time::of_micros(micros.clone(), &micros.get_type(inputs[0].schema())?);
                    columns[place] = time.alias_qualified(column.relation, column.name);
                }
                *keys[place] = micros;
            }
        }
        if !is_changed {
            return Ok(Transformed::no(step));
        }
        let step = with_inputs(step, inputs)?;
        if step.schema().columns() == schema.columns() {
            return Ok(Transformed::yes(step));
        }
        LogicalPlanBuilder::from(step).project(columns)?.build().map(Transformed::yes)
    }

    /// What takes the place of `expr`, if that is a path which a scan under `inputs` can read.
    fn push(&mut self, expr: &Expr, inputs: &mut [LogicalPlan]) -> PlanResult<Option<Expr>> {
        let Some((get, Expr::Column(column))) = VariantGet::of(expr) else { return Ok(None) };
        let cast = Some(get.target).filter(|target| !target.is_semi_structured());
        let Some(read) = self.provide_from(inputs, column, Part::Path(&get.path, cast))? else { return Ok(None) };
        let (rest, read) = (get.with_path(Vec::new()), Expr::Column(read));
        Ok(Some(if cast.is_some() { cast_others(rest, read) } else { rest.call(read) }))
    }

    fn push_day(&mut self, expr: &Expr, inputs: &mut [LogicalPlan]) -> PlanResult<Option<Expr>> {
        let Some(Expr::Column(time)) = stored_time::day_operand(expr) else { return Ok(None) };
        Ok(self.provide_from(inputs, time, Part::Micros)?.map(Expr::Column).map(stored_time::day_of_micros))
    }

    fn provide_from(
        &mut self,
        inputs: &mut [LogicalPlan],
        column: &Column,
        part: Part<'_>,
    ) -> PlanResult<Option<Column>> {
        let Some(input) = inputs.iter_mut().find(|input| input.schema().has_column(column)) else { return Ok(None) };
        let Some((provider, read)) = self.provide(input, column, part)? else { return Ok(None) };
        *input = provider;
        Ok(Some(read))
    }

    /// `plan` with a column for the part, if `column` comes unchanged from a table.
    fn provide(
        &mut self,
        plan: &LogicalPlan,
        column: &Column,
        part: Part<'_>,
    ) -> PlanResult<Option<(LogicalPlan, Column)>> {
        use LogicalPlan::{Extension, Filter, Join, Limit, Projection, Sort, SubqueryAlias, Window};
        let index = plan.schema().index_of_column(column)?;
        let mut read = None;
        let source = match plan {
            Projection(projection) if let (Part::Micros, Some(micros)) = (part, micros_of(&projection.expr[index])) => {
                read = Some(micros.clone());
                None
            }
            LogicalPlan::TableScan(scan) => {
                let Part::Path(path, cast) = part else { return Ok(None) };
                let provider = source_as_provider(&scan.source)?;
                let wider = provider.downcast_ref::<TableScan>().and_then(|table| table.with_part(index, path, cast));
                let Some((wider, index)) = wider else { return Ok(None) };
                let scan = LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(Arc::new(wider)), None);
                return Ok(Some(with_column(scan?.build()?, index)));
            }
            Projection(projection) => column_of(&projection.expr[index]).cloned(),
            SubqueryAlias(alias) => Some(Column::from(alias.input.schema().qualified_field(index))),
            Extension(_) if Flatten::of(plan).is_some() => Some(column.clone()),
            Filter(_) | Join(_) | Limit(_) | Sort(_) | Window(_) => Some(column.clone()),
            _ => None,
        };
        let mut inputs: Vec<LogicalPlan> = plan.inputs().into_iter().cloned().collect();
        let provided = source.map(|source| self.provide_from(&mut inputs, &source, part)).transpose()?;
        let Some(read) = read.or(provided.flatten()) else { return Ok(None) };
        let mut plan = plan.clone();
        let index = match &mut plan {
            Projection(projection) => {
                Some(projection.expr.iter().position(|expr| column_of(expr) == Some(&read)).unwrap_or_else(|| {
                    self.names_made += 1;
                    projection.expr.push(Expr::Column(read.clone()).alias(format!("path{}", self.names_made)));
                    projection.expr.len() - 1
                }))
            }
            SubqueryAlias(_) => Some(inputs[0].schema().index_of_column(&read)?),
            _ => None,
        };
        let plan = with_inputs(plan, inputs)?;
        let index = index.map_or_else(|| plan.schema().index_of_column(&read), Ok)?;
        Ok(Some(with_column(plan, index)))
    }
}

fn column_of(expr: &Expr) -> Option<&Column> {
    if let Expr::Alias(alias) = expr { column_of(&alias.expr) } else { expr.try_as_col() }
}

fn micros_of(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => micros_of(&alias.expr),
        _ => StoredTime::of(expr).filter(|time| !time.has_nanos)?.micros.try_as_col(),
    }
}

fn with_column(plan: LogicalPlan, index: usize) -> (LogicalPlan, Column) {
    let column = Column::from(plan.schema().qualified_field(index));
    (plan, column)
}

fn with_inputs(step: LogicalPlan, inputs: Vec<LogicalPlan>) -> PlanResult<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    step.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data.recompute_schema()
}
