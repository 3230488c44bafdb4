//! From what a column's values allow to the type that holds them all.

use firn_types::{MAX_VARCHAR_LENGTH, SqlType, Zone};

use super::clues::{Clues, Facts, NESTED, STRINGS};
use super::{Digits, Moments};

/// Clues whose spelling is settled, so that those of files which are spelled differently add up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    pub facts: Facts,
    pub digits: Digits,
    pub moments: Moments,
    pub has_null_words: bool,
}

impl Clues {
    /// The type that INFER_SCHEMA gives, for clues that were gathered under [`Grammar::Copy`](super::Grammar::Copy).
    pub fn type_for_copy(&self) -> SqlType {
        let digits = if self.digits[0].is_like_versions() { Digits::out() } else { self.digits[0] };
        let moments = if self.orders.is_in_doubt() { Moments::OUT } else { self.moments };
        let fit = Fit { facts: self.facts, digits, moments, has_null_words: false };
        match self.facts.kinds & NESTED {
            0 => fit.scalar_type(Zone::Ntz, false).unwrap_or(fit.text_type()),
            _ => SqlType::Variant,
        }
    }
}

impl Fit {
    pub fn merge(&mut self, other: &Fit) {
        self.facts.merge(&other.facts);
        self.digits.merge(&other.digits);
        self.moments.merge(&other.moments);
        self.has_null_words |= other.has_null_words;
    }

    pub fn is_blank(&self) -> bool {
        self.facts.count == 0 && !self.has_null_words
    }

    /// Whether later values could change the type without failing to load. `NA` and `inf` are text only for now.
    pub fn is_unsettled(&self) -> bool {
        !self.is_blank() && self.digits.is_unsettled()
    }

    /// The type that `firn load` gives. A JSON value that is no string never becomes one.
    pub fn sql_type(&self) -> SqlType {
        let other = if self.facts.kinds & !STRINGS == 0 { self.text_type() } else { SqlType::Variant };
        self.scalar_type(Zone::Tz, true).unwrap_or(other)
    }

    fn scalar_type(&self, utc: Zone, has_room: bool) -> Option<SqlType> {
        match self.facts {
            Facts { count: 0, .. } => None,
            Facts { is_not_boolean: false, .. } => Some(SqlType::Boolean),
            // Digits are a date only under a format that says so, and then that is what they mean.
            _ => self.moments.sql_type(utc).or(self.digits.sql_type(has_room)),
        }
    }

    fn text_type(&self) -> SqlType {
        match SqlType::VARCHAR {
            SqlType::Varchar { length, .. } if self.facts.longest > length as usize => {
                SqlType::varchar(MAX_VARCHAR_LENGTH)
            }
            usual => usual,
        }
    }
}
