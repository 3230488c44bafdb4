//! The views of tables, their columns and their constraints.

use firn_catalog::Storage;
use firn_syntax::{Identity, ObjectKind};
use firn_types::{Result, SqlType};

use super::{Reading, number, yes_or_no};
use crate::objects::column::{self, Described};
use crate::objects::scope::Found;
use crate::objects::{clustering, constraints, dynamic, events, external, retention, table, view};
use crate::state::Outcome;
use crate::state::names::is_a;
use crate::state::privileges::class_of;

impl Reading<'_> {
    pub(super) fn tables(&self, found: &[Found]) -> Result<Outcome> {
        let tables = found.iter().map(|found| table::inspect(self.run, found)).collect::<Result<Vec<_>>>()?;
        let is = |table: &table::ShownTable, kind| yes_or_no(is_a(kind, &table.found.object));
        Ok(self
            .about(&tables, "TABLE", |table| table.found)
            .text("TABLE_TYPE", |table| match class_of(&table.found.object) {
                ObjectKind::Table if table.found.object.temporary => "TEMPORARY TABLE".to_owned(),
                ObjectKind::Table | ObjectKind::IcebergTable | ObjectKind::DynamicTable => "BASE TABLE".to_owned(),
                class => class.to_string(),
            })
            .text("IS_TRANSIENT", |table| yes_or_no(table.found.object.transient))
            .optional_text("CLUSTERING_KEY", |table| {
                Some(clustering::shown(&table.design.as_ref()?.cluster_by)).filter(|keys| !keys.is_empty())
            })
            .count("ROW_COUNT", |table| table.rows)
            .count("BYTES", |table| table.bytes)
            .count("RETENTION_TIME", |table| u64::from(table.retention_days))
            .text("IS_INSERTABLE_INTO", |table| {
                yes_or_no(table.design.is_some() && dynamic::of(&table.found.object).is_none())
            })
            .instant("LAST_ALTERED", |table| table.last_changed.unwrap_or(table.found.object.created_on))
            .text("AUTO_CLUSTERING_ON", |table| yes_or_no(table.reclusters()))
            .text("IS_TEMPORARY", |table| yes_or_no(table.found.object.temporary))
            .text("IS_ICEBERG", |table| is(table, ObjectKind::IcebergTable))
            .text("IS_DYNAMIC", |table| is(table, ObjectKind::DynamicTable))
            .finish())
    }

    pub(super) fn columns(&self, tables: &[Found]) -> Result<Outcome> {
        let mut columns: Vec<(&Found, u64, Described)> = Vec::new();
        for found in tables {
            let own = column::described(self.run, &found.object)?.unwrap_or_default();
            columns.extend((1..).zip(own).map(|(position, column)| (found, position, column)));
        }
        let identity = |(.., own): &(&Found, u64, Described)| Identity::of(&own.column);
        Ok(self
            .named(&columns, "TABLE", |(found, ..)| found)
            .text("COLUMN_NAME", |(.., own)| &own.column.name)
            .count("ORDINAL_POSITION", |(_, position, _)| *position)
            .optional_text("COLUMN_DEFAULT", |row| row.2.column.default.as_ref().filter(|_| identity(row).is_none()))
            .text("IS_NULLABLE", |(.., own)| yes_or_no(own.column.nullable))
            .typed(|(.., own)| Some(own.column.sql_type))
            .count("DATETIME_PRECISION", |(.., own)| match own.column.sql_type {
                SqlType::Time { precision } | SqlType::Timestamp { precision, .. } => Some(u64::from(precision)),
                _ => None,
            })
            .optional_text("COLLATION_NAME", |(.., own)| {
                Some(own.column.sql_type.collation()).filter(|own| !own.is_none()).map(String::from)
            })
            .text("IS_IDENTITY", |row| yes_or_no(identity(row).is_some()))
            .optional_text("IDENTITY_GENERATION", |row| identity(row).map(|_| "BY DEFAULT"))
            .optional_text("IDENTITY_START", |row| Some(identity(row)?.start.to_string()))
            .optional_text("IDENTITY_INCREMENT", |row| Some(identity(row)?.step.to_string()))
            .optional_text("IDENTITY_CYCLE", |row| identity(row).map(|_| "NO"))
            .optional_text("IDENTITY_ORDERED", |row| Some(yes_or_no(identity(row)?.ordered)))
            .optional_text("COMMENT", |(.., own)| own.column.comment.as_ref())
            .optional_text("EXPRESSION", |(.., own)| own.expression.as_ref())
            .text("KIND", |(.., own)| own.kind())
            .finish())
    }

    pub(super) fn storage(&self, tables: &[Found]) -> Result<Outcome> {
        let mut rows = Vec::new();
        for found in tables {
            if let Some(table) = table::open_unless_dropped(self.run, &found.object)? {
                rows.push((
                    found,
                    table.totals()?,
                    table.unused_bytes()?,
                    retention::days(self.run.session, &found.object)?,
                ));
            }
        }
        Ok(self
            .named(&rows, "TABLE", |(found, ..)| found)
            .integer("ID", |(found, ..)| number(found.object.id))
            .text("IS_TRANSIENT", |(found, ..)| yes_or_no(found.object.transient))
            .count("ACTIVE_BYTES", |(_, totals, ..)| totals.bytes)
            .count("TIME_TRAVEL_BYTES", |(.., unused, _)| *unused)
            .count("FAILSAFE_BYTES", |_| 0)
            .count("RETAINED_FOR_CLONE_BYTES", |_| 0)
            .boolean("DELETED", |_| false)
            .count("ACTIVE_FILES", |(_, totals, ..)| totals.files)
            .count("RETENTION_TIME", |(.., days)| u64::from(*days))
            .instant("TABLE_CREATED", |(found, ..)| found.object.created_on)
            .optional_text("COMMENT", |(found, ..)| found.object.comment.as_ref())
            .finish())
    }

    pub(super) fn views(&self, mut tables: Vec<Found>) -> Outcome {
        tables.retain(|found| view::of(&found.object).is_some());
        self.about(&tables, "TABLE", |found| found)
            .optional_text("VIEW_DEFINITION", view::shown_text)
            .text("IS_SECURE", |found| yes_or_no(view::of(&found.object).is_some_and(|view| view.is_secure)))
            .finish()
    }

    pub(super) fn event_tables(&self, mut tables: Vec<Found>) -> Outcome {
        tables.retain(|found| events::is_event_table(&found.object));
        self.about(&tables, "TABLE", |found| found).finish()
    }

    pub(super) fn external_tables(&self, tables: &[Found]) -> Result<Outcome> {
        let own = tables.iter().filter_map(|found| match table::storage(&found.object) {
            Storage::External(own) => Some((found, own)),
            _ => None,
        });
        let tables: Vec<_> = own.collect();
        Ok(self
            .about(&tables, "TABLE", |(found, _)| found)
            .optional_text("LOCATION", |(found, own)| {
                self.run.as_owner_of(&found.object, || external::location(self.run, own)).ok()
            })
            .optional_text("FILE_FORMAT_NAME", |(_, own)| own.format.named.as_ref().map(|named| &named.name))
            .optional_text("FILE_FORMAT_TYPE", |(_, own)| own.format.options.get("TYPE")?.keyword())
            .finish())
    }

    pub(super) fn constraints(&self, tables: &[Found]) -> Result<Outcome> {
        let all = constraints::live(self.run, tables)?;
        Ok(self
            .named(&all, "TABLE", |own| own.table)
            .constraint_names()
            .text("CONSTRAINT_TYPE", |own| constraints::kind(own.constraint).to_string())
            .text("RELY", |own| yes_or_no(own.constraint.relies))
            .finish())
    }

    pub(super) fn references(&self, tables: &[Found]) -> Result<Outcome> {
        let mut all = constraints::live(self.run, tables)?;
        all.retain(|own| own.target.is_some());
        Ok(super::Listing::of(&all)
            .constraint_names()
            .optional_text("UNIQUE_CONSTRAINT_CATALOG", |own| Some(&own.target.as_ref()?.table.database))
            .optional_text("UNIQUE_CONSTRAINT_SCHEMA", |own| Some(&own.target.as_ref()?.table.schema))
            .optional_text("UNIQUE_CONSTRAINT_NAME", |own| own.target.as_ref()?.key.as_ref())
            .optional_text("UPDATE_RULE", |own| Some(&own.target.as_ref()?.reference.on_update))
            .optional_text("DELETE_RULE", |own| Some(&own.target.as_ref()?.reference.on_delete))
            .finish())
    }
}

impl super::Listing<'_, constraints::Live<'_>> {
    fn constraint_names(self) -> Self {
        self.text("CONSTRAINT_CATALOG", |own| &own.table.database)
            .text("CONSTRAINT_SCHEMA", |own| &own.table.schema)
            .text("CONSTRAINT_NAME", |own| &own.constraint.name)
            .instant("CREATED", |own| own.table.object.created_on)
            .optional_text("COMMENT", |own| own.constraint.comment.as_ref())
    }
}
