//! Decides whether a file is new to a pipe, by its name and its content.
//!
//! The catalog has what the pipe has seen, and the table's load history what anyone has loaded. A load is committed to
//! the table first, so [`Memory::catch_up`] copies the pipe's own loads from there before anything is judged. That is
//! also all that it takes to recover from a crash between the two.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use firn_catalog::{Catalog, FileChange, FileState, FileVersion, SeenFile, Transaction};
use firn_load::{Identity, Likeness, StagedFile};
use firn_table::{HistoryMark, LoadStatus, LoadedFile, LoadsSince, Table};
use firn_types::{Progress, Result};
use uuid::Uuid;

use super::source::Source;

pub(super) enum Verdict {
    New,
    /// With what the catalog should now say, if that differs.
    Known(Option<SeenFile>),
    /// Loading it could put rows in twice. This is the first look at this version.
    Changed(SeenFile),
}

pub(super) struct Memory {
    pipe: Uuid,
    /// The URL of the stage from which the catalog's names count.
    root: String,
    /// How far the table's history has been read.
    mark: HistoryMark,
    /// What others have loaded into the table, by URL.
    others: HashMap<String, FileVersion>,
    pub forgotten_until: Option<DateTime<Utc>>,
}

impl Memory {
    pub fn of(pipe: Uuid) -> Memory {
        Memory {
            pipe,
            root: String::new(),
            mark: HistoryMark::default(),
            others: HashMap::new(),
            forgotten_until: None,
        }
    }

    /// Reads only what the table's history has gained, so a batch costs no more as that grows.
    pub fn catch_up(&mut self, catalog: &Catalog, table: &Table, source: &Source) -> Result<()> {
        self.follow_stage(catalog, source)?;
        let since = table.loads_since(&self.mark)?;
        let learnt = self.learn(catalog, &since, source)?;
        if !learnt.is_empty() {
            catalog.write(|catalog| catalog.put_seen_files(self.pipe, &learnt))?;
        }
        self.pass(since, source);
        Ok(())
    }

    /// A stage that is pointed at a folder above or below gives the same files other names.
    fn follow_stage(&mut self, catalog: &Catalog, source: &Source) -> Result<()> {
        let root = source.stage.url_of("");
        if root != self.root {
            if !catalog.misnamed_files(self.pipe, &root)?.is_empty() {
                catalog.write(|catalog| catalog.rebase_seen_files(self.pipe, &root))?;
            }
            *self = Memory { root, ..Memory::of(self.pipe) };
        }
        Ok(())
    }

    /// As [`Memory::catch_up`], in one write to the catalog with `more`.
    pub fn catch_up_and(
        &mut self,
        catalog: &Catalog,
        table: &Table,
        source: &Source,
        more: impl FnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let since = table.loads_since(&self.mark)?;
        catalog.write(|catalog| {
            catalog.put_seen_files(self.pipe, &self.learn(catalog, &since, source)?).and_then(|()| more(catalog))
        })?;
        self.pass(since, source);
        Ok(())
    }

    /// What the catalog lacks of some loads.
    fn learn(&self, catalog: &Catalog, since: &LoadsSince, source: &Source) -> Result<Vec<SeenFile>> {
        let (root, mut own, mut learnt) = (source.stage.url_of(""), HashMap::new(), Vec::new());
        for load in since.loads.files().iter().filter(|load| load.pipe == Some(self.pipe)) {
            // A file that was missing or could not be read has no checksum, and may load later as it is.
            let was_read = load.status != LoadStatus::LoadSkipped && !load.checksum.is_empty();
            if let Some(name) = load.name.strip_prefix(&root).filter(|_| was_read) {
                own.insert(name, since.loads.latest(&load.name).unwrap_or(load));
            }
        }
        for (name, load) in own {
            let state = if load.status.is_loaded() { FileState::Loaded } else { FileState::Failed };
            let new = seen(name, &load.name, state, version_of(load));
            let is_as_good = |known: SeenFile| {
                known.url == new.url
                    && (known.state == FileState::Loaded || (known.state, &known.version) == (state, &new.version))
            };
            if !catalog.seen_file(self.pipe, name)?.is_some_and(is_as_good) {
                learnt.push(new);
            }
        }
        // A change that COPY has loaded is no longer passed over.
        if since.loads.files().iter().any(|load| load.pipe != Some(self.pipe)) {
            for changed in catalog.changed_files(self.pipe)? {
                if let (Some(load), Some(change)) = (since.loads.latest(&changed.url), &changed.change)
                    && load.checksum == change.version.checksum
                {
                    learnt.push(seen(&changed.name, &changed.url, FileState::Loaded, version_of(load)));
                }
            }
        }
        Ok(learnt)
    }

    /// Comes only after the catalog has what they teach.
    fn pass(&mut self, since: LoadsSince, source: &Source) {
        if since.is_restart {
            (self.others, self.forgotten_until) = Default::default();
        }
        let root = source.stage.url_of("");
        let is_in_catalog = |load: &LoadedFile| load.pipe == Some(self.pipe) && load.name.starts_with(&root);
        let others = since.loads.files().iter().filter(|load| load.status.is_loaded() && !is_in_catalog(load));
        self.others.extend(others.map(|load| (load.name.clone(), version_of(load))));
        self.forgotten_until = self.forgotten_until.max(since.loads.forgotten_until());
        self.mark = since.mark;
    }

    /// Puts in the catalog those of the pipe's files that others have loaded, as the table's history is about to go.
    pub fn keep_others(&self, catalog: &Catalog, source: &Source) -> Result<()> {
        let (root, mut learnt) = (source.stage.url_of(""), Vec::new());
        for (url, version) in &self.others {
            if let Some(name) = url.strip_prefix(&root).filter(|name| source.has(name))
                && catalog.seen_file(self.pipe, name)?.is_none_or(|known| known.state != FileState::Loaded)
            {
                learnt.push(seen(name, url, FileState::Loaded, version.clone()));
            }
        }
        if learnt.is_empty() { Ok(()) } else { catalog.write(|catalog| catalog.put_seen_files(self.pipe, &learnt)) }
    }

    pub fn has_loaded(&self, url: &str, known: Option<&SeenFile>) -> bool {
        self.others.contains_key(url) || known.is_some_and(|known| known.state == FileState::Loaded)
    }

    /// `known` is what the catalog has under the file's name. A file that was there before the pipe is new only if it
    /// `is_asked` for, or has other content.
    pub fn judge(
        &self,
        file: &StagedFile,
        known: Option<&SeenFile>,
        is_asked: bool,
        now: DateTime<Utc>,
        progress: &Progress,
    ) -> Result<Verdict> {
        let known = known.filter(|known| !(is_asked && known.state == FileState::Preexisting));
        if known.is_some_and(|known| is_unchanged(known, file)) {
            return Ok(Verdict::Known(None));
        }
        let (mut identity, stamp) = (Identity::of(file, progress), file.lasting_stamp().to_owned());
        let other = self.others.get(&file.url);
        let other = other.map(|version| seen(&file.relative, &file.url, FileState::Loaded, version.clone()));
        let mut in_the_way = None;
        for earlier in other.iter().chain(known) {
            let FileVersion { size, checksum, stamp: earlier_stamp } = &earlier.version;
            let likeness = match identity.compare(*size, checksum, earlier_stamp)? {
                Likeness::Unknown if file.differs_only_in_ctime(earlier_stamp) => Likeness::Same,
                likeness => likeness,
            };
            match (likeness, earlier.state) {
                (Likeness::Same, state) => {
                    let version = FileVersion { stamp, ..earlier.version.clone() };
                    return Ok(Verdict::Known(Some(seen(&file.relative, &file.url, state, version))));
                }
                // Its stage has been pointed elsewhere, and this is another file.
                (Likeness::Different, _) if earlier.url != file.url => {}
                (_, FileState::Loaded) => in_the_way = Some(earlier),
                (Likeness::Unknown, FileState::Preexisting) => in_the_way = in_the_way.or(Some(earlier)),
                (Likeness::Different, FileState::Preexisting) | (_, FileState::Failed) => {}
            }
        }
        let Some(earlier) = in_the_way else { return Ok(Verdict::New) };
        let version = FileVersion { size: file.size, checksum: identity.checksum()?.to_owned(), stamp };
        let reported = earlier.change.as_ref().filter(|change| change.version.checksum == version.checksum);
        let change = Some(FileChange { version, noticed: reported.map_or(now, |change| change.noticed) });
        let changed = SeenFile { url: file.url.clone(), change, absence: None, ..earlier.clone() };
        Ok(if reported.is_some() { Verdict::Known(Some(changed)) } else { Verdict::Changed(changed) })
    }
}

/// Whether the pipe has judged this very version, which it can tell without reading it.
pub(super) fn is_unchanged(known: &SeenFile, file: &StagedFile) -> bool {
    let judged = known.change.as_ref().map_or(&known.version, |change| &change.version);
    known.url == file.url && judged.stamp == file.stamp
}

pub(super) fn seen(name: &str, url: &str, state: FileState, version: FileVersion) -> SeenFile {
    SeenFile { name: name.to_owned(), url: url.to_owned(), state, version, change: None, absence: None }
}

fn version_of(load: &LoadedFile) -> FileVersion {
    FileVersion { size: load.size, checksum: load.checksum.clone(), stamp: load.stamp.clone() }
}
