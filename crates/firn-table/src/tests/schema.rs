use firn_types::{Column, Zone};
use serde_json::json;

use super::*;

type Change = fn(&mut Schema);

fn alter(table: &mut Table, change: Change) -> Result<()> {
    table.alter_schema(|schema| {
        change(schema);
        Ok(())
    })
}

fn column(name: &str) -> Column {
    Column::new(0, name, SqlType::VARCHAR)
}

fn file_with_a_null(table: &Table) -> DataFile {
    let mut file = data_file(table, 1).unwrap();
    file.columns[0].nulls = 1;
    file
}

#[test]
fn the_log_keeps_types_defaults_and_comments() {
    let types = [
        SqlType::Integer,
        SqlType::Number { precision: 12, scale: 3 },
        SqlType::Float,
        SqlType::Boolean,
        SqlType::varchar(5),
        SqlType::Binary { length: 6 },
        SqlType::Date,
        SqlType::Time { precision: 3 },
        SqlType::Timestamp { zone: Zone::Ntz, precision: 0 },
        SqlType::Timestamp { zone: Zone::Ltz, precision: 6 },
        SqlType::Timestamp { zone: Zone::Tz, precision: 9 },
    ];
    let mut schema = Schema::of(types.map(|sql_type| (sql_type.to_string(), sql_type)));
    let first = &mut schema.columns[0];
    (first.nullable, first.default, first.comment) = (false, Some("1 + 1".into()), Some("\"é\"\n".into()));
    let place = Place::new();
    Table::create(&place.url, &schema).unwrap();
    assert_eq!(place.open().schema(), &schema);
}

#[test]
fn names_that_delta_cannot_hold_are_refused() {
    let cases: [(&[&str], &str); 5] = [
        (&["a", "A"], "'a' and 'A' differ only in case"),
        (&["É", "é"], "differ only in case"),
        (&["A", "A"], "duplicate column name 'A'"),
        (&[""], "cannot be empty"),
        (&[], "at least one column"),
    ];
    for (names, expected) in cases {
        let place = Place::new();
        let error =
            Table::create(&place.url, &Schema::of(names.iter().map(|name| (*name, SqlType::Date)))).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
        assert!(!place.root.exists());
    }
}

#[test]
fn features_arrive_as_they_are_needed() {
    let (place, mut table) = Place::with_table();
    alter(&mut table, |schema| schema.columns[0].nullable = false).unwrap();
    load(&mut table, 1).unwrap();
    load(&mut table, 2).unwrap();
    alter(&mut table, |schema| schema.columns.push(Column::new(0, "T", SqlType::TIMESTAMP_NTZ))).unwrap();
    alter(&mut table, |schema| schema.columns.push(column("a b"))).unwrap();
    let with = |reader: &[&str], writer: &[&str]| json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": reader, "writerFeatures": writer});
    let expected = [
        Some(json!({"minReaderVersion": 1, "minWriterVersion": 2})),
        None,
        Some(json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["domainMetadata", "invariants"]})),
        None,
        Some(with(&["timestampNtz"], &["domainMetadata", "invariants", "timestampNtz"])),
        Some(with(
            &["columnMapping", "timestampNtz"],
            &["columnMapping", "domainMetadata", "invariants", "timestampNtz"],
        )),
    ];
    assert_eq!([0, 1, 2, 3, 4, 5].map(|version| place.action(version, "protocol")), expected);
    assert_eq!(place.open().schema().columns.iter().map(|column| column.id).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!((place.rows(), &place.iceberg()["last-column-id"]), (vec![1, 2], &json!(3)));
}

#[test]
fn changes_that_the_rows_could_not_follow_are_refused() {
    let cases: [(Change, &str); 8] = [
        (|schema| schema.columns[0].nullable = false, "Column 'N' contains null values"),
        (|schema| schema.columns[1].nullable = false, "Column 'LATER' contains null values"),
        (|schema| schema.columns.push(Column { nullable: false, ..column("C") }), "Non-nullable column 'C'"),
        (|schema| schema.columns.push(Column { default: Some("1".into()), ..column("C") }), "with a DEFAULT"),
        (|schema| schema.columns.push(column("n")), "differ only in case"),
        (|schema| schema.columns.clear(), "DROP COLUMN"),
        (|schema| schema.columns[0].name = "M".into(), "RENAME COLUMN"),
        (|schema| schema.columns[0].sql_type = SqlType::Float, "SET DATA TYPE"),
    ];
    let (place, mut stale) = Place::with_table();
    let mut table = place.open();
    table.append(&[file_with_a_null(&table)]).unwrap();
    alter(&mut table, |schema| schema.columns.push(column("LATER"))).unwrap();
    for (change, expected) in cases {
        let error = alter(&mut stale, change).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
    assert_eq!(place.open().version(), 2);
}

#[test]
fn rows_written_before_a_change_are_committed_only_if_they_fit() {
    let cases: [(Change, bool); 5] = [
        (|schema| schema.columns.push(column("C")), true),
        (|schema| schema.columns[0].comment = Some("c".into()), true),
        (|schema| schema.columns[0].nullable = false, false),
        (|schema| schema.columns.push(Column { nullable: false, ..column("C") }), false),
        (|schema| schema.columns.push(Column { default: Some("1".into()), ..column("C") }), false),
    ];
    for (change, fits) in cases {
        let (place, mut table) = Place::with_table();
        let (mut inserter, mut loader) = (place.open(), place.open());
        let (inserted, loaded) = ([file_with_a_null(&inserter)], [file_with_a_null(&loader)]);
        alter(&mut table, change).unwrap();
        let expected = if fits { Ok(()) } else { Err(crate::alter::altered_meanwhile()) };
        assert_eq!(inserter.append(&inserted), expected);
        assert_eq!(loader.commit_load(&loaded, &[source("a", 0)]).map(drop), expected);
        assert_eq!(place.rows().len(), if fits { 2 } else { 0 });
    }
}
