//! Tables: folders of Parquet files that are Delta Lake and Apache Iceberg tables at once. Start at [`Snapshot`] to
//! read one, and at [`Table`] to write one. The process keeps recent snapshots in a `cache`.
//!
//! A load goes through these steps, each durable before the next begins:
//!
//! 1. Data files are written under unique names (`store`).
//! 2. A receipt lists the source files (`receipts`).
//! 3. One Delta commit names both, and is written only if its version is free (`delta`). This is the moment at which
//!    the load happens: the log is the only record.
//! 4. Iceberg metadata is derived from the commit (`iceberg`), by this process or else by the next.
//!
//! In a `transaction`, steps 2 to 4 wait for its end. `history` reads earlier versions, `inserted` what they added,
//! `changes` what they did to rows, which `row_ids` tells apart, and `deletion` decides when a file may go, by the `writer` in its name. `commit` has the checks before step 3.
//! `foreign` reads the Delta and Iceberg tables of other writers. A `blueprint` takes a table to a worker.
//! `verify` checks all of a table but the content of its data files.

mod alter;
pub mod backup;
mod blueprint;
mod cache;
mod changes;
mod clone;
mod commit;
mod counters;
mod deletion;
mod delta;
mod design;
pub mod foreign;
mod history;
mod iceberg;
mod inserted;
mod load_history;
mod loads;
pub mod modes;
mod name_filter;
mod proposal;
mod receipts;
mod rejections;
mod rewrite;
mod row_ids;
mod snapshot;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod transaction;
mod verify;
mod writer;

pub use alter::altered_meanwhile;
pub use blueprint::{Blueprint, check_reach};
pub use changes::{ChangeFile, Changes};
pub use counters::SharedCounter;
pub use deletion::{Garbage, Hold, Retention, is_table_file, time_in_name};
pub use delta::other_files::unstored_partition_values;
pub use design::{Design, SortKeys, VirtualColumn, all_columns};
pub use history::{Cut, Point, Versions};
pub use load_history::{FirstError, HistoryMark, LOAD_HISTORY_DAYS, LoadHistory, LoadStatus, LoadedFile, LoadsSince};
pub use rejections::new_job;
pub use rewrite::Swap;
pub use row_ids::{ROW_ID, ROW_ID_TYPE, first_row_id, is_row_id, row_id_column};
pub use snapshot::Snapshot;
pub use store::{NewDataFile, enclosing_table};
pub use table::{CommitOutcome, Table, Totals};
pub use transaction::{Intent, Operation, Transaction, WriteSet};
pub use verify::Inspection;
pub use writer::{Writer, Writers};
