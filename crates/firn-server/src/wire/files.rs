//! PUT and GET. The client is told that the stage is in Google Cloud Storage, at this server, since that is the one kind
//! of store whose address every driver takes as it is given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use firn_formats::Compression;
use firn_load::stage::Place;
use firn_load::{Stage, StagedFile};
use firn_types::{Error, Result};
use futures::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::app::App;
use crate::callers::authorization;
use crate::http::{BODY_TIMEOUT, Origin, Parameters, Refusal, Reply, blocking};
use crate::logins::Login;
use crate::statements::{Answer, Content};
use crate::tokens::{Claim, Invalid};

/// To a driver, a bucket and a folder in it.
pub(crate) const LOCATION: &str = "stages/files/";
/// A transfer must start within this. Drivers run the statement again for a new token.
const LONGEST_LIFETIME: Duration = Duration::from_secs(900);
pub(crate) const MOST_FILE_BYTES: u64 = 1 << 40;
/// The files that a driver does not compress.
const PACKED: [&str; 8] = [".gz", ".bz2", ".br", ".zst", ".deflate", ".raw_deflate", ".parquet", ".orc"];
const WRITE_BYTES: usize = 1 << 20;

pub(super) fn instructions(
    app: &App,
    login: &Login,
    Origin(origin): &Origin,
    statement: Uuid,
    answer: &Arc<Answer>,
) -> Result<Value> {
    let lifetime = app.settings.token_lifetime.min(LONGEST_LIFETIME);
    login.transfers.lock().insert(statement, (Instant::now() + lifetime, answer.clone()));
    let sign = |file: Option<&str>| {
        app.tokens.sign(Claim::Transfer { session: login.id, statement, file: file.map(str::to_owned) }, lifetime)
    };
    let presign = |name: &str| {
        Ok::<_, Error>(format!(
            "{origin}/{LOCATION}{}?token={}",
            utf8_percent_encode(name, NON_ALPHANUMERIC),
            sign(Some(name))?
        ))
    };
    let (secure_host, mut stage) = (
        origin.strip_prefix("https://"),
        json!({ "locationType": "GCS", "location": LOCATION, "region": "", "creds": {} }),
    );
    let presigns = !login.driver.takes_http_endpoint && secure_host.is_none();
    if presigns {
        // A client that loses its URL would otherwise turn to Google.
        stage["endPoint"] = origin.trim_start_matches("http://").into();
    } else {
        (stage["creds"]["GCS_ACCESS_TOKEN"], stage["endPoint"]) =
            (sign(None)?.into(), secure_host.unwrap_or(origin).into());
    }
    let mut data = match &answer.content {
        Content::Put { source, order, request, .. } => {
            if presigns {
                let name = source.rsplit(['/', '\\']).next().unwrap_or_default();
                // A driver asks again under the name that it will send, unless the file was bound.
                let is_packed = PACKED.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending));
                let gains_ending = order.auto_compress && !is_packed && !request.0.contains("file://");
                stage["presignedUrl"] = presign(&format!("{name}{}", if gains_ending { ".gz" } else { "" }))?.into();
            }
            let codec = if order.source_compression == Compression::Auto {
                "AUTO_DETECT"
            } else {
                order.source_compression.name()
            };
            json!({
                "command": "UPLOAD",
                "src_locations": [source],
                "autoCompress": order.auto_compress,
                "sourceCompression": codec.to_lowercase(),
                "overwrite": order.overwrite,
                "parallel": order.threads,
                // Above it, drivers would send a file in parts.
                "threshold": MOST_FILE_BYTES,
            })
        }
        Content::Get { folder, files, threads, .. } => {
            let names: Vec<&str> = files.iter().map(|file| file.relative.as_str()).collect();
            let urls = names.iter().filter(|_| presigns).map(|name| presign(name)).collect::<Result<Vec<_>>>()?;
            json!({ "command": "DOWNLOAD", "src_locations": names, "localLocation": folder, "parallel": threads, "presignedUrls": urls })
        }
        Content::Rows { .. } | Content::Children(..) => return Err(Error::internal("rows are no transfer")),
    };
    (data["stageInfo"], data["encryptionMaterial"]) = (stage, Value::Null);
    Ok(data)
}

/// A file that a token reaches: one that its GET chose, or one in the folder of its PUT.
pub(super) struct Target {
    answer: Arc<Answer>,
    name: String,
    /// Whether the driver sends all files of a wildcard to one URL, so that each is named after its digest.
    is_nameless: bool,
}

impl FromRequestParts<Arc<App>> for Target {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Target, Refusal> {
        let url = Parameters::from_request_parts(parts, app).await?;
        let token = url.get("token").or(authorization(&parts.headers).map(|(_, token)| token));
        let claim =
            app.tokens.check(token.unwrap_or_default()).map_err(|invalid| match (invalid, url.get("token")) {
                // It is how Google says so, and drivers then ask for another URL.
                (Invalid::Expired, Some(_)) => Refusal::new(StatusCode::BAD_REQUEST, 390112, "The URL has expired."),
                (invalid, _) => invalid.into(),
            })?;
        let Claim::Transfer { session, statement, file } = claim else { return Err(Invalid::Forged.into()) };
        let Path(name) = Path::<String>::from_request_parts(parts, app).await.map_err(Refusal::malformed)?;
        let login = app.open_login(session)?;
        let answer =
            login.transfers.lock().get(&statement).map(|(_, answer)| answer.clone()).ok_or(Invalid::Expired)?;
        if file.as_ref().is_some_and(|file| *file != name) {
            return Err(out_of_scope());
        }
        let Content::Put { request, .. } = &answer.content else {
            return Ok(Target { answer, name, is_nameless: false });
        };
        login.bound_puts.lock().forget(&request.0, &request.1);
        let is_nameless = file.is_some() && name.contains('*');
        let digest = parts.headers.get("x-goog-meta-sfc-digest").and_then(|own| BASE64_STANDARD.decode(own).ok());
        let name =
            if is_nameless { format!("{statement}-{}", hex::encode(digest.ok_or_else(out_of_scope)?)) } else { name };
        Ok(Target { answer, name, is_nameless })
    }
}

fn out_of_scope() -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, 390403, "The token is not for this file, or not for this method.")
}

impl Target {
    /// Its stage and its name there.
    fn place(&self) -> Result<(&Stage, String), Refusal> {
        match &self.answer.content {
            Content::Put { stage, order, .. } if !self.name.contains('/') => {
                Ok((stage, format!("{}{}", order.folder, self.name)))
            }
            Content::Get { stage, files, .. }
                if files.binary_search_by(|file| file.relative.cmp(&self.name)).is_ok() =>
            {
                Ok((stage, self.name.clone()))
            }
            _ => Err(out_of_scope()),
        }
    }

    fn find(&self) -> Result<Option<StagedFile>, Refusal> {
        self.place().and_then(|(stage, name)| Ok(stage.find("", &name)?))
    }
}

fn missing() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, 253006, "The file is not in the stage.")
}

pub(super) async fn exists(target: Target) -> Reply {
    let file = blocking(move || target.find()).await?.ok_or_else(missing)?;
    Ok([(CONTENT_LENGTH, file.size)].into_response())
}

pub(super) async fn download(target: Target) -> Reply {
    let Content::Get { .. } = target.answer.content else { return Err(out_of_scope()) };
    let Some(StagedFile { place: Place::Disk(path), .. }) = blocking(move || target.find()).await? else {
        return Err(missing());
    };
    let file = tokio::fs::File::open(path).await.map_err(|_| missing())?;
    let size = file.metadata().await.map_err(|cause| Error::storage("read the file", cause))?.len();
    Ok(([(CONTENT_LENGTH, size)], Body::from_stream(tokio_util::io::ReaderStream::with_capacity(file, WRITE_BYTES)))
        .into_response())
}

/// The file gets its name once all of it is there and synced.
pub(super) async fn upload(target: Target, headers: HeaderMap, body: Body) -> Reply {
    let Content::Put { order, .. } = &target.answer.content else { return Err(out_of_scope()) };
    let (replaces, (stage, name)) = (order.overwrite && !target.is_nameless, target.place()?);
    let (stage, mut parts, mut pending, mut size) = (stage.clone(), body.into_data_stream(), Vec::new(), 0);
    let mut file = blocking(move || stage.new_file(&name)).await?;
    loop {
        let part = tokio::time::timeout(BODY_TIMEOUT, parts.next()).await.map_err(Refusal::malformed)?;
        let part = part.transpose().map_err(Refusal::malformed)?;
        size += part.as_ref().map_or(0, |part| part.len() as u64);
        if size > MOST_FILE_BYTES {
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, 390413, "A staged file may hold at most 1 TiB."));
        }
        pending.extend_from_slice(part.as_deref().unwrap_or_default());
        if pending.len() >= WRITE_BYTES || part.is_none() {
            (file, pending) = blocking(move || file.write(&pending).map(|()| (file, pending))).await?;
            pending.clear();
        }
        if part.is_none() {
            break;
        }
    }
    let wants_to_know = headers.contains_key("x-goog-if-generation-match");
    blocking(move || match file.publish(replaces) {
        Ok(()) => Ok(StatusCode::OK.into_response()),
        Err(error) if replaces || target.find()?.is_none() => Err(error.into()),
        // It is a second try or a second file, and either guess could be wrong.
        Err(_) if target.is_nameless => Err(Refusal::new(
            StatusCode::CONFLICT,
            390409,
            "Two files of a wildcard are alike. Upload them one by one, or use TLS.",
        )),
        Err(_) if wants_to_know => {
            Err(Refusal::new(StatusCode::PRECONDITION_FAILED, 390412, "The file is already staged."))
        }
        Err(_) => {
            tracing::info!(event = "upload_skipped", file = target.name);
            Ok(StatusCode::OK.into_response())
        }
    })
    .await
}
