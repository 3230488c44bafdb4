//! A table's cluster keys, as functions of its rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Column as PlanColumn;
use datafusion::logical_expr::Expr;
use firn_load::Formula;
use firn_syntax::parse_expression;
use firn_table::SortKeys;
use firn_types::{Code, Column, Error, Result, Schema};

use crate::Context;
use crate::bind::{Binder, Field, Scope};
use crate::execute::on_deep_stack;
use crate::formula::formula_over;
use crate::typing::Typed;

#[derive(Debug)]
pub struct ClusterKeys(Vec<Key>);

#[derive(Debug)]
struct Key {
    formula: Arc<dyn Formula>,
    /// Of the columns that it takes.
    places: Vec<usize>,
    is_plain: bool,
}

impl ClusterKeys {
    /// `keys` are expressions, as SQL text.
    pub fn new(context: &Context<'_>, schema: &Schema, keys: &[String]) -> Result<ClusterKeys> {
        // Rows are in one order whichever session writes them.
        let context = Context { formats: Default::default(), conventions: Default::default(), ..context.clone() };
        let (binder, fields) = (Binder::for_formulas(&context, None).of_stored(), fields_by_place(schema));
        let key = |text: &String| {
            let value = binder.expression(&parse_expression(text)?, &Scope { fields: &fields, ..Scope::default() })?;
            if value.is_semi_structured() || value.expr.is_volatile() || !value.expr.any_column_refs() {
                return Err(Error::compilation(Code::INVALID_VALUE, format!("invalid cluster key [{text}]"))
                    .with_hint(
                        "A key is a function of the row alone, and not a document. Cast a path, as in v:day::date.",
                    ));
            }
            let is_plain = value.expr.try_as_col().is_some() && !value.collation().has_effect();
            formula_over(value.into_key().expr, schema).map(|(formula, places)| Key { formula, places, is_plain })
        };
        on_deep_stack(|| keys.iter().map(key).collect::<Result<_>>().map(ClusterKeys))
    }

    /// The places of the columns that each key uses.
    pub fn columns(&self) -> impl Iterator<Item = &[usize]> {
        self.0.iter().map(|key| &key.places[..])
    }
}

/// A table's columns, under the names that [`formula_over`] expects.
pub(crate) fn fields_by_place(schema: &Schema) -> Vec<Field> {
    let field = |(place, column): (usize, &Column)| {
        let named = PlanColumn::new_unqualified(place.to_string());
        Field::new(&column.name, named.clone(), &Typed::new(Expr::Column(named), column.sql_type))
    };
    schema.columns.iter().enumerate().map(field).collect()
}

impl SortKeys for ClusterKeys {
    fn inputs(&self) -> Vec<usize> {
        self.columns().flatten().copied().collect()
    }

    fn plain_columns(&self) -> Vec<Option<usize>> {
        self.0.iter().map(|key| key.is_plain.then(|| key.places[0])).collect()
    }

    fn of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let key = |Key { formula, places, .. }: &Key| {
            let values =
                formula.evaluate(places.iter().map(|place| rows.column(*place).clone()).collect(), rows.num_rows());
            // It is the table's fault and not one row's, so ON_ERROR does not apply.
            values.map_err(|error| {
                let message = format!("A cluster key of the table failed: {}", error.message());
                Error::new(firn_types::ErrorKind::Statement, error.code().clone(), message)
                    .with_hint("Use TRY_CAST in the key.")
            })
        };
        self.0.iter().map(key).collect()
    }
}
