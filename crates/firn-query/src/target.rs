//! The table that a statement writes, and how values get its columns' types.

use std::sync::Arc;

use firn_load::Counter;
use firn_syntax::sqlparser::ast;
use firn_syntax::{Identifier, byte_span, quote_identifier};
use firn_types::{Column, Error, Result, Schema};

use crate::bind::{Binder, Output, Scope};
use crate::error::invalid_identifier;
use crate::insert::{assign, default, default_inputs};
use crate::numbering::next_value;
use crate::typing::Typed;

pub(crate) struct Target<'a> {
    pub table: String,
    pub schema: &'a Schema,
    /// One for each column, which is filled for those with AUTOINCREMENT.
    pub counters: &'a [Option<Arc<dyn Counter>>],
}

impl Target<'_> {
    /// With no names, all columns.
    pub fn listed(&self, names: &[Identifier]) -> Result<Vec<&Column>> {
        let find = |name: &Identifier| {
            let column = self.schema.position(&name.name).map(|index| &self.schema.columns[index]);
            column.ok_or_else(|| invalid_identifier(quote_identifier(&name.name)).at(name.span))
        };
        if names.is_empty() { Ok(self.schema.columns.iter().collect()) } else { names.iter().map(find).collect() }
    }

    pub fn counter(&self, column: &Column) -> Option<&Arc<dyn Counter>> {
        self.counters[self.schema.position(&column.name)?].as_ref()
    }

    /// What a row gets that has no value for `column`. `row` has the values before it, where they are known.
    pub fn default(&self, binder: &Binder<'_>, column: &Column, row: &[Output]) -> Result<Typed> {
        // A volatile value would be drawn again.
        let is_known = |name: &String| row.iter().any(|own| own.name == *name && !own.value.expr.is_volatile());
        if let Some(input) = default_inputs(column, self.schema).iter().find(|name| !is_known(name)) {
            return Err(Error::unsupported(format!("here, the default of {}, which uses {input}", column.name))
                .with_hint("Give its value, or leave the column out of an INSERT."));
        }
        self.counter(column).map_or_else(|| default(binder, column, row), |counter| Ok(next_value(counter.clone())))
    }

    /// An expression, or the word DEFAULT.
    pub fn value(&self, binder: &Binder<'_>, expr: &ast::Expr, column: &Column, scope: &Scope<'_>) -> Result<Typed> {
        match expr {
            ast::Expr::Identifier(word) if word.value == "DEFAULT" && word.quote_style.is_none() => {
                Ok(self.default(binder, column, &[])?.at(byte_span(word.span)))
            }
            _ => binder.expression(expr, scope),
        }
    }

    pub fn assign(&self, binder: &Binder<'_>, value: Typed, column: &Column) -> Result<Typed> {
        assign(binder, value, column, &self.failure(column))
    }

    /// The start of the message for a value that `column` cannot take.
    pub fn failure(&self, column: &Column) -> String {
        failure(&self.table, column)
    }
}

pub(crate) fn failure(table: &str, column: &Column) -> String {
    format!("DML operation to table {table} failed on column {} with error: ", quote_identifier(&column.name))
}
