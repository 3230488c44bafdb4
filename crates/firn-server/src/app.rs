//! What every request shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use firn_engine::{Account, Allowed, Place, Remote, Session, User, Users};
use firn_types::{Error, Limits, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::logins::Logins;
use crate::metrics::Metrics;
use crate::statements::Statements;
use crate::throttle::Throttle;
use crate::tokens::Tokens;

pub struct Settings {
    pub home: PathBuf,
    pub limits: Limits,
    /// A host and a port.
    pub listen: String,
    /// The PEM files of the certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub allows_plain_http: bool,
    /// How clients reach the server, if the Host header does not say.
    pub public_url: Option<String>,
    pub allowed_locations: Vec<String>,
    pub allowed_destinations: Vec<String>,
    /// ADMIN's, if it has none yet.
    pub first_password: Option<String>,
    pub load_flags: crate::LoadFlags,
    pub most_sessions: usize,
    pub token_lifetime: Duration,
    pub workforce: Option<Arc<dyn firn_types::fleet::Workforce>>,
}

pub(crate) struct App {
    pub settings: Settings,
    pub account: Arc<Account>,
    pub remote: Arc<Remote>,
    pub users: Mutex<Users>,
    /// The session that the folder of the spools goes with.
    _spooler: Mutex<Session>,
    pub spool_folder: PathBuf,
    pub tokens: Tokens,
    pub throttle: Throttle,
    /// Checking a password takes 19 MB and a core.
    pub password_checks: Arc<Semaphore>,
    pub logins: Logins,
    pub statements: Arc<Statements>,
    pub metrics: Metrics,
}

impl App {
    pub fn open(mut settings: Settings) -> Result<App> {
        let home = std::path::absolute(&settings.home).map_err(|cause| Error::storage("find the home", cause))?;
        let account = Account::at(&home, settings.limits)?;
        let users = Users::open(&account)?;
        settings.workforce.iter().for_each(|workforce| account.employ(workforce.clone()));
        let statements = Arc::new(Statements::default());
        let allowed = Allowed::new(&settings.allowed_locations, &settings.allowed_destinations, &home)?;
        let remote = Arc::new(Remote { allowed, results: statements.clone() });
        let spooler = Session::start(&account, User::admin(), Some(remote.clone()))?;
        settings.public_url.iter_mut().for_each(|url| url.truncate(url.trim_end_matches('/').len()));
        Ok(App {
            account,
            remote,
            users: Mutex::new(users),
            spool_folder: spooler.scratch_folder()?,
            _spooler: Mutex::new(spooler),
            tokens: Tokens::new()?,
            throttle: Throttle::default(),
            password_checks: Arc::new(Semaphore::new(settings.limits.threads.min(4))),
            logins: Logins::default(),
            statements,
            metrics: Metrics::default(),
            settings,
        })
    }

    pub fn start_session(&self, user: User, place: &Place) -> Result<Session> {
        let mut session = Session::start(&self.account, user, Some(self.remote.clone()))?;
        session.enter(place).map(|()| session)
    }
}
