//! Runs a user's JavaScript function in QuickJS, which has no way to files or the network. Each batch starts afresh.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono_tz::Tz;
use firn_types::variant::{Builder, Node, Variant};
use firn_types::{Code, Error, Result, SqlType, Timestamp};
use rquickjs::function::{Constructor, Rest, This};
use rquickjs::{
    CatchResultExt, CaughtError, Coerced, Context, Ctx, FromJs, Function, IntoJs, Object, Runtime, TypedArray, Value,
};
use serde::{Deserialize, Serialize};

use super::variant::{elements, finish};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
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
    /// The columns of a table function, or the one result of another.
    pub returns: Vec<(String, SqlType)>,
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
    let (arguments, returns, zone) = (script.typed(caster, arguments)?, script.returns[0].1, caster.formats.zone);
    caster.cast(
        caster.kernel(Kernel::JavaScript { script: Arc::new(script), zone }, arguments, SqlType::Variant),
        returns,
    )
}

/// A table function, from an ARRAY of rows to another. A row is an ARRAY of the arguments or the results. What follows
/// the arguments in a row follows the results that it gave. `finalize` runs only after the rows of a partition.
pub fn rows(caster: &Caster, script: Script, rows: Typed, is_partition: bool) -> Typed {
    let zone = caster.formats.zone;
    caster.kernel(Kernel::JavaScriptRows { script: Arc::new(script), zone, is_partition }, [rows], SqlType::Array)
}

pub(crate) fn run(batch: &Batch<'_>, script: Arc<Script>, zone: Tz) -> Result<ArrayRef> {
    Engine::run(batch, &script, zone, |engine| {
        let names = script.parameters.iter().map(|(name, _)| name.as_str());
        let (function, mut builder) = (engine.compile(names.chain([script.body.as_str()]))?, Builder::default());
        batch.write_all_rows(|row, out| {
            if script.is_strict && (0..script.parameters.len()).any(|argument| row.is_null(argument)) {
                return Ok(false);
            }
            let node = |(index, (_, own)): (usize, &(String, SqlType))| row.node(index, Some(*own));
            let arguments = engine.arguments(script.parameters.iter().enumerate().map(node))?;
            let value = engine.checked(function.call((Rest(arguments),)))?;
            Ok(engine.build(value, script.returns[0].1, &mut builder)? && finish(&mut builder, out)?)
        })
    })
}

/// Takes the user's object and the names of the arguments and results. Gives a function that calls one of the object's,
/// and gives the rows that it wrote.
const DRIVER: &str = "
    if (typeof handler?.processRow !== 'function') throw 'the body must be an object with a function processRow';
    const context = {};
    return (step, values) => {
        const rows = [], writer = { writeRow: row => { rows.push(results.map(name => row[name])) } };
        const input = Object.fromEntries(names.map((name, place) => [name, values[place]]));
        if (step === 'processRow') handler.processRow(input, writer, context);
        if (step === 'finalize') handler.finalize?.(writer, context);
        if (step === 'initialize') {
            handler.initialize?.(Object.fromEntries(names.map(name => [name, { isConst: false }])), context);
        }
        return rows;
    }";

pub(crate) fn run_rows(batch: &Batch<'_>, script: Arc<Script>, zone: Tz, is_partition: bool) -> Result<ArrayRef> {
    Engine::run(batch, &script, zone, |engine| {
        let body = format!("return ({}\n)", script.body.trim_end().trim_end_matches(';'));
        let handler: Value<'_> = engine.checked(engine.compile([body.as_str()])?.call(()))?;
        let [names, results] = [&script.parameters, &script.returns]
            .map(|columns| columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
        let driver = engine.compile(["handler", "names", "results", DRIVER])?;
        let step: Function<'_> = engine.checked(driver.call((handler, names, results)))?;
        let (count, mut builder, mut is_first) = (script.parameters.len(), Builder::default(), true);
        batch.write_rows(|row, out| {
            let starts = (std::mem::take(&mut is_first) || is_partition).then_some(("initialize", Node::Null));
            let inputs = elements(row.variant(0).node()).map(|input| ("processRow", input));
            builder.begin_array();
            for (name, input) in
                starts.into_iter().chain(inputs).chain(is_partition.then_some(("finalize", Node::Null)))
            {
                let arguments = engine.arguments(elements(input).take(count))?;
                for written in engine.checked::<Vec<Vec<Value<'_>>>>(step.call((name, arguments)))? {
                    builder.begin_array();
                    for (value, (_, sql_type)) in written.into_iter().zip(&script.returns) {
                        if !engine.build(value, *sql_type, &mut builder)? {
                            builder.node(Node::Undefined);
                        }
                    }
                    elements(input).skip(count).for_each(|passed| builder.node(passed));
                    builder.end();
                    builder.fault().map_or(Ok(()), |fault| Err(fault.clone()))?;
                }
            }
            builder.end();
            finish(&mut builder, out)
        })
    })
}

impl Script {
    /// The arguments in the types of the parameters.
    pub fn typed(&self, caster: &Caster, arguments: Vec<Typed>) -> Result<Vec<Typed>> {
        arguments.into_iter().zip(&self.parameters).map(|(value, (_, to))| caster.cast(value, *to)).collect()
    }
}

/// QuickJS, for one batch.
struct Engine<'a, 'js> {
    context: Ctx<'js>,
    batch: &'a Batch<'a>,
    name: &'a str,
    zone: Tz,
    heap_bytes: usize,
}

impl<'js> Engine<'_, 'js> {
    fn run(
        batch: &Batch<'_>,
        script: &Script,
        zone: Tz,
        work: impl FnOnce(Engine<'_, '_>) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let environment = batch.environment.ok_or_else(|| Error::internal("JavaScript without limits"))?;
        let (runtime, progress) = (Runtime::new().map_err(Error::internal)?, environment.progress.clone());
        let heap_bytes = MOST_HEAP_BYTES.min(environment.most_batch_bytes.saturating_mul(4));
        runtime.set_memory_limit(heap_bytes);
        runtime.set_max_stack_size(STACK_BYTES);
        runtime.set_interrupt_handler(Some(Box::new(move || progress.check_cancelled().is_err())));
        Context::full(&runtime).map_err(Error::internal)?.with(|context| {
            let engine = Engine { context, batch, name: &script.name, zone, heap_bytes };
            engine.checked(engine.context.globals().remove("eval"))?;
            work(engine)
        })
    }

    fn checked<T>(&self, outcome: rquickjs::Result<T>) -> Result<T> {
        let cause = match outcome.catch(&self.context) {
            Ok(value) => return Ok(value),
            Err(CaughtError::Value(thrown)) if thrown.is_null() => "out of memory, or null was thrown".to_owned(),
            Err(CaughtError::Value(thrown)) => thrown.get::<Coerced<String>>().map(|text| text.0).unwrap_or_default(),
            Err(cause) => cause.to_string().lines().next().unwrap_or_default().to_owned(),
        };
        self.batch.check_cancelled()?;
        let error = Error::data(FAILED, format!("JavaScript execution error in {}: {cause}", self.name));
        let limit = format!("A JavaScript function may use {} MiB here.", self.heap_bytes >> 20);
        Err(if cause.contains("out of memory") { error.with_hint(limit) } else { error })
    }

    /// From the names of its parameters, and then its body.
    fn compile<'t>(&self, texts: impl IntoIterator<Item = &'t str>) -> Result<Function<'js>> {
        let functions: Constructor<'js> = self.checked(self.context.globals().get("Function"))?;
        self.checked(functions.construct((Rest(Vec::from_iter(texts)),)))
    }

    fn arguments<'n>(&self, nodes: impl Iterator<Item = Node<'n>>) -> Result<Vec<Value<'js>>> {
        let context = &self.context;
        let date = |micros: i64| {
            context.globals().get::<_, Constructor<'js>>("Date")?.construct(((micros as f64 / 1000.0).floor(),))
        };
        let argument = |node| match node {
            Node::Undefined => Ok(Value::new_undefined(context.clone())),
            Node::Double(number) => number.into_js(context),
            Node::Text(text) => String::from_utf8_lossy(text).as_ref().into_js(context),
            Node::Binary(bytes) => TypedArray::<u8>::new_copy(context.clone(), bytes).into_js(context),
            Node::Date(days) => date(i64::from(days) * DAY),
            Node::Timestamp { time, .. } => date(time.micros),
            node => {
                let mut json = Vec::new();
                node.write_json(self.zone, &mut json);
                context.json_parse(json)
            }
        };
        self.checked(nodes.map(argument).collect())
    }

    /// Adds a result to `builder`, unless it is NULL.
    fn build(&self, value: Value<'js>, returns: SqlType, builder: &mut Builder) -> Result<bool> {
        match self.checked(self.read(value, returns))? {
            Returned::Nothing => return Ok(false),
            Returned::Json(text) => {
                let mut packed = Vec::new();
                firn_formats::json::parse(text.as_bytes(), &mut Builder::default(), &mut packed)?;
                builder.append(Variant::packed(&packed));
            }
            Returned::Text(text) => builder.node(Node::Text(text.as_bytes())),
            Returned::Bytes(bytes) => builder.node(Node::Binary(&bytes)),
            Returned::Scalar(node) => builder.node(node),
        }
        Ok(true)
    }

    fn read(&self, value: Value<'js>, returns: SqlType) -> rquickjs::Result<Returned> {
        let context = value.ctx().clone();
        let is_date = |object: &&Object<'js>| {
            context.globals().get::<_, Value<'_>>("Date").is_ok_and(|date| object.is_instance_of(date))
        };
        Ok(match returns {
            _ if value.is_undefined() || (value.is_null() && returns != SqlType::Variant) => Returned::Nothing,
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
                let time =
                    Timestamp::of_micros((millis as i64).saturating_mul(1000)).in_range().filter(|_| !millis.is_nan());
                time.map_or(Returned::Text("Invalid Date".to_owned()), |time| {
                    Returned::Scalar(Node::Timestamp { time, is_zoned: returns.is_instant() })
                })
            }
            _ => Returned::Text(Coerced::from_js(&context, value)?.0),
        })
    }
}

enum Returned {
    Nothing,
    Json(String),
    Text(String),
    Bytes(Vec<u8>),
    Scalar(Node<'static>),
}
