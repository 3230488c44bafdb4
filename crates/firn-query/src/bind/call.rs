//! Function calls. Those of aggregates and window functions are set aside for the SELECT to calculate.

use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition};
use firn_syntax::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
};
use firn_syntax::{byte_span, end_of_frame};
use firn_types::{Code, Error, Result, SqlType};

use super::scope::{Output, misplaced};
use super::window::{for_null_keys, turn_around};
use super::{Binder, Scope, span_of};
use crate::error::refuse;
use crate::functions::variant::array_agg;
use crate::functions::{self, Kind, aggregate, calendar, conditional, summaries, window};
use crate::typing::{Typed, cover, literal};

impl Binder<'_> {
    pub(super) fn call(&self, function: &ast::Function, scope: &Scope<'_>) -> Result<Typed> {
        let span = span_of(&function.name);
        Ok(self.unplaced_call(function, scope).map_err(|error| error.at(span))?.at(span))
    }

    fn unplaced_call(&self, function: &ast::Function, scope: &Scope<'_>) -> Result<Typed> {
        let (written, overloads) =
            (super::from::name_parts(&function.name)?.join("."), self.overloads(&function.name)?);
        // A quoted name finds a built-in function in any case, as in Snowflake.
        let written = if overloads.is_some() { written } else { written.to_ascii_uppercase() };
        let (name, kind) = match &overloads {
            Some(_) => (written.as_str(), Kind::Scalar),
            None => functions::find(&written)
                .map(|found| (if written == "ARRAYAGG" { "ARRAY_AGG" } else { &written }, found.kind))?,
        };
        if overloads.is_none() && functions::find(&written)?.volatility != functions::Volatility::Immutable {
            self.note_varying(name);
        }
        let (is_aggregate, is_window) = (kind == Kind::Aggregate, kind == Kind::Window);
        let list = if let FunctionArguments::List(list) = &function.args { Some(list) } else { None };
        let (gathers, ranks) =
            (matches!(name, "ARRAY_AGG" | "LISTAGG"), matches!(name, "PERCENTILE_CONT" | "PERCENTILE_DISC"));
        let (null_treatment, has_clauses) = match list.map_or(&[][..], |list| &list.clauses) {
            [FunctionArgumentClause::IgnoreOrRespectNulls(inside)] => (Some(*inside), false),
            clauses => (function.null_treatment, !clauses.is_empty()),
        };
        let distinct = list.is_some_and(|list| list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        refuse(&[
            (
                function.parameters != FunctionArguments::None || function.uses_odbc_syntax,
                &format!("this form of {name}"),
            ),
            (has_clauses, &format!("a clause inside {name}(...)")),
            (function.filter.is_some(), "FILTER"),
            (!function.within_group.is_empty() && !gathers && !ranks, &format!("WITHIN GROUP with {name}")),
            (distinct && !is_aggregate, &format!("{name}(DISTINCT ...)")),
            (
                null_treatment.is_some() && !["LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"].contains(&name),
                &format!("IGNORE or RESPECT NULLS with {name}"),
            ),
            (
                function.over.is_some() && (!is_aggregate && !is_window || name.starts_with("GROUPING")),
                &format!("{name}(...) OVER"),
            ),
        ])?;
        let written_arguments = list.map_or(&[][..], |list| &list.args);
        if let Some(overloads) = overloads {
            refuse(&[(list.is_none(), &format!("this form of {name}"))])?;
            return self.user_call(overloads, written_arguments, scope);
        }
        if kind == Kind::Lambda {
            return self.lambda_call(name, written_arguments, scope);
        }
        if name == "SEARCH" {
            return self.search(written_arguments, scope);
        }
        if kind == Kind::Session {
            return self.session_call(name, self.arguments(name, &function.args, scope)?);
        }
        if !is_aggregate && !is_window {
            return functions::call(&self.caster, name, self.arguments(name, &function.args, scope)?);
        }

        let mut implied = Vec::new();
        let mut arguments = match (list.zip(written_arguments.split_last()), &function.over) {
            (Some((list, (last, rest))), _) if let (Some(end), "NTH_VALUE") = (end_of_frame(last), name) => {
                implied.extend((end == "FROM LAST").then(|| literal::text(end)));
                let rest = ast::FunctionArgumentList { args: rest.to_vec(), ..list.clone() };
                self.arguments(name, &FunctionArguments::List(rest), scope)?
            }
            (_, Some(ast::WindowType::WindowSpec(spec))) if name == "INTERPOLATE_LINEAR" => {
                implied = spec.order_by.iter().map(|key| self.expression(&key.expr, scope)).collect::<Result<_>>()?;
                self.arguments(name, &function.args, scope)?
            }
            _ => self.arguments(name, &function.args, scope)?,
        };
        if distinct {
            let keys = arguments.into_iter().map(|value| aggregate::distinct_argument(&self.caster, name, value));
            arguments = keys.collect::<Result<_>>()?;
        }
        let order = function.within_group.iter().map(|key| self.sort_key(self.expression(&key.expr, scope)?, key));
        let order = order.collect::<Result<Vec<_>>>()?;
        let span = cover(arguments.iter().map(|argument| argument.span).chain([span_of(&function.name)]));
        let aggregate = |arguments, calculate: &aggregate::Calculate<'_>| match name {
            _ if ranks => {
                let [key] = &order[..] else {
                    return Err(Error::compilation(
                        Code::SYNTAX,
                        format!("{name} needs WITHIN GROUP (ORDER BY number)"),
                    ));
                };
                summaries::ordered_percentile(
                    &self.caster,
                    name,
                    arguments,
                    (key.value.clone(), !key.is_ascending),
                    calculate,
                )
            }
            "ARRAY_AGG" | "LISTAGG" => {
                let order: Vec<_> = order.iter().map(|key| key.sort(key.value.expr.clone())).collect();
                let gather = |values| array_agg::call(values, &order, distinct, calculate);
                if name == "LISTAGG" { aggregate::list(&self.caster, arguments, gather) } else { gather(arguments) }
            }
            _ => aggregate::call(&self.caster, name, arguments, calculate),
        };
        // These drop repeats themselves, once their values are in order.
        let distinct = distinct && !gathers;
        let Some(over) = &function.over else {
            if is_window {
                return Err(Error::compilation(
                    Code::SYNTAX,
                    format!("Missing window specification for function [{name}]."),
                ));
            }
            let mut inputs = arguments.iter().chain(order.iter().map(|key| &key.value));
            inputs.try_for_each(|input| scope.check_calls(input, "an aggregate", false))?;
            return aggregate(arguments, &|function, arguments, sql_type| {
                let call = AggregateFunction::new_udf(function, arguments, distinct, None, Vec::new(), None);
                self.set_aside(name, Typed { expr: Expr::AggregateFunction(call), sql_type, span }, scope)
            });
        };
        let mut template = self.window(name, over, is_aggregate, scope)?;
        let is_turned = is_aggregate && !gathers && turn_around(&mut template);
        let is_ordered = matches!(over, ast::WindowType::WindowSpec(spec) if !spec.order_by.is_empty());
        let set_aside = |definition: WindowFunctionDefinition, arguments: Vec<Expr>, sql_type| {
            let mut call = WindowFunction { fun: definition, ..template.clone() };
            call.params.args = arguments;
            call.params.distinct = distinct;
            call.params.null_treatment = null_treatment
                .map(NullTreatment::from)
                .or(window::fills_gaps(name).then_some(NullTreatment::IgnoreNulls));
            let column =
                |call: WindowFunction| self.set_aside(name, Typed { expr: call.into(), sql_type, span }, scope);
            match for_null_keys(&call) {
                Some((is_null, own)) => Ok(conditional::case(vec![(is_null, column(own)?.expr)], column(call)?)),
                None => column(call),
            }
        };
        if is_window {
            return window::call(&self.caster, name, [arguments, implied], &set_aside);
        }
        let first = arguments.first().cloned();
        let result = aggregate(arguments, &|function, arguments, sql_type| {
            refuse(&[(is_ordered && window::needs_partition(&function), &format!("{name}(...) OVER with ORDER BY"))])?;
            let is_safe =
                !is_ordered || gathers || (window::retracts_exactly(&function, sql_type) && !distinct && !is_turned);
            set_aside(
                if is_safe { function } else { window::without_retraction(&function) }.into(),
                arguments,
                sql_type,
            )
        })?;
        match first.filter(|_| name == "AVG") {
            Some(value) => aggregate::window_average(&self.caster, value, result),
            None => Ok(result),
        }
    }

    pub(super) fn arguments(&self, name: &str, arguments: &FunctionArguments, scope: &Scope<'_>) -> Result<Vec<Typed>> {
        let list = match arguments {
            FunctionArguments::None => return Ok(Vec::new()),
            FunctionArguments::Subquery(query) => return Ok(vec![self.scalar_subquery(query, scope)?]),
            FunctionArguments::List(list) => list,
        };
        if let ([only], true) = (&list.args[..], name.starts_with("OBJECT_CONSTRUCT"))
            && let Some(columns) = self.wildcard_columns(only, scope)?
        {
            return Ok(columns.into_iter().flat_map(|column| [literal::text(&column.name), column.value]).collect());
        }
        if let ([only], "HASH" | "HASH_AGG" | "ARRAY_CONSTRUCT" | "HLL" | "HLL_ACCUMULATE" | "APPROX_COUNT_DISTINCT") =
            (&list.args[..], name)
            && let Some(columns) = self.wildcard_columns(only, scope)?
        {
            return Ok(columns.into_iter().map(|column| column.value).collect());
        }
        if let ([count, all], "MINHASH") = (&list.args[..], name)
            && let (FunctionArg::Unnamed(FunctionArgExpr::Expr(count)), Some(columns)) =
                (count, self.wildcard_columns(all, scope)?)
        {
            return Ok([self.expression(count, scope)?]
                .into_iter()
                .chain(columns.into_iter().map(|own| own.value))
                .collect());
        }
        let counts_rows =
            name == "COUNT" && list.args.len() == 1 && list.duplicate_treatment != Some(DuplicateTreatment::Distinct);
        let argument = |(index, argument): (usize, &FunctionArg)| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(unit)))
                if calendar::place_of_unit(name) == Some(index) =>
            {
                Ok(literal::text(&unit.value).at(byte_span(unit.span)))
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expression(expr, scope),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if counts_rows => Ok(literal::integer(1)),
            _ => Err(Error::unsupported(format!("{name}({list})"))),
        };
        list.args.iter().enumerate().map(argument).collect()
    }

    /// SEARCH takes options by name, and several texts, of which one must match.
    fn search(&self, arguments: &[FunctionArg], scope: &Scope<'_>) -> Result<Typed> {
        let (mut texts, mut rest) =
            (Vec::new(), vec![Typed::null(None), literal::text("DEFAULT_ANALYZER"), literal::text("OR")]);
        let misused = || {
            Error::compilation(
                Code::SYNTAX,
                "the form is SEARCH(text, words [, ANALYZER => ...] [, SEARCH_MODE => ...])",
            )
        };
        for (place, argument) in arguments.iter().enumerate() {
            match (argument, self.wildcard_columns(argument, scope)?) {
                (_, Some(columns)) if place == 0 => {
                    let is_text =
                        |own: &Typed| own.is_semi_structured() || matches!(own.sql_type, Some(SqlType::Varchar { .. }));
                    texts.extend(columns.into_iter().map(|column| column.value).filter(is_text));
                }
                (FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)), _) if place == 0 => {
                    texts = self.row(expr, scope)?
                }
                (FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)), _) if place <= 3 => {
                    rest[place - 1] = self.expression(expr, scope)?
                }
                (FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. }, _) if place > 1 => {
                    let option = ["ANALYZER", "SEARCH_MODE"].iter().position(|known| *known == name.value);
                    rest[1 + option.ok_or_else(misused)?] = self.expression(expr, scope)?;
                }
                _ => return Err(misused()),
            }
        }
        let search = |text| functions::call(&self.caster, "SEARCH", [vec![text], rest.clone()].concat());
        let found = texts.into_iter().map(search).collect::<Result<Vec<_>>>()?;
        if found.is_empty() || arguments.len() < 2 {
            return Err(misused());
        }
        functions::call(&self.caster, "GREATEST_IGNORE_NULLS", found)
    }

    /// The columns that an argument stands for, if it is `*` or `table.*`.
    fn wildcard_columns(&self, argument: &FunctionArg, scope: &Scope<'_>) -> Result<Option<Vec<Output>>> {
        let plain = ast::WildcardAdditionalOptions::default();
        let (table, options) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => (None, &plain),
            FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(options)) => (None, options),
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => (Some(table), &plain),
            _ => return Ok(None),
        };
        self.wildcard(table, options, scope).map(Some)
    }

    /// Hands a call to the SELECT, and gives the column that will hold its result.
    fn set_aside(&self, name: &str, call: Typed, scope: &Scope<'_>) -> Result<Typed> {
        let is_window = matches!(call.expr, Expr::WindowFunction(_));
        let kind = if is_window { "window" } else { "aggregate" };
        let mut calls = scope.calls.ok_or_else(|| misplaced(kind, "this place"))?.borrow_mut();
        let calls = if is_window { &mut calls.windows } else { &mut calls.aggregates };
        let index = calls.iter().position(|(_, known)| *known == call.expr).unwrap_or_else(|| {
            calls.push((self.field(name, &call), call.expr.clone()));
            calls.len() - 1
        });
        Ok(Typed { expr: calls[index].0.value().expr, ..call })
    }
}
