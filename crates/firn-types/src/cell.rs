//! One value of a result, as text.

use std::borrow::Cow;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type};
use chrono_tz::Tz;

use crate::variant::Variant;
use crate::{SqlType, Timestamp, display};

pub enum Cell<'a> {
    Null,
    /// A finite number or a boolean, which no format quotes.
    Bare(String),
    Text(Cow<'a, str>),
    /// A semi-structured value, as compact JSON.
    Json(String),
}

impl Cell<'_> {
    pub fn into_text(self) -> Option<String> {
        match self {
            Cell::Null => None,
            Cell::Bare(text) | Cell::Json(text) => Some(text),
            Cell::Text(text) => Some(text.into_owned()),
        }
    }

    /// `array` has the Arrow type of `sql_type`. Instants without an offset are shown in `zone`.
    pub fn at(array: &dyn Array, row: usize, sql_type: SqlType, zone: Tz) -> Cell<'_> {
        if array.is_null(row) {
            return Cell::Null;
        }
        let text = |text: String| Cell::Text(text.into());
        let time = || Timestamp::unpack(array.as_primitive::<Decimal128Type>().value(row));
        match sql_type {
            SqlType::Integer => Cell::Bare(array.as_primitive::<Int64Type>().value(row).to_string()),
            SqlType::Number { scale, .. } => {
                Cell::Bare(display::number(array.as_primitive::<Decimal128Type>().value(row), scale))
            }
            SqlType::Float => match array.as_primitive::<Float64Type>().value(row) {
                value if value.is_finite() => Cell::Bare(display::float(value)),
                value => text(display::float(value)),
            },
            SqlType::Boolean => Cell::Bare(array.as_boolean().value(row).to_string()),
            SqlType::Varchar { .. } => Cell::Text(array.as_string::<i32>().value(row).into()),
            SqlType::Binary { .. } => text(display::binary(array.as_binary::<i32>().value(row))),
            SqlType::Date => text(display::date(array.as_primitive::<Date32Type>().value(row))),
            SqlType::Time { .. } => text(display::time(time())),
            SqlType::Timestamp { .. } => text(display::timestamp(time(), sql_type.is_instant().then_some(zone))),
            SqlType::Variant | SqlType::Object | SqlType::Array => {
                Cell::Json(Variant::packed(array.as_binary::<i32>().value(row)).to_json(zone))
            }
        }
    }
}
