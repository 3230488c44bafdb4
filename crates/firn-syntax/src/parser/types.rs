//! The names of column types, and their synonyms.

use std::ops::RangeInclusive;

use firn_types::{Code, Error, MAX_BINARY_LENGTH, MAX_VARCHAR_LENGTH, Result, SqlType, Zone};

use super::{Parser, unsupported};
use crate::lexer::Kind;

const UNKNOWN_TYPE: Code = Code::new(2040, "42601");
const MAX_PRECISION: u8 = 38;
const MAX_SCALE: u8 = 37;

const NUMBER: SqlType = SqlType::Number { precision: MAX_PRECISION, scale: 0 };
const CHAR: SqlType = SqlType::varchar(1);

/// What each name means without arguments. A name comes before any shorter one that it starts with.
const NAMES: [(SqlType, &[&str]); 15] = [
    (SqlType::Integer, &["INT", "INTEGER", "BIGINT", "SMALLINT", "TINYINT", "BYTEINT", "LONG"]),
    (NUMBER, &["NUMBER", "DECIMAL", "DEC", "NUMERIC"]),
    (SqlType::Float, &["FLOAT", "FLOAT4", "FLOAT8", "DOUBLE PRECISION", "DOUBLE", "REAL"]),
    (SqlType::Boolean, &["BOOLEAN", "BOOL"]),
    (SqlType::VARCHAR, VARCHAR_NAMES),
    (CHAR, &["CHAR", "CHARACTER", "NCHAR"]),
    (SqlType::BINARY, &["BINARY", "VARBINARY"]),
    (SqlType::Date, &["DATE"]),
    (SqlType::TIME, &["TIME"]),
    (SqlType::TIMESTAMP_NTZ, &["TIMESTAMP", "TIMESTAMP_NTZ", "TIMESTAMPNTZ", "DATETIME"]),
    (SqlType::TIMESTAMP_LTZ, &["TIMESTAMP_LTZ", "TIMESTAMPLTZ"]),
    (SqlType::TIMESTAMP_TZ, &["TIMESTAMP_TZ", "TIMESTAMPTZ"]),
    (SqlType::Variant, &["VARIANT"]),
    (SqlType::Object, &["OBJECT"]),
    (SqlType::Array, &["ARRAY"]),
];
#[rustfmt::skip]
const VARCHAR_NAMES: &[&str] = &[
    "VARCHAR", "STRING", "TEXT", "VARCHAR2", "NVARCHAR", "NVARCHAR2", "CHAR VARYING", "CHARACTER VARYING",
    "NCHAR VARYING",
];
const ZONES: [(&str, Zone); 3] =
    [("WITHOUT TIME ZONE", Zone::Ntz), ("WITH LOCAL TIME ZONE", Zone::Ltz), ("WITH TIME ZONE", Zone::Tz)];

impl Parser<'_> {
    pub fn sql_type(&mut self) -> Result<SqlType> {
        self.refuse("", unsupported::TYPES)?;
        let takes_zone = self.at("TIMESTAMP");
        let Some(mut sql_type) = self.type_name() else {
            let Kind::Word(name) = &self.peek().kind else { return Err(self.expected("a type, such as VARCHAR")) };
            return Err(Error::compilation(UNKNOWN_TYPE, format!("Unsupported data type '{name}'."))
                .with_hint(
                    "The types are INT, NUMBER, FLOAT, BOOLEAN, VARCHAR, BINARY, DATE, TIME, TIMESTAMP, VARIANT, \
                     OBJECT and ARRAY.",
                )
                .at(self.peek().span));
        };
        if self.at("(") {
            sql_type = self.with_arguments(sql_type)?;
        }
        if let SqlType::Timestamp { zone, .. } = &mut sql_type
            && takes_zone
        {
            *zone = self.eat_one(&ZONES).unwrap_or(self.timestamps);
        }
        self.collated(sql_type)
    }

    /// The type with the COLLATE that follows, if one does.
    pub(super) fn collated(&mut self, sql_type: SqlType) -> Result<SqlType> {
        if !self.at("COLLATE") {
            return Ok(sql_type);
        } else if !matches!(sql_type, SqlType::Varchar { collation, .. } if collation.is_none()) {
            return Err(self.peek().unexpected(self.script, "Only text has a collation, and only one."));
        }
        self.advance();
        let place = self.peek().span;
        Ok(sql_type.with_collation(self.string()?.parse().map_err(|error: Error| error.at(place))?))
    }

    pub(super) fn type_name(&mut self) -> Option<SqlType> {
        NAMES.iter().find(|(_, names)| self.eat_any(names)).map(|(sql_type, _)| *sql_type)
    }

    fn with_arguments(&mut self, plain: SqlType) -> Result<SqlType> {
        if matches!(plain, SqlType::Object | SqlType::Array) {
            let hint = format!("Use {plain} alone, which holds values of any type.");
            return Err(Error::unsupported(format!("structured {plain}")).with_hint(hint).at(self.peek().span));
        }
        if matches!(plain, SqlType::Integer | SqlType::Boolean | SqlType::Date | SqlType::Variant) {
            return Err(self.peek().unexpected(self.script, "This type takes no size. NUMBER and VARCHAR do."));
        }
        self.expect("(")?;
        let sql_type = match plain {
            SqlType::Number { .. } => {
                let precision = self.size("precision", 1..=MAX_PRECISION)?;
                let scale = if self.eat(",") { self.size("scale", 0..=precision.min(MAX_SCALE))? } else { 0 };
                SqlType::Number { precision, scale }
            }
            SqlType::Varchar { .. } => SqlType::varchar(self.size("length", 1..=MAX_VARCHAR_LENGTH)?),
            SqlType::Binary { .. } => SqlType::Binary { length: self.size("length", 1..=MAX_BINARY_LENGTH)? },
            SqlType::Time { .. } => SqlType::Time { precision: self.size("precision", 0..=9)? },
            SqlType::Timestamp { zone, .. } => SqlType::Timestamp { zone, precision: self.size("precision", 0..=9)? },
            // The least number of bits wanted, and every FLOAT has 53.
            _ => self.size("precision", 1..=53_u8).map(|_| plain)?,
        };
        self.expect(")")?;
        Ok(sql_type)
    }

    fn size<T>(&mut self, what: &str, range: RangeInclusive<T>) -> Result<T>
    where
        T: std::str::FromStr + std::fmt::Display + PartialOrd,
    {
        let Kind::Number(digits) = &self.peek().kind else { return Err(self.expected(&format!("the {what}"))) };
        let size = digits.parse().ok().filter(|size| range.contains(size)).ok_or_else(|| {
            let message = format!("Invalid {what}: {digits}. Must be between {} and {}.", range.start(), range.end());
            Error::compilation(Code::INVALID_VALUE, message).at(self.peek().span)
        })?;
        self.advance();
        Ok(size)
    }
}
