//! What a process, a session and a statement hold.
//!
//! - `account` is what a process's sessions share. `activity` follows a statement into the history, `compute` gives it
//!   a share of its `warehouse` and of the `memory`, and `presence` tells which processes are alive.
//! - `session` lasts between statements, with its `parameters`, `variables`, `results`, `transaction` and `locks`.
//!   Its `standing` is what other sessions see of the last two.
//!   `names` finds what a name stands for, `home` where its data lives, and `permissions` which accounts may read that.
//! - `roles` has a session's choice of roles, `rights` what they hold, and `privileges` what there is to hold.
//!   `oversight` says whose statements they see.
//! - `execution` is one statement's run, with its `binds` and `pins`. `bound` is what binding gives, and `outcome` what
//!   running does. `runner` is how any layer has a statement run.
//! - In a server, `remote` has what sessions get from it, `credentials` checks callers, and `allow_list` confines them.

pub(crate) mod account;
pub(crate) mod activity;
pub(crate) mod allow_list;
pub(crate) mod binds;
pub(crate) mod bound;
pub(crate) mod compute;
pub(crate) mod credentials;
mod destinations;
pub(crate) mod execution;
pub(crate) mod home;
mod layouts;
pub(crate) mod locks;
pub(crate) mod mail;
mod memory;
pub(crate) mod monitor;
pub(crate) mod names;
pub(crate) mod outcome;
mod oversight;
pub(crate) mod parameters;
pub(crate) mod permissions;
pub(crate) mod pins;
pub(crate) mod presence;
pub(crate) mod privileges;
pub(crate) mod remote;
pub(crate) mod results;
pub(crate) mod rights;
mod roles;
pub(crate) mod runner;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod standing;
pub(crate) mod task;
pub(crate) mod transaction;
pub(crate) mod variables;
pub(crate) mod warehouse;
pub use account::Account;
pub use allow_list::Allowed;
pub use binds::Binds;
pub use credentials::User;
pub use names::type_name;
pub use outcome::{Outcome, ResultSet};
pub use remote::Remote;
pub use session::{Place, Session};
pub use warehouse::warehouse_nodes;
