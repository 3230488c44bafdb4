//! The answer to a statement that has succeeded, and its further chunks.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use firn_types::{OptionValue, Result, Setting};
use serde_json::{Value, json};
use uuid::Uuid;

use super::files;
use crate::app::App;
use crate::cells::{self, Form};
use crate::http::{Origin, Parameters, Refusal, Reply, blocking};
use crate::logins::Login;
use crate::spool::Spool;
use crate::statements::{Answer, Content};
use crate::tokens::{Claim, Invalid};

/// At 0, drivers send arrays of binds in the request. Through a stage they lose their types.
const STAGE_THRESHOLD: &str = "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD";

fn type_id(kind: &str) -> u32 {
    match kind {
        "SELECT" => 0x1000,
        "EXPLAIN" => 0x2000,
        "INSERT" => 0x3100,
        "UPDATE" => 0x3200,
        "DELETE" => 0x3300,
        "MERGE" => 0x3400,
        "MULTI_TABLE_INSERT" => 0x3500,
        "COPY" => 0x3600,
        "UNLOAD" => 0x3700,
        "SET" | "UNSET" | "ALTER_SESSION" => 0x4100,
        "USE" => 0x4300,
        "SHOW" => 0x4400,
        "DESCRIBE" => 0x4500,
        "LIST_FILES" => 0x4701,
        "BEGIN_TRANSACTION" | "ROLLBACK" => 0x5000,
        "COMMIT" => 0x5100,
        "GET_FILES" => 0x7101,
        "PUT_FILES" => 0x7102,
        "REMOVE_FILES" => 0x7103,
        "CALL" | "EXECUTE_IMMEDIATE" => 0x9000,
        "MULTI_STATEMENT" => 0xA000,
        _ => 0x6000,
    }
}

pub(super) fn parameters(settings: &[Setting]) -> Value {
    let pair = |setting: &Setting| {
        let value: Value = match &setting.value {
            OptionValue::Number(digits) => digits.parse::<i64>().ok().into(),
            OptionValue::Word(word) => setting.boolean().map_or_else(|_| word.as_str().into(), Value::from),
            _ => setting.text().ok().into(),
        };
        json!({ "name": setting.name, "value": value })
    };
    let threshold = settings.iter().all(|setting| setting.name != STAGE_THRESHOLD);
    settings.iter().map(pair).chain(threshold.then(|| json!({ "name": STAGE_THRESHOLD, "value": 0 }))).collect()
}

fn form(login: &Login, answer: &Answer) -> Form {
    match answer.kind.as_str() {
        _ if login.driver.is_native => Form::Native,
        "SELECT" => login.driver.form(&answer.parameters),
        _ => Form::Json,
    }
}

pub(super) fn data(app: &App, login: &Login, origin: &Origin, id: Uuid, answer: &Arc<Answer>) -> Result<Value> {
    let mut data = match answer.spool() {
        Some(spool) => rows(app, origin, id, spool, form(login, answer), answer)?,
        None => files::instructions(app, login, origin, id, answer)?,
    };
    match &answer.content {
        Content::Rows { counts, is_status, .. } => {
            cells::stats(counts).into_iter().for_each(|stats| data["stats"] = stats);
            data["isStatus"] = (*is_status).into();
        }
        Content::Children(_, children) => {
            let joined = |part: fn(&(Uuid, String)) -> String| children.iter().map(part).collect::<Vec<_>>().join(",");
            data["resultIds"] = joined(|(id, _)| id.to_string()).into();
            data["resultTypes"] = joined(|(_, kind)| type_id(kind).to_string()).into();
        }
        Content::Put { .. } | Content::Get { .. } => {}
    }
    if let Some(report) = &answer.report {
        data["firnReport"] = report.clone();
    }
    let common = json!({
        "queryId": id,
        "statementTypeId": type_id(&answer.kind),
        "version": 1,
        "parameters": parameters(&answer.parameters),
        "finalDatabaseName": answer.place.database,
        "finalSchemaName": answer.place.schema,
        "finalWarehouseName": answer.place.warehouse,
        "finalRoleName": answer.place.role,
        "numberOfBinds": answer.marks,
        "arrayBindSupported": matches!(answer.kind.as_str(), "INSERT" | "UPDATE" | "DELETE" | "MERGE"),
        "firnWarnings": answer.warnings,
    });
    common.as_object().into_iter().flatten().for_each(|(name, value)| data[name] = value.clone());
    Ok(data)
}

fn rows(
    app: &App,
    Origin(origin): &Origin,
    statement: Uuid,
    spool: &Spool,
    form: Form,
    answer: &Answer,
) -> Result<Value> {
    let (total, format) = (spool.total_rows(), if form == Form::Json { "json" } else { "arrow" });
    let mut data =
        json!({ "queryResultFormat": format, "rowtype": cells::row_type(spool), "total": total, "returned": total });
    match form {
        Form::Json => data["rowset"] = cells::rows(spool, 0, form, answer.zone, &Default::default())?,
        _ => data["rowsetBase64"] = BASE64_STANDARD.encode(cells::chunk(spool, 0, form, answer.zone)?).into(),
    }
    if form == Form::Native {
        (data["firnColumns"], data["firnZone"]) = (json!(spool.columns), json!(answer.zone));
    }
    let describe = |(number, chunk): (usize, &crate::spool::Chunk)| {
        let token = app.tokens.sign(Claim::Chunk { statement, number, form }, app.settings.token_lifetime)?;
        let (url, size) = (format!("{origin}/chunks?token={token}"), chunk.bytes.end - chunk.bytes.start);
        Ok(json!({ "url": url, "rowCount": chunk.rows, "uncompressedSize": size, "compressedSize": size }))
    };
    if spool.chunks.len() > 1 {
        data["chunks"] = spool.chunks.iter().enumerate().skip(1).map(describe).collect::<Result<_>>()?;
        data["chunkHeaders"] = json!({});
    }
    Ok(data)
}

pub(super) async fn chunk(State(app): State<Arc<App>>, url: Parameters) -> Reply {
    let Claim::Chunk { statement, number, form } = app.tokens.check(url.get("token").unwrap_or_default())? else {
        return Err(Invalid::Forged.into());
    };
    let gone = || Refusal::new(StatusCode::GONE, 709, "The result is no longer kept.");
    let statement = app.statements.any(statement).ok_or_else(gone)?;
    app.active_user(statement.user, Default::default())?;
    let answer = statement.ending().ok_or_else(gone)??;
    let spool = answer.spool().ok_or_else(gone)?.clone();
    let bytes = blocking(move || cells::chunk(&spool, number, form, answer.zone)).await?;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], bytes).into_response())
}
