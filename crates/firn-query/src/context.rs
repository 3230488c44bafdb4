//! What a statement needs from the session that runs it.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use chrono::{DateTime, Utc};
use firn_formats::FileFormat;
use firn_functions::{Environment, Weeks};
use firn_load::{Counter, StagedFile};
use firn_syntax::sqlparser::ast::Expr;
use firn_syntax::{Header, ObjectName, StageRef, StagedSource};
use firn_table::foreign::Stored;
use firn_table::{Point, Table, Versions};
use firn_types::convert::TextFormats;
use firn_types::{Column, Error, Limits, Progress, Result, Schema, SqlType};

use crate::execute::{BATCH_ROWS, Settings, most_batch_bytes};
use crate::{Frontier, Narrowing, TableCall};

/// Finds what the names in a FROM clause stand for. Errors need no span: the caller adds the name's.
pub trait Sources {
    /// A table as it is, or was at `point`. A statement asks once for each.
    fn table(&self, name: &ObjectName, point: Option<&Point>) -> Result<Table>;

    /// The version at `point` of a table that [`Sources::table`] has given.
    fn version_at(&self, table: &Table, point: &Point) -> Result<u64>;

    /// Where a stream stands.
    fn offset(&self, stream: &ObjectName) -> Result<Point>;

    fn stored_view(&self, name: &ObjectName) -> Result<Option<StoredView>>;

    /// The rows of `DIRECTORY(@stage)`.
    fn directory(&self, stage: &StageRef) -> Result<SuppliedRows>;

    /// The user's functions of this name, which differ in their arguments.
    fn functions(&self, name: &ObjectName) -> Result<Vec<StoredFunction>>;

    /// What a stream shows, if the name is that of one.
    fn stream(&self, name: &ObjectName) -> Result<Option<StreamRows>>;

    fn sequence(&self, name: &ObjectName) -> Result<Arc<dyn Counter>>;

    /// A session variable, or a bound value if the name starts with a colon, as an array of one value.
    fn variable(&self, name: &str) -> Option<(ArrayRef, SqlType)>;

    /// The value of a function such as GET_DDL. Only those that cannot change in a statement are asked for while it is bound.
    fn session_function(&self, name: &str, arguments: &[String]) -> Result<Option<String>>;

    /// Notes that the statement needs the session's warehouse. Tables and files say so by themselves.
    fn needs_warehouse(&self);

    /// An external table or someone else's, if the name is that of one.
    fn file_table(&self, name: &ObjectName) -> Result<Option<FileTable>>;

    /// The files that a stage reference selects, and the format to read them in.
    fn staged(&self, source: &StagedSource) -> Result<StagedFiles>;

    /// The rows of `TABLE(f(...))`.
    fn table_function(&self, call: &TableCall<'_>) -> Result<SuppliedRows>;

    /// The result of the statement that stands this far back in a chain.
    fn piped(&self, back: usize) -> Option<SuppliedRows>;

    /// The rows of a built-in view, if the name is that of one.
    fn built_in_view(&self, name: &ObjectName, narrowing: &Narrowing) -> Result<Option<SuppliedRows>>;

    /// Has what follows use the rights of `owner`, or with none those of the session. It gives the one it replaces.
    fn act_as(&self, owner: Option<Owner>) -> Option<Owner>;

    /// What [`Sources::act_as`] was last given.
    fn acting_owner(&self) -> Option<Owner>;

    /// Whose rights the defaults of the table that is being written have.
    fn target_owner(&self) -> Option<Owner>;
}

/// The id of the role that owns a view, a function or a table. The SQL that is stored with it has that role's rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub u128);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    Plain,
    /// SECURE: no condition from outside meets a row that it leaves out.
    Secure,
    /// That, and the session may not see its definition, so no error tells of it.
    Hidden,
}

impl dyn Sources + '_ {
    pub fn as_owner<T>(&self, owner: Option<Owner>, work: impl FnOnce() -> T) -> T {
        let outer = self.act_as(owner);
        let outcome = work();
        self.act_as(outer);
        outcome
    }
}

pub struct StreamRows {
    pub of: Streamed,
    pub range: ChangeRange,
}

pub enum Streamed {
    Table(Table),
    View(StoredView),
    /// The new files of an external table.
    Files(FileTable),
    /// The changes of a directory table, with their METADATA$ columns.
    Listing(SuppliedRows),
}

#[derive(Default)]
pub struct ChangeRange {
    pub from: Versions,
    pub to: Versions,
    pub is_append_only: bool,
    /// The rows at `from` count as inserted.
    pub has_initial_rows: bool,
}

#[derive(Clone)]
pub struct StoredView {
    pub query: String,
    pub columns: Vec<String>,
    /// The names that the query gave them when the view was made, if those are known.
    pub origins: Vec<String>,
    /// Where it is, and so where the names in its query count from.
    pub database: String,
    pub schema: String,
    pub owner: Owner,
    pub secrecy: Secrecy,
    /// For a materialized view, its rows and what they were worked out from.
    pub stored: Option<(Table, Frontier)>,
}

#[derive(Clone)]
pub struct StoredFunction {
    pub name: String,
    pub header: Header,
    pub body: String,
    /// Where it is, and so where the names in its body count from.
    pub database: String,
    pub schema: String,
    pub owner: Owner,
    pub secrecy: Secrecy,
}

/// The session's parameters that change what a statement means. The default is Snowflake's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conventions {
    pub weeks: Weeks,
    /// What TIMESTAMP alone means.
    pub timestamps: firn_types::Zone,
    pub nulls_are_least: bool,
    /// Where several rows match one that a MERGE updates, any of them will do.
    pub merges_any_match: bool,
    /// The same in an UPDATE is an error.
    pub updates_one_match: bool,
}

/// Each batch has the Arrow types of `columns`.
#[derive(Clone, Debug)]
pub struct SuppliedRows {
    pub columns: Schema,
    pub batches: Vec<RecordBatch>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct StagedFiles {
    /// In name order.
    pub files: Vec<StagedFile>,
    pub format: FileFormat,
    /// For each file, the rising positions of the rows to leave out. It is empty where none are.
    pub deleted: Vec<Vec<u64>>,
}

/// A read-only table over files.
pub struct FileTable {
    pub staged: StagedFiles,
    pub columns: FileColumns,
    /// Missing while the table is being made.
    pub owner: Option<Owner>,
}

pub enum FileColumns {
    /// Expressions over VALUE and the METADATA$ columns. VALUE comes before them.
    External {
        columns: Vec<(Column, Expr)>,
        partition_by: Vec<String>,
    },
    Stored(Vec<(Column, Stored)>),
}

/// One statement's view of its session.
#[derive(Clone)]
pub struct Context<'a> {
    pub sources: &'a dyn Sources,
    /// The text that the statement's spans count from, cut at the statement's end. Result columns are named after it.
    pub script: &'a str,
    pub limits: Limits,
    pub progress: Arc<Progress>,
    /// How casts read text, and the session's time zone.
    pub formats: TextFormats,
    pub conventions: Conventions,
    pub database: Option<String>,
    pub schema: Option<String>,
    /// When the statement started: the value of CURRENT_TIMESTAMP throughout it.
    pub now: DateTime<Utc>,
    /// Those of the whole process.
    pub machine: Limits,
    /// False runs a query as it is written, to check the optimiser by.
    pub optimizes: bool,
    /// Fewer than [`BATCH_ROWS`] also has a small query run in several partitions, if that cannot change its answer.
    pub batch_rows: usize,
}

impl Context<'_> {
    /// For work that names nothing, as on a worker.
    pub(crate) fn detached(settings: &Settings) -> Context<'static> {
        let Settings { limits, machine, progress, optimizes } = settings.clone();
        let (formats, conventions, database, schema, now) = Default::default();
        let (sources, script, batch_rows) = (&NoSources, "", BATCH_ROWS);
        Context {
            sources,
            script,
            limits,
            progress,
            formats,
            conventions,
            database,
            schema,
            now,
            machine,
            optimizes,
            batch_rows,
        }
    }

    pub(crate) fn settings(&self) -> Settings {
        let Context { limits, machine, optimizes, .. } = *self;
        Settings { limits, machine, progress: self.progress.clone(), optimizes }
    }

    pub(crate) fn environment(&self) -> Arc<Environment> {
        let Context { formats, progress, now, database, schema, limits, .. } = self.clone();
        Arc::new(Environment {
            formats,
            weeks: self.conventions.weeks,
            timestamps: self.conventions.timestamps,
            progress,
            now,
            database,
            schema,
            most_batch_bytes: most_batch_bytes(limits),
        })
    }
}

struct NoSources;

fn no_session<T>() -> Result<T> {
    Err(Error::internal("a name was looked up without a session"))
}

impl Sources for NoSources {
    fn table(&self, _: &ObjectName, _: Option<&Point>) -> Result<Table> {
        no_session()
    }

    fn stored_view(&self, _: &ObjectName) -> Result<Option<StoredView>> {
        no_session()
    }

    fn version_at(&self, _: &Table, _: &Point) -> Result<u64> {
        no_session()
    }

    fn offset(&self, _: &ObjectName) -> Result<Point> {
        no_session()
    }

    fn directory(&self, _: &StageRef) -> Result<SuppliedRows> {
        no_session()
    }

    fn functions(&self, _: &ObjectName) -> Result<Vec<StoredFunction>> {
        Ok(Vec::new())
    }

    fn stream(&self, _: &ObjectName) -> Result<Option<StreamRows>> {
        no_session()
    }

    fn sequence(&self, _: &ObjectName) -> Result<Arc<dyn Counter>> {
        no_session()
    }

    fn variable(&self, _: &str) -> Option<(ArrayRef, SqlType)> {
        None
    }

    fn session_function(&self, _: &str, _: &[String]) -> Result<Option<String>> {
        no_session()
    }

    fn needs_warehouse(&self) {}

    fn file_table(&self, _: &ObjectName) -> Result<Option<FileTable>> {
        no_session()
    }

    fn staged(&self, _: &StagedSource) -> Result<StagedFiles> {
        no_session()
    }

    fn table_function(&self, _: &TableCall<'_>) -> Result<SuppliedRows> {
        no_session()
    }

    fn piped(&self, _: usize) -> Option<SuppliedRows> {
        None
    }

    fn built_in_view(&self, _: &ObjectName, _: &Narrowing) -> Result<Option<SuppliedRows>> {
        no_session()
    }

    fn act_as(&self, _: Option<Owner>) -> Option<Owner> {
        None
    }

    fn acting_owner(&self) -> Option<Owner> {
        None
    }

    fn target_owner(&self) -> Option<Owner> {
        None
    }
}
