//! Who sent a request.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use firn_engine::{User, Users};
use firn_types::Error;
use uuid::Uuid;

use crate::app::App;
use crate::http::{Refusal, blocking};
use crate::logins::Login;
use crate::tokens::{Claim, Invalid};

pub(crate) enum Credentials {
    Password {
        name: String,
        password: String,
    },
    /// A JWT that the user's key has signed.
    KeyPair(String),
}

/// The scheme of the Authorization header in lower case, and its token.
pub(crate) fn authorization(headers: &HeaderMap) -> Option<(String, &str)> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some((scheme.to_ascii_lowercase(), token.trim().trim_start_matches("Token=").trim_matches('"')))
}

pub(crate) fn basic_credentials(headers: &HeaderMap) -> Option<Credentials> {
    let (_, encoded) = authorization(headers).filter(|(scheme, _)| scheme == "basic")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    pair.split_once(':').map(|(name, password)| Credentials::Password { name: name.into(), password: password.into() })
}

impl App {
    pub async fn authenticate(self: &Arc<App>, credentials: Credentials, address: IpAddr) -> Result<User, Refusal> {
        let (name, code, message) = match &credentials {
            Credentials::Password { name, .. } => {
                (name.clone(), 390100, "Incorrect username or password was specified.")
            }
            Credentials::KeyPair(token) => {
                (Users::named_in(token).unwrap_or_default(), 390144, "JWT token is invalid.")
            }
        };
        // Guesses that are sent together still meet the throttle one after another.
        let turn = self.password_checks.clone().acquire_owned().await.map_err(Error::internal)?;
        if let Some(wait) = self.throttle.wait(address, &name) {
            let message = format!("Too many failed logins. Try again in {} second(s).", wait.as_secs() + 1);
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, 390102, message));
        }
        let app = self.clone();
        // That thread keeps the turn and notes the failure, so hanging up gains nothing.
        let user = blocking(move || {
            let _turn = turn;
            let claimed = app.users.lock().claim(&name)?;
            let user = match &credentials {
                Credentials::Password { password, .. } => claimed.with_password(password),
                Credentials::KeyPair(token) => claimed.with_token(token),
            };
            app.throttle.note(address, &name, user.is_some());
            if user.is_none() {
                app.metrics.count_failed_login();
                tracing::info!(event = "login_failed", %address);
            }
            Ok::<_, Error>(user)
        });
        user.await?.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, code, message))
    }

    /// A user who is dropped or disabled loses every token at once.
    pub fn active_user(&self, id: Uuid) -> Result<User, Refusal> {
        let user = self.users.lock().active(id)?;
        user.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, 390101, "The user has been dropped or disabled."))
    }

    pub fn open_login(&self, id: i64) -> Result<Arc<Login>, Refusal> {
        let gone = || Refusal::new(StatusCode::UNAUTHORIZED, 390111, "The session no longer exists. Log in again.");
        let login = self.logins.get(id).ok_or_else(gone)?;
        self.active_user(login.user.id).map(|_| login)
    }
}

/// A driver, by its session's token.
pub(crate) struct Driver(pub Arc<Login>);

impl FromRequestParts<Arc<App>> for Driver {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Driver, Refusal> {
        match app.tokens.check(authorization(&parts.headers).map_or("", |(_, token)| token)) {
            Ok(Claim::Session(id)) => app.open_login(id).map(Driver).map_err(Refusal::for_drivers),
            Err(Invalid::Expired) => Err(Refusal::from(Invalid::Expired).for_drivers()),
            _ => Err(Invalid::Forged.into()),
        }
    }
}

/// A user, by a password, a key-pair token or one of the server's.
pub(crate) struct Caller(pub User);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Caller, Refusal> {
        let token = authorization(&parts.headers).map_or("", |(_, token)| token);
        let credentials = match (basic_credentials(&parts.headers), app.tokens.check(token)) {
            (Some(credentials), _) => credentials,
            (_, Ok(Claim::Session(id))) => return app.open_login(id).map(|login| Caller(login.user.clone())),
            (_, Ok(Claim::User(id))) => return app.active_user(id).map(Caller),
            (_, Err(Invalid::Expired)) => return Err(Invalid::Expired.into()),
            _ if Users::named_in(token).is_some() => Credentials::KeyPair(token.to_owned()),
            _ => return Err(Invalid::Forged.into()),
        };
        let ConnectInfo(peer) = parts.extensions.get::<ConnectInfo<SocketAddr>>().ok_or(Invalid::Forged)?;
        app.authenticate(credentials, peer.ip()).await.map(Caller)
    }
}
