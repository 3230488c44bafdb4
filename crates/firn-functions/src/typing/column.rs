//! One argument of a kernel, downcast once. A constant is a column of one value, which every row reads.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use datafusion::logical_expr::ColumnarValue;
use firn_types::variant::{Node, Variant};
use firn_types::{Result, SqlType, Timestamp};

use crate::error::Explained;

pub(crate) struct Column {
    pub array: ArrayRef,
    pub nulls: Option<NullBuffer>,
    values: Values,
    /// Takes a row's number to its value's: no bits for a constant, and otherwise all.
    mask: usize,
}

enum Values {
    /// Integers, and the microseconds that a data file has of times.
    Integers(ScalarBuffer<i64>),
    Days(ScalarBuffer<i32>),
    /// Numbers, and packed times.
    Digits(ScalarBuffer<i128>),
    Floats(ScalarBuffer<f64>),
    Booleans(BooleanBuffer),
    Texts(StringArray),
    Bytes(BinaryArray),
    Views(BinaryViewArray),
    Other,
}

impl Column {
    pub fn of(argument: &ColumnarValue) -> Result<Column> {
        match argument {
            ColumnarValue::Array(array) => Column::new(array.clone()),
            ColumnarValue::Scalar(value) => Ok(Column { mask: 0, ..Column::new(value.to_array().explained()?)? }),
        }
    }

    pub fn new(array: ArrayRef) -> Result<Column> {
        let values = match array.data_type() {
            DataType::Int64 => Values::Integers(array.as_primitive::<Int64Type>().values().clone()),

            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Values::Integers(array.as_primitive::<TimestampMicrosecondType>().values().clone())
            }
            DataType::Date32 => Values::Days(array.as_primitive::<Date32Type>().values().clone()),
            DataType::Decimal128(..) => Values::Digits(array.as_primitive::<Decimal128Type>().values().clone()),
            DataType::Float64 => Values::Floats(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Boolean => Values::Booleans(array.as_boolean().values().clone()),
            DataType::Utf8 => Values::Texts(array.as_string().clone()),
            DataType::Binary => Values::Bytes(array.as_binary().clone()),
            DataType::BinaryView => Values::Views(array.as_binary_view().clone()),
            DataType::Int32 => return Column::new(cast(&array, &DataType::Int64).explained()?),
            DataType::Float32 => return Column::new(cast(&array, &DataType::Float64).explained()?),
            DataType::Utf8View | DataType::LargeUtf8 => return Column::new(cast(&array, &DataType::Utf8).explained()?),
            DataType::LargeBinary => return Column::new(cast(&array, &DataType::Binary).explained()?),
            DataType::Dictionary(_, values) => return Column::new(cast(&array, values).explained()?),
            _ => Values::Other,
        };
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Column { array, nulls, values, mask: usize::MAX })
    }

    pub fn is_constant(&self) -> bool {
        self.mask == 0
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row & self.mask))
    }

    /// A time, a timestamp, or the start of a date.
    #[inline]
    pub fn time(&self, row: usize) -> Timestamp {
        match &self.values {
            Values::Digits(packed) => Timestamp::unpack(packed[row & self.mask]),
            Values::Days(days) => Timestamp::of_days(days[row & self.mask].into()),
            _ => Timestamp::of_micros(self.integer(row)),
        }
    }

    /// An integer, or the days of a date.
    #[inline]
    pub fn integer(&self, row: usize) -> i64 {
        match &self.values {
            Values::Integers(integers) => integers[row & self.mask],
            Values::Days(days) => days[row & self.mask].into(),
            _ => 0,
        }
    }

    /// The digits of a NUMBER or an integer.
    #[inline]
    pub fn digits(&self, row: usize) -> i128 {
        if let Values::Digits(digits) = &self.values { digits[row & self.mask] } else { self.integer(row).into() }
    }

    pub fn is_true(&self, row: usize) -> bool {
        !self.is_null(row) && matches!(&self.values, Values::Booleans(booleans) if booleans.value(row & self.mask))
    }

    #[inline]
    pub fn float(&self, row: usize) -> f64 {
        if let Values::Floats(floats) = &self.values { floats[row & self.mask] } else { 0.0 }
    }

    #[inline]
    pub fn text(&self, row: usize) -> &str {
        if let Values::Texts(texts) = &self.values { texts.value(row & self.mask) } else { "" }
    }

    /// The bytes of a binary value, a variant or text. Other types have none.
    #[inline]
    pub fn bytes(&self, row: usize) -> &[u8] {
        match &self.values {
            Values::Bytes(bytes) => bytes.value(row & self.mask),
            Values::Views(views) => views.value(row & self.mask),
            _ => self.text(row).as_bytes(),
        }
    }

    /// A value of any type, as an array would hold it.
    pub fn node(&self, row: usize, sql_type: Option<SqlType>) -> Node<'_> {
        let Some(sql_type) = sql_type.filter(|_| !self.is_null(row)) else { return Node::Undefined };
        let index = row & self.mask;
        match (sql_type, &self.values) {
            (SqlType::Number { scale, .. }, Values::Digits(digits)) => Node::Decimal { digits: digits[index], scale },
            (SqlType::Time { .. }, _) => Node::Time(self.time(row)),
            (SqlType::Timestamp { .. }, _) => Node::Timestamp { time: self.time(row), is_zoned: sql_type.is_instant() },
            (SqlType::Binary { .. }, _) => Node::Binary(self.bytes(row)),
            (_, Values::Bytes(_) | Values::Views(_)) => Variant::packed(self.bytes(row)).node(),
            (_, Values::Integers(integers)) => Node::Integer(integers[index]),
            (_, Values::Days(days)) => Node::Date(days[index]),
            (_, Values::Floats(floats)) => Node::Double(floats[index]),
            (_, Values::Booleans(booleans)) => Node::Boolean(booleans.value(index)),
            (_, Values::Texts(texts)) => Node::Text(texts.value(index).as_bytes()),
            (_, Values::Digits(_) | Values::Other) => Node::Null,
        }
    }
}
