//! The statements about warehouses.

use chrono::DateTime;
use firn_catalog::Kind;
use firn_syntax::{Alter, AlterAction, Create, ObjectKind, ObjectName};
use firn_types::{Code, Error, ErrorKind, OptionValue, Result, Setting};

use super::lifecycle;
use crate::objects::scope::Found;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::cannot_perform;
use crate::state::outcome::Listing;
use crate::state::warehouse::Warehouse;
use crate::state::{Account, Outcome, Session};

fn find(session: &Session, name: &ObjectName) -> Result<Option<Warehouse>> {
    let object = session.object_if(true, Kind::Warehouse, name)?;
    object.map(|object| Warehouse::of(&object, session.account.machine)).transpose()
}

pub(crate) fn switch_to(session: &mut Session, name: &ObjectName) -> Result<()> {
    let warehouse = session.object(Kind::Warehouse, name).map_err(cannot_perform)?;
    session.authorise(&Access::of(&warehouse, Privilege::Usage))?;
    session.warehouse = Some(warehouse.name);
    Ok(())
}

pub(super) fn create(run: &mut Execution, create: &Create) -> Result<Outcome> {
    let old = find(run.session, &create.name)?;
    let outcome = lifecycle::create(run, create, &[])?;
    let (new, account) = (find(run.session, &create.name)?, &run.session.account);
    match (old, new) {
        (Some(old), Some(new)) if old.id == new.id => apply_changes(account, &old, &new)?,
        (old, new) => {
            old.iter().try_for_each(|old| old.retire(account))?;
            let is_suspended = create.options.get("INITIALLY_SUSPENDED").map_or(Ok(false), Setting::boolean)?;
            new.iter().filter(|_| !is_suspended).try_for_each(|new| new.start(account))?;
        }
    }
    run.session.warehouse = Some(create.name.name.clone());
    Ok(outcome)
}

/// Each stretch of uptime has one name and size.
fn apply_changes(account: &Account, old: &Warehouse, new: &Warehouse) -> Result<()> {
    let differs = (old.nodes, &old.name, old.auto_suspend) != (new.nodes, &new.name, new.auto_suspend);
    if differs && old.stop(account)? { new.start(account) } else { Ok(()) }
}

pub(super) fn alter(run: &mut Execution, alter: &Alter) -> Result<Outcome> {
    let Some(object) = run.session.object_if(alter.if_exists, Kind::Warehouse, &alter.name)? else {
        return Ok(Outcome::executed());
    };
    let account = run.session.account.clone();
    let old = Warehouse::of(&object, account.machine)?;
    let invalid = |number, verb| {
        let message = format!("Invalid state. Warehouse '{}' cannot be {verb}.", old.name);
        Err(Error::new(ErrorKind::Statement, Code::new(number, "22000"), message))
    };
    match &alter.action {
        AlterAction::Suspend if !old.stop(&account)? => return invalid(90064, "suspended"),
        AlterAction::Resume { .. } if old.uptime(&account)?.is_none() => old.start(&account)?,
        AlterAction::Resume { if_suspended: false } => return invalid(90063, "resumed, since it is not suspended"),
        AlterAction::Suspend | AlterAction::Resume { .. } => {}
        AlterAction::AbortQueries => {
            let oversight = run.session.may_cancel()?;
            account.cancel(|running| running.warehouse == Some(old.id) && oversight.covers(&running.record));
        }
        _ => {
            super::alter::run(run, alter)?;
            let Some(object) = run.session.catalog.get(old.id)? else { return Ok(Outcome::executed()) };
            apply_changes(&account, &old, &Warehouse::of(&object, account.machine)?)?;
            run.session
                .warehouse
                .iter_mut()
                .filter(|name| **name == old.name)
                .for_each(|name| name.clone_from(&object.name));
        }
    }
    Ok(Outcome::executed())
}

pub(super) fn drop(run: &mut Execution, name: &ObjectName, if_exists: bool) -> Result<Outcome> {
    let old = find(run.session, name)?;
    let outcome = lifecycle::drop(run, ObjectKind::Warehouse, name, if_exists, false)?;
    run.session.warehouse.take_if(|current| *current == name.name);
    old.iter().try_for_each(|old| old.retire(&run.session.account)).map(|()| outcome)
}

pub(super) fn show(session: &Session, found: &[Found]) -> Result<Outcome> {
    let inspect = |place: usize| {
        let found = &found[place];
        let warehouse = Warehouse::of(&found.object, session.account.machine)?;
        let since =
            warehouse.uptime(&session.account)?.and_then(|uptime| DateTime::from_timestamp_millis(uptime.since));
        Ok((found, session.account.load_of(warehouse.id), since, warehouse))
    };
    let rows: Vec<(&Found, _, _, Warehouse)> = (0..found.len()).map(inspect).collect::<Result<_>>()?;
    let word = |warehouse: &Warehouse, name| {
        let setting =
            warehouse.options.get(name).cloned().unwrap_or(Setting::new(name, OptionValue::Word("STANDARD".into())));
        setting.keyword()
    };
    let default = session.default_warehouse()?;
    Ok(Listing::of(&rows)
        .text("name", |(.., own)| &own.name)
        .text("state", |(_, [running, _], since, _)| match since {
            Some(_) => "STARTED",
            None if *running > 0 => "SUSPENDING",
            None => "SUSPENDED",
        })
        .optional_text("type", |(.., own)| word(own, "WAREHOUSE_TYPE"))
        .text("size", |(.., own)| own.size_name())
        .count("min_cluster_count", |(.., own)| own.clusters[0])
        .count("max_cluster_count", |(.., own)| own.clusters[1])
        .count("started_clusters", |(_, _, since, _)| u64::from(since.is_some()))
        .count("running", |(_, load, ..)| load[0])
        .count("queued", |(_, load, ..)| load[1])
        .flag("is_default", |(.., own)| default.as_ref() == Some(&own.name))
        .flag("is_current", |(.., own)| session.warehouse.as_ref() == Some(&own.name))
        .count("auto_suspend", |(.., own)| Some(own.auto_suspend).filter(|seconds| *seconds > 0))
        .text("auto_resume", |(.., own)| own.auto_resumes.to_string())
        .instant("created_on", |(found, ..)| found.object.created_on)
        .instant("resumed_on", |(_, _, since, _)| *since)
        .instant("updated_on", |(found, _, since, _)| since.unwrap_or(found.object.created_on))
        .text("owner", |(found, ..)| &found.owner)
        .text("comment", |(found, ..)| found.comment())
        .text("resource_monitor", |(.., own)| crate::state::monitor::name_in(&own.options).unwrap_or("null".into()))
        .text("uuid", |(.., own)| own.id.to_string())
        .optional_text("scaling_policy", |(.., own)| word(own, "SCALING_POLICY"))
        .count("threads", |(.., own)| (8 * u64::from(own.nodes)).min(session.account.machine.threads as u64))
        .finish())
}
