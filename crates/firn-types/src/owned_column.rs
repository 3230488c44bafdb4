//! Column values in buffers of their own, and the ways between columns and Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayIter, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BinaryBuilder, BooleanArray,
    PrimitiveArray, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type};

use crate::variant::Cell;
use crate::{Carrier, ColumnView, Error, Extent, Result, SqlType, Timestamp, Value, Values};

/// It can hold up to 4 GB of text.
#[derive(Clone, Debug)]
pub struct OwnedColumn {
    carrier: Carrier,
    narrow: Vec<i64>,
    wide: Vec<i128>,
    data: Vec<u8>,
    extents: Vec<Extent>,
    present: Vec<bool>,
}

impl OwnedColumn {
    pub fn new(sql_type: SqlType) -> OwnedColumn {
        let (narrow, wide, data, extents, present) = Default::default();
        OwnedColumn { carrier: sql_type.carrier(), narrow, wide, data, extents, present }
    }

    /// `array` must be of the type's [`SqlType::arrow_type`].
    pub fn from_array(array: &dyn Array, sql_type: SqlType) -> Result<OwnedColumn> {
        fn values<A: ArrayAccessor>(array: A) -> impl Iterator<Item = A::Item> {
            ArrayIter::new(array).flatten()
        }
        if *array.data_type() != sql_type.arrow_type() {
            return Err(Error::internal(format!("a {sql_type} column was given {} values", array.data_type())));
        }
        let present = array
            .nulls()
            .filter(|nulls| nulls.null_count() > 0)
            .map_or_else(|| vec![true; array.len()], |nulls| nulls.iter().collect());
        let mut column = OwnedColumn { present, ..OwnedColumn::new(sql_type) };
        let narrow = &mut column.narrow;
        match sql_type {
            SqlType::Integer if array.null_count() == 0 => narrow.extend(array.as_primitive::<Int64Type>().values()),
            SqlType::Varchar { .. } if array.null_count() == 0 => {
                let (texts, offsets) = (array.as_string::<i32>(), array.as_string::<i32>().value_offsets());
                column.data.extend_from_slice(&texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize]);
                let extent =
                    |ends: &[i32]| Extent { start: (ends[0] - offsets[0]) as u32, len: (ends[1] - ends[0]) as u32 };
                column.extents.extend(offsets.windows(2).map(extent));
            }
            SqlType::Integer => narrow.extend(values(array.as_primitive::<Int64Type>())),
            SqlType::Float => narrow.extend(values(array.as_primitive::<Float64Type>()).map(float_bits)),
            SqlType::Boolean => narrow.extend(values(array.as_boolean()).map(i64::from)),
            SqlType::Date => narrow.extend(values(array.as_primitive::<Date32Type>()).map(i64::from)),
            SqlType::Time { .. } | SqlType::Timestamp { .. } => {
                column.wide.extend(values(array.as_primitive::<Decimal128Type>()));
            }
            SqlType::Number { .. } => values(array.as_primitive::<Decimal128Type>()).for_each(|n| column.add_number(n)),
            SqlType::Varchar { .. } => values(array.as_string::<i32>()).for_each(|v| column.add_bytes(v.as_bytes())),
            SqlType::Binary { .. } | SqlType::Variant | SqlType::Object | SqlType::Array => {
                values(array.as_binary::<i32>()).for_each(|value| column.add_bytes(value));
            }
        }
        Ok(column)
    }

    /// One value, or NULL, in each of `rows` rows.
    pub fn constant(value: Option<&Value>, sql_type: SqlType, rows: usize) -> OwnedColumn {
        let mut column = OwnedColumn { present: vec![value.is_some(); rows], ..OwnedColumn::new(sql_type) };
        match value {
            None => {}
            Some(&Value::Boolean(value)) => column.narrow.push(value.into()),
            Some(&Value::Date(value)) => column.narrow.push(value.into()),
            Some(&Value::Float(value)) => column.narrow.push(float_bits(value)),
            Some(&Value::Integer(value)) => column.narrow.push(value),
            Some(&(Value::Time(micros) | Value::Timestamp(micros))) => {
                column.wide.push(Timestamp::of_micros(micros).pack());
            }
            Some(Value::Precise(time)) => column.wide.push(time.pack()),
            Some(&Value::Number(value)) => column.add_number(value),
            Some(Value::Text(value)) => column.add_bytes(value.as_bytes()),
            Some(Value::Binary(value)) => column.add_bytes(value),
        }
        column.narrow = column.narrow.repeat(rows);
        column.wide = column.wide.repeat(rows);
        column.extents = column.extents.repeat(rows);
        column
    }

    pub fn rows(&self) -> usize {
        self.present.len()
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell<'_>) {
        self.present.push(!matches!(cell, Cell::Null));
        match cell {
            Cell::Null => {}
            Cell::Narrow(value) => self.narrow.push(value),
            Cell::Wide(value) => self.wide.push(value),
            Cell::Bytes(value) => self.add_bytes(value),
        }
    }

    /// Keeps the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        let dropped = self.present.drain(rows.min(self.rows())..).filter(|&present| present).count();
        self.narrow.truncate(self.narrow.len().saturating_sub(dropped));
        self.wide.truncate(self.wide.len().saturating_sub(dropped));
        self.extents.truncate(self.extents.len().saturating_sub(dropped));
        self.data.truncate(self.extents.last().map_or(0, |last| (last.start + last.len) as usize));
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// The given rows of a view, which must rise.
    pub fn selected(view: ColumnView<'_>, sql_type: SqlType, rows: impl IntoIterator<Item = usize>) -> OwnedColumn {
        let (mut column, mut cells, mut next) = (OwnedColumn::new(sql_type), view.cells(), 0);
        for row in rows {
            column.push(cells.nth(row - next).unwrap_or(Cell::Null));
            next = row + 1;
        }
        column
    }

    fn add_number(&mut self, value: i128) {
        match self.carrier {
            Carrier::Wide => self.wide.push(value),
            _ => self.narrow.push(value as i64),
        }
    }

    #[inline(always)]
    fn add_bytes(&mut self, value: &[u8]) {
        self.extents.push(Extent { start: self.data.len() as u32, len: value.len() as u32 });
        self.data.extend_from_slice(value);
    }

    pub fn view(&self) -> ColumnView<'_> {
        let values = match self.carrier {
            Carrier::Narrow => Values::Narrow(&self.narrow),
            Carrier::Wide => Values::Wide(&self.wide),
            Carrier::Bytes => Values::Bytes { data: &self.data, extents: &self.extents },
        };
        ColumnView { values, present: (values.len() < self.rows()).then_some(&self.present) }
    }
}

impl<'a> ColumnView<'a> {
    /// One for each row.
    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        let mut taken = 0;
        (0..self.rows()).map(move |row| {
            if self.present.is_some_and(|present| !present[row]) {
                return Cell::Null;
            }
            taken += 1;
            match self.values {
                Values::Narrow(values) => Cell::Narrow(values[taken - 1]),
                Values::Wide(values) => Cell::Wide(values[taken - 1]),
                Values::Bytes { data, extents } => Cell::Bytes(extents[taken - 1].of(data)),
            }
        })
    }

    /// An array of the type's [`SqlType::arrow_type`].
    pub fn to_array(self, sql_type: SqlType) -> Result<ArrayRef> {
        Ok(match (sql_type, self.values) {
            (SqlType::Boolean, _) => {
                let value = |cell| if let Cell::Narrow(value) = cell { Some(value != 0) } else { None };
                Arc::new(self.cells().map(value).collect::<BooleanArray>())
            }
            (SqlType::Varchar { .. }, _) => {
                Arc::new(StringArray::try_from_binary(self.binary()).map_err(Error::internal)?)
            }
            (_, Values::Bytes { .. }) => Arc::new(self.binary()),
            (_, Values::Wide(values)) => self.primitive::<Decimal128Type, _>(sql_type, values, |value| value),
            (SqlType::Number { .. }, Values::Narrow(values)) => {
                self.primitive::<Decimal128Type, _>(sql_type, values, i128::from)
            }
            (SqlType::Float, Values::Narrow(values)) => {
                self.primitive::<Float64Type, _>(sql_type, values, |bits| f64::from_bits(bits as u64))
            }
            (SqlType::Date, Values::Narrow(values)) => self.primitive::<Date32Type, _>(sql_type, values, |v| v as i32),

            (_, Values::Narrow(values)) => self.primitive::<Int64Type, _>(sql_type, values, |value| value),
        })
    }

    fn primitive<T: ArrowPrimitiveType, V: Copy>(
        self,
        sql_type: SqlType,
        values: &[V],
        native: impl Fn(V) -> T::Native,
    ) -> ArrayRef {
        let mut values = values.iter().map(|&value| native(value));
        let spread: Vec<T::Native> = match self.present {
            None => values.collect(),
            Some(present) => present.iter().map(|is| is.then(|| values.next()).flatten().unwrap_or_default()).collect(),
        };
        let array = PrimitiveArray::<T>::new(spread.into(), self.present.map(NullBuffer::from));
        Arc::new(array.with_data_type(sql_type.arrow_type()))
    }

    fn binary(self) -> BinaryArray {
        let bytes = |cell| if let Cell::Bytes(bytes) = cell { Some(bytes) } else { None };
        let mut builder =
            BinaryBuilder::with_capacity(self.rows(), self.cells().filter_map(bytes).map(<[u8]>::len).sum());
        builder.extend(self.cells().map(bytes));
        builder.finish()
    }
}

/// Arithmetic can give a NaN a sign, and readers that order floats by their bits would put it below everything.
fn float_bits(value: f64) -> i64 {
    (if value.is_nan() { f64::NAN } else { value }).to_bits() as i64
}
