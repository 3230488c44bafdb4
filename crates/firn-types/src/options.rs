//! `NAME = value` lists, as the parser reads them and the catalog stores them. Whoever uses a list gives it meaning.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result, Span};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OptionValue {
    /// A bare word in upper case, such as `TRUE` or `GZIP`, or an object name as it would be typed.
    Word(String),
    /// A string literal, with its escapes decoded.
    Text(String),
    /// A number as it was typed, sign included.
    Number(String),
    /// `(value, ...)`, and also `()`.
    List(Vec<OptionValue>),
    /// `(NAME = value ...)`.
    Nested(Options),
}

impl fmt::Display for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            OptionValue::Word(word) | OptionValue::Number(word) => f.write_str(word),
            OptionValue::Text(text) => write!(f, "'{text}'"),
            OptionValue::List(items) => {
                write!(f, "({})", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            // Nested lists may hold credentials, which no message shows.
            OptionValue::Nested(_) => f.write_str("(...)"),
        }
    }
}

/// One `NAME = value`. The name is in upper case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: OptionValue,
    /// Where the user typed it; stored settings have no place.
    #[serde(skip)]
    pub span: Option<Span>,
}

impl Setting {
    pub fn new(name: impl Into<String>, value: OptionValue) -> Setting {
        Setting { name: name.into(), value, span: None }
    }

    /// The error for a value that this option does not take. `expected` completes "NAME takes ...".
    pub fn invalid(&self, expected: impl fmt::Display) -> Error {
        Error::compilation(Code::INVALID_VALUE, format!("invalid value [{}] for parameter '{}'", self.value, self.name))
            .with_hint(format!("{} takes {expected}.", self.name))
            .at(self.span)
    }

    /// The error for a name that means nothing here.
    pub fn unknown(&self) -> Error {
        Error::compilation(Code::INVALID_VALUE, format!("invalid parameter '{}'", self.name)).at(self.span)
    }

    /// The error for an option that Snowflake has and firn does not.
    pub fn unsupported(&self) -> Error {
        Error::unsupported(&self.name).at(self.span)
    }

    pub fn boolean(&self) -> Result<bool> {
        match self.keyword().as_deref() {
            Some("TRUE") => Ok(true),
            Some("FALSE") => Ok(false),
            _ => Err(self.invalid("TRUE or FALSE")),
        }
    }

    pub fn count(&self) -> Result<u64> {
        match &self.value {
            OptionValue::Number(digits) | OptionValue::Text(digits) => digits.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| self.invalid("a whole number, 0 or more"))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            OptionValue::Text(text) => Ok(text),
            _ => Err(self.invalid("a string in single quotes")),
        }
    }

    /// A list of strings, or one string without parentheses.
    pub fn texts(&self) -> Result<Vec<String>> {
        let items = match &self.value {
            OptionValue::List(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let text = |item: &OptionValue| match item {
            OptionValue::Text(text) => Ok(text.clone()),
            _ => Err(self.invalid("a list of strings, such as ('a', 'b')")),
        };
        items.iter().map(text).collect()
    }

    /// A keyword in upper case. It may have been quoted, in any case.
    pub fn keyword(&self) -> Option<String> {
        match &self.value {
            OptionValue::Word(word) | OptionValue::Text(word) => Some(word.to_ascii_uppercase()),
            _ => None,
        }
    }

    /// The meaning of a keyword that must be one of `choices`.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let keyword = self.keyword();
        let chosen = choices.iter().find(|(name, _)| Some(*name) == keyword.as_deref());
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| self.invalid(format!("one of {}", names())))
    }
}

/// Settings in the order typed, each name once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Options(Vec<Setting>);

impl Options {
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.0.iter().find(|setting| setting.name == name)
    }

    pub fn remove(&mut self, name: &str) -> Option<Setting> {
        self.0.iter().position(|setting| setting.name == name).map(|index| self.0.remove(index))
    }

    /// Adds a setting, in place of any other of its name.
    pub fn set(&mut self, setting: Setting) {
        self.remove(&setting.name);
        self.0.push(setting);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Later settings replace earlier ones.
impl Extend<Setting> for Options {
    fn extend<I: IntoIterator<Item = Setting>>(&mut self, settings: I) {
        settings.into_iter().for_each(|setting| self.set(setting));
    }
}

impl FromIterator<Setting> for Options {
    fn from_iter<I: IntoIterator<Item = Setting>>(settings: I) -> Options {
        let mut options = Options::default();
        options.extend(settings);
        options
    }
}
