//! CREATE, ALTER, DROP, SHOW and DESCRIBE. This file picks the code for each kind of object.
//!
//! `bind` says what each uses, and `lifecycle` and `alter` have what every kind shares. `new_table` makes a table's folder,
//! and `clone` one from another's.

mod alter;
pub(super) mod bind;
mod clone;
mod lifecycle;
mod listings;
mod new_table;
pub(crate) mod warehouse;

use std::collections::HashMap;

use firn_catalog::{Kind, Object};
use firn_syntax::{Alter, AlterAction, Create, CreateMode, ObjectKind, ObjectName, Scope, Show, Shown};
use firn_types::Result;

pub(crate) use self::lifecycle::{authorise_replacing, create_filled};
use super::{pipes, procedures, tasks};
use crate::objects::template::DerivedColumn;
use crate::objects::{
    column, constraints, database, dynamic, file_format, function, integration, monitor, retention, role, schema,
    scope, sequence, stage, streams, table, tag, token, user, variant, view, volume,
};
use crate::state::execution::Execution;
use crate::state::names::{catalog_kind, check_is_a, is_a, label};
use crate::state::outcome::Listing;
use crate::state::{Outcome, parameters, settings};

/// What binding has found to make an object from.
enum Material {
    /// Those of a query or a template, if there is one.
    Columns(Vec<DerivedColumn>),
    Originals(clone::Originals),
}

fn create(run: &mut Execution, create: &Create, material: &Material) -> Result<Outcome> {
    if create.mode == CreateMode::OrReplace {
        user::spare_admin(create.kind, &create.name, "replaced")?;
    }
    let (taggings, kind) = (bind::taggings(create), catalog_kind(create.kind));
    let stored = |run: &Execution| match taggings.is_empty() {
        true => Ok(None),
        false => run.session.catalog.find(run.session.parent(kind, &create.name)?, kind, &create.name.name),
    };
    let old = stored(run)?;
    let outcome = match (material, create.kind) {
        (Material::Originals(originals), _) => clone::create(run, create, originals),
        (_, ObjectKind::Warehouse) => warehouse::create(run, create),
        (_, ObjectKind::Task | ObjectKind::Alert) => tasks::create(run, create),
        (Material::Columns(derived), _) => lifecycle::create(run, create, derived),
    }?;
    match stored(run)?.filter(|new| old.is_none_or(|old| old.id != new.id || create.mode == CreateMode::OrAlter)) {
        Some(new) => tag::apply(run, &new, &taggings).map(|()| outcome),
        None => Ok(outcome),
    }
}

fn alter(run: &mut Execution, alter: &Alter) -> Result<Outcome> {
    if let AlterAction::RenameTo(_) = alter.action {
        user::spare_admin(alter.kind, &alter.name, "renamed")?;
    }
    let object = || run.session.object_if(alter.if_exists, catalog_kind(alter.kind), &alter.name);
    match (&alter.action, alter.kind) {
        (AlterAction::Tags(taggings), _) => {
            object()?.iter().try_for_each(|object| tag::apply(run, object, taggings)).map(|()| Outcome::executed())
        }
        (AlterAction::Token(name, action), _) if object()?.is_some() => {
            token::alter(run.session, &alter.name, name, action)
        }
        (_, ObjectKind::Warehouse) => warehouse::alter(run, alter),
        (_, ObjectKind::Task | ObjectKind::Alert) => tasks::alter(run, alter),
        _ => alter::run(run, alter),
    }
}

pub(crate) fn drop(
    run: &mut Execution,
    kind: ObjectKind,
    name: &ObjectName,
    if_exists: bool,
    restrict: bool,
) -> Result<Outcome> {
    user::spare_admin(kind, name, "dropped")?;
    match kind {
        ObjectKind::Warehouse => warehouse::drop(run, name, if_exists),
        ObjectKind::Task | ObjectKind::Alert => tasks::drop(run, catalog_kind(kind), name, if_exists),
        _ => lifecycle::drop(run, kind, name, if_exists, restrict),
    }
}

pub(crate) fn show(run: &Execution, show: &Show) -> Result<Outcome> {
    let title = match show.what {
        Shown::Objects(ObjectKind::Function) => "SHOW USER FUNCTIONS".to_owned(),
        Shown::Objects(kind) => format!("SHOW {kind}S"),
        Shown::TablesAndViews => "SHOW OBJECTS".to_owned(),
        Shown::Functions => "SHOW FUNCTIONS".to_owned(),
        Shown::Columns => "SHOW COLUMNS".to_owned(),
        _ => return rows(run, show),
    };
    let rows = rows(run, show)?.laid_out(&title)?;
    if show.is_terse { rows.laid_out("SHOW TERSE") } else { Ok(rows) }
}

fn rows(run: &Execution, show: &Show) -> Result<Outcome> {
    let like = scope::Like::new(show.like.as_deref())?;
    let tables = || scope::select(run.session, Kind::Table, show.scope.as_ref());
    let named = |kind| scope::select_like(run.session, kind, show.scope.as_ref(), like.clone());
    let chosen = |mut found: Vec<scope::Found>| {
        listings::choose(&mut found, show, &like, |found| function::plain_name(&found.object));
        found
    };
    let kind = match show.what {
        Shown::Objects(kind) => kind,
        Shown::TablesAndViews => return Ok(listings::objects(&chosen(named(Kind::Table)?))),
        Shown::Functions => return Ok(listings::functions(show, &like)),
        Shown::PrimaryKeys | Shown::UniqueKeys | Shown::ImportedKeys | Shown::ExportedKeys => {
            return constraints::show(run, show.what, chosen(tables()?));
        }
        Shown::Parameters if matches!(show.scope, Some(Scope::Table(_) | Scope::Schema(_) | Scope::Database(_))) => {
            return settings_of(run, show.scope.as_ref(), &like);
        }
        Shown::Parameters => {
            let user = match &show.scope {
                None => return Ok(parameters::show(run.session, |name| like.matches(name))),
                Some(Scope::User(Some(name))) => Some(run.session.object(Kind::User, name)?),
                Some(Scope::User(None)) => run.session.catalog.get(run.session.user.id)?,
                Some(_) => None,
            };
            return parameters::show_stored(run.session, user.as_ref(), |name| like.matches(name));
        }
        Shown::Workers => return Ok(listings::workers(run.session, |name| like.matches(name))),
        Shown::Columns => return column::show(run, &tables()?, &like),
        Shown::VariantPaths => return variant::show_paths(run, &tables()?, &like),
    };
    let mut found = named(catalog_kind(kind))?;
    let dropped = if show.has_dropped {
        scope::dropped(run.session, catalog_kind(kind), show.scope.as_ref())?
    } else {
        Vec::new()
    };
    let times: HashMap<_, _> = dropped.iter().map(|(found, time)| (found.object.id, *time)).collect();
    found.extend(dropped.into_iter().map(|(found, _)| found));
    found.retain(|found| is_a(kind, &found.object));
    found.sort_by(|a, b| (&a.database, &a.schema, &a.object.name).cmp(&(&b.database, &b.schema, &b.object.name)));
    let found = chosen(found);
    let dropped_on = Listing::of(&found).instant("dropped_on", |found| times.get(&found.object.id).copied());
    let dropped_on = show.has_dropped.then(|| dropped_on.finish());
    let rows = listing(run, kind, found)?;
    dropped_on.into_iter().try_fold(rows, Outcome::beside)
}

fn settings_of(run: &Execution, holder: Option<&Scope>, like: &scope::Like) -> Result<Outcome> {
    let session = &*run.session;
    let object = match holder {
        Some(Scope::Table(name)) => session.object(Kind::Table, name),
        Some(Scope::Schema(Some(name))) => session.object(Kind::Schema, name),
        Some(Scope::Database(Some(name))) => session.object(Kind::Database, name),
        Some(Scope::Schema(None)) => session.schema_or_current(None, None),
        _ => session.database_or_current(None),
    }?;
    let level = [(Kind::Table, "TABLE"), (Kind::Schema, "SCHEMA")].iter().find(|(kind, _)| *kind == object.kind());
    let level = |is_own: bool| if is_own { level.map_or("DATABASE", |(_, word)| *word) } else { "" };
    let days = parameters::parameter_from_client(retention::SETTING, &retention::days(session, &object)?.to_string());
    let mut own = vec![(days, level(object.retention_days.is_some()))];
    if let Some(table) = (object.kind() == Kind::Table).then(|| table::newest(run, &object)).transpose()?.flatten() {
        let is_json = table.variant_storage() == firn_types::VariantStorage::Json;
        own.push((parameters::parameter_from_client(settings::AS_JSON, &is_json.to_string()), level(is_json)));
    }
    Ok(parameters::show_settings(&settings::Settings::of(&session.catalog, &object)?, &own, |name| like.matches(name)))
}

fn listing(run: &Execution, kind: ObjectKind, found: Vec<scope::Found>) -> Result<Outcome> {
    match kind {
        ObjectKind::ResourceMonitor => monitor::show(run.session, &found),
        ObjectKind::Warehouse => warehouse::show(run.session, &found),
        ObjectKind::User => Ok(user::show(&found)),
        ObjectKind::Role | ObjectKind::DatabaseRole => role::show(run.session, &found),
        ObjectKind::Tag => Ok(tag::show(&found)),
        ObjectKind::LifecyclePolicy => Ok(crate::objects::lifecycle::show(&found)),
        ObjectKind::Database => Ok(database::show(run.session, &found)),
        ObjectKind::Schema => Ok(schema::show(run.session, &found)),
        ObjectKind::View => Ok(view::show(&found)),
        ObjectKind::Sequence => sequence::show(run.session, &found),
        ObjectKind::Table | ObjectKind::IcebergTable | ObjectKind::ExternalTable | ObjectKind::EventTable => {
            table::show(run, &found)
        }
        ObjectKind::DynamicTable | ObjectKind::MaterializedView => dynamic::show(run, &found),
        ObjectKind::Alert => tasks::alerts::show(&found),
        ObjectKind::Integration
        | ObjectKind::NotificationIntegration
        | ObjectKind::StorageIntegration
        | ObjectKind::CatalogIntegration => Ok(integration::show(&found)),
        ObjectKind::ExternalVolume => Ok(volume::show(&found)),
        ObjectKind::FileFormat => file_format::show(&found),
        ObjectKind::Stage => Ok(stage::show(&found)),
        ObjectKind::Procedure | ObjectKind::Function => procedures::show(found),
        ObjectKind::Task => tasks::history::show(found),
        ObjectKind::Pipe => Ok(pipes::show(&found)),
        ObjectKind::Stream => streams::show(run.session, &found),
    }
}

fn visible_children(run: &Execution, holder: &Object) -> Result<Vec<Object>> {
    let is_open = run.session.rights()?.looks_into(holder)?;
    run.session.visible(if is_open { run.session.catalog.children(holder.id)? } else { Vec::new() })
}

pub(crate) fn describe(run: &Execution, kind: ObjectKind, name: &ObjectName) -> Result<Outcome> {
    let object = || run.session.object(catalog_kind(kind), name);
    // As in Snowflake, TABLE will do for a view.
    if kind != ObjectKind::Table {
        check_is_a(kind, &object()?, name)?;
    }
    match kind {
        ObjectKind::View | ObjectKind::MaterializedView | ObjectKind::DynamicTable | ObjectKind::EventTable => {
            column::describe(run, name)
        }
        ObjectKind::Alert => tasks::alerts::show(&[scope::found(run.session, object()?)?]),
        ObjectKind::Warehouse => warehouse::show(run.session, &[scope::found(run.session, object()?)?]),
        ObjectKind::ResourceMonitor => monitor::show(run.session, &[scope::found(run.session, object()?)?]),
        ObjectKind::User => Ok(user::describe(&object()?)),
        ObjectKind::Role | ObjectKind::DatabaseRole => {
            role::show(run.session, &[scope::found(run.session, object()?)?])
        }
        ObjectKind::LifecyclePolicy => Ok(crate::objects::lifecycle::describe(&object()?)),
        ObjectKind::Tag => Ok(tag::show(&[scope::found(run.session, object()?)?])),
        ObjectKind::Sequence => sequence::show(run.session, &[scope::found(run.session, object()?)?]),
        ObjectKind::Database | ObjectKind::Schema => Ok(Listing::of(&visible_children(run, &object()?)?)
            .instant("created_on", |child| child.created_on)
            .text("name", |child| &child.name)
            .text("kind", |child| label(child.kind()).to_uppercase())
            .finish()),
        ObjectKind::Table | ObjectKind::IcebergTable | ObjectKind::ExternalTable => column::describe(run, name),
        ObjectKind::Integration
        | ObjectKind::NotificationIntegration
        | ObjectKind::StorageIntegration
        | ObjectKind::CatalogIntegration => Ok(integration::describe(&object()?)),
        ObjectKind::ExternalVolume => volume::describe(&object()?),
        ObjectKind::FileFormat => file_format::describe(&object()?),
        ObjectKind::Stage => stage::describe(run.session, &object()?),
        ObjectKind::Procedure | ObjectKind::Function => procedures::describe(scope::found(run.session, object()?)?),
        ObjectKind::Task => tasks::history::show(vec![scope::found(run.session, object()?)?]),
        ObjectKind::Pipe => Ok(pipes::show(&[scope::found(run.session, object()?)?])),
        ObjectKind::Stream => streams::show(run.session, &[scope::found(run.session, object()?)?]),
    }
}
