//! Dynamic tables and materialized views: their queries, and how far each has been refreshed. Every name and field here
//! is part of the home's format.

use chrono::{DateTime, Utc};
use firn_types::{Error, Options, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Catalog, Object, Transaction};

const KEPT_REFRESHES: i64 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dynamic {
    /// The whole CREATE statement, and the query in it.
    pub statement: String,
    pub query: String,
    /// The names that the query gave its columns then.
    pub columns: Vec<String>,
    /// Whether the statement gave them types, to which the query's values are cast.
    pub declares_types: bool,
    /// The user who made it, and those of the session's parameters that give a query its meaning.
    pub author: Uuid,
    pub parameters: Options,
    /// TARGET_LAG, WAREHOUSE and the like.
    pub options: Options,
    pub suspended_on: Option<DateTime<Utc>>,
    /// Whether it is a materialized view.
    pub is_view: bool,
    pub is_secure: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RefreshState {
    /// What the rows were worked out from, and the table's own version that held them.
    pub fingerprint: u64,
    pub sources: Vec<(Option<Uuid>, u64)>,
    pub version: Option<u64>,
    /// The moment that the rows show. It is missing until there has been a refresh.
    pub data_time: Option<DateTime<Utc>>,
    /// Why its refreshes are full ones, if they are.
    pub full_because: Option<String>,
    /// Failed refreshes in a row, and the error of the last.
    pub failures: u32,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RefreshTrigger {
    Creation,
    Manual,
    Scheduled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RefreshAction {
    NoData,
    Incremental,
    Full,
    /// A full one, after which the next can be incremental.
    Reinitialize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefreshRun {
    pub trigger: RefreshTrigger,
    /// Missing if it failed.
    pub action: Option<RefreshAction>,
    pub error: Option<Error>,
    /// Whether the error is that a table which it reads could not be refreshed.
    pub is_upstream: bool,
    pub query: Option<Uuid>,
    pub data_time: DateTime<Utc>,
    pub started: DateTime<Utc>,
    pub ended: DateTime<Utc>,
    pub inserted: u64,
    pub deleted: u64,
}

impl Catalog {
    /// With the materialized views.
    pub fn dynamic_tables(&self) -> Result<Vec<Object>> {
        self.select("id IN (SELECT object FROM refresh_states) AND dropped_on IS NULL", [])
    }

    pub fn refresh_state(&self, table: Uuid) -> Result<RefreshState> {
        let sql = "SELECT details FROM refresh_states WHERE object = ?";
        Ok(self.documents(sql, [table.to_string()])?.pop().unwrap_or_default())
    }

    /// The latest first.
    pub fn refreshes(&self, table: Uuid) -> Result<Vec<RefreshRun>> {
        self.documents("SELECT details FROM refreshes WHERE object = ? ORDER BY rowid DESC", [table.to_string()])
    }
}

impl Transaction<'_> {
    pub fn set_refresh_state(&self, table: Uuid, state: &RefreshState) -> Result<()> {
        let details = serde_json::to_string(state).map_err(Error::internal)?;
        self.execute("INSERT OR REPLACE INTO refresh_states VALUES (?, ?)", params![table.to_string(), details])
    }

    pub fn add_refresh(&self, table: Uuid, run: &RefreshRun) -> Result<()> {
        let (table, details) = (table.to_string(), serde_json::to_string(run).map_err(Error::internal)?);
        self.execute("INSERT INTO refreshes VALUES (?, ?)", params![table, details])?;
        let sql = "DELETE FROM refreshes WHERE object = ?1
            AND rowid <= (SELECT rowid FROM refreshes WHERE object = ?1 ORDER BY rowid DESC LIMIT 1 OFFSET ?2)";
        self.execute(sql, params![table, KEPT_REFRESHES])
    }
}
