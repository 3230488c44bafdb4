//! A table's folder is its own: no other table, and no home, is inside it or around it, and only its owner's stages lead
//! into it.

use std::path::{Path, PathBuf};

use firn_catalog::{ACCOUNTADMIN, Object, Storage};
use firn_load::Stage;
use firn_store::{Address, Location};
use firn_types::{Code, Error, Result};

use super::table;
use crate::state::Session;

/// A folder as text that is the same however it was spelt, and that ends with a slash.
fn spelling(url: &str) -> Result<String> {
    let text = match Address::parse(url)? {
        Some(address) => address.canonical(),
        None => format!("file://{}", without_links(Path::new(url.trim_start_matches("file://"))).display()),
    };
    Ok(format!("{}/", text.trim_end_matches('/')))
}

/// Its end need not exist.
pub(crate) fn without_links(path: &Path) -> PathBuf {
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

fn refusal(url: &str, cause: impl std::fmt::Display) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("A table cannot be kept at '{url}', which {cause}."))
        .with_hint("Give each table a folder of its own, outside the home.")
}

pub(crate) fn url_of(object: &Object) -> Option<&str> {
    match table::storage(object) {
        Storage::Volume { url, .. } | Storage::Located { url } => Some(url),
        _ => None,
    }
}

/// The tables of the catalog whose folder is `url`. Fails if that overlaps the home or the folder of any other.
pub(crate) fn tables_at(session: &Session, url: &str) -> Result<Vec<Object>> {
    let own = spelling(url)?;
    let overlaps = |other: &str| own.starts_with(other) || other.starts_with(&own);
    if overlaps(&spelling(&format!("file://{}", session.account.home.display()))?) {
        return Err(refusal(url, "overlaps the home"));
    }
    let mut same = Vec::new();
    for other in session.catalog.outside_tables()? {
        let folder = spelling(url_of(&other).unwrap_or_default())?;
        if folder == own {
            same.push(other);
        } else if overlaps(&folder) && claims_its_folder(session, &other)? {
            return Err(refusal(url, format_args!("overlaps the folder of {}", mention(session, &other)?)));
        }
    }
    Ok(same)
}

fn mention(session: &Session, table: &Object) -> Result<String> {
    let state = if session.catalog.get(table.id)?.is_some() { "" } else { "the dropped " };
    Ok(if session.rights()?.reaches(table)? { format!("{state}table {}", table.name) } else { "another table".into() })
}

fn may_open_files(session: &Session, table: &Object) -> Result<bool> {
    session.rights().map(|rights| rights.owns(table) || rights.has_role(ACCOUNTADMIN))
}

/// Keeps a stage out of the home, and out of the folders of other roles' tables. It fails if `prefix` is in one.
pub(crate) fn close_tables(session: &Session, stage: Stage, prefix: &str) -> Result<Stage> {
    if session.rights()?.has_role(ACCOUNTADMIN) {
        return Ok(stage);
    }
    let mut closed = vec![format!("file://{}", session.account.home.display())];
    for table in session.catalog.outside_tables()? {
        if !may_open_files(session, &table)? {
            closed.extend(url_of(&table).map(str::to_owned));
        }
    }
    stage.closing(&closed, prefix)
}

/// A dropped table in a volume is yet to be deleted. One at a LOCATION is not.
fn claims_its_folder(session: &Session, table: &Object) -> Result<bool> {
    Ok(matches!(table::storage(table), Storage::Volume { .. }) || session.catalog.get(table.id)?.is_some())
}

/// For a table that is to get its name, or to get it back.
pub(crate) fn check(session: &Session, object: &Object) -> Result<()> {
    let Some(url) = url_of(object) else { return Ok(()) };
    for other in tables_at(session, url)? {
        if other.id != object.id && (claims_its_folder(session, &other)? || !may_open_files(session, &other)?) {
            return Err(refusal(url, format_args!("is the folder of {}", mention(session, &other)?)));
        }
    }
    Ok(())
}

/// For a folder that is to be made. It finds the tables that this home does not know.
pub(crate) fn check_not_nested(location: &Location) -> Result<()> {
    match firn_table::enclosing_table(location) {
        Some(outer) => Err(refusal(&location.to_string(), format_args!("is inside the table at '{outer}'"))),
        None => Ok(()),
    }
}
