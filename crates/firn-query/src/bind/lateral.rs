//! The tables of a FROM clause that may use the columns of those before them.

use datafusion::logical_expr::{JoinType, lit};
use firn_syntax::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, JoinConstraint, TableFactor};
use firn_types::{Error, Result};

use super::from::check_aliases;
use super::user_function::Overloads;
use super::{Binder, Relation, Scope, build, span_of};
use crate::error::{Explained, refuse};
use crate::unnest;

/// `TABLE(f(...))`, `LATERAL f(...)` or `LATERAL TABLE(f(...))`.
#[derive(Clone, Copy)]
pub(super) struct LateralCall<'a> {
    pub name: &'a ast::ObjectName,
    pub arguments: &'a [FunctionArg],
    pub over: Option<&'a ast::WindowType>,
    pub alias: Option<&'a ast::TableAlias>,
}

pub(super) enum Lateral<'a> {
    /// FLATTEN, or a function that splits text.
    Flatten(LateralCall<'a>),
    Function(LateralCall<'a>, Overloads),
    Subquery(&'a ast::Query, Option<&'a ast::TableAlias>),
}

impl LateralCall<'_> {
    fn of(factor: &TableFactor) -> Option<LateralCall<'_>> {
        let (expr, alias) = match factor {
            TableFactor::TableFunction { expr, alias } => (expr, alias.as_ref()),
            TableFactor::Function { name, args, alias, with_ordinality: false, .. } => match &args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(expr))] if name.to_string() == "TABLE" => {
                    (expr, alias.as_ref())
                }
                _ => return Some(LateralCall { name, arguments: args, over: None, alias: alias.as_ref() }),
            },
            _ => return None,
        };
        let ast::Expr::Function(function @ ast::Function { args: FunctionArguments::List(list), .. }) = expr else {
            return None;
        };
        let is_plain = list.clauses.is_empty()
            && list.duplicate_treatment.is_none()
            && function.filter.is_none()
            && function.within_group.is_empty();
        is_plain.then_some(LateralCall {
            name: &function.name,
            arguments: &list.args,
            over: function.over.as_ref(),
            alias,
        })
    }
}

impl Binder<'_> {
    pub(super) fn lateral<'f>(&self, factor: &'f TableFactor) -> Result<Option<Lateral<'f>>> {
        if let TableFactor::Derived { lateral: true, subquery, alias, sample: None } = factor {
            return Ok(Some(Lateral::Subquery(subquery, alias.as_ref())));
        }
        let Some(call) = LateralCall::of(factor) else { return Ok(None) };
        Ok(match call.name.to_string().as_str() {
            "FLATTEN" | "SPLIT_TO_TABLE" | "STRTOK_SPLIT_TO_TABLE" if call.over.is_none() => {
                Some(Lateral::Flatten(call))
            }
            _ => self.overloads(call.name)?.map(|overloads| Lateral::Function(call, overloads)),
        })
    }

    pub(super) fn join_lateral(
        &self,
        left: Relation,
        right: Lateral<'_>,
        (kind, constraint): (JoinType, &JoinConstraint),
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        let condition = |fields: &[super::Field]| match constraint {
            JoinConstraint::None => Ok(lit(true)),
            JoinConstraint::On(condition) => Ok(self.condition(condition, &outer.inner(fields))?.expr),
            _ => Err(Error::unsupported("USING or NATURAL with LATERAL or a table function")),
        };
        if !matches!(kind, JoinType::Inner | JoinType::Left) {
            return Err(Error::unsupported("a right or full join with LATERAL or a table function"));
        }
        let filtered = |Relation { plan, fields }| match condition(&fields)? {
            condition if condition == lit(true) => Ok(Relation { plan, fields }),
            _ if kind == JoinType::Left => Err(Error::unsupported("a condition in an outer join with FLATTEN")),
            condition => Ok(Relation { plan: build(plan, |plan| plan.filter(condition))?, fields }),
        };
        let scope = outer.inner(&left.fields);
        let right = match right {
            Lateral::Flatten(call) => return filtered(self.flatten(left, call, kind == JoinType::Left, outer)?),
            Lateral::Subquery(query, alias) => self.subquery(query, &scope)?.named(alias, &[])?,
            Lateral::Function(call, overloads) => {
                let placed = |error: Error| error.at(span_of(call.name));
                if let Some(script) = self.table_script(&overloads, call.arguments, &scope).map_err(placed)? {
                    refuse(&[(kind == JoinType::Left, "an outer join with a table function in JavaScript")])?;
                    return filtered(self.script_table(left.clone(), call, script, &scope).map_err(placed)?);
                }
                refuse(&[(call.over.is_some(), "OVER with a table function in SQL")])?;
                self.user_table(&overloads, call.arguments, &scope.inner(&[]))
                    .map_err(placed)?
                    .named(call.alias, &[])?
            }
        };
        check_aliases(&left.fields, &right.fields)?;
        let fields = [left.fields, right.fields].concat();
        let plan = unnest::lateral([left.plan, right.plan], kind, condition(&fields)?, &self.names).explained()?;
        Ok(Relation { plan, fields })
    }
}
