//! Arrays made from other arrays.

use arrow::array::ArrayRef;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};
use serde::{Deserialize, Serialize};

use super::{elements, key, write_array};
use crate::error::invalid_value;
use crate::functions::{Call, Family, Function, MANY, call};
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{Typed, literal};

use SqlType::{Array, Boolean, Integer, Variant};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["ARRAY_APPEND"], "array, value", 2..=2, |call| edit(&call, Edit::Append, &[Variant]))
        .docs("The array with the value at its end.")
        .example("select array_append(array_construct(1), 2)", "[1,2]"),
    Family::Variant
        .scalar(&["ARRAY_PREPEND"], "array, value", 2..=2, |call| edit(&call, Edit::Prepend, &[Variant]))
        .docs("The array with the value at its start.")
        .example("select array_prepend(array_construct(1), 2)", "[2,1]"),
    Family::Variant
        .scalar(&["ARRAY_INSERT"], "array, index, value", 3..=3, |call| edit(&call, Edit::Insert, &[Integer, Variant]))
        .docs("The array with the value at an index. A negative one counts from the end, and a gap gets SQL NULLs.")
        .example("select array_insert(array_construct(1, 2), -1, 9)", "[1,9,2]"),
    Family::Variant
        .scalar(&["ARRAY_CAT"], "array, array", 2..=2, |call| edit(&call, Edit::Cat, &[Array]))
        .docs("The elements of one array, and then of the other.")
        .example("select array_cat(array_construct(1), array_construct(2))", "[1,2]"),
    Family::Variant
        .scalar(&["ARRAY_COMPACT"], "array", 1..=1, |call| edit(&call, Edit::Compact, &[]))
        .docs("The array without its nulls.")
        .example("select array_compact(array_construct(1, null))", "[1]"),
    Family::Variant
        .scalar(&["ARRAY_CONSTRUCT_COMPACT"], "[value, ...]", 0..=MANY, |own| {
            let array = call(own.caster, "ARRAY_CONSTRUCT", own.arguments)?;
            Ok(own.caster.kernel(Kernel::EditArray { edit: Edit::WithoutSqlNulls }, [array], Array))
        })
        .docs("An ARRAY of the values that are not SQL NULL.")
        .example("select array_construct_compact(1, null)", "[1]"),
    Family::Variant
        .scalar(&["ARRAY_FLATTEN"], "arrays", 1..=1, |call| edit(&call, Edit::Flatten, &[]))
        .docs("The elements of an array's arrays, or NULL if one of those is null.")
        .example("select array_flatten(parse_json('[[1], [2, [3]]]'))", "[1,2,[3]]"),
    Family::Variant
        .scalar(&["ARRAY_REMOVE"], "array, value", 2..=2, |call| edit(&call, Edit::Remove, &[Variant]))
        .docs("The array without the elements that equal the value.")
        .example("select array_remove(array_construct(1, 2, 1), 1)", "[2]"),
    Family::Variant
        .scalar(&["ARRAY_REMOVE_AT"], "array, index", 2..=2, |call| edit(&call, Edit::RemoveAt, &[Integer]))
        .docs("The array without the element at an index. A negative one counts from the end.")
        .example("select array_remove_at(array_construct(1, 2), -1)", "[1]"),
    Family::Variant
        .scalar(&["ARRAY_REVERSE"], "array", 1..=1, |call| edit(&call, Edit::Reverse, &[]))
        .docs("The elements in reverse order.")
        .example("select array_reverse(array_construct(1, 2))", "[2,1]"),
    Family::Variant
        .scalar(&["ARRAY_SLICE"], "array, from, to", 3..=3, |call| edit(&call, Edit::Slice, &[Integer, Integer]))
        .docs("The elements from one index up to, but not at, another. A negative one counts from the end.")
        .example("select array_slice(array_construct(5, 6, 7), 1, -1)", "[6]"),
    Family::Variant
        .scalar(&["ARRAY_SORT"], "array [, ascending [, nulls first]]", 1..=3, |call| {
            edit(&call, Edit::Sort, &[Boolean, Boolean])
        })
        .docs("The elements in order. SQL NULL is the largest, unless the third argument says where it goes.")
        .example("select array_sort(array_construct(10, 9))", "[9,10]"),
    Family::Variant
        .scalar(&["ARRAY_GENERATE_RANGE"], "start, stop [, step]", 2..=3, |mut call| {
            call.default_to(2, [literal::integer(1)]);
            Ok(call.caster.kernel(Kernel::ArrayRange, call.cast_all(Integer)?, Array))
        })
        .docs("The integers from `start` up to, but without, `stop`.")
        .example("select array_generate_range(5, 0, -2)", "[5,3,1]"),
    Family::Variant
        .scalar(&["ARRAY_REPEAT"], "value, count", 2..=2, |call| {
            Ok(call.caster.kernel(Kernel::ArrayRepeat, [call.cast(0, Variant)?, call.cast(1, Integer)?], Array))
        })
        .docs("An ARRAY that has the value so many times.")
        .example("select array_repeat(7, 2)", "[7,7]"),
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Edit {
    Append,
    Prepend,
    Insert,
    Cat,
    Compact,
    WithoutSqlNulls,
    Flatten,
    Remove,
    RemoveAt,
    Reverse,
    Slice,
    Sort,
}

/// `types` are those of the arguments after the array.
fn edit(call: &Call<'_>, edit: Edit, types: &[SqlType]) -> Result<Typed> {
    let types = [&[Array], types].concat();
    let arguments = (0..call.arguments.len()).map(|index| call.cast_in_documents(index, types[index]));
    Ok(call.caster.kernel(Kernel::EditArray { edit }, arguments.collect::<Result<Vec<_>>>()?, Array))
}

pub(crate) fn run_edit(batch: &Batch<'_>, edit: Edit) -> Result<ArrayRef> {
    let (mut builder, count) = (Builder::default(), batch.columns.len());
    // The last argument of these is an element, which may be NULL.
    let required = count - usize::from(matches!(edit, Edit::Append | Edit::Prepend | Edit::Insert));
    batch.write_all_rows(|row, out| {
        if (0..required).any(|argument| row.is_null(argument)) {
            return Ok(false);
        }
        let (own, last) = (elements(row.variant(0).node()), || row.node(count - 1, Some(Variant)));
        let length = own.len() as i64;
        let index =
            |argument| if row.integer(argument) < 0 { row.integer(argument) + length } else { row.integer(argument) };
        let within = |index: i64| index.clamp(0, length) as usize;
        let nulls = |count: i64| std::iter::repeat_n(Node::Undefined, usize::try_from(count).unwrap_or(0));
        let edited: Box<dyn Iterator<Item = Node<'_>>> = match edit {
            Edit::Append => Box::new(own.chain([last()])),
            Edit::Prepend => Box::new([last()].into_iter().chain(own)),
            Edit::Insert if index(1) < 0 => Box::new([last()].into_iter().chain(nulls(-1 - index(1))).chain(own)),
            Edit::Insert => {
                let before = own.clone().take(within(index(1))).chain(nulls(index(1) - length));
                Box::new(before.chain([last()]).chain(own.skip(within(index(1)))))
            }
            Edit::Cat => Box::new(own.chain(elements(last()))),
            Edit::Compact => Box::new(own.filter(|node| !node.is_null())),
            Edit::WithoutSqlNulls => Box::new(own.filter(|node| !matches!(node, Node::Undefined))),
            Edit::Flatten if own.clone().any(Node::is_null) => return Ok(false),
            Edit::Flatten if own.clone().all(|node| matches!(node, Node::Array(_))) => Box::new(own.flat_map(elements)),
            Edit::Flatten => return Err(invalid_value("ARRAY_FLATTEN takes an array of arrays")),
            Edit::Remove => {
                let removed = key::of(last());
                Box::new(own.filter(move |node| key::of(*node) != removed))
            }
            Edit::RemoveAt => {
                let removed = index(1);
                Box::new((0..).zip(own).filter(move |(index, _)| *index != removed).map(|(_, node)| node))
            }
            Edit::Reverse => Box::new(own.rev()),
            Edit::Slice => Box::new(own.take(within(index(2))).skip(within(index(1)))),
            Edit::Sort => Box::new(sorted(own.collect(), row, count).into_iter()),
        };
        write_array(row, edited, &mut builder, out)
    })
}

fn sorted<'a>(mut nodes: Vec<Node<'a>>, row: Row<'_>, arguments: usize) -> Vec<Node<'a>> {
    let flag = |argument: usize| (argument < arguments).then(|| row.is_true(argument));
    let is_ascending = flag(1).unwrap_or(true);
    let nulls_first = flag(2).unwrap_or(!is_ascending);
    nodes.sort_by_cached_key(|node| (matches!(node, Node::Undefined) == (nulls_first != is_ascending), key::of(*node)));
    if !is_ascending {
        nodes.reverse();
    }
    nodes
}

pub(crate) fn run_range(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let [start, stop, step] = [0, 1, 2].map(|argument| row.integer(argument));
        if step == 0 {
            return Err(invalid_value("The step of ARRAY_GENERATE_RANGE cannot be 0"));
        }
        let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
        let numbers = numbers.take_while(|number| stop.cmp(number) == step.cmp(&0));
        write_array(row, numbers.map(Node::Integer), &mut builder, out)
    })
}

pub(crate) fn run_repeat(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_all_rows(|row, out| {
        if row.is_null(1) {
            return Ok(false);
        }
        let count = usize::try_from(row.integer(1)).unwrap_or(0);
        row.check_room(out, count.saturating_mul(row.size()))?;
        write_array(row, std::iter::repeat_n(row.node(0, Some(Variant)), count), &mut builder, out)
    })
}
