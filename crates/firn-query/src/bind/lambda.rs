//! FILTER, TRANSFORM and REDUCE, whose last argument is a lambda.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Volatility};
use firn_syntax::sql_type;
use firn_syntax::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use firn_types::{Code, Error, Result, Schema, SqlType};

use super::scope::{Field, Output, Variable};
use super::{Binder, Scope};
use crate::error::{Explained, carried};
use crate::formula::formula_over;

use crate::functions::lambda::{self, Walk};
use crate::typing::Typed;
use crate::unnest::is_subquery;

impl Binder<'_> {
    pub(super) fn lambda_call(&self, name: &str, arguments: &[FunctionArg], scope: &Scope<'_>) -> Result<Typed> {
        let (walk, form) = match name {
            "FILTER" => (Walk::Filter, "array, x -> condition"),
            "TRANSFORM" => (Walk::Transform, "array, x -> value"),
            _ => (Walk::Reduce, "array, start, (sum, x) -> value"),
        };
        let misused = || Error::compilation(Code::SYNTAX, format!("invalid arguments: the form is {name}({form})"));
        let plain = |argument: &'_ FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr.clone()),
            _ => Err(misused()),
        };
        let exprs = arguments.iter().map(plain).collect::<Result<Vec<_>>>()?;
        let count = 1 + usize::from(walk == Walk::Reduce);
        let (function, given) = match exprs.split_last() {
            Some((ast::Expr::Lambda(function), given)) if given.len() == count && function.params.len() == count => {
                (function, given)
            }
            _ => return Err(misused()),
        };
        let bind = |(expr, to)| self.caster.cast(self.expression(expr, scope)?, to);
        let mut values = given.iter().zip([SqlType::Array, SqlType::Variant]).map(bind).collect::<Result<Vec<_>>>()?;

        // The element is the last parameter, and takes the place of the first argument.
        let fields: Vec<Field> =
            values.iter().map(|_| self.field("parameter", &Typed::null(Some(SqlType::Variant)))).collect();
        let mut variables = Vec::new();
        for (parameter, field) in function.params.iter().zip(fields.iter().rev()) {
            let to = parameter
                .data_type
                .as_ref()
                .map_or(Ok(SqlType::Variant), |own| sql_type(own, self.context.conventions.timestamps))?;
            let (name, value) = (parameter.name.value.clone(), self.caster.cast(field.value(), to)?);
            variables.push(Variable { name, value, sources: vec![field.clone()] });
        }
        // An alias or an outer parameter is worked out once for the row, outside the lambda.
        let mut passed: Vec<(Field, Typed)> = Vec::new();
        let mut pass = |value: &Typed| {
            let field = self.field("passed", value);
            let own = if value.constant().is_some() { value.clone() } else { field.value() };
            passed.push((field.clone(), value.clone()));
            (own, field)
        };
        let outputs: Vec<Output> =
            scope.outputs.iter().map(|own| Output { value: pass(&own.value).0, ..own.clone() }).collect();
        for own in scope.variables {
            let (value, field) = pass(&own.value);
            variables.push(Variable { name: own.name.clone(), value, sources: vec![field] });
        }
        let body = self
            .expression(&function.body, &Scope { variables: &variables, outputs: &outputs, calls: None, ..*scope })?;
        let (own_type, result) =
            (body.sql_type, if walk == Walk::Filter { SqlType::Boolean } else { SqlType::Variant });

        let mut inputs: Vec<Expr> = fields.iter().map(|field| field.value().expr).collect();
        let number = |part: Expr| {
            let (Expr::Column(column) | Expr::OuterReferenceColumn(_, column)) = &part else {
                return if is_subquery(&part) {
                    Err(carried(Error::unsupported("a subquery in a lambda")))
                } else {
                    Ok(Transformed::no(part))
                };
            };
            let place = inputs.iter().position(|known| *known == part).unwrap_or(inputs.len());
            if place == inputs.len() {
                let known = passed.iter().find(|(field, _)| field.column == *column).map(|(_, value)| value.clone());
                let value = known.or_else(|| Some(Typed { expr: part.clone(), ..scope.field_of(column)?.value() }));
                values.push(value.ok_or_else(|| carried(Error::internal("a lambda uses an unknown column")))?);
                inputs.push(part);
            }
            Ok(Transformed::yes(Expr::Column(Column::new_unqualified(place.to_string()))))
        };
        let body = self.caster.cast(body, result)?.expr.transform_up(number).explained()?.data;
        let volatility = if body.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        let schema = Schema::of(values.iter().map(|value| (String::new(), value.sql_type.unwrap_or(SqlType::Boolean))));
        let call = lambda::call(&self.caster, (walk, volatility), values, formula_over(body, &schema)?);
        own_type.filter(|_| walk == Walk::Reduce).into_iter().try_fold(call, |call, to| self.caster.cast(call, to))
    }
}
