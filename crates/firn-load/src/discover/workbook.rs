//! Writes a sheet of an .xlsx workbook as CSV, a line for each row. calamine reads the cells.
//!
//! Load history has the checksum of the CSV, so a change in how it is written makes every sheet look changed.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Write};

use calamine::{DataRef, ExcelDateTime, Reader, Sheet, SheetType, SheetVisible, Xlsx};
use chrono::{Datelike, NaiveTime, TimeDelta};
use firn_formats::containers::Failure;
use firn_types::{Code, Error, Progress};

use super::zip::Zip;

const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;
const MOST_STRINGS_BYTES: u64 = 1 << 30;

pub(super) struct Workbook<'a> {
    book: Xlsx<BufReader<File>>,
    progress: &'a Progress,
}

/// Rows and columns count from 0.
struct Cell<'a> {
    row: u32,
    column: u32,
    value: DataRef<'a>,
    has_formula: bool,
}

pub(super) fn is_workbook(zip: &Zip) -> bool {
    ["xl/_rels/workbook.xml.rels", "_rels/workbook.xml.rels"].iter().any(|part| zip.member(part).is_some())
}

impl<'a> Workbook<'a> {
    /// `zip` is the same file.
    pub fn open(file: File, zip: &Zip, progress: &'a Progress) -> Result<Workbook<'a>, Failure> {
        for member in &zip.members {
            progress.check_cancelled()?;
            if member.size > MOST_STRINGS_BYTES && !member.path.contains("worksheets/") {
                return Err(format!(
                    "its part {} is larger than the limit of {} GB",
                    member.path,
                    MOST_STRINGS_BYTES >> 30
                )
                .into());
            }
            // The limits were checked against the sizes that the parts declare, to which the library does not hold them.
            io::copy(&mut zip.read(member)?, &mut io::sink())?;
        }
        Ok(Workbook { book: Xlsx::new(BufReader::new(file))?, progress })
    }

    /// The sheet with that name or else that number, or the only visible one that holds anything.
    pub fn choose(&mut self, wanted: Option<&str>, file: &str) -> Result<String, Failure> {
        let mut sheets = self.book.sheets_metadata().to_vec();
        sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
        let listed =
            |sheets: &[Sheet]| sheets.iter().map(|sheet| format!("'{}'", sheet.name)).collect::<Vec<_>>().join(", ");
        let unclear = |message: String| {
            Error::data(Code::INVALID_VALUE, message)
                .with_hint("Choose one with --sheet, by its name or number.")
                .into()
        };
        if let Some(wanted) = wanted {
            let by_name = sheets.iter().find(|sheet| sheet.name.to_lowercase() == wanted.to_lowercase());
            let by_number = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
            let name = by_name.or_else(by_number).map(|sheet| sheet.name.clone());
            return name
                .ok_or_else(|| unclear(format!("'{file}' has no sheet '{wanted}'. It has {}.", listed(&sheets))));
        }
        let mut filled = Vec::new();
        for sheet in &sheets {
            let mut has_value = false;
            self.cells(&sheet.name, |cell| {
                has_value = cell.has_formula || !cell.text().is_empty();
                Ok(!has_value)
            })?;
            if has_value {
                filled.push(sheet.clone());
            }
        }
        let (visible, hidden): (Vec<_>, Vec<_>) =
            filled.iter().cloned().partition(|sheet| sheet.visible == SheetVisible::Visible);
        match (&filled[..], &visible[..]) {
            ([], _) => Ok(sheets.first().ok_or("the workbook has no sheet of cells")?.name.clone()),
            (_, [only]) => {
                if !hidden.is_empty() {
                    let names = listed(&hidden);
                    self.progress
                        .warn(format!("Passed over the hidden sheet(s) {names} of '{file}'. --sheet reads one."));
                }
                Ok(only.name.clone())
            }
            _ => Err(unclear(format!("'{file}' has data in the sheets {}.", listed(&filled)))),
        }
    }

    /// Empty columns at the left and the right are left out. The size that a sheet declares is often wrong, so a first
    /// pass measures it.
    pub fn write_csv(&mut self, sheet: &str, output: &mut dyn Write) -> Result<(), Failure> {
        let (mut left, mut right) = (MOST_COLUMNS, 0);
        self.cells(sheet, |cell| {
            if cell.has_formula && cell.value == DataRef::Empty {
                let cause = format!("the formula in {} of sheet '{sheet}' has no stored result", cell.reference());
                return Err(format!("{cause}; open the workbook in a spreadsheet program, and save it").into());
            }
            if !(left..=right).contains(&cell.column) && !cell.text().is_empty() {
                (left, right) = (left.min(cell.column), right.max(cell.column));
            }
            Ok(true)
        })?;
        if left > right {
            return Ok(());
        }
        let commas = vec![b','; (right - left) as usize];
        // The field that the output is in, and whether it has been written.
        let (mut row, mut column, mut is_written) = (0, left, false);
        self.cells(sheet, |cell| {
            let text = cell.text();
            if text.is_empty() {
                return Ok(true);
            }
            if is_written && (cell.row, cell.column) <= (row, column) {
                return Err(format!("the cell {} of sheet '{sheet}' is out of order", cell.reference()).into());
            }
            while row < cell.row {
                output.write_all(&commas[(column - left) as usize..])?;
                output.write_all(b"\n")?;
                (row, column) = (row + 1, left);
            }
            output.write_all(&commas[..(cell.column - column) as usize])?;
            (column, is_written) = (cell.column, true);
            match cell.value {
                DataRef::Int(_) | DataRef::Float(_) | DataRef::Bool(_) | DataRef::DateTime(_) => {
                    output.write_all(text.as_bytes())?
                }
                _ => write!(output, "\"{}\"", text.replace('"', "\"\""))?,
            }
            Ok(true)
        })?;
        output.write_all(&commas[(column - left) as usize..])?;
        Ok(output.write_all(b"\n")?)
    }

    /// Gives `take` each cell, for as long as it returns true.
    fn cells(&mut self, sheet: &str, mut take: impl FnMut(&Cell<'_>) -> Result<bool, Failure>) -> Result<(), Failure> {
        let (mut reader, mut last) = (self.book.worksheet_cells_reader(sheet)?, None);
        loop {
            self.progress.check_cancelled()?;
            let place = || {
                last.map_or("first cell".to_owned(), |(row, column)| format!("cell after {}", reference(row, column)))
            };
            let next = reader.next_cell_with_formula_metadata();
            let Some(next) = next.map_err(|cause| format!("the {} is damaged ({cause})", place()))? else {
                return Ok(());
            };
            let (row, column) = *last.insert(next.pos);
            if row >= MOST_ROWS || column >= MOST_COLUMNS {
                return Err("a cell lies outside its sheet".into());
            }
            if !take(&Cell { row, column, value: next.value, has_formula: next.formula.is_some() })? {
                return Ok(());
            }
        }
    }
}

impl Cell<'_> {
    fn reference(&self) -> String {
        reference(self.row, self.column)
    }

    /// The whole value, whatever its format hides or rounds.
    fn text(&self) -> Cow<'_, str> {
        match &self.value {
            DataRef::Empty => "".into(),
            DataRef::SharedString(text) => (*text).into(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.into(),
            DataRef::Bool(value) => value.to_string().into(),
            DataRef::Int(value) => value.to_string().into(),
            DataRef::Float(value) => number(*value).into(),
            DataRef::DateTime(value) => moment(value).unwrap_or_else(|| number(value.as_f64())).into(),
            DataRef::Error(error) => error.to_string().into(),
        }
    }
}

/// Such as `AB12`.
fn reference(row: u32, column: u32) -> String {
    let (mut letters, mut rest) = (String::new(), column + 1);
    while rest > 0 {
        letters.insert(0, char::from(b'A' + ((rest - 1) % 26) as u8));
        rest = (rest - 1) / 26;
    }
    format!("{letters}{}", row + 1)
}

/// A spreadsheet's numbers are doubles. One too large to be an exact integer is written so that it stays a FLOAT.
fn number(value: f64) -> String {
    if value == 0.0 || (1e-9..2f64.powi(53)).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}").replace('e', if value.abs() < 1.0 { "e" } else { "e+" })
    }
}

/// To the millisecond, which is as fine as a spreadsheet goes.
fn moment(value: &ExcelDateTime) -> Option<String> {
    let days = Some(value.as_f64()).filter(|days| (0.0..3e6).contains(days))?;
    let millis = (days * 86_400_000.0).round() as i64;
    let time = NaiveTime::MIN + TimeDelta::milliseconds(millis);
    if value.is_duration() {
        return Some(format!("{:02}{}", millis / 3_600_000, &time.to_string()[2..]));
    } else if days < 1.0 {
        return Some(time.to_string());
    }
    // Spreadsheets count a 29 February 1900, which never was.
    let moment = value
        .as_datetime()
        .filter(|moment| moment.year() <= 9999 && !matches!(value.to_ymd_hms_milli(), (1900, 2, 29, ..)))?;
    Some(if moment.time() == NaiveTime::MIN { moment.date().to_string() } else { moment.to_string() })
}
