//! Finds one target's value in one record, and casts it. This defines the result that `direct` has to match.

use firn_types::convert::TextFormats;
use firn_types::variant::{Builder, Cast, Cell, Fault, MAX_BYTES, Node, Step, Variant, cast_error, cast_node};
use firn_types::{OwnedColumn, Result, SqlType};

use super::leaf::{Interpreter, Leaf, Raw};
use super::lookup::column_of;
use super::rows::{Assembler, Field, Rows};
use crate::{DocumentFormat, Origin, Target, null_in_required_column};

/// TRIM_SPACE and NULL_IF.
pub struct TextRules {
    trims: bool,
    markers: Vec<String>,
    /// Some marker may be the text of a number, a boolean or a time.
    pub has_scalar_markers: bool,
}

impl TextRules {
    pub fn new(format: &DocumentFormat) -> TextRules {
        let is_scalar = |marker: &String| {
            ["true", "false", "nan", "inf", "-inf"].iter().any(|word| marker.to_lowercase().starts_with(word))
                || marker.contains(|character: char| character.is_ascii_digit())
        };
        let (trims, markers) = (format.trim_space, format.null_if.clone());
        TextRules { trims, has_scalar_markers: markers.iter().any(is_scalar), markers }
    }

    /// The rules, if they apply to `target`.
    pub fn of(&self, target: &Target) -> Option<&TextRules> {
        (matches!(target.origin, Origin::Name { .. }) && !target.column.sql_type.is_semi_structured()).then_some(self)
    }

    /// `None` is NULL.
    #[inline]
    pub fn apply<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let text = if self.trims { text.trim_ascii() } else { text };
        self.markers.iter().all(|marker| marker.as_bytes() != text).then_some(text)
    }

    fn node<'a>(&self, node: Node<'a>, cast: &Cast) -> Node<'a> {
        match node {
            Node::Text(text) => self.apply(text).map_or(Node::Null, Node::Text),
            Node::Object(_) | Node::Array(_) | Node::Binary(_) => node,
            _ if self.has_scalar_markers => {
                let mut text = Vec::new();
                node.write_text(cast.formats.zone, &mut text);
                self.apply(&text).map_or(Node::Null, |_| node)
            }
            _ => node,
        }
    }
}

/// Where a target's value is in the records of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Nowhere,
    /// Somewhere in the record, which has to be put together first.
    Record,
    /// In a column, and then at [`inner_steps`].
    Column(usize),
}

impl Place {
    pub fn of(origin: &Origin, rows: &dyn Rows) -> Place {
        if rows.is_bare() || *origin == Origin::Path(Vec::new()) {
            return Place::Record;
        }
        column_of(origin, rows.names().iter().map(String::as_str)).map_or(Place::Nowhere, Place::Column)
    }
}

/// The rest of a path, once it has named a column.
pub fn inner_steps(origin: &Origin) -> &[Step] {
    if let Origin::Path(steps) = origin { steps.get(1..).unwrap_or_default() } else { &[] }
}

pub struct Converter {
    pub rules: TextRules,
    assembler: Assembler,
    cast: Cast,
    /// For messages, as a cast that fails still borrows its own.
    formats: TextFormats,
    /// A column of JSON text, as a document.
    parsed: Vec<u8>,
    packed: Vec<u8>,
    /// What `packed` holds of the record in hand. Several targets often lie in one value.
    packed_place: Place,
}

impl Converter {
    pub fn new(format: &DocumentFormat, truncates_text: bool) -> Converter {
        let interpreter = Interpreter::new(format.replace_invalid_characters);
        Converter {
            rules: TextRules::new(format),
            assembler: Assembler { builder: Builder::default(), interpreter },
            cast: Cast::new(format.text.clone(), truncates_text),
            formats: format.text.clone(),
            parsed: Vec::new(),
            packed: Vec::new(),
            packed_place: Place::Nowhere,
        }
    }

    pub fn begin_record(&mut self) {
        self.packed_place = Place::Nowhere;
    }

    /// Adds the value to `out` and returns its length, if it is text or bytes. On an error it adds nothing.
    pub fn convert(
        &mut self,
        rows: &dyn Rows,
        row: usize,
        (target, place): (&Target, Place),
        out: &mut OwnedColumn,
    ) -> Result<usize> {
        let cell = self.cell(rows, row, target, place)?;
        let length = match cell {
            Cell::Null if !target.column.nullable => return Err(null_in_required_column()),
            Cell::Bytes(bytes) if bytes.len() > MAX_BYTES => return Err(Fault::TooLarge.into()),
            Cell::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        out.push(cell);
        Ok(length)
    }

    fn cell<'a>(&'a mut self, rows: &'a dyn Rows, row: usize, target: &Target, place: Place) -> Result<Cell<'a>> {
        let (origin, sql_type) = (&target.origin, target.column.sql_type);
        let field = match place {
            Place::Nowhere => return Ok(Cell::Null),
            Place::Record => Field::Nested,
            Place::Column(column) => rows.field_at(column, row, inner_steps(origin)),
        };
        let node = match field {
            Field::Absent => return Ok(Cell::Null),
            // A column that is matched by name is a column, and its NULL is not a member that is null.
            Field::Null if matches!(origin, Origin::Name { .. }) => return Ok(Cell::Null),
            Field::Null => Node::Null,
            Field::Scalar(Leaf::Json, Raw::Bytes(text)) if sql_type.is_semi_structured() => {
                self.parsed.clear();
                crate::json::parse(text, &mut self.assembler.builder, &mut self.parsed)?;
                Variant::packed(&self.parsed).node()
            }
            Field::Scalar(leaf, raw) => {
                self.assembler.interpreter.target = sql_type;
                self.assembler.interpreter.node(leaf, raw)?
            }
            Field::Nested => {
                self.pack(rows, row, place)?;
                let whole = Variant::packed(&self.packed);
                let steps = match (origin, place) {
                    (Origin::Path(steps), Place::Record) => steps,
                    _ => inner_steps(origin),
                };
                let found = match (origin, place) {
                    (Origin::Name { .. }, Place::Record) => member(whole, origin),
                    _ if steps.is_empty() && sql_type == SqlType::Variant => return Ok(Cell::Bytes(&self.packed)),
                    _ => whole.at(steps),
                };
                let Some(found) = found else { return Ok(Cell::Null) };
                found.node()
            }
        };
        let node = self.rules.of(target).map_or(node, |rules| rules.node(node, &self.cast));
        let formats = &self.formats;
        cast_node(node, sql_type, &mut self.cast).map_err(|reject| cast_error(node, sql_type, reject, formats))
    }

    fn pack(&mut self, rows: &dyn Rows, row: usize, place: Place) -> Result<()> {
        if self.packed_place != place {
            self.packed_place = Place::Nowhere;
            self.packed.clear();
            self.assembler.interpreter.target = SqlType::Variant;
            self.assembler.pack(&mut self.packed, |assembler| match place {
                Place::Column(column) => rows.build(column, row, assembler),
                _ => rows.build_record(row, assembler),
            })?;
            self.packed_place = place;
        }
        Ok(())
    }
}

fn member<'a>(record: Variant<'a>, origin: &Origin) -> Option<Variant<'a>> {
    let Node::Object(object) = record.node() else { return None };
    let keys = object.iter().map(|(key, _)| str::from_utf8(key).unwrap_or_default());
    column_of(origin, keys).map(|index| object.value(index))
}
