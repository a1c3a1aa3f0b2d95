"""No remedy of `explain` gives up data that a gentler one would keep."""

import re

import pytest

from harness.waiting import wait_until
from stuck_servers import LogWatch, judged
from subscribed_pair import EXITED, an_hour_later

pytestmark = pytest.mark.few_majors


def test_a_worker_that_a_lock_timeout_keeps_cancelling(pair):
    pair.subscriber.run("ALTER SYSTEM SET lock_timeout = '100ms'", "SELECT pg_reload_conf()")
    try:
        pair.subscribe()
        with pair.subscriber.session() as holder:
            holder.run("BEGIN", "LOCK orders")
            pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
            report = pair.explain(pair.log.until(EXITED, 2))
    finally:
        pair.subscriber.run("ALTER SYSTEM RESET lock_timeout", "SELECT pg_reload_conf()")
    assert (*judged(report), report["command"]) == ("replication-hindered", False, None)
    assert "lock_timeout" in report["remedy"]
    pair.wait_for_rows("1:10")


@pytest.mark.majors(15, 18)
def test_a_limit_of_the_subscriber_is_no_reason_to_skip(pair):
    pair.subscriber.run(
        """CREATE FUNCTION sort() RETURNS trigger LANGUAGE plpgsql SET temp_file_limit = 0 SET work_mem = 64
             AS 'BEGIN PERFORM count(*) FROM generate_series(1, 10000); RETURN NEW; END';
           CREATE TRIGGER sort BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION sort();
           ALTER TABLE orders ENABLE ALWAYS TRIGGER sort"""
    )
    pair.subscribe()
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    log = pair.log.until(EXITED, 2)
    whole = log.read_text()
    full_disk = 'could not extend file "base/5/16384": No space left on device'
    for text in (whole, re.sub("temporary file size exceeds.*", full_disk, whole)):
        log.write_text(text)
        report = pair.explain(log)
        assert (*judged(report), report["command"]) == ("replication-hindered", False, None)


@pytest.mark.majors(15, 18)
def test_a_subscriber_that_lacks_an_enum_label(pair):
    for server in (pair.publisher, pair.subscriber):
        server.run("CREATE TYPE state AS ENUM ('new')", "ALTER TABLE orders ADD state state")
    pair.subscribe()
    pair.publisher.run("ALTER TYPE state ADD VALUE 'paid'", "INSERT INTO orders VALUES (1, 10, 'paid')")
    report = pair.explain(pair.log.until(EXITED, 2))
    assert (*judged(report), report["command"]) == ("subscriber-setup", False, None)


@pytest.mark.majors(15, 18)
def test_a_first_copy_that_the_publisher_breaks_off(pair):
    pair.publisher.run("INSERT INTO orders VALUES (0, 10)")
    pair.subscribe("orders WHERE (100 / id > 0)", options="copy_data = true")
    report = pair.explain(pair.log.until(EXITED))
    assert (*judged(report), "drop" in report["remedy"]) == ("table-copy-failing", False, False)


def test_emptying_a_table_spares_its_heirs(pair):
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    pair.subscriber.run("CREATE TABLE kept () INHERITS (orders)", "INSERT INTO kept VALUES (7, 70)")
    pair.subscriber.run("INSERT INTO orders VALUES (1, 99)")
    pair.subscribe(options="copy_data = true")
    command = pair.explain(pair.log.until(EXITED))["command"]

    pair.subscriber.run(
        f"""CREATE SUBSCRIPTION other CONNECTION '{pair.publisher.dsn}' PUBLICATION shop
            WITH (copy_data = false, enabled = false)"""
    )
    pair.subscriber.psql(command)
    assert pair.subscriber.value("SELECT qty FROM ONLY orders") == "99"  # it may be the other's row
    pair.subscriber.run("DROP SUBSCRIPTION other")
    pair.subscriber.psql(command)
    pair.wait_for_rows("1:10 7:70")


@pytest.mark.majors(14, 17)
def test_one_missing_publication_of_several(pair):
    pair.subscribe(publication="shop, late")
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")
    report = pair.explain(pair.published.until("associated LSN"))
    assert (*judged(report), report["command"]) == ("publication-missing", False, None)
    for remedy in (report["remedy"], pair.explain(pair.log.until(EXITED))["remedy"]):
        assert "nothing is lost" in remedy
    pair.alter("SET PUBLICATION shop")
    pair.wait_for_rows("1:10")


def test_a_new_logical_slot_leaves_a_gap(pair):
    pair.subscribe()
    pair.disable()
    pair.publisher.run("SELECT pg_drop_replication_slot('shop')")
    pair.log = LogWatch(pair.subscriber)
    pair.alter("ENABLE")
    report = pair.explain(pair.log.until("does not exist"))
    assert (*judged(report), "afresh" in report["remedy"]) == ("cannot-stream", False, True)


@pytest.mark.majors(16, 18)
def test_a_decoding_error_while_streaming_spares_earlier_commits(pair):
    pair.subscribe("orders WHERE (100000 / id > 0)", options="copy_data = false, streaming = on")
    pair.alter(f"CONNECTION '{pair.publisher.dsn} options=-clogical_decoding_work_mem=64kB'")
    pair.log.until("has started", 2)
    with pair.publisher.session() as large:
        large.run("BEGIN", "INSERT INTO orders SELECT g, g FROM generate_series(0, 2000) g")
        pair.publisher.run("INSERT INTO orders VALUES (3000, 30)")
        large.run("COMMIT")
    pair.publisher.flush()
    report = pair.explain(pair.log.until(EXITED))
    assert (*judged(report), report["command"]) == ("decoding-error", False, None)
    pair.alter(re.search(r"SET \(streaming = off\)", report["remedy"])[0])
    pair.wait_for_rows("3000:30")
    log = pair.log.until("in the change callback")
    pair.disable()
    pair.publisher.psql(pair.explain(log)["command"])
    pair.alter("ENABLE")
    pair.publisher.run("INSERT INTO orders VALUES (3001, 31)")
    pair.wait_for_rows("3000:30 3001:31")


def test_a_decoding_error_of_a_client_that_reads_a_slot(pair):
    pair.publisher.run("ALTER TABLE orders ADD note text", "CREATE PUBLICATION shop FOR TABLE orders")
    pair.publisher.run("SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
    pair.publisher.run(*(f"INSERT INTO orders VALUES ({n}, 0, '{note}')" for n, note in enumerate("a€b")))

    def read(upto="NULL"):
        return pair.publisher.psql(
            f"""SET client_encoding = LATIN1;
                SELECT count(*) FROM pg_logical_slot_get_binary_changes(
                    'shop', {upto}, NULL, 'proto_version', '1', 'publication_names', 'shop')"""
        )

    with pytest.raises(RuntimeError, match="no equivalent"):
        read()
    report = pair.explain(pair.published.until("associated LSN"), *pair.catalog())
    assert (*judged(report), report["rows"][0]["after"]["note"]) == ("decoding-error", False, "€")
    assert pair.publisher.psql(report["command"]) == ""  # the failed call has delivered nothing
    assert read(re.search(r"upto_lsn ('.*?')", report["remedy"])[1]) == "4"  # BEGIN, table, row, COMMIT
    pair.publisher.psql(report["command"])
    assert read() == "4"


def test_a_stuck_subscriber_in_the_publishers_log(pair):
    pair.subscriber.run("INSERT INTO orders VALUES (1, 99)")
    pair.subscribe()
    pair.publisher.run("INSERT INTO orders VALUES (1, 10)")

    def starts():
        return re.findall(r"committing after (\S+),", pair.published.text())

    wait_until(lambda: len(starts()) > 2 and len(set(starts()[-3:])) == 1, "three starts at one place")
    last = starts()[-1]
    log = pair.published.until(f"committing after {last},", 3)
    assert judged(pair.explain(log)) == ("consumer-restarts", None)
    assert judged(pair.explain(an_hour_later(log))) == ("no-trouble", True)
