//! Finds where a Scripting block ends, since the semicolons inside it end no statement.

use firn_types::Result;

use crate::lexer::{Kind, Lexer, Token};

impl Lexer<'_> {
    /// Whether `token`, which was just read at the start of a statement, opens a block and not a transaction.
    pub(crate) fn opens_block(&self, token: &Token) -> bool {
        if !token.is("BEGIN") {
            return token.is("DECLARE");
        }
        let mut ahead = self.clone();
        let Ok(next) = ahead.token() else { return false };
        let is_assigned = ahead.token().is_ok_and(|token| token.is(":="));
        is_assigned || !(next.kind == Kind::End || next.is_any(&[";", "->>", "TRANSACTION", "WORK", "NAME"]))
    }

    /// Reads on to the END that closes the block which `first` opens, or else to the end of the text.
    pub(crate) fn block(&mut self, first: Token) -> Result<Token> {
        let (mut span, mut token) = (first.span, first);
        // CASE is also an expression, whose THEN, ELSE and END have no bearing on statements.
        let (mut depth, mut open_cases, mut starts_statement) = (0_usize, 0_usize, true);
        while token.kind != Kind::End {
            span.end = token.span.end;
            let is_begin = starts_statement && token.is("BEGIN") && self.opens_block(&token);
            if is_begin || (starts_statement && token.is("CASE")) {
                depth += 1;
            } else if token.is("CASE") {
                open_cases += 1;
            } else if token.is(";") {
                open_cases = 0;
            } else if token.is("END") && !starts_statement {
                open_cases = open_cases.saturating_sub(1);
            } else if token.is("END") && !self.clone().token()?.is_any(&["IF", "FOR", "WHILE", "LOOP", "REPEAT"]) {
                if depth <= 1 {
                    return Ok(Token { kind: Kind::Block, span });
                }
                depth -= 1;
            }
            starts_statement =
                is_begin || (open_cases == 0 && token.is_any(&[";", "THEN", "ELSE", "DO", "LOOP", "REPEAT"]));
            token = self.token()?;
        }
        Ok(Token { kind: Kind::Block, span })
    }
}

/// Whether the body of a task, an alert or a procedure, or a whole statement, would come next.
pub(crate) fn may_take_block(tokens: &[Token]) -> bool {
    let Some((last, before)) = tokens.split_last().filter(|(last, _)| !last.is("->>")) else { return true };
    if last.is("THEN") || last.is("ACTION") {
        let is_alert = before.iter().take(4).any(|token| token.is("ALERT"));
        let is_first = outside_parentheses(before).iter().all(|token| !token.is_any(&["THEN", "ACTION"]));
        let follows_clause = before.last().is_some_and(|token| token.is_any(&[")", "MODIFY"]));
        return is_alert && is_first && follows_clause && tokens[0].is_any(&["CREATE", "ALTER"]);
    }
    let is_earlier_body = |pair: &[Token]| pair[1].is("AS") && !pair[0].is("EXECUTE");
    last.is("AS")
        && tokens[0].is_any(&["CREATE", "ALTER"])
        && before.iter().take(5).any(|token| token.is_any(&["TASK", "PROCEDURE"]))
        && !outside_parentheses(before).windows(2).any(is_earlier_body)
}

fn outside_parentheses(tokens: &[Token]) -> Vec<Token> {
    let mut depth = 0;
    let is_outside = |token: &&Token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0
    };
    tokens.iter().filter(is_outside).cloned().collect()
}
