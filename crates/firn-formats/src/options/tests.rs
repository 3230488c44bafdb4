use firn_types::convert::{BinaryFormat, DateTimeFormat};
use firn_types::{OptionValue, Setting};

use super::*;
use crate::{Compression, Encoding};

/// `NAME=value` pairs between spaces. A quoted value stands for a SQL literal that is already decoded.
fn options(text: &str) -> Options {
    let setting = |(name, value): (&str, &str)| {
        let value = match value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            Some(text) => OptionValue::Text(text.to_owned()),
            None if value == "()" => OptionValue::List(Vec::new()),
            None if value.parse::<f64>().is_ok() => OptionValue::Number(value.to_owned()),
            None => OptionValue::Word(value.to_owned()),
        };
        Setting::new(name, value)
    };
    text.split(' ').filter_map(|pair| pair.split_once('=')).map(setting).collect()
}

fn csv(text: &str) -> Result<CsvFormat> {
    CsvFormat::from_options(&options(text), &TextFormats::default())
}

fn format(text: &str) -> Result<FileFormat> {
    FileFormat::from_options(&options(text), &TextFormats::default())
}

#[test]
fn each_document_option_sets_its_own_field() {
    use DocumentKind::*;
    type Change = fn(&mut DocumentFormat);
    let cases: [(DocumentKind, &str, Change); 22] = [
        (Json, "COMPRESSION='gzip'", |f| f.compression = Compression::Gzip),
        (Json, "STRIP_OUTER_ARRAY=TRUE", |f| f.strip_outer_array = true),
        (Json, "STRIP_NULL_VALUES=TRUE", |f| f.strip_null_values = true),
        (Json, "ALLOW_DUPLICATE=TRUE", |f| f.allow_duplicate = true),
        (Json, "MULTI_LINE=FALSE", |f| f.multi_line = false),
        (Json, "ENABLE_OCTAL=TRUE", |f| f.enable_octal = true),
        (Json, "IGNORE_UTF8_ERRORS=TRUE REPLACE_INVALID_CHARACTERS=FALSE", |f| f.replace_invalid_characters = true),
        (Json, "DATE_FORMAT='DD.MM'", |f| f.text.date = DateTimeFormat::new("DD.MM")),
        (Json, "BINARY_FORMAT=BASE64", |f| f.text.binary = BinaryFormat::Base64),
        (Json, "FILE_EXTENSION='ndjson'", |f| f.file_extension = Some("ndjson".to_owned())),
        (Avro, "NULL_IF=()", |f| f.null_if.clear()),
        (Avro, "REPLACE_INVALID_CHARACTERS=TRUE", |f| f.replace_invalid_characters = true),
        (Orc, "TRIM_SPACE=TRUE", |f| f.trim_space = true),
        (Parquet, "COMPRESSION=SNAPPY", |f| f.page_compression = "SNAPPY".to_owned()),
        (Parquet, "SNAPPY_COMPRESSION=FALSE", |f| f.snappy_compression = false),
        (Parquet, "BINARY_AS_TEXT=FALSE", |f| f.binary_as_text = false),
        (Parquet, "USE_LOGICAL_TYPE=TRUE", |f| f.use_logical_type = Some(true)),
        (Parquet, "USE_VECTORIZED_SCANNER=TRUE", |f| f.use_vectorized_scanner = true),
        (Xml, "STRIP_OUTER_ELEMENT=TRUE", |f| f.strip_outer_element = true),
        (Xml, "PRESERVE_SPACE=TRUE", |f| f.preserve_space = true),
        (Xml, "DISABLE_AUTO_CONVERT=TRUE", |f| f.disable_auto_convert = true),
        (Xml, "SKIP_BYTE_ORDER_MARK=FALSE", |f| f.skip_byte_order_mark = false),
    ];
    for (kind, text, change) in cases {
        let mut expected = DocumentFormat::new(kind);
        change(&mut expected);
        let text = format!("TYPE={} {text}", kind.name());
        assert_eq!(format(&text), Ok(FileFormat::Document(expected)), "{text}");
        let described = FileFormat::describe(&options(&text)).unwrap();
        let is_shown = |row: &Property| row.value != row.default && row.name != "TYPE" && text.contains(row.name);
        assert!(described.iter().any(is_shown), "{text}");
    }
}

#[test]
fn each_option_sets_its_own_field() {
    type Change = fn(&mut CsvFormat);
    let cases: [(&str, Change); 24] = [
        ("TYPE='csv' VALIDATE_UTF8=TRUE DATE_FORMAT=AUTO TIME_FORMAT='auto' ESCAPE='' RECORD_DELIMITER='\n'", |_| {}),
        ("COMPRESSION='raw_deflate'", |f| f.compression = Compression::RawDeflate),
        ("ENCODING='iso-8859-1'", |f| f.encoding = Encoding::from_name("ISO88591").unwrap()),
        ("RECORD_DELIMITER='\r\n'", |f| f.record_delimiter = RecordDelimiter::Bytes(b"\r\n".to_vec())),
        ("RECORD_DELIMITER=NONE", |f| f.record_delimiter = RecordDelimiter::None),
        ("FIELD_DELIMITER='none'", |f| f.field_delimiter = None),
        ("FIELD_OPTIONALLY_ENCLOSED_BY='0x27'", |f| f.quote = Some(b'\'')),
        ("FIELD_OPTIONALLY_ENCLOSED_BY='\"' ESCAPE='\"'", |f| f.quote = Some(b'"')),
        (r"ESCAPE='\'", |f| f.escape = Some(b'\\')),
        ("ESCAPE_UNENCLOSED_FIELD=NONE", |f| f.escape_unenclosed = None),
        ("MULTI_LINE=FALSE", |f| f.multi_line = false),
        ("SKIP_HEADER=2", |f| f.skip_header = 2),
        ("PARSE_HEADER=TRUE SKIP_HEADER=0", |f| f.parse_header = true),
        ("SKIP_BLANK_LINES=TRUE", |f| f.skip_blank_lines = true),
        ("TRIM_SPACE='true'", |f| f.trim_space = true),
        ("NULL_IF=()", |f| f.null_if.clear()),
        ("NULL_IF='0x41'", |f| f.null_if = vec!["0x41".to_owned()]),
        ("EMPTY_FIELD_AS_NULL=FALSE", |f| f.empty_field_as_null = false),
        ("ERROR_ON_COLUMN_COUNT_MISMATCH=FALSE", |f| f.error_on_column_count_mismatch = false),
        ("REPLACE_INVALID_CHARACTERS=TRUE", |f| f.replace_invalid_characters = true),
        ("SKIP_BYTE_ORDER_MARK=FALSE", |f| f.skip_byte_order_mark = false),
        ("TIMESTAMP_FORMAT='YYYY'", |f| f.text.timestamp = DateTimeFormat::new("YYYY")),
        ("BINARY_FORMAT=BASE64", |f| f.text.binary = BinaryFormat::Base64),
        ("FILE_EXTENSION='tsv'", |f| f.file_extension = Some("tsv".to_owned())),
    ];
    for (text, change) in cases {
        let mut expected = CsvFormat::default();
        change(&mut expected);
        assert_eq!(csv(text), Ok(expected), "{text}");
    }
}

#[test]
fn character_values_are_decoded_a_second_time() {
    let cases = [
        (r"'\043'", "#"),
        ("'0x23'", "#"),
        ("'0X9'", "\t"),
        (r"'\t'", "\t"),
        (r"'\1'", "\u{1}"),
        (r"'\xC2\xA7'", "§"),
        ("'0xC2A7'", "§"),
        ("'0x7c0x7e'", "|~"),
        ("'0xZ'", "0xZ"),
        ("'0x'", "0x"),
        ("'0xA7' ENCODING=ISO88591", "§"),
        ("'§' ENCODING=UTF16", "§"),
        (r"'\' ESCAPE_UNENCLOSED_FIELD=NONE", r"\"),
        (r"'\|\777' ESCAPE_UNENCLOSED_FIELD=NONE", r"\|\777"),
        ("'\n' RECORD_DELIMITER=NONE", "\n"),
        ("'§§§§§§§§§§§§§§§§§§§§'", "§§§§§§§§§§§§§§§§§§§§"),
    ];
    for (value, expected) in cases {
        assert_eq!(csv(&format!("FIELD_DELIMITER={value}")).unwrap().field_delimiter, Some(expected.into()), "{value}");
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    let cases = [
        ("TYPE=JSON SKIP_HEADER=1", "SKIP_HEADER does not apply to TYPE = JSON, only to CSV."),
        ("TYPE=ORC COMPRESSION=AUTO", "does not apply to TYPE = ORC, only to CSV, JSON, AVRO, PARQUET, XML."),
        ("TYPE=PARQUET COMPRESSION=BZ2", "one of AUTO, GZIP, LZO, SNAPPY, ZSTD, NONE"),
        ("TYPE=XML PRESERVE_SPACE=1", "for parameter 'PRESERVE_SPACE'"),
        ("TYPE=TSV", "invalid value [TSV] for parameter 'TYPE'"),
        ("HEADERS=TRUE", "invalid parameter 'HEADERS'"),
        ("STRIP_OUTER_ARRAY=TRUE", "STRIP_OUTER_ARRAY does not apply to TYPE = CSV"),
        ("VALIDATE_UTF8=FALSE", "Unsupported feature 'VALIDATE_UTF8 = FALSE'"),
        ("COMPRESSION=ZIP", "invalid value [ZIP] for parameter 'COMPRESSION'"),
        ("ENCODING='ibm-420'", "Unsupported feature 'ENCODING = IBM420'"),
        ("ENCODING='klingon'", "for parameter 'ENCODING'"),
        ("SKIP_HEADER=-1", "invalid value [-1] for parameter 'SKIP_HEADER'"),
        ("TRIM_SPACE=1", "for parameter 'TRIM_SPACE'"),
        ("DATE_FORMAT=''", "for parameter 'DATE_FORMAT'"),
        ("FIELD_DELIMITER=''", "1 to 20 characters"),
        ("FIELD_DELIMITER=TAB", "1 to 20 characters"),
        ("RECORD_DELIMITER='123456789012345678901'", "1 to 20 characters"),
        ("FIELD_DELIMITER='0xA7'", "whole characters"),
        ("ESCAPE='ab'", "one ASCII character"),
        ("ESCAPE='0xA7'", "one ASCII character"),
        ("FIELD_OPTIONALLY_ENCLOSED_BY='\n'", "one ASCII character"),
        ("SKIP_HEADER=1 PARSE_HEADER=TRUE", "conflicts with parameter 'PARSE_HEADER'"),
        ("FIELD_DELIMITER='\n'", r"value [\n] for parameter 'FIELD_DELIMITER' conflicts with parameter 'RECORD_DELIM"),
        ("RECORD_DELIMITER=',,'", "'RECORD_DELIMITER' conflicts with parameter 'FIELD_DELIMITER'"),
        ("FIELD_DELIMITER='a~b' RECORD_DELIMITER='~'", "Neither delimiter may be part of the other"),
        (r"FIELD_DELIMITER='\'", "by default. Set ESCAPE_UNENCLOSED_FIELD = NONE"),
        ("ESCAPE=','", "'ESCAPE' conflicts with parameter 'FIELD_DELIMITER'"),
        ("RECORD_DELIMITER='\";' FIELD_OPTIONALLY_ENCLOSED_BY='\"'", "with parameter 'FIELD_OPTIONALLY_ENCLOSED_BY'"),
        ("ESCAPE_UNENCLOSED_FIELD='\"' FIELD_OPTIONALLY_ENCLOSED_BY='\"'", "Doubled quotes need no escape"),
    ];
    for (text, expected) in cases {
        let message = format(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn auto_defers_to_the_session() {
    let (theirs, ours) = (DateTimeFormat::new("DD.MM"), DateTimeFormat::new("HH"));
    let zone = "Asia/Tokyo".parse().unwrap();
    let session = TextFormats { date: theirs.clone(), time: theirs, zone, ..TextFormats::default() };
    let format = CsvFormat::from_options(&options("DATE_FORMAT=AUTO TIME_FORMAT='HH'"), &session).unwrap();
    assert_eq!(format.text, TextFormats { time: ours, ..session });
}

#[test]
fn describe_shows_values_beside_defaults() {
    let typed =
        options("FIELD_DELIMITER='0x01' SKIP_HEADER=1 NULL_IF='NA' ESCAPE='\"' FIELD_OPTIONALLY_ENCLOSED_BY='\"'");
    let rows = FileFormat::describe(&typed).unwrap();
    let changed = rows.iter().filter(|row| row.value != row.default);
    let shown: Vec<_> = changed.map(|row| format!("{} {} {} {}", row.name, row.kind, row.value, row.default)).collect();
    let expected = [
        r"FIELD_DELIMITER String \001 ,",
        "SKIP_HEADER Integer 1 0",
        "ESCAPE String \" NONE",
        "FIELD_OPTIONALLY_ENCLOSED_BY String \" NONE",
        r"NULL_IF List [NA] [\\N]",
    ];
    assert_eq!(shown, expected);
}
