//! Binding a query whose changes are wanted: it notes what the rows depend on.

use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::logical_expr::LogicalPlan;
use firn_table::{Table, Versions};
use firn_types::Result;
use serde::{Deserialize, Serialize};

use super::{Binder, Relation};

#[derive(Default)]
pub(crate) struct Followed {
    /// By the name of each scan in the plan.
    pub tables: Vec<(String, Table)>,
    /// The first function or variable whose value the tables do not decide.
    pub varying: Option<String>,
    /// The SQL of its views, functions and virtual columns, as it was typed.
    pub texts: Vec<String>,
    /// Of those, and of the columns.
    definitions: DefaultHasher,
}

/// All that a query's rows depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    /// Of what the query means, with the settings and the release that give it that meaning.
    pub fingerprint: u64,
    pub versions: Versions,
}

impl Followed {
    pub fn frontier(&self) -> Frontier {
        let mut versions: Versions = self.tables.iter().map(|(_, table)| (table.id(), table.version())).collect();
        versions.sort();
        versions.dedup();
        Frontier { fingerprint: self.definitions.finish(), versions }
    }

    pub fn table_of(&self, plan: &LogicalPlan) -> Option<&Table> {
        let name = scan_below(plan)?;
        self.tables.iter().find(|(known, _)| known == name).map(|(_, table)| table)
    }
}

/// A table enters a plan as a projection of its scan.
fn scan_below(plan: &LogicalPlan) -> Option<&str> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    if let LogicalPlan::TableScan(scan) = &*projection.input { Some(scan.table_name.table()) } else { None }
}

impl Binder<'_> {
    pub fn follow(&self, bind: impl FnOnce() -> Result<Relation>) -> Result<(Relation, Followed)> {
        let (outer, context) = (self.followed.replace(Some(Followed::default())), self.context);
        self.note_definition(&format!("{} {:?} {:?}", env!("CARGO_PKG_VERSION"), context.formats, context.conventions));
        let bound = bind();
        let followed = self.followed.replace(outer).unwrap_or_default();
        bound.map(|rows| (rows, followed))
    }

    pub(super) fn is_following(&self) -> bool {
        self.followed.borrow().is_some()
    }

    pub(super) fn note_definition(&self, text: &str) {
        self.followed.borrow_mut().iter_mut().for_each(|followed| text.hash(&mut followed.definitions));
    }

    pub(super) fn note_text(&self, text: &str) {
        self.note_definition(text);
        self.followed.borrow_mut().iter_mut().for_each(|followed| followed.texts.push(text.to_owned()));
    }

    pub(super) fn note_varying(&self, name: &str) {
        if let Some(followed) = &mut *self.followed.borrow_mut() {
            followed.varying.get_or_insert_with(|| name.to_owned());
        }
    }

    pub(super) fn note_table(&self, rows: &Relation, table: Table) {
        let columns = table.schema().columns.iter().map(|column| (column.id, &column.name, column.sql_type));
        self.note_definition(&format!("{:?} {:?} {:?}", table.id(), table.converted_at(), columns.collect::<Vec<_>>()));
        if let (Some(followed), Some(name)) = (&mut *self.followed.borrow_mut(), scan_below(&rows.plan)) {
            followed.tables.push((name.to_owned(), table));
        }
    }
}
