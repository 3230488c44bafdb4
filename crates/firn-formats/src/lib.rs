//! File formats: their options, and the way from stored bytes to typed columns and back. Nothing here does I/O of its own.

pub mod calendar;
mod compression;
pub mod containers;
pub mod csv;
mod encoding;
pub mod json;
mod lanes;
mod options;
mod outliers;
mod quick;
mod reading;
mod records;
mod row_error;
pub mod writing;

pub use compression::{Compression, container_type};
pub use encoding::Encoding;
pub use options::{CsvFormat, DocumentFormat, DocumentKind, FileFormat, Property, RecordDelimiter};
pub use outliers::{Dropped, Outliers};
pub use reading::{Block, Bytes, Decoder, Lines, Reader};
pub use records::{Mapping, Origin, ReadError, Records, Run, Target, column_name, null_in_required_column};
pub use row_error::{Position, RowError, Start};
