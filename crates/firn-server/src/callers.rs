//! Who sent a request.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::Utc;
use firn_engine::{LoginAttempt, Place, Proof, Session, User, Users};
use firn_types::Error;
use uuid::Uuid;

use crate::app::App;
use crate::http::{Refusal, blocking};
use crate::logins::Login;
use crate::tokens::{Claim, Invalid};

const ROLE_HEADER: &str = "x-snowflake-role";
/// Of a name or a driver that goes into LOGIN_HISTORY before anything is checked.
const MOST_NOTED_CHARACTERS: usize = 255;

pub(crate) enum Credentials {
    /// The password may be the secret of a programmatic access token.
    Password { name: String, password: String },
    /// A JWT that the user's key has signed.
    KeyPair(String),
    /// The secret of a programmatic access token, which says whose it is.
    Secret(String),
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
    pub async fn authenticate(
        self: &Arc<App>,
        credentials: Credentials,
        address: IpAddr,
        client: Option<String>,
    ) -> Result<User, Refusal> {
        const OF_SECRET: (&str, i32, &str) =
            ("PROGRAMMATIC_ACCESS_TOKEN", 394400, "Programmatic access token is invalid.");
        let (name, (factor, code, message)) = match &credentials {
            Credentials::Password { name, password } if Users::is_secret(password) => (name.clone(), OF_SECRET),
            Credentials::Password { name, .. } => {
                (name.clone(), ("PASSWORD", 390100, "Incorrect username or password was specified."))
            }
            Credentials::KeyPair(token) => {
                (Users::named_in(token).unwrap_or_default(), ("RSA_KEYPAIR", 390144, "JWT token is invalid."))
            }
            Credentials::Secret(secret) => (self.users.lock().named_in_secret(secret)?.unwrap_or_default(), OF_SECRET),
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
                Credentials::Password { password: secret, .. } | Credentials::Secret(secret)
                    if Users::is_secret(secret) =>
                {
                    claimed.with_secret(secret, Utc::now())
                }
                Credentials::Secret(_) => None,
                Credentials::Password { password, .. } => claimed.with_password(password),
                Credentials::KeyPair(token) => claimed.with_token(token),
            };
            app.throttle.note(address, &name, user.is_some());
            let noted = |text: &str| text.chars().take(MOST_NOTED_CHARACTERS).collect::<String>();
            let attempt = LoginAttempt {
                time: Utc::now(),
                user: claimed.id(),
                name: user.as_ref().map_or_else(|| noted(&name).to_uppercase(), |user| user.name.clone()),
                address: address.to_string(),
                client: client.as_deref().map(noted),
                factor: factor.to_owned(),
                error: user.is_none().then(|| (code, message.to_owned())),
            };
            // A history that cannot be written stops no work.
            if let Err(error) = app.account.note_login(&attempt) {
                tracing::warn!(event = "history_failed", message = error.message());
            }
            if user.is_none() {
                app.metrics.count_failed_login();
                tracing::info!(event = "login_failed", %address);
            }
            Ok::<_, Error>(user)
        });
        user.await?.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, code, message))
    }

    /// A user who is dropped or disabled loses every token at once.
    pub fn active_user(&self, id: Uuid, proof: Proof) -> Result<User, Refusal> {
        let user = self.users.lock().active(id, proof)?;
        user.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, 390101, "The user has been dropped or disabled."))
    }

    pub fn has_lost(&self, user: Uuid) -> bool {
        matches!(self.users.lock().active(user, Proof::default()), Ok(None))
    }

    pub fn open_login(&self, id: i64) -> Result<Arc<Login>, Refusal> {
        let gone = || Refusal::new(StatusCode::UNAUTHORIZED, 390111, "The session no longer exists. Log in again.");
        let login = self.logins.get(id).ok_or_else(gone)?;
        self.active_user(login.user.id, login.user.proof).map(|_| login)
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

/// A user, by a password, a key-pair token, a programmatic access token or one of the server's.
pub(crate) struct Caller {
    pub user: User,
    /// What its header or its OAuth scope asks for, in place of the user's default.
    pub role: Option<String>,
}

impl Caller {
    /// It blocks.
    pub fn session(self, app: &App) -> Result<Session, Refusal> {
        Ok(app.start_session(self.user, &Place { role: self.role, ..Place::default() })?)
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Caller, Refusal> {
        let token = authorization(&parts.headers).map_or("", |(_, token)| token);
        let role = parts.headers.get(ROLE_HEADER).map(|role| String::from_utf8_lossy(role.as_bytes()).into_owned());
        let credentials = match (basic_credentials(&parts.headers), app.tokens.check(token)) {
            (Some(credentials), _) => credentials,
            (_, Ok(Claim::Session(id))) => {
                return app.open_login(id).map(|login| Caller { user: login.user.clone(), role });
            }
            (_, Ok(Claim::User { id, proof, role: of_scope })) => {
                return app.active_user(id, proof).map(|user| Caller { user, role: of_scope.or(role) });
            }
            _ if Users::is_secret(token) => Credentials::Secret(token.to_owned()),
            (_, Err(Invalid::Expired)) => return Err(Invalid::Expired.into()),
            _ if Users::named_in(token).is_some() => Credentials::KeyPair(token.to_owned()),
            _ => return Err(Invalid::Forged.into()),
        };
        let ConnectInfo(peer) = parts.extensions.get::<ConnectInfo<SocketAddr>>().ok_or(Invalid::Forged)?;
        app.authenticate(credentials, peer.ip(), None).await.map(|user| Caller { user, role })
    }
}
