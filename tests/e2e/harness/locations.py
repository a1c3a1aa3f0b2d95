"""Where the programs are. tools/test fills the cache; environment variables override each place."""

import os
from pathlib import Path

MAJORS = (12, 13, 14, 15, 16, 17, 18)
# Tests run on these only if WALSIFT_PG<major> gives a server, and --majors or a test's own mark names them.
OPTIONAL_MAJORS = (19,)
REPOSITORY = Path(__file__).resolve().parents[3]
TESTDATA = REPOSITORY / "testdata"


def _place(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).absolute()


# Under root the servers run as the user postgres, who cannot enter root's home.
CACHE = _place(
    "WALSIFT_TEST_CACHE",
    (Path("/var/cache") if os.geteuid() == 0 else Path.home() / ".cache") / "walsift-tests",
)
WALSIFT = _place("WALSIFT_BINARY", REPOSITORY / "build/bin/walsift")
RESTORE_BACKUP = _place("WALSIFT_RESTORE_BACKUP", REPOSITORY / "build/bin/restore-backup")
DUCKDB = _place("WALSIFT_DUCKDB", CACHE / "programs/bin/duckdb")
PYARROW = _place("WALSIFT_PYARROW", CACHE / "pyarrow/bin/python")
SEAWEEDFS = _place("WALSIFT_SEAWEEDFS", CACHE / "programs/bin/weed")
RECENT_PGBACKREST = _place("WALSIFT_PGBACKREST", CACHE / "pgbackrest/pgbackrest")
TIMESCALEDB = _place("WALSIFT_TIMESCALEDB", CACHE / "timescaledb/bin")  # PostgreSQL 17 with it
CHDB = _place("CHDB_DIR", CACHE / "chdb")


def postgres_bin(major: int) -> Path:
    debian = Path(f"/usr/lib/postgresql/{major}/bin")
    default = debian if (debian / "postgres").exists() else CACHE / f"postgresql/{major}/bin"
    return _place(f"WALSIFT_PG{major}", default)


def has_client_programs(major: int) -> bool:
    """An optional major's build may be a server alone."""
    return major not in OPTIONAL_MAJORS or (postgres_bin(major) / "pg_waldump").exists()


def installed_majors(among: tuple[int, ...] = MAJORS) -> list[int]:
    return [major for major in among if (postgres_bin(major) / "postgres").exists()]


def chdb_library() -> Path | None:
    return next(CHDB.glob("node_modules/@chdb/lib-*/libchdb.so"), None)
