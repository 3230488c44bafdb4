//! Sends what waits in the queue, at least once.
//!
//! Before each attempt, its next one is stored. So no other process sends the message meanwhile, and one does after a crash.

use std::time::Duration;

use chrono::TimeDelta;
use firn_catalog::{Catalog, Notification};
use firn_types::{Progress, Result};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::redirect::Policy;

use crate::objects::notification::Channel;
use crate::state::mail::Mailer;
use crate::state::{Account, Remote};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than an attempt takes.
const LEASE: TimeDelta = TimeDelta::minutes(2);
/// The pauses double from a second up to an hour, so these take about a day.
const MOST_ATTEMPTS: u32 = 36;
const LONGEST_PAUSE_SECONDS: i64 = 3600;
const PLACEHOLDER: &str = "SNOWFLAKE_WEBHOOK_MESSAGE";

/// Tries all that is due, and gives the errors.
pub(crate) fn deliver(
    account: &Account,
    catalog: &Catalog,
    remote: Option<&Remote>,
    progress: &Progress,
) -> Result<Vec<String>> {
    let (began, mut errors) = (account.now(), Vec::new());
    while progress.check_cancelled().is_ok() && catalog.due_notification(began)?.is_some() {
        let claimed = catalog.write(|catalog| {
            let Some(own) = catalog.due_notification(began)? else { return Ok(None) };
            let own = Notification { due: Some(account.now().max(began) + LEASE), attempts: own.attempts + 1, ..own };
            catalog.put_notification(&own).map(|()| Some(own))
        })?;
        let Some(own) = claimed else { break };
        let integration = catalog.get(own.integration)?;
        let error = integration.as_ref().map_or(Err("Its integration was dropped.".to_owned()), |object| {
            let channel = Channel::of(object)
                .and_then(|channel| channel.check_destination(&own.message, remote).map(|()| channel));
            attempt(channel.map_err(|error| error.with_its_hint())?, &own)
        });
        let (error, now) = (error.err(), account.now().max(began));
        let pause = TimeDelta::seconds(LONGEST_PAUSE_SECONDS.min(1 << (own.attempts - 1).min(16)));
        let due = (error.is_some() && integration.is_some() && own.attempts < MOST_ATTEMPTS).then(|| now + pause);
        tracing::info!(
            event = "notification",
            integration = integration.map(|own| own.name),
            attempt = own.attempts,
            error
        );
        account.count_work("notification", error.is_none());
        errors.extend(error.clone());
        catalog.write(|catalog| catalog.put_notification(&Notification { due, error, processed: Some(now), ..own }))?;
    }
    Ok(errors)
}

/// No error has the URL, which may hold a key.
fn attempt(channel: Channel, Notification { id, message, .. }: &Notification) -> Result<(), String> {
    let Channel::Webhook { url, mut headers, template } = channel else {
        let mailer = Mailer::of_environment().map_err(|error| error.with_its_hint())?;
        return mailer.send(*id, message, TIMEOUT).map_err(|cause| format!("The SMTP server did not take it: {cause}"));
    };
    let is_json = serde_json::from_str::<serde_json::Value>(template.as_ref().unwrap_or(&message.text)).is_ok();
    let usual = HeaderValue::from_static(if is_json { "application/json" } else { "text/plain; charset=utf-8" });
    let kind = headers.entry(CONTENT_TYPE).or_insert(usual).to_str().unwrap_or_default().to_lowercase();
    let body = template.map_or(message.text.clone(), |template| {
        template.replace(PLACEHOLDER, &escaped(&message.text, if is_json { "json" } else { &kind }))
    });
    // A redirection could lead anywhere.
    let client = reqwest::blocking::Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build();
    let reply = client.and_then(|client| {
        client.post(url).headers(headers).header("Idempotency-Key", id.to_string()).body(body).send()
    });
    match reply {
        Ok(reply) if reply.status().is_success() => Ok(()),
        Ok(reply) => Err(format!("The webhook answered {}.", reply.status())),
        Err(cause) if cause.is_timeout() => Err("The webhook did not answer in time.".to_owned()),
        Err(cause) => Err(format!("The webhook could not be reached: {}", cause.without_url())),
    }
}

/// As it must be to stay text inside a body of this type.
fn escaped(text: &str, kind: &str) -> String {
    if kind.contains("json") {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    } else if kind.contains("urlencoded") {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
    } else if kind.contains("xml") || kind.contains("html") {
        quick_xml::escape::escape(text).into_owned()
    } else {
        text.to_owned()
    }
}

/// After a statement of a process that is no server: sends what it has queued, unless a server will.
pub(crate) fn deliver_unless_served(account: &Account, catalog: &Catalog, progress: &Progress) {
    if !account.take_notified() || account.is_scratch() || account.supervisor.get().is_some() || account.has_server() {
        return;
    }
    let errors = deliver(account, catalog, None, progress).unwrap_or_else(|error| vec![error.message().to_owned()]);
    for error in errors {
        progress.warn(format!("A notification stays queued for a server, or for the next that is sent. {error}"));
    }
}
