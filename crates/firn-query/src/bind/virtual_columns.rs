//! Columns that are worked out from a table's stored ones.

use firn_syntax::parse_expression;
use firn_table::{VirtualColumn, all_columns};
use firn_types::{Column, Error, Result, Schema};

use super::{Binder, Field, Output, Relation, Scope, single_row};
use crate::Context;
use crate::execute::on_deep_stack;
use crate::insert::{assign, refuse_subqueries};
use crate::typing::Typed;

impl Binder<'_> {
    /// Puts them in their places among `rows`, which start with the `stored` columns. Any others stay last.
    pub(super) fn with_virtual(&self, rows: Relation, stored: &[Column], own: &[VirtualColumn]) -> Result<Relation> {
        if own.is_empty() {
            return Ok(rows);
        }
        let (fields, others) = rows.fields.split_at(stored.len());
        let (mut stored_values, mut outputs) = (fields.iter().map(Field::value), Vec::new());
        for (column, expression) in all_columns(stored, own) {
            let value = match expression {
                None => stored_values.next().ok_or_else(|| Error::internal("a column with no field"))?,
                Some(text) => {
                    self.note_text(text);
                    let scope = Scope { fields, outputs: &outputs, ..Scope::default() };
                    let failure = format!("The virtual column {} failed with error: ", column.name);
                    assign(self, self.expression(&parse_expression(text)?, &scope)?, column, &failure)?
                }
            };
            outputs.push(Output { name: column.name.clone(), value: Typed { span: None, ..value } });
        }
        let others = others.iter().map(|field| (field.name.clone(), field.value()));
        self.project(rows.plan.clone(), outputs.into_iter().map(|own| (own.name, own.value)).chain(others))
    }

    /// One row of NULLs, against which a table's expressions are checked.
    pub fn blank_row(&self, columns: &[Column]) -> Result<Relation> {
        self.project(single_row()?, columns.iter().map(|own| (own.name.clone(), Typed::null(Some(own.sql_type)))))
    }
}

/// Fails unless each follows from its row alone.
pub fn check_virtual_columns(context: &Context<'_>, stored: &Schema, all: &[VirtualColumn]) -> Result<()> {
    all.iter().try_for_each(|own| refuse_subqueries(&parse_expression(&own.expression)?, "a virtual column"))?;
    let binder = Binder::new(context, None).of_stored();
    let bind = || binder.with_virtual(binder.blank_row(&stored.columns)?, &stored.columns, all);
    let (rows, followed) = on_deep_stack(|| binder.follow(bind))?;
    let draws = rows.plan.expressions().iter().any(|expr| expr.is_volatile()).then(|| "NEXTVAL".to_owned());
    followed.varying.or(draws).map_or(Ok(()), |name| Err(Error::unsupported(format!("{name} in a virtual column"))))
}
