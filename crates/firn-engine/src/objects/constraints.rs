//! Primary, unique and foreign keys. They are kept and shown, and as in Snowflake not enforced.

use firn_catalog::{Constraint, Definition, Key, Kind, Object, Reference};
use firn_syntax::{
    ConstraintChange, ConstraintChoice, ConstraintDefinition, Identifier, KeyKind, ObjectName, References, Shown,
};
use firn_types::{Code, Error, Reason, Result, Schema};
use uuid::Uuid;

use super::scope::{self, Found};
use super::{properties, reshape, table};
use crate::state::Outcome;
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::names::invalid_identifier;
use crate::state::outcome::Listing;

const UNNAMED: &str = "SYS_CONSTRAINT_";

pub(crate) fn of(table: &Object) -> &[Constraint] {
    if let Definition::Table { constraints, .. } = &table.definition { constraints } else { &[] }
}

pub(crate) fn set(table: &mut Object, all: Vec<Constraint>) {
    if let Definition::Table { constraints, .. } = &mut table.definition {
        *constraints = all;
    }
}

pub(crate) fn kind(constraint: &Constraint) -> KeyKind {
    match constraint.key {
        Key::Primary => KeyKind::Primary,
        Key::Unique => KeyKind::Unique,
        Key::Foreign(_) => KeyKind::Foreign,
    }
}

pub(crate) fn is_named(constraint: &Constraint) -> bool {
    !constraint.name.starts_with(UNNAMED)
}

fn new_name() -> String {
    format!("{UNNAMED}{}", Uuid::new_v4())
}

/// For a copy of a table. `new_id` gives the copy of each table that has one.
pub(crate) fn copied(original: &Object, new_id: impl Fn(Uuid) -> Uuid) -> Vec<Constraint> {
    let mut all = of(original).to_vec();
    for constraint in &mut all {
        if !is_named(constraint) {
            constraint.name = new_name();
        }
        if let Key::Foreign(reference) = &mut constraint.key {
            reference.table = new_id(reference.table);
        }
    }
    all
}

/// `None` if one of them has been dropped.
fn names(schema: &Schema, ids: &[i32]) -> Option<Vec<String>> {
    ids.iter().map(|id| Some(schema.columns.iter().find(|column| column.id == *id)?.name.clone())).collect()
}

fn ids(schema: &Schema, names: &[Identifier]) -> Result<Vec<i32>> {
    let id = |Identifier { name, span }: &Identifier| {
        schema.position(name).map(|place| schema.columns[place].id).ok_or_else(|| invalid_identifier(name, *span))
    };
    names.iter().map(id).collect()
}

/// For the keys beside a table's columns. One that refers to no table or key is left out, with a warning.
pub(crate) fn declare(
    run: &Execution,
    table: &mut Object,
    schema: &Schema,
    all: &[ConstraintDefinition],
) -> Result<()> {
    let mut all: Vec<_> = all.iter().collect();
    // One may refer to a key of the same table.
    all.sort_by_key(|definition| definition.kind == KeyKind::Foreign);
    all.into_iter().try_for_each(|definition| match add(run, table, schema, definition) {
        Err(error) if error.is(Reason::NotFound) || error.is(Reason::TableNotFound) => {
            run.progress.warn(format!("A foreign key is not kept: {}", error.message().lines().last().unwrap_or("")));
            Ok(())
        }
        outcome => outcome,
    })
}

fn add(run: &Execution, table: &mut Object, schema: &Schema, definition: &ConstraintDefinition) -> Result<()> {
    let (columns, mut all) = (ids(schema, &definition.columns)?, of(table).to_vec());
    all.retain(|own| names(schema, &own.columns).is_some());
    let place = definition.name.as_ref().unwrap_or(&definition.columns[0]).span;
    let name = definition.name.as_ref().map_or_else(new_name, |name| name.name.clone());
    let taken = |what: &str| {
        Err(Error::compilation(Code::ALREADY_EXISTS, format!("Table '{}' already has {what}.", table.name)).at(place))
    };
    let key = match (&definition.references, definition.kind) {
        _ if all.iter().any(|own| own.name == name) => return taken(&format!("a constraint '{name}'")),
        (_, KeyKind::Primary) if all.iter().any(|own| own.key == Key::Primary) => return taken("a primary key"),
        (Some(references), _) => Key::Foreign(reference(run, (table, schema), references, columns.len())?),
        (None, KeyKind::Primary) => Key::Primary,
        (None, _) => Key::Unique,
    };
    all.push(Constraint { name, key, columns, relies: definition.relies, comment: definition.comment.clone() });
    set(table, all);
    Ok(())
}

fn reference(run: &Execution, own: (&Object, &Schema), to: &References, count: usize) -> Result<Reference> {
    let is_own = (run.session.parent(Kind::Table, &to.table)?, &to.table.name) == (own.0.parent, &own.0.name);
    let (target, schema) = if is_own {
        (own.0.clone(), own.1.clone())
    } else {
        let target = run.object(Kind::Table, &to.table, Privilege::References)?;
        let schema = table::columns(run, &target)?.unwrap_or_default();
        (target, schema)
    };
    let primary = of(&target).iter().find(|own| own.key == Key::Primary && names(&schema, &own.columns).is_some());
    let columns = match (&to.columns[..], primary) {
        ([], Some(primary)) => primary.columns.clone(),
        ([], None) => {
            let message = format!("Table '{}' has no primary key.", target.name);
            return Err(Error::compilation(Code::NOT_FOUND, message).at(to.table.span));
        }
        (listed, _) => ids(&schema, listed)?,
    };
    if columns.len() != count {
        let message = format!("a foreign key of {count} column(s) refers to {}", columns.len());
        return Err(Error::compilation(Code::INVALID_VALUE, message).at(to.table.span));
    }
    let is_to_key = of(&target).iter().any(|own| kind(own) != KeyKind::Foreign && own.columns == columns);
    Ok(Reference {
        table: target.id,
        columns,
        is_to_key,
        on_update: to.on_update.into(),
        on_delete: to.on_delete.into(),
    })
}

pub(crate) fn alter(run: &Execution, name: &ObjectName, change: &ConstraintChange) -> Result<()> {
    let object = run.session.object(Kind::Table, name)?;
    let schema = table::columns(run, &object)?.unwrap_or_default();
    let changed = |table: &mut Object| {
        let which = match change {
            ConstraintChange::Add(all) => return all.iter().try_for_each(|own| add(run, table, &schema, own)),
            ConstraintChange::Drop { which, .. } | ConstraintChange::Rename(which, _) => which,
            ConstraintChange::Alter(which, _) => which,
        };
        let (place, mut all) =
            (position(table, &schema, which).map_err(|error| error.at(name.span))?, of(table).to_vec());
        match change {
            ConstraintChange::Drop { restrict, .. } => release(run, table, &all.remove(place), *restrict)?,
            ConstraintChange::Rename(_, new) if all.iter().any(|own| own.name == new.name) => {
                return Err(Error::compilation(
                    Code::ALREADY_EXISTS,
                    format!("Constraint '{}' already exists.", new.name),
                ));
            }
            ConstraintChange::Rename(_, new) => all[place].name.clone_from(&new.name),
            ConstraintChange::Alter(_, Some(relies)) => all[place].relies = *relies,
            ConstraintChange::Alter(_, None) | ConstraintChange::Add(_) => {}
        }
        set(table, all);
        Ok(())
    };
    if let ConstraintChange::Add(all) = change {
        changed(&mut object.clone())?;
        let primary = all.iter().filter(|own| own.kind == KeyKind::Primary).flat_map(|own| &own.columns);
        reshape::require_values(run, name, &schema, primary)?;
    }
    properties::change(run.session, Kind::Table, name, |now| match now.id == object.id {
        true => changed(now),
        false => Err(firn_table::altered_meanwhile()),
    })
}

fn position(table: &Object, schema: &Schema, which: &ConstraintChoice) -> Result<usize> {
    let (found, what) = match which {
        ConstraintChoice::Named(name) => {
            (of(table).iter().position(|own| own.name == name.name), format!("constraint '{}'", name.name))
        }
        ConstraintChoice::Key(wanted, columns) => {
            let columns = ids(schema, columns)?;
            let is_it = |own: &Constraint| kind(own) == *wanted && (columns.is_empty() || own.columns == columns);
            (of(table).iter().position(is_it), format!("such {wanted} constraint"))
        }
    };
    found.ok_or_else(|| Error::compilation(Code::NOT_FOUND, format!("Table '{}' has no {what}.", table.name)))
}

/// Under RESTRICT, no foreign key may refer to a key that is dropped.
fn release(run: &Execution, table: &Object, key: &Constraint, restrict: bool) -> Result<()> {
    let refers =
        |own: &Constraint| matches!(&own.key, Key::Foreign(to) if to.table == table.id && to.columns == key.columns);
    if restrict && run.session.catalog.referring_to(table.id)?.iter().flat_map(of).any(refers) {
        return Err(Error::compilation(Code::new(90207, "2BP01"), format!("A foreign key refers to '{}'.", key.name)));
    }
    Ok(())
}

/// A constraint whose columns, and whose other table, are still there.
pub(crate) struct Live<'a> {
    pub table: &'a Found,
    pub constraint: &'a Constraint,
    pub columns: Vec<String>,
    pub target: Option<Target<'a>>,
}

pub(crate) struct Target<'a> {
    pub reference: &'a Reference,
    pub table: Found,
    pub columns: Vec<String>,
    /// The name of the key over those, if there is one.
    pub key: Option<String>,
}

/// It opens only the tables that have any. A key to a table that the session may not see is left out.
pub(crate) fn live<'a>(run: &Execution, tables: &'a [Found]) -> Result<Vec<Live<'a>>> {
    let mut all = Vec::new();
    for table in tables.iter().filter(|found| !of(&found.object).is_empty()) {
        let schema = table::columns(run, &table.object)?.unwrap_or_default();
        for constraint in of(&table.object) {
            let Some(columns) = names(&schema, &constraint.columns) else { continue };
            let target = match &constraint.key {
                Key::Foreign(reference) => match target(run, reference)? {
                    None => continue,
                    target => target,
                },
                _ => None,
            };
            all.push(Live { table, constraint, columns, target });
        }
    }
    Ok(all)
}

fn target<'a>(run: &Execution, reference: &'a Reference) -> Result<Option<Target<'a>>> {
    let rights = run.session.rights()?;
    let found = run.session.catalog.get(reference.table)?.filter(|table| rights.reaches(table) == Ok(true));
    let Some(object) = found else { return Ok(None) };
    let Some(columns) = names(&table::columns(run, &object)?.unwrap_or_default(), &reference.columns) else {
        return Ok(None);
    };
    let key = of(&object).iter().find(|own| kind(own) != KeyKind::Foreign && own.columns == reference.columns);
    let key = key.map(|key| key.name.clone());
    if reference.is_to_key && key.is_none() {
        return Ok(None);
    }
    Ok(Some(Target { reference, table: scope::found(run.session, object)?, columns, key }))
}

/// SHOW PRIMARY, UNIQUE, IMPORTED or EXPORTED KEYS: a row for each column of each.
pub(crate) fn show(run: &Execution, what: Shown, mut tables: Vec<Found>) -> Result<Outcome> {
    let wanted: Vec<Uuid> = tables.iter().map(|found| found.object.id).collect();
    if what == Shown::ExportedKeys {
        tables = scope::select(run.session, Kind::Table, Some(&firn_syntax::Scope::Account))?;
        let refers = |own: &Constraint| matches!(&own.key, Key::Foreign(to) if wanted.contains(&to.table));
        tables.retain(|found| of(&found.object).iter().any(refers));
    }
    let mut keys = live(run, &tables)?;
    keys.retain(|key| match (what, &key.constraint.key) {
        (Shown::ExportedKeys, Key::Foreign(to)) => wanted.contains(&to.table),
        (Shown::PrimaryKeys, Key::Primary) | (Shown::UniqueKeys, Key::Unique) => true,
        (shown, own) => shown == Shown::ImportedKeys && matches!(own, Key::Foreign(_)),
    });
    let rows: Vec<(&Live, usize)> =
        keys.iter().flat_map(|key| (0..key.columns.len()).map(move |at| (key, at))).collect();
    let is_foreign = matches!(what, Shown::ImportedKeys | Shown::ExportedKeys);
    let mut listing = Listing::of(&rows).instant("created_on", |(key, _)| key.table.object.created_on);
    if is_foreign {
        listing = listing
            .optional_text("pk_database_name", |(key, _)| Some(&key.target.as_ref()?.table.database))
            .optional_text("pk_schema_name", |(key, _)| Some(&key.target.as_ref()?.table.schema))
            .optional_text("pk_table_name", |(key, _)| Some(&key.target.as_ref()?.table.object.name))
            .optional_text("pk_column_name", |(key, at)| key.target.as_ref()?.columns.get(*at));
    }
    let own = |name: &str| if is_foreign { format!("fk_{name}") } else { name.to_owned() };
    listing = listing
        .text(&own("database_name"), |(key, _)| &key.table.database)
        .text(&own("schema_name"), |(key, _)| &key.table.schema)
        .text(&own("table_name"), |(key, _)| &key.table.object.name)
        .text(&own("column_name"), |(key, at)| &key.columns[*at])
        .count("key_sequence", |(_, at)| *at as u64 + 1);
    listing = match is_foreign {
        false => listing.text("constraint_name", |(key, _)| &key.constraint.name),
        true => listing
            .optional_text("update_rule", |(key, _)| Some(&key.target.as_ref()?.reference.on_update))
            .optional_text("delete_rule", |(key, _)| Some(&key.target.as_ref()?.reference.on_delete))
            .text("fk_name", |(key, _)| &key.constraint.name)
            .optional_text("pk_name", |(key, _)| key.target.as_ref()?.key.as_ref())
            .fixed("deferrability", "NOT DEFERRABLE"),
    };
    Ok(listing
        .text("rely", |(key, _)| key.constraint.relies.to_string())
        .optional_text("comment", |(key, _)| key.constraint.comment.as_ref())
        .finish())
}
