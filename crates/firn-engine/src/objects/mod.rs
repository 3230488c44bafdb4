//! The things that have names. The file of each kind has its properties and result columns.
//!
//! - `table` opens and locks tables. `snapshot` fixes the versions that a statement sees, and `commit` ends its
//!   transaction, by `intents` if that changes several tables.
//! - `column`, `constraints`, `reshape`, `template`, `clustering`, `policy`, `tracking` and `variant` are parts of `table`, and `load_defaults` is
//!   shared by tables and stages. `counter` gives the values of sequences and AUTOINCREMENT columns.
//! - `placement` says where a table is kept, `external` and `foreign` are the tables over other people's files, and
//!   `access` finds the way in to a bucket.
//!   `catalogs` reaches outside catalogs, `deletes` reads their tables' delete files, and `queue` has a bucket's events.
//! - `registry` lists the files of those and of a stage's `directory`. `dynamic` has the tables that a query fills.
//! - `notification` queues messages, and `events` keeps what SQL logs.
//! - `lifecycle` has the policies that expire rows. `retention` keeps what is dropped, and `holds` tells other homes what this one and its `streams` need.
//! - `grants` has those that a new object starts with, and `token` is a part of `user`.
//! - `scope` finds objects for SHOW. `ddl` and `information_schema` describe them to queries.

pub(crate) mod access;
pub(crate) mod catalogs;
pub(crate) mod clustering;
pub(crate) mod column;
pub(crate) mod commit;
pub(crate) mod constraints;
pub(crate) mod counter;
pub(crate) mod database;
pub(crate) mod ddl;
mod deletes;
pub(crate) mod directory;
pub(crate) mod dynamic;
pub(crate) mod events;
pub(crate) mod external;
pub(crate) mod file_format;
pub(crate) mod foreign;
pub(crate) mod function;
pub(crate) mod grants;
pub(crate) mod holds;
pub(crate) mod information_schema;
pub(crate) mod integration;
pub(crate) mod intents;
pub(crate) mod lifecycle;
pub(crate) mod load_defaults;
pub(crate) mod monitor;
pub(crate) mod notification;
pub(crate) mod overlap;
pub(crate) mod placement;
pub(crate) mod policy;
pub(crate) mod properties;
pub(crate) mod queue;
pub(crate) mod registry;
pub(crate) mod reshape;
pub(crate) mod retention;
pub(crate) mod role;
pub(crate) mod schema;
pub(crate) mod scope;
pub(crate) mod sequence;
pub(crate) mod snapshot;
pub(crate) mod stage;
pub(crate) mod streams;
pub(crate) mod table;
pub(crate) mod tag;
pub(crate) mod template;
pub(crate) mod token;
pub(crate) mod tracking;
pub(crate) mod user;
pub(crate) mod variant;
pub(crate) mod view;
pub(crate) mod volume;
