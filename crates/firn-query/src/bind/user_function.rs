//! The functions of CREATE FUNCTION. One in SQL is written out in the place of its call, like a view.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use firn_syntax::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use firn_syntax::{Body, Returns, parse_expression, quote_identifier};
use firn_types::{Code, Error, Result, SqlType};

use super::from::name_parts;
use super::scope::Variable;
use super::tables::{MOST_VIEW_DEPTH, object_name};
use super::{Binder, Relation, Scope, span_of};
use crate::error::{ARGUMENT_TYPES, COLUMN_COUNT, NOT_CONSTANT, prefixed};
use crate::functions;
use crate::functions::conditional::case;
use crate::functions::javascript::{self, Script};
use crate::typing::decimal::Shape;
use crate::typing::{Typed, can_convert};
use crate::{Secrecy, StoredFunction};

/// The functions of one name, of which there is at least one.
pub(super) struct Overloads(Vec<StoredFunction>);

impl Binder<'_> {
    /// A built-in function hides one of the same name, unless that has its schema in front.
    pub(super) fn overloads(&self, name: &ast::ObjectName) -> Result<Option<Overloads>> {
        let parts = name_parts(name)?;
        if matches!(&parts[..], [only] if functions::find(only).is_ok()) {
            return Ok(None);
        }
        let found = self.context.sources.functions(&self.in_view(object_name(&parts, span_of(name))?))?;
        if let Some(own) = found.first().filter(|_| self.is_stored && parts.len() < 3 && self.views.borrow().is_empty())
        {
            let full = [&own.database, &own.schema, &own.name].map(|part| quote_identifier(part)).join(".");
            return Err(Error::compilation(Code::SYNTAX, "a table's definition needs the full name of a function")
                .with_hint(format!("Write {full}, so that every session means the same.")));
        }
        Ok((!found.is_empty()).then_some(Overloads(found)))
    }

    pub(super) fn user_call(
        &self,
        overloads: Overloads,
        arguments: &[FunctionArg],
        scope: &Scope<'_>,
    ) -> Result<Typed> {
        let (function, values) = self.choose(&overloads, arguments, scope)?;
        self.value_of(&function, values, scope)
    }

    /// The function and its arguments, if the call is of a table function in JavaScript.
    pub(super) fn table_script(
        &self,
        overloads: &Overloads,
        arguments: &[FunctionArg],
        scope: &Scope<'_>,
    ) -> Result<Option<(Script, Vec<Typed>)>> {
        if !overloads.0.iter().any(|own| own.header.is_javascript) {
            return Ok(None);
        }
        let (function, values) = self.choose(overloads, arguments, scope)?;
        let is_one = function.header.is_javascript && matches!(function.header.returns, Returns::Table(_));
        Ok(is_one.then(|| (self.script(&function, &values), values)))
    }

    fn script(&self, StoredFunction { name, header, body, .. }: &StoredFunction, values: &[Typed]) -> Script {
        // A formula can share one call between its columns only if that takes no input.
        let may_vary = !self.binds_formulas || values.iter().all(|value| !value.expr.any_column_refs());
        Script {
            varies: may_vary && javascript::reads_chance_or_clock(body),
            name: name.clone(),
            parameters: header.parameters.iter().map(|own| (own.name.clone(), own.sql_type)).collect(),
            body: body.clone(),
            returns: match &header.returns {
                Returns::Value { sql_type, .. } => vec![(String::new(), *sql_type)],
                Returns::Table(columns) => columns.clone(),
            },
            is_strict: header.is_strict,
        }
    }

    pub(super) fn user_table(
        &self,
        overloads: &Overloads,
        arguments: &[FunctionArg],
        scope: &Scope<'_>,
    ) -> Result<Relation> {
        let (function, values) = self.choose(overloads, arguments, scope)?;
        self.rows_of(&function, values, scope)
    }

    /// Fails if no call could work.
    pub fn check_function(&self, function: &StoredFunction) -> Result<()> {
        let values = function.header.parameters.iter().map(|parameter| Typed::null(Some(parameter.sql_type))).collect();
        let checked = match function.header.returns {
            Returns::Value { .. } => self.value_of(function, values, &Scope::default()).map(drop),
            Returns::Table(_) if function.header.is_javascript => Ok(()),
            Returns::Table(_) => self.rows_of(function, values, &Scope::default()).map(drop),
        };
        // A call may give the constant that NULL here stands for.
        checked.or_else(|error| if *error.code() == NOT_CONSTANT { Ok(()) } else { Err(error) })
    }

    /// The overload that fits best, and a value for each of its parameters.
    fn choose(
        &self,
        Overloads(all): &Overloads,
        arguments: &[FunctionArg],
        scope: &Scope<'_>,
    ) -> Result<(StoredFunction, Vec<Typed>)> {
        let (mut names, mut given) = (Vec::new(), Vec::new());
        for argument in arguments {
            let (name, expr) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => (None, expr),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => (Some(name.value.as_str()), expr),
                _ => return Err(Error::unsupported(format!("the argument {argument}"))),
            };
            given.push(self.expression(expr, scope)?);
            names.push((name, given[names.len()].sql_type));
        }
        let fitting = all.iter().filter_map(|function| Some((function.header.fit(&names)?, function)));
        let ((_, places), function) = fitting.max_by_key(|((closeness, _), _)| *closeness).ok_or_else(|| {
            let known: Vec<String> = all.iter().map(|function| function.header.signature(&function.name)).collect();
            Error::compilation(ARGUMENT_TYPES, format!("Invalid arguments for function '{}'", all[0].name))
                .with_hint(format!("There is {}.", known.join(" and ")))
        })?;
        let value = |(parameter, place): (&firn_syntax::Parameter, Option<usize>)| {
            let default = || {
                self.expression(&parse_expression(parameter.default.as_deref().unwrap_or("NULL"))?, &Scope::default())
            };
            self.as_declared(
                place.map_or_else(|| self.inside(function, default), |place| Ok(given[place].clone()))?,
                parameter.sql_type,
            )
        };
        Ok((function.clone(), function.header.parameters.iter().zip(places).map(value).collect::<Result<_>>()?))
    }

    /// A number keeps its decimals and a text its length, whatever sizes are declared.
    fn as_declared(&self, value: Typed, declared: SqlType) -> Result<Typed> {
        let is_text = |sql_type| matches!(sql_type, SqlType::Varchar { .. });
        let is_alike = |own| match (Shape::of(own), Shape::of(declared)) {
            (Some(own), Some(declared)) => own.scale >= declared.scale,
            _ => is_text(own) && is_text(declared),
        };
        if value.sql_type.is_some_and(is_alike) { Ok(value) } else { self.caster.cast(value, declared) }
    }

    fn value_of(&self, function: &StoredFunction, values: Vec<Typed>, caller: &Scope<'_>) -> Result<Typed> {
        let StoredFunction { name, header, body, .. } = function;
        let Returns::Value { sql_type: returns, .. } = header.returns else {
            return Err(Error::compilation(
                Code::SYNTAX,
                format!("{name} is a table function, and stands in FROM TABLE(...)"),
            ));
        };
        if header.is_javascript {
            return javascript::call(&self.caster, self.script(function, &values), values);
        }
        let has_null = values.iter().map(|value| value.expr.clone().is_null()).reduce(|a, b| a.or(b));
        let scope = Scope { variables: &variables(function, values, caller), ..Scope::default() };
        let value = self.inside(function, || {
            let value = match Body::parse(body)? {
                Body::Expression(expr) => self.expression(&expr, &scope)?,
                Body::Query(query) => {
                    self.note_positions(&query);
                    self.scalar_subquery(&query, &scope)?
                }
            };
            self.as_returned(value, returns)
        })?;
        let if_null =
            has_null.filter(|_| header.is_strict).map(|has_null| vec![(has_null, Typed::null(value.sql_type).expr)]);
        Ok(if_null.into_iter().fold(value, |value, branch| case(branch, value)))
    }

    fn rows_of(&self, function: &StoredFunction, values: Vec<Typed>, caller: &Scope<'_>) -> Result<Relation> {
        let Returns::Table(columns) = &function.header.returns else {
            return Err(Error::compilation(Code::SYNTAX, format!("{} is not a table function", function.name)));
        };
        // Such a call becomes a join, which would take conditions into the function's query.
        if function.secrecy != Secrecy::Plain
            && values.iter().any(|value| value.expr.contains_outer() || value.expr.any_column_refs())
        {
            return Err(Error::unsupported("a column as an argument of a secure table function"));
        }
        let scope = Scope { variables: &variables(function, values, caller), ..Scope::default() };
        self.inside(function, || {
            let query = firn_syntax::parse_query(&function.body)?;
            self.note_positions(&query);
            let Relation { plan, fields } = self.subquery(&query, &scope)?;
            if fields.len() != columns.len() {
                let message = format!("it declares {} columns, and its query has {}", columns.len(), fields.len());
                return Err(Error::compilation(COLUMN_COUNT, message));
            }
            let value = |((name, to), field): (&(String, SqlType), &super::Field)| {
                Ok((name.clone(), self.as_returned(field.value(), *to)?))
            };
            let values = columns.iter().zip(&fields).map(value).collect::<Result<Vec<_>>>()?;
            self.project(function.secrecy.around(plan), values)
        })
    }

    fn as_returned(&self, value: Typed, declared: SqlType) -> Result<Typed> {
        if value.sql_type.is_some_and(|own| !can_convert(own, declared)) {
            let message = format!(
                "Declared return type '{declared}' is incompatible with actual return type '{}'",
                value.type_name()
            );
            return Err(Error::compilation(ARGUMENT_TYPES, message));
        }
        self.as_declared(value, declared)
    }

    /// Has names count from the function's own schema, and use the rights of its owner.
    fn inside<T>(&self, function: &StoredFunction, bind: impl FnOnce() -> Result<T>) -> Result<T> {
        let (depth, name) = (self.views.borrow().len(), &function.name);
        if depth == MOST_VIEW_DEPTH {
            let message = format!("function {name} uses itself, or is nested more than {MOST_VIEW_DEPTH} deep");
            return Err(Error::compilation(Code::SYNTAX, message));
        }
        self.context.progress.check_cancelled()?;
        self.note_definition(&format!("{:?}", function.header));
        self.note_text(&function.body);
        self.views.borrow_mut().push((function.database.clone(), function.schema.clone()));
        let bound = self.context.sources.as_owner(Some(function.owner), bind);
        let bound = bound.map_err(|error| function.secrecy.censored(error));
        self.views.borrow_mut().pop();
        bound.map_err(|error| if depth > 0 { error } else { prefixed(&format!("In function {name}: "), &error) })
    }
}

fn variables(function: &StoredFunction, values: Vec<Typed>, caller: &Scope<'_>) -> Vec<Variable> {
    let variable = |(parameter, value): (&firn_syntax::Parameter, Typed)| {
        let mut sources = Vec::new();
        let _ = value.expr.apply(|part| {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = part {
                sources.extend(caller.field_of(column));
            }
            Ok(TreeNodeRecursion::Continue)
        });
        Variable { name: parameter.name.clone(), value, sources }
    };
    function.header.parameters.iter().zip(values).map(variable).collect()
}
