//! Estimates in three steps: ACCUMULATE makes a state that can be stored, COMBINE joins states, and ESTIMATE reads one.

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use firn_types::{Result, SqlType};

use super::aggregate::Calculate;
use super::collated::refuse_collation;
use super::sketches::stored_bytes;
use super::summaries::{gather, unless_null};
use super::variant::hash::hash;
use super::{Call, Family, Function, MANY, call, constant_in};
use crate::accumulators::digest::Digest;
use crate::accumulators::gathering::Summary;
use crate::accumulators::{Method, hyperloglog};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{BYTES, Typed, kernel, literal};

const MOST_COUNTERS: i64 = 100_000;

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Aggregate
        .aggregate(&["APPROX_COUNT_DISTINCT", "HLL"], "value, ...", 1..=MANY, |call, calculate| {
            Ok(kernel(Kernel::HllEstimate, [registers(call, calculate)?], SqlType::Integer))
        })
        .docs("An estimate of COUNT(DISTINCT ...), by HyperLogLog, with a standard error of 1.6%.")
        .example("select approx_count_distinct($1) from values (5), (7), (7)", "2"),
    Family::Aggregate
        .aggregate(&["HLL_ACCUMULATE"], "value, ...", 1..=MANY, registers)
        .docs("The state of HLL, as bytes.")
        .example("select length(hll_accumulate($1)) from values (5)", "4096"),
    Family::Aggregate
        .aggregate(&["HLL_COMBINE"], "state", 1..=1, |call, calculate| {
            calculate(Method::HyperLogLog.into_function(), vec![stored_bytes(&call)?.expr], Some(BYTES))
        })
        .docs("The state for the values of all.")
        .example(
            "select hll_estimate(hll_combine(s)) from (select hll_accumulate($1) s from values (5), (7) group by $1)",
            "2",
        ),
    Family::Numeric
        .scalar(&["HLL_ESTIMATE"], "state", 1..=1, |call| {
            Ok(kernel(Kernel::HllEstimate, [stored_bytes(&call)?], SqlType::Integer))
        })
        .docs("What HLL gives for the values of a state.")
        .example("select hll_estimate(to_binary(repeat('00', 4096)))", "0"),
    Family::Aggregate
        .aggregate(&["APPROX_PERCENTILE_ACCUMULATE"], "number", 1..=1, |call, calculate| {
            gather(call.caster, Summary::Digest, call.cast(0, SqlType::Float)?, SqlType::Object, calculate)
        })
        .docs("A t-digest of the numbers, as an OBJECT.")
        .example(
            "select approx_percentile_estimate(approx_percentile_accumulate($1), 0.5) from values (1), (2)",
            "1.5",
        ),
    Family::Aggregate
        .aggregate(&["APPROX_PERCENTILE_COMBINE"], "state", 1..=1, |call, calculate| {
            gather(call.caster, Summary::Digest, state(&call)?, SqlType::Object, calculate)
        })
        .docs("The t-digest of the numbers of all.")
        .example("select approx_percentile_estimate(approx_percentile_combine({'state': [5, 2]}), 0.5)", "5"),
    Family::Numeric
        .scalar(&["APPROX_PERCENTILE_ESTIMATE"], "state, fraction", 2..=2, |call| {
            Ok(kernel(Kernel::DigestEstimate, [state(&call)?, call.cast(1, SqlType::Float)?], SqlType::Float))
        })
        .docs("An estimate of a percentile, from a t-digest.")
        .example(r#"select approx_percentile_estimate(parse_json('{"state": [1, 1, 3, 1]}'), 0.5)"#, "2"),
    Family::Aggregate
        .aggregate(&["APPROX_TOP_K_ACCUMULATE"], "value, counters", 2..=2, |own, calculate| {
            refuse_collation(own.name, &own.arguments[0])?;
            let counters = constant_in(own.name, &own.arguments[1], 1..=MOST_COUNTERS)? as u32;
            counted(&own, gather(own.caster, Summary::Frequent(counters), own.argument(0), SqlType::Array, calculate)?)
        })
        .docs("An OBJECT whose `state` has so many of the most frequent values, with their counts.")
        .example("select approx_top_k_accumulate($1, 1):state from values (5), (7), (7)", "[[7,2]]"),
    Family::Aggregate
        .aggregate(&["APPROX_TOP_K_COMBINE"], "state [, counters]", 1..=2, |own, calculate| {
            let summary =
                Summary::FrequentOfStates(own.constant(1, 1..=MOST_COUNTERS)?.unwrap_or(MOST_COUNTERS) as u32);
            counted(&own, gather(own.caster, summary, state(&own)?, SqlType::Array, calculate)?)
        })
        .docs("The state with the sums of their counts.")
        .example("select approx_top_k_combine({'state': [[7, 2]]}):state from values (1), (2)", "[[7,4]]"),
    Family::Variant
        .scalar(&["APPROX_TOP_K_ESTIMATE"], "state [, count]", 1..=2, |mut own| {
            own.default_to(1, [literal::integer(1)]);
            let counts = call(own.caster, "GET", vec![state(&own)?, literal::text("state")])?;
            call(own.caster, "ARRAY_SLICE", vec![counts, literal::integer(0), own.argument(1)])
        })
        .docs("What APPROX_TOP_K gives, from a state.")
        .example(r#"select approx_top_k_estimate(parse_json('{"state": [[7, 2], [5, 1]]}'))"#, "[[7,2]]"),
];

fn state(call: &Call<'_>) -> Result<Typed> {
    call.cast_in_documents(0, SqlType::Object)
}

fn registers(call: Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let hashes = unless_null(&call.arguments, hash(call.arguments.iter().cloned().map(Typed::into_collated).collect()));
    calculate(Method::HyperLogLog.into_function(), vec![hashes.expr], Some(BYTES))
}

fn counted(own: &Call<'_>, counts: Typed) -> Result<Typed> {
    let [state, kind, name] = ["state", "type", "approx_top_k"].map(literal::text);
    call(own.caster, "OBJECT_CONSTRUCT", vec![state, counts, kind, name])
}

pub(crate) fn run_distinct(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| hyperloglog::estimate(row.bytes(0)).map(Some))
}

pub(crate) fn run_percentile(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Float64Array, _>(|row| {
        if !(0.0..=1.0).contains(&row.float(1)) {
            return Err(invalid_value("A percentile is a fraction from 0 to 1"));
        }
        let mut digest = Digest::default();
        digest
            .add(row.variant(0).node())
            .map(|()| digest.percentile(row.float(1)).map(crate::typing::arithmetic::one_nan))
    })
}
