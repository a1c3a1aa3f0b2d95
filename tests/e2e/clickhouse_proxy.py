"""Stands between walsift and the test's ClickHouse, to add TLS, lose answers or refuse requests."""

import ssl
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness.waiting import wait_until

QUERY_ID_IN_USE, SESSION_IN_USE = 216, 373
_CODE = "X-ClickHouse-Exception-Code"


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes = b""


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    port: int

    @property
    def parameters(self):
        return {name: values[-1] for name, values in parse_qs(urlsplit(self.path).query).items()}

    @property
    def sql(self):
        return self.parameters.get("query") or self.body.decode()

    @property
    def is_batch(self):
        return "query" in self.parameters

    def forward(self):
        """A query id can outlast its answer. That is waited out here, as tests count requests."""
        return wait_until(self._answer_if_id_is_free, "the query id to be free")

    def _answer_if_id_is_free(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request("POST", self.path, self.body, self.headers)
            response = connection.getresponse()
            if response.getheader(_CODE) in (str(QUERY_ID_IN_USE), str(SESSION_IN_USE)):
                return None
            headers = {
                name: value for name, value in response.getheaders() if name.startswith("X-ClickHouse")
            }
            return Answer(response.status, headers, response.read())
        finally:
            connection.close()


def exception(code, status=500):
    return Answer(status, {_CODE: str(code)}, f"Code: {code}. Made up.".encode())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.answer(Request(self.path, dict(self.headers), body, self.server.target))
        if isinstance(answer, bytes):
            self.wfile.write(answer)
            self.close_connection = True
            return
        self.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": str(len(answer.body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """`answer` gets each Request, and returns an Answer, or the bytes after which to hang up."""

    def __init__(self, clickhouse, answer=Request.forward, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.answer = clickhouse.port, answer
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that hangs up is part of the tests."""
