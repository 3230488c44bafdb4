//! `firn load --print-sql`: a plan as Snowflake statements. Names and paths are written as identifiers and strings.

use firn_formats::{Compression, FileFormat, Origin, RecordDelimiter};
use firn_load::StagedFile;
use firn_load::discover::{GroupPlan, Inputs, Plan, Reading, Sniffed, folder_values, is_unpacked};
use firn_load::stage::Place;
use firn_syntax::{ObjectName, quote_identifier, quote_text as literal};
use firn_types::convert::{DecimalMark, Moment, Spelling, TextFormats, formats_reading, time_of_day};
use firn_types::{Column, Error, Result, SqlType, Zone};

use super::LoadRequest;
use crate::state::type_name;

/// The most names that FILES takes.
const MOST_FILES: usize = 1000;

/// The table has the first `known_columns` already.
pub(super) fn write(plan: &Plan, known_columns: usize, request: &LoadRequest<'_>) -> String {
    let (table, columns) = (request.table, &plan.schema.columns);
    let definition = |column: &Column| format!("{} {}", quote_identifier(&column.name), type_name(column.sql_type));
    let mut lines: Vec<String> = plan.notes.iter().map(|note| comment(note)).collect();
    if known_columns == 0 {
        let definitions: Vec<_> = columns.iter().map(definition).collect();
        lines.push(format!("CREATE TABLE IF NOT EXISTS {table} (\n    {}\n);", definitions.join(",\n    ")));
    } else {
        lines.extend(
            columns[known_columns..]
                .iter()
                .map(|new| format!("ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {};", definition(new))),
        );
    }
    let mut stages = Vec::new();
    for group in &plan.groups {
        lines.push(comment(&group.sniffed.describe()));
        if matches!(&group.sniffed.format, FileFormat::Csv(csv) if csv.decodes_escapes) {
            lines
                .push(comment("COPY keeps escapes such as \\t and \\n as they are written, which firn load does not."));
        }
        let is_alike =
            |a: &StagedFile, b: &StagedFile| root(a) == root(b) && folder_values(&a.url) == folder_values(&b.url);
        for files in group.files.chunk_by(is_alike).flat_map(|files| files.chunks(MOST_FILES)) {
            let number = stages.iter().position(|known| *known == root(&files[0])).unwrap_or(stages.len());
            let stage = ObjectName { name: format!("{}_FILES_{}", table.name, number + 1), ..table.clone() };
            if number == stages.len() {
                stages.push(root(&files[0]));
                lines.extend(create_stage(&stage, &files[0], request));
            }
            lines.extend(files.iter().filter_map(|file| put(&stage, file)));
            lines.push(copy(group, columns, files, &stage, request));
        }
    }
    lines.join("\n") + "\n"
}

pub(super) fn check_sources(inputs: &Inputs) -> Result<()> {
    let found = inputs.files.iter().find(|file| is_unpacked(file) || inputs.table_files.has(file));
    found.map_or(Ok(()), |file| {
        Err(Error::unsupported(format!("--print-sql for '{}'", file.name))
            .with_hint("COPY reads no zip archives, workbooks or table logs. Load it without --print-sql."))
    })
}

pub(super) fn check_expressible(plan: &Plan) -> Result<()> {
    let skips_cr_lines = |group: &&GroupPlan| {
        matches!(&group.sniffed.format, FileFormat::Csv(csv)
            if csv.skip_header > 0 && csv.record_delimiter != RecordDelimiter::LineBreak)
    };
    if plan.groups.iter().any(|group| matches!(&group.sniffed.format, FileFormat::Csv(csv) if csv.skip_footer > 0)) {
        return Err(Error::unsupported("--print-sql with --skip-footer").with_hint("COPY has no such option."));
    }
    plan.groups.iter().find(skips_cr_lines).map_or(Ok(()), |group| {
        Err(Error::unsupported(format!("--print-sql for '{}', whose lines end in CR alone", group.files[0].name))
            .with_hint("SKIP_HEADER counts only line feeds. Convert the line ends, or load it without --print-sql."))
    })
}

fn comment(text: &str) -> String {
    format!("-- {}", text.replace(char::is_control, " "))
}

/// The URL of the file's own folder on disk, or of the folder in a bucket that it was found below.
fn root(file: &StagedFile) -> &str {
    &file.name[..file.name.len().saturating_sub(staged_name(file).len())]
}

fn staged_name(file: &StagedFile) -> &str {
    match file.place {
        Place::Disk(_) => file.relative.rsplit('/').next().unwrap_or_default(),
        Place::Bucket(_) => &file.relative,
    }
}

fn create_stage(stage: &ObjectName, file: &StagedFile, request: &LoadRequest<'_>) -> Vec<String> {
    let Place::Bucket(_) = file.place else { return vec![format!("CREATE STAGE IF NOT EXISTS {stage};")] };
    let endpoint =
        request.access.endpoint.iter().map(|url| format!(" ENDPOINT = {}", literal(url))).collect::<String>();
    let create = format!("CREATE STAGE IF NOT EXISTS {stage} URL = {}{endpoint};", literal(root(file)));
    vec![comment("Unless the bucket is public, add STORAGE_INTEGRATION or CREDENTIALS."), create]
}

fn put(stage: &ObjectName, file: &StagedFile) -> Option<String> {
    Some(match file.place {
        Place::Bucket(_) => return None,
        Place::Disk(_) if file.url.starts_with("file://") => {
            format!(
                "PUT {} {} AUTO_COMPRESS = FALSE OVERWRITE = TRUE;",
                literal(&file.url),
                literal(&format!("@{stage}"))
            )
        }
        Place::Disk(_) => comment(&format!(
            "Save {} as {}, and PUT it in @{stage} with AUTO_COMPRESS = FALSE.",
            file.name, file.relative
        )),
    })
}

fn copy(
    group: &GroupPlan,
    columns: &[Column],
    files: &[StagedFile],
    stage: &ObjectName,
    request: &LoadRequest<'_>,
) -> String {
    let folders = folder_values(&files[0].url);
    let selected = |(column, reading): (&Column, &Option<Reading>)| {
        let value = match reading {
            Some(reading) => value(column.sql_type, reading),
            None => match &folders.iter().find(|folder| folder.is_for(&column.name))?.value {
                Some(text) if !request.hints.nulls.contains(text) => literal(text),
                _ => "NULL".to_owned(),
            },
        };
        Some((quote_identifier(&column.name), value))
    };
    let (names, values): (Vec<_>, Vec<_>) = columns.iter().zip(&group.readings).filter_map(selected).unzip();
    let files: Vec<_> = files.iter().map(|file| literal(staged_name(file))).collect();
    format!(
        "COPY INTO {} ({})\nFROM (SELECT {}\n      FROM @{stage})\nFILES = ({})\nFILE_FORMAT = ({}){};",
        request.table,
        names.join(", "),
        values.join(", "),
        files.join(", "),
        options(&group.sniffed).join(" "),
        if request.force { "\nFORCE = TRUE" } else { "" },
    )
}

fn options(sniffed: &Sniffed) -> Vec<String> {
    let sign = |bytes: Option<&[u8]>| bytes.map_or("NONE".to_owned(), |bytes| literal(&String::from_utf8_lossy(bytes)));
    let flag = |name: &str, is_on: bool| is_on.then(|| format!("{name} = TRUE"));
    let nulls = |nulls: &[String]| {
        Some(format!("NULL_IF = ({})", nulls.iter().map(|null| literal(null)).collect::<Vec<_>>().join(", ")))
    };
    // AUTO cannot tell these two from their content.
    let codec = |codec: Compression| {
        matches!(codec, Compression::Brotli | Compression::RawDeflate)
            .then(|| format!("COMPRESSION = {}", codec.name()))
    };
    let options = match &sniffed.format {
        FileFormat::Csv(csv) => {
            let ends_in_cr = csv.record_delimiter != RecordDelimiter::LineBreak;
            vec![
                Some(format!("TYPE = CSV FIELD_DELIMITER = {}", sign(csv.field_delimiter.as_deref()))),
                ends_in_cr.then(|| "RECORD_DELIMITER = '\\r'".to_owned()),
                sniffed.has_doubled_returns.then(|| "RECORD_DELIMITER = '\\r\\r\\n'".to_owned()),
                (csv.skip_header > 0).then(|| format!("SKIP_HEADER = {}", csv.skip_header)),
                csv.quote.map(|quote| format!("FIELD_OPTIONALLY_ENCLOSED_BY = {}", sign(Some(&[quote])))),
                csv.escape.map(|escape| format!("ESCAPE = {}", sign(Some(&[escape])))),
                Some(format!(
                    "ESCAPE_UNENCLOSED_FIELD = {}",
                    sign(csv.escape_unenclosed.as_ref().map(std::slice::from_ref))
                )),
                nulls(&csv.null_if),
                flag("SKIP_BLANK_LINES", csv.skip_blank_lines),
                flag("TRIM_SPACE", csv.trim_space),
                (!csv.encoding.is_utf8()).then(|| format!("ENCODING = '{}'", csv.encoding.name())),
                codec(csv.compression),
            ]
        }
        FileFormat::Document(document) => vec![
            Some(format!("TYPE = {}", document.kind.name())),
            flag("STRIP_OUTER_ARRAY", document.strip_outer_array),
            flag("STRIP_OUTER_ELEMENT", document.strip_outer_element),
            flag("USE_VECTORIZED_SCANNER", document.use_vectorized_scanner),
            codec(document.compression),
        ],
    };
    options.into_iter().flatten().collect()
}

fn value(sql_type: SqlType, reading: &Reading) -> String {
    let source = match &reading.origin {
        Origin::Field(field) => format!("${}", field + 1),
        Origin::Name { name, ignores_case: true } => format!("GET_IGNORE_CASE($1, {})", literal(name)),
        Origin::Name { name, .. } => format!("GET($1, {})", literal(name)),
        Origin::Path(_) => "$1".to_owned(),
    };
    let is_field = matches!(reading.origin, Origin::Field(_));
    let cast = |value: &str, sql_type| {
        if is_field { value.to_owned() } else { format!("{value}::{}", type_name(sql_type)) }
    };
    let Some(spelling) = reading.spelling.filter(|spelling| spelling.applies_to(sql_type)) else {
        return cast(&source, sql_type);
    };
    let mut text = cast(&source, SqlType::VARCHAR);
    if !reading.null_words.is_empty() {
        text = reading
            .null_words
            .iter()
            .fold(format!("TRIM({text})"), |text, word| format!("NULLIF({text}, {})", literal(word)));
    }
    match sql_type {
        SqlType::Integer | SqlType::Number { .. } | SqlType::Float if is_field => number(text, spelling),
        SqlType::Date | SqlType::Time { .. } | SqlType::Timestamp { .. } => {
            moment(&text, sql_type, spelling, &reading.dates)
        }
        _ if is_field => text,
        _ => cast(&source, sql_type),
    }
}

fn number(mut text: String, Spelling { decimal, is_grouped, has_other_minus, .. }: Spelling) -> String {
    if has_other_minus {
        let signed = format!("REGEXP_REPLACE(TRIM({text}), '^(.+)-$', '-\\\\1')");
        text = format!("REPLACE(REGEXP_REPLACE({signed}, '^[(−]', '-'), ')', '')");
    }
    if is_grouped {
        text = format!("REGEXP_REPLACE({text}, {}, '')", literal(&format!("[{}]", decimal.signs().1.concat())));
    }
    if decimal == DecimalMark::Comma { format!("REPLACE({text}, ',', '.')") } else { text }
}

/// Tries a format for each shape of value that AUTO would not read, or would read another way.
fn moment(text: &str, sql_type: SqlType, spelling: Spelling, examples: &[String]) -> String {
    const WIDE_SPACES: [char; 2] = ['\u{202F}', '\u{A0}'];
    let mut text = text.to_owned();
    for space in WIDE_SPACES.into_iter().filter(|space| examples.iter().any(|example| example.contains(*space))) {
        text = format!("REPLACE({text}, CHR({}), ' ')", u32::from(space));
    }
    let (is_time, auto) = (matches!(sql_type, SqlType::Time { .. }), TextFormats::default());
    let format = |example: &String| {
        let example = example.replace(WIDE_SPACES, " ");
        let example = example.as_bytes();
        let meant = if is_time { time_of_day(example) } else { Moment::read(example)?.in_order(spelling.order) }?;
        let by_auto = if is_time { auto.read_time(example) } else { auto.read_timestamp(example) };
        let is_in_order = |format: &String| {
            let day_first = format
                .find("DD")
                .zip(format.find("MM"))
                .filter(|_| !format.starts_with('Y'))
                .map(|(day, month)| day < month);
            day_first
                .zip(spelling.order)
                .is_none_or(|(day_first, order)| day_first == (order == firn_types::convert::DateOrder::DayFirst))
        };
        let is_iso = by_auto == Ok(meant) && !example.contains(&b'/');
        formats_reading(example, meant, is_time).into_iter().find(is_in_order).filter(|_| !is_iso)
    };
    let function = match sql_type {
        SqlType::Date => "TO_DATE",
        SqlType::Time { .. } => "TO_TIME",
        SqlType::Timestamp { zone: Zone::Ntz, .. } => "TO_TIMESTAMP_NTZ",
        _ => "TO_TIMESTAMP_TZ",
    };
    let tries: Vec<_> =
        examples.iter().filter_map(format).map(|format| format!("{function}({text}, {})", literal(&format))).collect();
    match &tries[..] {
        [] => text,
        [only] if examples.len() == 1 => only.clone(),
        _ => format!("COALESCE(TRY_{}, {function}({text}))", tries.join(", TRY_")),
    }
}
