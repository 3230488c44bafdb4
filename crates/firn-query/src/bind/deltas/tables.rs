//! A table's rows before and after some changes, and those that the changes touched.

use std::sync::Arc;

use datafusion::logical_expr::{JoinType, LogicalPlan};
use firn_table::{ChangeFile, Changes, Table};
use firn_types::Result;

use super::{When, columns_of};
use crate::bind::{Binder, build};
use crate::scan::TableScan;

pub(crate) struct History {
    pub table: Table,
    pub changes: Changes,
    /// The version after the changes.
    pub last: u64,
}

impl History {
    pub fn none(table: &Table, version: u64) -> History {
        History { table: table.clone(), changes: Changes { before: version, ..Changes::default() }, last: version }
    }

    pub(super) fn is_of(&self, table: &Table) -> bool {
        self.table.id() == table.id()
    }

    pub(super) fn all(&self, binder: &Binder<'_>, when: When) -> Result<LogicalPlan> {
        let version = if when == When::Old && !self.changes.files.is_empty() { self.changes.before } else { self.last };
        let scan = TableScan::of_files(&self.table, self.table.data_files_at(version)?);
        Ok(binder.table_rows("rows", Arc::new(scan.identified()))?.plan)
    }

    /// A row was there before if its first change deleted it, and is there afterwards if its last inserted it.
    pub(super) fn touched(&self, binder: &Binder<'_>, when: When) -> Result<Option<LogicalPlan>> {
        let (files, is_old) = (&self.changes.files, when == When::Old);
        let places = files.iter().scan(0, |end, change| Some(std::mem::replace(end, *end + change.file.rows)));
        let (own, mut others): (Vec<_>, Vec<_>) =
            files.iter().zip(places).partition(|(change, _)| change.is_delete == is_old);
        let (Some((_, first)), Some((_, last))) = (own.first(), own.last()) else { return Ok(None) };
        others.retain(|(_, place)| if is_old { place < last } else { place > first });
        let rows = self.rows(binder, &own)?;
        let mut columns = columns_of(&rows);
        let (place, id) = (columns.pop().unwrap_or_default(), columns.last().cloned().unwrap_or_default());
        if others.is_empty() {
            return build(rows, |rows| rows.project(columns)).map(Some);
        }
        let others = self.rows(binder, &others)?;
        let [other_place, other_id] = [1, 2].map(|back| columns_of(&others).swap_remove(columns.len() + 1 - back));
        let undoes = [id.eq(other_id), if is_old { other_place.lt(place) } else { other_place.gt(place) }];
        build(rows, |rows| rows.join_on(others, JoinType::LeftAnti, undoes)?.project(columns)).map(Some)
    }

    /// With their ids, and then their places among all the changes.
    fn rows(&self, binder: &Binder<'_>, files: &[(&ChangeFile, u64)]) -> Result<LogicalPlan> {
        let scan = TableScan::of_files(&self.table, files.iter().map(|(change, _)| change.file.clone()).collect());
        let scan = scan.identified().placed(files.iter().map(|(_, place)| *place).collect());
        Ok(binder.numbered("changes", &scan)?.plan)
    }
}
