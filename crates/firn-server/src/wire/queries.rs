//! Starting, following and cancelling statements.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::results;
use crate::app::App;
use crate::binds::{self, Binding};
use crate::callers::Driver;
use crate::http::{self, Body, LARGE, Origin, Parameters, Reply, SMALL, blocking, success};
use crate::logins::Login;
use crate::run::{self, Job};
use crate::statements::Statement;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use firn_types::{Code, Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueryRequest {
    sql_text: String,
    async_exec: Option<bool>,
    describe_only: Option<bool>,
    parameters: Option<Map<String, Value>>,
    bindings: Option<BTreeMap<String, Binding>>,
    bind_stage: Option<String>,
}

impl QueryRequest {
    fn job(self) -> Result<Job> {
        let is_async = self.async_exec == Some(true);
        Ok(Job {
            is_poll: crate::console::is_poll(&self.sql_text),
            text: self.sql_text,
            binds: binds::binds(self.bindings)?,
            bind_stage: self.bind_stage.filter(|location| !location.is_empty()),
            parameters: binds::parameters(self.parameters),
            describes: self.describe_only == Some(true),
            is_async,
            may_move_files: !is_async,
            upload: None,
        })
    }
}

fn failure(error: &Error, statement: Option<&Statement>) -> Response {
    let code = format!("{:06}", error.code().number);
    let data = json!({
        "errorCode": code,
        "sqlState": error.code().sqlstate,
        "queryId": statement.map(|own| own.id),
        "firnError": error,
        "firnReached": statement.map(|own| own.reached.lock().clone()),
    });
    http::json(
        StatusCode::OK,
        &json!({ "success": false, "code": code, "message": error.with_its_hint(), "data": data }),
    )
}

fn in_progress(statement: &Statement, code: &str) -> Response {
    let data = json!({ "queryId": statement.id, "getResultUrl": format!("/queries/{}/result", statement.id) });
    http::json(
        StatusCode::OK,
        &json!({ "success": true, "code": code, "message": "The statement is running.", "data": data }),
    )
}

pub(super) async fn start(
    State(app): State<Arc<App>>,
    Driver(login): Driver,
    origin: Origin,
    url: Parameters,
    Body(request): Body<QueryRequest, LARGE>,
) -> Reply {
    let job =
        if request.bindings.is_some() { blocking(|| Ok::<_, Error>(request.job())).await? } else { request.job() };
    submit(app, login, origin, &url, job).await
}

pub(crate) async fn submit(
    app: Arc<App>,
    login: Arc<Login>,
    origin: Origin,
    url: &Parameters,
    job: Result<Job>,
) -> Reply {
    let key = url.get("requestId").map(|id| (login.id, login.user.id, id.to_owned()));
    match job.and_then(|job| run::submit(&app, login.clone(), key, job)) {
        Ok(statement) if statement.is_async => Ok(in_progress(&statement, "333334")),
        Ok(statement) => answer(app, login, origin, statement).await,
        Err(error) => Ok(failure(&error, None)),
    }
}

pub(super) async fn result(
    State(app): State<Arc<App>>,
    Driver(login): Driver,
    origin: Origin,
    Path(id): Path<String>,
) -> Reply {
    match app.statements.get(&login.user, &id) {
        Ok(statement) => answer(app, login, origin, statement).await,
        Err(error) => Ok(failure(&error, None)),
    }
}

async fn answer(app: Arc<App>, login: Arc<Login>, origin: Origin, statement: Arc<Statement>) -> Reply {
    let Some(ending) = statement.collect().await else { return Ok(in_progress(&statement, "333333")) };
    blocking(move || {
        let reply = ending.and_then(|answer| {
            let mut body = json!({ "success": true, "code": null, "message": answer.warning() });
            body["data"] = results::data(&app, &login, &origin, statement.id, &answer)?;
            Ok(http::json(StatusCode::OK, &body))
        });
        Ok::<_, Error>(reply.unwrap_or_else(|error| failure(&error, Some(&statement))))
    })
    .await
}

pub(super) async fn status(State(app): State<Arc<App>>, Driver(login): Driver, Path(id): Path<String>) -> Reply {
    let describe = |statement: Arc<Statement>| match statement.ending() {
        None => {
            json!({ "id": statement.id, "status": if app.account.is_queued(statement.id) { "QUEUED" } else { "RUNNING" } })
        }
        Some(Ok(_)) => json!({ "id": statement.id, "status": "SUCCESS" }),
        Some(Err(error)) => json!({
            "id": statement.id,
            "status": "FAILED_WITH_ERROR",
            "errorCode": format!("{:06}", error.code().number),
            "errorMessage": error.with_its_hint(),
            "sqlState": error.code().sqlstate,
        }),
    };
    let found = app.statements.get(&login.user, id.trim_start_matches('/')).ok();
    Ok(success(json!({ "queries": found.into_iter().map(describe).collect::<Vec<_>>() })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AbortRequest {
    request_id: String,
}

pub(super) async fn abort_request(
    State(app): State<Arc<App>>,
    Driver(login): Driver,
    Body(request): Body<AbortRequest, SMALL>,
) -> Reply {
    Ok(cancel(app.statements.of_request(&(login.id, login.user.id, request.request_id))))
}

pub(super) async fn abort(State(app): State<Arc<App>>, Driver(login): Driver, Path(id): Path<String>) -> Reply {
    Ok(cancel(app.statements.get(&login.user, &id).ok()))
}

fn cancel(statement: Option<Arc<Statement>>) -> Response {
    let Some(statement) = statement else {
        let message = "Identified SQL statement is not currently executing.";
        return failure(&Error::new(ErrorKind::Statement, Code::new(605, "57014"), message), None);
    };
    statement.cancel();
    success(Value::Null)
}
