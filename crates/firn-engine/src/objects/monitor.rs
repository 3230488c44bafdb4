//! The statements' side of resource monitors. `state::monitor` enforces them.

use chrono::Utc;
use firn_catalog::{Kind, ROOT};
use firn_types::{Options, Result};

use super::scope::Found;
use crate::state::bound::{Access, Privilege};
use crate::state::monitor::{Monitor, SETTING, midnight, name_in};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

/// For options that may give a warehouse or the account a monitor, which only ACCOUNTADMIN does.
pub(crate) fn check_choice(session: &Session, options: &Options) -> Result<()> {
    let Some(setting) = options.get(SETTING) else { return Ok(()) };
    session.authorise(&Access::account(Privilege::Administer))?;
    match name_in(options) {
        Some(name) => session.child(ROOT, Kind::Monitor, &name).map(drop).map_err(|error| error.at(setting.span)),
        None if setting.keyword().as_deref() == Some("NULL") => Ok(()),
        None => Err(setting.invalid("the name of a resource monitor")),
    }
}

pub(crate) fn show(session: &Session, found: &[Found]) -> Result<Outcome> {
    let mut rows = Vec::new();
    for found in found {
        let monitor = Monitor::of(&found.object)?;
        let of_warehouses = (!monitor.warehouses(session)?.is_empty()).then_some("WAREHOUSE");
        let level = monitor.is_of_account(session)?.then_some("ACCOUNT").or(of_warehouses);
        rows.push((found, level, monitor.used_credits(session)?, monitor));
    }
    let credits = |credits: f64| format!("{credits:.2}");
    let percents = |monitor: &Monitor, wanted: &str| {
        let own = monitor.triggers.iter().filter(|(_, action)| action == wanted);
        Some(own.map(|(percent, _)| format!("{percent}%")).collect::<Vec<_>>().join(",")).filter(|all| !all.is_empty())
    };
    Ok(Listing::of(&rows)
        .text("name", |(found, ..)| &found.object.name)
        .optional_text("credit_quota", |(.., own)| own.quota.map(credits))
        .text("used_credits", |(_, _, used, _)| credits(*used))
        .optional_text("remaining_credits", |(_, _, used, own)| own.quota.map(|quota| credits(quota - used)))
        .optional_text("level", |(_, level, ..)| *level)
        .text("frequency", |(.., own)| own.frequency.0)
        .instant("start_time", |(.., own)| own.period_start(Utc::now()))
        .instant("end_time", |(.., own)| own.end.map(midnight))
        .optional_text("notify_at", |(.., own)| percents(own, "NOTIFY"))
        .optional_text("suspend_at", |(.., own)| percents(own, "SUSPEND"))
        .optional_text("suspend_immediately_at", |(.., own)| percents(own, "SUSPEND_IMMEDIATE"))
        .instant("created_on", |(found, ..)| found.object.created_on)
        .text("owner", |(found, ..)| &found.owner)
        .text("comment", |(found, ..)| found.comment())
        .fixed("notify_users", "")
        .finish())
}
