//! Someone else's Delta table, through delta_kernel, which refuses the reader features that it does not know.

use delta_kernel::scan::state::ScanFile;
use delta_kernel::{Engine, SnapshotRef};
use firn_store::Location;
use firn_types::{Error, Result, SqlType};
use serde_json::Value as Json;

use super::{ForeignFile, ForeignTable, Stored, column, common_type, unknown_type};
use crate::delta::actions::{Metadata, decode_path};
use crate::delta::kernel::{self, Fallible};
use crate::store::Store;

/// At `version`, or else the newest.
pub fn read_delta(location: &Location, version: Option<u64>) -> Result<ForeignTable> {
    let store = Store::open(location, &Default::default())?;
    // This fails in firn's own words if the bucket or the keys are wrong.
    if store.list(crate::store::LOG, "0")?.is_empty() {
        return Err(Error::storage(format!("open the table at '{location}'"), "it has no Delta log"));
    }
    let (version, metadata, files, deleted) = kernel::with_snapshot(&store, version, list)?;
    let schema: Json =
        serde_json::from_str(&metadata.schema_string).map_err(|cause| store.damaged("_delta_log", cause))?;
    let mode = metadata.configuration.get("delta.columnMapping.mode").map_or("none", String::as_str);
    let field = |(place, field): (i32, &Json)| {
        let (name, mapping) = (field["name"].as_str().unwrap_or_default(), &field["metadata"]);
        let physical = mapping["delta.columnMapping.physicalName"].as_str().filter(|_| mode != "none").unwrap_or(name);
        let sql_type = sql_type(&field["type"], name, mode != "none")?;
        let id = mapping["delta.columnMapping.id"].as_i64().and_then(|id| i32::try_from(id).ok());
        let stored = match id.filter(|_| mode == "id") {
            _ if metadata.partition_columns.iter().any(|partition| partition == name) => {
                if matches!(sql_type, SqlType::Binary { .. }) {
                    return Err(Error::unsupported(format!("partitioning by the binary column {name}")));
                }
                let value =
                    |file: &ScanFile| file.partition_values.get(physical).filter(|text| !text.is_empty()).cloned();
                Stored::Partition(files.iter().map(value).collect())
            }
            Some(id) => Stored::Numbered { id, names: Vec::new(), is_partition: false },
            None => Stored::Named(physical.to_owned()),
        };
        Ok((column(place, name, sql_type, field["nullable"] != false), stored))
    };
    let columns = (1..).zip(schema["fields"].as_array().into_iter().flatten()).map(field).collect::<Result<_>>()?;
    let file = |(file, deleted): (&ScanFile, Vec<u64>)| {
        let (path, is_absolute) =
            (decode_path(&file.path), url::Url::parse(&file.path).is_ok() || file.path.starts_with('/'));
        let url = if is_absolute { path } else { store.address_of(&path) };
        let (size, rows) = (file.size.cast_unsigned(), file.stats.as_ref().map(|stats| stats.num_records));
        ForeignFile { url, size, rows, deleted, ..ForeignFile::default() }
    };
    Ok(ForeignTable { columns, files: files.iter().zip(deleted).map(file).collect(), deletes: Vec::new(), version })
}

/// A version, its files, and the positions in the deletion vector of each.
type Listed = (u64, Metadata, Vec<ScanFile>, Vec<Vec<u64>>);

fn list(snapshot: SnapshotRef, engine: &dyn Engine) -> Fallible<Listed> {
    let root = snapshot.table_root().clone();
    let metadata = serde_json::from_value(serde_json::to_value(snapshot.table_configuration().metadata())?)?;
    let (version, mut files) = (snapshot.version(), Vec::new());
    for part in snapshot.scan_builder().without_row_transforms().build()?.scan_metadata(engine)? {
        files = part?.visit_scan_files(files, |files, file| files.push(file))?;
    }
    files.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
    let deleted = files.iter().map(|file| Ok(file.dv_info.get_row_indexes(engine, &root)?.unwrap_or_default()));
    let deleted = deleted.collect::<Fallible<_>>()?;
    Ok((version, metadata, files, deleted))
}

fn sql_type(spelled: &Json, column: &str, is_mapped: bool) -> Result<SqlType> {
    match spelled.as_str() {
        None if is_mapped && spelled.to_string().contains("delta.columnMapping") => {
            Err(Error::unsupported(format!("column mapping inside the nested column {column}")))
        }
        None => Ok(SqlType::Variant),
        Some("integer" | "short" | "byte") => Ok(SqlType::Integer),
        Some(name) => delta_scalar_type(name).ok_or_else(|| unknown_type(column, name)),
    }
}

pub(crate) fn delta_scalar_type(name: &str) -> Option<SqlType> {
    match name {
        "timestamp" => Some(SqlType::TIMESTAMP_LTZ),
        "timestamp_ntz" => Some(SqlType::TIMESTAMP_NTZ),
        _ => common_type(name),
    }
}
