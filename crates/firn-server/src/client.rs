//! `firn sql --server`. It speaks the drivers' protocol, and gets rows and errors in firn's own types.

use std::fs::File;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono_tz::Tz;
use firn_engine::{Completions, Outcome, Place};
use firn_load::{PutRow, Stage};
use firn_syntax::Statement;
use firn_types::{Code, Error, ErrorKind, Options, Progress, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::AUTHORIZATION;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::spool::chunked;

pub(crate) const PROGRAM: &str = "firn";
const CANCEL_CHECK: Duration = Duration::from_millis(50);

pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
    token: String,
    renewal_token: String,
    pub place: Place,
    pub zone: Tz,
}

fn field<T: DeserializeOwned>(data: &Value, name: &str) -> Result<T> {
    T::deserialize(&data[name]).map_err(|cause| Error::storage(format!("read '{name}' in the server's answer"), cause))
}

fn send(request: RequestBuilder) -> Result<Response> {
    request.send().map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        Error::storage(
            format!("reach the server '{origin}'"),
            causes.last().map(ToString::to_string).unwrap_or_default(),
        )
    })
}

/// The envelope of an answer that is a success.
fn envelope(response: Response) -> Result<Value> {
    let status = response.status();
    let body: Value = response
        .json()
        .map_err(|_| Error::storage("read the server's answer", format!("it is {status}, and not firn's")))?;
    if body["success"] == true {
        return Ok(body);
    }
    Err(field(&body["data"], "firnError").unwrap_or_else(|_| {
        let number = body["code"].as_str().and_then(|code| code.parse().ok()).unwrap_or(0);
        Error::new(
            ErrorKind::Statement,
            Code::new(number, "08001"),
            body["message"].as_str().unwrap_or(status.as_str()),
        )
    }))
}

fn fetch(request: RequestBuilder) -> Result<Response> {
    match send(request)? {
        response if response.status().is_success() => Ok(response),
        response => envelope(response).and(Err(Error::internal("a refusal that is a success"))),
    }
}

impl Client {
    pub fn connect(url: &str, user: &str, password: &str) -> Result<Client> {
        let url = if url.contains("://") { url.trim_end_matches('/').to_owned() } else { format!("http://{url}") };
        let http = reqwest::blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(30)).build();
        let http = http.map_err(|cause| Error::storage("start a client", cause))?;
        let login = json!({ "LOGIN_NAME": user, "PASSWORD": password, "CLIENT_APP_ID": PROGRAM });
        let data = envelope(send(
            http.post(format!("{url}/session/v1/login-request")).json(&json!({ "data": login })),
        )?)?["data"]
            .take();
        let info = &data["sessionInfo"];
        let place =
            Place { database: field(info, "databaseName")?, schema: field(info, "schemaName")?, ..Place::default() };
        Ok(Client {
            http,
            url,
            token: field(&data, "token")?,
            renewal_token: field(&data, "masterToken")?,
            place,
            zone: Tz::UTC,
        })
    }

    fn request(&self, path: &str, body: Option<&Value>, token: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url);
        let request = body.map_or_else(|| self.http.get(&url), |body| self.http.post(&url).json(body));
        request.header(AUTHORIZATION, format!("Snowflake Token=\"{token}\""))
    }

    /// While it waits, it passes a cancel on to the statement of `request_id`.
    fn call(&mut self, path: &str, body: Option<&Value>, request_id: Uuid, progress: &Progress) -> Result<Value> {
        let (request, (sender, answer)) = (self.request(path, body, &self.token), channel());
        std::thread::spawn(move || sender.send(send(request).and_then(envelope)));
        let answer = loop {
            match answer.recv_timeout(CANCEL_CHECK) {
                Err(RecvTimeoutError::Timeout) if progress.check_cancelled().is_ok() => {}
                Err(RecvTimeoutError::Timeout) => {
                    send(self.request(
                        "/queries/v1/abort-request",
                        Some(&json!({ "requestId": request_id })),
                        &self.token,
                    ))?;
                }
                answer => break answer.map_err(Error::internal)?,
            }
        };
        if answer.as_ref().is_err_and(|error| error.code().number == crate::tokens::EXPIRED) {
            let renewed =
                envelope(send(self.request("/session/token-request", Some(&json!({})), &self.renewal_token))?)?;
            (self.token, self.renewal_token) =
                (field(&renewed["data"], "sessionToken")?, field(&renewed["data"], "masterToken")?);
            return self.call(path, body, request_id, progress);
        }
        answer
    }

    pub fn complete(&mut self, before: &str, after: &str) -> Result<Completions> {
        let cursor = json!({ "before": before, "after": after });
        field(&self.call("/console/complete", Some(&cursor), Uuid::nil(), &Progress::default())?, "data")
    }

    /// Runs one statement. The places in its errors count from the start of `text`.
    pub fn execute(&mut self, text: &str, progress: &Progress) -> Result<Outcome> {
        let id = Uuid::new_v4();
        let mut answer = self.call(
            &format!("/queries/v1/query-request?requestId={id}"),
            Some(&json!({ "sqlText": text })),
            id,
            progress,
        )?;
        while let Some(path) = answer["data"]["getResultUrl"].as_str().map(str::to_owned) {
            answer = self.call(&path, None, id, progress)?;
        }
        let data = &answer["data"];
        (self.place.database, self.place.schema) = (field(data, "finalDatabaseName")?, field(data, "finalSchemaName")?);
        field::<Vec<String>>(data, "firnWarnings")?.into_iter().for_each(|warning| progress.warn(warning));
        if data["command"].is_string() {
            return self.transfer(text, data, progress);
        }
        self.zone = field(data, "firnZone")?;
        let first = BASE64_STANDARD.decode(field::<String>(data, "rowsetBase64")?).map_err(Error::internal);
        let urls = data["chunks"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|chunk| field(chunk, "url"))
            .collect::<Result<Vec<String>>>()?;
        let http = self.http.clone();
        let download = move |url| {
            Ok(fetch(http.get(url))?
                .bytes()
                .map_err(|cause| Error::storage("fetch the result", cause.without_url()))?
                .into())
        };
        let rows = chunked(field(data, "firnColumns")?, std::iter::once(first).chain(urls.into_iter().map(download)));
        if data["isStatus"] == true { rows.into_status() } else { Ok(Outcome::Rows(rows)) }
    }

    /// The files pass through a stage in a temporary folder, which does all that PUT and GET do without a server.
    fn transfer(&self, text: &str, data: &Value, progress: &Progress) -> Result<Outcome> {
        let failed = |cause| Error::storage("use a temporary folder", cause);
        let folder = tempfile::tempdir().map_err(failed)?;
        let (local, token) =
            (Stage::internal(folder.path(), ""), field::<String>(&data["stageInfo"]["creds"], "GCS_ACCESS_TOKEN")?);
        let location = format!("{}/{}", self.url, field::<String>(&data["stageInfo"], "location")?);
        let at = |method, name: &str| {
            self.http
                .request(method, format!("{location}{}", utf8_percent_encode(name, NON_ALPHANUMERIC)))
                .bearer_auth(&token)
        };
        // The paths are read here, and not from the answer, so that no server can choose them.
        match firn_syntax::statements(text).next().transpose()?.map(|parsed| parsed.statement) {
            Some(Statement::Put { source, options, .. }) => {
                let upload = |row: PutRow| {
                    progress.check_cancelled()?;
                    let request = at(reqwest::Method::PUT, &row.target).header("x-goog-if-generation-match", "0");
                    match send(request.body(File::open(folder.path().join(&row.target)).map_err(failed)?))? {
                        response if response.status().is_success() => Ok(row),
                        response if response.status() == StatusCode::PRECONDITION_FAILED => {
                            Ok(PutRow { status: "SKIPPED", target_size: 0, ..row })
                        }
                        response => envelope(response).map(|_| row),
                    }
                };
                let rows =
                    local.put(&source, "", &options, progress)?.into_iter().map(upload).collect::<Result<Vec<_>>>()?;
                Ok(firn_engine::put_result(&rows, progress))
            }
            Some(Statement::Get { folder: target, .. }) => {
                for name in field::<Vec<String>>(data, "src_locations")? {
                    progress.check_cancelled()?;
                    let mut file = local.new_file(&name)?;
                    let copied = fetch(at(reqwest::Method::GET, &name))?.copy_to(&mut file);
                    copied.map_err(|cause| Error::storage(format!("fetch '{name}'"), cause.without_url()))?;
                    file.publish(true)?;
                }
                Ok(firn_engine::get_result(&local.get("", &target, &Options::default(), progress)?))
            }
            _ => Err(Error::storage("run the statement", "the server asked for files to be moved")),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.call("/session?delete=true", Some(&json!({})), Uuid::nil(), &Progress::default());
    }
}
