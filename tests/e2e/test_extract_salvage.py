"""`extract` on real damage. A salvage gives only rows of the state at its moment, and lists the rest."""

import os
import random
import re
import shutil
from dataclasses import dataclass, field

import pytest

from harness.cluster import lsn_value

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
TRIALS = int(os.environ.get("WALSIFT_TRIALS", "6"))
PAGE = 8192
TABLES = """
    CREATE TABLE t (id int PRIMARY KEY, v int, pad text, big text);
    ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
    CREATE TABLE child (id serial PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE)"""


@dataclass
class History:
    """Keeps the table's state after each commit. It never reads the table, as that would set hint bits."""

    cluster: object
    rows: dict = field(default_factory=dict)  # id -> (v, block)
    states: list = field(default_factory=list)
    next_id: int = 1

    def commit(self, sql):
        for key, v, place in self.cluster.run(sql + " RETURNING id, v, ctid"):
            self.rows[int(key)] = (int(v), int(place[1:].split(",")[0]))
            if sql.startswith("DELETE"):
                del self.rows[int(key)]
        self.states.append((lsn_value(self.cluster.lsn()), dict(self.rows)))

    def work(self, rounds, dice):
        for _ in range(rounds):
            first, self.next_id = self.next_id, self.next_id + 100
            self.commit(f"""INSERT INTO t SELECT g, 0, repeat('p', 300),
                                CASE WHEN g % 10 = 0 THEN repeat(g::text, 4000) END
                            FROM generate_series({first}, {self.next_id - 1}) g""")
            keys = [f"id IN {tuple(dice.sample(range(20, self.next_id), 8))}" for _ in range(3)]
            self.commit(f"UPDATE t SET v = {len(self.states)} WHERE {keys[0]}")
            self.commit(f"DELETE FROM t WHERE {keys[1]}")
            self.cluster.run("BEGIN", f"UPDATE t SET v = -1 WHERE {keys[2]}", "ROLLBACK")

    def check(self, outcome):
        """Returns the share of the rows of its moment that the salvage gave."""
        moment = lsn_value(re.search(r"as of (\S+)", outcome.stderr)[1])
        truth = [rows for lsn, rows in self.states if lsn <= moment][-1]
        rows = outcome.json_lines()
        given = {row["id"]: row["v"] for row in rows}
        assert len(given) == len(rows)
        for row in rows:
            big = str(row["id"]) * 4000 if row["id"] % 10 == 0 else None
            assert row == {"id": row["id"], "v": truth[row["id"]][0], "pad": "p" * 300, "big": big}
        listed, whole_file = listed_blocks(outcome.stderr)
        lost_wal = "all that committed from" in outcome.stderr
        for key in truth.keys() - given.keys():
            assert whole_file or truth[key][1] in listed or (lost_wal and self.rows.get(key) != truth[key]), (
                key
            )
        return len(given) / len(truth)


def listed_blocks(stderr):
    blocks, whole_file = set(), False
    for place in re.findall(r"not vouched for: public\.t \(file \S+\)([^:]*):", stderr):
        whole_file |= place == ""
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", re.sub(r"\d+ blocks in", "", place)):
            blocks.update(range(int(first), int(last or first) + 1))
    return blocks, whole_file


def wreck(new_cluster, **options):
    """A server that crashed with a transaction open, after it had written out many pages. And its backup."""
    cluster = new_cluster(shared_buffers="256kB", **options)
    cluster.run(TABLES)
    history, dice = History(cluster), random.Random(SEED)
    history.work(12, dice)
    cluster.session().run("BEGIN; UPDATE t SET v = -2 WHERE id = 7; DELETE FROM t WHERE id = 8")
    locker = cluster.session()
    locker.run("BEGIN; SELECT FROM t WHERE id = 5 FOR KEY SHARE")
    history.commit("UPDATE t SET v = 5 WHERE id = 5")  # leaves a multixact
    locker.run("COMMIT")
    history.work(2, dice)
    backup = cluster.base_backup()
    files = cluster.run("""SELECT pg_relation_filepath(oid), pg_relation_filepath(reltoastrelid),
                                  pg_relation_filepath('pg_attribute') FROM pg_class WHERE relname = 't'""")[
        0
    ]
    history.work(6, dice)
    cluster.flush()
    history.work(6, dice)
    cluster.stop("immediate")
    return cluster, backup, history, dict(zip(["table", "toast", "columns"], files, strict=True))


@pytest.fixture(scope="module")
def crashed(new_module_cluster):
    return wreck(new_module_cluster, initdb=["--data-checksums"])


def copy_of(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / folder.name)


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 0x10]))


def segments_since_backup(folder, cluster):
    first = re.search(r"file (\w+)", (cluster.home / "backup/backup_label").read_text())[1]
    last = cluster.segments()[-1].name
    written = [path for path in sorted(folder.glob("[0-9A-F]" * 24)) if path.name >= first]
    return [path for path in written if path.name <= last], [path for path in written if path.name > last]


def lose_wal(data, *_):
    shutil.rmtree(data / "pg_wal")


def lose_last_segments(data, _, cluster):
    for path in segments_since_backup(data / "pg_wal", cluster)[1]:
        path.unlink()


def damage_wal(data, _, cluster):
    overwrite(segments_since_backup(data / "pg_wal", cluster)[0][1], 200_000, b"\xff" * 64)


def fill(name, content):
    return lambda data, *_: overwrite(min(data.glob(name)), 0, content)


# The damage; what the error says; what the salvage lists; the least share of rows it gives.
DAMAGE = {
    "control lost": (
        lambda data, *_: (data / "global/pg_control").unlink(),
        "lacks global/pg_control",
        "pg_control",
        1,
    ),
    "control damaged": (fill("global/pg_control", b"x" * 99), 'pg_control": it is damaged', "pg_control", 1),
    "wal lost": (lose_wal, "holds no WAL segment", "all that committed from", 0.8),
    "wal cut": (lose_last_segments, "pg_wal", "changed after the WAL ends", 0.9),
    "wal damaged": (damage_wal, "pg_wal/0000", "all that committed from", 0.9),
    "xact lost": (
        lambda data, *_: (data / "pg_xact/0000").unlink(),
        "lacks pg_xact/0000",
        "the outcome",
        0.4,
    ),
    "xact wiped": (fill("pg_xact/0000", bytes(PAGE)), "but pg_xact/0000 does not", "the outcome", 0.4),
    "xact random": (
        fill("pg_xact/0000", random.Random(1).randbytes(PAGE)),
        "pg_xact/0000",
        "the outcome",
        0.4,
    ),
    "multixact wiped": (
        fill("pg_multixact/members/*0000", bytes(PAGE)),
        "of multixact",
        "pg_multixact",
        0.99,
    ),
    "large value": (
        lambda data, files, _: flip(data / files["toast"], 4000),
        "block 0 has a wrong checksum",
        "large values are lost",
        0.99,
    ),
    "file lost": (lambda data, files, _: (data / files["table"]).unlink(), "lacks base/", "lacks base/", 0.4),
}


def salvage(walsift, archive, backup, *more, status=3):
    return walsift(
        "extract",
        *archive,
        "--base-backup",
        backup,
        "--table",
        "t",
        "--format",
        "json",
        "--salvage",
        *more,
        status=status,
    )


def test_a_file_that_is_cut_off_is_told_from_one_that_vacuum_cut(walsift, cluster):
    cluster.run(
        "CREATE TABLE t AS SELECT generate_series(1, 2000) i",
        "DELETE FROM t WHERE i > 900 AND i < 2000",
        "VACUUM t",
        "CHECKPOINT",
        "DELETE FROM t WHERE i = 2000",
        "VACUUM t",
        "UPDATE t SET i = 0 WHERE i = 900",
    )
    path = cluster.data / cluster.value("SELECT pg_relation_filepath('t')")
    cluster.stop("immediate")
    assert len(salvage(walsift, [], cluster.data, status=0).json_lines()) == 900
    command = ["extract", cluster.data, "--base-backup", cluster.data, "--table=t", "--format=json"]
    assert len(walsift(*command).json_lines()) == 900
    whole = path.read_bytes()
    for size in (2 * PAGE + 100, 0):
        path.write_bytes(whole[:size])
        assert "is cut off" in walsift(*command, status=1).stderr
    path.write_bytes(whole)
    cluster.start()


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_directory_that_will_not_start(walsift, crashed, tmp_path, kind):
    cluster, _, history, files = crashed
    damage, message, loss, share = DAMAGE[kind]
    data = copy_of(cluster.data, tmp_path)
    damage(data, files, cluster)
    error = walsift("extract", data, "--base-backup", data, "--table", "t", status=1).stderr
    assert message in error and "--salvage" in error
    outcome = salvage(walsift, [] if kind == "wal lost" else [data], data)
    assert loss in outcome.stderr
    assert history.check(outcome) >= share


def test_a_sound_directory_loses_nothing(walsift, crashed):
    cluster, _, history, _ = crashed
    assert history.check(salvage(walsift, [], cluster.data, status=0)) == 1


def test_the_archive_stands_in_for_pg_wal(walsift, crashed, tmp_path):
    cluster, _, history, _ = crashed
    data = copy_of(cluster.data, tmp_path)
    lose_wal(data)
    alone, helped = salvage(walsift, [], data), salvage(walsift, [cluster.archive], data)
    assert history.check(helped) > 0.9
    assert len(helped.json_lines()) > len(alone.json_lines()) + 400


def test_no_moment_is_known_without_pg_control_and_wal(walsift, crashed, tmp_path):
    data = copy_of(crashed[0].data, tmp_path)
    lose_wal(data)
    (data / "global/pg_control").unlink()
    outcome = salvage(walsift, [], data, status=1)
    assert "no checkpoint" in outcome.stderr and not outcome.output


def test_a_backup_whose_wal_is_gone_or_damaged(walsift, crashed, tmp_path):
    cluster, backup, history, _ = crashed
    assert history.check(salvage(walsift, [], backup)) > 0.8
    archive = copy_of(cluster.archive, tmp_path)
    first, second, *_ = segments_since_backup(archive, cluster)[0]
    for damage, share in (lambda: overwrite(second, 200_000, b"\xff" * 64), 1), (first.unlink, 0.8):
        damage()
        error = walsift("extract", archive, "--base-backup", backup, status=1).stderr
        assert "--salvage" in error and (first.name in error or second.name in error)
        outcome = salvage(walsift, [archive], backup)
        assert "all that committed from" in outcome.stderr
        assert history.check(outcome) >= share


def test_a_backup_with_a_later_checkpoint_and_no_wal(walsift, cluster):
    """Its pg_control then tells nothing of what was running at its start."""
    cluster.run("CREATE TABLE t AS SELECT 1 AS id", "SELECT FROM t")
    backup = cluster.base_backup("--no-manifest" if cluster.major > 12 else "--no-sync")
    cluster.run("INSERT INTO t VALUES (2)", "SELECT FROM t", "CHECKPOINT")
    for name in ("global/pg_control", "pg_xact/0000"):
        shutil.copy(cluster.data / name, backup / name)
    assert salvage(walsift, [], backup).json_lines() == [{"id": 1}]


def test_damaged_pages_are_listed_one_by_one(walsift, crashed, tmp_path):
    cluster, backup, history, files = crashed
    backup = copy_of(backup, tmp_path)
    flip(backup / files["table"], 3 * PAGE + 5000)
    overwrite(backup / files["table"], 4 * PAGE, bytes(PAGE))
    overwrite(backup / files["table"], 9 * PAGE, b"x" * PAGE)
    archive = [segments_since_backup(cluster.archive, cluster)[0][0]]
    outcome = salvage(walsift, archive, backup)
    assert listed_blocks(outcome.stderr) == ({3, 4, 9}, False)
    assert 0.9 < history.check(outcome) < 1


def test_a_table_whose_columns_are_lost_is_left_out(walsift, crashed, tmp_path):
    cluster, backup, _, files = crashed
    backup = copy_of(backup, tmp_path)
    flip(backup / files["columns"], (backup / files["columns"]).read_bytes().rindex(b"big\0\0\0\0"))
    outcome = salvage(walsift, [], backup, status=None)
    assert outcome.status != 0 and not outcome.output
    assert "all of public.t: the catalog lacks" in outcome.stderr


def test_a_salvaged_script_loads(walsift, crashed, cluster, tmp_path):
    data = copy_of(crashed[0].data, tmp_path)
    lose_wal(data)
    outcome = walsift("extract", "--base-backup", data, "--salvage", status=3)
    cluster.psql(outcome.stdout)
    assert int(cluster.value("SELECT count(*) FROM t")) == len(salvage(walsift, [], data).json_lines())


@pytest.mark.majors(12)
def test_without_page_checksums(walsift, new_cluster, tmp_path):
    """Hints are then set with no WAL, so pages show commits that the WAL at hand lacks."""
    cluster, _, history, files = wreck(new_cluster)
    data = copy_of(cluster.data, tmp_path)
    lose_wal(data)
    overwrite(data / files["table"], 2 * PAGE + 24, b"\xff\xff\xf0\x0f" * 4)
    outcome = salvage(walsift, [], data)
    assert "block 2: is malformed" in outcome.stderr
    assert history.check(outcome) > 0.8


def test_a_transaction_that_outlasts_the_wal(walsift, new_cluster):
    """It commits, and pg_xact says so, but the page on disk has a version that it went on to replace."""
    cluster = new_cluster()
    cluster.run("CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'old')")
    late = cluster.session()
    late.run("BEGIN; INSERT INTO t VALUES (2, 'never seen')")
    backup = cluster.base_backup("--no-manifest" if cluster.major > 12 else "--no-sync")
    late.run("UPDATE t SET v = 'final' WHERE id = 2; COMMIT", "CHECKPOINT")
    shutil.copy(cluster.data / "pg_xact/0000", backup / "pg_xact/0000")  # a backup may read it last
    outcome = salvage(walsift, [], backup)
    assert outcome.json_lines() == [{"id": 1, "v": "old"}]
    assert "committed, but perhaps only after the WAL ends" in outcome.stderr


def test_random_damage(walsift, crashed, tmp_path):
    cluster, _, history, files = crashed
    dice = random.Random(SEED)
    for _ in range(TRIALS):
        data = copy_of(cluster.data, tmp_path)
        written = sum(segments_since_backup(data / "pg_wal", cluster), [])[:3]
        targets = [data / name for name in (files["table"], files["toast"], "pg_xact/0000")] + written
        for path in dice.sample(targets, 3):
            for _ in range(dice.randint(1, 4)):
                sector = dice.randrange(1 if path.name == "0000" else path.stat().st_size // 512)
                overwrite(path, sector * 512, dice.choice([bytes(512), dice.randbytes(512)]))
        outcome = salvage(walsift, [], data, status=None)
        assert outcome.status in (0, 3), outcome.stderr
        assert history.check(outcome) > 0
        shutil.rmtree(data)
