//! What must hold for any input to each parser. The fuzzer and the tests both use it.

use arrow::array::ArrayData;
use firn_formats::{Block, Decoder, FileFormat, Mapping, Origin, Position, ReadError, Reader, RowError, Start, Target};
use firn_syntax::script;
use firn_types::convert::{DateTimeFormat, TextFormats};
use firn_types::variant::Step;
use firn_types::{Column, Error, OptionValue, Options, Setting, SqlType, Zone};

pub type Check = fn(&[u8]);

pub const PARSERS: [(&str, Check); 5] =
    [("csv", csv), ("json", json), ("sql", sql), ("scripting", scripting), ("dates", dates)];

const TYPES: [SqlType; 8] = [
    SqlType::VARCHAR,
    SqlType::Integer,
    SqlType::Number { precision: 38, scale: 2 },
    SqlType::Float,
    SqlType::Date,
    SqlType::TIMESTAMP_NTZ,
    SqlType::Boolean,
    SqlType::Variant,
];

/// The bits of the first byte choose options, and those of the second the types.
fn csv(input: &[u8]) {
    let [bits, types, text @ ..] = input else { return };
    let choices = [
        ("FIELD_OPTIONALLY_ENCLOSED_BY", "\""),
        ("ESCAPE", "\\\\"),
        ("FIELD_DELIMITER", "||"),
        ("RECORD_DELIMITER", "\r\n"),
        ("TRIM_SPACE", "TRUE"),
        ("SKIP_BLANK_LINES", "TRUE"),
        ("REPLACE_INVALID_CHARACTERS", "TRUE"),
        ("MULTI_LINE", "FALSE"),
    ];
    reads_alike(&format("CSV", &choices, *bits), (0..3).map(Origin::Field), *types, text);
}

fn json(input: &[u8]) {
    let [bits, types, text @ ..] = input else { return };
    let choices =
        ["STRIP_OUTER_ARRAY", "STRIP_NULL_VALUES", "ALLOW_DUPLICATE", "ENABLE_OCTAL", "REPLACE_INVALID_CHARACTERS"];
    let key = |name: &str| Step::Key(name.into());
    let paths = [vec![key("a")], vec![key("b"), key("c")], Vec::new()];
    reads_alike(&format("JSON", &choices.map(|name| (name, "TRUE")), *bits), paths.map(Origin::Path), *types, text);
}

fn format(kind: &str, choices: &[(&str, &str)], bits: u8) -> FileFormat {
    let chosen = choices.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, choice)| *choice);
    let value = |text: &str| match text {
        "TRUE" | "FALSE" => OptionValue::Word(text.into()),
        _ => OptionValue::Text(text.into()),
    };
    let options: Options = chosen.chain([("TYPE", kind)]).map(|(name, text)| Setting::new(name, value(text))).collect();
    FileFormat::from_options(&options, &TextFormats::default()).expect("the options agree")
}

/// The rows, the errors and their places are the same wherever the blocks end.
fn reads_alike(format: &FileFormat, origins: impl IntoIterator<Item = Origin>, types: u8, text: &[u8]) {
    let types = [types & 7, types >> 3 & 7, if types >> 6 == 0 { 0 } else { 7 }].map(|at| TYPES[usize::from(at)]);
    let target = |(origin, sql_type)| Target::new(origin, Column::new(1, "C", sql_type));
    let mapping = Mapping { targets: origins.into_iter().zip(types).map(target).collect(), ..Mapping::default() };
    assert_eq!(read(format, &mapping, text, 1 + text.len() % 67), read(format, &mapping, text, 1 << 12));
}

#[derive(Debug, PartialEq)]
enum Found {
    Value(ArrayData),
    Fault(RowError),
    End(Position),
    Unreadable(String),
}

/// Each with the number of its record.
fn read(format: &FileFormat, mapping: &Mapping, text: &[u8], block_bytes: usize) -> Vec<(u64, Found)> {
    let mut reader =
        Reader::stream(Box::new(text), format, mapping, (Start::default(), u64::MAX), block_bytes).expect("it opens");
    let (mut decoder, mut block, mut found) = (Decoder::new(format, mapping.clone()), Block::default(), Vec::new());
    let end = loop {
        match reader.next(&mut block) {
            Ok(true) => {}
            Ok(false) => break Found::End(reader.position()),
            Err(ReadError::Record(error)) => break Found::Fault(*error),
            Err(ReadError::Source(error)) => break Found::Unreadable(error.to_string()),
        }
        let decoded = decoder.decode(&block, &mut |run| {
            let number = |record: usize| run.rows_before + record as u64;
            found.extend(run.rejected.iter().map(|bad| (number(*bad), Found::Fault(run.records.error(*bad, false)))));
            // Hints are costly, so as in a load only a first error gets one.
            run.rejected
                .iter()
                .take(usize::from(run.rows_before == 0))
                .for_each(|bad| drop(run.records.error(*bad, true)));
            for (view, target) in run.columns.iter().zip(&mapping.targets) {
                let values = view.to_array(target.column.sql_type)?.to_data();
                assert_eq!(values.len(), run.rows);
                values.validate_full().expect("text is UTF-8");
                let shown = |(row, record)| (number(record), Found::Value(values.slice(row, 1)));
                found.extend(run.good_records().enumerate().map(shown));
            }
            Ok(())
        });
        decoded.expect("a bad record is only rejected");
    };
    found.sort_by_key(|(record, _)| *record);
    found.push((u64::MAX, end));
    found
}

fn assert_placed(text: &str, error: &Error) {
    assert!(error.span().is_some_and(|span| text.get(span.start..span.end).is_some()), "{error}");
}

fn sql(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    firn_syntax::is_complete(text);
    firn_syntax::without_secrets(text);
    for parsed in firn_syntax::statements(text) {
        match parsed {
            Ok(parsed) => assert!(text.get(parsed.span.start..parsed.span.end).is_some()),
            Err(error) => assert_placed(text, &error),
        }
    }
}

fn scripting(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    script::Block::parse(text, Zone::Ntz).err().iter().for_each(|error| assert_placed(text, error));
}

/// A format, a line end and a value. Whatever is read can be written, and read back as the same.
fn dates(input: &[u8]) {
    let (pattern, text) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    let (format, text) = (DateTimeFormat::new(&String::from_utf8_lossy(pattern)), text.get(1..).unwrap_or_default());
    let zone = "America/Los_Angeles".parse().expect("a known zone");
    let formats = TextFormats {
        date: format.clone(),
        time: format.clone(),
        timestamp: format.clone(),
        zone,
        ..TextFormats::default()
    };
    let _ = (formats.date(text), formats.time(text, 6));
    if let Ok(instant) = formats.timestamp(text, Zone::Ltz, 6) {
        format.format(instant, Some(zone));
    }
    if let Ok(moment) = formats.timestamp(text, Zone::Ntz, 9) {
        let written = DateTimeFormat::new("YYYY-MM-DD HH24:MI:SS.FF9").format(moment, None);
        let again = TextFormats::default().timestamp(written.as_bytes(), Zone::Ntz, 9);
        assert_eq!(again.ok(), Some(moment), "{written}");
    }
}
