//! What the Variant encoding lacks: a time's nanoseconds and offset, and SQL NULL in an array.
//!
//! In memory such values have types of firn's own. A file gets the nearest standard ones, and the difference as marks:
//! four bytes for each null and each time, in the document's order.

use super::{Builder, Fault, Node, Variant};
use crate::Timestamp;

/// Appends to `plain` the document as any reader takes it, and to `marks` what that leaves out.
pub fn split(
    document: Variant<'_>,
    builder: &mut Builder,
    plain: &mut Vec<u8>,
    marks: &mut Vec<u8>,
) -> Result<(), Fault> {
    builder.node_with(document.node(), &mut |node| {
        let whole = |time: Timestamp| Timestamp::of_micros(time.micros);
        let (standard, mark) = match node {
            Node::Null => (node, 0),
            Node::Undefined => (Node::Null, 1),
            Node::Time(time) => (Node::Time(whole(time)), time.rest()),
            Node::Timestamp { time, is_zoned } => (Node::Timestamp { time: whole(time), is_zoned }, time.rest()),
            _ => return node,
        };
        marks.extend(mark.to_le_bytes());
        standard
    });
    builder.finish(plain)
}

/// Gives `builder` the document that [`split`] took apart.
pub fn rejoin(plain: Variant<'_>, marks: &[u8], builder: &mut Builder) {
    let mut marks = marks.as_chunks().0.iter().map(|mark| i32::from_le_bytes(*mark));
    let mut next = || marks.next().unwrap_or(0);
    builder.node_with(plain.node(), &mut |node| match node {
        Node::Null if next() == 1 => Node::Undefined,
        Node::Time(time) => Node::Time(Timestamp::stored(time.micros, next())),
        Node::Timestamp { time, is_zoned } => {
            Node::Timestamp { time: Timestamp::stored(time.micros, next()), is_zoned }
        }
        _ => node,
    });
}
