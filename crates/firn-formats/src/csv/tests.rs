use fastrand::Rng;
use fearless_simd::Level;
use firn_types::{Column, SqlType, Values};

use super::scan::{PADDING, Scan};
use super::{Block, Decoder, Dialect, Reader, guess_record_start};
use crate::{CsvFormat, Mapping, Origin, Position, ReadError, RecordDelimiter, RowError, Target};

type Row = Vec<Option<String>>;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rows: Vec<Row>,
    rejected: usize,
    first_error: Option<RowError>,
    /// Each bad record's error and text.
    rejects: Vec<(RowError, Vec<u8>)>,
    end: Position,
}

fn mapping(types: &[SqlType], checks_field_count: bool) -> Mapping {
    let target = |(field, &sql_type)| Target {
        origin: Origin::Field(field),
        column: Column::new(1, format!("C{field}"), sql_type),
        position: field + 1,
        spelling: None,
    };
    let targets = types.iter().enumerate().map(target).collect();
    Mapping {
        table: Some("T".into()),
        targets,
        field_count: checks_field_count.then_some(types.len()),
        ..Mapping::default()
    }
}

fn read(text: &[u8], format: &CsvFormat, dialect: Dialect, mapping: &Mapping, block_bytes: usize) -> Outcome {
    let mut reader = Reader::new(text, format, dialect.clone(), 0, u64::MAX, block_bytes);
    let mut decoder = Decoder::new(format, dialect, mapping.clone());
    let (mut block, mut outcome) = (Block::default(), Outcome::default());
    while reader.next(&mut block).unwrap() {
        let taken = decoder.decode(&block, &mut |run| {
            let mut rows = vec![Row::new(); run.rows];
            for view in run.columns {
                let mut values = match view.values {
                    Values::Narrow(values) => values.iter().map(i64::to_string).collect(),
                    Values::Wide(values) => values.iter().map(i128::to_string).collect(),
                    Values::Bytes { data, extents } => extents
                        .iter()
                        .map(|extent| str::from_utf8(extent.of(data)).unwrap().to_owned())
                        .collect::<Vec<_>>(),
                }
                .into_iter();
                for (index, row) in rows.iter_mut().enumerate() {
                    row.push(view.present.is_none_or(|present| present[index]).then(|| values.next().unwrap()));
                }
                assert_eq!((view.rows(), values.len()), (run.rows, 0));
            }
            outcome.rows.extend(rows);
            outcome.rejected += run.rejected.len();
            let first_error = || run.rejected.first().map(|&record| run.records.error(record, true));
            outcome.first_error = outcome.first_error.take().or_else(first_error);
            outcome
                .rejects
                .extend(run.rejected.iter().map(|&bad| (run.records.error(bad, false), run.records.text(bad))));
            Ok(())
        });
        taken.unwrap();
    }
    Outcome { end: reader.position(), ..outcome }
}

/// Reads with the plain state machine, and checks that SIMD at several block sizes gives the same.
fn read_every_way(
    text: &[u8],
    format: &CsvFormat,
    mapping: &Mapping,
    block_sizes: impl IntoIterator<Item = usize>,
) -> Outcome {
    let expected = read(text, format, Dialect::new(format).without_simd(), mapping, 1 << 16);
    for size in block_sizes {
        let found = read(text, format, Dialect::new(format), mapping, size);
        assert_eq!(found, expected, "blocks of {size} in \"{}\" with {format:?}", text.escape_ascii());
    }
    expected
}

/// Two columns, text and then an integer, with `"` as the quote. A row is shown as `text=number`, and NULL as `~`.
fn check(change: fn(&mut CsvFormat), text: &str, rows: &str, error: &str) {
    let mut format = CsvFormat { quote: Some(b'"'), ..CsvFormat::default() };
    change(&mut format);
    let mapping = mapping(&[SqlType::varchar(9), SqlType::Integer], format.error_on_column_count_mismatch);
    let outcome = read_every_way(text.as_bytes(), &format, &mapping, (1..=64).chain([4096]));
    let show = |row: &Row| row.iter().map(|value| value.as_deref().unwrap_or("~")).collect::<Vec<_>>().join("=");
    assert_eq!(outcome.rows.iter().map(show).collect::<Vec<_>>().join(" "), rows, "{text:?}");
    let found = outcome.first_error.map_or(String::new(), |error| error.in_file("f").to_string());
    assert!(
        error.split(" .. ").all(|part| found.contains(part)) && error.is_empty() == found.is_empty(),
        "{text:?}: {found}"
    );
}

#[test]
#[rustfmt::skip]
fn good_records() {
    check(|_| {}, "a,1\r\n\"b,\r\n\",\"2\"\r\n\"\",\n,4", "a=1 b,\r\n=2 =~ ~=4", "");
    check(|_| {}, "\u{FEFF}\"a\"\"\",1\n3\" nail,2\nx\ry,3\n", "a\"=1 3\" nail=2 x\ry=3", "");
    check(|_| {}, "a\\,b,1\nc\\\\,2\nd\\\ne,3\n\\t,4\n\\N,\\\\N\n\"\\\",6", "a,b=1 c\\=2 d\ne=3 \\t=4 ~=~ \\=6", "");
    check(|f| f.escape = Some(b'\\'), "\"\\\"\\\\\\x\"\"\",1\n", "\"\\\\x\"=1", "");
    check(|f| f.trim_space = true, " \" a,\" , \"1\" \n\t b , 2\n  ,\n", " a,=1 b=2 ~=~", "");
    check(|f| f.null_if = vec!["0".into(), "NA".into()], "NA,0\n\"NA\",\"0\"\nNB,00\n\\N,1", "~=~ ~=~ NB=0 \\N=1", "");
    check(|f| f.empty_field_as_null = false, ",1\n", "=1", "");
    check(|f| f.skip_header = 2, "\"odd\n\n a,1\n", " a=1", "");
    check(|f| f.skip_blank_lines = true, "\n\r\na,1\n\n\nb,2\r\n\r\n", "a=1 b=2", "");
    check(|f| f.error_on_column_count_mismatch = false, "a\r\nb,2,x\r\n\nc,3\n", "a=~ b=2 ~=~ c=3", "");
    check(|f| f.record_delimiter = RecordDelimiter::None, "a\nb,1", "a\nb=1", "");
    check(|f| f.field_delimiter = Some(b"<>".into()), "a<b<>1\n\"<>\"<>2\nc\\<><>3", "a<b=1 <>=2 c<>=3", "");
    check(|f| f.record_delimiter = RecordDelimiter::Bytes(b"~".into()), "a\r\n,1~b,2~", "a\r\n=1 b=2", "");
}

#[test]
#[rustfmt::skip]
fn bad_records_are_placed_and_the_rest_load() {
    check(|_| {}, "a,1\n\"é\nçç\",x\nb,2", "a=1 b=2", "'x' is not recognized .. line 3, character 5 .. Row 2 starts at line 2, column \"T\"[\"C1\":2]");
    check(|_| {}, "a,1,2\nb,2\n", "b=2", "100080 .. file (3) .. line 2, character 1 .. \"T\"[3]");
    check(|_| {}, "a;1\n", "", "100080 .. FIELD_DELIMITER = ';'");
    check(|_| {}, "a,1\rb,2\r", "", "100080 .. RECORD_DELIMITER = '\\r'");
    check(|_| {}, "a,1\nb,2,3\n", "a=1", "100016 .. line 2, character 4 .. ERROR_ON_COLUMN_COUNT_MISMATCH");
    check(|_| {}, "a,1\n\nb,2\n", "a=1 b=2", "100068 .. line 2, character 1 .. SKIP_BLANK_LINES");
    check(|_| {}, "a,1\nb\\,2\n", "a=1", "100068 .. ESCAPE_UNENCLOSED_FIELD = NONE");
    check(|_| {}, "\"a\"z,\"1\n2\"\nb,2\n", "b=2", "character 'z' instead of field delimiter ',' .. line 1, character 4");
    check(|_| {}, "a,\"1\"z\n", "", "instead of record delimiter '\\n'");
    check(|_| {}, "\"a\\\"b\",1\n", "", "ESCAPE = '\\\\'");
    check(|_| {}, "a,1\nb,\"2\nc,3\n", "a=1", "not found before end of file .. line 2, character 3");
    check(|_| {}, "c0,c1\na,1\n", "a=1", "SKIP_HEADER");
    check(|_| {}, "ten letters,1\n", "", "length limit (9) .. TRUNCATECOLUMNS");
    check(|f| f.quote = None, "a,1\n\"b,c\",2\n", "a=1", "100016 .. FIELD_OPTIONALLY_ENCLOSED_BY");
    check(|f| f.multi_line = false, "\"a\nb\",1\nc\\\nd,2\ne,3\n", "e=3", "line 1, character 3 .. MULTI_LINE");
    check(|f| f.skip_header = 1, "h\na,1\nb,?\n", "a=1", "line 3, character 3 .. Row 2");
}

fn any_format(rng: &mut Rng) -> CsvFormat {
    let delimiters = [RecordDelimiter::LineBreak, RecordDelimiter::LineBreak, RecordDelimiter::Bytes(b"\r".into())];
    CsvFormat {
        record_delimiter: rng.choice(delimiters).unwrap(),
        field_delimiter: (rng.u8(..10) > 0).then(|| b",".into()),
        quote: (rng.u8(..5) > 0).then_some(b'"'),
        escape: rng.choice([None, Some(b'\\'), Some(b'^')]).unwrap(),
        escape_unenclosed: rng.choice([None, Some(b'\\'), Some(b'\\')]).unwrap(),
        multi_line: rng.u8(..5) > 0,
        skip_header: rng.u64(..2),
        skip_blank_lines: rng.bool(),
        trim_space: rng.u8(..4) == 0,
        null_if: rng.choice([vec![], vec!["\\N".into()], vec![String::new(), "1".into()]]).unwrap(),
        empty_field_as_null: rng.bool(),
        replace_invalid_characters: rng.bool(),
        ..CsvFormat::default()
    }
}

/// Sound records with a few awkward bytes dropped in, or with many.
fn any_text(rng: &mut Rng) -> Vec<u8> {
    let sound: [&[u8]; 6] =
        [b"ab,1\n", b"\"c,d\",\"23\"\n", b"\"e\"\"\n\",\r\n", b",45678\n", b"\\N,\"\"\r\n", "é,-9\n".as_bytes()];
    let mut text: Vec<u8> = (0..rng.usize(..60)).flat_map(|_| rng.choice(sound).unwrap()).copied().collect();
    for _ in 0..rng.choice([0, 1, 3, 40, 200]).unwrap() {
        text.insert(rng.usize(..=text.len()), rng.choice(*b"\"\"\\\\^,\n\r 1x\xFF").unwrap());
    }
    text
}

#[test]
fn simd_at_any_block_size_equals_the_plain_state_machine() {
    for seed in 0..2500 {
        let mut rng = Rng::with_seed(seed);
        let (format, text) = (any_format(&mut rng), any_text(&mut rng));
        let mapping = mapping(&[SqlType::varchar(4), SqlType::Integer], rng.bool());
        read_every_way(&text, &format, &mapping, [1, rng.usize(2..64), rng.usize(64..200), 1 << 16]);
    }
}

#[test]
fn every_simd_level_finds_the_same_bounds() {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(
        [Level::new().as_avx2().map(Level::Avx2), Level::new().as_sse4_2().map(Level::Sse4_2)].into_iter().flatten(),
    );
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let dialect = Dialect::new(&any_format(&mut rng));
        let text = [
            any_text(&mut rng).repeat(rng.usize(1..30)),
            b",".repeat(rng.usize(..150)),
            b"\n".repeat(rng.usize(..150)),
        ]
        .concat();
        let padded = [&text[..], &[b'\n'; PADDING]].concat();
        let fields = |level, dialect: &Dialect| {
            let mut scan = Scan::default();
            scan.run_at(level, dialect, &padded, text.len(), true);
            let bounds = |&record| {
                [&scan.bounds_of(record)[..record.fields as usize], &[scan.end_of(record, &text) as u32]].concat()
            };
            scan.records.iter().map(bounds).collect::<Vec<_>>()
        };
        let expected = fields(levels[0], &dialect.clone().without_simd());
        levels.iter().for_each(|&level| assert_eq!(fields(level, &dialect), expected, "seed {seed} at {level:?}"));
    }
}

#[test]
fn known_rows_come_back() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let pieces = ["a", "é", "\"", ",", "\n", "\r\n", "\\", " ", "7,\"seven\"\n", "a longer stretch of text"];
        let value = |rng: &mut Rng| {
            (rng.u8(..8) > 0).then(|| (0..rng.usize(..5)).map(|_| rng.choice(pieces).unwrap()).collect())
        };
        let rows: Vec<Row> =
            (0..rng.usize(..200)).map(|_| vec![value(&mut rng), value(&mut rng), value(&mut rng)]).collect();
        let write = |value: &Option<String>, rng: &mut Rng| match value {
            None => String::new(),
            Some(text) if text.is_empty() || text.starts_with('"') || rng.bool() => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            Some(text) => {
                text.replace('\\', "\\\\").replace(',', "\\,").replace('\n', "\\\n").replace("\r\\\n", "\\\r\n")
            }
        };
        let line = |row: &Row| {
            row.iter().map(|value| write(value, &mut rng)).collect::<Vec<_>>().join(",")
                + ["\n", "\r\n"][row.len() * seed as usize % 2]
        };
        let text: String = rows.iter().map(line).collect();
        let format = CsvFormat { quote: Some(b'"'), ..CsvFormat::default() };
        let outcome = read_every_way(
            text.as_bytes(),
            &format,
            &mapping(&[SqlType::VARCHAR; 3], true),
            [1 + seed as usize, 1 << 16],
        );
        assert_eq!(outcome.rows, rows, "seed {seed}");
    }
}

#[test]
fn an_unclosed_quote_stops_at_the_record_limit() {
    let format = CsvFormat { quote: Some(b'"'), ..CsvFormat::default() };
    let endless = std::io::Read::chain(&b"a,1\nb,\"2\n"[..], std::io::repeat(b'\n'));
    let mut reader = Reader::new(endless, &format, Dialect::new(&format), 0, u64::MAX, 100).with_record_limit(2 << 20);
    let mut block = Block::default();
    assert!(reader.next(&mut block).unwrap());
    let Err(ReadError::Record(error)) = reader.next(&mut block) else { panic!("the record had an end") };
    assert_eq!((error.line, error.character, error.row), (2, 3, 2));
    assert!(error.error.message().ends_with("not found within the record limit of 2 MB"));
    assert!(block.memory() < 3 << 20);
}

#[test]
fn guesses_see_through_the_tail_of_a_quoted_field() {
    let dialect = Dialect::new(&CsvFormat { quote: Some(b'"'), ..CsvFormat::default() });
    let records = "2,\"x\ny\",b\n".repeat(5);
    for tail in ["1,a,b\n", "text\nmore\nend\",b\n", "text\nan end\",b\n", "\n\",b\n"] {
        assert_eq!(guess_record_start(&dialect, format!("{tail}{records}").as_bytes()), Some(tail.len()), "{tail:?}");
    }
}
