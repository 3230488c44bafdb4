//! Directory tables: a stage's files as rows.

use std::collections::HashSet;

use firn_catalog::{Definition, Directory, Object};
use firn_load::StagedFile;
use firn_query::SuppliedRows;
use firn_syntax::StageRef;
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};
use sha2::{Digest, Sha256};

use super::registry::{self, Entry, Registry};
use super::stage;
use crate::state::Outcome;
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::transaction::Window;

pub(crate) const SETTING: &str = "DIRECTORY";

pub(crate) fn of(stage: &Object) -> Option<Directory> {
    if let Definition::Stage { directory, .. } = stage.definition { directory } else { None }
}

fn options(setting: &Setting) -> Result<&Options> {
    let OptionValue::Nested(options) = &setting.value else { return Err(setting.invalid("(ENABLE = TRUE)")) };
    Ok(options)
}

pub(crate) fn set(directory: &mut Option<Directory>, setting: &Setting) -> Result<()> {
    let (mut is_enabled, mut own) = (directory.is_some(), directory.unwrap_or_default());
    for option in options(setting)?.iter() {
        match option.name.as_str() {
            "ENABLE" => is_enabled = option.boolean()?,
            "AUTO_REFRESH" => own.auto_refresh = option.boolean()?,
            "REFRESH_ON_CREATE" => drop(option.boolean()?),
            // They say how a bucket's events travel, and firn lists the bucket.
            "NOTIFICATION_INTEGRATION" | "AWS_SNS_TOPIC" => {}
            _ => return Err(option.unknown()),
        }
    }
    *directory = is_enabled.then_some(own);
    Ok(())
}

/// What a new stage registers at once, if anything.
pub(crate) fn first_files(run: &Execution, object: &Object, typed: &Options) -> Result<Option<String>> {
    let Some(setting) = typed.get(SETTING).filter(|_| of(object).is_some()) else { return Ok(None) };
    if !options(setting)?.get("REFRESH_ON_CREATE").map_or(Ok(true), Setting::boolean)? {
        return Ok(None);
    }
    Registry::first(&stage::of_object(run.session, object)?.list_if_there("", run.progress)?).to_json().map(Some)
}

fn enabled(stage: &Object) -> Result<Directory> {
    of(stage).ok_or_else(|| {
        Error::compilation(Code::new(93651, "42601"), format!("DIRECTORY not enabled for the stage {}", stage.name))
            .with_hint("Run ALTER STAGE ... SET DIRECTORY = (ENABLE = TRUE), and then ALTER STAGE ... REFRESH.")
    })
}

/// ALTER STAGE ... REFRESH, of the files whose names start with `below`.
pub(crate) fn refresh(run: &Execution, object: &Object, below: &str) -> Result<Outcome> {
    enabled(object)?;
    // What one role may not list must not vanish for all.
    let (stage, below) =
        (run.as_owner_of(object, || stage::of_object(run.session, object))?, below.trim_start_matches('/'));
    registry::refresh(run, (object, &stage), below, || stage.list(below, None, run.progress), |_| Ok(()))
}

/// AUTO_REFRESH means a refresh whenever it is read.
pub(crate) fn registry(run: &Execution, stage: &Object) -> Result<Registry> {
    if enabled(stage)?.auto_refresh {
        refresh(run, stage, "")?;
    }
    Registry::stored(run, stage)
}

/// `DIRECTORY(@stage)`.
pub(crate) fn rows(run: &Execution, reference: &StageRef) -> Result<SuppliedRows> {
    let opened = stage::bind(run, reference, Privilege::Read)?;
    let Some(object) = opened.owner.filter(|_| reference.path.is_empty()) else {
        return Err(Error::unsupported("DIRECTORY of the user's stage, or of a path").at(reference.span));
    };
    let files = registry(run, &object)?.present().map(|entry| entry.file(&opened.stage)).collect::<Result<Vec<_>>>()?;
    listing(&files, |file| file).finish().supplied()
}

/// What a stream on the stage shows. A file that has changed is an update.
pub(crate) fn changes(run: &Execution, object: &Object, registry: &Registry, window: &Window) -> Result<SuppliedRows> {
    let stage = stage::of_object(run.session, object)?;
    let row = |entry: &Entry, action| Ok((entry.file(&stage)?, action));
    let deleted = registry.removed(window).map(|entry| row(entry, "DELETE"));
    let rows = deleted.chain(registry.added(window).map(|entry| row(entry, "INSERT"))).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    let updated: HashSet<&String> =
        rows.iter().map(|(file, _)| &file.relative).filter(|name| !seen.insert(*name)).collect();
    listing(&rows, |(file, _)| file)
        .text("METADATA$ACTION", |(_, action)| action)
        .boolean("METADATA$ISUPDATE", |(file, _)| updated.contains(&file.relative))
        .text("METADATA$ROW_ID", |(file, _)| hex::encode(&Sha256::digest(&file.relative)[..20]))
        .finish()
        .supplied()
}

fn listing<'a, T>(rows: &'a [T], file: fn(&'a T) -> &'a StagedFile) -> Listing<'a, T> {
    Listing::of(rows)
        .text("RELATIVE_PATH", |row| &file(row).relative)
        .count("SIZE", |row| file(row).size)
        .instant("LAST_MODIFIED", |row| file(row).modified)
        .fixed("MD5", None)
        .text("ETAG", |row| file(row).lasting_stamp())
        .text("FILE_URL", |row| &file(row).name)
}
