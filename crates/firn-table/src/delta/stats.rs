//! A data file's statistics in the log, in two forms.
//!
//! Delta's own form is for other readers, which skip files by it: a bound that it cannot hold safely is widened or left
//! out. The `firn.stats` tag is exact, and is what firn and the Iceberg mirror read.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Datelike, NaiveDate};
use firn_types::{Column, ColumnStats, DataFile, Error, Result, Schema, SqlType, Value, Zone};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::iceberg::bounds;

pub(super) const TAG: &str = "firn.stats";
/// The ids of the columns that have nanoseconds, if any do.
pub(super) const NANOS_TAG: &str = "firn.nanos";

/// Field id, NULLs, NaNs, compressed bytes, and the bounds in Iceberg's binary form, as hex.
type Tagged = (i32, u64, u64, u64, Option<String>, Option<String>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stats<'a> {
    num_records: u64,
    min_values: BTreeMap<&'a str, Box<RawValue>>,
    max_values: BTreeMap<&'a str, Box<RawValue>>,
    null_count: BTreeMap<&'a str, u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

pub(super) fn for_readers(file: &DataFile, schema: &Schema) -> Result<String> {
    let columns = by_id(schema);
    let mut stats = Stats { num_records: file.rows, ..Stats::default() };
    for found in &file.columns {
        let Some(column) = columns.get(&found.id) else { continue };
        stats.null_count.insert(&column.name, found.nulls);
        // Spark sorts NaN above every number and others do not, so no bound suits them all.
        if found.nans == 0 {
            let json = |value: &Option<Value>, side| {
                let text = bound(value.as_ref()?, column.sql_type, side)?;
                Some((column.name.as_str(), RawValue::from_string(text).ok()?))
            };
            stats.min_values.extend(json(&found.lower, Side::Lower));
            stats.max_values.extend(json(&found.upper, Side::Upper));
        }
    }
    serde_json::to_string(&stats).map_err(Error::internal)
}

/// A file's value of a partition column, in Delta's spelling.
pub(super) fn partition_value(file: &DataFile, column: &Column) -> Result<Option<String>> {
    let stats = file.columns.iter().find(|stats| stats.id == column.id);
    let text = |value: &Value| match (value, column.sql_type) {
        (Value::Text(text), _) => Some(text.clone()),
        (Value::Timestamp(micros), SqlType::Timestamp { zone, .. }) => {
            // Without the Z, Spark would read an instant in its session's time zone.
            let format = if zone == Zone::Ntz { "%Y-%m-%d %H:%M:%S%.6f" } else { "%Y-%m-%dT%H:%M:%S%.6fZ" };
            Some(DateTime::from_timestamp_micros(*micros)?.format(format).to_string())
        }
        _ => Some(bound(value, column.sql_type, Side::Lower)?.trim_matches('"').to_owned()),
    };
    match stats {
        Some(stats) if stats.nulls == file.rows => Ok(None),
        Some(ColumnStats { nulls: 0, lower: Some(value), upper, .. })
            if upper.as_ref() == Some(value)
                && let Some(text) = text(value) =>
        {
            Ok(Some(text))
        }
        _ => Err(Error::internal(format!("a file with more than one value of {}", column.name))),
    }
}

pub(super) fn rows(stats: &str) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: u64,
    }
    serde_json::from_str::<Count>(stats).ok().map(|count| count.num_records)
}

pub(super) fn to_tag(columns: &[ColumnStats]) -> Result<String> {
    let hex = |value: &Option<Value>| value.as_ref().map(|value| hex::encode(bounds::encode(value)));
    let tagged =
        |c: &ColumnStats| -> Tagged { (c.id, c.nulls, c.nans, c.compressed_size, hex(&c.lower), hex(&c.upper)) };
    serde_json::to_string(&columns.iter().map(tagged).collect::<Vec<_>>()).map_err(Error::internal)
}

pub(super) fn from_tag(tag: &str, nanos: &[i32], schema: &Schema) -> Option<Vec<ColumnStats>> {
    let columns = by_id(schema);
    let tagged: Vec<Tagged> = serde_json::from_str(tag).ok()?;
    let stats = tagged.into_iter().filter_map(|(id, nulls, nans, compressed_size, lower, upper)| {
        let sql_type = columns.get(&id)?.sql_type;
        let value = |text: Option<String>| bounds::decode(hex::decode(text?).ok()?, sql_type);
        Some(ColumnStats {
            id,
            nulls,
            nans,
            compressed_size,
            lower: value(lower),
            upper: value(upper),
            has_nanos: nanos.contains(&id),
        })
    });
    Some(stats.collect())
}

fn by_id(schema: &Schema) -> HashMap<i32, &Column> {
    schema.columns.iter().map(|column| (column.id, column)).collect()
}

/// A bound as JSON text.
fn bound(value: &Value, sql_type: SqlType, side: Side) -> Option<String> {
    match (value, sql_type) {
        (Value::Boolean(value), _) => Some(value.to_string()),
        (Value::Integer(value) | Value::Time(value), _) => Some(value.to_string()),
        (Value::Number(digits), SqlType::Number { scale, .. }) => Some(decimal(*digits, scale.into())),
        (Value::Float(value), _) if *value == 0.0 => Some(if side == Side::Lower { "-0.0" } else { "0.0" }.to_owned()),
        (Value::Float(value), _) if value.is_finite() => serde_json::to_string(value).ok(),
        (Value::Text(text), _) => serde_json::to_string(text).ok(),
        (Value::Date(days), _) => {
            NaiveDate::from_epoch_days(*days).filter(has_plain_year).map(|date| format!("\"{date}\""))
        }
        (Value::Timestamp(micros), SqlType::Timestamp { zone, .. }) => {
            let millis = micros.div_euclid(1000) + i64::from(side == Side::Upper && micros % 1000 != 0);
            let time = DateTime::from_timestamp_millis(millis).filter(has_plain_year)?;
            let suffix = if zone == Zone::Ntz { "" } else { "Z" };
            Some(format!("\"{}{suffix}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f")))
        }
        _ => None,
    }
}

/// Readers disagree on how to spell other years.
fn has_plain_year(date: &impl Datelike) -> bool {
    (1..=9999).contains(&date.year())
}

fn decimal(digits: i128, scale: usize) -> String {
    let sign = if digits < 0 { "-" } else { "" };
    let text = format!("{:0>width$}", digits.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = text.split_at(text.len() - scale);
    if scale == 0 { format!("{sign}{whole}") } else { format!("{sign}{whole}.{fraction}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_hold_or_are_left_out() {
        let number = |scale| SqlType::Number { precision: 38, scale };
        let (ntz, ltz) = (SqlType::TIMESTAMP_NTZ, SqlType::TIMESTAMP_LTZ);
        let nines = "9".repeat(38);
        #[rustfmt::skip]
        let cases = [
            (Value::Integer(i64::MIN), SqlType::Integer, "-9223372036854775808", "-9223372036854775808"),
            (Value::Number(10_i128.pow(38) - 1), number(0), &nines, &nines),
            (Value::Number(-5), number(3), "-0.005", "-0.005"),
            (Value::Number(1200), number(2), "12.00", "12.00"),
            (Value::Float(0.0), SqlType::Float, "-0.0", "0.0"),
            (Value::Float(-0.0), SqlType::Float, "-0.0", "0.0"),
            (Value::Float(f64::INFINITY), SqlType::Float, "", ""),
            (Value::Text("a\"\n".into()), SqlType::VARCHAR, r#""a\"\n""#, r#""a\"\n""#),
            (Value::Binary(vec![1]), SqlType::BINARY, "", ""),
            (Value::Date(-719_162), SqlType::Date, "\"0001-01-01\"", "\"0001-01-01\""),
            (Value::Date(-719_163), SqlType::Date, "", ""),
            (Value::Timestamp(1), ntz, "\"1970-01-01T00:00:00.000\"", "\"1970-01-01T00:00:00.001\""),
            (Value::Timestamp(-1), ltz, "\"1969-12-31T23:59:59.999Z\"", "\"1970-01-01T00:00:00.000Z\""),
            (Value::Timestamp(2000), ntz, "\"1970-01-01T00:00:00.002\"", "\"1970-01-01T00:00:00.002\""),
            (Value::Timestamp(253_402_300_799_999_999), ntz, "\"9999-12-31T23:59:59.999\"", ""),
            (Value::Timestamp(i64::MAX), ntz, "", ""),
        ];
        for (value, sql_type, lower, upper) in cases {
            let found = [Side::Lower, Side::Upper].map(|side| bound(&value, sql_type, side).unwrap_or_default());
            assert_eq!(found, [lower, upper], "{value:?}");
        }
    }

    #[test]
    fn a_column_with_nan_has_no_bounds() {
        let bound = Some(Value::Float(1.0));
        let stats = ColumnStats {
            id: 1,
            nulls: 1,
            nans: 1,
            compressed_size: 9,
            lower: bound.clone(),
            upper: bound,
            has_nanos: false,
        };
        let file = DataFile { path: "f".into(), size: 9, rows: 3, columns: vec![stats], ..DataFile::default() };
        let json = for_readers(&file, &Schema::of([("F", SqlType::Float)])).unwrap();
        assert_eq!(json, r#"{"numRecords":3,"minValues":{},"maxValues":{},"nullCount":{"F":1}}"#);
    }
}
