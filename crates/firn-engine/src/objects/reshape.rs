//! ALTER TABLE of columns. A change that a reader of the old files would get wrong writes all the rows again.

use firn_catalog::{Definition, Kind, Object};
use firn_syntax::{ColumnChange, ColumnDefinition, Identifier, ObjectName, quote_identifier};
use firn_table::{Design, Table};
use firn_types::{Code, Column, Error, Result, Schema, SqlType};

use super::column::{add_keys, new_schema, set_default};
use super::{clustering, counter, properties, table};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::names::invalid_identifier;

/// A table under the lock of its columns, and what it is to become.
struct Reshaping<'a> {
    run: &'a Execution<'a>,
    object: Object,
    table: Table,
    schema: Schema,
    design: Design,
    rewrites: bool,
}

impl<'a> Reshaping<'a> {
    fn of(run: &'a Execution, name: &ObjectName) -> Result<Reshaping<'a>> {
        let (object, table) = table::open(run, name, Writing::Columns)?;
        super::dynamic::check_is_ordinary(&object).map_err(|error| error.at(name.span))?;
        Ok(Reshaping { run, object, schema: table.schema().clone(), design: table.design(), table, rewrites: false })
    }

    fn position(&self, Identifier { name, span }: &Identifier) -> Result<usize> {
        self.schema.position(name).ok_or_else(|| invalid_identifier(name, *span))
    }

    fn check_free(&self, name: &Identifier) -> Result<()> {
        let message = format!("column '{}' already exists", quote_identifier(&name.name));
        self.position(name).map_or(Ok(()), |_| Err(Error::compilation(Code::new(1430, "42601"), message).at(name.span)))
    }

    fn check_not_partition(&self, name: &Identifier) -> Result<()> {
        let refusal = Error::unsupported(format!("dropping, renaming or retyping the partition column {}", name.name));
        if self.design.partition_by.contains(&name.name) { Err(refusal.at(name.span)) } else { Ok(()) }
    }

    fn commit(self) -> Result<Table> {
        let Reshaping { run, object, mut table, schema, design, rewrites } = self;
        let old = table.clone();
        let outcome = if rewrites {
            crate::objects::streams::check_consumed(run, &object, &old)?;
            table.alter_rewriting(schema, &design, |new| {
                table::make_ready(run, new)?;
                let counters = counter::all(run, &object, new.schema());
                firn_query::rewritten_files(&run.query_context(), &quote_identifier(&object.name), &old, new, &counters)
            })
        } else {
            table.alter_schema(|newest| match *newest == *old.schema() {
                true => {
                    newest.clone_from(&schema);
                    Ok(())
                }
                false => Err(firn_table::altered_meanwhile()),
            })
        };
        table::pass_on_warnings(run, &mut table);
        outcome.map(|()| table)
    }
}

pub(crate) fn add(run: &Execution, name: &ObjectName, definitions: &[ColumnDefinition], if_new: bool) -> Result<()> {
    let (mut change, mut keyed) = (Reshaping::of(run, name)?, Vec::new());
    for (column, definition) in new_schema(run, definitions)?.columns.into_iter().zip(definitions) {
        match change.check_free(&definition.name) {
            Err(_) if if_new => continue,
            free => free?,
        }
        change.rewrites |= column.default.is_some();
        keyed
            .extend((definition.primary_key || definition.unique).then_some((change.schema.columns.len(), definition)));
        change.schema.columns.push(Column { id: 0, ..column });
    }
    let table = change.commit()?;
    if keyed.is_empty() {
        return Ok(());
    }
    properties::change(run.session, Kind::Table, name, |object| {
        if let Definition::Table { keys, .. } = &mut object.definition {
            keyed.iter().for_each(|(at, definition)| add_keys(keys, table.schema().columns[*at].id, definition));
        }
        Ok(())
    })
}

pub(crate) fn drop_columns(run: &Execution, name: &ObjectName, columns: &[Identifier], if_exists: bool) -> Result<()> {
    let mut change = Reshaping::of(run, name)?;
    for column in columns {
        let position = match change.position(column) {
            Err(_) if if_exists => continue,
            position => position?,
        };
        change.check_not_partition(column)?;
        if clustering::columns(run, &change.schema, &change.design.cluster_by)?.concat().contains(&position) {
            let message = format!("Cannot drop column '{}' which belongs to a clustering key.", column.name);
            return Err(Error::compilation(Code::new(2150, "42601"), message).at(column.span));
        }
        change.schema.columns.remove(position);
        change.rewrites = true;
    }
    change.commit().map(drop)
}

pub(crate) fn alter(run: &Execution, name: &ObjectName, changes: &[(Identifier, ColumnChange)]) -> Result<()> {
    let mut table = Reshaping::of(run, name)?;
    for (name, change) in changes {
        let position = table.position(name)?;
        let mut column = table.schema.columns[position].clone();
        match change {
            ColumnChange::SetNotNull => column.nullable = false,
            ColumnChange::DropNotNull => column.nullable = true,
            ColumnChange::SetDefault(default) => set_default(run, &mut column, default)?,
            ColumnChange::DropDefault => column.default = None,
            ColumnChange::Comment(comment) => column.comment.clone_from(comment),
            ColumnChange::Rename(new) => {
                table.check_not_partition(name).and_then(|()| table.check_free(new))?;
                table.design.cluster_by =
                    clustering::renamed(run, &table.schema, &table.design.cluster_by, position, &new.name)?;
                (column.name, table.rewrites) = (new.name.clone(), true);
            }
            ColumnChange::SetType(new) => {
                if widening_rewrites(name, column.sql_type, *new)? {
                    table.check_not_partition(name)?;
                    table.rewrites = true;
                }
                column.sql_type = *new;
            }
        }
        table.schema.columns[position] = column;
    }
    table.commit().map(drop)
}

/// As in Snowflake and Iceberg, a type may only widen.
fn widening_rewrites(name: &Identifier, old: SqlType, new: SqlType) -> Result<bool> {
    match (old, new) {
        _ if old == new => Ok(false),
        (SqlType::Varchar { length: old, collation: kept }, SqlType::Varchar { length, collation })
            if length > old && collation == kept =>
        {
            Ok(false)
        }
        (SqlType::Number { precision: old, scale: kept }, SqlType::Number { precision, scale })
            if precision > old && scale == kept =>
        {
            Ok(true)
        }
        _ => Err(Error::compilation(
            Code::new(2108, "22000"),
            format!("cannot change column {} from type {old} to {new}", name.name),
        )
        .with_hint("A VARCHAR may get longer, with the same COLLATE, and a NUMBER more digits before its point.")
        .at(name.span)),
    }
}
