//! Snowflake's types, operators and functions, as expressions that DataFusion can optimise, run and send elsewhere.
//!
//! - [`typing`]: expressions with SQL types, casts and arithmetic. Start at [`typing::Caster`].
//! - [`functions`]: the registry. Each entry turns typed arguments into an expression.
//! - `kernels`: every calculation on arrays, as an id with parameters. `volatile` has the calls that are not kernels.
//! - `accumulators`: the aggregates that DataFusion lacks.
//! - [`codec`]: any of these as bytes, and back.
//!
//! Building an expression has no effects, and nothing here reads a disk.

mod accumulators;
pub mod codec;
pub mod error;
pub mod functions;
mod kernels;
pub mod numbering;
#[cfg(test)]
mod tests;
pub mod typing;
mod volatile;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use firn_types::Progress;
use firn_types::convert::TextFormats;
pub use functions::weeks::Weeks;

/// What functions may know of the statement that calls them.
#[derive(Clone, Debug)]
pub struct Environment {
    /// How casts read text, and the session's time zone.
    pub formats: TextFormats,
    pub weeks: Weeks,
    /// What TIMESTAMP alone means.
    pub timestamps: firn_types::Zone,
    pub progress: Arc<Progress>,
    /// When the statement started: the value of CURRENT_TIMESTAMP throughout it.
    pub now: DateTime<Utc>,
    pub database: Option<String>,
    pub schema: Option<String>,
    /// The most that a kernel may write for one batch. A batch of one row may take four times as much.
    pub most_batch_bytes: usize,
}
