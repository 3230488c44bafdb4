//! Between variants and JSON text. Text is read by the same code that COPY uses.

use arrow::array::{ArrayRef, StringArray};
use chrono_tz::Tz;
use firn_formats::json;
use firn_types::variant::Builder;
use firn_types::{Result, SqlType};

use crate::functions::text::text_argument;
use crate::functions::{Call, Family, Function, call, needs_constant};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed};

pub(in crate::functions) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .scalar(&["PARSE_JSON"], "text [, parameter]", 1..=2, parse)
        .docs("Reads JSON. With `'d'`, a repeated key replaces the earlier one.")
        .example(r#"select parse_json('{"a": [1, 2]}')"#, r#"{"a":[1,2]}"#),
    Family::Variant
        .scalar(&["TRY_PARSE_JSON"], "text [, parameter]", 1..=2, parse)
        .docs("Like PARSE_JSON, but NULL for a bad value.")
        .example("select try_parse_json('x') is null", "true"),
    Family::Variant
        .scalar(&["CHECK_JSON"], "text", 1..=1, check)
        .docs("What is wrong with the JSON, or NULL if nothing is.")
        .example("select check_json('[1]') is null", "true"),
    Family::Variant
        .scalar(&["JSON_EXTRACT_PATH_TEXT"], "json, path", 2..=2, |own| {
            let document = match own.argument(0) {
                document if document.is_semi_structured() => document,
                text => call(own.caster, "PARSE_JSON", vec![text])?,
            };
            own.caster.cast(call(own.caster, "GET_PATH", vec![document, own.argument(1)])?, TEXT)
        })
        .docs("The value at a path in JSON text, as text.")
        .example(r#"select json_extract_path_text('{"a": [5, 7]}', 'a[1]')"#, "7"),
    Family::Variant
        .scalar(&["TO_JSON"], "variant", 1..=1, to_json)
        .docs("The value as JSON text.")
        .example("select to_json(array_construct(1, 'a'))", r#"[1,"a"]"#),
];

/// Appends the document in `text`. Blank text has none.
fn read(text: &str, builder: &mut Builder, out: &mut Vec<u8>) -> Result<bool> {
    Ok(!text.trim_ascii().is_empty() && json::parse(text.as_bytes(), builder, out).map(|()| true)?)
}

/// A second argument of `'d'` lets a repeated key replace the earlier one.
fn parse(call: Call<'_>) -> Result<Typed> {
    let allows_duplicates = match call.arguments.get(1).map(Typed::constant_text) {
        None | Some(Some("s")) => false,
        Some(Some("d")) => true,
        _ => return Err(needs_constant(call.name, &call.arguments[1], "'d' or 's'")),
    };
    let lenient = call.name.starts_with("TRY_");
    Ok(call.caster.kernel(
        Kernel::ParseJson { allows_duplicates, lenient },
        [text_argument(&call, 0)?],
        SqlType::Variant,
    ))
}

pub(crate) fn run_parse(batch: &Batch<'_>, allows_duplicates: bool, lenient: bool) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    builder.keeps_last_duplicate = allows_duplicates;
    batch.write_rows(|row, out| {
        row.check_batch(out, row.size())?;
        match read(row.text(0), &mut builder, out) {
            Err(_) if lenient => Ok(false),
            found => found,
        }
    })
}

/// What is wrong with the text, or NULL if nothing is.
fn check(call: Call<'_>) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::CheckJson, [text_argument(&call, 0)?], TEXT))
}

pub(crate) fn run_check(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (mut builder, mut packed) = (Builder::default(), Vec::new());
    batch.map_rows::<StringArray, _>(|row| {
        packed.clear();
        let error = read(row.text(0), &mut builder, &mut packed).err();
        Ok(error.map(|error| error.message().trim_start_matches("Error parsing JSON: ").to_owned()))
    })
}

fn to_json(call: Call<'_>) -> Result<Typed> {
    let zone = call.caster.formats.zone;
    Ok(call.caster.kernel(Kernel::ToJson { zone }, [call.variant(0)?], TEXT))
}

pub(crate) fn run_to_json(batch: &Batch<'_>, zone: Tz) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        row.check_batch(out, row.size())?;
        row.variant(0).write_json(zone, out);
        row.check_room(out, 0).map(|()| true)
    })
}
