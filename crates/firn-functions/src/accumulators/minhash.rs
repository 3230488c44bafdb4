//! MinHash: the least value that each of some hash functions gives for the members of a set.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Accumulator;
use firn_types::Result;
use firn_types::variant::{Builder, Node};
use twox_hash::XxHash64;

use crate::error::{carried, invalid_value};
use crate::functions::variant::elements;

#[derive(Debug)]
pub(super) struct MinHash(pub Vec<i64>);

impl MinHash {
    pub fn new(count: u16) -> MinHash {
        MinHash(vec![i64::MAX; count.into()])
    }

    /// The states, which must all be of one length.
    pub fn read<'a>(states: impl Iterator<Item = Node<'a>>) -> Result<Vec<MinHash>> {
        let hash = |node| match node {
            Node::Integer(hash) => Some(hash),
            Node::Decimal { digits, scale: 0 } => digits.try_into().ok(),
            _ => None,
        };
        let read = |node| {
            let Node::Object(object) = node else { return None };
            elements(object.get(b"state")?.node()).map(hash).collect::<Option<_>>().map(MinHash)
        };
        let states = states.map(read).collect::<Option<Vec<_>>>();
        let is_even = |all: &Vec<MinHash>| all.iter().all(|own| !own.0.is_empty() && own.0.len() == all[0].0.len());
        states.filter(is_even).ok_or_else(|| invalid_value("The values are not all of MINHASH with one count"))
    }

    pub fn add(&mut self, hashes: impl Iterator<Item = i64>) {
        self.0.iter_mut().zip(hashes).for_each(|(least, hash)| *least = hash.min(*least));
    }

    pub fn build(&self, builder: &mut Builder) {
        builder.begin_object();
        builder.key(b"state");
        builder.begin_array();
        self.0.iter().for_each(|hash| builder.node(Node::Integer(*hash)));
        builder.end();
        for (key, value) in [("type", Node::Text(b"minhash")), ("version", Node::Integer(1))] {
            builder.key(key.as_bytes());
            builder.node(value);
        }
        builder.end();
    }
}

impl Accumulator for MinHash {
    fn update_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        for value in values[0].as_primitive::<Int64Type>().iter().flatten() {
            self.add((0..).map(|seed| (XxHash64::oneshot(seed, &value.to_le_bytes()) >> 1).cast_signed()));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        let (mut builder, mut packed) = (Builder::default(), Vec::new());
        self.build(&mut builder);
        builder.finish(&mut packed).map_err(|fault| carried(fault.into()))?;
        Ok(ScalarValue::Binary(Some(packed)))
    }

    fn size(&self) -> usize {
        size_of::<MinHash>() + size_of_val(&self.0[..])
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.0.iter().flat_map(|hash| hash.to_le_bytes()).collect()))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> PlanResult<()> {
        for state in states[0].as_binary::<i64>().iter().flatten() {
            self.add(state.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        }
        Ok(())
    }
}
