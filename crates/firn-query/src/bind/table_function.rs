//! Table functions and views whose rows the session supplies, such as `TABLE(INFER_SCHEMA(...))`.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use firn_syntax::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
use firn_syntax::{ObjectName, byte_span};
use firn_types::{Code, Error, Result, Span, SqlType};

use super::{Binder, Relation, Scope, identifier_parts, span_of};
use crate::SuppliedRows;
use crate::error::{Explained, TOO_FEW_ARGUMENTS, TOO_MANY_ARGUMENTS, refuse};
use crate::operator::relabelled;
use crate::typing::{TEXT, Typed};
use crate::value::evaluate;

/// A call of a table function.
pub struct TableCall<'a> {
    pub name: ObjectName,
    binder: &'a Binder<'a>,
    arguments: &'a [FunctionArg],
}

/// An argument, which is read as the kind of value that its function wants. It may be any constant expression.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    call: &'a TableCall<'a>,
    parameter: &'static str,
    expr: Option<&'a ast::Expr>,
}

impl<'a> TableCall<'a> {
    /// One argument for each parameter, given by name or by position or not at all. Any other is an error.
    pub fn arguments<const N: usize>(&'a self, parameters: [&'static str; N]) -> Result<[Argument<'a>; N]> {
        let mut found = parameters.map(|parameter| Argument { call: self, parameter, expr: None });
        for (position, argument) in self.arguments.iter().enumerate() {
            let fail = |code, fault: &str| {
                Error::compilation(code, format!("{fault} argument [{argument}] for function {}", self.name.name))
                    .with_hint(format!("{} takes {}.", self.name.name, parameters.join(", ")))
                    .at(span_of(argument))
            };
            let (slot, expr) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                    (found.get_mut(position).ok_or_else(|| fail(TOO_MANY_ARGUMENTS, "extra"))?, expr)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
                    let slot = found.iter_mut().find(|slot| slot.parameter == name.value);
                    (slot.ok_or_else(|| fail(Code::INVALID_VALUE, "invalid"))?, expr)
                }
                _ => return Err(fail(Code::INVALID_VALUE, "invalid")),
            };
            if slot.expr.replace(expr).is_some() {
                return Err(fail(Code::INVALID_VALUE, "duplicate"));
            }
        }
        Ok(found)
    }
}

impl<'a> TableCall<'a> {
    /// Like [`TableCall::arguments`], where none may be given by position.
    pub(super) fn named_arguments<const N: usize>(
        &'a self,
        parameters: [&'static str; N],
    ) -> Result<[Argument<'a>; N]> {
        match self.arguments.iter().find(|argument| !matches!(argument, FunctionArg::Named { .. })) {
            Some(argument) => Err(Error::compilation(
                Code::SYNTAX,
                format!("argument [{argument}] needs a name, as in {} => ...", parameters[0]),
            )),
            None => self.arguments(parameters),
        }
    }
}

/// Each reader gives `None` for an argument that is left out or NULL.
impl Argument<'_> {
    pub fn text(self) -> Result<Option<String>> {
        Ok(self.value(TEXT)?.try_as_str().flatten().map(str::to_owned))
    }

    /// A list in parentheses, or one string.
    pub fn texts(self) -> Result<Option<Vec<String>>> {
        let Some(ast::Expr::Tuple(items)) = self.expr else { return Ok(self.text()?.map(|text| vec![text])) };
        let text = |item| Argument { expr: Some(item), ..self }.text()?.ok_or_else(|| self.invalid("no NULL"));
        items.iter().map(text).collect::<Result<_>>().map(Some)
    }

    pub fn boolean(self) -> Result<Option<bool>> {
        Ok(if let ScalarValue::Boolean(value) = self.value(SqlType::Boolean)? { value } else { None })
    }

    pub fn count(self) -> Result<Option<u64>> {
        let ScalarValue::Int64(Some(count)) = self.value(SqlType::Integer)? else { return Ok(None) };
        if count > 0 { Ok(Some(count.cast_unsigned())) } else { Err(self.invalid("a whole number, 1 or more")) }
    }

    pub(super) fn seconds(self) -> Result<Option<f64>> {
        Ok(if let ScalarValue::Float64(value) = self.value(SqlType::Float)? {
            value.filter(|value| !value.is_nan())
        } else {
            None
        })
    }

    pub fn instant(self) -> Result<Option<DateTime<Utc>>> {
        let ScalarValue::Decimal128(Some(packed), ..) = self.value(SqlType::TIMESTAMP_LTZ)? else { return Ok(None) };
        Ok(DateTime::from_timestamp_micros(firn_types::Timestamp::unpack(packed).micros))
    }

    /// The name of an object, bare or in a string.
    pub fn name(self) -> Result<Option<ObjectName>> {
        let text = match self.expr {
            Some(expr) if identifier_parts(expr).is_some() => Some(expr.to_string()),
            _ => self.text()?,
        };
        text.map(|text| ObjectName::parse(&text, self.span()).map_err(|error| error.at(self.span()))).transpose()
    }

    pub fn span(self) -> Option<Span> {
        self.expr.and_then(span_of)
    }

    /// The error for an argument that its function cannot do without.
    pub fn missing(self) -> Error {
        let message = format!("missing required argument [{}] for function {}", self.parameter, self.call.name.name);
        Error::compilation(TOO_FEW_ARGUMENTS, message).at(self.span())
    }

    /// `expected` completes "NAME takes ...".
    pub fn invalid(self, expected: &str) -> Error {
        let value = self.expr.map(ToString::to_string).unwrap_or_default();
        Error::compilation(Code::INVALID_VALUE, format!("invalid value [{value}] for parameter '{}'", self.parameter))
            .with_hint(format!("{} takes {expected}.", self.parameter))
            .at(self.span())
    }

    fn value(self, sql_type: SqlType) -> Result<ScalarValue> {
        let (Some(expr), binder) = (self.expr, self.call.binder) else { return Ok(ScalarValue::Null) };
        evaluate(binder, binder.caster.cast(binder.expression(expr, &Scope::default())?, sql_type)?)
    }
}

impl Binder<'_> {
    pub(super) fn table_function(&self, call: &ast::Function) -> Result<Relation> {
        let call = self.table_call(call)?;
        if call.name.to_string() != "GENERATOR" {
            return self.supplied(&call.name.name, self.context.sources.table_function(&call)?);
        }
        let [rows, time] = call.named_arguments(["ROWCOUNT", "TIMELIMIT"])?;
        refuse(&[(time.expr.is_some(), "GENERATOR with a TIMELIMIT")])?;
        let ScalarValue::Int64(Some(count @ 0..)) = rows.value(SqlType::Integer)? else {
            return Err(rows.invalid("a whole number, 0 or more"));
        };
        self.context.sources.needs_warehouse();
        let (plan, _) =
            self.scan("generator", Arc::new(crate::scan::generator(count.cast_unsigned()).explained()?), 0)?;
        Ok(Relation { plan, fields: Vec::new() })
    }

    pub(super) fn table_call<'c>(&'c self, call: &'c ast::Function) -> Result<TableCall<'c>> {
        let FunctionArguments::List(list) = &call.args else {
            return Err(Error::unsupported(format!("table function {}", call.name)));
        };
        let has_clauses = list.duplicate_treatment.is_some()
            || !(list.clauses.is_empty() && call.within_group.is_empty())
            || call.filter.is_some()
            || call.null_treatment.is_some();
        refuse(&[(call.over.is_some(), "OVER on a table function"), (has_clauses, "clauses in a table function")])?;
        let name = ObjectName::parse(&call.name.to_string(), byte_span(ast::Spanned::span(&call.name)))?;
        Ok(TableCall { name, binder: self, arguments: &list.args })
    }

    pub(super) fn supplied(&self, name: &str, SuppliedRows { columns, batches }: SuppliedRows) -> Result<Relation> {
        // A result's names may repeat, and a plan's may not.
        let renamed = |field: &FieldRef| field.as_ref().clone().with_name(self.unique(field.name()));
        let schema = Arc::new(Schema::new(columns.arrow_schema().fields().iter().map(renamed).collect::<Vec<_>>()));
        let batches = batches.into_iter().map(|batch| relabelled(batch, &schema).explained()).collect::<Result<_>>()?;
        let table = MemTable::try_new(schema, vec![batches]).explained()?;
        let (plan, read) = self.scan(name, Arc::new(table), 0)?;
        let columns = columns.columns.into_iter().zip(read);
        self.project(plan, columns.map(|(column, read)| (column.name, Typed::new(read, column.sql_type))))
    }
}
