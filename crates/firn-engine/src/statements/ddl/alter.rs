//! ALTER, as far as it is alike for every kind of object.

use firn_catalog::{Definition, Kind, Object, Storage, Transaction, View};
use firn_syntax::{Alter, AlterAction, Create, ObjectKind, ObjectName};
use firn_types::{Error, Result};
use uuid::Uuid;

use super::lifecycle::check_readable_name;
use crate::objects::{
    clustering, constraints, directory, dynamic, function, grants, holds, lifecycle, policy, properties, reshape,
    sequence, table, tag, tracking, user, variant, view,
};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::{already_exists, catalog_kind, check_is_a};
use crate::state::{Outcome, Session, monitor};
use crate::statements::{pipes, refresh};

pub(super) fn run(run: &mut Execution, alter: &Alter) -> Result<Outcome> {
    let kind = catalog_kind(alter.kind);
    let Some(object) = run.session.object_if(alter.if_exists, kind, &alter.name)? else {
        return Ok(Outcome::executed());
    };
    if alter.kind != ObjectKind::Table {
        check_is_a(alter.kind, &object, &alter.name)?;
    }
    match &alter.action {
        AlterAction::Suspend | AlterAction::Resume { .. } | AlterAction::Refresh(_) if alter.kind.is_refreshed() => {
            return refresh::operate(run, &object, alter);
        }
        AlterAction::Refresh(path) if kind == Kind::Stage => {
            return directory::refresh(run, &object, path.as_deref().unwrap_or_default());
        }
        AlterAction::Suspend | AlterAction::Resume { .. } | AlterAction::AbortQueries | AlterAction::Task(_) => {
            return Err(Error::internal("only warehouses and tasks have a state"));
        }
        AlterAction::Tags(_) | AlterAction::Token(..) => {
            return Err(Error::internal("tags and tokens are set elsewhere"));
        }
        AlterAction::AllowedValues { adds, values } => {
            properties::change(run.session, kind, &alter.name, |tag| tag::change_allowed(tag, *adds, values))?
        }
        AlterAction::Secure(is_on) | AlterAction::ManagedAccess(is_on) => {
            properties::change(run.session, kind, &alter.name, |object| {
                if let Definition::Schema { is_managed: flag }
                | Definition::Function { is_secure: flag, .. }
                | Definition::Procedure { is_secure: flag, .. }
                | Definition::Table { storage: Storage::View(View { is_secure: flag, .. }), .. } =
                    &mut object.definition
                {
                    *flag = *is_on;
                }
                dynamic::of_mut(object).into_iter().for_each(|own| own.is_secure = *is_on);
                Ok(())
            })?
        }
        AlterAction::RunsAsCaller(is_caller) => properties::change(run.session, kind, &alter.name, |object| {
            function::run_as(object, *is_caller);
            Ok(())
        })?,
        AlterAction::Recluster(resumes) => properties::change(run.session, kind, &alter.name, |object| {
            if let Definition::Table { suspends_recluster, .. } = &mut object.definition {
                *suspends_recluster = !resumes;
            }
            Ok(())
        })?,
        AlterAction::Policy(given) => lifecycle::attach(run, &alter.name, given.as_ref())?,
        AlterAction::PolicyBody(body) => {
            let changed =
                lifecycle::of(&object).map(|old| firn_catalog::Policy { body: body.text.clone(), ..old.clone() });
            changed.iter().try_for_each(|new| lifecycle::check_body(run, new)).map_err(|error| error.at(body.span))?;
            properties::change(run.session, kind, &alter.name, |object| {
                if let Definition::LifecyclePolicy(policy) = &mut object.definition {
                    policy.body.clone_from(&body.text);
                }
                Ok(())
            })?
        }
        AlterAction::Numbering { step, ordered } => sequence::renumber(run.session, &alter.name, *step, *ordered)?,
        AlterAction::Constraint(change) => constraints::alter(run, &alter.name, change)?,
        AlterAction::RefreshPipe(options) => return pipes::refresh(run, object, options),
        AlterAction::Refresh(path) => return table::refresh(run, &alter.name, path.as_deref()),
        AlterAction::RenameTo(_) if matches!(kind, Kind::Integration | Kind::Volume | Kind::Monitor | Kind::Pipe) => {
            return Err(Error::unsupported(format!("ALTER {} ... RENAME", alter.kind)));
        }
        AlterAction::RenameTo(new_name) => {
            let defaults = sequence::Defaults::inside(run.session, &[&object])?;
            rename(run.session, kind, &alter.name, new_name).and_then(|()| defaults.follow(run))?
        }
        AlterAction::Set(options) => {
            let set = |object: &mut Object| {
                properties::check_alterable(object, options)?;
                properties::set(run.session, object, options)
            };
            // A dry run comes first, so that the log does not change for a statement that is refused.
            if kind == Kind::Table {
                set(&mut run.session.object(kind, &alter.name)?)?;
                variant::set(run, &alter.name, options)?;
                policy::set(run, &alter.name, policy::chosen(options)?)?;
                tracking::set(run, &object, tracking::chosen(options)?)?;
            }
            properties::change(run.session, kind, &alter.name, set)?;
        }
        AlterAction::Unset(names) => {
            if names.iter().any(|name| name.name == monitor::SETTING) {
                run.uses(Access::account(Privilege::Administer))?;
            }
            if kind == Kind::Table {
                properties::unset(&mut run.session.object(kind, &alter.name)?, names)?;
                variant::unset(run, &alter.name, names)?;
                policy::set(run, &alter.name, names.iter().any(|name| name.name == policy::SETTING).then_some(false))?;
                tracking::set(run, &object, names.iter().any(|name| name.name == tracking::SETTING).then_some(false))?;
            }
            properties::change(run.session, kind, &alter.name, |object| properties::unset(object, names))?;
        }
        AlterAction::AddColumns { columns, constraints, if_not_exists } => {
            let taggings: Vec<_> = columns.iter().flat_map(|column| column.tags.clone()).collect();
            taggings.iter().try_for_each(|tagging| tag::bind(run, tagging).map(std::mem::drop))?;
            reshape::add(run, &alter.name, (columns, constraints), *if_not_exists)?;
            if !taggings.is_empty() {
                tag::apply(run, &object, &taggings)?;
            }
        }
        AlterAction::AlterColumns(changes) if view::of(&object).is_some() => {
            properties::change(run.session, kind, &alter.name, |object| view::alter_columns(object, changes))?
        }
        AlterAction::AlterColumns(changes) => reshape::alter(run, &alter.name, changes)?,
        AlterAction::DropColumns { columns, if_exists } => {
            reshape::drop_columns(run, &alter.name, columns, *if_exists)?
        }
        AlterAction::ClusterBy(keys) => clustering::set(run, &alter.name, keys)?,
        AlterAction::SwapWith(other) => swap(run, alter.kind, &alter.name, other)?,
    }
    let may_change_retention =
        matches!(alter.action, AlterAction::Set(_) | AlterAction::Unset(_) | AlterAction::RenameTo(_));
    if may_change_retention && matches!(kind, Kind::Database | Kind::Schema | Kind::Table) {
        holds::publish_retention(run, object.id)?;
    }
    if matches!(kind, Kind::Database | Kind::Schema | Kind::Table | Kind::Integration) && !object.temporary {
        // The other of a swap changes too.
        let is_swap = matches!(alter.action, AlterAction::SwapWith(_));
        run.session.account.note_change(if is_swap { firn_catalog::ROOT } else { object.id }, false);
    }
    if kind == Kind::Pipe {
        pipes::load_unless_served(run, object)?;
    }
    Ok(Outcome::executed())
}

/// CREATE OR ALTER of a table that exists. `new` is what CREATE would have made.
pub(super) fn conform(run: &Execution, create: &Create, old: &Object, mut new: Object) -> Result<Outcome> {
    if table::storage(old) != table::storage(&new) || old.transient != new.transient || !create.properties.is_empty() {
        return Err(Error::unsupported("changing a table's place, persistence or TBLPROPERTIES").at(create.name.span));
    }
    if run.session.object(Kind::Table, &create.name)?.id != old.id {
        return Err(Error::unsupported("altering a table that a temporary one hides").at(create.name.span));
    }
    let schema = reshape::conform(run, create)?;
    variant::set(run, &create.name, &create.options)?;
    policy::set(run, &create.name, policy::chosen(&create.options)?)?;
    tracking::set(run, old, tracking::chosen(&create.options)?)?;
    (new.id, new.created_on, new.owner) = (old.id, old.created_on, old.owner);
    constraints::declare(run, &mut new, &schema, &create.constraints)?;
    let attached = create.governance.lifecycle.as_ref().map(|given| lifecycle::attaching(run, old, &schema, given));
    lifecycle::set_attachment(&mut new, attached.transpose()?.or(lifecycle::attachment(old).cloned()));
    properties::change(run.session, Kind::Table, &create.name, |now| match now.id == old.id {
        true => {
            *now = Object { owner: now.owner, ..new };
            Ok(())
        }
        false => Err(firn_table::altered_meanwhile()),
    })?;
    holds::publish_retention(run, old.id).map(|()| Outcome::executed())
}

fn swap(run: &Execution, kind: ObjectKind, one: &ObjectName, other: &ObjectName) -> Result<()> {
    let (session, class) = (&*run.session, if kind.is_table() { ObjectKind::Table } else { kind });
    let object =
        |name| session.object(catalog_kind(kind), name).and_then(|own| check_is_a(class, &own, name).map(|()| own));
    let defaults = sequence::Defaults::inside(session, &[&object(one)?, &object(other)?])?;
    session.catalog.write(|catalog| {
        let (first, second) = (object(one)?, object(other)?);
        if first.temporary != second.temporary {
            return Err(Error::unsupported("swapping a temporary table with one that is not").at(other.span));
        }
        let renamed =
            |object: &Object, like: &Object| Object { parent: like.parent, name: like.name.clone(), ..object.clone() };
        grants::before_move(catalog, &first, second.parent)?;
        grants::before_move(catalog, &second, first.parent)?;
        let archives = [lifecycle::archive(catalog, &first)?, lifecycle::archive(catalog, &second)?];
        // No two may have one name even for a moment, and no real name is empty.
        catalog.update(&Object { name: String::new(), ..first.clone() })?;
        catalog.update(&renamed(&second, &first))?;
        catalog.update(&renamed(&first, &second))?;
        let [of_first, of_second] = archives;
        of_first.iter().try_for_each(|own| catalog.update(&Object { name: String::new(), ..own.clone() }))?;
        of_second.into_iter().try_for_each(|own| move_archive(catalog, own, first.parent, one))?;
        of_first.into_iter().try_for_each(|own| move_archive(catalog, own, second.parent, other))
    })?;
    defaults.follow(run)
}

/// Puts an archive beside its table, which gets the name `table` in `parent`.
fn move_archive(catalog: &Transaction, archive: Object, parent: Uuid, table: &ObjectName) -> Result<()> {
    grants::before_move(catalog, &archive, parent)?;
    let name = firn_syntax::archive_of(table);
    let archive = Object { parent, name: name.name.clone(), ..archive };
    catalog.rival(&archive)?.map_or_else(|| catalog.update(&archive), |_| Err(already_exists(&name)))
}

fn rename(session: &mut Session, kind: Kind, name: &ObjectName, new_name: &ObjectName) -> Result<()> {
    let current_schema = session.schema_or_current(None, None).ok();
    let current_database = session.database_or_current(None).ok();
    session.catalog.write(|catalog| {
        let (mut object, parent) = (session.object(kind, name)?, session.parent(kind, new_name)?);
        if kind == Kind::DatabaseRole && parent != object.parent {
            return Err(Error::unsupported("moving a database role to another database").at(new_name.span));
        }
        grants::before_move(catalog, &object, parent)?;
        if let Some(archive) = lifecycle::archive(catalog, &object)? {
            move_archive(catalog, archive, parent, new_name)?;
        }
        object.parent = parent;
        object.name = format!("{}{}", new_name.name, &object.name[function::plain_name(&object).len()..]);
        if kind == Kind::User {
            user::check(session, &object)?;
        }
        check_readable_name(catalog, &object)?;
        catalog.rival(&object)?.map_or_else(|| catalog.update(&object), |_| Err(already_exists(new_name)))
    })?;

    // The session stays where it was, whatever that is now called.
    let renamed = |id: Option<Uuid>| id.map_or(Ok(None), |id| session.catalog.get(id));
    let schema = renamed(current_schema.map(|schema| schema.id))?;
    let database = renamed(schema.as_ref().map(|schema| schema.parent).or(current_database.map(|old| old.id)))?;
    session.schema = schema.map(|schema| schema.name).or(session.schema.take());
    session.database = database.map(|database| database.name).or(session.database.take());
    Ok(())
}
