//! Expressions with their SQL types, and Snowflake's rules for combining them.
//!
//! - `literal`: the types of constants.
//! - `coerce`: the type in which unlike values meet, and the casts that take them there.
//! - `compare` and `collation`: the forms in which values are compared.
//! - `convert`: what a cast does to an array.
//! - `arithmetic` and `sign`, over `decimal` and `operands`: exact and checked operators.
//! - `stored_time`: times from a file's columns, and tests of them that a scan can use.
//! - `identity`: the ids of rows that a query calculates.
//! - `kernel`: puts a kernel into a plan. `rows` and `column` are how a kernel reads its arguments.
//!
//! Operands reach DataFusion with the types already equal, so its own rules of coercion never apply.

pub mod arithmetic;
mod coerce;
pub(crate) mod collation;
pub(crate) mod column;
mod compare;
pub(crate) mod convert;
pub mod decimal;
pub mod identity;
pub(crate) mod kernel;
pub mod literal;
mod operands;
pub mod rows;
pub(crate) mod sign;
pub mod stored_time;

pub use coerce::{Caster, common_type};
pub use convert::{DATE_RANGE, DAY, SECOND, can_convert};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, cast, lit};
use firn_types::{Collation, Error, MAX_VARCHAR_LENGTH, Span, SqlType};
pub(crate) use kernel::kernel;

use crate::error::ARGUMENT_TYPES;
use crate::functions::variant::key;
use crate::kernels::Kernel;

/// Text of unknown length.
pub const TEXT: SqlType = SqlType::varchar(MAX_VARCHAR_LENGTH);

/// Bytes of unknown length.
pub const BYTES: SqlType = SqlType::Binary { length: firn_types::MAX_BINARY_LENGTH };

/// An expression whose Arrow type is that of its SQL type.
#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    /// `None` for a NULL that has met no type yet. DataFusion sees it as a Boolean.
    pub sql_type: Option<SqlType>,
    pub span: Option<Span>,
}

impl Typed {
    pub fn new(expr: Expr, sql_type: SqlType) -> Typed {
        Typed { expr, sql_type: Some(sql_type), span: None }
    }

    pub fn boolean(expr: Expr) -> Typed {
        Typed::new(expr, SqlType::Boolean)
    }

    /// The result of one of DataFusion's functions, which may choose a narrower integer or another layout of text.
    pub fn builtin(expr: Expr, sql_type: SqlType) -> Typed {
        Typed::new(cast(expr, sql_type.arrow_type()), sql_type)
    }

    pub fn null(sql_type: Option<SqlType>) -> Typed {
        let null = sql_type.and_then(|sql_type| ScalarValue::try_from(sql_type.arrow_type()).ok());
        Typed { expr: lit(null.unwrap_or(ScalarValue::Boolean(None))), sql_type, span: None }
    }

    /// Widens the expression's place to take in `span`.
    #[must_use]
    pub fn at(self, span: Option<Span>) -> Typed {
        Typed { span: cover([self.span, span]), ..self }
    }

    /// The value in a form for sorting and hashing by its bits, where a FLOAT's two zeros, equal variants, one instant in
    /// two offsets, or texts that a collation finds equal must be one.
    #[must_use]
    pub fn into_key(self) -> Typed {
        match self.sql_type {
            Some(SqlType::Float) => kernel(Kernel::FloatKey, [self], SqlType::Float),
            Some(sql_type) if sql_type.has_offsets() => stored_time::instant(self),
            _ if self.is_semi_structured() => key::key(self),
            _ => self.into_collated(),
        }
    }

    /// The key of a text with a collation, and any other value as it is.
    #[must_use]
    pub(crate) fn into_collated(self) -> Typed {
        if self.collation().has_effect() { collation::key(self) } else { self }
    }

    /// Whether equal values can differ in more than the sign of a zero, so that grouping needs their keys beside them.
    pub fn has_other_key(&self) -> bool {
        self.is_semi_structured() || self.sql_type.is_some_and(SqlType::has_offsets) || self.collation().has_effect()
    }

    pub fn collation(&self) -> Collation {
        self.sql_type.map_or(Collation::NONE, SqlType::collation)
    }

    /// Other values than text stay as they are.
    #[must_use]
    pub fn with_collation(self, collation: Collation) -> Typed {
        Typed { sql_type: self.sql_type.map(|own| own.with_collation(collation)), ..self }
    }

    pub fn is_semi_structured(&self) -> bool {
        self.sql_type.is_some_and(SqlType::is_semi_structured)
    }

    pub fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    pub fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    pub fn constant_integer(&self) -> Option<i64> {
        match self.constant()? {
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    pub fn type_name(&self) -> String {
        self.sql_type.map_or_else(|| "NULL".to_owned(), |sql_type| sql_type.to_string())
    }
}

/// The shortest span that holds all of these.
pub fn cover(spans: impl IntoIterator<Item = Option<Span>>) -> Option<Span> {
    spans.into_iter().flatten().reduce(|a, b| Span { start: a.start.min(b.start), end: a.end.max(b.end) })
}

pub fn invalid_arguments<'a>(function: &str, arguments: impl IntoIterator<Item = &'a Typed>) -> Error {
    let (types, spans): (Vec<_>, Vec<_>) = arguments.into_iter().map(|value| (value.type_name(), value.span)).unzip();
    let message = format!("Invalid argument types for function '{function}': ({})", types.join(", "));
    Error::compilation(ARGUMENT_TYPES, message).at(cover(spans))
}
