//! What the readers and decoders of every format have in common.

use std::io;

use firn_types::convert::{Rigor, Spelling};
use firn_types::variant::Step;
use firn_types::{Code, Column, ColumnView, Error};
use serde::{Deserialize, Serialize};

use crate::RowError;

/// Where in a record a value is found.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// A CSV field, counting from 0.
    Field(usize),
    /// `$1:a.b[0]`. With no steps it is the whole document.
    Path(Vec<Step>),
    /// A top-level member under MATCH_BY_COLUMN_NAME, to which TRIM_SPACE and NULL_IF apply.
    Name { name: String, ignores_case: bool },
}

impl Origin {
    pub fn matches_name(&self, found: &str) -> bool {
        matches!(self, Origin::Name { name, ignores_case }
            if name == found || (*ignores_case && name.to_uppercase() == found.to_uppercase()))
    }
}

/// A column to fill, and what fills it. Several targets may have the same origin, or one inside another's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub origin: Origin,
    pub column: Column,
    /// The column's place in its table, from 1, for messages. It is 0 for a value that only an expression reads.
    pub position: usize,
    /// With it, CSV and JSON values are converted without loss or not at all.
    pub spelling: Option<Spelling>,
}

impl Target {
    /// For a value that no table's column takes.
    pub fn new(origin: Origin, column: Column) -> Target {
        Target { origin, column, position: 0, spelling: None }
    }

    pub(crate) fn has_guessed_type(&self) -> bool {
        self.position > 0 && self.spelling.is_some_and(|own| matches!(own.rigor, Rigor::Inferred | Rigor::Blank))
    }
}

/// What a file's records become. A query that only counts them has no targets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// For messages; `None` in a query.
    pub table: Option<String>,
    pub targets: Vec<Target>,
    /// How many fields every CSV record must have. Without it, missing fields are NULL.
    pub field_count: Option<usize>,
    /// A record may have fewer fields than that, but still no more.
    pub pads_short_records: bool,
    /// A JSON record must be an object, each of whose keys some target names.
    pub is_closed: bool,
    pub truncates_text: bool,
    /// A value that does not fit a guessed type becomes NULL and one of its column's [`Outliers`](crate::Outliers).
    /// So do the values of a JSON key that no target names.
    pub keeps_outliers: bool,
}

impl Mapping {
    /// For [`RowError::column`].
    pub fn column_name(&self, target: usize) -> String {
        let Target { column, position, .. } = &self.targets[target];
        match &self.table {
            Some(table) if *position > 0 => column_name(table, &column.name, *position),
            _ => column.name.clone(),
        }
    }
}

/// As in `"TABLE"["COLUMN":2]`.
pub fn column_name(table: &str, column: &str, position: usize) -> String {
    format!("\"{table}\"[\"{column}\":{position}]")
}

pub fn null_in_required_column() -> Error {
    Error::data(Code::new(100072, "22000"), "NULL result in a non-nullable column")
}

/// Some consecutive records of a block, converted: no more than a few thousand, or about a megabyte.
pub struct Run<'a> {
    /// One for each target, holding the good rows.
    pub columns: Vec<ColumnView<'a>>,
    /// How many are good.
    pub rows: usize,
    /// The places in the run of the other records, rising.
    pub rejected: &'a [usize],
    /// How many records its reader had read before the run's first.
    pub rows_before: u64,
    pub records: &'a dyn Records,
}

impl Run<'_> {
    /// The place in the run of each good row's record.
    pub fn good_records(&self) -> impl Iterator<Item = usize> {
        let mut rejected = self.rejected.iter().peekable();
        (0..self.rows + self.rejected.len()).filter(move |record| rejected.next_if_eq(&record).is_none())
    }
}

/// Tells about a run's records, by their places in it. It is asked only about those that get reported, which may
/// still be thousands in a block.
pub trait Records {
    /// Why a rejected record is bad. A hint that is costly to find is left out unless `with_hint`.
    fn error(&self, record: usize, with_hint: bool) -> RowError;

    /// Puts an error that came up later at a target's value, or else at the start of the record.
    fn place(&self, record: usize, target: Option<usize>, error: Error) -> RowError;

    /// The record as the file has it, without its delimiter; or as JSON, if the file is not text.
    fn text(&self, record: usize) -> Vec<u8>;

    /// Every field of a CSV record, as text or NULL. Other records have none.
    fn fields(&self, _record: usize) -> Result<Vec<Option<String>>, Error> {
        Ok(Vec::new())
    }
}

/// A fault after which nothing more of the file can be read.
#[derive(Debug)]
pub enum ReadError {
    /// The kinds `InvalidData` and `UnexpectedEof` blame the content, and any other the storage.
    Source(io::Error),
    /// One that has a place, such as a record over the size limit.
    Record(Box<RowError>),
}
