//! Runs a load's units on a warehouse's workers. [`Remote`] is the coordinator's end, and [`perform`] a worker's.
//!
//! Two things in a layout cannot be sent. A formula goes encoded, and a counter gives way to
//! values that are reserved for each unit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use firn_table::{Blueprint, Table};
use firn_types::fleet::{Fleet, Job, JobKind, Next, Order, packed, reply_with, unpacked};
use firn_types::{Error, Limits, Progress, Result};
use serde::{Deserialize, Serialize};

use crate::layout::{Counter, Formula, Layout};
use crate::plan::Unit;
use crate::rejected::Allowance;
use crate::unit::{self, PieceResult, Recipe, Site, UnitResult};
use crate::{ColumnSource, StagedFile};

const NUMBERS_LOCALLY: &str = "NEXTVAL and SEQ8 count on one machine, so the workers did not take part.";

/// Makes again on a worker what takes the query engine.
pub trait Decode {
    /// With its cluster keys.
    fn table(&self, blueprint: Blueprint) -> Result<Table>;

    fn formula(&self, encoded: &[u8]) -> Result<Arc<dyn Formula>>;
}

#[derive(Serialize, Deserialize)]
struct Setup {
    recipe: Recipe,
    table: Blueprint,
    /// By the places of their columns.
    formulas: Vec<(usize, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
struct Assignment<U> {
    unit: U,
    allowance: u64,
    /// Each stands for `rows` values.
    numbers: Vec<Numbers>,
    rows: u64,
}

/// Those of one counted column.
#[derive(Clone, Serialize, Deserialize)]
struct Numbers {
    place: usize,
    first: i64,
    step: i64,
}

pub struct Remote {
    pub fleet: Arc<dyn Fleet>,
    /// With NULLs in place of formulas and counters.
    pub plain: Recipe,
    setup: Vec<u8>,
    counters: Vec<(usize, Arc<dyn Counter>)>,
    /// The values that each piece starts at, by its file and offset. A unit that runs again takes the same.
    reserved: RefCell<HashMap<(usize, u64), Vec<Numbers>>>,
}

impl Remote {
    /// `None` if the load is to run here.
    pub fn new(files: &[StagedFile], recipe: &Recipe, table: &Table, progress: &Progress) -> Result<Option<Remote>> {
        let (Some(fleet), [layout]) = (progress.fleet(files.iter().map(|file| file.size).sum()), &recipe.layouts[..])
        else {
            return Ok(None);
        };
        let (mut layout, mut counters, mut formulas) = (Layout::clone(layout), Vec::new(), Vec::new());
        for (place, (_, source)) in layout.columns.iter_mut().enumerate() {
            match std::mem::replace(source, ColumnSource::Constant(None)) {
                ColumnSource::Counter(counter) => counters.push((place, counter)),
                ColumnSource::Formula(formula) => {
                    let Some(encoded) = formula.encoded() else {
                        progress.warn(NUMBERS_LOCALLY);
                        return Ok(None);
                    };
                    formulas.push((place, encoded));
                }
                plain => *source = plain,
            }
        }
        files.iter().try_for_each(|file| file.check_reach(&*fleet))?;
        let plain = Recipe { layouts: vec![Arc::new(layout)], ..recipe.clone() };
        let setup = packed(&Setup { recipe: plain.clone(), table: table.blueprint(&*fleet)?, formulas })?;
        Ok(Some(Remote { fleet, plain, setup, counters, reserved: RefCell::default() }))
    }

    /// Whether it must know how many rows each piece has.
    pub fn has_counters(&self) -> bool {
        !self.counters.is_empty()
    }

    /// Like [`crate::threads::run_units`].
    pub fn run_units(
        &self,
        units: &[&Unit],
        table: &Table,
        progress: &Progress,
        allowance: &Allowance,
    ) -> Result<Vec<Option<UnitResult>>> {
        let mut results: Vec<Option<UnitResult>> = vec![None; units.len()];
        let assignment = |index: usize| {
            let unit = units[index];
            let rows = unit.pieces.iter().map(|piece| piece.rows).sum();
            packed(&Assignment { unit, allowance: allowance.left(), numbers: self.numbers(unit, rows)?, rows })
        };
        let job = Job { kind: JobKind::Load, setup: self.setup.clone(), units: units.len(), unit: &assignment };
        let outcome = self.fleet.run(&job, progress, &mut |index, reply| {
            let result = results[index].insert(unpacked(reply)?);
            // Units that ran side by side were each told of all that was left.
            result.pieces.iter_mut().for_each(|piece| piece.tally.kept.retain(|row| allowance.admits(row)));
            let aborts = self.plain.aborts && result.pieces.iter().any(PieceResult::has_errors);
            Ok(if aborts { Next::SkipLater } else { Next::GoOn })
        });
        outcome.inspect_err(|_| results.iter().flatten().for_each(|result| table.discard(&result.files)))?;
        Ok(results)
    }

    fn numbers(&self, unit: &Unit, rows: u64) -> Result<Vec<Numbers>> {
        let (mut reserved, first) = (self.reserved.borrow_mut(), &unit.pieces[0]);
        if let Some(numbers) = reserved.get(&(first.number, first.range.start)) {
            return Ok(numbers.clone());
        }
        let reserve = |(place, counter): &(usize, Arc<dyn Counter>)| {
            Ok(Numbers { place: *place, first: counter.take(rows as usize)?, step: counter.step() })
        };
        let numbers = self.counters.iter().map(reserve).collect::<Result<Vec<_>>>()?;
        reserved.insert((first.number, first.range.start), numbers.clone());
        Ok(numbers)
    }
}

pub fn perform(
    order: &Order,
    decoder: &dyn Decode,
    limits: Limits,
    progress: &Progress,
    reply: &mut dyn Write,
) -> Result<()> {
    let Setup { mut recipe, table, formulas } = unpacked(&order.setup[..])?;
    let Assignment::<Unit> { mut unit, allowance, numbers, rows } = unpacked(&order.unit[..])?;
    let layout = Arc::make_mut(&mut recipe.layouts[0]);
    for (place, formula) in formulas {
        layout.columns[place].1 = ColumnSource::Formula(decoder.formula(&formula)?);
    }
    for Numbers { place, first, step } in numbers {
        layout.columns[place].1 = ColumnSource::Counter(Arc::new(Reserved { first, step, rows, taken: 0.into() }));
    }
    unit.threads = unit.threads.min(limits.threads);
    let (table, allowance) = (&decoder.table(table)?, &Allowance::of(allowance));
    let site = Site { recipe: &recipe, table, limits, progress, allowance, is_abandoned: &|| false };
    let result = catch_unwind(AssertUnwindSafe(|| unit::run(&unit, &site)));
    let result = result.unwrap_or_else(|_| Err(Error::internal("a load thread panicked")))?;
    progress.check_cancelled().and_then(|()| reply_with(&result, reply)).inspect_err(|_| table.discard(&result.files))
}

#[derive(Debug)]
struct Reserved {
    first: i64,
    step: i64,
    rows: u64,
    taken: AtomicU64,
}

impl Counter for Reserved {
    fn take(&self, count: usize) -> Result<i64> {
        let before = self.taken.fetch_add(count as u64, Relaxed);
        if before + count as u64 > self.rows {
            return Err(Error::storage("number the rows", "a file has more than when it was counted"));
        }
        Ok(self.first.wrapping_add(self.step.wrapping_mul(before.cast_signed())))
    }

    fn step(&self) -> i64 {
        self.step
    }
}
