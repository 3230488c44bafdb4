//! What holds for every kernel. The calls are the registry's examples, and some for the kernels that those miss.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs};

use firn_types::ErrorKind;

use super::{build, caster, column, constant, environment, evaluate, read_call};
use crate::codec;
use crate::functions::{Family, Kind, Volatility, all};
use crate::kernels::{Kernel, spell};
use crate::typing::{Typed, literal};

const MORE_CALLS: &[&str] = &[
    "plus(1, 2)",
    "minus(1, 0.25)",
    "times(1.5, 2.25)",
    "divide(1::float, 4)",
    "minus('2024-03-01'::date, '2024-02-01'::date)",
    "plus('2024-02-28'::date, 2)",
    "round(2.5::float)",
    "key(0::float)",
    "key(parse_json('[1]'))",
    "less(parse_json('1'), 2)",
    "doubled(2::float)",
    "var_pop(3)",
    "left(to_binary('4A4B'), 1)",
    "position('b', 'abcb', 3)",
    "timestamp_from_parts('2024-01-31', '13:00')",
    "uuid_string('6ba7b810-9dad-11d1-80b4-00c04fd430c8', 'a')",
    "length(to_binary('4A'))",
    "to_char(1.5, '9.99')",
    "to_date('2024-01-31 13:00'::timestamp_ntz)",
    "convert_timezone('Asia/Tokyo', '2024-01-31 12:00')",
    "key('2024-01-31 12:00:00 +01:00'::timestamp_tz)",
    "stored_time(5, 262144)",
    "in_micros('2024-01-31 12:00'::timestamp_ntz)",
    "only_value('a', 1)",
    "list_of(1)",
    "row_hash(1, 'a', 0::float)",
    "array_agg(1)",
    "sum(1::float)",
    "sum(123456789012345678901234567890)",
    "max(1::float)",
    "max(parse_json('1'))",
    "hash(1, 'a')",
    "md5('a')",
    "greatest(1, 2)",
    "key(collate('a', 'en-ci'))",
    "replace(collate('Aa', 'upper'), 'a', 'b')",
    "bitmap_construct_agg(5)",
    "round_trip('a', 'secret')",
    "encrypt_raw(to_binary('4A'), md5_binary('k'), null, null, 'AES-ECB')",
    "datediff(week, '2024-01-31'::date, '2024-03-01'::date)",
    "echoed(2::float)",
];

/// A call in which one argument is a column of three rows: its value, NULL and its value.
struct Lifted {
    label: String,
    call: Typed,
    columns: [ArrayRef; 1],
    /// What constants give, unless the NULL cannot be one.
    expected: Option<ArrayRef>,
}

fn lifted_calls() -> Vec<Lifted> {
    calls().flat_map(lift).collect()
}

fn calls() -> impl Iterator<Item = &'static str> {
    // Conditionals are made of CASE, and COALESCE runs only once it has been simplified.
    let functions = all().filter(|function| function.kind == Kind::Scalar && function.family != Family::Conditional);
    let examples = functions.filter(|function| function.volatility == Volatility::Immutable);
    examples.map(|function| &function.example["select ".len()..]).chain(MORE_CALLS.iter().copied())
}

fn lift(text: &str) -> Vec<Lifted> {
    let (name, arguments) = read_call(&mut { text });
    let with = |index: usize, argument: Typed| {
        let mut arguments = arguments.clone();
        arguments[index] = argument;
        build(&caster(), &name, arguments)
    };
    let result = constant(&build(&caster(), &name, arguments.clone()).unwrap()).unwrap();
    let around = |value: &ScalarValue, middle| ScalarValue::iter_to_array([value.clone(), middle, value.clone()]).ok();
    let lift_one = |(index, argument): (usize, &Typed)| {
        let null = Typed::null(argument.sql_type);
        // A constant number can give a narrower type than a column does.
        let call = with(index, column(0, argument.sql_type)).ok()?;
        let to = call.sql_type?.arrow_type();
        let of_null = with(index, null.clone()).and_then(|call| constant(&call)).ok();
        let expected = of_null.and_then(|middle| around(&result.cast_to(&to).ok()?, middle.cast_to(&to).ok()?));
        let columns = [around(argument.constant()?, null.constant()?.clone())?];
        Some(Lifted { label: format!("argument {index} of {text}"), call, columns, expected })
    };
    arguments.iter().enumerate().filter_map(lift_one).collect()
}

fn calls_in(expr: &Expr) -> Vec<ScalarFunction> {
    let mut calls = Vec::new();
    let note = |part: &Expr| {
        if let Expr::ScalarFunction(call) = part {
            calls.push(call.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(note).unwrap();
    calls
}

#[test]
fn columns_give_what_constants_give() {
    for Lifted { label, call, columns, expected } in lifted_calls() {
        let found = evaluate(&call.expr, &columns, 3).unwrap_or_else(|error| panic!("{label}: {error}"));
        assert_eq!(Some(&found), expected.as_ref(), "{label}");
        assert_eq!(evaluate(&call.expr, &[columns[0].slice(0, 0)], 0).unwrap().len(), 0, "{label}");
    }
}

#[test]
fn no_empty_or_extreme_argument_panics() {
    let numbers = ["0", "-1", "9223372036854775807", "-9223372036854775808", "1e-37", "-1e37", "1e308"];
    let mut extremes: Vec<Typed> = numbers.map(|digits| literal::number(digits).unwrap()).into();
    extremes.extend(["", "é", "\\", "9999-12-31 23:59:59", "0001-01-01"].map(literal::text));
    extremes.extend([build(&caster(), "ARRAY_CONSTRUCT", Vec::new()).unwrap(), literal::binary(Vec::new())]);
    for text in calls() {
        let (name, arguments) = read_call(&mut { text });
        for (index, extreme) in (0..arguments.len()).flat_map(|index| extremes.iter().map(move |own| (index, own))) {
            let mut arguments = arguments.clone();
            arguments[index] = extreme.clone();
            if let Err(error) = build(&caster(), &name, arguments).and_then(|call| constant(&call)) {
                assert_ne!(error.kind(), ErrorKind::Internal, "{text} with {}: {error}", extreme.expr);
            }
        }
    }
}

#[test]
fn every_kernel_survives_encoding() {
    let (environment, mut seen) = (Arc::new(environment()), HashSet::new());
    for Lifted { label, call, columns, .. } in lifted_calls() {
        let send = |part: Expr| {
            let Expr::ScalarFunction(ScalarFunction { func, args }) = part else { return Ok(Transformed::no(part)) };
            seen.insert(func.name().split('[').next().unwrap().to_owned());
            assert!(codec::is_portable(&func), "{label}");
            Ok(Transformed::yes(codec::decode(&codec::encode(&func).unwrap(), &environment).unwrap().call(args)))
        };
        let sent = call.expr.clone().transform_up(send).unwrap().data;
        assert_eq!(sent, call.expr, "{label}");
        assert_eq!(sent.schema_name().to_string(), call.expr.schema_name().to_string(), "{label}");
        assert_eq!(evaluate(&sent, &columns, 3), evaluate(&call.expr, &columns, 3), "{label}");
    }
    let missed: Vec<_> = Kernel::IDS.iter().filter(|id| !seen.contains(&spell(id, &[]))).collect();
    assert!(missed.is_empty(), "no call has the kernels {missed:?}");
}

#[test]
fn arguments_without_a_type_are_null() {
    let calls = lifted_calls().into_iter().flat_map(|lifted| calls_in(&lifted.call.expr));
    for ScalarFunction { func, args } in calls {
        let is_own = func.inner().is::<crate::typing::kernel::KernelFunction>() || func.name().contains("variant_get");
        if !is_own {
            continue;
        }
        let field = arrow::datatypes::Field::new("result", func.return_type(&[]).unwrap(), true);
        let result = func.invoke_with_args(ScalarFunctionArgs {
            args: args.iter().map(|_| ColumnarValue::Array(Arc::new(NullArray::new(2)))).collect(),
            arg_fields: Vec::new(),
            number_rows: 2,
            return_field: Arc::new(field),
            config_options: Arc::new(ConfigOptions::default()),
        });
        let nulls = result.unwrap().into_array(2).unwrap().null_count();
        assert!(nulls == 2 || !func.inner().is_strict(), "{}", func.name());
    }
}
