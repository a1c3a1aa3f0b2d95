"""One real log, as platforms save it. Every form must give the verdict of the bare one."""

import csv
import json
import re

import pytest

from harness.cluster import unpadded
from harness.session import SqlError
from harness.waiting import wait_until
from stuck_servers import ask_explain

STAMP = "2031-05-06T07:08:09.123456789Z"
CSV_COLUMNS = {
    "log_time": 0,
    "process_id": 3,
    "error_severity": 11,
    "message": 13,
    "detail": 14,
    "context": 18,
}
CSV_COLUMNS |= {"query": 19, "backend_type": 23}


def each(wrap):
    return lambda text: "".join(wrap(line) + "\n" for line in text.split("\n")[:-1])


def docker(line):
    pieces = re.findall(r"(?s).{1,16384}", line + "\n")
    return "\n".join(json.dumps({"log": piece, "stream": "stderr", "time": STAMP}) for piece in pieces)


def cri(line):
    return f"{STAMP} stderr P {line[:45]}\n{STAMP} stderr F {line[45:]}"


def newest_first(text):
    entries = [
        {"textPayload": line, "timestamp": f"{STAMP[:20]}{n:06}Z"} for n, line in enumerate(text.split("\n"))
    ]
    return json.dumps(entries[::-1], indent=2)


OF_STDERR = {
    "carriage returns": lambda text: text.replace("\r", " ").replace("\n", "\r"),
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "Windows twice": lambda text: text.replace("\n", "\r\r\n"),
    "a web page": lambda text: text.replace(":  ", ":\xa0\xa0"),
    "Docker": each(docker),
    "Docker with a terminal": each(lambda line: docker(line + "\r")),
    "Compose": each(lambda line: f"\x1b[36mdb-1  | \x1b[0m{line}"),
    "CRI": each(cri),
    "kubectl": each(lambda line: f"[pod/db-1/postgres] {STAMP} {line}"),
    "journalctl": each(lambda line: "May 06 07:08:09 db postgres[7]: " + line.replace("\t", " " * 8)),
    "journal as JSON": each(lambda line: json.dumps({"_PID": "7", "MESSAGE": line.strip()})),
    "journal as bytes": each(lambda line: json.dumps({"MESSAGE": list(line.encode())}, indent="\t")),
    "rsyslog": each(lambda line: f"{STAMP} db postgres[7]: [5-1] " + line.replace("\t", "#011")),
    "a list, newest first": newest_first,
    "a list of events": lambda text: json.dumps(
        {"events": [{"message": m} for m in text.split("\n")]}, indent=4
    ),
    "one member": lambda text: json.dumps({"LogFileData": text}),
}


def cloudnative(text):
    records = (
        {name: row[column] for name, column in CSV_COLUMNS.items()}
        for row in csv.reader(text.splitlines(True))
    )
    lines = [{"level": "info", "logger": "postgres", "msg": "record", "record": record} for record in records]
    return "".join(json.dumps(line) + "\n" for line in [{"level": "error", "msg": "probe failed"}, *lines])


@pytest.mark.majors(18)
def test_a_log_as_platforms_save_it(new_cluster, walsift, tmp_path):
    publisher = new_cluster(wal_level="logical")
    subscriber = new_cluster(
        logging_collector="on", log_destination="stderr,csvlog,jsonlog", log_filename="s.log"
    )
    for server in (publisher, subscriber):
        server.run("CREATE TABLE orders (id int PRIMARY KEY)")
    publisher.run("CREATE PUBLICATION shop FOR ALL TABLES")
    subscriber.run(
        "INSERT INTO orders VALUES (1)",
        f"""CREATE SUBSCRIPTION "Shop" CONNECTION '{publisher.dsn}' PUBLICATION shop
            WITH (copy_data = false, disable_on_error = true, slot_name = shop)""",
    )
    publisher.run("INSERT INTO orders VALUES (1)")
    publisher.flush()
    wait_until(lambda: subscriber.value("SELECT subenabled FROM pg_subscription") == "f", "the conflict")
    with pytest.raises(SqlError):  # a user's text is never a message
        subscriber.run(f"SELECT '{'x' * 20000}\nPANIC:  no\rPANIC:  no' FROM nowhere")
    subscriber.stop()
    stderr, csvlog, jsonlog = (
        (subscriber.data / f"log/s.{suffix}").read_bytes().decode() for suffix in ("log", "csv", "json")
    )

    def explain(text):
        (tmp_path / "log").write_bytes(text.encode())
        report = ask_explain(walsift, publisher.archive, "--log", tmp_path / "log")
        return report["verdict"], report["lsn"], report["command"], report["log"][0]

    lsn = unpadded(re.search(r"finished at (\S+)", stderr)[1])
    expected = explain(stderr)
    skip = f"""ALTER SUBSCRIPTION "Shop" SKIP (lsn = '{lsn}');\nALTER SUBSCRIPTION "Shop" ENABLE;"""
    assert expected[:3] == ("subscriber-conflict", lsn, skip)

    forms = {name: wrap(stderr) for name, wrap in OF_STDERR.items()}
    # Without its tabs, nothing tells a statement's lines from messages.
    forms["journal as JSON"] = OF_STDERR["journal as JSON"](stderr.replace("PANIC", ""))
    operator = cloudnative(csvlog.replace("\r", " "))
    forms |= {
        "csvlog": csvlog,
        "csvlog in Docker": each(docker)(csvlog),
        "jsonlog": jsonlog,
        "jsonlog in Docker": each(docker)(jsonlog),
        "CloudNativePG": operator,
        "CloudNativePG in CRI": each(cri)(operator),
        "CloudNativePG by kubectl": OF_STDERR["kubectl"](operator),
    }
    assert {name: explain(text) for name, text in forms.items()} == dict.fromkeys(forms, expected)
