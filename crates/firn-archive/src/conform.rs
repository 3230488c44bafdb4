//! Gives the arrays of a Parquet file the types in which they are packed.

use std::sync::{Arc, OnceLock};

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use firn_formats::containers::TypedColumn;
use firn_formats::json;
use firn_parquet::{nested, variant};
use firn_types::companion::{self, Rests};
use firn_types::{Column, Error, SqlType, Structure, Timestamp};

type Conformed = Result<ArrayRef, ArrowError>;

/// The type in which a column's values travel.
pub(crate) fn packed_type(column: &Column) -> SqlType {
    if column.is_nested() { SqlType::BINARY } else { column.sql_type }
}

/// For some rows of one column.
#[derive(Default)]
pub(crate) struct Conformer {
    /// What the values had, and the column cannot hold.
    pub lost: OnceLock<&'static str>,
}

impl Conformer {
    pub fn column(&self, TypedColumn { values: array, companion, is_cut }: &TypedColumn, column: &Column) -> Conformed {
        self.lose(*is_cut, "nanoseconds");
        match array.data_type() {
            DataType::Struct(_) if let Some(marks) = companion => {
                variant::read_marked(array, marks, &[]).map_err(uncast)
            }
            DataType::Struct(_) if column.is_variant() => variant::read_path(array, &[]).map_err(uncast),
            DataType::Utf8 if column.is_variant() => json::parse_stored(array.as_string()).map_err(uncast),
            _ if column.is_nested() => Ok(Arc::new(nested::to_bytes(&self.value(array, &column.stored())?)?)),
            _ if column.sql_type.is_time() => self.times(array, companion.as_ref(), column.sql_type),
            _ => {
                self.lose(companion.is_some(), "nanoseconds");
                cast(&self.value(array, &column.stored())?, &column.sql_type.arrow_type())
            }
        }
    }

    fn lose(&self, is_lost: bool, what: &'static str) {
        if is_lost {
            self.lost.get_or_init(|| what);
        }
    }

    fn times(&self, array: &ArrayRef, companion: Option<&ArrayRef>, to: SqlType) -> Conformed {
        let packed = match array.data_type() {
            found if *found == to.arrow_type() => array.clone(),
            DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) => {
                let whole = |nanos: i64| Timestamp::of_nanos(nanos.into()).unwrap_or_default().pack();
                Arc::new(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(whole))
            }
            // A folder's name.
            DataType::Utf8 if matches!(to, SqlType::Time { .. }) => {
                return self.times(&cast(array, &DataType::Time64(TimeUnit::Nanosecond))?, None, to);
            }
            _ => companion::join(&self.value(array, &Structure::Scalar(to))?, Rests::new(companion, false))?,
        };
        let (SqlType::Time { precision } | SqlType::Timestamp { precision, .. }) = to else { return Ok(packed) };
        let fitted = packed.as_primitive::<Decimal128Type>().try_unary::<_, Decimal128Type, ArrowError>(|packed| {
            let time = Timestamp::unpack(packed);
            self.lose(time.cut(precision) != time, "more digits");
            self.lose(!to.has_offsets() && time.offset().is_some_and(|offset| offset != 0), "offsets");
            Ok(time.cut(precision).with_offset(time.offset().filter(|_| to.has_offsets())).pack())
        });
        Ok(Arc::new(fitted?.with_data_type(to.arrow_type())))
    }

    fn value(&self, array: &ArrayRef, structure: &Structure) -> Conformed {
        let target = structure.arrow_type();
        let own = |array: &ArrayRef, member: usize| self.value(array, &structure.members()[member].structure);
        Ok(match (array.data_type(), &target) {
            (found, _) if *found == target => array.clone(),
            (DataType::Null, _) => new_null_array(&target, array.len()),
            (DataType::List(_), DataType::List(field)) => {
                let list = array.as_list::<i32>();
                Arc::new(ListArray::try_new(
                    field.clone(),
                    list.offsets().clone(),
                    own(list.values(), 0)?,
                    list.nulls().cloned(),
                )?)
            }
            (DataType::Map(..), DataType::Map(entry, _)) if let DataType::Struct(fields) = entry.data_type() => {
                let map = array.as_map();
                let entries =
                    StructArray::try_new(fields.clone(), vec![own(map.keys(), 0)?, own(map.values(), 1)?], None)?;
                Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, map.nulls().cloned(), false)?)
            }
            (DataType::Struct(_), DataType::Struct(fields)) => {
                let member = |(place, field): (usize, &arrow::datatypes::FieldRef)| match array
                    .as_struct()
                    .column_by_name(field.name())
                {
                    Some(values) => own(values, place),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                };
                let members = fields.iter().enumerate().map(member).collect::<Result<_, _>>()?;
                Arc::new(StructArray::try_new(fields.clone(), members, array.nulls().cloned())?)
            }
            (DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit), _) => {
                make_array(self.micros(array, *unit)?.into_data().into_builder().data_type(target).build()?)
            }
            _ => cast(array, &target)?,
        })
    }

    fn micros(&self, array: &ArrayRef, unit: TimeUnit) -> Result<Int64Array, ArrowError> {
        let ticks = cast(array, &DataType::Int64)?;
        let ticks = ticks.as_primitive::<Int64Type>();
        let factor = match unit {
            TimeUnit::Second => 1_000_000,
            TimeUnit::Millisecond => 1000,
            TimeUnit::Microsecond => return Ok(ticks.clone()),
            TimeUnit::Nanosecond => {
                self.lose(ticks.iter().flatten().any(|nanos| nanos % 1000 != 0), "nanoseconds");
                return Ok(ticks.unary(|nanos| nanos.div_euclid(1000)));
            }
        };
        ticks.try_unary(|ticks| {
            ticks.checked_mul(factor).ok_or_else(|| ArrowError::CastError(format!("{ticks} is out of range")))
        })
    }
}

fn uncast(error: Error) -> ArrowError {
    ArrowError::CastError(error.message().to_owned())
}

fn cast(array: &ArrayRef, to: &DataType) -> Conformed {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}
