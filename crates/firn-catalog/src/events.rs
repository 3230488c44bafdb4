//! What SYSTEM$LOG has written, which the history keeps while the account has no event table.

use chrono::{DateTime, Utc};
use firn_types::{Error, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::history::History;

const KEPT_EVENTS: i64 = 1_000_000;

pub(crate) const TABLE: &str = "CREATE TABLE IF NOT EXISTS events (details TEXT NOT NULL) STRICT; -- JSON";

/// Every field is part of the history's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub time: DateTime<Utc>,
    pub level: String,
    pub message: String,
    /// Whose statement it was, and the role that owns the procedure around it, if that is not the caller's.
    pub user: Uuid,
    pub owner: Option<Uuid>,
    /// Where it comes from, under the names that an event table has for that.
    pub resource: serde_json::Value,
}

impl History {
    pub fn add_event(&self, event: &Event) -> Result<()> {
        self.execute("INSERT INTO events VALUES (?)", params![serde_json::to_string(event).map_err(Error::internal)?])?;
        self.execute("DELETE FROM events WHERE rowid <= ?", [self.last_row() - KEPT_EVENTS])
    }

    pub fn events(&self) -> Result<Vec<Event>> {
        self.select("SELECT details FROM events ORDER BY rowid", [], |row| crate::catalog::document(row, 0))
    }
}
