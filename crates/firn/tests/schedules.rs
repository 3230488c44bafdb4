//! Schedules, retries and expiry, on a clock that the tests move.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::AsArray;
use chrono::{DateTime, Utc};
use firn_engine::{Account, Scheduler, Session, User};
use firn_types::{Clock, Host, Limits};

use crate::sandbox::Sandbox;

const ENDLESS: &str = "begin while ((select count(*) from gate) = 0) do null; end while; end";

#[derive(Debug)]
struct SetClock(Mutex<DateTime<Utc>>);

impl Clock for SetClock {
    fn now(&self) -> DateTime<Utc> {
        *self.0.lock().unwrap()
    }

    fn of_disk(&self, _: &std::path::Path) -> std::io::Result<DateTime<Utc>> {
        Ok(self.now())
    }
}

struct Clocked {
    schedulers: Vec<Scheduler>,
    session: Session,
    account: Arc<Account>,
    now: Arc<SetClock>,
    sandbox: Sandbox,
}

fn instant(text: &str) -> DateTime<Utc> {
    format!("{text}:00Z").parse().unwrap()
}

impl Clocked {
    /// With two schedulers, as two servers on one home have, and the task `t` resumed.
    fn new(start: &str, script: &str) -> Clocked {
        let (sandbox, now) = (Sandbox::new(), Arc::new(SetClock(Mutex::new(instant(start)))));
        let (hands, limits) = (now.clone(), Limits { threads: 2, memory: 1 << 30 });
        let account = Account::on(Host { clock: hands, faults: None }, &sandbox.home(), limits).unwrap();
        let session = Session::start(&account, User::admin(), None).unwrap();
        let mut own = Clocked { schedulers: Vec::new(), session, account, now, sandbox };
        own.restart();
        own.texts(&format!("create table gate (n int); {script}; select system$task_dependents_enable('t')"));
        own
    }

    fn restart(&mut self) {
        self.schedulers = (0..2).map(|_| Scheduler::for_server(&self.account, None).unwrap()).collect();
    }

    /// The first column of the last statement, if it is text.
    fn texts(&mut self, script: &str) -> Vec<String> {
        let (mut statements, mut texts) = (firn_syntax::statements(script), Vec::new());
        while let Some(parsed) = self.session.parse(&mut statements) {
            texts.clear();
            for batch in self.session.execute(script, &parsed.unwrap(), &Arc::default()).unwrap().into_rows().batches {
                texts.extend(
                    batch.unwrap().column(0).as_string_opt::<i32>().into_iter().flatten().flatten().map(String::from),
                );
            }
        }
        texts
    }

    /// Whether any run is under way.
    fn tick(&mut self) -> bool {
        std::thread::sleep(Duration::from_millis(5));
        self.schedulers.iter_mut().map(|scheduler| usize::from(scheduler.tick().unwrap())).sum::<usize>() > 0
    }

    fn start_at(&mut self, time: &str) {
        *self.now.0.lock().unwrap() = instant(time);
        self.tick();
    }

    fn run_at(&mut self, time: &str) {
        self.start_at(time);
        while self.tick() {}
    }

    /// The times, in UTC, of the runs of `t` that are in `state`.
    fn times(&mut self, state: &str) -> Vec<String> {
        self.texts(&format!(
            "select to_char(to_timestamp_ntz(run_id, 3), 'YYYY-MM-DD\"T\"HH24:MI') from table(information_schema.task_history(
               task_name => 't', scheduled_time_range_start => '2000-01-01'::timestamp_ltz)) where state = '{state}' order by 1"
        ))
    }

    fn await_runs(&mut self, state: &str, count: usize) {
        assert!((0..2000).any(|_| (self.tick(), self.times(state).len()).1 == count), "no {count} runs are {state}");
    }
}

#[test]
fn cron_follows_the_wall_clock() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("0 0 * * L UTC", "2027-01-01T00:00", &["2027-01-02T00:00", "2027-01-09T00:00"]),
        ("30 2 * * * Europe/Oslo", "2027-03-26T12:00", &["2027-03-27T01:30", "2027-03-29T00:30"]),
        ("30 2 * * * Europe/Oslo", "2027-10-30T12:00", &["2027-10-31T00:30", "2027-10-31T01:30", "2027-11-01T01:30"]),
        (
            "0,30 * * * * America/New_York",
            "2027-11-07T05:10",
            &["2027-11-07T05:30", "2027-11-07T06:00", "2027-11-07T06:30"],
        ),
        ("0 9 * * MON-FRI Asia/Kolkata", "2027-01-01T03:30", &["2027-01-04T03:30", "2027-01-05T03:30"]),
        ("0 0 L * * UTC", "2028-02-01T00:00", &["2028-02-29T00:00", "2028-03-31T00:00"]),
        ("0 0 * * 1L UTC", "2027-01-01T00:00", &["2027-01-25T00:00", "2027-02-22T00:00"]),
        (
            "0 0 1 2/5 * UTC",
            "2027-01-01T00:00",
            &["2027-02-01T00:00", "2027-07-01T00:00", "2027-12-01T00:00", "2028-02-01T00:00"],
        ),
        ("0 0 5 * SUN UTC", "2027-01-01T00:00", &["2027-01-03T00:00", "2027-01-05T00:00", "2027-01-10T00:00"]),
    ];
    for (cron, start, times) in cases {
        let mut clocked = Clocked::new(start, &format!("create task t schedule = 'USING CRON {cron}' as select 1"));
        for time in times {
            assert_eq!(clocked.times("SCHEDULED"), [*time], "{cron}");
            clocked.run_at(time);
            assert_eq!(clocked.times("SUCCEEDED").last().unwrap(), time, "{cron}");
        }
    }
}

#[test]
fn an_interval_fires_once_is_never_early_and_outlasts_a_restart() {
    let mut clocked =
        Clocked::new("2027-01-01T00:03", "create task t schedule = '10 MINUTES' as insert into gate values (1)");
    clocked.run_at("2027-01-01T00:12");
    assert_eq!(clocked.times("SUCCEEDED"), [""; 0]);
    clocked.run_at("2027-01-01T00:13");
    clocked.restart();
    // Of the times that were missed, one is made up for.
    clocked.run_at("2027-01-01T01:00");
    assert_eq!(clocked.times("SUCCEEDED"), ["2027-01-01T00:13", "2027-01-01T00:23"]);
    assert_eq!(clocked.times("SCHEDULED"), ["2027-01-01T01:03"]);
    clocked.texts("alter task t suspend");
    clocked.run_at("2027-01-01T02:00");
    assert_eq!(clocked.texts("select count(*)::varchar from gate"), ["2"]);
}

#[test]
fn the_overlap_policy_decides_whether_a_time_is_skipped() {
    let cases = [
        ("NO_OVERLAP", "select 1", 1),
        ("ALLOW_CHILD_OVERLAP", "select 1", 2),
        ("ALLOW_CHILD_OVERLAP", ENDLESS, 1),
        ("ALLOW_ALL_OVERLAP", ENDLESS, 2),
    ];
    for (policy, root, runs) in cases {
        let script = format!(
            "create task t schedule = '1 M' overlap_policy = {policy} as {root}; create task u after t as {ENDLESS}"
        );
        let mut clocked = Clocked::new("2027-01-01T00:00", &script);
        clocked.start_at("2027-01-01T00:01");
        clocked.await_runs(if root == ENDLESS { "EXECUTING" } else { "SUCCEEDED" }, 1);
        clocked.start_at("2027-01-01T00:02");
        clocked.texts("insert into gate values (1)");
        clocked.run_at("2027-01-01T00:02");
        assert_eq!(clocked.times("SUCCEEDED").len(), runs, "{policy}, {root}");
        assert_eq!(clocked.times("SCHEDULED"), ["2027-01-01T00:03"]);
    }
}

#[test]
fn a_stream_triggers_its_task() {
    let script = "create table sink (n int); create stream s on table gate append_only = true;
        create task t when system$stream_has_data('s') as insert into sink select n from s";
    let mut clocked = Clocked::new("2027-01-01T00:00", script);
    clocked.run_at("2027-01-01T00:01");
    clocked.texts("insert into gate values (7)");
    clocked.run_at("2027-01-01T00:02");
    clocked.run_at("2027-01-01T00:03");
    assert_eq!(clocked.times("SUCCEEDED"), ["2027-01-01T00:02"]);
    assert_eq!(clocked.texts("select n::varchar from sink"), ["7"]);
}

#[test]
fn a_schedule_recovers_when_the_clock_comes_back() {
    for (schedule, next) in [("10 MINUTES", "2027-01-01T00:35"), ("USING CRON */10 * * * * UTC", "2027-01-01T00:30")] {
        let script = format!("create task t schedule = '{schedule}' as select 1");
        let mut clocked = Clocked::new("2027-01-01T00:00", &script);
        clocked.run_at("2027-01-01T00:10");
        clocked.run_at("2027-06-01T00:00");
        clocked.run_at("2027-01-01T00:25");
        assert_eq!(clocked.times("SCHEDULED"), [next]);
        clocked.run_at(next);
        assert_eq!(clocked.times("SUCCEEDED"), ["2027-01-01T00:10", "2027-01-01T00:20", next]);
    }
}

#[test]
fn a_run_that_was_asked_for_does_not_wait_for_a_wrong_time() {
    let mut clocked = Clocked::new("2027-06-01T00:00", "create task t task_auto_retry_attempts = 1 as select 1 / 0");
    clocked.texts("execute task t");
    clocked.run_at("2027-01-01T00:00");
    assert_eq!(clocked.times("FAILED").len(), 2);
}

#[test]
fn task_history_expires_as_days_pass() {
    let mut clocked =
        Clocked::new("2027-01-01T00:00", "create task t schedule = 'USING CRON 0 1 * * * UTC' as select 1");
    (1..=17).for_each(|day| clocked.run_at(&format!("2027-01-{day:02}T01:00")));
    assert_eq!(clocked.times("SUCCEEDED")[0], "2027-01-03T01:00");
}

#[test]
fn a_pipe_tries_a_file_again_when_the_clock_comes_back() {
    let mut clocked = Clocked::new("2027-06-01T00:00", "create task t as select 1");
    clocked.schedulers.clear();
    let folder = clocked.sandbox.files();
    clocked.texts(&format!(
        "create stage s url = 'file://{}/'; create pipe p as copy into gate from @s",
        folder.display()
    ));
    let mut upload = std::fs::File::create(folder.join("a.csv")).unwrap();
    upload.write_all(b"1").unwrap();
    clocked.session.insert_files("p", &["a.csv".to_owned()]).unwrap();
    let load = "alter pipe p set pipe_execution_paused = false; select n::varchar from gate";
    assert_eq!(clocked.texts(load), [""; 0]);
    upload.write_all(b"2").unwrap();
    drop(upload);
    clocked.run_at("2027-01-01T00:00");
    assert_eq!(clocked.texts(load), ["12"]);
}

#[test]
fn copy_skips_as_uncertain_only_what_the_table_has_forgotten() {
    let mut clocked = Clocked::new("2100-01-01T00:00", "create task t as select 1");
    let folder = clocked.sandbox.files();
    let copy = |options: &str| {
        format!("copy into gate from 'file://{}/' {options}; select count(*)::varchar from gate", folder.display())
    };
    for day in 0..66 {
        let now = instant("2100-01-01T00:00") + chrono::TimeDelta::days(day);
        *clocked.now.0.lock().unwrap() = now;
        let path = folder.join(format!("{day}.csv"));
        std::fs::write(&path, "1").unwrap();
        std::fs::File::open(path).unwrap().set_modified(now.into()).unwrap();
        assert_eq!(clocked.texts(&copy("")), [(day + 1).to_string()]);
    }
    assert_eq!(clocked.texts(&copy("")), ["66"]);
    assert_eq!(clocked.texts(&copy("load_uncertain_files = true")), ["67"]);
}
