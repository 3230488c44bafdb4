-- Change files from another database become a history table, in which each version of a row says when it held.
create stage feed url = 'file://data/addresses/' file_format = (skip_header = 1);
create table feed_rows (op char, id int, name varchar, town varchar, changed_at timestamp);

-- A version holds until the next change of its row. A file that comes late only mends the rows that it names.
create dynamic table history target_lag = '1 minute' warehouse = compute_wh as
    select id, name, town, changed_at as valid_from,
        lead(changed_at) over (partition by id order by changed_at) as valid_to
    from feed_rows
    qualify op <> 'D';

-- A stream passes the history's own changes on, here to a table of the towns as they are now.
create stream history_changes on dynamic table history;
create table towns (id int, town varchar);
create procedure pass_on() returns varchar as
begin
    begin transaction;
    delete from towns where id in (select id from history_changes where metadata$action = 'DELETE' and valid_to is null);
    insert into towns select id, town from history_changes where metadata$action = 'INSERT' and valid_to is null;
    commit;
end;

-- In a server, a pipe would load the files, the lag would bring the refreshes, and a task would make the call.
copy into feed_rows from @feed/2026-03-01;
alter dynamic table history refresh;
call pass_on();
copy into feed_rows from @feed/2026-03-02;
alter dynamic table history refresh;
call pass_on();

select * from history order by id, valid_from;
