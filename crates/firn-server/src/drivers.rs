//! What each driver can do. A tool may log in under its own name, so the library below it is told by the User-Agent.

use std::time::{Duration, Instant};

use firn_engine::Binds;
use firn_types::{Code, Error, Result, Setting};

use crate::cells::Form;

/// A driver repeats a PUT at once.
const REPEATS_WITHIN: Duration = Duration::from_secs(60);

/// The default is what is safe for a driver that is not known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abilities {
    /// Whether it is firn's own client.
    pub is_native: bool,
    reads_arrow: bool,
    /// Whether it takes a stage's address as it is given. Others put `https://` in front.
    pub takes_http_endpoint: bool,
    /// How its own parameter for the form of results starts.
    prefix: Option<&'static str>,
}

impl Abilities {
    /// `products` are the name and version of each product that it says it is, the most telling first.
    pub fn of<'a>(mut products: impl Iterator<Item = (&'a str, &'a str)>) -> Abilities {
        let with_arrow = |prefix| Abilities { reads_arrow: true, prefix: Some(prefix), ..Abilities::default() };
        let known = |(name, version): (&str, &str)| {
            let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
            Some(match name.to_ascii_uppercase().as_str() {
                "PYTHONCONNECTOR" => {
                    Abilities { takes_http_endpoint: major >= Some(5), ..with_arrow("PYTHON_CONNECTOR_") }
                }
                "GO" => with_arrow("GO_"),
                "JDBC" => with_arrow("JDBC_"),
                "ODBC" => with_arrow("ODBC_"),
                "JAVASCRIPT" | "FIRN-CONSOLE" => Abilities { takes_http_endpoint: true, ..Abilities::default() },
                _ if name == crate::client::PROGRAM => {
                    Abilities { is_native: true, takes_http_endpoint: true, ..Abilities::default() }
                }
                _ => return None,
            })
        };
        products.find_map(known).unwrap_or_default()
    }

    /// That of a query's rows. A driver that is not known gets Arrow if it asks.
    pub fn form(self, parameters: &[Setting]) -> Form {
        let asked = |prefix: &str| {
            let own = parameters.iter().find(|own| own.name.strip_prefix(prefix) == Some("QUERY_RESULT_FORMAT"));
            Some(own?.keyword()? != "JSON")
        };
        let is_unknown = self.prefix.is_none() && !self.takes_http_endpoint;
        match self.prefix.and_then(asked).or(asked("")) {
            Some(true) if is_unknown => Form::Arrow,
            Some(true) | None if self.reads_arrow => Form::Arrow,
            _ => Form::Json,
        }
    }
}

/// To get a URL for each file, a driver repeats a PUT with that file's name, and leaves out the binds. These are the
/// PUTs whose binds may still be wanted.
#[derive(Default)]
pub(crate) struct BoundPuts(Vec<(String, Binds, Instant)>);

/// A PUT without its file. `None` for any other statement.
fn shape(text: &str) -> Option<String> {
    let (before, path) = text.split_once("file://")?;
    let ends = |c: char| if before.ends_with('\'') { c == '\'' } else { c.is_whitespace() };
    let is_put = before.trim_end_matches('\'').trim_end().to_ascii_uppercase().ends_with("PUT");
    is_put.then(|| format!("{before}{}", path.trim_start_matches(|c| !ends(c))))
}

impl BoundPuts {
    /// Notes the binds of a PUT, or gives those that it lacks.
    pub fn complete(&mut self, text: &str, binds: &Binds) -> Result<Option<Binds>> {
        let Some(shape) = shape(text) else { return Ok(None) };
        self.0.retain(|(.., since)| since.elapsed() < REPEATS_WITHIN);
        if !binds.is_empty() {
            self.0.push((shape, binds.clone(), Instant::now()));
            return Ok(None);
        }
        let mut fitting = self.0.iter().filter(|(known, ..)| *known == shape).map(|(_, binds, _)| binds);
        let first = fitting.next().cloned();
        if fitting.any(|other| first.as_ref().is_some_and(|first| !first.has_same_values(other))) {
            self.0.retain(|(known, ..)| *known != shape);
            return Err(Error::compilation(
                Code::INVALID_VALUE,
                "Two PUTs of this session have different bound stages.",
            )
            .with_hint("Give each a connection of its own, write the stage in the statement, or use TLS."));
        }
        Ok(first)
    }

    /// A driver has all its URLs before it sends a file.
    pub fn forget(&mut self, text: &str, binds: &Binds) {
        let shape = shape(text);
        self.0.retain(|(known, own, _)| Some(known) != shape.as_ref() || !own.has_same_values(binds));
    }
}
