//! Whether a row holds names or data. Each of its fields votes, by how it compares with the column below it.

use super::rows::{Look, Row, column_look};

const YEARS: std::ops::Range<i64> = 1800..2200;
/// So many votes for names outweigh one for data, as a name may be a number.
const MAJORITY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstRow {
    Names,
    /// It is text, and so is all below it.
    LikelyNames,
    Data,
    Unclear,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vote {
    /// It lacks the type of the values below.
    Name,
    /// It has their type, or is plainly NULL.
    Value,
    /// It could be a missing value, or a name such as `NA`.
    Gap,
    /// It is text that comes again below, or has the pattern of all that is there.
    Echo,
}

pub fn first_row(row: &Row, below: &[Row]) -> FirstRow {
    let votes: Vec<_> = (0..row.fields.len()).filter_map(|column| vote(row, column, below)).collect();
    let [names, values, gaps, echoes] =
        [Vote::Name, Vote::Value, Vote::Gap, Vote::Echo].map(|kind| votes.iter().filter(|vote| **vote == kind).count());
    match (names, values) {
        (_, 1..) if let Some(verdict) = as_scale(row, below, names) => verdict,
        (1.., 0) if names > echoes => FirstRow::Names,
        (_, 1..) if names >= MAJORITY * (values + echoes) => FirstRow::Names,
        (0, 1..) => FirstRow::Data,
        (0, 0) if (row.typed() > 0 && below.is_empty()) || (gaps > 0 && echoes > 0) => FirstRow::Data,
        (0, 0) if row.typed() + gaps + echoes == 0 => FirstRow::LikelyNames,
        _ => FirstRow::Unclear,
    }
}

/// Whether the first of these records has names in several columns, and nothing like data.
pub fn is_more_header(records: &[Row]) -> bool {
    let Some((row, below)) = records.split_first() else { return false };
    let names = (0..row.fields.len()).filter(|column| vote(row, *column, below) == Some(Vote::Name));
    row.typed() == 0 && names.count() > 1
}

fn vote(row: &Row, column: usize, below: &[Row]) -> Option<Vote> {
    let (field, look) = (row.fields[column].trim(), row.looks[column]);
    // A row that is this one again is the header of a second file.
    let others = below.iter().filter(|other| !is_repeat(other, row));
    let values = || others.clone().filter_map(|other| other.fields.get(column)).map(|value| value.trim());
    let recurs = || !field.is_empty() && values().any(|value| value == field);
    match column_look(below, column) {
        Look::Empty => None,
        Look::Text if recurs() => Some(Vote::Echo),
        Look::Text => {
            let own = pattern(field).filter(|_| look == Look::Text)?;
            let is_usual = values().count() > 1 && values().all(|value| pattern(value).as_ref() == Some(&own));
            is_usual.then_some(if field.contains(char::is_alphabetic) { Vote::Echo } else { Vote::Value })
        }
        usual if usual == look || matches!(field, "NULL" | "\\N" | "\\\\N" | "NaN") => Some(Vote::Value),
        // The index of a data frame has no name.
        _ if field.is_empty() && column == 0 => None,
        _ if look == Look::Empty || matches!(field, "-" | "--" | "?" | "." | "nan" | "inf") => Some(Vote::Gap),
        _ if recurs() => Some(Vote::Echo),
        _ => Some(Vote::Name),
    }
}

fn is_repeat(row: &Row, header: &Row) -> bool {
    row.fields.iter().map(|field| field.trim_matches(['\u{FEFF}', '"'])).eq(header.fields.iter().map(String::as_str))
}

/// What codes and addresses of one kind have in common. Other text has no pattern.
fn pattern(text: &str) -> Option<String> {
    if let Some(sign) = ["://", "@"].into_iter().find(|sign| text.find(sign).is_some_and(|at| at > 0)) {
        return Some(sign.to_owned());
    }
    let mut masked: Vec<char> = text.chars().map(|sign| if sign.is_ascii_digit() { '0' } else { sign }).collect();
    masked.dedup_by(|next, last| (*next, *last) == ('0', '0'));
    masked.contains(&'0').then(|| masked.into_iter().collect())
}

/// The verdict on a row whose numbers are years or the steps of a scale, where those below are not.
fn as_scale(row: &Row, below: &[Row], names: usize) -> Option<FirstRow> {
    let columns: Vec<usize> = (0..row.looks.len()).filter(|column| row.looks[*column] == Look::Number).collect();
    let number = |row: &Row, column: usize| row.fields.get(column)?.trim().parse::<i64>().ok();
    let numbers = |row: &Row| columns.iter().map(|column| number(row, *column)).collect::<Option<Vec<_>>>();
    let steps = |numbers: &[i64]| numbers.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect::<Vec<_>>();
    let is_even = |numbers: &[i64]| {
        let steps = steps(numbers);
        steps.iter().all(|step| *step != 0 && *step == steps[0])
    };
    let are_years = |numbers: &[i64]| numbers.iter().all(|number| YEARS.contains(number));
    let is_rare_below = |is_such: &dyn Fn(&[i64]) -> bool| {
        below.iter().filter(|other| !is_repeat(other, row)).filter_map(numbers).filter(|own| is_such(own)).count() * 2
            < below.len()
    };
    let own = numbers(row).filter(|own| !own.is_empty() && own.len() == row.typed())?;
    if !are_years(&own) {
        // pandas numbers the columns that have no names, and gives its index none.
        if own.len() >= 2 && row.fields[0].is_empty() && own.iter().copied().eq(0..row.fields.len() as i64 - 1) {
            return Some(FirstRow::Names);
        }
        let is_index = own.len() >= 3 && own.iter().copied().eq(0..row.fields.len() as i64);
        return (is_index || (own.len() >= 4 && is_even(&own) && is_rare_below(&is_even))).then_some(FirstRow::Unclear);
    }
    if !is_rare_below(&are_years) {
        let are_consecutive = |numbers: &[i64]| is_even(numbers) && numbers[0].abs_diff(numbers[1]) == 1;
        let verdict = if own.len() > 2 { FirstRow::Names } else { FirstRow::Unclear };
        return (own.len() > 1 && are_consecutive(&own) && is_rare_below(&are_consecutive)).then_some(verdict);
    }
    let cells = below.iter().filter(|other| !is_repeat(other, row));
    let cells = cells.flat_map(|other| columns.iter().filter_map(move |column| number(other, *column)));
    let stand_out = cells.filter(|number| YEARS.contains(number)).count() * 8 <= columns.len() * below.len();
    let steps = steps(&own);
    let is_in_order = steps.iter().all(|step| *step > 0) || steps.iter().all(|step| *step < 0);
    match steps[..] {
        _ if names > 0 => Some(FirstRow::Names),
        [-1 | 1 | 5 | 10] => Some(FirstRow::Names),
        [_, _, ..] if is_even(&own) || (is_in_order && stand_out) => Some(FirstRow::Names),
        _ => stand_out.then_some(FirstRow::Unclear),
    }
}
