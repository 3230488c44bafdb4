//! `LATERAL FLATTEN(...)` and `TABLE(FLATTEN(...))`, which may use the tables before them.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::JoinType;
use firn_syntax::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, JoinConstraint, TableFactor};
use firn_types::{Code, Error, Result, SqlType};

use super::from::check_aliases;
use super::{Binder, Relation, Scope, build, extend, span_of};
use crate::error::Explained;
use crate::flatten::{COLUMNS, Flatten, Options};
use crate::functions::needs_constant;
use crate::functions::variant::{PARSE_HINT, get, path};
use crate::typing::{Typed, invalid_arguments};

const PARAMETERS: [&str; 5] = ["INPUT", "PATH", "OUTER", "RECURSIVE", "MODE"];

#[derive(Clone, Copy)]
pub(super) struct FlattenCall<'a> {
    name: &'a ast::ObjectName,
    arguments: &'a [FunctionArg],
    alias: Option<&'a ast::TableAlias>,
}

impl FlattenCall<'_> {
    pub fn of(factor: &TableFactor) -> Option<FlattenCall<'_>> {
        let (expr, alias) = match factor {
            TableFactor::TableFunction { expr, alias } => (expr, alias.as_ref()),
            TableFactor::Function { name, args, alias, with_ordinality: false, .. } => match &args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(expr))] if name.to_string() == "TABLE" => {
                    (expr, alias.as_ref())
                }
                _ => return FlattenCall { name, arguments: args, alias: alias.as_ref() }.if_flatten(),
            },
            _ => return None,
        };
        let ast::Expr::Function(function @ ast::Function { args: FunctionArguments::List(list), .. }) = expr else {
            return None;
        };
        let is_plain = list.clauses.is_empty()
            && list.duplicate_treatment.is_none()
            && function.over.is_none()
            && function.filter.is_none()
            && function.within_group.is_empty();
        FlattenCall { name: &function.name, arguments: &list.args, alias }.if_flatten().filter(|_| is_plain)
    }

    fn if_flatten(self) -> Option<Self> {
        (self.name.to_string() == "FLATTEN").then_some(self)
    }
}

impl Binder<'_> {
    /// `left JOIN LATERAL FLATTEN(...)`.
    pub(super) fn join_flatten(
        &self,
        left: Relation,
        call: FlattenCall<'_>,
        (kind, constraint): (JoinType, &JoinConstraint),
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        if kind != JoinType::Inner {
            let hint = "To keep the rows that have no elements, use a comma and FLATTEN(..., OUTER => TRUE).";
            return Err(Error::unsupported("an outer join with FLATTEN").with_hint(hint));
        }
        let Relation { plan, fields } = self.flatten(left, call, outer)?;
        match constraint {
            JoinConstraint::None => Ok(Relation { plan, fields }),
            JoinConstraint::On(condition) => {
                let condition = self.condition(condition, &outer.inner(&fields))?;
                Ok(Relation { plan: build(plan, |plan| plan.filter(condition.expr))?, fields })
            }
            _ => Err(Error::unsupported("USING or NATURAL with FLATTEN")),
        }
    }

    pub(super) fn flatten(&self, left: Relation, call: FlattenCall<'_>, outer: &Scope<'_>) -> Result<Relation> {
        let bound = self.flatten_arguments(call, &outer.inner(&left.fields));
        let (input, options) = bound.map_err(|error| error.at(span_of(call.name)))?;
        let source = self.field("flattened", &input).column;
        let plan = extend(left.plan, vec![input.expr.alias(&source.name)])?;
        let added = COLUMNS.map(|(name, sql_type)| self.field(name, &Typed::null(Some(sql_type))));
        let names = added.each_ref().map(|field| field.column.name.clone());
        let plan = Flatten::new(plan, source, names, options).explained()?.into_plan();
        let Relation { plan, fields: mut added } = Relation { plan, fields: added.into() }.named(call.alias, &[])?;
        check_aliases(&left.fields, &added)?;
        if !left.fields.is_empty() {
            // `$1` goes on meaning the column of the table or stage.
            added.iter_mut().for_each(|field| field.position = None);
        }
        Ok(Relation { plan, fields: [left.fields, added].concat() })
    }

    /// The value to flatten, at the end of its PATH, and the other arguments.
    fn flatten_arguments(&self, call: FlattenCall<'_>, scope: &Scope<'_>) -> Result<(Typed, Options)> {
        let mut values: [Option<Typed>; 5] = Default::default();
        for (position, argument) in call.arguments.iter().enumerate() {
            let (place, expr) = match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
                    (PARAMETERS.iter().position(|known| *known == name.value), expr)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => (Some(position), expr),
                _ => return Err(misused(&format!("invalid argument [{argument}]"))),
            };
            let value = place.and_then(|place| values.get_mut(place)).filter(|value| value.is_none());
            *value.ok_or_else(|| misused(&format!("invalid argument [{argument}]")))? =
                Some(self.expression(expr, scope)?);
        }
        let [input, path, outer, recursive, mode] = values;
        let input = input.ok_or_else(|| misused("missing required argument [INPUT]"))?;
        if !input.sql_type.is_none_or(SqlType::is_semi_structured) {
            return Err(invalid_arguments("FLATTEN", [&input]).with_hint(PARSE_HINT));
        }

        let path = path.map_or(Ok(Vec::new()), |path| {
            path::parse(path.constant_text().ok_or_else(|| needs_constant("FLATTEN", &path, "string"))?)
        })?;
        let flag = |value: Option<Typed>| {
            let Some(value) = value else { return Ok(false) };
            match self.caster.cast(value.clone(), SqlType::Boolean)?.constant() {
                Some(ScalarValue::Boolean(Some(flag))) => Ok(*flag),
                _ => Err(needs_constant("FLATTEN", &value, "TRUE or FALSE")),
            }
        };
        let (opens_objects, opens_arrays) = mode.map_or(Ok((true, true)), |mode| {
            match mode.constant_text().unwrap_or_default().to_uppercase().as_str() {
                "OBJECT" => Ok((true, false)),
                "ARRAY" => Ok((false, true)),
                "BOTH" => Ok((true, true)),
                _ => Err(needs_constant("FLATTEN", &mode, "'OBJECT', 'ARRAY' or 'BOTH'")),
            }
        })?;
        let (outer, recursive) = (flag(outer)?, flag(recursive)?);
        let options = Options { path: path::text(&path), outer, recursive, opens_objects, opens_arrays };
        Ok((get::follow(&self.caster, self.caster.cast(input, SqlType::Variant)?, path), options))
    }
}

fn misused(fault: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("{fault} for function [FLATTEN]"))
        .with_hint("FLATTEN takes INPUT, PATH, OUTER, RECURSIVE and MODE, each at most once.")
}
