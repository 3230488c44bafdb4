//! The table layer through its public calls. It never looks inside a data file, so these hold no Parquet; the outside
//! readers in the repository's `tests/` folder judge real ones.

mod clocks;
mod commits;
mod faults;
mod growth;
mod mirror;
mod receipts;
mod schema;
mod snapshots;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use chrono::{TimeDelta, Utc};
use firn_types::{ColumnStats, DataFile, Host, Result, Schema, SqlType, Value};
use serde_json::Value as Json;
use tempfile::TempDir;
use url::Url;

use crate::iceberg::avro::{self, DELETED, Entry, Manifest};
use crate::{CommitOutcome, LoadStatus, LoadedFile, Table};

/// A place for a table, with characters in its path that URLs escape.
struct Place {
    root: PathBuf,
    url: Url,
    _parent: TempDir,
}

impl Place {
    fn new() -> Place {
        let parent = TempDir::new().unwrap();
        let root = parent.path().canonicalize().unwrap().join("a b%20c#é");
        Place { url: Url::from_directory_path(&root).unwrap(), root, _parent: parent }
    }

    fn with_table() -> (Place, Table) {
        let place = Place::new();
        let table = Table::create(&place.url, &one_column()).unwrap();
        (place, table)
    }

    fn open(&self) -> Table {
        Table::open(&self.url, &Host::default()).unwrap()
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn commit_path(&self, version: u64) -> PathBuf {
        self.root.join(crate::delta::log::commit_path(version))
    }

    /// The first action of this kind in a commit.
    fn action(&self, version: u64, kind: &str) -> Option<Json> {
        let text = fs::read_to_string(self.commit_path(version)).unwrap();
        text.lines().find_map(|line| serde_json::from_str::<Json>(line).unwrap().get(kind).cloned())
    }

    /// The metadata that an Iceberg reader finds through the hint.
    fn iceberg(&self) -> Json {
        let hint = fs::read_to_string(self.root.join("metadata/version-hint.text")).unwrap();
        serde_json::from_slice(&fs::read(self.root.join(format!("metadata/v{hint}.metadata.json"))).unwrap()).unwrap()
    }

    fn iceberg_at(&self, version: u64) -> Json {
        serde_json::from_slice(&fs::read(self.root.join(crate::iceberg::metadata_path(version))).unwrap()).unwrap()
    }

    fn manifests(&self) -> Vec<Manifest> {
        let metadata = self.iceberg();
        let mut snapshots = metadata["snapshots"].as_array().unwrap().iter();
        let current = snapshots.find(|snapshot| snapshot["snapshot-id"] == metadata["current-snapshot-id"]);
        current.map_or(Vec::new(), |snapshot| read_avro(snapshot["manifest-list"].as_str().unwrap()))
    }

    /// The row count of each file, in order. Checks that Iceberg has the same files, and that they exist.
    fn rows(&self) -> Vec<u64> {
        let files = self.open().data_files().unwrap();
        let entries = self.manifests().into_iter().flat_map(|manifest| read_avro::<Entry>(&manifest.manifest_path));
        let mirrored: Vec<_> = entries.filter(|entry| entry.status != DELETED).map(|e| e.data_file.file_path).collect();
        let paths: Vec<_> = files.iter().map(|file| self.root.join(&file.path)).collect();
        assert_eq!(mirrored, paths.iter().map(|path| format!("file://{}", path.display())).collect::<Vec<_>>());
        assert!(paths.iter().all(|path| path.exists()));
        files.iter().map(|file| file.rows).collect()
    }
}

fn read_avro<T: avro::Record>(address: &str) -> Vec<T> {
    avro::read(&fs::read(address.strip_prefix("file://").unwrap()).unwrap()).unwrap()
}

fn id_of(table: &Table) -> uuid::Uuid {
    table.id().unwrap()
}

fn one_column() -> Schema {
    Schema::of([("N", SqlType::Integer)])
}

/// Tests tell files apart by their row counts.
fn data_file(table: &Table, rows: u64) -> Result<DataFile> {
    let mut file = table.new_data_file()?;
    // A failed write must make `finish` fail too.
    let _ = file.write_all(b"rows");
    let bound = Some(Value::Integer(7));
    let stats = ColumnStats { id: 1, lower: bound.clone(), upper: bound, ..ColumnStats::default() };
    Ok(DataFile { path: file.finish()?, size: 4, rows, columns: vec![stats], ..DataFile::default() })
}

fn append(table: &mut Table, rows: u64) {
    table.append(&[data_file(table, rows).unwrap()]).unwrap();
}

fn source(name: &str, days_ago: i64) -> LoadedFile {
    let time = Utc::now() - TimeDelta::days(days_ago);
    LoadedFile {
        job: String::new(),
        name: name.to_owned(),
        size: 10,
        checksum: "c".to_owned(),
        stamp: "s".to_owned(),
        modified: time,
        loaded_at: time,
        status: LoadStatus::Loaded,
        rows_parsed: 1,
        rows_loaded: 1,
        errors_seen: 0,
        error_limit: 1,
        ..LoadedFile::default()
    }
}

/// What COPY does: loads the source named after `rows`, unless it has been loaded.
fn load(table: &mut Table, rows: u64) -> Result<()> {
    let name = rows.to_string();
    let files = [data_file(table, rows)?];
    let mut commit = || {
        while table.load_history()?.latest(&name).is_none() {
            if table.commit_load(&files, &[source(&name, 0)])? == CommitOutcome::Committed {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let committed = commit();
    if committed != Ok(true) {
        table.discard(&files);
    }
    committed.map(drop)
}
