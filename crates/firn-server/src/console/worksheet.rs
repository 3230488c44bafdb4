//! What the worksheet needs to know without running a statement, which would become the session's last query.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body as Stream;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use firn_engine::{Completions, Place};
use firn_formats::FileFormat;
use firn_formats::writing::Encoder;
use firn_types::{Error, OptionValue, Result, Setting, Span};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use crate::app::App;
use crate::callers::Driver;
use crate::http::{self, Body, Parameters, Reply, SMALL, blocking};
use crate::spool::{Spool, batches_of};

/// How long completion waits for a session that is running a statement.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) async fn describe(Driver(login): Driver) -> Reply {
    let session = login.session.clone().lock_owned().await;
    let work = move || {
        let Place { database, schema, warehouse, role } = session.place();
        Ok::<_, Error>(json!({
            "role": role,
            "warehouse": warehouse,
            "database": database,
            "schema": schema,
            "inTransaction": session.is_in_transaction(),
            "isAborted": session.is_aborted(),
        }))
    };
    blocking(work).await.map(http::success)
}

#[derive(Deserialize)]
pub(super) struct Cursor {
    before: String,
    after: String,
}

pub(super) async fn complete(Driver(login): Driver, Body(cursor): Body<Cursor, SMALL>) -> Reply {
    let found = match tokio::time::timeout(PATIENCE, login.session.clone().lock_owned()).await {
        Ok(mut session) => blocking(move || session.complete(&cursor.before, &cursor.after)).await?,
        Err(_) => Completions::default(),
    };
    Ok(http::success(json!(found)))
}

#[derive(Deserialize)]
pub(super) struct Sheet {
    text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Piece {
    #[serde(flatten)]
    span: Span,
    /// It may be part of a block whose start has an error, and must then not run alone.
    is_doubtful: bool,
}

/// The statements. A string or block that is never closed makes the rest one.
fn pieces(text: &str) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for outline in firn_syntax::outlines(text) {
        let after = &text[pieces.last().map_or(0, |last| last.span.end)..];
        let rest = after.trim_start().trim_start_matches(';').trim_start();
        let span = outline.map_or(Span { start: text.len() - rest.len(), end: text.len() }, |own| own.span);
        pieces.push(Piece { span, is_doubtful: false });
    }
    let text_of = |piece: &Piece| &text[piece.span.start..piece.span.end];
    let is_end =
        |piece: &Piece| text_of(piece).split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("END"));
    let is_faulty = |piece: &Piece| firn_syntax::statements(text_of(piece)).any(|parsed| parsed.is_err());
    if let Some(stray) = pieces.iter().rposition(is_end)
        && let Some(first) = pieces[..stray].iter().position(is_faulty)
    {
        pieces[first + 1..stray].iter_mut().for_each(|piece| piece.is_doubtful = true);
    }
    pieces
}

pub(super) async fn outline(_: Driver, Body(sheet): Body<Sheet, { http::LARGE }>) -> Reply {
    blocking(move || Ok::<_, Error>(json!(pieces(&sheet.text)))).await.map(http::success)
}

pub(super) async fn progress(State(app): State<Arc<App>>, Driver(login): Driver, url: Parameters) -> Reply {
    let key = (login.id, login.user.id, url.get("requestId").unwrap_or_default().to_owned());
    let [total, done, rows] = app.statements.of_request(&key).map(|own| own.progress().counts()).unwrap_or_default();
    Ok(http::success(json!({ "bytesTotal": total, "bytesDone": done, "rows": rows })))
}

/// A result as one Parquet file, with the types that COPY INTO a stage writes.
pub(super) async fn parquet(State(app): State<Arc<App>>, Driver(login): Driver, Path(id): Path<String>) -> Reply {
    let answer = app.statements.get(&login.user, &id)?.ending().transpose()?;
    let spool = answer.and_then(|answer| answer.spool().cloned());
    let spool = spool.ok_or_else(|| Error::unsupported("saving a statement that has no result"))?;
    let options = [Setting::new("TYPE", OptionValue::Word("PARQUET".into()))].into_iter().collect();
    let format = FileFormat::from_options(&options, &Default::default())?;
    let (encoder, (sender, mut parts)) = (Encoder::for_rows(&format, &spool.columns, true)?, mpsc::channel(2));
    tokio::task::spawn_blocking(move || {
        let send = |bytes| sender.blocking_send(Ok(bytes)).map_err(|_| Error::cancelled());
        // It breaks the download off, so that no browser keeps half a file.
        if let Err(error) = write(&spool, &encoder, send) {
            let _ = sender.blocking_send(Err(error.message().to_owned()));
        }
    });
    let body = Stream::from_stream(futures::stream::poll_fn(move |context| parts.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/vnd.apache.parquet")], body).into_response())
}

fn write(spool: &Spool, encoder: &Encoder, send: impl Fn(Vec<u8>) -> Result<()>) -> Result<()> {
    let (mut file, _) = encoder.open()?;
    for number in 0..spool.chunks.len() {
        send(file.add(encoder.encode(&batches_of(&spool.stream(number)?)?)?)?)?;
    }
    send(file.finish()?)
}
