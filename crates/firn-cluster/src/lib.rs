//! Runs a warehouse's work units on other machines, with Ballista. Start at [`Cluster`] and [`work`].
//!
//! 1. The `coordinator` writes a `token`, with which both ends of every connection prove who they are.
//! 2. A `worker` joins at the `door`, which enters it in the `roster` and passes its polls on to the Ballista scheduler
//!    of its warehouse.
//! 3. A statement's `crew` submits each unit as a plan of one `step`. Ballista gives it to a free thread, and to another
//!    if that one's worker is lost.
//! 4. The step's reply is a shuffle file, which the crew fetches over Arrow Flight.
//!
//! A query is one job too, in `plans`. Ballista cuts it into stages, whose tasks fetch each other's shuffle files.
//! What a unit does is not known here: see [`firn_types::fleet`].

mod codec;
mod coordinator;
mod crew;
mod door;
mod job;
mod plans;
mod roster;
mod step;
mod token;
mod worker;

pub use coordinator::{Cluster, ClusterSettings};
use firn_types::{Error, Result};
pub use worker::{WorkerSettings, work};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Of one gRPC message, and so of one unit with its list of files.
const MOST_MESSAGE_BYTES: usize = 1 << 30;

/// The scheduler walks plans by recursion. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;

/// Its threads only move messages.
fn runtime() -> Result<tokio::runtime::Runtime> {
    // Two providers are linked, so rustls cannot choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("firn-cluster")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    runtime.map_err(|cause| Error::storage("start threads", cause))
}

/// Equal for two processes that see the same files at every path. Only Linux tells.
fn mounts() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/mnt").ok()?.display()))
}

/// The transport's errors say little but in their causes.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
