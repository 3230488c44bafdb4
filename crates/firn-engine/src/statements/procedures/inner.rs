//! Statements and expressions that another statement runs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use chrono_tz::Tz;
use firn_query::SuppliedRows;
use firn_syntax::{Parsed, Statement, quote_identifier, script};
use firn_types::display::Cell;
use firn_types::{Code, Error, ErrorKind, Progress, Result, Schema, Span, SqlType};
use uuid::Uuid;

use crate::state::bound::{Access, Bound};
use crate::state::execution::Execution;
use crate::state::runner::Invocation;
use crate::state::{Binds, Outcome, ResultSet, Session};
use crate::statements::query;

/// Calls, blocks and EXECUTE IMMEDIATE, one inside another.
const MOST_DEPTH: usize = 64;
/// Before each statement, a stack with less than the first is swapped for one of the second.
const STACK_BYTES: (usize, usize) = (8 << 20, 32 << 20);

/// An array of one.
pub(super) type Value = (ArrayRef, SqlType);

pub(super) fn null(sql_type: SqlType) -> Value {
    (new_null_array(&sql_type.arrow_type(), 1), sql_type)
}

pub(super) fn text(text: &str) -> Value {
    (Arc::new(StringArray::from(vec![text])), SqlType::VARCHAR)
}

pub(super) fn integer(number: i64) -> Value {
    (Arc::new(Int64Array::from(vec![number])), SqlType::Integer)
}

pub(super) fn is_null((array, _): &Value) -> bool {
    array.is_null(0)
}

pub(super) fn text_of((array, sql_type): &Value, zone: Tz) -> Option<String> {
    Cell::at(array, 0, *sql_type, zone).into_text()
}

pub(super) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES.0, STACK_BYTES.1, work)
}

/// A statement's whole result.
pub(super) struct Fetched {
    pub id: Uuid,
    pub columns: Schema,
    batches: Vec<RecordBatch>,
    /// How many rows there are up to the end of each batch.
    ends: Vec<usize>,
    /// Only DML and COPY have any.
    pub counts: Vec<(String, i64)>,
}

impl Fetched {
    fn new(id: Uuid, columns: Schema, batches: Vec<RecordBatch>) -> Fetched {
        let mut end = 0;
        let add = |batch: &RecordBatch| {
            end += batch.num_rows();
            end
        };
        Fetched { id, columns, ends: batches.iter().map(add).collect(), batches, counts: Vec::new() }
    }

    pub fn of_value(name: &str, (array, sql_type): Value) -> Result<Fetched> {
        let columns = Schema::of([(name.to_owned(), sql_type)]);
        let batch = RecordBatch::try_new(Arc::new(columns.arrow_schema()), vec![array]).map_err(Error::internal)?;
        Ok(Fetched::new(Uuid::nil(), columns, vec![batch]))
    }

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn row(&self, number: usize) -> Option<Vec<Value>> {
        let place = self.ends.partition_point(|end| *end <= number);
        let batch = self.batches.get(place)?;
        let row = number + batch.num_rows() - self.ends[place];
        let cells = batch.columns().iter().zip(&self.columns.columns);
        Some(cells.map(|(array, column)| (array.slice(row, 1), column.sql_type)).collect())
    }

    pub fn outcome(&self) -> Outcome {
        let batches = Box::new(self.batches.clone().into_iter().map(Ok));
        Outcome::Rows(ResultSet { columns: self.columns.clone(), batches })
    }
}

/// The caller's session, one level deeper. What is bound there is put back at the end.
pub(super) struct Inner<'a> {
    pub session: &'a mut Session,
    pub progress: &'a Arc<Progress>,
    callers_binds: Binds,
}

impl Drop for Inner<'_> {
    fn drop(&mut self) {
        self.session.binds = std::mem::take(&mut self.callers_binds);
        self.session.depth -= 1;
    }
}

impl<'a> Inner<'a> {
    pub fn of(run: &'a mut Execution) -> Result<Inner<'a>> {
        if run.session.depth == MOST_DEPTH {
            let message = format!("Procedures and blocks are nested more than {MOST_DEPTH} deep.");
            let error = Error::new(ErrorKind::Statement, Code::new(90236, "54001"), message);
            return Err(error.with_hint("Look for a procedure that calls itself with no way to stop."));
        }
        run.session.depth += 1;
        Ok(Inner {
            callers_binds: std::mem::take(&mut run.session.binds),
            session: run.session,
            progress: run.progress,
        })
    }

    pub fn run_sql(&mut self, script: &str, sql: &script::Sql, binds: Binds) -> Result<Fetched> {
        self.session.binds = binds;
        let Session { variables, binds, .. } = &*self.session;
        let parsed = sql.parse(
            script,
            &|name| variables.as_option(name),
            &|name| binds.token(name),
            self.session.conventions.timestamps,
        )?;
        self.run(script, &parsed)
    }

    /// Runs one statement that the user's script does not hold, with values for `?` and `:1`.
    pub fn run_text(&mut self, text: &str, values: Vec<Value>) -> Result<Fetched> {
        let mut run = || {
            self.session.binds = Binds::new((1..).map(|number: u32| number.to_string()).zip(values.clone()))?;
            let mut statements = firn_syntax::statements(text);
            match (self.session.parse(&mut statements).transpose()?, statements.next()) {
                (Some(parsed), None) => self.run(text, &parsed),
                (None, _) => Err(Error::compilation(Code::new(900, "42000"), "Empty SQL statement.")),
                _ => Err(Error::unsupported("several statements in one string")
                    .with_hint("Run them one by one, or put them between BEGIN and END.")),
            }
        };
        run().map_err(Error::unplaced)
    }

    /// Each statement has the caller's binds, and the results of those before it. The last gives the chain's.
    pub fn run_chain(&mut self, script: &str, parts: &[Parsed]) -> Result<Fetched> {
        self.session.binds = self.callers_binds.clone();
        let (last, earlier) = parts.split_last().ok_or_else(|| Error::internal("an empty chain"))?;
        for part in earlier {
            let Fetched { columns, batches, .. } = self.run(script, part)?;
            self.session.binds.piped.push(SuppliedRows { columns, batches });
        }
        self.run(script, last)
    }

    pub fn run(&mut self, script: &str, parsed: &Parsed) -> Result<Fetched> {
        let (id, progress) = (Uuid::now_v7(), Progress::inside(self.progress));
        let outcome = with_stack(|| self.session.execute_as(id, script, parsed, &progress))?;
        let changes_rows = matches!(
            parsed.statement.last(),
            Statement::Insert(_)
                | Statement::MultiInsert(_)
                | Statement::Change(_)
                | Statement::Merge(_)
                | Statement::Copy(_)
                | Statement::ExecuteImmediate { .. }
        );
        let (counts, outcome) = if changes_rows { outcome.counts()? } else { (Vec::new(), outcome) };
        let ResultSet { columns, batches } = outcome.into_rows();
        let batches = self.session.hold(batches, "a result in a procedure or chain")?;
        Ok(Fetched { counts, ..Fetched::new(id, columns, batches) })
    }

    pub fn evaluate(&mut self, script: &str, span: Span, binds: Binds, sql_type: Option<SqlType>) -> Result<Value> {
        self.progress.check_cancelled()?;
        self.session.binds = binds;
        let Session { variables, binds, .. } = &*self.session;
        let expr = script::expression(script, span, &|name| variables.as_option(name), &|name| binds.token(name))?;
        query::evaluate(self.session, Invocation::of(&script[..span.end], self.progress), &expr, sql_type)
    }

    /// An expression over the variables `A`, `B` and so on.
    pub fn expression(&mut self, text: &str, values: &[Value], sql_type: SqlType) -> Result<Value> {
        let binds = Binds::new(('A'..).map(String::from).zip(values.iter().cloned()))?;
        self.evaluate(text, Span { start: 0, end: text.len() }, binds, Some(sql_type)).map_err(Error::unplaced)
    }

    pub fn constant(&mut self, text: &str, sql_type: SqlType) -> Result<Value> {
        self.expression(text, &[], sql_type)
    }

    pub fn cast(&mut self, value: Value, sql_type: SqlType) -> Result<Value> {
        if value.1 == sql_type { Ok(value) } else { self.expression("A", &[value], sql_type) }
    }

    /// Gives rows the names and types of `columns`.
    pub fn cast_rows(&mut self, rows: &Fetched, columns: &[(String, SqlType)]) -> Result<Fetched> {
        let mut arrays = Vec::new();
        let all = arrow::compute::concat_batches(&Arc::new(rows.columns.arrow_schema()), &rows.batches);
        let all = all.map_err(Error::internal)?;
        // Binds are kept in the order of their names.
        for (place, (array, column)) in all.columns().iter().zip(&rows.columns.columns).enumerate() {
            arrays.push((format!("{place:06}"), (array.clone(), column.sql_type)));
        }
        let cast = |(place, (name, sql_type)): (usize, &(String, SqlType))| {
            format!("${}::{sql_type} AS {}", place + 1, quote_identifier(name))
        };
        let items = columns.iter().enumerate().map(cast).collect::<Vec<_>>().join(", ");
        let query = firn_syntax::parse_query(&format!("SELECT {items} FROM TABLE({}())", firn_syntax::BOUND_ROWS))?;
        if rows.rows() == 0 {
            return Ok(Fetched::new(rows.id, Schema::of(columns.iter().cloned()), Vec::new()));
        }
        self.session.binds = Binds::new(arrays)?;
        let cast = self.session.run(
            Invocation::of("", self.progress),
            |run| Ok(Bound::new(Access::session(), firn_query::bind_query(&run.query_context(), &query)?)),
            |run, query| query.run(&run.query_context()).map(Some),
        )?;
        Ok(Fetched::new(rows.id, cast.columns().clone(), cast.collect::<Result<_>>()?))
    }
}
