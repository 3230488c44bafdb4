//! Least and greatest values. A bound holds for every value, or it is left out: readers skip rows by them.

use firn_types::{ColumnStats, Extent, SqlType, Value, Values};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};

use crate::schema::Layout;

/// Longer text and binary bounds are shortened to this many bytes.
const BOUND_BYTES: usize = 64;

#[derive(Clone, Default)]
pub struct Bounds {
    /// Floats are here too, as [`float_order`] numbers them.
    numbers: Option<(i128, i128)>,
    /// Cut one byte past [`BOUND_BYTES`], which keeps their order and shows that they were longer.
    bytes: Option<(Vec<u8>, Vec<u8>)>,
    pub nulls: u64,
    pub nans: u64,
}

/// Maps a float's bits to an integer of the same order, with -0.0 below 0.0. It is its own inverse.
#[inline(always)]
pub fn float_order(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

#[inline(always)]
pub fn is_nan(bits: i64) -> bool {
    f64::from_bits(bits as u64).is_nan()
}

/// The least and greatest of `values`; the first is the greater when there are none.
#[inline(always)]
pub fn range_of(values: impl Iterator<Item = i64>) -> (i64, i64) {
    values.fold((i64::MAX, i64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

impl Bounds {
    #[inline(always)]
    pub fn update(&mut self, values: Values<'_>, layout: Layout) {
        match values {
            Values::Narrow(values) => {
                let (low, high) = if layout.is_float() {
                    range_of(values.iter().filter(|&&bits| !is_nan(bits)).map(|&bits| float_order(bits)))
                } else {
                    range_of(values.iter().copied())
                };
                self.include_numbers(low.into(), high.into());
            }
            Values::Wide(values) => values.iter().for_each(|&value| self.include_numbers(value, value)),
            Values::Bytes { data, extents } => self.update_bytes(data, extents),
        }
    }

    /// Bounds of the entries from the least of `indices` to the greatest. Entries are numbered as they are first met, so
    /// for values that rise or fall those are few. `None` if they are many.
    #[inline(always)]
    pub fn around(entries: Values<'_>, indices: &[u32], layout: Layout) -> Option<Bounds> {
        let (least, most) = indices.iter().fold((u32::MAX, 0), |(low, high), &at| (low.min(at), high.max(at)));
        let (span, mut bounds) = (least as usize..most as usize + 1, Bounds::default());
        if span.is_empty() || span.len() * 4 > indices.len() {
            return None;
        }
        let part = match entries {
            Values::Narrow(all) => Values::Narrow(&all[span]),
            Values::Wide(all) => Values::Wide(&all[span]),
            Values::Bytes { data, extents } => Values::Bytes { data, extents: &extents[span] },
        };
        bounds.update(part, layout);
        Some(bounds)
    }

    #[inline(always)]
    fn include_numbers(&mut self, low: i128, high: i128) {
        if low <= high {
            let (least, greatest) = self.numbers.unwrap_or((low, high));
            self.numbers = Some((least.min(low), greatest.max(high)));
        }
    }

    /// Most values are ruled out by their first eight bytes, read as one number.
    #[inline(always)]
    fn update_bytes(&mut self, data: &[u8], extents: &[Extent]) {
        let mut inner = self.prefixes();
        for extent in extents {
            let is_inside = data[extent.start as usize..].first_chunk::<8>().is_some_and(|window| {
                let prefix = u64::from_be_bytes(*window) & !u64::MAX.unbounded_shr(8 * extent.len.min(8));
                inner.0 < prefix && prefix < inner.1
            });
            if !is_inside {
                self.include_bytes(extent.of(data));
                inner = self.prefixes();
            }
        }
    }

    fn prefixes(&self) -> (u64, u64) {
        let prefix = |bytes: &[u8]| u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        self.bytes.as_ref().map_or((u64::MAX, 0), |(least, greatest)| (prefix(least), prefix(greatest)))
    }

    fn include_bytes(&mut self, value: &[u8]) {
        let value = &value[..value.len().min(BOUND_BYTES + 1)];
        let (least, greatest) = self.bytes.get_or_insert_with(|| (value.to_vec(), value.to_vec()));
        if value < least.as_slice() {
            value.clone_into(least);
        } else if value > greatest.as_slice() {
            value.clone_into(greatest);
        }
    }

    pub fn merge(&mut self, other: &Bounds) {
        if let Some((low, high)) = other.numbers {
            self.include_numbers(low, high);
        }
        if let Some((low, high)) = &other.bytes {
            self.include_bytes(low);
            self.include_bytes(high);
        }
        self.nulls += other.nulls;
        self.nans += other.nans;
    }

    fn floats(&self) -> Option<(f64, f64)> {
        let float = |order: i128| f64::from_bits(float_order(order as i64) as u64);
        self.numbers.map(|(low, high)| (float(low), float(high)))
    }

    fn shortened(&self, sql_type: SqlType) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
        let Some((least, greatest)) = &self.bytes else { return (None, None) };
        let is_text = matches!(sql_type, SqlType::Varchar { .. });
        let upper = match greatest.len() {
            ..=BOUND_BYTES => Some(greatest.clone()),
            _ if is_text => text_after(whole_characters(greatest)).map(String::into_bytes),
            _ => bytes_after(&greatest[..BOUND_BYTES]),
        };
        let lower = if is_text { whole_characters(least).as_bytes() } else { &least[..least.len().min(BOUND_BYTES)] };
        (Some(lower.to_vec()), upper)
    }

    /// For the table's log.
    pub fn column_stats(&self, id: i32, sql_type: SqlType, compressed_size: u64) -> ColumnStats {
        let numbers = |value: fn(i128) -> Value| self.numbers.map(|(low, high)| (value(low), value(high))).unzip();
        let bytes = |value: fn(Vec<u8>) -> Option<Value>| {
            let (lower, upper) = self.shortened(sql_type);
            (lower.and_then(value), upper.and_then(value))
        };
        let (lower, upper) = match sql_type {
            SqlType::Integer => numbers(|n| Value::Integer(n as i64)),
            SqlType::Number { .. } => numbers(Value::Number),
            SqlType::Boolean => numbers(|n| Value::Boolean(n != 0)),
            SqlType::Date => numbers(|n| Value::Date(n as i32)),
            SqlType::Time { .. } => numbers(|n| Value::Time(n as i64)),
            SqlType::Timestamp { .. } => numbers(|n| Value::Timestamp(n as i64)),
            SqlType::Float => self.floats().map(|(low, high)| (Value::Float(low), Value::Float(high))).unzip(),
            SqlType::Varchar { .. } => bytes(|text| String::from_utf8(text).ok().map(Value::Text)),
            SqlType::Binary { .. } => bytes(|binary| Some(Value::Binary(binary))),
            SqlType::Variant | SqlType::Object | SqlType::Array => (None, None),
        };
        ColumnStats { id, nulls: self.nulls, nans: self.nans, compressed_size, lower, upper, has_nanos: false }
    }

    /// For a column chunk in the file's footer.
    pub fn parquet_statistics(&self, sql_type: SqlType, layout: Layout) -> Statistics {
        fn of<T, U>(range: Option<(T, T)>, nulls: u64, convert: impl Fn(T) -> U) -> ValueStatistics<U> {
            let (low, high) = range.map(|(low, high)| (convert(low), convert(high))).unzip();
            ValueStatistics::new(low, high, None, Some(nulls), false)
        }
        match layout {
            Layout::Boolean => Statistics::Boolean(of(self.numbers, self.nulls, |n| n != 0)),
            Layout::Int32 => Statistics::Int32(of(self.numbers, self.nulls, |n| n as i32)),
            Layout::Int64 => Statistics::Int64(of(self.numbers, self.nulls, |n| n as i64)),
            Layout::Fixed(length) => Statistics::FixedLenByteArray(of(self.numbers, self.nulls, |n| {
                FixedLenByteArray::from(n.to_be_bytes()[16 - length..].to_vec())
            })),
            Layout::Float | Layout::Double => {
                // Engines that sort NaN highest would skip it by the other values' bounds.
                // The format asks for -0.0 as a least zero and +0.0 as a greatest.
                let range = self.floats().filter(|_| self.nans == 0);
                let range = range.map(|(low, high)| (if low == 0.0 { -0.0 } else { low }, high + 0.0));
                match layout {
                    Layout::Float => Statistics::Float(of(range, self.nulls, |float| float as f32)),
                    _ => Statistics::Double(of(range, self.nulls, |float| float)),
                }
            }
            Layout::ByteArray => {
                let (lower, upper) = self.shortened(sql_type);
                let is_whole = |bound: &Vec<u8>| bound.len() <= BOUND_BYTES;
                let exact = self.bytes.as_ref().map_or((false, false), |(low, high)| (is_whole(low), is_whole(high)));
                let statistics = of(lower.zip(upper), self.nulls, ByteArray::from);
                Statistics::ByteArray(statistics.with_min_is_exact(exact.0).with_max_is_exact(exact.1))
            }
        }
    }
}

fn whole_characters(text: &[u8]) -> &str {
    text[..text.len().min(BOUND_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A short text above everything that starts with `prefix`.
fn text_after(prefix: &str) -> Option<String> {
    prefix.char_indices().rev().find_map(|(at, last)| {
        let next = (last..=char::MAX).nth(1)?;
        Some(format!("{}{next}", &prefix[..at]))
    })
}

fn bytes_after(prefix: &[u8]) -> Option<Vec<u8>> {
    let at = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..at], &[prefix[at] + 1]].concat())
}
