//! Chooses a table's partitions by a condition on their values.

use arrow::array::{Array, ArrayRef, AsArray};
use firn_syntax::sqlparser::ast;
use firn_table::Table;
use firn_types::companion::{self, Rests};
use firn_types::{Code, DataFile, Error, Result, SqlType};

use crate::Context;
use crate::bind::{Binder, Scope};
use crate::clustering::fields_by_place;
use crate::execute::on_deep_stack;
use crate::formula::formula_over;
use crate::scan::array_of;

pub fn files_of_partitions(context: &Context<'_>, table: &Table, condition: &ast::Expr) -> Result<Vec<DataFile>> {
    let (schema, binder, partition_by) =
        (table.schema(), Binder::for_formulas(context, None), table.design().partition_by);
    let (formula, places) = on_deep_stack(|| {
        let value = binder.expression(condition, &Scope { fields: &fields_by_place(schema), ..Scope::default() })?;
        formula_over(binder.caster.cast(value, SqlType::Boolean)?.expr, schema)
    })?;
    let files = table.data_files()?;
    let values = |place: &usize| {
        let column = &schema.columns[*place];
        if !partition_by.contains(&column.name) {
            let message = format!("the condition chooses partitions, and {} is not a partition column", column.name);
            return Err(Error::compilation(Code::INVALID_VALUE, message));
        }
        let values = files.iter().map(|file| file.columns.iter().find(|stats| stats.id == column.id)?.lower.as_ref());
        let whole = |stored: ArrayRef| {
            if column.sql_type.is_time() { companion::join(&stored, Rests::All(0)).ok() } else { Some(stored) }
        };
        array_of(column, values).and_then(whole).ok_or_else(|| Error::internal("partition values of the wrong type"))
    };
    let holds = formula.evaluate(places.iter().map(values).collect::<Result<_>>()?, files.len())?;
    let chosen = files.into_iter().enumerate().filter(|(at, _)| holds.is_valid(*at) && holds.as_boolean().value(*at));
    Ok(chosen.map(|(_, file)| file).collect())
}
