//! What CREATE, ALTER and SHOW use.

use firn_catalog::Kind;
use firn_syntax::{
    Alter, AlterAction, Content, Create, CreateMode, Named, ObjectKind, ObjectName, Persistence, Scope, Show, Tagging,
};
use firn_types::{Result, Schema};

use super::{Material, clone, lifecycle};
use crate::objects::{function, properties, tag, template, user, view};
use crate::state::bound::{Access, Compute, Needs, Privilege, StreamUse};
use crate::state::execution::Execution;
use crate::state::names::catalog_kind;
use crate::state::rights::is_managed;
use crate::statements::{BoundStatement, bound, defining};

pub(crate) fn to_create(run: &Execution, kind: ObjectKind, name: &ObjectName) -> Result<Access> {
    Access::to_holder(run.session, catalog_kind(kind), name, Privilege::Create(kind))
}

/// Snowpark keeps its temporary objects out of the user's transaction with a parameter.
pub(crate) fn needs(run: &Execution, subject: Access, is_temporary: bool) -> Needs {
    if is_temporary && run.session.parameter("SNOWPARK_SKIP_TXN_COMMIT_IN_DDL") == "TRUE" {
        subject.into()
    } else {
        defining(subject)
    }
}

/// Those of a new object and of its columns.
pub(super) fn taggings(create: &Create) -> Vec<Tagging> {
    create.governance.tags.iter().chain(create.columns.iter().flat_map(|column| &column.tags)).cloned().collect()
}

pub(crate) fn create<'s>(run: &Execution, create: &'s Create) -> Result<BoundStatement<'s>> {
    // Drivers make these for their own use, as when they upload a data frame.
    let is_scratch = create.persistence == Persistence::Temporary
        && matches!(create.kind, ObjectKind::Table | ObjectKind::Stage | ObjectKind::FileFormat);
    let privilege = if is_scratch { Privilege::Usage } else { Privilege::Create(create.kind) };
    let subject = Access::to_holder(run.session, catalog_kind(create.kind), &create.name, privilege)?;
    let needs = needs(run, subject, create.persistence == Persistence::Temporary);
    taggings(create).iter().try_for_each(|tagging| tag::bind(run, tagging).map(drop))?;
    let old = run.session.lookup(catalog_kind(create.kind), &create.name)?;
    let old = old.filter(|old| old.temporary == (create.persistence == Persistence::Temporary));
    match (old, create.mode, &create.content) {
        (Some(old), CreateMode::OrReplace | CreateMode::OrAlter, _) => {
            run.uses(Access::of(&old, Privilege::Ownership))?
        }
        // The name is taken, so the query is not looked at.
        (Some(old), _, Content::Query { .. } | Content::Template(_) | Content::Clone { .. })
            if create.kind != ObjectKind::View =>
        {
            return Ok(bound(needs, move |_| lifecycle::name_is_taken(create, &old)));
        }
        _ => {}
    }
    let creating = |needs, result: Schema| {
        let derived = Material::Columns(result.columns.into_iter().map(|column| (column, None)).collect());
        bound(needs, move |run| super::create(run, create, &derived))
    };
    Ok(match &create.content {
        Content::Clone { source, point } => {
            let originals = Material::Originals(clone::bind(run, create, source, point.as_deref())?);
            bound(needs, move |run| super::create(run, create, &originals))
        }
        Content::Query { query, .. } if create.kind == ObjectKind::View || create.kind.is_refreshed() => {
            creating(needs, view::bind(run, &create.name, query)?)
        }
        Content::Query { query, .. } => {
            let result = firn_query::bind_query(&run.query_context(), query)?.columns().clone();
            creating(Needs { compute: Compute::Always, streams: StreamUse::Consumes, ..needs }, result)
        }
        Content::Template(query) => {
            let plan = firn_query::bind_query(&run.query_context(), query)?;
            bound(needs, move |run| {
                let derived = template::items(run, query, plan)?;
                super::create(run, create, &Material::Columns(derived))
            })
        }
        Content::Stream { on, .. } if on.kind == ObjectKind::Stage => {
            run.uses(Access::named(run.session, Kind::Stage, &on.name, Privilege::Read)?)?;
            creating(needs, Schema::default())
        }
        Content::Like(table) | Content::Stream { on: Named { name: table, .. }, .. } => {
            run.uses(Access::named(run.session, Kind::Table, table, Privilege::Select)?)?;
            creating(needs, Schema::default())
        }
        Content::Function { header, body } => {
            function::check(run, &create.name, header, body)?;
            creating(needs, Schema::default())
        }
        // What these run is bound when they run it, as their owner.
        Content::Procedure { .. } | Content::Task { .. } | Content::Pipe { .. } => creating(needs, Schema::default()),
        Content::Policy { arguments, body } => {
            let policy =
                firn_catalog::Policy { arguments: arguments.clone(), body: body.text.clone(), ..Default::default() };
            crate::objects::lifecycle::check_body(run, &policy).map_err(|error| error.at(body.span))?;
            creating(needs, Schema::default())
        }
        Content::Empty | Content::Sequence(_) | Content::Tag(_) => creating(needs, Schema::default()),
    })
}

pub(crate) fn alter<'s>(run: &Execution, alter: &Alter) -> Result<BoundStatement<'s>> {
    let (session, kind, mut alter) = (&*run.session, catalog_kind(alter.kind), alter.clone());
    // With no name, it is about the session's own.
    if alter.name.name.is_empty() {
        let own = match kind {
            Kind::User => session.catalog.get(session.user.id)?.map(|own| own.name),
            Kind::Warehouse => session.warehouse.clone(),
            _ => None,
        };
        alter.name.name = own.unwrap_or_default();
    }
    let privilege = match &alter.action {
        AlterAction::Set(options) if kind == Kind::User => to_alter_user(options.iter().map(|own| own.name.as_str())),
        AlterAction::Unset(names) if kind == Kind::User && names.iter().all(|own| user::is_default(&own.name)) => {
            Privilege::SetDefaults
        }
        AlterAction::Token(..) => Privilege::ManageTokens,
        AlterAction::Tags(taggings) => {
            taggings.iter().try_for_each(|tagging| tag::bind(run, tagging).map(drop))?;
            Privilege::SetTags
        }
        AlterAction::Set(options)
            if options.iter().all(|setting| setting.name == properties::PAUSED) && kind == Kind::Pipe =>
        {
            Privilege::Operate
        }
        AlterAction::Set(_) | AlterAction::Unset(_)
            if matches!(kind, Kind::Warehouse | Kind::Monitor | Kind::Database | Kind::Schema) =>
        {
            Privilege::Modify
        }
        AlterAction::Suspend | AlterAction::Resume { .. } | AlterAction::AbortQueries | AlterAction::RefreshPipe(_) => {
            Privilege::Operate
        }
        AlterAction::Refresh(_) if kind == Kind::Stage => Privilege::Write,
        AlterAction::Refresh(_) if alter.kind.is_refreshed() => Privilege::Operate,
        AlterAction::Set(options)
            if alter.kind == ObjectKind::DynamicTable && options.iter().all(|own| own.name.ends_with("LAG")) =>
        {
            Privilege::Operate
        }
        AlterAction::SwapWith(other) => {
            run.uses(Access::named(session, kind, other, Privilege::Ownership)?)?;
            authorise_move(run, alter.kind, &alter.name, other)?;
            authorise_move(run, alter.kind, other, &alter.name)?;
            Privilege::Ownership
        }
        AlterAction::RenameTo(new_name) if session.lookup(kind, &alter.name)?.is_some() => {
            authorise_move(run, alter.kind, &alter.name, new_name)?;
            Privilege::Ownership
        }
        _ => Privilege::Ownership,
    };
    Ok(bound(defining(Access::named(session, kind, &alter.name, privilege)?), move |run| super::alter(run, &alter)))
}

/// An object brings its grants along, so only its owner moves any into a schema with managed access.
fn authorise_move(run: &Execution, kind: ObjectKind, from: &ObjectName, to: &ObjectName) -> Result<()> {
    let parent = |name| run.session.parent(catalog_kind(kind), name);
    if parent(from)? == parent(to)? {
        return Ok(());
    }
    run.uses(to_create(run, kind, to)?)?;
    let managed = run.session.catalog.get(parent(to)?)?.filter(is_managed);
    managed.map_or(Ok(()), |schema| run.session.authorise(&Access::of(&schema, Privilege::Ownership)))
}

fn to_alter_user<'a>(properties: impl Iterator<Item = &'a str>) -> Privilege {
    match &properties.collect::<Vec<_>>()[..] {
        ["PASSWORD"] => Privilege::SetPassword,
        all if all.iter().all(|name| user::is_default(name)) => Privilege::SetDefaults,
        _ => Privilege::Ownership,
    }
}

pub(crate) fn to_show(run: &Execution, show: &Show) -> Result<Access> {
    match &show.scope {
        Some(Scope::Database(Some(name))) => Access::named(run.session, Kind::Database, name, Privilege::Describe),
        Some(Scope::Schema(Some(name))) => Access::named(run.session, Kind::Schema, name, Privilege::Describe),
        Some(Scope::Table(name)) => Access::named(run.session, Kind::Table, name, Privilege::Describe),
        Some(Scope::User(Some(name))) => Access::named(run.session, Kind::User, name, Privilege::Monitor),
        _ => Ok(Access::session()),
    }
}
