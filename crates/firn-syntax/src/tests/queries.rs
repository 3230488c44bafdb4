use sqlparser::ast::{Expr, SetExpr, Spanned};

use super::{check, parse, render, rendered};
use crate::{Statement, byte_span, parse_expression, sql_type, staged_source, statements};

#[rustfmt::skip]
pub const QUERIES: &[(&str, &str)] = &[
    ("select a, \"b\", count(*) n from s.t group by 1, 2", "SELECT A, \"b\", COUNT(*) AS N FROM S.T GROUP BY 1, 2"),
    ("select $1, t.$2, metadata$filename from @s/a.csv t", "SELECT $1, T.$2, METADATA$FILENAME FROM `@s/a.csv` T"),
    ("with c as (select .5e-3, 1., x'aB') select * from c", "WITH C AS (SELECT .5e-3, 1., X'aB') SELECT * FROM C"),
    ("(select 1 != 2, 'a' || $$b$$) union all select -1 % 2", "(SELECT 1 <> 2, 'a' || 'b') UNION ALL SELECT -1 % 2"),
    ("select case when a is distinct from '@b' then 1 end", "SELECT CASE WHEN A IS DISTINCT FROM '@b' THEN 1 END"),
    ("select t.v:a.From[i].\"b c\".end::int, $1:x:case from t", "SELECT T.V:a.From[I].\"b c\".end::INT, $1:x:case FROM T"),
    ("select {'a': b, 'c': [d, t.e]}:a", "SELECT {'a': B, 'c': [D, T.E]}:a"),
    ("explain using text select 1", "explain SELECT 1"),
    ("insert into t values (1, default), (2, null)", "insert T [] VALUES (1, DEFAULT), (2, NULL)"),
    ("insert into t (a, b) (select * from u)", "insert T [A, B] (SELECT * FROM U)"),
    ("insert into t (select 1)", "insert T [] (SELECT 1)"),
];

#[test]
fn queries_are_folded() {
    check(QUERIES, rendered);
}

#[test]
fn staged_sources() {
    let cases = [
        ("@s", "stage(S)[] None None"),
        ("@~/a//b/* t", "user[a//b/*] None None"),
        ("@s/A(file_format => 'd.s.f', pattern => '.*') as t", "stage(S)[A] Some(\"D.S.F\") Some(\".*\")"),
        ("'@%t/a b' (file_format => s.\"f\")", "table(T)[a b] Some(\"S.\\\"f\\\"\") None"),
        ("\"@s\"", "a table"),
        ("s", "a table"),
        ("@s (files => 'a')", "SQL compilation error:\ninvalid argument [FILES => 'a'] for a stage"),
        (
            "@s (pattern => 'a', pattern => 'b')",
            "SQL compilation error:\ninvalid argument [PATTERN => 'b'] for a stage",
        ),
    ];
    check(&cases, |from| {
        let Statement::Query(query) = parse(&format!("select $1 from {from}")).unwrap() else { panic!() };
        let SetExpr::Select(select) = *query.body else { panic!() };
        match staged_source(&select.from[0].relation) {
            Ok(Some(source)) => {
                let format = source.file_format.map(|name| name.to_string());
                format!("{} {format:?} {:?}", render::stage(&source.stage), source.pattern)
            }
            Ok(None) => "a table".to_owned(),
            Err(error) => error.message().to_owned(),
        }
    });
}

#[test]
fn types_in_casts() {
    let cases = [
        ("int", "BIGINT"),
        ("number(10, 2)", "NUMBER(10,2)"),
        ("decimal(7)", "NUMBER(7,0)"),
        ("double precision", "FLOAT"),
        ("text(5)", "VARCHAR(5)"),
        ("string(5)", "VARCHAR(5)"),
        ("nchar varying(5)", "VARCHAR(5)"),
        ("varbinary(2)", "BINARY(2)"),
        ("time(3)", "TIME(3)"),
        ("datetime", "TIMESTAMP_NTZ(9)"),
        ("timestamp_ntz(0)", "TIMESTAMP_NTZ(0)"),
        ("timestamptz(3)", "TIMESTAMP_TZ(3)"),
        ("timestamp with time zone", "TIMESTAMP_TZ(9)"),
        ("timestamp_ltz(6)", "TIMESTAMP_LTZ(6)"),
        ("timestamp(3) with local time zone", "TIMESTAMP_LTZ(3)"),
        ("variant", "VARIANT"),
        ("object", "OBJECT"),
        ("array", "ARRAY"),
        ("geography", "Unsupported feature 'GEOGRAPHY'."),
        ("number(39)", "SQL compilation error:\nInvalid precision: 39. Must be between 1 and 38."),
    ];
    for form in ["1::{}", "cast(1 as {})"] {
        check(&cases, |name| {
            let Expr::Cast { data_type, .. } = parse_expression(&form.replace("{}", name)).unwrap() else { panic!() };
            sql_type(&data_type, firn_types::Zone::Ntz)
                .map_or_else(|error| error.message().to_owned(), |found| found.to_string())
        });
    }
}

#[test]
fn places_are_bytes_of_the_script() {
    let script = "use d; -- é\nselect 'ü',\n  t.\"é\" from t";
    let Statement::Query(query) = statements(script).last().unwrap().unwrap().statement else { panic!() };
    let SetExpr::Select(select) = *query.body else { panic!() };
    let span = byte_span(select.projection[1].span()).unwrap();
    assert_eq!(&script[span.start..span.end], "t.\"é\"");
}

#[test]
fn a_stored_expression_has_no_places() {
    assert_eq!(byte_span(parse_expression("a + 1").unwrap().span()), None);
    assert_eq!(parse_expression("1 2").unwrap_err().span(), None);
}
