//! The functions that send notifications, and their history. The `courier` empties the queue that they fill.

pub(crate) mod courier;

use chrono::{DateTime, Utc};
use firn_catalog::{Kind, Message, Notification, ROOT};
use firn_query::TableCall;
use firn_syntax::{ObjectKind, ObjectName};
use firn_types::{Code, Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::objects::notification::{self, Channel};
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const MOST_ROWS: u64 = 10_000;

fn invalid(message: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, message)
}

fn integration(run: &Execution, name: &str) -> Result<firn_catalog::Object> {
    run.object(Kind::Integration, &ObjectName::parse_as(ObjectKind::Integration, name, None)?, Privilege::Usage)
}

/// SYSTEM$SEND_EMAIL.
pub(crate) fn send_email(run: &Execution, arguments: &[String]) -> Result<()> {
    let [name, recipients, subject, text, rest @ ..] = arguments else {
        return Err(Error::internal("too few arguments"));
    };
    let is_html = match rest.first().map(|kind| kind.to_lowercase()).as_deref() {
        None | Some("text/plain") => false,
        Some("text/html") => true,
        Some(_) => return Err(invalid("The type of an e-mail is 'text/plain' or 'text/html'.")),
    };
    let object = integration(run, name)?;
    if !matches!(Channel::of(&object)?, Channel::Mail { .. }) {
        return Err(invalid(&format!("Integration '{}' is not of TYPE = EMAIL.", object.name)));
    }
    let to = recipients.split(',').map(str::to_owned).collect();
    let message = Message { text: text.clone(), is_html, subject: subject.clone(), to, ..Message::default() };
    if run.computes { notification::send(run.session, &object, message) } else { Ok(()) }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct MailSettings {
    subject: String,
    to_address: Vec<String>,
    cc_address: Vec<String>,
    bcc_address: Vec<String>,
}

/// The members of a JSON object, or of each in an array of them or of their texts.
fn members(json: &str) -> Option<Vec<(String, Value)>> {
    match serde_json::from_str(json).ok()? {
        Value::Array(items) => {
            let of = |item: Value| members(&item.as_str().map_or_else(|| item.to_string(), str::to_owned));
            Some(items.into_iter().map(of).collect::<Option<Vec<_>>>()?.concat())
        }
        other => Some(serde_json::from_value::<Map<_, _>>(other).ok()?.into_iter().collect()),
    }
}

/// SYSTEM$SEND_SNOWFLAKE_NOTIFICATION.
pub(crate) fn send_notification(run: &Execution, message: &str, targets: &str) -> Result<()> {
    let forms = members(message).unwrap_or_default();
    for (name, settings) in members(targets)
        .ok_or_else(|| invalid("The second argument is as SNOWFLAKE.NOTIFICATION.INTEGRATION gives it."))?
    {
        let object = integration(run, &name)?;
        let liked = match Channel::of(&object)? {
            Channel::Mail { .. } => ["text/html", "text/plain", "application/json"],
            Channel::Webhook { .. } => ["text/plain", "application/json", "text/html"],
        };
        let form = liked.iter().find_map(|kind| forms.iter().find(|(own, _)| own == kind));
        let (kind, text) =
            form.ok_or_else(|| invalid("The first argument is as SNOWFLAKE.NOTIFICATION.TEXT_PLAIN gives it."))?;
        let MailSettings { subject, to_address: to, cc_address: cc, bcc_address: bcc } =
            serde_json::from_value(settings)
                .map_err(|cause| invalid(&format!("The settings for {name} do not fit: {cause}")))?;
        let text = text.as_str().map_or_else(|| text.to_string(), str::to_owned);
        if run.computes {
            notification::send(
                run.session,
                &object,
                Message { text, is_html: kind == "text/html", subject, to, cc, bcc },
            )?;
        }
    }
    Ok(())
}

/// NOTIFICATION_HISTORY, of the integrations that the session may use.
pub(crate) fn history(session: &Session, call: &TableCall) -> Result<Outcome> {
    let [start, end, name, limit] = call.arguments(["START_TIME", "END_TIME", "INTEGRATION_NAME", "RESULT_LIMIT"])?;
    let count = Some(limit.count()?.unwrap_or(100)).filter(|count| *count <= MOST_ROWS);
    let count = count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_ROWS}")))? as usize;
    let (name, span) =
        (name.name()?, start.instant()?.unwrap_or_default()..=end.instant()?.unwrap_or(DateTime::<Utc>::MAX_UTC));
    let mut seen = session.visible(session.catalog.starting_with(ROOT, Kind::Integration, "")?)?;
    seen.retain(|own| name.as_ref().is_none_or(|name| name.name == own.name));
    let name_of = |own: &Notification| seen.iter().find(|known| known.id == own.integration).map(|known| &known.name);
    let rows = session.catalog.notifications(count, |own| name_of(own).is_some() && span.contains(&own.created))?;
    Ok(Listing::of(&rows)
        .instant("CREATED", |own| own.created)
        .instant("PROCESSED", |own| own.processed)
        .text("MESSAGE_SOURCE", |own| &own.source)
        .optional_text("INTEGRATION_NAME", name_of)
        .text("STATUS", |own| match (own.due, &own.error) {
            (Some(_), None) => "QUEUED",
            (Some(_), Some(_)) => "RETRIABLE_FAILURE",
            (None, None) => "SUCCESS",
            (None, Some(_)) => "FAILURE",
        })
        .optional_text("ERROR_MESSAGE", |own| own.error.as_ref())
        .text("ID", |own| own.id.to_string())
        .count("ATTEMPT", |own| u64::from(own.attempts))
        .finish())
}
