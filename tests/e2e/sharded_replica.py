"""A replica on several real servers, which is read through its Distributed tables."""

from contextlib import ExitStack, contextmanager

from harness.clickhouse import ClickHouse, free_port
from replica import Replica, quoted


@contextmanager
def shard_servers(library, folder, count=2, **options):
    ports = [free_port() for _ in range(count)]
    with ExitStack() as stack:
        yield [
            stack.enter_context(
                ClickHouse(library, folder / f"shard{n}", shard_ports=ports, shard=n, **options)
            )
            for n in range(count)
        ]


class ShardedReplica(Replica):
    def __init__(self, walsift, cluster, shards, folder, *source, database=None):
        super().__init__(walsift, cluster, shards[0], folder, *source, database=database)
        self.shards = shards
        self.urls = [shard.url for shard in shards]
        self.cluster_option = ["--cluster", ClickHouse.CLUSTER]

    def target(self):
        urls = [word for url in self.urls for word in ("--url", url)]
        return [*urls, "--target-database", self.database, *self.cluster_option]

    def table(self, name):
        return f"{quoted(self.database + '_all')}.{quoted(name)}"

    def local_table(self, name):
        return super().table(name)

    def drop(self):
        for shard in self.shards:
            for database in (self.database + "_all", self.database):
                shard.execute(f"DROP DATABASE IF EXISTS {quoted(database)} SYNC")
