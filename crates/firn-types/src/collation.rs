//! The rules by which texts are compared, as a specification such as `en-ci` names them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::convert::excerpt;
use crate::{Code, Error, Result};

/// In groups, of each of which a collation has at most one. The first four groups are options of a locale.
const SPECIFIERS: [&[&str]; 6] =
    [&["cs", "ci"], &["as", "ai"], &["ps", "pi"], &["fl", "fu"], &["upper", "lower"], &["trim", "ltrim", "rtrim"]];
const OF_LOCALES: usize = 4;
/// These stand in the place of a locale, and compare bytes.
const BINARY: [&str; 2] = ["utf8", "bin"];

/// The default is none, which compares bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Collation {
    /// Such as `en_us`, filled up with zeros.
    locale: [u8; 5],
    /// A bit for each specifier.
    specifiers: u16,
    is_explicit: bool,
}

fn specifiers() -> impl Iterator<Item = (usize, &'static str)> {
    SPECIFIERS.into_iter().enumerate().flat_map(|(group, names)| names.iter().map(move |name| (group, *name)))
}

impl Collation {
    pub const NONE: Collation = Collation { locale: [0; 5], specifiers: 0, is_explicit: false };

    /// An explicit one comes from COLLATE in the expression at hand, and beats a column's.
    pub fn is_explicit(self) -> bool {
        self.is_explicit
    }

    #[must_use]
    pub fn explicit(self, is_explicit: bool) -> Collation {
        Collation { is_explicit, ..self }
    }

    pub fn is_none(&self) -> bool {
        self.locale[0] == 0 && self.specifiers == 0
    }

    /// Whether it finds other texts equal, or in another order, than their bytes do.
    pub fn has_effect(self) -> bool {
        self.locale().is_some() || self.specifiers != 0
    }

    pub fn has(self, specifier: &str) -> bool {
        specifiers().position(|(_, name)| name == specifier).is_some_and(|bit| self.specifiers >> bit & 1 == 1)
    }

    pub fn locale(&self) -> Option<&str> {
        self.first().filter(|name| !BINARY.contains(name))
    }

    fn first(&self) -> Option<&str> {
        Some(str::from_utf8(&self.locale).ok()?.trim_end_matches('\0')).filter(|name| !name.is_empty())
    }
}

impl Default for Collation {
    fn default() -> Collation {
        Collation::NONE
    }
}

impl FromStr for Collation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Collation> {
        let invalid = |cause: &str| {
            Error::compilation(
                Code::INVALID_VALUE,
                format!("invalid collation '{}': {cause}", excerpt(text.as_bytes())),
            )
            .with_hint("A collation looks like 'en-ci-ai', 'de', 'upper' or 'lower-trim'.")
        };
        let (mut collation, mut groups) = (Collation::NONE, [false; SPECIFIERS.len()]);
        for (place, part) in text.to_ascii_lowercase().split('-').enumerate().filter(|_| !text.is_empty()) {
            match specifiers().enumerate().find(|(_, (_, name))| *name == part) {
                // `cs` is Czech too, and `ps` Pashto.
                Some((bit, (group, _))) if place > 0 || !["cs", "as", "ps"].contains(&part) => {
                    if group < OF_LOCALES && collation.locale().is_none() {
                        return Err(invalid(&format!("{part} needs a locale in front of it")));
                    } else if std::mem::replace(&mut groups[group], true) {
                        return Err(invalid(&format!("it may have only one of {}", SPECIFIERS[group].join(", "))));
                    }
                    collation.specifiers |= 1 << bit;
                }
                _ if place == 0 && is_locale(part) => collation.locale[..part.len()].copy_from_slice(part.as_bytes()),
                _ => return Err(invalid(&format!("'{}' is unknown", excerpt(part.as_bytes())))),
            }
        }
        Ok(collation)
    }
}

fn is_locale(name: &str) -> bool {
    BINARY.contains(&name)
        || matches!(
            name.as_bytes(),
            [b'a'..=b'z', b'a'..=b'z'] | [b'a'..=b'z', b'a'..=b'z', b'_', b'a'..=b'z', b'a'..=b'z']
        )
}

impl fmt::Display for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = specifiers().map(|(_, name)| name).filter(|name| self.has(name));
        let mut parts = Vec::from_iter(self.first());
        own.for_each(|name| parts.push(name));
        f.write_str(&parts.join("-"))
    }
}

/// It names a kernel, and so must say no more than a worker is sent.
impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{self}'")
    }
}

impl From<Collation> for String {
    fn from(collation: Collation) -> String {
        collation.to_string()
    }
}

impl TryFrom<String> for Collation {
    type Error = Error;

    fn try_from(text: String) -> Result<Collation> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::Collation;

    #[test]
    fn a_specification_has_one_spelling() {
        for (text, shown) in [("", ""), ("EN_us-AI-ci", "en_us-ci-ai"), ("rtrim-upper", "upper-rtrim"), ("cs", "cs")] {
            assert_eq!(text.parse::<Collation>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_fault_is_named() {
        for (text, cause) in [("ci", "needs a locale"), ("en-ci-cs", "only one"), ("en-", "unknown"), ("é", "unknown")]
        {
            assert!(text.parse::<Collation>().unwrap_err().message().contains(cause), "{text}");
        }
    }
}
