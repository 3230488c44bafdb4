//! How the sessions of a home wait for each other, and know who is still writing.
//!
//! Both are file locks, which end with their process. They last for a statement, or to the end of its transaction.
//!
//! ```text
//! locks/<table id>.<aspect>     names the lock that its sole holder is waiting for, if any
//! locks/<the same>.queue        held by whoever is next in line for it, so that newcomers do not pass
//! locks/<writer>.<time>.lease   one running writer, and the ids of the table folders that it has begun
//! locks/<number>.turn           held by whoever is deciding a stored transaction
//! ```

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use firn_catalog::Object;
use firn_table::Writer;
use firn_types::faults::Step;
use firn_types::{Code, Error, ErrorKind, Host, Progress, Result};
use uuid::Uuid;

use super::standing::{SharedStanding, ShownLock};

const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// A wait this long is mentioned.
const NOTICE_AFTER: Duration = Duration::from_secs(2);

/// A session that holds locks waits this long behind the next in line, who may be waiting for just those.
const LONGEST_COURTESY: Duration = Duration::from_secs(1);

/// What a statement does to a table, which decides whom it waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writing {
    Append,
    Load,
    /// Removes or changes rows.
    Rows,
    Truncate,
    Columns,
    /// Moves rows to other files.
    Optimize,
    Vacuum,
}

/// What of a table a lock is about.
#[derive(Clone, Copy)]
pub(crate) enum Aspect {
    /// Every writer shares it, and a change of columns takes it alone.
    Columns,
    /// The rows that exist. Appending leaves them alone.
    Rows,
    /// The record of loaded files. Loads share it and settle their races at commit, unless they are in a transaction.
    Loads,
    Vacuum,
    /// Its entry in an outside catalog.
    Publication,
}

const ASPECTS: [&str; 5] = ["columns", "rows", "loads", "vacuum", "publication"];

impl Aspect {
    pub fn name(self) -> &'static str {
        ASPECTS[self as usize]
    }
}

pub(crate) struct Locks {
    folder: PathBuf,
    host: Host,
    /// LOCK_TIMEOUT.
    pub timeout: Duration,
    /// By name, with whether each is held alone.
    held: RefCell<HashMap<String, (File, bool)>>,
    lease: RefCell<Option<Lease>>,
    taken: Cell<u64>,
    standing: SharedStanding,
}

struct Lease {
    writer: Writer,
    path: PathBuf,
    file: File,
}

#[derive(Default)]
pub(crate) struct Leases {
    /// Each with the time when it began.
    pub running: Vec<(Writer, DateTime<Utc>)>,
    pub crashed: Vec<Crashed>,
}

pub(crate) struct Crashed {
    lease: PathBuf,
    /// The tables that it had begun to make.
    pub folders: Vec<Uuid>,
}

impl Crashed {
    pub fn forget(self) {
        let _ = fs::remove_file(self.lease);
    }
}

/// The right to decide one stored transaction.
pub(crate) struct Turn {
    path: PathBuf,
    _lock: File,
}

impl Turn {
    /// For a transaction that is decided. Until then the file stays, or two could each lock one of its name.
    pub fn end(self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The line for one lock. Only its first place is kept, and failing to use it only costs fairness.
struct Queue {
    path: PathBuf,
    first_place: Option<File>,
}

impl Queue {
    fn has_turn(&self) -> bool {
        let is_taken = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        self.first_place.is_some() || !File::open(&self.path).is_ok_and(is_taken)
    }

    fn move_up(&mut self) {
        if self.first_place.is_none() {
            self.first_place = File::create(&self.path).ok().filter(|file| file.try_lock().is_ok());
        }
    }
}

impl Locks {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(43_200);

    pub fn new(folder: PathBuf, host: Host, standing: SharedStanding) -> Locks {
        Locks {
            folder,
            host,
            timeout: Locks::DEFAULT_TIMEOUT,
            held: RefCell::default(),
            lease: RefCell::default(),
            taken: Cell::default(),
            standing,
        }
    }

    /// The writer that holds this session's lease. If there is none, `begin` gives a new one and its time.
    pub fn lease(&self, begin: impl FnOnce() -> Result<(Writer, DateTime<Utc>)>) -> Result<Writer> {
        if let Some(lease) = &*self.lease.borrow() {
            return Ok(lease.writer);
        }
        let (writer, start) = begin()?;
        let take = || {
            fs::create_dir_all(&self.folder)?;
            // It gets its name once it is locked, or it would look like a crashed writer's.
            let path = self.folder.join(format!("{writer}.{}.lease", start.timestamp_millis()));
            let file = File::create(path.with_extension("new"))?;
            file.lock().and_then(|()| fs::rename(path.with_extension("new"), &path))?;
            Ok(Lease { writer, path, file })
        };
        self.lease.replace(Some(take().map_err(|cause| self.failed(cause))?));
        self.taken.update(|count| count + 1);
        Ok(writer)
    }

    /// Notes in the lease a folder that the catalog does not know yet, so that VACUUM can remove it after a crash.
    pub fn note_folder(&self, id: Uuid) -> Result<()> {
        let mut lease = self.lease.borrow_mut();
        let Lease { file, .. } = lease.as_mut().ok_or_else(|| Error::internal("a writer with no lease"))?;
        writeln!(file, "{id}").map_err(|cause| self.failed(cause))
    }

    pub fn leases(&self) -> Result<Leases> {
        let mut leases = Leases::default();
        let entries = fs::create_dir_all(&self.folder).and_then(|()| fs::read_dir(&self.folder));
        for entry in entries.map_err(|cause| self.failed(cause))? {
            let path = entry.map_err(|cause| self.failed(cause))?.path();
            let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".lease")) else { continue };
            match File::open(&path) {
                Err(gone) if gone.kind() == io::ErrorKind::NotFound => {}
                Ok(file) if file.try_lock_shared().is_ok() => {
                    let ids = io::read_to_string(file).map_err(|cause| self.failed(cause))?;
                    let folders = ids.lines().filter_map(|id| id.parse().ok()).collect();
                    leases.crashed.push(Crashed { lease: path, folders });
                }
                _ => leases.running.extend(name.split_once('.').and_then(|(writer, start)| {
                    Some((writer.parse::<Writer>().ok()?, DateTime::from_timestamp_millis(start.parse().ok()?)?))
                })),
            }
        }
        Ok(leases)
    }

    /// Waits until nobody else is deciding the transaction with this number.
    pub fn turn(&self, transaction: i64, progress: &Progress) -> Result<Turn> {
        let name = format!("{transaction}.turn");
        let path = self.folder.join(&name);
        let file = fs::create_dir_all(&self.folder).and_then(|()| File::create(&path));
        let file = file.map_err(|cause| self.failed(cause))?;
        let waited = self.wait(&file, &name, true, None, progress, "of a transaction that is committing");
        self.announce("");
        waited.map(|()| Turn { path, _lock: file })
    }

    /// How many locks and leases the session has ever taken. What it read before the last of them may be stale.
    pub fn taken(&self) -> u64 {
        self.taken.get()
    }

    /// Waits for the locks that `writing` takes. The session must have its lease.
    pub fn take_for(
        &self,
        table: &Object,
        writing: Writing,
        is_in_transaction: bool,
        progress: &Progress,
    ) -> Result<()> {
        let take = |aspect, is_alone| self.take(table, aspect, is_alone, progress);
        take(Aspect::Columns, writing == Writing::Columns)?;
        match writing {
            Writing::Append | Writing::Columns => Ok(()),
            Writing::Load => take(Aspect::Loads, is_in_transaction),
            Writing::Rows | Writing::Optimize => take(Aspect::Rows, true),
            Writing::Truncate => take(Aspect::Rows, true).and_then(|()| take(Aspect::Loads, is_in_transaction)),
            Writing::Vacuum => take(Aspect::Vacuum, true),
        }
    }

    /// Waits for a lock, unless this session has it already in a way that will do. It fails at the timeout, or if the
    /// wait could never end.
    pub fn take(&self, table: &Object, aspect: Aspect, is_alone: bool, progress: &Progress) -> Result<()> {
        let name = format!("{}.{}", table.id, aspect.name());
        if table.temporary || self.held.borrow().get(&name).is_some_and(|(_, has_alone)| *has_alone || !is_alone) {
            return Ok(());
        }
        // A shared lock is given up first, or two sessions that each want it alone would wait for each other.
        let was_shared = self.held.borrow_mut().remove(&name).is_some();
        let file = File::options().write(true).create(true).truncate(false).open(self.folder.join(&name));
        let file = file.map_err(|cause| self.failed(cause))?;
        let queue = Queue { path: self.folder.join(format!("{name}.queue")), first_place: None };
        let show = |is_alone, acquired| {
            let mut standing = self.standing.lock();
            let lock = ShownLock { object: table.id, aspect, is_alone, acquired, statement: standing.statement };
            standing.locks.insert(name.clone(), lock)
        };
        let before = show(is_alone, None);
        let waited = self.wait(&file, &name, is_alone, Some(queue), progress, &format!("'{}'", table.name));
        self.announce("");
        if let Err(error) = waited {
            self.standing.lock().locks.remove(&name);
            if was_shared && file.try_lock_shared().is_ok() {
                self.standing.lock().locks.extend(before.map(|lock| (name.clone(), lock)));
                self.held.borrow_mut().insert(name, (file, false));
            }
            return Err(error);
        }
        self.taken.update(|count| count + 1);
        // Its last holder may have crashed while it waited for another.
        if file.metadata().is_ok_and(|file| file.len() > 0) {
            file.set_len(0).map_err(|cause| self.failed(cause))?;
        }
        show(is_alone, Some(Utc::now()));
        self.held.borrow_mut().insert(name, (file, is_alone));
        Ok(())
    }

    fn wait(
        &self,
        file: &File,
        name: &str,
        is_alone: bool,
        mut queue: Option<Queue>,
        progress: &Progress,
        table: &str,
    ) -> Result<()> {
        let (started, refusal) = (Instant::now(), |code, message| Error::new(ErrorKind::Statement, code, message));
        let mut was_deadlocked = false;
        loop {
            let has_turn = queue.as_ref().is_none_or(Queue::has_turn)
                || (self.holds_any() && started.elapsed() > LONGEST_COURTESY);
            let attempt = match has_turn {
                true if is_alone => file.try_lock(),
                true => file.try_lock_shared(),
                false => Err(TryLockError::WouldBlock),
            };
            match attempt {
                Ok(()) => return Ok(()),
                Err(TryLockError::WouldBlock) => progress.check_cancelled()?,
                Err(TryLockError::Error(cause)) => return Err(self.failed(cause)),
            }
            if let Some(queue) = &mut queue {
                queue.move_up();
            }
            self.announce(name);
            // The others are read one by one, so a ring counts only if it is there twice running.
            let is_deadlocked = self.must_yield(name);
            if std::mem::replace(&mut was_deadlocked, is_deadlocked) && is_deadlocked {
                return Err(refusal(
                    Code::DEADLOCK,
                    format!("Deadlock detected: table {table} is locked by a transaction that waits for this one."),
                )
                .with_hint("Roll back, and run the transaction again."));
            }
            if started.elapsed() >= self.timeout {
                let message = format!(
                    "Table {table} is locked by another session, and {} seconds have passed.",
                    self.timeout.as_secs()
                );
                return Err(refusal(Code::LOCK_TIMEOUT, message)
                    .with_hint("End that session's transaction, or raise LOCK_TIMEOUT."));
            }
            if started.elapsed() > NOTICE_AFTER {
                progress.warn(format!("The statement waited for another session's lock on table {table}."));
            }
            self.host.step(Step::Wait, name, || Ok(())).map_err(|cause| self.failed(cause))?;
            std::thread::sleep((started.elapsed() / 4).clamp(LONGEST_PAUSE / 20, LONGEST_PAUSE));
        }
    }

    /// Writes what this session waits for into the locks that it holds alone. Failing only hides a deadlock.
    fn announce(&self, wanted: &str) {
        for (file, _) in self.held.borrow().values().filter(|(_, is_alone)| *is_alone) {
            let _ = file.write_all_at(wanted.as_bytes(), 0).and_then(|()| file.set_len(wanted.len() as u64));
        }
    }

    /// Whether the waits from `wanted` on lead back here. Of all in such a ring, the one that wants the last name yields.
    fn must_yield(&self, wanted: &str) -> bool {
        let next = |name: &String| fs::read_to_string(self.folder.join(Path::new(name).file_name()?)).ok();
        let chain = std::iter::successors(Some(wanted.to_owned()), next).take(100);
        chain.take_while(|name| name.as_str() <= wanted).any(|name| self.held.borrow().contains_key(&name))
    }

    pub fn holds_any(&self) -> bool {
        !self.held.borrow().is_empty()
    }

    pub fn release(&self) {
        self.held.borrow_mut().clear();
        self.standing.lock().locks.clear();
        if let Some(lease) = self.lease.take() {
            let _ = fs::remove_file(&lease.path);
        }
    }

    /// For a table whose data is gone.
    pub fn forget(&self, table: &Object) {
        for aspect in ASPECTS {
            for ending in ["", ".queue"] {
                let _ = fs::remove_file(self.folder.join(format!("{}.{aspect}{ending}", table.id)));
            }
        }
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::storage(format!("use the locks in '{}'", self.folder.display()), cause)
    }
}
