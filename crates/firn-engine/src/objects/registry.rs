//! The files that an external table or a directory table has, as of its last refresh.
//!
//! Each refresh that changes anything is a version, which streams count by. So a file that has gone is remembered for as
//! long as one may need it.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use firn_catalog::{Object, Storage};
use firn_load::{Stage, StagedFile};
use firn_types::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{external, streams, table};
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::transaction::Window;

/// A stream that is being made has its version before it has its name.
const KEPT_VERSIONS: u64 = 100;

/// A file's name below its stage, its size, its time and its stamp, and the versions in which it came and went.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry(String, u64, DateTime<Utc>, String, #[serde(default)] u64, #[serde(default)] Option<u64>);

impl Entry {
    fn of(file: &StagedFile, version: u64) -> Entry {
        Entry(file.relative.clone(), file.size, file.modified, file.stamp.clone(), version, None)
    }

    fn is_in(&self, version: u64) -> bool {
        self.4 <= version && self.5.is_none_or(|removed| removed > version)
    }

    pub fn file(&self, stage: &Stage) -> Result<StagedFile> {
        stage.check_reach(&self.0).map(|()| stage.known_file(&self.0, self.1, self.2, &self.3))
    }
}

/// In name order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Registry(Vec<Entry>);

/// A file's name below its stage, and what a refresh did with it.
type Change = (String, &'static str);

impl Registry {
    pub fn first(files: &[StagedFile]) -> Registry {
        Registry(files.iter().map(|file| Entry::of(file, 0)).collect())
    }

    pub fn stored(run: &Execution, object: &Object) -> Result<Registry> {
        let read = run.session.catalog.registered_files(object)?.map(|json| serde_json::from_str(&json));
        Ok(read.transpose().map_err(|cause| Error::storage("read the list of files", cause))?.unwrap_or_default())
    }

    /// For a stream, which takes AUTO_REFRESH to mean a refresh whenever it is read.
    pub fn of_external(run: &Execution, object: &Object) -> Result<Registry> {
        if let Storage::External(external) = table::storage(object)
            && external.auto_refresh
        {
            run.as_owner_of(object, || external::refresh(run, object, external, ""))?;
        }
        Registry::stored(run, object)
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::internal)
    }

    pub fn version(&self) -> u64 {
        self.0.iter().map(|entry| entry.5.unwrap_or(entry.4)).max().unwrap_or(0)
    }

    pub fn present(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|entry| entry.5.is_none())
    }

    pub fn added<'a>(&'a self, Window { stream, next }: &'a Window) -> impl Iterator<Item = &'a Entry> {
        let is_new = |entry: &Entry| stream.has_initial_rows || !entry.is_in(stream.source.offset);
        self.0.iter().filter(move |entry| entry.is_in(next.source.offset) && is_new(entry))
    }

    pub fn removed<'a>(&'a self, Window { stream, next }: &'a Window) -> impl Iterator<Item = &'a Entry> {
        let was_there = |entry: &Entry| !stream.has_initial_rows && entry.is_in(stream.source.offset);
        self.0.iter().filter(move |entry| was_there(entry) && !entry.is_in(next.source.offset))
    }

    /// Makes `found` the files whose names start with `prefix`.
    fn update(&mut self, prefix: &str, found: &[StagedFile]) -> Vec<Change> {
        let (version, mut changes) = (self.version() + 1, Vec::new());
        let mut new: HashMap<&str, &StagedFile> = found.iter().map(|file| (file.relative.as_str(), file)).collect();
        let mut replaced = Vec::new();
        for entry in self.0.iter_mut().filter(|entry| entry.5.is_none() && entry.0.starts_with(prefix)) {
            let file = new.remove(entry.0.as_str());
            // A change of a file's mode or links leaves its rows as they were.
            if let Some(same) = file.filter(|file| file.stamp == entry.3 || file.differs_only_in_ctime(&entry.3)) {
                entry.3.clone_from(&same.stamp);
                continue;
            }
            entry.5 = Some(version);
            changes.push((entry.0.clone(), if file.is_some() { "REGISTERED_UPDATE" } else { "UNREGISTERED" }));
            replaced.push(file);
        }
        changes.extend(new.keys().map(|name| ((*name).to_owned(), "REGISTERED_NEW")));
        self.0.extend(replaced.into_iter().flatten().chain(new.into_values()).map(|file| Entry::of(file, version)));
        self.0.sort_by(|a, b| (&a.0, a.4).cmp(&(&b.0, b.4)));
        changes.sort();
        changes
    }
}

/// Registers what `list` finds, which is all that starts with `prefix`. `check` may refuse the outcome.
pub(crate) fn refresh(
    run: &Execution,
    (object, stage): (&Object, &Stage),
    prefix: &str,
    list: impl Fn() -> Result<Vec<StagedFile>>,
    check: impl Fn(&Registry) -> Result<()>,
) -> Result<Outcome> {
    // A listing that is older than another session's must not undo that one.
    let changes = loop {
        let mut registry = Registry::stored(run, object)?;
        let (seen, before) = (registry.version(), registry.to_json()?);
        let changes = registry.update(prefix, &list()?);
        if registry.to_json()? == before {
            break changes;
        }
        check(&registry)?;
        let is_stored = run.session.catalog.write(|catalog| {
            let offsets = streams::on(run.session, object)?.into_iter().map(|own| streams::of(&own).source.offset);
            let needed = offsets.fold(seen.saturating_sub(KEPT_VERSIONS), u64::min);
            registry.0.retain(|entry| entry.5.is_none_or(|removed| removed > needed));
            let is_first = Registry::stored(run, object)?.version() == seen;
            if is_first { catalog.register_files(object, &registry.to_json()?).map(|()| true) } else { Ok(false) }
        })?;
        if is_stored {
            break changes;
        }
    };
    Ok(Listing::of(&changes)
        .text("file", |(name, _)| stage.known_file(name, 0, Default::default(), "").storage_path().to_owned())
        .text("status", |(_, status)| status)
        .text("description", |(_, status)| match *status {
            "UNREGISTERED" => "File unregistered successfully.",
            _ => "File registered successfully.",
        })
        .finish())
}
