"""A coordinator and its workers as real processes on loopback. The oracle is a warehouse of the same server with no workers."""

import bz2
import contextlib
import gzip
import json
import re
import shutil
import signal
import socket
import ssl
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from harness import BINARY, finish, wait_for
from servers import SECRET, free_port
from serving import Server

CASES = Path(__file__).resolve().parent.parent / "crates/firn/tests/cases"
QUOTED = "file_format = (field_optionally_enclosed_by = '\"')"
ROWS = 400_000


class Cluster:
    """Warehouse AWAY has the workers, and HERE has none."""

    def __init__(self, firn, *flags, host="127.0.0.1"):
        self.host = host
        self.firn, self.flags, self.workers, self.token = firn, flags, {}, firn.home / "join-token"
        firn.sql("create warehouse away warehouse_size = small; create warehouse here")
        self.start()

    def start(self):
        allowed = ["--allow-location", f"file://{self.firn.inbox}/"]
        self.server = Server(self.firn, "--cluster", f"{self.host}:0", *allowed, *self.flags)
        self.away, self.here = self.server.session(), self.server.session()
        self.away.data("use warehouse away")
        self.here.data("use warehouse here")

    def add(self, *names, warehouse="away", before=(), flags=()):
        for name in names:
            command = [
                *before,
                BINARY,
                "worker",
                "--join",
                self.token,
                "--warehouse",
                warehouse,
                "--name",
                name,
                "--threads",
                "1",
                *flags,
            ]
            # A worker has no home and no keys of its own.
            self.workers[name] = subprocess.Popen(
                command, env={"TMPDIR": self.firn.home.parent}, stdout=subprocess.DEVNULL
            )
            wait_for(lambda name=name: self.states().get(name) in ("ACTIVE", "STANDBY"))

    def states(self):
        return {row[0]: row[2] for row in self.here.rows("show workers")}

    def units(self):
        return {row[0]: int(row[4]) for row in self.here.rows("show workers")}

    def on_workers(self, text):
        """The rows of a statement, in which the workers must have had a part."""
        before, rows = self.units(), self.away.rows(text)
        assert self.units() != before, text
        return rows

    def client(self, warehouse, script):
        script = f"use warehouse {warehouse};\n{script}"
        return finish(self.firn.spawn("sql", "--server", self.server.url, "--format", "json", "-q", script))


@contextlib.contextmanager
def running(firn, *flags, **settings):
    cluster = Cluster(firn, *flags, **settings)
    try:
        yield cluster
    finally:
        for process in [*cluster.workers.values(), cluster.server.process]:
            process.kill()
            process.wait()
    assert "panicked" not in cluster.server.log.read_text()
    assert SECRET not in cluster.server.log.read_text()


@pytest.fixture
def cluster(firn):
    with running(firn, "--cluster-threshold", "1") as cluster:
        cluster.add("a", "b")
        yield cluster


def big_file(bad=()):
    """Of 24 MB, with line ends inside quotes, so that a range can guess its start wrongly."""
    return "".join(
        f'{"x" if n in bad else n},"line {n % 977} of a note\n{n},that looks like a row",{n % 7}\n' for n in range(ROWS)
    )


@pytest.fixture
def loading(firn, bucket):
    """A big file in a bucket, and an empty table T beside it."""
    bucket.put("in/big.csv", big_file().encode())
    firn.sql("create iceberg table t (id int, note varchar, day int) external_volume = v base_location = 't'")
    with running(firn, "--cluster-threshold", "1", "--allow-location", bucket.endpoint) as cluster:
        cluster.add("a", "b")
        yield cluster


def at_first_upload(bucket, act):
    """By then each worker is in the middle of its unit."""
    pending = [act]

    def fault(request):
        if request.method in ("PUT", "POST") and "/data/" in request.path and pending:
            pending.pop()()

    bucket.proxy.fault = fault


def data_files(bucket):
    return [key for key in bucket.listing("lake/") if "/data/" in key]


def comparable(run):
    changing = r"[0-9a-f]{8}-[0-9a-f-]{27}|20[2-9]\d-\d\d-\d\d \d\d:\d\d:\d\d\.\d+|\w{3}, \d+ \w{3} \d{4} [\d:]{8} GMT"
    results = [
        sorted(map(json.dumps, json.loads(line))) for line in re.sub(changing, "", run.output).split("\n") if line
    ]
    errors = [line for line in re.sub(changing, "", run.errors).split("\n") if "count on one machine" not in line]
    return run.status, results, errors


@pytest.mark.parametrize("name", ["copy", "copy-statement", "csv", "json", "xml", "transform", "evolution"])
def test_copy_cases_end_as_they_do_without_workers(firn, cluster, name):
    for case in tomllib.loads((CASES / f"{name}.toml").read_text())["case"]:
        outcomes, folder = {}, firn.inbox / "files"
        for warehouse in ("here", "away"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for file, text in case.get("files", {}).items():
                pack = {".gz": gzip.compress, ".bz2": bz2.compress}.get(Path(file).suffix, bytes)
                firn.write(f"files/{file}", pack(text.encode()))
            for file, digits in case.get("hex", {}).items():
                firn.write(f"files/{file}", bytes.fromhex(digits))
            cluster.here.rows(
                "create or replace database firn", "remove @~", f"create stage s url = 'file://{folder}/'"
            )
            scripts = [step["sql"].replace("{dir}", str(folder)) for step in case["step"]]
            outcomes[warehouse] = [comparable(cluster.client(warehouse, script)) for script in scripts]
        assert outcomes["away"] == outcomes["here"], case["name"]
    assert sum(cluster.units().values()) > 0


def test_one_file_is_spread_and_its_errors_keep_their_places(firn, bucket, loading):
    bucket.put("in/bad.csv", big_file(bad={17, 399_000}).encode())
    bucket.put("in/late.csv", big_file(bad={399_000}).encode())
    late = f"copy into t from @s/late.csv {QUOTED}"
    assert "line 798001" in loading.away.error(late)
    assert loading.away.error(late) == loading.here.error(late)
    loading.here.rows("create schema local", "create table local.t like public.t", "use schema public")
    errors = "select line, row_number, rejected_record from table(validate({}, job_id => '_last'))"
    for mode in ("skip_file", "continue"):
        copy = f"copy into {{}} from @s/bad.csv {QUOTED} on_error = {mode} force = true"
        assert loading.on_workers(copy.format("t")) == loading.here.rows(copy.format("local.t"))
        assert loading.away.rows(errors.format("t")) == loading.here.rows(errors.format("local.t"))
    assert min(loading.units().values()) > 0
    assert bucket.outside_ids(firn) == [n for n in range(ROWS) if n not in (17, 399_000)]


def test_row_numbers_counters_and_cluster_keys(firn, cluster):
    firn.write("big.csv", big_file())
    cluster.away.rows(
        "create table t (key int autoincrement start 10 increment 2, id int, place int, hash varchar, label varchar) cluster by (-id)",
        "set prefix = 'day '",
    )
    values = "$1, metadata$file_row_number, metadata$file_content_key, $prefix || $3"
    cluster.on_workers(f"copy into t (id, place, hash, label) from (select {values} from @inbox) {QUOTED}")
    wrong = "key <> 10 + 2 * id or place <> id + 1 or label <> 'day ' || (id % 7)"
    assert cluster.here.rows(f"select count(*), count_if({wrong}) from t") == [[str(ROWS), "0"]]
    assert cluster.here.rows("select distinct hash from t") == cluster.here.rows(
        "select metadata$file_content_key from @inbox limit 1"
    )
    assert cluster.here.rows("select system$clustering_depth('t')") == [["1"]]


@pytest.fixture
def tables(firn, cluster):
    firn.sql("""
        create table facts as select seq8() as id, id % 1000 as shop, (id * 7919 % 10007 / 100)::number(9, 2) as amount,
            dateadd(day, id % 365, '2026-01-01'::date) as day, iff(id % 11 = 0, null, 'n' || (id % 5003)) as note,
            object_construct('tags', array_construct(id % 3, 'x')) as doc from table(generator(rowcount => 30000));
        insert into facts select id + 30000, shop, amount, day, note, doc from facts;
        insert into facts select id + 60000, shop, amount, day, note, doc from facts;
        create table shops as select seq8() * 2 as shop, 'town ' || (shop % 7) as town from table(generator(rowcount => 600));
        create view recent as select * from facts where day > '2026-06-01';
        copy into @inbox/out/ from (select id, amount from facts) max_file_size = 100000;
        create external table outside (amount number(9, 2) as (value:c2::number(9, 2))) location = @inbox/out/ file_format = (type = csv)""")
    return cluster


def test_queries(tables):
    for query in [
        "select shop % 10, sum(amount), avg(amount), count(distinct note), max(day) from facts group by 1 order by 1",
        "select count(*), min(note) from recent where note like 'n1%'",
        "select id, amount from facts order by amount desc, id limit 7",
        "select town, sum(amount) from facts join shops using (shop) group by 1 order by 1",
        "select town, count(*) from facts left join shops using (shop) group by 1 order by 1",
        "select count(*), count(id) from shops left join (select * from facts where amount < 1) using (shop)",
        "select count(*) from shops where shop not in (select shop from facts where amount > 50)",
        "select count(*) from facts where shop in (select shop from shops where town = 'town 3')",
        "select sum(id) from facts where amount > (select avg(shop) / 10 from shops)",
        "select value::varchar, count(*), sum(doc:tags[0]::int) from facts, lateral flatten(doc:tags) group by 1 order by 1",
        "select id, rank() over (partition by shop order by id) from facts where amount = 1.5 order by 1",
        "select shop % 2, day > '2026-03-01', sum(amount) from facts group by 1, 2 having count(*) > 1 order by 1, 2",
        "select count(distinct n) from (select seq8() as n from facts where amount > 3)",
        "select sum($2::number(9, 2)), count(distinct metadata$filename) from @inbox/out/",
        "select sum(amount) from outside",
        """select convert_timezone('Asia/Kathmandu', dateadd(nanosecond, id % 3, day::timestamp_ltz)), count(*)
           from facts where shop = 1 group by 1 order by 1 limit 5""",
        "select count(distinct iff(id % 2 = 0, note, upper(note)) collate 'en-ci') from facts where shop < 9",
        "select bitmap_count(bitmap_construct_agg(shop)), minhash(3, shop) from facts",
    ]:
        assert tables.on_workers(query) == tables.here.rows(query), query
    for query in [
        "select count(distinct seq) from facts, lateral flatten(doc:tags)",
        "select count(*) from (select * from facts limit 5)",
        """select 0 from (select 'x' c from shops where shop = 2) where c > (select min('') from facts where id > 0)
           union all select 1 from shops where shop < 0""",
    ]:
        assert tables.away.rows(query) == tables.here.rows(query), query
    failing = "select sum(1 / (id - 100000)) from facts"
    assert tables.away.error(failing) == tables.here.error(failing)


def test_large_tables_are_shuffled(tables):
    joined = "select count(*), sum(a.amount), count(b.id) from facts a left join facts b on a.id = b.id + 7"
    plan = [line for (line,) in tables.away.rows(f"explain {joined}")]
    assert sum(line.startswith("Stage ") for line in plan) >= 3
    for query in [
        joined,
        "select sum(r * id) from (select id, rank() over (partition by note order by id) r from facts)",
        "select count(*) from (select 1 from facts qualify rank() over (partition by doc:tags[0] order by id) = 1)",
        "select sum(id) from (select id from facts order by amount, id limit null offset 119990)",
        "select count(*) from shops s where not exists (select 1 from facts f where f.id < s.shop and f.amount > 99)",
        "select count(*) from facts a where amount > (select avg(amount) from facts b where b.shop = a.shop)",
        "select shop % 3, array_size(array_agg(distinct day)), listagg(distinct 'x') from facts group by 1 order by 1",
    ]:
        assert tables.on_workers(query) == tables.here.rows(query), query


def test_statements_that_change_rows(tables):
    tables.here.rows("create table twin as select * from facts")
    for statement in [
        "update {} set amount = amount + 1 where shop < 10",
        "update {} t set note = 'joined' from shops s where t.shop % 50 = s.shop % 50 and t.id < 40000",
        "delete from {} where id in (select id * 3 from facts where shop = 1)",
        """merge into {} t using (select id * 2 id, amount from facts) s on t.id = s.id
           when matched and s.amount < 5 then delete when matched then update set amount = s.amount
           when not matched then insert (id) values (s.id)""",
    ]:
        assert tables.here.rows(statement.format("twin")) == tables.on_workers(statement.format("facts")), statement
        digest = "select count(*), sum(hash(id, amount, note, doc)) from {}"
        assert tables.here.rows(digest.format("facts")) == tables.here.rows(digest.format("twin")), statement
    twice = "merge into facts t using twin s on t.id = s.shop when matched then update set note = s.note"
    assert "Duplicate row" in tables.away.error(twice)


def test_a_join_may_exceed_each_workers_memory(firn):
    firn.sql(
        "create table wide as select seq8() id, rpad(id::text, 256, 'x') s from table(generator(rowcount => 250000))"
    )
    with running(firn, "--cluster-threshold", "1") as cluster:
        cluster.add("a", "b", flags=["--memory-limit", "48MB"])
        assert cluster.on_workers("select count_if(a.s <> b.s) from wide a join wide b on a.id = b.id + 1") == [
            ["249999"]
        ]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_query_outlives_a_worker(firn, bucket, loading, blow):
    loading.on_workers(f"copy into t from @s {QUOTED}")
    query = "select count(*), sum(a.day) from t a join t b on a.id = b.id + 1"
    wanted, shuffled, blows = loading.here.rows(query), firn.home.parent, [blow]

    def fault(request):
        # Once a stage has left rows on the workers.
        if request.method == "GET" and "/data/" in request.path and any(shuffled.glob("firn-worker-*/*/*")):
            for _ in range(len(blows)):
                loading.workers["a"].send_signal(blows.pop())

    wait_for(lambda: not any(shuffled.glob("firn-worker-*/*/*")))
    bucket.proxy.fault = fault
    assert loading.on_workers(query) == wanted
    assert loading.states() == {"a": "LOST", "b": "ACTIVE"}


def test_workers_that_share_only_a_bucket(tmp_path):
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        sys.executable,
        Path(__file__).with_name("namespaces.py"),
        tmp_path,
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode == 77 or run.stderr.startswith("unshare:"):
        pytest.skip("this user cannot make networks of their own")
    assert run.returncode == 0, run.stderr


def test_a_worker_notices_a_damaged_file(firn, tables):
    file = max((firn.location("FACTS") / "data").iterdir())
    good = file.read_bytes()
    file.write_bytes(good[:100] + bytes(8) + good[108:])
    for statement in ["select sum(id) from facts", "optimize table facts"]:
        assert f"{file.name}': the file is damaged: column ID" in tables.away.error(statement)


def test_statements_that_write(firn, tables):
    digest = "select count(*), sum(hash(id, amount, note, doc)) from {}"
    whole = tables.here.rows(digest.format("facts"))
    tables.on_workers("create table copied as select * from facts")
    assert tables.here.rows(digest.format("copied")) == whole
    tables.away.rows("create table counted as select seq8() as n, id from facts")
    assert tables.here.rows("select count(distinct n) from counted") == [["120000"]]
    tables.away.rows("begin", "delete from copied where id >= 10")
    assert tables.on_workers("insert into copied (id) select id from copied") == [["10"]]
    tables.away.rows("rollback", "create table numbered (key int autoincrement, id int)")
    tables.on_workers("insert into numbered (id) select id from facts where shop = 3 order by id")
    assert tables.here.rows("select count(*), count_if(id <> key * 1000 - 997) from numbered") == [["120", "0"]]

    files = tables.on_workers(
        "copy into @inbox/plain/ from (select id, amount, note from facts) detailed_output = true"
    )
    assert [name for name, *_ in files] == ["data_0_0_0.csv.gz", "data_0_0_1.csv.gz"]
    assert sorted(path.name for path in (firn.inbox / "plain").iterdir()) == [name for name, *_ in files]
    assert tables.here.rows("select count(distinct $1) from @inbox/plain/") == [["120000"]]
    assert "already existing" in tables.away.error("copy into @inbox/plain/ from facts")
    tables.on_workers(
        "copy into @inbox/parts/ from facts partition by ('m=' || month(day)) file_format = (type = parquet) header = true"
    )
    assert len(list((firn.inbox / "parts").iterdir())) == 12


def test_unloading_to_a_bucket(bucket, loading):
    loading.on_workers(f"copy into t from @s/big.csv {QUOTED}")
    loading.on_workers("copy into @s/out/ from (select id from t)")
    assert bucket.listing("in/") == ["in/big.csv", "in/out/data_0_0_0.csv.gz", "in/out/data_0_0_1.csv.gz"]
    assert loading.on_workers("select count(distinct $1) from @s/out/") == [[str(ROWS)]]


def test_optimize_by_partition_and_by_range(firn, tables):
    firn.sql(
        "create table parted (odd int, shop int, id int) partitioned by (odd); insert into parted select id % 4, shop, id from facts"
    )
    firn.sql("insert into parted select 0, shop, -id from facts; alter table facts cluster by (day)")
    for table, columns, partitions in [("parted", "odd, shop, id", "4"), ("facts", "id, amount, note, doc", "1")]:
        digest = f"select count(*), sum(hash({columns})) from {table}"
        before, units = tables.here.rows(digest), sum(tables.units().values())
        assert tables.on_workers(f"optimize {table}")[0][1] == partitions
        assert sum(tables.units().values()) >= units + 3
        assert tables.here.rows(digest) == before
        assert tables.away.rows(f"optimize {table}")[0][1] == "0"
    assert float(tables.here.rows("select system$clustering_depth('facts')")[0][0]) <= 2


def test_an_archive_with_workers(firn):
    firn.sql("create table t as select seq8() as id, id % 13 as kind from table(generator(rowcount => 50000))")
    flags = ["--cluster", "127.0.0.1:0", "--cluster-threshold", "1", "--workers", "2"]
    archive = firn.spawn("archive", "t", "cold", "--order-by", "kind", *flags)
    assert "Workers join at" in archive.stdout.readline()
    with contextlib.ExitStack() as workers:
        for _ in range(2):
            workers.callback(
                firn.spawn("worker", "--join", firn.home / "archive-token", "--warehouse", "archive", threads=1).kill
            )
        run = finish(archive)
    assert (run.status, run.errors) == (0, "")
    assert "in 2 files" in run.output
    found = firn.rows(
        "create file format p type = parquet; select count(distinct $1:ID) from @inbox/cold/data/ (file_format => p)"
    )
    assert found == [(50000,)]


def test_a_warehouse_uses_its_own_workers_up_to_its_size(firn):
    firn.write("small.csv", "1,a,2\n")
    firn.write("big.csv", big_file() * 2)
    with running(firn) as cluster:
        cluster.add("a", "b", "c")
        cluster.add("d", warehouse="compute_wh")
        assert [row["name"] for row in cluster.here.data("show workers")["rowtype"]] == [
            "name",
            "warehouse",
            "state",
            "threads",
            "units_done",
        ]
        assert cluster.states() == {"a": "ACTIVE", "b": "ACTIVE", "c": "STANDBY", "d": "ACTIVE"}
        cluster.away.rows("create table t (id int, note varchar, day int)", "copy into t from @inbox/small.csv")
        assert sum(cluster.units().values()) == 0
        cluster.away.rows(
            "alter warehouse away set warehouse_size = xsmall", f"copy into t from @inbox/big.csv {QUOTED}"
        )
        assert cluster.units() == {"a": 1, "b": 0, "c": 0, "d": 0}
        cluster.workers["a"].terminate()
        assert cluster.workers["a"].wait() == 0
        assert cluster.states() == {"b": "ACTIVE", "c": "STANDBY", "d": "ACTIVE"}


def test_storage_out_of_reach_is_refused_before_any_work(firn):
    elsewhere = [shutil.which("unshare") or "unshare", "--map-root-user", "--mount"]
    if subprocess.run(["sh", "-c", '"$@" true', "sh", *elsewhere], check=False).returncode:
        pytest.skip("this user cannot give a process mounts of its own")
    firn.write("a.csv", "1\n")
    with running(firn, "--cluster-threshold", "1", "--shared-folder", firn.inbox) as cluster:
        cluster.add("far", before=elsewhere)
        cluster.away.rows("create table t (id int)")
        assert re.search(
            "The table .* worker 'far' of AWAY cannot reach", cluster.away.error("copy into t from @inbox")
        )
        assert cluster.units() == {"far": 0}
        assert cluster.on_workers("select sum($1::int) from @inbox") == [["1"]]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_load_outlives_a_worker(firn, bucket, loading, blow):
    at_first_upload(bucket, lambda: loading.workers["a"].send_signal(blow))
    query = loading.away.start(f"copy into t from @s {QUOTED}")
    wait_for(lambda: loading.states()["a"] == "LOST")
    wait_for(lambda: loading.away.status(query) != "RUNNING")
    assert loading.away.status(query) == "SUCCESS"
    assert loading.units()["b"] >= 2
    if blow == signal.SIGSTOP:
        loading.workers["a"].send_signal(signal.SIGCONT)
        wait_for(lambda: loading.states()["a"] == "ACTIVE")
    assert bucket.outside_ids(firn) == list(range(ROWS))
    loading.here.rows("vacuum t")
    assert len(data_files(bucket)) == 2


def test_the_coordinator_finishes_when_every_worker_has_gone(firn, bucket, loading):
    at_first_upload(bucket, lambda: [worker.terminate() for worker in loading.workers.values()])
    assert loading.away.rows(f"copy into t from @s {QUOTED}")[0][3] == str(ROWS)
    assert bucket.outside_ids(firn) == list(range(ROWS))


def test_a_killed_coordinator_leaves_nothing_partial(firn, bucket, loading):
    at_first_upload(bucket, loading.server.process.kill)
    assert loading.client("away", f"copy into t from @s {QUOTED}").status == 1
    assert firn.rows("select count(*) from t") == [(0,)]
    loading.start()
    wait_for(lambda: loading.states() == {"a": "ACTIVE", "b": "ACTIVE"})
    loading.on_workers(f"copy into t from @s {QUOTED}")
    assert bucket.outside_ids(firn) == list(range(ROWS))
    loading.here.rows("vacuum t")
    assert len(data_files(bucket)) == 2


def test_cancel_stops_the_workers(firn, tables):
    def cpu_ticks():
        return sum(int(Path(f"/proc/{worker.pid}/stat").read_text().split()[13]) for worker in tables.workers.values())

    firn.sql("create table ones as select 0 as one, seq8() as n from table(generator(rowcount => 100000))")
    idle = cpu_ticks()
    query = tables.away.start("select max(hash(id, n)) from facts join ones on id * 0 = one")
    wait_for(lambda: cpu_ticks() > idle + 100)
    tables.here.rows(f"select system$cancel_query('{query}')")
    # Each worker has one thread, and would be at that join for hours.
    assert tables.on_workers("select sum(shop) from facts") == [["59940000"]]
    assert tables.away.status(query) != "SUCCESS"


def test_nothing_gets_in_without_the_token(firn, cluster, tmp_path):
    assert stat.S_IMODE(cluster.token.stat().st_mode) == 0o600
    token, port = json.loads(cluster.token.read_text()), free_port()
    worker = firn.spawn("worker", "--join", cluster.token, "--warehouse", "away", "--port", str(port))
    cluster.workers["c"] = worker
    assert "Joined warehouse AWAY" in worker.stdout.readline()
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    anonymous.set_alpn_protocols(["h2"])
    for own_port in (int(token["address"].split(":")[1]), port):
        with (
            pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
            anonymous.wrap_socket(socket.create_connection(("127.0.0.1", own_port))) as tls,
        ):
            tls.recv(1)

    with running(type(firn)(tmp_path / "other")) as other:
        foreign = json.loads(other.token.read_text()) | {"address": token["address"]}
    path = firn.write("foreign", json.dumps(foreign))
    assert "another join token" in firn.refusal("worker", "--join", path, "--warehouse", "away")
    # This one trusts the coordinator, so it is the coordinator that must hang up.
    path = firn.write("forged", json.dumps(foreign | {"authority": token["authority"]}))
    cluster.workers["d"] = firn.spawn("worker", "--join", path, "--warehouse", "away")
    assert "Joined" not in cluster.workers["d"].stdout.readline()
    assert len(cluster.states()) == 3


def test_a_token_admits_only_workers_of_this_version(firn, cluster):
    curl, token = shutil.which("curl") or pytest.skip("curl is not on the PATH"), json.loads(cluster.token.read_text())
    identity, empty = firn.write("node.pem", token["certificate"] + token["key"]), firn.write("message", bytes(5))

    def call(method):
        url = f"https://{token['address']}/ballista.protobuf.SchedulerGrpc/{method}"
        headers = ["-H", "content-type: application/grpc", "-H", "firn-version: 0.0.7"]
        command = [
            curl,
            "-sik",
            "--http2",
            "--noproxy",
            "*",
            "--cert",
            identity,
            *headers,
            "--data-binary",
            f"@{empty}",
            url,
        ]
        return subprocess.check_output(command, text=True).replace("%20", " ")

    assert "this worker is firn 0.0.7" in call("RegisterExecutor")
    assert "may only join" in call("ExecuteQuery")
