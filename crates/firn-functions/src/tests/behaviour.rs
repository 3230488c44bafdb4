//! Answers at the edges, equality, limits, and the calls that are volatile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array, StringArray};
use arrow::datatypes::Int64Type;
use chrono::{Datelike, NaiveDate};
use datafusion::logical_expr::{Expr, ScalarUDF};
use firn_types::convert::TextFormats;
use firn_types::{Code, Result, SqlType};

use super::{answer, build, caster, column, environment, evaluate, read_call};
use crate::error::{TOO_LONG, is_batch_too_large, too_many_rows};
use crate::functions::session::{self, Session, SessionCalls};
use crate::typing::{Caster, DATE_RANGE, TEXT, literal};
use crate::{Environment, codec};

#[test]
fn answers_at_the_edges() {
    for (call, expected) in [
        ("replace('abc', '', 'x')", "abc"),
        ("regexp_replace('abc', 'x*', '-', 9)", "abc"),
        ("regexp_like('A', 'a', 'ic')", "false"),
        ("translate('aab', 'aa', 'xy')", "xxb"),
        ("substr('héllo', 2, 3)", "éll"),
        ("substr('héllo', 0, 2)", "hé"),
        ("substr('héllo', -4, 2)", "él"),
        ("substr('héllo', -9)", ""),
        ("substr('héllo', 9)", ""),
        ("substr('abc', -9223372036854775808, 1)", ""),
        ("right('héllo', 9)", "héllo"),
        ("right('héllo', -1)", ""),
        ("lpad('héllo', 2)", "hé"),
        ("lpad('a', 4, 'éx')", "éxéa"),
        ("rpad('a', 9223372036854775807, '')", "a"),
        ("rpad('a', -1)", ""),
        ("concat('a', null)", "NULL"),
        ("only_value(7, null)", "NULL"),
        ("round(-2.5, 0, 'half_to_even')", "-2"),
        ("round(3.5, 0, 'half_to_even')", "4"),
        ("to_number(2.675::float, 9, 2)", "2.67"),
        ("to_number(0.125::float, 9, 2)", "0.13"),
        ("width_bucket(0.3, 0, 0.9, 3)", "2"),
        ("width_bucket(10, 0, 10, 2)", "3"),
        ("bitand(-1, 99999999999999999999)", "99999999999999999999"),
        ("position('é', 'éaé', 2)", "3"),
        ("position('a', 'a', 9223372036854775807)", "0"),
        ("repeat('', 9223372036854775807)", ""),
        ("strtok('a', ' ', -9223372036854775808)", "NULL"),
        ("soundex('Ashcraft')", "A261"),
        ("soundex('')", "0000"),
        ("jarowinkler_similarity('', '')", "0"),
        ("base64_encode('firn', 4)", "Zmly\nbg=="),
        ("decompress_string(compress('', 'zlib'), 'zlib')", ""),
        ("uuid_string('6ba7b810-9dad-11d1-80b4-00c04fd430c8', 'python.org')", "886313e1-3b8a-5372-9b90-0c9aee199e5d"),
        ("get(parse_url('http://u:p@host/'), 'host')", r#""u:p@host""#),
        ("get(parse_ip('fe80::1/64', 'inet'), 'hex_ipv6_range_end')", r#""FE80000000000000FFFFFFFFFFFFFFFF""#),
        ("time_from_parts(0, 0, -1)", "23:59:59"),
        ("time_slice('1969-12-31'::date, 5, 'month', 'end')", "1970-01-01"),
        ("time_slice('2024-01-10'::date, 1, 'week')", "2024-01-08"),
        ("months_between('2024-02-15', '2024-03-01')", "-0.548387"),
        ("to_char('2024-01-05 08:09'::timestamp_ntz, 'D days, H:MI')", "5 days, 8:09"),
        ("array_insert(array_construct(), 2, 1)", "[null,null,1]"),
        ("array_slice(array_construct(1, 2), -9223372036854775808, 9223372036854775807)", "[1,2]"),
        ("array_generate_range(9223372036854775806, 9223372036854775807, 5)", "[9223372036854775806]"),
        ("array_sort(array_construct(1, null, 2), 0)", "[null,2,1]"),
        ("array_sort(array_construct(1, null, 2), 0, 0)", "[2,1,null]"),
        ("array_sort(array_construct(2, null, 1), 1, 1)", "[null,1,2]"),
        ("object_insert(object_construct('a', 1), 'a', null, 1)", "{}"),
    ] {
        assert_eq!(answer(call).as_deref(), Ok(expected), "{call}");
    }
    assert!(answer("log(0, 8)").unwrap_err().message().contains("Invalid floating point operation"));
    assert_eq!(answer("only_value(null, 2)"), Err(too_many_rows()));
    for call in
        ["rpad('a', 9223372036854775807)", "repeat('ab', 9223372036854775807)", "array_repeat(1, 9223372036854775807)"]
    {
        assert_eq!(*answer(call).unwrap_err().code(), TOO_LONG, "{call}");
    }
    for call in
        ["array_generate_range(0, 9223372036854775807)", "array_insert(array_construct(), -9223372036854775808, 1)"]
    {
        assert!(is_batch_too_large(&answer(call).unwrap_err()), "{call}");
    }
}

#[test]
fn the_year_of_a_date_is_the_calendars() {
    let days: Vec<i32> = DATE_RANGE.step_by(97).chain(10_000..12_000).collect();
    let year = build(&caster(), "YEAR", vec![column(0, Some(SqlType::Date))]).unwrap();
    let found = evaluate(&year.expr, &[Arc::new(Date32Array::from(days.clone()))], days.len()).unwrap();
    let expected = days.iter().map(|days| i64::from(NaiveDate::from_epoch_days(*days).unwrap().year()));
    assert_eq!(found.as_primitive::<Int64Type>(), &Int64Array::from_iter_values(expected));
}

#[test]
fn an_overflow_under_a_null_is_no_error() {
    let factor = literal::number("1e20").unwrap();
    let product = build(&caster(), "TIMES", vec![column(0, Some(SqlType::Integer)), factor]).unwrap();
    let multiply = |valid| {
        let values = Int64Array::new(vec![i64::MAX, 1].into(), Some(vec![valid, true].into()));
        evaluate(&product.expr, &[Arc::new(values)], 2)
    };
    let products: Vec<_> = multiply(false).unwrap().as_primitive::<arrow::datatypes::Decimal128Type>().iter().collect();
    assert_eq!(products, [None, Some(10_i128.pow(20))]);
    assert!(multiply(true).is_err());
}

#[test]
fn calls_are_equal_only_if_they_calculate_the_same() {
    let formats = TextFormats { zone: chrono_tz::Asia::Tokyo, ..TextFormats::default() };
    let tokyo = Caster::new(Arc::new(Environment { formats, ..environment() }));
    for from in [TEXT, SqlType::Variant] {
        let cast = |caster: &Caster, context| {
            caster.convert(column(0, Some(from)), SqlType::TIMESTAMP_LTZ, false, context).unwrap().expr
        };
        assert_eq!(cast(&caster(), ""), cast(&caster(), ""));
        assert_ne!(cast(&caster(), ""), cast(&tokyo, ""));
        assert_ne!(cast(&caster(), ""), cast(&caster(), "In column A: "));
    }
    let name =
        |index| build(&caster(), "ASCII", vec![column(index, Some(TEXT))]).unwrap().expr.schema_name().to_string();
    assert_eq!(name(0), name(0));
    assert_ne!(name(0), name(1));
}

#[test]
fn a_batch_stops_at_its_limit_and_one_row_gets_more() {
    let small = Caster::new(Arc::new(Environment { most_batch_bytes: 1000, ..environment() }));
    let (text, wide) = ("a".repeat(300), "b".repeat(4));
    for call in [
        "rpad('', 1200)".to_owned(),
        format!("concat('', '{}')", "b".repeat(900)),
        format!("replace('', 'a', '{wide}')"),
        format!("regexp_replace('', 'a', '{wide}')"),
        "translate('', 'a', '😀')".to_owned(),
        "split('', 'a')".to_owned(),
        format!("array_construct('', '{}')", "b".repeat(900)),
    ] {
        let (name, mut arguments) = read_call(&mut call.as_str());
        arguments[0] = column(0, Some(TEXT));
        let expr = build(&small, &name, arguments).unwrap().expr;
        let run = |rows| evaluate(&expr, &[Arc::new(StringArray::from(vec![text.as_str(); rows]))], rows);
        assert!(is_batch_too_large(&run(2).unwrap_err()), "{name}");
        assert!(run(1).is_ok(), "{name}");
    }
}

#[test]
fn a_slow_kernel_stops_when_cancelled() {
    let caster = caster();
    let count = build(&caster, "REGEXP_COUNT", vec![column(0, Some(TEXT)), literal::text("a")]).unwrap();
    caster.progress.cancel();
    let error = evaluate(&count.expr, &[Arc::new(StringArray::from(vec!["a"]))], 1).unwrap_err();
    assert_eq!(*error.code(), Code::CANCELLED);
}

fn function_of(expr: &Expr) -> &ScalarUDF {
    let Expr::ScalarFunction(call) = expr else { panic!("{expr} is not a call") };
    &call.func
}

#[test]
fn a_volatile_call_equals_only_its_copies() {
    for (name, is_portable) in [("RANDOM", true), ("UUID_STRING", true), ("SEQ8", false)] {
        let [first, second] = [(); 2].map(|()| build(&caster(), name, Vec::new()).unwrap().expr);
        assert_ne!(first, second);
        let values = evaluate(&first, &[], 2).unwrap();
        assert_ne!(&values.slice(0, 1), &values.slice(1, 1));

        let function = function_of(&first);
        let sent = codec::encode(function).and_then(|bytes| codec::decode(&bytes, &Arc::new(environment())));
        assert_eq!(codec::is_portable(function), is_portable);
        assert_eq!(sent.ok().as_deref(), is_portable.then_some(function));
    }
}

#[derive(Clone, Debug, Default)]
struct Echo(Arc<AtomicUsize>);

impl Session for Echo {
    fn constant(&self, name: &str) -> Result<Option<String>> {
        Ok(Some(name.to_lowercase()))
    }

    fn variable(&self, _: &str) -> Option<crate::typing::Typed> {
        None
    }

    fn calls(&self) -> Arc<dyn SessionCalls> {
        Arc::new(self.clone())
    }
}

impl SessionCalls for Echo {
    fn call(&self, _: &str, arguments: &[String]) -> Result<Option<String>> {
        self.0.fetch_add(1, Relaxed);
        Ok(Some(arguments.join(" ")))
    }
}

#[test]
fn a_session_call_runs_once_for_each_row_and_not_when_bound() {
    let echo = Echo::default();
    let bind = |name, arguments| session::call(&caster(), name, arguments, &echo).unwrap();
    assert_eq!(bind("CURRENT_USER", Vec::new()).constant_text(), Some("current_user"));
    let of_column = bind("SYSTEM$WAIT", vec![column(0, Some(SqlType::Integer)), literal::text("DAYS")]);
    let of_constant = bind("SYSTEM$WAIT", vec![literal::integer(1)]);
    assert!(!codec::is_portable(function_of(&of_constant.expr)));
    assert_eq!(echo.0.load(Relaxed), 0);

    let amounts: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), None, Some(3)]));
    let found = evaluate(&of_column.expr, &[amounts], 3).unwrap();
    assert_eq!(found.as_string::<i32>(), &StringArray::from(vec![Some("1 DAYS"), None, Some("3 DAYS")]));
    assert_eq!(echo.0.load(Relaxed), 2);
    evaluate(&of_constant.expr, &[], 3).unwrap();
    assert_eq!(echo.0.load(Relaxed), 5);
}
