//! Notification integrations, and putting a message in the queue for one.

use firn_catalog::{Definition, Kind, Message, Notification, Object, ROOT, Transaction};
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};
use lettre::Address;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use super::access;
use super::integration::{missing, required};
use crate::state::{Account, Remote, Session};

pub(crate) const ON_ERROR: &str = "ERROR_INTEGRATION";
pub(crate) const ON_SUCCESS: &str = "SUCCESS_INTEGRATION";
const MOST_RECIPIENTS: usize = 50;
const MOST_TEXT_BYTES: usize = 1 << 20;
const MOST_SUBJECT_CHARACTERS: usize = 256;

pub(crate) enum Channel {
    Mail {
        /// With none, any that the operator allows.
        allowed: Vec<String>,
        recipients: Vec<String>,
        subject: String,
    },
    Webhook {
        url: Url,
        headers: HeaderMap,
        template: Option<String>,
    },
}

impl Channel {
    fn from_options(options: &Options) -> Result<Channel> {
        let kind = required(options, "TYPE")?;
        let own: &[&str] = match kind.keyword().as_deref() {
            Some("EMAIL") => &["ALLOWED_RECIPIENTS", "DEFAULT_RECIPIENTS", "DEFAULT_SUBJECT"],
            Some("WEBHOOK") => &["WEBHOOK_URL", "WEBHOOK_HEADERS", "WEBHOOK_BODY_TEMPLATE"],
            _ => {
                let refusal = Error::unsupported(format!("sending to an integration of TYPE = {}", kind.value));
                return Err(refusal.with_hint("Use EMAIL or WEBHOOK.").at(kind.span));
            }
        };
        for setting in options.iter().filter(|setting| setting.name != "TYPE" && !own.contains(&setting.name.as_str()))
        {
            match setting.name.as_str() {
                "ENABLED" => drop(setting.boolean()?),
                "WEBHOOK_SECRET" => {
                    return Err(setting
                        .unsupported()
                        .with_hint("Put it in the URL or a header, which are stored encrypted."));
                }
                _ => return Err(setting.unknown()),
            }
        }
        let text = |name| options.get(name).map(|setting| setting.text().map(str::to_owned)).transpose();
        if own.contains(&"DEFAULT_SUBJECT") {
            let addresses = |name| {
                options
                    .get(name)
                    .map_or(Ok(Vec::new()), |own| addresses(&own.texts()?).map_err(|error| error.at(own.span)))
            };
            let subject = text("DEFAULT_SUBJECT")?.unwrap_or("firn notification".to_owned());
            return Ok(Channel::Mail {
                allowed: addresses("ALLOWED_RECIPIENTS")?,
                recipients: addresses("DEFAULT_RECIPIENTS")?,
                subject,
            });
        }
        // Neither is shown in an error, since both may hold keys.
        let invalid =
            |name: &str, wanted: &str| Error::compilation(Code::INVALID_VALUE, format!("{name} takes {wanted}."));
        let url = Url::parse(&text("WEBHOOK_URL")?.ok_or_else(|| missing("WEBHOOK_URL"))?).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| invalid("WEBHOOK_URL", "an http or https URL"))?;
        let header = |own: &Setting| {
            Some((HeaderName::try_from(&own.name).ok()?, HeaderValue::try_from(own.text().ok()?).ok()?))
        };
        let headers = match options.get("WEBHOOK_HEADERS").map(|setting| &setting.value) {
            Some(OptionValue::Nested(all)) => all.iter().map(header).collect(),
            None => Some(HeaderMap::new()),
            Some(_) => None,
        };
        let headers = headers.filter(|all: &HeaderMap| {
            !["host", "content-length", "transfer-encoding"].iter().any(|name| all.contains_key(*name))
        });
        let headers = headers.ok_or_else(|| {
            invalid("WEBHOOK_HEADERS", "headers of one line, such as ('Content-Type' = 'application/json')")
        })?;
        Ok(Channel::Webhook { url, headers, template: text("WEBHOOK_BODY_TEMPLATE")? })
    }

    /// It fails unless the integration can be used.
    pub fn of(object: &Object) -> Result<Channel> {
        object.check_decrypted()?;
        let options = options_of(object)?;
        access::check_enabled(&object.name, options).and_then(|()| Channel::from_options(options))
    }

    /// Fills in what a message leaves to the integration.
    fn complete(&self, message: &mut Message) -> Result<()> {
        if message.text.len() > MOST_TEXT_BYTES {
            return Err(refused(format!("A notification may have {MOST_TEXT_BYTES} bytes.")));
        }
        let Channel::Mail { recipients, subject, .. } = self else { return Ok(()) };
        let typed = if message.subject.is_empty() { subject } else { &message.subject };
        // A line break would start another header.
        message.subject =
            typed.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MOST_SUBJECT_CHARACTERS).collect();
        if message.to.is_empty() {
            message.to.clone_from(recipients);
        }
        for list in [&mut message.to, &mut message.cc, &mut message.bcc] {
            *list = addresses(list)?;
        }
        match message.to.len() + message.cc.len() + message.bcc.len() {
            1..=MOST_RECIPIENTS => Ok(()),
            _ => Err(refused(format!(
                "An e-mail takes 1 to {MOST_RECIPIENTS} recipients, or DEFAULT_RECIPIENTS of its integration."
            ))),
        }
    }

    /// Fails unless both the integration and a server's operator allow where the message goes.
    pub fn check_destination(&self, message: &Message, remote: Option<&Remote>) -> Result<()> {
        let allowed = match self {
            Channel::Webhook { url, .. } => {
                return remote.map_or(Ok(()), |remote| remote.allowed.destinations.check_url(url));
            }
            Channel::Mail { allowed, .. } => allowed,
        };
        for address in message.to.iter().chain(&message.cc).chain(&message.bcc) {
            if !allowed.is_empty() && !allowed.iter().any(|own| own.eq_ignore_ascii_case(address)) {
                return Err(refused(format!("'{address}' is not among the ALLOWED_RECIPIENTS of the integration.")));
            }
            remote.map_or(Ok(()), |remote| remote.allowed.destinations.check_address(address))?;
        }
        Ok(())
    }
}

fn refused(message: String) -> Error {
    Error::new(firn_types::ErrorKind::Statement, Code::INVALID_VALUE, message)
}

fn addresses(typed: &[String]) -> Result<Vec<String>> {
    let parse = |text: &str| {
        text.parse::<Address>().map(|_| text.to_owned()).map_err(|_| refused(format!("{text:?} is no e-mail address.")))
    };
    typed.iter().map(|text| text.trim()).filter(|text| !text.is_empty()).map(parse).collect()
}

fn options_of(object: &Object) -> Result<&Options> {
    let Definition::NotificationIntegration { options } = &object.definition else {
        return Err(refused(format!("Integration '{}' is not a notification integration.", object.name)));
    };
    Ok(options)
}

/// Whether it names an SQS queue that tells pipes of new files.
pub(crate) fn is_sqs(options: &Options) -> bool {
    let word = |name| options.get(name).and_then(Setting::keyword).unwrap_or_default();
    word("TYPE") == "QUEUE"
        && word("DIRECTION") != "OUTBOUND"
        && word("NOTIFICATION_PROVIDER") == super::queue::PROVIDER
}

/// The like of another cloud. Pipes find its files by listing, so it is only recorded.
fn is_inbound(options: &Options) -> bool {
    let word = |name| options.get(name).and_then(Setting::keyword).unwrap_or_default();
    word("TYPE") == "QUEUE"
        && word("DIRECTION") != "OUTBOUND"
        && ["AZURE_STORAGE_QUEUE", "GCP_PUBSUB"].contains(&word("NOTIFICATION_PROVIDER").as_str())
}

/// For CREATE and ALTER.
pub(crate) fn check(session: &Session, options: &Options) -> Result<()> {
    if is_sqs(options) {
        return super::queue::Queue::of(session, options).map(drop);
    }
    if is_inbound(options) {
        return options.iter().try_for_each(|setting| match setting.name.as_str() {
            "ENABLED" => setting.boolean().map(drop),
            "TYPE" | "DIRECTION" | "NOTIFICATION_PROVIDER" => Ok(()),
            "AZURE_STORAGE_QUEUE_PRIMARY_URI" | "AZURE_TENANT_ID" | "GCP_PUBSUB_SUBSCRIPTION_NAME" => {
                setting.text().map(drop)
            }
            _ => Err(setting.unknown()),
        });
    }
    let channel = Channel::from_options(options)?;
    let to = if let Channel::Mail { recipients, .. } = &channel { recipients.clone() } else { Vec::new() };
    channel.check_destination(&Message { to, ..Message::default() }, session.remote.as_deref())
}

/// The name of the integration that a task, a pipe or a table is to tell of its failures.
pub(crate) fn chosen(session: &Session, setting: &Setting) -> Result<String> {
    let object = access::named(session, Kind::Integration, setting)?;
    let complete = Channel::from_options(options_of(&object)?)?.complete(&mut Message::default());
    complete.map(|()| object.name).map_err(|error| error.at(setting.span))
}

/// The message is durable once `catalog` commits.
pub(crate) fn enqueue(
    account: &Account,
    catalog: &Transaction,
    integration: &Object,
    source: &str,
    message: Message,
) -> Result<()> {
    let (now, source) = (account.now(), source.to_owned());
    let waiting = Notification {
        id: Uuid::now_v7(),
        integration: integration.id,
        created: now,
        source,
        message,
        due: Some(now),
        ..Notification::default()
    };
    account.note_notification();
    catalog.put_notification(&waiting)
}

/// For a statement, which fails if the message could not go.
pub(crate) fn send(session: &Session, integration: &Object, mut message: Message) -> Result<()> {
    let channel = Channel::of(integration)?;
    channel.complete(&mut message)?;
    channel.check_destination(&message, session.remote.as_deref())?;
    if matches!(channel, Channel::Mail { .. }) && session.remote.is_some() {
        crate::state::mail::Mailer::of_environment()?;
    }
    session.catalog.write(|catalog| enqueue(&session.account, catalog, integration, "STORED_PROCEDURE", message))
}

/// Tells the integration that `setting` names what has become of `subject`, in the write that records it. Whatever is
/// wrong with the integration must not undo that, and so shows in its own history.
pub(crate) fn announce(
    account: &Account,
    catalog: &Transaction,
    setting: &Setting,
    kind: &str,
    subject: &str,
    mut facts: Value,
) -> Result<()> {
    let found = access::name_in(setting).map_or(Ok(None), |name| catalog.find(ROOT, Kind::Integration, &name.name))?;
    let Some(integration) = found else {
        tracing::warn!(event = "notification_lost", integration = %setting.value, about = subject);
        return Ok(());
    };
    let common = json!({ "version": "1.0", "messageId": Uuid::new_v4(), "messageType": kind, "timestamp": account.now(), "accountName": "FIRN" });
    common.as_object().into_iter().flatten().for_each(|(key, value)| facts[key] = value.clone());
    let mut message = Message { text: facts.to_string(), subject: format!("{kind}: {subject}"), ..Message::default() };
    let _ = options_of(&integration).and_then(Channel::from_options).and_then(|channel| channel.complete(&mut message));
    let source = [("USER_TASK", "TASK"), ("GRAPH", "TASK"), ("INGEST", "SNOWPIPE")]
        .into_iter()
        .find(|(start, _)| kind.starts_with(start));
    enqueue(account, catalog, &integration, source.map_or("DYNAMIC_TABLE", |(_, source)| source), message)
}
