//! Sessions and the statements they run. Start at [`Session`].
//!
//! The folders are layers, and each imports only from those before it:
//!
//! 1. `state`: what a process, a session and a statement hold, with locks and transactions.
//! 2. `objects`: tables, streams, stages and the other things that have names.
//! 3. `statements`: how each statement is bound and what it then does, with procedures, tasks and pipes.
//! 4. `execute`: the one way through bind, authorise, admit, lock, pin and run.
//! 5. `entry`: the calls of the command line and the server.
//!
//! Only queries start DataFusion, so definitions and loads never pay for it.

mod entry;
mod execute;
mod objects;
mod state;
mod statements;

pub use entry::automation::Automation;
pub use entry::backup::{Amount, BackedUp, Backup, BackupOptions, OutsideTable, Restored, list_backups, restore};
pub use entry::browse::IcebergTable;
pub use entry::check::{Checker, Finding, Verdict};
pub use entry::completion::{Choice, Completions};
pub use entry::load::{LoadRequest, Loaded, Upload};
pub use entry::remote::{Reply, Request};
pub use entry::workers::perform;
pub use firn_catalog::Login as LoginAttempt;
pub use firn_store::aws::Vended;
pub use state::bound::{Access, Privilege, Securable};
pub use state::credentials::{Claimed, Proof, Users};
pub use state::home::check_home_exists;
pub use state::parameters::parameter_from_client;
pub use state::permissions::Readers;
pub use state::remote::KeptResults;
pub use state::{
    Account, Allowed, Binds, Outcome, Place, Remote, ResultSet, Session, User, type_name, warehouse_nodes,
};
pub use statements::files::{get_result, put_result};
pub use statements::pipes::PipeReport;
pub use statements::refresh::Refresher;
pub use statements::tasks::Scheduler;
