//! The named objects of a home: databases, schemas, tables, stages, file formats, warehouses, users and so on.
//!
//! Start at [`Catalog`], one session's connection to the home's SQLite file. `object` says what is stored about
//! each kind, and `database` creates, opens and upgrades the file. The catalog only maps names to ids and
//! settings: a table's columns and rows live in its Delta log, in a folder named by its id.
//! `runs`, `queues`, `seen_files`, `refreshes`, `upkeep` and `notifications` hold unattended work, which any process may take up.
//! `grants` and
//! `tags` hold what is said about objects, and `secrets` encrypts the keys in them.
//!
//! Data and names change in an order that survives a crash. A folder is made before the transaction that names
//! it. A drop only marks objects; their owner then removes the data and calls [`Catalog::forget`], and whatever a
//! crash left marked shows up in [`Catalog::dropped`] again.

mod aborted;
mod automation;
mod catalog;
mod constraints;
mod counters;
mod database;
mod events;
mod frozen;
mod grants;
mod history;
mod identity;
mod intents;
mod logins;
mod notifications;
mod object;
mod parameters;
mod queues;
mod refreshes;
mod runs;
mod secrets;
mod seen_files;
mod sizes;
mod storage;
mod tags;
#[cfg(test)]
mod tests;
mod upkeep;

pub use automation::{Baseline, Offset, Pipe, Stream, StreamMode, Task};
pub use catalog::{Catalog, Transaction};
pub use constraints::{Constraint, Key, Reference};
pub use counters::StoredCounter;
pub use database::has_been_a_home;
pub use events::Event;
pub use frozen::Frozen;
pub use grants::{AccessVersion, Grant, MEMBER};
pub use history::{History, Uptime, Wanted};
pub use identity::Ownership;
pub use intents::{Intent, Role};
pub use logins::Login;
pub use notifications::{Message, Notification};
pub use object::{
    ACCOUNTADMIN, ADMIN, Definition, Directory, FIRST_WAREHOUSE, FormatChoice, FormatName, Kind, LoadDefaults, Object,
    PUBLIC, Policy, ROOT, Token,
};
pub use queues::{PipeState, Queued};
pub use refreshes::{Dynamic, RefreshAction, RefreshRun, RefreshState, RefreshTrigger};
pub use runs::{GraphRun, Origin, State, TaskRun};
pub use secrets::KEY_FILE;
pub use seen_files::{Absence, FileChange, FileState, FileVersion, SeenFile};
pub use sizes::Size;
pub use storage::{External, ExternalColumn, Foreign, Snapshot, Storage, View};
pub use tags::Tagged;
pub use upkeep::{Attachment, Chore, Job, Publication};
