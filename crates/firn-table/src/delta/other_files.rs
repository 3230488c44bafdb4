//! Data files that other Delta writers add. They have none of firn's statistics, and need not hold the partition columns.

use delta_kernel::expressions::Scalar;
use delta_kernel::schema::PrimitiveType;
use firn_types::{Column, ColumnStats, DataFile, Error, Result, Schema, SqlType, Value, Zone};
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};

use super::actions::{Add, CommitInfo, Metadata, decode_path};
use super::stats;
use crate::store::Store;

/// The partition values that must be taken from the log, of the columns with these ids. Each is its column's lower bound.
pub fn unstored_partition_values<'a>(file: &'a DataFile, ids: &[i32]) -> impl Iterator<Item = &'a ColumnStats> {
    file.columns.iter().filter(|stats| stats.compressed_size == 0 && ids.contains(&stats.id))
}

impl CommitInfo {
    pub fn is_by_firn(&self) -> bool {
        self.engine_info.starts_with("firn/")
    }
}

impl Add {
    /// Like [`Add::to_data_file`], whoever wrote the file.
    pub fn resolve(&self, store: &Store, schema: &Schema, metadata: &Metadata) -> Result<DataFile> {
        if self.tags.as_ref().is_some_and(|tags| tags.contains_key(stats::TAG)) && self.stats.is_some() {
            return self.to_data_file(schema);
        }
        let path = decode_path(&self.path);
        if path.starts_with('/') || url::Url::parse(&self.path).is_ok() || path.split('/').any(|part| part == "..") {
            let path = firn_store::redacted(&path);
            return Err(Error::unsupported(format_args!(
                "the data file {path}, which is not named from the table's folder"
            )));
        }
        let rows = match self.stats.as_deref().and_then(stats::rows) {
            Some(rows) => rows,
            None => rows_in_footer(store, &path, self.size)?,
        };
        let partitions = schema.columns.iter().filter(|column| metadata.partition_columns.contains(&column.name));
        let columns = partitions.map(|column| self.partition_stats(column, rows)).collect::<Result<_>>()?;
        Ok(DataFile { path, size: self.size, rows, columns, ..DataFile::default() })
    }

    fn partition_stats(&self, column: &Column, rows: u64) -> Result<ColumnStats> {
        let text = self.partition_values.get(&column.name).and_then(Option::as_deref).filter(|text| !text.is_empty());
        let Some(text) = text else { return Ok(ColumnStats { id: column.id, nulls: rows, ..ColumnStats::default() }) };
        let value = parse(text, column.sql_type).ok_or_else(|| {
            let cause =
                format_args!("its value '{text}' of the partition column {} is no {}", column.name, column.sql_type);
            Error::storage(format_args!("read '{}'", decode_path(&self.path)), cause)
        })?;
        Ok(ColumnStats { id: column.id, lower: Some(value.clone()), upper: Some(value), ..ColumnStats::default() })
    }
}

/// As Delta readers do, which take a timestamp with no offset for UTC.
fn parse(text: &str, sql_type: SqlType) -> Option<Value> {
    let delta_type = match sql_type {
        SqlType::Boolean => PrimitiveType::Boolean,
        SqlType::Integer => PrimitiveType::Long,
        SqlType::Number { precision, scale } => PrimitiveType::decimal(precision, scale).ok()?,
        SqlType::Varchar { .. } => PrimitiveType::String,
        SqlType::Date => PrimitiveType::Date,
        SqlType::Timestamp { zone: Zone::Ntz, .. } => PrimitiveType::TimestampNtz,
        SqlType::Timestamp { .. } => PrimitiveType::Timestamp,
        _ => return None,
    };
    Some(match delta_type.parse_scalar(text).ok()? {
        Scalar::Boolean(value) => Value::Boolean(value),
        Scalar::Long(value) => Value::Integer(value),
        Scalar::Decimal(value) => Value::Number(value.bits()),
        Scalar::String(text) => Value::Text(text),
        Scalar::Date(days) => Value::Date(days),
        Scalar::Timestamp(micros) | Scalar::TimestampNtz(micros) => Value::Timestamp(micros),
        _ => return None,
    })
}

/// Statistics are optional in Delta, and the count of rows is not in Iceberg.
fn rows_in_footer(store: &Store, path: &str, size: u64) -> Result<u64> {
    let damaged = || store.damaged(path, "it has no Parquet footer");
    let end = size.checked_sub(8).ok_or_else(damaged)?;
    let tail = FooterTail::try_from(&store.read_range(path, end..size)?[..]).map_err(|_| damaged())?;
    let start = end.checked_sub(tail.metadata_length() as u64).ok_or_else(damaged)?;
    let footer = ParquetMetaDataReader::decode_metadata(&store.read_range(path, start..end)?).map_err(|_| damaged())?;
    Ok(footer.row_groups().iter().map(|group| group.num_rows().max(0).cast_unsigned()).sum())
}
