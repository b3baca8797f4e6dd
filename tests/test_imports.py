import ast
import re
import subprocess
import sys

from powertrip_lib.paths import PROJECT

PACKAGE = PROJECT / "powertrip_lib"
MAP = (PROJECT / "docs" / "code.md").read_text(encoding="utf-8").partition("\n## ")[0]
ORDER = re.findall(r"`(\S+)`", " ".join(re.findall(r"^\| (`.*?) \|", MAP, re.MULTILINE)))


def place(path):
    """Where a file stands in the map: under its own name, or else its folder's."""
    name = path.relative_to(PACKAGE).as_posix()
    part = name if name in ORDER else name.partition("/")[0] + "/"
    assert part in ORDER, f"Give {name} a place in docs/code.md."
    return ORDER.index(part)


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


def test_imports_point_the_way_of_the_map():
    assert [part for part in ORDER if not (PACKAGE / part).exists()] == []
    edges = {(path, target) for path in PACKAGE.rglob("*.py") for target in imported(path)}
    backwards = {(path, target) for path, target in edges if place(target) > place(path)}
    assert backwards == {(PACKAGE / "scenario.py", PACKAGE / "parameters.py")}


def test_the_library_and_the_command_load_no_torch():
    code = "import sys, powertrip_lib.cli, powertrip_lib.plots; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
