//! Texts under a collation: which one applies, and keys whose bytes compare as the texts do. ICU knows the locales.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use firn_types::{Code, Collation, Error, Result};
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::CollationCaseFirst;
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;

use super::rows::Batch;
use super::{BYTES, Typed, kernel};
use crate::kernels::Kernel;

/// An explicit collation beats a column's, and that beats none. Two of one rank must be the same.
pub fn common<'a>(values: impl IntoIterator<Item = &'a Typed>) -> Result<Collation> {
    let rank = |own: Collation| (own.is_explicit(), own.is_explicit() || !own.is_none());
    let values: Vec<&Typed> = values.into_iter().collect();
    let best = values.iter().map(|value| value.collation()).max_by_key(|own| rank(*own)).unwrap_or_default();
    let is_rival = |value: &&&Typed| rank(value.collation()) == rank(best) && value.collation() != best;
    values.iter().find(is_rival).map_or(Ok(best), |rival| {
        let message = format!("Incompatible collations: '{}' and '{best}'", rival.collation());
        Err(Error::compilation(Code::new(2270, "42804"), message).with_hint("Choose one with COLLATE.").at(rival.span))
    })
}

pub(super) fn key(value: Typed) -> Typed {
    kernel(Kernel::CollationKey { collation: value.collation() }, [value], BYTES)
}

pub(crate) fn run_key(batch: &Batch<'_>, collation: Collation) -> Result<ArrayRef> {
    let collator = Collator::new(collation)?;
    batch.write_rows(|row, out| {
        collator.write_key(collator.trimmed(row.text(0)), out);
        Ok(true)
    })
}

pub(crate) struct Collator {
    of_locale: Option<CollatorBorrowed<'static>>,
    convert: fn(&str) -> Cow<'_, str>,
    /// At the start, and at the end.
    trims: [bool; 2],
}

impl Collator {
    pub fn new(collation: Collation) -> Result<Collator> {
        let has = |specifier| collation.has(specifier);
        let of_locale = |name: &str| {
            let locale: Locale = name.replace('_', "-").parse().map_err(Error::internal)?;
            let (mut preferences, mut options) = (CollatorPreferences::from(locale), CollatorOptions::default());
            preferences.case_first =
                has("fu").then_some(CollationCaseFirst::Upper).or(has("fl").then_some(CollationCaseFirst::Lower));
            options.strength = Some(match (has("ai"), has("ci")) {
                (true, _) => Strength::Primary,
                (false, true) => Strength::Secondary,
                (false, false) => Strength::Tertiary,
            });
            options.case_level = (has("ai") && !has("ci")).then_some(CaseLevel::On);
            options.alternate_handling = has("pi")
                .then_some(AlternateHandling::Shifted)
                .or(has("ps").then_some(AlternateHandling::NonIgnorable));
            CollatorBorrowed::try_new(preferences, options).map_err(Error::internal)
        };
        let convert: fn(&str) -> Cow<'_, str> = match (has("upper"), has("lower")) {
            (true, _) => |text| text.to_uppercase().into(),
            (_, true) => |text| text.to_lowercase().into(),
            _ => |text| text.into(),
        };
        let trims = ["ltrim", "rtrim"].map(|end| has(end) || has("trim"));
        Ok(Collator { of_locale: collation.locale().map(of_locale).transpose()?, convert, trims })
    }

    pub fn trimmed<'a>(&self, text: &'a str) -> &'a str {
        let text = if self.trims[0] { text.trim_start_matches(' ') } else { text };
        if self.trims[1] { text.trim_end_matches(' ') } else { text }
    }

    pub fn write_key(&self, text: &str, out: &mut Vec<u8>) {
        let text = (self.convert)(text);
        match &self.of_locale {
            Some(collator) => collator.write_sort_key_to(&text, out).unwrap_or_else(|never| match never {}),
            None => out.extend_from_slice(text.as_bytes()),
        }
    }
}
