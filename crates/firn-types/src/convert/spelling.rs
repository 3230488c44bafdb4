//! Conversions that lose nothing, for `firn load`. Where COPY would round a number or drop a time of day, these fail.

use serde::{Deserialize, Serialize};

use super::calendar::SECONDS_PER_DAY;
use super::{DateOrder, DecimalMark, Moment, Numeral, Reading, Reject, TextFormats};
use crate::variant::Cell;
use crate::{SqlType, Timestamp, Zone};

/// What exports write for a missing value, in any case. In a column of text they are text.
pub const NULL_WORDS: [&str; 8] = ["NA", "N/A", "#N/A", "<NA>", "NULL", "NONE", "NAT", "\\N"];

/// Where a column's type came from, which decides how much a value may differ from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rigor {
    /// Any value that would have led to another type fails.
    #[default]
    Inferred,
    /// The table has it. `1.50` fits one decimal, and `yes` a BOOLEAN.
    Existing,
    /// A flag asked for it. So `007` is a number too, and a FLOAT may drop digits.
    Asked,
    /// There have been no values, so any value fails.
    Blank,
}

/// How one column of one file is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub rigor: Rigor,
    pub decimal: DecimalMark,
    pub is_grouped: bool,
    pub has_other_minus: bool,
    /// `+44` and `1E-10` are exact numbers here.
    pub has_plus: bool,
    pub has_exponents: bool,
    /// Nothing shows which the decimal mark is, so a value such as `1.000` fails.
    pub doubts_marks: bool,
    pub order: Option<DateOrder>,
}

pub fn is_null_word(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.len() <= 4 && NULL_WORDS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// `true` or `false`. `no`, `n` and `1` are as often a country, a letter and a number.
pub fn plain_boolean(text: &[u8]) -> Option<bool> {
    [true, false]
        .into_iter()
        .find(|&value| text.trim_ascii().eq_ignore_ascii_case(if value { b"true" } else { b"false" }))
}

impl Spelling {
    pub const BLANK: Spelling = Spelling {
        rigor: Rigor::Blank,
        decimal: DecimalMark::Point,
        is_grouped: false,
        has_other_minus: false,
        has_plus: false,
        has_exponents: false,
        doubts_marks: false,
        order: None,
    };

    /// Whether [`Spelling::read`] is the way to values of this type.
    pub fn applies_to(self, sql_type: SqlType) -> bool {
        self.rigor == Rigor::Blank || sql_type.carrier() != crate::Carrier::Bytes
    }

    /// `scratch` is only room to work in.
    pub fn read(
        self,
        text: &[u8],
        sql_type: SqlType,
        formats: &TextFormats,
        scratch: &mut Vec<u8>,
    ) -> Result<Cell<'static>, Reject> {
        let is_inferred = self.rigor == Rigor::Inferred;
        let value = match sql_type {
            _ if text.trim_ascii().is_empty() => return Ok(Cell::Null),
            _ if self.rigor == Rigor::Blank => return Err(Reject::Inexact),
            _ if is_null_word(text) => return Ok(Cell::Null),
            SqlType::Integer | SqlType::Number { .. } | SqlType::Float => return self.number(text, sql_type, scratch),
            SqlType::Boolean if is_inferred => plain_boolean(text).ok_or(Reject::Unrecognized)?.into(),
            SqlType::Boolean => super::boolean(text.trim_ascii())?.into(),
            SqlType::Time { precision } => {
                let Reading { seconds, nanos, .. } = super::time_of_day(text).ok_or(Reject::Unrecognized)?;
                return uncut(Timestamp::new(seconds, nanos), precision);
            }
            SqlType::Date => {
                let (Reading { seconds, nanos, offset }, has_clock) = self.moment(text)?;
                exactly(
                    seconds % SECONDS_PER_DAY == 0 && nanos == 0 && offset.is_none() && !(has_clock && is_inferred),
                )?;
                seconds.div_euclid(SECONDS_PER_DAY)
            }
            SqlType::Timestamp { zone, precision } => {
                let (reading, _) = self.moment(text)?;
                exactly(match (zone, reading.offset) {
                    (Zone::Ntz, None) | (Zone::Ltz | Zone::Tz, Some(_)) => true,
                    (Zone::Ntz, Some(0)) | (Zone::Ltz | Zone::Tz, None) => !is_inferred,
                    (Zone::Ntz, Some(_)) => false,
                })?;
                return uncut(formats.timestamp_of(reading, zone, 9)?, precision);
            }
            _ => return Err(Reject::Unrecognized),
        };
        Ok(Cell::Narrow(value))
    }

    fn moment(self, text: &[u8]) -> Result<(Reading, bool), Reject> {
        let read = |moment: Moment| Some((moment.in_order(self.order)?, moment.has_clock));
        Moment::read(text).and_then(read).ok_or(Reject::Unrecognized)
    }

    fn number(self, text: &[u8], sql_type: SqlType, plain: &mut Vec<u8>) -> Result<Cell<'static>, Reject> {
        if self.doubts_marks && Numeral::read(text, DecimalMark::Comma, plain).is_some_and(|read| read.groupings > 0) {
            return Err(Reject::Unrecognized);
        }
        let is_foreseen = |read: &Numeral| {
            (self.is_grouped || read.groupings == 0)
                && (self.has_other_minus || !read.has_other_minus)
                && (self.has_plus || !read.has_doubtful_plus || self.rigor == Rigor::Asked)
        };
        let numeral = Numeral::read(text, self.decimal, plain).filter(is_foreseen).ok_or(Reject::Unrecognized)?;
        exactly(!numeral.is_padded || self.rigor == Rigor::Asked)?;
        let (precision, scale) = match sql_type {
            SqlType::Number { precision, scale } => (precision, scale),
            SqlType::Integer => (38, 0),
            _ => {
                exactly(self.rigor == Rigor::Asked || numeral.fits_float(plain))?;
                return Ok(Cell::Narrow(super::float(plain)?.to_bits().cast_signed()));
            }
        };
        exactly(match self.rigor {
            Rigor::Inferred if !numeral.is_float => numeral.scale <= scale.into(),
            Rigor::Inferred if !self.has_exponents => false,
            _ => super::number::fits_scale(plain, scale),
        })?;
        Ok(match sql_type {
            SqlType::Integer => Cell::Narrow(super::integer(plain)?),
            _ if precision <= 18 => Cell::Narrow(super::number(plain, precision, scale)? as i64),
            _ => Cell::Wide(super::number(plain, precision, scale)?),
        })
    }
}

fn exactly(is_exact: bool) -> Result<(), Reject> {
    if is_exact { Ok(()) } else { Err(Reject::Inexact) }
}

fn uncut(time: Timestamp, precision: u8) -> Result<Cell<'static>, Reject> {
    exactly(time.cut(precision) == time).map(|()| time.into())
}
