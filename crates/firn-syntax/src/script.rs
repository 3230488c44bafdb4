//! Snowflake Scripting. A block is read as structure only: its expressions and SQL statements are places in its text,
//! which are parsed when they run, with the values that the variables have then.

use firn_types::{Result, Span, SqlType, Zone};
use sqlparser::ast::Expr;

use crate::lexer::{Kind, Lexer, Token};
use crate::parser::Parser;
use crate::query::Places;
use crate::{Binds, Parsed, Variables, binds, indirect};

#[derive(Debug, Default)]
pub struct Block {
    pub declarations: Vec<Step>,
    pub steps: Vec<Step>,
    pub handlers: Vec<Handler>,
}

#[derive(Debug)]
pub struct Handler {
    pub names: Vec<String>,
    /// WHEN ... CONTINUE.
    pub resumes: bool,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub struct Step {
    pub action: Action,
    pub span: Span,
}

/// The names of variables are in upper case.
#[derive(Debug)]
pub enum Action {
    Block(Block),
    Sql(Sql),
    Declare {
        name: String,
        sql_type: Option<SqlType>,
        value: Option<Value>,
    },
    /// The query may be the name of a RESULTSET.
    DeclareCursor {
        name: String,
        query: Sql,
    },
    DeclareRows {
        name: String,
        value: Option<Value>,
    },
    DeclareException {
        name: String,
        code: i32,
        message: String,
    },
    Assign {
        name: String,
        value: Value,
    },
    /// IF or CASE. With a subject, the arms have values and not conditions.
    Branch {
        subject: Option<Span>,
        arms: Vec<(Span, Vec<Step>)>,
        otherwise: Vec<Step>,
    },
    Loop {
        kind: Loop,
        steps: Vec<Step>,
        label: Option<String>,
    },
    Break(Option<String>),
    Continue(Option<String>),
    Open {
        name: String,
        using: Vec<Span>,
    },
    Fetch {
        name: String,
        into: Vec<String>,
    },
    Close(String),
    /// A call of a SYSTEM$ function that stands alone.
    Evaluate(Value),
    Return(Option<Value>),
    ReturnTable(String),
    Raise(Option<String>),
    Nothing,
}

#[derive(Debug)]
pub enum Loop {
    Counting { name: String, first: Span, last: Span, is_reversed: bool },
    Rows { name: String, source: String },
    While(Span),
    Until(Span),
    Endless,
}

/// An expression, or a statement in parentheses.
#[derive(Debug)]
pub struct Value {
    pub span: Span,
    /// What is inside, if all of it is in one pair of parentheses.
    pub inside: Option<Span>,
    /// Whether that is a CALL or EXECUTE IMMEDIATE.
    pub is_call: bool,
}

#[derive(Clone, Debug)]
pub struct Sql {
    pub span: Span,
    /// An INTO clause, and its variables.
    pub into: Option<(Span, Vec<String>)>,
}

impl Block {
    /// `text` is one block, with or without a final semicolon.
    pub fn parse(text: &str, timestamps: Zone) -> Result<Block> {
        Parser::new(text, Lexer::new(text).all()?).with_timestamps(timestamps).whole_block()
    }
}

impl Sql {
    pub fn at(span: Span) -> Sql {
        Sql { span, into: None }
    }

    /// The statement without its INTO.
    pub fn parse(&self, text: &str, variables: Variables<'_>, binds: Binds<'_>, timestamps: Zone) -> Result<Parsed> {
        let mut tokens = Lexer::within(text, self.span).statement()?.unwrap_or_default();
        if let Some((into, _)) = &self.into {
            tokens.retain(|token| token.kind == Kind::End || !(into.start..into.end).contains(&token.span.start));
        }
        if tokens.get(1).is_some_and(|token| token.is("IMMEDIATE")) {
            tokens = bind_bare_names(tokens, binds);
        }
        Parser::new(text, indirect::expand_names(text, binds::fill(tokens, binds, &mut 0)?, variables)?)
            .with_timestamps(timestamps)
            .with_variables(variables)
            .statement()
    }
}

/// An expression of a block, in which variables need no colon.
pub fn expression(text: &str, span: Span, variables: Variables<'_>, binds: Binds<'_>) -> Result<Expr> {
    let tokens = binds::fill(Lexer::within(text, span).all()?, binds, &mut 0)?;
    let mut parser = Parser::new(text, indirect::expand_names(text, bind_bare_names(tokens, binds), variables)?);
    let expression = parser.delegate(Places::Keep, |parser| parser.parse_expr())?;
    parser.finish().map(|()| expression)
}

/// Makes placeholders of `v` and `row.column`. In a subquery such names are those of columns.
fn bind_bare_names(tokens: Vec<Token>, binds: Binds<'_>) -> Vec<Token> {
    let word = |at: usize| match &tokens.get(at)?.kind {
        Kind::Word(name) | Kind::Quoted(name) => Some(name.to_uppercase()),
        _ => None,
    };
    let (mut bound, mut subquery_depth, mut at) = (Vec::<Token>::new(), 0, 0);
    while let Some(token) = tokens.get(at) {
        let is_next = |texts: &[&str]| tokens.get(at + 1).is_some_and(|next| next.is_any(texts));
        if subquery_depth > 0 || (token.is("(") && is_next(&["SELECT", "WITH"])) {
            subquery_depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        }
        let (name, length) = match (word(at), word(at + 2)) {
            (Some(row), Some(column)) if is_next(&["."]) => (Some(format!("{row}.{column}")), 3),
            (name, _) => (name, 1),
        };
        let is_operand = subquery_depth == 0
            && !is_next(&["(", "=>"])
            && !bound.last().is_some_and(|last| last.is_any(&[".", "::", "AS"]));
        match name.filter(|name| is_operand && binds(name).is_some()) {
            Some(name) => {
                let span = Span { start: token.span.start, end: tokens[at + length - 1].span.end };
                bound.push(Token { kind: Kind::Bound(format!(":{name}")), span });
                at += length;
            }
            None => {
                bound.push(token.clone());
                at += 1;
            }
        }
    }
    bound
}
