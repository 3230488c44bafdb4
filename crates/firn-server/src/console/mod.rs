//! The console: its files, and the two calls that it needs beyond the drivers' protocol.
//!
//! The files are the same for everyone and hold no data, so they need no login. All that the page shows, it asks for in
//! SQL, in a session like any driver's.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::{get, post};
use firn_engine::{Loaded, Place, type_name};
use firn_syntax::ObjectName;
use firn_types::{Error, Progress};
use serde_json::{Value, json};

use crate::app::App;
use crate::callers::Driver;
use crate::http::{self, Body, Reply, SMALL, blocking};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../console/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: [(&str, &str); 17] = files![
    "index.html", "console.css", "icon.svg", "polls.json", "main.js", "session.js", "view.js",
    "worksheet.js", "upload.js", "loads.js", "tasks.js", "pipes.js", "tables.js", "objects.js", "queries.js",
    "access.js", "result.js"
];

/// Whether it is one of the questions that open pages repeat. They would drown the history. They change nothing and read no
/// table's rows, so nobody can hide anything there by sending one.
pub(crate) fn is_poll(text: &str) -> bool {
    static POLLS: LazyLock<HashMap<String, String>> =
        LazyLock::new(|| serde_json::from_str(include_str!("../console/polls.json")).unwrap_or_default());
    POLLS.values().any(|poll| poll == text)
}

pub(crate) fn routes() -> Router<Arc<App>> {
    let calls = Router::new().route("/console/load", post(load)).route("/console/session", get(describe));
    FILES.into_iter().fold(calls, |router, (name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("/console/{name}"), "text/css"),
            Some("json") => (format!("/console/{name}"), "application/json"),
            Some("svg") => (format!("/console/{name}"), "image/svg+xml"),
            _ => (format!("/console/{name}"), "text/javascript"),
        };
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(&path, get(async move || (headers, text)))
    })
}

/// To ask this in SQL would change the session's last query.
async fn describe(Driver(login): Driver) -> Reply {
    let session = login.session.clone().lock_owned().await;
    let work = move || {
        let Place { database, schema, warehouse, role } = session.place();
        let is_open = session.is_in_transaction();
        Ok::<_, Error>(
            json!({ "role": role, "warehouse": warehouse, "database": database, "schema": schema, "inTransaction": is_open }),
        )
    };
    blocking(work).await.map(http::success)
}

#[derive(serde::Deserialize)]
struct Load {
    /// Names in the user's own stage, where the page has PUT them.
    files: Vec<String>,
    table: String,
}

/// `firn load`.
async fn load(Driver(login): Driver, Body(request): Body<Load, SMALL>) -> Reply {
    let (mut session, progress) = (login.session.clone().lock_owned().await, Arc::<Progress>::default());
    let work = move || {
        // In full, since the page offers it to a worksheet that may have moved on.
        let (mut table, place) = (ObjectName::parse(&request.table, None)?, session.place());
        if table.database.is_none() && place.schema.is_some() {
            (table.database, table.schema) = (place.database, table.schema.or(place.schema));
        }
        let loaded = session.load_staged(&request.files, &table, &progress)?;
        let (has_table, Loaded { plan, known_columns, files }) = (loaded.has_table(), loaded);
        let column = |column: &firn_types::Column| json!({ "name": column.name, "type": type_name(column.sql_type) });
        let file = |file: &firn_load::FileReport| json!({ "name": file.file, "rows": file.rows_loaded, "skipped": file.first_error.as_ref().map(|reason| &reason.message) });
        let notes = plan
            .iter()
            .flat_map(|plan| plan.groups.iter().map(|group| group.sniffed.describe()).chain(plan.notes.clone()));
        Ok::<_, Error>(json!({
            "table": table.to_string(),
            "hasTable": has_table,
            "isNew": plan.is_some() && known_columns == 0,
            "columns": plan.iter().flat_map(|plan| &plan.schema.columns[known_columns..]).map(column).collect::<Value>(),
            "files": files.iter().map(file).collect::<Value>(),
            "notes": notes.chain(progress.take_warnings()).collect::<Value>(),
        }))
    };
    blocking(work).await.map(http::success)
}
