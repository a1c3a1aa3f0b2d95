"""One TOML file gives its options to every command of a copy."""

import pytest

from replica import Replica


def test_one_file_serves_all_commands_of_a_copy(walsift, cluster, clickhouse, tmp_path):
    cluster.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int); INSERT INTO a VALUES (1), (2)")
    backup = cluster.base_backup()
    cluster.flush()
    replica = Replica(walsift, cluster, clickhouse, tmp_path)
    config = tmp_path / "walsift.toml"
    text = f"""archive = ["{cluster.archive}"]
        base-backup = "{backup}"
        initial-load = true
        follow = true
        prune = false
        table = ["b", "public.nothing"]
        threads = 2
        interval = 0.5
        format = "native"
        out = "out"  # beside this file
        url = "{clickhouse.url}"
        target-database = "{replica.database}"
        """
    config.write_text("\ufeff" + text, newline="\r\n")
    overrides = ["--config", config, "--follow=false", "--table", "a"]
    walsift("export", *overrides)
    walsift("load", "--config", config)
    cluster.run("INSERT INTO a VALUES (3)")
    cluster.flush()
    walsift("replay", *overrides)
    walsift("compare", *overrides[:2], "--table", "a")
    walsift("status", "--config", config)
    assert (replica.out / "manifest.json").exists()
    assert not replica.differences_from({"a": ("a", ["id"], "true")})


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('\nurl = "x"\ntarget_database = "x"', 3, ['no key "target_database"', "mean target-database?"]),
        ('follow = "yes"', 1, ["true or false"]),
        ('out = ["a", "b"]', 1, ["one value"]),
        ("out = true", 1, ["takes a value"]),
        ("\nthreads = 0", 2, ["takes a number"]),
        ("url = http://x", 1, ["not TOML", "quotes"]),
        ('tables = ["a"]', 1, ["the key `table`"]),
        ('[tables.a]\nurl = "x"', 2, ["before the first [tables"]),
        ('[tables.a]\norder_by = ["x"]', 2, ["mean order-by?"]),
        ('[tables.public.orders]\nmode = "history"', 1, ['[tables."public.orders"]']),
        ('[tables.a]\nmode = "histroy"', 2, ["mean history?"]),
        ('[tables.a]\nname = "a/b"', 2, ["cannot be a name"]),
        ('[tables."a*"]\nname = "b"', 1, ["cannot all have one name"]),
        ('[tables.a]\n[tables."public.a"]', 2, ["another design"]),
        ('[tables.a]\nttl = "f(day"', 2, ["closing bracket"]),
        ('[tables.a]\npartition-by = "day; DROP TABLE a"', 2, ["one expression"]),
        ("[tables.a]\n\ncolumns.x = { hashed = true }", 3, ["mean hash?"]),
        ('[tables.a]\ncolumns.x.type = "Uint8"', 2, ["mean UInt8?"]),
        ('[tables.a]\ncolumns.x.type = "Decimal(80, 2)"', 2, ["from 1 to 76"]),
        ('[tables.a]\ncolumns.x = { type = "UInt64", hash = true }', 2, ["cannot hold a hash"]),
    ],
)
def test_a_mistake_names_its_line(walsift, tmp_path, text, line, words):
    config = tmp_path / "walsift.toml"
    config.write_text(text)
    message = walsift("replay", "--config", config, status=2).stderr
    assert f'"{config}", line {line}: ' in message
    assert [word for word in words if word not in message] == [], message
