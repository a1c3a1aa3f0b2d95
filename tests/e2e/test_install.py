"""What `cmake --install` and the Debian package deliver, used from outside the checkout."""

import re
import shlex
import shutil
import subprocess
from collections import Counter

import pytest

from harness import locations
from harness.program import Walsift
from harness.testdata import DROPPED

BUILD = locations.WALSIFT.parents[1]


def run(*command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=900, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the installation, which must not remember where it was."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "a prefix")


@pytest.fixture(scope="module")
def options(walsift):
    """The long options of each command, as its help lists them."""
    commands = re.findall(r"^  ([a-z]+) ", walsift("--help").stdout, re.M)
    assert {"dump", "rows", "txns"} <= set(commands)
    return {
        command: set(re.findall(r"^ +(?:-\w, ?)? *(--[\w-]+)", walsift(command, "--help").stdout, re.M))
        - {"--help"}
        for command in commands
    }


@pytest.fixture(scope="module")
def shop(new_module_cluster, walsift):
    cluster = new_module_cluster()
    cluster.run("CREATE TABLE t (id int PRIMARY KEY, price numeric, note text)", "CREATE TABLE other (a int)")
    cluster.run("CREATE UNLOGGED TABLE scratch (a int)")
    cluster.catalog = walsift.snapshot(cluster)
    cluster.run("INSERT INTO t VALUES (1, 2.50, NULL), (2, 3, 'é')", "INSERT INTO other VALUES (1)")
    cluster.run("UPDATE t SET note = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 2", "DROP TABLE t")
    cluster.flush()
    return cluster


def test_the_example_builds_against_the_installed_library(prefix, shop, tmp_path):
    source = shutil.copytree(prefix / "share/doc/walsift/examples/changes", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    example = tmp_path / "changes"
    done = run(example, shop.archive, shop.catalog, "t", "scratch", "absent")
    text = done.stdout
    assert "warning: public.scratch is unlogged" in done.stderr
    assert re.findall("no table matches (.*)", done.stderr) == ["public.absent"]

    system_id = shop.value("SELECT system_identifier FROM pg_control_system()")
    assert text.startswith(f"PostgreSQL {shop.major}, system {system_id}\n")
    dump = shop.tool("pg_waldump", shop.segments()[0], shop.segments()[-1])
    counts = {rmgr: int(count) for rmgr, count in re.findall(r"^(\w+): (\d+) records", text, re.M)}
    assert counts == Counter(re.findall(r"^rmgr: (\w+)", dump, re.M))
    assert re.findall(r"^\d+ (.*)", text, re.M) == [
        "ddl public.t create",
        "ddl public.scratch create",
        "insert public.t after: id=1 price=2.50 note=NULL",
        "insert public.t after: id=2 price=3 note=é",
        "update public.t before: id=1 price=2.50 note=NULL after: id=1 price=2.50 note=x",
        "delete public.t before: id=2 price=3 note=é",
        "ddl public.t drop",
    ]
    # Its visitor stops when the output fails, and the summary still comes.
    stopped = run(
        "sh", "-c", 'stdbuf -o0 "$@" > /dev/full', "sh", example, shop.archive, shop.catalog, "t", "x"
    )
    assert stopped.stderr == "no table matches public.x\n"
    failed = subprocess.run([example, shop.archive, tmp_path / "absent.json"], capture_output=True, text=True)
    assert (failed.returncode, "absent.json" in failed.stderr) == (1, True)


def test_the_library_reads_a_table_at_a_moment(prefix, walsift, tmp_path):
    source = shutil.copytree(prefix / "share/doc/walsift/examples/table", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    wal, backup = DROPPED / "wal", DROPPED / "backup"
    [drop] = walsift("txns", wal, "--base-backup", backup, "--op=drop", "--format=json").json_lines()
    entry = "orders (id, status) WHERE (id > 800)"
    options = ["--base-backup", backup, "--table", entry, "--before", drop["xid"], "--format=json"]
    rows = walsift("extract", wal, *options).json_lines()
    done = run(tmp_path / "table", wal, backup, entry, str(drop["xid"]))
    assert len(rows) > 10
    assert done.stdout == "".join(f"id={row['id']} status={row['status']} \n" for row in rows)
    late = subprocess.run([tmp_path / "table", wal, backup, entry], capture_output=True, text=True)
    assert (late.returncode, "Moment::before_xid" in late.stderr) == (1, True)


def test_the_program_from_the_debian_package_runs(shop, tmp_path):
    run(
        "cpack",
        "--config",
        BUILD / "CPackConfig.cmake",
        "-B",
        tmp_path,
        "-D",
        "CPACK_DEBIAN_COMPRESSION_TYPE=none",
    )
    [package] = tmp_path.glob("walsift_*.deb")
    assert {"libpq5", "libcurl4", "libzstd1"} <= set(
        re.split("[ ,\n]", run("dpkg-deb", "--field", package, "Depends").stdout)
    )
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    for path in ("man/man1/walsift.1.gz", "zsh/vendor-completions/_walsift", "doc/walsift/copyright"):
        assert (tmp_path / "root/usr/share" / path).exists()
    packaged = Walsift(tmp_path / "root/usr/bin/walsift")
    [row] = packaged.rows(shop.archive, "--catalog", shop.catalog, "--table=other", "--op=insert")
    assert row["after"] == {"a": 1}


def test_each_man_page_is_sound_and_has_every_option(prefix, options):
    for name in ["walsift", *(f"walsift-{command}" for command in options)]:
        done = run("man", "--warnings=w", "--encoding=ascii", "-l", prefix / f"share/man/man1/{name}.1.gz")
        assert done.stderr == ""
        wanted = options.get(name.removeprefix("walsift-")) or {
            f"walsift-{command}(1)" for command in options
        }
        assert wanted <= set(re.split(r"[\s\[]+", done.stdout))


def test_bash_completes_commands_options_and_values(prefix, options):
    def offered(*words):
        script = f"""source "$0"; COMP_WORDS=(walsift {shlex.join(words)}); COMP_CWORD={len(words)}
                     _walsift; echo "${{COMPREPLY[@]}}" """
        return run("bash", "-c", script, prefix / "share/bash-completion/completions/walsift").stdout.split()

    assert offered("tx") == ["txns"]
    for command, names in options.items():
        assert set(offered(command, "--")) - {"--help"} == names
    assert offered("rows", "/archive", "--format", "") == [
        "text",
        "json",
        "wal2json",
        "debezium",
        "sql",
        "undo",
    ]
    assert offered("dump", "--format", "=", "j") == ["json"]
    assert offered("rows", "--catalog", "") == []  # the shell then offers files


def test_zsh_completes_commands_options_and_values(prefix, require, tmp_path):
    require(shutil.which("zsh"), "zsh")
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D"
        zpty -w shell 'walsift() { print -r -- "$*" >> typed }'
        for line in ${@:2}; do zpty -w shell "walsift $line"; done
        zpty -w shell exit
        while zpty -r shell ignored; do :; done
    """
    lines = ["tx\t", "txns --min-r\t1", "rows --format u\t", "dump --stats=r\t", "dump --save-f\tx"]
    run("zsh", "-f", "-c", script, "zsh", prefix / "share/zsh/site-functions", *lines, cwd=tmp_path)
    assert (tmp_path / "typed").read_text().splitlines() == [
        "txns",
        "txns --min-rows=1",
        "rows --format undo",
        "dump --stats=record",
        "dump --save-fullpage=x",
    ]
