//! What a worker needs of the query engine besides plans.

use std::io::Write;
use std::sync::Arc;

use firn_load::{Decode, Formula};
use firn_table::{Blueprint, Table};
use firn_types::fleet::{Order, reply_with, unpacked};
use firn_types::{Limits, Progress, Result};

use super::PlanCodec;
use crate::execute::Settings;
use crate::formula::Expression;
use crate::rewrite::{Thinned, keep};
use crate::{ClusterKeys, Context};

pub struct Decoder<'a> {
    pub progress: &'a Arc<Progress>,
}

impl Decoder<'_> {
    /// Those who evaluate a formula size its batches.
    fn codec(&self) -> PlanCodec {
        PlanCodec::for_task(Limits { threads: 1, memory: u64::MAX }, self.progress)
    }
}

impl Decode for Decoder<'_> {
    fn table(&self, blueprint: Blueprint) -> Result<Table> {
        let mut table = blueprint.open()?;
        if let keys @ [_, ..] = &table.design().cluster_by[..] {
            let context = Context::detached(self.codec().settings());
            table.sort_by(Arc::new(ClusterKeys::new(&context, table.schema(), keys)?));
        }
        Ok(table)
    }

    fn formula(&self, encoded: &[u8]) -> Result<Arc<dyn Formula>> {
        Expression::decode(encoded, &self.codec())
    }
}

/// Copies what stays of some files that UPDATE, DELETE or MERGE takes rows from.
pub fn perform(order: &Order, machine: Limits, progress: &Arc<Progress>, reply: &mut dyn Write) -> Result<()> {
    let (table, share): (_, Vec<Thinned>) =
        (Decoder { progress }.table(unpacked(&order.setup[..])?)?, unpacked(&order.unit[..])?);
    let kept = keep(&Settings::of_task(machine, progress), &table, &share)?;
    progress.check_cancelled().and_then(|()| reply_with(&kept, reply)).inspect_err(|_| kept.discard(&table))
}
