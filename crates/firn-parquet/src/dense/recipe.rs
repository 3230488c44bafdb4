//! The encodings of a page's values, as <https://parquet.apache.org/docs/file-format/data-pages/encodings/> has them.

use firn_types::Values;
use parquet::basic::Encoding;

use super::Effort;
use crate::hybrid::{self, write_varint};
use crate::plain;
use crate::schema::Layout;

const BLOCK_VALUES: usize = 128;
const MINIBLOCK_VALUES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipe {
    Plain,
    /// Runs of at least `least_run` equal indices are run-length encoded.
    Indices {
        width: u8,
        least_run: u32,
    },
    /// Differences. If they are `aligned` their widths are rounded up, so that ZSTD sees whole values in its bytes.
    Deltas {
        aligned: bool,
    },
    /// All the lengths, and then all the bytes.
    Lengths,
    /// What each value shares with the one before, and then the rest.
    Prefixes,
}

impl Recipe {
    pub fn without_dictionary(layout: Layout, effort: Effort) -> Vec<Recipe> {
        match layout {
            _ if !effort.is_optimized => vec![Recipe::Plain],
            Layout::Int32 | Layout::Int64 => {
                vec![Recipe::Plain, Recipe::Deltas { aligned: true }, Recipe::Deltas { aligned: false }]
            }
            Layout::ByteArray => vec![Recipe::Plain, Recipe::Prefixes, Recipe::Lengths],
            // Trino 434 and Spark 3.5 cannot read BYTE_STREAM_SPLIT.
            Layout::Float | Layout::Double | Layout::Boolean | Layout::Fixed(_) => vec![Recipe::Plain],
        }
    }

    pub fn encoding(self) -> Encoding {
        match self {
            Recipe::Plain => Encoding::PLAIN,
            Recipe::Indices { .. } => Encoding::RLE_DICTIONARY,
            Recipe::Deltas { .. } => Encoding::DELTA_BINARY_PACKED,
            Recipe::Lengths => Encoding::DELTA_LENGTH_BYTE_ARRAY,
            Recipe::Prefixes => Encoding::DELTA_BYTE_ARRAY,
        }
    }

    pub fn write(self, entries: Values<'_>, indices: &[u32], layout: Layout, out: &mut Vec<u8>) {
        let plain = || {
            let mut bytes = Vec::new();
            plain::write_selected(entries, indices, layout, &mut bytes);
            bytes
        };
        match (self, entries) {
            (Recipe::Indices { width, least_run }, _) => {
                out.push(width);
                hybrid::write_runs(indices, width, least_run as usize, out);
            }
            (Recipe::Deltas { aligned }, Values::Narrow(numbers)) => {
                let numbers: Vec<i64> = indices.iter().map(|&index| numbers[index as usize]).collect();
                write_deltas(&numbers, layout == Layout::Int32, aligned, out);
            }
            (Recipe::Lengths | Recipe::Prefixes, Values::Bytes { data, extents }) => {
                let mut texts: Vec<&[u8]> = indices.iter().map(|&index| extents[index as usize].of(data)).collect();
                if self == Recipe::Prefixes {
                    write_deltas(&take_prefixes(&mut texts), true, true, out);
                }
                write_deltas(&texts.iter().map(|text| text.len() as i64).collect::<Vec<_>>(), true, true, out);
                texts.iter().for_each(|text| out.extend_from_slice(text));
            }
            _ if layout == Layout::Boolean => hybrid::pack(&plain(), 1, out),
            _ => plain::write_selected(entries, indices, layout, out),
        }
    }
}

/// Cuts from each text what it shares with the one before, and returns those lengths.
fn take_prefixes<'a>(texts: &mut [&'a [u8]]) -> Vec<i64> {
    let mut previous: &[u8] = &[];
    let take = |text: &mut &'a [u8]| {
        let shared = previous.iter().zip(*text).take_while(|(a, b)| a == b).count();
        (previous, *text) = (*text, &text[shared..]);
        shared as i64
    };
    texts.iter_mut().map(take).collect()
}

/// Differences wrap, in 32 bits if the values `are_short`.
fn write_deltas(values: &[i64], are_short: bool, aligned: bool, out: &mut Vec<u8>) {
    let write_signed = |value: i64, out: &mut Vec<u8>| write_varint(((value << 1) ^ (value >> 63)) as usize, out);
    [BLOCK_VALUES, BLOCK_VALUES / MINIBLOCK_VALUES, values.len()]
        .into_iter()
        .for_each(|count| write_varint(count, out));
    write_signed(values.first().copied().unwrap_or(0), out);
    let wrapped = |delta: i64| if are_short { i64::from(delta as i32) } else { delta };
    let deltas: Vec<i64> = values.windows(2).map(|pair| wrapped(pair[1].wrapping_sub(pair[0]))).collect();
    for block in deltas.chunks(BLOCK_VALUES) {
        let least = block.iter().copied().min().unwrap_or(0);
        // With the same base in most blocks, equal differences give equal bytes.
        let base = match least {
            _ if !aligned => least,
            0..=7 => 0,
            -127..0 if block.iter().all(|delta| *delta < 128) => {
                -(least.unsigned_abs().next_power_of_two().max(8) as i64)
            }
            _ => least,
        };
        write_signed(base, out);
        let widths = out.len();
        out.extend([0; BLOCK_VALUES / MINIBLOCK_VALUES]);
        for (number, miniblock) in block.chunks(MINIBLOCK_VALUES).enumerate() {
            let rest = |at: usize| miniblock.get(at).map_or(0, |delta| delta.wrapping_sub(base) as u64);
            let needed = 64 - (0..MINIBLOCK_VALUES).fold(0, |bits, at| bits | rest(at)).leading_zeros();
            let width = if aligned { needed.next_multiple_of(8) } else { needed };
            out[widths + number] = width as u8;
            let (mut pending, mut bits) = (0_u128, 0);
            for at in 0..MINIBLOCK_VALUES {
                pending |= u128::from(rest(at)) << bits;
                bits += width;
                out.extend_from_slice(&pending.to_le_bytes()[..bits as usize / 8]);
                (pending, bits) = (pending >> (bits & !7), bits % 8);
            }
        }
    }
}
