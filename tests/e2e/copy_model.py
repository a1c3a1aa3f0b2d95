"""An application, an operator and their accidents, around one replay into ClickHouse."""

import itertools
import random
import re
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from exports import stored_words
from harness.cluster import lsn_text, lsn_value
from harness.recording import NOISE
from model_deployments import DeploymentSteps
from model_designs import DesignSteps
from model_proofs import ProofSteps
from model_recoveries import RecoverySteps
from random_workload import COLUMNS, TABLES, RandomWorkload

SETUP = f"""{NOISE}
CREATE SCHEMA audit; CREATE PROCEDURE audit.watch() LANGUAGE sql AS '';
CREATE SCHEMA side; CREATE SCHEMA moved;
CREATE SEQUENCE words;
CREATE FUNCTION large(word text) RETURNS text LANGUAGE sql
  AS $$ SELECT repeat(format('<%s %s>', word, nextval('words')), 400) $$;
"""


@dataclass
class SideTable:
    """A table that the operator adds, renames and reloads."""

    name: str
    lists_columns: bool
    filters_rows: bool
    label: str = "label"  # the name of a column with large values, beside `secret`
    entry: str | None = None  # as it was typed when the table was added

    def definition(self):
        return f"""CREATE TABLE {self.name} ({COLUMNS}, label text, secret text);
            ALTER TABLE {self.name} ALTER label SET STORAGE external, ALTER secret SET STORAGE external"""

    def columns(self):
        return ["id", "n", "body", self.label] + ([] if self.lists_columns else ["secret"])

    def condition(self):
        return "n <> 1" if self.filters_rows else "true"

    def new_entry(self):
        columns = f" ({', '.join(self.columns())})" if self.lists_columns else ""
        return self.name + columns + (f" WHERE ({self.condition()})" if self.filters_rows else "")


@dataclass
class Saved:
    """A copy of the export's folder and of ClickHouse's, from one moment."""

    entries: list[str]
    needs_lost_wal: bool = False
    folders: dict = field(default_factory=dict)


class CopyModel(DeploymentSteps, RecoverySteps, DesignSteps, ProofSteps):
    def __init__(self, walsift, cluster, shards, folder, seed):
        self.random = random.Random(seed)
        self.cluster, self.clickhouse, self.folder = cluster, shards[0], folder
        self.replica = self.make_replica(walsift, shards)
        self.numbers = itertools.count(1)
        self.done = Counter()
        self.kills = 0  # of walsift, by a SIGKILL that met it running
        self.prunes_batches = self.random.random() < 0.5
        self.follower = self.job = self.saved = None
        self.sides = [SideTable(f"side.s{n}", *self.random.choices([False, True], k=2)) for n in range(3)]
        cluster.psql(SETUP + ";".join(side.definition() for side in self.sides))
        self.workload = RandomWorkload(cluster, seed, batch=self.random.choice([4, 30]))
        self.workload.more_tables = [side.name for side in self.sides]
        self.sides[0].entry = self.sides[0].new_entry()
        self.begin_designs(seed)
        self.work(25)
        self.backups = []  # those whose WAL is still there
        self.take_backup()
        self.work(5)
        self.interrupt_the_load()
        self.catch_up()

    def close(self):
        if self.follower:
            self.follower.kill()
            self.follower.wait()
        self.drop_databases()

    def step(self):
        steps = {
            self.add_table: 4,
            self.rename: 3,
            self.reload: 2,
            self.refilter: 1.5,
            self.take_backup: 1,
            self.pass_checkpoints: 2,
            self.prune_wal: 3,
            self.long_job: 4,
            self.restart_source: 2,
            self.kill: 3,
            self.stop_midway: 2,
            self.follow: 2,
            self.save: 2,
            self.restore: 4 if self.saved else 0,
            **self.design_steps(),
            **self.deployment_steps(),
            **self.recovery_steps(),
            **self.proof_steps(),
        }
        [step] = self.random.choices(list(steps), list(steps.values()))
        self.work(self.random.randrange(2, 14))
        self.done[step.__name__] += 1
        print(step.__name__, self.cluster.lsn())
        step()
        if not self.follower and self.random.random() < 0.2:
            self.kill()
        self.catch_up()

    # The application

    def work(self, count):
        for _ in range(count):
            session = self.workload.clients[0].session
            self.workload.step()
            if session is not self.workload.clients[0].session:  # the server has crashed
                self.job = None
        side, key = self.random.choice(self.sides), -self.random.randrange(1, 5)
        flip = f"UPDATE {side.name} SET n = (n + 1) % 2 WHERE id BETWEEN -9 AND -1"
        delete = f"DELETE FROM {side.name} WHERE id = {key}"
        self.cluster.run(*self.random.choices([self.upsert(side, key), flip, delete], [3, 2, 1], k=2))

    def upsert(self, side, key):
        secret = "large('secret')" if side.lists_columns else "NULL"
        row = f"{key}, {self.random.randrange(2)}, NULL, large('label'), {secret}"
        return f"""INSERT INTO {side.name} VALUES ({row})
            ON CONFLICT (id) DO UPDATE SET {side.label} = excluded.{side.label}, secret = excluded.secret"""

    def long_job(self):
        if self.job:
            self.end_job()
            return
        self.job = self.cluster.session()
        self.job.run("BEGIN", *(self.upsert(side, -self.random.randrange(10, 14)) for side in self.sides))
        self.pass_checkpoints()

    def end_job(self):
        if self.job:
            self.job.run(self.random.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"]))
            self.job.close()
        self.job = None

    def pass_checkpoints(self):
        for _ in range(4):
            self.cluster.run("CHECKPOINT", "SELECT pg_switch_wal()")
            self.work(1)

    def rename(self):
        self.end_job()
        self.workload.settle()
        side, number = self.random.choice(self.sides), next(self.numbers)
        schema, name = side.name.split(".")
        other = "moved" if schema == "side" else "side"
        change, side.name, side.label = self.random.choice(
            [
                (f"{side.name} RENAME TO r{number}", f"{schema}.r{number}", side.label),
                (f"{side.name} SET SCHEMA {other}", f"{other}.{name}", side.label),
                (f"{side.name} RENAME {side.label} TO label{number}", side.name, f"label{number}"),
            ]
        )
        self.cluster.run(f"ALTER TABLE {change}")
        self.workload.more_tables = [side.name for side in self.sides]

    def restart_source(self):
        self.random.choice([self.cluster.restart, self.cluster.crash, self.cluster.promote])()
        self.job = None
        self.workload.connect()

    # The operator

    def entries(self):
        return ["public.*", *(side.entry for side in self.sides if side.entry)]

    def options(self, *more, interval=None):
        options = ["--base-backup", self.backup, "--initial-load", *self.design_options(), *more]
        options += [word for entry in self.entries() for word in ("--table", entry)]
        options += self.random.choice([[], ["--memory", "1MB"]]) + self.random.choice(
            [[], ["--threads", "3"]]
        )
        options += ["--interval", interval] if interval else self.random.choice([[], ["--interval", "0.001"]])
        return options + ["--prune"] * self.prunes_batches

    def take_backup(self):
        self.backup = self.cluster.base_backup(name=f"backup{next(self.numbers)}")
        self.backups.append(self.backup)

    def choose_backup(self):
        self.stop_following()
        if self.backups and self.random.random() < 0.6:
            self.backup = self.random.choice(self.backups)
        else:
            self.take_backup()

    def add_table(self):
        if waiting := [side for side in self.sides if not side.entry]:
            self.choose_backup()
            side = self.random.choice(waiting)
            side.entry = side.new_entry()
            if self.random.random() < 0.3:
                self.kill()

    def reload(self):
        self.choose_backup()
        self.load_again(
            self.random.choice([*TABLES, "split", *(side.name for side in self.sides if side.entry)])
        )

    def refilter(self):
        self.choose_backup()
        side = self.random.choice([side for side in self.sides if side.entry])
        side.filters_rows = not side.filters_rows
        side.entry = side.new_entry()
        self.load_again(side.name)

    def load_again(self, name):
        if self.random.random() < 0.3:
            self.kill("--reload", name)
        self.replay("--reload", name)

    def prune_wal(self):
        self.stop_following()
        oldest = self.replay().stderr.split("from segment ")[1][:24]
        old = [segment for segment in self.cluster.segments() if segment.name[8:] < oldest[8:]]
        for segment in old:
            segment.unlink()
        self.backups = [backup for backup in self.backups if first_segment(backup)[8:] >= oldest[8:]]
        if self.saved and old:
            self.saved.needs_lost_wal = True

    def kill(self, *more):
        self.cluster.flush()
        process = self.follower or self.replica.start(*self.options(*more))
        self.follower = None
        time.sleep(self.random.random() * self.last_duration)
        self.end_run(process, signal.SIGKILL)

    def end_run(self, process, how):
        """It may have ended by itself, but not by a fault."""
        process.send_signal(how)
        status = process.wait()
        self.kills += status == -signal.SIGKILL
        ended = 1 if how == signal.SIGTERM else -how
        is_sound = status in (0, ended) or (status == 3 and self.awaits_a_backup())
        assert is_sound, f"exit status {status} from {process.args}\n{self.replica.log.read_text()}"

    def interrupt_the_load(self):
        """It is published after each table or so, and ended as soon as a part of it is."""
        self.cluster.flush()
        process = self.replica.start(*self.options(interval="0"))
        while process.poll() is None and not (self.replica.out / "manifest.json").exists():
            time.sleep(0.001)
        self.end_run(process, self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        self.done["interrupted the load"] += '"loading"' in (self.replica.out / "manifest.json").read_text()
        self.work(3)

    def stop_midway(self):
        self.stop_following()
        end = lsn_value(self.cluster.lsn()) - self.random.randrange(20_000)
        self.replay("--end", lsn_text(end))

    def follow(self):
        if self.follower:
            self.stop_following()
            return
        self.cluster.flush()
        self.follower = self.replica.start(*self.options("--follow"))
        self.replica.wait_for(self.follower, lambda: catches_sigterm(self.follower), "the follower to start")

    def stop_following(self):
        if follower := self.follower:
            self.follower = None
            follower.send_signal(signal.SIGTERM)
            status, log = follower.wait(120), self.replica.log.read_text()
            assert status == 0 or (status == 3 and self.awaits_a_backup()), log

    def replay(self, *more):
        self.cluster.flush()
        for _ in range(8):
            began = time.monotonic()
            outcome = self.replica.replay(*self.options(*more), status=None)
            self.last_duration = time.monotonic() - began
            if outcome.status != 3 or not self.awaits_a_backup():
                break
            self.done["set aside for pruned WAL"] += 1
            self.take_backup()
            self.cluster.flush()
        assert outcome.status == 0, f"{self.options(*more)}\n{outcome.stderr}"
        return outcome

    # Restores

    def save(self):
        self.stop_following()
        self.saved = Saved(self.entries())
        self.clickhouse.process.send_signal(signal.SIGSTOP)
        try:
            for place in (self.replica.out, self.clickhouse.folder):
                self.saved.folders[place] = self.folder / f"saved{next(self.numbers)}"
                subprocess.run(["cp", "-a", place, self.saved.folders[place]], check=True)
        finally:
            self.clickhouse.process.send_signal(signal.SIGCONT)

    def exchange(self, saved, *places):
        """Puts the saved folders in place of the current ones, or back."""
        if self.clickhouse.folder in places:
            self.clickhouse.kill()
        for place in places:
            place.rename(self.folder / "spare")
            saved.folders[place].rename(place)
            (self.folder / "spare").rename(saved.folders[place])
        if self.clickhouse.folder in places:
            self.clickhouse.start()

    def restore(self):
        """What is restored by halves is put right or refused, however often it is tried."""
        saved, self.saved = self.saved, None
        ours, theirs = self.replica.out, self.clickhouse.folder
        can_go_on = saved.entries == self.entries() and not saved.needs_lost_wal and not self.is_sharded()
        places = self.random.choice([[ours], [theirs], [ours, theirs] if can_go_on else [ours]])
        self.done["restored " + " and ".join(place.name.rstrip("0123456789") for place in places)] += 1
        heals = len(places) == 2 or (places == [theirs] and not self.prunes_batches)
        if not (heals and places == [theirs]):
            self.stop_following()
        self.exchange(saved, *places)
        if heals:
            return
        self.workload.unlock()
        for _ in range(2):
            self.cluster.flush()
            outcome = self.replica.replay(*self.options(), status=None)
            if outcome.status == 0 or (outcome.status == 3 and self.awaits_a_backup()):
                return
            assert outcome.status == 1, outcome.stderr
        self.done["refused"] += 1
        self.exchange(saved, *places)

    # The comparison

    def catch_up(self):
        self.workload.unlock()
        if follower := self.follower:
            self.cluster.flush()
            deadline = time.monotonic() + 120
            # One look counts: it may be equal before the follower has begun on a step that changes no row.
            while follower.poll() is None and not self.awaits_a_backup():
                if not (differences := self.differences()):
                    self.assert_compare_agrees(differences)
                    return
                assert time.monotonic() < deadline, differences
                time.sleep(0.1)
            self.stop_following()
        self.replay()
        differences = self.differences()
        assert not differences, differences
        self.assert_compare_agrees(differences)
        assert not [word for word in stored_words(self.replica.out) if word.startswith("secret")]

    def differences(self):
        expected = {
            name: (name, self.columns_of(name), "true")
            for name in [*TABLES, "split", *self.recovery_tables()]
        }
        for side in self.sides:
            if side.entry:
                expected[side.name.replace(".", "_")] = side.name, side.columns(), side.condition()
        return self.replica.differences_from(expected)

    def columns_of(self, table):
        query = f"SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
        return [name for (name,) in self.cluster.run(f"{query} AND NOT attisdropped ORDER BY attnum")]

    def finish(self):
        """Once every transaction has ended, the folder holds no large value but those of chosen rows."""
        self.end_job()
        self.workload.settle()
        self.stop_following()
        self.catch_up()
        queries = [
            f"SELECT substring({side.label} FROM '<(.*?)>') FROM {side.name} WHERE {side.condition()}"
            for side in self.sides
            if side.entry
        ]
        live = {word for (word,) in self.cluster.run(" UNION ".join(queries)) if word}
        stored = stored_words(self.replica.out)
        assert stored == live, (stored, live)


def first_segment(backup):
    return re.search(r"\(file (\w+)\)", (backup / "backup_label").read_text())[1]


def catches_sigterm(process):
    caught = int(re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1], 16)
    return caught >> (signal.SIGTERM - 1) & 1
