//! INFER_SCHEMA: its arguments, and how it spells what firn-load finds.

use firn_load::{InferOptions, InferredColumn, Stage, StagedFile};
use firn_query::{Argument, TableCall};
use firn_syntax::{FormatSpec, StageRef};
use firn_types::{Code, Error, Result, SqlType, Zone};

use crate::objects::{file_format, stage};
use crate::state::Outcome;
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

const FILE_NOT_FOUND: Code = Code::new(91016, "22000");
const MAX_FILES: usize = 1000;

pub(super) fn infer_schema(run: &Execution, call: &TableCall) -> Result<Outcome> {
    let [location, format, names, ignore_case, max_files, max_records, kind, nested] = call.arguments([
        "LOCATION",
        "FILE_FORMAT",
        "FILES",
        "IGNORE_CASE",
        "MAX_FILE_COUNT",
        "MAX_RECORDS_PER_FILE",
        "KIND",
        "INFER_NESTED_TYPES",
    ])?;
    if nested.boolean()? == Some(true) {
        return Err(Error::unsupported("INFER_NESTED_TYPES = TRUE")
            .with_hint("firn has no structured types. Nested data is inferred as VARIANT.")
            .at(nested.span()));
    }
    let spell = match kind.text()?.map(|kind| kind.to_uppercase()).as_deref() {
        None | Some("STANDARD") => standard_name,
        Some("ICEBERG") => iceberg_name,
        Some(_) => return Err(kind.invalid("'STANDARD' or 'ICEBERG'")),
    };
    let options =
        InferOptions { ignores_case: ignore_case.boolean()? == Some(true), most_records: max_records.count()? };

    let reference = StageRef::parse(&location.text()?.ok_or_else(|| location.missing())?, location.span())?;
    let opened = stage::bind(run, &reference, Privilege::Read)?;
    let named = format.name()?.map(|name| FormatSpec { name: Some(name), ..FormatSpec::default() });
    if named.is_none() && opened.defaults.file_format.is_none() {
        return Err(format.missing());
    }
    let format = file_format::choose(run.session, named.as_ref(), opened.defaults.file_format.as_ref())?;
    let mut files = choose_files(run, &opened.stage, &reference.path, names)?;
    files.truncate(max_files.count()?.map_or(usize::MAX, |count| count as usize));

    let columns = firn_load::infer_schema(&files, &format, options, run.session.limits, run.progress)?;
    let columns: Vec<(u64, InferredColumn)> = (0..).zip(columns).collect();
    Ok(Listing::of(&columns)
        .text("COLUMN_NAME", |(_, column)| &column.name)
        .text("TYPE", |(_, column)| spell(column.sql_type))
        .boolean("NULLABLE", |(_, column)| column.nullable)
        .text("EXPRESSION", |(_, column)| format!("{}::{}", source(column, options), spell(column.sql_type)))
        .text("FILENAMES", |(_, column)| {
            column.files.iter().map(|file| files[*file].relative.as_str()).collect::<Vec<_>>().join(", ")
        })
        .count("ORDER_ID", |(order, _)| *order)
        .finish())
}

fn choose_files(run: &Execution, stage: &Stage, prefix: &str, argument: Argument) -> Result<Vec<StagedFile>> {
    let Some(names) = argument.texts()? else { return stage.list(prefix, None, run.progress) };
    if names.len() > MAX_FILES {
        return Err(Error::compilation(Code::INVALID_VALUE, format!("FILES takes at most {MAX_FILES} names"))
            .at(argument.span()));
    }
    let find = |name: &String| {
        stage.find(prefix, name)?.ok_or_else(|| {
            Error::data(FILE_NOT_FOUND, format!("Remote file '{}' was not found.", stage.shown_name(prefix, name)))
                .with_hint("Each name in FILES is added to the LOCATION as it is, with no slash between.")
        })
    };
    let is_first = |(index, name): &(usize, &String)| !names[..*index].contains(name);
    names.iter().enumerate().filter(is_first).map(|(_, name)| find(name)).collect()
}

/// How a query on the stage reads the column.
fn source(column: &InferredColumn, options: InferOptions) -> String {
    let name = &column.name;
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    match column.field {
        Some(field) => format!("${}", field + 1),
        None if options.ignores_case => {
            format!("GET_IGNORE_CASE($1, '{}')", name.replace('\\', "\\\\").replace('\'', "''"))
        }
        None if is_plain => format!("$1:{name}"),
        None => format!("$1:\"{}\"", name.replace('"', "\"\"")),
    }
}

fn standard_name(sql_type: SqlType) -> String {
    match sql_type {
        SqlType::Integer => "NUMBER(38, 0)",
        SqlType::Number { precision, scale } => return format!("NUMBER({precision}, {scale})"),
        SqlType::Float => "REAL",
        SqlType::VARCHAR => "TEXT",
        SqlType::BINARY => "BINARY",
        SqlType::Time { .. } => "TIME",
        SqlType::Timestamp { zone: Zone::Ntz, .. } => "TIMESTAMP_NTZ",
        SqlType::Timestamp { zone: Zone::Ltz, .. } => "TIMESTAMP_LTZ",
        SqlType::Timestamp { zone: Zone::Tz, .. } => "TIMESTAMP_TZ",
        other => return other.to_string(),
    }
    .to_owned()
}

fn iceberg_name(sql_type: SqlType) -> String {
    match sql_type {
        SqlType::Integer => "LONG",
        SqlType::Number { precision, scale } => return format!("DECIMAL({precision}, {scale})"),
        SqlType::Float => "DOUBLE",
        SqlType::VARCHAR => "STRING",
        SqlType::Timestamp { zone: Zone::Ntz, .. } => "TIMESTAMP",
        SqlType::Timestamp { .. } => "TIMESTAMPTZ",
        other => return standard_name(other),
    }
    .to_owned()
}
