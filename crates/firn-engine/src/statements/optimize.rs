//! OPTIMIZE, and ALTER TABLE ... RECLUSTER.

use firn_catalog::Kind;
use firn_syntax::Optimize;
use firn_types::Result;

use crate::objects::table;
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;

pub(crate) fn run(
    run: &Execution,
    Optimize { table: name, if_exists, condition, is_full, is_dry_run }: &Optimize,
) -> Result<Outcome> {
    if run.session.object_if(*if_exists, Kind::Table, name)?.is_none() {
        return Ok(Outcome::executed());
    }
    let (_, mut table) = match is_dry_run {
        true => table::open_to_read(run, name)?,
        false => table::open(run, name, Writing::Optimize)?,
    };
    let files = match condition {
        Some(condition) => firn_query::files_of_partitions(&run.query_context(), &table, condition)?,
        None => table.data_files()?,
    };
    if *is_dry_run {
        table::make_ready(run, &mut table)?;
        return Ok(Listing::of(&[firn_archive::forecast(&table, files, *is_full, run.session.limits, run.progress)?])
            .optional_text("order", |guess| Some(guess.order.as_ref()?.join(", ")))
            .count("rows", |guess| guess.before.rows)
            .count("files_before", |guess| guess.before.files)
            .count("bytes_before", |guess| guess.before.bytes)
            .count("bytes_after", |guess| guess.after.bytes)
            .finish());
    }
    let memory = run.reserve(run.session.limits.memory)?;
    let manner = firn_archive::Manner { is_full: *is_full, ..Default::default() };
    let done = firn_archive::optimize(&mut table, files, manner, memory.limits, run.progress);
    table::pass_on_warnings(run, &mut table);
    Ok(Listing::of(&[done?])
        .optional_text("order", |done| Some(done.order.as_ref()?.join(", ")))
        .count("partitions", |done| done.partitions)
        .count("rows", |done| done.after.rows)
        .count("files_before", |done| done.before.files)
        .count("files_after", |done| done.after.files)
        .count("bytes_before", |done| done.before.bytes)
        .count("bytes_after", |done| done.after.bytes)
        .finish())
}
