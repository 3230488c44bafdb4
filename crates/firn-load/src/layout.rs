//! What a file's records become: the columns, and where each gets its values.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono::{DateTime, Utc};
use firn_formats::{FileFormat, Mapping, Origin, Target, null_in_required_column};
use firn_types::convert::Spelling;
use firn_types::{Code, Column, Error, Result, SqlType, Value};
use serde::{Deserialize, Serialize};

use crate::{StagedFile, first_record};

const REPEATED_NAME: Code = Code::new(100080, "22000");

/// Where a column's values come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ColumnSource {
    /// Each record, converted by the format's decoder.
    Record(Origin),
    /// For a column of the very type that it has.
    Metadata(Metadata),
    /// A default, or NULL.
    Constant(Option<Value>),
    // These two belong to the process that planned the load.
    #[serde(skip)]
    Counter(Arc<dyn Counter>),
    #[serde(skip)]
    Formula(Arc<dyn Formula>),
}

/// Hands out the values of an AUTOINCREMENT column.
pub trait Counter: Debug + Send + Sync {
    /// The first of `count` values that nobody else gets.
    fn take(&self, count: usize) -> Result<i64>;

    fn step(&self) -> i64;
}

/// An expression of a transformation.
pub trait Formula: Debug + Send + Sync {
    fn inputs(&self) -> &[Input];

    /// Gives values of the column's type, though text may be too long for it. A data error means that some row is bad.
    fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef>;

    /// The values of an [`Input::Drawn`] of its own.
    fn draw(&self, call: usize, rows: usize) -> Result<ArrayRef>;

    /// For [`crate::Decode`] on a worker. `None` if it can run only here, as NEXTVAL does.
    fn encoded(&self) -> Option<Vec<u8>>;
}

/// What a formula takes from a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    Record(Origin, SqlType),
    Metadata(Metadata),
    /// A CSV record as an object with the keys `c1`, `c2`, ... Only a formula can read it.
    Fields,
    /// A call such as RANDOM() whose value several formulas of a row share.
    Drawn(usize, SqlType),
}

impl Input {
    pub fn sql_type(&self) -> SqlType {
        match self {
            Input::Record(_, sql_type) | Input::Drawn(_, sql_type) => *sql_type,
            Input::Metadata(metadata) => metadata.sql_type(),
            Input::Fields => SqlType::Variant,
        }
    }
}

/// The METADATA$ columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metadata {
    FileName,
    RowNumber,
    ContentKey,
    LastModified,
    ScanTime,
}

impl Metadata {
    pub const ALL: [Metadata; 5] =
        [Metadata::FileName, Metadata::RowNumber, Metadata::ContentKey, Metadata::LastModified, Metadata::ScanTime];

    pub fn name(self) -> &'static str {
        match self {
            Metadata::FileName => "METADATA$FILENAME",
            Metadata::RowNumber => "METADATA$FILE_ROW_NUMBER",
            Metadata::ContentKey => "METADATA$FILE_CONTENT_KEY",
            Metadata::LastModified => "METADATA$FILE_LAST_MODIFIED",
            Metadata::ScanTime => "METADATA$START_SCAN_TIME",
        }
    }

    pub fn sql_type(self) -> SqlType {
        match self {
            Metadata::FileName | Metadata::ContentKey => SqlType::VARCHAR,
            Metadata::RowNumber => SqlType::Integer,
            Metadata::LastModified => SqlType::TIMESTAMP_NTZ,
            Metadata::ScanTime => SqlType::TIMESTAMP_LTZ,
        }
    }
}

/// The same for every file of a statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub format: FileFormat,
    /// For messages; `None` in a query.
    pub table: Option<String>,
    pub columns: Vec<(Column, ColumnSource)>,
    /// A CSV record must have a field for each column, or for each name in its header.
    pub checks_field_count: bool,
    pub truncates_text: bool,
    pub started: DateTime<Utc>,
    /// Without it, values are converted as COPY converts them.
    pub exact: Option<Exact>,
}

/// What `firn load` expects of a file. A record that holds anything else is rejected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exact {
    /// One for each column.
    pub spellings: Vec<Option<Spelling>>,
    /// In CSV: how many fields a record has, and which of them are always empty and go in no column.
    pub width: Option<usize>,
    pub blank_fields: Vec<usize>,
    pub pads_short_records: bool,
    /// If values that do not fit a guessed type are set aside, the number of the files' group.
    pub outlier_group: Option<usize>,
}

impl Layout {
    pub(crate) fn formula_with(&self, input: &Input) -> Option<&dyn Formula> {
        self.columns.iter().find_map(|(_, source)| match source {
            ColumnSource::Formula(formula) if formula.inputs().contains(input) => Some(&**formula),
            _ => None,
        })
    }

    /// For reading these columns outside any load.
    pub fn of_columns(format: &FileFormat, columns: Vec<(Column, ColumnSource)>, started: DateTime<Utc>) -> Layout {
        let format = format.clone();
        Layout { format, table: None, columns, checks_field_count: false, truncates_text: false, started, exact: None }
    }

    pub(crate) fn uses(&self, wanted: Metadata) -> bool {
        self.columns.iter().any(|(_, source)| match source {
            ColumnSource::Metadata(metadata) => *metadata == wanted,
            ColumnSource::Formula(formula) => formula.inputs().contains(&Input::Metadata(wanted)),
            _ => false,
        })
    }

    pub(crate) fn matches_names(&self) -> bool {
        self.columns.iter().any(|(_, source)| matches!(source, ColumnSource::Record(Origin::Name { .. })))
    }
}

/// How one file's decoder serves a layout. Only a CSV header makes it differ from file to file.
#[derive(Default)]
pub(crate) struct Wiring {
    pub mapping: Mapping,
    /// For each column, the target that fills it, if one does.
    pub targets: Vec<Option<usize>>,
    /// What the formulas read, each once, and the targets of those that are in the records.
    pub inputs: Vec<(Input, Option<usize>)>,
}

impl Wiring {
    pub fn new(layout: &Layout, file: &StagedFile) -> Result<Wiring> {
        let header = match &layout.format {
            FileFormat::Csv(format) if layout.matches_names() => Some(first_record(file, format)?),
            _ => None,
        };
        let mut targets = Vec::new();
        let mut add = |origin: Origin, column: Column, position: usize| {
            let spelling = layout.exact.as_ref().and_then(|exact| exact.spellings[position - 1]);
            targets.push(Target { position, spelling, ..Target::new(origin, column) });
            targets.len() - 1
        };
        let mut wiring = Wiring::default();
        for (position, (column, source)) in (1..).zip(&layout.columns) {
            let origin = match (source, &header) {
                (ColumnSource::Record(name), Some(header)) => field_named(name, header, column, file)?,
                (ColumnSource::Record(origin), None) => Some(origin.clone()),
                _ => None,
            };
            wiring.targets.push(origin.map(|origin| add(origin, column.clone(), position)));
            let ColumnSource::Formula(formula) = source else { continue };
            for input in formula.inputs() {
                if wiring.inputs.iter().all(|(known, _)| known != input) {
                    let target = match input.clone() {
                        // A value that cannot be read is blamed on the first column that needs it.
                        Input::Record(origin, sql_type) => {
                            Some(add(origin, Column::new(0, &column.name, sql_type), position))
                        }
                        Input::Metadata(_) | Input::Fields | Input::Drawn(..) => None,
                    };
                    wiring.inputs.push((input.clone(), target));
                }
            }
        }
        let field_count = layout.checks_field_count.then(|| header.map_or(layout.columns.len(), |names| names.len()));
        let (table, truncates_text) = (layout.table.clone(), layout.truncates_text);
        wiring.mapping = Mapping { table, targets, field_count, truncates_text, ..Mapping::default() };
        if let Some(Exact { width, blank_fields, pads_short_records, outlier_group, .. }) = &layout.exact {
            let blank = |&field: &usize| {
                let column = Column::new(0, format!("${}", field + 1), SqlType::VARCHAR);
                Target { spelling: Some(Spelling::BLANK), ..Target::new(Origin::Field(field), column) }
            };
            let mapping = &mut wiring.mapping;
            mapping.targets.extend(blank_fields.iter().map(blank));
            (mapping.field_count, mapping.pads_short_records) = (*width, *pads_short_records);
            (mapping.is_closed, mapping.keeps_outliers) = (layout.matches_names(), outlier_group.is_some());
        }
        Ok(wiring)
    }
}

/// The field that a CSV header gives this name. An empty file has no header, and lacks nothing.
fn field_named(name: &Origin, header: &[String], column: &Column, file: &StagedFile) -> Result<Option<Origin>> {
    let mut fields = (0..header.len()).filter(|&field| name.matches_name(&header[field]));
    match (fields.next(), fields.next()) {
        (Some(first), Some(second)) => {
            let (file, column, first, second) = (&file.name, &column.name, first + 1, second + 1);
            let message = format!("Fields {first} and {second} in the header of '{file}' both match column {column}");
            Err(Error::data(REPEATED_NAME, message).with_hint("Load by position, with SKIP_HEADER and a SELECT list."))
        }
        (None, _) if !column.nullable && !header.is_empty() => {
            let error = null_in_required_column();
            let message = format!("{}: the header of '{}' has no {}", error.message(), file.name, column.name);
            Err(Error::data(error.code().clone(), message))
        }
        (field, _) => Ok(field.map(Origin::Field)),
    }
}
