"""Outside catalogs, vended keys, roles, profiles and queues, on moto and on a small REST catalog of this file's."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlparse

import boto3
import pytest
from harness import Firn, wait_for
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.rest import RestCatalog
from servers import KEY_ID, SECRET
from serving import PASSWORD, Server, basic

ROLE = "arn:aws:iam::123456789012:role/loader"


class Catalog(ThreadingHTTPServer):
    """`tables` has each entry's metadata file, and `seen` every one that was registered."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Routes)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.namespaces, self.tables, self.seen, self.is_down, self.overwrites = set(), {}, [], False, True


class Routes(BaseHTTPRequestHandler):
    def answer(self, body):
        catalog, parts = self.server, [unquote(part) for part in urlparse(self.path).path.split("/")[2:]]
        if catalog.is_down:
            return 503, {}
        if parts == ["oauth", "tokens"]:
            return (200, {"access_token": "t"}) if parse_qs(body)["client_secret"] == ["hush"] else (401, {})
        if self.headers["Authorization"] != "Bearer t":
            return 401, {}
        match self.command, parts:
            case "GET", ["config"]:
                return 200, {"overrides": {"prefix": "lake"}}
            case "POST", ["lake", "namespaces"]:
                catalog.namespaces.add(".".join(json.loads(body)["namespace"]))
                return 200, {}
            case "POST", ["lake", "namespaces", space, "register"] if space.replace("\x1f", ".") in catalog.namespaces:
                given = json.loads(body)
                name = f"{space}.{given['name']}".replace("\x1f", ".")
                if name in catalog.tables and not (catalog.overwrites and given.get("overwrite")):
                    return 409, {}
                catalog.tables[name] = given["metadata-location"]
                catalog.seen.append(given["metadata-location"])
                return 200, {}
            case verb, ["lake", "namespaces", space, "tables", name]:
                name = f"{space}.{name}".replace("\x1f", ".")
                if verb == "DELETE" and "purgeRequested=false" in self.path:
                    return (200 if catalog.tables.pop(name, None) else 404), {}
                if location := catalog.tables.get(name):
                    metadata = json.loads(Path(location.removeprefix("file://")).read_text())
                    return 200, {"metadata-location": location, "metadata": metadata}
        return 404, {}

    def do_GET(self):
        status, reply = self.answer(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode())
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def catalog(firn):
    with Catalog() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        firn.sql(f"""create catalog integration lake catalog_source = iceberg_rest table_format = iceberg enabled = true
            rest_config = (catalog_uri = '{server.url}' catalog_name = 'lake')
            rest_authentication = (type = oauth oauth_client_id = 'me' oauth_client_secret = 'hush')""")
        yield server
        server.shutdown()


def newest(firn):
    return {f"FIRN.PUBLIC.{row['name']}": row["metadata_location"] for row in firn.sql("show tables")}


@pytest.mark.parametrize("overwrites", [True, False])
def test_a_catalog_follows_every_change(firn, catalog, overwrites):
    catalog.overwrites = overwrites
    for script in [
        "create table t (id int); alter schema public set catalog_sync = 'lake'",
        'insert into t values (1); create table "a b" as select 2 as id',
        'begin; insert into t values (2); delete from "a b"; commit',
        'alter table t swap with "a b"',
        "create or replace table t as select 3 as id",
        "alter table t rename to u; optimize u; vacuum retain 0 hours",
        "drop table u",
        "undrop table u",
    ]:
        firn.sql(script)
        assert catalog.tables == newest(firn), script
    firn.sql("alter schema public unset catalog_sync")
    assert catalog.tables == {}
    shown = firn.run("describe integration lake; select get_ddl('catalog integration', 'lake')").output
    assert "hush" not in shown + str(firn.sql("select query_text from snowflake.account_usage.query_history"))
    assert b"hush" not in b"".join(path.read_bytes() for path in firn.home.glob("*.sqlite*"))


def test_publishing_catches_up_after_an_outage_and_a_restart(firn, catalog):
    firn.sql("create table t (id int) catalog_sync = 'lake'")
    catalog.is_down = True
    assert "outside catalog is behind" in firn.run("insert into t values (0)").errors
    with Server(firn, "--allow-destination", catalog.url) as server:
        session = server.session()
        wait_for(
            lambda: len(session.rows("select 1 from snowflake.account_usage.upkeep_history where state = 'FAILED'")) > 1
        )
        catalog.is_down = False
        for id in range(1, 8):
            session.rows(f"insert into t values ({id})")
        wait_for(lambda: catalog.tables == newest(firn))
    versions = [int(Path(location).name.split(".")[0][1:]) for location in catalog.seen]
    assert versions == sorted(set(versions))


def test_vacuum_spares_the_version_that_an_entry_names(firn, catalog):
    firn.sql("create table t catalog_sync = 'lake' as select 1 as id")
    catalog.is_down = True
    assert "for its CATALOG_SYNC" in firn.run("insert into t values (2); vacuum t retain 0 hours").errors
    catalog.is_down = False
    firn.command("upkeep")
    assert catalog.tables == newest(firn)


def test_the_only_entry_comes_back_with_its_schema(firn, catalog):
    firn.sql("create schema s; create table s.t (id int) catalog_sync = 'lake'; drop schema s")
    assert catalog.tables == {}
    firn.sql("undrop schema s")
    assert list(catalog.tables) == ["FIRN.S.T"]


def test_the_entry_of_another_table_is_left_alone(firn, catalog):
    firn.sql("create table theirs (id int)")
    catalog.tables["FIRN.PUBLIC.T"] = theirs = newest(firn)["FIRN.PUBLIC.THEIRS"]
    assert "has another table" in firn.run("create table t (id int) catalog_sync = 'lake'").errors
    firn.sql("drop table t")
    assert catalog.tables == {"FIRN.PUBLIC.T": theirs}


def test_a_server_reaches_only_the_catalogs_that_its_operator_allows(firn, catalog):
    with Server(firn) as server, server.connect() as connection, pytest.raises(Exception, match="does not allow"):
        connection.cursor().execute("create table t (id int) catalog_sync = 'lake'")


def test_a_table_is_read_through_a_catalog(firn, catalog):
    over = "external_volume = v catalog = lake catalog_namespace = 'FIRN.PUBLIC' catalog_table_name = 'T'"
    firn.sql(f"""create external volume v storage_locations = ((name = 'v' storage_base_url = 'file://{firn.inbox}/'));
        create iceberg table t (id int) external_volume = v catalog_sync = 'lake'; insert into t values (1);
        create iceberg table pinned {over}; create iceberg table following {over} auto_refresh = true;
        insert into t values (2)""")
    both = "select (select sum(id) from pinned), sum(id) from following"
    assert firn.rows(both) == [(1, 3)]
    assert firn.rows(f"alter iceberg table pinned refresh; {both}") == [(3, 3)]
    assert "has no Iceberg table" in firn.error(f"drop table t; {both}")


def test_one_home_reads_the_catalog_of_another(firn, tmp_path):
    theirs = Firn(tmp_path / "theirs")
    theirs.sql("create table t as select 5 as id")
    with Server(theirs) as server:
        firn.sql(f"""create external volume v storage_locations = ((name = 'v' storage_base_url = 'file://{theirs.home}/'));
            create catalog integration c catalog_source = polaris table_format = iceberg catalog_namespace = 'PUBLIC'
                rest_config = (catalog_uri = '{server.url}/iceberg' warehouse = 'FIRN')
                rest_authentication = (type = oauth oauth_client_id = 'admin' oauth_client_secret = '{PASSWORD}');
            create iceberg table t external_volume = v catalog = c catalog_table_name = 'T'""")
    assert firn.rows("select id from t") == [(5,)]


@pytest.fixture
def aws(firn, bucket):
    """Clients of moto, to which firn's environment points for every service."""
    firn.environment |= {"AWS_ENDPOINT_URL": bucket.endpoint, "AWS_REGION": "us-east-1"}
    firn.sql(f"""create external volume assumed storage_locations = ((name = 'a' storage_provider = 'S3'
        storage_base_url = '{bucket.url}/lake/' storage_aws_role_arn = '{ROLE}' storage_aws_external_id = 'ours'))""")
    url = f"http://127.0.0.1:{bucket.proxy.store_port}"
    return lambda name: boto3.client(name, endpoint_url=url, region_name="us-east-1")


def assumed(bucket):
    """The calls of AssumeRole so far."""
    forms = [parse_qs(urlparse(own.path).query or own.body.decode(errors="replace")) for own in bucket.proxy.requests]
    return [{key: value for key, [value] in form.items()} for form in forms if form.get("Action") == ["AssumeRole"]]


def signers(bucket):
    sent = [
        own.headers.get("authorization", "") for own in bucket.proxy.requests if bucket.name in own.path.split("?")[0]
    ]
    return {header.partition("Credential=")[2].split("/")[0] for header in sent}


def test_a_role_is_assumed_with_its_external_id(firn, bucket, aws):
    firn.sql("create iceberg table t (id int) external_volume = assumed; insert into t values (1)")
    assert firn.rows("select id from t") == [(1,)]
    assert {(call["RoleArn"], call["ExternalId"]) for call in assumed(bucket)} == {(ROLE, "ours")}
    assert all(key.startswith("ASIA") for key in signers(bucket))


@pytest.mark.parametrize("profile", ["keys", "chained", "web", "program"])
def test_keys_come_from_a_profile(firn, bucket, tmp_path, profile):
    (tmp_path / "token").write_text("a.b.c")
    (tmp_path / "keys").write_text(json.dumps({"Version": 1, "AccessKeyId": "AKIAPROGRAM", "SecretAccessKey": SECRET}))
    (
        tmp_path / "config"
    ).write_text(f"""[profile keys]\naws_access_key_id = AKIAPROFILE\naws_secret_access_key = {SECRET}
[profile chained]\nrole_arn = {ROLE}\nsource_profile = keys\nregion = eu-west-1
[profile web]\nrole_arn = {ROLE}\nweb_identity_token_file = {tmp_path}/token
[profile program]\ncredential_process = cat {tmp_path}/keys\n""")
    firn.environment = {
        "AWS_CONFIG_FILE": f"{tmp_path}/config",
        "AWS_PROFILE": profile,
        "AWS_ENDPOINT_URL": bucket.endpoint,
    }
    bucket.put("in/a.csv", "id\n1\n")
    firn.command("load", f"{bucket.url}/in/a.csv", "t", "--region", "eu-north-1")
    [key] = signers(bucket)
    assert key.startswith({"keys": "AKIAPROFILE", "program": "AKIAPROGRAM"}.get(profile, "ASIA"))
    assert "/eu-north-1/s3/" in bucket.proxy.requests[-1].headers["authorization"]


def test_the_catalog_vends_keys_that_read_one_table(firn, bucket, aws):
    firn.sql("""create iceberg table "a b" (id int) external_volume = assumed base_location = 't';
        insert into "a b" values (1); create user ann password = 'hers-alone'""")
    route = "/iceberg/v1/namespaces/FIRN%1FPUBLIC/tables/a+b"
    with Server(firn, "--allow-location", bucket.url) as server:
        table = RestCatalog("firn", uri=f"{server.url}/iceberg", credential=f"admin:{PASSWORD}").load_table(
            "FIRN.PUBLIC.a b"
        )
        assert table.io.properties["s3.access-key-id"].startswith("ASIA")
        assert table.scan().to_arrow()["ID"].to_pylist() == [1]
        assert server.request("GET", route, **basic())[1]["config"] == {}
        [renewed] = server.request("GET", f"{route}/credentials", **basic())[1]["storage-credentials"]
        assert renewed["prefix"] == f"{bucket.url}/lake/t"
        assert server.request("GET", f"{route}/credentials", **basic("ann", "hers-alone"))[0] == 404

        first = server.request("POST", "/iceberg/v1/oauth/tokens", "grant_type=client_credentials", **basic())[1]
        exchange = "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token="
        second = server.request("POST", "/iceberg/v1/oauth/tokens", exchange + first["access_token"])[1]
        assert server.request("GET", route, Authorization=f"Bearer {second['access_token']}")[0] == 200
        assert server.request("POST", "/iceberg/v1/oauth/tokens", f"{exchange}forged")[0] == 401
    [reads, lists] = json.loads(next(call["Policy"] for call in assumed(bucket) if "Policy" in call))["Statement"]
    assert reads["Resource"] == f"arn:aws:s3:::{bucket.name}/lake/t/*"
    assert {*reads["Action"], lists["Action"]} == {"s3:GetObject", "s3:GetObjectVersion", "s3:ListBucket"}


def test_glue_follows_a_table_and_gives_one(firn, bucket, aws):
    space = f"db_{uuid.uuid4().hex}"
    firn.sql(f"""create catalog integration glue catalog_source = glue catalog_namespace = '{space}' table_format = iceberg
            glue_aws_role_arn = '{ROLE}' glue_catalog_id = '123456789012' glue_region = 'us-east-1' enabled = true;
        create iceberg table t (id int) external_volume = assumed catalog_sync = 'glue';
        insert into t values (1); insert into t values (2)""")
    keys = {"s3.endpoint": bucket.endpoint, "s3.access-key-id": KEY_ID, "s3.secret-access-key": SECRET}
    glue = GlueCatalog("glue", client=aws("glue"), **keys, **{"s3.region": "us-east-1"})
    assert sorted(glue.load_table(f"{space}.t").scan().to_arrow()["ID"].to_pylist()) == [1, 2]
    firn.sql("create iceberg table u external_volume = assumed catalog = glue catalog_table_name = 't'")
    assert firn.rows("select sum(id) from u") == [(3,)]
    firn.sql("drop table t")
    assert aws("glue").get_tables(DatabaseName=space)["TableList"] == []


def test_pipes_take_events_from_a_queue_and_list_for_those_that_are_lost(firn, bucket, aws):
    # The proxy takes one request at a time, and so no long poll.
    firn.environment["AWS_ENDPOINT_URL_SQS"] = direct = f"http://127.0.0.1:{bucket.proxy.store_port}"
    sqs = aws("sqs")
    queue = sqs.create_queue(QueueName=bucket.name)["QueueUrl"]
    arn = f"arn:aws:sqs:us-east-1:123456789012:{bucket.name}"
    firn.sql(f"""create notification integration events type = queue notification_provider = aws_sqs direction = inbound
            aws_sqs_arn = '{arn}' enabled = true; create table t (id int); create table u (id int);
        create pipe p auto_ingest = true integration = 'EVENTS' as copy into t from @s/t/;
        create pipe q auto_ingest = true integration = 'EVENTS' as copy into u from @s/u/""")
    bucket.put("in/t/untold.csv", "1")
    told = {"QueueConfigurations": [{"QueueArn": arn, "Events": ["s3:ObjectCreated:*"]}]}
    bucket.client.put_bucket_notification_configuration(Bucket=bucket.name, NotificationConfiguration=told)
    both = "select (select sum(id) from t), sum(id) from u"
    with Server(firn, "--allow-location", bucket.endpoint, "--allow-destination", direct) as server:
        session = server.session()
        wait_for(lambda: session.rows(both) == [["1", None]])
        bucket.put("in/t/a b.csv", "10")
        bucket.put("in/u/a.csv", "100")
        wait_for(lambda: session.rows(both) == [["11", "100"]])
        waiting = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        wait_for(
            lambda: (
                set(sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=waiting)["Attributes"].values()) == {"0"}
            )
        )
    assert "queue_failed" not in server.log.read_text()
