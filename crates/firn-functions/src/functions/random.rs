//! Functions that give each row another value, and those that shape such a value into a distribution.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use fastrand::Rng;
use firn_types::{Result, SqlType};

use super::variant::hash::hash;
use super::{Call, Family, Function, digest};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::numbering::{RowCounter, next_value};
use crate::typing::arithmetic::{Operator, apply, one_nan};
use crate::typing::rows::{Batch, Row};
use crate::typing::{TEXT, Typed, kernel, literal};
use crate::volatile::{self, Source};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Generation
        .scalar(&["RANDOM"], "[seed]", 0..=1, random)
        .volatile()
        .docs("A random integer of 64 bits. A seed gives the same numbers each time, to the rows as they come.")
        .varying_example("select random()"),
    Family::Generation
        .scalar(&["SEQ4", "SEQ8"], "[signed]", 0..=1, |call| call.constant(0, 0..=1).map(|_| row_number()))
        .volatile()
        .docs("Numbers the rows from 0.")
        .example("select sum(seq4()) from table(generator(rowcount => 4))", "6"),
    Family::Generation
        .scalar(&["SEQ1"], "[signed]", 0..=1, |call| wrapping_number(&call, 1 << 7))
        .volatile()
        .docs("Numbers the rows from 0 to 127, and then starts again at 0 or, if `signed` is 1, at -128.")
        .example("select max(seq1()) from table(generator(rowcount => 200))", "127"),
    Family::Generation
        .scalar(&["SEQ2"], "[signed]", 0..=1, |call| wrapping_number(&call, 1 << 15))
        .volatile()
        .docs("Like SEQ1, up to 32,767.")
        .example("select min(seq2(1)) from table(generator(rowcount => 40000))", "-32768"),
    Family::Generation
        .scalar(&["UUID_STRING"], "[namespace, name]", 0..=2, |call| match call.arguments.len() {
            0 => Ok(volatile::call(Source::Uuid, Vec::new())),
            2 => digest::named_uuid(&call),
            _ => Err(call.invalid()),
        })
        .volatile()
        .docs("A random UUID of version 4, or the one of version 5 for a name.")
        .example("select length(uuid_string())", "36"),
    Family::Generation
        .scalar(&["UNIFORM"], "low, high, generator", 3..=3, uniform)
        .docs("A number from `low` to `high`, of their type. `generator` decides which, and is usually `RANDOM()`.")
        .example("select uniform(1, 6, 42) between 1 and 6", "true"),
    Family::Generation
        .scalar(&["NORMAL"], "mean, deviation, generator", 3..=3, |call| {
            let arguments = [call.cast(0, SqlType::Float)?, call.cast(1, SqlType::Float)?, generator(&call)?];
            Ok(kernel(Kernel::Normal, arguments, SqlType::Float))
        })
        .docs("A FLOAT from a normal distribution.")
        .example("select normal(5, 0, 42)", "5"),
    Family::Generation
        .scalar(&["ZIPF"], "exponent, count, generator", 3..=3, |call| {
            let arguments = [call.cast(0, SqlType::Float)?, call.cast(1, SqlType::Integer)?, generator(&call)?];
            Ok(call.caster.kernel(Kernel::Zipf, arguments, SqlType::Integer))
        })
        .docs("An integer from 1 to `count`, in a Zipf distribution.")
        .example("select zipf(1, 10, 42) between 1 and 10", "true"),
    Family::Generation
        .scalar(&["RANDSTR"], "length, generator", 2..=2, |call| {
            Ok(call.caster.kernel(Kernel::RandomText, [call.cast(0, SqlType::Integer)?, generator(&call)?], TEXT))
        })
        .docs("So many letters and digits.")
        .example("select randstr(5, 42) rlike '[0-9A-Za-z]{5}'", "true"),
];

fn random(call: Call<'_>) -> Result<Typed> {
    Ok(match call.constant(0, i64::MIN..=i64::MAX)? {
        Some(seed) => hash(vec![literal::integer(seed), row_number()]),
        None => volatile::call(Source::Random, Vec::new()),
    })
}

fn row_number() -> Typed {
    next_value(Arc::new(RowCounter::default()))
}

fn wrapping_number(call: &Call<'_>, limit: i64) -> Result<Typed> {
    let below_zero = limit * call.constant(0, 0..=1)?.unwrap_or(0);
    let steps = [(Operator::Add, below_zero), (Operator::Modulo, limit + below_zero), (Operator::Subtract, below_zero)];
    let step = |number, (operator, operand)| apply(call.caster, operator, number, literal::integer(operand));
    call.caster.cast(steps.into_iter().try_fold(row_number(), step)?, SqlType::Integer)
}

fn generator(call: &Call<'_>) -> Result<Typed> {
    call.cast(call.arguments.len() - 1, SqlType::Integer)
}

fn seeded(row: Row<'_>, argument: usize) -> Rng {
    Rng::with_seed(row.integer(argument).cast_unsigned())
}

fn uniform(call: Call<'_>) -> Result<Typed> {
    let mut arguments = call.numbers(0..2)?;
    let result = arguments[0].sql_type.unwrap_or(SqlType::Integer);
    arguments.push(generator(&call)?);
    Ok(kernel(Kernel::Uniform, arguments, result))
}

pub(crate) fn run_uniform(batch: &Batch<'_>) -> Result<ArrayRef> {
    let reversed = || invalid_value("The low end of UNIFORM is above its high end");
    if batch.result == SqlType::Float {
        return batch.map_rows::<Float64Array, _>(|row| match (row.float(0), row.float(1), seeded(row, 2).f64()) {
            (low, high, _) if low > high => Err(reversed()),
            (low, high, share) => Ok(Some(one_nan(low + share * (high - low)))),
        });
    }
    batch.map_digits(|row| {
        let range = row.digits(0)..=row.digits(1);
        if range.is_empty() { Err(reversed()) } else { Ok(seeded(row, 2).i128(range)) }
    })
}

/// The Box-Muller transform.
pub(crate) fn run_normal(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Float64Array, _>(|row| {
        let mut random = seeded(row, 2);
        let standard = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
        Ok(Some(one_nan(row.float(0) + row.float(1) * standard)))
    })
}

/// Draws from the continuous curve above the distribution's bars, and again if the point lies above its bar.
pub(crate) fn run_zipf(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_digits(|row| {
        let (exponent, count, mut random) = (row.float(0), row.integer(1), seeded(row, 2));
        if !(0.0..=1000.0).contains(&exponent) || !(1..1 << 24).contains(&count) {
            return Err(invalid_value("ZIPF takes an exponent from 0 to 1000, and a count from 1 to 16777215"));
        }
        let (rise, log) = (1.0 - exponent, (count as f64).ln());
        let tail = if rise == 0.0 { log } else { (rise * log).exp_m1() / rise };
        loop {
            let area = random.f64() * (1.0 + tail) - 1.0;
            let point = if rise == 0.0 { area.exp() } else { ((area * rise).ln_1p() / rise).exp() };
            if area <= 0.0 {
                return Ok(1);
            }
            if random.f64() < (point / point.ceil()).powf(exponent) {
                return Ok((point.ceil() as i128).min(count.into()));
            }
        }
    })
}

pub(crate) fn run_text(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let (length, mut random) = (usize::try_from(row.integer(0)).unwrap_or(0), seeded(row, 1));
        row.check_room(out, length)?;
        out.extend((0..length).map(|_| random.alphanumeric() as u8));
        Ok(true)
    })
}
