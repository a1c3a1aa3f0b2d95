"""The state folder or ClickHouse comes back from an older copy."""

import shutil

import pytest

from clickhouse_proxy import Proxy
from harness.clickhouse import ClickHouse
from replica import Replica


@pytest.fixture
def replica(walsift, module_cluster, clickhouse, tmp_path):
    module_cluster.reset()
    module_cluster.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    backup = module_cluster.base_backup(name=tmp_path.name)
    source = [module_cluster.archive, "--base-backup", backup, "--initial-load"]
    return Replica(walsift, module_cluster, clickhouse, tmp_path, *source)


def commit(replica, transaction):
    replica.cluster.run(transaction)
    replica.cluster.flush()


@pytest.mark.parametrize("options", [[], ["--prune"]], ids=["kept", "pruned"])
def test_an_older_folder_is_refused_even_if_it_comes_to_the_same_last_entry(replica, tmp_path, options):
    replica.replay(*options)
    shutil.copytree(replica.out, tmp_path / "older")
    commit(replica, "INSERT INTO a VALUES (1)")
    middle = replica.cluster.lsn()
    commit(replica, "INSERT INTO a VALUES (2)")
    end = replica.cluster.lsn()
    commit(replica, "INSERT INTO a VALUES (3)")
    last = replica.cluster.lsn()
    commit(replica, "TRUNCATE b")
    for folder, cut in (replica.out, middle), (tmp_path / "older", end):
        replica.out = folder
        for bound in ["--end", cut], ["--end", last], []:
            replica.export(*bound)
        outcome = replica.load(*options, status=0 if cut == middle else 1)
    assert "a later copy" in outcome.stderr
    commit(replica, "INSERT INTO a VALUES (4)")
    assert "a later copy" in replica.replay(*options, status=1).stderr


@pytest.fixture
def twins(replica, clickhouse_library, tmp_path):
    """Two servers that hold the same, ledger and all, behind a proxy that never fails."""
    with ClickHouse(clickhouse_library, tmp_path / "first") as first:
        replica.clickhouse, replica.url = first, first.url
        replica.replay()
        first.kill()
        shutil.copytree(first.folder, tmp_path / "second", symlinks=True)
        first.start()
        with ClickHouse(clickhouse_library, tmp_path / "second") as second, Proxy(first) as proxy:
            replica.url = proxy.url

            def swap():
                replica.clickhouse, proxy.target = second, second.port

            yield proxy, swap


def test_a_server_that_is_swapped_between_a_batch_and_its_record_gets_the_batch_again(replica, twins):
    proxy, swap = twins

    def swap_after_a_batch(request):
        answer = request.forward()
        if request.is_batch:
            swap()
        return answer

    proxy.answer = swap_after_a_batch
    commit(replica, "INSERT INTO a VALUES (1)")
    replica.replay("--prune")
    assert replica.differences() == []


def test_a_follower_with_no_news_fills_up_an_older_server(replica, twins):
    with replica.following() as process:
        commit(
            replica, "INSERT INTO a VALUES (1); ALTER TABLE a ADD v int DEFAULT 1; INSERT INTO b VALUES (2)"
        )
        replica.catch_up(process)
        twins[1]()
        replica.catch_up(process)
    assert "ClickHouse has gone back" in replica.log.read_text()


@pytest.mark.parametrize("options", [[], ["--prune"]], ids=["kept", "pruned"])
def test_a_database_that_goes_back_within_a_running_server(replica, clickhouse, options):
    commit(replica, "INSERT INTO a VALUES (1)")
    with replica.start("--follow", *options) as process:
        try:
            replica.catch_up(process)
            replica.wait_for(
                process, lambda: not options or (replica.out / ".walsift/pruned").exists(), "pruning"
            )
            clickhouse.execute(f"RENAME DATABASE {replica.database} TO {replica.database}_lost")
            if options:
                assert process.wait(60) == 1 and "--prune has deleted" in replica.log.read_text()
            else:
                replica.catch_up(process)
        finally:
            process.kill()
