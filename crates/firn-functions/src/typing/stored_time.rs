//! Times as a table's files have them, and conditions on them that a scan can skip rows by.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, cast, lit};
use firn_types::companion::{self, Rests};
use firn_types::{Error, Result, SqlType, Timestamp};

use super::kernel::KernelFunction;
use super::rows::Batch;
use super::{Typed, kernel};
use crate::error::Explained;
use crate::functions::parts::Part;
use crate::kernels::Kernel;

/// A time from its microseconds and, if it needs one, its companion. `has_nanos` is false if no row has any.
pub fn joined(micros: Expr, companion: Option<Expr>, has_nanos: bool, sql_type: SqlType) -> Typed {
    let arguments = [micros].into_iter().chain(companion).map(|stored| Typed::new(stored, sql_type));
    kernel(Kernel::JoinTime { has_nanos }, arguments, sql_type)
}

/// The time that a column of a file holds whole.
pub fn of_micros(micros: Expr, stored: &DataType) -> Expr {
    let mut types = [SqlType::TIMESTAMP_NTZ, SqlType::TIMESTAMP_LTZ].into_iter();
    joined(micros, None, false, types.find(|own| own.stored_type() == *stored).unwrap_or(SqlType::TIME)).expr
}

pub(crate) fn run_join(batch: &Batch<'_>, _: bool) -> Result<ArrayRef> {
    match batch.columns.get(1) {
        None => companion::join(batch.array(0), Rests::All(0)).explained(),
        Some(rests) if rests.is_constant() => {
            companion::join(batch.array(0), Rests::All(rests.integer(0) as i32)).explained()
        }
        Some(_) => batch.map_times(|row| Ok(Timestamp::stored(row.integer(0), row.integer(1) as i32))),
    }
}

/// A TIMESTAMP_TZ without its offset.
pub(super) fn instant(value: Typed) -> Typed {
    kernel(Kernel::Instant, [value], SqlType::TIMESTAMP_LTZ)
}

pub(crate) fn run_instant(batch: &Batch<'_>) -> Result<ArrayRef> {
    let without_offset = |packed| Timestamp::unpack(packed).with_offset(None).pack();
    let instants: Decimal128Array = batch.primitive::<Decimal128Type>(0)?.unary(without_offset);
    Ok(Arc::new(instants.with_data_type(batch.result.arrow_type())))
}

/// A timestamp in Arrow's own type, to which DataFusion can add months.
pub fn in_micros(value: Typed) -> Expr {
    cast(kernel(Kernel::WholeMicros, [value], SqlType::Integer).expr, SqlType::TIMESTAMP_NTZ.stored_type())
}

pub(crate) fn run_whole_micros(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| match row.time(0) {
        time if time.extra_nanos() == 0 && time.offset_in(None) == 0 => Ok(Some(time.micros)),
        _ => Err(Error::unsupported("RANGE in months or longer units, of timestamps with nanoseconds or offsets")
            .with_hint("Give the range in days, or cast the key to TIMESTAMP_NTZ(6).")),
    })
}

fn call_of(expr: &Expr) -> Option<(&KernelFunction, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((KernelFunction::of(expr)?, &call.args))
}

/// The timestamp, if `expr` is its date.
pub fn day_operand(expr: &Expr) -> Option<&Expr> {
    call_of(expr).filter(|(own, _)| matches!(own.call.kernel, Kernel::DayOf))?.1.first()
}

/// The date of a timestamp that is given by its stored microseconds.
pub fn day_of_micros(micros: Expr) -> Expr {
    kernel(Kernel::DayOf, [Typed::new(micros, SqlType::TIMESTAMP_NTZ)], SqlType::Date).expr
}

/// An expression that is a stored time, without an offset.
pub struct StoredTime<'a> {
    whole: &'a Expr,
    pub micros: &'a Expr,
    pub has_nanos: bool,
    pub sql_type: SqlType,
}

impl<'a> StoredTime<'a> {
    pub fn of(whole: &'a Expr) -> Option<StoredTime<'a>> {
        let (outer, arguments) = call_of(whole)?;
        let is_instant = matches!(outer.call.kernel, Kernel::Instant);
        let (inner, arguments) = if is_instant { call_of(&arguments[0])? } else { (outer, arguments) };
        let Kernel::JoinTime { has_nanos } = inner.call.kernel else { return None };
        let (micros, sql_type) = (&arguments[0], outer.call.result);
        (!sql_type.has_offsets()).then_some(StoredTime { whole, micros, has_nanos, sql_type })
    }

    fn stored(&self, time: Timestamp) -> Expr {
        match self.sql_type.stored_type() {
            DataType::Timestamp(_, zone) => lit(ScalarValue::TimestampMicrosecond(Some(time.micros), zone)),
            _ => lit(time.micros),
        }
    }

    fn compared(&self, operator: Operator, time: Timestamp) -> Option<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let by_micros = |operator| binary_expr(self.micros.clone(), operator, self.stored(time));
        let by_nanos = || {
            let whole = Typed::new(self.whole.clone(), self.sql_type);
            let nanos = kernel(Kernel::DatePart { part: Part::Nanosecond }, [whole], SqlType::Integer).expr;
            binary_expr(nanos, operator, lit(i64::from(time.fraction())))
        };
        Some(match (operator, time.extra_nanos()) {
            (Lt | GtEq, 0) => by_micros(operator),
            (Eq | NotEq | LtEq | Gt, 0) if !self.has_nanos => by_micros(operator),
            (Eq, _) => by_micros(Eq).and(by_nanos()),
            (Lt | LtEq, _) => by_micros(Lt).or(by_micros(Eq).and(by_nanos())),
            (Gt | GtEq, _) => by_micros(Gt).or(by_micros(Eq).and(by_nanos())),
            _ => return None,
        })
    }

    fn on_day(&self, operator: Operator, day: i32) -> Option<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq};
        let start = |operator, later: i64| self.compared(operator, Timestamp::of_days(i64::from(day) + later));
        match operator {
            Eq => Some(start(GtEq, 0)?.and(start(Lt, 1)?)),
            Lt | GtEq => start(operator, 0),
            LtEq => start(Lt, 1),
            Gt => start(GtEq, 1),
            _ => None,
        }
    }
}

fn constant(expr: &Expr) -> Option<Timestamp> {
    let ScalarValue::Decimal128(packed, ..) = expr.as_literal()? else { return None };
    packed.map(Timestamp::unpack).filter(|time| time.offset().is_none())
}

/// The same test in terms of the stored microseconds, if it is one of a stored time.
pub fn in_stored_terms(test: &Expr) -> Option<Expr> {
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (value, operator, other) =
                if left.as_literal().is_some() { (right, op.swap()?, left) } else { (left, *op, right) };
            match (day_operand(value), other.as_literal()?) {
                (Some(time), ScalarValue::Date32(day)) => StoredTime::of(time)?.on_day(operator, (*day)?),
                _ => StoredTime::of(value)?.compared(operator, constant(other)?),
            }
        }
        Expr::InList(InList { expr, list, negated }) => {
            let time = StoredTime::of(expr).filter(|time| !time.has_nanos)?;
            let stored = |member| constant(member).filter(|own| own.extra_nanos() == 0).map(|own| time.stored(own));
            Some(time.micros.clone().in_list(list.iter().map(stored).collect::<Option<_>>()?, *negated))
        }
        Expr::IsNull(value) => Some(StoredTime::of(value)?.micros.clone().is_null()),
        Expr::IsNotNull(value) => Some(StoredTime::of(value)?.micros.clone().is_not_null()),
        _ => None,
    }
}
