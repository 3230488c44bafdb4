//! Runs a procedure in QuickJS, which has no way to files or the network. `snowflake.js` is the API that it gets.
//!
//! The script has a thread of its own, and asks the caller's thread to run each statement. A value crosses as the name
//! of its SQL type and its text.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use chrono_tz::Tz;
use firn_syntax::type_family;
use firn_types::{Code, Error, ErrorKind, Progress, Result, SqlType};
use rquickjs::{CatchResultExt, Context, Ctx, Function, Object, Runtime};
use serde::Deserialize;
use serde_json::json;

use super::inner::{Fetched, Inner, Value, null, text, text_of};
use crate::state::Outcome;

const API: &str = include_str!("snowflake.js");
const MOST_HEAP_BYTES: u64 = 512 << 20;
const SCRIPT_STACK_BYTES: usize = 8 << 20;
const SCRIPT_FAILED: Code = Code::new(100183, "P0000");
const OPENING: &str = "Execution error in store procedure";

/// The name of a type, and text unless the value is NULL.
type Crossing = (String, Option<String>);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Returned(Crossing),
    Threw(String),
}

struct Script {
    /// JSON for the API's `call`.
    call: String,
    heap_bytes: usize,
    zone: Tz,
    progress: Arc<Progress>,
    /// SQL, and its binds as JSON.
    statements: Sender<(String, String)>,
    results: Receiver<Result<Fetched>>,
}

pub(super) fn run(
    inner: &mut Inner,
    name: &str,
    body: &str,
    arguments: &[(String, Value)],
    returns: SqlType,
) -> Result<Value> {
    let ((statements, asked), (answer, results), zone) = (channel(), channel(), inner.session.zone());
    let names: Vec<&String> = arguments.iter().map(|(name, _)| name).collect();
    let values: Vec<Crossing> =
        arguments.iter().map(|(_, value)| (type_family(value.1), text_of(value, zone))).collect();
    let call =
        json!({ "names": names, "values": values, "body": body, "returnsDocument": returns.is_semi_structured() });
    let heap_bytes = MOST_HEAP_BYTES.min(inner.session.limits.memory) as usize;
    let script =
        Script { call: call.to_string(), heap_bytes, zone, progress: inner.progress.clone(), statements, results };
    let thread = std::thread::Builder::new().name("firn-script".into()).stack_size(2 * SCRIPT_STACK_BYTES);
    let thread = thread.spawn(move || script.run()).map_err(|cause| Error::storage("start a thread", cause))?;
    for (sql, binds) in asked {
        let binds: Result<Vec<Crossing>> = serde_json::from_str(&binds).map_err(Error::internal);
        let values = binds.and_then(|binds| binds.into_iter().map(|bind| arrive(inner, bind)).collect());
        let _ = answer.send(values.and_then(|values| inner.run_text(&sql, values)));
    }
    let ending = thread.join().map_err(|_| Error::internal("the JavaScript engine panicked"))?;
    inner.progress.check_cancelled()?;
    match ending.unwrap_or_else(Ending::Threw) {
        Ending::Returned(value) => arrive(inner, value),
        Ending::Threw(message) if message.starts_with(OPENING) => {
            Err(Error::new(ErrorKind::Statement, SCRIPT_FAILED, message))
        }
        Ending::Threw(message) => {
            let error = Error::new(ErrorKind::Statement, SCRIPT_FAILED, format!("{OPENING} {name}:\n{message}"));
            let limit = format!("A JavaScript procedure may use {} MiB here.", heap_bytes >> 20);
            Err(if message.contains("out of memory") { error.with_hint(limit) } else { error })
        }
    }
}

fn arrive(inner: &mut Inner, (type_name, value): Crossing) -> Result<Value> {
    match (firn_syntax::parse_type(&type_name)?, value) {
        (_, None) => Ok(null(SqlType::VARCHAR)),
        (SqlType::Variant, Some(json)) => inner.expression("PARSE_JSON(A)", &[text(&json)], SqlType::Variant),
        (sql_type, Some(value)) => inner.cast(text(&value), sql_type),
    }
}

impl Script {
    fn run(self) -> Result<Ending, String> {
        let runtime = Runtime::new().map_err(|cause| cause.to_string())?;
        runtime.set_memory_limit(self.heap_bytes);
        runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
        let progress = self.progress.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || progress.check_cancelled().is_err())));
        let ending = Context::full(&runtime)
            .map_err(|cause| cause.to_string())?
            .with(|context| self.call(&context).catch(&context).map_err(|cause| cause.to_string()));
        serde_json::from_str(&ending?).map_err(|cause| format!("Its result cannot be read: {cause}"))
    }

    fn call<'js>(self, context: &Ctx<'js>) -> rquickjs::Result<String> {
        let Script { call, zone, progress, statements, results, .. } = self;
        let execute = move |context: Ctx<'js>, sql: String, binds: String| {
            let answer = statements.send((sql, binds)).ok().and_then(|()| results.recv().ok());
            reply(&context, answer.unwrap_or_else(|| Err(Error::cancelled())), zone)
        };
        let warn = Function::new(context.clone(), move |message: String| progress.warn(message))?;
        context.eval::<Function, _>(API)?.call((Function::new(context.clone(), execute)?, warn, call))
    }
}

/// A `summary` in JSON, and a function `row` that gives a row's texts in JSON. The rows stay out of the script's heap.
fn reply<'js>(context: &Ctx<'js>, answer: Result<Fetched>, zone: Tz) -> rquickjs::Result<Object<'js>> {
    let object = Object::new(context.clone())?;
    let rows = match answer {
        Ok(rows) => rows,
        Err(error) => {
            let message = error.with_its_hint();
            let failure = json!({ "code": error.code().number, "state": error.code().sqlstate, "message": message });
            return object.set("summary", json!({ "failure": failure }).to_string()).map(|()| object);
        }
    };
    let column = |column: &firn_types::Column| {
        let scale = if let SqlType::Number { scale, .. } = column.sql_type { scale } else { 0 };
        json!({ "name": column.name, "type": type_family(column.sql_type), "scale": scale, "nullable": column.nullable })
    };
    let summary = json!({
        "id": rows.id,
        "columns": rows.columns.columns.iter().map(column).collect::<Vec<_>>(),
        "rows": rows.rows(),
        "counts": rows.counts,
        "affected": Outcome::changed_rows(&rows.counts).unwrap_or(0),
    });
    object.set("summary", summary.to_string())?;
    let row = move |number: usize| {
        json!(rows.row(number).iter().flatten().map(|value| text_of(value, zone)).collect::<Vec<_>>()).to_string()
    };
    object.set("row", Function::new(context.clone(), row)?).map(|()| object)
}
