//! The loops of operators with two fixed-width operands.

use arrow::array::{ArrowPrimitiveType, PrimitiveArray};
use firn_types::Result;

use super::rows::Batch;

/// A side with one value is a constant, or else the batch has one row.
pub(super) struct Operands<'a, A, B> {
    pub batch: &'a Batch<'a>,
    pub left: &'a [A],
    pub right: &'a [B],
}

pub(super) fn operands<'a, A: ArrowPrimitiveType, B: ArrowPrimitiveType>(
    batch: &'a Batch<'a>,
) -> Result<Operands<'a, A::Native, B::Native>> {
    Ok(Operands { batch, left: batch.primitive::<A>(0)?.values(), right: batch.primitive::<B>(1)?.values() })
}

impl<A: Copy, B: Copy> Operands<'_, A, B> {
    /// Combines all rows, NULL or not, in a loop without branches.
    #[inline]
    pub fn map<O: ArrowPrimitiveType>(&self, mut combine: impl FnMut(A, B) -> O::Native) -> PrimitiveArray<O> {
        let results: Vec<O::Native> = match (self.left, self.right) {
            (left, &[b]) => left.iter().map(|a| combine(*a, b)).collect(),
            (&[a], right) => right.iter().map(|b| combine(a, *b)).collect(),
            (left, right) => left.iter().zip(right).map(|(a, b)| combine(*a, *b)).collect(),
        };
        PrimitiveArray::new(results.into(), self.batch.nulls.clone())
    }

    /// Combines the rows in which neither side is NULL.
    pub fn try_map<O: ArrowPrimitiveType>(
        &self,
        combine: impl Fn(A, B) -> Result<O::Native>,
    ) -> Result<PrimitiveArray<O>> {
        let Operands { batch, left, right } = *self;
        let mut results = vec![O::Native::default(); batch.rows];
        let mut fill = |row: usize| {
            combine(left[row.min(left.len() - 1)], right[row.min(right.len() - 1)]).map(|result| results[row] = result)
        };
        match &batch.nulls {
            Some(nulls) => nulls.valid_indices().try_for_each(&mut fill)?,
            None => (0..batch.rows).try_for_each(&mut fill)?,
        }
        Ok(PrimitiveArray::new(results.into(), batch.nulls.clone()))
    }
}
