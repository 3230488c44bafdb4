use std::thread;

use super::*;
use crate::Totals;

#[test]
fn files_and_exact_statistics_come_back_with_and_without_a_checkpoint() {
    let bounds = [
        (SqlType::Number { precision: 38, scale: 9 }, Value::Number(1 - 10_i128.pow(38))),
        (SqlType::Float, Value::Float(f64::NEG_INFINITY)),
        (SqlType::BINARY, Value::Binary(vec![0xff, 0])),
        (SqlType::VARCHAR, Value::Text("\u{10ffff}\0".into())),
        (SqlType::TIMESTAMP_NTZ, Value::Timestamp(-1)),
    ];
    let place = Place::new();
    let schema = Schema::of(bounds.iter().map(|(sql_type, _)| (sql_type.to_string(), *sql_type)));
    let mut table = Table::create(&place.url, &schema).unwrap();
    let stats = |(id, (_, lower))| ColumnStats {
        id,
        nulls: 1,
        nans: 0,
        compressed_size: 3,
        lower: Some(lower),
        upper: None,
        has_nanos: id == 2,
    };
    let columns: Vec<_> = (1..).zip(bounds).map(stats).collect();
    let mut expected = Vec::new();
    for commit in 1..=21 {
        let files = [2, 3].map(|rows| DataFile { columns: columns.clone(), ..data_file(&table, rows).unwrap() });
        table.append(&files).unwrap();
        expected.extend(files);
        if commit >= 19 {
            let reopened = place.open();
            assert_eq!((reopened.version(), reopened.schema()), (commit, &schema));
            assert_eq!(reopened.data_files().unwrap(), expected);
        }
    }
    assert_eq!(table.totals().unwrap(), Totals { files: 42, rows: 105, bytes: 168 });
    assert_eq!(table.take_warnings(), [""; 0]);
}

#[test]
fn a_table_keeps_its_version_until_refreshed() {
    let (place, mut writer) = Place::with_table();
    let mut reader = place.open();
    (1..=21).for_each(|rows| append(&mut writer, rows));
    assert_eq!(reader.data_files().unwrap(), []);
    reader.refresh().unwrap();
    assert_eq!(reader.totals().unwrap().files, 21);
}

#[test]
fn rivals_load_each_source_once() {
    let (place, _) = Place::with_table();
    thread::scope(|scope| {
        for seed in 0..8 {
            let place = &place;
            scope.spawn(move || {
                let mut sources: Vec<_> = (1..=12).collect();
                fastrand::Rng::with_seed(seed).shuffle(&mut sources);
                let mut table = place.open();
                sources.into_iter().for_each(|rows| load(&mut table, rows).unwrap());
                (0..2).for_each(|_| append(&mut table, 100));
                assert_eq!(table.take_warnings(), [""; 0]);
            });
        }
    });
    assert_eq!(fs::read_to_string(place.root.join("metadata/version-hint.text")).unwrap(), "29");
    let mut rows = place.rows();
    rows.sort_unstable();
    assert_eq!(rows, (1..=12).chain([100; 16]).collect::<Vec<_>>());
    // The losers left nothing behind.
    assert_eq!([place.names("data").len(), place.names("_receipts").len()], [28, 12]);
    assert_eq!(place.names("metadata").len(), 28 * 3 + 2);
}

#[test]
fn only_a_change_of_history_makes_a_load_start_over() {
    let (place, mut rival) = Place::with_table();
    let mut table = place.open();
    append(&mut rival, 1);
    let files = [data_file(&table, 2).unwrap()];
    assert_eq!(table.commit_load(&files, &[source("a", 0)]), Ok(CommitOutcome::Committed));
    assert_eq!(rival.commit_load(&[], &[source("a", 0)]), Ok(CommitOutcome::Raced));
    assert!(rival.load_history().unwrap().latest("a").is_some());
    assert_eq!(place.rows(), [1, 2]);
}

#[test]
fn truncate_removes_rows_that_it_had_not_seen() {
    let (place, mut table) = Place::with_table();
    append(&mut place.open(), 1);
    table.truncate().unwrap();
    table.truncate().unwrap();
    assert_eq!((place.rows(), table.version()), (vec![], 2));
    append(&mut table, 2);
    assert_eq!(place.rows(), [2]);
}

#[test]
fn a_dropped_or_replaced_table_takes_no_rows() {
    let (place, mut table) = Place::with_table();
    let files = [data_file(&table, 1).unwrap()];
    Table::destroy(&place.url, id_of(&table), &Host::default()).unwrap();
    assert!(table.append(&files).unwrap_err().message().contains("dropped or replaced"));
    assert!(table.new_data_file().err().unwrap().message().contains("dropped"));
    assert!(!place.root.exists());

    Table::create(&place.url, &one_column()).unwrap();
    assert!(load(&mut table, 1).unwrap_err().message().contains("dropped or replaced"));
    assert_eq!(place.rows(), [0; 0]);
}

#[test]
fn create_and_destroy_spare_what_is_not_theirs() {
    let (place, mut table) = Place::with_table();
    append(&mut table, 1);
    assert!(Table::create(&place.url, &one_column()).unwrap_err().message().contains("already a table"));
    assert_eq!(place.rows(), [1]);
    fs::write(place.root.join("notes.txt"), "mine").unwrap();
    Table::destroy(&place.url, uuid::Uuid::now_v7(), &Host::default()).unwrap();
    assert_eq!(place.rows(), [1]);
    (0..2).for_each(|_| Table::destroy(&place.url, id_of(&table), &Host::default()).unwrap());
    assert_eq!(place.names(""), ["notes.txt"]);
}

#[test]
fn a_damaged_or_foreign_log_is_refused() {
    let vectors = r#"{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["deletionVectors"]}}"#;
    let cases = [
        (Some(""), "the commit is empty"),
        (Some("{\"add\":{\"pa"), "EOF"),
        (None, "the commit is missing"),
        (Some(vectors), "Delta table feature deletionVectors"),
        (Some(r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":8}}"#), "writer version 8"),
    ];
    for (content, expected) in cases {
        let (place, mut table) = Place::with_table();
        (1..=2).for_each(|rows| append(&mut table, rows));
        fs::remove_file(place.commit_path(1)).unwrap();
        content.inspect(|content| fs::write(place.commit_path(1), content).unwrap());
        let error = Table::open(&place.url, &Host::default()).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn a_data_file_is_kept_only_when_finished() {
    let (place, table) = Place::with_table();
    let piece = vec![7; 3 << 20];
    let [kept, dropped] = [(); 2].map(|()| {
        let mut file = table.new_data_file().unwrap();
        (0..4).for_each(|_| file.write_all(&piece).unwrap());
        file
    });
    drop(dropped);
    assert_eq!(fs::read(place.root.join(kept.finish().unwrap())).unwrap(), piece.repeat(4));
    assert_eq!(place.names("data").len(), 1);
}

#[test]
fn calls_may_come_from_inside_a_runtime() {
    let (place, mut table) = Place::with_table();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { (1..=21).for_each(|rows| load(&mut table, rows).unwrap()) });
    assert_eq!(runtime.block_on(async { place.rows() }).len(), 21);
}
