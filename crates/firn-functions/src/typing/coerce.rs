//! Casts in a plan, and the type in which unlike values meet.

use std::sync::Arc;

use firn_types::convert::{BinaryFormat, TextFormats};
use firn_types::{Collation, Error, Progress, Result, SqlType, Zone};

use super::convert::{Conversion, can_convert};
use super::decimal::{MAX_DIGITS, Shape};
use super::{TEXT, Typed, collation, invalid_arguments, kernel, literal};
use crate::Environment;
use crate::error::{INCOMPATIBLE_TYPES, INVALID_CONVERSION};
use crate::functions::variant::construct::to_variant;
use crate::functions::variant::{PARSE_HINT, get};
use crate::kernels::Kernel;

/// Text that is not a constant is read with this many decimals where a fixed-point number is needed.
const TEXT_SCALE: u8 = 5;

/// Builds casts and calls for one statement.
#[derive(Clone)]
pub struct Caster {
    pub formats: Arc<TextFormats>,
    pub progress: Arc<Progress>,
    pub(crate) environment: Arc<Environment>,
}

impl Caster {
    pub fn new(environment: Arc<Environment>) -> Caster {
        Caster { formats: Arc::new(environment.formats.clone()), progress: environment.progress.clone(), environment }
    }

    /// A caster that reads text in other formats than the session's.
    pub fn with_formats(&self, formats: TextFormats) -> Caster {
        Caster { formats: Arc::new(formats), ..self.clone() }
    }

    pub fn cast(&self, value: Typed, to: SqlType) -> Result<Typed> {
        self.convert(value, to, false, "")
    }

    /// A cast whose failures are NULL if it is `lenient`, and otherwise errors with `context` in front.
    pub fn convert(&self, value: Typed, to: SqlType, lenient: bool, context: &str) -> Result<Typed> {
        let Some(from) = value.sql_type else { return Ok(Typed::null(Some(to)).at(value.span)) };
        if to.collation() != Collation::NONE {
            let plain = self.convert(value, to.with_collation(Collation::NONE), lenient, context)?;
            return Ok(Typed { sql_type: Some(to), ..plain });
        }
        if !can_convert(from, to) {
            let error = Error::compilation(INVALID_CONVERSION, format!("Cannot cast {from} to {to}")).at(value.span);
            return Err(if to.is_semi_structured() { error.with_hint(PARSE_HINT) } else { error });
        }
        if holds(to, from) && to.arrow_type() == from.arrow_type() {
            return Ok(Typed { sql_type: Some(to), ..value });
        }
        if holds(to, from) && value.constant().is_none() {
            // DataFusion can see through its own casts, to prune by the column inside.
            return Ok(Typed::builtin(value.expr, to).at(value.span));
        }
        if from.is_semi_structured() {
            return Ok(get::get(self, value, Vec::new(), to, lenient, context));
        }
        if to == SqlType::Variant {
            return Ok(to_variant(self, value));
        }
        let is_utc = self.formats.zone == chrono_tz::UTC;
        match (from, to) {
            (SqlType::Timestamp { zone, .. }, SqlType::Date) if zone == Zone::Ntz || (zone == Zone::Ltz && is_utc) => {
                return Ok(kernel(Kernel::DayOf, [value], to));
            }
            (SqlType::Timestamp { zone: Zone::Tz, .. }, SqlType::TIMESTAMP_LTZ) => return Ok(value.into_key()),
            (
                SqlType::Timestamp { zone: Zone::Ntz | Zone::Ltz, .. },
                SqlType::TIMESTAMP_NTZ | SqlType::TIMESTAMP_LTZ,
            ) if is_utc => {
                return Ok(Typed { sql_type: Some(to), ..value });
            }

            _ => {}
        }
        let conversion = Conversion { from, to, lenient, formats: self.formats.clone(), context: context.to_owned() };
        Ok(self.kernel(Kernel::Cast { conversion: Arc::new(conversion) }, [value], to))
    }

    /// A cast that the statement spells out. Only there do bytes become text in another form than hex digits.
    pub fn written_cast(&self, value: Typed, to: SqlType, lenient: bool) -> Result<Typed> {
        let to = to.with_collation(value.collation());
        let value = match (value.sql_type, to, self.formats.output.binary) {
            (Some(SqlType::Binary { .. }), SqlType::Varchar { .. }, BinaryFormat::Base64) => {
                crate::functions::call(self, "BASE64_ENCODE", vec![value])?
            }
            _ => value,
        };
        self.convert(value, to, lenient, "")
    }

    /// An argument of `function` that must be a number. A variant becomes a FLOAT, as does text unless it is a constant.
    pub fn number(&self, function: &str, value: Typed) -> Result<Typed> {
        use SqlType::{Float, Integer, Number, Varchar, Variant};
        match value.sql_type {
            None | Some(Integer | Number { .. } | Float | Varchar { .. } | Variant) => self.number_beside(value, None),
            _ => Err(invalid_arguments(function, [&value])),
        }
    }

    /// Makes a number of text, a variant or NULL, to suit the operand on the other side.
    pub(super) fn number_beside(&self, value: Typed, other: Option<SqlType>) -> Result<Typed> {
        match value.sql_type {
            None => self.cast(value, SqlType::Integer),
            Some(SqlType::Variant) => self.cast(value, SqlType::Float),
            Some(SqlType::Varchar { .. }) => match as_number(&value) {
                Some(number) => Ok(number),
                None => self.cast(value, other.and_then(Shape::of).map_or(SqlType::Float, text_as_number)),
            },
            _ => Ok(value),
        }
    }

    /// The values in their common type, as the branches of a CASE need them.
    pub fn unify(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let values = read_numbers(values);
        let Some(common) = common_type(&values)? else { return Ok(values) };
        values.into_iter().map(|value| self.cast(value, common)).collect()
    }
}

/// Whether every value of `from` is a value of `to`, so that a cast cannot fail or round.
fn holds(to: SqlType, from: SqlType) -> bool {
    match (to, from) {
        (SqlType::Varchar { length: to, .. }, SqlType::Varchar { length: from, .. })
        | (SqlType::Binary { length: to }, SqlType::Binary { length: from }) => to >= from,
        (SqlType::Time { precision: to }, SqlType::Time { precision: from }) => to >= from,
        (SqlType::Timestamp { zone, precision: to }, SqlType::Timestamp { zone: own, precision: from }) => {
            zone == own && to >= from
        }
        (SqlType::Number { .. }, _) => {
            Shape::of(to).zip(Shape::of(from)).is_some_and(|(to, from)| wider(to, from) == to)
        }
        (SqlType::Variant, _) => from.is_semi_structured(),
        _ => to == from,
    }
}

/// The shape of a fixed-point value. A constant integer has only the digits that it uses.
pub(super) fn shape(value: &Typed) -> Option<Shape> {
    match value.constant_integer() {
        Some(integer) => Some(Shape { whole: literal::digit_count(integer.into()), scale: 0 }),
        None => Shape::of(value.sql_type?),
    }
}

pub(super) fn wider(a: Shape, b: Shape) -> Shape {
    Shape { whole: a.whole.max(b.whole), scale: a.scale.max(b.scale) }
}

fn text_as_number(other: Shape) -> SqlType {
    Shape { whole: MAX_DIGITS, scale: other.scale.max(TEXT_SCALE) }.sql_type()
}

fn as_number(value: &Typed) -> Option<Typed> {
    Some(literal::number(value.constant_text()?).ok()?.at(value.span))
}

/// Among fixed-point numbers, constant text stands for exactly the number that it spells.
pub(super) fn read_numbers(values: Vec<Typed>) -> Vec<Typed> {
    if !values.iter().any(|value| shape(value).is_some()) {
        return values;
    }
    values.into_iter().map(|value| as_number(&value).unwrap_or(value)).collect()
}

/// The type that all the values convert to without a cast being written. `None` if they are all untyped NULLs.
pub fn common_type<'a>(values: impl IntoIterator<Item = &'a Typed> + Clone) -> Result<Option<SqlType>> {
    let has_number = values.clone().into_iter().any(|value| matches!(value.sql_type, Some(SqlType::Number { .. })));
    let mut common = None;
    for value in values.clone() {
        let narrowed = shape(value).filter(|_| has_number).map(Shape::sql_type);
        let Some(next) = narrowed.or(value.sql_type) else { continue };
        let so_far = common.unwrap_or(next);
        common = Some(meet(so_far, next).or_else(|| meet(next, so_far)).ok_or_else(|| {
            let message = format!("Can not convert a value of type [{next}] into expected type [{so_far}]");
            Error::compilation(INCOMPATIBLE_TYPES, message).at(value.span)
        })?);
    }
    match common {
        Some(text @ SqlType::Varchar { .. }) => Ok(Some(text.with_collation(collation::common(values)?))),
        _ => Ok(common),
    }
}

/// The common type of a pair, which is listed in one order only.
fn meet(a: SqlType, b: SqlType) -> Option<SqlType> {
    use SqlType::{Array, Binary, Boolean, Date, Float, Integer, Number, Object, Time, Timestamp, Varchar, Variant};
    Some(match (a, b) {
        _ if a == b => a,
        (Varchar { length: a, .. }, Varchar { length: b, .. }) => SqlType::varchar(a.max(b)),
        (Binary { length: a }, Binary { length: b }) => Binary { length: a.max(b) },
        (Number { .. }, Integer | Number { .. }) => wider(Shape::of(a)?, Shape::of(b)?).sql_type(),
        (Integer | Number { .. }, Varchar { .. }) => text_as_number(Shape::of(a)?),
        (Float | Boolean, Integer | Number { .. } | Varchar { .. }) | (Date, Varchar { .. } | Variant) => a,
        (Time { .. }, Time { .. } | Varchar { .. } | Variant) => SqlType::TIME,
        (Variant, Integer | Number { .. } | Float | Boolean | Object | Array) | (Object, Array) => Variant,
        (Varchar { .. }, Variant) => TEXT,
        (Binary { length }, Variant) => meet(Binary { length }, SqlType::BINARY)?,
        (Timestamp { zone: Zone::Ntz, .. }, Timestamp { zone, .. })
        | (Timestamp { .. }, Timestamp { zone: zone @ Zone::Tz, .. })
        | (Timestamp { zone, .. }, Timestamp { .. } | Date | Varchar { .. } | Variant) => {
            Timestamp { zone, precision: 9 }
        }
        _ => return None,
    })
}
