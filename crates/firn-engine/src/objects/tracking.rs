//! CHANGE_TRACKING, which has a table keep what standard streams and incremental refreshes need.

use firn_catalog::{Object, StreamMode};
use firn_types::{Error, Options, Result, Setting};

use super::{dynamic, snapshot, streams, table, view};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::rights::refusal;

pub(crate) const SETTING: &str = "CHANGE_TRACKING";

pub(crate) fn chosen(options: &Options) -> Result<Option<bool>> {
    options.get(SETTING).map(Setting::boolean).transpose()
}

/// Turns it on if the session owns the table, and says whether it is on.
pub(crate) fn ask_for(run: &Execution, object: &Object) -> Result<bool> {
    if table::newest(run, object)?.is_none_or(|table| table.tracks_changes()) {
        return Ok(true);
    }
    let may = run.session.may(&Access::of(object, Privilege::Ownership))?
        && table::check_writable(run.session, object).is_ok();
    if may { turn(run, object, true).map(|()| true) } else { Ok(false) }
}

pub(crate) fn require(run: &Execution, object: &Object) -> Result<()> {
    if ask_for(run, object)? {
        return Ok(());
    }
    let name =
        if run.session.rights()?.sees(object)? { format!("table '{}'", object.name) } else { "a table".to_owned() };
    Err(refusal(&format!("{SETTING} is off for {name}, and only its owner can turn it on.")))
}

/// ALTER ... SET. For a view, it is that of the tables below.
pub(crate) fn set(run: &Execution, object: &Object, is_on: Option<bool>) -> Result<()> {
    let Some(is_on) = is_on else { return Ok(()) };
    if let Some(stored) = view::stored(run, object)? {
        let tables = if is_on {
            firn_query::tables_of_view(&run.query_context(), &object.name, stored, false)?.0
        } else {
            Vec::new()
        };
        return snapshot::objects_of(run, &tables).iter().try_for_each(|table| require(run, table));
    }
    table::check_writable(run.session, object)?;
    if !is_on && dynamic::of(object).is_some() {
        return Err(Error::unsupported(format!("{SETTING} = FALSE for a dynamic table")));
    }
    turn(run, object, is_on)
}

fn turn(run: &Execution, object: &Object, is_on: bool) -> Result<()> {
    let Some(mut table) = table::open_object(run, object, Writing::Columns)? else { return Ok(()) };
    let is_standard = |stream: &Object| streams::of(stream).mode == StreamMode::Standard;
    if !is_on && let Some(stream) = streams::on(run.session, object)?.into_iter().find(is_standard) {
        let stream = streams::mention(run.session, &stream)?;
        return Err(Error::unsupported(format!("{SETTING} = FALSE while {stream} needs it"))
            .with_hint("Drop the stream first."));
    }
    if !is_on
        && table.tracks_changes()
        && let Some((_, file)) = table.oldest_hold(run.session.catalog.lineage()?)?
    {
        return Err(Error::unsupported(format!("{SETTING} = FALSE while another home has a stream on the table"))
            .with_hint(format!("Drop it there first. If it is gone, delete '{file}'.")));
    }
    table.set_statement(&run.id.to_string());
    let outcome = table.alter_design(|design| {
        design.change_tracking = Some(is_on).filter(|_| is_on || design.change_tracking.is_some());
        Ok(())
    });
    table::pass_on_warnings(run, &mut table);
    outcome
}
