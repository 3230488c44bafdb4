//! COPY_HISTORY and LOAD_HISTORY, which show tables' load receipts. COPY_HISTORY also has the COPYs that were aborted.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use chrono::{DateTime, Utc};
use firn_catalog::{Kind, Object};
use firn_query::TableCall;
use firn_table::{LoadStatus, LoadedFile, Table};
use firn_types::Result;

use crate::objects::scope::{self, Found};
use crate::objects::table;
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

/// A load, with the full names of its table and of its pipe.
struct Load {
    file: LoadedFile,
    table: Rc<Found>,
    pipe: Option<Rc<Found>>,
}

/// By COPY and by every pipe, oldest first.
fn loads_of(run: &Execution, found: Found, table: &Table) -> Result<Vec<Load>> {
    let (found, mut pipes, mut loads) = (Rc::new(found), HashMap::from([(None, None)]), Vec::new());
    let aborted = run.session.account.with_history(|history| history.aborted_loads(found.object.id))?;
    let aborted: Vec<LoadedFile> = aborted.iter().filter_map(|details| serde_json::from_str(details).ok()).collect();
    for file in table.load_history()?.files().iter().chain(&aborted) {
        if let (Entry::Vacant(unknown), Some(id)) = (pipes.entry(file.pipe), file.pipe) {
            let rights = run.session.rights()?;
            let pipe = run.session.catalog.get(id)?.filter(|pipe| rights.reaches(pipe) == Ok(true));
            unknown.insert(pipe.map(|pipe| scope::found(run.session, pipe).map(Rc::new)).transpose()?);
        }
        loads.push(Load { file: file.clone(), table: found.clone(), pipe: pipes[&file.pipe].clone() });
    }
    loads.sort_by_key(|load| load.file.loaded_at);
    Ok(loads)
}

pub(super) fn copy_history(run: &Execution, call: &TableCall) -> Result<Outcome> {
    let [name, start, end, pipe] = call.arguments(["TABLE_NAME", "START_TIME", "END_TIME", "PIPE_NAME"])?;
    let pipe = pipe.name()?.map(|name| run.session.object(Kind::Pipe, &name)).transpose()?;
    let mut name = name.name()?.ok_or_else(|| name.missing())?;
    let (start, end) = (start.instant()?.ok_or_else(|| start.missing())?, end.instant()?);
    name.database = name.database.or_else(|| call.name.database.clone());
    let (object, table) = table::open_to_read(run, &name)?;
    let mut loads = loads_of(run, scope::found(run.session, object)?, &table)?;
    loads.retain(|load| {
        (start..=end.unwrap_or(DateTime::<Utc>::MAX_UTC)).contains(&load.file.loaded_at)
            && pipe.as_ref().is_none_or(|wanted| load.pipe.as_ref().is_some_and(|own| own.object.id == wanted.id))
    });
    Ok(listing(&loads))
}

/// A load's first error quotes a value, so its history takes SELECT. Auditors read that of the whole account.
fn readable_tables(run: &Execution, database: Option<Object>) -> Result<Vec<Found>> {
    let rights = run.session.rights()?;
    let audits = database.is_none() && rights.audits()?;
    let mut tables = scope::walk(run.session, database, Some(Kind::Table), audits)?;
    tables.retain(|found| audits || rights.holds(&found.object, &["SELECT"]) == Ok(true));
    Ok(tables)
}

/// SNOWFLAKE.ACCOUNT_USAGE.COPY_HISTORY.
pub(super) fn of_account(run: &Execution) -> Result<Outcome> {
    let mut loads = Vec::new();
    for found in readable_tables(run, None)? {
        if let Some(table) = table::open_unless_dropped(run, &found.object)? {
            loads.extend(loads_of(run, found, &table)?);
        }
    }
    Ok(listing(&loads))
}

fn listing(loads: &[Load]) -> Outcome {
    Listing::of(loads)
        .text("FILE_NAME", |load| split_name(&load.file).1)
        .text("STAGE_LOCATION", |load| split_name(&load.file).0)
        .instant("LAST_LOAD_TIME", |load| load.file.loaded_at)
        .count("ROW_COUNT", |load| load.file.rows_loaded)
        .count("ROW_PARSED", |load| load.file.rows_parsed)
        .count("FILE_SIZE", |load| load.file.size)
        .optional_text("FIRST_ERROR_MESSAGE", |load| Some(&load.file.first_error.as_ref()?.message))
        .count("FIRST_ERROR_LINE_NUMBER", |load| load.file.first_error.as_ref()?.line)
        .count("FIRST_ERROR_CHARACTER_POS", |load| load.file.first_error.as_ref()?.character)
        .optional_text("FIRST_ERROR_COLUMN_NAME", |load| load.file.first_error.as_ref()?.column.as_ref())
        .count("ERROR_COUNT", |load| load.file.errors_seen)
        .count("ERROR_LIMIT", |load| load.file.error_limit)
        .text("STATUS", |load| match load.file.status {
            LoadStatus::Loaded => "Loaded",
            LoadStatus::PartiallyLoaded => "Partially loaded",
            LoadStatus::LoadFailed => "Load failed",
            LoadStatus::LoadSkipped => "Load skipped",
        })
        .text("TABLE_CATALOG_NAME", |load| &load.table.database)
        .text("TABLE_SCHEMA_NAME", |load| &load.table.schema)
        .text("TABLE_NAME", |load| &load.table.object.name)
        .optional_text("PIPE_CATALOG_NAME", |load| Some(&load.pipe.as_ref()?.database))
        .optional_text("PIPE_SCHEMA_NAME", |load| Some(&load.pipe.as_ref()?.schema))
        .optional_text("PIPE_NAME", |load| Some(&load.pipe.as_ref()?.object.name))
        .instant("PIPE_RECEIVED_TIME", |load| load.file.received)
        .count("BYTES_BILLED", |_| None)
        .optional_text("QUERY_ID", |load| Some(&load.file.job).filter(|job| !job.is_empty()))
        .finish()
}

/// The loads of every table in a database or the account, newest first. As in Snowflake, those of pipes are left out.
pub(super) fn load_history(run: &Execution, database: Option<Object>) -> Result<Outcome> {
    let (is_of_account, mut histories) = (database.is_none(), Vec::new());
    for found in readable_tables(run, database)? {
        if let Some(table) = table::open_unless_dropped(run, &found.object)? {
            histories.push((found, table.load_history()?));
        }
    }
    let mut loads: Vec<(&Found, &LoadedFile)> = Vec::new();
    for (table, history) in &histories {
        loads.extend(history.files().iter().filter(|load| load.pipe.is_none()).map(|load| (table, load)));
    }
    loads.sort_by_key(|(.., load)| std::cmp::Reverse(load.loaded_at));
    let listing = Listing::of(&loads);
    let listing = if is_of_account { listing.text("CATALOG_NAME", |(table, _)| &table.database) } else { listing };
    Ok(listing
        .text("SCHEMA_NAME", |(table, _)| &table.schema)
        .text("FILE_NAME", |(.., load)| &load.name)
        .text("TABLE_NAME", |(table, _)| &table.object.name)
        .instant("LAST_LOAD_TIME", |(.., load)| load.loaded_at)
        .text("STATUS", |(.., load)| match load.status {
            LoadStatus::Loaded => "LOADED",
            LoadStatus::PartiallyLoaded => "PARTIALLY_LOADED",
            LoadStatus::LoadFailed => "LOAD_FAILED",
            LoadStatus::LoadSkipped => "LOAD_SKIPPED",
        })
        .count("ROW_COUNT", |(.., load)| load.rows_loaded)
        .count("ROW_PARSED", |(.., load)| load.rows_parsed)
        .optional_text("FIRST_ERROR_MESSAGE", |(.., load)| Some(&load.first_error.as_ref()?.message))
        .count("FIRST_ERROR_LINE_NUMBER", |(.., load)| load.first_error.as_ref()?.line)
        .count("FIRST_ERROR_CHARACTER_POSITION", |(.., load)| load.first_error.as_ref()?.character)
        .optional_text("FIRST_ERROR_COL_NAME", |(.., load)| load.first_error.as_ref()?.column.as_ref())
        .count("ERROR_COUNT", |(.., load)| load.errors_seen)
        .count("ERROR_LIMIT", |(.., load)| load.error_limit)
        .finish())
}

/// A file's URL as a location and a name below it. A receipt does not say which external stage reached the file, so
/// the location of such a file is its folder.
fn split_name(load: &LoadedFile) -> (&str, &str) {
    let slash = match load.name.starts_with("stage://") {
        true => load.name.match_indices('/').nth(2).map(|(at, _)| at),
        false => load.name.rfind('/'),
    };
    load.name.split_at(slash.map_or(0, |slash| slash + 1))
}
