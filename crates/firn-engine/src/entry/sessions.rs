//! How a process comes by an account and a session.

use std::path::Path;
use std::sync::Arc;

use firn_catalog::Catalog;
use firn_syntax::{ObjectKind, ObjectName, Parsed};
use firn_types::{Host, Limits, Progress, Result};

use crate::execute::Executor;
use crate::objects::{database, holds, schema, table};
use crate::state::bound::{Access, Privilege};
use crate::state::locks::Writing;
use crate::state::privileges::MONITOR_USAGE;
use crate::state::runner::Invocation;
use crate::state::{Account, Place, Session, User};
use crate::statements::bind::bind;
use crate::statements::ddl::warehouse;

impl Account {
    pub fn at(home: &Path, machine: Limits) -> Result<Arc<Account>> {
        Account::on(Host::of_process()?, home, machine)
    }

    pub fn on(host: Host, home: &Path, machine: Limits) -> Result<Arc<Account>> {
        Account::new(host, home, machine, &Executor)
    }
}

impl Session {
    /// A session of ADMIN in a process of its own. The home is made if it does not exist.
    pub fn open(home: &Path, limits: Limits) -> Result<Session> {
        let account = Account::at(home, limits)?;
        let catalog = crate::state::home::open_catalog(&account.home, &account.host, Catalog::open_sole)?;
        Session::with_catalog(&account, User::admin(), None, catalog)
    }

    /// Moves to what a client names when it logs in, as typed. A database or schema that does not exist leaves the session
    /// without one, as in Snowflake. Such a warehouse is passed over, since every one would give the same results.
    /// A role that the user lacks is an error, since the client may mean to have fewer rights than its default gives.
    pub fn enter(&mut self, place: &Place) -> Result<()> {
        let name = |kind, typed: &str| {
            let literal = ObjectName { database: None, schema: None, name: typed.to_uppercase(), span: None };
            ObjectName::parse_as(kind, typed, None).unwrap_or(literal)
        };
        let given = |typed: &Option<String>| typed.clone().filter(|typed| !typed.is_empty());
        given(&place.role).map_or(Ok(()), |typed| self.use_role(&name(ObjectKind::Role, &typed)))?;
        if given(&place.database)
            .is_some_and(|typed| database::switch_to(self, &name(ObjectKind::Database, &typed)).is_err())
        {
            (self.database, self.schema) = (None, None);
        }
        if given(&place.schema).is_some_and(|typed| schema::switch_to(self, &name(ObjectKind::Schema, &typed)).is_err())
        {
            self.schema = None;
        }
        given(&place.warehouse)
            .into_iter()
            .for_each(|typed| drop(warehouse::switch_to(self, &name(ObjectKind::Warehouse, &typed))));
        Ok(())
    }

    /// The objects that a statement of `script` would use, and how. It is bound, and not run.
    pub fn accesses(&mut self, script: &str, parsed: &Parsed, progress: &Arc<Progress>) -> Result<Vec<Access>> {
        let script = script.get(..parsed.span.end).unwrap_or(script);
        self.look(Invocation { start: parsed.span.start, ..Invocation::of(script, progress) }, |run| {
            let needs = bind(run, &parsed.statement)?.needs;
            run.uses(needs.subject)?;
            Ok(run.met.borrow().iter().flatten().cloned().collect())
        })
    }

    /// For the server's figures.
    pub fn authorise_monitoring(&self) -> Result<()> {
        self.authorise(&Access::account(Privilege::Global(MONITOR_USAGE)))
    }

    /// Makes the tables outside a copied home its own, and gives the names of those that were not.
    pub fn adopt(&mut self, progress: &Arc<Progress>) -> Result<Vec<String>> {
        self.run_with(Invocation::of("", progress), Access::account(Privilege::Administer), |run| {
            let adopted = run.session.catalog.adopt()?;
            for object in &adopted {
                // The original's streams may have moved on, and their holds with them.
                let published = table::open_object(run, object, Writing::Vacuum)
                    .and_then(|table| table.map_or(Ok(()), |table| holds::publish(run.session, object, &table)));
                published.unwrap_or_else(|error| progress.warn(format!("Table {}: {}", object.name, error.message())));
            }
            adopted.iter().map(|table| run.session.qualified(table.parent, &table.name)).collect()
        })
    }
}
