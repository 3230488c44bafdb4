//! What upkeep remembers of each table in the catalog, and what it has done in the history.

use chrono::{DateTime, Utc};
use firn_types::{Error, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::{document, id_in};
use crate::history::{History, days_ago};
use crate::{Catalog, Object, Transaction};

const KEPT_JOBS: i64 = 200_000;
const JOB_DAYS: i64 = 366;

pub(crate) const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS upkeep (time INTEGER NOT NULL, details TEXT NOT NULL) STRICT; -- JSON";

/// A storage lifecycle policy on a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub policy: Uuid,
    /// The ids of the columns that are its arguments.
    pub columns: Vec<i32>,
    pub since: DateTime<Utc>,
}

/// A table's entry in an outside catalog. It is stored before the entry is made, and outlives the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// By name, so that it can be replaced with one that has new keys.
    pub integration: String,
    pub namespace: Vec<String>,
    pub name: String,
    /// The table's in its Iceberg metadata.
    pub uuid: String,
    /// The last that the catalog is known to have.
    pub version: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    Join,
    Pack,
    Vacuum,
    /// Deletes a dropped table.
    Purge,
    ExpireRows,
    ArchiveRows,
    Publish,
    Withdraw,
}

/// One piece of work on one table. Every field is part of the history's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub table: Uuid,
    /// In full, as it was then.
    pub name: String,
    pub chore: Chore,
    pub started: DateTime<Utc>,
    pub ended: DateTime<Utc>,
    pub rows: u64,
    /// Those that went, and those that came.
    pub files: [u64; 2],
    pub bytes: [u64; 2],
    pub error: Option<String>,
}

impl Catalog {
    /// The tables of every schema, without the temporary ones.
    pub fn lasting_tables(&self) -> Result<Vec<Object>> {
        self.select("kind = 'table' AND NOT temporary AND dropped_on IS NULL", [])
    }

    pub fn tables_with_policy(&self, policy: Uuid) -> Result<Vec<Object>> {
        let text = format!("\"policy\":\"{policy}\"");
        self.select("kind = 'table' AND dropped_on IS NULL AND instr(definition, ?)", [text])
    }

    /// When a table's policy was last run.
    pub fn policy_run(&self, table: Uuid) -> Result<Option<DateTime<Utc>>> {
        let times: Vec<i64> =
            self.rows("SELECT time FROM policy_runs WHERE object = ?", [table.to_string()], |row| row.get(0))?;
        Ok(times.into_iter().find_map(DateTime::from_timestamp_millis))
    }

    /// Each with its table's id.
    pub fn publications(&self) -> Result<Vec<(Uuid, Publication)>> {
        self.rows("SELECT object, details FROM publications", [], |row| Ok((id_in(row, 0)?, document(row, 1)?)))
    }

    /// Whether any table has an entry in an outside catalog.
    pub fn publishes(&self) -> Result<bool> {
        Ok(self.number("SELECT EXISTS (SELECT 1 FROM publications)", [])? == 1)
    }

    pub fn publication(&self, table: Uuid) -> Result<Option<Publication>> {
        Ok(self.documents("SELECT details FROM publications WHERE object = ?", [table.to_string()])?.pop())
    }
}

impl Transaction<'_> {
    pub fn set_policy_run(&self, table: Uuid, time: DateTime<Utc>) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO policy_runs VALUES (?, ?)",
            params![table.to_string(), time.timestamp_millis()],
        )
    }

    pub fn set_publication(&self, table: Uuid, publication: Option<&Publication>) -> Result<()> {
        let Some(publication) = publication else {
            return self.execute("DELETE FROM publications WHERE object = ?", [table.to_string()]);
        };
        let details = serde_json::to_string(publication).map_err(Error::internal)?;
        self.execute("INSERT OR REPLACE INTO publications VALUES (?, ?)", [table.to_string(), details])
    }
}

impl History {
    pub fn add_job(&self, job: &Job) -> Result<()> {
        let details = serde_json::to_string(job).map_err(Error::internal)?;
        self.execute("INSERT INTO upkeep VALUES (?, ?)", params![Utc::now().timestamp_millis(), details])?;
        let number = self.last_row();
        if number % 1000 != 0 {
            return Ok(());
        }
        let sql = "DELETE FROM upkeep WHERE rowid < max(?, (SELECT rowid FROM upkeep WHERE time > ? LIMIT 1))";
        self.execute(sql, [number - KEPT_JOBS, days_ago(JOB_DAYS)])
    }

    /// The latest first.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        self.select("SELECT details FROM upkeep ORDER BY rowid DESC", [], |row| document(row, 0))
    }
}
