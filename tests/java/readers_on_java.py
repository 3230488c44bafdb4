"""Trino 434 and Spark 3.5 against firn's own answers. scripts/java-readers installs them and runs this."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import servers
from deltalake import DeltaTable
from harness import Firn
from serving import PASSWORD, Server

PROGRAMS = Path(__file__).parent.parent.parent / ".venv"
JAVA = {"JAVA_HOME": f"{PROGRAMS}/trino/lib/jvm", "PATH": f"{PROGRAMS}/trino/bin:{os.environ['PATH']}"}
ROWS = """select n, 'kind ' || n % 11, iff(n % 5 = 0, null, md5(n)), (n % 9973) / 100, (n * 7919 % 10007) / 10007::float,
        dateadd(day, floor(n / 30000), '2024-01-01'::date), dateadd(second, n, '2024-01-01'::timestamp_ntz), n % 2
    from (select seq8() + {} as n from table(generator(rowcount => {}))) order by n"""
COLUMNS = "id int, kind varchar, note varchar, price number(12, 2), share float, day date, seen timestamp_ntz, part int"
CHANGES = [
    f"insert into t {ROWS.format(0, 300_000)}",
    "update t set kind = 'zebra', price = -price where id between 1000 and 2000; delete from t where id % 1000 = 1",
    """merge into t using (select 150001 as id union select 150002) u on t.id = u.id when matched then update set share = 2
        when not matched then insert (id, kind) values (u.id, 'é')""",
    "alter table t set storage_serialization_policy = optimized; optimize t",
    "alter table t add column more variant; update t set more = parse_json('[1]') where id = 5; alter table t drop column more",
    f"create stream s on table t; begin; insert into t {ROWS.format(400_000, 100)}; delete from t where id < 9; commit",
    "drop stream s; alter table t set upkeep_delay_seconds = 0",
    "alter table t rename column note to other; alter table t rename column other to note; vacuum t retain 0 hours",
    f"truncate t; insert into t {ROWS.format(7, 3)}",
]
FILTERS = [
    "true",
    "id between 150000 and 150100",
    "kind in ('zebra', 'é')",
    "note is null and part = 1",
    "day = date '2024-01-05' and price < 10.5",
    "share > 0.999",
    "seen >= timestamp '2024-01-04 00:00:00'",
]
SUMS = """count(*), cast(sum(id) as varchar(40)), cast(sum(price) as varchar(40)), max(kind), min(note),
    cast(max(day) as varchar(40)), cast(floor(max(share) * 1000000) as bigint), count(seen)"""
SPARK = """
import json, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
spark.conf.set("spark.sql.session.timeZone", "UTC")
for line in sys.stdin:
    files, query = json.loads(line)
    spark.read.parquet(*files).createOrReplaceTempView("t")
    print(json.dumps(spark.sql(query).collect()), flush=True)
"""


def question(table):
    return " union all ".join(f"select {number}, {SUMS} from {table} where {own}" for number, own in enumerate(FILTERS))


@contextlib.contextmanager
def trino(folder, catalog_url):
    port, metastore = servers.free_port(), "hive.metastore.catalog.dir=file://" + str(folder)
    files = {
        "config.properties": f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}",
        "node.properties": f"node.environment=test\nnode.internal-address=127.0.0.1\nplugin.dir={folder}/plugin",
        "jvm.config": "-Xmx1500m\n-XX:TieredStopAtLevel=1\n-XX:+UseG1GC\n-Duser.timezone=UTC",
        "catalog/delta.properties": f"connector.name=delta_lake\nhive.metastore=file\n{metastore}/delta\n"
        "delta.register-table-procedure.enabled=true",
        "catalog/iceberg.properties": f"connector.name=iceberg\niceberg.catalog.type=testing_file_metastore\n"
        f"{metastore}/iceberg\niceberg.register-table-procedure.enabled=true",
        "catalog/rest.properties": f"connector.name=iceberg\niceberg.catalog.type=rest\n"
        f"iceberg.rest-catalog.uri={catalog_url}\niceberg.rest-catalog.warehouse=FIRN\n"
        f"iceberg.rest-catalog.security=OAUTH2\niceberg.rest-catalog.oauth2.credential=admin:{PASSWORD}",
    }
    for name, text in files.items():
        (folder / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "etc" / name).write_text(text + "\n")
    (folder / "plugin").mkdir()
    for name in ("delta-lake", "iceberg"):
        (folder / "plugin" / name).symlink_to(PROGRAMS / "trino/opt/trino-server/plugin" / name)

    def run(sql):
        request, rows = urllib.request.Request(f"http://127.0.0.1:{port}/v1/statement", sql.encode()), []
        request.add_header("X-Trino-User", "tester")
        while request:
            page = json.load(urllib.request.urlopen(request))
            assert "error" not in page, page["error"]["message"]
            rows, request = rows + page.get("data", []), page.get("nextUri")
        return rows

    launcher = [
        sys.executable,
        PROGRAMS / "trino/opt/trino-server/bin/launcher.py",
        "run",
        f"--etc-dir={folder}/etc",
        f"--data-dir={folder}/data",
    ]
    with servers.serving(launcher, port, **JAVA):
        for _ in range(240):
            with contextlib.suppress(AssertionError, OSError):
                if run("select count(*) from system.runtime.nodes") == [[1]]:
                    break
            time.sleep(0.5)
        run("create schema delta.public")
        run("create schema iceberg.public")
        yield run


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    firn, pipes = Firn(folder), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    environment = os.environ | JAVA | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    with (
        subprocess.Popen([PROGRAMS / "spark/bin/python", "-c", SPARK], env=environment, text=True, **pipes) as spark,
        Server(firn) as server,
        trino(folder / "trino", f"{server.url}/iceberg") as run,
    ):

        def ask_spark(files, query):
            print(json.dumps([files, query]), file=spark.stdin, flush=True)
            return json.loads(spark.stdout.readline())

        yield firn, run, ask_spark


@pytest.mark.parametrize("layout", ["", "partition by (part)"])
def test_trino_and_spark_give_firns_answers(engines, layout):
    firn, run, ask_spark = engines
    firn.sql(f"create or replace table t ({COLUMNS}) {layout} variant_as_json = true")
    for number, change in enumerate(CHANGES):
        firn.sql(change)
        firn.command("upkeep")
        expected, folder = sorted(map(list, firn.rows(question("t")))), firn.location()
        name = f"t{number}_{len(layout)}"
        metadata = Path(firn.sql("show tables like 'T'")[0]["metadata_location"]).name
        run(f"call delta.system.register_table('public', '{name}', 'file://{folder}')")
        run(f"call iceberg.system.register_table('public', '{name}', 'file://{folder}', '{metadata}')")
        for table in (f"delta.public.{name}", f"iceberg.public.{name}", "rest.public.t"):
            assert sorted(run(question(table))) == expected, (table, change)
        assert run(f'select count(*) > 0 from iceberg.public."{name}$manifests"') == [[True]]
        assert sorted(ask_spark(DeltaTable(folder).file_uris(), question("t"))) == expected, ("Spark", change)
    assert run("show tables from rest.public") == [["t"]]
