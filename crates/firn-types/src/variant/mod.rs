//! Semi-structured values, in Parquet's Variant encoding.
//!
//! In memory a value is *packed*: its metadata, which lists the keys, and then the value itself. A [`Builder`] makes
//! packed bytes canonical, so equal documents are equal bytes. [`Variant`] reads them in place, and trusts them.

mod builder;
mod cast;
mod json;
mod marks;
mod read;
#[cfg(test)]
mod tests;

pub use builder::{Builder, Fault};
pub use cast::{Cast, Cell, cast, cast_error, cast_node};
pub use marks::{rejoin, split};
pub use read::{Array, Metadata, Node, Object, Step, Variant};

/// How many objects and arrays may lie inside each other.
pub const MAX_DEPTH: usize = 256;
/// The size of the largest packed value.
pub const MAX_BYTES: usize = 128 << 20;
/// The metadata of a value that has no keys.
pub const EMPTY_METADATA: [u8; 3] = [0x11, 0, 0];

/// A bit of the metadata's first byte that the encoding leaves unused. It says that the value holds types of firn's own.
const HAS_OWN_TYPES: u8 = 0x20;

/// The two low bits of a value's first byte.
mod basic {
    pub const PRIMITIVE: u8 = 0;
    pub const SHORT_STRING: u8 = 1;
    pub const OBJECT: u8 = 2;
    pub const ARRAY: u8 = 3;
}

/// The six high bits of a primitive's first byte.
mod primitive {
    pub const NULL: u8 = 0;
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const INT8: u8 = 3;
    pub const INT16: u8 = 4;
    pub const INT32: u8 = 5;
    pub const INT64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const DECIMAL4: u8 = 8;
    pub const DECIMAL8: u8 = 9;
    pub const DECIMAL16: u8 = 10;
    pub const DATE: u8 = 11;
    pub const TIMESTAMP: u8 = 12;
    pub const TIMESTAMP_NTZ: u8 = 13;
    pub const BINARY: u8 = 15;
    pub const STRING: u8 = 16;
    pub const TIME: u8 = 17;
    // These are firn's own, and never reach a file. Each time is its microseconds and then its rest.
    pub const UNDEFINED: u8 = 60;
    pub const PRECISE_TIME: u8 = 61;
    pub const PRECISE_TIMESTAMP: u8 = 62;
    pub const PRECISE_TIMESTAMP_NTZ: u8 = 63;
}
