//! The statements that run or have lately ended, by id and by the id of their request.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use firn_engine::{Binds, KeptResults, Place, ResultSet, User};
use firn_load::stage::UploadOrder;
use firn_load::{Stage, StagedFile};
use firn_types::convert::OutputFormats;
use firn_types::{Code, Error, ErrorKind, Progress, Result, Setting};
use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use crate::spool::{self, Spool};

const MOST_RUNNING: usize = 2000;
/// Past these, the oldest go first. What was never asked for, or may still be being fetched, goes last.
const MOST_KEPT: usize = 10_000;
const KEPT_FOR: TimeDelta = TimeDelta::hours(24);
/// How long a request waits before it is told to ask again.
const PATIENCE: Duration = Duration::from_secs(45);

pub(crate) struct Answer {
    /// QUERY_TYPE.
    pub kind: String,
    pub content: Content,
    /// The session's, afterwards.
    pub place: Place,
    pub parameters: Arc<Vec<Setting>>,
    pub zone: Tz,
    /// For the SQL API, which otherwise sends dates and times as numbers.
    pub output: OutputFormats,
    pub marks: usize,
    pub warnings: Vec<String>,
    /// What the console is told of an upload.
    pub report: Option<serde_json::Value>,
}

pub(crate) enum Content {
    /// `counts` are those of DML.
    Rows {
        spool: Arc<Spool>,
        is_status: bool,
        counts: Vec<(String, i64)>,
    },
    /// Several statements: the row that says so, and each one's id and kind.
    Children(Arc<Spool>, Vec<(Uuid, String)>),
    Put {
        source: String,
        stage: Stage,
        order: UploadOrder,
        /// The statement's text and its binds.
        request: Box<(String, Binds)>,
    },
    Get {
        folder: String,
        stage: Stage,
        files: Vec<StagedFile>,
        threads: usize,
    },
}

impl Answer {
    /// Its warnings, for a place in a protocol that has room for a sentence.
    pub fn warning(&self) -> Option<String> {
        (!self.warnings.is_empty()).then(|| format!("Warning: {}", self.warnings.join(" ")))
    }

    pub fn spool(&self) -> Option<&Arc<Spool>> {
        if let Content::Rows { spool, .. } | Content::Children(spool, _) = &self.content { Some(spool) } else { None }
    }
}

pub(crate) type Ending = Result<Arc<Answer>>;

/// A session's id, or 0 for the SQL API; a user; and the id that the client gave its request.
pub(crate) type RequestKey = (i64, Uuid, String);

/// How far a request has got, for the console to show when it fails.
#[derive(Clone, Default, serde::Serialize)]
pub(crate) struct Reached {
    /// Its statements that have succeeded.
    pub done: Vec<Uuid>,
    /// The latest to begin.
    pub span: Option<firn_types::Span>,
}

pub(crate) struct Statement {
    pub id: Uuid,
    pub user: Uuid,
    restriction: Option<Uuid>,
    pub session: i64,
    pub is_async: bool,
    pub created: DateTime<Utc>,
    pub reached: Mutex<Reached>,
    request: Option<RequestKey>,
    /// Whether it is cancelled, and the part of it that runs.
    control: Mutex<(bool, Arc<Progress>)>,
    ending: watch::Sender<Option<(DateTime<Utc>, Ending)>>,
    is_collected: AtomicBool,
}

impl Statement {
    pub fn new(user: &User, session: i64, request: Option<RequestKey>, is_async: bool) -> Statement {
        let (control, ending, is_collected) = Default::default();
        Statement {
            id: Uuid::now_v7(),
            user: user.id,
            restriction: user.restriction(),
            session,
            is_async,
            created: Utc::now(),
            reached: Mutex::default(),
            request,
            control,
            ending,
            is_collected,
        }
    }

    /// A token that is restricted to a role does not reach what its user ran with others.
    fn is_of(&self, user: &User) -> bool {
        self.user == user.id && user.restriction().is_none_or(|role| self.restriction == Some(role))
    }

    pub fn cancel(&self) {
        let (is_cancelled, progress) = &mut *self.control.lock();
        *is_cancelled = true;
        progress.cancel();
    }

    /// The progress of its next part.
    pub fn go_on(&self) -> Result<Arc<Progress>> {
        let (is_cancelled, progress) = &mut *self.control.lock();
        *progress = Arc::default();
        if *is_cancelled { Err(Error::cancelled()) } else { Ok(progress.clone()) }
    }

    pub fn progress(&self) -> Arc<Progress> {
        self.control.lock().1.clone()
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending.borrow().as_ref().map(|(_, ending)| ending.clone())
    }

    /// `None` if it still runs after a while.
    pub async fn collect(&self) -> Option<Ending> {
        let _ = tokio::time::timeout(PATIENCE, self.ending.subscribe().wait_for(Option::is_some)).await.is_ok();
        self.ending().inspect(|_| self.is_collected.store(true, SeqCst))
    }

    fn spool(&self) -> Option<Arc<Spool>> {
        self.ending()?.ok()?.spool().cloned()
    }
}

#[derive(Default)]
pub(crate) struct Statements {
    known: Mutex<Known>,
    running: AtomicUsize,
    is_refusing: AtomicBool,
}

#[derive(Default)]
struct Known {
    by_id: BTreeMap<Uuid, Arc<Statement>>,
    by_request: HashMap<RequestKey, Uuid>,
}

impl Statements {
    /// Gives the statement, and whether it is new. If its request came before, that one's statement is given instead.
    pub fn begin(&self, statement: Statement) -> Result<(Arc<Statement>, bool)> {
        let mut known = self.known.lock();
        if let Some(earlier) = statement.request.as_ref().and_then(|key| known.by_id.get(known.by_request.get(key)?)) {
            return Ok((earlier.clone(), false));
        }
        if self.is_refusing() || self.running() >= MOST_RUNNING {
            let cause = if self.is_refusing() {
                "is stopping".into()
            } else {
                format!("has {MOST_RUNNING} statements running or waiting")
            };
            return Err(Error::new(
                ErrorKind::Statement,
                Code::new(610, "57014"),
                format!("The server {cause}. Try again later."),
            ));
        }
        self.running.fetch_add(1, SeqCst);
        let statement = Arc::new(statement);
        known.by_request.extend(statement.request.clone().map(|key| (key, statement.id)));
        known.by_id.insert(statement.id, statement.clone());
        Ok((statement, true))
    }

    pub fn end(&self, statement: &Statement, ending: Ending) {
        statement.ending.send_replace(Some((Utc::now(), ending)));
        self.running.fetch_sub(1, SeqCst);
    }

    /// One of several in a request, which has ended.
    pub fn add_child(&self, child: Statement, ending: Ending) {
        child.ending.send_replace(Some((Utc::now(), ending)));
        self.known.lock().by_id.insert(child.id, Arc::new(child));
    }

    /// Another user's is as good as missing.
    pub fn get(&self, user: &User, id: &str) -> Result<Arc<Statement>> {
        let found = id.parse().ok().and_then(|id| self.any(id)).filter(|statement| statement.is_of(user));
        found.ok_or_else(|| {
            Error::new(ErrorKind::Statement, Code::new(709, "02000"), format!("Statement {id} not found"))
        })
    }

    pub fn any(&self, id: Uuid) -> Option<Arc<Statement>> {
        self.known.lock().by_id.get(&id).cloned()
    }

    pub fn of_request(&self, key: &RequestKey) -> Option<Arc<Statement>> {
        let known = self.known.lock();
        known.by_id.get(known.by_request.get(key)?).cloned()
    }

    pub fn cancel_where(&self, is_chosen: impl Fn(&Statement) -> bool) {
        self.known
            .lock()
            .by_id
            .values()
            .filter(|statement| is_chosen(statement))
            .for_each(|statement| statement.cancel());
    }

    /// Whose statements run or wait, with or without a session that is still open.
    pub fn busy_users(&self) -> HashSet<Uuid> {
        self.all()
            .iter()
            .filter(|statement| statement.ending.borrow().is_none())
            .map(|statement| statement.user)
            .collect()
    }

    pub fn running(&self) -> usize {
        self.running.load(SeqCst)
    }

    pub fn refuse_more(&self) {
        self.is_refusing.store(true, SeqCst);
    }

    pub fn is_refusing(&self) -> bool {
        self.is_refusing.load(SeqCst)
    }

    fn all(&self) -> Vec<Arc<Statement>> {
        self.known.lock().by_id.values().cloned().collect()
    }

    pub fn kept_bytes(&self) -> u64 {
        self.all().iter().filter_map(|statement| statement.spool()).map(|spool| spool.bytes()).sum()
    }

    pub fn sweep(&self) {
        let ended = |statement: Arc<Statement>| {
            let ended = statement.ending.borrow().as_ref()?.0;
            let (bytes, has_chunks) =
                statement.spool().map_or((0, false), |spool| (spool.bytes(), spool.chunks.len() > 1));
            Some((has_chunks || !statement.is_collected.load(SeqCst), ended, bytes, statement))
        };
        let mut ended: Vec<_> = self.all().into_iter().filter_map(ended).collect();
        ended.sort_by_key(|(is_awaited, ended, ..)| (*is_awaited, *ended));
        let (mut count, mut bytes) = (ended.len(), ended.iter().map(|(_, _, bytes, _)| bytes).sum::<u64>());
        let (now, mut known) = (Utc::now(), self.known.lock());
        for (_, ended, size, statement) in &ended {
            if count > MOST_KEPT
                || now - ended > KEPT_FOR
                || (bytes > spool::MOST_BYTES && *size > spool::IN_MEMORY as u64)
            {
                known.by_id.remove(&statement.id);
                if let Some(key) = &statement.request {
                    known.by_request.remove(key);
                }
                (count, bytes) = (count - 1, bytes - size);
            }
        }
    }
}

impl KeptResults for Statements {
    fn rows(&self, user: &User, statement: Uuid) -> Option<Result<ResultSet>> {
        let statement = self.any(statement).filter(|statement| statement.is_of(user))?;
        statement.is_collected.store(true, SeqCst);
        match statement.ending()? {
            Ok(answer) => answer.spool().map(|spool| Ok(spool.rows())),
            Err(error) => Some(Err(error)),
        }
    }
}
