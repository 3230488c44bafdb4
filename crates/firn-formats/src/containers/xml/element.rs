//! One XML element to a variant: an object with its tag in `@`, each attribute in `@name`, and its content in `$`.

use firn_types::convert::{self, excerpt};
use firn_types::variant::{Builder, Fault, MAX_DEPTH, Node};
use firn_types::{Error, Result};
use quick_xml::escape::{EscapeError, unescape};
use quick_xml::events::{BytesStart, Event};

use super::{SPACE, bad_xml};
use crate::DocumentFormat;

#[derive(Clone, Copy)]
pub struct Rules {
    preserves_space: bool,
    converts: bool,
    replaces_invalid: bool,
}

enum Piece<'a> {
    Open(&'a [u8]),
    Attribute(&'a [u8], &'a str),
    Text(&'a str),
    Close,
}

impl Rules {
    pub fn of_text(converts: bool) -> Rules {
        Rules { preserves_space: false, converts, replaces_invalid: false }
    }

    pub fn new(format: &DocumentFormat) -> Rules {
        Rules {
            preserves_space: format.preserve_space,
            converts: !format.disable_auto_convert,
            replaces_invalid: format.replace_invalid_characters,
        }
    }

    /// `element` has been cut by a reader, so its tags match.
    pub fn build(self, element: &[u8], builder: &mut Builder) -> Result<()> {
        // Content is an array only if it has several parts, so they are counted first.
        let mut counts = self.count_parts(element).map_err(|(_, error)| error)?.into_iter();
        // For each open element, its number of parts and whether its content has begun.
        let (mut open, mut key) = (Vec::<(u8, bool)>::new(), b"@".to_vec());
        let built = self.walk(element, &mut |piece| {
            if let Some((parts, has_begun @ false)) = open.last_mut().filter(|_| !matches!(piece, Piece::Attribute(..)))
            {
                *has_begun = true;
                builder.key(b"$");
                match parts {
                    0 => builder.scalar(Node::Text(b"")),
                    1 => {}
                    _ => builder.begin_array(),
                }
            }
            match piece {
                Piece::Open(tag) => {
                    open.push((counts.next().unwrap_or_default(), false));
                    builder.begin_object();
                    builder.key(b"@");
                    builder.scalar(Node::Text(tag));
                }
                Piece::Attribute(name, value) => {
                    key.truncate(1);
                    key.extend_from_slice(name);
                    builder.key(&key);
                    builder.scalar(self.scalar(value));
                }
                Piece::Text(text) => builder.scalar(self.scalar(text)),
                Piece::Close => {
                    if let Some((2.., _)) = open.pop() {
                        builder.end();
                    }
                    builder.end();
                }
            }
            builder.fault().map_or(Ok(()), |fault| Err(fault.clone().into()))
        });
        built.map_err(|(_, error)| error)
    }

    /// Where in `element` its first fault is.
    pub fn fault_offset(self, element: &[u8]) -> Option<usize> {
        self.count_parts(element).err().map(|(offset, _)| offset.min(element.len()))
    }

    /// How many children and texts each element has, up to 255, in the order of their opening tags.
    fn count_parts(self, element: &[u8]) -> Result<Vec<u8>, (usize, Error)> {
        let (mut counts, mut open) = (Vec::<u8>::new(), Vec::<usize>::new());
        self.walk(element, &mut |piece| {
            if let (Piece::Open(_) | Piece::Text(_), Some(&parent)) = (&piece, open.last()) {
                counts[parent] = counts[parent].saturating_add(1);
            }
            match piece {
                Piece::Open(_) if open.len() == MAX_DEPTH => return Err(Fault::TooDeep.into()),
                Piece::Open(_) => {
                    open.push(counts.len());
                    counts.push(0);
                }
                Piece::Close => drop(open.pop()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(counts)
    }

    fn walk(self, element: &[u8], visit: &mut dyn FnMut(Piece<'_>) -> Result<()>) -> Result<(), (usize, Error)> {
        let element = match simdutf8::compat::from_utf8(element) {
            Ok(valid) => valid.into(),
            Err(_) if self.replaces_invalid => String::from_utf8_lossy(element),
            Err(invalid) => {
                let hint =
                    "XML is read as UTF-8. REPLACE_INVALID_CHARACTERS = TRUE loads U+FFFD in place of bad bytes.";
                return Err((invalid.valid_up_to(), bad_xml("invalid UTF-8").with_hint(hint)));
            }
        };
        let (mut reader, mut text, mut has_just_opened) = (quick_xml::Reader::from_str(&element), String::new(), false);
        reader.config_mut().expand_empty_elements = true;
        let mut step = |event: Event<'_>| {
            match &event {
                Event::Text(part) => text += &part.xml10_content().map_err(bad_xml)?,
                Event::CData(part) => text += &part.xml10_content().map_err(bad_xml)?,
                Event::GeneralRef(name) => text += &unescaped(&format!("&{};", String::from_utf8_lossy(name)))?,
                Event::Start(_) | Event::End(_) => {
                    let trimmed = text.trim_matches(SPACE);
                    // White space alone between elements is layout, whatever the options.
                    let is_content = !trimmed.is_empty() || (has_just_opened && matches!(event, Event::End(_)));
                    let kept = if self.preserves_space && is_content { &text } else { trimmed };
                    if !kept.is_empty() {
                        visit(Piece::Text(kept))?;
                    }
                    text.clear();
                    has_just_opened = matches!(event, Event::Start(_));
                    if let Event::Start(tag) = &event { open(tag, visit)? } else { visit(Piece::Close)? }
                }
                _ => {}
            }
            Ok(())
        };
        loop {
            let offset = reader.buffer_position() as usize;
            match reader.read_event() {
                Ok(Event::Eof) => return Ok(()),
                event => event.map_err(bad_xml).and_then(&mut step).map_err(|error| (offset, error))?,
            }
        }
    }

    /// Text that is a boolean, or a number as JSON spells it. So a code such as `007` stays text.
    fn scalar(self, text: &str) -> Node<'_> {
        let converted = match text {
            _ if !self.converts => None,
            "true" | "false" => Some(Node::Boolean(text == "true")),
            _ => number(text),
        };
        converted.unwrap_or(Node::Text(text.as_bytes()))
    }
}

fn number(text: &str) -> Option<Node<'static>> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let (plain, exponent) = unsigned.split_once(['e', 'E']).unzip();
    let (whole, fraction) = plain.unwrap_or(unsigned).split_once('.').unwrap_or((plain.unwrap_or(unsigned), "0"));
    let is_digits = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    } else if exponent.is_some() {
        return text.parse().ok().filter(|value: &f64| value.is_finite()).map(Node::Double);
    }
    let scale = u8::try_from(fraction.trim_end_matches('0').len()).ok().filter(|scale| *scale <= 38)?;
    Some(Node::Decimal { digits: convert::number(text.as_bytes(), 38, scale).ok()?, scale })
}

fn open(tag: &BytesStart<'_>, visit: &mut dyn FnMut(Piece<'_>) -> Result<()>) -> Result<()> {
    let name = tag.name().into_inner();
    if !name.first().is_some_and(|first| first.is_ascii_alphabetic() || matches!(first, b'_' | b':' | 0x80..)) {
        return Err(bad_xml(format_args!("<{}> does not start with a name", excerpt(tag))));
    }
    visit(Piece::Open(name))?;
    // The builder finds repeated attributes, and does not take quadratic time over it.
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(|cause| bad_xml(format_args!("in <{}>, {cause}", excerpt(name))))?;
        let mut value = String::from_utf8_lossy(&attribute.value);
        if value.contains(['\t', '\r', '\n']) {
            value = value.replace("\r\n", " ").replace(SPACE, " ").into();
        }
        visit(Piece::Attribute(attribute.key.into_inner(), &unescaped(&value)?))?;
    }
    Ok(())
}

/// Knows character references and XML's own five entities. Nothing that a DOCTYPE declares is ever looked at.
fn unescaped(text: &str) -> Result<std::borrow::Cow<'_, str>> {
    unescape(text).map_err(|error| match error {
        EscapeError::UnrecognizedEntity(_, name) => {
            bad_xml(format_args!("unknown entity &{};", excerpt(name.as_bytes()))).with_hint(
                "Entities that a DOCTYPE declares are never expanded or fetched. Write the text in their place.",
            )
        }
        other => bad_xml(other),
    })
}
