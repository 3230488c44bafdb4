"""A `firn serve` on loopback, and the settings that keep Snowflake's clients there."""

import base64
import datetime
import http.client
import ipaddress
import json
import os
import re
import signal
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import PATIENCE_SECONDS

PASSWORD = "correct horse"
CLIENT_HOME = tempfile.TemporaryDirectory()

# Without these, the drivers probe cloud metadata addresses. They must be set before one is imported.
for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
    del os.environ[name]
os.environ |= {
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "SF_OCSP_RESPONSE_CACHE_SERVER_ENABLED": "false",
    "SNOWFLAKE_DISABLE_MINICORE": "true",
    "SNOWFLAKE_HOME": CLIENT_HOME.name,
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
}


def basic(user="admin", password=PASSWORD):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def new_key():
    return rsa.generate_private_key(65537, 2048)


def pem_of(key):
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def public_text(key, encoding=serialization.Encoding.PEM):
    return key.public_key().public_bytes(encoding, serialization.PublicFormat.SubjectPublicKeyInfo)


def certify(folder):
    """Writes an authority, and a certificate for 127.0.0.1 that it has signed. Returns the server's flags."""
    authority_key, key, now = new_key(), new_key(), datetime.datetime.now(datetime.UTC)

    def signed(subject, own_key, *extensions):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("authority", subject))
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, own_key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("127.0.0.1")])
    (folder / "authority.pem").write_bytes(signed("authority", authority_key, x509.BasicConstraints(True, None)))
    (folder / "certificate.pem").write_bytes(signed("127.0.0.1", key, names))
    (folder / "key.pem").write_bytes(pem_of(key))
    return ["--tls-cert", folder / "certificate.pem", "--tls-key", folder / "key.pem"]


class Server:
    def __init__(self, firn, *flags, password=PASSWORD):
        self.firn, self.log = firn, firn.home.with_name("log")
        firn.environment["FIRN_PASSWORD"] = password
        with self.log.open("w") as log:
            self.process = firn.spawn("serve", "--listen", "127.0.0.1:0", *flags, stderr=log)
        self.announced = ""
        while not (found := re.search(r"Listening on ((\w+)://.*:(\d+))\n", self.announced)):
            line = self.process.stdout.readline()
            assert line, self.log.read_text()
            self.announced += line
        self.url, self.protocol, self.port = found[1], found[2], int(found[3])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.stop() == 0
        assert "panicked" not in self.log.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()

    def connect(self, **options):
        import snowflake.connector

        quiet = {"client_store_temporary_credential": False}
        if snowflake.connector.__version__ < "5":
            quiet |= {"platform_detection_timeout_seconds": 0, "disable_ocsp_checks": True}
        place = {"host": "127.0.0.1", "port": self.port, "protocol": self.protocol, "account": "any"}
        return snowflake.connector.connect(**place | quiet | {"user": "admin", "password": PASSWORD} | options)

    def request(self, method, path, body=None, **headers):
        """The status and the body, which is parsed if it is JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(
            method, path.removeprefix(self.url), json.dumps(body) if isinstance(body, dict) else body, headers
        )
        reply = connection.getresponse()
        content = reply.read()
        connection.close()
        return reply.status, json.loads(content) if content and reply.getheader(
            "Content-Type"
        ) == "application/json" else content

    def log_in(self, user="admin", password=PASSWORD, **more):
        login = {"LOGIN_NAME": user, "PASSWORD": password} | more
        return self.request("POST", "/session/v1/login-request", {"data": login})[1]

    def session(self, *credentials, **more):
        answer = self.log_in(*credentials, **more)
        assert answer["success"], answer
        return Session(self, answer["data"])


class Session:
    """The drivers' protocol by hand, for what no driver would send."""

    def __init__(self, server, login):
        self.server, self.login = server, login
        self.header = {"Authorization": f'Snowflake Token="{login["token"]}"'}

    def call(self, method, path, body=None):
        return self.server.request(method, path, body, **self.header)[1]

    def send(self, text, request_id=None, **more):
        return self.call(
            "POST",
            "/queries/v1/query-request" + (f"?requestId={request_id}" if request_id else ""),
            {"sqlText": text} | more,
        )

    def data(self, text, **more):
        answer = self.send(text, **more)
        assert answer["success"], answer["message"]
        return answer["data"]

    def rows(self, *texts):
        return [self.data(text) for text in texts][-1]["rowset"]

    def error(self, text, **more):
        answer = self.send(text, **more)
        assert not answer["success"], text
        return f"{answer['code']} {answer['message']}"

    def start(self, text):
        return self.data(text, asyncExec=True)["queryId"]

    def status(self, query_id):
        return self.call("GET", f"/monitoring/queries/{query_id}")["data"]["queries"][0]["status"]

    def result(self, query_id):
        return self.call("GET", f"/queries/{query_id}/result")
