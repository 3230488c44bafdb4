//! A table's columns: defining and describing them.

use firn_catalog::{Definition, Keys, Kind, Storage};
use firn_syntax::sqlparser::ast::Expr;
use firn_syntax::{ColumnDefinition, Expression, Identifier, Identity, ObjectName};
use firn_types::{Code, Column, Error, Result, Schema, SqlType, Zone};
use serde_json::json;

use super::scope::{Found, Like};
use super::{counter, table};
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

pub(crate) fn new_schema(run: &Execution, definitions: &[ColumnDefinition]) -> Result<Schema> {
    let column = |(id, definition): (i32, &ColumnDefinition)| {
        let mut column = Column {
            nullable: definition.nullable,
            comment: definition.comment.clone(),
            ..Column::new(id, &definition.name.name, definition.sql_type)
        };
        definition.default.iter().try_for_each(|default| set_default(run, &mut column, default))?;
        if let Some(identity) = definition.identity {
            counter::check(&column, identity).map_err(|error| error.at(definition.name.span))?;
            column.default = Some(identity.to_string());
        }
        Ok(column)
    };
    Ok(Schema { columns: (1..).zip(definitions).map(column).collect::<Result<_>>()? })
}

pub(crate) fn set_default(run: &Execution, column: &mut Column, default: &Expression) -> Result<()> {
    firn_query::check_default(&run.query_context(), &column.name, column.sql_type, &default.expr)
        .map_err(|error| error.at(default.span))?;
    column.default = Some(match &*default.expr {
        // The same sequence, whichever schema a later session is in.
        Expr::CompoundIdentifier(parts) if let [path @ .., _] = &parts[..] => {
            let name = path.iter().map(|part| firn_syntax::quote_identifier(&part.value)).collect::<Vec<_>>().join(".");
            let sequence = run.session.object(Kind::Sequence, &ObjectName::parse(&name, None)?)?;
            format!("{}.NEXTVAL", run.session.qualified(sequence.parent, &sequence.name)?)
        }
        _ => default.text.clone(),
    });
    Ok(())
}

pub(crate) fn add_keys(keys: &mut Keys, id: i32, definition: &ColumnDefinition) {
    keys.primary.extend(definition.primary_key.then_some(id));
    keys.unique.extend(definition.unique.then_some(id));
}

/// DESCRIBE TABLE.
pub(crate) fn describe(run: &Execution, name: &ObjectName) -> Result<Outcome> {
    let object = run.session.object(Kind::Table, name)?;
    // If it has just been replaced, the name now stands for another.
    let Some(schema) = table::columns(run, &object)? else { return describe(run, name) };
    let keys = match &object.definition {
        Definition::Table { keys, .. } => keys.clone(),
        _ => Keys::default(),
    };
    let expression = |column: &Column| match table::storage(&object) {
        Storage::External(external) => {
            external.columns.iter().find(|own| own.column == *column).map(|own| &own.expression)
        }
        _ => None,
    };
    Ok(Listing::of(&schema.columns)
        .text("name", |column| &column.name)
        .text("type", |column| match column.sql_type {
            SqlType::Integer => "NUMBER(38,0)".to_owned(),
            other => other.to_string(),
        })
        .text("kind", |column| if expression(column).is_some() { "VIRTUAL" } else { "COLUMN" })
        .flag("null?", |column| column.nullable)
        .optional_text("default", |column| column.default.as_ref())
        .flag("primary key", |column| keys.primary.contains(&column.id))
        .flag("unique key", |column| keys.unique.contains(&column.id))
        .fixed("check", None)
        .optional_text("expression", expression)
        .optional_text("comment", |column| column.comment.as_ref())
        .fixed("policy name", None)
        .fixed("privacy domain", None)
        .finish())
}

/// SHOW COLUMNS.
pub(crate) fn show(run: &Execution, tables: &[Found], like: &Like) -> Result<Outcome> {
    let mut columns = Vec::new();
    for found in tables {
        if let Some(schema) = table::columns(run, &found.object)? {
            let matching = schema.columns.iter().filter(|column| like.matches(&column.name));
            columns.extend(matching.map(|column| (found, column.clone())));
        }
    }
    Ok(Listing::of(&columns)
        .text("table_name", |(table, _)| &table.object.name)
        .text("schema_name", |(table, _)| &table.schema)
        .text("column_name", |(_, column)| &column.name)
        .text("data_type", |(_, column)| data_type(column))
        .text("null?", |(_, column)| column.nullable.to_string())
        .text("default", |(_, column)| {
            column.default.as_deref().filter(|_| Identity::of(column).is_none()).unwrap_or_default()
        })
        .fixed("kind", "COLUMN")
        .fixed("expression", "")
        .text("comment", |(_, column)| column.comment.as_deref().unwrap_or_default())
        .text("database_name", |(table, _)| &table.database)
        .text("autoincrement", |(_, column)| Identity::of(column).as_ref().map(Identity::to_string).unwrap_or_default())
        .finish())
}

/// A type as the JSON from which drivers build their metadata.
fn data_type(column: &Column) -> String {
    let scaled = |name: &str, precision: u8, scale: u8| json!({"type": name, "precision": precision, "scale": scale});
    let sized = |name: &str, length: u32, bytes: u32| json!({"type": name, "length": length, "byteLength": bytes, "fixed": name == "BINARY"});
    let mut shown = match column.sql_type {
        SqlType::Integer => scaled("FIXED", 38, 0),
        SqlType::Number { precision, scale } => scaled("FIXED", precision, scale),
        SqlType::Float => json!({"type": "REAL"}),
        SqlType::Boolean => json!({"type": "BOOLEAN"}),
        SqlType::Varchar { length, .. } => sized("TEXT", length, length.saturating_mul(4)),
        SqlType::Binary { length } => sized("BINARY", length, length),
        SqlType::Date => json!({"type": "DATE"}),
        SqlType::Time { precision } => scaled("TIME", 0, precision),
        SqlType::Timestamp { zone: Zone::Ntz, precision } => scaled("TIMESTAMP_NTZ", 0, precision),
        SqlType::Timestamp { zone: Zone::Ltz, precision } => scaled("TIMESTAMP_LTZ", 0, precision),
        SqlType::Timestamp { zone: Zone::Tz, precision } => scaled("TIMESTAMP_TZ", 0, precision),
        SqlType::Variant | SqlType::Object | SqlType::Array => json!({"type": column.sql_type.to_string()}),
    };
    shown["nullable"] = column.nullable.into();
    shown.to_string()
}

/// A query's columns as those of a table or a view, under `names` if there are any.
pub(crate) fn named(result: Schema, names: &[Identifier]) -> Result<Schema> {
    if !names.is_empty() && names.len() != result.columns.len() {
        let message = format!("there are {} column names for a query of {} columns", names.len(), result.columns.len());
        return Err(Error::compilation(Code::new(2026, "42601"), message).at(names[0].span));
    }
    let column = |(place, column): (usize, Column)| {
        // Text of unknown length gets the usual one.
        let is_unsized = matches!(column.sql_type, SqlType::Varchar { length: firn_types::MAX_VARCHAR_LENGTH, .. });
        (
            names.get(place).map_or(column.name, |name| name.name.clone()),
            if is_unsized { SqlType::VARCHAR.with_collation(column.sql_type.collation()) } else { column.sql_type },
        )
    };
    Ok(Schema::of(result.columns.into_iter().enumerate().map(column)))
}
