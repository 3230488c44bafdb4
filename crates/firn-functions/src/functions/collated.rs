//! COLLATE, and what a collation does to the functions of text.
//!
//! A search compares letter by letter. The text is first respelled with the letters of what is sought, wherever the
//! collation finds the two equal, and then the usual function runs on it.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use firn_types::{Collation, Error, Result};

use super::text::text_argument;
use super::{Call, Family, Function, needs_constant};
use crate::kernels::Kernel;
use crate::typing::collation::{Collator, common};
use crate::typing::rows::Batch;
use crate::typing::{Caster, TEXT, Typed, cover, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Text
        .scalar(&["COLLATE"], "text, specification", 2..=2, collate)
        .docs("The text with [a collation](queries.md#collations), as by `text COLLATE 'specification'`.")
        .example("select contains(collate('Firn', 'en-ci'), 'fi')", "true"),
    Family::Text
        .scalar(&["COLLATION"], "text", 1..=1, |call| {
            let own = Some(call.arguments[0].collation()).filter(|own| !own.is_none());
            Ok(own.map_or_else(|| Typed::null(Some(TEXT)), |own| literal::text(&own.to_string())))
        })
        .docs("The specification of the text's collation, or NULL.")
        .example("select collation(collate('a', 'EN-CI'))", "en-ci"),
];

fn collate(call: Call<'_>) -> Result<Typed> {
    let written = &call.arguments[1];
    let text = written.constant_text().ok_or_else(|| needs_constant(call.name, written, "string"))?;
    let collation: Collation = text.parse().map_err(|error: Error| error.at(written.span))?;
    let is_text = matches!(call.arguments[0].sql_type, Some(firn_types::SqlType::Varchar { .. }));
    Ok(if is_text { call.argument(0) } else { text_argument(&call, 0)? }.with_collation(collation.explicit(true)))
}

/// Builds a call of a scalar function. Its text has the collation of the arguments.
pub(super) fn call(mut call: Call<'_>, family: Family, build: fn(Call<'_>) -> Result<Typed>) -> Result<Typed> {
    let is_of_text = matches!(family, Family::Text | Family::Pattern);
    if !is_of_text || call.name.starts_with("COLLAT") {
        return build(call);
    }
    let collation = common(&call.arguments)?;
    let trims = ["trim", "ltrim", "rtrim"].iter().any(|specifier| collation.has(specifier));
    match (call.name, call.arguments.len()) {
        _ if !collation.has_effect() => {}
        ("CONTAINS" | "STARTSWITH" | "ENDSWITH", _) => {
            let texts = [text_argument(&call, 0)?, text_argument(&call, 1)?];
            call.arguments = alike(call.caster, call.name, texts, collation)?.into();
        }
        ("REPLACE" | "SPLIT" | "SPLIT_PART", _) | ("POSITION" | "CHARINDEX", 2) if !trims && !collation.has("pi") => {
            let (text, sought) = if call.name.starts_with(['R', 'S']) { (0, 1) } else { (1, 0) };
            let texts = [text_argument(&call, text)?, text_argument(&call, sought)?];
            call.arguments[text] = call.caster.kernel(Kernel::RespellMatches { collation }, texts, TEXT);
        }
        ("REPLACE" | "SPLIT" | "SPLIT_PART" | "POSITION" | "CHARINDEX", _) => {
            return Err(refused(call.name, collation));
        }
        _ if family == Family::Pattern => {
            return Err(refused(call.name, collation).at(cover(call.arguments.iter().map(|own| own.span))));
        }
        _ => {}
    }
    Ok(build(call)?.with_collation(collation))
}

pub(super) fn refused(function: &str, collation: Collation) -> Error {
    Error::unsupported(format!("{function} with the collation '{collation}'"))
        .with_hint("COLLATE(text, '') gives a text without its collation.")
}

/// For a function that tells texts apart by their bytes.
pub fn refuse_collation(function: &str, value: &Typed) -> Result<()> {
    if value.collation().has_effect() { Err(refused(function, value.collation()).at(value.span)) } else { Ok(()) }
}

/// A text and what is sought in it, with one spelling for the letters that are equal.
pub(super) fn alike(caster: &Caster, function: &str, texts: [Typed; 2], collation: Collation) -> Result<[Typed; 2]> {
    if collation.has("pi") {
        return Err(refused(function, collation));
    }
    let sought = texts[1].clone();
    Ok(texts.map(|text| caster.kernel(Kernel::RespellLetters { collation }, [text, sought.clone()], TEXT)))
}

/// Numbers the characters, so that equal ones have one number. One that the collation ignores has none.
struct Alphabet {
    collator: Collator,
    of_keys: HashMap<Vec<u8>, Option<usize>>,
    of_characters: HashMap<char, Option<usize>>,
}

#[derive(Clone, Copy)]
struct Letter {
    number: usize,
    start: usize,
    character: char,
}

impl Alphabet {
    fn new(collation: Collation) -> Result<Alphabet> {
        let (collator, mut nothing) = (Collator::new(collation)?, Vec::new());
        collator.write_key("", &mut nothing);
        Ok(Alphabet { collator, of_keys: HashMap::from([(nothing, None)]), of_characters: HashMap::new() })
    }

    fn letters(&mut self, text: &str) -> Vec<Letter> {
        let letter = |(start, character): (usize, char)| {
            let number = self.of_characters.entry(character).or_insert_with(|| {
                let (mut key, next) = (Vec::new(), self.of_keys.len());
                self.collator.write_key(character.encode_utf8(&mut [0; 4]), &mut key);
                *self.of_keys.entry(key).or_insert(Some(next))
            });
            number.map(|number| Letter { number, start, character })
        };
        text.char_indices().filter_map(letter).collect()
    }
}

pub(crate) fn run_respell_letters(batch: &Batch<'_>, collation: Collation) -> Result<ArrayRef> {
    let (mut alphabet, mut last, mut spellings) = (Alphabet::new(collation)?, "", HashMap::new());
    batch.write_texts(|row, out| {
        row.check_batch(out, row.size().saturating_mul(size_of::<Letter>()))?;
        if last != row.text(1) {
            last = row.text(1);
            spellings = alphabet.letters(last).iter().map(|own| (own.number, own.character)).collect();
            // Other characters that equal a wildcard stay what they are.
            spellings.retain(|_, character| !['%', '_', '\\'].contains(character));
        }
        for letter in alphabet.letters(alphabet.collator.trimmed(row.text(0))) {
            let is_wildcard = ['%', '_', '\\'].contains(&letter.character);
            let character = spellings.get(&letter.number).filter(|_| !is_wildcard).unwrap_or(&letter.character);
            row.append(out, character.encode_utf8(&mut [0; 4]).as_bytes())?;
        }
        Ok(true)
    })
}

/// Only the whole matches change, since the rest of the text may be the function's result.
pub(crate) fn run_respell_matches(batch: &Batch<'_>, collation: Collation) -> Result<ArrayRef> {
    let mut alphabet = Alphabet::new(collation)?;
    batch.write_texts(|row, out| {
        row.check_batch(out, row.size().saturating_mul(size_of::<Letter>()))?;
        let (text, spelling) = (row.text(0), row.text(1));
        let (letters, sought, mut place, mut copied) = (alphabet.letters(text), alphabet.letters(spelling), 0, 0);
        while let Some(found) = letters.get(place..place + sought.len()).filter(|found| !found.is_empty()) {
            batch.check_cancelled()?;
            if found.iter().zip(&sought).all(|(own, other)| own.number == other.number) {
                row.append(out, &text[copied..found[0].start])?;
                row.append(out, spelling)?;
                place += sought.len();
                copied = letters.get(place).map_or(text.len(), |next| next.start);
            } else {
                place += 1;
            }
        }
        row.append(out, &text[copied..]).map(|()| true)
    })
}
