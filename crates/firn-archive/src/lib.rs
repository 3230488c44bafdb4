//! Makes tables small: [`optimize`] in place, [`archive`] from files, and [`advise`] on what that would save.
//!
//! All three give Parquet `source` files to `pack`:
//!
//! 1. The rows get the table's types (`conform`) and are `held` in memory, or a sample of them is.
//! 2. firn-parquet searches for their order, and `paths` goes on with it inside documents.
//! 3. Rows that do not fit are dealt into ranges of that order on disk (`spill`). Each range is sorted and written.
//! 4. The new files are read back, and their `digest` must be that of the source.
//!
//! For an archive, `inputs` turns other formats into Parquet, `columns` settles the types, and the `home` lets the next
//! run clear up after a kill. `costs` prices the advice. With workers, `spread` gives each a partition or one of its
//! `ranges`.
//!
//! [`verify`] checks a whole table, as an archive needs from time to time.

mod advise;
mod archive;
mod columns;
mod conform;
pub mod costs;
mod digest;
mod held;
mod home;
mod inputs;
mod optimize;
mod pack;
mod partition_values;
mod paths;
mod ranges;
mod source;
mod spill;
mod spread;
#[cfg(test)]
mod tests;
mod verify;

pub use advise::{Advice, ColumnSizes, Sizes, advise, forecast};
pub use archive::{ArchiveRequest, Archived, archive};
pub use home::Home;
pub use inputs::Inputs;
pub use optimize::{Manner, Optimized, is_packed, optimize};
pub use spread::perform;
pub use verify::{check_file, verify};
