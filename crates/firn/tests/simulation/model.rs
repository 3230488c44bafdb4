//! What each table must hold. A row is known by its id, which no other row ever has.

use std::collections::{BTreeMap, BTreeSet};

/// What a statement told its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Failed,
    InDoubt,
}

#[derive(Clone, Debug, Default)]
pub struct Rows {
    certain: BTreeSet<i64>,
    doubtful: BTreeSet<i64>,
}

impl Rows {
    pub fn insert(&mut self, ids: &[i64], verdict: Verdict) {
        match verdict {
            Verdict::Done => self.certain.extend(ids),
            Verdict::InDoubt => self.doubtful.extend(ids),
            Verdict::Failed => {}
        }
    }

    pub fn delete(&mut self, id: i64, verdict: Verdict) {
        match verdict {
            Verdict::Done => drop((self.certain.remove(&id), self.doubtful.remove(&id))),
            Verdict::InDoubt if self.certain.remove(&id) => drop(self.doubtful.insert(id)),
            Verdict::InDoubt | Verdict::Failed => {}
        }
    }

    /// Checks a table's rows, which settles every doubt.
    #[track_caller]
    pub fn settle(&mut self, table: &str, found: &[i64]) {
        let distinct = distinct(table, found);
        let lost: Vec<_> = self.certain.difference(&distinct).collect();
        assert!(lost.is_empty(), "{table} has lost {lost:?}");
        let extra: Vec<_> = distinct.difference(&self.certain).filter(|id| !self.doubtful.contains(id)).collect();
        assert!(extra.is_empty(), "{table} should not have {extra:?}");
        *self = Rows { certain: distinct, doubtful: BTreeSet::new() };
    }

    pub fn certain(&self) -> &BTreeSet<i64> {
        &self.certain
    }
}

#[track_caller]
pub fn distinct(table: &str, found: &[i64]) -> BTreeSet<i64> {
    let mut distinct = BTreeSet::new();
    let doubled: Vec<_> = found.iter().filter(|id| !distinct.insert(**id)).collect();
    assert!(doubled.is_empty(), "{table} has doubled {doubled:?}");
    distinct
}

/// How often a transaction has added one to a home's ledger, and how often it may have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ledger {
    pub certain: i64,
    pub doubtful: i64,
}

#[derive(Default)]
pub struct Model {
    pub tables: BTreeMap<&'static str, Rows>,
    /// Every row that SHARED has ever had, as its streams must deliver them.
    pub ever_shared: Rows,
    pub ledgers: [Ledger; 2],
    /// The rows that SHARED had at the last check, from which deletions choose. Its clone FROZEN still has them.
    pub deletable: Vec<i64>,
    pub contested: Option<Vec<i64>>,
    last_id: i64,
}

impl Model {
    pub fn new_ids(&mut self, count: usize) -> Vec<i64> {
        self.last_id += count as i64;
        (self.last_id + 1 - count as i64..=self.last_id).collect()
    }

    pub fn contested_id(&mut self) -> Vec<i64> {
        let ids = self.contested.take().unwrap_or_else(|| self.new_ids(1));
        self.contested.insert(ids).clone()
    }

    pub fn insert(&mut self, table: &'static str, ids: &[i64], verdict: Verdict) {
        self.tables.entry(table).or_default().insert(ids, verdict);
        if table == "shared" {
            self.ever_shared.insert(ids, verdict);
        }
    }
}
