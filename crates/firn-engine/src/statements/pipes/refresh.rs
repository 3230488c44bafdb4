//! ALTER PIPE ... REFRESH, which queues the files that the pipe and its table have not loaded.

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{FileState, Object, SeenFile};
use firn_load::StagedFile;
use firn_load::stage::Writers;
use firn_types::{Options, Result};

use super::loader::Loader;
use super::memory::{Verdict, is_unchanged};
use super::source::pipe_of;
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

const REFRESH_DAYS: i64 = 7;

pub(crate) fn refresh(run: &Execution, object: Object, options: &Options) -> Result<Outcome> {
    let (mut prefix, mut since) = (None, None);
    for setting in options.iter() {
        match setting.name.as_str() {
            "PREFIX" => prefix = Some(setting.text()?),
            "MODIFIED_AFTER" => {
                let time = DateTime::parse_from_rfc3339(setting.text()?);
                since = Some(time.map_err(|_| setting.invalid("a time such as '2026-01-31T13:00:00+00:00'"))?.to_utc());
            }
            _ => return Err(setting.unknown()),
        }
    }
    let (id, catalog, progress) = (object.id, &run.session.catalog, run.progress);
    let mut loader = Loader::new(&run.session.account, run.session.remote.clone(), object)?;
    let source = loader.source()?;
    loader.catch_up(&source, progress)?;
    let files = source.list(&prefix.map(|prefix| source.name_of(prefix)).unwrap_or_default(), progress)?;
    if loader.has_time_baseline()? {
        loader.replace_time_baseline(&source.list("", progress)?, progress)?;
    }
    if prefix.is_none() {
        loader.note_absences(&source, &catalog.seen_files(id)?, &files)?;
    }

    let (writers, auto_ingests) = (Writers::default(), pipe_of(&loader.object).auto_ingests);
    let (mut sent, mut changed, mut learnt, mut old) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for file in files {
        let known = catalog.seen_file(id, &file.relative)?;
        let is_settled = |known: &SeenFile| known.state != FileState::Preexisting && is_unchanged(known, &file);
        if known.as_ref().is_some_and(is_settled) || writers.holds_back(&file, progress) {
            continue;
        }
        // A file that cannot be read now is left to the loader, which tries again.
        let verdict = loader.memory.judge(&file, known.as_ref(), true, run.started, progress);
        progress.check_cancelled()?;
        match (verdict.unwrap_or(Verdict::New), since) {
            (Verdict::Known(update), _) => learnt.extend(update),
            (Verdict::Changed(_), _) => changed.push(file),
            (Verdict::New, Some(since)) if file.modified <= since => old += usize::from(file.arrived() > since),
            (Verdict::New, None) if is_old(&file, known.as_ref(), &loader, auto_ingests, run.started) => old += 1,
            (Verdict::New, _) => sent.push(file),
        }
    }
    if old > 0 {
        progress.warn(match since {
            Some(_) => {
                format!("Skipped {old} file(s) that came after MODIFIED_AFTER with an earlier modification time.")
            }
            None => {
                format!("Skipped {old} file(s) staged over {REFRESH_DAYS} days ago. To load them, give MODIFIED_AFTER.")
            }
        });
    }
    if let Some(first) = changed.first() {
        let (count, first) = (changed.len(), &first.name);
        progress.warn(format!("Skipped {count} file(s) that changed after they were loaded, such as '{first}'."));
    }
    // The loader puts the changed ones in the history.
    catalog.write(|catalog| {
        catalog.put_seen_files(id, &learnt)?;
        catalog.enqueue(id, sent.iter().chain(&changed).map(|file| &file.relative), true)
    })?;
    super::drain_unless_served(run, || Ok(loader))?;
    Ok(Listing::of(&sent).text("File", |file| source.path_of(&file.relative)).fixed("Status", "SENT").finish())
}

/// Whether it takes MODIFIED_AFTER to load a file: it is older than both the pipe and a week, or than a load that the
/// table has forgotten.
fn is_old(
    file: &StagedFile,
    known: Option<&SeenFile>,
    loader: &Loader,
    auto_ingests: bool,
    now: DateTime<Utc>,
) -> bool {
    let (week_ago, forgotten_until) = (now - TimeDelta::days(REFRESH_DAYS), loader.memory.forgotten_until);
    match known.map(|known| known.state) {
        Some(FileState::Preexisting) => file.arrived() < week_ago || Some(file.modified) <= forgotten_until,
        // Without AUTO_INGEST, a pipe has no list of what was there before it.
        None if !auto_ingests => {
            let arrived = file.arrived();
            arrived < week_ago.min(loader.object.created_on) || Some(arrived) <= forgotten_until
        }
        _ => false,
    }
}
