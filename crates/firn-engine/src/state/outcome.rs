//! What a statement returns.

use std::iter;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow::datatypes::Int64Type;
use chrono::{DateTime, Utc};
use firn_types::variant::Builder;
use firn_types::{Error, Result, Schema, SqlType};

pub enum Outcome {
    /// A sentence about what was done. Snowflake's clients get it as one row with the one column `status`.
    Status(String),
    Rows(ResultSet),
}

impl Outcome {
    pub(crate) fn executed() -> Outcome {
        Outcome::Status("Statement executed successfully.".into())
    }

    /// The sums of its integer columns, which is how DML and COPY count, and itself again. It reads all the rows.
    pub fn counts(self) -> Result<(Vec<(String, i64)>, Outcome)> {
        let Outcome::Rows(ResultSet { columns, batches }) = self else { return Ok((Vec::new(), self)) };
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let sum = |place: usize| -> i64 {
            let arrays = batches.iter().filter_map(|batch| batch.column(place).as_primitive_opt::<Int64Type>());
            arrays.flatten().flatten().fold(0, i64::saturating_add)
        };
        let counts =
            columns.columns.iter().enumerate().map(|(place, column)| (column.name.clone(), sum(place))).collect();
        Ok((counts, Outcome::Rows(ResultSet { columns, batches: Box::new(batches.into_iter().map(Ok)) })))
    }

    /// `None` unless the counts are those of DML or COPY.
    pub(crate) fn changed_rows(counts: &[(String, i64)]) -> Option<u64> {
        let is_of_rows =
            |name: &str| name.starts_with("number of rows") || matches!(name, "rows_loaded" | "rows_unloaded");
        counts
            .iter()
            .filter(|(name, _)| is_of_rows(name))
            .map(|(_, count)| count.cast_unsigned())
            .reduce(u64::saturating_add)
    }

    /// With the columns of another listing of the same items.
    pub(crate) fn beside(self, other: Outcome) -> Result<Outcome> {
        let [own, other] = [self.supplied()?, other.supplied()?];
        let columns = Schema::of(
            own.columns.columns.into_iter().chain(other.columns.columns).map(|own| (own.name, own.sql_type)),
        );
        let arrays = own.batches.iter().chain(&other.batches).flat_map(RecordBatch::columns).cloned().collect();
        let batch = RecordBatch::try_new(Arc::new(columns.arrow_schema()), arrays).map_err(Error::internal);
        Ok(Outcome::Rows(ResultSet { columns, batches: Box::new(iter::once(batch)) }))
    }

    /// As the rows of a table in a query.
    pub(crate) fn supplied(self) -> Result<firn_query::SuppliedRows> {
        let ResultSet { columns, batches } = self.into_rows();
        Ok(firn_query::SuppliedRows { columns, batches: batches.collect::<Result<_>>()? })
    }

    pub fn into_rows(self) -> ResultSet {
        match self {
            Outcome::Status(status) => Listing::of(&[status]).text("status", Clone::clone).into_rows(),
            Outcome::Rows(rows) => rows,
        }
    }
}

/// A query may still be running behind this, so a later batch can fail. Dropping it stops the query.
pub struct ResultSet {
    /// Names may repeat.
    pub columns: Schema,
    /// Each has the Arrow types of `columns`.
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl ResultSet {
    /// Undoes [`Outcome::into_rows`] for a status.
    pub fn into_status(mut self) -> Result<Outcome> {
        let row = self.batches.next().transpose()?;
        let text = row.as_ref().and_then(|row| row.columns().first()?.as_string_opt::<i32>()?.iter().next()?);
        text.map(|text| Outcome::Status(text.to_owned())).ok_or_else(|| Error::internal("a status with no text"))
    }
}

/// Builds a result with one row for each item, a column at a time.
pub(crate) struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(String, SqlType)>,
    arrays: Vec<ArrayRef>,
}

impl<'a, T> Listing<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Listing { items, columns: Vec::new(), arrays: Vec::new() }
    }

    pub fn text<S: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> S) -> Self {
        self.optional_text(name, |item| Some(value(item)))
    }

    pub fn optional_text<S: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> Option<S>) -> Self {
        let array: StringArray = self.items.iter().map(value).collect();
        self.column(name, SqlType::VARCHAR, Arc::new(array))
    }

    /// A column that Snowflake has, about something that does not vary in firn.
    pub fn fixed(self, name: &str, value: impl Into<Option<&'static str>>) -> Self {
        let value = value.into();
        self.optional_text(name, |_| value)
    }

    /// `Y` or `N`.
    pub fn flag(self, name: &str, value: impl Fn(&'a T) -> bool) -> Self {
        self.text(name, |item| if value(item) { "Y" } else { "N" })
    }

    pub fn count<N: Into<Option<u64>>>(self, name: &str, value: impl Fn(&'a T) -> N) -> Self {
        let count = |item| value(item).into().map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        let array: Int64Array = self.items.iter().map(count).collect();
        self.column(name, SqlType::Integer, Arc::new(array))
    }

    pub fn integer<N: Into<Option<i64>>>(self, name: &str, value: impl Fn(&'a T) -> N) -> Self {
        let array: Int64Array = self.items.iter().map(|item| value(item).into()).collect();
        self.column(name, SqlType::Integer, Arc::new(array))
    }

    pub fn float(self, name: &str, value: impl Fn(&'a T) -> Option<f64>) -> Self {
        let array: Float64Array = self.items.iter().map(value).collect();
        self.column(name, SqlType::Float, Arc::new(array))
    }

    pub fn boolean(self, name: &str, value: impl Fn(&'a T) -> bool) -> Self {
        let array: BooleanArray = self.items.iter().map(|item| Some(value(item))).collect();
        self.column(name, SqlType::Boolean, Arc::new(array))
    }

    pub fn instant<I: Into<Option<DateTime<Utc>>>>(self, name: &str, value: impl Fn(&'a T) -> I) -> Self {
        self.time(name, SqlType::TIMESTAMP_LTZ, value)
    }

    /// Without a zone, it is in UTC.
    pub fn time<I: Into<Option<DateTime<Utc>>>>(
        self,
        name: &str,
        sql_type: SqlType,
        value: impl Fn(&'a T) -> I,
    ) -> Self {
        let packed = |item| value(item).into().map(|instant| firn_types::Timestamp::from(instant).pack());
        let array: Decimal128Array = self.items.iter().map(packed).collect();
        self.column(name, sql_type, Arc::new(array.with_data_type(sql_type.arrow_type())))
    }

    /// Each value must be a JSON array.
    pub fn array(self, name: &str, value: impl Fn(&'a T) -> serde_json::Value) -> Self {
        self.document(name, SqlType::Array, |item| Some(value(item)))
    }

    pub fn document(self, name: &str, sql_type: SqlType, value: impl Fn(&'a T) -> Option<serde_json::Value>) -> Self {
        let packed = |item| {
            let (json, mut packed) = (value(item)?.to_string(), Vec::new());
            firn_formats::json::parse(json.as_bytes(), &mut Builder::default(), &mut packed).ok().map(|()| packed)
        };
        let array: BinaryArray = self.items.iter().map(packed).collect();
        self.column(name, sql_type, Arc::new(array))
    }

    pub fn finish(self) -> Outcome {
        Outcome::Rows(self.into_rows())
    }

    fn column(mut self, name: &str, sql_type: SqlType, array: ArrayRef) -> Self {
        self.columns.push((name.to_owned(), sql_type));
        self.arrays.push(array);
        self
    }

    fn into_rows(self) -> ResultSet {
        let columns = Schema::of(self.columns);
        let batch = RecordBatch::try_new(Arc::new(columns.arrow_schema()), self.arrays).map_err(Error::internal);
        ResultSet { columns, batches: Box::new(iter::once(batch)) }
    }
}
