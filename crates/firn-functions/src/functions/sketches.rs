//! Summaries of sets that can be stored and combined: bitmaps, which count exactly, and MinHash, which estimates overlap.

use arrow::array::{ArrayRef, Int64Array};
use firn_types::{Result, SqlType};

use super::summaries::{gather, unless_null};
use super::text::is_binary;
use super::variant::hash::hash;
use super::{Call, Family, Function, MANY, constant_in};
use crate::accumulators::Method;
use crate::accumulators::bitmap::{self, POSITIONS};
use crate::accumulators::gathering::Summary;
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::decimal::WHOLE;
use crate::typing::rows::Batch;
use crate::typing::{BYTES, Typed, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Bits
        .scalar(&["BITMAP_BUCKET_NUMBER"], "integer", 1..=1, |call| place(&call, true))
        .docs("Which bitmap of 32,768 bits holds the integer.")
        .example("select bitmap_bucket_number(32769)", "2"),
    Family::Bits
        .scalar(&["BITMAP_BIT_POSITION"], "integer", 1..=1, |call| place(&call, false))
        .docs("Where in its bitmap the integer is, from 0.")
        .example("select bitmap_bit_position(32770)", "1"),
    Family::Bits
        .scalar(&["BITMAP_COUNT"], "bitmap", 1..=1, |call| {
            Ok(kernel(Kernel::BitmapCount, [stored_bytes(&call)?], SqlType::Integer))
        })
        .docs("The number of positions that are set.")
        .example("select bitmap_count(to_binary('00020000010000000000'))", "2"),
    Family::Aggregate
        .aggregate(&["BITMAP_CONSTRUCT_AGG"], "position", 1..=1, |call, calculate| {
            let alone = kernel(Kernel::BitmapOf, [call.cast(0, SqlType::Integer)?], BYTES);
            calculate(Method::Bitmap.into_function(), vec![alone.expr], Some(BYTES))
        })
        .docs("A bitmap with these positions set.")
        .example("select bitmap_construct_agg($1) from values (0), (1), (1)", "00020000010000000000"),
    Family::Aggregate
        .aggregate(&["BITMAP_OR_AGG"], "bitmap", 1..=1, |call, calculate| {
            calculate(Method::Bitmap.into_function(), vec![stored_bytes(&call)?.expr], Some(BYTES))
        })
        .docs("A bitmap with the positions of all.")
        .example("select bitmap_count(bitmap_or_agg(to_binary($1))) from values ('00010500000000000000')", "1"),
    Family::Aggregate
        .aggregate(&["MINHASH"], "count, value, ...", 2..=MANY, |call, calculate| {
            let (count, values) = (constant_in(call.name, &call.arguments[0], 1..=1024)?, &call.arguments[1..]);
            let hashes = unless_null(values, hash(values.iter().cloned().map(Typed::into_collated).collect()));
            calculate(Method::MinHash(count as u16).into_function(), vec![hashes.expr], Some(SqlType::Object))
        })
        .docs("An OBJECT whose `state` has the least value of each of so many hash functions.")
        .example("select array_size(minhash(5, $1):state) from values (1), (2)", "5"),
    Family::Aggregate
        .aggregate(&["MINHASH_COMBINE"], "state", 1..=1, |call, calculate| {
            gather(call.caster, Summary::MinHashes, call.argument(0), SqlType::Object, calculate)
        })
        .docs("The MINHASH of the union of the sets.")
        .example("select array_size(minhash_combine(m):state) from (select minhash(5, 'a') m)", "5"),
    Family::Aggregate
        .aggregate(&["APPROXIMATE_SIMILARITY", "APPROXIMATE_JACCARD_INDEX"], "state", 1..=1, |call, calculate| {
            let share = SqlType::Number { precision: 7, scale: 6 };
            gather(call.caster, Summary::Similarity, call.argument(0), share, calculate)
        })
        .docs("From the MINHASH of each set, an estimate of their intersection's share of their union.")
        .example("select approximate_similarity(m) from (select minhash(5, 'a') m)", "1.000000"),
];

fn place(call: &Call<'_>, is_bucket: bool) -> Result<Typed> {
    let result = if is_bucket { WHOLE } else { SqlType::Integer };
    Ok(kernel(Kernel::BitmapPlace { is_bucket }, [call.cast(0, WHOLE)?], result))
}

/// Bucket 1 starts with 1. Bucket 0 starts with 0, and counts down.
pub(crate) fn run_place(batch: &Batch<'_>, is_bucket: bool) -> Result<ArrayRef> {
    batch.map_digits(|row| {
        let (value, size) = (row.digits(0), POSITIONS as i128);
        let (offset, first) = if value > 0 { (value - 1, 1) } else { (value, 0) };
        Ok(if is_bucket { offset / size + first } else { offset.abs() % size })
    })
}

pub(super) fn stored_bytes(call: &Call<'_>) -> Result<Typed> {
    if call.arguments[0].sql_type.is_none() || is_binary(&call.arguments[0]) {
        call.cast(0, BYTES)
    } else {
        Err(call.invalid())
    }
}

pub(crate) fn run_count(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| Ok(Some(bitmap::positions(row.bytes(0))?.len() as i64)))
}

pub(crate) fn run_of(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        let position = u16::try_from(row.integer(0)).ok().filter(|own| usize::from(*own) < POSITIONS);
        let outside = || invalid_value(format!("A bitmap has the positions 0 to 32767, and not {}", row.integer(0)));
        bitmap::write(&[position.ok_or_else(outside)?], out);
        Ok(true)
    })
}
