"""A publisher and its subscriber, for `explain`."""

from datetime import datetime, timedelta

import pytest

from harness.waiting import wait_until
from stuck_servers import LogWatch, ask_explain

EXITED = 'worker" (PID'
TABLE = "CREATE TABLE orders (id int PRIMARY KEY, qty int)"


class Pair:
    """A publisher and a subscriber, each with an empty table `orders`."""

    def __init__(self, walsift, publisher, subscriber):
        self.walsift, self.publisher, self.subscriber = walsift, publisher, subscriber
        self.published, self.log = LogWatch(publisher), LogWatch(subscriber)
        publisher.run(TABLE)
        subscriber.run(TABLE)

    def subscribe(self, published="orders", options="copy_data = false", publication="shop"):
        self.publisher.run(f"CREATE PUBLICATION shop FOR TABLE {published}")
        self.subscriber.run(
            f"""CREATE SUBSCRIPTION "Shop's copy" CONNECTION '{self.publisher.dsn}'
                PUBLICATION {publication} WITH (slot_name = shop, {options})"""
        )
        self.log.until("has started")

    def alter(self, clause):
        self.subscriber.run(f"""ALTER SUBSCRIPTION "Shop's copy" {clause}""")

    def disable(self):
        self.alter("DISABLE")
        wait_until(
            lambda: not self.subscriber.run("SELECT 1 FROM pg_stat_subscription WHERE pid > 0"), "the worker"
        )
        wait_until(
            lambda: not self.publisher.run("SELECT 1 FROM pg_replication_slots WHERE active"), "the sender"
        )

    def explain(self, log, *options):
        return ask_explain(self.walsift, self.publisher.archive, "--log", log, *options)

    def catalog(self):
        snapshot = self.walsift.snapshot(self.publisher)
        self.publisher.flush()
        return "--catalog", snapshot

    def wait_for_rows(self, rows):
        query = "SELECT coalesce(string_agg(id || ':' || qty, ' ' ORDER BY id), '') FROM orders"
        wait_until(lambda: self.subscriber.value(query) == rows, f"the subscriber to have {rows}", 60)

    def clear(self):
        if self.subscriber.run("SELECT 1 FROM pg_subscription"):
            self.disable()
            self.alter("SET (slot_name = NONE)")
            self.subscriber.run("""DROP SUBSCRIPTION "Shop's copy" """)
        self.publisher.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        self.publisher.run("DROP PUBLICATION IF EXISTS shop, late")
        self.publisher.reset()
        self.subscriber.reset()


@pytest.fixture(scope="module")
def publisher_and_subscriber(new_module_cluster):
    publisher = new_module_cluster(wal_level="logical")
    publisher.flush()
    settings = {"wal_retrieve_retry_interval": "200ms", "log_lock_waits": "on", "deadlock_timeout": "200ms"}
    return publisher, new_module_cluster(**settings)


@pytest.fixture
def pair(walsift, publisher_and_subscriber):
    yield (both := Pair(walsift, *publisher_and_subscriber))
    both.clear()


def an_hour_later(log):
    """The same log, after the server has had nothing to report."""
    last = datetime.fromisoformat(log.read_text().splitlines()[-1][:19])
    with log.open("a") as file:
        file.write(f"{last + timedelta(hours=1)}.000 UTC [1] LOG:  checkpoint starting: time\n")
    return log
