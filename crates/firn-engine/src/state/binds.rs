//! The values that a client sends beside a statement.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Decimal128Type, Int64Type};
use firn_query::SuppliedRows;
use firn_syntax::sqlparser::ast::SetExpr;
use firn_syntax::{Bind, Insert, StageRef};
use firn_types::{Code, Error, Result, Schema, SqlType, Zone};

const BATCH_ROWS: usize = 8192;

/// Each name has a value for each run of the statement.
#[derive(Clone, Default)]
pub struct Binds {
    values: BTreeMap<String, (ArrayRef, SqlType)>,
    /// The run in hand, or `None` if one INSERT takes them all.
    row: Option<usize>,
    /// Other readings of a name's text, for where an INSERT puts it straight into a column of such a type.
    readings: Vec<(String, ArrayRef, SqlType)>,
    /// The results so far of a chain of statements.
    pub(crate) piped: Vec<SuppliedRows>,
    /// The staged script that the statement is in.
    pub(crate) script: Option<StageRef>,
}

impl Binds {
    pub fn new(values: impl IntoIterator<Item = (String, (ArrayRef, SqlType))>) -> Result<Binds> {
        let values = values.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect();
        let binds = Binds { values, row: Some(0), ..Binds::default() };
        match binds.values.values().all(|(array, _)| array.len() == binds.rows()) {
            true => Ok(binds),
            false => Err(Error::compilation(Code::INVALID_VALUE, "the bound arrays differ in length, or are empty")),
        }
    }

    /// Those of a statement with `count` marks, after `skipped` of earlier ones in the same request.
    pub fn part(&self, skipped: usize, count: usize) -> Binds {
        let renamed = |name: &String| {
            Some(name.parse::<usize>().ok()?.checked_sub(skipped)?).filter(|own| (1..=count).contains(own))
        };
        let values = self.values.iter().filter_map(|(name, value)| Some((renamed(name)?.to_string(), value.clone())));
        let readings = self
            .readings
            .iter()
            .filter_map(|(name, array, own)| Some((renamed(name)?.to_string(), array.clone(), *own)));
        Binds { values: values.collect(), readings: readings.collect(), ..self.clone() }
    }

    pub fn has_same_values(&self, other: &Binds) -> bool {
        self.values == other.values
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn add_reading(&mut self, name: &str, (array, sql_type): (ArrayRef, SqlType)) {
        self.readings.push((name.to_uppercase(), array, sql_type));
    }

    pub(crate) fn has_readings(&self) -> bool {
        self.row.is_none() && !self.readings.is_empty()
    }

    /// Takes the readings that suit the columns of `table`, which `insert` names.
    pub(crate) fn suit(&mut self, insert: &Insert, table: &Schema) {
        let kind = |sql_type: SqlType| {
            (discriminant(&sql_type), matches!(sql_type, SqlType::Timestamp { zone: Zone::Ntz, .. }))
        };
        let SetExpr::Select(select) = &*insert.source.body else { return };
        for (place, item) in select.projection.iter().enumerate() {
            let target = insert.columns.get(place).map_or(Some(place), |column| table.position(&column.name));
            let target = target.and_then(|place| table.columns.get(place)).map(|column| kind(column.sql_type));
            let number = item.to_string().strip_prefix('$').and_then(|number| number.parse::<usize>().ok());
            let name = number.and_then(|number| self.values.keys().nth(number.checked_sub(1)?)).cloned();
            let suits = |(own, _, sql_type): &&(String, _, SqlType)| {
                Some(own) == name.as_ref() && Some(kind(*sql_type)) == target
            };
            if let Some((name, array, sql_type)) = self.readings.iter().find(suits) {
                self.values.insert(name.clone(), (array.clone(), *sql_type));
            }
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.values.values().next().map_or(1, |(array, _)| array.len().max(1))
    }

    pub(crate) fn turn_to(&mut self, row: Option<usize>) {
        self.row = row;
    }

    pub(crate) fn token(&self, name: &str) -> Option<Bind> {
        let (array, sql_type) = self.values.get(name)?;
        let is_null = |array: &ArrayRef| array.null_count() == array.len();
        Some(match (self.row, sql_type) {
            // A NULL has no type, and so suits any column.
            (None, _) if is_null(array) && !self.values.values().all(|(array, _)| is_null(array)) => Bind::Null,
            (None, _) => Bind::Column(1 + self.values.keys().position(|known| known == name)?),
            (Some(row), _) if array.is_null(row) => Bind::Null,
            (Some(row), SqlType::Varchar { .. }) => Bind::Text(array.as_string::<i32>().value(row).to_owned()),
            (Some(row), SqlType::Integer) => {
                array.as_primitive::<Int64Type>().value(row).try_into().map_or(Bind::Other, Bind::Count)
            }
            (Some(row), SqlType::Number { scale: 0, .. }) => {
                let count = i64::try_from(array.as_primitive::<Decimal128Type>().value(row)).ok();
                count.and_then(|count| count.try_into().ok()).map_or(Bind::Other, Bind::Count)
            }
            _ => Bind::Other,
        })
    }

    pub(crate) fn value(&self, name: &str) -> Option<(ArrayRef, SqlType)> {
        let (array, sql_type) = self.values.get(name)?;
        Some((array.slice(self.row?, 1), *sql_type))
    }

    pub(crate) fn table(&self) -> Result<SuppliedRows> {
        let columns = Schema::of(self.values.iter().map(|(name, (_, sql_type))| (name.clone(), *sql_type)));
        let arrays = self.values.values().map(|(array, _)| array.clone()).collect();
        let all = RecordBatch::try_new(Arc::new(columns.arrow_schema()), arrays)
            .map_err(|_| Error::compilation(Code::INVALID_VALUE, "the statement has no bound values"))?;
        let batch = |start: usize| all.slice(start, BATCH_ROWS.min(all.num_rows() - start));
        Ok(SuppliedRows { columns, batches: (0..all.num_rows()).step_by(BATCH_ROWS).map(batch).collect() })
    }
}
