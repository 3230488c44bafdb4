//! Statements that `->>` joins into one.

use firn_types::Result;

use super::Parser;
use crate::lexer::Kind;
use crate::{Parsed, Statement};

const PIPE: &str = "->>";
/// These end with a body, which takes the rest of the chain.
const WITH_BODIES: [&str; 4] = ["CREATE TASK", "CREATE OR REPLACE TASK", "CREATE OR ALTER TASK", "ALTER TASK"];

impl Parser<'_> {
    pub fn statement(mut self) -> Result<Parsed> {
        let (start, mut parts) = (self.peek().span, Vec::new());
        while let Some(pipe) = self.next_pipe() {
            let mut tokens = self.tokens[self.index..=pipe].to_vec();
            tokens[pipe - self.index].kind = Kind::End;
            parts.push(Parser::new(self.script, tokens).with_timestamps(self.timestamps).single_statement()?);
            self.index = pipe + 1;
            if matches!(self.peek().kind, Kind::Text(_)) {
                let hint = "->> stands between statements. To read a key of a VARIANT, write v:key.";
                return Err(self.peek().unexpected(self.script, hint.to_owned()));
            }
        }
        let last = self.single_statement()?;
        if parts.is_empty() {
            return Ok(last);
        }
        parts.push(last);
        Ok(Parsed { statement: Statement::Chain(parts), span: self.since(start) })
    }

    fn next_pipe(&self) -> Option<usize> {
        let pipe = (self.index..self.tokens.len()).find(|index| self.tokens[*index].is(PIPE));
        pipe.filter(|_| !WITH_BODIES.iter().any(|start| self.at(start)))
    }

    fn single_statement(&mut self) -> Result<Parsed> {
        let start = self.peek().span;
        let statement = self.any_statement()?;
        self.finish()?;
        Ok(Parsed { statement, span: self.since(start) })
    }
}
