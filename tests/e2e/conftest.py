"""Fixtures for the real programs, and the choice of PostgreSQL majors. See docs/testing.md."""

import os
import tempfile
from pathlib import Path

import pytest

from harness import locations
from harness.clickhouse import ClickHouse
from harness.cluster import Cluster
from harness.duckdb import DuckDB
from harness.program import Walsift
from harness.recording import Recording
from harness.s3 import S3Server
from subscribed_pair import pair, publisher_and_subscriber  # noqa: F401

FEW_MAJORS = (12, 15, 18)


def pytest_addoption(parser):
    def numbers(text):
        return [int(word) for word in text.split(",")]

    parser.addoption("--majors", type=numbers, help="run on these PostgreSQL majors only, such as 12,18")
    parser.addoption("--keep", action="store_true", help="leave the servers' files in $TMPDIR/walsift-*")


def majors_of(test, chosen):
    if marker := test.get_closest_marker("majors"):
        if not chosen:
            present = (*locations.MAJORS, *locations.installed_majors(locations.OPTIONAL_MAJORS))
            return [major for major in marker.args if major in present]
        later = locations.OPTIONAL_MAJORS if locations.MAJORS[-1] in marker.args else ()
        return [major for major in chosen if major in (*marker.args, *later)]
    if chosen:
        return chosen
    if test.get_closest_marker("every_major"):
        return locations.MAJORS
    if test.get_closest_marker("few_majors"):
        return FEW_MAJORS
    return (locations.installed_majors() or locations.MAJORS)[-1:]


def pytest_generate_tests(metafunc):
    if "major" in metafunc.fixturenames:
        majors = majors_of(metafunc.definition, metafunc.config.getoption("majors", None))
        metafunc.parametrize("major", majors, indirect=True, scope="module")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Keeps a file's tests of one major together, so that they share that major's module fixtures."""

    def place(item):
        major = item.callspec.params.get("major") if hasattr(item, "callspec") else None
        return item.path, major if isinstance(major, int) else 0

    items[:] = [item for item in items if has_a_major(item)]
    items.sort(key=place)


def has_a_major(item):
    """A test for an optional major alone is none without its server, and so no skip either."""
    marker = item.get_closest_marker("majors")
    is_optional = marker and set(marker.args) <= set(locations.OPTIONAL_MAJORS)
    return not is_optional or bool(locations.installed_majors(marker.args))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A program that an optional major's build lacks is a visible skip."""
    report = (yield).get_result()
    if call.excinfo and isinstance(missing := call.excinfo.value, FileNotFoundError) and missing.filename:
        program = Path(missing.filename)
        if any(program.parent == locations.postgres_bin(major) for major in locations.OPTIONAL_MAJORS):
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, f"{program} is not installed")


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session", name="require")
def require_fixture():
    """require(present, what): a skip if something is missing, and in CI a failure."""
    return require


@pytest.fixture(scope="session")
def walsift(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    assert locations.WALSIFT.exists(), f"{locations.WALSIFT} is not built"
    return Walsift(locations.WALSIFT)


@pytest.fixture(scope="session", autouse=True)
def shared_cache_home(tmp_path_factory):
    """For the runs that wider fixtures make."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def cache_home(monkeypatch):
    """Each test starts with no WAL index."""
    with tempfile.TemporaryDirectory(prefix="walsift-cache-", ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", folder)
        yield Path(folder)


@pytest.fixture(scope="module")
def major(request):
    require(locations.installed_majors((request.param,)), f"PostgreSQL {request.param}")
    return request.param


def cluster_factory(request, major):
    def make(**options):
        cluster = Cluster.create(major, **options)
        request.addfinalizer(lambda: cluster.destroy(request.config.getoption("keep", False)))
        return cluster

    return make


@pytest.fixture
def new_cluster(request, major):
    """new_cluster(initdb=[...], segment_mb=1, **settings) starts a server that lasts for the test."""
    return cluster_factory(request, major)


@pytest.fixture(scope="module")
def new_module_cluster(request, major):
    """The same for a module's fixture, so that several tests share one recorded workload."""
    return cluster_factory(request, major)


@pytest.fixture
def cluster(new_cluster):
    return new_cluster()


@pytest.fixture(scope="module")
def module_cluster(new_module_cluster):
    return new_module_cluster()


@pytest.fixture
def record(walsift, module_cluster):
    """record(setup) starts a Recording on the module's server, in an emptied schema `public`."""
    module_cluster.reset()
    return lambda setup="": Recording(walsift, module_cluster, setup)


@pytest.fixture(scope="session")
def clickhouse_library():
    require(locations.chdb_library(), "ClickHouse (chdb)")
    return locations.chdb_library()


@pytest.fixture(scope="session")
def clickhouse(clickhouse_library, tmp_path_factory):
    """Shared by all tests: each uses a database of its own, and starts it again after a kill."""
    with ClickHouse(clickhouse_library, tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture(scope="session")
def duckdb():
    require(locations.DUCKDB.exists(), "DuckDB")
    return DuckDB(locations.DUCKDB)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """Shared by all tests: each uses a prefix of its own, and gives walsift `env=s3.variables`."""
    require(locations.SEAWEEDFS.exists(), "SeaweedFS")
    with S3Server(locations.SEAWEEDFS, tmp_path_factory.mktemp("s3")) as server:
        yield server
