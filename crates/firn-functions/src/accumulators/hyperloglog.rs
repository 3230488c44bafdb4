//! HyperLogLog with 4,096 registers of a byte each, which are also the state that users store.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Accumulator;
use firn_types::Result;

use crate::error::{carried, invalid_value};

const INDEX_BITS: u32 = 12;
const REGISTERS: usize = 1 << INDEX_BITS;

fn checked(state: &[u8]) -> Result<&[u8]> {
    let is_valid = state.len() == REGISTERS && state.iter().all(|rank| u32::from(*rank) <= 65 - INDEX_BITS);
    if is_valid { Ok(state) } else { Err(invalid_value("These bytes are no state of HLL_ACCUMULATE")) }
}

/// Ertl's estimator, which needs no correction for small counts.
pub(crate) fn estimate(state: &[u8]) -> Result<i64> {
    let (size, empty) = (REGISTERS as f64, checked(state)?.iter().filter(|rank| **rank == 0).count());
    if empty == REGISTERS {
        return Ok(0);
    }
    let share = empty as f64 / size;
    let sigma = share + (1..24).map(|step| share.powi(1 << step) * f64::from(1 << (step - 1))).sum::<f64>();
    let filled: f64 = state.iter().filter(|rank| **rank > 0).map(|rank| 0.5_f64.powi((*rank).into())).sum();
    Ok((size * size / (2.0 * std::f64::consts::LN_2 * (filled + size * sigma))).round() as i64)
}

#[derive(Debug)]
pub(super) struct HyperLogLog(Vec<u8>);

impl HyperLogLog {
    pub fn new() -> HyperLogLog {
        HyperLogLog(vec![0; REGISTERS])
    }

    fn merge<'a>(&mut self, states: impl Iterator<Item = Option<&'a [u8]>>) -> PlanResult<()> {
        for state in states.flatten() {
            self.0.iter_mut().zip(checked(state).map_err(carried)?).for_each(|(own, rank)| *own = (*own).max(*rank));
        }
        Ok(())
    }
}

impl Accumulator for HyperLogLog {
    fn update_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        let Some(hashes) = values[0].as_primitive_opt::<Int64Type>() else {
            return self.merge(values[0].as_binary::<i32>().iter());
        };
        for hash in hashes.iter().flatten().map(i64::cast_unsigned) {
            let register = &mut self.0[hash as usize % REGISTERS];
            *register = (*register).max((hash.leading_zeros().min(64 - INDEX_BITS) + 1) as u8);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        Ok(ScalarValue::Binary(Some(self.0.clone())))
    }

    fn size(&self) -> usize {
        size_of::<HyperLogLog>() + REGISTERS
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.0.clone()))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> PlanResult<()> {
        self.merge(states[0].as_binary::<i64>().iter())
    }
}
