use firn_formats::CsvFormat;
use firn_types::convert::{self, TextFormats};
use firn_types::variant::Node;

use super::merge::common_type;
use super::*;
use crate::Stage;

const TEXT: &str = "VARCHAR(16777216)";

/// Also checks that the order of the values, and how they are shared out, makes no difference.
fn type_of<T: Copy>(values: &[T], add: impl Fn(&mut Clues, T)) -> SqlType {
    let (mut whole, mut merged) = (Clues::default(), Clues::default());
    values.iter().for_each(|value| add(&mut whole, *value));
    for value in values.iter().rev() {
        let mut single = Clues::default();
        add(&mut single, *value);
        merged.merge(&single);
    }
    assert_eq!(whole.type_for_copy(), merged.type_for_copy());
    whole.type_for_copy()
}

fn type_of_fields(fields: &[&str]) -> SqlType {
    type_of(fields, |clues, field| clues.add_field(field.as_bytes(), Grammar::Copy(&TextFormats::default())))
}

#[test]
fn fields_get_the_narrowest_type_that_loses_nothing() {
    for (fields, expected) in [
        ("true|FALSE", "BOOLEAN"),
        ("yes|no", TEXT),
        ("true|1", TEXT),
        ("0|1", "NUMBER(1,0)"),
        ("-120| 7|.125|5.", "NUMBER(6,3)"),
        ("0.5", "NUMBER(2,1)"),
        ("1|007", TEXT),
        ("+4512345678", TEXT),
        ("+4.5|+3", "NUMBER(2,1)"),
        ("+44|+1", TEXT),
        ("32E0134|1.5", TEXT),
        ("12E3|45E1", TEXT),
        ("1e5|300", "FLOAT"),
        ("12e3|300", TEXT),
        ("0E-10|12345678.1234567891", "NUMBER(18,10)"),
        ("3.9|3.10", TEXT),
        ("1|", TEXT),
        ("1|-", TEXT),
        ("1,000", TEXT),
        ("12345678901234567890123456789012345678", "NUMBER(38,0)"),
        ("12345678901234567890123456789012345678|0.1", TEXT),
        ("100000000000000000000|0.00000000000000000001", "FLOAT"),
        ("1e5|2.5|NaN|-inf", "FLOAT"),
        ("NaN|inf", TEXT),
        ("1e5|0.30000000000000004|1.000000000000000056e-01", "FLOAT"),
        ("1e5|9007199254740993", "NUMBER(16,0)"),
        ("1e300|9007199254740993", TEXT),
        ("1e400", TEXT),
        ("1e-400", TEXT),
        ("1e", TEXT),
        ("2024-01-31|29-FEB-2024", "DATE"),
        ("2023-02-29", TEXT),
        ("2024-01-31|20240131", TEXT),
        ("01/02/2024|03/04/2024", TEXT),
        ("01/02/2024|3/14/2024", "DATE"),
        ("01/02/2024|14/03/2024", TEXT),
        ("2024-01-31 00:00:00", "TIMESTAMP_NTZ(9)"),
        ("2024-01-31|2024-01-31T10:00:00.123456000", "TIMESTAMP_NTZ(9)"),
        ("2024-01-31T10:00:00Z|2024-01-31 10:00:00+00:00", "TIMESTAMP_NTZ(9)"),
        ("2024-01-31T10:00:00Z|2024-01-31 10:00:00+02:00", "TIMESTAMP_TZ(9)"),
        ("2024-01-31T10:00:00Z|2024-01-31 10:00:00", TEXT),
        ("2024-01-31 10:00:00.1234567", "TIMESTAMP_NTZ(9)"),
        ("2024-01-31 10:00:00.0000000001", TEXT),
        ("13:04|01:04:05.25 PM", "TIME(9)"),
        ("13:04:05+02:00", TEXT),
        ("3:1", TEXT),
        ("13:04|2024-01-31", TEXT),
    ] {
        assert_eq!(type_of_fields(&fields.split('|').collect::<Vec<_>>()).to_string(), expected, "{fields}");
    }
}

#[test]
fn json_values_keep_their_kinds() {
    use Node::{Boolean, Decimal, Double, Integer, Null, Text};
    for (values, expected) in [
        (&[Null][..], TEXT),
        (&[Boolean(true), Null], "BOOLEAN"),
        (&[Text(b"true")], TEXT),
        (&[Text(b"12")], TEXT),
        (&[Text(b"2024-01-31"), Integer(1)], TEXT),
        (&[Integer(i64::MIN), Decimal { digits: 5, scale: 3 }], "NUMBER(22,3)"),
        (&[Double(1e3), Decimal { digits: 30_000_000_000_000_004, scale: 17 }], "FLOAT"),
        (&[Double(1e3), Integer(i64::MAX)], TEXT),
    ] {
        let inferred = type_of(values, |clues, value| clues.add_json(value, Grammar::Copy(&TextFormats::default())));
        assert_eq!(inferred.to_string(), expected, "{values:?}");
    }
}

#[test]
fn random_numbers_load_as_they_were_written() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut exact = 0;
    for _ in 0..2000 {
        let mut digits = |most| (0..random.usize(1..=most)).map(|_| random.char('1'..='9')).collect::<String>();
        let fields: Vec<String> = (0..3).map(|_| format!("{}.{}", digits(24), digits(24))).collect();
        let SqlType::Number { precision, scale } =
            type_of_fields(&fields.iter().map(String::as_str).collect::<Vec<_>>())
        else {
            continue;
        };
        exact += 1;
        for field in &fields {
            let stored = convert::number(field.as_bytes(), precision, scale).unwrap().to_string();
            let (whole, fraction) = stored.split_at(stored.len() - usize::from(scale));
            assert_eq!(format!("{whole}.{}", fraction.trim_end_matches('0')), *field);
        }
    }
    assert!((100..1900).contains(&exact), "{exact}");
}

#[test]
fn declared_types_widen_or_become_variant() {
    let number = |precision, scale| SqlType::Number { precision, scale };
    for (one, other, expected) in [
        (number(5, 2), number(4, 3), number(6, 3)),
        (SqlType::Integer, number(4, 3), number(22, 3)),
        (number(38, 0), number(4, 3), SqlType::Variant),
        (SqlType::Integer, SqlType::Float, SqlType::Variant),
        (SqlType::TIMESTAMP_NTZ, SqlType::TIMESTAMP_LTZ, SqlType::Variant),
    ] {
        assert_eq!([common_type(one, other), common_type(other, one)], [expected; 2]);
    }
}

fn infer_on_threads(text: &str, format: CsvFormat) -> Result<Vec<String>> {
    let (folder, progress) = (tempfile::tempdir().unwrap(), Progress::default());
    std::fs::write(folder.path().join("a.csv"), text).unwrap();
    let files = Stage::internal(folder.path(), "").list("", None, &progress)?;
    let limits = Limits { threads: 4, memory: 1 << 30 };
    let columns = infer_schema(&files, &FileFormat::Csv(format), InferOptions::default(), limits, &progress)?;
    Ok(columns.iter().map(|column| column.sql_type.to_string()).collect())
}

#[test]
fn threads_that_share_a_file_miss_no_value_and_give_its_first_error() {
    let filler = "1,2\n".repeat(100_000);
    let text = format!("{filler}1.5,2,3\n{filler}100,x,true,2024-01-31\n{filler}");
    let loose = CsvFormat { error_on_column_count_mismatch: false, ..CsvFormat::default() };
    assert_eq!(infer_on_threads(&text, loose).unwrap(), ["NUMBER(4,1)", TEXT, TEXT, "DATE"]);
    let error = infer_on_threads(&text, CsvFormat::default()).unwrap_err();
    assert!(error.message().contains("line 100001,"), "{error}");
}

#[test]
fn too_many_columns_are_refused() {
    let error = infer_on_threads(&",".repeat(MAX_COLUMNS), CsvFormat::default()).unwrap_err();
    assert!(error.message().contains("more than 10000 columns"), "{error}");
}
