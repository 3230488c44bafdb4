//! Reading and changing objects.

use std::fmt::Display;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use chrono::{DateTime, TimeDelta, Utc};
use firn_types::faults::Step;
use firn_types::{Error, Host, Result};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::object::SYSADMIN;
use crate::{Definition, Kind, Object, ROOT, database};

/// One session's view of a home. Any number of them, in any processes, may share it.
pub struct Catalog {
    pub(crate) connection: Connection,
    pub(crate) path: PathBuf,
    pub(crate) host: Host,
    /// Its temporary objects are another connection's, which outlives it.
    pub(crate) is_fork: bool,
}

impl Catalog {
    /// Opens the home at an absolute path. A new one is made, with database FIRN and schema PUBLIC.
    pub fn open(home: &Path, host: &Host) -> Result<Catalog> {
        Catalog::open_as(home, host, database::open)
    }

    /// For a process that needs one connection only, which can be had even if the disk is full.
    pub fn open_sole(home: &Path, host: &Host) -> Result<Catalog> {
        Catalog::open_as(home, host, |path, _| database::open_even_if_full(path))
    }

    fn open_as(home: &Path, host: &Host, connect: fn(&Path, bool) -> Result<Connection>) -> Result<Catalog> {
        let path = home.join(database::FILE_NAME);
        if !path.exists() {
            // Looking again, since a rival may have made the home meanwhile.
            if database::has_been_a_home(home) && !path.exists() {
                return Err(Error::storage(format!("read the catalog '{}'", path.display()), "the file is missing")
                    .with_hint("Restore a backup, or attach each folder in tables/ to a new home, with LOCATION."));
            }
            database::create(home, database::FILE_NAME, Catalog::fill_new)?;
        }
        // SQLite would take an emptied file for a new one, and so hide the loss of every name.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            return Err(Error::storage(format!("read the catalog '{}'", path.display()), "the file is empty"));
        }
        let catalog = Catalog { connection: connect(&path, true)?, path, host: host.clone(), is_fork: false };
        catalog.check_site(home)?;
        catalog.encrypt_plain_keys().map(|()| catalog)
    }

    /// Another connection, which starts with this one's temporary objects.
    pub fn fork(&self) -> Result<Catalog> {
        let connection = database::open(&self.path, true)?;
        let fork = Catalog { connection, path: self.path.clone(), host: self.host.clone(), is_fork: true };
        let temporary = self.select("temporary AND dropped_on IS NULL", [])?;
        temporary.iter().try_for_each(|object| Transaction(&fork).insert(object)).map(|()| fork)
    }

    fn fill_new(path: &Path) -> Result<()> {
        let connection = database::open(path, false)?;
        let draft = Catalog { connection, path: path.to_owned(), host: Host::default(), is_fork: false };
        draft.write(|transaction| {
            let database = Object::new(ROOT, "FIRN", SYSADMIN, Definition::Database);
            transaction.insert(&database)?;
            transaction.insert(&Object::new(database.id, "PUBLIC", SYSADMIN, Definition::Schema { is_managed: false }))
        })?;
        // With a write-ahead log, a commit costs one sync and readers never wait for a writer.
        draft.connection.pragma_update(None, "journal_mode", "WAL").map_err(|cause| draft.failed("write", cause))
    }

    pub fn get(&self, id: Uuid) -> Result<Option<Object>> {
        Ok(self.select("id = ? AND dropped_on IS NULL", [id.to_string()])?.pop())
    }

    /// The object that a name means: the temporary one, if there are two.
    pub fn find(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Option<Object>> {
        Ok(self.named(parent, kind, name)?.pop())
    }

    /// The object that holds the name which `object` wants, if any does.
    pub fn rival(&self, object: &Object) -> Result<Option<Object>> {
        let named = self.named(object.parent, object.kind(), &object.name)?;
        Ok(named.into_iter().find(|other| other.temporary == object.temporary))
    }

    /// The objects directly inside `parent`, in name order.
    pub fn children(&self, parent: Uuid) -> Result<Vec<Object>> {
        self.select("parent = ? AND dropped_on IS NULL", [parent.to_string()])
    }

    /// Those of one kind inside `parent` whose names pass. Only their definitions are read.
    pub fn choose(&self, parent: Uuid, kind: Kind, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Object>> {
        let sql =
            "SELECT DISTINCT name FROM all_objects WHERE parent = ? AND kind = ? AND dropped_on IS NULL ORDER BY 1";
        let names: Vec<String> = self.rows(sql, (parent.to_string(), kind.stored_name()), |row| row.get(0))?;
        let found = names.iter().filter(|name| is_wanted(name)).map(|name| self.named(parent, kind, name));
        found.collect::<Result<Vec<_>>>().map(|found| found.concat())
    }

    /// Those of one kind that UNDROP can restore, each with when it was dropped.
    pub fn restorable(&self, kind: Kind) -> Result<Vec<(Object, DateTime<Utc>)>> {
        let found =
            self.select("kind = ? AND expires_on > ?", (kind.stored_name(), self.time_span().0.timestamp_millis()))?;
        found.into_iter().map(|object| self.dropped_on(object.id).map(|time| (object, time))).collect()
    }

    pub fn dropped_on(&self, id: Uuid) -> Result<DateTime<Utc>> {
        let time = self.number("SELECT coalesce(max(dropped_on), 0) FROM objects WHERE id = ?", [id.to_string()])?;
        Ok(DateTime::from_timestamp_millis(time).unwrap_or_default())
    }

    /// The tables that have a foreign key to this one.
    pub fn referring_to(&self, table: Uuid) -> Result<Vec<Object>> {
        self.select(
            "kind = 'table' AND dropped_on IS NULL AND instr(definition, ?)",
            [format!("\"table\":\"{table}\"")],
        )
    }

    /// Those of one kind inside `parent` whose names start with `start`.
    pub fn starting_with(&self, parent: Uuid, kind: Kind, start: &str) -> Result<Vec<Object>> {
        let condition = "parent = ? AND kind = ? AND name BETWEEN ? AND ? AND dropped_on IS NULL";
        self.select(condition, params![parent.to_string(), kind.stored_name(), start, format!("{start}{}", char::MAX)])
    }

    /// Every pipe, or every stream.
    pub fn everywhere(&self, kind: Kind) -> Result<Vec<Object>> {
        self.select("kind IN ('pipe', 'stream') AND kind = ? AND dropped_on IS NULL", [kind.stored_name()])
    }

    /// A number that changes whenever another connection writes.
    pub fn revision(&self) -> Result<i64> {
        self.number("PRAGMA data_version", [])
    }

    /// Objects that were dropped, and whose data may still exist.
    pub fn dropped(&self) -> Result<Vec<Object>> {
        self.select("dropped_on IS NOT NULL", [])
    }

    /// Those that can no longer be restored.
    pub fn expired(&self) -> Result<Vec<Object>> {
        self.select("dropped_on IS NOT NULL AND coalesce(expires_on, 0) <= ?", [self.time_span().0.timestamp_millis()])
    }

    /// The earlier and the later of this process's time and the disk's, so that one wrong clock expires nothing.
    fn time_span(&self) -> (DateTime<Utc>, DateTime<Utc>) {
        let own = self.host.now();
        let of_disk = self.path.parent().and_then(|home| self.host.clock.of_disk(home).ok()).unwrap_or(own);
        (own.min(of_disk), own.max(of_disk))
    }

    pub fn get_even_if_dropped(&self, id: Uuid) -> Result<Option<Object>> {
        Ok(self.select("id = ?", [id.to_string()])?.pop())
    }

    /// Whether an object has this id, dropped or not.
    pub fn knows(&self, id: Uuid) -> Result<bool> {
        Ok(self.get_even_if_dropped(id)?.is_some())
    }

    /// The files of an external table or a directory table, which are kept apart so that looking it up stays quick.
    pub fn registered_files(&self, table: &Object) -> Result<Option<String>> {
        let sql = "SELECT files FROM registered_files WHERE object = ?";
        let files = self.connection.query_row(sql, [table.id.to_string()], |row| row.get(0));
        files.optional().map_err(|cause| self.failed("read", cause))
    }

    /// Erases dropped objects whose data is gone.
    pub fn forget(&self, objects: &[Object]) -> Result<()> {
        self.write(|transaction| {
            objects.iter().try_for_each(|object| {
                let sql = format!("DELETE FROM {} WHERE id = ? AND dropped_on IS NOT NULL", table_of(object));
                transaction.execute(&sql, [object.id.to_string()])?;
                transaction.execute("DELETE FROM registered_files WHERE object = ?", [object.id.to_string()])?;
                transaction.intents(object.id)?.iter().try_for_each(|intent| transaction.finish_intent(intent))?;
                transaction.execute("DELETE FROM inherited_tables WHERE object = ?", [object.id.to_string()])?;
                transaction.execute("DELETE FROM graph_runs WHERE root = ? AND stage = 0", [object.id.to_string()])?;
                transaction.execute("DELETE FROM pipe_files WHERE pipe = ?", [object.id.to_string()])?;
                transaction.execute("DELETE FROM pipe_states WHERE pipe = ?", [object.id.to_string()])?;
                transaction.execute("DELETE FROM grants WHERE object = ?1 OR grantee = ?1", [object.id.to_string()])?;
                transaction.execute("DELETE FROM refresh_states WHERE object = ?", [object.id.to_string()])?;
                transaction.execute("DELETE FROM refreshes WHERE object = ?", [object.id.to_string()])?;
                transaction.execute("DELETE FROM policy_runs WHERE object = ?", [object.id.to_string()])?;
                transaction.execute("DELETE FROM tags WHERE object = ?", [object.id.to_string()])?;
                if object.kind() == Kind::Tag {
                    transaction.execute("DELETE FROM tags WHERE tag = ?", [object.id.to_string()])?;
                }
                transaction.execute("DELETE FROM counters WHERE object = ?", [object.id.to_string()])
            })
        })
    }

    /// Runs `look` on the catalog as it is at one moment.
    pub fn read<T>(&self, look: impl FnOnce() -> Result<T>) -> Result<T> {
        let _view = self.connection.unchecked_transaction().map_err(|cause| self.failed("read", cause))?;
        look()
    }

    /// Runs `change` as the home's only writer. All of it is durable when this returns, or none of it happened.
    pub fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let failed = |cause| self.failed("write", cause);
        let open = rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        let open = open.map_err(failed)?;
        // A long session may outlive an upgrade of the home.
        database::format_version(&self.connection, &self.path)?;
        let outcome = change(&Transaction(self))?;
        let committed = self.host.step(Step::Catalog, database::FILE_NAME, || open.commit().map_err(io::Error::other));
        committed.map_err(|cause| self.failed("write", cause))?;
        Ok(outcome)
    }

    /// The permanent object with a name, and then the temporary one.
    pub fn named(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Vec<Object>> {
        let condition = "parent = ? AND kind = ? AND name = ? AND dropped_on IS NULL";
        self.select(condition, params![parent.to_string(), kind.stored_name(), name])
    }

    pub(crate) fn select(&self, condition: &str, values: impl Params) -> Result<Vec<Object>> {
        let sql = format!(
            "SELECT id, parent, name, created_on, comment, temporary, transient, definition, retention_days, owner, settings
             FROM all_objects WHERE {condition} ORDER BY name, temporary"
        );
        self.rows(&sql, values, |row| self.read_object(row))
    }

    fn read_object(&self, row: &Row) -> rusqlite::Result<Object> {
        let id = id_in(row, 0)?;
        Ok(Object {
            id,
            parent: id_in(row, 1)?,
            name: row.get(2)?,
            owner: id_in(row, 9)?,
            created_on: DateTime::from_timestamp_millis(row.get(3)?).unwrap_or_default(),
            comment: row.get(4)?,
            temporary: row.get(5)?,
            transient: row.get(6)?,
            retention_days: row.get(8)?,
            settings: document::<Option<_>>(row, 10)?.unwrap_or_default(),
            definition: self.decrypted(id, &row.get::<_, String>(7)?).map_err(|cause| damaged(7, cause.into()))?,
        })
    }

    pub(crate) fn rows<T, All: FromIterator<T>>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<All> {
        let rows = self.connection.prepare_cached(sql).and_then(|mut query| query.query_map(values, read)?.collect());
        rows.map_err(|cause| self.failed("read", cause))
    }

    pub(crate) fn number(&self, sql: &str, values: impl Params) -> Result<i64> {
        let number =
            self.connection.prepare_cached(sql).and_then(|mut query| query.query_row(values, |row| row.get(0)));
        number.map_err(|cause| self.failed("read", cause))
    }

    /// The rows of a query whose one column is JSON.
    pub(crate) fn documents<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        self.some_documents(sql, values, usize::MAX, |_| true)
    }

    pub(crate) fn some_documents<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Params,
        limit: usize,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let found = self.connection.prepare_cached(sql).and_then(|mut query| {
            let all = query.query_map(values, |row| document(row, 0))?;
            all.filter(|document| document.as_ref().map_or(true, &is_wanted)).take(limit).collect()
        });
        found.map_err(|cause| self.failed("read", cause))
    }

    pub(crate) fn failed(&self, verb: &str, cause: impl Display) -> Error {
        Error::storage(format!("{verb} the catalog '{}'", self.path.display()), cause)
    }
}

/// The changes allowed inside [`Catalog::write`]. What it reads stays true until it ends.
pub struct Transaction<'a>(&'a Catalog);

impl Deref for Transaction<'_> {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        self.0
    }
}

impl Transaction<'_> {
    /// Adds an object whose parent exists and which has no [rival](Catalog::rival).
    pub fn insert(&self, object: &Object) -> Result<()> {
        let sql = format!(
            "INSERT INTO {} (id, parent, kind, name, created_on, comment, transient, definition, retention_days, owner, settings)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            table_of(object)
        );
        let values = params![
            object.id.to_string(),
            object.parent.to_string(),
            object.kind().stored_name(),
            object.name,
            object.created_on.timestamp_millis(),
            object.comment,
            object.transient,
            self.encrypted(object)?,
            object.retention_days,
            object.owner.to_string(),
            serde_json::to_string(&object.settings).map_err(Error::internal)?,
        ];
        self.execute(&sql, values)
    }

    /// Stores an object's new name, parent or settings.
    pub fn update(&self, object: &Object) -> Result<()> {
        self.execute(&format!("DELETE FROM {} WHERE id = ?", table_of(object)), [object.id.to_string()])?;
        self.insert(object)
    }

    pub fn register_files(&self, table: &Object, files: &str) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO registered_files VALUES (?, ?)", params![table.id.to_string(), files])
    }

    /// Marks an object, and everything inside it, as dropped. They can be restored for `kept_days`.
    pub fn drop_tree(&self, object: &Object, kept_days: u32) -> Result<()> {
        // Each drop has a time of its own, by which its objects are known and the latest of a name is found.
        let latest =
            self.connection
                .query_row("SELECT max(dropped_on) FROM objects WHERE dropped_on IS NOT NULL", [], |row| row.get(0));
        let (latest, now): (Option<i64>, _) = (latest.map_err(|cause| self.failed("read", cause))?, self.time_span().1);
        let dropped_on = now.timestamp_millis().max(latest.unwrap_or(0) + 1);
        let expires_on = if kept_days == 0 { 0 } else { (now + TimeDelta::days(kept_days.into())).timestamp_millis() };
        self.mark_dropped(object, dropped_on, expires_on)
    }

    fn mark_dropped(&self, object: &Object, dropped_on: i64, expires_on: i64) -> Result<()> {
        self.children(object.id)?.iter().try_for_each(|child| self.mark_dropped(child, dropped_on, expires_on))?;
        let sql = format!("UPDATE {} SET dropped_on = ?, expires_on = ? WHERE id = ?", table_of(object));
        self.execute(&sql, params![dropped_on, (!object.temporary).then_some(expires_on), object.id.to_string()])
    }

    /// Of the objects of this name whose owner passes, restores the one that was dropped last, with all that went with
    /// it. False if there is none.
    pub fn undrop(&self, parent: Uuid, kind: Kind, name: &str, is_own: impl Fn(Uuid) -> bool) -> Result<bool> {
        let sql = "SELECT owner, dropped_on FROM objects WHERE parent = ? AND kind = ? AND name = ? AND expires_on > ?";
        let values = params![parent.to_string(), kind.stored_name(), name, self.time_span().0.timestamp_millis()];
        let drops: Vec<(Uuid, i64)> = self.rows(sql, values, |row| Ok((id_in(row, 0)?, row.get(1)?)))?;
        let Some(last) = drops.into_iter().filter(|(owner, _)| is_own(*owner)).map(|(_, time)| time).max() else {
            return Ok(false);
        };
        self.execute("UPDATE objects SET dropped_on = NULL, expires_on = NULL WHERE dropped_on = ?", [last])
            .map(|()| true)
    }

    /// Ends the time in which a dropped object can be restored.
    pub fn expire(&self, object: &Object) -> Result<()> {
        self.execute("UPDATE objects SET expires_on = NULL WHERE id = ?", [object.id.to_string()])
    }

    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        let done = self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(values));
        done.map(drop).map_err(|cause| self.failed("write", cause))
    }
}

fn table_of(object: &Object) -> &'static str {
    if object.temporary { "temporary_objects" } else { "objects" }
}

fn damaged(column: usize, cause: Box<dyn std::error::Error + Send + Sync>) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, cause)
}

pub(crate) fn document<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|cause| damaged(column, cause.into()))
}

pub(crate) fn id_in(row: &Row, column: usize) -> rusqlite::Result<Uuid> {
    Uuid::parse_str(&row.get::<_, String>(column)?).map_err(|cause| damaged(column, cause.into()))
}
