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
use firn_engine::Session;
use firn_types::Error;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::app::App;
use crate::callers::{Caller, Credentials, basic_credentials};
use crate::http::{self, Parameters, Refusal, Reply, blocking};
use crate::tokens::Claim;

const ROOT: &str = "/iceberg/v1/";
const SEPARATOR: char = '\u{1f}';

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
    let given = basic_credentials(&headers)
        .unwrap_or_else(|| Credentials::Password { name: field("client_id"), password: field("client_secret") });
    let user = match app.authenticate(given, peer.ip(), None).await {
        Ok(user) => user,
        Err(refusal) => {
            return Ok(http::json(
                refusal.status,
                &json!({ "error": "invalid_client", "error_description": refusal.message }),
            ));
        }
    };
    let role = field("scope").split(' ').find_map(|scope| scope.strip_prefix("session:role:")).map(str::to_owned);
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
    ];
    let endpoints = [("GET", 0), ("GET", 1), ("HEAD", 1), ("GET", 2), ("GET", 3), ("HEAD", 3)]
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

async fn browse(State(app): State<Arc<App>>, caller: Caller, method: Method, uri: Uri, url: Parameters) -> Reply {
    if method != Method::GET && method != Method::HEAD {
        let refusal =
            Refusal::new(StatusCode::FORBIDDEN, 2, "This catalog is read-only. Change tables with firn's SQL.");
        return Err(refusal.called("ForbiddenException"));
    }
    let parts = uri.path().trim_start_matches(ROOT).trim_end_matches('/').split('/');
    let parts: Vec<String> = parts.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()).collect();
    let body = blocking(move || {
        let database = parts.first().and_then(|prefix| String::from_utf8(hex::decode(prefix).ok()?).ok());
        let parts: Vec<&str> = parts[database.iter().len()..].iter().map(String::as_str).collect();
        describe(&mut caller.session(&app)?, database, &parts, url.get("parent").unwrap_or_default())
    });
    let body = body.await?;
    Ok(if method == Method::HEAD { StatusCode::NO_CONTENT.into_response() } else { http::json(StatusCode::OK, &body) })
}

fn describe(session: &mut Session, database: Option<String>, parts: &[&str], parent: &str) -> Result<Value, Refusal> {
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
        ["namespaces", namespace, "tables", table] => {
            let path = [path(namespace), vec![table.to_owned()]].concat();
            let (location, metadata) =
                session.iceberg_metadata(&path)?.ok_or_else(|| not_found("NoSuchTableException", &path))?;
            let metadata: Value = serde_json::from_slice(&metadata)
                .map_err(|cause| Error::storage(format!("read '{location}'"), cause))?;
            json!({ "metadata-location": location, "metadata": metadata, "config": {} })
        }
        _ => return Err(Refusal::new(StatusCode::NOT_FOUND, 390404, "There is no such route.")),
    })
}
