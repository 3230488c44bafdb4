//! What the processes do, and what that means for the model.

use std::path::Path;
use std::sync::Arc;

use firn_archive::ArchiveRequest;
use firn_engine::{BackupOptions, Scheduler};
use firn_load::discover::Hints;
use firn_store::Access;
use firn_types::{Error, Progress, Result};

use super::model::Verdict;
use super::process::{LIMITS, Process};
use super::world::World;

#[derive(Clone, Debug)]
pub enum Work {
    Sql(String),
    /// A server runs the tasks that are due.
    Tasks,
    Archive,
    Backup,
    Upkeep,
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// It moves rows, or loads files whose rows the model has already.
    None,
    Insert(&'static str, Vec<i64>),
    Delete(i64),
    Ledger,
    ExpiresHistory,
}

#[derive(Clone, Debug)]
pub struct Action {
    pub home: usize,
    pub work: Work,
    pub effect: Effect,
}

pub const CONSUME_SHARED: &str = "insert into sink select id from shared_rows";
pub const KEEP_REPLICA: &str = "merge into replica r
    using (select * from shared_changes where metadata$action = 'INSERT' or not metadata$isupdate) c on r.id = c.id
    when matched and c.metadata$action = 'DELETE' then delete
    when matched then update set v = c.v
    when not matched then insert values (c.id, c.v)";
/// Each dynamic table with its query, after those that it reads. The last reads all the others.
pub const DYNAMIC_TABLES: [(&str, &str); 3] = [
    ("sums", "select id % 5 as id, sum(v) as v, count(*) as n from shared group by 1"),
    ("newest", "select id, v from shared qualify row_number() over (partition by id % 5 order by id desc) = 1"),
    ("joined", "select newest.id, sums.v + newest.v as v, n from sums left join newest on sums.id = newest.id % 5"),
];

/// The tables of the first home. `{root}` is the simulation's folder.
pub const FIRST_HOME: &str = "
    create table shared (id int, v int) location 'file://{root}/lake/shared';
    insert into shared values (0, 0);
    create table reloaded (id int, v int) location 'file://{root}/lake/reloaded';
    create external volume lake storage_locations = ((name = 'a' storage_base_url = 'file://{root}/lake/'));
    create iceberg table ledger (v int) external_volume = lake base_location = 'ledger';
    create table piped (id int, v int);
    create stage piped_files url = 'file://{root}/in/piped/';
    create pipe feed as copy into piped from @piped_files;
    create table events (id int, v int);
    create table event_sink (id int);
    create stream new_events on table events append_only = true;
    create task mover schedule = '1 minute' suspend_task_after_num_failures = 0 as
        insert into event_sink select id from new_events;
    alter task mover resume;
    create table replica (id int, v int);
    create stream shared_changes on table shared show_initial_rows = true;
    create table frozen clone shared;
    create table scratch clone shared";

pub const SECOND_HOME: &str = "
    create table shared location 'file://{root}/lake/shared';
    create table reloaded location 'file://{root}/lake/reloaded';
    create table ledger (v int)";

pub const EACH_HOME: &str = "
    alter account set upkeep_delay_seconds = 0;
    insert into ledger values (0);
    create table cold location 'file://{root}/lake/cold';
    create table sink (id int);
    create stream shared_rows on table shared append_only = true;
    create stage shared_files url = 'file://{root}/in/shared/';
    create stage reloaded_files url = 'file://{root}/in/reloaded/';
    create pipe shared_feed as copy into shared from @shared_files";

fn values(ids: &[i64]) -> String {
    ids.iter().map(|id| format!("({id}, 0)")).collect::<Vec<_>>().join(", ")
}

impl World {
    /// It may also stage files for the action to find.
    pub fn choose_action(&mut self) -> Action {
        let (either, coin) = (self.random.usize(0..2), self.random.bool());
        let sql = |home, text: &str| Action { home, work: Work::Sql(text.to_owned()), effect: Effect::None };
        let pick = |world: &mut World, choices: &[&'static str]| choices[world.random.usize(0..choices.len())];
        match self.random.u32(0..132) {
            0..16 => {
                self.stage_files("shared");
                let copy = format!("copy into shared from @shared_files purge = {coin}");
                sql(either, &pick(self, &["{}", "{}", "begin; {}; commit"]).replace("{}", &copy))
            }
            16..21 => {
                self.stage_files("shared");
                sql(either, "alter pipe shared_feed refresh")
            }
            21..28 => {
                self.stage_files("piped");
                sql(0, "alter pipe feed refresh")
            }
            28..32 if !self.is_anyone_paused() => {
                let swap = "create or replace table spare as select * from piped; alter table piped swap with spare";
                sql(0, if coin { "create or replace table piped as select * from piped" } else { swap })
            }
            28..36 => {
                self.stage_files("reloaded");
                let reload = "begin; truncate table reloaded; copy into reloaded from @reloaded_files; commit";
                sql(either, if coin { reload } else { "copy into reloaded from @reloaded_files" })
            }
            36..44 => {
                let (ids, (home, table)) =
                    (self.model.new_ids(2), if coin { (either, "shared") } else { (0, "events") });
                let merge = "merge into {t} t using (select * from values {} v(id, v)) u on t.id = u.id
                    when not matched then insert values (u.id, u.v)";
                let text = pick(self, &["insert into {t} values {}", merge]).replace("{t}", table);
                Action { effect: Effect::Insert(table, ids.clone()), ..sql(home, &text.replace("{}", &values(&ids))) }
            }
            44..48 if !self.model.deletable.is_empty() => {
                let id = self.model.deletable[self.random.usize(0..self.model.deletable.len())];
                Action { effect: Effect::Delete(id), ..sql(either, &format!("delete from shared where id = {id}")) }
            }
            44..51 if coin => {
                // Rivals merge the same key, until a check has settled it.
                let ids = self.model.contested_id();
                let merge = format!(
                    "merge into shared t using (select {} id) u on t.id = u.id when not matched then insert values (u.id, 0)",
                    ids[0]
                );
                let text = pick(self, &["{}", "begin; {}; commit"]).replace("{}", &merge);
                Action { effect: Effect::Insert("shared", ids), ..sql(either, &text) }
            }
            44..51 => sql(either, "update shared set v = v + 1 where id % 3 = 1"),
            51..59 => {
                let both = "begin; update shared set v = v + 1 where id = 0; update ledger set v = v + 1; commit";
                Action { effect: Effect::Ledger, ..sql(either, both) }
            }
            59..65 => sql(either, CONSUME_SHARED),
            65..68 => {
                let looks = [
                    "create or replace view waiting as select id from shared_rows",
                    "begin; insert into sink select id from shared_rows; rollback",
                    "copy into @reloaded_files/never from (select id from shared_rows) validation_mode = return_rows",
                ];
                sql(either, pick(self, &looks))
            }
            68..73 => Action { home: 0, work: Work::Tasks, effect: Effect::None },
            73..77 => sql(either, pick(self, &["optimize shared", "optimize reloaded"])),
            77..80 => {
                self.stage_files("cold");
                Action { home: either, work: Work::Archive, effect: Effect::None }
            }
            80..84 => Action { home: 0, work: Work::Backup, effect: Effect::None },
            84..90 => sql(0, KEEP_REPLICA),
            90..100 => sql(0, &format!("alter dynamic table {} refresh", pick(self, &["sums", "joined", "joined"]))),
            100..104 => sql(0, "create or replace table scratch clone shared"),
            104..116 => Action { home: either, work: Work::Upkeep, effect: Effect::None },
            _ => self.choose_vacuum(),
        }
    }

    pub fn choose_vacuum(&mut self) -> Action {
        let table = ["shared", "shared", "shared", "reloaded", "cold", ""][self.random.usize(0..6)];
        let (retain, effect) =
            if self.random.bool() { ("retain 0 hours", Effect::ExpiresHistory) } else { ("", Effect::None) };
        Action { home: self.random.usize(0..2), work: Work::Sql(format!("vacuum {table} {retain}")), effect }
    }

    pub fn note_effect(&mut self, action: &Action, verdict: Verdict) {
        match &action.effect {
            Effect::None => {}
            Effect::Insert(table, ids) => self.model.insert(table, ids, verdict),
            Effect::Delete(id) => self.model.tables.entry("shared").or_default().delete(*id, verdict),
            Effect::Ledger => {
                let ledger = &mut self.model.ledgers[action.home];
                ledger.certain += i64::from(verdict == Verdict::Done);
                ledger.doubtful += i64::from(verdict == Verdict::InDoubt);
            }
            Effect::ExpiresHistory => self.last_check = None,
        }
    }
}

impl Process {
    pub fn perform(&mut self, work: &Work, root: &Path) -> Result<()> {
        let (path, progress) = (|name: &str| root.join(name).display().to_string(), Arc::<Progress>::default());
        match work {
            Work::Sql(script) => self.sql(script).map(drop),
            Work::Tasks => {
                let mut scheduler = Scheduler::for_server(&self.account, None)?;
                // A run whose process cannot write the catalog would be taken up for ever.
                while scheduler.tick()? {
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
                Ok(())
            }
            Work::Archive => {
                let (destination, access) = (path("lake/cold"), Access::default());
                let request = ArchiveRequest {
                    destination: &destination,
                    access: &access,
                    partition_by: &[],
                    order_by: &[],
                    level: Some(1),
                    is_optimized: None,
                    storage_class: None,
                    accepts_loss: false,
                };
                self.session.with_inputs(&[path("in/cold")], (&Hints::default(), &access), &progress, |inputs, home| {
                    firn_archive::archive(inputs, &request, home, LIMITS, &progress).map(drop)
                })
            }
            Work::Upkeep => self.account.keep_up(&progress)?.into_iter().next().map_or(Ok(()), Err),
            Work::Backup => {
                let options = BackupOptions { keep: Some(2), is_full: false };
                let done = self.session.backup(&path("backups"), &Access::default(), options, &progress)?;
                // As the command does, it fails if it could not read a table.
                done.backup.damage.first().map_or(Ok(()), |damage| Err(Error::storage("back up a table", damage)))
            }
        }
    }
}
