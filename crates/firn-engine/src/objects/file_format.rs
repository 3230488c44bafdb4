//! Named file formats, and which format a statement reads with.

use firn_catalog::{Definition, FormatChoice, FormatName, Kind, Object};
use firn_formats::{FileFormat, Property, RecordDelimiter};
use firn_syntax::FormatSpec;
use firn_types::convert::TextFormats;
use firn_types::{Code, Error, Options, Result};
use serde_json::Value;

use super::scope::Found;
use crate::state::bound::{Access, Privilege};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

/// The statement's own format if it has one, else the stored default, else CSV. They are never merged.
pub(crate) fn choose(session: &Session, own: Option<&FormatSpec>, stored: Option<&FormatChoice>) -> Result<FileFormat> {
    choose_over(&session.formats, session, own, stored)
}

/// Like [`choose`]. What AUTO stands for is the session's output formats, and not those for input.
pub(crate) fn choose_to_unload(
    session: &Session,
    own: Option<&FormatSpec>,
    stored: Option<&FormatChoice>,
) -> Result<FileFormat> {
    let TextFormats { zone, output, .. } = session.formats.clone();
    choose_over(&TextFormats { zone, output, ..TextFormats::default() }, session, own, stored)
}

fn choose_over(
    formats: &TextFormats,
    session: &Session,
    own: Option<&FormatSpec>,
    stored: Option<&FormatChoice>,
) -> Result<FileFormat> {
    let own = own.map(|spec| resolve(session, spec)).transpose()?;
    let mut merged = Options::default();
    if let Some(FormatChoice { named, options: overrides }) = own.as_ref().or(stored) {
        if let Some(FormatName { schema, name }) = named {
            let hint = "The stage or table has it as its default. Create it again, or give another FILE_FORMAT.";
            merged =
                options(&session.stored_child(*schema, Kind::FileFormat, name).map_err(|error| error.with_hint(hint))?);
        }
        merged.extend(overrides.iter().cloned());
    }
    let mut format = FileFormat::from_options(&merged, formats)?;
    format.fit_memory(session.limits.memory);
    Ok(format)
}

/// Pins the name in a FILE_FORMAT clause to a schema, so that it means the same in every session.
pub(crate) fn resolve(session: &Session, spec: &FormatSpec) -> Result<FormatChoice> {
    let format = spec.name.as_ref().map(|name| session.object(Kind::FileFormat, name)).transpose()?;
    format.iter().try_for_each(|format| session.authorise(&Access::of(format, Privilege::Usage)))?;
    let named = format.map(|format| FormatName { schema: format.parent, name: format.name });
    Ok(FormatChoice { named, options: spec.options.clone() })
}

/// Fails if `object` is a file format whose options do not work, alone or together.
pub(crate) fn check(session: &Session, object: &Object) -> Result<()> {
    match &object.definition {
        Definition::FileFormat { options } => FileFormat::from_options(options, &session.formats).map(drop),
        _ => Ok(()),
    }
}

/// Fails if `new` would give a file format that has the options `old` another TYPE.
pub(crate) fn check_same_type(old: &Options, new: &Options) -> Result<()> {
    let (from, to) = (FileFormat::type_name(old)?, FileFormat::type_name(new)?);
    if from == to {
        return Ok(());
    }
    Err(Error::compilation(
        Code::INVALID_VALUE,
        format!("The TYPE of a file format cannot change from {from} to {to}."),
    )
    .with_hint("Use CREATE OR REPLACE FILE FORMAT.")
    .at(new.get("TYPE").and_then(|setting| setting.span)))
}

pub(crate) fn options(format: &Object) -> Options {
    match &format.definition {
        Definition::FileFormat { options } => options.clone(),
        _ => Options::default(),
    }
}

pub(crate) fn show(formats: &[Found]) -> Result<Outcome> {
    let described = formats.iter().map(|found| Ok((found, as_json(&options(&found.object))?)));
    let formats = described.collect::<Result<Vec<_>>>()?;
    Ok(Listing::of(&formats)
        .instant("created_on", |(found, _)| found.object.created_on)
        .text("name", |(found, _)| &found.object.name)
        .text("database_name", |(found, _)| &found.database)
        .text("schema_name", |(found, _)| &found.schema)
        .optional_text("type", |(_, options)| options["TYPE"].as_str())
        .text("owner", |(found, _)| &found.owner)
        .text("comment", |(found, _)| found.comment())
        .text("format_options", |(_, options)| options.to_string())
        .fixed("owner_role_type", "ROLE")
        .finish())
}

/// The options as JSON values. Characters stand for themselves here, where DESCRIBE spells them with escapes.
pub(crate) fn as_json(options: &Options) -> Result<Value> {
    let format = FileFormat::from_options(options, &TextFormats::default())?;
    let characters = |bytes: Option<&[u8]>| Value::from(bytes.map_or("NONE".into(), String::from_utf8_lossy));
    let character = |byte: Option<u8>| characters(byte.as_ref().map(std::slice::from_ref));
    let value = |property: &Property| match (property.name, &format) {
        ("RECORD_DELIMITER", FileFormat::Csv(csv)) => match &csv.record_delimiter {
            RecordDelimiter::LineBreak => "\n".into(),
            RecordDelimiter::Bytes(bytes) => characters(Some(bytes)),
            RecordDelimiter::None => characters(None),
        },
        ("FIELD_DELIMITER", FileFormat::Csv(csv)) => characters(csv.field_delimiter.as_deref()),
        ("FIELD_OPTIONALLY_ENCLOSED_BY", FileFormat::Csv(csv)) => character(csv.quote),
        ("ESCAPE", FileFormat::Csv(csv)) => character(csv.escape),
        ("ESCAPE_UNENCLOSED_FIELD", FileFormat::Csv(csv)) => character(csv.escape_unenclosed),
        ("NULL_IF", FileFormat::Csv(csv)) => csv.null_if.clone().into(),
        ("NULL_IF", FileFormat::Document(document)) => document.null_if.clone().into(),
        _ if property.kind == "String" => property.value.as_str().into(),
        _ => property.value.parse().unwrap_or_default(),
    };
    Ok(FileFormat::describe(options)?.iter().map(|property| (property.name, value(property))).collect())
}

pub(crate) fn describe(format: &Object) -> Result<Outcome> {
    Ok(Listing::of(&FileFormat::describe(&options(format))?)
        .text("property", |property| property.name)
        .text("property_type", |property| property.kind)
        .text("property_value", |property| &property.value)
        .text("property_default", |property| &property.default)
        .finish())
}
