//! AUTO_INGEST: finds the files that have arrived in a stage, and are whole.
//!
//! On disk, a file is whole once its writer closes it or it is moved into place. Events are only hints, so the stage is
//! also listed: at the start, now and then, and all the time if it cannot be watched. The loader decides whether a file
//! is new, and looks once more for a writer.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use firn_load::StagedFile;
use firn_types::{Progress, Result};
use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::listing::note_removal;
use super::loader::Loader;
use super::memory::is_unchanged;
use super::source::Source;
use super::worker::Signal;

/// After a file is closed, in case it is opened again or renamed.
pub(super) const QUIET: Duration = Duration::from_millis(50);
/// A new folder is listed once it is watched, for what came before that.
const WATCH_DELAY: Duration = Duration::from_millis(100);
/// How long a file that a listing found must stay as it is: in a folder that is watched, and in any other.
const SETTLING: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(2)];
/// A change of a file's times can look like a write, and no close follows that.
const LONGEST_STALL: Duration = Duration::from_secs(600);
/// The least time between listings, and how many times a listing's own time it is at least: when watched, and when not.
const LISTING: [(Duration, u32); 2] = [(Duration::from_secs(30), 1000), (Duration::from_secs(2), 20)];

enum Pending {
    Writing(Instant),
    Closed(Instant),
    /// With its stamp.
    Listed(Instant, String),
    Folder(Instant),
}

impl Pending {
    fn due(&self) -> Instant {
        match self {
            Pending::Writing(time) | Pending::Closed(time) | Pending::Listed(time, _) | Pending::Folder(time) => *time,
        }
    }
}

pub(super) struct Arrivals {
    pub source: Source,
    signals: Sender<Signal>,
    watcher: Option<RecommendedWatcher>,
    /// Whether a bucket's queue is being read, which stands in for a watcher.
    has_queue: bool,
    pending: HashMap<String, Pending>,
    /// The names that were deleted since the last turn.
    removed: Vec<String>,
    next_listing: Instant,
}

impl Arrivals {
    pub fn new(source: Source, signals: Sender<Signal>) -> Arrivals {
        Arrivals {
            source,
            signals,
            watcher: None,
            has_queue: false,
            pending: HashMap::new(),
            removed: Vec::new(),
            next_listing: Instant::now(),
        }
    }

    pub fn next_due(&self) -> Instant {
        self.pending.values().map(Pending::due).fold(self.next_listing, Instant::min)
    }

    /// `None` if the folder is not there yet, or the system has no more watches.
    fn watch(&self) -> Option<RecommendedWatcher> {
        let folder =
            self.source.stage.folder()?.join(self.source.prefix.rsplit_once('/').map_or("", |(folder, _)| folder));
        if !self.source.stage.is_external() {
            std::fs::create_dir_all(self.source.stage.folder()?).ok()?;
        }
        let folder =
            folder.ancestors().take_while(|folder| self.name_of(folder).is_some()).find(|folder| folder.is_dir())?;
        let signals = self.signals.clone();
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let mut watcher =
            RecommendedWatcher::new(move |event| drop(signals.send(Signal::Event(event))), config).ok()?;
        watcher.watch(folder, RecursiveMode::Recursive).ok().map(|()| watcher)
    }

    fn name_of(&self, path: &Path) -> Option<String> {
        let name = path.strip_prefix(self.source.stage.folder()?).ok()?.to_str()?;
        (name.is_empty() || firn_load::stage::is_stage_name(name)).then(|| name.to_owned())
    }

    pub fn note(&mut self, event: notify::Result<Event>) {
        let now = Instant::now();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { return self.start_afresh() };
        let Some((path, name)) = event.paths.first().and_then(|path| Some((path, self.name_of(path)?))) else { return };
        let pending = match event.kind {
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From)) => {
                if name.is_empty() || self.source.prefix.starts_with(&format!("{name}/")) {
                    self.start_afresh();
                }
                self.pending.remove(&name);
                if matches!(event.kind, EventKind::Remove(_)) {
                    self.removed.push(name);
                }
                return;
            }
            EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(RenameMode::To)) if path.is_dir() => {
                return drop(self.pending.insert(name + "/", Pending::Folder(now + WATCH_DELAY)));
            }
            // A file that is linked into place gives only a Create. One that is being written is empty, or gives a Modify.
            EventKind::Create(_) => Pending::Listed(now + QUIET, String::new()),
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => Pending::Closed(now + QUIET),
            EventKind::Modify(ModifyKind::Data(_)) => Pending::Writing(now + LONGEST_STALL),
            _ => return,
        };
        if self.source.finds(&name) {
            self.pending.insert(name, pending);
        }
    }

    /// An object in a bucket is whole once it is there.
    pub fn note_object(&mut self, url: &str) {
        if let Some(name) = self.source.stage.relative_of(url).filter(|name| self.source.finds(name)) {
            self.pending.insert(name, Pending::Closed(Instant::now()));
        }
    }

    pub fn count_on_queue(&mut self, works: bool) {
        if std::mem::replace(&mut self.has_queue, works) && !works {
            self.next_listing = Instant::now();
        }
    }

    /// Events were lost, so a file that was being written may have been closed.
    fn start_afresh(&mut self) {
        self.pending.retain(|_, pending| !matches!(pending, Pending::Writing(_)));
        (self.watcher, self.next_listing) = (None, Instant::now());
    }

    /// The names of the files that are now ready to load.
    pub fn take(&mut self, loader: &mut Loader, progress: &Arc<Progress>) -> Result<Vec<String>> {
        let (now, mut ready) = (Instant::now(), Vec::new());
        for name in std::mem::take(&mut self.removed) {
            note_removal(&loader.session.catalog, loader.object.id, &name)?;
        }
        if now >= self.next_listing {
            self.next_listing = now + LISTING[1].0;
            ready = self.list_all(loader, progress)?;
            let (least, factor) = LISTING[usize::from(self.watcher.is_none() && !self.has_queue)];
            self.next_listing = Instant::now() + least.max(now.elapsed() * factor);
        }
        let due: Vec<_> = self.pending.extract_if(|_, pending| pending.due() <= now).collect();
        for (name, pending) in due {
            if let Pending::Folder(_) = pending {
                self.source.list(&name, progress)?.into_iter().for_each(|file| self.await_settling(file, SETTLING[0]));
                continue;
            }
            // A link that leads out of the allowed folders is an error here, and is not the pipe's file.
            let Some(file) = self.source.stage.find("", &name).ok().flatten().filter(|file| file.size > 0) else {
                continue;
            };
            match pending {
                Pending::Listed(_, stamp) if stamp.is_empty() => self.await_settling(file, QUIET),
                Pending::Listed(_, stamp) if stamp != file.stamp => self.await_settling(file, SETTLING[1]),
                _ => ready.push(name),
            }
        }
        Ok(ready)
    }

    fn await_settling(&mut self, file: StagedFile, time: Duration) {
        self.pending.entry(file.relative).or_insert(Pending::Listed(Instant::now() + time, file.stamp));
    }

    /// It gives what a bucket has that is new. Such files on disk are left to settle.
    fn list_all(&mut self, loader: &mut Loader, progress: &Arc<Progress>) -> Result<Vec<String>> {
        self.watcher = self.watcher.take().or_else(|| self.watch());
        let files = self.source.list("", progress)?;
        if loader.has_time_baseline()? {
            loader.catch_up(&self.source, progress)?;
            loader.replace_time_baseline(&files, progress)?;
        }
        let (id, catalog, mut ready) = (loader.object.id, &loader.session.catalog, Vec::new());
        let (queued, known): (HashSet<String>, _) =
            (catalog.queued_names(id)?.into_iter().collect(), catalog.seen_files(id)?);
        loader.note_absences(&self.source, &known, &files)?;
        let known: HashMap<&str, _> = known.iter().map(|file| (file.name.as_str(), file)).collect();
        for file in files {
            let is_judged = known.get(file.relative.as_str()).is_some_and(|known| is_unchanged(known, &file));
            if is_judged || queued.contains(&file.relative) {
                continue;
            }
            match file.etag() {
                Some(_) => ready.push(file.relative),
                None => self.await_settling(file, SETTLING[1]),
            }
        }
        Ok(ready)
    }
}
