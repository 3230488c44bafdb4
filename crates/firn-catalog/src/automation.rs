//! What the catalog stores about tasks, pipes and streams. Every name and field here is part of the home's format.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use firn_types::Options;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// The user who last defined it, whose parameters it runs with.
    #[serde(rename = "owner")]
    pub author: Uuid,
    pub options: Options,
    /// Names in the same schema, so that a link outlasts OR REPLACE.
    pub after: Vec<String>,
    /// The root, if this is its finalizer.
    pub finalizes: Option<String>,
    pub condition: Option<String>,
    pub body: String,
    pub is_started: bool,
    /// Failed scheduled runs in a row.
    pub failures: u64,
    /// Rises at each RESUME.
    pub version: u64,
    pub resumed_on: Option<DateTime<Utc>>,
    /// When, and why.
    pub suspended: Option<(DateTime<Utc>, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipe {
    #[serde(rename = "owner")]
    pub author: Uuid,
    pub copy: String,
    pub auto_ingests: bool,
    pub is_paused: bool,
    #[serde(default)]
    pub error_integration: Option<String>,
    /// The notification integration whose queue has the events of its bucket.
    #[serde(default)]
    pub queue: Option<String>,
    /// Only in a pipe of format 6, until its stage is first listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
}

/// Tells the files that a stage had when a pipe was made from later ones, by the store's own clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    /// When the last of them arrived.
    pub newest: Option<DateTime<Utc>>,
    /// Those that arrived at that very time, in order.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// Of what it is on. That of an external table or a stage counts refreshes, and that of a view is not used.
    #[serde(flatten)]
    pub source: Offset,
    /// Those of a view's tables.
    #[serde(default)]
    pub bases: Vec<Offset>,
    /// For a view: a hash of the SQL below it, and the ids of its tables' columns by their names.
    #[serde(default)]
    pub meaning: Option<(String, Vec<BTreeMap<String, i32>>)>,
    #[serde(default)]
    pub mode: StreamMode,
    /// SHOW_INITIAL_ROWS, until the first time that it is consumed.
    pub has_initial_rows: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamMode {
    Standard,
    /// The only one of home format 6.
    #[default]
    AppendOnly,
    InsertOnly,
}

impl Stream {
    pub fn offsets(&self) -> impl Iterator<Item = &Offset> {
        [&self.source].into_iter().chain(&self.bases)
    }

    pub fn offsets_mut(&mut self) -> impl Iterator<Item = &mut Offset> {
        [&mut self.source].into_iter().chain(&mut self.bases)
    }

    pub fn offset_in(&self, table: Uuid) -> Option<u64> {
        self.offsets().find(|own| own.table == table).map(|own| own.offset)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offset {
    pub table: Uuid,
    /// The id in the table's log, which tells a folder that was made anew. Home format 6 has none.
    #[serde(default)]
    pub log: Option<Uuid>,
    /// The table's version up to which rows are consumed.
    pub offset: u64,
}
