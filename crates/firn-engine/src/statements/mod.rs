//! How each statement is bound, and what it then does. Start at [`bind::bind`].
//!
//! - `query` and `multi_insert` have queries and DML, and `sources` answers firn-query's questions, with `table_functions`,
//!   `session_functions` and `role_functions`.
//! - `copy`, `unload`, `files`, `optimize` and `vacuum` prepare work for the crates that do it.
//! - `ddl` has CREATE, ALTER, DROP, SHOW and DESCRIBE, and `grants` has GRANT and REVOKE.
//! - `procedures`, `tasks`, `pipes` and `refresh` run statements of their own, through the session's runner.
//!   `notifications` tells of them. `upkeep` looks after tables with no statement.

pub(crate) mod bind;
pub(crate) mod copy;
pub(crate) mod ddl;
pub(crate) mod files;
mod grants;
mod multi_insert;
pub(crate) mod notifications;
mod optimize;
pub(crate) mod pipes;
mod procedures;
pub(crate) mod query;
pub(crate) mod refresh;
mod role_functions;
mod session_functions;
mod sources;
mod table_functions;
pub(crate) mod tasks;
mod transactions;
mod unload;
pub(crate) mod upkeep;
mod vacuum;

use firn_catalog::Object;
use firn_types::Result;

use crate::state::Outcome;
use crate::state::bound::{Access, Bound, Compute, Needs, Privilege, StreamUse, TransactionUse};
use crate::state::execution::Execution;
use crate::state::locks::Writing;

/// What is left to do. It gives `None` if another writer came first, and the statement is to be bound again.
pub(crate) type Plan<'s> = Box<dyn FnOnce(&mut Execution) -> Result<Option<Outcome>> + 's>;

pub(crate) type BoundStatement<'s> = Bound<Plan<'s>>;

fn bound<'s>(needs: impl Into<Needs>, work: impl FnOnce(&mut Execution) -> Result<Outcome> + 's) -> BoundStatement<'s> {
    bound_to_retry(needs, move |run| work(run).map(Some))
}

fn bound_to_retry<'s>(
    needs: impl Into<Needs>,
    work: impl FnOnce(&mut Execution) -> Result<Option<Outcome>> + 's,
) -> BoundStatement<'s> {
    Bound::new(needs, Box::new(work))
}

/// Those of a statement that first commits the open transaction.
fn defining(subject: Access) -> Needs {
    Needs { transaction: TransactionUse::CommitsFirst, ..subject.into() }
}

/// Those of a statement that writes rows to `target`.
fn writing(target: &Object, writing: Writing, privilege: Privilege) -> Needs {
    Needs {
        transaction: TransactionUse::Writes,
        compute: Compute::Always,
        streams: StreamUse::ConsumesInTransaction,
        targets: vec![(target.clone(), writing)],
        ..Access::of(target, privilege).into()
    }
}
