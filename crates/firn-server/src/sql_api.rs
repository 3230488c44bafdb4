//! Snowflake's SQL API, version 2. Each request has a session of its own, and the HTTP status carries its outcome.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use firn_engine::Place;
use firn_types::{Code, Error, Reason, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::binds::{self, Binding};
use crate::callers::Caller;
use crate::cells::{self, Form};
use crate::http::{self, Body, LARGE, Parameters, Refusal, Reply, blocking};
use crate::logins::Login;
use crate::run::{self, Job};
use crate::statements::{Answer, Content, Ending, Statement};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/v2/statements", post(start))
        .route("/api/v2/statements/", post(start))
        .route("/api/v2/statements/{handle}", get(poll))
        .route("/api/v2/statements/{handle}/cancel", post(cancel))
}

#[derive(Deserialize)]
struct Submission {
    statement: String,
    timeout: Option<u64>,
    database: Option<String>,
    schema: Option<String>,
    warehouse: Option<String>,
    role: Option<String>,
    bindings: Option<BTreeMap<String, Binding>>,
    parameters: Option<Map<String, Value>>,
}

async fn start(
    State(app): State<Arc<App>>,
    Caller { user, role: of_caller }: Caller,
    url: Parameters,
    Body(request): Body<Submission, LARGE>,
) -> Reply {
    let Submission { statement: text, timeout, database, schema, warehouse, role, bindings, mut parameters } = request;
    parameters
        .get_or_insert_default()
        .extend(timeout.map(|seconds| ("statement_timeout_in_seconds".into(), seconds.into())));
    let (own, key, is_async) = (
        app.clone(),
        url.get("requestId").map(|id| (0, user.id, format!("{:?} {id}", user.restriction()))),
        is_true(&url, "async", false),
    );
    let prepare = move || {
        let mut session =
            own.start_session(user.clone(), &Place { database, schema, warehouse, role: role.or(of_caller) })?;
        session.set_parameters(&binds::parameters(parameters))?;
        let job = Job { text, binds: binds::binds(bindings)?, ..Job::default() };
        Ok::<_, Error>((Arc::new(Login::new(session, user, Default::default())), job))
    };
    let (login, job) = blocking(prepare).await?;
    let statement = run::submit(&app, login, key, job)?;
    let ending = if is_async { None } else { statement.collect().await };
    answer(statement, ending, &url).await
}

async fn poll(
    State(app): State<Arc<App>>,
    Caller { user, .. }: Caller,
    url: Parameters,
    Path(handle): Path<String>,
) -> Reply {
    let statement = app.statements.get(&user, &handle)?;
    let ending = if statement.ending().is_some() { statement.collect().await } else { None };
    answer(statement, ending, &url).await
}

async fn cancel(State(app): State<Arc<App>>, Caller { user, .. }: Caller, Path(handle): Path<String>) -> Reply {
    let statement = app.statements.get(&user, &handle)?;
    statement.cancel();
    Ok(respond(StatusCode::OK, &statement, &Code::CANCELLED, "SQL execution canceled", json!({})))
}

fn is_true(url: &Parameters, name: &str, default: bool) -> bool {
    url.get(name).map_or(default, |value| value.eq_ignore_ascii_case("true"))
}

fn respond(status: StatusCode, statement: &Statement, code: &Code, message: &str, mut body: Value) -> Response {
    (body["code"], body["sqlState"], body["message"]) =
        (format!("{:06}", code.number).into(), json!(code.sqlstate), message.into());
    (body["statementHandle"], body["createdOn"]) = (json!(statement.id), statement.created.timestamp_millis().into());
    body["statementStatusUrl"] = format!("/api/v2/statements/{}", statement.id).into();
    http::json(status, &body)
}

async fn answer(statement: Arc<Statement>, ending: Option<Ending>, url: &Parameters) -> Reply {
    let answer = match ending {
        Some(Ok(answer)) => answer,
        Some(Err(error)) => {
            let status =
                if error.is(Reason::TimedOut) { StatusCode::REQUEST_TIMEOUT } else { StatusCode::UNPROCESSABLE_ENTITY };
            return Ok(respond(status, &statement, error.code(), &error.with_its_hint(), json!({})));
        }
        None => {
            return Ok(respond(
                StatusCode::ACCEPTED,
                &statement,
                &Code::new(333334, "00000"),
                "Asynchronous execution in progress.",
                json!({}),
            ));
        }
    };
    let count = answer.spool().map_or(0, |spool| spool.chunks.len()).max(1);
    let partition = url.get("partition").unwrap_or("0").parse().ok().filter(|partition| *partition < count);
    let partition =
        partition.ok_or_else(|| Refusal::malformed(format_args!("the partitions are 0 to {}.", count - 1)))?;
    let form = Form::SqlApi { has_nulls: is_true(url, "nullable", true) };
    let message = format!("Statement executed successfully. {}", answer.warning().unwrap_or_default());
    let done = |body| respond(StatusCode::OK, &statement, &Code::new(90001, "00000"), message.trim_end(), body);
    blocking(move || result(&answer, partition, form)).await.map(done)
}

fn result(answer: &Answer, partition: usize, form: Form) -> Result<Value> {
    let spool = answer.spool().ok_or_else(|| Error::unsupported("PUT or GET in the SQL API"))?;
    let mut body = json!({});
    body["data"] = cells::rows(spool, partition, form, answer.zone, &answer.output)?;
    if partition > 0 {
        return Ok(body);
    }
    let sizes = spool.chunks.iter().map(|chunk| (chunk.rows, chunk.bytes.end - chunk.bytes.start));
    let sizes = sizes.chain(spool.chunks.is_empty().then_some((0, 0)));
    let partitions: Value = sizes
        .map(|(rows, size)| json!({ "rowCount": rows, "uncompressedSize": size, "compressedSize": size }))
        .collect();
    body["resultSetMetaData"] = json!({ "format": "jsonv2", "numRows": spool.total_rows(), "rowType": cells::row_type(spool), "partitionInfo": partitions });
    match &answer.content {
        Content::Rows { counts, .. } => cells::stats(counts).into_iter().for_each(|stats| body["stats"] = stats),
        Content::Children(_, children) => {
            body["statementHandles"] = children.iter().map(|(id, _)| id.to_string()).collect()
        }
        Content::Put { .. } | Content::Get { .. } => {}
    }
    Ok(body)
}
