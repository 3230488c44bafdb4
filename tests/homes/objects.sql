-- Wrote each home here, with an object of every kind, in the folder /srv/firn.
create database shop comment = 'a kept home';
create schema shop.sales;
create warehouse loading warehouse_size = small auto_suspend = 60;
create user reader password = 'correct horse';
create file format people_csv type = csv skip_header = 1 null_if = ('NA');
create stage inside file_format = people_csv;
create stage outside url = 'file:///srv/firn/files/' file_format = people_csv;
create storage integration lake type = external_stage storage_provider = 'S3' enabled = true
    storage_aws_role_arn = 'arn:aws:iam::000000000000:role/loader' storage_allowed_locations = ('s3://lake/');
create external volume disk storage_locations = ((name = 'main' storage_base_url = 'file:///srv/firn/'));
create catalog integration files catalog_source = object_store table_format = delta enabled = true;
create sequence tickets start 100 increment 10;

create table people (key int autoincrement, id int not null, name varchar(20) default 'nobody') cluster by (id);
create stream new_people on table people append_only = true;
put file:///srv/firn/files/people.csv @inside;
copy into people (id, name) from @inside on_error = continue;

create table kinds (n number(38, 2), f float, b boolean, d date, t time, ntz timestamp, ltz timestamp_ltz, x binary, v variant);
insert into kinds select 123456789012345678901234567890.12, 1.5, true, '2024-02-29', '12:00:00.25', '2024-02-29 01:02:03',
    '2024-02-29 01:02:03 +01:00', to_binary('0AFF'), parse_json('{"a": {"b": [1, null]}, "c": "é"}');

create table days (day date, ticket int) partitioned by (day);
insert into days select dateadd(day, seq8() % 2, '2024-01-01'::date), tickets.nextval from table(generator(rowcount => 4));
delete from days where ticket = 100;
alter table days rename column ticket to number;
optimize days;

create view named as select name from people where id > 1;
create external table outer_people (id varchar as (value:c1::varchar)) location = @outside/ file_format = people_csv;
create table other (id int) location 'file:///srv/firn/delta';
insert into other values (7);
create iceberg table foreign_table external_volume = disk catalog = files base_location = 'delta';

create procedure twice(n int) returns int as begin return 2 * n; end;
create procedure greet(who varchar) returns varchar language javascript as 'return "hello " + WHO';
create table log (note varchar);
create task nightly warehouse = loading schedule = 'USING CRON 0 2 29 2 * Europe/Oslo' as insert into log values ('root');
create task follow after nightly as insert into log values ('child');
alter task follow resume;
execute task nightly await;
create table arrivals (id varchar, name varchar);
create pipe arriving as copy into arrivals from @inside;
alter pipe arriving refresh;

-- From format 8 on.
create table exact (ts timestamp_tz, name varchar collate 'en-ci', v variant, sealed binary, seen binary, sketch object);
insert into exact select '2024-03-01 23:30:00.123456789 -08:00', 'Åse', [null, '2024-03-01 23:30:00.000000001 +05:30'::timestamp_tz],
    encrypt('a', 'kept'), bitmap_construct_agg(seq4()), minhash(2, 'a') from table(generator(rowcount => 9));
create function half(n float) returns float as 'n / 2';
alter account set week_start = 7;

-- From format 9 on.
create role analyst;
create database role shop.viewer;
alter view named set secure;
grant usage on schema sales to database role viewer;
grant select on view named to database role viewer;
grant database role viewer to role analyst;
grant usage on warehouse compute_wh to role analyst;
grant role analyst to role sysadmin;
grant role analyst to user reader;
alter user reader add programmatic access token nightly role_restriction = 'analyst';
create tag pii allowed_values 'name';
alter table people alter column name set tag pii = 'name';
create function recall() returns varchar as $$ 'credentials' $$;

-- From format 10 on.
create schema later;
create table stock (id int, n int);
insert into stock values (1, 10), (2, 20), (3, 30);
create stream stock_changes on table stock;
create dynamic table stock_total target_lag = downstream warehouse = compute_wh as select id % 2 as odd, sum(n) as n from stock group by 1;
create materialized view plenty as select id from stock where n > 15;
create table stock_before clone stock;
update stock set n = 11 where id = 1;
delete from stock where id = 2;
create stage listed directory = (enable = true);
create stream listed_files on stage listed;
copy files into @listed from @sales.inside;
alter stage listed refresh;
create notification integration hook type = webhook enabled = true webhook_url = 'http://127.0.0.1:1/';
create alert low schedule = '1 minute' if (exists (select 1 from stock where n < 15)) then insert into sales.log values (1);
create event table events;
create table shelves (id int primary key);
create table lines (shelf int references shelves, next int default shelf + 1, twice int as (2 * shelf));
create resource monitor thrift with credit_quota = 1000 triggers on 100 percent do suspend;
create storage lifecycle policy stale as (id int) returns boolean -> id < 0 archive_tier = cool archive_for_days = 90;
alter table shelves add storage lifecycle policy stale on (id);
alter schema later set auto_upkeep = false;
