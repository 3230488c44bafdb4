//! Dynamic tables and materialized views. One is an ordinary table, and a query whose rows only a refresh gives it.

use chrono::TimeDelta;
use firn_catalog::{Definition, Dynamic, Kind, Object, ROOT, RefreshState};
use firn_query::{Analysis, Frontier, Refresh};
use firn_syntax::{Content, Create, ObjectKind, ObjectName, parse_query, without_secrets};
use firn_table::Table;
use firn_types::{Code, Error, ErrorKind, OptionValue, Options, Result, Schema, Setting, SqlType};

use super::integration::required;
use super::scope::{self, Found};
use super::{clustering, notification, table};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session, parameters};

const OPTIONS: [&str; 6] =
    ["TARGET_LAG", "SCHEDULER", "WAREHOUSE", "REFRESH_MODE", "INITIALIZE", notification::ON_ERROR];
/// A materialized view is right whatever its lag. This only decides how soon it is quick again.
const LAG_OF_VIEWS: TimeDelta = TimeDelta::seconds(20);
const LAG_SECONDS: std::ops::RangeInclusive<i64> = 1..=366 * 86_400;

pub(crate) fn of(object: &Object) -> Option<&Dynamic> {
    if let Definition::Table { dynamic, .. } = &object.definition { dynamic.as_deref() } else { None }
}

pub(crate) fn of_mut(object: &mut Object) -> Option<&mut Dynamic> {
    if let Definition::Table { dynamic, .. } = &mut object.definition { dynamic.as_deref_mut() } else { None }
}

/// Whether a refresh neither passes through it nor comes to it from another table.
pub(crate) fn stands_alone(object: &Object) -> bool {
    of(object).and_then(|own| Settings::of(own).ok()).is_some_and(|settings| !settings.is_scheduled)
}

pub(crate) fn is_view(object: &Object) -> bool {
    of(object).is_some_and(|dynamic| dynamic.is_view)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Auto,
    Full,
    Incremental,
}

pub(crate) struct Settings {
    /// `None` is DOWNSTREAM.
    pub lag: Option<TimeDelta>,
    /// Otherwise it has no lag, and is refreshed only by name and alone.
    pub is_scheduled: bool,
    pub warehouse: Option<String>,
    pub mode: Mode,
    pub starts_filled: bool,
}

impl Settings {
    pub fn of(Dynamic { options, is_view, .. }: &Dynamic) -> Result<Settings> {
        if *is_view {
            let lag = Some(LAG_OF_VIEWS);
            return Ok(Settings { lag, is_scheduled: true, warehouse: None, mode: Mode::Auto, starts_filled: true });
        }
        let states = [("ENABLE", true), ("DISABLE", false)];
        let is_scheduled = options.get("SCHEDULER").map_or(Ok(true), |state| state.choice(&states))?;
        let modes = [("AUTO", Mode::Auto), ("FULL", Mode::Full), ("INCREMENTAL", Mode::Incremental)];
        let starts = [("ON_CREATE", true), ("ON_SCHEDULE", false)];
        let warehouse = required(options, "WAREHOUSE")?;
        let (OptionValue::Word(name) | OptionValue::Text(name)) = &warehouse.value else {
            return Err(warehouse.invalid("a name"));
        };
        Ok(Settings {
            lag: if is_scheduled { lag(required(options, "TARGET_LAG")?)? } else { None },
            is_scheduled,
            warehouse: Some(ObjectName::parse_as(ObjectKind::Warehouse, name, warehouse.span)?.name),
            mode: options.get("REFRESH_MODE").map_or(Ok(Mode::Auto), |mode| mode.choice(&modes))?,
            starts_filled: options.get("INITIALIZE").map_or(Ok(true), |start| start.choice(&starts))?,
        })
    }
}

const UNITS: [(&str, i64); 4] = [("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)];

fn lag(setting: &Setting) -> Result<Option<TimeDelta>> {
    let text = setting.keyword().unwrap_or_default().trim().to_lowercase();
    let seconds = || {
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let unit = Some(unit.trim()).map(|unit| unit.strip_suffix('s').filter(|stem| !stem.is_empty()).unwrap_or(unit));
        let (_, scale) = UNITS.iter().find(|(name, _)| unit.is_some_and(|unit| name.starts_with(unit)))?;
        count.parse::<i64>().ok()?.checked_mul(*scale).filter(|seconds| LAG_SECONDS.contains(seconds))
    };
    match seconds() {
        None if text != "downstream" => Err(setting.invalid("DOWNSTREAM, or a time from '1 second' to '366 days'")),
        seconds => Ok(seconds.map(TimeDelta::seconds)),
    }
}

fn shown_lag(lag: Option<TimeDelta>) -> String {
    let Some(seconds) = lag.map(|lag| lag.num_seconds()) else { return "DOWNSTREAM".to_owned() };
    let (unit, scale) = UNITS.into_iter().find(|(_, scale)| seconds % scale == 0).unwrap_or(UNITS[3]);
    format!("{} {unit}{}", seconds / scale, if seconds == scale { "" } else { "s" })
}

/// Its options are set afterwards, as ALTER would.
pub(crate) fn define(run: &Execution, create: &Create, result: &Schema) -> Result<Dynamic> {
    let Content::Query { text, .. } = &create.content else { return Err(Error::internal("no query")) };
    if create.columns.iter().any(|own| own.default.is_some() || own.identity.is_some() || own.expression.is_some()) {
        return Err(Error::unsupported("a DEFAULT or a virtual column in a dynamic table"));
    }
    if !create.columns.is_empty() && create.columns.len() != result.columns.len() {
        let message =
            format!("It declares {} column(s), and its query has {}.", create.columns.len(), result.columns.len());
        return Err(Error::compilation(Code::new(2057, "42601"), message).at(create.name.span));
    }
    Ok(Dynamic {
        statement: run.statement_text().to_owned(),
        query: text.clone(),
        columns: result.columns.iter().map(|column| column.name.clone()).collect(),
        declares_types: !create.columns.is_empty(),
        author: run.session.user.id,
        parameters: parameters::of_meaning(run.session),
        is_view: create.kind == ObjectKind::MaterializedView,
        is_secure: create.governance.is_secure,
        ..Dynamic::default()
    })
}

pub(crate) fn is_option(name: &str) -> bool {
    name == "LAG" || OPTIONS.contains(&name)
}

pub(crate) fn set(session: &Session, dynamic: &mut Dynamic, setting: &Setting) -> Result<()> {
    if dynamic.is_view {
        return Err(setting.unknown());
    }
    if setting.name == notification::ON_ERROR {
        notification::chosen(session, setting)?;
    }
    let name = if setting.name == "LAG" { "TARGET_LAG" } else { &setting.name };
    dynamic.options.set(Setting { name: name.to_owned(), ..setting.clone() });
    Ok(())
}

/// Once all of `typed` are set.
pub(crate) fn check(session: &Session, dynamic: &Dynamic, typed: &Options) -> Result<()> {
    let settings = Settings::of(dynamic)?;
    if let Some(lag) = typed.get("TARGET_LAG").filter(|_| !settings.is_scheduled) {
        return Err(lag.invalid("no value while SCHEDULER = DISABLE"));
    }
    let (Some(warehouse), Some(setting)) = (settings.warehouse, typed.get("WAREHOUSE")) else {
        return Ok(());
    };
    let found = session.child(ROOT, Kind::Warehouse, &warehouse).map_err(|error| error.at(setting.span))?;
    session.authorise(&Access::of(&found, Privilege::Usage))
}

/// Binds its query, for `work`. It fails if the query can no longer give the table its rows.
pub(crate) fn with_query<T>(
    run: &Execution,
    object: &Object,
    work: impl FnOnce(&Refresh, Analysis) -> Result<T>,
) -> Result<T> {
    let dynamic = of(object).ok_or_else(|| Error::internal("a table with no query"))?;
    let Found { database, schema, .. } = scope::found(run.session, object.clone())?;
    let (context, query) = (run.query_context(), parse_query(&dynamic.query)?);
    let refresh = Refresh::bind(&context, &object.name, (&query, (database, schema)))?;
    let analysis = refresh.analysis();
    if analysis.columns != dynamic.columns {
        let message = format!("The query of {} now has other columns: {}.", object.name, analysis.columns.join(", "));
        return Err(Error::compilation(Code::new(2057, "42601"), message).with_hint("Create it again."));
    }
    if run.pins.borrow().all.iter().any(|pin| pin.snapshot.is_none()) {
        return Err(Error::unsupported("a stream in the query of a dynamic table or a materialized view"));
    }
    match &analysis.obstacle {
        Some(what) if dynamic.is_view && analysis.varies => {
            Err(Error::unsupported(format!("a materialized view that has {what}")))
        }
        Some(what) if Settings::of(dynamic)?.mode == Mode::Incremental => {
            Err(Error::unsupported(format!("REFRESH_MODE = INCREMENTAL for a query that has {what}"))
                .with_hint("Use AUTO or FULL."))
        }
        _ => work(&refresh, analysis),
    }
}

/// Lengthens text with its source's. It fails if a column has another type by now, which a cast would hide.
pub(crate) fn follow_types(object: &Object, table: &mut Table, types: &[Option<SqlType>]) -> Result<()> {
    if of(object).is_none_or(|own| own.declares_types) {
        return Ok(());
    }
    table.alter_schema(|schema| {
        for (column, now) in schema.columns.iter_mut().zip(types) {
            match (column.sql_type, now.unwrap_or(column.sql_type)) {
                (
                    SqlType::Varchar { length, collation },
                    now @ SqlType::Varchar { length: longer, collation: same },
                ) if collation == same => {
                    // Text of unknown length is stored with the usual one.
                    if longer > length && column.sql_type != SqlType::VARCHAR.with_collation(same) {
                        column.sql_type = now;
                    }
                }
                (SqlType::Number { precision, scale }, SqlType::Number { precision: fewer, scale: same })
                    if fewer <= precision && scale == same => {}
                (then, now) if then == now => {}
                (then, now) => {
                    let message =
                        format!("The query of {} now gives {now} for {}, which is {then}.", object.name, column.name);
                    return Err(Error::compilation(Code::new(2057, "42601"), message).with_hint("Create it again."));
                }
            }
        }
        Ok(())
    })
}

/// What the rows of `table` were worked out from. `None` if that is not known, as after a crash in mid-refresh.
pub(crate) fn frontier(state: &RefreshState, table: &Table) -> Option<Frontier> {
    let since = table.changes(state.version.filter(|version| *version <= table.version())?, table.version()).ok()?;
    let is_untouched = since.files.is_empty() && !since.has_lost_ids;
    is_untouched.then(|| Frontier { fingerprint: state.fingerprint, versions: state.sources.clone() })
}

pub(crate) fn check_is_ordinary(object: &Object) -> Result<()> {
    let Some(dynamic) = of(object) else { return Ok(()) };
    let kind = if dynamic.is_view { "materialized view" } else { "dynamic table" };
    Err(Error::compilation(Code::UNSUPPORTED, format!("'{}' is a {kind}, which only its query changes.", object.name)))
}

/// Before its rows are read.
pub(crate) fn check_is_filled(session: &Session, object: &Object) -> Result<()> {
    if of(object).is_none() || session.catalog.refresh_state(object.id)?.data_time.is_some() {
        return Ok(());
    }
    let message = format!("Dynamic table '{}' is not initialized.", object.name);
    Err(Error::new(ErrorKind::Statement, Code::new(91926, "55000"), message)
        .with_hint("Run ALTER DYNAMIC TABLE ... REFRESH."))
}

struct Shown<'a> {
    table: table::ShownTable<'a>,
    dynamic: &'a Dynamic,
    settings: Settings,
    state: RefreshState,
}

/// SHOW DYNAMIC TABLES and SHOW MATERIALIZED VIEWS.
pub(crate) fn show(run: &Execution, found: &[Found]) -> Result<Outcome> {
    let mut rows = Vec::new();
    for (found, dynamic) in found.iter().filter_map(|found| Some((found, of(&found.object)?))) {
        let mut state = run.session.catalog.refresh_state(found.object.id)?;
        // An error may quote a value of a table that only the owner reads.
        if !run.session.may(&Access::of(&found.object, Privilege::Monitor))? {
            state.error = None;
            state.full_because.iter_mut().for_each(String::clear);
        }
        rows.push(Shown { table: table::inspect(run, found)?, dynamic, settings: Settings::of(dynamic)?, state });
    }
    Ok(Listing::of(&rows)
        .instant("created_on", |own| own.table.found.object.created_on)
        .text("name", |own| &own.table.found.object.name)
        .fixed("reserved", "")
        .text("database_name", |own| &own.table.found.database)
        .text("schema_name", |own| &own.table.found.schema)
        .text("cluster_by", |own| {
            own.table.design.as_ref().map(|design| clustering::shown(&design.cluster_by)).unwrap_or_default()
        })
        .count("rows", |own| own.table.rows)
        .count("bytes", |own| own.table.bytes)
        .text("owner", |own| &own.table.found.owner)
        .optional_text("target_lag", |own| own.settings.is_scheduled.then(|| shown_lag(own.settings.lag)))
        .text("scheduler", |own| if own.settings.is_scheduled { "ENABLE" } else { "DISABLE" })
        .text("refresh_mode", |own| match own.settings.mode == Mode::Full || own.state.full_because.is_some() {
            true => "FULL",
            false => "INCREMENTAL",
        })
        .optional_text("refresh_mode_reason", |own| own.state.full_because.as_ref().filter(|why| !why.is_empty()))
        .optional_text("warehouse", |own| own.settings.warehouse.as_ref())
        .text("comment", |own| own.table.found.comment())
        .text("text", |own| shown_text(own.table.found, own.dynamic).unwrap_or_default())
        .text("automatic_clustering", |own| if own.table.reclusters() { "ON" } else { "OFF" })
        .text("scheduling_state", |own| if own.dynamic.suspended_on.is_some() { "SUSPENDED" } else { "ACTIVE" })
        .instant("last_suspended_on", |own| own.dynamic.suspended_on)
        .boolean("is_secure", |own| own.dynamic.is_secure)
        .boolean("is_replica", |_| false)
        .instant("data_timestamp", |own| own.state.data_time)
        .fixed("owner_role_type", "ROLE")
        .optional_text("last_error", |own| own.state.error.as_ref().map(Error::with_its_hint))
        .finish())
}

pub(crate) fn shown_text(found: &Found, dynamic: &Dynamic) -> Option<String> {
    match found.is_owned {
        true => Some(dynamic.statement.clone()),
        false => (!dynamic.is_secure).then(|| without_secrets(&dynamic.statement)),
    }
}
