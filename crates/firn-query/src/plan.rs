//! A bound query: a value that can be explained, run, and run again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::Column;
use datafusion::logical_expr::LogicalPlan;
use firn_types::Schema;

use crate::execute::Calls;
use crate::scan::TableScan;
use crate::shared::SharedRows;

#[derive(Clone)]
pub(crate) struct Plan {
    /// Its columns have the Arrow types of `columns`, in order.
    pub logical: LogicalPlan,
    pub columns: Schema,
    /// The size of the files that it reads.
    pub input_bytes: u64,
    pub tables: Vec<(String, Arc<TableScan>)>,
    pub names: Names,
    /// `None` if no function of it needs the session.
    pub calls: Option<Arc<Calls>>,
    /// Rows that other plans of the statement read too.
    pub shared: Option<Arc<SharedRows>>,
}

/// Makes names for columns and scans that nothing else in a statement has.
#[derive(Clone, Default)]
pub(crate) struct Names(Arc<AtomicUsize>);

impl Names {
    /// `hint` is for those who read EXPLAIN.
    pub fn column(&self, hint: &str) -> Column {
        let hint: String = hint.chars().take(40).collect();
        Column::new_unqualified(format!("{hint}#{}", self.0.fetch_add(1, Relaxed) + 1))
    }
}
