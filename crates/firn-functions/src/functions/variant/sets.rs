//! Arrays as sets, in which an element may count several times, and searches among their elements.

use std::collections::{HashMap, HashSet};

use arrow::array::{ArrayRef, Int64Array};
use datafusion::logical_expr::lit;
use firn_types::variant::Builder;
use firn_types::{Result, SqlType};

use super::{elements, finish, key, write_array};
use crate::functions::{Call, Family, Function, call};
use crate::kernels::Kernel;
use crate::typing::Typed;
use crate::typing::rows::Batch;

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["ARRAY_DISTINCT"], "array", 1..=1, |call| of_arrays(&call, Kernel::ArrayDistinct, SqlType::Array))
        .docs("The first of each run of equal elements, wherever they stand.")
        .example("select array_distinct(array_construct(2, 1, 2))", "[2,1]"),
    Family::Variant
        .scalar(&["ARRAY_INTERSECTION"], "array, array", 2..=2, |call| shared(&call, true))
        .docs("The elements that both have, as often as both do.")
        .example("select array_intersection(array_construct(1, 1, 2), array_construct(1, 3))", "[1]"),
    Family::Variant
        .scalar(&["ARRAY_EXCEPT"], "array, array", 2..=2, |call| shared(&call, false))
        .docs("The first array, less one element for each equal one in the second.")
        .example("select array_except(array_construct(1, 1, 2), array_construct(1, 3))", "[1,2]"),
    Family::Variant
        .scalar(&["ARRAYS_OVERLAP"], "array, array", 2..=2, |own| {
            Ok(Typed::boolean(call(own.caster, "ARRAY_SIZE", vec![shared(&own, true)?])?.expr.gt(lit(0_i64))))
        })
        .docs("Whether the two have an element in common.")
        .example("select arrays_overlap(array_construct(1, 2), array_construct(2))", "true"),
    Family::Variant
        .scalar(&["ARRAY_POSITION"], "value, array", 2..=2, |call| {
            let arguments = [call.cast(0, SqlType::Variant)?, call.cast_in_documents(1, SqlType::Array)?];
            Ok(call.caster.kernel(Kernel::ArrayPosition, arguments, SqlType::Integer))
        })
        .docs("The index of the first element that equals the value, or NULL. NULL finds SQL NULL.")
        .example("select array_position(7, array_construct(5, 7))", "1"),
    Family::Variant
        .scalar(&["ARRAY_MIN"], "array", 1..=1, |call| {
            of_arrays(&call, Kernel::ArrayExtreme { is_max: false }, SqlType::Variant)
        })
        .docs("The least element that is not null.")
        .example("select array_min(array_construct(10, 9))", "9"),
    Family::Variant
        .scalar(&["ARRAY_MAX"], "array", 1..=1, |call| {
            of_arrays(&call, Kernel::ArrayExtreme { is_max: true }, SqlType::Variant)
        })
        .docs("The greatest element that is not null.")
        .example("select array_max(array_construct(10, null, 9))", "10"),
];

pub(super) fn of_arrays(call: &Call<'_>, kernel: Kernel, result: SqlType) -> Result<Typed> {
    let arrays = (0..call.arguments.len()).map(|index| call.cast_in_documents(index, SqlType::Array));
    Ok(call.caster.kernel(kernel, arrays.collect::<Result<Vec<_>>>()?, result))
}

fn shared(call: &Call<'_>, is_shared: bool) -> Result<Typed> {
    of_arrays(call, Kernel::ArrayShared { is_shared }, SqlType::Array)
}

pub(crate) fn run_distinct(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let mut seen = HashSet::new();
        write_array(row, elements(row.variant(0).node()).filter(|node| seen.insert(key::of(*node))), &mut builder, out)
    })
}

/// The elements of the first array that have a partner in the second, or else those that have none.
pub(crate) fn run_shared(batch: &Batch<'_>, is_shared: bool) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let mut partners = HashMap::<Vec<u8>, usize>::new();
        elements(row.variant(1).node()).for_each(|node| *partners.entry(key::of(node)).or_default() += 1);
        let kept = elements(row.variant(0).node()).filter(|node| {
            let left = partners.get_mut(&key::of(*node)).filter(|left| **left > 0);
            left.map(|left| *left -= 1).is_some() == is_shared
        });
        write_array(row, kept, &mut builder, out)
    })
}

pub(crate) fn run_position(batch: &Batch<'_>) -> Result<ArrayRef> {
    let position = |row: usize| {
        let [sought, array] = [0, 1].map(|argument| batch.columns[argument].node(row, Some(SqlType::Variant)));
        let sought = key::of(sought);
        batch.check_cancelled().map(|()| elements(array).position(|node| key::of(node) == sought).map(|at| at as i64))
    };
    Ok(std::sync::Arc::new((0..batch.rows).map(position).collect::<Result<Int64Array>>()?))
}

pub(crate) fn run_extreme(batch: &Batch<'_>, is_max: bool) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let nodes = elements(row.variant(0).node()).filter(|node| !node.is_null());
        let found =
            if is_max { nodes.max_by_key(|node| key::of(*node)) } else { nodes.min_by_key(|node| key::of(*node)) };
        let Some(found) = found else { return Ok(false) };
        builder.node(found);
        finish(&mut builder, out)
    })
}
