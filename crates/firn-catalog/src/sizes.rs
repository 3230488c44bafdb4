//! The sizes that tables have had: one sample for each hour in which a table's changed.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use firn_types::Result;
use rusqlite::params;
use uuid::Uuid;

use crate::history::History;

const HOUR_MS: i64 = 3_600_000;
const KEPT_HOURS: i64 = 90 * 24;

pub(crate) const TABLE: &str = "
    CREATE TABLE IF NOT EXISTS sizes (
        target TEXT NOT NULL, hour INTEGER NOT NULL, name TEXT NOT NULL, bytes INTEGER NOT NULL, PRIMARY KEY (target, hour)
    ) STRICT, WITHOUT ROWID;";

pub struct Size {
    pub table: Uuid,
    /// In full, as it was then.
    pub name: String,
    pub time: DateTime<Utc>,
    pub bytes: u64,
}

impl History {
    /// It takes the place of an earlier one of its hour.
    pub fn add_size(&self, size: &Size) -> Result<()> {
        let (target, hour, bytes) =
            (size.table.to_string(), size.time.timestamp_millis() / HOUR_MS, size.bytes.cast_signed());
        let sql = "SELECT bytes FROM sizes WHERE target = ? ORDER BY hour DESC LIMIT 1";
        if self.select(sql, [&target], |row| row.get::<_, i64>(0))?.first().unwrap_or(&0) == &bytes {
            return Ok(());
        }
        self.execute("INSERT OR REPLACE INTO sizes VALUES (?, ?, ?, ?)", params![target, hour, size.name, bytes])?;
        // The last of the old ones says what the size was when the kept time began.
        let sql = "DELETE FROM sizes WHERE target = ?1 AND hour < (SELECT max(hour) FROM sizes WHERE target = ?1 AND hour < ?2)";
        self.execute(sql, params![target, hour - KEPT_HOURS])
    }

    /// Gives every table but the `lasting` ones a size of 0, and forgets those that have long had it.
    pub fn close_sizes(&self, lasting: &HashSet<Uuid>, now: DateTime<Utc>) -> Result<()> {
        for last in self.sizes_by("SELECT target, max(hour), name, bytes FROM sizes GROUP BY target")? {
            if last.bytes == 0 && (now - last.time).num_hours() > KEPT_HOURS {
                self.execute("DELETE FROM sizes WHERE target = ?", [last.table.to_string()])?;
            } else if !lasting.contains(&last.table) {
                self.add_size(&Size { time: now, bytes: 0, ..last })?;
            }
        }
        Ok(())
    }

    /// Oldest first.
    pub fn sizes(&self) -> Result<Vec<Size>> {
        self.sizes_by("SELECT target, hour, name, bytes FROM sizes ORDER BY hour")
    }

    fn sizes_by(&self, sql: &str) -> Result<Vec<Size>> {
        self.select(sql, [], |row| {
            Ok(Size {
                table: row.get::<_, String>(0)?.parse().unwrap_or_default(),
                time: DateTime::from_timestamp_millis(row.get::<_, i64>(1)? * HOUR_MS).unwrap_or_default(),
                name: row.get(2)?,
                bytes: row.get::<_, i64>(3)?.cast_unsigned(),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn keeps_the_changes_of_ninety_days_and_the_size_before_them() {
        let (home, table) = (tempfile::tempdir().unwrap(), Uuid::now_v7());
        let history = History::open(home.path()).unwrap();
        let day = |number| DateTime::UNIX_EPOCH + TimeDelta::days(number);
        let kept = || history.sizes().unwrap().iter().map(|size| (size.time, size.bytes)).collect::<Vec<_>>();
        for (number, bytes) in [(0, 1), (1, 2), (2, 2), (50, 7), (50, 3), (100, 4)] {
            history.add_size(&Size { table, name: "T".into(), time: day(number), bytes }).unwrap();
        }
        history.close_sizes(&HashSet::from([table]), day(101)).unwrap();
        assert_eq!(kept(), [(day(1), 2), (day(50), 3), (day(100), 4)]);
        history.close_sizes(&HashSet::new(), day(102)).unwrap();
        assert_eq!(kept().last(), Some(&(day(102), 0)));
        history.close_sizes(&HashSet::new(), day(200)).unwrap();
        assert_eq!(kept(), []);
    }
}
