//! Variants as text.

use chrono_tz::Tz;

use super::{Node, Variant};
use crate::display;

impl Variant<'_> {
    /// Appends compact JSON. What JSON lacks becomes a string: binary, times, NaN and the infinities.
    pub fn write_json(self, zone: Tz, out: &mut Vec<u8>) {
        self.node().write_json(zone, out);
    }

    pub fn to_json(self, zone: Tz) -> String {
        let mut json = Vec::new();
        self.write_json(zone, &mut json);
        String::from_utf8_lossy(&json).into_owned()
    }
}

impl Node<'_> {
    pub fn write_json(self, zone: Tz, out: &mut Vec<u8>) {
        match self {
            Node::Text(text) => write_string(text, out),
            // The exponent is what makes it a double again when it is read back.
            Node::Double(value) if value.is_finite() => out.extend(format!("{value:e}").bytes()),
            Node::Double(_) | Node::Binary(_) | Node::Date(_) | Node::Time(_) | Node::Timestamp { .. } => {
                out.push(b'"');
                self.write_text(zone, out);
                out.push(b'"');
            }
            _ => self.write_text(zone, out),
        }
    }

    /// Appends what a cast to VARCHAR gives: a scalar without quotes, or JSON.
    pub fn write_text(self, zone: Tz, out: &mut Vec<u8>) {
        let text = match self {
            Node::Null | Node::Undefined => "null".to_owned(),
            Node::Boolean(value) => value.to_string(),
            Node::Integer(value) => value.to_string(),
            Node::Decimal { digits, scale } => display::number(digits, scale),
            Node::Double(value) => display::float(value),
            Node::Text(text) => return out.extend_from_slice(text),
            Node::Binary(bytes) => display::binary(bytes),
            Node::Date(days) => display::date(days),
            Node::Time(time) => display::time(time),
            Node::Timestamp { time, is_zoned } => display::timestamp(time, is_zoned.then_some(zone)),
            Node::Object(object) => {
                return write_list(*b"{}", object.iter(), out, |(key, value), out| {
                    write_string(key, out);
                    out.push(b':');
                    value.write_json(zone, out);
                });
            }
            Node::Array(array) => return write_list(*b"[]", array.iter(), out, |item, out| item.write_json(zone, out)),
        };
        out.extend_from_slice(text.as_bytes());
    }
}

fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

fn write_string(text: &[u8], out: &mut Vec<u8>) {
    // Writing a string to memory cannot fail.
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).ok();
}
