//! Functions that take text as words: tokens, capitals and likeness.

use arrow::array::{ArrayRef, Int64Array};
use firn_types::variant::Node;
use firn_types::{Result, SqlType};

use super::text::text_argument;
use super::variant::write_array;
use super::{Call, Family, Function};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{TEXT, Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Text
        .scalar(&["STRTOK"], "text [, delimiters [, number]]", 1..=3, |mut call| {
            call.default_to(1, [literal::text(" "), literal::integer(1)]);
            let arguments = [text_argument(&call, 0)?, text_argument(&call, 1)?, call.cast(2, SqlType::Integer)?];
            Ok(call.caster.kernel(Kernel::Token, arguments, TEXT))
        })
        .docs("One of the tokens between delimiter characters, by default spaces, or NULL. No token is empty.")
        .example("select strtok('a..b@c', '.@', 2)", "b"),
    Family::Text
        .scalar(&["STRTOK_TO_ARRAY"], "text [, delimiters]", 1..=2, |mut call| {
            call.default_to(1, [literal::text(" ")]);
            of_two_texts(&call, Kernel::Tokens, SqlType::Array)
        })
        .docs("An ARRAY of the tokens.")
        .example("select strtok_to_array(' a  b')", r#"["a","b"]"#),
    Family::Text
        .scalar(&["INITCAP"], "text [, delimiters]", 1..=2, |mut call| {
            call.default_to(1, [literal::text(WORD_ENDS)]);
            of_two_texts(&call, Kernel::InitCap, TEXT)
        })
        .docs("Each word with a capital, and its other letters in lower case.")
        .example("select initcap('blue ICE-cap')", "Blue Ice-Cap"),
    Family::Text
        .scalar(&["EDITDISTANCE"], "a, b [, most]", 2..=3, |mut call| {
            call.default_to(2, [literal::integer(i64::MAX)]);
            let arguments = [text_argument(&call, 0)?, text_argument(&call, 1)?, call.cast(2, SqlType::Integer)?];
            Ok(call.caster.kernel(Kernel::EditDistance, arguments, SqlType::Integer))
        })
        .docs("How many characters must be added, dropped or changed to make one text of the other.")
        .example("select editdistance('firn', 'fern')", "1"),
    Family::Text
        .scalar(&["JAROWINKLER_SIMILARITY"], "a, b", 2..=2, |call| {
            of_two_texts(&call, Kernel::JaroWinkler, SqlType::Integer)
        })
        .docs("How alike two texts are in any case, from 0 to 100.")
        .example("select jarowinkler_similarity('Martha', 'marhta')", "96"),
    Family::Text
        .scalar(&["SOUNDEX"], "text", 1..=1, |call| soundex(&call, false))
        .docs("A letter and three digits, which English words that sound alike share.")
        .example("select soundex('Pfister')", "P236"),
    Family::Text
        .scalar(&["SOUNDEX_P123"], "text", 1..=1, |call| soundex(&call, true))
        .docs("Like SOUNDEX, but the second letter counts even if it sounds like the first.")
        .example("select soundex_p123('Pfister')", "P123"),
];

const WORD_ENDS: &str = " \t\n\r\x0b\x0c!?@\"^#$&~_,.:;+-*%/|\\[](){}<>";
/// The time to compare two texts grows with the product of their sizes.
const MOST_PAIRS: usize = 400_000_000;

fn of_two_texts(call: &Call<'_>, kernel: Kernel, result: SqlType) -> Result<Typed> {
    Ok(call.caster.kernel(kernel, [text_argument(call, 0)?, text_argument(call, 1)?], result))
}

fn tokens(row: Row<'_>) -> impl Iterator<Item = &str> {
    row.text(0).split(move |character| row.text(1).contains(character)).filter(|token| !token.is_empty())
}

pub(crate) fn run_token(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let token = usize::try_from(row.integer(2).saturating_sub(1)).ok().and_then(|index| tokens(row).nth(index));
        Ok(token.map(|token| row.append(out, token)).transpose()?.is_some())
    })
}

pub(crate) fn run_tokens(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut builder = Default::default();
    batch.write_rows(|row, out| {
        write_array(row, tokens(row).map(|token| Node::Text(token.as_bytes())), &mut builder, out)
    })
}

pub(crate) fn run_init_cap(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        for word in row.text(0).split_inclusive(|character| row.text(1).contains(character)) {
            let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
            row.append(out, first.to_uppercase())?;
            row.append(out, rest.to_lowercase())?;
        }
        Ok(true)
    })
}

fn pair<'a>(batch: &Batch<'_>, row: Row<'a>) -> Result<(&'a str, &'a str)> {
    let (a, b) = (row.text(0), row.text(1));
    batch.check_cancelled()?;
    if a.len().saturating_mul(b.len()) > MOST_PAIRS {
        return Err(invalid_value("The texts are too long to compare")
            .with_hint(format!("The product of their sizes in bytes may be {MOST_PAIRS}.")));
    }
    Ok((a, b))
}

pub(crate) fn run_edit_distance(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| {
        pair(batch, row).map(|(a, b)| Some((strsim::levenshtein(a, b) as i64).min(row.integer(2).max(0))))
    })
}

pub(crate) fn run_jaro_winkler(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Int64Array, _>(|row| {
        let (a, b) = pair(batch, row)?;
        let likeness = if a.is_empty() { 0.0 } else { strsim::jaro_winkler(&a.to_lowercase(), &b.to_lowercase()) };
        Ok(Some((likeness * 100.0) as i64))
    })
}

fn soundex(call: &Call<'_>, keeps_second: bool) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::Soundex { keeps_second }, [text_argument(call, 0)?], TEXT))
}

pub(crate) fn run_soundex(batch: &Batch<'_>, keeps_second: bool) -> Result<ArrayRef> {
    // For A to Z. A vowel, 0, keeps two alike consonants apart, and H or W does not.
    let code = |letter: u8| b"0123012-02245501262301-202"[usize::from(letter - b'A')];
    batch.write_texts(|row, out| {
        let mut letters = row.text(0).bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_uppercase());
        let first = letters.next();
        let mut last = first.filter(|_| !keeps_second).map_or(b'0', code);
        let sounds = letters.map(code).filter(|sound| *sound != b'-');
        let digits = sounds.filter(|sound| std::mem::replace(&mut last, *sound) != *sound && *sound != b'0');
        out.extend(first.into_iter().chain(digits).chain([b'0'; 4]).take(4));
        Ok(true)
    })
}
