//! The command line: inputs, output formats, messages and exit codes.

use std::fs;
use std::io::Read;

use crate::sandbox::{Finished, Sandbox};

const EVERY_TYPE: &str = "
    create table t (i int, n number(38,2), f float, b boolean, v varchar, x binary, d date, t time,
                    ntz timestamp_ntz, ltz timestamp_ltz);
    copy into t from 'file://a.csv' file_format = (field_optionally_enclosed_by = '\"')";
const EVERY_VALUE: &str = "\
    -7,123456789012345678901234567890123456.7,NaN,yes,\"a,\"\"b\"\"\nc\",0aff,2024-01-31,13:04:05.250,\
    2024-01-31 13:04:05,2024-01-31 13:04:05.000001 +01:00\n\
    8,0,1.5,no,\"\",,,,,\n";

#[track_caller]
fn printed(sandbox: &Sandbox, format: &str, sql: &str) -> String {
    let finished = sandbox.run(&["sql", "--format", format, "-q", sql]);
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    finished.stdout
}

fn with_every_type() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", EVERY_VALUE);
    sandbox.sql(EVERY_TYPE);
    sandbox
}

/// A table `t` of the numbers below `rows`.
fn with_numbers(rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", (0..rows).map(|row| format!("{row}\n")).collect::<String>());
    sandbox.sql("create table t (n int); copy into t from 'file://a.csv'");
    sandbox
}

#[test]
fn json_has_every_type_exactly() {
    let expected = concat!(
        r#"[{"I":-7,"N":123456789012345678901234567890123456.70,"F":"NaN","B":true,"V":"a,\"b\"\nc","X":"0AFF","#,
        r#""D":"2024-01-31","T":"13:04:05.25","NTZ":"2024-01-31 13:04:05","LTZ":"2024-01-31 12:04:05.000001+00:00"},"#,
        r#"{"I":8,"N":0.00,"F":1.5,"B":false,"V":"","X":null,"D":null,"T":null,"NTZ":null,"LTZ":null}]"#,
        "\n",
    );
    assert_eq!(printed(&with_every_type(), "json", "select * from t order by i"), expected);
}

#[test]
fn json_has_a_line_for_each_statement_and_distinct_keys() {
    let sql = "create table t (a int); select * from t; select 1 as b, 2 as a, 3 as b, 4 as b_2";
    let expected = "[{\"status\":\"Table T successfully created.\"}]\n[]\n[{\"B\":1,\"A\":2,\"B_3\":3,\"B_2\":4}]\n";
    assert_eq!(printed(&Sandbox::new(), "json", sql), expected);
}

#[test]
fn csv_tells_null_from_empty_and_loads_back() {
    let sandbox = with_every_type();
    let csv = printed(&sandbox, "csv", "select * from t order by i");
    assert!(
        csv.starts_with("I,N,F,B,V,X,D,T,NTZ,LTZ\n-7,") && csv.ends_with("\n8,0.00,1.5,false,\"\",,,,,\n"),
        "{csv}"
    );
    sandbox.write("b.csv", &csv);
    sandbox.sql(
        "truncate t; copy into t from 'file://b.csv' file_format = (skip_header = 1 field_optionally_enclosed_by = '\"')",
    );
    assert_eq!(printed(&sandbox, "csv", "select * from t order by i"), csv);
}

#[test]
fn a_table_aligns_values_and_spells_out_control_characters() {
    let sql = r"create schema x; select 7 as count, 'a\x1b[2J\nb' as v union all select 10, null order by 1";
    let expected = r"Schema X successfully created.
+-------+---------------+
| COUNT | V             |
+=======================+
|     7 | a\u{1b}[2J\nb |
|    10 | NULL          |
+-------+---------------+
2 rows
";
    assert_eq!(printed(&Sandbox::new(), "table", sql), expected);
}

#[test]
fn a_long_table_loses_no_row() {
    let table = printed(&with_numbers(2001), "table", "select n from t order by n");
    let numbers: Vec<usize> = table.lines().filter_map(|line| line.trim_matches(['|', ' ']).parse().ok()).collect();
    assert_eq!(numbers, Vec::from_iter(0..2001));
    assert!(table.ends_with("\n2,001 rows\n"));
}

#[test]
fn a_script_comes_from_a_file_or_standard_input() {
    let (sandbox, script) = (Sandbox::new(), "\u{feff}-- first\r\nselect ';' as a;\r\n;select 2 as b");
    sandbox.write("a.sql", script);
    for finished in [
        sandbox.run(&["sql", "--format", "csv", "-f", "a.sql"]),
        sandbox.run_with_input(&["sql", "--format", "csv"], script.as_bytes()),
        sandbox.run(&["sql", "--format", "csv", "-q", &script[3..]]),
    ] {
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(0), "A\n;\nB\n2\n"), "{finished:?}");
    }
}

#[test]
fn a_script_stops_at_its_first_error_and_points_at_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.sql", "create table a (x int);\n\t/* 雪 */ truncate table nope; create table b (x int);");
    let finished = sandbox.run(&["sql", "-f", "a.sql"]);
    let expected = "\
002003 (42S02): SQL compilation error:
Table 'FIRN.PUBLIC.NOPE' does not exist or not authorized.
  at a.sql:2:25
  2 |  /* 雪 */ truncate table nope; create table b (x int);
    |                          ^^^^
";
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(1), expected));
    assert_eq!(finished.stdout, "Table A successfully created.\n");
    assert_eq!(sandbox.sql("show tables like 'b'"), "[]");
}

#[test]
fn errors_are_short_harmless_and_keep_secrets() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "\x1b]0;title\x07\n");
    let padding = " ".repeat(5000);
    for (sql, shown, hidden) in [
        ("create table t (a int); copy into t from 'file://a.csv'", "]0;title", "\x1b"),
        ("drop table \"\x1b[2J\"", r"\u{1b}[2J", "\x1b"),
        (&format!("drop{padding}table nope{padding}"), "^^^^", &padding[..200]),
        ("create stage k credentials = (aws_key_id = 'a' aws_secret_key = 'hush')", "CREDENTIALS", "hush"),
    ] {
        let Finished { code, stderr, .. } = sandbox.run(&["sql", "-q", sql]);
        assert!(code == Some(1) && stderr.contains(shown) && !stderr.contains(hidden), "{stderr}");
    }
}

#[test]
fn exit_codes_tell_usage_from_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("latin.sql", b"select 1;\nselect '\xe9'");
    let cases: [(&[&str], _, _); 12] = [
        (&["sql", "-q", ""], 0, ""),
        (&["--threads", "3", "sql", "--memory-limit", "1.5GiB", "-q", "select 1"], 0, ""),
        (&["sql", "-q", "selec 1"], 1, "001003 (42000)"),
        (&["sql", "-f", "absent.sql"], 1, "Cannot read 'absent.sql'"),
        (&["sql", "-f", "latin.sql"], 1, "line 2 is not UTF-8"),
        (&["sql", "--home", "latin.sql/home", "-q", "select 1"], 1, "Cannot create the home"),
        (&[], 2, "Usage"),
        (&["sql", "-q", "select 1", "-f", "a.sql"], 2, "cannot be used with"),
        (&["sql", "--format", "xml"], 2, "table, json, csv"),
        (&["sql", "--threads", "0"], 2, "--threads"),
        (&["sql", "--memory-limit", "lots"], 2, "such as 512MB"),
        (&["sql", "--memory-limit", "2"], 2, "the least is 32MB"),
    ];
    for (arguments, code, message) in cases {
        let finished = sandbox.run(arguments);
        assert!(finished.code == Some(code) && finished.stderr.contains(message), "{arguments:?}: {finished:?}");
    }
}

#[test]
fn the_home_is_the_flag_then_the_variable_then_the_default() {
    let sandbox = Sandbox::new();
    let has_home = |folder: &str| sandbox.files().join(folder).join("catalog.sqlite").exists();
    sandbox.run(&["--home", "before", "sql", "-q", ""]);
    sandbox.run(&["sql", "-q", "", "--home", "after"]);
    assert!(has_home("before") && has_home("after") && !sandbox.home().exists());
    sandbox.command(&["sql", "-q", ""]).env("FIRN_HOME", "").env("HOME", sandbox.files()).status().unwrap();
    assert!(has_home(".firn"));
}

#[test]
fn a_home_reached_through_a_link_remembers_its_loads() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "1\n");
    sandbox.sql("create table t (n int); put file://a.csv @%t; copy into t");
    std::os::unix::fs::symlink(sandbox.home(), sandbox.files().join("link")).unwrap();
    let again = sandbox.run(&["sql", "--home", "link", "-q", "copy into t"]);
    assert_eq!(again.stdout, "Copy executed with 0 files processed.\n");
}

#[test]
fn a_newer_home_is_refused_and_left_alone() {
    const SQLITE_USER_VERSION: std::ops::Range<usize> = 60..64;
    let sandbox = Sandbox::new();
    sandbox.sql("create table t (a int)");
    let path = sandbox.home().join("catalog.sqlite");
    let mut catalog = fs::read(&path).unwrap();
    catalog[SQLITE_USER_VERSION].copy_from_slice(&99_u32.to_be_bytes());
    fs::write(&path, &catalog).unwrap();

    let Finished { code, stderr, .. } = sandbox.run(&["sql", "-q", "drop table t"]);
    assert!(code == Some(1) && stderr.contains("format version 99") && stderr.contains("Upgrade firn"), "{stderr}");
    assert_eq!(fs::read(&path).unwrap(), catalog);
}

#[test]
fn a_closed_pipe_ends_the_output_but_not_the_script() {
    let sandbox = with_numbers(100_000);
    let mut child = sandbox.start("select * from t; create table after (a int)");
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let finished = Finished::of(child);
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    assert_ne!(sandbox.sql("show tables like 'after'"), "[]");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_output_is_an_error() {
    let full = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    let sandbox = Sandbox::new();
    let finished = Finished::of(sandbox.command(&["sql", "-q", "show databases"]).stdout(full).spawn().unwrap());
    assert!(finished.code == Some(1) && finished.stderr.contains("Cannot write the result"), "{finished:?}");
}

#[test]
fn format_options_are_json_values() {
    let shown = Sandbox::new().sql(r"create file format f field_delimiter = '\t' skip_header = 2; show file formats");
    let shown: serde_json::Value = serde_json::from_str(&shown).unwrap();
    let options: serde_json::Value = serde_json::from_str(shown[0]["format_options"].as_str().unwrap()).unwrap();
    let picked =
        ["TYPE", "FIELD_DELIMITER", "ESCAPE", "NULL_IF", "SKIP_HEADER", "TRIM_SPACE"].map(|name| &options[name]);
    assert_eq!(serde_json::json!(picked), serde_json::json!(["CSV", "\t", "NONE", ["\\N"], 2, false]));
}

#[test]
fn folders_are_named_by_ids_and_go_with_their_objects() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "1\n");
    let counts = || ["tables", "stages", "temporary"].map(|folder| sandbox.count_in_home(folder));
    sandbox.sql("create database d data_retention_time_in_days = 0");
    sandbox.sql(r#"use d; create table "../_t" (a int); create stage i; create stage e url = 'file://.'"#);
    sandbox.sql(r#"use d; put file://a.csv @i; put file://a.csv @%"../_t""#);
    assert_eq!(counts(), [1, 2, 0]);

    let shown: serde_json::Value = serde_json::from_str(&sandbox.sql("show tables in database d")).unwrap();
    let path = |column: &str| shown[0][column].as_str().unwrap().strip_prefix("file://").unwrap().to_owned();
    let id = path("location").strip_prefix(sandbox.home().join("tables/").to_str().unwrap()).unwrap().to_owned();
    assert!(id.chars().all(|character| character.is_ascii_hexdigit() || character == '-'), "{id}");
    assert!(fs::exists(path("location") + "/_delta_log").unwrap() && fs::exists(path("metadata_location")).unwrap());

    sandbox.sql(r#"use d; create or replace table "../_t" (b int); create temporary table u (a int)"#);
    assert_eq!(counts(), [1, 1, 0]);
    sandbox.sql("drop database d");
    assert_eq!(counts(), [0, 0, 0]);
    assert!(sandbox.files().join("a.csv").exists());
}

#[test]
fn a_moved_home_still_knows_which_staged_files_it_loaded() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "1\n");
    sandbox.sql("create table t (a int); create stage s; put file://a.csv @s; copy into t from @s");
    fs::rename(sandbox.home(), sandbox.files().join("moved")).unwrap();
    let sql = "copy into t from @s; select count(*) as n from t";
    assert_eq!(sandbox.run(&["sql", "--home", "moved", "--format", "json", "-q", sql]).last_line(), r#"[{"N":1}]"#);
}

#[test]
fn a_slip_is_answered_with_what_was_meant() {
    let sandbox = Sandbox::new();
    printed(&sandbox, "csv", "create table orders (id int)");
    let slips: [(&[&str], &str); 4] = [
        (&["sql", "select 1"], "firn sql -q \"select 1\""),
        (&["load", "a.csv"], "not provided:\n  <TABLE>"),
        (&["sql", "-q", "select id from order_s"], "Did you mean ORDERS?"),
        (&["sql", "-q", "select idd from orders"], "Did you mean ID?"),
    ];
    for (arguments, wanted) in slips {
        let said = sandbox.run(arguments).stderr;
        assert!(said.contains(wanted), "{said}");
    }
}
