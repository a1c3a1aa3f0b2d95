"""An archive in a bucket gives what the same files give in a folder, whatever the network does."""

import itertools
import json
import os
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from harness.s3 import KEY_ID, SECRET, Reply
from harness.s3_proxy import S3Proxy, refusal
from harness.waiting import wait_until
from wal_files import MEGABYTE, Recording, pack, write_some


@pytest.fixture(scope="module")
def wal(new_module_cluster, walsift):
    """The first segment has a checkpoint, and each of the next six one row of `t`."""
    cluster = new_module_cluster()
    cluster.run("CREATE TABLE t (v int)")
    write_some(cluster, segments=1)
    cluster.flush()
    cluster.checkpoint()
    snapshot = walsift.snapshot(cluster)
    names = [cluster.flush()]
    for number in range(6):
        cluster.run(f"INSERT INTO t VALUES ({number})")
        names.append(cluster.flush())
    recording = Recording(cluster)
    recording.source = ["--catalog", snapshot, "--table", "t"]
    recording.files = {name: recording.files[name] for name in names}
    recording.names = names
    return recording


@pytest.fixture(scope="module")
def url(s3, wal):
    files = {f"{name[:16]}/{name}.zst": pack("zst", data) for name, data in wal.files.items()}
    return s3.put(s3.new_url(), files)


@pytest.fixture(scope="module")
def expected(walsift, wal):
    return walsift("dump", wal.folder / wal.names[0], wal.names[-1]).stdout


@pytest.fixture
def proxy(s3):
    with S3Proxy(s3) as proxy:
        yield proxy


@pytest.fixture
def dump(walsift, proxy, url):
    def run(status=0, **variables):
        outcome = walsift("dump", url, env=proxy.variables | variables, status=status)
        assert SECRET not in outcome.stderr and KEY_ID not in outcome.stderr
        return outcome

    return run


NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


class TestRequests:
    @pytest.mark.parametrize("prefix", ["a b+c", "50%20&x=y?#", "é~'(ü)*;,@:$!"])
    def test_odd_prefixes_are_signed_right(self, walsift, s3, proxy, wal, expected, prefix):
        url = s3.put(s3.new_url(prefix), wal.files | {"empty": b""})
        proxy.page_size = 3
        for variables in (s3.variables, proxy.variables):
            assert walsift("dump", url + "/", env=variables).stdout == expected
        assert any("continuation-token" in request.query for request in proxy.requests)

    def test_the_bucket_in_the_host_name(self, walsift, s3, url, expected, tmp_path):
        (tmp_path / "config").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
        host = {
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_ENDPOINT_URL": f"http://localhost:{s3.port}",
        }
        assert walsift("dump", url, env=s3.variables | host).stdout == expected

    def test_tls_needs_a_certificate_that_is_trusted(self, walsift, s3, url, expected, tmp_path):
        pem = tmp_path / "server.pem"
        request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
        request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
        subprocess.run(request, check=True, capture_output=True)
        with S3Proxy(s3, pem) as proxy:
            assert "AWS_CA_BUNDLE" in walsift("dump", url, env=proxy.variables, status=1).stderr
            assert not proxy.requests
            assert walsift("dump", url, env=proxy.variables | {"AWS_CA_BUNDLE": str(pem)}).stdout == expected

    def test_the_region_that_the_server_names_is_taken(self, dump, proxy, expected):
        proxy.region = "eu-north-1"
        assert dump().stdout == expected

    @pytest.mark.parametrize("command", ["verify", "rows"])
    def test_no_byte_is_fetched_twice(self, walsift, s3, proxy, wal, command):
        url = s3.put(s3.new_url(), wal.files)
        walsift(command, url, *(wal.source if command == "rows" else []), env=proxy.variables)
        fetched = Counter()
        for request in proxy.requests:
            fetched[request.key.rpartition("/")[2]] += len(request.reply.body)
        assert {name: fetched[name] for name in wal.names} == {
            name: len(wal.files[name]) for name in wal.names
        }

    def test_a_large_segment_comes_in_ranges(self, walsift, new_cluster, s3, proxy):
        cluster = new_cluster(segment_mb=32)
        cluster.run("SELECT pg_logical_emit_message(false, 'large', repeat(md5('x'), 800000))")
        name = cluster.flush()
        url = s3.put(s3.new_url(), {name: (cluster.archive / name).read_bytes()})
        expected = walsift("dump", cluster.archive, "--stats").stdout
        assert walsift("dump", url, "--stats", env=proxy.variables).stdout == expected
        sizes = [len(request.reply.body) for request in proxy.requests if request.key]
        assert sum(sizes) == 32 * MEGABYTE and max(sizes) <= 8 * MEGABYTE

    def test_damage_is_still_damage(self, walsift, s3, wal):
        hole, empty = wal.names[2], wal.names[4]
        url = s3.put(s3.new_url(), wal.without(hole) | {empty: b""})
        report = json.loads(walsift("verify", url, "--format=json", env=s3.variables, status=1).stdout)
        errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
        assert [(error["code"], error["segment"]) for error in errors] == [
            ("missing-segment", hole),
            ("truncated-segment", empty),
        ]

    @pytest.mark.parametrize(
        ("place", "words"),
        [
            ("s3://backups/nothing", "holds no WAL segment"),
            ("s3://no-such-bucket/wal", "NoSuchBucket"),
            ("s3://", "s3://BUCKET/PREFIX"),
            ("s3://me:hunter2@backups/wal", "s3://BUCKET/PREFIX"),
        ],
    )
    def test_a_wrong_place_is_named(self, walsift, s3, place, words):
        errors = walsift("dump", place, env=s3.variables, status=1).stderr
        assert words in errors and "hunter2" not in errors


FAULTS = {
    "503": lambda reply: refusal(503, "SlowDown"),
    "429 of a proxy": lambda reply: Reply(429, body=b"<html>later</html>"),
    "cut body": lambda reply: reply.cut(len(reply.body) // 2),
    "no body": lambda reply: reply.cut(0),
    "a page of a portal": lambda reply: Reply(200, {"content-range": "none"}, b"<html>log in</html>"),
}


class TestTrouble:
    @pytest.mark.parametrize("fault", FAULTS)
    def test_each_request_fails_twice(self, dump, proxy, expected, fault):
        failures = Counter()

        def fail(request):
            failures[asked := (request.key, str(request.query))] += 1
            return FAULTS[fault](request.reply) if failures[asked] <= 2 else None

        proxy.fault = fail
        outcome = dump()
        assert (outcome.stdout, outcome.stderr) == (expected, "")

    def test_slow_replies_and_ranges_with_status_200(self, dump, proxy, expected):
        proxy.delay = 0.1
        proxy.fault = lambda request: Reply(200, request.reply.headers, request.reply.body)
        assert dump().stdout == expected

    @pytest.mark.parametrize(
        "reply", [refusal(403, "AccessDenied"), refusal(500, "InternalError"), Reply(404, body=b"no route")]
    )
    @pytest.mark.parametrize("command", ["dump", "verify"])
    def test_a_denial_or_an_outage_is_no_missing_file(self, walsift, proxy, url, wal, reply, command):
        proxy.fault = lambda request: reply if wal.names[3] in request.key else None
        outcome = walsift(command, url, env=proxy.variables | {"AWS_MAX_ATTEMPTS": "2"}, status=None)
        assert outcome.status != 0 and f"status {reply.status}" in outcome.stderr
        assert "missing" not in outcome.stdout + outcome.stderr

    def test_a_listing_that_never_ends(self, dump, proxy):
        page = b"<IsTruncated>true</IsTruncated><NextContinuationToken>x</NextContinuationToken>"
        proxy.fault = lambda request: Reply(200, body=b"<ListBucketResult>%s</ListBucketResult>" % page)
        assert "does not end" in dump(status=1).stderr

    def test_a_file_that_is_replaced_between_two_ranges(self, dump, proxy, wal):
        versions = itertools.count()

        def replace(request):
            if wal.names[0] not in request.key:
                return None
            headers = request.reply.headers | {"etag": f'"{next(versions)}"'}
            return Reply(206, headers, request.reply.body).cut(100)

        proxy.fault = replace
        assert "was replaced while it was read" in dump(status=1).stderr


class TestKeys:
    def test_wrong_ones_and_none(self, walsift, s3, url, dump, proxy):
        errors = walsift(
            "dump", url, env=s3.variables | {"AWS_SECRET_ACCESS_KEY": "hunter2"}, status=1
        ).stderr
        assert "SignatureDoesNotMatch" in errors and "hunter2" not in errors
        errors = dump(status=1, AWS_SESSION_TOKEN="hunter2").stderr
        assert "ExpiredToken" in errors and "hunter2" not in errors
        assert "there are no keys" in dump(status=1, **NO_KEYS).stderr

    def test_a_profile_as_an_editor_on_windows_saves_it(self, dump, proxy, expected, tmp_path):
        files = {
            "AWS_CONFIG_FILE": "[default]\nrole_arn = other\n[profile  work]\n; ours\nmax_attempts = 1\n",
            "AWS_SHARED_CREDENTIALS_FILE": f"[work]\nAWS_ACCESS_KEY_ID={KEY_ID}\n"
            f"aws_secret_access_key = {SECRET}\n",
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        variables = NO_KEYS | {name: str(tmp_path / name) for name in files}
        assert 'no AWS profile "play"' in dump(status=1, AWS_PROFILE="play", **variables).stderr
        assert dump(AWS_PROFILE="work", **variables).stdout == expected
        proxy.requests.clear()
        proxy.fault = lambda request: refusal(503, "SlowDown")
        dump(status=1, AWS_PROFILE="work", **variables)
        assert len(proxy.requests) == 1

    def test_a_role_is_refused_by_name(self, dump, tmp_path):
        (tmp_path / "config").write_text("[default]\nrole_arn = arn:aws:iam::1:role/r\n")
        errors = dump(status=1, AWS_CONFIG_FILE=str(tmp_path / "config"), **NO_KEYS).stderr
        assert "role_arn" in errors and "credential_process" in errors

    def test_temporary_ones_are_renewed_when_they_are_refused(self, dump, proxy, expected, wal, tmp_path):
        def issue(name):
            keys = {
                "AccessKeyId": name,
                "SecretAccessKey": f"{name} secret",
                "SessionToken": f"{name}/token==",
            }
            (tmp_path / "keys").write_text(
                json.dumps(keys | {"Version": 1, "Expiration": "2999-01-01T00:00:00Z"})
            )
            proxy.keys = {name: (keys["SecretAccessKey"], keys["SessionToken"])}

        (tmp_path / "config").write_text(
            f"[default]\ncredential_process = cat {tmp_path}/keys && echo >>{tmp_path}/runs\n"
        )
        issue("first")
        proxy.fault = lambda request: issue("second") if request is proxy.requests[0] else None
        assert dump(AWS_CONFIG_FILE=str(tmp_path / "config"), **NO_KEYS).stdout == expected
        assert proxy.requests[-1].key_id == "second"
        assert (tmp_path / "runs").read_text() == "\n\n"

    def test_temporary_ones_are_renewed_before_they_expire(self, dump, proxy, tmp_path):
        keys = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET}
        (tmp_path / "keys").write_text(json.dumps(keys | {"Expiration": "2020-01-01T00:00:00+00:00"}))
        (tmp_path / "config").write_text(
            f"[default]\ncredential_process = cat {tmp_path}/keys && echo >>{tmp_path}/runs\n"
        )
        # Keys are kept for half a second at least.
        proxy.fault = lambda request: time.sleep(0.6) if request is proxy.requests[0] else None
        dump(AWS_CONFIG_FILE=str(tmp_path / "config"), **NO_KEYS)
        assert len((tmp_path / "runs").read_text()) >= 2

    @pytest.mark.parametrize("command", ["echo hunter2", "echo hunter2; exit 3"])
    def test_a_process_that_gives_none_is_not_quoted(self, dump, tmp_path, command):
        (tmp_path / "config").write_text(f"[default]\ncredential_process = {command}\n")
        errors = dump(status=1, AWS_CONFIG_FILE=str(tmp_path / "config"), **NO_KEYS).stderr
        assert "credential_process" in errors and "hunter2" not in errors


@contextmanager
def following(walsift, folder, variables, *arguments):
    """Gives a function that waits for some rows and words. SIGTERM must end it with status 0."""
    command = walsift.command("rows", *arguments, "--follow", "--format=json")
    with (folder / "output").open("w") as output, (folder / "errors").open("w") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | variables)

    def shows(count, words=""):
        def values():
            return [int(value) for value in re.findall(r'"v":(\d+)', (folder / "output").read_text())]

        def holds():
            assert process.poll() is None, (folder / "errors").read_text()
            return len(values()) >= count and words in (folder / "errors").read_text()

        wait_until(holds, f"{count} rows and {words!r}")
        assert values() == list(range(count))

    try:
        yield shows
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("grouped", [False, True])
def test_a_follower_lists_only_what_may_be_new_and_outlasts_trouble(
    walsift, s3, proxy, wal, tmp_path, grouped
):
    def key(name):
        return f"{name[:16]}/{name}" if grouped else name

    def store(*numbers):
        s3.put(url, {key(wal.names[number]): wal.files[wal.names[number]] for number in numbers})

    url = s3.new_url()
    store(0, 1)
    with following(walsift, tmp_path, proxy.variables, url, *wal.source) as shows:
        shows(1)
        proxy.requests.clear()
        store(3)
        shows(1, f"waiting for {wal.names[2]}")
        store(2)
        shows(3)
        proxy.fault = lambda request: refusal(403, "AccessDenied")
        store(4)
        shows(3, "AccessDenied")
        proxy.fault = lambda request: None
        shows(4, "answers again")
        assert all("start-after" in request.query for request in proxy.requests if not request.key)
        s3.delete(url, key(wal.names[0]))
        store(5, 6)
        shows(6)
        proxy.fault = lambda request: refusal(503, "SlowDown")
        shows(6, "SlowDown")
