//! Columns that differ among files which are written alike: the values of their folders, and what a table's log says.

use std::collections::BTreeMap;

use firn_formats::Origin;
use firn_types::convert::excerpt;
use firn_types::variant::{Cast, Cell, Node, cast_node};
use firn_types::{Code, Column, Error, Result, Schema, SqlType, Timestamp, Value};

use super::{GroupPlan, Hints, TableFiles};
use crate::{ColumnSource, StagedFile};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Override {
    /// The name that the file has for it.
    Member(String),
    /// A partition value in a table's log.
    Logged(Option<String>),
    Folder(Option<String>),
}

/// By the column's place. Files of a group with the same overrides share a layout.
pub(super) type Overrides = BTreeMap<usize, Override>;

pub(super) fn of_file(
    file: &StagedFile,
    group: &GroupPlan,
    schema: &Schema,
    tables: &TableFiles,
    hints: &Hints,
) -> Result<Overrides> {
    let (folders, mut overrides) = (tables.folder_values(file), Overrides::new());
    let mut in_table = tables.get(file).map(|own| own.sources(file)).transpose()?.unwrap_or_default();
    if folders.is_empty() && in_table.is_empty() {
        return Ok(overrides);
    }
    for (place, (column, reading)) in schema.columns.iter().zip(&group.readings).enumerate() {
        let own = match reading.as_ref().map(|reading| &reading.origin) {
            Some(Origin::Name { name, .. }) => in_table.remove(&name.to_uppercase()),
            Some(_) => None,
            None => folders
                .iter()
                .find(|folder| folder.is_for(&column.name))
                .map(|folder| Override::Folder(folder.value.clone().filter(|text| !hints.nulls.contains(text)))),
        };
        if let Some(own) = own {
            overrides.insert(place, own);
        }
    }
    Ok(overrides)
}

impl Override {
    pub fn source(&self, column: &Column, file: &StagedFile) -> Result<ColumnSource> {
        let (text, origin) = match self {
            Override::Member(name) => {
                return Ok(ColumnSource::Record(Origin::Name { name: name.clone(), ignores_case: false }));
            }
            Override::Logged(text) => (text, "table"),
            Override::Folder(text) => (text, "folder"),
        };
        let unfit = |what: String| {
            let message = format!("The {origin} of '{}' gives {} {what}.", file.name, column.name);
            Error::data(Code::INVALID_VALUE, message)
        };
        let is_text = matches!(column.sql_type, SqlType::Varchar { .. });
        let Some(text) = text.as_ref().filter(|text| is_text || !text.is_empty()) else {
            return if column.nullable {
                Ok(ColumnSource::Constant(None))
            } else {
                Err(unfit("NULL, but it is NOT NULL".to_owned()))
            };
        };
        let value = constant(text, column.sql_type).ok_or_else(|| {
            unfit(format!("the value '{}', which does not fit {}", excerpt(text.as_bytes()), column.sql_type))
                .with_hint(
                    "If it stands for NULL, use --null. Otherwise load into a new table, with --type for that column.",
                )
        })?;
        Ok(ColumnSource::Constant(Some(value)))
    }
}

/// `None` also where a cast would round `text`, cut it, or take a number for a moment.
fn constant(text: &str, sql_type: SqlType) -> Option<Value> {
    let decimals = text.split_once('.').map_or(0, |(_, digits)| digits.trim_end_matches('0').len());
    let date = || text.get(.."2000-01-31".len())?.parse::<chrono::NaiveDate>().ok();
    let is_exact = match sql_type {
        SqlType::Integer | SqlType::Number { .. } if text.contains(['e', 'E']) => false,
        SqlType::Integer => decimals == 0,
        SqlType::Number { scale, .. } => decimals <= scale.into(),
        SqlType::Date => date().is_some_and(|date| date.to_string() == text),
        SqlType::Timestamp { .. } => date().is_some(),
        _ => true,
    };
    let mut cast = Cast::default();
    let cell = cast_node(Node::Text(text.as_bytes()), sql_type, &mut cast).ok().filter(|_| is_exact)?;
    Some(match (cell, sql_type) {
        (Cell::Null, _) => return None,
        (Cell::Bytes(_), SqlType::Varchar { .. }) => Value::Text(text.to_owned()),
        (Cell::Bytes(bytes), _) => Value::Binary(bytes.to_vec()),
        (Cell::Wide(packed), _) if sql_type.is_time() => Value::Precise(Timestamp::unpack(packed)),
        (Cell::Wide(digits), _) => Value::Number(digits),
        (Cell::Narrow(digits), SqlType::Number { .. }) => Value::Number(digits.into()),
        (Cell::Narrow(bit), SqlType::Boolean) => Value::Boolean(bit != 0),
        (Cell::Narrow(bits), SqlType::Float) => Value::Float(f64::from_bits(bits.cast_unsigned())),
        (Cell::Narrow(days), SqlType::Date) => Value::Date(days.try_into().ok()?),

        (Cell::Narrow(number), _) => Value::Integer(number),
    })
}
