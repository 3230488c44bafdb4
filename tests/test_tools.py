"""The Snowflake CLI, the Node driver and dbt. `scripts/test` installs them in the folder that CLIENTS names."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS
from serving import PASSWORD, Server

CLIENTS = Path(os.environ.get("CLIENTS", Path(__file__).parent.parent / ".venv"))


@pytest.fixture
def server(firn):
    with Server(firn) as server:
        yield server


def tool(firn, *command, **environment):
    done = subprocess.run(
        command,
        cwd=firn.inbox,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_snowflake_cli(firn, server):
    settings = f"""[cli]
        air_gapped = true
        ignore_new_version_warning = true
        auto_upgrade = false
        [connections.default]
        account = "any"
        user = "admin"
        password = "{PASSWORD}"
        host = "127.0.0.1"
        port = {server.port}
        protocol = "http"
        """
    firn.write("config.toml", settings).chmod(0o600)
    firn.write("a.csv", "1\n2\n")

    def snow(*arguments):
        return json.loads(
            tool(firn, CLIENTS / "cli/bin/snow", "--config-file", "config.toml", *arguments, "--format", "json")
        )

    snow("stage", "create", "s"), snow("sql", "-q", "create table t (n int)")
    assert snow("stage", "copy", "a.csv", "@s/in/")[0]["status"] == "UPLOADED"
    assert snow("sql", "-q", "copy into t from @s; select sum(n) total from t")[1] == [{"TOTAL": 3}]
    snow("stage", "copy", "@s/in/", "got")
    assert [path.read_text() for path in (firn.inbox / "got").rglob("a.csv")] == ["1\n2\n"]
    snow("stage", "copy", firn.write("more.sql", "insert into t values (4); delete from t where n = 1;"), "@s/scripts/")
    assert [script["Status"] for script in snow("stage", "execute", "@s/scripts/")] == ["SUCCESS"]
    assert firn.rows("select sum(n) from t") == [(6,)]


NODE = """
const snowflake = require("snowflake-sdk");
snowflake.configure({ disableOCSPChecks: true, logLevel: "OFF" });
const [accessUrl, password, folder] = process.argv.slice(2);
const connection = snowflake.createConnection({ accessUrl, account: "any", username: "admin", password });
const run = (sqlText, binds) => new Promise((resolve, reject) =>
  connection.execute({ sqlText, binds, complete: (error, _, rows) => (error ? reject(error) : resolve(rows)) }));
connection.connect(async (error) => {
  if (error) throw error;
  await run("create table t (n int, s text)");
  await run("insert into t values (?, ?)", [[1, "a"], [2, null]]);
  const put = await run(`put file://${folder}/*.csv @%t`);
  await run(`get @%t file://${folder}/got`);
  await run("copy into t");
  console.log(JSON.stringify({
    put: put.map((row) => row.status),
    rows: await run("select * from t where n > ? order by n", [1]),
    types: await run(`select 1.50 d, true b, '2024-01-02'::date day, '01:02:03'::time t, parse_json('{"a":[1]}') v,
      '1969-12-31 23:59:58.75'::timestamp_ntz ntz, '2024-01-02 03:04:05 +00:00'::timestamp_tz tz`),
    many: (await run("select seq4() from table(generator(rowcount => 200000))")).length,
    code: await run("select * from missing").catch((failure) => failure.code),
  }));
  connection.destroy(() => {});
});
"""


@pytest.mark.skipif(not (CLIENTS / "node").exists(), reason="The Node driver is not installed")
def test_the_node_driver(firn, server):
    firn.write("a.csv", "3,c\n"), firn.write("main.js", NODE), (firn.inbox / "got").mkdir()
    printed = tool(
        firn, "node", "main.js", server.url, PASSWORD, firn.inbox, NODE_PATH=str(CLIENTS / "node/node_modules")
    )
    types = {"D": 1.5, "B": True, "DAY": "2024-01-02", "T": "01:02:03", "V": {"a": [1]}}
    assert json.loads(printed.splitlines()[-1]) == {
        "put": ["UPLOADED"],
        "rows": [{"N": 2, "S": None}, {"N": 3, "S": "c"}],
        "types": [types | {"NTZ": "1969-12-31 23:59:58.750", "TZ": "2024-01-02 03:04:05.000 +0000"}],
        "many": 200_000,
        "code": "002003",
    }
    assert gzip.decompress((firn.inbox / "got/a.csv.gz").read_bytes()) == b"3,c\n"


def test_dbt(firn, server):
    firn.sql("""create warehouse transforming; create database analytics; create role transformer; create role reporter;
        grant usage on warehouse transforming to transformer; grant usage, create schema on database analytics to transformer;
        grant role transformer to role sysadmin""")
    output = {
        "type": "snowflake",
        "account": "any",
        "user": "admin",
        "password": PASSWORD,
        "role": "transformer",
        "threads": 4,
    }
    output |= {"host": "127.0.0.1", "port": server.port, "protocol": "http", "insecure_mode": True, "query_tag": "dbt"}
    output |= {
        "database": "analytics",
        "schema": "shop",
        "warehouse": "transforming",
        "platform_detection_timeout_seconds": 0,
    }
    tests = ["unique", "not_null", {"relationships": {"arguments": {"to": "ref('orders')", "field": "id"}}}]
    files = {
        "profiles.yml": json.dumps({"shop": {"target": "firn", "outputs": {"firn": output}}}),
        "dbt_project.yml": json.dumps(
            {"name": "shop", "profile": "shop", "models": {"+persist_docs": {"relation": True, "columns": True}}}
        ),
        "seeds/orders.csv": "id,customer,amount,day,paid\n1,O'Neil,1.50,2024-01-01,true\n2,Bo,2.25,2024-01-02,false\n",
        "models/paid.sql": "select * from {{ ref('orders') }} where paid",
        "models/totals.sql": "{{ config(materialized='table', cluster_by='customer', grants={'select': ['reporter']}) }} select customer, sum(amount) total from {{ ref('paid') }} group by 1",
        "models/latest.sql": """{{ config(materialized='incremental', unique_key='id', on_schema_change='sync_all_columns') }}
            select id, customer, day from {{ ref('orders') }}
            {% if is_incremental() %} where day >= (select max(day) from {{ this }}) {% endif %}""",
        "models/live.sql": """{{ config(materialized='dynamic_table', snowflake_warehouse='transforming', target_lag='1 hour') }}
            select count(*) n from {{ ref('orders') }}""",
        "snapshots/past.sql": """{% snapshot past %} {{ config(unique_key='id', strategy='check', check_cols='all') }}
            select id, customer from {{ ref('orders') }} {% endsnapshot %}""",
        "models/by_batch.sql": """{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
            begin='2024-01-01', batch_size='year', lookback=100) }} select id, day from {{ ref('dated') }}""",
        "models/dated.sql": "{{ config(event_time='day') }} select * from {{ ref('orders') }}",
        "models/schema.yml": json.dumps(
            {
                "models": [
                    {
                        "name": "latest",
                        "description": "It's new",
                        "columns": [{"name": "id", "description": "Key", "data_tests": tests}],
                    }
                ]
            }
        ),
    }
    counts = {"append": 5, "delete+insert": 3, "insert_overwrite": 3}
    for number, strategy in enumerate(counts):
        config = f"materialized='incremental', incremental_strategy='{strategy}', unique_key='id'"
        files[f"models/by_{number}.sql"] = f"{{{{ config({config}) }}}} select id from {{{{ ref('orders') }}}}"
    for name, content in files.items():
        firn.write(name, content)

    def dbt(*arguments):
        return tool(firn, CLIENTS / "connector4/bin/dbt", *arguments, "--profiles-dir", ".")

    assert "All checks passed" in dbt("debug")
    dbt("build")
    firn.write("seeds/orders.csv", files["seeds/orders.csv"].replace("Bo", "Bea") + "3,Cy,4,2024-01-03,true\n")
    assert "PASS=14 WARN=0 ERROR=0" in dbt("build")
    tables = [*(f"by_{number}" for number in range(len(counts))), "by_batch", "past"]
    found = firn.rows("select " + ", ".join(f"(select count(*) from analytics.shop.{name})" for name in tables))
    assert found == [(*counts.values(), 3, 4)]
    assert firn.rows("alter dynamic table analytics.shop.live refresh; select * from analytics.shop.live") == [(3,)]
    granted = (
        """show grants on table analytics.shop.totals ->> select "grantee_name" from $1 where "privilege" = 'SELECT'"""
    )
    assert firn.rows(granted) == [("REPORTER",)]
    assert firn.rows("select id, customer from analytics.shop.latest order by 1") == [
        (1, "O'Neil"),
        (2, "Bea"),
        (3, "Cy"),
    ]
    assert firn.rows("select sum(total) from analytics.shop.totals") == [(5.5,)]
    merges = "select warehouse_name, query_tag from snowflake.account_usage.query_history where query_type = 'MERGE'"
    assert set(firn.rows(merges)) == {("TRANSFORMING", "dbt")}

    dbt("docs", "generate")
    described = json.loads((firn.inbox / "target/catalog.json").read_text())["nodes"]["model.shop.latest"]
    assert (described["metadata"]["comment"], list(described["columns"])) == ("It's new", ["ID", "CUSTOMER", "DAY"])
    (firn.inbox / "target").rename(firn.inbox / "state")
    firn.write("profiles.yml", files["profiles.yml"].replace('"schema": "shop"', '"schema": "copied"'))
    dbt("clone", "--state", "state")
    assert firn.rows("select count(*) from analytics.copied.latest") == [(3,)]
