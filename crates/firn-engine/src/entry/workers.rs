//! What a worker does with a unit.

use std::io::Write;
use std::sync::Arc;

use firn_types::fleet::{JobKind, Order};
use firn_types::{Limits, Progress, Result};

/// Carries out one unit of a job. It needs no home.
pub fn perform(order: &Order, limits: Limits, progress: &Arc<Progress>, reply: &mut dyn Write) -> Result<()> {
    let _cancellation = firn_store::Cancellation::enter(progress);
    let decoder = &firn_query::Decoder { progress };
    match order.kind {
        JobKind::Survey => firn_load::perform_survey(order, progress, reply),
        JobKind::Load => firn_load::perform(order, decoder, limits, progress, reply),
        JobKind::Query => firn_query::perform(order, limits, progress, reply),
        JobKind::Pack => firn_archive::perform(order, decoder, limits, progress, reply),
    }
}
