//! Buckets on S3, Azure and GCS, as blocking calls on object_store. Start at [`Bucket`].
//!
//! - `address` reads a URL, and `access` the options that say how to reach it. `client` puts the two together.
//! - `bucket` lists, writes and deletes. An `object` is one version of a file, which `download` and `ranges` read.
//! - `upload` writes a big file in parts.
//! - `http` waits for a busy store, until `cancel` says to stop. `keys` lets the library list and name unusual keys.
//! - `failure` retries what the library does not, and words errors so that they hold no secret.
//! - `aws` finds the keys for AWS, and calls its other services.
//! - `runtime` has the threads on which requests wait, and `web` fetches a plain URL.

mod access;
mod address;
pub mod aws;
mod bucket;
mod cancel;
mod client;
mod download;
mod failure;
mod http;
mod keys;
mod location;
mod object;
mod ranges;
mod runtime;
#[cfg(test)]
mod tests;
mod upload;
pub mod web;

pub use access::{Access, Identity};
pub use address::{Address, Provider};
pub use bucket::Bucket;
pub use cancel::{Cancellation, cancellable};
pub use download::Download;
pub use failure::{CANCELLED, CHANGED, explain, redacted, retrying};
pub use location::Location;
pub use object::Object;
pub use ranges::Ranges;
pub use runtime::block_on;
pub use upload::Upload;
