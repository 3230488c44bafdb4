//! The variables of the blocks that are running.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use firn_syntax::script::Sql;
use firn_types::{Code, Error, Result};

use super::inner::{Fetched, Value};
use crate::state::Binds;

#[derive(Clone)]
pub(super) enum Slot {
    Value(Value),
    /// While it is open, its rows and the number of the next.
    Cursor(Sql, Option<(Arc<Fetched>, usize)>),
    Rows(Option<Arc<Fetched>>),
    Exception(i32, String),
}

/// The innermost is last. A loop's row is a variable `ROW.COLUMN` for each column.
pub(super) struct Scopes(Vec<HashMap<String, Slot>>);

impl Scopes {
    pub fn new() -> Scopes {
        Scopes(vec![HashMap::new()])
    }

    pub fn enter(&mut self, values: impl IntoIterator<Item = (String, Value)>) {
        self.0.push(values.into_iter().map(|(name, value)| (name.to_uppercase(), Slot::Value(value))).collect());
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn declare(&mut self, name: &str, slot: Slot) {
        self.0.last_mut().into_iter().for_each(|scope| drop(scope.insert(name.to_owned(), slot.clone())));
    }

    /// For the likes of SQLROWCOUNT, which every block sees.
    pub fn set_built_in(&mut self, name: &str, value: Value) {
        self.0[0].insert(name.to_owned(), Slot::Value(value));
    }

    pub fn get(&mut self, name: &str) -> Result<&mut Slot> {
        let found = self.0.iter_mut().rev().find_map(|scope| scope.get_mut(name));
        found.ok_or_else(|| {
            crate::state::names::invalid_identifier(name, None).with_hint("Declare it with DECLARE or LET.")
        })
    }

    /// Every variable that has a value, and `numbered` for `?`.
    pub fn binds(&self, numbered: Vec<Value>) -> Result<Binds> {
        let mut values: BTreeMap<String, Value> = (1..).map(|number: u32| number.to_string()).zip(numbered).collect();
        for (name, slot) in self.0.iter().flatten() {
            match slot {
                Slot::Value(value) => values.insert(name.clone(), value.clone()),
                _ => values.remove(name),
            };
        }
        Binds::new(values)
    }
}

/// `wanted` is such as "an open cursor".
pub(super) fn is_not(name: &str, wanted: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("'{name}' is not {wanted}"))
}
