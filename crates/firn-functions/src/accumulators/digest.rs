//! A t-digest: numbers as the means and weights of runs of them, which are shorter towards both ends.

use firn_types::Result;
use firn_types::variant::{Builder, Node};

use crate::error::invalid_value;
use crate::functions::variant::elements;

/// A run in the middle has at most one in so many of the numbers.
const COMPRESSION: f64 = 100.0;

#[derive(Default)]
pub(crate) struct Digest(Vec<[f64; 2]>);

impl Digest {
    /// Adds a number, or the runs of a state.
    pub fn add(&mut self, node: Node<'_>) -> Result<()> {
        let float = |node| match node {
            Node::Double(own) => Some(own),
            Node::Integer(own) => Some(own as f64),
            Node::Decimal { digits, scale } => Some(digits as f64 / 10_f64.powi(scale.into())),
            _ => None,
        };
        let numbers = match node {
            Node::Object(own) => own.get(b"state").and_then(|state| elements(state.node()).map(float).collect()),
            _ => float(node).map(|number| vec![number, 1.0]),
        };
        let is_valid = |all: &Vec<f64>| all.chunks(2).all(|run| run.get(1).is_some_and(|weight| *weight >= 1.0));
        let numbers = numbers
            .filter(is_valid)
            .ok_or_else(|| invalid_value("This is no state of APPROX_PERCENTILE_ACCUMULATE"))?;
        self.0.extend(numbers.as_chunks().0);
        Ok(())
    }

    fn total(&self) -> f64 {
        self.0.iter().map(|[_, weight]| weight).sum()
    }

    pub fn build(mut self, builder: &mut Builder) {
        self.0.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let (total, mut before) = (self.total(), 0.0);
        self.0.dedup_by(|[next, more], [mean, weight]| {
            let (joined, share) = (*weight + *more, |weight: f64| (before + weight / 2.0) / total);
            let joins = mean.is_finite()
                && next.is_finite()
                && joined <= 4.0 * total * share(joined) * (1.0 - share(joined)) / COMPRESSION;
            if joins {
                (*mean, *weight) = (*mean + (*next - *mean) * *more / joined, joined);
            } else {
                before += *weight;
            }
            joins
        });
        builder.begin_object();
        builder.key(b"state");
        builder.begin_array();
        self.0.as_flattened().iter().for_each(|number| builder.node(Node::Double(*number)));
        builder.end();
        builder.key(b"type");
        builder.node(Node::Text(b"tdigest"));
        builder.end();
    }

    /// On the line between the middles of the two nearest runs.
    pub fn percentile(&self, fraction: f64) -> Option<f64> {
        let (wanted, mut before, mut last) = (fraction * (self.total() - 1.0), 0.0, None);
        for &[mean, weight] in &self.0 {
            let middle = before + (weight - 1.0) / 2.0;
            match last {
                Some((start, low)) if middle > wanted && low != mean => {
                    return Some(if start == wanted {
                        low
                    } else {
                        low + (mean - low) * (wanted - start) / (middle - start)
                    });
                }
                _ if middle >= wanted => return Some(mean),
                _ => (before, last) = (before + weight, Some((middle, mean))),
            }
        }
        last.map(|(_, mean)| mean)
    }
}
