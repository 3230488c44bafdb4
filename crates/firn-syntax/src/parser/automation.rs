//! What only tasks, alerts, pipes and streams have.

use firn_types::{Result, Span};

use super::options::Repeats;
use super::{Parser, unsupported};
use crate::ObjectKind::{Alert, DynamicTable, EventTable, ExternalTable, Stage, Table, Task, View};
use crate::{AlterAction, Content, Create, ExecuteTask, Named, ObjectName, Statement, TaskChange};

const MOST_INNER_DEFINITIONS: usize = 8;

impl Parser<'_> {
    pub(super) fn task_clauses(&mut self, create: &mut Create) -> Result<()> {
        let (mut after, mut condition) = (Vec::new(), None);
        while !self.eat("AS") {
            self.refuse("", unsupported::OBJECT_CLAUSES)?;
            self.refuse("CREATE TASK ... ", &["EXECUTE AS USER"])?;
            if self.at_end() {
                return Err(self.expected("AS and a statement"));
            } else if self.eat("AFTER") {
                after.extend(self.task_names()?);
            } else if condition.is_none() && self.eat("WHEN") {
                condition = Some(self.task_condition()?);
            } else if !self.governance_clause(&mut create.governance)? {
                self.add_setting(&mut create.options, Repeats::IfEqual, 0)?;
            }
        }
        create.content = Content::Task { after, condition, body: self.task_body()? };
        Ok(())
    }

    pub(super) fn alert_clauses(&mut self, create: &mut Create) -> Result<()> {
        while !self.eat("IF (") {
            if self.at_end() {
                return Err(self.expected("IF (EXISTS (a query)) THEN and a statement"));
            } else if !self.governance_clause(&mut create.governance)? {
                self.add_setting(&mut create.options, Repeats::IfEqual, 0)?;
            }
        }
        let condition = Some(self.alert_condition()?);
        self.expect(") THEN")?;
        create.content = Content::Task { after: Vec::new(), condition, body: self.task_body()? };
        Ok(())
    }

    pub(super) fn alert_action(&mut self) -> Result<AlterAction> {
        Ok(match () {
            () if self.eat("MODIFY CONDITION") => {
                AlterAction::Task(TaskChange::Condition(Some(self.alert_condition()?)))
            }
            () if self.eat("MODIFY ACTION") => AlterAction::Task(TaskChange::Body(self.task_body()?)),
            () => return Err(self.expected("RESUME, SUSPEND, SET, UNSET, MODIFY CONDITION or MODIFY ACTION")),
        })
    }

    fn alert_condition(&mut self) -> Result<String> {
        self.expect("EXISTS (")?;
        let first = self.peek().clone();
        let span = self.until(&[])?;
        if !matches!(self.stored_statement(span)?, Statement::Query(_) | Statement::Show(_) | Statement::Call(_)) {
            return Err(first.unexpected(self.script, "Expected SELECT, SHOW or CALL."));
        }
        self.expect(")").map(|()| self.text(span))
    }

    pub(super) fn task_action(&mut self) -> Result<AlterAction> {
        Ok(AlterAction::Task(match () {
            () if self.eat("ADD AFTER") => TaskChange::AddAfter(self.task_names()?),
            () if self.eat("REMOVE AFTER") => TaskChange::RemoveAfter(self.task_names()?),
            () if self.eat("MODIFY AS") => TaskChange::Body(self.task_body()?),
            () if self.eat("MODIFY WHEN") => TaskChange::Condition(Some(self.task_condition()?)),
            () if self.eat("REMOVE WHEN") => TaskChange::Condition(None),
            () => return Err(self.expected("RESUME, SUSPEND, SET, UNSET, ADD AFTER, REMOVE AFTER or MODIFY")),
        }))
    }

    /// What follows EXECUTE.
    pub(super) fn execute(&mut self) -> Result<Statement> {
        if self.eat("IMMEDIATE") {
            return self.execute_immediate();
        }
        self.refuse("EXECUTE ", &["NOTEBOOK", "JOB", "DBT"])?;
        if self.eat("ALERT") {
            let (name, waits) = (self.object_name(Alert)?, self.eat("AWAIT"));
            return Ok(Statement::ExecuteTask(ExecuteTask { kind: Alert, name, config: None, waits, retries: false }));
        }
        self.expect("TASK")?;
        let (name, retries) = (self.object_name(Task)?, self.eat("RETRY LAST"));
        let config = (!retries && self.eat("USING CONFIG =")).then(|| self.string()).transpose()?;
        Ok(Statement::ExecuteTask(ExecuteTask { kind: Task, name, config, waits: self.eat("AWAIT"), retries }))
    }

    fn task_names(&mut self) -> Result<Vec<ObjectName>> {
        self.separated(|parser| parser.object_name(Task))
    }

    fn task_condition(&mut self) -> Result<String> {
        let span = self.until(&["AS"])?;
        crate::parse_expression(&self.text(span)).map(|_| self.text(span)).map_err(|error| error.at(span))
    }

    fn task_body(&mut self) -> Result<String> {
        let span = self.until(&[])?;
        self.stored_statement(span).map(|_| self.text(span))
    }

    /// Reads a statement as it will be read later, with no variables and no binds.
    fn stored_statement(&self, span: Span) -> Result<Statement> {
        // A definition inside a definition is read one call deeper.
        let definitions = self
            .tokens
            .windows(2)
            .filter(|pair| pair[0].is_any(&["AS", "THEN", "ACTION"]) && pair[1].is_any(&["CREATE", "ALTER"]));
        if definitions.count() > MOST_INNER_DEFINITIONS {
            return Err(crate::nesting::too_deep().at(span));
        }
        crate::script::Sql::at(span)
            .parse(self.script, &|_| None, &|_| None, self.timestamps)
            .map(|parsed| parsed.statement)
    }

    pub(super) fn pipe_clauses(&mut self, create: &mut Create) -> Result<()> {
        self.add_options_until("AS", &mut create.options)?;
        self.expect("AS")?;
        let (is_enclosed, first) = (self.eat("("), self.peek().clone());
        let span = self.until(&[])?;
        let Statement::Copy(copy) = self.stored_statement(span)? else {
            return Err(first.unexpected(self.script, "Expected COPY INTO a table."));
        };
        create.content = Content::Pipe { copy, text: self.text(span) };
        if is_enclosed { self.expect(")") } else { Ok(()) }
    }

    pub(super) fn stream_clauses(&mut self, create: &mut Create) -> Result<()> {
        while self.governance_clause(&mut create.governance)? {}
        self.expect("ON")?;
        let kinds = [Table, View, ExternalTable, DynamicTable, EventTable, Stage];
        let kind = kinds.into_iter().find(|kind| self.eat(&kind.to_string()));
        let kind =
            kind.ok_or_else(|| self.expected("TABLE, VIEW, EXTERNAL TABLE, DYNAMIC TABLE, EVENT TABLE or STAGE"))?;
        create.content = Content::Stream { on: Named { kind, name: self.object_name(kind)? }, point: self.point()? };
        create.options = self.options(Repeats::IfEqual)?;
        Ok(())
    }
}
