//! The outside catalogs that catalog integrations name: one of Iceberg's `rest` protocol, or AWS `glue`.

mod glue;
mod rest;

use firn_catalog::{Definition, Kind, ROOT};
use firn_types::{Error, Options, Result, Setting};
use serde_json::Value;

use self::glue::Glue;
use self::rest::Rest;
use super::access;
use super::integration::{one_of, required};
use super::scope::Found;
use crate::state::Session;

pub(crate) const NAMESPACE: &str = "CATALOG_NAMESPACE";
/// What any catalog integration may have.
const COMMON: [&str; 5] = ["CATALOG_SOURCE", "TABLE_FORMAT", "ENABLED", "REFRESH_INTERVAL_SECONDS", NAMESPACE];

/// A table as a catalog has it.
#[derive(Default)]
pub(crate) struct Entry {
    /// The URL of its metadata file.
    pub location: String,
    pub uuid: String,
    /// Of its Delta log, if firn wrote the metadata.
    pub version: Option<u64>,
    metadata: Value,
    /// Glue's own count of the entry's changes.
    revision: Option<String>,
}

impl Entry {
    pub fn of(location: String, metadata: &[u8]) -> Result<Entry> {
        let metadata =
            serde_json::from_slice(metadata).map_err(|cause| Error::storage(format!("read '{location}'"), cause))?;
        Ok(Entry::described(location, metadata))
    }

    fn described(location: String, metadata: Value) -> Entry {
        let uuid = metadata["table-uuid"].as_str().unwrap_or_default().to_owned();
        let version = metadata["properties"]["firn.delta-version"].as_str().and_then(|digits| digits.parse().ok());
        Entry { location, uuid, version, metadata, revision: None }
    }
}

enum Protocol {
    Rest(Box<Rest>),
    Glue(Glue),
}

pub(crate) struct OutsideCatalog {
    name: String,
    protocol: Protocol,
    /// CATALOG_NAMESPACE.
    pub namespace: Option<String>,
}

fn text(options: &Options, name: &str) -> Result<Option<String>> {
    options.get(name).map(|setting| setting.text().map(str::to_owned)).transpose()
}

fn check_known(options: &Options, known: &[&[&str]]) -> Result<()> {
    let unknown = options.iter().find(|setting| !known.concat().contains(&setting.name.as_str()));
    unknown.map_or(Ok(()), |setting| Err(setting.unknown()))
}

/// `None` for OBJECT_STORE, which is no catalog. It makes no request, and fails for a server that the operator does not allow.
fn protocol(session: &Session, options: &Options) -> Result<Option<Protocol>> {
    let source = one_of(required(options, "CATALOG_SOURCE")?, &["OBJECT_STORE", "ICEBERG_REST", "POLARIS", "GLUE"])?;
    let formats: &[&str] = if source == "OBJECT_STORE" { &["ICEBERG", "DELTA"] } else { &["ICEBERG"] };
    one_of(required(options, "TABLE_FORMAT")?, formats)?;
    options.get("ENABLED").map(Setting::boolean).transpose()?;
    options.get("REFRESH_INTERVAL_SECONDS").map(Setting::count).transpose()?;
    let (urls, protocol) = match source {
        "OBJECT_STORE" => return check_known(options, &[&COMMON[..4]]).map(|()| None),
        "GLUE" => Glue::of(options).map(|own| (vec![own.url.clone()], Protocol::Glue(own))),
        _ => Rest::of(options).map(|own| (own.urls(), Protocol::Rest(Box::new(own)))),
    }?;
    urls.iter().try_for_each(|url| session.check_destination(url)).map(|()| Some(protocol))
}

/// For CREATE and ALTER.
pub(crate) fn check(session: &Session, options: &Options) -> Result<()> {
    text(options, NAMESPACE).and(protocol(session, options).map(drop))
}

impl OutsideCatalog {
    /// The session need have no privilege on the integration.
    pub fn open(session: &Session, name: &str) -> Result<OutsideCatalog> {
        let object = session.stored_child(ROOT, Kind::Integration, name)?;
        object.check_decrypted()?;
        let no_catalog = || {
            let message = format!("Integration '{name}' is not that of a REST catalog or of Glue.");
            Error::compilation(firn_types::Code::INVALID_VALUE, message)
        };
        let Definition::CatalogIntegration { options } = &object.definition else { return Err(no_catalog()) };
        access::check_enabled(name, options)?;
        if session.account.is_scratch() {
            return Err(Error::storage(format!("use the catalog {name}"), "firn check reaches no server"));
        }
        let protocol = protocol(session, options)?.ok_or_else(no_catalog)?;
        Ok(OutsideCatalog { name: name.to_owned(), protocol, namespace: text(options, NAMESPACE)? })
    }

    /// The namespace and the name under which a table is published.
    pub fn place_of(&self, table: &Found) -> (Vec<String>, String) {
        let own = || vec![table.database.clone(), table.schema.clone()];
        let namespace = self.namespace.as_deref().map_or_else(own, levels);
        match self.protocol {
            Protocol::Rest(_) => (namespace, table.object.name.clone()),
            Protocol::Glue(_) => (vec![namespace.join("_").to_lowercase()], table.object.name.to_lowercase()),
        }
    }

    fn failed(&self, cause: std::io::Error) -> Error {
        Error::storage(format!("use the catalog {}", self.name), cause)
    }

    pub fn load(&self, namespace: &[String], name: &str) -> Result<Option<Entry>> {
        match &self.protocol {
            Protocol::Rest(rest) => rest.load(namespace, name),
            Protocol::Glue(glue) => glue.load(&namespace.join("."), name),
        }
        .map_err(|cause| self.failed(cause))
    }

    /// Makes the entry, or moves it on from `current`.
    pub fn point(&self, namespace: &[String], name: &str, entry: &Entry, current: Option<&Entry>) -> Result<()> {
        match &self.protocol {
            Protocol::Rest(rest) => rest.point(namespace, name, entry, current.is_some()),
            Protocol::Glue(glue) => glue.point(&namespace.join("."), name, entry, current),
        }
        .map_err(|cause| self.failed(cause))
    }

    /// The table's files stay.
    pub fn remove(&self, namespace: &[String], name: &str) -> Result<()> {
        match &self.protocol {
            Protocol::Rest(rest) => rest.remove(namespace, name),
            Protocol::Glue(glue) => glue.remove(&namespace.join("."), name),
        }
        .map_err(|cause| self.failed(cause))
    }
}

/// Those of a namespace as it is typed.
pub(crate) fn levels(namespace: &str) -> Vec<String> {
    namespace.split('.').map(str::to_owned).collect()
}

/// A region is part of a host's name.
fn region(options: &Options, name: &str) -> Result<Option<String>> {
    let is_name = |text: &String| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match text(options, name)? {
        Some(typed) if !is_name(&typed) => Err(required(options, name)?.invalid("a name such as 'eu-west-1'")),
        found => Ok(found),
    }
}
