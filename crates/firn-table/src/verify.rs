//! Checks a table's log, receipts and Iceberg metadata, and finds the data files that it needs. One fault stops no other
//! check.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Display;

use crate::snapshot::check_no_commit_is_lost;
use firn_store::{Location, block_on, retrying};
use firn_types::{DataFile, Error, Host, Progress, Result};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde_json::Value as Json;

use crate::delta::actions::Add;
use crate::delta::{Head, kernel, log};
use crate::foreign::read_iceberg;
use crate::store::{LOG, Store};
use crate::{Table, iceberg};

const VERSION_HINT: &str = "metadata/version-hint.text";

pub struct Inspection {
    /// For reading the data files. If the table cannot be opened, it has no columns.
    pub table: Table,
    /// The versions that are kept.
    pub oldest: u64,
    pub newest: u64,
    pub live_files: Vec<DataFile>,
    /// Those that only time travel and streams need. If the log does not say which files are live, all are here.
    pub earlier_files: Vec<DataFile>,
    pub faults: Vec<Error>,
    /// Sentences about what opening the table has mended.
    pub repairs: Vec<String>,
}

impl Table {
    /// Fails only if there is no table to inspect, or on cancellation.
    pub fn inspect(location: &Location, host: &Host, progress: &Progress) -> Result<Inspection> {
        let store = Store::open(location, host)?;
        let names = store.list(LOG, "")?;
        let Some(newest) = versions(&names, ".json").chain(versions(&names, ".checkpoint.parquet")).max() else {
            return Err(Error::storage(format_args!("verify '{location}'"), "it has no Delta log"));
        };
        let mut found = Inspection {
            table: Table::new(location.clone(), store.clone(), Head::default()),
            oldest: 0,
            newest,
            live_files: Vec::new(),
            earlier_files: Vec::new(),
            faults: Vec::new(),
            repairs: Vec::new(),
        };
        let first_listed = versions(&names, ".json").min().unwrap_or(newest);
        found.oldest = found.note(log::oldest(&store)).unwrap_or(first_listed);
        if let Some(mut head) = found.note(Head::load(&store)) {
            found.repairs.append(&mut head.repairs);
            found.note(check_no_commit_is_lost(&store, &head));
            found.newest = head.version;
            found.table = found.table.showing(head);
            found.check_newest_version();
        }
        let checkpoints = versions(&names, ".checkpoint.parquet").chain([found.oldest]).collect();
        found.check_checkpoints(&checkpoints);
        found.check_history(progress)?;
        Ok(found)
    }

    /// The size that a data file has now, or `None` if it is gone.
    pub fn stored_size(&self, file: &DataFile) -> Result<Option<u64>> {
        let objects = self.store.objects();
        match block_on(retrying(async || objects.head(&Path::parse(&file.path)?).await)) {
            Ok(found) => Ok(Some(found.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.store.damaged(&file.path, firn_store::explain(cause))),
        }
    }
}

fn versions<'a>(names: &'a [String], suffix: &'a str) -> impl Iterator<Item = u64> + 'a {
    names.iter().filter_map(move |name| name.strip_suffix(suffix)?.parse().ok())
}

impl Inspection {
    /// Keeps a fault once, however many checks run into it.
    pub fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            Err(fault) if self.faults.iter().any(|known| known.message() == fault.message()) => {}
            Err(fault) => self.faults.push(fault),
        }
        None
    }

    /// Whether VACUUM has expired versions since, and so may have taken files from under the checks.
    pub fn is_outdated(&self) -> bool {
        log::oldest(&self.table.store).is_ok_and(|oldest| oldest > self.oldest)
    }

    fn check_newest_version(&mut self) {
        // Each chain by itself, so that a break in one does not hide the others.
        for (domain, chain) in self.table.head.domains.clone() {
            let head = Head { domains: BTreeMap::from([(domain, chain)]), ..Head::clone(&self.table.head) };
            self.note(self.table.receipts_of(&head));
        }
        let Some(files) = self.note(self.table.data_files()) else { return };
        self.live_files = files;

        let before = self.iceberg_faults();
        self.table.update_mirror(None);
        let after = if before.is_empty() { Vec::new() } else { self.iceberg_faults() };
        for mended in before.iter().filter(|_| after.is_empty()) {
            self.repairs.push(format!("Rebuilt the Iceberg metadata from the Delta log. {}", mended.message()));
        }
        let hint =
            "Delete the table's metadata folder, and it is rebuilt from the Delta log without its snapshot history.";
        self.faults.extend(after.into_iter().map(|fault| fault.with_hint(hint)));
        let others = iceberg::other_commits(&self.table.store, &self.table.head, self.table.mirror.as_ref());
        for warning in self.table.take_warnings().into_iter().chain(others).collect::<BTreeSet<_>>() {
            self.faults.push(Error::storage(format_args!("repair '{}'", self.table.location), warning));
        }
        self.check_iceberg_snapshots();
    }

    /// Reads the metadata as an outside reader would, and compares it with the log.
    fn iceberg_faults(&self) -> Vec<Error> {
        let (table, store) = (&self.table, &self.table.store);
        let (url, folder) = (table.metadata_location(), store.address_of(""));
        let differs = |what: &dyn Display| Error::storage(format_args!("match '{url}' with the Delta log"), what);
        let read = |url: &str| match url.strip_prefix(&folder) {
            Some(path) => store.read_required(path).map(Vec::from),
            None => Err(differs(&format_args!("it names '{url}', which is outside the table's folder"))),
        };
        let listed = match read_iceberg(&url, &read) {
            Ok(listed) => listed,
            Err(fault) => return vec![fault],
        };
        let mut faults: Vec<Error> = self.check_version_hint().err().into_iter().collect();
        match read(&url) {
            Ok(json) if has_columns_of(&json, table) => {}
            Ok(_) => faults.push(differs(&"its columns are not the table's")),
            Err(fault) => faults.push(fault),
        }
        let mut unlisted: HashMap<&str, &DataFile> = self.live_files.iter().map(|file| (&*file.path, file)).collect();
        for entry in &listed.files {
            match entry.url.strip_prefix(&folder).and_then(|path| unlisted.remove(path)) {
                Some(file) if entry.size == file.size && entry.rows == Some(file.rows) => {}
                Some(file) => faults.push(differs(&format_args!("it has another size or row count for {}", file.path))),
                None => faults.push(differs(&format_args!("it lists '{}' once too often", entry.url))),
            }
        }
        for file in self.live_files.iter().filter(|file| unlisted.contains_key(&*file.path)) {
            faults.push(differs(&format_args!("it does not list {}", file.path)));
        }
        faults
    }

    /// A writer may have moved it on meanwhile.
    fn check_version_hint(&self) -> Result<()> {
        let (store, hint) = (&self.table.store, self.table.store.read_required(VERSION_HINT)?);
        let number = str::from_utf8(&hint).ok().and_then(|text| text.trim().parse::<u64>().ok());
        match number {
            Some(number) if number > self.newest && store.exists(&iceberg::metadata_path(number - 1))? => Ok(()),
            _ => Err(store.damaged(VERSION_HINT, "it does not name the newest metadata file")),
        }
    }

    /// Outside readers travel in time by the earlier snapshots.
    fn check_iceberg_snapshots(&mut self) {
        let (store, Some(mirror)) = (self.table.store.clone(), &self.table.mirror) else { return };
        let Some(paths) = self.note(mirror.files_since(&store, self.oldest)) else { return };
        let mut paths = Vec::from_iter(paths);
        paths.sort();
        for path in paths {
            let decoded = store.read_required(&path).and_then(|bytes| {
                let records = apache_avro::Reader::new(&bytes[..]);
                let outcome = records.and_then(|mut records| records.try_for_each(|record| record.map(drop)));
                outcome.map_err(|cause| store.damaged(&path, cause))
            });
            if !self.faults.iter().any(|known| known.message().contains(&path)) {
                self.note(decoded);
            }
        }
    }

    /// Reading a version makes its checkpoint again if that is damaged.
    fn check_checkpoints(&mut self, versions: &BTreeSet<u64>) {
        for version in versions.range(self.oldest.max(1)..) {
            if let Some(mut head) = self.note(Head::at(&self.table.store, *version)) {
                self.repairs.append(&mut head.repairs);
            }
        }
    }

    /// Reads every kept commit, and gathers the files that they name.
    fn check_history(&mut self, progress: &Progress) -> Result<()> {
        let store = self.table.store.clone();
        let mut files = Vec::new();
        // Version 0 is all in its commit.
        if self.oldest > 0 {
            let adds = self.note(kernel::files(&store, self.oldest)).unwrap_or_default();
            files.extend(self.data_files_of(&adds));
        }
        for version in self.oldest..=self.newest {
            progress.check_cancelled()?;
            let Some(commit) = self.note(log::read_required(&store, version)) else { continue };
            files.extend(self.data_files_of(&commit.adds));
            // A stream's offset is never before the oldest version, so it reads only what later ones inserted.
            if version > self.oldest {
                let changed = commit.info.changes.into_iter().flatten().map(|change| change.file);
                files.extend(commit.info.inserted.into_iter().flatten().chain(changed).map(DataFile::from));
            }
        }
        let mut seen: HashSet<String> = self.live_files.iter().map(|file| file.path.clone()).collect();
        files.retain(|file| seen.insert(file.path.clone()));
        self.earlier_files = files;
        Ok(())
    }

    /// With no statistics, which may be of columns that have changed since.
    fn data_files_of(&mut self, adds: &[Add]) -> Vec<DataFile> {
        let store = self.table.store.clone();
        adds.iter().filter_map(|add| self.note(add.resolve(&store, &Default::default(), &Default::default()))).collect()
    }
}

/// Whether the current schema of an Iceberg metadata file has the table's ids, names, types and NOT NULLs.
fn has_columns_of(metadata: &[u8], table: &Table) -> bool {
    let columns = |schema: &Json| -> Option<Vec<[Json; 4]>> {
        let column = |field: &Json| ["id", "name", "type", "required"].map(|key| field[key].clone());
        Some(schema["fields"].as_array()?.iter().map(column).collect())
    };
    let metadata: Json = serde_json::from_slice(metadata).unwrap_or_default();
    let mut schemas = metadata["schemas"].as_array().into_iter().flatten();
    let current = schemas.find(|schema| schema["schema-id"] == metadata["current-schema-id"]);
    let expected: Json = serde_json::from_str(&table.iceberg_schema_json()).unwrap_or_default();
    current.and_then(columns).is_some_and(|current| Some(current) == columns(&expected))
}
