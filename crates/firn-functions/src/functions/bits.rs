//! Bitwise functions, of whole numbers in two's complement and of binary values.

use arrow::array::ArrayRef;
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use firn_types::{Result, SqlType};
use serde::{Deserialize, Serialize};

use super::aggregate::Calculate;
use super::text::is_binary;
use super::{Call, Family, Function, needs_constant};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::decimal::WHOLE;
use crate::typing::rows::Batch;
use crate::typing::{BYTES, Typed, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Bits
        .scalar(&["BITAND", "BIT_AND"], "a, b [, side]", 2..=3, |call| combine(&call, Bitwise::And))
        .docs("The bits that both have. The shorter of two binary values gets zeros on the `'LEFT'` or `'RIGHT'` side.")
        .example("select bitand(6, 3)", "2"),
    Family::Bits
        .scalar(&["BITOR", "BIT_OR"], "a, b [, side]", 2..=3, |call| combine(&call, Bitwise::Or))
        .docs("The bits that either has.")
        .example("select bitor(to_binary('10'), to_binary('0102'), 'left')", "0112"),
    Family::Bits
        .scalar(&["BITXOR", "BIT_XOR"], "a, b [, side]", 2..=3, |call| combine(&call, Bitwise::Xor))
        .docs("The bits that only one has.")
        .example("select bitxor(6, 3)", "5"),
    Family::Bits
        .scalar(&["BITNOT", "BIT_NOT"], "value", 1..=1, |call| combine(&call, Bitwise::Not))
        .docs("Every bit flipped.")
        .example("select bitnot(0)", "-1"),
    Family::Bits
        .scalar(&["BITSHIFTLEFT", "BIT_SHIFTLEFT"], "number, count", 2..=2, |call| shift(&call, Bitwise::Left))
        .docs("The bits moved up, among 128.")
        .example("select bitshiftleft(1, 64)", "18446744073709551616"),
    Family::Bits
        .scalar(&["BITSHIFTRIGHT", "BIT_SHIFTRIGHT"], "number, count", 2..=2, |call| shift(&call, Bitwise::Right))
        .docs("The bits moved down. The sign stays.")
        .example("select bitshiftright(-8, 1)", "-4"),
    Family::Bits
        .scalar(&["GETBIT"], "number, position", 2..=2, |call| shift(&call, Bitwise::Get))
        .docs("The bit at a position, from 0 for the lowest.")
        .example("select getbit(4, 2)", "1"),
    Family::Aggregate
        .aggregate(&["BITAND_AGG", "BITANDAGG", "BIT_AND_AGG", "BIT_ANDAGG"], "number", 1..=1, of_all)
        .docs("The bits that all numbers have, of 64.")
        .example("select bitand_agg($1) from values (6), (3)", "2"),
    Family::Aggregate
        .aggregate(&["BITOR_AGG", "BITORAGG", "BIT_OR_AGG", "BIT_ORAGG"], "number", 1..=1, of_all)
        .docs("The bits that any number has, of 64.")
        .example("select bitor_agg($1) from values (6), (3)", "7"),
    Family::Aggregate
        .aggregate(&["BITXOR_AGG", "BITXORAGG", "BIT_XOR_AGG", "BIT_XORAGG"], "number", 1..=1, of_all)
        .docs("The bits that an odd count of the numbers have, of 64.")
        .example("select bitxor_agg($1) from values (6), (3)", "5"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Bitwise {
    And,
    Or,
    Xor,
    Not,
    Left,
    Right,
    Get,
}

impl Bitwise {
    fn apply(self, a: i128, b: i128) -> Result<i128> {
        let count = || {
            let count = u32::try_from(b).ok().filter(|count| *count < i128::BITS);
            count.ok_or_else(|| invalid_value(format!("A bit's position is from 0 to 127, and not {b}")))
        };
        Ok(match self {
            Bitwise::And => a & b,
            Bitwise::Or => a | b,
            Bitwise::Xor => a ^ b,
            Bitwise::Not => !a,
            Bitwise::Left => a << count()?,
            Bitwise::Right => a >> count()?,
            Bitwise::Get => a >> count()? & 1,
        })
    }
}

fn combine(call: &Call<'_>, operation: Bitwise) -> Result<Typed> {
    let (operands, side) = call.arguments.split_at(call.arguments.len().min(2));
    if !operands.iter().any(is_binary) {
        return if side.is_empty() { of_numbers(call, operation, SqlType::Integer) } else { Err(call.invalid()) };
    }
    if operands.iter().any(|operand| operand.sql_type.is_some() && !is_binary(operand)) {
        return Err(call.invalid());
    }
    let is_left = |side: &Typed| match side.constant_text().map(str::to_uppercase).as_deref() {
        Some("LEFT") => Ok(true),
        Some("RIGHT") => Ok(false),
        _ => Err(needs_constant(call.name, side, "'LEFT' or 'RIGHT'")),
    };
    let pads_left = side.first().map(is_left).transpose()?;
    Ok(call.caster.kernel(Kernel::BitsOfBytes { operation, pads_left }, operands.to_vec(), BYTES))
}

fn shift(call: &Call<'_>, operation: Bitwise) -> Result<Typed> {
    of_numbers(call, operation, if operation == Bitwise::Left { WHOLE } else { SqlType::Integer })
}

/// The result has the type `narrowest` if all arguments are integers of 64 bits.
fn of_numbers(call: &Call<'_>, operation: Bitwise, narrowest: SqlType) -> Result<Typed> {
    let is_narrow = call.arguments.iter().all(|value| value.sql_type.is_none_or(|own| own == SqlType::Integer));
    let (operands, result) = if is_narrow { (SqlType::Integer, narrowest) } else { (WHOLE, WHOLE) };
    Ok(kernel(Kernel::Bits { operation }, call.cast_all(operands)?, result))
}

pub(crate) fn run_of_numbers(batch: &Batch<'_>, operation: Bitwise) -> Result<ArrayRef> {
    batch.map_digits(|row| operation.apply(row.digits(0), row.digits(batch.columns.len() - 1)))
}

pub(crate) fn run_of_bytes(batch: &Batch<'_>, operation: Bitwise, pads_left: Option<bool>) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        let (a, b) = (row.bytes(0), row.bytes(batch.columns.len() - 1));
        if a.len() != b.len() && pads_left.is_none() {
            return Err(invalid_value("The binary values have different lengths")
                .with_hint("A third argument of 'LEFT' or 'RIGHT' adds zeros to the shorter."));
        }
        let length = a.len().max(b.len());
        let byte = |bytes: &[u8], place: usize| {
            let skipped = if pads_left == Some(true) { length - bytes.len() } else { 0 };
            place.checked_sub(skipped).and_then(|place| bytes.get(place)).map_or(0, |byte| i128::from(*byte))
        };
        for place in 0..length {
            out.push(operation.apply(byte(a, place), byte(b, place))? as u8);
        }
        Ok(true)
    })
}

fn of_all(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let function = match call.name {
        name if name.contains("XOR") => bit_xor_udaf(),
        name if name.contains("AND") => bit_and_udaf(),
        _ => bit_or_udaf(),
    };
    calculate(function, vec![call.cast(0, SqlType::Integer)?.expr], Some(SqlType::Integer))
}
