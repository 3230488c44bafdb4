//! The first rows of a file, as one dialect would read them.

use std::ops::Range;

use firn_formats::{CsvFormat, Mapping, csv};
use firn_types::Error;
use firn_types::convert::{DecimalMark, Moment, Numeral, is_null_word, plain_boolean, time_of_day};

const MOST_ROWS: usize = 120;

/// What a field looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Empty,
    Number,
    Moment,
    Boolean,
    Text,
}

pub struct Row {
    pub fields: Vec<String>,
    pub looks: Vec<Look>,
    /// Its place in the text, without its line end.
    pub range: Range<usize>,
    /// It has a quote out of place.
    pub is_faulty: bool,
    /// There is a blank row above it.
    pub follows_gap: bool,
}

impl Row {
    pub fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.trim().is_empty()).count()
    }

    /// How many fields it has without the empty ones at its end.
    pub fn extent(&self) -> usize {
        self.fields.iter().rposition(|field| !field.trim().is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether it is a line of dashes, such as database clients draw under a header.
    pub fn is_rule(&self) -> bool {
        let is_drawn = |field: &String| field.bytes().all(|byte| b"-=+: ".contains(&byte));
        self.fields.iter().all(is_drawn) && self.fields.iter().any(|field| field.contains("--") || field.contains("=="))
    }

    /// Whether it is a rule drawn under `header`. Two dashes that do not follow the names' widths are a missing value.
    pub fn underlines(&self, header: &Row) -> bool {
        let widths = |row: &Row| row.fields.iter().map(|field| field.trim().chars().count()).collect::<Vec<_>>();
        let (own, names) = (widths(self), widths(header));
        let is_fitted = own.iter().max() == names.iter().max();
        let is_drawn = is_fitted || own.iter().any(|width| *width > 2);
        self.is_rule() && is_drawn && (self.fields.len() == 1 || self.filled() >= header.filled())
    }

    pub fn typed(&self) -> usize {
        self.looks.iter().filter(|look| !matches!(look, Look::Empty | Look::Text)).count()
    }
}

/// The rows from `start` on that are not blank. Unless `is_whole`, one that reaches the end of `text` may be cut off.
pub fn read(text: &[u8], start: usize, is_whole: bool, format: &CsvFormat) -> Vec<Row> {
    let format = CsvFormat {
        replace_invalid_characters: true,
        skip_blank_lines: true,
        skips_empty_rows: true,
        null_if: Vec::new(),
        watch: csv::Watch::default(),
        ..format.clone()
    };
    let (dialect, mut block, mut rows) = (csv::Dialect::new(&format), csv::Block::default(), Vec::new());
    let line_end = dialect.line_end()[0];
    // A reader that does not start at the top of a file skips nothing there.
    let mut reader = csv::Reader::new(&text[start..], &format, dialect.clone(), 1, u64::MAX, 4 << 10);
    let mut decoder = csv::Decoder::new(&format, dialect, Mapping::default());
    while rows.len() < MOST_ROWS && reader.next(&mut block).unwrap_or(false) {
        let _ = decoder.decode(&block, &mut |run| {
            for record in (0..run.rows + run.rejected.len()).take(MOST_ROWS - rows.len()) {
                let from = start + run.records.place(record, None, Error::cancelled()).offset as usize - 1;
                let fields = run.records.fields(record).unwrap_or_default();
                let fields: Vec<String> = fields.into_iter().map(Option::unwrap_or_default).collect();
                let (range, looks) =
                    (from..from + run.records.text(record).len(), fields.iter().map(|f| look(f)).collect());
                let between = rows.last().map_or(&[][..], |last: &Row| &text[last.range.end..from]);
                let follows_gap = between.iter().filter(|byte| **byte == line_end).count() > 1;
                rows.push(Row { fields, looks, range, is_faulty: run.rejected.contains(&record), follows_gap });
            }
            Ok(())
        });
    }
    if !is_whole && rows.len() > 1 {
        rows.pop_if(|last| last.range.end == text.len());
    }
    rows
}

pub fn look(field: &str) -> Look {
    let text = field.as_bytes().trim_ascii();
    match () {
        () if text.is_empty() || is_null_word(text) => Look::Empty,
        () if plain_boolean(text).is_some() => Look::Boolean,
        () if !text.iter().any(u8::is_ascii_digit) => Look::Text,
        () if DecimalMark::BOTH.iter().any(|mark| Numeral::read(text, *mark, &mut Vec::new()).is_some()) => {
            Look::Number
        }
        () if Moment::read(text).is_some() || time_of_day(text).is_some() => Look::Moment,
        () => Look::Text,
    }
}

/// What nearly all the values in one column of `rows` look like.
pub fn column_look(rows: &[Row], column: usize) -> Look {
    let looks = || rows.iter().filter_map(|row| row.looks.get(column).copied()).filter(|look| *look != Look::Empty);
    let is_usual =
        |usual: &Look| looks().filter(|look| look == usual).count() * 3 > looks().count() * 2 - looks().count().min(1);
    match looks().next() {
        None => Look::Empty,
        Some(_) => [Look::Number, Look::Moment, Look::Boolean].into_iter().find(is_usual).unwrap_or(Look::Text),
    }
}
