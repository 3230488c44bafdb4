//! ALTER TABLE of columns. A change that a reader of the old files would get wrong writes all the rows again.

use firn_catalog::{Kind, Object};
use firn_syntax::{
    ColumnChange, ColumnDefinition, ConstraintDefinition, Create, Identifier, Identity, ObjectName, quote_identifier,
};
use firn_table::{Design, Table, VirtualColumn};
use firn_types::{Code, Column, Error, Result, Schema, SqlType};

use super::column::{set_default, stored_column, virtual_column};
use super::{clustering, constraints, counter, lifecycle, properties, table};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::names::invalid_identifier;

/// A table under the lock of its columns, and what it is to become.
struct Reshaping<'a> {
    run: &'a Execution<'a>,
    object: Object,
    table: Table,
    /// New columns have the id 0.
    schema: Schema,
    design: Design,
    /// The virtual columns that follow a new one, each with that one's name.
    unplaced: Vec<(String, VirtualColumn)>,
    rewrites: bool,
}

impl<'a> Reshaping<'a> {
    fn of(run: &'a Execution, name: &ObjectName) -> Result<Reshaping<'a>> {
        let (object, table) = table::open(run, name, Writing::Columns)?;
        super::dynamic::check_is_ordinary(&object).map_err(|error| error.at(name.span))?;
        let (schema, design) = (table.schema().clone(), table.design());
        Ok(Reshaping { run, object, table, schema, design, unplaced: Vec::new(), rewrites: false })
    }

    fn virtual_position(&self, name: &Identifier) -> Option<usize> {
        self.design.virtual_columns.iter().position(|own| own.column.name == name.name)
    }

    fn append(&mut self, definition: &ColumnDefinition) -> Result<()> {
        match (virtual_column(definition, &self.schema)?, self.schema.columns.last()) {
            (Some(own), Some(last)) if last.id == 0 => self.unplaced.push((last.name.clone(), own)),
            (Some(own), _) => self.design.virtual_columns.push(own),
            (None, _) => {
                let column = stored_column(self.run, 0, definition, &self.schema.columns)?;
                self.rewrites |= column.default.is_some();
                self.schema.columns.push(column);
            }
        }
        Ok(())
    }

    /// As in Snowflake and Iceberg, a type may only widen.
    fn widen(&mut self, name: &Identifier, old: SqlType, new: SqlType) -> Result<SqlType> {
        const WIDEST: SqlType = SqlType::Number { precision: 38, scale: 0 };
        let (new, rewrites) = match (old, new) {
            // In Snowflake these two are one type.
            (WIDEST, SqlType::Integer) => (old, false),
            _ if old == new => (old, false),
            (SqlType::Varchar { length: old, collation: kept }, SqlType::Varchar { length, collation })
                if length > old && collation == kept =>
            {
                (new, false)
            }
            (SqlType::Number { precision: old, scale: kept }, SqlType::Number { precision, scale })
                if precision > old && scale == kept =>
            {
                (new, true)
            }
            (SqlType::Integer, WIDEST) | (SqlType::Number { scale: 0, .. }, SqlType::Integer) => (WIDEST, true),
            _ => {
                let message = format!("cannot change column {} from type {old} to {new}", name.name);
                return Err(Error::compilation(Code::new(2108, "22000"), message)
                    .with_hint(
                        "A VARCHAR may get longer, with the same COLLATE, and a NUMBER more digits before its point.",
                    )
                    .at(name.span));
            }
        };
        self.rewrites |= rewrites;
        if rewrites { self.check_not_partition(name).map(|()| new) } else { Ok(new) }
    }

    /// Fails if a default or a virtual column would lose a column that it uses.
    fn check_expressions(&self) -> Result<()> {
        let old = self.table.schema();
        for column in &self.schema.columns {
            let before = old.columns.iter().find(|own| own.id == column.id && own.default == column.default);
            let mut inputs = before.into_iter().flat_map(|before| firn_query::default_inputs(before, old));
            if let Some(lost) = inputs.find(|name| self.schema.position(name).is_none()) {
                let message = format!("The default of column '{}' uses '{lost}'.", column.name);
                return Err(Error::compilation(Code::new(2150, "42601"), message).with_hint("Drop the default first."));
            }
        }
        let all = self.design.virtual_columns.iter().chain(self.unplaced.iter().map(|(_, own)| own));
        // Here only their order among themselves counts.
        let last = |own: &VirtualColumn| VirtualColumn {
            column: Column { id: i32::MAX, ..own.column.clone() },
            ..own.clone()
        };
        firn_query::check_virtual_columns(&self.run.query_context(), &self.schema, &all.map(last).collect::<Vec<_>>())
            .map_err(|error| {
                error.unplaced().with_hint("A virtual column has to follow from the table's other columns.")
            })
    }

    fn position(&self, Identifier { name, span }: &Identifier) -> Result<usize> {
        self.schema.position(name).ok_or_else(|| invalid_identifier(name, *span))
    }

    fn check_free(&self, name: &Identifier) -> Result<()> {
        let message = format!("column '{}' already exists", quote_identifier(&name.name));
        let taken = self.position(name).ok().or(self.virtual_position(name));
        taken.map_or(Ok(()), |_| Err(Error::compilation(Code::new(1430, "42601"), message).at(name.span)))
    }

    fn check_not_partition(&self, name: &Identifier) -> Result<()> {
        let refusal = Error::unsupported(format!("dropping, renaming or retyping the partition column {}", name.name));
        if self.design.partition_by.contains(&name.name) { Err(refusal.at(name.span)) } else { Ok(()) }
    }

    fn commit(self) -> Result<Table> {
        self.check_expressions()?;
        let Reshaping { run, object, mut table, schema, mut design, unplaced, rewrites } = self;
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
        let outcome = outcome.and_then(|()| {
            for (before, mut own) in unplaced {
                own.column.id = table.schema().position(&before).map_or(0, |place| table.schema().columns[place].id);
                design.virtual_columns.push(own);
            }
            table.alter_design(|newest| {
                newest.virtual_columns.clone_from(&design.virtual_columns);
                newest.cluster_by.clone_from(&design.cluster_by);
                Ok(())
            })
        });
        table::pass_on_warnings(run, &mut table);
        outcome.and_then(|()| reshape_archive(run, &object, old.schema(), table.schema())).map(|()| table)
    }
}

/// A column that is renamed or dropped is so in the table's archive too.
fn reshape_archive(run: &Execution, object: &Object, old: &Schema, new: &Schema) -> Result<()> {
    let now = |column: &Column| new.columns.iter().find(|own| own.id == column.id).map(|own| own.name.clone());
    let changed: Vec<_> = old.columns.iter().filter(|column| now(column).as_ref() != Some(&column.name)).collect();
    let archive = lifecycle::archive(&run.session.catalog, object)?.filter(|_| !changed.is_empty());
    let Some(archive) = archive else { return Ok(()) };
    let name = ObjectName::parse(&run.session.qualified(archive.parent, &archive.name)?, None)?;
    let mut change = Reshaping::of(run, &name)?;
    for column in changed {
        let Some(place) = change.schema.position(&column.name) else { continue };
        match now(column) {
            Some(name) if change.schema.position(&name).is_some() => continue,
            Some(name) => change.schema.columns[place].name = name,
            None => drop(change.schema.columns.remove(place)),
        }
        change.rewrites = true;
    }
    let hint = || format!("The table has changed. Make the same change to its archive, {name}.");
    change.commit().map(drop).map_err(|error| error.with_hint(hint()))
}

pub(crate) fn add(
    run: &Execution,
    name: &ObjectName,
    (definitions, keys): (&[ColumnDefinition], &[ConstraintDefinition]),
    if_new: bool,
) -> Result<()> {
    let (mut change, mut keys) = (Reshaping::of(run, name)?, keys.to_vec());
    for definition in definitions {
        match change.check_free(&definition.name) {
            Err(_) if if_new => keys.retain(|key| key.columns[0].name != definition.name.name),
            free => free.and_then(|()| change.append(definition))?,
        }
    }
    constraints::declare(run, &mut change.object.clone(), &change.schema, &keys)?;
    let table = change.commit()?;
    if keys.is_empty() {
        return Ok(());
    }
    properties::change(run.session, Kind::Table, name, |object| {
        constraints::declare(run, object, table.schema(), &keys)
    })
}

/// For a change between Variant and JSON text.
pub(crate) fn store_variants(run: &Execution, name: &ObjectName, storage: firn_types::VariantStorage) -> Result<()> {
    let mut change = Reshaping::of(run, name)?;
    (change.design.variant_storage, change.rewrites) = (storage, true);
    change.commit().map(drop)
}

/// Makes these columns NOT NULL, as those of a primary key are.
pub(crate) fn require_values<'c>(
    run: &Execution,
    name: &ObjectName,
    schema: &Schema,
    columns: impl Iterator<Item = &'c Identifier>,
) -> Result<()> {
    let is_nullable = |name: &&Identifier| schema.position(&name.name).is_some_and(|at| schema.columns[at].nullable);
    let changes: Vec<_> = columns.filter(is_nullable).map(|name| (name.clone(), ColumnChange::SetNotNull)).collect();
    if changes.is_empty() { Ok(()) } else { alter(run, name, &changes) }
}

/// CREATE OR ALTER TABLE: gives a table that exists the statement's columns and cluster keys.
pub(crate) fn conform(run: &Execution, create: &Create) -> Result<Schema> {
    let mut change = Reshaping::of(run, &create.name)?;
    let old = std::mem::take(&mut change.schema);
    if create.partition_by.iter().map(|name| &name.name).ne(&change.design.partition_by) {
        return Err(Error::unsupported("changing a table's partitions").at(create.name.span));
    }
    let computed = std::mem::take(&mut change.design.virtual_columns);
    for definition in &create.columns {
        let (name, known) = (&definition.name, old.position(&definition.name.name));
        let was_virtual = computed.iter().any(|own| own.column.name == name.name);
        if if definition.expression.is_some() { known.is_some() } else { was_virtual } {
            return Err(Error::unsupported("changing a column between stored and virtual").at(name.span));
        }
        let Some(before) = known.map(|place| &old.columns[place]) else {
            change.append(definition)?;
            continue;
        };
        // An INSERT or a COPY that goes by position would fill the wrong columns.
        if change.schema.columns.last().is_some_and(|last| last.id == 0 || old.position(&last.name) > known) {
            return Err(Error::unsupported("changing the order of a table's columns")
                .with_hint("New columns go after those that the table has.")
                .at(name.span));
        }
        let column = stored_column(run, before.id, definition, &change.schema.columns)?;
        if Identity::of(&column).is_some() && column.default != before.default {
            return Err(Error::unsupported("changing a column's AUTOINCREMENT").at(name.span));
        }
        let sql_type = change.widen(name, before.sql_type, column.sql_type)?;
        change.schema.columns.push(Column { sql_type, ..column });
    }
    change.rewrites |= old.columns.iter().any(|own| change.schema.columns.iter().all(|kept| kept.id != own.id));
    change.design.cluster_by = clustering::checked(run, &create.name.name, &change.schema, &create.cluster_by)?;
    let mut trial = change.object.clone();
    constraints::set(&mut trial, Vec::new());
    constraints::declare(run, &mut trial, &change.schema, &create.constraints)?;
    Ok(change.commit()?.schema().clone())
}

pub(crate) fn drop_columns(run: &Execution, name: &ObjectName, columns: &[Identifier], if_exists: bool) -> Result<()> {
    let mut change = Reshaping::of(run, name)?;
    for column in columns {
        if let Some(place) = change.virtual_position(column) {
            change.design.virtual_columns.remove(place);
            continue;
        }
        let position = match change.position(column) {
            Err(_) if if_exists => continue,
            position => position?,
        };
        change.check_not_partition(column)?;
        if clustering::columns(run, &change.schema, &change.design.cluster_by)?.concat().contains(&position) {
            let message = format!("Cannot drop column '{}' which belongs to a clustering key.", column.name);
            return Err(Error::compilation(Code::new(2150, "42601"), message).at(column.span));
        }
        let id = change.schema.columns[position].id;
        if lifecycle::attachment(&change.object).is_some_and(|attached| attached.columns.contains(&id)) {
            let message =
                format!("Cannot drop column '{}' which the table's storage lifecycle policy reads.", column.name);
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
        if let Some(place) = table.virtual_position(name) {
            match change {
                ColumnChange::Comment(comment) => {
                    table.design.virtual_columns[place].column.comment.clone_from(comment)
                }
                ColumnChange::Rename(new) => {
                    table.check_free(new)?;
                    table.design.virtual_columns[place].column.name.clone_from(&new.name);
                }
                _ => return Err(Error::unsupported("this change of a virtual column").at(name.span)),
            }
            continue;
        }
        let position = table.position(name)?;
        let mut column = table.schema.columns[position].clone();
        match change {
            ColumnChange::SetNotNull => column.nullable = false,
            ColumnChange::DropNotNull => column.nullable = true,
            ColumnChange::SetDefault(default) => {
                set_default(run, &table.schema.columns[..position], &mut column, default)?
            }
            ColumnChange::DropDefault => column.default = None,
            ColumnChange::Comment(comment) => column.comment.clone_from(comment),
            ColumnChange::Rename(new) => {
                table.check_not_partition(name).and_then(|()| table.check_free(new))?;
                table.design.cluster_by =
                    clustering::renamed(run, &table.schema, &table.design.cluster_by, position, &new.name)?;
                (column.name, table.rewrites) = (new.name.clone(), true);
            }
            ColumnChange::SetType(new) => column.sql_type = table.widen(name, column.sql_type, *new)?,
        }
        table.schema.columns[position] = column;
    }
    table.commit().map(drop)
}
