//! The SQLite file: its tables, its format version, and how it comes to exist.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use firn_types::{Error, Result};
use rusqlite::{Connection, OpenFlags, TransactionBehavior, ffi};

pub(crate) const FILE_NAME: &str = "catalog.sqlite";

/// Each format, and the SQL that makes it from the one before. A released step is never edited. A new kind of object,
/// or a field that an older firn must not ignore, needs a step too, even an empty one.
const MIGRATIONS: &[(u32, &str)] = &[
    (6, include_str!("formats/6.sql")),
    (7, concat!(include_str!("formats/7.sql"), include_str!("formats/7-pipes.sql"))),
    (8, include_str!("formats/8.sql")),
    (9, include_str!("formats/9.sql")),
    (10, include_str!("formats/10.sql")),
];

/// The format that this firn writes, kept in SQLite's `user_version`.
pub(crate) const FORMAT_VERSION: u32 = MIGRATIONS[MIGRATIONS.len() - 1].0;

/// Temporary objects live in SQLite's per-connection memory, so one transaction covers both sorts.
const SESSION_SETUP: &str = "
    PRAGMA temp_store = MEMORY;
    CREATE TEMP TABLE temporary_objects AS SELECT * FROM objects WHERE 0;
    CREATE TEMP VIEW all_objects AS
        SELECT *, 0 AS temporary FROM objects UNION ALL SELECT *, 1 FROM temporary_objects;
";

/// Writers hold the lock for one sync, so only a stopped process makes anyone wait this long.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Opens an existing file and brings it to the current format.
pub(crate) fn open(path: &Path, durable: bool) -> Result<Connection> {
    prepare(connect(path).map_err(|cause| cannot_open(path, cause))?, path, durable)
}

/// The first connection makes a file through which all share the write-ahead log. With no room for that, this one
/// keeps the catalog to itself.
pub(crate) fn open_even_if_full(path: &Path) -> Result<Connection> {
    let connection = connect(path).and_then(|shared| match shared.execute_batch("PRAGMA schema_version") {
        Err(cause)
            if cause.sqlite_error().is_some_and(|error| error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE) =>
        {
            drop(shared);
            let sole = connect(path)?;
            sole.pragma_update(None, "locking_mode", "EXCLUSIVE").map(|()| sole)
        }
        _ => Ok(shared),
    });
    prepare(connection.map_err(|cause| cannot_open(path, cause))?, path, true)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(LOCK_TIMEOUT).map(|()| connection)
}

fn cannot_open(path: &Path, cause: rusqlite::Error) -> Error {
    Error::storage(format!("open the catalog '{}'", path.display()), cause)
}

/// Whether a folder holds what firn makes only once it has a catalog.
pub fn has_been_a_home(home: &Path) -> bool {
    let has_ids = |folder: &&str| {
        let mut entries = fs::read_dir(home.join(folder)).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_str().is_some_and(|name| uuid::Uuid::try_parse(name).is_ok()))
    };
    ["tables", "stages"].iter().any(has_ids)
        || ["history.sqlite", "catalog.sqlite-wal"].iter().any(|name| home.join(name).exists())
}

fn prepare(mut connection: Connection, path: &Path, durable: bool) -> Result<Connection> {
    let failed = |cause| cannot_open(path, cause);
    connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "OFF" }).map_err(failed)?;
    connection.pragma_update(None, "fullfsync", durable).map_err(failed)?;
    // A dropped stage must not leave its keys in free pages.
    connection.pragma_update(None, "secure_delete", true).map_err(failed)?;
    // Each statement asks more than the 16 different questions that are cached by default.
    connection.set_prepared_statement_cache_capacity(64);
    if format_version(&connection, path)? < FORMAT_VERSION {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        // Another process may have upgraded the file while this one waited for the lock.
        let found = format_version(&transaction, path)?;
        for (_, step) in MIGRATIONS.iter().filter(|(format, _)| *format > found) {
            transaction.execute_batch(step).map_err(failed)?;
        }
        transaction.pragma_update(None, "user_version", FORMAT_VERSION).map_err(failed)?;
        transaction.commit().map_err(failed)?;
    }
    connection.execute_batch(SESSION_SETUP).map_err(failed)?;
    Ok(connection)
}

/// The file's format, or an error if a newer firn wrote it.
pub(crate) fn format_version(connection: &Connection, path: &Path) -> Result<u32> {
    let version: u32 = connection
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .map_err(|cause| Error::storage(format!("read the catalog '{}'", path.display()), cause))?;
    if version > FORMAT_VERSION {
        let home = path.parent().unwrap_or(path).display();
        let cause = format!("it has format version {version}, and this firn reads up to version {FORMAT_VERSION}");
        return Err(Error::storage(format!("use the home '{home}'"), cause)
            .with_hint("A newer firn wrote it. Upgrade firn, or choose another home with --home."));
    }
    Ok(version)
}

/// Has `fill` build the file under a temporary name, then publishes it unless a rival was first. So nobody sees
/// half a home, racing processes never contend over the journal mode, and the file is synced once.
pub(crate) fn create(home: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| Error::storage(format!("create the home '{}'", home.display()), cause);
    let new_folders = home.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(home).map_err(failed)?;
    let draft = tempfile::Builder::new().prefix(".catalog-").tempfile_in(home).map_err(failed)?;
    fill(draft.path())?;
    draft.as_file().sync_all().map_err(failed)?;
    // Closing any descriptor of a file releases the process's locks on it, so close before others can open it.
    match draft.into_temp_path().persist_noclobber(home.join(name)) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => return Err(failed(lost.error)),
        _ => {}
    }
    home.ancestors().take(new_folders + 1).try_for_each(|folder| File::open(folder)?.sync_all()).map_err(failed)
}
