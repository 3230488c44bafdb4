//! A statement from its start until its last row is read, and the record that it leaves in the history.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use firn_syntax::{Content, Statement};
use firn_types::{Error, Profile, Progress, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::account::Running;
use super::warehouse::Warehouse;
use super::{Account, Outcome, ResultSet, Session, User};

const MOST_TEXT_BYTES: usize = 100_000;

/// Every field is part of the history's format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: Uuid,
    pub text: String,
    pub kind: String,
    pub user: User,
    #[serde(default)]
    pub role: Option<String>,
    /// The role whose procedure ran it, if that is not the caller's. The caller is not to read what such a one runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Touched>,
    pub session: i64,
    pub database: Option<String>,
    pub schema: Option<String>,
    pub warehouse: Option<String>,
    /// Only if it used the warehouse.
    pub size: Option<String>,
    pub tag: String,
    pub started: DateTime<Utc>,
    pub queued_ms: u64,
    pub ended: Option<DateTime<Utc>>,
    pub error: Option<(i32, String)>,
    pub rows: u64,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Only a load has one.
    pub profile: Option<Profile>,
}

/// An object that a statement has used. It is part of the history's format too.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Touched {
    pub class: String,
    /// In full.
    pub name: String,
    pub how: Touch,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Touch {
    Read,
    /// By way of a view or a function.
    ReadBelow,
    Written,
    Defined,
}

/// Dropping it frees the statement's place on its warehouse, and writes its record.
pub(crate) struct Activity {
    pub account: Arc<Account>,
    pub id: Uuid,
    /// Once the statement has a place there.
    pub warehouse: RefCell<Option<Warehouse>>,
    rows: u64,
    error: Option<Error>,
    is_recorded: bool,
}

/// QUERY_TYPE in the history.
pub(crate) fn kind_of(statement: &Statement) -> String {
    use Statement::*;
    let of = |verb: &str, kind: firn_syntax::ObjectKind| format!("{verb} {kind}").replace(' ', "_");
    match statement {
        Create(create)
            if create.kind.is_table()
                && !create.kind.is_refreshed()
                && matches!(create.content, Content::Query { .. }) =>
        {
            "CREATE_TABLE_AS_SELECT"
        }
        Create(create) => return of("CREATE", create.kind),
        Alter(alter) => return of("ALTER", alter.kind),
        Drop { kind, .. } => return of("DROP", *kind),
        Undrop { kind, .. } => return of("UNDROP", *kind),
        Query(_) => "SELECT",
        Explain(_) | ExplainAnalyze(_) => "EXPLAIN",
        Chain(_) => return kind_of(statement.last()),
        Insert(_) => "INSERT",
        MultiInsert(_) => "MULTI_TABLE_INSERT",
        Change(change) if change.action == firn_syntax::RowAction::Delete => "DELETE",
        Change(_) => "UPDATE",
        Merge(_) => "MERGE",
        Begin => "BEGIN_TRANSACTION",
        Commit => "COMMIT",
        Rollback => "ROLLBACK",
        SetVariables(..) | SetFromRow(..) => "SET",
        UnsetVariables(_) => "UNSET",
        ShowVariables | Show(_) | ShowGrants(..) | ShowTokens(_) | ShowTransactions { .. } | ShowLocks { .. } => "SHOW",
        Vacuum(_) => "VACUUM",
        Optimize(_) => "OPTIMIZE",
        Describe { .. } => "DESCRIBE",
        UseDatabase(_) | UseSchema(_) | UseWarehouse(_) | UseRole(_) | UseSecondaryRoles(_) => "USE",
        Grant(grant) if matches!(grant.action, firn_syntax::GrantAction::Revoke { .. }) => "REVOKE",
        Grant(_) | Transfer(_) => "GRANT",
        SetSession(_) | UnsetSession(_) => "ALTER_SESSION",
        AlterAccount { .. } => "ALTER_ACCOUNT",
        Truncate { .. } => "TRUNCATE_TABLE",
        Put { .. } => "PUT_FILES",
        Get { .. } => "GET_FILES",
        List { .. } => "LIST_FILES",
        Remove { .. } => "REMOVE_FILES",
        Copy(_) => "COPY",
        CopyFiles(_) => "COPY_FILES",
        Unload(_) => "UNLOAD",
        Call(_) | Block(_) => "CALL",
        ExecuteImmediate { .. } | ExecuteFile(_) => "EXECUTE_IMMEDIATE",
        ExecuteTask(statement) => return of("EXECUTE", statement.kind),
    }
    .to_owned()
}

impl Activity {
    pub fn begin(session: &Session, id: Uuid, kind: String, text: &str, progress: &Arc<Progress>) -> Activity {
        let record = Record {
            id,
            text: firn_syntax::without_secrets(&text[..text.floor_char_boundary(MOST_TEXT_BYTES)]),
            kind,
            user: session.user.clone(),
            role: session.role_name(),
            owner: session.hidden_by,
            objects: Vec::new(),
            session: session.id,
            database: session.database.clone(),
            schema: session.schema.clone(),
            warehouse: session.warehouse.clone(),
            size: None,
            tag: session.parameter("QUERY_TAG"),
            started: Utc::now(),
            queued_ms: 0,
            ended: None,
            error: None,
            rows: 0,
            bytes: 0,
            warnings: Vec::new(),
            profile: None,
        };
        session
            .account
            .running()
            .insert(id, Running { record, progress: progress.clone(), warehouse: None, ticket: None });
        let (account, is_recorded) = (session.account.clone(), !session.is_polling);
        Activity { account, id, warehouse: RefCell::default(), rows: 0, error: None, is_recorded }
    }

    pub fn note(&self, touched: Touched) {
        if let Some(Running { record, .. }) = self.account.running().get_mut(&self.id)
            && !record.objects.contains(&touched)
        {
            record.objects.push(touched);
        }
    }

    pub fn end<T>(mut self, outcome: Result<T>, rows: u64) -> Result<T> {
        (self.error, self.rows) = (outcome.as_ref().err().cloned(), rows);
        outcome
    }

    /// Lasts as long as a query's rows are being read.
    pub fn follow(self, ResultSet { columns, mut batches }: ResultSet) -> Outcome {
        let mut activity = Some(self);
        let batches = std::iter::from_fn(move || {
            let next: Option<Result<RecordBatch>> = batches.next();
            match (&next, &mut activity) {
                (Some(Ok(batch)), Some(activity)) => activity.rows += batch.num_rows() as u64,
                (Some(Err(error)), Some(own)) => {
                    own.error = Some(error.clone());
                    activity = None;
                }
                _ => activity = None,
            }
            next
        });
        Outcome::Rows(ResultSet { columns, batches: Box::new(batches) })
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        let Some((mut record, progress)) =
            self.account.running().get(&self.id).map(|running| (running.record.clone(), running.progress.clone()))
        else {
            return;
        };
        let panic = std::thread::panicking().then(|| Error::internal("the statement panicked"));
        record.error = self.error.take().or(panic).map(|error| (error.code().number, error.message().to_owned()));
        (record.ended, record.rows, record.bytes) = (Some(Utc::now()), self.rows, progress.bytes_done.load(Relaxed));
        record.warnings = progress.warnings();
        record.profile = Some(progress.profile().clone()).filter(|profile| !profile.threads.is_empty());
        let written = self.account.with_history(|history| {
            self.warehouse.borrow().iter().try_for_each(|warehouse| warehouse.note_use(history))?;
            if !self.is_recorded {
                return Ok(());
            }
            let details = serde_json::to_string(&record).map_err(Error::internal)?;
            history.add_statement(record.id, (record.user.id, record.session), record.warehouse.as_deref(), &details)
        });
        written.unwrap_or_else(|error| progress.warn(error.message()));
        self.account.running().remove(&self.id);
        self.account.vacancy.notify_all();
    }
}
