//! The columns that Snowflake documents for each listing, in its order. Tools select them by name or by place.
//!
//! `layouts.txt` has a paragraph for each: its title, and then its columns, each with its type unless that is text.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use firn_types::{Error, Result, Schema, SqlType};

use super::{Outcome, ResultSet};

const LAYOUTS: &str = include_str!("layouts.txt");

/// What does not vary in firn. Any other column that a listing lacks is NULL.
#[rustfmt::skip]
const CONSTANTS: &[(&str, &[&str])] = &[
    ("ROLE", &["owner_role_type", "OWNER_ROLE_TYPE", "GRANTED_BY_ROLE_TYPE"]),
    ("OFF", &["search_optimization"]),
    ("N", &["is_immutable", "is_interactive", "is_external_function", "is_memoizable", "is_data_metric", "valid_for_clustering"]),
    ("false", &["invalid", "snowflake_lock", "ext_authn_duo", "has_mfa", "has_workload_identity", "enable_query_acceleration"]),
    ("NO", &["IS_HYBRID", "IS_IMMUTABLE", "IS_SELF_REFERENCING", "IS_UPDATABLE", "INSERTABLE_INTO", "CYCLE_OPTION"]),
    ("NO", &["IS_EXTERNAL", "IS_MEMOIZABLE", "IS_DATA_METRIC", "IS_AGGREGATE", "IS_DEFERRABLE", "ENFORCED"]),
    ("YES", &["IS_TYPED", "INITIALLY_DEFERRED"]),
    ("NONE", &["CHECK_OPTION"]),
    ("FULL", &["MATCH_OPTION"]),
];

fn sql_type(name: &str) -> SqlType {
    match name {
        "number" => SqlType::Integer,
        "float" => SqlType::Float,
        "boolean" => SqlType::Boolean,
        "time" => SqlType::TIMESTAMP_LTZ,
        "variant" => SqlType::Variant,
        "array" => SqlType::Array,
        "object" => SqlType::Object,
        _ => SqlType::VARCHAR,
    }
}

fn filling(name: &str, sql_type: SqlType, rows: usize) -> ArrayRef {
    match CONSTANTS.iter().find(|(_, names)| sql_type == SqlType::VARCHAR && names.contains(&name)) {
        Some((text, _)) => Arc::new(StringArray::from(vec![*text; rows])),
        None => new_null_array(&sql_type.arrow_type(), rows),
    }
}

impl Outcome {
    /// With every column of the layout of this title, if there is one. Those that only firn has come last.
    pub(crate) fn laid_out(self, title: &str) -> Result<Outcome> {
        let layout = LAYOUTS.split("\n\n").find_map(|paragraph| paragraph.strip_prefix(title)?.strip_prefix('\n'));
        let Some(layout) = layout else { return Ok(self) };
        let ResultSet { columns: own, batches } = self.into_rows();
        let documented = layout.split_whitespace().map(|entry| entry.split_once(':').unwrap_or((entry, "")));
        let mut columns: Vec<_> = documented.map(|(name, kind)| (name.to_owned(), sql_type(kind))).collect();
        for column in &own.columns {
            match columns.iter_mut().find(|(name, _)| *name == column.name) {
                Some((_, sql_type)) => *sql_type = column.sql_type,
                None => columns.push((column.name.clone(), column.sql_type)),
            }
        }
        let columns = Schema::of(columns);
        let (all, schema) = (columns.columns.clone(), Arc::new(columns.arrow_schema()));
        let lay_out = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let array = |column: &firn_types::Column| match own.position(&column.name) {
                Some(place) => batch.column(place).clone(),
                None => filling(&column.name, column.sql_type, batch.num_rows()),
            };
            RecordBatch::try_new(schema.clone(), all.iter().map(array).collect()).map_err(Error::internal)
        };
        Ok(Outcome::Rows(ResultSet { columns, batches: Box::new(batches.map(lay_out)) }))
    }
}
