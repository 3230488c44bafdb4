//! Finds how a CSV file is written, by reading its first rows in each likely way.

use std::cmp::Reverse;

use firn_formats::csv::{Census, Dialect, footer_start};
use firn_formats::{CsvFormat, FileFormat, RecordDelimiter};
use firn_types::convert::excerpt;
use firn_types::{Code, Error, Result};

use super::header::{FirstRow, first_row, is_more_header};
use super::hints::ambiguous;
use super::quoting::{self, Quoting};
use super::rows::{self, Look, Row};
use super::title::{other_table, spans, title_rows};
use super::{Hints, Sniffed};

/// The byte 1 and a tab come first because they win a tie: they are hardly ever in every row by chance.
const DELIMITERS: [u8; 5] = *b"\x01\t,;|";
/// Of the lines above a header, this many are known again where files were joined.
const MOST_REPEATED_TITLES: usize = 4;

/// What holds for every file.
pub fn base(hints: &Hints) -> CsvFormat {
    CsvFormat {
        escape_unenclosed: None,
        skip_blank_lines: !hints.keeps_empty_rows,
        skips_empty_rows: !hints.keeps_empty_rows,
        counts_header_by_delimiter: true,
        takes_doubled_returns: true,
        skip_footer: hints.skipped_footer,
        ..CsvFormat::default()
    }
}

/// The rows under one delimiter.
struct Trial {
    quoting: Quoting,
    rows: Vec<Row>,
    /// The line of dashes under the first row of the body, which is not among the rows.
    rule: Option<Row>,
    /// The commonest number of fields, of those over one.
    usual_width: usize,
    title_rows: usize,
    width: usize,
}

impl Trial {
    fn body(&self) -> &[Row] {
        &self.rows[self.title_rows..]
    }

    /// The lower the better.
    fn rank(&self) -> impl Ord + use<> {
        let misfits = self.body()[1..].iter().filter(|row| row.is_faulty || row.fields.len() != self.width).count();
        let typed: usize = self.body().iter().map(Row::typed).sum();
        (
            misfits * 20_usize.min(self.body().len()) / self.body().len(),
            self.title_rows,
            Reverse(typed * 1000 / self.width),
        )
    }
}

/// `head` is the start of the text, in which the first line is at `start`.
pub fn find(
    head: &[u8],
    mut start: usize,
    is_whole: bool,
    mut base: CsvFormat,
    name: &str,
    hints: &Hints,
) -> Result<Option<Sniffed>> {
    let has_lone_cr =
        head.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n') || (is_whole && head.ends_with(b"\r"));
    let count = |end: u8, text: &[u8]| text.iter().filter(|byte| **byte == end).count();
    // A line feed inside quotes, or one that an editor added at the end, does not make it a file of such lines.
    let first_end = head.iter().position(|byte| matches!(byte, b'\r' | b'\n')).unwrap_or(0);
    let ends_in_cr = has_lone_cr
        && head.get(first_end) == Some(&b'\r')
        && head.get(first_end + 1) != Some(&b'\n')
        && count(b'\r', head) > count(b'\n', head)
        && !head[first_end..].starts_with(b"\r\r\n");
    let line_end = if ends_in_cr { b'\r' } else { b'\n' };
    if ends_in_cr {
        base.record_delimiter = RecordDelimiter::Bytes(vec![b'\r']);
    }
    let footer = footer_start(&Dialect::new(&base), head, if is_whole { base.skip_footer } else { 0 });
    let head = &head[..footer.max(start)];
    let after_line =
        |from: usize| head[from..].iter().position(|byte| *byte == line_end).map_or(head.len(), |at| from + at + 1);
    for _ in 0..hints.skipped_lines.unwrap_or(0).min(head.len() as u64) {
        start = after_line(start);
    }
    // Excel's way for a file to name its own separator.
    let mut delimiter = hints.delimiter.clone();
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', sign @ ..=0x7F, b'\r' | b'\n', ..] = head[start..] {
        (delimiter, start) = (delimiter.or(Some(Some(vec![sign]))), after_line(start));
    }

    let attempt = |delimiter| {
        let format = CsvFormat { field_delimiter: delimiter, ..base.clone() };
        try_delimiter(head, start, is_whole, format, hints)
    };
    let trial = match delimiter {
        Some(delimiter) => attempt(delimiter),
        None => {
            let present = DELIMITERS.into_iter().filter(|sign| head[start..].contains(sign));
            choose(present.filter_map(|sign| attempt(Some(vec![sign]))).collect(), name)?.or_else(|| attempt(None))
        }
    };
    let Some(trial) = trial else {
        let hint = "Check --skip-lines, or take the blank lines off its top.";
        return if is_whole { Ok(None) } else { Err(ambiguous(format!("'{name}' has no row near its start."), hint)) };
    };
    let (first, below) = (&trial.body()[0], &trial.body()[1..]);
    let lines_before = |at: usize| count(line_end, &head[..at]) as u64;
    let title_lines = lines_before(first.range.start);
    let mut format = trial.quoting.format(name)?;
    if hints.skipped_lines.is_none()
        && let Some(second) = other_table(&trial.rows, trial.title_rows)
    {
        let lines = lines_before(second.range.start);
        let message = format!("'{name}' seems to hold more than one table: another starts on line {}.", lines + 1);
        let hint = format!(
            "To load that one, use --skip-lines {lines}. For what is above it, use --skip-footer. If it is all one \
             table, use --skip-lines 0."
        );
        return Err(ambiguous(message, &hint));
    }
    let verdict = match hints.header {
        Some(true) => FirstRow::Names,
        Some(false) => FirstRow::Data,
        None if trial.rule.is_some() => FirstRow::Names,
        None => first_row(first, below),
    };
    if verdict == FirstRow::Unclear {
        let message = format!("Line {} of '{name}' could be a header or data.", title_lines + 1);
        return Err(ambiguous(message, "Say which with --header or --no-header. If it is a title, use --skip-lines."));
    }
    let names = (verdict != FirstRow::Data)
        .then(|| (0..trial.width).map(|field| first.fields.get(field).cloned().unwrap_or_default()).collect());
    let header = first.range.start..if names.is_some() { after_line(first.range.end) } else { first.range.start };
    if str::from_utf8(&head[header.clone()]).is_err() {
        let message = format!("Invalid UTF8 in the header of '{name}': '{}'", excerpt(&head[first.range.clone()]));
        let hint = "Name the file's encoding, as in --encoding windows-1252.";
        return Err(Error::data(Code::new(100144, "22000"), message).with_hint(hint));
    }
    let records_start = trial.rule.as_ref().map_or(header.end, |rule| after_line(rule.range.end));
    format.skip_header =
        lines_before(records_start) + u64::from(names.is_some() && head[records_start - 1] != line_end);
    // In one column of text, a value may well be the same as the name.
    if names.is_some() && (trial.width > 1 || first_row(first, below) == FirstRow::Names) {
        let titles = trial.rows[..trial.title_rows].iter().take(MOST_REPEATED_TITLES);
        let lines = titles.chain([first]).chain(&trial.rule);
        format.header_lines = lines.map(|row| head[row.range.clone()].to_vec()).collect();
    }
    if hints.nulls.is_empty() && format.quote.is_some_and(|quote| quotes_everything(head, trial.body(), quote)) {
        format.null_if.push(String::new());
    }
    Ok(Some(Sniffed {
        format: FileFormat::Csv(format),
        names,
        width: trial.width,
        title_lines,
        header,
        records_start,
        has_doubled_returns: head[first.range.end..].starts_with(b"\r\r\n"),
        second_header_line: (verdict != FirstRow::Data && is_more_header(below))
            .then(|| lines_before(below[0].range.start) + 1),
        is_header_assumed: verdict == FirstRow::LikelyNames,
    }))
}

/// `None` for a file of one column.
fn choose(mut trials: Vec<Trial>, name: &str) -> Result<Option<Trial>> {
    let sign = |trial: &Trial| trial.quoting.delimiter().escape_ascii().to_string();
    trials.sort_by_key(|trial| (trial.width == 1, trial.rank()));
    let is_pervasive = |trial: &&Trial| {
        trial.usual_width > 1
            && trial.rows.iter().filter(|row| row.fields.len() == trial.usual_width).count() * 2 >= trial.rows.len()
    };
    match &trials[..] {
        [best, next, ..] if next.width > 1 && best.rank() == next.rank() && !best.quoting.has_control_delimiter() => {
            Err(ambiguous(
                format!("The fields of '{name}' could be separated by '{}' or by '{}'.", sign(best), sign(next)),
                "Say which with --delimiter.",
            ))
        }
        [best, ..] if best.width > 1 => Ok(trials.into_iter().next()),
        narrow => narrow.iter().find(is_pervasive).map_or(Ok(None), |trial| {
            Err(ambiguous(
                format!("The first line of '{name}' has no '{}', though most lines do.", sign(trial)),
                "If it is a title, use --skip-lines. If the file has one column, use --delimiter none.",
            ))
        }),
    }
}

/// `None` if there are no rows.
fn try_delimiter(head: &[u8], start: usize, is_whole: bool, format: CsvFormat, hints: &Hints) -> Option<Trial> {
    let read = |format: &CsvFormat| rows::read(head, start, is_whole, format);
    let quote = hints.quote.unwrap_or(Some(b'"'));
    let plain = CsvFormat { quote, trim_space: hints.trims_space == Some(true), ..format };
    let mut rows = read(&plain);
    let mut format = plain.clone();
    format.trim_space = hints.trims_space.unwrap_or_else(|| has_spaces_after_delimiters(&rows));
    if hints.quote.is_none() && is_single_quoted(&rows) {
        let single = CsvFormat { quote: Some(b'\''), ..format.clone() };
        if !read(&single).iter().any(|row| row.is_faulty && row.fields.len() > 1) {
            format = single;
        }
    }
    let census = |format: &CsvFormat| Ok(Census::of_text(&Dialect::new(format), &head[start..], is_whole));
    let quoting = quoting::choose(&format, hints, None, census).ok()?;
    if !quoting.reads_like(&plain) {
        rows = read(quoting.best());
    }

    let widths = || rows.iter().map(|row| row.fields.len()).filter(|width| *width > 1);
    let usual_width =
        widths().max_by_key(|width| (widths().filter(|other| other == width).count(), *width)).unwrap_or(1);
    let seeks_title = hints.skipped_lines.is_none() && hints.header != Some(false);
    let title_rows = if seeks_title { title_rows(&rows, usual_width) } else { 0 };
    let is_underlined = match &rows[title_rows..] {
        [first, next, below @ ..] if next.underlines(first) => {
            hints.header.unwrap_or_else(|| first_row(first, below) != FirstRow::Data)
        }
        _ => false,
    };
    let rule = is_underlined.then(|| rows.remove(title_rows + 1));
    let (first, below) = rows[title_rows..].split_first()?;
    let is_usual = first.fields.len() > 1 && !hints.pads_short_rows && spans(first, below, usual_width);
    let width = if is_usual { usual_width } else { first.fields.len() };
    Some(Trial { quoting, rows, rule, usual_width, title_rows, width })
}

fn has_spaces_after_delimiters(rows: &[Row]) -> bool {
    let later_fields = || rows.iter().flat_map(|row| row.fields.iter().skip(1)).filter(|field| !field.is_empty());
    let spaced = later_fields().filter(|field| field.starts_with(' ')).count();
    spaced * 10 >= later_fields().count() * 9
        && rows.iter().find(|row| row.fields.len() > 1).is_some_and(|row| row.fields[1].starts_with(' '))
}

/// Whether single quotes enclose all of the first row, or all the text below it.
fn is_single_quoted(rows: &[Row]) -> bool {
    let Some((first, below)) = rows.split_first() else { return false };
    let is_enclosed = |field: &str| field.len() > 1 && field.starts_with('\'') && field.ends_with('\'');
    let fields = below.iter().flat_map(|row| row.fields.iter().zip(&row.looks));
    let texts = || fields.clone().filter(|(_, look)| **look == Look::Text).map(|(field, _)| field.trim());
    first.fields.iter().all(|field| is_enclosed(field.trim()))
        || (texts().filter(|text| is_enclosed(text)).count() > 1
            && texts().all(|text| text.starts_with('\'') || text.ends_with('\'')))
}

/// In such a file, a pair of quotes is the only way to write a missing value.
fn quotes_everything(head: &[u8], rows: &[Row], quote: u8) -> bool {
    rows.iter().all(|row| head[row.range.clone()].iter().filter(|byte| **byte == quote).count() >= 2 * row.fields.len())
}
