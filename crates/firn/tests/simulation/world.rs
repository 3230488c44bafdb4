//! The homes and folders of one seed, and the turns that processes take in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, TimeDelta, Utc};
use firn_types::faults::LateWrite;
use firn_types::{ErrorKind, Host, Result};
use tempfile::TempDir;

use super::actions::{Action, DYNAMIC_TABLES, EACH_HOME, FIRST_HOME, SECOND_HOME, Work};
use super::model::{Model, Verdict};
use super::process::{self, Aim, Fate, Jump, Mishap, Plan, Process, Signal, Store, Time};

/// How often each kind of fault has struck.
pub type Tally = BTreeMap<&'static str, u64>;

const DEEPEST_PAUSE: usize = 2;
const STACK_BYTES: usize = 16 << 20;

pub struct World {
    pub random: fastrand::Rng,
    pub root: PathBuf,
    pub time: Arc<Time>,
    pub model: Model,
    pub tally: Tally,
    pub late_writes: Vec<LateWrite>,
    /// A moment to which time travel must still reach, and the rows that SHARED had then.
    pub last_check: Option<(DateTime<Utc>, BTreeSet<i64>)>,
    /// Once the disk's own clock has jumped, commits are dated by a guess.
    pub has_machine_jumped: bool,
    /// What EVENTS had when the last backup that is known to be whole began.
    pub backed_up: Option<BTreeSet<i64>>,
    /// The stores behave as buckets do.
    writes_late: bool,
    paused: usize,
    events: Vec<String>,
    is_verbose: bool,
    _folder: TempDir,
}

struct Ending(Sender<Signal>);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.send(Signal::Ended);
    }
}

impl World {
    pub fn new(seed: u64, is_verbose: bool) -> World {
        // In memory, a sync costs nothing.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World {
            writes_late: random.bool(),
            random,
            root: folder.path().canonicalize().unwrap(),
            time: Arc::new(Time::new()),
            model: Model::default(),
            tally: Tally::new(),
            late_writes: Vec::new(),
            last_check: None,
            has_machine_jumped: false,
            backed_up: None,
            paused: 0,
            events: Vec::new(),
            is_verbose,
            _folder: folder,
        };
        ["shared", "piped", "reloaded"]
            .iter()
            .for_each(|table| fs::create_dir_all(world.root.join("in").join(table)).unwrap());
        world.stage_files("cold");
        world.model.tables.entry("shared").or_default().insert(&[0], Verdict::Done);
        world.healthy(0).perform(&Work::Archive, &world.root).unwrap();
        for (home, script) in [FIRST_HOME, SECOND_HOME].into_iter().enumerate() {
            let script = format!("{script}; {EACH_HOME}").replace("{root}", world.root.to_str().unwrap());
            world.healthy(home).sql(&script).unwrap();
        }
        for (name, query) in DYNAMIC_TABLES {
            let settings = "target_lag = downstream warehouse = compute_wh refresh_mode = incremental";
            world.healthy(0).sql(&format!("create dynamic table {name} {settings} as {query}")).unwrap();
        }
        world
    }

    pub fn home(&self, number: usize) -> PathBuf {
        self.root.join(format!("home{number}"))
    }

    pub fn healthy_host(&self) -> Host {
        process::host(&self.time, Jump::default(), Arc::default())
    }

    pub fn healthy(&self, home: usize) -> Process {
        Process::start(self.healthy_host(), &self.home(home)).unwrap()
    }

    pub fn is_anyone_paused(&self) -> bool {
        self.paused > 0
    }

    /// Stages a file or two of new rows for a table, and touches one that is there.
    pub fn stage_files(&mut self, table: &'static str) {
        let folder = self.root.join("in").join(table);
        fs::create_dir_all(&folder).unwrap();
        let mut staged: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        staged.sort();
        if let Some(old) = self.random.choice(staged).filter(|_| !self.is_anyone_paused()) {
            File::open(old).unwrap().set_modified(self.time.now().into()).unwrap();
        }
        for _ in 0..self.random.usize(1..3) {
            let ids = self.model.new_ids(3);
            let header = if table == "cold" { "ID,V\n" } else { "" };
            let path = folder.join(format!("{:05}.csv", ids[0]));
            fs::write(&path, ids.iter().fold(header.to_owned(), |text, id| format!("{text}{id},0\n"))).unwrap();
            File::open(path).unwrap().set_modified(self.time.now().into()).unwrap();
            self.model.insert(table, &ids, Verdict::Done);
        }
    }

    pub fn take_turn(&mut self, depth: usize) {
        let wait = [5, 5, 5, 5, 5, 90, 90, 4000, 30_000][self.random.usize(0..9)];
        self.time.pass(TimeDelta::seconds(if self.random.u32(0..60) == 0 { 8 * 86_400 } else { wait }));
        if !self.late_writes.is_empty() && self.random.u32(0..3) == 0 {
            self.land_late_write();
        }
        if self.random.u32(0..25) == 0 {
            return self.write_from_outside();
        }
        let action = if depth > 0 && self.random.u32(0..3) == 0 { self.choose_vacuum() } else { self.choose_action() };
        let (plans, jump) = (self.choose_mishaps(depth), self.choose_jump());
        self.run(&action, plans, jump, depth);
    }

    pub fn land_late_write(&mut self) {
        self.log("a late write lands".to_owned());
        self.count("late write");
        self.late_writes.swap_remove(self.random.usize(0..self.late_writes.len()))();
    }

    fn choose_mishaps(&mut self, depth: usize) -> Vec<Plan> {
        let (is_after, mut mishaps) = (self.random.bool(), Vec::new());
        if depth < DEEPEST_PAUSE && self.random.u32(0..3 + 4 * depth as u32) == 0 {
            mishaps.push(Mishap::Pause);
        }
        let faults =
            [Mishap::Kill { is_after }, Mishap::Kill { is_after }, Mishap::Error, Mishap::LostReply, Mishap::FullDisk];
        mishaps.extend(faults.get(self.random.usize(0..faults.len() + 1 + 6 * depth)));
        let mut plan = |mishap| {
            let (aim, most) = [(Aim::Any, 60), (Aim::Change, 24), (Aim::Commit, 2)][self.random.usize(0..3)];
            Plan { mishap, aim, nth: self.random.u32(1..=most) }
        };
        mishaps.into_iter().map(&mut plan).collect()
    }

    fn choose_jump(&mut self) -> Jump {
        let Some(seconds) = [-60, 60, -3 * 86_400, 3 * 86_400, 70 * 86_400, -70 * 86_400].get(self.random.usize(0..30))
        else {
            return Jump::default();
        };
        let jump = Jump { by: TimeDelta::seconds(*seconds), is_of_machine: self.random.u32(0..5) == 0 };
        self.has_machine_jumped |= jump.is_of_machine;
        self.count("clock jump");
        jump
    }

    fn run(&mut self, action: &Action, plans: Vec<Plan>, jump: Jump, depth: usize) {
        self.log(format!("home{}: {:?} {plans:?} {jump:?}", action.home, action.work));
        let ((signals, signalled), (resume, resumed)) = (channel(), channel());
        let store = Arc::new(Store {
            fate: Mutex::new(Fate { plans, pauses: Some((signals.clone(), resumed)), ..Fate::default() }),
            writes_late: self.writes_late,
            pauses_only_to_write: matches!(action.work, Work::Backup),
        });
        let events_before = self.model.tables.get("events").map(|rows| rows.certain().clone()).unwrap_or_default();
        let (host, home) = (process::host(&self.time, jump, store.clone()), self.home(action.home));
        let (root, work) = (self.root.clone(), action.work.clone());
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let _ending = Ending(signals);
            Process::start(host, &home)?.perform(&work, &root)
        });
        while let Ok(Signal::Paused) = signalled.recv() {
            self.paused += 1;
            (0..self.random.usize(1..4)).for_each(|_| self.take_turn(depth + 1));
            self.paused -= 1;
            resume.send(()).unwrap();
        }
        let outcome = thread.unwrap().join().unwrap();
        let Fate { struck, late_writes, .. } = std::mem::take(&mut *store.fate.lock().unwrap());
        self.log(format!("-> {struck:?} {:?}", outcome.as_ref().map_err(|error| error.with_its_hint())));
        self.late_writes.extend(late_writes);
        for mishap in &struck {
            self.count(match mishap {
                Mishap::Kill { .. } => "kill",
                Mishap::Error => "error",
                Mishap::LostReply => "lost reply",
                Mishap::FullDisk if matches!(&action.work, Work::Sql(text) if text.starts_with("vacuum")) => {
                    "full disk in VACUUM"
                }
                Mishap::FullDisk => "full disk",
                Mishap::Pause => "pause",
            });
        }
        assert!(outcome.is_ok() || depth > 0 || !struck.is_empty(), "it failed with no fault");
        if let (Work::Backup, Ok(())) = (&action.work, &outcome) {
            self.backed_up = Some(events_before);
        }
        self.note_effect(action, verdict(outcome));
    }

    fn count(&mut self, kind: &'static str) {
        *self.tally.entry(kind).or_default() += 1;
    }

    pub fn log(&mut self, event: String) {
        let event = format!("{}{event}", "    ".repeat(self.paused));
        if self.is_verbose {
            println!("{event}");
        }
        self.events.push(event);
    }

    pub fn last_events(&self) -> String {
        self.events[self.events.len().saturating_sub(6)..].join("\n")
    }
}

fn verdict(outcome: Result<()>) -> Verdict {
    let Err(error) = outcome else { return Verdict::Done };
    assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
    if error.hint().is_some_and(|hint| hint.contains(" effect")) { Verdict::InDoubt } else { Verdict::Failed }
}
