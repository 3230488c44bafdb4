//! VARIANT, OBJECT and ARRAY columns, following Parquet's `VariantShredding.md`.
//!
//! Each extracted path is a group with a `typed_value` for the values that fit its type and a `value` for the others,
//! still encoded. An object's `value` has the members that were not extracted.
//!
//! - `plan`: chooses a file's paths from a sample
//! - `shred`: takes documents apart, and `levels` says where the parts were
//! - `notes`: what the footer says about the outcome
//! - `select`: which leaf columns a path needs
//! - `read`: a path's values, from those columns

mod levels;
mod notes;
mod plan;
mod read;
mod select;
mod shred;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use notes::json_footer;
pub use notes::{PathNote, path_notes};
pub(crate) use plan::{MAX_PATHS, Plan};
pub use read::{read_marked, read_path, read_path_as};
pub use select::{Wanted, stored_type_for};
pub(crate) use shred::Shredder;
pub use validate::validate;

const METADATA: &str = "metadata";
const VALUE: &str = "value";
const TYPED_VALUE: &str = "typed_value";
