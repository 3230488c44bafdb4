//! The REGEXP_ functions. All their arguments but the subject and the replacement are constants.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use firn_types::variant::{Builder, Node};
use firn_types::{Code, Error, Result, SqlType};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::text::text_argument;
use super::variant::{ELEMENT_BYTES, finish};
use super::{Call, Family, Function, needs_constant};
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{TEXT, Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Pattern
        .scalar(&["REGEXP_LIKE", "RLIKE"], "subject, pattern [, parameters]", 2..=3, |call| {
            of_subject(&call, Kernel::RegexpLike { pattern: compile(&call, 2)?.0 }, SqlType::Boolean)
        })
        .docs("Whether the pattern matches the whole subject.")
        .example("select regexp_like('Firn', 'f.*', 'i')", "true"),
    Family::Pattern
        .scalar(&["REGEXP_COUNT"], "subject, pattern [, position [, parameters]]", 2..=4, |call| {
            of_subject(&call, Kernel::RegexpCount { search: Search::of(&call, 3)? }, SqlType::Integer)
        })
        .docs("The number of matches.")
        .example("select regexp_count('a1b22', '[0-9]+')", "2"),
    Family::Pattern
        .scalar(
            &["REGEXP_INSTR"],
            "subject, pattern [, position [, occurrence [, end [, parameters [, group]]]]]",
            2..=7,
            locate,
        )
        .docs("Where a match starts, or 0. If `end` is 1, the position after it.")
        .example("select regexp_instr('ab12', '[0-9]')", "3"),
    Family::Pattern
        .scalar(
            &["REGEXP_SUBSTR"],
            "subject, pattern [, position [, occurrence [, parameters [, group]]]]",
            2..=6,
            |call| of_subject(&call, Kernel::RegexpSubstr { search: Search::of(&call, 4)? }, TEXT),
        )
        .docs("A match or one of its groups, or NULL.")
        .example("select regexp_substr('a1b22', '[0-9]+', 1, 2)", "22"),
    Family::Pattern
        .scalar(
            &["REGEXP_SUBSTR_ALL", "REGEXP_EXTRACT_ALL"],
            "subject, pattern [, position [, occurrence [, parameters [, group]]]]",
            2..=6,
            |call| of_subject(&call, Kernel::RegexpSubstrAll { search: Search::of(&call, 4)? }, SqlType::Array),
        )
        .docs("An ARRAY of the matches.")
        .example("select regexp_substr_all('a1b22', '[0-9]+')", r#"["1","22"]"#),
    Family::Pattern
        .scalar(
            &["REGEXP_REPLACE"],
            "subject, pattern [, replacement [, position [, occurrence [, parameters]]]]",
            2..=6,
            replace,
        )
        .docs(r"Replaces all matches, or one. In the replacement, `\1` is the first group.")
        .example("select regexp_replace('a1b22', '[0-9]+', '#')", "a#b#"),
];

const COUNTS: RangeInclusive<i64> = 1..=i32::MAX as i64;

/// A regular expression whose flags are in its text, so that the text is all there is to send.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Pattern(Arc<Regex>);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Pattern, regex::Error> {
        Regex::new(&text).map(|regex| Pattern(Arc::new(regex)))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.0.as_str().to_owned()
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.0)
    }
}

/// The pattern in the second argument, and the parameters in the argument at `index`.
fn compile<'a>(call: &'a Call<'_>, index: usize) -> Result<(Pattern, &'a str)> {
    let text = |value: &'a Typed| value.constant_text().ok_or_else(|| needs_constant(call.name, value, "string"));
    let (pattern, parameters) = (text(&call.arguments[1])?, call.arguments.get(index).map_or(Ok(""), text)?);
    // REGEXP_LIKE is about the whole subject. The pattern is tried alone first, so that `a)(b` stays an error.
    let is_whole = call.name.ends_with("LIKE") && Regex::new(pattern).is_ok();
    let mut source = String::new();
    for parameter in parameters.chars() {
        source += match parameter {
            'c' => "(?-i)",
            'i' => "(?i)",
            'm' => "(?m)",
            's' => "(?s)",
            'e' => "",
            _ => {
                return Err(needs_constant(
                    call.name,
                    &call.arguments[index],
                    "string of the letters c, i, m, e and s",
                ));
            }
        };
    }
    source += &if is_whole { format!(r"\A(?:{pattern})\z") } else { pattern.to_owned() };
    let invalid = |error| {
        Error::compilation(Code::new(100048, "2201B"), format!("Invalid regular expression: '{pattern}', {error}"))
            .at(call.arguments[1].span)
    };
    Ok((Pattern::try_from(source).map_err(invalid)?, parameters))
}

/// The text before the character at `position`, which counts from 1, and the text from it on.
fn split_at(text: &str, position: i64) -> Option<(&str, &str)> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    Some(text.split_at(starts.nth(position as usize - 1)?))
}

/// Where to start, which match to take first, and which group of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    pattern: Pattern,
    position: i64,
    occurrence: usize,
    group: usize,
}

impl Search {
    /// The parameters are the argument at `index`, and the group is the next.
    fn of(call: &Call<'_>, index: usize) -> Result<Search> {
        let (pattern, parameters) = compile(call, index)?;
        let position = call.constant(2, COUNTS)?.unwrap_or(1);
        let occurrence = if index > 3 { call.constant(3, COUNTS)?.unwrap_or(1) as usize } else { 1 };
        let groups = pattern.0.captures_len() as i64 - 1;
        let group =
            call.constant(index + 1, 0..=groups)?.unwrap_or((parameters.contains('e') && groups > 0).into()) as usize;
        Ok(Search { pattern, position, occurrence, group })
    }

    /// The place of the group in each match, in bytes, if it took part.
    fn places<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Option<Range<usize>>> + 'a {
        split_at(text, self.position).into_iter().flat_map(|(before, rest)| {
            let place = |captures: Captures<'_>| {
                captures.get(self.group).map(|found| before.len() + found.start()..before.len() + found.end())
            };
            self.pattern.0.captures_iter(rest).skip(self.occurrence - 1).map(place)
        })
    }
}

fn of_subject(call: &Call<'_>, kernel: Kernel, result: SqlType) -> Result<Typed> {
    Ok(call.caster.kernel(kernel, [text_argument(call, 0)?], result))
}

pub(crate) fn run_matches(batch: &Batch<'_>, pattern: Pattern) -> Result<ArrayRef> {
    batch.map_rows::<BooleanArray, _>(|row| Ok(Some(pattern.0.is_match(row.text(0)))))
}

pub(crate) fn run_count(batch: &Batch<'_>, search: Search) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| Ok(Some(search.places(row.text(0)).count() as i64)))
}

fn locate(call: Call<'_>) -> Result<Typed> {
    let (search, wants_end) = (Search::of(&call, 5)?, call.constant(4, 0..=1)? == Some(1));
    of_subject(&call, Kernel::RegexpInstr { search, wants_end }, SqlType::Integer)
}

pub(crate) fn run_locate(batch: &Batch<'_>, search: Search, wants_end: bool) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| {
        let found = search.places(row.text(0)).next().flatten();
        let offset = found.map(|found| if wants_end { found.end } else { found.start });
        Ok(Some(offset.map_or(0, |offset| row.text(0)[..offset].chars().count() as i64 + 1)))
    })
}

pub(crate) fn run_extract(batch: &Batch<'_>, search: Search) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let Some(found) = search.places(row.text(0)).next().flatten() else { return Ok(false) };
        row.append(out, &row.text(0)[found]).map(|()| true)
    })
}

pub(crate) fn run_extract_all(batch: &Batch<'_>, search: Search) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let mut size = 0;
        builder.begin_array();
        for found in search.places(row.text(0)).flatten() {
            size += found.len() + ELEMENT_BYTES;
            row.check_batch(out, size)?;
            builder.node(Node::Text(&row.bytes(0)[found]));
        }
        builder.end();
        finish(&mut builder, out)
    })
}

fn replace(call: Call<'_>) -> Result<Typed> {
    let (pattern, _) = compile(&call, 5)?;
    let position = call.constant(3, COUNTS)?.unwrap_or(1);
    // 0 stands for every occurrence.
    let occurrence = call.constant(4, 0..=*COUNTS.end())?.unwrap_or(0) as usize;
    let replacement = if call.arguments.len() > 2 { text_argument(&call, 2)? } else { literal::text("") };
    let arguments = [text_argument(&call, 0)?, replacement];
    Ok(call.caster.kernel(Kernel::RegexpReplace { pattern, position, occurrence }, arguments, TEXT))
}

pub(crate) fn run_replace(batch: &Batch<'_>, pattern: Pattern, position: i64, occurrence: usize) -> Result<ArrayRef> {
    let (skipped, count) = if occurrence == 0 { (0, usize::MAX) } else { (occurrence - 1, 1) };
    batch.write_texts(|row, out| {
        let Some((before, rest)) = split_at(row.text(0), position) else {
            return row.append(out, row.text(0)).map(|()| true);
        };
        let mut copied = 0;
        row.append(out, before)?;
        for captures in pattern.0.captures_iter(rest).skip(skipped).take(count) {
            let found = captures.get_match();
            row.append(out, &rest[copied..found.start()])?;
            expand(row, &captures, out)?;
            copied = found.end();
        }
        row.append(out, &rest[copied..]).map(|()| true)
    })
}

/// Appends the row's replacement. In it `\1` is a group of the match, and `\\` a backslash.
fn expand(row: Row<'_>, captures: &Captures<'_>, out: &mut Vec<u8>) -> Result<()> {
    let mut bytes = row.text(1).bytes().peekable();
    while let Some(byte) = bytes.next() {
        match bytes.next_if(|next| byte == b'\\' && (next.is_ascii_digit() || *next == b'\\')) {
            None | Some(b'\\') => row.append(out, [byte])?,
            Some(digit) => row.append(out, captures.get((digit - b'0').into()).map_or("", |group| group.as_str()))?,
        }
    }
    Ok(())
}
