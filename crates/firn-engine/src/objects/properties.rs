//! The `NAME = value` properties of objects. Each is stored, already describes firn, or is refused by name.

use firn_catalog::{Definition, Kind, Object, Storage};
use firn_syntax::{Identifier, ObjectName};
use firn_types::{Error, OptionValue, Options, Result, Setting};

use super::{
    access, catalogs, directory, dynamic, file_format, integration, lifecycle, load_defaults, monitor, notification,
    retention, stage, tracking, user, variant, volume,
};
use crate::state::{Session, settings, warehouse};

pub(crate) const PAUSED: &str = "PIPE_EXECUTION_PAUSED";

const EXTENSION: &str = "MAX_DATA_EXTENSION_TIME_IN_DAYS";

/// Snowflake's properties of tables, schemas and databases, and the value under which each asks for what firn does.
const FIXED: &[(&str, Option<&str>)] = &[
    ("DEFAULT_DDL_COLLATION", Some("")),
    ("ERROR_LOGGING", Some("FALSE")),
    ("REPLACE_INVALID_CHARACTERS", Some("FALSE")),
    ("STORAGE_SERIALIZATION_POLICY", Some("COMPATIBLE")),
    ("BASE_LOCATION", None),
    ("CATALOG", None),
    ("CLASSIFICATION_PROFILE", None),
    ("DATA_METRIC_SCHEDULE", None),
    ("EVENT_TABLE", None),
    ("EXTERNAL_VOLUME", None),
    ("ICEBERG_VERSION", None),
    ("METADATA_FILE_PATH", None),
    ("PATH_LAYOUT", Some("FLAT")),
    ("LOG_LEVEL", None),
    ("ROW_TIMESTAMP", None),
    ("TARGET_FILE_SIZE", Some("AUTO")),
    ("TRACE_LEVEL", None),
    ("VARIANT_SHREDDING", None),
];

pub(crate) fn set(session: &Session, object: &mut Object, options: &Options) -> Result<()> {
    user::note_new_password(session, object, options)?;
    for setting in options.iter() {
        match (&mut object.definition, setting.name.as_str()) {
            (_, "COMMENT") => object.comment = Some(setting.text()?.to_owned()),
            (Definition::Pipe(pipe), PAUSED) => pipe.is_paused = setting.boolean()?,
            (Definition::Pipe(pipe), notification::ON_ERROR) => {
                pipe.error_integration = Some(notification::chosen(session, setting)?)
            }
            (Definition::Table { dynamic: Some(own), .. }, name) if dynamic::is_option(name) => {
                dynamic::set(session, own, setting)?
            }
            (Definition::Stage { directory, .. }, directory::SETTING) => directory::set(directory, setting)?,
            (Definition::LifecyclePolicy(policy), _) => lifecycle::set_property(policy, setting)?,
            // It is kept in the logs of the tables.
            (Definition::Table { storage, .. }, tracking::SETTING)
                if !matches!(storage, Storage::External(_) | Storage::Foreign(_)) =>
            {
                setting.boolean().map(drop)?
            }
            (
                Definition::Table { storage: Storage::View(_), .. }
                | Definition::Alert(_)
                | Definition::Sequence { .. }
                | Definition::Procedure { .. }
                | Definition::Function { .. }
                | Definition::Task(_)
                | Definition::Pipe(_)
                | Definition::Stream(_)
                | Definition::Role
                | Definition::DatabaseRole
                | Definition::Tag { .. },
                _,
            ) => {
                return Err(setting.unsupported());
            }
            (Definition::Database | Definition::Schema { .. } | Definition::Table { .. }, retention::SETTING) => {
                retention::set(object, setting)?
            }
            // Streams never go stale with age.
            (Definition::Database | Definition::Schema { .. } | Definition::Table { .. }, EXTENSION) => {
                setting.count().map(drop)?
            }
            (Definition::Table { storage: Storage::External(external), .. }, "AUTO_REFRESH") => {
                external.auto_refresh = setting.boolean()?;
            }
            (Definition::Table { storage: Storage::External(_) | Storage::Foreign(_), .. }, _) => {
                return Err(setting.unsupported().with_hint("This table reads files that someone else writes."));
            }
            (Definition::Table { defaults, .. }, "STAGE_FILE_FORMAT")
            | (Definition::Stage { defaults, .. }, "FILE_FORMAT") => {
                load_defaults::set_file_format(session, defaults, setting)?;
            }
            (Definition::Table { defaults, .. }, "STAGE_COPY_OPTIONS")
            | (Definition::Stage { defaults, .. }, "COPY_OPTIONS") => {
                load_defaults::set_copy_options(defaults, setting)?
            }
            (Definition::Table { evolves, .. }, "ENABLE_SCHEMA_EVOLUTION") => *evolves = setting.boolean()?,
            (Definition::Table { .. }, name) if variant::is_setting(name) => setting.boolean().map(drop)?,
            (Definition::Table { .. }, super::policy::SETTING) => super::policy::chosen(options).map(drop)?,
            (Definition::Database | Definition::Schema { .. } | Definition::Table { .. }, name)
                if settings::default(name).is_some() =>
            {
                set_inherited(session, object, setting)?
            }
            (Definition::Warehouse { options }, _) => warehouse::set_property(options, setting),
            (Definition::User { password, options, .. }, _) => user::set_property(password, options, setting)?,
            (Definition::Stage { url, access, .. }, _) => stage::set_property(url, access, setting)?,
            (
                Definition::FileFormat { options }
                | Definition::StorageIntegration { options }
                | Definition::CatalogIntegration { options }
                | Definition::NotificationIntegration { options }
                | Definition::Monitor { options }
                | Definition::Volume { options },
                _,
            ) => options.set(setting.clone()),
            (Definition::Database | Definition::Schema { .. } | Definition::Table { .. }, _) => check_fixed(setting)?,
        }
    }
    match &mut object.definition {
        Definition::Stage { url, access, .. } => stage::settle(session, url, access, options),
        Definition::StorageIntegration { options } => integration::check_storage(options),
        Definition::CatalogIntegration { options } => catalogs::check(session, options),
        Definition::LifecyclePolicy(policy) => lifecycle::check_terms(policy),
        Definition::NotificationIntegration { options } => notification::check(session, options),
        Definition::Table { dynamic: Some(own), .. } => dynamic::check(session, own, options),
        Definition::Volume { options } => volume::settle(session, options),
        Definition::Warehouse { .. } => {
            monitor::check_choice(session, options)?;
            warehouse::Warehouse::of(object, session.account.machine).map(drop)
        }
        Definition::Monitor { .. } => crate::state::monitor::Monitor::of(object).map(drop),
        Definition::User { .. } => user::check(session, object),
        _ => file_format::check(session, object),
    }
}

fn set_inherited(session: &Session, object: &mut Object, setting: &Setting) -> Result<()> {
    settings::check(setting, Some(object.kind()))?;
    if setting.name == settings::SYNC && setting.text() != Ok("") {
        let integration = access::named(session, Kind::Integration, setting)?;
        if !session.account.is_scratch() {
            catalogs::OutsideCatalog::open(session, &integration.name).map_err(|error| error.at(setting.span))?;
        }
    }
    object.settings.set(setting.clone());
    Ok(())
}

pub(crate) fn unset(object: &mut Object, names: &[Identifier]) -> Result<()> {
    let kind = object.kind();
    for Identifier { name, span } in names {
        match (&mut object.definition, name.as_str()) {
            (_, "COMMENT") => object.comment = None,
            (Definition::Database | Definition::Schema { .. } | Definition::Table { .. }, retention::SETTING) => {
                object.retention_days = None
            }
            (Definition::Table { defaults, .. }, "STAGE_FILE_FORMAT")
            | (Definition::Stage { defaults, .. }, "FILE_FORMAT") => defaults.file_format = None,
            (Definition::Table { defaults, .. }, "STAGE_COPY_OPTIONS")
            | (Definition::Stage { defaults, .. }, "COPY_OPTIONS") => defaults.copy_options = Options::default(),
            (Definition::Table { evolves, .. }, "ENABLE_SCHEMA_EVOLUTION") => *evolves = false,
            (Definition::Database | Definition::Schema { .. } | Definition::Table { .. }, _)
                if settings::default(name).is_some() =>
            {
                drop(object.settings.remove(name))
            }
            (Definition::LifecyclePolicy(policy), lifecycle::DAYS) => (policy.tier, policy.days) = (None, None),
            (Definition::StorageIntegration { options }, "ENABLED" | "STORAGE_BLOCKED_LOCATIONS") => {
                drop(options.remove(name))
            }
            (Definition::Table { .. }, tracking::SETTING) | (_, EXTENSION) => {}
            (Definition::Pipe(pipe), notification::ON_ERROR) => pipe.error_integration = None,
            (Definition::Table { dynamic: Some(own), .. }, notification::ON_ERROR) => drop(own.options.remove(name)),
            (Definition::NotificationIntegration { options }, _)
                if options.get(name).is_some() && !["TYPE", "WEBHOOK_URL"].contains(&name.as_str()) =>
            {
                drop(options.remove(name))
            }
            (Definition::Pipe(pipe), PAUSED) => pipe.is_paused = false,
            (Definition::User { password, .. }, "PASSWORD") => *password = None,
            (Definition::User { options, .. } | Definition::Warehouse { options }, _)
                if options.get(name).is_some() =>
            {
                drop(options.remove(name))
            }
            (Definition::User { .. }, _) if user::is_property(name) => {}
            (Definition::Warehouse { .. }, _) if warehouse::is_property(name) => {}
            _ if matches!(kind, Kind::Database | Kind::Schema | Kind::Table)
                && FIXED.iter().any(|(fixed, _)| fixed == name) => {}
            _ => return Err(Error::unsupported(format!("UNSET {name}")).at(*span)),
        }
    }
    Ok(())
}

/// Refuses what CREATE may set but ALTER may not.
pub(crate) fn check_alterable(object: &Object, options: &Options) -> Result<()> {
    match (&object.definition, options.get("URL")) {
        (Definition::Stage { url: None, .. }, Some(url)) => Err(Error::unsupported("SET URL on an internal stage")
            .with_hint("Its files would be out of reach. Create another stage with the URL.")
            .at(url.span)),
        (Definition::FileFormat { options: old }, _) if options.get("TYPE").is_some() => {
            file_format::check_same_type(old, options)
        }
        _ => Ok(()),
    }
}

fn check_fixed(setting: &Setting) -> Result<()> {
    let value = match &setting.value {
        OptionValue::Number(digits) => Some(digits.clone()),
        _ => setting.keyword(),
    };
    match FIXED.iter().find(|(name, _)| *name == setting.name) {
        Some((_, Some(only))) if value.as_deref() == Some(only) => Ok(()),
        Some((name, Some(_))) => Err(Error::unsupported(format!("{name} = {}", setting.value)).at(setting.span)),
        Some((_, None)) => Err(setting.unsupported()),
        None => Err(setting.unknown()),
    }
}

/// Reads, edits and stores an object under the catalog's lock, so that no other session's change is lost.
pub(crate) fn change(
    session: &Session,
    kind: Kind,
    name: &ObjectName,
    edit: impl FnOnce(&mut Object) -> Result<()>,
) -> Result<()> {
    session.catalog.write(|catalog| {
        let mut object = session.object(kind, name)?;
        edit(&mut object)?;
        catalog.update(&object)
    })
}
