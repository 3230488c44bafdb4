//! Aggregates that need all of a group's values at once. They take them, and give their result, as variants.

use std::collections::HashMap;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::i256;
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Accumulator;
use firn_types::Result;
use firn_types::variant::{Builder, Node, Variant};
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::minhash::MinHash;
use crate::error::{carried, invalid_value};
use crate::functions::variant::{elements, key};

/// A [`Summary::Percentile`] counts in billionths.
pub(crate) const FRACTION_DIGITS: u8 = 9;
const WHOLE: i128 = 10_i128.pow(FRACTION_DIGITS as u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Summary {
    /// Of numbers of one type. If it is continuous, the two around it and how far it lies between them.
    Percentile {
        fraction: u32,
        is_continuous: bool,
        is_descending: bool,
    },
    /// So many of the most frequent values, each in an array with its count.
    Frequent(u32),
    /// The same, of objects whose member `state` is such a result.
    FrequentOfStates(u32),
    /// Of numbers or of digests.
    Digest,
    /// So many of the least or greatest of objects, each as its member `b`.
    First {
        count: u32,
        is_descending: bool,
    },
    /// The elements of arrays, each as often as one array has it at most.
    Union,
    /// The members of objects.
    Object,
    Skew,
    Kurtosis,
    /// The state of the union of sets, from theirs.
    MinHashes,
    /// The share of the hash functions in which all states agree.
    Similarity,
}

#[derive(Debug)]
pub(super) struct Gathering {
    summary: Summary,
    /// Each after its length.
    values: Vec<u8>,
    /// A window asks once for each row.
    result: Option<ScalarValue>,
}

impl Gathering {
    pub fn new(summary: Summary) -> Gathering {
        Gathering { summary, values: Vec::new(), result: None }
    }

    fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let mut rest = &self.values[..];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let value;
            (value, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
            Some(Variant::packed(value).node())
        })
    }

    fn summarised(&self) -> Result<Option<Vec<u8>>> {
        let (mut builder, mut packed) = (Builder::default(), Vec::new());
        match self.summary {
            Summary::Percentile { .. } | Summary::MinHashes | Summary::Similarity if self.values.is_empty() => {
                return Ok(None);
            }
            Summary::MinHashes => {
                let mut states = MinHash::read(self.nodes())?;
                let mut union = states.swap_remove(0);
                states.into_iter().for_each(|state| union.add(state.0.into_iter()));
                union.build(&mut builder);
            }
            Summary::Similarity => {
                let states = MinHash::read(self.nodes())?;
                let hashes = states[0].0.iter().enumerate();
                let agreed = hashes.filter(|(place, hash)| states.iter().all(|own| own.0[*place] == **hash)).count();
                builder.node(Node::Double(agreed as f64 / states[0].0.len() as f64));
            }
            Summary::Percentile { fraction, is_continuous, is_descending } => {
                add_array(
                    &mut builder,
                    percentile(self.nodes().collect(), fraction.into(), is_continuous, is_descending),
                );
            }
            Summary::Digest => {
                let mut digest = Digest::default();
                self.nodes().try_for_each(|node| digest.add(node))?;
                digest.build(&mut builder);
            }
            Summary::Frequent(count) | Summary::FrequentOfStates(count) => {
                let is_plain = self.summary == Summary::Frequent(count);
                let mut counted = Vec::from_iter(if is_plain { counted(self.nodes()) } else { summed(self.nodes())? });
                counted.sort_unstable_by(|(a, (_, of_a)), (b, (_, of_b))| of_b.cmp(of_a).then_with(|| a.cmp(b)));
                builder.begin_array();
                for (_, (node, times)) in counted.into_iter().take(count as usize) {
                    add_array(&mut builder, [node, Node::Integer(times as i64)]);
                }
                builder.end();
            }
            Summary::First { count, is_descending } => {
                let mut nodes: Vec<Node<'_>> = self.nodes().collect();
                nodes.sort_by_cached_key(|node| key::of(*node));
                if is_descending {
                    nodes.reverse();
                }
                let value = |node| if let Node::Object(pair) = node { pair.get(b"b").map(Variant::node) } else { None };
                add_array(
                    &mut builder,
                    nodes.into_iter().take(count as usize).map(|node| value(node).unwrap_or(Node::Null)),
                );
            }
            Summary::Union => {
                let mut most = std::collections::BTreeMap::new();
                for (key, (node, times)) in self.nodes().flat_map(|array| counted(elements(array))) {
                    let (_, known) = most.entry(key).or_insert((node, 0));
                    *known = times.max(*known);
                }
                add_array(&mut builder, most.into_values().flat_map(|(node, times)| std::iter::repeat_n(node, times)));
            }
            Summary::Object => {
                builder.begin_object();
                let objects =
                    self.nodes().filter_map(|node| if let Node::Object(own) = node { Some(own) } else { None });
                for (key, value) in objects.flat_map(|object| object.iter()) {
                    builder.key(key);
                    builder.append(value);
                }
                builder.end();
            }
            Summary::Skew | Summary::Kurtosis => {
                let floats =
                    self.nodes().filter_map(|node| if let Node::Double(own) = node { Some(own) } else { None });
                let Some(shape) = shape(&floats.collect::<Vec<_>>(), self.summary == Summary::Skew) else {
                    return Ok(None);
                };
                builder.node(Node::Double(shape));
            }
        }
        builder.finish(&mut packed)?;
        Ok(Some(packed))
    }
}

fn add_array<'a>(builder: &mut Builder, nodes: impl IntoIterator<Item = Node<'a>>) {
    builder.begin_array();
    nodes.into_iter().for_each(|node| builder.node(node));
    builder.end();
}

fn counted<'a>(nodes: impl Iterator<Item = Node<'a>>) -> HashMap<Vec<u8>, (Node<'a>, usize)> {
    let mut counts = HashMap::new();
    nodes.for_each(|node| counts.entry(key::of(node)).or_insert((node, 0)).1 += 1);
    counts
}

fn summed<'a>(states: impl Iterator<Item = Node<'a>>) -> Result<HashMap<Vec<u8>, (Node<'a>, usize)>> {
    let (mut counts, invalid) = (HashMap::new(), || invalid_value("This is no state of APPROX_TOP_K_ACCUMULATE"));
    for state in states {
        let Node::Object(state) = state else { return Err(invalid()) };
        for pair in elements(state.get(b"state").ok_or_else(invalid)?.node()) {
            let [node, Node::Integer(times @ 0..)] = elements(pair).collect::<Vec<_>>()[..] else {
                return Err(invalid());
            };
            let (_, sum) = counts.entry(key::of(node)).or_insert((node, 0_usize));
            *sum = sum.saturating_add(times as usize).min(i64::MAX as usize);
        }
    }
    Ok(counts)
}

fn compare_numbers(a: &Node<'_>, b: &Node<'_>) -> std::cmp::Ordering {
    let fixed = |node: &Node<'_>| match *node {
        Node::Integer(whole) => (i128::from(whole), 0),
        Node::Decimal { digits, scale } => (digits, scale),
        _ => (0, 0),
    };
    match (a, b, fixed(a), fixed(b)) {
        (Node::Double(a), Node::Double(b), ..) => a.total_cmp(b),
        (_, _, (a, of_a), (b, of_b)) if of_a == of_b => a.cmp(&b),
        (_, _, (a, of_a), (b, of_b)) => {
            let longer = |digits, zeros: u8| i256::from_i128(digits) * i256::from_i128(10_i128.pow(zeros.into()));
            longer(a, of_b).cmp(&longer(b, of_a))
        }
    }
}

fn percentile(mut nodes: Vec<Node<'_>>, fraction: i128, is_continuous: bool, is_descending: bool) -> [Node<'_>; 3] {
    let order = |a: &Node<'_>, b: &Node<'_>| if is_descending { compare_numbers(b, a) } else { compare_numbers(a, b) };
    let count = nodes.len() as i128;
    let place = if is_continuous { fraction * (count - 1) } else { (fraction * count - 1).max(0) };
    let (_, &mut found, later) = nodes.select_nth_unstable_by((place / WHOLE) as usize, order);
    let next = later.iter().copied().min_by(order).filter(|_| place % WHOLE > 0).unwrap_or(found);
    [found, next, Node::Decimal { digits: place % WHOLE, scale: FRACTION_DIGITS }]
}

/// A sample's skewness or excess kurtosis, if it has enough values and they differ.
fn shape(values: &[f64], is_skew: bool) -> Option<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let moment = |power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>();
    let variance = moment(2) / (count - 1.0);
    let factor = count / ((count - 1.0) * (count - 2.0));
    let varies = values.windows(2).any(|pair| pair[0] != pair[1]);
    (varies && count > if is_skew { 2.0 } else { 3.0 }).then(|| match is_skew {
        true => factor * moment(3) / variance.powf(1.5),
        false => {
            let normal = 3.0 * (count - 1.0).powi(2) / (count - 2.0);
            (factor * (count + 1.0) * moment(4) / variance.powi(2) - normal) / (count - 3.0)
        }
    })
}

impl Accumulator for Gathering {
    fn update_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        for value in values[0].as_binary::<i32>().iter().flatten() {
            self.values.extend((value.len() as u32).to_le_bytes());
            self.values.extend(value);
            self.result = None;
        }
        Ok(())
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        let result = self.result.take().map_or_else(|| self.summarised().map(ScalarValue::Binary), Ok);
        Ok(self.result.insert(result.map_err(carried)?).clone())
    }

    /// With room for the nodes or keys that the result is worked out from.
    fn size(&self) -> usize {
        size_of::<Gathering>() + self.values.capacity() + 4 * self.values.len()
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(std::mem::take(&mut self.values)))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> PlanResult<()> {
        states[0].as_binary::<i64>().iter().flatten().for_each(|values| self.values.extend(values));
        self.result = None;
        Ok(())
    }
}
