//! One value of an expression, as a procedure needs many times a second.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use firn_syntax::sqlparser::ast;
use firn_types::{Error, Result, SqlType};

use crate::Context;
use crate::bind::{Binder, Scope, single_row};
use crate::error::Explained;
use crate::execute::{self, on_deep_stack};
use crate::optimize::simplified;
use crate::plan::Plan;
use crate::typing::{TEXT, Typed};

pub struct BoundValue {
    value: Value,
    sql_type: SqlType,
}

enum Value {
    Known(ScalarValue),
    Planned(Box<Plan>),
}

/// It is cast to `sql_type`, if there is one.
pub fn bind_value(context: &Context<'_>, expr: &ast::Expr, sql_type: Option<SqlType>) -> Result<BoundValue> {
    on_deep_stack(|| {
        let binder = Binder::new(context, None);
        binder.note_positions(expr);
        let bound = binder.expression(expr, &Scope::default())?;
        let sql_type = sql_type.or(bound.sql_type).unwrap_or(TEXT);
        Ok(BoundValue { value: Value::of(&binder, binder.caster.cast(bound, sql_type)?)?, sql_type })
    })
}

impl BoundValue {
    /// An array of one value.
    pub fn run(&self, context: &Context<'_>) -> Result<(ArrayRef, SqlType)> {
        Ok((self.value.get(context)?.to_array().explained()?, self.sql_type))
    }
}

/// For the few values that binding itself needs, such as the arguments of a table function.
pub(crate) fn evaluate(binder: &Binder<'_>, value: Typed) -> Result<ScalarValue> {
    Value::of(binder, value)?.get(binder.context)
}

impl Value {
    /// Folding spares the plan and its threads. An expression that fails is left to them, since they word its error.
    fn of(binder: &Binder<'_>, value: Typed) -> Result<Value> {
        let is_its_type = |known: &ScalarValue| value.sql_type.is_none_or(|own| own.arrow_type() == known.data_type());
        Ok(match simplified(value.expr.clone(), Arc::new(DFSchema::empty())) {
            Ok(Expr::Literal(known, _)) if is_its_type(&known) => Value::Known(known),
            _ => Value::Planned(Box::new(binder.finish(binder.project(single_row()?, [(String::new(), value)])?)?)),
        })
    }

    fn get(&self, context: &Context<'_>) -> Result<ScalarValue> {
        let plan = match self {
            Value::Known(value) => return Ok(value.clone()),
            Value::Planned(plan) => plan,
        };
        let batch =
            execute::run(context, plan)?.next().ok_or_else(|| Error::internal("an expression with no value"))??;
        ScalarValue::try_from_array(batch.column(0), 0).explained()
    }
}
