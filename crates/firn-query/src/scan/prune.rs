//! What the log's statistics say about a table's files: which a filter can skip, and what the planner may expect.

use std::collections::HashSet;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Column as PlanColumn, ColumnStatistics, DFSchema, ScalarValue, Statistics};
use datafusion::logical_expr::Expr;
use datafusion::physical_optimizer::pruning::{PruningPredicateBuilder, PruningStatistics};
use firn_types::{Column, ColumnStats, DataFile, OwnedColumn, SqlType, Value, companion};

use super::TableScan;

/// About how much larger values are in memory than in a file.
const EXPANSION: u64 = 5;

impl TableScan {
    /// For each file, whether it may hold a row that passes all `filters`.
    pub(super) fn may_match(&self, session: &dyn Session, filters: &[Expr]) -> Vec<bool> {
        let verdicts = |filter: &Expr| {
            let filter = session.create_physical_expr(filter.clone(), &DFSchema::try_from(self.schema()).ok()?).ok()?;
            PruningPredicateBuilder::new().with_file_schema(self.schema()).build(filter)?.prune(&Bounds(self)).ok()
        };
        let both = |known: Vec<bool>, more: Vec<bool>| known.into_iter().zip(more).map(|(a, b)| a && b).collect();
        filters.iter().filter_map(verdicts).fold(vec![true; self.files().len()], both)
    }

    pub(super) fn statistics_of(&self, files: &[&DataFile]) -> Statistics {
        let mut statistics = Statistics::new_unknown(&self.schema());
        statistics.num_rows = Precision::Exact(files.iter().map(|file| file.rows as usize).sum());
        statistics.total_byte_size =
            Precision::Inexact(files.iter().map(|file| (file.size * EXPANSION) as usize).sum());
        for (column, estimate) in self.columns.iter().zip(&mut statistics.column_statistics) {
            let stats: Option<Vec<&ColumnStats>> = files.iter().map(|file| stats(file, column)).collect();
            let Some(stats) = stats.filter(|_| has_usable_bounds(column)) else { continue };
            // Inexact, so that no answer is taken from them: the bounds of text are rounded.
            let scalar = |value: Option<&Value>| {
                let scalar = array(column, [value]).and_then(|array| ScalarValue::try_from_array(&array, 0).ok());
                scalar.filter(|scalar| !scalar.is_null()).map_or(Precision::Absent, Precision::Inexact)
            };
            *estimate = ColumnStatistics {
                null_count: Precision::Inexact(stats.iter().map(|stats| stats.nulls as usize).sum()),
                min_value: scalar(stats.iter().flat_map(|stats| &stats.lower).reduce(|a, b| if b < a { b } else { a })),
                max_value: scalar(stats.iter().flat_map(|stats| &stats.upper).reduce(|a, b| if b > a { b } else { a })),
                ..ColumnStatistics::new_unknown()
            };
        }
        statistics
    }
}

/// A float's bounds leave NaN out.
fn has_usable_bounds(column: &Column) -> bool {
    !(column.sql_type == SqlType::Float || column.sql_type.is_semi_structured())
}

fn stats<'a>(file: &'a DataFile, column: &Column) -> Option<&'a ColumnStats> {
    file.columns.iter().find(|stats| stats.id == column.id)
}

/// In the type in which a scan reads them.
pub(crate) fn array<'a>(column: &Column, values: impl IntoIterator<Item = Option<&'a Value>>) -> Option<ArrayRef> {
    let mut all = OwnedColumn::new(column.sql_type);
    for value in values {
        OwnedColumn::constant(value, column.sql_type, 1).view().cells().for_each(|cell| all.push(cell));
    }
    let array = all.view().to_array(column.sql_type).ok()?;
    if column.sql_type.is_time() { companion::micros(&array, column.sql_type).ok() } else { Some(array) }
}

struct Bounds<'a>(&'a TableScan);

impl Bounds<'_> {
    fn column(&self, column: &PlanColumn) -> Option<&Column> {
        self.0.columns.iter().find(|own| own.name == column.name)
    }

    fn side(&self, column: &PlanColumn, side: fn(&ColumnStats) -> Option<&Value>) -> Option<ArrayRef> {
        let column = self.column(column).filter(|column| has_usable_bounds(column))?;
        array(column, self.0.files().iter().map(|file| side(stats(file, column)?)))
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &PlanColumn) -> Option<ArrayRef> {
        self.side(column, |stats| stats.lower.as_ref())
    }

    fn max_values(&self, column: &PlanColumn) -> Option<ArrayRef> {
        self.side(column, |stats| stats.upper.as_ref())
    }

    fn num_containers(&self) -> usize {
        self.0.files().len()
    }

    fn null_counts(&self, column: &PlanColumn) -> Option<ArrayRef> {
        let column = self.column(column)?;
        let counts: UInt64Array = self.0.files().iter().map(|file| Some(stats(file, column)?.nulls)).collect();
        Some(std::sync::Arc::new(counts))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(std::sync::Arc::new(UInt64Array::from_iter_values(self.0.files().iter().map(|file| file.rows))))
    }

    fn contained(&self, _: &PlanColumn, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
