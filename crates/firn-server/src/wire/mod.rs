//! The protocol of Snowflake's drivers: `sessions`, `queries` and their `results`, and the `files` of PUT and GET.

pub(crate) mod files;
pub(crate) mod queries;
mod results;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use crate::app::App;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/session/v1/login-request", post(sessions::log_in))
        .route("/session/token-request", post(sessions::renew))
        .route("/session/heartbeat", post(sessions::acknowledge))
        .route("/telemetry/send", post(sessions::acknowledge))
        .route("/session", post(sessions::log_out))
        .route("/queries/v1/query-request", post(queries::start))
        .route("/queries/v1/abort-request", post(queries::abort_request))
        .route("/queries/{id}/abort-request", post(queries::abort))
        .route("/queries/{id}/result", get(queries::result))
        // One driver puts two slashes before the id.
        .route("/monitoring/queries/{*id}", get(queries::status))
        .route("/chunks", get(results::chunk))
        .route(&format!("/{}{{*name}}", files::LOCATION), get(files::download).head(files::exists).put(files::upload))
}
