//! Where rows come from: a table's Parquet files, or files that the loader's readers read.

mod checked;
mod files;
mod generator;
mod guarded;
mod other_writers;
mod paths;
mod prune;
mod share;
mod table;
mod variant;

pub(crate) use checked::BatchLimit;
pub(crate) use files::{FileScan, Source};
pub(crate) use generator::generator;
pub(crate) use paths::read_paths_in_scans;
pub(crate) use prune::array as array_of;
pub(crate) use share::{SentShare, Share, Sharing};
pub(crate) use table::TableScan;
