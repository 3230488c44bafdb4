//! Snowpipe's REST calls.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use firn_engine::PipeReport;
use firn_table::{LoadStatus, LoadedFile};
use firn_types::{Error, ErrorKind, Reason};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::callers::Caller;
use crate::http::{self, Parameters, Refusal, Reply, blocking};

const MOST_FILES: usize = 5000;
const MOST_PATH_BYTES: usize = 1024;
const MOST_REPORTED: usize = 10_000;
const REPORT_SECONDS: i64 = 600;

pub(crate) fn routes() -> Router<Arc<App>> {
    let limit = axum::extract::DefaultBodyLimit::max(2 * MOST_FILES * MOST_PATH_BYTES);
    Router::new()
        .route("/v1/data/pipes/{pipe}/insertFiles", post(insert_files).layer(limit))
        .route("/v1/data/pipes/{pipe}/insertReport", get(insert_report))
        .route("/v1/data/pipes/{pipe}/loadHistoryScan", get(load_history_scan))
}

#[derive(Deserialize)]
struct Files {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    path: String,
}

/// The clients try again after a 5xx, and only then.
fn refusal(error: Error) -> Refusal {
    let status = match error.kind() {
        _ if error.is(Reason::NotFound) || error.is(Reason::TableNotFound) => StatusCode::NOT_FOUND,
        _ if http::is_denial(&error) => StatusCode::FORBIDDEN,
        ErrorKind::Statement | ErrorKind::Data => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Refusal::new(status, error.code().number, error.with_its_hint())
}

async fn insert_files(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(pipe): Path<String>,
    url: Parameters,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    let paths: Vec<String> = if headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"))
    {
        str::from_utf8(&body)
            .map_err(Refusal::malformed)?
            .lines()
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect()
    } else {
        serde_json::from_slice::<Files>(&body)
            .map_err(Refusal::malformed)?
            .files
            .into_iter()
            .map(|file| file.path)
            .collect()
    };
    if paths.len() > MOST_FILES || paths.iter().any(|path| path.len() > MOST_PATH_BYTES) {
        return Err(Refusal::malformed(format_args!(
            "it may name {MOST_FILES} files, in {MOST_PATH_BYTES} bytes each."
        )));
    }
    let unmatched = blocking(move || caller.session(&app)?.insert_files(&pipe, &paths).map_err(refusal)).await?;
    let reply =
        json!({ "requestId": url.get("requestId"), "responseCode": "SUCCESS", "unmatchedPatternFiles": unmatched });
    Ok(http::json(StatusCode::OK, &reply))
}

fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn entry(location: &str, (path, load): &(String, LoadedFile)) -> Value {
    let error = load.first_error.as_ref();
    let mut entry = json!({
        "path": path,
        "stageLocation": location,
        "fileSize": load.size,
        "timeReceived": load.received.map(time),
        "lastInsertTime": time(load.loaded_at),
        "rowsInserted": load.rows_loaded,
        "rowsParsed": load.rows_parsed,
        "errorsSeen": load.errors_seen,
        "errorLimit": load.error_limit,
        "complete": true,
        // The clients know no status for a file that was skipped.
        "status": if load.status.is_loaded() { load.status } else { LoadStatus::LoadFailed },
        "firstError": error.map(|error| &error.message),
        "firstErrorLineNum": error.and_then(|error| error.line),
        "firstErrorCharacterPos": error.and_then(|error| error.character),
        "firstErrorColumnName": error.and_then(|error| error.column.as_ref()),
    });
    entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    entry
}

async fn report(app: Arc<App>, caller: Caller, pipe: String) -> Result<PipeReport, Refusal> {
    blocking(move || caller.session(&app)?.pipe_report(&pipe).map_err(refusal)).await
}

/// A mark names the last load that was reported, by its time and by how many up to it have that time.
fn mark(loads: &[(String, LoadedFile)]) -> String {
    let Some((_, last)) = loads.last() else { return "0_0".to_owned() };
    let alike = loads.iter().filter(|(_, load)| load.loaded_at == last.loaded_at).count();
    format!("{}_{alike}", last.loaded_at.timestamp_nanos_opt().unwrap_or_default())
}

/// How many loads a mark covers. If its load has expired, so have all before it.
fn covered(loads: &[(String, LoadedFile)], mark: &str) -> Option<usize> {
    let (nanos, alike) = mark.split_once('_')?;
    let (time, alike) = (DateTime::from_timestamp_nanos(nanos.parse().ok()?), alike.parse::<usize>().ok()?);
    let mut places = (1..).zip(loads).filter(|(_, (_, load))| load.loaded_at == time);
    Some(places.nth(alike.saturating_sub(1)).map_or(0, |(count, _)| count))
}

async fn insert_report(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(pipe): Path<String>,
    url: Parameters,
) -> Reply {
    let seconds = url.get("recentSeconds").map_or(Ok(REPORT_SECONDS), |text| text.parse::<u32>().map(i64::from));
    let recent = TimeDelta::seconds(seconds.map_err(|_| Refusal::malformed("recentSeconds is not a count."))?);
    let PipeReport { location, loads, time: now } = report(app, caller, pipe.clone()).await?;
    let first = match url.get("beginMark") {
        Some(mark) => {
            covered(&loads, mark).ok_or_else(|| Refusal::malformed("beginMark is not from an earlier report."))?
        }
        None => loads.iter().position(|(_, load)| (now - load.loaded_at).abs() <= recent).unwrap_or(loads.len()),
    };
    let end = loads.len().min(first + MOST_REPORTED);
    let files: Value = loads[first..end].iter().map(|load| entry(&location, load)).collect();
    let (next, statistics) = (mark(&loads[..end]), json!({ "activeFilesCount": 0 }));
    let body = json!({ "pipe": pipe, "completeResult": end == loads.len(), "nextBeginMark": next, "files": files, "statistics": statistics });
    Ok(http::json(StatusCode::OK, &body))
}

async fn load_history_scan(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(pipe): Path<String>,
    url: Parameters,
) -> Reply {
    let instant = |name: &str, default: Option<DateTime<Utc>>| {
        let given = url.get(name).map_or(default, |text| text.replace(' ', "+").parse().ok());
        given.ok_or_else(|| Refusal::malformed(format_args!("{name} takes a time such as 2026-01-31T13:00:00Z.")))
    };
    let start = instant("startTimeInclusive", None)?;
    let PipeReport { location, mut loads, time: now } = report(app, caller, pipe.clone()).await?;
    let end = instant("endTimeExclusive", Some(now))?;
    loads.retain(|(_, load)| (start..end).contains(&load.loaded_at));
    loads.sort_by_key(|(_, load)| load.loaded_at);
    let shown = &loads[..loads.len().min(MOST_REPORTED)];
    let body = json!({
        "pipe": pipe,
        "completeResult": shown.len() == loads.len(),
        "startTimeInclusive": time(start),
        "endTimeExclusive": time(end),
        "rangeStartTime": shown.first().map(|(_, load)| time(load.loaded_at)),
        "rangeEndTime": shown.last().map(|(_, load)| time(load.loaded_at)),
        "files": shown.iter().map(|load| entry(&location, load)).collect::<Value>(),
    });
    Ok(http::json(StatusCode::OK, &body))
}
