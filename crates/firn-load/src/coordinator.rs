//! Runs a load's units until their results are those of one pass over each file.
//!
//! A unit is run again when it guessed a record start wrongly, or when it wrote rows of a file that is not to be
//! loaded after all.

use std::sync::atomic::Ordering::Relaxed;

use firn_table::{LoadStatus, LoadedFile, Table};
use firn_types::{DataFile, Error, ErrorKind, Limits, Phase, Progress, Result};

use crate::outliers::SetAside;
use crate::plan::{Shape, Unit, plan};
use crate::reader::shape;
use crate::rejected::{Allowance, Rejected, Rejections};
use crate::remote::Remote;
use crate::stage::{in_parallel, requests_at_once};
use crate::survey::survey;
use crate::threads::run_units;
use crate::unit::{PieceResult, Recipe, UnitResult};
use crate::verdict::FileTotals;
use crate::{OnError, StagedFile};

pub enum Outcome {
    /// Its pieces are in the units, and their results do not add up yet.
    Open,
    /// Its good rows are in the units' data files. The text is a hint for its first error.
    Read(Box<LoadedFile>, Option<String>),
    /// Another statement loaded it meanwhile.
    Taken,
}

pub struct Coordinator<'a> {
    recipe: Recipe,
    remote: Option<Remote>,
    on_error: OnError,
    limits: Limits,
    progress: &'a Progress,
    files: &'a [StagedFile],
    units: Vec<(Unit, Option<UnitResult>)>,
    pub outcomes: Vec<Outcome>,
    /// Of each file that has been read.
    rejected: Vec<Vec<Rejected>>,
    /// Its data files have other columns than the recipe gives, so no unit can run again.
    is_widened: bool,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        files: &'a [StagedFile],
        (recipe, remote): (Recipe, Option<Remote>),
        on_error: OnError,
        limits: Limits,
        progress: &'a Progress,
    ) -> Result<Self> {
        let threads = remote.as_ref().map_or(limits.threads, |remote| remote.fleet.threads());
        let shape = |(number, file): &(usize, &StagedFile)| match file.size {
            // Too small to matter to the plan, and so not worth a look.
            size if size < recipe.sizes.least_unit / 128 => Shape::Whole,
            _ => shape(file, &recipe.layout(*number).format, threads),
        };
        let numbered: Vec<_> = files.iter().enumerate().collect();
        let shaped =
            in_parallel(&numbered, requests_at_once(files), progress, |file| Ok((file.1.clone(), shape(file))))?;
        let mut units = plan(&shaped, threads, recipe.sizes);
        survey(&mut units, &recipe, (limits.threads, remote.as_ref()), progress)?;
        let units = units.into_iter().map(|unit| (unit, None)).collect();
        let (outcomes, rejected) = files.iter().map(|_| (Outcome::Open, Vec::new())).unzip();
        Ok(Coordinator {
            recipe,
            remote,
            on_error,
            limits,
            progress,
            files,
            units,
            outcomes,
            rejected,
            is_widened: false,
        })
    }

    /// Afterwards no outcome is `Open`.
    pub fn settle(&mut self, table: &Table) -> Result<()> {
        self.progress.bytes_total.store(self.files.iter().map(|file| file.size).sum(), Relaxed);
        loop {
            self.progress.in_phase(Phase::Loading, || self.run_pending(table))?;
            self.review(table)?;
            if self.units.iter().all(|(_, result)| result.is_some())
                && !self.outcomes.iter().any(|o| matches!(o, Outcome::Open))
            {
                return Ok(());
            }
        }
    }

    fn run_pending(&mut self, table: &Table) -> Result<()> {
        let has_aborted = |result: &UnitResult| self.recipe.aborts && result.pieces.iter().any(PieceResult::has_errors);
        let wanted = self.units.iter().take_while(|(_, result)| !result.as_ref().is_some_and(has_aborted));
        let (indices, pending): (Vec<usize>, Vec<&Unit>) = wanted
            .enumerate()
            .filter(|(_, (_, result))| result.is_none())
            .map(|(index, (unit, _))| (index, unit))
            .unzip();

        if self.is_widened && !pending.is_empty() {
            return Err(firn_table::altered_meanwhile());
        }
        let unread = self.units.iter().filter(|(_, result)| result.is_none()).flat_map(|(unit, _)| &unit.pieces);
        let unread: u64 = unread.map(|piece| piece.range.end.min(piece.file.size) - piece.range.start).sum();
        self.progress.bytes_done.store(self.progress.bytes_total.load(Relaxed) - unread, Relaxed);
        self.progress.rows_done.store(self.data_files().map(|file| file.rows).sum(), Relaxed);

        let in_results = self.results().flat_map(|result| &result.pieces).flat_map(|piece| &piece.tally.kept);
        let has_failed =
            |outcome: &Outcome| matches!(outcome, Outcome::Read(file, _) if file.status == LoadStatus::LoadFailed);
        let of_failed = self.outcomes.iter().zip(&self.rejected).filter(|(outcome, _)| has_failed(outcome));
        let allowance = Allowance::after(in_results.chain(of_failed.flat_map(|(_, rejected)| rejected)));
        let results = match &self.remote {
            Some(remote) => remote.run_units(&pending, table, self.progress, &allowance)?,
            None => run_units(&pending, &self.recipe, table, self.limits, self.progress, &allowance)?,
        };
        for (index, result) in indices.into_iter().zip(results) {
            self.units[index].1 = result;
        }
        Ok(())
    }

    /// Walks the pieces in order. It gives a verdict on each file whose pieces meet, and marks what must run again.
    fn review(&mut self, table: &Table) -> Result<()> {
        let mut wrong_starts = Vec::new();
        let mut failed = vec![false; self.files.len()];
        // `totals` is `None` once a piece of the file in hand is missing or wrong.
        let (mut totals, mut previous, mut is_all_settled): (_, Option<&PieceResult>, _) = (None, None, true);
        for (unit_index, (unit, result)) in self.units.iter().enumerate() {
            for (piece_index, piece) in unit.pieces.iter().enumerate() {
                if piece.range.start == 0 {
                    (totals, previous) = (Some(FileTotals::default()), None);
                    self.outcomes[piece.number] = Outcome::Open;
                }
                let read = result.as_ref().and_then(|result| result.pieces.get(piece_index));
                // A piece that read cleanly is likely to have ended in the right place even if it began in a wrong one.
                let likely = previous.filter(|previous| !previous.has_errors()).map(|previous| previous.end.start());
                let expected = totals.as_ref().map(|totals| totals.end.start()).or(likely);
                previous = read;
                if failed[piece.number] {
                    continue;
                }
                let read = read.filter(|read| Some(read.start) == expected);
                if let (None, Some(start)) = (read, expected) {
                    wrong_starts.push((unit_index, piece_index, start));
                }
                let (Some(sum), Some(read)) = (&mut totals, read) else {
                    (totals, is_all_settled) = (None, false);
                    continue;
                };
                sum.add(read);
                if let Some(error) = self.recipe.aborts.then(|| sum.abort_error(&piece.file)).flatten() {
                    // An earlier file that is still unsettled may hold an earlier error.
                    if is_all_settled {
                        return Err(error);
                    }
                    totals = None;
                } else if piece.range.end == u64::MAX || sum.failure.is_some() {
                    let verdict = sum.verdict(&piece.file, self.on_error);
                    failed[piece.number] = verdict.status == LoadStatus::LoadFailed;
                    self.outcomes[piece.number] = Outcome::Read(Box::new(verdict), sum.hint().map(String::from));
                    self.rejected[piece.number] = sum.take_rejected();
                }
            }
        }
        for (unit_index, piece_index, start) in wrong_starts {
            let (unit, result) = &mut self.units[unit_index];
            unit.pieces[piece_index].record_start = Some(start);
            // A piece that was never reached is no reason to repeat the ones before it.
            if let Some(wrong) = result.take_if(|result| piece_index < result.pieces.len()) {
                table.discard(&wrong.files);
            }
        }
        self.shed(table, &failed);
        Ok(())
    }

    /// Takes the marked files out of the load. Units that wrote rows of them lose their results.
    pub fn shed(&mut self, table: &Table, is_shed: &[bool]) {
        for (unit, result) in &mut self.units {
            let kept: Vec<bool> = unit.pieces.iter().map(|piece| !is_shed[piece.number]).collect();
            let is_spoilt = |result: &mut UnitResult| {
                result.pieces.iter().zip(&kept).any(|(read, kept)| !kept && read.tally.written > 0)
            };
            if let Some(spoilt) = result.take_if(is_spoilt) {
                table.discard(&spoilt.files);
            }
            if let Some(result) = result {
                let mut kept = kept.iter();
                result.pieces.retain(|_| kept.next() == Some(&true));
            }
            unit.pieces.retain(|piece| !is_shed[piece.number]);
        }
        self.units.retain(|(unit, _)| !unit.pieces.is_empty());
    }

    /// What each worker set aside, with the files that it wrote. It also gives the place of the worker's unit.
    pub fn set_aside(&self) -> Vec<(usize, &SetAside, &[DataFile])> {
        let mut all = Vec::new();
        for (unit, result) in self.results().enumerate() {
            let mut rest = &result.files[..];
            for set_aside in &result.set_aside {
                let files;
                (files, rest) = rest.split_at(set_aside.files);
                all.push((unit, set_aside, files));
            }
        }
        all
    }

    /// Puts `widened` in the place of each of [`Coordinator::data_files`].
    pub fn replace_files(&mut self, widened: Vec<DataFile>) {
        let files =
            self.units.iter_mut().filter_map(|(_, result)| result.as_mut()).flat_map(|result| &mut result.files);
        files.zip(widened).for_each(|(file, widened)| *file = widened);
        self.is_widened = true;
    }

    /// Removes all that the units wrote.
    pub fn discard(&self, table: &Table) {
        self.results().for_each(|result| table.discard(&result.files));
    }

    pub fn rejections(&self) -> Rejections {
        let mut all = Rejections::default();
        for ((file, outcome), rejected) in self.files.iter().zip(&self.outcomes).zip(&self.rejected) {
            if let Outcome::Read(read, _) = outcome
                && read.errors_seen > 0
            {
                all.lost += read.errors_seen - rejected.len() as u64;
                all.files.push((file.name.clone(), rejected.clone()));
            }
        }
        all
    }

    /// The first fault that kept a file from being read, and that lies in the storage and not in the file's bytes.
    pub fn storage_failure(&self) -> Option<&Error> {
        let mut last_errors = self.rejected.iter().filter_map(|rejected| Some(&rejected.last()?.at.error));
        last_errors.find(|error| error.kind() == ErrorKind::Storage)
    }

    pub fn data_files(&self) -> impl Iterator<Item = &DataFile> {
        self.results().flat_map(|result| &result.files)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.results().flat_map(|result| &result.pieces).flat_map(PieceResult::warnings)
    }

    fn results(&self) -> impl Iterator<Item = &UnitResult> {
        self.units.iter().filter_map(|(_, result)| result.as_ref())
    }
}
