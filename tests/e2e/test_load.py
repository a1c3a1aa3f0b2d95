"""What `load` and `replay` do with accounts, certificates, errors, damaged folders and hostile names."""

import json
import shutil
import signal
import subprocess
import threading
from urllib.parse import urlencode

import pytest

from clickhouse_proxy import QUERY_ID_IN_USE, Answer, Proxy, exception
from harness.clickhouse import free_port
from harness.session import identifier, literal
from harness.waiting import wait_until
from replica import Replica, quoted


@pytest.fixture(scope="module")
def shop(new_module_cluster):
    cluster = new_module_cluster()
    cluster.run(
        "CREATE TABLE orders (id int PRIMARY KEY, total numeric, day date); CREATE TABLE notes (_lsn text)",
        "CREATE UNLOGGED TABLE scratch (id int)",
        "INSERT INTO orders SELECT g, g * 1.5, '2024-01-01' FROM generate_series(1, 100) g",
    )
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    cluster.run("UPDATE orders SET total = 0 WHERE id < 10")
    middle = cluster.lsn()
    cluster.run("TRUNCATE orders", "INSERT INTO orders VALUES (1, 1, NULL)", "INSERT INTO notes VALUES ('a')")
    cluster.flush()
    return cluster, source, middle


@pytest.fixture
def replica(walsift, shop, clickhouse, tmp_path):
    return Replica(walsift, shop[0], clickhouse, tmp_path, *shop[1])


@pytest.fixture
def through(replica, clickhouse, request):
    def start(*arguments, **options):
        proxy = Proxy(clickhouse, *arguments, **options)
        request.addfinalizer(proxy.__exit__)
        replica.url = proxy.url

    return start


def assert_equal(replica):
    assert replica.differences({"_lsn": "_lsn_"}) == []


def batches(replica):
    return sorted(replica.out.glob("*/*.native.zst"), key=lambda path: path.name)


def test_a_second_load_sends_nothing_and_another_database_gets_all(replica):
    replica.export()
    replica.load()
    assert_equal(replica)
    assert "0 rows in 0 batches" in replica.load().stderr
    replica.database += "_again"
    replica.load()
    assert_equal(replica)


def test_a_new_folder_gets_whole_tables_unless_changes_are_asked_for(replica, shop, tmp_path):
    def has_initial_load(*options):
        assert "only the rows" not in replica.replay(*options).stderr
        return json.loads((replica.out / "manifest.json").read_text())["options"]["initial_load"]

    assert "Leave one out" in replica.replay("--changes-only", status=2).stderr
    replica.source.remove("--initial-load")
    assert has_initial_load("--end", shop[2]) and has_initial_load("--reload", "orders")
    assert_equal(replica)
    replica.out, replica.database = tmp_path / "changes", replica.database + "_changes"
    assert not has_initial_load("--changes-only", "--end", shop[2]) and not has_initial_load()
    assert replica.differences() != []


def test_adjacent_ranges_exported_apart_load_one_after_the_other(replica, shop, tmp_path):
    replica.replay("--end", shop[2])
    replica.source.remove("--initial-load")
    replica.out = tmp_path / "second"
    assert "only the rows" in replica.replay("--start", shop[2]).stderr
    assert_equal(replica)


def test_pruned_batches_are_gone_and_missed_by_another_database(replica):
    replica.replay("--prune")
    assert batches(replica) == []
    replica.replay("--prune")
    assert_equal(replica)
    replica.database += "_late"
    assert "--prune has deleted" in replica.load(status=1).stderr
    assert replica.columns() == {}


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:-5], "another size"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (None, "missing"),
    ],
    ids=["cut", "flipped", "missing"],
)
def test_a_damaged_batch_is_named_and_loaded_once_it_is_mended(replica, damage, message):
    replica.export()
    batch = batches(replica)[-1]
    sound = batch.read_bytes()
    batch.write_bytes(damage(sound)) if damage else batch.unlink()
    stderr = replica.load("--prune", status=1).stderr
    assert message in stderr and batch.name in stderr
    batch.write_bytes(sound)
    replica.load()
    assert_equal(replica)


def test_a_reload_makes_up_for_batches_that_are_gone_or_damaged(replica):
    replica.export()
    max(replica.out.glob("notes/*")).unlink()
    max(replica.out.glob("orders/*")).write_bytes(b"cut")
    assert "Restore the file" in replica.load(status=1).stderr
    assert "`notes`: a batch of it is gone" in replica.replay().stderr
    assert_equal(replica)
    replica.database += "_late"
    replica.load()
    assert_equal(replica)


def test_an_older_copy_of_the_folder_is_refused(replica, shop, tmp_path):
    replica.replay("--end", shop[2])
    shutil.copytree(replica.out, tmp_path / "copy")
    replica.replay()
    replica.out = tmp_path / "copy"
    assert "a later copy" in replica.load(status=1).stderr
    assert_equal(replica)


def test_someone_elses_table_is_left_alone(replica, clickhouse):
    clickhouse.execute(f"CREATE DATABASE {replica.database}")
    clickhouse.execute(f"CREATE TABLE {replica.table('orders')} ENGINE = Log AS SELECT 'precious' AS v")
    assert "walsift did not make it" in replica.replay(status=1).stderr
    assert clickhouse.query(f"SELECT v FROM {replica.table('orders')}") == [["precious"]]
    clickhouse.execute(f"DROP TABLE {replica.table('orders')}")
    replica.replay()
    assert_equal(replica)


def test_a_table_that_was_changed_in_clickhouse_stops_the_load(replica, shop, clickhouse):
    replica.replay("--end", shop[2])
    clickhouse.execute(f"ALTER TABLE {replica.table('orders')} RENAME COLUMN total TO sum")
    assert "changed in ClickHouse" in replica.replay(status=1).stderr
    clickhouse.execute(f"ALTER TABLE {replica.table('orders')} RENAME COLUMN sum TO total")
    replica.replay()
    assert_equal(replica)


def test_parquet_and_other_folders_are_refused(walsift, replica, tmp_path):
    assert "holds no export" in replica.load(status=1).stderr
    walsift("export", *replica.source, "--format", "parquet", "--out", replica.out)
    assert "--format native" in replica.load(status=2).stderr


def test_a_dry_run_shows_types_and_worries_and_its_sql_makes_the_tables(walsift, replica, clickhouse):
    script = walsift("replay", *replica.source, "--target-database", replica.database, "--dry-run").stdout
    assert ["--", "day", "date", "->", "Nullable(Date32)"] in [line.split() for line in script.splitlines()]
    worries = "".join(line for line in script.splitlines() if line.startswith("-- attention:"))
    for worry in ["total is text", "it has no key", "_lsn is called _lsn_", "public.scratch is left out"]:
        assert worry in worries
    assert replica.columns() == {} and not replica.out.exists()
    for statement in script.split(";\n")[:-1]:
        clickhouse.execute(statement)
    previewed = replica.columns()
    replica.replay()
    assert replica.columns() == previewed


# Accounts and certificates


@pytest.mark.parametrize("saved_as", [None, "{}", "{}\n", "\ufeff{}\r\n"])
def test_the_password_comes_from_the_environment_or_a_file(replica, clickhouse, through, tmp_path, saved_as):
    variables, options, paths = {"CLICKHOUSE_USER": clickhouse.USER}, [], []
    if saved_as:
        (tmp_path / "password").write_bytes(saved_as.format(clickhouse.PASSWORD).encode())
        options = ["--password-file", tmp_path / "password"]
    else:
        variables["CLICKHOUSE_PASSWORD"] = clickhouse.PASSWORD
    through(lambda request: paths.append(request.path) or request.forward())
    outcome = replica.replay(*options, "--metrics", replica.out.parent / "metrics", env=variables)
    assert_equal(replica)
    files = [path.read_bytes() for path in [*replica.out.rglob("*"), tmp_path / "metrics"] if path.is_file()]
    assert not any(b"sesame" in text for text in [*files, outcome.stderr.encode(), "".join(paths).encode()])


def test_a_wrong_password_is_not_shown(replica, clickhouse):
    variables = {"CLICKHOUSE_USER": clickhouse.USER, "CLICKHOUSE_PASSWORD": "hunter2"}
    stderr = replica.replay(env=variables, status=1).stderr
    assert "CLICKHOUSE_PASSWORD" in stderr and "hunter2" not in stderr
    assert not replica.out.exists()


def test_a_restore_command_does_not_inherit_the_password(replica, shop, clickhouse, tmp_path):
    replica.source[0:1] = ["--restore-command", f"env >> {tmp_path}/seen; cp {shop[0].archive}/%f %p"]
    variables = {"CLICKHOUSE_USER": clickhouse.USER, "CLICKHOUSE_PASSWORD": clickhouse.PASSWORD}
    replica.replay("--dry-run", env=variables)
    replica.replay(env=variables)
    assert_equal(replica)
    assert "sesame" not in (tmp_path / "seen").read_text()


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@{}", "http://{}/?password=hunter2", "me:hunter2@{}", "file://hunter2"]
)
def test_a_url_with_credentials_or_another_scheme_is_refused_and_not_shown(replica, clickhouse, url):
    replica.url = url.format(f"127.0.0.1:{clickhouse.port}")
    assert "hunter2" not in replica.replay(status=2).stderr


def certificate(folder, name):
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    arguments = [f"subjectAltName={name}", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    return files


def test_certificates_are_verified(replica, through, tmp_path):
    right, other_name = certificate(tmp_path, "IP:127.0.0.1"), certificate(tmp_path, "DNS:other.invalid")
    through(certificate=other_name)
    assert "certificate" in replica.replay("--ca-file", other_name[0], status=1).stderr
    through(certificate=right)
    assert "--ca-file" in replica.replay(status=1).stderr
    assert replica.columns() == {}
    replica.replay("--ca-file", right[0])
    assert_equal(replica)


# Errors


def test_errors_that_may_pass_are_waited_out_under_fresh_tokens(replica, through):
    refusals = [
        exception(252),
        exception(243),
        exception(QUERY_ID_IN_USE),
        exception(159, 408),
        exception(202, 200),
        Answer(503, {}),
        b"",
    ]
    inserts = []

    def answer(request):
        inserts.extend([request.parameters] if request.is_batch else [])
        return refusals.pop() if request.is_batch and refusals else request.forward()

    through(answer)
    replica.replay()
    assert_equal(replica)
    assert not refusals and all(insert["async_insert"] == "0" for insert in inserts)
    assert len({insert["insert_deduplication_token"] for insert in inserts}) == len(inserts)


@pytest.mark.parametrize(
    "refusal, message",
    [
        (exception(497), "Code: 497"),
        (exception(53, 200), "Code: 53"),
        (Answer(200, {}, b"<html>"), "not ClickHouse's own"),
        (Answer(200, {"X-ClickHouse-Query-Id": "1"}), "confirmed 0 of"),
    ],
    ids=["rights", "late", "web page", "no rows"],
)
def test_other_errors_stop_it_at_once_and_lose_nothing(replica, through, clickhouse, refusal, message):
    refused = []
    through(lambda request: refused.append(request) or refusal if request.is_batch else request.forward())
    assert message in replica.replay("--prune", "--follow", status=1).stderr
    assert len(refused) == len({request.body for request in refused})
    replica.url = clickhouse.url
    replica.replay()
    assert_equal(replica)


@pytest.mark.parametrize("headers", ["", "Transfer-Encoding: chunked\r\n", "Content-Length: 9\r\n"])
def test_an_answer_that_ends_among_its_headers_is_not_an_empty_ledger(replica, through, headers):
    replica.replay()
    cut = [f"HTTP/1.1 200 OK\r\nX-ClickHouse-Query-Id: 1\r\n{headers}".encode()]
    through(lambda request: cut.pop() if cut and "SELECT entry" in request.sql else request.forward())
    assert "0 rows in 0 batches" in replica.load().stderr
    assert not cut


def test_a_server_that_is_not_there_is_named(replica):
    replica.url = f"http://127.0.0.1:{free_port()}"
    assert "no answer from ClickHouse at 127.0.0.1" in replica.replay(status=1).stderr


def test_an_insert_that_a_killed_run_left_running_cannot_overtake_a_truncate(replica, through, clickhouse):
    held = []

    def hold(request):
        if not request.is_batch:
            return request.forward()
        columns = clickhouse.query(f"DESCRIBE {replica.table('orders')}")[:-1]
        structure = quoted(", ".join(f"{name} {kind}" for name, kind, *_ in columns), "'")
        rows = f"SELECT * FROM input({structure}) WHERE NOT sleep(2)"
        slow = f"INSERT INTO {replica.table('orders')} {rows} FORMAT Native"
        request.path = "/?" + urlencode(request.parameters | {"query": slow})
        held.append(threading.current_thread())
        return request.forward()

    replica.source += ["--table", "orders"]
    through(hold)
    with replica.start() as process:
        wait_until(
            lambda: clickhouse.query("SELECT 1 FROM system.processes WHERE query LIKE 'INSERT%sleep%'"), "it"
        )
        process.kill()
    replica.url = clickhouse.url
    replica.replay()
    held[0].join()
    assert clickhouse.query(f"SELECT id FROM {replica.table('orders')} FINAL") == [[1]]


def test_one_loader_at_a_time_and_sigterm_ends_its_retries(replica, through):
    refused = []
    through(
        lambda request: refused.append(request) or exception(252) if request.is_batch else request.forward()
    )
    with replica.start() as process:
        try:
            wait_until(lambda: refused, "a batch")
            assert "another walsift is loading" in replica.load(status=1).stderr
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 1 and "stopped before all was loaded" in replica.log.read_text()


def test_after_sigterm_it_still_waits_for_its_query_id(replica, through):
    """A healthy server refuses now and then, as it frees the id only after it has answered."""
    signalled, refusals, sent = threading.Event(), [exception(QUERY_ID_IN_USE)] * 3, []

    def answer(request):
        if not request.is_batch:
            return request.forward()
        sent.append(request)
        signalled.wait()
        return refusals.pop() if refusals else request.forward()

    replica.source += ["--table", "orders"]
    through(answer)
    with replica.start("--follow") as process:
        try:
            wait_until(lambda: sent, "a batch")
        finally:
            process.send_signal(signal.SIGTERM)
            signalled.set()
    assert process.returncode == 0 and len(sent) > 3


# Names


HOSTILE = [
    "a`; DROP TABLE canary; --",
    "b'); DROP TABLE canary; --",
    "c\\",
    'd\\` "e"',
    "{f:String} %s {} $$ /* #",
    "g\x1b[2J\nh\t\u202e",
    "ünï ☃",
    "x.y",
    "NULL",
    " ",
]


def test_hostile_names_and_values_stay_data(walsift, cluster, clickhouse, tmp_path):
    labels = ", ".join(map(literal, HOSTILE))
    cluster.run(f"CREATE TYPE label AS ENUM ({labels})", "CREATE TABLE canary AS SELECT 1 AS n")
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    names = {}
    for text, other in zip([*HOSTILE, "../../up"], [*HOSTILE[1:], *HOSTILE[:2]], strict=True):
        name, second = identifier(text), identifier(other)
        cluster.run(
            f"CREATE TABLE t ({name} text PRIMARY KEY, l label, d date)",
            f"INSERT INTO t VALUES ({literal(text)}, {literal(other)}, 'infinity')",
            f"ALTER TABLE t RENAME TO {name}",
            f"ALTER TABLE {name} ADD {second} text[] DEFAULT ARRAY[{literal(text)}]",
            f"ALTER TABLE {name} DROP {second}, ADD v text DEFAULT {literal(text)}",
            f"ALTER TABLE {name} RENAME d TO {second}",
        )
        names[f"public.{text}"] = text.translate(dict.fromkeys(b"\\/\x1b\n\t", "_"))
    names["public.../../up"] = "_._.._up"
    cluster.run(
        ";".join(f"ALTER TYPE label RENAME VALUE {literal(t)} TO {literal(t + t[::-1])}" for t in HOSTILE)
    )
    cluster.run('CREATE TABLE "../../out" AS SELECT 1 AS n')
    names["public.../../out"] = "_._.._out"
    cluster.flush()
    (tmp_path / "deep/er").mkdir(parents=True)
    replica = Replica(walsift, cluster, clickhouse, tmp_path / "deep/er", *source, database="db`'; \\ --")
    replica.replay()
    assert replica.differences(names) == []
    assert {path.parent.parent for path in tmp_path.rglob("*.zst")} == {replica.out}
    assert not set("\x1b\u202e") & set(replica.load("--dry-run").stdout)
