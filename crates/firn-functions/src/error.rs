//! Snowflake's codes for what goes wrong in a query, and DataFusion's errors in the user's terms.

use std::fmt::Display;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use firn_types::{Code, Error, ErrorKind, Reason, Result, SqlType};

pub const INVALID_IDENTIFIER: Code = Code::new(904, "42000");
pub const TOO_FEW_ARGUMENTS: Code = Code::new(938, "22023");
pub const TOO_MANY_ARGUMENTS: Code = Code::new(939, "22023");
pub const NOT_GROUPED: Code = Code::new(979, "42601");
pub const INVALID_CONVERSION: Code = Code::new(1007, "22023");
pub const NOT_CONSTANT: Code = Code::new(1015, "22023");
pub const INCOMPATIBLE_TYPES: Code = Code::new(1038, "22023");
pub const ARGUMENT_TYPES: Code = Code::new(1044, "42P13");
pub const COLUMN_COUNT: Code = Code::new(1789, "42601");
pub const INSERT_COUNT: Code = Code::new(2020, "21S01");
pub const INSERT_TYPE: Code = Code::new(2023, "22000");
pub const NOT_SORTABLE: Code = Code::new(2024, "42601");
pub const AMBIGUOUS: Code = Code::new(2028, "42601");
pub const UNKNOWN_FUNCTION: Code = Code::new(2140, "42601");
pub const TOO_LONG: Code = Code::new(100078, "22000");
const SUBQUERY_TYPE: Code = Code::new(2031, "42601");
const SUBQUERY_ROWS: Code = Code::new(90150, "22000");
const OUT_OF_RANGE: Code = Code::new(100046, "22003");
const DIVISION_BY_ZERO: Code = Code::new(100051, "22012");
const NULL_NOT_ALLOWED: Code = Code::new(100072, "22000");

pub fn invalid_identifier(name: impl Display) -> Error {
    Error::compilation(INVALID_IDENTIFIER, format!("invalid identifier '{name}'"))
}

/// The closest of the `known` names, if it is no more than a slip or two away.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (name, most_edits) = (name.to_uppercase(), (name.len() / 3).clamp(1, 2));
    let alike = known.into_iter().filter(|known| known.len().abs_diff(name.len()) <= most_edits);
    let (edits, known) = alike.map(|known| (strsim::osa_distance(&name, &known.to_uppercase()), known)).min()?;
    (edits <= most_edits && edits < name.len()).then_some(known)
}

/// Refuses the first of these clauses that is present.
pub fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

pub fn invalid_value(message: impl Into<String>) -> Error {
    Error::data(Code::INVALID_VALUE, message.into())
}

pub fn division_by_zero() -> Error {
    Error::data(DIVISION_BY_ZERO, "Division by zero")
}

/// `value` is the result that does not fit, or the calculation that would give it.
pub fn out_of_range(value: impl Display, sql_type: SqlType) -> Error {
    let error = Error::data(OUT_OF_RANGE, format!("Number out of representable range: type {sql_type}, value {value}"));
    match sql_type {
        SqlType::Integer => error.with_hint("Integers have 64 bits. Cast to NUMBER(38,0) for more."),
        _ => error,
    }
}

pub fn null_not_allowed() -> Error {
    Error::data(NULL_NOT_ALLOWED, "NULL result in a non-nullable column")
}

/// `what` is the kind of subquery, as in "a correlated subquery with LIMIT".
pub fn unsupported_subquery(what: &str) -> Error {
    Error::compilation(SUBQUERY_TYPE, "Unsupported subquery type cannot be evaluated")
        .with_hint(format!("firn cannot run {what}. A join can do the same."))
}

pub fn too_many_rows() -> Error {
    Error::data(SUBQUERY_ROWS, "Single-row subquery returns more than one row.")
}

/// A kernel's result for one batch would take too much memory. Smaller batches may fit.
pub fn batch_too_large() -> Error {
    out_of_memory(ErrorKind::Data)
}

/// Only the kind tells it from a full memory pool, since the two read the same.
pub fn is_batch_too_large(error: &Error) -> bool {
    error.is(Reason::OutOfMemory) && error.kind() == ErrorKind::Data
}

fn out_of_memory(kind: ErrorKind) -> Error {
    Error::new(kind, Code::OUT_OF_MEMORY, "The query needs more memory than its limit allows.")
        .with_hint("Raise --memory-limit, or lower --threads.")
}

/// The same error, with `context` in front of its message.
pub fn prefixed(context: &str, error: &Error) -> Error {
    let prefixed = Error::new(error.kind(), error.code().clone(), format!("{context}{}", error.message()));
    error.hint().into_iter().fold(prefixed, Error::with_hint).at(error.span())
}

/// Wraps an error for its way through DataFusion, at the end of which [`Explained`] finds it again.
pub fn carried(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub trait Explained<T> {
    fn explained(self) -> Result<T>;
}

impl<T> Explained<T> for Result<T, DataFusionError> {
    fn explained(self) -> Result<T> {
        self.map_err(|error| explain(&error))
    }
}

impl<T> Explained<T> for Result<T, ArrowError> {
    fn explained(self) -> Result<T> {
        self.map_err(DataFusionError::from).explained()
    }
}

fn explain(error: &DataFusionError) -> Error {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    let root = error.find_root();
    let message = firn_store::redacted(&root.message());
    let whole = error.to_string().to_lowercase();
    match root {
        DataFusionError::ResourcesExhausted(_) => out_of_memory(ErrorKind::Statement),
        DataFusionError::ObjectStore(_) | DataFusionError::ParquetError(_) => Error::storage("read the table", message),
        DataFusionError::IoError(_) => Error::storage("read or write a file of the query", message),
        _ if whole.contains("subquery returned more than one row") => too_many_rows(),
        DataFusionError::Plan(_) | DataFusionError::NotImplemented(_) => Error::compilation(Code::UNSUPPORTED, message),
        DataFusionError::Execution(_) | DataFusionError::ArrowError(..) => {
            Error::data(Code::INVALID_VALUE, format!("The query failed: {message}"))
        }
        _ => Error::internal(message),
    }
}
