//! A table's columns: defining and describing them.

use firn_catalog::{Key, Kind, Object, Storage};
use firn_syntax::sqlparser::ast::Expr;
use firn_syntax::{ColumnDefinition, Expression, Identifier, Identity, ObjectName};
use firn_table::{VirtualColumn, all_columns};
use firn_types::{Code, Column, Error, Result, Schema, SqlType, Zone};
use serde_json::json;

use super::scope::{Found, Like};
use super::{constraints, counter, table};
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

/// Those of a new table.
pub(crate) fn define(run: &Execution, definitions: &[ColumnDefinition]) -> Result<(Schema, Vec<VirtualColumn>)> {
    let (mut schema, mut others) = (Schema::default(), Vec::new());
    for definition in definitions {
        match virtual_column(definition, &schema)? {
            Some(own) => others.push(own),
            None => {
                schema.columns.push(stored_column(run, schema.columns.len() as i32 + 1, definition, &schema.columns)?)
            }
        }
    }
    if let Some(first) = definitions.iter().find_map(|own| own.expression.as_ref()) {
        if schema.columns.is_empty() {
            return Err(Error::compilation(Code::SYNTAX, "a table needs a column that is not virtual").at(first.span));
        }
        firn_query::check_virtual_columns(&run.query_context(), &schema, &others)
            .map_err(|error| error.at(first.span))?;
    }
    Ok((schema, others))
}

/// `None` unless the definition is that of one. It follows the columns of `earlier`.
pub(crate) fn virtual_column(definition: &ColumnDefinition, earlier: &Schema) -> Result<Option<VirtualColumn>> {
    let Some(expression) = &definition.expression else { return Ok(None) };
    if !definition.nullable {
        return Err(Error::unsupported("NOT NULL or a primary key on a virtual column").at(definition.name.span));
    }
    let column =
        Column::new(earlier.columns.last().map_or(0, |last| last.id), &definition.name.name, definition.sql_type);
    let column = Column { comment: definition.comment.clone(), ..column };
    Ok(Some(VirtualColumn { column, expression: expression.text.clone() }))
}

pub(crate) fn stored_column(
    run: &Execution,
    id: i32,
    definition: &ColumnDefinition,
    earlier: &[Column],
) -> Result<Column> {
    let mut column = Column {
        nullable: definition.nullable,
        comment: definition.comment.clone(),
        ..Column::new(id, &definition.name.name, definition.sql_type)
    };
    definition.default.iter().try_for_each(|default| set_default(run, earlier, &mut column, default))?;
    if let Some(identity) = definition.identity {
        counter::check(&column, identity).map_err(|error| error.at(definition.name.span))?;
        column.default = Some(identity.to_string());
    }
    Ok(column)
}

pub(crate) fn set_default(
    run: &Execution,
    earlier: &[Column],
    column: &mut Column,
    default: &Expression,
) -> Result<()> {
    let trial = Column { default: Some(default.text.clone()), ..column.clone() };
    let schema = Schema { columns: [earlier, std::slice::from_ref(&trial)].concat() };
    let names = firn_query::default_inputs(&trial, &schema);
    let inputs: Vec<Column> = earlier.iter().filter(|own| names.contains(&own.name)).cloned().collect();
    // Its values are drawn only as the rows are written.
    if inputs.iter().any(|own| Identity::of(own).is_some()) {
        return Err(Error::unsupported("a DEFAULT that uses an AUTOINCREMENT column").at(default.span));
    }
    firn_query::check_default(&run.query_context(), &inputs, column, &default.expr)
        .map_err(|error| error.at(default.span))?;
    column.default = Some(match &*default.expr {
        // The same sequence, whichever schema a later session is in.
        Expr::CompoundIdentifier(parts) if let [path @ .., _] = &parts[..] => {
            let name = path.iter().map(|part| firn_syntax::quote_identifier(&part.value)).collect::<Vec<_>>().join(".");
            let sequence = run.session.object(Kind::Sequence, &ObjectName::parse(&name, None)?)?;
            super::sequence::default_of(run.session, &sequence)?
        }
        _ => default.text.clone(),
    });
    Ok(())
}

/// A column as users see it.
pub(crate) struct Described {
    pub column: Column,
    /// Only a virtual one has it.
    pub expression: Option<String>,
}

impl Described {
    pub fn kind(&self) -> &'static str {
        if self.expression.is_some() { "VIRTUAL" } else { "COLUMN" }
    }
}

/// All those of a table of any kind, unless it has been dropped.
pub(crate) fn described(run: &Execution, object: &Object) -> Result<Option<Vec<Described>>> {
    let described = |(column, expression): (&Column, Option<&str>)| Described {
        column: column.clone(),
        expression: expression.map(str::to_owned),
    };
    if let Some(table) = table::open_unless_dropped(run, object)? {
        let others = table.design().virtual_columns;
        return Ok(Some(all_columns(&table.schema().columns, &others).into_iter().map(described).collect()));
    }
    let expression = |column: &Column| match table::storage(object) {
        Storage::External(external) => {
            external.columns.iter().find(|own| own.column == *column).map(|own| own.expression.as_str())
        }
        _ => None,
    };
    let all = |schema: Schema| schema.columns.iter().map(|column| described((column, expression(column)))).collect();
    Ok(table::columns(run, object)?.map(all))
}

/// DESCRIBE TABLE.
pub(crate) fn describe(run: &Execution, name: &ObjectName) -> Result<Outcome> {
    let object = run.session.object(Kind::Table, name)?;
    // If it has just been replaced, the name now stands for another.
    let Some(columns) = described(run, &object)? else { return describe(run, name) };
    let is_in = |own: &Described, key: Key| {
        let is_stored = |id: &i32| columns.iter().any(|other| other.expression.is_none() && other.column.id == *id);
        let mut keys =
            constraints::of(&object).iter().filter(|known| known.key == key && known.columns.iter().all(is_stored));
        own.expression.is_none() && keys.any(|known| known.columns.contains(&own.column.id))
    };
    Ok(Listing::of(&columns)
        .text("name", |own| &own.column.name)
        .text("type", |own| match own.column.sql_type {
            SqlType::Integer => "NUMBER(38,0)".to_owned(),
            other => other.to_string(),
        })
        .text("kind", Described::kind)
        .flag("null?", |own| own.column.nullable)
        .optional_text("default", |own| own.column.default.as_ref())
        .flag("primary key", |own| is_in(own, Key::Primary))
        .flag("unique key", |own| is_in(own, Key::Unique))
        .fixed("check", None)
        .optional_text("expression", |own| own.expression.as_ref())
        .optional_text("comment", |own| own.column.comment.as_ref())
        .fixed("policy name", None)
        .fixed("privacy domain", None)
        .finish())
}

/// SHOW COLUMNS.
pub(crate) fn show(run: &Execution, tables: &[Found], like: &Like) -> Result<Outcome> {
    let mut columns = Vec::new();
    for found in tables {
        let all = described(run, &found.object)?.into_iter().flatten();
        columns.extend(all.filter(|own| like.matches(&own.column.name)).map(|own| (found, own)));
    }
    let identity = |own: &Described| Identity::of(&own.column).as_ref().map(Identity::to_string);
    Ok(Listing::of(&columns)
        .text("table_name", |(table, _)| &table.object.name)
        .text("schema_name", |(table, _)| &table.schema)
        .text("column_name", |(_, own)| &own.column.name)
        .text("data_type", |(_, own)| data_type(&own.column))
        .text("null?", |(_, own)| own.column.nullable.to_string())
        .text("default", |(_, own)| {
            own.column.default.as_deref().filter(|_| identity(own).is_none()).unwrap_or_default()
        })
        .text("kind", |(_, own)| if own.expression.is_some() { "VIRTUAL_COLUMN" } else { "COLUMN" })
        .text("expression", |(_, own)| own.expression.as_deref().unwrap_or_default())
        .text("comment", |(_, own)| own.column.comment.as_deref().unwrap_or_default())
        .text("database_name", |(table, _)| &table.database)
        .text("autoincrement", |(_, own)| identity(own).unwrap_or_default())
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
