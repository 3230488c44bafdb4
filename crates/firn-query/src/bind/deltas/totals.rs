//! A group's new SUM, COUNT, MIN and MAX from its stored ones and the rows that changed, without its other rows.
//!
//! Nothing is stored but the query's own columns. Where those leave a doubt, as when the least value has gone, that one
//! group is worked out from all its rows.

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, cast, lit};
use firn_table::ROW_ID_TYPE;
use firn_types::{Result, SqlType};

use super::keys::with_plain_order;
use super::{Deltas, When, columns_of, concatenated, id_of, keys_of};
use crate::bind::{Relation, build};
use crate::error::Explained;
use crate::functions::conditional::case;
use crate::secure::Barrier;
use crate::typing::Typed;

/// The rows that a query gave last time.
pub(crate) struct Stored {
    pub rows: LogicalPlan,
    pub id: Expr,
    /// Columns of the query, each with the value in `rows` that has it unchanged.
    pub columns: Vec<(Column, Typed)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Total {
    CountOfRows,
    Count,
    Sum,
    Min,
    Max,
}

impl Total {
    fn of(call: &Expr, result: &DataType) -> Option<Total> {
        let Expr::AggregateFunction(call) = call.clone().unalias() else { return None };
        let is_constant = matches!(&call.params.args[..], [Expr::Literal(value, _)] if !value.is_null());
        let total = match call.func.name() {
            "count" if is_constant && call.params.filter.is_none() => Total::CountOfRows,
            "count" => Total::Count,
            "sum" => Total::Sum,
            "min" => Total::Min,
            "max" => Total::Max,
            _ => return None,
        };
        (!call.params.distinct && !result.is_floating()).then_some(total)
    }

    /// From its values for the group as it was, the rows that went and those that came: the new one, and whether it is sure.
    fn carried(self, [was, went, came]: [Expr; 3], data_type: &DataType) -> (Expr, Expr) {
        let zero = || cast(lit(0_i64), data_type.clone());
        let or_zero = |value: &Expr| coalesce().call(vec![value.clone(), zero()]);
        let total = || cast(or_zero(&was) - or_zero(&went) + or_zero(&came), data_type.clone());
        let choose = |condition, then, otherwise| {
            case(vec![(condition, then)], Typed { expr: otherwise, ..Typed::null(None) }).expr
        };
        let beats =
            |a: &Expr, b: &Expr| if self == Total::Min { a.clone().lt(b.clone()) } else { a.clone().gt(b.clone()) };
        match self {
            Total::CountOfRows | Total::Count => (total(), lit(true)),
            // A total of zero may be that of no values, which is NULL.
            Total::Sum => (
                choose(was.clone().is_null(), came.clone(), total()),
                went.clone().is_null().or(came.clone().is_not_null()).or(total().not_eq(zero())),
            ),
            Total::Min | Total::Max => (
                choose(was.clone().is_null().or(beats(&came, &was)), came.clone(), was.clone()),
                went.clone().is_null().or(beats(&was, &went)).or(!beats(&was, &came)),
            ),
        }
    }
}

/// The grouping at the top of a plan, if all that it calculates is stored and can be carried on.
struct Top<'a> {
    step: &'a LogicalPlan,
    key_types: Vec<SqlType>,
    totals: Vec<(Total, Typed)>,
    /// Whether a group that has rows may be missing from what is stored.
    is_filtered: bool,
}

impl Top<'_> {
    fn of<'a>(mut step: &'a LogicalPlan, stored: &Stored) -> Option<Top<'a>> {
        let (mut columns, mut is_filtered) = (stored.columns.clone(), false);
        let calls = loop {
            match step {
                LogicalPlan::Aggregate(groups) => break &groups.aggr_expr[..],
                LogicalPlan::Distinct(_) => break &[],
                LogicalPlan::Projection(choice) => {
                    let below = |(column, value): (Column, Typed)| {
                        let expr = &choice.expr[choice.schema.maybe_index_of_column(&column)?];
                        Some((unchanged_column(expr, &choice.input)?, value))
                    };
                    columns = columns.into_iter().filter_map(below).collect();
                }
                LogicalPlan::Filter(_) => is_filtered = true,
                _ if matches!(step, LogicalPlan::Sort(_)) || Barrier::is(step) => {}
                _ => return None,
            }
            step = step.inputs()[0];
        };
        let (fields, keys) = (step.schema().fields(), keys_of(step)?.len());
        let total = |((call, column), field): ((&Expr, Column), &arrow::datatypes::FieldRef)| {
            let (_, value) = columns.iter().find(|(known, _)| *known == column)?;
            Some((Total::of(call, field.data_type())?, value.clone()))
        };
        let results = step.schema().columns().into_iter().skip(keys);
        let totals = calls.iter().zip(results).zip(&fields[keys..]).map(total).collect::<Option<_>>()?;
        let key_type = |data_type: &DataType| match data_type {
            DataType::Boolean => Some(SqlType::Boolean),
            other => with_plain_order(other),
        };
        let key_types = fields[..keys].iter().map(|key| key_type(key.data_type())).collect::<Option<_>>()?;
        Some(Top { step, key_types, totals, is_filtered })
    }
}

/// The only function that takes a sum of 76 digits is the one that narrows it to 38.
fn unchanged_column(expr: &Expr, input: &LogicalPlan) -> Option<Column> {
    let is_wide = |sum: &Expr| matches!(sum.get_type(input.schema()), Ok(DataType::Decimal256(..)));
    match expr.clone().unalias() {
        Expr::ScalarFunction(call) if call.args.len() == 1 && is_wide(&call.args[0]) => {
            call.args[0].try_as_col().cloned()
        }
        other => other.try_as_col().cloned(),
    }
}

impl Deltas<'_> {
    /// Where it can, has `touched` and `stale` of `plan` start from what is stored.
    pub fn carry_totals(&self, plan: &LogicalPlan, stored: Stored) -> Result<()> {
        let Some(top) = Top::of(plan, &stored) else { return Ok(()) };
        let (step, address) = (top.step, std::ptr::from_ref(top.step));
        let found = self.carried(&top, stored)?.map(|rows| self.collected(rows)).transpose()?;
        let Some(found) = found.filter(|found| !found.batches.is_empty()) else {
            self.groups.borrow_mut().insert(address, None);
            return Ok(());
        };
        let Relation { plan: rows, fields } = self.binder.supplied("totals", found)?;
        let values: Vec<Expr> = fields.iter().map(|field| field.value().expr).collect();
        let [is_sure, is_in_doubt, id] = [0, 1, 2].map(|place| values[place].clone());
        let those = |condition: Expr| {
            let typed = values[3..].iter().zip(step.schema().fields());
            let columns =
                typed.map(|(value, field)| cast(value.clone(), field.data_type().clone()).alias(field.name()));
            build(rows.clone(), |rows| rows.filter(condition)?.project(columns.chain([id.clone()])))
        };
        let doubtful = self.key_set(those(is_in_doubt)?, id.clone(), &keys_of(step).unwrap_or_default())?;
        let again =
            doubtful.map(|groups| self.over(step, self.rows_of_groups(step, &groups, When::New)?)).transpose()?;
        self.groups.borrow_mut().insert(address, self.ids_of(those(lit(true))?)?);
        *self.totals.borrow_mut() = concatenated([Some(those(is_sure)?), again])?.map(|rows| (address, rows));
        Ok(())
    }

    /// Each changed group: whether it is sure to be as given, whether it is in doubt, its id, its keys and its totals. One
    /// that is neither has gone.
    fn carried(&self, top: &Top<'_>, stored: Stored) -> Result<Option<Relation>> {
        let (step, keys) = (top.step, top.key_types.len());
        let sides = [self.touched(step.inputs()[0], When::Old)?, self.touched(step.inputs()[0], When::New)?];
        let Some(either) = sides.iter().flatten().next().cloned() else { return Ok(None) };
        let [old, new] = sides.map(|rows| {
            let rows = rows.map_or_else(|| build(either.clone(), |rows| rows.filter(lit(false))), Ok)?;
            let groups = self.over(step, rows)?;
            let columns = columns_of(&groups).into_iter().map(|column| column.alias(self.binder.unique("total")));
            build(groups, |groups| groups.project(columns))
        });
        let (old, new) = (old?, new?);
        let ([went, came], [old_id, new_id]) = ([&old, &new].map(columns_of), [&old, &new].map(id_of));
        let first = |a: &Expr, b: &Expr| coalesce().call(vec![a.clone(), b.clone()]);
        let id = first(&old_id, &new_id);
        let rows = build(old, |old| {
            old.join_on(new, JoinType::Full, [old_id.clone().eq(new_id.clone())])?.join_on(
                stored.rows,
                JoinType::Left,
                [id.clone().eq(stored.id.clone())],
            )
        })?;

        let is_known = stored.id.is_not_null().or(old_id.is_null().and(lit(!top.is_filtered)));
        let (mut has_rows, mut has_none, mut is_sure) =
            (new_id.is_not_null().or(lit(keys == 0)), lit(false), lit(true));
        let mut values: Vec<Typed> =
            (0..keys).map(|key| Typed::new(first(&went[key], &came[key]), top.key_types[key])).collect();
        for (place, (total, was)) in (keys..).zip(&top.totals) {
            let data_type = came[place].get_type(rows.schema()).explained()?;
            let parts = [cast(was.expr.clone(), data_type.clone()), went[place].clone(), came[place].clone()];
            let (value, is_right) = total.carried(parts, &data_type);
            has_rows = has_rows.or(match total {
                Total::CountOfRows | Total::Count => value.clone().gt(lit(0_i64)),
                _ => value.clone().is_not_null().and(is_right.clone()),
            });
            if *total == Total::CountOfRows && keys > 0 {
                has_none = value.clone().eq(lit(0_i64));
            }
            is_sure = is_sure.and(is_right);
            values.push(Typed { expr: cast(value, was.expr.get_type(rows.schema()).explained()?), ..was.clone() });
        }
        let (is_sure, has_gone) =
            (is_known.clone().and(is_sure).and(has_rows).is_true(), is_known.and(has_none).is_true());
        let flags = [is_sure.clone(), !is_sure.or(has_gone)].map(|flag| Typed::new(flag, SqlType::Boolean));
        let all = flags.into_iter().chain([Typed::new(id, ROW_ID_TYPE)]).chain(values);
        self.binder.project(rows, all.map(|value| ("total".to_owned(), value))).map(Some)
    }
}
