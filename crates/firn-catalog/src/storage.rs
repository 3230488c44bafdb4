//! Where a table's rows are. Every name and field here is part of the home's format.

use firn_types::Column;
use serde::{Deserialize, Serialize};

use crate::{FormatChoice, FormatName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    /// Every table is an Iceberg table, but SHOW tells those that were created as one.
    Home {
        is_iceberg: bool,
    },
    /// firn's own table at `url`, reached with the keys of the volume of this name.
    Volume {
        volume: String,
        url: String,
    },
    /// firn's own table at a LOCATION, whose files outlive it.
    Located {
        url: String,
    },
    /// A view shares its names with tables.
    View(View),
    Foreign(Foreign),
    External(Box<External>),
}

impl Default for Storage {
    fn default() -> Storage {
        Storage::Home { is_iceberg: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The whole CREATE statement, and the query in it.
    pub statement: String,
    pub query: String,
    /// With the types that they had then.
    pub columns: Vec<Column>,
    /// The names that the query gave them.
    #[serde(default)]
    pub origins: Vec<String>,
    #[serde(default)]
    pub is_secure: bool,
}

/// Someone else's Iceberg or Delta table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Foreign {
    pub volume: String,
    pub snapshot: Snapshot,
}

/// Folders are relative to the volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Snapshot {
    /// `path` is that of a metadata file, from `folder`.
    Iceberg { folder: String, path: String },
    /// A table of the catalog of an integration. With no metadata file, each query asks for the newest.
    Catalog { integration: String, namespace: String, name: String, metadata: Option<String> },
    /// With no version, each query reads the newest.
    Delta { folder: String, version: Option<u64> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct External {
    /// Named as a file format is, so that it can be replaced.
    pub stage: FormatName,
    /// Empty, or with a final slash.
    pub folder: String,
    pub format: FormatChoice,
    pub pattern: Option<String>,
    pub columns: Vec<ExternalColumn>,
    pub partition_by: Vec<String>,
    pub auto_refresh: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExternalColumn {
    pub column: Column,
    /// As SQL text.
    pub expression: String,
}
