//! Compresses pages and frames them with their headers.
//!
//! The headers are written here, in Thrift's compact protocol, because the `parquet` crate cannot give one a CRC.

use flate2::Crc;
use parquet::basic::{Encoding, PageType};
use parquet::errors::Result;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use crate::schema::Layout;

// A Thrift field starts with a byte that has the step from the previous field's number, and then its type.
const NEXT_I32: u8 = 0x15;
const NEXT_FALSE: u8 = 0x12;
/// Fields 5 and 7 of `PageHeader`, after field 4.
const DATA_PAGE_HEADER: u8 = 0x1C;
const DICTIONARY_PAGE_HEADER: u8 = 0x3C;
const END_OF_STRUCT: u8 = 0;

/// What a page holds, which decides how ZSTD searches it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Bytes,
    /// Long values that come again far apart, as the messages of a log do.
    FarRepeats,
    Numbers,
    /// Short matches among dictionary indices are chance, and cost more than entropy coding the same bytes.
    Indices,
}

impl Content {
    pub fn plain(layout: Layout) -> Content {
        if layout == Layout::ByteArray { Content::Bytes } else { Content::Numbers }
    }

    /// The size of level 1's table of earlier places, as a power of two; 0 leaves it to ZSTD. Among numbers, far
    /// matches are mostly chance, so a smaller table makes smaller pages.
    fn hash_log(self) -> u32 {
        match self {
            Content::Bytes => 0,
            Content::FarRepeats => 16,
            Content::Numbers => 12,
            Content::Indices => 10,
        }
    }
}

/// Finished pages, end to end.
#[derive(Default)]
pub struct Pages {
    pub bytes: Vec<u8>,
    pub uncompressed_size: usize,
    /// Of `bytes`.
    pub crc: Crc,
    /// How many hold dictionary indices.
    pub of_indices: usize,
}

impl Pages {
    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.uncompressed_size, self.of_indices) = (0, 0);
        self.crc.reset();
    }
}

/// One per file, shared by its columns.
pub struct PageCompressor {
    zstd: Compressor<'static>,
    level: i32,
    /// The page being put together.
    pub body: Vec<u8>,
}

impl PageCompressor {
    pub fn new(level: i32) -> Result<PageCompressor> {
        Ok(PageCompressor { zstd: Compressor::new(level)?, level, body: Vec::new() })
    }

    fn compress(&mut self, content: Content) -> Result<Vec<u8>> {
        self.zstd.set_parameter(CParameter::MinMatch(if content == Content::Indices { 7 } else { 0 }))?;
        self.zstd.set_parameter(CParameter::HashLog(if self.level == 1 { content.hash_log() } else { 0 }))?;
        self.zstd.set_parameter(CParameter::WindowLog(if content == Content::FarRepeats { 22 } else { 0 }))?;
        Ok(self.zstd.compress(&self.body)?)
    }

    /// The compressed size of whatever `fill` writes.
    pub fn trial(&mut self, content: Content, fill: impl FnOnce(&mut Vec<u8>)) -> Result<usize> {
        self.body.clear();
        fill(&mut self.body);
        Ok(self.compress(content)?.len())
    }

    pub fn write_data_page(&mut self, content: Content, rows: usize, pages: &mut Pages) -> Result<()> {
        let encoding = if content == Content::Indices { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        frame_data(&self.compress(content)?, self.body.len(), rows, encoding, pages)
    }

    pub fn write_dictionary_page(&mut self, content: Content, entries: usize, pages: &mut Pages) -> Result<()> {
        frame_dictionary(&self.compress(content)?, self.body.len(), entries, pages)
    }
}

/// `size` is that before compression.
pub fn frame_data(compressed: &[u8], size: usize, slots: usize, encoding: Encoding, pages: &mut Pages) -> Result<()> {
    let mut details = vec![DATA_PAGE_HEADER];
    pages.of_indices += usize::from(encoding == Encoding::RLE_DICTIONARY);
    write_fields(&[slots.try_into()?, encoding as i32, Encoding::RLE as i32, Encoding::RLE as i32], &mut details);
    frame(PageType::DATA_PAGE, &details, compressed, size, pages)
}

pub fn frame_dictionary(compressed: &[u8], size: usize, entries: usize, pages: &mut Pages) -> Result<()> {
    let mut details = vec![DICTIONARY_PAGE_HEADER];
    write_fields(&[entries.try_into()?, Encoding::PLAIN as i32], &mut details);
    // It is not sorted.
    details.push(NEXT_FALSE);
    frame(PageType::DICTIONARY_PAGE, &details, compressed, size, pages)
}

fn frame(kind: PageType, details: &[u8], compressed: &[u8], size: usize, pages: &mut Pages) -> Result<()> {
    let (start, mut crc) = (pages.bytes.len(), Crc::new());
    crc.update(compressed);
    let fields = [kind as i32, size.try_into()?, compressed.len().try_into()?, crc.sum().cast_signed()];
    write_fields(&fields, &mut pages.bytes);
    pages.bytes.extend_from_slice(details);
    pages.bytes.extend([END_OF_STRUCT; 2]);
    let header = &pages.bytes[start..];
    pages.uncompressed_size += header.len() + size;
    // The chunk's CRC follows from those of its parts, so each byte is summed once, while it is in the cache.
    pages.crc.update(header);
    pages.crc.combine(&crc);
    pages.bytes.extend_from_slice(compressed);
    Ok(())
}

/// A struct's first fields, as zigzag varints.
fn write_fields(values: &[i32], out: &mut Vec<u8>) {
    for value in values {
        out.push(NEXT_I32);
        let mut rest = ((value << 1) ^ (value >> 31)).cast_unsigned();
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
}
