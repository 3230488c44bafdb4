//! Session parameters.

use std::sync::LazyLock;

use chrono_tz::{TZ_VARIANTS, Tz};
use firn_query::Conventions;
use firn_syntax::Identifier;
use firn_types::convert::{BinaryFormat, DateTimeFormat, TextFormats};
use firn_types::{Error, OptionValue, Options, Result, Setting, Span};

use super::outcome::Listing;
use super::{Outcome, Session};

/// Each parameter and its value in a new session.
const SETTABLE: [(&str, &str); 19] = [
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
    ("WEEK_START", "0"),
    ("WEEK_OF_YEAR_POLICY", "0"),
    ("DEFAULT_NULL_ORDERING", "LAST"),
    ("ERROR_ON_NONDETERMINISTIC_MERGE", "TRUE"),
    ("ERROR_ON_NONDETERMINISTIC_UPDATE", "FALSE"),
    ("QUERY_TAG", ""),
    ("USE_CACHED_RESULT", "TRUE"),
    ("FIRN_OPTIMIZER", "TRUE"),
    ("FIRN_BATCH_ROWS", "0"),
];

/// Those that would change results, each with the one value that describes firn.
const FIXED: [(&str, &str); 15] = [
    ("ABORT_DETACHED_QUERY", "FALSE"),
    ("BINARY_OUTPUT_FORMAT", "HEX"),
    ("DATE_OUTPUT_FORMAT", "YYYY-MM-DD"),
    ("QUOTED_IDENTIFIERS_IGNORE_CASE", "FALSE"),
    ("ROWS_PER_RESULTSET", "0"),
    ("STRICT_JSON_OUTPUT", "FALSE"),
    ("TIMESTAMP_DAY_IS_ALWAYS_24H", "FALSE"),
    ("TIMESTAMP_LTZ_OUTPUT_FORMAT", ""),
    ("TIMESTAMP_NTZ_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3"),
    ("TIMESTAMP_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM"),
    ("TIMESTAMP_TYPE_MAPPING", "TIMESTAMP_NTZ"),
    ("TIMESTAMP_TZ_OUTPUT_FORMAT", ""),
    ("TIME_OUTPUT_FORMAT", "HH24:MI:SS"),
    ("TRANSACTION_ABORT_ON_ERROR", "FALSE"),
    ("TWO_DIGIT_CENTURY_START", "1970"),
];

/// How the names start that only a driver reads.
const OF_CLIENTS: [&str; 6] = ["CLIENT_", "GO_", "JDBC_", "JS_", "ODBC_", "PYTHON_"];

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

fn is_known(name: &str) -> bool {
    default(name).is_some() || OF_CLIENTS.iter().any(|start| name.starts_with(start))
}

fn text(value: &OptionValue) -> &str {
    if let OptionValue::Word(text) | OptionValue::Text(text) | OptionValue::Number(text) = value { text } else { "" }
}

/// A parameter as a driver sends it. `None` for a name of the driver's own.
pub fn parameter_from_client(name: &str, value: &str) -> Option<Setting> {
    let name = name.to_ascii_uppercase();
    let value = match value.to_ascii_uppercase() {
        _ if name == "QUERY_TAG" => OptionValue::Text(value.to_owned()),
        word if word == "TRUE" || word == "FALSE" => OptionValue::Word(word),
        digits if digits.parse::<i64>().is_ok() => OptionValue::Number(digits),
        _ => OptionValue::Text(value.to_owned()),
    };
    is_known(&name).then(|| Setting::new(name, value))
}

impl Session {
    /// It is empty for a driver's parameter that is not set.
    pub fn parameter(&self, name: &str) -> String {
        self.parameters.get(name).map(|setting| text(&setting.value)).or(default(name)).unwrap_or_default().to_owned()
    }

    /// Every one that has a value, in name order.
    pub fn parameters(&self) -> Vec<Setting> {
        let unset = SETTABLE.iter().chain(&FIXED).filter(|(name, _)| self.parameters.get(name).is_none());
        let defaults = unset.filter_map(|(name, _)| parameter_from_client(name, default(name)?));
        let mut all: Vec<Setting> = defaults.chain(self.parameters.iter().cloned()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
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

    fn replace_parameters(&mut self, mut all: Options) -> Result<()> {
        let (mut formats, mut conventions) = Default::default();
        all.iter().try_for_each(|setting| apply(&mut formats, &mut conventions, setting))?;
        // Drivers look the zone up by its exact name.
        if all.get("TIMEZONE").is_some() {
            all.set(Setting::new("TIMEZONE", OptionValue::Text(formats.zone.name().into())));
        }
        self.autocommits = all.get("AUTOCOMMIT").map_or(Ok(true), Setting::boolean)?;
        self.optimizes = all.get("FIRN_OPTIMIZER").map_or(Ok(true), Setting::boolean)?;
        (self.parameters, self.formats, self.conventions) = (all, formats, conventions);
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

pub(crate) fn show(session: &Session, is_wanted: impl Fn(&str) -> bool) -> Outcome {
    let mut all = session.parameters();
    all.retain(|setting| is_wanted(&setting.name));
    let is_boolean = |setting: &Setting| matches!(setting.value, OptionValue::Word(_)) && setting.boolean().is_ok();
    let shown =
        |setting: &Setting, value: &str| if is_boolean(setting) { value.to_lowercase() } else { value.to_owned() };
    Listing::of(&all)
        .text("key", |setting| &setting.name)
        .text("value", |setting| shown(setting, text(&setting.value)))
        .text("default", |setting| shown(setting, default(&setting.name).unwrap_or_default()))
        .text("level", |setting| if session.parameters.get(&setting.name).is_some() { "SESSION" } else { "" })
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
    match setting.name.as_str() {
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
