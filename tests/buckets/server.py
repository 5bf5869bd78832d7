"""A stand-in for Cloud Storage on loopback: what gcsfs and tensorstore use of its JSON API.

As in a flat bucket, there are no folders, and an object appears only when its upload ends.
"""

import contextlib
import dataclasses
import datetime
import http.server
import itertools
import json
import re
import threading
import urllib.parse
import uuid

BUCKET = "bucket"
PRIVATE = "private"  # it exists, and refuses everyone
_PATH = re.compile(
    r"(?:/upload|/download)?/storage/v1/b/([^/]+)(/o)?(?:/([^/]+))?(?:/moveTo/o/(.+))?"
)
_GENERATIONS = itertools.count(1)


@dataclasses.dataclass(frozen=True)
class Object:
    data: bytes
    generation: int = dataclasses.field(default_factory=_GENERATIONS.__next__)
    time: datetime.datetime = dataclasses.field(
        default_factory=lambda: datetime.datetime.now(datetime.UTC)
    )


def _error(status, message):
    return status, {"error": {"code": status, "message": message}}, {}


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects = {}
        self.uploads = {}
        self.written = []  # the names that clients uploaded
        self.downloads = []  # (name, number of bytes)
        self.unknown = []  # requests that this server cannot answer as Cloud Storage would
        self.before = lambda method, name, query: None  # where a test acts between two requests
        self.lock = threading.Lock()

    def put(self, name, data):
        """Writes as another host would: no client in this process hears of it."""
        self.objects[name] = Object(data)

    def under(self, prefix):
        return {name: o for name, o in self.objects.copy().items() if name.startswith(prefix)}

    def answer(self, method, url, headers, body):
        parts = urllib.parse.urlsplit(url)
        query = dict(urllib.parse.parse_qsl(parts.query))
        if match := _PATH.fullmatch(parts.path):
            bucket, objects, name, target = (urllib.parse.unquote(x or "") for x in match.groups())
            self.before(method, name or query.get("name", ""), query)
            if bucket == PRIVATE:
                return _error(403, "The caller does not have storage.objects.list access.")
            if bucket != BUCKET:
                return _error(404, "The specified bucket does not exist.")
            if name:
                return self._object(method, name, target, query, headers)
            if method == "GET":
                return 200, self._list(query) if objects else {"name": bucket}, {}
            if query.get("uploadType") in ("media", "resumable"):
                return self._upload(query, headers, body)
        self.unknown.append(f"{method} {url}")
        return _error(400, "Not implemented.")

    def _describe(self, name):
        stored = self.objects[name]
        time = stored.time.strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"
        return {
            "kind": "storage#object",
            "bucket": BUCKET,
            "name": name,
            "size": str(len(stored.data)),
            "generation": str(stored.generation),
            "metageneration": "1",
            "timeCreated": time,
            "updated": time,
        }

    def _list(self, query):
        prefix, entries = query.get("prefix", ""), set()
        for name in self.under(prefix):
            if query.get("startOffset", "") <= name < query.get("endOffset", "\U0010ffff"):
                head, slash, _ = name[len(prefix) :].partition("/")
                entries.add(prefix + head + slash if "delimiter" in query else name)
        rest = sorted(entry for entry in entries if entry > query.get("pageToken", ""))
        page = rest[: int(query.get("maxResults", 1000))]
        return {
            "kind": "storage#objects",
            "items": [self._describe(name) for name in page if name in self.objects],
            "prefixes": [name for name in page if name not in self.objects],
            **({"nextPageToken": page[-1]} if page != rest else {}),
        }

    def _generation(self, name):
        return str(self.objects[name].generation) if name in self.objects else "0"

    def _object(self, method, name, target, query, headers):
        generation = self._generation(name)
        if generation == "0" or query.get("generation", generation) != generation:
            return _error(404, f"No such object: {BUCKET}/{name}")
        if query.get("ifGenerationMatch", generation) != generation:
            return _error(412, "Precondition failed.")
        if query.get("ifGenerationNotMatch") == generation:
            return 304, b"", {}
        if method == "DELETE":
            del self.objects[name]
            return 204, b"", {}
        if target:
            self.put(target, self.objects.pop(name).data)
        if query.get("alt") != "media":
            return 200, self._describe(target or name), {}
        data, status, reply = self.objects[name].data, 200, {"x-goog-generation": generation}
        if "Range" in headers:
            first, last = headers["Range"].removeprefix("bytes=").split("-")
            start = int(first) if first else max(len(data) - int(last), 0)
            stop = min(int(last) + 1, len(data)) if first and last else len(data)
            if start >= len(data):
                return _error(416, "Request range not satisfiable")
            reply["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
            data, status = data[start:stop], 206
        self.downloads.append((name, len(data)))
        return status, data, reply

    def _upload(self, query, headers, body):
        name = query["name"]
        if query["uploadType"] == "resumable":
            if "upload_id" not in query:
                query = query | {"upload_id": uuid.uuid4().hex}
                self.uploads[query["upload_id"]] = b""
                path = f"/upload/storage/v1/b/{BUCKET}/o?{urllib.parse.urlencode(query)}"
                return 200, b"", {"Location": self.url + path}
            body = self.uploads.pop(query["upload_id"]) + body
            if headers["Content-Range"].endswith("/*"):
                self.uploads[query["upload_id"]] = body
                return 308, b"", {"Range": f"bytes=0-{len(body) - 1}"}
        if query.get("ifGenerationMatch", self._generation(name)) != self._generation(name):
            return _error(412, "Precondition failed.")
        self.put(name, body)
        self.written.append(name)
        return 200, self._describe(name), {}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            status, content, headers = self.server.answer(
                self.command, self.path, self.headers, body
            )
        if isinstance(content, dict):
            content = json.dumps(content).encode()
            headers["Content-Type"] = "application/json"
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = _serve

    def handle(self):
        with contextlib.suppress(ConnectionError):  # gcsfs hangs up on requests it no longer needs
            super().handle()

    def log_message(self, *arguments):
        pass
