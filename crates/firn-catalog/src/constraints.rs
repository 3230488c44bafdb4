//! A table's keys. Every name and field here is part of the home's format.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub name: String,
    pub key: Key,
    /// Field ids. The constraint lapses with any of them.
    pub columns: Vec<i32>,
    /// RELY.
    #[serde(default)]
    pub relies: bool,
    #[serde(default)]
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Primary,
    Unique,
    Foreign(Reference),
}

/// It holds while the table has these columns, and is back with a table that is restored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub table: Uuid,
    pub columns: Vec<i32>,
    /// Whether those were a key, with which this one then ends.
    pub is_to_key: bool,
    pub on_update: String,
    pub on_delete: String,
}
