//! Table functions. The binder and the engine make their rows, so these entries only describe them.

use super::{Build, Family, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Table
        .function(&["FLATTEN"], "input [, path, outer, recursive, mode]", 1..=5, Build::Table)
        .docs("[A row for each element or member](variant.md#flatten).")
        .example("select count(*) from table(flatten(input => [5, 7]))", "2"),
    Family::Table
        .function(&["SPLIT_TO_TABLE"], "text, separator", 2..=2, Build::Table)
        .docs("A row for each part of SPLIT, with SEQ, an INDEX from 1, and the VALUE.")
        .example("select value from table(split_to_table('a,b', ',')) where index = 2", "b"),
    Family::Table
        .function(&["STRTOK_SPLIT_TO_TABLE"], "text [, delimiters]", 1..=2, Build::Table)
        .docs("Like SPLIT_TO_TABLE, for the tokens of STRTOK.")
        .example("select count(*) from table(strtok_split_to_table('a  b'))", "2"),
    Family::Table
        .function(&["GENERATOR"], "rowcount => count", 1..=1, Build::Table)
        .docs("So many rows, with no columns.")
        .example("select count(*) from table(generator(rowcount => 3))", "3"),
    Family::Table
        .function(&["INFER_SCHEMA"], "location, file_format [, ...]", 2..=8, Build::Table)
        .stable()
        .docs("[The columns of staged files](schemas.md).")
        .varying_example("select count(*) from table(infer_schema(location => '@s', file_format => 'f'))"),
    Family::Table
        .function(&["RESULT_SCAN"], "[query_id]", 0..=1, Build::Table)
        .stable()
        .docs("[The result of an earlier statement](queries.md#the-session).")
        .varying_example("select count(*) from table(result_scan(last_query_id()))"),
    Family::Table
        .function(&["VALIDATE"], "table_name, job_id", 2..=2, Build::Table)
        .stable()
        .docs("[The rows that a COPY rejected](copy.md#bad-rows).")
        .varying_example("select count(*) from table(validate(t, job_id => '_last'))"),
    Family::Table
        .function(&["VALIDATE_PIPE_LOAD"], "pipe_name, start_time [, end_time]", 2..=3, Build::Table)
        .stable()
        .docs("[The rows that a pipe rejected](pipes.md#loads).")
        .varying_example("select count(*) from table(validate_pipe_load('p', current_date()))"),
    Family::Table
        .function(&["DYNAMIC_TABLE_REFRESH_HISTORY"], "[name => 'table', ...]", 0..=6, Build::Table)
        .stable()
        .docs("[The refreshes of dynamic tables](dynamic-tables.md#watching-them).")
        .varying_example("select count(*) from table(information_schema.dynamic_table_refresh_history())"),
    Family::Table
        .function(&["ALERT_HISTORY"], "[alert_name => 'alert', ...]", 0..=4, Build::Table)
        .stable()
        .docs("[The runs of alerts](notifications.md#alerts).")
        .varying_example("select count(*) from table(information_schema.alert_history())"),
    Family::Table
        .function(&["NOTIFICATION_HISTORY"], "[start_time, end_time, integration_name, ...]", 0..=4, Build::Table)
        .stable()
        .docs("[What became of each notification](notifications.md#delivery).")
        .varying_example("select count(*) from table(information_schema.notification_history())"),
    Family::Table
        .function(&["COPY_HISTORY"], "table_name, start_time [, end_time, pipe_name]", 2..=4, Build::Table)
        .stable()
        .docs("[The files loaded into a table](copy.md#load-metadata).")
        .varying_example("select count(*) from table(information_schema.copy_history('t', current_date()))"),
    Family::Table
        .function(&["QUERY_HISTORY"], "[end_time_range_start, end_time_range_end, result_limit]", 0..=3, Build::Table)
        .stable()
        .docs("[Recent statements](warehouses.md).")
        .varying_example("select count(*) from table(information_schema.query_history())"),
    Family::Table
        .function(&["QUERY_HISTORY_BY_SESSION"], "[session_id, ...]", 0..=4, Build::Table)
        .stable()
        .docs("QUERY_HISTORY for one session.")
        .varying_example("select count(*) from table(information_schema.query_history_by_session())"),
    Family::Table
        .function(&["QUERY_HISTORY_BY_USER"], "[user_name, ...]", 0..=4, Build::Table)
        .stable()
        .docs("QUERY_HISTORY for one user.")
        .varying_example("select count(*) from table(information_schema.query_history_by_user())"),
    Family::Table
        .function(&["QUERY_HISTORY_BY_WAREHOUSE"], "[warehouse_name, ...]", 0..=4, Build::Table)
        .stable()
        .docs("QUERY_HISTORY for one warehouse.")
        .varying_example("select count(*) from table(information_schema.query_history_by_warehouse())"),
    Family::Table
        .function(
            &["WAREHOUSE_METERING_HISTORY"],
            "[date_range_start, date_range_end, warehouse_name]",
            0..=3,
            Build::Table,
        )
        .stable()
        .docs("[Credits by the hour](warehouses.md).")
        .varying_example("select count(*) from table(information_schema.warehouse_metering_history())"),
    Family::Table
        .function(&["LOAD_PROFILE"], "[query_id]", 0..=1, Build::Table)
        .stable()
        .docs("Where the time of a load went.")
        .varying_example("select count(*) from table(information_schema.load_profile(last_query_id()))"),
    Family::Table
        .function(&["LOAD_TIMELINE"], "[query_id]", 0..=1, Build::Table)
        .stable()
        .docs("The thread, start and end of each unit of a load.")
        .varying_example("select count(*) from table(information_schema.load_timeline(last_query_id()))"),
    Family::Table
        .function(&["TASK_HISTORY"], "[scheduled_time_range_start, ...]", 0..=8, Build::Table)
        .stable()
        .docs("[The runs of tasks](tasks.md), and the next one scheduled.")
        .varying_example("select count(*) from table(information_schema.task_history())"),
    Family::Table
        .function(&["TASK_DEPENDENTS"], "task_name [, recursive]", 1..=2, Build::Table)
        .stable()
        .docs("A task and those that follow it.")
        .varying_example("select count(*) from table(information_schema.task_dependents('nightly'))"),
];
