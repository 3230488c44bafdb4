//! serde_json judges strict JSON, and the plain grammar judges the fast paths on anything else.

use chrono_tz::UTC;
use fastrand::Rng;
use fearless_simd::Level;
use firn_types::variant::{Cell, MAX_DEPTH, Step, Variant};
use firn_types::{Column, SqlType};
use serde_json::Value;

use super::{Block, Decoder, Reader, guess_start};
use crate::{DocumentFormat, DocumentKind, Mapping, Origin, ReadError, RowError, Start, Target};

fn json() -> DocumentFormat {
    DocumentFormat::new(DocumentKind::Json)
}

fn mapping(targets: impl IntoIterator<Item = (Origin, SqlType)>) -> Mapping {
    let target = |(origin, sql_type)| Target { position: 1, ..Target::new(origin, Column::new(1, "C", sql_type)) };
    Mapping { targets: targets.into_iter().map(target).collect(), ..Mapping::default() }
}

fn whole() -> Mapping {
    mapping([(Origin::Path(Vec::new()), SqlType::Variant)])
}

/// Each record's values in their stored form, or its error.
type Outcome = Vec<Result<Vec<Option<Vec<u8>>>, RowError>>;

fn read(text: &[u8], format: &DocumentFormat, mapping: &Mapping, level: Option<Level>, block_bytes: usize) -> Outcome {
    let mut reader = Reader::new(text, format, Start::default(), u64::MAX, block_bytes);
    let (mut decoder, mut block) = (Decoder::at(level, format, mapping.clone()), Block::default());
    let mut outcome = Vec::new();
    let stored = |cell: Cell<'_>| match cell {
        Cell::Null => None,
        Cell::Narrow(value) => Some(i64::to_le_bytes(value).to_vec()),
        Cell::Wide(value) => Some(i128::to_le_bytes(value).to_vec()),
        Cell::Bytes(bytes) => Some(<[u8]>::to_vec(bytes)),
    };
    while reader.next(&mut block).unwrap() {
        let mut take = |run: crate::Run<'_>| {
            let mut columns: Vec<_> = run.columns.iter().map(|column| column.cells()).collect();
            outcome.extend((0..run.rows + run.rejected.len()).map(|record| match run.rejected.contains(&record) {
                true => Err(run.records.error(record, true)),
                false => Ok(columns.iter_mut().map(|cells| stored(cells.next().unwrap())).collect()),
            }));
            Ok(())
        };
        decoder.decode(&block, &mut take).unwrap();
    }
    outcome
}

/// Each document as compact JSON, or the place and message of its error.
fn documents(text: &str, format: &DocumentFormat) -> Vec<String> {
    let show = |record: Result<Vec<Option<Vec<u8>>>, RowError>| match record {
        Ok(values) => values[0].as_deref().map_or("NULL".into(), |packed| Variant::packed(packed).to_json(UTC)),
        Err(at) => format!("{}:{} {}", at.line, at.character, at.error.message()),
    };
    read(text.as_bytes(), format, &whole(), Some(Level::new()), 64 << 10).into_iter().map(show).collect()
}

fn random(rng: &mut Rng, depth: usize) -> Value {
    let texts =
        ["", "a", "}]{[", "\"", "\\", "\\\"", "é\n😀", "it's", "12", "2024-01-31", "2024-01-31 10:00:00", " 7 "];
    let count = rng.usize(..5);
    match rng.u8(if depth == 0 { 3 } else { 0 }..if depth < 4 { 10 } else { 6 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (f64::from(rng.i32(-99_999..99_999) | 1) / 4.0).into(),
        3 => (rng.i64(..) >> rng.u32(..64)).into(),
        4 | 5 => rng.choice(texts).unwrap().repeat(rng.choice([1, 1, 1, 9]).unwrap()).into(),
        6 => (0..count).map(|_| random(rng, depth + 1)).collect(),
        _ => {
            let keys = ["a", "b", "B", "c\"", "a long key that takes more than the sixty-four bytes of one link.", "é"];
            (0..count).map(|_| (rng.choice(keys).unwrap(), random(rng, depth + 1))).collect()
        }
    }
}

/// The documents in one of the ways in which files hold them.
fn written(values: &[Value], rng: &mut Rng) -> (String, DocumentFormat) {
    let write = if rng.bool() { serde_json::to_string::<Value> } else { serde_json::to_string_pretty::<Value> };
    let texts: Vec<String> = values.iter().map(|value| write(value).unwrap()).collect();
    match rng.choice(["\n", "\r\n", ",", " ,\n", " ", "array"]).unwrap() {
        "array" => (format!("[{}]", texts.join(",")), DocumentFormat { strip_outer_array: true, ..json() }),
        separator => (texts.join(separator), json()),
    }
}

#[test]
fn strict_json_reads_as_serde_json_reads_it_at_every_block_size() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let values: Vec<Value> = (0..rng.usize(1..7)).map(|_| random(&mut rng, 0)).collect();
        let (text, format) = written(&values, &mut rng);
        for block_bytes in 1..=text.len() + 1 {
            let parse = |record: Result<Vec<Option<Vec<u8>>>, _>| {
                let json = Variant::packed(record.unwrap()[0].as_ref().unwrap()).to_json(UTC);
                serde_json::from_str::<Value>(&json).unwrap()
            };
            let found = read(text.as_bytes(), &format, &whole(), Some(Level::new()), block_bytes);
            assert_eq!(
                found.into_iter().map(parse).collect::<Vec<_>>(),
                values,
                "seed {seed}, blocks of {block_bytes}"
            );
        }
    }
}

#[test]
fn the_fast_paths_agree_with_the_plain_grammar_on_damaged_text() {
    let named = |name: &str| Origin::Name { name: name.into(), ignores_case: true };
    let path = || Origin::Path(vec![Step::Key("a".into()), Step::Index(0)]);
    let number = SqlType::Number { precision: 12, scale: 1 };
    let types = [SqlType::Integer, number, SqlType::Float, SqlType::VARCHAR, SqlType::Date, SqlType::TIMESTAMP_NTZ];
    let (mut good, mut bad) = (0, 0);
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let values: Vec<Value> = (0..rng.usize(1..9)).map(|_| random(&mut rng, 0)).collect();
        let (text, format) = written(&values, &mut rng);
        let mut text = text.into_bytes();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..text.len());
            text[at] = *rng.choice(b"{}[]\"'\\,: \n0e-.n\xFF").unwrap();
        }
        let (strip_null_values, allow_duplicate, trim_space) = (rng.bool(), rng.bool(), rng.bool());
        let format = DocumentFormat { strip_null_values, allow_duplicate, trim_space, ..format };
        let sql_type = rng.choice(types).unwrap();
        let targets = [
            whole(),
            mapping([(named("A"), sql_type), (named("B"), SqlType::Variant)]),
            mapping([(path(), sql_type), (path(), SqlType::Variant)]),
        ];
        for mapping in &targets {
            // Only a walked record knows where in it a value lies.
            let verdicts = |outcome: Outcome| -> Vec<_> {
                outcome.into_iter().map(|record| record.map_err(|at| (at.row, at.row_start_line, at.error))).collect()
            };
            let plain = verdicts(read(&text, &format, mapping, None, 1 << 20));
            for block_bytes in [1, rng.usize(2..200), 1 << 20] {
                let fast = verdicts(read(&text, &format, mapping, Some(Level::new()), block_bytes));
                assert_eq!(fast, plain, "seed {seed}, blocks of {block_bytes}: {}", String::from_utf8_lossy(&text));
            }
            good += plain.iter().filter(|record| record.is_ok()).count();
            bad += plain.iter().filter(|record| record.is_err()).count();
        }
    }
    assert!(good > 1000 && bad > 1000, "{good} good, {bad} bad");
}

#[test]
fn numbers_stay_exact_up_to_38_digits() {
    let long = "-12345678901234567890123456789012345678";
    let text = format!("[9007199254740993, 0.10, 123456789.123456789123456789, {long}, {long}9, 1e2, -0]");
    let exact = format!("[9007199254740993,0.1,123456789.123456789123456789,{long},-1.2345678901234568e38,1e2,0]");
    assert_eq!(documents(&text, &json()), [exact]);
}

#[test]
fn a_broken_document_costs_only_its_own_lines() {
    let text = "{\"a\": 1}\n{\"a\": [2}\n{\"a\": \"3}\n{\"a\":\n{\"a\": 5}\n{\n  \"a\": {\"b\" 6}\n}\n{\"a\": 7}";
    let found = documents(text, &json());
    let good: Vec<_> = found.iter().filter(|record| record.starts_with('{')).collect();
    assert_eq!(good, [r#"{"a":1}"#, r#"{"a":5}"#, r#"{"a":7}"#]);
    assert_eq!(found[1], "2:9 Error parsing JSON: misplaced }");
    assert_eq!(found[5], "7:13 Error parsing JSON: missing colon");
}

#[test]
fn deep_nesting_is_refused_without_recursion() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(documents(&nested(MAX_DEPTH), &json()), [nested(MAX_DEPTH)]);
    for text in [nested(MAX_DEPTH + 1), nested(1_000_000), "{\"a\":".repeat(1_000_000)] {
        assert!(documents(&text, &json())[0].ends_with("nested more than 256 levels deep"));
    }
}

#[test]
fn a_document_that_never_ends_stops_at_the_limit() {
    use std::io::Read;
    let endless = b"{}\n[\"".chain(std::io::repeat(b'x'));
    let mut reader = Reader::new(endless, &json(), Start::default(), u64::MAX, 100).with_record_limit(5000);
    let mut block = Block::default();
    assert!(reader.next(&mut block).unwrap());
    let Err(ReadError::Record(at)) = reader.next(&mut block) else { panic!("the limit was not met") };
    assert_eq!((at.row, at.line), (2, 2));
    assert!(at.error.message().contains("larger than") && at.error.hint().unwrap().contains("STRIP_OUTER_ARRAY"));
}

#[test]
fn a_document_must_fit_the_memory() {
    let format = DocumentFormat { memory: 100_000, ..json() };
    let fits = |text: String| {
        let (mut reader, mut block) =
            (Reader::new(text.as_bytes(), &format, Start::default(), u64::MAX, 100), Block::default());
        loop {
            match reader.next(&mut block) {
                Ok(true) => {}
                Ok(false) => return true,
                Err(ReadError::Source(error)) if error.kind() == std::io::ErrorKind::OutOfMemory => return false,
                Err(other) => panic!("{other:?}"),
            }
        }
    };
    assert!(fits(format!("[\"{}\"]", "x".repeat(20_000))) && fits("[0,0]\n".repeat(20_000)));
    assert!(!fits(format!("[{}0]", "0,".repeat(10_000))) && !fits(format!("[\"{}", "x".repeat(1_000_000))));
}

#[test]
fn a_guess_finds_the_next_record_in_usual_layouts() {
    let record = serde_json::json!({"id": 1, "note": "},{", "parts": [{"n": 1}, {"n": 2}]});
    let (compact, pretty) = (record.to_string(), format!("{record:#}"));
    for (one, separator, is_array) in [(&compact, "\n", false), (&pretty, "\n", false), (&compact, ",", true)] {
        let (format, step) = (DocumentFormat { strip_outer_array: is_array, ..json() }, one.len() + separator.len());
        let first = usize::from(is_array);
        let text = ["["[..first].to_owned(), [one.as_str(); 9].join(separator)].concat();
        for from in first..first + step - 1 {
            let guess = guess_start(&format, text.as_bytes(), &text.as_bytes()[from..], from as u64).unwrap();
            let is_true = (guess.offset as usize - first).is_multiple_of(step);
            assert!(is_true && guess.in_array == is_array, "{guess:?} from {from} of {text}");
        }
    }
}
