//! SET, UNSET and SHOW VARIABLES.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef};
use arrow::util::display::array_value_to_string;
use firn_query::Rows;
use firn_syntax::{Identifier, unknown_variable};
use firn_types::{Code, Error, OptionValue, Result, SqlType};

use super::Outcome;
use super::outcome::Listing;

/// Each is an array of one value.
#[derive(Clone, Default)]
pub(crate) struct Variables(BTreeMap<String, (ArrayRef, SqlType)>);

impl Variables {
    /// `rows` must be one row, with a column for each name.
    pub fn set(&mut self, names: &[Identifier], mut rows: Rows) -> Result<Outcome> {
        let columns = rows.columns().columns.clone();
        let (row, more) = (rows.next().transpose()?, rows.next().transpose()?);
        let Some(row) = row.filter(|row| row.num_rows() == 1 && more.is_none() && columns.len() == names.len()) else {
            return Err(Error::compilation(Code::INVALID_VALUE, "SET needs one row, with a value for each name"));
        };
        let values = row.columns().iter().zip(columns).map(|(value, column)| (value.clone(), column.sql_type));
        self.0.extend(names.iter().map(|name| name.name.to_uppercase()).zip(values));
        Ok(Outcome::executed())
    }

    pub fn unset(&mut self, names: &[Identifier]) -> Result<Outcome> {
        if let Some(unknown) = names.iter().find(|name| self.get(&name.name.to_uppercase()).is_none()) {
            return Err(unknown_variable(&unknown.name).at(unknown.span));
        }
        names.iter().for_each(|name| drop(self.0.remove(&name.name.to_uppercase())));
        Ok(Outcome::executed())
    }

    pub fn get(&self, name: &str) -> Option<(ArrayRef, SqlType)> {
        self.0.get(name).cloned()
    }

    pub fn as_option(&self, name: &str) -> Option<OptionValue> {
        let text = self.text(name)?;
        Some(match self.0.get(name)?.1 {
            SqlType::Integer | SqlType::Number { .. } => OptionValue::Number(text),
            SqlType::Boolean => OptionValue::Word(text.to_uppercase()),
            _ => OptionValue::Text(text),
        })
    }

    fn text(&self, name: &str) -> Option<String> {
        let (value, _) = self.0.get(name).filter(|(value, _)| value.is_valid(0))?;
        array_value_to_string(value, 0).ok()
    }

    pub fn show(&self) -> Outcome {
        Listing::of(&self.0.iter().collect::<Vec<_>>())
            .text("name", |(name, _)| name)
            .optional_text("value", |(name, _)| self.text(name))
            .text("type", |(_, (_, sql_type))| crate::state::type_name(*sql_type))
            .finish()
    }
}
