//! Packs on a warehouse's workers. A unit is a partition, or for a large one a range of its sorted rows.
//!
//! One worker first searches a sample for the order, and for keys that cut it into even ranges. The unit for a range
//! reads the whole partition and keeps its own rows, which costs far less than sorting and encoding them.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use firn_load::Decode;
use firn_table::{Blueprint, Table, Totals};
use firn_types::fleet::{Fleet, Job, JobKind, Next, Order, packed, reply_with, unpacked};
use firn_types::{DataFile, Limits, Progress, Result};
use serde::{Deserialize, Serialize};

use crate::pack::{Outlet, Packer, failed_check, on_threads};
use crate::ranges::{KeyRange, Keys};
use crate::source::{OnLoss, Portable, Source};

/// Each range reads its whole partition, so more would spend more on that than they save.
const MOST_RANGES: u64 = 16;
const SAMPLED_GROUPS: usize = 16;

#[derive(Serialize, Deserialize)]
struct Setup {
    table: Blueprint,
    order_by: Vec<usize>,
    level: i32,
    order: Option<Vec<usize>>,
    storage_class: Option<String>,
    refuses_loss: bool,
}

#[derive(Serialize, Deserialize)]
enum Task {
    /// Replies with the order, and the first key of each range but the first.
    Survey { ranges: usize },
    /// Replies with the new files.
    Pack(Option<KeyRange>),
}

/// Gives `take` the new files of each partition, once all are written and checked. The first chooses the order.
pub(crate) fn pack_all(
    fleet: &dyn Fleet,
    packer: &mut Packer<'_>,
    partitions: &[&[Source]],
    outlet: &Outlet<'_>,
    take: &mut dyn FnMut(usize, Vec<DataFile>) -> Result<()>,
) -> Result<()> {
    let (progress, table) = (packer.progress, outlet.table);
    let portable = |sources: &&[Source]| sources.iter().map(|source| source.portable(fleet)).collect();
    let sent: Vec<Vec<Portable>> = partitions.iter().map(portable).collect::<Result<_>>()?;
    let mut setup = Setup {
        table: table.blueprint(fleet)?,
        order_by: packer.order_by.clone(),
        level: packer.effort.zstd_level,
        order: packer.order.clone(),
        storage_class: outlet.storage_class.map(str::to_owned),
        refuses_loss: matches!(packer.on_loss, OnLoss::Refuse),
    };
    let rows: Vec<u64> = partitions.iter().map(|sources| sources.iter().map(|source| source.rows).sum()).collect();
    let share = rows.iter().sum::<u64>().div_ceil(fleet.threads().max(1) as u64).max(1);
    let ranges = |partition: usize| ((rows[partition] + share / 2) / share).clamp(1, MOST_RANGES) as usize;

    let mut starts = vec![Vec::new(); partitions.len()];
    let others: Vec<usize> = (1..partitions.len()).filter(|partition| ranges(*partition) > 1).collect();
    for surveyed in [vec![0], others] {
        let units: Vec<_> = surveyed.iter().map(|at| (&sent[*at], Task::Survey { ranges: ranges(*at) })).collect();
        for (at, (order, keys)) in surveyed.iter().zip(fleet.map(JobKind::Pack, &setup, &units, progress)?) {
            (setup.order, starts[*at]) = (Some(order), keys);
        }
    }
    packer.order.clone_from(&setup.order);

    let of_partition =
        |(at, starts): (usize, &Vec<Vec<u8>>)| KeyRange::between(starts).into_iter().map(move |range| (at, range));
    let units: Vec<(usize, Option<KeyRange>)> = starts.iter().enumerate().flat_map(of_partition).collect();
    let unit = |index: usize| packed(&(&sent[units[index].0], Task::Pack(units[index].1.clone())));
    let job = Job { kind: JobKind::Pack, setup: packed(&setup)?, units: units.len(), unit: &unit };
    let mut written: Vec<Vec<(usize, Vec<DataFile>)>> = vec![Vec::new(); partitions.len()];
    let outcome = fleet.run(&job, progress, &mut |index, reply| {
        let at = units[index].0;
        written[at].push((index, unpacked(reply)?));
        if written[at].len() > starts[at].len() {
            written[at].sort_by_key(|(index, _)| *index);
            let files: Vec<DataFile> = written[at].drain(..).flat_map(|(_, files)| files).collect();
            // Each unit has checked its own rows. This shows that the ranges left none out.
            if let found = Totals::of(&files).rows
                && found != rows[at]
            {
                table.discard(&files);
                return Err(failed_check(&format!("they have {found} rows, and the source has {}", rows[at])));
            }
            take(at, files)?;
        }
        Ok(Next::GoOn)
    });
    outcome.inspect_err(|_| written.iter().flatten().for_each(|(_, files)| table.discard(files)))
}

pub fn perform(
    order: &Order,
    decoder: &dyn Decode,
    machine: Limits,
    progress: &Progress,
    reply: &mut dyn Write,
) -> Result<()> {
    let (setup, (sent, task)): (Setup, (Vec<Portable>, Task)) =
        (unpacked(&order.setup[..])?, unpacked(&order.unit[..])?);
    let table: &Arc<Table> = &Arc::new(decoder.table(setup.table)?);
    let mut sources = sent.into_iter().map(Portable::open).collect::<Result<Vec<_>>>()?;
    // All other units wait for a survey.
    let limits = if matches!(task, Task::Survey { .. }) { machine } else { machine.for_one_thread() };
    let keys = (table.sort_keys(), &setup.order_by[..]);
    let mut packer = Packer::new((table.schema(), table.design()), keys, setup.level, limits, progress);
    packer.order = setup.order;
    if setup.refuses_loss {
        packer.on_loss = OnLoss::Refuse;
    }
    match task {
        Task::Survey { ranges } => {
            let groups: usize = sources.iter().map(|source| source.groups).sum();
            Source::thin(&mut sources, (groups / SAMPLED_GROUPS.max(4 * ranges)).max(1));
            let found = on_threads(limits, || {
                let (sample, _) = packer.hold(&sources)?;
                let order = packer.choose_order(&sample)?;
                let is_cut = ranges > 1 && !order.is_empty() && sample.rows() > 0;
                Ok((if is_cut { Keys::starts(&sample, &order, ranges)? } else { Vec::new() }, order))
            });
            found.and_then(|(starts, order)| reply_with(&(order, starts), reply))
        }
        Task::Pack(range) => {
            let shares = range.as_ref().map_or(1, |range| range.shares);
            packer.range = range;
            let outlet = Outlet { table, storage_class: setup.storage_class.as_deref() };
            let files = on_threads(limits, || packer.pack(&sources, &outlet))?;
            progress.bytes_done.store(progress.bytes_done.load(Relaxed) / shares, Relaxed);
            progress.check_cancelled().and_then(|()| reply_with(&files, reply)).inspect_err(|_| table.discard(&files))
        }
    }
}
