//! COPY INTO a table, from choosing the files to purging them.

use chrono::{DateTime, Utc};
use firn_table::{CommitOutcome, LoadedFile, Table};
use firn_types::{Code, DataFile, Error, ErrorKind, Limits, Phase, Progress, Result};
use uuid::Uuid;

use crate::coordinator::{Coordinator, Outcome};
use crate::evolve::Evolution;
use crate::plan::Sizes;
use crate::rejected::KEPT_REJECTIONS;
use crate::remote::Remote;
use crate::select::{LOADED_BEFORE, Selection, select};
use crate::unit::Recipe;
use crate::{CopyRequest, FileReport, StagedFile, purge};

/// The most warnings and hints about single files that one statement gives.
const MOST_NOTES: usize = 5;

/// Loads the request's files in one commit, or changes nothing. There is one report for each file that was read or
/// named.
pub fn copy(table: &mut Table, request: &CopyRequest, limits: Limits, progress: &Progress) -> Result<Vec<FileReport>> {
    copy_in(Sizes::for_columns(request.columns.len()), table, request, limits, progress)
}

pub(crate) fn copy_in(
    sizes: Sizes,
    table: &mut Table,
    request: &CopyRequest,
    limits: Limits,
    progress: &Progress,
) -> Result<Vec<FileReport>> {
    // Options that contradict each other are refused even if there is nothing to load.
    request.layout(table.schema())?;
    let Selection { files, mut reports, missing, unpurged } =
        progress.in_phase(Phase::Listing, || select(request, table, progress))?;
    reports.splice(..0, missing.into_iter().map(|(name, error)| FileReport::failed(name, error.message())));
    if !unpurged.is_empty() {
        table.sync_loads()?;
    }
    if !files.is_empty() {
        reports.extend(load_files(sizes, table, request, (&files, None), limits, progress)?);
    }
    warn(purge::after_commit(table, unpurged), progress);
    Ok(reports)
}

/// What a pipe adds to its files.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub pipe: Uuid,
    /// When it was told of each.
    pub received: &'a [DateTime<Utc>],
}

/// Loads files that a pipe has found to be new to this version of the table. One that a rival loads first gets no
/// report. A fault of the storage fails the whole load, since the file may load at another try.
pub fn ingest(
    table: &mut Table,
    request: &CopyRequest,
    (files, delivery): (&[StagedFile], Delivery<'_>),
    limits: Limits,
    progress: &Progress,
) -> Result<Vec<FileReport>> {
    load_files(Sizes::for_columns(request.columns.len()), table, request, (files, Some(delivery)), limits, progress)
}

/// What a load's receipt says besides how each file fared.
pub(crate) struct Job<'a> {
    id: &'a str,
    force: bool,
    purge: bool,
    delivery: Option<Delivery<'a>>,
    /// Of each file, as it was before any was read.
    stamps: Vec<&'a str>,
}

impl<'a> Job<'a> {
    pub fn new(id: &'a str, files: &'a [StagedFile], force: bool) -> Job<'a> {
        Job { id, force, purge: false, delivery: None, stamps: files.iter().map(StagedFile::lasting_stamp).collect() }
    }

    fn entries(&self, outcomes: &[Outcome], loaded_at: DateTime<Utc>) -> Vec<LoadedFile> {
        let entry = |(number, outcome): (usize, &Outcome)| match outcome {
            Outcome::Read(file, _) => Some(LoadedFile {
                job: self.id.to_owned(),
                stamp: self.stamps[number].to_owned(),
                loaded_at,
                pipe: self.delivery.map(|delivery| delivery.pipe),
                received: self.delivery.map(|delivery| delivery.received[number]),
                forced: self.force,
                purged: self.purge,
                ..*file.clone()
            }),
            Outcome::Open | Outcome::Taken => None,
        };
        outcomes.iter().enumerate().filter_map(entry).collect()
    }
}

fn load_files(
    sizes: Sizes,
    table: &mut Table,
    request: &CopyRequest,
    (files, delivery): (&[StagedFile], Option<Delivery<'_>>),
    limits: Limits,
    progress: &Progress,
) -> Result<Vec<FileReport>> {
    let (options, mut reports) = (&request.options, Vec::new());
    let job = Job { purge: options.purge, delivery, ..Job::new(&request.job, files, options.force) };
    let mut evolution =
        progress.in_phase(Phase::Planning, || Evolution::propose(table, request, files, limits, progress))?;
    let start = |request: &CopyRequest, table: &Table| {
        let recipe = Recipe::new(request.layout(table.schema())?, options.on_error, sizes);
        let remote = Remote::new(files, &recipe, table, progress)?;
        progress
            .in_phase(Phase::Planning, || Coordinator::new(files, (recipe, remote), options.on_error, limits, progress))
    };
    let mut load = start(&evolution.request, table)?;
    let mut run = || {
        load.settle(table)?;
        if evolution.narrow(table, &load.outcomes)? {
            load.discard(table);
            load = start(&evolution.request, table)?;
        }
        read_and_commit(&mut load, table, files, &job, progress)
    };
    if let Err(error) = run() {
        load.discard(table);
        table.withdraw_schema();
        return Err(error);
    }

    let mut notes: Vec<String> = load.warnings().map(String::from).collect();
    let mut purged = Vec::new();
    for (file, outcome) in files.iter().zip(load.outcomes) {
        if let Outcome::Read(loaded, hint) = outcome {
            if options.purge && loaded.status.is_loaded() {
                purged.push(file.clone());
            }
            notes.extend(hint);
            reports.push(FileReport::of(file.name.clone(), *loaded));
        } else if request.files.is_some() {
            reports.push(FileReport::skipped(file.name.clone(), LOADED_BEFORE));
        }
    }
    notes.extend(purge::after_commit(table, purged));
    warn(notes, progress);
    Ok(reports)
}

fn warn(mut notes: Vec<String>, progress: &Progress) {
    notes.sort();
    notes.dedup();
    notes.into_iter().take(MOST_NOTES).for_each(|note| progress.warn(note));
}

/// The files must have been chosen by the load history of this version of the table.
pub(crate) fn read_and_commit(
    load: &mut Coordinator<'_>,
    table: &mut Table,
    files: &[StagedFile],
    job: &Job<'_>,
    progress: &Progress,
) -> Result<()> {
    let schema = table.schema().clone();
    loop {
        load.settle(table)?;
        if let Some(error) = load.storage_failure().filter(|_| job.delivery.is_some()) {
            return Err(error.clone());
        }
        progress.check_cancelled()?;
        let (mark, entries) = (table.history_mark()?, job.entries(&load.outcomes, table.host().now()));
        let added: Vec<DataFile> = load.data_files().cloned().collect();
        let rejections = load.rejections();
        let has_rejections = !rejections.files.is_empty();
        if has_rejections {
            rejections.keep(table, job.id)?;
        }
        let commit = || table.commit_load(&added, &entries);
        // After an error the commit may have landed, so its rejected rows are left for VACUUM.
        if entries.is_empty() || progress.in_phase(Phase::Committing, commit)? == CommitOutcome::Committed {
            if rejections.lost > 0 {
                progress
                    .warn(format!("{} rejected rows were not kept: firn keeps {KEPT_REJECTIONS}.", rejections.lost));
            }
            return Ok(());
        }

        if has_rejections {
            table.discard_rejections(job.id);
        }
        if *table.schema() != schema {
            let message =
                "The table's columns changed during the load, so nothing was loaded. Run the statement again.";
            return Err(Error::new(ErrorKind::Statement, Code::COLUMNS_CHANGED, message));
        }
        let rivals = table.loads_since(&mark)?.loads;
        let is_taken = |(file, outcome): (&StagedFile, &mut Outcome)| {
            // If the rival read other bytes, a COPY loads its own too, unless they are the older ones.
            let is_taken = rivals.latest(&file.url).filter(|_| !job.force).is_some_and(|rival| {
                job.delivery.is_some()
                    || matches!(outcome, Outcome::Read(ours, _) if ours.checksum == rival.checksum)
                    || !file.is_unchanged().unwrap_or(false)
            });
            if is_taken {
                *outcome = Outcome::Taken;
            }
            is_taken
        };
        let taken: Vec<bool> = files.iter().zip(&mut load.outcomes).map(is_taken).collect();
        load.shed(table, &taken);
    }
}
