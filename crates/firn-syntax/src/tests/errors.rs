use firn_types::Code;

use super::{check, parse};

/// The text that the error points at, and then its hint or else the last line of its message.
fn fault(sql: &str) -> String {
    let Err(error) = parse(sql) else { return "no error".to_owned() };
    let span = error.span().unwrap();
    format!("[{}] {}", &sql[span.start..span.end], error.hint().or(error.message().lines().last()).unwrap())
}

#[test]
fn syntax_errors_have_snowflakes_shape() {
    let cases = [
        ("selec 1", "line 1 at position 0 unexpected 'selec'."),
        ("\u{feff}create table", "line 1 at position 12 unexpected '<EOF>'."),
        ("select 'é',\n 'é' + ;", "line 2 at position 7 unexpected ';'."),
        ("select 1\r\nfrom t wher a = 1", "line 2 at position 12 unexpected 'a'."),
    ];
    check(&cases, |sql| {
        let error = parse(sql).unwrap_err().to_string();
        let message = error.strip_prefix("001003 (42000): SQL compilation error:\nsyntax error ").unwrap();
        message.lines().next().unwrap().to_owned()
    });
}

#[test]
fn errors_point_at_their_cause() {
    #[rustfmt::skip]
    let cases = [
        ("select 'a", "['] This string is never closed."),
        (r"create file format f escape = '\'", r"['] This string is never closed. \' is a quote inside it; a backslash is '\\'."),
        ("select 1 /* a", "[/*] This comment is never closed."),
        (r"select 'C:\users'", r"['C:\users'] \u takes the four hex digits of a character. A backslash is written \\."),
        (r"select '\ud83d'", r"['\ud83d'] \u takes the four hex digits of a character. A backslash is written \\."),
        ("select x'abc'", "[x'abc'] A binary literal holds pairs of hex digits."),
        ("select \"\"", "[\"\"] A name has 1 to 255 characters. Strings go in single quotes."),
        ("select größe", "[größe] A name with letters outside A to Z goes in double quotes."),
        ("select `a`", "[`] Names go in double quotes."),
        ("select (1", "[] Expected )."),
        ("select 1 + * 2", "[*] Expected an expression."),
        ("select case when a then 1 els 2 end", "[els] Expected END."),
        ("select 1 into t", "[into] A query cannot hold this word. Is a ';' missing before the next statement?"),
        ("create table t", "[] Expected '(' and the table's columns."),
        ("create table t (a int b int)", "[b] Expected ',' or ')'."),
        ("create table t (a int,)", "[)] Expected a column name."),
        ("create table t (order int)", "[order] Expected a column name. ORDER is a reserved word: as a name, write \"ORDER\"."),
        ("create table t (a int, \"A\" int)", "[\"A\"] duplicate column name 'A'"),
        ("create table t (a int, primary key (b))", "[b] invalid identifier 'B'"),
        ("create table t (a int default, b int)", "[,] Expected an expression."),
        ("create table t (a int null not null)", "[not] Expected ',' or ')'."),
        ("create table t (a number(5, 6))", "[6] Invalid scale: 6. Must be between 0 and 5."),
        ("create table t (a varchar(0))", "[0] Invalid length: 0. Must be between 1 and 134217728."),
        ("create table t (a int(11))", "[(] This type takes no size. NUMBER and VARCHAR do."),
        ("create table t (a blob)", "[blob] The types are INT, NUMBER, FLOAT, BOOLEAN, VARCHAR, BINARY, DATE, TIME, TIMESTAMP, VARIANT, OBJECT and ARRAY."),
        ("create table if exists t (a int)", "[exists] Expected NOT."),
        ("create or replace stage if not exists s", "[or replace stage if not exists s] options IF NOT EXISTS and OR REPLACE are incompatible."),
        ("create temp schema s", "[temp] Only tables, views, file formats, stages, procedures and functions can be temporary."),
        ("create schema a.b.c", "[.] Too many parts: the form is [database.]name."),
        ("create file format f skip_header = 1 skip_header = 2", "[skip_header = 2] conflicting values for option 'SKIP_HEADER'"),
        ("copy into t force = true force = true", "[force = true] duplicate option 'FORCE'"),
        ("copy into t (a, A) from @s", "[A] duplicate column name 'A'"),
        ("copy into t @s", "[@s] Expected FROM, or an option as NAME = value."),
        ("copy into t from @s file_format = (type csv)", "[csv] Expected '=' or ')'."),
        ("copy into t from @s file_format = (type = csv", "[] Expected an option, as NAME = value, or ')'."),
        ("copy into t file_format = (format_name = f type = csv)", "[type = csv] A named file format already has a type: leave TYPE out."),
        ("copy into t files = ()", "[files = ()] FILES takes at least one name."),
        ("list @s--x", "[@s--x] Write @stage, @%table or @~, and then /path if there is one."),
        ("rm @s patern = 'a'", "[patern = 'a'] invalid parameter 'PATERN'"),
        ("put '/a.csv' @s", "['/a.csv'] Expected a local path, such as file:///data/a.csv."),
    ];
    check(&cases, fault);
}

#[test]
fn files_takes_a_thousand_names() {
    let copy = |names: usize| parse(&format!("copy into t files = ({})", vec!["'a'"; names].join(",")));
    assert!(copy(1000).is_ok());
    assert!(copy(1001).unwrap_err().message().ends_with("FILES has 1001 names, and takes at most 1000"));
}

#[test]
fn missing_features_are_refused_by_name() {
    let cases = [
        ("create or replace git repository g", "CREATE GIT REPOSITORY"),
        ("create or alter pipe p", "CREATE OR ALTER PIPE"),
        ("create view v clone w", "CREATE VIEW ... CLONE"),
        ("execute immediate from @s/a.sql using (a => 1)", "EXECUTE IMMEDIATE FROM ... USING"),
        ("create table t (a geography)", "GEOGRAPHY"),
        ("create table t (a array(int))", "structured ARRAY"),
        ("create table t (a int, check (a > 0))", "CHECK"),
        ("alter table t add search optimization", "ALTER TABLE ... ADD SEARCH OPTIMIZATION"),
        ("drop share k", "DROP SHARE"),
        ("show network policies", "SHOW NETWORK POLICIES"),
        ("show columns starts with 'A'", "SHOW ... STARTS WITH"),
        ("grant select on t to share s", "a grant to SHARE"),
        ("copy into t from (select * from @s)", "* in a transformation"),
    ];
    check(&cases, |sql| match parse(sql) {
        Err(error) if *error.code() == Code::UNSUPPORTED && error.span().is_some() => {
            error.message().trim_start_matches("Unsupported feature '").trim_end_matches("'.").to_owned()
        }
        other => format!("{other:?}"),
    });
}
