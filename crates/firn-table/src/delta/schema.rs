//! Columns as a Delta schema. What Delta has no place for (the id, the SQL type, the default) goes in each field's
//! metadata, so the log alone describes the table.

use std::collections::{BTreeMap, HashMap, HashSet};

use firn_types::{Code, Column, Error, Member, Result, Schema, SqlType, Structure, VariantStorage, Zone, companion};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::actions::Metadata;
use crate::Design;
use crate::design::CHANGE_TRACKING;
use crate::{ROW_ID, is_row_id};

const ID: &str = "firn.id";
const TYPE: &str = "firn.type";
const STRUCTURE: &str = "firn.structure";
const DEFAULT: &str = "firn.default";
const COMMENT: &str = "comment";
/// Set once a column may have been dropped, so that its id is not used again.
const LAST_ID: &str = "firn.lastColumnId";
const MAPPED_ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const MAPPING_MODE: &str = "delta.columnMapping.mode";
const MAX_MAPPED_ID: &str = "delta.columnMapping.maxColumnId";

/// Absent for the default, which is to shred.
const VARIANT_STORAGE: &str = "firn.variantStorage";
const SHREDS: &str = "delta.enableVariantShredding";

/// Delta allows these in a name only under column mapping.
const NEEDS_MAPPING: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

const DUPLICATE_COLUMN: Code = Code::new(2025, "42S21");

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct")]
struct Struct {
    fields: Vec<Field>,
}

#[derive(Serialize, Deserialize)]
struct Field {
    name: String,
    #[serde(rename = "type")]
    data_type: Json,
    nullable: bool,
    metadata: BTreeMap<String, Json>,
}

pub(crate) fn maps_columns(metadata: &Metadata) -> bool {
    metadata.configuration.get(MAPPING_MODE).is_some_and(|mode| mode != "none")
}

pub(crate) fn last_id(schema: &Schema, metadata: &Metadata) -> i32 {
    let kept = [LAST_ID, MAX_MAPPED_ID].into_iter().filter_map(|key| metadata.configuration.get(key)?.parse().ok());
    kept.fold(schema.last_id(), i32::max)
}

pub(crate) fn keep_last_id(id: i32, metadata: &mut Metadata) {
    metadata.configuration.insert(LAST_ID.to_owned(), id.to_string());
}

pub(crate) fn variant_storage(metadata: &Metadata) -> VariantStorage {
    match metadata.configuration.get(VARIANT_STORAGE).map(String::as_str) {
        Some("whole") => VariantStorage::Whole,
        Some("json") => VariantStorage::Json,
        _ => VariantStorage::Shredded,
    }
}

/// [`write`] must follow, since the columns' types depend on this.
pub(crate) fn set_variant_storage(storage: VariantStorage, metadata: &mut Metadata) {
    match storage {
        VariantStorage::Shredded => metadata.configuration.remove(VARIANT_STORAGE),
        VariantStorage::Whole => metadata.configuration.insert(VARIANT_STORAGE.to_owned(), "whole".to_owned()),
        VariantStorage::Json => metadata.configuration.insert(VARIANT_STORAGE.to_owned(), "json".to_owned()),
    };
}

/// Puts `schema` in the table's metadata, turning column mapping on if a name needs it. Physical names equal logical
/// ones, so files written before that stay valid, and readers that ignore the mapping still find the values.
pub(crate) fn write(schema: &Schema, metadata: &mut Metadata) -> Result<()> {
    check_names(schema)?;
    let is_usurper = |column: &Column| column.name.eq_ignore_ascii_case(ROW_ID) && !is_row_id(column);
    if metadata.configuration.contains_key(CHANGE_TRACKING) && schema.columns.iter().any(is_usurper) {
        let message = format!("a table with CHANGE_TRACKING needs the column name '{ROW_ID}' for itself");
        return Err(Error::compilation(Code::INVALID_VALUE, message));
    }
    let mut names = schema.columns.iter().map(|column| &column.name).chain(schema.members().map(|member| &member.name));
    let mapped = maps_columns(metadata) || names.any(|name| name.contains(NEEDS_MAPPING));
    if mapped {
        let last_id = last_id(schema, metadata);
        metadata.configuration.insert(MAPPING_MODE.to_owned(), "name".to_owned());
        metadata.configuration.insert(MAX_MAPPED_ID.to_owned(), last_id.to_string());
    }
    let storage = variant_storage(metadata);
    if schema.has_variants() && storage == VariantStorage::Shredded {
        metadata.configuration.insert(SHREDS.to_owned(), "true".to_owned());
    } else {
        metadata.configuration.remove(SHREDS);
    }
    let field = |column: &Column| {
        let entries = [
            (ID, Some(json!(column.id))),
            (TYPE, Some(json!(column.sql_type.to_string()))),
            (STRUCTURE, column.structure.as_ref().map(|structure| json!(json!(structure).to_string()))),
            (DEFAULT, column.default.as_ref().map(|text| json!(text))),
            (COMMENT, column.comment.as_ref().map(|text| json!(text))),
            (MAPPED_ID, mapped.then(|| json!(column.id))),
            (PHYSICAL_NAME, mapped.then(|| json!(column.name))),
        ];
        Field {
            name: column.name.clone(),
            data_type: stored_type(&column.stored(), storage, mapped),
            nullable: column.nullable,
            metadata: entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect(),
        }
    };
    let fields = schema.columns.iter().map(field).collect();
    metadata.schema_string = serde_json::to_string(&Struct { fields }).map_err(Error::internal)?;
    Ok(())
}

/// Follows the columns that another writer has defined, where firn has their types. It refuses what that writer, or a newer
/// firn, may have done and this firn would misread.
pub(crate) fn read(metadata: &Metadata) -> Result<Schema> {
    let fields = fields(metadata)?;
    let foreign = |field: &Field| {
        Error::unsupported(format_args!("column {}, which another writer or a newer firn defined", field.name))
    };
    let columns = fields.iter().map(|field| field.column(metadata).ok_or_else(|| foreign(field)));
    let mut schema = Schema { columns: columns.collect::<Result<_>>()? };
    let (mut next_id, mut ids) = (last_id(&schema, metadata), HashSet::new());
    for (column, field) in schema.columns.iter_mut().zip(&fields) {
        if column.id == 0 {
            next_id = next_id.saturating_add(1);
            column.id = next_id;
        }
        // A writer puts the mapping's ids in its files, where Iceberg readers look for firn's.
        let mapped_id = field.id(MAPPED_ID).filter(|_| maps_columns(metadata));
        if !ids.insert(column.id) || mapped_id.is_some_and(|id| id != column.id) {
            return Err(foreign(field));
        }
    }
    // delta-rs merges schemas by way of Arrow, which makes the ids text and moves partition columns to the end. Loads and
    // INSERTs go by position, so the columns keep their places.
    if fields.iter().any(|field| field.metadata.get(ID).is_some_and(Json::is_string)) {
        schema.columns.sort_by_key(|column| column.id);
    }
    Design { partition_by: metadata.partition_columns.clone(), ..Design::default() }.check_partitions(&schema)?;
    Ok(schema)
}

/// Whether some columns have their ids only from their places, which another writer may change.
pub(crate) fn has_implied_ids(schema: &Schema, metadata: &Metadata) -> bool {
    metadata.schema_string.matches(&format!("\"{ID}\"")).count() < schema.columns.len()
}

/// The first rule for a column's values that another writer has set, in words.
pub(crate) fn column_rule(metadata: &Metadata) -> Option<String> {
    let rules = [
        ("delta.invariants", "an invariant"),
        ("delta.generationExpression", "a generation expression"),
        ("delta.identity.start", "an identity"),
        ("CURRENT_DEFAULT", "another engine's default"),
    ];
    let mut mentioned = rules.into_iter().filter(|(key, _)| metadata.schema_string.contains(key));
    mentioned.find_map(|(key, rule)| {
        let field = fields(metadata).ok()?.into_iter().find(|field| field.metadata.contains_key(key))?;
        Some(format!("{rule} on column {}", field.name))
    })
}

fn fields(metadata: &Metadata) -> Result<Vec<Field>> {
    let parsed = serde_json::from_str::<Struct>(&metadata.schema_string);
    parsed.map(|schema| schema.fields).map_err(|cause| Error::storage("read the table's schema", cause))
}

impl Field {
    fn id(&self, key: &str) -> Option<i32> {
        match self.metadata.get(key)? {
            Json::String(text) => text.parse().ok(),
            number => number.as_i64()?.try_into().ok(),
        }
    }

    /// Its id is 0 if it has none yet.
    fn column(&self, metadata: &Metadata) -> Option<Column> {
        let text = |key| self.metadata.get(key).and_then(Json::as_str);
        let (sql_type, structure) = match text(TYPE) {
            Some(name) => (parse_type(name)?, text(STRUCTURE).map(serde_json::from_str).transpose().ok()?),
            None => match self.data_type.as_str()? {
                "integer" => (SqlType::Integer, Some(Structure::Int)),
                "float" => (SqlType::Float, Some(Structure::Real)),
                name => (crate::foreign::delta_scalar_type(name)?, None),
            },
        };
        let column = Column {
            id: self.id(ID).or_else(|| self.id(MAPPED_ID).filter(|_| maps_columns(metadata))).unwrap_or(0),
            name: self.name.clone(),
            sql_type,
            nullable: self.nullable,
            default: text(DEFAULT).map(str::to_owned),
            comment: text(COMMENT).map(str::to_owned),
            structure,
        };
        let stored = stored_type(&column.stored(), variant_storage(metadata), maps_columns(metadata));
        (self.data_type == stored && text(PHYSICAL_NAME).is_none_or(|name| name == self.name)).then_some(column)
    }
}

fn check_names(schema: &Schema) -> Result<()> {
    if schema.columns.is_empty() {
        return Err(Error::compilation(Code::INVALID_VALUE, "a table needs at least one column"));
    }
    let mut seen = HashMap::new();
    for Column { name, .. } in &schema.columns {
        if name.is_empty() {
            return Err(Error::compilation(Code::INVALID_VALUE, "a column's name cannot be empty"));
        }
        if name.to_lowercase().starts_with(companion::PREFIX) {
            let message = format_args!("column name '{name}' starts with {}, which firn needs", companion::PREFIX);
            return Err(Error::compilation(Code::INVALID_VALUE, message));
        }
        match seen.insert(name.to_lowercase(), name) {
            None => {}
            Some(other) if other == name => {
                return Err(Error::compilation(DUPLICATE_COLUMN, format_args!("duplicate column name '{name}'")));
            }
            Some(other) => {
                let message = format_args!("column names '{other}' and '{name}' differ only in case");
                let hint = "Delta Lake readers cannot tell such columns apart. Rename one of them.";
                return Err(Error::compilation(DUPLICATE_COLUMN, message).with_hint(hint));
            }
        }
    }
    Ok(())
}

fn stored_type(structure: &Structure, storage: VariantStorage, mapped: bool) -> Json {
    let of = |member: &Member| stored_type(&member.structure, storage, mapped);
    let field = |member: &Member| {
        let metadata = if mapped { json!({MAPPED_ID: member.id, PHYSICAL_NAME: member.name}) } else { json!({}) };
        json!({"name": member.name, "type": of(member), "nullable": true, "metadata": metadata})
    };
    match structure {
        Structure::Scalar(sql_type) => json!(delta_type(*sql_type, storage)),
        Structure::Int => json!("integer"),
        Structure::Real => json!("float"),
        Structure::List(element) => json!({"type": "array", "elementType": of(element), "containsNull": true}),
        Structure::Map(pair) => {
            json!({"type": "map", "keyType": of(&pair[0]), "valueType": of(&pair[1]), "valueContainsNull": true})
        }
        Structure::Struct(members) => json!({"type": "struct", "fields": members.iter().map(field).collect::<Json>()}),
    }
}

fn delta_type(sql_type: SqlType, storage: VariantStorage) -> String {
    match sql_type {
        SqlType::Integer | SqlType::Time { .. } => "long",
        SqlType::Number { precision, scale } => return format!("decimal({precision},{scale})"),
        SqlType::Float => "double",
        SqlType::Boolean => "boolean",
        SqlType::Varchar { .. } => "string",
        SqlType::Binary { .. } => "binary",
        SqlType::Date => "date",
        SqlType::Timestamp { zone: Zone::Ntz, .. } => "timestamp_ntz",
        SqlType::Timestamp { .. } => "timestamp",
        SqlType::Variant | SqlType::Object | SqlType::Array if storage == VariantStorage::Json => "string",
        SqlType::Variant | SqlType::Object | SqlType::Array => "variant",
    }
    .to_owned()
}

/// The reverse of `SqlType`'s `Display`.
fn parse_type(text: &str) -> Option<SqlType> {
    if let Some((plain, collation)) = text.split_once(" COLLATE ") {
        return Some(parse_type(plain)?.with_collation(collation.trim_matches('\'').parse().ok()?));
    }
    let (name, arguments) = text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((text, ""));
    let timestamp = |zone| Some(SqlType::Timestamp { zone, precision: arguments.parse().ok()? });
    match name {
        "BIGINT" => Some(SqlType::Integer),
        "NUMBER" => {
            let (precision, scale) = arguments.split_once(',')?;
            Some(SqlType::Number { precision: precision.parse().ok()?, scale: scale.parse().ok()? })
        }
        "FLOAT" => Some(SqlType::Float),
        "BOOLEAN" => Some(SqlType::Boolean),
        "VARCHAR" => Some(SqlType::varchar(arguments.parse().ok()?)),
        "BINARY" => Some(SqlType::Binary { length: arguments.parse().ok()? }),
        "DATE" => Some(SqlType::Date),
        "TIME" => Some(SqlType::Time { precision: arguments.parse().ok()? }),
        "TIMESTAMP_NTZ" => timestamp(Zone::Ntz),
        "TIMESTAMP_LTZ" => timestamp(Zone::Ltz),
        "TIMESTAMP_TZ" => timestamp(Zone::Tz),
        "VARIANT" => Some(SqlType::Variant),
        "OBJECT" => Some(SqlType::Object),
        "ARRAY" => Some(SqlType::Array),
        _ => None,
    }
}
