//! What a server gives each of its sessions.

use std::sync::Arc;

use firn_types::Result;
use uuid::Uuid;

use super::{Allowed, ResultSet, User};

pub struct Remote {
    pub allowed: Allowed,
    pub results: Arc<dyn KeptResults>,
}

pub trait KeptResults: Send + Sync {
    /// The rows of one of a user's statements, in any session.
    fn rows(&self, user: &User, statement: Uuid) -> Option<Result<ResultSet>>;
}
