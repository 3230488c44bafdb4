//! A result as Snowflake describes it, and as JSON, where every value is a string.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type};
use chrono_tz::Tz;
use firn_types::convert::OutputFormats;
use firn_types::variant::Variant;
use firn_types::{Column, Error, Result, SqlType, Timestamp, Zone, display};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::arrow_form;
use crate::spool::{Spool, batches_of};

/// How a chunk is sent.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    /// As it is kept, for firn's own client.
    Native,
    Arrow,
    /// Rows with commas between them, and no brackets around them.
    Json,
    /// The same with booleans as words, and NULL too unless it `has_nulls`.
    SqlApi {
        has_nulls: bool,
    },
}

pub(crate) fn chunk(spool: &Spool, number: usize, form: Form, zone: Tz) -> Result<Vec<u8>> {
    match form {
        Form::Native => spool.stream(number),
        Form::Arrow => arrow_form::stream(spool, &batches_of(&spool.stream(number)?)?, zone),
        Form::Json | Form::SqlApi { .. } => json_chunk(spool, number, form, zone, &OutputFormats::default()),
    }
}

fn json_chunk(spool: &Spool, number: usize, form: Form, zone: Tz, output: &OutputFormats) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    for batch in batches_of(&spool.stream(number)?)? {
        for row in 0..batch.num_rows() {
            let cells = spool.columns.columns.iter().zip(batch.columns());
            let cells: Vec<_> =
                cells.map(|(column, array)| cell(array, row, column.sql_type, form, zone, output)).collect();
            json.extend((!json.is_empty()).then_some(b','));
            serde_json::to_writer(&mut json, &cells).map_err(Error::internal)?;
        }
    }
    Ok(json)
}

/// A chunk as a JSON array.
pub(crate) fn rows(spool: &Spool, number: usize, form: Form, zone: Tz, output: &OutputFormats) -> Result<Value> {
    let rows = json_chunk(spool, number, form, zone, output)?;
    serde_json::from_slice(&[b"[", &rows[..], b"]"].concat()).map_err(Error::internal)
}

fn cell(
    array: &dyn Array,
    row: usize,
    sql_type: SqlType,
    form: Form,
    zone: Tz,
    output: &OutputFormats,
) -> Option<String> {
    if array.is_null(row) {
        return (form == Form::SqlApi { has_nulls: false }).then(|| "null".into());
    }
    let time = || Timestamp::unpack(array.as_primitive::<Decimal128Type>().value(row));
    let seconds = || display::number(time().nanos(), 9);
    let day = || array.as_primitive::<Date32Type>().value(row);
    Some(match sql_type {
        SqlType::Date if let Some(format) = output.chosen(sql_type) => {
            format.format(Timestamp::of_days(day().into()), None)
        }
        SqlType::Time { .. } | SqlType::Timestamp { .. } if let Some(format) = output.chosen(sql_type) => {
            format.format(time(), sql_type.is_instant().then_some(zone))
        }
        SqlType::Integer => array.as_primitive::<Int64Type>().value(row).to_string(),
        SqlType::Number { scale, .. } => display::number(array.as_primitive::<Decimal128Type>().value(row), scale),
        SqlType::Float => display::float(array.as_primitive::<Float64Type>().value(row)),
        SqlType::Boolean if form == Form::Json => u8::from(array.as_boolean().value(row)).to_string(),
        SqlType::Boolean => array.as_boolean().value(row).to_string(),
        SqlType::Varchar { .. } => array.as_string::<i32>().value(row).to_owned(),
        SqlType::Binary { .. } => display::binary(array.as_binary::<i32>().value(row)),
        SqlType::Date => day().to_string(),
        SqlType::Timestamp { zone: Zone::Tz, .. } => format!("{} {}", seconds(), biased_offset(time(), zone)),
        SqlType::Time { .. } | SqlType::Timestamp { .. } => seconds(),
        SqlType::Variant | SqlType::Object | SqlType::Array => {
            Variant::packed(array.as_binary::<i32>().value(row)).to_json(zone)
        }
    })
}

/// Its own offset or else the zone's, in minutes, plus a day.
pub(crate) fn biased_offset(time: Timestamp, zone: Tz) -> i32 {
    time.offset_in(Some(zone)) / 60 + 1440
}

/// Snowflake's name for a type, its precision and its scale. Times are always sent with nine decimals.
pub(crate) fn logical_type(sql_type: SqlType) -> (&'static str, Option<(u8, u8)>) {
    match sql_type {
        SqlType::Integer => ("FIXED", Some((38, 0))),
        SqlType::Number { precision, scale } => ("FIXED", Some((precision, scale))),
        SqlType::Float => ("REAL", None),
        SqlType::Boolean => ("BOOLEAN", None),
        SqlType::Varchar { .. } => ("TEXT", None),
        SqlType::Binary { .. } => ("BINARY", None),
        SqlType::Date => ("DATE", None),
        SqlType::Time { .. } => ("TIME", Some((0, 9))),
        SqlType::Timestamp { zone: Zone::Ntz, .. } => ("TIMESTAMP_NTZ", Some((0, 9))),
        SqlType::Timestamp { zone: Zone::Ltz, .. } => ("TIMESTAMP_LTZ", Some((0, 9))),
        SqlType::Timestamp { zone: Zone::Tz, .. } => ("TIMESTAMP_TZ", Some((0, 9))),
        SqlType::Variant => ("VARIANT", None),
        SqlType::Object => ("OBJECT", None),
        SqlType::Array => ("ARRAY", None),
    }
}

pub(crate) fn row_type(spool: &Spool) -> Value {
    let describe = |column: &Column| {
        let (name, digits) = logical_type(column.sql_type);
        let length = if let SqlType::Varchar { length, .. } | SqlType::Binary { length } = column.sql_type {
            Some(length)
        } else {
            None
        };
        json!({
            "name": column.name,
            "type": name.to_lowercase(),
            "nullable": column.nullable,
            "precision": digits.map(|(precision, _)| precision),
            "scale": digits.map(|(_, scale)| scale),
            "length": length,
            "byteLength": length,
            "database": "",
            "schema": "",
            "table": "",
            "collation": Some(column.sql_type.collation()).filter(|own| !own.is_none()),
        })
    };
    spool.columns.columns.iter().map(describe).collect()
}

/// What dbt and the SQL API's users read of DML.
pub(crate) fn stats(counts: &[(String, i64)]) -> Option<Value> {
    let count = |what: &str| {
        counts.iter().find(|(name, _)| name.strip_prefix("number of ") == Some(what)).map(|(_, count)| *count)
    };
    let [inserted, updated, deleted, duplicates] =
        ["rows inserted", "rows updated", "rows deleted", "multi-joined rows updated"].map(count);
    inserted.or(updated).or(deleted)?;
    let [inserted, updated, deleted, duplicates] =
        [inserted, updated, deleted, duplicates].map(Option::unwrap_or_default);
    Some(
        json!({ "numRowsInserted": inserted, "numRowsUpdated": updated, "numRowsDeleted": deleted, "numDmlDuplicates": duplicates }),
    )
}
