//! LOGIN_HISTORY, ACCESS_HISTORY and TAG_REFERENCES.

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Kind, ROOT};
use firn_query::TableCall;
use firn_types::{Result, SqlType};
use serde_json::{Value, json};

use super::statements::{MOST_STATEMENTS, records};
use crate::objects::tag;
use crate::state::activity::{Record, Touch, Touched};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::privileges::IMPORTED_PRIVILEGES;
use crate::state::{Outcome, Session};

const USUAL_DAYS: i64 = 7;

pub(super) fn login_history(session: &Session, call: &TableCall) -> Result<Outcome> {
    const RANGE: [&str; 3] = ["TIME_RANGE_START", "TIME_RANGE_END", "RESULT_LIMIT"];
    let (user, [start, end, limit]) = if call.name.name == "LOGIN_HISTORY" {
        (None, call.arguments(RANGE)?)
    } else {
        let [name, range @ ..] = call.arguments(["USER_NAME", RANGE[0], RANGE[1], RANGE[2]])?;
        let named = name.name()?.map(|name| session.child(ROOT, Kind::User, &name.name)).transpose()?;
        (Some(named.map_or(session.user.id, |user| user.id)), range)
    };
    let count = Some(limit.count()?.unwrap_or(100)).filter(|count| *count <= MOST_STATEMENTS.into());
    let count = count.ok_or_else(|| limit.invalid(&format!("1 to {MOST_STATEMENTS}")))?;
    let since = start.instant()?.unwrap_or_else(|| Utc::now() - TimeDelta::days(USUAL_DAYS));
    logins(session, user, since, end.instant()?, count as usize)
}

pub(super) fn logins(
    session: &Session,
    user: Option<uuid::Uuid>,
    since: DateTime<Utc>,
    until: Option<DateTime<Utc>>,
    count: usize,
) -> Result<Outcome> {
    let (oversight, until) = (session.may_watch()?, until.map_or(i64::MAX, |until| until.timestamp_millis()));
    let mut all = session.account.with_history(|history| history.logins(since.timestamp_millis(), until))?;
    all.retain(|(_, login)| oversight.covers_user(login.user) && (user.is_none() || user == login.user));
    all.truncate(count);
    Ok(Listing::of(&all)
        .instant("EVENT_TIMESTAMP", |(_, login)| login.time)
        .integer("EVENT_ID", |(number, _)| *number)
        .fixed("EVENT_TYPE", "LOGIN")
        .text("USER_NAME", |(_, login)| &login.name)
        .text("CLIENT_IP", |(_, login)| &login.address)
        .optional_text("REPORTED_CLIENT_TYPE", |(_, login)| login.client.as_ref())
        .text("FIRST_AUTHENTICATION_FACTOR", |(_, login)| &login.factor)
        .fixed("SECOND_AUTHENTICATION_FACTOR", None)
        .text("IS_SUCCESS", |(_, login)| if login.error.is_none() { "YES" } else { "NO" })
        .integer("ERROR_CODE", |(_, login)| login.error.as_ref().map(|(number, _)| i64::from(*number)))
        .optional_text("ERROR_MESSAGE", |(_, login)| login.error.as_ref().map(|(_, message)| message))
        .finish())
}

/// It names the tables below secure views, so it is for auditors alone.
pub(super) fn access_history(run: &Execution) -> Result<Outcome> {
    run.uses(Access::account(Privilege::Global(IMPORTED_PRIVILEGES)))?;
    let mut all: Vec<Record> =
        records(run.session, Default::default(), u32::MAX)?.into_iter().map(|own| own.0).collect();
    all.retain(|record| record.ended.is_some() && record.error.is_none() && !record.objects.is_empty());
    let entry = |Touched { class, name, .. }: &Touched| json!({ "objectDomain": class[..1].to_owned() + &class[1..].to_lowercase(), "objectName": name });
    let objects = |record: &Record, is_wanted: fn(&Touched) -> bool| {
        let mut found: Vec<Value> = record.objects.iter().filter(|own| is_wanted(own)).map(entry).collect();
        found.sort_by_cached_key(Value::to_string);
        found.dedup();
        Value::from(found)
    };
    Ok(Listing::of(&all)
        .text("QUERY_ID", |record| record.id.to_string())
        .instant("QUERY_START_TIME", |record| record.started)
        .text("USER_NAME", |record| &record.user.name)
        .optional_text("ROLE_NAME", |record| record.role.as_ref())
        .array("DIRECT_OBJECTS_ACCESSED", |record| objects(record, |own| own.how == Touch::Read))
        .array("BASE_OBJECTS_ACCESSED", |record| {
            objects(record, |own| matches!(own.how, Touch::Read | Touch::ReadBelow) && own.class != "VIEW")
        })
        .array("OBJECTS_MODIFIED", |record| objects(record, |own| own.how == Touch::Written))
        .document("OBJECT_MODIFIED_BY_DDL", SqlType::Object, |record| {
            let mut object = entry(record.objects.iter().rfind(|own| own.how == Touch::Defined)?);
            object["operationType"] = record.kind.split('_').next().into();
            Some(object)
        })
        .finish())
}

pub(super) fn tag_references(run: &Execution, call: &TableCall) -> Result<Outcome> {
    let [name, domain] = call.arguments(["OBJECT_NAME", "OBJECT_DOMAIN"])?;
    let (name, domain) = (name.text()?.ok_or_else(|| name.missing())?, domain.text()?.ok_or_else(|| domain.missing())?);
    tag::references(run, &name, &domain, call.name.name != "TAG_REFERENCES")
}
