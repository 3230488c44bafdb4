//! Procedures, functions and tasks. The SQL inside them is kept as text, and read again at each run.

use firn_types::{Result, SqlType};
use sqlparser::ast::{Expr, Query, SelectItem};

use crate::parser::Parser;
use crate::{Identifier, ObjectName, parse_expression, parse_query};

/// What CREATE PROCEDURE or CREATE FUNCTION says between the name and the body.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    pub is_javascript: bool,
    /// A NULL argument gives NULL, and nothing is run.
    pub is_strict: bool,
    pub runs_as_caller: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub sql_type: SqlType,
    pub default: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Returns {
    Value {
        sql_type: SqlType,
        nullable: bool,
    },
    /// With no columns, any.
    Table(Vec<(String, SqlType)>),
}

impl Header {
    pub fn parse(text: &str) -> Result<Header> {
        Parser::whole(text, |parser| parser.header(&mut Default::default(), &mut Default::default()))
    }

    pub fn signature(&self, name: &str) -> String {
        signature(name, self.parameters.iter().map(|parameter| parameter.sql_type))
    }

    /// If arguments of these names and types fit: how closely, and for each parameter the place of its argument.
    pub fn fit(&self, arguments: &[(Option<&str>, Option<SqlType>)]) -> Option<(i32, Vec<Option<usize>>)> {
        let mut places = vec![None; self.parameters.len()];
        for (place, (name, _)) in arguments.iter().enumerate() {
            let named = |name: &str| self.parameters.iter().position(|known| known.name == name);
            if places.get_mut(name.map_or(Some(place), named)?)?.replace(place).is_some() {
                return None;
            }
        }
        let is_number = |sql_type| matches!(sql_type, SqlType::Integer | SqlType::Number { .. } | SqlType::Float);
        let closeness = |(place, parameter): (&Option<usize>, &Parameter)| match place.map(|at| arguments[at].1) {
            Some(Some(own)) if type_family(own) == type_family(parameter.sql_type) => Some(2),
            Some(own) => Some(i32::from(own.is_some_and(is_number) && is_number(parameter.sql_type))),
            None => parameter.default.as_ref().map(|_| -1),
        };
        Some((places.iter().zip(&self.parameters).map(closeness).sum::<Option<i32>>()?, places))
    }
}

/// What a function in SQL calculates.
pub enum Body {
    Expression(Box<Expr>),
    Query(Box<Query>),
}

impl Body {
    /// `SELECT value`, with no clause, is that value.
    pub fn parse(text: &str) -> Result<Body> {
        let query = match parse_query(text) {
            Err(error) if text.split_whitespace().next().is_some_and(starts_query) => return Err(error),
            Err(_) => return parse_expression(text).map(|expr| Body::Expression(Box::new(expr))),
            Ok(query) => query,
        };
        let items = query.body.as_select().map_or(&[][..], |select| &select.projection);
        Ok(match items {
            [item @ (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. })]
                if query.to_string() == format!("SELECT {item}") =>
            {
                Body::Expression(Box::new(expr.clone()))
            }
            _ => Body::Query(query),
        })
    }
}

fn starts_query(word: &str) -> bool {
    word.eq_ignore_ascii_case("SELECT") || word.eq_ignore_ascii_case("WITH")
}

/// A procedure's or function's name in the catalog, such as `LOAD(VARCHAR, NUMBER)`.
pub fn signature(name: &str, types: impl Iterator<Item = SqlType>) -> String {
    format!("{name}({})", types.map(type_family).collect::<Vec<_>>().join(", "))
}

/// Sizes do not tell overloads apart.
pub fn type_family(sql_type: SqlType) -> String {
    match sql_type {
        SqlType::Integer => "NUMBER".to_owned(),
        other => other.to_string().split('(').next().unwrap_or_default().to_owned(),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: ObjectName,
    /// Each may have its parameter's name.
    pub arguments: Vec<(Option<Identifier>, Expr)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskChange {
    AddAfter(Vec<ObjectName>),
    RemoveAfter(Vec<ObjectName>),
    Body(String),
    Condition(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExecuteTask {
    /// A task or an alert.
    pub kind: crate::ObjectKind,
    pub name: ObjectName,
    pub config: Option<String>,
    /// AWAIT.
    pub waits: bool,
    /// RETRY LAST.
    pub retries: bool,
}
