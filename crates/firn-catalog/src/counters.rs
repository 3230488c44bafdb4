//! How many values each sequence and AUTOINCREMENT column has handed out.

use std::ops::Range;
use std::path::PathBuf;

use firn_types::{Error, Result};
use rusqlite::{Connection, TransactionBehavior};
use uuid::Uuid;

use crate::{Catalog, Object, Transaction, database};

/// One column's count. It has a connection of its own, so that a load's threads can use it.
#[derive(Debug)]
pub struct StoredCounter {
    path: PathBuf,
    table: Uuid,
    column: i32,
    connection: Option<Connection>,
}

impl Catalog {
    /// Costs nothing until it is used.
    pub fn counter(&self, table: &Object, column: i32) -> StoredCounter {
        StoredCounter { path: self.path.clone(), table: table.id, column, connection: None }
    }

    pub fn reserved(&self, object: &Object, column: i32) -> Result<i64> {
        let sql = "SELECT coalesce(max(reserved), 0) FROM counters WHERE object = ? AND field = ?";
        self.connection
            .query_row(sql, (object.id.to_string(), column), |row| row.get(0))
            .map_err(|cause| self.failed("read", cause))
    }
}

impl Transaction<'_> {
    /// Has every later reservation fail.
    pub fn close_counter(&self, object: &Object, column: i32) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO counters VALUES (?, ?, ?)", (object.id.to_string(), column, i64::MAX))
    }
}

impl StoredCounter {
    /// Has the next position be no lower than `least`.
    pub fn raise(&mut self, least: i64) -> Result<()> {
        let sql = "INSERT INTO counters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET reserved = max(reserved, ?3)";
        let values = (self.table.to_string(), self.column, least);
        self.write(|connection| connection.execute(sql, values)).map(drop)
    }

    /// The next `count` positions, counted from 0. Nobody else gets them, even after a crash.
    pub fn reserve(&mut self, count: i64) -> Result<Range<i64>> {
        let sql = "INSERT INTO counters VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET reserved = reserved + ?3 RETURNING reserved";
        let values = (self.table.to_string(), self.column, count);
        let end: i64 = self.write(|connection| connection.query_row(sql, values, |row| row.get(0)))?;
        Ok(end - count..end)
    }

    /// Gives back the unused end of a reservation, unless a later one follows it.
    pub fn release(&mut self, unused: Range<i64>) -> Result<()> {
        let sql = "UPDATE counters SET reserved = ?3 WHERE object = ?1 AND field = ?2 AND reserved = ?4";
        let values = (self.table.to_string(), self.column, unused.start, unused.end);
        self.write(|connection| connection.execute(sql, values)).map(drop)
    }

    fn write<T>(&mut self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let failed = |cause| Error::storage(format!("write the catalog '{}'", self.path.display()), cause);
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(database::open(&self.path, true)?),
        };
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        let outcome = change(&transaction).map_err(failed)?;
        transaction.commit().map(|()| outcome).map_err(failed)
    }
}

/// The counts, grants and tags of temporary objects end with their session. One that stays only takes up a row.
impl Drop for Catalog {
    fn drop(&mut self) {
        // Looking first spares most sessions the lock.
        let has = |rows: &str| self.connection.query_row(&format!("SELECT 1 {rows}"), [], |_| Ok(())).is_ok();
        if self.is_fork || !has("FROM temporary_objects") {
            return;
        }
        for table in ["counters", "grants", "tags"] {
            let rows = format!("FROM {table} WHERE object IN (SELECT id FROM temporary_objects)");
            if has(&rows) {
                let _ = self.connection.execute(&format!("DELETE {rows}"), []);
            }
        }
    }
}
