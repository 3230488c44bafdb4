//! `IDENTIFIER('name')` and `IDENTIFIER($variable)`, which give way to the name before a statement is parsed.

use firn_types::{Code, Error, OptionValue, Result, Span};

use crate::lexer::{Kind, Lexer, Token};

/// Gives a session variable as an option would hold it, by its name in upper case.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<OptionValue>;

/// That of a `$name` in `script`.
pub(crate) fn value_of(script: &str, token: &Token, variables: Variables<'_>) -> Result<OptionValue> {
    let name = script[token.span.start + 1..token.span.end].to_uppercase();
    variables(&name).ok_or_else(|| unknown_variable(&name).at(token.span))
}

pub fn unknown_variable(name: &str) -> Error {
    Error::compilation(Code::new(2211, "02000"), format!("Session variable '${name}' does not exist"))
}

pub(crate) fn expand_names(script: &str, tokens: Vec<Token>, variables: Variables<'_>) -> Result<Vec<Token>> {
    let mut expanded: Vec<Token> = Vec::with_capacity(tokens.len());
    for token in tokens {
        expanded.push(token);
        let [before @ .., word, open, argument, close] = &expanded[..] else { continue };
        let is_table = word.is("TABLE") && before.last().is_some_and(|token| token.is_any(&["FROM", "JOIN"]));
        let text = match &argument.kind {
            _ if !(close.is(")") && open.is("(") && (is_table || word.is("IDENTIFIER"))) => continue,
            Kind::Text(literal) => literal.as_text(),
            Kind::Variable => match value_of(script, argument, variables)? {
                OptionValue::Text(text) => text,
                other => other.to_string(),
            },
            _ => continue,
        };
        let span = Span { start: word.span.start, end: close.span.end };
        let invalid = || Error::compilation(Code::SYNTAX, format!("invalid identifier '{text}'")).at(span);
        let parts = name_parts(&text).ok_or_else(invalid)?;
        expanded.splice(expanded.len() - 4.., parts.into_iter().map(|kind| Token { kind, span }));
    }
    Ok(expanded)
}

/// `None` unless the text is one name, so that it can never add to the statement.
fn name_parts(text: &str) -> Option<Vec<Kind>> {
    let (mut lexer, mut parts, mut wants_word) = (Lexer::new(text), Vec::new(), true);
    loop {
        let kind = match lexer.token().ok()?.kind {
            Kind::End => return (!wants_word).then_some(parts),
            Kind::Word(word) | Kind::Quoted(word) if wants_word => Kind::Quoted(word),
            stage @ Kind::Stage(_) if parts.is_empty() => stage,
            dot @ Kind::Symbol(".") if !parts.is_empty() => dot,
            _ => return None,
        };
        wants_word = kind == Kind::Symbol(".");
        parts.push(kind);
    }
}
