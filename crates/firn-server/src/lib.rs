//! `firn serve`. Start at [`serve`], or at [`Client`] for the other end.
//!
//! - `wire` is the protocol of Snowflake's drivers, `sql_api` its SQL API, and `iceberg` the REST catalog.
//! - `snowpipe` is the REST API of pipes, and `console` serves the page in `../console`.
//! - `callers` finds who sent a request, from the `tokens` that the server signs or from credentials, under a `throttle`.
//! - `logins` are the open sessions. `run` gives each statement a thread, `statements` keeps them by id, and a `spool`
//!   holds one's rows, which `cells` and `arrow_form` spell as clients want them.
//! - `http` reads bodies and words refusals. `metrics` and `log` are for the operator, and `heap` returns free memory.

mod app;
mod arrow_form;
mod binds;
mod callers;
mod cells;
mod client;
mod console;
mod drivers;
mod heap;
mod http;
mod iceberg;
mod listen;
mod log;
mod logins;
mod metrics;
mod run;
mod snowpipe;
mod spool;
mod sql_api;
mod statements;
mod throttle;
mod tokens;
mod wire;

pub use app::Settings;
pub use client::Client;
pub use console::LoadFlags;
pub use listen::serve;
