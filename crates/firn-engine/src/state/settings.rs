//! The settings that a table takes from its schema, its database or the account, unless it has its own.

use chrono::TimeDelta;
use firn_catalog::{Catalog, Kind, Object};
use firn_types::{Error, Options, Result, Setting};

pub(crate) const UPKEEP: &str = "AUTO_UPKEEP";
pub(crate) const VACUUM: &str = "AUTO_VACUUM";
pub(crate) const DELAY: &str = "UPKEEP_DELAY_SECONDS";
pub(crate) const POLICIES: &str = "ENABLE_STORAGE_LIFECYCLE_POLICY";
pub(crate) const POLICY_INTERVAL: &str = "LIFECYCLE_INTERVAL_SECONDS";
/// A table takes this one when it is made, and then has it in its log.
pub(crate) const AS_JSON: &str = "VARIANT_AS_JSON";
pub(crate) const SYNC: &str = "CATALOG_SYNC";
pub(crate) const TIER: &str = "ARCHIVE_TIER";

/// Each with its value where nothing sets it.
pub(crate) const ALL: [(&str, &str); 8] = [
    (UPKEEP, "TRUE"),
    (VACUUM, "TRUE"),
    (DELAY, "3600"),
    (POLICIES, "TRUE"),
    (POLICY_INTERVAL, "86400"),
    (AS_JSON, "FALSE"),
    (SYNC, ""),
    (TIER, ""),
];
const MOST_SECONDS: u64 = 3650 * 86_400;

pub(crate) fn default(name: &str) -> Option<&'static str> {
    ALL.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
}

pub(crate) fn tier(setting: &Setting) -> Result<&'static str> {
    setting.choice(&[("COOL", "COOL"), ("COLD", "COLD")])
}

/// `holder` is the kind of object that is to have it, or none for the account.
pub(crate) fn check(setting: &Setting, holder: Option<Kind>) -> Result<()> {
    let misplaced = |hint| Err(Error::unsupported(format!("{} here", setting.name)).with_hint(hint).at(setting.span));
    match setting.name.as_str() {
        SYNC if holder.is_none() => misplaced("Set it on a database, a schema or a table."),
        TIER if holder != Some(Kind::Table) => misplaced("Set it on a table or a storage lifecycle policy."),
        SYNC => Ok(()),
        TIER => tier(setting).map(drop),
        DELAY | POLICY_INTERVAL if setting.count()? > MOST_SECONDS => {
            Err(setting.invalid(format!("from 0 to {MOST_SECONDS} seconds")))
        }
        DELAY | POLICY_INTERVAL => Ok(()),
        _ => setting.boolean().map(drop),
    }
}

/// The levels that an object looks at, the nearest first. Each has the word by which SHOW PARAMETERS calls it.
pub(crate) struct Settings(Vec<(&'static str, Options)>);

impl Settings {
    /// The object may be dropped, or not be in the catalog yet.
    pub fn of(catalog: &Catalog, object: &Object) -> Result<Settings> {
        let (mut levels, mut next) = (Vec::new(), Some(object.clone()));
        while let Some(own) = next {
            next = catalog.get_even_if_dropped(own.parent)?;
            let level = match own.kind() {
                Kind::Database => "DATABASE",
                Kind::Schema => "SCHEMA",
                _ => "TABLE",
            };
            levels.push((level, own.settings));
        }
        levels.push(("ACCOUNT", catalog.account_parameters()?));
        Ok(Settings(levels))
    }

    pub fn find(&self, name: &str) -> Option<(&Setting, &'static str)> {
        self.0.iter().find_map(|(level, options)| Some((options.get(name)?, *level)))
    }

    pub fn value(&self, name: &str) -> Setting {
        let usual = || super::parameters::parameter_from_client(name, default(name).unwrap_or_default());
        self.find(name).map_or_else(usual, |(setting, _)| setting.clone())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name).boolean() == Ok(true)
    }

    pub fn time(&self, name: &str) -> Result<TimeDelta> {
        Ok(TimeDelta::seconds(self.value(name).count()?.min(MOST_SECONDS).cast_signed()))
    }
}
