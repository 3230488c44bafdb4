"""An S3 bucket on loopback that costs next to nothing itself, and can be as slow as a real one.

It starts with the files of a folder, which it sends with sendfile. What is written to it stays in memory.
"""

import contextlib
import html
import re
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

BUCKET = "bench"
SLICE_BYTES = 1 << 20


class Link(NamedTuple):
    delay: float = 0
    """Seconds that are added to each request."""
    bytes_per_second: float = float("inf")
    """For each connection."""


UNLIMITED, REALISTIC = Link(), Link(0.03, 90e6)


class Object(NamedTuple):
    content: Path | bytes
    size: int
    etag: str


def stored(content: Path | bytes) -> Object:
    return Object(
        content, content.stat().st_size if isinstance(content, Path) else len(content), f'"{uuid.uuid4().hex}"'
    )


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, link: Link) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.link, self.lock = link, threading.Lock()
        self.objects = {path.name: stored(path) for path in folder.iterdir() if path.is_file()}
        self.uploads: dict[str, dict[int, bytes]] = {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        # A reader hangs up on what it no longer needs.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def begin(self) -> bytes:
        """Takes in the request, and returns its body."""
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        self.key = unquote(url.path).removeprefix(f"/{BUCKET}").removeprefix("/")
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        body = b"".join(self.rfile.read(len(part)) for part in self.paced(range(length)))
        time.sleep(self.server.link.delay)
        return body

    def paced(self, span: range) -> Iterator[range]:
        """Slices of `span`, each no sooner than the connection could have carried it."""
        started, rate = time.perf_counter(), self.server.link.bytes_per_second
        step = SLICE_BYTES if rate < float("inf") else max(len(span), 1)
        for first in range(0, len(span), step):
            time.sleep(max(started + min(first + step, len(span)) / rate - time.perf_counter(), 0))
            yield span[first : first + step]

    def do_GET(self) -> None:
        self.begin()
        if "list-type" in self.query:
            self.reply(200, self.listing())
        elif found := self.server.objects.get(self.key):
            self.send_object(found)
        else:
            self.reply(404)

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        body = self.begin()
        if "uploadId" in self.query:
            self.server.uploads[self.query["uploadId"]][int(self.query["partNumber"])] = body
            self.reply(200, headers={"ETag": self.query["partNumber"]})
            return
        with self.server.lock:
            old, new = self.server.objects.get(self.key), stored(body)
            is_taken = old and "If-None-Match" in self.headers
            if is_taken or self.headers.get("If-Match") not in (None, old and old.etag):
                self.reply(412)
            else:
                self.server.objects[self.key] = new
                self.reply(200, headers={"ETag": new.etag})

    def do_POST(self) -> None:
        body = self.begin().decode()
        if "uploads" in self.query:
            name = uuid.uuid4().hex
            self.server.uploads[name] = {}
            self.reply(
                200, f"<InitiateMultipartUploadResult><UploadId>{name}</UploadId></InitiateMultipartUploadResult>"
            )
        elif "uploadId" in self.query:
            parts = self.server.uploads.pop(self.query["uploadId"])
            new = self.server.objects[self.key] = stored(b"".join(parts[number] for number in sorted(parts)))
            self.reply(200, f"<CompleteMultipartUploadResult><ETag>{new.etag}</ETag></CompleteMultipartUploadResult>")
        else:
            keys = re.findall("<Key>(.*?)</Key>", body)
            for key in keys:
                self.server.objects.pop(html.unescape(key), None)
            deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
            self.reply(200, f"<DeleteResult>{deleted}</DeleteResult>")

    def do_DELETE(self) -> None:
        self.begin()
        if "uploadId" in self.query:
            self.server.uploads.pop(self.query["uploadId"], None)
        else:
            self.server.objects.pop(self.key, None)
        self.reply(204)

    def listing(self) -> str:
        prefix, after = self.query.get("prefix", ""), self.query.get("start-after", "")
        entries: dict[str, str] = {}
        for key, found in sorted(self.server.objects.copy().items()):
            if not key.startswith(prefix) or key <= after:
                continue
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in self.query:
                entries[f"{folder}/"] = f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>"
            else:
                entries[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{found.size}</Size><ETag>{found.etag}</ETag>"
                    "<LastModified>2099-01-01T00:00:00Z</LastModified></Contents>"
                )
        return f"<ListBucketResult>{''.join(entries.values())}</ListBucketResult>"

    def send_object(self, found: Object) -> None:
        first, last = self.headers.get("Range", "0-").removeprefix("bytes=").split("-")
        span = range(found.size)[slice(int(first), int(last or found.size) + 1) if first else slice(-int(last), None)]
        headers = {
            "Content-Length": len(span),
            "Content-Range": f"bytes {span.start}-{span.stop - 1}/{found.size}",
            "ETag": found.etag,
            "Last-Modified": "Thu, 01 Jan 2099 00:00:00 GMT",
        }
        self.reply(206 if "Range" in self.headers else 200, headers=headers)
        for part in self.paced(span if self.command == "GET" else range(0)):
            if isinstance(found.content, bytes):
                self.wfile.write(memoryview(found.content)[part.start : part.stop])
            else:
                with open(found.content, "rb") as file:
                    self.connection.sendfile(file, part.start, len(part))

    def reply(self, status: int, text: str = "", headers: Mapping[str, object] | None = None) -> None:
        body = text.encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serving(folder: Path, link: Link = UNLIMITED) -> Iterator[str]:
    """Gives the endpoint."""
    with Server(folder, link) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
