use super::{check, parse, rendered};
use crate::{ObjectName, Statement, is_complete, statements};

#[rustfmt::skip]
pub const DEFINITIONS: &[(&str, &str)] = &[
    ("create database if not exists d comment = 'x'", "IfNotExists Permanent DATABASE D COMMENT='x'"),
    ("create or replace transient schema d.\"s\"", "OrReplace Transient SCHEMA D.\"s\""),
    ("create local temp table d..t (a int)", "New Temporary TABLE D.PUBLIC.T A BIGINT"),
    ("create table identifier('s.\"t\"') (\"a \"\"b\" date)", "New Permanent TABLE S.\"t\" a \"b DATE"),
    ("create table t (a int default -1 not null comment 'c', b bool not null default 1 is not null)", "New Permanent TABLE T A BIGINT not-null default<-1> comment<c>, B BOOLEAN not-null default<1 is not null>"),
    ("create table t (a date default current_date() null, b int default nvl(null, 2))", "New Permanent TABLE T A DATE default<current_date()>, B BIGINT default<nvl(null, 2)>"),
    ("create table t (a int default null primary key rely, b int unique references u (x) on delete cascade)", "New Permanent TABLE T A BIGINT not-null default<null>, B BIGINT PRIMARY KEY<A>, UNIQUE<B>, FOREIGN KEY<B>"),
    ("create table t (constraint k primary key (a) not enforced, a int, b int, foreign key (b) references u)", "New Permanent TABLE T A BIGINT not-null, B BIGINT PRIMARY KEY<A>, FOREIGN KEY<B>"),
    ("create table t (comment int, key int, date date, check_in time(0))", "New Permanent TABLE T COMMENT BIGINT, KEY BIGINT, DATE DATE, CHECK_IN TIME(0)"),
    ("create table t (a int) copy grants stage_file_format = (type = csv) comment 'c'", "New Permanent TABLE T A BIGINT STAGE_FILE_FORMAT=(TYPE=CSV) COMMENT='c'"),
    ("create or alter file format f type = 'csv', skip_header = 1, skip_header = 1 null_if = ()", "OrAlter Permanent FILE FORMAT F TYPE='csv' SKIP_HEADER=1 NULL_IF=()"),
    ("create temporary stage s url = 'file:///a//b' file_format = d.s.\"f\" copy_options = (purge = true)", "New Temporary STAGE S URL='file:///a//b' FILE_FORMAT=D.S.\"f\" COPY_OPTIONS=(PURGE=TRUE)"),
    ("alter table if exists t rename to s.u", "alter TABLE T if-exists rename S.U"),
    ("alter file format f set skip_header = -1 null_if = ('a', '')", "alter FILE FORMAT F set SKIP_HEADER=-1 NULL_IF=('a', '')"),
    ("alter stage s unset comment, file_format", "alter STAGE S unset COMMENT, FILE_FORMAT"),
    ("alter table t add column if not exists a int default 1, column b date", "alter TABLE T add if-new A BIGINT default<1>, B DATE"),
    ("alter table t add (a int, b date)", "alter TABLE T add A BIGINT, B DATE"),
    ("alter table t alter column a set not null, column b drop not null, c drop default", "alter TABLE T A SetNotNull, B DropNotNull, C DropDefault"),
    ("alter table t modify (a set default 'x', b comment 'c', c unset comment)", "alter TABLE T A default<'x'>, B Comment(Some(\"c\")), C Comment(None)"),
    ("alter session set timezone = 'Asia/Tokyo', date_input_format = auto", "set TIMEZONE='Asia/Tokyo' DATE_INPUT_FORMAT=AUTO"),
    ("alter session unset timezone", "unset TIMEZONE"),
    ("drop schema if exists s restrict", "drop SCHEMA S if-exists restrict"),
    ("drop file format f", "drop FILE FORMAT F"),
    ("drop database d cascade", "drop DATABASE D"),
    ("desc table t type = columns", "describe TABLE T"),
    ("show databases like 'a%' in account", "show Objects(Database) like a% account"),
    ("show schemas in d", "show Objects(Schema) database(D)"),
    ("show tables in d.s", "show Objects(Table) schema(D.S)"),
    ("show file formats in database", "show Objects(FileFormat) database()"),
    ("create table t (a int identity(5, -2) order, b int autoincrement increment by 3 not null)", "New Permanent TABLE T A BIGINT IDENTITY START 5 INCREMENT -2 ORDER, B BIGINT not-null IDENTITY START 1 INCREMENT 3 NOORDER"),
    ("create table t a = 1 using template (with q as (select 1) select * from q) b = 2", "New Permanent TABLE T template<WITH Q AS (SELECT 1) SELECT * FROM Q> A=1 B=2"),
    ("delete from s.t x using u, v where x.a = u.a", "delete S.T X using U, using V where X.A = U.A"),
    ("show columns in t", "show Columns table(T)"),
    ("use d", "use database D"),
    ("use d.s", "use schema S of Some(\"D\")"),
    ("use schema s", "use schema S of None"),
    ("truncate if exists t", "truncate T if-exists"),
];

#[rustfmt::skip]
pub const FILE_COMMANDS: &[(&str, &str)] = &[
    ("put file:///data/*.csv @s/In//x auto_compress=false;", "put /data/*.csv stage(S)[In//x] AUTO_COMPRESS=FALSE"),
    ("PUT 'FILE://two words.csv' '@d.s.\"a/b\"/two words/'", "put two words.csv stage(D.S.\"a/b\")[two words/]"),
    ("get @~/a file:///tmp/a--b/ pattern='.*'", "get user[a] /tmp/a--b/ PATTERN='.*'"),
    ("ls @%t;", "list table(T)[]"),
    ("list @d.s.%\"my t\"/year=2024/50%", "list table(D.S.\"my t\")[year=2024/50%]"),
    (r"rm @s/a/* pattern = $$.*\.tmp$$", r"remove stage(S)[a/*] ~.*\.tmp"),
    ("copy into t", "copy T table(T)[]"),
    ("copy into s.t purge = true", "copy S.T table(S.T)[] PURGE=TRUE"),
    ("copy into t (b, \"a\") from @s/x on_error = skip_file_5% files = ('a', 'b') pattern = 'p'", "copy T B, a stage(S)[x] [\"a\", \"b\"] ~p ON_ERROR=SKIP_FILE_5%"),
    ("copy into t from 'file:///d/' file_format = 'd.s.\"f\"'", "copy T file:///d/ format(D.S.\"f\")"),
    ("copy into t from '@s/a b' file_format = (f)", "copy T stage(S)[a b] format(F)"),
    ("copy into t from @s file_format = (format_name = f, skip_header = 2)", "copy T stage(S)[] format(F SKIP_HEADER=2)"),
    ("copy into t from @s file_format = ()", "copy T stage(S)[] format()"),
];

#[test]
fn definitions() {
    check(DEFINITIONS, rendered);
}

#[test]
fn file_commands() {
    check(FILE_COMMANDS, rendered);
}

#[test]
fn type_names() {
    let cases = [
        ("int, x integer, y smallint, z tinyint, w byteint, v bigint", "BIGINT"),
        ("number, x decimal, y dec(38), z numeric(38, 0)", "NUMBER(38,0)"),
        ("number(5, 5)", "NUMBER(5,5)"),
        ("float, x float4, y float8, z double, w double precision, v real, u float(24)", "FLOAT"),
        ("varchar, x string, y text, z nvarchar2, w char varying, v nchar varying", "VARCHAR(16777216)"),
        ("char, x character, y nchar, z text(1), w character varying(1), v nvarchar(1)", "VARCHAR(1)"),
        ("varchar(134217728)", "VARCHAR(134217728)"),
        ("binary, x varbinary", "BINARY(8388608)"),
        ("time", "TIME(9)"),
        ("timestamp, x datetime, y timestampntz, z timestamp without time zone", "TIMESTAMP_NTZ(9)"),
        ("timestamp_ltz(3), x timestampltz(3), y timestamp(3) with local time zone", "TIMESTAMP_LTZ(3)"),
        ("timestamp_tz, x timestamptz, y timestamp with time zone", "TIMESTAMP_TZ(9)"),
    ];
    check(&cases, |columns| {
        let Statement::Create(create) = parse(&format!("create table t (a {columns})")).unwrap() else { panic!() };
        let mut types: Vec<_> = create.columns.iter().map(|column| column.sql_type.to_string()).collect();
        types.dedup();
        types.join(" and ")
    });
}

#[test]
fn string_escapes_in_an_expression_and_in_an_option() {
    let cases = [
        (r#"'a''b\'c\"\\'"#, r#"a'b'c"\ a'b'c"\"#),
        (r"'\t\n\r\b\f\0'", "\t\n\r\u{8}\u{c}\0 \t\n\r\u{8}\u{c}\0"),
        (r"'\043\x23\u0023'", "### ###"),
        (r"'\N\é\\N\777'", r"Né\N777 Né\N777"),
        (r"'\xC2\xA7'", "Â§ §"),
        (r"'\302\247|\xA7'", "Â§|§ §|§"),
        (r"'\ud83d\ude00\u00e9\u00e9'", "😀éé 😀éé"),
        (r"$$a\n'; --$$", r"a\n'; -- a\n'; --"),
    ];
    check(&cases, |literal| {
        let sql = format!("create table t (a int comment {literal}) comment = {literal}");
        let Statement::Create(create) = parse(&sql).unwrap() else { panic!() };
        let option = create.options.get("COMMENT").unwrap().text().unwrap();
        format!("{} {option}", create.columns[0].comment.as_ref().unwrap())
    });
}

#[test]
fn a_script_goes_on_after_an_error_where_it_can_find_the_next_statement() {
    let cases = [
        ("\u{feff}-- a; b\nuse d; ;; /* ; */ use e // f; g", "use d|use e"),
        ("select ';' ; select \";\"", "select ';'|select \";\""),
        ("use d; selec 1; use e", "use d|error|use e"),
        ("use d; select 'open; use e", "use d|error"),
        (" ; -- nothing", ""),
    ];
    check(&cases, |script| {
        let texts = statements(script).map(|parsed| parsed.map_or("error", |p| &script[p.span.start..p.span.end]));
        texts.collect::<Vec<_>>().join("|")
    });
}

#[test]
fn a_shell_waits_for_a_semicolon() {
    for text in ["select 1;", "select 1; -- done", "", "-- note", "put file:///a/* @s;", r"selec # '\x';"] {
        assert!(is_complete(text), "{text}");
    }
    for text in ["select 1", "select ';", "select 1; select", "select $$;", "select 1; /* ;", "select 1 -- ;"] {
        assert!(!is_complete(text), "{text}");
    }
}

#[test]
fn names_in_strings() {
    let cases = [
        ("f", "F"),
        ("db..f", "DB.PUBLIC.F"),
        ("\"a.b\".\"C\"", "\"a.b\".C"),
        ("\"ORDER\"", "\"ORDER\""),
        ("a.b.c.d", "invalid"),
        ("a; drop table t", "invalid"),
        ("", "invalid"),
    ];
    check(&cases, |text| ObjectName::parse(text, None).map_or("invalid".to_owned(), |name| name.to_string()));
}
