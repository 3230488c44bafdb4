//! The bridge to sqlparser, which reads queries and expressions from our tokens.
//!
//! Every token is placed on line 1, in the column one past its byte offset, so a place needs no text to be read.

use firn_types::{Code, Error, Result, Span, SqlType, Zone};
use sqlparser::ast::{DataType, Expr, FunctionArg, FunctionArgExpr, Query, TableFactor, Value};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser as SqlParser, ParserError};
use sqlparser::tokenizer::{self as sql, Location, TokenWithSpan};

use crate::dialect::BoundedSnowflake;
use crate::lexer::{Kind, Token};
use crate::nesting::{self, MAX_NESTING};
use crate::parser::Parser;
use crate::{ObjectName, StageRef};

/// The quote style of an identifier that stands for an unquoted `@stage`. Nobody can type it.
const STAGE_QUOTE: char = '`';

/// The bytes of the script that a place in a sqlparser tree stands for, if it has a place.
pub fn byte_span(span: sql::Span) -> Option<Span> {
    let offset = |location: Location| usize::try_from(location.column.checked_sub(1)?).ok();
    Some(Span { start: offset(span.start)?, end: offset(span.end)? })
}

/// Reads one expression, such as a stored DEFAULT. The tree has no places, since `text` is not the running script.
pub fn parse_expression(text: &str) -> Result<Expr> {
    Parser::whole(text, |parser| parser.delegate(Places::Drop, |parser| parser.parse_expr()))
}

/// Reads a view's query, which likewise has no places.
pub fn parse_query(text: &str) -> Result<Box<Query>> {
    Parser::whole(text, |parser| parser.delegate(Places::Drop, |parser| parser.parse_query()))
}

/// The type that a cast names. Types that firn lacks are refused by name.
pub fn sql_type(data_type: &DataType, timestamps: Zone) -> Result<SqlType> {
    Parser::whole(&data_type.to_string(), |parser| {
        parser.timestamps = timestamps;
        parser.sql_type()
    })
}

/// `@stage/path (FILE_FORMAT => 'f', PATTERN => 'p')` in a FROM clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StagedSource {
    pub stage: StageRef,
    pub file_format: Option<ObjectName>,
    pub pattern: Option<String>,
}

/// The staged files that a table factor reads, or `None` if it reads something else. The alias stays in the factor.
pub fn staged_source(factor: &TableFactor) -> Result<Option<StagedSource>> {
    let TableFactor::Table { name, args, .. } = factor else { return Ok(None) };
    let [part] = name.0.as_slice() else { return Ok(None) };
    let Some(ident) = part.as_ident().filter(|ident| matches!(ident.quote_style, Some(STAGE_QUOTE | '\''))) else {
        return Ok(None);
    };
    if !ident.value.starts_with('@') {
        return Ok(None);
    }
    let stage = StageRef::parse(&ident.value, byte_span(ident.span))?;
    let mut source = StagedSource { stage, file_format: None, pattern: None };
    for argument in args.iter().flat_map(|args| &args.args) {
        let invalid = |span: Option<Span>| {
            Error::compilation(Code::INVALID_VALUE, format!("invalid argument [{argument}] for a stage"))
                .with_hint("A stage takes FILE_FORMAT => 'name' and PATTERN => 'regex', each at most once.")
                .at(span.or(source.stage.span))
        };
        let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument else {
            return Err(invalid(None));
        };
        let span = byte_span(name.span);
        match (name.value.as_str(), value, string_literal(value)) {
            ("FILE_FORMAT", _, Some(text)) if source.file_format.is_none() => {
                source.file_format = Some(ObjectName::parse(text, span)?);
            }
            ("FILE_FORMAT", Expr::Identifier(_) | Expr::CompoundIdentifier(_), _) if source.file_format.is_none() => {
                source.file_format = Some(ObjectName::parse(&value.to_string(), span)?);
            }
            ("PATTERN", _, Some(text)) if source.pattern.is_none() => source.pattern = Some(text.to_owned()),
            _ => return Err(invalid(span)),
        }
    }
    Ok(Some(source))
}

/// The stage of `DIRECTORY(@stage)`, or `None` if the factor is something else.
pub fn directory_source(factor: &TableFactor) -> Result<Option<StageRef>> {
    let TableFactor::Table { name, args: Some(args), .. } = factor else { return Ok(None) };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(stage))] = &args.args[..] else { return Ok(None) };
    let text = if let Expr::Identifier(ident) = stage { Some(ident.value.as_str()) } else { string_literal(stage) };
    let text = text.filter(|text| text.starts_with('@') && name.to_string() == "DIRECTORY");
    text.map(|text| StageRef::parse(text, byte_span(sqlparser::ast::Spanned::span(stage)))).transpose()
}

fn string_literal(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    let Value::SingleQuotedString(text) = &literal.value else { return None };
    Some(text)
}

/// Whether a tree records where its parts were typed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Places {
    Keep,
    Drop,
}

/// Runs `parse` on the start of `tokens`, which end with [`Kind::End`]. Gives its result and how many tokens it took.
pub(crate) fn delegate<T>(
    script: &str,
    tokens: &[Token],
    places: Places,
    parse: impl FnOnce(&mut SqlParser<'_>) -> Result<T, ParserError>,
) -> Result<(T, usize)> {
    nesting::check(tokens)?;
    let location = |offset: usize| Location::new(1, offset as u64 + 1);
    let mut translated = Vec::with_capacity(tokens.len());
    for (index, token) in tokens.iter().enumerate() {
        let span = match places {
            Places::Keep => sql::Span::new(location(token.span.start), location(token.span.end)),
            Places::Drop => sql::Span::empty(),
        };
        translated.push(TokenWithSpan::new(translate(script, tokens, index)?, span));
    }
    fold_type_names(&mut translated);
    fold_ends_of_frames(tokens, &mut translated);
    let dialect = BoundedSnowflake::new(tokens.len());
    // A level of parentheses costs sqlparser up to three steps of its own.
    let mut parser =
        SqlParser::new(&dialect).with_recursion_limit(4 * MAX_NESTING).with_tokens_with_locations(translated);
    let outcome = parse(&mut parser);
    let is_blank = |index: &usize| matches!(parser.token_at(*index).token, sql::Token::Whitespace(_));
    let taken = (parser.index()..tokens.len()).find(|index| !is_blank(index)).unwrap_or(tokens.len() - 1);
    match outcome {
        Ok(tree) => Ok((tree, taken)),
        Err(ParserError::RecursionLimitExceeded) => Err(nesting::too_deep().at(tokens[taken].span)),
        Err(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => {
            Err(explain(script, tokens, taken, &message))
        }
    }
}

/// Turns "Expected: x, found: y at Line: 1, Column: n" into Snowflake's shape.
fn explain(script: &str, tokens: &[Token], stopped: usize, message: &str) -> Error {
    let placed = message.rsplit_once(" at Line: 1, Column: ").and_then(|(text, column)| {
        let offset = column.parse::<usize>().ok()?.checked_sub(1)?;
        Some((text, tokens.iter().find(|token| token.span.start >= offset)?))
    });
    let fallback = if message.ends_with("found: EOF") { tokens.len() - 1 } else { stopped };
    let (text, token) = placed.unwrap_or((message, &tokens[fallback]));
    let hint = match text.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
        Some((expected, _)) => format!("Expected {expected}."),
        None => format!("{}.", text.trim_end_matches('.')),
    };
    token.unexpected(script, hint)
}

fn translate(script: &str, tokens: &[Token], index: usize) -> Result<sql::Token> {
    let token = &tokens[index];
    let after = |texts: &[&str]| index > 0 && tokens[index - 1].is_any(texts);
    let unsupported = |feature: &str| Err(Error::unsupported(feature).at(token.span));
    let unexpected = |hint: &str| Err(token.unexpected(script, hint));
    Ok(match &token.kind {
        // sqlparser would recurse on these without counting.
        _ if token.is("INTERVAL") && after(&["INTERVAL"]) => return unexpected("Expected a string, such as '1 day'."),
        _ if token.is("UPDATE") && after(&["FOR"]) => return unsupported("FOR UPDATE"),

        // sqlparser would take these as statements inside a query.
        _ if token.is_any(&["INTO", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP"]) && !after(&["."]) => {
            return unexpected("A query cannot hold this word. Is a ';' missing before the next statement?");
        }
        Kind::Word(word) | Kind::Position(word) => sql::Token::make_word(word, None),
        Kind::Key(key) => {
            sql::Token::Word(sql::Word { value: key.clone(), quote_style: None, keyword: Keyword::NoKeyword })
        }
        Kind::Quoted(name) => sql::Token::make_word(name, Some('"')),
        Kind::Text(literal) => sql::Token::SingleQuotedString(literal.as_text()),
        Kind::Hex(digits) => sql::Token::HexStringLiteral(digits.clone()),
        Kind::Number(digits) => sql::Token::Number(digits.clone(), false),
        Kind::Stage(text) if after(&["FROM", "JOIN", ",", "("]) => sql::Token::make_word(text, Some(STAGE_QUOTE)),
        Kind::Variable => sql::Token::Placeholder(script[token.span.start..token.span.end].to_uppercase()),
        Kind::Bound(name) => sql::Token::Placeholder(name.clone()),
        Kind::Symbol("?") => return unsupported("bind variables here"),
        Kind::Symbol(":") if after(&["SELECT", "=", ",", "("]) => return unsupported("bind variables here"),

        Kind::Symbol(symbol) => {
            return translate_symbol(symbol).map_or_else(|| unexpected("Expected an operator."), Ok);
        }
        Kind::Stage(_) | Kind::FileUrl(_) | Kind::Stray(_) | Kind::Block => {
            return unexpected("A query reads files from a stage that follows FROM, as in FROM @stage/path.");
        }
        Kind::End => sql::Token::EOF,
    })
}

/// sqlparser cannot read `NTH_VALUE(...) FROM LAST`, so the end becomes a last argument.
fn fold_ends_of_frames(tokens: &[Token], translated: &mut [TokenWithSpan]) {
    let form: [&[&str]; 5] = [&[")"], &["FROM"], &["FIRST", "LAST"], &["OVER", "IGNORE", "RESPECT"], &["(", "NULLS"]];
    for (index, found) in tokens.windows(form.len()).enumerate() {
        if found.iter().zip(form).all(|(token, texts)| token.is_any(texts)) {
            let end = if found[2].is("LAST") { "FROM LAST" } else { "FROM FIRST" };
            let folded = [sql::Token::Comma, sql::Token::make_word(end, Some(STAGE_QUOTE)), sql::Token::RParen];
            translated[index..].iter_mut().zip(folded).for_each(|(own, token)| own.token = token);
        }
    }
}

/// `FROM FIRST` or `FROM LAST`, if this argument stands for those words after a call.
pub fn end_of_frame(argument: &FunctionArg) -> Option<&str> {
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(end))) = argument else { return None };
    (end.quote_style == Some(STAGE_QUOTE) && end.value.starts_with("FROM ")).then_some(&end.value)
}

fn translate_symbol(symbol: &str) -> Option<sql::Token> {
    use sql::Token::*;
    Some(match symbol {
        "(" => LParen,
        ")" => RParen,
        "[" => LBracket,
        "]" => RBracket,
        "{" => LBrace,
        "}" => RBrace,
        "," => Comma,
        ":" => Colon,
        "." => Period,
        "::" => DoubleColon,
        "+" => Plus,
        "-" => Minus,
        "*" => Mul,
        "/" => Div,
        "%" => Mod,
        "||" => StringConcat,
        "=" => Eq,
        "<>" | "!=" => Neq,
        "<" => Lt,
        "<=" => LtEq,
        ">" => Gt,
        ">=" => GtEq,
        "=>" => RArrow,
        "->" => Arrow,
        _ => return None,
    })
}

/// Respells the type names that sqlparser cannot read. Blanks take the place of dropped words, so indexes hold.
fn fold_type_names(tokens: &mut [TokenWithSpan]) {
    let is = |tokens: &[TokenWithSpan], index: usize, word: &str| match tokens.get(index).map(|token| &token.token) {
        Some(sql::Token::Word(found)) => found.quote_style.is_none() && found.value == word,
        Some(sql::Token::LParen) => word == "(",
        Some(sql::Token::DoubleColon) => word == "::",
        _ => false,
    };
    for index in 1..tokens.len() {
        let all = |start: usize, words: &[&str]| (start..).zip(words).all(|(index, word)| is(tokens, index, word));
        if !all(index - 1, &["::"]) && !all(index - 1, &["AS"]) {
            continue;
        }
        let after_precision = index + if all(index + 1, &["("]) { 4 } else { 1 };
        let (name, dropped) = if all(index, &["TEXT", "("]) {
            ("VARCHAR", 0..0)
        } else if all(index, &["NCHAR", "VARYING"]) {
            ("VARCHAR", index + 1..index + 2)
        } else if all(index, &["TIMESTAMP"]) && all(after_precision, &["WITH", "LOCAL", "TIME", "ZONE"]) {
            ("TIMESTAMP_LTZ", after_precision..after_precision + 4)
        } else {
            continue;
        };
        tokens[index].token = sql::Token::make_word(name, None);
        tokens[dropped].iter_mut().for_each(|token| token.token = sql::Token::Whitespace(sql::Whitespace::Space));
    }
}
