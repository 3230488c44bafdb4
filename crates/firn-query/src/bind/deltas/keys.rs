//! Sets of ids, and the groups that have a touched row.

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Accumulator, Expr, ExprSchemable, JoinType, LogicalPlan, lit};
use firn_table::ROW_ID_TYPE;
use firn_types::{Code, Error, ErrorKind, Result, SqlType};

use super::{Deltas, When, concatenated, group_id, id_of, keys_of};
use crate::bind::{Relation, build};
use crate::error::Explained;
use crate::typing::{TEXT, Typed};
use crate::{SuppliedRows, execute};

/// A set may take this share of the statement's memory, since a join then holds it once more.
const SHARE_OF_MEMORY: u64 = 16;

#[derive(Clone)]
pub(crate) struct KeySet {
    /// It has one column.
    ids: LogicalPlan,
    /// What holds for the keys of every member. Scans skip files by it, which they cannot by an id.
    bounds: Option<Expr>,
}

impl KeySet {
    /// With a right semi join the rows whose `id` it has, and with a right anti join the others.
    pub fn matched(&self, rows: LogicalPlan, id: Expr, kind: JoinType) -> Result<LogicalPlan> {
        build(self.ids.clone(), |ids| ids.join_on(rows, kind, [id_of(&self.ids).eq(id)]))
    }
}

impl Deltas<'_> {
    pub(super) fn ids_of(&self, rows: LogicalPlan) -> Result<Option<KeySet>> {
        let id = id_of(&rows);
        self.key_set(rows, id, &[])
    }

    /// The input rows of the groups of `step` in which anything has changed.
    pub(super) fn touched_groups(&self, step: &LogicalPlan, when: When) -> Result<Option<LogicalPlan>> {
        self.changed_groups(step)?.map(|groups| self.rows_of_groups(step, &groups, when)).transpose()
    }

    pub(super) fn rows_of_groups(&self, step: &LogicalPlan, groups: &KeySet, when: When) -> Result<LogicalPlan> {
        let (mut rows, keys) = (self.all(step.inputs()[0], when)?, keys_of(step).unwrap_or_default());
        if let Some(bounds) = groups.bounds.clone() {
            rows = build(rows, |rows| rows.filter(bounds))?;
        }
        if keys.is_empty() { Ok(rows) } else { groups.matched(rows, group_id(&keys), JoinType::RightSemi) }
    }

    pub(super) fn changed_groups(&self, step: &LogicalPlan) -> Result<Option<KeySet>> {
        if let Some(known) = self.groups.borrow().get(&std::ptr::from_ref(step)) {
            return Ok(known.clone());
        }
        let (input, keys) = (step.inputs()[0], keys_of(step).unwrap_or_default());
        let rows = concatenated([self.touched(input, When::Old)?, self.touched(input, When::New)?])?;
        let groups = rows.map_or(Ok(None), |rows| self.key_set(rows, group_id(&keys), &keys))?;
        self.groups.borrow_mut().insert(std::ptr::from_ref(step), groups.clone());
        Ok(groups)
    }

    /// `None` if it is known to be empty.
    pub(super) fn key_set(&self, rows: LogicalPlan, id: Expr, keys: &[Column]) -> Result<Option<KeySet>> {
        let mut values = vec![("id".to_owned(), Typed::new(id, ROW_ID_TYPE))];
        if !self.is_eager {
            return Ok(Some(KeySet { ids: self.binder.project(rows, values)?.plan, bounds: None }));
        }
        let ordered = |key: &Column| {
            let key = Expr::Column(key.clone());
            Some(Typed::new(key.clone(), with_plain_order(&key.get_type(rows.schema()).ok()?)?))
        };
        let keys: Vec<Typed> = keys.iter().filter_map(ordered).collect();
        values.extend(keys.iter().map(|key| ("key".to_owned(), key.clone())));
        let found = self.collected(self.binder.project(rows, values)?.distinct()?)?;
        if found.batches.is_empty() {
            return Ok(None);
        }
        let bounds = (1..).zip(keys).map(|(place, key)| bounds(&found, place, key.expr)).collect::<Result<Vec<_>>>()?;
        let Relation { plan, fields } = self.binder.supplied("keys", found)?;
        let ids = build(plan, |plan| plan.project([fields[0].value().expr]))?;
        Ok(Some(KeySet { ids, bounds: conjunction(bounds.into_iter().flatten()) }))
    }

    pub(super) fn collected(&self, rows: Relation) -> Result<SuppliedRows> {
        let (plan, context) = (self.binder.finish(rows)?, self.binder.context);
        let (mut batches, mut bytes) = (Vec::new(), 0);
        for batch in execute::run(context, &plan)? {
            let batch = batch?;
            bytes +=
                batch.columns().iter().map(|own| own.to_data().get_slice_memory_size().unwrap_or(0)).sum::<usize>();
            if bytes as u64 > context.limits.memory / SHARE_OF_MEMORY {
                return Err(Error::new(ErrorKind::Statement, Code::OUT_OF_MEMORY, "Too many rows have changed."));
            }
            batches.push(batch);
        }
        Ok(SuppliedRows { columns: plan.columns, batches })
    }
}

pub(super) fn with_plain_order(data_type: &DataType) -> Option<SqlType> {
    Some(match *data_type {
        DataType::Int64 => SqlType::Integer,
        DataType::Decimal128(precision, scale) => SqlType::Number { precision, scale: scale.try_into().ok()? },
        DataType::Date32 => SqlType::Date,
        DataType::Utf8 => TEXT,
        _ => return None,
    })
}

fn bounds(found: &SuppliedRows, place: usize, key: Expr) -> Result<Option<Expr>> {
    let arrays: Vec<_> = found.batches.iter().map(|batch| batch.column(place).clone()).collect();
    if arrays.iter().any(|array| array.null_count() > 0) {
        return Ok(None);
    }
    let extreme = |accumulator: &mut dyn Accumulator| -> Result<ScalarValue> {
        arrays.chunks(1).try_for_each(|array| accumulator.update_batch(array)).explained()?;
        accumulator.evaluate().explained()
    };
    let least = extreme(&mut MinAccumulator::try_new(arrays[0].data_type()).explained()?)?;
    let greatest = extreme(&mut MaxAccumulator::try_new(arrays[0].data_type()).explained()?)?;
    Ok(Some(key.clone().gt_eq(lit(least)).and(key.lt_eq(lit(greatest)))))
}
