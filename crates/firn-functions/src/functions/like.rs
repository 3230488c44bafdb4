//! LIKE and ILIKE, as DataFusion's own, which matches a constant pattern quickly and lets scans skip by a prefix.

use arrow::array::{ArrayRef, StringArray};
use datafusion::logical_expr::{Expr, Like};
use firn_types::{Code, Error, Result};

use super::text::is_binary;
use super::{collated, needs_constant};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{Caster, TEXT, Typed, collation, cover, invalid_arguments, kernel};

/// No character escapes a wildcard unless ESCAPE names one.
pub fn like(caster: &Caster, value: Typed, pattern: Typed, escape: Option<Typed>, ignore_case: bool) -> Result<Typed> {
    if is_binary(&value) || is_binary(&pattern) {
        return Err(invalid_arguments("LIKE", [&value, &pattern]));
    }
    let character = |escape: Typed| {
        let character = escape.constant_text().and_then(|text| text.parse::<char>().ok());
        character.ok_or_else(|| needs_constant("LIKE", &escape, "string of one character"))
    };
    let escape = escape.map(character).transpose()?;
    let (collation, span) = (collation::common([&value, &pattern])?, cover([value.span, pattern.span]));
    let texts =
        [caster.cast(value, TEXT)?, kernel(Kernel::LikePattern { escape }, [caster.cast(pattern, TEXT)?], TEXT)];
    let texts = if collation.has_effect() { collated::alike(caster, "LIKE", texts, collation)? } else { texts };
    let [value, pattern] = texts.map(|text| Box::new(text.expr));
    let like = Like::new(false, value, pattern, None, ignore_case);
    Ok(Typed::boolean(Expr::Like(like)).at(span))
}

pub(crate) fn run_like_pattern(batch: &Batch<'_>, escape: Option<char>) -> Result<ArrayRef> {
    batch.map_rows::<StringArray, _>(|row| respell(row.text(0), escape).map(Some))
}

/// A pattern as Arrow reads it, with a backslash as the escape.
fn respell(pattern: &str, escape: Option<char>) -> Result<String> {
    let (mut respelled, mut characters) = (String::with_capacity(pattern.len()), pattern.chars());
    while let Some(mut character) = characters.next() {
        let escaped = Some(character) == escape;
        if escaped {
            let dangling =
                || Error::data(Code::INVALID_VALUE, format!("LIKE pattern '{pattern}' ends with its escape character"));
            character = characters.next().ok_or_else(dangling)?;
        }
        if character == '\\' || (escaped && matches!(character, '%' | '_')) {
            respelled.push('\\');
        }
        respelled.push(character);
    }
    Ok(respelled)
}
