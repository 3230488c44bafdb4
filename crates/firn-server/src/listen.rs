//! The server's life: its socket, its routes, and its end.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use firn_engine::Automation;
use firn_types::{Code, Error, ErrorKind, Result};
use hyper_util::rt::TokioTimer;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::app::App;
use crate::http::{Refusal, Reply};
use crate::{Settings, console, iceberg, log, metrics, snowpipe, sql_api, wire};

/// How long running statements may go on after SIGTERM, and then how long they get to notice that they are cancelled.
const GRACE: Duration = Duration::from_secs(5);
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Runs until SIGTERM or SIGINT. `announce` gets the lines that are for the person who started it.
pub fn serve(settings: Settings, announce: &dyn Fn(&str)) -> Result<()> {
    let listener = bind(&settings)?;
    // Each session keeps the catalog open. If the limit cannot be raised, logins fail with that cause.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, rustix::process::Rlimit { current: files.maximum, ..files });
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.limits.threads.min(4))
        .thread_name("firn-http")
        .enable_all()
        .build()
        .map_err(|cause| Error::storage("start threads", cause))?;
    log::install();
    let app = Arc::new(App::open(settings)?);
    let outcome = runtime.block_on(run(&app, listener, announce));
    runtime.shutdown_timeout(Duration::from_secs(1));
    app.logins.close_where(|_| true);
    tracing::info!(event = "stopped");
    log::flush();
    outcome
}

fn bind(settings: &Settings) -> Result<TcpListener> {
    let failed = |cause| Error::storage(format!("listen on '{}'", settings.listen), cause);
    let addresses: Vec<SocketAddr> = settings.listen.to_socket_addrs().map_err(failed)?.collect();
    if settings.tls.is_none()
        && !settings.allows_plain_http
        && addresses.iter().any(|address| !address.ip().is_loopback())
    {
        let message =
            format!("Listening on '{}' without TLS would send passwords and data in the clear.", settings.listen);
        return Err(Error::new(ErrorKind::Statement, Code::INVALID_VALUE, message).with_hint(
            "Give --tls-cert and --tls-key, or --allow-plain-http if the network or a proxy protects them.",
        ));
    }
    TcpListener::bind(&addresses[..])
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .map_err(failed)
}

async fn run(app: &Arc<App>, listener: TcpListener, announce: &dyn Fn(&str)) -> Result<()> {
    let failed = |cause| Error::storage("serve", cause);
    let tls = match &app.settings.tls {
        Some((chain, key)) => {
            // Two providers are linked, so rustls cannot choose.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
            let action = format!("use the certificate '{}' with the key '{}'", chain.display(), key.display());
            Some(RustlsConfig::from_pem_file(chain, key).await.map_err(|cause| Error::storage(action, cause))?)
        }
        None => None,
    };
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate()).map_err(failed)?, signal(SignalKind::interrupt()).map_err(failed)?);
    let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().map_err(failed)?);
    give_first_password(app, announce)?;
    let automation = Automation::start(&app.account, &app.remote)?;
    announce(&format!("Listening on {url}"));
    tracing::info!(event = "started", url, version = env!("CARGO_PKG_VERSION"));

    let (handle, service) = (Handle::new(), routes(app).into_make_service_with_connect_info::<SocketAddr>());
    let mut server: Server<_, _> = axum_server::from_tcp(listener)
        .map_err(failed)?
        .handle(handle.clone())
        .acceptor(axum_server::accept::NoDelayAcceptor);
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let serving = async {
        match tls {
            Some(tls) => server.map(|plain| RustlsAcceptor::new(tls).acceptor(plain)).serve(service).await,
            None => server.serve(service).await,
        }
    };
    let stopping = async {
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                () = tokio::time::sleep(SWEEP_INTERVAL) => sweep(app),
            }
        }
        let _ = tokio::join!(stop(app), tokio::task::spawn_blocking(move || drop(automation)));
        handle.graceful_shutdown(Some(Duration::from_secs(1)));
        std::future::pending().await
    };
    tokio::select! { outcome = serving => outcome.map_err(failed), never = stopping => never }
}

fn give_first_password(app: &App, announce: &dyn Fn(&str)) -> Result<()> {
    let given = app.settings.first_password.clone();
    let password = given.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    if app.users.lock().give_first_password(&password)? && given.is_none() {
        announce(&format!("The password of user ADMIN is shown only this once: {password}"));
    }
    Ok(())
}

fn sweep(app: &Arc<App>) {
    let app = app.clone();
    tokio::task::spawn_blocking(move || {
        for user in app.statements.busy_users().into_iter().filter(|user| app.has_lost(*user)) {
            app.statements.cancel_where(|statement| statement.user == user);
        }
        app.logins.close_where(|login| login.is_abandoned(&app));
        let aborted = app.account.aborted_sessions();
        for login in app.logins.all() {
            crate::console::abort_if_closed(&app, &login);
            // One that is running a statement sees to it when that ends.
            if aborted.contains(&login.id)
                && let Ok(session) = login.session.try_lock()
            {
                session.heed_abort();
            }
        }
        app.statements.sweep();
        app.throttle.sweep();
        crate::heap::trim();
    });
}

async fn stop(app: &App) {
    tracing::info!(event = "stopping", running = app.statements.running());
    app.statements.refuse_more();
    for _ in 0..2 {
        let began = Instant::now();
        while app.statements.running() > 0 && began.elapsed() < GRACE {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        app.statements.cancel_where(|_| true);
    }
}

fn routes(app: &Arc<App>) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(metrics::show))
        .merge(wire::routes())
        .merge(sql_api::routes())
        .merge(iceberg::routes())
        .merge(snowpipe::routes())
        .merge(console::routes())
        .fallback(async |_: crate::callers::Caller| {
            Refusal::new(StatusCode::NOT_FOUND, 390404, "There is no such route.")
        })
        .layer(middleware::from_fn_with_state(app.clone(), observe))
        .with_state(app.clone())
}

async fn health(State(app): State<Arc<App>>) -> Reply {
    match app.statements.is_refusing() {
        true => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, 390503, "The server is stopping.")),
        false => Ok(crate::http::json(StatusCode::OK, &json!({ "status": "ok" }))),
    }
}

/// The route is logged and not the URL, which may hold a token.
async fn observe(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let response = next.run(request).await;
    let status = response.status().as_u16();
    app.metrics.count_response(status);
    if status >= 400 && method != axum::http::Method::HEAD {
        tracing::info!(
            event = "refused",
            method = method.as_str(),
            route = route.as_ref().map(MatchedPath::as_str),
            status = status
        );
    }
    response
}
