//! What a table's log says about how its rows are stored.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use firn_types::{Code, Column, Error, Result, Schema, SqlType, VariantStorage};

use crate::Table;
use crate::delta::actions::Metadata;
use crate::delta::schema::{set_variant_storage, variant_storage};

const CLUSTER_BY: &str = "firn.clusterBy";
const POLICY: &str = "firn.serializationPolicy";
const VIRTUAL_COLUMNS: &str = "firn.virtualColumns";
pub(crate) const CHANGE_TRACKING: &str = "firn.changeTracking";
pub(crate) const APPEND_ONLY: &str = "delta.appendOnly";
pub(crate) const MOST_PARTITION_COLUMNS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Design {
    pub variant_storage: VariantStorage,
    /// Names of columns. All rows of a file agree in them.
    pub partition_by: Vec<String>,
    /// Expressions, as SQL text.
    pub cluster_by: Vec<String>,
    /// STORAGE_SERIALIZATION_POLICY = OPTIMIZED.
    pub is_optimized: bool,
    /// CHANGE_TRACKING. It is `None` until it is first on, and so until a file may store row ids.
    pub change_tracking: Option<bool>,
    /// Those that users have set.
    pub properties: BTreeMap<String, String>,
    #[serde(default)]
    pub virtual_columns: Vec<VirtualColumn>,
}

/// A column that queries work out from the others. No file holds it, so other readers do not see it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct VirtualColumn {
    /// Its id is that of the last stored column before it, or 0.
    pub column: Column,
    /// As SQL text.
    pub expression: String,
}

/// A table's columns in their order, each with its expression if it is virtual. `stored` has ascending ids.
pub fn all_columns<'a>(stored: &'a [Column], others: &'a [VirtualColumn]) -> Vec<(&'a Column, Option<&'a str>)> {
    // Another writer may have stored a column under such a name.
    let others = others.iter().filter(|own| stored.iter().all(|column| column.name != own.column.name));
    let mut all: Vec<_> = stored.iter().map(|column| (column, None)).collect();
    for VirtualColumn { column, expression } in others {
        let place = all.iter().position(|(other, _)| other.id > column.id).unwrap_or(all.len());
        all.insert(place, (column, Some(expression.as_str())));
    }
    all
}

/// Works out the cluster keys of rows, which takes an engine that this crate does not link.
pub trait SortKeys: Debug + Send + Sync {
    fn of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>>;

    /// The places of the columns that [`SortKeys::of`] reads. It does not look at the others.
    fn inputs(&self) -> Vec<usize>;

    /// For each key, the place of the column that it is, if it is no more than that.
    fn plain_columns(&self) -> Vec<Option<usize>>;
}

impl Design {
    pub(crate) fn read(metadata: &Metadata) -> Design {
        let is_users = |key: &str| key == APPEND_ONLY || !(key.starts_with("delta.") || key.starts_with("firn."));
        let cluster_by = metadata.configuration.get(CLUSTER_BY).and_then(|json| serde_json::from_str(json).ok());
        let virtual_columns =
            metadata.configuration.get(VIRTUAL_COLUMNS).and_then(|json| serde_json::from_str(json).ok());
        Design {
            virtual_columns: virtual_columns.unwrap_or_default(),
            variant_storage: variant_storage(metadata),
            partition_by: metadata.partition_columns.clone(),
            cluster_by: cluster_by.unwrap_or_default(),
            is_optimized: metadata.configuration.get(POLICY).is_some_and(|policy| policy == "optimized"),
            change_tracking: metadata.configuration.get(CHANGE_TRACKING).map(|flag| flag == "true"),
            properties: metadata.configuration.clone().into_iter().filter(|(key, _)| is_users(key)).collect(),
        }
    }

    /// The columns must be written afterwards, since their types depend on this.
    pub(crate) fn write(&self, schema: &Schema, metadata: &mut Metadata) -> Result<()> {
        self.check_partitions(schema)?;
        set_variant_storage(self.variant_storage, metadata);
        metadata.partition_columns.clone_from(&self.partition_by);
        metadata.configuration.extend(self.properties.clone());
        metadata.configuration.remove(POLICY);
        metadata.configuration.extend(self.is_optimized.then(|| (POLICY.to_owned(), "optimized".to_owned())));
        metadata
            .configuration
            .extend(self.change_tracking.map(|is_on| (CHANGE_TRACKING.to_owned(), is_on.to_string())));
        match &self.virtual_columns[..] {
            [] => metadata.configuration.remove(VIRTUAL_COLUMNS),
            all => metadata.configuration.insert(VIRTUAL_COLUMNS.to_owned(), serde_json::json!(all).to_string()),
        };
        match &self.cluster_by[..] {
            [] => metadata.configuration.remove(CLUSTER_BY),
            keys => metadata.configuration.insert(CLUSTER_BY.to_owned(), serde_json::json!(keys).to_string()),
        };
        Ok(())
    }

    pub(crate) fn check_partitions(&self, schema: &Schema) -> Result<()> {
        use SqlType::{Boolean, Date, Integer, Number, Timestamp, Varchar};
        let invalid = |message| Err(Error::compilation(Code::INVALID_VALUE, message));
        if self.partition_by.len() > MOST_PARTITION_COLUMNS.min(schema.columns.len().saturating_sub(1)) {
            return invalid(format!(
                "a table is partitioned by at most {MOST_PARTITION_COLUMNS} columns, and not by all"
            ));
        }
        self.partition_by.iter().try_for_each(|name| {
            match schema.position(name).map(|at| schema.columns[at].sql_type) {
                Some(Boolean | Date | Integer | Number { .. } | Timestamp { .. } | Varchar { .. }) => Ok(()),
                Some(other) => Err(Error::unsupported(format!("partitioning by a column of type {other}"))),
                None => invalid(format!("the table is partitioned by '{name}', and so must have that column")),
            }
        })
    }
}

pub(crate) fn partition_columns<'a>(metadata: &Metadata, schema: &'a Schema) -> Vec<&'a Column> {
    metadata.partition_columns.iter().filter_map(|name| Some(&schema.columns[schema.position(name)?])).collect()
}

impl Table {
    pub fn sort_keys(&self) -> Option<&dyn SortKeys> {
        self.sort_keys.as_deref()
    }

    /// Has new files written in the order of `keys`, which stand for the design's `cluster_by`.
    pub fn sort_by(&mut self, keys: Arc<dyn SortKeys>) {
        self.sort_keys = Some(keys);
    }
}
