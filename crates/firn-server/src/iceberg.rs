//! A read-only [Iceberg REST catalog](https://iceberg.apache.org/rest-catalog-spec/). A namespace is a database and a
//! schema, or only a schema if the client names the database as its `warehouse`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::{any, get, post};
use firn_engine::{IcebergTable, Session, Vended};
use firn_types::Error;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use crate::app::App;
use crate::callers::{Caller, Credentials, basic_credentials};
use crate::http::{self, Parameters, Refusal, Reply, blocking};
use crate::tokens::{Claim, Invalid};

const ROOT: &str = "/iceberg/v1/";
const SEPARATOR: char = '\u{1f}';
const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/iceberg/v1/oauth/tokens", post(token))
        .route("/iceberg/v1/config", get(config))
        .route("/iceberg/v1/{*path}", any(browse))
}

/// OAuth's client credentials, which are a user's name and password. A scope may name a role, as Snowflake's does.
async fn token(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    form: Bytes,
) -> Reply {
    let form = Parameters::of(&form);
    let field = |name| form.get(name).unwrap_or_default().to_owned();
    let role = field("scope").split(' ').find_map(|scope| scope.strip_prefix("session:role:")).map(str::to_owned);
    let caller = if field("grant_type") == TOKEN_EXCHANGE {
        // Java's client renews a token so. The new one has the old one's role, whatever the scope says.
        match app.tokens.check(&field("subject_token")) {
            Ok(Claim::User { id, proof, role }) => app.active_user(id, proof).map(|user| Caller { user, role }),
            Err(invalid) => Err(invalid.into()),
            Ok(_) => Err(Invalid::Forged.into()),
        }
    } else {
        let typed = || Credentials::Password { name: field("client_id"), password: field("client_secret") };
        let given = basic_credentials(&headers).unwrap_or_else(typed);
        app.authenticate(given, peer.ip(), None).await.map(|user| Caller { user, role })
    };
    let Caller { user, role } = match caller {
        Ok(caller) => caller,
        Err(refusal) => {
            return Ok(http::json(
                refusal.status,
                &json!({ "error": "invalid_client", "error_description": refusal.message }),
            ));
        }
    };
    let lifetime = app.settings.token_lifetime;
    let body = json!({
        "access_token": app.tokens.sign(Claim::User { id: user.id, proof: user.proof, role }, lifetime)?,
        "token_type": "bearer",
        "expires_in": lifetime.as_secs(),
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
    });
    Ok(http::json(StatusCode::OK, &body))
}

async fn config(State(app): State<Arc<App>>, caller: Caller, url: Parameters) -> Reply {
    let database = url.get("warehouse").filter(|name| !name.is_empty()).map(str::to_owned);
    let mut overrides = json!({});
    if let Some(database) = database {
        // In hex, any name passes through a client's URL building unchanged.
        overrides["prefix"] = hex::encode(&database).into();
        blocking(move || names(&caller.session(&app)?, &[database])).await?;
    }
    let paths = [
        "namespaces",
        "namespaces/{namespace}",
        "namespaces/{namespace}/tables",
        "namespaces/{namespace}/tables/{table}",
        "namespaces/{namespace}/tables/{table}/credentials",
    ];
    let endpoints = [("GET", 0), ("GET", 1), ("HEAD", 1), ("GET", 2), ("GET", 3), ("HEAD", 3), ("GET", 4)]
        .map(|(method, path)| format!("{method} /v1/{{prefix}}/{}", paths[path]));
    Ok(http::json(StatusCode::OK, &json!({ "defaults": {}, "overrides": overrides, "endpoints": endpoints })))
}

fn not_found(exception: &'static str, path: &[String]) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, 2003, format!("'{}' does not exist.", path.join("."))).called(exception)
}

fn names(session: &Session, namespace: &[String]) -> Result<Vec<String>, Refusal> {
    session
        .names_in(namespace)?
        .filter(|_| namespace.len() <= 2)
        .ok_or_else(|| not_found("NoSuchNamespaceException", namespace))
}

async fn browse(
    State(app): State<Arc<App>>,
    caller: Caller,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    url: Parameters,
) -> Reply {
    // Older clients report each scan, and log an error if that is refused.
    if method == Method::POST && uri.path().ends_with("/metrics") {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let mut delegation = headers.get_all("x-iceberg-access-delegation").iter().filter_map(|value| value.to_str().ok());
    let wants_keys = method == Method::GET && delegation.any(|kinds| kinds.contains("vended-credentials"));
    if method != Method::GET && method != Method::HEAD {
        let refusal =
            Refusal::new(StatusCode::FORBIDDEN, 2, "This catalog is read-only. Change tables with firn's SQL.");
        return Err(refusal.called("ForbiddenException"));
    }
    let parts = uri.path().trim_start_matches(ROOT).trim_end_matches('/').split('/');
    // Java's client spells a blank as a plus, and every client escapes a real one.
    let decoded = |part: &str| percent_decode_str(&part.replace('+', " ")).decode_utf8_lossy().into_owned();
    let parts: Vec<String> = parts.map(decoded).collect();
    let body = blocking(move || {
        let database = parts.first().and_then(|prefix| String::from_utf8(hex::decode(prefix).ok()?).ok());
        let parts: Vec<&str> = parts[database.iter().len()..].iter().map(String::as_str).collect();
        describe(&mut caller.session(&app)?, database, &parts, url.get("parent").unwrap_or_default(), wants_keys)
    });
    let body = body.await?;
    Ok(if method == Method::HEAD { StatusCode::NO_CONTENT.into_response() } else { http::json(StatusCode::OK, &body) })
}

/// In the words of Iceberg's own clients. `renewal` is the route that gives new keys.
fn storage_config(keys: Vended, renewal: String) -> Value {
    let mut config = json!({
        "s3.access-key-id": keys.id,
        "s3.secret-access-key": keys.secret,
        "s3.session-token": keys.token,
        "s3.session-token-expires-at-ms": keys.expires.timestamp_millis().to_string(),
        "s3.region": keys.region,
        "client.region": keys.region,
        "client.refresh-credentials-endpoint": renewal,
    });
    if let Some(endpoint) = keys.endpoint {
        (config["s3.endpoint"], config["s3.path-style-access"]) = (endpoint.into(), "true".into());
    }
    config
}

fn describe(
    session: &mut Session,
    database: Option<String>,
    parts: &[&str],
    parent: &str,
    wants_keys: bool,
) -> Result<Value, Refusal> {
    let levels = |namespace: &str| {
        namespace.split(SEPARATOR).filter(|level| !level.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    };
    let path = |namespace: &str| database.iter().cloned().chain(levels(namespace)).collect::<Vec<_>>();
    let listed = |namespace: &str, has_any: bool| {
        let found = names(session, &path(namespace))?;
        Ok::<_, Refusal>(found.into_iter().filter(move |_| has_any).collect::<Vec<_>>())
    };
    Ok(match *parts {
        ["namespaces"] => {
            let below =
                listed(parent, path(parent).len() < 2)?.into_iter().map(|name| [levels(parent), vec![name]].concat());
            json!({ "namespaces": below.collect::<Vec<_>>() })
        }
        ["namespaces", namespace] => {
            listed(namespace, false).map(|_| json!({ "namespace": levels(namespace), "properties": {} }))?
        }
        ["namespaces", namespace, "tables"] => {
            let tables = listed(namespace, path(namespace).len() == 2)?.into_iter();
            json!({ "identifiers": tables.map(|name| json!({ "namespace": levels(namespace), "name": name })).collect::<Vec<_>>() })
        }
        ["namespaces", namespace, "tables", table] | ["namespaces", namespace, "tables", table, "credentials"] => {
            let path = [path(namespace), vec![table.to_owned()]].concat();
            let is_renewal = parts.len() == 5;
            let found = session.iceberg_table(&path, wants_keys || is_renewal)?;
            let IcebergTable { location, metadata, keys } =
                found.ok_or_else(|| not_found("NoSuchTableException", &path))?;
            let metadata: Value = serde_json::from_slice(&metadata)
                .map_err(|cause| Error::storage(format!("read '{location}'"), cause))?;
            let config = keys.map(|keys| {
                let prefix = database.iter().map(|name| format!("{}/", hex::encode(name))).collect::<String>();
                let [namespace, table] = [namespace, table].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
                storage_config(keys, format!("v1/{prefix}namespaces/{namespace}/tables/{table}/credentials"))
            });
            let vended: Vec<_> =
                config.iter().map(|own| json!({ "prefix": metadata["location"], "config": own })).collect();
            if is_renewal {
                return Ok(json!({ "storage-credentials": vended }));
            }
            let config = config.unwrap_or(json!({}));
            json!({ "metadata-location": location, "metadata": metadata, "config": config, "storage-credentials": vended })
        }
        _ => return Err(Refusal::new(StatusCode::NOT_FOUND, 390404, "There is no such route.")),
    })
}
