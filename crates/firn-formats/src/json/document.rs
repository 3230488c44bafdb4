//! One document to packed Variant bytes, by the plain grammar. Every faster way has to agree with this one.

use std::ops::Range;

use firn_types::Error;
use firn_types::variant::{Builder, Node, Variant};

use super::fault::{BAD_JSON, Fault, Kind, characters};
use super::grammar::{self, Sink, is_space};
use super::scalar;
use crate::DocumentFormat;

/// Appends the packed form of the one document in `text` to `out`, or leaves `out` as it was.
///
/// A repeated key is an error unless the builder keeps the last. Text with no value in it is an error too.
pub fn parse(text: &[u8], builder: &mut Builder, out: &mut Vec<u8>) -> Result<(), Error> {
    pack(text, Rules::DEFAULT, builder, out).map_err(|fault| {
        let position = characters(&text[..fault.at]) + 1;
        Error::data(BAD_JSON, format!("Error parsing JSON: {}, pos {position}", fault.describe(text)))
    })
}

/// The options that bear on one document, other than the builder's own.
#[derive(Clone, Copy)]
pub struct Rules {
    pub multi_line: bool,
    pub enable_octal: bool,
    pub replaces_invalid: bool,
    pub strips_nulls: bool,
    pub strips_array: bool,
}

impl Rules {
    const DEFAULT: Rules = Rules {
        multi_line: true,
        enable_octal: false,
        replaces_invalid: false,
        strips_nulls: false,
        strips_array: false,
    };

    pub fn of(format: &DocumentFormat) -> Rules {
        Rules {
            multi_line: format.multi_line,
            enable_octal: format.enable_octal,
            replaces_invalid: format.replace_invalid_characters,
            strips_nulls: format.strip_null_values,
            strips_array: format.strip_outer_array,
        }
    }
}

pub fn pack(text: &[u8], rules: Rules, builder: &mut Builder, out: &mut Vec<u8>) -> Result<(), Fault> {
    builder.clear();
    let mut sink =
        Building { text, rules, builder, is_valid: simdutf8::basic::from_utf8(text).is_ok(), scratch: Vec::new() };
    let read = grammar::value(text, 0, rules.multi_line, &mut Vec::new(), &mut sink).and_then(|end| {
        match (end..text.len()).find(|&at| !is_space(text[at])) {
            Some(at) if b"{[\"'".contains(&text[at]) || text[at].is_ascii_alphanumeric() => {
                Err(Kind::SecondDocument.at(at))
            }
            Some(at) => Err(Kind::Misplaced.at(at)),
            None => Ok(()),
        }
    });
    read.inspect_err(|_| builder.clear())?;
    let start = out.len();
    let mut built = builder.finish(out);
    // Nulls go in a second pass, as they count among repeated keys.
    if built.is_ok() && rules.strips_nulls {
        add_without_nulls(Variant::packed(&out.split_off(start)).node(), builder);
        built = builder.finish(out);
    }
    built.map_err(|fault| Kind::Value(fault).at(0))
}

/// The builder has already bounded the depth.
fn add_without_nulls(node: Node<'_>, builder: &mut Builder) {
    match node {
        Node::Object(object) => {
            builder.begin_object();
            for (key, value) in object.iter().filter(|(_, value)| !matches!(value.node(), Node::Null)) {
                builder.key(key);
                add_without_nulls(value.node(), builder);
            }
        }
        Node::Array(array) => {
            builder.begin_array();
            for element in array.iter().filter(|element| array.len() > 1 || !element.node().is_null()) {
                add_without_nulls(element.node(), builder);
            }
        }
        scalar => return builder.scalar(scalar),
    }
    builder.end();
}

struct Building<'a> {
    text: &'a [u8],
    rules: Rules,
    builder: &'a mut Builder,
    /// All of the text is UTF-8.
    is_valid: bool,
    scratch: Vec<u8>,
}

impl Building<'_> {
    fn with_text(&mut self, range: Range<usize>, add: impl FnOnce(&mut Builder, &[u8])) -> Result<(), Fault> {
        let (start, mut body) = (range.start, &self.text[range]);
        let invalid = if self.is_valid { None } else { str::from_utf8(body).err() };
        if let Some(invalid) = invalid.filter(|_| !self.rules.replaces_invalid) {
            return Err(Kind::InvalidUtf8.at(start + invalid.valid_up_to()));
        }
        if body.contains(&b'\\') {
            self.scratch.clear();
            scalar::unescape(body, self.rules.replaces_invalid, &mut self.scratch)
                .map_err(|fault| fault.kind.at(start + fault.at))?;
            body = &self.scratch;
        }
        match invalid {
            Some(_) => add(self.builder, String::from_utf8_lossy(body).as_bytes()),
            None => add(self.builder, body),
        }
        Ok(())
    }
}

impl Sink for Building<'_> {
    fn open(&mut self, bracket: u8) {
        if bracket == b'{' { self.builder.begin_object() } else { self.builder.begin_array() }
    }

    fn close(&mut self) {
        self.builder.end();
    }

    fn hole(&mut self) {
        self.builder.scalar(Node::Undefined);
    }

    fn key(&mut self, range: Range<usize>) -> Result<(), Fault> {
        self.with_text(range, Builder::key)
    }

    fn string(&mut self, range: Range<usize>) -> Result<(), Fault> {
        self.with_text(range, |builder, text| builder.scalar(Node::Text(text)))
    }

    fn word(&mut self, range: Range<usize>) -> Result<(), Fault> {
        let node = scalar::word(&self.text[range.clone()], self.rules.enable_octal);
        self.builder.scalar(node.map_err(|kind| kind.at(range.start))?);
        Ok(())
    }
}
