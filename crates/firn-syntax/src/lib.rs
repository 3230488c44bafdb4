//! Snowflake's SQL, from text to [`Statement`]s. Start at [`statements`].
//!
//! 1. `lexer` cuts the text into tokens, one statement at a time, and folds unquoted words to upper case.
//!    `binds` and `indirect` then put values in the places of `?` and `IDENTIFIER(...)`.
//! 2. `parser` reads definitions, file commands and COPY into the types in `ast`. What Snowflake has and firn
//!    does not is refused there, by name.
//! 3. `query` hands the tokens of queries and expressions to sqlparser. In the trees that come back:
//!    - identifiers are already folded, so they compare exactly; function names are in upper case;
//!    - the keys of a path such as `v:a.b` are as typed;
//!    - `$1` and `METADATA$FILENAME` are plain identifiers, and `t.$1` is a compound one;
//!    - `FROM @stage/path (...) t` is a `TableFactor::Table`, which [`staged_source`] recognises;
//!    - places are byte offsets, which [`byte_span`] reads;
//!    - [`sql_type`] gives the meaning of the type in a cast.
//!
//! A Scripting block is one token, which `block_end` measures. [`script`] reads what is inside.

mod access;
mod ast;
mod automation;
mod binds;
mod block_end;
mod changes;
mod constraints;
mod dialect;
mod identity;
mod indirect;
mod lexer;
mod literal;
mod name;
mod nesting;
mod parser;
mod query;
pub mod script;
mod secrets;
#[cfg(test)]
mod tests;
mod transformation;
pub mod walk;

pub use access::*;
pub use ast::*;
pub use automation::*;
pub use binds::{BOUND_ROWS, Bind, Binds};
pub use changes::*;
pub use constraints::*;
use firn_types::{Result, Span, Zone};
pub use identity::Identity;
pub use indirect::{Variables, unknown_variable};
pub use literal::quote_text;
pub use name::{FormatSpec, Identifier, ObjectName, StageKind, StageRef, quote_identifier};
pub use parser::ABSENT_CLASSES;
pub use query::{
    StagedSource, byte_span, directory_source, end_of_frame, parse_expression, parse_query, sql_type, staged_source,
};
pub use secrets::{is_near_secret, may_hold_secret, without_secrets};
pub use sqlparser;
pub use transformation::Transformation;

use crate::lexer::Lexer;
use crate::parser::Parser;

/// A statement and its place in the script, without the semicolon or the comments around it.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub statement: Statement,
    pub span: Span,
}

/// The statements of a script, each parsed only when it is asked for, so that those before an error can run.
/// Empty statements are left out. Every span counts bytes from the start of `script`.
pub fn statements(script: &str) -> Statements<'_> {
    Statements { script, lexer: Some(Lexer::new(script)), marks: 0 }
}

/// What can be told of a statement without parsing it.
pub struct Outline {
    pub span: Span,
    /// How many `?` it has.
    pub marks: usize,
    /// Whether it is an INSERT of one row of VALUES, and so can take [`Bind::Column`].
    pub inserts_one_row: bool,
}

/// The statements of a script. It ends after its first error.
pub fn outlines(script: &str) -> impl Iterator<Item = Result<Outline>> {
    let mut lexer = Some(Lexer::new(script));
    std::iter::from_fn(move || {
        let tokens = lexer.as_mut()?.statement().inspect_err(|_| lexer = None).transpose()?;
        Some(tokens.map(|tokens| Outline {
            span: Span { start: tokens[0].span.start, end: tokens[tokens.len() - 2].span.end },
            marks: tokens.iter().filter(|token| token.is("?")).count(),
            inserts_one_row: binds::single_row(&tokens).is_some(),
        }))
    })
}

/// See [`statements`]. A string, a comment or a block that is never closed ends it.
pub struct Statements<'a> {
    script: &'a str,
    lexer: Option<Lexer<'a>>,
    /// The `?` so far.
    marks: usize,
}

impl Iterator for Statements<'_> {
    type Item = Result<Parsed>;

    fn next(&mut self) -> Option<Result<Parsed>> {
        self.next_with(&|_| None, &|_| None, Zone::Ntz)
    }
}

impl Statements<'_> {
    /// The next statement, in a session whose variables may name objects, and in which TIMESTAMP means `timestamps`.
    pub fn next_with(
        &mut self,
        variables: Variables<'_>,
        binds: Binds<'_>,
        timestamps: Zone,
    ) -> Option<Result<Parsed>> {
        let tokens = self.lexer.as_mut()?.statement().inspect_err(|_| self.lexer = None).transpose()?;
        let tokens = tokens.and_then(|tokens| binds::fill(tokens, binds, &mut self.marks));
        let tokens = tokens.and_then(|tokens| indirect::expand_names(self.script, tokens, variables));
        Some(tokens.and_then(|tokens| {
            Parser::new(self.script, tokens).with_timestamps(timestamps).with_variables(variables).statement()
        }))
    }
}

/// Reads the name of a column type, such as `NUMBER(9, 2)`.
pub fn parse_type(text: &str) -> Result<firn_types::SqlType> {
    Parser::whole(text, Parser::sql_type)
}

/// Whether a shell should run `text` rather than ask for another line: it ends with a semicolon that is outside
/// strings, comments and blocks, or it holds nothing but blanks and comments.
pub fn is_complete(text: &str) -> bool {
    let mut lexer = Lexer::new(text);
    loop {
        match lexer.statement() {
            Ok(None) => return true,
            // At the end of the text, a statement's last token is empty.
            Ok(Some(tokens)) if tokens.last().is_some_and(|end| end.span.start < end.span.end) => {}
            _ => return false,
        }
    }
}
