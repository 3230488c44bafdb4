//! Queries and the statements that change rows, with Snowflake's meaning, on DataFusion. Start at [`bind_query`],
//! [`bind_insert`] and [`bind_change`]. Binding has no effects, and gives a value to run. Every call blocks.
//!
//! 1. `bind` turns the syntax tree into a `plan`, with the types and functions of firn-functions. `unnest` makes joins
//!    of its subqueries.
//! 2. `optimize` says which of DataFusion's rules apply.
//! 3. `execute` runs it. `scan` reads tables and files, `flatten` opens documents, and `write` fills a table's files.
//! 4. Where a warehouse has workers, `remote` sends them the plan.
//!
//! For streams and dynamic tables, `bind::deltas` makes plans of a query's changes, which `refresh` applies.

mod analyze;
mod bind;
mod change;
mod clustering;
mod compact;
mod context;
mod execute;
mod flatten;
mod formula;
mod insert;
mod operator;
mod optimize;
mod partitions;
mod plan;
mod query;
mod recursion;
mod refresh;
mod remote;
mod rewrite;
mod scan;
mod secure;
mod shared;
mod tally;
mod target;
mod transform;
mod unload;
mod unnest;
mod value;
mod write;

pub use bind::{Argument, Frontier, NameTest, Narrowing, TableCall, check_virtual_columns};
pub use change::{BoundChange, bind_change, bind_merge};
pub use clustering::ClusterKeys;
pub use compact::{first_rows, joined_files};
pub use context::{
    ChangeRange, Context, Conventions, FileColumns, FileTable, Owner, Secrecy, Sources, StagedFiles, StoredFunction,
    StoredView, StreamRows, Streamed, SuppliedRows,
};
pub use execute::{BATCH_ROWS, Reservation, Rows, runtime_env};
use firn_functions::{error, functions, numbering, typing};
pub use insert::{BoundInsert, bind_insert, bind_multi_insert, check_default, default_inputs, rewritten_files, store};
pub use partitions::files_of_partitions;
pub use query::{BoundQuery, bind_point, bind_query, bind_row, check_file_table, check_function, view_columns};
pub use refresh::{Analysis, Defined, Refresh, tables_of_view};
pub use remote::{Decoder, PlanCodec, WorkerPlan, perform, reported_error};
pub use tally::Changed;
pub use transform::{default_source, metadata_source, transform};
pub use unload::{BoundUnload, bind_unload};
pub use value::{BoundValue, bind_value};

/// The registry, for SHOW FUNCTIONS.
pub fn functions() -> impl Iterator<Item = &'static functions::Function> {
    functions::all()
}
