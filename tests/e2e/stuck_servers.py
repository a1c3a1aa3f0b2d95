"""Waiting for servers to get stuck, and asking `explain` about them."""

import json
import re

import pytest

from harness.waiting import wait_until
from wal_files import write_some


def ask_explain(walsift, *arguments):
    outcome = walsift("explain", *arguments, "--format", "json", status=None)
    assert outcome.stdout, outcome.stderr
    report = json.loads(outcome.stdout)
    assert outcome.status == {True: 0, False: 1, None: 3}[report["harmless"]]
    assert report["verdict"] in walsift("explain", *arguments, status=outcome.status).stdout
    return report


def judged(report):
    return report["verdict"], report["harmless"]


def wait_for_log(server, text, times=1):
    wait_until(lambda: server.log.read_text().count(text) >= times, f"the log to say {text}", 60)


def start_to_fail(server):
    with pytest.raises(RuntimeError, match="the server ended"):
        server.start()


def move_on(primary):
    """Writes WAL, and removes it from pg_wal."""
    write_some(primary, segments=3)
    primary.flush()
    primary.run("CHECKPOINT", "CHECKPOINT")


def log_until(server, text):
    """A copy of the log up to the last line that has `text`, since the server goes on writing."""
    log = server.log.read_text()
    copy = server.home / "copy.log"
    copy.write_text(log[: log.index("\n", log.rindex(text)) + 1])
    return copy


class LogWatch:
    """What a server that several tests share logs from now on."""

    def __init__(self, server):
        self.server = server
        self.start = server.log.stat().st_size

    def text(self):
        return self.server.log.read_bytes()[self.start :].decode()

    def until(self, text, times=1):
        """A copy of it that ends with the entry that says `text` for that many times."""
        wait_until(lambda: self.text().count(text) >= times, f"the log to say {text}", 60)
        head = "(?:.*?" + re.escape(text) + f"){{{times}}}[^\n]*\n"
        parts = r"(?:(?:\t|[^\n]*(?:DETAIL|CONTEXT|HINT|STATEMENT):  )[^\n]*\n)*"
        copy = self.server.home / "copy.log"
        copy.write_text(re.match(head + parts, self.text(), re.DOTALL)[0])
        return copy
