//! Time travel: a table as it was.

use chrono::{DateTime, Utc};
use firn_types::Result;
use uuid::Uuid;

use crate::delta::{Head, log};
use crate::{Intent, Snapshot, Table};

/// A version of each of some tables, by the id in its log.
pub type Versions = Vec<(Option<Uuid>, u64)>;

/// A moment in a table's history.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub time: DateTime<Utc>,
    /// The statement that began at `time`. If it changed the table, its commit is the moment.
    pub statement: Option<String>,
    /// What happened at the moment itself is left out.
    pub is_before: bool,
    /// For a stream's offset. These tables go by no time.
    pub versions: Versions,
}

/// A moment at which all of a home's tables can be shown together.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub time: DateTime<Utc>,
    /// The last that the home had stored by then. Its commit, and those of earlier ones, may have come later.
    pub last_intent: Intent,
}

impl Snapshot {
    /// The last version that belongs before `cut`, from `least` up to this one.
    pub fn back_to(&self, cut: Cut, least: u64) -> Result<Snapshot> {
        let (application, mut kept) = (cut.last_intent.application(), least.min(self.version()));
        for version in least + 1..=self.version() {
            let commit = log::read_required(&self.store, version)?;
            match commit.transaction.filter(|part| part.app_id == application) {
                Some(part) if part.version > cut.last_intent.number => break,
                None if commit.info.timestamp > cut.time.timestamp_millis() => {}
                _ => kept = version,
            }
        }
        Ok(if kept == self.version() { self.clone() } else { self.with_head(Head::at(&self.store, kept)?) })
    }
}

impl Table {
    /// `None` if the table did not exist then, or VACUUM has expired that version. The result is only for reading.
    pub fn at(&self, point: &Point) -> Result<Option<Table>> {
        let oldest = log::oldest(&self.store)?;
        if let Some((_, version)) = point.versions.iter().find(|(log, _)| *log == self.id()) {
            let head = (oldest..=self.version()).contains(version).then(|| Head::at(&self.store, *version));
            return Ok(head.transpose()?.map(|head| self.showing(head)));
        }
        let by_time =
            self.head.version_at(&self.store, oldest, point.time.timestamp_millis() - i64::from(point.is_before))?;
        let mut version = by_time;
        if let Some(statement) = &point.statement {
            for later in by_time.unwrap_or(oldest)..=self.head.version {
                if log::read_required(&self.store, later)?.info.statements.contains(statement) {
                    version = later.checked_sub(point.is_before.into()).filter(|version| *version >= oldest);
                    break;
                }
            }
        }
        version.map(|version| Ok(self.showing(Head::at(&self.store, version)?))).transpose()
    }
}
