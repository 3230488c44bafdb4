//! From a statement's syntax to what it uses and what it will do.
//!
//! Binding only reads: it takes no lock, begins no transaction, resumes no warehouse and moves no stream.

use firn_catalog::Kind;
use firn_syntax::{ObjectKind, ObjectName, Statement};
use firn_types::{Error, Result};

use super::ddl::{self, warehouse};
use super::pipes::Rebuild;
use super::{
    BoundStatement, bound, bound_to_retry, copy, defining, files, grants, multi_insert, optimize, procedures, query,
    tasks, unload, vacuum,
};
use crate::objects::{commit, database, events, monitor, retention, schema, table, token};
use crate::state::bound::{Access, Bound, Compute, Needs, Privilege, TransactionUse};
use crate::state::execution::Execution;
use crate::state::names::catalog_kind;
use crate::state::{Outcome, Session, parameters, transaction};

pub(crate) fn bind<'s>(run: &Execution, statement: &'s Statement) -> Result<BoundStatement<'s>> {
    let Bound { mut needs, plan } = bind_itself(run, statement)?;
    let Some(rebuild) = Rebuild::of(run.session, statement)? else { return Ok(Bound { needs, plan }) };
    needs.pipes = rebuild.held_back();
    Ok(bound_to_retry(needs, move |run| rebuild.save_memories(run).and_then(|()| plan(run))))
}

fn bind_itself<'s>(run: &Execution, statement: &'s Statement) -> Result<BoundStatement<'s>> {
    let named = |kind, name, privilege| Access::named(run.session, kind, name, privilege);
    Ok(match statement {
        Statement::Query(select) => query::select(run, select)?,
        Statement::Explain(select) => query::explain(run, select, false)?,
        Statement::ExplainAnalyze(select) => query::explain(run, select, true)?,
        Statement::Insert(insert) => query::insert(run, insert)?,
        Statement::MultiInsert(insert) => multi_insert::bind(run, insert)?,
        Statement::Change(change) => query::change(run, change)?,
        Statement::Merge(merge) => query::merge(run, merge)?,
        Statement::Copy(copy) => copy::bind(run, copy)?,
        Statement::Unload(statement) => unload::bind(run, statement)?,
        Statement::CopyFiles(statement) => files::bind_copy(run, statement)?,
        Statement::Truncate { table, if_exists } => {
            let needs =
                Needs { transaction: TransactionUse::Writes, ..named(Kind::Table, table, Privilege::Truncate)?.into() };
            bound(needs, move |run| table::truncate(run, table, *if_exists))
        }

        Statement::Begin => controlling(true, |run| {
            transaction::begin(run.session);
            Ok(())
        }),
        Statement::Commit => controlling(true, |run| commit::commit(run)),
        Statement::Rollback => {
            bound(Needs { transaction: TransactionUse::Abandons, ..Access::session().into() }, |run| {
                transaction::roll_back(run.session);
                Ok(Outcome::executed())
            })
        }
        Statement::SetSession(options) => {
            let commits = options.get("AUTOCOMMIT").is_some();
            controlling(commits, move |run| run.session.set_parameters(options).and_then(|()| commit_if(commits, run)))
        }
        Statement::UnsetSession(names) => {
            let commits = names.iter().any(|name| name.name == "AUTOCOMMIT");
            controlling(commits, move |run| run.session.unset_parameters(names).and_then(|()| commit_if(commits, run)))
        }
        Statement::AlterAccount { set, unset } => bound(defining(Access::account(Privilege::Administer)), move |run| {
            let set = events::resolved(run, set)?;
            monitor::check_choice(run.session, &set)?;
            parameters::alter_account(run.session, &set, unset).map(|()| Outcome::executed())
        }),
        Statement::SetVariables(names, values) => {
            query::set(names, firn_query::bind_row(&run.query_context(), values)?)
        }
        Statement::SetFromRow(names, row) => query::set(names, firn_query::bind_query(&run.query_context(), row)?),
        Statement::UnsetVariables(names) => bound(Access::session(), move |run| run.session.variables.unset(names)),
        Statement::ShowVariables => bound(Access::session(), |run| Ok(run.session.variables.show())),
        Statement::ShowTransactions { is_of_account } => {
            bound(Access::session(), |run| super::transactions::show_transactions(run.session, *is_of_account))
        }
        Statement::ShowLocks { is_of_account } => {
            bound(Access::session(), |run| super::transactions::show_locks(run.session, *is_of_account))
        }
        Statement::UseDatabase(name) => {
            switching(named(Kind::Database, name, Privilege::Usage)?, name, database::switch_to)
        }
        Statement::UseSchema(name) => switching(named(Kind::Schema, name, Privilege::Usage)?, name, schema::switch_to),
        Statement::UseWarehouse(name) => {
            switching(named(Kind::Warehouse, name, Privilege::Usage)?, name, warehouse::switch_to)
        }
        Statement::UseRole(name) => switching(Access::session(), name, Session::use_role),
        Statement::UseSecondaryRoles(roles) => controlling(false, move |run| run.session.use_secondary_roles(roles)),

        Statement::Grant(grant) => grants::bind(run, grant)?,
        Statement::Transfer(transfer) => grants::ownership::bind(run, transfer)?,
        Statement::ShowGrants(shown, limit) => grants::listing::bind(run, shown, *limit)?,
        Statement::ShowTokens(user) => {
            let own = || run.session.stored_user();
            let user = user.as_ref().map_or_else(own, |name| run.session.object(Kind::User, name))?;
            let manages = run.session.may(&Access::of(&user, Privilege::ManageTokens))?;
            let subject = Access::of(&user, if manages { Privilege::ManageTokens } else { Privilege::Monitor });
            bound(subject, move |run| token::show(run.session, &user))
        }

        Statement::Create(create) => ddl::bind::create(run, create)?,
        Statement::Alter(alter) => ddl::bind::alter(run, alter)?,
        Statement::Drop { kind, name, if_exists, restrict } => {
            let is_temporary = run.session.lookup(catalog_kind(*kind), name)?.is_none_or(|own| own.temporary);
            let needs = ddl::bind::needs(run, named(catalog_kind(*kind), name, Privilege::Ownership)?, is_temporary);
            bound(needs, move |run| ddl::drop(run, *kind, name, *if_exists, *restrict))
        }
        Statement::Undrop { kind, name } => {
            bound(defining(ddl::bind::to_create(run, *kind, name)?), move |run| retention::undrop(run, *kind, name))
        }
        Statement::Show(show) => bound(ddl::bind::to_show(run, show)?, move |run| ddl::show(run, show)),
        Statement::Describe { kind, name } => {
            let privilege = if *kind == ObjectKind::User { Privilege::Monitor } else { Privilege::Describe };
            bound(named(catalog_kind(*kind), name, privilege)?, move |run| ddl::describe(run, *kind, name))
        }
        Statement::Vacuum(statement) => {
            // With no name, it passes over the tables that the session does not own.
            let of_table = |name| named(Kind::Table, name, Privilege::Ownership);
            let subject = statement.table.as_ref().map_or(Ok(Access::session()), of_table)?;
            bound(defining(subject), move |run| vacuum::run(run, statement))
        }
        Statement::Optimize(statement) => {
            let privilege = if statement.is_dry_run { Privilege::Select } else { Privilege::Ownership };
            let needs =
                Needs { compute: Compute::Always, ..defining(named(Kind::Table, &statement.table, privilege)?) };
            bound(needs, move |run| optimize::run(run, statement))
        }

        Statement::Put { .. } | Statement::Get { .. } if run.session.remote.is_some() => {
            return Err(Error::unsupported("PUT or GET where no client moves the files"));
        }
        Statement::Put { source, stage, options } => {
            let Bound { needs, plan: opened } = files::bind(run, stage, Privilege::Write)?;
            bound(needs, move |run| files::put(run, source, &opened, &stage.path, options))
        }
        Statement::Get { stage, folder, options } => {
            let Bound { needs, plan: opened } = files::bind(run, stage, Privilege::Read)?;
            bound(needs, move |run| files::get(run, &opened, &stage.path, folder, options))
        }
        Statement::List { stage, pattern } => {
            let Bound { needs, plan: opened } = files::bind(run, stage, Privilege::Read)?;
            bound(needs, move |run| files::list(run, &opened, &stage.path, pattern.as_deref()))
        }
        Statement::Remove { stage, pattern } => {
            let Bound { needs, plan: opened } = files::bind(run, stage, Privilege::Write)?;
            bound(needs, move |run| files::remove(run, &opened, &stage.path, pattern.as_deref()))
        }

        // The statements inside these are each bound when their turn comes.
        Statement::Call(call) => procedures::bind_call(run, call)?,
        Statement::Block(text) => bound(query::reading(Access::session()), move |run| procedures::block(run, text)),
        Statement::Chain(parts) => bound(Access::session(), move |run| procedures::chain(run, parts)),
        Statement::ExecuteImmediate { text, using } => procedures::bind_immediate(run, text, using)?,
        Statement::ExecuteFile(file) => procedures::bind_file(run, file)?,
        Statement::ExecuteTask(statement) => {
            let needs = defining(named(catalog_kind(statement.kind), &statement.name, Privilege::Operate)?);
            bound(needs, move |run| tasks::execute(run, statement))
        }
    })
}

/// A statement about the session itself, which may begin or end its transaction.
fn controlling<'s>(controls: bool, work: impl FnOnce(&mut Execution) -> Result<()> + 's) -> BoundStatement<'s> {
    let transaction = if controls { TransactionUse::Controls } else { TransactionUse::Joins };
    bound(Needs { transaction, ..Access::session().into() }, move |run| work(run).map(|()| Outcome::executed()))
}

fn commit_if(commits: bool, run: &Execution) -> Result<()> {
    if commits { commit::commit(run) } else { Ok(()) }
}

fn switching(
    subject: Access,
    name: &ObjectName,
    switch_to: fn(&mut Session, &ObjectName) -> Result<()>,
) -> BoundStatement<'_> {
    bound(subject, move |run| switch_to(run.session, name).map(|()| Outcome::executed()))
}
