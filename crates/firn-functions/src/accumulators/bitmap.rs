//! The union of bitmaps. One with up to four positions is their count and the positions, and any other a bit for each.

use std::collections::BTreeSet;

use arrow::array::{ArrayRef, AsArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Accumulator;
use firn_types::Result;

use crate::error::{carried, invalid_value};

pub(crate) const POSITIONS: usize = 1 << 15;
const MOST_LISTED: usize = 4;

pub(crate) fn positions(bitmap: &[u8]) -> Result<Vec<u16>> {
    let found = match *bitmap {
        [0, count, ref listed @ ..] if listed.len() == 2 * MOST_LISTED => {
            let listed = listed.as_chunks().0.get(..count.into());
            listed.map(|listed| listed.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>())
        }
        _ if bitmap.len() * 8 == POSITIONS => {
            Some((0..POSITIONS as u16).filter(|own| bitmap[usize::from(own / 8)] >> (own % 8) & 1 == 1).collect())
        }
        _ => None,
    };
    let found = found.filter(|found| found.iter().all(|own| usize::from(*own) < POSITIONS));
    found.ok_or_else(|| invalid_value("These bytes are no bitmap of BITMAP_CONSTRUCT_AGG"))
}

pub(crate) fn write(positions: &[u16], out: &mut Vec<u8>) {
    let start = out.len();
    if positions.len() <= MOST_LISTED {
        out.extend([0, positions.len() as u8]);
        out.extend(positions.iter().flat_map(|own| own.to_le_bytes()));
        out.resize(start + 2 + 2 * MOST_LISTED, 0);
    } else {
        out.resize(start + POSITIONS / 8, 0);
        positions.iter().for_each(|own| out[start + usize::from(own / 8)] |= 1 << (own % 8));
    }
}

#[derive(Debug, Default)]
pub(super) struct Bitmap(BTreeSet<u16>);

impl Bitmap {
    fn add<'a>(&mut self, bitmaps: impl Iterator<Item = Option<&'a [u8]>>) -> PlanResult<()> {
        bitmaps.flatten().try_for_each(|bitmap| positions(bitmap).map(|own| self.0.extend(own))).map_err(carried)
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        write(&self.0.iter().copied().collect::<Vec<_>>(), &mut bytes);
        Some(bytes)
    }
}

impl Accumulator for Bitmap {
    fn update_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        self.add(values[0].as_binary::<i32>().iter())
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        Ok(ScalarValue::Binary(self.bytes()))
    }

    fn size(&self) -> usize {
        size_of::<Bitmap>() + 8 * self.0.len()
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(self.bytes())])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> PlanResult<()> {
        self.add(states[0].as_binary::<i64>().iter())
    }
}
