//! Functions that log, send notifications, or tell an alert about its run.

use firn_types::{Result, SqlType};

use super::session::{self, Session};
use super::{Build, Call, Family, Function, call};
use crate::typing::{TEXT, Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Session
        .function(&["SYSTEM$LOG"], "level, message", 2..=2, Build::Session(with_empty_texts))
        .volatile()
        .docs("Adds an [event](notifications.md#logging), if LOG_LEVEL takes its level.")
        .varying_example("select system$log('info', 'loaded')"),
    Family::Session
        .function(
            &[
                "SYSTEM$LOG_INFO",
                "SYSTEM$LOG_TRACE",
                "SYSTEM$LOG_DEBUG",
                "SYSTEM$LOG_WARN",
                "SYSTEM$LOG_ERROR",
                "SYSTEM$LOG_FATAL",
            ],
            "message",
            1..=1,
            Build::Session(with_empty_texts),
        )
        .volatile()
        .docs("The same, at the level in its name.")
        .varying_example("select system$log_info('loaded')"),
    Family::Session
        .function(
            &["SYSTEM$SEND_EMAIL"],
            "integration, recipients, subject, body [, type]",
            4..=5,
            Build::Session(|own, session| own.caster.cast(with_empty_texts(own, session)?, SqlType::Boolean)),
        )
        .volatile()
        .docs("Queues an [e-mail](notifications.md).")
        .varying_example("select system$send_email('mail', 'ops@example.com', 'Loaded', 'All is well.')"),
    Family::Session
        .function(
            &["SYSTEM$SEND_SNOWFLAKE_NOTIFICATION"],
            "message, integration",
            2..=2,
            Build::Session(with_empty_texts),
        )
        .volatile()
        .docs("Queues a [notification](notifications.md). Either argument may be an array.")
        .varying_example("select system$send_snowflake_notification('{\"text/plain\": \"Done\"}', '{\"hook\": {}}')"),
    Family::Session
        .scalar(&["SNOWFLAKE.NOTIFICATION.TEXT_PLAIN"], "text", 1..=1, |own| message(own, "text/plain"))
        .docs("A message of plain text.")
        .example("select snowflake.notification.text_plain('Done')", r#"{"text/plain":"Done"}"#),
    Family::Session
        .scalar(&["SNOWFLAKE.NOTIFICATION.TEXT_HTML"], "text", 1..=1, |own| message(own, "text/html"))
        .docs("A message of HTML.")
        .example("select snowflake.notification.text_html('Done')", r#"{"text/html":"Done"}"#),
    Family::Session
        .scalar(&["SNOWFLAKE.NOTIFICATION.APPLICATION_JSON"], "text", 1..=1, |own| message(own, "application/json"))
        .docs("A message of JSON.")
        .example("select snowflake.notification.application_json('1')", r#"{"application/json":"1"}"#),
    Family::Session
        .scalar(&["SNOWFLAKE.NOTIFICATION.SANITIZE_WEBHOOK_CONTENT"], "text", 1..=1, |own| {
            call(
                own.caster,
                "REPLACE",
                vec![own.cast(0, TEXT)?, literal::text("SNOWFLAKE_WEBHOOK_SECRET"), literal::text("REDACTED")],
            )
        })
        .docs("The text without the word that stands for a secret in Snowflake.")
        .example("select snowflake.notification.sanitize_webhook_content('Done')", "Done"),
    Family::Session
        .scalar(&["SNOWFLAKE.NOTIFICATION.INTEGRATION"], "name", 1..=1, target)
        .docs("An integration, as the second argument of SYSTEM$SEND_SNOWFLAKE_NOTIFICATION.")
        .example("select snowflake.notification.integration('hook')", r#"{"hook":{}}"#),
    Family::Session
        .scalar(&["SNOWFLAKE.NOTIFICATION.EMAIL_INTEGRATION_CONFIG"], "name, subject, to [, cc [, bcc]]", 3..=5, target)
        .docs("The same for an e-mail, with arrays of addresses.")
        .example(
            "select snowflake.notification.email_integration_config('mail', 'Done', array_construct('a@example.com'))",
            r#"{"mail":{"subject":"Done","toAddress":["a@example.com"]}}"#,
        ),
    Family::Session
        .function(&["SNOWFLAKE.ALERT.SCHEDULED_TIME"], "", 0..=0, Build::Session(instant))
        .stable()
        .docs("In an [alert](notifications.md#alerts): when this run was due.")
        .varying_example("select snowflake.alert.scheduled_time()"),
    Family::Session
        .function(&["SNOWFLAKE.ALERT.LAST_SUCCESSFUL_SCHEDULED_TIME"], "", 0..=0, Build::Session(instant))
        .stable()
        .docs("In an alert: when its last run that did not fail was due, or else when it was made.")
        .varying_example("select snowflake.alert.last_successful_scheduled_time()"),
    Family::Session
        .function(&["SNOWFLAKE.ALERT.GET_CONDITION_QUERY_UUID"], "", 0..=0, Build::Session(session::constant))
        .stable()
        .docs("In an alert: the id of its condition, for RESULT_SCAN.")
        .varying_example("select snowflake.alert.get_condition_query_uuid()"),
];

/// A NULL must not keep a message from being sent.
fn with_empty_texts(mut own: Call<'_>, session: &dyn Session) -> Result<Typed> {
    own.arguments = (0..own.arguments.len()).map(|place| text_or_empty(&own, place)).collect::<Result<_>>()?;
    session::each_row(own, session)
}

fn text_or_empty(own: &Call<'_>, place: usize) -> Result<Typed> {
    let text = own.cast(place, TEXT)?;
    Ok(super::conditional::case(vec![(text.expr.clone().is_null(), literal::text("").expr)], text))
}

fn instant(own: Call<'_>, session: &dyn Session) -> Result<Typed> {
    call(own.caster, "TO_TIMESTAMP_LTZ", vec![session::constant(own, session)?, literal::text("AUTO")])
}

fn json(own: &Call<'_>, key: Typed, value: Typed) -> Result<Typed> {
    call(own.caster, "TO_JSON", vec![call(own.caster, "OBJECT_CONSTRUCT", vec![key, value])?])
}

fn message(own: Call<'_>, kind: &str) -> Result<Typed> {
    json(&own, literal::text(kind), text_or_empty(&own, 0)?)
}

fn target(own: Call<'_>) -> Result<Typed> {
    let keys = ["subject", "toAddress", "ccAddress", "bccAddress"].map(literal::text);
    let settings = keys.into_iter().zip(own.arguments[1..].iter().cloned()).flat_map(<[Typed; 2]>::from);
    json(&own, own.cast(0, TEXT)?, call(own.caster, "OBJECT_CONSTRUCT", settings.collect())?)
}
