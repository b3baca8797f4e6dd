import ast
import subprocess
import sys

from powertrip_lib.paths import PROJECT

# Each part may import only parts that come before it, and its own.
ORDER = [
    {"errors", "units", "settings", "randomness", "files", "paths", "downloads", "user_code", "scenario", "workloads"}
    | {"extras", "text"},
    {"readers", "world", "cluster"},
    {"policies"},
    {"simulation"},
    {"training"},
    {"experiments", "planner"},
    {"parameters", "plots"},
    {"flower"},
    {"paper"},
    {"widgets", "lessons"},
    {"cli", "__init__"},
]
EXCEPTIONS = {
    ("scenario", "parameters"),  # Scenario.from_profile, at the time of the call
}


def test_imports_point_one_way():
    level = {part: number for number, parts in enumerate(ORDER) for part in parts}
    package, edges = PROJECT / "powertrip_lib", set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("powertrip_lib"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                edges |= {(path.relative_to(package).parts[0].removesuffix(".py"), target) for target in targets}
    assert {(a, b) for a, b in edges if level[b] > level[a]} == EXCEPTIONS


def test_the_library_and_the_command_load_no_torch():
    code = "import sys, powertrip_lib.cli, powertrip_lib.plots; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
