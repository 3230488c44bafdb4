//! The console: its files, and the calls that it needs beyond the drivers' protocol.
//!
//! The files are the same for everyone and hold no data, so they need no login. All that the page shows, it asks for in
//! SQL, in a session like any driver's.

mod uploads;
mod worksheet;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::{get, post, put};

pub(crate) use self::uploads::Load;
pub use self::uploads::LoadFlags;
use crate::app::App;
use crate::logins::Login;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

/// A page asks for a heartbeat more often than this, also when its tab is in the background.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const PROGRAM: &str = "firn-console";

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = files![
    "index.html", "console.css", "icon.svg", "polls.json", "main.js", "session.js", "view.js", "work.js", "graph.js",
    "worksheet.js", "result.js", "upload.js", "flags.js", "loads.js", "pipeline.js", "lineage.js", "tasks.js", "pipes.js",
    "tables.js", "storage.js", "objects.js", "queries.js", "transactions.js", "access.js"
];
const EDITOR: (&str, &str) = ("editor/editor.js", include_str!(concat!(env!("OUT_DIR"), "/bundle.js")));

/// Whether it is one of the questions that open pages repeat. They would drown the history. They change nothing and read no
/// table's rows, so nobody can hide anything there by sending one.
pub(crate) fn is_poll(text: &str) -> bool {
    static POLLS: LazyLock<HashMap<String, String>> =
        LazyLock::new(|| serde_json::from_str(include_str!("../../console/polls.json")).unwrap_or_default());
    POLLS.values().any(|poll| poll == text)
}

/// A closed tab cannot say so, and its transaction would hold locks until its session ended, hours later.
pub(crate) fn abort_if_closed(app: &App, login: &Login) {
    if login.silence() > app.settings.token_lifetime.min(LONGEST_SILENCE)
        && let Ok(session) = login.session.try_lock()
        && session.client.as_ref().is_some_and(|(program, _)| program == PROGRAM)
    {
        session.abort_transaction();
    }
}

pub(crate) fn routes() -> Router<Arc<App>> {
    let calls = Router::new()
        .route("/console/session", get(worksheet::describe))
        .route("/console/complete", post(worksheet::complete))
        .route("/console/outline", post(worksheet::outline))
        .route("/console/progress", get(worksheet::progress))
        .route("/console/results/{id}", get(worksheet::parquet))
        .route("/console/flags", get(uploads::flags))
        .route("/console/files/{id}", put(uploads::put))
        .route("/console/discard", post(uploads::discard))
        .route("/console/load", post(uploads::load));
    FILES.iter().copied().chain([EDITOR]).fold(calls, |router, (name, text)| {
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
