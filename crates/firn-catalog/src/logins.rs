//! Attempts to log in, which the history keeps beside the statements.

use chrono::{DateTime, Utc};
use firn_types::{Error, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::history::{History, days_ago};

const KEPT_LOGINS: i64 = 1_000_000;
const LOGIN_DAYS: i64 = 366;

pub(crate) const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS logins (time INTEGER NOT NULL, details TEXT NOT NULL) STRICT; -- JSON";

/// Every field is part of the history's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub time: DateTime<Utc>,
    /// Missing if nobody has the name that was given.
    pub user: Option<Uuid>,
    pub name: String,
    pub address: String,
    pub client: Option<String>,
    /// What the caller proved itself with, such as `PASSWORD`.
    pub factor: String,
    pub error: Option<(i32, String)>,
}

impl History {
    pub fn add_login(&self, login: &Login) -> Result<()> {
        let details = serde_json::to_string(login).map_err(Error::internal)?;
        self.execute("INSERT INTO logins VALUES (?, ?)", params![login.time.timestamp_millis(), details])?;
        let number = self.last_row();
        if number % 1000 != 0 {
            return Ok(());
        }
        let sql = "DELETE FROM logins WHERE rowid < max(?, (SELECT rowid FROM logins WHERE time > ? LIMIT 1))";
        self.execute(sql, [number - KEPT_LOGINS, days_ago(LOGIN_DAYS)])
    }

    /// Those from `since` to `until`, the latest first, each with its number.
    pub fn logins(&self, since: i64, until: i64) -> Result<Vec<(i64, Login)>> {
        let sql = "SELECT rowid, details FROM logins WHERE time BETWEEN ? AND ? ORDER BY rowid DESC";
        self.select(sql, [since, until], |row| Ok((row.get(0)?, crate::catalog::document(row, 1)?)))
    }
}
