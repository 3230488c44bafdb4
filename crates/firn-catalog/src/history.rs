//! What has run, and when each warehouse was up.
//!
//! It is a SQLite file of its own. Every statement writes it, and none should wait for the catalog's lock or for a sync,
//! so a power cut may lose its last entries. Times are in milliseconds since 1970.

use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};
use firn_types::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, params};
use uuid::Uuid;

use crate::{database, events, logins};

const FILE_NAME: &str = "history.sqlite";
const KEPT_STATEMENTS: i64 = 1_000_000;
const STATEMENT_DAYS: i64 = 7;
const UPTIME_DAYS: i64 = 366;

const TABLES: &str = "
    CREATE TABLE statements (
        id TEXT NOT NULL,
        ended INTEGER NOT NULL,
        user TEXT NOT NULL,
        session INTEGER NOT NULL,
        warehouse TEXT,
        details TEXT NOT NULL -- JSON
    ) STRICT;
    CREATE TABLE uptime (
        warehouse TEXT NOT NULL,
        name TEXT NOT NULL,
        nodes INTEGER NOT NULL,
        since INTEGER NOT NULL,
        until INTEGER NOT NULL, -- when it stopped, or will unless it is used
        is_stopped INTEGER NOT NULL DEFAULT 0 -- by a statement
    ) STRICT;
    CREATE INDEX uptime_of_warehouse ON uptime (warehouse);
    PRAGMA journal_mode = WAL;
";

pub struct History {
    connection: Connection,
    path: PathBuf,
}

/// One stretch of time in which a warehouse ran at one size.
pub struct Uptime {
    pub number: i64,
    pub warehouse: Uuid,
    pub name: String,
    pub nodes: u32,
    pub since: i64,
    pub until: i64,
    pub is_stopped: bool,
}

/// Chooses statements. What is `None` rules nothing out.
#[derive(Default)]
pub struct Wanted<'a> {
    pub id: Option<Uuid>,
    pub ended: (Option<i64>, Option<i64>),
    pub user: Option<Uuid>,
    pub session: Option<i64>,
    pub warehouse: Option<&'a str>,
}

impl History {
    pub fn open(home: &Path) -> Result<History> {
        let path = home.join(FILE_NAME);
        let connect = |path: &Path, setup: &str| {
            let open = || {
                let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
                let connection = Connection::open_with_flags(path, flags)?;
                connection.busy_timeout(database::LOCK_TIMEOUT)?;
                connection.execute_batch(setup).map(|()| connection)
            };
            open().map_err(|cause| failed(path, cause))
        };
        let added =
            [logins::TABLE, events::TABLE, crate::upkeep::TABLE, crate::aborted::TABLE, crate::sizes::TABLE].join("\n");
        if !path.exists() {
            let setup = format!("PRAGMA synchronous = OFF; {added}\n{TABLES}");
            database::create(home, FILE_NAME, |draft| connect(draft, &setup).map(drop))?;
        }
        let setup = format!("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250; {added}");
        let connection = connect(&path, &setup)?;
        // A checkpoint syncs, which would be most of a short process's time.
        connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .map_err(|cause| failed(&path, cause))?;
        Ok(History { connection, path })
    }

    /// `details` is what [`History::statements`] gives back.
    pub fn add_statement(
        &self,
        id: Uuid,
        (user, session): (Uuid, i64),
        warehouse: Option<&str>,
        details: &str,
    ) -> Result<()> {
        let values =
            params![id.to_string(), Utc::now().timestamp_millis(), user.to_string(), session, warehouse, details];
        self.execute("INSERT INTO statements VALUES (?, ?, ?, ?, ?, ?)", values)?;
        let number = self.last_row();
        if number % 1000 == 0 {
            let sql =
                "DELETE FROM statements WHERE rowid < max(?, (SELECT rowid FROM statements WHERE ended > ? LIMIT 1))";
            self.execute(sql, [number - KEPT_STATEMENTS, days_ago(STATEMENT_DAYS)])?;
            self.execute("DELETE FROM uptime WHERE until < ?", [days_ago(UPTIME_DAYS)])?;
        }
        Ok(())
    }

    /// The latest first.
    pub fn statements(&self, wanted: &Wanted<'_>, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT details FROM statements
            WHERE ended BETWEEN ?1 AND ?2 AND id = coalesce(?3, id) AND user = coalesce(?4, user)
                AND session = coalesce(?5, session) AND (?6 IS NULL OR warehouse = ?6)
            ORDER BY rowid DESC LIMIT ?7";
        let (first, last) =
            (wanted.ended.0.unwrap_or(0).max(days_ago(STATEMENT_DAYS)), wanted.ended.1.unwrap_or(i64::MAX));
        let [id, user] = [wanted.id, wanted.user].map(|id| id.map(|id| id.to_string()));
        self.select(sql, params![first, last, id, user, wanted.session, wanted.warehouse, limit], |row| row.get(0))
    }

    pub fn latest_uptime(&self, warehouse: Uuid) -> Result<Option<Uptime>> {
        let sql = "SELECT rowid, * FROM uptime WHERE warehouse = ? ORDER BY rowid DESC LIMIT 1";
        let found =
            self.connection.prepare_cached(sql).and_then(|mut query| query.query_row([warehouse.to_string()], uptime));
        found.optional().map_err(|cause| failed(&self.path, cause))
    }

    /// Those that overlap a span of time.
    pub fn uptimes(&self, since: i64, until: i64) -> Result<Vec<Uptime>> {
        self.select("SELECT rowid, * FROM uptime WHERE until > ? AND since < ?", [since, until], uptime)
    }

    /// Does nothing if another process has just done the same.
    pub fn start_uptime(&self, warehouse: Uuid, name: &str, nodes: u32, until: i64) -> Result<()> {
        let sql = "INSERT INTO uptime (warehouse, name, nodes, since, until) SELECT ?1, ?2, ?3, ?4, ?5
            WHERE NOT EXISTS (SELECT 1 FROM uptime WHERE rowid = (SELECT max(rowid) FROM uptime WHERE warehouse = ?1)
                AND until > ?4 AND NOT is_stopped)";
        self.execute(sql, params![warehouse.to_string(), name, nodes, Utc::now().timestamp_millis(), until])
    }

    pub fn set_uptime(&self, uptime: &Uptime) -> Result<()> {
        let sql = "UPDATE uptime SET until = ?1, is_stopped = ?2 WHERE rowid = ?3 AND is_stopped <= ?2";
        self.execute(sql, params![uptime.until, uptime.is_stopped, uptime.number])
    }

    pub(crate) fn last_row(&self) -> i64 {
        self.connection.last_insert_rowid()
    }

    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        let done = self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(values));
        done.map(drop).map_err(|cause| failed(&self.path, cause))
    }

    pub(crate) fn select<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.connection.prepare_cached(sql).and_then(|mut query| query.query_map(values, read)?.collect());
        rows.map_err(|cause| failed(&self.path, cause))
    }
}

fn uptime(row: &Row) -> rusqlite::Result<Uptime> {
    let (number, name, nodes) = (row.get(0)?, row.get("name")?, row.get("nodes")?);
    Ok(Uptime {
        number,
        warehouse: crate::catalog::id_in(row, 1)?,
        name,
        nodes,
        since: row.get("since")?,
        until: row.get("until")?,
        is_stopped: row.get("is_stopped")?,
    })
}

pub(crate) fn days_ago(days: i64) -> i64 {
    (Utc::now() - TimeDelta::days(days)).timestamp_millis()
}

fn failed(path: &Path, cause: rusqlite::Error) -> Error {
    Error::storage(format!("use the history '{}'", path.display()), cause)
}
