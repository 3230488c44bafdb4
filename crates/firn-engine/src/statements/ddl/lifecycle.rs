//! CREATE and DROP, as far as they are alike for every kind of object.
//!
//! Each changes the catalog in one transaction. A new table's folder is made before it, and old data is removed
//! after it, so a crash at any point leaves the name with either the whole old object or the whole new one.

use firn_catalog::{Catalog, Definition, Kind, LoadDefaults, Object, ROOT, Storage, Transaction};
use firn_syntax::{Content, Create, CreateMode, Governance, ObjectKind, ObjectName, Persistence, quote_identifier};
use firn_table::Table;
use firn_types::{Code, Error, ErrorKind, Options, Result, Schema};
use uuid::Uuid;

use super::new_table;
use crate::objects::template::{self, DerivedColumn};
use crate::objects::{
    constraints, database, directory, dynamic, external, file_format, function, grants, holds, lifecycle, overlap,
    placement, properties, retention, role, schema, stage, streams, table, tag, tracking, view, volume,
};
use crate::state::activity::Touch;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::{already_exists, catalog_kind, check_is_a, label};
use crate::state::privileges::class_of;
use crate::state::settings::{AS_JSON, Settings};
use crate::state::{Outcome, Session, monitor};
use crate::statements::grants::ownership;
use crate::statements::pipes;

const NOT_EMPTY: Code = Code::new(90207, "2BP01");

/// `derived` has the columns of the statement's query or template, if it has one.
pub(crate) fn create(run: &mut Execution, create: &Create, derived: &[DerivedColumn]) -> Result<Outcome> {
    let (mut object, mut files) = new_object(run, create, derived)?;
    let altered = run.session.catalog.rival(&object)?.filter(|_| create.mode == CreateMode::OrAlter);
    if let Some(old) = &altered {
        authorise_replacing(run.session, old, &create.name)?;
        check_alterable(old, &object)?;
        if create.kind == ObjectKind::Table {
            return super::alter::conform(run, create, old, object);
        }
        files = None;
    }
    let has_folder = object.kind() == Kind::Table
        && matches!(table::storage(&object), Storage::Home { .. } | Storage::Volume { .. } | Storage::Located { .. });
    if object.temporary {
        run.session.home.claim_temporary()?;
    }
    // Looking first saves making a folder in vain. Only the second look, under the lock, decides.
    let mut taken = is_taken(&run.session.catalog, &object, create.mode)?;
    if !taken {
        if has_folder {
            new_table::build(run, create, derived, &mut object)?;
        }
        if create.kind == ObjectKind::View {
            tracking::set(run, &object, tracking::chosen(&create.options)?)?;
        }
        let named = give_name(run, &object, Some(create), |catalog| match &files {
            Some(files) if object.kind() == Kind::Pipe => pipes::register_files(catalog, &object, files),
            Some(files) => catalog.register_files(&object, files),
            None => Ok(()),
        });
        taken = !remove_unless_named(run, &object, named)?;
    }
    altered.iter().try_for_each(|old| holds::publish_retention(run, old.id))?;
    conclude(run, create, &object, !taken)
}

/// For CREATE OR ALTER.
fn check_alterable(old: &Object, new: &Object) -> Result<()> {
    if class_of(old) != class_of(new) {
        return Err(exists_as(old, class_of(old)));
    }
    if stage::url(old).is_some() != stage::url(new).is_some() {
        return Err(Error::unsupported("changing a stage between internal and external"));
    }
    file_format::check_same_type(&file_format::options(old), &file_format::options(new))
}

fn exists_as(old: &Object, kind: ObjectKind) -> Error {
    let message = format!("Object '{}' already exists as {}", old.name, kind.to_string().replace(' ', "_"));
    Error::compilation(Code::new(1998, "42710"), message)
}

/// The end of CREATE, once it is known whether the object has its name.
pub(super) fn conclude(run: &mut Execution, create: &Create, object: &Object, is_named: bool) -> Result<Outcome> {
    if !is_named && object.kind() == Kind::Stream {
        holds::remove(run.session, object)?;
    }
    let status = if is_named { created(create.kind, object) } else { name_is_taken(create, object)? };
    if is_named && (placement::is_outside(object) || matches!(create.content, Content::Clone { .. })) {
        holds::publish_retention(run, object.id)?;
    }
    if create.mode == CreateMode::OrReplace {
        retention::remove_expired(run);
    }
    match create.kind {
        // It may be another role's, from before or by a future grant.
        _ if run.session.lookup(object.kind(), &create.name)?.is_none() => {}
        ObjectKind::Database => database::switch_to(run.session, &create.name)?,
        ObjectKind::Schema => schema::switch_to(run.session, &create.name)?,
        _ => {}
    }
    Ok(status)
}

pub(super) fn name_is_taken(create: &Create, object: &Object) -> Result<Outcome> {
    match create.mode {
        CreateMode::New => Err(already_exists(&create.name)),
        _ => Ok(Outcome::Status(format!("{} already exists, statement succeeded.", function::plain_name(object)))),
    }
}

fn created(kind: ObjectKind, object: &Object) -> Outcome {
    Outcome::Status(match kind {
        ObjectKind::Procedure | ObjectKind::Function => {
            format!("Function {} successfully created.", function::plain_name(object))
        }
        ObjectKind::View => format!("View {} successfully created.", object.name),
        ObjectKind::DynamicTable => format!("Dynamic table {} successfully created.", object.name),
        ObjectKind::MaterializedView => format!("Materialized view {} successfully created.", object.name),
        ObjectKind::Stage => format!("Stage area {} successfully created.", object.name),
        _ => format!("{} {} successfully created.", label(object.kind()), object.name),
    })
}

/// Makes a table that has its first rows before it has its name. `None` if the name is taken by then.
pub(crate) fn create_filled<T>(
    run: &Execution,
    name: &ObjectName,
    columns: &Schema,
    fill: impl FnOnce(&Object, &mut Table) -> Result<T>,
) -> Result<Option<T>> {
    let object = blank_object(run.session, ObjectKind::Table, name, Persistence::Permanent)?;
    let mut design = firn_table::Design::default();
    if Settings::of(&run.session.catalog, &object)?.is_on(AS_JSON) {
        design.variant_storage = firn_types::VariantStorage::Json;
    }
    let filled = fill(&object, &mut new_table::make_folder(run, &object, columns, &design)?);
    let filled = filled.inspect_err(|_| std::mem::drop(placement::remove_data(run, &object)))?;
    Ok(remove_unless_named(run, &object, give_name(run, &object, None, |_| Ok(())))?.then_some(filled))
}

/// Returns false if the name is taken and the statement leaves it so. Otherwise `also` is part of the same write.
pub(super) fn give_name(
    run: &Execution,
    object: &Object,
    create: Option<&Create>,
    also: impl FnOnce(&Transaction) -> Result<()>,
) -> Result<bool> {
    run.session.catalog.write(|catalog| {
        run.progress.check_cancelled()?;
        let (consumed, published) = (streams::take_consumed(run), publish(run.session, catalog, object, create)?);
        if published {
            run.touches(object, Touch::Defined)?;
            let is_clone = create.is_some_and(|create| matches!(create.content, Content::Clone { .. }));
            if !object.temporary && (object.kind() == Kind::Table || is_clone) {
                run.session.account.note_change(object.id, false);
            }
            overlap::check(run.session, object)?;
            streams::advance(catalog, &consumed)?;
            also(catalog)?;
        }
        Ok(published)
    })
}

/// After a storage error the commit may have landed, so any folder must stay.
pub(super) fn is_unnamed(named: &Result<bool>) -> bool {
    named.as_ref().map_or_else(|error| error.kind() != ErrorKind::Storage, |is_named| !is_named)
}

fn remove_unless_named(run: &Execution, object: &Object, named: Result<bool>) -> Result<bool> {
    if is_unnamed(&named) {
        let _ = placement::remove_data(run, object);
    }
    named
}

fn blank_object(session: &Session, kind: ObjectKind, name: &ObjectName, persistence: Persistence) -> Result<Object> {
    let (options, defaults) = (Options::default(), LoadDefaults::default());
    let definition = match kind {
        ObjectKind::Database => Definition::Database,
        ObjectKind::Schema => Definition::Schema { is_managed: false },
        ObjectKind::Sequence => Definition::Sequence { start: 1, step: 1, ordered: false, field: 0 },
        ObjectKind::Table
        | ObjectKind::IcebergTable
        | ObjectKind::ExternalTable
        | ObjectKind::View
        | ObjectKind::DynamicTable
        | ObjectKind::MaterializedView
        | ObjectKind::EventTable => {
            let (constraints, evolves, storage, dynamic, suspends_recluster) = Default::default();
            let takes_events = kind == ObjectKind::EventTable;
            Definition::Table {
                defaults,
                constraints,
                evolves,
                storage,
                dynamic,
                takes_events,
                suspends_recluster,
                lifecycle: None,
            }
        }
        ObjectKind::FileFormat => Definition::FileFormat { options },
        ObjectKind::Stage => Definition::Stage { url: None, defaults, access: options, directory: None },
        ObjectKind::NotificationIntegration => Definition::NotificationIntegration { options },
        ObjectKind::Alert => Definition::Alert(Box::default()),
        ObjectKind::Integration | ObjectKind::StorageIntegration => Definition::StorageIntegration { options },
        ObjectKind::CatalogIntegration => Definition::CatalogIntegration { options },
        ObjectKind::ExternalVolume => Definition::Volume { options },
        ObjectKind::Warehouse => Definition::Warehouse { options },
        ObjectKind::ResourceMonitor => Definition::Monitor { options },
        ObjectKind::User => Definition::User { password: None, options, tokens: Vec::new() },
        ObjectKind::Procedure => Definition::Procedure { header: String::new(), body: String::new(), is_secure: false },
        ObjectKind::Function => Definition::Function { header: String::new(), body: String::new(), is_secure: false },
        ObjectKind::Task => Definition::Task(Box::default()),
        ObjectKind::Pipe => Definition::Pipe(Default::default()),
        ObjectKind::Stream => Definition::Stream(Default::default()),
        ObjectKind::LifecyclePolicy => Definition::LifecyclePolicy(Default::default()),
        ObjectKind::Role => Definition::Role,
        ObjectKind::DatabaseRole => Definition::DatabaseRole,
        ObjectKind::Tag => Definition::Tag { allowed_values: Vec::new() },
    };
    let parent = session.parent(catalog_kind(kind), name)?;
    let in_transient = session.catalog.get(parent)?.is_some_and(|parent| parent.transient);
    Ok(Object {
        temporary: persistence == Persistence::Temporary,
        transient: persistence == Persistence::Transient || in_transient,
        ..Object::new(parent, &name.name, session.rights()?.creator()?, definition)
    })
}

/// It also gives the files that an external table, a stage's directory or a pipe starts with.
fn new_object(run: &Execution, create: &Create, derived: &[DerivedColumn]) -> Result<(Object, Option<String>)> {
    let mut object = blank_object(run.session, create.kind, &create.name, create.persistence)?;
    let (mut options, mut files, blank) = (create.options.clone(), None, object.clone());
    if let Definition::Table { storage, dynamic, .. } = &mut object.definition {
        if create.kind.is_refreshed() {
            *dynamic = Some(Box::new(dynamic::define(run, create, &template::schema_of(derived))?));
        }
        *storage = if create.kind == ObjectKind::ExternalTable {
            let (external, found) = external::define(run, create, derived, &mut options)?;
            files = Some(found);
            Storage::External(Box::new(external))
        } else if create.kind == ObjectKind::View {
            Storage::View(view::define(run, create, template::schema_of(derived))?)
        } else {
            placement::choose(run, create, &blank, &mut options)?
        };
    }
    if let Storage::External(external) = table::storage(&object).clone() {
        constraints::declare(run, &mut object, &external::schema(&external), &create.constraints)?;
    }
    if let Content::Tag(values) = &create.content {
        tag::change_allowed(&mut object, true, values)?;
    }
    let Governance { is_secure, is_managed, .. } = create.governance;
    object.definition = match &create.content {
        _ if is_managed => Definition::Schema { is_managed },
        &Content::Sequence(firn_syntax::Identity { start, step, ordered }) => {
            Definition::Sequence { start, step, ordered, field: 0 }
        }
        Content::Procedure { header, body } => {
            Definition::Procedure { header: header.clone(), body: body.clone(), is_secure }
        }
        Content::Function { header, body } => {
            Definition::Function { header: header.clone(), body: body.clone(), is_secure }
        }
        Content::Policy { arguments, body } => {
            let (arguments, body) = (arguments.clone(), body.text.clone());
            Definition::LifecyclePolicy(firn_catalog::Policy { arguments, body, ..Default::default() })
        }
        Content::Pipe { copy, text } => {
            Definition::Pipe(pipes::define(run, &blank, (copy, text), &mut options, &mut files)?)
        }
        Content::Stream { on, point } => {
            Definition::Stream(streams::define(run, blank.id, on, point.as_deref(), &mut options)?)
        }
        _ => object.definition,
    };
    properties::set(run.session, &mut object, &options)?;
    let files = directory::first_files(run, &object, &options)?.or(files);
    Ok((object, files))
}

fn is_taken(catalog: &Catalog, object: &Object, mode: CreateMode) -> Result<bool> {
    Ok(matches!(mode, CreateMode::New | CreateMode::IfNotExists) && catalog.rival(object)?.is_some())
}

/// For the object that has the name when the catalog is locked, which binding may not have seen.
pub(crate) fn authorise_replacing(session: &Session, old: &Object, name: &ObjectName) -> Result<()> {
    if !session.rights()?.sees(old)? {
        return Err(already_exists(name).with_hint("It belongs to another role."));
    }
    session.authorise(&Access::of(old, Privilege::Ownership))
}

fn retire(session: &Session, catalog: &Transaction, object: &Object) -> Result<()> {
    if role::is_role(object) {
        ownership::inherit(session, catalog, object)?;
    }
    lifecycle::check_unused(catalog, object)?;
    retention::drop_tree(session, catalog, object)
}

/// The object whose grants COPY GRANTS takes: the one that is replaced, or else the one after LIKE or CLONE.
fn model_of(session: &Session, create: &Create, replaced: Option<Object>) -> Result<Option<Object>> {
    match (&create.content, replaced) {
        _ if !create.governance.copies_grants => Ok(None),
        (Content::Like(table), None) => session.lookup(Kind::Table, table),
        (Content::Clone { source, .. }, None) => session.lookup(catalog_kind(create.kind), source),
        (_, replaced) => Ok(replaced),
    }
}

/// Gives `object` its name. Returns false if the name is taken and the statement leaves it so.
fn publish(session: &Session, catalog: &Transaction, object: &Object, create: Option<&Create>) -> Result<bool> {
    require_live(catalog, object.parent)?;
    check_readable_name(catalog, object)?;
    let (rival, mode) = (catalog.rival(object)?, create.map_or(CreateMode::New, |create| create.mode));
    if let (Some(old), Some(create), CreateMode::OrReplace | CreateMode::OrAlter) = (&rival, create, mode) {
        authorise_replacing(session, old, &create.name)?;
    }
    let model = create.map_or(Ok(None), |create| model_of(session, create, rival.clone()))?;
    match (rival, mode) {
        (None, _) => {}
        (Some(_), CreateMode::New | CreateMode::IfNotExists) => return Ok(false),
        (Some(old), CreateMode::OrReplace) if family(&old) != family(object) => {
            return Err(exists_as(&old, family(&old)));
        }
        (Some(old), CreateMode::OrReplace) => retire(session, catalog, &old)?,
        // A rival has made it meanwhile.
        (Some(_), CreateMode::OrAlter) if class_of(object) == ObjectKind::Table => {
            return Err(firn_table::altered_meanwhile());
        }
        (Some(old), CreateMode::OrAlter) => {
            check_alterable(&old, object)?;
            let Object { id, created_on, owner, transient, .. } = old;
            let mut new = Object { id, created_on, owner, transient, ..object.clone() };
            // Taking a monitor away is not for the owner to do.
            if let (Definition::Warehouse { options }, Definition::Warehouse { options: before }) =
                (&mut new.definition, &old.definition)
                && let (None, Some(monitor)) = (options.get(monitor::SETTING), before.get(monitor::SETTING))
            {
                options.set(monitor.clone());
            }
            return catalog.update(&new).map(|()| true);
        }
    }
    grants::insert(catalog, object, model.as_ref())?;
    if object.kind() == Kind::Database && !create.is_some_and(|create| matches!(create.content, Content::Clone { .. }))
    {
        catalog.insert(&database::first_schema(object))?;
    }
    Ok(true)
}

/// OR REPLACE takes the place only of an object of the same family.
fn family(object: &Object) -> ObjectKind {
    match class_of(object) {
        ObjectKind::IcebergTable | ObjectKind::ExternalTable | ObjectKind::EventTable => ObjectKind::Table,
        class => class,
    }
}

/// FROM takes both tables and streams, so they share their names.
pub(super) fn check_readable_name(catalog: &Catalog, object: &Object) -> Result<()> {
    let other = match object.kind() {
        Kind::Table if !object.temporary => Kind::Stream,
        Kind::Stream => Kind::Table,
        _ => return Ok(()),
    };
    let message = || format!("Object '{}' already exists as {}", object.name, label(other).to_uppercase());
    catalog
        .find(object.parent, other, &object.name)?
        .map_or(Ok(()), |_| Err(Error::compilation(Code::new(1998, "42710"), message())))
}

fn require_live(catalog: &Catalog, parent: Uuid) -> Result<()> {
    if parent == ROOT || catalog.get(parent)?.is_some() {
        return Ok(());
    }
    Err(Error::compilation(Code::NOT_FOUND, "The database or schema was dropped while the statement ran."))
}

pub(crate) fn drop(
    run: &mut Execution,
    kind: ObjectKind,
    name: &ObjectName,
    if_exists: bool,
    restrict: bool,
) -> Result<Outcome> {
    if kind == ObjectKind::ExternalVolume
        && let Some(volume) = run.session.object_if(if_exists, Kind::Volume, name)?
    {
        // Without the volume, the tables that were dropped from it could be neither restored nor deleted.
        run.session.catalog.write(|catalog| {
            volume::check_unused(run.session, &volume)?;
            catalog
                .dropped()?
                .iter()
                .filter(|table| volume::is_used_by(&volume, table))
                .try_for_each(|table| catalog.expire(table))
        })?;
        retention::remove_expired(run);
    }
    let dropped = run.session.catalog.write(|catalog| {
        let Some(object) = run.session.object_if(if_exists, catalog_kind(kind), name)? else { return Ok(None) };
        check_is_a(kind, &object, name)?;
        if object.kind() == Kind::Volume {
            volume::check_unused(run.session, &object)?;
        }
        if restrict && let Some(content) = first_content(catalog, &object)? {
            let (holder, held) = (quote_identifier(&object.name), quote_identifier(&content.name));
            let held_kind = label(content.kind()).to_lowercase();
            let is_seen = run.session.rights()?.reaches(&content)?;
            let held = if is_seen { format!("{held_kind} '{held}'") } else { "an object of another role".to_owned() };
            let message = format!("{} '{holder}' is not empty: it holds {held}.", label(object.kind()));
            let hint = "Leave RESTRICT out to drop everything in it.";
            return Err(Error::compilation(NOT_EMPTY, message).with_hint(hint).at(name.span));
        }
        retire(run.session, catalog, &object).map(|()| Some(object))
    })?;
    retention::remove_expired(run);
    let Some(dropped) = dropped else {
        return Ok(Outcome::Status(format!("Drop statement executed successfully ({} already dropped).", name.name)));
    };
    match kind {
        ObjectKind::Database => database::leave(run.session, &dropped),
        ObjectKind::Schema => schema::leave(run.session, &dropped)?,
        _ => {}
    }
    Ok(Outcome::Status(format!("{} successfully dropped.", dropped.name)))
}

/// A table, stage or file format somewhere inside `object`.
fn first_content(catalog: &Catalog, object: &Object) -> Result<Option<Object>> {
    for child in catalog.children(object.id)? {
        let content = if child.kind() == Kind::Schema { first_content(catalog, &child)? } else { Some(child) };
        if content.is_some() {
            return Ok(content);
        }
    }
    Ok(None)
}
