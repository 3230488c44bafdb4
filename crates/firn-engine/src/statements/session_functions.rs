//! The scalar functions that ask about the session or its objects.

use std::time::{Duration, Instant};

use firn_catalog::Kind;
use firn_syntax::ObjectName;
use firn_types::{Code, Error, Result};

use super::{notifications, pipes, role_functions, tasks, transactions};
use crate::objects::{clustering, ddl, events, scope, streams, tag};
use crate::state::account::Running;
use crate::state::activity::Record;
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::transaction;

pub(crate) fn call(run: &Execution, name: &str, arguments: &[String]) -> Result<Option<String>> {
    let (session, named) = (&*run.session, || ObjectName::parse(&arguments[0], None));
    Ok(match name {
        "CURRENT_ACCOUNT" | "CURRENT_ACCOUNT_NAME" | "CURRENT_ORGANIZATION_NAME" => Some("FIRN".to_owned()),
        "CURRENT_REGION" => Some("LOCAL".to_owned()),
        "CURRENT_CLIENT" => session.client.as_ref().map(|(program, _)| program.clone()),
        "CURRENT_IP_ADDRESS" => session.client.as_ref().map(|(_, address)| address.to_string()),
        "ALL_USER_NAMES" => {
            let users = scope::select(session, Kind::User, None)?.into_iter();
            Some(serde_json::Value::from_iter(users.map(|own| own.object.name)).to_string())
        }
        "LAST_TRANSACTION" => session.last_transaction.get().map(|id| id.to_string()),
        "CURRENT_USER" => Some(session.user.name.clone()),
        "CURRENT_ROLE"
        | "CURRENT_ROLE_TYPE"
        | "CURRENT_SECONDARY_ROLES"
        | "CURRENT_AVAILABLE_ROLES"
        | "INVOKER_ROLE"
        | "IS_ROLE_IN_SESSION"
        | "IS_DATABASE_ROLE_IN_SESSION"
        | "IS_GRANTED_TO_INVOKER_ROLE" => role_functions::call(session, name)?,
        "SYSTEM$GET_TAG" => tag::value(run, &arguments[0], &arguments[1], &arguments[2])?,
        "SYSTEM$GET_TAG_ALLOWED_VALUES" => {
            tag::allowed_as_json(&run.object(Kind::Tag, &named()?, Privilege::Describe)?)
        }
        "CURRENT_VERSION" => Some(env!("CARGO_PKG_VERSION").to_owned()),
        "CURRENT_WAREHOUSE" => session.current_warehouse()?.map(|warehouse| warehouse.name),
        "CURRENT_SESSION" => Some(session.id.to_string()),
        "CURRENT_STATEMENT" => {
            Some(run.statement_text().to_owned()).filter(|text| firn_syntax::without_secrets(text) == *text)
        }
        "CURRENT_TRANSACTION" => transaction::id(session).map(|id| id.to_string()),
        "LAST_QUERY_ID" => {
            let invalid = |_| Error::compilation(Code::INVALID_VALUE, "LAST_QUERY_ID takes a whole number, such as -2");
            session
                .results
                .id(arguments.first().map_or(Ok(-1), |number| number.parse()).map_err(invalid)?)
                .map(|id| id.to_string())
        }
        "GET_DDL" => Some(ddl::of(run, arguments)?),
        "SYSTEM$CLUSTERING_INFORMATION" => {
            Some(format!("{:#}", clustering::information(run, &arguments[0], arguments.get(1))?))
        }
        "SYSTEM$CLUSTERING_DEPTH" => {
            Some(clustering::information(run, &arguments[0], arguments.get(1))?["average_depth"].to_string())
        }
        "SYSTEM$WAIT" => Some(wait(run, &arguments[0], arguments.get(1).map_or("SECONDS", String::as_str))?),
        "SYSTEM$PIPE_STATUS" => Some(pipes::status(session, &run.object(Kind::Pipe, &named()?, Privilege::Monitor)?)?),
        "SYSTEM$STREAM_HAS_DATA" => {
            Some(streams::has_data(run, &run.object(Kind::Stream, &named()?, Privilege::Select)?)?.to_string())
        }
        // Checking a column's DEFAULT changes nothing.
        "SYSTEM$TASK_DEPENDENTS_ENABLE" => {
            run.object(Kind::Task, &named()?, Privilege::Operate)?;
            run.computes.then(|| tasks::enable_dependents(session, &named()?)).transpose()?
        }
        "SYSTEM$SET_RETURN_VALUE"
        | "SYSTEM$GET_PREDECESSOR_RETURN_VALUE"
        | "SYSTEM$GET_TASK_GRAPH_CONFIG"
        | "SYSTEM$CURRENT_USER_TASK_NAME"
        | "SYSTEM$TASK_RUNTIME_INFO" => tasks::task_function(session, name, arguments.first().map(String::as_str))?,
        "SYSTEM$SEND_EMAIL" => notifications::send_email(run, arguments).map(|()| Some("true".to_owned()))?,
        "SYSTEM$SEND_SNOWFLAKE_NOTIFICATION" => {
            notifications::send_notification(run, &arguments[0], &arguments[1])?;
            Some("Enqueued notifications".to_owned())
        }
        "SYSTEM$LOG" => events::log(run, &arguments[0], &arguments[1]).map(|()| None)?,
        _ if let Some(level) = name.strip_prefix("SYSTEM$LOG_") => {
            events::log(run, level, &arguments[0]).map(|()| None)?
        }
        _ if name.starts_with("SNOWFLAKE.ALERT.") => tasks::alerts::function(session, name)?,
        "SYSTEM$CANCEL_QUERY" => {
            Some(match cancel(run, |record| record.id.to_string().eq_ignore_ascii_case(&arguments[0]))? {
                0 => "Identified SQL statement is not currently executing.".to_owned(),
                _ => format!("query [{}] terminated.", arguments[0]),
            })
        }
        "SYSTEM$ABORT_TRANSACTION" => Some(transactions::abort(run, &arguments[0])?),
        "SYSTEM$CANCEL_ALL_QUERIES" => {
            Some(format!("{} cancelled.", cancel(run, |record| record.session.to_string() == arguments[0])?))
        }
        _ => return Err(Error::unsupported(name)),
    })
}

fn cancel(run: &Execution, is_chosen: impl Fn(&Record) -> bool) -> Result<usize> {
    let (account, oversight) = (&run.session.account, run.session.may_cancel()?);
    Ok(account.cancel(|Running { record, .. }| record.id != run.id && oversight.covers(record) && is_chosen(record)))
}

fn wait(run: &Execution, amount: &str, unit: &str) -> Result<String> {
    const UNITS: [(&str, f64); 5] =
        [("MILLISECONDS", 0.001), ("SECONDS", 1.0), ("MINUTES", 60.0), ("HOURS", 3600.0), ("DAYS", 86_400.0)];
    let seconds = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).zip(amount.parse::<f64>().ok());
    let time =
        seconds.and_then(|((_, scale), amount)| Duration::try_from_secs_f64(scale * amount).ok()).ok_or_else(|| {
            Error::compilation(
                Code::INVALID_VALUE,
                "SYSTEM$WAIT takes a number, 0 or more, and a unit from 'MILLISECONDS' to 'DAYS'",
            )
        })?;
    run.use_warehouse()?;
    let began = Instant::now();
    while let Some(left) = time.checked_sub(began.elapsed()).filter(|_| run.computes) {
        run.progress.check_cancelled()?;
        std::thread::sleep(left.min(Duration::from_millis(20)));
    }
    Ok(format!("waited {amount} {}", unit.to_lowercase()))
}
