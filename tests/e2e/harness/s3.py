"""A real S3 server on loopback: SeaweedFS."""

import hashlib
import hmac
import json
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, unquote

from harness.waiting import wait_until

KEY_ID, SECRET, REGION = "WALSIFTTESTKEY", "s3cr3t/of+the=tests", "us-east-1"


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None  # a proxy hangs up there

    def cut(self, size: int) -> "Reply":
        return replace(self, cut_after=size)


def authorization(
    method: str, target: str, headers: Mapping[str, str], key: str, secret: str, region: str
) -> str:
    """Signature Version 4 over all `headers`. As Amazon does, it spells the path and the query anew."""
    path, _, query = target.partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    spelt = sorted(
        (quote(unquote(name), safe=""), quote(unquote(value), safe="")) for name, _, value in pairs
    )
    names = sorted(headers)
    request = [method, quote(unquote(path)), "&".join(map("=".join, spelt))]
    request += [*(f"{name}:{headers[name]}" for name in names), "", ";".join(names)]
    digest = hashlib.sha256("\n".join([*request, headers["x-amz-content-sha256"]]).encode()).hexdigest()
    scope = [headers["x-amz-date"][:8], region, "s3", "aws4_request"]
    signature = f"AWS4{secret}".encode()
    for text in [*scope, "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])]:
        signature = hmac.digest(signature, text.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential={key}/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    )


def variables_for(endpoint: str) -> dict[str, str]:
    """Overrides all of the developer's own AWS settings, so that no request leaves the machine."""
    unset = [
        "AWS_PROFILE",
        "AWS_DEFAULT_PROFILE",
        "AWS_SESSION_TOKEN",
        "AWS_ENDPOINT_URL_S3",
        "AWS_MAX_ATTEMPTS",
    ]
    return dict.fromkeys(unset, "") | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "*",
    }


class S3Server:
    """It has one bucket, which it also serves as BUCKET.localhost."""

    BUCKET = "backups"

    def __init__(self, program: Path, folder: Path) -> None:
        identity = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
        options = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        with ExitStack() as probes:
            ports = [
                probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in options
            ]
        self.port: int = ports[0]
        self.url = f"http://127.0.0.1:{self.port}"
        self.variables = variables_for(self.url)
        command = [str(program), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=64", f"-dir={folder}"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.domainName=localhost"]
        command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        command += [f"-{option}={port}" for option, port in zip(options, ports, strict=True)]
        # One volume at a time is enough, where it would make seven.
        settings = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        self._sockets = [
            Path(f"/tmp/seaweedfs-{option.replace('.port.', '-')}-{port}.sock")
            for option, port in zip(options, ports, strict=True)
            if option.endswith(".grpc")
        ]
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=folder, env=settings, stdout=log, stderr=log)
        try:
            wait_until(self._takes_files, f"SeaweedFS to start; see {folder}/log")
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> "S3Server":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        for path in self._sockets:
            path.unlink(missing_ok=True)

    def _takes_files(self) -> bool:
        assert self._process.poll() is None, "SeaweedFS ended"
        try:
            self.request("PUT", f"/{self.BUCKET}")
            return self.request("PUT", f"/{self.BUCKET}/ready", b"ready")[0] == 200
        except ConnectionError:
            return False

    def request(
        self, method: str, target: str, body: bytes = b"", unsigned: Mapping[str, str] | None = None
    ) -> tuple[int, dict[str, str], bytes]:
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": "UNSIGNED-PAYLOAD",
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        headers["authorization"] = authorization(method, target, headers, KEY_ID, SECRET, REGION)
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, target, body, headers | dict(unsigned or {}))
            response = connection.getresponse()
            return response.status, {k.lower(): v for k, v in response.getheaders()}, response.read()
        finally:
            connection.close()

    def get(self, target: str, wanted: str) -> Reply:
        status, headers, body = self.request("GET", target, unsigned={"range": wanted} if wanted else {})
        return Reply(
            status, {name: headers[name] for name in ("etag", "content-range") if name in headers}, body
        )

    def put(self, url: str, files: Mapping[str, bytes]) -> str:
        for name, data in files.items():
            status, _, answer = self.request("PUT", quote(f"{url.removeprefix('s3:/')}/{name}"), data)
            assert status == 200, answer
        return url

    def delete(self, url: str, name: str) -> None:
        assert self.request("DELETE", quote(f"{url.removeprefix('s3:/')}/{name}"))[0] == 204

    def new_url(self, name: str = "wal") -> str:
        return f"s3://{self.BUCKET}/{uuid.uuid4().hex}/{name}"

    def copy(self, folder: Path) -> str:
        """Stores all files below the folder under a new prefix, and returns its URL."""
        url = self.new_url()
        for file in folder.rglob("*"):
            if file.is_file():
                self.put(url, {str(file.relative_to(folder)): file.read_bytes()})
        return url
