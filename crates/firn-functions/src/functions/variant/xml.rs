//! Between variants and XML text. Text is read by the same code that COPY uses.

use arrow::array::{ArrayRef, StringArray};
use chrono_tz::Tz;
use firn_formats::containers::{escape_xml, parse_xml};
use firn_types::convert::excerpt;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};

use super::kinds::type_name;
use super::{elements, finish};
use crate::error::invalid_value;
use crate::functions::text::text_argument;
use crate::functions::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["PARSE_XML"], "text [, disable_auto_convert]", 1..=2, |call| {
            read(call, Kernel::ParseXml, SqlType::Object)
        })
        .docs("Reads one element, [as COPY does](file-formats.md) by default, which trims each text.")
        .example("select parse_xml('<a n=\"1\">x</a>')", r#"{"$":"x","@":"a","@n":1}"#),
    Family::Variant
        .scalar(&["CHECK_XML"], "text [, disable_auto_convert]", 1..=2, |call| read(call, Kernel::CheckXml, TEXT))
        .docs("What is wrong with the text as XML, or NULL.")
        .example("select check_xml('<a></b>')", "expected </a>, but found </b>"),
    Family::Variant
        .scalar(&["TO_XML"], "value", 1..=1, |call| {
            Ok(call.caster.kernel(
                Kernel::ToXml { zone: call.caster.formats.zone },
                [call.cast(0, SqlType::Variant)?],
                TEXT,
            ))
        })
        .docs("An element as text. Any other value is wrapped in `<SnowflakeData>`, with its types.")
        .example("select to_xml(parse_xml('<a>1 &lt; 2</a>'))", "<a>1 &lt; 2</a>"),
];

fn read(mut call: Call<'_>, kernel: Kernel, result: SqlType) -> Result<Typed> {
    call.default_to(1, [Typed::boolean(datafusion::logical_expr::lit(false))]);
    Ok(call.caster.kernel(kernel, [text_argument(&call, 0)?, call.cast(1, SqlType::Boolean)?], result))
}

pub(crate) fn run_parse(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        row.check_batch(out, row.size())?;
        Ok(parse_xml(row.text(0), !row.is_true(1), &mut builder)? && finish(&mut builder, out)?)
    })
}

pub(crate) fn run_check(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<StringArray, _>(|row| {
        let (mut builder, mut packed) = (Builder::default(), Vec::new());
        let read = parse_xml(row.text(0), false, &mut builder);
        let error = read.and_then(|is_there| Ok(is_there && finish(&mut builder, &mut packed)?)).err();
        Ok(error.map(|error| error.message().trim_start_matches("Error parsing XML: ").to_owned()))
    })
}

pub(crate) fn run_write(batch: &Batch<'_>, zone: Tz) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        row.check_batch(out, row.size())?;
        let (node, mut writer) = (row.variant(0).node(), Writer { zone, out });
        if tag_of(node).is_some() {
            writer.content(node)?
        } else {
            writer.typed(b"SnowflakeData", node)?
        }
        row.check_room(out, 0).map(|()| true)
    })
}

/// The name of an object that stands for an element.
fn tag_of(node: Node<'_>) -> Option<&[u8]> {
    let Node::Object(object) = node else { return None };
    let Node::Text(tag) = object.get(b"@")?.node() else { return None };
    object.iter().all(|(key, _)| key == b"$" || key.starts_with(b"@")).then_some(tag)
}

struct Writer<'a> {
    zone: Tz,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn content(&mut self, node: Node<'_>) -> Result<()> {
        match (node, tag_of(node)) {
            (Node::Object(object), Some(tag)) => {
                let attributes = object.iter().filter_map(|(key, value)| Some((key.strip_prefix(b"@")?, value.node())));
                self.element(tag, attributes.filter(|(name, _)| !name.is_empty()), |own| {
                    object.get(b"$").map_or(Ok(()), |content| own.content(content.node()))
                })
            }
            (Node::Array(_), _) => elements(node).try_for_each(|part| self.content(part)),
            _ => self.text(node),
        }
    }

    fn typed(&mut self, tag: &[u8], node: Node<'_>) -> Result<()> {
        self.element(tag, [(&b"type"[..], Node::Text(type_name(node).as_bytes()))].into_iter(), |own| match node {
            Node::Object(object) => object.iter().try_for_each(|(key, value)| own.typed(key, value.node())),
            Node::Array(_) => elements(node).try_for_each(|element| own.typed(b"e", element)),
            _ => own.text(node),
        })
    }

    fn element<'n>(
        &mut self,
        tag: &[u8],
        attributes: impl Iterator<Item = (&'n [u8], Node<'n>)>,
        content: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.out.extend([b"<", name(tag)?].concat());
        for (key, value) in attributes {
            self.out.extend([b" ", name(key)?, b"=\""].concat());
            self.text(value)?;
            self.out.push(b'"');
        }
        self.out.push(b'>');
        content(self)?;
        self.out.extend([b"</", tag, b">"].concat());
        Ok(())
    }

    fn text(&mut self, node: Node<'_>) -> Result<()> {
        let mut text = Vec::new();
        node.write_text(self.zone, &mut text);
        self.out.extend(escape_xml(String::from_utf8_lossy(&text)).as_bytes());
        Ok(())
    }
}

/// A name cannot be escaped.
fn name(name: &[u8]) -> Result<&[u8]> {
    let starts = |byte: &u8| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b':' | 0x80..);
    let goes_on = |byte: &u8| starts(byte) || matches!(byte, b'0'..=b'9' | b'-' | b'.');
    if name.first().is_some_and(starts) && name.iter().all(goes_on) {
        Ok(name)
    } else {
        Err(invalid_value(format!("'{}' cannot be a name in XML", excerpt(name))))
    }
}
