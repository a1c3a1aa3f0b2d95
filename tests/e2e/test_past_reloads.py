"""Tables that keep their past are loaded again from a backup that is older than their rows."""

import shutil

import pytest

from replica import Replica

DESIGN = """[tables."*"]
mode = "keep-deleted"
order-by = ["n"]
[tables."h*"]
mode = "history"
"""
KEYS = {"h": "PRIMARY KEY", "k": "PRIMARY KEY", "h_bare": "", "k_bare": ""}


class Copy(Replica):
    def __init__(self, walsift, cluster, clickhouse, folder):
        (folder / "walsift.toml").write_text(DESIGN)
        source = [cluster.archive, "--initial-load", "--config", folder / "walsift.toml"]
        super().__init__(walsift, cluster, clickhouse, folder, *source)
        self.on_all("CREATE TABLE {0} (id int {1}, n int); INSERT INTO {0} VALUES (1, 0), (2, 0), (3, 1)")
        self.old_backup = cluster.base_backup()

    def on_all(self, *transactions):
        for each in transactions:
            self.cluster.run(";".join(each.format(*table) for table in KEYS.items()))

    def go(self, backup=None, where="true", reloads=False):
        self.cluster.flush()
        more = ["--base-backup", backup or self.old_backup]
        for name in KEYS:
            more += ["--table", f"{name} WHERE ({where})", *["--reload", name] * reloads]
        self.replay(*more)
        assert not self.differences_from({name: (name, self.columns_of(name), where) for name in KEYS})
        self.walsift("compare", *self.arguments(*more)[1:])

    def columns_of(self, name):
        query = f"SELECT attname FROM pg_attribute WHERE attrelid = '{name}'::regclass AND attnum > 0"
        return [column for (column,) in self.cluster.run(f"{query} ORDER BY attnum")]

    def current_rows(self, name):
        if name.startswith("k"):
            return f"{self.table(name)} FINAL WHERE NOT _is_deleted"
        latest = f"ORDER BY _version DESC LIMIT 1 BY {'id' if KEYS[name] else '_tid'}"
        return f"(SELECT * FROM {self.table(name)} {latest}) WHERE NOT _is_deleted"

    def past(self):
        changes = (
            f"SELECT id, _op, n FROM {self.table('h')} FINAL WHERE _op != 'reload' ORDER BY id, _version"
        )
        deleted = f"SELECT id, n FROM {self.table('k')} FINAL WHERE _is_deleted ORDER BY id"
        return self.clickhouse.query(changes), self.clickhouse.query(deleted)


@pytest.fixture
def copy(walsift, cluster, clickhouse, tmp_path):
    return Copy(walsift, cluster, clickhouse, tmp_path)


def test_rows_from_after_a_migration_outlast_a_reload_and_a_lost_folder(copy):
    copy.on_all("DELETE FROM {0} WHERE id = 2")
    copy.go()
    later_backup = copy.cluster.base_backup(name="later")
    copy.on_all(
        "INSERT INTO {0} VALUES (4, 0); ALTER TABLE {0} ADD note text; INSERT INTO {0} VALUES (5, 0)",
        "UPDATE {0} SET n = 7 WHERE id = 1; DELETE FROM {0} WHERE id = 4",
        "TRUNCATE {0}",
        "INSERT INTO {0} VALUES (3, 1), (6, 0); DELETE FROM {0} WHERE id = 6; INSERT INTO {0} VALUES (6, 0)",
    )
    copy.go()
    past = copy.past()
    assert past[1] == [[1, 7], [2, 0], [4, 0], [5, 0]]
    copy.go(backup=later_backup, reloads=True)
    assert copy.past() == past
    shutil.rmtree(copy.out)
    copy.go()
    assert copy.past() == past


def test_a_step_amid_a_transaction_and_a_load_from_a_newer_backup(copy):
    copy.go()
    later_backup = copy.cluster.base_backup(name="later")
    copy.on_all("INSERT INTO {0} VALUES (4, 0); ALTER TABLE {0} ADD note text; INSERT INTO {0} VALUES (5, 0)")
    copy.go()
    copy.go(backup=later_backup, reloads=True)
    assert copy.past() == ([[4, "insert", 0], [5, "insert", 0]], [])
    copy.on_all("INSERT INTO {0} VALUES (6, 0)")
    copy.go(backup=copy.cluster.base_backup(name="latest"), reloads=True)
    copy.go(backup=later_backup, reloads=True)
    assert copy.past() == ([[4, "insert", 0], [5, "insert", 0], [6, "insert", 0]], [])


def test_a_row_filter_is_narrowed_and_widened_again(copy):
    copy.on_all(
        "UPDATE {0} SET n = 1 WHERE id = 2",
        "UPDATE {0} SET n = 2 WHERE id = 2",
        "INSERT INTO {0} VALUES (4, 0)",
    )
    copy.go()
    copy.go(where="n = 0", reloads=True)
    copy.go(reloads=True)
    copy.go(where="n = 0", reloads=True)
    copy.on_all("UPDATE {0} SET n = 0 WHERE id = 1; UPDATE {0} SET n = 3 WHERE id = 1")
    copy.go(where="n = 0")
    shutil.rmtree(copy.out)
    copy.go()
