//! Messages that wait to be sent, and a record of those that were. Every name and field here is part of the home's format.

use chrono::{DateTime, TimeDelta, Utc};
use firn_types::{Error, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Catalog, Transaction};

const KEPT_DAYS: i64 = 14;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub id: Uuid,
    pub integration: Uuid,
    pub created: DateTime<Utc>,
    /// What sent it, such as `TASK`.
    pub source: String,
    pub message: Message,
    /// When it is next tried, unless it is sent or given up.
    pub due: Option<DateTime<Utc>>,
    pub attempts: u32,
    pub processed: Option<DateTime<Utc>>,
    /// That of the last attempt.
    pub error: Option<String>,
}

/// A webhook gets only the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    pub is_html: bool,
    pub subject: String,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
}

impl Catalog {
    /// The one that has waited longest, of those that are due by `now`.
    pub fn due_notification(&self, now: DateTime<Utc>) -> Result<Option<Notification>> {
        let sql = "SELECT details FROM notifications WHERE due <= ? ORDER BY due, id LIMIT 1";
        Ok(self.documents(sql, [now.timestamp_millis()])?.pop())
    }

    pub fn waiting_notifications(&self) -> Result<u64> {
        self.number("SELECT count(*) FROM notifications WHERE due IS NOT NULL", []).map(i64::cast_unsigned)
    }

    /// The newest `limit` that are wanted.
    pub fn notifications(&self, limit: usize, is_wanted: impl Fn(&Notification) -> bool) -> Result<Vec<Notification>> {
        self.some_documents("SELECT details FROM notifications ORDER BY created DESC, id DESC", [], limit, is_wanted)
    }
}

impl Transaction<'_> {
    /// Adds or updates it.
    pub fn put_notification(&self, own: &Notification) -> Result<()> {
        let (details, due) =
            (serde_json::to_string(own).map_err(Error::internal)?, own.due.map(|due| due.timestamp_millis()));
        let values = params![own.id.to_string(), own.created.timestamp_millis(), due, details];
        self.execute("INSERT OR REPLACE INTO notifications VALUES (?, ?, ?, ?)", values)?;
        let expiry = (own.created - TimeDelta::days(KEPT_DAYS)).timestamp_millis();
        self.execute("DELETE FROM notifications WHERE created < ? AND due IS NULL", [expiry])
    }
}
