//! Stages, and COPY from them into tables. Start at [`copy`].
//!
//! 1. `select` lists the stage and leaves out what is being written, or has the `identity` of a loaded file.
//! 2. `plan` cuts the files into work units, and `threads` runs them. A `unit` writes data files and reports: each
//!    `worker` has blocks decoded, and `shape` makes whole rows of them as the statement's `layout` says.
//! 3. The `coordinator` checks that neighbouring ranges meet, gets each file's `verdict`, and reruns what it must.
//! 4. `copy` commits the rows with their receipt, looks at the receipts again if it lost a race, and may `purge`.
//!
//! Where a warehouse has workers, `remote` runs the units there in place of `threads`.
//!
//! `infer` finds the columns of files, for INFER_SCHEMA and for a table that may `evolve`. `read` serves queries.
//! `discover` is `firn load`, and `export` writes files: unloads, `firn split` and `firn merge`.
//! `stored` checks what is read back from a table's data files.

mod arrange;
mod coordinator;
mod copy;
mod copy_options;
pub mod discover;
mod evolve;
pub mod export;
mod identity;
mod infer;
mod layout;
mod names;
mod outliers;
mod output;
mod plan;
mod purge;
mod read;
mod reader;
mod rejected;
mod remote;
mod request;
mod select;
mod shape;
mod source;
pub mod stage;
mod stored;
mod stream;
mod survey;
#[cfg(test)]
mod tests;
mod threads;
mod unit;
mod validate;
mod verdict;
mod worker;

pub use arrange::partition_text;
pub use copy::{Delivery, copy, ingest};
pub use copy_options::{CopyOptions, NameMatch, OnError, Validation};
pub use identity::{Identity, Likeness};
pub use infer::{InferOptions, InferredColumn, infer_schema};
pub use layout::{ColumnSource, Counter, Exact, Formula, Input, Layout, Metadata};
pub use output::{BatchWriter, CLUSTERED_FILE_BYTES, FILE_BYTES, clustered_group_rows, write_error};
pub use read::{Batches, first_record, parquet_fields, read_whole};
pub use rejected::{KEPT_REJECTIONS, Rejected, Rejections};
pub use remote::{Decode, perform};
pub use request::{CopyRequest, FileReport};
pub use source::{checksum, read_failure};
pub use stage::{GetRow, ListRow, PutRow, Stage, StagedFile};
pub use stored::{Footer, StoredFile};
pub use survey::perform_survey;
pub use validate::{find_errors, preview};
