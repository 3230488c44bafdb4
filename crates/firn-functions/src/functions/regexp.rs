//! The REGEXP_ functions. A constant pattern is compiled once, and any other once for each batch that has it.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use firn_types::convert::excerpt;
use firn_types::variant::{Builder, Node};
use firn_types::{Code, Error, Result, SqlType};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::text::text_argument;
use super::variant::write_array;
use super::{Call, Family, Function, posix};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{TEXT, Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Pattern
        .scalar(&["REGEXP_LIKE", "RLIKE", "REGEXP"], "subject, pattern [, parameters]", 2..=3, |call| {
            search(call, Goal::Like)
        })
        .docs("Whether the pattern matches the whole subject.")
        .example("select regexp_like('Firn', 'f.*', 'i')", "true"),
    Family::Pattern
        .scalar(&["REGEXP_COUNT"], "subject, pattern [, position [, parameters]]", 2..=4, |call| {
            search(call, Goal::Count)
        })
        .docs("The number of matches.")
        .example("select regexp_count('a1b22', '[0-9]+')", "2"),
    Family::Pattern
        .scalar(
            &["REGEXP_INSTR"],
            "subject, pattern [, position [, occurrence [, end [, parameters [, group]]]]]",
            2..=7,
            |call| search(call, Goal::Locate),
        )
        .docs("Where a match starts, or 0. If `end` is 1, the position after it.")
        .example("select regexp_instr('ab12', '[0-9]')", "3"),
    Family::Pattern
        .scalar(
            &["REGEXP_SUBSTR"],
            "subject, pattern [, position [, occurrence [, parameters [, group]]]]",
            2..=6,
            |call| search(call, Goal::Extract),
        )
        .docs("A match or one of its groups, or NULL.")
        .example("select regexp_substr('a1b22', '[0-9]+', 1, 2)", "22"),
    Family::Pattern
        .scalar(
            &["REGEXP_SUBSTR_ALL", "REGEXP_EXTRACT_ALL"],
            "subject, pattern [, position [, occurrence [, parameters [, group]]]]",
            2..=6,
            |call| search(call, Goal::ExtractAll),
        )
        .docs("An ARRAY of the matches.")
        .example("select regexp_substr_all('a1b22', '[0-9]+')", r#"["1","22"]"#),
    Family::Pattern
        .scalar(
            &["REGEXP_REPLACE"],
            "subject, pattern [, replacement [, position [, occurrence [, parameters]]]]",
            2..=6,
            |call| search(call, Goal::Replace),
        )
        .docs(r"Replaces all matches, or one. In the replacement, `\1` is the first group.")
        .example("select regexp_replace('a1b22', '[0-9]+', '#')", "a#b#"),
];

// The kernel's arguments, whichever function it serves.
const SUBJECT: usize = 0;
const PATTERN: usize = 1;
const PARAMETERS: usize = 2;
const REPLACEMENT: usize = 3;
const POSITION: usize = 4;
const OCCURRENCE: usize = 5;
const END: usize = 6;
const GROUP: usize = 7;

const MOST_KEPT_PATTERNS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    Like,
    Count,
    Locate,
    Extract,
    ExtractAll,
    Replace,
}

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

fn compile(pattern: &str, parameters: &str, goal: Goal) -> Result<Pattern> {
    let flag = |parameter| match parameter {
        'c' => Ok("(?-i)"),
        'i' => Ok("(?i)"),
        'm' => Ok("(?m)"),
        's' => Ok("(?s)"),
        'e' => Ok(""),
        _ => Err(invalid_value("The parameters of a regular expression are the letters c, i, m, e and s")),
    };
    let (flags, source) = (parameters.chars().map(flag).collect::<Result<String>>()?, posix::translated(pattern));
    // REGEXP_LIKE is about the whole subject. The pattern is tried alone first, so that `a)(b` stays an error.
    let source = if goal == Goal::Like && Regex::new(&source).is_ok() { format!(r"\A(?:{source})\z") } else { source };
    Pattern::try_from(flags + &source).map_err(|error| {
        let (pattern, cause) = (excerpt(pattern.as_bytes()), error.to_string());
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::data(Code::new(100048, "2201B"), format!("Invalid regular expression: '{pattern}', {cause}"))
    })
}

fn search(call: Call<'_>, goal: Goal) -> Result<Typed> {
    let (places, result): (&[usize], _) = match goal {
        Goal::Like => (&[PARAMETERS], SqlType::Boolean),
        Goal::Count => (&[POSITION, PARAMETERS], SqlType::Integer),
        Goal::Locate => (&[POSITION, OCCURRENCE, END, PARAMETERS, GROUP], SqlType::Integer),
        Goal::Extract => (&[POSITION, OCCURRENCE, PARAMETERS, GROUP], TEXT),
        Goal::ExtractAll => (&[POSITION, OCCURRENCE, PARAMETERS, GROUP], SqlType::Array),
        Goal::Replace => (&[REPLACEMENT, POSITION, OCCURRENCE, PARAMETERS], TEXT),
    };
    let mut arguments = vec![literal::text(""); POSITION];
    arguments.extend([1, (goal != Goal::Replace).into(), 0].map(literal::integer));
    for (index, &place) in [SUBJECT, PATTERN].iter().chain(places).take(call.arguments.len()).enumerate() {
        let value = if place < POSITION { text_argument(&call, index) } else { call.cast(index, SqlType::Integer) }?;
        if place == GROUP { arguments.push(value) } else { arguments[place] = value }
    }
    let constants = arguments[PATTERN].constant_text().zip(arguments[PARAMETERS].constant_text());
    let compiled = constants.map(|(pattern, parameters)| compile(pattern, parameters, goal)).transpose();
    let constant = compiled.map_err(|error| error.at(arguments[PATTERN].span))?;
    Ok(call.caster.kernel(Kernel::Regexp { goal, constant }, arguments, result))
}

/// One row's search.
struct Search<'a> {
    regex: &'a Regex,
    /// The subject before the position, and from it on. `None` if it is shorter.
    halves: Option<(&'a str, &'a str)>,
    occurrence: usize,
    group: usize,
}

impl<'a> Search<'a> {
    fn new(row: Row<'a>, regex: &'a Regex, goal: Goal, has_group: bool) -> Result<Search<'a>> {
        let number = |argument: usize, name: &str, least: usize, most: usize| {
            let (value, range) = (row.integer(argument), least..=most);
            usize::try_from(value).ok().filter(|value| range.contains(value)).ok_or_else(|| {
                invalid_value(format!("The {name} in a REGEXP_ function is from {least} to {most}, and not {value}"))
            })
        };
        let (subject, groups, most) = (row.text(SUBJECT), regex.captures_len() - 1, i32::MAX as usize);
        let mut starts = subject.char_indices().map(|(start, _)| start).chain([subject.len()]);
        let halves = starts.nth(number(POSITION, "position", 1, most)? - 1).map(|start| subject.split_at(start));
        let occurrence = number(OCCURRENCE, "occurrence", (goal != Goal::Replace).into(), most)?;
        let first_group = usize::from(groups > 0 && row.text(PARAMETERS).contains('e'));
        let group = if has_group { number(GROUP, "group", 0, groups)? } else { first_group };
        number(END, "option", 0, 1).map(|_| Search { regex, halves, occurrence, group })
    }

    /// The place of the group in each match, in bytes, if it took part.
    fn places(&self) -> Box<dyn Iterator<Item = Option<Range<usize>>> + '_> {
        let Some((before, rest)) = self.halves else { return Box::new(std::iter::empty()) };
        let place = move |found: regex::Match<'_>| before.len() + found.start()..before.len() + found.end();
        let skipped = self.occurrence - 1;
        match self.group {
            0 => Box::new(self.regex.find_iter(rest).skip(skipped).map(place).map(Some)),
            group => Box::new(self.regex.captures_iter(rest).skip(skipped).map(move |all| all.get(group).map(place))),
        }
    }

    /// Occurrence 0 stands for all.
    fn replace(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        let Some((before, rest)) = self.halves else { return row.append(out, row.text(SUBJECT)) };
        let (skipped, count) = if self.occurrence == 0 { (0, usize::MAX) } else { (self.occurrence - 1, 1) };
        let mut copied = 0;
        row.append(out, before)?;
        for captures in self.regex.captures_iter(rest).skip(skipped).take(count) {
            let found = captures.get_match();
            row.append(out, &rest[copied..found.start()])?;
            expand(row, &captures, out)?;
            copied = found.end();
        }
        row.append(out, &rest[copied..])
    }
}

struct Patterns<'a> {
    goal: Goal,
    has_group: bool,
    constant: Option<Pattern>,
    known: HashMap<(&'a str, &'a str), Pattern>,
}

impl<'a> Patterns<'a> {
    fn search<'s>(&'s mut self, row: Row<'a>) -> Result<Search<'s>> {
        let key = (row.text(PATTERN), row.text(PARAMETERS));
        if self.constant.is_none() && !self.known.contains_key(&key) {
            if self.known.len() == MOST_KEPT_PATTERNS {
                self.known.clear();
            }
            self.known.insert(key, compile(key.0, key.1, self.goal)?);
        }
        Search::new(row, &self.constant.as_ref().unwrap_or_else(|| &self.known[&key]).0, self.goal, self.has_group)
    }
}

pub(crate) fn run(batch: &Batch<'_>, goal: Goal, constant: Option<Pattern>) -> Result<ArrayRef> {
    let mut patterns = Patterns { goal, has_group: batch.columns.len() > GROUP, constant, known: HashMap::new() };
    let mut builder = Builder::default();
    match goal {
        Goal::Like => {
            batch.map_rows::<BooleanArray, _>(|row| Ok(Some(patterns.search(row)?.regex.is_match(row.text(SUBJECT)))))
        }
        Goal::Count => batch.map_rows::<Int64Array, _>(|row| Ok(Some(patterns.search(row)?.places().count() as i64))),
        Goal::Locate => batch.map_rows::<Int64Array, _>(|row| {
            let found = patterns.search(row)?.places().next().flatten();
            let offset = found.map(|found| if row.integer(END) == 1 { found.end } else { found.start });
            Ok(Some(offset.map_or(0, |offset| row.text(SUBJECT)[..offset].chars().count() as i64 + 1)))
        }),
        Goal::Extract => batch.write_texts(|row, out| {
            let Some(found) = patterns.search(row)?.places().next().flatten() else { return Ok(false) };
            row.append(out, &row.text(SUBJECT)[found]).map(|()| true)
        }),
        Goal::ExtractAll => batch.write_rows(|row, out| {
            let search = patterns.search(row)?;
            let found = search.places().flatten().map(|found| Node::Text(&row.bytes(SUBJECT)[found]));
            write_array(row, found, &mut builder, out)
        }),
        Goal::Replace => batch.write_texts(|row, out| patterns.search(row)?.replace(row, out).map(|()| true)),
    }
}

/// Appends the row's replacement. In it `\1` is a group of the match, and `\\` a backslash.
fn expand(row: Row<'_>, captures: &Captures<'_>, out: &mut Vec<u8>) -> Result<()> {
    let mut bytes = row.text(REPLACEMENT).bytes().peekable();
    while let Some(byte) = bytes.next() {
        match bytes.next_if(|next| byte == b'\\' && (next.is_ascii_digit() || *next == b'\\')) {
            None | Some(b'\\') => row.append(out, [byte])?,
            Some(digit) => row.append(out, captures.get((digit - b'0').into()).map_or("", |group| group.as_str()))?,
        }
    }
    Ok(())
}
