//! The COPYs that failed. They commit nothing, so their tables have no receipt of them.

use chrono::Utc;
use firn_types::Result;
use rusqlite::params;
use uuid::Uuid;

use crate::history::{History, days_ago};

const KEPT: i64 = 100_000;
const DAYS: i64 = 14;

pub(crate) const TABLE: &str = "
    CREATE TABLE IF NOT EXISTS aborted_loads (time INTEGER NOT NULL, target TEXT NOT NULL, details TEXT NOT NULL) STRICT;
    CREATE INDEX IF NOT EXISTS aborted_loads_of_target ON aborted_loads (target);";

impl History {
    /// `details` is what [`History::aborted_loads`] gives back.
    pub fn add_aborted_load(&self, table: Uuid, details: &str) -> Result<()> {
        let values = params![Utc::now().timestamp_millis(), table.to_string(), details];
        self.execute("INSERT INTO aborted_loads VALUES (?, ?, ?)", values)?;
        let sql =
            "DELETE FROM aborted_loads WHERE rowid < max(?, (SELECT rowid FROM aborted_loads WHERE time > ? LIMIT 1))";
        self.execute(sql, [self.last_row() - KEPT, days_ago(DAYS)])
    }

    pub fn aborted_loads(&self, table: Uuid) -> Result<Vec<String>> {
        let sql = "SELECT details FROM aborted_loads WHERE target = ? AND time > ?";
        self.select(sql, params![table.to_string(), days_ago(DAYS)], |row| row.get(0))
    }
}
