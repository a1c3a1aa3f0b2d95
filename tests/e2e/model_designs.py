"""The model's tables in designs, which the operator keeps changing."""

import json
import os
import random

from random_workload import TABLES
from replica import quoted

KEY = b"the model's key"
CHOICES = {
    "mode": ["keep-deleted", "history"],
    "order-by": [["n"], ["length(body) % 3", "id"], ["n", "_rel"]],
    "partition-by": ["_rel", "id % 3", "length(body) % 2"],
    "ttl": ["toDateTime(_commit_ts) + interval 70 year"],
    "settings": ["index_granularity = 64"],
    "columns.n.type": ["Nullable(Int8)", "Nullable(Decimal(9, 0))", "Int64"],
    "columns.body.type": ["LowCardinality(Nullable(String))"],
    "columns.body.codec": ["ZSTD(2)", "LZ4HC(3)"],
}


def hmac_in_sql(value):
    inner, outer = (bytes(byte ^ pad for byte in KEY.ljust(64, b"\0")).hex() for pad in (0x36, 0x5C))
    first = rf"sha256('\x{inner}'::bytea || convert_to({value}, 'UTF8'))"
    return rf"encode(sha256('\x{outer}'::bytea || {first}), 'hex')"


class DesignSteps:
    """Even seeds have designs; with WALSIFT_DESIGNS=1, all do."""

    def begin_designs(self, seed):
        self.designs = {} if seed % 2 == 0 or os.environ.get("WALSIFT_DESIGNS") else None
        if self.designs is None:
            return
        self.design_dice = random.Random(f"designs {seed}")
        os.environ["WALSIFT_HASH_KEY"] = KEY.decode()
        os.environ["XDG_STATE_HOME"] = str(self.folder / "keys")
        self.hashes = self.design_dice.random() < 0.5
        self.replica.current_rows = self.current_rows
        self.replica.source_value = self.source_value
        self.write_designs("*.*", *TABLES, "split")

    def design_options(self):
        return [] if self.designs is None else ["--config", self.folder / "walsift.toml"]

    def design_steps(self):
        if self.designs is None:
            return {self.add_ttl: 2}
        return {self.redesign: 6, self.add_ttl: 2, self.build_successor: 2}

    def write_designs(self, *names):
        for name in names:
            keys = [key for key in CHOICES if self.design_dice.random() < 0.4]
            self.designs[name] = {key: self.design_dice.choice(CHOICES[key]) for key in keys}
        hashes = {"public.*": {"columns.body.hash": self.hashes}, "mended": {"columns.v.hash": True}}
        sections = self.designs | hashes
        # The side tables have all columns of the others, and would be taken for their copies.
        sections["*.*"] = sections["*.*"] | {"columns.body.hash": False}
        (self.folder / "walsift.toml").write_text(
            "".join(
                f'[tables."{name}"]\n'
                + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
                for name, keys in sections.items()
            )
        )

    def redesign(self):
        """What was saved has the earlier design, whose tables may need a backup that is gone."""
        self.choose_backup()
        self.saved = None
        self.hashes ^= self.design_dice.random() < 0.3
        self.write_designs(*self.design_dice.sample(list(self.designs), 2))
        if self.design_dice.random() < 0.3:
            self.kill()

    def add_ttl(self):
        """It expires nothing, but makes `body` a part of the rows' identity."""
        self.choose_backup()
        table = self.random.choice([*TABLES, "split"])
        for shard in self.replica.shards if self.is_sharded() else [self.clickhouse]:
            ttl = "toDateTime(4000000000 + id % 2 + length(ifNull(body, '')))"
            shard.execute(f"ALTER TABLE {table} MODIFY TTL {ttl}", self.replica.database)
        if self.random.random() < 0.3:
            self.kill()

    def build_successor(self):
        """No design names it, so it has its hash by its likeness."""
        self.fill_mended("mended")
        self.cluster.run(
            "CREATE TABLE mended_new (LIKE mended INCLUDING ALL); INSERT INTO mended_new TABLE mended"
        )
        self.catch_up()
        self.cluster.run("DROP TABLE mended; ALTER TABLE mended_new RENAME TO mended")
        self.fill_mended("mended")

    def source_value(self, table, column):
        is_hashed = self.hashes and column == '"body"' and table in [*TABLES, "split"]
        return hmac_in_sql(column) if is_hashed or column == '"v"' else column

    def current_rows(self, name):
        table = self.replica.table(name)
        place = f"""database = {quoted(self.replica.database, "'")} AND name = {quoted(name, "'")}"""
        if self.clickhouse.query(f"SELECT 1 FROM system.tables WHERE {place} AND sorting_key LIKE '%_seq'"):
            latest = "ORDER BY _version DESC LIMIT 1 BY id, _rel"
            return f"(SELECT * FROM {table} FINAL {latest}) WHERE NOT _is_deleted"
        return f"{table} FINAL WHERE NOT _is_deleted"
