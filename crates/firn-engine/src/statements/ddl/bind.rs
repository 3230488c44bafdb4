//! What CREATE, ALTER and SHOW use.

use firn_catalog::Kind;
use firn_syntax::{Alter, AlterAction, Content, Create, CreateMode, ObjectKind, ObjectName, Persistence, Scope, Show};
use firn_types::{Result, Schema};

use super::lifecycle;
use crate::objects::{function, template, view};
use crate::state::bound::{Access, Compute, Needs, Privilege, StreamUse};
use crate::state::execution::Execution;
use crate::state::names::catalog_kind;
use crate::statements::{BoundStatement, bound, defining};

pub(crate) fn to_create(run: &Execution, kind: ObjectKind, name: &ObjectName) -> Result<Access> {
    let kind = catalog_kind(kind);
    Access::to_holder(run.session, kind, name, Privilege::Create(kind))
}

pub(crate) fn create<'s>(run: &Execution, create: &'s Create) -> Result<BoundStatement<'s>> {
    let needs = defining(to_create(run, create.kind, &create.name)?);
    let old = run.session.lookup(catalog_kind(create.kind), &create.name)?;
    let old = old.filter(|old| old.temporary == (create.persistence == Persistence::Temporary));
    match (old, create.mode, &create.content) {
        (Some(old), CreateMode::OrReplace, _) => run.uses(Access::of(&old, Privilege::Drop))?,
        (Some(old), CreateMode::OrAlter, _) => run.uses(Access::of(&old, Privilege::Modify))?,
        // The name is taken, so the query is not looked at.
        (Some(old), _, Content::Query { .. } | Content::Template(_)) if create.kind != ObjectKind::View => {
            return Ok(bound(needs, move |_| lifecycle::name_is_taken(create, &old)));
        }
        _ => {}
    }
    let creating = |needs, result: Schema| {
        let derived: Vec<_> = result.columns.into_iter().map(|column| (column, None)).collect();
        bound(needs, move |run| super::create(run, create, &derived))
    };
    Ok(match &create.content {
        Content::Query { query, .. } if create.kind == ObjectKind::View => {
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
                super::create(run, create, &derived)
            })
        }
        Content::Like(table) | Content::Stream(table) => {
            run.uses(Access::named(run.session, Kind::Table, table, Privilege::Select)?)?;
            creating(needs, Schema::default())
        }
        Content::Function { header, body } => {
            function::check(run, &create.name, header, body)?;
            creating(needs, Schema::default())
        }
        // What these run is bound when they run it, as their owner.
        Content::Procedure { .. } | Content::Task { .. } | Content::Pipe { .. } => creating(needs, Schema::default()),
        Content::Empty | Content::Sequence(_) => creating(needs, Schema::default()),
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
        AlterAction::Set(options) if kind == Kind::User && options.iter().all(|setting| setting.name == "PASSWORD") => {
            Privilege::SetPassword
        }
        AlterAction::Suspend | AlterAction::Resume { .. } | AlterAction::AbortQueries | AlterAction::RefreshPipe(_) => {
            Privilege::Operate
        }
        AlterAction::SwapWith(other) => {
            run.uses(Access::named(session, kind, other, Privilege::Modify)?)?;
            Privilege::Modify
        }
        AlterAction::RenameTo(new_name) if session.lookup(kind, &alter.name)?.is_some() => {
            run.uses(to_create(run, alter.kind, new_name)?)?;
            Privilege::Modify
        }
        _ => Privilege::Modify,
    };
    Ok(bound(defining(Access::named(session, kind, &alter.name, privilege)?), move |run| super::alter(run, &alter)))
}

pub(crate) fn to_show(run: &Execution, show: &Show) -> Result<Access> {
    match &show.scope {
        Some(Scope::Database(Some(name))) => Access::named(run.session, Kind::Database, name, Privilege::Usage),
        Some(Scope::Schema(Some(name))) => Access::named(run.session, Kind::Schema, name, Privilege::Usage),
        Some(Scope::Table(name)) => Access::named(run.session, Kind::Table, name, Privilege::Monitor),
        Some(Scope::User(Some(name))) => Access::named(run.session, Kind::User, name, Privilege::Monitor),
        _ => Ok(Access::account(Privilege::Usage)),
    }
}
