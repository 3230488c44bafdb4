//! The [page index](https://parquet.apache.org/docs/file-format/pageindex/), by which other readers skip pages. It lies
//! between the last chunk and the footer, and is written here because the `parquet` crate places it only in its own files.

use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::bounds::Bounds;
use crate::column::ColumnEncoder;
use crate::hybrid::write_varint;

// Thrift's compact types. A field's first byte has the step from the previous field's number, and then one of these.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I32: u8 = 5;
const I64: u8 = 6;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;
const NEXT: u8 = 0x10;
const END_OF_STRUCT: u8 = 0;
const UNORDERED: usize = 0;

/// What is known of one data page.
pub struct PageNote {
    /// Where it ends among the chunk's data pages.
    pub end: usize,
    pub rows: usize,
    pub values: usize,
    /// They may be wider than the page's values. `None` if finding them would have taken long.
    pub bounds: Option<Bounds>,
}

/// One chunk's part of the index.
pub struct ChunkIndex {
    columns: Vec<u8>,
    offsets: Vec<u8>,
}

fn write_number(kind: u8, number: usize, out: &mut Vec<u8>) {
    out.push(NEXT | kind);
    write_varint(number << 1, out);
}

fn start_list(kind: u8, length: usize, out: &mut Vec<u8>) {
    out.extend([NEXT | LIST, (length.min(15) as u8) << 4 | kind]);
    if length >= 15 {
        write_varint(length, out);
    }
}

impl ChunkIndex {
    /// `start` is where the chunk's first data page lies in the file.
    pub fn of(encoder: &ColumnEncoder, start: usize) -> ChunkIndex {
        let (pages, mut offsets) = (&encoder.chunk.notes, Vec::new());
        let (mut from, mut first_row) = (0, 0);
        start_list(STRUCT, pages.len(), &mut offsets);
        for page in pages {
            write_number(I64, start + from, &mut offsets);
            write_number(I32, page.end - from, &mut offsets);
            write_number(I64, first_row, &mut offsets);
            offsets.push(END_OF_STRUCT);
            (from, first_row) = (page.end, first_row + page.rows);
        }
        offsets.push(END_OF_STRUCT);
        // The bounds of a lone page are in the footer, and readers disagree about NaN.
        let is_wanted = pages.len() > 1 && first_row == encoder.chunk.slots && encoder.chunk.bounds.nans == 0;
        ChunkIndex { columns: is_wanted.then(|| column_index(encoder)).flatten().unwrap_or_default(), offsets }
    }
}

/// `None` if it would let a reader skip nothing.
fn column_index(encoder: &ColumnEncoder) -> Option<Vec<u8>> {
    let ends = |page: &PageNote| {
        if page.values == 0 {
            return Some([Vec::new(), Vec::new()]);
        }
        let found = page.bounds.as_ref()?.parquet_statistics(encoder.sql_type, encoder.layout);
        Some([found.min_bytes_opt()?.to_vec(), found.max_bytes_opt()?.to_vec()])
    };
    let (pages, mut out) = (&encoder.chunk.notes, Vec::new());
    let ends = pages.iter().map(ends).collect::<Option<Vec<_>>>()?;
    if ends.iter().all(|own| *own == ends[0]) {
        return None;
    }
    start_list(TRUE, pages.len(), &mut out);
    out.extend(pages.iter().map(|page| if page.values == 0 { TRUE } else { FALSE }));
    for side in 0..2 {
        start_list(BINARY, pages.len(), &mut out);
        for bytes in ends.iter().map(|own| &own[side]) {
            write_varint(bytes.len(), &mut out);
            out.extend_from_slice(bytes);
        }
    }
    write_number(I32, UNORDERED, &mut out);
    start_list(I64, pages.len(), &mut out);
    pages.iter().for_each(|page| write_varint((page.rows - page.values) << 1, &mut out));
    out.push(END_OF_STRUCT);
    Some(out)
}

/// The index of a file whose chunks end at `start`, which are made to point into it. It is empty unless it is of use and
/// adds under 1%.
pub fn place(mut chunks: Vec<(&mut ColumnChunkMetaData, &ChunkIndex)>, start: u64) -> Result<Vec<u8>> {
    const POINTER_BYTES: usize = 16;
    let size: usize = chunks.iter().map(|(_, index)| index.columns.len() + index.offsets.len() + POINTER_BYTES).sum();
    let mut out = Vec::new();
    if size as u64 * 100 >= start || chunks.iter().all(|(_, index)| index.columns.is_empty()) {
        return Ok(out);
    }
    let mut append = |bytes: &[u8]| {
        let at = start as i64 + out.len() as i64;
        out.extend_from_slice(bytes);
        (!bytes.is_empty()).then_some((at, bytes.len() as i32)).unzip()
    };
    let columns: Vec<_> = chunks.iter().map(|(_, index)| append(&index.columns)).collect();
    for ((chunk, index), columns) in chunks.iter_mut().zip(columns) {
        let offsets = append(&index.offsets);
        **chunk = pointing(chunk, columns, offsets)?;
    }
    Ok(out)
}

/// Where a part of the index is, and its length.
type Pointer = (Option<i64>, Option<i32>);

pub fn pointing(chunk: &ColumnChunkMetaData, columns: Pointer, offsets: Pointer) -> Result<ColumnChunkMetaData> {
    let chunk = chunk.clone().into_builder().set_column_index_offset(columns.0).set_column_index_length(columns.1);
    chunk.set_offset_index_offset(offsets.0).set_offset_index_length(offsets.1).build()
}
