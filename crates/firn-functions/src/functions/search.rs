//! SEARCH: whether a text has the tokens of another.

use arrow::array::{ArrayRef, BooleanArray};
use firn_types::{Result, SqlType};
use serde::{Deserialize, Serialize};

use super::text::text_argument;
use super::{Call, Family, Function, needs_constant};
use crate::error::{invalid_value, refuse};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[Family::Text
    .scalar(&["SEARCH"], "text, words [, analyzer [, search_mode]]", 2..=4, search)
    .docs("Whether the text has one of the words, in any case. `SEARCH_MODE => 'AND'` wants all, and `'PHRASE'` all in a row. The text may be `(a, b)` or `*`.")
    .example("select search('To be, or not', 'NOT so')", "true")];

const DELIMITERS: &str = r#"[];<>(){}|!,'"*&?+/:=@.-$%\_"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Wanted {
    Any,
    All,
    Phrase,
    /// NO_OP_ANALYZER's one token.
    Whole,
}

fn search(mut call: Call<'_>) -> Result<Typed> {
    call.default_to(2, ["DEFAULT_ANALYZER", "OR"].map(literal::text));
    let [analyzer, mode] = [2, 3].map(|index| call.arguments[index].constant_text().unwrap_or_default().to_uppercase());
    refuse(&[(analyzer == "UNICODE_ANALYZER", "UNICODE_ANALYZER"), (mode == "EXACT", "SEARCH_MODE EXACT")])?;
    let wanted = match (analyzer.as_str(), mode.as_str()) {
        ("DEFAULT_ANALYZER", "OR") => Wanted::Any,
        ("DEFAULT_ANALYZER", "AND") => Wanted::All,
        ("DEFAULT_ANALYZER", "PHRASE") => Wanted::Phrase,
        ("NO_OP_ANALYZER", "OR" | "AND" | "PHRASE") => Wanted::Whole,
        (_, "OR" | "AND" | "PHRASE") => {
            return Err(needs_constant(call.name, &call.arguments[2], "'DEFAULT_ANALYZER' or 'NO_OP_ANALYZER'"));
        }
        _ => return Err(needs_constant(call.name, &call.arguments[3], "'OR', 'AND' or 'PHRASE'")),
    };
    Ok(call.caster.kernel(
        Kernel::Search { wanted },
        [text_argument(&call, 0)?, text_argument(&call, 1)?],
        SqlType::Boolean,
    ))
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|own: char| own.is_whitespace() || DELIMITERS.contains(own)).filter(|token| !token.is_empty())
}

pub(crate) fn run(batch: &Batch<'_>, wanted: Wanted) -> Result<ArrayRef> {
    batch.map_rows::<BooleanArray, _>(|row| {
        row.check_batch(&[], row.size().saturating_mul(size_of::<&str>()))?;
        let (text, words) = (row.text(0).to_lowercase(), row.text(1).to_lowercase());
        let (found, sought): (Vec<_>, Vec<_>) = (tokens(&text).collect(), tokens(&words).collect());
        Ok(Some(match wanted {
            Wanted::Whole => row.text(0) == row.text(1),
            _ if sought.is_empty() => return Err(invalid_value("The words of a SEARCH are only delimiters")),
            Wanted::Any => sought.iter().any(|word| found.contains(word)),
            Wanted::All => sought.iter().all(|word| found.contains(word)),
            Wanted::Phrase => found.windows(sought.len()).any(|run| run == sought),
        }))
    })
}
