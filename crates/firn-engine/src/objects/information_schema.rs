//! The views of INFORMATION_SCHEMA that describe a database's objects.

use crate::state::names::is_a;
use firn_catalog::{Kind, Storage};
use firn_syntax::{Identity, ObjectKind, ObjectName, Scope};
use firn_types::{Column, Error, Result, SqlType};

use super::scope::{self, Found};
use super::{clustering, retention, sequence, table, view};
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::rights::is_managed;

pub(crate) fn rows(run: &Execution, name: &ObjectName) -> Result<Outcome> {
    let database = name.database.clone().map(|name| ObjectName { database: None, schema: None, name, span: None });
    let scope = Scope::Database(database);
    let all = |kind| scope::select(run.session, kind, Some(&scope));
    match name.name.as_str() {
        "TABLES" => tables(run, &all(Kind::Table)?),
        "COLUMNS" => columns(run, &all(Kind::Table)?),
        "TABLE_STORAGE_METRICS" => storage(run, &all(Kind::Table)?),
        "VIEWS" => Ok(views(&all(Kind::Table)?)),
        "SEQUENCES" => Ok(sequences(&all(Kind::Sequence)?)),
        "SCHEMATA" => Ok(Listing::of(&all(Kind::Schema)?)
            .text("CATALOG_NAME", |found| &found.database)
            .text("SCHEMA_NAME", |found| &found.object.name)
            .text("SCHEMA_OWNER", |found| &found.owner)
            .text("IS_TRANSIENT", |found| yes_or_no(found.object.transient))
            .text("IS_MANAGED_ACCESS", |found| yes_or_no(is_managed(&found.object)))
            .about(|found| found)),
        "DATABASES" => Ok(Listing::of(&scope::select(run.session, Kind::Database, None)?)
            .text("DATABASE_NAME", |found| &found.object.name)
            .text("DATABASE_OWNER", |found| &found.owner)
            .text("IS_TRANSIENT", |found| yes_or_no(found.object.transient))
            .about(|found| found)),
        other => Err(Error::unsupported(format!("INFORMATION_SCHEMA.{other}"))),
    }
}

pub(crate) fn yes_or_no(holds: bool) -> &'static str {
    if holds { "YES" } else { "NO" }
}

impl<'a, T> Listing<'a, T> {
    fn table_names(self, found: impl Fn(&'a T) -> &'a Found) -> Self {
        self.text("TABLE_CATALOG", |item| &found(item).database)
            .text("TABLE_SCHEMA", |item| &found(item).schema)
            .text("TABLE_NAME", |item| &found(item).object.name)
    }

    /// The last two columns.
    fn about(self, found: impl Fn(&'a T) -> &'a Found) -> Outcome {
        self.instant("CREATED", |item| found(item).object.created_on)
            .optional_text("COMMENT", |item| found(item).object.comment.as_ref())
            .finish()
    }
}

fn tables(run: &Execution, found: &[Found]) -> Result<Outcome> {
    let tables = found.iter().map(|found| table::inspect(run, found)).collect::<Result<Vec<_>>>()?;
    Ok(Listing::of(&tables)
        .table_names(|table| table.found)
        .text("TABLE_OWNER", |table| &table.found.owner)
        .text("TABLE_TYPE", |table| match table::storage(&table.found.object) {
            Storage::View(_) => "VIEW",
            Storage::External(_) => "EXTERNAL TABLE",
            _ if super::dynamic::is_view(&table.found.object) => "MATERIALIZED VIEW",
            _ if super::events::is_event_table(&table.found.object) => "EVENT TABLE",
            _ if table.found.object.temporary => "TEMPORARY TABLE",
            _ => "BASE TABLE",
        })
        .text("IS_TRANSIENT", |table| yes_or_no(table.found.object.transient))
        .optional_text("CLUSTERING_KEY", |table| {
            Some(clustering::shown(&table.design.as_ref()?.cluster_by)).filter(|keys| !keys.is_empty())
        })
        .count("ROW_COUNT", |table| table.rows)
        .count("BYTES", |table| table.bytes)
        .count("RETENTION_TIME", |table| u64::from(table.retention_days))
        .instant("LAST_ALTERED", |table| table.last_changed.unwrap_or(table.found.object.created_on))
        .text("IS_TEMPORARY", |table| yes_or_no(table.found.object.temporary))
        .text("IS_ICEBERG", |table| yes_or_no(is_a(ObjectKind::IcebergTable, &table.found.object)))
        .text("IS_DYNAMIC", |table| yes_or_no(is_a(ObjectKind::DynamicTable, &table.found.object)))
        .about(|table| table.found))
}

fn columns(run: &Execution, tables: &[Found]) -> Result<Outcome> {
    let mut columns: Vec<(&Found, u64, Column)> = Vec::new();
    for found in tables {
        let own = table::columns(run, &found.object)?.unwrap_or_default().columns;
        columns.extend((1..).zip(own).map(|(position, column)| (found, position, column)));
    }
    // The name of the type, its length, its precision and scale, and its digits of a second.
    let facts = |(.., column): &(&Found, u64, Column)| match column.sql_type {
        SqlType::Integer => ("NUMBER".to_owned(), None, Some((38, 0)), None),
        SqlType::Number { precision, scale } => ("NUMBER".to_owned(), None, Some((precision, scale)), None),
        SqlType::Varchar { length, .. } => ("TEXT".to_owned(), Some(length), None, None),
        SqlType::Binary { length } => ("BINARY".to_owned(), Some(length), None, None),
        timed @ (SqlType::Time { precision } | SqlType::Timestamp { precision, .. }) => {
            (timed.to_string().replace(&format!("({precision})"), ""), None, None, Some(precision))
        }
        other => (other.to_string(), None, None, None),
    };
    Ok(Listing::of(&columns)
        .table_names(|(found, ..)| found)
        .text("COLUMN_NAME", |(.., column)| &column.name)
        .count("ORDINAL_POSITION", |(_, position, _)| *position)
        .optional_text("COLUMN_DEFAULT", |(.., column)| {
            column.default.as_ref().filter(|_| Identity::of(column).is_none())
        })
        .text("IS_NULLABLE", |(.., column)| yes_or_no(column.nullable))
        .text("DATA_TYPE", |row| facts(row).0)
        .count("CHARACTER_MAXIMUM_LENGTH", |row| facts(row).1.map(u64::from))
        .count("NUMERIC_PRECISION", |row| facts(row).2.map(|(precision, _)| u64::from(precision)))
        .count("NUMERIC_SCALE", |row| facts(row).2.map(|(_, scale)| u64::from(scale)))
        .count("DATETIME_PRECISION", |row| facts(row).3.map(u64::from))
        .optional_text("COLLATION_NAME", |(.., column)| {
            Some(column.sql_type.collation()).filter(|own| !own.is_none()).map(String::from)
        })
        .text("IS_IDENTITY", |(.., column)| yes_or_no(Identity::of(column).is_some()))
        .optional_text("IDENTITY_START", |(.., column)| Some(Identity::of(column)?.start.to_string()))
        .optional_text("IDENTITY_INCREMENT", |(.., column)| Some(Identity::of(column)?.step.to_string()))
        .optional_text("COMMENT", |(.., column)| column.comment.as_ref())
        .finish())
}

fn storage(run: &Execution, tables: &[Found]) -> Result<Outcome> {
    let mut rows = Vec::new();
    for found in tables {
        if let Some(table) = table::open_unless_dropped(run, &found.object)? {
            rows.push((found, table.totals()?, table.unused_bytes()?, retention::days(run.session, &found.object)?));
        }
    }
    Ok(Listing::of(&rows)
        .table_names(|(found, ..)| found)
        .text("IS_TRANSIENT", |(found, ..)| yes_or_no(found.object.transient))
        .count("ACTIVE_BYTES", |(_, totals, ..)| totals.bytes)
        .count("TIME_TRAVEL_BYTES", |(.., unused, _)| *unused)
        .count("FAILSAFE_BYTES", |_| 0)
        .count("RETAINED_FOR_CLONE_BYTES", |_| 0)
        .count("ACTIVE_FILES", |(_, totals, ..)| totals.files)
        .count("RETENTION_TIME", |(.., days)| u64::from(*days))
        .instant("TABLE_CREATED", |(found, ..)| found.object.created_on)
        .optional_text("COMMENT", |(found, ..)| found.object.comment.as_ref())
        .finish())
}

fn views(tables: &[Found]) -> Outcome {
    let views: Vec<_> = tables.iter().filter_map(|found| Some((found, view::of(&found.object)?))).collect();
    Listing::of(&views)
        .table_names(|(found, _)| found)
        .text("TABLE_OWNER", |(found, _)| &found.owner)
        .optional_text("VIEW_DEFINITION", |(found, _)| view::shown_text(found))
        .text("IS_SECURE", |(_, view)| yes_or_no(view.is_secure))
        .about(|(found, _)| found)
}

fn sequences(sequences: &[Found]) -> Outcome {
    Listing::of(sequences)
        .text("SEQUENCE_CATALOG", |found| &found.database)
        .text("SEQUENCE_SCHEMA", |found| &found.schema)
        .text("SEQUENCE_NAME", |found| &found.object.name)
        .text("START_VALUE", |found| sequence::numbering(&found.object).start.to_string())
        .text("INCREMENT", |found| sequence::numbering(&found.object).step.to_string())
        .about(|found| found)
}
