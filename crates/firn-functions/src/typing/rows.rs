//! What a kernel gets, and the ways to run a function of single values over it.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, Decimal128Array, Int64Array, NullBufferBuilder,
    PrimitiveArray, StringArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use datafusion::logical_expr::ColumnarValue;
use firn_types::variant::{Node, Variant};
use firn_types::{Error, MAX_VARCHAR_LENGTH, Result, SqlType, Timestamp, display};

use super::column::Column;
use super::decimal::{self, Shape};
use crate::Environment;
use crate::error::{Explained, TOO_LONG, batch_too_large, out_of_range};

/// Arrow's offsets have 32 bits.
const MOST_ARRAY_BYTES: usize = i32::MAX as usize;

const ROWS_BETWEEN_CHECKS: usize = 64;

/// The arguments of a kernel for one row or more. If the kernel is strict, no constant among them is NULL.
pub(crate) struct Batch<'a> {
    pub columns: Vec<Column>,
    pub rows: usize,
    /// The rows in which an argument is NULL.
    pub nulls: Option<NullBuffer>,
    pub result: SqlType,
    pub environment: Option<&'a Environment>,
    most_bytes: usize,
}

impl<'a> Batch<'a> {
    pub fn new(
        arguments: &[ColumnarValue],
        rows: usize,
        result: SqlType,
        environment: Option<&'a Environment>,
    ) -> Result<Batch<'a>> {
        let columns = arguments.iter().map(Column::of).collect::<Result<Vec<_>>>()?;
        let nulls = columns.iter().fold(None, |nulls: Option<NullBuffer>, column| match &column.nulls {
            Some(_) if column.is_constant() => Some(NullBuffer::new_null(rows)),
            own => NullBuffer::union(nulls.as_ref(), own.as_ref()),
        });
        // One row cannot be tried again in a smaller batch.
        let allowed = |limits: &Environment| limits.most_batch_bytes.saturating_mul(if rows == 1 { 4 } else { 1 });
        let most_bytes = environment.map_or(usize::MAX, allowed).min(MOST_ARRAY_BYTES);
        Ok(Batch { columns, rows, nulls, result, environment, most_bytes })
    }

    /// An argument's array, which for a constant has one value.
    pub fn array(&self, argument: usize) -> &ArrayRef {
        &self.columns[argument].array
    }

    pub fn primitive<T: ArrowPrimitiveType>(&self, argument: usize) -> Result<&PrimitiveArray<T>> {
        let array = self.array(argument);
        array.as_primitive_opt().ok_or_else(|| Error::internal(format!("a kernel was given {}", array.data_type())))
    }

    pub fn constant_text(&self, argument: usize) -> Option<&str> {
        Some(&self.columns[argument]).filter(|column| column.is_constant()).map(|column| column.text(0))
    }

    /// For a kernel whose rows may each take long.
    pub fn check_cancelled(&self) -> Result<()> {
        self.environment.map_or(Ok(()), |environment| environment.progress.check_cancelled())
    }

    #[inline]
    fn row(&self, index: usize, start: usize) -> Result<Row<'_>> {
        if let (Some(environment), 0) = (self.environment, index % ROWS_BETWEEN_CHECKS) {
            environment.progress.check_cancelled()?;
        }
        Ok(Row { batch: self, index, start })
    }

    /// The result for each row, which is NULL if an argument is.
    pub fn map_rows<'b, A: Array + FromIterator<Option<O>> + 'static, O>(
        &'b self,
        mut calculate: impl FnMut(Row<'b>) -> Result<Option<O>>,
    ) -> Result<ArrayRef> {
        let results = (0..self.rows).map(|index| {
            let row = self.row(index, 0)?;
            if row.has_null() { Ok(None) } else { calculate(row) }
        });
        Ok(Arc::new(results.collect::<Result<A>>()?))
    }

    /// Like [`Batch::map_rows`], to a time or a timestamp.
    pub fn map_times<'b>(&'b self, mut calculate: impl FnMut(Row<'b>) -> Result<Timestamp>) -> Result<ArrayRef> {
        let mut packed = vec![0; self.rows];
        for (index, slot) in packed.iter_mut().enumerate() {
            let row = self.row(index, 0)?;
            if !row.has_null() {
                *slot = calculate(row)?.pack();
            }
        }
        Ok(Arc::new(Decimal128Array::new(packed.into(), self.nulls.clone()).with_data_type(self.result.arrow_type())))
    }

    /// Like [`Batch::map_rows`], to the digits of a NUMBER or an integer, which must fit it.
    pub fn map_some_digits<'b>(
        &'b self,
        mut calculate: impl FnMut(Row<'b>) -> Result<Option<i128>>,
    ) -> Result<ArrayRef> {
        let shape = Shape::of(self.result).ok_or_else(|| Error::internal("digits of a type that has none"))?;
        let overflow = |digits| out_of_range(display::number(digits, shape.scale), self.result);
        if self.result == SqlType::Integer {
            let narrow = |digits| i64::try_from(digits).map_err(|_| overflow(digits));
            return self.map_rows::<Int64Array, _>(|row| calculate(row)?.map(narrow).transpose());
        }
        let check = |digits| if shape.holds(digits) { Ok(digits) } else { Err(overflow(digits)) };
        let digits = self.map_rows::<Decimal128Array, _>(|row| calculate(row)?.map(check).transpose())?;
        Ok(shape.array(decimal::digits(&digits)))
    }

    pub fn map_digits<'b>(&'b self, mut calculate: impl FnMut(Row<'b>) -> Result<i128>) -> Result<ArrayRef> {
        self.map_some_digits(|row| calculate(row).map(Some))
    }

    /// Bytes for each row, NULL arguments or not. `write` appends them, or returns false for NULL.
    pub fn write_all_rows<'b>(
        &'b self,
        mut write: impl FnMut(Row<'b>, &mut Vec<u8>) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let mut out = Written::default();
        out.offsets.reserve(self.rows);
        for index in 0..self.rows {
            let row = self.row(index, out.size())?;
            out.push(|bytes| write(row, bytes))?;
            if out.size() > self.most_bytes {
                return Err(batch_too_large());
            }
        }
        Ok(out.finish())
    }

    /// Like [`Batch::write_all_rows`], but NULL if an argument is.
    pub fn write_rows<'b>(&'b self, mut write: impl FnMut(Row<'b>, &mut Vec<u8>) -> Result<bool>) -> Result<ArrayRef> {
        self.write_all_rows(|row, out| Ok(!row.has_null() && write(row, out)?))
    }

    /// Like [`Batch::write_rows`], for text.
    pub fn write_texts<'b>(&'b self, write: impl FnMut(Row<'b>, &mut Vec<u8>) -> Result<bool>) -> Result<ArrayRef> {
        as_text(&self.write_rows(write)?)
    }
}

/// The arguments of one call, by their position.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    batch: &'a Batch<'a>,
    pub index: usize,
    /// Where this row's result starts among the bytes written.
    start: usize,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn is_null(self, argument: usize) -> bool {
        self.batch.columns[argument].is_null(self.index)
    }

    #[inline]
    fn has_null(self) -> bool {
        self.batch.nulls.as_ref().is_some_and(|nulls| nulls.is_null(self.index))
    }

    #[inline]
    pub fn text(self, argument: usize) -> &'a str {
        self.batch.columns[argument].text(self.index)
    }

    #[inline]
    pub fn integer(self, argument: usize) -> i64 {
        self.batch.columns[argument].integer(self.index)
    }

    #[inline]
    pub fn digits(self, argument: usize) -> i128 {
        self.batch.columns[argument].digits(self.index)
    }

    #[inline]
    pub fn time(self, argument: usize) -> Timestamp {
        self.batch.columns[argument].time(self.index)
    }

    pub fn is_true(self, argument: usize) -> bool {
        self.batch.columns[argument].is_true(self.index)
    }

    #[inline]
    pub fn float(self, argument: usize) -> f64 {
        self.batch.columns[argument].float(self.index)
    }

    #[inline]
    pub fn bytes(self, argument: usize) -> &'a [u8] {
        self.batch.columns[argument].bytes(self.index)
    }

    #[inline]
    pub fn variant(self, argument: usize) -> Variant<'a> {
        Variant::packed(self.bytes(argument))
    }

    pub fn node(self, argument: usize, sql_type: Option<SqlType>) -> Node<'a> {
        self.batch.columns[argument].node(self.index, sql_type)
    }

    /// The size of all the arguments that are text, binary or variants.
    pub fn size(self) -> usize {
        self.batch.columns.iter().map(|column| column.bytes(self.index).len()).sum()
    }

    /// Fails if `more` bytes after those in `out` would make the batch too large.
    #[inline]
    pub fn check_batch(self, out: &[u8], more: usize) -> Result<()> {
        if out.len().saturating_add(more) <= self.batch.most_bytes { Ok(()) } else { Err(batch_too_large()) }
    }

    /// Like [`Row::check_batch`], and fails too if they would make this row's value too long.
    #[inline]
    pub fn check_room(self, out: &[u8], more: usize) -> Result<()> {
        let limit = MAX_VARCHAR_LENGTH as usize;
        if (out.len() - self.start).saturating_add(more) > limit {
            return Err(Error::data(TOO_LONG, format!("A calculated value is longer than {} MB", limit >> 20)));
        }
        self.check_batch(out, more)
    }

    /// Appends `bytes` to this row's value, if there is room.
    #[inline]
    pub fn append(self, out: &mut Vec<u8>, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.check_room(out, bytes.as_ref().len())?;
        out.extend_from_slice(bytes.as_ref());
        Ok(())
    }
}

pub fn as_text(bytes: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(StringArray::try_from_binary(bytes.as_binary::<i32>().clone()).explained()?))
}

/// A binary array whose values are written in place. Arrow's builder would panic where this fails.
pub struct Written {
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl Default for Written {
    fn default() -> Written {
        Written { bytes: Vec::new(), offsets: vec![0], nulls: NullBufferBuilder::new(0) }
    }
}

impl Written {
    /// `write` appends a value, or returns false for NULL.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<bool>) -> Result<()> {
        let start = self.bytes.len();
        let present = write(&mut self.bytes)?;
        if !present {
            self.bytes.truncate(start);
        }
        self.offsets.push(self.bytes.len().try_into().map_err(|_| batch_too_large())?);
        self.nulls.append(present);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn finish(mut self) -> ArrayRef {
        Arc::new(BinaryArray::new(OffsetBuffer::new(self.offsets.into()), self.bytes.into(), self.nulls.finish()))
    }
}
