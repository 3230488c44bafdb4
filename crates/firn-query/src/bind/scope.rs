//! What a name means at one place in a query.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::Field as ArrowField;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr;
use firn_syntax::sqlparser::ast::{self, Ident, SelectItem};
use firn_syntax::{byte_span, quote_identifier};
use firn_types::{Code, Error, Result, Span, SqlType};

use super::{Relation, position};
use crate::error::{AMBIGUOUS, invalid_identifier};
use crate::typing::{Typed, cover};

/// A column of a relation.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    /// The alias of its table, or the table's database, schema and name.
    pub table: Rc<[String]>,
    pub name: String,
    /// The `n` by which `$n` reaches it.
    pub position: Option<usize>,
    pub reach: Reach,
    pub column: Column,
    pub sql_type: Option<SqlType>,
    /// Where its value is written, if a query calculates it.
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Ordinary,
    /// One side of a USING pair: only `t.name` and `t.*` reach it.
    Qualified,
    /// A column of staged files, which `*` cannot list.
    Staged,
    /// A METADATA$ column of an external table, which `*` leaves out.
    Hidden,
}

impl Field {
    pub fn new(name: &str, column: Column, value: &Typed) -> Field {
        let (collation, span) = (value.collation().explicit(false), value.span);
        let sql_type = value.sql_type.map(|own| own.with_collation(collation));
        Field {
            table: Rc::new([]),
            name: name.to_owned(),
            position: None,
            reach: Reach::Ordinary,
            column,
            sql_type,
            span,
        }
    }

    pub fn value(&self) -> Typed {
        Typed { expr: Expr::Column(self.column.clone()), sql_type: self.sql_type, span: self.span }
    }

    /// The column, as a subquery sees it.
    pub fn outer_reference(&self) -> Expr {
        let arrow_type = self.sql_type.unwrap_or(SqlType::Boolean).arrow_type();
        Expr::OuterReferenceColumn(Arc::new(ArrowField::new(&self.column.name, arrow_type, true)), self.column.clone())
    }

    pub fn is_under(&self, qualifier: &[String]) -> bool {
        if qualifier.is_empty() { self.reach != Reach::Qualified } else { self.table.ends_with(qualifier) }
    }

    pub fn qualified_name(&self) -> String {
        self.table
            .last()
            .into_iter()
            .chain([&self.name])
            .map(|part| quote_identifier(part))
            .collect::<Vec<_>>()
            .join(".")
    }
}

/// An item of a select list.
#[derive(Clone)]
pub(crate) struct Output {
    pub name: String,
    pub value: Typed,
}

/// A parameter of a function or a lambda. It hides a column of the same name.
#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    pub value: Typed,
    /// The columns that the value uses, which have no names here.
    pub sources: Vec<Field>,
}

/// The aggregate and window calls of one SELECT. An expression holds only the columns that stand for their results.
#[derive(Default)]
pub(crate) struct Calls {
    pub aggregates: Vec<(Field, Expr)>,
    pub windows: Vec<(Field, Expr)>,
}

/// Whether `expr` uses the result of one of `calls`.
pub(super) fn uses(expr: &Expr, calls: &[(Field, Expr)]) -> bool {
    let columns = if calls.is_empty() { return false } else { expr.column_refs() };
    calls.iter().any(|(field, _)| columns.contains(&field.column))
}

/// The default scope is that of a whole statement: nothing has a name in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    pub fields: &'a [Field],
    /// The select items bound so far. A column of the same name hides one.
    pub outputs: &'a [Output],
    /// The select items as they are written. Binding a subquery or a lambda again would give an unequal value.
    pub written: &'a [(&'a ast::Expr, Typed)],
    pub variables: &'a [Variable],
    pub common_tables: &'a [(String, Relation)],
    /// `None` where neither aggregates nor window functions can be.
    pub calls: Option<&'a RefCell<Calls>>,
    /// The select list, for the conditions in its FROM.
    pub items: &'a [SelectItem],
    pub outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    /// A scope inside this one.
    pub(super) fn inner(&'a self, fields: &'a [Field]) -> Scope<'a> {
        Scope { fields, outer: Some(self), ..Scope::default() }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    pub(super) fn common_table(&self, name: &str) -> Option<&Relation> {
        self.levels()
            .flat_map(|scope| scope.common_tables)
            .find(|(known, _)| known == name)
            .map(|(_, relation)| relation)
    }

    pub(super) fn field_of(&self, column: &Column) -> Option<Field> {
        let calls = self.calls.map(RefCell::borrow);
        let of_calls =
            calls.iter().flat_map(|calls| calls.aggregates.iter().chain(&calls.windows)).map(|(field, _)| field);
        let of_variables = self.levels().flat_map(|scope| scope.variables).flat_map(|variable| &variable.sources);
        let mut fields = self.levels().flat_map(|scope| scope.fields).chain(of_calls).chain(of_variables);
        fields.find(|field| field.column == *column).cloned()
    }

    /// An expression of this scope, for use in a subquery. A volatile one would run for each of that one's rows.
    fn seen_from_inside(&self, expr: &Expr) -> Option<Expr> {
        let outer = |part: Expr| {
            Ok(match part.try_as_col().and_then(|column| self.field_of(column)) {
                Some(field) => Transformed::yes(field.outer_reference()),
                None => Transformed::no(part),
            })
        };
        let seen = expr.clone().transform_up(outer).ok()?.data;
        (!seen.any_column_refs() && !seen.is_volatile()).then_some(seen)
    }

    /// The value of `[table.]column`.
    pub(super) fn resolve(&self, parts: &[Ident]) -> Result<Typed> {
        let span = cover(parts.iter().map(|part| byte_span(part.span)));
        let Some((name, qualifier)) = parts.split_last() else { return Err(Error::internal("an empty name")) };
        let qualifier: Vec<String> = qualifier.iter().map(|part| part.value.clone()).collect();
        for (depth, scope) in self.levels().enumerate().filter(|_| qualifier.is_empty()) {
            if let Some(variable) = scope.variables.iter().find(|variable| variable.name == name.value) {
                let expr = if depth == 0 {
                    Some(variable.value.expr.clone())
                } else {
                    scope.seen_from_inside(&variable.value.expr)
                };
                let refused = || Error::unsupported(format!("{name} in a subquery, with a value such as RANDOM()"));
                return Ok(Typed { expr: expr.ok_or_else(refused)?, sql_type: variable.value.sql_type, span });
            }
        }
        let named = |field: &&Field| match position(name) {
            Some(position) => field.position == Some(position),
            None => field.name == name.value,
        };
        for (depth, scope) in self.levels().enumerate() {
            let mut fields = scope.fields.iter().filter(named).filter(|field| field.is_under(&qualifier));
            if let Some(field) = fields.next() {
                if fields.next().is_some() {
                    return Err(ambiguous(&name.value).at(span));
                }
                let expr = if depth == 0 { field.value().expr } else { field.outer_reference() };
                return Ok(Typed { expr, sql_type: field.sql_type, span });
            }
            if let (0, [], Some(output)) = (depth, &qualifier[..], scope.output(name).transpose()) {
                return Ok(Typed { span, ..output?.value.clone() });
            }
        }
        let error = invalid_identifier(parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(".")).at(span);
        let mut fields = self.levels().flat_map(|scope| scope.fields);
        Err(
            match fields
                .find(|field| field.name != name.value && field.name.to_uppercase() == name.value.to_uppercase())
            {
                Some(field) => error.with_hint(format!(
                    "There is a column {}. A name is read as upper case unless it is in double quotes.",
                    quote_identifier(&field.name)
                )),
                None => {
                    let others = self.levels().flat_map(|scope| scope.fields).map(|field| field.name.as_str());
                    match firn_functions::error::nearest(&name.value, others.filter(|other| *other != name.value)) {
                        Some(near) => error.with_hint(format!("Did you mean {}?", quote_identifier(near))),
                        None => error,
                    }
                }
            },
        )
    }

    /// The select item of this name.
    pub(super) fn output(&self, name: &Ident) -> Result<Option<&Output>> {
        let mut outputs = self.outputs.iter().filter(|output| output.name == name.value && position(name).is_none());
        let first = outputs.next();
        if outputs.any(|other| first.is_some_and(|first| first.value.expr != other.value.expr)) {
            return Err(ambiguous(&name.value).at(byte_span(name.span)));
        }
        Ok(first)
    }

    /// Fails if `value`, which is in `place`, needs a window function's result, or an aggregate's where it may not.
    pub(super) fn check_calls(&self, value: &Typed, place: &str, aggregates_allowed: bool) -> Result<()> {
        let Some(calls) = self.calls.map(RefCell::borrow) else { return Ok(()) };
        let kind = match (uses(&value.expr, &calls.windows), uses(&value.expr, &calls.aggregates)) {
            (true, _) => "window",
            (_, true) if !aggregates_allowed => "aggregate",
            _ => return Ok(()),
        };
        Err(misplaced(kind, place).at(value.span))
    }
}

pub(super) fn misplaced(kind: &str, place: &str) -> Error {
    Error::compilation(Code::new(2079, "42601"), format!("Invalid {kind} function in {place}"))
}

pub(super) fn ambiguous(name: &str) -> Error {
    Error::compilation(AMBIGUOUS, format!("ambiguous column name '{name}'"))
}
