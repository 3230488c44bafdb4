//! Which files are worth writing again. Each rule makes a row's file grow by a factor, which bounds how often that is.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use firn_archive::is_packed;
use firn_table::{Design, Totals, time_in_name};
use firn_types::{DataFile, Schema};

/// So many small files with like numbers of rows make one.
const FAN_IN: usize = 16;
const SMALL_BYTES: u64 = 8 << 20;
/// A partition that is still being written is packed once this much of it has rested.
const WORTH_PACKING_BYTES: u64 = 64 << 20;
/// A packed file of this size is final.
const LARGE_BYTES: u64 = 128 << 20;
/// A lone file below this size is left as it is.
const TINY_BYTES: u64 = 64 << 10;
/// What one job reads: in a server, and as the share of a statement.
pub(super) const MOST_BYTES: u64 = 1 << 30;
pub(super) const SHARE_BYTES: u64 = 32 << 20;

/// The files that firn wrote, by partition. Those of another writer are its to look after.
pub(super) fn partitions(files: &[DataFile], schema: &Schema, design: &Design) -> Vec<Vec<DataFile>> {
    let ids: Vec<i32> =
        design.partition_by.iter().filter_map(|name| Some(schema.columns[schema.position(name)?].id)).collect();
    let mut partitions: BTreeMap<String, Vec<DataFile>> = BTreeMap::new();
    for file in files.iter().filter(|file| written_at(file).is_some()) {
        partitions.entry(file.partition_key(&ids)).or_default().push(file.clone());
    }
    partitions.into_values().collect()
}

fn written_at(file: &DataFile) -> Option<DateTime<Utc>> {
    time_in_name(file.path.strip_prefix("data/")?)
}

/// Takes files for as long as `room` lasts.
fn within(files: impl IntoIterator<Item = DataFile>, room: &mut u64) -> Vec<DataFile> {
    let fits = |file: &DataFile| std::mem::replace(room, room.saturating_sub(file.size)) > 0;
    files.into_iter().take_while(fits).collect()
}

/// The groups to join. Files from before `rested` are left to [`packs`].
pub(super) fn joins(
    partitions: Vec<Vec<DataFile>>,
    rested: Option<DateTime<Utc>>,
    mut room: u64,
) -> Vec<Vec<DataFile>> {
    let mut groups = Vec::new();
    for files in partitions {
        let mut tiers: BTreeMap<u32, Vec<DataFile>> = BTreeMap::new();
        for file in files {
            if file.packing.is_none() && file.size < SMALL_BYTES && written_at(&file) > rested {
                tiers.entry(file.rows.max(1).ilog(FAN_IN as u64)).or_default().push(file);
            }
        }
        let full = tiers.into_values().filter(|files| files.len() >= FAN_IN);
        groups.extend(full.map(|files| within(files, &mut room)).filter(|files| files.len() > 1));
    }
    groups
}

/// The files to pack: those from before `rested`, with the packed ones that they have grown to rival if it `merges`.
pub(super) fn packs(
    partitions: Vec<Vec<DataFile>>,
    design: &Design,
    rested: DateTime<Utc>,
    merges: bool,
) -> Vec<DataFile> {
    let (mut chosen, mut room) = (Vec::new(), MOST_BYTES);
    for files in partitions {
        let (mut packed, loose): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_packed(file, design));
        let (cold, warm): (Vec<_>, Vec<_>) = loose.into_iter().partition(|file| written_at(file) <= Some(rested));
        if !(warm.is_empty() || cold.len() >= FAN_IN || Totals::of(&cold).bytes >= WORTH_PACKING_BYTES) {
            continue;
        }
        let mut group = within(cold, &mut room);
        let mut rows = Totals::of(&group).rows;
        packed.retain(|file| merges && file.size < LARGE_BYTES);
        packed.sort_by_key(|file| file.rows);
        let rivals = |file: &DataFile| {
            let is_rivalled = file.rows <= 2 * rows;
            rows += file.rows;
            is_rivalled
        };
        group.extend(within(packed.into_iter().take_while(rivals), &mut room));
        // A tiered table's files are packed to get their storage class.
        if !(merges && matches!(&group[..], [only] if only.size < TINY_BYTES && only.packing.is_none())) {
            chosen.append(&mut group);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use firn_types::Packing;
    use uuid::Uuid;

    use super::*;

    fn file(rows: u64, is_packed: bool) -> DataFile {
        let packing = is_packed.then(|| Packing { order: Vec::new(), cluster_by: Vec::new(), is_optimized: false });
        DataFile {
            path: format!("data/{}.parquet", Uuid::now_v7()),
            size: 500 + rows,
            rows,
            packing,
            ..DataFile::default()
        }
    }

    /// The most files that there were, and how often a row was written again on average.
    fn feed(loads: u64, is_packed: bool, choose: impl Fn(Vec<Vec<DataFile>>) -> Vec<Vec<DataFile>>) -> (usize, f64) {
        let (mut files, mut most, mut loaded, mut rewritten) = (Vec::new(), 0, 0, 0);
        for load in 0..loads {
            files.push(file(1 + load * 7 % 40, false));
            loaded += 1 + load * 7 % 40;
            most = files.len().max(most);
            for group in choose(vec![files.clone()]).into_iter().filter(|group| !group.is_empty()) {
                files.retain(|file| !group.contains(file));
                files.push(file(Totals::of(&group).rows, is_packed));
                rewritten += Totals::of(&group).rows;
            }
        }
        assert_eq!(Totals::of(&files).rows, loaded);
        (most, rewritten as f64 / loaded as f64)
    }

    #[test]
    fn files_stay_few_and_rows_are_written_again_a_few_times() {
        let (files, times) = feed(5000, false, |all| joins(all, None, MOST_BYTES));
        assert!(files <= 60 && times <= 4.0, "{files} files, {times} times");
        let pack = |all| vec![packs(all, &Design::default(), DateTime::<Utc>::MAX_UTC, true)];
        let (files, times) = feed(5000, true, pack);
        assert!(files <= 14 && times <= 14.0, "{files} files, {times} times");
    }
}
