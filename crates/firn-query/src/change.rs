//! UPDATE, DELETE and MERGE. A query says what becomes of each row that is touched. New and updated rows go to new
//! files, and the files that held updated or deleted rows are written again without them.

use std::sync::Arc;

use firn_load::Counter;
use firn_syntax::{Change, Merge, RowAction};
use firn_table::{CommitOutcome, Operation, Table};
use firn_types::Result;

use crate::bind::{Binder, Relation};
use crate::execute::on_deep_stack;
use crate::plan::Plan;
use crate::scan::TableScan;
use crate::target::Target;
use crate::write::{Kind, Writer};
use crate::{Changed, Context, rewrite};

pub struct BoundChange {
    operation: Operation,
    name: String,
    kind: Kind,
    /// The snapshot whose rows the plan numbers.
    scan: Arc<TableScan>,
    /// `None` deletes every row.
    plan: Option<Plan>,
}

/// UPDATE or DELETE of `table`, which `statement` names. `counters` is as for [`crate::bind_insert`].
pub fn bind_change(
    context: &Context<'_>,
    table: &Table,
    statement: &Change,
    counters: &[Option<Arc<dyn Counter>>],
) -> Result<BoundChange> {
    let (is_delete, is_joined) = (statement.action == RowAction::Delete, !statement.others.is_empty());
    let kind = if is_joined && !is_delete { Kind::joined(context.conventions.updates_one_match) } else { Kind::Change };
    let bound = BoundChange::new(
        if is_delete { Operation::Delete } else { Operation::Update },
        kind,
        table,
        &statement.target,
    )?;
    if is_delete && statement.condition.is_none() && !is_joined {
        return Ok(bound);
    }
    bound.with_plan(context, table, counters, |binder, target, scan| binder.changed(statement, target, scan))
}

pub fn bind_merge(
    context: &Context<'_>,
    table: &Table,
    statement: &Merge,
    counters: &[Option<Arc<dyn Counter>>],
) -> Result<BoundChange> {
    let bound = BoundChange::new(
        Operation::Merge,
        Kind::joined(!context.conventions.merges_any_match),
        table,
        &statement.target,
    )?;
    bound.with_plan(context, table, counters, |binder, target, scan| binder.merged(statement, target, scan))
}

impl BoundChange {
    fn new(operation: Operation, kind: Kind, table: &Table, target: &firn_syntax::Target) -> Result<BoundChange> {
        Ok(BoundChange {
            operation,
            name: target.table.to_string(),
            kind,
            scan: Arc::new(TableScan::to_rewrite(table, table.data_files()?)),
            plan: None,
        })
    }

    fn with_plan(
        self,
        context: &Context<'_>,
        table: &Table,
        counters: &[Option<Arc<dyn Counter>>],
        bind: impl Fn(&Binder<'_>, &Target<'_>, &Arc<TableScan>) -> Result<Relation>,
    ) -> Result<BoundChange> {
        let (binder, target) =
            (Binder::new(context, None), Target { table: self.name.clone(), schema: table.schema(), counters });
        let plan = on_deep_stack(|| binder.finish(bind(&binder, &target, &self.scan)?))?;
        Ok(BoundChange { plan: Some(plan), ..self })
    }

    /// Makes one commit. `None` if a writer that takes no locks removed some of the rows first, and nothing was changed.
    pub fn run(&self, context: &Context<'_>, table: &mut Table) -> Result<Option<Changed>> {
        let files = self.scan.files();
        let (changed, outcome) = match &self.plan {
            None if files.is_empty() => return Ok(Some(Changed::default())),
            None => {
                context.progress.check_cancelled()?;
                let changed = Changed { deleted: files.iter().map(|file| file.rows).sum(), ..Changed::default() };
                (changed, table.replace_files(self.operation, files, &[])?)
            }
            Some(plan) => {
                let written =
                    Writer { table, name: &self.name, kind: self.kind, counters: &[] }.write_all(context, plan)?;
                (written.tally.changed(), rewrite::commit(context, table, self.operation, files, written)?)
            }
        };
        Ok((outcome == CommitOutcome::Committed).then_some(changed))
    }
}
