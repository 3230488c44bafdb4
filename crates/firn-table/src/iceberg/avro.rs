//! Manifests and manifest lists as Avro files. Fields that firn never sets are left to the schemas' null defaults.

use std::sync::LazyLock;

use apache_avro::types::Value as Avro;
use apache_avro::{Reader, Schema as AvroSchema, Writer};
use firn_types::{Column, ColumnStats, DataFile, Error, Result, Schema, SqlType, Structure, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bounds;
use super::partition::{self, Part, Partition};

pub(crate) const EXISTING: i32 = 0;
pub(crate) const ADDED: i32 = 1;
pub(crate) const DELETED: i32 = 2;
/// The `content` of files and manifests that hold rows, rather than deletions.
pub(crate) const DATA: i32 = 0;

pub(crate) trait Record: Serialize + DeserializeOwned {
    /// Goes in the file's header as it stands, since a parsed schema loses attributes that Iceberg readers need.
    const SCHEMA: &str;

    /// For an unpartitioned table, in versions 2 and 3.
    fn schemas() -> &'static [Option<AvroSchema>; 2];

    /// Version 2 lacks the last field, `first_row_id`. So that one struct serves both, it is encoded there as a field of no
    /// bytes, which `is_shown` leaves out.
    fn text(is_version_3: bool, is_shown: bool) -> String {
        let cut =
            |start: usize| Some((Self::SCHEMA[..start].rfind(',')?, start + Self::SCHEMA[start..].find('}')? + 1));
        let in_its_place = if is_shown { "" } else { r#", {"name": "first_row_id", "type": "null"}"# };
        match Self::SCHEMA.find(r#"{"name": "first_row_id""#).filter(|_| !is_version_3).and_then(cut) {
            Some((start, end)) => [&Self::SCHEMA[..start], in_its_place, &Self::SCHEMA[end..]].concat(),
            None => Self::SCHEMA.to_owned(),
        }
    }
}

/// The library writes `None` only to a union, and a unit also to the type `null`.
fn long_or_unit<S: serde::Serializer>(value: &Option<i64>, serializer: S) -> Result<S::Ok, S::Error> {
    if value.is_some() { value.serialize(serializer) } else { serializer.serialize_unit() }
}

fn parse_both<T: Record>() -> [Option<AvroSchema>; 2] {
    [false, true].map(|is_version_3| AvroSchema::parse_str(&T::text(is_version_3, false)).ok())
}

/// A line of a manifest list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub manifest_path: String,
    pub manifest_length: i64,
    pub partition_spec_id: i32,
    pub content: i32,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub added_files_count: i32,
    pub existing_files_count: i32,
    pub deleted_files_count: i32,
    pub added_rows_count: i64,
    pub existing_rows_count: i64,
    pub deleted_rows_count: i64,
    pub partitions: Option<Vec<PartitionSummary>>,
    /// In version 3, where the numbers start for the rows of files that have none of their own.
    #[serde(default, serialize_with = "long_or_unit")]
    pub first_row_id: Option<i64>,
}

/// A line of a manifest. Ids and sequence numbers are always written out, so an entry can move to another manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub status: i32,
    pub snapshot_id: Option<i64>,
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
    pub data_file: File,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct File {
    content: i32,
    pub file_path: String,
    file_format: String,
    #[serde(skip_deserializing)]
    partition: Partition,
    pub record_count: i64,
    pub file_size_in_bytes: i64,
    column_sizes: Option<Vec<Count>>,
    value_counts: Option<Vec<Count>>,
    null_value_counts: Option<Vec<Count>>,
    nan_value_counts: Option<Vec<Count>>,
    lower_bounds: Option<Vec<Bound>>,
    upper_bounds: Option<Vec<Bound>>,
    split_offsets: Option<Vec<i64>>,
    sort_order_id: Option<i32>,
    /// Written only once the entry has left the manifest from which it inherited this.
    #[serde(default, serialize_with = "long_or_unit")]
    pub first_row_id: Option<i64>,
}

/// The values that one partition column has in a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartitionSummary {
    contains_null: bool,
    contains_nan: Option<bool>,
    #[serde(with = "apache_avro::serde::bytes_opt")]
    lower_bound: Option<Vec<u8>>,
    #[serde(with = "apache_avro::serde::bytes_opt")]
    upper_bound: Option<Vec<u8>>,
}

impl PartitionSummary {
    pub fn of(entries: &[Entry], place: usize) -> PartitionSummary {
        let parts = entries.iter().map(|entry| entry.data_file.partition.0[place].as_ref());
        let values = || parts.clone().flatten().map(|Part(value, _)| value);
        PartitionSummary {
            contains_null: parts.clone().any(|part| part.is_none()),
            contains_nan: Some(false),
            lower_bound: values().reduce(|least, next| if next < least { next } else { least }).map(bounds::encode),
            upper_bound: values().reduce(|most, next| if next > most { next } else { most }).map(bounds::encode),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Count {
    key: i32,
    value: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Bound {
    key: i32,
    #[serde(with = "apache_avro::serde::bytes")]
    value: Vec<u8>,
}

impl Record for Manifest {
    const SCHEMA: &str = include_str!("manifest_file.avsc");

    fn schemas() -> &'static [Option<AvroSchema>; 2] {
        static PARSED: LazyLock<[Option<AvroSchema>; 2]> = LazyLock::new(parse_both::<Manifest>);
        &PARSED
    }
}

impl Record for Entry {
    const SCHEMA: &str = include_str!("manifest_entry.avsc");

    fn schemas() -> &'static [Option<AvroSchema>; 2] {
        static PARSED: LazyLock<[Option<AvroSchema>; 2]> = LazyLock::new(parse_both::<Entry>);
        &PARSED
    }
}

impl File {
    pub fn set_partition(&mut self, columns: &[&Column]) {
        let part = |column: &&Column| {
            let bound = self.lower_bounds.iter().flatten().find(|bound| bound.key == column.id)?;
            // An int is spelt as a date is.
            let sql_type = if column.structure == Some(Structure::Int) { SqlType::Date } else { column.sql_type };
            Some(Part(bounds::decode(bound.value.clone(), sql_type)?, sql_type))
        };
        self.partition = Partition(columns.iter().map(part).collect());
    }

    pub fn of(file: &DataFile, schema: &Schema, file_path: String, sort_order_id: Option<i32>) -> File {
        let is_short = |id: i32| schema.columns.iter().any(|column| column.structure.is_some() && column.id == id);
        let floats: Vec<_> = schema.columns.iter().filter(|c| c.sql_type == SqlType::Float).map(|c| c.id).collect();
        let counts = |count: &dyn Fn(&ColumnStats) -> Option<u64>| {
            let pair = |stats: &ColumnStats| Some(Count { key: stats.id, value: count(stats)?.cast_signed() });
            Some(file.columns.iter().filter_map(pair).collect())
        };
        // Iceberg sorts -0.0 below 0.0, so a bound of zero takes the sign that covers both.
        let bounds = |side: fn(&ColumnStats) -> &Option<Value>, zero: f64| {
            let pair = |stats: &ColumnStats| {
                let value = match side(stats).as_ref()? {
                    Value::Float(value) if is_short(stats.id) => {
                        ((if *value == 0.0 { zero } else { *value }) as f32).to_le_bytes().to_vec()
                    }
                    Value::Integer(value) if is_short(stats.id) => (*value as i32).to_le_bytes().to_vec(),
                    Value::Float(value) if *value == 0.0 => bounds::encode(&Value::Float(zero)),
                    value => bounds::encode(value),
                };
                Some(Bound { key: stats.id, value })
            };
            Some(file.columns.iter().filter_map(pair).collect())
        };
        File {
            content: DATA,
            file_path,
            file_format: "PARQUET".to_owned(),
            partition: Partition::default(),
            record_count: file.rows.cast_signed(),
            file_size_in_bytes: file.size.cast_signed(),
            column_sizes: counts(&|stats| Some(stats.compressed_size)),
            value_counts: counts(&|_| Some(file.rows)),
            null_value_counts: counts(&|stats| Some(stats.nulls)),
            nan_value_counts: counts(&|stats| floats.contains(&stats.id).then_some(stats.nans)),
            lower_bounds: bounds(|stats| &stats.lower, -0.0),
            upper_bounds: bounds(|stats| &stats.upper, 0.0),
            split_offsets: (!file.splits.is_empty()).then(|| file.splits.iter().map(|at| at.cast_signed()).collect()),
            sort_order_id,
            first_row_id: None,
        }
    }
}

pub(crate) fn write<T: Record>(header: &[(&str, String)], records: &[T], partitions: &[&Column]) -> Result<Vec<u8>> {
    let is_version_3 = header.iter().any(|(key, value)| *key == "format-version" && value == "3");
    let text = |is_annotated| {
        T::text(is_version_3, is_annotated)
            .replace(r#""fields": []"#, &format!(r#""fields": {}"#, partition::avro_fields(partitions, is_annotated)))
    };
    let own =
        if partitions.is_empty() { None } else { Some(AvroSchema::parse_str(&text(false)).map_err(Error::internal)?) };
    let schema = own.as_ref().or(T::schemas()[usize::from(is_version_3)].as_ref());
    let (schema, shown) = (schema.ok_or_else(|| Error::internal("a built-in Avro schema does not parse"))?, text(true));
    let fixed = [("avro.schema", shown.as_str()), ("avro.codec", "null")];
    let header = header.iter().map(|(key, value)| (*key, value.as_str())).chain(fixed);
    let header = header.map(|(key, value)| (key.to_owned(), Avro::Bytes(value.into()))).collect();
    let write = || {
        let mut writer = Writer::builder().schema(schema).writer(Vec::new()).user_metadata(header).build()?;
        records.iter().try_for_each(|record| writer.append_ser(record).map(drop))?;
        writer.into_inner()
    };
    write().map_err(Error::internal)
}

pub(crate) fn read<T: Record>(bytes: &[u8]) -> Result<Vec<T>, apache_avro::Error> {
    Reader::new(bytes)?.map(|value| apache_avro::from_value(&value?)).collect()
}
