//! Bad rows, and where they are.

use firn_types::Error;
use serde::{Deserialize, Serialize};

/// A place at which a reader can begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub offset: u64,
    /// It lies between the elements of a JSON array that STRIP_OUTER_ARRAY opens.
    pub in_array: bool,
}

/// How much of a file comes before some record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Bytes, after decompression and decoding.
    pub offset: u64,
    /// Lines and data records since the place where reading began.
    pub lines: u64,
    pub rows: u64,
    /// Characters since the last of those lines ended, or else since reading began. Only JSON counts them.
    pub column: u64,
    pub in_array: bool,
}

impl Position {
    pub fn at(start: Start) -> Position {
        Position { offset: start.offset, in_array: start.in_array, ..Position::default() }
    }

    pub fn start(self) -> Start {
        Start { offset: self.offset, in_array: self.in_array }
    }

    /// Counts from the start of the file, given the position at which reading began.
    #[must_use]
    pub fn after(self, before: Position) -> Position {
        let column = if self.lines == 0 { before.column + self.column } else { self.column };
        Position { lines: before.lines + self.lines, rows: before.rows + self.rows, column, ..self }
    }
}

/// Lines, characters and rows count from 1, and from the place where reading began. In a file that is not text, `line`
/// is 0 and only the row has a meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowError {
    pub error: Error,
    pub line: u64,
    pub character: u64,
    pub row: u64,
    pub row_start_line: u64,
    /// Bytes from the start of the file, after decompression and decoding.
    pub offset: u64,
    /// As in `"TABLE"["COLUMN":2]`.
    pub column: Option<String>,
}

impl RowError {
    /// Counts from the start of the file, given the position at which reading began.
    #[must_use]
    pub fn after(mut self, before: Position) -> RowError {
        self.character += if self.line == 1 { before.column } else { 0 };
        self.line += before.lines;
        self.row_start_line += before.lines;
        self.row += before.rows;
        self
    }

    /// The error that ends a statement, in Snowflake's shape.
    pub fn in_file(&self, file: &str) -> Error {
        let RowError { error, line, character, row, row_start_line, column, .. } = self;
        let start = if row_start_line == line { String::new() } else { format!(" starts at line {row_start_line}") };
        let column = column.as_ref().map_or(String::new(), |column| format!(", column {column}"));
        let within = if *line == 0 { String::new() } else { format!(", line {line}, character {character}") };
        let place = format!("File '{file}'{within}\n  Row {row}{start}{column}");
        let placed = Error::data(error.code().clone(), format!("{}\n  {place}", error.message()));
        error.hint().into_iter().fold(placed.in_file(file, Some(*line).filter(|line| *line > 0)), Error::with_hint)
    }
}
