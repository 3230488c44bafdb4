//! Logging in and out.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::http::header::USER_AGENT;
use axum::http::{HeaderMap, StatusCode};
use firn_engine::Place;
use firn_types::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::results;
use crate::app::App;
use crate::binds;
use crate::callers::{Credentials, Driver, authorization};
use crate::drivers::Abilities;
use crate::http::{Body, Parameters, Refusal, Reply, SMALL, blocking, success};
use crate::logins::Login;
use crate::tokens::{Claim, Invalid};

/// Drivers choose features by it. It is a release of Snowflake whose protocol this is.
const SERVER_VERSION: &str = "9.0.0";

#[derive(Deserialize)]
pub(super) struct Envelope {
    data: LoginRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct LoginRequest {
    login_name: Option<String>,
    password: Option<String>,
    authenticator: Option<String>,
    token: Option<String>,
    client_app_id: Option<String>,
    client_app_version: Option<String>,
    session_parameters: Option<Map<String, Value>>,
}

impl LoginRequest {
    fn credentials(&mut self) -> Result<Credentials> {
        match self.authenticator.as_deref().unwrap_or("SNOWFLAKE").to_ascii_uppercase().as_str() {
            "SNOWFLAKE" | "" => Ok(Credentials::Password {
                name: self.login_name.take().unwrap_or_default(),
                password: self.password.take().unwrap_or_default(),
            }),
            "SNOWFLAKE_JWT" => Ok(Credentials::KeyPair(self.token.take().unwrap_or_default())),
            "PROGRAMMATIC_ACCESS_TOKEN" => {
                Ok(Credentials::Secret(self.token.take().or(self.password.take()).unwrap_or_default()))
            }
            other => Err(Error::unsupported(format!("authenticator {other}"))
                .with_hint("Use a password, a key pair or a programmatic access token.")),
        }
    }

    fn driver(&self, headers: &HeaderMap) -> Abilities {
        let agent = headers.get(USER_AGENT).and_then(|own| own.to_str().ok()).unwrap_or_default();
        let named = self.client_app_id.as_deref().map(|name| (name, self.client_app_version.as_deref().unwrap_or("")));
        Abilities::of(agent.split_whitespace().filter_map(|product| product.split_once('/')).chain(named))
    }
}

pub(super) async fn log_in(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    url: Parameters,
    headers: HeaderMap,
    Body(Envelope { data: mut request }): Body<Envelope, SMALL>,
) -> Reply {
    let attempt = async {
        let user = app.authenticate(request.credentials()?, peer.ip(), request.client_app_id.clone()).await?;
        let [database, schema, warehouse, role] =
            ["databaseName", "schemaName", "warehouse", "roleName"].map(|name| url.get(name).map(str::to_owned));
        blocking(move || {
            let mut session = app.start_session(user.clone(), &Place { database, schema, warehouse, role })?;
            let abilities = request.driver(&headers);
            let driver = [&request.client_app_id, &request.client_app_version].map(|own| own.as_deref().unwrap_or_default());
            session.client = Some((driver.join(" ").trim().to_owned(), peer.ip()));
            session.set_parameters(&binds::parameters(request.session_parameters))?;
            let (Place { database, schema, warehouse, role }, parameters) = (session.place(), results::parameters(&session.parameters()));
            let login = Arc::new(Login::new(session, user, abilities));
            let data = json!({
                "token": app.tokens.sign(Claim::Session(login.id), app.settings.token_lifetime)?,
                "validityInSeconds": app.settings.token_lifetime.as_secs(),
                "masterToken": app.tokens.sign(Claim::Renewal(login.id), app.renewal_lifetime())?,
                "masterValidityInSeconds": app.renewal_lifetime().as_secs(),
                "sessionId": login.id,
                "displayUserName": login.user.name,
                "serverVersion": SERVER_VERSION,
                "sessionInfo": { "databaseName": database, "schemaName": schema, "warehouseName": warehouse, "roleName": role },
                "parameters": parameters,
            });
            app.logins.add(login, app.settings.most_sessions).map(|()| success(data))
        })
        .await
    };
    attempt.await.map_err(Refusal::for_drivers)
}

pub(super) async fn renew(State(app): State<Arc<App>>, headers: HeaderMap) -> Reply {
    let id = match app.tokens.check(authorization(&headers).map_or("", |(_, token)| token)) {
        Ok(Claim::Renewal(id)) => app.open_login(id).map_err(Refusal::for_drivers)?.id,
        Err(Invalid::Expired) => {
            return Err(Refusal::new(StatusCode::OK, 390114, "The session has expired. Log in again."));
        }
        _ => return Err(Invalid::Forged.into()),
    };
    Ok(success(json!({
        "sessionToken": app.tokens.sign(Claim::Session(id), app.settings.token_lifetime)?,
        "validityInSecondsST": app.settings.token_lifetime.as_secs(),
        "masterToken": app.tokens.sign(Claim::Renewal(id), app.renewal_lifetime())?,
        "validityInSecondsMT": app.renewal_lifetime().as_secs(),
        "sessionId": id,
    })))
}

/// The body is read, so that the connection can be used again, and dropped.
pub(super) async fn acknowledge(_: Driver, _: axum::body::Bytes) -> Reply {
    Ok(success(Value::Null))
}

/// Asynchronous statements run on.
pub(super) async fn log_out(State(app): State<Arc<App>>, Driver(login): Driver, url: Parameters) -> Reply {
    if url.get("delete") != Some("true") {
        return Err(Refusal::malformed("it lacks delete=true."));
    }
    blocking(move || {
        app.statements.cancel_where(|statement| statement.session == login.id && !statement.is_async);
        app.logins.close_where(|other| other.id == login.id);
        Ok::<_, Error>(success(Value::Null))
    })
    .await
}
