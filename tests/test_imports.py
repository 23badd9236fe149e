import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "models": set(),
    "online": {"models"},
    "storage": {"online", "models"},
    "consumers": {"storage", "online", "models"},
    "batch": {"storage", "online", "models"},
    "service": {"batch", "consumers", "storage", "online", "models"},
}
UPGRADES = "playstyle.storage.upgrades."
# A package's own file is the module `package.__init__`.
SOURCES = {
    ".".join(["playstyle", *path.relative_to(ROOT).with_suffix("").parts]): path.read_text()
    for folder in MAY_IMPORT
    for path in (ROOT / folder).rglob("*.py")
}


def imports(source, module):
    """Each name that a module imports, wherever in it, in full; and whether the import is relative."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from ((f"{base}.{alias.name}", node.level > 0) for alias in node.names)


def faults(source, module):
    """The imports in a module that are not relative, or that go the wrong way."""
    folder = module.split(".")[1]
    for name, relative in imports(source, module):
        first, second, *_ = [*name.split("."), None]
        if relative and second not in MAY_IMPORT[folder] | {folder}:
            yield f"{folder} may not import {name}"
        elif not relative and (first == "playstyle" or first in MAY_IMPORT):
            yield f"{name} is not imported relatively"
        elif folder == "storage" and f"{name}.".startswith(UPGRADES) and not module.startswith(UPGRADES):
            yield f"the rest of storage knows no old format, so it may not import {name}"


def module_edges(sources):
    for module, source in sources.items():
        for name, relative in imports(source, module):
            if relative:
                base = name.rpartition(".")[0]
                places = [name, f"{name}.__init__", base, f"{base}.__init__"]
                yield module, next(place for place in places if place in sources)


def package_edges(sources):
    """The imports between packages that lie side by side."""
    for edge in module_edges(sources):
        ours, theirs = (module.split(".")[:-1] for module in edge)
        for depth in range(1, min(len(ours), len(theirs)) + 1):
            if ours[:depth] != theirs[:depth]:
                yield ".".join(ours[:depth]), ".".join(theirs[:depth])
                break


def circle(edges):
    """The members of one circle, if there is any."""
    graph = TopologicalSorter()
    for edge in edges:
        graph.add(*edge)
    try:
        graph.prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def test_imports_are_relative_and_go_one_way():
    assert {module.split(".")[1] for module in SOURCES} == set(MAY_IMPORT)
    assert [(module, fault) for module, source in SOURCES.items() for fault in faults(source, module)] == []


@pytest.mark.parametrize("edges", [module_edges, package_edges])
def test_there_is_no_import_circle(edges):
    assert circle(edges(SOURCES)) == set()


@pytest.mark.parametrize(
    "back",
    [
        "from .a import x",
        "from . import a",
        "def late():\n    from .a import x",
        "if TYPE_CHECKING:\n    from .a import X",
    ],
)
def test_the_check_sees_a_circle_of_modules(back):
    sources = {
        "top.a": "from .b import y",
        "top.b": "from .c import z",
        "top.c.__init__": "from ..d import w",
    }
    assert circle(module_edges(sources | {"top.d": ""})) == set()
    assert circle(module_edges(sources | {"top.d": back})) == {*sources, "top.d"}


def test_the_check_sees_a_circle_of_packages_whose_modules_have_none():
    sources = {"top.a.x": "from ..b.x import f", "top.a.y": "", "top.b.x": "", "top.b.y": "from ..a import y"}
    assert circle(module_edges(sources)) == set()
    assert circle(package_edges(sources)) == {"top.a", "top.b"}


@pytest.mark.parametrize(
    ("module", "source", "allowed"),
    [
        ("storage.users", "from .upgrades.folder import upgrade", False),
        ("storage.archive.parts", "from .. import upgrades", False),
        ("storage.upgrades.folder", "from .archive import upgrade", True),
        ("consumers.embedded.engine", "from ...storage.upgrades.folder import upgrade", True),
    ],
)
def test_the_check_keeps_upgrades_from_the_rest_of_storage(module, source, allowed):
    assert (list(faults(source, f"playstyle.{module}")) == []) == allowed


@pytest.mark.parametrize(
    "source",
    [
        "from ..consumers.events import Kind",
        "from .. import service",
        "def late():\n    from ..service import cli",
        "import playstyle.models",
        "from models.compiled import kernel",
    ],
)
def test_the_check_sees_a_wrong_import(source):
    assert len(list(faults(source, "playstyle.batch.refit"))) == 1


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "playstyle.service", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "pyarrow", "scipy", "fastapi", "kafka", "river", "httpx"}
