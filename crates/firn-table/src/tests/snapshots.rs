use std::sync::Arc;

use firn_types::faults::NthStep;
use uuid::Uuid;

use super::*;
use crate::{Cut, Intent, Retention, Snapshot, Transaction, Writers};

fn snapshot(place: &Place) -> Result<Snapshot> {
    Snapshot::open(&place.url, &Host::default()).map(|(snapshot, _)| snapshot)
}

fn rows(place: &Place) -> Vec<u64> {
    snapshot(place).unwrap().files().unwrap().iter().map(|file| file.rows).collect()
}

#[test]
fn an_unchanged_table_is_not_read_again() {
    let (place, mut table) = Place::with_table();
    (1..=23).for_each(|rows| append(&mut table, rows));
    let [first, second] = [(); 2].map(|()| {
        let counter = Arc::<NthStep>::default();
        let (snapshot, _) = Snapshot::open(&place.url, &Host::with_faults(counter.clone())).unwrap();
        assert_eq!(snapshot.files().unwrap().len(), 23);
        counter.steps()
    });
    // On disk, the newest commit is read as well.
    assert!(first > 10 && second <= 3, "{first} steps, and then {second}");
}

#[test]
fn a_commit_a_vacuum_and_a_new_table_are_noticed() {
    let (place, mut table) = Place::with_table();
    append(&mut table, 1);
    let old = snapshot(&place).unwrap();
    assert!(old.is_newest().unwrap() && rows(&place) == [1]);

    Table::destroy(&place.url, id_of(&table), &Host::default()).unwrap();
    let mut table = Table::create(&place.url, &one_column()).unwrap();
    append(&mut table, 2);
    assert!(!old.is_newest().unwrap() && rows(&place) == [2]);

    table.truncate().unwrap();
    append(&mut table, 3);
    assert_eq!(rows(&place), [3]);

    let retention = Retention { time: Some(TimeDelta::zero()), is_default: false, offset: None, home: Uuid::nil() };
    let writers = || Ok(Writers { home: Uuid::nil(), running: Default::default(), first_start: None });
    table.vacuum(retention, writers, false).unwrap();
    assert_eq!((snapshot(&place).unwrap().version(), rows(&place)), (table.version(), vec![3]));
    assert_eq!(old.files().unwrap()[0].rows, 1);
}

#[test]
fn damage_behind_a_known_snapshot_is_an_error() {
    type Damage = fn(&Place, &mut Table);
    let cases: [Damage; 4] = [
        |place, _| fs::remove_file(place.commit_path(1)).unwrap(),
        |place, _| fs::write(place.commit_path(1), "").unwrap(),
        |place, _| fs::remove_file(place.commit_path(2)).unwrap(),
        |place, table| {
            append(table, 3);
            fs::remove_file(place.commit_path(3)).unwrap();
        },
    ];
    for damage in cases {
        let (place, mut table) = Place::with_table();
        (1..=2).for_each(|rows| append(&mut table, rows));
        assert_eq!(rows(&place), [1, 2]);
        damage(&place, &mut table);
        assert!(snapshot(&place).unwrap_err().message().contains("_delta_log/0000"));
    }
}

#[test]
fn reading_writes_no_iceberg_metadata() {
    let (place, mut table) = Place::with_table();
    append(&mut table, 1);
    fs::remove_dir_all(place.root.join("metadata")).unwrap();
    assert!(rows(&place) == [1] && !place.root.join("metadata").exists());
    assert_eq!(snapshot(&place).unwrap().mirror(), [""; 0]);
    assert_eq!(place.manifests().len(), 1);
}

#[test]
fn a_cut_takes_commits_by_their_time_and_stored_transactions_by_their_number() {
    let (place, mut table) = Place::with_table();
    append(&mut table, 1);
    let (time, intent) = (table.changed_at().unwrap(), |number| Intent { home: Uuid::nil(), number });
    let (transaction, mut joined) = (Transaction::default(), place.open());
    joined.set_statement("stored");
    joined.join(&transaction);
    append(&mut joined, 2);
    let mut changes = transaction.changes().unwrap();
    table.prepare(&mut changes).unwrap();
    table.commit_changes(&changes, Some(intent(7))).unwrap();
    append(&mut table, 3);

    let (early, late) = (time - TimeDelta::days(1), time + TimeDelta::days(1));
    for (time, number, least, version) in
        [(time, 6, 0, 1), (time, 7, 0, 2), (late, 6, 0, 1), (late, 7, 0, 3), (early, 6, 1, 1)]
    {
        assert_eq!(table.back_to(Cut { time, last_intent: intent(number) }, least).unwrap().version(), version);
    }
}
