"""`explain` on logical replication that is stuck. Each remedy that it prints is carried out."""

import contextlib
import os
import re
import signal

import pytest

from harness.session import SqlError
from harness.waiting import wait_until
from stuck_servers import LogWatch, judged
from subscribed_pair import EXITED, an_hour_later


@pytest.mark.few_majors
def test_a_first_copy_that_keeps_failing(pair):
    pair.publisher.run("INSERT INTO orders VALUES (1, 10), (2, 20)")
    pair.subscriber.run("INSERT INTO orders VALUES (1, 99)")
    pair.subscribe(options="copy_data = true")
    assert judged(pair.explain(pair.log.until('"orders" has started', 2))) == ("table-copy-failing", False)
    log = pair.log.until(EXITED, 2)
    report = pair.explain(log)
    assert judged(report) == ("table-copy-failing", False)

    whole = log.read_text()
    for poorer in (re.sub(r"\[\d+\] ", "", whole), whole[whole.rindex("\n", 0, whole.rindex("ERROR")) :]):
        log.write_text(poorer)
        assert judged(pair.explain(log)) == ("table-copy-failing", False)

    pair.subscriber.psql(report["command"])
    pair.wait_for_rows("1:10 2:20")
    assert judged(pair.explain(pair.log.until("has finished"))) == ("no-trouble", True)


@pytest.mark.majors(12, 17)
def test_a_missing_publication(pair):
    pair.subscribe(publication="late")
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    report = pair.explain(pair.log.until(EXITED))
    assert judged(report) == ("publication-missing", False)
    assert judged(pair.explain(pair.published.until("associated LSN"))) == ("publication-missing", False)

    pair.publisher.run("CREATE PUBLICATION late FOR TABLE orders")
    pair.log.until(EXITED, pair.log.text().count(EXITED) + 2)  # that alone is not enough
    pair.disable()
    pair.publisher.psql(report["command"])
    pair.alter("ENABLE")
    pair.alter("REFRESH PUBLICATION")
    pair.publisher.run("INSERT INTO orders VALUES (2, 20)")
    pair.wait_for_rows("1:10 2:20")
    missed = pair.walsift.rows(pair.publisher.archive, *pair.catalog(), "--start", report["lsn"])
    assert missed[0]["after"] == {"id": 1, "qty": 10}


@pytest.mark.majors(18)
def test_a_missing_publication_that_is_passed_over(pair):
    pair.subscribe(publication="late")
    assert judged(pair.explain(pair.log.until("has started"))) == ("publication-missing", None)
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    assert judged(pair.explain(pair.published.until("skipped loading"))) == ("publication-missing", False)


@pytest.mark.majors(15, 18)
def test_a_decoding_error(pair):
    pair.subscribe("orders WHERE (100 / id > 0)")
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    pair.wait_for_rows("1:10")
    pair.publisher.run("BEGIN; SAVEPOINT s; INSERT INTO orders VALUES (0, 0); RELEASE s; COMMIT")
    pair.publisher.run("INSERT INTO orders VALUES (2, 20)")
    catalog = pair.catalog()
    for log in (pair.published.until("associated LSN"), pair.log.until(EXITED)):
        report = pair.explain(log, *catalog)
        assert judged(report) == ("decoding-error", False)
        assert [row["after"] for row in report["rows"]] == [{"id": 0, "qty": 0}]
    pair.disable()
    pair.publisher.psql(report["command"])
    pair.alter("ENABLE")
    pair.wait_for_rows("1:10 2:20")


@contextlib.contextmanager
def silent_sender(pair):
    """Silent as it is while it works through a large transaction, for longer than the worker waits."""
    pair.log.until("has started", pair.log.text().count("due to timeout") + 1)
    streaming = "SELECT pid FROM pg_stat_replication WHERE state = 'streaming'"
    sender = int(wait_until(lambda: pair.publisher.run(streaming), "a sender")[0][0])
    os.kill(sender, signal.SIGSTOP)
    try:
        pair.subscriber.run("ALTER SYSTEM SET wal_receiver_timeout = '300ms'", "SELECT pg_reload_conf()")
        yield
    finally:
        pair.subscriber.run("ALTER SYSTEM RESET wal_receiver_timeout", "SELECT pg_reload_conf()")
        os.kill(sender, signal.SIGCONT)
    wait_until(lambda: not pair.publisher.run(f"{streaming} AND pid = {sender}"), "the sender to end")


@pytest.mark.few_majors
def test_a_worker_that_times_out_in_a_loop(pair):
    pair.subscribe()
    for times in (1, 2):
        with silent_sender(pair):
            log = pair.log.until("due to timeout", times)
        assert judged(pair.explain(log)) == ("replication-timeout", False)
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    pair.wait_for_rows("1:10")
    log = pair.log.until("has started", pair.log.text().count("has started"))
    assert pair.explain(log)["harmless"] is not True
    assert judged(pair.explain(an_hour_later(log))) == ("no-trouble", True)


@pytest.mark.majors(12, 14)
def test_a_conflict_is_found_by_its_key(pair):
    pair.publisher.run("CREATE TABLE other (id int PRIMARY KEY)")
    pair.subscriber.run("INSERT INTO orders VALUES (9002, 99), (9007, 99)")
    pair.subscribe()
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)", "INSERT INTO other VALUES (9002)")
    xid = pair.publisher.value("INSERT INTO orders VALUES (3, 30), (9002, 20); SELECT txid_current()")
    pair.publisher.run("UPDATE orders SET qty = 21 WHERE id = 9002", "INSERT INTO orders VALUES (4, 40)")
    log = pair.log.until(EXITED)
    assert "--catalog" in pair.explain(log)["remedy"]
    report = pair.explain(log, *pair.catalog())
    assert judged(report) == ("subscriber-conflict", False)
    assert f"transaction {xid}," in report["message"]
    assert [row["after"]["id"] for row in report["rows"]] == [3, 9002]
    pair.subscriber.psql(report["command"])
    pair.wait_for_rows("1:10 4:40 9002:21 9007:99")

    # Two transactions write this key, and only the subscriber knows which it has come to.
    pair.log = LogWatch(pair.subscriber)
    pair.alter("DISABLE")
    pair.publisher.run("UPDATE orders SET id = 9007 WHERE id = 4", "INSERT INTO orders VALUES (5, 50)")
    pair.publisher.run("DELETE FROM orders WHERE id = 9007", "INSERT INTO orders VALUES (9007, 70)")
    pair.log.until("will stop")
    pair.alter("ENABLE")
    report = pair.explain(pair.log.until(EXITED), *pair.catalog())
    assert "one of 2 transactions" in report["message"]
    pair.subscriber.psql(report["command"])
    pair.wait_for_rows("1:10 4:40 5:50 9002:21 9007:70")


@pytest.mark.majors(13)
def test_a_row_that_fails_a_check_is_found_by_its_values(pair):
    pair.subscriber.run("ALTER TABLE orders ADD CHECK (qty > 0), ADD note text")
    pair.subscribe()
    pair.publisher.run("INSERT INTO orders VALUES (1, -1)", "INSERT INTO orders VALUES (2, 20)")
    report = pair.explain(pair.log.until(EXITED), *pair.catalog())
    assert [row["after"] for row in report["rows"]] == [{"id": 1, "qty": -1}]
    pair.subscriber.psql(report["command"])
    pair.wait_for_rows("2:20")


@pytest.mark.majors(16, 18)
def test_a_conflict_in_a_transaction_that_is_still_streamed(pair):
    pair.subscriber.run("INSERT INTO orders VALUES (1, 99)")
    options = "options=-clogical_decoding_work_mem=64kB"
    pair.subscribe(options="copy_data = false, streaming = parallel, disable_on_error = true")
    pair.alter(f"CONNECTION '{pair.publisher.dsn} {options}'")
    pair.log.until("has started", 2)
    pair.publisher.run("INSERT INTO orders SELECT g, g FROM generate_series(1, 2000) g")
    pair.publisher.run("INSERT INTO orders VALUES (3000, 30)")
    pair.publisher.flush()
    log = pair.log.until("has been disabled")
    assert "finished at" not in log.read_text()
    report = pair.explain(log)
    assert judged(report) == ("subscriber-conflict", False)
    pair.subscriber.psql(report["command"])
    pair.wait_for_rows("1:99 3000:30")


@pytest.mark.few_majors
def test_a_subscriber_that_lacks_a_column(pair):
    pair.subscribe()
    pair.publisher.run("ALTER TABLE orders ADD note text", "INSERT INTO orders VALUES (1, 10, 'new')")
    report = pair.explain(pair.log.until(EXITED, 2))
    assert (*judged(report), report["command"]) == ("subscriber-setup", False, None)
    pair.subscriber.run("ALTER TABLE orders ADD note text")
    pair.wait_for_rows("1:10")


@pytest.mark.majors(12, 14)
def test_an_error_of_unknown_cause_is_a_problem(pair):
    pair.subscriber.run(
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''out of stock''; END';
           CREATE TRIGGER refuse BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION refuse();
           ALTER TABLE orders ENABLE ALWAYS TRIGGER refuse"""
    )
    pair.subscribe()
    with pytest.raises(SqlError):
        pair.subscriber.run("INSERT INTO orders VALUES (1, 10)")
    assert judged(pair.explain(pair.log.until("out of stock"))) == ("no-trouble", True)  # a client's
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    report = pair.explain(pair.log.until(EXITED))
    assert (*judged(report), report["log"]) == ("replication-error", False, ["out of stock"])


@pytest.mark.majors(15, 18)
@pytest.mark.parametrize(
    ("published", "cause"),
    [
        ("orders WHERE (qty > 0)", "row filter"),
        ("orders (qty)", "column list"),
        ("orders", "no replica identity"),
    ],
)
def test_an_update_that_the_publisher_refuses(pair, published, cause):
    if cause == "no replica identity":
        pair.publisher.run("ALTER TABLE orders DROP CONSTRAINT orders_pkey")
    pair.publisher.run(f"CREATE PUBLICATION shop FOR TABLE {published}", "INSERT INTO orders VALUES (1, 10)")
    with pytest.raises(SqlError):
        pair.publisher.run("UPDATE orders SET qty = 11")
    report = pair.explain(pair.published.until("cannot update"))
    assert (*judged(report), cause in report["message"]) == ("replica-identity", False, True)
    output = pair.publisher.psql(report["command"])
    if cause == "column list":
        assert "shop|public|orders|{qty}" in output
        pair.publisher.run("ALTER PUBLICATION shop SET TABLE orders (id, qty)")
    assert pair.publisher.value("UPDATE orders SET qty = 11 RETURNING qty") == "11"


@pytest.mark.majors(12, 18)
def test_a_worker_that_waits_for_a_lock_and_is_then_disabled(pair):
    pair.subscribe()
    with pair.subscriber.session() as holder:
        holder.run("BEGIN", "LOCK orders")
        pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
        assert judged(pair.explain(pair.log.until("still waiting"))) == ("replay-blocked", False)
    assert judged(pair.explain(pair.log.until("acquired"))) == ("no-trouble", True)

    pair.disable()
    report = pair.explain(pair.log.until("was disabled"))
    assert judged(report) == ("subscription-disabled", None)
    pair.subscriber.psql(report["command"])
    assert judged(pair.explain(pair.log.until("has started", 2))) == ("no-trouble", True)


def test_a_subscriber_with_no_room_for_its_worker(pair):
    pair.subscriber.restart(max_logical_replication_workers=1)
    pair.subscribe(options="copy_data = true")
    assert judged(pair.explain(pair.log.until("out of logical replication"))) == ("no-worker-slot", False)
    pair.subscriber.restart(max_logical_replication_workers=4)
    assert judged(pair.explain(pair.log.until("has finished"))) == ("no-trouble", True)


@pytest.mark.majors(12, 18)
def test_a_sender_that_times_out(pair):
    pair.subscribe()
    wait_until(
        lambda: pair.publisher.run("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"), "a sender"
    )
    worker = int(pair.subscriber.value("SELECT pid FROM pg_stat_subscription"))
    os.kill(worker, signal.SIGSTOP)
    try:
        pair.publisher.run("ALTER SYSTEM SET wal_sender_timeout = '300ms'", "SELECT pg_reload_conf()")
        log = pair.published.until("replication timeout")
    finally:
        pair.publisher.run("ALTER SYSTEM RESET wal_sender_timeout", "SELECT pg_reload_conf()")
        os.kill(worker, signal.SIGCONT)
    report = pair.explain(log)
    assert (*judged(report), 'slot "shop"' in report["message"]) == ("replication-timeout", False, True)
    assert "wal_sender_timeout" in pair.explain(pair.log.until("ERROR"))["remedy"]
