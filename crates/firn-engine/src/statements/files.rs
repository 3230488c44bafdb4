//! PUT, GET, LIST, REMOVE and COPY FILES, as results.

use firn_load::{GetRow, PutRow, Stage};
use firn_syntax::{CopyFiles, StageRef};
use firn_types::{Code, Error, OptionValue, Options, Progress, Result, Setting};

use super::{BoundStatement, bound};
use crate::objects::stage;
use crate::state::Outcome;
use crate::state::bound::{Bound, Privilege};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

pub(crate) fn bind(run: &Execution, reference: &StageRef, privilege: Privilege) -> Result<Bound<Stage>> {
    let opened = stage::open(run.session, reference)?;
    Ok(Bound::new(opened.access(privilege), opened.stage))
}

pub(crate) fn put(run: &Execution, source: &str, stage: &Stage, path: &str, options: &Options) -> Result<Outcome> {
    let rows = stage.put(source, path, &capped(run, options), run.progress)?;
    Ok(put_result(&rows, run.progress))
}

pub fn put_result(rows: &[PutRow], progress: &Progress) -> Outcome {
    if rows.iter().any(|row| row.status == "SKIPPED") {
        progress.warn("A file whose name was already staged was skipped. OVERWRITE = TRUE replaces it.");
    }
    Listing::of(rows)
        .text("source", |row| &row.source)
        .text("target", |row| &row.target)
        .count("source_size", |row| row.source_size)
        .count("target_size", |row| row.target_size)
        .text("source_compression", |row| row.source_compression)
        .text("target_compression", |row| row.target_compression)
        .text("status", |row| row.status)
        .fixed("message", "")
        .finish()
}

pub(crate) fn get(run: &Execution, stage: &Stage, path: &str, folder: &str, options: &Options) -> Result<Outcome> {
    let rows = stage.get(path, folder, &capped(run, options), run.progress)?;
    Ok(get_result(&rows))
}

pub fn get_result(rows: &[GetRow]) -> Outcome {
    Listing::of(rows)
        .text("file", |row| &row.file)
        .count("size", |row| row.size)
        .text("status", |row| row.status)
        .fixed("message", "")
        .finish()
}

/// Holds PARALLEL to the session's threads. A value that is not valid stays, for the stage to refuse.
fn capped(run: &Execution, options: &Options) -> Options {
    const MOST: u64 = 99;
    let mut options = options.clone();
    if let Ok(wanted @ 1..=MOST) = options.get("PARALLEL").map_or(Ok(MOST), Setting::count) {
        let threads = wanted.min(run.session.limits.threads as u64);
        options.set(Setting::new("PARALLEL", OptionValue::Number(threads.to_string())));
    }
    options
}

pub(crate) fn list(run: &Execution, stage: &Stage, path: &str, pattern: Option<&str>) -> Result<Outcome> {
    let rows = stage.list_rows(path, pattern, run.session.limits.threads, run.progress)?;
    Ok(Listing::of(&rows)
        .text("name", |row| &row.name)
        .count("size", |row| row.size)
        .text("md5", |row| &row.md5)
        .text("last_modified", |row| &row.last_modified)
        .finish())
}

/// Each file keeps the part of its name that follows the last slash of the source's path.
pub(super) fn bind_copy<'s>(run: &Execution, copy: &'s CopyFiles) -> Result<BoundStatement<'s>> {
    let (source, from) = (stage::bind(run, &copy.source, Privilege::Read)?.stage, &copy.source.path);
    let Bound { needs, plan: target } = bind(run, &copy.target, Privilege::Write)?;
    Ok(bound(needs, move |run| {
        let named = |name: &String| {
            let missing = || {
                Error::compilation(
                    Code::NOT_FOUND,
                    format!("Remote file '{}' was not found.", source.shown_name(from, name)),
                )
            };
            Ok((source.find(from, name)?.ok_or_else(missing)?, format!("{}{name}", copy.target.path)))
        };
        let files = match &copy.files {
            Some(names) => names.iter().map(named).collect::<Result<Vec<_>>>()?,
            None => {
                let (folder, listed) = (
                    from.rfind('/').map_or(0, |slash| slash + 1),
                    source.list(from, copy.pattern.as_deref(), run.progress)?,
                );
                let renamed =
                    |file: &firn_load::StagedFile| format!("{}{}", copy.target.path, &file.relative[folder..]);
                listed.into_iter().map(|file| (file.clone(), renamed(&file))).collect()
            }
        };
        target.copy_files(&files, run.session.limits.threads, run.progress)?;
        Ok(match copy.lists_files {
            true => Listing::of(&files).text("file", |(_, name)| name).finish(),
            false => Listing::of(&[files.len() as u64]).count("numOfFilesCopied", |count| *count).finish(),
        })
    }))
}

pub(crate) fn remove(run: &Execution, stage: &Stage, path: &str, pattern: Option<&str>) -> Result<Outcome> {
    let names = stage.remove(path, pattern, run.progress)?;
    Ok(Listing::of(&names).text("name", |name| name).fixed("result", "removed").finish())
}
