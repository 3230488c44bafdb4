//! Converts one column of a run of rows.
//!
//! `lanes` and `quick` take the values that are plainly of the column's type, and text is handed on where it lies.
//! Every other value becomes a [`Node`] and goes through the cast that queries use, which those must agree with.

use fearless_simd::{Level, dispatch};
use firn_types::convert::{self, FLOAT_DIGITS, Reject, Rigor, Spelling};
use firn_types::variant::{self, Builder, Cast, Cell, Node, Step, Variant};
use firn_types::{Carrier, ColumnView, Extent, SqlType, Values};

use super::document::{self, Rules};
use super::fault::Fault;
use super::locate::{Locator, Spot};
use super::packer::Packer;
use super::scalar;
use super::walk::Token;
use crate::lanes::{Lanes, MISSED, Marker};
use crate::quick::{self, Window};
use crate::{Origin, Outliers, Target};

/// Marks that stand in for a row's value, beside [`MISSED`]: it needs the full cast, or it is NULL.
const UNUSUAL: i64 = MISSED + 1;
const NULL: i64 = MISSED + 2;

/// Why a record was dropped.
#[derive(Clone, Debug)]
pub enum Flaw {
    /// Its place counts from the start of the block.
    Syntax(Fault),
    /// In this target.
    Null(usize),
    Cast(usize, Reject),
}

/// The way from a spot to the value there.
pub struct Reading {
    pub rules: Rules,
    pub trims_space: bool,
    pub null_if: Vec<String>,
    pub builder: Builder,
    pub scratch: Vec<u8>,
}

impl Reading {
    /// `None` is SQL NULL.
    pub fn node<'a>(&'a mut self, source: Source<'a>, origin: &Origin, row: usize) -> Result<Option<Node<'a>>, Fault> {
        let (spot, Reading { rules, scratch, .. }) = (source.spots[row], self as &mut Reading);
        let (text, placed) =
            (spot.extent().of(source.bytes), |fault: Fault| fault.kind.at(spot.extent().start as usize + fault.at));
        scratch.clear();
        let node = match spot.token() {
            Token::Missing => None,
            Token::Unwalked => source.locator.unwalked(row, origin).map(Variant::node),
            Token::Null if rules.strips_nulls => match origin {
                // Only a lone element goes from its array, and the brackets round it show that.
                Origin::Path(steps) if matches!(steps.last(), Some(Step::Index(_))) => {
                    let after = source.bytes[(spot.extent().start + spot.extent().len) as usize..].trim_ascii_start();
                    (steps.last() != Some(&Step::Index(0)) || !after.starts_with(b"]")).then_some(Node::Null)
                }
                _ => None,
            },
            Token::Text => Some(Node::Text(text)),
            Token::EscapedText => {
                scalar::unescape(text, false, scratch).map_err(placed)?;
                Some(Node::Text(&self.scratch))
            }
            Token::Object | Token::Array => {
                document::pack(text, self.rules, &mut self.builder, &mut self.scratch).map_err(placed)?;
                Some(Variant::packed(&self.scratch).node())
            }
            _ => Some(scalar::word(text, rules.enable_octal).map_err(|kind| placed(kind.at(0)))?),
        };
        Ok(match (node, origin) {
            (Some(Node::Text(text)), Origin::Name { .. }) if source.is_typed => {
                let text = if self.trims_space { text.trim_ascii() } else { text };
                self.null_if.iter().all(|null| null.as_bytes() != text).then_some(Node::Text(text))
            }
            _ => node,
        })
    }
}

/// Where a column's values are.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub bytes: &'a [u8],
    pub locator: &'a Locator,
    pub spots: &'a [Spot],
    /// The column is not semi-structured.
    pub is_typed: bool,
}

/// What all the columns of a run share.
pub struct Context {
    pub level: Level,
    pub reading: Reading,
    pub cast: Cast,
    pub lanes: Lanes,
    pub packer: Packer,
    /// By row.
    pub flaws: Vec<(usize, Flaw)>,
    /// The place of the run in its block.
    pub first_row: u64,
}

pub struct ColumnDecoder {
    index: usize,
    slot: usize,
    origin: Origin,
    sql_type: SqlType,
    nullable: bool,
    spelling: Option<Spelling>,
    /// A bit for each token whose text the parsers of usual spellings may be given.
    quick_tokens: u64,
    /// The strings of NULL_IF.
    markers: Vec<Marker>,
    trims_space: bool,
    /// One entry for each row until [`ColumnDecoder::compact`], and then one for each value.
    narrow: Vec<i64>,
    wide: Vec<i128>,
    extents: Vec<Extent>,
    /// The extents are in `copied`, not in the block.
    is_copied: bool,
    copied: Vec<u8>,
    present: Vec<bool>,
    has_nulls: bool,
    pub outliers: Option<Outliers>,
    /// No column of the table takes it, so even its nulls are outliers.
    pub is_new: bool,
}

fn is_typed(sql_type: SqlType) -> bool {
    !matches!(sql_type, SqlType::Variant | SqlType::Object | SqlType::Array)
}

/// A string is never taken for a number, nor a number for text, unless the column's type was given.
pub fn exactly<'a>(
    node: Node<'a>,
    sql_type: SqlType,
    spelling: Spelling,
    cast: &'a mut Cast,
) -> Result<Cell<'a>, Reject> {
    let is_kindred = match sql_type {
        SqlType::Integer | SqlType::Number { .. } | SqlType::Float => {
            matches!(node, Node::Integer(_) | Node::Decimal { .. } | Node::Double(_))
        }
        SqlType::Boolean => matches!(node, Node::Boolean(_)),
        _ => matches!(node, Node::Text(_)),
    };
    match spelling.rigor {
        _ if matches!(node, Node::Null) => return Ok(Cell::Null),
        Rigor::Blank => return Err(Reject::Inexact),
        Rigor::Inferred if !is_kindred => return Err(Reject::Inexact),
        _ if !spelling.applies_to(sql_type) => return variant::cast_node(node, sql_type, cast),
        _ => {}
    }
    let mut written = Vec::new();
    let text = match node {
        Node::Text(text) => text,
        Node::Double(value) if !value.is_finite() => return variant::cast_node(node, sql_type, cast),
        _ => {
            node.write_json(cast.formats.zone, &mut written);
            &written
        }
    };
    match spelling.read(text, sql_type, &cast.formats, &mut Vec::new())? {
        // JSON has a null of its own, so a word for one is a value.
        Cell::Null if spelling.rigor != Rigor::Asked => Err(Reject::Inexact),
        cell => Ok(cell),
    }
}

/// A bit for each token among `spots`.
#[inline(always)]
fn tokens_of(spots: &[Spot]) -> u64 {
    spots.iter().fold(0, |tokens, spot| tokens | 1 << spot.code())
}

/// Marks the rows whose tokens are not `quick`.
#[inline(always)]
fn mark_tokens(spots: &[Spot], quick: u64, null: u64, values: &mut [i64]) {
    for (value, spot) in values.iter_mut().zip(spots) {
        let mark = UNUSUAL + (null >> spot.code() & 1) as i64;
        *value = if quick >> spot.code() & 1 == 0 { mark } else { *value };
    }
}

impl ColumnDecoder {
    pub fn new(index: usize, slot: usize, target: &Target, context: &Context) -> ColumnDecoder {
        let (sql_type, formats) = (target.column.sql_type, &context.cast.formats);
        let is_named = matches!(target.origin, Origin::Name { .. }) && is_typed(sql_type);
        let spelling = target.spelling.filter(|_| is_typed(sql_type));
        let quick_tokens: &[Token] = match sql_type {
            _ if spelling.is_some_and(|own| own.rigor == Rigor::Blank) => &[],
            SqlType::Integer | SqlType::Number { .. } | SqlType::Float if spelling.is_some() => &[Token::Number],
            SqlType::Integer | SqlType::Number { .. } | SqlType::Float => &[Token::Number, Token::Text],
            SqlType::Boolean => &[Token::False, Token::True],
            SqlType::Varchar { .. } => &[Token::Text],
            SqlType::Date if formats.date.is_auto() => &[Token::Text],
            SqlType::Timestamp { .. } if formats.timestamp.is_auto() => &[Token::Text],
            _ => &[],
        };
        // A string with a backslash in it is escaped, and so takes the full way in any case.
        let null_if = context.reading.null_if.iter().filter(|null| is_named && !null.contains('\\'));
        ColumnDecoder {
            index,
            slot,
            origin: target.origin.clone(),
            sql_type,
            nullable: target.column.nullable,
            spelling,
            quick_tokens: quick_tokens.iter().map(|&token| 1 << token as u64).sum(),
            markers: null_if.map(|null| Marker::new(null.as_bytes(), UNUSUAL)).collect(),
            trims_space: is_named && context.reading.trims_space,
            narrow: Vec::new(),
            wide: Vec::new(),
            extents: Vec::new(),
            is_copied: false,
            copied: Vec::new(),
            present: Vec::new(),
            has_nulls: false,
            outliers: None,
            is_new: false,
        }
    }

    pub fn source<'a>(&self, bytes: &'a [u8], locator: &'a Locator) -> Source<'a> {
        Source { bytes, locator, spots: locator.column(self.slot), is_typed: is_typed(self.sql_type) }
    }

    pub fn decode(&mut self, bytes: &[u8], locator: &Locator, context: &mut Context) {
        let source = self.source(bytes, locator);
        let least = self.read_lanes(source, context);
        self.present.clear();
        self.has_nulls = least <= NULL;
        if self.has_nulls {
            self.present.extend(self.narrow.iter().map(|&value| value != NULL));
            if let Some(Outliers { dropped, .. }) = &mut self.outliers {
                let tokens = dispatch!(context.level, _ => tokens_of(source.spots));
                dropped.json_null |= !self.is_new && tokens >> Token::Null as u64 & 1 == 1;
                dropped.missing_key |= tokens >> Token::Missing as u64 & 1 == 1;
            }
        } else {
            self.present.resize(source.spots.len(), true);
        }
        if least == MISSED {
            self.parse_missed(source);
        }
        match self.sql_type.carrier() {
            Carrier::Narrow => {}
            Carrier::Wide if self.sql_type.is_time() => {
                self.wide.resize(self.narrow.len(), 0);
                if let Some(times) =
                    quick::Times::new(self.sql_type, context.cast.formats.zone, self.spelling.is_some())
                {
                    times.parse_all(bytes, &context.lanes.extents, &mut self.narrow, &mut self.wide);
                }
            }
            Carrier::Wide => {
                self.wide.clear();
                self.wide.extend(self.narrow.iter().map(|&value| i128::from(value)));
            }
            Carrier::Bytes => self.take_text(bytes, least < NULL, context),
        }
        if least < NULL {
            for row in 0..source.spots.len() {
                if self.narrow[row] < NULL
                    && let Err(flaw) = self.convert(source, row, context)
                {
                    context.flaws.push((row, flaw));
                }
            }
        }
    }

    /// Gives each row a value or a mark, and returns the least of them.
    fn read_lanes(&mut self, Source { bytes, spots, .. }: Source<'_>, context: &mut Context) -> i64 {
        let (lanes, values) = (&mut context.lanes, &mut self.narrow);
        values.resize(spots.len(), 0);
        lanes.extents.clear();
        dispatch!(context.level, _ => lanes.extents.extend(spots.iter().map(|spot| spot.extent())));
        if matches!(self.sql_type, SqlType::Integer | SqlType::Number { .. } | SqlType::Date)
            || !self.markers.is_empty()
        {
            lanes.gather_heads(bytes);
        }
        match self.sql_type {
            SqlType::Varchar { length, .. } => lanes.fitting(length, values),
            SqlType::Integer | SqlType::Number { precision: 16.., scale: 0 } => lanes.integers(bytes, values),
            SqlType::Number { precision, scale } => lanes.numbers(precision, scale, values),
            SqlType::Date => lanes.dates(bytes, values),
            SqlType::Boolean => {
                values
                    .iter_mut()
                    .zip(spots)
                    .for_each(|(value, spot)| *value = (spot.code() == Token::True as u64).into());
            }
            _ => values.fill(MISSED),
        }
        if self.trims_space {
            let is_padded = |extent: &Extent| extent.of(bytes).trim_ascii().len() < extent.len as usize;
            values
                .iter_mut()
                .zip(&lanes.extents)
                .filter(|(_, extent)| is_padded(extent))
                .for_each(|(v, _)| *v = UNUSUAL);
        }
        if !self.markers.is_empty() {
            lanes.mark(&self.markers, values);
        }
        let null_tokens = 1 << Token::Missing as u64
            | u64::from(self.sql_type != SqlType::Variant && !self.is_new) << Token::Null as u64;
        let null_tokens = if self.nullable { null_tokens } else { 0 };
        dispatch!(context.level, _ => mark_tokens(spots, self.quick_tokens, null_tokens, values));
        lanes.mark(&[], values)
    }

    fn parse_missed(&mut self, Source { bytes, spots, .. }: Source<'_>) {
        #[inline(never)]
        fn each(values: &mut [i64], spots: &[Spot], bytes: &[u8], parse: impl Fn(&Window, Spot) -> Option<i64>) {
            for (value, &spot) in values.iter_mut().zip(spots).filter(|(value, _)| **value == MISSED) {
                let window = bytes[spot.extent().start as usize..].first_chunk();
                *value = window.and_then(|window| parse(window, spot)).unwrap_or(MISSED);
            }
        }
        let (values, length) = (&mut self.narrow, |spot: Spot| spot.extent().len as usize);
        match self.sql_type {
            SqlType::Integer => each(values, spots, bytes, |window, spot| quick::integer(window, length(spot))),
            SqlType::Number { precision, scale } => {
                each(values, spots, bytes, |window, spot| quick::number(window, length(spot), precision, scale));
            }
            SqlType::Float if self.spelling.is_some() => each(values, spots, bytes, |window, spot| {
                let float = quick::float(window, length(spot)).filter(|_| length(spot) <= FLOAT_DIGITS)?;
                Some((float + 0.0).to_bits() as i64)
            }),

            SqlType::Float => each(values, spots, bytes, |window, spot| {
                let float =
                    quick::float(window, length(spot)).or_else(|| convert::float(spot.extent().of(bytes)).ok())?;
                // An exact number has no negative zero.
                Some(if spot.code() == Token::Number as u64 { float + 0.0 } else { float }.to_bits() as i64)
            }),

            _ => {}
        }
    }

    /// Leaves the values in the block, unless one has to be rewritten: then all are copied, as they share one buffer.
    fn take_text(&mut self, bytes: &[u8], is_copied: bool, context: &mut Context) {
        std::mem::swap(&mut self.extents, &mut context.lanes.extents);
        self.copied.clear();
        self.is_copied = is_copied;
        if is_copied {
            for (extent, _) in self.extents.iter_mut().zip(&self.narrow).filter(|&(_, &value)| value > NULL) {
                let start = self.copied.len() as u32;
                self.copied.extend_from_slice(extent.of(bytes));
                extent.start = start;
            }
        }
    }

    /// The whole way, for one value.
    #[inline(never)]
    fn convert(&mut self, source: Source<'_>, row: usize, context: &mut Context) -> Result<(), Flaw> {
        let (spot, start) = (source.spots[row], self.copied.len());
        let is_kept_whole = matches!(
            (self.sql_type, spot.token()),
            (SqlType::Variant | SqlType::Object, Token::Object) | (SqlType::Variant | SqlType::Array, Token::Array)
        );
        if !is_kept_whole
            || context.packer.pack(source.bytes, spot.extent(), self.index as u32, &mut self.copied).is_none()
        {
            let cell = match context.reading.node(source, &self.origin, row).map_err(Flaw::Syntax)? {
                None => {
                    if let Some(outliers) = &mut self.outliers {
                        outliers.dropped.missing_key = true;
                    }
                    Ok(Cell::Null)
                }
                Some(_) if is_kept_whole => Ok(Cell::Bytes(&context.reading.scratch)),
                Some(node) if let (Some(spelling), Some(outliers)) = (self.spelling, &mut self.outliers) => {
                    match exactly(node, self.sql_type, spelling, &mut context.cast) {
                        Ok(Cell::Null) if !self.is_new => {
                            outliers.dropped.json_null = true;
                            Ok(Cell::Null)
                        }
                        Ok(Cell::Null) | Err(_) => {
                            variant::cast_node(node, SqlType::Variant, &mut context.cast).map(|packed| {
                                if let Cell::Bytes(packed) = packed {
                                    outliers.push(context.first_row + row as u64, packed);
                                }
                                Cell::Null
                            })
                        }
                        fitting => {
                            outliers.dropped.spelling |=
                                matches!(node, Node::Text(_)) && self.sql_type.carrier() != Carrier::Bytes;
                            fitting
                        }
                    }
                }
                Some(node) if let Some(spelling) = self.spelling => {
                    exactly(node, self.sql_type, spelling, &mut context.cast)
                }
                Some(node) => variant::cast_node(node, self.sql_type, &mut context.cast),
            };
            match cell.map_err(|reject| Flaw::Cast(self.index, reject))? {
                Cell::Null if !self.nullable => return Err(Flaw::Null(self.index)),
                Cell::Null => (self.present[row], self.has_nulls) = (false, true),
                Cell::Narrow(value) => self.narrow[row] = value,
                Cell::Wide(value) => self.wide[row] = value,
                Cell::Bytes(bytes) => self.copied.extend_from_slice(bytes),
            }
        }
        if self.is_copied {
            self.extents[row] = Extent { start: start as u32, len: (self.copied.len() - start) as u32 };
        }
        Ok(())
    }

    /// Takes out the rejected rows, which rise, and the places of NULLs.
    pub fn compact(&mut self, rejected: &[usize]) {
        fn keep<T: Copy>(values: &mut Vec<T>, is_kept: &[bool]) {
            let mut kept = 0;
            for (row, &is_kept) in is_kept.iter().enumerate() {
                values[kept] = values[row];
                kept += usize::from(is_kept);
            }
            values.truncate(kept);
        }
        if self.is_copied {
            // The encoder reads short values through a window that runs on past them.
            self.copied.extend([0; 64]);
        }
        rejected.iter().for_each(|&row| self.present[row] = false);
        if self.has_nulls || !rejected.is_empty() {
            match self.sql_type.carrier() {
                Carrier::Narrow => keep(&mut self.narrow, &self.present),
                Carrier::Wide => keep(&mut self.wide, &self.present),
                Carrier::Bytes => keep(&mut self.extents, &self.present),
            }
        }
        if !rejected.is_empty() {
            let (mut rows, mut rejected) = (0.., rejected.iter().copied().peekable());
            self.present.retain(|_| rows.next().is_some_and(|row| rejected.next_if_eq(&row).is_none()));
        }
    }

    pub fn view<'a>(&'a self, block: &'a [u8]) -> ColumnView<'a> {
        let values = match self.sql_type.carrier() {
            Carrier::Narrow => Values::Narrow(&self.narrow),
            Carrier::Wide => Values::Wide(&self.wide),
            Carrier::Bytes => {
                Values::Bytes { data: if self.is_copied { &self.copied } else { block }, extents: &self.extents }
            }
        };
        ColumnView { values, present: (values.len() < self.present.len()).then_some(&self.present) }
    }
}
