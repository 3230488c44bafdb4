//! ARRAY_AGG. DataFusion gathers each group's rows in a list, which a kernel then sorts and packs.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions};
use datafusion::functions::core::r#struct;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::SortExpr;
use firn_types::variant::Builder;
use firn_types::{Result, SqlType};
use serde::{Deserialize, Serialize};

use super::{finish, key};
use crate::error::Explained;
use crate::functions::aggregate::Calculate;
use crate::functions::check_count;
use crate::kernels::Kernel;
use crate::typing::column::Column;
use crate::typing::rows::Batch;
use crate::typing::{Typed, kernel};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Direction {
    descending: bool,
    nulls_first: bool,
}

/// NULLs are left out, and a group with no values gives `[]`. With `distinct`, the first of equal values stays.
pub fn call(mut arguments: Vec<Typed>, order: &[SortExpr], distinct: bool, calculate: &Calculate<'_>) -> Result<Typed> {
    check_count("ARRAY_AGG", &arguments, 1..=1)?;
    let Typed { expr, sql_type, .. } = arguments.remove(0);
    let keys = order.iter().map(|key| key.expr.clone());
    let gathered = if order.is_empty() { expr } else { r#struct().call([expr].into_iter().chain(keys).collect()) };
    let directions = order.iter().map(|key| Direction { descending: !key.asc, nulls_first: key.nulls_first }).collect();
    let lists = calculate(array_agg_udaf(), vec![gathered], None)?;
    Ok(kernel(Kernel::Pack { element: sql_type, directions, distinct }, [lists], SqlType::Array))
}

pub(crate) fn run_pack(
    batch: &Batch<'_>,
    element: Option<SqlType>,
    directions: Vec<Direction>,
    distinct: bool,
) -> Result<ArrayRef> {
    let (lists, mut builder) = (batch.array(0).as_list_opt::<i32>(), Builder::default());
    batch.write_all_rows(|group, out| {
        builder.begin_array();
        if let Some(lists) = lists.filter(|_| !group.is_null(0)) {
            let (values, order) = sorted(lists.value(group.index), &directions)?;
            let (values, mut seen) = (Column::new(values)?, HashSet::new());
            for node in order.into_iter().filter(|row| !values.is_null(*row)).map(|row| values.node(row, element)) {
                if !distinct || seen.insert(key::of(node)) {
                    builder.node(node);
                }
            }
        }
        builder.end();
        finish(&mut builder, out)
    })
}

/// A group's values, and their indexes in the order of the keys that were gathered with them.
fn sorted(gathered: ArrayRef, directions: &[Direction]) -> Result<(ArrayRef, Vec<usize>)> {
    let mut order: Vec<usize> = (0..gathered.len()).collect();
    let Some(rows) = gathered.as_struct_opt() else { return Ok((gathered, order)) };
    let key = |(values, direction): (&ArrayRef, &Direction)| SortColumn {
        values: Arc::clone(values),
        options: Some(SortOptions::new(direction.descending, direction.nulls_first)),
    };
    let keys: Vec<SortColumn> = rows.columns()[1..].iter().zip(directions).map(key).collect();
    let comparator = LexicographicalComparator::try_new(&keys).explained()?;
    order.sort_by(|&a, &b| comparator.compare(a, b));
    Ok((rows.column(0).clone(), order))
}
