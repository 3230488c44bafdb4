//! The Upload page's calls. A file waits in a temporary file until it is loaded, dropped, or its session ends.

use std::sync::Arc;

use axum::extract::{Path, State};
use firn_engine::{Loaded, Outcome, ResultSet, Session, Upload, type_name};
use firn_load::discover::Hints;
use firn_syntax::ObjectName;
use firn_types::{Code, Error, Progress, Result};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use uuid::Uuid;

use crate::app::App;
use crate::callers::Driver;
use crate::http::{self, BODY_TIMEOUT, Body, Origin, Parameters, Refusal, Reply, SMALL, blocking};
use crate::logins::Login;
use crate::run::Job;
use crate::wire::files::MOST_FILE_BYTES;

const MOST_FILES: usize = 10_000;

/// The flags of `firn load`, which the command line defines.
pub struct LoadFlags {
    /// For each, its `name`, `help` and `group`, and its `placeholder` and `choices` if it takes a value.
    pub described: Value,
    pub parse: fn(&[String]) -> Result<Hints>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Load {
    /// Each id that [`put`] was given, with the file's name.
    files: Vec<(String, String)>,
    table: String,
    flags: Vec<String>,
    force: bool,
    is_preview: bool,
}

pub(super) async fn flags(State(app): State<Arc<App>>, _: Driver) -> Reply {
    Ok(http::success(app.settings.load_flags.described.clone()))
}

pub(super) async fn put(
    State(app): State<Arc<App>>,
    Driver(login): Driver,
    Path(id): Path<String>,
    body: axum::body::Body,
) -> Reply {
    let (failed, limit) =
        (|cause| Error::storage("keep the file", cause), |text| Error::compilation(Code::INVALID_VALUE, text));
    if login.uploads.lock().len() >= MOST_FILES {
        return Err(limit(format!("an upload may have at most {MOST_FILES} files")).into());
    }
    let (file, path) = NamedTempFile::new_in(&app.spool_folder).map_err(failed)?.into_parts();
    let mut file = tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file));
    let (mut parts, mut size) = (body.into_data_stream(), 0);
    while let Some(part) = tokio::time::timeout(BODY_TIMEOUT, parts.next()).await.map_err(Refusal::malformed)? {
        let part = part.map_err(Refusal::malformed)?;
        size += part.len() as u64;
        if size > MOST_FILE_BYTES {
            return Err(limit("a file may hold at most 1 TiB".into()).into());
        }
        file.write_all(&part).await.map_err(failed)?;
    }
    file.flush().await.map_err(failed)?;
    login.uploads.lock().insert(id, Arc::new(path));
    Ok(http::success(Value::Null))
}

pub(super) async fn discard(Driver(login): Driver) -> Reply {
    blocking(move || {
        login.uploads.lock().clear();
        Ok::<_, Error>(http::success(Value::Null))
    })
    .await
}

/// It runs as a statement does: once for each request id, past a lost connection, and until it is cancelled.
pub(super) async fn load(
    State(app): State<Arc<App>>,
    Driver(login): Driver,
    origin: Origin,
    url: Parameters,
    Body(load): Body<Load, SMALL>,
) -> Reply {
    crate::wire::queries::submit(app, login, origin, &url, Ok(Job { upload: Some(load), ..Job::default() })).await
}

impl Load {
    /// The first rows of a preview, and the report for the page.
    pub fn run(
        &self,
        app: &App,
        login: &Login,
        session: &mut Session,
        id: Uuid,
        progress: &Arc<Progress>,
    ) -> Result<(ResultSet, Value)> {
        let gone = |name| Error::data(Code::NOT_FOUND, format!("The server no longer has '{name}'. Choose it again."));
        let held = self.files.iter().map(|(id, name)| login.uploads.lock().get(id).cloned().ok_or_else(|| gone(name)));
        let held = held.collect::<Result<Vec<_>>>()?;
        let files = self.files.iter().zip(&held).map(|((_, name), path)| (name.clone(), path.to_path_buf())).collect();
        // In full, since the page offers it to a worksheet that may have moved on.
        let (mut table, place) = (ObjectName::parse(&self.table, None)?, session.place());
        if table.database.is_none() && place.schema.is_some() {
            (table.database, table.schema) = (place.database, table.schema.or(place.schema));
        }
        let upload =
            Upload { id, files, table, hints: (app.settings.load_flags.parse)(&self.flags)?, force: self.force };
        let (loaded, rows) = if self.is_preview {
            session.preview_upload(&upload, progress)?
        } else {
            let loaded = session.load_upload(&upload, progress)?;
            login.uploads.lock().retain(|own, _| self.files.iter().all(|(id, _)| id != own));
            (loaded, None)
        };
        Ok((rows.unwrap_or_else(|| Outcome::Status(String::new()).into_rows()), report(&upload.table, &loaded)))
    }
}

fn report(table: &ObjectName, loaded: &Loaded) -> Value {
    let Loaded { plan, known_columns, files } = loaded;
    let column = |column: &firn_types::Column| json!({ "name": column.name, "type": type_name(column.sql_type) });
    let file = |file: &firn_load::FileReport| {
        let skipped = file.first_error.as_ref().map(|reason| &reason.message);
        json!({ "name": file.file, "rows": file.rows_loaded, "skipped": skipped })
    };
    let notes =
        plan.iter().flat_map(|plan| plan.groups.iter().map(|group| group.sniffed.describe()).chain(plan.notes.clone()));
    json!({
        "table": table.to_string(),
        "hasPlan": plan.is_some(),
        "isNew": plan.is_some() && *known_columns == 0,
        "columns": plan.iter().flat_map(|plan| &plan.schema.columns[*known_columns..]).map(column).collect::<Value>(),
        "files": files.iter().map(file).collect::<Value>(),
        "notes": notes.collect::<Value>(),
    })
}
