"""Stands before the S3 server. It checks signatures as Amazon does, records requests, and makes trouble."""

import re
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from harness.s3 import KEY_ID, REGION, SECRET, Reply, S3Server, authorization, variables_for


def refusal(status: int, code: str, message: str = "", **headers: str) -> Reply:
    return Reply(status, headers, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


@dataclass
class Request:
    key: str  # empty for a listing
    query: dict[str, str]
    key_id: str
    reply: Reply  # the server's own


class S3Proxy:
    def __init__(self, server: S3Server, certificate: Path | None = None) -> None:
        self.requests: list[Request] = []
        self.fault: Callable[[Request], Reply | None] = lambda request: None
        self.keys = {KEY_ID: (SECRET, "")}  # the secret and the session token of each id
        self.region = REGION
        self.page_size = 1000
        self.delay = 0.0
        self._server = server
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                reply = proxy._answer(
                    self.path, {name.lower(): value for name, value in self.headers.items()}
                )
                self.send_response_only(reply.status)
                for name, value in (reply.headers | {"content-length": str(len(reply.body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body[: reply.cut_after])
                self.close_connection = reply.cut_after is not None

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request: object, client_address: object) -> None:
                """Clients hang up on what they no longer need."""

        self._listener = Listener(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._listener.socket = context.wrap_socket(self._listener.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._listener.server_port}"
        self.variables = variables_for(self.url)
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self) -> "S3Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    def _answer(self, target: str, headers: dict[str, str]) -> Reply:
        time.sleep(self.delay)
        claim = re.search(r"Credential=(.*?)/\d+/(.*?)/.*SignedHeaders=(.*?),", headers["authorization"])
        assert claim
        key_id, region, signed = claim.groups()
        secret, token = self.keys.get(key_id, ("", ""))
        if region != self.region:
            return refusal(400, "AuthorizationHeaderMalformed", **{"x-amz-bucket-region": self.region})
        if not secret or headers.get("x-amz-security-token", "") != token:
            return refusal(
                400, "ExpiredToken", f"{key_id} with {headers.get('x-amz-security-token')} has expired"
            )
        covered = {name: headers[name] for name in headers if name in signed or name.startswith("x-amz-")}
        if headers["authorization"] != authorization("GET", target, covered, key_id, secret, region):
            return refusal(403, "SignatureDoesNotMatch")

        path, _, query = target.partition("?")
        if query:
            target += f"&max-keys={self.page_size}"
        reply = self._server.get(target, headers.get("range", ""))
        request = Request("" if query else unquote(path), dict(parse_qsl(query)), key_id, reply)
        self.requests.append(request)
        return self.fault(request) or request.reply
