//! Hashes of values.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use datafusion::functions::{crypto, string};
use firn_types::{Result, SqlType};
use twox_hash::XxHash3_128;

use super::key;
use crate::functions::{Call, Family, Function, MANY, needs_constant};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, kernel};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Hash
        .scalar(&["HASH"], "value, ...", 1..=MANY, |call| Ok(hash(call.arguments)))
        .docs("A hash of 64 bits, never NULL. It also takes `*`. The number is not Snowflake's.")
        .example("select hash(1) = hash(1.0)", "true"),
    Family::Hash
        .scalar(&["MD5", "MD5_HEX"], "value", 1..=1, |call| {
            Ok(Typed::builtin(crypto::md5().call(vec![call.text_or_bytes(0)?.expr]), SqlType::varchar(32)))
        })
        .docs("The MD5 digest as hex digits.")
        .example("select left(md5('a'), 8)", "0cc175b9"),
    Family::Hash
        .scalar(&["SHA2", "SHA2_HEX"], "value [, bits]", 1..=2, sha2_digits)
        .docs("The SHA-2 digest as hex digits. It has 224, 256 (the default), 384 or 512 bits.")
        .example("select left(sha2('a'), 8)", "ca978112"),
    Family::Hash
        .scalar(&["SHA2_BINARY"], "value [, bits]", 1..=2, |call| sha2(&call))
        .docs("The SHA-2 digest as bytes.")
        .example("select length(sha2_binary('a', 512))", "64"),
];

/// HASH, which is never NULL. Equal values have one hash whatever their types.
pub fn hash(values: Vec<Typed>) -> Typed {
    let types = values.iter().map(|value| value.sql_type).collect();
    kernel(Kernel::Hash { types }, values, SqlType::Integer)
}

pub(crate) fn run_hash(batch: &Batch<'_>, types: Vec<Option<SqlType>>) -> Result<ArrayRef> {
    let mut bytes = Vec::new();
    let hashes = (0..batch.rows).map(|row| {
        bytes.clear();
        for (column, sql_type) in batch.columns.iter().zip(&types) {
            bytes.push(column.is_null(row).into());
            if !column.is_null(row) {
                key::write(column.node(row, *sql_type), &mut bytes);
            }
        }
        XxHash3_128::oneshot(&bytes) as i64
    });
    Ok(Arc::new(Int64Array::from_iter_values(hashes)))
}

fn sha2(call: &Call<'_>) -> Result<Typed> {
    let function = match call.constant(1, 224..=512)?.unwrap_or(256) {
        224 => crypto::sha224(),
        256 => crypto::sha256(),
        384 => crypto::sha384(),
        512 => crypto::sha512(),
        _ => return Err(needs_constant(call.name, &call.arguments[1], "224, 256, 384 or 512")),
    };
    Ok(Typed::builtin(function.call(vec![call.text_or_bytes(0)?.expr]), SqlType::Binary { length: 64 }))
}

fn sha2_digits(call: Call<'_>) -> Result<Typed> {
    let digits = call.caster.cast(sha2(&call)?, TEXT)?;
    Ok(Typed::builtin(string::lower().call(vec![digits.expr]), SqlType::varchar(128)))
}
