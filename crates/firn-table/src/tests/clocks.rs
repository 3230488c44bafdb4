//! Time travel and VACUUM when a clock jumps.

use std::sync::Arc;

use chrono::DateTime;
use firn_types::Clock;

use super::*;
use crate::{Point, Retention, Writers};

/// In days from the real time.
#[derive(Debug)]
struct Hands {
    own: i64,
    of_disk: i64,
}

fn day(number: i64) -> DateTime<Utc> {
    Utc::now() + TimeDelta::days(number)
}

impl Clock for Hands {
    fn now(&self) -> DateTime<Utc> {
        day(self.own)
    }

    fn of_disk(&self, _: &std::path::Path) -> std::io::Result<DateTime<Utc>> {
        Ok(day(self.of_disk))
    }
}

fn open_on(place: &Place, (own, of_disk): (i64, i64)) -> Table {
    Table::open(&place.url, &Host { clock: Arc::new(Hands { own, of_disk }), faults: None }).unwrap()
}

#[test]
fn time_travel_outlasts_a_jump() {
    // The third commit is truly made on day 3, with one clock or both wrong.
    for wrong in [(70, 3), (-70, 3), (70, 70), (-70, -70)] {
        let (place, _) = Place::with_table();
        for hands in [(1, 1), (2, 2), wrong, (4, 4), (5, 5)] {
            append(&mut open_on(&place, hands), 1);
        }
        let table = open_on(&place, (6, 6));
        let version_on = |number| {
            let point = Point {
                time: day(number) + TimeDelta::hours(1),
                statement: None,
                versions: Vec::new(),
                is_before: false,
            };
            table.at(&point).unwrap().unwrap().version()
        };
        assert_eq!([1, 4, 5].map(version_on), [1, 4, 5], "{wrong:?}");
    }
}

#[test]
fn vacuum_goes_by_the_earlier_clock() {
    for (hands, kept) in [((70, 0), 2), ((70, 70), 1)] {
        let (place, mut table) = Place::with_table();
        append(&mut table, 1);
        table.truncate().unwrap();
        append(&mut table, 2);
        let retention =
            Retention { time: Some(TimeDelta::days(1)), is_default: true, offset: None, home: uuid::Uuid::nil() };
        let writers = || Ok(Writers { home: retention.home, running: Default::default(), first_start: None });
        open_on(&place, hands).vacuum(retention, writers, false).unwrap();
        assert_eq!(place.names("data").len(), kept);
    }
}

#[test]
fn a_kept_version_is_read_though_vacuum_deletes_the_log_that_was_listed() {
    let (place, mut table) = Place::with_table();
    (1..=4).for_each(|rows| append(&mut table, rows));
    let retention =
        Retention { time: Some(TimeDelta::days(1)), is_default: true, offset: None, home: uuid::Uuid::nil() };
    let writers = || Ok(Writers { home: retention.home, running: Default::default(), first_start: None });
    let mut readings = 0;
    let outcome = crate::delta::kernel::at_version(&table.store, 4, |snapshot, engine| {
        readings += 1;
        if readings == 1 {
            open_on(&place, (70, 70)).vacuum(retention, writers, false).unwrap();
        }
        Ok(snapshot.scan_builder().build()?.scan_metadata(engine)?.try_for_each(|part| part.map(drop))?)
    });
    assert_eq!((outcome.is_ok(), readings), (true, 2));
}
