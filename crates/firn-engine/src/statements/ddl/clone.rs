//! CLONE. The folders of all its tables are made first, from one moment, and then everything gets its name at once.

use std::collections::HashMap;

use firn_catalog::{Definition, Kind, Object, RefreshState, Storage, Transaction};
use firn_syntax::sqlparser::ast::Expr;
use firn_syntax::{Create, ObjectKind, ObjectName, Persistence};
use firn_table::{Point, Table};
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};
use uuid::Uuid;

use super::{lifecycle, new_table};
use crate::objects::{
    constraints, counter, dynamic, grants, holds, overlap, placement, properties, retention, snapshot, table, tracking,
};
use crate::state::Outcome;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::{catalog_kind, check_is_a, label};
use crate::state::privileges::class_of;

/// What is to be cloned, each after what holds it.
pub(super) struct Originals {
    all: Vec<(Object, Option<Table>)>,
    /// The kinds of those that are left out.
    skipped: Vec<Kind>,
}

/// Whoever has a clone can read all of its definition, and use any keys in it.
fn needed_for(object: &Object) -> Privilege {
    match &object.definition {
        Definition::Table { storage: Storage::View(view), .. } if view.is_secure => Privilege::Ownership,
        Definition::Table { dynamic: Some(own), .. } if own.is_secure => Privilege::Ownership,
        Definition::Table { storage: Storage::Foreign(_), .. } => Privilege::Ownership,
        Definition::Table { .. } | Definition::Stream(_) => Privilege::Select,
        Definition::Database
        | Definition::Schema { .. }
        | Definition::FileFormat { .. }
        | Definition::Sequence { .. } => Privilege::Usage,
        _ => Privilege::Ownership,
    }
}

/// As in Snowflake. A pipe's clone would also load again all that its original has.
fn is_left_out(object: &Object) -> bool {
    matches!(
        object.definition,
        Definition::Table { storage: Storage::External(_), .. }
            | Definition::Stage { url: None, .. }
            | Definition::Pipe(_)
            | Definition::DatabaseRole
    )
}

pub(super) fn bind(run: &Execution, create: &Create, source: &ObjectName, point: Option<&Expr>) -> Result<Originals> {
    let object = run.session.object(catalog_kind(create.kind), source)?;
    check_is_a(create.kind, &object, source)?;
    if is_left_out(&object) {
        return Err(Error::unsupported("CLONE of an external table or an internal stage").at(source.span));
    }
    let point = point.map(|point| firn_query::bind_point(&run.query_context(), point)).transpose()?;
    let mut originals = Originals { all: Vec::new(), skipped: Vec::new() };
    originals.add(run, object, point.as_ref()).map(|()| originals).map_err(|error| error.at(source.span))
}

impl Originals {
    fn add(&mut self, run: &Execution, object: Object, point: Option<&Point>) -> Result<()> {
        run.uses(Access::of(&object, Privilege::Describe))
            .and_then(|()| run.session.authorise(&Access::of(&object, needed_for(&object))))?;
        let mut table = None;
        if object.kind() == Kind::Table {
            run.uses(Access::of(&object, Privilege::Select))?;
            let now = snapshot::table(run, &object, false, true)?;
            table = now
                .map(|now| point.map_or(Ok(now.clone()), |point| retention::travel(run, &object, &now, point)))
                .transpose()?;
        }
        if table.is_none() && object.kind() == Kind::Table && placement::location(run.session, &object).is_ok() {
            return Err(Error::compilation(
                Code::NOT_FOUND,
                format!("Table '{}' was dropped while the statement ran.", object.name),
            ));
        }
        let object =
            if object.kind() == Kind::Stream { snapshot::stream(run, object.id)?.unwrap_or(object) } else { object };
        let children = run.session.catalog.children(object.id)?;
        self.all.push((object, table));
        for child in children.into_iter().filter(|child| !child.temporary) {
            if point.is_some_and(|point| child.created_on > point.time) {
                continue;
            }
            if !is_left_out(&child) && run.session.may(&Access::of(&child, needed_for(&child)))? {
                self.add(run, child, point)?;
            } else if run.session.rights()?.sees(&child)? {
                self.skipped.push(child.kind());
            }
        }
        Ok(())
    }
}

struct Cloned<'a> {
    original: &'a Object,
    object: Object,
    /// A table's, once it has its rows.
    table: Option<Table>,
}

pub(super) fn create(run: &mut Execution, create: &Create, originals: &Originals) -> Result<Outcome> {
    let ids: HashMap<Uuid, Uuid> = originals.all.iter().map(|(own, _)| (own.id, Uuid::now_v7())).collect();
    let (mut clones, mut defaults): (Vec<Cloned>, _) = (Vec::new(), HashMap::new());
    let made = originals.all.iter().try_for_each(|(original, rows)| {
        let mut object = copy_of(run, original, &ids, clones.first().map(|root| &root.object))?;
        let mut options = if clones.is_empty() { name_root(run, create, &mut object)? } else { Options::default() };
        if rows.is_some() {
            place(run, create, original, &mut object, &mut options)?;
        }
        properties::set(run.session, &mut object, &options)?;
        if clones.is_empty() {
            defaults = sequence_defaults(run, originals, &object)?;
        }
        let table = rows.as_ref().map(|rows| fill(run, original, &object, rows, &options, &defaults)).transpose()?;
        let counted = counter::carry_over(run.session, original, &object, table.as_ref());
        clones.push(Cloned { original, object, table });
        counted
    });
    made.inspect_err(|_| clones.iter().for_each(|own| discard(run, own)))?;
    restart_streams(&mut clones);
    let published = lifecycle::give_name(run, &clones[0].object, Some(create), |catalog| {
        clones.iter().enumerate().try_for_each(|(place, own)| publish(run, catalog, own, &ids, place > 0))
    });
    if lifecycle::is_unnamed(&published) {
        clones.iter().for_each(|own| discard(run, own));
    }
    let is_published = published?;
    clones
        .iter()
        .filter(|own| is_published && own.object.kind() == Kind::Stream)
        .for_each(|own| holds::advance(run, own.object.id));
    if is_published && !originals.skipped.is_empty() {
        let mut kinds: Vec<String> = originals.skipped.iter().map(|kind| label(*kind).to_lowercase()).collect();
        kinds.sort();
        kinds.dedup();
        run.progress.warn(format!(
            "{} object(s) were not cloned, of the kinds: {}.",
            originals.skipped.len(),
            kinds.join(", ")
        ));
    }
    let root = clones.swap_remove(0).object;
    lifecycle::conclude(run, create, &root, is_published)
}

/// With new ids for all that it names by id. What runs by itself starts suspended.
fn copy_of(run: &Execution, original: &Object, ids: &HashMap<Uuid, Uuid>, root: Option<&Object>) -> Result<Object> {
    let (rights, now, new_id) =
        (run.session.rights()?, run.session.account.now(), |id: &mut Uuid| *id = *ids.get(id).unwrap_or(id));
    let is_of_account = run.session.catalog.get(original.owner)?.is_some_and(|role| role.kind() == Kind::Role);
    let owner =
        if root.is_some() && is_of_account && rights.owns(original) { original.owner } else { rights.creator()? };
    let blank = Object::new(original.parent, &original.name, owner, original.definition.clone());
    let transient = original.transient || root.is_some_and(|root| root.transient);
    let mut object = Object {
        id: ids[&original.id],
        comment: original.comment.clone(),
        transient,
        retention_days: original.retention_days,
        settings: original.settings.clone(),
        ..blank
    };
    // A copy that is made to try things on is neither published nor expired.
    object.settings.remove(crate::state::settings::SYNC);
    crate::objects::lifecycle::set_attachment(&mut object, None);
    new_id(&mut object.parent);
    constraints::set(&mut object, constraints::copied(original, |id| *ids.get(&id).unwrap_or(&id)));
    if let Definition::Table { defaults, .. } | Definition::Stage { defaults, .. } = &mut object.definition {
        defaults
            .file_format
            .iter_mut()
            .flat_map(|format| &mut format.named)
            .for_each(|named| new_id(&mut named.schema));
    }
    match &mut object.definition {
        Definition::Task(task) | Definition::Alert(task) => {
            (task.is_started, task.failures, task.author) = (false, 0, run.session.user.id);
            if root.is_none() {
                (task.after, task.finalizes) = Default::default();
            }
        }
        Definition::Table { dynamic: Some(own), .. } => {
            (own.suspended_on, own.author) =
                (Some(now).filter(|_| !own.is_view || owner != original.owner), run.session.user.id);
        }
        _ => {}
    }
    Ok(object)
}

/// Gives the options that are left to set.
fn name_root(run: &Execution, create: &Create, object: &mut Object) -> Result<Options> {
    let parent = run.session.parent(object.kind(), &create.name)?;
    let is_inside_transient = run.session.catalog.get(parent)?.is_some_and(|parent| parent.transient);
    (object.parent, object.name) = (parent, create.name.name.clone());
    object.temporary = create.persistence == Persistence::Temporary;
    object.transient = create.persistence == Persistence::Transient || is_inside_transient;
    match &mut object.definition {
        Definition::Table { dynamic, .. } if create.kind != ObjectKind::DynamicTable => *dynamic = None,
        Definition::Schema { is_managed } => *is_managed |= create.governance.is_managed,
        _ => {}
    }
    if object.temporary {
        run.session.home.claim_temporary()?;
    }
    Ok(create.options.clone())
}

/// A clone lies in its original's volume or else in the home, unless its options say where.
fn place(
    run: &Execution,
    create: &Create,
    original: &Object,
    object: &mut Object,
    options: &mut Options,
) -> Result<()> {
    let is_placed = options.get("LOCATION").or(options.get("EXTERNAL_VOLUME")).is_some();
    if let (Storage::Volume { volume, .. }, false) = (table::storage(original), is_placed) {
        options.set(Setting::new("EXTERNAL_VOLUME", OptionValue::Word(firn_syntax::quote_identifier(volume))));
    }
    let chosen = match placement::choose(run, create, object, options)? {
        Storage::Home { .. } => Storage::Home { is_iceberg: class_of(original) == ObjectKind::IcebergTable },
        other => other,
    };
    if let Definition::Table { storage, .. } = &mut object.definition {
        *storage = chosen;
    }
    overlap::check(run.session, object)?;
    match placement::holds_files(run, object)? {
        true => Err(Error::unsupported("a clone at a LOCATION that is not empty")),
        false => Ok(()),
    }
}

/// For each sequence inside what is cloned: the DEFAULT that draws from it, and the one that draws from its clone.
fn sequence_defaults(run: &Execution, originals: &Originals, root: &Object) -> Result<HashMap<String, String>> {
    let name = |object: &Object| run.session.qualified(object.parent, &object.name);
    let (old_root, new_root) = (name(&originals.all[0].0)?, name(root)?);
    let sequences = originals.all.iter().filter(|(own, _)| own.kind() == Kind::Sequence);
    let defaults = sequences.map(|(own, _)| Ok(format!("{}.NEXTVAL", name(own)?)));
    defaults.map(|old| old.map(|old: String| (old.clone(), old.replacen(&old_root, &new_root, 1)))).collect()
}

fn fill(
    run: &Execution,
    original: &Object,
    object: &Object,
    rows: &Table,
    options: &Options,
    defaults: &HashMap<String, String>,
) -> Result<Table> {
    let mut schema = rows.schema().clone();
    for default in schema.columns.iter_mut().flat_map(|column| &mut column.default) {
        *default = defaults.get(default).unwrap_or(default).clone();
    }
    let mut design = rows.design();
    if let Some(is_on) = tracking::chosen(options)?.filter(|_| dynamic::of(object).is_none()) {
        design.change_tracking = Some(is_on).filter(|_| is_on || design.change_tracking.is_some());
    }
    let mut table = new_table::make_folder(run, object, &schema, &design)?;
    let cloned = table.clone_rows(rows).map_err(|error| match error.hint() {
        Some(hint) => error.clone().with_hint(format!("That is table {}. {hint}", original.name)),
        None => error,
    });
    table::pass_on_warnings(run, &mut table);
    cloned.inspect_err(|_| drop(Table::destroy(table.location(), object.id, table.host()))).map(|()| table)
}

/// A stream whose source is cloned with it follows that clone, from its start.
fn restart_streams(clones: &mut [Cloned<'_>]) {
    let start = |own: &Cloned<'_>| {
        (own.original.id, (own.object.id, own.table.as_ref().map(|table| (table.id(), table.version()))))
    };
    let starts: HashMap<_, _> = clones.iter().map(start).collect();
    for own in clones {
        let Definition::Stream(stream) = &mut own.object.definition else { continue };
        for offset in stream.offsets_mut() {
            if let Some((id, table)) = starts.get(&offset.table) {
                (offset.log, offset.offset) = table.unwrap_or((None, offset.offset));
                offset.table = *id;
            }
        }
    }
}

fn publish(
    run: &Execution,
    catalog: &Transaction,
    own: &Cloned<'_>,
    ids: &HashMap<Uuid, Uuid>,
    is_inside: bool,
) -> Result<()> {
    let Cloned { original, object, .. } = own;
    if is_inside {
        grants::insert_clone(catalog, object, Some(*original).filter(|original| original.owner == object.owner))?;
    }
    for tagged in catalog
        .tags_on(original.id)?
        .into_iter()
        .filter(|_| !object.temporary && run.session.rights().is_ok_and(|rights| rights.owns(original)))
    {
        catalog.set_tag(object.id, tagged.field, *ids.get(&tagged.tag).unwrap_or(&tagged.tag), Some(&tagged.value))?;
    }
    if let Some(files) = catalog.registered_files(original)? {
        catalog.register_files(object, &files)?;
    }
    if dynamic::of(object).is_some() {
        let RefreshState { data_time, full_because, .. } = catalog.refresh_state(original.id)?;
        catalog.set_refresh_state(object.id, &RefreshState { data_time, full_because, ..RefreshState::default() })?;
    }
    Ok(())
}

fn discard(run: &Execution, Cloned { object, table, .. }: &Cloned<'_>) {
    table.iter().for_each(|table| drop(Table::destroy(table.location(), object.id, table.host())));
    run.session.locks.forget(object);
}
