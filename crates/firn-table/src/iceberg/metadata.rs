//! The table metadata file, and columns as an Iceberg schema.

use std::collections::BTreeMap;

use firn_types::{Column, DataFile, Member, Schema, SqlType, Structure, VariantStorage, Zone, companion};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::other_writers::THEIR_FOLDER;
use super::partition;
use crate::delta::Head;
use crate::delta::actions::CommitInfo;

/// How many snapshots a metadata file lists, which bounds the cost of a commit. Earlier ones are in their own files.
pub(crate) const SNAPSHOTS_LISTED: usize = 250;
/// How many earlier metadata files it names.
pub(crate) const FILES_LISTED: usize = 100;
/// The stamp: the Delta version that the metadata shows, and the `txnId` of its commit.
pub(super) const DELTA_VERSION: &str = "firn.delta-version";
const DELTA_COMMIT: &str = "firn.delta-commit";
const NAME_MAPPING: &str = "schema.name-mapping.default";
/// Before format version 3, which has no such number.
const NO_SNAPSHOT: i64 = -1;
const VARIANT: &str = "variant";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableMetadata {
    pub format_version: u32,
    pub table_uuid: String,
    pub location: String,
    last_sequence_number: i64,
    /// Version 3 numbers every row, and this is the first number not yet given out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    last_updated_ms: i64,
    last_column_id: i32,
    pub current_schema_id: i32,
    schemas: Vec<IcebergSchema>,
    default_spec_id: i32,
    partition_specs: Json,
    last_partition_id: i32,
    default_sort_order_id: i32,
    sort_orders: Vec<SortOrder>,
    properties: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_snapshot_id: Option<i64>,
    refs: Json,
    snapshots: Vec<Snapshot>,
    snapshot_log: Vec<SnapshotLogEntry>,
    metadata_log: Vec<MetadataLogEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    /// Only the newest is ever parsed.
    pub summary: Box<RawValue>,
    pub schema_id: i32,
    /// The row numbers that the snapshot gave out, in version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SortOrder {
    order_id: i32,
    fields: Vec<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SnapshotLogEntry {
    timestamp_ms: i64,
    snapshot_id: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MetadataLogEntry {
    timestamp_ms: i64,
    metadata_file: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct", rename_all = "kebab-case")]
pub(crate) struct IcebergSchema {
    schema_id: i32,
    fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Field {
    id: i32,
    name: String,
    required: bool,
    #[serde(rename = "type")]
    field_type: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    doc: Option<String>,
}

impl IcebergSchema {
    pub fn of(schema: &Schema, storage: VariantStorage) -> IcebergSchema {
        let fields = schema.columns.iter().map(|column| Field {
            id: column.id,
            name: column.name.clone(),
            required: !column.nullable,
            field_type: stored_type(&column.stored(), storage),
            doc: column.comment.clone(),
        });
        IcebergSchema { schema_id: 0, fields: fields.collect() }
    }

    pub fn to_json(&self) -> String {
        json!(self).to_string()
    }
}

fn stored_type(structure: &Structure, storage: VariantStorage) -> Json {
    let of = |member: &Member| stored_type(&member.structure, storage);
    let field = |member: &Member| json!({"id": member.id, "name": member.name, "required": false, "type": of(member)});
    match structure {
        Structure::Scalar(sql_type) => json!(iceberg_type(*sql_type, storage)),
        Structure::Int => json!("int"),
        Structure::Real => json!("float"),
        Structure::List(element) => {
            json!({"type": "list", "element-id": element.id, "element": of(element), "element-required": false})
        }
        Structure::Map(pair) => {
            let [key, value] = &**pair;
            json!({"type": "map", "key-id": key.id, "key": of(key), "value-id": value.id, "value": of(value), "value-required": false})
        }
        Structure::Struct(members) => json!({"type": "struct", "fields": members.iter().map(field).collect::<Json>()}),
    }
}

fn name_mapping(id: i32, name: &str, structure: &Structure) -> Json {
    let mut mapping = json!({"field-id": id, "names": [name]});
    if structure.is_nested() {
        mapping["fields"] =
            structure.members().iter().map(|member| name_mapping(member.id, &member.name, &member.structure)).collect();
    }
    mapping
}

fn sort_fields(ids: &[i32]) -> Vec<Json> {
    ids.iter()
        .map(|id| json!({"transform": "identity", "source-id": id, "direction": "asc", "null-order": "nulls-last"}))
        .collect()
}

fn iceberg_type(sql_type: SqlType, storage: VariantStorage) -> String {
    match sql_type {
        // Both formats read the same files, and Delta has no TIME.
        SqlType::Integer | SqlType::Time { .. } => "long",
        SqlType::Number { precision, scale } => return format!("decimal({precision}, {scale})"),
        SqlType::Float => "double",
        SqlType::Boolean => "boolean",
        SqlType::Varchar { .. } => "string",
        SqlType::Binary { .. } => "binary",
        SqlType::Date => "date",
        SqlType::Timestamp { zone: Zone::Ntz, .. } => "timestamp",
        SqlType::Timestamp { .. } => "timestamptz",
        SqlType::Variant | SqlType::Object | SqlType::Array if storage == VariantStorage::Json => "string",
        SqlType::Variant | SqlType::Object | SqlType::Array => VARIANT,
    }
    .to_owned()
}

impl TableMetadata {
    /// The table's columns, with no snapshot yet.
    pub fn new(head: &Head, location: String) -> TableMetadata {
        let partitions = crate::design::partition_columns(&head.metadata, &head.schema);
        let mut metadata = TableMetadata {
            format_version: 2,
            table_uuid: head.metadata.id.clone(),
            location,
            last_sequence_number: 0,
            next_row_id: None,
            last_updated_ms: head.info.timestamp,
            last_column_id: 0,
            current_schema_id: 0,
            schemas: Vec::new(),
            default_spec_id: 0,
            partition_specs: json!([{"spec-id": 0, "fields": partition::specification(&partitions)}]),
            last_partition_id: partition::last_field_id(&partitions),
            default_sort_order_id: 0,
            sort_orders: vec![SortOrder::default()],
            properties: BTreeMap::new(),
            current_snapshot_id: Some(NO_SNAPSHOT),
            refs: json!({}),
            snapshots: Vec::new(),
            snapshot_log: Vec::new(),
            metadata_log: Vec::new(),
        };
        metadata.set_schema(&head.schema, head.variant_storage());
        metadata
    }

    /// Turns the contents of `file` into the start of its successor. `timestamp` is 0 for a commit that gives none.
    pub fn succeed(&mut self, file: String, timestamp: i64) {
        let entry = MetadataLogEntry { timestamp_ms: self.last_updated_ms, metadata_file: file };
        push_bounded(&mut self.metadata_log, entry, FILES_LISTED);
        if timestamp <= 0 {
            return;
        }
        self.last_updated_ms = timestamp;
        // Readers refuse logs that are out of order, as they would be after a clock was put back.
        let times = (self.metadata_log.iter_mut().map(|entry| &mut entry.timestamp_ms))
            .chain(self.snapshot_log.iter_mut().map(|entry| &mut entry.timestamp_ms))
            .chain(self.snapshots.iter_mut().map(|snapshot| &mut snapshot.timestamp_ms));
        for time in times {
            *time = timestamp.min(*time);
        }
    }

    /// Says which commit this shows, and keeps Iceberg writers away from the table's own files.
    pub fn stamp(&mut self, version: u64, commit: &CommitInfo) {
        let properties = [
            (DELTA_VERSION, version.to_string()),
            (DELTA_COMMIT, commit.txn_id.clone()),
            // Java then refuses to expire snapshots, remove orphans or purge, which would delete files that Delta needs.
            ("gc.enabled", "false".to_owned()),
            ("write.data.path", format!("{}/{THEIR_FOLDER}/data", self.location)),
            ("write.metadata.path", format!("{}/{THEIR_FOLDER}/metadata", self.location)),
        ];
        self.properties.extend(properties.map(|(key, value)| (key.to_owned(), value)));
    }

    pub fn stamped_version(&self) -> Option<u64> {
        self.properties.get(DELTA_VERSION)?.parse().ok()
    }

    pub fn stamped_commit(&self) -> &str {
        self.properties.get(DELTA_COMMIT).map_or("", String::as_str)
    }

    /// Not every commit has an id, and one that has none may be any.
    pub fn is_of_commit(&self, id: &str) -> bool {
        id.is_empty() || self.stamped_commit().is_empty() || self.stamped_commit() == id
    }

    /// Takes over those of another writer's properties that firn does not set.
    pub fn adopt<'a>(&mut self, properties: impl Iterator<Item = (&'a str, &'a str)>) {
        for (key, value) in properties {
            self.properties.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
    }

    /// Whether Iceberg can go from this to the partitions and columns of `head`, which another writer may have replaced. A
    /// name must stay too, as that writer's files are read by name.
    pub fn evolves_into(&self, head: &Head) -> bool {
        let partitions = crate::design::partition_columns(&head.metadata, &head.schema);
        let stays = |new: &Field| {
            let mut old = self.schema().into_iter().flat_map(|schema| &schema.fields);
            old.find(|old| old.id == new.id).is_none_or(|old| old.name == new.name && old.field_type == new.field_type)
        };
        self.partition_specs[0]["fields"] == partition::specification(&partitions)
            && IcebergSchema::of(&head.schema, head.variant_storage()).fields.iter().all(stays)
    }

    /// Whether a column has gone between Variant and text in `head`. The snapshots before that cannot be read as it is now.
    pub fn retypes_variants(&self, head: &Head) -> bool {
        let new = IcebergSchema::of(&head.schema, head.variant_storage());
        let differs = |old: &Field| {
            new.fields.iter().any(|new| new.id == old.id && (new.field_type == VARIANT) != (old.field_type == VARIANT))
        };
        self.schema().is_some_and(|schema| schema.fields.iter().any(differs))
    }

    /// Whether one of the schemas has just these fields, whatever their comments.
    pub fn has_had_columns(&self, fields: &Json) -> bool {
        let Ok(theirs) = Vec::<Field>::deserialize(fields) else { return false };
        // Writers differ in how they spell a decimal, and in what they add to a nested type.
        let key = |field: &Field| {
            (field.id, field.name.clone(), field.required, field.field_type.as_str().map(|name| name.replace(' ', "")))
        };
        self.schemas.iter().any(|schema| schema.fields.iter().map(key).eq(theirs.iter().map(key)))
    }

    pub fn last_updated_ms(&self) -> i64 {
        self.last_updated_ms
    }

    pub fn schema(&self) -> Option<&IcebergSchema> {
        self.schemas.last()
    }

    pub fn set_schema(&mut self, columns: &Schema, storage: VariantStorage) {
        let mut schema = IcebergSchema::of(columns, storage);
        if schema.fields.iter().any(|field| field.field_type == VARIANT) {
            self.format_version = 3;
            self.next_row_id.get_or_insert(0);
            self.current_snapshot_id.take_if(|id| *id == NO_SNAPSHOT);
        }
        if self.schema().is_some_and(|current| current.fields == schema.fields) {
            return;
        }
        schema.schema_id = self.schema().map_or(0, |current| current.schema_id + 1);
        self.current_schema_id = schema.schema_id;
        self.last_column_id = self.last_column_id.max(columns.last_id());
        // Readers refuse an order that names a column which is gone.
        let exists = |key: &Json| columns.columns.iter().any(|column| key["source-id"] == column.id);
        self.sort_orders.retain(|order| order.fields.iter().all(exists));
        if self.sort_orders.iter().all(|order| order.order_id != self.default_sort_order_id) {
            self.default_sort_order_id = 0;
        }
        // For files that a Delta writer adds, which may carry no field ids.
        let names: Vec<_> =
            columns.columns.iter().map(|column| name_mapping(column.id, &column.name, &column.stored())).collect();
        self.properties.insert(NAME_MAPPING.to_owned(), json!(names).to_string());
        self.schemas.push(schema);
    }

    /// ClickHouse passes over a column that no schema lists only if the table may once have had its id.
    pub fn count_companions(&mut self, head: &Head, added: &[DataFile]) {
        let has_marks = |column: &Column| column.is_variant() && head.variant_storage() != VariantStorage::Json;
        if head.schema.columns.iter().any(|column| column.sql_type.has_offsets() || has_marks(column))
            || head.metadata.configuration.contains_key(crate::design::CHANGE_TRACKING)
            || added.iter().flat_map(|file| &file.columns).any(|stats| stats.has_nanos)
        {
            self.last_column_id = self.last_column_id.max(companion::id(head.schema.last_id()));
        }
    }

    /// Makes the order of these columns the table's, and adds it if it is new.
    pub fn sort_by(&mut self, ids: &[i32]) {
        self.default_sort_order_id = self.order_id(ids).unwrap_or_else(|| {
            let order_id = self.sort_orders.last().map_or(0, |order| order.order_id) + 1;
            self.sort_orders.push(SortOrder { order_id, fields: sort_fields(ids) });
            order_id
        });
    }

    pub fn order_id(&self, ids: &[i32]) -> Option<i32> {
        let fields = sort_fields(ids);
        self.sort_orders.iter().find(|order| order.fields == fields).map(|order| order.order_id)
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshots.last()
    }

    /// Those that show this Delta version and later ones.
    pub fn snapshots_since(&self, version: u64) -> &[Snapshot] {
        let by_then = self.snapshots.partition_point(|snapshot| snapshot.sequence_number <= version.cast_signed());
        &self.snapshots[by_then.saturating_sub(1)..]
    }

    pub fn expire_before(&mut self, version: u64) {
        self.forget_first(self.snapshots.len() - self.snapshots_since(version).len());
        let shown = |entry: &MetadataLogEntry| super::version_of(entry.metadata_file.rsplit('/').next()?);
        self.metadata_log.retain(|entry| shown(entry) >= Some(version));
    }

    /// Takes the oldest snapshots off the list.
    pub fn forget_first(&mut self, count: usize) {
        self.snapshots.drain(..count);
        self.snapshot_log.drain(..self.snapshot_log.len().saturating_sub(self.snapshots.len()));
        if self.snapshots.is_empty() {
            (self.current_snapshot_id, self.refs) = ((self.format_version < 3).then_some(NO_SNAPSHOT), json!({}));
        }
    }

    pub fn add_snapshot(&mut self, snapshot: Snapshot) {
        let Snapshot { snapshot_id, timestamp_ms, .. } = snapshot;
        self.current_snapshot_id = Some(snapshot_id);
        self.last_sequence_number = snapshot.sequence_number;
        self.next_row_id = self.next_row_id.map(|next| next + snapshot.added_rows.unwrap_or(0));
        self.refs = json!({"main": {"snapshot-id": snapshot_id, "type": "branch"}});
        push_bounded(&mut self.snapshot_log, SnapshotLogEntry { timestamp_ms, snapshot_id }, SNAPSHOTS_LISTED);
        push_bounded(&mut self.snapshots, snapshot, SNAPSHOTS_LISTED);
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}
