"""The README's examples run, and the manual's links lead somewhere."""

import os
import re
import subprocess

from harness import locations

README = locations.REPOSITORY / "README.md"


def test_the_examples_on_the_sample_run(walsift, tmp_path):
    [script] = re.findall(r"```sh\n(.*?)```", README.read_text(), re.DOTALL)
    (tmp_path / "testdata").symlink_to(locations.TESTDATA)
    (tmp_path / "build").mkdir()
    (tmp_path / "walsift").symlink_to(walsift.path)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-euc", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "-- The rows that it changes:\n--   public.products: " in done.stdout
    assert "\nCOPY " in done.stdout.split("Tables from `walsift extract`")[1]
    assert list(tmp_path.glob("build/shop/orders/*.parquet"))


def test_the_other_examples_use_options_that_exist(walsift):
    examples = re.findall(r"^    walsift (\w+) ([^#\n]*)", README.read_text(), re.MULTILINE)
    assert examples
    for command, arguments in examples:
        assert set(re.findall(r"--[\w-]+", arguments)) <= set(
            re.findall(r"--[\w-]+", walsift(command, "--help").stdout)
        )


def test_every_page_is_linked_and_every_link_exists():
    pages = set((locations.REPOSITORY / "docs").glob("*.md"))
    links = {
        page: {
            (page.parent / target).resolve()
            for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```", "", page.read_text()))
        }
        for page in [README, *pages]
    }
    assert pages <= links[README]
    assert [target for targets in links.values() for target in targets if not target.exists()] == []
