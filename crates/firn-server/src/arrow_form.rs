//! A chunk in the Arrow types that Snowflake's drivers expect. Arrow's own timestamps, or a field without its
//! `logicalType`, crash them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{Decimal128Type, Field, Int32Type, Int64Type, Schema};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use chrono_tz::Tz;
use firn_types::variant::Variant;
use firn_types::{Column, Error, Result, SqlType, Timestamp, Zone};

use crate::cells::{biased_offset, logical_type};
use crate::spool::Spool;

/// pandas makes floats of scaled integers, and a float holds 15 digits.
const EXACT_AS_FLOAT: u128 = 1_000_000_000_000_000;

pub(crate) fn stream(spool: &Spool, batches: &[RecordBatch], zone: Tz) -> Result<Vec<u8>> {
    let mut writer = None;
    let mut write = |batch: &RecordBatch| {
        let columns = spool.columns.columns.iter().zip(batch.columns()).zip(&spool.magnitudes);
        let arrays = columns.map(|((column, array), largest)| converted(array, column.sql_type, *largest, zone));
        let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        let schema = Schema::new(spool.columns.columns.iter().zip(&arrays).map(field).collect::<Vec<_>>());
        let writer = match &mut writer {
            Some(writer) => writer,
            none => none.insert(StreamWriter::try_new(Vec::new(), &schema)?),
        };
        writer.write(&RecordBatch::try_new(Arc::new(schema), arrays)?)
    };
    batches.iter().try_for_each(&mut write).map_err(Error::internal)?;
    writer.map_or(Ok(Vec::new()), StreamWriter::into_inner).map_err(Error::internal)
}

fn field((column, array): (&Column, &ArrayRef)) -> Field {
    let (name, digits) = logical_type(column.sql_type);
    let (precision, scale) = digits.unwrap_or_default();
    let bytes = if name.starts_with("TIMESTAMP") { 16 } else { 0 };
    let metadata = [
        ("logicalType", name.to_owned()),
        ("precision", precision.to_string()),
        ("scale", scale.to_string()),
        ("byteLength", bytes.to_string()),
    ];
    Field::new(&column.name, array.data_type().clone(), true)
        .with_metadata(metadata.map(|(key, value)| (key.to_owned(), value)).into())
}

fn converted(array: &ArrayRef, sql_type: SqlType, largest: u128, zone: Tz) -> Result<ArrayRef, ArrowError> {
    Ok(match sql_type {
        SqlType::Number { scale, .. } if largest < if scale == 0 { 1 << 63 } else { EXACT_AS_FLOAT } => {
            Arc::new(array.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(|digits| digits as i64))
        }
        SqlType::Time { .. } => Arc::new(
            array
                .as_primitive::<Decimal128Type>()
                .unary::<_, Int64Type>(|packed| Timestamp::unpack(packed).nanos() as i64),
        ),
        SqlType::Timestamp { zone: kind, .. } => {
            let times = array.as_primitive::<Decimal128Type>();
            let epoch: Int64Array = times.unary(|packed| Timestamp::unpack(packed).seconds());
            let fraction: Int32Array = times.unary(|packed| Timestamp::unpack(packed).fraction().cast_signed());
            let mut parts: Vec<(&str, ArrayRef)> = vec![("epoch", Arc::new(epoch)), ("fraction", Arc::new(fraction))];
            if kind == Zone::Tz {
                let offsets = times.unary::<_, Int32Type>(|packed| biased_offset(Timestamp::unpack(packed), zone));
                parts.push(("timezone", Arc::new(offsets)));
            }
            let (fields, parts): (Vec<_>, _) =
                parts.into_iter().map(|(name, part)| (Field::new(name, part.data_type().clone(), true), part)).unzip();
            Arc::new(StructArray::try_new(fields.into(), parts, array.nulls().cloned())?)
        }
        SqlType::Variant | SqlType::Object | SqlType::Array => {
            let texts = array.as_binary::<i32>().iter().map(|bytes| Some(Variant::packed(bytes?).to_json(zone)));
            Arc::new(texts.collect::<StringArray>())
        }
        _ => array.clone(),
    })
}
