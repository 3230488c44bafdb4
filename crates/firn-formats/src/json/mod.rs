//! JSON, from bytes to typed columns or packed Variant bytes.
//!
//! 1. A [`Reader`] cuts a stream into [`Block`]s of whole records. `split` finds their bounds from the `brackets`
//!    alone, which is all the work that one stream cannot share among threads.
//! 2. A [`Decoder`] takes a run of records at a time. `locate` has `walk` check each and find the wanted values, by
//!    the keys that `places` expects; `column` converts them, and `packer` makes variants of objects and arrays.
//! 3. Whatever the walk finds unusual goes to `grammar` and `document`, which define what is accepted and what it
//!    means. `diagnose` words a bad row's error, and works out the option that would help.
//!
//! A reader can start in the middle of a file, at a place that [`guess_start`] proposes.

mod brackets;
mod column;
mod decoder;
mod diagnose;
mod document;
mod fault;
mod grammar;
mod guess;
mod layout;
mod locate;
mod packer;
mod places;
mod reader;
mod scalar;
mod split;
mod stored;
#[cfg(test)]
mod tests;
mod walk;

pub use column::exactly;
pub use decoder::Decoder;
pub use document::parse;
pub use guess::guess_start;
pub use reader::{Block, Reader};
pub use stored::parse_stored;
