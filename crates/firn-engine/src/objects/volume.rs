//! External volumes: where tables outside the home are kept.

use firn_catalog::{Definition, Kind, Object, ROOT, Storage};
use firn_load::Stage;
use firn_store::{Access, Identity};
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};

use super::integration::{check_common, required, shown};
use super::scope::{self, Found};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const LOCATIONS: &str = "STORAGE_LOCATIONS";
const BASE_URL: &str = "STORAGE_BASE_URL";

pub(crate) struct Volume {
    pub name: String,
    /// Its first location, which is the active one.
    pub stage: Stage,
    pub access: Access,
    pub allows_writes: bool,
}

/// Checks a volume's options, and makes its folders absolute.
pub(crate) fn settle(session: &Session, options: &mut Options) -> Result<()> {
    options.iter().try_for_each(|setting| match setting.name.as_str() {
        LOCATIONS => Ok(()),
        "ALLOW_WRITES" => setting.boolean().map(drop),
        _ => Err(setting.unknown()),
    })?;
    let settled = locations(options)?.into_iter().map(|mut location| {
        let is_own = |setting: &&Setting| matches!(setting.name.as_str(), "NAME" | BASE_URL);
        location.iter().filter(|setting| !is_own(setting)).try_for_each(check_common)?;
        let url = open_location(session, &location)?.0.url().to_owned();
        location.set(Setting::new(BASE_URL, OptionValue::Text(url)));
        Ok(OptionValue::Nested(location))
    });
    options.set(Setting::new(LOCATIONS, OptionValue::List(settled.collect::<Result<_>>()?)));
    Ok(())
}

fn locations(options: &Options) -> Result<Vec<Options>> {
    let setting = required(options, LOCATIONS)?;
    let nested =
        |item: &OptionValue| if let OptionValue::Nested(options) = item { Some(options.clone()) } else { None };
    let locations = match &setting.value {
        OptionValue::List(items) if !items.is_empty() => items.iter().map(nested).collect(),
        single => nested(single).map(|location| vec![location]),
    };
    locations.ok_or_else(|| setting.invalid("a list such as ((NAME = 'main' STORAGE_BASE_URL = 's3://bucket/path/'))"))
}

fn open_location(session: &Session, location: &Options) -> Result<(Stage, Access)> {
    let (url, access) = (
        required(location, BASE_URL)?,
        Access::with_identity(Identity::Environment).acting_as(location)?.apply(location)?,
    );
    Ok((session.external_stage(url.text()?, &access).map_err(|error| error.at(url.span))?, access))
}

fn options(volume: &Object) -> Options {
    if let Definition::Volume { options } = &volume.definition { options.clone() } else { Options::default() }
}

fn allows_writes(volume: &Object) -> bool {
    options(volume).get("ALLOW_WRITES").is_none_or(|setting| setting.boolean() == Ok(true))
}

pub(crate) fn open(session: &Session, name: &str) -> Result<Volume> {
    let volume = session.stored_child(ROOT, Kind::Volume, name)?;
    let (stage, access) = open_location(session, &locations(&options(&volume))?[0])?;
    Ok(Volume { stage, access, allows_writes: allows_writes(&volume), name: volume.name })
}

impl Volume {
    pub fn check_writable(&self) -> Result<()> {
        let error = || {
            Error::compilation(
                Code::new(3001, "42501"),
                format!("External volume '{}' does not allow writes.", self.name),
            )
        };
        self.allows_writes.then_some(()).ok_or_else(error)
    }
}

/// Tables know their volume by name, so that it can be replaced with one that has new keys.
pub(crate) fn check_unused(session: &Session, volume: &Object) -> Result<()> {
    let uses = |found: &Found| is_used_by(volume, &found.object);
    let tables = scope::walk(session, None, Some(Kind::Table), true)?;
    tables.iter().find(|found| uses(found)).map_or(Ok(()), |table| {
        let (name, volume) = (session.qualified(table.object.parent, &table.object.name)?, &volume.name);
        let table = if session.rights()?.reaches(&table.object)? { format!("table {name}") } else { "a table".into() };
        Err(Error::compilation(Code::new(3531, "2BP01"), format!("External volume '{volume}' is in use by {table}.")))
    })
}

pub(crate) fn is_used_by(volume: &Object, table: &Object) -> bool {
    match super::table::storage(table) {
        Storage::Volume { volume: name, .. } => *name == volume.name,
        Storage::Foreign(foreign) => foreign.volume == volume.name,
        _ => false,
    }
}

pub(crate) fn show(volumes: &[Found]) -> Outcome {
    Listing::of(volumes)
        .text("name", |found| &found.object.name)
        .boolean("allow_writes", |found| allows_writes(&found.object))
        .optional_text("comment", |found| found.object.comment.as_ref())
        .finish()
}

pub(crate) fn describe(volume: &Object) -> Result<Outcome> {
    let locations = locations(&options(volume))?;
    let mut rows = vec![("", "ALLOW_WRITES".to_owned(), "Boolean", allows_writes(volume).to_string())];
    for (number, location) in (1..).zip(&locations) {
        let json: serde_json::Value = location.iter().map(|setting| (&setting.name, shown(setting).1)).collect();
        rows.push((LOCATIONS, format!("STORAGE_LOCATION_{number}"), "String", json.to_string()));
    }
    rows.push((
        LOCATIONS,
        "ACTIVE".to_owned(),
        "String",
        locations[0].get("NAME").map(|name| shown(name).1).unwrap_or_default(),
    ));
    Ok(Listing::of(&rows)
        .text("parent_property", |row| row.0)
        .text("property", |row| &row.1)
        .text("property_type", |row| row.2)
        .text("property_value", |row| &row.3)
        .text("property_default", |row| if row.2 == "Boolean" { "true" } else { "" })
        .finish())
}
