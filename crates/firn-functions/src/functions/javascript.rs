//! Runs a user's JavaScript function in QuickJS, which has no way to files or the network. Each batch starts afresh.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono_tz::Tz;
use firn_types::variant::{Builder, Node};
use firn_types::{Code, Error, Result, SqlType, Timestamp};
use rquickjs::function::{Constructor, Rest, This};
use rquickjs::{CatchResultExt, Coerced, Context, Ctx, FromJs, Function, IntoJs, Object, Runtime, TypedArray, Value};
use serde::{Deserialize, Serialize};

use super::variant::finish;
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{Caster, DAY, Typed};

const MOST_HEAP_BYTES: usize = 512 << 20;
/// A worker's threads have ordinary stacks.
const STACK_BYTES: usize = 512 << 10;
const FAILED: Code = Code::new(100132, "P0000");

#[derive(Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    pub parameters: Vec<(String, SqlType)>,
    pub body: String,
    pub returns: SqlType,
    /// A NULL argument gives NULL, and nothing is run.
    pub is_strict: bool,
    /// Like RANDOM, it runs once for each row, and only on the coordinator.
    pub varies: bool,
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Nothing else in its world differs from one run to the next.
pub fn reads_chance_or_clock(body: &str) -> bool {
    ["random", "Date", "performance"].iter().any(|name| body.contains(name))
}

pub fn call(caster: &Caster, script: Script, arguments: Vec<Typed>) -> Result<Typed> {
    let typed = arguments.into_iter().zip(&script.parameters).map(|(value, (_, to))| caster.cast(value, *to));
    let arguments = typed.collect::<Result<Vec<_>>>()?;
    let (returns, zone) = (script.returns, caster.formats.zone);
    caster.cast(
        caster.kernel(Kernel::JavaScript { script: Arc::new(script), zone }, arguments, SqlType::Variant),
        returns,
    )
}

pub(crate) fn run(batch: &Batch<'_>, script: Arc<Script>, zone: Tz) -> Result<ArrayRef> {
    let environment = batch.environment.ok_or_else(|| Error::internal("JavaScript without limits"))?;
    let (runtime, progress) = (Runtime::new().map_err(Error::internal)?, environment.progress.clone());
    let heap_bytes = MOST_HEAP_BYTES.min(environment.most_batch_bytes.saturating_mul(4));
    runtime.set_memory_limit(heap_bytes);
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_interrupt_handler(Some(Box::new(move || progress.check_cancelled().is_err())));
    let failed = |cause: rquickjs::CaughtError<'_>| {
        let cause = match cause {
            rquickjs::CaughtError::Value(thrown) if thrown.is_null() => "out of memory, or null was thrown".to_owned(),
            rquickjs::CaughtError::Value(thrown) => {
                thrown.get::<Coerced<String>>().map(|text| text.0).unwrap_or_default()
            }
            cause => cause.to_string().lines().next().unwrap_or_default().to_owned(),
        };
        let error = Error::data(FAILED, format!("JavaScript execution error in {}: {cause}", script.name));
        let limit = format!("A JavaScript function may use {} MiB here.", heap_bytes >> 20);
        batch.check_cancelled().err().unwrap_or(if cause.contains("out of memory") {
            error.with_hint(limit)
        } else {
            error
        })
    };
    Context::full(&runtime).map_err(Error::internal)?.with(|context| {
        let (function, mut builder) = (script.compile(&context).catch(&context).map_err(failed)?, Builder::default());
        batch.write_all_rows(|row, out| {
            if script.is_strict && (0..script.parameters.len()).any(|argument| row.is_null(argument)) {
                return Ok(false);
            }
            match script.invoke(&function, row, zone).catch(&context).map_err(failed)? {
                Returned::Nothing => return Ok(false),
                Returned::Json(text) => {
                    return firn_formats::json::parse(text.as_bytes(), &mut builder, out).map(|()| true);
                }
                Returned::Text(text) => builder.node(Node::Text(text.as_bytes())),
                Returned::Bytes(bytes) => builder.node(Node::Binary(&bytes)),
                Returned::Scalar(node) => builder.node(node),
            }
            finish(&mut builder, out)
        })
    })
}

enum Returned {
    Nothing,
    Json(String),
    Text(String),
    Bytes(Vec<u8>),
    Scalar(Node<'static>),
}

impl Script {
    fn compile<'js>(&self, context: &Ctx<'js>) -> rquickjs::Result<Function<'js>> {
        context.globals().remove("eval")?;
        let texts = self.parameters.iter().map(|(name, _)| name).chain([&self.body]).cloned().collect::<Vec<_>>();
        context.globals().get::<_, Constructor<'js>>("Function")?.construct((Rest(texts),))
    }

    fn invoke(&self, function: &Function<'_>, row: Row<'_>, zone: Tz) -> rquickjs::Result<Returned> {
        let context = function.ctx();
        let date = |micros: i64| {
            context.globals().get::<_, Constructor<'_>>("Date")?.construct(((micros as f64 / 1000.0).floor(),))
        };
        let argument = |(index, (_, sql_type)): (usize, &(String, SqlType))| match row.node(index, Some(*sql_type)) {
            _ if row.is_null(index) => Ok(Value::new_undefined(context.clone())),
            Node::Double(number) => number.into_js(context),
            Node::Text(text) => String::from_utf8_lossy(text).as_ref().into_js(context),
            Node::Binary(bytes) => TypedArray::<u8>::new_copy(context.clone(), bytes).into_js(context),
            Node::Date(days) => date(i64::from(days) * DAY),
            Node::Timestamp { time, .. } => date(time.micros),
            node => {
                let mut json = Vec::new();
                node.write_json(zone, &mut json);
                context.json_parse(json)
            }
        };
        let arguments = self.parameters.iter().enumerate().map(argument).collect::<rquickjs::Result<Vec<_>>>()?;
        self.read(function.call((Rest(arguments),))?)
    }

    fn read<'js>(&self, value: Value<'js>) -> rquickjs::Result<Returned> {
        let context = value.ctx().clone();
        let is_date = |object: &&Object<'js>| {
            context.globals().get::<_, Value<'_>>("Date").is_ok_and(|date| object.is_instance_of(date))
        };
        Ok(match self.returns {
            _ if value.is_undefined() || (value.is_null() && self.returns != SqlType::Variant) => Returned::Nothing,
            SqlType::Variant | SqlType::Object | SqlType::Array => context
                .json_stringify(value)?
                .map(|json| json.to_string())
                .transpose()?
                .map_or(Returned::Nothing, Returned::Json),
            SqlType::Float => Returned::Scalar(Node::Double(Coerced::from_js(&context, value)?.0)),
            SqlType::Boolean => Returned::Scalar(Node::Boolean(Coerced::from_js(&context, value)?.0)),
            SqlType::Binary { .. } => {
                let (bytes, arrays) =
                    (TypedArray::<u8>::from_js(&context, value)?, context.globals().get::<_, Object<'_>>("Array")?);
                Returned::Bytes(arrays.get::<_, Function<'_>>("from")?.call((bytes,))?)
            }
            SqlType::Date | SqlType::Timestamp { .. } if let Some(date) = value.as_object().filter(is_date) => {
                let millis: f64 = date.get::<_, Function<'_>>("getTime")?.call((This(date.clone()),))?;
                let time = Timestamp::of_micros((millis as i64).saturating_mul(1000)).in_range().filter(|_| !millis.is_nan());
                time.map_or(Returned::Text("Invalid Date".to_owned()), |time| {
                    Returned::Scalar(Node::Timestamp { time, is_zoned: self.returns.is_instant() })
                })
            }
            _ => Returned::Text(Coerced::from_js(&context, value)?.0),
        })
    }
}
