//! OVER: a call's partitions, order and frame.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use firn_syntax::sqlparser::ast::{self, WindowFrameBound as Written};
use firn_types::{Code, Error, Result, SqlType, Zone};

use super::{Binder, Scope};
use crate::error::{Explained, refuse};
use crate::functions::{self, calendar, window};
use crate::typing::{Typed, literal, stored_time};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

impl Binder<'_> {
    /// A call whose function and arguments are still to be set.
    pub(super) fn window(
        &self,
        name: &str,
        over: &ast::WindowType,
        is_aggregate: bool,
        scope: &Scope<'_>,
    ) -> Result<WindowFunction> {
        let ast::WindowType::WindowSpec(spec @ ast::WindowSpec { window_name: None, .. }) = over else {
            return Err(Error::unsupported("named windows"));
        };
        let is_ratio = name == "RATIO_TO_REPORT";
        if spec.order_by.is_empty() && (!(is_aggregate || is_ratio) || spec.window_frame.is_some()) {
            let message = format!("Window function type [{name}] requires ORDER BY in window specification.");
            return Err(Error::compilation(Code::SYNTAX, message));
        }
        let has_own_frame = is_ratio || window::counts_events(name) || window::fills_gaps(name);
        refuse(&[(has_own_frame && spec.window_frame.is_some(), &format!("a frame for {name}"))])?;
        let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
        for key in &spec.partition_by {
            let key = self.expression(key, scope)?.into_key();
            call.params.partition_by.extend(key.constant().is_none().then_some(key.expr));
        }
        let range = spec.window_frame.as_ref().filter(|frame| frame.units == ast::WindowFrameUnits::Range);
        let offsets: Vec<&ast::Expr> = range.into_iter().flat_map(bounds).filter_map(offset).collect();
        let mut key_type = None;
        for key in &spec.order_by {
            let key = self.sort_key(self.measured(self.expression(&key.expr, scope)?, &offsets)?, key)?;
            call.params.order_by.push(key.sort(key.value.expr.clone()));
            key_type = key
                .value
                .sql_type
                .filter(|own| key_type.is_none() || own.arrow_type() == DataType::Binary)
                .or(key_type);
        }
        call.params.window_frame = match &spec.window_frame {
            Some(frame) if offsets.iter().any(is_interval) => {
                let in_months = self.counts_months(&offsets)?;
                let [start, end] = bounds(frame).map(|bound| self.bound_in_time(bound, in_months));
                WindowFrame::new_bounds(WindowFrameUnits::Range, start?, end?)
            }
            Some(frame) => WindowFrame::try_from(frame.clone()).explained()?,
            None if window::counts_events(name) => WindowFrame::new(Some(true)),
            // Unlike the standard, Snowflake gives FIRST_VALUE and LAST_VALUE the whole partition.
            None => WindowFrame::new((is_aggregate && !spec.order_by.is_empty()).then_some(false)),
        };
        let frame = &mut call.params.window_frame;
        let is_backwards = matches!(frame.start_bound, WindowFrameBound::Following(_))
            && frame.start_bound.is_unbounded()
            || matches!(frame.end_bound, WindowFrameBound::Preceding(_)) && frame.end_bound.is_unbounded();
        refuse(&[(is_backwards, "a frame that ends before it starts")])?;
        frame.regularize_order_bys(&mut call.params.order_by).explained()?;
        // With no offset the two mean the same, and DataFusion has no RANGE over bytes.
        if key_type.is_some_and(|own| own.arrow_type() == DataType::Binary) && frame.units == WindowFrameUnits::Range {
            frame.units = WindowFrameUnits::Groups;
        }
        Ok(call)
    }

    /// A key of the order, in a type in which the offsets of a RANGE can be added to it.
    fn measured(&self, key: Typed, offsets: &[&ast::Expr]) -> Result<Typed> {
        match (key.sql_type, offsets.iter().any(is_interval)) {
            (None | Some(SqlType::Date), true) => {
                self.measured(self.caster.cast(key, SqlType::TIMESTAMP_NTZ)?, offsets)
            }
            (None | Some(SqlType::Integer | SqlType::Number { .. }), false) => {
                // An offset may have more decimals.
                let offsets = offsets
                    .iter()
                    .map(|offset| self.caster.number("RANGE", self.expression(offset, &Scope::default())?));
                let values = [self.caster.number("RANGE", key)].into_iter().chain(offsets).collect::<Result<_>>()?;
                Ok(self.caster.unify(values)?.swap_remove(0))
            }
            (Some(SqlType::Timestamp { zone, .. }), true) => {
                let lengths = offsets.iter().map(|offset| self.length(offset)).collect::<Result<Vec<_>>>()?;
                let has_other_days = zone == Zone::Ltz && self.caster.formats.zone.name() != "UTC";
                let has_days = lengths.iter().any(|(months, days, _)| (*months, *days) != (0, 0));
                refuse(&[(
                    has_other_days && has_days,
                    "RANGE in days or longer units of a TIMESTAMP_LTZ, outside UTC",
                )])?;
                if self.counts_months(offsets)? {
                    return Ok(Typed { expr: stored_time::in_micros(key), sql_type: None, span: None });
                }
                functions::call(&self.caster, "DATE_PART", vec![literal::text("EPOCH_NANOSECOND"), key])
            }
            (Some(SqlType::Float), false) => Ok(key),
            _ if offsets.is_empty() => Ok(key),
            _ => Err(Error::unsupported(format!("RANGE with this offset, in an order of {}", key.type_name()))
                .with_hint("An order of numbers takes a number, and one of dates or timestamps an INTERVAL.")),
        }
    }

    /// An INTERVAL's months, days and nanoseconds.
    fn length(&self, offset: &ast::Expr) -> Result<(i32, i32, i64)> {
        let invalid = || Error::compilation(Code::SYNTAX, format!("invalid frame bound {offset}"));
        let ast::Expr::Interval(interval) = offset else { return Err(invalid()) };
        let [(count @ 0.., unit)] = &super::interval::parts(interval)?[..] else { return Err(invalid()) };
        let (months, days, nanos) = calendar::length_of(&self.caster, unit)?;
        // No two moments are further apart.
        let times = |size: i64, most: i64| size.checked_mul(*count).filter(|all| *all <= most).ok_or_else(invalid);
        Ok((times(months, 120_000)? as i32, times(days, 4_000_000)? as i32, times(nanos, i64::MAX)?))
    }

    /// Otherwise the order is one of nanoseconds.
    fn counts_months(&self, offsets: &[&ast::Expr]) -> Result<bool> {
        offsets.iter().try_fold(false, |counts, offset| Ok(counts || self.length(offset)?.0 > 0))
    }

    fn bound_in_time(&self, bound: &Written, in_months: bool) -> Result<WindowFrameBound> {
        let length = match offset(bound).map(|offset| self.length(offset)).transpose()? {
            None => ScalarValue::Null,
            Some((months, days, nanos)) if in_months => {
                refuse(&[(nanos % 1000 != 0, "RANGE in both months and nanoseconds")])?;
                ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
            }
            Some((_, days, nanos)) => (i128::from(days) * NANOS_PER_DAY + i128::from(nanos)).to_string().into(),
        };
        Ok(match bound {
            Written::CurrentRow => WindowFrameBound::CurrentRow,
            Written::Preceding(_) => WindowFrameBound::Preceding(length),
            Written::Following(_) => WindowFrameBound::Following(length),
        })
    }
}

/// Turns a frame that runs to the partition's end around, so that rows only enter it. Says whether it did.
pub(super) fn turn_around(call: &mut WindowFunction) -> bool {
    let frame = &mut call.params.window_frame;
    let shrinks = frame.end_bound.is_unbounded() && !frame.start_bound.is_unbounded();
    if shrinks {
        *frame = frame.reverse();
        call.params.order_by.iter_mut().for_each(|key| *key = key.reverse());
    }
    shrinks
}

/// A NULL key is at no distance from others, so its RANGE ends with its peers. In a frame that lies to one side of the
/// row, DataFusion does not wait for the peers in the next batch. This gives the test for such a key, and its call.
pub(super) fn for_null_keys(call: &WindowFunction) -> Option<(Expr, WindowFunction)> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let (WindowFrame { units, start_bound, end_bound, .. }, key) =
        (&call.params.window_frame, call.params.order_by.first()?);
    let is_aside = matches!(start_bound, Following(_)) || matches!(end_bound, Preceding(_));
    (*units == WindowFrameUnits::Range && is_aside).then(|| {
        let [start, end] =
            [start_bound, end_bound].map(|bound| if bound.is_unbounded() { bound.clone() } else { CurrentRow });
        let mut own = call.clone();
        own.params.window_frame = WindowFrame::new_bounds(*units, start, end);
        (key.expr.clone().is_null(), own)
    })
}

fn bounds(frame: &ast::WindowFrame) -> [&Written; 2] {
    [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&Written::CurrentRow)]
}

fn offset(bound: &Written) -> Option<&ast::Expr> {
    if let Written::Preceding(offset) | Written::Following(offset) = bound { offset.as_deref() } else { None }
}

fn is_interval(offset: &&ast::Expr) -> bool {
    matches!(offset, ast::Expr::Interval(_))
}
