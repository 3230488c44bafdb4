//! One error type for the whole engine, sorted by what the caller does next.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// Fix the statement.
    Statement,
    /// Fix the data, or the options that describe it.
    Data,
    /// Check the disk or the store, then retry.
    Storage,
    /// Nothing: the user stopped the statement.
    Cancelled,
    /// Report a bug.
    Internal,
}

/// What went wrong, for code that handles it. Snowflake's numbers cannot tell: one stands for several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// Another writer has overtaken a change, which can therefore never be committed.
    Conflict,
    /// The table's columns changed while the statement ran, and it changed nothing.
    ColumnsChanged,
    LockTimeout,
    Deadlock,
    OutOfMemory,
    /// Someone stopped the statement.
    Cancelled,
    TimedOut,
    TableNotFound,
    /// Any other kind of object is missing.
    NotFound,
    Unsupported,
}

/// Snowflake's error number and SQLSTATE, which scripts branch on. firn's own code asks [`Error::is`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    pub number: i32,
    pub sqlstate: Cow<'static, str>,
    /// It is part of the code, so that an error keeps it when it is reworded or comes from a worker.
    #[serde(default)]
    reason: Option<Reason>,
}

impl Code {
    pub const UNSUPPORTED: Code = Code::because(Reason::Unsupported, 2, "0A000");
    pub const INTERNAL: Code = Code::new(603, "XX000");
    pub const CANCELLED: Code = Code::because(Reason::Cancelled, 604, "57014");
    pub const CONFLICT: Code = Code::because(Reason::Conflict, 625, "40001");
    pub const COLUMNS_CHANGED: Code = Code::because(Reason::ColumnsChanged, 625, "57014");
    pub const LOCK_TIMEOUT: Code = Code::because(Reason::LockTimeout, 625, "57014");
    pub const DEADLOCK: Code = Code::because(Reason::Deadlock, 625, "57014");
    pub const TIMED_OUT: Code = Code::because(Reason::TimedOut, 630, "57014");
    pub const SYNTAX: Code = Code::new(1003, "42000");
    pub const INVALID_VALUE: Code = Code::new(1008, "22023");
    pub const ALREADY_EXISTS: Code = Code::new(2002, "42710");
    pub const NOT_FOUND: Code = Code::because(Reason::NotFound, 2003, "02000");
    pub const TABLE_NOT_FOUND: Code = Code::because(Reason::TableNotFound, 2003, "42S02");
    pub const OUT_OF_MEMORY: Code = Code::because(Reason::OutOfMemory, 100082, "53200");
    pub const STORAGE: Code = Code::new(100089, "58030");

    pub const fn new(number: i32, sqlstate: &'static str) -> Code {
        Code { number, sqlstate: Cow::Borrowed(sqlstate), reason: None }
    }

    const fn because(reason: Reason, number: i32, sqlstate: &'static str) -> Code {
        Code { number, sqlstate: Cow::Borrowed(sqlstate), reason: Some(reason) }
    }
}

/// A range of bytes in the SQL text that the user submitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// Boxed, so that a `Result` stays small on the paths that never fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    code: Code,
    message: String,
    hint: Option<String>,
    span: Option<Span>,
    /// The data file that is at fault, and the line.
    #[serde(skip)]
    file: Option<(String, Option<u64>)>,
}

impl Error {
    pub fn new(kind: ErrorKind, code: Code, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, code, message: message.into(), hint: None, span: None, file: None }))
    }

    /// A fault found before the statement runs, with Snowflake's opening line.
    pub fn compilation(code: Code, message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Statement, code, format!("SQL compilation error:\n{message}"))
    }

    /// Refuses, by name, something that Snowflake has and firn does not.
    pub fn unsupported(feature: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Statement, Code::UNSUPPORTED, format!("Unsupported feature '{feature}'."))
    }

    pub fn data(code: Code, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Data, code, message)
    }

    /// A failed read or write. `action` completes "Cannot ...", and names the file.
    pub fn storage(action: impl fmt::Display, cause: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Storage, Code::STORAGE, format!("Cannot {action}: {cause}"))
    }

    pub fn cancelled() -> Error {
        Error::new(ErrorKind::Cancelled, Code::CANCELLED, "SQL execution canceled")
    }

    pub fn internal(cause: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Internal, Code::INTERNAL, format!("Internal error, please report it: {cause}"))
    }

    /// Adds a sentence that says what would help, such as the option to set.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    /// Points at a place in the SQL text, unless the error already has a more exact one.
    #[must_use]
    pub fn at(mut self, span: impl Into<Option<Span>>) -> Error {
        self.0.span = self.0.span.or(span.into());
        self
    }

    /// For an error in other SQL than the user submitted.
    #[must_use]
    pub fn unplaced(mut self) -> Error {
        self.0.span = None;
        self
    }

    /// For an error in a piece of SQL that starts `offset` bytes into a longer text.
    #[must_use]
    pub fn moved_by(mut self, offset: usize) -> Error {
        self.0.span = self.0.span.map(|Span { start, end }| Span { start: start + offset, end: end + offset });
        self
    }

    pub fn in_file(mut self, name: &str, line: Option<u64>) -> Error {
        self.0.file = Some((name.to_owned(), line));
        self
    }

    pub fn file(&self) -> Option<(&str, Option<u64>)> {
        self.0.file.as_ref().map(|(name, line)| (name.as_str(), *line))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.0.code.reason == Some(reason)
    }

    pub fn code(&self) -> &Code {
        &self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The message, and the hint on a line of its own.
    pub fn with_its_hint(&self) -> String {
        [self.message()].into_iter().chain(self.hint()).collect::<Vec<_>>().join("\n")
    }

    pub fn span(&self) -> Option<Span> {
        self.0.span
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:06} ({}): {}", self.0.code.number, self.0.code.sqlstate, self.0.message)?;
        self.hint().map_or(Ok(()), |hint| write!(f, "\n  {hint}"))
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_with_one_public_code_are_told_apart() {
        let [locked, altered] =
            [Code::LOCK_TIMEOUT, Code::COLUMNS_CHANGED].map(|code| Error::new(ErrorKind::Statement, code, "no"));
        assert_eq!(locked.to_string(), altered.to_string());
        assert!(altered.is(Reason::ColumnsChanged) && !locked.is(Reason::ColumnsChanged));
        let sent: Error = crate::fleet::unpacked(&crate::fleet::packed(&locked).unwrap()[..]).unwrap();
        assert!(sent.is(Reason::LockTimeout));
    }
}
