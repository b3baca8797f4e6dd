import inspect
import re
from importlib import import_module

import pytest

from powertrip_lib.base.paths import PROJECT


def documented():
    section = (PROJECT / "docs" / "code.md").read_text(encoding="utf-8").partition("## Public names")[2]
    names, module = {}, None
    for first, rest in re.findall(r"^\| ?(?:`([\w.]+)`)? \| (.*) \|$", section, re.MULTILINE):
        names.setdefault(module := first or module, set()).update(re.findall(r"`(\w+)`", rest))
    return names


@pytest.mark.parametrize(("name", "promised"), documented().items())
def test_the_public_names_are_those_in_the_manual_and_each_has_an_example(name, promised):
    module = import_module(name)
    assert set(module.__all__) == promised
    assert [one for one in promised if ">>>" not in (inspect.getdoc(getattr(module, one)) or "")] == []


def test_the_manual_lists_every_module_with_public_names():
    package = PROJECT / "powertrip_lib"
    exporting = [
        path
        for path in package.rglob("*.py*")
        if path.suffix != ".pyc" and "\n__all__ =" in path.read_text(encoding="utf-8")
    ]
    assert {".".join(path.parent.relative_to(PROJECT).parts) for path in exporting} == set(documented())
