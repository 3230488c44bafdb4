//! Chooses which paths of a file's documents become columns, most frequent first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use firn_types::variant::{Node, Variant};
use firn_types::{SqlType, Zone};

/// The most paths extracted from one column of one file. Objects and arrays on the way count.
pub const MAX_PATHS: usize = 256;
/// The most steps in an extracted path.
const MAX_STEPS: usize = 8;
/// The share of the sample that must have a path.
const LEAST_SHARE: f64 = 0.05;
pub const MAX_KEY_BYTES: usize = 255;
/// No more members than this are looked at under one path, nor under one of its values.
const MEMBERS_SAMPLED: usize = 1 << 17;
const KEYS_SAMPLED: usize = 2048;
const ELEMENTS_SAMPLED: usize = 64;

/// Why a path has no typed column.
pub mod reason {
    pub const RARE: &str = "too rare";
    pub const OVER_CAP: &str = "over the cap on paths";
    pub const DEEP: &str = "too deep";
    pub const CASE: &str = "differs only by case from an extracted key";
    pub const ODD_KEY: &str = "key is empty, too long or has control characters";
    pub const UNSEEN: &str = "not in the sample";
    pub const UNLISTED: &str = "too many keys to list";
    pub const NULLS: &str = "only nulls in the sample";
    pub const EMPTY: &str = "always empty in the sample";
    pub const TIME: &str = "TIME is not extracted";
    pub const OFF: &str = "VARIANT_SHREDDING = FALSE";
    pub const JSON: &str = "VARIANT_AS_JSON = TRUE";
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The values stay encoded, for this reason.
    Encoded(&'static str),
    Scalar(SqlType),
    Object,
    Array,
}

/// What becomes of the values at one path.
#[derive(Debug)]
pub struct Plan {
    pub kind: Kind,
    /// An object's extracted members, or the one plan for an array's elements.
    pub children: Vec<(String, Plan)>,
    /// The keys that stay in an object's `value`, most frequent first, and why.
    pub left: Vec<(String, &'static str)>,
}

/// A path that is frequent enough, and waits for its turn.
struct Candidate<'a> {
    /// The way to its parent, as positions in [`Plan::children`].
    route: Vec<usize>,
    /// `None` for an array's elements.
    key: Option<&'a [u8]>,
    values: Vec<Variant<'a>>,
    share: f64,
}

/// By falling share, then by depth, then in order of arrival.
#[derive(Default)]
struct Queue<'a> {
    waiting: BTreeMap<(Reverse<u64>, usize, usize), Candidate<'a>>,
    arrivals: usize,
}

impl<'a> Queue<'a> {
    fn push(&mut self, candidate: Candidate<'a>) {
        self.arrivals += 1;
        self.waiting.insert((Reverse(candidate.share.to_bits()), candidate.route.len(), self.arrivals), candidate);
    }
}

impl Plan {
    pub fn whole() -> Plan {
        Plan { kind: Kind::Encoded(reason::OFF), children: Vec::new(), left: Vec::new() }
    }

    pub fn choose(sample: &[Variant<'_>], mut paths_left: usize) -> Plan {
        let mut queue = Queue::default();
        let mut root = Plan::of(sample, 1.0, &[], &mut queue);
        while let Some((_, Candidate { mut route, key, values, share })) = queue.waiting.pop_first() {
            let parent = route.iter().fold(&mut root, |plan, &child| &mut plan.children[child].1);
            let name = String::from_utf8_lossy(key.unwrap_or_default()).into_owned();
            let folded = name.to_lowercase();
            let refusal = if share < LEAST_SHARE {
                Some(reason::RARE)
            } else if route.len() == MAX_STEPS {
                Some(reason::DEEP)
            } else if key.is_some() && is_odd(&name) {
                Some(reason::ODD_KEY)
            } else if paths_left == 0 {
                Some(reason::OVER_CAP)
            } else {
                // DuckDB and Spark cannot tell such columns apart.
                parent.children.iter().any(|(other, _)| other.to_lowercase() == folded).then_some(reason::CASE)
            };
            if let Some(reason) = refusal {
                parent.left.push((name, reason));
            } else {
                paths_left -= 1;
                route.push(parent.children.len());
                parent.children.push((name, Plan::of(&values, share, &route, &mut queue)));
            }
        }
        root.tidy();
        root
    }

    /// The plan for one path. What lies under it joins the queue.
    fn of<'a>(values: &[Variant<'a>], share: f64, route: &[usize], queue: &mut Queue<'a>) -> Plan {
        let kind = commonest_kind(values);
        let mut members: BTreeMap<Option<&[u8]>, (usize, Vec<Variant<'a>>)> = BTreeMap::new();
        let (mut values_seen, mut members_seen) = (0, 0);
        for value in values {
            match (kind, value.node()) {
                (Kind::Object, Node::Object(object)) => {
                    for (key, member) in object.iter().take(KEYS_SAMPLED) {
                        let (holders, found) = members.entry(Some(key)).or_default();
                        *holders += 1;
                        found.push(member);
                    }
                    members_seen += object.len().min(KEYS_SAMPLED);
                }
                (Kind::Array, Node::Array(array)) if !array.is_empty() => {
                    let (holders, found) = members.entry(None).or_default();
                    *holders += 1;
                    found.extend(array.iter().take(ELEMENTS_SAMPLED));
                    members_seen += array.len().min(ELEMENTS_SAMPLED);
                }
                _ => {}
            }
            values_seen += 1;
            if members_seen >= MEMBERS_SAMPLED {
                break;
            }
        }
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|(_, (holders, _))| Reverse(*holders));
        for (key, (holders, values)) in members.into_iter().take(KEYS_SAMPLED) {
            let share = share * holders as f64 / values_seen as f64;
            queue.push(Candidate { route: route.to_vec(), key, values, share });
        }
        Plan { kind, children: Vec::new(), left: Vec::new() }
    }

    /// Parquet has no empty groups, so an object or array with nothing extracted stays encoded.
    fn tidy(&mut self) {
        if matches!(self.kind, Kind::Object | Kind::Array) && self.children.is_empty() {
            self.kind = Kind::Encoded(self.left.first().map_or(reason::EMPTY, |(_, reason)| reason));
        }
        self.children.sort_by(|(left, _), (right, _)| left.cmp(right));
        self.children.iter_mut().for_each(|(_, child)| child.tidy());
    }

    /// How many paths are extracted, this one included.
    pub fn paths(&self) -> usize {
        1 + self.children.iter().map(|(_, child)| child.paths()).sum::<usize>()
    }
}

fn is_odd(key: &str) -> bool {
    key.is_empty() || key.len() > MAX_KEY_BYTES || key.contains(char::is_control)
}

fn commonest_kind(values: &[Variant<'_>]) -> Kind {
    let mut counts: Vec<(Kind, usize)> = Vec::new();
    for value in values {
        let kind = match value.node() {
            Node::Null | Node::Undefined => continue,
            Node::Boolean(_) => Kind::Scalar(SqlType::Boolean),
            Node::Integer(_) | Node::Decimal { .. } => Kind::Scalar(SqlType::Integer),
            Node::Double(_) => Kind::Scalar(SqlType::Float),
            Node::Text(_) => Kind::Scalar(SqlType::VARCHAR),
            Node::Binary(_) => Kind::Scalar(SqlType::BINARY),
            Node::Date(_) => Kind::Scalar(SqlType::Date),
            // Delta's shredding has no TIME.
            Node::Time(_) => Kind::Encoded(reason::TIME),
            Node::Timestamp { is_zoned, .. } => {
                Kind::Scalar(SqlType::Timestamp { zone: if is_zoned { Zone::Ltz } else { Zone::Ntz }, precision: 9 })
            }
            Node::Object(_) => Kind::Object,
            Node::Array(_) => Kind::Array,
        };
        match counts.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => counts.push((kind, 1)),
        }
    }
    match counts.into_iter().min_by_key(|(_, count)| Reverse(*count)) {
        Some((Kind::Scalar(SqlType::Integer), _)) => Kind::Scalar(number_type(values)),
        Some((kind, _)) => kind,
        None => Kind::Encoded(reason::NULLS),
    }
}

/// The narrowest type that holds all but the odd one of the sample's numbers, with room for larger ones.
fn number_type(values: &[Variant<'_>]) -> SqlType {
    let number = |value: &Variant<'_>| match value.node() {
        Node::Integer(whole) => Some((i128::from(whole), 0, true)),
        Node::Decimal { digits, scale } => Some((digits, scale, false)),
        _ => None,
    };
    let numbers: Vec<(i128, u8, bool)> = values.iter().filter_map(number).collect();
    let outliers = numbers.len() / 100;
    if numbers.iter().filter(|(.., is_integer)| !is_integer).count() <= outliers {
        return SqlType::Integer;
    }
    let enough = |need: fn(&(i128, u8, bool)) -> u8| {
        let mut needs: Vec<u8> = numbers.iter().map(need).collect();
        *needs.select_nth_unstable(numbers.len() - 1 - outliers).1
    };
    let scale = enough(|&(_, scale, _)| scale);
    let whole = enough(|&(digits, scale, _)| ((digits.unsigned_abs() | 1).ilog10() as u8 + 1).saturating_sub(scale));
    SqlType::Number { precision: if whole + 2 + scale <= 18 { 18 } else { 38 }, scale: scale.min(38 - whole) }
}
