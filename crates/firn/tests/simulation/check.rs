//! With the faults stopped and everything loaded, the tables must be as the model says, in both formats.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use chrono::TimeDelta;
use firn_engine::Account;
use firn_load::Stage;
use firn_store::{Access, Location};
use firn_table::foreign::{ForeignTable, read_delta, read_iceberg};
use firn_types::Error;

use super::actions::{CONSUME_SHARED, DYNAMIC_TABLES, KEEP_REPLICA, Work};
use super::model::{Ledger, distinct};
use super::process::{LIMITS, Process};
use super::world::World;

fn ids(process: &mut Process, table: &str) -> Vec<i64> {
    process.sql(&format!("select id from {table}")).unwrap()
}

impl World {
    pub fn check(&mut self) {
        while !self.late_writes.is_empty() {
            self.land_late_write();
        }
        self.log("check".to_owned());
        // A pipe tries a file again within five minutes.
        self.time.pass(TimeDelta::minutes(6));
        let mut homes = [0, 1].map(|home| self.healthy(home));
        self.check_ledgers(&mut homes);
        self.check_time_travel(&mut homes[0]);
        let loads =
            "copy into shared from @shared_files; copy into reloaded from @reloaded_files; alter pipe feed refresh";
        homes[0].sql(loads).unwrap();
        [Work::Archive, Work::Tasks].iter().for_each(|work| homes[0].perform(work, &self.root).unwrap());
        // After a clock's jump, the first look only sets the schedule right.
        self.time.pass(TimeDelta::minutes(2));
        homes[0].perform(&Work::Tasks, &self.root).unwrap();

        for table in ["shared", "reloaded", "cold", "piped", "events"] {
            self.model.tables.entry(table).or_default().settle(table, &ids(&mut homes[0], table));
        }
        self.model.tables["events"].clone().settle("event_sink", &ids(&mut homes[0], "event_sink"));
        for (number, home) in homes.iter_mut().enumerate() {
            home.sql(CONSUME_SHARED).unwrap();
            self.model.ever_shared.settle(&format!("the sink of home{number}"), &ids(home, "sink"));
        }
        let shared = self.model.tables["shared"].certain().clone();
        assert!(
            shared.iter().all(|id| *id == 0 || self.model.ever_shared.certain().contains(id)),
            "a stream lost a row"
        );
        self.check_followers(&mut homes[0]);
        self.model.contested = None;
        self.model.deletable = shared.iter().copied().filter(|id| *id != 0).collect();
        self.time.pass(TimeDelta::minutes(2));
        self.last_check = Some((self.time.now(), shared));
        self.time.pass(TimeDelta::minutes(2));

        for entry in fs::read_dir(self.root.join("lake")).unwrap() {
            self.check_folder(&entry.unwrap().path());
        }
    }

    /// The replica equals its source, each dynamic table its query, and a clone what it was made from.
    fn check_followers(&self, home: &mut Process) {
        home.sql(&format!("{KEEP_REPLICA}; alter dynamic table joined refresh")).unwrap();
        for (name, query) in DYNAMIC_TABLES.into_iter().chain([("replica", "select * from shared")]) {
            let mut rows = |source: &str| home.sql(&format!("select hash(*) from {source} order by 1")).unwrap();
            assert_eq!(rows(name), rows(&format!("({query})")), "{name} differs from its query");
        }
        let frozen = home.sql("select id from frozen where id <> 0 order by 1").unwrap();
        assert_eq!(frozen, self.model.deletable, "a clone has changed");
        let scratch = distinct("the last clone", &ids(home, "scratch"));
        assert!(scratch.contains(&0), "a clone has lost rows");
        home.sql("create or replace table frozen clone shared").unwrap();
    }

    /// No file that any kept version needs is gone, and other engines find the same files in both formats.
    fn check_folder(&self, folder: &Path) {
        let stage = Stage::external(&format!("file://{}", folder.display()), &Access::default()).unwrap();
        let location = stage.location("").unwrap();
        check_formats(folder, &location);
        let mut found = firn_archive::verify(&location, &self.healthy_host(), LIMITS, &Default::default()).unwrap();
        // On a full disk, VACUUM deletes the files of expired versions before it can record that they have expired.
        if self.tally.contains_key("full disk in VACUUM") {
            found.faults.retain(|fault| found.earlier_files.iter().all(|file| !fault.message().contains(&file.path)));
        }
        assert!(found.faults.is_empty(), "{:?}", found.faults);
    }

    /// Each transaction has changed both of its tables, or neither.
    fn check_ledgers(&mut self, homes: &mut [Process; 2]) {
        let found = homes.each_mut().map(|home| home.sql("select v from ledger").unwrap()[0]);
        for (Ledger { certain, doubtful }, found) in self.model.ledgers.into_iter().zip(found) {
            assert!((certain..=certain + doubtful).contains(&found), "a ledger is at {found}, and not {certain}");
        }
        assert_eq!(
            homes[0].sql("select v from shared where id = 0").unwrap(),
            [found[0] + found[1]],
            "half a transaction"
        );
        self.model.ledgers = found.map(|certain| Ledger { certain, doubtful: 0 });
    }

    fn check_time_travel(&mut self, home: &mut Process) {
        let is_retained =
            |(time, _): &(_, _)| self.time.now() - time < TimeDelta::hours(23) && !self.has_machine_jumped;
        if let Some((time, rows)) = self.last_check.take().filter(is_retained) {
            let then = ids(home, &format!("shared at (timestamp => '{}'::timestamp_ltz)", time.to_rfc3339()));
            assert_eq!(distinct("the past", &then), rows, "time travel");
        }
    }

    /// A restored home is whole, and neither it nor a plain copy can harm the original.
    pub fn check_copies(&mut self) {
        self.log("copies".to_owned());
        let (restored, copied) = (self.root.join("restored"), self.root.join("copied"));
        assert!(Command::new("cp").arg("-a").args([&self.home(0), &copied]).status().unwrap().success());
        let mut copy = Process::start(self.healthy_host(), &copied).unwrap();
        copy.sql("alter table ledger set data_retention_time_in_days = 0; drop table ledger").unwrap();
        if let Some(events_before) = &self.backed_up {
            let account = Account::on(self.healthy_host(), &restored, LIMITS).unwrap();
            let source = self.root.join("backups").display().to_string();
            firn_engine::restore(&account, &source, &Access::default(), None, &Arc::default()).unwrap();
            let mut home = Process::start(self.healthy_host(), &restored).unwrap();
            home.sql("insert into event_sink select id from new_events; alter pipe feed refresh").unwrap();
            let events = distinct("the restored events", &ids(&mut home, "events"));
            assert!(events.is_superset(events_before), "the backup lacks events");
            assert_eq!(distinct("the restored sink", &ids(&mut home, "event_sink")), events);
            self.model.tables["piped"].clone().settle("the restored piped", &ids(&mut home, "piped"));
        }
        self.check_ledgers(&mut [0, 1].map(|home| self.healthy(home)));
    }
}

fn check_formats(folder: &Path, location: &Location) {
    let read = |url: &str| fs::read(url.trim_start_matches("file://")).map_err(|cause| Error::storage(url, cause));
    let hint = fs::read_to_string(folder.join("metadata/version-hint.text")).unwrap();
    let metadata = format!("file://{}/metadata/v{}.metadata.json", folder.display(), hint.trim());
    let files = |table: ForeignTable| {
        let mut files: Vec<_> = table.files.into_iter().map(|file| (file.url, file.size, file.rows)).collect();
        files.sort();
        files
    };
    let delta = files(read_delta(location, None).unwrap());
    assert_eq!(delta, files(read_iceberg(&metadata, &read).unwrap()), "Delta and Iceberg differ");
    let missing: BTreeSet<_> = delta.iter().filter(|(url, ..)| read(url).is_err()).collect();
    assert!(missing.is_empty(), "{missing:?} are gone");
}
