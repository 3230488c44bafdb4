//! The checksums that cover a data file.
//!
//! Parquet's own CRC of each page leaves out the page headers and the footer. So the footer also lists the CRC-32 of each
//! whole column chunk, and the table's log has a hash of the footer. A reader checks just the chunks that it reads.

use flate2::Crc;
use parquet::file::metadata::ParquetMetaData;
use twox_hash::XxHash3_128;

/// Its value has eight hex digits for each chunk, by row group and then by column.
pub const CHUNKS_KEY: &str = "firn.checksums";

/// Its value has the start of the page index, its length and its CRC. firn never reads the index but to check it.
pub(crate) const INDEX_KEY: &str = "firn.index";

pub(crate) fn index_entry(start: u64, index: &[u8]) -> (String, String) {
    (INDEX_KEY.to_owned(), format!("{start} {} {}", index.len(), of_chunk(index)))
}

/// Where the page index is and its CRC, if the file has one.
pub fn of_index(metadata: &ParquetMetaData) -> Option<(std::ops::Range<u64>, u32)> {
    let pair = metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == INDEX_KEY)?;
    let mut numbers = pair.value.as_ref()?.split(' ').map(|digits| digits.parse::<u64>().ok());
    let (start, length, crc) = (numbers.next()??, numbers.next()??, numbers.next()??);
    Some((start..start + length, crc.try_into().ok()?))
}

/// Of the last bytes of a file: the footer, its length and `PAR1`.
pub fn of_footer(bytes: &[u8]) -> u64 {
    XxHash3_128::oneshot(bytes) as u64
}

pub fn of_chunk(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub(crate) fn footer_entry(chunks: &[u32]) -> (String, String) {
    (CHUNKS_KEY.to_owned(), chunks.iter().map(|crc| format!("{crc:08x}")).collect())
}

/// Trust these only in a footer that has passed its own check: other writers copy key-value pairs into new files.
pub fn in_footer(metadata: &ParquetMetaData) -> Option<Vec<u32>> {
    let pair = metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == CHUNKS_KEY)?;
    let parse = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    pair.value.as_ref()?.as_bytes().chunks(8).map(parse).collect()
}
