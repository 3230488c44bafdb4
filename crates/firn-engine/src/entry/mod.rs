//! The calls of the command line and the server. Whatever they do with a table goes through `execute`.
//!
//! - `sessions` opens one, `remote` takes statements from the network, and `browse` lists tables for the Iceberg catalog.
//! - `load`, `archive`, `verify` and `backup` are the commands of those names.
//! - `completion` says what may stand at an editor's cursor.
//! - `automation` drives a server's tasks and pipes, and `workers` is what a worker does with a unit.

pub(crate) mod archive;
pub(crate) mod automation;
pub(crate) mod backup;
pub(crate) mod browse;
pub(crate) mod check;
pub(crate) mod completion;
pub(crate) mod load;
pub(crate) mod remote;
pub(crate) mod sessions;
pub(crate) mod verify;
pub(crate) mod workers;
