"""Webhooks and e-mail, sent to servers on loopback."""

import contextlib
import email
import email.policy
import json
import re
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest
from harness import literal, wait_for
from serving import Server

HOSTILE = 'a "quote"\r\nBcc: thief@example.org\r\n.\r\n<b>é</b> \\'
HISTORY = "select status from table(information_schema.notification_history())"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        (self.server.received if status == 200 else self.server.refused).append((self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        recipients = []
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"RCPT"):
                recipients.append(line.decode().split("<")[1].split(">")[0])
            elif line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(part.removeprefix(b".") for part in iter(self.rfile.readline, b".\r\n"))
                self.server.received.append((recipients, email.message_from_bytes(text, policy=email.policy.default)))
            self.wfile.write(b"250 ok\r\n")


@contextlib.contextmanager
def listening(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.received, server.refused, server.status = True, [], [], 200
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hook(firn):
    with listening(Webhook) as server:
        server.url = f"http://{server.address}/alerts"
        firn.sql(f"create notification integration hook type = webhook enabled = true webhook_url = '{server.url}'")
        yield server


@pytest.fixture
def mail(firn):
    with listening(Smtp) as server:
        firn.environment |= {"FIRN_SMTP_URL": f"smtp://{server.address}", "FIRN_MAIL_FROM": "firn@example.com"}
        firn.sql("create notification integration mail type = email enabled = true")
        yield server


def send(text, integration="hook"):
    return f"""call system$send_snowflake_notification(
        snowflake.notification.text_plain({literal(text)}), snowflake.notification.integration('{integration}'))"""


def test_tasks_pipes_and_refreshes_tell_of_their_failures(firn, hook):
    firn.sql("""create table t (n int); insert into t values (1);
        create task failing error_integration = hook as select 1 / 0;
        create task working success_integration = hook as select 1;
        create pipe p auto_ingest = true error_integration = hook as copy into t from @inbox;
        create dynamic table d target_lag = '1 second' warehouse = compute_wh error_integration = hook as select 1 / n r from t""")
    with Server(firn, "--allow-location", f"file://{firn.inbox}/", "--allow-destination", hook.url) as server:
        session = server.session()
        session.rows("execute task failing", "execute task working", "insert into t values (0)")
        firn.write("bad.csv", "one\n")
        wait_for(lambda: len(hook.received) == 4)
        failures = re.compile(rb'firn_(?:task_run|pipe_file|refresh)_total{outcome="error"} [1-9]')
        wait_for(lambda: len(failures.findall(server.request("GET", "/metrics", **session.header)[1])) == 3)
    told = {(message := json.loads(body))["messageType"]: message for _, body in hook.received}
    assert told.keys() == {"USER_TASK_FAILED", "GRAPH_SUCCEEDED", "INGEST_FAILED_FILE", "DYNAMIC_TABLE_REFRESH_FAILED"}
    assert "Division by zero" in told["USER_TASK_FAILED"]["messages"][0]["errorMessage"]
    assert told["INGEST_FAILED_FILE"]["messages"][0]["fileName"].endswith("/bad.csv")


def test_a_notification_outlives_a_failing_webhook_and_a_crash(firn, hook):
    hook.status = 302
    server = Server(firn, "--allow-destination", hook.url)
    session = server.session()
    session.rows(send("hello"))
    wait_for(lambda: session.rows(HISTORY) == [["RETRIABLE_FAILURE"]])
    server.process.kill()
    server.process.wait()
    hook.status = 200
    with Server(firn, "--allow-destination", hook.url):
        wait_for(lambda: firn.rows(HISTORY) == [("SUCCESS",)])
    [(headers, body)] = hook.received
    assert (body, headers["Idempotency-Key"]) == (b"hello", hook.refused[0][0]["Idempotency-Key"])


def test_text_stays_text_in_a_webhooks_body(firn, hook):
    template = literal('{"text": "SNOWFLAKE_WEBHOOK_MESSAGE"}')
    firn.sql(f"alter notification integration hook set webhook_body_template = {template}; {send(HOSTILE)}")
    [(headers, body)] = hook.received
    assert (headers["Content-Type"], json.loads(body)) == ("application/json", {"text": HOSTILE})


def test_text_stays_text_in_an_email(firn, mail):
    firn.sql(f"call system$send_email('mail', 'a@example.com, b@example.com', {literal(HOSTILE)}, {literal(HOSTILE)})")
    [(recipients, message)] = mail.received
    assert recipients == ["a@example.com", "b@example.com"]
    assert (message["Bcc"], message["Subject"]) == (None, HOSTILE.replace("\r\n", "  "))
    assert message.get_content().rstrip() == HOSTILE


def test_an_alert_sends_email_on_its_schedule(firn, mail):
    firn.sql("""create table t (n int); insert into t values (1);
        create alert a schedule = '10 seconds' if (exists (select * from t)) then begin
            let n int := (select n from table(result_scan(snowflake.alert.get_condition_query_uuid())));
            delete from t; call system$send_email('mail', 'a@example.com', 'rows: ' || :n, 'There are rows.'); end;
        alter alert a resume""")
    with Server(firn, "--allow-destination", "@example.com"):
        wait_for(lambda: mail.received)
    assert [message["Subject"] for _, message in mail.received] == ["rows: 1"]


def test_a_server_sends_only_where_its_operator_allows(firn, hook, mail):
    with Server(firn, "--allow-destination", f"{hook.url}/team", "--allow-destination", "a@example.com") as server:
        session = server.session()
        create = "create or replace notification integration other type = webhook enabled = true webhook_url = "
        for url in (hook.url, f"{hook.url}/teams", f"{hook.url}/team/../x", f"{hook.url}/team/..%2Fx"):
            assert "--allow-destination" in session.error(create + literal(url))
        assert "--allow-destination" in session.error(send("hello"))
        assert "--allow-destination" in session.error("call system$send_email('mail', 'b@example.com', 's', 't')")
        session.rows(create + literal(f"{hook.url}/team/a"), send("allowed", "other"))
        wait_for(lambda: hook.received)
    assert ([body for _, body in hook.received], mail.received) == ([b"allowed"], [])


def test_a_webhooks_keys_are_never_shown_or_stored_in_the_clear(firn):
    firn.sql("""create notification integration hook type = webhook enabled = true
        webhook_url = 'http://127.0.0.1:1/TOPSECRET' webhook_headers = ('Authorization' = 'TOPSECRET')""")
    run = firn.run(f"""describe integration hook; show integrations; {send("a")};
        select * from table(information_schema.notification_history());
        select query_text from table(information_schema.query_history())""")
    assert run.status == 0 and "stays queued" in run.errors and "TOPSECRET" not in run.output + run.errors
    assert not any(b"TOPSECRET" in path.read_bytes() for path in firn.home.glob("*.sqlite*"))
