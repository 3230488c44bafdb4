//! Converts one column of a run of rows.
//!
//! `lanes` takes the fields that are plainly values or NULL, all at once; text is handed on where it lies. Numbers
//! that it misses go to a `quick` parser. Every other field goes through [`FieldRules::text`] and the full conversion.

use firn_types::convert::{self, DecimalMark, FLOAT_DIGITS, Reject, Rigor, Spelling, TextFormats};
use firn_types::variant::{Builder, Cell, Node, Variant};
use firn_types::{Carrier, ColumnView, Extent, SqlType, Values};

use super::field::{FieldRules, Fields, Problem};
use crate::lanes::{Lanes, MISSED, Marker};
use crate::quick::{self, Window};
use crate::{Mapping, Outliers, Target};

/// Marks that stand in for a row's value, beside [`MISSED`]: the field needs the full conversion, or it is NULL.
const UNUSUAL: i64 = MISSED + 1;
const NULL: i64 = MISSED + 2;

/// The bad rows of a run.
#[derive(Default)]
pub struct Rejections {
    pub rows: Vec<bool>,
    pub count: usize,
    /// Each bad value's row, its target and its problem.
    pub problems: Vec<(usize, usize, Problem)>,
}

impl Rejections {
    pub fn reset(&mut self, rows: usize) {
        self.rows.clear();
        self.rows.resize(rows, false);
        self.problems.clear();
        self.count = 0;
    }

    fn add(&mut self, row: usize, target: usize, problem: Problem) {
        self.count += usize::from(!std::mem::replace(&mut self.rows[row], true));
        self.problems.push((row, target, problem));
    }
}

/// What all the columns of a run share.
pub struct Context {
    pub rules: FieldRules,
    pub formats: TextFormats,
    pub truncates_text: bool,
    pub rejections: Rejections,

    pub has_backslashes: bool,
    /// The place of the run in its block.
    pub first_row: u64,
    pub scratch: Vec<u8>,
    pub numeral: Vec<u8>,
    pub lanes: Lanes,
}

pub struct ColumnDecoder {
    target: usize,
    sql_type: SqlType,
    nullable: bool,
    spelling: Option<Spelling>,
    /// Raw bytes may be given to the parsers that know only the usual spellings.
    is_quick: bool,
    /// Fields that are NULL or may be. The last is a pair of quotes, if the format has them.
    markers: Vec<Marker>,
    /// So many of the first have a backslash, which most text lacks.
    backslashed_markers: usize,
    /// One entry for each row until [`ColumnDecoder::compact`], and then one for each value.
    narrow: Vec<i64>,
    wide: Vec<i128>,
    extents: Vec<Extent>,
    /// The extents are in `copied`, not in the block.
    is_copied: bool,
    copied: Vec<u8>,
    present: Vec<bool>,
    has_nulls: bool,
    /// For fields that hold JSON.
    builder: Builder,
    pub outliers: Option<Outliers>,
}

impl ColumnDecoder {
    pub fn new(target: usize, mapping: &Mapping, context: &Context) -> ColumnDecoder {
        let own @ Target { column, spelling, .. } = &mapping.targets[target];
        let (sql_type, rules) = (column.sql_type, &context.rules);
        let spelling = spelling.filter(|spelling| spelling.applies_to(sql_type));
        let is_quick = match sql_type {
            _ if spelling.is_some_and(|own| own.rigor == Rigor::Blank) => false,
            SqlType::Number { scale: 3.., .. } | SqlType::Float if spelling.is_some_and(|own| own.doubts_marks) => {
                false
            }
            SqlType::Number { .. } | SqlType::Float => spelling.is_none_or(|own| own.decimal == DecimalMark::Point),
            SqlType::Date => context.formats.date.is_auto(),
            SqlType::Timestamp { .. } => context.formats.timestamp.is_auto(),
            _ => true,
        };
        // A digit or a sign that is also the quote or an escape would be misread.
        let specials = [rules.dialect.quote, rules.dialect.enclosed_escape, rules.dialect.unenclosed_escape];
        let has_odd_specials = specials.into_iter().flatten().any(|b| b.is_ascii_alphanumeric() || b"-.:".contains(&b));

        let enclosed = |text: &[u8]| [rules.dialect.quote.as_slice(), text, rules.dialect.quote.as_slice()].concat();
        let is_null = |raw: &[u8]| rules.text(Some(raw), &mut Vec::new()) == Ok(None);
        let marker = |text: &[u8]| {
            let is_certain = text.len() <= 8 && is_null(text) && (text.is_empty() || is_null(&enclosed(text)));
            Marker::new(text, if is_certain && column.nullable { NULL } else { UNUSUAL })
        };
        let (backslashed, plain): (Vec<_>, Vec<_>) =
            rules.null_markers.iter().filter(|text| !text.is_empty()).partition(|text| text.contains(&b'\\'));
        let mut markers: Vec<_> = backslashed.iter().chain(&plain).map(|text| marker(text)).collect();
        markers.extend(rules.empty_is_null.then(|| marker(b"")));
        markers.extend(rules.dialect.quote.map(|_| Marker::new(&enclosed(b""), UNUSUAL)));
        ColumnDecoder {
            target,
            sql_type,
            nullable: column.nullable,
            spelling,
            is_quick: is_quick && !has_odd_specials,
            markers,
            backslashed_markers: backslashed.len(),
            narrow: Vec::new(),
            wide: Vec::new(),
            extents: Vec::new(),
            is_copied: false,
            copied: Vec::new(),
            present: Vec::new(),
            has_nulls: false,
            builder: Builder::default(),
            outliers: (mapping.keeps_outliers && own.has_guessed_type()).then(Outliers::default),
        }
    }

    pub fn decode(&mut self, fields: Fields<'_>, rows: usize, context: &mut Context) {
        let least = self.read_lanes(fields, rows, context);
        self.present.clear();
        self.has_nulls = least <= NULL;
        if self.has_nulls {
            self.present.extend(self.narrow.iter().map(|&value| value != NULL));
        } else {
            self.present.resize(rows, true);
        }
        if let (Some(outliers), SqlType::Number { scale: 2, .. }) = (&mut self.outliers, self.sql_type) {
            let dropped = &mut outliers.dropped;
            let is_round = |extent: &Extent| {
                matches!(
                    fields.bytes.get(extent.start as usize..(extent.start.wrapping_add(extent.len)) as usize),
                    Some([.., b'.' | b',', b'1' | b'2', b'0'])
                )
            };
            dropped.round_minor = dropped.round_minor || context.lanes.extents.iter().any(is_round);
        }
        if least == MISSED && self.is_quick {
            self.parse_missed(fields.bytes, context);
        }
        match self.sql_type.carrier() {
            Carrier::Narrow => {}
            Carrier::Wide if self.sql_type.is_time() => self.parse_times(fields.bytes, context),
            Carrier::Wide => {
                self.wide.clear();
                self.wide.extend(self.narrow.iter().map(|&value| i128::from(value)));
                if least == MISSED && self.is_quick {
                    self.parse_long(fields.bytes, context);
                }
            }
            Carrier::Bytes => self.take_text(fields.bytes, context),
        }
        if least < NULL || self.is_copied {
            for row in 0..rows {
                if self.narrow[row] < NULL {
                    self.convert(&fields, row, context);
                }
            }
        }
    }

    /// Gives each row a value or a mark, and returns the least of them.
    fn read_lanes(&mut self, fields: Fields<'_>, rows: usize, context: &mut Context) -> i64 {
        let (lanes, values) = (&mut context.lanes, &mut self.narrow);
        values.resize(rows, 0);
        lanes.locate(fields.bytes, fields.bounds, fields.stride, fields.gap, rows);
        let is_free_of_quotes = context.rules.dialect.quote.is_some_and(|quote| !lanes.unquote(fields.bytes, quote));
        match self.sql_type {
            _ if !self.is_quick => values.fill(MISSED),
            SqlType::Varchar { length, .. } => lanes.fitting(length, values),
            SqlType::Integer => lanes.integers(fields.bytes, values),
            SqlType::Number { precision: 16.., scale: 0 } => lanes.integers(fields.bytes, values),
            SqlType::Number { precision, scale } => lanes.numbers(precision, scale, values),
            SqlType::Date => lanes.dates(fields.bytes, values),
            _ => values.fill(MISSED),
        }
        if self.spelling.is_some()
            && matches!(self.sql_type, SqlType::Integer | SqlType::Number { .. } | SqlType::Float)
        {
            lanes.mark_padded(UNUSUAL, values);
        }
        let first = if context.has_backslashes { 0 } else { self.backslashed_markers };
        lanes.mark(&self.markers[first..self.markers.len() - usize::from(is_free_of_quotes)], values)
    }

    fn parse_missed(&mut self, bytes: &[u8], context: &Context) {
        #[inline(never)]
        fn each(values: &mut [i64], extents: &[Extent], bytes: &[u8], parse: impl Fn(&Window, usize) -> Option<i64>) {
            for (value, extent) in values.iter_mut().zip(extents).filter(|(value, _)| **value == MISSED) {
                let window = bytes[extent.start as usize..].first_chunk();
                *value = window.and_then(|window| parse(window, extent.len as usize)).unwrap_or(MISSED);
            }
        }
        let (values, extents, is_exact) = (&mut self.narrow, &context.lanes.extents, self.spelling.is_some());
        match self.sql_type {
            SqlType::Integer => each(values, extents, bytes, quick::integer),
            SqlType::Number { precision, scale } => {
                each(values, extents, bytes, |window, length| quick::number(window, length, precision, scale));
            }
            SqlType::Float => {
                each(values, extents, bytes, |window, length| {
                    let float = match length {
                        _ if is_exact => quick::float(window, length).filter(|_| length <= FLOAT_DIGITS),
                        ..=16 => quick::float(window, length),
                        // A double written in full. With no blank at either end, the field rules would leave it as it is.
                        _ => window
                            .get(..length)
                            .filter(|text| text.trim_ascii().len() == length)
                            .and_then(|text| convert::float(text).ok()),
                    };
                    float.map(|float| float.to_bits() as i64)
                });
            }
            _ => {}
        }
    }

    fn parse_times(&mut self, bytes: &[u8], context: &Context) {
        self.wide.resize(self.narrow.len(), 0);
        if let Some(times) = quick::Times::new(self.sql_type, context.formats.zone, self.spelling.is_some())
            && self.is_quick
        {
            times.parse_all(bytes, &context.lanes.extents, &mut self.narrow, &mut self.wide);
        }
    }

    fn parse_long(&mut self, bytes: &[u8], context: &Context) {
        let SqlType::Number { precision, scale: 0 } = self.sql_type else { return };
        let rows = self.narrow.iter_mut().zip(&mut self.wide).zip(&context.lanes.extents);
        for ((mark, value), extent) in rows.filter(|((mark, _), _)| **mark == MISSED) {
            let window = bytes[extent.start as usize..].first_chunk();
            if let Some(long) = window.and_then(|window| quick::long_number(window, extent.len as usize, precision)) {
                (*mark, *value) = (0, long);
            }
        }
    }

    /// Leaves the values in the block, unless one has to be rewritten: then all are copied, as they share one buffer.
    fn take_text(&mut self, bytes: &[u8], context: &mut Context) {
        std::mem::swap(&mut self.extents, &mut context.lanes.extents);
        let (rules, is_text) = (&context.rules, matches!(self.sql_type, SqlType::Varchar { .. }));
        self.copied.clear();
        self.is_copied = !is_text;
        if rules.may_hold_escapes || rules.may_be_invalid || rules.dialect.trim_space {
            let needed_quote = rules.quote_of_rewritten();
            for (value, extent) in self.narrow.iter_mut().zip(&self.extents).filter(|(value, _)| **value != NULL) {
                let is_bare =
                    needed_quote.is_some_and(|quote| bytes.get(extent.start.wrapping_sub(1) as usize) != Some(&quote));
                if *value < NULL || (!is_bare && rules.may_rewrite(extent.of(bytes))) {
                    (*value, self.is_copied) = (UNUSUAL, true);
                }
            }
        }
        if self.is_copied {
            for (extent, _) in self.extents.iter_mut().zip(&self.narrow).filter(|&(_, &value)| value > NULL) {
                let start = self.copied.len() as u32;
                self.copied.extend_from_slice(extent.of(bytes));
                extent.start = start;
            }
        }
    }

    /// The whole way, for one field.
    #[inline(never)]
    fn convert(&mut self, fields: &Fields<'_>, row: usize, context: &mut Context) {
        let outcome = match context.rules.text(fields.raw(row), &mut context.scratch) {
            Ok(Some(text)) if let Some(spelling) = self.spelling => {
                let mut read = spelling.read(text, self.sql_type, &context.formats, &mut context.numeral);
                match &mut self.outliers {
                    // Spaces are NULL only as long as the column is not text.
                    Some(outliers) if read.is_err() || spelling.rigor == Rigor::Blank => {
                        outliers.push(context.first_row + row as u64, text);
                        read = Ok(Cell::Null);
                    }
                    Some(Outliers { dropped, .. }) => {
                        dropped.spelling = true;
                        dropped.round_minor |= text.trim_ascii().ends_with(b"10") || text.trim_ascii().ends_with(b"20");
                        dropped.negative_zero |= matches!(read, Ok(Cell::Narrow(0) | Cell::Wide(0)))
                            && text.iter().any(|byte| b"-(\xE2".contains(byte));
                    }
                    None => {}
                }
                match read {
                    Ok(Cell::Narrow(value)) => return self.narrow[row] = value,
                    Ok(Cell::Wide(value)) => return self.wide[row] = value,
                    Ok(_) => self.store_null(row),
                    Err(reject) => Err(Problem::Rejected(reject)),
                }
            }
            Ok(Some(text)) => {
                self.store(text, row, &context.formats, context.truncates_text).map_err(Problem::Rejected)
            }
            Ok(None) => self.store_null(row),
            Err(problem) => Err(problem),
        };
        if let Err(problem) = outcome {
            context.rejections.add(row, self.target, problem);
        }
    }

    fn store_null(&mut self, row: usize) -> Result<(), Problem> {
        if !self.nullable {
            return Err(Problem::Null);
        }
        (self.present[row], self.has_nulls) = (false, true);
        Ok(())
    }

    fn store(&mut self, text: &[u8], row: usize, formats: &TextFormats, truncates: bool) -> Result<(), Reject> {
        let start = self.copied.len();
        match self.sql_type {
            SqlType::Integer => self.narrow[row] = convert::integer(text)?,
            SqlType::Number { precision: precision @ ..=18, scale } => {
                self.narrow[row] = convert::number(text, precision, scale)? as i64;
            }
            SqlType::Number { precision, scale } => self.wide[row] = convert::number(text, precision, scale)?,
            SqlType::Float => self.narrow[row] = convert::float(text)?.to_bits() as i64,
            SqlType::Boolean => self.narrow[row] = convert::boolean(text)?.into(),
            SqlType::Date => self.narrow[row] = formats.date(text)?.into(),
            SqlType::Time { precision } => self.wide[row] = formats.time(text, precision)?.pack(),
            SqlType::Timestamp { zone, precision } => self.wide[row] = formats.timestamp(text, zone, precision)?.pack(),
            SqlType::Varchar { length, .. } => {
                let fitting = convert::fit_text(text, length);
                if fitting < text.len() && !truncates {
                    return Err(Reject::TooLong);
                }
                if self.is_copied {
                    self.copied.extend_from_slice(&text[..fitting]);
                    self.extents[row].start = start as u32;
                }
                self.extents[row].len = fitting as u32;
            }
            SqlType::Binary { length } => {
                formats.binary(text, &mut self.copied)?;
                self.extents[row] = Extent { start: start as u32, len: (self.copied.len() - start) as u32 };
                if self.extents[row].len > length {
                    return Err(Reject::TooLong);
                }
            }
            SqlType::Variant | SqlType::Object | SqlType::Array => {
                crate::json::parse(text, &mut self.builder, &mut self.copied).map_err(|_| Reject::Unrecognized)?;
                self.extents[row] = Extent { start: start as u32, len: (self.copied.len() - start) as u32 };
                match (self.sql_type, Variant::packed(&self.copied[start..]).node()) {
                    (SqlType::Variant, _) | (SqlType::Object, Node::Object(_)) | (SqlType::Array, Node::Array(_)) => {}
                    _ => return Err(Reject::Unrecognized),
                }
            }
        }
        Ok(())
    }

    /// Takes out the rejected rows, and the places of NULLs.
    pub fn compact(&mut self, rejections: &Rejections) {
        fn keep<T: Copy>(values: &mut Vec<T>, is_kept: impl Iterator<Item = bool>) {
            let mut kept = 0;
            for (row, is_kept) in is_kept.enumerate() {
                values[kept] = values[row];
                kept += usize::from(is_kept);
            }
            values.truncate(kept);
        }
        if self.is_copied && !self.copied.is_empty() {
            // The encoder reads short values through a window that runs on past them.
            self.copied.extend([0; 64]);
        }
        if self.has_nulls || rejections.count > 0 {
            let has_value = self.present.iter().zip(&rejections.rows).map(|(&present, &rejected)| present & !rejected);
            match self.sql_type.carrier() {
                Carrier::Narrow => keep(&mut self.narrow, has_value),
                Carrier::Wide => keep(&mut self.wide, has_value),
                Carrier::Bytes => keep(&mut self.extents, has_value),
            }
        }
        if rejections.count > 0 {
            keep(&mut self.present, rejections.rows.iter().map(|&rejected| !rejected));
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
        ColumnView { values, present: self.has_nulls.then_some(&self.present) }
    }
}
