import json
import re
import shlex
import subprocess
import sys

import pytest

from powertrip_lib.paths import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "traces" / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/sweeps.md", "docs/own-policy.md", "docs/own-workload.md"])
def test_the_python_example_runs(page, tmp_path):
    (tmp_path / "mine.py").write_text(blocks(page, "python")[0], encoding="utf-8")
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "policy" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("page", ["docs/own-policy.md", "docs/own-workload.md"])
def test_the_example_works_from_the_command_line(page, tmp_path, cli):
    (tmp_path / "mine.py").write_text(blocks(page, "python")[0], encoding="utf-8")
    run, arena = (shlex.split(line)[1:] for line in blocks(page, "sh")[0].splitlines())
    assert json.loads(cli(*run, "--json", cwd=tmp_path).stdout)[0]["reached"]
    done = cli(*arena, "--seed", 0, "--set", "site_count=6", "--set", "max_rounds=2", "--jobs", 1, cwd=tmp_path)
    assert "geometric mean" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted((PROJECT / "notebooks").glob("**/*.ipynb"))], ids=lambda path: path.stem
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(((?!https?:)[\w./-]+\.\w+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
