//! SYSTEM$LOG. Its events go to the account's event table, or else to the history, whatever becomes of the transaction.

use std::sync::Arc;

use firn_catalog::{Definition, Event, Kind, Object};
use firn_load::BatchWriter;
use firn_syntax::ObjectName;
use firn_types::{Code, Error, OptionValue, Options, Progress, Result, Schema, Setting, SqlType};
use serde_json::json;

use super::table;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::parameters::{EVENT_TABLE, LOG_LEVELS, event_table};
use crate::state::runner::Invocation;
use crate::state::{Outcome, Session, User};

const MOST_MESSAGE_BYTES: usize = 128 << 10;
/// So many wait for the end of the outermost statement.
const MOST_WAITING: usize = 1000;
const DEFAULT_TABLE: &str = "SNOWFLAKE.TELEMETRY.EVENTS";

pub(crate) fn log(run: &Execution, level: &str, message: &str) -> Result<()> {
    let (session, rank) =
        (&*run.session, |name: &str| LOG_LEVELS.iter().position(|own| own.eq_ignore_ascii_case(name)));
    let own = rank(level).filter(|own| LOG_LEVELS[*own] != "OFF");
    let own =
        own.ok_or_else(|| Error::compilation(Code::INVALID_VALUE, "SYSTEM$LOG takes a level from 'trace' to 'fatal'"))?;
    if !run.computes || rank(&session.parameter("LOG_LEVEL")).is_none_or(|least| own < least) {
        return Ok(());
    }
    let resource = json!({
        "db.user": session.user.name,
        "snow.query.id": run.id,
        "snow.session.id": session.id,
        "snow.session.role.primary.name": session.role_name(),
        "snow.database.name": session.database,
        "snow.schema.name": session.schema,
        "snow.warehouse.name": session.warehouse,
        "snow.executable.name": session.task.as_ref().map(|task| &task.record.name[2]),
    });
    let (level, message) =
        (LOG_LEVELS[own].to_owned(), message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)].to_owned());
    let event = Event {
        time: session.account.now(),
        level,
        message,
        user: session.user.id,
        owner: session.hidden_by,
        resource,
    };
    session.events.borrow_mut().push(event);
    if session.events.borrow().len() == MOST_WAITING {
        flush(session, run.progress);
    }
    Ok(())
}

/// A log that cannot be written fails no statement.
pub(crate) fn flush(session: &Session, progress: &Arc<Progress>) {
    let events = session.events.take();
    if events.is_empty() {
        return;
    }
    let appended = append(session, &events).inspect_err(|error| {
        progress.warn(format!("The events went to {DEFAULT_TABLE}, and not to the event table. {}", error.message()))
    });
    if appended != Ok(true) {
        let kept = session.account.with_history(|history| events.iter().try_for_each(|event| history.add_event(event)));
        kept.unwrap_or_else(|error| progress.warn(error.message()));
    }
}

/// Returns false if the account has no event table.
fn append(session: &Session, events: &[Event]) -> Result<bool> {
    let Some(name) = event_table(session)? else { return Ok(false) };
    let name = ObjectName::parse(&name, None).map_err(|_| Error::compilation(Code::NOT_FOUND, "It was dropped."))?;
    let mut own = Session::start(&session.account, User::admin(), session.remote.clone())?;
    own.run_with(Invocation::of("", &Arc::default()), Access::session(), |run| {
        let (object, mut table) = table::open(run, &name, Writing::Append)?;
        let types = |schema: &Schema| schema.columns.iter().map(|column| column.sql_type).collect::<Vec<_>>();
        if !is_event_table(&object) || types(table.schema()) != types(&schema()) {
            return Err(Error::compilation(Code::INVALID_VALUE, format!("'{name}' is no longer an event table.")));
        }
        let mut writer = BatchWriter::new(&table, run.session.limits);
        listing(events).into_rows().batches.try_for_each(|batch| writer.write(&batch?))?;
        let files = writer.finish()?;
        table.append(&files).inspect_err(|_| table.discard(&files)).map(|()| true)
    })
}

pub(crate) fn is_event_table(object: &Object) -> bool {
    matches!(object.definition, Definition::Table { takes_events: true, .. })
}

pub(crate) fn schema() -> Schema {
    listing(&[]).into_rows().columns
}

/// For ALTER ACCOUNT: the same settings, with the id of any event table.
pub(crate) fn resolved(run: &Execution, settings: &Options) -> Result<Options> {
    let mut settings = settings.clone();
    let Some(setting) = settings.remove(EVENT_TABLE) else { return Ok(settings) };
    let (OptionValue::Word(typed) | OptionValue::Text(typed)) = &setting.value else {
        return Err(setting.invalid("a name"));
    };
    let mut stored = DEFAULT_TABLE.to_owned();
    if !typed.eq_ignore_ascii_case(DEFAULT_TABLE) {
        let object = run.object(Kind::Table, &ObjectName::parse(typed, setting.span)?, Privilege::Ownership)?;
        if !is_event_table(&object) {
            return Err(setting.invalid("a table that CREATE EVENT TABLE has made"));
        }
        stored = object.id.to_string();
    }
    settings.set(Setting::new(EVENT_TABLE, OptionValue::Text(stored)));
    Ok(settings)
}

/// SNOWFLAKE.TELEMETRY.EVENTS, of the statements that the session may watch.
pub(crate) fn of_history(session: &Session) -> Result<Outcome> {
    let (mut events, oversight, rights) =
        (session.account.with_history(|history| history.events())?, session.may_watch()?, session.rights()?);
    events.retain(|event| {
        let is_open = event.owner.is_none_or(|owner| rights.has_role(owner));
        oversight.is_total() || (is_open && oversight.covers_user(Some(event.user)))
    });
    Ok(listing(&events))
}

fn listing(events: &[Event]) -> Outcome {
    let (object, none) = (SqlType::Object, |_: &Event| None);
    Listing::of(events)
        .time("TIMESTAMP", SqlType::TIMESTAMP_NTZ, |event| event.time)
        .time("START_TIMESTAMP", SqlType::TIMESTAMP_NTZ, |_| None)
        .time("OBSERVED_TIMESTAMP", SqlType::TIMESTAMP_NTZ, |event| event.time)
        .document("TRACE", object, none)
        .document("RESOURCE", object, none)
        .document("RESOURCE_ATTRIBUTES", object, |event| Some(event.resource.clone()))
        .document("SCOPE", object, |event| Some(json!({ "name": event.resource["snow.executable.name"] })))
        .document("SCOPE_ATTRIBUTES", object, none)
        .fixed("RECORD_TYPE", "LOG")
        .document("RECORD", object, |event| Some(json!({ "severity_text": event.level })))
        .document("RECORD_ATTRIBUTES", object, none)
        .document("VALUE", SqlType::Variant, |event| Some(event.message.as_str().into()))
        .document("EXEMPLARS", SqlType::Array, none)
        .finish()
}
