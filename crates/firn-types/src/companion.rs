//! Companion columns, which hold what Delta and Iceberg cannot. No table's schema lists them, and only files that need
//! one have it.
//!
//! That of a TIME or a TIMESTAMP has each row's [`Timestamp::rest`]. That of a VARIANT has [`crate::variant::split`]'s marks.

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int32Array, Int64Array, make_array};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type};
use arrow::error::ArrowError;

use crate::{SqlType, Timestamp, Zone};

pub const PREFIX: &str = "_firn_rest_";

pub fn name(column: &str) -> String {
    format!("{PREFIX}{column}")
}

/// The name of the column that one of this name would accompany.
pub fn owner(name: &str) -> Option<&str> {
    name.strip_prefix(PREFIX)
}

/// Its field id, which is far above those of any table and below the ones that Iceberg reserves.
pub fn id(column: i32) -> i32 {
    (1 << 30) + column
}

/// A footer has this key for each column whose values have offsets. They are +00:00 if it has no companion.
pub fn offsets_key(column: &str) -> String {
    format!("firn.offsets.{column}")
}

/// The rest that needs no companion.
pub fn usual(sql_type: SqlType) -> i32 {
    if matches!(sql_type, SqlType::Timestamp { zone: Zone::Tz, .. }) { Timestamp::UTC } else { 0 }
}

/// What a file has beside the microseconds of some rows.
#[derive(Clone, Copy)]
pub enum Rests<'a> {
    Each(&'a [i32]),
    All(i32),
}

impl<'a> Rests<'a> {
    pub fn new(companion: Option<&'a ArrayRef>, has_offsets: bool) -> Rests<'a> {
        match companion.and_then(|rests| rests.as_primitive_opt::<Int32Type>()) {
            Some(rests) => Rests::Each(rests.values()),
            None => Rests::All(if has_offsets { Timestamp::UTC } else { 0 }),
        }
    }
}

/// Packed timestamps, from an array of any type whose values are microseconds in 64 bits.
pub fn join(micros: &dyn Array, rests: Rests<'_>) -> Result<ArrayRef, ArrowError> {
    let micros = Int64Array::from(micros.to_data().into_builder().data_type(DataType::Int64).build()?);
    let (values, pack) = (micros.values().iter(), |micros: &i64, rest: i32| Timestamp::stored(*micros, rest).pack());
    let packed: Vec<i128> = match rests {
        Rests::Each(rests) => values.zip(rests).map(|(micros, rest)| pack(micros, *rest)).collect(),
        Rests::All(rest) => values.map(|micros| pack(micros, rest)).collect(),
    };
    let packed = Decimal128Array::try_new(packed.into(), micros.nulls().cloned())?;
    Ok(std::sync::Arc::new(packed.with_data_type(SqlType::TIME.arrow_type())))
}

/// The microseconds of packed timestamps, in the type's [`SqlType::stored_type`].
pub fn micros(packed: &dyn Array, sql_type: SqlType) -> Result<ArrayRef, ArrowError> {
    let micros: Int64Array = packed.as_primitive::<Decimal128Type>().unary(|packed| Timestamp::unpack(packed).micros);
    micros.into_data().into_builder().data_type(sql_type.stored_type()).build().map(make_array)
}

/// The companion of packed timestamps.
pub fn rests(packed: &dyn Array, sql_type: SqlType) -> Int32Array {
    let rest = |packed: Option<i128>| packed.map_or(usual(sql_type), |packed| Timestamp::unpack(packed).rest());
    Int32Array::from_iter_values(packed.as_primitive::<Decimal128Type>().iter().map(rest))
}
