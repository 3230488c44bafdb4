use std::sync::Arc;

use chrono::DateTime;
use firn_types::Clock;
use firn_types::faults::NthStep;
use serde_json::json;

use super::*;
use crate::delta::actions::Domain;
use crate::receipts::MAX_DEPTH;
use crate::{FirstError, HistoryMark, Transaction, new_job};

fn record(table: &mut Table, files: &[LoadedFile]) {
    assert_eq!(table.commit_load(&[], files), Ok(CommitOutcome::Committed));
}

#[derive(Debug)]
struct DaysAhead(i64);

impl Clock for DaysAhead {
    fn now(&self) -> DateTime<Utc> {
        Utc::now() + TimeDelta::days(self.0)
    }

    fn of_disk(&self, _: &std::path::Path) -> std::io::Result<DateTime<Utc>> {
        Ok(self.now())
    }
}

fn on_day(place: &Place, day: i64) -> Table {
    Table::open(&place.url, &Host { clock: Arc::new(DaysAhead(day)), ..Host::default() }).unwrap()
}

fn names(loads: &crate::LoadHistory) -> Vec<&str> {
    loads.files().iter().map(|file| file.name.as_str()).collect()
}

/// An entry whose load has kept rejected rows in `table`.
fn with_bad_rows(table: &Table, name: &str) -> LoadedFile {
    let job = new_job();
    table.keep_rejections(&job, b"rows".to_vec()).unwrap();
    LoadedFile { job, errors_seen: 1, status: LoadStatus::PartiallyLoaded, ..source(name, 0) }
}

fn rejection_files(place: &Place) -> usize {
    place.names("_receipts").iter().filter(|name| name.starts_with("rejected-")).count()
}

#[test]
fn the_latest_load_is_the_newest_that_did_not_fail() {
    let (place, mut table) = Place::with_table();
    let first_error = Some(FirstError { message: "bad".into(), line: Some(2), character: None, column: None });
    let partial = LoadedFile { status: LoadStatus::PartiallyLoaded, first_error, ..source("a", 2) };
    let failed = |name| LoadedFile { status: LoadStatus::LoadFailed, ..source(name, 1) };
    let attempts = [source("a", 3), partial.clone(), failed("a"), failed("b")];
    attempts.chunks(1).for_each(|files| record(&mut table, files));
    let history = place.open().load_history().unwrap();
    assert_eq!((history.latest("a"), history.latest("b")), (Some(&partial), None));
    assert_eq!(history.files(), attempts);
}

#[test]
fn a_load_expires_once_the_table_has_been_loaded_on_65_later_days() {
    let (place, mut table) = Place::with_table();
    let first = with_bad_rows(&table, "first");
    record(&mut table, std::slice::from_ref(&first));
    for day in 1..=65 {
        let history = place.open().load_history().unwrap();
        assert_eq!(
            (history.latest("first").is_some(), history.forgotten_until(), rejection_files(&place)),
            (true, None, 1)
        );
        record(&mut on_day(&place, day), &[source(&day.to_string(), -day)]);
    }
    let history = place.open().load_history().unwrap();
    assert_eq!(names(&history), (1..=65).map(|day| day.to_string()).collect::<Vec<_>>());
    assert_eq!((history.forgotten_until(), rejection_files(&place)), (Some(first.loaded_at), 0));
}

#[test]
fn clocks_that_are_wrong_for_many_loads_erase_nothing() {
    let (place, _) = Place::with_table();
    for day in [0, 70, -20_000, 4000].into_iter().cycle().take(72) {
        record(&mut on_day(&place, day), &[source("a", -day)]);
    }
    let history = on_day(&place, 9000).load_history().unwrap();
    assert_eq!((history.files().len(), history.forgotten_until()), (72, None));
}

#[test]
fn following_the_history_reads_only_what_is_new() {
    let (place, mut table) = Place::with_table();
    let mut mark = HistoryMark::default();
    for number in 0..3 * MAX_DEPTH {
        let new = [format!("{number}a"), format!("{number}b")];
        new.iter().for_each(|name| record(&mut table, &[source(name, 0)]));
        let counter = Arc::<NthStep>::default();
        let follower = Table::open(&place.url, &Host::with_faults(counter.clone())).unwrap();
        let opening = counter.steps();
        let since = follower.loads_since(&mark).unwrap();
        assert!(names(&since.loads) == new && !since.is_restart && counter.steps() - opening <= 2);
        mark = since.mark;
    }
    table.truncate().unwrap();
    record(&mut table, &[source("after", 0)]);
    let since = table.loads_since(&mark).unwrap();
    assert_eq!((names(&since.loads), since.is_restart), (vec!["after"], true));
}

#[test]
fn a_transaction_fails_if_a_rival_has_loaded_its_file_or_its_truncated_table() {
    // Whether it truncates, whether it forces, what the rival loads, and whether it commits.
    let cases =
        [(false, false, "a", false), (false, false, "b", true), (false, true, "a", true), (true, false, "b", false)];
    for (truncates, forced, rivals, commits) in cases {
        let (place, mut table) = Place::with_table();
        load(&mut table, 1).unwrap();
        let transaction = Transaction::default();
        table.set_statement("s");
        table.join(&transaction);
        if truncates {
            table.truncate().unwrap();
        }
        record(&mut table, &[LoadedFile { forced, ..source("a", 0) }]);
        let mut changes = transaction.changes().unwrap();
        place.open().prepare(&mut changes).unwrap();
        record(&mut place.open(), &[source(rivals, 0)]);
        let stored = serde_json::from_str(&serde_json::to_string(&changes).unwrap()).unwrap();
        let outcome =
            place.open().commit_changes(&stored, None).map_err(|error| error.message().contains("Another writer"));
        assert_eq!(outcome, if commits { Ok(()) } else { Err(true) });
    }
}

#[test]
fn only_rejected_rows_past_their_time_are_dead() {
    let (place, mut table) = Place::with_table();
    let (committed, _running) = (with_bad_rows(&table, "a"), with_bad_rows(&table, "b"));
    record(&mut table, &[committed]);
    assert_eq!([63, 65].map(|day| on_day(&place, day).dead_rejections().unwrap().len()), [0, 2]);
    table.truncate().unwrap();
    assert_eq!(rejection_files(&place), 1);
}

#[test]
fn chains_of_format_1_become_one() {
    let (place, mut table) = Place::with_table();
    let (pipe, ago) = (uuid::Uuid::new_v4(), |days| Utc::now() - TimeDelta::days(days));
    let link = |name: &str, depth, days| json!({"path": format!("_receipts/{name}"), "files": 1, "depth": depth, "last_load_time": ago(days)});
    let (copied, piped) = (source("copied", 2), source("piped", 1));
    let chains = [
        ("firn.loads".to_owned(), &copied, copied.loaded_at, Json::Null),
        (format!("firn.pipe.{pipe}"), &piped, ago(100), link("vacuumed", 1, 100)),
    ];
    for (domain, file, first, previous) in chains {
        let receipt = json!({"format": 1, "previous": previous, "files": [file]});
        fs::write(place.root.join("_receipts").join(&file.name), receipt.to_string()).unwrap();
        let configuration =
            json!({"format": 1, "first_load_time": first, "newest": link(&file.name, 2, 1)}).to_string();
        let mut commit = table.head.next_commit("WRITE");
        commit.domains.push(Domain { domain, configuration, removed: false });
        assert_eq!(table.try_commit(commit, None), Ok(true));
    }
    assert_eq!(table.receipts_of(&table.head).unwrap(), ["_receipts/copied", "_receipts/piped"]);
    record(&mut table, &[source("new", 0)]);
    let history = place.open().load_history().unwrap();
    assert_eq!((names(&history), table.head.domains.len()), (vec!["copied", "piped", "new"], 1));
    assert_eq!(history.latest("piped").unwrap().pipe, Some(pipe));
    assert!(history.forgotten_until().is_some_and(|time| ago(65) < time && time < ago(63)));
}

#[test]
fn truncate_starts_a_new_chain_even_past_a_checkpoint() {
    let (place, mut table) = Place::with_table();
    record(&mut table, &[source("a", 5)]);
    table.truncate().unwrap();
    (0..20).for_each(|_| append(&mut table, 1));
    let history = place.open().load_history().unwrap();
    assert_eq!((history.files(), history.forgotten_until()), (&[][..], None));
}

#[test]
fn a_newer_or_missing_receipt_stops_loads_but_not_reads() {
    type Damage = fn(&Place, PathBuf);
    let cases: [(Damage, &str); 3] = [
        (|_, receipt| fs::write(receipt, r#"{"format":4,"other":1}"#).unwrap(), "format 4"),
        (|_, receipt| fs::remove_file(receipt).unwrap(), "missing"),
        (
            |place, _| {
                let mut table = place.open();
                let (mut commit, configuration) = (table.head.next_commit("WRITE"), json!({"format": 3}).to_string());
                commit.domains.push(Domain { domain: "firn.loads".to_owned(), configuration, removed: false });
                assert_eq!(table.try_commit(commit, None), Ok(true));
            },
            "format 3",
        ),
    ];
    for (damage, expected) in cases {
        let (place, mut table) = Place::with_table();
        load(&mut table, 1).unwrap();
        damage(&place, place.root.join("_receipts").join(&place.names("_receipts")[0]));
        let error = load(&mut place.open(), 1).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
        assert_eq!(place.rows(), [1]);
    }
}
