//! Functions of the session and its objects. Binding one has no effects: it is a constant, or runs when rows reach it.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::logical_expr::lit;
use firn_types::{Result, SqlType};

use super::{Build, Call, Family, Function, needs_constant};
use crate::Environment;
use crate::typing::{Caster, TEXT, Typed, literal};
use crate::volatile::{self, Source};

/// What a statement that is being bound may ask of its session.
pub trait Session {
    /// The value of a function such as CURRENT_USER.
    fn constant(&self, name: &str) -> Result<Option<String>>;

    fn variable(&self, name: &str) -> Option<Typed>;

    fn calls(&self) -> Arc<dyn SessionCalls>;
}

/// Runs functions such as GET_DDL and SYSTEM$WAIT, while the statement does.
pub trait SessionCalls: Debug + Send + Sync {
    fn call(&self, name: &str, arguments: &[String]) -> Result<Option<String>>;
}

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Session
        .scalar(&["CURRENT_DATABASE"], "", 0..=0, |call| Ok(optional_text(call.caster.environment.database.as_deref())))
        .stable()
        .docs("The name of the database in use.")
        .varying_example("select current_database()"),
    Family::Session
        .scalar(&["CURRENT_SCHEMA"], "", 0..=0, |call| Ok(optional_text(call.caster.environment.schema.as_deref())))
        .stable()
        .docs("The name of the schema in use.")
        .example("select current_schema()", "PUBLIC"),
    Family::Session
        .scalar(&["CURRENT_SCHEMAS"], "", 0..=0, schemas)
        .stable()
        .docs("The schemas in which names are sought, as JSON.")
        .varying_example("select current_schemas()"),
    Family::Session
        .scalar(&["SYSTEM$TYPEOF"], "value", 1..=1, |call| Ok(type_of(&call.arguments[0])))
        .docs("The expression's type and, in brackets, Snowflake's name for a value of its size.")
        .example("select system$typeof(1.5)", "NUMBER(2,1)[SB1]"),
    Family::Session
        .function(&["GETVARIABLE"], "name", 1..=1, Build::Session(variable))
        .stable()
        .docs("A session variable as text, or NULL. Its name is in upper case.")
        .example("select getvariable('DAY') is null", "true"),
    Family::Session
        .function(&["CURRENT_CLIENT"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The name and version of the driver that logged in, or NULL.")
        .varying_example("select current_client()"),
    Family::Session
        .function(&["CURRENT_IP_ADDRESS"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The address from which it did, or NULL.")
        .varying_example("select current_ip_address()"),
    Family::Session
        .function(&["CURRENT_REGION"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("Where the account is.")
        .example("select current_region()", "LOCAL"),
    Family::Session
        .function(&["ALL_USER_NAMES"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The names of the users whom the session may see, as JSON.")
        .example("select all_user_names()", r#"["ADMIN"]"#),
    Family::Session
        .function(&["LAST_TRANSACTION"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The id of the last transaction that the session committed or rolled back, or NULL.")
        .varying_example("select last_transaction()"),
    Family::Session
        .function(
            &["CURRENT_ACCOUNT", "CURRENT_ACCOUNT_NAME", "CURRENT_ORGANIZATION_NAME"],
            "",
            0..=0,
            Build::Session(constant),
        )
        .stable()
        .docs("The name of the account.")
        .example("select current_account()", "FIRN"),
    Family::Session
        .function(&["CURRENT_ROLE"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The name of the session's primary [role](roles.md), or in an owner's procedure or a task, the owner's.")
        .example("select current_role()", "ACCOUNTADMIN"),
    Family::Session
        .function(&["CURRENT_ROLE_TYPE"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("Whether that is a ROLE or a DATABASE_ROLE.")
        .example("select current_role_type()", "ROLE"),
    Family::Session
        .function(&["CURRENT_SECONDARY_ROLES"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The secondary roles in use and what was asked for, as JSON.")
        .example("select current_secondary_roles()", r#"{"roles":"","value":""}"#),
    Family::Session
        .function(&["CURRENT_AVAILABLE_ROLES"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The roles that USE ROLE would take, as JSON.")
        .varying_example("select current_available_roles()"),
    Family::Session
        .function(&["INVOKER_ROLE"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("In a view or a function its owner, and otherwise the primary role.")
        .example("select invoker_role()", "ACCOUNTADMIN"),
    Family::Session
        .function(&["IS_ROLE_IN_SESSION"], "name", 1..=1, Build::Session(is_listed))
        .stable()
        .docs("Whether the primary or a secondary role is, or inherits, the role with exactly this name.")
        .example("select is_role_in_session('SYSADMIN')", "true"),
    Family::Session
        .function(&["IS_DATABASE_ROLE_IN_SESSION"], "name", 1..=1, Build::Session(is_listed))
        .stable()
        .docs(
            "The same for `'DATABASE.ROLE'`. Outside views and functions, a bare name is one of the current database.",
        )
        .example("select is_database_role_in_session('READER')", "false"),
    Family::Session
        .function(&["IS_GRANTED_TO_INVOKER_ROLE"], "name", 1..=1, Build::Session(is_listed))
        .stable()
        .docs("Whether INVOKER_ROLE is, or inherits, this role.")
        .example("select is_granted_to_invoker_role('PUBLIC')", "true"),
    Family::Session
        .function(&["SYSTEM$GET_TAG"], "tag, object, kind", 3..=3, Build::Session(each_row))
        .volatile()
        .docs("The value that a [tag](auditing.md#tags) has on an object or on what holds it, or NULL.")
        .varying_example("select system$get_tag('pii', 't', 'table')"),
    Family::Session
        .function(&["SYSTEM$GET_TAG_ALLOWED_VALUES"], "tag", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("The values that a tag may have, as JSON, or NULL if it takes any.")
        .varying_example("select system$get_tag_allowed_values('pii')"),
    Family::Session
        .function(&["CURRENT_USER"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The name of the session's user.")
        .varying_example("select current_user()"),
    Family::Session
        .function(&["CURRENT_VERSION"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("firn's version.")
        .varying_example("select current_version()"),
    Family::Session
        .function(&["CURRENT_WAREHOUSE"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The name of the warehouse in use.")
        .varying_example("select current_warehouse()"),
    Family::Session
        .function(&["CURRENT_SESSION"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The session's id.")
        .varying_example("select current_session()"),
    Family::Session
        .function(&["CURRENT_STATEMENT"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The statement's text, or NULL if it may hold a secret.")
        .varying_example("select current_statement()"),
    Family::Session
        .function(&["CURRENT_TRANSACTION"], "", 0..=0, Build::Session(constant))
        .stable()
        .docs("The id of the open transaction, or NULL.")
        .varying_example("select current_transaction()"),
    Family::Session
        .function(&["LAST_QUERY_ID"], "[number]", 0..=1, Build::Session(each_row))
        .volatile()
        .docs("The id of one of the session's statements: -1, the default, is the last and 1 the first.")
        .varying_example("select last_query_id()"),
    Family::Session
        .function(&["GET_DDL"], "kind, name [, qualified]", 2..=3, Build::Session(each_row))
        .volatile()
        .docs("The statement that would create an object.")
        .varying_example("select get_ddl('table', 't')"),
    Family::Session
        .function(&["SYSTEM$WAIT"], "amount [, unit]", 1..=2, Build::Session(each_row))
        .volatile()
        .docs("Waits so many seconds, or units from `'MILLISECONDS'` to `'DAYS'`.")
        .varying_example("select system$wait(1, 'MILLISECONDS')"),
    Family::Session
        .function(&["SYSTEM$CANCEL_QUERY"], "id", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("Cancels a running statement.")
        .varying_example("select system$cancel_query(last_query_id())"),
    Family::Session
        .function(&["SYSTEM$CANCEL_ALL_QUERIES"], "session", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("Cancels a session's running statements, other than this one.")
        .example("select system$cancel_all_queries(current_session())", "0 cancelled."),
    Family::Session
        .function(&["SYSTEM$ABORT_TRANSACTION"], "id", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("[Aborts](changes.md#finding-and-aborting-transactions) an open transaction, and frees its locks.")
        .varying_example("select system$abort_transaction(last_transaction())"),
    Family::Session
        .function(&["SYSTEM$PIPE_STATUS"], "pipe", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("The state of a [pipe](pipes.md), as JSON.")
        .varying_example("select system$pipe_status('p')"),
    Family::Session
        .function(
            &["SYSTEM$STREAM_HAS_DATA"],
            "stream",
            1..=1,
            Build::Session(|call, session| call.caster.cast(each_row(call, session)?, SqlType::Boolean)),
        )
        .volatile()
        .docs("Whether a [stream](streams.md) has rows.")
        .varying_example("select system$stream_has_data('changes')"),
    Family::Session
        .function(&["SYSTEM$CLUSTERING_INFORMATION"], "table [, keys]", 1..=2, Build::Session(each_row))
        .volatile()
        .docs("How much a table's [files overlap](clustering.md), as JSON.")
        .varying_example("select system$clustering_information('t', '(a)')"),
    Family::Session
        .function(
            &["SYSTEM$CLUSTERING_DEPTH"],
            "table [, keys]",
            1..=2,
            Build::Session(|call, session| call.caster.cast(each_row(call, session)?, SqlType::Float)),
        )
        .volatile()
        .docs("The average depth to which a table's files overlap.")
        .varying_example("select system$clustering_depth('t', '(a)')"),
    Family::Session
        .function(&["SYSTEM$TASK_DEPENDENTS_ENABLE"], "root", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("Resumes a [task](tasks.md) and all that follow it.")
        .varying_example("select system$task_dependents_enable('nightly')"),
    Family::Session
        .function(&["SYSTEM$SET_RETURN_VALUE"], "text", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("In a task: sets the value that the next tasks can read.")
        .varying_example("select system$set_return_value('done')"),
    Family::Session
        .function(&["SYSTEM$GET_PREDECESSOR_RETURN_VALUE"], "[task]", 0..=1, Build::Session(each_row))
        .volatile()
        .docs("In a task: the value that a predecessor set.")
        .varying_example("select system$get_predecessor_return_value()"),
    Family::Session
        .function(&["SYSTEM$GET_TASK_GRAPH_CONFIG"], "[path]", 0..=1, Build::Session(each_row))
        .volatile()
        .docs("In a task: the root's CONFIG, or a part of it.")
        .varying_example("select system$get_task_graph_config('region')"),
    Family::Session
        .function(&["SYSTEM$CURRENT_USER_TASK_NAME"], "", 0..=0, Build::Session(each_row))
        .volatile()
        .docs("In a task: its full name.")
        .varying_example("select system$current_user_task_name()"),
    Family::Session
        .function(&["SYSTEM$TASK_RUNTIME_INFO"], "item", 1..=1, Build::Session(each_row))
        .volatile()
        .docs("In a task: a fact about its run, such as `'CURRENT_ROOT_TASK_NAME'`.")
        .varying_example("select system$task_runtime_info('CURRENT_TASK_NAME')"),
];

/// Builds a call of a function of [`super::Kind::Session`].
pub fn call(caster: &Caster, name: &str, arguments: Vec<Typed>, session: &dyn Session) -> Result<Typed> {
    match Call::of(caster, name, arguments)? {
        (call, Build::Session(build)) => build(call, session),
        (call, _) => Err(call.misplaced("a session")),
    }
}

pub(super) fn constant(call: Call<'_>, session: &dyn Session) -> Result<Typed> {
    Ok(optional_text(session.constant(call.name)?.as_deref()))
}

/// The session lists the names once, so a column of them costs no question for each row.
fn is_listed(call: Call<'_>, session: &dyn Session) -> Result<Typed> {
    let names = super::call(call.caster, "PARSE_JSON", vec![optional_text(session.constant(call.name)?.as_deref())])?;
    let name = call.caster.cast(call.cast(0, TEXT)?, SqlType::Variant)?;
    super::call(call.caster, "ARRAY_CONTAINS", vec![name, names])
}

fn variable(call: Call<'_>, session: &dyn Session) -> Result<Typed> {
    let name =
        call.arguments[0].constant_text().ok_or_else(|| needs_constant(call.name, &call.arguments[0], "string"))?;
    call.caster.cast(session.variable(name).filter(|_| !name.starts_with(':')).unwrap_or(Typed::null(None)), TEXT)
}

fn schemas(own: Call<'_>) -> Result<Typed> {
    let Environment { database, schema, .. } = &*own.caster.environment;
    let current = database.iter().zip(schema).map(|(database, schema)| literal::text(&format!("{database}.{schema}")));
    super::call(own.caster, "TO_JSON", vec![super::call(own.caster, "ARRAY_CONSTRUCT", current.collect())?])
}

fn type_of(value: &Typed) -> Typed {
    let digits = value.constant_integer().map_or(38, |integer| literal::digit_count(integer.into()));
    let sql_type = value
        .sql_type
        .map(|own| if own == SqlType::Integer { SqlType::Number { precision: digits, scale: 0 } } else { own });
    let size = match sql_type {
        Some(SqlType::Boolean | SqlType::Number { precision: ..=2, .. }) => "SB1",
        Some(SqlType::Number { precision: ..=4, .. }) => "SB2",
        Some(SqlType::Date | SqlType::Number { precision: ..=9, .. }) => "SB4",
        Some(SqlType::Time { .. } | SqlType::Number { precision: ..=18, .. }) => "SB8",
        Some(SqlType::Timestamp { .. } | SqlType::Number { .. }) => "SB16",
        Some(SqlType::Float) => "DOUBLE",
        _ => "LOB",
    };
    literal::text(&format!("{}[{size}]", Typed::null(sql_type).type_name()))
}

pub(super) fn each_row(call: Call<'_>, session: &dyn Session) -> Result<Typed> {
    let arguments = (0..call.arguments.len()).map(|index| call.cast(index, TEXT)).collect::<Result<_>>()?;
    let (name, progress) = (call.name.to_owned(), call.caster.progress.clone());
    Ok(volatile::call(Source::Session { name, calls: session.calls(), progress }, arguments))
}

fn optional_text(text: Option<&str>) -> Typed {
    text.map_or_else(|| Typed::null(Some(TEXT)), |text| Typed::new(lit(text), TEXT))
}
