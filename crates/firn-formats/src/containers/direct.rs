//! Copies a stored column to a typed one, where that takes no more than a multiplication and a range check.
//!
//! It gives up on a run at the first doubt. The decoder then goes value by value, which defines the result.

use std::ops::Range;

use arrow::buffer::NullBuffer;
use firn_types::variant::Cell;
use firn_types::{Carrier, OwnedColumn, SqlType, Timestamp, Values, Zone};

use super::leaf::{Clock, DAYS, Leaf, Unit, big_endian};
use super::tree::{Shape, Stored, Tree};
use super::value::TextRules;

pub struct Direct<'a> {
    pub tree: &'a Tree,
    pub nulls: Option<NullBuffer>,
    pub rows: Range<usize>,
    pub column: &'a mut OwnedColumn,
}

impl Direct<'_> {
    /// Fills the empty column, with up to `room` bytes of text. `None` leaves it in any state.
    pub fn copy(&mut self, target: SqlType, rules: Option<&TextRules>, room: usize) -> Option<()> {
        let Shape::Leaf(leaf, stored) = &self.tree.shape else { return None };
        let float = |value: f64| (if value.is_nan() { f64::NAN } else { value }).to_bits().cast_signed();
        match (leaf.toward(target), stored, target) {
            (Leaf::Text { .. }, _, SqlType::Varchar { length, .. }) => self.text(stored, length, rules, room),
            (Leaf::Binary, _, SqlType::Binary { length }) => {
                self.bytes(stored, length, room, |bytes| Some(Cell::Bytes(bytes)))
            }
            _ if rules.is_some_and(|rules| rules.has_scalar_markers) => None,
            (Leaf::Boolean, Stored::Boolean(values), SqlType::Boolean) => {
                self.each(|row| Some(Cell::Narrow(values.value(row).into())))
            }
            (Leaf::Float, Stored::Float64(values), SqlType::Float) => {
                self.each(|row| Some(Cell::Narrow(float(values[row]))))
            }
            (Leaf::Float, Stored::Float32(values), SqlType::Float) => {
                self.each(|row| Some(Cell::Narrow(float(values[row].into()))))
            }
            (Leaf::Integer, _, _) => self.numbers(stored, 0, target),
            (Leaf::Decimal { scale, .. }, _, _) => self.numbers(stored, scale, target),
            (Leaf::Date, _, SqlType::Date) => {
                self.narrow(stored, |days| DAYS.contains(&days).then_some(Cell::Narrow(days)))
            }
            (Leaf::Time { unit, .. }, _, SqlType::Time { precision }) => {
                self.times(stored, unit, |time| (time.days() == 0).then(|| time.cut(precision)))
            }
            (Leaf::Timestamp { unit, clock, .. }, _, SqlType::Timestamp { zone, precision })
                if matches!(
                    (clock, zone),
                    (Clock::Reading, Zone::Ntz) | (Clock::Instant, Zone::Ltz) | (Clock::Offset, Zone::Tz)
                ) =>
            {
                self.times(stored, unit, |time| Some(time.cut(precision)))
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn each<'v>(&mut self, mut cell: impl FnMut(usize) -> Option<Cell<'v>>) -> Option<()> {
        let column = &mut *self.column;
        match &self.nulls {
            None => {
                for row in self.rows.clone() {
                    column.push(cell(row)?);
                }
            }
            Some(nulls) => {
                for row in self.rows.clone() {
                    if nulls.is_valid(row) { column.push(cell(row)?) } else { column.push(Cell::Null) }
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn narrow(&mut self, stored: &Stored, cell: impl Fn(i64) -> Option<Cell<'static>>) -> Option<()> {
        match stored {
            Stored::Int32(values) => self.each(|row| cell(values[row].into())),
            Stored::Int64(values) => self.each(|row| cell(values[row])),
            Stored::Wide(values) => self.each(|row| cell(values[row].try_into().ok()?)),
            _ => None,
        }
    }

    fn times(&mut self, stored: &Stored, unit: Unit, fit: impl Fn(Timestamp) -> Option<Timestamp>) -> Option<()> {
        let cell = |count: i128| fit(unit.timestamp(count)?).map(Cell::from);
        match stored {
            Stored::Wide(values) => self.each(|row| cell(values[row])),
            _ => self.narrow(stored, |count| cell(count.into())),
        }
    }

    fn numbers(&mut self, stored: &Stored, from_scale: u32, target: SqlType) -> Option<()> {
        let (largest, scale) = match target {
            SqlType::Integer => (i64::MAX.into(), 0),
            SqlType::Number { precision, scale } => (10_i128.pow(precision.into()) - 1, scale),
            _ => return None,
        };
        let factor = 10_i128.pow(u32::from(scale).checked_sub(from_scale)?);
        let (range, is_wide) = (-largest / factor..=largest / factor, target.carrier() == Carrier::Wide);
        let cell = |digits: i128| {
            let scaled = range.contains(&digits).then(|| digits * factor)?;
            Some(if is_wide { Cell::Wide(scaled) } else { Cell::Narrow(scaled as i64) })
        };
        match stored {
            Stored::Int32(_) | Stored::Int64(_) => self.narrow(stored, |digits| cell(digits.into())),
            Stored::Wide(values) => self.each(|row| cell(values[row])),
            _ => self.bytes(stored, 16, usize::MAX, |bytes| cell(i128::from_be_bytes(big_endian(bytes)?))),
        }
    }

    #[inline(always)]
    fn bytes<'v>(
        &mut self,
        stored: &'v Stored,
        longest: u32,
        mut room: usize,
        cell: impl Fn(&'v [u8]) -> Option<Cell<'v>>,
    ) -> Option<()> {
        let mut checked = |bytes: &'v [u8]| {
            room = room.checked_sub(bytes.len())?;
            if bytes.len() <= longest as usize { cell(bytes) } else { None }
        };
        match stored {
            Stored::Bytes(values) => self.each(|row| checked(values.value(row))),
            Stored::Views(values) => self.each(|row| checked(values.value(row))),
            Stored::Fixed(values) => self.each(|row| checked(values.value(row))),
            _ => None,
        }
    }

    fn text(&mut self, stored: &Stored, length: u32, rules: Option<&TextRules>, room: usize) -> Option<()> {
        self.bytes(stored, length, room, |bytes| match rules.map_or(Some(bytes), |rules| rules.apply(bytes)) {
            None => Some(Cell::Null),
            Some([0x80..=0xBF, ..]) => None,
            Some(text) => Some(Cell::Bytes(text)),
        })?;
        // No value starts inside a character, so each is valid if all together are.
        let Values::Bytes { data, .. } = self.column.view().values else { return None };
        simdutf8::basic::from_utf8(data).ok().map(drop)
    }
}
