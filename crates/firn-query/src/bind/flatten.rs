//! FLATTEN, and the table functions that split text and flatten the parts.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use firn_syntax::sqlparser::ast::{FunctionArg, FunctionArgExpr};
use firn_types::{Code, Error, Result, SqlType};

use super::from::check_aliases;
use super::lateral::LateralCall;
use super::{Binder, Field, Relation, Scope, build, extend, span_of};
use crate::error::Explained;
use crate::flatten::{COLUMNS, Flatten, Options};
use crate::functions::variant::{PARSE_HINT, get, path};
use crate::functions::{self, needs_constant};
use crate::typing::{TEXT, Typed, arithmetic, invalid_arguments, literal};

const PARAMETERS: [&str; 5] = ["INPUT", "PATH", "OUTER", "RECURSIVE", "MODE"];

impl Binder<'_> {
    /// With `keeps_rows`, a row that has no elements stays.
    pub(super) fn flatten(
        &self,
        left: Relation,
        call: LateralCall<'_>,
        keeps_rows: bool,
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        let (scope, splitter) = (
            outer.inner(&left.fields),
            match call.name.to_string().as_str() {
                "SPLIT_TO_TABLE" => Some("SPLIT"),
                "STRTOK_SPLIT_TO_TABLE" => Some("STRTOK_TO_ARRAY"),
                _ => None,
            },
        );
        let bound = splitter
            .map_or_else(|| self.flatten_arguments(call, &scope), |splitter| self.parts(splitter, call, &scope));
        let (input, mut options) = bound.map_err(|error| error.at(span_of(call.name)))?;
        options.outer |= keeps_rows;
        let rows = self.flattened(left.plan, input, options)?;
        let rows = if splitter.is_some() { self.as_parts(rows, &left.fields)? } else { rows };
        let Relation { plan, fields: mut added } = rows.named(call.alias, &[])?;
        check_aliases(&left.fields, &added)?;
        if !left.fields.is_empty() {
            // `$1` goes on meaning the column of the table or stage.
            added.iter_mut().for_each(|field| field.position = None);
        }
        Ok(Relation { plan, fields: [left.fields, added].concat() })
    }

    /// The fields are FLATTEN's own. The plan keeps its columns too.
    pub(super) fn flattened(&self, plan: LogicalPlan, input: Typed, options: Options) -> Result<Relation> {
        let source = self.field("flattened", &input).column;
        let plan = extend(plan, vec![input.expr.alias(&source.name)])?;
        let added = COLUMNS.map(|(name, sql_type)| self.field(name, &Typed::null(Some(sql_type))));
        let names = added.each_ref().map(|field| field.column.name.clone());
        Ok(Relation { plan: Flatten::new(plan, source, names, options).explained()?.into_plan(), fields: added.into() })
    }

    fn parts(&self, splitter: &str, call: LateralCall<'_>, scope: &Scope<'_>) -> Result<(Typed, Options)> {
        let argument = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expression(expr, scope),
            _ => Err(Error::unsupported(format!("the argument {argument} of {}", call.name))),
        };
        let parts =
            functions::call(&self.caster, splitter, call.arguments.iter().map(argument).collect::<Result<_>>()?)?;
        Ok((parts, Options::elements()))
    }

    /// SEQ, INDEX from 1 and VALUE as text, in the place of FLATTEN's columns.
    fn as_parts(&self, Relation { plan, fields }: Relation, left: &[Field]) -> Result<Relation> {
        let index = arithmetic::apply(&self.caster, arithmetic::Operator::Add, fields[3].value(), literal::integer(1))?;
        let values = [
            ("SEQ", fields[0].value()),
            ("INDEX", self.caster.cast(index, SqlType::Integer)?),
            ("VALUE", self.caster.cast(fields[4].value(), TEXT)?),
        ];
        let fields: Vec<Field> = values.iter().map(|(name, value)| self.field(name, value)).collect();
        let added = values.into_iter().zip(&fields).map(|((_, value), field)| value.expr.alias(&field.column.name));
        Ok(Relation {
            plan: build(plan, |plan| plan.project(left.iter().map(|field| field.value().expr).chain(added)))?,
            fields,
        })
    }

    /// The value to flatten, at the end of its PATH, and the other arguments.
    fn flatten_arguments(&self, call: LateralCall<'_>, scope: &Scope<'_>) -> Result<(Typed, Options)> {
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
