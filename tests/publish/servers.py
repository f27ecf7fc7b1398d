"""Local servers that keep to what GitHub, Slack and Google Chat document, and that fail on request."""

import contextlib
import dataclasses
import http.server
import itertools
import json
import re
import threading
import urllib.parse

TOKEN = "ghs_not-a-real-token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


@dataclasses.dataclass
class Fault:
    """Answers one request. With no status it drops the connection; `after_acting` lets the request take effect."""

    method: str
    status: int | None = None
    headers: dict = dataclasses.field(default_factory=dict)
    message: str = "Server Error"
    after_acting: bool = False


class Service:
    def __init__(self):
        self.faults = []
        self.requests = []
        self.url = None

    def answer(self, method, path, headers, body):
        self.requests.append((method, path))
        fault = next((fault for fault in self.faults if fault.method == method), None)
        if fault is None:
            return self.act(method, path, headers, body)
        self.faults.remove(fault)
        if fault.after_acting:
            self.act(method, path, headers, body)
        return fault.status and (fault.status, fault.headers, {"message": fault.message})

    @contextlib.contextmanager
    def serving(self):
        service, lock = self, threading.Lock()

        class Handler(http.server.BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with lock:
                    answer = service.answer(self.command, self.path, self.headers, json.loads(body or "null"))
                if answer:
                    status, headers, content = answer
                    data = (content if isinstance(content, str) else json.dumps(content)).encode()
                    self.send_response(status)
                    for name, value in {**headers, "Content-Length": len(data)}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(data)

            do_GET = do_POST = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


class GitHub(Service):
    """An Enterprise Server, with its API under /api/v3 and the pull request acme/models#7."""

    def __init__(self):
        super().__init__()
        self.comments = []
        self.user = BOT
        self.read_only = False
        self._ids = itertools.count(1000)

    def add(self, body, user):
        number = next(self._ids)
        self.comments.append({"id": number, "body": body, "user": user, "html_url": f"{self.url}/c/{number}"})
        return self.comments[-1]

    def act(self, method, path, headers, body):
        address = urllib.parse.urlsplit(path)
        route = address.path.removeprefix("/api/v3")
        if not headers.get("User-Agent"):
            return 403, {}, "Please make sure your request has a User-Agent header"
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if route.startswith("/repos/acme/old-name/"):
            moved = self.url + path.replace("/repos/acme/old-name/", "/repositories/42/")
            return 301 if method == "GET" else 307, {"Location": moved}, {"message": "Moved Permanently"}
        if (route == "/user" and self.user == BOT) or (self.read_only and method != "GET"):
            return 403, {"X-RateLimit-Remaining": 998}, {"message": "Resource not accessible by integration"}
        if route == "/user":
            return 200, {}, self.user
        if body and len(body["body"]) > 65536:
            return 422, {}, {"message": "Body is too long (maximum is 65536 characters)"}
        route = re.sub("^/repos/acme/models|^/repositories/42", "", route)
        if route == "/pulls":
            from_fork = urllib.parse.parse_qs(address.query)["head"] == ["someone:fix&more"]
            return 200, {}, [{"number": 7, "head": {"sha": "abc"}}] * from_fork
        if route == "/issues/7/comments":
            return self._page(address.query) if method == "GET" else (201, {}, self.add(body["body"], self.user))
        comment = next((each for each in self.comments if route == f"/issues/comments/{each['id']}"), None)
        if comment is None:
            return 404, {}, {"message": "Not Found"}
        if method == "DELETE":
            self.comments.remove(comment)
            return 204, {}, ""
        comment["body"] = body["body"]
        return 200, {}, comment

    def _page(self, query):
        asked = dict(urllib.parse.parse_qsl(query))
        size, page = min(int(asked.get("per_page", 30)), 100), int(asked.get("page", 1))
        last = max(-(-len(self.comments) // size), 1)
        pages = {"prev": page - 1, "next": page + 1, "last": last}
        links = [
            f'<{self.url}/api/v3/repositories/42/issues/7/comments?per_page={size}&page={number}>; rel="{name}"'
            for name, number in pages.items()
            if 1 <= number <= last and number != page
        ]
        return 200, {"Link": ", ".join(links)} if links else {}, self.comments[(page - 1) * size : page * size]


class Chat(Service):
    SLACK = "/services/T0/B0/s3cretPath"
    GOOGLE = "/v1/spaces/AAAA/messages?key=k3y&token=s3cretToken"

    def __init__(self):
        super().__init__()
        self.messages = []

    def act(self, method, path, headers, body):
        if path == self.SLACK:
            limits = {"header": 150, "section": 3000}
            blocks = body.get("blocks", [])
            if len(blocks) > 50 or not all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks):
                return 400, {}, "invalid_blocks"
        elif path != self.GOOGLE:
            return 404, {}, "no_service"
        elif body.keys() - {"text", "cardsV2"} or len(json.dumps(body, ensure_ascii=False).encode()) > 32000:
            return 400, {}, {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": path}}
        self.messages.append(body)
        return 200, {}, "ok" if path == self.SLACK else {"name": "spaces/AAAA/messages/1"}
