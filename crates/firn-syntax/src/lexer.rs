//! Text to tokens. Blanks and comments are dropped, and unquoted words are folded to upper case.

use firn_types::{Code, Error, Result, Span};

use crate::literal::Literal;

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 29] = [
    "->>", "::", ":=", "||", "<>", "!=", "<=", ">=", "=>", "->", "(", ")", "[", "]", "{", "}", ",", ".", ":", ";", "+",
    "-", "*", "/", "%", "=", "<", ">", "?",
];
const FILE_SCHEME: &str = "file://";
const MAX_IDENTIFIER_LENGTH: usize = 255;
/// How much of an unexpected token a message repeats.
const MAX_SHOWN_LENGTH: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word(String),
    /// A word in a path such as `v:a.b`, which keeps its case and is never a keyword.
    Key(String),
    /// A name in double quotes.
    Quoted(String),
    /// A string in single quotes or between `$$`.
    Text(Literal),
    /// The digits of `X'..'`.
    Hex(String),
    Number(String),
    /// `$1`, with its dollar sign.
    Position(String),
    /// `$name`.
    Variable,
    /// A bound value, by its colon and name.
    Bound(String),
    /// An unquoted `@stage/path`, with its at sign.
    Stage(String),
    /// What follows an unquoted `file://`.
    FileUrl(String),
    Symbol(&'static str),
    /// All of a Scripting block, from DECLARE or BEGIN on.
    Block,
    /// Something that no statement takes, and why. It is reported only if the parser gets that far.
    Stray(&'static str),
    /// The end of the text or, in a statement's tokens, its semicolon.
    End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub kind: Kind,
    pub span: Span,
}

impl Token {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        match &self.kind {
            Kind::Word(word) => word == text,
            Kind::Symbol(symbol) => *symbol == text,
            _ => false,
        }
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// The error for finding this token, where `hint` says what should be there.
    pub fn unexpected(&self, script: &str, hint: impl Into<String>) -> Error {
        match self.kind {
            Kind::Stray(reason) => syntax_error(script, self.span).with_hint(reason),
            _ => syntax_error(script, self.span).with_hint(hint),
        }
    }
}

/// As in Snowflake, lines count from 1 and positions in a line from 0.
fn syntax_error(script: &str, span: Span) -> Error {
    let before = script[..span.start].trim_start_matches('\u{feff}');
    let line = before.matches('\n').count() + 1;
    let position = before.chars().rev().take_while(|c| *c != '\n').count();
    let found = script[span.start..span.end].lines().next().unwrap_or("<EOF>");
    let is_hidden = found.len() > 1 && span.start < span.end && crate::is_near_secret(script, span.start);
    let found: String = if is_hidden { "...".into() } else { found.chars().take(MAX_SHOWN_LENGTH).collect() };
    Error::compilation(Code::SYNTAX, format!("syntax error line {line} at position {position} unexpected '{found}'."))
        .at(span)
}

/// What the last token was, as far as it bears on paths.
#[derive(Clone, Copy, PartialEq, Eq)]
enum After {
    Other,
    /// Something that `:` can follow to start a path.
    Operand,
    /// A key or a subscript, which `.` can follow too.
    Step,
    /// The `:` or `.` before a key.
    Separator,
}

impl After {
    fn then(self, kind: &Kind) -> After {
        match (self, kind) {
            (After::Operand | After::Step, Kind::Symbol(":")) | (After::Step, Kind::Symbol(".")) => After::Separator,
            (After::Separator, Kind::Key(_) | Kind::Quoted(_)) | (_, Kind::Symbol("]")) => After::Step,
            (_, Kind::Word(_) | Kind::Quoted(_) | Kind::Position(_) | Kind::Symbol(")" | "}")) => After::Operand,
            _ => After::Other,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    after: After,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Lexer<'a> {
        Lexer { text, offset: 0, after: After::Other }
    }

    /// Reads only a part of `text`.
    pub fn within(text: &'a str, span: Span) -> Lexer<'a> {
        Lexer { offset: span.start, ..Lexer::new(&text[..span.end]) }
    }

    /// Every token, semicolons too, and then [`Kind::End`].
    pub fn all(mut self) -> Result<Vec<Token>> {
        let mut tokens = vec![self.token()?];
        while tokens.last().is_some_and(|token| token.kind != Kind::End) {
            tokens.push(self.token()?);
        }
        Ok(tokens)
    }

    /// The tokens of the next statement that has any, and then [`Kind::End`].
    pub fn statement(&mut self) -> Result<Option<Vec<Token>>> {
        let mut tokens: Vec<Token> = Vec::new();
        loop {
            let token = self.token()?;
            let span = match (&token.kind, tokens.last()) {
                (Kind::End, None) => return Ok(None),
                (Kind::Symbol(";"), None) => continue,
                (Kind::End, Some(last)) => Span { start: last.span.end, end: last.span.end },
                (Kind::Symbol(";"), Some(_)) => token.span,
                _ if self.opens_block(&token) && crate::block_end::may_take_block(&tokens) => {
                    tokens.push(self.block(token)?);
                    continue;
                }
                _ => {
                    tokens.push(token);
                    continue;
                }
            };
            tokens.push(Token { kind: Kind::End, span });
            return Ok(Some(tokens));
        }
    }

    /// Fails only on a string, name or comment that is never closed.
    pub fn token(&mut self) -> Result<Token> {
        self.skip_blanks()?;
        let start = self.offset;
        let (kind, length) = self.scan()?;
        self.offset += length;
        self.after = self.after.then(&kind);
        Ok(Token { kind, span: Span { start, end: self.offset } })
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.offset += run(self.rest(), |c| c.is_whitespace() || c == '\u{feff}');
            let rest = self.rest();
            if rest.starts_with("--") || rest.starts_with("//") {
                self.offset += run(rest, |c| c != '\n' && c != '\r');
            } else if let Some(comment) = rest.strip_prefix("/*") {
                self.offset += 4 + comment.find("*/").ok_or_else(|| self.unclosed("/*", "comment"))?;
            } else {
                return Ok(());
            }
        }
    }

    /// The token that starts here, and its length.
    fn scan(&self) -> Result<(Kind, usize)> {
        let rest = self.rest();
        let mut chars = rest.chars();
        let (Some(first), second) = (chars.next(), chars.next()) else { return Ok((Kind::End, 0)) };
        let digit_follows = second.is_some_and(|c| c.is_ascii_digit());
        Ok(match (first, second) {
            ('\'', _) => {
                let length = self.quoted_length(rest, "'")?;
                (Literal::decode(&rest[1..length - 1]).map_or_else(Kind::Stray, Kind::Text), length)
            }
            ('"', _) => {
                let length = self.quoted_length(rest, "\"")?;
                (identifier(rest[1..length - 1].replace("\"\"", "\""), Kind::Quoted), length)
            }
            ('x' | 'X', Some('\'')) => {
                let length = 1 + self.quoted_length(&rest[1..], "'")?;
                let digits = &rest[2..length - 1];
                match digits.len().is_multiple_of(2) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    true => (Kind::Hex(digits.to_owned()), length),
                    false => (Kind::Stray("A binary literal holds pairs of hex digits."), length),
                }
            }
            ('$', Some('$')) => {
                let length = rest[2..].find("$$").ok_or_else(|| self.unclosed("$$", "string"))?;
                (Kind::Text(Literal::verbatim(&rest[2..2 + length])), length + 4)
            }
            ('$', _) if digit_follows => {
                let length = 1 + digits(&rest[1..]);
                (Kind::Position(rest[..length].to_owned()), length)
            }
            ('$', Some(second)) if is_word_part(second) => (Kind::Variable, run(rest, is_word_part)),
            ('@', _) => {
                let length = stage_length(rest);
                (Kind::Stage(rest[..length].to_owned()), length)
            }
            _ if file_url(rest).is_some() => {
                let length = run(rest, |c| !c.is_whitespace() && c != ';');
                (Kind::FileUrl(rest[FILE_SCHEME.len()..length].to_owned()), length)
            }
            _ if first.is_ascii_digit() || (first == '.' && digit_follows) => {
                let length = number_length(rest);
                (Kind::Number(rest[..length].to_owned()), length)
            }
            _ if first.is_alphabetic() || first == '_' => {
                let word = &rest[..run(rest, |c| is_word_part(c) || c.is_alphanumeric())];
                match word.is_ascii() {
                    true if self.after == After::Separator => (Kind::Key(word.to_owned()), word.len()),
                    true => (identifier(word.to_ascii_uppercase(), Kind::Word), word.len()),
                    false => (Kind::Stray("A name with letters outside A to Z goes in double quotes."), word.len()),
                }
            }
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => (Kind::Symbol(symbol), symbol.len()),
                None => (Kind::Stray(stray_reason(first)), first.len_utf8()),
            },
        })
    }

    /// The length of `text` up to and with its closing quote. Only strings know backslashes.
    fn quoted_length(&self, text: &str, quote: &str) -> Result<usize> {
        let bytes = text.as_bytes();
        let mut index = 1;
        while let Some(&byte) = bytes.get(index) {
            let is_quote = byte == bytes[0];
            if (byte == b'\\' && quote == "'") || (is_quote && bytes.get(index + 1) == Some(&byte)) {
                index += 2;
            } else if is_quote {
                return Ok(index + 1);
            } else {
                index += 1;
            }
        }
        let error = self.unclosed(quote, if quote == "'" { "string" } else { "name" });
        if quote == "'" && text.contains("\\'") {
            return Err(error.with_hint(r"This string is never closed. \' is a quote inside it; a backslash is '\\'."));
        }
        Err(error)
    }

    fn unclosed(&self, opening: &str, what: &str) -> Error {
        syntax_error(self.text, Span { start: self.offset, end: self.offset + opening.len() })
            .with_hint(format!("This {what} is never closed."))
    }
}

/// What follows `file://`, which may be in any case.
pub(crate) fn file_url(text: &str) -> Option<&str> {
    let (scheme, path) = text.split_at_checked(FILE_SCHEME.len())?;
    scheme.eq_ignore_ascii_case(FILE_SCHEME).then_some(path)
}

fn identifier(name: String, kind: fn(String) -> Kind) -> Kind {
    match name.chars().count() {
        1..=MAX_IDENTIFIER_LENGTH if name.contains('\0') => Kind::Stray("A name cannot hold a NUL character."),
        1..=MAX_IDENTIFIER_LENGTH => kind(name),
        _ => Kind::Stray("A name has 1 to 255 characters. Strings go in single quotes."),
    }
}

fn stray_reason(character: char) -> &'static str {
    match character {
        '`' => "Names go in double quotes.",
        '‘' | '’' | '“' | '”' => "This is a typographic quote. Use ' around a string and \" around a name.",
        _ => "This character means nothing outside quotes.",
    }
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

/// The length of the start of `text` whose characters all pass `test`.
fn run(text: &str, mut test: impl FnMut(char) -> bool) -> usize {
    text.find(|c| !test(c)).unwrap_or(text.len())
}

fn digits(text: &str) -> usize {
    run(text, |c| c.is_ascii_digit())
}

fn number_length(text: &str) -> usize {
    let mut length = digits(text);
    if let Some(fraction) = text[length..].strip_prefix('.') {
        length += 1 + digits(fraction);
    }
    let Some(exponent) = text[length..].strip_prefix(['e', 'E']) else { return length };
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    match digits(exponent) {
        0 => length,
        count => text.len() - exponent.len() + count,
    }
}

/// Double quotes count in a stage's name, and are ordinary in its path.
fn stage_length(text: &str) -> usize {
    let (mut quoted, mut in_path) = (false, false);
    run(text, |c| {
        quoted ^= c == '"' && !in_path;
        in_path |= c == '/' && !quoted;
        quoted || !(c.is_whitespace() || matches!(c, ';' | ',' | '(' | ')' | '\''))
    })
}
