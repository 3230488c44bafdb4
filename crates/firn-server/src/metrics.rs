//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use parking_lot::Mutex;

use crate::app::App;
use crate::callers::Caller;
use crate::http::{Refusal, Reply, blocking};

const BUCKET_SECONDS: [f64; 8] = [0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0];

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Counts>);

#[derive(Clone, Default)]
struct Counts {
    responses: BTreeMap<u16, u64>,
    succeeded: u64,
    failed: u64,
    within: [u64; BUCKET_SECONDS.len()],
    seconds: f64,
    rows_loaded: u64,
    failed_logins: u64,
}

impl Metrics {
    pub fn count_response(&self, status: u16) {
        *self.0.lock().responses.entry(status).or_default() += 1;
    }

    pub fn count_failed_login(&self) {
        self.0.lock().failed_logins += 1;
    }

    pub fn count_statement(&self, has_succeeded: bool, took: Duration, rows_loaded: u64) {
        let (mut counts, seconds) = (self.0.lock(), took.as_secs_f64());
        *if has_succeeded { &mut counts.succeeded } else { &mut counts.failed } += 1;
        counts.within.iter_mut().zip(BUCKET_SECONDS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        counts.seconds += seconds;
        counts.rows_loaded += rows_loaded;
    }
}

fn label(name: &str, value: impl ToString) -> String {
    format!("{{{name}=\"{}\"}}", value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

pub(crate) async fn show(State(app): State<Arc<App>>, caller: Caller) -> Reply {
    let own = app.clone();
    let waiting = blocking(move || {
        let session = caller.session(&own)?;
        Ok::<_, Refusal>(session.authorise_monitoring().and_then(|()| session.waiting_notifications())?)
    });
    let waiting = waiting.await?;
    let (counts, load, mut text) = (app.metrics.0.lock().clone(), app.account.load(), String::new());
    let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        samples.iter().for_each(|(suffix, value)| text += &format!("{name}{suffix} {value}\n"));
    };
    let (one, total) = (|value: u64| vec![(String::new(), value as f64)], (counts.succeeded + counts.failed) as f64);
    family("firn_sessions", "gauge", "Open sessions.", one(app.logins.count() as u64));
    let outcomes = [("success", counts.succeeded), ("error", counts.failed)];
    family(
        "firn_statements_total",
        "counter",
        "Statements that have ended.",
        outcomes.map(|(name, count)| (label("outcome", name), count as f64)).into(),
    );
    let buckets = BUCKET_SECONDS.iter().zip(counts.within).map(|(bound, count)| (label("le", bound), count as f64));
    let buckets =
        buckets.chain([(label("le", "+Inf"), total)]).map(|(bound, count)| (format!("_bucket{bound}"), count));
    let samples = buckets.chain([("_sum".into(), counts.seconds), ("_count".into(), total)]).collect();
    family("firn_statement_seconds", "histogram", "From a statement's arrival until its result is ready.", samples);
    family("firn_rows_loaded_total", "counter", "Rows that COPY has loaded.", one(counts.rows_loaded));
    for (place, state) in ["running", "queued"].into_iter().enumerate() {
        let samples = load.iter().map(|(name, counts)| (label("warehouse", name), counts[place] as f64)).collect();
        family(
            &format!("firn_warehouse_{state}"),
            "gauge",
            &format!("Statements {state} on a warehouse that has any."),
            samples,
        );
    }
    for (kind, what) in [
        ("task_run", "Runs of tasks and alerts."),
        ("pipe_file", "Files that pipes have taken."),
        ("refresh", "Refreshes of dynamic tables that had work to do."),
        ("upkeep", "Jobs of upkeep, with policies and outside catalogs."),
        ("notification", "Attempts to send a notification."),
    ] {
        let samples = ["success", "error"].into_iter().zip(app.account.work_done(kind));
        let samples = samples.map(|(outcome, count)| (label("outcome", outcome), count as f64));
        family(&format!("firn_{kind}_total"), "counter", what, samples.collect());
    }
    family("firn_notifications_waiting", "gauge", "Notifications that are yet to be sent.", one(waiting));
    family("firn_failed_logins_total", "counter", "Credentials that were refused.", one(counts.failed_logins));
    let responses = counts.responses.iter().map(|(status, count)| (label("status", status), *count as f64)).collect();
    family("firn_http_responses_total", "counter", "Responses, by status.", responses);
    family("firn_result_bytes", "gauge", "The size of the results that are kept.", one(app.statements.kept_bytes()));
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
