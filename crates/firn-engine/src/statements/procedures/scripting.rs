//! Runs a block of Snowflake Scripting.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::Int64Type;
use firn_syntax::script::{self, Action, Block, Handler, Loop, Sql, Step};
use firn_types::{Code, Error, ErrorKind, Result, Span, SqlType};

use super::inner::{Fetched, Inner, Value, integer, is_null, null, text, with_stack};
use super::scopes::{Scopes, Slot, is_not};
use crate::state::Outcome;

const UNCAUGHT: &str = "Uncaught exception of type";
const WRONG_ROWS: Code = Code::new(92232, "P0000");

pub(super) enum Returned {
    Nothing,
    Value(Value),
    Rows(Arc<Fetched>),
}

/// What takes control away from the next step.
enum Jump {
    Break(Option<String>),
    Continue(Option<String>),
    Return(Returned),
    Raise(Raised),
}

#[derive(Clone)]
struct Raised {
    /// STATEMENT_ERROR, EXPRESSION_ERROR or the name of a declared exception.
    name: String,
    error: Error,
    /// That of the step, once it has been through one.
    span: Option<Span>,
}

type Flow<T = ()> = Result<T, Jump>;

fn raise(name: &str, error: Error) -> Jump {
    Jump::Raise(Raised { name: name.to_owned(), error, span: None })
}

impl From<Error> for Jump {
    fn from(error: Error) -> Jump {
        raise("EXPRESSION_ERROR", error)
    }
}

struct Machine<'a, 'b> {
    inner: &'a mut Inner<'b>,
    text: &'a str,
    scopes: Scopes,
    /// Those of each block whose steps are running.
    handlers: Vec<&'a [Handler]>,
    /// What the running handlers have caught.
    caught: Vec<Raised>,
}

/// The places of errors count from the start of `body`.
pub(super) fn run(inner: &mut Inner, body: &str, arguments: Vec<(String, Value)>) -> Result<Returned> {
    let (block, mut scopes) = (Block::parse(body, inner.session.conventions.timestamps)?, Scopes::new());
    let (counts, texts) = (["SQLROWCOUNT", "SQLCODE"], ["SQLID", "SQLERRM", "SQLSTATE"]);
    counts.into_iter().for_each(|name| scopes.set_built_in(name, null(SqlType::Integer)));
    texts.into_iter().for_each(|name| scopes.set_built_in(name, null(SqlType::VARCHAR)));
    ["SQLFOUND", "SQLNOTFOUND"].into_iter().for_each(|name| scopes.set_built_in(name, null(SqlType::Boolean)));
    scopes.enter(arguments);
    match (Machine { inner, text: body, scopes, handlers: Vec::new(), caught: Vec::new() }).block(&block) {
        Ok(()) => Ok(Returned::Nothing),
        Err(Jump::Return(returned)) => Ok(returned),
        Err(Jump::Raise(raised)) => Err(uncaught(body, raised)),
        Err(Jump::Break(_) | Jump::Continue(_)) => Err(Error::compilation(
            Code::SYNTAX,
            "BREAK or CONTINUE is outside a loop, or has a label that no loop has",
        )),
    }
}

fn uncaught(body: &str, Raised { name, error, span }: Raised) -> Error {
    if error.kind() == ErrorKind::Cancelled || error.message().starts_with(UNCAUGHT) {
        return error.at(span);
    }
    let before = &body[..span.map_or(0, |span| span.start)];
    let (line, position) = (before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count());
    let message = format!("{UNCAUGHT} '{name}' on line {line} at position {position} : {}", error.message());
    let worded = Error::new(error.kind(), error.code().clone(), message).at(error.span()).at(span);
    error.hint().into_iter().fold(worded, Error::with_hint)
}

fn handler_for<'h>(handlers: &'h [Handler], raised: &Raised) -> Option<&'h Handler> {
    let named = |name: &str| handlers.iter().find(|handler| handler.names.iter().any(|known| known == name));
    named(&raised.name).or_else(|| named("OTHER"))
}

impl<'a> Machine<'a, '_> {
    fn block(&mut self, block: &'a Block) -> Flow {
        self.scoped([], |own| {
            block.declarations.iter().try_for_each(|step| own.step(step))?;
            own.handlers.push(&block.handlers);
            let flow = block.steps.iter().try_for_each(|step| own.step(step));
            own.handlers.pop();
            match flow {
                Err(Jump::Raise(raised)) => {
                    match handler_for(&block.handlers, &raised).filter(|found| !found.resumes) {
                        Some(handler) => own.handle(handler, raised),
                        None => Err(Jump::Raise(raised)),
                    }
                }
                flow => flow,
            }
        })
    }

    fn scoped(
        &mut self,
        values: impl IntoIterator<Item = (String, Value)>,
        work: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        self.scopes.enter(values);
        let flow = with_stack(|| work(self));
        self.scopes.leave();
        flow
    }

    fn steps(&mut self, steps: &'a [Step], values: Vec<(String, Value)>) -> Flow {
        self.scoped(values, |own| steps.iter().try_for_each(|step| own.step(step)))
    }

    fn handle(&mut self, handler: &'a Handler, raised: Raised) -> Flow {
        // No handler outlasts a timeout or a cancel.
        self.inner.progress.check_cancelled()?;
        let Code { number, sqlstate, .. } = raised.error.code();
        let values = [
            ("SQLCODE", integer((*number).into())),
            ("SQLERRM", text(raised.error.message())),
            ("SQLSTATE", text(sqlstate)),
        ];
        self.caught.push(raised);
        let flow = self.steps(&handler.steps, values.map(|(name, value)| (name.to_owned(), value)).into());
        self.caught.pop();
        flow
    }

    fn step(&mut self, step: &'a Step) -> Flow {
        let mut raised = match self.act(&step.action) {
            Err(Jump::Raise(raised)) if raised.span.is_none() => raised,
            flow => return flow,
        };
        raised.span = Some(step.span);
        let nearest =
            self.handlers.iter().enumerate().rev().find_map(|(at, all)| Some((at, handler_for(all, &raised)?)));
        let Some((at, handler)) = nearest.filter(|(_, handler)| handler.resumes) else {
            return Err(Jump::Raise(raised));
        };
        // The handler runs where the error is, but its own errors go to the blocks around its block.
        let inner_handlers = self.handlers.split_off(at);
        let flow = self.handle(handler, raised);
        self.handlers.extend(inner_handlers);
        flow
    }

    fn act(&mut self, action: &'a Action) -> Flow {
        match action {
            Action::Block(block) => self.block(block)?,
            Action::Sql(sql) => self.statement(sql)?,
            Action::Declare { name, sql_type, value } => {
                let value = value.as_ref().map(|value| self.initial_value(value, *sql_type)).transpose()?;
                self.scopes
                    .declare(name, Slot::Value(value.unwrap_or_else(|| null(sql_type.unwrap_or(SqlType::VARCHAR)))));
            }
            Action::DeclareCursor { name, query } => self.scopes.declare(name, Slot::Cursor(query.clone(), None)),
            Action::DeclareRows { name, value } => {
                let rows = value.as_ref().map(|value| self.result_set(value)).transpose()?;
                self.scopes.declare(name, Slot::Rows(rows));
            }
            Action::DeclareException { name, code, message } => {
                self.scopes.declare(name, Slot::Exception(*code, message.clone()))
            }
            Action::Assign { name, value } => {
                let slot = match *self.scopes.get(name)? {
                    Slot::Value((_, sql_type)) => Slot::Value(self.value(value, Some(sql_type))?),
                    Slot::Rows(_) => Slot::Rows(Some(self.result_set(value)?)),
                    _ => return Err(is_not(name, "a variable or a RESULTSET").into()),
                };
                *self.scopes.get(name)? = slot;
            }
            Action::Branch { subject, arms, otherwise } => {
                let subject = subject.map(|span| self.evaluate(span, None)).transpose()?;
                for (test, steps) in arms {
                    if self.holds(*test, subject.as_ref())? {
                        return self.steps(steps, Vec::new());
                    }
                }
                self.steps(otherwise, Vec::new())?;
            }
            Action::Loop { kind, steps, label } => match self.repeat(kind, steps, label) {
                Err(Jump::Break(target)) if target.is_none() || target == *label => {}
                flow => flow?,
            },
            Action::Break(label) => return Err(Jump::Break(label.clone())),
            Action::Continue(label) => return Err(Jump::Continue(label.clone())),
            Action::Open { name, using } => {
                let values = using.iter().map(|span| self.evaluate(*span, None)).collect::<Result<_>>()?;
                let rows = self.open(name, values)?;
                *self.cursor(name)? = Some((rows, 0));
            }
            Action::Fetch { name, into } => {
                let (rows, next) = self.cursor(name)?.as_mut().ok_or_else(|| is_not(name, "an open cursor"))?;
                let row = rows.row(std::mem::replace(next, *next + 1));
                self.assign_row(into, row)?;
            }
            Action::Close(name) => *self.cursor(name)? = None,
            Action::Evaluate(value) => drop(self.value(value, None)?),
            Action::Return(None) => return Err(Jump::Return(Returned::Nothing)),
            Action::Return(Some(value)) => return Err(Jump::Return(Returned::Value(self.value(value, None)?))),
            Action::ReturnTable(name) => return Err(Jump::Return(Returned::Rows(self.rows_of(name)?.0))),
            Action::Raise(None) => {
                let caught = self.caught.last().ok_or_else(|| is_not("RAISE", "in a handler, so it needs a name"))?;
                return Err(Jump::Raise(caught.clone()));
            }
            Action::Raise(Some(name)) => {
                let Slot::Exception(code, message) = self.scopes.get(name)? else {
                    return Err(is_not(name, "an exception").into());
                };
                return Err(raise(name, Error::new(ErrorKind::Statement, Code::new(*code, "P0001"), message.clone())));
            }
            Action::Nothing => {}
        }
        Ok(())
    }

    fn repeat(&mut self, kind: &Loop, steps: &'a [Step], label: &Option<String>) -> Flow {
        let turn = |own: &mut Self, values| {
            own.inner.progress.check_cancelled()?;
            match own.steps(steps, values) {
                Err(Jump::Continue(target)) if target.is_none() || target == *label => Ok(()),
                flow => flow,
            }
        };
        match kind {
            Loop::Counting { name, first, last, is_reversed } => {
                let mut numbers = self.whole_number(*first)?..=self.whole_number(*last)?;
                while let Some(number) = if *is_reversed { numbers.next_back() } else { numbers.next() } {
                    turn(self, vec![(name.clone(), integer(number))])?;
                }
            }
            Loop::Rows { name, source } => {
                let (rows, first) = self.rows_of(source)?;
                self.cursor(source).into_iter().for_each(|open| *open = None);
                let names = rows.columns.columns.iter().map(|column| format!("{name}.{}", column.name));
                for row in (first..).map_while(|number| rows.row(number)) {
                    turn(self, names.clone().zip(row).collect())?;
                }
            }
            Loop::While(condition) => {
                while self.holds(*condition, None)? {
                    turn(self, Vec::new())?;
                }
            }
            Loop::Until(condition) => {
                while turn(self, Vec::new()).and_then(|()| Ok(!self.holds(*condition, None)?))? {}
            }
            Loop::Endless => loop {
                turn(self, Vec::new())?;
            },
        }
        Ok(())
    }

    fn evaluate(&mut self, span: Span, sql_type: Option<SqlType>) -> Result<Value> {
        self.inner.evaluate(self.text, span, self.scopes.binds(Vec::new())?, sql_type)
    }

    fn whole_number(&mut self, span: Span) -> Result<i64> {
        let (array, _) = self.evaluate(span, Some(SqlType::Integer))?;
        let number = array.as_primitive::<Int64Type>().iter().next().flatten();
        number.ok_or_else(|| Error::data(Code::INVALID_VALUE, "A bound of the FOR loop is NULL.").at(span))
    }

    /// Whether a condition is true, or a value equals `subject`.
    fn holds(&mut self, span: Span, subject: Option<&Value>) -> Result<bool> {
        let value = match subject {
            Some(subject) => {
                let pair = [subject.clone(), self.evaluate(span, None)?];
                self.inner.expression("A = B", &pair, SqlType::Boolean)?
            }
            None => self.evaluate(span, Some(SqlType::Boolean))?,
        };
        Ok(!is_null(&value) && value.0.as_boolean().value(0))
    }

    fn value(&mut self, value: &script::Value, sql_type: Option<SqlType>) -> Flow<Value> {
        if !value.is_call {
            return Ok(self.evaluate(value.span, sql_type)?);
        }
        let first = only_row(&*self.result_set(value)?)?.and_then(|row| row.into_iter().next());
        let first = first.unwrap_or_else(|| null(SqlType::VARCHAR));
        Ok(self.inner.cast(first.clone(), sql_type.unwrap_or(first.1))?)
    }

    /// A variable that takes its type from its first value gets room for later ones.
    fn initial_value(&mut self, value: &script::Value, sql_type: Option<SqlType>) -> Flow<Value> {
        let first = self.value(value, sql_type)?;
        let is_literal = self.text[value.span.start..value.span.end].parse::<f64>().is_ok();
        let roomy = sql_type.unwrap_or(match first.1 {
            SqlType::Number { scale: 1.., .. } if is_literal => SqlType::Float,
            SqlType::Number { scale, .. } => SqlType::Number { precision: 38, scale },
            SqlType::Varchar { .. } => SqlType::VARCHAR,
            other => other,
        });
        Ok(self.inner.cast(first, roomy)?)
    }

    fn result_set(&mut self, value: &script::Value) -> Flow<Arc<Fetched>> {
        let expected =
            || Error::compilation(Code::SYNTAX, "a RESULTSET takes a statement in parentheses").at(value.span);
        self.execute(&Sql::at(value.inside.ok_or_else(expected)?), Vec::new())
    }

    fn execute(&mut self, sql: &Sql, numbered: Vec<Value>) -> Flow<Arc<Fetched>> {
        let rows = self.inner.run_sql(self.text, sql, self.scopes.binds(numbered)?);
        let rows = rows.map_err(|error| raise("STATEMENT_ERROR", error))?;
        let changed = Outcome::changed_rows(&rows.counts);
        let flag = |holds: bool| (Arc::new(BooleanArray::from(vec![changed.map(|_| holds)])) as _, SqlType::Boolean);
        self.scopes.set_built_in("SQLID", text(&rows.id.to_string()));
        self.scopes
            .set_built_in("SQLROWCOUNT", changed.map_or(null(SqlType::Integer), |rows| integer(rows.cast_signed())));
        self.scopes.set_built_in("SQLFOUND", flag(changed != Some(0)));
        self.scopes.set_built_in("SQLNOTFOUND", flag(changed == Some(0)));
        Ok(Arc::new(rows))
    }

    fn statement(&mut self, sql: &Sql) -> Flow {
        let rows = self.execute(sql, Vec::new())?;
        sql.into.as_ref().map_or(Ok(()), |(_, names)| self.assign_row(names, only_row(&rows)?))
    }

    /// With no row, each gets NULL.
    fn assign_row(&mut self, names: &[String], row: Option<Vec<Value>>) -> Flow {
        if let Some(row) = row.as_ref().filter(|row| row.len() != names.len()) {
            let message = format!("INTO has {} variable(s), but the row has {} column(s).", names.len(), row.len());
            return Err(raise("STATEMENT_ERROR", Error::data(WRONG_ROWS, message)));
        }
        for (place, name) in names.iter().enumerate() {
            let Slot::Value(value) = self.scopes.get(name)? else { return Err(is_not(name, "a variable").into()) };
            *value = row.as_ref().map_or(Ok(null(value.1)), |row| self.inner.cast(row[place].clone(), value.1))?;
        }
        Ok(())
    }

    fn cursor(&mut self, name: &str) -> Result<&mut Option<(Arc<Fetched>, usize)>> {
        if let Slot::Cursor(_, open) = self.scopes.get(name)? { Ok(open) } else { Err(is_not(name, "a cursor")) }
    }

    fn open(&mut self, name: &str, numbered: Vec<Value>) -> Flow<Arc<Fetched>> {
        let Slot::Cursor(query, _) = self.scopes.get(name)?.clone() else {
            return Err(is_not(name, "a cursor").into());
        };
        let source = self.text[query.span.start..query.span.end].to_uppercase();
        match self.scopes.get(&source) {
            Ok(Slot::Rows(_)) => Ok(self.rows_of(&source)?.0),
            _ => self.execute(&query, numbered),
        }
    }

    /// The rows of a RESULTSET or a cursor, and the number of the first that has not been fetched.
    fn rows_of(&mut self, name: &str) -> Flow<(Arc<Fetched>, usize)> {
        match self.scopes.get(name)? {
            Slot::Rows(Some(rows)) => Ok((rows.clone(), 0)),
            Slot::Cursor(_, Some(open)) => Ok(open.clone()),
            Slot::Cursor(..) => Ok((self.open(name, Vec::new())?, 0)),
            _ => Err(is_not(name, "a cursor, or a RESULTSET with a result").into()),
        }
    }
}

fn only_row(rows: &Fetched) -> Flow<Option<Vec<Value>>> {
    let message = || format!("The statement must give at most one row here, but gave {}.", rows.rows());
    if rows.rows() > 1 { Err(raise("STATEMENT_ERROR", Error::data(WRONG_ROWS, message()))) } else { Ok(rows.row(0)) }
}
