//! Writes ZSTD Parquet that every reader opens: v1 pages, by default with PLAIN and dictionary encodings only.
//!
//! Start at [`FileWriter`]. It gives each run of rows to one `field` per column, which is one leaf of the file, or many
//! for a [`variant`], and may have a `companion`. A leaf's `column::ColumnEncoder` looks values up in a `dictionary` or writes them `plain`, packs
//! indices and `page_levels` with `hybrid`, and compresses `pages` as they fill. Only compressed pages wait for the end
//! of a row group. The `parquet` crate writes the footer, and [`checksums`] cover the whole file.
//!
//! OPTIMIZE and archives trade time for size. They hold rows `coded`, search for their `order`, and have each chunk
//! encoded `dense`. Only they write `nested` columns.

mod bounds;
pub mod checksums;
mod coded;
mod column;
mod companion;
mod dense;
mod dictionary;
mod field;
mod hybrid;
pub mod nested;
pub mod order;
mod page_index;
mod page_levels;
mod pages;
mod plain;
mod schema;
mod splice;
#[cfg(test)]
mod tests;
pub mod variant;
mod writer;

pub use coded::CodedColumn;
pub use dense::Effort;
pub use splice::{SplicePart, splice};
pub use writer::{FileSummary, FileWriter, WriterOptions};
