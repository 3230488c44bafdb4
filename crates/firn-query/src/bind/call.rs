//! Function calls. Those of aggregates and window functions are set aside for the SELECT to calculate.

use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameUnits, WindowFunctionDefinition};
use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast::WindowFrameBound::{Following, Preceding};
use firn_syntax::sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};
use firn_types::{Code, Error, Result, SqlType};

use super::scope::{Output, misplaced};
use super::select::{SortKey, wildcard};
use super::{Binder, Scope, span_of};
use crate::error::{Explained, refuse};
use crate::functions::variant::array_agg;
use crate::functions::{self, Kind, aggregate, calendar, window};
use crate::typing::{Typed, cover, literal};

impl Binder<'_> {
    pub(super) fn call(&self, function: &ast::Function, scope: &Scope<'_>) -> Result<Typed> {
        let span = span_of(&function.name);
        Ok(self.unplaced_call(function, scope).map_err(|error| error.at(span))?.at(span))
    }

    fn unplaced_call(&self, function: &ast::Function, scope: &Scope<'_>) -> Result<Typed> {
        let name = &super::from::name_parts(&function.name)?.join(".");
        let kind = functions::find(name)?.kind;
        let (is_aggregate, is_window) = (kind == Kind::Aggregate, kind == Kind::Window);
        let list = if let FunctionArguments::List(list) = &function.args { Some(list) } else { None };
        let gathers = matches!(name.as_str(), "ARRAY_AGG" | "LISTAGG");
        let distinct = list.is_some_and(|list| list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        refuse(&[
            (
                function.parameters != FunctionArguments::None || function.uses_odbc_syntax,
                &format!("this form of {name}"),
            ),
            (list.is_some_and(|list| !list.clauses.is_empty()), &format!("a clause inside {name}(...)")),
            (function.filter.is_some(), "FILTER"),
            (!function.within_group.is_empty() && !gathers, &format!("WITHIN GROUP with {name}")),
            (distinct && !is_aggregate, &format!("{name}(DISTINCT ...)")),
            (function.null_treatment.is_some() && !is_window, &format!("IGNORE or RESPECT NULLS with {name}")),
            (function.over.is_some() && !is_aggregate && !is_window, &format!("{name}(...) OVER")),
        ])?;
        if kind == Kind::Session {
            return self.session_call(name, self.arguments(name, &function.args, scope)?);
        }
        if !is_aggregate && !is_window {
            return functions::call(&self.caster, name, self.arguments(name, &function.args, scope)?);
        }

        let mut arguments = self.arguments(name, &function.args, scope)?;
        if distinct {
            let keys = arguments.into_iter().map(|value| aggregate::distinct_argument(&self.caster, name, value));
            arguments = keys.collect::<Result<_>>()?;
        }
        let order = function.within_group.iter().map(|key| SortKey::new(self.expression(&key.expr, scope)?, key));
        let order = order.collect::<Result<Vec<_>>>()?;
        let span = cover(arguments.iter().map(|argument| argument.span).chain([span_of(&function.name)]));
        let aggregate = |arguments, calculate: &aggregate::Calculate<'_>| match name.as_str() {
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
        let template = self.window(name, over, is_window, scope)?;
        let set_aside = |definition: WindowFunctionDefinition, arguments: Vec<Expr>, sql_type| {
            let mut call = WindowFunction { fun: definition, ..template.clone() };
            call.params.args = arguments;
            call.params.distinct = distinct;
            call.params.null_treatment = function.null_treatment.map(NullTreatment::from);
            self.set_aside(name, Typed { expr: call.into(), sql_type, span }, scope)
        };
        if is_window {
            return window::call(&self.caster, name, arguments, &|function, arguments, sql_type| {
                set_aside(function.into(), arguments, sql_type)
            });
        }
        aggregate(arguments, &|function, arguments, sql_type| {
            // DataFusion slides a sum by subtracting, which for floats loses digits and never gets past a NaN.
            let slides = !template.params.window_frame.start_bound.is_unbounded();
            refuse(&[(slides && sql_type == Some(SqlType::Float), &format!("{name} of FLOAT over a sliding frame"))])?;
            set_aside(function.into(), arguments, sql_type)
        })
    }

    pub(super) fn arguments(&self, name: &str, arguments: &FunctionArguments, scope: &Scope<'_>) -> Result<Vec<Typed>> {
        let list = match arguments {
            FunctionArguments::None => return Ok(Vec::new()),
            FunctionArguments::Subquery(query) => return Ok(vec![self.scalar_subquery(query, scope)?]),
            FunctionArguments::List(list) => list,
        };
        if let ([only], true) = (&list.args[..], name.starts_with("OBJECT_CONSTRUCT"))
            && let Some(columns) = wildcard_columns(only, scope)?
        {
            return Ok(columns.into_iter().flat_map(|column| [literal::text(&column.name), column.value]).collect());
        }
        if let ([only], "HASH" | "HASH_AGG") = (&list.args[..], name)
            && let Some(columns) = wildcard_columns(only, scope)?
        {
            return Ok(columns.into_iter().map(|column| column.value).collect());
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

    /// A call with the partitions, order and frame of `over`, whose function and arguments are still to be set.
    fn window(
        &self,
        name: &str,
        over: &ast::WindowType,
        needs_order: bool,
        scope: &Scope<'_>,
    ) -> Result<WindowFunction> {
        let ast::WindowType::WindowSpec(spec @ ast::WindowSpec { window_name: None, .. }) = over else {
            return Err(Error::unsupported("named windows"));
        };
        if spec.order_by.is_empty() && (needs_order || spec.window_frame.is_some()) {
            let message = format!("Window function type [{name}] requires ORDER BY in window specification.");
            return Err(Error::compilation(Code::SYNTAX, message));
        }
        let mut call = WindowFunction::new(datafusion::functions_window::row_number::row_number_udwf(), Vec::new());
        for key in &spec.partition_by {
            let key = self.expression(key, scope)?.into_key();
            call.params.partition_by.extend(key.constant().is_none().then_some(key.expr));
        }
        let (mut by_number, mut by_bytes) = (true, false);
        for key in &spec.order_by {
            let mut key = SortKey::new(self.expression(&key.expr, scope)?, key)?;
            if key.value.sql_type.is_none() {
                key.value = self.caster.cast(key.value, SqlType::Integer)?;
            }
            call.params.order_by.push(key.sort(key.value.expr.clone()));
            by_bytes |= key.value.sql_type.is_some_and(|of| of.arrow_type() == arrow::datatypes::DataType::Binary);
            by_number &= matches!(key.value.sql_type, Some(SqlType::Integer | SqlType::Number { .. } | SqlType::Float));
        }
        let has_offset = |bound: &ast::WindowFrameBound| matches!(bound, Preceding(Some(_)) | Following(Some(_)));
        let measures = spec.window_frame.as_ref().is_some_and(|frame| {
            frame.units == ast::WindowFrameUnits::Range
                && frame.end_bound.iter().chain([&frame.start_bound]).any(has_offset)
        });
        refuse(&[(measures && !by_number, "RANGE with an offset, in an order that is not of numbers")])?;
        call.params.window_frame = match &spec.window_frame {
            Some(frame) => WindowFrame::try_from(frame.clone()).explained()?,
            // Unlike the standard, Snowflake gives FIRST_VALUE and LAST_VALUE the whole partition.
            None => WindowFrame::new((!needs_order && !spec.order_by.is_empty()).then_some(false)),
        };
        call.params.window_frame.regularize_order_bys(&mut call.params.order_by).explained()?;
        // With no offset the two mean the same, and DataFusion has no RANGE over bytes.
        if by_bytes && call.params.window_frame.units == WindowFrameUnits::Range {
            call.params.window_frame.units = WindowFrameUnits::Groups;
        }
        Ok(call)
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

/// The columns that an argument stands for, if it is `*` or `table.*`.
fn wildcard_columns(argument: &FunctionArg, scope: &Scope<'_>) -> Result<Option<Vec<Output>>> {
    let plain = ast::WildcardAdditionalOptions::default();
    let (table, options) = match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => (None, &plain),
        FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(options)) => (None, options),
        FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => (Some(table), &plain),
        _ => return Ok(None),
    };
    wildcard(scope.fields, table, options).map(Some)
}
