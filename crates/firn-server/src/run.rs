//! Runs a request's SQL on a thread of its own, whether or not its client stays.

use std::ops::DerefMut;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use firn_engine::{Binds, Outcome, Reply, Request, Session};
use firn_syntax::Outline;
use firn_types::{Code, Error, ErrorKind, Options, Progress, Result};
use tokio::sync::OwnedMutexGuard;

use crate::app::App;
use crate::console::Load;
use crate::logins::Login;
use crate::spool::Spool;
use crate::statements::{Answer, Content, Ending, RequestKey, Statement};

const STACK_BYTES: usize = 16 << 20;
const MOST_STATEMENTS: usize = 5000;
const COUNT: &str = "MULTI_STATEMENT_COUNT";

#[derive(Default)]
pub(crate) struct Job {
    pub text: String,
    pub binds: Binds,
    /// Where the driver has put arrays of binds instead.
    pub bind_stage: Option<String>,
    pub parameters: Options,
    pub describes: bool,
    pub is_async: bool,
    pub may_move_files: bool,
    pub is_poll: bool,
    /// The console's, in place of SQL.
    pub upload: Option<Load>,
}

struct Run {
    app: Arc<App>,
    login: Arc<Login>,
    statement: Arc<Statement>,
    job: Job,
}

/// A request that was seen before gets the statement that it started then.
pub(crate) fn submit(
    app: &Arc<App>,
    login: Arc<Login>,
    request: Option<RequestKey>,
    job: Job,
) -> Result<Arc<Statement>> {
    let (statement, is_new) = app.statements.begin(Statement::new(&login.user, login.id, request, job.is_async))?;
    if is_new {
        tokio::spawn(Run { app: app.clone(), login, statement: statement.clone(), job }.start());
    }
    Ok(statement)
}

impl Run {
    async fn start(self) {
        let mut turn = std::pin::pin!(self.login.session.clone().lock_owned());
        let session = loop {
            match (tokio::time::timeout(Duration::from_millis(50), &mut turn).await, self.statement.go_on()) {
                (_, Err(cancelled)) => return self.end(Err(cancelled)),
                (Ok(session), _) => break session,
                _ => {}
            }
        };
        let own = Arc::new(self);
        let run = own.clone();
        let work = move || {
            let ending = catch_unwind(AssertUnwindSafe(|| run.all(session)));
            run.end(ending.unwrap_or_else(|_| Err(Error::internal("the statement panicked"))));
        };
        if let Err(cause) =
            std::thread::Builder::new().name("firn-statement".into()).stack_size(STACK_BYTES).spawn(work)
        {
            own.end(Err(Error::storage("start a thread", cause)));
        }
    }

    fn end(&self, ending: Ending) {
        if self.job.is_poll {
            return self.app.statements.end(&self.statement, ending);
        }
        let took = (Utc::now() - self.statement.created).to_std().unwrap_or_default();
        let loaded = match ending.as_deref() {
            Ok(Answer { content: Content::Rows { counts, .. }, .. }) => {
                counts.iter().find(|(name, _)| name == "rows_loaded")
            }
            _ => None,
        };
        self.app.metrics.count_statement(ending.is_ok(), took, loaded.map_or(0, |(_, rows)| rows.cast_unsigned()));
        tracing::info!(event = "statement", id = %self.statement.id,
            session = self.login.id,
            user = self.login.user.name,
            "type" = ending.as_ref().ok().map(|answer| answer.kind.as_str()),
            error = ending.as_ref().err().map(|error| error.code().number),
            warnings = ending.as_ref().map_or(0, |answer| answer.warnings.len()),
            ms = took.as_micros() as f64 / 1000.0);
        self.app.statements.end(&self.statement, ending);
    }

    fn all(&self, mut session: OwnedMutexGuard<Session>) -> Ending {
        if let Some(load) = &self.job.upload {
            return self.upload(&mut session, load);
        }
        let Job { text, parameters, .. } = &self.job;
        let outlines = firn_syntax::outlines(text).take(MOST_STATEMENTS + 1).collect::<Result<Vec<_>>>()?;
        let wanted = parameters
            .get(COUNT)
            .map_or_else(|| Ok(session.parameter(COUNT).parse().unwrap_or(1)), |count| count.count())?;
        let refusal =
            |number, message: String| Err(Error::new(ErrorKind::Statement, Code::new(number, "0A000"), message));
        let binds = match &self.job.bind_stage {
            Some(location) => crate::binds::staged(&session.staged_binds(location, &self.statement.go_on()?)?)?,
            None if outlines.iter().any(|outline| outline.marks > 0) => {
                self.login.bound_puts.lock().complete(text, &self.job.binds)?.unwrap_or_else(|| self.job.binds.clone())
            }
            None => self.job.binds.clone(),
        };
        match &outlines[..] {
            [] => Err(Error::compilation(Code::new(900, "42000"), "Empty SQL statement.")),
            all if all.len() > MOST_STATEMENTS => {
                refusal(8, format!("A request may hold at most {MOST_STATEMENTS} statements."))
            }
            all if wanted != 0 && wanted != all.len() as u64 => refusal(
                8,
                format!("Actual statement count {} did not match the desired statement count {wanted}.", all.len()),
            ),
            [outline] => {
                self.statement.reached.lock().span = Some(outline.span);
                let request = self.request(&self.statement, text, outline, &binds);
                match if self.job.is_async { session.fork_for(&request)? } else { None } {
                    Some(mut fork) => {
                        drop(session);
                        self.one(&mut fork, &request)
                    }
                    None => self.one(session, &request),
                }
            }
            all => self.several(&mut session, all, &binds),
        }
    }

    fn request<'a>(
        &'a self,
        statement: &Statement,
        text: &'a str,
        outline: &'a Outline,
        binds: &'a Binds,
    ) -> Request<'a> {
        let Job { parameters, describes, .. } = &self.job;
        Request { id: statement.id, text, outline, binds, parameters, describes: *describes }
    }

    fn several(&self, session: &mut Session, outlines: &[Outline], binds: &Binds) -> Ending {
        let (mut children, mut warnings, mut marks) = (Vec::new(), Vec::new(), 0);
        for outline in outlines {
            let child = Statement::new(&self.login.user, self.login.id, None, false);
            let own = if outline.marks > 0 { &binds.part(marks, outline.marks) } else { binds };
            marks += outline.marks;
            self.statement.reached.lock().span = Some(outline.span);
            let request = self.request(&child, &self.job.text[outline.span.start..outline.span.end], outline, own);
            let answer = self.one(&mut *session, &request).map_err(|error| error.moved_by(outline.span.start))?;
            if answer.spool().is_none() {
                return Err(Error::unsupported("PUT or GET in a request with several statements"));
            }
            self.statement.reached.lock().done.push(child.id);
            children.push((child.id, answer.kind.clone()));
            warnings.extend(answer.warnings.iter().cloned());
            self.app.statements.add_child(child, Ok(answer));
        }
        let mut rows = Outcome::Status("Multiple statements executed successfully.".into()).into_rows();
        rows.columns.columns[0].name = "multiple statement execution".into();
        let content = Content::Children(Arc::new(Spool::write(rows, &self.app.spool_folder)?), children);
        let (kind, place, parameters, zone) =
            ("MULTI_STATEMENT".into(), session.place(), self.parameters(session), session.zone());
        let output = Default::default();
        Ok(Arc::new(Answer { kind, content, place, parameters, zone, output, marks, warnings, report: None }))
    }

    /// A session that is owned is let go before the rows are read, so that its next statement need not wait for them.
    fn one(&self, mut session: impl DerefMut<Target = Session>, request: &Request<'_>) -> Ending {
        let progress: Arc<Progress> = self.statement.go_on()?;
        session.is_polling = self.job.is_poll;
        let served = session.serve(request, &progress);
        session.is_polling = false;
        let (kind, zone, reply) = served?;
        let (place, parameters, output) = (session.place(), self.parameters(&session), session.own_output_formats()?);
        drop(session);
        let content = match reply {
            Reply::Done(outcome) => {
                let (counts, outcome) = if kind == "SELECT" { (Vec::new(), outcome) } else { outcome.counts()? };
                let (is_status, warnings) = (matches!(outcome, Outcome::Status(_)), progress.warnings());
                let outcome = match outcome {
                    // It is all of a result that a driver would show.
                    Outcome::Status(status) if !(warnings.is_empty() || self.login.driver.is_native) => {
                        Outcome::Status(format!("{status} Warning: {}", warnings.join(" ")))
                    }
                    other => other,
                };
                Content::Rows {
                    spool: Arc::new(Spool::write(outcome.into_rows(), &self.app.spool_folder)?),
                    is_status,
                    counts,
                }
            }
            _ if !self.job.may_move_files => {
                return Err(Error::unsupported("PUT or GET without a driver that waits for it"));
            }
            Reply::Put(source, stage, order) => Content::Put {
                source,
                stage,
                order,
                request: Box::new((request.text.to_owned(), request.binds.clone())),
            },
            Reply::Get { folder, stage, files, threads } => Content::Get { folder, stage, files, threads },
        };
        Ok(Arc::new(Answer {
            kind,
            content,
            place,
            parameters,
            zone,
            output,
            marks: request.outline.marks,
            warnings: progress.take_warnings(),
            report: None,
        }))
    }

    fn upload(&self, session: &mut Session, load: &Load) -> Ending {
        let progress = self.statement.go_on()?;
        let (rows, report) = load.run(&self.app, &self.login, session, self.statement.id, &progress)?;
        let spool = Arc::new(Spool::write(rows, &self.app.spool_folder)?);
        Ok(Arc::new(Answer {
            kind: "COPY".into(),
            content: Content::Rows { spool, is_status: false, counts: Vec::new() },
            place: session.place(),
            parameters: self.parameters(session),
            zone: session.zone(),
            output: Default::default(),
            marks: 0,
            warnings: progress.take_warnings(),
            report: Some(report),
        }))
    }

    fn parameters(&self, session: &Session) -> Arc<Vec<firn_types::Setting>> {
        let (now, mut latest) = (session.parameters(), self.login.parameters.lock());
        if **latest != now {
            *latest = Arc::new(now);
        }
        latest.clone()
    }
}
