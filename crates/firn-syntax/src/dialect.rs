//! sqlparser's Snowflake dialect, with a bound on backtracking.
//!
//! When a form such as `CASE ...` or `POSITION(...)` fails to parse, sqlparser reads it again as a name or a plain call.
//! Nested, that takes exponential time, and it moves the error away from its cause.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    ObjectNamePart, Value,
};
use sqlparser::dialect::{Dialect, Precedence, SnowflakeDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub(crate) struct BoundedSnowflake {
    /// How many more times the parser may start on an operand.
    attempts: Cell<usize>,
}

impl BoundedSnowflake {
    /// A statement that parses starts about one operand for every two tokens.
    pub fn new(tokens: usize) -> BoundedSnowflake {
        BoundedSnowflake { attempts: Cell::new(10_000 + 16 * tokens) }
    }
}

macro_rules! as_in_snowflake {
    ($($flag:ident)*) => {
        $(fn $flag(&self) -> bool {
            SnowflakeDialect.$flag()
        })*
    };
}

/// Whether the token at `at` is followed by `((SELECT ...)` and more of a list, which sqlparser would take for one query.
fn starts_list_in_parentheses(parser: &Parser, at: usize) -> bool {
    use Keyword::{EXCEPT, FETCH, IN, INTERSECT, LIMIT, MINUS, OFFSET, ORDER, UNION};
    let token = |place: usize| &parser.peek_nth_token_ref(at + place).token;
    if !matches!((token(0), token(1), token(2)), (Token::Word(word), Token::LParen, Token::LParen) if word.keyword == IN)
    {
        return false;
    }
    let tokens = (parser.index()..).map(|index| &parser.token_at(index).token);
    let mut tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_))).skip(at + 3);
    let mut depth = 1;
    while depth > 0 {
        match tokens.next() {
            Some(Token::LParen) => depth += 1,
            Some(Token::RParen) => depth -= 1,
            Some(Token::EOF) | None => return false,
            Some(_) => {}
        }
    }
    match tokens.next() {
        Some(Token::Word(word)) => {
            ![UNION, EXCEPT, INTERSECT, MINUS, ORDER, LIMIT, OFFSET, FETCH].contains(&word.keyword)
        }
        next => next != Some(&Token::RParen),
    }
}

/// `< ANY ((SELECT ...) UNION ...)`, where sqlparser would stop after the first query.
fn quantified_by_set_operation(parser: &mut Parser, left: &Expr) -> Result<Option<Expr>, ParserError> {
    let token = |place: usize| &parser.peek_nth_token_ref(place).token;
    let compare_op = match token(0) {
        Token::Eq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        _ => return Ok(None),
    };
    let (Token::Word(word), Token::LParen, Token::LParen) = (token(1), token(2), token(3)) else { return Ok(None) };
    let quantifier = word.keyword;
    if ![Keyword::ANY, Keyword::SOME, Keyword::ALL].contains(&quantifier) {
        return Ok(None);
    }
    (0..3).for_each(|_| parser.advance_token());
    let (left, right) = (Box::new(left.clone()), Box::new(Expr::Subquery(parser.parse_query()?)));
    parser.expect_token(&Token::RParen)?;
    Ok(Some(match quantifier {
        Keyword::ALL => Expr::AllOp { left, compare_op, right },
        _ => Expr::AnyOp { left, compare_op, right, is_some: quantifier == Keyword::SOME },
    }))
}

/// The rest of `{* EXCLUDE a}`, which is short for `OBJECT_CONSTRUCT(* EXCLUDE a)`.
fn object_of_columns(parser: &mut Parser) -> Result<Expr, ParserError> {
    let star = parser.get_current_token().clone();
    let name = Ident::with_span(star.span, "OBJECT_CONSTRUCT").into();
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(
        parser.parse_wildcard_additional_options(star)?,
    ))];
    parser.expect_token(&Token::RBrace)?;
    Ok(Expr::Function(Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }))
}

/// Passes on everything of [`SnowflakeDialect`] that bears on queries. Compare the two when sqlparser is upgraded.
impl Dialect for BoundedSnowflake {
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let left = self.attempts.get();
        self.attempts.set(left.saturating_sub(1));
        if left == 0 {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // sqlparser knows it only at the start of a select item, and gives it the whole item.
        if parser.parse_keyword(Keyword::CONNECT_BY_ROOT) {
            let prefix = Ident::with_span(parser.get_current_token().span, "CONNECT_BY_ROOT");
            let value = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
            return Some(value.map(|value| Expr::Prefixed { prefix, value: Box::new(value) }));
        }
        parser.consume_tokens(&[Token::LBrace, Token::Mul]).then(|| object_of_columns(parser))
    }

    /// sqlparser gives IS DISTINCT FROM all that follows as its right side, AND and OR too.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IN, IS, NOT};
        if let Some(quantified) = quantified_by_set_operation(parser, left).transpose() {
            return Some(quantified);
        }
        if parser.parse_keyword(Keyword::COLLATE) {
            let expr = Box::new(left.clone());
            return Some(parser.parse_object_name(false).map(|collation| Expr::Collate { expr, collation }));
        }
        let negated = parser.peek_keyword(NOT);
        if starts_list_in_parentheses(parser, usize::from(negated))
            && parser.parse_keywords(if negated { &[NOT, IN] } else { &[IN] })
        {
            parser.advance_token();
            let list = parser.parse_comma_separated(Parser::parse_expr);
            let list = list.and_then(|list| parser.expect_token(&Token::RParen).map(|_| list));
            return Some(list.map(|list| Expr::InList { expr: Box::new(left.clone()), list, negated }));
        }
        // sqlparser would skip the NULL, and then want a pattern.
        for word in [Keyword::RLIKE, Keyword::REGEXP] {
            if parser.parse_keywords(&[NOT, word, Keyword::NULL][usize::from(!negated)..]) {
                let (expr, pattern) = (Box::new(left.clone()), Box::new(Expr::value(Value::Null)));
                return Some(Ok(Expr::RLike { negated, expr, pattern, regexp: word == Keyword::REGEXP }));
            }
        }
        let comparison = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| comparison(Box::new(left.clone()), Box::new(right))))
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::CASE | Keyword::CAST | Keyword::TRY_CAST | Keyword::NOT)
            || SnowflakeDialect.is_reserved_for_identifier(keyword)
    }

    fn dialect(&self) -> TypeId {
        SnowflakeDialect.dialect()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        SnowflakeDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        SnowflakeDialect.is_identifier_part(c)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            // sqlparser would not look for it after a cast or a path.
            Token::Word(word) if word.keyword == Keyword::COLLATE => Some(Ok(self.prec_value(Precedence::DoubleColon))),
            // sqlparser ranks it with multiplication, so that 'a' || n % 2 would divide the text.
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            _ => SnowflakeDialect.get_next_precedence(parser),
        }
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        SnowflakeDialect.is_column_alias(keyword, parser)
    }

    fn is_table_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        SnowflakeDialect.is_table_alias(keyword, parser)
    }

    fn is_table_factor(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        SnowflakeDialect.is_table_factor(keyword, parser)
    }

    fn is_identifier_generating_function_name(&self, ident: &Ident, parts: &[ObjectNamePart]) -> bool {
        SnowflakeDialect.is_identifier_generating_function_name(ident, parts)
    }

    as_in_snowflake! {
        allow_extract_custom allow_extract_single_quotes supports_array_typedef_without_element_type
        supports_comma_separated_trim supports_connect_by supports_dictionary_syntax
        supports_extract_comma_syntax supports_from_trailing_commas supports_group_by_expr
        supports_lambda_functions supports_left_associative_joins_without_parens supports_match_recognize
        supports_object_name_double_dot_notation supports_outer_join_operator
        supports_parens_around_table_factor supports_partiql supports_projection_trailing_commas
        supports_select_expr_star supports_select_wildcard_exclude supports_select_wildcard_ilike
        supports_select_wildcard_rename supports_select_wildcard_replace supports_semantic_view_table_factor
        supports_subquery_as_function_arg supports_table_versioning supports_values_as_table_factor
        supports_window_function_null_treatment_arg supports_within_after_array_aggregation
    }
}
