//! Ids for the rows that a query calculates, so that the same row is known again after its tables have changed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::Float64Type;
use arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::Expr;
use firn_types::{Result, SqlType};
use twox_hash::XxHash3_128;

use super::rows::Batch;
use super::{Typed, kernel};
use crate::error::Explained;
use crate::kernels::Kernel;

/// A hash of 126 bits, which is equal for keys that GROUP BY puts together.
pub fn of_keys(keys: impl IntoIterator<Item = Expr>) -> Expr {
    hash(keys, false)
}

/// The same, but it tells apart any two values that are stored differently.
pub fn of_values(values: impl IntoIterator<Item = Expr>) -> Expr {
    hash(values, true)
}

fn hash(values: impl IntoIterator<Item = Expr>, is_exact: bool) -> Expr {
    let values = values.into_iter().map(|expr| Typed { expr, ..Typed::null(None) });
    kernel(Kernel::RowHash { is_exact }, values, SqlType::Number { precision: 38, scale: 0 }).expr
}

pub(crate) fn run_row_hash(batch: &Batch<'_>, is_exact: bool) -> Result<ArrayRef> {
    let plain = |number: f64| if number.is_nan() { f64::NAN } else { number + 0.0 };
    let mut encoded = Vec::new();
    for column in &batch.columns {
        let array: ArrayRef = match column.array.as_primitive_opt::<Float64Type>() {
            Some(floats) if !is_exact => Arc::new(floats.unary::<_, Float64Type>(plain)),
            _ => column.array.clone(),
        };
        let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())]).explained()?;
        encoded.push((converter.convert_columns(&[array]).explained()?, column.is_constant()));
    }
    let mut bytes = Vec::new();
    let hash = |row: usize| {
        bytes.clear();
        for (rows, is_constant) in &encoded {
            bytes.extend_from_slice(rows.row(if *is_constant { 0 } else { row }).data());
        }
        (XxHash3_128::oneshot(&bytes) >> 2).cast_signed()
    };
    Ok(Arc::new(Decimal128Array::from_iter_values((0..batch.rows).map(hash)).with_data_type(batch.result.arrow_type())))
}
