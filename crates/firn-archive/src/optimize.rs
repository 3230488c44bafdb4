//! OPTIMIZE: packs the files that are not packed yet, a partition at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use firn_table::{CommitOutcome, Design, Table, Totals};
use firn_types::{DataFile, Limits, Progress, Result};

use crate::pack::{Outlet, Packer, default_level, on_threads};
use crate::source::Source;
use crate::spread;

#[derive(Default)]
pub struct Optimized {
    /// `None` if there was nothing to do.
    pub order: Option<Vec<String>>,
    pub partitions: u64,
    /// Of the files that were replaced, and of those that took their place.
    pub before: Totals,
    pub after: Totals,
}

pub(crate) fn is_packed(file: &DataFile, design: &Design) -> bool {
    file.packing
        .as_ref()
        .is_some_and(|known| known.cluster_by == design.cluster_by && known.is_optimized == design.is_optimized)
}

/// Takes `files`, which are the table's and make up whole partitions. If it `is_full` it takes the packed ones too.
pub fn optimize(
    table: &mut Table,
    files: Vec<DataFile>,
    is_full: bool,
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
    for file in files.into_iter().filter(|file| is_full || !is_packed(file, &design)) {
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
    let (mut done, outlet) = (Optimized::default(), Outlet { table: &snapshot, storage_class: None });
    let mut commit = |partition: usize, new: Vec<DataFile>| {
        let old = &partitions[partition].0;
        let (before, after) = (Totals::of(old), Totals::of(&new));
        let breaks_policy =
            !design.is_optimized && old.iter().flat_map(|file| &file.packing).any(|known| known.is_optimized);
        if after.bytes > before.bytes && design.cluster_by.is_empty() && !breaks_policy {
            table.discard(&new);
            return Ok(());
        }
        let committed = progress.check_cancelled().and_then(|()| table.compact(old, &new));
        if committed != Ok(CommitOutcome::Committed) {
            table.discard(&new);
            let _raced = committed?;
            progress.warn("Another writer changed some of the files first, so they were left for the next OPTIMIZE.");
            return Ok(());
        }
        (done.before, done.after, done.partitions) = (done.before + before, done.after + after, done.partitions + 1);
        Ok(())
    };
    let sources: Vec<&[Source]> = partitions.iter().map(|(_, sources)| &sources[..]).collect();
    let bytes = partitions.iter().map(|(files, _)| Totals::of(files).bytes).sum();
    let outcome = match progress.fleet(bytes).filter(|_| !sources.is_empty()) {
        Some(fleet) => spread::pack_all(&*fleet, &mut packer, &sources, &outlet, &mut commit),
        None => on_threads(limits, || {
            sources.iter().enumerate().try_for_each(|(at, sources)| commit(at, packer.pack(sources, &outlet)?))
        }),
    };
    done.order = (done.partitions > 0).then(|| packer.key_names());
    if outcome.is_err() && done.partitions > 0 {
        progress.warn(format!(
            "{} partition(s) were optimised before this, and stay so. No row has changed.",
            done.partitions
        ));
    }
    outcome.map(|()| done)
}
