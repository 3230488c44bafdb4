//! `firn load`: works out how files are written and what their columns are, and loads them. Start at [`Intake`].
//!
//! 1. `inputs` finds the files, `opening` undoes their compression and encoding, and `sniff` tells their format. For
//!    CSV, `dialect` scores the separators, `quoting` the quotes and escapes, `title` finds where the table starts, and
//!    `header` whether its first row holds names.
//! 2. `evidence` has `infer` look at the first records, and `spelling` settles how each column is written.
//! 3. `plan` matches the columns of all files with those of the table, and `intake` loads them as COPY would, but with
//!    conversions that set aside any value which the plan did not foresee.
//! 4. `revise` plans again with those values, and `widen` rewrites the columns that change. After any other surprise,
//!    all records are looked at and loaded again.
//!
//! `inputs` has a `selection` for each argument. `tables` finds the Delta and Iceberg tables in it, and `table_files`
//! their live files. `unpack` opens a `zip` or a `workbook`, and `strays` refuses what is not data. `folders` makes
//! columns of `key=value` folders, and `overrides` gives each file its own values for those and for partitions.

mod dialect;
mod evidence;
mod folders;
mod footer;
mod header;
mod hints;
mod inputs;
mod intake;
mod null_columns;
mod opening;
mod overrides;
mod plan;
mod quoting;
mod revise;
mod rows;
mod sample;
mod selection;
mod sniff;
mod spelling;
mod strays;
mod table_files;
mod tables;
mod title;
mod unpack;
mod widen;
mod workbook;
mod zip;

pub use folders::{FolderColumn, FolderValue, folder_values};
pub(crate) use hints::reworded;
pub use hints::{Hints, Kind};
pub use inputs::{Inputs, as_url};
pub use intake::Intake;
pub(crate) use opening::{HEAD_BYTES, Opening};
pub use plan::{GroupPlan, Plan, Reading};
pub(crate) use quoting::of_whole_file;
pub use sample::{sample, starts_with};
pub use sniff::Sniffed;
pub use table_files::TableFiles;
pub use tables::{SourceTable, TableFormat};
pub use unpack::is_unpacked;
