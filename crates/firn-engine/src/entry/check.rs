//! `firn check`: what stands between some scripts and firn.
//!
//! They run in a scratch home, where definitions take effect and all else is only bound. The SQL inside tasks and
//! procedures is looked at when it is first called, or else last, since it may use what later statements make.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::new_null_array;
use firn_syntax::script::{self, Action, Block, Loop, Sql, Step, Value};
use firn_syntax::sqlparser::ast::{self, Expr};
use firn_syntax::{AlterAction, Content, Header, Parsed, Statement, TaskChange};
use firn_types::{Code, Error, ErrorKind, Limits, Progress, Reason, Result, Span, SqlType};
use tempfile::TempDir;

use crate::state::runner::Invocation;
use crate::state::{Binds, Session};

/// What Scripting defines by itself.
const BUILT_IN: [&str; 7] = ["SQLCODE", "SQLERRM", "SQLFOUND", "SQLID", "SQLNOTFOUND", "SQLROWCOUNT", "SQLSTATE"];
/// Parts of the errors that come of the scratch home's having no files and no past.
const OF_EMPTINESS: [&str; 4] =
    ["template: it has no columns", "SELECT with no columns", "Time travel data", "needs at least one column"];
/// Those of an unknown function and an unknown type.
const UNKNOWN: [i32; 3] = [2040, 2140, 2141];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// firn lacks something, or cannot read the statement.
    Missing,
    /// It fails for another cause, such as a name that the scripts do not define.
    Error,
    /// It follows from an earlier finding, or depends on files or on values that only a run has.
    Unchecked,
}

pub struct Finding {
    pub verdict: Verdict,
    /// The feature, or the error's message.
    pub cause: String,
    /// Which of the scripts, and where in it.
    pub script: usize,
    pub offset: usize,
}

/// Where a text lies. If it is not there as typed, as in a string with escapes, all of it counts as being at `offset`.
#[derive(Clone, Copy)]
struct Origin {
    script: usize,
    offset: usize,
    is_exact: bool,
    /// Whether it is inside a block, whose names may come from dynamic SQL.
    is_nested: bool,
}

impl Origin {
    fn at(self, offset: usize) -> usize {
        self.offset + if self.is_exact { offset } else { 0 }
    }

    /// That of `part`, which the statement at `span` of `text` has.
    fn of(self, text: &str, span: Span, part: &str) -> Origin {
        let found = text[span.start..span.end].rfind(part);
        Origin { offset: self.at(span.start + found.unwrap_or(0)), is_exact: self.is_exact && found.is_some(), ..self }
    }
}

/// SQL that is stored to run later.
struct Stored {
    name: String,
    text: String,
    origin: Origin,
    namespace: (Option<String>, Option<String>),
    kind: Text,
}

enum Text {
    Statement,
    Condition,
    Block(Vec<(String, SqlType)>),
}

pub struct Checker {
    session: Session,
    progress: Arc<Progress>,
    stored: Vec<Stored>,
    /// The first words of each CREATE that failed, among which is its name.
    unmade: HashSet<String>,
    findings: Vec<Finding>,
    pub statements: usize,
    _home: TempDir,
}

impl Checker {
    pub fn new(limits: Limits) -> Result<Checker> {
        let failed = |cause| Error::storage("make a scratch home", cause);
        let home = TempDir::with_prefix("firn-check-").map_err(failed)?;
        let session = Session::open(&home.path().canonicalize().map_err(failed)?.join("home"), limits)?;
        session.account.make_scratch();
        let (progress, stored, unmade, findings) = Default::default();
        Ok(Checker { session, progress, stored, unmade, findings, statements: 0, _home: home })
    }

    /// Each script goes on from where the last left the session.
    pub fn script(&mut self, number: usize, text: &str) {
        self.statements += self.all(text, Origin { script: number, offset: 0, is_exact: true, is_nested: false });
    }

    pub fn finish(mut self) -> Vec<Finding> {
        while !self.stored.is_empty() {
            self.open(|_| true);
        }
        self.findings
    }

    /// It counts the statements.
    fn all(&mut self, text: &str, origin: Origin) -> usize {
        let (mut statements, mut count) = (firn_syntax::statements(text), 0);
        for outline in firn_syntax::outlines(text) {
            let Some(parsed) = self.session.parse(&mut statements) else { break };
            self.statement(text, outline.map_or(Span::default(), |own| own.span), parsed, origin);
            count += 1;
        }
        count
    }

    fn statement(&mut self, text: &str, span: Span, parsed: Result<Parsed>, origin: Origin) {
        let outcome = parsed.and_then(|parsed| {
            let run = |own: &mut Checker| {
                let rows = own.session.execute(text, &parsed, &own.progress)?.into_rows();
                rows.batches.into_iter().try_for_each(|batch| batch.map(drop))
            };
            let outcome = run(self).or_else(|error| self.assume(&parsed, error, origin));
            self.look_inside(text, &parsed, origin);
            outcome
        });
        let Err(error) = outcome else { return };
        self.note(&error, span, origin);
        let words = text[span.start..span.end].split(|c: char| !(c.is_alphanumeric() || "_$".contains(c)));
        let words: Vec<String> = words.filter(|word| !word.is_empty()).take(12).map(str::to_uppercase).collect();
        if words.first().is_some_and(|verb| verb == "CREATE" || verb == "SET") {
            self.unmade.extend(words);
        }
    }

    /// Makes what a USE names, since that is often made by hand.
    fn assume(&mut self, parsed: &Parsed, error: Error, origin: Origin) -> Result<()> {
        let made = match &parsed.statement {
            Statement::UseDatabase(name) => format!("DATABASE {name}"),
            Statement::UseSchema(name) => format!("SCHEMA {name}"),
            Statement::UseWarehouse(name) => format!("WAREHOUSE {name}"),
            _ => return Err(error),
        };
        let text = format!("CREATE {made}");
        for parsed in firn_syntax::statements(&text) {
            self.session.execute(&text, &parsed?, &self.progress).map_err(|_| error.clone())?;
        }
        let (script, offset) = (origin.script, origin.at(parsed.span.start));
        self.findings.push(Finding {
            verdict: Verdict::Unchecked,
            cause: format!("{made} is taken to exist."),
            script,
            offset,
        });
        Ok(())
    }

    fn note(&mut self, error: &Error, statement: Span, origin: Origin) {
        let message = error.message().lines().last().unwrap_or_default();
        let quoted = message.split('\'').nth(1).or(message.rsplit(' ').next()).unwrap_or_default();
        let follows = self
            .unmade
            .contains(&quoted.rsplit('.').next().unwrap_or_default().trim_matches(['"', '$']).to_uppercase());
        let is_unknown = UNKNOWN.contains(&error.code().number);
        let feature = message.strip_prefix("Unsupported feature '").and_then(|rest| rest.strip_suffix("'."));
        let (verdict, cause) = match (feature, message.split_once(" unexpected ")) {
            (Some(feature), _) => (Verdict::Missing, feature.to_owned()),
            (_, Some((_, token))) if *error.code() == Code::SYNTAX => {
                (Verdict::Missing, format!("syntax: unexpected {}", token.trim_end_matches('.')))
            }
            _ if follows && (is_unknown || message.contains("does not exist")) => {
                (Verdict::Unchecked, message.to_owned())
            }
            _ if is_unknown || error.is(Reason::Unsupported) || message.starts_with("invalid parameter") => {
                (Verdict::Missing, message.to_owned())
            }
            _ if OF_EMPTINESS.iter().any(|part| message.contains(part)) => (Verdict::Unchecked, message.to_owned()),
            _ if origin.is_nested || matches!(error.kind(), ErrorKind::Data | ErrorKind::Storage) => {
                (Verdict::Unchecked, message.to_owned())
            }
            _ => (Verdict::Error, message.to_owned()),
        };
        let offset = origin.at(error.span().unwrap_or(statement).start);
        self.findings.push(Finding { verdict, cause, script: origin.script, offset });
    }

    fn look_inside(&mut self, text: &str, Parsed { statement, span }: &Parsed, origin: Origin) {
        let mut store = |name: &firn_syntax::ObjectName, part: &String, kind| {
            let (database, schema) = (name.database.clone(), name.schema.clone());
            let namespace = (database.or(self.session.database.clone()), schema.or(self.session.schema.clone()));
            let name = name.name.split('(').next().unwrap_or_default().to_owned();
            self.stored.push(Stored {
                name,
                text: part.clone(),
                origin: origin.of(text, *span, part),
                namespace,
                kind,
            });
        };
        match statement {
            Statement::Create(create) => match &create.content {
                Content::Task { condition, body, .. } => {
                    let kind = || {
                        if create.kind == firn_syntax::ObjectKind::Alert { Text::Statement } else { Text::Condition }
                    };
                    condition.iter().for_each(|condition| store(&create.name, condition, kind()));
                    store(&create.name, body, Text::Statement);
                }
                Content::Procedure { header, body }
                    if let Ok(header) = Header::parse(header)
                        && !header.is_javascript =>
                {
                    let parameters = header.parameters.into_iter().map(|own| (own.name, own.sql_type));
                    store(&create.name, body, Text::Block(parameters.collect()));
                }
                _ => {}
            },
            Statement::Alter(alter) if let AlterAction::Task(TaskChange::Body(body)) = &alter.action => {
                store(&alter.name, body, Text::Statement);
            }
            Statement::Call(call) => self.open(|own| own.name == call.name.name),
            Statement::ExecuteTask(task) => self.open(|own| own.name == task.name.name),
            Statement::Block(block) => self.block(block, Vec::new(), origin.of(text, *span, block)),
            Statement::ExecuteImmediate { text: given, using } => match &**given {
                Expr::Value(value)
                    if let ast::Value::SingleQuotedString(sql) = &value.value
                        && using.is_empty() =>
                {
                    self.all(sql, origin.of(text, *span, sql));
                }
                _ => {
                    let (cause, offset) = ("Dynamic SQL.".to_owned(), origin.at(span.start));
                    self.findings.push(Finding { verdict: Verdict::Unchecked, cause, script: origin.script, offset });
                }
            },
            _ => {}
        }
    }

    /// Looks at the chosen stored SQL, in its own schema.
    fn open(&mut self, is_chosen: impl Fn(&Stored) -> bool) {
        for Stored { text, origin, namespace, kind, .. } in
            self.stored.extract_if(.., |own| is_chosen(own)).collect::<Vec<_>>()
        {
            let outer = (self.session.database.clone(), self.session.schema.clone());
            (self.session.database, self.session.schema) = namespace;
            match kind {
                Text::Statement => drop(self.all(&text, origin)),
                Text::Condition => self.expression(&text, Span { start: 0, end: text.len() }, &[], origin),
                Text::Block(parameters) => self.block(&text, parameters, origin),
            }
            (self.session.database, self.session.schema) = outer;
        }
    }

    fn block(&mut self, text: &str, mut variables: Vec<(String, SqlType)>, origin: Origin) {
        variables.extend(BUILT_IN.map(|name| (name.to_owned(), SqlType::VARCHAR)));
        let (origin, outer) = (Origin { is_nested: true, ..origin }, std::mem::take(&mut self.session.binds));
        // One that does not parse has failed its own statement.
        if let Ok(block) = Block::parse(text, self.session.conventions.timestamps) {
            self.steps(text, &[Step { action: Action::Block(block), span: Span::default() }], &mut variables, origin);
        }
        self.session.binds = outer;
    }

    fn steps(&mut self, text: &str, steps: &[Step], variables: &mut Vec<(String, SqlType)>, origin: Origin) {
        for Step { action, .. } in steps {
            let (mut expressions, mut inner): (Vec<Span>, Vec<&[Step]>) = Default::default();
            let mut value: Option<&Value> = None;
            match action {
                Action::Block(block) => {
                    inner.extend([&block.declarations[..], &block.steps]);
                    inner.extend(block.handlers.iter().map(|handler| &handler.steps[..]));
                }
                Action::Sql(sql) => self.sql(text, sql, variables, origin),
                Action::DeclareCursor { query, .. }
                    if text[query.span.start..query.span.end].contains(char::is_whitespace) =>
                {
                    self.sql(text, query, variables, origin);
                }
                Action::Declare { name, sql_type, value: given } => {
                    variables.push((name.clone(), sql_type.unwrap_or(SqlType::VARCHAR)));
                    value = given.as_ref();
                }
                Action::DeclareRows { value: given, .. } | Action::Return(given) => value = given.as_ref(),
                Action::Assign { value: given, .. } | Action::Evaluate(given) => value = Some(given),
                Action::Branch { subject, arms, otherwise } => {
                    expressions.extend(subject.iter().chain(arms.iter().map(|(test, _)| test)));
                    inner.extend(arms.iter().map(|(_, steps)| &steps[..]).chain([&otherwise[..]]));
                }
                Action::Loop { kind, steps, .. } => {
                    match kind {
                        Loop::Counting { name, .. } => variables.push((name.clone(), SqlType::Integer)),
                        Loop::While(test) | Loop::Until(test) => expressions.push(*test),
                        Loop::Rows { .. } | Loop::Endless => {}
                    }
                    inner.push(steps);
                }
                _ => {}
            }
            let is_query = |span: &Span| {
                let first = text[span.start..span.end].split_whitespace().next().unwrap_or_default().to_uppercase();
                ["SELECT", "WITH", "SHOW", "CALL", "EXECUTE"].contains(&first.as_str())
            };
            match value.map(|own| own.inside.filter(is_query).ok_or(own.span)) {
                Some(Ok(statement)) => self.sql(text, &Sql::at(statement), variables, origin),
                Some(Err(expression)) => expressions.push(expression),
                None => {}
            }
            expressions.into_iter().for_each(|span| self.expression(text, span, variables, origin));
            inner.into_iter().for_each(|steps| self.steps(text, steps, variables, origin));
        }
    }

    /// Every variable is NULL.
    fn bind(&mut self, variables: &[(String, SqlType)]) {
        let null = |(name, sql_type): &(String, SqlType)| {
            (name.clone(), (new_null_array(&sql_type.arrow_type(), 1), *sql_type))
        };
        self.session.binds = Binds::new(variables.iter().map(null)).unwrap_or_default();
    }

    fn sql(&mut self, text: &str, sql: &Sql, variables: &[(String, SqlType)], origin: Origin) {
        self.bind(variables);
        let Session { variables, binds, conventions, .. } = &self.session;
        let bind = |name: &str| binds.token(name).or(Some(firn_syntax::Bind::Null));
        let parsed = sql.parse(text, &|name| variables.as_option(name), &bind, conventions.timestamps);
        // A NULL cannot stand for a name, or for the value of an option.
        if parsed.as_ref().is_err_and(|error| !error.is(Reason::Unsupported))
            && sql
                .parse(text, &|_| None, &|_| None, conventions.timestamps)
                .is_err_and(|error| error.code().number == 2049)
        {
            let (cause, offset) = ("Dynamic SQL.".to_owned(), origin.at(sql.span.start));
            return self.findings.push(Finding { verdict: Verdict::Unchecked, cause, script: origin.script, offset });
        }
        // Its caller's transaction and place are not to change.
        if !matches!(
            parsed.as_ref().map(|own| &own.statement),
            Ok(Statement::Begin | Statement::Commit | Statement::Rollback)
        ) {
            self.statement(text, sql.span, parsed, origin);
        }
    }

    /// Only what firn lacks is noted, since the variables have no values, and a cursor's row no columns.
    fn expression(&mut self, text: &str, span: Span, variables: &[(String, SqlType)], origin: Origin) {
        self.bind(variables);
        let Session { variables, binds, .. } = &self.session;
        let parsed = script::expression(text, span, &|name| variables.as_option(name), &|name| binds.token(name));
        let invocation = Invocation::of(&text[..span.end], &self.progress);
        let bound = parsed.and_then(|expr| {
            self.session.look(invocation, |run| firn_query::bind_value(&run.query_context(), &expr, None).map(drop))
        });
        if let Err(error) = bound
            && (error.is(Reason::Unsupported) || UNKNOWN.contains(&error.code().number))
        {
            self.note(&error, span, origin);
        }
    }
}
