//! Encodes one column, a chunk at a time.
//!
//! A chunk starts with a dictionary. When its first page is full, trial compressions decide whether the dictionary
//! pays; if not, the page is rewritten PLAIN and the chunk has none. A dictionary that outgrows its limit later
//! stays for the pages that use it, and the rest are PLAIN.
//!
//! With an [`Effort`], the whole chunk waits in its dictionary for `dense`.

use fearless_simd::{Level, dispatch};
use firn_types::{ColumnView, SqlType, Structure, Values};
use flate2::Crc;
use parquet::basic::{Encoding, PageType};
use parquet::errors::Result;
use parquet::file::metadata::PageEncodingStats;

use crate::bounds::{Bounds, is_nan};
use crate::dictionary::Dictionary;
use crate::page_index::PageNote;
use crate::page_levels::PageLevels;
use crate::pages::{Content, PageCompressor, Pages};
use crate::schema::Layout;
use crate::{Effort, dense, hybrid, plain};

/// Trial compressions read at most this many values.
const SAMPLE: usize = 8192;
/// Where a dictionary did not pay, this many chunks go by before one is tried again.
const CHUNKS_BETWEEN_TRIALS: usize = 7;

/// Text that has hardly repeated in this many values gets its trial at once.
const EARLY_TRIAL: usize = 2 * SAMPLE;
/// Values of this mean length are tried for repeats far apart, in so many of their bytes.
const LONG_BYTES: usize = 64;
const FAR_TRIAL_BYTES: usize = 1 << 20;
/// Pages that have such repeats are this many times as large.
const FAR_PAGES: usize = 4;

/// What one column may hold before it compresses a page or gives up its dictionary.
#[derive(Clone, Copy)]
pub struct ColumnLimits {
    pub page_rows: usize,
    pub page_bytes: usize,
    pub dictionary_bytes: usize,
    pub chunk_rows: usize,
    /// If this is set, the limits do not apply.
    pub effort: Option<Effort>,
}

/// A column's part of one row group.
#[derive(Default)]
pub struct Chunk {
    pub dictionary_page: Pages,
    pub data_pages: Pages,
    pub bounds: Bounds,
    pub notes: Vec<PageNote>,
    /// Values and NULLs. Inside an array, a row may have many.
    pub slots: usize,
    has_index_pages: bool,
    /// That of all its data pages, if they have one.
    pub encoding: Option<Encoding>,
}

impl Chunk {
    pub fn size(&self) -> usize {
        self.dictionary_page.bytes.len() + self.data_pages.bytes.len()
    }

    pub fn crc(&self) -> u32 {
        let mut crc = Crc::new();
        crc.combine(&self.dictionary_page.crc);
        crc.combine(&self.data_pages.crc);
        crc.sum()
    }

    /// They let a reader rule a chunk out by its dictionary alone. `None` unless it can, and they add under 1%.
    pub fn encoding_stats(&self) -> Option<Vec<PageEncodingStats>> {
        const THEIR_BYTES: usize = 16;
        let count = self.notes.len() as i32;
        (self.data_pages.of_indices == self.notes.len() && self.size() > 100 * THEIR_BYTES).then(|| {
            vec![
                PageEncodingStats { page_type: PageType::DICTIONARY_PAGE, encoding: Encoding::PLAIN, count: 1 },
                PageEncodingStats { page_type: PageType::DATA_PAGE, encoding: Encoding::RLE_DICTIONARY, count },
            ]
        })
    }

    pub fn encodings(&self) -> Vec<Encoding> {
        match self.encoding {
            Some(only) if only != Encoding::RLE_DICTIONARY => vec![Encoding::RLE, only],
            None if !self.has_index_pages => vec![Encoding::PLAIN, Encoding::RLE],
            _ => vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY],
        }
    }
}

pub struct ColumnEncoder {
    pub sql_type: SqlType,
    pub layout: Layout,
    pub limits: ColumnLimits,
    simd: Level,
    dictionary: Dictionary,
    uses_dictionary: bool,
    chunks_until_trial: usize,
    /// What its PLAIN pages hold, once a full one has been looked at.
    plain_content: Option<Content>,
    page_value_count: usize,
    /// The index width last needed, and the width that compressed best for it.
    widths: (u8, u8),
    /// In slots.
    page_rows: usize,
    /// How many of those go on with a row, and do not start one.
    page_repeats: usize,
    /// Of a PLAIN page.
    page_bounds: Bounds,
    definition: PageLevels,
    repetition: PageLevels,
    /// Only the first `page_index_count` are in use, which saves clearing the rest for every page.
    page_indices: Vec<u32>,
    page_index_count: usize,
    page_values: Vec<u8>,
    pub chunk: Chunk,
}

impl ColumnEncoder {
    pub fn new(leaf: &Structure, max_definition: u8, max_repetition: u8, limits: ColumnLimits) -> ColumnEncoder {
        let (sql_type, layout) = (leaf.sql_type(), Layout::stored(leaf));
        ColumnEncoder {
            sql_type,
            layout,
            limits,
            simd: Level::new(),
            dictionary: Dictionary::new(sql_type.stored_carrier()),
            uses_dictionary: layout != Layout::Boolean || limits.effort.is_some(),
            chunks_until_trial: 0,
            plain_content: None,
            page_value_count: 0,
            widths: (0, 0),
            page_rows: 0,
            page_repeats: 0,
            page_bounds: Bounds::default(),
            definition: PageLevels::new(max_definition),
            repetition: PageLevels::new(max_repetition),
            page_indices: Vec::new(),
            page_index_count: 0,
            page_values: Vec::new(),
            chunk: Chunk::default(),
        }
    }

    /// What the chunk would add to the file, counting values that are not yet compressed in full.
    pub fn buffered_bytes(&self) -> usize {
        self.chunk.data_pages.bytes.len() + self.dictionary.size() + self.page_values.len()
    }

    pub fn write(&mut self, view: ColumnView<'_>, compressor: &mut PageCompressor) -> Result<()> {
        match view.present {
            Some(present) if view.values.len() < present.len() => self.definition.add(present),
            _ => self.definition.add_greatest(view.rows()),
        }
        self.write_slots(view.values, view.rows(), compressor)
    }

    /// Adds whole rows of a leaf that lies inside groups.
    pub fn write_nested(
        &mut self,
        values: Values<'_>,
        definition: &[u8],
        repetition: &[u8],
        compressor: &mut PageCompressor,
    ) -> Result<()> {
        self.definition.add(definition);
        self.repetition.add(repetition);
        self.page_repeats += repetition.iter().filter(|level| **level > 0).count();
        self.write_slots(values, definition.len(), compressor)
    }

    fn write_slots(&mut self, values: Values<'_>, slots: usize, compressor: &mut PageCompressor) -> Result<()> {
        self.chunk.bounds.nulls += (slots - values.len()) as u64;
        self.chunk.slots += slots;
        self.page_rows += slots;
        self.page_value_count += values.len();
        dispatch!(self.simd, _ => self.add_values(values));
        if self.limits.effort.is_some() {
            return Ok(());
        }

        let is_dictionary_full = self.uses_dictionary && self.dictionary.size() > self.limits.dictionary_bytes;
        let pages = if self.plain_content == Some(Content::FarRepeats) { FAR_PAGES } else { 1 };
        if is_dictionary_full
            || self.page_rows >= self.limits.page_rows
            || self.page_values.len() >= self.limits.page_bytes * pages
            || self.is_due_for_early_trial()
        {
            let rows_expected = if is_dictionary_full { self.page_rows } else { self.limits.chunk_rows };
            self.finish_page(rows_expected, compressor)?;
            self.uses_dictionary &= !is_dictionary_full;
        }
        Ok(())
    }

    fn is_due_for_early_trial(&self) -> bool {
        (self.layout == Layout::ByteArray && !self.chunk.has_index_pages && self.page_index_count >= EARLY_TRIAL)
            && self.dictionary.entries().len() * 8 > self.page_index_count * 7
    }

    #[inline(always)]
    fn add_values(&mut self, values: Values<'_>) {
        if let (Layout::Float | Layout::Double, Values::Narrow(floats)) = (self.layout, values) {
            self.chunk.bounds.nans += floats.iter().filter(|&&bits| is_nan(bits)).count() as u64;
        }
        if self.uses_dictionary {
            let (start, end) = (self.page_index_count, self.page_index_count + values.len());
            if self.page_indices.len() < end {
                self.page_indices.resize(end, 0);
            }
            self.dictionary.look_up(values, &mut self.page_indices[start..end]);
            self.page_index_count = end;
        } else {
            self.page_bounds.update(values, self.layout);
            plain::write(values, self.layout, &mut self.page_values);
        }
    }

    /// `rows_expected` is how many rows are likely to share the dictionary.
    fn finish_page(&mut self, rows_expected: usize, compressor: &mut PageCompressor) -> Result<()> {
        if self.page_rows == 0 {
            return Ok(());
        }
        let has_indices = self.page_index_count > 0;
        if has_indices && !self.chunk.has_index_pages && !self.dictionary_pays(rows_expected, compressor)? {
            let (entries, indices) = (self.dictionary.entries(), &self.page_indices[..self.page_index_count]);
            plain::write_selected(entries, indices, self.layout, &mut self.page_values);
            self.page_bounds.update(entries, self.layout);
            self.dictionary = Dictionary::new(self.sql_type.stored_carrier());
            (self.page_indices, self.page_index_count) = (Vec::new(), 0);
            (self.uses_dictionary, self.chunks_until_trial) = (false, CHUNKS_BETWEEN_TRIALS);
        }
        // A page of NULLs alone has no indices, and is PLAIN unless it follows pages that have some.
        let content = if self.page_index_count > 0 || (self.uses_dictionary && self.chunk.has_index_pages) {
            self.choose_width(compressor)?;
            self.chunk.has_index_pages = true;
            Content::Indices
        } else {
            self.choose_plain_content(compressor)?
        };
        dispatch!(self.simd, _ => self.write_body(content, &mut compressor.body));
        compressor.write_data_page(content, self.page_rows, &mut self.chunk.data_pages)?;
        self.chunk.bounds.merge(&self.page_bounds);
        let (entries, indices) = (self.dictionary.entries(), &self.page_indices[..self.page_index_count]);
        let bounds = match content {
            Content::Indices => dispatch!(self.simd, _ => Bounds::around(entries, indices, self.layout)),
            _ => Some(std::mem::take(&mut self.page_bounds)),
        };
        let (end, rows) = (self.chunk.data_pages.bytes.len(), self.page_rows - self.page_repeats);
        self.chunk.notes.push(PageNote { end, rows, values: self.page_value_count, bounds });
        self.clear_page();
        Ok(())
    }

    /// A wider search is slower where it finds nothing, so it has to save a sixth.
    fn choose_plain_content(&mut self, compressor: &mut PageCompressor) -> Result<Content> {
        let (usual, values) = (Content::plain(self.layout), &self.page_values);
        let is_long = values.len() >= self.limits.page_bytes.max(self.page_value_count * LONG_BYTES);
        if self.plain_content.is_none() && is_long {
            let mut size = |content| {
                compressor.trial(content, |body| body.extend_from_slice(&values[..values.len().min(FAR_TRIAL_BYTES)]))
            };
            let pays = size(Content::FarRepeats)? * 6 < size(usual)? * 5;
            self.plain_content = Some(if pays { Content::FarRepeats } else { usual });
        }
        Ok(self.plain_content.unwrap_or(usual))
    }

    fn clear_page(&mut self) {
        (self.page_rows, self.page_repeats, self.page_index_count, self.page_value_count) = (0, 0, 0, 0);
        self.definition.clear();
        self.repetition.clear();
        self.page_values.clear();
    }

    #[inline(always)]
    fn write_body(&self, content: Content, body: &mut Vec<u8>) {
        body.clear();
        self.repetition.write(body);
        self.definition.write(body);
        match (content, self.layout) {
            (Content::Indices, _) => {
                body.push(self.widths.1);
                hybrid::write(&self.page_indices[..self.page_index_count], self.widths.1, body);
            }
            (_, Layout::Boolean) => hybrid::pack(&self.page_values, 1, body),
            _ => body.extend_from_slice(&self.page_values),
        }
    }

    /// ZSTD codes whole bytes, so it sees the skew of indices only where they line up with bytes.
    fn choose_width(&mut self, compressor: &mut PageCompressor) -> Result<()> {
        let needed = hybrid::width_of(self.dictionary.entries().len() as u32 - 1);
        if self.widths.0 != needed {
            let aligned = hybrid::aligned_width(self.dictionary.entries().len());
            let is_aligned_smaller =
                aligned != needed && self.index_cost(aligned, compressor)? < self.index_cost(needed, compressor)?;
            self.widths = (needed, if is_aligned_smaller { aligned } else { needed });
        }
        Ok(())
    }

    /// The end of the page: at its start every value is new, which is not typical of the chunk.
    fn sample(&self) -> &[u32] {
        &self.page_indices[self.page_index_count.saturating_sub(SAMPLE)..self.page_index_count]
    }

    /// Compressed bytes for each index.
    fn index_cost(&self, width: u8, compressor: &mut PageCompressor) -> Result<f64> {
        let size = compressor.trial(Content::Indices, |body| hybrid::write(self.sample(), width, body))?;
        Ok(size as f64 / self.sample().len().max(1) as f64)
    }

    /// Compressed bytes for each of some entries, written PLAIN.
    fn plain_cost(&self, indices: &[u32], compressor: &mut PageCompressor) -> Result<f64> {
        let entries = self.dictionary.entries();
        let most = self.limits.page_bytes / (self.dictionary.size() / entries.len()).max(1);
        let indices = &indices[..indices.len().min(most.max(1))];
        let size = compressor
            .trial(Content::plain(self.layout), |body| plain::write_selected(entries, indices, self.layout, body))?;
        Ok(size as f64 / indices.len() as f64)
    }

    fn dictionary_pays(&mut self, rows_expected: usize, compressor: &mut PageCompressor) -> Result<bool> {
        let (values, distinct) = (self.page_index_count, self.dictionary.entries().len());
        if distinct * 32 <= values || self.repeats_too_much_for_plain() {
            return Ok(true);
        }
        let pages = (rows_expected as f64 / self.page_rows as f64).max(1.0);
        let most_entries = distinct as f64 * (self.limits.dictionary_bytes as f64 / self.dictionary.size() as f64);
        let (pages, distinct_expected) = forecast(&self.page_indices[..values], distinct, pages, most_entries);

        self.choose_width(compressor)?;
        let added_bits = (distinct_expected / distinct as f64).log2();
        let index = self.index_cost(self.widths.1, compressor)? + added_bits / 8.0;
        let entry = self.plain_cost(&(0..distinct.min(SAMPLE) as u32).collect::<Vec<_>>(), compressor)?;
        let with_dictionary = index + entry * distinct_expected / (pages * values as f64);
        Ok(with_dictionary < self.plain_cost(self.sample(), compressor)?)
    }

    /// A few long values, repeated many times, would make a PLAIN page far larger than any limit.
    fn repeats_too_much_for_plain(&self) -> bool {
        let Values::Bytes { extents, .. } = self.dictionary.entries() else { return false };
        let indices = &self.page_indices[..self.page_index_count];
        let size: usize = indices.iter().map(|&index| extents[index as usize].len as usize).sum();
        size > 4 * self.dictionary.size().max(self.limits.page_bytes)
    }

    /// Completes [`ColumnEncoder::chunk`].
    pub fn finish_chunk(&mut self, compressor: &mut PageCompressor) -> Result<()> {
        if let Some(effort) = self.limits.effort.filter(|_| self.page_rows > 0) {
            let (layout, definition, repetition) = (self.layout, &self.definition, &self.repetition);
            let (entries, indices) = (self.dictionary.entries(), &self.page_indices[..self.page_index_count]);
            let input = dense::Input { entries, indices, layout, definition, repetition };
            self.chunk.bounds.update(entries, input.layout);
            dense::encode(&input, effort, &mut self.chunk)?;
            self.clear_page();
            // Only the columns in hand keep theirs, however many the table has.
            (self.dictionary, self.page_indices) = (Dictionary::new(self.sql_type.stored_carrier()), Vec::new());
        }
        self.finish_page(self.page_rows, compressor)?;
        if self.chunk.has_index_pages {
            let entries = self.dictionary.entries();
            self.chunk.bounds.update(entries, self.layout);
            compressor.body.clear();
            plain::write(entries, self.layout, &mut compressor.body);
            compressor.write_dictionary_page(
                self.plain_content.unwrap_or(Content::plain(self.layout)),
                entries.len(),
                &mut self.chunk.dictionary_page,
            )?;
        }
        Ok(())
    }

    pub fn start_chunk(&mut self) {
        self.chunk.dictionary_page.clear();
        self.chunk.data_pages.clear();
        self.chunk.notes.clear();
        (self.chunk.bounds, self.chunk.slots, self.chunk.has_index_pages) = (Bounds::default(), 0, false);
        self.dictionary.clear();
        self.uses_dictionary =
            self.chunks_until_trial == 0 && (self.layout != Layout::Boolean || self.limits.effort.is_some());
        self.chunks_until_trial = self.chunks_until_trial.saturating_sub(1);
        self.widths = (0, 0);
    }
}

/// Forecasts how many pages like this one will use the dictionary, and its entries by then. New values are taken to
/// keep thinning out at the rate at which they did from the first half of the page to the second.
fn forecast(indices: &[u32], distinct: usize, most_pages: f64, most_entries: f64) -> (f64, f64) {
    // Indices are given out in order, so the greatest one counts the values seen.
    let early = f64::from(indices[..indices.len() / 2].iter().max().map_or(1, |greatest| greatest + 1));
    let (mut pages, mut entries, mut fresh) = (1.0, distinct as f64, distinct as f64 - early);
    let decay = (fresh / early).min(1.0);
    while pages < most_pages && entries < most_entries {
        fresh *= decay;
        entries += fresh;
        pages += 0.5;
    }
    (pages, entries)
}
