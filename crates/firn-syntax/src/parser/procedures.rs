//! CREATE PROCEDURE, CALL, EXECUTE IMMEDIATE and bare blocks.

use firn_types::{Code, Error, Options, Result};

use super::Parser;
use super::options::Repeats;
use crate::lexer::Kind;
use crate::script::Block;
use crate::{
    Call, Content, Create, Governance, Header, ObjectKind, ObjectName, Parameter, Returns, ScriptFile, Statement,
    signature,
};

impl Parser<'_> {
    pub(super) fn procedure_clauses(&mut self, create: &mut Create) -> Result<()> {
        let (start, read) = (self.peek().span, self.header(&mut create.options, &mut create.governance)?);
        let header = self.text(self.since(start));
        if read.is_javascript && matches!(read.returns, Returns::Table(_)) {
            return Err(Error::unsupported("RETURNS TABLE in JavaScript procedures").at(self.since(start)));
        }
        self.expect("AS")?;
        let place = self.peek().span;
        let (body, offset) = match self.peek().kind {
            Kind::Block if !read.is_javascript => (self.bare_block()?, Some(place.start)),
            _ => (self.string()?, self.script[place.start..].starts_with("$$").then_some(place.start + 2)),
        };
        if !read.is_javascript {
            Block::parse(&body, self.timestamps).map_err(|error| match offset {
                Some(offset) => error.moved_by(offset),
                None => error.unplaced().at(place),
            })?;
        }
        create.name.name = read.signature(&create.name.name);
        create.content = Content::Procedure { header, body };
        Ok(())
    }

    pub fn header(&mut self, options: &mut Options, governance: &mut Governance) -> Result<Header> {
        let (start, parameters) = (self.peek().span, self.list_or_none(Self::parameter)?);
        super::names::check_distinct(parameters.iter().map(|(name, _)| name))?;
        let parameters: Vec<Parameter> = parameters.into_iter().map(|(_, parameter)| parameter).collect();
        if !parameters.is_sorted_by_key(|parameter| parameter.default.is_some()) {
            let message = "an argument with a DEFAULT must follow all those without one";
            return Err(Error::compilation(Code::SYNTAX, message).at(self.since(start)));
        }
        governance.copies_grants = self.eat("COPY GRANTS");
        self.expect("RETURNS")?;
        let returns = match self.eat("TABLE") {
            true => {
                Returns::Table(self.list_or_none(|own| Ok((own.identifier("a column name")?.name, own.sql_type()?)))?)
            }
            false => Returns::Value { sql_type: self.sql_type()?, nullable: !self.eat("NOT NULL") },
        };
        let mut header = Header { parameters, returns, is_javascript: false, is_strict: false, runs_as_caller: false };
        while !(self.at_end() || self.at("AS")) {
            self.refuse("", &["LANGUAGE PYTHON", "LANGUAGE JAVA", "LANGUAGE SCALA", "EXECUTE AS RESTRICTED CALLER"])?;
            if self.eat("LANGUAGE") {
                let language = self.eat_one(&[("SQL", false), ("JAVASCRIPT", true)]);
                header.is_javascript = language.ok_or_else(|| self.expected("SQL or JAVASCRIPT"))?;
            } else if self.eat_any(&["STRICT", "RETURNS NULL ON NULL INPUT"]) {
                header.is_strict = true;
            } else if self.eat("EXECUTE AS CALLER") {
                header.runs_as_caller = true;
            } else if self.eat("EXECUTE AS OWNER") {
                header.runs_as_caller = false;
            } else if !self.eat_any(&["CALLED ON NULL INPUT", "NULL", "VOLATILE", "IMMUTABLE", "MEMOIZABLE"]) {
                self.add_setting(options, Repeats::IfEqual, 0)?;
            }
        }
        Ok(header)
    }

    fn parameter(&mut self) -> Result<(crate::Identifier, Parameter)> {
        let name = self.identifier("an argument's name")?;
        self.refuse("an argument that is ", &["OUT", "OUTPUT"])?;
        self.eat_any(&["IN", "INPUT"]);
        let sql_type = self.sql_type()?;
        let default = self.eat("DEFAULT").then(|| self.column_expression()).transpose()?.map(|default| default.text);
        Ok((name.clone(), Parameter { name: name.name, sql_type, default }))
    }

    /// A name, which for a procedure or a function takes in the types of its arguments.
    pub fn name_with_types(&mut self, kind: ObjectKind) -> Result<ObjectName> {
        let mut name = self.object_name(kind)?;
        if matches!(kind, ObjectKind::Procedure | ObjectKind::Function) {
            name.name = signature(&name.name, self.list_or_none(Self::sql_type)?.into_iter());
        }
        Ok(name)
    }

    pub(super) fn call(&mut self) -> Result<Statement> {
        let name = self.object_name(ObjectKind::Procedure)?;
        let arguments = self.list_or_none(|parser| {
            let name = parser.peek_at(1).is("=>").then(|| parser.identifier("an argument's name")).transpose()?;
            parser.eat("=>");
            Ok((name, parser.expression()?))
        })?;
        Ok(Statement::Call(Call { name, arguments }))
    }

    pub(super) fn execute_immediate(&mut self) -> Result<Statement> {
        if self.eat("FROM") {
            let file = match &self.peek().kind {
                Kind::Text(path) if !path.as_text().starts_with('@') => {
                    let span = self.peek().span;
                    ScriptFile::Relative(self.string()?, span)
                }
                _ => ScriptFile::Staged(self.stage()?),
            };
            return self
                .refuse("EXECUTE IMMEDIATE FROM ... ", &["USING", "DRY_RUN"])
                .map(|()| Statement::ExecuteFile(file));
        }
        let text = Box::new(self.expression()?);
        let using = if self.eat("USING") { self.parenthesized(Self::expression)? } else { Vec::new() };
        Ok(Statement::ExecuteImmediate { text, using })
    }

    pub(super) fn bare_block(&mut self) -> Result<String> {
        let span = self.peek().span;
        self.advance();
        Block::parse(&self.text(span), self.timestamps)
            .map(|_| self.text(span))
            .map_err(|error| error.moved_by(span.start))
    }

    fn list_or_none<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat("( )") { Ok(Vec::new()) } else { self.parenthesized(item) }
    }
}
