//! Table functions and views whose rows come from the session, with a file for each family. Any session may read them,
//! and each leaves out what its roles may not see.

mod audit;
mod history;
mod infer_schema;
mod statements;

use firn_query::{Narrowing, SuppliedRows, TableCall};
use firn_syntax::ObjectName;
use firn_types::{Error, Result};

use super::grants::listing as grants;
use super::{notifications, refresh, tasks, upkeep};
use crate::objects::information_schema::Reading;
use crate::objects::{events, tag};
use crate::state::execution::Execution;

const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";

pub(crate) fn call(run: &Execution, call: &TableCall) -> Result<SuppliedRows> {
    let rows = match (call.name.schema.as_deref(), call.name.name.as_str()) {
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
        (Some(INFORMATION_SCHEMA), "UPKEEP_HISTORY" | "STORAGE_LIFECYCLE_POLICY_HISTORY") => {
            upkeep::history::of_call(run.session, call)?
        }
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
    };
    // QUERY_HISTORY_BY_USER and the like have the columns of the plain one.
    rows.laid_out(call.name.name.split("_BY_").next().unwrap_or_default())?.supplied()
}

pub(crate) fn view(run: &Execution, name: &ObjectName, narrowing: &Narrowing) -> Result<Option<SuppliedRows>> {
    let (schema, view) = (name.schema.as_deref().unwrap_or_default(), name.name.as_str());
    let (title, is_shared) = (format!("{schema}.{view}"), name.database.as_deref() == Some("SNOWFLAKE"));
    let of_objects =
        |database| Reading { run, database, narrowing }.rows(view)?.ok_or_else(|| Error::unsupported(&title));
    let rows = match schema {
        INFORMATION_SCHEMA => {
            let database = Some(run.session.database_or_current(name.database.as_deref())?);
            match grants::of_information_schema(run.session, name)? {
                Some(rows) => rows,
                None if view == "LOAD_HISTORY" => history::load_history(run, database)?,
                None => of_objects(database)?,
            }
        }
        "ACCOUNT_USAGE" if is_shared => match view {
            "LOAD_HISTORY" => history::load_history(run, None)?,
            "QUERY_HISTORY" => statements::statements(run.session, Default::default(), u32::MAX)?,
            "WAREHOUSE_METERING_HISTORY" => statements::metering(run.session, Default::default(), None, None)?,
            "COPY_HISTORY" => history::of_account(run)?,
            "LOGIN_HISTORY" => audit::logins(run.session, None, Default::default(), None, usize::MAX)?,
            "ACCESS_HISTORY" => audit::access_history(run)?,
            "GRANTS_TO_ROLES" | "GRANTS_TO_USERS" => grants::of_account(run.session, view == "GRANTS_TO_ROLES")?,
            "DYNAMIC_TABLE_REFRESH_HISTORY" => refresh::history::of_account(run.session)?,
            "UPKEEP_HISTORY" => upkeep::history::of_account(run.session, false)?,
            "STORAGE_LIFECYCLE_POLICY_HISTORY" => upkeep::history::of_account(run.session, true)?,
            "TABLE_STORAGE_HISTORY" => upkeep::sizes::of_account(run.session)?,
            "TAG_REFERENCES" => tag::references_in_account(run)?,
            "TASK_HISTORY" => {
                tasks::history::runs(run.session, [Default::default(), run.started], usize::MAX, |_, _| true)?
            }
            _ => of_objects(None)?,
        },
        "TELEMETRY" if is_shared && matches!(view, "EVENTS" | "EVENTS_VIEW") => events::of_history(run.session)?,
        _ => return Ok(None),
    };
    rows.laid_out(&title)?.supplied().map(Some)
}
