//! Encodes a whole column chunk as small as it can, by trying the ways on a sample of it.
//!
//! The choices are made one after another: dictionary or not; the dictionary's order, the width of its indices and
//! which runs are run-length encoded; how ZSTD searches; and the size of pages.

pub(crate) mod recipe;
pub(crate) mod squeeze;

use std::ops::Range;

use firn_types::Values;
use parquet::errors::Result;
use rayon::prelude::*;

use self::recipe::Recipe;
use self::squeeze::{Search, squeeze};
use crate::bounds::Bounds;
use crate::column::Chunk;
use crate::dictionary::sorted_entries;
use crate::page_index::PageNote;
use crate::page_levels::PageLevels;
use crate::schema::Layout;
use crate::{hybrid, pages, plain};

const MOST_DICTIONARY_BYTES: usize = 16 << 20;
/// Before compression.
const LARGE_PAGE_BYTES: usize = 4 << 20;
const SMALL_PAGE_SLOTS: usize = 16 << 10;
const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLE_WINDOWS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effort {
    pub zstd_level: i32,
    /// Whether the DELTA encodings may be used.
    pub is_optimized: bool,
}

impl Effort {
    /// From this level on ZSTD is so slow that more trials cost little beside it.
    pub(crate) fn is_thorough(self) -> bool {
        self.zstd_level >= 16
    }
}

/// A chunk's values, as indices into their distinct entries.
pub(crate) struct Input<'a> {
    pub entries: Values<'a>,
    pub indices: &'a [u32],
    pub layout: Layout,
    pub definition: &'a PageLevels,
    pub repetition: &'a PageLevels,
}

/// One way to encode the chunk, and the bytes that it is expected to take.
#[derive(Clone, Copy)]
struct Choice<'a> {
    recipe: Recipe,
    dictionary: Option<&'a Numbering>,
    search: Search,
    bytes: usize,
}

/// An order of the dictionary.
struct Numbering {
    /// The entries, in this order.
    order: Vec<u32>,
    /// For each entry, its place in `order`.
    places: Vec<u32>,
    bytes: usize,
}

struct Trials<'a> {
    input: &'a Input<'a>,
    sample: Vec<u32>,
}

pub(crate) fn encode(input: &Input<'_>, effort: Effort, chunk: &mut Chunk) -> Result<()> {
    let trials = Trials::new(input, effort);
    let numberings = trials.numberings()?;
    let choice = trials.choose(&numberings, effort)?;
    if let Some(numbering) = choice.dictionary {
        let mut body = Vec::new();
        plain::write_selected(input.entries, &numbering.order, input.layout, &mut body);
        let squeezed = squeeze(&body, Search::Level(effort.zstd_level))?;
        pages::frame_dictionary(&squeezed, body.len(), numbering.order.len(), &mut chunk.dictionary_page)?;
    }
    let page = |(slots, values): (Range<usize>, Range<usize>)| {
        let mut body = Vec::new();
        input.repetition.write_part(slots.clone(), &mut body);
        input.definition.write_part(slots.clone(), &mut body);
        let indices = &input.indices[values];
        input.write(&choice, indices, &mut body);
        let rows = slots.clone().filter(|slot| input.repetition.at(*slot) == 0).count();
        let bounds = Bounds::around(input.entries, indices, input.layout);
        let note = PageNote { end: 0, rows, values: indices.len(), bounds };
        Ok((squeeze(&body, choice.search)?, body.len(), slots.len(), note))
    };
    let cuts = input.cuts(if trials.prefers_small_pages(&choice)? { SMALL_PAGE_SLOTS } else { usize::MAX }, &choice);
    for (squeezed, size, slots, note) in cuts.into_par_iter().map(page).collect::<Result<Vec<_>>>()? {
        pages::frame_data(&squeezed, size, slots, choice.recipe.encoding(), &mut chunk.data_pages)?;
        chunk.notes.push(PageNote { end: chunk.data_pages.bytes.len(), ..note });
    }
    chunk.encoding = Some(choice.recipe.encoding());
    Ok(())
}

impl Input<'_> {
    fn write(&self, choice: &Choice<'_>, indices: &[u32], out: &mut Vec<u8>) {
        match choice.dictionary {
            Some(Numbering { places, .. }) => {
                let renumbered: Vec<u32> = indices.iter().map(|&index| places[index as usize]).collect();
                choice.recipe.write(self.entries, &renumbered, self.layout, out);
            }
            None => choice.recipe.write(self.entries, indices, self.layout, out),
        }
    }

    /// The slots and the values of each page. A page starts with a row.
    fn cuts(&self, most_slots: usize, choice: &Choice<'_>) -> Vec<(Range<usize>, Range<usize>)> {
        let (mut cuts, mut start, mut values, mut bytes) = (Vec::new(), (0, 0), 0, 0);
        let slots = self.definition.len();
        for slot in 0..slots {
            if (slot - start.0 >= most_slots || bytes >= LARGE_PAGE_BYTES) && self.repetition.at(slot) == 0 {
                cuts.push((start.0..slot, start.1..values));
                (start, bytes) = ((slot, values), 0);
            }
            if self.definition.is_greatest(slot) {
                bytes += if choice.dictionary.is_some() { 2 } else { plain::size(self.entries, self.indices[values]) };
                values += 1;
            }
        }
        cuts.push((start.0..slots, start.1..values));
        cuts
    }
}

impl<'a> Trials<'a> {
    fn new(input: &'a Input<'a>, effort: Effort) -> Trials<'a> {
        let most = if effort.is_thorough() { 128 << 10 } else { 32 << 10 };
        Trials { input, sample: windows(input.entries, input.indices, most) }
    }

    /// There are none if a dictionary is out of the question.
    fn numberings(&self) -> Result<Vec<Numbering>> {
        let Input { entries, indices, layout, .. } = *self.input;
        let as_seen: Vec<u32> = (0..entries.len() as u32).collect();
        let is_too_large = || as_seen.iter().map(|&at| plain::size(entries, at)).sum::<usize>() > MOST_DICTIONARY_BYTES;
        if layout == Layout::Boolean || entries.len() * 4 >= indices.len() * 3 || is_too_large() {
            return Ok(Vec::new());
        }
        let mut counts = vec![0_u32; entries.len()];
        indices.iter().for_each(|&index| counts[index as usize] += 1);
        let by_value = sorted_entries(entries, layout);
        let mut by_count = by_value.clone();
        by_count.sort_by_key(|&entry| std::cmp::Reverse(counts[entry as usize]));
        let mut orders = vec![by_count, by_value, as_seen];
        orders.dedup();
        let number = |order: Vec<u32>| {
            let (mut places, mut body, sample) = (vec![0; order.len()], Vec::new(), windows(entries, &order, 16 << 10));
            (0..).zip(&order).for_each(|(place, &entry)| places[entry as usize] = place);
            plain::write_selected(entries, &sample, layout, &mut body);
            Ok(Numbering { bytes: squeeze(&body, Search::TRIAL)?.len() * order.len() / sample.len(), order, places })
        };
        orders.into_iter().map(number).collect()
    }

    /// The same choice with the best of `searches`, and its size.
    fn weigh<'n>(&self, mut choice: Choice<'n>, searches: &[Search]) -> Result<Choice<'n>> {
        let mut body = Vec::new();
        self.input.write(&choice, &self.sample, &mut body);
        choice.bytes = usize::MAX;
        for &search in searches {
            let values = squeeze(&body, search)?.len() * self.input.indices.len() / self.sample.len().max(1);
            let bytes = values + choice.dictionary.map_or(0, |numbering| numbering.bytes);
            if bytes < choice.bytes {
                (choice.search, choice.bytes) = (search, bytes);
            }
        }
        Ok(choice)
    }

    fn choose<'n>(&self, numberings: &'n [Numbering], effort: Effort) -> Result<Choice<'n>> {
        let Input { entries, indices, layout, .. } = *self.input;
        let way = |recipe, dictionary| Choice { recipe, dictionary, search: Search::Entropy, bytes: 0 };
        if indices.is_empty() {
            return Ok(way(Recipe::Plain, None));
        }
        let mut tried: Vec<Choice<'n>> = Vec::new();
        let mut best_after = |ways: Vec<Choice<'n>>| {
            let is_new = |new: &Choice<'_>| !tried.iter().any(|old| old.is_same_way(new));
            let weighed =
                ways.into_par_iter().filter(is_new).map(|way| self.weigh(way, &[Search::Entropy, Search::TRIAL]));
            tried.extend(weighed.collect::<Result<Vec<_>>>()?);
            tried.sort_by_key(|choice| choice.bytes);
            Ok::<_, parquet::errors::ParquetError>(tried[0])
        };
        if let Some(first) = numberings.first() {
            let widths = hybrid::useful_widths(entries.len());
            let indexed = |width, least_run, numbering| way(Recipe::Indices { width, least_run }, Some(numbering));
            let mut best = indexed(hybrid::aligned_width(entries.len()), 32, first);
            for step in (0..3).cycle().take(if effort.is_thorough() { 6 } else { 3 }) {
                let (Recipe::Indices { width, least_run }, Some(order)) = (best.recipe, best.dictionary) else { break };
                best = best_after(match step {
                    0 => [1, 4, 32, u32::MAX].map(|least_run| indexed(width, least_run, order)).into(),
                    1 => numberings.iter().map(|order| indexed(width, least_run, order)).collect(),
                    _ => widths.iter().map(|&width| indexed(width, least_run, order)).collect(),
                })?;
            }
        }
        best_after(Recipe::without_dictionary(layout, effort).into_iter().map(|recipe| way(recipe, None)).collect())?;

        // A higher level can turn a close second into the first.
        let close = tried[0].bytes + tried[0].bytes / 4;
        tried.retain(|choice| choice.bytes <= close);
        tried.truncate(if effort.is_thorough() { 4 } else { 1 });
        let searches = [Search::Entropy, Search::Level(effort.zstd_level)];
        let finalists = tried.par_iter().map(|choice| self.weigh(*choice, &searches)).collect::<Result<Vec<_>>>()?;
        Ok(finalists.into_iter().min_by_key(|choice| choice.bytes).unwrap_or(tried[0]))
    }

    /// Each page has Huffman tables of its own, which pays where the values drift.
    fn prefers_small_pages(&self, choice: &Choice<'_>) -> Result<bool> {
        let indices = self.input.indices;
        if choice.search != Search::Entropy || indices.len() < 2 * SMALL_PAGE_SLOTS {
            return Ok(false);
        }
        const HEADER_BYTES: usize = 30;
        let size = |indices: &[u32]| {
            let mut body = Vec::new();
            self.input.write(choice, indices, &mut body);
            squeeze(&body, choice.search).map(|squeezed| squeezed.len() + HEADER_BYTES)
        };
        let middle = &indices[(indices.len() / 2).saturating_sub(4 * SMALL_PAGE_SLOTS)..];
        let middle = &middle[..middle.len().min(8 * SMALL_PAGE_SLOTS)];
        Ok(middle.chunks(SMALL_PAGE_SLOTS).map(size).sum::<Result<usize>>()? < size(middle)?)
    }
}

impl Choice<'_> {
    fn is_same_way(&self, other: &Choice<'_>) -> bool {
        self.recipe == other.recipe
            && self.dictionary.map(std::ptr::from_ref) == other.dictionary.map(std::ptr::from_ref)
    }
}

/// Evenly spaced stretches of `indices`, of no more than `most` values and about [`SAMPLE_BYTES`] in all.
fn windows(entries: Values<'_>, indices: &[u32], most: usize) -> Vec<u32> {
    let sizes = indices.iter().step_by(indices.len().div_ceil(256).max(1)).map(|&index| plain::size(entries, index));
    let most = most.min(SAMPLE_BYTES * sizes.len() / sizes.sum::<usize>().max(1)).max(SAMPLE_WINDOWS);
    if indices.len() <= most {
        return indices.to_vec();
    }
    let length = most / SAMPLE_WINDOWS;
    let middle =
        |part: &[u32]| part[part.len().saturating_sub(length) / 2..].iter().take(length).copied().collect::<Vec<_>>();
    indices.chunks(indices.len().div_ceil(SAMPLE_WINDOWS)).flat_map(middle).collect()
}
