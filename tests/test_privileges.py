"""Every kind of statement and every route, by a role that lacks exactly one privilege, and by one that has just enough."""

import re
from pathlib import Path

import pytest
from serving import Server, basic

CRATES = Path(__file__).parent.parent / "crates"
DENIAL = re.compile(
    r"Insufficient privileges|does not exist|Unknown (procedure|function)|No active warehouse|to another role"
)
PLACE = ["usage on database d", "usage on schema d.s"]
COMPUTE = [*PLACE, "usage on warehouse compute_wh"]
OBJECTS = """create or replace database d; create schema s; create schema other; use schema s;
    create table t (n int); create table u (n int); insert into u values (1); create view v as select n from u;
    create table wide (n int) enable_schema_evolution = true; create table gone (n int);
    create stage inside; create stage outside url = '{inbox}/files/'; create file format f; create sequence q;
    create stream changes on table u append_only = true; create tag pii; create database role dr;
    create stage scripts url = '{inbox}/scripts/'; create table keyed (n int primary key);
    create external table e (n int as (value:c1::int)) location = @outside file_format = (type = csv);
    create function twice(n int) returns int as '2 * n'; create procedure p() returns int as begin return 1; end;
    create dynamic table dt target_lag = downstream warehouse = compute_wh as select n from wide;
    create materialized view mv as select n from wide; create stage listed directory = (enable = true);
    create alert al schedule = '1 minute' if (exists (select 1)) then select 1;
    create or replace notification integration hook type = webhook enabled = true webhook_url = 'http://127.0.0.1:1/';
    create task k as select 1; create pipe pp as copy into t from @outside;
    create or replace warehouse w; create or replace user other; create or replace role other;
    create or replace storage integration i type = external_stage storage_allowed_locations = ('*');
    create or replace external volume vol storage_locations = ((name = 'a' storage_base_url = '{inbox}/volume/'))"""


def own(what):
    return f"ownership on {what}"


# Each variant of the parser's Statement, with statements and all that each needs.
STATEMENTS = {
    "Query": {
        "select * from d.s.u": [*COMPUTE, "select on table u"],
        "select * from d.s.v": [*COMPUTE, "select on view v"],
        "select * from d.s.dt": [*COMPUTE, "select on dynamic table dt"],
        "select * from d.s.mv": [*COMPUTE, "select on materialized view mv"],
        "select * from d.s.u changes (information => append_only) at (stream => 'd.s.changes')": [
            *COMPUTE,
            "select on table u",
            "select on stream changes",
        ],
        "select * from directory(@d.s.listed)": [*PLACE, "read on stage listed"],
        "select * from table(d.information_schema.validate_pipe_load('d.s.pp', current_timestamp))": [
            *PLACE,
            "monitor on pipe pp",
            "select on table t",
        ],
        "select * from d.s.e": [*COMPUTE, "select on external table e"],
        "select * from d.s.changes": [*COMPUTE, "select on stream changes", "select on table u"],
        "select $1 from @d.s.outside (file_format => d.s.f)": [
            *COMPUTE,
            "usage on stage outside",
            "usage on file format f",
        ],
        "select d.s.q.nextval, d.s.twice(1)": [*PLACE, "usage on sequence q", "usage on function twice(int)"],
        "select get_ddl('table', 'd.s.t')": [*PLACE, "select on table t"],
        "select system$pipe_status('d.s.pp')": [*PLACE, "monitor on pipe pp"],
        "select * from table(validate(d.s.t, job_id => '_last'))": [*PLACE, "select on table t"],
        "select * from snowflake.account_usage.access_history": ["imported privileges on database snowflake"],
    },
    "Explain": {"explain select * from d.s.u": [*PLACE, "select on table u"]},
    "ExplainAnalyze": {"explain analyze select * from d.s.u": [*COMPUTE, "select on table u"]},
    "Insert": {
        "insert into d.s.t select * from d.s.u": [*COMPUTE, "insert on table t", "select on table u"],
        "insert overwrite into d.s.t values (1)": [*COMPUTE, "insert on table t", "delete on table t"],
    },
    "MultiInsert": {"insert all into d.s.t into d.s.u select 1": [*COMPUTE, "insert on table t", "insert on table u"]},
    "Chain": {"select 1 ->> select * from d.s.u": [*COMPUTE, "select on table u"]},
    "Change": {
        "update d.s.t set n = 1": [*COMPUTE, "update on table t"],
        "delete from d.s.t": [*COMPUTE, "delete on table t"],
    },
    "Merge": {
        """merge into d.s.t using (select 1 n) x on t.n = x.n when matched and t.n = 2 then delete
        when matched then update set n = 2 when not matched then insert values (1)""": [
            *COMPUTE,
            *(f"{privilege} on table t" for privilege in ["select", "insert", "update", "delete"]),
        ]
    },
    "Truncate": {"truncate d.s.t": [*PLACE, "truncate on table t"]},
    "Copy": {
        "copy into d.s.t from @d.s.inside": [*COMPUTE, "insert on table t", "read on stage inside"],
        "copy into d.s.t from '{inbox}/files/' storage_integration = i force = true": [
            *COMPUTE,
            "insert on table t",
            "usage on integration i",
        ],
        "copy into d.s.wide from @d.s.inside/none file_format = (type = json) match_by_column_name = case_insensitive": [
            *COMPUTE,
            "insert on table wide",
            "evolve schema on table wide",
            "read on stage inside",
        ],
    },
    "Unload": {"copy into @d.s.inside/out from d.s.u": [*COMPUTE, "write on stage inside", "select on table u"]},
    "CopyFiles": {
        "copy files into @d.s.inside/copied/ from @d.s.outside": [
            *PLACE,
            "write on stage inside",
            "usage on stage outside",
        ]
    },
    "Put": {
        "put file:///a @d.s.inside": [*PLACE, "write on stage inside"],
        "put file:///a @d.s.%gone": [*PLACE, own("table gone")],
    },
    "Get": {"get @d.s.inside file:///tmp": [*PLACE, "read on stage inside"]},
    "List": {"list @d.s.inside": [*PLACE, "read on stage inside"]},
    "Remove": {"remove @d.s.inside": [*PLACE, "write on stage inside"]},
    "SetVariables": {"set a = (select max(n) from d.s.u)": [*COMPUTE, "select on table u"]},
    "SetFromRow": {"set (a, b) = (select 1, max(n) from d.s.u)": [*COMPUTE, "select on table u"]},
    "Call": {
        "call d.s.p()": [*PLACE, "usage on procedure p()"],
        """call system$send_snowflake_notification(snowflake.notification.text_plain('a'),
        snowflake.notification.integration('hook'))""": ["usage on integration hook"],
    },
    "Block": {"begin delete from d.s.t; end": [*COMPUTE, "delete on table t"]},
    "ExecuteImmediate": {"execute immediate 'delete from d.s.t'": [*COMPUTE, "delete on table t"]},
    "ExecuteFile": {"execute immediate from @d.s.scripts/a.sql": [*PLACE, "usage on stage scripts"]},
    "ExecuteTask": {
        "execute task d.s.k": [*PLACE, "operate on task k"],
        "execute alert d.s.al": [*PLACE, "operate on alert al"],
    },
    "Vacuum": {"vacuum d.s.t": [*PLACE, own("table t")]},
    "Optimize": {"optimize d.s.t": [*COMPUTE, own("table t")]},
    "UseDatabase": {"use database d": ["usage on database d"]},
    "UseSchema": {"use schema d.s": PLACE},
    "UseWarehouse": {"use warehouse w": ["usage on warehouse w"]},
    "UseRole": {"use role other": ["role other"]},
    "UseSecondaryRoles": {"use secondary roles other": ["role other"]},
    "AlterAccount": {"alter account set week_start = 1": ["role accountadmin"]},
    "Describe": {
        "describe table d.s.t": [*PLACE, "references on table t"],
        "describe user other": ["monitor on user other"],
    },
    "Show": {"show columns in table d.s.t": [*PLACE, "insert on table t"]},
    "ShowGrants": {"show grants on table d.s.t": [*PLACE, "insert on table t"]},
    "ShowTokens": {"show user pats for user other": ["monitor on user other"]},
    "Create": {
        "create database fresh": ["create database on account"],
        "create warehouse fresh": ["create warehouse on account"],
        "create user fresh": ["create user on account"],
        "create role fresh": ["create role on account"],
        "create storage integration fresh storage_allowed_locations = ('*')": ["create integration on account"],
        "create external volume fresh storage_locations = ((name = 'a' storage_base_url = '{inbox}/v/'))": [
            "create external volume on account"
        ],
        "create schema d.fresh": ["usage on database d", "create schema on database d"],
        "create database role d.fresh": ["usage on database d", "create database role on database d"],
        "create temp table d.s.scratch (n int)": PLACE,
        "create table d.s.a as select * from d.s.u": [*COMPUTE, "create table on schema s", "select on table u"],
        "create table d.s.b like d.s.u with tag (d.s.pii = 'y')": [
            *PLACE,
            "create table on schema s",
            "select on table u",
            "apply on tag pii",
        ],
        "create resource monitor fresh": ["role accountadmin"],
        "create or replace table d.s.a (n int)": [*PLACE, "create table on schema s", own("table a")],
        "create iceberg table d.s.c (n int) external_volume = vol": [
            *PLACE,
            "create iceberg table on schema s",
            "usage on external volume vol",
        ],
        "create external table d.s.x location = @d.s.outside file_format = (type = csv)": [
            *PLACE,
            "create external table on schema s",
            "usage on stage outside",
        ],
        "create table d.s.cloned clone d.s.u": [*PLACE, "create table on schema s", "select on table u"],
        "create dynamic table d.s.kept target_lag = downstream warehouse = compute_wh as select * from d.s.u": [
            *COMPUTE,
            "create dynamic table on schema s",
            "select on table u",
        ],
        "create materialized view d.s.stored as select * from d.s.u": [
            *PLACE,
            "create materialized view on schema s",
            "select on table u",
        ],
        "create event table d.s.events": [*PLACE, "create event table on schema s"],
        "create alert d.s.fresh schedule = '1 minute' if (exists (select 1)) then select 1": [
            *PLACE,
            "create alert on schema s",
        ],
        "create task d.s.told error_integration = hook as select 1": [
            *PLACE,
            "create task on schema s",
            "usage on integration hook",
        ],
        "create view d.s.y as select * from d.s.u": [*PLACE, "create view on schema s", "select on table u"],
        "create stage d.s.fresh url = '{inbox}/files/' storage_integration = i": [
            *PLACE,
            "create stage on schema s",
            "usage on integration i",
        ],
        "create file format d.s.fresh": [*PLACE, "create file format on schema s"],
        "create sequence d.s.fresh": [*PLACE, "create sequence on schema s"],
        "create tag d.s.fresh": [*PLACE, "create tag on schema s"],
        "create function d.s.fresh() returns int as '1'": [*PLACE, "create function on schema s"],
        "create procedure d.s.fresh() returns int as begin return 1; end": [*PLACE, "create procedure on schema s"],
        "create stream d.s.fresh on table d.s.u append_only = true": [
            *PLACE,
            "create stream on schema s",
            "select on table u",
        ],
        "create task d.s.fresh warehouse = w after d.s.k as select 1": [
            *PLACE,
            "create task on schema s",
            "usage on warehouse w",
            own("task k"),
        ],
        "create pipe d.s.fresh as copy into u from @inside": [
            *PLACE,
            "create pipe on schema s",
            "read on stage inside",
            "insert on table u",
            "select on table u",
        ],
    },
    "Alter": {
        "alter table d.s.t add column m int": [*PLACE, own("table t")],
        "alter table d.s.t add foreign key (n) references d.s.keyed": [
            *PLACE,
            own("table t"),
            "references on table keyed",
        ],
        "alter table d.s.t set tag d.s.pii = 'y'": [*PLACE, own("table t"), "apply on tag pii"],
        "alter table d.s.a swap with d.s.b": [*PLACE, own("table a"), own("table b")],
        "alter table d.s.a rename to d.other.a": [
            *PLACE,
            own("table a"),
            "usage on schema other",
            "create table on schema other",
        ],
        "alter view d.s.v set secure": [*PLACE, own("view v")],
        "alter schema d.other set comment = 'c'": ["usage on database d", "modify on schema other"],
        "alter warehouse w set auto_suspend = 5": ["modify on warehouse w"],
        "alter warehouse w resume if suspended": ["operate on warehouse w"],
        "alter pipe d.s.pp set pipe_execution_paused = true": [*PLACE, "operate on pipe pp"],
        "alter dynamic table d.s.dt refresh": [*PLACE, "operate on dynamic table dt"],
        "alter dynamic table d.s.dt suspend": [*PLACE, "operate on dynamic table dt"],
        "alter alert d.s.al suspend": [*PLACE, "operate on alert al"],
        "alter stage d.s.listed refresh": [*PLACE, "write on stage listed"],
        "alter task d.s.k suspend": [*PLACE, "operate on task k"],
        "alter task d.s.k modify as select 2": [*PLACE, own("task k")],
        "alter user other set password = 'x'": [own("user other")],
        "alter user other add pat k": ["modify programmatic authentication methods on user other"],
    },
    "Grant": {
        "grant select on table d.s.u to role other": [*PLACE, "select on table u with grant option"],
        "revoke select on table d.s.t from role other": [*PLACE, own("table t")],
        "grant select on future tables in schema d.s to role other": ["manage grants on account"],
        "grant role other to user other": [own("role other")],
    },
    "Transfer": {
        "grant ownership on table d.s.t to role other copy current grants": [*PLACE, own("table t"), "role other"]
    },
    "Drop": {
        "drop table d.s.gone": [*PLACE, own("table gone")],
        "drop user other": [own("user other")],
        "drop database role d.dr": ["usage on database d", own("database role dr")],
    },
    "Undrop": {"undrop table d.s.gone": [*PLACE, "create table on schema s"]},
}
# They reach nothing but the session itself.
FREE = {
    "Begin": "begin",
    "Commit": "commit",
    "Rollback": "rollback",
    "SetSession": "alter session set query_tag = 'a'",
    "UnsetSession": "alter session unset query_tag",
    "UnsetVariables": "set a = 1 ->> unset a",
    "ShowVariables": "show variables",
    "ShowTransactions": "show transactions in account",
    "ShowLocks": "show locks in account",
}
PIPE = "/v1/data/pipes/D.S.PP"
ROUTES = {
    "/metrics": ("GET", "/metrics", None, ["monitor usage on account"]),
    "/api/v2/statements": (
        "POST",
        "/api/v2/statements",
        {"statement": "select * from d.s.u"},
        [*COMPUTE, "select on table u"],
    ),
    "/iceberg/v1/config": ("GET", "/iceberg/v1/config?warehouse=d", None, ["usage on database d"]),
    "/iceberg/v1/{*path}": ("GET", "/iceberg/v1/namespaces/D%1FS/tables/U", None, [*PLACE, "select on table u"]),
    "/v1/data/pipes/{pipe}/insertFiles": ("POST", f"{PIPE}/insertFiles", {"files": []}, [*PLACE, "operate on pipe pp"]),
    "/v1/data/pipes/{pipe}/insertReport": ("GET", f"{PIPE}/insertReport", None, [*PLACE, "monitor on pipe pp"]),
    "/v1/data/pipes/{pipe}/loadHistoryScan": (
        "GET",
        f"{PIPE}/loadHistoryScan?startTimeInclusive=2020-01-01T00:00:00Z",
        None,
        [*PLACE, "monitor on pipe pp"],
    ),
}
# These log in, run the statements above, or reach only what the caller's own statements have left.
OTHER_ROUTES = """/health /session/v1/login-request /session/token-request /session/heartbeat /telemetry/send /session
    /iceberg/v1/oauth/tokens /queries/v1/query-request /queries/v1/abort-request /queries/{id}/abort-request
    /queries/{id}/result /monitoring/queries/{*id} /chunks /api/v2/statements/ /api/v2/statements/{handle}
    /api/v2/statements/{handle}/cancel /console/load /console/session /console/complete /console/outline
    /console/progress /console/results/{id} /console/flags /console/files/{id} /console/discard"""


class Trial:
    """The user ANN, whose one role holds just what a case gives it."""

    def __init__(self, firn, server):
        self.inbox = f"file://{firn.inbox}"
        firn.write("files/a.csv", "1\n"), firn.write("scripts/a.sql", "select 1")
        firn.run(OBJECTS.format(inbox=self.inbox))
        firn.sql("""create role tried; create user ann password = 'secret' default_role = tried;
            grant role tried to user ann; grant role tried to role sysadmin""")
        self.admin = server.session()
        self.admin.rows("use schema d.s")

    def give(self, grant):
        held, option, _ = grant.partition(" with grant option")
        copies = " copy current grants" * grant.startswith("ownership")
        self.admin.rows(f"grant {held} to role tried{option}{copies}")

    def take(self, grant):
        if grant.startswith("ownership"):
            self.admin.rows(f"grant {grant} to role accountadmin copy current grants")
        else:
            self.admin.rows(f"revoke {grant.removesuffix(' with grant option')} from role tried cascade")

    def check(self, grants, refusal):
        """`refusal` tries the case, and gives its error if there is one."""
        for grant in grants:
            self.give(grant)
        for grant in grants:
            self.take(grant)
            assert DENIAL.search(refusal() or ""), f"without {grant}"
            self.give(grant)
        assert refusal() is None


@pytest.fixture
def server(firn):
    with Server(
        firn, "--allow-location", f"file://{firn.inbox}/", "--allow-destination", "http://127.0.0.1:1"
    ) as server:
        yield server


def test_no_statement_or_route_is_left_out():
    listing = (CRATES / "firn-syntax/src/ast.rs").read_text().split("pub enum Statement {")[1].split("\n}")[0]
    assert set(re.findall(r"^    ([A-Z]\w+)", listing, re.MULTILINE)) == {*STATEMENTS, *FREE}
    source = "".join(path.read_text() for path in (CRATES / "firn-server/src").rglob("*.rs"))
    assert set(re.findall(r'\.route\(\s*"([^"]+)"', source)) == {*ROUTES, *OTHER_ROUTES.split()}


def test_each_statement_needs_its_privileges_and_no_more(firn, server):
    trial = Trial(firn, server)
    trial.admin.rows(
        "copy into t from @outside", "copy into @inside/kept from u", "revoke role tried from role sysadmin"
    )
    for text in FREE.values():
        server.session("ann", "secret").rows(text)
    for text, grants in [case for cases in STATEMENTS.values() for case in cases.items()]:
        ann = server.session("ann", "secret")

        def refusal(text=text, ann=ann):
            return ann.send(text.format(inbox=trial.inbox))["message"]

        try:
            trial.check(grants, refusal)
        except AssertionError as error:
            raise AssertionError(text) from error
        for grant in grants:
            # What it has dropped or renamed cannot be taken back.
            if not (grant.startswith("ownership") and re.match("drop|alter table .* rename", text)):
                trial.take(grant)
        if text.startswith("create table"):
            trial.take(own(f"table {text.split()[2]}"))


def test_each_route_needs_its_privileges_and_no_more(firn, server):
    trial = Trial(firn, server)
    for method, path, body, grants in ROUTES.values():

        def refusal(method=method, path=path, body=body):
            status, answer = server.request(method, path, body, **basic("ann", "secret"))
            return None if status == 200 else answer["message"]

        trial.check(grants, refusal)
        for grant in grants:
            trial.take(grant)


def test_the_console_loads_with_the_rights_of_its_session(firn, server):
    trial, ann = Trial(firn, server), server.session("ann", "secret")
    for grant in COMPUTE:
        trial.give(grant)

    def refusal(table, row):
        assert ann.call("PUT", "/console/files/1", row)["success"]
        load = {"files": [["1", "a.json"]], "table": table, "flags": [], "force": False}
        preview, real = (ann.call("POST", "/console/load", load | {"isPreview": flag}) for flag in (True, False))
        assert preview["success"] == real["success"]
        return None if real["success"] else real["message"]

    trial.check(["insert on table t"], lambda: refusal("d.s.t", {"n": 1}))
    trial.check(["evolve schema on table t"], lambda: refusal("d.s.t", {"n": 2, "m": 3}))
    trial.check(["create table on schema s"], lambda: refusal("d.s.fresh", {"n": 1}))
    assert trial.admin.rows("select * from t order by 1") == [["1", None], ["2", "3"]]
