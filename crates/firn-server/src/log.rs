//! One JSON object a line on standard error. A thread of its own writes them, so a reader that stalls holds nothing up.

use std::fmt::Debug;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Further lines are dropped.
const MOST_WAITING: usize = 4096;
const MOST_MESSAGE_BYTES: usize = 500;

enum Entry {
    Line(String),
    Flush(SyncSender<()>),
}

static WRITER: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (sender, entries) = sync_channel(MOST_WAITING);
    std::thread::spawn(|| {
        entries.into_iter().for_each(|entry| match entry {
            Entry::Line(line) => drop(std::io::stderr().write_all(line.as_bytes())),
            Entry::Flush(done) => drop(done),
        })
    });
    sender
});

/// Takes the events of `tracing` and of `log` from now on: firn's own, and the warnings and errors of libraries.
pub(crate) fn install() {
    let lines = JsonLines(|line: Value| drop(WRITER.try_send(Entry::Line(format!("{line}\n")))));
    // It fails only if the program has a subscriber already, which then gets the events.
    let _ = tracing_subscriber::registry().with(lines).try_init();
}

/// One of firn's own events has its name in the field `event`.
struct JsonLines<F>(F);

fn is_own(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("firn") && metadata.fields().field("event").is_some()
}

impl<S: Subscriber, F: Fn(Value) + 'static> Layer<S> for JsonLines<F> {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // It reports each stage that has no metrics, and firn sends none.
        let is_noise = metadata.target() == "ballista_scheduler::display";
        !metadata.is_span() && !is_noise && (*metadata.level() <= Level::WARN || is_own(metadata))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // A field that is `None` is not visited, and shows as null.
        let mut fields = Fields(event.fields().map(|field| (field.name().to_owned(), Value::Null)).collect());
        event.record(&mut fields);
        let (metadata, Fields(fields)) = (event.metadata(), fields);
        let text = |name: &str| fields.get(name).and_then(Value::as_str);
        let (name, mut line) = match text("event").filter(|_| is_own(metadata)) {
            Some(name) => (name, fields.clone().into_iter().filter(|(name, _)| name != "event").collect()),
            None => (
                "library",
                json!({
                    "level": metadata.level().as_str(),
                    "target": text("log.target").unwrap_or(metadata.target()),
                    "message": without_secrets(text("message").or(text("error")).unwrap_or_default()),
                }),
            ),
        };
        line["time"] = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true).into();
        line["event"] = name.into();
        self.0(line);
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}

/// A library may quote SQL, a row or a request. So its message ends where a quotation or a credential could begin.
fn without_secrets(message: &str) -> String {
    const SIGNS: [&str; 9] =
        ["token", "secret", "password", "credential", "authorization", "signature", "bearer", "key", "\""];
    let message = firn_store::redacted(message);
    let lower = message.to_ascii_lowercase();
    // An apostrophe inside a word opens nothing.
    let quote = lower.match_indices('\'').map(|(at, _)| at).find(|at| !lower[..*at].ends_with(char::is_alphabetic));
    let end = SIGNS.iter().filter_map(|sign| lower.find(sign)).chain(quote).fold(MOST_MESSAGE_BYTES, usize::min);
    if end < message.len() { format!("{}...", &message[..message.floor_char_boundary(end)]) } else { message }
}

pub(crate) fn flush() {
    let (done, wait) = sync_channel(1);
    let _ = WRITER.try_send(Entry::Flush(done));
    let _ = wait.recv_timeout(Duration::from_secs(1));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_events_keep_their_fields_and_libraries_lose_their_secrets() {
        let (sender, lines) = sync_channel(10);
        let subscriber = tracing_subscriber::registry().with(JsonLines(move |line| sender.send(line).unwrap()));
        tracing::subscriber::with_default(subscriber, || {
            tracing::info!(event = "statement", session = 7, error = None::<i32>, ms = 1.5);
            tracing::info!(target: "hyper", "connected");
            tracing::warn!(target: "hyper", "GET https://me:pw@host/a?sig=1 didn't work: token=abc");
            tracing::error!(target: "datafusion", sql = "select 1", "cannot cast 'private'");
        });
        let without_time = |mut line: Value| {
            assert!(line.as_object_mut().unwrap().remove("time").is_some());
            line
        };
        let library = |level, target, message| json!({ "event": "library", "level": level, "target": target, "message": message });
        assert_eq!(
            lines.try_iter().map(without_time).collect::<Vec<_>>(),
            [
                json!({ "event": "statement", "session": 7, "error": null, "ms": 1.5 }),
                library("WARN", "hyper", "GET https://host/a didn't work: ..."),
                library("ERROR", "datafusion", "cannot cast ..."),
            ]
        );
    }
}
