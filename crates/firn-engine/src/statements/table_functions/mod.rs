//! Table functions and views whose rows come from the session, with a file for each family. Any session may read them,
//! and each leaves out what its roles may not see.

mod audit;
mod history;
mod infer_schema;
mod statements;

use firn_query::{SuppliedRows, TableCall};
use firn_syntax::ObjectName;
use firn_types::{Error, Result};

use super::grants::listing as grants;
use super::{notifications, refresh, tasks};
use crate::objects::{events, information_schema, tag};
use crate::state::Outcome;
use crate::state::execution::Execution;

const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";

pub(crate) fn call(run: &Execution, call: &TableCall) -> Result<SuppliedRows> {
    Outcome::supplied(match (call.name.schema.as_deref(), call.name.name.as_str()) {
        (Some(INFORMATION_SCHEMA), "COPY_HISTORY") => history::copy_history(run, call)?,
        (
            Some(INFORMATION_SCHEMA),
            "QUERY_HISTORY" | "QUERY_HISTORY_BY_SESSION" | "QUERY_HISTORY_BY_USER" | "QUERY_HISTORY_BY_WAREHOUSE",
        ) => statements::query_history(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "WAREHOUSE_METERING_HISTORY") => statements::metering_history(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "LOAD_PROFILE") => statements::load_profile(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "LOAD_TIMELINE") => statements::load_timeline(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "TASK_HISTORY") => tasks::history::task_history(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "TASK_DEPENDENTS") => tasks::history::dependents(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "LOGIN_HISTORY" | "LOGIN_HISTORY_BY_USER") => {
            audit::login_history(run.session, call)?
        }
        (Some(INFORMATION_SCHEMA), "TAG_REFERENCES" | "TAG_REFERENCES_ALL_COLUMNS") => {
            audit::tag_references(run, call)?
        }
        (Some(INFORMATION_SCHEMA), "ALERT_HISTORY") => tasks::alerts::history(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "DYNAMIC_TABLE_REFRESH_HISTORY") => refresh::history::of_call(run.session, call)?,
        (Some(INFORMATION_SCHEMA), "NOTIFICATION_HISTORY") => notifications::history(run.session, call)?,
        (None | Some(INFORMATION_SCHEMA), "VALIDATE_PIPE_LOAD") => {
            crate::statements::copy::validate_pipe_load(run, call)?
        }
        (None, firn_syntax::BOUND_ROWS) => return run.session.binds.table(),
        (None, "INFER_SCHEMA") => infer_schema::infer_schema(run, call)?,
        (None, "RESULT_SCAN") => {
            let [statement] = call.arguments(["QUERY_ID"])?;
            return run.session.kept_rows(statement.text()?.as_deref().unwrap_or("-1"));
        }
        (None, "VALIDATE") => crate::statements::copy::validate(run, call)?,
        _ => return Err(Error::unsupported(format!("table function {}", call.name))),
    })
}

pub(crate) fn view(run: &Execution, name: &ObjectName) -> Result<Option<SuppliedRows>> {
    match (name.schema.as_deref(), name.name.as_str()) {
        (Some(INFORMATION_SCHEMA), "LOAD_HISTORY") => Outcome::supplied(history::load_history(run, name)?).map(Some),
        (Some(INFORMATION_SCHEMA), _) => {
            let of_grants = grants::of_information_schema(run.session, name)?;
            Outcome::supplied(of_grants.map_or_else(|| information_schema::rows(run, name), Ok)?).map(Some)
        }
        (Some("ACCOUNT_USAGE"), view) if name.database.as_deref() == Some("SNOWFLAKE") => {
            Outcome::supplied(match view {
                "QUERY_HISTORY" => statements::statements(run.session, Default::default(), u32::MAX)?,
                "WAREHOUSE_METERING_HISTORY" => statements::metering(run.session, Default::default(), None, None)?,
                "COPY_HISTORY" => history::of_account(run)?,
                "LOGIN_HISTORY" => audit::logins(run.session, None, Default::default(), None, usize::MAX)?,
                "ACCESS_HISTORY" => audit::access_history(run)?,
                "GRANTS_TO_ROLES" | "GRANTS_TO_USERS" => grants::of_account(run.session, view == "GRANTS_TO_ROLES")?,
                "DYNAMIC_TABLE_REFRESH_HISTORY" => refresh::history::of_account(run.session)?,
                "TAG_REFERENCES" => tag::references_in_account(run)?,
                "TASK_HISTORY" => {
                    tasks::history::runs(run.session, [Default::default(), run.started], usize::MAX, |_, _| true)?
                }
                _ => return Err(Error::unsupported(name)),
            })
            .map(Some)
        }
        (Some("TELEMETRY"), "EVENTS" | "EVENTS_VIEW") if name.database.as_deref() == Some("SNOWFLAKE") => {
            Outcome::supplied(events::of_history(run.session)?).map(Some)
        }
        _ => Ok(None),
    }
}
