//! The rows that COPY INTO a location writes.

use arrow::array::RecordBatch;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use firn_load::export::{UnloadRequest, Written, unload_shared};
use firn_syntax::{Unload, UnloadSource};
use firn_types::{Result, Schema};

use crate::bind::{Binder, Scope};
use crate::execute::{self, Run, Settings, on_deep_stack};
use crate::operator::Step;
use crate::plan::Plan;
use crate::remote::{Outlet, Writing};
use crate::{Context, Rows};

pub struct BoundUnload {
    plan: Plan,
    is_partitioned: bool,
}

pub fn bind_unload(context: &Context<'_>, statement: &Unload) -> Result<BoundUnload> {
    Ok(BoundUnload { plan: plan(context, statement)?, is_partitioned: statement.partition_by.is_some() })
}

impl BoundUnload {
    /// Writes the files, and lists them.
    pub fn run(&self, context: &Context<'_>, request: &UnloadRequest) -> Result<Vec<Written>> {
        let (plan, columns) = (&self.plan, self.written_columns());
        // Each worker's share being sorted by partition is enough.
        let arrange = |step: Step| match step.downcast_ref::<SortPreservingMergeExec>() {
            Some(merge) if self.is_partitioned => Ok(merge.input().clone()),
            _ => Ok(step),
        };
        execute::attempting(context, plan, |settings, attempt| {
            let shares = attempt.uses_workers && !request.options.single;
            let Some(job) = shares.then(|| Writing::plan(settings, plan, attempt, arrange)).transpose()?.flatten()
            else {
                let mut rows = Rows::start(&Run::plan(settings, plan, attempt, Ok)?, None, &plan.columns);
                rows.read_ahead(1)?;
                return write(settings, request, &columns, rows);
            };
            unload_shared(request, &columns, job.fleet(), &settings.progress, |hidden| {
                job.run(Outlet::Stage { request: Box::new(hidden), columns: columns.clone() }, &settings.progress)
            })
        })
    }

    /// For VALIDATION_MODE.
    pub fn rows(&self, context: &Context<'_>) -> Result<Rows> {
        let columns = self.written_columns();
        let kept = self.plan.logical.schema().columns().into_iter().take(columns.columns.len());
        let logical = crate::bind::build(self.plan.logical.clone(), |plan| plan.project(kept.map(Expr::Column)))?;
        execute::run(context, &Plan { logical, columns, ..self.plan.clone() })
    }

    fn written_columns(&self) -> Schema {
        let mut schema = self.plan.columns.clone();
        schema.columns.pop_if(|_| self.is_partitioned);
        schema
    }
}

/// Under PARTITION BY, the partition is one more column, by which the rows are sorted.
fn plan(context: &Context<'_>, unload: &Unload) -> Result<Plan> {
    on_deep_stack(|| {
        let query = if let UnloadSource::Query(query) = &unload.source { Some(&**query) } else { None };
        let binder = Binder::new(context, query);
        let mut relation = match &unload.source {
            UnloadSource::Query(query) => binder.query(query, &Scope::default())?,
            UnloadSource::Table(name) => binder.whole_table(name)?,
        };
        if let Some(partition) = &unload.partition_by {
            relation = binder.sorted_by_text(relation, partition)?;
        }
        binder.finish(relation)
    })
}

pub(crate) fn write(
    settings: &Settings,
    request: &UnloadRequest,
    columns: &Schema,
    rows: impl Iterator<Item = Result<RecordBatch>> + Send,
) -> Result<Vec<Written>> {
    firn_load::export::unload(request, columns, rows, settings.limits, &settings.progress)
}
