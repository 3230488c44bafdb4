"""Object stores on loopback, and a proxy that breaks chosen requests to them."""

import base64
import contextlib
import hashlib
import hmac
import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import boto3
from botocore.config import Config

KEY_ID, SECRET = "testkey", "hush-hush-secret"
AZURE_ACCOUNT, AZURE_KEY = "firntest", base64.b64encode(b"hush-hush-azure").decode()
STATUSES = {"busy": 503, "conflict": 409, "late": 500}

# Left alone, AWS's libraries look for keys at the machine's metadata address.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(command, port, **environment):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment, **quiet) as server:
        try:
            while True:
                assert server.poll() is None, f"{command} ended"
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


def moto(**environment):
    port = free_port()
    return serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port, **environment)


def s3_client(port):
    settings = {"region_name": "us-east-1", "config": Config(proxies={})}
    keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
    return boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **settings, **keys)


def azurite(program):
    port = free_port()
    flags = ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence", "--disableTelemetry"]
    return serving([program, *flags, "--skipApiVersionCheck"], port, AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}")


def azure_sas():
    """https://learn.microsoft.com/rest/api/storageservices/create-account-sas"""
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2099-01-01T00:00:00Z", "sv": "2019-12-12"}
    signed = "{account}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(account=AZURE_ACCOUNT, **fields)
    signature = hmac.digest(base64.b64decode(AZURE_KEY), signed.encode(), hashlib.sha256)
    return urlencode(fields | {"sig": base64.b64encode(signature)})


def request(port, method, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply, reply.read()


@dataclass(frozen=True)
class Request:
    number: int
    method: str
    path: str
    headers: object
    body: bytes

    @property
    def is_commit(self):
        return self.method == "PUT" and "_delta_log/0" in self.path and self.path.endswith(".json")


class Proxy(ThreadingHTTPServer):
    """`fault(request)` says what becomes of each request.

    None: nothing. "busy": a 503. "drop": the connection closes first. "lose": the store acts, but the reply is lost.
    "cut": half of the reply comes. "unconditional": the store does not see If-None-Match. "stall": no reply
    comes. "conflict": a 409. "late": a 500, and the store acts just before the request whose fault is "land".
    """

    request_queue_size = 128

    def __init__(self, store_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.store_port, self.requests, self.fault, self.lock = store_port, [], lambda _: None, threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """firn hangs up on requests that it no longer needs."""


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # moto checks a write's condition and then writes, so it is atomic only if requests come one at a time.
        with self.server.lock:
            number = len(self.server.requests)
            self.server.requests.append(Request(number, self.command, self.path, self.headers, body))
            fault = self.server.fault(self.server.requests[-1])
            if fault == "unconditional":
                del self.headers["If-None-Match"]
            if fault == "late":
                self.server.late = (self.command, self.path, body, dict(self.headers))
            if fault == "land":
                request(self.server.store_port, *self.server.late)
            if fault not in ("drop", "stall", *STATUSES):
                reply, content = request(self.server.store_port, self.command, self.path, body, dict(self.headers))
        self.close_connection = fault in ("drop", "lose", "cut", "stall")
        if fault == "stall":
            self.rfile.read()
        elif fault in STATUSES:
            self.send_error(STATUSES[fault])
        elif fault not in ("drop", "lose"):
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("connection", "transfer-encoding", "content-length"):
                    self.send_header(name, value)
            self.send_header("Content-Length", reply.getheader("Content-Length", len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
