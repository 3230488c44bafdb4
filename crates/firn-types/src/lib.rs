//! The vocabulary that every firn crate shares: errors, SQL types, values, options and statement progress.

mod cell;
mod collation;
mod column_view;
pub mod companion;
pub mod convert;
mod data_file;
pub mod display;
mod error;
pub mod faults;
pub mod fleet;
mod host;
mod options;
mod owned_column;
mod profile;
mod progress;
mod schema;
mod sql_type;
mod structure;
mod timestamp;
mod value;
pub mod variant;

pub use collation::Collation;
pub use column_view::{Carrier, ColumnView, Extent, Values};
pub use convert::calendar::{Civil, offset_of_local};
pub use data_file::{ColumnStats, DataFile, Packing, VariantStorage};
pub use error::{Code, Error, ErrorKind, Reason, Result, Span};
pub use host::{Clock, Host, SystemClock};
pub use options::{OptionValue, Options, Setting};
pub use owned_column::OwnedColumn;
pub use profile::{Phase, Profile, Stint, ThreadTimes, timed};
pub use progress::{Limits, Progress};
pub use schema::{Column, Schema};
pub use sql_type::{MAX_BINARY_LENGTH, MAX_VARCHAR_LENGTH, SqlType, Zone};
pub use structure::{Member, Structure};
pub use timestamp::Timestamp;
pub use value::Value;
