//! Whether a column's values are numbers, and of how many digits.

use firn_types::SqlType;
use firn_types::convert::{FLOAT_DIGITS, Numeral, integer};

const MAX_PRECISION: usize = 38;
/// Fixed-point types seldom have this many decimals, and a double that is printed in full usually has.
const DOUBLE_SCALE: usize = 11;
const DOUBLE_DIGITS: usize = 17;

/// The values as numbers, under one decimal mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digits {
    pub is_out: bool,
    /// With any exponent worked out.
    pub whole: usize,
    pub scale: usize,
    pub groupings: usize,
    pub has_other_minus: bool,
    /// Exponents, `NaN` or `inf`.
    pub has_floats: bool,
    /// Some value is no decimal at all.
    pub is_inexact: bool,
    has_full_doubles: bool,
    exceeds_float: bool,
    exceeds_integer: bool,
    is_padded: bool,
    /// `+44` is a number only beside values such as `-3` and `4.5`.
    pub has_doubtful_plus: bool,
    has_amounts: bool,
    /// `12E3` is a number only beside values such as `1.5`, `1e-3` and `1e5`.
    has_doubtful_exponent: bool,
    has_measurements: bool,
    /// A bit for each whole part that comes as in `3.9`, and as in `3.10`.
    short_minors: u128,
    round_minors: u128,
    is_not_version: bool,
}

impl Digits {
    pub fn out() -> Digits {
        Digits { is_out: true, ..Digits::default() }
    }

    /// For a JSON number.
    pub fn of_integer(value: i64) -> Digits {
        let whole = value.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1;
        let exceeds_float = value as f64 as i128 != i128::from(value);
        Digits { whole, exceeds_float, is_not_version: true, ..Digits::default() }
    }

    pub fn of_double() -> Digits {
        Digits { has_floats: true, is_inexact: true, has_measurements: true, ..Digits::default() }
    }

    /// What `numeral`, which SQL spells `plain`, would add to these.
    pub fn of(&self, numeral: Numeral, plain: &[u8]) -> Digits {
        let shift = numeral.exponent as isize;
        let (whole, scale) = (numeral.whole.saturating_add_signed(shift), numeral.scale.saturating_add_signed(-shift));
        let significant = || {
            let digits = || plain.iter().filter(|byte| byte.is_ascii_digit());
            let zeros = digits().take_while(|digit| **digit == b'0').count()
                + digits().rev().take_while(|digit| **digit == b'0').count();
            digits().count().saturating_sub(zeros)
        };
        let mut own = Digits {
            whole,
            scale,
            groupings: numeral.groupings,
            has_other_minus: numeral.has_other_minus,
            has_floats: numeral.is_float,
            is_inexact: numeral.whole + numeral.scale == 0,
            has_full_doubles: scale >= DOUBLE_SCALE && (FLOAT_DIGITS..=DOUBLE_DIGITS).contains(&significant()),
            exceeds_float: !self.exceeds_float && !numeral.fits_float(plain),
            exceeds_integer: whole > 18 && integer(plain).is_err(),
            is_padded: numeral.is_padded,
            has_doubtful_plus: numeral.has_doubtful_plus,
            has_amounts: plain.starts_with(b"-") || (numeral.scale > 0 && !numeral.has_doubtful_plus),
            has_doubtful_exponent: numeral.has_doubtful_exponent,
            has_measurements: numeral.scale > 0
                || (numeral.is_float && !numeral.has_doubtful_exponent)
                || matches!(plain, [b'1'..=b'9', b'e', ..]),
            ..Digits::default()
        };
        let (major, minor) = match plain {
            [ones @ b'0'..=b'9', b'.', minor @ ..] => (ones - b'0', minor),
            [tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'.', minor @ ..] => ((tens - b'0') * 10 + (ones - b'0'), minor),
            _ => (0, &[][..]),
        };
        match minor {
            [_] => own.short_minors = 1 << major,
            [b'1' | b'2', b'0'] => own.round_minors = 1 << major,
            [b'1'..=b'9', b'1'..=b'9'] | [b'3' | b'4', b'0'] => {}
            _ => own.is_not_version = true,
        }
        own
    }

    pub fn merge(&mut self, other: &Digits) {
        self.is_out |= other.is_out;
        (self.whole, self.scale) = (self.whole.max(other.whole), self.scale.max(other.scale));
        self.groupings = self.groupings.max(other.groupings);
        self.has_other_minus |= other.has_other_minus;
        self.has_floats |= other.has_floats;
        self.is_inexact |= other.is_inexact;
        self.has_full_doubles |= other.has_full_doubles;
        self.exceeds_float |= other.exceeds_float;
        self.exceeds_integer |= other.exceeds_integer;
        self.is_padded |= other.is_padded;
        self.has_doubtful_plus |= other.has_doubtful_plus;
        self.has_amounts |= other.has_amounts;
        self.has_doubtful_exponent |= other.has_doubtful_exponent;
        self.has_measurements |= other.has_measurements;
        self.short_minors |= other.short_minors;
        self.round_minors |= other.round_minors;
        self.is_not_version |= other.is_not_version;
    }

    /// As in `3.9` and `3.10`. An exporter writes numbers either with fixed decimals or with no zeros at their end.
    pub fn is_like_versions(&self) -> bool {
        !self.is_out && !self.is_not_version && self.short_minors & self.round_minors != 0
    }

    /// Whether values that are not known, and have one decimal or none, could decide if these are versions.
    pub fn may_be_versions(&self) -> bool {
        !self.is_out && !self.is_not_version && self.round_minors != 0
    }

    /// Whether a later value could change the type, though it would load as this one.
    pub fn is_unsettled(&self) -> bool {
        let may_be_doubles = self.scale >= DOUBLE_SCALE && !self.exceeds_float && !self.is_float();
        !self.is_out && !self.is_padded && (self.lacks_proof() || may_be_doubles)
    }

    /// Whether later values that load as these do could show them to be versions.
    pub fn may_become_versions(&self) -> bool {
        !self.is_out && !self.is_padded && self.scale == 2 && !self.is_not_version
    }

    /// The values are as likely words or codes.
    fn lacks_proof(&self) -> bool {
        self.whole + self.scale == 0
            || (self.has_doubtful_plus && !self.has_amounts)
            || (self.has_doubtful_exponent && !self.has_measurements)
    }

    fn is_float(&self) -> bool {
        (self.has_floats || self.has_full_doubles) && !self.exceeds_float
    }

    /// With `has_room`, the type is for later files too: decimals get all the digits that their storage has, and
    /// doubles that are written in full are FLOAT.
    pub fn sql_type(&self, has_room: bool) -> Option<SqlType> {
        let (digits, scale) = (self.whole.max(1) + self.scale, self.scale as u8);
        Some(match digits {
            _ if self.is_out || self.is_padded || self.lacks_proof() => return None,
            _ if self.is_float() && (self.has_floats || has_room) => SqlType::Float,
            _ if self.is_inexact || digits > MAX_PRECISION => return (!self.exceeds_float).then_some(SqlType::Float),
            _ if !has_room => SqlType::Number { precision: digits as u8, scale },
            _ if scale == 0 && !self.exceeds_integer => SqlType::Integer,
            ..=18 => SqlType::Number { precision: 18, scale },
            _ => SqlType::Number { precision: 38, scale },
        })
    }
}
