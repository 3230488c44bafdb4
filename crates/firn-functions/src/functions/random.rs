//! Functions that give each row another value.

use std::sync::Arc;

use firn_types::Result;

use super::{Call, Family, Function};
use crate::error::refuse;
use crate::numbering::{RowCounter, next_value};
use crate::typing::Typed;
use crate::volatile::{self, Source};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Numeric
        .scalar(&["RANDOM"], "[seed]", 0..=1, random)
        .volatile()
        .docs("A random integer of 64 bits. A seed is refused.")
        .varying_example("select random()"),
    Family::Numeric
        .scalar(&["SEQ4", "SEQ8"], "[signed]", 0..=1, count_rows)
        .volatile()
        .docs("Numbers the rows from 0.")
        .example("select sum(seq4()) from table(generator(rowcount => 4))", "6"),
    Family::Text
        .scalar(&["UUID_STRING"], "", 0..=0, |_| Ok(volatile::call(Source::Uuid, Vec::new())))
        .volatile()
        .docs("A random UUID of version 4.")
        .example("select length(uuid_string())", "36"),
];

fn random(call: Call<'_>) -> Result<Typed> {
    refuse(&[(!call.arguments.is_empty(), "RANDOM with a seed")])?;
    Ok(volatile::call(Source::Random, Vec::new()))
}

/// The argument says whether to wrap to negative numbers, which firn's counts never need.
fn count_rows(call: Call<'_>) -> Result<Typed> {
    call.constant(0, 0..=1)?;
    Ok(next_value(Arc::new(RowCounter::default())))
}
