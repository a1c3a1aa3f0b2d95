"""The model's steps that lose the state folder, and its second shard."""

import shutil

from replica import Replica
from sharded_replica import ShardedReplica


class DeploymentSteps:
    def make_replica(self, walsift, shards):
        """Only the first shard is ever restored."""
        source = self.folder, self.cluster.archive
        if len(shards) == 1:
            return Replica(walsift, self.cluster, shards[0], *source)
        return ShardedReplica(walsift, self.cluster, shards, *source)

    def is_sharded(self):
        return isinstance(self.replica, ShardedReplica)

    def drop_databases(self):
        if self.is_sharded():
            self.replica.drop()
        else:
            self.clickhouse.execute(f"DROP DATABASE IF EXISTS {self.replica.database} SYNC")

    def deployment_steps(self):
        return {self.lose_folder: 1.5, self.kill_shard: 2 if self.is_sharded() else 0}

    def lose_folder(self):
        """A new export knows tables only by the names that they have in its backup."""
        self.stop_following()
        shutil.rmtree(self.replica.out)
        if self.random.random() < 0.5:
            self.rename()
        self.saved, self.backups = None, []
        self.take_backup()
        for side in self.sides:
            side.entry = side.entry and side.new_entry()
        if self.random.random() < 0.3:
            self.kill()

    def kill_shard(self):
        """A follower must outlast it."""
        self.cluster.flush()
        shard = self.random.choice(self.replica.shards)
        shard.kill()
        shard.start()
