//! Someone else's Iceberg table, from one metadata file. It follows <https://iceberg.apache.org/spec/>.

use apache_avro::Reader;
use apache_avro::types::Value as Avro;
use firn_types::{Column, Error, Result, SqlType};
use serde_json::Value as Json;

use super::{Deletes, ForeignFile, ForeignTable, Stored, column, common_type, unknown_type};
use crate::iceberg::avro::{DATA, DELETED};

const NEWEST_FORMAT: i64 = 3;
const POSITION_DELETES: i64 = 1;
const EQUALITY_DELETES: i64 = 2;

/// `read` gives the content of the file at an absolute URL.
pub fn read_iceberg(url: &str, read: &dyn Fn(&str) -> Result<Vec<u8>>) -> Result<ForeignTable> {
    let metadata: Json = serde_json::from_slice(&read(url)?).map_err(|cause| damaged(url, cause))?;
    match metadata["format-version"].as_i64() {
        Some(1..=NEWEST_FORMAT) => {}
        Some(newer) => return Err(Error::unsupported(format!("Iceberg format version {newer}"))),
        None => return Err(damaged(url, "it is not an Iceberg metadata file")),
    }
    let current = items(&metadata["schemas"]).find(|schema| schema["schema-id"] == metadata["current-schema-id"]);
    let fields = &current.unwrap_or(&metadata["schema"])["fields"];
    let columns = items(fields).map(|field| read_column(field, &metadata)).collect::<Result<Vec<_>>>()?;
    if columns.is_empty() {
        return Err(damaged(url, "it has no current schema"));
    }
    let mut table = ForeignTable { columns, ..ForeignTable::default() };
    let wanted = &metadata["current-snapshot-id"];
    if wanted.is_null() || *wanted == -1 {
        return Ok(table);
    }
    let snapshot = items(&metadata["snapshots"]).find(|snapshot| snapshot["snapshot-id"] == *wanted);
    let snapshot = snapshot.ok_or_else(|| damaged(url, "its current snapshot is missing"))?;
    let list =
        snapshot["manifest-list"].as_str().ok_or_else(|| Error::unsupported("a snapshot with no manifest list"))?;
    for listed in records(list, read)? {
        let manifest = text(&listed, "manifest_path").ok_or_else(|| damaged(list, "a manifest has no path"))?;
        for entry in records(manifest, read)?.iter().filter(|entry| number(entry, "status") != Some(DELETED.into())) {
            let incomplete = || damaged(manifest, "an entry is incomplete");
            let described = member(entry, "data_file").ok_or_else(incomplete)?;
            let (mut file, kind) = read_file(described).ok_or_else(incomplete)??;
            // An entry inherits its manifest's number, and format version 1 has none.
            file.sequence = number(entry, "sequence_number").or(number(&listed, "sequence_number")).unwrap_or(0);
            if let Some(record @ Avro::Record(values)) = member(described, "partition")
                && !values.is_empty()
            {
                let values: Vec<_> = values.iter().map(|(name, _)| member(record, name)).collect();
                file.partition = Some(format!("{:?} {values:?}", number(&listed, "partition_spec_id")));
            }
            match kind {
                Some(kind) => table.deletes.push((file, kind)),
                None => table.files.push(file),
            }
        }
    }
    Ok(table)
}

/// With what it deletes, unless it holds rows.
fn read_file(file: &Avro) -> Option<Result<(ForeignFile, Option<Deletes>)>> {
    let (url, format) = (text(file, "file_path")?.to_owned(), text(file, "file_format")?);
    let count = |name| number(file, name).map(i64::cast_unsigned);
    let kind = match number(file, "content").unwrap_or(DATA.into()) {
        _ if member(file, "key_metadata").is_some() => return Some(Err(Error::unsupported("encrypted Iceberg files"))),
        POSITION_DELETES if format.eq_ignore_ascii_case("puffin") => {
            let (of, start) = (text(file, "referenced_data_file")?.to_owned(), count("content_offset")?);
            Some(Deletes::Vector { of, range: start..start.checked_add(count("content_size_in_bytes")?)? })
        }
        _ if !format.eq_ignore_ascii_case("parquet") => {
            return Some(Err(Error::unsupported(format!("Iceberg data files in {format}"))));
        }
        POSITION_DELETES => Some(Deletes::Positions),
        EQUALITY_DELETES => {
            let Avro::Array(ids) = member(file, "equality_ids")? else { return None };
            let id = |id: &Avro| as_number(id)?.try_into().ok();
            Some(Deletes::Equal(ids.iter().map(id).collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty())?))
        }
        content if content == i64::from(DATA) => None,
        other => return Some(Err(Error::unsupported(format!("Iceberg files with the content {other}")))),
    };
    let (size, rows) = (count("file_size_in_bytes")?, count("record_count"));
    Some(Ok((ForeignFile { url, size, rows, ..ForeignFile::default() }, kind)))
}

/// The positions in a deletion vector, which is a length, a mark, a Roaring bitmap and a checksum. `None` if it is damaged.
pub fn vector_positions(blob: &[u8], rows: u64) -> Option<Vec<u64>> {
    let (body, checksum) = blob.get(4..)?.split_last_chunk::<4>()?;
    let mut crc = flate2::Crc::new();
    crc.update(body);
    let bitmap = body.strip_prefix(&[0xD1, 0xD3, 0x39, 0x64]).filter(|_| crc.sum().to_be_bytes() == *checksum)?;
    let positions = roaring::RoaringTreemap::deserialize_from(bitmap).ok()?;
    Some(positions.into_iter().take_while(|position| *position < rows).collect())
}

fn read_column(field: &Json, metadata: &Json) -> Result<(Column, Stored)> {
    let (name, id) = (field["name"].as_str().unwrap_or_default(), &field["id"]);
    if !field["initial-default"].is_null() {
        return Err(Error::unsupported(format!("the initial default of column {name}")));
    }
    let sql_type = match field["type"].as_str() {
        None => {
            // Nested fields are found by name, which is right only if they have never changed.
            let versions = items(&metadata["schemas"]).flat_map(|schema| items(&schema["fields"]));
            if versions.filter(|other| other["id"] == *id).any(|other| other["type"] != field["type"]) {
                return Err(Error::unsupported(format!("schema evolution inside the nested column {name}")));
            }
            SqlType::Variant
        }
        Some("int") => SqlType::Integer,
        Some("time") => SqlType::TIME,
        Some("timestamp" | "timestamp_ns") => SqlType::TIMESTAMP_NTZ,
        Some("timestamptz" | "timestamptz_ns") => SqlType::TIMESTAMP_LTZ,
        Some("uuid") => SqlType::VARCHAR,
        Some(fixed) if fixed.starts_with("fixed[") => SqlType::BINARY,
        Some(other) => common_type(other).ok_or_else(|| unknown_type(name, other))?,
    };
    let mapping = metadata["properties"]["schema.name-mapping.default"].as_str();
    let mapping: Json = mapping.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let names = items(&mapping).filter(|mapped| mapped["field-id"] == *id).flat_map(|mapped| items(&mapped["names"]));
    let names = names.filter_map(Json::as_str).map(str::to_owned).collect();
    let mut terms = items(&metadata["partition-specs"])
        .flat_map(|spec| items(&spec["fields"]))
        .chain(items(&metadata["partition-spec"]));
    let is_partition = terms.any(|term| term["source-id"] == *id && term["transform"] == "identity");
    let id = id
        .as_i64()
        .and_then(|id| i32::try_from(id).ok())
        .ok_or_else(|| Error::unsupported(format!("column {name}, which has no id")))?;
    Ok((column(id, name, sql_type, field["required"] != true), Stored::Numbered { id, names, is_partition }))
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn records(url: &str, read: &dyn Fn(&str) -> Result<Vec<u8>>) -> Result<Vec<Avro>> {
    Reader::new(&read(url)?[..]).and_then(Iterator::collect).map_err(|cause| damaged(url, cause))
}

/// `None` for a null too.
fn member<'a>(record: &'a Avro, name: &str) -> Option<&'a Avro> {
    let Avro::Record(members) = record else { return None };
    let value = match &members.iter().find(|(own, _)| own == name)?.1 {
        Avro::Union(_, value) => value,
        value => value,
    };
    (*value != Avro::Null).then_some(value)
}

fn text<'a>(record: &'a Avro, name: &str) -> Option<&'a str> {
    if let Avro::String(text) = member(record, name)? { Some(text) } else { None }
}

fn number(record: &Avro, name: &str) -> Option<i64> {
    as_number(member(record, name)?)
}

fn as_number(value: &Avro) -> Option<i64> {
    match *value {
        Avro::Int(value) => Some(value.into()),
        Avro::Long(value) => Some(value),
        _ => None,
    }
}

fn damaged(url: &str, cause: impl std::fmt::Display) -> Error {
    Error::storage(format!("read '{url}'"), cause)
}
