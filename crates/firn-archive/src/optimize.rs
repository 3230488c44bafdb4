//! OPTIMIZE: packs the files that are not packed yet, a partition at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use firn_table::{Design, Swap, Table, Totals};
use firn_types::{DataFile, Limits, Progress, Result};

use crate::pack::{Outlet, Packer, default_level, threads};
use crate::source::Source;
use crate::spread;

/// About the most work that a crash or a cancellation undoes, unless one partition takes longer.
const COMMIT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Manner<'a> {
    /// Whether it takes files that are packed already.
    pub is_full: bool,
    /// For upkeep, which runs at the lowest priority and holds no locks: what takes them, for its one commit.
    pub background: Option<&'a dyn Fn() -> Result<()>>,
    pub storage_class: Option<&'a str>,
}

#[derive(Default)]
pub struct Optimized {
    /// `None` if there was nothing to do.
    pub order: Option<Vec<String>>,
    pub partitions: u64,
    /// Of the files that were replaced, and of those that took their place.
    pub before: Totals,
    pub after: Totals,
}

/// Whether OPTIMIZE has written it, under the table's present keys and policy.
pub fn is_packed(file: &DataFile, design: &Design) -> bool {
    file.packing
        .as_ref()
        .is_some_and(|known| known.cluster_by == design.cluster_by && known.is_optimized == design.is_optimized)
}

/// Takes `files`, which are the table's.
pub fn optimize(
    table: &mut Table,
    files: Vec<DataFile>,
    manner: Manner<'_>,
    limits: Limits,
    progress: &Progress,
) -> Result<Optimized> {
    let (snapshot, design) = (Arc::new(table.with_row_ids()), table.design());

    let ids: Vec<i32> = table
        .schema()
        .columns
        .iter()
        .filter(|column| design.partition_by.contains(&column.name))
        .map(|column| column.id)
        .collect();
    let mut partitions: BTreeMap<String, (Vec<DataFile>, Vec<Source>)> = BTreeMap::new();
    for file in files.into_iter().filter(|file| manner.is_full || !is_packed(file, &design)) {
        progress.check_cancelled()?;
        progress.bytes_total.fetch_add(file.size, Relaxed);
        let (files, sources) = partitions.entry(file.partition_key(&ids)).or_default();
        sources.push(Source::of_table(&snapshot, &file)?);
        files.push(file);
    }
    // The largest chooses the order for all.
    let mut partitions: Vec<_> = partitions.into_values().collect();
    partitions.sort_by_key(|(files, _)| std::cmp::Reverse(Totals::of(files).bytes));
    let level = default_level(partitions.iter().flat_map(|(_, sources)| sources), table.schema().columns.len());
    let mut packer =
        Packer::new((snapshot.schema(), design.clone()), (snapshot.sort_keys(), &[]), level, limits, progress);
    let outlet = Outlet { table: &snapshot, storage_class: manner.storage_class };
    let sources: Vec<&[Source]> = partitions.iter().map(|(_, sources)| &sources[..]).collect();
    let (swaps, done, due) = (Vec::new(), Optimized::default(), Instant::now() + COMMIT_INTERVAL);
    let mut pending = Pending { table, manner, progress, swaps, done, due };
    let mut take = |at: usize, new: Vec<DataFile>| pending.add(Swap { old: partitions[at].0.clone(), new });
    let bytes = partitions.iter().map(|(files, _)| Totals::of(files).bytes).sum();
    let outcome = match progress.fleet(bytes).filter(|_| !sources.is_empty() && manner.background.is_none()) {
        Some(fleet) => spread::pack_all(&*fleet, &mut packer, &sources, &outlet, &mut take),
        None => threads(limits, manner.background.is_some()).and_then(|pool| {
            let mut all = sources.iter().enumerate();
            all.try_for_each(|(at, sources)| take(at, pool.install(|| packer.pack(sources, &outlet))?))
        }),
    };
    let outcome = outcome.and_then(|()| pending.commit());
    pending.swaps.iter().for_each(|swap| pending.table.discard(&swap.new));
    let mut done = pending.done;
    done.order = (done.partitions > 0).then(|| packer.key_names());
    if outcome.is_err() && done.partitions > 0 {
        progress.warn(format!(
            "{} partition(s) were optimised before this, and stay so. No row has changed.",
            done.partitions
        ));
    }
    outcome.map(|()| done)
}

/// Packed partitions that wait for one commit, since each commit reads the table's whole list of files.
struct Pending<'a> {
    table: &'a mut Table,
    manner: Manner<'a>,
    progress: &'a Progress,
    swaps: Vec<Swap>,
    done: Optimized,
    due: Instant,
}

impl Pending<'_> {
    fn add(&mut self, swap: Swap) -> Result<()> {
        let (design, is_background) = (self.table.design(), self.manner.background.is_some());
        let breaks_policy =
            !design.is_optimized && swap.old.iter().flat_map(|file| &file.packing).any(|known| known.is_optimized);
        // Upkeep would meet the old files again and again.
        let is_needed = is_background || breaks_policy || !design.cluster_by.is_empty();
        if Totals::of(&swap.new).bytes > Totals::of(&swap.old).bytes && !is_needed {
            self.table.discard(&swap.new);
        } else {
            self.swaps.push(swap);
        }
        if is_background || Instant::now() < self.due { Ok(()) } else { self.commit() }
    }

    fn commit(&mut self) -> Result<()> {
        if self.swaps.is_empty() {
            return Ok(());
        }
        self.progress.check_cancelled()?;
        self.manner.background.map_or(Ok(()), |lock| lock())?;
        let (began, done) = (Instant::now(), &mut self.done);
        for (is_made, Swap { old, new }) in self.table.compact(&self.swaps)?.into_iter().zip(self.swaps.drain(..)) {
            if is_made {
                (done.before, done.after) = (done.before + Totals::of(&old), done.after + Totals::of(&new));
                done.partitions += 1;
            } else {
                self.table.discard(&new);
                self.progress
                    .warn("Another writer changed some of the files first, so they were left for the next OPTIMIZE.");
            }
        }
        self.due = Instant::now() + COMMIT_INTERVAL.max(10 * began.elapsed());
        Ok(())
    }
}
