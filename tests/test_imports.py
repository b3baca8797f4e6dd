import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from powertrip_lib.base.paths import PROJECT

PACKAGE = PROJECT / "powertrip_lib"
MAP = (PROJECT / "docs" / "code.md").read_text(encoding="utf-8").partition("\n## ")[0]
FLOORS = [f"core/{name}" if inner else name for inner, name in re.findall(r"^(  )?(\w+(?:/|\.py)) ", MAP, re.MULTILINE)]
FLOORS = ["__init__.py", *(floor for floor in FLOORS if floor != "core/")]
FLOORS.insert(FLOORS.index("base/"), "core/__init__.py")
FILES = sorted(PACKAGE.rglob("*.py"))


def depth(path):
    """How far down the picture a file stands."""
    name = path.relative_to(PACKAGE).as_posix()
    found = [number for number, floor in enumerate(FLOORS) if name.startswith(floor)]
    assert found, f"Give {name} a place in docs/code.md."
    return found[0]


def imported(path):
    """The files of ours that a file imports, wherever in it and however."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import."
            for alias in node.names:
                top, *parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == PACKAGE.name:
                    stems = ["/".join(parts), "/".join(parts[:-1])]  # a module, or a name in one
                    files = (PACKAGE / f"./{stem}{end}" for stem in stems for end in (".py", "/__init__.py"))
                    yield next(file for file in files if file.is_file() and file.name in _names(file.parent))


def _names(folder):
    return [path.name for path in folder.iterdir()]  # some file systems take Scenario.py for scenario.py


def test_imports_point_down_the_picture():
    assert [floor for floor in FLOORS if not (PACKAGE / floor).exists()] == []
    assert [(path, target) for path in FILES for target in imported(path) if depth(target) < depth(path)] == []


def test_no_imports_go_in_a_circle():
    graph = {path: set(imported(path)) - {path} for path in FILES}
    assert sorted(TopologicalSorter(graph).static_order()) == FILES


def test_no_two_files_have_one_name():
    names = Counter(path.name for path in FILES if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.slow
def test_the_library_and_the_command_load_no_torch():
    code = "import sys; from powertrip_lib import *; from powertrip_lib import cli, plots"
    assert (
        subprocess.run(
            [sys.executable, "-c", f"{code}; cli.application(); sys.exit('torch' in sys.modules)"]
        ).returncode
        == 0
    )


@pytest.mark.slow
def test_the_list_of_commands_loads_none_of_them():
    code = "import sys; from powertrip_lib import cli; cli.application(()); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
