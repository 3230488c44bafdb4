//! A client of the [Iceberg REST catalog](https://iceberg.apache.org/rest-catalog-spec/).

use std::collections::HashMap;
use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use firn_store::aws::{Role, Service};
use firn_store::web;
use firn_types::{Code, Error, OptionValue, Options, Result};
use http::{Method, Request, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{COMMON, Entry, check_known, region, text};
use crate::objects::integration::{missing, one_of};

const AUTHENTICATION: &str = "REST_AUTHENTICATION";
const CONFIG: &str = "REST_CONFIG";
/// A token is used for half of its life, and for this long if it does not say.
const TOKEN_SECONDS: u64 = 300;

enum Login {
    None,
    Bearer(String),
    /// The URL to ask for a token, and the form to send there.
    OAuth(String, String),
    Signed(Service),
}

/// By what they were asked with, each with when to ask again.
type Tokens = HashMap<(String, String), (String, Instant)>;
static TOKENS: LazyLock<Mutex<Tokens>> = LazyLock::new(Mutex::default);

pub(super) struct Rest {
    /// With no final slash.
    url: String,
    warehouse: Option<String>,
    login: Login,
    /// What follows `v1`, with its slash. Unless PREFIX gives it, the catalog is asked.
    prefix: OnceLock<String>,
}

/// No error shows the value, which may hold keys.
fn nested(options: &Options, name: &str) -> Result<Options> {
    match options.get(name).map(|setting| (&setting.value, setting.span)) {
        None => Ok(Options::default()),
        Some((OptionValue::Nested(inner), _)) => Ok(inner.clone()),
        Some((_, span)) => {
            Err(Error::compilation(Code::INVALID_VALUE, format!("{name} takes a list such as (NAME = 'value')."))
                .at(span))
        }
    }
}

fn web_url(typed: String, name: &str) -> Result<String> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.password().or(url.query()).or(url.fragment()).is_none()
    };
    let url = Url::parse(&typed).ok().filter(is_plain).map(|url| url.as_str().trim_end_matches('/').to_owned());
    url.ok_or_else(|| {
        Error::compilation(Code::INVALID_VALUE, format!("{name} takes an http or https URL with no password or query."))
    })
}

/// As one part of a path.
fn escaped(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

fn namespace_path(namespace: &[String]) -> String {
    format!("namespaces/{}", escaped(&namespace.join("\u{1f}")))
}

fn table_path(namespace: &[String], name: &str) -> io::Result<String> {
    // A URL cannot spell these, which would lead to another route.
    if [name, &namespace.concat()].iter().any(|part| matches!(*part, "" | "." | "..")) {
        return Err(io::Error::other("a name is empty, or only dots"));
    }
    Ok(format!("{}/tables/{}", namespace_path(namespace), escaped(name)))
}

fn refusal(what: &str, (status, body): &(StatusCode, Value)) -> io::Error {
    let message = body["error"]["message"].as_str().or(body["error"].as_str()).or(body["message"].as_str());
    let message: String = message.unwrap_or_default().chars().take(500).collect();
    io::Error::other(format!("it answered {status} when asked to {what}. {message}"))
}

fn answer(request: Request<bytes::Bytes>) -> io::Result<(StatusCode, Value)> {
    web::send(request).map(|reply| (reply.status(), serde_json::from_slice(reply.body()).unwrap_or_default()))
}

impl Rest {
    pub fn of(options: &Options) -> Result<Rest> {
        check_known(options, &[&COMMON, &[CONFIG, AUTHENTICATION]])?;
        let (config, keys) = (nested(options, CONFIG)?, nested(options, AUTHENTICATION)?);
        check_known(
            &config,
            &[&["CATALOG_URI", "CATALOG_NAME", "WAREHOUSE", "PREFIX", "CATALOG_API_TYPE", "ACCESS_DELEGATION_MODE"]],
        )?;
        config.get("ACCESS_DELEGATION_MODE").map(|mode| one_of(mode, &["EXTERNAL_VOLUME_CREDENTIALS"])).transpose()?;
        let apis = [("PUBLIC", "execute-api"), ("AWS_API_GATEWAY", "execute-api"), ("AWS_GLUE", "glue")];
        let service = config.get("CATALOG_API_TYPE").map_or(Ok(apis[0].1), |api| api.choice(&apis))?;
        let url = web_url(text(&config, "CATALOG_URI")?.ok_or_else(|| missing("CATALOG_URI"))?, "CATALOG_URI")?;
        let secret =
            |name| keys.get(name).and_then(|own| own.text().ok()).map(str::to_owned).ok_or_else(|| missing(name));
        let kind = keys.get("TYPE").map(|kind| one_of(kind, &["OAUTH", "BEARER", "SIGV4", "NONE"])).transpose()?;
        let (login, known): (_, &[&str]) = match kind {
            Some("OAUTH") => {
                let scopes =
                    keys.get("OAUTH_ALLOWED_SCOPES").map_or(Ok(vec!["catalog".to_owned()]), |own| own.texts())?;
                let form = form_urlencoded::Serializer::new(String::new())
                    .append_pair("grant_type", "client_credentials")
                    .append_pair("client_id", &secret("OAUTH_CLIENT_ID")?)
                    .append_pair("client_secret", &secret("OAUTH_CLIENT_SECRET")?)
                    .append_pair("scope", &scopes.join(" "))
                    .finish();
                let issuer = text(&keys, "OAUTH_TOKEN_URI")?.unwrap_or(format!("{url}/v1/oauth/tokens"));
                let known = &["OAUTH_TOKEN_URI", "OAUTH_CLIENT_ID", "OAUTH_CLIENT_SECRET", "OAUTH_ALLOWED_SCOPES"];
                (Login::OAuth(web_url(issuer, "OAUTH_TOKEN_URI")?, form), known)
            }
            Some("BEARER") => (Login::Bearer(secret("BEARER_TOKEN")?), &["BEARER_TOKEN"]),
            Some("SIGV4") => {
                let external_id = text(&keys, "SIGV4_EXTERNAL_ID")?;
                let role = text(&keys, "SIGV4_IAM_ROLE")?.map(|arn| Role { arn, external_id });
                let service = Service::new(service, region(&keys, "SIGV4_SIGNING_REGION")?, role);
                let service = service.map_err(|cause| Error::storage("find the region of the catalog", cause))?;
                (Login::Signed(service), &["SIGV4_IAM_ROLE", "SIGV4_SIGNING_REGION", "SIGV4_EXTERNAL_ID"])
            }
            _ => (Login::None, &[]),
        };
        check_known(&keys, &[&["TYPE"], known])?;
        let prefix = text(&config, "PREFIX")?.map_or_else(OnceLock::new, |own| format!("/{}", escaped(&own)).into());
        Ok(Rest { url, warehouse: text(&config, "CATALOG_NAME")?.or(text(&config, "WAREHOUSE")?), login, prefix })
    }

    /// All that it would send requests to.
    pub fn urls(&self) -> Vec<String> {
        let issuer = if let Login::OAuth(url, _) = &self.login { Some(url.clone()) } else { None };
        issuer.into_iter().chain([self.url.clone()]).collect()
    }

    fn token(url: &str, form: &str, is_refused: bool) -> io::Result<String> {
        let key = (url.to_owned(), form.to_owned());
        if let Some((token, _)) = TOKENS.lock().get(&key).filter(|(_, end)| !is_refused && Instant::now() < *end) {
            return Ok(token.clone());
        }
        let request = Request::post(url).header("content-type", "application/x-www-form-urlencoded");
        let reply = answer(request.body(form.to_owned().into()).map_err(io::Error::other)?)?;
        let token = reply.1["access_token"].as_str().ok_or_else(|| refusal("give a token", &reply))?.to_owned();
        let seconds = reply.1["expires_in"].as_u64().map_or(TOKEN_SECONDS, |life| life.min(86_400) / 2);
        TOKENS.lock().insert(key, (token.clone(), Instant::now() + Duration::from_secs(seconds)));
        Ok(token)
    }

    /// `path` follows `v1`.
    fn send(&self, method: &Method, path: &str, body: Option<&Value>) -> io::Result<(StatusCode, Value)> {
        let attempt = |is_refused| {
            let request = Request::builder().method(method).uri(format!("{}/v1{path}", self.url));
            let request = match &self.login {
                Login::Bearer(token) => request.header("authorization", format!("Bearer {token}")),
                Login::OAuth(url, form) => {
                    request.header("authorization", format!("Bearer {}", Rest::token(url, form, is_refused)?))
                }
                Login::None | Login::Signed(_) => request,
            };
            let request = request
                .header("content-type", "application/json")
                .body(body.map(Value::to_string).unwrap_or_default().into());
            let request = request.map_err(io::Error::other)?;
            answer(if let Login::Signed(service) = &self.login { service.sign(request)? } else { request })
        };
        let reply = attempt(false)?;
        if matches!((reply.0.as_u16(), &self.login), (401 | 419, Login::OAuth(..))) { attempt(true) } else { Ok(reply) }
    }

    fn ask(&self, method: &Method, path: &str, body: Option<&Value>) -> io::Result<(StatusCode, Value)> {
        if self.prefix.get().is_none() {
            let query = self.warehouse.iter().map(|name| format!("?warehouse={}", escaped(name))).collect::<String>();
            let reply = self.send(&Method::GET, &format!("/config{query}"), None)?;
            if !reply.0.is_success() {
                return Err(refusal("give its settings", &reply));
            }
            let prefix = ["overrides", "defaults"].iter().find_map(|part| reply.1[part]["prefix"].as_str());
            let prefix = prefix.filter(|prefix| !prefix.is_empty());
            self.prefix
                .get_or_init(|| prefix.map(|prefix| format!("/{}", prefix.trim_matches('/'))).unwrap_or_default());
        }
        self.send(method, &format!("{}/{path}", self.prefix.get().map_or("", String::as_str)), body)
    }

    pub fn load(&self, namespace: &[String], name: &str) -> io::Result<Option<Entry>> {
        let mut reply = self.ask(&Method::GET, &format!("{}?snapshots=refs", table_path(namespace, name)?), None)?;
        match (reply.0, reply.1["metadata-location"].as_str().map(str::to_owned)) {
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (StatusCode::OK, Some(location)) => Ok(Some(Entry::described(location, reply.1["metadata"].take()))),
            _ => Err(refusal("load the table", &reply)),
        }
    }

    pub fn point(&self, namespace: &[String], name: &str, entry: &Entry, exists: bool) -> io::Result<()> {
        let register = |overwrites: bool| {
            let mut body = json!({ "name": name, "metadata-location": entry.location });
            if overwrites {
                body["overwrite"] = true.into();
            }
            self.ask(&Method::POST, &format!("{}/register", namespace_path(namespace)), Some(&body))
        };
        let mut reply = register(exists)?;
        if reply.0 == StatusCode::NOT_FOUND {
            for depth in 1..=namespace.len() {
                let made = self.ask(&Method::POST, "namespaces", Some(&json!({ "namespace": namespace[..depth] })))?;
                if !(made.0.is_success() || made.0 == StatusCode::CONFLICT) {
                    return Err(refusal("make the namespace", &made));
                }
            }
            reply = register(false)?;
        } else if exists && reply.0 == StatusCode::CONFLICT {
            // A catalog from before `overwrite` is without the table for a moment.
            reply = self.remove(namespace, name).and_then(|()| register(false))?;
        }
        if reply.0.is_success() { Ok(()) } else { Err(refusal("register the table", &reply)) }
    }

    pub fn remove(&self, namespace: &[String], name: &str) -> io::Result<()> {
        let reply =
            self.ask(&Method::DELETE, &format!("{}?purgeRequested=false", table_path(namespace, name)?), None)?;
        if reply.0.is_success() || reply.0 == StatusCode::NOT_FOUND {
            Ok(())
        } else {
            Err(refusal("drop the table", &reply))
        }
    }
}
