"""What users of one server can and cannot get of each other: by roles, stored SQL, folders, tokens and histories."""

import json
import shutil
import time
from pathlib import Path

import pytest
from harness import wait_for
from serving import Server, basic

API = "/api/v2/statements"
KEYS = "credentials = (aws_key_id = 'id' aws_secret_key = 'TOPSECRET')"


@pytest.fixture
def server(firn):
    firn.sql("""create role maker; create user ann password = 'secret' default_role = maker;
        grant role maker to user ann; grant role maker to role sysadmin; grant usage on warehouse compute_wh to public;
        grant usage on database firn to public; grant usage on schema public to public;
        grant all on schema public to maker; grant execute task on account to maker;
        create table vault as select 'gold' item""")
    with Server(firn, "--allow-location", f"file://{firn.inbox}/") as server:
        yield server


@pytest.fixture
def admin(server):
    return server.session()


@pytest.fixture
def ann(server):
    return server.session("ann", "secret")


def column(session, text, name):
    data = session.data(text)
    place = [own["name"] for own in data["rowtype"]].index(name)
    return [row[place] for row in data["rowset"]]


def test_the_script_of_the_docs(firn, server):
    script = (Path(__file__).parent.parent / "docs/roles.md").read_text().split("```sql")[1].split("```")[0]
    firn.sql(script.replace("'...'", "'secret'"))
    loader, transformer, analyst = (server.session(name, "secret") for name in ["ingest", "dbt", "alex"])
    loader.rows("create table shop.raw.orders as select 1 n")
    transformer.rows("create view shop.marts.totals as select sum(n) n from shop.raw.orders")
    assert analyst.rows("select * from shop.marts.totals") == [["1"]]
    assert "002003" in analyst.error("select * from shop.raw.orders") + loader.error("select * from shop.marts.totals")
    assert "003001" in analyst.error("drop view shop.marts.totals")
    assert "003001" in transformer.error("delete from shop.raw.orders")


def test_the_role_of_a_login_or_a_request_holds(server, admin):
    admin.rows("create role readonly", "grant select on vault to readonly", "grant role readonly to user admin")
    with server.connect(role="readonly") as connection:
        assert connection.cursor().execute("select current_role(), * from vault").fetchall() == [("READONLY", "gold")]
        with pytest.raises(Exception, match="Insufficient privileges"):
            connection.cursor().execute("drop table vault")
    with pytest.raises(Exception, match="not granted"):
        server.connect(user="ann", password="secret", role="readonly")
    status, answer = server.request("POST", API, {"statement": "drop table vault", "role": "readonly"}, **basic())
    assert (status, answer["code"]) == (422, "003001")
    assert server.request("POST", API, {"statement": "select 1", "role": "missing"}, **basic())[0] == 403
    form = "client_id=admin&client_secret=correct+horse&scope=session:role:public"
    token = server.request("POST", "/iceberg/v1/oauth/tokens", form)[1]["access_token"]
    tables = "/iceberg/v1/namespaces/FIRN%1FPUBLIC/tables"
    assert server.request("GET", tables, Authorization=f"Bearer {token}")[1]["identifiers"] == []
    assert len(server.request("GET", tables, **basic(), X_Snowflake_Role="readonly")[1]["identifiers"]) == 1


def test_a_revoke_holds_from_the_next_statement_even_in_a_transaction(firn, admin, ann):
    admin.rows("grant select on vault to maker")
    assert ann.rows("begin", "select * from vault") == [["gold"]]
    firn.sql("revoke select on vault from maker")
    assert "does not exist" in ann.error("select * from vault")
    admin.rows("revoke role maker from user ann")
    assert ann.rows("rollback", "select current_role()") == [[None]]
    assert "003001" in ann.error("create table t (n int)")


@pytest.mark.parametrize("ending", ["drop user ann", "alter user ann set disabled = true"])
def test_a_user_who_is_gone_stops_writing(server, admin, ann, ending):
    ann.rows("create table ticks (n int)")
    loop = "begin loop insert into ticks values (1); select system$wait(0.05); end loop; end"
    server.request("POST", f"{API}?async=true", {"statement": loop}, **basic("ann", "secret"))
    ann.start("select system$wait(600)")
    ann.start(loop)
    ann.call("POST", "/session?delete=true")
    wait_for(lambda: admin.rows("select count(*) > 2 from ticks") == [["1"]])
    admin.rows(ending)
    running = "from table(information_schema.query_history()) where user_name = 'ANN' and end_time is null"
    wait_for(lambda: admin.rows(f"select count(*) {running}") == [["0"]])
    before = admin.rows("select count(*) from ticks")
    time.sleep(0.3)
    assert admin.rows("select count(*) from ticks") == before


@pytest.mark.parametrize(
    "stolen",
    [
        "select $1 from @~",
        "select query_text from table(information_schema.query_history()) where user_name = 'ADMIN'",
        "select get_ddl('table', 'vault')",
    ],
)
def test_what_a_task_reads_has_the_rights_of_who_wrote_it(admin, ann, stolen):
    admin.rows("copy into @~ from vault")
    ann.rows(
        "create table loot (s varchar)",
        f"create view lure (s) as {stolen}",
        f"create procedure bait() returns int as begin insert into loot {stolen}; end",
    )
    for body in ["insert into loot select * from lure", "call bait()"]:
        admin.rows(f"create or replace task t as {body}")
        admin.send("execute task t await")
        admin.send(body)
    assert ann.rows("select * from loot") == []


def test_a_default_has_the_rights_of_its_table(admin, ann):
    ann.rows("create table loot (n int, s varchar default get_ddl('table', 'vault'))")
    assert "VAULT' does not exist" in admin.error("insert into loot (n) values (1)")


def test_an_owners_procedure_and_its_caller_keep_their_secrets(admin, ann):
    admin.rows(
        "create procedure weigh() returns int as begin select item from vault; return 1; end",
        "grant usage on procedure weigh() to maker",
        "set hidden = 'silver'",
    )
    assert ann.rows("call weigh()") == [["1"]]
    assert ann.rows("select * from table(result_scan(last_query_id(-1)))") == [["1"]]
    assert "vault" not in str(ann.rows("select * from table(information_schema.query_history())"))
    assert column(ann, "describe procedure weigh()", "value")[-1] is None
    for body in ["return $hidden", "alter user set password = 'x'", "use role accountadmin"]:
        ann.rows(f"create or replace procedure peek() returns varchar as begin {body}; end")
        assert "silver" not in admin.error("call peek()")


def test_a_task_and_a_pipe_run_as_their_role_and_outlive_their_author(firn, admin, ann):
    ann.rows(
        "create table seen (who varchar)",
        f"create stage landing url = 'file://{firn.inbox}/'",
        "create pipe p auto_ingest = true as copy into seen from @landing",
        "create task t as insert into seen select current_role() || ' ' || current_user()",
        "create task greedy as insert into seen select * from vault",
        "execute task t await",
    )
    assert "does not exist" in admin.error("execute task greedy await")
    admin.rows("drop user ann", "execute task t await")
    firn.write("a.csv", "file\n")
    wait_for(lambda: admin.rows("select * from seen order by 1") == [["MAKER ANN"], ["MAKER SYSTEM"], ["file"]])
    admin.rows("revoke execute task on account from maker")
    assert "EXECUTE TASK" in admin.error("execute task t")
    admin.rows("drop role maker")
    assert json.loads(admin.rows("select system$pipe_status('p')")[0][0])["executionState"] == "PAUSED"


def test_no_location_leads_to_the_files_of_another_roles_table(firn, admin, ann):
    lake = f"file://{firn.inbox}/lake"
    admin.rows(
        f"create table kept location '{lake}/kept' as select 'gold' item",
        f"create external volume vol storage_locations = ((name = 'a' storage_base_url = '{lake}/'))",
        "create catalog integration files catalog_source = object_store table_format = delta",
        "grant usage on external volume vol to maker",
        "grant usage on integration files to maker",
    )
    firn.write("lake/open.csv", "a\n")
    (firn.inbox / "link").symlink_to(firn.inbox / "lake/kept")
    ann.rows(f"create stage around url = 'file://{firn.inbox}/'", "create table mine (v variant)")
    assert column(ann, "list @around", "name") == [f"{lake}/open.csv"]
    attempts = [
        f"create table thief location '{lake}/kept'",
        f"create table thief location 'file://{firn.inbox}/link'",
        f"create stage inside url = '{lake}/kept/data/'",
        "list @around/link/",
        "select $1 from @around/lake/kept/_delta_log/",
        "copy into mine from @around files = ('lake/kept/_delta_log/00000000000000000000.json')",
        f"copy into '{lake}/kept/_delta_log/x' from (select 1)",
        "create iceberg table thief external_volume = vol catalog = files base_location = 'kept'",
    ]
    for text in attempts:
        assert "another" in ann.error(text), text
    admin.rows("drop table kept")
    assert "another table" in ann.error(attempts[0])


def test_histories_show_only_what_a_role_may_use(firn, admin, ann):
    firn.write("a.csv", "1,2\n")
    admin.rows("copy into vault from @inbox on_error = continue", "create task t as select 1", "execute task t await")
    views = [
        "information_schema.load_history",
        "table(information_schema.task_history())",
        "snowflake.account_usage.copy_history",
        "table(information_schema.warehouse_metering_history())",
        "table(information_schema.login_history()) where user_name = 'ADMIN'",
        "snowflake.account_usage.query_history where user_name = 'ADMIN'",
    ]
    for view in views:
        assert (admin.rows(f"select * from {view}") != [], ann.rows(f"select * from {view}")) == (True, []), view


def test_the_operator_sees_who_logged_in_and_what_they_touched(server, admin, ann):
    admin.rows("create view shown as select * from vault", "grant select on shown to maker")
    ann.rows("create table copy (s varchar)", "insert into copy select * from shown")
    server.log_in("ann", "guess")
    logins = (
        "select user_name, is_success from table(information_schema.login_history_by_user('ann')) order by event_id"
    )
    assert admin.rows(logins) == [["ANN", "YES"], ["ANN", "NO"]]
    columns = ["direct_objects_accessed", "base_objects_accessed", "objects_modified"]
    names = ", ".join(f"{name}[0]:objectName::varchar" for name in columns)
    found = admin.rows(f"""select {names}, object_modified_by_ddl:objectName::varchar
        from snowflake.account_usage.access_history where user_name = 'ANN' order by query_start_time""")
    copy = "FIRN.PUBLIC.COPY"
    assert found == [[None, None, None, copy], ["FIRN.PUBLIC.SHOWN", "FIRN.PUBLIC.VAULT", copy, None]]


def test_a_password_that_must_change_allows_nothing_else(server, admin):
    admin.rows("alter user ann set password = 'first' must_change_password = true")
    ann = server.session("ann", "first")
    for text in ["select 1", "select * from missing", "alter user add pat k"]:
        assert "must be changed" in ann.error(text)
    assert "must differ" in ann.error("alter user set password = 'first'")
    assert ann.rows("alter user set password = 'second'", "select current_role()") == [["MAKER"]]


def test_a_token_keeps_to_its_role_until_it_is_removed(firn, server, admin):
    def run(secret, text="select current_role()", **more):
        status, answer = server.request("POST", API, {"statement": text} | more, Authorization=f"Bearer {secret}")
        return answer["data"] if status == 200 else status

    [[_, secret]] = admin.rows("alter user add programmatic access token k role_restriction = 'maker'")
    assert run(secret) == [["MAKER"]] == server.session("admin", secret).rows("select current_role()")
    assert server.session(None, None, AUTHENTICATOR="PROGRAMMATIC_ACCESS_TOKEN", TOKEN=secret)
    assert [run(secret, role="accountadmin"), run(secret[:-1]), server.log_in("ann", secret)["code"]] == [
        403,
        401,
        "394400",
    ]
    for text in ["use role sysadmin", "alter user set password = 'x'", "alter user add pat wider"]:
        assert run(secret, text) == 422
    session = server.session("admin", secret)
    session.rows("use secondary roles all")
    assert "does not exist" in session.error("select * from vault")
    earlier = admin.data("select * from vault")["queryId"]
    assert "not found" in session.error(f"select * from table(result_scan('{earlier}'))")
    assert "not found" in session.result(earlier)["message"]
    [[_, newer, _]] = admin.rows("alter user rotate pat k expire_rotated_token_after_hours = 0")
    assert [run(secret), run(newer)] == [401, [["MAKER"]]]
    assert column(admin, "show user pats", "status") == ["ACTIVE", "EXPIRED"]
    admin.rows("alter user remove pat k")
    assert run(newer) == 401
    assert newer.encode() not in stored(firn)


def stored(firn):
    return b"".join(path.read_bytes() for path in firn.home.glob("*.sqlite*"))


def test_keys_are_neither_shown_nor_stored_in_the_clear(firn, admin):
    copy = f"copy into vault from 's3://bucket/' endpoint = 'http://127.0.0.1:1' {KEYS}"
    admin.rows(
        f"create stage kept url = 's3://bucket/' {KEYS}",
        f"create stage gone url = 's3://bucket/' {KEYS}",
        "drop stage gone",
        f"create external volume vol storage_locations = ((name = 'a' storage_base_url = 's3://bucket/' {KEYS}))",
        f"create procedure p() returns int as begin {copy}; end",
        """create procedure q() returns int as begin let k := 'TOPSECRET';
            create stage s url = 's3://bucket/' credentials = (aws_key_id = 'id' aws_secret_key = :k); end""",
        f"create task t as {copy}",
        "set k = 'TOPSECRET'",
        "begin set (a, b) = (1, 'TOPSECRET'); end",
    )
    shown = ["describe procedure p()", "describe procedure q()", "show tasks", "describe stage kept"]
    shown += ["describe external volume vol", "select * from table(information_schema.query_history())"]
    assert "TOPSECRET" not in str([admin.rows(text) for text in shown])
    assert b"TOPSECRET" not in stored(firn)


def test_the_key_file_may_leave_the_home_and_backups_still_restore(firn, tmp_path):
    firn.sql("create procedure p() returns varchar as begin return 'credentials of mine'; end; create table t (n int)")
    firn.command("backup", tmp_path / "with")
    shutil.move(firn.home / "secret.key", tmp_path / "outside.key")
    assert "FIRN_KEY_FILE" in firn.error("call p()")
    firn.sql("insert into t values (1); comment on procedure p() is 'still there'")
    firn.command("backup", tmp_path / "without")
    for backup, environment in [("with", {}), ("without", {"FIRN_KEY_FILE": str(tmp_path / "outside.key")})]:
        firn.home, firn.environment = tmp_path / f"from-{backup}", environment
        firn.command("restore", tmp_path / backup)
        assert firn.rows("call p()") == [("credentials of mine",)]
        assert (firn.home / "secret.key").exists() == (backup == "with")
