//! Recursive descent over one statement's tokens. This file is the cursor and the choice of statement; the others
//! each add one part of the grammar to [`Parser`].

mod account;
mod automation;
mod chain;
mod changes;
mod columns;
mod constraints;
mod control;
mod create;
mod definitions;
mod files;
mod functions;
mod grants;
mod identity;
mod lifecycle;
mod names;
mod options;
mod procedures;
mod script;
mod tags;
mod types;
mod unsupported;

use firn_types::{Error, Result, Span, Zone};
pub use grants::ABSENT_CLASSES;
pub(crate) use names::is_reserved;
use sqlparser::parser::{Parser as SqlParser, ParserError};

use crate::lexer::{Kind, Lexer, Token};
use crate::query::{self, Places};
use crate::{Expression, Statement, Variables};

const QUERY_STARTS: [&str; 4] = ["SELECT", "WITH", "VALUES", "("];

pub(crate) struct Parser<'a> {
    script: &'a str,
    /// The last is [`Kind::End`], which `index` never passes.
    tokens: Vec<Token>,
    index: usize,
    /// Phrases at which what is handed to sqlparser ends.
    stops: &'static [&'static str],
    /// What TIMESTAMP alone means.
    pub timestamps: Zone,
    /// For the values of options. SQL that is stored has none.
    variables: Variables<'a>,
}

impl<'a> Parser<'a> {
    pub fn new(script: &'a str, tokens: Vec<Token>) -> Parser<'a> {
        Parser { script, tokens, index: 0, stops: &[], timestamps: Zone::Ntz, variables: &|_| None }
    }

    pub fn with_variables(self, variables: Variables<'a>) -> Parser<'a> {
        Parser { variables, ..self }
    }

    pub fn with_timestamps(self, timestamps: Zone) -> Parser<'a> {
        Parser { timestamps, ..self }
    }

    /// Reads all of a text that is not the running script, so an error gets no place.
    pub fn whole<T>(text: &'a str, parse: impl FnOnce(&mut Parser<'a>) -> Result<T>) -> Result<T> {
        let read = || {
            let tokens = Lexer::new(text).all()?;
            let mut parser = Parser::new(text, crate::indirect::expand_names(text, tokens, &|_| None)?);
            let parsed = parse(&mut parser)?;
            parser.finish().map(|()| parsed)
        };
        read().map_err(Error::unplaced)
    }

    fn any_statement(&mut self) -> Result<Statement> {
        if self.at("CALL") && matches!(&self.peek_at(1).kind, Kind::Word(name) if name.starts_with("SYSTEM$")) {
            self.tokens[self.index].kind = Kind::Word("SELECT".into());
        }
        if self.at("WITH") && self.ahead_is(2, "AS PROCEDURE") {
            return Err(Error::unsupported("WITH ... AS PROCEDURE").at(self.peek().span));
        }
        if self.peek().is_any(&QUERY_STARTS) {
            return self.query().map(Statement::Query);
        }
        let parse = match &self.peek().kind {
            Kind::Block => return self.bare_block().map(Statement::Block),
            Kind::Word(word) => match word.as_str() {
                "ALTER" => Self::alter,
                "BEGIN" => Self::begin,
                "START" if self.peek_at(1).is("TRANSACTION") => Self::begin,
                "CALL" => Self::call,
                "EXECUTE" => Self::execute,
                "COMMENT" => Self::comment,
                "COMMIT" => |parser: &mut Self| parser.end_transaction(Statement::Commit),
                "ROLLBACK" => |parser: &mut Self| parser.end_transaction(Statement::Rollback),
                "MERGE" => Self::merge,
                "SET" => Self::set_variables,
                "UNSET" => |parser: &mut Self| parser.variable_names().map(Statement::UnsetVariables),
                "UNDROP" => Self::undrop,
                "UPDATE" => Self::update,
                "VACUUM" => Self::vacuum,
                "OPTIMIZE" => Self::optimize,
                "COPY" => Self::copy,
                "CREATE" => Self::create,
                "DELETE" => Self::delete,
                "DESC" | "DESCRIBE" => Self::describe,
                "DROP" => Self::drop,
                "EXPLAIN" => Self::explain,
                "GET" => Self::get,
                "GRANT" => Self::grant,
                "REVOKE" => Self::revoke,
                "INSERT" => Self::insert,
                "LIST" | "LS" => Self::list,
                "PUT" => Self::put,
                "REMOVE" | "RM" => Self::remove,
                "SHOW" => Self::show,
                "TRUNCATE" => Self::truncate,
                "USE" => Self::use_namespace,
                _ => return Err(self.no_statement()),
            },
            _ => return Err(self.no_statement()),
        };
        self.advance();
        parse(self)
    }

    fn no_statement(&self) -> Error {
        self.expected("a statement, such as SELECT, CREATE, COPY INTO, PUT or SHOW")
    }

    fn explain(&mut self) -> Result<Statement> {
        let statement = if self.eat("ANALYZE") { Statement::ExplainAnalyze } else { Statement::Explain };
        self.refuse("EXPLAIN ", &["USING JSON", "INSERT", "COPY", "CREATE", "UPDATE", "DELETE", "MERGE"])?;
        let _ = self.eat("USING TEXT") || self.eat("USING TABULAR");
        self.query().map(statement)
    }

    fn query(&mut self) -> Result<Box<sqlparser::ast::Query>> {
        if !self.peek().is_any(&QUERY_STARTS) {
            return Err(self.expected("SELECT or VALUES"));
        }
        self.delegate(Places::Keep, |parser| parser.parse_query())
    }

    /// Lets sqlparser read as much as it will.
    pub fn delegate<T>(
        &mut self,
        places: Places,
        parse: impl FnOnce(&mut SqlParser<'_>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let mut tokens = std::borrow::Cow::from(&self.tokens[self.index..]);
        if let Some(end) = (0..tokens.len()).find(|ahead| self.stops.iter().any(|stop| self.ahead_is(*ahead, stop))) {
            tokens = tokens[..=end].to_vec().into();
            tokens.to_mut()[end].kind = Kind::End;
        }
        let (tree, taken) = query::delegate(self.script, &tokens, places, parse)?;
        self.index += taken;
        Ok(tree)
    }

    /// An expression in a column's definition, where a following NOT NULL or COLLATE is not part of it.
    fn column_expression(&mut self) -> Result<Expression> {
        let rest = &self.tokens[self.index..];
        let (mut length, mut depth) = (0, 0_usize);
        while rest[length].kind != Kind::End {
            let token = &rest[length];
            let not_null = token.is("NOT") && rest[length + 1].is("NULL") && length > 0 && !rest[length - 1].is("IS");
            if depth == 0 && (not_null || token.is_any(&[",", ")", "COLLATE"])) {
                break;
            }
            depth += usize::from(token.is_any(&["(", "[", "{"]));
            depth = depth.saturating_sub(token.is_any(&[")", "]", "}"]).into());
            length += 1;
        }
        let mut tokens = rest[..=length].to_vec();
        tokens[length].kind = Kind::End;
        let (expr, taken) = query::delegate(self.script, &tokens, Places::Keep, |parser| parser.parse_expr())?;
        self.index += taken;
        let span = self.since(tokens[0].span);
        self.check_storable(span)?;
        Ok(Expression { expr: Box::new(expr), text: self.text(span), span })
    }

    /// For SQL that is kept as it was typed, which is without the values that were bound to it.
    fn check_storable(&self, text: Span) -> Result<()> {
        let is_bound = |token: &&Token| {
            (text.start..text.end).contains(&token.span.start)
                && self.script[token.span.start..].starts_with(['?', ':'])
                && matches!(token.kind, Kind::Word(_) | Kind::Text(_) | Kind::Number(_) | Kind::Bound(_))
        };
        let refusal = |token: &Token| Err(Error::unsupported("bind variables in a definition").at(token.span));
        self.tokens.iter().find(is_bound).map_or(Ok(()), refusal)
    }

    fn text(&self, span: Span) -> String {
        self.script[span.start..span.end].to_owned()
    }

    fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &Token {
        &self.tokens[(self.index + ahead).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) {
        self.index += usize::from(!self.at_end());
    }

    fn at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    /// Whether the next tokens are `phrase`: keywords and symbols with blanks between them.
    fn at(&self, phrase: &str) -> bool {
        self.ahead_is(0, phrase)
    }

    fn ahead_is(&self, start: usize, phrase: &str) -> bool {
        (start..).zip(phrase.split(' ')).all(|(ahead, word)| self.peek_at(ahead).is(word))
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.index += phrase.split(' ').count();
        }
        found
    }

    /// Eats the first phrase that is there, and gives its meaning.
    fn eat_one<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| *meaning)
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        for word in phrase.split(' ') {
            if !self.eat(word) {
                let is_symbol = !word.starts_with(char::is_alphabetic);
                return Err(self.expected(&if is_symbol { format!("'{word}'") } else { word.to_owned() }));
            }
        }
        Ok(())
    }

    /// The `)` after a list.
    fn close_list(&mut self) -> Result<()> {
        if self.eat(")") { Ok(()) } else { Err(self.expected("',' or ')'")) }
    }

    pub fn finish(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.expected("';' or the end of the statement")) }
    }

    fn expected(&self, what: &str) -> Error {
        self.peek().unexpected(self.script, format!("Expected {what}."))
    }

    /// Fails if one of `phrases` is next, naming it after `context` as a feature that firn lacks.
    fn refuse(&self, context: &str, phrases: &[&str]) -> Result<()> {
        let Some(phrase) = phrases.iter().find(|phrase| self.at(phrase)) else { return Ok(()) };
        let end = self.peek_at(phrase.split(' ').count() - 1).span.end;
        let name = phrase.trim_end_matches([' ', '(']);
        Err(Error::unsupported(format!("{context}{name}")).at(Span { start: self.peek().span.start, end }))
    }

    /// From `start` to the end of the last token eaten.
    fn since(&self, start: Span) -> Span {
        Span { start: start.start, end: self.tokens[self.index.saturating_sub(1)].span.end.max(start.start) }
    }

    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(item, ...)`.
    fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.separated(item)?;
        self.close_list().map(|()| items)
    }

    /// `COMMENT 'text'`, if it is next.
    fn comment_clause(&mut self) -> Result<Option<String>> {
        self.eat("COMMENT").then(|| self.any_string()).transpose()
    }

    /// Where no name can stand, Snowflake takes a string in double quotes too.
    fn any_string(&mut self) -> Result<String> {
        let Some(text) = self.double_quoted() else { return self.string() };
        self.advance();
        Ok(text)
    }

    /// The next token as a string, if it is in double quotes. It need not be a valid name.
    fn double_quoted(&self) -> Option<String> {
        let Token { kind: Kind::Quoted(_) | Kind::Stray(_), span } = self.peek() else { return None };
        let body = self.script[span.start..span.end].strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\"");
        let decoded = crate::literal::Literal::decode(&body.replace("\\'", "'").replace('\'', "''"));
        Some(decoded.map_or(body, |literal| literal.as_option()))
    }

    fn string(&mut self) -> Result<String> {
        let Kind::Text(literal) = &self.peek().kind else { return Err(self.expected("a string in single quotes")) };
        let text = literal.as_text();
        self.advance();
        Ok(text)
    }
}
