//! The open sessions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use firn_engine::{Session, User};
use firn_types::Setting;
use parking_lot::Mutex;
use tempfile::TempPath;
use uuid::Uuid;

use crate::app::App;
use crate::drivers::{Abilities, BoundPuts};
use crate::http::Refusal;
use crate::statements::Answer;

/// A session that is silent for this many lifetimes of its token ends, as its renewal token does.
const RENEWAL_LIFETIMES: u32 = 4;
const LEAST_RENEWAL: Duration = Duration::from_secs(600);

pub(crate) struct Login {
    pub id: i64,
    pub user: User,
    pub driver: Abilities,
    pub bound_puts: Mutex<BoundPuts>,
    /// Its statements take turns, in the order in which they came.
    pub session: Arc<tokio::sync::Mutex<Session>>,
    /// The latest, which its answers share until they change.
    pub parameters: Mutex<Arc<Vec<Setting>>>,
    /// Its PUTs and GETs, each with when its files may no longer be moved.
    pub transfers: Mutex<HashMap<Uuid, (Instant, Arc<Answer>)>>,
    /// The console's files, by the ids that it gave them.
    pub uploads: Mutex<HashMap<String, Arc<TempPath>>>,
    last_seen: Mutex<Instant>,
}

impl Login {
    pub fn new(session: Session, user: User, driver: Abilities) -> Login {
        Login {
            id: session.id(),
            user,
            driver,
            bound_puts: Mutex::default(),
            parameters: Mutex::new(Arc::new(session.parameters())),
            session: Arc::new(tokio::sync::Mutex::new(session)),
            transfers: Mutex::default(),
            uploads: Mutex::default(),
            last_seen: Mutex::new(Instant::now()),
        }
    }

    pub fn silence(&self) -> Duration {
        self.last_seen.lock().elapsed()
    }

    /// It also forgets the transfers whose time is up.
    pub fn is_abandoned(&self, app: &App) -> bool {
        self.transfers.lock().retain(|_, (until, _)| Instant::now() < *until);
        app.has_lost(self.user.id) || self.silence() > app.renewal_lifetime()
    }
}

impl App {
    pub fn renewal_lifetime(&self) -> Duration {
        (self.settings.token_lifetime * RENEWAL_LIFETIMES).max(LEAST_RENEWAL)
    }
}

#[derive(Default)]
pub(crate) struct Logins(Mutex<HashMap<i64, Arc<Login>>>);

impl Logins {
    pub fn add(&self, login: Arc<Login>, most: usize) -> Result<(), Refusal> {
        let mut open = self.0.lock();
        if open.len() >= most {
            let message =
                format!("The server has its limit of {most} open sessions. Close some, or raise --max-sessions.");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, 390429, message));
        }
        tracing::info!(event = "session_opened", session = login.id, user = login.user.name);
        open.insert(login.id, login);
        Ok(())
    }

    pub fn get(&self, id: i64) -> Option<Arc<Login>> {
        self.0.lock().get(&id).cloned().inspect(|login| *login.last_seen.lock() = Instant::now())
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<Login>> {
        self.0.lock().values().cloned().collect()
    }

    /// It may roll back and delete files, so it blocks.
    pub fn close_where(&self, is_chosen: impl Fn(&Login) -> bool) {
        for login in self.all().into_iter().filter(|login| is_chosen(login)) {
            self.0.lock().remove(&login.id);
            tracing::info!(event = "session_closed", session = login.id);
        }
    }
}
