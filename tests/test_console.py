"""The console in headless Chromium. With FIRN_SCREENSHOTS set to a folder, each test leaves a picture there."""

import os
import re
import shutil
import subprocess
import zipfile
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet
import pytest
from harness import BINARY, literal, quoted, wait_for
from playwright.sync_api import expect, sync_playwright
from serving import PASSWORD, Server

MARKUP = "<img src=x onerror=alert(1)>'\"&"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.fail("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def log_in(page, password=PASSWORD):
    page.get_by_label("User").fill("admin")
    page.get_by_label("Password").fill(password)
    press(page, "Log in")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def run(page, script):
    page.get_by_label("SQL").press("Control+a")
    page.keyboard.insert_text(script)
    page.keyboard.press("Control+Shift+Enter")


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def choose(page, *files):
    follow(page, "Upload")
    expect(page.locator("[type=file]")).to_be_enabled()
    page.locator("[type=file]").set_input_files(files)


@pytest.fixture
def page(firn, browser, request):
    """Logged in. It fails the test if a script throws, markup becomes an element, or anything is asked of another host."""
    flags = ["--allow-location", f"file://{firn.inbox}/", *getattr(request, "param", [])]
    with Server(firn, *flags) as server, browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda sent: (
                faults.append(sent.url)
                if not sent.url.removeprefix("blob:").startswith(server.url) or sent.url.endswith("/x")
                else None
            ),
        )
        page.goto(server.url)
        log_in(page)
        yield page
        if folder := os.environ.get("FIRN_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png")
        assert faults == []


def test_the_login_guards_every_page(page):
    run(page, "select 'a secret'")
    page.reload()
    expect(page.get_by_label("SQL")).to_have_text("select 'a secret'")
    press(page, "Log out")
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("Incorrect username or password")
    page.goto(page.url + "#tables")
    expect(page.get_by_role("navigation")).to_have_count(0)
    assert "secret" not in page.evaluate("JSON.stringify(sessionStorage)")
    assert (
        page.request.post(page.url.replace("#tables", "console/load"), data={"files": [], "table": "t"}).status == 401
    )


def test_the_worksheet(page):
    run(page, "select 'é';\nselect nothing")
    expect(page.get_by_role("alert")).to_contain_text("invalid identifier 'NOTHING'")
    expect(page.locator(".cm-lintRange-error")).to_have_text("nothing")
    expect(page.locator(".cm-lineNumbers")).to_contain_text("12")
    run(page, "begin loop null; end loop; end")
    page.wait_for_timeout(500)
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("cancel")
    run(page, "select seq4() from table(generator(rowcount => 5000))")
    expect(page.locator(".result footer span")).to_have_text("The first 1,000 of 5,000 rows")
    values = {
        "12345678901234567890.12": "12345678901234567890.12",
        "'1969-12-31 23:59:59.25'::timestamp_ntz": "1969-12-31 23:59:59.25",
        "'2026-03-02'::date": "2026-03-02",
        "'10:00:00'::time": "10:00:00",
        "true": "true",
        "null": "NULL",
    }
    run(
        page, f"create table t (id int); -- {MARKUP}\nselect {literal(MARKUP)} as {quoted(MARKUP)}, {', '.join(values)}"
    )
    expect(page.locator("td")).to_have_text([MARKUP, *values.values()])
    expect(page.locator("th").first).to_contain_text(MARKUP)
    expect(page.locator(".status")).to_have_text("Table T successfully created.")


def test_an_upload_becomes_a_table(firn, page):
    file = firn.write(f"trips.{MARKUP}.csv", f"id;note\n1;{quoted(MARKUP)}\n2;b\n")
    choose(page, file)
    expect(page.locator(".preview")).to_contain_text("separated by ';'")
    expect(page.locator(".preview .result td")).to_have_text(["1", MARKUP, "2", "b"])
    assert firn.rows("show tables") == []
    press(page, "Load")
    expect(page.get_by_text("Loaded 2 rows into the new table FIRN.PUBLIC.TRIPS")).to_be_visible()
    press(page, "Query it")
    press(page, "Run")
    expect(page.locator("td")).to_have_text(["1", MARKUP, "2", "b"])
    choose(page, file)
    expect(page.get_by_text("There is nothing to load")).to_be_visible()
    expect(page.locator(".notice")).to_contain_text(MARKUP)
    follow(page, "Loads")
    follow(page, MARKUP)
    expect(page.locator(".timeline")).to_be_visible()


def test_an_upload_may_be_zipped_or_empty(firn, page):
    choose(page, firn.write("trips.csv", ""))
    expect(page.get_by_text("There is nothing to load")).to_be_visible()
    with zipfile.ZipFile(firn.inbox / "trips.zip", "w") as archive:
        archive.writestr("day=1/a.csv", "id,note\n7,b\n")
    choose(page, firn.inbox / "trips.zip")
    press(page, "Load")
    expect(page.get_by_text("Loaded 1 row into the new table FIRN.PUBLIC.TRIPS")).to_be_visible()
    assert firn.rows("select * from trips") == [(7, "b", 1)]


def test_a_load_shows_its_rejected_rows_and_threads(firn, page):
    firn.write(f"{MARKUP}.csv", f"1\n{MARKUP}\n")
    firn.write("big.csv", "12345\n" * 6_000_000)
    firn.run(f"create table {quoted(MARKUP)} (id int); copy into {quoted(MARKUP)} from @inbox on_error = continue")
    follow(page, "Loads")
    expect(page.locator("tbody tr")).to_contain_text("Partially loaded")
    follow(page, MARKUP)
    expect(page.locator("td.value")).to_have_text(MARKUP)
    expect(page.locator(".timeline")).to_contain_text("Thread 2")


def test_a_graph_shows_each_run(firn, page):
    firn.sql(f"""create table gate (n int); create task root schedule = '60 minutes' as select 1;
        create task {quoted(MARKUP)} after root as select iff(count(*) = 0, {literal(MARKUP)}, '1')::int from gate;
        create task other after root as select 1; create task joined after other, {quoted(MARKUP)} as select 1;
        create task last finalize = root as select 1""")
    follow(page, "Tasks")
    follow(page, "ROOT")
    firn.sql(f"alter task {quoted(MARKUP)} resume; alter task other resume; alter task joined resume")
    page.locator(".task", has_text="LAST").click()
    press(page, "Resume this task")
    expect(page.locator(".notice")).to_have_count(0)
    press(page, "Resume")
    expect(page.get_by_text("Next at")).to_be_visible()
    press(page, "Run now")
    expect(page.locator(".task.good")).to_have_count(3)
    expect(page.locator(".task.bad title")).to_have_text(MARKUP)
    expect(page.locator(".problem")).to_contain_text(MARKUP)
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    firn.sql("insert into gate values (1)")
    press(page, "Run now")
    expect(page.locator(".task.good")).to_have_count(5)
    page.locator(".mark.bad").click()
    expect(page.locator(".task.idle")).to_contain_text("JOINED")


def test_a_pipe_shows_its_backlog(firn, page):
    firn.sql(f"create table t (id int); create pipe {quoted(MARKUP)} auto_ingest = true as copy into t from @inbox")
    follow(page, "Pipes")
    press(page, "Pause")
    expect(page.locator(".badge")).to_have_text("Paused")
    firn.write(f"{MARKUP}.csv", "1\n")
    expect(page.locator("main dd").first).to_have_text("1")
    press(page, "Resume")
    expect(page.get_by_text("Last file")).to_contain_text(MARKUP)


def test_tables_show_what_optimize_would_save(firn, page):
    firn.sql(f"""create table {quoted(MARKUP)} as select n % 997 as a, n % 997 * 7 as b
        from (select abs(hash(seq4())) as n from table(generator(rowcount => 50000)))""")
    follow(page, "Tables")
    expect(page.locator("tbody tr")).to_contain_text(f"{MARKUP}50,000")
    press(page, "Estimate")
    expect(page.locator(".saving")).to_contain_text("%")
    press(page, "Optimize")
    expect(page.locator("tbody tr")).not_to_contain_text("As loaded")


def test_mending_a_selection_runs_no_more_than_it(firn, page):
    firn.sql("create table orders as select 1 as id")
    page.get_by_label("SQL").fill("delete from orders;\nselect idd from orders")
    keys(page, "Control+End", "Shift+Home", "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean ID?\nLine 2")
    keys(page, "Home", *["ArrowRight"] * 10, "Backspace", "Control+Enter")
    expect(page.locator("td")).to_have_text(["1"])
    keys(page, "End", "Shift+Home", "Backspace", "Control+Enter")
    expect(page.locator(".notice")).to_contain_text("Nothing was run")
    assert firn.rows("select id from orders") == [(1,)]


def test_a_double_click_acts_once(firn, page):
    firn.sql("create table t (id int)")
    page.get_by_label("SQL").fill("insert into t values (1)")
    trigger = page.get_by_role("button", name="Run", exact=True)
    trigger.click()
    expect(page.locator("td")).to_have_text(["1"])
    trigger.dispatch_event("click", {"detail": 2})
    run(page, "select count(*) + 10 from t")
    expect(page.locator("td")).to_have_text(["11"])


def test_a_script_that_fails_shows_what_it_has_done(page):
    run(page, "create table t (id int);\nbegin;\ninsert into t select a::int from (values ('x')) v (a);\nselect 1")
    expect(page.locator(".status").first).to_have_text("Table T successfully created.")
    expect(page.get_by_role("alert")).to_contain_text("Line 3: insert")
    follow(page, "Tables")
    expect(page.get_by_label("Session")).to_contain_text("ACCOUNTADMIN")
    expect(page.get_by_label("Session")).to_contain_text("Transaction open")


def test_a_statement_outlasts_its_connection(firn, page):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    firn.sql("create table t (id int)")
    page.route("**/query-request?*", lose_the_answer, times=1)
    run(page, "insert into t values (7)")
    expect(page.locator("td")).to_have_text(["1"])
    assert firn.rows("select id from t") == [(7,)]


@pytest.mark.parametrize("page", [["--token-lifetime", "4s"]], indirect=True)
def test_logging_out_with_an_expired_token_closes_the_sessions(firn, page):
    run(page, "select 1")
    expect(page.locator("td")).to_have_text(["1"])
    page.route("**/heartbeat", lambda route: route.abort())
    page.wait_for_timeout(5100)
    press(page, "Log out")
    expect(page.get_by_label("User")).to_be_visible()
    wait_for(lambda: firn.home.with_name("log").read_text().count("session_closed") == 5)


def test_a_session_that_ends_leaves_nothing_in_the_tab(page):
    page.get_by_label("SQL").fill("create user ann password = 'secret'")
    page.evaluate("dispatchEvent(new Event('session-gone'))")
    expect(page.get_by_role("alert")).to_contain_text("The session has ended")
    assert page.evaluate("sessionStorage.length") == 0


def test_an_upload_stands_apart_from_the_worksheet(firn, page):
    run(page, "create schema s; begin")
    expect(page.get_by_label("Session")).to_contain_text("Transaction open")
    follow(page, "Upload")
    page.get_by_label("Table", exact=True).fill("typed")
    page.locator("[type=file]").set_input_files(firn.write("a.csv", "id,note\n1,x\n"))
    press(page, "Load")
    follow(page, "Tables")
    follow(page, "Upload")
    expect(page.get_by_text("Loaded 1 row into the new table FIRN.S.TYPED")).to_be_visible()
    assert firn.rows("select id from s.typed") == [(1,)]
    page.locator("[type=file]").set_input_files(firn.write("next.csv", "id\n2\n"))
    expect(page.get_by_label("Table", exact=True)).to_have_value("NEXT")


def test_an_aborted_copy_is_found_among_many_loads(firn, page):
    firn.write("bad.csv", "1\nx\n")
    firn.error("create table t (id int); copy into t from @inbox")
    for number in range(210):
        firn.write(f"more/{number:03}.csv", "1\n")
    firn.sql("copy into t from @inbox/more")
    history = "select file_name, status, first_error_line_number from snowflake.account_usage.copy_history"
    assert firn.rows(f"{history} where error_count > 0") == [("bad.csv", "Load failed", 2)]
    follow(page, "Loads")
    page.get_by_label("Filter").fill("failed")
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, "bad.csv")
    expect(page.locator("tbody tr")).to_contain_text("Numeric value 'x'")
    follow(page, "Loads")
    follow(page, "000.csv")
    press(page, "Show more")
    expect(page.locator("tbody tr")).to_have_count(210)
    page.get_by_label("Filter").fill("209")
    expect(page.locator("tbody tr")).to_have_count(1)
    polls = "select count(*) from table(information_schema.query_history()) where query_text like 'select table_cat%'"
    assert firn.rows(polls) == [(0,)]


def test_a_pipe_shows_a_file_that_failed(firn, page):
    firn.write("bad.csv", "x\n")
    firn.run("create table t (id int); create pipe p as copy into t from @inbox")
    follow(page, "Pipes")
    press(page, "Refresh")
    expect(page.locator(".problem")).to_contain_text("bad.csv: Numeric value 'x'")


def test_a_graph_is_not_green_without_its_children(firn, page):
    firn.sql("create task root schedule = '60 minutes' as select 1; create task child after root as select 1")
    follow(page, "Tasks")
    follow(page, "ROOT")
    press(page, "Resume")
    press(page, "Run now")
    expect(page.locator(".mark.warn")).to_have_count(1)
    expect(page.locator(".notice")).to_contain_text("CHILD")


def test_objects_are_browsed_down_to_rows_and_files(firn, page):
    firn.write(f"{MARKUP}.csv", "1\n")
    firn.sql(f"create view {quoted(MARKUP)} as select 42 as answer")
    for name in ["Objects", "FIRN", "PUBLIC", MARKUP]:
        page.get_by_role("link", name=name, exact=True).click()
    press(page, "Preview")
    expect(page.locator(".result td")).to_have_text(["42"])
    follow(page, "PUBLIC")
    follow(page, "INBOX")
    expect(page.get_by_role("cell", name=f"{MARKUP}.csv")).to_be_visible()


def test_the_history_cancels_a_statement(page):
    run(page, "begin loop null; end loop; end")
    follow(page, "Queries")
    press(page, "Cancel")
    page.get_by_label("Filter").fill("end loop")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("SQL execution canceled")


def test_a_whole_result_is_saved_as_text(page):
    run(page, "select seq4() - 1 as n, '=1+1,\"' as t, null as x from table(generator(rowcount => 200000)) order by 1")
    with page.expect_download() as saved:
        press(page, "Save as CSV")
    lines = saved.value.path().read_text().splitlines()
    assert (len(lines), lines[:2]) == (200_001, ['"N","T","X"', '-1,"\'=1+1,""",'])


def test_roles_show_their_grants(firn, page):
    firn.sql(f"create role {quoted(MARKUP)}; grant usage on database firn to role {quoted(MARKUP)}")
    follow(page, "Access")
    follow(page, MARKUP)
    expect(page.locator("td")).to_contain_text(["USAGE", "DATABASE", "FIRN"])
    follow(page, "Access")
    page.get_by_role("link", name="ADMIN", exact=True).click()
    expect(page.get_by_role("heading", name="Grants to ADMIN")).to_be_visible()
    expect(page.locator("tbody")).to_contain_text("ACCOUNTADMIN")


def test_part_of_a_statement_runs_only_while_it_is_selected(firn, page):
    firn.sql("create table t as select 2 as id")
    page.get_by_label("SQL").fill("select * from t\nwhere id = 2 or id = 1;")
    keys(page, "Control+Home", "Shift+End", "Control+Enter")
    expect(page.locator("td")).to_have_text(["2"])
    page.reload()
    expect(page.get_by_label("SQL")).to_be_focused()
    keys(page, "Control+Home", *["Delete"] * 8)
    page.keyboard.type("delete")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".notice")).to_contain_text("Nothing was run")
    assert firn.rows("select id from t") == [(2,)]


def test_a_reload_tells_of_a_script_that_goes_on(page):
    run(page, "begin loop null; end loop; end")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.reload()
    expect(page.locator(".notice")).to_contain_text("A script was running")
    press(page, "Log out")
    expect(page.get_by_label("User")).to_be_visible()


def test_the_statement_at_the_cursor_runs_alone(firn, page):
    firn.sql("create table t as select 1 as id")
    block = "begin insert into t values (2); return 'é;'; end"
    page.get_by_label("SQL").fill(f"delete from t; -- 🙂\n{block};\nselect count(*) from t; -- all\n")
    keys(page, "Control+End", "Control+Enter")
    expect(page.locator(".notice")).to_contain_text("no statement at the cursor")
    keys(page, "ArrowUp", "ArrowUp", "End")
    expect(page.locator(".cm-statement")).to_have_text(block)
    keys(page, "Control+Enter")
    expect(page.locator("td")).to_have_text(["é;"])
    keys(page, "ArrowDown", "End", "Control+Enter")
    expect(page.locator("td")).to_have_text(["2"])


def test_the_editor_completes_names(firn, page):
    firn.sql(f"create table orders as select 7 as {quoted('a' + MARKUP)}")
    page.get_by_label("SQL").fill("select 1 from orde")
    keys(page, "Control+Space")
    expect(page.get_by_role("option")).to_have_text(["orderstable"])
    page.wait_for_timeout(200)
    keys(page, "Tab")
    page.keyboard.type(" o where o.")
    expect(page.get_by_role("option")).to_have_text([f"{quoted('a' + MARKUP)}column"])
    page.wait_for_timeout(200)
    keys(page, "Tab")
    page.keyboard.type(" = 7")
    keys(page, "Control+Enter")
    expect(page.locator("td")).to_have_text(["1"])


def test_the_worksheet_works_in_a_build_without_npm(page):
    plain = Path(__file__).parent.parent / "crates/firn-server/console/plain-editor.js"
    expect(page.locator(".cm-editor")).to_be_visible()
    page.route("**/editor/editor.js", lambda route: route.fulfill(path=plain))
    page.reload()
    page.locator("textarea").fill("select 1;\nselect 2")
    keys(page, "Control+Enter")
    expect(page.locator("td")).to_have_text(["2"])


@pytest.mark.parametrize("rows", [0, 200_000])
def test_a_whole_result_is_saved_as_parquet(page, rows):
    run(page, f"select seq4() n, 1.50::number(9, 2) d, '=1' t from table(generator(rowcount => {rows})) order by 1")
    with page.expect_download() as saved:
        press(page, "Save as Parquet")
    table = pyarrow.parquet.read_table(saved.value.path())
    assert table.to_pydict() == {"N": list(range(rows)), "D": [Decimal("1.50")] * rows, "T": ["=1"] * rows}


def test_an_upload_has_a_control_for_the_flag_that_its_error_names(firn, page):
    choose(page, firn.write("days.csv", "day,zip\n03/04/2026,1\n05/06/2026,2\n"))
    expect(page.locator(".preview")).to_contain_text("--date-order")
    page.locator(".named", has_text="--date-order").locator("select").select_option("dmy")
    page.get_by_label("--type").fill("zip=nonsense")
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("invalid value 'zip=nonsense'")
    page.get_by_label("--type").fill("zip=varchar")
    press(page, "Preview")
    expect(page.locator(".preview .result td").first).to_have_text("2026-04-03")
    page.get_by_label("Table", exact=True).fill("other")
    expect(page.locator(".preview")).to_have_count(0)
    press(page, "Preview")
    press(page, "Load")
    expect(page.get_by_text("Loaded 2 rows")).to_be_visible()
    assert firn.rows("select day::text, zip from other") == [("2026-04-03", "1"), ("2026-06-05", "2")]
    usage = subprocess.run([BINARY, "load", "--help"], check=True, capture_output=True, text=True).stdout
    guesses = usage.split("How the files are written")[1].split("Buckets (")[0]
    flags = re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", guesses, re.MULTILINE)
    assert page.locator(".flags code").all_text_contents() == [*flags, "--force"]


def test_an_upload_warns_of_content_that_the_table_has(firn, page):
    firn.sql("create sequence s; create table t (id int default s.nextval, note text, n int)")
    firn.command("load", firn.write("monday.csv", "note,n\na,1\n"), "t")
    follow(page, "Upload")
    page.get_by_label("Table", exact=True).fill("t")
    contents = {"again.csv": "a,1", "new.csv": "b,2", "twin.csv": "b,2"}
    choose(page, *(firn.write(name, f"note,n\n{row}\n") for name, row in contents.items()))
    expect(page.locator(".notice")).to_contain_text(
        ["'again.csv' has the same content as 'monday.csv'", "'twin.csv' has the same content as 'new.csv'"]
    )
    expect(page.locator(".preview .result td")).to_have_text(["a", "1", "b", "2", "b", "2"])
    assert firn.rows("select count(*) from t") == [(1,)]


def test_an_upload_loads_once_over_a_lost_connection_and_a_failed_one_is_listed(firn, page):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    choose(page, firn.write("t.csv", "id,note\n1,a\n"))
    expect(page.locator(".preview")).to_be_visible()
    page.route("**/console/load?*", lose_the_answer, times=1)
    press(page, "Load")
    expect(page.get_by_text("Loaded 1 row into the new table")).to_be_visible()
    choose(page, firn.write("t.more.csv", "id,note\n,b\n"))
    expect(page.locator(".preview")).to_be_visible()
    firn.sql("alter table t alter column id set not null")
    press(page, "Load")
    expect(page.get_by_role("alert")).to_contain_text("NULL")
    follow(page, "Loads")
    expect(page.locator("tbody tr", has_text="t.more.csv")).to_contain_text("Load failed")
    assert firn.rows("select id from t") == [(1,)]


def test_long_work_is_cancelled_and_holds_up_no_other_page(firn, page):
    firn.sql("create table t as select seq4() as id, 'a' as note from table(generator(rowcount => 1000))")
    firn.command("load", firn.write("first.csv", "id,note\n1,a\n"), "t")
    run(page, "begin; copy into t from @inbox file_format = (skip_header = 1) force = true")
    expect(page.get_by_label("Session")).to_contain_text("Transaction open")
    choose(page, firn.write("t.csv", "id,note\n2,b\n"))
    press(page, "Load")
    expect(page.get_by_role("progressbar")).to_be_visible()
    follow(page, "Transactions")
    expect(page.locator(".badge.warn", has_text="Waiting")).to_be_visible()
    follow(page, "Tables")
    press(page, "Estimate")
    expect(page.locator("tbody tr")).to_contain_text(re.compile("Nothing|%"))
    follow(page, "Upload")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("cancel")
    follow(page, "Transactions")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Abort")
    expect(page.get_by_label("Session")).to_contain_text("Transaction aborted")
    assert firn.rows("select count(*) from t") == [(1001,)]


@pytest.mark.parametrize("page", [["--token-lifetime", "8s"]], indirect=True)
def test_only_a_closed_tab_loses_its_transaction(firn, page):
    firn.sql("create table t as select 1 as id")
    run(page, "begin; update t set id = 2")
    expect(page.get_by_label("Session")).to_contain_text("Transaction open")
    page.wait_for_timeout(10_000)
    run(page, "commit; begin; update t set id = 100; select 'held'")
    expect(page.locator("td").last).to_have_text("held")
    page.goto("about:blank")
    firn.run("alter session set lock_timeout = 100; update t set id = id + 1")
    assert firn.rows("select id from t") == [(3,)]


def test_the_pipeline_is_one_graph_that_narrows_to_a_failure(firn, page):
    firn.write("bad.csv", "x\n")
    others = "".join(f"create table t{n} (n int); create stream s{n} on table t{n};" for n in range(50))
    firn.sql(f"""{others} create table raw (n int); create table clean (n int); create table unused (n int);
        create pipe arrivals as copy into raw from @inbox; create stream {quoted(MARKUP)} on table raw;
        create procedure step() returns int as
        begin insert into clean select 1 / 0 from dual left join {quoted(MARKUP)} on true; /* into unused */ end;
        create task cleaner as call step(); create view recent as select n from t0 where false union select n from clean;
        create dynamic table totals target_lag = '1 hour' warehouse = compute_wh as select sum(n) as n from recent;
        execute task cleaner; alter pipe arrivals refresh""")
    follow(page, "Pipeline")
    expect(page.locator(".task")).to_have_count(108)
    expect(page.locator(".troubles button")).to_contain_text(["ARRIVALS", "CLEANER"])
    page.locator(".troubles button", has_text="CLEANER").click()
    line = ["INBOX", "ARRIVALS", "RAW", MARKUP, "CLEANER", "CLEAN", "RECENT", "TOTALS"]
    expect(page.locator(".task title")).to_have_text(line)
    expect(page.locator(".edge")).to_have_count(7)
    expect(page.locator(".problem")).to_contain_text("Division by zero")
    expect(page.locator(".task.good")).to_contain_text("lag")


def test_storage_shows_sizes_and_what_upkeep_saved(firn, page):
    run(page, "create table t (id int);" + "insert into t values (1);" * 40 + "create table gone as select 1 as id")
    follow(page, "Storage")
    expect(page.locator("tbody tr")).to_contain_text("FIRN.PUBLIC.T")
    expect(page.locator("svg.area")).to_be_visible()
    latest = "select table_name, max_by(active_bytes, start_time) from snowflake.account_usage.table_storage_history"
    real = "select 'FIRN.PUBLIC.' || table_name, bytes from information_schema.tables where table_schema = 'PUBLIC'"
    wait_for(lambda: firn.rows(f"{latest} group by 1 order by 1") == firn.rows(f"{real} order by 1"))
    follow(page, "Worksheet")
    run(page, "drop table gone")
    wait_for(lambda: ("FIRN.PUBLIC.GONE", 0) in firn.rows(f"{latest} group by 1"))


def test_a_graph_is_run_by_keyboard_alone(firn, page):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("node => node === document.activeElement"):
                return keys(page, "Enter")
            keys(page, "Tab")
        pytest.fail(f"Tab does not reach {target}")

    firn.sql("create task root as select 1; create task child after root as select 2")
    tab_to(page.get_by_role("link", name="Tasks"))
    tab_to(page.get_by_role("link", name="ROOT"))
    child = page.locator(".task", has_text="CHILD")
    tab_to(child)
    expect(page.locator(".code")).to_have_text("select 2")
    expect(child).to_be_focused()
    tab_to(page.get_by_role("button", name="Resume this task"))
    expect(page.locator(".notice")).to_have_count(0)
    tab_to(page.get_by_role("button", name="Run now"))
    expect(page.locator(".task.good")).to_have_count(2)
    expect(page.get_by_role("button", name="Run now")).to_be_focused()


@pytest.mark.parametrize("start", ["select 1\nbegin", "create procedure p() returns int as begn", "for n in 1 to 0 do"])
def test_no_statement_of_a_faulty_block_runs_at_the_cursor(firn, page, start):
    firn.sql("create table t as select 1 as id")
    page.get_by_label("SQL").fill(f"{start} select 2;\ndelete from t;\nreturn 1;\nend;")
    keys(page, "Control+End", "ArrowUp", "ArrowUp", "Control+Enter")
    expect(page.locator(".notice")).to_contain_text("inside a block")
    assert firn.rows("select id from t") == [(1,)]


def test_an_upload_is_taken_up_again_after_a_reload(firn, page):
    firn.command("load", firn.write("first.csv", "id,note\n1,a\n"), "t")
    run(page, "begin; copy into t from @inbox file_format = (skip_header = 1) force = true")
    expect(page.get_by_label("Session")).to_contain_text("Transaction open")
    choose(page, firn.write("t.csv", "id,note\n2,b\n"))
    with page.expect_request(lambda sent: '"isPreview":false' in (sent.post_data or "")):
        press(page, "Load")
    page.reload()
    expect(page.get_by_role("progressbar")).to_be_visible()
    follow(page, "Worksheet")
    run(page, "rollback")
    expect(page.locator(".status")).to_be_visible()
    follow(page, "Upload")
    expect(page.get_by_text("Loaded 1 row into FIRN.PUBLIC.T")).to_be_visible()
    assert firn.rows("select id from t order by id") == [(1,), (2,)]


def test_a_preview_fails_as_its_load_would_and_its_options_are_for_its_file(firn, page):
    firn.sql("create table t (id int not null default 5, note text, needed int not null)")
    choose(page, firn.write("t.csv", "note,needed\na,1\nb,2\n"))
    expect(page.get_by_text("Ready to load 2 rows")).to_be_visible()
    page.get_by_text("Options").click()
    page.get_by_role("checkbox", name="--force").check()
    choose(page, firn.write("t.other.csv", "id,note\n1,a\n"))
    expect(page.get_by_role("alert")).to_contain_text("has no column NEEDED")
    expect(page.get_by_role("checkbox", name="--force")).not_to_be_checked()


def test_the_names_that_give_the_pipelines_lines(page):
    uses = {
        "begin use schema raw; insert into ev select 1; end": ["writes D.RAW.EV"],
        "with recent as (select 1 from a), b (n) as (select 2) select * from recent, b, x.c": [
            "reads D.S.A",
            "reads D.X.C",
        ],
        "select 'from old', extract(year from old), a is distinct from b -- from c": [],
        "merge into identifier('m.dim') using s on true when matched then delete": ["writes D.M.DIM", "reads D.S.S"],
        "execute immediate 'delete from t'; copy into u from '@st/a b'": [
            "writes D.S.T",
            "writes D.S.U",
            "reads D.S.ST",
        ],
        "alter table a swap with b; call p(1)": ["writes D.S.A", "writes D.S.B", "calls D.S.P"],
    }
    script = """async (sql) => (await import("/console/lineage.js")).usesOf(sql, ["D", "S"])"""
    for sql, wanted in uses.items():
        found = [f"{use['how']} {use['name']}".replace('"', "") for use in page.evaluate(script, sql)]
        assert found == wanted, sql
