//! Parameters: a session's own, over its user's, over the account's.

use std::sync::LazyLock;

use chrono_tz::{TZ_VARIANTS, Tz};
use firn_catalog::{Definition, Object};
use firn_query::Conventions;
use firn_syntax::Identifier;
use firn_types::convert::{BinaryFormat, DateTimeFormat, OutputFormats, TextFormats};
use firn_types::{Error, OptionValue, Options, Result, Setting, Span, Zone};

use super::outcome::Listing;
use super::settings::{self, Settings};
use super::{Outcome, Session, monitor};

/// Each parameter and its value in a new session.
const SETTABLE: [(&str, &str); 28] = [
    ("AUTOCOMMIT", "TRUE"),
    ("LOCK_TIMEOUT", "43200"),
    ("STATEMENT_TIMEOUT_IN_SECONDS", "0"),
    ("STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "0"),
    ("MULTI_STATEMENT_COUNT", "1"),
    ("TIMEZONE", "UTC"),
    ("DATE_INPUT_FORMAT", "AUTO"),
    ("TIME_INPUT_FORMAT", "AUTO"),
    ("TIMESTAMP_INPUT_FORMAT", "AUTO"),
    ("BINARY_INPUT_FORMAT", "HEX"),
    ("DATE_OUTPUT_FORMAT", "YYYY-MM-DD"),
    ("TIME_OUTPUT_FORMAT", "HH24:MI:SS"),
    ("TIMESTAMP_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM"),
    ("TIMESTAMP_NTZ_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3"),
    ("TIMESTAMP_LTZ_OUTPUT_FORMAT", ""),
    ("TIMESTAMP_TZ_OUTPUT_FORMAT", ""),
    ("BINARY_OUTPUT_FORMAT", "HEX"),
    ("TIMESTAMP_TYPE_MAPPING", "TIMESTAMP_NTZ"),
    ("WEEK_START", "0"),
    ("WEEK_OF_YEAR_POLICY", "0"),
    ("DEFAULT_NULL_ORDERING", "LAST"),
    ("ERROR_ON_NONDETERMINISTIC_MERGE", "TRUE"),
    ("ERROR_ON_NONDETERMINISTIC_UPDATE", "FALSE"),
    ("QUERY_TAG", ""),
    ("LOG_LEVEL", "OFF"),
    ("USE_CACHED_RESULT", "TRUE"),
    ("FIRN_OPTIMIZER", "TRUE"),
    ("FIRN_BATCH_ROWS", "0"),
];

/// Those that would change results, each with the one value that describes firn.
const FIXED: [(&str, &str); 7] = [
    ("ABORT_DETACHED_QUERY", "FALSE"),
    ("QUOTED_IDENTIFIERS_IGNORE_CASE", "FALSE"),
    ("ROWS_PER_RESULTSET", "0"),
    ("STRICT_JSON_OUTPUT", "FALSE"),
    ("TIMESTAMP_DAY_IS_ALWAYS_24H", "FALSE"),
    ("TRANSACTION_ABORT_ON_ERROR", "FALSE"),
    ("TWO_DIGIT_CENTURY_START", "1970"),
];

pub(crate) const LOG_LEVELS: [&str; 7] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF"];
/// Only the account has it.
pub(crate) const EVENT_TABLE: &str = "EVENT_TABLE";

/// No user or account can have these. Tasks, pipes and `firn load` count on their defaults.
const OF_SESSIONS: [&str; 4] = ["AUTOCOMMIT", "MULTI_STATEMENT_COUNT", "FIRN_OPTIMIZER", "FIRN_BATCH_ROWS"];

/// What a session has from its account and its user, which its own settings override.
#[derive(Clone, Default)]
pub(crate) struct Inherited {
    account: Options,
    user: Options,
    /// The name of the account's resource monitor.
    pub monitor: Option<String>,
}

/// How the names start that only a driver or the protocol reads, or that change no result.
#[rustfmt::skip]
const OF_CLIENTS: [&str; 16] = [
    "_PLAN_UUID", "CACHE_RESULT_TEMP_TABLE", "CLIENT_", "DOTNET_", "GO_", "JDBC_", "JS_", "ODBC_", "PYTHON_", "SNOWPARK_", "QUERY_RESULT_FORMAT", "QUERY_CONTEXT_CACHE_SIZE",
    "ENABLE_STAGE_S3_PRIVATELINK", "METRIC_LEVEL", "SERVICE_NAME", "VALIDATE_DEFAULT_PARAMETERS",
];

fn is_of_account(name: &str) -> bool {
    name == EVENT_TABLE || name == monitor::SETTING || settings::default(name).is_some()
}

/// FIRN_BATCH_ROWS in a new session. A debug build takes it from the environment, for tests.
pub(crate) static BATCH_ROWS: LazyLock<usize> = LazyLock::new(|| {
    let given = std::env::var("FIRN_BATCH_ROWS").ok().filter(|_| cfg!(debug_assertions));
    given.and_then(|rows| rows.parse().ok()).unwrap_or(0)
});

fn default(name: &str) -> Option<&'static str> {
    static BATCH_ROWS_TEXT: LazyLock<String> = LazyLock::new(|| BATCH_ROWS.to_string());
    if name == "FIRN_BATCH_ROWS" {
        return Some(&BATCH_ROWS_TEXT);
    }
    SETTABLE.iter().chain(&FIXED).find(|(known, _)| *known == name).map(|(_, value)| *value)
}

pub(crate) fn is_known(name: &str) -> bool {
    default(name).is_some() || OF_CLIENTS.iter().any(|start| name.starts_with(start))
}

fn text(value: &OptionValue) -> &str {
    if let OptionValue::Word(text) | OptionValue::Text(text) | OptionValue::Number(text) = value { text } else { "" }
}

/// A parameter as a driver sends it.
pub fn parameter_from_client(name: &str, value: &str) -> Setting {
    let name = name.to_ascii_uppercase();
    let value = match value.to_ascii_uppercase() {
        _ if name == "QUERY_TAG" => OptionValue::Text(value.to_owned()),
        word if word == "TRUE" || word == "FALSE" => OptionValue::Word(word),
        digits if digits.parse::<i64>().is_ok() => OptionValue::Number(digits),
        _ => OptionValue::Text(value.to_owned()),
    };
    Setting::new(name, value)
}

impl Session {
    /// The setting that holds, and the level at which it was made.
    fn setting(&self, name: &str) -> Option<(&Setting, &'static str)> {
        let levels =
            [(&self.parameters, "SESSION"), (&self.inherited.user, "USER"), (&self.inherited.account, "ACCOUNT")];
        levels.into_iter().find_map(|(options, level)| Some((options.get(name)?, level)))
    }

    /// It is empty for a driver's parameter that is not set.
    pub fn parameter(&self, name: &str) -> String {
        self.setting(name).map(|(setting, _)| text(&setting.value)).or(default(name)).unwrap_or_default().to_owned()
    }

    /// Every one that has a value, in name order.
    pub fn parameters(&self) -> Vec<Setting> {
        let mut all = with_defaults([&self.inherited.account, &self.inherited.user, &self.parameters]);
        // Drivers look the zone up by its exact name.
        let zone = all.iter_mut().filter(|setting| setting.name == "TIMEZONE");
        zone.for_each(|setting| setting.value = OptionValue::Text(self.formats.zone.name().into()));
        all
    }

    /// The output formats that the session itself has set, and not its user or the account.
    pub fn own_output_formats(&self) -> Result<OutputFormats> {
        let (mut formats, mut conventions) = (TextFormats::default(), Conventions::default());
        self.parameters.iter().try_for_each(|setting| apply(&mut formats, &mut conventions, setting))?;
        Ok(formats.output)
    }

    /// Takes up the parameters of the account and of the user, as they are now.
    pub(crate) fn inherit_parameters(&mut self) -> Result<()> {
        let user = self.catalog.get(self.user.id)?.map(|user| of_user(&user)).unwrap_or_default();
        let all = self.catalog.account_parameters()?;
        let account = all.iter().filter(|setting| !is_of_account(&setting.name)).cloned().collect();
        self.inherited = Inherited { account, user, monitor: monitor::name_in(&all) };
        self.replace_parameters(self.parameters.clone())
    }

    /// Sets all of them or none.
    pub fn set_parameters(&mut self, options: &Options) -> Result<()> {
        let mut all = self.parameters.clone();
        options.iter().for_each(|setting| all.set(setting.clone()));
        self.replace_parameters(all)
    }

    pub(crate) fn unset_parameters(&mut self, names: &[Identifier]) -> Result<()> {
        let mut all = self.parameters.clone();
        for Identifier { name, span } in names {
            if all.remove(name).is_none() && !is_known(name) {
                return Err(unsupported(name, Some(*span)));
            }
        }
        self.replace_parameters(all)
    }

    pub(crate) fn replace_parameters(&mut self, own: Options) -> Result<()> {
        let (mut formats, mut conventions) = Default::default();
        let levels = [&self.inherited.account, &self.inherited.user, &own];
        levels
            .into_iter()
            .flat_map(Options::iter)
            .try_for_each(|setting| apply(&mut formats, &mut conventions, setting))?;
        self.autocommits = own.get("AUTOCOMMIT").map_or(Ok(true), Setting::boolean)?;
        self.optimizes = own.get("FIRN_OPTIMIZER").map_or(Ok(true), Setting::boolean)?;
        (self.parameters, self.formats, self.conventions) = (own, formats, conventions);
        self.batch_rows = self.parameter("FIRN_BATCH_ROWS").parse().unwrap_or(0);
        self.locks.timeout = std::time::Duration::from_secs(self.parameter("LOCK_TIMEOUT").parse().unwrap_or(u64::MAX));
        Ok(())
    }

    pub(crate) fn with_parameters<T>(
        &mut self,
        options: &Options,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        if options.is_empty() {
            return work(self);
        }
        let before = self.parameters.clone();
        self.set_parameters(options)?;
        let (outcome, mut after) = (work(self), self.parameters.clone());
        for name in options.iter().map(|setting| &setting.name) {
            after.remove(name);
            before.get(name).into_iter().for_each(|setting| after.set(setting.clone()));
        }
        self.replace_parameters(after).and(outcome)
    }
}

/// The values that the session has of those that decide what a query gives.
pub(crate) fn of_meaning(session: &Session) -> Options {
    let decides = |name: &str| {
        name.ends_with("_FORMAT")
            || name.starts_with("WEEK_")
            || ["TIMEZONE", "TIMESTAMP_TYPE_MAPPING", "DEFAULT_NULL_ORDERING"].contains(&name)
    };
    let names = SETTABLE.iter().map(|(name, _)| *name).filter(|name| decides(name));
    names.filter_map(|name| Some(session.setting(name)?.0.clone())).collect()
}

/// Each of `levels` overrides those before it.
fn with_defaults<'a>(levels: impl IntoIterator<Item = &'a Options>) -> Vec<Setting> {
    let defaults =
        SETTABLE.iter().chain(&FIXED).filter_map(|(name, _)| Some(parameter_from_client(name, default(name)?)));
    let all: Options = defaults.chain(levels.into_iter().flat_map(|options| options.iter().cloned())).collect();
    let mut all: Vec<Setting> = all.iter().cloned().collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

fn of_user(user: &Object) -> Options {
    let Definition::User { options, .. } = &user.definition else { return Options::default() };
    options.iter().filter(|setting| is_known(&setting.name)).cloned().collect()
}

pub(crate) fn show(session: &Session, is_wanted: impl Fn(&str) -> bool) -> Outcome {
    listing(session.parameters(), is_wanted, |name| session.setting(name).map_or("", |(_, level)| level))
}

/// Those of the account, or of a user in it.
pub(crate) fn show_stored(
    session: &Session,
    user: Option<&Object>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Outcome> {
    let (mut account, user) = (session.catalog.account_parameters()?, user.map(of_user).unwrap_or_default());
    if let Some(name) = event_table(session)? {
        account.set(Setting::new(EVENT_TABLE, OptionValue::Text(name)));
    }
    let level =
        |name: &str| user.get(name).map(|_| "USER").or(account.get(name).map(|_| "ACCOUNT")).unwrap_or_default();
    let of_tables: Options = settings::ALL.iter().map(|(name, value)| parameter_from_client(name, value)).collect();
    Ok(listing(with_defaults([&of_tables, &account, &user]), is_wanted, level))
}

/// Those of a table, or for the tables inside a schema or a database. `own` are kept elsewhere.
pub(crate) fn show_settings(
    found: &Settings,
    own: &[(Setting, &'static str)],
    is_wanted: impl Fn(&str) -> bool,
) -> Outcome {
    let inherited = settings::ALL.iter().map(|(name, _)| found.value(name));
    let all: Options = inherited.chain(own.iter().map(|(setting, _)| setting.clone())).collect();
    let mut all: Vec<Setting> = all.iter().cloned().collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    let level = |name: &str| match own.iter().find(|(setting, _)| setting.name == name) {
        Some((_, level)) => *level,
        None => found.find(name).map_or("", |(_, level)| level),
    };
    listing(all, is_wanted, level)
}

/// The full name of the account's event table, or an empty one if it is gone. The parameter has its id, so that no other
/// table can take its place.
pub(crate) fn event_table(session: &Session) -> Result<Option<String>> {
    let id = session.catalog.account_parameters()?.get(EVENT_TABLE).and_then(|own| text(&own.value).parse().ok());
    let name = |id| session.catalog.get(id)?.map_or(Ok(String::new()), |own| session.qualified(own.parent, &own.name));
    id.map(name).transpose()
}

/// ALTER ACCOUNT SET and UNSET. Other sessions keep what they began with.
pub(crate) fn alter_account(session: &mut Session, set: &Options, unset: &[Identifier]) -> Result<()> {
    set.iter().filter(|setting| !is_of_account(&setting.name)).try_for_each(check_stored)?;
    set.iter().filter(|own| settings::default(&own.name).is_some()).try_for_each(|own| settings::check(own, None))?;
    if let Some(Identifier { name, span }) =
        unset.iter().find(|unset| !is_known(&unset.name) && !is_of_account(&unset.name))
    {
        return Err(unsupported(name, Some(*span)));
    }
    session.catalog.write(|catalog| {
        set.iter().try_for_each(|setting| catalog.set_account_parameter(setting))?;
        unset.iter().try_for_each(|unset| catalog.unset_account_parameter(&unset.name))
    })?;
    session.account.note_change(firn_catalog::ROOT, false);
    session.inherit_parameters()
}

/// Fails if a user or the account cannot have it.
pub(crate) fn check_stored(setting: &Setting) -> Result<()> {
    if OF_SESSIONS.contains(&setting.name.as_str()) {
        let error = Error::unsupported(format!("{} for a user or the account", setting.name));
        return Err(error.with_hint("Set it with ALTER SESSION.").at(setting.span));
    }
    apply(&mut TextFormats::default(), &mut Conventions::default(), setting)
}

fn listing(mut all: Vec<Setting>, is_wanted: impl Fn(&str) -> bool, level: impl Fn(&str) -> &'static str) -> Outcome {
    all.retain(|setting| is_wanted(&setting.name));
    let is_boolean = |setting: &Setting| matches!(setting.value, OptionValue::Word(_)) && setting.boolean().is_ok();
    let shown =
        |setting: &Setting, value: &str| if is_boolean(setting) { value.to_lowercase() } else { value.to_owned() };
    Listing::of(&all)
        .text("key", |setting| &setting.name)
        .text("value", |setting| shown(setting, text(&setting.value)))
        .text("default", |setting| {
            shown(setting, default(&setting.name).or(settings::default(&setting.name)).unwrap_or_default())
        })
        .text("level", |setting| level(&setting.name))
        .fixed("description", "")
        .text("type", |setting| match setting.value {
            OptionValue::Number(_) => "NUMBER",
            _ if is_boolean(setting) => "BOOLEAN",
            _ => "STRING",
        })
        .finish()
}

fn apply(formats: &mut TextFormats, conventions: &mut Conventions, setting: &Setting) -> Result<()> {
    let up_to = |most: u8| {
        let number = text(&setting.value).parse().ok().filter(|number| *number <= most);
        number.ok_or_else(|| setting.invalid(format!("a number from 0 to {most}")))
    };
    let date_time_format = || match setting.keyword().as_deref() {
        Some("AUTO") => Ok(DateTimeFormat::default()),
        _ => setting.text().map(DateTimeFormat::new),
    };
    // The default, however it is spelled, is the one under which an unload adds the digits that a value needs.
    let is_default = default(&setting.name).is_some_and(|usual| usual.eq_ignore_ascii_case(text(&setting.value)));
    let output_format = || {
        if is_default || text(&setting.value).is_empty() { Ok(DateTimeFormat::default()) } else { date_time_format() }
    };
    let of_kind = || (!text(&setting.value).is_empty()).then(output_format).transpose();
    match setting.name.as_str() {
        "DATE_OUTPUT_FORMAT" => formats.output.date = output_format()?,
        "TIME_OUTPUT_FORMAT" => formats.output.time = output_format()?,
        "TIMESTAMP_OUTPUT_FORMAT" => formats.output.timestamp = output_format()?,
        "TIMESTAMP_NTZ_OUTPUT_FORMAT" => formats.output.ntz = Some(of_kind()?),
        "TIMESTAMP_LTZ_OUTPUT_FORMAT" => formats.output.ltz = of_kind()?,
        "TIMESTAMP_TZ_OUTPUT_FORMAT" => formats.output.tz = of_kind()?,
        "BINARY_OUTPUT_FORMAT" => formats.output.binary = setting.choice(&BinaryFormat::NAMES[..2])?,
        "TIMESTAMP_TYPE_MAPPING" => {
            let kinds = [("TIMESTAMP_NTZ", Zone::Ntz), ("TIMESTAMP_LTZ", Zone::Ltz), ("TIMESTAMP_TZ", Zone::Tz)];
            conventions.timestamps = setting.choice(&kinds)?;
        }
        "TIMEZONE" => formats.zone = zone(setting)?,
        "DATE_INPUT_FORMAT" => formats.date = date_time_format()?,
        "TIME_INPUT_FORMAT" => formats.time = date_time_format()?,
        "TIMESTAMP_INPUT_FORMAT" => formats.timestamp = date_time_format()?,
        "BINARY_INPUT_FORMAT" => formats.binary = setting.choice(&BinaryFormat::NAMES)?,
        "WEEK_START" => conventions.weeks.start = up_to(7)?,
        "WEEK_OF_YEAR_POLICY" => conventions.weeks.count_from_new_year = up_to(1)? == 1,
        "DEFAULT_NULL_ORDERING" => conventions.nulls_are_least = setting.choice(&[("FIRST", true), ("LAST", false)])?,
        "ERROR_ON_NONDETERMINISTIC_MERGE" => conventions.merges_any_match = !setting.boolean()?,
        "ERROR_ON_NONDETERMINISTIC_UPDATE" => conventions.updates_one_match = setting.boolean()?,
        "QUERY_TAG" => drop(setting.text()?),
        name if name.ends_with("QUERY_RESULT_FORMAT") => {
            setting.choice(&["ARROW", "ARROW_FORCE", "JSON"].map(|form| (form, ())))?
        }
        "LOG_LEVEL" => setting.choice(&LOG_LEVELS.map(|level| (level, ())))?,
        "AUTOCOMMIT" | "USE_CACHED_RESULT" | "FIRN_OPTIMIZER" => drop(setting.boolean()?),
        name if SETTABLE.iter().any(|(known, _)| *known == name) => drop(setting.count()?),
        name if default(name).is_some_and(|only| !text(&setting.value).eq_ignore_ascii_case(only)) => {
            return Err(Error::unsupported(format!("session parameter {name} = {}", setting.value)).at(setting.span));
        }
        name if is_known(name) => {}
        other => return Err(unsupported(other, setting.span)),
    }
    Ok(())
}

/// Fails if a session could not take these.
pub(crate) fn check(options: &Options) -> Result<()> {
    options.iter().try_for_each(|setting| apply(&mut TextFormats::default(), &mut Conventions::default(), setting))
}

pub(crate) fn zone_named(name: &str) -> Option<Tz> {
    TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name)).copied()
}

fn zone(setting: &Setting) -> Result<Tz> {
    zone_named(&setting.keyword().unwrap_or_default())
        .ok_or_else(|| setting.invalid("the name of a time zone, such as 'UTC' or 'Europe/Oslo'"))
}

fn unsupported(name: &str, span: Option<Span>) -> Error {
    let known = SETTABLE.map(|(name, _)| name).join(", ");
    Error::unsupported(format!("session parameter {name}")).with_hint(format!("The parameters are {known}.")).at(span)
}
