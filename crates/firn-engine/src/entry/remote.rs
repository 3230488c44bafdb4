//! Statements that come over the network.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use firn_load::stage::UploadOrder;
use firn_load::{Stage, StagedFile};
use firn_syntax::{ObjectKind, Outline, Parsed, Persistence, StageRef, Statement};
use firn_types::{Code, Error, Options, Progress, Result, SqlType};
use uuid::Uuid;

use crate::objects::table;
use crate::state::activity::{Activity, kind_of};
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::runner::Invocation;
use crate::state::{Binds, Outcome, ResultSet, Session, transaction};
use crate::statements::files;

/// One statement.
pub struct Request<'a> {
    pub id: Uuid,
    pub text: &'a str,
    pub outline: &'a Outline,
    pub binds: &'a Binds,
    /// Session parameters that hold for this statement only.
    pub parameters: &'a Options,
    /// If so, it is not run, and only a query's columns come back.
    pub describes: bool,
}

pub enum Reply {
    Done(Outcome),
    /// The client moves the files. The text is its own path, as typed.
    Put(String, Stage, UploadOrder),
    Get {
        folder: String,
        stage: Stage,
        files: Vec<StagedFile>,
        threads: usize,
    },
}

impl Session {
    /// Another session with this one's settings, if `request` can run there to the same effect while this one goes on.
    pub fn fork_for(&mut self, request: &Request<'_>) -> Result<Option<Session>> {
        use Statement::*;
        let is_independent = match self.parse_request(request).map(|parsed| parsed.statement) {
            _ if self.is_in_transaction() || !self.autocommits => false,
            Ok(Create(create)) => create.kind == ObjectKind::Table && create.persistence != Persistence::Temporary,
            Ok(
                Query(_) | ExplainAnalyze(_) | Insert(_) | MultiInsert(_) | Change(_) | Merge(_) | Copy(_) | Unload(_)
                | Optimize(_) | Vacuum(_),
            ) => true,
            _ => false,
        };
        self.binds = Binds::default();
        let fork = is_independent.then(|| self.fork()).transpose()?;
        fork.iter().for_each(|_| self.results.note(request.id));
        Ok(fork)
    }

    /// Also gives the statement's QUERY_TYPE, and the zone of its instants.
    pub fn serve(&mut self, request: &Request<'_>, progress: &Arc<Progress>) -> Result<(String, chrono_tz::Tz, Reply)> {
        let reply = self.with_parameters(request.parameters, |session| {
            let parsed = session.parse_request(request).or_else(|error| {
                session.results.note(request.id);
                Activity::begin(session, request.id, "UNKNOWN".into(), request.text, progress).end(Err(error), 0)
            })?;
            session.reply(request, &parsed, progress).map(|reply| (kind_of(&parsed.statement), session.zone(), reply))
        });
        self.binds = Binds::default();
        reply
    }

    /// The texts of the files in which a driver has staged its arrays of binds, in the order of their rows.
    pub fn staged_binds(&mut self, location: &str, progress: &Arc<Progress>) -> Result<Vec<String>> {
        let reference = StageRef::parse(location, None)?;
        let read = |run: &mut Execution, stage: Stage| {
            let mut found = stage.list(&reference.path, None, progress)?;
            // Their names are numbers.
            found.sort_by_key(|file| (file.relative.len(), file.relative.clone()));
            let mut room = run.session.limits.memory / 8;
            let text = |file: &StagedFile| {
                let text = file.text(room).map_err(|cause| Error::storage("read the bound values", cause))?;
                room -= text.len() as u64;
                Ok(text)
            };
            found.iter().map(text).collect::<Result<_>>().map(Some)
        };
        self.run(Invocation::of("", progress), |run| files::bind(run, &reference, Privilege::Read), read)
    }

    fn parse_request(&mut self, request: &Request<'_>) -> Result<Parsed> {
        let null =
            |number: usize| (number.to_string(), (new_null_array(&SqlType::VARCHAR.arrow_type(), 1), SqlType::VARCHAR));
        self.binds = match request.describes && request.binds.token("1").is_none() {
            true => Binds::new((1..=request.outline.marks).map(null))?,
            false => request.binds.clone(),
        };
        self.binds.turn_to((self.binds.rows() == 1 || !request.outline.inserts_one_row).then_some(0));
        self.parse_one(request.text)
    }

    fn parse_one(&self, text: &str) -> Result<Parsed> {
        self.parse(&mut firn_syntax::statements(text)).unwrap_or_else(|| Err(Error::internal("no statement")))
    }

    fn reply(&mut self, request: &Request<'_>, parsed: &Parsed, progress: &Arc<Progress>) -> Result<Reply> {
        let Request { id, text, .. } = *request;
        let invocation = Invocation { id, ..Invocation::of(text, progress) };
        if let (Statement::Insert(insert), true) = (&parsed.statement, self.binds.has_readings()) {
            let (_, target) = self.look(invocation, |run| table::bind_target(run, &insert.table, Writing::Append))?;
            self.binds.suit(insert, target.schema());
        }
        let moves_files =
            !request.describes && matches!(parsed.statement, Statement::Put { .. } | Statement::Get { .. });
        let activity = moves_files.then(|| Activity::begin(self, id, kind_of(&parsed.statement), text, progress));
        let invocation = Invocation { activity: activity.as_ref(), ..invocation };
        let transfer = match &parsed.statement {
            Statement::Query(query) if request.describes => {
                let columns = self.look(invocation, |run| {
                    Ok(firn_query::bind_query(&run.query_context(), query)?.columns().clone())
                })?;
                return Ok(Reply::Done(Outcome::Rows(ResultSet { columns, batches: Box::new(std::iter::empty()) })));
            }
            _ if request.describes => {
                return Ok(Reply::Done(Outcome::Rows(ResultSet {
                    batches: Box::new(std::iter::empty()),
                    ..Outcome::executed().into_rows()
                })));
            }
            Statement::Put { source, stage: target, options } => self.run(
                invocation,
                |run| files::bind(run, target, Privilege::Write),
                |_, stage| {
                    let order = stage.order_upload(&target.path, options)?;
                    Ok(Some(Reply::Put(source.clone(), stage, order)))
                },
            ),
            Statement::Get { stage: source, folder, options } => self.run(
                invocation,
                |run| files::bind(run, source, Privilege::Read),
                |_, stage| {
                    let (files, threads) = stage.files_to_get(&source.path, options, progress)?;
                    Ok(Some(Reply::Get { folder: folder.clone(), stage, files, threads }))
                },
            ),
            _ if self.binds.rows() > 1 && !request.outline.inserts_one_row => {
                return self.each_row(request, parsed, progress);
            }
            _ => return self.execute_as(id, text, parsed, progress).map(Reply::Done),
        };
        self.results.note(id);
        activity.into_iter().fold(transfer, |transfer, activity| activity.end(transfer, 0))
    }

    /// Runs DML once for each row of the binds, in one transaction, and adds up the counts.
    fn each_row(&mut self, request: &Request<'_>, first: &Parsed, progress: &Arc<Progress>) -> Result<Reply> {
        if !matches!(first.statement, Statement::Insert(_) | Statement::Change(_) | Statement::Merge(_)) {
            return Err(Error::compilation(
                Code::INVALID_VALUE,
                "arrays can be bound only to INSERT, UPDATE, DELETE and MERGE",
            ));
        }
        let owns_transaction = self.autocommits && !self.is_in_transaction();
        transaction::begin(self);
        let mut run = || {
            let (mut sums, mut shape) = (Vec::new(), None);
            for row in 0..self.binds.rows() {
                self.binds.turn_to(Some(row));
                let id = if row == 0 { request.id } else { Uuid::now_v7() };
                let (counts, outcome) =
                    self.execute_as(id, request.text, &self.parse_one(request.text)?, progress)?.counts()?;
                sums.resize(counts.len(), 0);
                sums.iter_mut().zip(counts).for_each(|(sum, (_, count))| *sum += count);
                shape = Some(outcome.into_rows().columns);
            }
            if owns_transaction {
                self.commit(progress)?;
            }
            let columns = shape.unwrap_or_default();
            let arrays = sums.into_iter().map(|sum| Arc::new(Int64Array::from(vec![sum])) as ArrayRef).collect();
            let batch = RecordBatch::try_new(Arc::new(columns.arrow_schema()), arrays).map_err(Error::internal);
            Ok(Reply::Done(Outcome::Rows(ResultSet { columns, batches: Box::new(std::iter::once(batch)) })))
        };
        let reply = run();
        if reply.is_err() && owns_transaction {
            transaction::roll_back(self);
            self.locks.release();
        }
        reply
    }
}
