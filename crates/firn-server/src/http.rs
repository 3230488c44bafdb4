//! Reading requests within limits, and refusing them.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use firn_types::Error;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::app::App;

/// Of a request with SQL, and of any other, once they are decompressed.
pub(crate) const LARGE: usize = 64 << 20;
pub(crate) const SMALL: usize = 1 << 20;
pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) type Reply = Result<Response, Refusal>;

/// Its body suits Snowflake's clients and Iceberg's at once.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    code: i32,
    pub message: String,
    exception: &'static str,
}

impl Refusal {
    pub fn new(status: StatusCode, code: i32, message: impl Into<String>) -> Refusal {
        Refusal { status, code, message: message.into(), exception: "RESTException" }
    }

    /// Gives it Iceberg's name for it.
    pub fn called(self, exception: &'static str) -> Refusal {
        Refusal { exception, ..self }
    }

    pub fn malformed(cause: impl std::fmt::Display) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, 390400, format!("The request is malformed: {cause}"))
    }

    /// Drivers retry most other statuses, which looks like a hang, and show the message only with this one.
    pub fn for_drivers(self) -> Refusal {
        Refusal { status: StatusCode::OK, ..self }
    }
}

/// Whether it is for want of a privilege or a role.
pub(crate) fn is_denial(error: &Error) -> bool {
    error.code().sqlstate == "42501"
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        let status = if is_denial(&error) { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY };
        Refusal::new(status, error.code().number, error.with_its_hint())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Refusal { status, code, message, exception } = self;
        let error = json!({ "message": message, "type": exception, "code": status.as_u16() });
        let body =
            json!({ "success": false, "code": format!("{code:06}"), "message": message, "data": {}, "error": error });
        let mut response = json(status, &body);
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"firn\""));
        }
        response
    }
}

pub(crate) fn json(status: StatusCode, body: &impl serde::Serialize) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], serde_json::to_vec(body).unwrap_or_default()).into_response()
}

/// Snowflake's envelope.
pub(crate) fn success(data: Value) -> Response {
    let mut body = json!({ "success": true, "code": null, "message": null });
    body["data"] = data;
    json(StatusCode::OK, &body)
}

/// For work on the disk or the processor, which would hold up other requests.
pub(crate) async fn blocking<T: Send + 'static, E: Into<Refusal> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(Into::into)
}

/// A JSON body of up to `MOST` bytes, which may be gzipped. It comes after the caller in a handler, so a stranger's is not read.
pub(crate) struct Body<T, const MOST: usize>(pub T);

impl<T: DeserializeOwned + Send + 'static, S: Sync, const MOST: usize> FromRequest<S> for Body<T, MOST> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let too_large = || {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                390413,
                format!("This request may hold at most {} MiB.", MOST >> 20),
            )
        };
        let (Parts { headers, .. }, body) = request.into_parts();
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if header(CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok()).is_some_and(|length| length > MOST) {
            return Err(too_large());
        }
        let is_gzipped = header(CONTENT_ENCODING).is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        let bytes = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MOST)).await;
        let bytes = bytes
            .map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, 390408, "The request's body did not arrive."))?;
        let bytes = bytes.map_err(|_| too_large())?;
        let is_tiny = bytes.len() < 1024;
        let parse = move || {
            let mut plain = Vec::new();
            if is_gzipped {
                flate2::read::GzDecoder::new(&bytes[..])
                    .take(MOST as u64 + 1)
                    .read_to_end(&mut plain)
                    .map_err(Refusal::malformed)?;
            }
            match if is_gzipped { &plain[..] } else { &bytes[..] } {
                plain if plain.len() > MOST => Err(too_large()),
                plain => serde_json::from_slice(plain).map(Body).map_err(|cause| {
                    // The library's own words may quote a password.
                    Refusal::malformed(format_args!(
                        "its JSON is not as expected at line {}, column {}.",
                        cause.line(),
                        cause.column()
                    ))
                }),
            }
        };
        if is_tiny { parse() } else { blocking(parse).await }
    }
}

/// The server's URL as the client knows it, with no final slash.
#[derive(Clone)]
pub(crate) struct Origin(pub String);

impl FromRequestParts<Arc<App>> for Origin {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Origin, Refusal> {
        let named = parts.headers.get(HOST).and_then(|host| host.to_str().ok()?.parse().ok());
        let host = parts.uri.authority().cloned().or(named);
        let scheme = if app.settings.tls.is_some() { "https" } else { "http" };
        let url = app.settings.public_url.clone().or(host.map(|host| format!("{scheme}://{host}")));
        url.map(Origin).ok_or_else(|| Refusal::malformed("it has no Host header."))
    }
}

/// The parameters in a request's URL. Drivers repeat some, and the last counts.
pub(crate) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn of(text: &[u8]) -> Parameters {
        Parameters(url::form_urlencoded::parse(text).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Parameters, Refusal> {
        Ok(Parameters::of(parts.uri.query().unwrap_or_default().as_bytes()))
    }
}
