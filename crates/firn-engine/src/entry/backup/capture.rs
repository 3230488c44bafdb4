//! Fixes one moment of a running home, and holds on to its files until they are copied.
//!
//! 1. The stages' files are copied ahead, since nothing keeps PURGE from deleting them.
//! 2. VACUUM is held off, by its lock on each table.
//! 3. The catalog's write lock is taken, so no transaction is decided, no offset or counter moves, and no object comes
//!    or goes. Commits to single tables go on. So every table's version is read again and again, until a pass finds
//!    that none has moved: the versions then all held at one instant. Stages are listed between two such passes.
//! 4. The catalog is let go. A transaction that was decided but not yet in every log is in the frozen catalog, and the
//!    restored home finishes it as it would after a crash.
//! 5. The tables' new files are linked into a scratch folder, and VACUUM is let go. If a DROP has removed a table by
//!    then, it all starts again from 2.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use firn_catalog::{Catalog, Frozen, KEY_FILE, Kind, Object, ROOT, Storage, Transaction};
use firn_load::stage::{UNFINISHED, in_parallel};
use firn_syntax::quote_identifier;
use firn_table::Table;
use firn_table::backup::LogTail;
use firn_types::{DataFile, Error, ErrorKind, Host, Progress, Result};
use tempfile::TempDir;
use uuid::Uuid;

use super::manifest::Stamp;
use super::walk::Found;
use super::walk::{self, unless_gone};
use super::writer::{Held, Writer};
use crate::objects::{holds, placement, table};
use crate::state::Session;
use crate::state::home::{CATALOG, STAGES, TABLES};
use crate::state::locks::{Aspect, Locks};

/// How long the catalog is held while waiting for an instant without commits.
const LONGEST_HOLD: Duration = Duration::from_millis(500);
const MOST_ATTEMPTS: u32 = 100;
/// After this many tries that a DROP has spoilt, the files are linked while the catalog is still held.
const MOST_DROPS: u32 = 3;
/// Stages are copied ahead until a round finds no more than this many new files. Later ones are held open.
const FEW_FILES: usize = 32;
const MOST_ROUNDS: u32 = 8;

pub(super) struct Capture {
    pub taken: DateTime<Utc>,
    /// By their paths below the home.
    pub files: BTreeMap<String, Held>,
    pub tables: u64,
    /// Each with its full name.
    pub outside: Vec<(Object, String)>,
    pub damage: Vec<String>,
    _scratch: TempDir,
}

struct Capturing<'a> {
    session: &'a Session,
    writer: &'a Writer<'a>,
    progress: &'a Progress,
    scratch: TempDir,
    links_made: u64,
    /// Its own, so that the session's transaction is left alone.
    locks: Locks,
    /// The tables whose VACUUM is held off.
    tails: BTreeMap<Uuid, LogTail>,
    stage_files: BTreeMap<String, Held>,
    table_files: BTreeMap<String, Held>,
}

struct Moment {
    time: DateTime<Utc>,
    catalog: Frozen,
    objects: Vec<Object>,
}

/// The objects that exist, and the dropped ones that can still be restored.
pub(super) fn kept_objects(catalog: &Catalog) -> Result<Vec<Object>> {
    let expired: HashSet<Uuid> = catalog.expired()?.iter().map(|object| object.id).collect();
    let (mut kept, mut parents) = (catalog.dropped()?, vec![ROOT]);
    while let Some(parent) = parents.pop() {
        let children = catalog.children(parent)?;
        let holds_more = |child: &&Object| matches!(child.kind(), Kind::Database | Kind::Schema);
        parents.extend(children.iter().filter(holds_more).map(|child| child.id));
        kept.extend(children);
    }
    kept.retain(|object| !object.temporary && !expired.contains(&object.id));
    Ok(kept)
}

pub(super) fn is_table_in_home(object: &Object) -> bool {
    object.kind() == Kind::Table && matches!(table::storage(object), Storage::Home { .. })
}

impl Capture {
    pub fn take(session: &Session, writer: &Writer, progress: &Progress) -> Result<Capture> {
        let (scratch, locks) = (session.scratch_folder()?, session.home.locks_folder());
        let scratch = fs::create_dir_all(&locks).and_then(|()| tempfile::tempdir_in(&scratch));
        let mut capturing = Capturing {
            session,
            writer,
            progress,
            scratch: scratch.map_err(|cause| failed("write in", session.home.root(), cause))?,
            links_made: 0,
            locks: Locks::new(locks, session.account.host.clone(), Default::default()),
            tails: BTreeMap::new(),
            stage_files: BTreeMap::new(),
            table_files: BTreeMap::new(),
        };
        capturing.copy_stages_ahead()?;
        let mut drops = 0;
        for _ in 0..MOST_ATTEMPTS {
            capturing.hold_off_vacuum()?;
            let links_at_once = drops >= MOST_DROPS;
            let fixed = session.catalog.write(|catalog| match capturing.fix_moment(catalog)? {
                Some(moment) if links_at_once => Ok(capturing.link_tables()?.then_some(moment)),
                moment => Ok(moment),
            })?;
            match fixed {
                Some(moment) if links_at_once || capturing.link_tables()? => return capturing.finish(moment),
                Some(_) => drops += 1,
                None => {}
            }
        }
        Err(Error::storage("back up the home", "its tables never held still for long enough to read their versions")
            .with_hint("Run the backup again when there are fewer commits."))
    }
}

impl Capturing<'_> {
    fn copy_stages_ahead(&mut self) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let found = self.list_stages(&kept_objects(&self.session.catalog)?)?;
            let new = self.new_stage_files(&found);
            self.progress.bytes_total.fetch_add(new.iter().map(|file| file.stamp.size).sum(), Relaxed);
            let (home, writer) = (self.session.home.root(), self.writer);
            let store = |file: &&Found| open(home, file)?.map(|held| writer.store(&file.path, &held)).transpose();
            for entry in in_parallel(&new, writer.threads(), self.progress, store)?.into_iter().flatten() {
                self.stage_files.insert(entry.path.clone(), Held::Stored(entry));
            }
            if new.len() <= FEW_FILES {
                break;
            }
        }
        Ok(())
    }

    fn list_stages(&self, objects: &[Object]) -> Result<Vec<Found>> {
        let owners: HashSet<String> = objects.iter().map(|object| object.id.to_string()).collect();
        let includes = |path: &str| match path.rsplit_once('/') {
            Some((_, name)) => !name.starts_with(UNFINISHED),
            None => owners.contains(path),
        };
        walk::files(self.session.home.root(), STAGES, &includes, self.progress)
    }

    /// Takes those that the previous backup has, and returns the rest of those that are not held yet.
    fn new_stage_files<'f>(&mut self, found: &'f [Found]) -> Vec<&'f Found> {
        let mut new = Vec::new();
        for file in found {
            if self.stage_files.get(&file.path).is_some_and(|held| held.stamp() == file.stamp) {
                continue;
            }
            match self.writer.unchanged(file) {
                Some(held) => drop(self.stage_files.insert(file.path.clone(), held)),
                None => new.push(file),
            }
        }
        new
    }

    /// Returns the paths that the stages have now. Files are opened and not linked, since a new link changes a file's
    /// status time, and a running COPY would take that for a change.
    fn hold_stage_files(&mut self, objects: &[Object]) -> Result<HashSet<String>> {
        let found = self.list_stages(objects)?;
        for file in self.new_stage_files(&found) {
            if let Some(held) = open(self.session.home.root(), file)? {
                self.stage_files.insert(file.path.clone(), held);
            }
        }
        Ok(found.into_iter().map(|file| file.path).collect())
    }

    /// Not under the catalog's lock, which a running VACUUM may need before it lets go of its own.
    fn hold_off_vacuum(&mut self) -> Result<()> {
        for object in kept_objects(&self.session.catalog)?.iter().filter(|object| is_table_in_home(object)) {
            if !self.tails.contains_key(&object.id) {
                self.locks.take(object, Aspect::Vacuum, false, self.progress)?;
                let folder = self.session.home.root().join(TABLES).join(object.id.to_string());
                let tail = LogTail::find(folder.clone()).map_err(|cause| failed("list", &folder, cause))?;
                self.tails.insert(object.id, tail);
            }
        }
        Ok(())
    }

    /// `None` if there is a new table to lock first, or if the tables did not hold still.
    fn fix_moment(&mut self, catalog: &Transaction) -> Result<Option<Moment>> {
        let objects = kept_objects(catalog)?;
        let tables: HashSet<Uuid> =
            objects.iter().filter(|object| is_table_in_home(object)).map(|table| table.id).collect();
        self.tails.retain(|id, _| tables.contains(id));
        if self.tails.len() < tables.len() {
            return Ok(None);
        }
        let (began, mut listed) = (Instant::now(), self.hold_stage_files(&objects)?);
        loop {
            // A file that was purged before the versions are read has its rows in them.
            self.stage_files.retain(|path, _| listed.contains(path));
            self.advance()?;
            let settling = Instant::now();
            while self.advance()? {
                if settling.elapsed() > LONGEST_HOLD {
                    return Ok(None);
                }
            }
            let time = self.session.account.now();
            listed = self.hold_stage_files(&objects)?;
            // Stages can take too long to list for the tables to hold still. Then a file that has just gone stays in
            // the backup, where the load history keeps it from loading twice.
            if began.elapsed() < LONGEST_HOLD {
                if self.advance()? {
                    continue;
                }
                self.stage_files.retain(|path, _| listed.contains(path));
            }
            return Ok(Some(Moment { time, catalog: catalog.freeze()?, objects }));
        }
    }

    /// Whether any table has moved since the last pass.
    fn advance(&mut self) -> Result<bool> {
        self.progress.check_cancelled()?;
        self.tails.values_mut().try_fold(false, |has_moved, tail| {
            Ok(tail.advance().map_err(|cause| failed("read the log of", tail.folder(), cause))? || has_moved)
        })
    }

    /// False if a table has been removed meanwhile.
    fn link_tables(&mut self) -> Result<bool> {
        let home = self.session.home.root();
        let mut earlier = std::mem::take(&mut self.table_files);
        // Ids rise with time, and the newest tables are the likeliest to be replaced.
        for (id, tail) in self.tails.iter().rev() {
            for file in walk::files(home, &format!("{TABLES}/{id}"), &|path| tail.includes(path), self.progress)? {
                let known = earlier.remove(&file.path).filter(|held| held.stamp() == file.stamp);
                let held = match known.or_else(|| self.writer.unchanged(&file)) {
                    Some(held) => Some(held),
                    None => {
                        self.links_made += 1;
                        link(&home.join(&file.path), &self.scratch.path().join(self.links_made.to_string()))?
                    }
                };
                if let Some(held) = held {
                    self.table_files.insert(file.path, held);
                }
            }
            // Its files go only after the catalog says so.
            if !self.is_kept(*id)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_kept(&self, id: Uuid) -> Result<bool> {
        let catalog = &self.session.catalog;
        let is_expired = || catalog.expired().map(|expired| expired.iter().any(|object| object.id == id));
        Ok(catalog.get(id)?.is_some() || (!is_expired()? && catalog.knows(id)?))
    }

    fn finish(mut self, Moment { time, catalog, objects }: Moment) -> Result<Capture> {
        let by_id: HashMap<Uuid, &Object> = objects.iter().map(|object| (object.id, object)).collect();
        let mut damage = Vec::new();
        for object in objects.iter().filter(|object| is_table_in_home(object)) {
            self.progress.check_cancelled()?;
            // The check reads the log in the home, so it says nothing about a table that has been removed since.
            if let Some(fault) = self.check(object)?
                && self.is_kept(object.id)?
            {
                damage.push(format!("Table {} is damaged in the home. {fault}", full_name(object, &by_id)));
            }
        }
        self.locks.release();

        let copy = self.scratch.path().join(CATALOG);
        catalog.save(&copy)?;
        let stamp = Stamp::of(&copy.metadata().map_err(|cause| failed("read", &copy, cause))?);
        self.table_files.insert(CATALOG.to_owned(), Held::Linked(copy, stamp));
        // One that is kept outside the home stays out of its backups.
        let key = self.session.home.root().join(KEY_FILE);
        if let Some(found) = unless_gone(key.metadata()).map_err(|cause| failed("read", &key, cause))? {
            self.table_files.insert(KEY_FILE.to_owned(), Held::Linked(key, Stamp::of(&found)));
        }
        self.table_files.append(&mut self.stage_files);
        let outside = objects.iter().filter(|object| placement::is_outside(object));
        Ok(Capture {
            taken: time,
            files: self.table_files,
            tables: self.tails.len() as u64,
            outside: outside.map(|object| (object.clone(), full_name(object, &by_id))).collect(),
            damage,
            _scratch: self.scratch,
        })
    }

    /// What keeps the held files from making the table's version, if anything does.
    fn check(&self, object: &Object) -> Result<Option<String>> {
        let Some(version) = self.tails.get(&object.id).and_then(|tail| tail.version) else {
            return Ok(Some("It has no Delta log.".into()));
        };
        // An injected fault is no damage.
        let host = Host { faults: None, ..self.session.account.host.clone() };
        let location = self.session.home.table_location(object)?;
        let first_offset = holds::of_streams(self.session, object)?.iter().map(|hold| hold.version).min();
        let read =
            || {
                let table = Table::open(&location, &host)?;
                table.load_history()?;
                let mut files = table.data_files_at(version)?;
                // A stream that cannot follow another writer is no damage.
                for inserted in table.inserted(first_offset.unwrap_or(version), version) {
                    files.extend(inserted.or_else(|error| {
                        if error.kind() == ErrorKind::Storage { Err(error) } else { Ok(Vec::new()) }
                    })?);
                }
                let changes = table.changes(first_offset.unwrap_or(version), version).unwrap_or_default();
                files.extend(changes.files.into_iter().map(|change| change.file));
                Ok::<_, Error>((Arc::new(table), files))
            };
        // A writer may delete an old checkpoint just as it is read.
        let (table, mut files) = match read().or_else(|_| read()) {
            Ok(found) => found,
            Err(error) => return Ok((error.kind() == ErrorKind::Storage).then(|| error.message().to_owned())),
        };
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        let (held, follows_damage) = (&self.table_files, self.writer.follows_damage);
        let fault = |file: &DataFile| {
            let path = format!("{TABLES}/{}/{}", object.id, file.path);
            Ok(match held.get(&path).map(|held| (held, held.stamp().size)) {
                None => Some(format!("'{path}' is missing.")),
                Some((_, size)) if size != file.size => {
                    Some(format!("'{path}' has {size} bytes, and should have {}.", file.size))
                }
                Some((Held::Stored(_), _)) if !follows_damage => None,
                Some(_) => firn_archive::check_file(&table, file, &Progress::default())
                    .err()
                    .map(|error| error.message().to_owned()),
            })
        };
        Ok(in_parallel(&files, self.writer.threads(), self.progress, fault)?.into_iter().flatten().next())
    }
}

/// `None` if the file is gone.
fn open(home: &Path, file: &Found) -> Result<Option<Held>> {
    let path = home.join(&file.path);
    let opened = File::open(&path).and_then(|file| file.metadata().map(|found| Held::Open(file, Stamp::of(&found))));
    unless_gone(opened).map_err(|cause| failed("read", &path, cause))
}

/// `None` if the file is gone, as one that was never committed may be.
fn link(file: &Path, to: &Path) -> Result<Option<Held>> {
    let hold = || {
        // The tables may be on another file system, through a link or a mount.
        if file.is_symlink() || fs::hard_link(file, to).is_err() {
            let stamp = Stamp::of(&file.metadata()?);
            return fs::copy(file, to).map(|_| stamp);
        }
        to.metadata().map(|found| Stamp::of(&found))
    };
    let stamp = unless_gone(hold()).map_err(|cause| failed("read", file, cause))?;
    Ok(stamp.map(|stamp| Held::Linked(to.to_owned(), stamp)))
}

fn full_name(object: &Object, by_id: &HashMap<Uuid, &Object>) -> String {
    let own = quote_identifier(&object.name);
    by_id.get(&object.parent).map_or_else(|| own.to_string(), |parent| format!("{}.{own}", full_name(parent, by_id)))
}

fn failed(verb: &str, path: &Path, cause: io::Error) -> Error {
    Error::storage(format!("{verb} '{}'", path.display()), cause)
}
