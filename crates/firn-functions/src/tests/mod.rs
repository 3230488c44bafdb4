//! Tests of calls that are written as text, bound here and run by DataFusion with no plan around them.

mod behaviour;
mod kernels;
mod registry;

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::{Expr, col, lit};
use datafusion::prelude::SessionContext;
use firn_types::display::Cell;
use firn_types::{Member, Result, SqlType, Structure};

use crate::Environment;
use crate::error::Explained;
use crate::functions::javascript::{self, Script};
use crate::functions::variant::{array_agg, nested};
use crate::functions::{self, aggregate};
use crate::typing::arithmetic::{self, Operator};
use crate::typing::{Caster, Typed, literal, stored_time};

fn environment() -> Environment {
    Environment {
        formats: Default::default(),
        weeks: Default::default(),
        timestamps: Default::default(),
        progress: Arc::default(),
        now: Default::default(),
        database: None,
        schema: None,
        most_batch_bytes: 1 << 20,
    }
}

fn caster() -> Caster {
    Caster::new(Arc::new(environment()))
}

/// A call of a function, of an operator by a name, or of an aggregate over a group of one row.
fn build(caster: &Caster, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let argument = |index: usize| arguments[index].clone();
    let operator = |operator| arithmetic::apply(caster, operator, argument(0), argument(1));
    let gathered = |exprs: Vec<Expr>, sql_type| Ok(Typed { expr: make_array(exprs), sql_type, span: None });
    let alone = |exprs: Vec<Expr>, sql_type| Ok(Typed { expr: exprs[0].clone(), sql_type, span: None });
    match name {
        "PLUS" => operator(Operator::Add),
        "MINUS" => operator(Operator::Subtract),
        "TIMES" => operator(Operator::Multiply),
        "DIVIDE" => operator(Operator::Divide),
        "KEY" => Ok(argument(0).into_key()),
        "LESS" => caster.ordered_pair(argument(0), argument(1)).map(|[a, b]| Typed::boolean(a.lt(b))),
        "DOUBLED" => {
            let (parameters, body) = (vec![("X".into(), SqlType::Float)], "return 2 * X".into());
            let returns = vec![(String::new(), SqlType::Float)];
            javascript::call(
                caster,
                Script { name: name.into(), parameters, body, returns, is_strict: true, varies: false },
                arguments,
            )
        }
        "ECHOED" => {
            let (parameters, body) =
                (vec![("X".into(), SqlType::Float)], "{processRow: (row, out) => out.writeRow(row)}".into());
            let script = Script {
                name: name.into(),
                returns: parameters.clone(),
                parameters,
                body,
                is_strict: false,
                varies: false,
            };
            let rows = functions::call(
                caster,
                "ARRAY_CONSTRUCT",
                vec![functions::call(caster, "ARRAY_CONSTRUCT", arguments)?],
            )?;
            Ok(javascript::rows(caster, script, rows, true))
        }
        "ROUND_TRIP" => {
            let sealed = functions::call(caster, "ENCRYPT", arguments.clone())?;
            functions::call(caster, "DECRYPT", vec![sealed, argument(1)])
        }
        "STORED_TIME" => Ok(stored_time::joined(argument(0).expr, Some(argument(1).expr), true, SqlType::TIME)),
        "IN_MICROS" => Ok(Typed::builtin(stored_time::in_micros(argument(0)), SqlType::Integer)),
        "ONLY_VALUE" => Ok(aggregate::only_value(argument(0), argument(1).expr)),
        "ROW_HASH" => {
            let id = crate::typing::identity::of_keys([0, 1, 2].map(|place| argument(place).expr));
            Ok(Typed::new(id, SqlType::Number { precision: 38, scale: 0 }))
        }
        "LIST_OF" => {
            let element = Member { id: 1, name: "element".into(), structure: Structure::Scalar(SqlType::Integer) };
            Ok(nested::as_variant(
                make_array(vec![caster.cast(argument(0), SqlType::Integer)?.expr]),
                Structure::List(Box::new(element)),
            ))
        }
        "ARRAY_AGG" => array_agg::call(arguments, &[], false, &|_, exprs, sql_type| gathered(exprs, sql_type)),
        "SUM" | "MAX" | "VAR_POP" | "BITMAP_CONSTRUCT_AGG" => {
            aggregate::call(caster, name, arguments, &|function, exprs, sql_type| match function.name() {
                "count" => Ok(literal::integer(1)),
                _ => alone(exprs, sql_type),
            })
        }
        _ => functions::call(caster, name, arguments),
    }
}

/// Reads `name(argument, ...)`, and works out each argument as a constant.
fn read_call(rest: &mut &str) -> (String, Vec<Typed>) {
    let (name, after) = rest.split_once('(').unwrap();
    let mut arguments = Vec::new();
    *rest = after;
    while !rest.starts_with(')') {
        let value = read_value(rest);
        arguments.push(Typed { expr: lit(constant(&value).unwrap()), ..value });
        *rest = rest.trim_start_matches([',', ' ']);
    }
    *rest = &rest[1..];
    (name.to_uppercase(), arguments)
}

/// Reads a number, a string, NULL, a unit or a call, and any `::type` after it.
fn read_value(rest: &mut &str) -> Typed {
    let value = if let Some((text, after)) = rest.strip_prefix('\'').and_then(|inside| inside.split_once('\'')) {
        *rest = after;
        literal::text(text)
    } else if rest.find(['(', ',', ')']) == rest.find('(') {
        let (name, arguments) = read_call(rest);
        build(&caster(), &name, arguments).unwrap()
    } else {
        match read_word(rest) {
            "null" => Typed::null(None),
            word => literal::number(word).unwrap_or_else(|_| literal::text(word)),
        }
    };
    let Some(after) = rest.strip_prefix("::") else { return value };
    *rest = after;
    let to = match read_word(rest) {
        "date" => SqlType::Date,
        "time" => SqlType::TIME,
        "float" => SqlType::Float,
        "timestamp_ntz" => SqlType::TIMESTAMP_NTZ,
        "timestamp_ltz" => SqlType::TIMESTAMP_LTZ,
        "timestamp_tz" => SqlType::TIMESTAMP_TZ,
        other => panic!("no type {other}"),
    };
    caster().cast(value, to).unwrap()
}

fn read_word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_at(rest.find([',', ')', ':']).unwrap());
    *rest = after;
    word
}

/// The nth column of those that [`evaluate`] is given.
fn column(index: usize, sql_type: Option<SqlType>) -> Typed {
    Typed { expr: col(format!("c{index}")), sql_type, span: None }
}

fn evaluate(expr: &Expr, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
    static CONTEXT: LazyLock<SessionContext> = LazyLock::new(SessionContext::new);
    let field = |(index, array): (usize, &ArrayRef)| Field::new(format!("c{index}"), array.data_type().clone(), true);
    let schema = Arc::new(Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(schema.clone(), columns.to_vec(), &options).explained()?;
    let physical = CONTEXT.create_physical_expr(expr.clone(), &DFSchema::try_from(schema).explained()?).explained()?;
    physical.evaluate(&batch).and_then(|value| value.into_array(rows)).explained()
}

fn constant(value: &Typed) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&evaluate(&value.expr, &[], 1)?, 0).explained()
}

/// What a call of constants gives, as text.
fn answer(mut call: &str) -> Result<String> {
    let (name, arguments) = read_call(&mut call);
    let value = build(&caster(), &name, arguments)?;
    let array = evaluate(&value.expr, &[], 1)?;
    Ok(match Cell::at(&array, 0, value.sql_type.unwrap_or(SqlType::Boolean), chrono_tz::UTC) {
        Cell::Null => "NULL".to_owned(),
        Cell::Bare(text) | Cell::Json(text) => text,
        Cell::Text(text) => text.into_owned(),
    })
}
