"""The Hugging Face hub on loopback, with its redirects, hashes and errors, and a second host for
large files. Tests change its attributes to make it misbehave."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

COMMIT = "c0ffee" * 6 + "abcd"
PAGE_ENTRIES = 4


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".gguf"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def file_hash(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.answer(self)

    def send(self, status, body=b"", headers=None, cut_at=None):
        self.send_response(status)
        for name, value in {"content-length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut_at])
        self.close_connection = cut_at is not None


class MockHub:
    def __init__(self):
        self.repositories = {}  # name: {path: bytes}
        self.renamed = {}  # old name: new name
        self.gated = {}  # name: the one token that may read its files
        self.expired = None  # a token that is refused everywhere
        self.sent_bytes = 0  # of large files
        self.refusals = []  # (status, headers) for the next requests
        self.drops = []  # for the next large files, the share to send before hanging up
        self.ignores_range = self.hides_hashes = self.corrupts = False
        self.next_page_host = None
        self.page = None  # the bytes of every page of a list that never ends
        self.holding = None  # an Event that the large files wait for
        self.requests, self.storage_requests = [], []  # (path, headers)
        self.servers = []
        self.url = self.serve("127.0.0.1", self.answer)
        self.storage_url = self.serve("127.0.0.2", self.answer_storage)

    def serve(self, host, answer):
        server = Server((host, 0), Handler)
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"http://{host}:{server.server_port}"

    def close(self):
        if self.holding:
            self.holding.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def fetched(self):
        """The names of the files that were asked for."""
        found = (re.search(r"^/[^/]+/[^/]+/resolve/[^/]+/(.*)", path) for path, _ in self.requests)
        return {unquote(match[1]) for match in found if match}

    def answer(self, client):
        self.requests.append((client.path, client.headers))
        if self.refusals:
            status, headers = self.refusals.pop(0)
            return client.send(status, b"<html>Sorry</html>", headers)
        url = urlsplit(client.path)
        pattern = r"(/api/models|/api/resolve-cache)?/([^/]+/[^/]+)/(tree|resolve)/[^/]+/?(.*)"
        prefix, name, action, path = re.fullmatch(pattern, url.path).groups()
        path = unquote(path)
        token = client.headers.get("Authorization", "").removeprefix("Bearer ")
        if token == self.expired:
            return client.send(401, headers={"X-Error-Message": "Invalid credentials"})
        if name in self.renamed:
            moved = client.path.replace(name, self.renamed[name])
            return client.send(307, b"Moved", {"location": moved})
        if name not in self.repositories:
            return client.send(404 if token else 401, headers={"x-error-code": "RepoNotFound"})
        if action == "tree":
            return self.send_page(client, name, url)
        if token != self.gated.get(name, token):
            why = {"X-Error-Code": "GatedRepo", "X-Error-Message": f"Not on the list: {token}"}
            return client.send(403 if token else 401, headers=why)
        return self.send_file(client, name, path, redirected=bool(prefix))

    def entry(self, path, data):
        entry = {"type": "file", "path": path, "size": len(data), "oid": git_hash(data)}
        if is_large(path):
            oid = "*" * 64 if self.hides_hashes else file_hash(path, data)
            entry |= {"oid": git_hash(b"pointer"), "xetHash": "e" * 64, "lfs": {"oid": oid}}
        return entry

    def send_page(self, client, name, url):
        entries = [{"type": "directory", "path": "original", "size": 0}]
        entries += [self.entry(*item) for item in sorted(self.repositories[name].items())]
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + PAGE_ENTRIES
        host = self.next_page_host or self.url
        link = {"Link": f'<{host}{url.path}?recursive=true&cursor={end}>; rel="next"'}
        page = self.page or json.dumps(entries[start:end]).encode()
        client.send(200, page, link if self.page or entries[end:] else {})

    def send_file(self, client, name, path, redirected):
        data = self.repositories[name].get(path)
        if data is None:
            return client.send(404, headers={"X-Error-Code": "EntryNotFound"})
        if redirected:
            return client.send(200, data, {"ETag": f'"{git_hash(data)}"'})
        headers = {"X-Repo-Commit": COMMIT, "x-linked-etag": f'"{file_hash(path, data)}"'}
        if is_large(path):
            headers["Location"] = f"{self.storage_url}/{name}/{quote(path)}?signature=1"
            return client.send(302, b"Found", headers | {"X-Linked-Size": len(data)})
        headers["Location"] = f"/api/resolve-cache/{name}/resolve/{COMMIT}/{quote(path)}"
        return client.send(307, b"Temporary Redirect", headers)

    def answer_storage(self, client):
        self.storage_requests.append((client.path, client.headers))
        url = urlsplit(client.path)
        if url.path.startswith("/api/models/"):
            return self.send_page(client, "/".join(url.path.split("/")[3:5]), url)
        _, owner, repository, path = unquote(url.path).split("/", 3)
        data = self.repositories[f"{owner}/{repository}"][path]
        if self.holding:
            self.holding.wait()
        if self.corrupts:
            data = data[:-1] + bytes([data[-1] ^ 1])
        status, headers = 200, {"ETag": '"' + "e" * 64 + '"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", client.headers.get("Range", ""))
        if wanted and not self.ignores_range:
            status, headers["Content-Range"] = 206, f"bytes {wanted[1]}-{wanted[2]}/{len(data)}"
            data = data[int(wanted[1]) : int(wanted[2]) + 1]
        cut_at = int(len(data) * self.drops.pop(0)) if self.drops else None
        self.sent_bytes += len(data)
        return client.send(status, data, headers, cut_at)
