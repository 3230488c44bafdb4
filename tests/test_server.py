"""`firn serve` by its raw routes: access, retries, limits, warehouses, the SQL API and the Iceberg catalog."""

import base64
import gzip
import hashlib
import json
import signal
import socket
import time

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding
from harness import finish, wait_for
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from serving import PASSWORD, Server, basic, new_key, public_text

BASIC = basic()
MANY_ROWS = "select seq4(), uuid_string() from table(generator(rowcount => 50000))"
WAIT = "select system$wait(600)"


@pytest.fixture
def server(firn):
    with Server(firn, "--allow-location", f"file://{firn.inbox}/open") as server:
        yield server


@pytest.fixture
def admin(server):
    return server.session()


@pytest.fixture
def ann(server, admin):
    admin.rows("create user ann password = 'first secret'")
    return server.session("Ann", "first secret")


def test_every_route_but_health_and_the_login_page_needs_a_login(server):
    assert server.request("GET", "/health") == (200, {"status": "ok"})
    routes = """GET /metrics; POST /queries/v1/query-request; POST /queries/v1/abort-request; GET /queries/1/result;
        POST /queries/1/abort-request; GET /monitoring/queries/1; POST /session?delete=true; POST /session/heartbeat;
        POST /session/token-request; POST /telemetry/send; GET /chunks; PUT /stages/files/a; GET /stages/files/a;
        POST /api/v2/statements; GET /api/v2/statements/1; POST /api/v2/statements/1/cancel; GET /iceberg/v1/config;
        GET /iceberg/v1/namespaces; POST /iceberg/v1/oauth/tokens; POST /console/load; POST /console/complete;
        POST /console/outline; GET /console/progress; GET /console/results/1; GET /console/flags; PUT /console/files/1;
        POST /console/discard;
        POST /v1/data/pipes/p/insertFiles; GET /v1/data/pipes/p/insertReport; GET /unknown"""
    for route in routes.split(";"):
        for header in [{}, {"Authorization": 'Snowflake Token="x"'}]:
            assert server.request(*route.split(), **header)[0] == 401, route


def test_the_first_password_is_shown_once_and_stored_as_a_hash(firn):
    with Server(firn, password="") as server:
        password = server.announced.splitlines()[0].split()[-1]
        server.session("admin", password)
    with Server(firn, password="another") as server:
        assert "password" not in server.announced
        assert not server.log_in("admin", "another")["success"]
        server.session("admin", password).rows("alter user set password = 'new secret'")
        server.session("admin", "new secret")
    stored = b"".join(path.read_bytes() for path in [*firn.home.glob("*.sqlite*"), server.log])
    assert b"$argon2id$" in stored and b"new secret" not in stored and password.encode() not in stored
    assert "--allow-plain-http" in firn.refusal("serve", "--listen", "0.0.0.0:0")


def test_a_new_user_manages_only_their_own_password(server, admin, ann):
    for text in ["create user b", "drop user admin", "alter user ann set disabled = true"]:
        assert "003001" in ann.error(text)
    for text in ["alter user admin set password = 'x'", "desc user admin"]:
        assert "does not exist or not authorized" in ann.error(text)
    assert [row[0] for row in ann.rows("show users")] == ["ANN"]
    for text in [
        "drop user admin",
        "create or replace user admin",
        "alter user admin set disabled = true",
        "alter user admin rename to x",
    ]:
        assert "ADMIN cannot" in admin.error(text)
    assert "login name" in admin.error("create user other login_name = 'ann'")
    assert "hunter" not in admin.error("create user c password = hunter2") + admin.error(
        "create user c password 'hunter2'"
    )
    assert "not granted" in ann.error("use role sysadmin")
    ann.rows("alter user ann set password = 'second secret'")
    assert server.log_in("ann", "first secret")["code"] == "390100"
    admin.rows("alter user ann set disabled = true")
    assert "disabled" in ann.error("select 1") and not server.log_in("ann", "second secret")["success"]


def test_guessing_is_throttled(server, ann):
    assert [server.log_in("ann", "guess")["code"] for _ in range(6)] == ["390100"] * 5 + ["390102"]
    assert server.log_in("ann", "first secret")["code"] == "390102"
    server.session()
    wait_for(lambda: server.log_in("ann", "first secret")["success"])


def test_results_history_and_stages_are_private(server, admin, ann):
    secret, waiting = admin.data("select 'mine'")["queryId"], admin.start(WAIT)
    assert "not found" in ann.result(secret)["message"] + ann.error(f"select * from table(result_scan('{secret}'))")
    assert not ann.call("POST", f"/queries/{waiting}/abort-request")["success"]
    assert "not currently" in ann.rows(f"select system$cancel_query('{waiting}')")[0][0]
    assert ann.rows("select distinct user_name from table(information_schema.query_history())") == [["ANN"]]
    assert server.session().rows(f"select * from table(result_scan('{secret}'))") == [["mine"]]
    admin.rows("copy into @~ from (select 1)", f"select system$cancel_all_queries({admin.login['sessionId']})")
    assert admin.result(waiting)["code"] == "000604"
    assert (len(admin.rows("ls @~")), ann.rows("ls @~")) == (1, [])


def test_a_client_that_loses_its_url_still_turns_to_firn(firn):
    with Server(firn) as server:
        session = server.session(CLIENT_APP_ID="PythonConnector", CLIENT_APP_VERSION="4.0.0")
        stage = session.data("put file:///a @~")["stageInfo"]
        assert stage["presignedUrl"].startswith(server.url)
        assert f"http://{stage['endPoint']}" == server.url


def test_urls_are_signed_scoped_and_short_lived(firn):
    with Server(firn, "--token-lifetime", "3s") as server:
        session = server.session(CLIENT_APP_ID="JavaScript")
        session.rows("create stage s", "copy into @s/old/x from (select 1) single = true")
        chunk = session.data(MANY_ROWS)["chunks"][0]["url"]
        put, get = (
            {"Authorization": "Bearer " + session.data(text)["stageInfo"]["creds"]["GCS_ACCESS_TOKEN"]}
            for text in ["put file:///a @s/new", "get @s/old file:///b"]
        )
        assert server.request("GET", chunk)[0] == server.request("PUT", "/stages/files/a", b"1", **put)[0] == 200
        assert server.request("GET", "/stages/files/old/x", **get)[0] == 200
        for method, path, header in [
            ("GET", chunk[:-5] + "aaaaa", {}),
            ("GET", "/metrics", put),
            ("GET", "/stages/files/a", put),
            ("PUT", "/stages/files/..%2Fold%2Fx", put),
            ("PUT", "/stages/files/%2E%2E", put),
            ("PUT", "/stages/files/old/x", get),
            ("GET", "/stages/files/new/a", get),
            ("GET", "/stages/files/a", session.header),
        ]:
            assert server.request(method, path, b"2", **header)[0] in (401, 403, 422), (method, path)
        wait_for(lambda: server.request("PUT", "/stages/files/a", b"3", **put)[0] == 401)
        assert server.request("GET", chunk)[0] == 401
        assert session.send("select 1")["code"] == "390112"
    assert firn.rows("select $1 from @s/new") == [("1",)]


def test_only_allowed_locations_are_reached(firn, admin):
    inside, outside = firn.write("open/a.csv", "1\n").parent, firn.write("opened/secret.csv", "2\n").parent
    (inside / "link.csv").symlink_to(outside / "secret.csv")
    (inside / "folder").symlink_to(outside)
    admin.rows(
        "create table t (n int)", f"create stage s url = 'file://{inside}'", f"copy into t from 'file://{inside}'"
    )
    admin.rows(
        "create storage integration i type = external_stage storage_provider = 'S3' enabled = true storage_allowed_locations = ('*')"
    )
    keys = "credentials = (aws_key_id = 'a' aws_secret_key = 'b')"
    for text in [
        "list @inbox",
        "list @s/folder/",
        "copy into t from @s files = ('link.csv')",
        "copy into @s/folder/x from t",
        f"copy into t from 'file://{inside}/../opened/'",
        f"copy into 'file://{outside}/x' from t",
        f"create stage x url = 'file://{inside}/folder'",
        f"create table x (n int) location '{outside}/x'",
        f"create external volume x storage_locations = ((name = 'a' storage_base_url = 'file://{outside}'))",
        f"create stage x url = 's3://bucket/' endpoint = '127.0.0.1:1' {keys}",
        "create stage x url = 'azure://127.0.0.1/container'",
        "create stage x url = 's3://bucket/' storage_integration = i",
    ]:
        assert "is not allowed on this server" in admin.error(text), text
    assert admin.rows("select n from t") == admin.rows("select $1 from @s") == [["1"]]
    assert [path.name for path in outside.iterdir()] == ["secret.csv"]


def test_the_home_is_never_reached(firn):
    with Server(
        firn,
        "--allow-location",
        f"file://{firn.home.parent}",
        "--allow-location",
        "http://127.0.0.1:1",
        "--allow-location",
        "s3://b/in",
    ) as server:
        session = server.session()
        assert "not allowed" in session.error(f"create stage x url = 'file://{firn.home}/tables'")
        listed = session.rows(f"create stage s url = 'file://{firn.home.parent}'", "list @s")
        assert [row[0] for row in listed] == [f"file://{server.log}"]
        volume = "create external volume v storage_locations = ((name = 'a' storage_base_url = 's3://b/{}' storage_endpoint = '127.0.0.1:1'))"
        assert "server's own credentials" in session.error(volume.format("inbox"))
        session.rows(volume.format("in/x"))


def test_a_retried_request_runs_once_even_if_its_client_left(server, admin):
    admin.rows("create table t (n int)")
    body = json.dumps({"sqlText": "insert into t select length(system$wait(1))"})
    with socket.create_connection(("127.0.0.1", server.port)) as leaver:
        head = f"Host: x\r\nAuthorization: {admin.header['Authorization']}\r\nContent-Length: {len(body)}"
        leaver.sendall(f"POST /queries/v1/query-request?requestId=r HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        watcher = server.session()
        wait_for(lambda: watcher.rows("show warehouses")[0][7] == "1")
    answers = [admin.send("insert into t values (0)", "r")["data"]["queryId"] for _ in range(2)]
    assert len(set(answers)) == 1 and admin.rows("select n from t") == [["16"]]


def test_bad_requests_harm_nobody(server, admin):
    path = "/queries/v1/query-request"
    for body in [b"{", b"[]", b'{"sqlText": 5}', b"\xff", b"[" * 100_000]:
        assert server.request("POST", path, body, **admin.header)[0] == 400
    bomb = gzip.compress(b" " * (65 << 20), 1)
    assert server.request("POST", path, bomb, Content_Encoding="gzip", **admin.header)[0] == 413
    assert server.request("POST", path, Content_Length=str(1 << 30), **admin.header)[0] == 413
    for kind, value, cause in [
        ("DATE", "x", "not a valid DATE"),
        ("FIXED", "1e99", "not a valid"),
        ("MAP", "", "Unsupported"),
        ("TEXT", [], "empty"),
    ]:
        assert cause in admin.error("select ?", bindings={"1": {"type": kind, "value": value}})
    assert "not set" in admin.error("select ?") and "Empty" in admin.error("-- nothing")
    assert "invalid identifier" in admin.error(
        "drop table identifier(?)", bindings={"1": {"type": "TEXT", "value": "a; drop b"}}
    )
    assert "nested" in admin.error("select " + "(" * 100_000)

    token = server.session(CLIENT_APP_ID="JavaScript").data("put file:///a @~")["stageInfo"]["creds"][
        "GCS_ACCESS_TOKEN"
    ]
    with socket.create_connection(("127.0.0.1", server.port)) as leaver:
        leaver.sendall(
            f"PUT /stages/files/a?token={token} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf".encode()
        )
        leaver.shutdown(socket.SHUT_WR)
        assert b" 400 " in leaver.recv(100)
    assert admin.rows("ls @~") == []


def test_sessions_are_limited_and_a_stop_is_clean(firn):
    with Server(firn, "--max-sessions", "2") as server:
        first, second = server.session(), server.session()
        assert "limit of 2 open sessions" in server.log_in()["message"]
        assert second.call("POST", "/session?delete=true")["success"]
        server.session().start(WAIT)
        first.rows("create table t (n int)", "create temp table u as select 1 n", "begin", "insert into t values (1)")
        first.data(MANY_ROWS)
        metrics = server.request("GET", "/metrics", **BASIC)[1].decode()
        assert "\nfirn_sessions 2\n" in metrics and 'firn_statements_total{outcome="success"} 5' in metrics
        assert 'firn_warehouse_running{warehouse="COMPUTE_WH"} 1' in metrics
    events = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert events[-1]["event"] == "stopped" and any(event.get("error") == 604 for event in events)
    assert firn.rows("select count(*) from t") == [(0,)]
    assert not list(firn.home.glob("temporary/*")) and not list(firn.home.glob("tables/*/data/*"))


def test_statements_queue_in_order_and_other_warehouses_go_on(server, admin):
    admin.rows("create table t as select 1 n", "create warehouse w max_concurrency_level = 1")
    first = admin.start(WAIT)
    wait_for(lambda: admin.rows("show warehouses like 'w'")[0][7] == "1")
    queued = []
    for number in (2, 3):
        queued.append(admin.start(f"insert into t select max(n) * 10 + {number} from t"))
        wait_for(lambda: admin.status(queued[-1]) == "QUEUED")
    assert admin.rows("show warehouses like 'w'")[0][7:9] == ["1", "2"]
    assert "queued timeout" in admin.error("select n from t", parameters={"STATEMENT_QUEUED_TIMEOUT_IN_SECONDS": 1})
    assert server.session().rows("select n from t") == [["1"]]
    admin.rows(f"select system$cancel_query('{first}')")
    assert all(admin.result(query)["success"] for query in queued)
    assert admin.rows("select max(n) from t") == [["123"]]
    history = "select queued_overload_time >= 1000 from table(information_schema.query_history_by_warehouse('w'))"
    assert admin.rows(f"{history} where query_id = '{queued[0]}'") == [["1"]]


def test_a_transaction_does_not_queue_behind_those_that_wait_for_it(server, admin):
    admin.rows(
        "create table t as select 1 n", "alter warehouse set max_concurrency_level = 1", "begin", "update t set n = 2"
    )
    rival = server.session()
    waiting = rival.start("update t set n = n * 10")
    wait_for(lambda: admin.rows("show warehouses")[0][7] == "1")
    admin.rows("update t set n = n + 1", "commit")
    assert rival.result(waiting)["success"] and admin.rows("select n from t") == [["30"]]


def signed(key, user, age=0):
    fingerprint = base64.b64encode(hashlib.sha256(public_text(key, Encoding.DER)).digest()).decode()
    claims = {
        "sub": f"ANY.{user}",
        "iss": f"ANY.{user}.SHA256:{fingerprint}",
        "iat": int(time.time()) - age,
        "exp": int(time.time()) + 600,
    }
    return {"Authorization": "Bearer " + jwt.encode(claims, key, "RS256")}


def test_the_sql_api(server, admin):
    key, path = new_key(), "/api/v2/statements"
    admin.rows(
        f"create user robot rsa_public_key_2 = '{public_text(key).decode()}' default_role = sysadmin",
        "grant role sysadmin to user robot",
        "use role sysadmin",
        "create database d",
        "create table t (n int, b boolean)",
    )
    for header in [signed(new_key(), "ROBOT"), signed(key, "ADMIN"), signed(key, "ROBOT", age=4000)]:
        assert server.request("POST", path, {"statement": "select 1"}, **header)[0] == 401

    def call(method, url, **body):
        return server.request(method, url, body or None, **signed(key, "ROBOT"))

    insert = {
        "statement": "insert into t values (?, true), (null, false)",
        "database": "D",
        "bindings": {"1": {"type": "FIXED", "value": "5"}},
    }
    assert [call("POST", f"{path}?requestId=1", **insert)[1]["stats"]["numRowsInserted"] for _ in range(2)] == [2, 2]
    assert call("POST", f"{path}?nullable=false", statement="select * from d..t")[1]["data"] == [
        ["5", "true"],
        ["null", "false"],
    ]
    day, spelled = "select '2024-03-01'::date", {"date_output_format": "MM/DD/YYYY"}
    days = [call("POST", path, statement=day, parameters=own)[1]["data"] for own in ({}, spelled)]
    assert days == [[["19783"]], [["03/01/2024"]]]
    status, first = call("POST", path, statement=MANY_ROWS)
    sizes = [part["rowCount"] for part in first["resultSetMetaData"]["partitionInfo"]]
    assert (status, sum(sizes)) == (200, 50_000) and len(sizes) > 1
    assert [
        len(call("GET", f"{first['statementStatusUrl']}?partition={n}")[1]["data"]) for n in range(len(sizes))
    ] == sizes
    handles = call("POST", path, statement="select 1; select 2", parameters={"multi_statement_count": "2"})[1][
        "statementHandles"
    ]
    assert [call("GET", f"{path}/{handle}")[1]["data"] for handle in handles] == [[["1"]], [["2"]]]
    assert [call("POST", path, statement=text, timeout=1)[0] for text in ("selec", "put file:///a @~", WAIT)] == [
        422,
        422,
        408,
    ]
    status, running = call("POST", f"{path}?async=true", statement=WAIT)
    assert status == call("GET", running["statementStatusUrl"])[0] == 202
    assert call("POST", running["statementStatusUrl"] + "/cancel")[0] == 200
    wait_for(lambda: call("GET", running["statementStatusUrl"])[1]["code"] == "000604")


def test_pyiceberg_finds_tables_by_name(server, admin):
    admin.rows("create table t as select 1 n", "create view v as select 1 n", 'create table "odd/one?" (n int)')
    login = {
        "uri": f"{server.url}/iceberg",
        "credential": f"admin:{PASSWORD}",
        "oauth2-server-uri": f"{server.url}/iceberg/v1/oauth/tokens",
    }
    catalog = RestCatalog("firn", **login)
    assert (catalog.list_namespaces(), catalog.list_namespaces("FIRN")) == ([("FIRN",)], [("FIRN", "PUBLIC")])
    assert catalog.list_tables("FIRN.PUBLIC") == [("FIRN", "PUBLIC", "T"), ("FIRN", "PUBLIC", "odd/one?")]
    assert catalog.table_exists("FIRN.PUBLIC.odd/one?") and not catalog.table_exists("FIRN.PUBLIC.V")
    table = RestCatalog("firn", warehouse="firn", **login).load_table("public.t")
    admin.rows("insert into t values (2)")
    assert sorted(table.refresh().scan().to_arrow()["N"].to_pylist()) == [1, 2]
    with pytest.raises(exceptions.NoSuchNamespaceError):
        catalog.list_tables("FIRN.NOTHING")
    with pytest.raises((exceptions.ForbiddenError, NotImplementedError)):
        catalog.drop_table("FIRN.PUBLIC.T")
    assert server.request("DELETE", "/iceberg/v1/namespaces/FIRN%1FPUBLIC/tables/T", **BASIC)[0] == 403


def test_firn_sql_prints_the_same_through_a_server(firn, server):
    firn.write("a.csv", "1\n")
    script = """create or replace stage s; put file://a.csv @s; put file://a.csv @s; get @s file://got;
        create or replace table t (n int); copy into t from @s; alter session set timezone = 'Asia/Kolkata'; set name = 't';
        select n, 1.50, '2024-01-01'::timestamp_ltz, {'a': [1]}, '01'::binary from identifier($name);
        select seq4() n from table(generator(rowcount => 100000)) order by 1;
        select missing from t; select 'never'"""
    local, remote = (finish(firn.spawn("sql", "-q", script, *more)) for more in ([], ["--server", server.url]))
    assert remote == local and "^^^^^^^" in remote.errors and "skipped" in remote.errors
    waiting, watcher = firn.spawn("sql", "--server", server.url, "-q", WAIT), server.session()
    wait_for(lambda: watcher.rows("show warehouses")[0][7] == "1")
    waiting.send_signal(signal.SIGINT)
    assert "000604" in finish(waiting).errors
    assert "Incorrect username" in firn.refusal("sql", "--server", server.url, "--user", "nobody", "-q", "select 1")
