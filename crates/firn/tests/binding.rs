//! What happens between binding and running: the objects that are listed, the snapshot, and the locks.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use firn_engine::{Account, Securable, Session, User};
use firn_types::display::Cell;
use firn_types::faults::{Fault, Faults, Step};
use firn_types::{Host, Limits, Reason, Result};

use crate::sandbox::Sandbox;

const LIMITS: Limits = Limits { threads: 2, memory: 1 << 30 };

fn open(sandbox: &Sandbox) -> Session {
    Session::open(&sandbox.home(), LIMITS).unwrap()
}

/// The first row of the last statement.
fn run(session: &mut Session, sql: &str) -> Result<Vec<String>> {
    let (mut statements, mut row) = (firn_syntax::statements(sql), Vec::new());
    while let Some(parsed) = session.parse(&mut statements) {
        let result = session.execute(sql, &parsed?, &Arc::default())?.into_rows();
        let batches = result.batches.collect::<Result<Vec<_>>>()?;
        let arrays = batches.iter().find(|batch| batch.num_rows() > 0).into_iter().flat_map(|batch| batch.columns());
        let cells = arrays
            .zip(&result.columns.columns)
            .map(|(array, column)| Cell::at(array, 0, column.sql_type, session.zone()));
        row = cells.map(|cell| cell.into_text().unwrap_or_default()).collect();
    }
    Ok(row)
}

#[test]
fn binding_lists_the_objects_and_has_no_effects() {
    let sandbox = Sandbox::new();
    let (mut session, mut rival) = (open(&sandbox), open(&sandbox));
    let setup = "create table t (n int); create table u (n int); create view v as select n from u; create stage s;
        create sequence q; create stream changes on table u append_only = true; insert into u values (1);
        create warehouse w initially_suspended = true; alter session set autocommit = false, lock_timeout = 0";
    run(&mut session, setup).unwrap();
    run(&mut rival, "begin; delete from t").unwrap();
    for (sql, expected) in [
        ("select * from v", "Select U, Select V"),
        ("insert into t select q.nextval from changes", "Insert T, Select CHANGES, Usage Q"),
        ("update t set n = 1 where n in (select n from u)", "Select U, Update T"),
        ("copy into t from @s", "Insert T, Read S"),
        ("copy into @s from changes", "Select CHANGES, Write S"),
        ("put file://missing.csv @s", "Write S"),
        ("create or replace table t as select * from u", "Create(Table) PUBLIC, Ownership T, Select U"),
        ("drop table u", "Ownership U"),
        ("select system$wait(1, 'DAYS'), get_ddl('table', 'missing')", ""),
    ] {
        let parsed = session.parse(&mut firn_syntax::statements(sql)).unwrap().unwrap();
        let mut found = Vec::new();
        for access in session.accesses(sql, &parsed, &Arc::default()).unwrap() {
            if let Securable::Object(object) = access.on {
                found.push(format!("{:?} {}", access.privilege, object.name));
            }
        }
        found.sort();
        assert_eq!(found.join(", "), expected, "{sql}");
        assert!(!session.is_in_transaction(), "{sql}");
    }
    assert_eq!(run(&mut session, "show warehouses like 'w'").unwrap()[1], "SUSPENDED");
    assert_eq!(run(&mut session, "select count(*), max(q.nextval) from changes").unwrap(), ["1", "1"]);
}

/// Makes tables slow to open: each time that a log is listed, another session first runs a script.
struct Meanwhile(Mutex<(Session, usize)>, &'static str);

impl fmt::Debug for Meanwhile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.1)
    }
}

impl Faults for Meanwhile {
    fn at(&self, step: Step, path: &str) -> Option<Fault> {
        if step == Step::List && path.starts_with("_delta_log") {
            let (writer, rounds) = &mut *self.0.lock().unwrap();
            *rounds += 1;
            assert!(*rounds < 60, "the query starts again and again");
            let thread = std::thread::Builder::new().stack_size(16 << 20);
            std::thread::scope(|scope| {
                thread.spawn_scoped(scope, || run(writer, self.1)).unwrap().join().unwrap().unwrap()
            });
        }
        None
    }
}

/// The rows of `a` and of `b`, as one query sees them. It opens `a` first.
fn counts_beside(script: &'static str) -> [u64; 2] {
    let sandbox = Sandbox::new();
    let mut writer = open(&sandbox);
    run(&mut writer, &format!("create table a (n int); create table b (n int); {script}")).unwrap();
    let host = Host::with_faults(Arc::new(Meanwhile(Mutex::new((writer, 0)), script)));
    let mut reader = Session::start(&Account::on(host, &sandbox.home(), LIMITS).unwrap(), User::admin(), None).unwrap();
    let row = run(&mut reader, "select (select count(*) from a), (select count(*) from b)").unwrap();
    [0, 1].map(|place| row[place].parse().unwrap())
}

#[test]
fn a_query_sees_one_moment_of_tables_that_keep_changing() {
    for script in [
        "insert into a values (1); insert into b values (1)",
        "begin; insert into a values (1); insert into b values (1); commit",
    ] {
        let [a, b] = counts_beside(script);
        assert!(a == b && a >= 1, "{a} and {b} rows beside: {script}");
    }
}

#[test]
fn a_change_of_columns_is_not_starved_by_writers() {
    let sandbox = Sandbox::new();
    let mut session = open(&sandbox);
    run(&mut session, "create table t (n int); alter session set lock_timeout = 60").unwrap();
    let (is_done, began) = (AtomicBool::new(false), Instant::now());
    std::thread::scope(|scope| {
        // Their transactions overlap, so the shared lock is never free by chance.
        for _ in 0..3 {
            let (mut writer, is_done) = (open(&sandbox), &is_done);
            scope.spawn(move || {
                while !is_done.load(Relaxed) && began.elapsed() < Duration::from_secs(90) {
                    run(&mut writer, "begin; insert into t (n) values (1); select system$wait(0.2); rollback").unwrap();
                }
            });
            std::thread::sleep(Duration::from_millis(70));
        }
        let altered = run(&mut session, "alter table t add column m int");
        is_done.store(true, Relaxed);
        altered.unwrap();
    });
}

#[test]
fn a_lock_timeout_is_no_change_of_columns() {
    let sandbox = Sandbox::new();
    let (mut holder, mut waiter) = (open(&sandbox), open(&sandbox));
    let setup = "create table t (n int) enable_schema_evolution = true; create stage s; begin; copy into t from @s";
    run(&mut holder, setup).unwrap();
    let error = run(&mut waiter, "alter session set lock_timeout = 0; copy into t from @s").unwrap_err();
    assert!(error.is(Reason::LockTimeout) && error.code().number == 625, "{error}");
}

#[test]
fn a_procedure_cannot_commit_its_caller() {
    let sandbox = Sandbox::new();
    let mut session = open(&sandbox);
    run(&mut session, "create table t (n int)").unwrap();
    for inner in ["create table x (n int)", "alter session set autocommit = true"] {
        run(&mut session, &format!("create or replace procedure p() returns int as begin {inner}; return 1; end"))
            .unwrap();
        let error = run(&mut session, "begin; insert into t values (1); call p()").unwrap_err();
        assert!(error.message().contains("caller has a transaction open"), "{error}");
        assert_eq!(run(&mut session, "rollback; call p(); select count(*) from t").unwrap(), ["0"]);
    }
}
