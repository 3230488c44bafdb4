//! The structure of a Scripting block. Here, unlike in a statement's tokens, a semicolon is a symbol.

use firn_types::{Code, Error, Result, Span};

use super::Parser;
use crate::lexer::{Kind, Lexer};
use crate::nesting::{MAX_NESTING, too_deep};
use crate::script::{Action, Block, Handler, Loop, Sql, Step, Value};

/// The words at which a list of steps ends.
const CLOSERS: [&str; 6] = ["END", "ELSE", "ELSEIF", "WHEN", "EXCEPTION", "UNTIL"];
const DEFAULT_EXCEPTION: i32 = -20000;

impl Parser<'_> {
    pub fn whole_block(&mut self) -> Result<Block> {
        let block = self.block(0)?;
        while self.eat(";") {}
        self.finish().map(|()| block)
    }

    fn block(&mut self, depth: usize) -> Result<Block> {
        let mut block = Block::default();
        while self.eat("DECLARE") || !(block.declarations.is_empty() || self.at("BEGIN")) {
            if !self.at("BEGIN") {
                block.declarations.push(self.step(Self::declaration)?);
            }
        }
        self.expect("BEGIN")?;
        block.steps = self.steps(depth)?;
        let has_handlers = self.eat("EXCEPTION");
        while has_handlers && self.eat("WHEN") {
            let mut names = vec![self.variable()?];
            while self.eat("OR") {
                names.push(self.variable()?);
            }
            let resumes = self.eat_one(&[("EXIT", false), ("CONTINUE", true)]).unwrap_or(false);
            self.expect("THEN")?;
            block.handlers.push(Handler { names, resumes, steps: self.steps(depth)? });
        }
        self.expect("END").map(|()| block)
    }

    fn steps(&mut self, depth: usize) -> Result<Vec<Step>> {
        if depth == MAX_NESTING {
            return Err(too_deep().at(self.peek().span));
        }
        let mut steps = Vec::new();
        while !(self.at_end() || self.peek().is_any(&CLOSERS)) {
            steps.push(self.step(|parser| parser.action(depth + 1))?);
        }
        Ok(steps)
    }

    fn step(&mut self, action: impl FnOnce(&mut Self) -> Result<Action>) -> Result<Step> {
        let (start, action) = (self.peek().span, action(self)?);
        let span = self.since(start);
        self.expect(";")?;
        while self.eat(";") {}
        Ok(Step { action, span })
    }

    fn action(&mut self, depth: usize) -> Result<Action> {
        if self.peek_at(1).is(":=") {
            let name = self.variable()?;
            self.advance();
            return Ok(Action::Assign { name, value: self.script_value()? });
        }
        let rest = Span { start: self.peek().span.end, end: self.script.len() };
        if Lexer::within(self.script, rest).opens_block(self.peek()) {
            return self.block(depth).map(Action::Block);
        }
        self.refuse("", &["ASYNC", "AWAIT", "CANCEL"])?;
        Ok(match () {
            () if self.eat("LET") => self.declaration()?,
            () if self.at("IF") || self.at("CASE") => self.branch(depth)?,
            () if self.peek().is_any(&["FOR", "WHILE", "REPEAT", "LOOP"]) => self.any_loop(depth)?,
            () if self.eat_any(&["BREAK", "EXIT"]) => Action::Break(self.optional_name()?),
            () if self.eat_any(&["CONTINUE", "ITERATE"]) => Action::Continue(self.optional_name()?),
            () if self.eat("RAISE") => Action::Raise(self.optional_name()?),
            () if self.eat("NULL") => Action::Nothing,
            () if self.eat("CLOSE") => Action::Close(self.variable()?),
            () if self.eat("OPEN") => {
                let (name, value) = (self.variable()?, |parser: &mut Self| parser.until(&[","]));
                let using = if self.eat("USING") { self.parenthesized(value)? } else { Vec::new() };
                Action::Open { name, using }
            }
            () if self.eat("FETCH") => {
                let name = self.variable()?;
                self.expect("INTO")?;
                Action::Fetch { name, into: self.separated(Self::variable)? }
            }
            () if self.eat("RETURN TABLE (") => {
                let is_cursor = self.eat("RESULTSET_FROM_CURSOR (");
                let name = self.variable()?;
                self.expect(if is_cursor { ") )" } else { ")" }).map(|()| Action::ReturnTable(name))?
            }
            () if self.eat("RETURN") => Action::Return((!self.at(";")).then(|| self.script_value()).transpose()?),
            () if matches!(&self.peek().kind, Kind::Word(name) if name.starts_with("SYSTEM$")) => {
                Action::Evaluate(self.script_value()?)
            }
            () => Action::Sql(self.sql()?),
        })
    }

    fn declaration(&mut self) -> Result<Action> {
        let name = self.variable()?;
        if self.eat("CURSOR FOR") {
            return Ok(Action::DeclareCursor { name, query: Sql::at(self.until(&[])?) });
        }
        if self.eat("EXCEPTION") {
            return self.exception(name);
        }
        let is_rows = self.eat("RESULTSET");
        let has_type = !(is_rows || self.peek().is_any(&["DEFAULT", ":="]));
        let sql_type = has_type.then(|| self.sql_type()).transpose()?;
        let value = self.eat_any(&["DEFAULT", ":="]).then(|| self.script_value()).transpose()?;
        Ok(if is_rows { Action::DeclareRows { name, value } } else { Action::Declare { name, sql_type, value } })
    }

    fn exception(&mut self, name: String) -> Result<Action> {
        if !self.eat("(") {
            return Ok(Action::DeclareException { name, code: DEFAULT_EXCEPTION, message: String::new() });
        }
        let span = self.until(&[","])?;
        let code = self.script[span.start..span.end].replace(' ', "").parse().ok();
        let code = code.filter(|code| (-20999..=DEFAULT_EXCEPTION).contains(code)).ok_or_else(|| {
            Error::compilation(Code::INVALID_VALUE, "an exception's number lies between -20999 and -20000").at(span)
        })?;
        let message = self.expect(",").and_then(|()| self.string())?;
        self.expect(")").map(|()| Action::DeclareException { name, code, message })
    }

    fn branch(&mut self, depth: usize) -> Result<Action> {
        let (is_case, mut arms) = (self.eat("CASE"), Vec::new());
        let subject = (is_case && !self.at("WHEN")).then(|| self.until(&["WHEN"])).transpose()?;
        self.expect(if is_case { "WHEN" } else { "IF" })?;
        while arms.is_empty() || self.eat(if is_case { "WHEN" } else { "ELSEIF" }) {
            let condition = self.until(&["THEN"])?;
            self.expect("THEN")?;
            arms.push((condition, self.steps(depth)?));
        }
        let otherwise = if self.eat("ELSE") { self.steps(depth)? } else { Vec::new() };
        self.expect(if is_case && !self.at("END CASE") {
            "END"
        } else if is_case {
            "END CASE"
        } else {
            "END IF"
        })?;
        Ok(Action::Branch { subject, arms, otherwise })
    }

    fn any_loop(&mut self, depth: usize) -> Result<Action> {
        if self.eat("REPEAT") {
            let steps = self.steps(depth)?;
            self.expect("UNTIL")?;
            let kind = Loop::Until(self.until(&["END"])?);
            self.expect("END REPEAT")?;
            return Ok(Action::Loop { kind, steps, label: self.optional_name()? });
        }
        let (kind, end) = match () {
            () if self.eat("WHILE") => (Loop::While(self.until(&["DO", "LOOP"])?), "END WHILE"),
            () if self.eat("FOR") => (self.for_loop()?, "END FOR"),
            () => (Loop::Endless, "END LOOP"),
        };
        let end = if self.eat("LOOP") { "END LOOP" } else { self.expect("DO").map(|()| end)? };
        let steps = self.steps(depth)?;
        self.expect(end)?;
        Ok(Action::Loop { kind, steps, label: self.optional_name()? })
    }

    fn for_loop(&mut self) -> Result<Loop> {
        let name = self.variable()?;
        self.expect("IN")?;
        if self.peek_at(1).is_any(&["DO", "LOOP"]) {
            return Ok(Loop::Rows { name, source: self.variable()? });
        }
        let (is_reversed, first) = (self.eat("REVERSE"), self.until(&["TO"])?);
        self.expect("TO")?;
        Ok(Loop::Counting { name, first, last: self.until(&["DO", "LOOP"])?, is_reversed })
    }

    fn sql(&mut self) -> Result<Sql> {
        let start = self.peek().span;
        // Only the last of a chain gives a result.
        let mut last = self.index;
        while self.until(&["->>"]).map(|_| self.eat("->>"))? {
            last = self.index;
        }
        if !self.tokens[last].is_any(&["SELECT", "WITH", "CALL"]) {
            return Ok(Sql::at(self.since(start)));
        }
        self.index = last;
        self.until(&["INTO"])?;
        let clause = self.peek().span;
        let names = self.eat("INTO").then(|| self.separated(Self::variable)).transpose()?;
        let into = names.map(|names| (self.since(clause), names));
        if !self.at(";") {
            self.until(&[])?;
        }
        Ok(Sql { span: self.since(start), into })
    }

    fn script_value(&mut self) -> Result<Value> {
        self.refuse("", &["ASYNC ("])?;
        let (start, is_call) = (self.index, self.at("( CALL") || self.at("( EXECUTE"));
        let inside = self.eat("(").then(|| self.until(&[]).ok()).flatten().filter(|_| self.at(") ;"));
        self.index = start;
        Ok(Value { span: self.until(&[])?, inside, is_call: is_call && inside.is_some() })
    }

    /// Skips one token or more, up to a semicolon, a `)` that was not opened here, or one of `stops` that is outside
    /// parentheses and CASE.
    pub(super) fn until(&mut self, stops: &[&str]) -> Result<Span> {
        let (start, first, mut parentheses, mut cases) = (self.peek().span, self.index, 0, 0);
        while !(self.at_end() || self.at(";")) {
            let token = self.peek();
            if parentheses == 0 && (token.is(")") || (cases == 0 && token.is_any(stops))) {
                break;
            }
            parentheses += i32::from(token.is("(")) - i32::from(token.is(")"));
            cases = (cases + i32::from(token.is("CASE")) - i32::from(token.is("END"))).max(0);
            self.advance();
        }
        if self.index == first { Err(self.expected("an expression or a statement")) } else { Ok(self.since(start)) }
    }

    fn optional_name(&mut self) -> Result<Option<String>> {
        (!self.at(";")).then(|| self.variable()).transpose()
    }

    /// It may have a colon. ROW and the like are common names in loops, so no word is reserved.
    fn variable(&mut self) -> Result<String> {
        self.eat(":");
        let (Kind::Word(name) | Kind::Quoted(name) | Kind::Key(name)) = &self.peek().kind else {
            return Err(self.expected("a name"));
        };
        let name = name.to_uppercase();
        self.advance();
        Ok(name)
    }
}
